"""The measures as functions of plain arrays, in any row order.

Each takes `time`, `event` and a prediction for each person. For a binary outcome `time` is None
and there is no `horizon`. `event` is 0 or 1; with competing risks, `cause` names the code of
interest and other codes but 0 compete with it. `weights` are sampling weights. A `score` is
anything that rises with risk. Given a `reference`, the result is the paired difference from it.
`censoring` may depend on the predictions ("risk"), or is taken to be "independent" of them.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from recalsim.arrays import Floats
from recalsim.columns.given import numbers
from recalsim.errors import InputError
from recalsim.fitting.inference import ChiSquared
from recalsim.metrics import brier, calibration, curve, discrimination, model_based, regression
from recalsim.metrics.checks import Censoring, SortedOutcome, check_groups, sorted_outcome
from recalsim.metrics.concordance import linearised_concordance
from recalsim.metrics.estimate import Estimate, Linearised
from recalsim.metrics.groups import GroupRow
from recalsim.metrics.prediction import Ranking


class Risk(float):
    """A number that also carries its standard error and 95% log-log limits."""

    estimate: float
    se: float
    lower: float
    upper: float


def cumulative_incidence(
    time: ArrayLike | None,
    event: ArrayLike,
    *,
    horizon: float | None = None,
    cause: int | None = None,
    weights: ArrayLike | None = None,
    risk: ArrayLike | None = None,
) -> Risk:
    """Kaplan-Meier or Aalen-Johansen risk. Given predictions, censoring may depend on `risk`."""
    people = sorted_outcome(time, event, horizon, weights, cause).given("risk", risk=risk)
    observed = people.outcome.observed
    result = Risk(observed.estimate)
    result.estimate, result.se = observed.estimate, observed.se
    result.lower, result.upper = observed.lower, observed.upper
    return result


def censoring_weights(
    time: ArrayLike,
    event: ArrayLike,
    *,
    horizon: float | None = None,
    cause: int | None = None,
    risk: ArrayLike | None = None,
) -> Floats:
    """One over each person's chance of a known status at the horizon; 0 if it is not known.

    Without a horizon only events are known, and every censored person gets 0.
    """
    if horizon is None and risk is not None:
        raise InputError("weights that depend on risk need a horizon.", "Give that of the risks.")
    end = float(numbers(time, "time").max(initial=0)) if horizon is None else horizon
    outcome, order, _ = sorted_outcome(time, event, end, None, cause).given("risk", risk=risk)
    weights = np.empty(outcome.n)
    weights[order] = outcome.censoring_weights * (horizon is not None or outcome.event != 0)
    return weights


def calibration_table(
    time: ArrayLike | None,
    event: ArrayLike,
    risk: ArrayLike,
    *,
    horizon: float | None = None,
    cause: int | None = None,
    weights: ArrayLike | None = None,
    groups: int = 10,
    censoring: Censoring = "risk",
) -> list[GroupRow]:
    """Observed against mean predicted risk, by quantile group. Tied risks stay together."""
    check_groups(groups)
    people = sorted_outcome(time, event, horizon, weights, cause).given(censoring, risk=risk)
    return people.prediction(risk).table(groups, 0)


def gnd_test(
    time: ArrayLike | None,
    event: ArrayLike,
    risk: ArrayLike,
    *,
    horizon: float | None = None,
    cause: int | None = None,
    weights: ArrayLike | None = None,
    groups: int = 10,
    min_events: int = 5,
    estimated: int = 0,
    censoring: Censoring = "risk",
) -> calibration.GndTest:
    """The Greenwood-Nam-D'Agostino test (Demler, Paynter and Cook 2015). Judge by `.directed`.

    `estimated` is 1 if the baseline was estimated on these people, 2 if a slope was too.
    """
    check_groups(groups, min_events)
    people = sorted_outcome(time, event, horizon, weights, cause).given(censoring, risk=risk)
    return calibration.gnd(people.prediction(risk, estimated=estimated), groups, min_events)


def hosmer_lemeshow_test(
    event: ArrayLike, risk: ArrayLike, *, groups: int = 10, estimated: int = 0
) -> calibration.HosmerLemeshow:
    """For binary outcomes only: under censoring the test is wrong. Judge by `.adjusted`."""
    check_groups(groups)
    prediction = sorted_outcome(None, event, None).prediction(risk, estimated=estimated)
    return calibration.hosmer_lemeshow(prediction, groups)


def spiegelhalter_test(event: ArrayLike, risk: ArrayLike) -> calibration.NormalTest:
    """For binary outcomes: is the Brier score what true risks would give?"""
    return calibration.spiegelhalter(sorted_outcome(None, event, None).prediction(risk))


def observed_expected(
    time: ArrayLike | None,
    event: ArrayLike,
    risk: ArrayLike,
    *,
    horizon: float | None = None,
    cause: int | None = None,
    weights: ArrayLike | None = None,
    censoring: Censoring = "risk",
) -> calibration.ObservedExpected:
    """The observed risk, the mean predicted risk and their `.ratio`."""
    people = sorted_outcome(time, event, horizon, weights, cause).given(censoring, risk=risk)
    return calibration.observed_and_expected(people.prediction(risk))


def calibration_slope(
    time: ArrayLike | None,
    event: ArrayLike,
    risk: ArrayLike,
    *,
    horizon: float | None = None,
    cause: int | None = None,
    weights: ArrayLike | None = None,
    censoring: Censoring = "risk",
    method: regression.SlopeMethod = "likelihood",
) -> Estimate:
    """Below 1, the risks are too extreme; above 1, too close together."""
    people = sorted_outcome(time, event, horizon, weights, cause).given(censoring, risk=risk)
    return regression.slope(people.prediction(risk), True, method)


def calibration_intercept(
    time: ArrayLike | None,
    event: ArrayLike,
    risk: ArrayLike,
    *,
    horizon: float | None = None,
    cause: int | None = None,
    weights: ArrayLike | None = None,
    censoring: Censoring = "risk",
    method: regression.SlopeMethod = "likelihood",
) -> Estimate:
    """With the slope held at 1. Below 0, the risks are too high."""
    people = sorted_outcome(time, event, horizon, weights, cause).given(censoring, risk=risk)
    return regression.intercept(people.prediction(risk), True, method)


def joint_test(
    time: ArrayLike | None,
    event: ArrayLike,
    risk: ArrayLike,
    *,
    horizon: float | None = None,
    cause: int | None = None,
    weights: ArrayLike | None = None,
    censoring: Censoring = "risk",
    method: regression.SlopeMethod = "likelihood",
) -> ChiSquared:
    """That the calibration intercept is 0 and the slope 1."""
    people = sorted_outcome(time, event, horizon, weights, cause).given(censoring, risk=risk)
    return regression.joint_test(people.prediction(risk), method)


def model_based_concordance(
    time: ArrayLike | None,
    event: ArrayLike,
    risk: ArrayLike,
    *,
    horizon: float | None = None,
    cause: int | None = None,
    weights: ArrayLike | None = None,
    censoring: Censoring = "risk",
) -> model_based.ModelBased:
    """What this case mix allows if the risks are right, and at the slope that the outcomes show."""
    people = sorted_outcome(time, event, horizon, weights, cause).given(censoring, risk=risk)
    return model_based.model_based_concordance(people.prediction(risk))


def calibration_curve(
    time: ArrayLike | None,
    event: ArrayLike,
    risk: ArrayLike,
    *,
    horizon: float | None = None,
    cause: int | None = None,
    weights: ArrayLike | None = None,
    censoring: Censoring = "risk",
) -> curve.CalibrationCurve:
    """A smooth curve: `.band()` to draw it, `.distances()` for ICI, E50, E90 and Emax."""
    people = sorted_outcome(time, event, horizon, weights, cause).given(censoring, risk=risk)
    return curve.smooth_curve(people.prediction(risk))


def harrell_c(
    time: ArrayLike,
    event: ArrayLike,
    score: ArrayLike,
    *,
    horizon: float,
    cause: int | None = None,
    weights: ArrayLike | None = None,
    reference: ArrayLike | None = None,
    censoring: Censoring = "risk",
) -> Estimate:
    """The share of comparable pairs, with an event by the horizon, that are ranked rightly."""
    people = sorted_outcome(time, event, horizon, weights, cause).given(
        censoring, score=score, reference=reference
    )
    return _ranked(lambda r: linearised_concordance(r, False), people, score, reference)


def uno_c(
    time: ArrayLike,
    event: ArrayLike,
    score: ArrayLike,
    *,
    horizon: float,
    cause: int | None = None,
    weights: ArrayLike | None = None,
    reference: ArrayLike | None = None,
    censoring: Censoring = "risk",
) -> Estimate:
    """Harrell's C with pairs weighted so that it does not depend on the censoring."""
    people = sorted_outcome(time, event, horizon, weights, cause).given(
        censoring, score=score, reference=reference
    )
    return _ranked(lambda r: linearised_concordance(r, True), people, score, reference)


