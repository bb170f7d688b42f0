"""The figures of a recalibration study. Each takes tables by the name of the move."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, TwoSlopeNorm
from matplotlib.patheffects import withStroke

from recalsim.report.style import (
    COLOURS,
    GUIDE,
    Plot,
    log_ticks,
    panels,
    percent_ticks,
    series,
)

Tables = Mapping[str, pd.DataFrame]
_MOST_PANELS = 24
_REJECTED = "gnd_loglog_reject"


def _styles(tables: Tables) -> dict[str, dict[str, Any]]:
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
    shown = dict(list(tables.items())[:_MOST_PANELS])
    plot, axes = panels(len(shown), columns=2, height=3.6, width=7.2 if len(shown) > 1 else 4.8)
    styles, key = _styles(shown), dict[str, Artist]()
    for panel, (name, table) in zip(axes, shown.items(), strict=True):
        _square(panel, table)
        for model, rows in table.groupby("model", sort=False):
            style = styles[str(model)] | {"linewidth": 1.1}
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
    ][:_MOST_PANELS]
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


def verdicts(tables: Tables, *, simulated: bool) -> Plot:
    """A row of panels for each move: the test, O/E and the slope, with a line for each model."""
    shown = dict(list(tables.items())[: _MOST_PANELS // 3])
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
    style = series(look) | ({"marker": "o"} if look == 6 else {})
    y = np.array([models.index(model) for model in rows["model"]]) + nudge
    axes.hlines(y, rows["lower"], rows["upper"], color=style["color"], linewidth=1)
    return axes.plot(rows["estimate"], y, linestyle="", **style)[0]


def curves(tables: Tables, key: str, label: str) -> Plot:
    """Each model's results against one `vary` key."""
    shown = dict(list(tables.items())[: _MOST_PANELS // 4])
    whole = pd.concat(shown.values())
    columns = {
        _REJECTED: "Rejected, log-log form",
        "gnd_reject": "Rejected, Demler’s form",
        "oe_ratio": "Observed / expected",
        "mean_absolute_error": "Mean absolute error of risk",
    }
    columns = {m: words for m, words in columns.items() if m in whole and whole[m].notna().any()}
    plot, axes = panels(len(shown) * len(columns), min(2, len(columns)), height=2.6)
    styles, legend, remaining = _styles(shown), dict[str, Artist](), iter(axes)
    values = list(dict.fromkeys(whole[key]))
    numeric = pd.api.types.is_numeric_dtype(whole[key])
    for name, table in shown.items():
        for measure, words in columns.items():
            panel = next(remaining)
            for model, rows in table.groupby("model", sort=False):
                rows = rows.sort_values(key) if numeric else rows
                x = rows[key] if numeric else [values.index(value) for value in rows[key]]
                (legend[str(model)],) = panel.plot(x, rows[measure], **styles[str(model)])
            panel.set(title=name if len(shown) > 1 else "", xlabel=label, ylabel=words)
            if not numeric:
                panel.set_xticks(range(len(values)), [str(value)[:24] for value in values])
            elif _spans_orders(values):
                panel.set_xscale("log")
                log_ticks(panel.xaxis)
            if measure == "oe_ratio" or measure.endswith("reject"):
                panel.axhline(1 if measure == "oe_ratio" else 0.05, **GUIDE)
            if measure != "oe_ratio":
                panel.set_ylim(bottom=0)
                percent_ticks(panel.yaxis)
    plot.key(legend)
    return plot


def _spans_orders(values: Any) -> bool:
    return bool(min(values) > 0 and max(values) >= 8 * min(values))


def maps(tables: Tables, labels: Mapping[str, str], *, ridge: bool) -> Plot:
    """Heat maps with contours over two keys: how often a model is rejected, and its O/E."""
    across, up = labels
    measures = [m for m in (_REJECTED, "oe_ratio") if all(m in table for table in tables.values())]
    plot, axes = panels(len(tables) * len(measures), len(measures), height=3.5)
    remaining = iter(axes)
    for name, table in tables.items():
        for measure in measures:
            panel, grid = next(remaining), table.pivot(index=up, columns=across, values=measure)
            _heat(plot, panel, grid, rates=measure == _REJECTED)
            if ridge and measure == _REJECTED:
                # Where every cohort is rejected, no error hides another.
                hidden = grid[grid.min(axis=1) < 0.9].dropna(how="all")
                panel.plot(hidden.idxmin(axis=1), hidden.index, ":", color="#D55E00", linewidth=2)
            panel.set(title=name, xlabel=labels[across], ylabel=labels[up])
    return plot


def _heat(plot: Plot, axes: Axes, grid: pd.DataFrame, *, rates: bool) -> None:
    x, y, z = grid.columns.to_numpy(float), grid.index.to_numpy(float), grid.to_numpy(float)
    if spread := _spans_orders(y):
        axes.set_yticks(np.log(y), [f"{value:,.10g}" for value in y])
    y = np.log(y) if spread else y
    finite = z[np.isfinite(z)]
    norm = (
        Normalize(0, 1)
        if rates
        else TwoSlopeNorm(1, finite.min(initial=0.9), finite.max(initial=1.1))
    )
    mesh = axes.pcolormesh(x, y, z, cmap="Blues" if rates else "PuOr_r", norm=norm, rasterized=True)
    wanted = (0.1, 0.2, 0.5, 0.8) if rates else (0.8, 0.9, 1, 1.1, 1.25)
    if levels := [
        v for v in wanted if finite.min(initial=np.inf) < v < finite.max(initial=-np.inf)
    ]:
        lines = axes.contour(x, y, z, levels, colors="black", linewidths=0.7)
        for text in axes.clabel(lines, fmt=(lambda v: f"{v:.0%}") if rates else "%g", fontsize=7):
            text.set_path_effects([withStroke(linewidth=2, foreground="white")])
    label = "Rejected by the log-log GND test" if rates else "Observed / expected"
    bar = plot.colorbar(mesh, ax=axes, location="bottom", label=label, aspect=25)
    if rates:
        percent_ticks(bar.ax.xaxis)
