"""Drawing predictors: from stated margins and correlations, or from the people in a file."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import ndtr, ndtri

from recalsim.arrays import Column, Columns, Factor, Floats, floats, row_count, values_of
from recalsim.cohorts.prepared import Imputed
from recalsim.compiled import kernel, normals
from recalsim.errors import InputError, under
from recalsim.metrics.binormal import normal_grid
from recalsim.populations.population import KEPT
from recalsim.populations.settings import Predictor, Synthetic, require_possible

_POINTS = 2**15  # people in the fixed sample over which expectations are taken
_HERMITE_TERMS = 40


@dataclass(frozen=True)
class Continuous:
    """A normal variable, cut off at `bounds` and perhaps exponentiated."""

    location: float
    scale: float
    log: bool = False
    bounds: tuple[float, float] | None = None

    def __call__(self, z: Floats) -> Floats:
        if self.bounds:
            low, high = ((bound - self.location) / self.scale for bound in self.bounds)
            side = -1 if low > 0 else 1  # the lower tail of ndtr keeps its precision
            share = ndtr(side * low) + ndtr(z) * (ndtr(side * high) - ndtr(side * low))
            z = (side * ndtri(share)).clip(low, high)
        values = self.location + self.scale * z
        return np.exp(values) if self.log else values


@dataclass(frozen=True)
class Discrete:
    """Levels, or 0 and 1, by which cuts a normal variable passes."""

    cuts: tuple[float, ...]
    levels: tuple[str, ...] = ()

    def __call__(self, z: Floats) -> Column:
        codes = (z > self.cuts[0]).astype(np.int64)
        for cut in self.cuts[1:]:
            codes += z > cut
        return Factor(codes, self.levels) if self.levels else codes.astype(np.float64)


Margin = Continuous | Discrete


@dataclass(frozen=True, eq=False)
class Copula:
    """Correlated normal variables, each bent into its predictor's distribution."""

    margins: Mapping[str, Margin]
    root: Floats

    @classmethod
    def of(cls, population: Synthetic) -> "Copula":
        margins = {}
        for name, predictor in population.predictors.items():
            with under("predictors", name):
                margins[name] = _margin(predictor)
        names, latent = list(margins), np.eye(len(margins))
        for position, (first, second, wanted) in enumerate(population.correlations):
            i, j = names.index(first), names.index(second)
            with under("correlations", position):
                latent[i, j] = latent[j, i] = _latent(margins[first], margins[second], wanted)
        require_possible(latent)
        return cls(margins, np.ascontiguousarray(np.linalg.cholesky(latent)))

    def draw(self, rng: np.random.Generator, n: int) -> dict[str, Column]:
        return self.columns(normals(rng, len(self.margins), n))

    def columns(self, z: Floats) -> dict[str, Column]:
        z = correlate(z, self.root)
        return {name: margin(z[j]) for j, (name, margin) in enumerate(self.margins.items())}

    def reference(self) -> Columns:
        """A fixed sample to take expectations over."""
        return _reference(tuple(self.margins.items()), tuple(map(tuple, self.root.tolist())))


@dataclass(frozen=True, eq=False)
class Resampler:
    """The people of a file, drawn with replacement."""

    columns: Columns
    pilot: Imputed | None = None
    """Of a file with outcomes: its people, whom `columns` repeat by weight and imputation."""
    complete: float = 1.0
    """The share of the file's eligible people who have every value. Those drawn all do."""

    def draw(self, rng: np.random.Generator, n: int) -> dict[str, Column]:
        rows = rng.integers(row_count(self.columns), size=n)
        return {name: column[rows] for name, column in self.columns.items()}

    def reference(self) -> Columns:
        return self.columns


@kernel
def correlate(z: Floats, root: Floats) -> Floats:
    """Multiply by a lower triangle in place: from the last row up, each needs only those above."""
    for j in range(len(z) - 1, 0, -1):
        row = z[j]
        for i in range(len(row)):
            row[i] *= root[j, j]
        for k in range(j):
            other, weight = z[k], root[j, k]
            if weight:
                for i in range(len(row)):
                    row[i] += weight * other[i]
    return z


