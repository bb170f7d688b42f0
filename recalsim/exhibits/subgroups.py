"""What every study shows alike: differences, further measures, subgroups and sites.

`rows` are those of results.csv, labelled by model, reference and subgroup.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import partial

import pandas as pd

from recalsim import words
from recalsim.evaluation import ALL, Scoring
from recalsim.evaluation.pooling import pooled_label
from recalsim.evaluation.subgroups import Division
from recalsim.exhibits.measures import (
    LIMITS,
    estimates_of,
    label,
    measure_table,
    measures_in_columns,
    ranking_of,
    risk_text,
    shown,
)
from recalsim.metrics import MEASURES
from recalsim.metrics.measures import quantity
from recalsim.report import Exhibits, Figure, Table, drawing, figures
from recalsim.report.layouts import across
from recalsim.report.numbers import interval, number, percent

MONTE_CARLO = "Means over replicates, with 95% Monte Carlo limits in brackets."
_MOST_PANELS = 4
_CHANGES = (
    "delta_harrell_c",
    "delta_auc",
    "delta_brier",
    "delta_net_benefit",
    "idi",
    "nri_category",
)
_BY_SUBGROUP = {
    "calibration": ("Calibration", ("observed", "mean_expected", "oe_ratio", "calibration_slope")),
    "discrimination": (
        "Discrimination and accuracy",
        ("harrell_c", "auc", "royston_d", "royston_r2", "brier"),
    ),
    "decisions": ("Accuracy at the threshold", tuple(MEASURES["threshold"].outputs)[1:]),
}


def overall(rows: pd.DataFrame, *, compared: bool = False) -> pd.DataFrame:
    return rows[(rows["subgroup"] == ALL) & (rows["reference"].notna() == compared)]


def outputs(scoring: Scoring, *sections: str) -> list[str]:
    """Those that are listed, of the measures in these sections or in any."""
    each = (m for m in scoring.measures.values() if not sections or m.section in sections)
    return [name for measure in each for name, about in measure.outputs.items() if about.listed]


def further_measures(
    rows: pd.DataFrame, scoring: Scoring, covered: Collection[str], note: str = LIMITS
) -> Exhibits:
    """Whatever was scored that the study's own tables do not cover, such as a user's measure."""
    names = [name for name in outputs(scoring) if name not in covered]
    tests = [quantity(name).of for name in names] + [f"{name[:-2]}_df" for name in names]
    yield from measure_table("other_measures", "Other measures", overall(rows), names + tests, note)
    own = overall(rows).assign(subgroup=rows["model"], model="Estimate")
    if panels := titles(own, outputs(scoring, "other")):
        draw = drawing(lambda: figures.forest.forest, own, [own["subgroup"].unique()], panels)
        yield Figure("other_measures", "Other measures", draw, _as_bars(note))


def differences(
    rows: pd.DataFrame, scoring: Scoring, title: str, note: str = LIMITS
) -> Iterator[Table]:
    names = [name for measure in scoring.measures.values() for name in measure.comparisons]
    note += " Each is the model less the reference, on the same people."
    if {"idi", "nri"} & scoring.measures.keys():
        note += (
            " NRI and IDI can reward miscalibration: read them beside Brier score and net benefit."
        )
    names += ["reclassified_up", "reclassified_down"]
    return measure_table("comparison", title, overall(rows, compared=True), names, note)


def by_subgroup(
    rows: pd.DataFrame,
    scoring: Scoring,
    divisions: Sequence[Division],
    sites: Division | None,
    note: str = LIMITS,
) -> Exhibits:
    own, bars = outputs(scoring, "other"), _as_bars(note)
    if divisions:
        sections = [[ALL], *(division.labels for division in divisions)]
        yield from _forest("subgroups", "Performance by subgroup", rows, sections, own, bars)
        within = rows[rows["subgroup"].isin([name for part in sections[1:] for name in part])]
        yield from _subgroup_tables(within, scoring, note)
    if sites:
        pooled, new = pooled_label(sites), "at a new site"
        yield from _sites(rows[rows["subgroup"] == pooled], sites.name, note)
        reach = rows[rows["measure"].str.endswith("_new_site")]
        reach = reach.assign(subgroup=new, measure=reach["measure"].str.removesuffix("_new_site"))
        if len(reach) and rows["subgroup"].isin(sites.labels).any():
            reach = reach[reach["lower"].notna() & note.startswith(LIMITS)]
            bars += " The last row has the 95% prediction interval." * bool(len(reach))
            sections = [sites.labels, [pooled, new][: 1 + bool(len(reach))]]
            both, title = pd.concat([rows, reach]), f"Performance by {words.term(sites.name)}"
            yield from _forest("sites", title, both, sections, own, bars)


def _as_bars(note: str) -> str:
    return note.replace("in brackets", "drawn as bars")


def titles(rows: pd.DataFrame, names: Sequence[str]) -> Mapping[str, str]:
    found = set(rows.loc[rows["estimate"].notna(), "measure"])
    return {name: label(name) for name in [name for name in names if name in found][:_MOST_PANELS]}


def _forest(
    name: str,
    title: str,
    rows: pd.DataFrame,
    sections: Sequence[Sequence[str]],
    own: Sequence[str],
    note: str,
) -> Exhibits:
    labels = [label for section in sections for label in section]
    rows = rows[rows["subgroup"].isin(labels) & rows["reference"].isna()]
    ranking = ranking_of(rows["measure"])
    if panels := titles(rows, ["oe_ratio", "calibration_slope", ranking, *own]):
        draw = drawing(lambda: figures.forest.forest, rows, sections, panels)
        yield Figure(f"forest_{name}", title, draw, note)


def _subgroup_tables(rows: pd.DataFrame, scoring: Scoring, note: str) -> Iterator[Table]:
    single, compared = rows[rows["reference"].isna()], rows[rows["reference"].notna()]
    parts = {name: (title, single, wanted) for name, (title, wanted) in _BY_SUBGROUP.items()}
    others = outputs(scoring, "other", "truth")
    changes = (*_CHANGES, *(f"delta_{name}" for name in others))
    parts |= {"other": ("Other measures", single, tuple(others))}
    parts |= {"comparison": ("Comparison with the reference", compared, changes)}
    for name, (title, data, wanted) in parts.items():
        if data["measure"].isin(wanted).any():
            wanted = ("n", "events", *wanted) if name == "calibration" else wanted
            keys = {"subgroup": "Subgroup", "model": "Model"}
            keys |= {"reference": "Against"} if data["reference"].nunique() > 1 else {}
            layout = partial(measures_in_columns, keys, wanted)
            data = data[data["measure"].isin(wanted)]
            yield Table(f"subgroup_{name}", f"{title}, by subgroup", data, note, layout, True)
    if len(shares := single[single["measure"] == "high_risk_share"]):
        high = risk_text(cut) if (cut := scoring.options.threshold) else "the observed risk"
        title = f"Share with a predicted risk of {high} or more, by subgroup"
        yield Table("subgroup_high_risk", title, shares, note, _shares)


def _shares(data: pd.DataFrame) -> pd.DataFrame:
    return across(
        ({"Subgroup": subgroup}, model, shown("high_risk_share", value))
        for subgroup, part in data.groupby("subgroup", sort=False)
        for model, value in estimates_of(part, by="model").items()
    )


def _sites(rows: pd.DataFrame, column: str, note: str) -> Iterator[Table]:
    data, lines = [], []
    for (model, reference), part in rows.groupby(["model", "reference"], sort=False, dropna=False):
        found = estimates_of(part)
        who = f"{model} against {reference}" if pd.notna(reference) else model
        for name in (name for name in found if f"{name}_new_site" in found):
            mean, reach = found[name], found[f"{name}_new_site"]
            ends = (reach.lower, reach.upper) if note.startswith(LIMITS) else (math.nan, math.nan)
            spread = {key: found[f"{name}_{key}"].estimate for key in ("tau", "i2", "sites")}
            limits = dict(zip(("prediction_lower", "prediction_upper"), ends, strict=True))
            labels = {"model": model, "reference": reference, "measure": name}
            data.append(labels | asdict(mean) | limits | spread)
            new = " to ".join(filter(None, (number(end, quantity(name).decimals) for end in ends)))
            average = interval(mean.estimate, mean.lower, mean.upper, quantity(name).decimals)
            lines.append(
                [who, label(name), spread["sites"], average, new, percent(spread["i2"], 0)]
            )
    table = pd.DataFrame(
        lines, columns=["Model", "Measure", "Sites", "Average", "At a new site", "I²"]
    )
    if data:
        if note.startswith(LIMITS):
            note += (
                " The average has Paule and Mandel’s variance and Hartung and Knapp’s limits, "
                "widened if a few sites outweigh the rest. “At a new site” is the 95% prediction "
                "interval, which needs three sites."
            )
        else:
            table = table.drop(columns="At a new site")
        title = f"Random-effects pooling over {words.term(column)}"
        yield Table("sites", title, pd.DataFrame(data), note, lambda _: table)
