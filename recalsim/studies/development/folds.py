"""Cross-validation: each person's risk from a fit, and an imputation, that never saw them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from recalsim.arrays import Columns, Floats, Ints
from recalsim.cohorts import Cohort
from recalsim.errors import EstimationError
from recalsim.metrics import Outcome
from recalsim.models.baselines import Link
from recalsim.simulation import Experiment, Record, Runner, random_stream
from recalsim.studies.development.sample import Sample, resampling

Scorer = Callable[[Columns], Floats]
"""From people to their risks, on the scale of the learner's link."""


class Learner(Protocol):
    @property
    def link(self) -> Link: ...

    def learn(self, cohort: Cohort, rng: np.random.Generator) -> Scorer: ...


def deal(strata: Ints, folds: int, rng: np.random.Generator) -> Ints:
    """A fold for each person. Every fold has its share of each stratum."""
    shuffled = rng.permutation(len(strata))
    labels = np.empty(len(strata), np.int64)
    labels[shuffled[strata[shuffled].argsort(kind="stable")]] = np.arange(len(strata)) % folds
    return labels


def possible_folds(outcome: Outcome, wanted: int) -> int:
    """Fewer than wanted, if some fold would lack two people with the event and two without."""
    event_free = int(np.count_nonzero(outcome.status == outcome.status.max()))
    return min(wanted, outcome.events // 2, event_free // 2)


@dataclass(frozen=True, eq=False)
class _Fold:
    """One fold of each repeat. The folds share a random stream, and so the dealing."""

    sample: Sample
    learners: Sequence[Learner]
    fold: int
    folds: int

    def __call__(self, rng: np.random.Generator, record: Record) -> None:
        held_out = deal(self.sample.outcome.status, self.folds, rng) == self.fold
        seed = [int(rng.integers(2**63)), self.fold]
        cohort = self.sample.incomplete
        parts = cohort.take(~held_out), cohort.take(held_out)
        with resampling():
            training, others = self.sample.split(*parts, np.random.default_rng([*seed, 0]))
        for row, learner in enumerate(self.learners):
            try:
                with resampling():
                    # Each starts from the same numbers, so that adding one changes no other.
                    scorer = learner.learn(training, np.random.default_rng([*seed, 1]))
                    record.values[row] = scorer(others.columns)
            except EstimationError as error:
                record.fail([row], error.cause)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Scores by repeat, learner and person. They are missing in a fold that failed."""

    scores: Floats
    labels: Ints
    """Each person's fold, by repeat."""
    causes: Sequence[Counter[str]]
    """For each learner, how many folds each cause stopped."""


@dataclass(frozen=True)
class CrossValidation:
    """`stream` and `content` are plain data for the people, and for what is done with them."""

    folds: int
    repeats: int
    seed: int
    stream: Any
    content: Any

    @property
    def _stream(self) -> Any:
        return ["folds", self.folds, self.stream]

    def labels(self, sample: Sample) -> Ints:
        """Each person's fold, by repeat."""
        streams = (random_stream(self.seed, self._stream, r + 1) for r in range(self.repeats))
        return np.array([deal(sample.outcome.status, self.folds, rng) for rng in streams])

    def run(self, sample: Sample, learners: Sequence[Learner], runner: Runner) -> HeldOut:
        experiments = [
            Experiment(
                _Fold(sample, learners, fold, self.folds),
                labels=[{}] * len(learners),
                measures=[str(row) for row in range(fold, len(sample), self.folds)],
                stream=self._stream,
                content=[self.content, fold],
            )
            for fold in range(self.folds)
        ]
        simulation = runner.simulate(experiments, self.repeats, self.seed)
        labels = self.labels(sample)
        scores = np.empty((self.repeats, len(learners), len(sample)))
        causes = [Counter[str]() for _ in learners]
        for fold, part in enumerate(simulation.parts):
            for block in part.blocks():
                for repeat, values in enumerate(block.values, block.start):
                    scores[repeat][:, labels[repeat] == fold] = values
                for _, row, cause in block.failures:
                    causes[row][cause] += 1
        return HeldOut(scores, labels, causes)
