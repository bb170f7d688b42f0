"""The people of one cohort, whether generated or read."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from recalsim.arrays import Column, Floats, Ints, Rows

CENSORED, EVENT, COMPETING = 0, 1, 2


@dataclass(frozen=True, eq=False)
class Cohort:
    """Predictors and outcome, row for row. A binary outcome has no `time`."""

    columns: Mapping[str, Column]
    time: Floats | None
    event: Ints

    def __len__(self) -> int:
        return len(self.event)

    def take(self, rows: Rows) -> "Cohort":
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Cohort(columns, None if self.time is None else self.time[rows], self.event[rows])

    def by_time(self) -> "Cohort":
        """Shortest follow-up first: fitting and scoring then need no sort of their own."""
        return self if self.time is None else self.take(np.argsort(self.time, kind="stable"))
