"""One term, and the columns that it makes: dummies, splines, powers and their products."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import product
from math import prod

import numpy as np

from recalsim.arrays import Columns, Factor, Floats
from recalsim.columns.disclosure import refuse_identifiers
from recalsim.columns.levels import as_numbers, held_levels, number_text, present, recode
from recalsim.errors import EstimationError, InputError
from recalsim.expressions import Expression, rising
from recalsim.expressions.parser import FUNCTIONS, Node, level_text
from recalsim.fitting.splines import spline_basis, spline_knots


@dataclass(frozen=True)
class Number:
    """One column: the expression's value."""

    expression: Expression

    @property
    def text(self) -> str:
        """With all that was learnt spelt out, so that it reads back without data."""
        return self.expression.text

    @property
    def label(self) -> str:
        return self.expression.name or self.expression.text

    @property
    def names(self) -> Sequence[str]:
        return [self.label]

    @property
    def formulas(self) -> Sequence[str]:
        """Each column as plain arithmetic, which can be multiplied as it stands."""
        return [_operand(self.expression)]

    def columns(self, columns: Columns) -> Sequence[Floats]:
        return [self.values(columns)]

    def values(self, columns: Columns) -> Floats:
        return as_numbers(self.expression.evaluate(columns), self.label)


@dataclass(frozen=True)
class Categories(Number):
    """One dummy for each level after the first."""

    levels: tuple[str, ...]

    @property
    def text(self) -> str:
        return f"factor({self.expression}, [{', '.join(map(level_text, self.levels))}])"

    @property
    def names(self) -> Sequence[str]:
        root = self.expression.root
        label = root.args[0].text if root.op == "cut" else self.label
        return [f"{label}[{level}]" for level in self.levels[1:]]

    @property
    def formulas(self) -> Sequence[str]:
        subject = _operand(self.expression)
        return [f"({subject} == {level_text(level)})" for level in self.levels[1:]]

    def columns(self, columns: Columns) -> Sequence[Floats]:
        codes = recode(self.expression.evaluate(columns), self.levels, self.label).codes
        return list(self._dummies.take(codes, axis=1))

    @cached_property
    def _dummies(self) -> Floats:
        """A column for each level, and a last one for the code -1."""
        dummies = np.eye(len(self.levels) - 1, len(self.levels) + 1, k=1)
        dummies[:, -1] = np.nan
        return dummies


@dataclass(frozen=True)
class Spline(Number):
    """A restricted cubic spline, with the columns and names of R's rms."""

    knots: tuple[float, ...]

    @property
    def text(self) -> str:
        return f"rcs({self.expression}, [{', '.join(map(number_text, self.knots))}])"

    @property
    def names(self) -> Sequence[str]:
        return [self.label + "'" * j for j in range(len(self.knots) - 1)]

    @property
    def formulas(self) -> Sequence[str]:
        return spline_formulas(_operand(self.expression), self.knots)

    def columns(self, columns: Columns) -> Sequence[Floats]:
        return list(spline_basis(self.values(columns), self.knots).T)


@dataclass(frozen=True)
class Powers(Number):
    """A fractional polynomial. Power 0 is the log, and a repeated power gains a log."""

    powers: tuple[float, ...]

    @property
    def text(self) -> str:
        return f"fp({self.expression}, {', '.join(map(number_text, self.powers))})"

    @cached_property
    def expressions(self) -> list[Expression]:
        x, texts = self.expression.text, list[str]()
        base = x if self.expression.name else f"({x})"
        for j, power in enumerate(self.powers):
            if j and power == self.powers[j - 1]:
                texts.append(f"{texts[-1]} * log({x})")
            else:
                texts.append({0.0: f"log({x})", 1.0: base}.get(power, f"{base}^{power:.15g}"))
        return list(map(Expression.parse, texts))

    @property
    def names(self) -> Sequence[str]:
        return [expression.text for expression in self.expressions]

    @property
    def formulas(self) -> Sequence[str]:
        return self.names

    def columns(self, columns: Columns) -> Sequence[Floats]:
        return [Number(expression).values(columns) for expression in self.expressions]


