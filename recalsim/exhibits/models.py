"""A fitted model, made ready to hand over."""

from dataclasses import replace
from typing import Any

from recalsim import doubts, words
from recalsim.arrays import Columns
from recalsim.columns.levels import matching
from recalsim.models import Description, Input, Model, Terms, describe_inputs
from recalsim.models.description import with_derivations

TIES = {
    "efron": "Efron’s rule for ties",
    "breslow": "Breslow’s rule for ties",
    "grouped": "Prentice and Gloeckler’s likelihood for grouped times",
    "auto": "Efron’s rule for ties, or the likelihood of grouped times if very many share one",
}


def described(
    model: Model, terms: Terms, columns: Columns, source: object, risk: str = "", **about: Any
) -> Model:
    """With the ranges of the fitted people, and the units that the cohort's settings state.

    `risk` is an input that holds another model's risks.
    """
    inputs, stated = describe_inputs(terms, columns), getattr(source, "columns", {})
    units = {n: own.to or ("proportion" if own.percent else own.unit) for n, own in stated.items()}
    units[risk] = "proportion"
    for name in inputs.keys() & units.keys():
        inputs[name] = inputs[name].model_copy(update={"unit": units[name]})
    inputs = with_derivations(inputs, source)
    made = {name: f"derived as {how}" for name, how in getattr(source, "derive", {}).items()}
    for name, own in stated.items():
        if any(codes != (level,) for level, codes in own.levels.items()):
            each = (f"{level} for {' or '.join(codes)}" for level, codes in own.levels.items())
            made.setdefault(name, f"recoded: {', '.join(each)}")
    notes = [f"In the file that it was fitted to, {n} was {made[n]}." for n in inputs if n in made]
    about["notes"] = (*about.get("notes", ()), *notes)
    time = getattr(source, "time", None)
    unit = "years" if time and (time.unit or time.entry) else None
    return replace(model, description=Description(time_unit=unit, inputs=inputs, **about))


def named(model: Model, read: doubts.Doubts | None = None) -> Model:
    """With what the scenario and the files that were `read` call things.

    A unit that the model states belongs to its arithmetic.
    """
    said, about, read = words.current(), model.description, read or doubts.current()
    units = {name: unit for name, (_, unit) in read.units.items()} | said.units
    if not model.writable:
        return model
    inputs = dict(about.inputs)
    worded = {name for expression in model.expressions for name in expression.text_names}
    for name in model.inputs:
        own = model.described_inputs.get(name) or Input()
        label = words.heading(name) if name in said.labels else own.label
        unit = own.unit or (units.get(name) if own.levels or name not in worded else None)
        codes = own.labels or (read.labels[name][1] if own.binary and name in read.labels else None)
        codes = None if codes and all(map(matching, codes, (["no"], ["yes"]))) else codes
        if (label, unit, codes) != (own.label, own.unit, own.labels):
            inputs[name] = own.model_copy(update={"label": label, "unit": unit, "labels": codes})
    if inputs != about.inputs:  # those described come first, so describe all to keep their order
        inputs = {**model.described_inputs, **inputs}
    time_unit = about.time_unit or (words.time_unit() if model.horizons else None)
    names = {"outcome": said.outcome or about.outcome, "time_unit": time_unit, "inputs": inputs}
    renamed = about.model_copy(update=names)
    return model if renamed == about else replace(model, description=renamed)
