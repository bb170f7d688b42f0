"""Groups of similar predicted risk, and the risk observed in each."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recalsim.arrays import Floats, Ints, floats, quantiles
from recalsim.columns.disclosure import SMALLEST, people_in
from recalsim.compiled import kernel
from recalsim.metrics.estimate import Estimate, observed_risk
from recalsim.metrics.incidence import CASE, EVENT_FREE, expected_variance
from recalsim.metrics.outcome import Outcome

_LEAST_VARIANCE = 0.85  # of that expected; a well-followed group stays above it


class Groups(NamedTuple):
    """People are labelled by quantile group; `merged_into` maps those to the final groups."""

    labels: Ints
    merged_into: Ints
    final: Ints
    people: Ints
    sizes: Floats
    """Each quantile group's count, and its weight."""
    counts: Ints
    """Final groups by status at the horizon."""
    observed: Floats
    se: Floats

    def mean_risks(self, risk: Floats, outcome: Outcome) -> tuple[Floats, float, float]:
        """Of each final group, then of the lowest and highest before merging.

        Those two are NaN if they would give away a few people's risks.
        """
        risk = risk * outcome.weights if outcome.weighted else risk
        return _means(self.labels, self.merged_into, self.people, self.sizes, risk)


@dataclass(frozen=True)
class GroupRow:
    """One line of a calibration table. It holds quantile groups `first` to `last`, from 1."""

    first: int
    last: int
    n: int
    events: int
    event_free: int
    """People followed to the horizon without an event."""
    followed: bool
    """False if follow-up ends before the horizon. `observed` is then the last value known."""
    mean_risk: float
    observed: Estimate
    people: int
    """Fewer than `n`, if some have several rows."""

    @property
    def merged(self) -> bool:
        return self.last > self.first


def form_groups(outcome: Outcome, score: Floats, count: int, min_events: int) -> Groups:
    """Quantile groups as Hmisc's `cut2` forms them, merged until each has `min_events` events.

    Tied scores stay together. Merging also leaves someone event-free at the horizon in every
    group. With `min_events` 0 nothing is merged.
    """
    if outcome.weighted:  # the population's quantiles, and its highest score
        ordered = quantiles(score, np.arange(1, count + 1) / count, outcome.weights)
    else:
        ordered = np.sort(score)
    labels, merged_into, people, counts = _label(score, ordered, outcome.status, count, min_events)
    if len(people) < count:  # the small top bands of a chart would share a group
        values, held = np.unique(score, return_counts=True)
        if len(people) < len(values) <= count and held.min() >= SMALLEST:
            how = outcome.status, len(values), min_events
            labels, merged_into, people, counts = _label(score, values, *how)
    final = labels if len(counts) == len(merged_into) else merged_into.take(labels)
    sizes = floats(np.bincount(labels, outcome.weights) if outcome.weighted else people)
    observed, se = outcome.risk_by(final, len(counts))
    return Groups(labels, merged_into, final, people, sizes, counts, observed, se)


def guarded_variance(groups: Groups, outcome: Outcome) -> Floats:
    """Each group's variance, but not far below what its loss to follow-up leads one to expect.

    Greenwood's sees the thin end of follow-up only if an event happens to fall there.
    """
    if not outcome.anyone_lost:
        return groups.se**2
    people = outcome.tie_order[0], outcome.status, outcome.weights, outcome.case_weights
    expected = expected_variance(*people, groups.final, groups.observed)
    return np.fmax(groups.se**2, _LEAST_VARIANCE * expected)


def group_table(groups: Groups, risk: Floats, outcome: Outcome) -> list[GroupRow]:
    means = groups.mean_risks(risk, outcome)[0]
    unknown = outcome.unfollowed(groups.final, len(means))
    rows, se, people = [], groups.se, people_in(groups.final, outcome.person, len(means)).tolist()
    if outcome.conditional:
        se = np.where(unknown, se, np.sqrt(guarded_variance(groups, outcome)))
    for g, counts in enumerate(groups.counts.tolist()):
        first, last = groups.merged_into.searchsorted([g, g + 1]).tolist()
        sizes = sum(counts), counts[CASE], counts[EVENT_FREE]
        observed = observed_risk(float(groups.observed[g]), float(se[g]), *sizes)
        followed, mean = not unknown[g], float(means[g])
        rows.append(GroupRow(first + 1, last, *sizes, followed, mean, observed, people[g]))
    return rows


@kernel
def _means(
    labels: Ints, merged_into: Ints, people: Ints, sizes: Floats, values: Floats
) -> tuple[Floats, float, float]:
    sums = np.zeros(len(merged_into))
    for i in range(len(labels)):
        sums[np.uint64(labels[i])] += values[i]
    means, merged_sizes = np.zeros(merged_into[-1] + 1), np.zeros(merged_into[-1] + 1)
    for j in range(len(merged_into)):
        means[merged_into[j]] += sums[j]
        merged_sizes[merged_into[j]] += sizes[j]
    for j in range(len(means)):
        means[j] /= merged_sizes[j]
    lowest = sums[0] / sizes[0] if people[0] >= SMALLEST else np.nan
    return means, lowest, sums[-1] / sizes[-1] if people[-1] >= SMALLEST else np.nan


@kernel
def _label(
    score: Floats, ordered: Floats, status: Ints, count: int, min_events: int
) -> tuple[Ints, Ints, Ints, Ints]:
    n = len(score)
    labels, formed, previous = np.zeros(n, np.int64), 1, np.nan
    for j in range(1, count):
        cut = ordered[(j * len(ordered) + count - 1) // count - 1]
        if cut != previous and cut < ordered[-1]:
            formed, previous = formed + 1, cut
            for i in range(n):
                labels[i] += score[i] > cut
    counts = np.zeros((formed, 4), np.int64)
    for i in range(n):
        counts[np.uint64(labels[i]), np.uint64(status[i])] += 1
    merged_into, people = np.zeros(formed, np.int64), np.zeros(formed, np.int64)
    for g in range(formed):
        merged_into[g], people[g] = g, counts[g, 0] + counts[g, 1] + counts[g, 2] + counts[g, 3]
    while min_events and formed > 1:
        lower = 0  # the lowest group that falls short moves up
        while lower < formed and counts[lower, CASE] >= min_events and counts[lower, EVENT_FREE]:
            lower += 1
        if lower == formed:
            break
        formed -= 1
        lower = min(lower, formed - 1)
        for column in range(4):
            counts[lower, column] += counts[lower + 1, column]
            for g in range(lower + 1, formed):
                counts[g, column] = counts[g + 1, column]
        for g in range(len(merged_into)):
            merged_into[g] -= merged_into[g] > lower
    return labels, merged_into, people, counts[:formed]
