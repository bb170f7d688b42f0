"""From a cohort to one score, and how well that score does."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from recalsim.arrays import Floats, floats, ints
from recalsim.cohorts import EVENT, Imputed
from recalsim.cohorts.imputation import Chained
from recalsim.columns.disclosure import refuse_identifiers
from recalsim.columns.levels import as_factor
from recalsim.errors import InputError, suggest, under
from recalsim.evaluation import Evaluation, KFold, Scoring, bootstrap, evaluate
from recalsim.evaluation.evaluation import Row
from recalsim.evaluation.resampling import LeaveSitesOut, possible_folds
from recalsim.evaluation.support import require_outcome
from recalsim.exhibits.models import described
from recalsim.exhibits.shape import continuous
from recalsim.expressions import Expression, walk
from recalsim.fitting.candidates import Regression
from recalsim.fitting.fractional import positive_shift
from recalsim.fitting.subsets import Subset
from recalsim.methods.method import Fixed, Training
from recalsim.methods.procedure import Procedure
from recalsim.methods.selection import FORMS, Built, Selected
from recalsim.models import Form, Model, Terms
from recalsim.scenario.pairs import doubt_extrapolation, overlap
from recalsim.simulation import Experiment, Replicates, Runner
from recalsim.studies.development.cohort import People
from recalsim.studies.development.settings import Score

SCORE = "The score"
DEFAULT_SAMPLES = 200
_RATIOS = {"logistic": "Odds ratio", "fine_gray": "Subdistribution hazard ratio"}
_STEPS = {"form", "ties", "horizon", "terms", "selection", "keep", "fractional", "cohort", "strata"}
_STEPS |= {"subgroups", "sites"}  # which imputation uses
MAX_STRATA = 100


class Plan:
    """A scenario with its data read and checked. Nothing is fitted until it is asked for."""

    def __init__(self, scenario: Score) -> None:
        self.scenario = scenario
        self.people = People(scenario, "cohort")
        kind = self.people.prepared.kind
        self.form = scenario.form or ("logistic" if kind == "binary" else "cox")
        self.data = self.suited(self.people)
        require_outcome(FORMS[self.form], self.data.recorded.kind, "form")
        columns = self.data.completed[0].columns
        for position, term in enumerate(scenario.terms):
            with under("terms", position):
                Terms.learn([term], columns).matrix(columns)
        with under("terms"):
            terms = Terms.learn(scenario.terms, columns)
        splines = any(node.op == "rcs" for term in scenario.terms for node in walk(term.root))
        with under("packaging"):
            scenario.packaging.check(scenario.needs)
        self.continuous = continuous(scenario.terms, columns)
        self.cuts = self._cuts()
        self.scoring = self.people.scoring(pairs=False, at_threshold=bool(scenario.threshold))
        self.test = People(scenario, "test") if scenario.test else None
        if self.test:
            both = self.test.prepared, self.people.prepared
            overlap(*both, *(names := ("the test", "the development cohort")))
            doubt_extrapolation(*both, scenario.terms, *names)
        self.imputations = self.suited(self.people, self.people.prepared.by_time).completed
        steps = Selected(
            self.form,
            scenario.terms,
            scenario.selection,
            scenario.places(scenario.keep),
            self._shifts(),
            None if splines or scenario.fractional else terms,
        )
        imputer, count = self.data.imputer, len(self.imputations)
        chained = imputer if isinstance(imputer, Chained) and count > 1 else None
        self.method = Procedure(steps, self._strata(terms), chained, count)
        sites = self.scoring.divide(self.data.recorded.columns)[1]
        self.sites = LeaveSitesOut.of(sites) if sites and "sites" in scenario.validation else None

    def _strata(self, terms: Terms) -> str | None:
        if name := self.scenario.strata:
            with under("strata"):
                require_outcome(FORMS["cox"], self.data.recorded.kind)
                refuse_identifiers(
                    levels := as_factor(self.data.recorded.columns[name], name), name
                )
                if len(levels.levels) > MAX_STRATA:
                    cause = f"{len(levels.levels):,} baselines are over the limit of {MAX_STRATA}."
                    raise InputError(cause, "Group the levels.")
            _, first, site = np.unique(levels.codes, return_index=True, return_inverse=True)
            x = self.data.completed[0].matrix(terms)
            for column in np.flatnonzero((x == x[first][site]).all(axis=0)):
                cause = f'"{terms.names[column]}" does not vary within any {name}.'
                remedy = 'The baselines hide its effect. Merge it, or leave out it or "strata".'
                raise InputError(cause, remedy, key=("terms",))
        return name

    def suited(self, people: People, data: Imputed | None = None) -> Imputed:
        """A logistic score is of whether the event came by the horizon, if that is known of all."""
        if self.form != "logistic" or people.outcome.anyone_lost:
            return data or people.data
        return (data or people.data).map(
            lambda one: replace(one, time=None, event=ints(people.outcome.cases))
        )

    def _cuts(self) -> dict[Expression, Floats]:
        stated = {}
        for text, cuts in self.scenario.cuts.items():
            if (term := Expression.parse(text)) not in self.continuous:
                remedy = suggest(text, [other.text for other in self.continuous])
                raise InputError(f'"{text}" is not a continuous term.', remedy, key=("cuts", text))
            if len(np.unique(np.searchsorted(cuts, self.continuous[term], "right"))) <= len(cuts):
                raise InputError("nobody is in one of these categories.", key=("cuts", text))
            stated[term] = floats(cuts)
        return stated

    def _shifts(self) -> dict[int, float]:
        shifts = {}
        for position, term in enumerate(self.scenario.fractional):
            if term not in self.continuous:
                cause = f'"{term}" is not a plain continuous term.'
                raise InputError(cause, "Leave it out.", key=("fractional", position))
            each = [term.numbers(one.columns) for one in (*self.data.completed, *self.imputations)]
            shifts[self.scenario.terms.index(term)] = positive_shift(np.concatenate(each))
        return shifts

    @property
    def content(self) -> Any:
        return [self.scenario.content(include=_STEPS), repr(self.scoring.options)]

    @cached_property
    def resampled(self) -> Scoring:
        """What the bootstrap corrects."""
        measures = {key: m for key, m in self.scoring.measures.items() if m.corrected and m.score}
        return Scoring(
            self.scenario.horizon, measures, replace(self.scoring.options, intervals=False)
        )

    def experiment(self, labels: Mapping[str, Any]) -> Experiment | None:
        if "bootstrap" not in self.scenario.validation or not self.resampled.measures:
            return None
        resample = bootstrap.Bootstrap(
            self.data, {SCORE: self.method}, self.resampled, self.scenario.ties
        )
        content = [self.content, self.scenario.content(include={"measures"})]
        return resample.experiment(labels, self.people.stream, content, self.scenario.seed)


class Development:
    """A plan carried out."""

    def __init__(self, plan: Plan, *, shown: bool = True) -> None:
        self.plan, self.scenario = plan, plan.scenario
        self.cohort, scenario = plan.data.completed[0], plan.scenario
        rng = plan.people.random("selection")
        like = Training(self.cohort, scenario.horizon, scenario.ties, rng)
        cohorts = plan.imputations if plan.method.imputer else [self.cohort]
        self.trainings = plan.method.trainings(like, cohorts)
        self.ratio = _RATIOS.get(plan.form, "Hazard ratio")
        with under("terms"):
            self.built: Built = plan.method.build(self.trainings, shown=shown)
        self.fitted = plan.method.by_site(self.built.model, self.trainings)
        self.empty = self.trainings[0].fitted(Terms(()), plan.form).fit
        self.checks: dict[str, float] = {}
        """The overall tests of assumptions, as the report comes to them."""
        self.left_out: Evaluation | None = None
        self.replicates: Replicates | None = None
        self.held_out: Evaluation | None = None
        self.folds = possible_folds(plan.people.outcome, scenario.folds)

    def cross_validate(self, runner: Runner | None) -> None:
        scenario, plan = self.scenario, self.plan

        def held_out(folds: KFold, content: Any) -> Evaluation:
            folds = replace(folds, runner=runner, stream=plan.people.stream, content=content)
            methods, scoring = {SCORE: plan.method}, replace(plan.scoring, tables=False)
            how: dict[str, Any] = {"ties": scenario.ties, "seed": scenario.seed}
            return evaluate(plan.data, methods, scoring, folds, **how)

        if "cross_validation" in scenario.validation and self.folds > 1:
            self.held_out = held_out(KFold(self.folds, scenario.repeats), plan.content)
        if plan.sites:
            self.left_out = held_out(plan.sites, [plan.content, scenario.sites])

    def fits(self, terms: Terms, cause: int = EVENT, form: Form | None = None) -> list[Regression]:
        """In each imputation, with no penalty."""
        return [one.on(one.cohort, cause).fitted(terms, form).fit for one in self.trainings]

    def named(self, subset: Subset) -> list[str]:
        return [self.built.terms.blocks[place].text for place in sorted(subset)]

    @cached_property
    def test(self) -> People | None:
        """Nobody is left out of it for a gap in a candidate that was dropped."""
        test, kept = self.plan.test, [self.scenario.terms[j] for j in sorted(self.built.chosen)]
        if (
            test
            and not test.synthetic
            and test.prepared.left_out
            and 0 < len(kept) < len(self.scenario.terms)
        ):
            return People(self.scenario.model_copy(update={"terms": kept}), "test")
        return test

    def in_test(self, model: Model, test: People) -> Model:
        return self.plan.method.by_site(model, self.trainings, test.data.completed[0])

    @cached_property
    def model(self) -> Model:
        """With the description that its file carries."""
        if not (name := self.scenario.strata):
            return self.shared
        about = self.shared.description
        inputs = {name: self.fitted.described_inputs[name]} | about.inputs
        return replace(self.fitted, description=about.model_copy(update={"inputs": inputs}))

    @cached_property
    def shared(self) -> Model:
        """The same, with the baseline of all sites together."""
        people = self.plan.people
        return described(
            self.built.model,
            self.built.own.terms,
            self.cohort.columns,
            people.source,
            title=self.scenario.title,
            population=people.size,
            status="fitted to synthetic data" if people.synthetic else None,
        )

    @cached_property
    def apparent(self) -> Evaluation:
        fitted = Fixed(self.fitted, 2 if self.built.chosen else 1)
        return evaluate(self.plan.data, {SCORE: fitted}, self.plan.scoring)

    @cached_property
    def tested(self) -> Evaluation | None:
        if (test := self.test) is None:
            return None
        with under("test"):
            self.shared.assess(test.data.completed[0].columns, self.scenario.horizon)
            measures = self.plan.scoring.measures.items()
            known = {k: m for k, m in measures if test.prepared.cohort.truth or not m.needs}
            scoring = replace(self.plan.scoring, measures=known)
            return evaluate(
                self.plan.suited(test),
                {SCORE: Fixed(self.in_test(self.built.model, test))},
                scoring,
            )

    @cached_property
    def rows(self) -> list[Row]:
        """Of results.csv."""
        rows = [row | {"evaluation": "apparent"} for row in self.apparent.rows()]
        if self.replicates:
            own = self.apparent.predictions[SCORE], self.apparent.of(SCORE)
            rows += bootstrap.corrected(*own, self.plan.resampled, self.replicates)
        for label, found in (("cross_validated", self.held_out), ("sites", self.left_out)):
            if found:
                lost = found.lost_folds.get(SCORE, Counter()).total()
                each = [*found.rows(), {"measure": "failures", "estimate": lost}]
                each = [row for row in each if row["measure"] not in self.plan.method.choices]
                rows += [row | {"evaluation": label} for row in each]
        if self.tested:
            rows += [row | {"evaluation": "test"} for row in self.tested.rows()]
        return rows
