"""CSV and TSV files."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from recalsim.errors import InputError
from recalsim.files import decode
from recalsim.io import layout, spelling
from recalsim.io.layout import Row
from recalsim.io.table import Request, Table, check_size

MAX_LINE = 1_000_000
MAX_BLANK_LINES = 50_000
_DELIMITERS = ",;\t| "
_EMPTY = ["", "NA", ".", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL"]


class _RaggedError(Exception):
    """Some row has more or fewer cells than the header."""


def read_delimited(content: Callable[[], bytes], request: Request) -> Table:
    """`content` is called again to find the line of an error, so that the text need not be kept."""

    def text() -> _Text:
        return _Text.frame(_as_utf8(content(), request.file), request)

    try:
        return replace(text().read(request), line=lambda row: text().line(row))
    except (csv.Error, pa.ArrowInvalid):  # whose messages quote rows
        raise InputError(
            "the file cannot be read as a table.",
            "Look for a quotation mark that is never closed.",
            file=request.file,
        ) from None


def _as_utf8(data: bytes, file: str) -> bytes:
    text = decode(data, file)
    unchanged = text.isascii() and len(text) == len(data)  # which spares a large file a copy
    return data if unchanged else text.encode()


def _split(lines: Sequence[bytes], delimiter: str) -> list[Row]:
    """Each line by itself, so that a stray quotation mark in a title reaches no further."""
    return [_cells(line.decode(errors="ignore"), delimiter) for line in lines]


def _reader(lines: Iterable[str], delimiter: str, *, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ", strict=strict)


def _cells(line: str, delimiter: str) -> Row:
    try:
        return list(next(_reader([line], delimiter), []))
    except csv.Error:  # under the wrong delimiter, a long line is one overlong cell
        return [line]


def _find_delimiter(head: Sequence[bytes], request: Request) -> str:
    """The one under which a row holds the names asked for. Where several do, the data decide."""
    scores = {mark: max(map(request.matches, _split(head, mark))) for mark in _DELIMITERS}
    best = [mark for mark in _DELIMITERS if scores[mark] == max(scores.values())]
    if len(best) > 1 and " " in best:
        best.remove(" ")

    def evenness(mark: str) -> tuple[bool, int]:
        rows = _split(head, mark)
        width = len(rows[layout.find_header(rows, request)])
        return width > 1, sum(len(row) == width for row in rows)

    return max(best, key=evenness) if len(best) > 1 else best[0]


def _fit_header(header: Row, sample: Sequence[Row], starts_quoted: bool) -> Row:
    """R gives row names no heading. A closing comma may be on the data or the header alone."""
    widths = {len(row) for row in sample[:-1] or sample if layout.filled(row)}
    if widths == {len(header) + 1} and not any(row[-1].strip() for row in sample if row):
        return [*header, ""]
    if widths == {len(header) + 1} and starts_quoted:
        return ["", *header]
    return header[:-1] if widths == {len(header) - 1} and not header[-1].strip() else header


@dataclass(frozen=True)
class _Text:
    """A file's text, with the data between the bytes `start` and `end`."""

    data: bytes
    delimiter: str
    header: Row
    sample: Sequence[Row]
    first_line: int
    start: int
    end: int
    notes: Sequence[str]

    @classmethod
    def frame(cls, data: bytes, request: Request) -> "_Text":
        head = data[: MAX_LINE + 1].splitlines(keepends=True)[: layout.HEAD_ROWS]
        if not any(line.strip() for line in head):
            raise InputError("the file is empty.", file=request.file)
        if b"\0" in head[0]:
            remedy = "Save it as UTF-8, or end its name as its format should, such as .xlsx."
            raise InputError("the file is not plain text.", remedy, file=request.file)
        if len(head[0]) > MAX_LINE:
            raise InputError(f"a line is over the limit of {MAX_LINE:,} bytes.", file=request.file)
        delimiter = _find_delimiter(head, request)
        rows = _split(head, delimiter)
        top = layout.find_header(rows, request)
        # A name may be wrapped over lines, inside quotation marks.
        reader = _reader((x.decode(errors="ignore") for x in head[top:]), delimiter)
        header: Row = next(reader)
        below = top + reader.line_num
        notes = []
        if layout.starts_with_units(rows[below:]):
            below, notes = below + 1, [layout.UNITS_NOTE]
        start, sample = sum(map(len, head[:below])), rows[below:]
        tail = data[max(start, len(data) - MAX_LINE) :].splitlines(keepends=True)
        end = len(data)
        while tail and not tail[-1].strip(delimiter.encode() + b' \t\r\n"\x1a'):
            end -= len(tail.pop())
        tail = tail[-layout.TAIL_ROWS :]
        last = _split(tail, delimiter)
        kept = len(tail) - layout.count_footer(last, sample, header)
        while sum(line.count(b'"') for line in tail[kept : kept + 1]) % 2:
            kept += 1  # the end of a cell that runs over lines
        end -= sum(map(len, tail[kept:]))
        sample = sample[: len(data[start : min(end, MAX_LINE)].splitlines())]
        header = _fit_header(header, sample, all(x.startswith(b'"') for x in head[top : below + 1]))
        notes += layout.footer_notes(last[kept:])
        return cls(data, delimiter, header, sample, below + 1, start, end, notes)

    def read(self, request: Request) -> Table:
        """pyarrow takes neither short rows, nor a space before a cell in quotation marks."""
        if self.data.find(f'{self.delimiter} "'.encode(), self.start, self.start + MAX_LINE) < 0:
            with suppress(_RaggedError):
                return self._read(request)
        return self._squared(request)._read(request)

    def _squared(self, request: Request) -> "_Text":
        """The same rows, each with all its cells."""
        width, stream = len(self.header), io.StringIO()
        lengths = ((line, len(row)) for line, row in self._rows())
        notes = layout.check_lengths(lengths, self.header, request, may_omit=self.delimiter != " ")
        csv.writer(stream, delimiter=self.delimiter).writerows(
            [*row, *[""] * width][:width]
            for row in _reader(self._lines(), self.delimiter, strict=True)
        )
        data = stream.getvalue().encode()
        return replace(self, data=data, start=0, end=len(data), notes=[*self.notes, *notes])

    def _read(self, request: Request) -> Table:
        wanted = request.selection(self.header)
        if self.start >= self.end:
            return Table(request.file, self.header, {})
        used = request.locate(self.header).values()
        cells = pa.array([cell.strip() for i in used for cell in self._sampled(i)], pa.string())
        mark = request.decimal or self._sampled_mark(cells)
        columns = self._plain(request, wanted, mark) or self._untidy(request, wanted)
        point_is_usual = mark == "." if mark else self.delimiter != ";"
        return Table(
            request.file,
            self.header,
            columns,
            point_is_usual=point_is_usual,
            marks=spelling.decimal_marks(cells),
            notes=self.notes,
        )

    @property
    def _is_list(self) -> bool:
        """In a file of one column, an empty line is a missing value."""
        return len(self.header) == 1

    def _sampled(self, position: int) -> set[str]:
        return {row[position] for row in self.sample if len(row) > position}

    def _sampled_mark(self, cells: pa.Array) -> str | None:
        """The decimal mark, if the first rows leave no doubt of it."""
        marks = list(spelling.decimal_marks(cells))
        if spelling.matches(cells, r"^[-+]?[\d.]*,\d+$").any() and marks != [","]:
            return None
        return marks[0] if marks else "." if self.delimiter != ";" else None

    def _plain(
        self, request: Request, wanted: list[int], mark: str | None
    ) -> dict[int, pa.ChunkedArray] | None:
        """Let pyarrow convert the columns of plain numbers. If one is not, read all as text."""
        plain = re.compile(rf"[-+]?(\d{{1,15}}|\d*[{mark}]\d+)([eE][-+]?\d+)?")
        sampled = {i: self._sampled(i).difference(_EMPTY) for i in wanted}
        numeric = [i for i, cells in sampled.items() if all(map(plain.fullmatch, cells))]
        coded = request.coded(self.header)
        numeric = [
            i for i in numeric if i not in coded or {mark, *"eE"}.isdisjoint("".join(sampled[i]))
        ]
        grouped = any("." in cell for cells in sampled.values() for cell in cells)
        if request.everything or mark is None or (mark == "," and grouped):
            numeric = []
        for attempt in [numeric, []] if numeric else [[]]:
            with suppress(pa.ArrowInvalid):
                columns = self._parse(request, wanted, attempt, mark or ".")
                return None if self._may_have_gaps(columns) else columns
        return None

    def _may_have_gaps(self, columns: dict[int, pa.ChunkedArray]) -> bool:
        """Whether some row is empty, or repeats the header, in all of these columns."""
        whole = any(pa.types.is_floating(c.type) and not c.null_count for c in columns.values())
        if whole or self._is_list:
            return False
        return bool(pc.any(self._gaps(columns)).as_py())

    def _gaps(self, columns: dict[int, pa.ChunkedArray]) -> pa.ChunkedArray:
        gaps = pa.scalar(True)
        for i, column in columns.items():
            if pa.types.is_floating(column.type):
                gap = column.is_null()
            else:
                nothing = pa.array(["", self.header[i].strip()])
                gap = pc.is_in(pc.utf8_trim_whitespace(column), nothing)
            gaps = pc.and_(gaps, gap)
            if not pc.any(gaps).as_py():
                break
        return gaps

    def _untidy(self, request: Request, wanted: list[int]) -> dict[int, pa.ChunkedArray]:
        """Read every column, to tell an empty row from a person with missing values."""
        columns = self._parse(request, list(range(len(self.header))), [])
        keep = pc.invert(self._gaps(columns))
        return {i: columns[i].filter(keep) for i in wanted}

    def _parse(
        self, request: Request, wanted: list[int], numeric: list[int], mark: str = "."
    ) -> dict[int, pa.ChunkedArray]:
        ragged, blanks = count(), count()

        def on_ragged(row: arrow_csv.InvalidRow) -> str:
            if not row.text.strip(self.delimiter + ' \t"\x1a'):
                return "skip" if next(blanks) < MAX_BLANK_LINES else "error"
            next(ragged)
            return "error"

        quotes = self.data.find(b'"', self.start, self.end) >= 0
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(pa.py_buffer(self.data)[self.start : self.end]),
                arrow_csv.ReadOptions(
                    column_names=list(map(str, range(len(self.header)))), block_size=2 * MAX_LINE
                ),
                arrow_csv.ParseOptions(
                    delimiter=self.delimiter,
                    newlines_in_values=quotes,
                    ignore_empty_lines=not self._is_list,
                    invalid_row_handler=on_ragged,
                ),
                arrow_csv.ConvertOptions(
                    check_utf8=False,
                    decimal_point=mark,
                    column_types={
                        str(i): pa.float64() if i in numeric else pa.string() for i in wanted
                    },
                    null_values=_EMPTY,
                    include_columns=list(map(str, wanted)),
                ),
            )
        except pa.ArrowInvalid:
            if next(blanks) > MAX_BLANK_LINES:
                cause = f"more than the limit of {MAX_BLANK_LINES:,} lines hold only spaces."
                raise InputError(cause, "Remove them.", file=request.file) from None
            if not next(ragged):
                raise
            raise _RaggedError from None
        check_size(request.file, table.num_rows, table.num_columns)
        if quotes and table.num_rows < self._count_lines():
            self._refuse_swallowed_rows(request)
        return dict(zip(wanted, table.columns, strict=True))

    def _count_lines(self) -> int:
        ending = b"\n" if b"\n" in self.data else b"\r"
        return self.data.count(ending, self.start, self.end - 1) + 1

    def _refuse_swallowed_rows(self, request: Request) -> None:
        """A stray quotation mark makes one cell of all the rows up to the next."""
        for line, row in self._rows():
            parts = self.delimiter.join(row).strip("\n").split("\n")
            whole = (part.count(self.delimiter) >= len(self.header) - 1 for part in parts if part)
            if len(parts) > 1 and all(whole):
                raise InputError(
                    "a quotation mark opens here, and the rows after it have become one cell.",
                    "Remove it or close it.",
                    file=request.file,
                    line=line,
                )

    def _lines(self) -> Iterable[str]:
        return io.TextIOWrapper(io.BytesIO(self.data[self.start : self.end]), "utf-8")

    def _rows(self) -> Iterator[tuple[int, Row]]:
        """Each row of data with its line. This is slow, and serves only an untidy file."""
        reader = _reader(self._lines(), self.delimiter)
        line, header = self.first_line, layout.filled(self.header)
        for row in reader:
            if self._is_list or layout.filled(row) not in ([], header):
                yield line, row
            line = self.first_line + reader.line_num

    def line(self, row: int) -> int:
        return next(islice(self._rows(), row, None), (0, []))[0]
