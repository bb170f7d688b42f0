"""Observed against expected risk: overall, and in tests over groups."""

import math
from dataclasses import astuple, dataclass
from functools import cache

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from recalsim.arrays import Floats, Ints, by_person, floats
from recalsim.compiled import kernel
from recalsim.errors import EstimationError
from recalsim.fitting.inference import ChiSquared, chi_squared, chi_squared_p
from recalsim.metrics.estimate import Estimate, log_wald, two_sided_p
from recalsim.metrics.groups import GroupRow, Groups, guarded_variance
from recalsim.metrics.incidence import CASE, EVENT_FREE
from recalsim.metrics.outcome import Outcome
from recalsim.metrics.prediction import Prediction, Ranking, off_bounds, remembered

_MERGE = "Ask for fewer groups, or let small ones merge with min_events."
_FEW_VALUES = "the predictions take too few distinct values to form groups."


@dataclass(slots=True)
class Directed(ChiSquared):
    parts: Floats
    """The signed errors whose squares add up to the statistic."""


def _directed(parts: Floats, df: int) -> Directed:
    statistic = float(parts.dot(parts))
    return Directed(statistic, df, chi_squared_p(statistic, df), parts)


@dataclass(slots=True)
class GndTest(ChiSquared):
    """Demler's statistic, and two forms that hold their level. Verdicts rest on `directed`."""

    directed: Directed
    loglog: ChiSquared
    groups: int
    """How many are left after ties and merging."""
    lowest_risk: float
    highest_risk: float
    """The mean risks of the outer groups before merging."""
    _source: tuple[Prediction, int, int]

    @property
    def table(self) -> list[GroupRow]:
        prediction, groups, min_events = self._source
        return prediction.table(groups, min_events)


def gnd(prediction: Prediction, groups: int = 10, min_events: int = 5) -> GndTest:
    """The Greenwood-Nam-D'Agostino test, as published, directed, and on the log(-log) scale."""
    formed, variance, terms = _tested_groups(prediction.ranking, groups, min_events)
    left, lost_df = len(variance), prediction.lost_df
    if left <= lost_df:
        raise _too_few(formed)
    expected, lowest, highest = formed.mean_risks(prediction.risk, prediction.outcome)
    if expected[0] <= 0 or expected[-1] >= 1:
        expected = formed.mean_risks(off_bounds(prediction.risk), prediction.outcome)[0]
    plain, loglog, parts, axes = _statistics(formed.observed, formed.se, variance, expected)
    if not len(parts):
        raise EstimationError("some predictions are missing.", _MERGE)
    if terms is not None:
        parts = _uncorrelated(parts, axes[: len(parts)] @ terms)
    if lost_df > 1:
        parts[1:2] = 0
    return GndTest(
        plain,
        left - 1,
        chi_squared_p(plain, left - 1),
        _directed(parts, max(len(parts) - lost_df, 1)),
        chi_squared(loglog, left - lost_df),
        left,
        lowest,
        highest,
        (prediction, groups, min_events),
    )


def _by_group(terms: Floats, labels: Ints, outcome: Outcome) -> Floats:
    """Each person's sum of `terms` (columns) in each group (rows)."""
    return floats([by_person(terms * (labels == g), outcome.person) for g in np.unique(labels)])


def _uncorrelated(values: Floats, influence: Floats) -> Floats:
    """Each less what the earlier ones explain, over its standard error."""
    try:
        return floats(np.linalg.solve(np.linalg.cholesky(influence @ influence.T), values))
    except np.linalg.LinAlgError:
        raise EstimationError("the rows belong to too few people for this test.") from None


def _too_few(formed: Groups) -> EstimationError:
    merged = "too few groups are left once those with few events are merged."
    return EstimationError(merged if len(formed.se) < len(formed.merged_into) else _FEW_VALUES)


@remembered
def _tested_groups(
    ranking: Ranking, groups: int, min_events: int, /
) -> tuple[Groups, Floats, Floats | None]:
    """With their variances, were rows independent; if not, each person's part in their errors."""
    outcome = ranking.outcome
    outcome.require_events()
    formed = ranking.groups(groups, min_events)
    if len(formed.se) < 2:
        raise _too_few(formed)
    for counts in formed.counts.tolist():
        if counts[CASE] < 2:
            raise EstimationError("a group has fewer than two events.", _MERGE)
        if not counts[EVENT_FREE]:
            raise EstimationError("a group has nobody who is event-free at the horizon.", _MERGE)
    if outcome.person is None:
        return formed, guarded_variance(formed, outcome), None
    influence = outcome.with_influence(labels := formed.final, len(formed.se))[1]
    se = np.sqrt(np.bincount(labels, influence**2))
    terms = _by_group(influence / se[labels], labels, outcome)
    return formed, guarded_variance(formed._replace(se=se), outcome), terms


