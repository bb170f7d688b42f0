"""Synthetic cohorts: a population's settings solved once, then drawn many times."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
from scipy.special import ndtr, ndtri

from recalsim.arrays import Column, Columns, Floats, with_gaps
from recalsim.cohorts.cohort import EVENT, Cohort, Truth
from recalsim.cohorts.loading import load_cohort, load_predictors
from recalsim.cohorts.needs import Need, Needs, expression_needs, gaps_in, merge_needs, terms_of
from recalsim.cohorts.settings import CohortFile
from recalsim.errors import InputError, under
from recalsim.expressions import Expression
from recalsim.fitting.links import Link, link_formula
from recalsim.metrics.outcome import Kind
from recalsim.models import Baseline, LogisticBaseline, Model, RiskModel, Terms, WeibullBaseline
from recalsim.models.user import PlainRisks
from recalsim.populations.hazards import BinaryOutcome, TimedOutcome
from recalsim.populations.pilot import pilot_people
from recalsim.populations.population import Population
from recalsim.populations.predictors import Copula, Resampler
from recalsim.populations.recording import as_recorded, check_recording, without_noise
from recalsim.populations.settings import Predictor, Synthetic
from recalsim.populations.solver import Solver, linear_predictors

_ENOUGH_EVENTS = 50
_TOO_FEW = "The file has few events by {:g}, so its effects are fitted to its first {}."
_WEIGHTED = "The pilot's people are drawn, and fitted, in proportion to their weights."
_BESIDE_RISKS = (
    "A stated ratio adds to any effect that its predictor has through a column of risks."
)


class Drawable(Protocol):
    """A population's predictors."""

    def draw(self, rng: np.random.Generator, n: int) -> dict[str, Column]: ...

    def reference(self) -> Columns: ...


