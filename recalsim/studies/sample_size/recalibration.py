"""Local people needed before recalibrating an imported model does more good than harm."""

import math
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from recalsim.cohorts import Cohort
from recalsim.documents.settings import Proportion
from recalsim.errors import EstimationError, InputError, under
from recalsim.methods.method import Fixed, Training, model_from
from recalsim.methods.parts import has_parts
from recalsim.methods.updating import UPDATES, Update
from recalsim.metrics.decisions import against_truth
from recalsim.models import Model
from recalsim.report.numbers import every, number
from recalsim.studies.sample_size.plan import Analysis, Criterion, Plan
from recalsim.studies.sample_size.risks import Risks
from recalsim.studies.sample_size.settings import (
    CStatistic,
    Design,
    Doubt,
    FollowUp,
    Parameters,
    Rate,
    Ratio,
    check_oe,
)
from recalsim.studies.sample_size.wording import plain
from recalsim.studies.sample_size.worlds import World, true_risk

Remedy = Literal["baseline", "slope", "refit"]
REMEDIES: dict[Remedy, str] = {
    "baseline": "a baseline update",
    "slope": "a slope update",
    "refit": "a refit",
}
_NEAR = 0.98  # a target this close to a remedy's least error is as good as out of reach
_SCORED = 1000


class RecalibrationTargets(Design):
    plan: Literal["recalibration"]
    """What to plan."""
    remedies: Annotated[list[Remedy], Field(min_length=1)] | None = None
    """Those to consider; left out, all. The answer is the least n at which one of them will do."""
    max_error: Annotated[Proportion, Field(ge=1e-5)] | None = None
    """How far from the true risks the recalibrated ones may lie on average: 0.01 is one point."""

    purpose = "recalibrate the model"
    procedure: ClassVar[str] = (
        "Each simulated study recalibrates the imported model on n local people. Its error is "
        "the mean absolute difference from the true risks of other local people. A baseline "
        "update keeps the coefficients, a slope update multiplies them by one factor, and a "
        "refit estimates them all."
    )

    def compose(
        self,
        world: World,
        model: Model,
        setting: str,
        event_share: float,
        exact: Collection[str] = (),
    ) -> Plan:
        """The `exact` remedies can find the true risks, which no sample is large enough to show."""
        people = world.large_sample(self.seed)
        local, imported = Training(people, self.horizon), _error(model, people, self.horizon)
        chosen = [remedy for remedy in REMEDIES if remedy in (self.remedies or REMEDIES)]
        if "refit" in chosen and not has_parts(model, binary=world.horizon is None):
            if self.remedies:
                cause = "this model is not of a form that can be refitted to this outcome."
                raise InputError(cause, "Leave out refit.", key=("remedies",))
            chosen.remove("refit")
        least = {}
        findings = [f"The imported model's risks are off by {number(imported)} on average."]
        for remedy in chosen:
            try:
                least[remedy] = (
                    0.0 if remedy in exact else _error_after(remedy, model, local, people)
                )
            except EstimationError as error:  # an assumed input, say, has no coefficient to find
                if self.remedies or remedy != "refit":
                    raise
                cause = error.cause.removeprefix("in the local sample: ")
                findings.append(f"A refit is left out: {cause}")
        return Plan(
            setting,
            [c for r in least for c in self._criteria(r, imported, least[r], len(people))],
            event_share,
            lambda: partial(_trial, world, model),
            values={"error_imported": imported, **{f"least_error_{r}": least[r] for r in least}},
            findings=findings,
            design=[
                f"We considered {every(REMEDIES[remedy] for remedy in least)}. The error is the "
                "mean absolute difference between predicted and true risks, as proportions."
            ],
        )

    def _criteria(self, remedy: Remedy, imported: float, least: float, of: int) -> list[Criterion]:
        words = REMEDIES[remedy]
        names = f"error_{remedy}", f"mean error after {words}"
        left = f"even with {of:,} people {words} leaves an error of {number(least)}, so it cannot"

        def criterion(name: str, target: float, aim: str, key: str, note: str = "") -> Criterion:
            never = f"{left} {aim}." if least > _NEAR * target else None
            error = Criterion(name, *names, "error", target, limit=least, never=never, route=words)
            return replace(error, target_note=note, key=key)

        whose = "the imported model's"
        beat = criterion(remedy, imported, "beat the imported model", "plan", whose)
        if most := self.max_error:
            return [beat, criterion(f"{remedy}_within", most, f"reach {most:g}", "max_error")]
        return [beat]


