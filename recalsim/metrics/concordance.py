"""Harrell's and Uno's C: how often, of two people, the one with the earlier event scores higher."""

from typing import NamedTuple

import numpy as np

from recalsim.arrays import Flags, Floats, Ints
from recalsim.compiled import kernel
from recalsim.errors import EstimationError
from recalsim.metrics.estimate import Linearised
from recalsim.metrics.incidence import COMPETING, censoring_weights
from recalsim.metrics.prediction import Ranking, remembered


class Partners(NamedTuple):
    """For each person, the weight of partners with lower scores (ties half), and of them all."""

    lower: Floats
    total: Floats


class Pairs(NamedTuple):
    """A set of comparable pairs, each of which weighs `case[i] * other[j]`."""

    case: Floats
    other: Floats
    other_is_later: bool
    of_cases: Partners
    """In the rows of the cases alone."""
    by_stratum: bool = False
    """Whether a pair is also weighted for censoring in the other's stratum, at the case's time."""


def concordance(ranking: Ranking, uno: bool = False) -> float:
    concordant, comparable = _sums(_pairs(ranking, uno), ranking.outcome.case_rows)
    return concordant / comparable


@remembered
def linearised_concordance(ranking: Ranking, uno: bool, /) -> Linearised:
    """With the infinitesimal jackknife, which treats the censoring weights as known."""
    sets, cases = _pairs(ranking, uno), ranking.outcome.case_rows
    concordant, comparable = _sums(sets, cases)
    c, influence = concordant / comparable, np.zeros(ranking.outcome.n)
    for case, other, other_is_later, of_cases, by_stratum in sets:
        of_others = _partners(ranking, other > 0, case, not other_is_later, by_stratum)
        influence[cases] += case[cases] * (of_cases.lower - c * of_cases.total)
        influence += other * ((1 - c) * of_others.total - of_others.lower)
    influence /= comparable
    return Linearised(c, influence, ranking.outcome.person)


def _sums(sets: list[Pairs], cases: Ints) -> tuple[float, float]:
    concordant = comparable = 0.0
    for case, _, _, partners, _ in sets:
        concordant += float(np.einsum("i,i", case[cases], partners.lower))
        comparable += float(np.einsum("i,i", case[cases], partners.total))
    if not comparable:
        raise EstimationError("no pair of people can be compared.")
    return concordant, comparable


def _pairs(ranking: Ranking, uno: bool) -> list[Pairs]:
    """Cases against those followed for longer and, as Wolbers has it, earlier competing events."""
    outcome = ranking.outcome
    outcome.require_events(controls=False)
    case = outcome.case_weights if uno else outcome.weights * outcome.cases
    by_stratum = uno and outcome.conditional
    squared = case * outcome.censoring_weights if uno and not by_stratum else case
    sets = [Pairs(squared, outcome.weights, True, _outlasting(ranking, by_stratum), by_stratum)]
    if outcome.kind == "competing":
        other = (outcome.known_weights if uno else outcome.weights) * (outcome.status == COMPETING)
        sets.append(Pairs(case, other, False, _of_cases(ranking, other, False)))
    return sets


@remembered
def _outlasting(ranking: Ranking, by_stratum: bool) -> Partners:
    return _of_cases(ranking, ranking.outcome.weights, True, by_stratum)


def _of_cases(ranking: Ranking, weights: Floats, later: bool, by_stratum: bool = False) -> Partners:
    found = _partners(ranking, ranking.outcome.cases, weights, later, by_stratum)
    return Partners(*(one[ranking.outcome.case_rows] for one in found))


def _partners(
    ranking: Ranking, asking: Flags, weights: Floats, later: bool, by_stratum: bool = False
) -> Partners:
    outcome = ranking.outcome
    strata, inverse = np.zeros(outcome.n, np.int64), weights[:0]
    if by_stratum and outcome.strata is not None:
        strata, inverse = outcome.strata, censoring_weights(*outcome.by_stratum, -1 if later else 1)
    walk = *outcome.tie_order, ranking.slots[0]
    return Partners(*_sweep(*walk, asking, weights, later, strata, inverse))


@kernel
def _sweep(
    sequence: Ints,
    stages: Ints,
    slots: Ints,
    asking: Flags,
    weights: Floats,
    later: bool,
    strata: Ints,
    inverse: Floats,
) -> tuple[Floats, Floats]:
    """Walk through time, keeping the weight of everyone passed in a Fenwick tree for each stratum.

    The later of a pair uses the tree of their own stratum, and the earlier uses them all, with
    the censoring weights in `now`. A tree spans only the cases' scores that its people span.
    """
    n, width = len(sequence), 1
    for i in range(n):
        width = max(width, strata[i] + 1)
    first, last, base = np.full(width, n), np.full(width, -1), np.zeros(width + 1, np.int64)
    for i in range(n):
        s = np.uint64(strata[i])
        first[s], last[s] = min(first[s], slots[i] >> 1), max(last[s], (slots[i] + 1) >> 1)
    for t in range(width):
        base[t + 1] = base[t] + max(last[t] - first[t] + 1, 1)
    tree, tied, passed = np.zeros(base[width]), np.zeros(base[width]), np.zeros(width)
    step, now, lower, total = -1 if later else 1, np.ones(width), np.zeros(n), np.zeros(n)
    here = behind = n - 1 if later else 0
    for _ in range(n):
        i = sequence[here]
        while asking[i] and stages[behind] != stages[here]:
            j = sequence[behind]
            own, slot, behind = strata[j], slots[j], behind + step
            if len(inverse):
                now[own] = inverse[j]
            for t in range(own * later, (own + 1 if later else width) if weights[j] else 0):
                weight, size = weights[j] * (1.0 if later else now[t]), base[t + 1] - base[t]
                passed[t] += weight
                node = ((slot + 1) >> 1) - first[t]
                if node <= 0:
                    tree[base[t]] += weight
                elif slot & 1 and node <= size:
                    tied[base[t] + node - 1] += weight / 2
                while 0 < node < size:
                    tree[np.uint64(base[t] + node)] += weight
                    node += node & -node
        for t in range(strata[i] * (not later), (width if later else strata[i] + 1) * asking[i]):
            node, below = (slots[i] >> 1) - first[t], passed[t]
            if node < 0:
                below = 0.0
            elif node < base[t + 1] - base[t]:
                below = tree[base[t]] + (tied[base[t] + node] if slots[i] & 1 else 0.0)
                while node:
                    below += tree[np.uint64(base[t] + node)]
                    node &= node - 1
            scale = now[t] if later else 1.0
            lower[i] += scale * below
            total[i] += scale * passed[t]
        here += step
    return lower, total
