"""Multiple imputation of the people who are fitted."""

import every_study
import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.hazard_regression import PHReg

import recalsim
from recalsim.api.loading import load
from recalsim.fitting.rubin import pooled_fit
from recalsim.methods.stacking import Stacking, stacked
from recalsim.studies.development.score import SCORE, Development, Plan


def gapped(kind="censored", n=400, seed=1, **how):
    """Synthetic. Half lack z, and most of those with the event do."""
    people, rng = every_study.people(kind, n, seed, **how), np.random.default_rng([seed, 1])
    gone = rng.random(n) < np.where(people.event == 1, 0.7, 0.35)
    return people.assign(z=people.z.mask(gone), noise=rng.normal(size=n))


def scenario(people, imputations=5, **keys):
    cohort = every_study.cohort(people, missing={"method": "chained", "imputations": imputations})
    usual = {"study": "development", "horizon": 5, "terms": ["x", "z"], "validation": []}
    return usual | {"cohort": cohort} | keys


def developed(*arguments, **keys):
    return Development(Plan(load(scenario(*arguments, **keys)).grid.first))


def test_coefficients_are_those_of_statsmodels_pooled_by_hand():
    cohorts = [one.cohort for one in developed(gapped()).trainings]
    x = [np.column_stack([one.columns["x"], one.columns["z"]]) for one in cohorts]
    fits = [PHReg(cohorts[0].time, own, cohorts[0].event).fit() for own in x]
    each, within = np.array([f.params for f in fits]), np.mean([f.bse**2 for f in fits], axis=0)
    table = recalsim.run(scenario(gapped())).tables["coefficients"]
    assert list(table["coefficient"]) == pytest.approx(each.mean(axis=0), rel=1e-5)
    assert list(table["se"] ** 2) == pytest.approx(within + 1.2 * each.var(axis=0, ddof=1), 1e-5)
    assert table["missing_information"][0] < table["missing_information"][1]


def test_a_step_is_judged_by_the_pooled_wald_test():
    keys = {"terms": ["x", "z", "noise"]}
    full = recalsim.run(scenario(gapped(), **keys)).tables["coefficients"].iloc[2]
    trials = developed(
        gapped(), selection={"method": "stepwise", "level": 0.05}, **keys
    ).built.trials
    assert trials[1].terms == {0, 1}
    lost = 2 * (trials[0].loglik - trials[1].loglik)
    assert lost == pytest.approx((full["coefficient"] / full["se"]) ** 2)


def test_chained_equations_impute_twenty_times_unless_told():
    keys = scenario(gapped())
    keys["cohort"]["missing"] = "chained"
    assert len(Development(Plan(load(keys).grid.first)).trainings) == 20


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("binary", {"selection": "lasso", "horizon": None}),
        ("censored", {"form": "weibull", "selection": "all_subsets", "fractional": ["z"]}),
        ("censored", {"selection": "uniform", "terms": ["x", "rcs(z, 3)"]}),
        ("competing", {"selection": "ridge", "strata": "site"}),
        ("competing", {"form": "fine_gray", "selection": "stepwise"}),
    ],
)
def test_every_form_gives_one_model_that_is_about_right_in_new_people(kind, keys):
    test = every_study.people(kind, 2000, seed=5)
    keys = keys | {"test": every_study.cohort(test), "validation": ["cross_validation"], "folds": 2}
    result = recalsim.run(scenario(gapped(kind), 2, **keys), workers=1)
    assert result.models["model"].writable
    for way in ("test", "cross_validated"):
        found = every_study.rows(result, "oe_ratio", evaluation=way)["estimate"].item()
        assert found == pytest.approx(1, abs=0.2)


def test_a_missing_category_is_not_mistaken_for_overfitting():
    people = every_study.people(n=6000, effect=1.2)
    people["high"] = (people.x > 0).astype(float).mask(np.arange(6000) % 2 == 0)
    work = developed(people, terms=["high", "z"], measures=["slope"])
    slope = work.apparent.of(SCORE)["calibration_slope"]
    assert slope.lower < 1 < slope.upper
    # Nothing else tells who is high, so everyone with a gap should get about the same share.
    filled = work.plan.data.completed[0]
    shares = np.mean([one["high"] for one in (filled.columns, *filled.other_fills)], axis=0)
    shares = shares[np.isnan(work.plan.data.recorded.columns["high"])]
    assert shares.mean() == pytest.approx(0.5, abs=0.03)
    assert shares.std() < 0.08  # ten independent draws would give 0.16


def test_imputation_keeps_the_coefficient_of_the_full_data():
    """With the Nelson-Aalen hazard alone, it is over a tenth too low."""
    full, people = every_study.people(n=30_000, effect=1.5), gapped(n=30_000, effect=1.5)
    ours, whole = (
        pooled_fit((work := developed(one, 3)).fits(work.built.terms)) for one in (people, full)
    )
    assert ours.coefficients == pytest.approx(whole.coefficients, rel=0.05)


@pytest.mark.slow
def test_pooled_limits_cover_the_true_coefficient():
    covered = []
    for seed in range(200):
        work = developed(gapped(n=300, seed=seed), 10, seed=seed)
        fit = pooled_fit(work.fits(work.built.terms))
        covered.append(abs(fit.coefficients - [0.7, 0.4]) < 1.96 * fit.se)
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=3 * 0.0154)


def noise(seed, n=400, p=8):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x")
    return frame.mask(rng.random((n, p)) < 0.4).assign(event=1 * (rng.random(n) < 0.3))


def test_the_gaps_inflate_a_variance_by_one_over_the_share_that_is_recorded():
    frame = noise(0, n=5000)
    work = developed(frame, 20, terms=list(frame)[:-1], horizon=None)
    people = stacked([one.cohort for one in work.trainings])
    x = np.column_stack([people.columns[name] for name in list(frame)[:-1]])
    assert Stacking.of(people, (), x, 1) == pytest.approx((20, 1 + 1.05 * 0.4 / 0.6), abs=0.1)


@pytest.mark.parametrize("method", ["uniform", "lasso"])
def test_imputed_noise_is_shrunk_away_about_as_often_as_recorded_noise(method):
    def dropped(frame):
        keys = {"terms": list(frame)[:-1], "horizon": None, "selection": {"method": method}}
        return not developed(frame, 10, **keys).built.own.coefficients.any()

    # A χ² on 8 df falls below 8 in 57% of cohorts. Blind to the gaps, neither would reach 20%.
    assert 0.35 < np.mean([dropped(noise(seed)) for seed in range(30)]) < 0.85
