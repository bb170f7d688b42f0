"""The same plans for a described cohort, or one like pilot data. All of them simulate."""

import math
from abc import abstractmethod
from dataclasses import replace
from functools import cached_property, partial
from typing import Annotated, Any, Self, cast

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from recalsim.cohorts import CohortFile, PredictorFile, load_cohort
from recalsim.cohorts.needs import expression_needs, merge_needs, model_needs, terms_of
from recalsim.columns.held import AS_HELD
from recalsim.documents.settings import Section, one_of, shorthand
from recalsim.errors import InputError, suggest, under
from recalsim.expressions import Expression
from recalsim.fitting.design import independent
from recalsim.methods.nested import Marked, NestedTerms
from recalsim.models import Model, ModelSource, Terms
from recalsim.models.model import EVERY_COLUMN
from recalsim.populations.composite import Screened
from recalsim.populations.parametric import Parametric
from recalsim.populations.predictors import Resampler
from recalsim.populations.settings import Synthetic
from recalsim.report.numbers import every, number, percent
from recalsim.scenario.cohort_settings import (
    Drawn,
    Generated,
    Registry,
    described,
    imputed_once,
    kind_of,
    single_imputation,
)
from recalsim.scenario.sources import load_population, unscreened
from recalsim.simulation.performance import Summary
from recalsim.studies.sample_size import development, trials, validation, wording
from recalsim.studies.sample_size.marker_targets import CLEAR, MarkerTargets
from recalsim.studies.sample_size.pilots import Pilot
from recalsim.studies.sample_size.plan import Plan
from recalsim.studies.sample_size.recalibration import RecalibrationTargets
from recalsim.studies.sample_size.settings import Design, Doubt, check_oe
from recalsim.studies.sample_size.worlds import World
from recalsim.words import of_outcome
from recalsim.words import terms as worded

_ANY_SIZE = 1000
_LEVELS = {"risk", "event_rate", "baseline_survival", "intercept", "competing"}


def _population(given: Any) -> tuple[type[Section], Any]:
    """A file stands for a population like it. A plan sets its own sizes, so none need be given."""
    if isinstance(given, Synthetic) or callable(given):
        return (Drawn, {"draw": given, "n": _ANY_SIZE}) if callable(given) else (Synthetic, given)
    if (kind := kind_of(given)[0]) is CohortFile:
        return Synthetic, {"like": given}
    if isinstance(inner := given.get("synthetic"), dict):
        return Registry, given | {"synthetic": _population(inner)[1]}
    return kind, given if given.keys() & {"like", "events", "strata"} else {"n": _ANY_SIZE, **given}


def _as_measured(cohort: Any) -> Any:
    """A pilot's limits of detection bind the study too, so what they hide is not drawn as known."""
    if isinstance(cohort, Registry):
        strata = {level: _as_measured(one) for level, one in cohort.strata.items()}
        update = {"strata": strata} if strata else {"synthetic": _as_measured(cohort.synthetic)}
        return cohort.model_copy(update=update)
    pilot = getattr(cohort, "like", None)
    if not isinstance(pilot, CohortFile) or "beyond_limits" in pilot.model_fields_set:
        return cohort
    once = pilot.model_copy(update={"beyond_limits": "impute_once"})
    return cohort.model_copy(update={"like": once})


_EITHER = one_of(_population, Synthetic | Registry | dict[str, Any])
_Cohort = Annotated[Generated, _EITHER[0], _EITHER[1], AfterValidator(imputed_once)]


