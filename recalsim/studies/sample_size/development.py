"""People needed to develop a model: Riley's criteria, and the slope that a fit really has."""

import math
from functools import partial
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from recalsim.arrays import Floats
from recalsim.cohorts import Cohort
from recalsim.documents.settings import Positive, Proportion
from recalsim.errors import InputError, under
from recalsim.fitting import linear_predictor
from recalsim.fitting.outcome import fit_outcome
from recalsim.methods.method import Training
from recalsim.metrics.binormal import NormalModel, auc_from_effect
from recalsim.populations.composite import Strata
from recalsim.populations.hazards import TimedOutcome
from recalsim.report.numbers import number, percent
from recalsim.studies.sample_size import formulas, wording
from recalsim.studies.sample_size.plan import Analysis, Criterion, Kind, Plan
from recalsim.studies.sample_size.risks import Risks
from recalsim.studies.sample_size.settings import CStatistic, Design, Doubt, Parameters, Rate
from recalsim.studies.sample_size.worlds import World, effort

_MOST_FITTED = 30
_RARE = 0.02  # below this rate, events count and the people without them hardly do
_QUICK = 50_000  # people times effort
_STRENGTHS = ("c_statistic", "cox_snell_r2", "nagelkerke_r2")
_SCORED_EVENTS = 50


class DevelopmentTargets(Design):
    plan: Literal["development"]
    """What to plan."""
    shrinkage: Annotated[Proportion, Field(ge=0.5, le=0.995)] = 0.9
    """The calibration slope that the fitted model should have in new people."""

    purpose = "develop the model"
    effect: ClassVar[str] = "the spread of the linear predictor"
    procedure: ClassVar[str] = (
        "Each simulated study fits all the parameters by maximum likelihood, with no selection or "
        "penalty. Its calibration slope is taken in fresh people, relative to the slope that the "
        "true model has in them."
    )

    def slope(self, guess: int | None = None) -> Criterion:
        names = "simulated_slope", "calibration_slope", "calibration slope in new people"
        return Criterion(*names, "slope", self.shrinkage, guess=guess, key="shrinkage")


