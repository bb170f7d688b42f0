"""Reading text, and writing files so that a failure leaves the old ones whole."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from recalsim.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

# A spreadsheet runs a cell that starts like this as a formula, unless the cell is a number.
_FORMULA = r"^(?![+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$)(?=[=+\-@\t\r])"


class WriteError(OSError):
    """A file could not be written: the disk is full, or the folder is not writable."""


def decode(data: bytes, file: str) -> str:
    """Text saved as UTF-8, UTF-16 or Windows-1252, with or without a byte-order mark."""
    from charset_normalizer import from_bytes

    match = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if match is None:
        raise InputError("the file is not text.", "Save it as UTF-8.", file=file)
    return str(match)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft to write to, which takes the place of `path` only once it is complete."""
    draft = path.with_name(f".{uuid.uuid4().hex[:12]}.draft{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        draft.replace(path)
    except WriteError:
        raise
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise WriteError(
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
    import re

    import pandas as pd

    formula = re.compile(_FORMULA)

    def as_text(cell: object) -> object:
        return formula.sub("'", cell) if isinstance(cell, str) else cell

    safe = table.rename(columns=as_text)
    for position, dtype in enumerate(safe.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(position, safe.iloc[:, position].map(as_text).array)
    with replacing(path) as draft:
        safe.to_csv(draft, index=False, lineterminator="\n")
