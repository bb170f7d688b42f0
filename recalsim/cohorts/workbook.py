"""Excel workbooks."""

import zipfile
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import openpyxl
import pyarrow as pa

from recalsim.cohorts import layout
from recalsim.cohorts.table import Request, Table, check_size, too_large, unpacked_limit
from recalsim.errors import InputError, quoted, suggest

MAX_SHEET_BYTES = 1_000_000_000
MAX_SHEET_ROWS = 1_048_576  # Excel's own limit

Cells = Sequence[Any]


def read_workbook(path: Path, request: Request) -> Table:
    limit = min(MAX_SHEET_BYTES, unpacked_limit(path.stat().st_size))
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > limit:
            raise too_large(request.file, limit)
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        return _read_sheet(_choose_sheet(book, request), request)


def _rows(sheet: Any) -> Iterator[Cells]:
    sheet.reset_dimensions()  # some programs record them wrongly
    return islice(sheet.iter_rows(values_only=True), MAX_SHEET_ROWS)


def _texts(row: Cells) -> list[str]:
    return ["" if cell is None else str(cell) for cell in row]


def _choose_sheet(book: Any, request: Request) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if request.sheet is not None:
        for title, sheet in sheets.items():
            if title.strip().casefold() == request.sheet.strip().casefold():
                return sheet
        cause = f'{request.file} has no sheet "{request.sheet}".'
        raise InputError(cause, suggest(request.sheet, sheets), key=("sheet",))
    scores = {
        title: max(
            (request.matches(_texts(row)) for row in islice(_rows(sheet), layout.HEAD_ROWS)),
            default=-1,
        )
        for title, sheet in sheets.items()
    }
    best = [title for title, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and scores[best[0]] == len(request.names):
        cause = f"the sheets {quoted(best)} all hold these columns."
        raise InputError(cause, f'Say which to read: "sheet: {best[0]}".', file=request.file)
    return sheets[best[0]]


def _read_sheet(sheet: Any, request: Request) -> Table:
    rows = _rows(sheet)
    head = list(islice(rows, layout.HEAD_ROWS))
    texts = list(map(_texts, head))
    if not any(map(layout.filled, texts)):
        raise InputError(f'the sheet "{sheet.title}" is empty.', file=request.file)
    top = layout.find_header(texts, request)
    header = texts[top] + [""] * (max(map(len, texts[top:])) - len(texts[top]))
    wanted = request.selection(header)
    kept, lines = [], []
    tail: deque[Cells] = deque(maxlen=layout.TAIL_ROWS)
    for line, row in enumerate(chain(head[top + 1 :], rows), start=top + 2):
        if row != head[top] and any(cell is not None and str(cell).strip() for cell in row):
            kept.append([row[i] if i < len(row) else None for i in wanted])
            lines.append(line)
            tail.append(row)
            check_size(request.file, len(kept), len(wanted))
    last = list(map(_texts, tail))
    footer = layout.count_footer(last, texts[top + 1 :], header)
    people = kept[: len(kept) - footer]
    columns = dict(zip(wanted, map(_to_arrow, zip(*people, strict=True)), strict=False))
    notes = layout.footer_notes(last[len(last) - footer :])
    return Table(request.file, header, columns, line=lines.__getitem__, notes=notes)


def _to_arrow(cells: Cells) -> pa.ChunkedArray:
    """A column that mixes kinds of cell becomes text."""
    kinds = {type(cell) for cell in cells} - {type(None)}
    if len(kinds) == 1 or kinds == {int, float}:
        with suppress(pa.ArrowException, OverflowError):
            return pa.chunked_array([pa.array(cells)])
    return pa.chunked_array([pa.array([None if c is None else str(c) for c in cells], pa.string())])