class DevelopmentPlan(DevelopmentTargets):
    """People needed to develop a model, from summary figures."""

    parameters: Parameters
    """Candidate parameters: each level, spline term and interaction counts."""
    event_rate: Rate | None = None
    """The share of people with a binary outcome."""
    rate: Positive | None = None
    """In place of that, with `horizon` and `mean_followup`: events per person per unit of time."""
    mean_followup: Positive | None = None
    """The mean time for which a person is followed."""
    c_statistic: CStatistic | None = None
    """The expected AUC; with follow-up, Harrell's C."""
    cox_snell_r2: Rate | None = None
    """In place of that: the expected Cox-Snell R², corrected for optimism."""
    nagelkerke_r2: Rate | None = None
    """Or Nagelkerke's."""
    optimism: Annotated[Proportion, Field(ge=1e-4)] = 0.05
    """By how much the apparent Nagelkerke R² may exceed the true one."""
    margin: Annotated[Proportion, Field(ge=1e-4, le=0.5)] = 0.05
    """How closely the overall risk is to be known: half the width of its 95% interval."""

    @model_validator(mode="after")
    def _described(self) -> Self:
        self.one_of(*_STRENGTHS)
        if self.one_of("event_rate", "rate") == "event_rate":
            because = 'this goes with "rate"; "event_rate" is for a binary outcome.'
            self.refuse("horizon", "mean_followup", because=because)
            return self
        self.require("horizon", "mean_followup")
        if not 1e-5 <= self._share < 1:
            raise InputError(
                f"the rate times the mean follow-up is {self._share:.3g} events per person.",
                "That lies between 0 and 1. Give both in the same unit of time.",
                key=("rate",),
            )
        return self

    @property
    def _share(self) -> float:
        return self.event_rate or (self.rate or 0) * (self.mean_followup or 0)

    def _max_r2(self, share: float) -> float:
        return formulas.max_r2_survival(share) if self.rate else formulas.max_r2_binary(share)

    def _r2(self, risks: Risks) -> float:
        if self.rate:
            return -math.expm1(-risks.cox_noncentrality(0))
        null, model = NormalModel(0, risks.mean_risk).log_loss, risks.log_loss
        return -math.expm1(-2 * (null - model))

    def _strength(self) -> tuple[float, Risks]:
        """The Cox-Snell R², and true risks that have it."""
        share, most = self._share, self._max_r2(self._share)
        if c := self.c_statistic:
            risks = Risks.of(c, share, 0 if self.rate else None)
            return self._r2(risks), risks
        r2 = self.cox_snell_r2 or (self.nagelkerke_r2 or 0) * most
        if r2 >= most:
            raise InputError(
                f"with this many events no model has a Cox-Snell R² above {most:.3f}.",
                'If it is Nagelkerke\'s, give it as "nagelkerke_r2".',
            )
        if self.rate:
            return r2, Risks.hazards_with(self._r2, r2, share)
        null = NormalModel(0, share).log_loss
        loss = null + math.log1p(-r2) / 2
        distance = formulas.solve(lambda m: -NormalModel(m, share).log_loss, -loss, 0, 10)
        return r2, Risks.binormal(auc_from_effect(distance), share)

    def build(self, doubt: Doubt) -> Plan:
        with under(self.one_of(*_STRENGTHS) or ""):
            r2, risks = self._strength()
            share, c = self._share * doubt.rate, risks.harrell_c(0) if self.rate else risks.auc
            if doubt != Doubt():
                risks = risks.rescaled(doubt.effect, share)
                r2 = self._r2(risks)
            if r2 >= self.shrinkage:
                raise InputError(f"an R² of {r2:.3f} must be below the shrinkage.", "Lower it.")
        most = self._max_r2(share)
        criteria = self._riley(r2, most, share)
        sizes = [criterion.size() or formulas.MAX_PEOPLE for criterion in criteria]
        fitted, rate, scale = self._stand_in(sizes[0], share)
        smaller = (
            f" A study with {fitted} parameters, events in {percent(rate)} of people and as many "
            "events for each parameter past the first stands in for the one planned."
        )
        simulated = risks.rescaled(1, rate) if rate > share else risks
        world = World.from_risks(simulated, fitted, self.horizon)
        r2s = {"cox_snell_r2": r2, "nagelkerke_r2": r2 / most, "max_r2": most}
        return Plan(
            f"{self._outcome_text()}, {self.parameters} candidate parameters of normal predictors, "
            f"and {self._strength_text(r2, r2 / most, c)}",
            [*criteria, self.slope(sizes[0])],
            share,
            lambda: partial(trial, world, simulated.mean_risk, scale),
            "the criteria of Riley and others (doi:10.1002/sim.7992)",
            values={**r2s, "c_statistic": self.c_statistic or c, "n_riley": max(sizes)},
            per_person={"events_per_parameter": share / self.parameters},
            findings=[f"Riley's criteria alone give {max(sizes):,} people."],
            shortcuts=f" The predictors are normal.{smaller * (scale < 1)}",
            effort=world.effort * scale,
        )

    def _stand_in(self, n: int, share: float) -> tuple[int, float, float]:
        """The parameters, event rate and relative size of the study that is simulated.

        The mean slope depends on the events for each parameter past the first, so a small study
        with as many can stand in for a slow one. The slope's spread, for an assurance, differs.
        """
        if self.assurance:
            return self.parameters, share, 1
        fitted = min(self.parameters, _MOST_FITTED)
        scale = (fitted - 1) / (self.parameters - 1) if fitted > 1 else 1
        rate = max(share, min(_RARE, share * n * scale * effort(fitted) / _QUICK))
        return fitted, rate, scale * (share / rate)

    def _outcome_text(self) -> str:
        if not self.rate:
            return wording.binary(self._share)
        followed = wording.duration(self.mean_followup or 0, self.period)
        return (
            f"a constant event rate of {wording.plain(self.rate)} per person-{self.period}, a "
            f"mean follow-up of {followed}, risks predicted at {self.horizon_text}"
        )

    def _strength_text(self, *values: float) -> str:
        """The stated figure, and then those that follow from it."""
        names = {"cox_snell_r2": "Cox-Snell R²", "nagelkerke_r2": "Nagelkerke R²"}
        names["c_statistic"] = "Harrell's C" if self.rate else "C statistic"
        figures, key = dict(zip(names, values, strict=True)), self.one_of(*_STRENGTHS) or ""
        others = " and ".join(f"a {names[k]} of {number(figures[k])}" for k in names if k != key)
        return f"a {names[key]} of {wording.plain(getattr(self, key))}, which implies {others}"

    def _riley(self, r2: float, most: float, share: float) -> list[Criterion]:
        shrinkage = partial(formulas.shrinkage, self.parameters, r2)
        optimism = partial(formulas.optimism, self.parameters, r2, most)
        margin = partial(formulas.risk_margin_binary, share)
        if (time := self.mean_followup) and self.horizon:
            margin = partial(formulas.risk_margin_survival, share / time, time, self.horizon)
        criteria: list[tuple[str, str, Kind, partial[float]]] = [
            ("shrinkage", "shrinkage factor", "slope", shrinkage),
            ("optimism", "optimism in Nagelkerke's R²", "error", optimism),
            ("margin", "margin of error in the overall risk", "error", margin),
        ]
        return [
            Criterion(key, key, label, kind, getattr(self, key), formula, simulated=False, key=key)
            for key, label, kind, formula in criteria
        ]


def trial(world: World, share: float, scale: float, rng: np.random.Generator, n: int) -> Analysis:
    """A study `scale` times as large as that planned, in which this `share` have the event."""
    n, population = math.ceil(n * scale), world.population
    # The true linear predictor has slope 1 unless its effects change with time. Dividing by
    # its slope in the same people then takes out nearly all the error of so small a sample.
    steady = len(parts := population.parts) == 1 and not (
        isinstance(outcome := parts[0].outcome, TimedOutcome) and outcome.event.late_row
    )
    steady &= not isinstance(getattr(population, "population", population), Strata)
    fit = Training(population.draw(rng, n), world.horizon).fitted(world.terms).fit
    fresh = population.draw(rng, max(n, round(_SCORED_EVENTS / share)) * (2 if steady else 10))
    slope = _slope(linear_predictor(fresh.matrix(world.terms), fit.coefficients), fresh)
    if steady and fresh.truth:
        slope /= _slope(fresh.truth.values[0], fresh)
    return lambda _: slope


def _slope(lp: Floats, people: Cohort) -> float:
    return float(fit_outcome(lp, people.time, people.event).coefficients[0])


PLAN = DevelopmentPlan
