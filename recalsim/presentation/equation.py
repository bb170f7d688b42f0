"""A model at one horizon, written out as formulas that can be copied or evaluated."""

from dataclasses import dataclass
from itertools import product, takewhile

from recalsim.expressions import Expression
from recalsim.fitting.links import Link, link_formula
from recalsim.models.baselines import (
    AndersonBaseline,
    Baseline,
    LogisticBaseline,
    ProportionalBaseline,
)
from recalsim.models.blocks import spline_formulas
from recalsim.models.competing import Competing
from recalsim.models.composite import Rescaled, Stratified, Sum
from recalsim.models.model import Model, RiskModel
from recalsim.models.terms import Terms

_OURS = ("lp", "risk", "z", "mu")


@dataclass(frozen=True)
class Statement:
    """`name` is the sum of `summands`, for those who meet every condition."""

    conditions: tuple[str, ...]
    name: str
    summands: tuple[str, ...]

    def text(self, between: str = " ") -> str:
        first, *rest = self.summands
        signed = [f"- {term[1:]}" if term[0] == "-" else f"+ {term}" for term in rest]
        return between.join([f"{self.name} = {first}", *signed])


def _figure(value: float) -> str:
    return f"{value:.10g}"


def column_formulas(terms: Terms) -> list[str]:
    """Each column of the matrix as an expression that can be multiplied as it stands."""
    each = ([part.formulas for part in block.parts] for block in terms.blocks)
    return [" * ".join(factors) for parts in each for factors in product(*parts)]


def statements(model: Model, horizon: float | None) -> list[Statement]:
    """In order. The last for each stratum gives `risk`."""
    taken = {
        *model.inputs,
        *(n for m in model.walk() if isinstance(m, RiskModel) for n, _ in m.terms.define),
    }
    # A column called lp or risk must not be confused with ours.
    mark = "_" * max(
        (n.count("_") + 1 for n in taken if n.rstrip("_0123456789") in _OURS), default=0
    )
    return _Writer(horizon, mark).statements(model, "")


@dataclass(frozen=True)
class _Writer:
    horizon: float | None
    mark: str

    def statements(self, model: Model, suffix: str) -> list[Statement]:
        lp, risk, z, mu = (f"{name}{suffix}{self.mark}" for name in _OURS)
        match model:
            case RiskModel():
                return [*_linear(model, lp), *_risk(model.baseline, self.horizon, lp, mu, risk)]
            case Stratified():
                each = [self.statements(part, suffix) for part in model.models]
                return _by_stratum(model.conditions, each)
            case Rescaled():
                return [*self.statements(model.model, suffix), *_rescaling(model, risk, z)]
        suffixes = [f"{suffix}_{k + 1}" for k in range(len(model.parts))]
        parts = list(zip(model.parts, suffixes, strict=True))
        if isinstance(model, Sum):
            total = " + ".join(f"risk{own}{self.mark}" for own in suffixes)
            lines = [line for part, own in parts for line in self.statements(part, own)]
            return [*lines, _line(risk, f"min({total}, 1)")]
        assert isinstance(model, Competing)
        first, second = (f"lp{own}{self.mark}" for own in suffixes)
        return [
            *_linear(model.event, first),
            *_linear(model.competing, second),
            _line("h1(t)", f"exp({first}) * the event's baseline hazard at t, from the model file"),
            _line("h2(t)", f"exp({second}) * the competing event's"),
            _line("S(t)", "the product of 1 - h1(s) - h2(s) over the times s before t"),
            _line(risk, f"the sum of S(t) * h1(t) over the times t up to {self.horizon:g}"),
        ]


def _line(name: str, *summands: str) -> Statement:
    return Statement((), name, summands)


def _linear(model: RiskModel, lp: str) -> list[Statement]:
    summands = []
    columns = zip(column_formulas(model.terms), model.coefficients, model.means, strict=True)
    for formula, coefficient, mean in columns:
        if mean and not model.pooled:
            formula = f"({formula} {'-' if mean > 0 else '+'} {_figure(abs(mean))})"
        summands.append(f"{_figure(coefficient)} * {formula}")
    if model.pooled:
        summands.append(_figure(-model.lp_mean))
    helpers = [_line(Expression.column(name).text, e.text) for name, e in model.terms.define]
    return [*helpers, _line(lp, *summands or ["0"])]


def _risk(
    baseline: Baseline, horizon: float | None, lp: str, mu: str, risk: str
) -> list[Statement]:
    if isinstance(baseline, LogisticBaseline):
        return [_line(risk, _inverse("logit", f"({_figure(baseline.intercept)} + {lp})"))]
    if isinstance(baseline, AndersonBaseline):
        sigma = _line("", _figure(baseline.theta0), f"{_figure(baseline.theta1)} * {mu}").text()[3:]
        spread = f"(log({_figure(baseline.horizons.check(horizon))}) - {mu}) / exp({sigma})"
        return [
            _line(mu, _figure(baseline.intercept), lp),
            _line(risk, _inverse("cloglog", spread)),
        ]
    if 1e-3 < (survival := baseline.survival(horizon)) < 0.999:
        return [_line(risk, f"1 - {_figure(survival)}^exp({lp})")]
    assert isinstance(baseline, ProportionalBaseline)
    return [_line(risk, f"1 - exp(-{_figure(baseline.hazard(horizon))} * exp({lp}))")]


def _inverse(link: Link, value: str) -> str:
    return f"1 / (1 + exp(-{value}))" if link == "logit" else f"1 - exp(-exp({value}))"


def _rescaling(model: Rescaled, risk: str, z: str) -> list[Statement]:
    columns = spline_formulas(z, model.knots) if len(model.knots) else [z]
    terms = [f"{_figure(b)} * {x}" for b, x in zip(model.coefficients, columns, strict=True)]
    return [
        _line(z, link_formula(model.source or model.scale, risk)),
        _line(z, _figure(model.intercept), *terms),
        _line(risk, _inverse(model.scale, z)),
    ]


def _by_stratum(conditions: tuple[Expression, ...], each: list[list[Statement]]) -> list[Statement]:
    """What every stratum starts with is said once."""
    same = takewhile(lambda lines: len(set(lines)) == 1, zip(*each, strict=False))
    shared = [lines[0] for lines in same] if len(each) > 1 else []
    return shared + [
        Statement(
            (f"({when})" if when.root.op == "or" else when.text, *s.conditions), s.name, s.summands
        )
        for when, lines in zip(conditions, each, strict=True)
        for s in lines[len(shared) :]
    ]


def equation_text(model: Model, horizon: float | None) -> str:
    """One term on each line, under the condition of its stratum."""
    lines: list[str] = []
    conditions: tuple[str, ...] = ()
    for statement in statements(model, horizon):
        if statement.conditions != conditions:
            conditions = statement.conditions
            lines += ["", f"If {' and '.join(conditions)}:"] if conditions else [""]
        indent = "  " if conditions else ""
        between = f"\n{indent}{' ' * len(statement.name)} " if len(statement.summands) > 2 else " "
        lines.append(indent + statement.text(between))
    return "\n".join(lines).lstrip("\n") + "\n"
