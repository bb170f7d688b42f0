"""Estimates, their 95% intervals, and the influence values behind paired comparisons."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, stdtrit

from recalsim.arrays import Floats, Ints, by_person

LEVEL = 0.05
Z = 1.959963984540054  # the 97.5th centile of the standard normal distribution


@dataclass(slots=True)
class Estimate:
    """A value with its standard error and 95% limits; NaN where they do not apply."""

    estimate: float
    se: float = math.nan
    lower: float = math.nan
    upper: float = math.nan

    def __float__(self) -> float:
        return float(self.estimate)

    def moved(self, by: float) -> "Estimate":
        return Estimate(self.estimate + by, self.se, self.lower + by, self.upper + by)


class PValue(Estimate):
    """Of a test of calibration, with the signed errors whose squares add up to its statistic.

    The first two are of level and slope, and the rest of shape.
    """

    __slots__ = ("parts",)

    def __init__(self, value: float, parts: Floats) -> None:
        super().__init__(value)
        self.parts = parts


def wald(estimate: float, se: float) -> Estimate:
    return Estimate(estimate, se, estimate - Z * se, estimate + Z * se)


def log_wald(estimate: float, se: float) -> Estimate:
    """Limits that are symmetric on the log scale, for a ratio. `se` is that of the ratio."""
    if not (estimate > 0 and se < 100 * estimate):
        return Estimate(estimate, se)
    factor = math.exp(Z * se / estimate)
    return Estimate(estimate, se, estimate / factor, estimate * factor)


def logit_wald(estimate: float, se: float) -> Estimate:
    """Limits that are symmetric on the log odds scale, for a share."""
    if not 0 < estimate < 1:
        return Estimate(estimate, se)
    odds = log_wald(estimate / (1 - estimate), se / (1 - estimate) ** 2)
    return Estimate(estimate, se, odds.lower / (1 + odds.lower), odds.upper / (1 + odds.upper))


def loglog_wald(risk: float, se: float) -> Estimate:
    """Limits that are symmetric in log(-log(1 - risk)). A risk of 0 or 1 has none."""
    if not 0 < risk < 1:
        return Estimate(risk, se)
    hazard = log_wald(-math.log1p(-risk), se / (1 - risk))
    return Estimate(risk, se, -math.expm1(-hazard.lower), -math.expm1(-hazard.upper))


def observed_risk(risk: float, se: float, n: int, events: int, event_free: int) -> Estimate:
    """With log-log limits; with exact ones if everyone followed had the event, or nobody did."""
    if event_free and not events:
        return Estimate(risk, se, 0.0, 1 - (LEVEL / 2) ** (1 / event_free))
    if events and risk > 1 - 1e-12:  # whoever was lost may have been spared
        return Estimate(risk, se, float(betaincinv(events, n - events + 1, LEVEL / 2)), 1.0)
    return loglog_wald(risk, se)


def wilson_limits(share: float, people: float) -> tuple[float, float]:
    pull = Z**2 / people
    centre, margin = share + pull / 2, math.sqrt(share * (1 - share) * pull + pull**2 / 4)
    return max((centre - margin) / (1 + pull), 0.0), min((centre + margin) / (1 + pull), 1.0)


def widening(influence: Floats) -> Floats:
    """For an error that rests on few people: Student's t over Z, with Satterthwaite's df."""
    squares = influence**2
    df = 2 * squares.sum(axis=-1) ** 2 / (squares**2).sum(axis=-1).clip(min=1e-300)
    return np.asarray(stdtrit(np.maximum(df, 2), 1 - LEVEL / 2) / Z)


def two_sided_p(estimate: float, se: float) -> float:
    """The p-value of a normal test that the true value is 0."""
    if se == 0:
        return float(estimate == 0)
    return math.erfc(abs(estimate / se) / math.sqrt(2))


@dataclass(slots=True, eq=False)
class Linearised:
    """An estimate with each person's influence on it, whose squares sum to its variance.

    Differences and ratios of estimates from the same people keep their correlation.
    """

    estimate: float
    influence: Floats
    person: Ints | None
    """Each row's, if anybody has several: their influences then add up before they are squared."""

    @property
    def se(self) -> float:
        influence = by_person(self.influence, self.person)
        return math.sqrt(np.einsum("i,i", influence, influence))

    def wald(self) -> Estimate:
        return wald(self.estimate, self.se)

    def __add__(self, other: "Linearised") -> "Linearised":
        return Linearised(
            self.estimate + other.estimate, self.influence + other.influence, self.person
        )

    def __sub__(self, other: "Linearised") -> "Linearised":
        return Linearised(
            self.estimate - other.estimate, self.influence - other.influence, self.person
        )

    def __mul__(self, factor: float) -> "Linearised":
        return Linearised(self.estimate * factor, self.influence * factor, self.person)

    def __truediv__(self, other: "Linearised") -> "Linearised":
        ratio = self.estimate / other.estimate
        influence = other.influence * -ratio  # in place: a large cohort's temporaries are slow
        influence += self.influence
        influence *= 1 / other.estimate
        return Linearised(ratio, influence, self.person)