def _error(model: Model, people: Cohort, horizon: float | None) -> float:
    found = against_truth(model.risk(people.columns, horizon), true_risk(people), None)
    return found["mean_absolute_error"].estimate


def _error_after(remedy: str, model: Model, local: Training, people: Cohort) -> float:
    return _error(model_from(Update(Fixed(model), UPDATES[remedy]), local), people, local.horizon)


def _trial(world: World, model: Model, rng: np.random.Generator, n: int) -> Analysis:
    local = Training(world.population.draw(rng, n), world.horizon)
    fresh = world.population.draw(rng, _SCORED)
    return lambda measure: _error_after(measure.removeprefix("error_"), model, local, fresh)


class RecalibrationPlan(RecalibrationTargets, FollowUp):
    """Local people needed to recalibrate a model, from summary figures."""

    event_rate: Rate
    """The local share of people with the outcome; with a horizon, the risk by then."""
    c_statistic: CStatistic
    """Of the imported model in local people: the AUC or, with a horizon, Harrell's C."""
    local_c_statistic: CStatistic | None = None
    """Of the same predictors with the true local coefficients. Left out, no higher."""
    parameters: Parameters = 10
    """The coefficients that a refit estimates."""
    oe_ratio: Ratio = 1
    """Local observed risk over that which the imported model predicts."""
    calibration_slope: Ratio = 1
    """Of the imported model in local people."""

    effect: ClassVar[str] = "the miscalibration"

    @model_validator(mode="after")
    def _described(self) -> Self:
        check_oe(self.event_rate, self.oe_ratio)
        best, key = self.local_c_statistic or self.c_statistic, ("local_c_statistic",)
        if best < self.c_statistic:
            cause = "the true local coefficients cannot do worse than the imported ones."
            raise InputError(cause, 'Give at least "c_statistic".', key=key)
        if best > self.c_statistic and self.parameters == 1:
            raise InputError("one coefficient cannot change the order of the risks.", key=key)
        if self.oe_ratio == self.calibration_slope == 1 and best == self.c_statistic:
            raise InputError(
                "the imported model is right as it is, so no recalibration can beat it.",
                'Say how it is wrong: "oe_ratio", "calibration_slope" or "local_c_statistic".',
                key=("oe_ratio",),
            )
        return self

    def build(self, doubt: Doubt) -> Plan:
        rate, best = self.event_rate * doubt.rate, self.local_c_statistic or self.c_statistic
        with under("local_c_statistic" if self.local_c_statistic else "c_statistic"):
            imported, truth = (
                Risks.of(c, rate, self.dropout if self.horizon else None)
                for c in (self.c_statistic, best)
            )
        world = World.from_risks(truth, self.parameters, self.horizon, self.dropout)
        # The imported score is the true one mixed with noise, scaled to have the stated slope.
        kept, coefficients = min(imported.spread / truth.spread, 1), np.zeros(self.parameters)
        coefficients[1:2] = imported.spread * math.sqrt(1 - kept**2)
        coefficients[0] = kept**2
        coefficients /= self.calibration_slope**doubt.effect
        model = world.model(coefficients, self.oe_ratio**doubt.effect, self.seed)
        setting = (
            f"{self.outcome_text(rate)}; and an imported model of {self.parameters} normal "
            f"predictors with a C statistic of {plain(self.c_statistic)} ({plain(best)} with the "
            f"true local coefficients), a ratio of observed to expected risk of "
            f"{plain(self.oe_ratio)} and a calibration slope of {plain(self.calibration_slope)}"
        )
        share = truth.event_share(self.dropout) if self.horizon else rate
        exact = ["refit"]
        if best == self.c_statistic:
            exact += ["slope", *["baseline"] * (self.calibration_slope == 1)]
        return replace(self.compose(world, model, setting, share, exact), effort=world.effort)


PLAN = RecalibrationPlan
