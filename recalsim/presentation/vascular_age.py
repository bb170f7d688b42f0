"""Vascular age: the age at which someone with reference risk factors has the same risk."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from recalsim.arrays import Columns, Floats
from recalsim.columns.frames import level_key
from recalsim.errors import quoted
from recalsim.models.model import Model
from recalsim.presentation.profiles import (
    Axis,
    Unsuited,
    axes_of,
    groups_of,
    in_group,
    people_with,
    values_of,
)

_STEPS = 2000


@dataclass(frozen=True, eq=False)
class Curve:
    """The reference person of one group, on the model's link, at each age."""

    group: Mapping[str, float]
    scores: Floats


@dataclass(frozen=True, eq=False)
class VascularAge:
    model: Model
    horizon: float | None
    axes: Mapping[str, Axis]
    age: Axis
    ages: Floats
    curves: tuple[Curve, ...]

    @classmethod
    def of(cls, model: Model, horizon: float | None = None, age: str = "age") -> "VascularAge":
        """`age` names the input. The reference person keeps a person's sex and stratum."""
        axes = axes_of(model)
        axis = next((a for a in axes.values() if level_key(a.name) == level_key(age)), None)
        if axis is None or axis.levels or axis.name not in model.uses:
            raise Unsuited(f'the model has no numeric input called "{age}".')
        if not axis.span:
            raise Unsuited(f'the range of "{age}" is not known.', "Give it under the inputs.")
        if lacking := [a.name for a in axes.values() if a.reference is None]:
            raise Unsuited(f"{quoted(lacking)} has no reference value.", "Give each input one.")
        low, high = model.described_inputs[axis.name].range or axis.span
        ages = np.linspace(axis.span[0] if low is None else low, high or axis.span[1], _STEPS + 1)
        curves = tuple(
            Curve(group, model.score(people_with(axes, {**group, axis.name: ages}), horizon))
            for group in groups_of(axes)
        )
        if not all(np.isfinite(c.scores).all() and (np.diff(c.scores) > 0).all() for c in curves):
            raise Unsuited("in this model risk does not rise steadily with age.")
        return cls(model, horizon, axes, axis, ages, curves)

    @property
    def reference(self) -> list[Axis]:
        """The risk factors that the reference person has at their reference values."""
        return [axis for axis in self.axes.values() if not axis.groups and axis is not self.age]

    def of_people(self, columns: Columns) -> Floats:
        """−∞ or ∞ where it is below or above the model's ages, which are never extrapolated."""
        scores = self.model.score(columns, self.horizon)
        values = values_of(self.model.conform(columns), axes_of(self.model))
        ages = np.full(len(scores), np.nan)
        for curve in self.curves:
            rows = in_group(values, curve.group)
            ages[rows] = np.interp(scores[rows], curve.scores, self.ages, -np.inf, np.inf)
        return ages

    def text(self, age: float) -> str:
        if math.isinf(age):
            return f"<{self.ages[0]:g}" if age < 0 else f">{self.ages[-1]:g}"
        return "" if math.isnan(age) else f"{age:.1f}"
