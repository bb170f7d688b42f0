"""How predicted risks are spread over a cohort. Nothing here can be traced to one person."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from recalsim.arrays import Floats, floats
from recalsim.errors import InputError
from recalsim.metrics.checks import check_risks, numbers
from recalsim.metrics.estimate import wilson_limits


@dataclass(frozen=True, eq=False)
class HowOftenThatHigh:
    """The share of people whose risk is at or above each threshold, with Wilson's 95% limits."""

    thresholds: Floats
    share: Floats
    lower: Floats
    upper: Floats
    people: Floats
    """That share of the stated population."""


def how_often_that_high(
    risk: ArrayLike, thresholds: ArrayLike, *, population: float | None = None
) -> HowOftenThatHigh:
    """The inverse ogive of the risks. Without a `population`, people are those of the cohort."""
    risks, at = np.sort(numbers(risk, "risk")), numbers(thresholds, "thresholds")
    if not (n := len(risks)) or not len(at):
        raise InputError("risks and thresholds cannot be empty.")
    for name, values in [("risk", risks), ("thresholds", at)]:
        check_risks(values, name, "If these are percentages, divide them by 100.")
    if population is not None and not 0 < population < math.inf:
        raise InputError(f"the population must be a positive number, not {population}.")
    share = floats((n - risks.searchsorted(at)) / n)
    lower, upper = floats([wilson_limits(value, n) for value in share.tolist()]).T
    return HowOftenThatHigh(at, share, lower, upper, share * (population or n))
