"""The LASSO for any of the likelihoods, by proximal Newton steps, with a cross-validated penalty.

It maximises log likelihood / n - penalty × the sum of |coefficient| × its column's SD. An
intercept, scale or shape is not penalised.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recalsim.arrays import Flags, Floats, Ints
from recalsim.compiled import kernel
from recalsim.errors import EstimationError
from recalsim.fitting.candidates import Candidates, Linear, among

PENALTIES = 40
_MAX_STEPS = 200
_EXACT = 1e-12  # a last step's squared length in standard errors; what it leaves is far less
_ROUGH = 1e-4  # enough for a held-out likelihood
_HOPELESS = 8  # deviance for each parameter, lost to a penalty: four times the usual optimism
_SLOW = 0.01  # a step this long beside the last shows that the information is out of date


class _Point(NamedTuple):
    """Parameters, with derivatives that may be those of a point nearby."""

    parameters: Floats
    loglik: float
    score: Floats
    information: Floats

    def moved(self, parameters: Floats) -> "_Point":
        turn = self.information @ (step := parameters - self.parameters)
        loglik = self.loglik + float(step @ (self.score - turn / 2))
        return _Point(parameters, loglik, self.score - turn, self.information)

    def distance(self, parameters: Floats) -> float:
        """Squared, in standard errors."""
        step = parameters - self.parameters
        return float(step @ self.information @ step)


@dataclass(frozen=True, eq=False)
class LassoPath:
    """From the largest penalty that was tried, downwards."""

    penalties: Floats
    parameters: Floats
    """Penalties by parameters."""
    deviance: Floats
    """Held-out deviance per person."""
    se: Floats

    @property
    def best(self) -> int:
        return int(self.deviance.argmin())

    @property
    def one_se(self) -> int:
        """The largest penalty within a standard error of the best."""
        return int((self.deviance <= (self.deviance + self.se)[self.best]).argmax())


class Lasso:
    """`free` marks the columns that are not penalised."""

    unseen = 0.0
    """The optimism, in deviance for each degree of freedom, that holding rows out does not show."""

    def __init__(self, candidates: Candidates, free: Flags | None = None) -> None:
        self.likelihood = candidates.likelihood(candidates.everything)
        columns = self.likelihood.columns[: len(candidates.everything)]
        mean = np.average(columns, 1, self.likelihood.weights, keepdims=True)
        spread = np.sqrt(np.average((columns - mean) ** 2, 1, self.likelihood.weights))
        free = np.zeros(len(spread), dtype=bool) if free is None else free
        others = len(candidates.empty.parameters)
        self.scales = np.append(np.where(free, 0.0, spread), np.zeros(others))
        self.start = np.zeros(len(self.scales))
        self.start[self.scales == 0] = candidates.fit(np.flatnonzero(free)).parameters

    def solve(self, penalties: Floats) -> Floats:
        """Penalties, falling, by parameters."""
        return np.array([point.parameters for point in self._path(penalties, _EXACT)])

    def cost(self, parameters: Floats) -> float:
        """For each person and unit of penalty."""
        return float(self.scales @ abs(parameters))

    def freedom(self, point: Floats, information: Floats, weight: float) -> float:
        """The degrees of freedom that a maximum uses."""
        return float(np.count_nonzero(point * self.scales))

    def step(self, here: Floats, score: Floats, information: Floats, weight: float) -> Floats:
        """The maximum of a quadratic less `weight` times the cost."""
        return _proximal_step(here, score, information, self.scales * weight)

    def choose(
        self, rule: str | float, events: int, folds: Ints, *, shown: bool = False
    ) -> tuple[Floats, float, LassoPath | None]:
        """The parameters, the penalty and any path. `rule` is "best", "one_se" or a penalty.

        Unless the path is to be `shown`, it leaves out the penalties that cannot be the best.
        """
        penalties = self.penalties(events)
        if not isinstance(rule, str):
            return self.solve(np.append(penalties[penalties > rule], rule))[-1], rule, None
        path = self.cross_validate(penalties, folds, events, best_only=rule == "best" and not shown)
        place = path.best if rule == "best" else path.one_se
        near, penalty = path.parameters[place], float(path.penalties[place])
        start = _Point(near, *self.likelihood(near))
        return self._climb(self.likelihood, start, penalty, _EXACT)[1].parameters, penalty, path

    def penalties(self, events: int) -> Floats:
        score, penalised = self.likelihood(self.start, 1)[1], self.scales > 0
        rows = self.likelihood.columns.shape[1]
        largest = (abs(score[penalised]) / self.scales[penalised]).max() / rows * (1 + 1e-6)
        # With few events a column, a small penalty only approaches separation, and slowly.
        smallest = 0.002 if events > 5 * penalised.sum() else 0.05
        return np.geomspace(largest, largest * smallest, PENALTIES)

    def cross_validate(
        self, penalties: Floats, folds: Ints, events: int = 0, *, best_only: bool = False
    ) -> LassoPath:
        """`folds` labels the rows. A fold's part is the whole likelihood less that of the rest.

        For Cox that is Verweij and van Houwelingen's; otherwise it is the fold's own likelihood.
        """
        folds = folds[-self.likelihood.columns.shape[1] :]
        labels, sizes = np.unique(folds, return_counts=True)
        whole = self._path(penalties, _ROUGH)
        # With many events a column, the whole cohort's information serves a fold to the last step.
        tolerance = _ROUGH * max(1, events / len(self.start)) ** 1.5

        def held_out(part: slice) -> Floats:
            stretch = penalties[part], whole[part], tolerance
            return np.array([self._held_out(folds == label, *stretch) for label in labels])

        first, excess = 0, 2 * (whole[-1].loglik - np.array([point.loglik for point in whole]))
        if best_only:
            first = max(int(np.count_nonzero(excess > _HOPELESS * (len(self.start) + 2))) - 1, 0)
        deviance = held_out(slice(first, None))
        # Weights and copies of people raise the optimism, and then the best may lie further up.
        if first and (totals := deviance.sum(axis=0))[0] - totals.min() < excess[first] / 2:
            deviance, first = np.hstack([held_out(slice(first)), deviance]), 0
        deviance /= sizes[:, None]
        mean = np.average(deviance, axis=0, weights=sizes)
        variance = np.average((deviance - mean) ** 2, axis=0, weights=sizes) / (len(labels) - 1)
        parameters = np.array([point.parameters for point in whole[first:]])
        return LassoPath(penalties[first:], parameters, mean, np.sqrt(variance))

    def _held_out(
        self, fold: Flags, penalties: Floats, guides: Sequence[_Point], tolerance: float
    ) -> Floats:
        """One fold's deviance at each penalty. `guides` are the whole cohort's maxima there.

        Both likelihoods are foretold from one point, until the path leaves its neighbourhood.
        """
        rest, share = among(self.likelihood, ~fold), 1 - fold.mean()
        deviance, apart = np.empty(len(penalties)), np.zeros(len(self.start))
        here = whole = None
        for j, guide in enumerate(guides):
            near = guide.parameters + apart
            if here is None or here.distance(near) >= tolerance:
                here = _Point(near, *rest(near, 1)[:2], guide.information * share)
            here, found = self._climb(rest, here, penalties[j], tolerance)
            if whole is None or whole.parameters is not here.parameters:
                at = here.parameters
                whole = _Point(at, *self.likelihood(at, 1)[:2], here.information / share)
            deviance[j] = -2 * (whole.moved(found.parameters).loglik - found.loglik)
            if self.unseen:
                used = self.freedom(guide.parameters, guide.information, penalties[j] * len(fold))
                deviance[j] += self.unseen * used * (1 - share)
            apart = found.parameters - guide.parameters
        return deviance

    def _path(self, penalties: Floats, tolerance: float) -> list[_Point]:
        """Each penalty starts where the last one ended, with the derivatives already in hand."""
        path, here = [], _Point(self.start, *self.likelihood(self.start))
        for penalty in penalties:
            here, found = self._climb(self.likelihood, here, penalty, tolerance)
            path.append(found)
        return path

    def _climb(
        self, likelihood: Linear, here: _Point, penalty: float, tolerance: float
    ) -> tuple[_Point, _Point]:
        """The last point at which the likelihood was worked out, and the maximum.

        Information costs ten times a score, so it is worked out again only when steps slow.
        """
        weight, last = penalty * likelihood.columns.shape[1], math.inf
        for _ in range(_MAX_STEPS):
            trial = self.step(here.parameters, here.score, here.information, weight)
            if (length := here.distance(trial)) < tolerance:
                return here, here.moved(trial)
            floor = here.loglik - weight * self.cost(here.parameters) - 1e-11 * abs(here.loglik)
            order = 2 if length > _SLOW * last else 1
            for _ in range(40):
                loglik, score, information = likelihood(trial, order)
                if floor <= loglik - weight * self.cost(trial) < math.inf:
                    break
                trial = (here.parameters + trial) / 2
            here = _Point(trial, loglik, score, information if order == 2 else here.information)
            last = length
        raise EstimationError("the penalised fit did not converge.", "Look for extreme values.")


@kernel
def _proximal_step(here: Floats, score: Floats, information: Floats, costs: Floats) -> Floats:
    """The maximum of the penalised quadratic, by coordinate descent."""
    found, slope = here.copy(), score.copy()
    for _ in range(10_000):
        largest = 0.0
        for j in range(len(found)):
            curvature = information[j, j]
            if curvature > 0:
                pull = slope[j] + curvature * found[j]
                value = math.copysign(max(abs(pull) - costs[j], 0.0), pull) / curvature + 0.0
                move = value - found[j]
                if move:
                    found[j], largest = value, max(largest, curvature * move * move)
                    for k in range(len(found)):
                        slope[k] -= information[j, k] * move
        if largest < 1e-16:
            break
    return found
