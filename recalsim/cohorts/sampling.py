"""How a sample stands to its cohort: whom each person stands for, and with what variance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recalsim.arrays import Flags, Floats, Ints, Rows, by_person, floats, ints

Influences = Floats | Sequence[Floats]
"""A row for each estimate, and a column for each person."""
_CHUNK = 2048  # people stacked at a time: few enough to stay in the cache


def gram(rows: Influences, person: Ints | None = None) -> Floats:
    """The covariance of estimates, if people were drawn independently."""
    rows = [by_person(row, person) for row in rows]
    total = np.zeros((len(rows), len(rows)))
    for start in range(0, len(rows[0]), _CHUNK):
        chunk = np.array([row[start : start + _CHUNK] for row in rows])
        total += chunk @ chunk.T
    return total


@dataclass(frozen=True, eq=False)
class Sampling:
    """A case-control or case-cohort sample.

    A cell is twice a person's stratum, plus 1 for a case. The cohort has a count of each.
    """

    cells: Ints
    cohort_counts: Floats
    eligible: Floats | None = None
    """The share of each cell's sample that rules kept, if its count is estimated by that."""

    def take(self, rows: Rows) -> "Sampling":
        return replace(self, cells=self.cells[rows])

    def of_eligible(self, chosen: Floats, rows: Ints) -> "Sampling":
        """Of these `rows`, in the strata that keep any who were `chosen`, which weights each."""
        size, stays = len(self.cohort_counts), np.bincount(rows, minlength=len(chosen)) > 0
        before, after = (np.bincount(self.cells, who, size) for who in (chosen, chosen * stays))
        kept = (after.reshape(-1, 2).sum(axis=1) > 0).repeat(2)
        shares, cells = (after / before.clip(min=1))[kept], (kept.cumsum() - 1)[self.cells[rows]]
        return Sampling(ints(cells.clip(min=0)), self.cohort_counts[kept] * shares, shares)

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.cells, minlength=len(self.cohort_counts))

    @cached_property
    def weights(self) -> Floats:
        """How many of the cohort each person stands for."""
        return floats(self.cohort_counts[self.cells] / self.counts[self.cells])

    @cached_property
    def offset(self) -> Floats:
        """What sampling adds to the log odds in each person's stratum."""
        # A stratum may happen to have no cases. It would have given them all.
        shares = np.log(np.maximum(self.counts, 1) / np.maximum(self.cohort_counts, 1))
        return floats(shares[self.cells | 1] - shares[self.cells & ~1])

    @property
    def columns(self) -> dict[str, Floats]:
        """As a file of such a sample has them."""
        cells, counts = self.cells, self.cohort_counts
        totals = {"cohort_cases": counts[cells | 1], "cohort_controls": counts[cells & ~1]}
        return {"stratum": floats(cells // 2 + 1), **totals}

    def covariance(self, rows: Influences, person: Ints | None = None) -> Floats:
        return gram(list(map(self.stratified, rows)), person)

    def stratified(self, influence: Floats) -> Floats:
        """Influences whose squares sum to the variance of two phases of sampling.

        The cohort is drawn first. Then a fixed number comes from each cell, so what a cell has
        in common varies only as much as the cohort does.
        """
        within, between = self._scales
        means = np.bincount(self.cells, influence, len(self.counts)) / np.maximum(self.counts, 1)
        return floats(within * influence + (between - within) * means[self.cells])

    @cached_property
    def _scales(self) -> tuple[Floats, Floats]:
        counts, sampled = self.counts[self.cells], 1 / self.weights
        within = np.sqrt(sampled + (1 - sampled) * counts / np.maximum(counts - 1, 1))
        # One person shows no spread, so their whole influence stands in for it.
        between = np.where(counts > 1, sampled, 1.0)
        if self.eligible is not None:  # how many of a cell are eligible is itself a sample's guess
            between += (within**2 - between) * (1 - self.eligible[self.cells])
        return within, np.sqrt(between)


@dataclass(frozen=True, eq=False)
class RiskSets:
    """A nested case-control sample: each case had controls drawn from its stratum's risk set.

    The sets are in order of stratum and then of time, so those open to a person are a stretch.
    """

    weights: Floats
    """One over the chance of ever being drawn (Samuelsen, 1997)."""
    spared: Floats
    """The chance of never being a control; 0 for a case, who is taken anyway."""
    first: Ints
    stop: Ints
    rivalry: Floats
    """For each set, the share by which it lowers the chance that two people are both spared."""

    @classmethod
    def of(cls, time: Floats, cases: Flags, strata: Ints, controls: int) -> "RiskSets":
        """Of everyone in the cohort. Whoever could never be drawn has an infinite weight."""
        place, n = places(time, strata), len(time)
        ordered, sets = np.sort(place), np.sort(place[cases])
        others = ordered.searchsorted((sets // n + 1) * n) - ordered.searchsorted(sets) - 1
        passed = np.maximum(others - controls, 0)
        staying = np.log(np.maximum(passed / np.maximum(others, 1), 1e-300))
        first, stop = sets.searchsorted(strata * n), sets.searchsorted(place, side="right")
        so_far = np.append(0.0, staying.cumsum())
        spared = np.exp(so_far[stop] - so_far[first]) * ~cases
        rivalry = controls / np.maximum((others - 1) * passed, controls)
        with np.errstate(divide="ignore"):
            return cls(1 / (1 - spared), spared, ints(first), ints(stop), floats(rivalry))

    def take(self, rows: Rows) -> "RiskSets":
        own = self.weights[rows], self.spared[rows], self.first[rows], self.stop[rows]
        return RiskSets(*own, self.rivalry)

    def covariance(self, rows: Influences, person: Ints | None = None) -> Floats:
        """A set has room for only so many, so being drawn is negatively correlated within it."""
        terms, size = np.array(rows) * (self.spared * self.weights), len(self.rivalry) + 1
        edges = [np.bincount(self.first, t, size) - np.bincount(self.stop, t, size) for t in terms]
        sums, so_far = np.cumsum(edges, axis=1)[:, :-1], np.append(0.0, self.rivalry.cumsum())
        own = so_far[self.stop] - so_far[self.first]
        return floats(gram(rows, person) - (sums * self.rivalry) @ sums.T + (terms * own) @ terms.T)


def places(time: Floats, strata: Ints) -> Ints:
    """Numbers that sort people by stratum and then by time, with a span of n for each stratum."""
    return ints(strata * len(time) + np.unique(time, return_inverse=True)[1])


Design = Sampling | RiskSets
