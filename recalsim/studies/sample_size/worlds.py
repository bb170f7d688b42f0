"""The population that simulated studies draw from: summary figures, or a described cohort."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from recalsim.arrays import Column, Columns, Floats, floats
from recalsim.cohorts import Cohort
from recalsim.doubts import thinned
from recalsim.errors import InputError
from recalsim.fitting.links import Link, link_of
from recalsim.methods.method import Training
from recalsim.methods.parts import Refit, has_parts, parts_of, template
from recalsim.models import CoxBaseline, LogisticBaseline, Model, RiskModel, Terms
from recalsim.populations.hazards import BinaryOutcome, Hazard, TimedOutcome
from recalsim.populations.parametric import Parametric
from recalsim.populations.population import Population
from recalsim.simulation import random_stream
from recalsim.studies.sample_size.formulas import solve
from recalsim.studies.sample_size.risks import Risks
from recalsim.studies.sample_size.settings import Doubt

_LARGE = 200_000
_RARE = 0.02  # of people with an event: below this the large sample grows, up to tenfold
_SURE = 1e-12


def effort(parameters: int) -> float:
    """The work of simulating one person, against that for a model with few parameters."""
    return max(1, parameters / 8)


@dataclass(frozen=True, eq=False)
class Predictors:
    draw: Callable[[np.random.Generator, int], dict[str, Column]]

    def reference(self) -> Columns:
        return self.draw(np.random.default_rng(0), 100)

    def causing(self, outcome: BinaryOutcome | TimedOutcome, name: str, by: float) -> Parametric:
        """The population in which the predictor `name` has the only effect."""
        terms = Terms.learn([name], columns := self.reference())
        return Parametric(0, self, terms, floats([[by]]), np.zeros(1), outcome, tuple(columns))


def _scores(risks: Risks, count: int, rng: np.random.Generator, n: int) -> dict[str, Column]:
    """The true linear predictor, and columns of noise.

    An unpenalised fit is the same after any rotation of its columns, so this stands for as many
    normal predictors that share the effect in any way.
    """
    columns = [risks.draw(rng, n), *rng.standard_normal((count - 1, n))]
    return {f"x{j + 1}": column for j, column in enumerate(columns)}


@dataclass(frozen=True, eq=False)
class World:
    population: Population
    terms: Terms
    """Those that a study fits."""
    horizon: float | None
    best: Model | None = None
    """On those terms, if risk depends on more than they hold."""

    @classmethod
    def from_risks(
        cls, risks: Risks, parameters: int, horizon: float | None, dropout: float = 0
    ) -> "World":
        outcome: BinaryOutcome | TimedOutcome = BinaryOutcome(0.0)
        if horizon:
            loss = Hazard(dropout, power=0) if dropout else None
            outcome = TimedOutcome(horizon, horizon, Hazard(1.0), loss=loss)
        population = Predictors(partial(_scores, risks, parameters)).causing(outcome, "x1", 1)
        return cls(population, Terms.learn(population.recorded, population.reference()), horizon)

    @property
    def link(self) -> Link:
        return "cloglog" if self.horizon else "logit"

    @property
    def effort(self) -> float:
        return effort(len(self.terms.names))

    def large_sample(self, seed: int) -> Cohort:
        share = self.population.expected(self.horizon)[1]
        n = round(_LARGE * min(max(_RARE / max(share, 1e-9), 1), 10) / self.effort)
        return self.population.draw(random_stream(seed, "large sample"), n)

    def with_best(self, seed: int) -> "World":
        people, kept = self.large_sample(seed), list[int]()
        x = people.matrix(self.terms)[thinned(len(people))]
        for place in range(len(self.terms.blocks)):  # a rule or `derive` may leave one idle
            own = np.hstack([x[:, self.terms.blocks[k].columns] for k in (*kept, place)])
            kept += [place] * bool(np.linalg.matrix_rank(own - own[0]) == own.shape[1])
        like = template(self.terms.select(kept), binary=self.horizon is None)
        return replace(self, best=Refit(like).fit(Training(people, self.horizon).to_horizon()))

    def refit_is_exact(self, model: Model) -> bool:
        """Whether the true model is `model` with other numbers."""
        truth = self.population
        if not (isinstance(truth, Parametric) and has_parts(model, binary=self.horizon is None)):
            return False
        needed = {truth.terms.names[j] for j in truth.coefficients.nonzero()[1]}
        held = all(needed <= set(part.terms.names) for part in parts_of(model).values())
        return held and truth.outcome.proportional and not truth.imperfect

    def true_score(self, cohort: Cohort) -> Floats:
        risk = cohort.risk(self.best, self.horizon) if self.best else true_risk(cohort)
        return link_of(self.link, risk.clip(_SURE, 1 - _SURE))

    def intercept(self, people: Cohort, lp: Floats, oe_ratio: float) -> float:
        """What to add to their linear predictors for this ratio of true to predicted risk."""
        # Evenly spaced ranks stand for them all.
        some = np.quantile(lp, np.linspace(0, 1, 8001)[1::2])
        risks = Risks(some, np.full(len(some), 1 / len(some)), self.link)
        return risks.intercept(1, float(true_risk(people).mean()) / oe_ratio)

    def model(self, coefficients: Floats, oe_ratio: float, seed: int) -> RiskModel:
        """With the baseline that gives this ratio of observed to predicted risk."""
        people, means = self.large_sample(seed), np.zeros(len(coefficients))
        level = self.intercept(people, people.matrix(self.terms) @ coefficients, oe_ratio)
        if self.horizon is None:
            return RiskModel(self.terms, coefficients, means, LogisticBaseline(level))
        baseline = CoxBaseline(floats([self.horizon]), floats([math.exp(level)]))
        return RiskModel(self.terms, coefficients, means, baseline)

    def doubted(self, doubt: Doubt, inputs: Collection[str] | None = None) -> "World":
        """With a lower risk, and weaker effects of these inputs or of all."""
        if doubt == Doubt():
            return self
        return replace(self, population=self.population.altered(partial(_doubted, doubt, inputs)))


def _doubted(doubt: Doubt, inputs: Collection[str] | None, part: Parametric) -> Parametric:
    factors = np.ones(len(part.means))
    for block in part.terms.blocks:
        if inputs is None or set(inputs) & set(block.inputs):
            factors[block.columns] = doubt.effect
    return with_effects(part, part.coefficients * factors, doubt.rate)


def with_effects(part: Parametric, coefficients: Floats, rate: float = 1.0) -> Parametric:
    """With the baseline that leaves its mean risk `rate` times as high."""
    weaker = replace(part, coefficients=coefficients)

    def shifted(by: float) -> BinaryOutcome | TimedOutcome:
        if isinstance(outcome := part.outcome, BinaryOutcome):
            return BinaryOutcome(outcome.intercept + by)
        level = outcome.event.level * math.exp(by)
        return replace(outcome, event=replace(outcome.event, level=level))

    before, after = (one.sample(np.random.default_rng(0), 10_000).truth for one in (part, weaker))
    assert before is not None
    assert after is not None
    wanted = rate * float(before.risk.mean())
    by = solve(lambda by: float(shifted(by).risk(after.values).mean()), wanted, -4, 4, steps=14)
    return replace(weaker, outcome=shifted(by))


def true_risk(cohort: Cohort) -> Floats:
    if cohort.truth is None:
        cause, remedy = "this plan needs each person's true risk.", 'Return a column "true_risk".'
        raise InputError(cause, remedy, key=("cohort",))
    return cohort.truth.risk
