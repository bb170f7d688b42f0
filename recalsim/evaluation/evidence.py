"""The test of the markers, and what it says of the noise in each apparent gain.

The statistic is its degrees of freedom, which are noise, plus a noncentrality. A gain grows with
a power of it, so the estimate and limits of the noncentrality carry over to the gain.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from recalsim.fitting.inference import ChiSquared, chi_squared_p
from recalsim.fitting.rubin import Effect, pool_effects
from recalsim.methods.nested import Nested
from recalsim.metrics.estimate import LEVEL, Estimate, Z

_LEAST = 1 / 16  # below this statistic, a standard error says little about a gain's curvature
# The power of the statistic that a gain follows, and that whose skew its limits take. A count of
# moves across a cut has noise of its own, which is not skewed.
_LINEAR, _COUNTED, _QUADRATIC = (0.5, 0.5), (1.0, 0.75), (1.0, 1.0)
_COUNTS = ("nri_category", "nri_weighted", "delta_sensitivity", "delta_net_benefit")


def noncentralities(chi2: float, df: float) -> list[float]:
    """The lower limit, the median and the upper limit."""
    # Sankaran: the root of the statistic less this offset is near normal, with SD 1.
    offset = (df - 1) / 2
    root = math.sqrt(max(chi2 - offset, 0))
    return [max(max(root + z, 0) ** 2 - offset, 0) for z in (-Z, 0, Z)]


@dataclass(slots=True)
class Evidence(ChiSquared):
    """The likelihood-ratio test with Bartlett's factor, pooled over any imputations."""

    recorded: float = 1.0
    """The share of the imputations' mean statistic that is not the noise of imputing."""

    @classmethod
    def of(cls, fits: Sequence[Nested]) -> "Evidence":
        """Of a change in risk, which is what the gains follow."""
        if fits[0].competing:
            return cls.pooled([fit.on_risk for fit in fits])
        if not fits[0].extended.fit.weighted:
            return cls.of_cause(fits)
        # The score statistic that guards the test is no measure of a large gain.
        ratio = cls.pooled([fit.on_cause for fit in fits])
        return replace(ratio, pvalue=cls.of_cause(fits).pvalue)

    @classmethod
    def of_cause(cls, fits: Sequence[Nested]) -> "Evidence":
        """Of a change in one cause's hazard. Without competing events it is the same."""
        if len(fits) == 1:
            chi2, df = fits[0].adjusted, fits[0].df
            return cls(chi2, df, chi_squared_p(chi2, df))
        return cls.pooled([fit.on_cause.scaled_to(fit.adjusted) for fit in fits])

    @classmethod
    def pooled(cls, each: Sequence[Effect]) -> "Evidence":
        df, mean = len(each[0].values), fmean(one.statistic for one in each)
        if len(each) == 1 or not mean:
            return cls(mean, df, chi_squared_p(mean, df))
        chi2, p = pool_effects(each)
        return cls(chi2, df, p, chi2 * (mean + df) / ((chi2 + df) * mean))

    def adjusted(self, name: str, apparent: Estimate) -> Estimate:
        """What the gain would be with true coefficients. Its limits tend to Wald's."""
        kind = _COUNTED if name.startswith(_COUNTS) else _QUADRATIC
        power, skew = _LINEAR if name.startswith("nri_continuous") else kind
        sign, chi2, df = -1 if name == "delta_brier" else 1, max(self.statistic, _LEAST), self.df
        gain = sign * apparent.estimate * self.recorded**power
        share = (chi2 - df) / max(chi2, df)  # below 0 if noise does better on average
        estimate = gain * math.copysign(abs(share) ** power, share)
        if share < 0 and gain < 0:  # two losses make no gain
            estimate = 0.0
        se = (apparent.upper - apparent.lower) / (2 * Z)  # with the doubt of few imputations
        if not math.isfinite(gain + se):
            return Estimate(sign * estimate, apparent.se)
        low, middle, high = (one / chi2 for one in noncentralities(chi2, df))
        size = se * math.sqrt(chi2) / (2 * skew)  # the gain that the error implies
        if skew < 1:  # any excess over the gain itself is a count's noise, which shrinks with it
            kept, own = max(middle, df**-0.5), min(abs(gain) * power / skew, size)
            size = math.sqrt(kept * size**2 + (1 - kept) * own**2)
        lower, upper = (
            gain * middle**power + size * (limit**skew - middle**skew)
            for limit in (low, max(high, Z**2 / chi2))
        )
        if self.pvalue >= LEVEL:
            lower, upper = min(lower, estimate - Z * se, 0.0), max(upper, 0.0)
        held = lower, upper, estimate
        return Estimate(sign * estimate, apparent.se, *sorted([sign * min(held), sign * max(held)]))

    def less(self, apparent: Estimate, optimism: float, before: Estimate | None = None) -> Estimate:
        """A measure without this optimism. A panel's is itself uncertain, as a χ² is.

        As it falls back to its value `before` the markers, so do its limits, if those are wider.
        """
        value, doubt = apparent.estimate, Z * optimism * math.sqrt(2 * self.df - 2) / self.df
        reach = [value - apparent.lower, apparent.upper - value]
        if before and before.estimate != value:
            share = min(max(optimism / (value - before.estimate), 0), 1)
            wider = before.estimate - before.lower, before.upper - before.estimate
            reach = [a + share * max(0, b - a) for a, b in zip(reach, wider, strict=True)]
        below, above = (math.hypot(one, doubt) for one in reach)
        return Estimate(value, apparent.se, value - below, value + above).moved(-optimism)
