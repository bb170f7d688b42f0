"""The output folder. Its run.json lists the files that we wrote, and no others are replaced."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from errno import EEXIST
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from recalsim.api.loading import Loaded
from recalsim.errors import InputError
from recalsim.files import digest, keep_permissions, write_text, writing
from recalsim.progress import counted

FORMAT = 1
CHECKPOINTS = ".checkpoints"
_DRAFT = ".draft"
_LOCK = ".lock"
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


@contextmanager
def claimed(
    folder: Path,
    loaded: Loaded,
    names: Iterable[str],
    *,
    overwrite: bool,
) -> Iterator[None]:
    """Keep other runs out. Refuse at once a folder where saving would fail or lose something."""
    with ExitStack() as stack:
        try:
            for path in [*reversed(folder.parents), folder]:
                if not path.is_dir():
                    path.mkdir(exist_ok=True)
                    stack.callback(_quietly, path.rmdir)  # if nothing comes to be written
            lock = FileLock(folder.resolve() / _LOCK, timeout=0, is_singleton=True)
            stack.enter_context(lock)
        except Timeout:
            cause = f'another run is writing to "{folder}".'
            raise InputError(cause, "Wait for it to end, or choose another folder.") from None
        except OSError as error:
            fault = f'"{path}" is a file, not a folder' if error.errno == EEXIST else error.strerror
            cause = f'cannot write results to "{folder}": {fault or error}.'
            raise InputError(cause, "Choose another folder.") from None
        if lock.lock_counter == 1:  # a run holds it already while it saves
            stack.callback(_quietly, (folder / _LOCK).unlink)
        _check(folder, loaded, names, overwrite=overwrite)
        yield


def _quietly(tidy: Callable[[], None]) -> None:
    with suppress(OSError):
        tidy()


def _check(folder: Path, loaded: Loaded, names: Iterable[str], *, overwrite: bool) -> None:
    if not any(path.name not in (CHECKPOINTS, _DRAFT, _LOCK) for path in folder.glob("*")):
        return
    earlier = _earlier(folder)
    ours = {_RECORD, *earlier.files} if earlier else set()
    written = {(folder / name).resolve() for name in ours}
    for source in (data.source for data in loaded.document.origin.data.values()):
        if isinstance(source, Path) and source.resolve() in written:
            cause = f'this run reads "{source}", and saving to "{folder}" could remove it.'
            raise InputError(cause, "Choose another folder.")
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
    if earlier.files and any(c.version is None for c in loaded.document.origin.code.values()):
        return "holds the results of a function with no version, which may have changed"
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
    with claimed(folder, loaded, writers, overwrite=overwrite), ExitStack() as stack:
        earlier, drafts = _earlier(folder), folder / _DRAFT
        listed = earlier.files.items() if earlier else []
        left = {n: d for n, d in listed if n not in writers and _untouched(folder, n, d)}
        # After `--no-report`, the report of the very same run is still true.
        kept = left if earlier and earlier.fingerprint == loaded.fingerprint else {}
        shutil.rmtree(drafts, ignore_errors=True)
        stack.callback(shutil.rmtree, drafts, ignore_errors=True)
        for name, write in counted(writers.items(), "Files"):
            write(drafts / name)
        identity = _Earlier(
            design=loaded.design,
            fingerprint=loaded.fingerprint,
            replicates=loaded.grid.first.replicates,
            files=kept | {name: digest(drafts / name) for name in writers},
        )
        text = json.dumps({"format": FORMAT, **record, **identity.model_dump()}, indent=1)
        write_text(drafts / _RECORD, text + "\n")
        # Ctrl-C reaches only the main thread, which then waits for this one.
        thread = stack.enter_context(ThreadPoolExecutor(1))
        thread.submit(_swap, folder, list(writers), left.keys() - kept.keys()).result()


def _swap(folder: Path, names: list[str], stale: Iterable[str]) -> None:
    """In this order, wherever a kill falls, run.json describes every file of ours that is left."""
    for name in [_RECORD, *names]:
        keep_permissions(folder / name, folder / _DRAFT / name)
    for name in [*names, *stale]:
        with writing(folder / name):
            (folder / name).unlink(missing_ok=True)
    for name in [_RECORD, *names]:
        with writing(folder / name):
            (folder / _DRAFT / name).replace(folder / name)
