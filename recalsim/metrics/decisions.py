"""What follows from treating everyone whose risk is at or above a threshold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from recalsim.arrays import Floats, Ints, effective_size, floats, ints
from recalsim.columns.given import numbers
from recalsim.compiled import kernel, summing_kernel
from recalsim.errors import InputError
from recalsim.fitting.design import unit_weights
from recalsim.metrics.checks import check_risks
from recalsim.metrics.estimate import Estimate, Linearised, Z, log_wald, wilson_limits
from recalsim.metrics.outcome import Outcome
from recalsim.metrics.prediction import Prediction, Ranking, remembered
from recalsim.metrics.reclassification import case_mean, group_means, population_mean


def check_threshold(threshold: float) -> float:
    if np.ndim(threshold):
        raise InputError("this takes one threshold.", "For several, use net_benefit.")
    if not 0 <= threshold < 1:
        raise InputError(
            f"a threshold of {threshold:g} is impossible.",
            "Thresholds are risks from 0 up to, but not including, 1. Write 0.1 for 10%.",
        )
    return float(threshold)


def net_benefit(prediction: Prediction, threshold: float) -> Linearised:
    """True positives per person, less false positives at the odds of the threshold.

    The risk among the positives is their product-limit estimate. The result is NaN if their
    follow-up ends before the horizon.
    """
    outcome, odds = prediction.outcome, threshold / (1 - threshold)
    positive = floats(prediction.risk >= threshold)
    if not outcome.anyone_lost:
        return population_mean(outcome, positive * (floats(outcome.cases) * (1 + odds) - odds))
    labels = ints(positive)
    found = case_mean(outcome, labels, np.array([0.0, 1 + odds]))
    benefit = found - population_mean(outcome, positive * odds)
    return benefit * math.nan if outcome.unfollowed(labels, 2)[1] else benefit


def treat_all(outcome: Outcome, threshold: float) -> Linearised:
    risk = outcome.risk
    return Linearised(risk.estimate - threshold, risk.influence, risk.person) * (
        1 / (1 - threshold)
    )


@dataclass(frozen=True, eq=False)
class DecisionCurve:
    """Net benefit at each threshold, with pointwise 95% limits. Treating nobody gives 0."""

    thresholds: Floats
    net_benefit: Floats
    se: Floats
    treat_all: Floats

    @property
    def lower(self) -> Floats:
        return self.net_benefit - Z * self.se

    @property
    def upper(self) -> Floats:
        return self.net_benefit + Z * self.se


def decision_curve(prediction: Prediction, thresholds: Sequence[float]) -> DecisionCurve:
    points = [net_benefit(prediction, threshold).wald() for threshold in thresholds]
    return DecisionCurve(
        floats(thresholds),
        floats([point.estimate for point in points]),
        floats([point.se for point in points]),
        floats([treat_all(prediction.outcome, threshold).estimate for threshold in thresholds]),
    )


def share_at_high_risk(prediction: Prediction, threshold: float) -> Estimate:
    share = population_mean(prediction.outcome, floats(prediction.risk >= threshold))
    return _wilson(share, prediction.outcome.weights)


@dataclass(frozen=True)
class Accuracy:
    """The two-by-two table at a threshold. Counts are weighted for censoring and sampling."""

    true_positives: float
    false_positives: float
    false_negatives: float
    true_negatives: float
    high_risk_share: Estimate
    sensitivity: Estimate
    specificity: Estimate
    ppv: Estimate
    npv: Estimate
    lr_positive: Estimate
    lr_negative: Estimate
    diagnostic_odds_ratio: Estimate


def accuracy_at(prediction: Prediction, threshold: float) -> Accuracy:
    outcome, positive = prediction.outcome, floats(prediction.risk >= threshold)
    cases, controls, known = outcome.case_weights, outcome.control_weights, outcome.known_weights
    negative = 1 - positive
    found, alarmed = group_means(outcome, positive)
    tp, fp, fn, tn = (float(w @ side) for side in (positive, negative) for w in (cases, controls))
    missed = Linearised(fn / (tp + fn), -found.influence, outcome.person)
    cleared = Linearised(tn / (fp + tn), -alarmed.influence, outcome.person)
    lr_positive, lr_negative = _ratio(found, alarmed), _ratio(missed, cleared)
    ratios = lr_positive, lr_negative, _ratio(_ratio(found, missed), _ratio(alarmed, cleared))
    return Accuracy(
        tp,
        fp,
        fn,
        tn,
        share_at_high_risk(prediction, threshold),
        _wilson(found, cases),
        _wilson(cleared, controls),
        _predictive_value(outcome, cases * positive, known * positive),
        _predictive_value(outcome, controls * negative, known * negative),
        *(log_wald(ratio.estimate, ratio.se) for ratio in ratios),
    )


def _ratio(top: Linearised, bottom: Linearised) -> Linearised:
    return top / bottom if bottom.estimate > 0 else top * math.nan


def _predictive_value(outcome: Outcome, right: Floats, called: Floats) -> Estimate:
    total = float(called.sum())
    if not total:
        return Estimate(math.nan)
    value = float(right.sum()) / total
    influence = outcome.influence((right - value * called) / total)
    return _wilson(Linearised(value, influence, outcome.person), called)


def _wilson(share: Linearised, weights: Floats) -> Estimate:
    """Wilson's limits, for as many people as would give this standard error unweighted."""
    p, se = min(max(share.estimate, 0.0), 1.0), share.se
    spread = p * (1 - p)
    size = spread / se**2 if spread > 1e-12 and se else effective_size(weights)
    return Estimate(p, se, *wilson_limits(p, float(size)))


