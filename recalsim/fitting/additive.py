"""A logistic additive model: a penalised natural cubic spline for each continuous column.

Each spline's penalty is tuned by approximate restricted likelihood (Schall's update), inside the
Newton steps. Past the outer knots a curve goes on as a straight line.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recalsim.arrays import Floats, Ints, floats
from recalsim.errors import EstimationError
from recalsim.fitting.design import combine
from recalsim.fitting.logistic import LogisticLikelihood
from recalsim.fitting.splines import spline_basis

_RIDGE = 0.1  # on standardised straight lines: no shrinkage to speak of, but no separation
_FLAG_SD = 2.5  # of the prior on a 0/1 column's log odds ratio: a rare flag may have no events
_STIFFEST = 1e10
_FEWEST_VALUES = 10


@dataclass(frozen=True, eq=False)
class _Curve:
    """The bends of one column, in a basis whose roughness is the sum of squared coefficients."""

    column: int
    knots: Floats
    rotation: Floats

    @classmethod
    def of(cls, column: int, knots: Floats) -> "_Curve":
        gaps = np.diff(knots)
        bends = np.maximum(knots[1:-1, None] - knots[:-2], 0) * 6 / np.ptp(knots) ** 2
        overlap = np.diag((gaps[:-1] + gaps[1:]) / 3) + np.diag(gaps[1:-1] / 6, -1)
        return cls(column, knots, np.linalg.inv(np.linalg.cholesky(overlap).T @ bends).T)


@dataclass(frozen=True, eq=False)
class _Basis:
    means: Floats
    spreads: Floats
    curves: Sequence[_Curve]

    @classmethod
    def of(cls, x: Floats, knots: int) -> "_Basis":
        means, spreads = x.mean(axis=0), np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
        curves = []
        for j, column in enumerate(x.T):
            values = (np.sort(column) - means[j]) / spreads[j]
            places = np.linspace(0.005, 0.995, knots) * len(values)
            at = np.unique(values[places.astype(int)].round(3))
            if np.count_nonzero(np.diff(values)) + 1 >= _FEWEST_VALUES and len(at) > 2:
                curves.append(_Curve.of(j, at))
        return cls(means, spreads, curves)

    def columns(self, x: Floats) -> Floats:
        """Columns by people: the straight lines, the intercept, then each curve's bends."""
        lines = ((x - self.means) / self.spreads).T
        bends = [c.rotation @ spline_basis(lines[c.column], c.knots).T[1:] for c in self.curves]
        return floats(np.concatenate([lines, np.ones((1, len(x))), *bends]))

    @property
    def owners(self) -> Ints:
        """For each bend, its curve."""
        widths = np.array([len(curve.rotation) for curve in self.curves], np.int64)
        return np.arange(len(widths)).repeat(widths)


@dataclass(frozen=True, eq=False)
class AdditiveFit:
    basis: _Basis
    parameters: Floats

    def log_odds(self, x: Floats) -> Floats:
        return combine(self.basis.columns(x), self.parameters, 0.0)


def fit_additive(x: Floats, cases: Floats, weights: Floats, knots: int = 8) -> AdditiveFit:
    """`x` is people by columns, and `cases` 0 or 1."""
    basis = _Basis.of(x, knots)
    likelihood = LogisticLikelihood(basis.columns(x), floats(cases), floats(weights), None)
    owners, rate = basis.owners, float(np.average(cases, weights=weights))
    flags = ((x == 0) | (x == 1)).all(axis=0) & np.isfinite(basis.spreads)
    straight = np.append(np.where(flags, (_FLAG_SD * basis.spreads) ** -2, _RIDGE), 0.0)
    here, stiffness = np.zeros(len(likelihood.columns)), np.full(len(basis.curves), 10.0)
    here[x.shape[1]] = math.log(rate / (1 - rate))
    loglik, score, information = likelihood(here)
    for step in range(100):
        # Late on the penalties stay put, so that the steps must settle.
        for _ in range(10 if step < 15 else 1):
            penalty = np.append(straight, stiffness[owners])
            covariance = np.linalg.inv(information + np.diag(penalty))
            trial = here + covariance @ (score - penalty * here)
            if step < 15:
                used = (1 - penalty * covariance.diagonal())[len(straight) :]
                roughness = np.bincount(owners, trial[len(straight) :] ** 2)
                stiffness = (np.bincount(owners, used) / (roughness + 1e-300)).clip(1e-4, _STIFFEST)
        if (trial - here) @ information @ (trial - here) < 0.01:
            return AdditiveFit(basis, trial)
        floor = loglik - penalty @ here**2 / 2
        for _ in range(40):
            loglik, score, information = likelihood(trial)
            if loglik - penalty @ trial**2 / 2 >= floor:
                break
            trial = (here + trial) / 2
        here = trial
    raise EstimationError("the additive model did not converge.", "Look for extreme values.")
