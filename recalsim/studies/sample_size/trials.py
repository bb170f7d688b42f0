"""Simulated studies for the plans that also have formulas, which do not wait for this to load.

Each draws its people, then works out only the measures asked for.
"""

import math
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from scipy.special import chdtrc, logit

from recalsim.arrays import Column, Floats, Ints, floats, ints
from recalsim.cohorts import Cohort
from recalsim.errors import EstimationError
from recalsim.evaluation import Scoring
from recalsim.evaluation.gains import NestedScoring
from recalsim.evaluation.predictions import Predictor, conditioned
from recalsim.fitting.conditional import fit_conditional
from recalsim.fitting.newton import highest_loglik, maximise
from recalsim.methods.nested import Marked
from recalsim.metrics import MEASURES, Options, concordance, decisions
from recalsim.metrics.estimate import Estimate, two_sided_p, wald
from recalsim.metrics.outcome import Outcome
from recalsim.metrics.prediction import Prediction
from recalsim.models import Model
from recalsim.populations.hazards import BinaryOutcome, Hazard, TimedOutcome
from recalsim.populations.sampling import NestedCaseControl, Sampler, quantile_groups
from recalsim.studies.sample_size.plan import Analysis
from recalsim.studies.sample_size.risks import Risks
from recalsim.studies.sample_size.settings import Doubt
from recalsim.studies.sample_size.validation import ValidationTargets
from recalsim.studies.sample_size.worlds import Predictors, World

_SCORES = {
    "oe": ("oe", "oe_ratio"),
    "slope": ("slope", "calibration_slope"),
    "c": ("auc", "auc"),
    "delta_auc": ("auc", "delta_auc"),
    "delta_c": ("concordance", "delta_harrell_c"),
    "idi": ("idi", "idi"),
    "nri": ("nri", "nri_continuous"),
}
"""For each key `width_NAME`, the entry of `MEASURES` that gives it, and its name there."""


@dataclass(frozen=True, eq=False)
class Validating:
    world: World
    model: Model | tuple[float, float]
    """Or else what is added to the true linear predictor, and what multiplies it."""
    alpha: float
    threshold: float | None
    slope_method: str

    @classmethod
    def of(
        cls, plan: ValidationTargets, world: World, doubt: Doubt, model: Model | None = None
    ) -> "Validating":
        """Without a model, the true risks are made as wrong as the plan states."""
        (oe_ratio, slope), intercept = plan.miscalibration(doubt), 0.0
        if plan.stated_wrong:
            people = world.large_sample(plan.seed)
            intercept = world.intercept(people, world.true_score(people) / slope, oe_ratio)
        scored = model or (intercept, 1 / slope)
        return cls(world, scored, plan.alpha, plan.threshold, plan.slope_method)

    def prediction(self, cohort: Cohort) -> Prediction:
        predict = Predictor(cohort, self.world.horizon)
        if isinstance(self.model, Model):
            own = predict(self.model)
        else:
            intercept, factor = self.model
            score = intercept + factor * self.world.true_score(cohort)
            own = predict.of_score(score, self.world.link)
        return conditioned({"": own}, cohort.censoring)[""]

    def estimate(self, name: str, prediction: Prediction) -> Estimate:
        outcome = prediction.outcome
        outcome.require_events()
        if name == "slope" and self.slope_method == "pseudo":
            lp = prediction.link if isinstance(self.model, Model) else prediction.ranking.score
            return pseudo_slope(outcome, lp)
        if name == "c" and outcome.time is not None:  # the measure would work out Uno's too
            return concordance.linearised_concordance(prediction.ranking, False).wald()
        if name == "net_benefit" and self.threshold:  # standardised
            return (decisions.net_benefit(prediction, self.threshold) / outcome.risk).wald()
        measure, output = _SCORES[name]
        score = MEASURES[measure].score
        assert score
        return score(prediction, Options())[output]

    def p_value(self, name: str, prediction: Prediction) -> float:
        """Of the test that O/E, or the slope, is 1."""
        found = self.estimate(name, prediction)
        if name == "oe":
            return two_sided_p(math.log(found.estimate), found.se / found.estimate)
        return two_sided_p(found.estimate - 1, found.se)

    def __call__(self, rng: np.random.Generator, n: int) -> Analysis:
        prediction = self.prediction(self.world.population.draw(rng, n))

        def analyse(measure: str) -> float:
            kind, name = measure.split("_", 1)
            if kind == "power":
                return self.p_value(name, prediction) < self.alpha
            found = self.estimate(name, prediction)
            return found.upper - found.lower

        return analyse


