"""The array types that pass between layers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Rows = NDArray[Any] | slice


@dataclass(frozen=True, eq=False)
class Factor:
    """A categorical column. `codes` index `levels`, the reference first; -1 is missing."""

    codes: Ints
    levels: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Rows) -> "Factor":
        return Factor(self.codes[rows], self.levels)


Column = Floats | Factor
Columns = Mapping[str, Column]


def is_missing(column: Column) -> Flags:
    return column.codes < 0 if isinstance(column, Factor) else np.isnan(column)


# Kernels compile once per dtype, layout and write flag, so every array takes one form.
def floats(values: ArrayLike) -> Floats:
    return _plain(np.asarray(values, dtype=np.float64, order="C"))


def ints(values: ArrayLike) -> Ints:
    return _plain(np.asarray(values, dtype=np.int64, order="C"))


def _plain(array: NDArray[Any]) -> NDArray[Any]:
    return array if array.flags.writeable else array.copy()
