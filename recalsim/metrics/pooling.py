"""One estimate from several: over imputations by Rubin's rules, and over sites."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, expit, fdtrc, logit, ndtr, stdtrit

from recalsim.arrays import Floats, floats
from recalsim.errors import EstimationError, InputError, suggest
from recalsim.fitting.inference import ChiSquared
from recalsim.metrics.estimate import Estimate, Z
from recalsim.metrics.quantities import Scale

_NEARLY = 0.97  # of a mixture's reach, so that customary limits stand where the two agree


class Transform(NamedTuple):
    forward: Callable[[Any], Any]
    back: Callable[[Any], Any]
    derivative: Callable[[Any], Any]
    """Of `back`, as a function of the value that it gives."""


SCALES = {
    "identity": Transform(np.positive, np.positive, np.ones_like),
    "log": Transform(np.log, np.exp, np.positive),
    "logit": Transform(logit, expit, lambda share: share * (1 - share)),
}


@dataclass(frozen=True)
class Pooled:
    """`missing_information` is the share of the variance that is due to the missing values."""

    estimate: float
    se: float
    df: float
    lower: float
    upper: float
    missing_information: float


def pool(estimates: ArrayLike, standard_errors: ArrayLike, *, level: float = 0.95) -> Pooled:
    """Pool on a scale where the estimate is near normal: the log of a ratio, for instance."""
    values = floats(estimates)
    count = len(values)
    between = (1 + 1 / count) * float(values.var(ddof=1)) if count > 1 else 0.0
    variance = float(np.mean(floats(standard_errors) ** 2)) + between
    share = between / variance if variance > 0 else 0.0
    df = (count - 1) / share**2 if share > 1e-12 else np.inf
    estimate, se = float(values.mean()), variance**0.5
    margin = float(stdtrit(df, (1 + level) / 2)) * se
    return Pooled(estimate, se, df, estimate - margin, estimate + margin, share)


def pool_chi_squared(statistics: ArrayLike, df: float) -> tuple[float, float]:
    """A statistic and its p-value, by the D2 rule of Li, Meng, Raghunathan and Rubin (1991)."""
    values = floats(statistics)
    count, mean = len(values), float(values.mean())
    if (noise := (1 + 1 / count) * float(np.sqrt(values).var(ddof=1))) <= 1e-12:
        return mean, float(chdtrc(df, mean))
    ratio = max(0.0, (mean / df - noise * (count + 1) / (count - 1)) / (1 + noise))
    freedom = math.pow(df, -3 / count) * (count - 1) * (1 + 1 / noise) ** 2
    return ratio * df, float(fdtrc(df, freedom, ratio))


def pool_errors(parts: Floats, df: float) -> tuple[float, float]:
    """A statistic and its p-value, from each imputation's (rows) signed errors of calibration.

    Level and slope follow Rubin's rules. Imputation learns no shape from the data, so the mean of
    the others varies no more than in complete data, but for the luck of few imputations.
    """
    between = parts.var(axis=0, ddof=1) * (1 / len(parts) + (np.arange(parts.shape[1]) < 2))
    statistic = float((parts.mean(axis=0) ** 2 / (1 + between)).sum())
    return statistic, float(chdtrc(df, statistic))


def pool_tests(tests: Sequence[ChiSquared]) -> ChiSquared:
    """The same test in each imputation. It is lacking if any of them is."""
    statistics, df = [test.statistic for test in tests], tests[0].df
    if np.isnan(statistics).any():
        return ChiSquared(math.nan, df, math.nan)
    statistic, p = (
        pool_chi_squared(statistics, df) if tests[1:] else (statistics[0], tests[0].pvalue)
    )
    return ChiSquared(statistic, df, p)


@dataclass(frozen=True)
class RandomEffects:
    """`tau`, the standard deviation between sites, is on the scale of the pooling."""

    mean: Estimate
    prediction_lower: float
    prediction_upper: float
    """Where the true value at a new site should lie, 95% of the time. NaN with two sites."""
    tau: float
    i2: float
    sites: int


def random_effects(
    estimates: ArrayLike, standard_errors: ArrayLike, *, scale: Scale = "identity"
) -> RandomEffects:
    """Pool with Paule and Mandel's variance and Hartung and Knapp's interval.

    Use the `log` scale for O/E and `logit` for C or AUC. Input and output are on the measure's own.
    """
    if scale not in SCALES:
        raise InputError(f'there is no scale "{scale}".', suggest(scale, SCALES))
    forward, back, derivative = SCALES[scale]
    values, errors = floats(estimates), floats(standard_errors)
    if values.ndim != 1 or values.shape != errors.shape:
        raise InputError("give one estimate and one standard error for each site.")
    if (sites := len(values)) < 2:
        raise EstimationError("pooling needs an estimate from at least two sites.")
    with np.errstate(all="ignore"):
        effects, variances = forward(values), (errors / derivative(values)) ** 2
        if not (np.isfinite(effects) & np.isfinite(variances) & (errors > 0)).all():
            raise InputError(
                f"estimates must be finite on the {scale} scale, with positive standard errors."
            )
    tau2, df = _paule_mandel(effects, variances), sites - 1
    centre, precision, q = _weighted(effects, variances + tau2)
    _, fixed_precision, fixed_q = _weighted(effects, variances)
    # Where sites agree by chance, Hartung and Knapp's interval can be narrower than a fixed
    # effect's, and even vanish. It is never allowed to.
    t = float(stdtrit(df, 0.975))
    se = max(math.sqrt(q / df / precision), Z / math.sqrt(fixed_precision) / t)
    # It also takes the weights as known, which fails if a few precise sites may hold them all.
    of_mean, of_new_site = _mixed_limits(effects, variances)
    mixed = _NEARLY * (of_mean - centre)
    ends = centre + min(-t * se, mixed[0]), centre + max(t * se, mixed[1])
    reach = of_new_site if sites > 2 else [math.nan] * 2
    mean, *limits = back(np.array([centre, *ends, *reach])).tolist()
    pooled = Estimate(mean, se * float(derivative(mean)), limits[0], limits[1])
    i2 = 1 - df / fixed_q if fixed_q > df else 0.0
    return RandomEffects(pooled, limits[2], limits[3], math.sqrt(tau2), i2, sites)


def _weighted(effects: Floats, variances: Floats) -> tuple[float, float, float]:
    """The inverse-variance mean, its precision, and Cochran's Q."""
    precision = float((1 / variances).sum())
    centre = float((effects / variances).sum()) / precision
    return centre, precision, float(((effects - centre) ** 2 / variances).sum())


