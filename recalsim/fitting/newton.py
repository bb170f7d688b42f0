"""Newton's method with step halving, behind every likelihood that we maximise."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from recalsim.arrays import Flags, Floats, Ints, by_person, floats
from recalsim.compiled import kernel
from recalsim.errors import EstimationError, quoted

Likelihood = Callable[[Floats], tuple[float, Floats, Floats]]
"""Parameters to log likelihood, score and information."""

_MAX_ITERATIONS = 100
_MAX_HALVINGS = 40
# Twice the gain that the next step promises. That step is still taken, and convergence is
# quadratic, so the error left is about this many standard errors.
_FLAT = 1e-7
_MOVING = 0.01  # a step that shifts the linear predictor this far has not settled
_PRIOR_SD = 1.5  # of a log ratio across its column's whole span
_SINGULAR = 1e-11
_COLLAPSED = 0.7  # a design effect of repeated rows below this is not believed


class SeparationError(EstimationError):
    """A coefficient is infinite. The log likelihood still has a limit, so a ratio can test it."""

    loglik: float
    parameters: Floats
    """At which it all but reaches that limit."""
    infinite: Flags


@dataclass(frozen=True, eq=False)
class Fit:
    """Estimates at the maximum, for columns centred at `means`."""

    coefficients: Floats
    means: Floats
    loglik: float
    likelihood: Likelihood
    parameters: Floats
    """What `likelihood` takes: the coefficients, then any intercept or scale."""
    person: Ints | None = field(default=None, kw_only=True)

    def of_people(self, person: Ints | None) -> Self:
        """The same, with errors and tests that allow for several rows of a `person`."""
        return self if person is None else replace(self, person=person)

    @cached_property
    def parameter_covariance(self) -> Floats:
        """Inverse information. Worked out on request, since most replicates never ask."""
        return np.asarray(np.linalg.inv(self.likelihood(self.parameters)[2]), dtype=np.float64)

    @property
    def weighted(self) -> bool:
        """Whether the likelihood is not that of the data: it has weights, or repeats people."""
        return getattr(self.likelihood, "weights", None) is not None or self.person is not None

    @cached_property
    def influence(self) -> Floats:
        """Each person's on the parameters, which are the rows. R calls these dfbeta."""
        residuals = self.likelihood.residuals(self.parameters)  # type: ignore[attr-defined]
        return floats(self.parameter_covariance @ residuals)

    @cached_property
    def robust_covariance(self) -> Floats:
        """The sandwich, of all the parameters.

        The fit leaves next to no residual in the rows of a few people who alone carry a term.
        Where the sandwich so collapses, the model's own variance stands in.
        """
        influence = by_person(self.influence, self.person)
        sandwich = floats(influence @ influence.T)
        if self.person is None or getattr(self.likelihood, "weights", None) is not None:
            return sandwich
        effects, axes = relative_to(self.parameter_covariance, sandwich)
        return floats(sandwich + axes * np.where(effects < _COLLAPSED, 1 - effects, 0) @ axes.T)

    @property
    def covariance(self) -> Floats:
        """Of the coefficients: robust if there are weights."""
        p = len(self.coefficients)
        return (self.robust_covariance if self.weighted else self.parameter_covariance)[:p, :p]

    @property
    def se(self) -> Floats:
        return np.sqrt(np.diag(self.covariance))

    @property
    def aic(self) -> float:
        """With weights, Lumley and Scott's: a parameter costs its design effect."""
        if not self.weighted:
            return 2 * len(self.parameters) - 2 * self.loglik
        effects = np.linalg.solve(self.parameter_covariance, self.robust_covariance)
        return 2 * float(effects.trace()) - 2 * self.loglik


def relative_to(usual: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """The ratios of a covariance to the usual one, along axes whose squares sum to that."""
    root = np.linalg.cholesky(usual)
    ratios, axes = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, covariance).T))
    return floats(ratios), floats(root @ axes)


