"""The array types that pass between layers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Rows = NDArray[Any] | slice
A = TypeVar("A", Floats, Ints)


@dataclass(frozen=True, eq=False)
class Factor:
    """A categorical column. `codes` index `levels`, the reference first; -1 is missing."""

    codes: Ints
    levels: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Rows) -> "Factor":
        return Factor(self.codes[rows], self.levels)

    def mapped(self, places: Iterable[int], levels: Iterable[str]) -> "Factor":
        """Each of its levels goes to its place among these. A gap stays one."""
        return Factor(ints([*places, -1])[self.codes], tuple(levels))


Column = Floats | Factor
Columns = Mapping[str, Column]


def is_missing(column: Column) -> Flags:
    return column.codes < 0 if isinstance(column, Factor) else np.isnan(column)


def with_gaps(column: Column, gone: Flags) -> Column:
    if isinstance(column, Factor):
        return Factor(np.where(gone, -1, column.codes), column.levels)
    return np.where(gone, np.nan, column)


def values_of(column: Column) -> Floats | Ints:
    """Its numbers, or the codes of its levels."""
    return column.codes if isinstance(column, Factor) else column


def is_binary(numbers: Floats) -> Flags:
    """Which are 0, 1 or missing."""
    fine: Flags = (numbers == 0) | (numbers == 1) | np.isnan(numbers)
    return fine


def row_count(columns: Columns) -> int:
    return len(next(iter(columns.values()), ()))


def quantiles(values: Floats, shares: ArrayLike, weights: Floats | None, **how: Any) -> Floats:
    """numpy's; or with weights, the least values at or below which those shares of them lie."""
    if weights is None:
        return floats(np.quantile(values, floats(shares), **how))
    # A share that is met exactly must not depend on rounding, and so on the weights' scale.
    below = floats(shares) * (1 - 1e-10)
    return floats(np.quantile(values, below, method="inverted_cdf", weights=weights))


def variance(values: Floats, weights: Floats | None) -> float:
    return float(values.var(ddof=1) if weights is None else np.cov(values, aweights=weights))


def representative(values: Floats, weights: Floats | None) -> Floats:
    """As many values, which are spread without weights as these are with them."""
    n = len(values)
    return values if weights is None else quantiles(values, (np.arange(n) + 0.5) / n, weights)


def among(values: A | None, rows: Rows) -> A | None:
    return None if values is None else values[rows]


def runs(ordered: Floats) -> tuple[Ints, Ints]:
    """Where each run of equal values starts, and its length."""
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    return starts, np.diff(starts, append=len(ordered))


def effective_size(weights: Floats) -> float:
    """Kish's: the people who would give a mean as precisely without weights."""
    return float(weights.sum() ** 2 / (weights @ weights))


# Kernels compile once per dtype, layout and write flag, so every array takes one form.
def floats(values: ArrayLike) -> Floats:
    return _plain(np.asarray(values, dtype=np.float64, order="C"))


def ints(values: ArrayLike) -> Ints:
    return _plain(np.asarray(values, dtype=np.int64, order="C"))


def _plain(array: NDArray[Any]) -> NDArray[Any]:
    return array if array.flags.writeable else array.copy()


def by_person(influence: Floats, person: Ints | None) -> Floats:
    """Sums over each person's rows, which are the last axis. People are independent; rows not."""
    if person is None or not influence.size:
        return influence
    codes = person - person.min()
    return floats(np.apply_along_axis(lambda row: np.bincount(codes, row), -1, influence))


def as_written(risk: Floats, precision: float = 1e-15) -> Floats:
    """1 - 0.9 falls just short of 0.1, and would be below a threshold of 10%."""
    near = risk.round(4)
    return np.where((np.abs(risk - near) <= precision) & (near > 0) & (near < 1), near, risk)
