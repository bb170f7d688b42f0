"""A cohort ready for analysis, with the account of how it came to be."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from recalsim.arrays import Columns, Ints
from recalsim.cohorts import summary
from recalsim.cohorts.assumptions import Alternative, Assumed
from recalsim.cohorts.cohort import Cohort
from recalsim.cohorts.imputation import Imputer
from recalsim.errors import InputError
from recalsim.metrics.outcome import Kind

if TYPE_CHECKING:
    import pandas as pd

    from recalsim.cohorts.settings import CohortFile


@dataclass(frozen=True, eq=False)
class Imputed:
    """The same people, in order of time: as recorded, and with their gaps filled in each way."""

    recorded: Cohort
    completed: Sequence[Cohort]
    imputer: Imputer | None = None
    """What fills the gaps again, wherever people are held out."""

    @classmethod
    def whole(cls, cohort: Cohort) -> "Imputed":
        return cls(cohort, (cohort,))

    def forget(self) -> None:
        """Free the fits and outcomes of a grid's cell that is finished."""
        for cohort in (self.recorded, *self.completed):
            cohort.forget()

    def map(self, change: Callable[[Cohort], Cohort]) -> "Imputed":
        recorded = change(self.recorded)
        completed = [recorded if one is self.recorded else change(one) for one in self.completed]
        return Imputed(recorded, completed, self.imputer)


@dataclass(frozen=True)
class Step:
    """One row of the flow table."""

    step: str
    removed: int
    remaining: int


@dataclass(frozen=True, eq=False)
class PreparedCohort:
    """`imputations` hold the same people in file order; `rows` are their positions in the file.

    `incomplete` is those people with their gaps unfilled. `eligible` also has the people whom
    missing predictors removed.
    """

    name: str
    imputations: tuple[Cohort, ...]
    incomplete: Cohort
    eligible: Cohort
    rows: Ints
    steps: Sequence[Step]
    notes: Sequence[str]
    imputer: Imputer | None
    assumed: Sequence[Assumed]
    spare: Collection[str] = ()
    """Columns that were read only in case a user's function wants them."""
    settings: "CohortFile | None" = None
    """Of a real cohort."""
    identities: Ints | None = None
    """Under `id`: each row's person, numbered alike whichever of the file's rows are kept."""

    @property
    def cohort(self) -> Cohort:
        return self.imputations[0]

    @property
    def kind(self) -> Kind:
        return self.cohort.kind

    @property
    def weighted(self) -> bool:
        return self.cohort.weights is not None

    def reference(self) -> Columns:
        return self.cohort.columns

    def expected(self, horizon: float | None) -> tuple[float, float]:
        """As of a population: the risk by the horizon, and the share with an event."""
        cohort = self.by_time.recorded
        share = float(np.average(cohort.event == 1, weights=cohort.weights))
        return cohort.outcome(horizon).observed.estimate, share

    @cached_property
    def flow(self) -> "pd.DataFrame":
        """How many people each step removed, in order."""
        import pandas as pd

        return pd.DataFrame(self.steps)

    def completeness(self, by: str | None = None) -> "pd.DataFrame":
        """How many of the eligible have each column recorded, in all and in each group."""
        import pandas as pd

        return pd.DataFrame(
            summary.completeness(self.eligible, self.described(self.eligible), by),
            columns=["group", "column", "recorded", "missing", "percent_recorded"],
        )

    def characteristics(self, by: str | None = None) -> "pd.DataFrame":
        """The recorded values of those analysed. Nothing imputed or assumed enters it."""
        import pandas as pd

        people = self.incomplete
        each = summary.characteristics(people, self.described(people), by)
        rows = people.remembered(("characteristics", by), self.spare, lambda: list(each))
        return pd.DataFrame(rows, columns=["group", "column", "level", *summary.SUMMARIES])

    @cached_property
    def by_time(self) -> Imputed:
        """Imputations share the columns that have no gaps."""
        recorded, order = self.incomplete, self.incomplete.time_order()
        ordered = recorded.take(order)

        def filled(cohort: Cohort) -> Cohort:
            own = {n: c[order] for n, c in cohort.columns.items() if c is not recorded.columns[n]}
            return replace(ordered.with_columns(own), imputed=cohort.imputed) if own else ordered

        return Imputed(ordered, list(map(filled, self.imputations)), self.imputer)

    @property
    def left_out(self) -> int:
        """How many of the eligible are not analysed."""
        return len(self.eligible) - len(self.incomplete)

    @property
    def constants(self) -> Columns:
        """One row, of what was assumed to be the same in everyone."""
        names = (one.name for one in self.assumed if one.assumption.prevalence is None)
        return {name: self.cohort.columns[name][:1] for name in names}

    def at_random(self, inputs: Collection[str]) -> list[str]:
        drawn = (one.name for one in self.assumed if one.assumption.prevalence is not None)
        return [name for name in drawn if name in inputs]

    def require_recorded(self, inputs: Collection[str]) -> None:
        """Before their effects are learnt from these people."""
        for name in self.at_random(inputs):
            raise InputError(
                f'"{name}" is assigned at random here, so these people cannot show its effect.',
                "Leave it out, or keep a model's own effect, as BASELINE and SLOPE do.",
            )

    def sensitivity(self, horizon: float | None = None) -> list[Alternative]:
        """The cohort under each other assumption, one predictor at a time."""
        return [other for one in self.assumed for other in one.alternatives(self.cohort, horizon)]

    def described(self, cohort: Cohort) -> Columns:
        assumed = {*self.spare, *(one.name for one in self.assumed)}
        return {name: column for name, column in cohort.columns.items() if name not in assumed}


@dataclass(frozen=True, eq=False)
class Predictors:
    """`frame` is the file as the user had it. `columns` align with it, and keep their gaps."""

    frame: "pd.DataFrame"
    columns: Columns
    notes: Sequence[str]
