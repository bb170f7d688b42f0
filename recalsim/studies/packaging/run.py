"""Present a model: its equation, points, a risk chart, vascular age and a calculator page."""

from typing import Literal, Self

from pydantic import Field, model_validator

from recalsim.arrays import Columns
from recalsim.cohorts import PredictorFile, load_predictors, model_needs
from recalsim.errors import InputError, under
from recalsim.exhibits.package import about, add_package, checked_horizon
from recalsim.models import ModelSource
from recalsim.presentation.settings import Packaging
from recalsim.report import Report
from recalsim.scenario import Grid, Scenario
from recalsim.studies.study import Context, Output, Study, results_table


class PackagingScenario(Scenario):
    """Present any model as an equation, points, a chart, vascular age and a calculator."""

    study: Literal["packaging"]
    """The kind of study."""
    model: ModelSource
    """The model to present."""
    cohort: PredictorFile | None = None
    """People on whom to measure the error of the points. They need no outcome."""
    packaging: Packaging = Field(default_factory=Packaging)
    """How to present it."""

    @model_validator(mode="after")
    def _one_model(self) -> Self:
        if not self.model.model.writable:
            raise InputError(
                "a function or a classifier has no equation to present.", key=("model",)
            )
        if self.vary:
            raise InputError("packaging presents one model.", "Leave it out.", key=("vary",))
        return self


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
    report = Report(model.description.title or scenario.model.name, lead=["risk_chart"])
    report.findings += [s for s in about(model) if s.startswith(("Outcome:", "Population:"))]
    people = _people(scenario, report.assumptions)
    saved = scenario.packaging.applied_to(model, None)  # a file holds nothing of the cohort
    output = Output(results_table([], []), report, models={"model": saved})
    measures = add_package(
        report,
        output.files,
        model,
        scenario.horizon,
        scenario.packaging,
        people,
        scenario.exact_event_times,
    )
    rows = [{"measure": name, "estimate": value} for name, value in measures.items()]
    output.results = results_table(rows, [])
    report.assumptions += [line for line in about(model) if line not in report.findings]
    return output


STUDY = Study([PackagingScenario], _run, lambda grid: _people(grid.first, []))
