"""Validate and compare risk models on a cohort."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from recalsim.errors import InputError
from recalsim.models import ModelSource
from recalsim.report import Figure, Report, Table
from recalsim.scenario import Grid
from recalsim.simulation.workers import cores
from recalsim.studies.cohort_tables import cohort_tables
from recalsim.studies.layouts import LIMITS, measures_in_columns
from recalsim.studies.scorer import ALL, Labels
from recalsim.studies.study import Context, Output, Study, results_table
from recalsim.studies.validation import tables
from recalsim.studies.validation.analysis import Analysis
from recalsim.studies.validation.figures import Figures
from recalsim.studies.validation.findings import findings, glossary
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
    parts, output = [], None
    for cell in grid:
        with cell.locating():
            analysis = _checked(cell.scenario, context.runner.workers or cores())
            rows = results_table(analysis.rows(), Labels._fields)
            parts.append(rows.assign(**cell.labels))
            if output is None:
                local = {name: one.model for name, one in analysis.inputs.local_models.items()}
                output = Output(rows, _report(analysis, rows, context), models=local)
    assert output is not None
    output.results = results_table(pd.concat(parts), [*grid.keys, *Labels._fields])
    if grid.keys:
        _add_grid(output.report, output.results, grid)
    return output


def _report(analysis: Analysis, rows: pd.DataFrame, context: Context) -> Report:
    rows = rows.drop(columns=["mcse", "exact"])
    models = list(analysis.inputs.scenario.models)
    subject = " and ".join(models) if len(models) < 3 else f"{len(models)} risk models"
    return Report(
        title=f"Validation of {subject}",
        exhibits=list(
            _exhibits(analysis, rows, Figures(analysis, rows) if context.report else None)
        ),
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


def _add_grid(report: Report, results: pd.DataFrame, grid: Grid[Validation]) -> None:
    wanted = ("observed", "oe_ratio", "calibration_slope", "harrell_c", "auc", "high_risk_share")
    overall = (results["subgroup"] == ALL) & results["measure"].isin(wanted)
    keys = {key: key for key in grid.keys} | {"model": "Model"}
    layout = partial(measures_in_columns, keys, wanted)
    report.headline = Table("grid", "Every setting", results[overall], LIMITS, layout)
    report.exhibits.insert(0, report.headline)
    first = ", ".join(f"{key} {value}" for key, value in grid.cells[0].labels.items())
    report.findings.insert(
        0,
        f"The first table covers all {len(grid)} settings, as results.csv does. "
        f"The rest of this report is for the first: {first}.",
    )


STUDY = Study([Validation], run, check, generate=generate)
