"""Where the table lies in a text file or a sheet: below any title, and above any footer."""

import re
from collections.abc import Iterable, Sequence

from recalsim.errors import InputError
from recalsim.io.table import MISSING, Request

HEAD_ROWS = 200
TAIL_ROWS = 50
UNITS_NOTE = "The row under the column names was read as units or descriptions, not as data."

_NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?%?", re.IGNORECASE)
_SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|mean|average|median|count|minimum|maximum"
    r"|st(d|andard)?\W*dev(iation)?)(\W.*)?",
    re.IGNORECASE,
)
_SHORT = re.compile(r"(min|max|st?d)\W*", re.IGNORECASE)  # which may also be names or codes

Row = Sequence[str]


def filled(row: Row) -> list[str]:
    return [text for cell in row if (text := cell.strip())]


def find_header(rows: Sequence[Row], request: Request) -> int:
    """The row that holds most of the names asked for; among equals, the first with most words."""
    ranks = [(request.matches(row), len(_words(row))) for row in rows[:HEAD_ROWS]]
    return ranks.index(max(ranks))


def starts_with_units(rows: Sequence[Row]) -> bool:
    """Whether the first row has no number, but words above two or more columns of numbers."""
    if len(rows) < 3 or any(map(_NUMBER.fullmatch, filled(rows[0]))):
        return False
    if _shares_a_level(rows[0], rows[1:]):
        return False
    worded = [i for i, cell in enumerate(rows[0]) if _words([cell])]
    return sum(_is_numeric(_column(rows[1:], i)) for i in worded) >= 2


def count_footer(tail: Sequence[Row], head: Sequence[Row], header: Row) -> int:
    """How many of the last rows are empty, remarks or totals. `head` is the first rows of data."""
    count = 0
    for row in reversed(tail):
        if filled(row):
            column, label = next((i, cell.strip()) for i, cell in enumerate(row) if cell.strip())
            seen = [_column(rows, column) for rows in (head, tail)]
            others = [other for other in head if filled(other)[:1] != [label]]
            if not _is_footer(row, label, seen, len(filled(header))) or _shares_a_level(
                row, others
            ):
                break
        count += 1
    return count


def footer_notes(footer: Sequence[Row]) -> list[str]:
    count = sum(bool(filled(row)) for row in footer)
    rows = "The last row was" if count == 1 else f"The last {count} rows were"
    return [f"{rows} read as a footer, not as data."] if count else []


def check_lengths(
    lengths: Iterable[tuple[int, int]], header: Row, request: Request, *, may_omit: bool
) -> list[str]:
    """Notes on rows that leave out their last empty cells, given each one's line and length.

    Excel and others do so by habit. A lone short row is likelier cut off, two that add up to one
    are a broken line, and if no row is whole the header may be at fault: these are refused.
    """
    named = max(i for i, cell in enumerate(header, 1) if cell.strip() or i == 1)
    first, short, broken, whole, previous = None, 0, 0, False, 0
    for line, length in lengths:
        if length > len(header):
            raise _uneven(request, len(header), line, length)
        if 0 < length < named:
            first, short = first or (line, length), short + 1
            broken += previous + length == named + 1
        whole, previous = whole or length >= named, length if length < named else 0
    if first and not (may_omit and whole and short - 2 * broken > 1):
        raise _uneven(request, len(header), *first)
    note = f"{short:,} rows have fewer cells than the header. Their last cells were read as empty."
    return [note] if short else []


def _uneven(request: Request, width: int, line: int, length: int) -> InputError:
    remedy = "Put quotation marks, in pairs, around a cell that holds the separator."
    if length < width:
        remedy += " Give each empty cell its separator. If the file was cut short, save it again."
    cause = f"the header has {width} cells, but this row has {length}."
    return InputError(cause, remedy, file=request.file, line=line)


def _cannot_be_a_value(head: Row, tail: Row) -> bool:
    """Of a word such as Max: it has another summary beside it, or is under numbers or ids."""
    summaries = sum(bool(_SUMMARY.fullmatch(cell) or _SHORT.fullmatch(cell)) for cell in tail)
    ids = {cell for cell in head if any(map(str.isdigit, cell))}
    return summaries > 1 or _is_numeric(head) or len(ids) > 0.9 * len(head)


def _is_footer(row: Row, label: str, seen: list[list[str]], width: int) -> bool:
    """`label` is the row's first cell, and `seen` its column at each end of the file."""
    # "total" may be a level, of a column that says how much was resected.
    is_level = any(cells.count(label.casefold()) > 1 for cells in seen)
    if is_level or not _words([label]):
        return False
    if _SUMMARY.fullmatch(label) or (_SHORT.fullmatch(label) and _cannot_be_a_value(*seen)):
        return True
    cells = filled(row)
    if width == 1 or len(cells) > max(1, width // 2):
        return False
    if _is_numeric(seen[0]):
        return len(row) == 1 or any(map(str.isalpha, label)) or not any(map(str.isalnum, label))
    # A name or an identifier such as P007, with little beside it, is a person.
    is_sentence = label.count(" ") > max(cell.count(" ") for cell in ["", *seen[0][:3]])
    return (is_sentence or len(row) < width) and not any(map(_NUMBER.fullmatch, cells))


def _shares_a_level(row: Row, others: Sequence[Row]) -> bool:
    """Someone called Count is a person all the same, if their sex is spelt like others'."""
    worded = (i for i, cell in enumerate(row) if _words([cell]) and any(map(str.isalnum, cell)))
    return any(row[i].strip().casefold() in _column(others, i) for i in worded)


def _column(rows: Sequence[Row], column: int) -> list[str]:
    return [row[column].strip().casefold() for row in rows if len(row) > column]


def _words(cells: Row) -> list[str]:
    return [c for c in filled(cells) if not _NUMBER.fullmatch(c) and c.casefold() not in MISSING]


def _is_numeric(cells: Row) -> bool:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > len(_words(cells))
