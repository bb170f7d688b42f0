"""A model's risks over a grid of its inputs, as in the SCORE charts."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from recalsim.arrays import Floats, floats
from recalsim.columns.frames import level_key
from recalsim.errors import InputError
from recalsim.models.model import Model
from recalsim.presentation.existence import Existence
from recalsim.presentation.profiles import Axis, Unsuited, people_with

MAX_ACROSS, MAX_DOWN = 40, 60
_ACROSS, _DOWN = 24, 30  # the most cells in a chart that we lay out
_FOR_MAIN = 32  # and to make room for a main modifiable factor
_MODIFIABLE = re.compile("smok|cigs|^sbp|systolic|^(tc|non_?hdl|ldl|(tot(al)?_?)?chol)")


@dataclass(frozen=True, eq=False)
class Chart:
    """Inputs nest from the outermost. `risk` has a row for each combination of `down`."""

    down: Mapping[str, Floats]
    across: Mapping[str, Floats]
    risk: Floats
    """Missing in a cell that describes nobody."""
    following: Mapping[str, tuple[str, Floats]]
    """Of an input off the chart that cannot keep one value: what it follows, and its values."""


def risk_chart(
    model: Model,
    horizon: float | None,
    axes: Mapping[str, Axis],
    *,
    down: Sequence[str],
    across: Sequence[str],
    values: Mapping[str, Sequence[float]],
    people: Mapping[str, Floats] | None,
) -> Chart:
    """Inputs that are not on the chart take their reference value, or the nearest that exists."""
    ticks = {name: floats(values.get(name) or _ticks(axis)) for name, axis in axes.items()}
    for name in (name for name in values if axes[name].first):
        ticks[name] = floats(np.flatnonzero(np.isin([1, 2], ticks[name])))
    for name, own in (people or {}).items():
        if name not in values and (own % 1 == 0).all() and (whole := ticks[name] % 1 == 0).any():
            ticks[name] = ticks[name][whole]
    if not down and not across:
        down, across = _arranged(model, horizon, axes, ticks, values)
    shape = [math.prod(len(ticks[name]) for name in side) for side in (down, across)]
    if shape[0] > MAX_DOWN or shape[1] > MAX_ACROSS:
        raise InputError(
            f"the chart would be {shape[0]:,} cells down and {shape[1]:,} across.",
            f"The limits are {MAX_DOWN} and {MAX_ACROSS}. Use fewer inputs or values.",
        )
    names = [*down, *across]
    places = dict(zip(names, np.indices([len(ticks[n]) for n in names]), strict=True))
    cells = {name: ticks[name][place] for name, place in places.items()}
    existence, following = Existence(model, ticks, people), {}
    for held, axis in axes.items():
        if held not in places and not axis.excluded and (reference := axis.reference) is not None:
            cells[held] = floats(reference)
            for name in sorted(names, key=lambda name: level_key(name) != "age"):
                if ((own := existence.following(held, reference, name)) != reference).any():
                    following[held], cells[held] = (name, own), own[places[name]]
                    break
    risk = model.risk(people_with(axes, cells), horizon).reshape(places[names[0]].shape)
    for a, b in combinations(cells, 2):
        if a in places:
            risk = np.where(existence.excludes(a, cells[a], b, cells[b]), np.nan, risk)
    if np.isnan(risk).all():
        raise Unsuited("none of its cells describes anyone.", "Choose other values.")
    sides = ({name: ticks[name] for name in side} for side in (down, across))
    return Chart(next(sides), next(sides), risk.reshape(shape), following)


def _ticks(axis: Axis) -> list[float]:
    if not (axis.skewed and axis.span and axis.reference):
        return list(axis.ticks(5) if len(axis.ticks(5)) > 3 else axis.ticks(6))
    count = all(value == round(value) for value in (*axis.span, axis.reference))
    rising = [0.0] * (axis.span[0] == 0) + list(axis.rising_ticks(max(axis.reference / 4, count)))
    return sorted(
        {rising[round(k)] for k in np.linspace(0, len(rising) - 1, 5)} if rising else axis.span
    )


def _arranged(
    model: Model,
    horizon: float | None,
    axes: Mapping[str, Axis],
    ticks: Mapping[str, Floats],
    stated: Collection[str],
) -> tuple[list[str], list[str]]:
    """Age goes down and sex across. Then come smoking, blood pressure, cholesterol and the
    inputs that move risk most, while they fit."""

    def precedence(name: str) -> tuple[int, float]:
        swing = np.ptp(model.risk(people_with(axes, {name: ticks[name]}), horizon))
        if axes[name].groups:  # one with many levels, such as a region, would crowd out the rest
            return 0 if len(ticks[name]) == 2 else 3, 0
        key = level_key(name)
        rank = 0 if key == "age" or name in stated else 1 if _MODIFIABLE.search(key) else 2
        return rank, -float(swing)

    down: list[str] = []
    across: list[str] = []
    varying = (n for n in axes if n in stated or (len(ticks[n]) > 1 and not axes[n].excluded))
    for name in sorted(varying, key=precedence):
        sides = [(down, _DOWN), (across, _ACROSS)]
        for side, most in sides[::-1] if axes[name].levels else sides:
            main = bool(_MODIFIABLE.search(level_key(name)))
            crowded = axes[name].levels and sum(bool(axes[n].levels) for n in side) >= 2 + main
            room = max(most, _FOR_MAIN * main)
            if math.prod(len(ticks[n]) for n in [*side, name]) <= room and not crowded:
                side.append(name)
                break
    if not down and not across:
        raise Unsuited("no input has few enough values for a chart.")
    for side in down, across:
        side.sort(key=lambda name: not axes[name].levels)
    return down, across
