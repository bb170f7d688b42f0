"""The report's tables. Each is saved long and at full precision, and laid out for reading."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import Any

import pandas as pd

from recalsim.metrics import Estimate
from recalsim.report import Table
from recalsim.report.numbers import interval, number, percent
from recalsim.studies import names
from recalsim.studies.layouts import LIMITS, estimates_of, measures_by_model, measures_in_columns
from recalsim.studies.names import label, risk_text, shown
from recalsim.studies.scorer import ALL, SMALLEST
from recalsim.studies.validation.analysis import Analysis

_BY_SUBGROUP = ("observed", "mean_expected", "oe_ratio", "calibration_slope")


def _selected(
    name: str, title: str, rows: pd.DataFrame, wanted: Collection[str], note: str
) -> Iterator[Table]:
    tests = tuple(f"{test}_" for test in (*wanted, "spiegelhalter") if "hl" in wanted)
    chosen = rows["measure"].str.removesuffix("_p").isin(wanted)
    data = rows[chosen | rows["measure"].str.startswith(tests)]
    if len(data):
        yield Table(name, title, data, note, partial(measures_by_model, wanted))


def _overall(rows: pd.DataFrame, *, compared: bool = False) -> pd.DataFrame:
    return rows[(rows["subgroup"] == ALL) & (rows["reference"].notna() == compared)]


def headline(rows: pd.DataFrame) -> Table:
    wanted = ("oe_ratio", "calibration_slope", "harrell_c", "auc", "brier", "high_risk_share")
    layout = partial(measures_by_model, wanted)
    if rows["model"].nunique() > 3:
        layout = partial(measures_in_columns, {"model": "Model"}, wanted[::5] + wanted[3:4])
    return Table("headline", "", _overall(rows), layout=layout)


def calibration(rows: pd.DataFrame) -> Iterator[Table]:
    note = (
        f"{LIMITS} A calibrated model has observed / expected 1, intercept 0 and slope 1. "
        "Tests marked “as published” reject a correct external model about twice as often as "
        "they should; the verdict rests on the log-log GND test."
    )
    yield from _selected(
        "calibration", "Calibration", _overall(rows), [*names.CALIBRATION, *names.TESTS], note
    )


def discrimination(rows: pd.DataFrame, specificity: float) -> Iterator[Table]:
    note = f"{LIMITS} Lower is better for the Brier score, and higher for the rest."
    if (rows["measure"] == "sensitivity_at_specificity").any():
        note += f" The fixed specificity is {risk_text(specificity)}."
    title = "Discrimination and accuracy"
    yield from _selected("discrimination", title, _overall(rows), names.DISCRIMINATION, note)


def decisions(rows: pd.DataFrame, threshold: float) -> Iterator[Table]:
    title = f"Treating those with a predicted risk of {risk_text(threshold)} or more"
    note = (
        f"{LIMITS} Net benefit is true positives per person, less false positives weighted by "
        "the odds of the threshold. Treating nobody has a net benefit of 0."
    )
    yield from _selected("decisions", title, _overall(rows), names.DECISIONS, note)


def comparison(rows: pd.DataFrame, reference: str) -> Iterator[Table]:
    note = (
        f"{LIMITS} Each is the model less the reference, on the same people. NRI and IDI can "
        "reward miscalibration, so read them beside the Brier score and net benefit."
    )
    title = f"Comparison with {reference}"
    yield from _selected("comparison", title, _overall(rows, compared=True), names.COMPARISON, note)


def subgroups(rows: pd.DataFrame, analysis: Analysis) -> Iterator[Table]:
    labels = [label for division in analysis.divisions for label in division.labels]
    rows = rows[rows["subgroup"].isin(labels)]
    single, compared = rows[rows["reference"].isna()], rows[rows["reference"].notna()]
    keys = {"subgroup": "Subgroup", "model": "Model"}
    high = f"Share with a predicted risk of {risk_text(analysis.threshold)} or more"
    ranks = ("harrell_c", "auc", "royston_d", "royston_r2", "brier")
    changes = (
        "delta_harrell_c",
        "delta_auc",
        "delta_brier",
        "delta_net_benefit",
        "idi",
        "nri_category",
    )
    for name, title, data, wanted in [
        ("calibration", "Calibration", single, _BY_SUBGROUP),
        ("discrimination", "Discrimination and accuracy", single, ranks),
        ("decisions", "Accuracy at the threshold", single, list(names.DECISIONS)[1:8]),
        ("comparison", "Comparison with the reference", compared, changes),
    ]:
        if data["measure"].isin(wanted).any():
            wanted = ("n", "events", *wanted) if name == "calibration" else wanted
            layout = partial(measures_in_columns, keys, wanted)
            data = data[data["measure"].isin(wanted)]
            yield Table(f"subgroup_{name}", f"{title}, by subgroup", data, LIMITS, layout, True)
    if len(shares := single[single["measure"] == "high_risk_share"]):
        yield Table("subgroup_high_risk", f"{high}, by subgroup", shares, LIMITS, _shares)


def _shares(data: pd.DataFrame) -> pd.DataFrame:
    models = list(dict.fromkeys(data["model"]))
    rows = []
    for subgroup, part in data.groupby("subgroup", sort=False):
        found = estimates_of(part.assign(measure=part["model"]))
        rows.append(
            [subgroup, *(shown("high_risk_share", found[m]) if m in found else "" for m in models)]
        )
    return pd.DataFrame(rows, columns=["Subgroup", *models])


def _observed(data: pd.DataFrame) -> list[str]:
    values = data[["observed", "se", "lower", "upper"]].to_numpy().tolist()
    return [shown("observed", Estimate(*value)) or "not known" for value in values]


def _with_risks(headings: Mapping[str, str], data: pd.DataFrame) -> pd.DataFrame:
    """These columns, with predicted risks as percentages, then the observed risk."""
    risks = {"predicted", "reference_risk", "model_risk"} & headings.keys()
    table = data.assign(**{name: data[name].map(percent) for name in risks})
    if "subgroup" in headings and data["subgroup"].nunique() == 1:
        headings = {key: text for key, text in headings.items() if key != "subgroup"}
    table = table[list(headings)].rename(columns=headings)
    return table.assign(**{"Observed risk": _observed(data)})


_COUNTS = {"n": "People", "events": "Events"}


def groups(name: str, title: str, rows: list[dict[str, Any]], note: str) -> Iterator[Table]:
    def layout(data: pd.DataFrame) -> pd.DataFrame:
        headings = {"subgroup": "Subgroup", "model": "Model", "group": "Group"}
        table = _with_risks(headings | _COUNTS | {"predicted": "Predicted risk"}, data)
        ratios = [number(ratio, 2) for ratio in data["predicted_over_observed"]]
        return table.assign(**{"Predicted / observed": ratios})

    if rows:
        yield Table(name, title, pd.DataFrame(rows), f"{LIMITS} {note}", layout, appendix=True)


def cross_classification(cells: list[dict[str, Any]], reference: str) -> Iterator[Table]:
    headings = {"subgroup": "Subgroup", "model": "Model"}
    headings |= {"reference_category": "Reference’s category", "model_category": "Model’s category"}
    headings |= _COUNTS | {
        "reference_risk": "Reference’s mean risk",
        "model_risk": "Model’s mean risk",
    }
    note = (
        f"{LIMITS} Where the categories differ, the observed risk shows which model was right. "
        f"Empty cells are not shown, nor the mean risks of fewer than {SMALLEST} people."
    )

    def layout(data: pd.DataFrame) -> pd.DataFrame:
        return _with_risks(headings, data[data["n"] > 0])

    title = f"Risk categories under {reference}, the reference, and each other model"
    if overall := [cell for cell in cells if cell["subgroup"] == ALL]:
        long = sum(cell["n"] > 0 for cell in overall) > 20
        yield Table("cross_classification", title, pd.DataFrame(overall), note, layout, long)
    if parts := [cell for cell in cells if cell["subgroup"] != ALL]:
        name = "subgroup_cross_classification"
        yield Table(name, f"{title}, by subgroup", pd.DataFrame(parts), note, layout, True)


def by_age(data: pd.DataFrame) -> Table:
    headings = {"model": "Model", "panel": "Group", "age": "Age"} | _COUNTS
    layout = partial(_with_risks, headings | {"predicted": "Predicted risk"})
    return Table("risk_by_age", "Observed and predicted risk by age", data, LIMITS, layout, True)


def sites(pooled: pd.DataFrame, column: str) -> Table:
    def layout(data: pd.DataFrame) -> pd.DataFrame:
        rows = []
        for row in data.to_dict("records"):
            decimals = names.KNOWN[row["measure"]][1]
            ends = [number(row[f"prediction_{end}"], decimals) for end in ("lower", "upper")]
            average = interval(row["estimate"], row["lower"], row["upper"], decimals)
            new_site = " to ".join(filter(None, ends))
            rows.append(
                [
                    row["model"],
                    label(row["measure"]),
                    row["sites"],
                    average,
                    new_site,
                    percent(row["i2"], 0),
                ]
            )
        return pd.DataFrame(
            rows, columns=["Model", "Measure", "Sites", "Average", "At a new site", "I²"]
        )

    note = f"{LIMITS} “At a new site” is the 95% prediction interval, which needs three sites."
    return Table("sites", f"Random-effects pooling over {column}", pooled, note, layout)


def sensitivity(data: pd.DataFrame) -> Table:
    def layout(data: pd.DataFrame) -> pd.DataFrame:
        measures = {
            label(name): [shown(name, Estimate(value)) for value in data[name]]
            for name in map(str, data.columns[2:])
        }
        return pd.DataFrame({"Model": data["model"], "Assumption": data["assumption"]} | measures)

    title = "What the assumed predictors could change"
    return Table("sensitivity", title, data, "One predictor is changed at a time.", layout)


def failures(analysis: Analysis) -> Iterator[Table]:
    rows = [
        labels._asdict() | {"reference": labels.reference or "", "measure": measure, "cause": cause}
        for (labels, measure), cause in analysis.scores.failures.items()
    ]
    if rows:
        title = "Measures that gave no estimate, and why"
        yield Table("failures", title, pd.DataFrame(rows), appendix=len(rows) > 12)
