"""Cox's model, under the rule for ties that suits the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from recalsim.arrays import Floats, Ints, floats
from recalsim.errors import EstimationError
from recalsim.fitting.design import centre, transposed, unit_weights
from recalsim.fitting.grouped import GroupedLikelihood
from recalsim.fitting.newton import Fit, maximise, maximise_finite
from recalsim.fitting.partial import CoxLikelihood, Ties


def cox_likelihood(
    columns: Floats,
    time: ArrayLike,
    event: ArrayLike,
    ties: Ties = "auto",
    offset: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> CoxLikelihood:
    plain = CoxLikelihood(columns, time, event, ties, offset, weights)
    if plain.ties == "grouped":
        return GroupedLikelihood(columns, time, event, "grouped", offset, weights)
    return plain


@dataclass(frozen=True, eq=False)
class CoxFit(Fit):
    likelihood: CoxLikelihood

    @cached_property
    def baseline(self) -> tuple[Floats, Floats]:
        """Event times and the cumulative hazard at the column means, with the fit's tie rule."""
        return self.likelihood.baseline(self.coefficients)

    def cumulative_hazard(self, horizon: float) -> float:
        """At the column means. A right-continuous step function: an event at the horizon counts."""
        times, hazard = self.baseline
        passed = int(times.searchsorted(horizon, side="right"))
        return float(hazard[passed - 1]) if passed else 0.0

    @property
    def leverage(self) -> Floats:
        """Each row's, as in the Poisson regression that a Cox model amounts to."""
        own, (times, hazard) = self.likelihood, self.baseline
        expected = np.append(0.0, hazard)[times.searchsorted(own.time, "right")]
        expected *= own._relative_hazard(self.coefficients)[1]
        x = own.columns - (own.columns @ expected / expected.sum())[:, None]
        spread = np.einsum("ji,ji->i", x, self.parameter_covariance @ x)
        return floats(expected * (spread + 1 / expected.sum()))

    def influence_at(self, horizon: float) -> Floats:
        """Of people in order of time: on the coefficients, then on the log cumulative hazard."""
        own, drift = self.likelihood.on_hazard(self.coefficients, horizon)
        return np.vstack([self.influence, own - drift @ self.influence])


def require_events(event: ArrayLike) -> None:
    if (events := np.count_nonzero(np.asarray(event) == 1)) < 2:
        cause = "there is only one event." if events else "there are no events."
        raise EstimationError(cause, "A model needs at least two. Check the event codes.")


def fit_cox(
    x: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    ties: Ties = "auto",
    offset: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    start: ArrayLike | None = None,
    finite: bool = False,
) -> CoxFit:
    """Fit a Cox model to `x`, people by columns. Rows already in order of time save a sort.

    `weights` are sampling weights: their scale changes nothing, and standard errors are robust.
    Raises `EstimationError`, naming the columns, on separation, collinearity or too few events.
    With `finite`, separation is met by a weak prior.
    """
    if np.size(x) or not (np.asarray(event) == 1).any():  # one event gives a bare baseline
        require_events(event)
    weights = unit_weights(weights, np.size(event))
    columns, means, spans, names = centre(x, np.size(event), names, weights=weights)
    likelihood = cox_likelihood(columns, time, event, ties, offset, weights)
    first = np.zeros(len(means)) if start is None else floats(start)
    coefficients, loglik = (maximise_finite if finite else maximise)(
        likelihood, first, spans, names
    )
    return CoxFit(coefficients, means, loglik, likelihood, coefficients)


def baseline_hazard(
    lp: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    ties: Ties = "auto",
    weights: ArrayLike | None = None,
) -> tuple[Floats, Floats]:
    """Event times and the cumulative hazard at `lp` = 0, with the slope of `lp` held at 1."""
    return cox_likelihood(transposed(lp), time, event, ties, None, weights).baseline(np.ones(1))


def period_likelihood(
    lp: Floats, entry: Floats, time: Floats, event: Ints, ties: Ties, weights: Floats | None
) -> CoxLikelihood:
    """Of `lp`, where each person is at risk only after `entry`. `ties` is not auto."""
    weights = np.ones(len(lp)) if weights is None else weights
    both, order = np.append(time, entry), np.append(time, entry).argsort(kind="stable")
    likelihood = cox_likelihood(
        np.tile(lp, 2)[order][None], both[order], np.append(event, 0 * event)[order], ties
    )
    # A twin of opposite weight cancels each person until they enter.
    likelihood.weights = np.append(weights, -weights)[order]
    return likelihood
