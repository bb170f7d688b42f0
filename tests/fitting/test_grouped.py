"""Follow-up in whole years: against a regression on people's periods, and against the truth."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from recalsim.fitting import fit_cox
from recalsim.fitting.fine_gray import fit_fine_gray
from recalsim.fitting.inference import proportional_hazards_test
from recalsim.fitting.strata import fit_stratified
from recalsim.fitting.weibull import fit_weibull

BETA = np.array([0.8, -0.5])
YEARS = 4


def yearly(n=600, other=0.0, seed=1):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.normal(size=n), rng.random(n) < 0.5])
    own = rng.exponential(1 / (0.25 * np.exp(x @ BETA)))
    rest = rng.exponential(1 / max(other, 1e-9), n)
    time, lost = np.ceil(np.minimum(own, rest)), rng.integers(1, 3 * YEARS, n).clip(max=YEARS)
    return x, np.minimum(time, lost), (time <= lost) * np.where(own < rest, 1, 2)


def by_periods(x, time, event, weights=None, strata=None):
    """The regression on a row for each person and year, its rows' people, and their years."""
    person = np.arange(len(time)).repeat(time.astype(int))
    year = np.concatenate([np.arange(t) for t in time.astype(int)])
    cell = year if strata is None else year + YEARS * strata[person]
    design = np.column_stack([x[person], np.eye(cell.max() + 1)[cell]])
    died = (event[person] == 1) & (year + 1 == time[person])
    family = sm.families.Binomial(sm.families.links.CLogLog())
    each = None if weights is None else weights[person]
    return sm.GLM(died, design, family, var_weights=each).fit(tol=1e-13), person, year


def test_it_is_the_regression_on_peoples_periods():
    x, time, event = yearly()
    fit, (glm, *_) = fit_cox(x, time, event), by_periods(x, time, event)
    assert fit.coefficients == pytest.approx(glm.params[:2], abs=1e-7)
    assert fit.loglik == pytest.approx(glm.llf)
    assert fit.covariance == pytest.approx(np.linalg.inv(-glm.model.hessian(glm.params))[:2, :2])
    hazards = np.exp(glm.params[2:] + fit.means @ glm.params[:2])
    assert fit.baseline[1] == pytest.approx(hazards.cumsum())


def test_each_weighted_persons_influence_is_that_regressions():
    x, time, event = (v[np.argsort(yearly()[1], kind="stable")] for v in yearly())
    weights = np.random.default_rng(2).uniform(0.5, 3, len(time))
    fit, (glm, person, _) = (
        fit_cox(x, time, event, weights=weights),
        by_periods(x, time, event, weights),
    )
    scores = np.array([np.bincount(person, own) for own in glm.model.score_obs(glm.params).T])
    influence = np.linalg.solve(-glm.model.hessian(glm.params), scores)
    hazards = np.exp(glm.params[2:5])
    on_hazard = hazards @ influence[2:5] / hazards.sum() + fit.means @ influence[:2]
    assert fit.influence_at(3) == pytest.approx(np.vstack([influence[:2], on_hazard]), abs=1e-8)


def test_strata_have_periods_of_their_own():
    x, time, event = yearly()
    strata = np.arange(len(time)) % 2
    expected = by_periods(x, time, event, strata=strata)[0].params[:2]
    assert fit_stratified(x, time, event, strata).coefficients == pytest.approx(expected, abs=1e-7)


def test_the_test_of_proportional_hazards_is_that_regressions_score_test():
    x, time, event = yearly()
    glm, person, year = by_periods(x, time, event)
    rank = np.array([(np.sum(time < t) + np.sum(time <= t)) / 2 for t in range(1, YEARS + 1)])
    wider = sm.GLM(
        glm.model.endog, np.column_stack([glm.model.exog, x[person] * rank[year, None]]), glm.family
    )
    null = np.append(glm.params, [0, 0])
    expected = wider.score(null) @ np.linalg.solve(-wider.hessian(null), wider.score(null))
    found = proportional_hazards_test(fit_cox(x, time, event), scale="rank").overall
    assert found.statistic == pytest.approx(expected, rel=1e-5)


