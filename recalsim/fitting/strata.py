"""Cox's partial likelihood where each stratum has its own baseline, as `coxph` with `strata`."""

from collections.abc import Iterator, Sequence
from copy import copy

import numpy as np
from numpy.typing import ArrayLike

from recalsim.arrays import Flags, Floats, Ints
from recalsim.fitting.cox import CoxFit, cox_likelihood, require_events
from recalsim.fitting.design import centre, unit_weights
from recalsim.fitting.newton import maximise, maximise_finite
from recalsim.fitting.partial import CoxLikelihood, Ties


class StratifiedLikelihood(CoxLikelihood):
    """The sum over the strata. `baseline` stays that of everyone, whatever their stratum."""

    def __init__(self, whole: CoxLikelihood, strata: Ints) -> None:
        """`strata` has a code for each of the rows of `whole`, which are in order of time."""
        vars(self).update(vars(whole))
        self._whole, self.strata = whole, strata
        self._parts = {
            code: (np.flatnonzero(strata == code), whole.among(strata == code))
            for code in np.unique(strata[whole.died > 0]).tolist()
        }

    def _each(self) -> Iterator[tuple[Ints, Ints, CoxLikelihood]]:
        """The rows and event times of each stratum with events, and its likelihood."""
        times = self.time[self.starts[:-1]]
        for rows, part in self._parts.values():
            part = copy(part)
            part.columns = self.columns.take(rows, axis=1)  # a search gives copies other columns
            yield rows, times.searchsorted(part.time[part.starts[:-1]]), part

    def _pooled(self) -> CoxLikelihood:
        whole = copy(self._whole)
        whole.columns = self.columns
        return whole

    def among(self, rows: Flags) -> "StratifiedLikelihood":
        return StratifiedLikelihood(self._pooled().among(rows), self.strata[rows])

    def baseline(self, coefficients: Floats) -> tuple[Floats, Floats]:
        return self._pooled().baseline(coefficients)

    def __call__(self, coefficients: Floats, order: int = 2) -> tuple[float, Floats, Floats]:
        each = zip(*(part(coefficients, order) for *_, part in self._each()), strict=True)
        return tuple(map(sum, each))  # type: ignore[return-value]

    def weighted(self, coefficients: Floats, weights: Floats) -> tuple[Floats, Floats]:
        each = (part.weighted(coefficients, weights[at]) for _, at, part in self._each())
        return tuple(map(sum, zip(*each, strict=True)))  # type: ignore[return-value]

    def surplus(self, coefficients: Floats) -> Floats:
        found = np.zeros(len(self.time))
        for rows, _, part in self._each():
            found[rows] = part.surplus(coefficients)
        return found

    def residuals(self, coefficients: Floats, by_time: Floats | None = None) -> Floats:
        found = np.zeros(self.columns.shape)
        for rows, at, part in self._each():
            found[:, rows] = part.residuals(coefficients, None if by_time is None else by_time[at])
        return found if self.order is None else found[:, self.order.argsort()]


def fit_stratified(
    x: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    strata: Ints,
    *,
    ties: Ties = "auto",
    weights: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    finite: bool = False,
) -> CoxFit:
    """As `fit_cox`, comparing people only with others who have the same code in `strata`."""
    require_events(event)
    weights = unit_weights(weights, np.size(event))
    columns, means, spans, names = centre(x, np.size(event), names, weights=weights)
    whole = cox_likelihood(columns, time, event, ties, None, weights)
    likelihood = StratifiedLikelihood(whole, strata if whole.order is None else strata[whole.order])
    best = maximise_finite if finite else maximise
    coefficients, loglik = best(likelihood, np.zeros(len(means)), spans, names)
    return CoxFit(coefficients, means, loglik, likelihood, coefficients)
