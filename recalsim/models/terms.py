"""A model's terms side by side: their matrix, and numbers that are given by term."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np

from recalsim.arrays import Columns, Factor, Floats, row_count
from recalsim.columns.levels import recode
from recalsim.errors import EstimationError, InputError, quoted, suggest, under
from recalsim.expressions import Expression, gaps_for, walk
from recalsim.models.blocks import Block, Number, factors_of, parts_in

MAX_COLUMNS = 1000

ByTerm = Mapping[str, float | Mapping[str, float]]
"""A number for each term; for one with several columns, a number for each level or column."""


@dataclass(frozen=True)
class Terms:
    """A model's terms, with the levels and knots that they had where they were learnt."""

    blocks: tuple[Block, ...]
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict, compare=False)
    """Of categorical columns inside expressions, so that a cohort need not have them all."""
    define: tuple[tuple[str, Expression], ...] = ()
    """Helper columns, worked out in order before the terms."""

    @classmethod
    def learn(cls, expressions: Iterable[Expression | str], columns: Columns) -> "Terms":
        """Levels and knots come from the rows that have a value for every term."""
        parsed = list(map(Expression.parse, expressions))
        names = dict.fromkeys(name for expression in parsed for name in expression.names)
        used = {name: Expression.column(name).evaluate(columns) for name in names}
        tested = {n.args[0].value for e in parsed for n in walk(e.root) if n.op == "missing"}
        gaps = [gaps_for(name, parsed, used) for name in used if name not in tested]
        if gaps and (incomplete := reduce(np.logical_or, gaps)).any():
            if incomplete.all():
                raise EstimationError(f"nobody has a value for all of {quoted(names)}.")
            used = {name: column[~incomplete] for name, column in used.items()}
        levels = {name: c.levels for name, c in used.items() if isinstance(c, Factor)}
        return cls.of([Block(e.text, parts_in(e, used)) for e in parsed], levels)

    @classmethod
    def usable(cls, expressions: Iterable[Expression], columns: Columns) -> "Terms":
        """Of several models, each once. A study itself says what is wrong with one left out."""
        blocks, levels = {}, dict[str, tuple[str, ...]]()
        for expression in expressions:
            with suppress(InputError, EstimationError):
                one = cls.learn([expression], columns)
                if np.isfinite(one.matrix(columns)).all():
                    blocks[one.blocks[0].parts], levels = one.blocks[0], levels | dict(one.levels)
        return cls.of(blocks.values(), levels)

    @classmethod
    def of(cls, blocks: Iterable[Block], levels: Mapping[str, tuple[str, ...]]) -> "Terms":
        """Lay the blocks' columns side by side."""
        placed: dict[tuple[Number, ...], Block] = {}
        start = 0
        for block in blocks:
            if block.parts in placed:
                raise InputError(f'the term "{block.text}" is given twice.', "Keep one.")
            placed[block.parts] = replace(block, start=start)
            if (start := start + block.width) > MAX_COLUMNS:
                raise InputError(
                    f'with "{block.text}" the terms pass the limit of {MAX_COLUMNS:,} columns.',
                    "Check that it is not an identifier, or numbers held as text.",
                )
        parts = [part for block in placed.values() for part in block.parts]
        inside = {n for part in parts if not part.expression.name for n in part.expression.names}
        return cls(tuple(placed.values()), {n: v for n, v in levels.items() if n in inside})

    def select(self, positions: Iterable[int]) -> "Terms":
        """Some of the terms, by their place in `blocks`."""
        chosen = self.of([self.blocks[position] for position in positions], self.levels)
        return replace(chosen, define=self.define)

    @property
    def parts(self) -> list[Number]:
        return [part for block in self.blocks for part in block.parts]

    @cached_property
    def names(self) -> tuple[str, ...]:
        """One for each column of the matrix."""
        return tuple(name for block in self.blocks for name in block.names)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The cohort's columns that are needed."""
        names = [name for _, expression in self.define for name in expression.names]
        names += [name for block in self.blocks for name in block.inputs]
        helpers = dict(self.define)
        return tuple(name for name in dict.fromkeys(names) if name not in helpers)

    def matrix(self, columns: Columns) -> Floats:
        """People by columns, in Fortran order. A missing value stays missing."""
        matrix = np.empty((len(self.names), row_count(columns)))
        if self.levels or self.define:
            columns = dict(columns)
            for name in (name for name in self.levels if name in columns):
                columns[name] = recode(columns[name], self.levels[name], name)
            for name, expression in self.define:
                columns[name] = expression.evaluate(columns)
        for block in self.blocks:
            for j, values in enumerate(block.values(columns), block.start):
                matrix[j] = values
        return matrix.T


def by_column(terms: Terms, given: ByTerm) -> Floats:
    """NaN in the columns that `given` leaves out."""
    values = np.full(len(terms.names), np.nan)
    blocks = {block.text: block for block in terms.blocks}
    blocks |= {b.parts[0].label: b for b in terms.blocks if b.levels and len(b.inputs) == 1}
    for name, value in given.items():
        with under(name):
            block = blocks.get(name) or blocks.get(Expression.parse(name).text)
            if block is None:
                raise InputError("this is not one of the terms.", suggest(name, blocks))
            values[block.columns] = _spread(block, value)
    return values


def units(terms: Terms, per: Mapping[str, float]) -> Floats:
    """For each column, the change that its ratios refer to: 1 unless `per` says otherwise."""
    spans = np.ones(len(terms.names))
    for block in terms.blocks:
        if block.width == 1 and not block.levels:
            spans[block.start] = per.get(block.names[0], 1.0)
    return spans


def _spread(block: Block, value: float | Mapping[str, float]) -> list[float]:
    keys = block.levels[1:] or block.names
    if not isinstance(value, Mapping):
        if len(keys) > 1:
            example = ", ".join(f"{key}: ..." for key in keys[:5])
            raise InputError("this term needs several numbers.", f"Write {{{example}}}.")
        return [value]
    for key in value:
        if key in block.levels[:1]:
            raise InputError("the first level is the reference.", "Leave it out.", key=(key,))
        if key not in keys:
            raise InputError("there is no such level.", suggest(key, keys), key=(key,))
    return [value.get(key, np.nan) for key in keys]


def stated_block(expression: Expression, nobody: Columns) -> Block:
    """A term of a model file, where there are no data to learn levels or knots from."""
    for node in factors_of(expression.root):
        if node.op == "rcs" and node.args[-1].op != "list":
            raise InputError("a model's spline needs its knots.", "As in rcs(age, [35, 50, 70]).")
    block = Block(expression.text, parts_in(expression, nobody))
    Terms.of([block], {})  # refuses too many columns before any is made
    for part in block.parts:
        part.columns(nobody)  # finds misspelt levels
    return block
