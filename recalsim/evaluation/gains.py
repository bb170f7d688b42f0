"""Every measure of the two models and of the gain between them, allowing for their fitting."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from recalsim.arrays import Ints
from recalsim.cohorts import Cohort, Imputed
from recalsim.errors import EstimationError
from recalsim.evaluation.evaluate import evaluate
from recalsim.evaluation.evaluation import ALL, Evaluation, Labels
from recalsim.evaluation.evidence import Evidence
from recalsim.evaluation.impact import Impact, bounded, number_needed
from recalsim.evaluation.influence import Ledger, Refitting
from recalsim.evaluation.resampling import External
from recalsim.evaluation.scoring import Predictions, Scoring
from recalsim.fitting.inference import chi_squared
from recalsim.methods.nested import BASELINE, EXTENDED, Nested, NestedTerms
from recalsim.metrics import (
    MEASURES,
    Options,
    Quantity,
    brier,
    concordance,
    decisions,
    discrimination,
)
from recalsim.metrics import reclassification as moving
from recalsim.metrics.estimate import Estimate, Linearised, logit_wald, wald
from recalsim.metrics.measures import quantity
from recalsim.metrics.prediction import Prediction
from recalsim.metrics.quantities import Scores, tested
from recalsim.metrics.reclassification import ByOutcome, part_names

Values = dict[str, Linearised]


def _trio(*measures: str) -> tuple[str, ...]:
    return tuple(name for m in measures for name in (f"{m}_baseline", m, f"delta_{m}"))


NAMES = {
    "auc": _trio("auc"),
    "concordance": _trio("harrell_c", "uno_c"),
    "idi": (*_trio("discrimination_slope")[:2], *part_names("idi"), "relative_idi"),
    "nri": part_names("nri_continuous", "nri_category", "nri_weighted"),
    "sensitivity": _trio("sensitivity_at_specificity"),
    "brier": _trio("brier", "ipa"),
    "net_benefit": _trio("net_benefit"),
}
"""The measures that have a gradient, with what each gives."""

_CHANGES = [
    name
    for names in NAMES.values()
    for name in names
    if name.startswith(("delta_", "idi", "relative_", "nri_"))
]
GAINS = {n: quantity(n).short or quantity(n).label for n in _CHANGES if not n.endswith("events")}
"""The whole gains, as opposed to their parts and the models' own values, with their titles."""
ADJUSTED = {name: name for name in _CHANGES} | {"discrimination_slope": "idi"}
"""What the markers' noise flatters, each with the gain whose optimism it shares."""
ADJUSTED |= {name.removeprefix("delta_"): name for name in _CHANGES}
LEADING = ("delta_auc", "idi", "nri_continuous")
_SHARES = ("auc", "harrell_c", "uno_c", "discrimination_slope", "sensitivity", "brier")


