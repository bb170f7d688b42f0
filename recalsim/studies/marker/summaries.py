"""From a cell's replicates to its rows of results.csv."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from recalsim.simulation import Replicates, Simulation
from recalsim.simulation.performance import Summary, performance
from recalsim.studies.marker.gains import GAINS
from recalsim.studies.marker.replicate import INTERVAL_PARTS
from recalsim.studies.marker.setups import Setup

_IN_RESULTS = ("bias", "empirical_se", "model_se")
_SAME_TARGET = ("", "_fresh", "_unmatched")

Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Summarised:
    """One cell: its rows by measure, and how each gain's estimator performed."""

    setup: Setup
    rows: dict[str, Row]
    performance: dict[str, dict[str, Summary]]

    def value(self, measure: str, column: str = "estimate") -> float:
        return float(self.rows.get(measure, {}).get(column, math.nan))

    def truth(self, measure: str) -> float:
        return self.setup.truth(measure) if measure in self.setup.names else math.nan

    def results(self) -> Iterator[Row]:
        for measure, row in self.rows.items():
            yield {**row, **self.setup.labels, "measure": measure}


def typical(cells: Sequence[Summarised]) -> Summarised:
    """The cell in the middle of every `vary` list."""
    for key in cells[0].setup.labels:
        values = list(dict.fromkeys(cell.setup.labels[key] for cell in cells))
        cells = [cell for cell in cells if cell.setup.labels[key] == values[len(values) // 2]]
    return cells[0]


def summarise(setup: Setup, part: Replicates | None) -> Summarised:
    rows: dict[str, Row] = {name: {} for name in setup.exact} if part is None else _means(part)
    for name, value in setup.exact.items():
        for suffix in _SAME_TARGET:
            if name + suffix in rows:
                rows[name + suffix]["exact"] = value
    for name, truth in setup.approximate.items():
        rows[f"{name}_truth"] = asdict(truth) | {"se": math.nan, "mcse": truth.se}
    performed = {} if part is None else dict(_performance(setup, part))
    for gain, measures in performed.items():
        for name in _IN_RESULTS:
            rows[f"{gain}_{name}"] = {"estimate": measures[name].value, "mcse": measures[name].mcse}
    return Summarised(setup, rows, performed)


def _means(part: Replicates) -> dict[str, Row]:
    limits = {f"{gain}_{piece}" for gain in GAINS for piece in INTERVAL_PARTS}
    records = Simulation([part]).results.to_dict("records")
    rows = {row["measure"]: {str(key): value for key, value in row.items()} for row in records}
    return {measure: row for measure, row in rows.items() if measure not in limits}


def _performance(setup: Setup, part: Replicates) -> Iterator[tuple[str, dict[str, Summary]]]:
    gains = [gain for gain in GAINS if gain in setup.names]
    names = [gain + piece for gain in gains for piece in ("", "_se", "_lower", "_upper")]
    columns = [part.experiment.measures.index(name) for name in names]
    values = np.concatenate([block.values[:, 0, columns] for block in part.blocks()]).T
    for position, gain in enumerate(gains):
        estimates, se, lower, upper = values[4 * position : 4 * position + 4]
        found = performance(estimates, se, setup.truth(gain), interval=(lower, upper), normal=False)
        if truth := setup.approximate.get(gain):
            found["bias"] = Summary(found["bias"].value, math.hypot(found["bias"].mcse, truth.se))
        yield gain, found
