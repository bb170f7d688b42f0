"""The figures of the marker study."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.lines import Line2D

from recalsim.arrays import Floats
from recalsim.report.style import COLOURS, GREY, GUIDE, Plot, panels, percent_ticks, series

_GROUPS = {"events": COLOURS[1], "non-events": COLOURS[0]}


def _short(label: str, width: int = 36) -> str:
    return textwrap.fill(label, width, max_lines=3, placeholder="…")


def _bars(rows: pd.DataFrame) -> Floats:
    below, above = rows["estimate"] - rows["lower"], rows["upper"] - rows["estimate"]
    return np.asarray(np.nan_to_num(np.array([below, above], dtype=float)).clip(min=0))


def gains(table: pd.DataFrame, axis: str) -> Plot:
    """A panel for each `measure`: lines of `kind` true, and points of `kind` simulated."""
    names, measures = list(dict.fromkeys(table["series"])), list(dict.fromkeys(table["measure"]))
    plot, axes = panels(len(measures), height=2.7, sharex=True)
    for ax, measure in zip(axes, measures, strict=True):
        for position, name in enumerate(names):
            rows = table[(table["measure"] == measure) & (table["series"] == name)].sort_values("x")
            line, points = (rows[rows["kind"] == kind] for kind in ("true", "simulated"))
            look = series(position)
            mark = "_" if len(line) == 1 else ""
            ax.plot(line["x"], line["estimate"], color=look["color"], marker=mark, markersize=14)
            ax.errorbar(points["x"], points["estimate"], _bars(points), linestyle="", **look)
        ax.axhline(0, color=GREY, linewidth=0.6, zorder=1)
        ax.set_title(measure)
        ax.set_xlabel(axis)
    if len(names) > 1:
        plot.key({_short(name, 80): Line2D([], [], **series(k)) for k, name in enumerate(names)})
    return plot


def dots(table: pd.DataFrame, axis: str, percentages: bool) -> Plot:
    """A line for each `row`, with a point for each `series` and a mark at its `guide`."""
    rows, names = list(dict.fromkeys(table["row"])), list(dict.fromkeys(table["series"]))
    plot, (ax,) = panels(height=1.1 + 0.5 * len(rows))
    entries: dict[str, Artist] = {}
    for position, name in enumerate(names):
        points = table[table["series"] == name]
        heights = points["row"].map(rows.index) + 0.13 * (position - (len(names) - 1) / 2)
        look = {"linestyle": "", **series(position)}
        entries[name] = ax.errorbar(points["estimate"], heights, xerr=_bars(points), **look)[0]
    for height, guide in enumerate(table.groupby("row", sort=False)["guide"].first()):
        ax.plot([guide, guide], [height - 0.5, height + 0.5], **GUIDE)
        ax.axhline(height + 0.5, color="#e6e6e6", linewidth=0.6)
    ax.set_yticks(range(len(rows)), [_short(row) for row in rows])
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.set_xlabel(axis)
    if percentages:
        percent_ticks(ax.xaxis)
    plot.key(entries)
    return plot


def risk_distributions(
    table: pd.DataFrame, edges: Floats, means: Sequence[Sequence[float]]
) -> Plot:
    """`table` has each `group`'s `share` by bin of `old` and `new` risk. `means` go by model."""
    plot, axes = panels(2, height=2.6, sharex=True, sharey=True)
    models = {"old": "Baseline model", "new": "With the marker"}
    entries: dict[str, Artist] = {}
    for ax, (model, title), centres in zip(axes, models.items(), means, strict=True):
        for (group, colour), mean in zip(_GROUPS.items(), centres, strict=True):
            rows = table[table["group"] == group]
            shares = np.bincount(rows[model], rows["share"], len(edges) - 1)
            ax.stairs(shares, edges, color=colour, alpha=0.25, fill=True)
            entries[group.capitalize()] = ax.stairs(shares, edges, color=colour, linewidth=1.2)
            ax.axvline(mean, color=colour, linewidth=1.2, linestyle="--")
        ax.set_title(title)
        ax.set_xlabel("Predicted risk")
        percent_ticks(ax.xaxis, ax.yaxis)
    axes[0].set_ylabel("Share of the group")
    plot.key(entries)
    return plot


def old_against_new(table: pd.DataFrame, edges: Floats, cuts: Sequence[float]) -> Plot:
    plot, axes = panels(2, height=3.1, sharex=True, sharey=True)
    # The root keeps the thinly peopled high risks visible beside the crowded low ones.
    scale = PowerNorm(0.35, 0, float(table["share"].max()))
    for ax, group in zip(axes, _GROUPS, strict=True):
        rows = table[table["group"] == group]
        shares = np.full((len(edges) - 1,) * 2, np.nan)
        shares[rows["new"], rows["old"]] = rows["share"]
        mesh = ax.pcolormesh(edges, edges, shares, cmap="Blues", norm=scale, rasterized=True)
        _frame(ax, float(edges[-1]), cuts)
        ax.set_title(group.capitalize())
    axes[0].set_ylabel("Risk with the marker")
    bar = plot.colorbar(mesh, ax=axes, shrink=0.8, label="Share of the group")
    percent_ticks(bar.ax.yaxis)
    return plot


def _frame(ax: Axes, highest: float, cuts: Sequence[float]) -> None:
    ax.plot([0, highest], [0, highest], **GUIDE)
    for cut in cuts:
        for line in (ax.axvline, ax.axhline):
            line(cut, color=GREY, linewidth=0.7, linestyle=":")
    ax.set(xlim=(0, highest), ylim=(0, highest), aspect="equal", xlabel="Baseline risk")
    percent_ticks(ax.xaxis, ax.yaxis)
