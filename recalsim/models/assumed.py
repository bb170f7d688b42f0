"""A model with some of its inputs fixed for good, or narrowed to what it was learnt for."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from itertools import compress
from operator import and_, or_

import numpy as np

from recalsim.arrays import Column, Columns, Factor, Flags
from recalsim.columns.levels import number_text
from recalsim.expressions import Expression
from recalsim.expressions.parser import level_text
from recalsim.models.competing import Competing
from recalsim.models.composite import Rescaled, Stratified, Sum
from recalsim.models.description import Input, Kept, assumption, describe_column, with_derivations
from recalsim.models.model import Model, RiskModel


def assuming(model: Model, values: Columns) -> Model:
    """`values` have one row. An update holds only at the values that it was learnt under."""
    if not (names := [name for name in model.inputs if name in values]) or not model.writable:
        return model
    fixed, about = _fixed(model, values), model.description
    stated = {name: _kept(values[name]) for name in names}
    inputs = {name: one for name, one in model.described_inputs.items() if name in fixed.uses}
    kept = {"notes": (*about.notes, *assumption(stated)), "assumed": about.assumed | stated}
    return replace(fixed, description=about.model_copy(update={"inputs": inputs, **kept}))


def inputs_after(
    model: Model, source: Model, columns: Columns, settings: object
) -> dict[str, Input]:
    """Of an update: what it adds, as these people have it; and no level that lost its stratum."""
    inputs = dict(model.described_inputs)
    for name in model.inputs if model.writable else ():
        if name not in source.inputs and name in columns and not inputs.get(name, Input()).levels:
            inputs |= with_derivations({name: describe_column(columns[name])}, settings)
    return narrowed(model, inputs)


def narrowed(model: Model, inputs: Mapping[str, Input]) -> dict[str, Input]:
    def own(name: str, about: Input) -> Input:
        served = _served(model, name, Factor(np.arange(len(about.levels)), about.levels))
        left = {"levels": tuple(compress(about.levels, served)), "reference": None}
        return about if served.all() else about.model_copy(update=left)

    return {name: own(name, about) if about.levels else about for name, about in inputs.items()}


def _served(model: Model, name: str, values: Factor) -> Flags:
    """Which of these values of an input some stratum takes."""
    each = [_served(part, name, values) for part in model.parts]
    if not isinstance(model, Stratified):
        return reduce(and_, each, np.ones(len(values), dtype=bool))
    for served, condition in zip(each, model.conditions, strict=True):
        for test in (t for t in condition.joined_by("and") if list(t.names) == [name]):
            served &= test.holds({name: values})
    return reduce(or_, each)


def _fixed(model: Model, values: Columns) -> Model:
    model = replace(model, description=Model().description)
    match model:
        case RiskModel():
            return _defined(model, values)
        case Stratified():
            strata = {}
            for condition, part in zip(model.conditions, model.models, strict=True):
                tests = condition.joined_by("and")
                left = [test for test in tests if not values.keys() >= set(test.names)]
                if all(test.numbers(values)[0] for test in tests if test not in left):
                    text = " and ".join(f"({t})" if left[1:] else t.text for t in left)
                    strata[condition.text if left == tests else text] = _fixed(part, values)
            if "" in strata:
                return strata[""]
            return Stratified(tuple(map(Expression.parse, strata)), tuple(strata.values()))
        case Rescaled():
            return replace(model, model=_fixed(model.model, values))
        case Competing():
            return Competing(*(_defined(cause, values) for cause in (model.event, model.competing)))
    return Sum(tuple(_fixed(part, values) for part in model.parts))


def _defined(model: RiskModel, values: Columns) -> RiskModel:
    """With each of these inputs as a helper column."""
    define = [(name, _constant(values[name])) for name in model.uses if name in values]
    levels = {name: own for name, own in model.terms.levels.items() if name not in values}
    terms = replace(model.terms, levels=levels, define=(*define, *model.terms.define))
    return replace(model, terms=terms, description=Model().description)


def _kept(value: Column) -> Kept:
    if not isinstance(value, Factor):
        number = float(value[0])
        return Kept(value=number, others=(number_text(1 - number),) * (number in (0, 1)))
    own = value.levels[value.codes[0]]
    return Kept(value=own, others=tuple(level for level in value.levels if level != own))


def _constant(value: Column) -> Expression:
    if not isinstance(value, Factor):
        return Expression.parse(number_text(value[0]))
    own, *levels = map(level_text, (value.levels[value.codes[0]], *value.levels))
    return Expression.parse(f"factor({own}, [{', '.join(levels)}])")
