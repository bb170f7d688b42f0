"""The one search for n by simulation.

Each criterion has a scale on which it is nearly a straight line in log n, with slope 1. Short
runs step along that line to the neighbourhood of the answer. Longer runs on either side then fix
the line, and its crossing of the target is the answer, with a Monte Carlo error.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from recalsim.arrays import Floats
from recalsim.simulation import performance
from recalsim.simulation.performance import Summary
from recalsim.studies.sample_size.formulas import critical
from recalsim.studies.sample_size.plan import Criterion, Unreachable

_SCOUTS = 60
_LEAST_REPLICATES = 100
_LONGEST_STEP = math.log(8)
_SIDE = math.log(1.2)
_SLOPE_SD = 0.3  # how far the slope of the line is thought to lie from 1
_MOST_FAILURES = 0.05


class Size(NamedTuple):
    n: int
    mcse: float = math.nan
    """NaN for a formula, and where the target is met by the smallest study that can be analysed."""


def level(criterion: Criterion, values: Floats) -> Summary:
    """The mean over replicates. A study that gave no estimate rejected nothing."""
    if criterion.kind == "power":
        values = np.nan_to_num(values)
        if not (values % 1).any():  # a scan gives shares
            return performance.proportion(values)
    return performance.mean(values)


def assurance(criterion: Criterion, values: Floats) -> Summary:
    """The share of studies that meet the target. One that gave no estimate does not."""
    return performance.proportion([criterion.met(value) for value in values.tolist()])


class _Point(NamedTuple):
    log_n: float
    margin: float
    """Above 0 the target is met; at minus infinity too many studies fail."""
    variance: float
    """Of the margin, times the replicates."""
    replicates: int


@dataclass(frozen=True)
class Search:
    criterion: Criterion
    simulate: Callable[[int, int], Floats]
    """The criterion's measure in so many replicates of so many people; NaN where one failed."""
    budget: Callable[[int], int]
    """The most replicates to spend on fixing the line, given n."""
    fewest: int
    most: int
    alpha: float = 0.05
    precision: float = 0.02
    """The relative Monte Carlo error of n that is enough."""

    def run(self, start: float) -> Size:
        if start > self.most:
            raise self._too_large()
        log_n, variance, failing = self._approach(math.log(max(start, self.fewest)))
        points: list[_Point] = []
        for _ in range(6):
            wanted = min(variance / self.precision**2, self.budget(round(math.exp(log_n))))
            count = max(math.ceil(wanted / 20) * 10, _LEAST_REPLICATES // 2)
            low = max(log_n - _SIDE, math.log(self.fewest))
            pair = [self._point(low, count), self._point(low + 2 * _SIDE, count)]
            if pair[0].margin == -math.inf:
                if pair[1].margin > 0:
                    return self._edge(low, pair[1].log_n)
                failing = low
                log_n = low + 3 * _SIDE
                continue
            near = [point for point in points if abs(point.log_n - log_n) < 2.5 * _SIDE]
            points = [point for point in near + pair if math.isfinite(point.margin)]
            root, error = _crossing(points)
            if root < failing < low and pair[0].margin > 0:
                return self._edge(failing, low)
            if root < math.log(self.fewest) == low:
                return Size(self.fewest)
            if abs(root - low - _SIDE) < 1.25 * _SIDE:
                return Size(math.ceil(math.exp(root)), math.exp(root) * error)
            log_n = self._step(log_n, root - log_n)
        first = max(start, self.fewest)
        if self._point(math.log(first), _LEAST_REPLICATES).margin > 0:  # flat, but above its target
            return Size(round(first))
        raise self._unreachable("improves too little as the study grows for any n to be found")

    def _edge(self, failing: float, met: float) -> Size:
        """Where failures set the size there is no line, so halve the range between the two."""
        failing = max(failing - _SIDE, math.log(self.fewest))  # it may have failed by chance
        while met - failing > _SIDE / 2:
            middle = (failing + met) / 2
            enough = self._point(middle, 2 * _LEAST_REPLICATES).margin > 0
            failing, met = (failing, middle) if enough else (middle, met)
        return Size(round(math.exp(met)))

    def _approach(self, log_n: float) -> tuple[float, float, float]:
        """A log size near the answer, its variance, and the last at which too many failed."""
        # Studies near the limit are slow, so a few at a quarter of it settle whether to go on.
        failing, gate = -math.inf, math.log(max(self.most / 4, self.fewest))
        for _ in range(12):
            log_n = min(log_n, gate)
            few = _SCOUTS if self.criterion.kind == "power" else 3 * self.most / math.exp(log_n)
            point = self._point(log_n, round(min(max(few, 10), _SCOUTS)))
            if log_n == gate:
                if 1.5 * self.most < math.exp(log_n - point.margin) < math.inf:
                    raise self._too_large()
                gate = math.inf
            if point.margin == -math.inf:
                failing, log_n = log_n, self._step(log_n, math.log(2))
                continue
            before, log_n = log_n, max(self._step(log_n, -point.margin), failing + 2 * _SIDE)
            if abs(log_n - before) < 2 * _SIDE:
                break
        return log_n, point.variance, failing

    def _step(self, log_n: float, step: float) -> float:
        # Where even a threefold error would leave the answer past the limit, stop at once.
        if log_n + step > math.log(3 * self.most):
            raise self._too_large()
        step = min(max(step, -_LONGEST_STEP), _LONGEST_STEP)
        return max(log_n + step, math.log(self.fewest))

    def _too_large(self) -> Unreachable:
        return self._unreachable(f"needs more than the {self.most:,} people who can be simulated")

    def _unreachable(self, why: str) -> Unreachable:
        criterion = self.criterion
        return Unreachable(f"{criterion.aim} {why}.", "Ask for less.", key=(criterion.key,))

    def _point(self, log_n: float, count: int) -> _Point:
        criterion, n = self.criterion, round(math.exp(log_n))
        assert criterion.target is not None
        values = self.simulate(n, count)
        value, error = self._level(values)
        if not math.isfinite(value + error):
            return _Point(math.log(n), -math.inf, 1.0, count)
        low, middle, high = (self._straight(value + side * error) for side in (-1, 0, 1))
        variance = max(count * ((high - low) / 2) ** 2, 1e-6)
        return _Point(math.log(n), middle - self._straight(criterion.target), variance, count)

    def _level(self, values: Floats) -> Summary:
        criterion, count, failed = self.criterion, len(values), np.isnan(values)
        if criterion.kind == "power":
            # Half a success and half a failure keep a share of 0 or 1 on the scale.
            share = (float(np.nansum(values)) + 0.5) / (count + 1)
            square = (float(np.nansum(values**2)) + 0.5) / (count + 1)
            return Summary(share, math.sqrt((square - share**2) / (count + 1)))
        if criterion.assurance is None:
            too_many = failed.mean() > _MOST_FAILURES
            return Summary(math.nan, math.nan) if too_many else level(criterion, values)
        # The share that meet a width leaps from 0 to 1 as n grows; its quantile moves smoothly.
        sign, share = -1 if criterion.rising else 1, criterion.assurance
        error = math.sqrt(share * (1 - share) / count)
        shares = np.clip([share - 2 * error, share, share + 2 * error], 0, 1)
        with np.errstate(invalid="ignore"):
            ordered = np.where(failed, np.inf, sign * values)
            low, middle, high = np.quantile(ordered, shares, method="weibull").tolist()
        return Summary(sign * middle, (high - low) * error / (shares[2] - shares[0]))

    def _straight(self, value: float) -> float:
        match self.criterion.kind:
            case "power":
                shift = critical(self.alpha) + float(ndtri(min(max(value, 1e-4), 1 - 1e-4)))
                return 2 * math.log(max(shift, 0.7))
            case "slope":
                return -math.log(max(1 / max(value, 0.01) - 1, 1e-3))
            case _:
                excess = value**2 - self.criterion.limit**2
                return -math.log(max(excess, 1e-3 * value**2, 1e-300))


def _crossing(points: list[_Point]) -> tuple[float, float]:
    """Where the weighted least-squares line through the points is 0, and its standard error."""
    log_n, margin, variances, counts = np.array(points).T
    weights = counts / np.average(variances, weights=counts)
    centre, height = np.average(log_n, weights=weights), np.average(margin, weights=weights)
    information = weights @ (log_n - centre) ** 2 + _SLOPE_SD**-2
    slope = max((weights @ ((log_n - centre) * margin) + _SLOPE_SD**-2) / information, 0.1)
    offset = -height / slope
    return float(centre + offset), math.sqrt(1 / weights.sum() + offset**2 / information) / slope
