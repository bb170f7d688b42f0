"""The baseline and extended models of one cohort, and each person's influence on them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recalsim.arrays import Columns, Floats, by_person, floats
from recalsim.cohorts import COMPETING, EVENT, Cohort, Imputed
from recalsim.cohorts.cohort import COMPETING_EVENTS
from recalsim.cohorts.sampling import Design, Sampling
from recalsim.errors import EstimationError, InputError, under
from recalsim.expressions import Expression
from recalsim.fitting import CoxFit, LogisticFit
from recalsim.fitting.cox import fit_cox
from recalsim.fitting.inference import chi_squared_p, nested_statistic, score_beyond
from recalsim.fitting.links import link_of
from recalsim.fitting.logistic import fit_logistic
from recalsim.fitting.newton import Fit, SeparationError
from recalsim.fitting.rubin import Effect
from recalsim.methods.method import Method, Training
from recalsim.metrics.estimate import widening
from recalsim.models import Competing, CoxBaseline, Model, Terms
from recalsim.models.competing import absolute_risk, joint_jumps
from recalsim.models.fit import model_of
from recalsim.populations.population import Population

BASELINE, EXTENDED = "baseline", "extended"
_AMPLE = 4  # events a coefficient for one marker; a panel needs more, as its χ² is narrower
_STEP = 1e-3  # of a linear predictor, for the slope of an absolute risk


@dataclass(frozen=True, eq=False)
class Logistic:
    """Its score is the log odds, which leaves out any offset and so is the population's."""

    fit: LogisticFit

    @property
    def level(self) -> float:
        """The score at the column means."""
        return self.fit.centred_intercept

    @staticmethod
    def link(risk: float) -> float:
        return float(np.log(risk / (1 - risk)))

    @staticmethod
    def rate(risk: Floats, score: Floats) -> Floats:
        """How fast each risk rises with its score."""
        return risk * (1 - risk)

    @property
    def influence(self) -> Floats:
        """On the coefficients and then the level, by people."""
        return self.fit.influence

    @property
    def covariance(self) -> Floats:
        return self.fit.robust_covariance if self.fit.weighted else self.fit.parameter_covariance

    @cached_property
    def errors(self) -> Floats:
        return _errors(self)

    def refit(self, x: Floats) -> "Logistic":
        own = self.fit.likelihood
        fit = fit_logistic(x, own.outcome, offset=own.offset, weights=own.weights)
        return Logistic(fit.of_people(self.fit.person))


@dataclass(frozen=True, eq=False)
class Cox:
    """Its score is the log of the cumulative hazard at the horizon."""

    fit: CoxFit
    horizon: float
    design: Design | None = None
    finite: bool = False

    @cached_property
    def level(self) -> float:
        if not (hazard := self.fit.cumulative_hazard(self.horizon)) > 0:
            raise EstimationError("there are no events by the horizon.", "Choose a later one.")
        return float(np.log(hazard))

    @staticmethod
    def link(risk: float) -> float:
        return float(np.log(-np.log1p(-risk)))

    @staticmethod
    def rate(risk: Floats, score: Floats) -> Floats:
        return (1 - risk) * np.exp(np.minimum(score, 700))

    @cached_property
    def influence(self) -> Floats:
        return self.fit.influence_at(self.horizon)

    @cached_property
    def covariance(self) -> Floats:
        """Of a design: what the whole cohort's would be, and that of sampling from it."""
        if (design := self.design) is None:
            return self.fit.covariance
        influence, weights = self.fit.influence, design.weights
        sampling = design.covariance(influence, self.fit.person)
        sampling -= (influence / weights) @ influence.T
        return floats(self.fit.parameter_covariance / weights.mean() + sampling)

    @cached_property
    def errors(self) -> Floats:
        return _errors(self)

    def refit(self, x: Floats) -> "Cox":
        own = self.fit.likelihood
        fit = fit_cox(x, own.time, own.died, weights=own.weights, finite=self.finite)
        return replace(self, fit=fit.of_people(self.fit.person))


Side = Logistic | Cox


def fit_side(
    cohort: Cohort,
    x: Floats,
    names: Sequence[str],
    horizon: float | None,
    cause: int = EVENT,
    start: Floats | None = None,
) -> Side:
    """Cox if there is follow-up, from `start`; and otherwise logistic, with any design's offset."""
    event, weights, design = cohort.event_as(cause), cohort.weights, cohort.sampling
    if cohort.time is not None and horizon is not None:
        time, finite = cohort.time, cause == COMPETING
        cox = fit_cox(x, time, event, weights=weights, names=names, start=start, finite=finite)
        return Cox(cox.of_people(cohort.person), horizon, design, finite)
    offset = design.offset if isinstance(design, Sampling) else None
    weights = weights if offset is None else None
    fit = fit_logistic(x, event, offset=offset, weights=weights, names=names)
    return Logistic(fit.of_people(cohort.person))


