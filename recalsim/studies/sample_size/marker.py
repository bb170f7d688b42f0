"""People needed to show what markers add to a model, from summary figures."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.special import ndtr, ndtri

from recalsim.errors import InputError
from recalsim.metrics.binormal import Binormal, effect_from_auc, normal_grid
from recalsim.metrics.estimate import Z
from recalsim.populations.markers import Panel
from recalsim.populations.normal_theory import BinaryPopulation, CensoredPopulation, Marker
from recalsim.report.numbers import every, number, percent
from recalsim.studies.sample_size import formulas, wording
from recalsim.studies.sample_size.formulas import Assayed
from recalsim.studies.sample_size.marker_targets import MarkerTargets
from recalsim.studies.sample_size.plan import Formulas, Plan, Rival
from recalsim.studies.sample_size.risks import Risks
from recalsim.studies.sample_size.scan import Power
from recalsim.studies.sample_size.settings import Doubt, FollowUp, Rate
from recalsim.studies.sample_size.wording import plain

People = BinaryPopulation | CensoredPopulation
_EFFECTS = ("effect_size", "odds_ratio", "marker_auc", "hazard_ratio")


class MarkerPlan(Panel, MarkerTargets, FollowUp):
    """People needed to study markers, from summary figures."""

    baseline_auc: Annotated[float, Field(ge=0.5, le=0.999)]
    """Of the model without the marker; with a horizon, for an event by then."""
    event_rate: Rate
    """The share of people with the outcome; with a horizon, the risk by then."""
    competing_rate: Annotated[float, Field(ge=0)] | None = None
    """With a horizon: competing events per person per unit of time, alike for everyone."""

    @model_validator(mode="after")
    def _described(self) -> Self:
        if self.horizon is None:
            self.refuse("hazard_ratio", "competing_rate", because='this needs a "horizon".')
        elif any(getattr(one, key) for one in self.markers or [self] for key in _EFFECTS[:3]):
            cause = 'with a horizon a marker is given by its "hazard_ratio".'
            raise InputError(cause, "Give that in its place.", key=(self._key,))
        elif (self.competing_rate or 0) * self.horizon > 4:
            cause = "at this rate nearly everyone has a competing event by the horizon."
            remedy = "Give it per unit of the horizon's time: 0.03 for 3% a year."
            raise InputError(cause, remedy, key=("competing_rate",))
        if self._key == "n" and not (self.n and self._has_formula):
            keys = _EFFECTS[3:] if self.horizon else _EFFECTS[:3]
            why = " It is solved for only where power has a formula." * bool(self.n)
            remedy = f"Give it as {' or '.join(keys)}.{why}"
            raise InputError("the marker's effect is required.", remedy, key=keys[:1])
        if self.markers_scanned:
            self.refuse("marker_count", "markers", because="a scan adds each marker alone.")
        if self.marker_count == 1 and not self.markers:
            self.refuse("marker_correlation", because="this needs several markers.")
        return self

    @property
    def _key(self) -> str:
        """What settles the effect: n, if it is solved for."""
        return self.one_of("markers", *_EFFECTS, required=False) or "n"

    @property
    def _has_formula(self) -> bool:
        normal = all(one.distribution == "normal" for one in self.markers or [self])
        return normal and not (self.horizon and self.kind != "cohort")

    def _useless(self, correlation: float) -> float:
        """The effect that a marker has from the score alone."""
        return 0 if self.horizon else correlation * effect_from_auc(self.baseline_auc)

    @cached_property
    def _unit(self) -> tuple[Marker, ...]:
        """Markers as described, but each with an adjusted effect of 1."""
        size = self._useless(self.correlation) + math.sqrt(1 - self.correlation**2)
        effect = {"hazard_ratio": math.e} if self.horizon else {"effect_size": size}
        unit = self.model_copy(update=dict.fromkeys(_EFFECTS) | effect)
        return unit.panel(self.baseline_auc, bool(self.horizon))

    def _population(self, markers: tuple[Marker, ...], factor: float, rate: float) -> People:
        """With each adjusted effect multiplied by `factor`."""
        floors = [self._useless(marker.correlation) for marker in markers]
        pairs = zip(markers, floors, strict=True)
        markers = tuple(replace(m, effect=low + factor * (m.effect - low)) for m, low in pairs)
        shared = self.baseline_auc, rate, markers, self.marker_correlation
        (people := BinaryPopulation(*shared)).check()
        if self.horizon is None:
            return people
        lost, rival = self.dropout_rate or 0, self.competing_rate or 0
        return CensoredPopulation(
            *shared, horizon=self.horizon, dropout_rate=lost, competing_rate=rival
        )

    def build(self, doubt: Doubt) -> Plan:
        rate, solved = self.event_rate * doubt.rate, self._key == "n"
        if not solved:
            markers = self.panel(self.baseline_auc, bool(self.horizon))
        elif self._detectable:
            markers = self._detectable.markers
        else:
            raise InputError("no marker is detectable in so few people.", "Raise it.", key=("n",))
        people = self._population(markers, doubt.effect, rate)
        self.check_controls(people.event_share)
        if not people.normal:
            (marked, large), setting = self.large_sample(people), self._setting(people)
            plan = self.from_sample(marked, large, setting, people.event_share, self._key)
            if self.distribution == "binary" and self.odds_ratio and self.correlation:
                log = marked.terms.fit(large, None).extended.fit.coefficients[-1]
                plan.cautions.append(
                    f"A binary marker's odds ratio is the crude one. Adjusted for the score, it is "
                    f"about {number(math.exp(log), 2)}, and that is what the study must detect."
                )
            return plan
        plan = self._by_theory(people)
        if self.n and doubt == Doubt() and self._has_formula and not self.markers:
            self._add_detectable(plan)
        return plan

    def _assayed(self, people: BinaryPopulation) -> Assayed:
        assert people.exact
        return Assayed(people.exact, self.non_cases(people.event_rate), self.matching_strata)

    def _power(self, people: People) -> Power:
        if isinstance(people, BinaryPopulation):
            each = self._assayed(people).noncentrality
        else:
            each = _cox_noncentrality(people)
        return lambda n, alpha: formulas.chi2_power(n * each, len(people.markers), alpha)

    def _by_theory(self, people: People) -> Plan:
        share, marker = people.event_share, people.markers[0]
        single, widths, cautions = len(people.markers) == 1, Formulas(), []
        if isinstance(people, CensoredPopulation):
            participants, auc = self.participants(share), people.extended_auc or math.nan
            gains = {"delta_auc": auc - self.baseline_auc}
            values = {"auc": auc, **gains}
            figures = marker.effect * math.sqrt(marker.reliability), marker.correlation**2
            hsieh = partial(formulas.hsieh_lavori, share, *figures, self.alpha)
            rival = Rival("hsieh_lavori", "Hsieh and Lavori's formula", hsieh)
        else:
            study = self._assayed(people)
            participants, model, nri = study.participants, study.model, study.model.nri_continuous
            gains = {"delta_auc": model.delta_auc, "idi": model.idi.total}
            values = {"auc": model.extended.auc, **gains, "relative_idi": model.relative_idi}
            values["nri_continuous"] = gains["nri"] = nri.total
            rival = Rival("hsieh", "Hsieh's formula", _hsieh(study, self.alpha))
            if single:  # the noise of several widens their intervals
                widths["width_delta_auc"] = lambda n: formulas.width(n, study.delta_auc_variance, Z)
                widths["width_idi"] = lambda n: formulas.width(n, study.idi_variance, Z)
            if abs(effect := model.adjusted_effect) > 1e-9 and effect * model.effect_size <= 0:
                cautions.append(
                    f"The correlation alone would give the marker a difference of "
                    f"{number(model.useless_effect)} SD. The gain rests on its having a smaller "
                    "one, so that adjustment reverses its effect."
                )
        never = None
        if all(abs(m.effect - self._useless(m.correlation)) < 1e-9 for m in people.markers):
            never = "the marker adds nothing, so no number of people can show that it does."
            never += " Its correlation with the score explains its effect." * bool(marker.effect)
        power = self._power(people) if self._has_formula else None
        theory = f"large-sample theory for {'Cox' if self.horizon else 'logistic'} models"
        plan = Plan(
            self._setting(people),
            self.criteria(power, widths, never, self._key),
            share,
            partial(self.trial, people, share, participants),
            f"{theory} of normal predictors" if power else "",
            {**values},
            cautions=cautions,
            rival=rival if single and self.matching_strata == 1 and power else None,
        )
        return self.finish(plan, people, participants, gains, len(people.markers))

    def _setting(self, people: People) -> str:
        parts = [self.outcome_text(self.event_rate)]
        if self.competing_rate:
            rate = f"{plain(self.competing_rate)} per person-{self.period}"
            parts.append(f"competing events at a rate of {rate}, unrelated to score or marker")
        when = f" at {self.horizon_text}" if self.horizon else ""
        parts.append(f"a normal baseline score with an AUC of {plain(self.baseline_auc)}{when}")
        parts += [self._marker_text(*kind) for kind in Counter(people.markers).items()]
        if len(people.markers) > 1:
            between = plain(self.marker_correlation)
            parts.append(f"a correlation of {between} between markers, which are tested together")
        return f"{'; '.join(parts[:-1])}; and {parts[-1]}"

    def _marker_text(self, marker: Marker, count: int) -> str:
        kind, within = marker.distribution, "" if self.horizon else " within events and non-events"
        traits = [] if self._key == "n" else [self._effect_text(marker)]
        latent = "an underlying normal " if kind == "binary" else ""
        correlation = f"correlation of {plain(marker.correlation)} with the score{within}"
        traits.append(f"{latent or 'a '}{correlation}")
        if marker.reliability < 1:
            reliability = f"a reliability of {plain(marker.reliability)}"
            traits.append(f"{reliability} (effects and correlations are those of the true value)")
        who = f"a {kind} marker" if count == 1 else f"{count} {kind} markers, each"
        if kind == "lognormal":
            who += f"{'' if count > 1 else ','} analysed untransformed, whose log has"
            return f"{who} {every([f'an SD of {plain(marker.log_sd)}', *traits])}"
        return f"{who} with {every(traits)}"

    def _effect_text(self, marker: Marker) -> str:
        binary, common = marker.distribution == "binary", wording.share(marker.prevalence)
        if self.horizon:
            ratio = f"an adjusted hazard ratio of {plain(math.exp(marker.effect), 4)}"
            return f"{ratio} for the {common} who are positive" if binary else f"{ratio} per SD"
        if binary:
            events = percent(float(ndtr(ndtri(marker.prevalence) + marker.effect)))
            return f"{events} of events and {common} of non-events positive"
        own = f"an AUC of {plain(self.marker_auc)} alone, and " if self.marker_auc else ""
        return (
            f"a difference of {plain(marker.effect, 3)} SD between events and non-events ({own}an "
            f"odds ratio of {number(self._odds_ratio(marker))} per SD, adjusted for the score)"
        )

    def _odds_ratio(self, marker: Marker) -> float:
        model = Binormal(self.baseline_auc, marker.effect, marker.correlation, self.event_rate)
        return math.exp(model.marker_coefficient)

    @cached_property
    def _detectable(self) -> People | None:
        """With the least effect for which n people have the power."""
        people = partial(self._population, self._unit, rate=self.event_rate)

        def power(effect: float) -> float:
            assert self.n
            return self.power_at(self._power(people(effect)), self.n)

        # A very strong marker may admit no population, so it is tried only if need be.
        for most in (0.5, 1.0, 2.0, 4.0):
            if power(most) >= self.least_power:
                return people(formulas.solve(power, self.least_power, 0, most, steps=22))
        return None

    def _add_detectable(self, plan: Plan) -> None:
        if (people := self._detectable) is None:
            return
        marker = people.markers[0]
        if isinstance(people, CensoredPopulation):
            plan.values["detectable_hazard_ratio"] = math.exp(marker.effect)
        else:
            plan.values |= {
                "detectable_effect_size": marker.effect,
                "detectable_odds_ratio": self._odds_ratio(marker),
                "detectable_delta_auc": self._assayed(people).model.delta_auc,
            }
        power = plan.criteria[0].phrase(wording.share(self.least_power))
        text = f"smallest effect detectable with {power} is {self._effect_text(marker)}"
        if self._key == "n":
            plan.solved = f"the {text}"
        else:
            plan.cautions.append(f"The {text}.")


def _hsieh(study: Assayed, alpha: float) -> Callable[[float], float]:
    model = replace(study.model, event_rate=study.case_share)
    pooled_sd = math.sqrt(1 + model.event_rate * (1 - model.event_rate) * model.effect_size**2)
    log_odds_ratio, r2 = model.marker_coefficient * pooled_sd, model.pooled_correlation**2
    return partial(formulas.hsieh_normal, model.event_rate, log_odds_ratio, r2, alpha)


def _cox_noncentrality(people: CensoredPopulation) -> float:
    """Over the score, what the measured markers add to it, and what their error hides."""
    spreads = people.spreads
    grids = [normal_grid(41, 6.0)] * 2 + [normal_grid(13, 5.0) if spreads[2] else ([0], [1])]
    nodes, weights = (np.reshape(np.meshgrid(*each), (3, -1)) for each in zip(*grids, strict=True))
    lp = people.log_rate + math.log(people.horizon) + spreads @ nodes
    risks = Risks(lp, weights.prod(axis=0), "cloglog")
    leaving = (people.dropout_rate + people.competing_rate) * people.horizon
    return risks.cox_noncentrality(leaving, nodes[0], spreads[:2] @ nodes[:2])


PLAN = MarkerPlan
