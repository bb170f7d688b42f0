"""The output folder. Its run.json lists the files that we wrote, and no others are replaced."""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from recalsim.api.loading import Loaded
from recalsim.errors import InputError
from recalsim.files import digest, replacing, write_text

FORMAT = 1
CHECKPOINTS = ".checkpoints"
_DRAFT = ".draft"
_RECORD = "run.json"


class _Earlier(BaseModel):
    """What run.json says of the folder's content."""

    design: str
    fingerprint: str
    replicates: int | None
    files: dict[str, str]


def _earlier(folder: Path) -> _Earlier | None:
    try:
        return _Earlier.model_validate_json((folder / _RECORD).read_bytes())
    except (OSError, ValidationError):
        return None


def _untouched(folder: Path, name: str, written: str) -> bool:
    path = folder / name
    inside = path.resolve().is_relative_to(folder.resolve())
    return inside and path.is_file() and digest(path) == written


def check(
    folder: Path,
    loaded: Loaded,
    names: Iterable[str] = ("results.csv", "report.html"),
    *,
    overwrite: bool,
) -> None:
    """Refuse, before any work, a folder where saving would fail or lose something."""
    existing = next(path for path in [folder, *folder.absolute().parents] if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        fault = "is not writable" if existing.is_dir() else "is a file, not a folder"
        raise InputError(f'cannot write results: "{existing}" {fault}.', "Choose another folder.")
    if not any(path.name not in (CHECKPOINTS, _DRAFT) for path in folder.glob("*")):
        return
    earlier = _earlier(folder)
    ours = {_RECORD, *earlier.files} if earlier else set()
    if not overwrite and (loss := _loss(folder, earlier, loaded)):
        raise InputError(
            f'the folder "{folder}" {loss}.',
            "Choose another, or give --overwrite to replace only the files that recalsim wrote.",
        )
    for name in [_RECORD, *names]:
        if name not in ours and (folder / name).exists():
            cause = f'"{folder / name}" was not written by recalsim, and is in the way.'
            raise InputError(cause, "Move it, or choose another folder.")


def _loss(folder: Path, earlier: _Earlier | None, loaded: Loaded) -> str | None:
    """Why writing here needs consent. The same run, or a longer one, does not."""
    if earlier is None:
        return "holds other files"
    if earlier.design != loaded.design:
        return "holds the results of another scenario"
    before, now = earlier.replicates, loaded.grid.first.replicates
    if before != now and not (before and now and now > before):
        return "holds a run with another number of replicates"
    for name, written in earlier.files.items():
        if (folder / name).exists() and not _untouched(folder, name, written):
            return f'holds "{name}", which has been edited'
    return None


def save(
    folder: Path,
    loaded: Loaded,
    writers: Mapping[str, Callable[[Path], None]],
    record: Mapping[str, Any],
    *,
    overwrite: bool,
) -> None:
    """Everything is written aside first, so a full disk leaves earlier results as they were."""
    check(folder, loaded, writers, overwrite=overwrite)
    earlier, drafts = _earlier(folder), folder / _DRAFT
    listed = earlier.files.items() if earlier else []
    left = {name: d for name, d in listed if name not in writers and _untouched(folder, name, d)}
    # After `--no-report`, the report of the very same run is still true.
    kept = left if earlier and earlier.fingerprint == loaded.fingerprint else {}
    shutil.rmtree(drafts, ignore_errors=True)
    try:
        for name, write in writers.items():
            write(drafts / name)
        identity = _Earlier(
            design=loaded.design,
            fingerprint=loaded.fingerprint,
            replicates=loaded.grid.first.replicates,
            files=kept | {name: digest(drafts / name) for name in writers},
        )
        text = json.dumps({"format": FORMAT, **record, **identity.model_dump()}, indent=1)
        write_text(drafts / _RECORD, text + "\n")
        for name in [_RECORD, *writers]:
            with replacing(folder / name) as draft:
                (drafts / name).replace(draft)
        for name in left.keys() - kept.keys():
            (folder / name).unlink()
    finally:
        shutil.rmtree(drafts, ignore_errors=True)
