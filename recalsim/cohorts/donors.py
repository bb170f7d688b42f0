"""Predictive mean matching: a gap takes the value of somebody whose prediction is near."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from recalsim.arrays import Floats, Ints, floats, ints, runs
from recalsim.compiled import count_below
from recalsim.fitting.design import combine, moments

DONORS = 5
_RIDGE = 1e-8


@dataclass(frozen=True, eq=False)
class Donors:
    """Predicts a score for one column, and holds the donors in order of theirs.

    Without `scores`, a gap takes the prediction itself.
    """

    weights: Floats
    scores: Floats | None
    donors: Floats
    nearest: int = DONORS

    @classmethod
    def of(
        cls,
        matrix: Floats,
        place: slice,
        values: Floats,
        seen: Ints,
        sampling: Floats | None,
        *,
        predicts: bool,
        offset: Floats | float = 0.0,
    ) -> Self:
        """Regress the rows of `matrix` at `place` on the others, among those who are `seen`."""
        counts = np.bincount(seen, minlength=len(values))
        each = floats(counts if sampling is None else counts * sampling)
        sums, squares = moments(matrix, each, each, 2)
        mean, own = sums / sums[0], np.arange(len(sums))[place]
        cross = squares - np.outer(mean, sums)
        varied = cross.diagonal() > 1e-11 * squares.diagonal()
        varied[own] = False
        others = np.flatnonzero(varied)
        scale = np.sqrt(cross.diagonal()[others])
        correlation = cross[np.ix_(others, others)] / np.outer(scale, scale)
        inverse = np.linalg.inv(correlation + _RIDGE * np.eye(len(others)))
        link = cross[np.ix_(others, own)] / scale[:, None]
        explained, total = link.T @ inverse @ link, cross[np.ix_(own, own)]
        direction = _canonical(explained, total)
        centre = mean[own] @ direction
        weights = np.zeros(len(mean))
        weights[others] = inverse @ link @ direction / scale
        weights[0] = centre - mean @ weights
        if predicts:
            return cls(weights, None, values[seen])
        scores, drawn = combine(matrix, weights, 0.0) + offset, np.flatnonzero(counts > 0)
        drawn = drawn[scores[drawn].argsort()]
        drawn = drawn.repeat(counts[drawn])
        return cls(weights, scores[drawn], values[drawn])

    def drawing(self, wanted: Floats, rng: Generator) -> Callable[[], Floats]:
        """Values for the people with these scores, as often as it is called."""
        if self.scores is None:
            return lambda: wanted.clip(self.donors.min(), self.donors.max())
        count = min(self.nearest, len(self.scores))
        # The nearest donors form a run, which moves up by one at each of these scores.
        turning = (self.scores[:-count] + self.scores[count:]) / 2
        order = wanted.argsort()  # searches in order keep to the processor's cache
        nearest = count_below(turning, wanted[order], False)
        # Everyone with the same score is as good a donor, however many they are.
        starts, sizes = runs(self.scores)
        low, high = starts.repeat(sizes), (starts + sizes).repeat(sizes)

        def draw() -> Floats:
            filled, one = np.empty(len(order)), nearest + rng.integers(count, size=len(order))
            filled[order] = self.donors[rng.integers(low[one], high[one])]
            return filled

        return draw


@dataclass(frozen=True, eq=False)
class Shares:
    """For fills whose risks are averaged: five donors would leave their own luck in the mean.

    Donors are in bins of like score, and in order of value there. The fills step through a bin.
    """

    weights: Floats
    edges: Floats
    starts: Ints
    donors: Floats

    @classmethod
    def of(cls, equation: Donors) -> Self:
        scores, donors = np.round(equation.scores, 9), equation.donors  # type: ignore[arg-type]
        count = round(len(scores) ** (1 / 3))
        starts = scores.searchsorted(scores[len(scores) * np.arange(count) // count])
        starts = np.unique([*starts, len(scores)])
        edges = (scores[starts[1:-1] - 1] + scores[starts[1:-1]]) / 2
        order = np.lexsort((donors, edges.searchsorted(scores)))
        return cls(equation.weights, edges, starts, donors[order])

    def fill(self, wanted: Floats, step: float, rng: Generator) -> Floats:
        own = count_below(self.edges, wanted, False)
        place = (rng.random(len(own)) + step) % 1 * np.diff(self.starts)[own]
        return floats(self.donors[self.starts[own] + ints(place)])


def resampled(rows: Ints, person: Ints | None, weights: Floats | None, rng: Generator) -> Ints:
    """A bootstrap sample of some rows, with all of a person's or none."""
    if person is None:
        return rng.choice(rows, len(rows), p=None if weights is None else weights / weights.sum())
    _, first, whose = np.unique(person[rows], return_index=True, return_inverse=True)
    shares = np.ones(len(first)) if weights is None else weights[first]
    return rows.repeat(rng.multinomial(len(first), shares / shares.sum())[whose])


def _canonical(explained: Floats, total: Floats) -> Floats:
    """The mix of a category's dummies that the other columns predict best."""
    if len(total) == 1:
        return np.ones(1)
    from scipy.linalg import eigh

    return floats(eigh(explained, total + _RIDGE * np.eye(len(total)))[1][:, -1])
