"""Large-sample power and precision. Each gives what `n` people achieve."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy.special import chdtri, chndtr, expit, ndtr, ndtri

from recalsim.arrays import Floats, floats
from recalsim.errors import InputError
from recalsim.metrics.binormal import Binormal, NormalModel, normal_grid

RILEY_Z = 1.96  # as Riley's criteria are published; the exact quantile moves a large n by one
MAX_PEOPLE = 10**10


def solve(
    rising: Callable[[float], float], target: float, low: float, high: float, steps: int = 48
) -> float:
    """Where `rising` meets the target, as closely as so many halvings of the range would find."""
    from scipy.optimize import brentq

    if not rising(low) <= target <= rising(high):
        raise InputError("no population has figures as extreme as these.", "Moderate them.")
    return float(brentq(lambda x: rising(x) - target, low, high, xtol=(high - low) / 2**steps))


def critical(alpha: float) -> float:
    """For a two-sided test."""
    return float(-ndtri(alpha / 2))


def power(n: float, noncentrality: float, alpha: float, spread: float = 1.0) -> float:
    """Of a two-sided normal test with SD `spread`. Each person adds `noncentrality`."""
    shift, limit = math.sqrt(n * noncentrality), critical(alpha)
    return float(ndtr((shift - limit) / spread) + ndtr((-shift - limit) / spread))


def chi2_power(noncentrality: float, df: int, alpha: float) -> float:
    return float(1 - chndtr(chdtri(df, alpha), df, min(noncentrality, 1e4)))


def width(n: float, variance: float, z: float = RILEY_Z) -> float:
    """Of a 95% Wald interval, for an estimate whose variance is `variance` / n."""
    return 2 * z * math.sqrt(variance / n)


def hsieh_normal(risk: float, log_odds_ratio: float, r2: float, alpha: float, n: float) -> float:
    """Power in logistic regression for a normal predictor, per SD, with `risk` at its mean."""
    return _one_tail(n * risk * (1 - risk) * log_odds_ratio**2 * (1 - r2), alpha)


def hsieh_binary(
    unexposed_risk: float, exposed_risk: float, exposed: float, r2: float, alpha: float, n: float
) -> float:
    """Power in logistic regression for a predictor that the share `exposed` has."""
    p0, p1 = unexposed_risk, exposed_risk
    overall = (1 - exposed) * p0 + exposed * p1
    null = math.sqrt(overall * (1 - overall) / exposed)
    alternative = math.sqrt(p0 * (1 - p0) + p1 * (1 - p1) * (1 - exposed) / exposed)
    shift = abs(p1 - p0) * math.sqrt(n * (1 - exposed) * (1 - r2))
    return float(ndtr((shift - critical(alpha) * null) / alternative))


def hsieh_lavori(
    event_share: float, log_hazard_ratio: float, r2: float, alpha: float, n: float
) -> float:
    """Power in Cox regression, per SD of the predictor. `event_share` are seen to have events."""
    return _one_tail(n * event_share * log_hazard_ratio**2 * (1 - r2), alpha)


def _one_tail(noncentrality: float, alpha: float) -> float:
    return float(ndtr(math.sqrt(noncentrality) - critical(alpha)))


def max_r2_binary(event_rate: float) -> float:
    """The largest Cox-Snell R² that any model can have."""
    return 1 - float(event_rate**event_rate * (1 - event_rate) ** (1 - event_rate)) ** 2


def max_r2_survival(events_per_person: float) -> float:
    return -math.expm1(2 * events_per_person * (math.log(events_per_person) - 1))


def shrinkage(parameters: int, r2: float, n: float) -> float:
    """The S that solves Riley's n = P / ((S - 1) ln(1 - R²/S))."""
    return solve(lambda s: -s * math.expm1(parameters / (n * (s - 1))), r2, 0, 1 - 1e-13)


def optimism(parameters: int, r2: float, max_r2: float, n: float) -> float:
    """By how much the apparent Nagelkerke R² exceeds the true one."""
    return (r2 / shrinkage(parameters, r2, n) - r2) / max_r2


def risk_margin_binary(event_rate: float, n: float) -> float:
    return width(n, event_rate * (1 - event_rate)) / 2


def risk_margin_survival(rate: float, mean_followup: float, horizon: float, n: float) -> float:
    """How far the 95% limits of the risk by the horizon reach; the lower reaches further."""
    lowest = rate - width(n, rate / mean_followup) / 2
    return math.exp(min(-lowest * horizon, 1)) - math.exp(-rate * horizon)


def oe_width(event_rate: float, oe_ratio: float, n: float) -> float:
    half = width(n, (1 - event_rate) / event_rate) / 2
    return 2 * oe_ratio * math.sinh(min(half, 50))


def c_width(event_rate: float, c: float, n: float) -> float:
    """Newcombe's variance of the C statistic."""
    pairs = 1 + (n / 2 - 1) * ((1 - c) / (2 - c) + c / (1 + c))
    return width(n, c * (1 - c) * pairs / (n * event_rate * (1 - event_rate)))


def harm(event_rate: float, threshold: float) -> float:
    """What the false-positive rate costs in standardised net benefit."""
    return (1 - event_rate) * threshold / (event_rate * (1 - threshold))


def net_benefit_width(
    event_rate: float, threshold: float, sensitivity: float, specificity: float, n: float
) -> float:
    """For net benefit divided by the event rate."""
    rate, alarms = event_rate, 1 - specificity
    false = specificity * alarms / (1 - rate) + alarms**2 / (rate * (1 - rate))
    return width(n, sensitivity * (1 - sensitivity) / rate + harm(rate, threshold) ** 2 * false)


