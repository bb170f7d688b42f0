"""Estimates as a report shows them: one at a time, and laid out in tables."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial

import pandas as pd

from recalsim.metrics import MEASURES, Estimate
from recalsim.metrics.measures import quantity
from recalsim.metrics.quantities import Scores
from recalsim.report import Table
from recalsim.report.numbers import interval, number, p_value, percent

LIMITS = "95% confidence limits are in brackets."
BARS = "Bars are 95% confidence limits."
WAYS = {
    "apparent": "Apparent",
    "sample": "In the cohort",
    "corrected": "Bootstrap",
    "cross_validated": "Cross-validated",
    "sites": "Site left out",
    "test": "Test cohort",
}
"""The heading of each `evaluation`."""
_IN_A_SENTENCE = {"oe_ratio": "O/E", "calibration_slope": "the calibration slope"}
DIRECTED = (
    "The directed form looks for errors of level, slope and curvature across the groups, on 3 "
    "degrees of freedom, less one if the baseline was estimated on these people and one if "
    "coefficients were. Not rejecting a model does not show that it is right."
)
_SMALL, _TRIVIAL = 0.1, 0.02  # distances of an O/E or a slope from 1
_FAULTS = {"oe_ratio": ("too high", "too low"), "calibration_slope": ("too extreme", "too alike")}
GLOSSARY = {
    "oe": ("O/E", "observed over expected risk; above 1, risk is underestimated"),
    "slope": ("Slope", "below 1, the risks are too extreme; above 1, too alike"),
    "gnd": ("GND", "the Greenwood-Nam-D’Agostino test of observed against predicted risk"),
    "auc": ("C, AUC", "how often the one with the event has the higher risk; 0.5 is chance"),
}


def glossary(measures: Collection[str]) -> dict[str, str]:
    used = {"auc" if name == "concordance" else name for name in measures}
    return dict(term for name, term in GLOSSARY.items() if name in used)


def label(name: str) -> str:
    return quantity(name).label


def short(name: str) -> str:
    return quantity(name).short or label(name)


def in_a_sentence(name: str) -> str:
    return _IN_A_SENTENCE.get(name) or label(name)


def ranking_of(names: Iterable[str]) -> str:
    """The measure of discrimination that leads: Harrell's C where there is one."""
    return "harrell_c" if "harrell_c" in set(names) else "auc"


def shown(name: str, value: Estimate, *, limits: bool = True) -> str:
    """The estimate, with its limits where it has them."""
    about = quantity(name)
    lower, upper = (value.lower, value.upper) if limits else (math.nan, math.nan)
    if about.role == "p":
        return p_value(value.estimate)
    if not about.percent:
        # An interval that leaves out 0 must not read as 0.
        tiny = lower * upper > 0 and abs(value.estimate) < 10.0 ** -(about.decimals or 0)
        return interval(value.estimate, lower, upper, None if tiny else about.decimals)
    decimals = (
        2 if 0 < abs(value.estimate) < 0.01 and about.role != "reject" else about.decimals or 0
    )
    if math.isnan(lower) or math.isnan(upper):
        return percent(value.estimate, decimals)
    low, high = number(100 * lower, decimals), number(100 * upper, decimals)
    return f"{percent(value.estimate, decimals)} ({low} to {high})"


def error_in_words(name: str, value: Estimate) -> str:
    """What an O/E or a slope says, by its whole interval: one that just misses 1 shows little."""
    fault = _FAULTS[name][value.estimate > 1]
    if name == "calibration_slope" and value.upper < 0:
        return "risks run the wrong way"
    if value.lower > 1 - _SMALL and value.upper < 1 + _SMALL:
        return "any error is small"
    if value.lower > 1 + _TRIVIAL or value.upper < 1 - _TRIVIAL:
        return f"risks are {'slightly ' * (abs(value.estimate - 1) < _SMALL)}{fault}"
    if value.lower > 1 or value.upper < 1:
        return f"risks may be {fault}, or nearly right"
    return "there is no clear error"


def p_text(p: float) -> str:
    text = p_value(p)
    return f"p {text.replace('<', '< ')}" if text.startswith("<") else f"p = {text}"


def risk_text(risk: float) -> str:
    return f"{100 * risk:.6g}%"


def estimates_of(rows: pd.DataFrame, by: str = "measure") -> dict[str, Estimate]:
    values = rows[["estimate", "se", "lower", "upper"]].to_numpy().tolist()
    return {name: Estimate(*value) for name, value in zip(rows[by], values, strict=True)}


def cells(
    found: Mapping[str, Estimate], wanted: Collection[str], *, limits: bool = True
) -> dict[str, str]:
    """By label. A test shows its statistic, and a difference its p-value."""
    texts = {}
    for name in filter(found.__contains__, wanted):
        about, text = quantity(name), shown(name, found[name], limits=limits)
        if about.role == "p" and about.of in found and limits:
            if math.isnan(found[name].estimate):  # nothing was left to test
                continue
            value, df = found[about.of].estimate, found.get(f"{name[:-2]}_df")
            statistic = (
                f"χ² {number(value, 1)} on {df.estimate:.3g} df" if df else f"z {number(value, 2)}"
            )
            text = f"{statistic}, {p_text(found[name].estimate)}"
        elif about.role == "difference" and (test := found.get(f"{name}_p")):
            text += f", {p_text(test.estimate)}"
        texts[about.label] = text
    return texts


def side_by_side(
    found: Mapping[str, Scores], wanted: Collection[str], *, limits: bool = True
) -> pd.DataFrame:
    """A row for each measure that anyone has, and a column for each heading in `found`."""
    columns = [cells(scores, wanted, limits=limits) for scores in found.values()]
    names = dict.fromkeys(map(label, wanted))
    body = [[name, *(own.get(name, "") for own in columns)] for name in names]
    known = [row for row in body if any(row[0] in own for own in columns)]
    return pd.DataFrame(known, columns=["Measure", *found])


def measures_by_model(wanted: Collection[str], data: pd.DataFrame) -> pd.DataFrame:
    models = data.groupby("model", sort=False)
    return side_by_side({str(model): estimates_of(rows) for model, rows in models}, wanted)


def measures_in_columns(
    keys: Mapping[str, str], wanted: Collection[str], data: pd.DataFrame
) -> pd.DataFrame:
    """A row for each combination of `keys`, which map columns to their headings."""
    rows = [
        dict(zip(keys.values(), key, strict=True)) | cells(estimates_of(rows), wanted)
        for key, rows in data.groupby(list(keys), sort=False)
    ]
    return pd.DataFrame(rows).fillna("")


def section(name: str) -> list[str]:
    """The quantities of the measures that go in this table."""
    return [
        key for measure in MEASURES.values() if measure.section == name for key in measure.outputs
    ]


def measure_table(
    name: str, title: str, rows: pd.DataFrame, among: Collection[str], note: str
) -> Iterator[Table]:
    """The file has every quantity `among` these, and the page those that are listed."""
    data = rows[rows["measure"].isin(among)]
    wanted = [key for key in among if quantity(key).listed]
    if (listed := data["measure"].isin(wanted)).any():
        layout = partial(measures_by_model, wanted)
        if data["model"].nunique() > max(4, listed.groupby(data["model"]).sum().max()):
            layout = partial(measures_in_columns, {"model": "Model"}, wanted)
        yield Table(name, title, data, note, layout)
