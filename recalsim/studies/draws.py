"""`draws`: a study repeated on synthetic cohorts, and its models scored in their population."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from recalsim.arrays import Columns
from recalsim.cohorts import Cohort, CohortFile, Imputed, Need
from recalsim.doubts import collecting
from recalsim.errors import EstimationError, InputError, as_failure
from recalsim.evaluation import ALL, Evaluation, Labels, Scoring, evaluate
from recalsim.evaluation.evaluation import Row
from recalsim.evaluation.settings import Repeatable
from recalsim.exhibits import draws as shown
from recalsim.exhibits.draws import PEOPLE, POPULATION, RISKS, STUDIED
from recalsim.expressions import Expression
from recalsim.methods.method import Fixed
from recalsim.metrics import MEASURES, Estimate
from recalsim.models import Model
from recalsim.populations.population import PILOT, Population
from recalsim.populations.settings import SITE
from recalsim.scenario import Grid
from recalsim.scenario.common import WORDING
from recalsim.scenario.sources import load_population
from recalsim.simulation import Experiment, Record, random_stream
from recalsim.simulation.experiment import with_parts
from recalsim.studies.study import Context, Output, Study, results_table

S = TypeVar("S", bound=Repeatable)
_MOST_NEW = 200_000  # people who stand for the population in one draw
_MOST_TRIALS = 20
_STREAM = "draws"  # the study takes each cohort's own stream from the seed
_LABELS = ("evaluation", "model", "reference", "subgroup")
_TESTS = ("_p", "_reject", "_chi2", "_df")
_INNER = {"replicates": "resamples", "failures": "failed_resamples"}  # those names count draws
_APART = (POPULATION, "test", "optimism")  # these do not estimate the population's value


class Once(NamedTuple):
    """What a study found in one cohort. Each row has an `evaluation`."""

    rows: Sequence[Row]
    found: Mapping[str, Evaluation]
    """By `evaluation`, for their failures."""
    models: Mapping[str, Model]
    scoring: Scoring
    cohort: Cohort
    fill: Callable[[Imputed, np.random.Generator], Imputed] | None = None
    """How it treats the gaps of those who are scored, if not as the cohort says."""


class Source(NamedTuple):
    """As `load_population` takes them."""

    settings: Any
    needs: Mapping[str, Need]
    terms: Sequence[Expression]


@dataclass(frozen=True, eq=False)
class _Draw(Generic[S]):
    """The study as it runs alone, under a seed of the draw's own."""

    scenario: S
    once: Callable[[S], Once]
    population: Population
    everywhere: Population
    """The same over all sites, if each draw has its own; and otherwise `population`."""
    panel: Columns | None = None
    """The same people in every draw."""
    places: Sequence[tuple[Any, ...]] = ()
    studied: Sequence[str] = ()
    """The estimates whose bias and coverage are found."""

    @property
    def size(self) -> int:
        return min(max(PILOT, 10 * self.population.n), _MOST_NEW)

    @property
    def new_sites(self) -> bool:
        """If so, the population is that of sites, and no one site has a value in it."""
        return self.everywhere is not self.population

    def notes(self) -> Iterator[str]:
        yield from self.population.notes
        if self.population.followed() is not self.population:
            yield (
                "Loss to follow-up depends on risk or stratum. None of the new people are lost, so "
                "any bias that it causes shows as a difference from the population."
            )

    def run(self, rng: np.random.Generator) -> Once:
        with collecting():  # what is doubtful was said before the draws
            found = self.once(_reseeded(self.scenario, rng))
        truth = {"truth": MEASURES["truth"]} if found.cohort.truth else {}
        measures = {**found.scoring.measures, **truth}
        options = replace(found.scoring.options, intervals=False)
        scoring = replace(found.scoring, measures=measures, options=options, tables=False)
        if self.new_sites and any(SITE in model.inputs for model in found.models.values()):
            cause = "a model that uses the site cannot be scored in new sites."
            raise InputError(cause, 'Leave out "redraw".', key=("draws",))
        methods = {name: Fixed(model) for name, model in found.models.items()}

        def scored(population: Population, how: Scoring) -> Evaluation:
            people = population.followed().imputed(rng, self.size)
            return evaluate(found.fill(people, rng) if found.fill else people, methods, how)

        new = scored(self.population, scoring)
        if self.new_sites:  # a few large sites give the pooled values, but many give the rest
            sites = None if scoring.sites == SITE else scoring.sites
            both = new.estimates | scored(self.everywhere, replace(scoring, sites=sites)).estimates
            new.estimates = {k: v for k, v in both.items() if f"{SITE}: " not in k.subgroup}
        # A test in so many people would say nothing of the study.
        estimates = (row for row in new.rows() if not row["measure"].endswith(_TESTS))
        rows = [row | {"evaluation": POPULATION} for row in estimates]
        rows += [r | {"measure": _INNER.get(r["measure"], r["measure"])} for r in found.rows]
        return found._replace(rows=rows, found={**found.found, POPULATION: new})

    def __call__(self, rng: np.random.Generator, record: Record) -> None:
        places = {labels: row for row, labels in enumerate(self.places)}
        with as_failure():
            found = self.run(rng)
        record.keep("cohort", found.cohort)
        numbers: dict[tuple[Any, ...], dict[str, Any]] = {}
        for row in found.rows:
            value = Estimate(*(row.get(k, math.nan) for k in ("estimate", "se", "lower", "upper")))
            numbers.setdefault(_labels(row), {})[row["measure"]] = value
        for labels in numbers.keys() & places.keys():
            true = {} if labels[0] in _APART else numbers.get((POPULATION, *labels[1:]), {})
            truths = {f"{name}_truth": true[name] for name in self.studied if name in true}
            record.put(places[labels], numbers[labels] | truths)
        for way, one in found.found.items():
            rows = {Labels(*key[1:]): [place] for key, place in places.items() if key[0] == way}
            replace(one, estimates={}).record(record, rows)
        for name, model in found.models.items():
            with suppress(InputError):  # the population's scores have failed, and say why
                risks = model.risk(self.panel or {}, self.scenario.horizon)
                record.put(
                    places[POPULATION, name, None, ALL], dict(zip(RISKS, risks, strict=True))
                )


