"""Options that say how to read the columns of a cohort file."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from recalsim.cli.running import together
from recalsim.errors import InputError


def _repeated(name: str, metavar: str, meaning: str) -> Any:
    return click.option(name, multiple=True, metavar=metavar, help=meaning)


column_options = together(
    _repeated("--column", "INPUT=COLUMN", "An input's name in the file."),
    _repeated("--unit", "INPUT=UNIT", "An input's unit in the file, to convert it from."),
    _repeated("--type", "INPUT=TYPE", "Read it as a category, or as a number."),
    _repeated("--levels", "INPUT=LEVEL:CODE,...", "Its codes, as in sex=male:1,female:2."),
    _repeated("--derive", "INPUT=EXPRESSION", "Work an input out, as in ratio=tc/hdl."),
    _repeated("--assume", "INPUT=VALUE", "Everyone's value of an input that the file lacks."),
    _repeated("--missing-code", "[INPUT=]CODE", "What else stands for a missing value."),
    _repeated("--confirm", "COLUMN", "A column that means what it seems, despite a doubt."),
    click.option(
        "--impossible",
        type=click.Choice(["stop", "leave_out"]),
        default="stop",
        help="What to do about a few rows with a value that nobody could have.",
    ),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
)
"""The options that `predictor_settings` takes."""


# A scenario's setting, as a remedy writes it, and the option that does the same.
_OPTION_FOR: dict[str, Any] = {
    r'"columns: \{(.+?): \{levels: \{(.+?)\}\}\}"': lambda found: (
        "--levels " + shlex.quote(f"{found[1]}={found[2].replace(': ', ':').replace(', ', ',')}")
    ),
    r'"columns: \{([^{}]+?): \{(type|unit): (\w+)\}\}"': r"--\2 \1=\3",
    r'"columns: \{(.+?): NAME\}"': r"--column \1=NAME",
    r'"columns: \{(.+?): \{missing_codes: \[(.+?)\]\}\}"': r"--missing-code \1=\2",
    r'"(confirm|impossible|id|repeats): \[?(.+?)\]?"': lambda found: (
        f"--{found[1]} {shlex.quote(found[2])}"
    ),
    r'"eligibility: \[(.+?)\]"': r'--keep "\1"',
    r"\"derive: \{(.+?): '(.+)'\}\"": r"--derive '\1=\2'",
    r'under "eligibility"': "with --keep",
    r'"time: \{column: .+?, unit: (\w+)\}"': r"--time-unit \1",
    r'"event: \{column: [^,]+, event: \[0\]\}", or \[1\]': "--event-code 0, or 1",
    r'remove "percent"': "remove --percent",
    r"'decimal: (\S+)'": r"--decimal \1",
    r'"sheet: (.+)"': r'--sheet "\1"',
    r'"missing_codes"': "--missing-code",
    r'(?<=under )"assume"': "--assume",
    r'(?<=State the column.s )"unit"': "unit with --unit INPUT=UNIT,",
}


@contextmanager
def naming_options(whole: Mapping[str, str] | None = None) -> Iterator[None]:
    """Remedies name options, as there is no scenario. `whole` replaces those that hold its keys."""
    try:
        yield
    except InputError as error:
        remedies = (text for setting, text in (whole or {}).items() if setting in error.remedy)
        error.remedy = next(remedies, in_options(error.remedy))
        raise


def in_options(text: str) -> str:
    for setting, option in _OPTION_FOR.items():
        text = re.sub(setting, option, text)
    return text


def model_keys(source: str) -> dict[str, str]:
    """What a scenario says for a MODEL, which is a file or the name of a published one."""
    from recalsim.equations import model_path

    return {"file" if model_path(source) == Path(source).expanduser() else "published": source}


def assignments(given: Iterable[str], option: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in given:
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise InputError(f'{option} "{text}" is not of the form NAME=VALUE.')
        if pairs.setdefault(name, value) != value:
            raise InputError(f'{option} is given twice for "{name}".', "Keep one.")
    return pairs


def predictor_settings(file: Path, **options: Any) -> dict[str, Any]:
    """The keys of a scenario's cohort that the options stand for."""
    columns: dict[str, dict[str, Any]] = {}
    for key in ("column", "unit", "type", "levels"):
        for name, value in assignments(options[key], f"--{key}").items():
            columns.setdefault(name, {})[key] = _codes(value) if key == "levels" else value
    codes = [
        re.findall(r"(?s)^(?:(\w[^=<>]*)=)?(.*)$", text)[0] for text in options["missing_code"]
    ]
    for name, code in codes:
        if name:
            columns.setdefault(name, {}).setdefault("missing_codes", []).append(code)
    return {
        "file": str(file),
        "columns": columns,
        "derive": assignments(options["derive"], "--derive"),
        "assume": assignments(options["assume"], "--assume"),
        "missing_codes": [code for name, code in codes if not name],
        "confirm": list(options["confirm"]),
        "impossible": options["impossible"],
        "sheet": options["sheet"],
        "decimal": options["decimal"],
    }


def _codes(text: str) -> dict[str, list[str]]:
    codes: dict[str, list[str]] = {}
    for pair in text.split(","):
        level, _, code = (part.strip() for part in pair.partition(":"))
        codes.setdefault(level, []).append(code or level)
    return codes
