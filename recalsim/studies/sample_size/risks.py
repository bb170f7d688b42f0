"""How risk is spread over a population, as a grid on which expectations are sums."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import entr, expit, exprel, log_ndtr

from recalsim.arrays import Floats, floats
from recalsim.errors import InputError
from recalsim.metrics.binormal import NormalModel, effect_from_auc, normal_grid
from recalsim.studies.sample_size.formulas import solve

_ROOTS, _WEIGHTS = np.polynomial.legendre.leggauss(32)
# Cubed, to crowd the times towards 0, where those at high risk have their events.
_TIMES, _SPANS = ((_ROOTS + 1) / 2) ** 3, 1.5 * _WEIGHTS * ((_ROOTS + 1) / 2) ** 2
_WIDEST = 5.0

Shape = tuple[float, float]
"""Skewness and kurtosis; those of a normal variable are 0 and 3."""


def _shaped(nodes: Floats, shape: Shape | None) -> Floats:
    """Normal nodes, moved to the same quantiles of a generalised lambda distribution.

    That is Ramberg and Schmeiser's: u^a - (1 - u)^b, here with mean 0 and SD 1.
    """
    if shape is None:
        return nodes
    from scipy.optimize import least_squares

    def quantiles(z: Floats, total: float, part: float) -> Floats:
        low, high = part * log_ndtr(z), (1 - part) * log_ndtr(-z)
        return floats(low * exprel(total * low) - high * exprel(total * high))

    def moments(unknowns: Floats) -> Floats:
        x = quantiles(grid, *unknowns)
        sd = math.sqrt(weights @ (x - (mean := weights @ x)) ** 2)
        return np.append([mean, sd], ((x - mean) / sd) ** np.array([[3], [4]]) @ weights)

    grid, weights = normal_grid(801, 12)

    def misses(unknowns: Floats) -> Floats:
        return moments(unknowns)[2:] - floats(shape)

    fit = least_squares(misses, [0.1, 0.5], bounds=([-0.4, 0], [1.5, 1]))
    mean, sd, *reached = moments(fit.x)
    if np.abs(fit.fun).max() > 0.005:
        raise InputError(
            "no generalised lambda distribution has this skewness and kurtosis together.",
            "The nearest has {:.2f} and {:.2f}. A normal one has 0 and 3.".format(*reached),
            key=("lp_kurtosis",),
        )
    return floats((quantiles(nodes, *fit.x) - mean) / sd)


@dataclass(frozen=True, eq=False)
class Risks:
    """Rising values of a linear predictor, and the share of people at each.

    With the log(-log) link it is the log of a constant hazard, in units of the horizon.
    """

    lp: Floats
    weights: Floats
    link: Literal["logit", "cloglog"] = "logit"

    @classmethod
    def predictor(cls, exposed: float | None) -> "Risks":
        """As log hazards: a standard normal predictor, or one that is 1 in the share `exposed`."""
        groups = (floats([0, 1]), floats([1 - exposed, exposed])) if exposed else normal_grid(81)
        return cls(*groups, "cloglog")

    @classmethod
    def of(cls, c_statistic: float, event_rate: float, dropout: float | None = None) -> "Risks":
        """For a binary outcome; or, with a rate of `dropout` per horizon, a censored one."""
        if dropout is None:
            return cls.binormal(c_statistic, event_rate)
        return cls.hazards_with(lambda risks: risks.harrell_c(dropout), c_statistic, event_rate)

    @classmethod
    def normal(cls, mean: float, sd: float, shape: Shape | None = None) -> "Risks":
        nodes, weights = normal_grid(2001)
        return cls(mean + sd * _shaped(nodes, shape), weights)

    @classmethod
    def binormal(cls, c_statistic: float, event_rate: float) -> "Risks":
        """Normal within events and within non-events."""
        model = NormalModel(effect_from_auc(c_statistic), event_rate)
        low, high, sd = model.mean_log_odds(False), model.mean_log_odds(True), model.distance
        lp = np.linspace(low - 8 * sd, high + 8 * sd, 2001)
        density = np.exp(-(((lp - low) / sd) ** 2) / 2 + np.logaddexp(0, lp))
        return cls(lp, density / density.sum())

    @classmethod
    def beta(cls, a: float, b: float) -> "Risks":
        sd = math.sqrt(1 / a + 1 / a**2 + 1 / b + 1 / b**2)
        lp = math.log(a / b) + np.linspace(-25 * sd, 25 * sd, 6001)
        log_density = a * lp - (a + b) * np.logaddexp(0, lp)
        density = np.exp(log_density - log_density.max())
        return cls(lp, density / density.sum())

    @classmethod
    def hazards(cls, sd: float, risk: float, shape: Shape | None = None) -> "Risks":
        """Log hazards, normal unless shaped, with this mean risk by the horizon."""
        nodes, weights = normal_grid(241, 6.0)
        return cls(sd * _shaped(nodes, shape), weights, "cloglog").rescaled(1, risk)

    @classmethod
    def hazards_with(
        cls, measure: Callable[["Risks"], float], value: float, risk: float
    ) -> "Risks":
        """Those whose spread gives `measure` this value."""
        sd = solve(lambda sd: measure(cls.hazards(sd, risk)), value, 0, _WIDEST, steps=24)
        return cls.hazards(sd, risk)

    @cached_property
    def risk(self) -> Floats:
        return floats(expit(self.lp) if self.link == "logit" else -np.expm1(-self.hazard))

    @cached_property
    def hazard(self) -> Floats:
        return floats(np.exp(self.lp.clip(max=50)))

    @property
    def mean_risk(self) -> float:
        return float(self.weights @ self.risk)

    @property
    def spread(self) -> float:
        """The SD of the linear predictor: among non-events if the outcome is binary."""
        weights = self.weights * (1 - self.risk) if self.link == "logit" else self.weights
        return math.sqrt(np.cov(self.lp, aweights=weights, ddof=0))

    def intercept(self, factor: float, mean_risk: float) -> float:
        """What to add to `factor` times the linear predictor for this mean risk."""
        lp = factor * self.lp
        ends = -float(lp.max()) - 40, -float(lp.min()) + 40
        return solve(lambda a: replace(self, lp=a + lp).mean_risk, mean_risk, *ends)

    def rescaled(self, factor: float, mean_risk: float) -> "Risks":
        return replace(self, lp=self.intercept(factor, mean_risk) + factor * self.lp)

    def draw(self, rng: np.random.Generator, n: int) -> Floats:
        return np.interp(rng.random(n), self.weights.cumsum() - self.weights / 2, self.lp)

    def share_below(self, event: bool) -> Floats:
        """At each node, among events or among non-events."""
        group = self.weights * (self.risk if event else 1 - self.risk)
        return np.asarray((group.cumsum() - group / 2) / group.sum())

    @property
    def auc(self) -> float:
        return float((self.weights * self.risk) @ self.share_below(False)) / self.mean_risk

    @property
    def log_loss(self) -> float:
        return float(self.weights @ (entr(self.risk) + entr(1 - self.risk)))

    @property
    def slope_variance(self) -> float:
        """Of the logistic calibration slope of these very risks, times n."""
        information = self.weights * self.risk * (1 - self.risk)
        centred = self.lp - information @ self.lp / information.sum()
        return float(1 / (information @ centred**2))

    def event_share(self, dropout: float) -> float:
        """Of people seen to have the event, when others are lost at this rate per horizon."""
        leaving = self.hazard + dropout
        return float(self.weights @ (self.hazard / leaving * -np.expm1(-leaving)))

    def harrell_c(self, dropout: float) -> float:
        hazard = self.hazard
        leaving = hazard[:, None] + hazard + 2 * dropout
        first = np.outer(self.weights * hazard, self.weights) * -np.expm1(-leaving) / leaving
        return float((np.tril(first, -1).sum() + first.trace() / 2) / first.sum())

    def cox_noncentrality(
        self, dropout: float, old: Floats | None = None, new: Floats | None = None
    ) -> float:
        """What each person adds to the likelihood ratio of the best Cox models of two scores.

        Left out, the `old` model has no predictor and the `new` one is true.
        """
        present = self.weights * np.exp(-np.outer(_TIMES, self.hazard + dropout))
        events = _SPANS[:, None] * present * self.hazard
        by_person, by_time = events.sum(axis=0), events.sum(axis=1)

        def loglik(lp: Floats) -> float:
            return float(by_person @ lp - by_time @ np.log(present @ np.exp(lp)))

        def best(score: Floats) -> Floats:
            def expected(coefficient: float) -> float:
                relative = np.exp(coefficient * score)
                return float(by_time @ ((present @ (relative * score)) / (present @ relative)))

            if not score.any():
                return score
            most = 60 / np.abs(score).max()
            return score * solve(expected, float(by_person @ score), -most, most)

        before = loglik(0 * self.lp if old is None else best(old))
        return max(0.0, 2 * (loglik(self.lp if new is None else best(new)) - before))
