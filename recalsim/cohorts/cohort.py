"""The people of one cohort, whether generated or read."""

from collections.abc import Callable, Hashable, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from recalsim.arrays import Column, Floats, Ints, Rows, among, floats, ints
from recalsim.cohorts.sampling import Design, Sampling
from recalsim.errors import EstimationError
from recalsim.metrics.checks import Censoring
from recalsim.metrics.outcome import Kind, Outcome
from recalsim.models import Model, Terms

CENSORED, EVENT, COMPETING = 0, 1, 2
COMPETING_EVENTS = 5  # for each column, below which the competing hazard takes no terms
T = TypeVar("T")
_MOST_REMEMBERED = 64  # a real cohort outlives the replicates, and their terms


@dataclass(frozen=True, eq=False)
class Truth:
    """What only a simulation knows. Measurement error does not touch it."""

    values: Floats
    """A row for each linear predictor; without `to_risk`, one row of risks."""
    to_risk: Callable[[Floats], Floats] | None = None
    proportional: bool = False
    """Whether the first row is the risk's linear predictor."""

    @cached_property
    def risk(self) -> Floats:
        return self.to_risk(self.values) if self.to_risk else self.values[0]

    def take(self, rows: Rows) -> "Truth":
        return Truth(np.array([row[rows] for row in self.values]), self.to_risk, self.proportional)


