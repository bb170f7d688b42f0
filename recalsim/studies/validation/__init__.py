"""Validate and compare risk models on a cohort."""

from collections.abc import Iterator

import pandas as pd

from recalsim.errors import InputError
from recalsim.models import ModelSource
from recalsim.report import Figure, Report, Table
from recalsim.scenario import Grid
from recalsim.simulation.workers import cores
from recalsim.studies.cohort_tables import cohort_tables
from recalsim.studies.scorer import Labels
from recalsim.studies.study import Context, Output, Study, results_table
from recalsim.studies.validation import tables
from recalsim.studies.validation.analysis import Analysis
from recalsim.studies.validation.figures import Figures
from recalsim.studies.validation.findings import findings, glossary
from recalsim.studies.validation.grids import MOST_DESCRIBED, Setting, joint_report
from recalsim.studies.validation.inputs import Inputs, generate
from recalsim.studies.validation.methods import assumptions, methods
from recalsim.studies.validation.settings import Validation

_MOST_COLUMNS = 4  # of subgroups, in the tables that describe the cohort


def check(grid: Grid[Validation]) -> None:
    for cell in grid:
        with cell.locating():
            _checked(cell.scenario, threads=1)


def _checked(scenario: Validation, threads: int) -> Analysis:
    """Everything is read and divided, and nothing is yet fitted or scored."""
    if scenario.until:
        raise InputError("a validation has no replicates.", "Leave this out.", key=("until",))
    inputs = Inputs(scenario)
    analysis = Analysis(inputs, threads)
    _ = analysis.measures, analysis.divisions, analysis.sites, inputs.age_bands, inputs.derivation
    for name, entry in scenario.models.items():
        if isinstance(entry, ModelSource):
            inputs.prediction(name, inputs.people.cohort)
    return analysis


def run(grid: Grid[Validation], context: Context) -> Output:
    parts, settings, models = [], [], {}
    for number, cell in enumerate(grid, 1):
        with cell.locating():
            analysis = _checked(cell.scenario, context.runner.workers or cores())
            rows = results_table(analysis.rows(), Labels._fields)
            report = _report(analysis, rows, drawn=context.report and number <= MOST_DESCRIBED)
        parts.append(rows.assign(**cell.labels))
        settings.append(setting := Setting(cell.labels, report))
        for name, local in analysis.inputs.local_models.items():
            models[f"{name}, {setting.name}" if grid.keys else name] = local.model
    results = results_table(pd.concat(parts), [*grid.keys, *Labels._fields])
    report = joint_report(settings, results) if grid.keys else settings[0].report
    return Output(results, report, models=models)


def _report(analysis: Analysis, rows: pd.DataFrame, *, drawn: bool) -> Report:
    rows = rows.drop(columns=["mcse", "exact"])
    models = list(analysis.inputs.scenario.models)
    subject = " and ".join(models) if len(models) < 3 else f"{len(models)} risk models"
    return Report(
        title=f"Validation of {subject}",
        exhibits=list(_exhibits(analysis, rows, Figures(analysis, rows) if drawn else None)),
        findings=list(findings(analysis)),
        methods=list(methods(analysis)),
        assumptions=list(assumptions(analysis)),
        glossary=glossary(analysis),
        headline=tables.headline(rows),
    )


def _exhibits(
    analysis: Analysis, rows: pd.DataFrame, figures: Figures | None
) -> Iterator[Table | Figure]:
    inputs, scores = analysis.inputs, analysis.scores
    reference = next(iter(inputs.scenario.models))
    yield from cohort_tables(inputs.people, _described_by(analysis))
    yield from tables.calibration(rows)
    yield from figures.calibration() if figures else ()
    note = "Tied risks stay together. A risk is not known where follow-up ends too early."
    yield from tables.groups("tenths", "Risk by group of predicted risk", scores.tenths, note)
    note = "A range of numbers marks groups that were merged."
    yield from tables.groups(
        "gnd_groups", "The groups of the GND tests", scores.tested_groups, note
    )
    yield from tables.discrimination(rows, inputs.scenario.specificity)
    yield from figures.discrimination() if figures else ()
    yield from tables.decisions(rows, analysis.threshold)
    yield from figures.decisions() if figures else ()
    yield from tables.comparison(rows, reference)
    yield from tables.cross_classification(scores.cells, reference)
    yield from figures.subgroups() if figures else ()
    yield from tables.subgroups(rows, analysis)
    if analysis.sites and len(analysis.pooled_sites):
        yield tables.sites(analysis.pooled_sites, analysis.sites.name)
        yield from figures.sites() if figures else ()
    if len(analysis.sensitivity):
        yield tables.sensitivity(analysis.sensitivity)
    if local := inputs.local_models:
        each = {name: one.coefficients(inputs.scenario.horizon) for name, one in local.items()}
        data = pd.concat(each, names=["model"]).reset_index("model").reset_index(drop=True)
        yield Table("coefficients", "The fitted models", data, appendix=True)
    yield from tables.failures(analysis)


def _described_by(analysis: Analysis) -> str | None:
    """The first subgroup, if it is a column with few levels."""
    subgroups = analysis.inputs.scenario.subgroups
    few = (
        subgroups and len(subgroups[0]) == 1 and len(analysis.divisions[0].labels) <= _MOST_COLUMNS
    )
    return subgroups[0][0].name if few else None


STUDY = Study([Validation], run, check, generate=generate)
