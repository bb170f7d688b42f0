"""Each way in which populations differ, against a value worked out without the generator."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import expit
from statsmodels.api import Logit, add_constant

import recalsim
from recalsim.documents.settings import fingerprint
from recalsim.errors import InputError
from recalsim.evaluation import ALL
from recalsim.populations.settings import Synthetic
from scenarios import POPULATION, estimates, population, two_cohorts

X = {"mean": 1, "sd": 2, "odds_ratio": np.exp(0.5)}
SMOKING = {"levels": {"never": 0.5, "ex": 0.2, "current": 0.3}}


def binary(n=100_000, **keys):
    return {"n": n, "intercept": -1.5, "predictors": {"x": X}} | keys


def drawn(cohort):
    scenario = {"study": "recalibration", "horizon": 10, "cohorts": {"a": cohort}}
    return recalsim.generate(scenario, "a")


def fitted(people):
    return Logit(people.event, add_constant(people.x)).fit(disp=0).params.to_numpy()


def mean_risk(intercept, slope, mean, sd):
    density = stats.norm(mean, sd).pdf
    return integrate.quad(lambda x: expit(intercept + slope * x) * density(x), -40, 40)[0]


def test_keys_that_are_left_out_are_no_part_of_the_random_stream():
    # A new key that changes this hash changes every published number.
    assert fingerprint(Synthetic.model_validate(POPULATION).stream())[:16] == "ee9d5d2d27404b0e"


def test_a_stated_intercept_is_the_log_odds_at_zero():
    assert fitted(drawn(binary())) == pytest.approx([-1.5, 0.5], abs=0.03)


def test_case_mix_moves_the_event_rate_and_leaves_the_model():
    rate = mean_risk(-1.5, 0.5, 1, 2)
    people = drawn(binary(intercept=None, event_rate=rate, case_mix={"x": {"mean": 3, "sd": 1}}))
    assert [people.x.mean(), people.x.std()] == pytest.approx([3, 1], abs=0.01)
    assert people.event.mean() == pytest.approx(mean_risk(-1.5, 0.5, 3, 1), abs=0.005)
    assert fitted(people) == pytest.approx([-1.5, 0.5], abs=0.07)


def test_case_mix_leaves_the_risks_of_a_timed_outcome():
    smoker = {"smoker": {"prevalence": 0.3, "hazard_ratio": 2}}
    mix = {"smoker": {"prevalence": 0.8}}
    people = drawn(population(n=100_000, loss=0, predictors=smoker, case_mix=mix))
    assert people.smoker.mean() == pytest.approx(0.8, abs=0.005)
    risks = 1 - 0.75 ** (2.0 ** (np.array([0, 1]) - 0.3))
    assert people.groupby("smoker").event.mean().to_numpy() == pytest.approx(risks, abs=0.009)


def test_systematic_error_rescales_the_coefficients():
    people = drawn(binary(predictors={"x": X | {"error_mean": 3, "error_slope": 2}}))
    assert [people.x.mean(), people.x.std()] == pytest.approx([5, 4], abs=0.04)
    assert fitted(people) == pytest.approx([-1.5 - 0.25 * 3, 0.25], abs=0.04)


def test_differential_error_falls_on_those_with_the_event():
    x = {"mean": 1, "sd": 2, "error_mean": 1, "error_sd": 1.5}
    people = drawn(binary(predictors={"x": x | {"in_events": {"error_slope": 3, "error_sd": 0}}}))
    moments = people.groupby("event").x.agg(["mean", "std"]).to_numpy()
    assert moments == pytest.approx(np.array([[2, 2.5], [4, 6]]), rel=0.03)


def test_misclassification_mixes_the_risks_of_the_true_levels():
    x = {"prevalence": 0.3, "odds_ratio": 5, "sensitivity": 0.7, "specificity": 0.9}
    people = drawn(binary(predictors={"x": x}))
    shares = np.array([[0.7 * 0.9, 0.3 * 0.3], [0.7 * 0.1, 0.3 * 0.7]])  # recorded by true
    risks = shares @ expit(-1.5 + np.log([1, 5])) / shares.sum(axis=1)
    assert people.x.mean() == pytest.approx(0.28, abs=0.005)
    assert people.groupby("x").event.mean().to_numpy() == pytest.approx(risks, abs=0.009)


def test_levels_are_misclassified_and_more_so_with_the_event():
    wrong = {"recorded_as": {"current": {"ex": 0.2, "never": 0.1}}}
    smoking = SMOKING | wrong | {"in_events": {"recorded_as": {"ex": {"current": 1}}}}
    people = drawn(binary(predictors={"smoking": smoking}))
    shares = pd.crosstab(people.event, people.smoking, normalize="index").to_numpy()
    assert shares == pytest.approx(np.array([[0.53, 0.26, 0.21], [0.5, 0, 0.5]]), abs=0.012)


def test_drift_compounds_from_the_first_period():
    drift = {"periods": 3, "ratio": 0.7, "slope": 0.8, "means": {"x": 0.5}}
    for elapsed, (_, people) in enumerate(
        drawn(binary(150_000, drift=drift)).groupby("period", observed=True)
    ):
        slope, at_the_mean = 0.5 * 0.8**elapsed, -1 + elapsed * np.log(0.7)
        assert (len(people), people.x.mean()) == pytest.approx((50_000, 1 + elapsed / 2), abs=0.03)
        assert fitted(people) == pytest.approx([at_the_mean - slope, slope], abs=0.05)


def test_drift_multiplies_the_hazard_and_leaves_the_competing_one():
    rival = {"baseline_survival": 0.8, "hazard_ratios": {"smoker": 3}}
    smoker = {"smoker": {"prevalence": 0.5, "hazard_ratio": 4}}
    drift = {"periods": 2, "ratio": 2, "slope": 0.5}
    people = drawn(population(n=100_000, predictors=smoker, competing=rival, drift=drift))
    late = people[people.period == "2"]
    for cause, survival, ratio in ((1, 0.75**2, 2), (2, 0.8, 3)):
        rates = (late.event == cause).groupby(late.smoker).sum() / late.groupby("smoker").time.sum()
        hazards = -np.log(survival) / 10 * ratio ** np.array([-0.5, 0.5])
        assert rates.to_numpy() == pytest.approx(hazards, rel=0.06)


def test_sites_vary_by_the_stated_sds_and_each_on_its_own():
    sites = {"count": 10, "baseline_sd": 0.5, "slope_sd": 0.3, "means_sd": {"x": 0.8}}
    each = [
        people for _, people in drawn(binary(200_000, sites=sites)).groupby("site", observed=True)
    ]
    intercepts, slopes = np.transpose([fitted(people) for people in each])
    found = np.array([intercepts + slopes, slopes / 0.5, [people.x.mean() for people in each]])
    assert found.mean(axis=1) == pytest.approx([-1, 1, 1], abs=0.02)
    assert found.std(axis=1, ddof=1) == pytest.approx([0.5, 0.3, 0.8], rel=0.06)
    assert np.abs(np.corrcoef(found) - np.eye(3)).max() < 0.2


def moved(target, **keys):
    cohorts = {"north": binary(5000), "south": target}
    scenario = two_cohorts(cohorts=cohorts, horizon=None, measures=["oe"], **keys)
    return recalsim.run(scenario, workers=1)


def test_an_update_in_each_period_lags_by_its_window():
    variants = [
        "SCM",
        {"LAST": {"remedy": "baseline", "every": "period"}},
        {"TWO": {"remedy": "baseline", "every": "period", "last": 2}},
    ]
    flat = {"x": {"mean": 0, "sd": 1}}
    target = binary(20_000, predictors=flat, drift={"periods": 4, "ratio": 1.5})
    source = {"model": {"form": "logistic", "intercept": -1.5, "terms": {"x": 0}}}
    route = [{"from": "given", "to": "south"}]
    keys = {"models": {"given": source}, "transport": route, "subgroups": ["period"]}
    result = moved(target, variants=variants, **keys)
    assert "south is synthetic: 20,000 people" in " ".join(result.report.assumptions)
    rows = result.results.query(f"measure == 'mean_expected' and subgroup != '{ALL}'")
    found = {model: own.estimate.to_numpy() for model, own in rows.groupby("model")}
    a, b, c, d = expit(-1.5 + np.log(1.5) * np.arange(4))
    assert found["ORACLE"] == pytest.approx([a, b, c, d])
    assert found["SCM"] == pytest.approx([a, a, a, a])
    assert found["LAST"] == pytest.approx([a, a, b, c], abs=0.005)
    assert found["TWO"] == pytest.approx([a, a, (a + b) / 2, (b + c) / 2], abs=0.005)


def test_sites_drawn_anew_move_a_pooled_estimate_as_its_standard_error_says():
    sites = {"count": 6, "baseline_sd": 0.5, "redraw": True}
    model = {"model": {"form": "logistic", "intercept": -1.5, "terms": {"x": 0.5}}}
    scenario = {"study": "validation", "cohort": binary(1800, sites=sites), "sites": "site"}
    result = recalsim.run(
        scenario | {"models": {"m": model}, "measures": ["oe"], "draws": 40}, workers=1
    )
    rows = result.results.query("evaluation == 'sample'").set_index(["subgroup", "measure"])
    pooled = rows.estimate["pooled over site"]
    assert pooled.oe_ratio_empirical_se == pytest.approx(pooled.oe_ratio_model_se, rel=0.3)
    assert pooled.oe_ratio_coverage > 0.84 > rows.estimate["all", "oe_ratio_coverage"]
    assert "oe_ratio_coverage" not in rows.estimate["site: 1"]


@pytest.mark.parametrize("redraw", [False, True])
def test_a_remedy_by_site_meets_the_same_sites_in_its_local_sample(redraw):
    target = binary(10_000, sites={"count": 4, "baseline_sd": 0.8, "redraw": redraw})
    variants = ["BASELINE", {"EACH": {"remedy": "baseline", "by": "site"}}]
    errors = estimates(moved(target, variants=variants, replicates=5), "model").unstack()
    assert errors.mean_absolute_error["EACH"] < 0.015 < 0.08 < errors.mean_absolute_error.max()


@pytest.mark.parametrize("study", ["validation", "development", "marker"])
def test_every_study_draws_sites_that_drift(study):
    cohort = population(sites={"count": 3, "baseline_sd": 0.3}, drift={"periods": 2, "ratio": 0.8})
    keys = {
        "validation": {"models": {"own": {"fit": ["age"]}}, "derivation": cohort, "sites": "site"},
        "development": {"terms": ["age", "period"], "replicates": 3},
        "marker": {"terms": ["age"], "markers": ["smoker"], "replicates": 3, "truth_n": 2000},
    }
    scenario = {"study": study, "horizon": 10, "cohort": cohort} | keys[study]
    assert recalsim.run(scenario, workers=1).results.estimate.notna().any()
    people = recalsim.generate(scenario, "cohort")
    assert pd.crosstab(people.period, people.site).to_numpy().tolist() == [[100] * 3] * 2


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"event_rate": 0.2}, "settles this already"),
        ({"case_mix": {"z": {"mean": 1}}}, "case_mix.z.*no such predictor"),
        ({"case_mix": {"x": {"prevalence": 0.2}}}, 'case_mix.x.*"mean" and "sd", or'),
        ({"predictors": {"x": X | {"sensitivity": 0.8}}}, "not suit a continuous"),
        ({"predictors": {"x": SMOKING | {"in_events": {"error_sd": 1}}}}, "in_events.error_sd"),
        ({"predictors": {"x": SMOKING | {"recorded_as": {"ex": {"nevr": 0.1}}}}}, "never"),
        ({"predictors": {"x": SMOKING | {"recorded_as": {"ex": {"ex": 0.9}}}}}, "only the wrong"),
        ({"predictors": {"site": X}, "sites": {"count": 2}}, "made for you"),
        ({"n": 100, "sites": {"count": 60}}, "too few"),
        ({"sites": {"count": 600}, "drift": {"periods": 2}}, "limit of 1,000"),
        (
            {
                "predictors": {"x": {"prevalence": 0.5}},
                "drift": {"periods": 9, "means": {"x": 0.2}},
            },
            "in period 4 the prevalence would be 1.1",
        ),
    ],
)
def test_what_cannot_be_drawn_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        drawn(binary(**keys))


def people(rng, n):
    grade = pd.Categorical(rng.choice([1, 2, 10], n))
    return pd.DataFrame({"grade": grade, "event": rng.random(n) < 0.3})


@pytest.mark.parametrize("rules", [{}, {"eligibility": [{"recorded": "grade"}]}])
def test_a_generators_integer_categories_reach_a_users_method_as_integers(rules):
    seen = set()

    def mine(train):
        seen.update(train.grade)
        return lambda new: seen.update(new.grade) or np.full(len(new), 0.3)

    cohorts = {"a": {"draw": people, "n": 200} | rules}
    scenario = {"study": "recalibration", "cohorts": cohorts, "variants": [mine], "replicates": 2}
    result = recalsim.run(scenario | {"measures": ["oe"]}, workers=1)
    assert seen == {1, 2, 10}
    assert "\0" not in result.tables["characteristics"].to_csv()


def test_a_generators_version_renews_the_checkpoints_and_not_the_random_numbers(tmp_path):
    def events(version, rate):
        def draw(rng, n):
            return pd.DataFrame({"x": rng.normal(size=n), "event": rng.random(n) < rate})

        draw.version = version
        scenario = {"study": "recalibration", "cohorts": {"a": {"draw": draw, "n": 200}}}
        result = recalsim.run(scenario, replicates=3, workers=1, checkpoints=tmp_path)
        return estimates(result, "model")["SELF", "events"]

    assert events(1, 0.3) == events(2, 0.3) < events(3, 0.6)


def test_the_population_of_sites_does_not_depend_on_how_many_a_draw_has():
    cohort = binary(900, sites={"count": 3, "baseline_sd": 1, "redraw": True}, intercept=-3)
    model = {"model": {"form": "logistic", "intercept": -3, "terms": {"x": 0.5}}}
    scenario = {"study": "validation", "cohort": cohort, "sites": "site", "models": {"m": model}}
    result = recalsim.run(scenario | {"measures": ["oe"], "draws": 20}, workers=1)

    def mean_risk(variance):
        return stats.norm(-2.5, variance**0.5).expect(expit)

    rows = result.results.query("evaluation == 'population' and measure == 'oe_ratio'")
    assert list(rows["subgroup"]) == [ALL, "pooled over site"]
    assert rows["estimate"].iloc[0] == pytest.approx(mean_risk(2) / mean_risk(1), abs=0.02)
    assert "Pooled over the sites, coverage is" in " ".join(result.findings)


def test_redrawn_sites_are_alike_to_a_rule_and_none_is_impossible():
    sites = {"count": 3, "baseline_sd": 1, "redraw": True, "means_sd": {"s": 0.08}}
    cohort = binary(900, sites=sites, predictors={"x": X, "s": {"prevalence": 0.2}})
    model = {"model": {"form": "logistic", "intercept": -1.5, "terms": {"x": 0.5}}}

    def truth(*rules):
        scenario = {"study": "validation", "models": {"m": model}, "measures": ["oe"], "draws": 4}
        scenario["cohort"] = {"synthetic": cohort, "eligibility": list(rules)}
        rows = recalsim.run(scenario, workers=1, report=False).results
        return rows.query("evaluation == 'population' and measure == 'oe_ratio'").estimate.item()

    assert truth("site <= 2") == pytest.approx(truth(), abs=0.04)


def test_a_site_drawn_anew_is_the_same_place_in_every_stratum():
    stratum = binary(40_000, sites={"count": 20, "baseline_sd": 0.7, "redraw": True})
    people = drawn({"by": "sex", "strata": {"f": stratum, "m": stratum}})
    rates = people.pivot_table("event", "site", "sex", observed=True)
    assert rates.corr().loc["f", "m"] > 0.95


@pytest.mark.parametrize(
    "rules",
    [
        {"eligibility": ["x > 1"]},
        {"eligibility": ["X > 1"]},
        {"columns": {"z": "x"}, "derive": {"w": "2 * z"}, "eligibility": ["w > 2"]},
    ],
)
def test_a_rule_on_a_record_of_the_outcome_leaves_no_oracle_under_any_name(rules):
    predictors = {"x": X | {"in_events": {"error_mean": 1}}, "y": X}
    cohort = {"synthetic": binary(500, predictors=predictors), **rules}
    scenario = {"study": "recalibration", "cohorts": {"a": cohort, "b": cohort}, "terms": ["y"]}
    result = recalsim.run(scenario | {"variants": ["SCM"], "replicates": 2}, workers=1)
    assert set(result.results["model"]) == {"SCM"}


def test_a_marker_study_shows_the_bias_of_loss_that_differs_between_strata():
    def bias(loss):
        predictors = {name: {"mean": 0, "sd": 1, "hazard_ratio": 1.5} for name in "xk"}
        f, m = ({"n": 3000, "risk": risk, "predictors": predictors} for risk in (0.1, 0.4))
        scenario = {"study": "marker", "horizon": 10, "markers": ["k"], "measures": ["brier"]}
        scenario["cohort"] = {"by": "sex", "strata": {"f": f | {"loss": loss}, "m": m}}
        result = recalsim.run(scenario | {"truth_n": 200_000, "replicates": 10}, workers=1)
        return result.results.set_index("measure").estimate["brier_bias"]

    assert abs(bias(0)) < 0.003
    assert bias(0.8) > 0.008  # no model knows the stratum, so men stand in for the lost women
