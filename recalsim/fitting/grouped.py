"""Proportional hazards where only the period of each event is known, as in whole years.

This is Prentice and Gloeckler's likelihood: a log(-log) regression on each person's periods,
with the periods' hazards profiled out.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from recalsim.arrays import Flags, Floats, floats
from recalsim.fitting.design import moments
from recalsim.fitting.partial import CoxLikelihood, risk_set_sums

_STEPS = 100


def before(values: Floats) -> Floats:
    """Along the last axis: at each place, and at the end, the sum of all that come before it."""
    return np.concatenate([np.zeros((*values.shape[:-1], 1)), values.cumsum(axis=-1)], axis=-1)


def onward(values: Floats) -> Floats:
    """Likewise, the sum from each place on."""
    return before(values[..., ::-1])[..., ::-1]


def in_period(hazard: Floats, died: Flags) -> tuple[Floats, Floats, Floats]:
    """The log likelihood of ending in a period with this hazard; its score and information.

    Those two are on the log hazard. Whoever has not `died` had the competing event, which is as
    likely at any moment of the period.
    """
    hazard = hazard.clip(1e-300, 1e300)
    risk = -np.expm1(-hazard)
    score = hazard * np.exp(-hazard) / risk
    return np.log(risk) - ~died * np.log(hazard), score - ~died, score * (score + hazard - 1)


class Sweep(NamedTuple):
    loglik: float
    relative: Floats
    events: Floats
    """The score and information of each row in `ending`, from its last period."""
    curvature: Floats
    jumps: Floats
    """At each event time: the hazard, the information on its log, and the columns' means."""
    information: Floats
    means: Floats


