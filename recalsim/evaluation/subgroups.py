"""Ways of dividing a cohort: into subgroups, and into sites."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from recalsim.arrays import Columns, Factor, Ints, is_missing
from recalsim.cohorts.censored import as_known, bounds_of
from recalsim.cohorts.dates import with_days
from recalsim.columns.disclosure import refuse_identifiers
from recalsim.columns.levels import MAX_LABELS, MAX_LEVELS, as_factor
from recalsim.doubts import doubt
from recalsim.errors import InputError, under
from recalsim.expressions import Expression

MAX_SUBGROUPS = 200
MAX_SITES = MAX_LABELS


@dataclass(frozen=True, eq=False)
class Division:
    """A code for each person, in the rows of the outcome, and a label for each code."""

    name: str
    codes: Ints
    labels: Sequence[str]

    def __iter__(self) -> Iterator[tuple[str, Ints]]:
        """Each label with its rows, which stay in order of time."""
        order = self.codes.astype(np.int16).argsort(kind="stable")  # a radix sort
        parts = np.split(order, np.bincount(self.codes).cumsum()[:-1])
        return zip(self.labels, parts, strict=True)


def divide(expressions: Sequence[Expression], columns: Columns, limit: int) -> Division:
    """The combinations of levels that occur. People with a gap form a level, "missing"."""
    codes, labels, names = np.zeros(1, np.int64), [""], []
    for expression in expressions:
        name, factor = _named_factor(expression, columns, max(limit, MAX_LEVELS))
        refuse_identifiers(factor, name)
        levels = [*factor.levels, "(missing)" if "missing" in factor.levels else "missing"]
        codes = codes * len(levels) + factor.codes % len(levels)
        found = np.bincount(codes) > 0
        if (count := found.sum()) > limit:
            raise InputError(
                f"this gives {count:,} groups, which is over the limit of {limit:,}.",
                "Group numbers with cut, as in cut(age, [50, 60]).",
            )
        pairs = (divmod(code, len(levels)) for code in np.flatnonzero(found).tolist())
        labels = [f"{labels[old]}, {name}: {levels[new]}".removeprefix(", ") for old, new in pairs]
        codes = (found.cumsum() - 1)[codes]
        names.append(name)
    return Division(" and ".join(names), codes, labels)


def _named_factor(expression: Expression, columns: Columns, limit: int) -> tuple[str, Factor]:
    if not any(isinstance(columns.get(name), Factor) for name in expression.text_names):
        expression = with_days(expression)
    values = expression.evaluate(columns)
    bands = expression.root.op in ("cut", "factor") and len(expression.names) == 1
    name = expression.name or (expression.root.args[0].text if bands else expression.text)
    if not expression.name and any(bounds_of(n)[0] in columns for n in expression.names):
        values, at_limits = as_known(expression, columns), values
        if (is_missing(values) & ~is_missing(at_limits)).any():
            doubt(f'Where a limit of detection hides the group by {expression}, it is "missing".')
    return name, as_factor(values, name, limit)


def divisions(subgroups: Sequence[Sequence[Expression]], columns: Columns) -> list[Division]:
    found: list[Division] = []
    labels: set[str] = set()
    for position, expressions in enumerate(subgroups):
        with under("subgroups", position):
            found.append(division := divide(expressions, columns, MAX_SUBGROUPS))
            if twice := sorted(labels.intersection(division.labels)):
                raise InputError(f'the subgroup "{twice[0]}" is given twice.', "Keep one.")
            labels.update(division.labels)
            if len(labels) > MAX_SUBGROUPS:
                raise InputError(f"there are over {MAX_SUBGROUPS} subgroups.", "Ask for fewer.")
    return found


def site_division(name: str, columns: Columns) -> Division:
    with under("sites"):
        return divide([Expression.column(name)], columns, MAX_SITES)