def _slopes(*causes: Side) -> Floats:
    """How fast the score of each absolute risk rises with each cause's linear predictor."""
    fits = [side for side in causes if isinstance(side, Cox)]
    own, rest = (CoxBaseline.of(side.fit.likelihood, side.fit.baseline) for side in fits)
    jumps = joint_jumps(own, rest, fits[0].horizon)
    lp, other = (side.fit.coefficients @ side.fit.likelihood.columns for side in fits)
    steps = (0, 0), (_STEP, 0), (0, _STEP)
    score, *moved = (link_of("cloglog", absolute_risk(lp + a, other + b, *jumps)) for a, b in steps)
    return floats(np.nan_to_num(np.array(moved) - score, posinf=0, neginf=0) / _STEP)


def _errors(side: Side) -> Floats:
    """Of the coefficients: the model's own, or the sandwich's where a wrong model widens it.

    A sandwich that rests on few people is widened by Student's t, with Satterthwaite's df.
    """
    influence = by_person(side.influence[:-1], side.fit.person)
    variance = (influence**2).sum(axis=1)
    if isinstance(side, Cox) and side.design:
        variance = side.design.covariance(side.influence[:-1], side.fit.person).diagonal()
    own = side.covariance.diagonal()[: len(variance)]
    return floats(np.fmax(np.sqrt(variance) * widening(influence), np.sqrt(own)))


def _statistic(base: Side, extended: Side) -> float:
    added = slice(len(base.fit.coefficients), len(extended.fit.coefficients))
    robust = extended.covariance if extended.fit.likelihood.weights is not None else None
    return nested_statistic(base.fit, extended.fit, added, robust)


