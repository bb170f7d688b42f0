"""The published equations: model files, and nothing that is slow to import."""

import re
from pathlib import Path
from typing import NamedTuple

from recalsim.errors import InputError, suggest


class Published(NamedTuple):
    name: str
    title: str
    status: str


def _files() -> dict[str, Path]:
    return dict(sorted((path.stem, path) for path in Path(__file__).parent.glob("*.yaml")))


def published_models() -> list[Published]:
    """Each file keeps its title and status on one plain line, so no YAML is parsed."""
    listed = []
    for name, path in _files().items():
        lines = dict(re.findall(r"^(title|status): (.*)$", path.read_text("utf-8"), re.MULTILINE))
        listed.append(Published(name, lines["title"], lines["status"]))
    return listed


def published_path(name: str) -> Path:
    files = _files()
    if name not in files:
        raise InputError(f'no published model is called "{name}".', suggest(name, files))
    return files[name]


def model_path(name_or_path: str | Path) -> Path:
    """A model file, or else the published model of that name."""
    path = Path(name_or_path).expanduser()
    named = isinstance(name_or_path, str) and path.name == path.stem == name_or_path
    return published_path(path.name) if named and not path.is_file() else path
