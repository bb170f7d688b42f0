"""A file's columns before they are given a meaning, and how names are found among them."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from recalsim.errors import InputError, Key, quoted, suggest
from recalsim.frames import level_key
from recalsim.settings import MAX_ROWS

MAX_BYTES = 2_000_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 500_000_000
MAX_EXPANSION = 100


@dataclass(frozen=True)
class Request:
    """The columns to read, each with the setting that names it.

    `optional` ones are read if they are there. With `everything`, all columns
    are read as they stand.
    """

    file: str
    names: Mapping[str, Key]
    optional: Sequence[str] = ()
    everything: bool = False
    sheet: str | None = None
    decimal: str | None = None

    def matches(self, header: Sequence[str]) -> int:
        keys = set(map(_name_key, header))
        return sum(_name_key(name) in keys for name in self.names)

    def locate(self, header: Sequence[str]) -> dict[str, int]:
        """The position of each name: spelt the same, or else but for case and spaces."""
        check_size(self.file, 0, len(header))
        keys = list(map(_name_key, header))
        positions = {}
        for name in [*self.names, *self.optional]:
            found = [i for i, cell in enumerate(header) if cell.strip() == name]
            found = found or [i for i, key in enumerate(keys) if key == _name_key(name)]
            if len(found) > 1:
                cause = f'{len(found)} columns are called "{name}".'
                raise InputError(cause, "Rename all but one.", file=self.file)
            if found:
                positions[name] = found[0]
        if lacking := [name for name in self.names if name not in positions]:
            remedy = suggest(lacking[0], (cell.strip()[:60] for cell in header if cell.strip()))
            if not self.names[lacking[0]]:
                remedy += f' If it has another name, add "columns: {{{lacking[0]}: NAME}}".'
            cause = f"{self.file} has no column {quoted(lacking)}."
            raise InputError(cause, remedy.strip(), key=self.names[lacking[0]])
        return positions

    def selection(self, header: Sequence[str]) -> list[int]:
        positions = sorted(set(self.locate(header).values()))
        return list(range(len(header))) if self.everything else positions


def _name_key(name: str) -> str:
    return level_key(name.replace("_", " ").replace("\ufeff", ""))


@dataclass(frozen=True, eq=False)
class Table:
    """The columns that were read, by their position in `header`.

    `labels` holds the value labels of Stata and SPSS columns. `line` gives a row's line in the
    file, where there are lines. `point_is_usual` is false where 1.234 may well mean 1234.
    A dictionary column is a categorical, whose order was chosen, unless it is `undeclared`.
    """

    file: str
    header: Sequence[str]
    columns: Mapping[int, pa.ChunkedArray]
    labels: Mapping[int, Mapping[object, str]] = field(default_factory=dict)
    line: Callable[[int], int] | None = None
    point_is_usual: bool = True
    notes: Sequence[str] = ()
    undeclared: Collection[int] = ()

    def __post_init__(self) -> None:
        if not len(self):
            raise InputError("there are column names, but no rows.", file=self.file)
        check_size(self.file, len(self), len(self.columns))

    def __len__(self) -> int:
        return max(map(len, self.columns.values()), default=0)

    def refuse(self, cause: str, remedy: str = "", row: int | None = None) -> InputError:
        if row is not None and self.line is None:
            return InputError(cause, remedy, file=f"{self.file}, row {row + 1}")
        line = self.line(row) if self.line and row is not None else None
        return InputError(cause, remedy, file=self.file, line=line)

    def unique_header(self) -> list[str]:
        """The names, with a number after any that comes again."""
        seen: Counter[str] = Counter()
        names = []
        for name in self.header:
            names.append(f"{name}.{seen[name]}" if seen[name] else name)
            seen[name] += 1
        return names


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
    return max(50_000_000, MAX_EXPANSION * packed)
