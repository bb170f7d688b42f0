"""Fits with sampling weights, against R's survival and survey."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recalsim.errors import InputError
from recalsim.fitting import baseline_hazard, fit_cox, fit_logistic
from recalsim.fitting.inference import (
    chi_squared,
    proportional_hazards_test,
    ratio_statistic,
    robust_score,
)
from recalsim.fitting.strata import fit_stratified
from recalsim.fitting.weibull import fit_weibull

FOLDER = Path(__file__).parents[1] / "data" / "weights"
PEOPLE = pd.read_csv(FOLDER / "cohort.csv")
R = json.loads((FOLDER / "values.json").read_text())
X = PEOPLE[["age", "male", "crp"]].to_numpy()
SURVEY = np.sqrt(len(X) / (len(X) - 1))  # the survey package's factor


@pytest.mark.parametrize("scale", [1, 1e-9, 1e9])
@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_cox_matches_coxph_at_any_scale(ties, scale):
    outcome, weights = (PEOPLE.year, PEOPLE.event), PEOPLE.w * scale
    fit = fit_cox(X, *outcome, ties=ties, weights=weights)
    assert fit.coefficients == pytest.approx(R[ties]["coefficients"], rel=1e-6)
    assert fit.se == pytest.approx(R[ties]["se"], rel=1e-6)
    lp = (X - [60, 0, 0]) @ fit.coefficients
    times, hazard = baseline_hazard(lp, *outcome, ties=ties, weights=weights)
    assert hazard[times == 8] == pytest.approx(R[ties]["hazard"], rel=1e-6)


def test_logistic_and_its_test_match_survey():
    fit, base = (fit_logistic(x, PEOPLE.event, weights=PEOPLE.w) for x in (X, X[:, :2]))
    expected = R["logistic"]
    assert [fit.intercept, *fit.coefficients] == pytest.approx(expected["coefficients"], rel=1e-6)
    assert SURVEY * np.append(fit.intercept_se, fit.se) == pytest.approx(expected["se"], rel=1e-5)
    statistic = ratio_statistic(fit.loglik - base.loglik, fit, slice(2, 3))
    assert statistic / SURVEY**2 == pytest.approx(expected["rao_scott"], rel=1e-4)


def test_weibull_matches_survreg():
    fit = fit_weibull(X, PEOPLE.time, PEOPLE.event, weights=PEOPLE.w)
    assert fit.coefficients == pytest.approx(R["weibull"]["coefficients"], rel=1e-6)
    assert fit.se == pytest.approx(R["weibull"]["se"], rel=1e-5)


def test_influences_keep_the_order_of_the_rows():
    fit = fit_cox(X, PEOPLE.year, PEOPLE.event, weights=PEOPLE.w)
    nudged = PEOPLE.w * np.where(PEOPLE.index == 7, 1.001, 1)
    change = fit_cox(X, PEOPLE.year, PEOPLE.event, weights=nudged).coefficients - fit.coefficients
    assert 1000 * change == pytest.approx(fit.influence[:, 7], rel=0.01)


@pytest.mark.parametrize("bad", [-1, np.nan, np.inf])
def test_impossible_weights_are_refused(bad):
    with pytest.raises(InputError, match="neither missing nor negative"):
        fit_cox(X, PEOPLE.year, PEOPLE.event, weights=np.append(bad, PEOPLE.w[1:]))


@pytest.mark.slow
def test_weighted_tests_hold_their_level_where_the_plain_ratio_does_not():
    rng, rejected = np.random.default_rng(0), []
    for _ in range(800):
        x, weights = rng.normal(size=(600, 4)), np.exp(rng.normal(0, 0.7, 600))
        onset, end = rng.exponential(np.exp(-0.5 * x[:, 0])), rng.uniform(0, 2, 600)
        outcome = np.minimum(onset, end), onset < end
        base, fit = (fit_cox(part, *outcome, weights=weights) for part in (x[:, :1], x))
        gain = fit.loglik - base.loglik
        corrected = chi_squared(ratio_statistic(gain, fit, slice(1, 4)), 3)
        tests = corrected, proportional_hazards_test(base).overall, chi_squared(2 * gain, 3)
        rejected.append([test.pvalue < 0.05 for test in tests])
    *levels, plain = np.mean(rejected, axis=0)
    assert levels == pytest.approx([0.05, 0.05], abs=0.025)
    assert plain > 0.12


def test_the_robust_score_test_matches_coxph():
    fit = fit_cox(X, PEOPLE.year, PEOPLE.event, weights=PEOPLE.w)
    assert robust_score(fit, np.zeros(3), slice(3)) == pytest.approx(R["efron"]["score"], rel=1e-6)


def test_a_stratified_score_test_ignores_differences_between_the_strata():
    strata, outcome = np.arange(len(X)) % 4, (PEOPLE.year, PEOPLE.event)
    fits = [
        fit_stratified(X + shift * strata[:, None], *outcome, strata, weights=PEOPLE.w)
        for shift in (0, 50)
    ]
    near, far = (robust_score(fit, np.zeros(3), slice(3)) for fit in fits)
    assert far == pytest.approx(near)
