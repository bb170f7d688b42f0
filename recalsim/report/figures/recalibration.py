"""The figures of a recalibration study. Each takes tables by the name of the move."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from recalsim.report.style import (
    COLOURS,
    GUIDE,
    Plot,
    panels,
    percent_ticks,
    series,
)

Tables = Mapping[str, pd.DataFrame]
MOST_PANELS = 24


def model_styles(tables: Tables) -> dict[str, dict[str, Any]]:
    models = dict.fromkeys(model for table in tables.values() for model in table["model"])
    others = [model for model in models if model != "ORACLE"]
    colours = COLOURS[:-1]  # black is the true model's
    styles = {
        model: series(k)
        | {
            "color": colours[k % len(colours)],
            "linestyle": ["-", "--", "-."][k // len(colours) % 3],
        }
        for k, model in enumerate(others)
    }
    return styles | {"ORACLE": {"color": "black", "marker": "x", "linestyle": ":"}}


def _square(axes: Axes, table: pd.DataFrame) -> None:
    top = min(
        1.0, 1.06 * float(np.nanmax(table.reindex(columns=["expected", "observed", "upper"])))
    )
    axes.plot([0, top], [0, top], **GUIDE)
    axes.set(xlim=(0, top), ylim=(0, top))
    axes.set_box_aspect(1)
    percent_ticks(axes.xaxis, axes.yaxis)


def overlaid(tables: Tables) -> Plot:
    """Every model's calibration curve in one panel for each move."""
    shown = dict(list(tables.items())[:MOST_PANELS])
    plot, axes = panels(len(shown), columns=2, height=3.6, width=7.2 if len(shown) > 1 else 4.8)
    styles, key = model_styles(shown), dict[str, Artist]()
    for panel, (name, table) in zip(axes, shown.items(), strict=True):
        _square(panel, table)
        for model, rows in table.groupby("model", sort=False):
            style: dict[str, Any] = styles[str(model)] | {"linewidth": 1.1}
            (key[str(model)],) = panel.plot(rows["expected"], rows["observed"], **style)
        panel.set(title=name, xlabel="Expected risk", ylabel="Observed risk")
    plot.key(key)
    return plot


def one_by_one(tables: Tables) -> Plot:
    """A panel for each model, with intervals where the table has them."""
    each = [
        (f"{model} in {name}" if len(tables) > 1 else str(model), table, rows)
        for name, table in tables.items()
        for model, rows in table.groupby("model", sort=False)
    ][:MOST_PANELS]
    columns = 2 if len(each) in (2, 4) else 3 if len(each) < 10 else 4
    width = {1: 3.6, 2: 6.0, 4: 6.0}.get(len(each), 7.2)
    plot, axes = panels(
        len(each), columns, height=width / min(columns, len(each)) - 0.1, width=width
    )
    for panel, (title, table, rows) in zip(axes, each, strict=True):
        _square(panel, table)
        if "lower" in rows:
            panel.vlines(rows["expected"], rows["lower"], rows["upper"], linewidth=0.9)
        panel.plot(rows["expected"], rows["observed"], "o")
        panel.set_title(title)
        panel.locator_params(nbins=5)
    plot.supxlabel("Expected risk")
    plot.supylabel("Observed risk")
    return plot


def verdicts(tables: Tables, simulated: bool) -> Plot:
    """A row of panels for each move: the test, O/E and the slope, with a line for each model."""
    shown = dict(list(tables.items())[: MOST_PANELS // 3])
    found = set(pd.concat(shown.values())["measure"])
    test, guide = ("reject", "Replicates rejected") if simulated else ("p", "p-value")
    columns = {f"gnd_loglog_{test}": guide, "oe_ratio": "Observed / expected"}
    columns["calibration_slope"] = "Calibration slope"
    columns = {measure: label for measure, label in columns.items() if measure in found}
    tallest = max(table["model"].nunique() for table in shown.values())
    count = len(shown) * len(columns)
    plot, axes = panels(count, len(columns), height=0.75 + 0.2 * tallest, sharey="row")
    key: dict[str, Artist] = {}
    for row, (name, table) in enumerate(shown.items()):
        models = list(dict.fromkeys(table["model"]))
        for column, (measure, label) in enumerate(columns.items()):
            panel = axes[row * len(columns) + column]
            if measure.startswith("gnd"):
                key["GND, log-log form"] = _dots(panel, table, models, measure, 0, -0.14)
                key["GND, Demler’s form"] = _dots(panel, table, models, f"gnd_{test}", 1, 0.14)
                panel.axvline(0.05, **GUIDE)
                panel.set_xlim(-0.04, 1.04)
                if simulated:
                    percent_ticks(panel.xaxis)
            else:
                _dots(panel, table, models, measure, 6, 0)
                panel.axvline(1, **GUIDE)
            panel.set_xlabel(label)
            panel.grid(axis="y")
        first = axes[row * len(columns)]
        first.set_yticks(range(len(models)), models)
        first.set(ylim=(len(models) - 0.5, -0.5), title=name)
    if key:
        plot.key(key)
    return plot


def _dots(
    axes: Axes, table: pd.DataFrame, models: list[str], measure: str, look: int, nudge: float
) -> Artist:
    rows = table[table["measure"] == measure]
    style: dict[str, Any] = series(look) | ({"marker": "o"} if look == 6 else {})
    y = np.array([models.index(model) for model in rows["model"]]) + nudge
    axes.hlines(y, rows["lower"], rows["upper"], color=style["color"], linewidth=1)
    return axes.plot(rows["estimate"], y, linestyle="", **style)[0]
