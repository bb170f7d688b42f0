"""Limits for a gain that is never far below zero, and so is skewed."""

import math

from recalsim.metrics.estimate import Estimate, Z
from recalsim.metrics.measures import LEVEL

_LEAST_ROOT = 0.25  # below this the standard error says little about the gain's curvature


def bent(
    gain: float, se: float, statistic: float, df: int, pvalue: float, direction: int = 1
) -> Estimate:
    """Limits for a gain that grows as the noncentrality of the likelihood-ratio test does.

    The root of that statistic is close to normal with SD 1, and the gain is a multiple of its
    square, which `se` reveals. Limits for the root are carried over to the gain. They tend to
    Wald's as the evidence grows, and include zero whenever the test does not reject.
    """
    gain *= direction
    multiple = se / (2 * max(math.sqrt(statistic), _LEAST_ROOT))
    root = math.sqrt(max(statistic - (df - 1), 0.0))
    lower = gain + multiple * (max(root - Z, 0.0) ** 2 - statistic)
    upper = max(gain + multiple * max((root + Z) ** 2 - statistic, 0.0), 0.0)
    if pvalue >= LEVEL:
        lower = min(gain - Z * se, 0.0)
    if not math.isfinite(gain + se):
        return Estimate(gain * direction, se)
    return Estimate(gain * direction, se, *sorted([lower * direction, upper * direction]))