class Described(Design):
    cohort: Annotated[_Cohort, AfterValidator(_as_measured)]
    """The population to study: as in a recalibration scenario, or a file of pilot data."""
    terms: Annotated[list[Expression], Field(min_length=1)] | None = None
    """The model's terms; left out, every predictor. Fitted to pilot data, they are the truth."""

    @model_validator(mode="after")
    def _timed(self) -> Self:
        single_imputation(self.cohort, ("cohort",), "each simulated study is imputed once.")
        stated = described(self.cohort)
        if stated[0].binary if stated else self._fitted.population.kind == "binary":
            self.refuse("horizon", because="the cohort's outcome is binary.")
        else:
            self.require("horizon")
        return self

    @property
    def _pilot(self) -> PredictorFile | None:
        return self.cohort.like if isinstance(self.cohort, Synthetic) else None

    @property
    def _added(self) -> list[Expression]:
        """Terms that follow the model's own."""
        return []

    @property
    def imported(self) -> Model | None:
        return None

    def _imported_terms(self) -> list[Expression]:
        """Pilot data cannot show the effect of an input that everybody shares."""
        model, pilot = self.imported, self._pilot
        if model is None or not isinstance(pilot, CohortFile) or EVERY_COLUMN in model.inputs:
            inputs = model.inputs if model else ()
            return [Expression.column(name) for name in inputs if name != EVERY_COLUMN]
        with under("cohort", "like"):
            people = load_cohort(pilot, needs := model_needs(model)).cohort
        terms = Terms.usable(terms_of(needs), people.columns)
        used = np.isin(range(len(terms.names)), independent(people.matrix(terms)))
        return [Expression.parse(b.text) for b in terms.blocks if used[b.columns].all()]

    @cached_property
    def _fitted(self) -> World:
        model, added = self.imported, self._added
        stated = self.terms or self._imported_terms()
        known = (self.terms or []) + added
        needs = merge_needs(model_needs(model) if model else (), expression_needs(stated + added))
        with under("cohort"):
            drawn = unscreened(self.cohort, needs, self.horizon, known)
        made = [*getattr(self.cohort, "derive", ()), *getattr(self.cohort, "assume", ())]
        taken = {name for term in added for name in term.names}
        columns = [name for name in (*drawn.reference(), *made) if not name.startswith(AS_HELD)]
        place = "model" if model and not self.terms else "terms"
        for name in (*needs, *(model.inputs if model else ())):
            if name not in (*columns, EVERY_COLUMN):
                cause = f'the cohort has no measured predictor "{name}".'
                key = ("marker" if name in taken else place,)
                raise InputError(cause, suggest(name, columns), key=key)
        taken |= {name for one in described(self.cohort) for name in one.groupings}
        stated = stated or [Expression.column(name) for name in columns if name not in taken]
        if not stated:
            remedy = "List the predictors of the model, without any marker: terms: [age, sex]"
            raise InputError("the model has no terms.", remedy, key=("terms",))
        needs = merge_needs(needs, expression_needs(stated))
        population = load_population(self.cohort, ("cohort",), needs, self.horizon, known)
        if self.censoring:
            own = population if isinstance(population, Screened) else Screened(population, {}, {})
            population = replace(own, censoring=self.censoring)
        with under(place):
            terms = Terms.learn(stated + added, population.reference())
        return World(population, terms, self.horizon)

    @cached_property
    def _evidence(self) -> Pilot | None:
        """If the pilot gives every effect."""
        cohort, parts = self.cohort, self._fitted.population.parts
        if not (isinstance(cohort, Synthetic) and isinstance(cohort.like, CohortFile)):
            return None
        resampled = parts[0].predictors if len(parts) == 1 else None
        if cohort.predictors or cohort.effects or not isinstance(resampled, Resampler):
            return None
        assert resampled.pilot
        markers = [term.text for term in self._added]
        return Pilot(resampled.pilot, parts[0], self.horizon, markers, self.imported)

    @cached_property
    def _world(self) -> World:
        world, pilot = self._fitted, self._evidence
        if pilot is None:
            return world
        return replace(world, population=world.population.altered(lambda _: pilot.population()))

    def world(self, doubt: Doubt) -> World:
        return self._world.doubted(doubt, [name for t in self._added for name in t.names] or None)

    @abstractmethod
    def plan_in(self, world: World, setting: str, share: float, doubt: Doubt) -> Plan:
        """`setting` describes the population, of whom this `share` are seen to have the event."""

    def describe(self, cohort: Generated) -> str:
        return wording.Cohorts(self.horizon, self.period)(cohort)

    def build(self, doubt: Doubt) -> Plan:
        world = self.world(doubt)
        risk, share = world.population.expected(self.horizon)
        plan = self.plan_in(world, self.describe(self.cohort), share, doubt)
        by = f" by {self.horizon_text}" if self.horizon else ""
        terms = [block.text for block in world.terms.blocks]
        terms = terms[: len(terms) - len(self._added)]
        listed = every(worded(terms))
        plan.design.insert(
            0,
            f"The mean risk{of_outcome()}{by} is {percent(risk)}. The model's terms are {listed}.",
        )
        plan.notes += world.population.notes
        if self._evidence and not self.imported and not plan.criteria[0].never:
            plan.cautions += self._evidence.luck()
        if isinstance(world.population, Screened):
            plan.design.append("The size counts those who are left out, as for a missing value.")
        if not world.population.parts:
            note = "A function's effects cannot be altered, so each sensitivity is as stated."
            plan.notes.append(note)
        drawn = (part.predictors for part in world.population.as_described)
        complete = min((one.complete for one in drawn if isinstance(one, Resampler)), default=1)
        return replace(plan, effort=plan.effort * world.effort, complete=complete)


