"""A column that is skewed, or enters a study by its logarithm, is imputed on that scale.

On its own scale its regression would curve, and the outcome would stand in for the curve: a
useless marker would then seem to predict.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from recalsim.arrays import (
    Column,
    Columns,
    Factor,
    Floats,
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


@dataclass(frozen=True)
class Scales:
    logs: Mapping[str, Log]
    """The columns that are regressed as logarithms."""
    tailed: Collection[str] = ()
    """Those with a long upper tail that no term shortens."""
    curves: tuple[Expression, ...] = ()
    """The study's terms that are not straight lines on these scales."""

    @classmethod
    def of_terms(cls, columns: Columns, names: Sequence[str], terms: Sequence[Expression]) -> Self:
        inside = (node for term in terms for node in walk(term.root) if node.op.startswith("log"))
        found = {name for node in inside for name in Expression(node).names}
        return cls({n: log for n in names if n in found and (log := Log.of(columns[n]))})

    @classmethod
    def of(
        cls,
        columns: Columns,
        names: Sequence[str],
        given: Sequence[Expression],
        terms: Sequence[Expression],
        *,
        matched: bool,
    ) -> Self:
        """For several imputations. Matched people differ on a term's own scale, so it decides."""
        own = {name: columns[name] for name in names} | {t.text: t.evaluate(columns) for t in given}
        by_term = cls.of_terms(columns, names, terms).logs
        plain = (name for name in own if name not in by_term and not matched)
        tailed = {name: log for name in plain if (log := _shortening(own[name]))}
        logs = {name: log for name, log in tailed.items() if _better(own, name, log)}
        rest = (term for term in terms if term not in given)
        curves = [term for term in rest if any(n in logs or bent(n, [term]) for n in term.names)]
        return cls({**by_term, **logs}, tailed, (*curves, *(t for t in given if t.text in logs)))


def _shortening(column: Column) -> Log | None:
    """The logarithm, if it shortens a long upper tail."""
    if isinstance(column, Factor):
        return None
    values, some = _known(column), _known(column[thinned(len(column))])
    if not (np.ptp(values) > 0 and (skewness := _skewness(values)) > _SKEWED):
        return None
    if not (log := Log.of(column)) or abs(_skewness(log(values))) >= skewness:
        return None
    return log if len(np.unique(some)) > FEW_VALUES else None


def _better(columns: Columns, name: str, log: Log) -> bool:
    """One with gaps must be better predicted so, since its own scale suits a straight term best."""
    if not is_missing(columns[name]).any():
        return True
    rows = thinned(row_count(columns))
    some = floats(values_of(columns[name][rows]))
    others = [scores_of(columns[other][rows]) for other in columns if other != name]
    x, y = np.column_stack([np.ones(len(some)), *others])[~np.isnan(some)], _known(some)
    both = np.column_stack([y, log(y)])
    left = (both - x @ np.linalg.lstsq(x, both)[0]).var(axis=0) / both.var(axis=0)
    return bool(left[0] - left[1] >= _BETTER)


def scores_of(column: Column) -> Floats:
    """Normal scores. Values beyond a limit share one, and a gap has the mean."""
    values, known, scores = floats(values_of(column)), ~is_missing(column), np.zeros(len(column))
    scores[known] = normal_scores(values[known], values[known].argsort())
    return scores


def _skewness(values: Floats) -> float:
    apart = (values - values.mean()) / np.ptp(values)
    return float((apart * apart) @ apart / len(apart) / apart.var() ** 1.5)
