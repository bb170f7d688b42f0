"""The study: each cell of the grid run in turn, and their reports joined."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from recalsim.files import file_names
from recalsim.report import Report, Table
from recalsim.scenario import Grid
from recalsim.simulation import Experiment, Simulation
from recalsim.studies.development import comparison, score
from recalsim.studies.development.bootstrap import DEFAULT_SAMPLES
from recalsim.studies.development.comparison_report import comparison_output
from recalsim.studies.development.people import generate
from recalsim.studies.development.score_report import score_output
from recalsim.studies.development.settings import Comparison, Score
from recalsim.studies.study import Context, Output, Study

Either = Score | Comparison


def _plans(grid: Grid[Either]) -> list[score.Plan | comparison.Plan]:
    plans: list[score.Plan | comparison.Plan] = []
    for cell in grid:
        with cell.locating():
            given = cell.scenario
            plans.append(score.Plan(given) if isinstance(given, Score) else comparison.Plan(given))
    return plans


def _experiments(grid: Grid[Either]) -> list[Experiment]:
    pairs = zip(grid, _plans(grid), strict=True)
    each = (plan.experiment(cell.labels) for cell, plan in pairs if isinstance(plan, score.Plan))
    return [experiment for experiment in each if experiment]


def _develop(plan: score.Plan, labels: Mapping[str, Any], context: Context) -> Output:
    work, scenario, simulation = score.Development(plan), plan.scenario, None
    if experiment := plan.experiment(labels):
        if not (scenario.replicates or scenario.until):
            scenario = scenario.model_copy(update={"replicates": DEFAULT_SAMPLES})
        simulation = context.simulate([experiment], scenario)
        (work.replicates,) = simulation.parts
    work.cross_validate(context.runner)
    return replace(score_output(work), simulation=simulation)


def _run(grid: Grid[Either], context: Context) -> Output:
    outputs = []
    for cell, plan in zip(grid, _plans(grid), strict=True):
        with cell.locating():
            if isinstance(plan, score.Plan):
                outputs.append(_develop(plan, cell.labels, context))
            else:
                outputs.append(comparison_output(comparison.Contest(plan, context.runner)))
    return _merged(grid, outputs, context) if grid.keys else outputs[0]


def _merged(grid: Grid[Either], outputs: list[Output], context: Context) -> Output:
    """One report, in which each cell's sentences, exhibits and files carry its name."""
    names = [", ".join(f"{key} {value}" for key, value in cell.labels.items()) for cell in grid]
    report, stems = Report(outputs[0].report.title), file_names(names)
    merged = Output(_stacked(grid, [output.results for output in outputs]), report)
    for name, output in zip(names, outputs, strict=True):
        own, stem = output.report, stems[name]
        report.findings += [f"With {name}: {finding}" for finding in own.findings]
        report.exhibits += [
            replace(exhibit, name=f"{exhibit.name}-{stem}", title=f"{exhibit.title}, with {name}")
            for exhibit in own.exhibits
        ]
        report.glossary |= own.glossary
        report.methods += [text for text in own.methods if text not in report.methods]
        report.assumptions += [text for text in own.assumptions if text not in report.assumptions]
        if output.models:
            merged.models[name] = output.models["model"]
        merged.files |= {f"models/{stem}-{file}": write for file, write in output.files.items()}
    headlines = [output.report.headline.shown for output in outputs if output.report.headline]
    report.headline = Table("summary", "Each cell in brief", _stacked(grid, headlines).fillna(""))
    report.exhibits.insert(0, report.headline)
    if parts := [part for o in outputs if o.simulation for part in o.simulation.parts]:
        merged.simulation = Simulation(parts, owner=context.runner)
    return merged


def _stacked(grid: Grid[Either], tables: list[pd.DataFrame]) -> pd.DataFrame:
    labelled = [
        pd.concat([pd.DataFrame([cell.labels] * len(table)), table], axis=1)
        for cell, table in zip(grid, tables, strict=True)
    ]
    return pd.concat(labelled, ignore_index=True)


def _choose(keys: Mapping[str, Any]) -> type[Either]:
    return Comparison if "methods" in keys else Score


STUDY = Study[Either]([Score, Comparison], _run, _plans, _choose, _experiments, generate)