class Importing(Described):
    model: ModelSource | None = None
    """The model: published, or a file."""
    source: _Cohort | None = None
    """In place of that: another population, whose true model is the one imported."""

    @cached_property
    def imported(self) -> Model | None:
        if self.one_of("model", "source", required=False) and self.source:
            with under("source"):
                if not isinstance(self.source, Synthetic):
                    raise InputError("this has no one true model.", 'Describe it, or give "model".')
                return Parametric.of(self.source, self.horizon, self.terms or ()).true_model
        return self.model.model if self.model else None

    @property
    def _imported_text(self) -> list[str]:
        if self.source:
            return [f"The imported model is the true one of {self.describe(self.source)}."]
        title = self.imported and self.imported.description.title
        return [f"The imported model is {title}."] if title else []

    def _check_units(self, world: World) -> list[str]:
        """Refuse a model that cannot score these people."""
        if self.imported is None:
            return []
        with under("source" if self.source else "model"):
            return list(self.imported.assess(world.population.reference(), self.horizon).notes)


class DescribedMarker(MarkerTargets, Described):
    """People needed to study a marker in a described cohort."""

    marker: Annotated[
        list[Expression],
        Field(min_length=1),
        shorthand(lambda given: [given] if isinstance(given, str) else given, str | list[str]),
    ]
    """The term, or terms, added to the model."""

    @property
    def _added(self) -> list[Expression]:
        return self.marker

    def plan_in(self, world: World, setting: str, share: float, doubt: Doubt) -> Plan:
        base = world.terms.select(range(len(world.terms.blocks) - len(self.marker)))
        marked = Marked(world.population, NestedTerms(base, world.terms), self.horizon)
        people = self.large_sample(marked)[1]
        self.check_controls(share)
        plan = self.from_sample(marked, people, setting, share, "marker")
        nested = marked.terms.fit(people, self.horizon)
        ratios = zip(world.terms.names, nested.extended.fit.coefficients, strict=False)
        each = [f"{number(math.exp(b))} per unit of {name}" for name, b in ratios][-nested.df :]
        before, after = (cast(Summary, plan.values[n]).value for n in ("auc_baseline", "auc"))
        added = every(worded(self.marker))
        test = (
            f"The test is of adding {added}, which takes the AUC from {before:.3f} to {after:.3f}"
        )
        if self._pilot or not world.population.parts:  # nothing else states its effect
            ratio = "hazard" if self.horizon else "odds"
            test += f", with an adjusted {ratio} ratio of about {every(each)}"
        plan.design.insert(0, f"{test}.")
        if world.population.kind == "competing":
            plan.design.append("The marker is tested in the cause-specific hazard of the event.")
        return plan


