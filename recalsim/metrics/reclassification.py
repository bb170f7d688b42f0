"""How a new model moves the risks of events and non-events: IDI, NRI and the table behind it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from recalsim.arrays import Floats, Ints, ints
from recalsim.columns.disclosure import people_in
from recalsim.compiled import kernel, summing_kernel
from recalsim.errors import EstimationError, InputError
from recalsim.metrics.estimate import Estimate, Linearised, observed_risk
from recalsim.metrics.incidence import CASE, EVENT_FREE
from recalsim.metrics.outcome import Outcome
from recalsim.metrics.prediction import Prediction, remembered

NriMethod = Literal["ipw", "km"]
MAX_CUTS = 100


class ByOutcome(NamedTuple):
    """One quantity among events and among non-events."""

    events: Linearised
    nonevents: Linearised

    @property
    def total(self) -> Linearised:
        return self.events + self.nonevents

    def named(self, name: str) -> dict[str, Linearised]:
        return dict(zip(part_names(name), (self.total, *self), strict=True))


def part_names(*gains: str) -> tuple[str, ...]:
    return tuple(gain + part for gain in gains for part in ("", "_events", "_nonevents"))


def group_means(outcome: Outcome, values: Floats, unbiased: bool = False) -> ByOutcome:
    """Means among cases and controls, weighted for censoring and sampling.

    `unbiased` divides each variance by one less than the size of its group.
    """
    outcome.require_events()
    sizes = outcome.events, outcome.n - outcome.events
    means = []
    for weights, size in zip((outcome.case_weights, outcome.control_weights), sizes, strict=True):
        scale = math.sqrt(size / max(size - 1, 1)) if unbiased else 1.0
        mean, terms = _weighted_mean(values, weights, scale)
        means.append(Linearised(mean, outcome.influence(terms), outcome.person))
    return ByOutcome(*means)


@summing_kernel
def _weighted_mean(values: Floats, weights: Floats, scale: float) -> tuple[float, Floats]:
    total = mean = 0.0
    for i in range(len(values)):
        total += weights[i]
        mean += weights[i] * values[i]
    mean /= total
    terms, factor = np.empty(len(values)), scale / total
    for i in range(len(values)):
        terms[i] = weights[i] * (values[i] - mean) * factor
    return mean, terms


@remembered
def mean_risks(prediction: Prediction) -> ByOutcome:
    return group_means(prediction.outcome, prediction.risk, unbiased=True)


def discrimination_slope(risks: ByOutcome) -> Linearised:
    """The mean risk of events less that of non-events."""
    return risks.events - risks.nonevents


def idi(new: ByOutcome, old: ByOutcome) -> ByOutcome:
    """From two models' `mean_risks`: the rise among events and the fall among non-events."""
    return ByOutcome(new.events - old.events, old.nonevents - new.nonevents)


def relative_idi(gain: Linearised, old_slope: Linearised) -> Linearised:
    """NaN unless the old model gives events the higher mean risk."""
    return gain / old_slope if old_slope.estimate > 1e-12 else gain * math.nan


def check_cuts(cuts: Sequence[float]) -> tuple[float, ...]:
    values = np.asarray(cuts, dtype=np.float64).ravel()
    if not 0 < len(values) <= MAX_CUTS:
        raise InputError(f"risk categories need from 1 to {MAX_CUTS} cuts.")
    if not ((values > 0) & (values < 1)).all():
        raise InputError("cuts must lie strictly between 0 and 1.", "Write 0.1 for 10%.")
    if (np.diff(values) <= 0).any():
        raise InputError("cuts must be in rising order, with none repeated.")
    return tuple(values.tolist())


@remembered
def categories(prediction: Prediction, cuts: tuple[float, ...], /) -> Floats:
    """Numbered from 0. A risk equal to a cut is in the upper category."""
    return _passed(prediction.risk, np.array(cuts, dtype=np.float64))


@kernel
def _passed(risk: Floats, cuts: Floats) -> Floats:
    count = np.zeros(len(risk))
    for cut in cuts:
        for i in range(len(risk)):
            count[i] += risk[i] >= cut
    return count


def moves(new: Prediction, old: Prediction, cuts: tuple[float, ...] | None = None) -> Floats:
    """1 for a move up, -1 for a move down. Without `cuts`, any change in risk is a move."""
    after, before = (p.risk if cuts is None else categories(p, cuts) for p in (new, old))
    return _signs(after, before)


@kernel
def _signs(after: Floats, before: Floats) -> Floats:
    signs = np.empty(len(after))
    for i in range(len(after)):
        change, rounding = after[i] - before[i], 1e-13 * before[i]
        signs[i] = 1.0 * (change > rounding) - (change < -rounding)
    return signs