@dataclass(frozen=True)
class Block:
    """One term: a part, or the product of several, and where its columns are in the matrix."""

    text: str = field(compare=False)
    parts: tuple[Number, ...]
    start: int = 0

    @cached_property
    def names(self) -> tuple[str, ...]:
        if len(self.parts) == 1:
            return tuple(self.parts[0].names)
        each = [[_bracketed(part, name) for name in part.names] for part in self.parts]
        return tuple(" * ".join(names) for names in product(*each))

    @cached_property
    def width(self) -> int:
        return prod(len(part.names) for part in self.parts)

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.width)

    @property
    def levels(self) -> tuple[str, ...]:
        """Of a categorical term, the reference first. Empty for any other."""
        first, *rest = self.parts
        return first.levels if isinstance(first, Categories) and not rest else ()

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for part in self.parts for name in part.expression.names))

    @property
    def explicit(self) -> str:
        """The term with its levels and knots spelt out."""
        if len(self.parts) == 1:
            return self.parts[0].text
        return " * ".join(_bracketed(part, part.text) for part in self.parts)

    def values(self, columns: Columns) -> Sequence[Floats]:
        if len(self.parts) == 1:
            return self.parts[0].columns(columns)
        each = [part.columns(columns) for part in self.parts]
        return [reduce(np.multiply, factors) for factors in product(*each)]


def spline_formulas(x: str, knots: Sequence[float]) -> list[str]:
    """The columns of `spline_basis`, written out."""

    def cube(knot: float) -> str:
        return f"max({x} {'-' if knot >= 0 else '+'} {number_text(abs(knot))}, 0)^3"

    *inner, next_to_last, last = knots
    gap, spread = last - next_to_last, (last - knots[0]) ** 2
    return [x] + [
        f"({cube(knot)} - {(last - knot) / gap:.15g} * {cube(next_to_last)}"
        f" + {(next_to_last - knot) / gap:.15g} * {cube(last)}) / {spread:.15g}"
        for knot in inner
    ]


def _operand(expression: Expression) -> str:
    """In brackets, unless it binds at least as tightly as a product."""
    tight = expression.root.op in ("name", "number", "*", "^", *FUNCTIONS)
    return expression.text if tight else f"({expression.text})"


def _bracketed(part: Number, text: str) -> str:
    return _operand(part.expression) if type(part) is Number and not part.expression.name else text


def factors_of(node: Node) -> list[Node]:
    return [factor for arg in node.args for factor in factors_of(arg)] if node.op == "*" else [node]


def parts_in(expression: Expression, columns: Columns) -> tuple[Number, ...]:
    """A product stays one expression unless a factor of it has columns of its own."""
    if not expression.names:
        raise InputError(f"the term {expression} uses no column.", "Leave it out.")
    parts = tuple(_part(node, columns) for node in factors_of(expression.root))
    return (Number(expression),) if all(type(part) is Number for part in parts) else parts


def _part(node: Node, columns: Columns) -> Number:
    inner = Expression(node.args[0] if node.op in ("rcs", "fp", "factor") else node)
    if node.op == "rcs":
        return Spline(inner, _knots(node, inner, columns))
    if node.op == "fp":
        powers = [arg.value for arg in node.args[1:] if isinstance(arg.value, float)]
        if len(powers) < len(node.args) - 1:
            raise InputError(f"the powers in {node.text} must be numbers.")
        return Powers(inner, tuple(sorted(powers)))
    if node.op not in ("name", "factor", "cut"):
        return Number(inner)
    value = Expression(node).evaluate(columns)
    if not isinstance(value, Factor):
        return Number(inner)
    stated = node.op == "cut" or (node.args[-1:] and node.args[-1].op == "list")
    return Categories(inner, _levels(value, node, bool(stated)))


def _levels(factor: Factor, node: Node, stated: bool) -> tuple[str, ...]:
    refuse_identifiers(factor, node.text)
    stated = stated or not len(factor)
    if len(node.args) == 2 and not stated and 0 not in present(factor):
        raise EstimationError(f"nobody has the reference level of {node.text}.")
    levels = factor.levels if stated else held_levels(factor)
    if len(levels) < 2 and not len(factor):
        raise InputError(f"the levels of {node.text} are not known.", 'List them under "inputs".')
    if len(levels) < 2:
        raise EstimationError(f'"{node.text}" is the same for everyone.', "Leave it out.")
    return levels


def _knots(node: Node, inner: Expression, columns: Columns) -> tuple[float, ...]:
    given = node.args[1] if len(node.args) == 2 else Node("number", value=4.0)
    if given.op == "list" and 3 <= len(given.args) <= 20:
        return rising(given, "the knots")
    if given.op != "number" or given.value not in range(3, 8):
        raise InputError(
            f"{node.text} needs a number of knots from 3 to 7, or a list of 3 to 20 knots."
        )
    values = Number(inner).values(columns)
    return tuple(spline_knots(values, int(given.value or 0)).tolist())