class DescribedValidation(validation.ValidationTargets, Importing):
    """People needed to validate a model in a described cohort. Left out, it is the true one."""

    @property
    def effect(self) -> str | None:
        return None if self.imported else super().effect

    def world(self, doubt: Doubt) -> World:
        world = super().world(Doubt(doubt.rate, self.spread(doubt)))
        parts, seen = world.population.parts, set(world.terms.inputs)
        hidden = any(set(part.terms.inputs) - seen or part.imperfect for part in parts)
        partial = hidden or len(parts) > 1 or (self.terms and not parts)
        return world.with_best(self.seed) if partial and not self.imported else world

    def plan_in(self, world: World, setting: str, share: float, doubt: Doubt) -> Plan:
        notes, wrong, model = self._check_units(world), self.stated_wrong, self.calibration_text()
        if self.imported and wrong:
            because = "the model and the cohort settle this."
            self.refuse("oe_ratio", "calibration_slope", because=because)
        check_oe(world.population.expected(self.horizon)[0], self.oe_ratio)
        trial = trials.Validating.of(self, world, doubt, self.imported)
        values = dict[str, float | Summary]()
        if self.imported or self.threshold:
            large = trial.prediction(world.large_sample(self.seed))
        if self.imported:
            oe, slope = trial.estimate("oe", large), trial.estimate("slope", large)
            wrong = [name for name in ("oe", "slope") if trial.p_value(name, large) < CLEAR]
            values["oe_ratio"] = Summary(oe.estimate, oe.se)
            values["calibration_slope"] = Summary(slope.estimate, slope.se)
            model = f"a model with an O/E of {oe.estimate:.2f} and a slope of {slope.estimate:.2f}"
        if self.threshold:
            validation.check_threshold(float((large.risk >= self.threshold).mean()))
        plan = Plan(f"{setting}; and {model}", self.criteria({}, wrong), share, lambda: trial)
        design = [*self._imported_text, *self.design_text()]
        return replace(plan, values=values, notes=notes, design=design)


class DescribedDevelopment(development.DevelopmentTargets, Described):
    """People needed to develop a model in a described cohort."""

    def plan_in(self, world: World, setting: str, share: float, doubt: Doubt) -> Plan:
        if (parts := world.population.parts) and not any(p.coefficients[0].any() for p in parts):
            cause = "no predictor has an effect, so there is no model to develop."
            raise InputError(cause, "Give their ratios.", key=("cohort", "predictors"))
        parameters = len(world.terms.names)
        return Plan(
            f"{setting}; and {parameters} candidate parameters",
            [self.slope()],
            share,
            lambda: partial(development.trial, world, share, 1),
            per_person={"events_per_parameter": share / parameters},
        )


class DescribedRecalibration(RecalibrationTargets, Importing):
    """Local people needed to recalibrate a model in a described cohort."""

    def world(self, doubt: Doubt) -> World:
        self.one_of("model", "source")
        return super().world(doubt)

    def plan_in(self, world: World, setting: str, share: float, doubt: Doubt) -> Plan:
        assert self.imported
        notes = self._check_units(world)
        unshown = (
            "pilot does not show that the imported model is wrong, so an update may only harm it."
        )
        pilot = None if self.cohort.model_fields_set & _LEVELS else self._evidence
        by_chance = pilot is not None and not pilot.shows_an_error()
        if by_chance and self.n is None:
            remedy = 'Plan from summary figures, with the "oe_ratio" that you would want to mend.'
            raise InputError(f"the {unshown}", remedy, key=("cohort",))
        exact = ["refit"] * world.refit_is_exact(self.imported)
        plan = self.compose(world, self.imported, setting, share, exact)
        plan.cautions += [f"The {unshown}"] * by_chance
        return replace(plan, notes=notes, design=[*self._imported_text, *plan.design])


PLANS: dict[str, type[Design]] = {
    "marker": DescribedMarker,
    "validation": DescribedValidation,
    "development": DescribedDevelopment,
    "recalibration": DescribedRecalibration,
}
