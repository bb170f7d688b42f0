"""What a study asks of each column that it uses."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from recalsim.arrays import Columns, Flags
from recalsim.errors import InputError
from recalsim.expressions import Expression, gaps_for, walk
from recalsim.models.model import EVERY_COLUMN, RiskModel
from recalsim.models.user import RiskColumn

if TYPE_CHECKING:
    from recalsim.models import Model

Kind = Literal["any", "number", "risk", "binary", "ticked", "category", "sets"]


@dataclass(frozen=True)
class Need:
    """`any` takes numbers or levels as found. A category with `levels` comes in that order.

    A column that is not `required` keeps its missing values, and removes nobody. With `codes`,
    `any` takes a labelled Stata or SPSS column by its codes, and not as a category. `ticked` is
    binary, or else marks some people and leaves the rest blank. `sets` are any number of levels.
    """

    kind: Kind = "any"
    unit: str | None = None
    levels: tuple[str, ...] = ()
    required: bool = True
    shares: bool = False
    """A binary column may lie between 0 and 1, as in a profile of a population's means."""
    codes: bool = False
    undated: bool = False
    """It is a time in the unit of follow-up, which a date, being read as days, may not be."""
    models: tuple["Model", ...] = field(default=(), repr=False, compare=False)
    """Those that take it, against which the loader checks the file."""
    terms: tuple[Expression, ...] = field(default=(), repr=False, compare=False)
    """Those that it enters, with which an imputation must agree."""
    scanned: bool = False
    """It may have gaps, but is searched for codes that mean missing, as a required one is."""
    labels: bool = False
    """It names groups, so it is a category if numbers would merge two, as 1.1 and 1.10."""
    divides: tuple[Expression, ...] = ()
    """Results are given for the groups that these make of it."""
    sites: bool = False
    """Those groups are the sites."""
    as_given: bool = False
    """It is a score to be judged, so a value such as ">=5" is 5 and is not imputed."""
    only_terms: bool = field(default=False, repr=False, compare=False)
    """Nothing but its `terms` needs it, so a gap matters only if it leaves one without a value."""

    @property
    def operations(self) -> set[str]:
        """All that its terms do."""
        return {node.op for term in self.terms for node in walk(term.root)}

    def gaps(self, name: str, columns: Columns) -> Flags:
        return gaps_for(name, self.terms * self.only_terms, columns)


Needs = Mapping[str, Need] | Iterable[str]


def for_users(needs: Mapping[str, Need]) -> bool:
    """Whether a user's function will see the columns."""
    return EVERY_COLUMN in needs or not all(m.writable for n in needs.values() for m in n.models)


def expression_needs(expressions: Iterable[Expression]) -> dict[str, Need]:
    """The columns that terms use: as found, or by their codes inside arithmetic."""
    return merge_needs(*map(_needs_of, expressions))


def _needs_of(expression: Expression) -> dict[str, Need]:
    reckoning = (n for n in walk(expression.root) if n.op not in ("*", "factor", "missing"))
    coded = {arg.value for node in reckoning for arg in node.args if arg.op == "name"}
    coded -= set(expression.text_names)
    need = Need(terms=(expression,), only_terms=True)
    return {name: replace(need, codes=name in coded) for name in expression.names}


def model_needs(model: "Model", *, shares: bool = False) -> dict[str, Need]:
    """The model's inputs, in its units and on its levels."""
    if isinstance(model, RiskColumn):
        return {model.name: Need("risk")}
    worded = {name for expression in model.expressions for name in expression.text_names}
    needs = {name: Need(codes=name not in worded) for name in model.inputs}
    for name, about in model.described_inputs.items():
        if about.levels:
            needs[name] = Need("category", levels=about.levels)
        elif about.numeric:
            needs[name] = Need("binary" if about.binary else "number", about.unit, shares=shares)
    terms = {name: tuple(e for e in model.expressions if name in e.names) for name in needs}
    return {
        n: replace(need, models=(model,), terms=terms[n], only_terms=model.writable)
        for n, need in needs.items()
    }


def terms_of(needs: Mapping[str, Need]) -> tuple[Expression, ...]:
    """Those that the columns enter, in the study or a model without helpers; or else themselves."""
    models = dict.fromkeys(model for need in needs.values() for model in need.models)
    pieces = {piece for model in models for piece in model.expressions}
    terms = [term for need in needs.values() for term in need.terms if term not in pieces]
    for part in (part for model in models for part in model.walk()):
        if isinstance(part, RiskModel) and not part.terms.define:
            terms += (Expression.parse(block.explicit) for block in part.terms.blocks)
    used = {name for term in terms for name in term.names}
    return (*dict.fromkeys(terms), *(Expression.column(n) for n in needs if n not in used))


def gaps_in(columns: Columns, needs: Mapping[str, Need]) -> dict[str, Flags]:
    """Who lacks a value that is required, in each column where anybody does."""
    each = {n: need.gaps(n, columns) for n, need in needs.items() if need.required and n in columns}
    return {name: gaps for name, gaps in each.items() if gaps.any()}


def models_of(needs: Mapping[str, Need], names: Mapping[str, "Model"]) -> dict[str, "Model"]:
    """Each by its name among `names`, or else by its title."""
    known = {model: name for name, model in names.items()}
    models = (model for need in needs.values() for model in need.models)
    return {known.get(m) or m.description.title or "the model": m for m in models}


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
    levels = tuple(dict.fromkeys(first.levels + second.levels))
    if kinds == {"category", "number"} and levels and all(map(str.isdecimal, levels)):
        kinds, levels = {"number"}, ()  # a model finds its numbered levels among numbers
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
        levels,
        first.required or second.required,
        first.shares and second.shares,
        first.codes or second.codes,
        first.undated or second.undated,
        tuple(dict.fromkeys(first.models + second.models)),
        tuple({t.text: t for n in (first, second) if n.required for t in n.terms}.values()),
        first.scanned or second.scanned,
        first.labels and second.labels,
        tuple(dict.fromkeys(first.divides + second.divides)),
        first.sites or second.sites,
        first.as_given or second.as_given,
        all(need.only_terms for need in (first, second) if need.required),
    )
