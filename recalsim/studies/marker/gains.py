"""Every measure of the two models and of the gain between them, allowing for their fitting."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property

from recalsim.arrays import Floats
from recalsim.metrics import accuracy, concordance, decisions, discrimination
from recalsim.metrics import reclassification as moving
from recalsim.metrics.estimate import Estimate, Linearised, logit_wald, wald
from recalsim.metrics.measures import Options
from recalsim.metrics.prediction import Prediction
from recalsim.metrics.reclassification import ByOutcome, part_names
from recalsim.studies.marker.intervals import bent
from recalsim.studies.marker.nested import Nested, predict
from recalsim.studies.marker.refitting import Refitting
from recalsim.studies.marker.sample import Sample

Values = dict[str, Linearised]


def _trio(*measures: str) -> tuple[str, ...]:
    return tuple(name for m in measures for name in (f"{m}_baseline", m, f"delta_{m}"))


NAMES = {
    "auc": _trio("auc"),
    "concordance": _trio("harrell_c", "uno_c"),
    "idi": (*_trio("discrimination_slope")[:2], *part_names("idi"), "relative_idi"),
    "nri": part_names("nri_continuous", "nri_category", "nri_weighted"),
    "sensitivity": _trio("sensitivity_at_specificity"),
    "brier": _trio("brier"),
    "net_benefit": _trio("net_benefit"),
}
"""What each entry of `measures` gives."""

GAINS = {
    "delta_auc": "ΔAUC",
    "delta_harrell_c": "Δ Harrell's C",
    "delta_uno_c": "Δ Uno's C",
    "idi": "IDI",
    "relative_idi": "Relative IDI",
    "nri_continuous": "NRI(>0)",
    "nri_category": "Category NRI",
    "nri_weighted": "Weighted NRI",
    "delta_sensitivity_at_specificity": "Δ sensitivity",
    "delta_brier": "Δ Brier score",
    "delta_net_benefit": "Δ net benefit",
}
"""The whole gains, as opposed to their parts and the models' own values, with their titles."""

# Gains that grow with the square of a weak marker's effect, and the direction of a gain.
_QUADRATIC = dict.fromkeys(
    ("delta_auc", "delta_harrell_c", "delta_uno_c", *part_names("idi"), "relative_idi"), 1
) | {"delta_brier": -1}
_SHARES = ("auc", "harrell_c", "uno_c", "discrimination_slope", "sensitivity", "brier")