class OperatingPoint(NamedTuple):
    """Where the ROC curve reaches a specificity."""

    sensitivity: Linearised
    cutoff: float
    """Close to the score that this specificity needs."""
    slope: float
    """The sensitivity gained there for each unit of specificity given up."""


@remembered
def operating_point(ranking: Ranking, specificity: float, /) -> OperatingPoint:
    """The ROC curve is joined by straight lines across tied scores.

    The standard error allows for the cutoff having been estimated from the controls.
    """
    outcome = ranking.outcome
    outcome.require_events()
    fewest = min(outcome.events, outcome.n - outcome.events)
    edge = min(specificity, 1 - specificity)
    step = min(edge / 2, 2 * math.sqrt(edge * (1 - edge)) / fewest ** (1 / 3))
    weights = outcome.case_weights, outcome.control_weights
    positive, cutoff, slope = _positives(*ranking.slots, ranking.score, *weights, specificity, step)
    found, alarmed = group_means(outcome, positive)
    influence = found.influence - slope * alarmed.influence
    return OperatingPoint(Linearised(found.estimate, influence, outcome.person), cutoff, slope)


@kernel
def _positives(
    slots: Ints,
    count: int,
    score: Floats,
    case: Floats,
    control: Floats,
    specificity: float,
    step: float,
) -> tuple[Floats, float, float]:
    """How far each person is called positive, the cutoff, and the curve's slope over ± `step`."""
    cases, controls = np.zeros(count), np.zeros(count)
    for i in range(len(slots)):
        cases[np.uint64(slots[i])] += case[i]
        controls[np.uint64(slots[i])] += control[i]
    slot, share, _ = _cut(cases, controls, specificity)
    rise = _cut(cases, controls, specificity - step)[2]
    rise -= _cut(cases, controls, specificity + step)[2]
    positive, scores, people = np.empty(len(slots)), 0.0, 0
    for i in range(len(slots)):
        positive[i] = slots[i] > slot
        if slots[i] == slot:
            positive[i], scores, people = share, scores + score[i], people + 1
    return positive, scores / people, rise / (2 * step)


@kernel
def _cut(cases: Floats, controls: Floats, specificity: float) -> tuple[int, float, float]:
    """The slot that the cutoff falls in, the share of it called positive, and the sensitivity."""
    cleared, slot, below, missed = specificity * controls.sum(), 0, controls[0], cases[0]
    while below < cleared * (1 - 1e-10):
        slot += 1
        below, missed = below + controls[slot], missed + cases[slot]
    share = max((below - cleared) / controls[slot], 0.0)
    return slot, share, 1 - (missed - share * cases[slot]) / cases.sum()


def sensitivity_at(ranking: Ranking, specificity: float) -> Estimate:
    if not 0 < specificity < 1:
        raise InputError(f"a specificity of {specificity:g} is not strictly between 0 and 1.")
    return _wilson(operating_point(ranking, specificity).sensitivity, ranking.outcome.case_weights)


@dataclass(frozen=True, eq=False)
class HowOftenThatHigh:
    """The share of people whose risk is at or above each threshold, with Wilson's 95% limits."""

    thresholds: Floats
    share: Floats
    lower: Floats
    upper: Floats
    people: Floats
    """That share of the stated population."""


def how_often_that_high(
    risk: ArrayLike,
    thresholds: ArrayLike,
    *,
    population: float | None = None,
    weights: ArrayLike | None = None,
) -> HowOftenThatHigh:
    """The inverse ogive of the risks. Without a `population`, people are those of the cohort."""
    risks, at = numbers(risk, "risk"), numbers(thresholds, "thresholds")
    if not (n := len(risks)) or not len(at):
        raise InputError("risks and thresholds cannot be empty.")
    for name, values in [("risk", risks), ("thresholds", at)]:
        check_risks(values, name, "If these are percentages, divide them by 100.")
    if population is not None and not 0 < population < math.inf:
        raise InputError(f"the population must be a positive number, not {population}.")
    order, each = risks.argsort(), unit_weights(np.ones(n) if weights is None else weights, n)
    assert each is not None
    above = np.append(each[order][::-1].cumsum()[::-1], 0.0)
    share, size = floats(above[risks[order].searchsorted(at)] / above[0]), effective_size(each)
    lower, upper = floats([wilson_limits(value, size) for value in share.tolist()]).T
    return HowOftenThatHigh(at, share, lower, upper, share * (population or n))


def against_truth(
    risk: Floats, truth: Floats, threshold: float | None, weights: Floats | None = None
) -> dict[str, Estimate]:
    """The mean absolute error; with a threshold, who lands on its wrong side and at what cost.

    Treating someone of true risk p is worth (p - t) / (1 - t), so a wrong decision loses its size.
    """
    error, wrong, regret = _errors(risk, truth, threshold or np.inf, weights)
    scores = {"mean_absolute_error": Estimate(error)}
    if threshold:
        scores["misclassified"] = Estimate(wrong)
        scores["net_benefit_lost"] = Estimate(regret / (1 - threshold))
    return scores


@summing_kernel
def _errors(
    risk: Floats, truth: Floats, threshold: float, weights: Floats | None
) -> tuple[float, float, float]:
    error = wrong = regret = total = 0.0
    for i in range(len(risk)):
        weight = 1.0 if weights is None else weights[i]
        total += weight
        error += weight * abs(risk[i] - truth[i])
        differs = (risk[i] >= threshold) != (truth[i] >= threshold)
        wrong += weight if differs else 0.0
        regret += weight * abs(truth[i] - threshold) if differs else 0.0
    return error / total, wrong / total, regret / total
