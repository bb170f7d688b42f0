"""People needed to show what a marker adds to a model, and the cheapest way to find them."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from recalsim.errors import InputError
from recalsim.metrics import binormal
from recalsim.metrics.binormal import Binormal
from recalsim.metrics.estimate import Z
from recalsim.report.numbers import number, percent
from recalsim.settings import MAX_ROWS, Correlation
from recalsim.studies.design import formulas
from recalsim.studies.design.plan import Criterion, Formulas, Plan, Rival, Trial
from recalsim.studies.design.risks import Risks, normal_grid
from recalsim.studies.design.settings import (
    AS_STATED,
    DEFAULT_POWER,
    Doubt,
    FollowUp,
    Rate,
    Ratio,
    Tested,
    Width,
)
from recalsim.studies.design.variances import Assayed

if TYPE_CHECKING:
    from recalsim.studies.marker.populations import CensoredPopulation

_GAINS = {
    "delta_auc": "the gain in AUC",
    "delta_c": "the gain in Harrell's C",
    "idi": "the IDI",
    "nri": "the continuous NRI",
}
_EFFECTS = ("effect_size", "odds_ratio", "marker_auc", "hazard_ratio")
_LARGEST_EFFECT = 4.0
_Cost = Annotated[float, Field(ge=0, le=1e12)]
PURPOSE = "show what the marker adds"
METHOD = (
    "Each simulated study fits the model with and without the marker, tests the marker by "
    "likelihood ratio, and gives each gain an interval that allows for the fitting."
)


class MarkerTargets(Tested):
    """Power is always a target, since a weak marker has narrow intervals in a tiny study."""

    plan: Literal["marker"]
    """What to plan."""
    width_delta_auc: Width | None = None
    """The full width of the 95% interval for the gain in AUC; with a horizon, the AUC by then."""
    width_delta_c: Width | None = None
    """Likewise for the gain in Harrell's C, which needs a horizon."""
    width_idi: Width | None = None
    """Likewise for the IDI."""
    width_nri: Width | None = None
    """Likewise for the continuous NRI."""

    @model_validator(mode="after")
    def _followed_for_c(self) -> Self:
        if self.horizon is None:
            self.refuse("width_delta_c", because="Harrell's C needs follow-up and a horizon.")
        return self

    @property
    def effect(self) -> str:
        return "the marker's adjusted effect"

    def criteria(self, known: Formulas, never: str | None, key: str) -> list[Criterion]:
        label = f"power at the two-sided {100 * self.alpha:g}% level"
        criteria = [Criterion("lr", "power", label, "power", self.wanted_power, key=key)]
        for gain, label in _GAINS.items():
            name, label = f"width_{gain}", f"95% interval width for {label}"
            target = getattr(self, name)
            if target or (self.n and not never and (self.horizon or gain != "delta_c")):
                criteria.append(Criterion(name, name, label, "width", target, key=name))
        return [replace(c, formula=known.get(c.measure), never=never) for c in criteria]

    def compare_widths(self, plan: Plan, gains: dict[str, float]) -> None:
        for gain, expected in gains.items():
            if (width := getattr(self, f"width_{gain}")) and width / 2 > expected:
                plan.findings.append(
                    f"An interval {width:g} wide is more than twice {_GAINS[gain]} "
                    f"({number(expected)}), so it would say little about its size."
                )


