"""Present a model: its equation, points, a risk chart, vascular age and a calculator page."""

from recalsim.arrays import Columns
from recalsim.cohorts import load_predictors, model_needs
from recalsim.errors import under
from recalsim.report import Report
from recalsim.scenario import Grid
from recalsim.studies.packaging.presenting import about, add_package, checked_horizon
from recalsim.studies.packaging.settings import Packaging, PackagingScenario
from recalsim.studies.study import Context, Output, Study, results_table

__all__ = ["STUDY", "Packaging", "add_package"]


def _people(scenario: PackagingScenario, notes: list[str]) -> Columns | None:
    model = scenario.model.model
    with under("horizon"):
        horizon = checked_horizon(model, scenario.horizon)
    with under("packaging"):
        scenario.packaging.applied_to(model, None)
    if scenario.cohort is None:
        return None
    with under("cohort"):
        people = load_predictors(scenario.cohort, model_needs(model), seed=scenario.seed)
        notes += [*people.notes, *model.assess(people.columns, horizon).notes]
    return people.columns


def _run(grid: Grid[PackagingScenario], context: Context) -> Output:
    scenario, model = grid.first, grid.first.model.model
    report = Report(model.description.title or scenario.model.name)
    people = _people(scenario, report.assumptions)
    output = Output(results_table([], []), report, models={"model": model})
    measures = add_package(output, model, scenario.horizon, scenario.packaging, people)
    rows = [{"measure": name, "estimate": value} for name, value in measures.items()]
    output.results = results_table(rows, [])
    report.assumptions += about(model)
    return output


STUDY = Study([PackagingScenario], _run, lambda grid: _people(grid.first, []))