class Comparison:
    """The two models on the sample that they were fitted to, or else on `other` people.

    There the models are fixed, as they are everywhere without `options.intervals`.
    """

    def __init__(self, nested: Nested, options: Options, other: Sample | None = None) -> None:
        self.nested, self.options = nested, options
        self.sample = nested.sample if other is None else other
        self.outcome = self.sample.outcome
        self.outcome.require_events()
        self.old, self.new = (
            predict(nested.base, self.sample),
            predict(nested.extended, self.sample),
        )
        refitted = other is None and options.intervals
        self.refitting = Refitting(nested, self.old, self.new) if refitted else None
        self.naive: dict[str, Estimate] = {}
        """The gains so far asked for that have a test in the literature, with fixed models."""

    def values(self, measures: Iterable[str]) -> Values:
        values: Values = {}
        for measure in measures:
            if measure in NAMES:
                values |= zip(NAMES[measure], _WORK[measure](self), strict=True)
        return values

    def estimates(self, measures: Iterable[str]) -> dict[str, Estimate]:
        """With the default 95% intervals."""
        found, nested = {}, self.nested
        test = nested.statistic, nested.df, nested.pvalue
        for name, value in self.values(measures).items():
            if self.refitting and name in _QUADRATIC:
                found[name] = bent(value.estimate, self.se(value), *test, _QUADRATIC[name])
            elif name.startswith(_SHARES) and 0 < value.estimate < 1:
                found[name] = logit_wald(value.estimate, self.se(value))
            else:
                found[name] = wald(value.estimate, self.se(value))
        return found

    def se(self, value: Linearised) -> float:
        return self.sample.sampling.se(value.influence) if self.sample.sampling else value.se

    @property
    def threshold(self) -> float:
        given = self.options.threshold
        return self.outcome.risk.estimate if given is None else given

    @property
    def cuts(self) -> tuple[float, ...]:
        return self.options.risk_categories or (self.threshold,)

    def _note_naive(self, gain: str, fixed: Linearised) -> None:
        self.naive[gain] = Estimate(fixed.estimate, self.se(fixed))

    def _each(self, score: Callable[[Prediction], Linearised]) -> list[Linearised]:
        old, new = score(self.old), score(self.new)
        return [old, new, new - old]

    @cached_property
    def _through_ranks(self) -> dict[Prediction, Floats]:
        refitting = self.refitting
        return {p: refitting.ranking(p) for p in (self.old, self.new)} if refitting else {}

    def _ranked(self, prediction: Prediction, fixed: Linearised) -> Linearised:
        return _plus(fixed, self._through_ranks[prediction]) if self.refitting else fixed

    def _mixed(
        self, prediction: Prediction, fixed: Linearised, rate: Floats, worth: tuple[float, float]
    ) -> Linearised:
        """For a measure that sums a value's means among cases and controls, each at its worth."""
        assert self.refitting
        gradient = worth @ self.refitting.gradient(prediction, rate)
        return _plus(fixed, self.refitting.through(prediction, gradient))

    def _auc(self) -> list[Linearised]:
        def area(prediction: Prediction) -> Linearised:
            return discrimination.area_under_curve(prediction.ranking)

        self._note_naive("delta_auc", area(self.new) - area(self.old))
        return self._each(lambda p: self._ranked(p, area(p)))

    def _concordance(self) -> list[Linearised]:
        # C compares much the same pairs as the AUC at the horizon, and borrows its gradient.
        def index(uno: bool) -> list[Linearised]:
            linearised = concordance.linearised_concordance
            return self._each(lambda p: self._ranked(p, linearised(p.ranking, uno)))

        return index(False) + index(True)

    def _idi(self) -> list[Linearised]:
        old, new = moving.mean_risks(self.old), moving.mean_risks(self.new)
        self._note_naive("idi", moving.idi(new, old).total)
        if refitting := self.refitting:
            old, new = (
                ByOutcome(*map(_plus, means, refitting.through(p, refitting.gradient(p, rate))))
                for p, means in ((self.old, old), (self.new, new))
                for rate in [self.nested.base.rate(p)]
            )
        gain, slopes = moving.idi(new, old), [moving.discrimination_slope(m) for m in (old, new)]
        total = gain.total
        return [*slopes, total, *gain, moving.relative_idi(total, slopes[0])]

    def _nri(self) -> list[Linearised]:
        continuous, category = self._net_moves(None), self._net_moves(self.cuts)
        at_threshold = (self.threshold,)
        crossing = category if self.cuts == at_threshold else self._net_moves(at_threshold)
        weighted = moving.weighted_nri(self.outcome, crossing, self.threshold)
        return [part for gain in (continuous, category, weighted) for part in (gain.total, *gain)]

    def _net_moves(self, cuts: tuple[float, ...] | None) -> ByOutcome:
        old, new, refitting = self.old, self.new, self.refitting
        fixed = moving.nri(self.outcome, moving.moves(new, old, cuts), self.options.nri_method)
        if cuts is None:
            self._note_naive("nri_continuous", fixed.total)
        if refitting is None:
            return fixed
        if cuts is None:
            old_rate = new_rate = refitting.changing(old, new)
        else:
            scores = [self.nested.base.link(cut) for cut in cuts]
            old_rate = refitting.moving(old, moving.categories(new, cuts), scores)
            new_rate = refitting.moving(new, moving.categories(old, cuts), scores)
        upward = refitting.through(new, refitting.gradient(new, new_rate))
        upward -= refitting.through(old, refitting.gradient(old, old_rate))
        return ByOutcome(_plus(fixed.events, upward[0]), _plus(fixed.nonevents, -upward[1]))

    def _sensitivity(self) -> list[Linearised]:
        def score(p: Prediction) -> Linearised:
            point = decisions.operating_point(p.ranking, self.options.specificity)
            if self.refitting is None:
                return point.sensitivity
            # The cutoff follows the controls, so shifting every score changes nothing.
            rate = self.refitting.crossing(p, point.cutoff)
            cases, controls = self.refitting.gradient(p, rate)[:, -1]
            return self._mixed(p, point.sensitivity, rate, (1, -cases / (controls or math.inf)))

        return self._each(score)

    def _brier(self) -> list[Linearised]:
        def score(p: Prediction) -> Linearised:
            fixed, risk = accuracy.squared_error(p).brier, self.outcome.risk.estimate
            if self.refitting is None:
                return fixed
            rate = 2 * (p.risk - self.outcome.cases) * self.nested.base.rate(p)
            return self._mixed(p, fixed, rate, (risk, 1 - risk))

        return self._each(score)

    def _net_benefit(self) -> list[Linearised]:
        def score(p: Prediction) -> Linearised:
            threshold, risk = self.threshold, self.outcome.risk.estimate
            fixed = decisions.net_benefit(p, threshold)
            if self.refitting is None:
                return fixed
            rate = self.refitting.crossing(p, self.nested.base.link(threshold))
            return self._mixed(p, fixed, rate, (risk, (risk - 1) * threshold / (1 - threshold)))

        return self._each(score)


_WORK: dict[str, Callable[[Comparison], list[Linearised]]] = {
    measure: getattr(Comparison, f"_{measure}") for measure in NAMES
}


def _plus(fixed: Linearised, influence: Floats) -> Linearised:
    return Linearised(fixed.estimate, fixed.influence + influence)
