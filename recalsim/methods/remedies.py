"""Ways to recalibrate a model to local people. Each takes a model and returns a new one.

Each learns from all the follow-up that it is given: `Update` censors it at the horizon, and divides
the strata. A model with parts is updated cause by cause, and any other is rescaled.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from recalsim.arrays import Floats, by_person, representative
from recalsim.errors import EstimationError, InputError
from recalsim.fitting import Fit
from recalsim.fitting.candidates import Candidates
from recalsim.fitting.cox import fit_cox
from recalsim.fitting.inference import ratio_statistic
from recalsim.fitting.links import Link
from recalsim.fitting.logistic import fit_logistic
from recalsim.fitting.ridge import Ridge, shrinkage_factor
from recalsim.fitting.splines import spline_basis, spline_knots
from recalsim.methods.method import Chosen, Training
from recalsim.methods.parts import (
    COMPETING,
    assemble,
    by_part,
    fit_parts,
    has_parts,
    parts_of,
    require_parts,
)
from recalsim.metrics.estimate import LEVEL
from recalsim.metrics.prediction import finite
from recalsim.metrics.regression import learn_at_horizon
from recalsim.models.baselines import LogisticBaseline
from recalsim.models.composite import Rescaled
from recalsim.models.model import Model, RiskModel
from recalsim.models.terms import Terms

SOURCE = "the source's prediction"


def update_baseline(model: Model, local: Training) -> Model:
    """Estimate the baseline again, with the linear predictor as an offset."""
    if not matches(model, local):
        return _rescale(model, local, slope=False)
    parts = by_part(model, local, lambda part, people: rebased(part, people, part.coefficients))
    return assemble(model, parts)


def update_slope(model: Model, local: Training) -> Model:
    """Estimate the baseline, and one factor for all the coefficients."""
    if not matches(model, local):
        return _rescale(model, local)

    def update(part: RiskModel, people: Training) -> RiskModel:
        slope = _slope_fit(part, people).coefficients[0] if _has_slope(part, people) else 1
        return rebased(part, people, slope * part.coefficients)

    return assemble(model, by_part(model, local, update))


def logistic_recalibration(model: Model, local: Training) -> Model:
    """Logistic regression on the model's transformed risk, weighted for censoring."""
    if local.thin_at_horizon:
        return _rescale(model, local, slope=False)
    outcome = local.given(score := score_on(model, local, model.link))
    fit = fit_logistic(score, outcome.cases, weights=outcome.known_weights, names=[SOURCE])
    slope = (float(fit.coefficients[0]),)
    return Rescaled(model, "logit", fit.intercept, slope, horizon=local.horizon, source=model.link)


def spline_recalibration(model: Model, local: Training, knots: int = 3) -> Model:
    """A restricted cubic spline in the model's transformed risk."""
    return _rescale(model, local, knots=knots)


def refit(model: Model, local: Training) -> Model:
    """Estimate everything again, keeping only the terms."""
    require_parts(model, binary=local.time is None)
    return assemble(model, fit_parts(model, local))


def shrunk_refit(model: Model, local: Training) -> Model:
    """Steyerberg's revision: from the slope update, go as far to the refit as the data support."""

    def shrink(part: RiskModel, people: Training) -> RiskModel:
        if not _has_slope(part, people):
            return rebased(part, people, part.coefficients)
        slope, full = _slope_fit(part, people), people.fitted(part.terms).fit
        gain, df = _beyond_slope(part, people, slope, full), len(part.coefficients) - 1
        share = shrinkage_factor(gain, df)
        updated = slope.coefficients[0] * part.coefficients
        return rebased(part, people, updated + share * (full.coefficients - updated))

    require_match(model, local)
    return assemble(model, by_part(model, local, shrink))


def ridge(model: Model, local: Training, penalty: str | float = "best") -> Model:
    """A refit that is penalised for leaving the source's coefficients."""

    def shrink(part: RiskModel, people: Training) -> RiskModel:
        x, coefficients = people.cohort.matrix(part.terms), part.coefficients.copy()
        if (varies := np.ptp(x, axis=0) > 0).any():  # the rest stay as they are
            names = [name for name, used in zip(part.terms.names, varies, strict=True) if used]
            candidates = Candidates.of(people.fitted(Terms(())).fit, x[:, varies], names)
            fitter = Ridge(candidates, target=coefficients[varies])
            fitter.unseen = people.stacking(part.terms, x[:, varies]).unseen
            coefficients[varies] = people.tuned(fitter, penalty)[0][: len(names)]
        return rebased(part, people, coefficients)

    require_match(model, local)
    return assemble(model, by_part(model, local, shrink))


def _revised(model: Model, local: Training) -> Model:
    def revise(part: RiskModel, people: Training) -> RiskModel:
        thin = people.too_thin_for()
        return rebased(part, people, part.coefficients) if thin else people.model(part.terms)

    return assemble(model, by_part(model, local, revise))


_LADDER: Mapping[str, Callable[[Model, Training], Model]] = {
    "original": lambda model, _: model,
    "baseline": update_baseline,
    "slope": update_slope,
    "refit": _revised,
}
CHOICES = tuple(f"closed_test_{choice}" for choice in _LADDER)


def closed_test(model: Model, local: Training, level: float = LEVEL) -> Chosen:
    """Vergouwe's procedure: the simplest update that the refit does not beat at this level."""
    require_match(model, local)
    gains, freed = np.sum(list(by_part(model, local, _gains).values()), axis=0)
    step = 0
    while freed[step:].sum() and chdtrc(freed[step:].sum(), gains[step:].sum()) < level:
        step += 1
    choices = {name: float(place == step) for place, name in enumerate(CHOICES)}
    return Chosen(list(_LADDER.values())[step](model, local), choices)


