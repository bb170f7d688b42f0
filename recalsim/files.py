"""Reading text, and writing files so that a failure leaves the old ones whole."""

import hashlib
import itertools
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from recalsim.errors import InputError, WorkError

if TYPE_CHECKING:
    import pandas as pd

# A spreadsheet runs a cell that starts like this as a formula, unless the cell is a number.
_FORMULA = re.compile(r"^(?=[=+\-@\t\r])(?![+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?$)")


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
    """Full precision. Text that a spreadsheet would run as a formula gets a leading quote."""
    import pandas as pd

    def as_text(cell: object) -> object:
        return _FORMULA.sub("'", cell) if isinstance(cell, str) else cell

    safe = table.rename(columns=as_text)
    for position, dtype in enumerate(safe.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(position, safe.iloc[:, position].map(as_text).array)
    with replacing(path) as draft:
        safe.to_csv(draft, index=False, lineterminator="\n")
