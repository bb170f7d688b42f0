"""The one evaluator of expressions in scenario and model files.

It walks a tree of arithmetic on floats. It cannot call Python, and no power can hang it.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from recalsim.arrays import Column, Columns, Factor, Flags, Floats, floats, ints, is_missing
from recalsim.columns.levels import as_factor, as_numbers, has_level, matching, number_text, recode
from recalsim.errors import EstimationError, InputError, suggest
from recalsim.expressions.parser import DATE, Node, name_text, parse


def _known(result: Any, *operands: Any) -> Any:
    """The result, but missing wherever an operand is."""
    for operand in operands:
        if (gaps := np.isnan(operand)).any():
            result = np.where(gaps, np.nan, result)
    return result + 0.0


def _strict(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: _known(function(*operands), *operands)


def _both(a: Any, b: Any) -> Any:
    """False and missing is false, as in R and SQL."""
    return np.where((a == 0) | (b == 0), 0.0, _known(1.0, a, b))


def _either(a: Any, b: Any) -> Any:
    return np.where((abs(a) > 0) | (abs(b) > 0), 1.0, _known(0.0, a, b))


OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": _strict(np.power),
    "neg": np.negative,
    "==": _strict(np.equal),
    "!=": _strict(np.not_equal),
    "<": _strict(np.less),
    "<=": _strict(np.less_equal),
    ">": _strict(np.greater),
    ">=": _strict(np.greater_equal),
    "and": _both,
    "or": _either,
    "not": _strict(np.logical_not),
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "log10": np.log10,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "floor": np.floor,
    "ceil": np.ceil,
    "min": lambda *operands: reduce(np.minimum, operands),
    "max": lambda *operands: reduce(np.maximum, operands),
    "ifelse": lambda test, yes, no: _known(np.where(test != 0, yes, no), test),
}


@dataclass(frozen=True)
class Expression:
    """A formula in a cohort's columns. Equal formulas are equal however they are spaced."""

    root: Node

    @classmethod
    def parse(cls, text: "str | Expression") -> "Expression":
        if isinstance(text, Expression):
            return text
        if not isinstance(text, str) or not text.strip():
            raise InputError("expected an expression.", 'For example "age" or "log(sbp)".')
        return cls(parse(text))

    @classmethod
    def column(cls, name: str) -> "Expression":
        """One column, whatever its name."""
        return cls(Node("name", value=name, text=name_text(name), depth=1))

    @property
    def text(self) -> str:
        return self.root.text

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Expression({self.text!r})"

    @cached_property
    def name(self) -> str | None:
        """The column, if the expression is nothing more."""
        return str(self.root.value) if self.root.op == "name" else None

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The columns used, in order of appearance."""
        return tuple(dict.fromkeys(str(n.value) for n in walk(self.root) if n.op == "name"))

    @cached_property
    def text_names(self) -> tuple[str, ...]:
        """The columns compared with a level in quotes."""
        tests = [node for node in walk(self.root) if node.op in ("==", "!=", "in")]
        worded = [test for test in tests if any(node.op == "text" for node in walk(test))]
        names = (str(arg.value) for test in worded for arg in test.args if arg.op == "name")
        return tuple(dict.fromkeys(names))

    def joined_by(self, op: str) -> list["Expression"]:
        """The conditions that "and", or "or", joins."""
        # Both halves of a chain, as in 35 <= age < 75, have the text of the whole.
        if self.root.op != op or self.root.args[1].text == self.text:
            return [self]
        return [part for arg in self.root.args for part in Expression(arg).joined_by(op)]

    def evaluate(self, columns: Columns) -> Column:
        """One value a row; true is 1 and false is 0. A bare name gives the column, not a copy.

        Missing values propagate. A value that does not exist, such as log(0), is an error.
        """
        if self.name is not None:
            return _column(self.name, columns)
        with np.errstate(all="ignore"):
            result = _value(self.root, columns)
        if isinstance(result, Factor):
            return result
        if np.ndim(result) == 0:
            result = np.full(len(next(iter(columns.values()), [0])), result)
        if not np.isfinite(result).all():
            self._refuse_undefined(result, columns)
        return floats(result)

    def numbers(self, columns: Columns) -> Floats:
        return as_numbers(self.evaluate(columns), self.text)

    def holds(self, columns: Columns) -> Flags:
        """For whom it is known to be true."""
        return np.abs(self.numbers(columns)) > 0

    def _refuse_undefined(self, result: Floats, columns: Columns) -> None:
        undefined = np.isnan(result)
        for name in self.names:
            undefined &= ~is_missing(columns[name])
        if len(rows := np.flatnonzero(undefined | np.isinf(result))):
            found = [(n, c) for n in self.names if not isinstance(c := columns[n], Factor)]
            where = ", ".join(f"{name} is {column[rows[0]]:g}" for name, column in found)
            raise EstimationError(
                f"{self.text} has no finite value for some people.",
                f"There are {len(rows):,}{f'; in the first, {where}' if where else ''}. "
                "Correct or exclude them, or change the expression (log1p allows 0).",
            )

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_plain_validator_function(
            cls.parse,
            json_schema_input_schema=core_schema.str_schema(),
            serialization=core_schema.plain_serializer_function_ser_schema(
                str, return_schema=core_schema.str_schema()
            ),
        )


def walk(node: Node) -> Iterator[Node]:
    yield node
    for arg in node.args:
        yield from walk(arg)


def uses_of(name: str, terms: Iterable[Expression], columns: Columns) -> list[Expression]:
    """The outermost `ifelse` or `missing` around each use of a column, or else the column."""

    def uses(node: Node) -> Iterator[Expression]:
        if name in (one := Expression(node)).names:
            guard = node.op in ("ifelse", "missing") and all(n in columns for n in one.names)
            yield from [one] if guard or one.name else (e for arg in node.args for e in uses(arg))

    found = (use for term in terms for use in uses(term.root))
    return list(dict.fromkeys(found)) or [Expression.column(name)]


def gaps_for(name: str, terms: Iterable[Expression], columns: Columns) -> Flags:
    """Who lacks a value that the terms need: `ifelse` and `missing` may do without it."""
    if not (gaps := is_missing(columns[name])).any():
        return gaps
    each = (is_missing(use.evaluate(columns)) for use in uses_of(name, terms, columns))
    return gaps & reduce(np.logical_or, each)


def level_of(constant: Node) -> str:
    return constant.value if isinstance(constant.value, str) else number_text(constant.value or 0)


def rising(listed: Node, what: str) -> tuple[float, ...]:
    """The numbers of a list, which must rise."""
    values = tuple(item.value for item in listed.args if isinstance(item.value, float))
    ordered = all(low < high for low, high in pairwise(values))
    if listed.op != "list" or len(values) != len(listed.args) or not ordered:
        raise InputError(f"{what} must be a list of rising numbers, not {listed.text}.")
    return values


def band_names(listed: Node) -> tuple[str, ...]:
    """The levels of `cut`. A value equal to a cut point is in the band above it."""
    texts = [day[0] if (day := DATE.search(cut.text)) else level_of(cut) for cut in listed.args]
    return (f"<{texts[0]}", *(f"{a} to <{b}" for a, b in pairwise(texts)), f">={texts[-1]}")


def chosen_levels(node: Node) -> tuple[str, ...]:
    """The levels in quotes among which an `ifelse` chooses, in order of appearance."""
    if node.op != "ifelse":
        return (level_of(node),) if node.op == "text" else ()
    return tuple(dict.fromkeys(level for arg in node.args[1:] for level in chosen_levels(arg)))


def as_codes(node: Node, levels: tuple[str, ...]) -> Node:
    """The same choice, among the levels' positions."""
    if node.op == "ifelse":
        return replace(node, args=(node.args[0], *(as_codes(x, levels) for x in node.args[1:])))
    if node.op != "text":
        raise InputError(f"ifelse chooses between levels and {node.text}.", "Quote all, or none.")
    return replace(node, op="number", value=float(levels.index(level_of(node))))


