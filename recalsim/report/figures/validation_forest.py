"""Forest plots of subgroups and sites."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from recalsim.report.style import GUIDE, Plot, log_ticks, panels, series

_IDEAL = {"oe_ratio": 1, "calibration_slope": 1}
_LONGEST_LABEL = 44
_TALLEST = 11  # inches; rows that would need more go unlabelled


def forest(
    rows: pd.DataFrame, sections: Sequence[Sequence[str]], titles: Mapping[str, str]
) -> Plot:
    """A panel for each measure in `titles`. `sections` list the subgroups, with gaps between."""
    places: dict[str, float] = {}
    for gaps, section in enumerate(sections):
        places |= {label: len(places) + k + 0.5 * gaps for k, label in enumerate(section)}
    models, last = list(dict.fromkeys(rows["model"])), max(places.values())
    height = 0.7 + (last + 1) * max(0.2, 0.09 * len(models))
    plot, axes = panels(len(titles), len(titles), min(height, _TALLEST), sharey=True)
    plot.set_layout_engine("constrained", w_pad=0.1)  # long labels are wider in some fonts
    entries: dict[str, Artist] = {}
    for (measure, title), panel in zip(titles.items(), axes, strict=True):
        for model, own in rows[rows["measure"] == measure].groupby("model", sort=False):
            position = models.index(model)
            y = own["subgroup"].map(places) + 0.7 * ((position + 0.5) / len(models) - 0.5)
            style = series(position)
            style["markersize"] = 3.5 if height < 2 * _TALLEST else 1.5
            panel.hlines(y, own["lower"], own["upper"], color=style["color"], linewidth=0.9)
            (entries[str(model)],) = panel.plot(own["estimate"], y, linestyle="none", **style)
        _scale(panel, measure)
        panel.set_title(title)
        panel.tick_params(left=False)
        panel.grid(axis="x")
        for place in list(places.values())[::2]:
            panel.axhspan(place - 0.5, place + 0.5, color="#f4f4f4", zorder=0, linewidth=0)
    named = list(places) if height < 1.6 * _TALLEST else list(sections[-1])
    axes[0].set_yticks([places[label] for label in named], map(_shortened, named))
    axes[0].set_ylim(last + 0.6, -0.6)
    plot.key(entries)
    return plot


def _scale(panel: Axes, measure: str) -> None:
    if measure in _IDEAL:
        panel.axvline(_IDEAL[measure], **GUIDE)
    low, high = panel.dataLim.intervalx
    if measure == "oe_ratio" and 0 < 5 * low < high:
        panel.set_xscale("log")
        log_ticks(panel.xaxis)
        return
    panel.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    panel.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:z.4g}"))


def _shortened(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"
