"""Every closed-form size against the reference tables, through whole scenarios."""

import math

import numpy as np
import pytest
from reference import table

import recalsim
from recalsim.metrics.binormal import Binormal
from recalsim.studies.sample_size.formulas import Assayed, solve
from recalsim.studies.sample_size.risks import Risks
from recalsim.studies.sample_size.trials import conditional_loglik


def plan(kind, **settings):
    stated = {key: value for key, value in settings.items() if value == value}  # not NaN
    result = recalsim.run({"study": "design", "plan": kind, **stated}, report=False)
    return dict(zip(result.results["measure"], result.results["estimate"], strict=True))


def riley(**settings):
    """Only the formulas are read, so the search is as short as it can be."""
    return plan("development", replicates=2, **settings)


def rows(name):
    return table(f"methods/{name}.csv").itertuples()


def near(n):
    return pytest.approx(n, abs=1)


def strength(row):
    return {row.input if row.input == "c_statistic" else f"{row.input}_r2": row.value}


def check_riley(found, row):
    sizes = [found[name] for name in ("n_shrinkage", "n_optimism", "n_margin", "n_riley")]
    assert sizes == near([row.n1, row.n2, row.n3, row.n])
    assert found["n"] == max(found["n_riley"], found["n_simulated_slope"])
    assert found["max_r2"] == pytest.approx(row.max_r2)
    assert found["cox_snell_r2"] == pytest.approx(row.r2_exact)


def test_development_binary():
    for row in rows("dev_binary"):
        settings = {"parameters": row.parameters, "shrinkage": row.shrinkage, **strength(row)}
        check_riley(riley(event_rate=row.event_rate, **settings), row)


def test_development_survival():
    for row in rows("dev_survival"):
        settings = {"parameters": row.parameters, "shrinkage": row.shrinkage, **strength(row)}
        timing = {"rate": row.rate, "horizon": row.timepoint, "mean_followup": row.mean_followup}
        check_riley(riley(**timing, **settings), row)


def test_validation_binary():
    for row in rows("validation_binary"):
        spread = {
            "normal": {"lp_mean": row.lp_a, "lp_sd": row.lp_b},
            "beta": {"risk_beta": [row.lp_a, row.lp_b]},
            "binormal": {},
        }[row.lp]
        same = (
            "event_rate c_statistic width_oe width_slope width_c threshold sensitivity specificity"
        )
        settings = {key: getattr(row, key) for key in same.split()}
        found = plan(
            "validation", oe_ratio=row.oe, width_net_benefit=row.width_snb, **settings, **spread
        )
        expected = {"n_oe": row.n_oe, "n_slope": row.n_slope, "n_c": row.n_c}
        if not math.isnan(row.n_snb):
            expected["n_net_benefit"] = row.n_snb
            assert found["standardised_net_benefit"] == pytest.approx(row.snb)
        assert {name: found[name] for name in expected} == near(expected)
        assert found["n"] == near(max(expected.values()))
        assert found["implied_event_rate"] == pytest.approx(row.implied_event_rate, abs=1e-4)
        assert found["implied_c_statistic"] == pytest.approx(row.implied_c, abs=1e-3)


def test_marker_binary():
    for row in rows("marker_design"):
        found = plan(
            "marker",
            baseline_auc=row.auc0,
            effect_size=row.d,
            correlation=row.rho,
            event_rate=row.event_rate,
            alpha=row.alpha,
            power=row.power,
            width_delta_auc=row.ci_width,
        )
        sizes = [found[name] for name in ("n_lr", "n_hsieh", "n_width_delta_auc", "n")]
        assert sizes == near([row.n_lr, row.n_hsieh, row.n_width, max(row.n_lr, row.n_width)])
        assert found["delta_auc"] == pytest.approx(row.delta_auc)
        assert found["power_at_n_hsieh"] == pytest.approx(row.sim_power_at_n_hsieh, abs=0.025)


def test_marker_censored():
    for row in rows("marker_design_survival"):
        found = plan(
            "marker",
            baseline_auc=row.auc0_at_horizon,
            event_rate=row.risk_at_horizon,
            horizon=row.horizon,
            dropout_rate=row.dropout_rate,
            correlation=row.rho,
            hazard_ratio=math.exp(row.beta_z),
        )
        assert found["n_hsieh_lavori"] == near(row.n_hsieh_lavori)
        assert found["delta_auc"] == pytest.approx(row.delta_auc_at_horizon, abs=2e-5)
        simulated = row.sim_power_at_n_hsieh_lavori  # with an error of 0.009
        assert found["power_at_n_hsieh_lavori"] == pytest.approx(simulated, abs=0.02)


def test_hsieh():
    for row in rows("hsieh_logistic"):
        effect = {"event_rate": row.p, "odds_ratio": row.odds_ratio_per_sd}
        if row.covariate == "binary":
            ratio = row.p1 / (1 - row.p1) * (1 - row.p0) / row.p0
            effect = {"event_rate": row.p0, "odds_ratio": ratio, "exposed": row.exposed}
        found = plan("predictor", r2=row.r2, alpha=row.alpha, power=row.power, **effect)
        assert found["n_hsieh"] == near(row.n)


def test_hsieh_lavori():
    for row in rows("cox_power"):
        same = ("hazard_ratio", "sd", "exposed", "r2", "alpha", "power")
        found = plan("predictor", event_rate=row.event_share, **{k: getattr(row, k) for k in same})
        assert found["n_hsieh_lavori"] == near(row.pkg_n)


