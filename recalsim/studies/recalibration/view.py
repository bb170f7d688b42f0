"""The results as the report reads them: one row per variant, and the cell to describe."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import pandas as pd

from recalsim.scenario import Cell, Grid
from recalsim.studies.recalibration.planning import Plan, Task
from recalsim.studies.recalibration.settings import Recalibration
from recalsim.studies.study import wide

LABELS = ["source", "cohort", "model"]
NEUTRAL = {"shift": 0.0, "scale": 1.0, "rate_error": 0.0}
"""The settings that are errors, each with the value at which there is none."""


def setting_of(key: str) -> str:
    """`shift` for variants.ALTS.shift.NE; empty for a key that is not a variant's."""
    parts = key.split(".")
    return next((part for part in parts[2:] if part in NEUTRAL), "") * (parts[0] == "variants")


@dataclass(frozen=True, eq=False)
class View:
    grid: Grid[Recalibration]
    plans: list[Plan]
    results: pd.DataFrame

    @property
    def simulated(self) -> bool:
        return self.plans[0].simulated

    @cached_property
    def values(self) -> dict[str, list[Any]]:
        """Of each `vary` key, as labelled."""
        return {k: list(dict.fromkeys(c.labels[k] for c in self.grid)) for k in self.grid.keys}

    @cached_property
    def numeric(self) -> list[str]:
        return [k for k, vs in self.values.items() if all(isinstance(v, Real) for v in vs)]

    @cached_property
    def reference(self) -> Cell[Recalibration]:
        """The cell with no error in it, and the middle value of any other number."""
        labels = {key: values[0] for key, values in self.values.items()}
        for key in self.numeric:
            values = sorted(self.values[key])
            aim = NEUTRAL.get(setting_of(key), values[(len(values) - 1) // 2])
            labels[key] = min(values, key=lambda value: abs(value - aim))
        return next(cell for cell in self.grid if cell.labels == labels)

    @cached_property
    def plan(self) -> Plan:
        return next(plan for plan in self.plans if any(map(self._in_reference, plan.labels)))

    def _in_reference(self, labels: Mapping[str, Any]) -> bool:
        return self.reference.labels.items() <= labels.items()

    @cached_property
    def tasks(self) -> list[Task]:
        """Of the reference cell, in the order of its variants."""
        plan = self.plan
        rows = zip(plan.labels, plan.contents, strict=True)
        return [plan.tasks[content] for labels, content in rows if self._in_reference(labels)]

    def slice(self, *free: str) -> pd.DataFrame:
        """The results with every other `vary` key at its reference value."""
        chosen = pd.Series(True, self.results.index)
        for key, value in self.reference.labels.items():
            if key not in free:
                chosen &= self.results[key] == value
        return self.results[chosen]

    def wide(self, *free: str) -> pd.DataFrame:
        """A row for each variant and value of the free keys; a column for each measure."""
        return wide(self.slice(*free), [*free, *LABELS])

    @cached_property
    def routes(self) -> dict[tuple[str, str], str]:
        """Each move's name in words: by its target alone, where that is clear."""
        moves = [(route.source, route.target) for route in self.plan.routes]
        targets = [target for _, target in moves]
        return {(s, t): t if targets.count(t) == 1 else f"{t}, from {s}" for s, t in moves}

    def by_route(self, table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
        for (source, target), name in self.routes.items():
            rows = table[(table["source"] == source) & (table["cohort"] == target)]
            if len(rows):
                yield name, rows

    @property
    def held(self) -> str:
        """Says which cell a table shows."""
        return self.holding()

    def holding(self, *free: str) -> str:
        held = [f"{k} = {v}" for k, v in self.reference.labels.items() if k not in free]
        return f"At {', '.join(held)}." if held else ""