@dataclass(frozen=True, eq=False)
class Parametric(Population):
    """Predictors, their effects and the hazards, as a scenario describes them."""

    n: int
    predictors: Drawable
    terms: Terms
    coefficients: Floats
    """A row for each linear predictor that `outcome` uses."""
    means: Floats
    outcome: TimedOutcome | BinaryOutcome
    recorded: tuple[str, ...]
    imperfect: Mapping[str, Predictor] = field(default_factory=dict)
    notes: Sequence[str] = ()
    missing_correlation: float = 0.0
    knows_truth = True

    @classmethod
    def of(
        cls,
        population: Synthetic,
        horizon: float | None,
        terms: Sequence[Expression] = (),
        needs: Needs = (),
    ) -> "Parametric":
        """`terms` and `needs` matter only with `like`: they name the columns to resample, and
        where the file has an outcome, the true model is its fit on `terms`.
        """
        if horizon is None and not population.binary:
            raise InputError(
                "a cohort with follow-up needs a horizon.", 'Add "horizon" at the top.'
            )
        stated = [*map(Expression.column, population.predictors), *_added_terms(population)]
        needs = merge_needs(needs)
        predictors: Copula | Resampler
        if population.like:
            terms = [*terms, *_further_terms(population, needs, terms)]
            wanted = merge_needs(needs, expression_needs([*stated, *terms]))
            learnt_from = expression_needs(terms).keys() - expression_needs(stated).keys()
            with under("like"):
                predictors, pilot, notes = _resampler(population, wanted, horizon, learnt_from)
            if predictors.pilot and not population.n:
                population = population.model_copy(update={"n": len(predictors.pilot.recorded)})
        else:
            predictors, pilot, notes = Copula.of(population), None, []
        reference = predictors.reference()
        fitted = {block.text for block in Terms.usable(terms if pilot else (), reference).blocks}
        true_terms = {e.text: e for e in (*(t for t in terms if t.text in fitted), *stated)}
        with under("effects"):
            learnt = Terms.learn(true_terms.values(), reference)
        added = {term.text for term in stated if not term.name} - fitted
        at = population.stated_at or horizon or 1.0
        truth = Solver(population, at, learnt, reference, pilot, added)
        if pilot and _rated(population) and any(n.kind == "risk" for n in needs.values()):
            notes.append(_BESIDE_RISKS)
        if isinstance(outcome := truth.outcome(), TimedOutcome) and horizon:
            if horizon > outcome.follow_up:
                cause = f"follow-up ends at {outcome.follow_up:g}, before the horizon."
                remedy = 'Give a "follow_up" that reaches the last horizon.'
                key = "follow_up" if population.follow_up else "stated_at"
                raise InputError(cause, remedy, key=(key,))
            outcome = replace(outcome, judged=horizon / outcome.horizon)
        spec = population.predictors
        for name in (name for name in spec if spec[name].misrecorded):
            with under("predictors", name):
                check_recording(reference[name], spec[name])
        return cls(
            truth.n,
            predictors,
            learnt,
            truth.coefficients,
            truth.means,
            outcome,
            tuple(name for name in reference if name not in spec or spec[name].measured),
            {name: p for name, p in spec.items() if p.measured and (p.misrecorded or p.missing)},
            (*notes, *truth.notes),
            population.missing_correlation,
        )

    def sample(self, rng: np.random.Generator, n: int | None = None) -> Cohort:
        """People in the order drawn."""
        true = self.predictors.draw(rng, n or self.n)
        lp = self.linear_predictors(true)
        time, event = self.outcome.draw(rng, lp)
        columns = {name: true[name] for name in self.recorded}
        shared = self.missing_correlation
        contact = shared**0.5 * rng.standard_normal(len(event)) if shared else 0.0
        for name, predictor in self.imperfect.items():
            chance = ndtr((ndtri(predictor.missing) - contact) / (1 - shared) ** 0.5)
            columns[name] = as_recorded(columns[name], predictor, event, rng)
            if predictor.missing:
                columns[name] = with_gaps(columns[name], rng.random(len(event)) < chance)
        truth = Truth(lp, self.outcome.risk, self.outcome.proportional)
        by_risk = self.outcome.loss and self.outcome.loss.power
        return Cohort(columns, time, event, truth, censoring="risk" if by_risk else "independent")

    def draw(self, rng: np.random.Generator, n: int | None = None) -> Cohort:
        """The same people, shortest follow-up first."""
        cohort = self.sample(rng, n)
        if cohort.time is None or isinstance(self.outcome, BinaryOutcome):
            return cohort
        # Only those followed to the end are tied, so the quick unstable sort serves the rest.
        ended = cohort.time < self.outcome.follow_up
        early = np.flatnonzero(ended)
        order = early[cohort.time[early].argsort()]
        return cohort.take(np.concatenate([order, np.flatnonzero(~ended)]))

    @property
    def kind(self) -> Kind:
        if isinstance(self.outcome, BinaryOutcome):
            return "binary"
        return "competing" if self.outcome.competing else "censored"

    def linear_predictors(self, columns: Columns) -> Floats:
        return linear_predictors(self.terms.matrix(columns), self.coefficients, self.means)

    @property
    def parts(self) -> Sequence["Parametric"]:
        return [self]

    def altered(self, change: Callable[["Parametric"], "Parametric"]) -> Population:
        return change(self)

    def reference(self) -> Columns:
        columns = dict(self.predictors.reference())
        columns |= {name: without_noise(columns[name], p) for name, p in self.imperfect.items()}
        return {name: columns[name] for name in self.recorded}

    def expected(self, horizon: float | None) -> tuple[float, float]:
        lp = self.linear_predictors(self.predictors.reference())
        return float(self.outcome.risk(lp).mean()), float(self.outcome.observed(lp).mean())

    @property
    def true_model(self) -> Model:
        return self.event_model if self.outcome.proportional else _TrueRisks(self)

    @property
    def event_model(self) -> RiskModel:
        """It gives true risk only if `outcome.proportional`."""
        baseline: Baseline
        if isinstance(self.outcome, BinaryOutcome):
            baseline = LogisticBaseline(self.outcome.intercept)
        else:
            level, shape = self.outcome.event.level, self.outcome.event.shape
            baseline = WeibullBaseline(shape, self.outcome.horizon * level ** (-1 / shape))
        return RiskModel(self.terms, self.coefficients[0], self.means, baseline)


