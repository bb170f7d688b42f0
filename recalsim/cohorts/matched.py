"""Imputing in matched sets, whose people are compared only with each other.

Sets differ in level, by their batch or centre. A value that ignored its set's would add noise to
that comparison, and shrink its coefficient.
"""

from collections.abc import Callable, Sequence

import numpy as np

from recalsim.arrays import Column, Factor, Flags, Floats, floats, ints, is_missing, values_of
from recalsim.cohorts.censored import beyond_limits
from recalsim.cohorts.cohort import Cohort
from recalsim.cohorts.logarithms import scores_of
from recalsim.columns.held import AS_HELD

_TURNS = 4


def of_mates(cohort: Cohort, name: str, sets: str) -> Floats:
    """The mean normal score of the others in each person's set."""
    column = cohort.columns[name]
    return _of_others(scores_of(column), cohort.columns[sets], ~is_missing(column))


def _of_others(values: Floats, sets: Column, known: Flags) -> Floats:
    codes = np.unique(values_of(sets), return_inverse=True)[1]
    sums, counts = (np.bincount(codes, own)[codes] - own for own in (values, known))
    return floats(sums / counts.clip(min=1))


def means_of_mates(cohort: Cohort, sets: str | None, x: Floats) -> list[Floats]:
    """The others' mean of each column. Beside these, a logistic fit is near the conditional one."""
    if not sets:
        return []
    everyone = np.ones(len(x), dtype=bool)
    return [_of_others(one, cohort.columns[sets], everyone) for one in x.T]


def of_sets(cohort: Cohort, so_far: Cohort, names: Sequence[str], sets: str) -> dict[str, Floats]:
    """Further predictors: the others' level of each number, or a known one's distance from it."""
    found, beyond = {}, beyond_limits(cohort, names)
    for name in (name for name in names if not isinstance(cohort.columns[name], Factor)):
        known = not (name in beyond or is_missing(cohort.columns[name]).any())
        own = scores_of(cohort.columns[name]) if known else 0
        found[f"{AS_HELD}~{name}"] = of_mates(so_far, name, sets) - own
    return found


def in_turns(
    filled: Cohort, again: Callable[[Cohort], Cohort], names: Sequence[str], sets: str
) -> Cohort:
    """Gaps in one set depend on each other, so half of its people wait while the rest move."""
    places = values_of(filled.columns[sets]).argsort(kind="stable").argsort()
    for turn in range(_TURNS):
        new, old, moves = again(filled).columns, filled.columns, places % 2 == turn % 2
        filled = filled.with_columns({name: _either(moves, new[name], old[name]) for name in names})
    return filled


def _either(first: Flags, one: Column, other: Column) -> Column:
    chosen = np.where(first, values_of(one), values_of(other))
    return Factor(ints(chosen), one.levels) if isinstance(one, Factor) else chosen