class MarkerPlan(MarkerTargets, FollowUp):
    """People needed to study a normal marker, from summary figures."""

    baseline_auc: Annotated[float, Field(ge=0.5, le=0.999)]
    """Of the model without the marker; with a horizon, for an event by then."""
    event_rate: Rate
    """The share of people with the outcome; with a horizon, the risk by then."""
    effect_size: Annotated[float, Field(ge=-_LARGEST_EFFECT, le=_LARGEST_EFFECT)] | None = None
    """The marker's unadjusted difference between events and non-events, in SDs."""
    odds_ratio: Ratio | None = None
    """In place of that: per SD, adjusted for the baseline score."""
    marker_auc: Annotated[float, Field(ge=0.001, le=0.999)] | None = None
    """Or the AUC of the marker alone."""
    hazard_ratio: Ratio | None = None
    """With a horizon: per SD, adjusted for the baseline score."""
    correlation: Correlation = 0
    """With the baseline score: within outcome groups, or with a horizon in the population."""
    design: Literal["cohort", "case_control", "matched"] | None = None
    """Whose marker is measured. Left out, the cheapest if costs are given, and else `cohort`."""
    controls_per_case: Annotated[int, Field(ge=1, le=100)] | None = None
    """Left out, the cheapest number if costs are given, and else 1."""
    strata: Annotated[int, Field(ge=2, le=100)] = 10
    """For matching: strata of the baseline score, each with an equal share of the cases."""
    assay_cost: _Cost | None = None
    """Of measuring one person's marker."""
    participant_cost: _Cost | None = None
    """Of one member of the cohort, assayed or not. 0 for a cohort that exists."""

    @model_validator(mode="after")
    def _described(self) -> Self:
        if self.horizon:
            because = 'with a horizon the marker is given by its "hazard_ratio".'
            self.refuse(*_EFFECTS[:3], because=because)
            if self.design not in (None, "cohort") or self.controls_per_case:
                remedy = "Leave out the horizon, and give the share who become cases."
                raise InputError("case-control plans are binary.", remedy, key=("horizon",))
        else:
            self.refuse("hazard_ratio", because='a hazard ratio needs a "horizon".')
        self.one_of(*(_EFFECTS[3:] if self.horizon else _EFFECTS[:3]), required=not self.n)
        if self.design == "cohort":
            self.refuse("controls_per_case", because="a cohort has all its controls assayed.")
        elif (self.design or self.controls_per_case) and not self._has(self.controls_per_case or 1):
            cause = "at this event rate a cohort has no more controls per case than that."
            raise InputError(cause, "Use the cohort design.", key=("controls_per_case",))
        if self.assay_cost is not None or self.participant_cost is not None:
            self.require("assay_cost", "participant_cost", remedy="Give both costs; one may be 0.")
        return self

    def _has(self, controls_per_case: int) -> bool:
        return controls_per_case < (1 - self.event_rate) / self.event_rate

    def build(self, doubt: Doubt = AS_STATED) -> Plan:
        rate, effect = self.event_rate * doubt.rate, self._effect * doubt.effect
        plan = self._censored(effect, rate) if self.horizon else self._binary(effect, rate)
        if self.n and doubt == AS_STATED:
            self._add_detectable(plan)
        if self.assay_cost is not None and self.participant_cost is not None:
            participants = plan.per_person.get("participants", 1)
            plan.per_person["cost"] = self.assay_cost + self.participant_cost * participants
        return plan

    @property
    def _key(self) -> str:
        return self.one_of(*_EFFECTS, required=False) or "n"

    @cached_property
    def _effect(self) -> float:
        """Adjusted for the score: a standardised difference, or a log hazard ratio."""
        if self.hazard_ratio:
            return math.log(self.hazard_ratio)
        if self.odds_ratio:
            return math.log(self.odds_ratio) * math.sqrt(1 - self.correlation**2)
        size = binormal.effect_from_auc(self.marker_auc) if self.marker_auc else self.effect_size
        if size is not None:
            model = Binormal(self.baseline_auc, size, self.correlation, self.event_rate)
            return model.adjusted_effect
        if self._detectable is None:
            raise InputError("no marker is detectable in so few people.", "Raise it.", key=("n",))
        return self._detectable

    def _model(self, effect: float, rate: float) -> Binormal:
        useless = Binormal(self.baseline_auc, 0, self.correlation, rate).useless_effect
        size = useless + effect * math.sqrt(1 - self.correlation**2)
        return Binormal(self.baseline_auc, size, self.correlation, rate)

    def _sampled(self, model: Binormal, design: str | None, controls: int | None) -> Assayed:
        if design == "cohort" or not (design or controls):
            return Assayed(model)
        return Assayed(model, controls or 1, self.strata if design == "matched" else 1)

    def _formulas(self, study: Assayed, gains: Iterable[str]) -> Formulas:
        """The NRI's width is too narrow by about a tenth, so it serves only to compare designs."""
        known: Formulas = {"power": self._power(study.noncentrality)}
        for gain in gains if study.strata == 1 else ():
            variance = getattr(study, f"{gain}_variance")
            known[f"width_{gain}"] = partial(formulas.width, variance=variance, z=Z)
        return known

    def _power(self, noncentrality: float) -> Callable[[float], float]:
        return partial(formulas.power, noncentrality=noncentrality, alpha=self.alpha)

    @cached_property
    def _costs(self) -> list[dict[str, Any]]:
        """Each design that formulas can size, the cheapest first."""
        if self.assay_cost is None or self.participant_cost is None or self.n:
            return []
        rows = []
        for design, controls in self._designs():
            study = self._sampled(self._model(self._effect, self.event_rate), design, controls)
            known = self._formulas(study, ("delta_auc", "idi", "nri"))
            sizes = [criterion.size() for criterion in self.criteria(known, None, "")]
            if all(sizes):
                n = max(filter(None, sizes))
                participants = n * study.participants
                cost = n * self.assay_cost + participants * self.participant_cost
                people = {"n": n, "cases": n * study.case_share, "participants": participants}
                rows.append(
                    {"design": design, "controls_per_case": controls, **people, "cost": cost}
                )
        return sorted(rows, key=lambda row: row["cost"])

    def _designs(self) -> Iterator[tuple[str, int | None]]:
        yield "cohort", None
        for controls in sorted({1, 2, 3, 4, 5, 7, 10, self.controls_per_case or 1}):
            if self._has(controls):
                yield from (("case_control", controls), ("matched", controls))

    @cached_property
    def _chosen(self) -> tuple[str | None, int | None]:
        for row in self._costs:
            design, controls = row["design"], row["controls_per_case"]
            if self.design in (None, design) and self.controls_per_case in (None, controls):
                return design, controls
        return self.design, self.controls_per_case

    def _binary(self, effect: float, rate: float) -> Plan:
        model = self._model(effect, rate)
        study, never = self._sampled(model, *self._chosen), None
        if abs(effect) < 1e-9:
            never = "the marker adds nothing, so no number of people can show that it does."
            never += " Its correlation with the score explains its effect." * bool(self.correlation)
        gains = {"delta_auc": model.delta_auc, "idi": model.idi.total}
        gains["nri"] = model.nri_continuous.total
        plan = Plan(
            PURPOSE,
            f"{self.outcome_text(rate)}, a baseline AUC of {self.baseline_auc:g}, a normal marker "
            f"that differs by {number(model.effect_size)} SD between events and non-events, and a "
            f"correlation of {self.correlation:g} with the baseline score{_design_text(study)}",
            self.criteria(self._formulas(study, ("delta_auc", "idi")), never, self._key),
            study.case_share,
            partial(self._binary_trial, study),
            METHOD,
            "large-sample theory for logistic models of normal predictors",
            self.alpha,
            {
                "auc": model.extended.auc,
                "delta_auc": model.delta_auc,
                "idi": model.idi.total,
                "relative_idi": model.relative_idi,
                "nri_continuous": gains["nri"],
            },
            findings=[
                f"The marker should raise the AUC by {number(model.delta_auc)}, with an IDI of "
                f"{number(gains['idi'])} and a continuous NRI of {number(gains['nri'])}."
            ],
            effort=study.participants,
            costs=self._costs,
        )
        if study.controls_per_case:
            plan.per_person["participants"] = study.participants
            plan.values["controls_per_case"] = study.controls_per_case
        if study.strata == 1:
            plan.rival = Rival("hsieh", "Hsieh's formula", self._hsieh(study))
        self.compare_widths(plan, gains)
        return plan

    def _hsieh(self, study: Assayed) -> Callable[[float], float]:
        model = replace(study.model, event_rate=study.case_share)
        pooled_sd = math.sqrt(1 + model.event_rate * (1 - model.event_rate) * model.effect_size**2)
        log_odds_ratio, r2 = model.marker_coefficient * pooled_sd, model.pooled_correlation**2
        return lambda n: formulas.hsieh_normal(n, model.event_rate, log_odds_ratio, r2, self.alpha)

    def _binary_trial(self, study: Assayed) -> Trial:
        from recalsim.studies.design.trials import Marking
        from recalsim.studies.marker.populations import BinaryPopulation, Marker
        from recalsim.studies.marker.sample import CaseControl

        model, controls = study.model, study.controls_per_case
        marker = Marker(model.effect_size, model.correlation)
        population = BinaryPopulation(model.baseline_auc, model.event_rate, (marker,))
        design = CaseControl(MAX_ROWS, controls, study.strata) if controls else None
        return Marking(population, self.alpha, design, study.participants)

    def _population(self, effect: float, rate: float) -> "CensoredPopulation":
        from recalsim.studies.marker.populations import CensoredPopulation, Marker

        assert self.horizon
        markers, dropout = (Marker(effect, self.correlation),), self.dropout_rate or 0
        return CensoredPopulation(
            self.baseline_auc, rate, markers, horizon=self.horizon, dropout_rate=dropout
        )

    def _cox_noncentrality(self, population: "CensoredPopulation") -> float:
        nodes, weights = normal_grid(41, 6.0)
        score, rest = (values.ravel() for values in np.meshgrid(nodes, nodes))
        marker = self.correlation * score + math.sqrt(1 - self.correlation**2) * rest
        lp = population.score_coefficient * score + population.markers[0].effect * marker
        lp += population.log_rate + math.log(population.horizon)
        risks = Risks(lp, np.outer(weights, weights).ravel(), "cloglog")
        return risks.cox_noncentrality(self.dropout, score)

    def _censored(self, effect: float, rate: float) -> Plan:
        population = self._population(effect, rate)
        share, auc = population.event_share, population.extended_auc or math.nan
        known: Formulas = {"power": self._power(self._cox_noncentrality(population))}
        never = None if effect else "a marker with a hazard ratio of 1 adds nothing to detect."
        r2, gain = self.correlation**2, auc - self.baseline_auc
        plan = Plan(
            PURPOSE,
            f"{self.outcome_text(rate)}, a baseline AUC of {self.baseline_auc:g} at that time, a "
            f"normal marker with an adjusted hazard ratio of {number(math.exp(effect))} per SD, "
            f"and a correlation of {self.correlation:g} with the baseline score",
            self.criteria(known, never, self._key),
            share,
            partial(self._censored_trial, population),
            METHOD,
            "large-sample theory for Cox models of normal predictors",
            self.alpha,
            {"auc": auc, "delta_auc": gain},
            findings=[f"The marker should raise the AUC at the horizon by {number(gain)}."],
            rival=Rival(
                "hsieh_lavori",
                "Hsieh and Lavori's formula",
                lambda n: formulas.hsieh_lavori(n, share, effect, r2, self.alpha),
            ),
        )
        self.compare_widths(plan, {"delta_auc": gain})
        return plan

    def _censored_trial(self, population: "CensoredPopulation") -> Trial:
        from recalsim.studies.design.trials import Marking

        return Marking(population, self.alpha)

    @cached_property
    def _detectable(self) -> float | None:
        """The least adjusted effect for which n people have the power."""

        def power(effect: float) -> float:
            assert self.n
            if self.horizon:
                each = self._cox_noncentrality(self._population(effect, self.event_rate))
            else:
                study = self._sampled(self._model(effect, self.event_rate), *self._chosen)
                each = study.noncentrality
            return self._power(each)(self.n)

        wanted = self.power or DEFAULT_POWER
        # A very strong marker may admit no population, so it is tried only if need be.
        for most in (0.5, 1.0, 2.0, _LARGEST_EFFECT):
            if power(most) >= wanted:
                return formulas.solve(power, wanted, 0, most, steps=22)
        return None

    def _add_detectable(self, plan: Plan) -> None:
        if (effect := self._detectable) is None:
            return
        if self.horizon:
            plan.values["detectable_hazard_ratio"] = math.exp(effect)
            text = f"a hazard ratio of {number(math.exp(effect))} per SD"
        else:
            model = self._model(effect, self.event_rate)
            plan.values |= {
                "detectable_effect_size": model.effect_size,
                "detectable_odds_ratio": (odds_ratio := math.exp(model.marker_coefficient)),
                "detectable_delta_auc": model.delta_auc,
            }
            text = (
                f"a difference of {number(model.effect_size)} SD (an adjusted odds ratio of "
                f"{number(odds_ratio)} per SD, and a gain in AUC of {number(model.delta_auc)})"
            )
        chance = percent(self.power or DEFAULT_POWER, 0)
        plan.cautions.append(f"The smallest effect detectable with {chance} power is {text}.")


def _design_text(study: Assayed) -> str:
    if not (controls := study.controls_per_case):
        return ""
    matched = f", matched in {study.strata} strata of that score" if study.strata > 1 else ""
    return (
        f". The marker is measured in all the cases of a cohort and in {controls} "
        f"control{'s' * (controls > 1)} for each{matched}; offsets and weights undo the sampling"
    )
