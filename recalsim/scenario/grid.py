"""`vary`: one checked scenario for each combination of values."""

import itertools
import json
import math
from collections import ChainMap
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from recalsim.documents.document import Document
from recalsim.documents.settings import Origin
from recalsim.documents.user_code import UserCode
from recalsim.doubts import doubt
from recalsim.errors import InputError, Key, suggest, under
from recalsim.progress import counted
from recalsim.scenario.common import WORDING, Scenario
from recalsim.words import Words

MAX_CELLS = 10_000
MAX_HORIZONS = 100
_LISTS = (list, tuple, range, np.ndarray)
_FIXED = {"format", "study", *WORDING, "replicates", "until", "seed", "measures", "vary"}
_FIXED |= {"draws", "exact_event_times", "reproduces", "estimated_effects"}

S = TypeVar("S", bound=Scenario, covariant=True)


@dataclass(frozen=True)
class Cell(Generic[S]):
    """One scenario of the grid, labelled by its value of each `vary` key."""

    labels: dict[str, Any]
    scenario: S
    document: Document

    def locating(self) -> AbstractContextManager[None]:
        """Place an error at the line that gave this cell its value."""
        return self.document.locating()


@dataclass(frozen=True)
class Grid(Generic[S]):
    """Without `vary`, a single cell with no labels."""

    cells: tuple[Cell[S], ...]
    vary: dict[str, list[Any]]

    def __iter__(self) -> Iterator[Cell[S]]:
        return counted(self.cells, "Settings")

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def keys(self) -> list[str]:
        return list(self.vary)

    @property
    def first(self) -> S:
        """The place to read the settings that cannot vary."""
        return self.cells[0].scenario

    @property
    def horizons(self) -> list[float]:
        """If the cells differ in nothing else."""
        return [cell.scenario.horizon or 0 for cell in self] if self.keys == ["horizon"] else []

    def doubt_idle_keys(self) -> None:
        first = self.first
        for key in first.idle():
            stated = getattr(first, key) != type(first).model_fields[key].default
            if stated and all(key in cell.scenario.idle() for cell in self):
                doubt(f'"{key}" has no effect with the other settings. Check them, or remove it.')

    def vocabulary(self) -> Words:
        """The loader adds the units that files and models state."""
        first, named = self.first, (self.first.labels or {}).items()
        labels = {name: one.label for name, one in named if one.label}
        units = {name: one.unit for name, one in named if one.unit}
        return Words(first.outcome, first.time_unit, labels, units, tuple(self.vary))

    @classmethod
    def expand(cls, document: Document, schema: type[S]) -> "Grid[S]":
        with document.locating(), under("vary"):
            vary = _checked(document.data.get("vary"), document.origin)
        if schema.follows_people and isinstance(given := document.data.get("horizon"), _LISTS):
            with document.locating(), under("horizon"):
                document.origin.horizons = _horizons(given, vary)
                vary = _checked({"horizon": document.origin.horizons} | vary, document.origin)
        # Each cell would otherwise hold, and check again, its own copy of every list.
        common = replace(document, data=document.data | {"vary": {}})
        choices = itertools.product(*(enumerate(values) for values in vary.values()))
        cells = (_cell(common, dict(zip(vary, choice, strict=True)), schema) for choice in choices)
        grid, horizons = cls(tuple(cells), vary), dict[str, float | None]()
        for cell in grid if "horizon" in vary else ():
            with cell.locating():
                for key, what in cell.scenario.timeless().items():
                    horizon = cell.scenario.horizon
                    if horizons.setdefault(repr([key, what]), horizon) != horizon:
                        cause = "these risks are for one horizon, and cannot be judged at several."
                        remedy = "Give a column for each, as in {risk: {2: r2, 5: r5}}, or a model."
                        alone = "Give each horizon a scenario of its own."
                        raise InputError(cause, remedy if key[0] == "models" else alone, key=key)
        return grid