@dataclass(frozen=True, eq=False)
class Cohort:
    """Predictors and outcome, row for row. A binary outcome has no `time`.

    Whatever fits or scores it needs the rows in order of time.
    """

    columns: Mapping[str, Column]
    time: Floats | None
    event: Ints
    truth: Truth | None = None
    sampling: Design | None = None
    person: Ints | None = None
    """Equal in the rows of one person, if anybody has several."""
    censoring: Censoring = "risk"
    """What loss to follow-up may depend on, unless a scenario says."""
    survey_weights: Floats | None = None
    """As the file gives them. Whatever fits or scores takes `weights`."""
    other_fills: tuple[Mapping[str, Column], ...] = ()
    """The columns again, with other draws in their gaps. `take` leaves them behind."""
    origin: Ints | None = None
    """Equal in the copies that a resample has made of one person."""
    imputed: Mapping[str, float] = field(default_factory=dict)
    """If this is one of several imputations: the share of each predictor that is drawn."""

    def __len__(self) -> int:
        return len(self.event)

    def event_as(self, cause: int) -> Ints:
        """The codes, with 1 for this cause and 2 for the other."""
        return self.event if cause == EVENT else ints(-self.event % 3)

    def take(self, rows: Rows) -> "Cohort":
        return Cohort(
            {name: column[rows] for name, column in self.columns.items()},
            among(self.time, rows),
            self.event[rows],
            self.truth and self.truth.take(rows),
            self.sampling and self.sampling.take(rows),
            among(self.person, rows),
            censoring=self.censoring,
            survey_weights=among(self.survey_weights, rows),
            origin=among(self.origin, rows),
            imputed=self.imputed,
        )

    @property
    def together(self) -> Ints:
        """Equal in the rows that no fold may part: a person's, and any copies of them."""
        known = self.person if self.origin is None else self.origin
        return np.arange(len(self)) if known is None else known

    def copied(self, rows: Ints) -> "Cohort":
        """These rising rows. Each copy of a person counts as somebody else, except to folds."""
        person = among(self.person, rows)
        if person is not None:
            copy = np.arange(len(rows)) - rows.searchsorted(rows)
            person = np.unique(person * (copy.max() + 1) + copy, return_inverse=True)[1]
        return replace(self.take(rows), person=person, origin=self.together[rows])

    def until(self, end: float | None) -> "Cohort":
        """With follow-up censored there."""
        if self.time is None or end is None or self.time.max() <= end:
            return self
        return replace(self, time=self.time.clip(max=end), event=self.event * (self.time <= end))

    def with_columns(self, columns: Mapping[str, Column]) -> "Cohort":
        """These beside its own, or in their place."""
        return replace(self, columns={**self.columns, **columns})

    @cached_property
    def weights(self) -> Floats | None:
        """How many each person stands for, by the design or the survey; None if all are alike.

        A survey's have a mean of 1, since their scale says nothing of the sample.
        """
        if self.survey_weights is not None:
            return floats(self.survey_weights / self.survey_weights.mean())
        return self.sampling.weights if self.sampling else None

    def time_order(self) -> Rows:
        """Stable, from two of numpy's quick sorts: its stable one takes several times as long."""
        if self.time is None:
            return slice(None)
        order, n = self.time.argsort(), len(self)
        ranks = np.append(0, np.diff(self.time[order]) > 0).cumsum()
        return ints(np.sort(ranks * n + order) % n)

    def by_time(self) -> "Cohort":
        return self if self.time is None else self.take(self.time_order())

    @cached_property
    def kind(self) -> Kind:
        """Over all follow-up."""
        if self.time is None:
            return "binary"
        return "competing" if self.event.max(initial=0) == COMPETING else "censored"

    @cached_property
    def _memory(self) -> dict[Hashable, tuple[Any, Any]]:
        return {}

    def remembered(self, key: Hashable, about: object, work: Callable[[], T]) -> T:
        """Do some work, or fail at it, once. `about` counts by identity: hashing would be slow."""
        if (found := self._memory.get(key := (key, id(about)))) is None:
            if len(self._memory) > _MOST_REMEMBERED:
                self._memory.clear()
            try:
                found = self._memory[key] = about, work()
            except EstimationError as error:
                found = self._memory[key] = about, error.with_traceback(None)
        if isinstance(result := found[1], EstimationError):
            raise copy(result)  # or its traceback would tie this cohort in a circle
        return result

    def forget(self) -> None:
        self._memory.clear()

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_memory"}

    def outcome(self, horizon: float | None) -> Outcome:
        horizon = None if self.time is None else horizon
        # Only the latest is kept: a large cohort may be judged at many horizons.
        if (kept := self._memory.get("outcome")) is None or kept[0] != horizon:
            outcome = Outcome(self.time, self.event, horizon, self.weights, self.person)
            kept = self._memory["outcome"] = horizon, outcome
        return cast(Outcome, kept[1])

    def risk(self, model: Model, horizon: float | None) -> Floats:
        """The mean over the fills, since the luck of a single one would pass for overfitting."""
        each = (model.risk(columns, horizon) for columns in (self.columns, *self.other_fills))
        return floats(sum(each) / (1 + len(self.other_fills)))

    def matrix(self, terms: Terms) -> Floats:
        return self.remembered("matrix", terms, lambda: terms.matrix(self.columns))

    def resample(self, rng: np.random.Generator) -> Ints:
        """The rising rows of a bootstrap sample, with all of a person's or none.

        A case-control sample keeps each cell's size, unless a person may be in several cells.
        """
        if not isinstance(self.sampling, Sampling) or self.person is not None:
            rows = np.arange(len(self))
            person = rows if self.person is None else np.unique(self.person, return_inverse=True)[1]
            n = person.max() + 1
            return rows.repeat(np.bincount(rng.integers(n, size=n), minlength=n)[person])
        cells, counts = self.sampling.cells, self.sampling.counts
        picks = (counts.cumsum() - counts)[cells] + rng.integers(counts[cells])
        return np.sort(cells.argsort(kind="stable")[picks])

    def deal(self, strata: Ints, folds: int, rng: np.random.Generator) -> Ints:
        """Each row's fold. A fold has its share of every stratum, and all of a person's rows."""
        _, first, person = np.unique(self.together, return_index=True, return_inverse=True)
        shuffled, labels = rng.permutation(len(first)), np.empty(len(first), np.int64)
        dealt = shuffled[strata[first][shuffled].argsort(kind="stable")]
        labels[dealt] = np.arange(len(first)) % folds
        return labels[person]