@dataclass(frozen=True, eq=False)
class Nested:
    """Two fits to one cohort, and the likelihood-ratio test of the `df` columns of markers."""

    base: Side
    extended: Side
    events: int
    """Or the non-events of a binary outcome, if they are fewer."""
    competing: "Nested | None" = None
    """The same for the hazard of a competing event, on as many of the columns as it can bear."""

    @cached_property
    def causes(self) -> list[list[tuple[Side, Floats | float]]]:
        """Of each model: the fit for each cause, and how fast the model's score rises with it."""
        if (other := self.competing) is None:
            return [[(self.base, 1.0)], [(self.extended, 1.0)]]
        pairs = (self.base, other.base), (self.extended, other.extended)
        return [list(zip(pair, _slopes(*pair), strict=True)) for pair in pairs]

    def release(self) -> None:
        """Free each person's influences, which a report needs only as errors."""
        for pair in filter(None, (self, self.competing)):
            for side in (pair.base, pair.extended):
                side.errors  # noqa: B018  to be kept
                for owner in (side, side.fit):
                    vars(owner).pop("influence", None)

    @property
    def effect(self) -> Effect:
        own = slice((p := len(self.extended.fit.coefficients)) - self.df, p)
        return Effect(self.extended.fit.coefficients[own], self.extended.covariance[own, own])

    @cached_property
    def on_cause(self) -> Effect:
        """The markers' coefficients, scaled to the likelihood ratio over Bartlett's factor."""
        return self.effect.scaled_to(self.statistic / self.inflation)

    @cached_property
    def on_risk(self) -> Effect:
        """The causes' effects, added as they bear on the absolute risk of those with the event."""
        if self.competing is None or not self.competing.df:
            return self.on_cause
        assert isinstance(self.base, Cox)
        died = self.base.fit.likelihood.died
        a, b = (float(np.mean(died * slopes)) for _, slopes in self.causes[0])
        own, other = self.on_cause, self.competing.on_cause
        covariance = a**2 * own.covariance + b**2 * other.covariance
        return Effect(a * own.values + b * other.values, covariance)

    @cached_property
    def statistic(self) -> float:
        return _statistic(self.base, self.extended)

    @cached_property
    def adjusted(self) -> float:
        """With weights or repeated rows, skewed markers inflate the ratio but not the score."""
        plain, base, fit = self.statistic / self.inflation, self.base.fit, self.extended.fit
        if not fit.weighted:
            return plain
        return min(plain, score_beyond(base, fit, slice(len(base.means), len(fit.means))))

    @property
    def df(self) -> int:
        return len(self.extended.fit.coefficients) - len(self.base.fit.coefficients)

    @cached_property
    def pvalue(self) -> float:
        return chi_squared_p(self.statistic, self.df)

    @cached_property
    def inflation(self) -> float:
        """Bartlett's factor: the statistic's mean over its df, were the markers useless.

        With few events it comes from refits in which the part of the markers that the baseline
        terms do not explain is shuffled among people. Otherwise it is too near 1 to matter.
        """
        k, p = self.df, len(self.extended.fit.coefficients)
        if self.events >= _AMPLE * p * k**0.5:
            return 1.0
        x = self.extended.fit.likelihood.columns[:p].T
        base, rng, statistics = x[:, :-k], np.random.default_rng(0), []
        own = x[:, -k:] - base @ np.linalg.lstsq(base, x[:, -k:])[0]
        order = np.lexsort(x.T)  # so that the order of the rows changes nothing
        shuffled = np.empty_like(own)
        for _ in range(20 + 400 // k):
            shuffled[order] = own[rng.permutation(order)]
            with suppress(EstimationError):  # nor would such a cohort have been tested
                noise = self.base.refit(np.hstack([base, shuffled]))
                statistics.append(_statistic(self.base, noise))
        if not statistics:
            raise EstimationError("noise in place of the markers gives no fit.", "Use fewer terms.")
        return max(float(np.mean(statistics)) / k, 1.0)

    @property
    def wald_pvalue(self) -> float:
        return chi_squared_p(self.effect.statistic, self.df)


@dataclass(frozen=True, eq=False)
class NestedTerms:
    """`terms` are those of `base`, then the markers."""

    base: Terms
    terms: Terms

    @classmethod
    def learn(
        cls, baseline: Sequence[Expression], markers: Sequence[Expression], columns: Columns
    ) -> "NestedTerms":
        for position, marker in enumerate(markers):
            if marker.text in [term.text for term in baseline]:
                cause = f'"{marker.text}" is in the baseline model already.'
                raise InputError(cause, "Keep it in one list.", key=("markers", position))
        with under("terms"):
            Terms.learn(baseline, columns)
        with under("markers"):
            terms = Terms.learn([*baseline, *markers], columns)
        return cls(terms.select(range(len(baseline))), terms)

    @cached_property
    def methods(self) -> dict[str, Method]:
        return {BASELINE: _Method(self, extended=False), EXTENDED: _Method(self, extended=True)}

    def baseline_score(self, cohort: Cohort, coefficients: Floats) -> Floats:
        return cohort.matrix(self.base) @ coefficients

    def fit(self, cohort: Cohort, horizon: float | None) -> Nested:
        return cohort.remembered(horizon, self, lambda: self._fit(cohort, horizon))

    def pvalue(self, cohort: Cohort, horizon: float | None) -> float:
        """Also where a marker's coefficient is infinite, as when no carrier has the event."""
        try:
            return self.fit(cohort, horizon).pvalue
        except SeparationError as error:
            base = fit_side(cohort, cohort.matrix(self.base), self.base.names, horizon).fit
            if base.weighted:
                raise
            df = len(self.terms.names) - len(self.base.names)
            return chi_squared_p(2 * (error.loglik - base.loglik), df)

    def _fit(self, cohort: Cohort, horizon: float | None) -> Nested:
        x, names, p = cohort.matrix(self.terms), self.terms.names, len(self.base.names)
        time, event = cohort.time, cohort.event
        cohort.remembered("matrix", self.base, lambda: x[:, :p])
        nested = self._pair(cohort, EVENT, horizon, p, len(names))
        if time is None or horizon is None:
            return replace(nested, events=min(nested.events, len(event) - nested.events))
        if not (event[: time.searchsorted(horizon, side="right")] == COMPETING).any():
            return nested
        for width in (len(names), p):
            if (event == COMPETING).sum() >= COMPETING_EVENTS * width:
                with suppress(EstimationError):  # as a cause that is too rare, it takes fewer terms
                    other = self._pair(cohort, COMPETING, horizon, p, width)
                    return replace(nested, competing=other)
        return replace(nested, competing=self._pair(cohort, COMPETING, horizon, 0, 0))

    def _pair(self, cohort: Cohort, cause: int, end: float | None, p: int, width: int) -> Nested:
        """The models of one cause, on the first `p` columns and on the first `width`."""
        x, names = cohort.matrix(self.terms), self.terms.names
        base, start = fit_side(cohort, x[:, :p], names[:p], end, cause), np.zeros(width)
        start[:p] = base.fit.coefficients
        extended = fit_side(cohort, x[:, :width], names[:width], end, cause, start)
        return Nested(base, extended, int(np.count_nonzero(cohort.event == cause)))

    def of_fit(self, fit: Fit) -> Terms:
        """The terms that one of the fits has."""
        fitted = (t for t in (self.terms, self.base) if len(t.names) == len(fit.coefficients))
        return next(fitted, None) or self.base.select([])


@dataclass(frozen=True, eq=False)
class _Method:
    terms: NestedTerms
    extended: bool
    estimated = 2

    def fit(self, training: Training) -> Model:
        nested, time = self.terms.fit(training.cohort, training.horizon), training.time
        causes = filter(None, (nested, nested.competing))
        fits = [(cause.extended if self.extended else cause.base).fit for cause in causes]
        until = None if time is None else float(time[-1])
        own, *other = (model_of(self.terms.of_fit(fit), fit, until) for fit in fits)
        return Competing(own, *other) if other else own


@dataclass(frozen=True, eq=False)
class Marked(Population):
    """A population with markers among its terms."""

    population: Population
    terms: NestedTerms
    horizon: float | None

    @classmethod
    def of(cls, population: Population, horizon: float | None) -> "Marked":
        """Its first column is the baseline score, and the rest are markers."""
        score, *markers = map(Expression.column, columns := population.reference())
        return cls(population, NestedTerms.learn([score], markers, columns), horizon)

    def imputed(self, rng: np.random.Generator, n: int | None = None) -> Imputed:
        return self.population.imputed(rng, n)

    def draw(self, rng: np.random.Generator, n: int | None = None) -> Cohort:
        return self.imputed(rng, n).completed[0]
