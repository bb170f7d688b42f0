"""Separation of cases from controls at the horizon: the ROC curve, and Royston's D."""

import math
from dataclasses import dataclass

import numpy as np

from recalsim.arrays import Floats, Ints, by_person, effective_size
from recalsim.compiled import kernel
from recalsim.errors import EstimationError
from recalsim.metrics.estimate import Estimate, Linearised, Z, logit_wald
from recalsim.metrics.outcome import Outcome
from recalsim.metrics.prediction import Ranking, remembered
from recalsim.metrics.regression import cox_to_horizon
from recalsim.metrics.strata import normal_scores

_KAPPA = math.sqrt(8 / math.pi)


@remembered
def area_under_curve(ranking: Ranking) -> Linearised:
    """The cumulative/dynamic AUC. For a binary outcome its variance is DeLong's."""
    area, terms = placements(ranking)
    return Linearised(area, ranking.outcome.influence(terms), ranking.outcome.person)


def placements(ranking: Ranking) -> tuple[float, Floats]:
    """The AUC, and each person's influence on it were the censoring weights known."""
    outcome = ranking.outcome
    outcome.require_events()
    n, events = outcome.n, outcome.events
    if outcome.time is None:
        corrections = events / (events - 1), (n - events) / max(n - events - 1, 1)
    else:
        corrections = n / (n - 1), n / (n - 1)
    return _placements(
        *ranking.slots, outcome.case_weights, outcome.control_weights, *map(math.sqrt, corrections)
    )


def with_limits(area: Linearised, outcome: Outcome) -> Estimate:
    """For an AUC or a C. A binary outcome gets DeLong's symmetric limits, as is customary.

    With censoring those cover too rarely in small cohorts, and the log odds scale serves better.
    """
    return area.wald() if outcome.time is None else logit_wald(area.estimate, area.se)


@kernel
def _placements(
    slots: Ints, count: int, case: Floats, control: Floats, case_scale: float, control_scale: float
) -> tuple[float, Floats]:
    """The area, and each person's weighted placement less the area."""
    cases, controls = np.zeros(count), np.zeros(count)
    for i in range(len(slots)):
        cases[np.uint64(slots[i])] += case[i]
        controls[np.uint64(slots[i])] += control[i]
    all_cases = all_controls = area = 0.0
    for s in range(count):
        here_cases, here_controls = cases[s], controls[s]
        cases[s], controls[s] = all_cases + here_cases / 2, all_controls + here_controls / 2
        area += here_cases * controls[s]
        all_cases += here_cases
        all_controls += here_controls
    area /= all_cases * all_controls
    for s in range(count):
        cases[s] = (1 - cases[s] / all_cases - area) * control_scale / all_controls
        controls[s] = (controls[s] / all_controls - area) * case_scale / all_cases
    terms = np.empty(len(slots))
    for i in range(len(slots)):
        slot = np.uint64(slots[i])
        terms[i] = case[i] * controls[slot] + control[i] * cases[slot]
    return area, terms


@dataclass(frozen=True, eq=False)
class RocCurve:
    """The corners of the curve, from calling nobody positive to calling everybody positive."""

    false_positive_rate: Floats
    sensitivity: Floats


def roc(ranking: Ranking) -> RocCurve:
    outcome = ranking.outcome
    outcome.require_events()
    slots, count = ranking.slots

    def rate(weights: Floats) -> Floats:
        above = np.append(0.0, np.bincount(slots, weights, count)[::-1].cumsum())
        return np.asarray(above / above[-1])

    return RocCurve(rate(outcome.control_weights), rate(outcome.case_weights))


@dataclass(frozen=True)
class RoystonD:
    """The log hazard ratio between the two halves of the cohort, and the R² that it implies."""

    d: Estimate
    r2: Estimate


def explained_variation(d: float) -> float:
    """Royston and Sauerbrei's R² for a given D."""
    variance = (d / _KAPPA) ** 2
    return variance / (math.pi**2 / 6 + variance)


@remembered
def separation(ranking: Ranking, intervals: bool = True, /) -> RoystonD:
    outcome = ranking.outcome
    if outcome.kind != "censored" or outcome.weighted:
        raise EstimationError(
            "Royston's D needs censored times without competing events or weights."
        )
    outcome.require_events(controls=False)
    fit = cox_to_horizon(outcome, normal_scores(ranking.score, ranking.order), [0.5])
    value, error = _KAPPA * float(fit.coefficients[0]), np.nan
    if intervals:
        error = _KAPPA * float(fit.se[0])
    # The usual standard error takes the spread of the sample's scores for the population's.
    people = effective_size(by_person(outcome.weights, outcome.person))
    margin = Z * math.sqrt(error**2 + value**2 / (2 * people))
    d = Estimate(value, error, value - margin, value + margin)
    return RoystonD(d, r2_from(d))


def r2_from(d: Estimate) -> Estimate:
    r2 = explained_variation(d.estimate)
    ends = explained_variation(d.lower), explained_variation(d.upper)
    se = 2 * r2 * (1 - r2) * d.se / abs(d.estimate) if d.estimate else np.nan
    return Estimate(r2, se, 0.0 if d.lower < 0 < d.upper else min(ends), max(ends))
