"""Reading text, and writing files so that a failure leaves the old ones whole."""

import hashlib
import itertools
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recalsim.errors import InputError, WorkError

if TYPE_CHECKING:
    import pandas as pd

# A spreadsheet runs a cell that starts like this as a formula, unless the cell is a number.
_FORMULA = r"^[=+\-@\t\r]"
_NUMBER = r"^[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?$"
_ROWS_AT_ONCE = 100_000


def decode(data: bytes, file: str) -> str:
    """Text saved as UTF-8, UTF-16 or Windows-1252, with or without a byte-order mark."""
    from charset_normalizer import from_bytes

    matches = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0)
    # Valid UTF-8 is next to never an accident, however odd its characters look.
    match = min(matches, key=lambda found: found.encoding != "utf_8", default=None)
    if match is None:
        raise InputError("the file is not text.", "Save it as UTF-8.", file=file)
    return str(match)


def digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def file_names(labels: Iterable[str]) -> dict[str, str]:
    """A safe file name for each of the user's labels, distinct even where case is ignored."""
    names: dict[str, str] = {}
    taken: set[str] = set()
    for label in labels:
        stem = name = re.sub(r"[^\w-]+", "-", label).strip("-")[:60] or "unnamed"
        for copy in itertools.count(2):
            if name.casefold() not in taken:
                break
            name = f"{stem}-{copy}"
        names[label] = name
        taken.add(name.casefold())
    return names


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft to write to, which takes the place of `path` only once it is complete."""
    draft = path.with_name(f".{uuid.uuid4().hex[:12]}.draft{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        draft.replace(path)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise WorkError(
            f"{path}: cannot write: {cause}.\n"
            "Free some space or choose another folder. Finished work is intact."
        ) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    """Full precision. Text that a spreadsheet would run as a formula gets a leading quote.

    pandas' writer is several times slower on a large cohort, and pyarrow's quotes every text.
    """
    import pandas as pd
    import pyarrow.compute as pc

    header = _cells(pd.Series(table.columns.map(str), dtype=object)).to_pylist()
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
        stream.write(",".join(header) + "\n")
        for start in range(0, len(table) if header else 0, _ROWS_AT_ONCE):
            rows = table.iloc[start : start + _ROWS_AT_ONCE]
            lines = pc.binary_join_element_wise(*(_cells(cells) for _, cells in rows.items()), ",")
            stream.write("\n".join(line or '""' for line in lines.to_pylist()) + "\n")


def _cells(column: "pd.Series") -> Any:
    import pandas as pd
    import pyarrow as pa
    import pyarrow.compute as pc

    if column.dtype == object:
        column = column.map(str, na_action="ignore")
    text = pa.array(column.astype("string"), from_pandas=True).cast(pa.string()).fill_null("")
    if pd.api.types.is_numeric_dtype(column):
        return text
    formula = pc.match_substring_regex(text, _FORMULA)
    if pc.any(formula).as_py():
        formula = pc.and_not(formula, pc.match_substring_regex(text, _NUMBER))
        text = pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)
    if pc.any(special := pc.match_substring_regex(text, r'[,"\r\n]')).as_py():
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        text = pc.if_else(special, quoted, text)
    return text
