"""Tests and intervals that follow from a fit: Wald, proportional hazards, quasi-variances."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import cython_special

from recalsim.arrays import Floats, Rows, by_person, effective_size, floats, ints
from recalsim.errors import EstimationError, InputError
from recalsim.fitting.cox import CoxFit
from recalsim.fitting.newton import Fit, relative_to
from recalsim.fitting.partial import CoxLikelihood

TimeScale = Literal["km", "rank"]
_FLOOR = 2 / 3  # of the variance to be expected
_EFFECTIVE = 300  # events, by Kish's count


@dataclass(slots=True)
class ChiSquared:
    statistic: float
    df: int
    pvalue: float


def chi_squared_p(statistic: float, df: float) -> float:
    return float(cython_special.chdtrc(float(df), float(statistic)))  # the ufunc is slow to call


def chi_squared(statistic: float, df: int) -> ChiSquared:
    return ChiSquared(statistic, df, chi_squared_p(statistic, df))


def _quadratic_form(values: Floats, covariance: Floats) -> ChiSquared:
    return chi_squared(float(values @ np.linalg.solve(covariance, values)), len(values))


def wald_test(fit: Fit, columns: slice) -> ChiSquared:
    """That the coefficients of these columns are all 0."""
    return _quadratic_form(fit.coefficients[columns], fit.covariance[columns, columns])


def design_effects(fit: Fit, tested: Rows, robust: Floats | None = None) -> Floats:
    """A matrix whose eigenvalues say how far weights inflate the variances of some parameters.

    `tested` picks them, or is a matrix of contrasts. `robust` is a design's own covariance.
    """
    contrasts = np.eye(len(fit.parameters))
    if isinstance(tested, slice) or tested.ndim == 1:
        contrasts = contrasts[tested]
    else:
        contrasts = tested @ contrasts[: tested.shape[1]]
    both = fit.parameter_covariance, fit.robust_covariance if robust is None else robust
    return floats(np.linalg.solve(*(contrasts @ one @ contrasts.T for one in both)))


def ratio_statistic(gain: float, fit: Fit, tested: Rows, robust: Floats | None = None) -> float:
    """Twice the `gain` in log likelihood from the `tested` parameters, as a χ² on as many df.

    With weights it is a sum of χ²s, each times a design effect. Rao and Scott's second-order
    correction restores the mean and variance.
    """
    if not fit.weighted or not (df := len(effects := design_effects(fit, tested, robust))):
        return 2 * gain
    scale = math.sqrt(df / (effects * effects.T).sum())
    return max(df + (2 * gain - float(effects.trace())) * scale, 0.0)


def robust_score(fit: Fit, null: Floats, tested: Rows) -> float:
    """The generalised score test's χ². `null` is the maximum with the `tested` parameters at 0."""
    own: Any = fit.likelihood
    rows = np.linalg.inv(own(null)[2])[tested]
    efficient = by_person(rows @ own.residuals(null), fit.person)
    variance = floored(efficient @ efficient.T, own, null, rows)
    return _quadratic_form(efficient.sum(axis=1), variance).statistic


def floored(variance: Floats, own: Any, null: Floats, rows: Floats) -> Floats:
    """The robust variance of `rows` times the score of the likelihood `own`, kept from collapse.

    It collapses if the heavy carriers of a rare marker happen to have no event. The floor comes
    from the events that they were expected to have, and puts a count's χ² near its likelihood
    ratio.
    """
    surplus, binary = own.surplus(null), hasattr(own, "outcome")
    had = ints(own.outcome if binary else own.died)
    weights = np.ones(len(had)) if own.weights is None else own.weights
    expected = had - surplus / weights
    # A design may weigh all cases less, which says nothing of who was likely to be one.
    typical = np.bincount(had, weights**2) / np.bincount(had, weights).clip(min=1e-300)
    spread = (expected * (1 - binary * expected)).clip(min=0) * weights**2 / typical.take(had)
    x, strata = rows @ own.columns, getattr(own, "strata", 0 * had)
    totals = np.bincount(strata, spread).clip(min=1e-300)
    for row in x:
        row -= (np.bincount(strata, row * spread) / totals).take(strata)
    ratios, axes = relative_to((x * spread) @ x.T * (surplus @ surplus / spread.sum()), variance)
    return floats(variance + axes * (_FLOOR - ratios).clip(min=0) @ axes.T)


