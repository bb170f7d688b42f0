"""The scenarios that come with recalsim."""

from pathlib import Path

from recalsim.errors import InputError, suggest

_PACKAGE = Path(__file__).parent.parent
# Inside the package once installed from a wheel; beside it in a checkout.
FOLDER = (_PACKAGE if (_PACKAGE / "scenarios").is_dir() else _PACKAGE.parent) / "scenarios"


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.yaml"))}


def find(file_or_name: str | Path) -> Path:
    """A file of that name if there is one, or else the shipped scenario."""
    path = Path(file_or_name).expanduser()
    if path.is_file():
        return path
    if found := shipped().get(str(file_or_name)):
        return found
    raise InputError(
        f'there is no scenario file or shipped scenario "{file_or_name}".',
        suggest(file_or_name, shipped()),
    )
