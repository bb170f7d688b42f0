"""A validation, from its grid to its output."""

from dataclasses import replace

import pandas as pd

from recalsim.cohorts import Cohort, CohortFile
from recalsim.errors import under
from recalsim.evaluation import Labels
from recalsim.exhibits import measures, subgroups
from recalsim.exhibits.censoring import add_censoring, by_site
from recalsim.exhibits.cohorts import cohort_tables, folded_tables, participants
from recalsim.exhibits.curves import Curves
from recalsim.exhibits.grid import Described, described_of, joint_report, joint_rows
from recalsim.exhibits.reporting import add_reporting
from recalsim.report import Exhibits, Report, Table
from recalsim.scenario import Grid
from recalsim.scenario.sources import unscreened
from recalsim.simulation import random_stream
from recalsim.simulation.workers import cores
from recalsim.studies.draws import Once, Source, with_draws
from recalsim.studies.study import Context, Output, Study, results_table
from recalsim.studies.validation import ages, tables
from recalsim.studies.validation.analysis import OFFER, Analysis
from recalsim.studies.validation.findings import findings
from recalsim.studies.validation.methods import assumptions, methods
from recalsim.studies.validation.settings import Derived, Validation
from recalsim.words import setting

_MOST_COLUMNS = 4  # of subgroups, in the tables that describe the cohort
_SECTIONS = ("calibration", "discrimination", "decisions")


def check(grid: Grid[Validation]) -> None:
    for cell in grid:
        with cell.locating():
            Analysis(cell.scenario, 1, cell.document.origin.horizons).check()


def run(grid: Grid[Validation], context: Context) -> Output:
    cells, models, kinds = [], {}, set()
    for number, cell in enumerate(grid, 1):
        with cell.locating():
            threads = context.runner.workers or cores()
            analysis = Analysis(cell.scenario, threads, cell.document.origin.horizons).check()
            rows = results_table(analysis.found.rows(), Labels._fields)
            drawn = context.report and number in described_of(grid.keys, len(grid))
            report = _report(analysis, rows, drawn=drawn, stacked=bool(grid.keys))
        report.findings += by_site(analysis.found)
        add_censoring(report, analysis.found.predictions)
        kinds.add(analysis.people.kind)
        cells.append(Described(cell.labels, report, rows))
        for name, model in analysis.local_models.items():
            models[f"{name}, {setting(cell.labels, plain=True)}" if grid.keys else name] = model
    results = results_table(joint_rows(cells), [*grid.keys, *Labels._fields])
    report = joint_report(cells) if grid.keys else cells[0].report
    fits = any(isinstance(entry, Derived) for entry in grid.first.models.values())
    add_reporting(report, results, kinds, develops=fits, evaluates=True)
    return Output(results, report, models=models)


def _report(analysis: Analysis, rows: pd.DataFrame, *, drawn: bool, stacked: bool) -> Report:
    rows, models = rows.drop(columns=["mcse", "exact"]), list(analysis.scenario.models)
    subject = " and ".join(models) if len(models) < 3 else f"{len(models)} risk models"
    exhibits = _exhibits(analysis, rows, drawn=drawn)
    return Report(
        title=f"Validation of {subject}",
        exhibits=[one for one in exhibits if drawn or isinstance(one, Table)],
        findings=list(findings(analysis)),
        methods=list(methods(analysis)),
        assumptions=list(assumptions(analysis)),
        glossary=measures.glossary(analysis.scoring.measures)
        | {"Brackets": "95% confidence limits"},
        headline=tables.headline(rows, stacked=stacked),
        lead=["calibration", "roc"],
    )


def _exhibits(analysis: Analysis, rows: pd.DataFrame, *, drawn: bool) -> Exhibits:
    scenario, found, scoring = analysis.scenario, analysis.found, analysis.scoring
    reference, curves = next(iter(scenario.models)), Curves(analysis.with_risks, scoring.measures)
    risks = drawn and bool(curves.found.predictions)
    yield from _cohorts(analysis)
    yield from tables.calibration(rows)
    yield from (*curves.calibration(), *ages.by_age(analysis)) if risks else ()
    note = "Tied risks stay together. A risk is not known where follow-up ends too early."
    yield from tables.groups("tenths", "Risk by group of predicted risk", found, "deciles", note)
    note = "A range of numbers marks groups that were merged."
    yield from tables.groups("gnd_groups", "The groups of the GND tests", found, "tested", note)
    yield from tables.discrimination(rows, scenario.specificity)
    yield from curves.roc(found) if drawn else ()
    yield from curves.risk_distribution() if risks else ()
    yield from tables.decisions(rows, found.threshold)
    yield from (
        (*curves.decision_curves(), *curves.at_threshold(scenario.population)) if risks else ()
    )
    covered = [name for section in _SECTIONS for name in measures.section(section)]
    yield from subgroups.further_measures(rows, scoring, covered)
    yield from subgroups.differences(rows, scoring, f"Comparison with {reference}")
    yield from tables.cross_classification(found.tables.get("cells", []), reference)
    yield from subgroups.by_subgroup(rows, scoring, found.divisions, found.sites)
    if len(analysis.sensitivity):
        yield tables.sensitivity(analysis.sensitivity)
    if len(coefficients := analysis.coefficients()):
        yield Table("coefficients", "The fitted models", coefficients, appendix=True)
    yield from tables.failures(found)


def _cohorts(analysis: Analysis) -> Exhibits:
    scenario, derivation, by = analysis.scenario, analysis.derivation, _described_by(analysis)
    both = [("Derivation", scenario.derivation, derivation)]
    both.append(("Validation", scenario.cohort, analysis.people))
    yield from participants(
        {
            f"{name} cohort" + ", synthetic" * (not isinstance(source, CohortFile)): people
            for name, source, people in both
            if people
        }
    )
    *own, characteristics = cohort_tables(analysis.people, by)
    yield from (*own, replace(characteristics, appendix=bool(derivation) and not by))
    if derivation:
        yield from folded_tables(derivation, "derivation", "derivation cohort")[:-1]


def _described_by(analysis: Analysis) -> str | None:
    """The first subgroup, if it is a column with few levels."""
    first = analysis.scenario.subgroups[0] if analysis.scenario.subgroups else []
    few = len(first) == 1 and len(analysis.found.divisions[0].labels) <= _MOST_COLUMNS
    return first[0].name if few else None


def generate(scenario: Validation) -> dict[str, Cohort]:
    cohorts, work = {}, Analysis(scenario)
    for key in ("cohort", "derivation"):
        if not isinstance(source := getattr(scenario, key), CohortFile | None):
            with under(key):
                population = unscreened(source, work.all_needs(key), scenario.horizon, work.terms)
                rng = random_stream(scenario.seed, key)
                cohorts[key] = population.anew(rng).sample(rng)
    return cohorts


def _once(scenario: Validation) -> Once:
    """One validation among many, under `draws`."""
    work = Analysis(scenario).check()
    rows = [row | {"evaluation": "sample"} for row in work.found.rows()]
    return Once(rows, {"sample": work.found}, work.models, work.scoring, work.people.incomplete)


def _source(scenario: Validation) -> Source:
    work = Analysis(scenario)
    return Source(scenario.cohort, work.all_needs("cohort"), work.terms)


STUDY = with_draws(Study([Validation], run, check, generate=generate, offer=OFFER), _once, _source)
