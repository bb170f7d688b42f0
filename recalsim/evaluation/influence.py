"""What fitting the models adds to each person's influence on a measure.

A measure of fitted models moves with the data twice: directly, and through the coefficients.
The second part is the measure's gradient times each person's influence on the coefficients.
Where a measure counts people past a cut, the gradient needs a density, which is smoothed.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

import numpy as np

from recalsim.arrays import Floats, Rows, floats
from recalsim.cohorts import Cohort
from recalsim.cohorts.sampling import gram
from recalsim.compiled import kernel, summing_kernel
from recalsim.fitting import CoxFit
from recalsim.methods.nested import Nested
from recalsim.metrics.estimate import Linearised, widening
from recalsim.metrics.prediction import Prediction

_MOST_BASICS = 24
_BINS = 128  # on each side of the mean score


class Refitting:
    """`old` and `new` are the two models' predictions for `rows` of the people who were fitted.

    A gradient has a column for each of `parameters`: the baseline model's, then the other's.
    Under competing events each model has those of both causes, and the noise of a baseline hazard
    is taken as that of its level.
    """

    def __init__(
        self,
        nested: Nested,
        columns: Floats,
        old: Prediction,
        new: Prediction,
        rows: Rows | None = None,
    ) -> None:
        self.nested, self.outcome, self.means = nested, old.outcome, nested.extended.fit.means
        self.columns = columns if rows is None else floats(columns[:, rows])
        self.scores, self.places = dict[Prediction, Floats](), dict[Prediction, tuple[int, int]]()
        self.parameters: list[Floats] = []
        self.causes = dict[Prediction, list[tuple[int, int, Floats | float]]]()
        for causes, p in zip(nested.causes, (old, new), strict=True):
            fit, level = causes[0][0].fit, causes[0][0].level
            shift = 0 if nested.competing else level - float(fit.coefficients @ fit.means)
            self.scores[p], self.causes[p] = p.ranking.score + shift, []
            self.places[p] = len(self.parameters), len(fit.means)
            for side, slope in causes:
                own = slope[rows] if rows is not None and isinstance(slope, np.ndarray) else slope
                self.causes[p].append((len(self.parameters), len(side.fit.means), own))
                self.parameters += list(side.influence)
        outcome = self.outcome
        self.weights = outcome.case_weights, outcome.control_weights
        self.fewest = min(outcome.events, outcome.n - outcome.events)
        self.narrowing = 1.5 * self.fewest**-0.2
        self.widths = {p: self.narrowing * _spread(p.ranking.score) for p in (old, new)}

    def gradient(self, prediction: Prediction, rate: Floats) -> Floats:
        """Of a value's means among cases and controls, if it rises at `rate` with the score."""
        total = np.zeros((2, size := len(self.parameters)))
        for start, terms, slope in self.causes[prediction]:
            columns, own = self.columns[:terms], rate * slope if self.nested.competing else rate
            total += _gradient(columns, self.means, own, *self.weights, start, size)
        return total

    def noise(self, prediction: Prediction, rate: Floats, *shares: float) -> Floats | None:
        """Each person's part in a panel's gradient, for these `shares` of cases and controls.

        A density rests on the few people near a cut, so their chance values of every marker would
        pass for a gradient, and add the squares of these parts to the variance.
        """
        if self.nested.df < 2 or not self.places[prediction][0]:  # the baseline has no markers
            return None
        each = sum(w * (share / w.sum()) for share, w in zip(shares, self.weights, strict=True))
        return floats(rate * self.causes[prediction][0][2] * each * self._doubt)

    @cached_property
    def _doubt(self) -> Floats:
        """The error that the markers add to each score, in all but the direction of the effect."""
        x, k, variances = self.columns - self.means[:, None], self.nested.df, []
        for side in (self.nested.base, self.nested.extended):
            p = len(side.fit.means)
            variances.append(np.einsum("ji,ji->i", side.covariance[:p, :p] @ x[:p], x[:p]))
        return floats(np.sqrt(np.maximum(variances[1] - variances[0], 0) * (k - 1) / k))

    def rate(self, prediction: Prediction) -> Floats:
        """How fast each risk rises with its score."""
        return self.nested.base.rate(prediction.risk, self.scores[prediction])

    def crossing(self, prediction: Prediction, cut: float) -> Floats:
        """The rate of "the score is above the cut"."""
        return _bump(self.scores[prediction], cut, self.widths[prediction])

    def changing(self, old: Prediction, new: Prediction) -> Floats:
        """The rate, in the new score, of the sign of the change from the old one."""
        change = self.scores[new] - self.scores[old]
        # A window narrower than the noise in the change would give a useless marker no bound.
        width = max(self.narrowing * _typical_size(change), 1.5 * self.fewest**-0.5)
        return 2 * _bump(change, 0.0, width)

    def moving(self, prediction: Prediction, other: Floats, cuts: Sequence[float]) -> Floats:
        """The rate of "is in a higher category than `other`", less that of "in a lower"."""
        if len(cuts) == 1:
            return self.crossing(prediction, cuts[0])
        rate = np.zeros(len(other))
        for below, cut in enumerate(cuts):
            rate += self.crossing(prediction, cut) * ((other == below) | (other == below + 1))
        return rate

    def ranking(self, prediction: Prediction) -> Floats | None:
        """The gradient of a model's AUC; None if its one coefficient only stretches the scores."""
        if self.places[prediction][1] == 1 and not self.nested.competing:
            return None
        rate = _overtaking(prediction.ranking.score, *self.weights, self.widths[prediction])
        cases, controls = self.gradient(prediction, rate)
        return floats(cases + controls)