def pseudo_slope(outcome: Outcome, lp: Floats) -> Estimate:
    """Pseudo-observations of the risk, regressed by least squares with a log(-log) link.

    They are those of the infinitesimal jackknife. The standard error is a sandwich.
    """
    pseudo = outcome.risk.estimate + outcome.n * outcome.risk.influence
    x = np.vstack([lp - lp.mean(), np.ones(outcome.n)])

    def parts(parameters: Floats) -> tuple[Floats, Floats]:
        hazard = np.exp((parameters @ x).clip(max=6))
        survival = np.exp(-hazard)
        return pseudo - (1 - survival), x * (hazard * survival)

    def fit(parameters: Floats) -> tuple[float, Floats, Floats]:
        residual, gradient = parts(parameters)
        return -float(residual @ residual) / 2, gradient @ residual, gradient @ gradient.T

    spans = floats([np.ptp(lp), 1])
    best, _ = maximise(fit, floats([1, lp.mean()]), spans, ["the prediction", "the intercept"])
    residual, gradient = parts(best)
    influence = np.linalg.inv(gradient @ gradient.T)[0] @ gradient * residual
    return wald(float(best[0]), math.sqrt(influence @ influence))


@dataclass(frozen=True, eq=False)
class Marking:
    population: Marked
    alpha: float
    participants: float = 1.0
    """In the cohort, for each person whose marker is measured."""
    sampler: Sampler | None = None
    """None measures it in everyone."""
    coefficients: Floats | None = None
    """Of the baseline score, on which controls are matched. None if it is the only term."""

    def __call__(self, rng: np.random.Generator, n: int) -> Analysis:
        marked, design = self.population, self.sampler
        cohort = marked.draw(rng, round(n * self.participants))
        weights = floats([1]) if self.coefficients is None else self.coefficients
        score = cache(lambda: marked.terms.baseline_score(cohort, weights))
        # Apart from the test's, so that neither depends on whether the other is asked for.
        own = np.random.default_rng(rng.integers(2**63)) if design else rng
        assayed = cache(lambda: design.draw(own, cohort, score()) if design else cohort)

        def p_value() -> float:
            if not isinstance(design, NestedCaseControl):
                return marked.terms.pvalue(assayed(), marked.horizon)
            x = cohort.matrix(marked.terms.terms).T[:, risk_sets(design, rng, cohort, score())]
            gain = max(conditional_loglik(x) - conditional_loglik(x[: len(weights)]), 0)
            return float(chdtrc(len(x) - len(weights), 2 * gain))

        def analyse(measure: str) -> float:
            if measure in ("p", "power"):
                return p_value() if measure == "p" else p_value() < self.alpha
            asked, name = _SCORES[measure.removeprefix("width_")]
            found = gains(marked, assayed(), asked)[name]
            return found.upper - found.lower

        return analyse


def gains(marked: Marked, people: Cohort, *measures: str) -> dict[str, Estimate]:
    scoring = NestedScoring.of(Scoring(marked.horizon, {}, Options()), marked.terms)
    return scoring.estimates(people, *measures)


def risk_sets(
    design: NestedCaseControl, rng: np.random.Generator, cohort: Cohort, score: Floats
) -> Ints:
    """Rows of the cohort: each case, then controls still at risk, drawn with replacement."""
    strata = quantile_groups(score, cohort.event, design.strata, design.strata_of).astype(np.int16)
    # People come in order of time, so a case's risk set is the rest of its stratum.
    order = strata.argsort(kind="stable")
    cases = np.flatnonzero(cohort.event[order] == 1)
    ends = np.bincount(strata).cumsum()[strata[order[cases]]]
    cases, ends = (each[ends > cases + 1, None] for each in (cases, ends))
    if not len(cases):
        raise EstimationError("no case has anyone at risk in its stratum.")
    controls = rng.integers(cases + 1, ends, (len(cases), design.controls_per_case))
    return ints(order[np.hstack([cases, controls])])


def conditional_loglik(x: Floats) -> float:
    """At its maximum. `x` is terms by sets by members, and each set's first member is its case."""
    x = x - x[:, :, :1]
    x = x[x.any(axis=(1, 2))]  # matching can leave a term the same within every set
    if not len(x):
        return float(-x.shape[1] * np.log(x.shape[2]))
    sets, member = np.indices(x.shape[1:]).reshape(2, -1)
    return highest_loglik(partial(fit_conditional, x.reshape(len(x), -1).T, member == 0, sets))


def one_predictor(rate: float, by: float, exposed: float | None, r2: float, *, cox: bool) -> Marked:
    """A predictor that raises the log odds or log hazard `by` so much, beside a covariate."""
    outcome: BinaryOutcome | TimedOutcome = BinaryOutcome(float(logit(rate)))
    if cox:
        level = math.exp(Risks.predictor(exposed).intercept(by, rate))
        outcome = TimedOutcome(1, 1, Hazard(level))
    return Marked.of(Predictors(partial(_pair, exposed, r2)).causing(outcome, "predictor", by), 1.0)


def _pair(exposed: float | None, r2: float, rng: np.random.Generator, n: int) -> dict[str, Column]:
    """The covariate explains the share `r2` of the predictor's variance."""
    x = floats(rng.random(n) < exposed) if exposed else rng.standard_normal(n)
    sd = math.sqrt(exposed * (1 - exposed)) if exposed else 1
    covariate = math.sqrt(r2) * x / sd + rng.normal(0, math.sqrt(1 - r2), n)
    return {"covariate": covariate, "predictor": x}
