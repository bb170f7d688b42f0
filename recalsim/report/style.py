"""The look that all figures share: colour-blind safe, and legible at a journal's page width."""

import io
import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import matplotlib.figure
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

WIDTH = 7.2  # inches
# Okabe and Ito's palette, less the yellow that vanishes on white. Markers repeat the colours.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
MARKERS = ["o", "s", "^", "D", "v", "P", "X", "*"]
GREY = "#6b6b6b"
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": "--", "zorder": 1}
"""For a line of reference, such as the diagonal."""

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
    "savefig.dpi": 200,
    "svg.fonttype": "none",
    "svg.hashsalt": "recalsim",
    "text.parse_math": False,  # a label with two dollar signs is still text
    "text.usetex": False,
}


@contextmanager
def styled() -> Iterator[None]:
    with mpl.rc_context(_SETTINGS), warnings.catch_warnings():
        # The page's SVG uses the reader's fonts, which may well have the glyph.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


class Plot(matplotlib.figure.Figure):
    """A figure that keeps its style when saved, and shows itself in a notebook."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with styled():
            super().savefig(*args, **kwargs)

    def image(self, kind: str) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format=kind, metadata={"Date": None} if kind == "svg" else None)
        self.set_layout_engine("none")  # solved once; the next format reuses it
        return buffer.getvalue()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.image("png"), {"width": round(100 * self.get_figwidth())}

    def key(self, entries: Mapping[str, Artist], title: str | None = None) -> None:
        """A legend under the panels. Unlike the automatic one, it keeps labels that start `_`."""
        room, widths = 14 * self.get_figwidth(), [len(label) + 8 for label in entries]
        columns = len(entries) if sum(widths) <= room else int(room / max(widths))
        columns = math.ceil(len(entries) / math.ceil(len(entries) / max(columns, 1)))
        handles, labels = list(entries.values()), list(entries)
        self.legend(handles, labels, loc="outside lower center", ncols=columns, title=title)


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


def series(position: int) -> dict[str, Any]:
    """The colour and marker of the series in this position."""
    return {"color": COLOURS[position % len(COLOURS)], "marker": MARKERS[position % len(MARKERS)]}


def percent_ticks(*axes: Axis) -> None:
    for axis in axes:
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:z.4g}%"))


def log_ticks(*axes: Axis) -> None:
    """Plain numbers on a log scale, whose default labels need mathtext."""
    for axis in axes:
        low, high = sorted(axis.get_view_interval())
        axis.set_major_locator(LogLocator(subs=(1,) if high > 1000 * low else (1, 2, 5)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
        axis.set_minor_formatter(NullFormatter())
