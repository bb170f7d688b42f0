"""One measure at several sites: its average, and what to expect at a new site."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit, stdtrit

from recalsim.arrays import floats
from recalsim.errors import EstimationError, InputError, suggest
from recalsim.metrics.estimate import Estimate, Z

Scale = Literal["identity", "log", "logit"]
_Map = Callable[[Any], Any]
# Each scale's transform, its inverse, and the derivative of the inverse at a value.
_SCALES: dict[str, tuple[_Map, _Map, _Map]] = {
    "identity": (np.positive, np.positive, np.ones_like),
    "log": (np.log, np.exp, np.positive),
    "logit": (logit, expit, lambda share: share * (1 - share)),
}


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
    from statsmodels.stats.meta_analysis import combine_effects

    if scale not in _SCALES:
        raise InputError(f'there is no scale "{scale}".', suggest(scale, _SCALES))
    forward, back, derivative = _SCALES[scale]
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
        fit = combine_effects(effects, variances, method_re="iterated", atol=1e-10, maxiter=200)
    centre, tau2 = float(fit.mean_effect_re), float(fit.tau2)
    # Where sites agree by chance, Hartung and Knapp's interval can be narrower than a fixed
    # effect's, and even vanish. It is never allowed to.
    fixed = Z * float(fit.sd_eff_w_fe) / stdtrit(sites - 1, 0.975)
    se = max(float(fit.sd_eff_w_re_hksj), float(fixed))
    margin = stdtrit(sites - 1, 0.975) * se
    reach = stdtrit(sites - 2, 0.975) * math.sqrt(tau2 + float(fit.var_eff_w_re))
    mean, *limits = back(centre + np.array([0, -margin, margin, -reach, reach])).tolist()
    i2 = max(0.0, 1 - (sites - 1) / float(fit.q)) if fit.q > 0 else 0.0
    pooled = Estimate(mean, se * float(derivative(mean)), limits[0], limits[1])
    return RandomEffects(pooled, limits[2], limits[3], math.sqrt(tau2), i2, sites)
