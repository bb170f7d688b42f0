"""A smooth calibration curve, and the distance of the predictions from it."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from recalsim.arrays import Floats, Ints, Rows, by_person, quantiles, representative
from recalsim.columns.disclosure import inner_range
from recalsim.errors import EstimationError
from recalsim.fitting import CoxFit, linear_predictor
from recalsim.fitting.links import link_for, risk_from
from recalsim.fitting.splines import spline_basis, spline_knots
from recalsim.metrics.estimate import Estimate, Z
from recalsim.metrics.outcome import Outcome
from recalsim.metrics.prediction import Prediction, remembered
from recalsim.metrics.regression import (
    HorizonFit,
    beyond_cox,
    cox_to_horizon,
    fit_at_horizon,
    start_at_one,
)

_UNDETERMINED = "too few people determine the calibration curve."
_CENTILES = np.array([0.5, 0.9, 1.0])
_SAMPLE = 2000
_STEP = 0.25  # in standard errors: wide enough to smooth over the steps of a centile


def at_horizon(outcome: Outcome) -> bool:
    """A Cox fit allows for censoring that depends on this model, but not on others."""
    return beyond_cox(outcome) or outcome.shared


@dataclass(frozen=True, eq=False)
class Band:
    """The curve, with pointwise 95% limits, at a grid of predicted risks."""

    predicted: Floats
    observed: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True)
class Distances:
    """Mean, median, 90th centile and maximum of the gap between the curve and the predictions."""

    ici: Estimate
    e50: Estimate
    e90: Estimate
    emax: Estimate
    """Without limits: it grows with the sample, and so estimates nothing fixed."""


class CalibrationCurve:
    """The outcome regressed on a three-knot restricted cubic spline of the linked risks."""

    shift = 0.0
    """Of the prediction's link from that to which the knots and the fit refer."""

    def __init__(self, prediction: Prediction) -> None:
        # Not the prediction itself, which remembers its curve: the circle would outlive its use.
        self.link, self.risk = prediction.link, prediction.risk
        self.outcome = outcome = prediction.outcome
        outcome.require_events()
        knots = spline_knots(representative(prediction.link, outcome.sampling_weights), 3)
        self.knots = knots[[0, len(knots) // 2, -1]]  # heavy ties can give more
        self._basis = basis = spline_basis(prediction.link, self.knots)
        start = start_at_one(basis)
        self._fit: CoxFit | HorizonFit
        if not at_horizon(outcome):
            self._fit = cox = cox_to_horizon(outcome, basis, start)
            self._means = cox.means
            if not 0 < (hazard := cox.baseline[1][-1]) < np.inf:
                raise EstimationError(_UNDETERMINED)
            self._parameters = np.append(cox.coefficients, np.log(hazard))
        else:
            self._fit = binomial = fit_at_horizon(outcome, basis, start)
            self._means, self._parameters = binomial.fit.means, binomial.fit.parameters

    def _risk(self, link: Floats) -> Floats:
        return risk_from(link_for(self.outcome.time), link)

    @cached_property
    def _covariance(self) -> Floats:
        with np.errstate(all="ignore"):
            if isinstance(self._fit, HorizonFit):
                covariance = self._fit.covariance(leverage=True)
            elif self._fit.weighted:
                influence = by_person(self._fit.influence_at(np.inf), self._fit.person)
                covariance = influence @ influence.T
            else:
                centred = self._basis - self._means
                covariance = _with_baseline(self._fit, self.outcome, centred)
        if not np.isfinite(covariance).all() or np.linalg.eigvalsh(covariance)[0] <= 0:
            raise EstimationError(_UNDETERMINED)
        return covariance

    def band(self, points: int = 100) -> Band:
        """Within the 1st and 99th centiles of the predictions, at ends that are nobody's own."""
        low, high = inner_range(self.link, 0.01, self.outcome.person)
        grid = np.linspace(low, high, points)
        basis = spline_basis(grid - self.shift, self.knots)
        design = np.column_stack([basis - self._means, np.ones(points)])
        fitted = design @ self._parameters
        margin = Z * np.sqrt(((design @ self._covariance) * design).sum(axis=1))
        return Band(*map(self._risk, (grid, fitted, fitted - margin, fitted + margin)))

    def distances(self, intervals: bool = True) -> Distances:
        values = self._summaries(self._parameters, slice(None)).tolist()
        if not intervals:
            return Distances(*map(Estimate, values))
        rises = self._moved(_STEP * np.eye(3)) - self._moved(-_STEP * np.eye(3))
        errors = np.linalg.norm(rises, axis=0) / (2 * _STEP)
        limits = zip(
            values, errors.tolist(), self._lower(values - Z * errors).tolist(), strict=True
        )
        ici, e50, e90, _ = (Estimate(value, se, low, value + Z * se) for value, se, low in limits)
        # This centile passes from the middle of the curve to its tail, unseen by a small step.
        tail = rises[:, 3] / max(2 * _STEP * errors[3], 1e-300)
        here, there = self._moved(np.outer([0, Z], tail))[:, 2].tolist()
        e90.upper = max(e90.upper, e90.estimate + there - here)
        return Distances(ici, e50, e90, Estimate(values[3]))

    def _lower(self, wald: Floats) -> Floats:
        """Above 0 exactly when the curve is shown to leave the diagonal.

        A distance cannot be negative, so its estimate is above 0 even for a perfect model, and
        Wald's limit alone can mislead either way. Where that limit is not positive, the smallest
        distance on the edge of the curve's confidence region stands in.
        """
        error = self._parameters - [1, 0, self._means[0] + self.shift]
        critical = chdtri(len(error), 0.05)
        if error @ np.linalg.solve(self._covariance, error) <= critical:
            return np.zeros_like(wald)
        if (wald[:3] > 0).all():
            return wald
        return np.where(wald > 0, wald, self._moved(np.sqrt(critical) * _sphere()).min(axis=0))

    @cached_property
    def _sample(self) -> Ints:
        """At most `_SAMPLE` people, spread evenly over the predictions."""
        n = self.outcome.n
        return self.link.argsort().take(np.linspace(0, n - 1, min(n, _SAMPLE)).astype(int))

    def _moved(self, steps: Floats) -> Floats:
        """The summaries after each step of the parameters, in standard errors along their axes."""
        variances, axes = np.linalg.eigh(self._covariance)
        moves = (steps * np.sqrt(variances)) @ axes.T
        return np.array([self._summaries(self._parameters + move, self._sample) for move in moves])

    def _summaries(self, parameters: Floats, rows: Rows) -> Floats:
        """The mean, median, 90th centile and maximum gap among some people."""
        outcome, slopes = self.outcome, parameters[:-1]
        fitted = linear_predictor(self._basis[rows], slopes, parameters[-1] - self._means @ slopes)
        gaps = np.abs(self._risk(fitted) - self.risk[rows])
        if outcome.weighted:
            weights = outcome.weights[rows]
            centiles = quantiles(gaps, _CENTILES, weights)
            return np.append(np.average(gaps, weights=weights), centiles)
        gaps.sort()  # quicker than np.quantile, with the same result
        places = np.arange(float(len(gaps)))
        return np.append(gaps.sum() / len(gaps), np.interp(_CENTILES * places[-1], places, gaps))


def _sphere(count: int = 300) -> Floats:
    """Directions spread evenly in three dimensions, on a Fibonacci spiral."""
    height, angle = 1 - (2 * np.arange(count) + 1) / count, np.pi * (3 - 5**0.5) * np.arange(count)
    radius = np.sqrt(1 - height**2)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle), height])


