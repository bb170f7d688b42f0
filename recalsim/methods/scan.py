"""Many markers, each added alone to the baseline terms; and a panel of those that are found."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recalsim.arrays import Columns, Flags, Floats, Ints, among, floats
from recalsim.cohorts import EVENT, Cohort
from recalsim.cohorts.sampling import gram
from recalsim.columns.disclosure import SMALLEST
from recalsim.errors import EstimationError
from recalsim.expressions import Expression
from recalsim.fitting.conditional import fit_conditional, within_sets
from recalsim.fitting.design import independent
from recalsim.fitting.inference import chi_squared_p, floored
from recalsim.fitting.newton import SeparationError, maximise
from recalsim.methods.method import Chosen, Training, model_from
from recalsim.methods.nested import EXTENDED, Nested, NestedTerms, fit_side
from recalsim.metrics.estimate import LEVEL, Estimate, wald
from recalsim.metrics.quantities import Scores
from recalsim.models import Model, Terms

SCANNED, CHOSEN = "scanned ", "chosen "
"""Before a marker's name: the column of its values, and the choice of it for a panel."""
_PATIENCE = 20  # markers in a row, in order of promise, that are not found before a fold stops
_SETTLED = 12  # a log odds this large, or log hazard this far from the cases', is of a level apart


