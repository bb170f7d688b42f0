"""A recalibration study, from its grid to its output."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from recalsim.cohorts import Cohort
from recalsim.errors import under
from recalsim.evaluation import ALL, Evaluation, Labels
from recalsim.evaluation.evaluation import Row
from recalsim.exhibits.censoring import add_censoring, by_site
from recalsim.methods.method import Fixed
from recalsim.metrics import MEASURES, Estimate, Prediction
from recalsim.models.assumed import assuming
from recalsim.populations.population import Population
from recalsim.progress import counted
from recalsim.scenario import Grid
from recalsim.simulation import Experiment, random_stream
from recalsim.studies.recalibration import country_report, description, shared_effects, updates
from recalsim.studies.recalibration.country import FromStatistics, is_table
from recalsim.studies.recalibration.replicate import Batch
from recalsim.studies.recalibration.report import report
from recalsim.studies.recalibration.settings import Recalibration
from recalsim.studies.recalibration.setup import OFFER, Plan, new_plan, plans, stream
from recalsim.studies.recalibration.view import View
from recalsim.studies.study import Context, Output, Study


def run(grid: Grid[Any], context: Context) -> Output:
    if isinstance(grid.first, FromStatistics):
        return country_report.run(grid)
    planned = _checked(grid)
    if not planned[0].simulated:
        return _run_real(grid, planned)
    simulation = context.simulate([plan.experiment() for plan in planned], grid.first)
    view = View.of(grid, planned, simulation.results)
    count = simulation.parts[planned.index(view.plan)].count
    described = report(view, description.first_draws(view, count), simulation=simulation)
    if grid.first.estimated_effects:
        shared_effects.add_shared_effects(described, view, context, count)
    return Output(_as_asked(view), described, simulation, one_reference=True)


def _run_real(grid: Grid[Recalibration], planned: list[Plan]) -> Output:
    rows, lacking, draws, found = list[Row](), list[str](), {}, dict[Batch, Evaluation]()
    uneven = list[str]()
    pictured = {task.batch for task in View(grid, planned, pd.DataFrame()).tasks}
    for plan in counted(planned, "Cohorts"):
        draws[plan] = draw = plan.replicate.draw(random_stream(grid.first.seed, "folds"))
        for batch in counted(plan.batches.values(), "Scores"):
            found[batch] = draw.evaluate(batch)
            uneven += by_site(found[batch], f" in {batch.target}")
            if batch not in pictured:
                found[batch].predictions = {}
                for people in draw.cohorts.values():
                    people.forget()
        rows += _rows(plan, found)
        lacking += _lacking(plan, found)
    view = View.of(grid, planned, pd.DataFrame(rows))
    draw = draws[view.plan]
    learnt = updates.models(view, draw)
    changes = list(updates.table(view, draw, learnt))
    described = report(view, [(draw, found)], list(dict.fromkeys(lacking)), changes)
    described.findings += dict.fromkeys(uneven)
    add_censoring(described, _named(view, found))
    output = Output(_as_asked(view), described, one_reference=True)
    # A remedy is learnt for one horizon, so each of a list has its own.
    for horizon in view.reference.document.origin.horizons or [None]:
        own = replace(view, at={"horizon": horizon}) if horizon else view
        each = learnt if own.plan is view.plan else updates.models(own, draws[own.plan])
        for task, model in each.items():
            name = "-".join(task.labels.values())
            name += f"-horizon {horizon}" if horizon else ""
            while name in output.models:  # as with a-b to c, and a to b-c
                name += "-2"
            assumed = own.plan.prepared[task.route.target].constants
            fixed = isinstance(task.method, Fixed)
            output.models[name] = model if fixed else assuming(model, assumed)
    return output


def _named(view: View, found: Mapping[Batch, Evaluation]) -> dict[str, Prediction]:
    routes = {task: view.routes[task.route.source, task.route.target] for task in view.tasks}
    return {f"{t.name} ({r})": found[t.batch].predictions[t.content] for t, r in routes.items()}


def _rows(plan: Plan, found: Mapping[Batch, Evaluation]) -> Iterator[Row]:
    scores: list[dict[str, Estimate]] = [{} for _ in plan.labels]
    for batch in plan.batches.values():
        unknown = {
            n: Estimate(math.nan) for m in batch.scoring.measures.values() for n in m.outputs
        }
        for labels, places in batch.places.items():
            own = found[batch].estimates.get(labels, {})
            if labels.reference is None and labels.subgroup == ALL:
                own = own | {name: nothing for name, nothing in unknown.items() if name not in own}
            for row in places:
                scores[row] |= own
    for task, names, own in zip(plan.tasks, plan.labels, scores, strict=True):
        if error := found[task.batch].unfitted.get(task.content):
            with under(*task.key):
                raise error
        yield from (names | {"measure": name} | asdict(value) for name, value in own.items())


def _lacking(plan: Plan, found: Mapping[Batch, Evaluation]) -> Iterator[str]:
    for task in dict.fromkeys(plan.tasks):
        where, own = f"{task.name} in {task.route.target}", found[task.batch]
        for (labels, measure), cause in own.failures.items():
            if labels == Labels(task.content):
                yield f"{where} has no result for {measure}: {cause}"
        for cause, count in own.lost_folds.get(task.content, {}).items():
            yield f"{where} gave no model in {count} of the folds, which are left out: {cause}"


def _as_asked(view: View) -> pd.DataFrame:
    """O/E is always worked out for the report, but is a result only when it was asked for."""
    rows, first = view.everything, view.grid.first
    if "oe" in (first.measures or ["oe"]) or first.sites:
        return rows
    return rows[~rows["measure"].isin(list(MEASURES["oe"].outputs))].reset_index(drop=True)


def experiments(grid: Grid[Any]) -> Sequence[Experiment]:
    if not isinstance(grid.first, Recalibration):
        return []
    return [plan.experiment() for plan in plans(grid) if plan.simulated]


def generate(scenario: Recalibration | FromStatistics) -> dict[str, Cohort]:
    if isinstance(scenario, FromStatistics):
        return {}
    rng = random_stream(scenario.seed, stream(scenario))
    sources = new_plan(scenario).cohorts.items()
    drawn = {name: source.anew(rng) for name, source in sources if isinstance(source, Population)}
    return {name: source.sample(rng) for name, source in drawn.items()}


def _checked(grid: Grid[Recalibration]) -> list[Plan]:
    planned = plans(grid)
    for plan in planned if grid.first.estimated_effects else ():
        shared_effects.described(plan)
    return planned


def _check(grid: Grid[Any]) -> object:
    return (country_report.planned if isinstance(grid.first, FromStatistics) else _checked)(grid)


def _schema(keys: Mapping[str, Any]) -> type[Recalibration | FromStatistics]:
    cohorts = keys.get("cohorts")
    tabled = isinstance(cohorts, dict) and any(map(is_table, cohorts.values()))
    return FromStatistics if tabled else Recalibration


STUDY: Study[Any] = Study(
    [Recalibration, FromStatistics], run, _check, _schema, experiments, generate, OFFER
)