_MARKER, _DENSITY = normal_grid(65)
_CASE = np.array([0.0, 1.0])[:, None, None, None]
_SIGN = 2 * _CASE - 1
_legendre = cache(np.polynomial.legendre.leggauss)


@dataclass(frozen=True)
class Assayed:
    """A normal marker beside a binormal score, in a cohort or in its cases and some controls.

    Controls are matched within `strata` of the score, each with an equal share of the cases.
    Public quantities are per person assayed. Arrays run over controls and cases, strata, nodes
    of the score, and nodes of the marker; a cell is one stratum's controls or cases.
    """

    model: Binormal
    controls_per_case: float | None = None
    strata: int = 1

    @cached_property
    def _cuts(self) -> Floats:
        return floats(ndtri(np.linspace(0, 1, self.strata + 1)) + self.model.base.distance)

    @property
    def _groups(self) -> Floats:
        return floats(np.where(_CASE, self.model.event_rate, 1 - self.model.event_rate))

    @cached_property
    def _cohort(self) -> Floats:
        """The share of the cohort in each cell."""
        below = ndtr(self._cuts[:, None, None] - _CASE * self.model.base.distance)
        return floats(self._groups * np.diff(below, axis=1))

    @cached_property
    def _sampled(self) -> Floats:
        """The share of each cell that is assayed."""
        wanted = (self.controls_per_case or np.inf) * self._cohort[1]
        return floats(np.clip(wanted / self._cohort, _CASE, 1))

    @property
    def participants(self) -> float:
        return 1 / float((self._cohort * self._sampled).sum())

    @property
    def case_share(self) -> float:
        return self.model.event_rate * self.participants

    @cached_property
    def _grid(self) -> tuple[Floats, Floats]:
        """The score at each node, and the node's weight within its cell."""
        distance = self.model.base.distance
        cuts = self._cuts.clip(-8, distance + 8)[:, None, None]
        roots, spans = _legendre(max(24, 96 // self.strata))
        score = cuts[:-1] + np.diff(cuts, axis=0) * (roots[:, None] + 1) / 2
        weights = spans[:, None] * np.exp(-((score - _CASE * distance) ** 2) / 2) * _DENSITY
        return score, weights / weights.sum(axis=(2, 3), keepdims=True)

    @property
    def _marker(self) -> Floats:
        """What the score leaves unexplained of it."""
        return floats(_MARKER + _CASE * abs(self.model.adjusted_effect))

    @cached_property
    def _models(self) -> list[tuple[NormalModel, Floats]]:
        """Without the marker and with it, each with a score that is N(0, 1) among controls."""
        old, new, effect = self.model.base, self.model.extended, abs(self.model.adjusted_effect)
        score, marker = np.broadcast_arrays(self._grid[0], self._marker)
        return [(old, score), (new, (old.distance * score + effect * marker) / (new.distance or 1))]

    def _in_cells(self, values: Floats) -> Floats:
        return floats((values * self._grid[1]).sum(axis=(-2, -1), keepdims=True))

    def _total(self, values: Floats, shares: Floats) -> Floats:
        """Over cells that have these shares."""
        return floats((shares * self._in_cells(values)).sum(axis=(-4, -3, -2, -1)))

    def _log_odds(self, model: NormalModel, score: Floats) -> Floats:
        """Of being a case, among those assayed."""
        return floats(
            model.mean_log_odds(False) + model.distance * score - np.log(self._sampled[0])
        )

    @cached_property
    def noncentrality(self) -> float:
        if self.strata == 1:
            return replace(self.model, event_rate=self.case_share).noncentrality
        old, new = (np.logaddexp(0, -_SIGN * self._log_odds(*each)) for each in self._models)
        gain = float(self._total(old - new, self._cohort * self._sampled))
        return max(0.0, 2 * gain * self.participants)

    @cached_property
    def delta_auc_variance(self) -> float:
        # The true model has the best AUC, so errors of fitting do not move it to first order.
        old, new = (ndtr(np.where(_CASE, x, model.distance - x)) for model, x in self._models)
        return self._variance(self._mean_influence(new - old))

    @cached_property
    def idi_variance(self) -> float:
        base, extended = self._models
        old = self._slope_influence(*base, base[1])
        new = self._slope_influence(*extended, base[1], self._marker)
        return self._variance(new - old)

    def _variance(self, influence: Floats) -> float:
        """From drawing the cohort, and then a fixed number from each of its cells."""
        means, sampled = self._in_cells(influence), self._sampled
        squares = sampled * (influence - means) ** 2 + (sampled * means) ** 2
        return float(self._total(squares, self._cohort)) / self.participants

    def _mean_influence(self, values: Floats) -> Floats:
        """Of a person assayed, on the sum of the means among controls and among cases."""
        means = (self._cohort * self._in_cells(values)).sum(axis=1, keepdims=True) / self._groups
        return floats((values - means) / (self._groups * self._sampled))

    def _slope_influence(self, model: NormalModel, score: Floats, *terms: Floats) -> Floats:
        """On a model's discrimination slope: directly, and through fitting these terms."""
        risk = expit(model.mean_log_odds(False) + model.distance * score)
        fitted = expit(self._log_odds(model, score))
        columns = np.array([*np.broadcast_arrays(1.0, *terms)])
        gradient = self._total(columns * _SIGN * risk * (1 - risk), self._cohort / self._groups)
        products = columns[:, None] * columns * fitted * (1 - fitted)
        information = self._total(products, self._cohort * self._sampled)
        through_fit = np.tensordot(np.linalg.solve(information, gradient), columns, 1)
        return floats(self._mean_influence(_SIGN * risk) + through_fit * (_CASE - fitted))
