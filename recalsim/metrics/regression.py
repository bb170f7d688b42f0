"""The outcome regressed on a prediction: calibration slope and intercept."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from recalsim.arrays import Floats, among, by_person, floats
from recalsim.errors import EstimationError, InputError
from recalsim.fitting import CoxFit, Fit
from recalsim.fitting.cox import fit_cox
from recalsim.fitting.design import centre, combine, moments
from recalsim.fitting.exponentials import exponentials
from recalsim.fitting.inference import ChiSquared, chi_squared
from recalsim.fitting.logistic import fit_logistic
from recalsim.fitting.newton import maximise
from recalsim.metrics.estimate import Estimate, wald
from recalsim.metrics.outcome import Outcome
from recalsim.metrics.prediction import Prediction, Ranking, remembered
from recalsim.metrics.pseudo import fit_pseudo

SlopeMethod = Literal["likelihood", "pseudo"]
_NAME = "the prediction"


def start_at_one(x: Floats) -> list[float]:
    """A good model's coefficients, 1 then zeros, unless extreme values make that a risky start."""
    return [float(np.ptp(x[:, 0]) < 15), *[0.0] * (x.shape[1] - 1)]


def beyond_cox(outcome: Outcome) -> bool:
    """Whether a slope needs a regression at the horizon, since no hazard gives the risk."""
    return outcome.kind != "censored"


def cox_to_horizon(outcome: Outcome, x: Floats, start: Sequence[float]) -> CoxFit:
    """A Cox fit with follow-up censored at the horizon."""
    assert outcome.time is not None
    weights, names = outcome.sampling_weights, [_NAME] * len(start)
    fit = fit_cox(x, outcome.time, outcome.cases, weights=weights, names=names, start=start)
    return fit.of_people(outcome.person)


@dataclass(frozen=True, eq=False)
class HorizonLikelihood:
    """Being a case by the horizon: binomial, weighted for censoring, with a log(-log) link."""

    outcome: Outcome
    columns: Floats
    offset: Floats | None

    def terms(self, parameters: Floats) -> tuple[float, Floats, Floats]:
        """The log likelihood, and each person's weighted score and observed information."""
        lp = combine(self.columns, parameters, 0.0)
        if self.offset is not None:
            lp += self.offset
        hazard = exponentials(lp.clip(-300, 6, out=lp))
        information = self.outcome.control_weights * hazard
        loglik, score = -information.sum(), -information
        cases = self.outcome.case_rows
        weights, hazard = self.outcome.case_weights[cases], hazard[cases]
        risk = -np.expm1(-hazard)
        score[cases] = weights * hazard / np.expm1(hazard)
        information[cases] = score[cases] * (hazard / risk - 1)
        return float(loglik + (weights * np.log(risk)).sum()), score, information

    def __call__(self, parameters: Floats) -> tuple[float, Floats, Floats]:
        loglik, score, information = self.terms(parameters)
        return loglik, *moments(self.columns, score, information, 2)


@dataclass(frozen=True, eq=False)
class HorizonFit:
    """A regression of the status at the horizon. The last parameter is the centred intercept."""

    outcome: Outcome
    fit: Fit

    def covariance(self, *, leverage: bool = False) -> Floats:
        """A sandwich wherever the likelihood has weights.

        `leverage` restores what the fit took from each residual at the horizon, as HC3 does.
        """
        bread, outcome, fit = self.fit.parameter_covariance, self.outcome, self.fit
        if not isinstance(fit.likelihood, HorizonLikelihood):
            return fit.robust_covariance if fit.weighted else bread
        columns = fit.likelihood.columns
        _, residual, information = fit.likelihood.terms(fit.parameters)
        if leverage:
            residual /= 1 - information * np.einsum("ji,ji->i", columns, bread @ columns)
        variances, axes = np.linalg.eigh(bread)
        root = axes * np.sqrt(np.abs(variances))  # uncorrelated scores can each be widened alone
        scores = np.array([outcome.influence(residual * column) for column in root.T @ columns])
        scores = by_person(scores, outcome.person)
        return floats(root @ (scores @ scores.T) @ root.T)


def fit_at_horizon(
    outcome: Outcome,
    x: Floats,
    start: Sequence[float],
    offset: Floats | None = None,
    names: Sequence[str] = (),
) -> HorizonFit:
    """Regress being a case on `x`, people by columns: logistic if binary, else log(-log)."""
    names = names or [_NAME] * x.shape[1]
    if outcome.time is None:
        weights = outcome.sampling_weights
        fit: Fit = fit_logistic(x, outcome.cases, offset=offset, weights=weights, names=names)
        return HorizonFit(outcome, fit.of_people(outcome.person))
    centred, means, spans, _ = centre(x, outcome.n, names, weights=outcome.sampling_weights)
    likelihood = HorizonLikelihood(outcome, np.vstack([centred, np.ones(outcome.n)]), offset)
    lp = combine(centred, np.array(start, dtype=float), 0.0) + (0 if offset is None else offset)
    level = np.log(-np.log1p(-outcome.observed.estimate) / np.exp(lp.clip(max=50)).mean())
    parameters, loglik = maximise(
        likelihood, np.append(start, level), np.append(spans, 1.0), [*names, "the intercept"]
    )
    return HorizonFit(outcome, Fit(parameters[:-1], means, loglik, likelihood, parameters))


