"""Imputations as one cohort, so that a penalty or a test is settled once for them all."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recalsim.arrays import Column, Factor, Floats, floats, ints, values_of
from recalsim.cohorts import Cohort
from recalsim.columns.held import AS_HELD

_ROW = f"{AS_HELD}#row"


def stacked(cohorts: Sequence[Cohort]) -> Cohort:
    """Each row's copies together, and so still in order of time."""
    first, rows = cohorts[0], np.arange(len(cohorts[0])).repeat(len(cohorts))

    def column(name: str) -> Column:
        each = [cohort.columns[name] for cohort in cohorts]
        values = np.column_stack(list(map(values_of, each))).ravel()
        if isinstance(each[0], Factor):
            return Factor(ints(values), each[0].levels)
        return floats(values)

    columns = {name: column(name) for name in first.columns}
    return replace(first.copied(rows), columns=columns | {_ROW: floats(rows)})


class Stacking(NamedTuple):
    """How many copies a row has, and what its gaps multiply a coefficient's variance by."""

    copies: float = 1.0
    inflation: float = 1.0

    @classmethod
    def of(cls, cohort: Cohort, inputs: Sequence[str], x: Floats, cause: int) -> "Stacking":
        """From the spread of `x`, made of `inputs`, within a row's copies and between rows."""
        if _ROW not in cohort.columns:
            shares = floats([cohort.imputed.get(name, 0.0) for name in inputs] or [0.0])
            # The gaps' own noise, and this draw's.
            return cls(1.0, 1 + 2 * float(np.mean(shares / (1 - shares))))
        _, starts, row = np.unique(cohort.columns[_ROW], return_index=True, return_inverse=True)  # type: ignore[call-overload]
        sizes, had = np.bincount(row), cohort.event == cause
        if (copies := len(row) / len(sizes)) == 1 or not x.size:
            return cls(copies)
        weights = (had - had.mean()) ** 2  # the rarer outcome carries the information
        x = x - np.average(x, 0, weights)
        x = x / np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
        apart = x - (np.add.reduceat(x, starts) / sizes[:, None])[row]
        whole, within = ((one.T * weights) @ one for one in (x, apart))
        missing = np.linalg.eigvals(np.linalg.pinv(whole, 1e-9) @ within).real
        missing = (missing * copies / (copies - 1)).clip(0, 0.95)
        return cls(copies, 1 + (1 + 1 / copies) * float(np.mean(missing / (1 - missing))))

    @property
    def noise(self) -> float:
        """What a useless column adds to a likelihood ratio."""
        return self.copies * self.inflation

    @property
    def unseen(self) -> float:
        """As `Lasso.unseen`. Held-out people were imputed to agree with the rest, noise and all."""
        seen = 1 / self.inflation if self.copies > 1 else 1
        return 2 * self.copies * (self.inflation - seen)
