"""From a model file to a model."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from recalsim.arrays import Column, Columns, Factor, Floats, floats, ints
from recalsim.columns.levels import MAX_LEVELS, matching
from recalsim.documents.document import Document
from recalsim.doubts import doubt
from recalsim.equations import published_path
from recalsim.errors import InputError, quoted, suggest, under
from recalsim.expressions import Expression
from recalsim.expressions.parser import level_text, name_text
from recalsim.models.baselines import (
    AndersonBaseline,
    Baseline,
    CoxBaseline,
    Horizons,
    LogisticBaseline,
    WeibullBaseline,
)
from recalsim.models.blocks import Block, Categories
from recalsim.models.competing import Competing
from recalsim.models.composite import Rescaled, Stratified, Sum
from recalsim.models.description import Description, Input, with_levels
from recalsim.models.model import Model, RiskModel
from recalsim.models.schema import MAX_PARTS, ModelFile, Part, Rescale, Steps, Term
from recalsim.models.terms import Terms, stated_block

MAX_TEXT = 200_000  # characters of expressions, once strata have inherited theirs; a column is 10

_LINEAR = {"define", "terms", "lp_mean"}
_KEYS = {
    "cox": _LINEAR | {"horizon", "baseline_survival", "baseline"},
    "fine_gray": _LINEAR | {"horizon", "baseline_survival", "baseline"},
    "logistic": _LINEAR | {"horizon", "intercept"},
    "weibull": _LINEAR | {"shape", "scale", "horizons"},
    "weibull_aft": _LINEAR | {"intercept", "sigma", "theta0", "theta1", "horizons"},
    "competing_risks": {"event", "competing"},
    "sum": {"parts"},
}
_INHERITED = {"form", "published"}.union(*_KEYS.values())


def read_model(path: Path) -> Model:
    document = Document.read(path)
    with document.locating():
        return build_model(document.parse(ModelFile))


@cache
def published_model(name: str) -> Model:
    return read_model(published_path(name))


def build_model(file: ModelFile) -> Model:
    builder = _Builder(file.inputs)
    model = builder.model(file)
    stated = {key: getattr(file, key) for key in Description.model_fields}
    inputs = with_levels(builder.inputs, builder.levels)
    stated |= {"inputs": inputs, "time_unit": file.time_unit or builder.time_unit}
    model = replace(model, description=Description(**stated), saved_at=None)
    for name, about in file.inputs.items():
        if about.at_most and (name, about.at_most) not in model.ceilings:
            cause, remedy = "this needs two numeric inputs.", "Give each a unit or limits."
            raise InputError(cause, remedy, key=("inputs", name, "at_most"))
    _ = model.horizons  # refuses parts that have none in common
    return model


class _Builder:
    """Builds the parts of one file, and gathers what they say of the inputs."""

    def __init__(self, inputs: Mapping[str, Input]) -> None:
        self.inputs = dict(inputs)
        self.levels: dict[str, list[str]] = {}
        """Those that the parts name, for inputs that declare none."""
        self.time_unit: str | None = None
        self.parts = self.text = 0

    def spend(self, parts: int, text: int) -> None:
        self.parts, self.text = self.parts + parts, self.text + text
        if self.parts > MAX_PARTS or self.text > MAX_TEXT:
            raise InputError(
                f"the model is over the limit of {MAX_PARTS} parts, "
                f"or of {MAX_TEXT:,} characters in its expressions."
            )

    def model(self, part: Part) -> Model:
        self.spend(1, 0)
        if part.when is not None:
            raise InputError('only an entry of "strata" has this key.', key=("when",))
        model = self.stratified(part) if part.strata else self.unstratified(part)
        for step in part.rescale:
            with under("rescale"):
                model = _rescaled(model, step)
        return model

    def stratified(self, part: Part) -> Model:
        shared = {key: getattr(part, key) for key in _INHERITED & part.model_fields_set}
        conditions, models = [], []
        for position, stratum in enumerate(part.strata):
            own = {key: getattr(stratum, key) for key in stratum.model_fields_set - {"when"}}
            with under("strata", position):
                with under("when"):
                    conditions.append(self.condition(stratum.when))
                    if conditions[-1] in conditions[:-1]:
                        raise InputError("another stratum has the same condition.")
                models.append(self.model(Part.model_construct(**shared | own)))
        return Stratified(tuple(conditions), tuple(models))

    def condition(self, when: Mapping[str, str | bool] | Expression | None) -> Expression:
        if not when:
            raise InputError("this key is required.", "Say who is in it, as in {sex: female}.")
        if isinstance(when, Mapping):
            levels = {n: str(int(v)) if isinstance(v, bool) else v for n, v in when.items()}
            for name, level in levels.items():
                self.note_levels(name, [level])
            tests = (f"{name_text(name)} == {level_text(level)}" for name, level in levels.items())
            when = Expression.parse(" and ".join(tests))
        self.spend(0, len(when.text))
        when.evaluate(self.nobody(when.names))
        return when

    def note_levels(self, name: str, levels: list[str]) -> None:
        if not self.inputs.get(name, Input()).levels:
            known = self.levels.setdefault(name, [])
            earlier = tuple(known)
            known += [level for level in levels if not matching(level, earlier)]
            if len(known) > MAX_LEVELS:
                raise InputError(f'"{name}" has over {MAX_LEVELS:,} levels.')

    def nobody(self, names: tuple[str, ...]) -> dict[str, Column]:
        """Empty columns with the declared levels: enough to try an expression on."""
        levels = {name: self.inputs.get(name, Input()).levels for name in names}
        return {n: Factor(ints([]), known) if known else floats([]) for n, known in levels.items()}

    def unstratified(self, part: Part) -> Model:
        form = part.form
        if (form is None) == (part.published is None):
            raise InputError('a model has one of "form" and "published".', "Such as form: cox.")
        allowed = _KEYS[form] | {"form"} if form else {"published"}
        if stray := sorted(_INHERITED & part.model_fields_set - allowed):
            remedy = f"The keys for {form or 'a published model'} are {quoted(sorted(allowed))}."
            raise InputError("this key has no meaning here.", remedy, key=(stray[0],))
        if part.published is not None:
            with under("published"):
                return self.published(part.published)
        if form == "sum":
            models = []
            for position, summand in enumerate(_required(part, "parts")):
                with under("parts", position):
                    models.append(self.model(summand))
            return Sum(tuple(models))
        if form == "competing_risks":
            causes: list[Any] = []
            for key in ("event", "competing"):
                cause = _required(part, key)
                with under(key):
                    causes.append(
                        self.model(cause.model_copy(update={"form": cause.form or "cox"}))
                    )
            return Competing(*causes)
        return self.linear(part)

    def published(self, name: str) -> Model:
        model = published_model(name)
        self.spend(len(list(model.walk())), 0)
        self.time_unit = model.description.time_unit
        for column, about in model.description.inputs.items():
            self.inputs.setdefault(column, about)
        return model

    def linear(self, part: Part) -> RiskModel:
        baseline, helpers = _baseline(part), dict[str, Column]()
        for name, expression in part.define.items():
            with under("define", name):
                self.spend(0, len(expression.text))
                if clash := [n for n in expression.names if n in part.define and n not in helpers]:
                    raise InputError(f'"{clash[0]}" is used before it is defined.', "Rename it.")
                helpers[name] = expression.evaluate(self.nobody(expression.names) | helpers)
        blocks, coefficients, means = [], list[float](), list[float]()
        for text, term in part.terms.items():
            with under("terms", text):
                self.spend(0, len(text))
                expression = Expression.parse(text)
                block = _block(expression, term, self.nobody(expression.names) | helpers)
                coefficients += _coefficients(term, block, baseline)
                means += _means(term, block, baseline.proportional and part.lp_mean is None)
                self.spend(0, 10 * block.width)
                blocks.append(block)
                if block.levels and (column := block.parts[0].expression.name):
                    self.note_levels(column, [] if column in helpers else list(block.levels))
        _doubt_references(blocks)
        levels = {name: about.levels for name, about in self.inputs.items() if about.levels}
        terms = replace(Terms.of(blocks, levels), define=tuple(part.define.items()))
        centre = _shifted(floats(means), floats(coefficients), part.lp_mean or 0)
        return RiskModel(terms, floats(coefficients), centre, baseline, pooled=bool(part.lp_mean))


def _doubt_references(blocks: list[Block]) -> None:
    own = {block.parts[0].expression: block.levels[0] for block in blocks if block.levels}
    for block in (block for block in blocks if "factor(" not in block.text):
        for part in (part for part in block.parts if isinstance(part, Categories)):
            if (level := own.get(part.expression, part.levels[0])) != part.levels[0]:
                doubt(
                    f'In "{block.text}" the reference is {part.levels[0]}, but in "{part.label}" '
                    f'it is {level}. To say which, write factor({part.expression}, "{level}").'
                )


def _required(part: Part, key: str) -> Any:
    if (value := getattr(part, key)) in (None, ()):
        raise InputError(f"the form {part.form} needs this key.", "Add it.", key=(key,))
    return value


def _rescaled(model: Model, step: Rescale) -> Rescaled:
    if step.knots and (len(step.knots) < 3 or (np.diff(step.knots) <= 0).any()):
        raise InputError("a spline needs at least 3 knots, rising.", key=("knots",))
    return Rescaled(model, step.link, step.intercept, step.slope, step.knots, step.horizon, step.of)


def _baseline(part: Part) -> Baseline:
    if part.form in ("cox", "fine_gray"):
        return replace(_cox(part), subdistribution=part.form == "fine_gray")
    if part.form == "logistic":
        return LogisticBaseline(_required(part, "intercept"), part.horizon)
    first, last = part.horizons or (0.0, None)
    horizons = Horizons(first, last or math.inf)
    if first > horizons.last:
        raise InputError("the first horizon is after the last.", key=("horizons",))
    if part.form == "weibull":
        return WeibullBaseline(_required(part, "shape"), _required(part, "scale"), horizons)
    if part.theta0 is None and part.theta1 is None:
        theta0 = math.log(_required(part, "sigma"))
    elif part.sigma is None:
        theta0 = _required(part, "theta0")
    else:
        raise InputError("give sigma or theta0, not both.", key=("sigma",))
    return AndersonBaseline(_required(part, "intercept"), theta0, part.theta1 or 0.0, horizons)


def _cox(part: Part) -> CoxBaseline:
    if part.baseline is not None:
        if part.baseline_survival is not None or part.horizon is not None:
            raise InputError("give this or a survival at a horizon, not both.", key=("baseline",))
        with under("baseline"):
            return _step_function(part.baseline)
    survival = _required(part, "baseline_survival")
    if not isinstance(survival, dict):
        return CoxBaseline.at(_required(part, "horizon"), survival)
    times = sorted(survival)
    hazard = -np.log([survival[time] for time in times])
    if not times or part.horizon is not None or (np.diff(hazard) < 0).any():
        cause = 'list horizons with survivals that do not rise, and leave out "horizon".'
        raise InputError(cause, key=("baseline_survival",))
    return CoxBaseline(floats(times), hazard)


def _step_function(steps: Steps) -> CoxBaseline:
    times, hazard = floats(steps.times), floats(steps.cumulative_hazard)
    if not len(times) or len(times) != len(hazard):
        raise InputError(f"there are {len(times):,} times and {len(hazard):,} hazards.")
    if (np.diff(times) <= 0).any():
        raise InputError("the times must rise.", key=("times",))
    if (np.diff(hazard) < 0).any():
        raise InputError("a cumulative hazard cannot fall.", key=("cumulative_hazard",))
    until = steps.until or float(times[-1])
    return CoxBaseline(times, hazard, until, steps.interpolate, grouped=steps.grouped)


def _effect(term: Term) -> Any:
    return next(e for e in (term.coefficient, term.hazard_ratio, term.odds_ratio) if e is not None)


def _block(expression: Expression, term: Term, nobody: Columns) -> Block:
    effect = _effect(term)
    if not isinstance(effect, dict):
        block = stated_block(expression, nobody)
        if block.levels:
            example = ", ".join(f"{level}: ..." for level in block.levels[:3])
            raise InputError("give each level its own number.", f"{{coefficient: {{{example}}}}}")
        return block
    if expression.root.op == "factor":
        expression = Expression(expression.root.args[0])
    column = expression.evaluate(nobody)
    known = column.levels if isinstance(column, Factor) else tuple(effect)
    given = [_level(level, known) for level in effect]
    neutral = 1 if term.coefficient is None else 0
    references = [level for level, v in zip(given, effect.values(), strict=True) if v == neutral]
    references = references[:1] or [level for level in known if level not in given]
    if len(references) != 1 or len(levels := tuple(dict.fromkeys(references + given))) < 2:
        raise InputError(
            "the reference level is not clear.",
            f"List every level, and give the reference the value {neutral}.",
        )
    return Block(expression.text, (Categories(expression, levels),))


def _level(level: str, known: tuple[str, ...]) -> str:
    if level in known:
        return level
    if not (found := matching(level, known)):
        raise InputError(f'there is no level "{level}".', suggest(level, known))
    return known[found[0]]


def _by_column(values: Any, block: Block, what: str) -> list[float]:
    if isinstance(values, dict) != bool(block.levels):
        raise InputError(f"give the effect and the {what} both by level, or neither.")
    if block.levels:
        named = {_level(level, block.levels): value for level, value in values.items()}
        if len(named) < len(values):
            raise InputError("a level is given twice.")
        if lacking := [level for level in block.levels[1:] if level not in named]:
            raise InputError(f"there is no {what} for {quoted(lacking)}.")
        return [named[level] for level in block.levels[1:]]
    listed = list(values) if isinstance(values, tuple) else [values]
    if len(listed) != block.width:
        remedy = f"List one for each of {quoted(block.names)}." if block.width < 1000 else ""
        raise InputError(f"{len(listed)} values of the {what} for {block.width} columns.", remedy)
    return listed


def _coefficients(term: Term, block: Block, baseline: Baseline) -> list[float]:
    if term.hazard_ratio is not None and not baseline.proportional:
        raise InputError("only cox and weibull have hazard ratios.", key=("hazard_ratio",))
    if term.odds_ratio is not None and baseline.link != "logit":
        raise InputError("only a logistic model has odds ratios.", key=("odds_ratio",))
    values = _by_column(_effect(term), block, "effect")
    if term.coefficient is None and min(values) <= 0:
        raise InputError("a ratio must be above 0.", 'A log ratio goes under "coefficient".')
    values = [(math.log(v) if term.coefficient is None else v) / term.per for v in values]
    if max(map(abs, values)) > 1e100:
        raise InputError("the coefficient is too large.")
    return values


def _means(term: Term, block: Block, needed: bool) -> list[float]:
    if term.mean is None and needed:
        raise InputError(
            "this term has no mean, so it is not clear whose survival the baseline is.",
            "Add its mean (0 if it is not centred), or the model's lp_mean (0 if no term is).",
        )
    means = _by_column(term.mean, block, "mean") if term.mean else [0.0] * block.width
    if block.levels and (min(means) < 0 or sum(means) > 1.01):
        raise InputError("the means of levels are shares of people.", "Write 0.2 for 20%.")
    return means


def _shifted(means: Floats, coefficients: Floats, lp_mean: float) -> Floats:
    """Means whose linear predictor is `lp_mean` higher. A variant can then swap them whole."""
    if not lp_mean:
        return means
    if np.abs(coefficients).max(initial=0) < 1e-100:
        raise InputError("there is no term for this to be the mean of.", key=("lp_mean",))
    return means + lp_mean * coefficients / (coefficients @ coefficients)
