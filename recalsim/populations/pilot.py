"""Pilot data, as people whom plain fits and draws can take for the population."""

from dataclasses import replace

import numpy as np

from recalsim.arrays import Column, Factor, values_of
from recalsim.cohorts.cohort import Cohort
from recalsim.cohorts.prepared import PreparedCohort

_ENOUGH = 200_000  # rows, past which more copies add nothing


def pilot_people(prepared: PreparedCohort) -> Cohort:
    """Each person is repeated by their weight, and their copies take the imputations in turn."""
    first, weights = prepared.cohort, prepared.cohort.weights
    n, each = len(first), prepared.imputations
    if weights is None:
        rows = np.arange(n).repeat(min(len(each), -(-_ENOUGH // n)))
    else:
        size = max(min(50 * n, _ENOUGH), n)
        rows = weights.cumsum().searchsorted((np.arange(size) + 0.5) * weights.sum() / size)
    turns = np.arange(len(rows)) % len(each)

    def mixed(name: str, column: Column) -> Column:
        values = values_of(column)[rows]
        for turn, one in enumerate(each[1:], start=1):
            values[turns == turn] = values_of(one.columns[name])[rows[turns == turn]]
        return Factor(values, column.levels) if isinstance(column, Factor) else values  # type: ignore[arg-type, return-value]

    columns = {name: mixed(name, column) for name, column in first.columns.items()}
    return replace(first.take(rows), columns=columns, survey_weights=None)
