"""What a study asks of each column that it uses."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from recalsim.errors import InputError
from recalsim.expressions import Expression, walk

Kind = Literal["any", "number", "risk", "binary", "category"]


@dataclass(frozen=True)
class Need:
    """`any` takes numbers or levels as found. A category with `levels` comes in that order.

    A column that is not `required` keeps its missing values, and removes nobody. With `codes`,
    `any` takes a labelled Stata or SPSS column by its codes, and not as a category.
    """

    kind: Kind = "any"
    unit: str | None = None
    levels: tuple[str, ...] = ()
    required: bool = True
    codes: bool = False


Needs = Mapping[str, Need] | Iterable[str]


def expression_needs(expressions: Iterable[Expression]) -> dict[str, Need]:
    """The columns that terms or rules use, as found; by their codes where they are reckoned with."""
    return merge_needs(*map(_needs_of, expressions))


def _needs_of(expression: Expression) -> dict[str, Need]:
    reckoning = (n for n in walk(expression.root) if n.op not in ("*", "factor", "missing"))
    coded = {arg.value for node in reckoning for arg in node.args if arg.op == "name"}
    coded -= set(expression.text_names)
    return {name: Need(codes=name in coded) for name in expression.names}


def merge_needs(*several: Needs) -> dict[str, Need]:
    """What meets the needs of several models at once."""
    merged: dict[str, Need] = {}
    for needs in several:
        named = needs if isinstance(needs, Mapping) else dict.fromkeys(needs, Need())
        for name, need in named.items():
            merged[name] = _both(name, merged.get(name, need), need)
    return merged


def _both(name: str, first: Need, second: Need) -> Need:
    kinds = {first.kind, second.kind} - {"any"}
    if kinds & {"risk", "binary"}:
        kinds.discard("number")
    units = {first.unit, second.unit} - {None}
    if len(kinds) > 1 or len(units) > 1:
        forms = " and as ".join(sorted(map(str, kinds if len(kinds) > 1 else units)))
        raise InputError(
            f'column "{name}" is needed both as {forms}.',
            'Give it two names under "columns", one for each use.',
        )
    return Need(
        kinds.pop() if kinds else "any",
        units.pop() if units else None,
        tuple(dict.fromkeys(first.levels + second.levels)),
        first.required or second.required,
        first.codes or second.codes,
    )
