"""What fitting the models adds to each person's influence on a measure.

A measure of fitted models moves with the data twice: directly, and through the coefficients.
The second part is the measure's gradient times each person's influence on the coefficients.
Where a measure counts people past a cut, the gradient needs a density, which is smoothed.
"""

import math
from collections.abc import Sequence

import numpy as np

from recalsim.arrays import Floats
from recalsim.compiled import kernel, summing_kernel
from recalsim.metrics.prediction import Prediction
from recalsim.studies.marker.nested import Nested

_BINS = 128  # on each side of the mean score


class Refitting:
    """`old` and `new` are the two models' predictions for the sample that they were fitted to."""

    def __init__(self, nested: Nested, old: Prediction, new: Prediction) -> None:
        self.outcome, self.columns = old.outcome, nested.sample.columns
        self.means = nested.extended.fit.means
        self.influences = {old: nested.base.influence(old), new: nested.extended.influence(new)}
        self.totals = self.outcome.case_weights.sum(), self.outcome.control_weights.sum()
        self.fewest = min(self.outcome.events, self.outcome.n - self.outcome.events)
        self.narrowing = 1.5 * self.fewest**-0.2
        self.widths = {p: self.narrowing * _spread(p.ranking.score) for p in (old, new)}

    def gradient(self, prediction: Prediction, rate: Floats) -> Floats:
        """Of a value's means among cases and controls, if it rises at `rate` with the score."""
        terms = len(self.influences[prediction]) - 1
        weights = self.outcome.case_weights, self.outcome.control_weights
        return _gradient(self.columns[:terms], self.means, rate, *weights, *self.totals)

    def through(self, prediction: Prediction, gradient: Floats) -> Floats:
        """Each person's influence by way of one model's coefficients."""
        return gradient @ self.influences[prediction]

    def crossing(self, prediction: Prediction, cut: float) -> Floats:
        """The rate of "the score is above the cut"."""
        return _bump(prediction.ranking.score, cut, self.widths[prediction])

    def changing(self, old: Prediction, new: Prediction) -> Floats:
        """The rate, in the new score, of the sign of the change from the old one."""
        change = new.ranking.score - old.ranking.score
        # The median, unlike the SD, keeps the window inside the gap that a binary marker leaves.
        some = np.sort(np.abs(change[:: max(1, len(change) // 400)]))
        # A window narrower than the noise in the change would give a useless marker no bound.
        width = max(self.narrowing * float(some[len(some) // 2]), self.fewest**-0.5)
        return 2 * _bump(change, 0.0, 1.5 * width)

    def moving(self, prediction: Prediction, other: Floats, cuts: Sequence[float]) -> Floats:
        """The rate of "is in a higher category than `other`", less that of "in a lower"."""
        if len(cuts) == 1:
            return self.crossing(prediction, cuts[0])
        rate = np.zeros(len(other))
        for below, cut in enumerate(cuts):
            rate += self.crossing(prediction, cut) * ((other == below) | (other == below + 1))
        return rate

    def ranking(self, prediction: Prediction) -> Floats:
        """Each person's influence on a model's AUC by way of its coefficients."""
        if len(self.influences[prediction]) == 2:
            return np.zeros(self.outcome.n)  # one coefficient can only stretch the scores
        weights = self.outcome.case_weights, self.outcome.control_weights
        rate = _overtaking(prediction.ranking.score, *weights, self.widths[prediction])
        return self.through(prediction, self.gradient(prediction, rate).sum(axis=0))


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
    all_cases: float,
    all_controls: float,
) -> Floats:
    gradient = np.empty((2, len(columns) + 1))
    for j in range(len(columns) + 1):
        first = second = 0.0
        if j < len(columns):
            column, mean = columns[j], means[j]
            for i in range(len(rate)):
                first += case[i] * rate[i] * (column[i] - mean)
                second += control[i] * rate[i] * (column[i] - mean)
        else:
            for i in range(len(rate)):
                first += case[i] * rate[i]
                second += control[i] * rate[i]
        gradient[0, j], gradient[1, j] = first / all_cases, second / all_controls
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
