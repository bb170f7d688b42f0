"""A file's columns before they are given a meaning, and how names are found among them."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from recalsim.arrays import Flags, Floats
from recalsim.columns.frames import level_key
from recalsim.columns.levels import number_text
from recalsim.documents.settings import MAX_ROWS
from recalsim.errors import InputError, Key, quoted, suggest

if TYPE_CHECKING:
    import pandas as pd

Labels = Mapping[int, Mapping[object, str]]

MAX_BYTES = 2_000_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 500_000_000
MAX_EXPANSION = 100

MISSING = ("", ".", "na", "n/a", "#n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n")
_PERSON = re.compile(
    "(p|e|pt|pat|u?subj?|rand|record|ind|mi)?id|id(no|num|code)|seqn|mrn|nhs(no|number)"
    "|(study|case|pat)(id|no)|lopnr"
    "|(id)?(patient|person|subject|participant|individual|member)(id|no|num|number|code)?",
    re.IGNORECASE,
)
_DATUM = re.compile(r"^\W*\d|\d{3}")


@dataclass(frozen=True)
class Request:
    """The columns to read, each with the setting that names it.

    `optional` ones are read if they are there. With `everything`, all columns
    are read as they stand. With `people`, so are those whose names say that they identify someone.
    """

    file: str
    names: Mapping[str, Key]
    optional: Sequence[str] = ()
    everything: bool = False
    sheet: str | None = None
    decimal: str | None = None
    people: bool = False
    codes: Collection[str] = ()
    """The columns of labels, in which 1.1 and 1.10 differ."""

    def matches(self, header: Sequence[str]) -> int:
        return len(self._keys.intersection(map(_name_key, header)))

    @cached_property
    def _keys(self) -> set[str]:
        return set(map(_name_key, self.names))

    def is_met_by(self, matches: int) -> bool:
        return matches == len(self._keys)

    def locate(self, header: Sequence[str]) -> dict[str, int]:
        """The position of each name: spelt the same, or else but for case and spaces."""
        check_size(self.file, 0, len(header))
        spelt, alike, positions = defaultdict(list), defaultdict(list), {}
        for position, cell in enumerate(header):
            spelt[cell.strip()].append(position)
            alike[_name_key(cell)].append(position)
        for name in [*self.names, *self.optional]:
            found = spelt[name] or alike[_name_key(name)]
            if len(found) > 1:
                cause = f'{len(found)} columns are called "{name}".'
                raise InputError(cause, "Rename all but one.", file=self.file)
            if found:
                positions[name] = found[0]
        if lacking := [name for name in self.names if name not in positions]:
            remedy = suggest(lacking[0], (cell.strip()[:60] for cell in header if cell.strip()))
            # Numbers and identifiers in a row with none of the names are likely people's.
            if not (positions or remedy.startswith("Did")) and any(map(_DATUM.search, header)):
                remedy = "Check that a row names the columns."
            if not self.names[lacking[0]]:
                remedy += f' If it has another name, add "columns: {{{lacking[0]}: NAME}}".'
            cause = f"{self.file} has no column {quoted(lacking)}."
            raise InputError(cause, remedy.strip(), key=self.names[lacking[0]])
        return positions

    def coded(self, header: Sequence[str]) -> set[int]:
        found = {place for name, place in self.locate(header).items() if name in self.codes}
        return found | {*identifiers(header)}

    def selection(self, header: Sequence[str]) -> list[int]:
        positions = {*self.locate(header).values(), *(identifiers(header) if self.people else ())}
        return list(range(len(header))) if self.everything else sorted(positions)


def identifiers(header: Sequence[str]) -> list[int]:
    return [i for i, name in enumerate(header) if _PERSON.fullmatch(re.sub(r"[\W_]", "", name))][:3]


def _name_key(name: str) -> str:
    return level_key(name.replace("_", " ").strip('\ufeff\u200b" '))


@dataclass(frozen=True, eq=False)
class Table:
    """The columns that were read, by their position in `header`.

    `labels` holds the value labels of Stata and SPSS columns. `line` gives a row's line in the
    file, where there are lines. `point_is_usual` is false where 1.234 may well mean 1234.
    `marks` are the decimal marks that the first rows showed before any became numbers.
    A dictionary column is a categorical, whose order was chosen, unless it is `undeclared`.
    `units` are those of R's durations. `percentages` marks the cells that a sheet shows as
    percentages and holds as fractions.
    """

    file: str
    header: Sequence[str]
    columns: dict[int, pa.ChunkedArray]
    labels: Labels = field(default_factory=dict)
    line: Callable[[int], int] | None = None
    point_is_usual: bool = True
    marks: Collection[str] = ()
    notes: Sequence[str] = ()
    undeclared: Collection[int] = ()
    units: Mapping[int, str] = field(default_factory=dict)
    percentages: Mapping[int, Flags] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not len(self):
            raise InputError("there are column names, but no rows.", file=self.file)
        check_size(self.file, len(self), len(self.columns))

    def __len__(self) -> int:
        return self._length

    @cached_property
    def _length(self) -> int:
        return max(map(len, self.columns.values()), default=0)

    def refuse(self, cause: str, remedy: str = "", row: int | None = None) -> InputError:
        if row is not None and self.line is None:
            return InputError(cause, remedy, file=f"{self.file}, row {row + 1}")
        line = self.line(row) if self.line and row is not None else None
        return InputError(cause, remedy, file=self.file, line=line)


def from_frame(frame: "pd.DataFrame", request: Request) -> Table:
    header = list(map(str, frame.columns))
    columns = {i: series_to_arrow(frame.iloc[:, i]) for i in request.selection(header)}
    return Table(request.file, header, columns)


def series_to_arrow(series: "pd.Series") -> pa.ChunkedArray:
    if series.dtype.name.startswith("period"):
        series = series.dt.start_time
    if series.dtype == "category" and series.cat.categories.dtype.name.startswith("interval"):
        series = series.cat.rename_categories(str)
    if series.dtype != object:
        with suppress(pa.ArrowException, TypeError):
            array = pa.array(series, from_pandas=True)
            return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    return to_arrow(series.astype(object).where(series.notna(), None).tolist())


def to_arrow(cells: Sequence[Any]) -> pa.ChunkedArray:
    """A column that mixes kinds of cell becomes text."""
    kinds = set(map(type, cells)) - {type(None)}
    if len(kinds) == 1 or kinds == {int, float}:
        with suppress(pa.ArrowException, OverflowError):
            return pa.chunked_array([pa.array(cells)])
    commas = any(isinstance(cell, str) and re.fullmatch(r"[-\d. ]*,\d+ *", cell) for cell in cells)
    return pa.chunked_array([pa.array([_as_text(cell, commas) for cell in cells], pa.string())])


def to_times(counts: Floats, unit: str, origin: str | None = "1970") -> pa.Array:
    """Dates from counts of a NumPy unit since `origin`, or durations if there is none.

    An endless count becomes a date thousands of years off, as placeholders are.
    """
    start, tick = np.datetime64(origin or "1970"), np.ones((), f"m8[{unit}]")
    limit = np.timedelta64(8100, "Y").astype(tick.dtype).astype(float)
    whole, part = np.divmod(np.nan_to_num(counts).clip(-limit / 6, limit), 1)
    times = (start + whole.astype(np.int64) * tick).astype("M8[us]")
    times += (part * tick.astype("m8[us]").astype(float)).round().astype("m8[us]")
    return pa.array(times if origin else times - start, mask=np.isnan(counts))


def _as_text(cell: Any, among_commas: bool) -> str | None:
    """Beside a cell typed as 2,5, the number 1.234 becomes 1234e-3, which no mark can change."""
    if not isinstance(cell, float):
        return None if cell is None else str(cell)
    text = number_text(cell)
    whole, _, decimals = text.partition(".")
    return f"{whole}{decimals}e-{len(decimals)}" if among_commas and decimals.isdigit() else text


def check_size(file: str, rows: int, columns: int) -> None:
    for size, limit, what in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if size > limit:
            raise InputError(f"the file has more than the limit of {limit:,} {what}.", file=file)


def too_large(file: str, limit: int) -> InputError:
    return InputError(
        f"the file holds more than the limit of {limit:,} bytes.",
        "Save only the columns that the study uses, or save it as Parquet.",
        file=file,
    )


def unpacked_limit(packed: int) -> int:
    """The most that a compressed file may hold. Real tables shrink 3 to 20 times."""
    return min(MAX_BYTES, max(50_000_000, MAX_EXPANSION * packed))
