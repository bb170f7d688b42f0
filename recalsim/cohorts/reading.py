"""From a file of any format, or a DataFrame, to a table."""

import gzip
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import pyarrow as pa

from recalsim.cohorts import table as limits
from recalsim.cohorts.delimited import read_delimited
from recalsim.cohorts.table import Request, Table, check_size, too_large
from recalsim.errors import InputError
from recalsim.settings import Data

if TYPE_CHECKING:
    import pandas as pd

_READSTAT = {
    ".dta": ("Stata", "read_dta"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS transport", "read_xport"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".por": ("SPSS portable", "read_por"),
}
_SAVE_AS = {
    **dict.fromkeys([".xls", ".xlsb", ".ods", ".numbers"], "Save it as .xlsx or CSV."),
    **dict.fromkeys([".rdata", ".rda"], "Save the one data frame with saveRDS()."),
    **dict.fromkeys([".zip", ".7z", ".bz2", ".xz"], "Unpack it, or compress it with gzip."),
    **dict.fromkeys([".pkl", ".pickle", ".json", ".feather"], "Save it as Parquet or CSV."),
}


def read_table(data: Data, request: Request) -> Table:
    if not isinstance(data.source, Path):
        return from_frame(data.source, request)
    path, suffix = data.source, data.source.suffix.lower()
    if suffix in _SAVE_AS:
        raise InputError(f"{suffix} files are not read.", _SAVE_AS[suffix], file=request.file)
    if suffix in (".parquet", ".pq"):
        with _damaged(request, "Parquet"):
            return _read_parquet(path, request)
    if suffix in _READSTAT:
        with _damaged(request, _READSTAT[suffix][0]):
            return _read_statistical(path, request, _READSTAT[suffix][1])
    if suffix in (".xlsx", ".xlsm"):
        from recalsim.cohorts.workbook import read_workbook

        with _damaged(request, "Excel"):
            return read_workbook(path, request)
    if suffix == ".rds":
        with _damaged(request, "RDS"):
            return _read_rds(_unpacked(path, request), request)
    return read_delimited(_unpacked(path, request), request)


@contextmanager
def _damaged(request: Request, kind: str) -> Iterator[None]:
    """Each library has its own errors for a damaged file, and none documents them all."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"this cannot be read as a {kind} file: {str(error)[:200].rstrip('.')}.",
            "Check that it is whole, and that its name ends as its format should.",
            file=request.file,
        ) from error


def _unpacked(path: Path, request: Request) -> bytes:
    """The bytes of a file. A compressed one is measured before any of it is held."""
    import bz2
    import lzma

    openers: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}
    try:
        size = path.stat().st_size
        if size > limits.MAX_BYTES:
            raise too_large(request.file, limits.MAX_BYTES)
        with path.open("rb") as stream:
            start = stream.read(8)
        for magic, opener in openers.items():
            if start.startswith(magic):
                with opener(path) as stream:
                    return _bounded(stream, size, request)
        return path.read_bytes()
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read the file: {cause}.", file=request.file) from None


def _bounded(stream: IO[bytes], packed: int, request: Request) -> bytes:
    limit = min(limits.MAX_BYTES, limits.unpacked_limit(packed))
    size = 0
    while chunk := stream.read(1 << 22):
        size += len(chunk)
        if size > limit:
            raise too_large(request.file, limit)
    stream.seek(0)
    return stream.read()


def from_frame(frame: "pd.DataFrame", request: Request, **extra: Any) -> Table:
    header = list(map(str, frame.columns))
    columns = {i: _to_arrow(frame.iloc[:, i]) for i in request.selection(header)}
    return Table(request.file, header, columns, **extra)


def _to_arrow(series: "pd.Series") -> pa.ChunkedArray:
    try:
        array = pa.array(series, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):  # numbers and text in one column
        array = pa.array(series.astype(str), pa.string(), mask=series.isna().to_numpy())
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def _read_parquet(path: Path, request: Request) -> Table:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        header = file.schema_arrow.names
        wanted = request.selection(header)
        check_size(request.file, file.metadata.num_rows, len(wanted))
        # As dictionaries, a long text that repeats is held once.
        texts = [f.name for f in file.schema_arrow if f.type in (pa.string(), pa.large_string())]
    with ParquetFile(path, read_dictionary=texts) as file:
        table = file.read([header[i] for i in wanted])
    columns = {i: table[header[i]] for i in wanted}
    return Table(request.file, header, columns, undeclared={header.index(name) for name in texts})


def _read_statistical(path: Path, request: Request, reader: str) -> Table:
    import pyreadstat

    if path.stat().st_size > limits.MAX_BYTES:
        raise too_large(request.file, limits.MAX_BYTES)
    read = getattr(pyreadstat, reader)
    _, about = read(path, metadataonly=True)
    header = about.column_names
    wanted = request.selection(header)
    check_size(request.file, about.number_rows or 0, len(wanted))
    frame, about = read(path, usecols=[header[i] for i in wanted])
    columns = {i: _to_arrow(frame[header[i]]) for i in wanted}
    for i, column in columns.items():
        if about.readstat_variable_types[header[i]] == "float" and column.type == pa.float64():
            columns[i] = column.cast(pa.float32())
    labels = {header.index(name): named for name, named in about.variable_value_labels.items()}
    return Table(request.file, header, columns, labels)


def _read_rds(data: bytes, request: Request) -> Table:
    import numpy as np
    import pandas as pd
    import rdata

    labels: dict[int, dict[object, str]] = {}

    def since_1970(unit: Any) -> Any:
        return lambda values, _: pd.to_datetime(np.asarray(values, dtype=float), unit=unit)

    def labelled(values: Any, attributes: Any) -> Any:
        if (named := attributes.get("labels")) is not None:
            names = named.coords[named.dims[0]].to_numpy().tolist()
            labels[id(values)] = dict(zip(named.to_numpy().tolist(), names, strict=True))
        return values

    def data_frame(columns: Any, attributes: Any) -> Table:
        named = {i: labels[id(c)] for i, c in enumerate(columns.values()) if id(c) in labels}
        frame = rdata.conversion.dataframe_constructor(columns, attributes)
        return from_frame(frame, request, labels=named)

    classes = rdata.conversion.DEFAULT_CLASS_MAP | {
        "Date": since_1970("D"),
        "POSIXct": since_1970("s"),
        "haven_labelled": labelled,
        "data.frame": data_frame,
    }
    parsed = rdata.parser.parse_data(data, extension=".rds")
    table = rdata.conversion.convert(parsed, classes, default_encoding="utf-8")
    if not isinstance(table, Table):
        raise InputError("the file holds no data frame.", "Save one alone.", file=request.file)
    return table