class Ledger:
    """Standard errors of many related measures from one pass over the people.

    Every measure is a function of a few basic ones and of the models' coefficients. The ledger
    keeps each person's influence on those, `parameters` first, and hands out values whose
    `influence` is a short vector of coordinates among them. They add and divide as long ones do.
    """

    def __init__(self, refitting: Refitting | None, cohort: Cohort, people: Rows | None) -> None:
        self.rows, self.sampling = list(refitting.parameters if refitting else ()), cohort.sampling
        fit = refitting and refitting.nested.extended.fit
        self.leverage = (
            fit.leverage if isinstance(fit, CoxFit) and cohort.weights is not None else None
        )
        self.people, self.everyone, self.person = people, len(cohort), cohort.person
        self.parameters = len(self.rows)
        self.size = self.parameters + _MOST_BASICS
        self.noises: dict[int, Floats] = {}

    def enter(
        self, fixed: Linearised, gradient: Floats | None = None, noise: Floats | None = None
    ) -> Linearised:
        """A basic measure, with its gradient in the coefficients if the models were fitted."""
        coordinates = np.zeros(self.size)
        coordinates[len(self.rows)] = 1
        if gradient is not None:
            coordinates[: self.parameters] = gradient
        if noise is not None:
            self.noises[len(self.rows)] = noise
        self.rows.append(fixed.influence if self.people is None else np.zeros(self.everyone))
        if self.people is not None:
            self.rows[-1][self.people] = fixed.influence
        return Linearised(fixed.estimate, coordinates, None)

    def errors(self, values: Iterable[Linearised]) -> tuple[list[float], list[float]]:
        """Standard errors; then the naive ones, which hold the coefficients fixed."""
        rows = self.rows
        if self.leverage is not None:  # what heavy people take from their own residuals, as in HC3
            rows = [row / np.maximum(1 - self.leverage, 0.5) for row in rows]
        covariance = (self.sampling.covariance if self.sampling else gram)(rows, self.person)
        unknown = np.isnan(covariance.diagonal())  # one measure's want must not spread to all
        covariance = np.where(np.isnan(covariance), 0.0, covariance)
        both = np.array([[value.influence[: len(rows)] for value in values]] * 2)
        both[1, :, : self.parameters] = 0
        variances = np.abs(((both @ covariance) * both).sum(axis=2))
        whole, naive = np.where(both[..., unknown].any(axis=2), np.nan, variances)
        if self.noises:
            own = both[0][:, list(self.noises)]
            noise = ((own @ gram(list(self.noises.values()))) * own).sum(axis=1)
            whole = np.maximum(whole - noise, np.minimum(whole, naive))  # as if fixed, at least
        return np.sqrt(whole).tolist(), np.sqrt(naive).tolist()

    def widenings(self, values: Collection[Linearised]) -> list[float]:
        """Of each one's limits. In a sampled Cox model, a few non-cases may carry its error."""
        if self.leverage is None or not self.sampling:
            return [1.0] * len(values)
        coordinates = np.array([value.influence[: len(self.rows)] for value in values])
        return list(widening(coordinates @ np.array(self.rows)).tolist())