def nri(outcome: Outcome, moved: Floats, method: NriMethod = "ipw") -> ByOutcome:
    """The net share of events moved up, and of non-events moved down."""
    if method not in ("ipw", "km"):
        raise InputError(f'the method must be "ipw" or "km", not "{method}".')
    if method == "km" and outcome.anyone_lost:
        return _kaplan_meier_nri(outcome, moved)
    upward = group_means(outcome, moved)
    return ByOutcome(upward.events, upward.nonevents * -1)


def _kaplan_meier_nri(outcome: Outcome, moved: Floats) -> ByOutcome:
    outcome.require_events()
    labels = ints(moved + 1)
    if outcome.unfollowed(labels, 3)[[0, 2]].any():
        raise EstimationError(
            "among those who move up, or those who move down, nobody is followed to the horizon.",
            "Use the inverse-probability weighted NRI, or an earlier horizon.",
        )
    events = case_mean(outcome, labels, np.array([-1.0, 0.0, 1.0]))
    everyone = population_mean(outcome, moved)
    spared = Linearised(1 - outcome.risk.estimate, -outcome.risk.influence, outcome.person)
    return ByOutcome(events / outcome.risk, (events - everyone) / spared)


def population_mean(outcome: Outcome, values: Floats) -> Linearised:
    """The mean of something that is known for everyone, censored or not."""
    return Linearised(*_weighted_mean(values, outcome.weights, 1.0), outcome.person)


def case_mean(outcome: Outcome, labels: Ints, values: Floats) -> Linearised:
    """The population mean of a group's value times being a case, by product limit in each group."""
    risk, influence = outcome.with_influence(labels, len(values))
    shares = np.bincount(labels, outcome.weights, len(values)) / outcome.total
    mean = population_mean(outcome, (values * risk).take(labels))
    mean.influence += (values * shares).take(labels) * influence
    return mean


def weighted_nri(rate: Linearised, crossing: ByOutcome, threshold: float) -> ByOutcome:
    """From the event rate and the NRI at one threshold: each move at the value that it implies.

    An event counts 1/threshold and a non-event 1/(1 - threshold), per person in the population.
    The total is the gain in net benefit over the threshold.
    """
    threshold = threshold or math.nan  # at 0 everyone is treated, and nobody can move

    def scaled(part: Linearised, share: float, sign: int, cost: float) -> Linearised:
        influence = (share / cost) * part.influence + (sign * part.estimate / cost) * rate.influence
        return Linearised(share * part.estimate / cost, influence, rate.person)

    return ByOutcome(
        scaled(crossing.events, rate.estimate, 1, threshold),
        scaled(crossing.nonevents, 1 - rate.estimate, -1, 1 - threshold),
    )


@dataclass(frozen=True)
class Cell:
    """The people in one category of the old model and one of the new, each numbered from 0."""

    old: int
    new: int
    n: int
    events: int
    event_free: int
    """People followed to the horizon without an event."""
    share_of_events: float
    share_of_nonevents: float
    """The cell's part of each group, weighted for censoring and sampling."""
    mean_old_risk: float
    mean_new_risk: float
    observed: Estimate
    """Kaplan-Meier or Aalen-Johansen risk; NaN if follow-up in the cell ends too early."""
    people: int
    """Fewer than `n`, if some have several rows."""


def cross_classification(new: Prediction, old: Prediction, cuts: tuple[float, ...]) -> list[Cell]:
    """Every pair of categories, the empty ones too, with the old category changing slowest."""
    outcome, side = new.outcome, len(cuts) + 1
    outcome.require_events(1)
    labels = ints(categories(old, cuts) * side + categories(new, cuts))
    counts = np.bincount(labels * 4 + outcome.status, minlength=4 * side**2).reshape(-1, 4)
    sizes, cases, controls, old_sums, new_sums = (
        np.bincount(labels, values, side**2)
        for values in (
            outcome.weights,
            outcome.case_weights,
            outcome.control_weights,
            outcome.weights * old.risk,
            outcome.weights * new.risk,
        )
    )
    risk, se = outcome.risk_by(labels, side**2)
    unknown = outcome.unfollowed(labels, side**2) | (sizes == 0)
    sizes = np.where(sizes > 0, sizes, np.nan)
    shares = np.column_stack([cases / cases.sum(), controls / controls.sum()]).tolist()
    means = np.column_stack([old_sums / sizes, new_sums / sizes]).tolist()
    people = people_in(labels, outcome.person, side**2).tolist()
    return [
        Cell(
            g // side,
            g % side,
            sum(count),
            count[CASE],
            count[EVENT_FREE],
            shares[g][0],
            shares[g][1],
            means[g][0],
            means[g][1],
            Estimate(math.nan)
            if unknown[g]
            else observed_risk(
                float(risk[g]), float(se[g]), sum(count), count[CASE], count[EVENT_FREE]
            ),
            people[g],
        )
        for g, count in enumerate(counts.tolist())
    ]
