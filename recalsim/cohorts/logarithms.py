"""A column that enters a study by its logarithm is imputed on that scale.

On its own scale its regression would curve, and the outcome would stand in for the curve: a
useless marker would then seem to predict.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recalsim.arrays import Columns, Factor, Floats, floats
from recalsim.expressions import Expression, walk


@dataclass(frozen=True)
class Log:
    least: float
    """It stands in for a new person's value that has no logarithm."""
    shift: float

    def __call__(self, values: Floats) -> Floats:
        return floats(np.log(np.where(values <= -self.shift, self.least, values) + self.shift))

    def back(self, logs: Floats) -> Floats:
        return floats(np.exp(logs.clip(max=700)) - self.shift)


def logs_of(columns: Columns, names: Sequence[str], terms: Sequence[Expression]) -> dict[str, Log]:
    """One with zeros is shifted by the first decile of the rest."""
    inside = (node for term in terms for node in walk(term.root) if node.op.startswith("log"))
    found = {}
    for name in set(names) & {name for node in inside for name in Expression(node).names}:
        column = columns[name]
        if not isinstance(column, Factor) and (column > 0).any() and not (column < 0).any():
            least = float(np.nanmin(column))
            found[name] = Log(least, 0.0 if least else float(np.quantile(column[column > 0], 0.1)))
    return found
