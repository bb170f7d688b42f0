"""Each cell of a simulated scenario, resolved into a population, a truth and an experiment."""

import math
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from recalsim.arrays import Floats
from recalsim.cohorts import Cohort, CohortFile, expression_needs
from recalsim.errors import InputError, under
from recalsim.evaluation import ALL
from recalsim.evaluation.gains import NAMES
from recalsim.evaluation.impact import IMPACTS
from recalsim.evaluation.support import experiment_of
from recalsim.expressions import Expression
from recalsim.methods.nested import Marked, NestedTerms
from recalsim.metrics.quantities import Scores
from recalsim.populations.composite import Screened
from recalsim.populations.normal_theory import CensoredPopulation
from recalsim.populations.population import Population
from recalsim.scenario import Cell, Grid
from recalsim.scenario.cohort_settings import stated_limits
from recalsim.scenario.common import WORDING
from recalsim.scenario.sources import load_population, recorded_predictors
from recalsim.simulation import Experiment, random_stream
from recalsim.studies.marker.replicate import Replicate
from recalsim.studies.marker.settings import GeneratedScenario, NormalScenario, Simulated
from recalsim.studies.marker.truth import exact_values

_NEED_A_SIZE = ("replicates", "until", "fresh_n", "bootstrap", "design", "subgroups", "sites")
LEAST_EVENTS = 5
MAX_VALUES = 200_000_000


@dataclass(frozen=True, eq=False)
class Source:
    """A population, with what the checks need to know of it."""

    marked: Marked
    content: Any
    """Plain data that says what is drawn."""
    n: int | None
    event_rate: float
    event_share: float
    """The share whose event is seen."""
    kind: str
    truth: bool = False
    notes: tuple[str, ...] = ()
    followed: Marked | None = None
    """Those of `complete` with nobody lost, if that loss could bias a measure."""
    complete: Marked | None = None
    """The same people with no limit of detection, in whom the truth is found."""

    @property
    def population(self) -> Population:
        return self.marked.population

    @property
    def censored(self) -> bool:
        return self.kind != "binary"

    @property
    def width(self) -> int:
        return len(self.marked.terms.terms.names)


def _normal(scenario: NormalScenario) -> Source:
    population = scenario.population()
    population.check()
    return Source(
        Marked.of(population, scenario.horizon),
        astuple(population),
        scenario.n,
        population.event_rate,
        population.event_share,
        "competing" if scenario.competing_rate else "censored" if scenario.horizon else "binary",
    )


def _generated(scenario: GeneratedScenario) -> Source:
    cohort, added = scenario.cohort, {name for m in scenario.markers for name in m.names}
    assert not isinstance(cohort, CohortFile)
    with under("cohort"):
        names = [] if scenario.terms else recorded_predictors(cohort, scenario.horizon)
    terms = scenario.terms or [Expression.column(name) for name in names if name not in added]
    if not terms:
        raise InputError("there is no baseline model.", 'Add "terms".', key=("markers",))
    everything = [*terms, *scenario.markers]
    needs = scenario.with_grouping(expression_needs(everything))
    population = load_population(cohort, ("cohort",), needs, scenario.horizon, everything)
    nested = NestedTerms.learn(terms, scenario.markers, population.reference())
    content = [cohort.stream(), scenario.horizon, [term.text for term in everything], len(terms)]
    notes = tuple(population.notes)
    if isinstance(population, Screened) and "missing" not in population.rules:
        notes += ("People with a missing value are left out.",)
    complete = population
    if biasing := population.followed() is not population:
        notes += ("The true values are those of the fitted models in people who are never lost.",)
    if isinstance(complete, Screened) and stated_limits(cohort):
        free = {"lower_limit": None, "upper_limit": None}
        columns = {n: c.model_copy(update=free) for n, c in complete.rules["columns"].items()}
        complete = replace(complete, rules={**complete.rules, "columns": columns})
        notes += ("The true values are those of markers with no limit of detection.",)
    return Source(
        Marked(population, nested, scenario.horizon),
        content,
        population.n,
        *population.expected(scenario.horizon),
        kind=population.kind,
        truth=population.knows_truth,
        notes=notes,
        followed=Marked(complete.followed(), nested, scenario.horizon) if biasing else None,
        complete=Marked(complete, nested, scenario.horizon),
    )


