"""Strata of predicted risk, within which censoring is taken to be independent."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from recalsim.arrays import Flags, Floats, Ints, floats, ints, runs
from recalsim.compiled import count_below, kernel
from recalsim.errors import EstimationError
from recalsim.metrics.incidence import CASE, EVENT_FREE, LOST, censoring_weights, with_censoring

# Tenths, with the outer ones divided again: most of the spread left within tenths lies there.
_PER_MILLE = np.array([10, 25, 50, *range(100, 1000, 100), 950, 975, 990])
_LEAST_FOLLOWED = 5
_HEAVY_LOSS, _PERIODS = 3, 4  # the lost for each person at the horizon; the periods from then on
_SLIGHT = 0.04  # of the people
_SAME_RANKING = 0.9999  # a squared correlation, short of 1 since rounding makes and breaks ties


def form_strata(score: Floats, status: Ints) -> Ints:
    """Quantile groups of the score, before any are merged."""
    n, ordered, of_cases = len(score), np.sort(score), np.sort(score[status == CASE])
    ranks = ordered.searchsorted(of_cases) + ordered.searchsorted(of_cases, "right")
    if ranks.sum() < n * len(ranks):  # a ranking and its reverse must give the same strata
        score, ordered = -score, -ordered[::-1]
    return count_below(ordered[(_PER_MILLE * n - 1) // 1000], score, False)


def out_of_reach(strata: Ints, status: Ints) -> Flags:
    """Outer strata in which almost all are lost, far more than overall, unless they are slight."""
    lost, followed = (np.bincount(strata, status == kind) for kind in (LOST, EVENT_FREE))
    ratio, sizes = max(30, 50 * lost.sum() / max(followed.sum(), 1)), np.bincount(strata)
    found = np.zeros(len(sizes), bool)
    for way in (slice(None), slice(None, None, -1)):
        beyond = lost[way].cumsum() > ratio * (followed[way].cumsum() + 1)
        beyond &= sizes[way].cumsum() > _SLIGHT * len(strata)
        found[way] |= np.logical_or.accumulate(beyond[::-1])[::-1]
    return found


class Period(NamedTuple):
    """The last rows, who are at risk when it starts. Those who outlast it count as event-free."""

    sequence: Ints
    status: Ints
    weights: Floats
    """With what each person has taken over from those who were lost in earlier periods."""
    cells: Ints
    sizes: Floats


def period_ends(time: Floats, status: Ints) -> list[int]:
    """Rows that cut follow-up so that loss thins people equally in each period.

    Strata merge only as far as a period needs, so heavy loss leaves them fine at first.
    """
    lost, followed = np.count_nonzero(status == LOST), np.count_nonzero(status == EVENT_FREE)
    if lost < _HEAVY_LOSS * followed or not followed:
        return [len(time)]
    left = np.geomspace(lost + followed, followed, _PERIODS + 1)[1:-1]
    cuts = time.searchsorted(time[status == LOST][ints(lost + followed - left)])
    return [*np.unique(cuts[cuts > 0]).tolist(), len(time)]


def follow(
    people: tuple[Ints, Ints, Floats], ends: list[int], labels: Ints, count: int, strata: Ints
) -> tuple[list[Period], Floats]:
    """The periods, and everyone's weight once the lost have left theirs to others in their cell."""
    (sequence, status, weights), periods = people, []
    weights = weights.copy()
    for start, end in zip([0, *ends], ends, strict=False):
        own = status[start:].copy()
        own[end - start :] = EVENT_FREE
        cells = divide(labels[start:], count, strata[start:], own)[0]
        held = weights[start:].copy()
        sizes = floats(np.bincount(cells, held))
        periods.append(Period(sequence[start:] - start, own, held, cells, sizes))
        weights[start:] *= censoring_weights(*periods[-1], 0)
    return periods, weights


