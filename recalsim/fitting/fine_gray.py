"""Fine and Gray's model of the subdistribution hazard, as R's `cmprsk::crr`.

Whoever has had the competing event stays in the risk sets, weighted by the chance of not having
been censored since. That weight is one factor for the person times one for the time, so every
sum over risk sets is a running sum.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from recalsim.arrays import Flags, Floats, floats
from recalsim.fitting.cox import CoxFit, CoxLikelihood, require_events, risk_set_sums
from recalsim.fitting.design import centre, moments, unit_weights
from recalsim.fitting.newton import maximise


def _before(values: Floats) -> Floats:
    """Along the last axis: at each place, and at the end, the sum of all that come before it."""
    return np.concatenate([np.zeros((*values.shape[:-1], 1)), values.cumsum(axis=-1)], axis=-1)


def _onward(values: Floats) -> Floats:
    """Likewise, the sum from each place on."""
    return _before(values[..., ::-1])[..., ::-1]


class FineGrayLikelihood(CoxLikelihood):
    """Event code 1 is the event and 2 competes. Ties are Breslow's."""

    def __init__(
        self, columns: Floats, time: ArrayLike, event: ArrayLike, weights: ArrayLike | None = None
    ) -> None:
        super().__init__(columns, time, event, "breslow", None, weights)
        self.event = np.asarray(event)[slice(None) if self.order is None else self.order]
        _, self.firsts, self.when = np.unique(self.time, return_index=True, return_inverse=True)
        self.at_risk = _onward(self._each)[self.firsts]
        self.loss = np.bincount(self.when, self._each * (self.event == 0)) / self.at_risk
        followed = np.append(1.0, np.cumprod(1 - self.loss))[self.when]  # just before each time
        self.stays, self.followed = (self.event == 2) / followed, followed[self.starts[:-1]]
        self.passed = np.arange(len(self.starts)).repeat(np.diff(self.starts, prepend=0))
        """For each person, the event times up to their own."""

    @property
    def _each(self) -> Floats:
        return np.ones(len(self.time)) if self.weights is None else self.weights

    def among(self, rows: Flags) -> "FineGrayLikelihood":
        weights = None if self.weights is None else self.weights[rows]
        columns = self.columns.compress(rows, axis=1)
        part = FineGrayLikelihood(columns, self.time[rows], self.event[rows], weights)
        part.weights = weights  # on the scale of the whole
        return part

    def _over_risk_sets(self, columns: Floats, relative: Floats) -> list[Floats]:
        """At each event time, the sums of the columns times the relative hazard, and of that."""
        present = risk_set_sums(columns, relative, self.starts)
        staying = risk_set_sums(columns, relative * self.stays, np.append(0, self.starts))
        gone = (sums[..., :1] - sums[..., 1:] for sums in staying)
        return [now + self.followed * past for now, past in zip(present, gone, strict=True)]

    def _while_at_risk(self, values: Floats) -> Floats:
        """From a value at each event time to its sum for each person."""
        later = _onward(values * self.followed)[..., self.passed]
        return floats(_before(values)[..., self.passed] + self.stays * later)

    def _sweep(
        self, coefficients: Floats, order: int = 2
    ) -> tuple[float, Floats, Floats, Floats, Floats]:
        """The log likelihood; relative hazards; and by event time the deaths, hazard and means."""
        lp, relative, _ = self._relative_hazard(coefficients)
        died = self.died * self._each
        deaths = np.add.reduceat(died, self.starts[:-1])
        with np.errstate(all="ignore"):  # the driver halves a step that overflows
            sums, total = self._over_risk_sets(self.columns[: None if order == 2 else 0], relative)
            loglik = float(died @ lp - deaths @ np.log(total))
            return loglik, relative, deaths, deaths / total, sums / total

    def _derivatives(
        self, coefficients: Floats, by_time: Floats, order: int = 2
    ) -> tuple[float, Floats, Floats]:
        loglik, relative, deaths, jumps, means = self._sweep(coefficients, order)
        expected = relative * self._while_at_risk(by_time * jumps)
        died = self.died * self._each * np.append(0.0, by_time)[self.passed]
        score, information = moments(self.columns, died - expected, expected, order)
        between = (means * by_time * deaths) @ means.T if order == 2 else 0.0
        return loglik, score, information - between

    def __call__(self, coefficients: Floats, order: int = 2) -> tuple[float, Floats, Floats]:
        return self._derivatives(coefficients, np.ones(len(self.deaths)), order)

    def weighted(self, coefficients: Floats, weights: Floats) -> tuple[Floats, Floats]:
        return self._derivatives(coefficients, weights)[1:]

    def residuals(self, coefficients: Floats, by_time: Floats | None = None) -> Floats:
        """Each person's own part of the score, and their part through the curve of censoring."""
        _, relative, _, jumps, means = self._sweep(coefficients)
        by_time = np.ones(len(jumps)) if by_time is None else by_time
        x, jumps, last = self.columns, by_time * jumps, self.passed - 1
        found = self.died * self._each * by_time[last] * (x - means[:, last])
        found -= relative * (x * self._while_at_risk(jumps) - self._while_at_risk(means * jumps))
        # A loss at some time lowers the later weights of those who had the other event before it.
        gone, ahead = relative * self.stays, self.starts[:-1].searchsorted(self.firsts)
        hazard = self.followed * jumps
        pull = _before(x * gone)[:, self.firsts] * _onward(hazard)[ahead]
        pull -= _before(gone)[self.firsts] * _onward(means * hazard)[:, ahead]
        pull /= self.at_risk
        lost = (self.event == 0) * pull[:, self.when]
        found += self._each * (lost - (pull * self.loss).cumsum(axis=1)[:, self.when])
        return floats(found if self.order is None else found[:, self.order.argsort()])

    def exposure(self, coefficients: Floats) -> Floats:
        """The baseline hazard that each person has been through."""
        return self._while_at_risk(np.diff(self.baseline(coefficients)[1], prepend=0.0))

    def baseline(self, coefficients: Floats) -> tuple[Floats, Floats]:
        shift = self._relative_hazard(coefficients)[2]
        return self.time[self.starts[:-1]], self._sweep(coefficients, 0)[3].cumsum() * math.exp(
            -shift
        )


@dataclass(frozen=True, eq=False)
class FineGrayFit(CoxFit):
    @property
    def covariance(self) -> Floats:
        """Always the sandwich, since the weights of censoring are estimated."""
        return self.robust_covariance


def fit_fine_gray(
    x: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    names: Sequence[str] | None = None,
) -> FineGrayFit:
    """As `fit_cox`, with 2 in `event` for the competing event."""
    require_events(event)
    weights = unit_weights(weights, np.size(event))
    columns, means, spans, names = centre(x, np.size(event), names, weights=weights)
    likelihood = FineGrayLikelihood(columns, time, event, weights)
    coefficients, loglik = maximise(likelihood, np.zeros(len(means)), spans, names)
    return FineGrayFit(coefficients, means, loglik, likelihood, coefficients)
