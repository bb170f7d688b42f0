"""Power and precision against the size of a study."""

import textwrap
from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from recalsim.report.style import (
    GREY,
    GUIDE,
    Plot,
    each,
    facets,
    log_ticks,
    panels,
    percent_ticks,
    series,
)

_MOST_LINES = 12


def curves(table: pd.DataFrame, targets: pd.DataFrame, n: int | None, key: str) -> Plot:
    """A panel for each criterion. `table` has panel, series, kind, n, formula, simulated, mcse."""
    count = table["panel"].nunique()
    columns = 3 if count in (3, 5, 6) else 2
    plot, parts = facets(table, "panel", columns=columns, height=3.2 if count == 1 else 2.6)
    for ax, panel in parts:
        title = panel["panel"].iloc[0]
        for position, name, rows in each(panel, "series", table):
            drawn = _curve(ax, rows, position)
            if name:
                plot.key[name if key else name.removeprefix("a ").capitalize()] = drawn
        for target in targets[targets["panel"] == title].to_dict("records"):
            ax.axhline(target["target"], **GUIDE)
            place, note = (1, target["target"]), target["note"]
            offset: dict[str, Any] = {"xytext": (0, 2), "textcoords": "offset points"}
            ax.annotate(
                note, place, xycoords=("axes fraction", "data"), ha="right", color=GREY, **offset
            )
        if n:
            ax.axvline(n, **GUIDE)
        room = 26 if columns == 3 else 44 if count > 1 else 80
        ax.set(xscale="log", xlabel="People", title=textwrap.fill(title, room))
        log_ticks(ax.xaxis)
        _thin_labels(ax, 4 if columns == 3 else 6)
        if (kind := panel["kind"].iloc[0]) == "power":
            ax.set_ylim(0, 1.02)
            percent_ticks(ax.yaxis)
        elif kind != "slope":
            ax.set_ylim(bottom=0)
    return plot.with_key(key)


def _curve(ax: Axes, rows: pd.DataFrame, position: int) -> Artist:
    exact, seen = rows.dropna(subset="formula"), rows.dropna(subset="simulated")
    style, limits = series(position), 1.96 * seen["mcse"].fillna(0)
    ax.plot(exact["n"], exact["formula"], color=style["color"])
    ax.errorbar(seen["n"], seen["simulated"], limits, linestyle="none", color=style["color"])
    style["linestyle"] = "none" if len(exact) else ":"
    return ax.plot(seen["n"], seen["simulated"], **style)[0]


def _thin_labels(ax: Axes, most: int) -> None:
    low, high = ax.get_xlim()
    ticks = [tick for tick in ax.get_xticks() if low <= tick <= high]
    ax.set_xticks(ticks[:: -(-len(ticks) // most) or 1])


def answers(table: pd.DataFrame, label: str) -> Plot:
    """The last column against the first, with a line for each value of those between."""
    across, *others, measure = table.columns
    plot, (ax,) = panels(height=3.4)
    if not pd.api.types.is_numeric_dtype(table[across]):
        table = table.astype({across: str})
    else:
        table = table.sort_values(across, kind="stable")
    lines = list(table.groupby(others, sort=False)) if others else [((), table)]
    for position, (values, rows) in enumerate(lines[:_MOST_LINES]):
        name = ", ".join(map(str, values))
        plot.key[name] = ax.plot(rows[across], rows[measure], **series(position))[0]
    ax.set(xlabel=across, ylabel=textwrap.fill(label, 45))
    if table[measure].max() > 20 * table[measure].min() > 0:
        ax.set_yscale("log")
        log_ticks(ax.yaxis)
    else:
        ax.set_ylim(bottom=0)
    rest = f" (the first {_MOST_LINES})" if len(lines) > _MOST_LINES else ""
    return plot.with_key(", ".join(others) + rest) if others else plot
