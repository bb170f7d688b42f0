"""A model as whole points to add up, and how far that moves its risks."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from recalsim import words
from recalsim.arrays import Floats, floats
from recalsim.expressions import Expression, walk
from recalsim.expressions.parser import COMPARISONS
from recalsim.fitting.links import Link, risk_from
from recalsim.models.model import Model
from recalsim.presentation.profiles import Axis, Unsuited, people_with

_BACKGROUND = 200  # people over whom an input's effect is averaged
_CELLS = 50
_CERTAIN = 25  # on the link: beyond this a risk is 0 or 1
_MIRROR = str.maketrans("<>", "><")
MAX_INPUTS = 40


@dataclass(frozen=True, eq=False)
class Scale:
    """An input's points. Band k runs from `cuts[k - 1]` up to, but not including, `cuts[k]`."""

    axis: Axis
    cuts: Floats
    points: Floats

    def points_for(self, values: Floats) -> Floats:
        return self.points[self.cuts.searchsorted(values, side="right")]

    @property
    def limits(self) -> list[tuple[float, float]]:
        """Of each band. Missing at the open ends, and for levels."""
        cuts = np.full(len(self.cuts), np.nan) if self.axis.levels else self.cuts
        return list(pairwise([np.nan, *cuts.tolist(), np.nan]))

    @property
    def bands(self) -> list[str]:
        if self.axis.levels:
            return list(self.axis.levels)
        return words.bands(list(map(self.axis.text, self.cuts))) if len(self.cuts) else ["any"]


@dataclass(frozen=True, eq=False)
class PointsTable:
    """For one group of people: risk on the link is `intercept` + `unit` × total points."""

    scales: tuple[Scale, ...]
    link: Link
    intercept: float
    unit: float

    def total(self, values: Mapping[str, Floats]) -> Floats:
        return floats(sum(scale.points_for(values[scale.axis.name]) for scale in self.scales))

    def risk(self, total: Floats) -> Floats:
        return risk_from(self.link, self.intercept + self.unit * total)

    @property
    def totals(self) -> Floats:
        return floats(range(int(sum(scale.points.max() for scale in self.scales)) + 1))


def spread_evenly(axes: Mapping[str, Axis], count: int) -> dict[str, Floats]:
    """Synthetic people whose inputs are independent, and uniform over the levels and spans."""
    rng, values = np.random.default_rng(0), {}
    for name, axis in axes.items():
        shares = rng.permutation((np.arange(count) + 0.5) / count)
        low, high = axis.span or (0, len(axis.levels) - axis.excluded)
        values[name] = np.floor(high * shares) if axis.levels else low + (high - low) * shares
    return values


def points_table(
    model: Model,
    horizon: float | None,
    axes: Mapping[str, Axis],
    people: Mapping[str, Floats],
    most_points: int,
) -> PointsTable:
    """`people` are all of one group. The strongest input scores 0 to `most_points`.

    An input's effect is the model's mean link with everyone given that value, which is its own
    term where it has no interaction.
    """
    factors = [axis for axis in axes.values() if not (axis.groups or axis.excluded)]
    if not 0 < len(factors) <= MAX_INPUTS:
        raise Unsuited(f"a points table needs 1 to {MAX_INPUTS} risk factors.")

    def scores(values: Mapping[str, Floats]) -> Floats:
        return np.clip(model.score(people_with(axes, values), horizon), -_CERTAIN, _CERTAIN)

    count = len(people[factors[0].name])
    rows = np.linspace(0, count - 1, min(count, _BACKGROUND)).astype(int)
    background = {name: values[rows] for name, values in people.items()}
    cells = [_cells(axis, people[axis.name], _steps(model, axis.name)) for axis in factors]
    effects = []
    for axis, (_, middles) in zip(factors, cells, strict=True):
        effect = (
            scores(background | {axis.name: middles[:, None]}).reshape(len(middles), -1).mean(1)
        )
        effects.append(effect - effect.min())
    unit = max(effect.max() for effect in effects) / most_points
    if not unit > 0:
        raise Unsuited("every person has the same risk at this horizon.")
    scales = tuple(
        _merged(axis, cuts, np.round(effect / unit))
        for axis, (cuts, _), effect in zip(factors, cells, effects, strict=True)
    )
    total = PointsTable(scales, model.link, 0, unit).total(people)
    return PointsTable(scales, model.link, float((scores(people) - unit * total).mean()), unit)


def _steps(model: Model, name: str) -> Iterator[tuple[str, float]]:
    """Where the model's terms cut this input, or compare it with a number, and how."""
    for node in (node for expression in model.expressions for node in walk(expression.root)):
        if node.op in ("cut", *COMPARISONS) and name in (Expression(a).name for a in node.args):
            how = node.op if node.args[0].op == "name" else node.op.translate(_MIRROR)
            numbers = node.args[1].args if node.op == "cut" else node.args
            yield from ((how, one.value) for one in numbers if isinstance(one.value, float))


def _cells(axis: Axis, values: Floats, steps: Iterable[tuple[str, float]]) -> tuple[Floats, Floats]:
    """Round numbers that might start a band, and the value that stands for each cell."""
    if axis.levels or not axis.span:
        return axis.ticks(0)[1:], axis.ticks(0)
    low, high = axis.span
    whole = bool((values == np.round(values)).all())
    # A logarithm does most of its rising in the first of the even cells.
    rising = axis.rising_ticks(high / 1000) if 0 <= 10 * low < high else floats([])
    cuts = np.union1d(axis.ticks(_CELLS), rising)
    cuts = np.unique(np.ceil(cuts)) if whole else cuts
    cuts = cuts[(cuts > low) & (cuts <= high if whole else cuts < high)]
    for how, at in steps:  # however few people lie beyond one
        below = how in ("cut", "<", ">=")  # only then must there be values below it
        if whole:
            at, margin = np.ceil(at) if below else at // 1 + 1, 1.0
        elif below or at > low:
            margin = min((axis.span[1] - axis.span[0]) / _CELLS, abs(at) / 2 or np.inf)
        else:
            continue
        cuts, low, high = np.union1d(cuts, at), min(low, at - margin), max(high, at + margin)
    starts, ends = np.append(low, cuts), np.append(cuts - whole, high)
    return cuts, np.maximum((starts + ends) / 2, starts)


def _merged(axis: Axis, cuts: Floats, points: Floats) -> Scale:
    """A band ends where the points change."""
    changes = (np.diff(points) != 0) | bool(axis.levels)
    return Scale(axis, cuts[changes], points[np.append(True, changes)])
