"""Observed against predicted risk: by group, as a curve, and by age."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from recalsim.report.style import GUIDE, WIDTH, Plot, panels, percent_ticks, series


def _points(axes: Axes, x: "pd.Series[float]", rows: pd.DataFrame, **style: object) -> Artist:
    """Observed risks, with their limits."""
    axes.vlines(x, rows["lower"], rows["upper"], color=str(style["color"]), linewidth=0.9)
    (line,) = axes.plot(x, rows["observed"], linestyle="none", **style)  # type: ignore[arg-type]
    return line


def _square(axes: Axes, top: float) -> None:
    axes.plot([0, top], [0, top], **GUIDE)
    axes.set(xlim=(0, top), ylim=(0, top))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    percent_ticks(axes.xaxis, axes.yaxis)


def _top(*tables: pd.DataFrame) -> float:
    names = ["predicted", "observed", "upper"]
    return min(1.0, 1.06 * max(t.filter(names).max().max() for t in tables if len(t)))


def by_tenth(groups: pd.DataFrame, curves: pd.DataFrame, spread: pd.DataFrame) -> Plot:
    """A panel for each model: groups, the smooth curve, and beneath them the spread of risks."""
    models = list(dict.fromkeys(groups["model"]))
    columns = 2 if len(models) == 4 else min(len(models), 3)
    width = WIDTH if columns > 1 else 4.4
    plot, axes = panels(len(models), columns, width / columns + 0.45, width)
    top = max(_top(groups), _top(groups, curves.filter(["predicted"])))
    for position, (model, panel) in enumerate(zip(models, axes, strict=True)):
        style = series(position)
        _square(panel, top)
        if len(curves):
            curve = curves[curves["model"] == model]
            band = {"color": style["color"], "alpha": 0.18, "linewidth": 0}
            panel.fill_between(curve["predicted"], curve["lower"], curve["upper"], **band)
            panel.plot(curve["predicted"], curve["observed"], color=style["color"], linewidth=1)
        rows = groups[groups["model"] == model]
        _points(panel, rows["predicted"], rows, **style)
        panel.set_title(model)
        _strip(panel, spread[spread["model"] == model])
        if position % columns == 0:
            panel.set_ylabel("Observed risk")
    return plot


def _strip(panel: Axes, bins: pd.DataFrame) -> None:
    strip = panel.inset_axes((0, -0.17, 1, 0.14), sharex=panel)
    edges = [*bins["from"], bins["to"].iloc[-1]]
    strip.stairs(bins["everyone"], edges, fill=True, color="#b5b5b5")
    strip.set(yticks=[], xlabel="Predicted risk", xlim=panel.get_ylim())
    strip.spines["left"].set_visible(False)
    panel.tick_params(labelbottom=False)


def against_predicted(rows: pd.DataFrame, by: str, joined: bool = False) -> Plot:
    """A panel for each value of `by`, with every model's points."""
    parts = rows.groupby(by, sort=False)
    columns = 2 if len(parts) == 4 else min(len(parts), 3)
    width = WIDTH if columns > 1 else 4.4
    plot, axes = panels(len(parts), columns, width / columns + 0.1, width, sharex=True, sharey=True)
    models, entries = list(dict.fromkeys(rows["model"])), {}
    for position, ((title, part), panel) in enumerate(zip(parts, axes, strict=True)):
        _square(panel, _top(rows))
        for model, own in part.groupby("model", sort=False):
            style = series(models.index(model))
            entries[str(model)] = _points(panel, own["predicted"], own, **style)
            if joined:
                panel.plot(own["predicted"], own["observed"], color=style["color"], linewidth=0.6)
        panel.set(title="" if len(parts) == 1 else str(title), xlabel="Mean predicted risk")
        if position % columns == 0:
            panel.set_ylabel("Observed risk")
    plot.key(entries)
    return plot


def risk_by_age(rows: pd.DataFrame) -> Plot:
    """Boxes of predicted risk in each age band, beside the observed risk."""
    parts = rows.groupby("panel", sort=False)
    models = list(dict.fromkeys(rows["model"]))
    columns = 2 if len(models) < 4 else 1
    plot, axes = panels(len(parts), columns, 3.2, sharex=True, sharey=True)
    ages = rows.drop_duplicates("age").sort_values("age_from")["age"].tolist()
    step, entries = 0.8 / (len(models) + 1), dict[str, Artist]()
    for (title, part), panel in zip(parts, axes, strict=True):
        for model, own in part.groupby("model", sort=False):
            colour, place = series(models.index(model))["color"], models.index(model) + 1.5
            x = own["age"].map(ages.index) - 0.4 + step * place
            panel.vlines(x, own["p5"], own["p95"], color=colour, linewidth=0.8)
            panel.bar(x, own["p75"] - own["p25"], 0.8 * step, own["p25"], color=colour, zorder=2)
            panel.hlines(own["median"], x - 0.4 * step, x + 0.4 * step, "white", linewidth=0.9)
            entries[str(model)] = Patch(color=colour)
        once = part.drop_duplicates("age")
        x = once["age"].map(ages.index) - 0.4 + step / 2
        _points(panel, x, once, color="black", marker="D", markersize=3)
        every = 1 + len(ages) // 14
        panel.set_xticks(
            np.arange(len(ages))[::every], [a.replace(" to ", "–\n") for a in ages[::every]]
        )
        panel.set(title="" if len(parts) == 1 else str(title), xlabel="Age")
        panel.grid(axis="y")
        percent_ticks(panel.yaxis)
    axes[0].set_ylim(bottom=0)
    plot.supylabel("Risk")
    observed = Line2D([], [], color="black", marker="D", markersize=3, linestyle="none")
    plot.key({"Observed risk": observed} | entries)
    return plot


def by_outcome(bins: pd.DataFrame, threshold: float) -> Plot:
    """The spread of each model's risks among people with and without the event."""
    parts = bins.groupby("model", sort=False)
    plot, axes = panels(len(parts), 2 if len(parts) == 4 else 3, 2.3, sharex=True, sharey=True)
    entries: dict[str, Artist] = {}
    for (model, own), panel in zip(parts, axes, strict=True):
        edges = [*own["from"], own["to"].iloc[-1]]
        entries["Without the event"] = panel.stairs(
            own["non_events"], edges, fill=True, color="#c4c4c4"
        )
        entries["With the event"] = panel.stairs(own["events"], edges, color="black", linewidth=1.1)
        entries["Threshold"] = panel.axvline(threshold, **GUIDE)
        panel.set(title=str(model), xlabel="Predicted risk", xlim=(0, edges[-1]))
        percent_ticks(panel.xaxis, panel.yaxis)
    plot.supylabel("Share of the group")
    plot.key(entries)
    return plot