class Setup:
    """Building one checks it. Nothing is drawn until the truth or the experiment is asked for."""

    def __init__(self, cell: Cell[Simulated], large_samples: dict[str, "LargeSample"]) -> None:
        self.cell, self.labels, self._large_samples = cell, cell.labels, large_samples
        self.scenario = scenario = cell.scenario
        with cell.locating():
            if isinstance(scenario, NormalScenario):
                self.source = _normal(scenario)
            else:
                assert isinstance(scenario, GeneratedScenario)
                self.source = _generated(scenario)
            source, terms = self.source, self.source.marked.terms
            kind, weighted = source.kind, scenario.design != "cohort"
            how = {"weighted": weighted, "truth": source.truth}
            self.scoring = scenario.nested_scoring(terms, kind, source.event_rate, **how)
            self.measures, self.options = self.scoring.measures, self.scoring.options
            self.subgroups = [ALL]
            if scenario.subgroups or scenario.sites:
                self.subgroups = self.scoring.subgroup_labels(source.population.reference())
            self.names = [name for measure in self.measures for name in NAMES.get(measure, ())]
            if "lr_test" in self.measures and source.width == len(terms.base.names) + 1:
                self.names.append("marker_coefficient")
            self.names += list(IMPACTS) * bool(scenario.impact)
            known = exact_values(self.source.population, self.options)
            self.exact = {name: known[name] for name in self.names if name in known}
            self._check()

    def _check(self) -> None:
        scenario, source = self.scenario, self.source
        size = ("n",) if isinstance(scenario, NormalScenario) else ("cohort", "n")
        if source.n is None:
            for key in _NEED_A_SIZE:
                if key in scenario.model_fields_set and getattr(scenario, key):
                    remedy = 'Add "n", or leave this out for the true values alone.'
                    raise InputError("a simulation needs a cohort size.", remedy, key=(key,))
            if not self.names:
                raise InputError("a test has no true value.", 'Add "n".', key=("measures",))
        takes_all = source.censored or scenario.design.endswith("case_cohort")
        if scenario.design != "cohort" and scenario.cases and takes_all:
            raise InputError("this design takes every case.", "Leave this out.", key=("cases",))
        self._check_size(source.n, size)
        self._check_size(scenario.fresh_n, ("fresh_n",))
        if len(self.exact) < len(self.names):
            self._check_size(scenario.truth_n, ("truth_n",))
        expected = (source.n or 0) * source.event_share
        if scenario.design != "cohort" and (scenario.cases or 0) > expected * (1 + 1e-9):
            cause = f"the cohort is expected to have only {expected:,.0f} cases."
            raise InputError(cause, 'Sample fewer, or raise "n".', key=("cases",))

    def _check_size(self, people: int | None, key: tuple[str, ...]) -> None:
        if people is None:
            return
        source = self.source
        shares = {"events": source.event_share, "non-events": 1 - source.event_rate}
        if isinstance(population := source.population, CensoredPopulation):
            staying = math.exp(-population.dropout_rate * population.horizon)
            shares["people followed to the horizon"] = shares["non-events"] * staying
        for kind, share in shares.items():
            if people * share < LEAST_EVENTS * (1 - 1e-9):
                raise InputError(
                    f"{people:,} people give too few expected {kind}: {people * share:.2g}.",
                    f"At least {LEAST_EVENTS} are needed. Raise the size, or change the rates.",
                    key=key,
                )
        if people * source.width > MAX_VALUES:
            raise InputError(f"people times terms is over the limit of {MAX_VALUES:,}.", key=key)

    def draw(self, purpose: str, people: int, marked: Marked | None = None) -> Cohort:
        """A sample apart from the replicates."""
        rng = random_stream(self.scenario.seed, [purpose, self.source.content])
        return (marked or self.source.complete or self.source.marked).draw(rng, people)

    @property
    def _large(self) -> "LargeSample":
        asked = self.options, self.names, self.scenario.impact
        key = repr([self.source.content, self.scenario.truth_n, asked])
        if key not in self._large_samples:
            with self.cell.locating():
                people, values = self.draw("truth", self.scenario.truth_n), Scores()
                never_lost = self.source.followed
                followed = never_lost and self.draw("truth", self.scenario.truth_n, never_lost)
                # One at a time, as each holds a value for every person.
                for measure in ["lr_test", *filter(NAMES.__contains__, self.measures)]:
                    values |= (own := self.scoring.estimates(people, measure))
                    if followed:
                        fresh = self.scoring.estimates(followed, measure, taught=people)
                        for name in own.keys() & fresh.keys():
                            values[name] = own[name].moved(
                                fresh[name].estimate - own[name].estimate
                            )
                fit = self.scoring.terms.fit(people, self.scenario.horizon).base.fit
            self._large_samples[key] = LargeSample(values, fit.coefficients)
        return self._large_samples[key]

    @cached_property
    def approximate(self) -> Scores:
        """The true values that have no formula."""
        return {name: self._large.values[name] for name in self.names if name not in self.exact}

    def truth(self, name: str) -> float:
        return self.exact[name] if name in self.exact else self.approximate[name].estimate

    @cached_property
    def replicate(self) -> Replicate | None:
        scenario, source = self.scenario, self.source
        if source.n is None:
            return None
        width = len(source.marked.terms.base.names)
        sampler = scenario.sampler(source.n, timed=source.censored)
        matched_on_several = sampler and sampler.strata > 1 and width > 1
        last = source.marked.terms.terms.matrix(source.population.reference())[:, -1]
        return Replicate(
            source.marked,
            source.n,
            replace(self.scoring, naive=True),
            self.subgroups,
            {name: self.truth(name) for name in self.names},
            sampler,
            self._large.coefficients if matched_on_several else np.eye(width)[0],
            scenario.fresh_n,
            scenario.bootstrap,
            source.kind == "competing",
            "marker_coefficient" in self.names and len(np.unique(last)) > 2,
        )

    @property
    def stream(self) -> Any:
        return [self.source.content, self.source.n]

    @cached_property
    def experiment(self) -> Experiment | None:
        if (replicate := self.replicate) is None:
            return None
        content = self.scenario.content(exclude={"replicates", "until", *WORDING})
        rows = [
            self.labels | ({"subgroup": s} if self.subgroups[1:] else {}) for s in self.subgroups
        ]
        experiment = Experiment(replicate, rows, [], self.stream, content, replicate.rates)
        return experiment_of(
            experiment, replicate.names, list(self.measures.values()), self.scenario.seed
        )


@dataclass(frozen=True, eq=False)
class LargeSample:
    values: Scores
    coefficients: Floats
    """Of the baseline model."""


def set_up(grid: Grid[Simulated]) -> list[Setup]:
    large_samples: dict[str, LargeSample] = {}
    return [Setup(cell, large_samples) for cell in grid]
