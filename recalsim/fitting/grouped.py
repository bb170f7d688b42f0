"""Proportional hazards where only the period of each event is known, as in whole years.

This is Prentice and Gloeckler's likelihood: a log(-log) regression on each person's periods,
with the periods' hazards profiled out. It has the form of Breslow's, in which an event with the
hazard u in its period counts as u / (1 - exp(-u)) events.
"""

import math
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


class Sweep(NamedTuple):
    loglik: float
    relative: Floats
    events: Floats
    """What each of the rows in `ending` counts as."""
    growth: Floats
    """How fast that rises with its linear predictor."""
    jumps: Floats
    """At each event time: the hazard, the information on its log, and the columns' means."""
    information: Floats
    means: Floats


class GroupedLikelihood(CoxLikelihood):
    """A competing event, which is code 2, is as likely at any moment of its period."""

    def __init__(self, columns: Floats, time: ArrayLike, event: ArrayLike, *how: Any) -> None:
        super().__init__(columns, time, event, *how)
        self.passed = np.arange(len(self.starts)).repeat(np.diff(self.starts, prepend=0))
        """For each person, the event times up to their own."""
        self.ending = np.flatnonzero((self.died > 0) | self._leaving())
        self.period = self.passed[self.ending] - 1
        self._firsts = self.period.searchsorted(np.arange(len(self.deaths)))

    def _leaving(self) -> Flags:
        latest = np.append(np.nan, self.time[self.starts[:-1]])[self.passed]
        return np.asarray((self.event == 2) & (self.time == latest))

    def _over_risk_sets(self, columns: Floats, relative: Floats) -> tuple[Floats, ...]:
        """At each event time, the sums of the columns times the relative hazard, and of that."""
        return risk_set_sums(columns, relative, self.starts)

    def _while_at_risk(self, values: Floats) -> Floats:
        """From a value at each event time to its sum for each person."""
        return before(values)[..., self.passed]

    def _by_period(self, values: Floats) -> Floats:
        """From a value for each row in `ending` to the sum at each event time."""
        return floats(np.add.reduceat(values, self._firsts, axis=-1))

    def _hazards(self, lp: Floats, total: Floats) -> tuple[float, Floats, Floats, Floats]:
        """The log likelihood, `events`, `growth` and `jumps`, from the risk sets' `total`."""
        weights, died, ratios = self.each[self.ending], self.died[self.ending] > 0, np.exp(lp)
        deaths = self._by_period(weights * died)
        if self.ties == "breslow":
            loglik = weights @ lp - deaths @ np.log(total)
            return float(loglik), weights, 0 * weights, deaths / total
        # A last period that nobody outlives says nothing of the coefficients.
        outlived = total - self._by_period(weights * ratios) > 1e-9 * total
        weights = weights * outlived[self.period]
        jumps = deaths / total
        for _ in range(_STEPS):  # Newton's steps rise straight to the root of a convex function
            hazard = (jumps[self.period] * ratios).clip(min=1e-300)
            count = hazard / -np.expm1(-hazard)
            events, growth = weights * (count - ~died), weights * count * (1 + hazard - count)
            expected = jumps * total
            step = (self._by_period(events) - expected) / (expected - self._by_period(growth))
            if not (np.abs(step * outlived) > 1e-11).any():
                break
            jumps = jumps * (1 + step * outlived)
        loglik = weights @ (died * np.log(hazard) + hazard - np.log(count)) - expected @ outlived
        return float(loglik), events, growth, jumps * outlived

    def _sweep(self, coefficients: Floats, order: int = 2) -> Sweep:
        lp, relative, _ = self._relative_hazard(coefficients)
        columns = self.columns[: None if order == 2 else 0]
        with np.errstate(all="ignore"):  # the driver halves a step that overflows
            sums, total = self._over_risk_sets(columns, relative)
            loglik, events, growth, jumps = self._hazards(lp[self.ending], total)
            information, sums = jumps * total, jumps * sums
            if self.ties == "grouped":
                information -= self._by_period(growth)
                sums -= self._by_period(columns[:, self.ending] * growth)
            information[jumps == 0] = 1.0  # so that what is divided by it is 0
            return Sweep(loglik, relative, events, growth, jumps, information, sums / information)

    def _surplus(self, swept: Sweep, by_time: Floats) -> tuple[Floats, Floats]:
        """Each row's score and information, on its linear predictor."""
        expected = swept.relative * self._while_at_risk(by_time * swept.jumps)
        surplus, own = -expected, by_time[self.period]
        surplus[self.ending] += own * swept.events
        expected[self.ending] -= own * swept.growth
        return surplus, expected

    def _derivatives(
        self, coefficients: Floats, by_time: Floats, order: int = 2
    ) -> tuple[float, Floats, Floats]:
        swept = self._sweep(coefficients, order)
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
        if len(jumps) and not jumps[-1]:  # that hazard is infinite, and Efron's stands in
            rows = slice(self.starts[-2], None)
            jumps[-1] = self.each[rows].sum() / relative[rows].sum()
            jumps[-1] *= (1 / np.arange(1, self.deaths[-1] + 1)).sum()
        return self.time[self.starts[:-1]], jumps.cumsum() * math.exp(-shift)