def shares(predictor: Predictor) -> Floats:
    """Of its levels, rescaled to sum to 1: printed percentages are rounded."""
    given = list((predictor.levels or {}).values())
    return floats(given) / math.fsum(given)


@lru_cache(maxsize=KEPT)  # the cells of a grid often share their predictors
def _reference(
    margins: tuple[tuple[str, Margin], ...], root: tuple[tuple[float, ...], ...]
) -> Columns:
    return Copula(dict(margins), floats(root)).columns(_hypercube(len(margins)).copy())


@lru_cache(maxsize=4)
def _hypercube(columns: int) -> Floats:
    """A Latin hypercube of normal variables, with exact second moments."""
    z = ndtri((np.arange(_POINTS) + 0.5) / _POINTS)
    z = np.random.default_rng(0).permuted(np.tile(z / z.std(), (columns, 1)), axis=1)
    return floats(np.linalg.solve(np.linalg.cholesky(z @ z.T / _POINTS), z))


def _margin(predictor: Predictor) -> Margin:
    if predictor.levels:
        return Discrete(tuple(ndtri(shares(predictor).cumsum()[:-1])), tuple(predictor.levels))
    if predictor.mean is None or predictor.sd is None:
        return Discrete((-float(ndtri(predictor.prevalence or 0)),))
    free = Continuous(predictor.mean, predictor.sd)
    if predictor.distribution == "lognormal":
        variance = math.log1p((predictor.sd / predictor.mean) ** 2)
        free = Continuous(math.log(predictor.mean) - variance / 2, math.sqrt(variance), log=True)
    if predictor.min is None and predictor.max is None:
        return free
    return _bounded(free, predictor.mean, predictor.sd, predictor.bounds)


@lru_cache(maxsize=1024)
def _bounded(free: Continuous, mean: float, sd: float, bounds: tuple[float, float]) -> Continuous:
    """Cutting the tails off would shift the moments, so solve for those that come out right."""
    from scipy.optimize import least_squares

    if free.log:
        bounds = math.log(bounds[0]) if bounds[0] else -math.inf, math.log(bounds[1])
    z, weights = normal_grid(1401, 7)

    def margin(moves: Floats) -> Continuous:
        scale = free.scale * math.exp(moves[1])
        return Continuous(free.location + scale * moves[0], scale, free.log, bounds)

    def errors(moves: Floats) -> Floats:
        values = (margin(moves)(z) - mean) / sd
        return np.array([weights @ values, weights @ values**2 - 1])

    best = least_squares(errors, [0.0, 0.0], bounds=([-25, -1], [25, 3]), xtol=1e-12)
    if not np.abs(best.fun).max() < 1e-3:
        raise InputError(
            "no distribution of this shape has that mean and SD within these bounds.",
            "Widen the bounds or lower the SD.",
            key=("sd",),
        )
    return margin(best.x)


@lru_cache(maxsize=1024)  # the cells of a grid share most of their margins
def _hermite(margin: Margin) -> Floats:
    """The standardised margin's weights on the orthonormal Hermite polynomials from degree 1."""
    z, weights = normal_grid(40_001, 10)
    values = values_of(margin(z.clip(-8, 8)))
    values = values - weights @ values
    weighted = weights * values / math.sqrt(weights @ values**2)
    previous, polynomial, found = np.ones_like(z), z, []
    for degree in range(1, _HERMITE_TERMS + 1):
        found.append(weighted @ polynomial)
        following = (z * polynomial - math.sqrt(degree) * previous) / math.sqrt(degree + 1)
        previous, polynomial = polynomial, following
    return np.array(found)


def _latent(first: Margin, second: Margin, wanted: float) -> float:
    """The correlation of the normal variables that gives the predictors theirs, by Mehler."""
    if all(isinstance(m, Continuous) and not (m.log or m.bounds) for m in (first, second)):
        return wanted
    from scipy.optimize import brentq

    pearson = np.polynomial.Polynomial([0, *(_hermite(first) * _hermite(second))])
    low, high = pearson(-0.999), pearson(0.999)
    if not low < wanted < high:
        cause = f"with these distributions the correlation lies between {low:.2f} and {high:.2f}."
        raise InputError(cause, "Weaken it.")
    return float(brentq(lambda latent: pearson(latent) - wanted, -0.999, 0.999))
