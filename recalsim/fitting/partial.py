"""Cox's partial likelihood and its baseline hazard, with Efron or Breslow ties."""

import math
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from recalsim.arrays import Flags, Floats, Ints, among, floats, runs
from recalsim.compiled import kernel, summing_kernel
from recalsim.errors import InputError, quoted
from recalsim.fitting.design import combine, moments, unit_weights
from recalsim.fitting.exponentials import exponentials

Ties = Literal["auto", "efron", "breslow", "grouped"]
_RULES = get_args(Ties)
_TIED = 0.05  # of those at risk, at which Efron's coefficients are about a hundredth too small
ENOUGH = 50  # events: with fewer, that bias is less than the noise
_NO_OFFSET = np.empty(0)


def coarse(time: Floats, event: ArrayLike, weights: Floats | None) -> bool:
    """Whether, on average, an event of either cause shares its time with many of those at risk."""
    if len(rows := np.flatnonzero(event)) < ENOUGH:
        return False
    firsts, sizes = runs(time[rows])
    starts = time.searchsorted(time[rows[firsts]])
    if weights is None:
        share = sizes / (len(time) - starts)
    else:
        share = np.add.reduceat(weights[rows], firsts) / weights[::-1].cumsum()[::-1][starts]
    return bool((sizes - 1) @ share / len(rows) > _TIED)


