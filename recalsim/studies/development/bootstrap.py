"""Harrell's optimism: a score built on a resample does better there than on the cohort."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from recalsim.metrics import MEASURES, Options
from recalsim.metrics.measures import Scores
from recalsim.simulation import Experiment, Record, Replicates
from recalsim.studies.development.recipe import Recipe
from recalsim.studies.development.sample import Sample, outcome_of, resampling
from recalsim.studies.development.scoring import Row, measure, predicted

DEFAULT_SAMPLES = 200
CORRECTED = ("concordance", "auc", "slope", "brier")
_OPTIONS = Options(intervals=False)
_PARTS = ("resample", "original", "optimism")


@dataclass(frozen=True, eq=False)
class Resample:
    sample: Sample
    recipe: Recipe
    keys: Sequence[str]

    def __call__(self, rng: np.random.Generator, record: Record) -> None:
        sample, recipe, n = self.sample, self.recipe, len(self.sample)
        people = np.arange(n).repeat(np.bincount(rng.integers(n, size=n), minlength=n))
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
        own, original = (
            measure(predicted(outcome, score, recipe.link), keys, _OPTIONS)
            for outcome, score in (
                (outcome_of(drawn, recipe.horizon), on_resample),
                (sample.outcome, on_cohort),
            )
        )
        for name in own.scores.keys() & original.scores.keys():
            pair = own.scores[name].estimate, original.scores[name].estimate
            values = zip(_PARTS, (*pair, pair[0] - pair[1]), strict=True)
            record.put(0, {f"{name}_{part}": value for part, value in values})
        for key, cause in (own.failures | original.failures).items():
            record.fail([0], f"{key}: {cause}")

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


def corrected(apparent: Scores, replicates: Replicates) -> Iterator[Row]:
    """The optimism, and the apparent value less it. The apparent interval moves with it."""
    moments, measures = replicates.moments, replicates.experiment.measures
    for name, value in apparent.items():
        if f"{name}_optimism" in measures:
            place = 0, measures.index(f"{name}_optimism")
            optimism, both = moments.mean[place], {"measure": name, "mcse": moments.mcse[place]}
            yield {"evaluation": "optimism", "estimate": optimism, **both}
            moved = {key: getattr(value, key) - optimism for key in ("estimate", "lower", "upper")}
            yield {"evaluation": "corrected", **moved, "se": value.se, **both}
    for name, count in (("replicates", replicates.count), ("failures", moments.failed[0])):
        yield {"evaluation": "corrected", "measure": name, "estimate": count}


def chosen_shares(replicates: Replicates) -> list[float]:
    """For each term, the share of bootstrap samples in which it was chosen."""
    experiment, means = replicates.experiment, replicates.moments.mean[0]
    return [float(means[experiment.measures.index(name)]) for name in experiment.rates]