def matches(model: Model, local: Training) -> bool:
    """Whether the model has a part for each cause that the local people have, and no other."""
    if not has_parts(model, binary=local.time is None):
        return False
    return has_competing(model) == local.has_competing


def has_competing(model: Model) -> bool:
    return any(path[-1:] == (COMPETING,) for path in parts_of(model))


def require_match(model: Model, local: Training) -> None:
    require_parts(model, binary=local.time is None)
    require_causes(has_competing(model), local.cohort.kind)


def require_causes(competing: bool, kind: str) -> None:
    if competing != (kind == "competing"):
        raise EstimationError(
            "only one of the model and the local people has competing events.",
            "BASELINE, SLOPE and REFIT allow for that.",
        )


def _has_slope(part: RiskModel, local: Training) -> bool:
    return bool(part.coefficients.any()) and not local.too_thin_for()


def _slope_fit(part: RiskModel, local: Training) -> Fit:
    return local.regression(local.linear_predictor(part), [SOURCE])


def rebased(part: RiskModel, local: Training, coefficients: Floats) -> RiskModel:
    """With these coefficients, and the baseline that suits them at the model's own means."""
    lp = local.linear_predictor(part := replace(part, coefficients=coefficients))
    if local.time is None:
        return replace(part, baseline=LogisticBaseline(_offset_fit(lp, local).parameters[0]))
    if not local.events:
        raise EstimationError("there are no events.", "Check the event codes.")
    return replace(part, baseline=local.baseline(lp))


def _offset_fit(lp: Floats, local: Training) -> Fit:
    fit = fit_logistic(np.empty((len(lp), 0)), local.event, offset=lp, weights=local.weights)
    return fit.of_people(local.cohort.person)


def _beyond_slope(part: RiskModel, local: Training, slope: Fit, full: Fit) -> float:
    """Chi-squared for all that the refit changes but the scale of the coefficients."""
    others = np.linalg.svd(part.coefficients[None])[2][1:] if full.weighted else slice(0)
    noise = local.stacking(part.terms, local.cohort.matrix(part.terms)).noise
    return ratio_statistic(full.loglik - slope.loglik, full, others) / noise


def _gains(part: RiskModel, local: Training) -> Floats:
    """Chi-squared, then its df, for each step up: the baseline, the slope, the other terms."""
    lp = local.linear_predictor(part)
    stacking = local.stacking(part.terms, lp[:, None])
    first = _beyond_source(part, lp, local) / stacking.copies
    if not _has_slope(part, local):
        return np.array([[first, 0, 0], [1, 0, 0]])
    slope, full = _slope_fit(part, local), local.fitted(part.terms).fit
    held = _offset_fit(lp, local).loglik if local.time is None else slope.likelihood(np.ones(1))[0]
    second = ratio_statistic(slope.loglik - held, slope, slice(1)) / stacking.noise
    third = _beyond_slope(part, local, slope, full)
    return np.array([[first, second, third], [1, 1, len(part.coefficients) - 1]])


def _beyond_source(part: RiskModel, lp: Floats, local: Training) -> float:
    """Chi-squared for a new baseline."""
    if local.time is None:
        fit = _offset_fit(part.baseline.on_link(lp, local.horizon), local)
        return ratio_statistic(fit.loglik - fit.likelihood(np.zeros(1))[0], fit, slice(1))
    # The partial likelihood has no baseline in it, so this is a Wald test at the horizon.
    likelihood, person = local.likelihood(lp), local.cohort.person
    times, hazard = likelihood.baseline(np.ones(1))
    if not (passed := int(times.searchsorted(local.horizon or 0, side="right"))):
        raise EstimationError("there are no events by the horizon.")
    variance = (np.diff(hazard, prepend=0) ** 2 / likelihood.deaths)[:passed].sum()
    if local.weights is not None or person is not None:
        influence = likelihood.on_hazard(np.ones(1), times[passed - 1])[0]
        variance = (by_person(influence, person) ** 2).sum() * hazard[passed - 1] ** 2
    if not 0 < variance < math.inf:
        raise EstimationError("the source's risks overflow.", "Check its predictors' units.")
    source = part.baseline.on_link(np.zeros(1), local.horizon)[0]
    return float((math.log(hazard[passed - 1]) - source) ** 2 * hazard[passed - 1] ** 2 / variance)


def score_on(model: Model, local: Training, link: Link) -> Floats:
    return finite(model.score(local.columns, local.horizon), model.link, link)


def _rescale(model: Model, local: Training, *, slope: bool = True, knots: int = 0) -> Rescaled:
    """Regress the outcome on the model's transformed risk."""
    local.outcome.require_events()
    if knots and knots not in range(3, 8):
        raise InputError("a spline has 3 to 7 knots.")
    if local.thin_at_horizon if local.has_competing else local.too_thin_for():
        slope, knots = False, 0
    score = score_on(model, local, local.link)
    at = tuple(spline_knots(representative(score, local.weights), knots).tolist()) if knots else ()
    x = spline_basis(score, at) if knots else score[:, None][:, : int(slope)]
    offset = None if slope else score
    if local.time is not None and not local.has_competing:
        names = [SOURCE] * x.shape[1]
        cox = fit_cox(
            x,
            local.time,
            local.event,
            ties=local.ties,
            offset=offset,
            weights=local.weights,
            names=names,
        )
        fit: Fit = cox
        level = math.log(cox.cumulative_hazard(local.horizon or math.inf))
    else:
        fit = learn_at_horizon(local.given(score), x, offset)
        level = fit.parameters[-1]
    intercept = float(level - fit.coefficients @ fit.means)
    coefficients = tuple(fit.coefficients.tolist()) or (1.0,)
    return Rescaled(model, local.link, intercept, coefficients, at, local.horizon)