@dataclass(frozen=True, eq=False, kw_only=True)
class NestedScoring(Scoring):
    """On the people who were fitted, intervals allow for that wherever a measure has a gradient."""

    terms: NestedTerms
    naive: bool = False
    """Also give each gain, as NAME_naive, with the error that fixed models would have."""
    impact: Impact | None = None

    @classmethod
    def of(cls, scoring: Scoring, terms: NestedTerms) -> "NestedScoring":
        return cls(**{**vars(scoring), "pairs": [(EXTENDED, BASELINE)], "terms": terms})

    @cached_property
    def _others(self) -> Scoring:
        rest = {k: m for k, m in self.measures.items() if k not in NAMES and k != "lr_test"}
        return Scoring(self.horizon, rest, self.options, self.pairs if rest else ())

    @property
    def quantities(self) -> dict[str, Quantity]:
        own = super().quantities
        return own | {f"{name}_baseline": about for name, about in own.items()}

    def other_names(self) -> list[str]:
        """Of the measures with no gradient, and of those at sites, as `flat` gives them."""
        plain = replace(self._others, pairs=(), at_sites=self.at_sites).names()[2:]
        return list(
            dict.fromkeys([*(f"{n}_baseline" for n in plain), *plain, *self._others.names()[2:]])
        )

    def evaluate(self, people: Imputed, taught: Cohort | None = None) -> Evaluation:
        """With models fitted to `taught`, or else to these people."""
        if taught is None:
            found = evaluate(people, self.terms.methods, self)
        else:
            others = {"taught": Imputed.whole(taught)}
            found = evaluate(people, self.terms.methods, self, External("taught"), others=others)
        if found.unfitted:
            raise next(iter(found.unfitted.values()))
        if taught is None and self.options.intervals:
            evidence, whole = self.evidence(people), found.of(EXTENDED, ALL, BASELINE)
            if "lr_test" in self.measures:
                for name, test in self._tests(people).items():
                    whole |= tested(name, test)
            whole |= adjusted(whole, evidence) | bounded(whole) | number_needed(whole)
            for labels, scores in found.estimates.items():
                if labels.model == EXTENDED and scores is not whole:
                    scores |= adjusted(scores, evidence, whole)
        return found

    def score(self, predictions: Predictions, cohort: Cohort, *divided: Any) -> Evaluation:
        found = super().score(predictions, cohort, *divided)
        if (
            cohort.imputed
            and self.options.intervals
            and all(p.estimated for p in predictions.values())
        ):
            self.terms.fit(cohort, self.horizon).release()  # or every imputation's would be held
        return found

    def fits(self, people: Imputed) -> list[Nested]:
        return [self.terms.fit(cohort, self.horizon) for cohort in people.completed]

    def evidence(self, people: Imputed) -> Evidence:
        return Evidence.of(self.fits(people))

    def _tests(self, people: Imputed) -> dict[str, Evidence]:
        tests = {"lr_adjusted": Evidence.of_cause(fits := self.fits(people))}
        if fits[1:]:
            tests["lr"] = Evidence.pooled([fit.on_cause.scaled_to(fit.statistic) for fit in fits])
        if others := [fit.competing for fit in fits if fit.competing and fit.competing.df]:
            tests |= {"lr_competing": Evidence.of_cause(others), "lr_risk": Evidence.of(fits)}
        return tests

    def estimates(self, cohort: Cohort, *measures: str, taught: Cohort | None = None) -> Scores:
        """Of some measures, in the whole cohort. A failure is raised."""
        chosen = {name: MEASURES[name] for name in measures}
        plain = replace(self, measures=chosen or self.measures, subgroups=(), sites=None)
        found = plain.evaluate(Imputed.whole(cohort), taught)
        for (_, key), cause in found.failures.items():
            if key == "gains":
                raise EstimationError(cause)
        return flat(found)

    def _whole(
        self,
        predictions: Predictions,
        cohort: Cohort,
        subgroup: str = ALL,
        rows: Ints | None = None,
        each: Any = map,
    ) -> Evaluation:
        found = self._others._whole(predictions, cohort, subgroup)
        labels, old, new = Labels(EXTENDED, BASELINE, subgroup), *predictions.values()
        nested = self.terms.fit(cohort, self.horizon) if new.estimated else None
        if nested and rows is None and "lr_test" in self.measures:
            found.add(labels, _likelihood_ratio(nested))
        measures = []
        for name in (name for name in self.measures if name in NAMES):
            try:
                self.measures[name].require_followed(old.outcome)
                measures.append(name)
            except EstimationError as error:
                found.add(labels, {}, {name: error.cause})
        if measures or self.impact:
            try:
                refitting = None
                old.outcome.require_events()
                if nested and self.options.intervals:
                    columns = cohort.matrix(self.terms.terms).T
                    refitting = Refitting(nested, columns, old, new, rows)
                gains = _Gains(old, new, self.options, refitting, cohort, rows)
                found.add(labels, gains.estimates(measures, self.naive) if measures else {})
                if self.impact and rows is None:
                    how = gains.threshold, refitting, cohort
                    found.add(labels, self.impact.estimates(old, new, *how))
            except EstimationError as error:
                found.add(labels, {}, {"gains": error.cause})
        return found


def with_limits(name: str, value: float, se: float, fitted: bool = True) -> Estimate:
    """In the whole population that a model is `fitted` to, its IPA is a share as well."""
    share = name.startswith(_SHARES) or (fitted and name.startswith("ipa"))
    return (logit_wald if share and 0 < value < 1 else wald)(value, se)