def q_values(p: Floats) -> Floats:
    """Benjamini and Hochberg's, among the p-values that are not missing."""
    q, order = np.full(len(p), np.nan), p.argsort()[: np.isfinite(p).sum()]
    scaled = p[order] * len(order) / np.arange(1, len(order) + 1)
    q[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return q


def _known(values: Floats) -> Flags:
    if np.isinf(values).any():
        raise EstimationError("some values are infinite, as the log of 0 is.")
    return ~np.isnan(values)


def _require_events(count: int) -> None:
    if count < SMALLEST:
        raise EstimationError(f"fewer than {SMALLEST} events, or non-events, have a value.")


def _require_spread(values: Floats) -> None:
    usual = np.sort(values[: 2 * SMALLEST - 1])[SMALLEST - 1]
    if (differing := np.count_nonzero(values != usual)) < SMALLEST:
        few = f"fewer than {SMALLEST} people differ from the rest."
        raise EstimationError(few if differing else "it is the same for everyone.")


def _row(n: int, events: int, sd: float, log: Estimate, chi2: float, score: float) -> Scores:
    """A scan rests on the far tail, where skew makes each of the two tests err on one side."""
    numbers = {"n": n, "events": events, "marker_sd": sd}
    for test, statistic in (("lr", chi2), ("lr_adjusted", min(chi2, score))):
        numbers |= {f"{test}_chi2": statistic, f"{test}_p": chi_squared_p(statistic, 1)}
    ratio, *limits = np.exp((sd * floats([log.estimate, log.lower, log.upper])).clip(-700, 700))
    return {key: Estimate(float(value)) for key, value in numbers.items()} | {
        "marker_coefficient": log,
        "ratio_per_sd": Estimate(ratio, ratio * sd * log.se, *limits),
    }


@dataclass(frozen=True, eq=False)
class InSets:
    """As `Baseline`, by conditional logistic regression. An SD is that of the controls."""

    x: Floats
    names: Sequence[str]
    cases: Flags
    sets: Ints

    def test(self, name: str, values: Floats) -> Scores:
        rows = _known(values)
        cases, controls = (np.bincount(self.sets, rows & who) for who in (self.cases, ~self.cases))
        rows &= (cases * controls > 0)[self.sets]
        x, own, case = self.x[rows], values[rows], self.cases[rows]
        _require_events(min(case.sum(), (~case).sum()))
        _require_spread(own)
        _, first, sets = np.unique(self.sets[rows], return_index=True, return_inverse=True)
        within = x - x[first][sets]  # matching removes a column that is 0 here
        varied = independent(within)
        names = [self.names[j] for j in varied]
        base = fit_conditional(x[:, varied], case, sets, names)
        x, log = np.column_stack([x[:, varied], own]), Estimate(math.nan)
        try:
            fit = fit_conditional(x, case, sets, [*names, name])
            loglik, likelihood = fit.loglik, fit.likelihood
            log = wald(fit.coefficients[-1], fit.se[-1])
        except SeparationError as error:
            loglik, likelihood = error.loglik, within_sets(x.T, case, sets)
        _, score, information = likelihood(np.append(base.coefficients, 0.0))
        chi2 = max(2 * (loglik - base.loglik), 0)
        by_score = float(score @ np.linalg.solve(information, score))
        return _row(len(own), int(case.sum()), float(own[~case].std(ddof=1)), log, chi2, by_score)


class Baseline:
    """The fit of the columns `x` to some people, to which a marker can be added."""

    def __init__(self, cohort: Cohort, x: Floats, names: Sequence[str]) -> None:
        self.cohort, self.x, self.names = replace(cohort, columns={}, truth=None), x, list(names)
        self.events = int((cohort.event == EVENT).sum())
        _require_events(min(self.events, len(x) - self.events * (cohort.time is None)))
        self.side = fit_side(cohort, x, names, math.inf)
        # Every marker takes its turn in one row of these columns, so nothing is sorted or copied.
        self._wider = copy(own := self.side.fit.likelihood)
        vars(self._wider)["columns"] = np.insert(own.columns, len(names), 0.0, axis=0)
        self._spans = np.where((spans := np.ptp(self._wider.columns, axis=1)) > 0, spans, 1.0)
        self._last: tuple[Flags, Flags, Baseline] | None = None

    @classmethod
    def of(cls, cohort: Cohort, terms: Terms) -> "Baseline":
        return cls(cohort, cohort.matrix(terms), terms.names)

    def test(self, name: str, values: Floats) -> Scores:
        """Among those who have a value. Markers of one batch share their gaps, and that fit."""
        if math.isfinite(values.sum()):
            return self._added(name, values)
        rows = _known(values)
        if self._last is None or not np.array_equal(rows, self._last[0]):
            self._last = rows, *self._among(rows)
        _, telling, baseline = self._last
        return baseline._added(name, values[telling])

    def _among(self, rows: Flags) -> tuple[Flags, "Baseline"]:
        """Without those of a level that is left with one outcome, who say nothing of a marker."""
        cohort, x = self.cohort.take(rows), self.x.T.compress(rows, axis=1)
        _require_events(int((cases := cohort.event == EVENT).sum()))
        kept = independent(x.T)  # a marker may be measured in one sex alone
        try:
            return rows, Baseline(cohort, x[kept].T, [self.names[j] for j in kept])
        except SeparationError as error:
            lp, rest = error.parameters[: len(kept)] @ x[kept], rows.copy()
            if cohort.time is None:
                middle = np.average(lp, weights=cohort.weights) - error.parameters[-1]  # even odds
            else:
                middle = np.median(lp[cases])
            rest[rows] = abs(lp - middle) < _SETTLED
            if rest[rows].all():
                raise
            return self._among(rest)

    def _added(self, name: str, values: Floats) -> Scores:
        _require_spread(values)
        j, base, wider, weights = len(self.names), self.side.fit, self._wider, self.cohort.weights
        own = np.subtract(values, mean := np.average(values, weights=weights), out=wider.columns[j])
        sd = math.sqrt(
            own @ own / (len(own) - 1) if weights is None else np.cov(own, aweights=weights)
        )
        null, self._spans[j], seen = np.insert(base.parameters, j, 0.0), np.ptp(own), []

        def likelihood(parameters: Floats) -> tuple[float, Floats, Floats]:
            seen.append(found := wider(parameters))
            return found

        names = [*self.names, name, "the intercept"][: len(null)]
        try:
            best, loglik = maximise(likelihood, null, self._spans, names)
        except SeparationError as error:  # as when every carrier is a case
            score = self._score_test(null, *seen[0][1:])
            chi2 = score if base.weighted else 2 * (error.loglik - base.loglik)
            return _row(len(values), self.events, sd, Estimate(math.nan), chi2, score)
        fit = type(base)(best[: j + 1], np.append(base.means, mean), loglik, wider, best)  # type: ignore[arg-type]
        # The last step was too small to change the information.
        vars(fit)["parameter_covariance"] = np.linalg.inv(seen[-1][2])
        side = replace(self.side, fit=fit.of_people(self.cohort.person))  # type: ignore[arg-type]
        chi2 = Nested(self.side, side, self.events).statistic
        log = wald(best[j], math.sqrt(side.covariance[j, j]))
        return _row(len(values), self.events, sd, log, chi2, self._score_test(null, *seen[0][1:]))

    def _score_test(self, null: Floats, score: Floats, information: Floats) -> float:
        """Robust, if there are weights."""
        row, design = np.linalg.inv(information)[j := len(self.names)], self.cohort.sampling
        if not self.side.fit.weighted:
            return float(score[j] ** 2 * row[j])
        own = row @ self._wider.residuals(null)
        variance = (design.covariance if design else gram)([own], self.cohort.person)
        return float(own.sum() ** 2 / floored(variance, self._wider, null, row[None])[0, 0])

    def promise(self, markers: Sequence[Floats]) -> Floats:
        """Each marker's squared score, over its variance about the terms. A gap takes the mean."""
        fit, found = self.side.fit, []
        axes = np.linalg.qr(np.column_stack([np.ones(len(self.x)), self.x]))[0]
        rows = np.vstack([fit.likelihood.surplus(fit.parameters), floats(axes.T)])
        for values in map(_filled, markers):
            with np.errstate(all="ignore"):  # what is not finite sorts last
                sums = rows @ values
                found.append(sums[0] ** 2 / (values @ values * (1 + 1e-12) - sums[1:] @ sums[1:]))
        return floats(found)


def _filled(values: Floats, mean: float | None = None) -> Floats:
    if not (gaps := np.isnan(values)).any():
        return values
    return np.where(
        gaps, values[~gaps].sum() / max((~gaps).sum(), 1) if mean is None else mean, values
    )


@dataclass(frozen=True, eq=False)
class _Filled(Model):
    """A gap in a marker takes its mean in those who taught the model."""

    model: Model
    means: Mapping[str, float]

    def risk(self, columns: Columns, horizon: float | None = None) -> Floats:
        filled = {name: _filled(floats(columns[name]), mean) for name, mean in self.means.items()}  # type: ignore[arg-type]
        return self.model.risk({**columns, **filled}, horizon)


@dataclass(frozen=True, eq=False)
class BestPanel:
    """The markers that a scan finds, strongest first, each kept if it adds to those before."""

    base: Terms
    markers: Sequence[str]
    rate: float
    most: int
    estimated = 2

    @cached_property
    def choices(self) -> list[str]:
        return [CHOSEN + name for name in self.markers]

    def choose(self, cohort: Cohort) -> dict[str, float]:
        """Each marker, with the value that fills its gaps."""
        baseline, p = Baseline.of(cohort, self.base), np.ones(len(self.markers))
        values = [floats(cohort.columns[SCANNED + name]) for name in self.markers]  # type: ignore[arg-type]
        missed = 0
        for rank, j in enumerate(np.argsort(-baseline.promise(values)), start=1):
            with suppress(EstimationError):  # the scan of everyone reports such causes
                p[j] = baseline.test(self.markers[j], values[j])["lr_adjusted_p"].estimate
                missed = 0 if p[j] <= self.rate * rank / len(p) else missed + 1
            if missed == _PATIENCE:
                break
        chosen: dict[str, float] = {}
        for j in p.argsort(kind="stable")[: (q_values(p) <= self.rate).sum()]:
            name, known = self.markers[j], ~np.isnan(values[j])
            mean = float(np.average(values[j][known], weights=among(cohort.weights, known)))
            with suppress(EstimationError):  # it repeats those before it
                if not chosen or baseline.test(name, values[j])["lr_adjusted_p"].estimate < LEVEL:
                    x = np.column_stack([baseline.x, _filled(values[j], mean)])
                    baseline, chosen[name] = Baseline(cohort, x, [*baseline.names, name]), mean
            if len(chosen) == self.most:
                break
        return chosen

    def fit(self, training: Training) -> Chosen:
        cohort, chosen = training.cohort, self.choose(training.cohort)
        means = {SCANNED + name: mean for name, mean in chosen.items()}
        filled = {name: _filled(floats(cohort.columns[name]), mean) for name, mean in means.items()}  # type: ignore[arg-type]
        added = Terms.learn(map(Expression.column, filled), filled)
        terms = NestedTerms(
            self.base, Terms.of([*self.base.blocks, *added.blocks], self.base.levels)
        )
        taught = training.on(replace(cohort, columns={**cohort.columns, **filled}))
        model = _Filled(model_from(terms.methods[EXTENDED], taught), means)
        return Chosen(model, {CHOSEN + name: name in chosen for name in self.markers})
