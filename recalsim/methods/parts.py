"""The linear predictors inside a model, one for each stratum and cause, and their fitting."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from recalsim.arrays import Columns, Factor
from recalsim.cohorts import EVENT, cohort
from recalsim.columns.levels import as_factor, held_levels
from recalsim.doubts import doubt
from recalsim.errors import EstimationError, InputError
from recalsim.expressions import Expression
from recalsim.expressions.parser import FUNCTIONS, level_text
from recalsim.methods.method import FEWEST_EVENTS, Training
from recalsim.models import (
    Competing,
    Description,
    Input,
    LogisticBaseline,
    Model,
    Rescaled,
    RiskModel,
    Stratified,
    Terms,
    WeibullBaseline,
    describe_inputs,
)
from recalsim.models.baselines import followed_to

Path = tuple[int | str, ...]
"""Where a linear predictor sits in a model: its strata, then `COMPETING` if it is that cause's."""
Parts = Mapping[Path, RiskModel]
COMPETING = "competing"
T = TypeVar("T")
_POOL = 'LOGISTIC and SPLINE with "by: []" update the model as a whole, from everyone.'


def has_parts(model: Model, *, binary: bool) -> bool:
    """Whether it is made of baselines, coefficients and means that a local fit would also give."""
    if isinstance(model, RiskModel):
        return (
            isinstance(model.baseline, LogisticBaseline) if binary else model.baseline.proportional
        )
    parts = model.parts if isinstance(model, Stratified | Competing) else ()
    return bool(parts) and all(has_parts(part, binary=binary) for part in parts)


def require_parts(model: Model, *, binary: bool) -> None:
    if not has_parts(model, binary=binary):
        kind = "an intercept and odds ratios" if binary else "a baseline survival and hazard ratios"
        raise InputError(
            f"this needs a model with {kind} to take apart, and the source is not one.",
            "Any model can be scored whole (SCM) or updated (BASELINE, SLOPE, LOGISTIC, SPLINE).",
        )


def parts_of(model: Model, path: Path = ()) -> dict[Path, RiskModel]:
    """The linear predictors of a model that `has_parts`."""
    if isinstance(model, RiskModel):
        return {path: model}
    if isinstance(model, Competing):
        return {path: model.event, (*path, COMPETING): model.competing}
    found: dict[Path, RiskModel] = {}
    for position, part in enumerate(model.parts):
        found |= parts_of(part, (*path, position))
    return found


def _strata(model: Stratified, local: Training) -> Iterator[tuple[int, Training]]:
    """The people of each stratum that has any."""
    whole = local.cohort.with_columns(model.conform(local.columns))
    for position, condition in enumerate(model.conditions):
        if (met := condition.holds(whole.columns)).any():
            people = local.on(whole.take(met))
            people.in_stratum |= not met.all()
            yield position, people


def people_of(model: Model, local: Training, path: Path = ()) -> dict[Path, Training]:
    """Who informs each of those linear predictors, with its own event coded 1."""
    if isinstance(model, Stratified):
        found: dict[Path, Training] = {}
        for position, people in _strata(model, local):
            found |= people_of(model.models[position], people, (*path, position))
        return found
    if local.has_competing:
        return {path: local, (*path, COMPETING): local.on(local.cohort, cohort.COMPETING)}
    return {path: local}


def doubt_thin_strata(model: Model, local: Training) -> None:
    each = people_of(model, local).items()
    thin = [part_name(model, p) for p, who in each if who.cause == EVENT and who.too_thin_for()]
    if thin and local.cohort.truth is None:
        named = "; ".join(thin[:4]) + f"; and {len(thin) - 4:,} more" * (len(thin) > 4)
        doubt(f"Risks rest on fewer than {FEWEST_EVENTS} events, too few to rely on, for {named}.")


def assemble(like: Model, parts: Mapping[Path, RiskModel], path: Path = ()) -> Model:
    """A model with the strata of `like`, less those that `parts` has nothing for."""
    if not isinstance(like, Stratified):
        competing = parts.get((*path, COMPETING))
        return Competing(parts[path], competing) if competing else parts[path]
    kept = sorted({int(key[len(path)]) for key in parts if key[: len(path)] == path})
    return replace(
        like,
        conditions=tuple(like.conditions[k] for k in kept),
        models=tuple(assemble(like.models[k], parts, (*path, k)) for k in kept),
    )


def part_name(model: Model, path: Path) -> str:
    """Its strata and its cause, in words; empty for a model's only part."""
    names = []
    for step in path:
        if isinstance(model, Stratified) and isinstance(step, int):
            names.append(model.conditions[step].text)
            model = model.models[step]
        else:
            names.append("the competing event")
    return ", ".join(names)


