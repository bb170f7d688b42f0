"""Files of Stata, SAS and SPSS, in which only a display format tells a date from a number."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyreadstat

from recalsim.errors import InputError
from recalsim.io.spelling import temporal_days
from recalsim.io.table import Request, Table, check_size, series_to_arrow, to_times

# Display formats without their width: what the numbers count, and from when.
_STATA = {
    "%-?t?d.*": ("D", "1960"),
    "%-?tc.*": ("ms", "1960"),
    "%-?tw.*": ("W", "1960"),
    "%-?tm.*": ("M", "1960"),
    "%-?tq.*": ("3M", "1960"),
    "%-?th.*": ("6M", "1960"),
}
_SAS = {
    r"(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(WEEK|WORD)DAT[EX]|(YY)?WEEK[UVW]|PDJUL[GI]"
    r"|(H|HEB)?DATE|(JUL|WEEK)?DAY|(DOW|MON)NAME|JULIAN|MONTH|MONYY|YYMON|QTRR?|YEAR|NENGO|MINGUO"
    r"|\w+8601DA|NLDATE\w*|\w{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)": ("D", "1960"),
    r"DATETIME|(DATE|MDY)AMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|\w+8601(D[NTXZ]|LX)"
    r"|NLDATM\w*|\w{3}DFDT": ("s", "1960"),
    r"TIME(AMPM)?|HHMM|HOUR|MMSS|TOD|\w+8601TM": ("s", None),
}
_SPSS = {"[AEJS]?DATE|DATETIME|YMDHMS|(Q|MO|WK)YR": ("s", "1582-10-14"), "[DM]?TIME": ("s", None)}
_FORMATS: dict[str, Any] = {"read_dta": _STATA, "read_sas7bdat": _SAS, "read_xport": _SAS}


def read_statistical(path: Path, request: Request, reader: str) -> Table:
    if reader == "read_xport":
        _check_transport(path.read_bytes(), request.file)
    read = partial(getattr(pyreadstat, reader), path, disable_datetime_conversion=True)
    try:
        return _read(read, request, reader)
    except UnicodeDecodeError:  # a transport file, for one, does not state its encoding
        return _read(partial(read, encoding="WINDOWS-1252"), request, reader)


def _check_transport(data: bytes, file: str) -> None:
    """The reader would take a short file for a whole one, and further data sets for people."""
    if len(data) % 80:
        raise ValueError("its last record is cut short")
    if (count := data.count(b"HEADER RECORD*******MEMB")) > 1:
        cause = f"this transport file holds {count} data sets."
        raise InputError(cause, "Export the one with the cohort on its own.", file=file)


def _read(read: "partial[Any]", request: Request, reader: str) -> Table:
    _, about = read(metadataonly=True)
    header = about.column_names
    wanted = request.selection(header)
    check_size(request.file, about.number_rows or 0, len(wanted))
    frame, about = read(usecols=[header[i] for i in wanted])
    columns = {i: series_to_arrow(frame[header[i]]) for i in wanted}
    for i, column in columns.items():
        kind, shown = about.readstat_variable_types[header[i]], about.original_variable_types
        name = (shown[header[i]] or "").rstrip("0123456789.")
        for pattern, (unit, origin) in _FORMATS.get(reader, _SPSS).items():
            if kind != "string" and re.fullmatch(pattern, name, re.IGNORECASE):
                counts = frame[header[i]].to_numpy(float, na_value=float("nan"))
                if unit == "W":  # Stata's 52 weeks start anew each year
                    years = temporal_days(to_times(counts // 52, "Y", origin))
                    counts, unit, origin = years + 7 * (counts % 52), "D", "1970"
                columns[i] = pa.chunked_array(to_times(counts, unit, origin))
                break
        else:
            if kind == "float" and column.type == pa.float64():
                columns[i] = column.cast(pa.float32())
    labels = {header.index(name): named for name, named in about.variable_value_labels.items()}
    return Table(request.file, header, columns, labels)
