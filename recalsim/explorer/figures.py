"""The explorer's figures, for its page to draw. A matplotlib figure is too slow for a slider."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from recalsim.report.numbers import number, percent

Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    ticks: Mapping[float, str]

    def place(self, value: float, length: float) -> float:
        return round(length * (value - self.low) / (self.high - self.low), 1)


@dataclass(frozen=True)
class Panel:
    """Panels are stacked, and share the x axis of the last."""

    x: Axis
    y: Axis
    guide: tuple[Point, Point]
    lines: Sequence[Sequence[Point]]
    dots: Sequence[Point] = ()
    dashes: Sequence[Point] = ()


def calibration(groups: pd.DataFrame) -> list[Panel]:
    # Only two scales, so that it is the points that move and not the axes.
    top = 0.6 if groups[["expected", "upper"]].max().max() < 0.6 else 1
    ticks = {k / 5: percent(k / 5, 0) for k in range(6) if k / 5 <= top}
    axes = Axis("Expected risk", 0, top, ticks), Axis("Observed risk", 0, top, ticks)
    rows = groups.dropna().to_dict("records")
    bars = [[(row["expected"], row[end]) for end in ("lower", "upper")] for row in rows]
    dots = [(row["expected"], row["observed"]) for row in rows]
    return [Panel(*axes, ((0, 0), (top, top)), bars, dots)]


def gains(curves: pd.DataFrame, auc: float, studies: pd.DataFrame) -> list[Panel]:
    """Each gain's true curve over the baseline AUC, and the studies' estimates at one `auc`."""
    x = Axis("AUC of the baseline model", 0.5, 1, {k / 10: number(k / 10, 1) for k in range(5, 11)})
    panels = []
    for label, curve in curves.items():
        estimates = studies[label].dropna()
        values = np.r_[0, curve, estimates]
        low, high = values.min(), max(1.05 * values.max(), 0.001)
        stops = MaxNLocator(4, steps=[1, 2, 5]).tick_values(low, high)
        ticks = {stop: f"{stop:zg}".replace("-", "−") for stop in stops if low <= stop <= high}
        y = Axis(str(label), low, high, ticks)
        line = list(zip(curves.index, curve, strict=True))
        dashes = [(auc, estimate) for estimate in estimates]
        panels.append(Panel(x, y, ((0.5, 0), (1, 0)), [line], dashes=dashes))
    return panels