def maximise(
    likelihood: Likelihood, start: Floats, spans: Floats, names: Sequence[str]
) -> tuple[Floats, float]:
    """The maximum and its log likelihood. `spans` are the ranges of the parameters' columns."""
    parameters, drifting = start, 0
    loglik, score, information = likelihood(parameters)
    if not math.isfinite(loglik):
        raise _overflow()
    reach = spans
    for iteration in range(_MAX_ITERATIONS):
        step, promise, furthest, singular = newton_step(information, score, spans)
        if singular >= 0:
            if iteration:
                raise _separation(reach, names, loglik, parameters)
            raise _collinear(information, singular, names)
        if promise < _FLAT and furthest < _MOVING:
            return parameters + step, loglik + promise / 2
        reach = step * spans
        # Under separation the likelihood flattens while some coefficient keeps its stride.
        drifting = drifting + 1 if promise < _FLAT else 0
        if drifting == 3:
            raise _separation(reach, names, loglik, parameters)
        lowest = loglik - 1e-11 * abs(loglik)  # rounding must not veto a step near the top
        for _ in range(_MAX_HALVINGS):
            loglik, score, information = likelihood(trial := parameters + step)
            if lowest <= loglik < math.inf:
                break
            step = step / 2
        else:
            raise _overflow()
        parameters = trial
    raise EstimationError("the fit did not converge.", "Look for extreme values in the terms.")


def maximise_finite(
    likelihood: Likelihood, start: Floats, spans: Floats, names: Sequence[str]
) -> tuple[Floats, float]:
    """For a nuisance: a coefficient that would be infinite gets a weak normal prior."""
    precision = np.zeros(len(spans))

    def penalised(parameters: Floats) -> tuple[float, Floats, Floats]:
        loglik, score, information = likelihood(parameters)
        pull = precision * parameters
        return loglik - float(pull @ parameters) / 2, score - pull, information + np.diag(precision)

    while True:
        try:
            parameters, loglik = maximise(penalised, start, spans, names)
            return parameters, loglik + float(precision @ parameters**2) / 2
        except SeparationError as error:
            if precision[error.infinite].all():
                raise
            precision[error.infinite] = (spans[error.infinite] / _PRIOR_SD) ** 2


def highest_loglik(fit: Callable[[], Fit]) -> float:
    try:
        return fit().loglik
    except SeparationError as error:
        return error.loglik


def _overflow() -> EstimationError:
    return EstimationError("the likelihood overflows.", "Look for extreme values in the terms.")


def _separation(reach: Floats, names: Sequence[str], loglik: float, at: Floats) -> SeparationError:
    infinite = np.abs(reach) >= 0.1 * np.abs(reach).max()
    culprits = [name for name, own in zip(names, infinite, strict=True) if own]
    error = SeparationError(
        f"separation: the coefficient of {quoted(culprits)} is infinite.",
        "The term splits those with the event from the rest. Merge its levels or leave it out.",
    )
    error.loglik, error.parameters, error.infinite = loglik, at, infinite
    return error


def _collinear(information: Floats, j: int, names: Sequence[str]) -> EstimationError:
    weights = np.linalg.solve(information[:j, :j], information[:j, j])
    shares = weights**2 * np.diag(information)[:j]
    partners = [names[k] for k in np.flatnonzero(shares > 1e-8 * abs(information[j, j])).tolist()]
    if not partners:
        cause = f'"{names[j]}" does not vary among those at risk of an event.'
        return EstimationError(cause, "Leave it out.")
    cause = f'"{names[j]}" is collinear with {quoted(partners)}.'
    return EstimationError(cause, "Leave one of them out.")


@kernel
def newton_step(
    information: Floats, score: Floats, spans: Floats
) -> tuple[Floats, float, float, int]:
    """The step by Cholesky, its promise and reach, and the first dependent column or -1."""
    p = len(score)
    root, step = np.zeros((p, p)), score.copy()
    promise = furthest = 0.0
    for j in range(p):
        for k in range(j + 1):
            rest = information[j, k]
            for m in range(k):
                rest -= root[j, m] * root[k, m]
            if k < j:
                root[j, k] = rest / root[k, k]
                step[j] -= root[j, k] * step[k]
            elif rest > _SINGULAR * information[j, j] and rest > 1e-14 * spans[j] ** 2:
                root[j, j] = math.sqrt(rest)
            else:
                return step, promise, furthest, j
        step[j] /= root[j, j]
        promise += step[j] ** 2
    for j in range(p - 1, -1, -1):
        for k in range(j + 1, p):
            step[j] -= root[k, j] * step[k]
        step[j] /= root[j, j]
        furthest = max(furthest, abs(step[j]) * spans[j])
    return step, promise, furthest, -1