@pytest.mark.parametrize(
    "effect",
    [
        {"hazard_ratio": 0.5, "exposed": 0.2, "event_rate": 0.1},  # Hsieh and Lavori: 70%
        {"odds_ratio": 2, "event_rate": 0.5},  # Hsieh: 74%
        {"hazard_ratio": 2, "event_rate": 0.8, "r2": 0.2},  # Hsieh and Lavori: 72%
        {"odds_ratio": 3, "event_rate": 0.2, "exposed": 0.05, "r2": 0.5},
    ],
)
def test_one_predictor_has_its_power_where_the_usual_formulas_fail(effect):
    n = plan("predictor", **effect)["n"]
    found = plan("predictor", n=int(n), method="simulation", replicates=2000, **effect)
    assert found.get("power_simulated", found["power"]) == pytest.approx(0.8, abs=0.035)


def test_a_stated_mean_of_predictions_is_corrected_by_oe():
    shared = {"event_rate": 0.0527, "lp_sd": 1, "oe_ratio": 0.5}
    found = plan("validation", lp_mean=-2.5, **shared)["n_slope"]
    assert found == pytest.approx(plan("validation", **shared)["n_slope"], rel=0.01)


def test_a_slope_that_is_always_above_its_target_leaves_rileys_size():
    found = plan("development", event_rate=0.1, parameters=1, c_statistic=0.6)
    assert found["n"] == found["n_riley"]


def test_a_validation_scores_only_what_its_model_can_see():
    age = {"mean": 60, "sd": 10, "odds_ratio": 1.05}
    hidden = {"mean": 0, "sd": 1, "odds_ratio": 3, "measured": False}
    cohort = {"event_rate": 0.1, "predictors": {"age": age, "u": hidden}}
    found = plan("validation", cohort=cohort, n=4687, replicates=100)
    assert found["width_slope"] == pytest.approx(0.458, rel=0.05)  # by a plain logistic regression


def test_hazards_have_the_stated_risk():
    for row in rows("validation_survival"):
        risks = Risks.hazards(row.lp_sd, row.risk)
        assert risks.weights @ risks.lp == pytest.approx(row.lp_mean, abs=1e-4)
        events = row.n * risks.event_share(row.censor_rate * row.horizon)
        assert events == pytest.approx(row.mean_events, rel=0.01)


def test_worked_examples():
    assert riley(event_rate=0.174, parameters=24, cox_snell_r2=0.288)["n_riley"] == 662
    survival = {"rate": 0.065, "mean_followup": 2.07, "horizon": 2, "cox_snell_r2": 0.051}
    assert riley(parameters=25, **survival)["n_riley"] == 4286
    found = plan("marker", baseline_auc=0.9, event_rate=0.1, effect_size=0.5)
    assert (found["n"], found["n_hsieh"]) == (544, 343)


def test_a_root_outside_the_range_is_refused():
    assert solve(math.exp, 2, 0, 1) == pytest.approx(math.log(2), abs=1e-13)
    with pytest.raises(recalsim.InputError, match="extreme"):
        solve(math.exp, 3, 0, 1)


def test_matching_on_a_useless_score_changes_nothing():
    model = Binormal(0.5, 0.5, 0, 0.1)
    matched, unmatched = Assayed(model, 2, 10), Assayed(model, 2)
    assert matched.noncentrality == pytest.approx(unmatched.noncentrality)


def test_matching_on_a_useless_score_leaves_the_idi_as_precise():
    model = Binormal(0.5, 0.5, 0, 0.1)
    assert Assayed(model, 2, 10).idi_variance == pytest.approx(Assayed(model, 2).idi_variance)


def test_the_conditional_likelihood_equals_statsmodels():
    from statsmodels.discrete.conditional_models import ConditionalLogit

    x = np.random.default_rng(1).standard_normal((2, 30, 3)) + np.array([0.7, 0, 0])
    sets, case = np.repeat(np.arange(30), 3), np.tile([1, 0, 0], 30)
    fit = ConditionalLogit(case, x.reshape(2, -1).T, groups=sets).fit(method="newton")
    assert conditional_loglik(x) == pytest.approx(fit.llf)


def test_the_smallest_detectable_effect_needs_the_n_that_it_was_found_for():
    binary = {"baseline_auc": 0.8, "event_rate": 0.05, "correlation": 0.3}
    effect = plan("marker", n=3000, **binary)["detectable_effect_size"]
    assert plan("marker", effect_size=effect, **binary)["n"] == near(3000)
    ratio = plan("marker", n=3000, horizon=5, **binary)["detectable_hazard_ratio"]
    assert plan("marker", hazard_ratio=ratio, horizon=5, **binary)["n"] == near(3000)


def test_each_way_of_giving_a_marker_agrees():
    common = {"baseline_auc": 0.75, "event_rate": 0.1, "correlation": 0.2}
    model = Binormal(0.75, 0.5, 0.2, 0.1)
    ways = {
        "effect_size": 0.5,
        "odds_ratio": math.exp(model.marker_coefficient),
        "marker_auc": 0.6381632,
    }
    assert {plan("marker", **common, **{key: value})["n"] for key, value in ways.items()} == {973}


def test_costs_choose_the_design():
    common = {"baseline_auc": 0.75, "event_rate": 0.05, "effect_size": 0.4}
    assays = plan("marker", assay_cost=100, participant_cost=0, **common)
    people = plan("marker", assay_cost=0, participant_cost=100, **common)
    assert assays["controls_per_case"] == 1
    assert assays["cost"] == 100 * assays["n"]
    assert "controls_per_case" not in people
    assert people["n"] == plan("marker", **common)["n"] < assays["participants"]