@kernel
def _statistics(
    observed: Floats, se: Floats, variance: Floats, expected: Floats
) -> tuple[float, float, Floats, Floats]:
    """Demler's and the log-log statistic; then the errors of level, slope and curvature, and axes.

    There are as many errors as the groups tell apart, and none if a prediction is missing.
    """
    n, plain, loglog = len(expected), 0.0, 0.0
    z, logs, parts, axes = np.zeros(n), np.zeros(n), np.zeros(3), np.zeros((4, n))
    for g in range(n):
        if not 0 <= expected[g] <= 1:
            return plain, loglog, parts[:0], axes
        p, seen = min(max(expected[g], 1e-12), 1 - 1e-12), observed[g]
        hazard, predicted = -math.log1p(-seen), -math.log1p(-p)
        plain += ((seen - expected[g]) / se[g]) ** 2
        loglog += (math.log(hazard / predicted) * hazard * (1 - seen) / se[g]) ** 2
        # The variance is that of the predicted risk, in as many people as the group is worth.
        precision = math.sqrt(seen * (1 - seen) / (p * (1 - p) * variance[g]))
        z[g], logs[g] = (seen - p) * precision, math.log(predicted)
        axes[0, g] = (1 - p) * predicted * precision
    for found in range(min(3, n)):  # by Gram and Schmidt
        size = rest = 0.0
        for k in range(found):
            along = 0.0
            for g in range(n):
                along += axes[found, g] * axes[k, g]
            for g in range(n):
                axes[found, g] -= along * axes[k, g]
            size += along * along
        for g in range(n):
            rest += axes[found, g] * axes[found, g]
        if rest <= 1e-20 * (size + rest):
            return plain, loglog, parts[:found], axes
        for g in range(n):
            axes[found, g] /= math.sqrt(rest)
            axes[found + 1, g] = axes[found, g] * logs[g]
            parts[found] += axes[found, g] * z[g]
    return plain, loglog, parts[:n], axes


@dataclass(slots=True)
class ObservedExpected:
    observed: Estimate
    expected: float
    events: int

    @property
    def ratio(self) -> Estimate:
        """With limits from the standard error of the observed risk."""
        own, expected = self.observed, self.expected
        if not 0 < own.estimate < 1 - 1e-12:  # there is none, but the risk has exact limits
            return Estimate(*(value / expected for value in astuple(own)))
        return log_wald(own.estimate / expected, own.se / expected)

    @property
    def poisson_ratio(self) -> Estimate:
        """With limits that treat the number of events as Poisson."""
        ratio = self.observed.estimate / self.expected
        return log_wald(ratio, ratio / math.sqrt(self.events) if self.events else np.nan)


def observed_and_expected(prediction: Prediction) -> ObservedExpected:
    expected = prediction.mean_risk
    if not expected > 0:
        raise EstimationError("the mean predicted risk is 0 or is missing.")
    return ObservedExpected(prediction.outcome.observed, expected, prediction.outcome.events)


@dataclass(slots=True)
class HosmerLemeshow(ChiSquared):
    """With groups - 2 degrees of freedom, as is usual, which is right only for a fitted model.

    `adjusted` takes off only what was estimated on these people.
    """

    adjusted: Directed
    n: Ints
    observed: Floats
    expected: Floats


def hosmer_lemeshow(prediction: Prediction, groups: int = 10) -> HosmerLemeshow:
    outcome, risk = prediction.outcome, prediction.risk
    _require_binary(prediction, "The Hosmer-Lemeshow test")
    breaks = np.unique(np.quantile(risk, np.arange(groups + 1) / groups))
    labels = breaks[1:-1].searchsorted(risk)
    n = np.bincount(labels)
    observed, expected = (floats(np.bincount(labels, x)[n > 0]) for x in (outcome.cases, risk))
    n = n[n > 0]
    if len(n) < 3:
        raise EstimationError(_FEW_VALUES)
    variance = expected * (1 - expected / n)
    if not (variance > 0).all():
        raise EstimationError("a group's predicted risks are all 0 or all 1.", "Use fewer groups.")
    z = (observed - expected) / np.sqrt(variance)
    if outcome.person is not None:
        residuals = outcome.cases - risk
        alone = np.sqrt(np.bincount(labels, residuals**2)[np.unique(labels)])
        z = _uncorrelated(z, _by_group(residuals, labels, outcome) / alone[:, None])
    statistic = float(z @ z)
    usual = chi_squared(statistic, len(n) - 2)
    adjusted = _directed(z @ _polynomials(len(z)), len(n) - prediction.lost_df)
    return HosmerLemeshow(statistic, usual.df, usual.pvalue, adjusted, n, observed, expected)


@cache
def _polynomials(count: int) -> Floats:
    """Orthonormal columns of rising degree."""
    return floats(np.linalg.qr(chebvander(np.linspace(-1, 1, count), count - 1))[0])


@dataclass(slots=True)
class NormalTest:
    statistic: float
    pvalue: float


def spiegelhalter(prediction: Prediction) -> NormalTest:
    """The Brier score against what it would be if the risks were true."""
    _require_binary(prediction, "Spiegelhalter's test")
    risk = prediction.risk
    terms, person = (prediction.outcome.cases - risk) * (1 - 2 * risk), prediction.outcome.person
    excess, se = float(terms.sum()), math.sqrt(((1 - 2 * risk) ** 2 * risk * (1 - risk)).sum())
    if person is not None and terms.any():
        se *= float(np.linalg.norm(by_person(terms, person)) / np.linalg.norm(terms))
    if not se:
        raise EstimationError("every predicted risk is 0, 0.5 or 1.")
    return NormalTest(excess / se, two_sided_p(excess, se))


def _require_binary(prediction: Prediction, test: str) -> None:
    outcome = prediction.outcome
    if outcome.time is not None or outcome.weighted:
        raise EstimationError(f"{test} is wrong with censoring or weights.", "Use the GND test.")
    outcome.require_events()
