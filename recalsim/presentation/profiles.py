"""The values of a model's inputs that tables cover, and made-up people who have them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from recalsim.arrays import Column, Columns, Factor, Flags, Floats, floats
from recalsim.columns.frames import SEX_COLUMNS, level_key
from recalsim.columns.levels import matching
from recalsim.errors import InputError, quoted
from recalsim.models.composite import Stratified
from recalsim.models.description import Input
from recalsim.models.model import Model, RiskModel

MAX_GROUPS = 16


class Unsuited(InputError):
    """The model lacks what one form of presentation needs. The other forms can still be made."""


@dataclass(frozen=True)
class Axis:
    """One input. A category's values are its codes; a binary input's are 0 and 1."""

    name: str
    label: str
    unit: str
    levels: tuple[str, ...]
    binary: bool
    span: tuple[float, float] | None
    reference: float | None
    """The stated reference value; else the first level, the model's mean or the span's middle."""
    groups: bool
    """It says which table a person reads, as sex does, and is no risk factor to improve."""
    excluded: bool = False
    """The model is meant only for those who have a 0."""
    first: int = 0
    """The number that the model takes for a binary input's first level."""

    @property
    def title(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label

    def column(self, values: Floats) -> Column:
        if self.levels and not self.binary:
            return Factor(np.asarray(values, dtype=np.int64), self.levels)
        return floats(values + self.first)

    def text(self, value: float) -> str:
        return self.levels[int(value)] if self.levels else f"{value:.6g}"

    def ticks(self, most: int) -> Floats:
        """Its levels, or up to `most` round numbers in its span."""
        if self.levels or not self.span:
            return floats(range(len(self.levels)))
        low, high = self.span
        if low == high:
            return floats([low])
        power = math.floor(math.log10((high - low) / most)) - 1
        for step in (size * 10.0**p for p in range(power, power + 4) for size in (1, 2, 5)):
            first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
            if last - first < most:
                break
        return (
            np.round(np.arange(first, last + 1) * step, 1 - power)
            if last > first
            else floats(self.span)
        )

    def rising_ticks(self, start: float) -> Floats:
        """1, 2, 5, 10 and so on within the span, from `start`, which is above 0."""
        low, high = self.span or (0, 0)
        low = max(low, start)
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        ticks = floats([float(f"{size}e{power}") for power in powers for size in (1, 2, 5)])
        return ticks[(ticks >= low) & (ticks <= high)]

    @property
    def skewed(self) -> bool:
        """Most people are at the bottom of the span, as with counts and many markers."""
        low, high = self.span or (0, 0)
        return (
            low >= 0
            and self.reference is not None
            and low < self.reference < low + (high - low) / 6
        )


def splitting_inputs(model: Model) -> set[str]:
    """Those that choose among its strata."""
    stratified = (part for part in model.walk() if isinstance(part, Stratified))
    return {name for part in stratified for when in part.conditions for name in when.names}


def axes_of(model: Model) -> dict[str, Axis]:
    splitting = splitting_inputs(model)
    means = {}
    if isinstance(model, RiskModel) and not model.pooled:
        means = dict(zip(model.terms.names, model.means.tolist(), strict=True))
    axes = {}
    for name in model.inputs:
        about = model.described_inputs.get(name) or Input()
        first = int(level_key(name) in SEX_COLUMNS and (1, 2) in (about.range, about.span))
        labels = ("1", "2") if first else about.labels or ("no", "yes")
        levels = labels if (binary := about.binary or bool(first)) else about.levels
        low, high = about.span or about.range or (None, None)
        span = None if low is None or high is None else (low, high)
        if levels:
            known = ("0", "1") if about.binary else levels
            stated = about.reference is not None and matching(str(about.reference), known)
            reference: float | None = float(stated[0]) if stated else 0.0
        elif about.reference is not None:
            reference = float(about.reference)
        else:
            reference = means.get(name) or (sum(span) / 2 if span else None)
        groups = bool(levels) and (name in splitting or level_key(name) in SEX_COLUMNS)
        label, unit = about.label or name, about.unit or ""
        if about.derived:  # the unit is that of what the formula reads, not of what it gives
            label, unit = f"{label} as {about.derived}" + f", from {unit}" * bool(unit), ""
        axes[name] = Axis(
            name, label, unit, levels, binary, span, reference, groups, about.excluded, first
        )
    return axes


def require_spans(axes: Sequence[Axis]) -> None:
    if not axes:
        raise Unsuited("the model has no inputs.")
    if lacking := [axis.name for axis in axes if not axis.levels and not axis.span]:
        raise Unsuited(
            f"the usual values of {quoted(lacking)} are not known.",
            'Give each a "span" or "binary: true" under the model\'s inputs, or give a cohort.',
        )


def groups_of(axes: Mapping[str, Axis]) -> Iterator[dict[str, float]]:
    """Every combination of the inputs that group people."""
    grouping = [axis for axis in axes.values() if axis.groups]
    if math.prod(len(axis.levels) for axis in grouping) > MAX_GROUPS:
        raise Unsuited(f"the model has more than {MAX_GROUPS} strata.")
    for values in product(*(range(len(axis.levels)) for axis in grouping)):
        yield {axis.name: float(value) for axis, value in zip(grouping, values, strict=True)}


def in_group(people: Mapping[str, Floats], group: Mapping[str, float]) -> Flags:
    rows = np.ones(len(next(iter(people.values()))), dtype=bool)
    for name, value in group.items():
        rows &= people[name] == value
    return rows


def group_text(axes: Mapping[str, Axis], group: Mapping[str, float]) -> str:
    texts = [(axes[name], axes[name].text(value)) for name, value in group.items()]
    return (
        ", ".join(t if t[0].isalpha() and not a.binary else f"{a.label} {t}" for a, t in texts)
        or "all"
    )


def people_with(axes: Mapping[str, Axis], values: Mapping[str, Floats | float]) -> Columns:
    """Columns from values that broadcast together. Other inputs take their reference."""
    usual = {name: np.nan if a.reference is None else a.reference for name, a in axes.items()}
    filled = np.broadcast_arrays(*(floats(values.get(name, usual[name])) for name in axes))
    return {a.name: a.column(v.ravel()) for a, v in zip(axes.values(), filled, strict=True)}


def values_of(columns: Columns, axes: Mapping[str, Axis]) -> dict[str, Floats]:
    """The inverse of `people_with`, for columns that have been through `Model.conform`."""
    return {
        name: floats(own.codes if isinstance(own := columns[name], Factor) else own - axis.first)
        for name, axis in axes.items()
    }