def test_fine_and_gray_keep_the_other_cause_at_risk_in_every_period():
    x, time, event = yearly(2000, other=0.15)
    x, time, event = (v[(event > 0) | (time == YEARS)] for v in (x, time, event))
    expected = by_periods(x, np.where(event == 2, YEARS, time), event)[0].params[:2]
    assert fit_fine_gray(x, time, event).coefficients == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("other", [0, 0.2])
def test_it_finds_the_true_hazard_where_efron_falls_short(other):
    x, time, event = yearly(200_000, other)
    fit = fit_cox(x, time, event)
    assert fit.coefficients == pytest.approx(BETA, abs=0.012)
    assert fit.cumulative_hazard(YEARS) == pytest.approx(np.exp(fit.means @ BETA), rel=0.012)
    assert fit_cox(x, time, event, ties="efron").coefficients[0] < 0.78


@pytest.mark.parametrize("fitter", [fit_cox, fit_fine_gray, fit_weibull])
def test_the_information_is_the_slope_of_the_score_under_competition(fitter):
    fit = fitter(*yearly(other=0.2))
    likelihood, at = fit.likelihood, 1.1 * fit.parameters
    (_, score, information), steps = likelihood(at), 1e-5 * np.eye(len(at))
    up, down = ([likelihood(at + sign * step) for step in steps] for sign in (1, -1))
    assert likelihood.residuals(at).sum(axis=1) == pytest.approx(score)
    assert [(a[0] - b[0]) / 2e-5 for a, b in zip(up, down, strict=True)] == pytest.approx(
        score, abs=1e-5
    )
    slopes = np.array([(b[1] - a[1]) / 2e-5 for a, b in zip(up, down, strict=True)])
    assert slopes == pytest.approx(information, rel=1e-6)


@pytest.mark.filterwarnings("error")
def test_a_last_year_that_nobody_outlives_changes_no_coefficient():
    x, time, event = yearly()
    last = (time == YEARS) & (event == 0)
    fit = fit_cox(x, time + last, event + last)
    assert fit.coefficients == pytest.approx(fit_cox(x, time, event).coefficients)
    assert np.isfinite(fit.influence_at(YEARS + 1)).all()
    assert 1 < np.diff(fit.baseline[1])[-1] < 20


@pytest.mark.parametrize("extreme", [50, 500])
def test_an_early_case_with_an_extreme_predictor_says_nothing(extreme):
    x, time, event = yearly()
    fit, plain = (
        fit_cox(np.vstack([x, [extreme, 0]]), np.append(time, 1), np.append(event, 1)),
        fit_cox(x, time, event),
    )
    assert fit.coefficients == pytest.approx(plain.coefficients)
    at_zero = [one.baseline[1] * np.exp(-one.means @ one.coefficients) for one in (fit, plain)]
    assert at_zero[0] == pytest.approx(at_zero[1])


def test_a_weibull_model_is_that_of_interval_censoring():
    from lifelines import WeibullAFTFitter

    x, time, event = yearly()
    frame = pd.DataFrame(x, columns=["a", "b"])
    frame = frame.assign(low=(time - event).clip(1e-12), high=np.where(event, time, np.inf))
    theirs = WeibullAFTFitter().fit_interval_censoring(frame, "low", "high")
    ours = fit_weibull(x, time, event)
    assert ours.loglik == pytest.approx(theirs.log_likelihood_)
    assert np.log(ours.shape) == pytest.approx(theirs.params_["rho_"].item(), abs=1e-4)
    assert fit_weibull(x, time, event, ties="efron").shape > 1.3 * ours.shape
    assert fit_weibull(x, time - event / 2, event).likelihood.since is None  # midpoints


def test_few_events_or_light_ties_keep_efrons_rule():
    assert fit_cox(*yearly(70)).likelihood.ties == "efron"
    x, time, event = yearly()
    in_months = time - np.arange(len(time)) % 12 / 12
    assert fit_cox(x, in_months, event).likelihood.ties == "efron"
