"""A cohort as development uses it: in order of time, with its gaps still to fill."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recalsim.cohorts import Cohort
from recalsim.cohorts.imputation import Imputer
from recalsim.errors import EstimationError, InputError
from recalsim.metrics import Outcome


class Split(NamedTuple):
    training: Cohort
    others: Cohort


@dataclass(frozen=True, eq=False)
class Sample:
    incomplete: Cohort
    imputer: Imputer | None
    horizon: float | None

    def __len__(self) -> int:
        return len(self.incomplete)

    @cached_property
    def outcome(self) -> Outcome:
        return outcome_of(self.incomplete, self.horizon)

    def filled(self, rng: np.random.Generator) -> Cohort:
        if self.imputer is None:
            return self.incomplete
        return self.imputer.learn(self.incomplete, rng).apply(self.incomplete, rng)

    def split(self, training: Cohort, others: Cohort, rng: np.random.Generator) -> Split:
        """Both filled in, by what was learnt from `training` alone."""
        if self.imputer is None:
            return Split(training, others)
        fill = self.imputer.learn(training, rng)
        return Split(*(fill.apply(cohort, rng) for cohort in (training, others)))

    def as_binary(self) -> "Sample":
        """Whether the event came by the horizon. Right only if nobody was lost before it."""
        cohort = Cohort(self.incomplete.columns, None, self.outcome.cases.astype(np.int64))
        return replace(self, incomplete=cohort)


def outcome_of(cohort: Cohort, horizon: float | None) -> Outcome:
    return Outcome(cohort.time, cohort.event, None if cohort.time is None else horizon)


@contextmanager
def resampling() -> Iterator[None]:
    """The input passed as a whole, so a fault in part of it, such as a lost level, is a failure."""
    try:
        yield
    except InputError as error:
        raise EstimationError(error.cause) from error
