"""Dates in rules and formulas, where they are days since 1970."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import date
from itertools import product, takewhile

from recalsim.cohorts.open_file import OpenFile
from recalsim.errors import InputError
from recalsim.expressions import Expression, walk
from recalsim.expressions.parser import COMPARISONS, DATE, Node

_BARE_DATE = re.compile(r"\d+( ?[-/] ?\d+){2}")
_YEARS = range(1800, 2200)
_QUOTE = 'Write a date in quotes, as in "2010-12-31".'


def with_days(expression: Expression) -> Expression:
    """A date in quotes becomes a number, as columns of dates do."""

    def changed(node: Node) -> Node:
        if not _is_date(node):
            return replace(node, args=tuple(map(changed, node.args)))
        try:
            days = (date.fromisoformat(str(node.value)) - date(1970, 1, 1)).days
        except ValueError:
            raise InputError(f"{node.value} is not a date.", "Write year, month, day.") from None
        return replace(node, op="number", value=float(days))

    return Expression(changed(expression.root))


def check_dates(file: OpenFile, expression: Expression, deriving: str = "") -> None:
    """A formula that is `deriving` a column sees the file's own of that name."""
    derived = dict[str, bool]()

    def holds_dates(name: str) -> bool:
        return derived[name] if name in derived else file.has(name) and file.cells(name).holds_dates

    if pairs := list(_compared(expression)):
        for name in takewhile(deriving.__ne__, file.settings.derive):
            derived[name] = _gives_dates(file.settings.derive[name].root, holds_dates)
    for name, other in pairs:
        if _is_date(other):
            if name not in derived and file.has(name) and not holds_dates(name):
                cause = f'column "{name}" is compared with a date, but does not hold dates.'
                raise file.refuse(cause, "Save it as dates, or compare it with a number.")
        elif _BARE_DATE.fullmatch(other.text) and holds_dates(name):
            cause = f'"{name}" holds dates, and {other.text} would be read as arithmetic.'
            raise InputError(cause, _QUOTE)
        elif other.op == "number" and holds_dates(name):
            cause = f'"{name}" holds dates, so {other.text} would count days since 1970.'
            file.suspect(name, cause, _QUOTE, stop=other.value in _YEARS)


def _is_date(node: Node) -> bool:
    return node.op == "text" and bool(DATE.fullmatch(str(node.value)))


def _compared(expression: Expression) -> Iterator[tuple[str, Node]]:
    """Each column, with whatever it is compared with or cut at."""
    for node in walk(expression.root):
        if node.op in (*COMPARISONS, "cut"):
            sides = [x for arg in node.args for x in (arg.args if arg.op == "list" else [arg])]
            yield from product((str(one.value) for one in sides if one.op == "name"), sides)


def _gives_dates(node: Node, holds_dates: Callable[[str], bool]) -> bool:
    """The difference of two dates is a number, and so may be a date less one written in numbers."""
    if node.op == "name":
        return holds_dates(str(node.value))
    each = [_gives_dates(arg, holds_dates) for arg in node.args]
    if node.op in ("+", "-"):
        large = (arg.op == "number" and float(arg.value or 0) > _YEARS.stop for arg in node.args)
        origin = any(large) or any(one.text == "1970" for one in walk(node))
        return sum(each) == 1 and not origin
    return _is_date(node) or (node.op in ("min", "max", "ifelse") and any(each))
