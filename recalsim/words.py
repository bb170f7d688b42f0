"""What a scenario calls its outcome, its time and its columns, for every sentence and exhibit.

Only what is shown is worded: results.csv, tables/*.csv and model terms keep the plain names.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from recalsim.columns.units import same_unit
from recalsim.errors import InputError

TimeUnit = Literal["hours", "days", "weeks", "months", "years"]

_KEYS = {
    "n": "sample size",
    "local_n": "local sample size",
    "loss": "loss to follow-up",
    "sd": "SD",
    "error_sd": "error SD",
    "baseline_sd": "baseline SD",
    "slope_sd": "slope SD",
    "marker_auc": "marker AUC",
    "baseline_auc": "baseline AUC",
    "log_sd": "log SD",
    "shift": "baseline shift",
    "scale": "coefficient scale",
}
_CONTAINERS = {"cohort", "cohorts", "variants", "synthetic", "predictors"}
_TOKEN = re.compile(
    r"""
      (?P<shape>fp|rcs|cut|factor)\( (?P<inner>(?:[^(),]|\([^()]*\))+) (?:,\ (?P<rest>[^()]*))? \)
    | "[^"]*" | (?<=[\w)`])\[[^\]]*\] | (?<=[^\d]):\ [^,]* | \w+\(  # levels and functions stay
    | (?P<long>\d+\.\d{5,})
    | `(?P<quoted>[^`]*)` | (?P<name>[\w.]+)
    """,
    re.VERBOSE,
)


@dataclass
class Words:
    outcome: str | None = None
    time_unit: TimeUnit | None = None
    labels: dict[str, str] = field(default_factory=dict)
    """Of columns, whole terms and `vary` keys."""
    units: dict[str, str] = field(default_factory=dict)
    varied: tuple[str, ...] = ()
    found_unit: TimeUnit | None = None
    """Of time, as the follow-up or a model states it."""


def time_unit() -> TimeUnit | None:
    return current().time_unit or current().found_unit


_CURRENT: ContextVar[Words | None] = ContextVar("words", default=None)


@contextmanager
def speaking(words: Words) -> Iterator[None]:
    token = _CURRENT.set(words)
    try:
        yield
    finally:
        _CURRENT.reset(token)


def current() -> Words:
    return _CURRENT.get() or Words()


def capital(text: str) -> str:
    """To start a heading or a sentence. A word such as eGFR stays as it is."""
    return text[:1].upper() + text[1:] if text[1:2] == text[1:2].lower() else text


def lowered(title: str) -> str:
    """For the middle of a sentence. Abbreviations and people's names keep their capitals."""
    plain = title[1:2].islower() and "’" not in title.split()[0] and not title.startswith("Brier")
    return title[0].lower() + title[1:] if plain else title


def bands(cuts: Sequence[str]) -> list[str]:
    """What lies below, between and above these cuts, each of which starts its band."""
    return [f"<{cuts[0]}", *(f"{low} to <{high}" for low, high in pairwise(cuts)), f"≥{cuts[-1]}"]


def horizon(time: float | str) -> str:
    """To follow "by" or "at": `5 years`, or `the horizon of 5`."""
    text = time if isinstance(time, str) else f"{time:,.6g}"
    if unit := time_unit():
        return f"{text} {unit.removesuffix('s') if text == '1' else unit}"
    return f"the horizon of {text}"


def by(time: float | None) -> str:
    """With its leading space; nothing for an outcome without a horizon."""
    return "" if time is None else f" by {horizon(time)}"


def people(n: int, distinct: int, kind: str = "people") -> str:
    return f"{n:,} rows of " * (distinct < n) + f"{distinct:,} {kind}"


def event() -> str:
    return current().outcome or "the event"


def time_axis(title: str) -> str:
    return f"{title} ({unit})" if (unit := time_unit()) else title


def of_outcome() -> str:
    """To follow "risk" or "events", with its leading space."""
    return f" of {outcome}" if (outcome := current().outcome) else ""


def risk(time: float | None, unit: str | None = None, outcome: str | None = None) -> str:
    """`5-year risk of stroke`, or as much of that as is known."""
    outcome, unit = current().outcome if outcome is None else outcome, unit or time_unit()
    what = f"risk of {outcome}" if outcome else "risk"
    return f"{time:g}-{unit.removesuffix('s')} {what}" if time and unit else what + by(time)


def column(name: str) -> str:
    return current().labels.get(name, name)


def note_unit(name: str, given: str | None, wanted: str | None) -> None:
    """A named column is shown in the unit that it was converted to."""
    said = current()
    if wanted and not given and not same_unit(stated := said.units.get(name, wanted), wanted):
        raise InputError(
            f'"{name}" is labelled as in {stated}, but is needed in {wanted}.',
            f'A label converts nothing: add "columns: {{{name}: {{unit: {stated}}}}}".',
        )
    # A table's share of smokers is a proportion, but nobody's smoking is.
    if (unit := wanted or given) and unit != "proportion" and name in {*said.labels, *said.units}:
        said.units[name] = unit


def with_unit(name: str) -> str:
    """For an axis, or a row of values: `Tumour size (mm)`."""
    unit = time_unit() if name.lower() == "follow-up" else current().units.get(name)
    return heading(name) + (f" ({unit})" if unit else "")


def heading(text: str) -> str:
    """A term at the start of a cell. A column that has no label keeps its spelling."""
    said = term(text)
    return capital(said) if said.startswith(tuple(current().labels.values())) else said


def term(text: str) -> str:
    """A term or one of its columns, with labels for names and long constants rounded."""
    if text in current().labels:
        return column(text)
    said = _TOKEN.sub(_worded, text)
    if said == text and text.partition("[")[0] not in current().labels:
        return text
    said = re.sub(r"log1p\(([^()]*)\)", r"log(\1 + 1)", said).replace(" * ", " × ")
    said = re.sub(r"(?<=\S)\[([^\]]*)\]$", r": \1", said)
    return said.replace(": <=", ": ≤").replace(": >=", ": ≥")


def _worded(token: re.Match[str]) -> str:
    labels = current().labels
    if token["shape"] == "fp" and (rest := token["rest"]):
        return f"{term(token['inner'])} (power{'s' * (',' in rest)} {rest.replace(',', ' and')})"
    if token["shape"] and labels.keys() & re.findall(r"[\w.]+", token["inner"]):
        return term(token["inner"]) + {"rcs": " (spline)", "cut": " (bands)"}.get(
            token["shape"], ""
        )
    if token["long"]:
        return f"{float(token['long']):.4g}"
    return labels.get(token["quoted"] or token["name"] or "", token[0])


def terms(given: Iterable[object]) -> list[str]:
    return [term(str(one)) for one in given]


def factor(dotted: str) -> str:
    """A `vary` key: `SD of age in north` for cohorts.north.predictors.age.sd."""
    if dotted in current().labels:
        return column(dotted)
    *owners, last = parts = dotted.split(".")
    said = _KEYS.get(last) or column(last).replace("_", " ")
    if dotted == "horizon" and time_unit():
        return f"horizon in {time_unit()}"
    place = f" in {owners.pop(1)}" if parts[0] == "cohorts" and len(owners) > 1 else ""
    owned = "".join(f" of {column(one)}" for one in owners[::-1] if one not in _CONTAINERS)
    return said + owned + place


def setting(values: Mapping[str, object], *, plain: bool = False) -> str:
    """A cell of a grid. `plain` is for the names of files, which no label changes."""
    return ", ".join(f"{key if plain else factor(key)} {value}" for key, value in values.items())