def learn_at_horizon(
    outcome: Outcome, x: Floats, offset: Floats | None = None, names: Sequence[str] = ()
) -> Fit:
    """For an update. Those out of reach would show only their cases, and so bend any slope."""
    start = [0.0] * x.shape[1]
    if not start or (unreached := outcome.unreached) is None:
        return fit_at_horizon(outcome, x, start, offset, names).fit
    rows = np.flatnonzero(~unreached)
    try:
        return fit_at_horizon(outcome.take(rows), x[rows], start, among(offset, rows), names).fit
    except EstimationError as error:
        error.cause = f"at the risks that are followed to the horizon, {error.cause}"
        raise


def slope(
    prediction: Prediction, intervals: bool = True, method: SlopeMethod = "likelihood"
) -> Estimate:
    """The coefficient of the linear predictor: 1 if the spread of the risks is right."""
    outcome, lp = prediction.outcome, prediction.lp
    if _by_pseudo(prediction, method):
        found, covariance = _pseudo(prediction, 1)
        return wald(1 + float(found[0]), float(np.sqrt(covariance[0, 0])))
    # With competing events a hazard's linear predictor is not that of the absolute risk.
    if lp is None or outcome.kind == "competing":
        return _slope(outcome, prediction.link, intervals)
    if lp is prediction.ranking.score:
        return _shared_slope(prediction.ranking, intervals)
    return _slope(outcome, lp, intervals)


@remembered
def _shared_slope(ranking: Ranking, intervals: bool) -> Estimate:
    return _slope(ranking.outcome, ranking.score, intervals)


def _slope(outcome: Outcome, lp: Floats, intervals: bool) -> Estimate:
    outcome.require_events(controls=beyond_cox(outcome))
    x = lp[:, None]
    if not beyond_cox(outcome):
        cox = cox_to_horizon(outcome, x, start_at_one(x))
        return wald(float(cox.coefficients[0]), float(cox.se[0]) if intervals else np.nan)
    fit = fit_at_horizon(outcome, x, start_at_one(x))
    se = float(np.sqrt(fit.covariance(leverage=outcome.conditional)[0, 0])) if intervals else np.nan
    return wald(float(fit.fit.coefficients[0]), se)


def intercept(
    prediction: Prediction, intervals: bool = True, method: SlopeMethod = "likelihood"
) -> Estimate:
    """The shift on the link scale that calibrates the risks, with the slope held at 1."""
    outcome = prediction.outcome
    outcome.require_events()
    if not np.isfinite(prediction.link).all():
        raise EstimationError("some predictions are missing.")
    if _by_pseudo(prediction, method):
        found, covariance = _pseudo(prediction, 0)
        return wald(float(found[0]), float(np.sqrt(covariance[0, 0])))
    fit = _from_diagonal(prediction, 0)
    se = float(np.sqrt(fit.covariance()[0, 0])) if intervals else np.nan
    return wald(float(fit.fit.parameters[0]), se)


def joint_test(prediction: Prediction, method: SlopeMethod = "likelihood") -> ChiSquared:
    """That the intercept is 0 and the slope 1, less whichever was estimated on these people."""
    prediction.outcome.require_events()
    if prediction.lost_df > 1:
        return ChiSquared(np.nan, 0, np.nan)
    if prediction.lost_df:
        own = slope(prediction, True, method)
        return chi_squared(((own.estimate - 1) / own.se) ** 2, 1)
    if _by_pseudo(prediction, method):
        return chi_squared(_length(*_pseudo(prediction, 1)), 2)
    found = _from_diagonal(prediction, 1)
    fit, error = found.fit, found.fit.parameters
    ratio = 2 * (fit.loglik - fit.likelihood(np.zeros(2))[0])
    # Weights make it no true likelihood ratio, by as much as the sandwich shows along the error.
    naive = _length(error, fit.parameter_covariance)
    return chi_squared(ratio * _length(error, found.covariance()) / naive if naive else 0.0, 2)


def _from_diagonal(prediction: Prediction, slopes: int) -> HorizonFit:
    """The errors in the intercept and, if asked, the slope."""
    link = prediction.link
    try:
        return fit_at_horizon(prediction.outcome, link[:, None][:, :slopes], [0.0] * slopes, link)
    except EstimationError:
        if prediction.clipped:
            raise EstimationError(
                "some risks are 0 or 1, which no such regression allows."
            ) from None
        raise


def _length(error: Floats, covariance: Floats) -> float:
    return float(error @ np.linalg.pinv(covariance) @ error)


def _by_pseudo(prediction: Prediction, method: SlopeMethod) -> bool:
    if method not in get_args(SlopeMethod):
        raise InputError(f'the method must be "likelihood" or "pseudo", not "{method}".')
    return method == "pseudo" and prediction.outcome.time is not None and not prediction.bare


@remembered
def _pseudo(prediction: Prediction, slopes: int) -> tuple[Floats, Floats]:
    prediction.outcome.require_events()
    return fit_pseudo(prediction.outcome, prediction.link[:, None][:, :slopes], prediction.link)
