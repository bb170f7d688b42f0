"""The regression that an outcome calls for, where nothing names another."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from recalsim.arrays import Floats
from recalsim.fitting.cox import CoxFit, fit_cox
from recalsim.fitting.logistic import LogisticFit, fit_logistic
from recalsim.fitting.partial import Ties


def fit_outcome(
    x: Floats,
    time: Floats | None,
    event: ArrayLike,
    *,
    ties: Ties = "auto",
    weights: Floats | None = None,
    names: Sequence[str] | None = None,
    finite: bool = False,
) -> CoxFit | LogisticFit:
    """Cox if there is follow-up, and otherwise logistic."""
    if time is None:
        return fit_logistic(x, event, weights=weights, names=names)
    return fit_cox(x, time, event, ties=ties, weights=weights, names=names, finite=finite)