def _horizons(given: Any, vary: dict[str, list[Any]]) -> tuple[float, ...]:
    if "horizon" in vary:
        raise InputError('horizons are also listed under "vary".', "Keep one list.")
    if not 0 < len(given) <= MAX_HORIZONS:
        raise InputError(f"a list holds from 1 to {MAX_HORIZONS} horizons.")
    for value in given:
        number = isinstance(value, int | float | np.number) and not isinstance(value, bool)
        if not number or not 0 < value < math.inf:
            raise InputError(f"{value!r} is not a horizon.", "Give numbers above 0.")
    return tuple(sorted(dict.fromkeys(given)))


def _checked(vary: Any, origin: Origin) -> dict[str, list[Any]]:
    if vary is None:
        return {}
    if not isinstance(vary, dict):
        raise InputError("expected keys, each with a list of values.", "For example, n: [500, 900]")
    lists = {str(key): _values(str(key), values, origin) for key, values in vary.items()}
    if (cells := math.prod(map(len, lists.values()))) > MAX_CELLS:
        raise InputError(f"{cells:,} cells are over the limit of {MAX_CELLS:,}.", "Vary less.")
    return lists


def _values(key: str, given: Any, origin: Origin) -> list[Any]:
    if key.split(".")[0] in _FIXED:
        raise InputError("this key cannot vary.", "Run a scenario for each value.", key=(key,))
    if not isinstance(given, _LISTS) or not len(given):
        raise InputError("expected a list of values.", "Put them in [ ].", key=(key,))
    values = [value.item() if isinstance(value, np.generic) else value for value in given]
    if len({_label(value, origin) for value in values}) < len(values):
        raise InputError("a value is given twice.", "Keep one.", key=(key,))
    return values


def _label(value: Any, origin: Origin) -> Any:
    def text(given: Any) -> str:
        code = callable(given) or hasattr(given, "predict_proba")
        return UserCode.of(given, origin).name if code else str(given)

    if callable(value):
        return text(value)
    value = origin.named(value)
    return value if isinstance(value, str | int | float) else json.dumps(value, default=text)


def _cell(document: Document, choice: dict[str, tuple[int, Any]], schema: type[S]) -> Cell[S]:
    data, lines = document.data, dict[Key, int]()
    for key, (position, value) in choice.items():
        with document.locating(), under("vary", key):
            data, path = _assign(data, key.split("."), value)
        if line := document.lines.get(("vary", key, position)):
            new = [path[:end] for end in range(1, len(path)) if path[:end] not in document.lines]
            lines |= dict.fromkeys([*new, path], line)
    varied = replace(document, data=data, lines=ChainMap(lines, document.lines))
    labels = {key: _label(value, document.origin) for key, (_, value) in choice.items()}
    return Cell(labels, varied.parse(schema), varied)


def _assign(data: Any, parts: list[str], value: Any) -> tuple[Any, Key]:
    """A copy of `data` with the value set, and the path at which it was."""
    if not parts:
        return value, ()
    name, *rest = parts
    if isinstance(data, list):
        # An item is reached by its position, or by its name: `ALTS` or `{ALTS: ...}`.
        names = [next(iter(item), "") if isinstance(item, dict) else str(item) for item in data]
        if name.isdecimal() and int(name) < len(data):
            position, item = int(name), data[int(name)]
        elif name in names:
            position, rest = names.index(name), parts
            item = data[position] if isinstance(data[position], dict) else {}
        else:
            raise InputError(f'the list has no item "{name}".', suggest(name, names))
        item, path = _assign(item, rest, value)
        return [*data[:position], item, *data[position + 1 :]], (position, *path)
    if not isinstance(data, dict | None):
        raise InputError(f'"{name}" cannot be set inside a single value.', "Shorten the key.")
    data = data or {}
    if rest and name not in data and (near := suggest(name, map(str, data))).startswith("Did"):
        raise InputError(f'the scenario has no key "{name}".', near)
    item, path = _assign(data.get(name), rest, value)
    return data | {name: item}, (name, *path)