def _with_baseline(fit: CoxFit, outcome: Outcome, centred: Floats) -> Floats:
    """The covariance of the coefficients and the log baseline hazard, after Tsiatis (1981)."""
    assert outcome.time is not None
    relative = np.exp(linear_predictor(centred, fit.coefficients))
    first_at_risk = outcome.time.searchsorted(outcome.time[outcome.cases])

    def at_risk(values: Floats) -> Floats:
        return np.asarray(values[::-1].cumsum()[::-1][first_at_risk])

    jumps = 1 / at_risk(relative)
    drift = np.array([at_risk(relative * column) @ jumps**2 for column in centred.T]) / jumps.sum()
    gradient = np.vstack([np.eye(len(drift)), -drift])
    covariance: Floats = gradient @ fit.covariance @ gradient.T
    covariance[-1, -1] += (jumps @ jumps) / jumps.sum() ** 2
    return covariance


@remembered
def smooth_curve(prediction: Prediction) -> CalibrationCurve:
    """Models that differ only in baseline or means share one fit."""
    first: CalibrationCurve | None = prediction.ranking.memory.get("curve")
    if first and np.ptp(shifts := prediction.link - first.link) < 1e-10:
        moved = copy(first)
        moved.link, moved.risk, moved.shift = prediction.link, prediction.risk, float(shifts[0])
        return moved
    curve = CalibrationCurve(prediction)
    prediction.ranking.memory.setdefault("curve", curve)
    return curve
