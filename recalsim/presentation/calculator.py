"""A model at one horizon as plain data, which the calculator page interprets.

An expression is a number, or a list of an operation and its arguments. Every value is a number:
a level is its code, and whatever depends on levels is looked up in a table worked out here.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from recalsim.arrays import Factor, Floats, ints
from recalsim.columns.levels import as_factor, as_numbers, has_level
from recalsim.errors import quoted
from recalsim.expressions.evaluator import (
    Expression,
    as_codes,
    band_names,
    chosen_levels,
    level_of,
    rising,
)
from recalsim.expressions.parser import Node
from recalsim.models.baselines import AndersonBaseline, Baseline, SavedAt
from recalsim.models.blocks import spline_formulas
from recalsim.models.competing import Competing
from recalsim.models.composite import Rescaled, Stratified
from recalsim.models.model import Model, RiskModel
from recalsim.presentation.equation import column_formulas
from recalsim.presentation.profiles import Unsuited

Levels = Mapping[str, tuple[str, ...]]


def program(model: Model, horizon: float | None) -> dict[str, Any]:
    levels = {name: about.levels for name, about in model.described_inputs.items()}
    worded = {name for expression in model.expressions for name in expression.text_names}
    known = {n for n, about in model.described_inputs.items() if about.levels or about.numeric}
    if lacking := [name for name in model.inputs if name in worded - known]:
        cause = f"the levels of {quoted(lacking)} are not known."
        raise Unsuited(cause, "List them under the model's inputs.")
    return _part(model, horizon, levels, model.saved_at)


def _part(model: Model, horizon: float | None, levels: Levels, at: SavedAt) -> dict[str, Any]:
    if isinstance(model, RiskModel):
        baseline = _baseline(model.baseline, horizon)
        return {"kind": "linear", "link": model.link, **_linear(model, levels), **baseline}
    if isinstance(model, Competing):
        causes = [_linear(cause, levels) for cause in (model.event, model.competing)]
        jumps = [series.tolist() for series in model.saved(at).jumps(horizon)]
        return {"kind": "competing", "link": model.link, "causes": causes, "jumps": jumps}
    parts = [_part(part, horizon, levels, at) for part in model.parts]
    data: dict[str, Any] = {"kind": "sum", "link": model.link, "parts": parts}
    if isinstance(model, Stratified):
        tests = [_compile(condition.root, levels).number for condition in model.conditions]
        return data | {"kind": "strata", "conditions": tests}
    if isinstance(model, Rescaled):
        columns = spline_formulas("z", model.knots) if len(model.knots) else ["z"]
        terms = _terms(model.coefficients, columns, {})
        data["source"] = model.source or model.scale
        return data | {
            "kind": "rescaled",
            "define": [],
            "constant": model.intercept,
            "terms": terms,
        }
    return data


def _linear(model: RiskModel, inputs: Levels) -> dict[str, Any]:
    levels, define = dict(inputs), []
    for name, expression in model.terms.define:
        value = _compile(expression.root, levels)
        levels[name] = value.levels
        define.append([name, value.tree])
    terms = _terms(model.coefficients.tolist(), column_formulas(model.terms), levels)
    return {"define": define, "constant": -model.lp_mean, "terms": terms}


def _terms(coefficients: Sequence[float], formulas: Sequence[str], levels: Levels) -> list[Any]:
    trees = (_compile(Expression.parse(formula).root, levels).number for formula in formulas)
    return [[float(b), tree] for b, tree in zip(coefficients, trees, strict=True)]


def _baseline(baseline: Baseline, horizon: float | None) -> dict[str, Any]:
    if isinstance(baseline, AndersonBaseline):
        log_time = math.log(baseline.horizons.check(horizon))
        return {"anderson": [log_time, baseline.intercept, baseline.theta0, baseline.theta1]}
    return {"shift": max(float(baseline.on_link(np.zeros(1), horizon)[0]), -1e300)}


@dataclass(frozen=True)
class _Value:
    """A compiled expression. If it has levels, it gives their codes."""

    tree: Any
    text: str
    levels: tuple[str, ...] = ()

    @property
    def number(self) -> Any:
        return self._looked_up(as_numbers(self._each, self.text)) if self.levels else self.tree

    def among(self, wanted: Sequence[str]) -> Any:
        if self.levels:
            return self._looked_up(has_level(self._each, wanted, self.text))
        numbers = as_numbers(Factor(ints(range(len(wanted))), tuple(wanted)), self.text)
        return ["in", self.tree, numbers.tolist()]

    @property
    def _each(self) -> Factor:
        return Factor(ints(range(len(self.levels))), self.levels)

    def _looked_up(self, table: Floats) -> Any:
        return ["lookup", self.tree, table.tolist()]


def _compile(node: Node, levels: Levels) -> _Value:
    match node.op, node.args:
        case "number", _:
            return _Value(node.value, node.text)
        case "name", _:
            return _Value(["name", node.value], node.text, levels.get(str(node.value), ()))
        case "factor", (Node(op="text"), _):
            factor = as_factor(Expression(node).evaluate({}), node.text)
            return _Value(int(factor.codes[0]), node.text, factor.levels)
        case "factor", (subject, *_):
            return _compile(subject, levels)
        case "cut", (subject, listed):
            cuts = rising(listed, "the cut points")
            tree = ["cut", _compile(subject, levels).number, list(cuts)]
            return _Value(tree, node.text, band_names(listed))
        case "ifelse", _ if chosen := chosen_levels(node):
            return _Value(_compile(as_codes(node, chosen), levels).tree, node.text, chosen)
        case "missing", (subject,):
            tree = ["missing", _compile(subject, levels).tree]
        case "in", (subject, listed):
            tree = _compile(subject, levels).among(list(map(level_of, listed.args)))
        case (("==" | "!="), (a, b)) if {a.op, b.op} & {"number", "text"}:
            subject, constant = (a, b) if b.op in ("number", "text") else (b, a)
            tree = _compile(subject, levels).among([level_of(constant)])
            tree = tree if node.op == "==" else ["not", tree]
        case _:
            tree = [node.op, *(_compile(arg, levels).number for arg in node.args)]
    return _Value(tree, node.text)
