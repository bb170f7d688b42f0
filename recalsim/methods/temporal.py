"""Booth's temporal recalibration: the baseline from the follow-up in a recent calendar window."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from recalsim.arrays import Floats, among, quantiles
from recalsim.cohorts import COMPETING
from recalsim.errors import EstimationError
from recalsim.expressions import Expression
from recalsim.fitting.cox import period_likelihood
from recalsim.fitting.links import risk_from
from recalsim.fitting.partial import CoxLikelihood
from recalsim.methods import remedies
from recalsim.methods.method import Training
from recalsim.methods.parts import assemble, by_part
from recalsim.models import CoxBaseline, Model, Rescaled, RiskModel

_STEPS, _TYPICAL = 200, (np.arange(500) + 0.5) / 500
_WIDEN = 'Widen "window", and check that "calendar" is in the unit of follow-up.'


def temporal(
    model: Model, local: Training, calendar: Expression, window: float | tuple[float, float]
) -> Model:
    """`calendar` is when follow-up began. A `window` of one number ends with the last follow-up."""

    def began(people: Training) -> Floats:
        return calendar.numbers(people.columns)

    if not isinstance(window, tuple):
        last = float((began(local) + (0 if local.time is None else local.time)).max())
        window = last - window, np.inf
    opens, closes = window

    def hazard(people: Training, lp: Floats) -> CoxBaseline:
        assert people.time is not None
        start = began(people)
        entry, leaving = opens - start, np.minimum(people.time, closes - start)
        seen = leaving > entry
        event = (people.event * (people.time <= leaving))[seen]
        entry, leaving = entry[seen], leaving[seen]
        until, horizon = _covered(entry, leaving), people.horizon or 0
        if until < horizon or _thinly_covered(entry, leaving, horizon):
            why = "the window is too narrow, or too late, to cover all times to the horizon."
            raise EstimationError(why, _WIDEN)
        if not ((event == 1) & (leaving <= until)).any():
            raise EstimationError("there are no events in the window.", _WIDEN)
        weights = among(people.cohort.weights, seen)
        whole = lp[None], people.time, people.event, people.ties, None, people.weights
        ties = CoxLikelihood(*whole).ties
        likelihood = period_likelihood(lp[seen], entry, leaving, event, ties, weights)
        steps = CoxBaseline.of(likelihood)
        times, total = (v[steps.times <= until] for v in (steps.times, steps.cumulative_hazard))
        return replace(steps, times=times, cumulative_hazard=total, until=until)

    def update(part: RiskModel, people: Training) -> RiskModel:
        lp = people.linear_predictor(part)
        return replace(part, baseline=hazard(people, lp))

    start = began(local)
    if local.time is None:
        if not (recent := (start >= opens) & (start <= closes)).any():
            raise EstimationError("nobody is in the window.", _WIDEN)
        return remedies.update_baseline(model, local.on(local.cohort.take(recent)))
    if remedies.matches(model, local):
        return assemble(model, by_part(model, local, update))
    score, horizon = remedies.score_on(model, local, "cloglog"), local.horizon or 0
    event = hazard(local, score)
    if not (rise := event.hazard(horizon)):
        raise EstimationError("there are no events in the window by the horizon.", _WIDEN)
    shift = math.log(rise)
    if local.has_competing:
        other = None
        with suppress(EstimationError):  # there may be no competing event in the window
            other = hazard(local.on(local.cohort, COMPETING), score)
        seen = (start < closes) & (start + local.time > opens)
        typical = quantiles(score[seen], _TYPICAL, among(local.weights, seen))
        shift = _shift(typical, event, other, horizon) if other else shift
    return Rescaled(model, "cloglog", shift, (1.0,), horizon=horizon)


def _shift(score: Floats, event: CoxBaseline, other: CoxBaseline, horizon: float) -> float:
    """What gives these scores their mean risk, if both causes' hazards rise with the score."""
    from scipy.optimize import brentq

    times, ratios = np.linspace(0, horizon, _STEPS), np.exp(score)
    own, rest = event.steps_at(times), other.steps_at(times)
    leaving = -np.diff(np.exp(-np.outer(own + rest, ratios)).mean(axis=1))
    risk = leaving @ (np.diff(own) / np.diff(own + rest).clip(min=1e-300))
    return float(brentq(lambda by: risk_from("cloglog", score + by).mean() - risk, -50, 50))


def _thinly_covered(entry: Floats, leaving: Floats, horizon: float) -> bool:
    """Whether a tenth of the time rests on a handful, as on a few late recruits."""
    times = (np.arange(_STEPS) + 0.5) * horizon / _STEPS
    at_risk = np.sort(entry).searchsorted(times) - np.sort(leaving).searchsorted(times)
    return bool((at_risk < min(at_risk.max() / 100, 100)).mean() > 0.1)


def _covered(entry: Floats, leaving: Floats) -> float:
    """The time up to which somebody is always at risk."""
    order = entry.argsort()
    reached = np.maximum.accumulate(np.append(0.0, leaving[order]))
    return float(reached[(np.append(entry[order], np.inf) > reached).argmax()])
