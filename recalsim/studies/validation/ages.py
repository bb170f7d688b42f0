"""Observed and predicted risk by sex and age band."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from recalsim.arrays import Factor, Floats, Ints, among, quantiles
from recalsim.columns.disclosure import hidden, people_in
from recalsim.columns.levels import as_numbers, number_text
from recalsim.errors import InputError
from recalsim.evaluation.curves import by_model
from recalsim.evaluation.groups import limits
from recalsim.evaluation.subgroups import Division, divide
from recalsim.exhibits.measures import BARS
from recalsim.expressions import Expression
from recalsim.metrics.estimate import observed_risk
from recalsim.metrics.incidence import CASE, EVENT_FREE
from recalsim.report import Exhibits, Figure, drawing, figures
from recalsim.studies.validation import tables
from recalsim.studies.validation.analysis import Analysis

_MOST_BANDS = 40
_MOST_PANELS = 6
_SMALLEST_BAND = 10  # the centiles of fewer people would come close to their own values
_CENTILES = {"p5": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95}


def by_age(analysis: Analysis) -> Exhibits:
    if "oe" not in analysis.scoring.measures or (bands := _bands(analysis)).empty:
        return
    lacking = _lacking(bands, analysis.outcome.n)
    draw = drawing(lambda: figures.calibration.ratio_by_age, bands)
    note = f"Above the dashed line, risk is underestimated. {BARS}{lacking}"
    yield Figure("calibration_by_age", "Observed over predicted risk, by age band", draw, note)
    note = (
        "Boxes hold the middle half of predicted risks, with the median in white; whiskers "
        "reach the 5th and 95th centiles. Observed risks have 95% confidence limits."
    )
    draw = drawing(lambda: figures.calibration.risk_by_age, bands)
    yield Figure("risk_by_age", "Risk by age", draw, note + lacking)
    table = tables.by_age(bands)
    yield replace(table, note=table.note + lacking)


def _lacking(bands: pd.DataFrame, n: int) -> str:
    once = bands.drop_duplicates(["panel", "age"])
    said = ""
    if left_out := n - once["n"].sum():
        said += f" Left out: {left_out:,} people of unknown age, or in bands too small to show."
    if unknown := once.loc[once["observed"].isna(), "n"].sum():
        said += f" Follow-up is too short for an observed risk in bands of {unknown:,} people."
    return said


def _bands(analysis: Analysis) -> pd.DataFrame:
    """Observed risk, and the mean and centiles of predicted risk, by sex and age band."""
    if (division := _age_division(analysis)) is None:
        return pd.DataFrame()
    outcome, count = analysis.outcome, len(division.labels)
    risk, se = outcome.risk_by(division.codes, count)
    risk[outcome.unfollowed(division.codes, count)] = np.nan
    bands, sizes = [], people_in(division.codes, outcome.person)
    names = [f", {label}".rpartition(", age: ") for label in division.labels]
    hide = (sizes < _SMALLEST_BAND) | np.char.endswith(division.labels, "age: missing")
    panels = np.array([panel for panel, *_ in names])
    for own in (panels == panel for panel in set(panels)):  # a sex may have its own total elsewhere
        hide[own] = hidden(sizes[own], hide[own])
    hide = hidden(sizes, hide)
    for code, ((panel, _, age), (_, rows)) in enumerate(zip(names, division, strict=True)):
        if not hide[code]:
            events, free = (int((outcome.status[rows] == s).sum()) for s in (CASE, EVENT_FREE))
            facts = {"panel": panel[2:] or "all", "age": age, "age_from": float(age.split()[0])}
            observed = observed_risk(risk[code], se[code], len(rows), events, free)
            facts |= {"n": len(rows), "events": events, **limits("observed", observed)}
            bands.append((rows, facts))

    def spread(risks: Floats, rows: Ints) -> dict[str, float]:
        weights = among(outcome.sampling_weights, rows)
        centiles = quantiles(risks[rows], list(_CENTILES.values()), weights)
        return {"predicted": np.average(risks[rows], weights=weights)} | dict(
            zip(_CENTILES, centiles, strict=True)
        )

    return by_model(
        analysis.with_risks, lambda p: [facts | spread(p.risk, rows) for rows, facts in bands]
    )


def _age_division(analysis: Analysis) -> Division | None:
    if not (bands := analysis.age_bands):
        return None
    columns = analysis.people.by_time.recorded.columns
    steps = np.floor(as_numbers(columns[bands.age], bands.age) / bands.width)
    known = ~np.isnan(steps)
    if not known.any() or not 0 < np.ptp(steps[known]) < _MOST_BANDS:
        if analysis.scenario.age_bands is None:
            return None
        cause = f"the ages must fill from 2 to {_MOST_BANDS} bands."
        raise InputError(cause, "Check their unit, or change the width.", key=("age_bands",))
    # A thin band at either end joins its neighbour.
    ranked = np.sort(steps[known])
    inner = min(_SMALLEST_BAND, (len(ranked) + 1) // 2)
    first, last = ranked[inner - 1], ranked[-inner]
    steps = steps.clip(first, last)
    starts = ranked[0], *np.arange(first + 1, last + 1), ranked[-1] + 1
    edges = [number_text(step * bands.width) for step in starts]
    levels = tuple(f"{low} to <{high}" for low, high in pairwise(edges))
    grouping = {bands.sex: columns[bands.sex]} if bands.sex and bands.sex != "age" else {}
    grouping["age"] = Factor(np.where(known, steps - first, -1).astype(np.int64), levels)
    expressions = list(map(Expression.column, grouping))
    return divide(expressions, grouping, _MOST_BANDS * _MOST_PANELS)