def by_part(
    model: Model, local: Training, learn: Callable[[RiskModel, Training], T], remedy: str = _POOL
) -> dict[Path, T]:
    """Learn from each part and its people. A competing cause with no part takes the event's."""
    parts, learnt = parts_of(model), {}
    for path, people in people_of(model, local).items():
        try:
            learnt[path] = learn(parts.get(path) or parts[path[:-1]], people)
        except EstimationError as error:
            if not path:
                raise
            cause = f"for {part_name(model, path)}: {error.cause}"
            raise EstimationError(cause, remedy or error.remedy) from None
    return learnt


def by_stratum(
    model: Model,
    local: Training,
    learn: Callable[[Model, Training], Model],
    divides: Callable[[Stratified], bool],
) -> Model:
    """Learn from each stratum that has people, as deep as `divides` allows."""
    strata = _strata_first(model)
    if not (isinstance(strata, Stratified) and divides(strata)):
        return learn(model, local)
    learnt = {}
    for position, people in _strata(strata, local):
        condition = strata.conditions[position]
        try:
            learnt[condition] = by_stratum(strata.models[position], people, learn, divides)
            _refuse_stragglers(people, local)
            reach, end = learnt[condition].horizons, local.horizon
            if reach and end and end > reach.last:
                raise EstimationError(f"follow-up ends at {reach.last:.3g}, before the horizon.")
        except EstimationError as error:
            raise EstimationError(f"for {condition}: {error.cause}", _POOL) from None
    return replace(strata, conditions=tuple(learnt), models=tuple(learnt.values()))


def _refuse_stragglers(stratum: Training, whole: Training) -> None:
    """Where the whole has only stragglers too, the cohort's own doubt says so."""
    if stratum.in_stratum and stratum.time is not None and whole.time is not None:
        last, end = followed_to(stratum.time, stratum.cohort.event), stratum.horizon or 0
        if last < end <= min(stratum.time[-1], followed_to(whole.time, whole.cohort.event)):
            raise EstimationError(f"only a few people are followed as far as {last:.3g}.")


def _strata_first(model: Model) -> Model:
    """Strata that were rescaled together are strata still."""
    if isinstance(model, Rescaled) and isinstance(inner := _strata_first(model.model), Stratified):
        each = tuple(replace(model, model=part) for part in inner.models)
        return Stratified(inner.conditions, each, description=model.full_description)
    return model


def divided(model: Model, by: Expression, columns: Columns) -> Stratified:
    """The same model, once for each level that somebody has."""
    factor = as_factor(values := by.evaluate(columns), by.text)
    levels, worded = held_levels(factor), isinstance(values, Factor)
    subject = f"({by})" if by.root.args and by.root.op not in FUNCTIONS else by.text
    tests = (f"{subject} == {level_text(level) if worded else level}" for level in levels)
    inputs = (
        {by.name: Input(levels=levels)}
        if by.name and (worded or by.name not in model.inputs)
        else {}
    )
    about = Description(inputs=inputs | dict(model.described_inputs))
    return Stratified(
        tuple(map(Expression.parse, tests)), (model,) * len(levels), description=about
    )


def fit_parts(model: Model, local: Training, remedy: str = _POOL) -> dict[Path, RiskModel]:
    """Every part fitted afresh on its own terms."""

    def fit(part: RiskModel, people: Training) -> RiskModel:
        _refuse_stragglers(people, local)
        return people.model(part.terms)

    return by_part(model, local, fit, remedy)


def template(terms: Terms, *, binary: bool) -> RiskModel:
    """A model that only holds the terms and the form."""
    zeros = np.zeros(len(terms.names))
    return RiskModel(terms, zeros, zeros, LogisticBaseline(0) if binary else WeibullBaseline(1, 1))


@dataclass(frozen=True, eq=False)
class Refit:
    """Cox or logistic regression with the terms and strata of `like`."""

    like: Model
    estimated = 2

    @classmethod
    def of(
        cls, expressions: Sequence[Expression], by: str | None, people: cohort.Cohort
    ) -> "Refit":
        terms = Terms.learn(expressions, people.columns)
        like: Model = template(terms, binary=people.time is None)
        inputs = describe_inputs(terms, people.columns)
        if by is not None:
            like = divided(like, Expression.column(by), {by: as_factor(people.columns[by], by)})
            inputs |= like.description.inputs
        return cls(replace(like, description=Description(inputs=inputs)))

    def fit(self, training: Training) -> Model:
        model = assemble(self.like, fit_parts(self.like, training, remedy=""))
        return replace(model, description=self.like.description)