def through(periods: Sequence[Period], terms: Floats) -> Floats:
    """Each person's influence on a sum of weighted `terms`, by the chain rule."""
    influence = terms.copy()
    for period in reversed(periods):
        rows = slice(-len(period.status), None)
        influence[rows] = with_censoring(*period, influence[rows])
    return influence


def distinct(scores: Sequence[Floats], order: Callable[[Floats], Ints]) -> list[Floats]:
    """One score as it is, or the normal scores of several different rankings."""
    if any(np.isnan(score).any() for score in scores):
        raise EstimationError("some predictions are missing.")
    varying = [score for score in scores if score.min() < score.max()]
    columns: list[Floats] = []
    for score in varying if len(varying) > 1 else []:
        z = normal_scores(score, order(score))
        if all((z @ seen) ** 2 < _SAME_RANKING * (z @ z) * (seen @ seen) for seen in columns):
            columns.append(z)
    if len(columns) < 2:
        return varying[:1]
    # The square lets both ends of risk be lost sooner than the middle.
    return [*columns, np.mean(columns, axis=0) ** 2]


def hazard_of_leaving(columns: list[Floats], time: Floats, status: Ints, weights: Floats) -> Floats:
    """Its logarithm, by one Newton step of a regression on the columns.

    People alike in this hazard are lost alike, whichever model is then scored.
    """
    x = [*columns, np.ones(len(time))]
    lost, at_risk = weights * (status == LOST), weights[::-1].cumsum()[::-1]
    starts, sizes = runs(time)
    expected = weights * (np.add.reduceat(lost, starts) / at_risk[starts]).cumsum().repeat(sizes)
    # Column by column, which spares a large cohort two copies of them all.
    information = [[a @ b for b in x] for a in (column * expected for column in x)]
    lost -= expected
    step = np.linalg.lstsq(information, [column @ lost for column in x], rcond=1e-9)[0]
    return np.asarray(sum(b * column for b, column in zip(step, x, strict=True)))  # keeps ties


@lru_cache(maxsize=2)  # every model of every replicate asks for the same
def _lower_half(n: int) -> Floats:
    return np.asarray(ndtri((np.arange(1, n // 2 + 1) - 3 / 8) / (n + 1 / 4)))


def normal_scores(score: Floats, order: Ints) -> Floats:
    """Blom's scores, averaged over ties. `order` sorts `score`."""
    n, ordered = len(score), score[order]
    lower_half = _lower_half(n)
    blom = np.concatenate([lower_half, np.zeros(n % 2), -lower_half[::-1]])
    if (ordered[1:] == ordered[:-1]).any():
        starts, sizes = runs(ordered)
        blom = np.repeat(np.add.reduceat(blom, starts) / sizes, sizes)
    scores = np.empty(n)
    scores[order] = blom
    return scores


@kernel
def divide(labels: Ints, count: int, strata: Ints, status: Ints) -> tuple[Ints, Ints]:
    """Each person's cell and each cell's group, when labelled groups are divided by stratum.

    From the highest down, strata merge until every cell has enough people at the horizon.
    """
    table = np.zeros((count, len(_PER_MILLE) + 1), np.int64)
    for i in range(len(labels)):
        table[np.uint64(labels[i]), np.uint64(strata[i])] += status[i] == EVENT_FREE
    owners, cell = np.empty(table.size, np.int64), table.size
    for g in range(count - 1, -1, -1):
        left, held = 0, -1
        for s in range(table.shape[1]):
            left += table[g, s]
        for s in range(table.shape[1] - 1, -1, -1):
            if held < 0 or (min(held, left) >= _LEAST_FOLLOWED):
                cell, held = cell - 1, 0
                owners[cell] = g
            held, left, table[g, s] = held + table[g, s], left - table[g, s], cell
    cells = np.empty(len(labels), np.int64)
    for i in range(len(labels)):
        cells[i] = table[np.uint64(labels[i]), np.uint64(strata[i])] - cell
    return cells, owners[cell:]
