"""From a cohort to one score, and how well that score does."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from recalsim.arrays import Floats
from recalsim.cohorts import COMPETING, Cohort
from recalsim.errors import EstimationError, InputError, under
from recalsim.expressions import Expression, walk
from recalsim.fitting.fractional import positive_shift
from recalsim.fitting.subsets import Trial
from recalsim.metrics import Options, Outcome, Prediction
from recalsim.models import Description, Form, Model, Terms, describe_inputs
from recalsim.simulation import Experiment, Replicates, Runner
from recalsim.studies.development import bootstrap, scoring, shape
from recalsim.studies.development.folds import CrossValidation, HeldOut, possible_folds
from recalsim.studies.development.people import People
from recalsim.studies.development.recipe import Built, Recipe
from recalsim.studies.development.sample import Sample
from recalsim.studies.development.scoring import Measured, Row
from recalsim.studies.development.settings import Score

MOST_SIZED_TERMS = 10
"""Past this, the best model of each size is found only if all subsets were asked for."""
_STEPS = {"form", "ties", "horizon", "terms", "selection", "keep", "fractional", "cohort"}


class Plan:
    """A scenario with its data read and checked. Nothing is fitted until it is asked for."""

    def __init__(self, scenario: Score) -> None:
        self.scenario = scenario
        self.people = People.load(scenario, "cohort", scenario.needs)
        self.form = _form(scenario, self.people.sample)
        self.sample = self._suited(self.people.sample)
        self.cohort = self._suited(replace(self.people.sample, incomplete=self.people.filled()))
        columns = self.cohort.incomplete.columns
        for position, term in enumerate(scenario.terms):
            with under("terms", position):
                Terms.learn([term], columns).matrix(columns)
        with under("terms"):
            terms = Terms.learn(scenario.terms, columns)
        splines = any(node.op == "rcs" for term in scenario.terms for node in walk(term.root))
        with under("packaging"):
            scenario.packaging.check(scenario.needs)
        self.continuous = shape.continuous(scenario.terms, columns)
        self.cuts = shape.stated_cuts(scenario.cuts, self.continuous)
        self.keys = scoring.chosen_measures(scenario, self.sample.outcome)
        self.test = People.load(scenario, "test", scenario.needs) if scenario.test else None
        self.recipe = Recipe(
            self.form,
            scenario.ties,
            scenario.horizon,
            scenario.terms,
            scenario.selection,
            scenario.places(scenario.keep),
            self._shifts(),
            None if splines or scenario.fractional else terms,
        )

    def _suited(self, sample: Sample) -> Sample:
        return sample.as_binary() if self.form == "logistic" else sample

    def _shifts(self) -> dict[int, float]:
        shifts = {}
        for position, term in enumerate(self.scenario.fractional):
            if term not in self.continuous:
                cause = f'"{term}" is not a plain continuous term.'
                raise InputError(cause, "Leave it out.", key=("fractional", position))
            shifts[self.scenario.terms.index(term)] = positive_shift(self.continuous[term])
        return shifts

    @property
    def content(self) -> Any:
        return self.scenario.content(include=_STEPS)

    def experiment(self, labels: Mapping[str, Any]) -> Experiment | None:
        keys = [key for key in self.keys if key in bootstrap.CORRECTED]
        if "bootstrap" not in self.scenario.validation or not keys:
            return None
        resample = bootstrap.Resample(self.sample, self.recipe, keys)
        return resample.experiment(labels, self.people.stream, self.content)


def _form(scenario: Score, sample: Sample) -> Form:
    timed, outcome = sample.incomplete.time is not None, sample.outcome
    form = scenario.form or ("cox" if timed else "logistic")
    if form != "logistic" and not timed:
        cause = f"a {form.title()} model needs follow-up times."
        raise InputError(cause, 'Give the cohort "time", or use logistic.', key=("form",))
    if form == "logistic" and outcome.anyone_lost:
        lost = np.count_nonzero(outcome.known_weights == 0)
        raise InputError(
            f"a logistic score would count the {lost:,} people lost before the horizon as free "
            "of the event.",
            'Use cox or weibull. To weigh up logistic regression, list it under "methods".',
            key=("form",),
        )
    if form == "weibull" and (sample.incomplete.event == COMPETING).any():
        cause = "a Weibull score would ignore the competing events, and overstate risk."
        raise InputError(cause, "Use cox, which models both causes.", key=("form",))
    return form


@dataclass(frozen=True, eq=False)
class Tested:
    """The score, and the best model of each size, on the test cohort."""

    prediction: Prediction
    measured: Measured
    sizes: list[tuple[Trial, Prediction]]
    notes: tuple[str, ...]


class Development:
    """A plan carried out."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.scenario = plan, plan.scenario
        self.cohort: Cohort = plan.cohort.incomplete
        with under("terms"):
            rng = plan.people.random("selection")
            self.built: Built = plan.recipe.build(self.cohort, rng, every_subset=True)
        scenario = plan.scenario
        self.options = Options(scenario.groups, scenario.min_events, threshold=scenario.threshold)
        self.replicates: Replicates | None = None
        self.held_out: HeldOut | None = None
        self.folds = possible_folds(plan.sample.outcome, scenario.folds)

    def cross_validate(self, runner: Runner) -> None:
        scenario, plan = self.scenario, self.plan
        if "cross_validation" in scenario.validation and self.folds > 1:
            design = CrossValidation(
                self.folds, scenario.repeats, scenario.seed, plan.people.stream, plan.content
            )
            self.held_out = design.run(plan.sample, [plan.recipe], runner)

    @cached_property
    def model(self) -> Model:
        """With the description that its file carries."""
        people, source = self.plan.people, self.plan.people.source
        inputs = describe_inputs(self.built.own.terms, self.cohort.columns)
        stated = getattr(source, "columns", {})
        for name in inputs.keys() & stated.keys():
            unit = stated[name].to or stated[name].unit
            inputs[name] = inputs[name].model_copy(update={"unit": unit})
        time = getattr(source, "time", None)
        description = Description(
            title=self.scenario.title,
            population=people.size,
            status="fitted to synthetic data" if people.synthetic else None,
            time_unit="years" if time and (time.unit or time.entry) else None,
            inputs=inputs,
        )
        return replace(self.built.model, description=description)

    def _predict(self, model: Model, cohort: Cohort, outcome: Outcome, fitted: int) -> Prediction:
        score = model.score(cohort.columns, self.scenario.horizon)
        return scoring.predicted(outcome, score, model.link, fitted)

    def _measured(self, prediction: Prediction) -> Measured:
        at_threshold = ["threshold"] if self.scenario.threshold else []
        measured = scoring.measure(prediction, [*self.plan.keys, *at_threshold], self.options)
        measured.scores |= scoring.counts(prediction.outcome)
        return measured

    @cached_property
    def prediction(self) -> Prediction:
        fitted = 2 if self.built.chosen else 1
        return self._predict(self.built.model, self.cohort, self.plan.sample.outcome, fitted)

    @cached_property
    def apparent(self) -> Measured:
        return self._measured(self.prediction)

    @cached_property
    def cross_validated(self) -> list[Measured]:
        if self.held_out is None:
            return []
        outcome, link = self.plan.sample.outcome, self.plan.recipe.link
        return [
            scoring.Folded(outcome, scores[0], link, labels).measure(self.plan.keys, self.options)
            for scores, labels in zip(self.held_out.scores, self.held_out.labels, strict=True)
            if not np.isnan(scores[0]).all()
        ]

    @cached_property
    def tested(self) -> Tested | None:
        if (test := self.plan.test) is None:
            return None
        sample = replace(test.sample, incomplete=test.filled())
        if self.plan.form == "logistic" and not sample.outcome.anyone_lost:
            sample = sample.as_binary()
        cohort, outcome = sample.incomplete, sample.outcome
        with under("test"):
            notes = self.model.assess(cohort.columns, self.scenario.horizon).notes
            prediction = self._predict(self.built.model, cohort, outcome, 0)
            sizes = [(t, self._predict(m, cohort, outcome, 0)) for t, m in self._best_by_size()]
        return Tested(prediction, self._measured(prediction), sizes, notes)

    def _best_by_size(self) -> list[tuple[Trial, Model]]:
        built, recipe, trials = self.built, self.plan.recipe, self.built.trials
        if self.scenario.selection.method != "all_subsets":
            few = len(built.terms.blocks) <= MOST_SIZED_TERMS
            unpenalised = self.scenario.selection.method != "lasso"
            trials = []
            with suppress(EstimationError):  # going forward, the full model need not exist
                trials = built.search.all_subsets() if few and unpenalised else []
        best = {len(trial.terms): trial for trial in reversed(trials) if trial.terms}
        return [
            (t, recipe.model(self.cohort, built.terms, t.terms, built.search.fit(t.terms)))
            for _, t in sorted(best.items())
        ]

    @property
    def shaped(self) -> dict[Expression, Floats | None]:
        """The terms whose shape is drawn: those with stated cuts, then the chosen, then others."""
        used = set(self.built.own.terms.inputs)
        cuts, known = self.plan.cuts, list(self.plan.continuous)
        first = sorted(known, key=lambda term: (term not in cuts, not used & {*term.names}))
        return {term: cuts.get(term) for term in known if term in first[: shape.MOST_SHAPES]}

    @cached_property
    def rows(self) -> list[Row]:
        """Of results.csv."""
        rows = self.apparent.rows({"evaluation": "apparent"})
        if self.replicates:
            rows += bootstrap.corrected(self.prediction, self.apparent.scores, self.replicates)
        if self.held_out:
            lost = {"measure": "failures", "estimate": self.held_out.causes[0].total()}
            averaged = [*scoring.over_repeats(self.cross_validated), lost]
            rows += [{"evaluation": "cross_validated", **row} for row in averaged]
        if self.tested:
            rows += self.tested.measured.rows({"evaluation": "test"})
        return rows