def score_beyond(smaller: Fit, fit: Fit, added: Rows) -> float:
    null = np.zeros(len(fit.parameters))
    null[np.delete(np.arange(len(null)), added)] = smaller.parameters
    return robust_score(fit, null, added)


def nested_statistic(smaller: Fit, fit: Fit, added: Rows, robust: Floats | None = None) -> float:
    """The χ² for the parameters that `fit` has `added` to the others, which keep their order.

    A weighted likelihood ratio rejects too often if a few events outweigh the rest, and the
    generalised score test then stands in.
    """
    own: Any = fit.likelihood
    if fit.weighted and own.weights is not None and len(smaller.parameters) < len(fit.parameters):
        events = own.weights[(own.outcome if hasattr(own, "outcome") else own.died) > 0]
        if effective_size(events) < min(_EFFECTIVE, 0.8 * len(events)):
            return score_beyond(smaller, fit, added)
    return ratio_statistic(max(fit.loglik - smaller.loglik, 0.0), fit, added, robust)


class ProportionalHazards(NamedTuple):
    terms: list[ChiSquared]
    overall: ChiSquared


def proportional_hazards_test(
    fit: CoxFit, terms: Sequence[slice] | None = None, scale: TimeScale = "km"
) -> ProportionalHazards:
    """Grambsch and Therneau's exact score test for adding each term times a function of time.

    `terms` are stretches of columns; left out, each column is tested alone.
    """
    likelihood, coefficients = fit.likelihood, fit.coefficients
    time = _transformed_times(likelihood, scale)
    time = time - np.average(time, weights=likelihood.deaths)
    score, across = likelihood.weighted(coefficients, time)
    if fit.weighted:
        residuals = likelihood.residuals(coefficients, time) - across @ fit.influence
        residuals = by_person(residuals, fit.person)
        variance = residuals @ residuals.T
    else:
        variance = likelihood.weighted(coefficients, time**2)[1] - across @ fit.covariance @ across
    if np.linalg.matrix_rank(variance * np.outer(fit.se, fit.se), 1e-10) < len(score):
        raise EstimationError("there are too few event times to test proportional hazards.")
    if terms is None:
        terms = [slice(j, j + 1) for j in range(len(score))]
    tests = [_quadratic_form(score[term], variance[term, term]) for term in terms]
    return ProportionalHazards(tests, _quadratic_form(score, variance))


def _transformed_times(likelihood: CoxLikelihood, scale: TimeScale) -> Floats:
    """At each distinct event time: the Kaplan-Meier risk just before it, or its mean rank."""
    time, first = likelihood.time, likelihood.starts[:-1]
    if scale == "rank":
        return floats((first + time.searchsorted(time[first], side="right")) / 2)
    if scale != "km":
        raise InputError(f'the scale must be "km" or "rank", not "{scale}".')
    weights = likelihood.each
    dying = np.add.reduceat(weights * likelihood.died, first)
    survival = np.cumprod(1 - dying / weights[::-1].cumsum()[::-1][first])
    return floats(1 - np.append(1.0, survival[:-1]))


@dataclass(frozen=True, eq=False)
class QuasiVariances:
    """One for each level, the reference first. Any two sum to the variance of their contrast."""

    variances: Floats
    worst_errors: tuple[float, float]
    """The least and greatest relative error in the standard error of any contrast."""


def quasi_variances(covariance: Floats) -> QuasiVariances:
    """Firth and de Menezes' floating variances, from the covariance of a factor's dummies."""
    from scipy.optimize import least_squares

    if len(covariance) < 2:
        raise EstimationError("floating risks need at least three categories.")
    padded = np.pad(covariance, (1, 0))
    first, second = np.triu_indices(len(padded), 1)
    pairs = np.eye(len(padded))[first] + np.eye(len(padded))[second]
    contrasts = pairs @ padded.diagonal() - 2 * padded[first, second]
    unit = contrasts.min()

    def misfit(q: Floats) -> Floats:
        return floats(np.log(np.maximum(unit * (pairs @ q) / contrasts, 1e-300)))

    def slopes(q: Floats) -> Floats:
        return floats(pairs / (pairs @ q)[:, None])

    found = least_squares(misfit, np.ones(len(padded)), slopes, xtol=1e-12, ftol=1e-12, gtol=1e-12)
    variances = unit * found.x
    floating = np.diag(variances[1:]) + variances[0]
    errors = np.sqrt(abs(np.linalg.eigvals(np.linalg.solve(covariance, floating)))) - 1
    return QuasiVariances(variances, (float(errors.min()), float(errors.max())))
