"""Logistic regression, with offsets and weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from recalsim.arrays import Floats, floats
from recalsim.compiled import summing_kernel
from recalsim.errors import EstimationError, InputError
from recalsim.fitting.design import centre, combine, moments
from recalsim.fitting.newton import Fit, maximise, newton_step

_SAFE_REACH = 30  # the widest spread of log odds that a starting value may have


@dataclass(frozen=True, eq=False)
class LogisticLikelihood:
    """The likelihood of centred columns, the last of which is the intercept's column of ones."""

    columns: Floats
    outcome: Floats
    weights: Floats
    offset: Floats | None

    def __call__(self, parameters: Floats) -> tuple[float, Floats, Floats]:
        lp = combine(self.columns, parameters, 0.0)
        if self.offset is not None:
            lp += self.offset
        # numpy's exp and log1p are vectorised; numba's are not.
        odds = np.exp(-np.abs(lp))
        loglik, residual, variance = _terms(lp, odds, np.log1p(odds), self.outcome, self.weights)
        return loglik, *moments(self.columns, residual, variance)


@dataclass(frozen=True, eq=False)
class LogisticFit(Fit):
    likelihood: LogisticLikelihood

    @property
    def centred_intercept(self) -> float:
        """The log odds at the column means."""
        return float(self.parameters[-1])

    @property
    def intercept(self) -> float:
        """The log odds where every column is 0, as R reports it."""
        return self.centred_intercept - float(self.coefficients @ self.means)

    @property
    def intercept_se(self) -> float:
        contrast = np.append(-self.means, 1.0)
        return math.sqrt(contrast @ self.parameter_covariance @ contrast)


def fit_logistic(
    x: ArrayLike,
    event: ArrayLike,
    *,
    offset: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    start: ArrayLike | None = None,
) -> LogisticFit:
    """Fit an intercept and the columns of `x`, people by columns, which may be none.

    `weights` are frequencies. `start` holds the coefficients, then the centred intercept.
    Raises `EstimationError`, naming the columns, on separation or collinearity.
    """
    outcome = floats(np.asarray(event) == 1)
    counts = np.ones(len(outcome)) if weights is None else floats(weights)
    shift = None if offset is None else floats(offset)
    if counts.shape != outcome.shape or (shift is not None and shift.shape != outcome.shape):
        raise InputError("offsets and weights must have one value for each person.")
    events, others = float((outcome * counts).sum()), float(((1 - outcome) * counts).sum())
    if not events or not others:
        cause = "everyone has the event." if events else "there are no events."
        raise EstimationError(cause, "Check the event codes.")
    centred, means, spans, names = centre(x, len(outcome), names)
    columns = np.concatenate([centred, np.ones((1, len(outcome)))])
    likelihood = LogisticLikelihood(columns, outcome, counts, shift)
    if start is None:
        start = _discriminant(likelihood, events / (events + others), spans)
    parameters, loglik = maximise(
        likelihood, floats(start), np.append(spans, 1.0), [*names, "the intercept"]
    )
    return LogisticFit(parameters[:-1], means, loglik, likelihood, parameters)


def _discriminant(likelihood: LogisticLikelihood, rate: float, spans: Floats) -> Floats:
    """Fisher's discriminant, which halves the iterations; or the null model where it is unsafe."""
    start, offset, weights = np.zeros(len(spans) + 1), likelihood.offset, likelihood.weights
    start[-1] = math.log(rate / (1 - rate)) - (0 if offset is None else offset.mean())
    if offset is not None or not len(spans):
        return start
    score, gram = moments(likelihood.columns, (likelihood.outcome - rate) * weights, weights)
    step, explained, _, singular = newton_step(gram, score, np.append(spans, 1.0))
    explained /= gram[-1, -1] * rate * (1 - rate)  # the R² of least squares
    if singular >= 0 or explained > 0.9:
        return start
    step /= rate * (1 - rate) * (1 - explained)
    if np.abs(step[:-1]) @ spans > _SAFE_REACH:
        return start
    step[-1] += start[-1] - (0.5 - rate) * explained / (rate * (1 - rate) * (1 - explained))
    return step


@summing_kernel
def _terms(
    lp: Floats, odds: Floats, softplus: Floats, outcome: Floats, weights: Floats
) -> tuple[float, Floats, Floats]:
    """Log likelihood, residuals and variances, from exp(-|lp|), which cannot overflow."""
    residual, variance, loglik = np.empty(len(lp)), np.empty(len(lp)), 0.0
    for i in range(len(lp)):
        likelier = 1 / (1 + odds[i])
        rarer = odds[i] * likelier
        loglik += weights[i] * (outcome[i] * lp[i] - max(lp[i], 0.0) - softplus[i])
        residual[i] = weights[i] * (outcome[i] - (likelier if lp[i] > 0 else rarer))
        variance[i] = weights[i] * likelier * rarer
    return loglik, residual, variance
