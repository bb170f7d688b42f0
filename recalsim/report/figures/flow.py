"""The flow of participants."""

import textwrap
from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from recalsim.report.style import GREY, WIDTH, Plot

_LINE = 0.17  # inches; heights below are in lines
_LETTERS = 36  # across the box of exclusions
_STEM = 0.12


def participants(flows: pd.DataFrame, analysed: Mapping[str, Sequence[str]]) -> Plot:
    """A column for each `cohort`: all `counted`, those `removed` at each `step`, the rest."""
    parts = {str(title): rows for title, rows in flows.groupby("cohort", sort=False)}
    excluded = {title: _excluded(rows) for title, rows in parts.items()}
    end = 5 + max(map(len, excluded.values())) + 1
    height = end + max(map(len, analysed.values())) + 1.2
    plot = Plot(figsize=(WIDTH / 2 * len(parts), _LINE * height))
    for place, (title, rows) in enumerate(parts.items()):
        axes = plot.add_axes((place / len(parts), 0, 1 / len(parts), 1))
        axes.set(xlim=(0, 1), ylim=(height, -0.2))
        axes.set_axis_off()
        _box(axes, 0.02, 0, [title, f"{rows['remaining'].iloc[0]:,} {rows['counted'].iloc[0]}"])
        _box(axes, 0.2, 4, excluded[title])
        _box(axes, 0.02, end, analysed[title])
        _arrow(axes, (_STEM, 3), (_STEM, end))
        _arrow(axes, (_STEM, 5), (0.2, 5))
    return plot


def _excluded(rows: pd.DataFrame) -> list[str]:
    gone = rows[rows["removed"] > 0]
    lines = [f"{gone['removed'].sum():,} excluded" if len(gone) else "Nobody excluded"]
    for step, count in zip(gone["step"], gone["removed"], strict=True):
        lines += textwrap.wrap(f"{step} (n={count:,})", _LETTERS, subsequent_indent="   ")
    return lines


def _box(axes: Axes, left: float, top: float, lines: Sequence[str]) -> None:
    axes.add_patch(Rectangle((left, top), 0.78, len(lines) + 1, fill=False, color=GREY, lw=0.8))
    for place, line in enumerate(lines):
        weight = "normal" if place else "bold"
        axes.text(left + 0.025, top + place + 1, line, va="center_baseline", weight=weight)


def _arrow(axes: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    look = {"arrowstyle": "-|>", "color": GREY, "linewidth": 0.8, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", end, start, arrowprops=look)
