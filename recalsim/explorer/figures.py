"""The explorer's figures. Their margins and axes are fixed, so that only the data move."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

import pandas as pd

from recalsim.report.style import COLOURS, GREY, GUIDE, Plot, percent_ticks, styled

_DRAWING = Lock()  # each browser tab has a thread, and matplotlib's settings are global


@contextmanager
def _plot(width: float, height: float) -> Iterator[Plot]:
    with _DRAWING, styled():
        yield Plot(figsize=(width, height))


def _svg(plot: Plot) -> str:
    text = plot.image("svg").decode()
    return text[text.index("<svg") :]


def calibration(groups: pd.DataFrame) -> str:
    with _plot(3.6, 3.3) as plot:
        axes = plot.add_axes((0.16, 0.13, 0.78, 0.85))
        top = 0.6 if groups[["expected", "observed"]].max().max() < 0.6 else 1
        axes.plot([0, top], [0, top], **GUIDE)
        axes.vlines(groups["expected"], groups["lower"], groups["upper"], linewidth=0.9)
        axes.plot(groups["expected"], groups["observed"], "o")
        axes.set(xlim=(0, top), ylim=(0, top), xlabel="Expected risk", ylabel="Observed risk")
        axes.locator_params(nbins=5, steps=[2, 10])
        percent_ticks(axes.xaxis, axes.yaxis)
        return _svg(plot)


def gains(curves: pd.DataFrame, auc: float, studies: pd.DataFrame) -> str:
    """Each gain's true curve over the baseline AUC, and the studies' estimates at one `auc`."""
    with _plot(4.2, 3.5) as plot:
        margins = {"left": 0.17, "right": 0.97, "bottom": 0.12, "top": 0.98}
        panels = plot.subplots(studies.shape[1], gridspec_kw=margins)
        for axes, (label, values) in zip(panels, studies.items(), strict=True):
            axes.axhline(0, color=GREY, linewidth=0.6)
            axes.plot(curves.index, curves[label])
            axes.plot([auc] * len(values), values, "_", color=COLOURS[1], alpha=0.4, markersize=9)
            axes.set_xticks([])
            axes.locator_params(axis="y", nbins=3)
            axes.set_ylabel(label)
            axes.yaxis.set_label_coords(-0.15, 0.5)
        panels[-1].set(xticks=[0.5, 0.6, 0.7, 0.8, 0.9], xlabel="AUC of the baseline model")
        return _svg(plot)
