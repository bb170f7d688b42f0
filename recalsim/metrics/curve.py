"""A smooth calibration curve, and the distance of the predictions from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from recalsim.arrays import Floats
from recalsim.fitting import CoxFit, linear_predictor
from recalsim.fitting.splines import spline_basis, spline_knots
from recalsim.metrics.estimate import Estimate, Z
from recalsim.metrics.outcome import Outcome
from recalsim.metrics.prediction import Prediction, remembered
from recalsim.metrics.regression import HorizonFit, cox_to_horizon, fit_at_horizon, uses_cox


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


class CalibrationCurve:
    """The outcome regressed on a three-knot restricted cubic spline of the linked risks."""

    def __init__(self, prediction: Prediction) -> None:
        self.prediction, outcome = prediction, prediction.outcome
        outcome.require_events()
        self.knots = spline_knots(prediction.link, 3)
        basis = spline_basis(prediction.link, self.knots)
        self._fit: CoxFit | HorizonFit
        if uses_cox(outcome):
            self._fit = cox = cox_to_horizon(outcome, basis, [0.0, 0.0])
            self._means = cox.means
            self._parameters = np.append(cox.coefficients, np.log(cox.baseline[1][-1]))
        else:
            self._fit = at_horizon = fit_at_horizon(outcome, basis, [0.0, 0.0])
            self._means, self._parameters = at_horizon.fit.means, at_horizon.fit.parameters

    def _design(self, link: Floats) -> Floats:
        return np.column_stack([spline_basis(link, self.knots) - self._means, np.ones(len(link))])

    def _risk(self, link: Floats) -> Floats:
        if self.prediction.outcome.time is None:
            return np.asarray(expit(link))
        return np.asarray(-np.expm1(-np.exp(np.minimum(link, 50))))

    @cached_property
    def _covariance(self) -> Floats:
        if isinstance(self._fit, HorizonFit):
            return self._fit.covariance
        design = self._design(self.prediction.link)[:, :-1]
        return _with_baseline(self._fit, self.prediction.outcome, design)

    def band(self, points: int = 100) -> Band:
        """Between the 1st and 99th centiles of the predictions."""
        grid = np.linspace(*np.quantile(self.prediction.link, [0.01, 0.99]), points)
        design = self._design(grid)
        fitted = design @ self._parameters
        margin = Z * np.sqrt(((design @ self._covariance) * design).sum(axis=1))
        return Band(*map(self._risk, (grid, fitted, fitted - margin, fitted + margin)))

    def distances(self, intervals: bool = True) -> Distances:
        prediction = self.prediction
        fitted = linear_predictor(self._design(prediction.link), self._parameters)
        gaps = np.abs(self._risk(fitted) - prediction.risk)
        outcome = prediction.outcome
        values = _summaries(gaps, outcome.weights if outcome.weighted else None).tolist()
        return Distances(*map(Estimate, values))


def _summaries(gaps: Floats, weights: Floats | None) -> Floats:
    """Mean, median, 90th centile and maximum along the last axis."""
    if weights is None:
        centiles = np.quantile(gaps, [0.5, 0.9, 1], axis=-1)
    else:
        centiles = np.quantile(gaps, [0.5, 0.9, 1], -1, method="inverted_cdf", weights=weights)
    return np.array([np.average(gaps, axis=-1, weights=weights), *centiles])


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
    return CalibrationCurve(prediction)
