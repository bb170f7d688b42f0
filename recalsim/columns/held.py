"""Columns as the user holds them, which is how their own functions expect them back.

The engine's column is numbers or levels. Beside it goes a twin, which keeps the user's words and
type, under the same name after `AS_HELD`.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any
from zlib import crc32

import numpy as np

from recalsim.arrays import Column, Columns, Factor, Ints, ints, is_missing, values_of

if TYPE_CHECKING:
    import pandas as pd

AS_HELD = "\0"
WHOLE, _TRUTH, DATES = AS_HELD + "int64", AS_HELD + "bool", AS_HELD + "dates"
_TYPES = {"i": WHOLE, "u": WHOLE, "b": _TRUTH, "M": DATES}


class _Words(tuple[Any, ...]):
    """Levels that remember their pandas type."""

    dtype: Any


def in_words(factor: Factor, dtype: Any = object) -> Factor:
    levels = _Words(factor.levels)
    levels.dtype = dtype
    return Factor(factor.codes, levels)


def of_type(kind: str, n: int) -> Factor:
    """It says only that the user holds whole numbers, true and false, or dates."""
    return Factor(ints(np.zeros(n)), (kind,))


def twin_of(series: "pd.Series") -> Factor | None:
    import pandas as pd

    if isinstance(series.dtype, pd.CategoricalDtype):
        return in_words(Factor(ints(series.cat.codes), tuple(series.cat.categories)), series.dtype)
    if pd.api.types.infer_dtype(series) == "string":
        codes, words = pd.factorize(series, sort=True)
        return in_words(Factor(ints(codes), tuple(words)), series.dtype)
    return of_type(kind, len(series)) if (kind := _TYPES.get(series.dtype.kind)) else None


def with_twins(columns: Columns, names: Iterable[str]) -> dict[str, Column]:
    return {key: columns[key] for name in names for key in (name, AS_HELD + name) if key in columns}


def to_frame(columns: Columns) -> "pd.DataFrame":
    """A column with a twin comes back in the user's own words: "Yes", and not 1."""
    import pandas as pd

    own = (name for name in columns if not name.startswith(AS_HELD))
    return pd.DataFrame({name: _held(columns[name], columns.get(AS_HELD + name)) for name in own})


def as_arrays(columns: Columns) -> dict[str, Any]:
    return {str(name): np.asarray(series) for name, series in to_frame(columns).items()}


def _held(column: Column, twin: Column | None) -> Any:
    import pandas as pd

    if isinstance(twin, Factor) and twin.levels not in ((WHOLE,), (_TRUTH,), (DATES,)):
        # By value and not by row, so that an imputed value has its word too.
        values = pd.Series(values_of(column))
        known = (twin.codes >= 0) & ~is_missing(column)
        words = pd.Series(twin.codes[known]).groupby(values[known].to_numpy()).first()
        column = Factor(ints(values.map(words).fillna(-1)), twin.levels)
    if isinstance(column, Factor):
        levels = pd.Categorical.from_codes(column.codes, pd.Index(list(column.levels)))
        return pd.Series(levels).astype(getattr(column.levels, "dtype", "category"))
    if not isinstance(twin, Factor):
        return column
    if twin.levels == (DATES,):
        return pd.to_datetime((column * 86_400_000).round(), unit="ms")
    return (
        column.astype(twin.levels[0].removeprefix(AS_HELD)) if (column % 1 == 0).all() else column
    )


def shuffled(*columns: Column | Ints) -> Ints:
    """The order in which users' code sees rows. In that of time, a row's place is its outcome.

    It follows from the values, or every replicate would share one order's luck.
    """
    arrays = [column.codes if isinstance(column, Factor) else column for column in columns]
    rng = np.random.default_rng([crc32(values.tobytes()) for values in arrays])
    return ints(rng.permutation(max(map(len, arrays), default=0)))
