"""One fit from those of several imputations, by Rubin's rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from recalsim.arrays import Floats, Ints
from recalsim.fitting.candidates import Candidates
from recalsim.fitting.newton import Fit, Likelihood


@dataclass(frozen=True, eq=False)
class _Quadratic:
    """The log likelihood whose ratio tests are Wald's."""

    top: float
    centre: Floats
    information: Floats

    def __call__(self, parameters: Floats) -> tuple[float, Floats, Floats]:
        score = self.information @ (away := self.centre - parameters)
        return self.top - float(away @ score) / 2, score, self.information

    def fit(self, means: Floats) -> Fit:
        return Fit(self.centre, means, self.top, self, self.centre)


def pooled_fit(fits: Sequence[Fit]) -> Fit:
    """Of the coefficients: their mean, with the covariance within and between imputations."""
    if len(fits) == 1:
        return fits[0]
    each = np.array([fit.coefficients for fit in fits])
    between = (1 + 1 / len(fits)) * np.cov(each, rowvar=False)
    covariance = np.mean([fit.covariance for fit in fits], axis=0) + between
    top, means = np.mean([f.loglik for f in fits]), np.mean([f.means for f in fits], axis=0)
    return _Quadratic(float(top), each.mean(axis=0), np.linalg.inv(covariance)).fit(means)


class Effect(NamedTuple):
    """Some coefficients that are tested together."""

    values: Floats
    covariance: Floats

    @property
    def statistic(self) -> float:
        return float(self.values @ np.linalg.solve(self.covariance, self.values))

    def scaled_to(self, statistic: float) -> "Effect":
        """In the same direction, with a better statistic, such as a likelihood ratio, as Wald's."""
        scale = (statistic / max(self.statistic, 1e-300)) ** 0.5
        return Effect(scale * self.values, self.covariance)


def pool_effects(effects: Sequence[Effect]) -> tuple[float, float]:
    """A statistic and its p-value, by the D1 rule of Li, Raghunathan and Rubin (1991)."""
    values, covariances = map(np.array, zip(*effects, strict=True))
    (count, k), mean = values.shape, Effect(values.mean(axis=0), covariances.mean(axis=0))
    spread = sum(Effect(one - mean.values, mean.covariance).statistic for one in values)
    if (noise := (1 + 1 / count) * spread / (t := k * (count - 1))) <= 1e-12:
        return mean.statistic, float(chdtrc(k, mean.statistic))
    if k > 1 and t > 4:
        freedom = 4 + (t - 4) * (1 + (1 - 2 / t) / noise) ** 2
    else:
        freedom = t * (1 + 1 / k) * (1 + 1 / noise) ** 2 / 2
    statistic = mean.statistic / (1 + noise)
    return statistic, float(fdtrc(k, freedom, statistic / k))


@dataclass(frozen=True, eq=False)
class PooledCandidates(Candidates):
    """A model falls short of `full` by half the Wald statistic of what it leaves out.

    That is Lawless and Singhal's approximation, so a search allows for the missing values.
    """

    full: Fit

    @property
    def whole(self) -> Likelihood:  # type: ignore[override]
        return self.full.likelihood

    def fit(self, chosen: Ints, start: Floats | None = None) -> Fit:  # type: ignore[override]
        at = np.zeros(len(self.full.parameters))
        _, score, information = self.full.likelihood(at)
        own = information[np.ix_(chosen, chosen)]
        at[chosen] = np.linalg.solve(own, score[chosen])
        return _Quadratic(self.full.likelihood(at)[0], at[chosen], own).fit(self.full.means[chosen])