def _column(name: str, columns: Columns) -> Column:
    try:
        return columns[name]
    except KeyError:
        remedy = f"{suggest(name, columns)} A level needs quotes.".strip()
        raise InputError(f'there is no column "{name}".', remedy) from None


def _numbers(node: Node, columns: Columns) -> Any:
    return as_numbers(_value(node, columns), node.text)


def _value(node: Node, columns: Columns) -> Any:
    match node.op, node.args:
        case "name", _:
            return _column(str(node.value), columns)
        case "number", _:
            return np.float64(node.value)
        case "in", (subject, listed):
            return _among(subject, listed.args, columns)
        case ("==" | "!=", (a, b)) if {a.op, b.op} & {"number", "text"}:
            subject, constant = (a, b) if b.op in ("number", "text") else (b, a)
            same = _among(subject, (constant,), columns)
            return same if node.op == "==" else 1 - same
        case "missing", (subject,):
            return is_missing(_value(subject, columns)) + 0.0
        case "cut", (subject, listed):
            cuts, values = rising(listed, "the cut points"), _per_row(subject, columns)
            values = as_numbers(values, subject.text)
            codes = np.where(np.isnan(values), -1, np.searchsorted(cuts, values, side="right"))
            return Factor(ints(codes), band_names(listed))
        case "factor", (Node(op="text") as level, order):  # the same level for everyone
            codes = ints(np.zeros(len(next(iter(columns.values()), [0]))))
            return _reordered(Factor(codes, (level_of(level),)), order, node.text)
        case "factor", (subject, *order):
            factor = as_factor(_per_row(subject, columns), subject.text)
            return _reordered(factor, order[0], subject.text) if order else factor
        case "ifelse", _ if levels := chosen_levels(node):
            codes = _per_row(as_codes(node, levels), columns)
            return Factor(ints(np.nan_to_num(codes, nan=-1)), levels)
        case "text", _:
            remedy = f"Compare a column with it, or write a column as `{node.value}`."
            raise InputError(f"{node.text} is a level, where a number is needed.", remedy)
        case (("rcs" | "fp"), _):
            raise InputError(f"{node.text} can only be a model's term, or multiply one.")
    return OPERATIONS[node.op](*(_numbers(arg, columns) for arg in node.args))


def _per_row(node: Node, columns: Columns) -> Any:
    value = _value(node, columns)
    if not isinstance(value, Factor) and np.ndim(value) == 0:
        raise InputError(f"{node.text} is the same for everyone.", "Name a column.")
    return value


def _among(subject: Node, constants: tuple[Node, ...], columns: Columns) -> Any:
    values = _per_row(subject, columns)
    if not isinstance(values, Factor):
        if all(constant.op == "number" for constant in constants):
            return _known(np.isin(values, [float(c.value or 0) for c in constants]), values)
        values = as_factor(values, subject.text)
    return has_level(values, list(map(level_of, constants)), subject.text)


def _reordered(factor: Factor, order: Node, name: str) -> Factor:
    """`order` lists every level, or names the reference."""
    if order.op == "list":
        return recode(factor, tuple(dict.fromkeys(map(level_of, order.args))), name)
    if order.op not in ("number", "text"):
        raise InputError(f"the reference level {order.text} must be a number, or in quotes.")
    found = matching(level_of(order), factor.levels)
    reference = factor.levels[found[0]] if found else level_of(order)
    return recode(factor, tuple(dict.fromkeys([reference, *factor.levels])), name)
