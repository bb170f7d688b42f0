"""Rows of estimates, one to a measure, laid out for reading."""

from collections.abc import Collection, Mapping

import pandas as pd

from recalsim.metrics import Estimate
from recalsim.report import Table
from recalsim.report.numbers import number
from recalsim.studies import names
from recalsim.studies.names import label, p_text, risk_text, shown

LIMITS = "95% confidence limits are in brackets."


def estimates_of(rows: pd.DataFrame) -> dict[str, Estimate]:
    values = rows[["estimate", "se", "lower", "upper"]].to_numpy().tolist()
    return {name: Estimate(*value) for name, value in zip(rows["measure"], values, strict=True)}


def _cells(found: Mapping[str, Estimate], wanted: Collection[str]) -> dict[str, str]:
    cells = {}
    for name in wanted:
        if name in names.TESTS and f"{name}_p" in found:
            chi2 = found["hl_chi2" if name == "hl_adjusted" else f"{name}_chi2"].estimate
            df, p = found[f"{name}_df"].estimate, p_text(found[f"{name}_p"].estimate)
            cells[names.TESTS[name]] = f"χ² {number(chi2, 1)} on {df:g} df, {p}"
        elif name in found:
            test = found.get(f"{name}_p")
            cells[label(name)] = shown(name, found[name]) + (
                f", {p_text(test.estimate)}" if test else ""
            )
    if "hl" in wanted and "spiegelhalter_p" in found:
        z, p = found["spiegelhalter_z"].estimate, p_text(found["spiegelhalter_p"].estimate)
        cells["Spiegelhalter’s test"] = f"z {number(z, 2)}, {p}"
    return cells


def measures_by_model(wanted: Collection[str], data: pd.DataFrame) -> pd.DataFrame:
    """A row for each measure and a column for each model."""
    columns = {
        m: _cells(estimates_of(rows), wanted) for m, rows in data.groupby("model", sort=False)
    }
    rows = list(dict.fromkeys(name for cells in columns.values() for name in cells))
    body = [[name, *(cells.get(name, "") for cells in columns.values())] for name in rows]
    return pd.DataFrame(body, columns=["Measure", *columns])


def measures_in_columns(
    keys: Mapping[str, str], wanted: Collection[str], data: pd.DataFrame
) -> pd.DataFrame:
    """A row for each combination of `keys`, which map columns to their headings."""
    rows = [
        dict(zip(keys.values(), key, strict=True)) | _cells(estimates_of(rows), wanted)
        for key, rows in data.groupby(list(keys), sort=False)
    ]
    return pd.DataFrame(rows).fillna("")


def accuracy_table(data: pd.DataFrame) -> Table:
    def layout(data: pd.DataFrame) -> pd.DataFrame:
        keys = {"model": "Model", "threshold": "Threshold"}
        return measures_in_columns(
            keys, names.DECISIONS, data.assign(threshold=data["threshold"].map(risk_text))
        )

    note = f"{LIMITS} The file also has the two-by-two counts, weighted for censoring."
    return Table("threshold_accuracy", "Accuracy at each cut", data, note, layout, appendix=True)