def adjusted(scores: Scores, evidence: Evidence, whole: Scores | None = None) -> Scores:
    """As NAME_adjusted, and as NAME, which stays apparent but has the same limits for the truth.

    The extended model, and any subgroup, lose as much as the gain in the `whole` cohort does.
    """
    found = Scores()
    for name, gain in ADJUSTED.items():
        if name not in scores:
            continue
        if whole is None and name == gain:
            value = evidence.adjusted(name, scores[name])
        elif gain in (known := whole or found):
            optimism = known[gain].estimate - known[f"{gain}_adjusted"].estimate
            value = evidence.less(scores[name], optimism, scores.get(f"{name}_baseline"))
        else:
            continue
        found[name] = Estimate(scores[name].estimate, value.se, value.lower, value.upper)
        found[f"{name}_adjusted"] = value
        if reach := scores.get(f"{name}_new_site"):
            found[f"{name}_new_site_adjusted"] = reach.moved(value.estimate - reach.estimate)
    return found


def flat(found: Evaluation, subgroup: str = ALL) -> Scores:
    """Under the names of a marker study: auc_baseline, auc and delta_auc."""
    own, before = found.of(EXTENDED, subgroup), found.of(BASELINE, subgroup)
    counts = {name: own[name] for name in ("n", "events") if name in own}
    gains = found.of(EXTENDED, subgroup, BASELINE)
    return counts | gains | {f"{n}_baseline": e for n, e in before.items() if n not in counts} | own


def _likelihood_ratio(nested: Nested) -> Scores:
    scores, side = tested("lr", chi_squared(nested.statistic, nested.df)), nested.extended
    if nested.df == 1:
        value, se = side.fit.coefficients[-1], side.errors[-1]
        scores["marker_coefficient"] = wald(float(value), float(se))
        if side.fit.weighted:  # the error is the usual one, and only the limits are wider
            place = len(side.fit.coefficients) - 1
            scores["marker_coefficient"].se = math.sqrt(side.covariance[place, place])
    return scores


