"""Where the table lies in a text file or a sheet: below any title, and above any footer."""

import re
from collections.abc import Sequence

from recalsim.cohorts.table import Request

HEAD_ROWS = 200
TAIL_ROWS = 50

_NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?%?", re.IGNORECASE)
_SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|mean|average|median|count)(\W.*)?", re.IGNORECASE
)

Row = Sequence[str]


def filled(row: Row) -> list[str]:
    return [text for cell in row if (text := cell.strip())]


def find_header(rows: Sequence[Row], request: Request) -> int:
    """The row that holds most of the names asked for; among equals, the first of the widest."""
    ranks = [(request.matches(row), len(filled(row))) for row in rows[:HEAD_ROWS]]
    return ranks.index(max(ranks))


def count_footer(tail: Sequence[Row], body: Sequence[Row], header: Row) -> int:
    """How many of the last rows are empty, remarks or totals. `body` is a sample of the data."""
    width = len(filled(header))
    count = 0
    for row in reversed(tail):
        if (cells := filled(row)) and not (_is_remark(cells, width) or _is_total(row, body)):
            break
        count += 1
    return count


def _is_remark(cells: Row, width: int) -> bool:
    if width == 1 or any(map(_NUMBER.fullmatch, cells)):
        return False
    # An identifier such as P007 with nothing beside it is a person, not a remark.
    wordy = " " in cells[0] or (len(cells[0]) > 2 and not any(map(str.isdigit, cells[0])))
    return wordy and len(cells) <= max(1, width // 2)


def _is_total(row: Row, body: Sequence[Row]) -> bool:
    column, label = next((i, cell.strip()) for i, cell in enumerate(row) if cell.strip())
    if not _SUMMARY.fullmatch(label):
        return False
    # "total" may be a level, of a column that says how much was resected.
    above = [other[column].strip().casefold() for other in body if len(other) > column]
    return above.count(label.casefold()) < 2


def footer_notes(footer: Sequence[Row]) -> list[str]:
    count = sum(bool(filled(row)) for row in footer)
    rows = "The last row was" if count == 1 else f"The last {count} rows were"
    return [f"{rows} read as a footer, not as data."] if count else []
