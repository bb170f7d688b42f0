"""A column that is skewed, or enters a study by its logarithm, is imputed on that scale.

On its own scale its regression would curve, and the outcome would stand in for the curve: a
useless marker would then seem to predict.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from recalsim.arrays import (
    Column,
    Columns,
    Factor,
    Flags,
    Floats,
    Ints,
    floats,
    is_missing,
    row_count,
    values_of,
)
from recalsim.cohorts.compatible import bent
from recalsim.doubts import thinned
from recalsim.expressions import Expression, walk
from recalsim.metrics.strata import normal_scores

FEW_VALUES = 10
_FAR, _FEWEST_DONORS = 1e4, 50
_SKEWED = 1.0
_BETTER = 0.01  # in R²


@dataclass(frozen=True)
class Log:
    least: float
    """It stands in for a new person's value that has no logarithm."""
    shift: float

    @classmethod
    def of(cls, column: Column) -> "Log | None":
        """One with values of 0 or less starts at the first decile of the rest, from the least."""
        if isinstance(column, Factor) or not np.ptp(known := _known(column)) > 0:
            return None
        if (least := float(known.min())) > 0:
            return cls(least, 0.0)
        return cls(least, float(np.quantile(known[known > least] - least, 0.1)) - least)

    def __call__(self, values: Floats) -> Floats:
        return floats(np.log(np.where(values <= -self.shift, self.least, values) + self.shift))

    def back(self, logs: Floats) -> Floats:
        return floats(np.exp(logs.clip(max=700)) - self.shift)


def _known(values: Floats) -> Floats:
    known = values[~np.isnan(values)]
    return known if len(known) else np.zeros(1)


def logs_of(columns: Columns, names: Iterable[str]) -> dict[str, Log]:
    return {name: log for name in names if (log := Log.of(columns[name]))}


def logged(names: Sequence[str], terms: Sequence[Expression]) -> list[str]:
    inside = (node for term in terms for node in walk(term.root) if node.op.startswith("log"))
    found = {name for node in inside for name in Expression(node).names}
    return [name for name in names if name in found]


def scales_of(
    columns: Columns,
    names: Sequence[str],
    given: Sequence[Expression],
    terms: Sequence[Expression],
    *,
    matched: bool,
) -> tuple[dict[str, Log], tuple[Expression, ...]]:
    """For several imputations: the logarithms, and the terms that are curves on those scales.

    Matched people differ on a term's own scale, so there only the terms decide.
    """
    own = {name: columns[name] for name in names} | {t.text: t.evaluate(columns) for t in given}
    by_term = logged(names, terms)
    tailed = [] if matched else _skewed(own, [name for name in own if name not in by_term])
    rest = (term for term in terms if term not in given)
    curves = [term for term in rest if any(n in tailed or bent(n, [term]) for n in term.names)]
    return logs_of(own, by_term + tailed), (*curves, *(t for t in given if t.text in tailed))


def _skewed(columns: Columns, names: Sequence[str]) -> list[str]:
    """Those with a long upper tail that a logarithm shortens.

    One with gaps must also be better predicted on that scale: its own suits a straight term best.
    """
    found, rows = [], thinned(row_count(columns))
    for name in names:
        if isinstance(column := columns[name], Factor):
            continue
        values, some = _known(column), column[rows]
        if not (np.ptp(values) > 0 and (skewness := _skewness(values)) > _SKEWED):
            continue
        if not (log := Log.of(column)) or abs(_skewness(log(values))) >= skewness:
            continue
        if len(np.unique(_known(some))) <= FEW_VALUES:
            continue
        if len(values) < len(column):
            others = [scores_of(columns[other][rows]) for other in columns if other != name]
            x, y = np.column_stack([np.ones(len(some)), *others])[~np.isnan(some)], _known(some)
            both = np.column_stack([y, log(y)])
            left = (both - x @ np.linalg.lstsq(x, both)[0]).var(axis=0) / both.var(axis=0)
            if left[0] - left[1] < _BETTER:
                continue
        found.append(name)
    return found


def by_outcome(event: Ints, gaps: Flags) -> Floats:
    """Offsets that part the donors of each outcome, unless it has too few to stand alone.

    A straight term draws cases into the long tail, which no shift of a logarithm copies.
    """
    donors = np.bincount(event, ~gaps)
    return _FAR * np.where(donors[event] < _FEWEST_DONORS, donors.argmax(), event)


def scores_of(column: Column) -> Floats:
    """Normal scores. Values beyond a limit share one, and a gap has the mean."""
    values, known, scores = floats(values_of(column)), ~is_missing(column), np.zeros(len(column))
    scores[known] = normal_scores(values[known], values[known].argsort())
    return scores


def _skewness(values: Floats) -> float:
    apart = (values - values.mean()) / np.ptp(values)
    return float((apart * apart) @ apart / len(apart) / apart.var() ** 1.5)
