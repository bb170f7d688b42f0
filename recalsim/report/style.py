"""The look that all figures share: colour-blind safe, and legible at a journal's page width."""

import io
import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from textwrap import fill
from typing import Any, Self

import matplotlib as mpl
import matplotlib.figure
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.font_manager import fontManager
from matplotlib.ticker import LogLocator, NullFormatter

from recalsim.words import heading, with_unit

WIDTH = 7.2  # inches
# Okabe and Ito's palette, less the yellow that vanishes on white. Markers repeat the colours.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
MARKERS = ["o", "s", "^", "D", "v", "P", "X", "*"]
DASHES = ["-", "--", "-.", ":"]
GREY = "#6b6b6b"
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": "--", "zorder": 1}
"""For a line of reference, such as the diagonal."""
IDEAL = {"oe_ratio": 1, "calibration_slope": 1, "delta_auc": 0, "idi": 0, "nri_continuous": 0}
"""Where that line lies, for the measures that have one."""
MOST_PANELS = 24

Tables = Mapping[str, pd.DataFrame]
"""By the name of the move."""

_SETTINGS: dict[Any, Any] = {
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": mpl.rcsetup.cycler(color=COLOURS),
    "figure.labelsize": 9,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "image.cmap": "cividis",
    "pdf.fonttype": 42,  # TrueType: journals refuse the default, Type 3
    "savefig.dpi": 300,
    "svg.fonttype": "none",
    "svg.hashsalt": "recalsim",
    "text.parse_math": False,  # a label with two dollar signs is still text
    "text.usetex": False,
}
# For what Matplotlib's own font lacks: those of Linux, Windows and macOS, if they are installed.
_OTHER_SCRIPTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Zen Hei", "Noto Sans Thai"),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "Leelawadee UI", "Arial Unicode MS"),
)
_UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


@contextmanager
def styled() -> Iterator[None]:
    installed, settings = fontManager.get_font_names(), dict(_SETTINGS)
    settings["font.family"] = ["sans-serif", *(f for f in _OTHER_SCRIPTS if f in installed)]
    with mpl.rc_context(settings), warnings.catch_warnings(), np.errstate(over="ignore"):
        # The page's SVG uses the reader's fonts, which may well have the glyph.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


class Plot(matplotlib.figure.Figure):
    """A figure that keeps its style when saved, and shows itself in a notebook."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with styled():
            super().savefig(*args, **kwargs)

    def image(self, kind: str, dpi: int | None = None) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format=kind, dpi=dpi, metadata=_UNDATED.get(kind))
        self.set_layout_engine(None)  # solved once; "none" would still cost the next format a draw
        return buffer.getvalue()

    def light_svg(self) -> bytes:
        """Its lines and bands as pixels for a screen, so that their number adds no bytes."""
        drawn = [one for axes in self.axes for one in (*axes.lines, *axes.collections)]
        vectors = [one for one in drawn if not one.get_rasterized()]
        for one in vectors:
            one.set_rasterized(True)
        light = self.image("svg", dpi=150)
        for one in vectors:
            one.set_rasterized(False)
        return light

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.image("png"), {"width": round(100 * self.get_figwidth())}

    @cached_property
    def key(self) -> dict[str, Artist]:
        """What the legend is to name. Unlike the automatic one, it keeps labels that start `_`."""
        return {}

    def with_key(self, title: str | None = None) -> Self:
        """With its legend under the panels, if there is anything to name."""
        if key := {label: artist for label, artist in self.key.items() if label}:
            room, widths = 14 * self.get_figwidth(), [len(label) + 8 for label in key]
            columns = len(key) if sum(widths) <= room else int(room / max(widths))
            columns = math.ceil(len(key) / math.ceil(len(key) / max(columns, 1)))
            self.legend(key.values(), key, loc="outside lower center", ncols=columns, title=title)
        return self


def panels(
    count: int = 1, columns: int = 3, height: float = 3.0, width: float = WIDTH, **sharing: Any
) -> tuple[Plot, list[Axes]]:
    """`count` axes in rows of `columns`, each row `height` inches tall."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    plot = Plot(figsize=(width, height * rows + 0.4), layout="constrained")
    axes = list(plot.subplots(rows, columns, squeeze=False, **sharing).flat)
    for position in range(count, len(axes)):
        axes[position].remove()
        axes[position - columns].tick_params(labelbottom=True)
    return plot, axes[:count]


_WORDED = {"predictor": with_unit, "term": heading, "subgroup": heading, "panel": heading}


def facets(
    table: pd.DataFrame, by: str, **layout: Any
) -> tuple[Plot, list[tuple[Axes, pd.DataFrame]]]:
    """A panel for each value of `by`, with that title, and its rows."""
    parts = table.groupby(by, sort=False)
    plot, axes = panels(len(parts), **layout)
    for panel, (title, _) in zip(axes, parts, strict=True):
        worded = _WORDED.get(by)
        panel.set_title(fill(worded(str(title)), 26) if worded else str(title))
    return plot, [(panel, rows) for panel, (_, rows) in zip(axes, parts, strict=True)]


def each(
    rows: pd.DataFrame, by: str, whole: pd.DataFrame | None = None
) -> Iterator[tuple[int, str, pd.DataFrame]]:
    """The position, name and rows of each series. Positions in `whole` hold in every panel."""
    names = list(dict.fromkeys((rows if whole is None else whole)[by]))
    for name, own in rows.groupby(by, sort=False):
        yield names.index(name), str(name), own


def series(position: int) -> dict[str, Any]:
    """The colour and marker of the series in this position."""
    return {"color": COLOURS[position % len(COLOURS)], "marker": MARKERS[position % len(MARKERS)]}


def model_styles(tables: Tables) -> dict[str, dict[str, Any]]:
    """Lines for many models. Black is the true model's."""
    models = dict.fromkeys(model for table in tables.values() for model in table["model"])
    styles = {}
    for k, model in enumerate(model for model in models if model != "ORACLE"):
        lap, place = divmod(k, len(COLOURS) - 1)
        styles[model] = series(k) | {"color": COLOURS[place], "linestyle": DASHES[lap % 3]}
    return styles | {"ORACLE": {"color": "black", "marker": "x", "linestyle": ":"}}


def points(
    axes: Axes, places: Any, rows: pd.DataFrame, value: str, *, across: bool = False, **style: Any
) -> Artist:
    """The column `value`, with bars from `lower` to `upper` where the rows have them."""
    if "lower" in rows:
        bars = axes.hlines if across else axes.vlines
        bars(places, rows["lower"], rows["upper"], color=style["color"], linewidth=0.9)
    x, y = (rows[value], places) if across else (places, rows[value])
    return axes.plot(x, y, linestyle="none", **style)[0]


def diagonal(axes: Axes, top: float) -> None:
    """The same scale of percentages both ways, and the line on which they agree."""
    axes.plot([0, top], [0, top], **GUIDE)
    axes.set(xlim=(0, top), ylim=(0, top))
    percent_ticks(axes.xaxis, axes.yaxis)


def percent_ticks(*axes: Axis) -> None:
    for axis in axes:
        axis.set_major_formatter(lambda value, _: f"{100 * value:z.4g}%")


def log_ticks(*axes: Axis) -> None:
    """Plain numbers on a log scale, whose default labels need mathtext."""
    for axis in axes:
        low, high = sorted(axis.get_view_interval())
        axis.set_major_locator(LogLocator(subs=(1,) if high > 1000 * low else (1, 2, 5)))
        axis.set_major_formatter(lambda value, _: f"{value:,.10g}")
        axis.set_minor_formatter(NullFormatter())