@dataclass(frozen=True, eq=False)
class _TrueRisks(PlainRisks):
    """Where a competing event or a change of effects leaves no simple form."""

    population: Parametric

    @property
    def uses(self) -> tuple[str, ...]:
        return self.population.terms.inputs

    def risk(self, columns: Columns, horizon: float | None = None) -> Floats:
        return self.population.outcome.risk(self.population.linear_predictors(columns))


def _further_terms(
    population: Synthetic, needs: Mapping[str, Need], terms: Sequence[Expression]
) -> list[Expression]:
    """For the columns in use that would have no effect, as neither `terms` nor a ratio has them."""
    required, rated = {n: need for n, need in needs.items() if need.required}, _rated(population)
    used = {name for term in terms for name in term.names}
    found = [t for t in terms_of(required) if not used >= {*t.names} and rated.isdisjoint(t.names)]
    used |= {*rated, *(name for term in found for name in term.names)}
    found += (Expression.column(name) for name in required if name not in used)
    for place, term in enumerate(found):
        if term.name and needs[term.name].kind == "risk":
            risk = f"ifelse({term} == 0, 0.001, ifelse({term} == 1, 0.999, {term}))"  # as rounded
            link: Link = "logit" if population.binary else "cloglog"
            found[place] = Expression.parse(link_formula(link, risk))
    return found


def _rated(population: Synthetic) -> set[str]:
    return {n for n, p in population.predictors.items() if p.hazard_ratio or p.odds_ratio}


def _added_terms(population: Synthetic) -> list[Expression]:
    """Those with a stated effect, beside the predictors."""
    places: list[tuple[str, ...]] = [("effects", text) for text in population.effects]
    if population.like and population.competing:
        places += [("competing", "hazard_ratios", t) for t in population.competing.hazard_ratios]
    added = []
    for key in places:
        with under(*key):
            added.append(Expression.parse(key[-1]))
    return added


def _fitted_until(
    population: Synthetic, pilot: Cohort, horizon: float | None
) -> tuple[float | None, list[str]]:
    """Events after the simulated study would blur its effects, so they only make up a lack."""
    end = population.follow_up or population.stated_at or horizon
    if end and pilot.time is not None:
        first = pilot.time[pilot.event == EVENT][:_ENOUGH_EVENTS]
        if (first > end).any():
            return float(first[-1]), [_TOO_FEW.format(end, len(first))]
    return end, []


def _resampler(
    population: Synthetic, needs: Mapping[str, Need], horizon: float | None, learnt: Collection[str]
) -> tuple[Resampler, Cohort | None, list[str]]:
    assert population.like is not None
    if not needs:
        raise InputError("nothing says which columns to resample.", 'Add "terms" or "predictors".')
    if isinstance(population.like, CohortFile):
        prepared = load_cohort(population.like, needs, horizon=horizon)
        prepared.require_recorded(learnt)
        end, extended = _fitted_until(population, prepared.by_time.recorded, horizon)
        notes = [*prepared.notes, *[_WEIGHTED] * prepared.weighted, *extended]
        people = pilot_people(prepared).until(end)
        pilot = prepared.by_time.map(lambda one: one.until(end))
        gaps = np.any(list(gaps_in(prepared.eligible.columns, needs).values()), axis=0)
        return Resampler(people.columns, pilot, 1 - float(gaps.mean())), people, notes
    read = load_predictors(population.like, needs)
    whole = ~np.logical_or.reduce([need.gaps(name, read.columns) for name, need in needs.items()])
    if not whole.any():
        raise InputError("nobody in the file has a value for every predictor.")
    notes = [] if whole.all() else [f"{(~whole).sum():,} incomplete rows are not resampled."]
    columns = {name: column[whole] for name, column in read.columns.items()}
    return Resampler(columns, complete=float(whole.mean())), None, [*read.notes, *notes]
