"""The study: each cell of the grid run in turn, and their reports joined."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from recalsim.exhibits.grid import Described, described_of, joint_report, joint_rows
from recalsim.exhibits.reporting import add_reporting
from recalsim.files import file_names
from recalsim.scenario import Grid
from recalsim.simulation import Experiment, Simulation
from recalsim.studies.development import comparison, draws, score
from recalsim.studies.development.cohort import OFFER, generate
from recalsim.studies.development.comparison_report import comparison_output
from recalsim.studies.development.score_report import score_output
from recalsim.studies.development.settings import Comparison, Score
from recalsim.studies.draws import with_draws
from recalsim.studies.study import RESULT_COLUMNS, Context, Output, Study, results_table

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
            scenario = scenario.model_copy(update={"replicates": score.DEFAULT_SAMPLES})
        simulation = context.simulate([experiment], scenario)
        (work.replicates,) = simulation.parts
    work.cross_validate(context.runner)
    return replace(score_output(work, context.report), simulation=simulation)


def _run(grid: Grid[Either], context: Context) -> Output:
    outputs, kinds, plans = [], set(), _plans(grid)
    pictured = described_of(grid.keys, len(grid))
    for number, cell in enumerate(grid, 1):
        plan = plans.pop(0)  # so that its people go when it is done
        kinds.add(plan.people.prepared.kind)
        with cell.locating():
            if isinstance(plan, score.Plan):
                output = _develop(plan, cell.labels, context)
            else:
                output = comparison_output(comparison.Contest(plan, context.runner))
        plan.people.data.forget()
        if number not in pictured:
            output.report.exhibits = list(output.report.tables)
        outputs.append(output)
    output = _merged(grid, outputs, context) if grid.keys else outputs[0]
    tested = isinstance(grid.first, Score) and grid.first.test is not None
    add_reporting(output.report, output.results, kinds, develops=True, evaluates=tested)
    return output


def _merged(grid: Grid[Either], outputs: list[Output], context: Context) -> Output:
    cells = [
        Described(cell.labels, output.report, output.results)
        for cell, output in zip(grid, outputs, strict=True)
    ]
    rows = joint_rows(cells)
    labels = [str(key) for key in rows if key not in (*RESULT_COLUMNS, *grid.keys)]
    merged = Output(results_table(rows, [*grid.keys, *labels]), joint_report(cells))
    stems, longest = file_names(cell.name for cell in cells), max(grid.horizons, default=None)
    for cell, output in zip(cells, outputs, strict=True):
        merged.models |= {cell.name: output.models["model"]} if output.models else {}
        merged.files |= {
            f"models/{stems[cell.name]}-{file}": write for file, write in output.files.items()
        }
        if cell.labels == {"horizon": longest}:  # its baseline covers the earlier ones too
            merged.models |= output.models
    if parts := [part for o in outputs if o.simulation for part in o.simulation.parts]:
        merged.simulation = Simulation(parts, owner=context.runner)
    return merged


def _choose(keys: Mapping[str, Any]) -> type[Either]:
    return Comparison if "methods" in keys else Score


_ONCE = Study[Either]([Score, Comparison], _run, _plans, _choose, _experiments, generate, OFFER)
STUDY = with_draws(_ONCE, draws.once, draws.source)
