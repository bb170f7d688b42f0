"""Columns as the user holds them, which is how their own functions expect them back.

The engine's column is numbers or levels. Beside it goes a twin, which keeps the user's words and
type, under the same name after `AS_HELD`.
"""

from collections.abc import Iterable
from datetime import date
from typing import TYPE_CHECKING, Any
from zlib import crc32

import numpy as np

from recalsim.arrays import Column, Columns, Factor, Ints, ints, is_missing, values_of
from recalsim.columns.frames import to_column
from recalsim.columns.levels import matching, number_text

if TYPE_CHECKING:
    import pandas as pd

AS_HELD = "\0"
WHOLE, _TRUTH, DATES = AS_HELD + "int64", AS_HELD + "bool", AS_HELD + "dates"
_TYPES = {"i": WHOLE, "u": WHOLE, "b": _TRUTH}
_FEW = 100  # words, among which a level's can be looked up


class _Words(tuple[Any, ...]):
    """Levels that keep the user's own values, as a pandas array."""

    held: Any


def _twin(codes: Any, held: Any) -> Factor:
    levels = _Words(held)
    levels.held = held
    return Factor(ints(codes), levels)


def as_text(factor: Factor) -> Factor:
    import pandas as pd

    return _twin(factor.codes, pd.Series(factor.levels).array)


def of_type(kind: str, n: int) -> Factor:
    """It says only that the user holds whole numbers, true and false, or dates."""
    return Factor(ints(np.zeros(n)), (kind,))


def twin_of(series: "pd.Series") -> Factor | None:
    import pandas as pd

    if isinstance(dtype := series.dtype, pd.CategoricalDtype):
        return _twin(series.cat.codes, pd.Categorical(dtype.categories, dtype=dtype))
    if dtype.kind == "M" or pd.api.types.infer_dtype(series) in ("string", "date", "datetime"):
        codes, values = pd.factorize(series, sort=True)
        return _twin(codes, values.array)
    return of_type(kind, len(series)) if (kind := _TYPES.get(dtype.kind)) else None


def with_twins(columns: Columns, names: Iterable[str]) -> dict[str, Column]:
    return {key: columns[key] for name in names for key in (name, AS_HELD + name) if key in columns}


def with_values(columns: Columns, name: str, values: Column) -> dict[str, Column]:
    """With other values in one column. A date that nobody has is still a date."""
    twin = columns.get(AS_HELD + name)
    dated = isinstance(twin, Factor) and any(isinstance(one, date) for one in twin.levels[:1])
    changed = {**columns, name: values}
    if dated and not isinstance(values, Factor):
        changed[AS_HELD + name] = of_type(DATES, len(values))
    return changed


def to_frame(columns: Columns) -> "pd.DataFrame":
    """A column with a twin comes back in the user's own words: "Yes", and not 1."""
    import pandas as pd

    own = (name for name in columns if not name.startswith(AS_HELD))
    return pd.DataFrame({name: _held(columns[name], columns.get(AS_HELD + name)) for name in own})


def as_arrays(columns: Columns) -> dict[str, Any]:
    return {str(name): np.asarray(series) for name, series in to_frame(columns).items()}


def from_array(column: Column) -> Column:
    """A user's subclass may hand the arrays that it was given to another model."""
    if isinstance(column, Factor) or np.asarray(column).dtype == float:
        return column
    import pandas as pd

    return to_column(pd.Series(column))


def _held(column: Column, twin: Column | None) -> Any:
    import pandas as pd

    if isinstance(twin, Factor) and twin.levels not in ((WHOLE,), (_TRUTH,), (DATES,)):
        column = Factor(_own_words(column, twin), twin.levels)
    if isinstance(column, Factor):
        if isinstance(column.levels, _Words):
            return column.levels.held.take(column.codes, allow_fill=True)
        return pd.Categorical.from_codes(column.codes, pd.Index(column.levels))
    if not isinstance(twin, Factor):
        return column
    if twin.levels == (DATES,):
        return (column * 86_400_000).round().astype("M8[ms]")
    whole = (column % 1 == 0).all()
    return column.astype(twin.levels[0].removeprefix(AS_HELD)) if whole else column


def _own_words(column: Column, twin: Factor) -> Ints:
    """Each row's own, unless its value has since been imputed or changed: then that value's."""
    import pandas as pd

    known, values = ~is_missing(column), values_of(column)
    codes = np.where(known, twin.codes, -1)
    if len(twin.levels) <= _FEW and len(held := np.unique(values[known])) <= _FEW:
        words = list(map(str, twin.levels))
        for value in held.tolist():
            level = column.levels[value] if isinstance(column, Factor) else number_text(value)
            if found := matching(level, words):
                codes[(values == value) & ~np.isin(codes, found)] = found[0]
    if (lacking := known & (codes < 0)).any():
        of_others = pd.Series(codes[codes >= 0]).groupby(values[codes >= 0]).min()
        codes[lacking] = pd.Series(values[lacking]).map(of_others).fillna(-1)
    return ints(codes)


def shuffled(*columns: Column | Ints) -> Ints:
    """The order in which users' code sees rows. In that of time, a row's place is its outcome.

    It follows from the values, or every replicate would share one order's luck.
    """
    arrays = [column.codes if isinstance(column, Factor) else column for column in columns]
    rng = np.random.default_rng([crc32(values.tobytes()) for values in arrays])
    return ints(rng.permutation(max(map(len, arrays), default=0)))