def _paule_mandel(effects: Floats, variances: Floats) -> float:
    """The variance between sites at which Q equals its degrees of freedom.

    statsmodels' iteration returns 0 whenever rounding takes it past the root.
    """
    from scipy.optimize import brentq

    def excess(tau2: float) -> float:
        return _weighted(effects, variances + tau2)[2] - (len(effects) - 1)

    if excess(0.0) <= 0:
        return 0.0
    return float(brentq(excess, 0, 2 * effects.var(ddof=1), xtol=1e-15))


def _mixed_limits(effects: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Of the mean and a new site's value, mixed over the confidence distribution of tau² from Q.

    The usual intervals, which take tau² as known, cover too rarely when sites differ little.
    """
    from scipy.optimize import brentq

    edges = np.geomspace(1e-4 * variances.min(), 1e4 * max(effects.var(), variances.max()), 1000)
    weights = 1 / (variances + edges[:, None])
    precision = weights.sum(axis=1)
    centres = weights @ effects / precision
    q = (weights * (effects - centres[:, None]) ** 2).sum(axis=1)
    below = chdtrc(len(effects) - 1, q)
    shares = np.diff((below[1:] + below[:-1]) / 2, prepend=0, append=1)

    def excess(value: float, spreads: Floats, level: float) -> float:
        return float(shares @ ndtr((value - centres) / spreads)) - level

    def limits(spreads: Floats) -> Floats:
        ends = effects.min() - 3 * spreads[-1], effects.max() + 3 * spreads[-1]
        return floats([brentq(excess, *ends, args=(spreads, level)) for level in (0.025, 0.975)])

    return limits(np.sqrt(1 / precision)), limits(np.sqrt(edges + 1 / precision))
