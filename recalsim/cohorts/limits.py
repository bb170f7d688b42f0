"""Values beyond a laboratory's limit, such as <5, and what follows for whatever is made of them.

Until it is imputed, such a value stands just past its limit. The range in which it lies travels
with the cohort, in the two columns that `censored.bounds_of` names.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from recalsim.arrays import (
    Column,
    Columns,
    Factor,
    Flags,
    Floats,
    floats,
    is_binary,
    is_missing,
    values_of,
    with_gaps,
)
from recalsim.cohorts.censored import LOGIC, Forms, bounds_of, by_sides
from recalsim.cohorts.columns import Source
from recalsim.cohorts.needs import Need
from recalsim.columns.levels import as_numbers
from recalsim.errors import InputError, quoted
from recalsim.expressions import Expression
from recalsim.models.description import Limits as Possible

MOST_IN_A_FORMULA = 8
SUBSTITUTES = {
    "limit": (1.0, "the limit"),
    "half": (0.5, "half the limit"),
    "root_two": (2**-0.5, "the limit over √2"),
}
_TRIALS = 16  # values at which a formula is tried, within the ranges of its columns
_FAR = 1e6
_JUST = 1e-12  # of a limit: a step past it that outlasts a change of unit
_CODINGS = ("rcs", "fp", "cut")


@dataclass(frozen=True, eq=False)
class _Ranges:
    """Each row of the file lies between these. A measured value is both."""

    near: Floats
    far: Floats
    beyond: Flags
    written: Floats
    """Those numbers past a stated limit that could be a code for a missing value; else NaN."""


def forms_of(needs: Mapping[str, Need], columns: Columns) -> Forms:
    """The terms that are a number made of one column. A spline or cuts count as what is inside."""
    forms: dict[str, list[Expression]] = {}
    for name, need in needs.items():
        inner = (Expression(t.root.args[0]) if t.root.op in _CODINGS else t for t in need.terms)
        for term in {term.text: term for term in inner}.values():
            if list(term.names) == [name] and not isinstance(columns[name], Factor):
                with suppress(InputError):  # the study says what is wrong with it
                    if not isinstance(term.evaluate(columns), Factor):
                        forms.setdefault(name, []).append(term)
    return forms


def _within(possible: Possible, column: Floats, bounds: Sequence[Floats]) -> list[Floats]:
    """The column and its bounds, where a model holds only some values possible."""
    low, high = -np.inf if possible[0] is None else possible[0], possible[1]
    inside, *ends = (floats(one.clip(low, high)) for one in (column, *bounds))
    column = np.where(np.isclose(inside, column, 2 * _JUST, 0), inside, column)
    return [column, *(np.where(ends[0] < ends[1], end, np.nan) for end in ends)]


class Limits:
    """Reads from `source`. `how` is the setting `beyond_limits`."""

    def __init__(self, source: Source, how: str) -> None:
        self.source, self.how = source, how
        self._ranges: dict[str, _Ranges | None] = {}

    def columns(self, name: str, need: Need) -> dict[str, Column]:
        """The column, and its bounds if some values are known only by those."""
        source = self.source
        if need.kind not in ("any", "number") and not source.is_derived(name):
            return {name: source.column(name, need)}
        behind = self._behind([name], number=need.kind == "number")
        column, *bounds = self._over(behind, lambda: source.column(name, need))
        if name in source.measured and name in behind:  # a pile at a limit is no missing code
            beyond, written = behind[name].beyond[source.rows], behind[name].written[source.rows]
            source.measured[name] = np.where(beyond, written, source.measured[name])
        if behind and (formula := self._joined(name)):
            column = with_gaps(column, is_missing(self.evaluate(formula)))
        if need.as_given:
            return {name: column}
        for model in need.models if behind and not isinstance(column, Factor) else ():
            if (about := model.described_inputs.get(name)) and about.possible:
                values, *ends = (as_numbers(one, name) for one in (column, *bounds))
                column, *bounds = list[Column](_within(about.possible, values, ends))
        return {name: column} | dict(zip(bounds_of(name), bounds, strict=False))

    def evaluate(self, expression: Expression) -> Column:
        """A rule is unknown wherever the range of a value leaves it open."""
        behind = self._behind(expression.names)
        root = (self._joined(expression.name) or expression).root
        if behind and root.op in LOGIC:
            return by_sides(root, self.evaluate)
        return self._over(behind, lambda: self.source.evaluate(expression))[0]

    def hidden(self, rule: Expression, unknown: Flags) -> int:
        """For how many of the `unknown` it could be told, were each value at its limit."""
        if not (behind := self._behind(rule.names)):
            return 0
        shut = {name: replace(ranges, far=ranges.near) for name, ranges in behind.items()}
        at_limits = self._over(shut, lambda: self.source.evaluate(rule))[0]
        return int((unknown & ~is_missing(at_limits)).sum())

    def _joined(self, name: str | None) -> Expression | None:
        """The formula of a column that is derived from several conditions."""
        formula = self.source.settings.derive.get(name or "")
        return (
            formula if formula and formula.root.op in LOGIC and name not in formula.names else None
        )

    def _behind(self, names: Iterable[str], *, number: bool = False) -> dict[str, _Ranges]:
        """The file's columns with such values, from which these are made."""
        derive, wanted = self.source.settings.derive, dict.fromkeys(names)
        for name in reversed(derive):
            if name in wanted:
                del wanted[name]
                wanted |= dict.fromkeys(derive[name].names)
                number = False
        for name in wanted:
            if name not in self._ranges and self.source.has(name):
                self._ranges[name] = self._read(name, number)
        return {name: ranges for name in wanted if (ranges := self._ranges.get(name))}

    def _read(self, name: str, number: bool) -> _Ranges | None:
        source, given, cells = self.source, self.source.given(name), self.source.cells(name)
        stated = {-1: given.lower_limit, 1: given.upper_limit}
        if given.levels or given.type == "category":
            return None
        sides = cells.sides(number=number or given.limited or given.type == "number")
        if sides is None and not given.limited:
            return None
        values = replace(cells, unsigned=True).numbers().copy()
        sides = np.zeros(len(values)) if sides is None else sides
        # A laboratory writes 0 or half the limit for what it cannot detect: those are no codes.
        least = given.lower_limit or 0
        filler = (values <= least) & (values >= 0 if least >= 0 else values > -9)
        written = np.where((sides == 0) & ~filler, values, np.nan)
        positive = not ((values < 0) | ((values == 0) & (sides < 0))).any()
        for (side, limit), key in zip(stated.items(), ("lower_limit", "upper_limit"), strict=True):
            unnamed = (sides == side) & np.isnan(values)
            if limit is not None:
                over = unnamed | ((sides == 0) & (side * values > side * limit))
                sides[over], values[over] = side, limit
            elif unnamed.any():
                cause = f'column "{name}" has a value beyond a limit that it does not give.'
                remedy = f'Add "columns: {{{name}: {{{key}: NUMBER}}}}".'
                raise source.table.refuse(cause, remedy, int(unnamed.argmax()))
        below, above = sides < 0, sides > 0
        if not (below | above).any():
            return None
        past = values + sides * _JUST * abs(values)
        counts = {"below": below.sum(), "above": above.sum()}
        said = " and ".join(f"{count:,} {side}" for side, count in counts.items() if count)
        said = f'The values of "{name}" include {said} a limit of detection.'
        if self.how not in SUBSTITUTES:
            source.note(said)
            reach = _FAR**0.5 * max(np.nanmax(np.abs(values)), 1e-9)
            floor = positive and (values[below] > 0).all()
            far = np.where(below & floor, values / _FAR, values + sides * reach)
            near = np.where(values == 0, np.nextafter(values, far), past)
            return _Ranges(near, far, below | above, written)
        factor, words = SUBSTITUTES[self.how]
        if factor < 1 and (values[below] <= 0).any():
            cause = f'"{name}" has a limit that is not above 0, so a part of it is not below it.'
            raise InputError(cause, "Use impute or limit.", key=("beyond_limits",))
        upper = ", or above it by the limit" * bool(factor < 1 and above.any())
        source.note(f"{said} They were replaced by {words}{upper}, which can bias a coefficient.")
        values = np.where(below & (factor < 1), values * factor, past)
        return _Ranges(values, values, below | above, written)

    def _over(self, behind: dict[str, _Ranges], read: Callable[[], Column]) -> list[Column]:
        """What `read` gives, and then its bounds. An open level or truth is missing."""
        if not behind:
            return [read()]
        open_ = [name for name, ranges in behind.items() if ranges.near is not ranges.far]
        if len(open_) > MOST_IN_A_FORMULA:
            cause = f"over {MOST_IN_A_FORMULA} columns of one formula have limits: {quoted(open_)}."
            raise InputError(cause, 'Write it as a term of the model, or set "beyond_limits".')
        steps = np.linspace(1, 0, max(2, int(_TRIALS ** (1 / max(len(open_), 1)))))
        low = high = np.zeros(0)
        for shares in product(steps, repeat=len(open_)):  # the last has every value at its limit
            share = dict.fromkeys(behind, 0.0) | dict(zip(open_, shares, strict=True))
            self.source.stand_in(
                {n: r.near + share[n] * (r.far - r.near) for n, r in behind.items()}
            )
            column = read()
            values = floats(values_of(column))
            low, high = (np.fmin(low, values), np.fmax(high, values)) if len(low) else (values,) * 2
        self.source.stand_in({})
        if not (unsure := low < high).any():
            return [column]
        if isinstance(column, Factor) or is_binary(np.array([low, high])).all():
            return [with_gaps(column, unsure)]
        return [column, *(np.where(unsure, bound, np.nan) for bound in (low, high))]
