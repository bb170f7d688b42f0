"""The bootstrap's corrections for optimism: Efron and Tibshirani's .632+, and Harrell's."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from recalsim.arrays import Ints
from recalsim.errors import EstimationError
from recalsim.metrics import MEASURES, Estimate, Options, Prediction
from recalsim.metrics.measures import Scores
from recalsim.simulation import Experiment, Record, Replicates
from recalsim.studies.development.recipe import Recipe
from recalsim.studies.development.sample import Sample, outcome_of, resampling
from recalsim.studies.development.scoring import Measured, Row, measure, predicted

DEFAULT_SAMPLES = 200
CORRECTED = ("concordance", "auc", "slope", "brier")
_OPTIONS = Options(intervals=False)
_PARTS = ("resample", "original", "optimism", "out_of_bag")
_DRAWN = 0.632  # the share of people who are in a bootstrap sample


@dataclass(frozen=True, eq=False)
class Resample:
    sample: Sample
    recipe: Recipe
    keys: Sequence[str]

    def __call__(self, rng: np.random.Generator, record: Record) -> None:
        sample, recipe, n = self.sample, self.recipe, len(self.sample)
        copies = np.bincount(rng.integers(n, size=n), minlength=n)
        people = np.arange(n).repeat(copies)
        with resampling():
            drawn, everyone = sample.split(sample.incomplete.take(people), sample.incomplete, rng)
            record.keep("resample", drawn)
            built = recipe.build(drawn, rng, people)
            on_cohort = built.model.score(everyone.columns, recipe.horizon)
            on_resample = (
                built.model.score(drawn.columns, recipe.horizon)
                if sample.imputer
                else on_cohort[people]
            )
        record.put(0, {name: place in built.chosen for place, name in enumerate(self.choices)})
        keys = [key for key in self.keys if built.chosen or key != "slope"]
        if keys != self.keys:
            record.fail([0], "no term was chosen, so there is no calibration slope.")
        in_resample = predicted(outcome_of(drawn, recipe.horizon), on_resample, recipe.link)
        in_cohort = predicted(sample.outcome, on_cohort, recipe.link)
        _put(
            record,
            measure(in_resample, keys, _OPTIONS),
            measure(in_cohort, keys, _OPTIONS),
            _among(in_cohort, np.flatnonzero(copies == 0), keys),
        )

    @property
    def names(self) -> list[str]:
        return [name for key in self.keys for name in MEASURES[key].names]

    @property
    def choices(self) -> list[str]:
        selects = self.recipe.selection.method != "none"
        return [f"chose {term}" for term in self.recipe.terms] if selects else []

    def experiment(self, labels: Mapping[str, Any], stream: Any, content: Any) -> Experiment:
        measures = [f"{name}_{part}" for name in self.names for part in _PARTS] + self.choices
        row = {**labels, "evaluation": "bootstrap"}
        return Experiment(self, [row], measures, ["bootstrap", stream], content, self.choices)


def _among(prediction: Prediction, rows: Ints, keys: Sequence[str]) -> Measured:
    try:
        return measure(prediction.take(rows, prediction.outcome.take(rows)), keys, _OPTIONS)
    except EstimationError as error:
        return Measured(failures=dict.fromkeys(keys, error.cause))


def _put(record: Record, own: Measured, original: Measured, left_out: Measured) -> None:
    for name in own.scores.keys() & original.scores.keys():
        here, there = own.scores[name].estimate, original.scores[name].estimate
        parts = {"resample": here, "original": there, "optimism": here - there}
        record.put(0, {f"{name}_{part}": value for part, value in parts.items()})
    record.put(0, {f"{name}_out_of_bag": e.estimate for name, e in left_out.scores.items()})
    for key, cause in (own.failures | original.failures).items():
        record.fail([0], f"{key}: {cause}")
    for key, cause in left_out.failures.items():
        record.fail([0], f"{key}, among those left out of the sample: {cause}")


def by_chance(prediction: Prediction, name: str) -> float:
    """What a measure would be if these risks were dealt out to people at random."""
    observed, risk = prediction.outcome.observed.estimate, prediction.risk
    brier = float(np.mean(observed * (1 - risk) ** 2 + (1 - observed) * risk**2))
    others = {"calibration_slope": 0.0, "brier": brier, "ipa": 1 - brier / (observed - observed**2)}
    return others.get(name, 0.5)


def plus_632(apparent: float, out_of_bag: float, chance: float) -> float:
    """The more of the apparent lead over chance is lost out of bag, the more that value weighs.

    It is not held at chance from below, as that would lift the average of useless scores.
    """
    lead = apparent - chance
    lost = min(max((apparent - out_of_bag) / lead, 0.0), 1.0) if abs(lead) > 1e-9 else 1.0
    return apparent + (out_of_bag - apparent) * _DRAWN / (1 - (1 - _DRAWN) * lost)


def corrected(prediction: Prediction, apparent: Scores, replicates: Replicates) -> Iterator[Row]:
    """Both corrections of the `apparent` scores of `prediction`, and what each is made from."""
    moments = replicates.moments
    columns = zip(replicates.experiment.measures, moments.mean[0], moments.mcse[0], strict=True)
    means = {name: (mean, mcse) for name, mean, mcse in columns if not math.isnan(mean)}
    for name, value in apparent.items():
        if found := means.get(f"{name}_out_of_bag"):
            (mean, mcse), chance = found, by_chance(prediction, name)
            low, middle, high = (
                plus_632(value.estimate, at, chance) for at in (mean - mcse, mean, mean + mcse)
            )
            yield {"evaluation": "out_of_bag", "measure": name, "estimate": mean, "mcse": mcse}
            yield _moved("corrected", name, value, middle, abs(high - low) / 2)
        if found := means.get(f"{name}_optimism"):
            mean, mcse = found
            yield {"evaluation": "optimism", "measure": name, "estimate": mean, "mcse": mcse}
            yield _moved("harrell_corrected", name, value, value.estimate - mean, mcse)
    for name, count in (("replicates", replicates.count), ("failures", moments.failed[0])):
        yield {"evaluation": "corrected", "measure": name, "estimate": count}


def _moved(evaluation: str, name: str, apparent: Estimate, to: float, mcse: float) -> Row:
    """The apparent interval moves with the estimate. A score with no terms has none to move."""
    shift, moved = to - apparent.estimate, Estimate(to)
    if apparent.se > 1e-12:
        moved = Estimate(to, apparent.se, apparent.lower + shift, apparent.upper + shift)
    return {"evaluation": evaluation, "measure": name, **asdict(moved), "mcse": mcse}


def chosen_shares(replicates: Replicates) -> list[float]:
    """For each term, the share of bootstrap samples in which it was chosen."""
    experiment, means = replicates.experiment, replicates.moments.mean[0]
    return [float(means[experiment.measures.index(name)]) for name in experiment.rates]
