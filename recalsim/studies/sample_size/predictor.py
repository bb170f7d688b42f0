"""People needed to detect one predictor, by formula."""

import math
from functools import partial
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.special import expit, logit, rel_entr

from recalsim.arrays import Floats
from recalsim.documents.settings import Positive
from recalsim.errors import InputError
from recalsim.metrics.binormal import normal_grid
from recalsim.studies.sample_size import formulas, wording
from recalsim.studies.sample_size.plan import Criterion, Plan, Rival, Trial
from recalsim.studies.sample_size.risks import Risks
from recalsim.studies.sample_size.settings import Doubt, Rate, Tested


class PredictorPlan(Tested):
    """People needed to detect one predictor in a logistic or Cox model."""

    plan: Literal["predictor"]
    """What to plan."""
    event_rate: Rate
    """Logistic: the risk at the predictor's mean, or in the unexposed. Cox: the share of people
    who are seen to have the event."""
    odds_ratio: Positive | None = None
    """Per unit, or for the exposed. It makes the model logistic."""
    hazard_ratio: Positive | None = None
    """In place of that, for a Cox model."""
    sd: Positive | None = None
    """Of a normal predictor. Left out, 1."""
    exposed: Rate | None = None
    """In place of that: the share of people who have a binary predictor."""
    r2: Annotated[float, Field(ge=0, lt=1)] = 0
    """The share of the predictor's variance that the other covariates explain."""

    purpose = "detect the predictor"
    effect: ClassVar[str] = "the log ratio"
    procedure: ClassVar[str] = (
        "Each simulated study tests the predictor by likelihood ratio, beside one covariate "
        "that explains the stated share of its variance and has no effect of its own."
    )

    @model_validator(mode="after")
    def _described(self) -> Self:
        key = self.one_of("odds_ratio", "hazard_ratio")
        self.one_of("sd", "exposed", required=False)
        self.refuse("horizon", because="the share of people with an event settles follow-up.")
        if abs(self._log_ratio) > 5:
            cause = "the effect is more than 148-fold per SD or between the groups."
            raise InputError(cause, 'Check its units against "sd".', key=(key or "",))
        return self

    @property
    def _log_ratio(self) -> float:
        return math.log(self.odds_ratio or self.hazard_ratio or 1) * (self.sd or 1)

    def build(self, doubt: Doubt) -> Plan:
        rate, effect = self.event_rate * doubt.rate, self._log_ratio * doubt.effect
        exposed, r2, alpha, share = self.exposed, self.r2, self.alpha, rate
        if self.hazard_ratio:
            per_sd = effect * (math.sqrt(exposed * (1 - exposed)) if exposed else 1)
            formula = partial(formulas.hsieh_lavori, rate, per_sd, r2, alpha)
        elif exposed:
            raised = float(expit(logit(rate) + effect))
            share += exposed * (raised - rate)
            formula = partial(formulas.hsieh_binary, rate, raised, exposed, r2, alpha)
        else:
            formula = partial(formulas.hsieh_normal, rate, effect, r2, alpha)
        source = "the formula of Hsieh and Lavori" if self.hazard_ratio else "Hsieh's formula"
        # Those formulas fail for strong effects or unequal groups.
        rival = Rival("hsieh_lavori" if self.hazard_ratio else "hsieh", source, formula)
        each = _noncentrality(rate, effect, exposed, r2, cox=not self.odds_ratio)
        formula = partial(formulas.power, noncentrality=max(each, 0), alpha=alpha)
        names = "power", "power", f"power {wording.level(alpha)}"
        never = None if effect else "a ratio of 1 is no effect, so there is nothing to detect."
        key = "hazard_ratio" if self.hazard_ratio else "odds_ratio"
        return Plan(
            self._setting(),
            [Criterion(*names, "power", self.wanted_power, formula, never=never, key=key)],
            share,
            partial(self._trial, rate, effect),
            "the expected likelihood ratio",
            rival=rival,
            findings=[
                "The formula gives too few people if other covariates predict strongly: "
                "the plan for a marker allows for that."
            ],
        )

    def _setting(self) -> str:
        ratio, who = (
            f"an odds ratio of {wording.plain(self.odds_ratio or 1)}",
            "at the predictor's mean",
        )
        predictor = f"per unit of a normal predictor with SD {wording.plain(self.sd or 1)}"
        if self.exposed:
            predictor = f"for an exposure that {wording.share(self.exposed)} of people have"
            who = "who are unexposed"
        if self.hazard_ratio:
            ratio, who = f"a hazard ratio of {wording.plain(self.hazard_ratio)}", "overall"
        rate, r2 = wording.share(self.event_rate), wording.share(self.r2)
        return (
            f"{ratio} {predictor}, events in {rate} of people {who}, and other covariates that "
            f"explain {r2} of the predictor's variance"
        )

    def _trial(self, rate: float, effect: float) -> Trial:
        from recalsim.studies.sample_size.trials import Marking, one_predictor

        cox = self.hazard_ratio is not None
        return Marking(one_predictor(rate, effect, self.exposed, self.r2, cox=cox), self.alpha)


def _noncentrality(rate: float, by: float, exposed: float | None, r2: float, *, cox: bool) -> float:
    """What a person adds to the likelihood ratio's, beside the covariate of the simulated study."""
    own, rest = Risks.predictor(exposed), normal_grid(21, 5.0) if r2 else (np.zeros(1), np.ones(1))
    x, shares = own.lp.repeat(len(rest[0])), np.outer(own.weights, rest[1]).ravel()
    sd = math.sqrt(exposed * (1 - exposed)) if exposed else 1
    covariate = math.sqrt(r2) * x / sd + math.sqrt(1 - r2) * np.tile(rest[0], len(own.lp))
    if cox:
        people = Risks(own.intercept(by, rate) + by * x, shares, "cloglog")
        return people.cox_noncentrality(0, covariate)
    risks = expit(logit(rate) + by * x)

    def fitted(slope: float) -> Floats:
        return Risks(covariate, shares).rescaled(slope, float(shares @ risks)).risk

    def moment(slope: float) -> float:
        return float(shares * fitted(slope) @ covariate)

    without = fitted(formulas.solve(moment, float(shares * risks @ covariate), -30, 30, steps=26))
    return float(2 * shares @ (rel_entr(risks, without) + rel_entr(1 - risks, 1 - without)))


PLAN = PredictorPlan