def auc(
    time: ArrayLike | None,
    event: ArrayLike,
    score: ArrayLike,
    *,
    horizon: float | None = None,
    cause: int | None = None,
    weights: ArrayLike | None = None,
    reference: ArrayLike | None = None,
    censoring: Censoring = "risk",
) -> Estimate:
    """The chance that a case by the horizon scores above a control."""
    people = sorted_outcome(time, event, horizon, weights, cause).given(
        censoring, score=score, reference=reference
    )
    return _ranked(discrimination.area_under_curve, people, score, reference)


def _ranked(
    measure: Callable[[Ranking], Linearised],
    people: SortedOutcome,
    score: ArrayLike,
    reference: ArrayLike | None,
) -> Estimate:
    result = measure(people.ranking(score))
    if reference is None:
        return discrimination.with_limits(result, people.outcome)
    return (result - measure(people.ranking(reference, "reference"))).wald()


def roc_curve(
    time: ArrayLike | None,
    event: ArrayLike,
    score: ArrayLike,
    *,
    horizon: float | None = None,
    cause: int | None = None,
    weights: ArrayLike | None = None,
    censoring: Censoring = "risk",
) -> discrimination.RocCurve:
    """The curve whose area is `auc`."""
    people = sorted_outcome(time, event, horizon, weights, cause).given(censoring, score=score)
    return discrimination.roc(people.ranking(score))


def royston_d(
    time: ArrayLike,
    event: ArrayLike,
    score: ArrayLike,
    *,
    horizon: float,
    censoring: Censoring = "risk",
) -> discrimination.RoystonD:
    """Royston and Sauerbrei's `.d` and `.r2`, with follow-up censored at the horizon."""
    people = sorted_outcome(time, event, horizon).given(censoring, score=score)
    return discrimination.separation(people.ranking(score))


def brier_score(
    time: ArrayLike | None,
    event: ArrayLike,
    risk: ArrayLike,
    *,
    horizon: float | None = None,
    cause: int | None = None,
    weights: ArrayLike | None = None,
    reference: ArrayLike | None = None,
    censoring: Censoring = "risk",
) -> brier.BrierScore:
    """The mean squared error at the horizon, weighted for censoring, and the `.ipa`."""
    people = sorted_outcome(time, event, horizon, weights, cause).given(
        censoring, risk=risk, reference=reference
    )
    if reference is None:
        return brier.brier(people.prediction(risk))
    return brier.brier_difference(
        people.prediction(risk), people.prediction(reference, "reference")
    )
