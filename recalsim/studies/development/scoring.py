"""Measures of a score: on a whole cohort, and on held-out folds."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from recalsim.arrays import Floats, Ints
from recalsim.errors import EstimationError
from recalsim.metrics import MEASURES, Estimate, Linearised, Options, Outcome, Prediction, Ranking
from recalsim.metrics.concordance import linearised_concordance
from recalsim.metrics.discrimination import area_under_curve
from recalsim.metrics.measures import Scores
from recalsim.metrics.regression import slope
from recalsim.models.baselines import Link, risk_from
from recalsim.scenario import Scenario

Row = dict[str, Any]

_SUITABLE = ("concordance", "auc", "royston", "slope", "oe", "ici", "gnd", "brier", "net_benefit")
_RANKED: dict[str, dict[str, Callable[[Ranking], Linearised]]] = {
    "concordance": {
        "harrell_c": lambda ranking: linearised_concordance(ranking, False),
        "uno_c": lambda ranking: linearised_concordance(ranking, True),
    },
    "auc": {"auc": area_under_curve},
}


def chosen_measures(scenario: Scenario, outcome: Outcome, *also: str) -> list[str]:
    keys = (*_SUITABLE, *also)
    return scenario.chosen_measures([key for key in keys if outcome.kind in MEASURES[key].kinds])


def predicted(outcome: Outcome, score: Floats, link: Link, estimated: int = 0) -> Prediction:
    """The score is the linear predictor only if it is on the outcome's own link."""
    ranking = Ranking(outcome, score)
    lp = ranking.score if (link == "logit") == (outcome.time is None) else None
    return Prediction(ranking, risk_from(link, score), lp, estimated)


@dataclass
class Measured:
    """Estimates by name, and why any measure gave none."""

    scores: Scores = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def add(self, key: str, work: Callable[[], Scores]) -> None:
        try:
            self.scores |= work()
        except EstimationError as error:
            self.failures[key] = error.cause

    def rows(self, labels: Mapping[str, Any]) -> list[Row]:
        return [{**labels, "measure": name, **asdict(e)} for name, e in self.scores.items()]


def measure(prediction: Prediction, keys: Iterable[str], options: Options) -> Measured:
    measured = Measured()
    for key in keys:
        score = MEASURES[key].score
        if score and prediction.outcome.kind in MEASURES[key].kinds:
            measured.add(key, partial(score, prediction, options))
    return measured


def counts(outcome: Outcome) -> Scores:
    return {"n": Estimate(outcome.n), "events": Estimate(outcome.events)}


class Folded:
    """Held-out scores of the folds that gave any.

    Each fold has its own model, so people are ranked only against others in their fold. Ranking
    them all together would put a useless score below 0.5.
    """

    def __init__(self, outcome: Outcome, score: Floats, link: Link, labels: Ints) -> None:
        if not (scored := ~np.isnan(score)).all():
            outcome, score, labels = outcome.take(scored), score[scored], labels[scored]
        self.pooled = predicted(outcome, score, link)
        self.rows = [np.flatnonzero(labels == fold) for fold in np.unique(labels)]
        self._ranked: dict[str, Linearised] = {}

    @cached_property
    def parts(self) -> list[Prediction]:
        return [self.pooled.take(rows, self.pooled.outcome.take(rows)) for rows in self.rows]

    def ranked(self, key: str, name: str) -> Linearised:
        """The mean over folds, with each person's influence on it (LeDell's standard error)."""
        if name not in self._ranked:
            each = [_RANKED[key][name](part.ranking) for part in self.parts]
            influence = np.empty(self.pooled.outcome.n)
            for rows, estimate in zip(self.rows, each, strict=True):
                influence[rows] = estimate.influence / len(each)
            self._ranked[name] = Linearised(float(np.mean([e.estimate for e in each])), influence)
        return self._ranked[name]

    def _discrimination(self, key: str) -> Scores:
        return {name: self.ranked(key, name).wald() for name in _RANKED[key]}

    def _slope(self) -> Scores:
        """Within folds, for the same reason."""
        lp = np.zeros(self.pooled.outcome.n)
        for rows in self.rows:
            if np.ptp(link := self.pooled.link[rows]):
                lp[rows] = link - link.mean()
        if self.pooled.outcome.kind == "competing":
            return {"calibration_slope": slope(self.pooled)}
        return {"calibration_slope": slope(Prediction(self.pooled.ranking, self.pooled.risk, lp))}

    def measure(self, keys: Sequence[str], options: Options) -> Measured:
        measured = Measured()
        for key in keys:
            if key in _RANKED:
                measured.add(key, partial(self._discrimination, key))
            elif key == "slope":
                measured.add(key, self._slope)
            elif key != "royston" and (score := MEASURES[key].score):
                measured.add(key, partial(score, self.pooled, options))
        return measured

    def differences(self, reference: "Folded", keys: Sequence[str]) -> Scores:
        """In discrimination, on the same people and folds."""
        names = [(key, name) for key in keys for name in _RANKED.get(key, ())]
        return {
            f"delta_{name}": (self.ranked(key, name) - reference.ranked(key, name)).wald()
            for key, name in names
        }


def over_repeats(repeats: Sequence[Measured]) -> Iterator[Row]:
    """The mean of each number. Tests are left out, unless there is only one repeat."""
    for name in dict.fromkeys(name for repeat in repeats for name in repeat.scores):
        each = [asdict(repeat.scores[name]) for repeat in repeats if name in repeat.scores]
        if len(repeats) == 1 or not name.startswith("gnd"):
            mean = {key: float(np.mean([one[key] for one in each])) for key in each[0]}
            spread = np.std([one["estimate"] for one in each], ddof=1) if each[1:] else np.nan
            yield {"measure": name, **mean, "mcse": spread / np.sqrt(len(each))}


def failed_folds(causes: Counter[str], total: int) -> str:
    why = " ".join(cause[0].upper() + cause[1:] for cause, _ in causes.most_common(3))
    return f"{causes.total():,} of {total:,} folds gave no model, and are left out. {why}"