def _reseeded(scenario: S, rng: np.random.Generator) -> S:
    return scenario.model_copy(update={"seed": int(rng.integers(2**63))})


def _labels(row: Row) -> tuple[Any, ...]:
    return row["evaluation"], row["model"], row.get("reference"), row.get("subgroup", ALL)


@dataclass(frozen=True, eq=False)
class _Cell:
    experiment: Experiment
    draw: _Draw[Any]
    truth: Any
    """The true risks of the panel, if they are known."""
    trial: Once
    """Of the grid's first cell, since each would hold its people."""


def _cell(draw: _Draw[S], labels: Mapping[str, Any], earlier: Sequence[_Cell]) -> _Cell:
    """The first draws that work show what there is to record."""
    scenario, trials, failure = draw.scenario, list[Once](), None
    for rng in np.random.default_rng(0).spawn(_MOST_TRIALS):
        try:
            trials.append(draw.run(rng))
        except EstimationError as error:
            failure = error
            continue
        if trials[2:] or not any(one.failures for one in trials[-1].found.values()):
            break
    if failure and not trials:
        raise failure
    rows, pilot = [row for trial in trials for row in trial.rows], draw.population.pilot
    first = next(iter(trials[0].models.values()))
    risks = pilot.truth.risk if pilot.truth else first.risk(pilot.columns, scenario.horizon)
    panel = pilot.take(risks.argsort()[(2 * np.arange(PEOPLE) + 1) * len(pilot) // (2 * PEOPLE)])
    wanted = [(POPULATION, name, None, ALL) for name in trials[0].models]
    places = list(dict.fromkeys([*map(_labels, rows), *wanted]))
    scoring = trials[0].scoring
    measures = [*(row["measure"] for row in rows), *scoring.names()]
    own = (measure for key, measure in scoring.measures.items() if key not in MEASURES)
    studied = [*STUDIED, *(n for m in own for n, q in m.outputs.items() if q.has_se)]
    measures += [*(part for n in studied if n in measures for part in with_parts(n)), *RISKS]
    measures = list(dict.fromkeys(measures))
    draw = replace(draw, panel=panel.columns, places=places, studied=studied)
    experiment = Experiment(
        draw,
        [{**labels, **dict(zip(_LABELS, place, strict=True))} for place in places],
        measures,
        _STREAM,
        scenario.content(exclude=WORDING),
        [name for name in measures if name.startswith("chose ")],
    )
    return _Cell(
        experiment,
        draw,
        panel.truth and panel.truth.risk,
        earlier[0].trial if earlier else trials[0],
    )


def _run(grid: Grid[S], cells: Sequence[_Cell], context: Context) -> Output:
    counted = grid.first.model_copy(update={"replicates": grid.first.draws})
    simulation = context.simulate([cell.experiment for cell in cells], counted)
    rows, people = [simulation.results[~simulation.results["measure"].isin(RISKS)]], []
    for cell, part in zip(cells, simulation.parts, strict=True):
        own, summaries = shown.instability(part, cell.truth, cell.draw.scenario.threshold)
        people.append(own)
        rows += summaries
    results = results_table(pd.concat(rows), [*grid.keys, *_LABELS])
    sizes = {c.draw.population.n: c.draw.size for c in cells}
    thresholds = {c.draw.scenario.threshold for c in cells}
    first = cells[0].trial.scoring, cells[0].trial.found[POPULATION]
    report = shown.report(grid, results, simulation, people, first, sizes, thresholds)
    report.assumptions += dict.fromkeys(note for cell in cells for note in cell.draw.notes())
    if cells[0].draw.new_sites:
        report.findings.append(shown.of_new_sites(results))
    return Output(results, report, simulation)


def with_draws(
    study: Study[Any], once: Callable[[S], Once], source: Callable[[S], Source]
) -> Study[Any]:
    """The same study, which under `draws` repeats `once` and scores its models in `source`."""

    def draws_of(grid: Grid[S]) -> list[_Draw[S]]:
        found = []
        for cell in grid:
            with cell.locating():
                settings, needs, terms = source(scenario := cell.scenario)
                if isinstance(settings, CohortFile):
                    remedy = "Describe a synthetic cohort; `like` takes its margins from a file."
                    raise InputError("a file cannot be drawn again.", remedy, key=("draws",))
                population = load_population(settings, ("cohort",), needs, scenario.horizon, terms)
                threshold = scenario.stand_in(population.expected(scenario.horizon)[0])
                same = {"threshold": threshold, "draws": None, "until": None}
                everywhere = population.anew(None)
                found.append(_Draw(scenario.model_copy(update=same), once, population, everywhere))
        return found

    def cells(grid: Grid[S]) -> list[_Cell]:
        found: list[_Cell] = []
        for cell, draw in zip(grid, draws_of(grid), strict=True):
            with cell.locating():
                found.append(_cell(draw, cell.labels, found))
        return found

    def repeated(grid: Grid[Any]) -> bool:
        return bool(getattr(grid.first, "draws", None))

    def check(grid: Grid[S]) -> object:
        if repeated(grid):
            pairs = zip(grid, draws_of(grid), strict=True)
            grid = replace(grid, cells=tuple(replace(c, scenario=d.scenario) for c, d in pairs))
        return study.check(grid)

    def experiments(grid: Grid[S]) -> Sequence[Experiment]:
        if repeated(grid):
            return [cell.experiment for cell in cells(grid)]
        return study.experiments(grid) if study.experiments else []

    def run(grid: Grid[S], context: Context) -> Output:
        return _run(grid, cells(grid), context) if repeated(grid) else study.run(grid, context)

    def generate(scenario: S) -> Mapping[str, Cohort]:
        if getattr(scenario, "draws", None):
            scenario = _reseeded(scenario, random_stream(scenario.seed, _STREAM))
        return study.generate(scenario) if study.generate else {}

    return replace(study, run=run, check=check, experiments=experiments, generate=generate)
