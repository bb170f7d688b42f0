"""The tables that describe a prepared cohort: who was left out, what is recorded, who they are."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from recalsim import words
from recalsim.cohorts import COMPETING, EVENT, PreparedCohort
from recalsim.report import Exhibits, Figure, Lead, Table, drawing, figures
from recalsim.report.numbers import number
from recalsim.words import capital, heading, with_unit

_SUMMARIES = (
    "Count (%), or mean (standard deviation); median [quartiles]. Recorded values only. "
    "Events are over all follow-up, whose quartiles are rounded. Very small groups share a "
    "column, and a count stands alone where a mean would give away a few people’s values."
)
_COUNTED = {"people", "events", "competing events", "follow-up"}
_WEIGHTED = " Counts are of people, and all else is weighted."


def untimed(horizon: float | None) -> Iterator[Lead]:
    """Of a real cohort with no follow-up. A horizon suggests that its "time" was forgotten."""
    if horizon:
        yield Lead(
            "No follow-up time was given, so the outcome is binary: everyone is taken to have been "
            f"followed to {words.horizon(horizon)}, and every event to have come by then."
        )


def cohort_tables(people: PreparedCohort, by: str | None = None) -> Iterator[Table]:
    """The flow and completeness tables are folded away when they have nothing to tell."""
    flow, complete = people.flow, people.completeness(by)
    note = "Each step applies to those who are left."
    yield Table("flow", "Who was left out", flow, note, appendix=not flow["removed"].any())
    gaps = bool(complete["missing"].any())
    title, note = "Completeness of recording", "People with a recorded value, among the eligible."
    yield Table("completeness", title, complete, note, _completeness, appendix=not gaps)
    note = _SUMMARIES + _WEIGHTED * people.weighted
    characteristics = people.characteristics(by)
    title = "Characteristics of the people analysed"
    yield Table("characteristics", title, characteristics, note, _characteristics)


def folded_tables(people: PreparedCohort, key: str, title: str) -> list[Table]:
    """Those of one cohort among several."""
    return [
        replace(one, name=f"{key}_{one.name}", title=f"{one.title}: {title}", appendix=True)
        for one in cohort_tables(people)
    ]


def participants(cohorts: Mapping[str, PreparedCohort]) -> Exhibits:
    """The flow through each cohort, and the cohorts side by side. The keys are headings."""
    flows = pd.concat(
        one.flow.assign(cohort=title, counted=_counted(one)) for title, one in cohorts.items()
    )
    ends = {title: _analysed(one) for title, one in cohorts.items()}
    note = "Each exclusion applies to those who are left. Events are over all follow-up."
    draw = drawing(lambda: figures.flow.participants, flows, ends)
    yield Figure("flow", "The flow of participants", draw, note, content=f"{flows.to_csv()}{ends}")
    if len(cohorts) > 1:
        both = pd.concat(one.characteristics().assign(group=t) for t, one in cohorts.items())
        both = pd.concat(rows for _, rows in both.groupby("column", sort=False))
        note = _SUMMARIES + _WEIGHTED * any(one.weighted for one in cohorts.values())
        note += " A column is described only where it was used."
        title = "The cohorts side by side"
        yield Table("cohorts", title, both.reset_index(drop=True), note, _characteristics)


def _counted(people: PreparedCohort) -> str:
    return people.settings.counted if people.settings else "people"


def _analysed(people: PreparedCohort) -> list[str]:
    event = people.cohort.event
    events, competing = (int((event == code).sum()) for code in (EVENT, COMPETING))
    lines = [f"{len(event):,} analysed", f"{events:,} with the event"]
    lines += [f"{competing:,} with a competing event"] * bool(competing)
    return [
        *lines,
        f"{len(event) - events - competing:,} {'with neither' if competing else 'without it'}",
    ]


def _by_group(data: pd.DataFrame, rows: list[str], cells: list[str]) -> pd.DataFrame:
    table: dict[str, dict[str, str]] = {}
    for row, group, cell in zip(rows, data["group"], cells, strict=True):
        said = capital(with_unit(row)) if row in _COUNTED else with_unit(row)
        own = table.setdefault(row, {"": said})
        own["All" if group == "all" else heading(group)] = cell
    return pd.DataFrame(table.values()).fillna("")


def _completeness(data: pd.DataFrame) -> pd.DataFrame:
    pairs = zip(data["recorded"], data["percent_recorded"], strict=True)
    return _by_group(data, list(data["column"]), [f"{n:,} ({share:.1f}%)" for n, share in pairs])


def _characteristics(data: pd.DataFrame) -> pd.DataFrame:
    records = data.to_dict("records")
    rows = [
        r["column"] if r["level"] in ("", "1") else f"{r['column']}: {r['level']}" for r in records
    ]
    levels = data.groupby("column")["level"].nunique()
    for position, record in enumerate(records):
        if record["level"] == "1" and levels[record["column"]] > 1:
            rows[position] += ": 1"
    return _by_group(data, rows, list(map(_summary, records)))


def _summary(row: dict[Any, Any]) -> str:
    if math.isnan(row["mean"]):
        whole = row["column"] == "people" or math.isnan(row["percent"])
        return f"{row['count']:,.0f}" + ("" if whole else f" ({row['percent']:.1f}%)")
    if row["sd"] <= 1e-12 * abs(row["mean"]):  # only rounding gives a constant an SD
        row = row | {"sd": 0.0}
    decimals = max(0, 1 - math.floor(math.log10(row["sd"]))) if row["sd"] > 0 else None
    parts = ("mean", "sd", "median", "lower_quartile", "upper_quartile")
    form = "{} ({})" if math.isnan(row["median"]) else "{} ({}); {} [{} to {}]"
    return form.format(*(number(row[part], decimals) for part in parts))