class CoxLikelihood:
    """The partial likelihood of centred columns. Event code 1 is the event; others censor.

    With sampling `weights`, deaths at one time share their mean weight, as in R.
    """

    def __init__(
        self,
        columns: Floats,
        time: ArrayLike,
        event: ArrayLike,
        ties: Ties = "efron",
        offset: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> None:
        if ties not in _RULES:
            raise InputError(f'ties must be one of {quoted(_RULES)}, not "{ties}".')
        self.columns, self.time, self.event = columns, floats(time), np.asarray(event)
        self.died = floats(self.event == 1)
        self.offset = _NO_OFFSET if offset is None else floats(offset)
        given = [self.time, self.died] + ([] if offset is None else [self.offset])
        if any(values.shape != (columns.shape[1],) for values in given):
            raise InputError("times, events and predictors must have one value for each person.")
        self.weights, self.order = unit_weights(weights, len(self.time)), None
        if not (self.time[1:] >= self.time[:-1]).all():
            if np.isnan(self.time).any():
                raise InputError("some times are missing.")
            order = self.order = np.argsort(self.time, kind="stable")
            self.columns = columns.take(order, axis=1)
            self.time, self.event, self.died = self.time[order], self.event[order], self.died[order]
            self.offset = self.offset if offset is None else self.offset[order]
            self.weights = None if self.weights is None else self.weights[order]
        self.starts, self.deaths = map(np.copy, _risk_sets(self.time, self.died))
        if ties == "auto":
            tied = len(self.deaths) < self.deaths.sum()
            ties = "grouped" if tied and coarse(self.time, self.event, self.weights) else "efron"
        self.ties = ties

    @property
    def each(self) -> Floats:
        """Each row's weight."""
        return np.ones(len(self.time)) if self.weights is None else self.weights

    def among(self, rows: Flags) -> "CoxLikelihood":
        columns, weights = self.columns.compress(rows, axis=1), among(self.weights, rows)
        part = type(self)(columns, self.time[rows], self.event[rows], self.ties, None, weights)
        part.weights = weights  # on the scale of the whole
        return part

    def _relative_hazard(self, coefficients: Floats) -> tuple[Floats, Floats, float]:
        lp, shift = _bounded_predictor(self.columns, coefficients, self.offset)
        relative = exponentials(lp)
        return lp, relative if self.weights is None else relative * self.weights, shift

    @property
    def _sets(self) -> tuple[Floats, Ints, Ints, bool, Floats | None]:
        return self.died, self.starts, self.deaths, self.ties != "breslow", self.weights

    def __call__(self, coefficients: Floats, order: int = 2) -> tuple[float, Floats, Floats]:
        lp, relative, _ = self._relative_hazard(coefficients)
        return _derivatives(self.columns, lp, relative, *self._sets, order)

    def residuals(self, coefficients: Floats, by_time: Floats | None = None) -> Floats:
        """Each person's part of the score: columns by people, in the order that they were given.

        `by_time` multiplies the part of each distinct event time.
        """
        relative = self._relative_hazard(coefficients)[1]
        _, _, risk_means, _, steps, shares = _sweep(self.columns, relative, *self._sets)
        by_time = np.ones(len(self.deaths)) if by_time is None else by_time
        found = _residuals(self.columns, relative, risk_means, steps * shares, by_time, *self._sets)
        return found if self.order is None else found[:, self.order.argsort()]

    def surplus(self, coefficients: Floats) -> Floats:
        """Each row's events less those expected. Its product with any column is that score."""
        relative = self._relative_hazard(coefficients)[1]
        died = self.died * self.each
        return died - _sweep(self.columns[:0], relative, *self._sets)[1]

    def weighted(self, coefficients: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Score and information, with each distinct event time's part multiplied by a weight."""
        relative = self._relative_hazard(coefficients)[1]
        _, expected, risk_means, jumps, _, shares = _sweep(self.columns, relative, *self._sets)
        rows = np.diff(self.starts, prepend=0)
        own, hazard, total = (
            np.append(0.0, values).repeat(rows)
            for values in (weights, jumps.cumsum(), (weights * jumps).cumsum())
        )
        expected = relative * total - own * (relative * hazard - expected)
        died = self.died * self.each
        score, information = moments(self.columns, own * died - expected, expected, 2)
        each = weights.repeat(self.deaths) * shares
        return score, information - moments(risk_means, each, each, 2)[1]

    def on_hazard(self, coefficients: Floats, horizon: float) -> tuple[Floats, Floats]:
        """Each row's influence on the log cumulative hazard, were the coefficients known.

        Then how fast that falls as each coefficient rises.
        """
        relative = self._relative_hazard(coefficients)[1]
        _, _, risk_means, jumps, steps, shares = _sweep(self.columns, relative, *self._sets)
        jumps *= self.time[self.starts[:-1]] <= horizon
        died = self.died * self.each
        each = jumps / np.add.reduceat(died, self.starts[:-1])
        rows = np.diff(self.starts, prepend=0)
        own, so_far = (np.append(0.0, v).repeat(rows) for v in (each, (jumps * each).cumsum()))
        drift = risk_means @ (steps * shares * (jumps > 0).repeat(self.deaths))
        return (died * own - relative * so_far) / jumps.sum(), drift / jumps.sum()

    def baseline(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """The distinct event times, and the cumulative hazard at each for a predictor of 0."""
        _, relative, shift = self._relative_hazard(coefficients)
        jumps = _sweep(self.columns[:0], relative, *self._sets)[3]
        return self.time[self.starts[:-1]], jumps.cumsum() * math.exp(-shift)


@kernel
def _risk_sets(time: Floats, died: Floats) -> tuple[Ints, Ints]:
    """For each distinct event time, its first row and its deaths. `starts` ends with n."""
    starts, deaths = np.empty(len(time) + 1, np.int64), np.empty(len(time), np.int64)
    count = first = dead = 0
    for i in range(len(time)):  # with no branch on who died, which no processor can foresee
        dead += died[i] != 0
        if i + 1 == len(time) or time[i + 1] != time[i]:
            starts[count], deaths[count] = first, dead
            count, first, dead = count + (dead > 0), i + 1, 0
    starts[count] = len(time)
    return starts[: count + 1], deaths[:count]


@kernel
def _bounded_predictor(
    columns: Floats, coefficients: Floats, offset: Floats
) -> tuple[Floats, float]:
    """Less a shift that goes only as far as overflow demands, so that small hazards survive."""
    lp = combine(columns, coefficients, 0.0)
    for i in range(len(offset)):
        lp[i] += offset[i]
    shift, overflows = 0.0, False
    for i in range(len(lp)):  # this loop is vectorised, and one for the largest is not
        overflows |= lp[i] > 600
    for i in range(len(lp) * overflows):
        if lp[i] - 600 > shift:
            shift = lp[i] - 600
    for i in range(len(lp) if shift else 0):
        lp[i] -= shift
    return lp, shift


@summing_kernel
def _derivatives(
    columns: Floats,
    lp: Floats,
    relative: Floats,
    died: Floats,
    starts: Ints,
    deaths: Ints,
    efron: bool,
    weights: Floats | None,
    order: int,
) -> tuple[float, Floats, Floats]:
    loglik, expected, risk_means, _, _, shares = _sweep(
        columns[: len(columns) * (order == 2)], relative, died, starts, deaths, efron, weights
    )
    residual = np.empty(len(lp))
    for i in range(len(lp)):
        event = died[i] if weights is None else died[i] * weights[i]
        residual[i] = event - expected[i]
        loglik += event * lp[i]
    score, information = moments(columns, residual, expected, order)
    between = moments(risk_means, shares, shares, order)[1]
    for j in range(len(between)):
        for k in range(len(between)):
            information[j, k] -= between[j, k]
    return loglik, score, information


@kernel
def _sweep(
    columns: Floats,
    relative: Floats,
    died: Floats,
    starts: Ints,
    deaths: Ints,
    efron: bool,
    weights: Floats | None,
) -> tuple[float, Floats, Floats, Floats, Floats, Floats]:
    """One pass over the risk sets.

    Returns their part of the log likelihood, each person's expected events, the risk-set mean of
    each column at each death, the hazard at each event time, and each death's step and weight.
    Score and information follow from the expected events, with no p by p update for every person.
    """
    p, sets = len(columns), len(deaths)
    sums, at_risk = risk_set_sums(columns, relative, starts)
    death = 0
    for s in range(sets):
        death += deaths[s]
    risk_means, dying_sums = np.empty((p, death)), np.zeros(p)
    jumps, expected = np.zeros(sets), np.zeros(len(died))
    steps, shares = np.empty(death), np.empty(death)
    loglik = cumulative = 0.0
    death = 0
    for s in range(sets):
        first, stop = np.uint64(starts[s]), np.uint64(starts[s + 1])
        tied, dying, spared = efron and deaths[s] > 1, 0.0, 0.0
        share = 1.0
        if weights is not None:
            share = 0.0
            for i in range(first, stop):
                share += died[i] * weights[i] / deaths[s]
        if tied:
            for j in range(p):
                dying_sums[j] = 0.0
            for i in range(first, stop):
                if died[i]:
                    dying += relative[i]
                    for j in range(p):
                        dying_sums[j] += relative[i] * columns[j, i]
        for k in range(deaths[s]):
            gone = k / deaths[s] if tied else 0.0
            hazard = 1 / (at_risk[s] - gone * dying)
            steps[death], shares[death] = hazard, share
            loglik += share * math.log(hazard)
            jumps[s] += share * hazard
            spared += gone * share * hazard
            for j in range(p):
                risk_means[j, death] = (sums[j, s] - gone * dying_sums[j]) * hazard
            death += 1
        cumulative += jumps[s]
        for i in range(first, stop):
            expected[i] = relative[i] * (cumulative - died[i] * spared)
    return loglik, expected, risk_means, jumps, steps, shares


@kernel
def _residuals(
    columns: Floats,
    relative: Floats,
    risk_means: Floats,
    steps: Floats,
    by_time: Floats,
    died: Floats,
    starts: Ints,
    deaths: Ints,
    efron: bool,
    weights: Floats | None,
) -> Floats:
    residuals = np.zeros(columns.shape)
    for j in range(len(columns)):
        hazard, drift, death = 0.0, 0.0, 0
        for s in range(len(deaths)):
            mean = spared = spared_drift = 0.0
            for k in range(deaths[s]):
                step, at = steps[death] * by_time[s], risk_means[j, death]
                gone = step * k / deaths[s] if efron else 0.0
                hazard, drift, mean = hazard + step, drift + step * at, mean + at / deaths[s]
                spared, spared_drift, death = spared + gone, spared_drift + gone * at, death + 1
            for i in range(np.uint64(starts[s]), np.uint64(starts[s + 1])):
                x = columns[j, i]
                residuals[j, i] = relative[i] * (drift - x * hazard)
                if died[i]:
                    own = by_time[s] * (x - mean) * (1.0 if weights is None else weights[i])
                    residuals[j, i] += own + relative[i] * (x * spared - spared_drift)
    return residuals


@kernel
def risk_set_sums(columns: Floats, relative: Floats, starts: Ints) -> tuple[Floats, Floats]:
    """Of each column times the relative hazard, and of that hazard alone.

    Four columns go at once: one running sum would wait on its own last addition.
    """
    p, sets = len(columns), len(starts) - 1
    sums, at_risk = np.empty((p + 4, sets)), np.empty(sets)
    for j in range(0, max(p, 1), 4):
        a = columns[j] if j < p else relative
        b = columns[j + 1] if j + 1 < p else a
        c = columns[j + 2] if j + 2 < p else a
        d = columns[j + 3] if j + 3 < p else a
        total = sum_a = sum_b = sum_c = sum_d = 0.0
        for s in range(sets - 1, -1, -1):
            for i in range(np.uint64(starts[s]), np.uint64(starts[s + 1])):
                total += relative[i]
                sum_a += relative[i] * a[i]
                sum_b += relative[i] * b[i]
                sum_c += relative[i] * c[i]
                sum_d += relative[i] * d[i]
            at_risk[s] = total
            sums[j, s], sums[j + 1, s], sums[j + 2, s], sums[j + 3, s] = sum_a, sum_b, sum_c, sum_d
    return sums[:p], at_risk
