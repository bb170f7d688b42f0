"""Rubin's rules: one estimate from the analyses of several imputed cohorts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from recalsim.arrays import floats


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
    from scipy.special import stdtrit

    values = floats(estimates)
    count = len(values)
    between = (1 + 1 / count) * float(values.var(ddof=1)) if count > 1 else 0.0
    variance = float(np.mean(floats(standard_errors) ** 2)) + between
    share = between / variance if variance > 0 else 0.0
    df = (count - 1) / share**2 if share > 1e-12 else np.inf
    estimate, se = float(values.mean()), variance**0.5
    margin = float(stdtrit(df, (1 + level) / 2)) * se
    return Pooled(estimate, se, df, estimate - margin, estimate + margin, share)
