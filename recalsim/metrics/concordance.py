"""Harrell's and Uno's C: how often, of two people, the one with the earlier event scores higher."""

from typing import NamedTuple

import numpy as np

from recalsim.arrays import Flags, Floats, Ints
from recalsim.compiled import kernel
from recalsim.errors import EstimationError
from recalsim.metrics.estimate import Linearised
from recalsim.metrics.incidence import COMPETING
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


def concordance(ranking: Ranking, uno: bool = False) -> float:
    concordant, comparable = _sums(_pairs(ranking, uno))
    return concordant / comparable


@remembered
def linearised_concordance(ranking: Ranking, uno: bool, /) -> Linearised:
    """With the infinitesimal jackknife, which treats the censoring weights as known."""
    sets = _pairs(ranking, uno)
    concordant, comparable = _sums(sets)
    c, influence = concordant / comparable, np.zeros(ranking.outcome.n)
    cases = np.flatnonzero(ranking.outcome.cases)
    for case, other, other_is_later, of_cases in sets:
        of_others = _partners(ranking, other > 0, case, not other_is_later)
        influence[cases] += case[cases] * (of_cases.lower[cases] - c * of_cases.total[cases])
        influence += other * ((1 - c) * of_others.total - of_others.lower)
    return Linearised(c, influence / comparable)


def _sums(sets: list[Pairs]) -> tuple[float, float]:
    concordant = comparable = 0.0
    for case, _, _, partners in sets:
        concordant += float(np.einsum("i,i", case, partners.lower))
        comparable += float(np.einsum("i,i", case, partners.total))
    if not comparable:
        raise EstimationError("no pair of people can be compared.")
    return concordant, comparable


def _pairs(ranking: Ranking, uno: bool) -> list[Pairs]:
    """Cases against those followed for longer and, as Wolbers has it, earlier competing events."""
    outcome = ranking.outcome
    outcome.require_events(controls=False)
    case = outcome.case_weights if uno else outcome.weights * outcome.cases
    squared = case * outcome.censoring_weights if uno else case
    sets = [Pairs(squared, outcome.weights, True, _outlasting(ranking))]
    if outcome.kind == "competing":
        other = (outcome.known_weights if uno else outcome.weights) * (outcome.status == COMPETING)
        sets.append(Pairs(case, other, False, _partners(ranking, outcome.cases, other, False)))
    return sets


@remembered
def _outlasting(ranking: Ranking) -> Partners:
    return _partners(ranking, ranking.outcome.cases, ranking.outcome.weights, True)


def _partners(ranking: Ranking, asking: Flags, weights: Floats, later: bool) -> Partners:
    return Partners(*_sweep(*ranking.outcome.tie_order, *ranking.slots, asking, weights, later))


@kernel
def _sweep(
    sequence: Ints,
    stages: Ints,
    slots: Ints,
    count: int,
    asking: Flags,
    weights: Floats,
    later: bool,
) -> tuple[Floats, Floats]:
    """Walk through time, keeping the weight of everyone passed in a binary tree over the slots."""
    n, leaves, one = len(sequence), 1, np.uint64(1)
    while leaves < count:
        leaves *= 2
    tree, lower, total = np.zeros(2 * leaves), np.zeros(n), np.zeros(n)
    step = -1 if later else 1
    here = behind = n - 1 if later else 0
    for _ in range(n):
        i = sequence[here]
        if asking[i]:
            while stages[behind] != stages[here]:
                weight = weights[sequence[behind]]
                node = np.uint64(leaves + slots[sequence[behind]])
                while node and weight:
                    tree[node] += weight
                    node >>= one
                behind += step
            node = np.uint64(leaves + slots[i])
            below = tree[node] / 2
            while node > one:
                below += tree[(node & one) * (node - one)]  # a left sibling, or the empty node 0
                node >>= one
            lower[i], total[i] = below, tree[1]
        here += step
    return lower, total