class _Gains:
    """Without `refitting`, the models are fixed. The predictions are of `rows` of the cohort."""

    def __init__(
        self,
        old: Prediction,
        new: Prediction,
        options: Options,
        refitting: Refitting | None,
        cohort: Cohort,
        rows: Ints | None,
    ) -> None:
        self.old, self.new, self.outcome, self.options = old, new, old.outcome, options
        self.refitting = refitting
        self.ledger = Ledger(refitting, cohort, rows)

    def estimates(self, measures: Iterable[str], naive: bool) -> Scores:
        values, found = Values(), Scores()
        for measure in measures:
            values.update(zip(NAMES[measure], _WORK[measure](self), strict=True))
        if not self.options.intervals:
            return {name: Estimate(value.estimate) for name, value in values.items()}
        errors = *self.ledger.errors(values.values()), self.ledger.widenings(values.values())
        fitted = self.refitting is not None and self.ledger.people is None
        for (name, value), se, fixed, wider in zip(values.items(), *errors, strict=True):
            found[name] = with_limits(name, value.estimate, se * wider, fitted)
            found[name].se = se
            if naive and name in LEADING:
                found[f"{name}_naive"] = Estimate(value.estimate, fixed)
        return found

    @property
    def threshold(self) -> float:
        return self.options.threshold_in(self.outcome)

    def _each(self, score: Callable[[Prediction], Linearised]) -> list[Linearised]:
        old, new = score(self.old), score(self.new)
        return [old, new, new - old]

    def _ranked(self, prediction: Prediction, fixed: Linearised) -> Linearised:
        return self.ledger.enter(
            fixed, self.refitting.ranking(prediction) if self.refitting else None
        )

    def _auc(self) -> list[Linearised]:
        return self._each(lambda p: self._ranked(p, discrimination.area_under_curve(p.ranking)))

    def _concordance(self) -> list[Linearised]:
        # C compares much the same pairs as the AUC at the horizon, and borrows its gradient.
        def index(uno: bool) -> list[Linearised]:
            linearised = concordance.linearised_concordance
            return self._each(lambda p: self._ranked(p, linearised(p.ranking, uno)))

        return index(False) + index(True)

    def _mean_risks(self, p: Prediction) -> ByOutcome:
        fixed = moving.mean_risks(p)
        if self.refitting is None:
            return ByOutcome(*map(self.ledger.enter, fixed))
        gradient = self.refitting.gradient(p, self.refitting.rate(p))
        return ByOutcome(*map(self.ledger.enter, fixed, gradient))

    def _idi(self) -> list[Linearised]:
        old, new = self._mean_risks(self.old), self._mean_risks(self.new)
        before, after = moving.discrimination_slope(old), moving.discrimination_slope(new)
        gain = moving.idi(new, old)
        total = gain.total
        return [before, after, total, *gain, moving.relative_idi(total, before)]

    def _nri(self) -> list[Linearised]:
        cuts, at_threshold = self.options.cuts_in(self.outcome), (self.threshold,)
        continuous, category = self._net_moves(None), self._net_moves(cuts)
        crossing = category if cuts == at_threshold else self._net_moves(at_threshold)
        weighted = moving.weighted_nri(
            self.ledger.enter(self.outcome.risk), crossing, *at_threshold
        )
        return [part for gain in (continuous, category, weighted) for part in (gain.total, *gain)]

    def _net_moves(self, cuts: tuple[float, ...] | None) -> ByOutcome:
        old, new, refitting, enter = self.old, self.new, self.refitting, self.ledger.enter
        fixed = moving.nri(self.outcome, moving.moves(new, old, cuts), self.options.nri_method)
        if refitting is None:
            return ByOutcome(*map(enter, fixed))
        if cuts is None:
            old_rate = new_rate = refitting.changing(old, new)
        else:
            scores = [refitting.nested.base.link(cut) for cut in cuts]
            old_rate = refitting.moving(old, moving.categories(new, cuts), scores)
            new_rate = refitting.moving(new, moving.categories(old, cuts), scores)
        upward = refitting.gradient(new, new_rate) - refitting.gradient(old, old_rate)
        events = enter(fixed.events, upward[0], refitting.noise(new, new_rate, 1, 0))
        return ByOutcome(
            events, enter(fixed.nonevents, -upward[1], refitting.noise(new, new_rate, 0, -1))
        )

    def _sensitivity(self) -> list[Linearised]:
        def score(p: Prediction) -> Linearised:
            point = decisions.operating_point(p.ranking, self.options.specificity)
            if (refitting := self.refitting) is None:
                return self.ledger.enter(point.sensitivity)
            cutoff = point.cutoff + refitting.scores[p][0] - p.ranking.score[0]
            cases, controls = refitting.gradient(p, rate := refitting.crossing(p, cutoff))
            # The cutoff follows the controls, so shifting every score changes nothing.
            level = sum(refitting.places[p])
            ratio = cases[level] / (controls[level] or math.inf)
            noise = refitting.noise(p, rate, 1, -ratio)
            return self.ledger.enter(point.sensitivity, cases - ratio * controls, noise)

        return self._each(score)

    def _brier(self) -> list[Linearised]:
        def score(p: Prediction) -> Linearised:
            fixed, risk = brier.squared_error(p).brier, self.outcome.risk.estimate
            if self.refitting is None:
                return self.ledger.enter(fixed)
            rate = 2 * (p.risk - self.outcome.cases) * self.refitting.rate(p)
            cases, controls = self.refitting.gradient(p, rate)
            return self.ledger.enter(fixed, risk * cases + (1 - risk) * controls)

        old, new, change = self._each(score)
        null = self.ledger.enter(brier.squared_error(self.new).null)
        return [old, new, change, (null - old) / null, (null - new) / null, (old - new) / null]

    def _net_benefit(self) -> list[Linearised]:
        def score(p: Prediction) -> Linearised:
            threshold, risk = self.threshold, self.outcome.risk.estimate
            fixed = decisions.net_benefit(p, threshold)
            if (refitting := self.refitting) is None:
                return self.ledger.enter(fixed)
            rate = refitting.crossing(p, refitting.nested.base.link(threshold))
            cases, controls = refitting.gradient(p, rate)
            harm = (1 - risk) * threshold / (1 - threshold)
            noise = refitting.noise(p, rate, risk, -harm)
            return self.ledger.enter(fixed, risk * cases - harm * controls, noise)

        return self._each(score)


_WORK: dict[str, Callable[[_Gains], list[Linearised]]] = {
    measure: getattr(_Gains, f"_{measure}") for measure in NAMES
}
