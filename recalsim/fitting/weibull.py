"""Weibull regression in its proportional hazards form, where the likelihood is concave."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from recalsim.arrays import Flags, Floats, Ints, among, floats
from recalsim.errors import EstimationError, InputError
from recalsim.fitting.design import centre, combine, moments, unit_weights
from recalsim.fitting.grouped import in_period
from recalsim.fitting.newton import Fit, maximise
from recalsim.fitting.partial import ENOUGH, Ties

_WIDE = 0.05  # of the median event time: a longer period distorts the shape


@dataclass(frozen=True, eq=False)
class WeibullLikelihood:
    """The log cumulative hazard is linear in the centred columns, a column of ones and log time.

    The coefficient of log time, which is centred at `log_time_mean`, is the shape.
    """

    columns: Floats
    died: Floats
    log_time_mean: float
    weights: Floats | None = None
    since: Floats | None = None
    """If times are grouped: the log of each last period's start over its end; 0 if censored."""

    def _terms(self, parameters: Floats) -> tuple[Floats, ...]:
        """Each row's log likelihood; its score on the log hazard, and on the shape beyond that;
        and the information on the first, on both, and on the second."""
        log_hazard, shape = combine(self.columns, parameters, 0.0), parameters[-1]
        hazard, died = np.exp(np.minimum(log_hazard, 600)), self.died
        if (since := self.since) is None:
            own = log_hazard - self.columns[-1] + math.log(shape) - self.log_time_mean
            slope = died / shape
            terms = died * own - hazard, died - hazard, slope, hazard, 0 * died, slope / shape
        else:
            ends, earlier = since < 0, np.exp(shape * since)
            within = np.where(ends, 1 - earlier, 1.0)
            own, score, bend = (ends * part for part in in_period(hazard * within, died > 0))
            hazard, slope = hazard * earlier, -since * earlier / within
            terms = (
                own - hazard,
                score - hazard,
                score * slope - hazard * since,
                bend + hazard,
                bend * slope + hazard * since,
                bend * slope**2 + hazard * since**2 - score * slope * since / within,
            )
        return terms if self.weights is None else tuple(self.weights * term for term in terms)

    def surplus(self, parameters: Floats) -> Floats:
        return self._terms(parameters)[1]

    def residuals(self, parameters: Floats) -> Floats:
        """Each followed person's part of the score: parameters by people."""
        _, surplus, on_shape, *_ = self._terms(parameters)
        residuals = self.columns * surplus
        residuals[-1] += on_shape
        return residuals

    def __call__(self, parameters: Floats, order: int = 2) -> tuple[float, Floats, Floats]:
        if parameters[-1] <= 0:
            return -math.inf, 0 * parameters, np.eye(len(parameters))
        loglik, surplus, on_shape, first, both, second = self._terms(parameters)
        score, information = moments(self.columns, surplus, first, order)
        score[-1] += on_shape.sum()
        information[-1] += (across := self.columns @ both)
        information[:, -1] += across
        information[-1, -1] += second.sum()
        return float(loglik.sum()), score, information


def _since(times: Floats, ended: Flags, ties: Ties) -> Floats | None:
    """Periods are equal if the first three are. Otherwise each runs from the last event time."""
    ends, period = np.unique(times[ended], return_inverse=True)
    equal = len(ends) > 1 and np.allclose(ends[:3] / ends[0], [1, 2, 3][: len(ends)], rtol=0.01)
    coarse = equal and len(period) >= ENOUGH and ends[0] > _WIDE * np.median(times[ended])
    if not (coarse if ties == "auto" else ties == "grouped"):
        return None
    share = ((ends - ends[0] if equal else np.append(0.0, ends[:-1])) / ends)[period]
    since = np.zeros(len(times))
    since[ended] = np.log(share, out=np.full(len(share), -1e4), where=share > 0)
    return since


@dataclass(frozen=True, eq=False)
class WeibullFit(Fit):
    """Coefficients are log hazard ratios. Those of R's survreg are `-coefficients / shape`."""

    likelihood: WeibullLikelihood

    def of_people(self, person: Ints | None) -> Self:
        """Of rows in order of time, of which the first may have had no follow-up."""
        return super().of_people(None if person is None else person[-len(self.likelihood.died) :])

    @property
    def shape(self) -> float:
        return float(self.parameters[-1])

    @property
    def scale(self) -> float:
        """At the column means the cumulative hazard is (t / scale)^shape."""
        return math.exp(self.likelihood.log_time_mean - self.parameters[-2] / self.shape)


def fit_weibull(
    x: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    ties: Ties = "auto",
    weights: ArrayLike | None = None,
    names: Sequence[str] | None = None,
) -> WeibullFit:
    """Fit a shape, a scale and the columns of `x`, people by columns. Event code 1 is the event.

    Raises `EstimationError`, naming the columns, on separation or collinearity.
    """
    times, died = floats(time), floats(np.asarray(event) == 1)
    if times.shape != died.shape or not (np.isfinite(times) & (times >= 0)).all():
        raise InputError("each person needs one time, which is neither missing nor negative.")
    if died[times == 0].any():
        raise EstimationError(
            "a Weibull model allows no event at time 0.", "Exclude those people, or use Cox."
        )
    if len(np.unique(times[died == 1])) < 2:
        raise EstimationError("there are not two event times.", "Check the event codes.")
    weights = unit_weights(weights, len(times))
    centred, means, spans, names = centre(x, len(times), names, weights=weights)
    followed = times > 0  # the rest add nothing to the likelihood
    log_time = np.log(times[followed])
    middle = float(log_time.mean())
    columns = floats(np.vstack([centred[:, followed], np.ones(len(log_time)), log_time - middle]))
    since = _since(times[followed], np.asarray(event)[followed] > 0, ties)
    likelihood = WeibullLikelihood(columns, died[followed], middle, among(weights, followed), since)
    exponential = np.append(np.zeros(len(means)), [math.log(died.sum() / times.sum()) + middle, 1])
    parameters, loglik = maximise(
        likelihood,
        exponential,
        np.append(spans, [1.0, np.ptp(log_time)]),
        [*names, "the scale", "the shape"],
    )
    return WeibullFit(parameters[:-2], means, loglik, likelihood, parameters)
