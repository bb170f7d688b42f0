"""A scan of the user's own cohort or sample."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import pandas as pd

from recalsim.cohorts import Imputed, expression_needs, merge_needs
from recalsim.cohorts.censored import beyond_limits
from recalsim.errors import under
from recalsim.exhibits.cohorts import cohort_tables
from recalsim.metrics.measures import quantity
from recalsim.report import Report, Table
from recalsim.report.numbers import interval, listing, number, percent
from recalsim.scenario import Cell, Grid
from recalsim.scenario.sources import load_people
from recalsim.studies.marker import real, scan_report, wording
from recalsim.studies.marker.scan import Scanned, Scanner
from recalsim.studies.marker.scan_settings import DataScan
from recalsim.studies.study import Output, results_table

_MOST_SHOWN = 30
_MOST_NOTES = 20
_MOST_DESCRIBED = 6


@dataclass(frozen=True, eq=False)
class Loaded:
    scanner: Scanner
    people: Imputed
    causes: dict[str, str]
    tables: Sequence[Table]
    notes: Sequence[str]


def load(cell: Cell[DataScan]) -> Loaded:
    from recalsim.cohorts.column_names import file_columns

    scenario = cell.scenario
    with cell.locating():
        needs, design = real.needs_of(scenario), real.assayed_of(scenario, ())
        with under("cohort"):
            columns = file_columns(scenario.cohort)
        markers = scenario.scanned(columns, {*needs, *(design.names if design else ())})
        own = {n: need for n, need in expression_needs(markers.values()).items() if n not in needs}
        optional = {n: replace(need, required=False, scanned=True) for n, need in own.items()}
        how = merge_needs(needs, optional), scenario.horizon, scenario.seed
        prepared = load_people(
            scenario.cohort, ("cohort",), *how, assayed=real.assayed_of(scenario, own)
        )
        tables = list(cohort_tables(replace(prepared, spare={*prepared.spare, *own})))
        people, baseline, notes = real.with_baseline(scenario, prepared)
        del prepared  # it holds every marker again, in the file's order
        first = people.completed[0]
        scanner = Scanner.of(scenario, baseline, markers, first, first.weights is not None)
        if scenario.sampling and scenario.sampling.sets:
            scanner = replace(scanner, sets=scenario.sampling.sets, most=0)
        people, causes = scanner.measured(people)
    notes = [*notes[:_MOST_NOTES]] + [f"There were {len(notes):,} such notes in all."] * (
        len(notes) > _MOST_NOTES
    )
    if lost := len(first) - len(people.recorded):
        notes.append(f"{lost:,} of the {len(first):,} people have no marker, and were left out.")
    if limited := beyond_limits(first, own):
        notes.append(
            f"In {listing(limited)}, a value beyond a limit takes that expected from the baseline "
            "terms, by censored regression."
        )
    if people.completed[1:]:
        notes.append("Baseline values beyond a limit are imputed without the markers.")
    return Loaded(scanner, people, causes, tables, notes)


def run(grid: Grid[DataScan]) -> Output:
    report, markers = Report("A scan of markers"), []
    rows, gains = list[dict[str, Any]](), list[dict[str, Any]]()
    for position, cell in enumerate(grid):
        data, labels = load(cell), cell.labels
        with cell.locating():
            scanned = data.scanner(data.people, data.causes, cell.scenario.seed)
            if position < _MOST_DESCRIBED:
                report.findings += _findings(data, scanned, wording.where(labels))
        rows += (labels | row for row in _results(data.scanner, scanned))
        table = scan_report.marker_table(scanned)
        markers.append(pd.concat([pd.DataFrame([labels] * len(table)), table], axis=1))
        gains += (labels | row for row in _gains(scanned))
        del cell
        if not position:
            cohort, tables = data.people.recorded, data.tables
            report.exhibits += scan_report.volcano(data.scanner, scanned, wording.where(labels))
            report.methods += scan_report.methods(
                data.scanner, cohort.kind, cohort.weights is not None
            )
        report.assumptions += [note for note in data.notes if note not in report.assumptions]
    table = pd.concat(markers, ignore_index=True)
    title = f"{scan_report.ratio(data.scanner)}s per SD, each adjusted for the baseline terms"
    note = f"Up to {_MOST_SHOWN}, with the adjusted test’s p and q. tables/scan.csv has every one."
    report.exhibits.append(Table("scan", title, table, note, _strongest))
    report.headline = Table(
        "scan",
        title,
        table,
        layout=lambda all_: _strongest(all_).head(10).iloc[:, : len(grid.keys) + 6],
    )
    if gains:
        title = "What a panel adds, cross-validated"
        report.exhibits.append(Table("panel", title, pd.DataFrame(gains), layout=_with_limits))
    if len(failed := table.dropna(subset="cause")[[*grid.keys, "marker", "cause"]]):
        title, many = "Markers with no estimate", len(failed) > _MOST_SHOWN
        report.exhibits.append(Table("not_estimated", title, failed, appendix=many))
    report.exhibits += tables
    return Output(results_table(rows, [*grid.keys, "marker"]), report)


def _results(scanner: Scanner, scanned: Scanned) -> Iterator[dict[str, Any]]:
    for marker in scanner.markers:
        if marker in scanned.causes:
            yield from ({"marker": marker, "measure": name} for name in ("lr_p", "lr_q"))
        for name, e in scanned.rows.get(marker, {}).items():
            numbers = {"estimate": e.estimate, "se": e.se, "lower": e.lower, "upper": e.upper}
            yield {"marker": marker, "measure": name, **numbers}
    yield {"measure": "discoveries", "estimate": len(scanned.found)}
    yield from ({"measure": name, **asdict(value)} for name, value in scanned.gains.items())


def _findings(data: Loaded, scanned: Scanned, where: str) -> Iterator[str]:
    scanner, found, gains = data.scanner, scanned.found, scanned.gains
    which = f"finds {len(found):,} of" if found else "finds none of"
    tested = f"{len(scanned.rows):,} marker{'s' * (len(scanned.rows) != 1)}"
    named = f": {listing(found)}" * bool(found)
    yield f"At {scan_report.rate(scanner)}, the scan {which} the {tested} tested{where}{named}."
    ratios = {name: scanned.rows[name]["ratio_per_sd"] for name in found}
    apart = [name for name, ratio in ratios.items() if math.isnan(ratio.estimate)]
    if found and found[0] not in apart:
        best = ratios[found[0]]
        yield (
            f"The strongest is {found[0]}: {scan_report.ratio(scanner).lower()} per SD "
            f"{interval(best.estimate, best.lower, best.upper, 2)}. Being picked as the strongest "
            "tends to exaggerate it."
        )
    if apart:
        yield (
            f"For {listing(apart)}, all on one side of some value have the same outcome. That "
            "gives a test, but no finite ratio and no place in a panel."
        )
    if (size := gains.get("panel_markers")) and not size.estimate:
        yield "No fold found a marker for a panel, so the cross-validated gain is zero."
    elif size and any(_gains(scanned)):
        changes = {
            quantity(n).short: e for n, e in gains.items() if n in ("delta_auc", "delta_brier")
        }
        said = listing(f"{n} {interval(e.estimate, e.lower, e.upper)}" for n, e in changes.items())
        yield (
            f"A panel chosen inside each fold, with a mean size of {number(size.estimate)}, "
            f"gives {said or 'the gains in the table'} in the people held out."
        )
        if chosen := scanner.panel.choose(data.people.completed[0]):
            yield f"Chosen likewise from everyone, the panel is {listing(chosen, scanner.most)}."
    elif size:
        yield "The panel's gain is not estimated, since some folds gave no model."
    yield from (f"For the panel, {cause}" for cause in scanned.failures)
    if scanned.causes:
        yield f"There is no estimate for {listing(scanned.causes)}: a table gives the causes."


def _gains(scanned: Scanned) -> Iterator[dict[str, Any]]:
    for name, gain in scanned.gains.items():
        if (about := quantity(name)).role == "difference":
            both = (scanned.gains[key].estimate for key in (f"{about.of}_baseline", about.of))
            values = dict(zip(("baseline", "with the panel"), both, strict=True))
            yield {"measure": quantity(about.of).label, **values, **asdict(gain)}
        elif name in ("idi", "nri_continuous", "nri_category"):
            yield {"measure": about.label, **asdict(gain)}


def _with_limits(table: pd.DataFrame) -> pd.DataFrame:
    numbers = ["estimate", "lower", "upper"]
    texts = [interval(*row) for row in table[numbers].itertuples(index=False)]
    return table.drop(columns=[*numbers, "se"]).assign(**{"difference (95% interval)": texts})


def _strongest(table: pd.DataFrame) -> pd.DataFrame:
    top = table.dropna(subset="lr_p").head(_MOST_SHOWN)
    limits = top[["ratio_per_sd", "lower", "upper"]].itertuples(index=False)
    shown = top.loc[:, :"events"].assign(
        **{"ratio (95% interval)": [interval(e, low, high, 2) for e, low, high in limits]},
        **{f"{key} value": top[f"lr_adjusted_{key}"].map("{:.2g}".format) for key in "pq"},
    )
    if top["panel_share"].notna().any():
        shown["folds whose panel has it"] = [percent(share, 0) for share in top["panel_share"]]
    return shown