@summing_kernel
def _typical_size(values: Floats) -> float:
    """Near the median size. Unlike the SD, it stays inside the gap that a binary marker leaves."""
    total = 0.0
    for i in range(len(values)):
        total += math.sqrt(abs(values[i]))
    return (total / len(values)) ** 2


@summing_kernel
def _spread(values: Floats) -> float:
    total = squares = 0.0
    for i in range(len(values)):
        total += values[i] - values[0]
        squares += (values[i] - values[0]) ** 2
    return math.sqrt(max(squares / len(values) - (total / len(values)) ** 2, 0.0))


@summing_kernel
def _gradient(
    columns: Floats,
    means: Floats,
    rate: Floats,
    case: Floats,
    control: Floats,
    start: int,
    size: int,
) -> Floats:
    gradient = np.zeros((2, size))
    all_cases = all_controls = first = second = 0.0
    for i in range(len(rate)):
        all_cases += case[i]
        all_controls += control[i]
        first += case[i] * rate[i]
        second += control[i] * rate[i]
    level = start + len(columns)
    gradient[0, level], gradient[1, level] = first / all_cases, second / all_controls
    for j in range(len(columns)):
        column, mean, first, second = columns[j], means[j], 0.0, 0.0
        for i in range(len(rate)):
            first += case[i] * rate[i] * (column[i] - mean)
            second += control[i] * rate[i] * (column[i] - mean)
        gradient[0, start + j], gradient[1, start + j] = first / all_cases, second / all_controls
    return gradient


@kernel
def _bump(values: Floats, centre: float, width: float) -> Floats:
    """Epanechnikov's kernel."""
    heights, scale = np.empty(len(values)), 1 / width if width > 0 else 0.0
    for i in range(len(values)):
        heights[i] = 0.75 * scale * max(0.0, 1 - ((values[i] - centre) * scale) ** 2)
    return heights


@kernel
def _overtaking(score: Floats, case: Floats, control: Floats, width: float) -> Floats:
    """The density of controls at each case's score, and minus that of cases at each control's."""
    rate, bins = np.zeros(len(score)), np.empty(len(score), np.uint8)
    if not width > 0:
        return rate
    middle = all_cases = all_controls = 0.0
    for i in range(len(score)):
        middle += score[i]
    middle, per_unit = middle / len(score), 2 / width
    cases, controls = np.zeros(2 * _BINS), np.zeros(2 * _BINS)
    for i in range(len(score)):
        bins[i] = int(min(max((score[i] - middle) * per_unit + _BINS, 1.0), 2 * _BINS - 2.0))
    for i in range(len(score)):
        cases[bins[i]] += case[i]
        controls[bins[i]] += control[i]
    for b in range(2 * _BINS):
        all_cases += cases[b]
        all_controls += controls[b]
    for_cases, for_controls = np.zeros(2 * _BINS), np.zeros(2 * _BINS)
    for b in range(2, 2 * _BINS - 2):  # the outermost bins hold outliers, who overtake nobody
        for_cases[b] = (controls[b - 1] + 2 * controls[b] + controls[b + 1]) / all_controls
        for_controls[b] = -(cases[b - 1] + 2 * cases[b] + cases[b + 1]) / all_cases
    for i in range(len(score)):
        rate[i] = (for_cases[bins[i]] if case[i] else for_controls[bins[i]]) * per_unit / 4
    return rate
