"""The results as the report reads them: one row per variant, and the cell to describe."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import pandas as pd

from recalsim.evaluation import ALL
from recalsim.report.numbers import every, level
from recalsim.scenario import Cell, Grid
from recalsim.studies.recalibration.settings import Recalibration
from recalsim.studies.recalibration.setup import Plan, Task
from recalsim.studies.study import results_table, wide
from recalsim.words import factor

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
    everything: pd.DataFrame
    """The rows of results.csv."""
    at: Mapping[str, Any] = field(default_factory=dict)
    """Keys that the reference cell is to have at other values than the usual."""

    @classmethod
    def of(cls, grid: Grid[Recalibration], plans: list[Plan], rows: pd.DataFrame) -> "View":
        """A model and its differences share a replicate's row, but not a reference."""
        if "reference" in rows:
            each = (batch.scoring.compared for plan in plans for batch in plan.batches.values())
            compared = rows["measure"].isin(set().union(*each))
            rows = rows.assign(reference=rows["reference"].where(compared))
            rows = rows[~compared | rows["reference"].notna()]
        if "subgroup" in rows:
            rows = rows.assign(subgroup=rows["subgroup"].fillna(ALL))
        further = [key for key in ("reference", "subgroup") if key in rows]
        return cls(grid, plans, results_table(rows, [*grid.keys, *LABELS, *further]))

    @cached_property
    def labelled(self) -> pd.DataFrame:
        """With the labels of a validation, whether or not they tell any rows apart."""
        absent = {"reference": None, "subgroup": ALL}
        return self.everything.assign(
            **{k: v for k, v in absent.items() if k not in self.everything}
        )

    @cached_property
    def results(self) -> pd.DataFrame:
        """Of each model alone, in everyone."""
        rows = self.labelled
        alone = rows[rows["reference"].isna() & (rows["subgroup"] == ALL)]
        return alone.drop(columns=["reference", "subgroup"])

    def has(self, measure: str) -> bool:
        return bool((self.results["measure"] == measure).any())

    @cached_property
    def apparent(self) -> list[str]:
        """The variants that were fitted, in some part, on the people who score them."""
        return list(dict.fromkeys(task.name for task in self.tasks if task.apparent))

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
        return next(cell for cell in self.grid if cell.labels == {**labels, **self.at})

    @cached_property
    def plan(self) -> Plan:
        return next(plan for plan in self.plans if any(map(self._in_reference, plan.labels)))

    def _in_reference(self, labels: Mapping[str, Any]) -> bool:
        return self.reference.labels.items() <= labels.items()

    @cached_property
    def tasks(self) -> list[Task]:
        """Of the reference cell, in the order of its variants."""
        plan = self.plan
        rows = zip(plan.labels, plan.tasks, strict=True)
        return list(dict.fromkeys(task for labels, task in rows if self._in_reference(labels)))

    def slice(self, *free: str, of: pd.DataFrame | None = None) -> pd.DataFrame:
        """The results with every other `vary` key at its reference value."""
        rows = self.results if of is None else of
        for key, value in self.reference.labels.items():
            rows = rows if key in free else rows[rows[key] == value]
        return rows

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

    def stated(self, key: str) -> str:
        """A setting's value, or its values if it varies."""
        values = dict.fromkeys(getattr(cell.scenario, key) for cell in self.grid)
        return every((level(value) for value in values if value is not None), "or")

    @property
    def held(self) -> str:
        """Says which cell a table shows."""
        return self.holding()

    def holding(self, *free: str) -> str:
        held = [
            f"{factor(k)} is {level(v)}" for k, v in self.reference.labels.items() if k not in free
        ]
        return f"Where {every(held)}." if held else ""