class GroupedLikelihood(CoxLikelihood):
    """A risk set is those who outlive its period. Event code 2 competes."""

    def __init__(self, columns: Floats, time: ArrayLike, event: ArrayLike, *how: Any) -> None:
        super().__init__(columns, time, event, *how)
        self.passed = np.arange(len(self.starts)).repeat(np.diff(self.starts, prepend=0))
        """For each person, the number of risk sets that they are in."""
        self.ending = np.flatnonzero((self.died > 0) | self._leaving())
        self.period = self.passed[self.ending] - 1
        self._firsts = self.period.searchsorted(np.arange(len(self.deaths)))
        self.passed[self.ending] -= self.ties == "grouped"

    def _leaving(self) -> Flags:
        latest = np.append(np.nan, self.time[self.starts[:-1]])[self.passed]
        return np.asarray((self.event == 2) & (self.time == latest))

    def _by_period(self, values: Floats) -> Floats:
        """From a value for each row in `ending` to the sum at each event time."""
        return floats(np.add.reduceat(values, self._firsts, axis=-1))

    def _over_risk_sets(self, columns: Floats, relative: Floats) -> tuple[Floats, ...]:
        """At each event time, the sums of the columns times the relative hazard, and of that."""
        if self.ties != "grouped":
            return risk_set_sums(columns, relative, self.starts)
        # To subtract those who end would lose the rest beside one extreme hazard.
        own, rest = relative[self.ending], relative.copy()
        rest[self.ending] = 0
        later = (onward(self._by_period(v))[..., 1:] for v in (columns[:, self.ending] * own, own))
        return tuple(map(np.add, risk_set_sums(columns, rest, self.starts), later))

    def _while_at_risk(self, values: Floats) -> Floats:
        """From a value at each event time to its sum for each person."""
        return before(values)[..., self.passed]

    @cached_property
    def _outlived(self) -> Flags:
        """A period that nobody outlives has an infinite hazard, whatever the coefficients."""
        return self._over_risk_sets(self.columns[:0], self.each)[1] > 1e-12 * len(self.time)

    def _hazards(self, lp: Floats, total: Floats) -> tuple[float, Floats, Floats, Floats]:
        """The log likelihood, `events`, `curvature` and `jumps`, from the risk sets' `total`."""
        weights, died = self.each[self.ending], self.died[self.ending] > 0
        deaths = self._by_period(weights * died)
        if self.ties != "grouped":
            loglik = weights @ lp - deaths @ np.log(total)
            return float(loglik), weights, 0 * weights, deaths / total
        weights, ratios = weights * self._outlived[self.period], np.exp(lp)
        jumps = np.where(self._outlived, deaths / total, 0.0)
        for _ in range(_STEPS):  # the score is convex, so from below Newton's steps only rise
            own, events, curvature = (
                weights * part for part in in_period(jumps[self.period] * ratios, died)
            )
            step = self._by_period(events) - jumps * total
            step /= (self._by_period(curvature) + jumps * total).clip(min=1e-300)
            if not (np.abs(step) > 1e-11).any():
                break
            jumps = jumps * np.maximum(1 + step, 0.01)
        return float(own.sum() - jumps @ total), events, curvature, jumps

    def _sweep(self, coefficients: Floats, order: int = 2) -> Sweep:
        lp, relative, _ = self._relative_hazard(coefficients)
        columns = self.columns[: None if order == 2 else 0]
        with np.errstate(all="ignore"):
            sums, total = self._over_risk_sets(columns, relative)
            loglik, events, curvature, jumps = self._hazards(lp[self.ending], total)
            information, sums = jumps * total, jumps * sums
            if self.ties == "grouped":
                information += self._by_period(curvature) + ~self._outlived  # never 0
                sums += self._by_period(columns[:, self.ending] * curvature)
            means = sums / information
        return Sweep(loglik, relative, events, curvature, jumps, information, means)

    def _surplus(self, swept: Sweep, by_time: Floats) -> tuple[Floats, Floats]:
        """Each row's score and information, on its linear predictor."""
        expected = swept.relative * self._while_at_risk(by_time * swept.jumps)
        surplus, own = -expected, by_time[self.period]
        surplus[self.ending] += own * swept.events
        expected[self.ending] += own * swept.curvature
        return surplus, expected

    def _derivatives(
        self, coefficients: Floats, by_time: Floats, order: int = 2
    ) -> tuple[float, Floats, Floats]:
        swept = self._sweep(coefficients, order)
        if not math.isfinite(swept.loglik):  # the driver halves such a step
            return -math.inf, 0 * coefficients, np.eye(len(coefficients))
        score, information = moments(self.columns, *self._surplus(swept, by_time), order)
        if order == 2:
            information -= (swept.means * by_time * swept.information) @ swept.means.T
        return swept.loglik, score, information

    def __call__(self, coefficients: Floats, order: int = 2) -> tuple[float, Floats, Floats]:
        return self._derivatives(coefficients, np.ones(len(self.deaths)), order)

    def weighted(self, coefficients: Floats, weights: Floats) -> tuple[Floats, Floats]:
        return self._derivatives(coefficients, weights)[1:]

    def surplus(self, coefficients: Floats) -> Floats:
        return self._surplus(self._sweep(coefficients, 0), np.ones(len(self.deaths)))[0]

    def _scores(self, swept: Sweep, by_time: Floats) -> Floats:
        found = self.columns * self._surplus(swept, by_time)[0]
        means = swept.means * by_time
        found += swept.relative * self._while_at_risk(means * swept.jumps)
        found[:, self.ending] -= swept.events * means[:, self.period]
        return found

    def residuals(self, coefficients: Floats, by_time: Floats | None = None) -> Floats:
        by_time = np.ones(len(self.deaths)) if by_time is None else by_time
        found = self._scores(self._sweep(coefficients), by_time)
        return floats(found if self.order is None else found[:, self.order.argsort()])

    def on_hazard(self, coefficients: Floats, horizon: float) -> tuple[Floats, Floats]:
        swept = self._sweep(coefficients)
        shares = swept.jumps * (self.time[self.starts[:-1]] <= horizon)
        shares /= shares.sum()
        return self._surplus(swept, shares / swept.information)[0], swept.means @ shares

    def baseline(self, coefficients: Floats) -> tuple[Floats, Floats]:
        _, relative, shift = self._relative_hazard(coefficients)
        jumps = self._sweep(coefficients, 0).jumps
        for s in np.flatnonzero(jumps == 0):  # Efron's stands in for an infinite hazard
            rows = self.ending[self.period == s]
            jumps[s] = (1 / np.arange(1, self.deaths[s] + 1)).sum()
            jumps[s] *= self.each[rows].sum() / relative[rows].sum()
        return self.time[self.starts[:-1]], jumps.cumsum() * math.exp(-shift)
