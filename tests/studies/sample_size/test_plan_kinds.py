"""Sampled designs, imperfect markers, scans, skewed predictors, and the words of the protocol."""

import json
import math
import re

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import recalsim
from recalsim.studies.sample_size.risks import Risks
from scenarios import cli

BASE = {"plan": "marker", "baseline_auc": 0.75, "event_rate": 0.1}
MARKER = BASE | {"effect_size": 0.5}
CENSORED = BASE | {"hazard_ratio": 1.6, "horizon": 10, "dropout_rate": 0.03}
SCAN = MARKER | {"markers_scanned": 3000, "true_markers": 200}
VALIDATION = {"plan": "validation", "event_rate": 0.1, "lp_sd": 1}
AGE = {"mean": 0, "sd": 8, "hazard_ratio": 1.8, "per": 10}
PEOPLE = {"risk": 0.2, "loss": 0.25, "predictors": {"age": AGE, "sex": {"prevalence": 0.4}}}


def run(settings, report=False, **more):
    scenario = {"study": "design", "replicates": 40} | settings | more
    return recalsim.run(scenario, report=report, workers=1)


def found(settings, **more):
    return run(settings, **more).results.set_index("measure").estimate


def protocol(settings, **more):
    return run(settings, **more).report.closing["For the protocol"]


def test_a_case_cohort_plan_counts_cases_in_the_subcohort_once():
    plan = found(CENSORED, subcohort_share=0.2, n=600)
    assert plan["subcohort"] == pytest.approx(0.2 * plan["participants"])
    assert plan["subcohort"] + 0.8 * plan["events"] == pytest.approx(600)


def test_a_binary_outcomes_subcohort_is_as_good_as_so_many_controls():
    assert found(MARKER, subcohort_share=1 / 3)["n"] == found(MARKER, controls_per_case=3)["n"]


@pytest.mark.parametrize("participant_cost", [0, 5])
def test_no_other_subcohort_is_much_cheaper(participant_cost):
    costs = MARKER | {"assay_cost": 50, "participant_cost": participant_cost}
    chosen = found(costs, design="case_cohort")
    shares = np.geomspace(0.02, 0.9, 15).round(3).tolist()
    others = run(MARKER, vary={"subcohort_share": shares}).results.set_index("measure").estimate
    least = min(50 * others["n"].to_numpy() + participant_cost * others["participants"].to_numpy())
    assert chosen["cost"] == pytest.approx(least, rel=0.02)


def test_error_dilutes_a_marker():
    diluted = found(MARKER, effect_size=0.4)["n"]
    assert found(MARKER, reliability=0.64)["n"] == diluted
    weaker = found(CENSORED, hazard_ratio=1.6**0.8)["n"]
    assert weaker < found(CENSORED, reliability=0.64)["n"] < 1.05 * weaker


def test_several_markers_are_one_with_more_degrees_of_freedom():
    n = found(MARKER, effect_size=0.25, marker_count=4)["n"]
    assert n == pytest.approx(found(MARKER)["n"] * 11.935 / 7.849, abs=2)  # tabled noncentralities
    assert found(BASE, markers=[{"effect_size": 0.25}] * 4)["n"] == n
    assert found(MARKER, marker_count=100)["events"] == pytest.approx(400, abs=1)


def test_a_panel_with_few_events_has_its_power_and_a_caution():
    result = run(MARKER, marker_count=20, n=750)
    assert result.results.set_index("measure").estimate["power"] > 0.99
    assert any("rejects too often" in text for text in result.findings)
    assert any("n is raised" in text for text in run(MARKER, marker_count=20).findings)


def test_a_simulated_panel_too_has_four_events_for_each_marker():
    assert found(MARKER, marker_count=10, distribution="lognormal")["events"] == pytest.approx(40)


def test_a_simulated_study_has_the_power_of_its_plan_when_carriers_have_no_event():
    figures = {"baseline_auc": 0.7, "event_rate": 0.1, "n": 500, "replicates": 300}
    figures |= {"distribution": "binary", "prevalence": 0.1, "odds_ratio": 0.1}
    study = found({"study": "marker", "measures": ["lr_test"], "truth_n": 20_000}, **figures)
    assert study["lr_reject"] == pytest.approx(found(BASE, **figures)["power"], abs=0.1)


def test_a_binary_marker_says_when_adjustment_reverses_it():
    marker = {"distribution": "binary", "prevalence": 0.2, "odds_ratio": 1.5, "correlation": 0.4}
    findings = run(BASE, n=500, **marker).findings
    assert any("Adjusted for the score, it is about 0.7" in text for text in findings)  # R: 0.77


def test_a_refit_of_the_true_predictors_can_reach_any_error():
    figures = {"event_rate": 0.1, "c_statistic": 0.72, "local_c_statistic": 0.75, "n": 1000}
    least = found({"plan": "recalibration"}, replicates=5, **figures).filter(like="least_error")
    assert least["least_error_refit"] == 0 < least["least_error_slope"]


def test_the_risk_under_competing_events_is_the_absolute_one():
    assert found(CENSORED, dropout_rate=0, competing_rate=0.1, n=1000)["events"] == pytest.approx(
        100
    )


def test_a_large_scan_has_jungs_level_and_a_lone_marker_bonferronis():
    jung = 0.8 * 200 * 0.05 / (3000 - 0.05 * 2800)
    assert found(SCAN)["n"] == pytest.approx(found(MARKER, alpha=jung)["n"], abs=1)
    lone = found(SCAN, true_markers=1)["n"]
    assert lone == pytest.approx(found(MARKER, alpha=0.05 / 3000)["n"], rel=0.005)


def test_a_marker_must_pass_both_stages():
    plan = found(MARKER, validation_share=0.5, power=0.64)
    assert plan["n_discovery"] == plan["n_validation"] == pytest.approx(391, abs=1)


def test_the_detectable_effect_of_a_scan_needs_the_given_people():
    scan = {"markers_scanned": 500, "true_markers": 5, "reliability": 0.7, "horizon": 5}
    ratio = found(BASE | scan, n=4000)["detectable_hazard_ratio"]
    assert found(BASE | scan, hazard_ratio=ratio)["n"] == pytest.approx(4000, abs=2)


@pytest.mark.parametrize(
    ("rate", "mean", "variance", "skewness", "kurtosis", "published"),
    [(0.018, -5.8, 5, -0.5, 4, 9835), (0.048, -3.3, 0.69, 0.5, 3, 10882)],
    ids=["heart valve", "eFalls"],
)
def test_skewed_predictors_give_the_published_sizes(
    rate, mean, variance, skewness, kurtosis, published
):
    # Those sizes come from a million draws, which leaves them an error of about 0.3%.
    shape = {"lp_sd": variance**0.5, "lp_skewness": skewness, "lp_kurtosis": kurtosis}
    plan = found(VALIDATION | shape, event_rate=rate, lp_mean=mean)
    assert plan["n_slope"] == pytest.approx(published, rel=0.005)


@pytest.mark.slow
def test_a_skewed_plan_has_its_width_in_independent_studies():
    shape = {"lp_mean": -2.5, "lp_sd": 1, "lp_skewness": 0.8, "lp_kurtosis": 4.5}
    n = int(found(VALIDATION | shape)["n_slope"])
    u, rng = (np.arange(400_000) + 0.5) / 400_000, np.random.default_rng(0)
    x = stats.zscore(u**0.015807 - (1 - u) ** 0.037713)  # Ramberg and Schmeiser's quantiles
    assert (stats.skew(x), stats.kurtosis(x, fisher=False)) == pytest.approx((0.8, 4.5), abs=0.01)
    errors = []
    for lp in rng.choice(x - 2.5, (100, n)):
        events = rng.random(n) < stats.logistic.cdf(lp)
        errors.append(sm.Logit(events, sm.add_constant(lp)).fit(disp=0).bse[1])
    assert 2 * 1.96 * np.mean(errors) == pytest.approx(0.2, rel=0.015)


@pytest.mark.parametrize("shape", [(-0.5, 5), (1, 4.5), (0, 2.2)])
def test_simulated_people_have_the_stated_shape(shape):
    lp = Risks.hazards(0.7, 0.2, shape).draw(np.random.default_rng(1), 400_000)
    moments = lp.std(), stats.skew(lp), stats.kurtosis(lp, fisher=False)
    assert moments == pytest.approx((0.7, *shape), rel=0.04, abs=0.01)


def test_a_solved_effect_is_an_answer_and_no_assumption():
    assumed, answer = protocol(BASE, n=391).split("With 391 people")
    assert " SD" not in assumed
    assert "detectable with 80% power" in answer
    assert "a difference of 0.5 SD" in answer


def test_the_protocol_gives_a_described_cohort_in_full():
    cohort = PEOPLE | {"effects": {"age * sex": 1.03}, "correlations": [["age", "sex", 0.15]]}
    settings = {"plan": "marker", "cohort": cohort, "marker": "age * sex", "terms": ["age", "sex"]}
    text = protocol(settings, horizon=24, time_unit="month", n=500, replicates=2)
    for said in (
        "a hazard ratio of 1.03 per unit of age * sex",
        "hazard ratio 1.8 per 10 units",
        "present in 40%",
        "0.15 between age and sex",
        "25% lost to follow-up by 24 months",
    ):
        assert said in text


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (MARKER | {"alpha": 5e-8}, "two-sided 5 × 10⁻⁸ level"),
        (CENSORED | {"dropout_rate": 2e-5, "time_unit": "day"}, "0.00002 per person-day"),
        (CENSORED | {"competing_rate": 0.02}, "0.02 per person-year"),
        (SCAN | {"validation_share": 0.3}, "other 30% at the two-sided 5% level"),
        (VALIDATION | {"oe_ratio": 0.8, "power": 0.975, "alpha": 0.01}, "two-sided 1% level"),
        (VALIDATION | {"lp_mean": -5, "c_statistic": 0.9}, "mean −5 and SD 1"),
        (
            VALIDATION | {"threshold": 0.1, "sensitivity": 0.7, "specificity": 0.4},
            "sensitivity of 70% and a specificity of 40%",
        ),
        ({"plan": "predictor", "event_rate": 0.1, "odds_ratio": 2, "r2": 0.004}, "explain 0.4%"),
    ],
)
def test_a_protocol_has_units_and_no_advice(settings, said):
    text = protocol(settings)
    assert said in text
    assert not re.search(r"\de-\d|_|\b(Leave|Set|set the|Give|Add|give an)\b", text)


def test_a_refuted_formula_leaves_its_advice_out_of_the_protocol():
    result = run(MARKER, report=True, effect_size=2.5, event_rate=0.02, replicates=300)
    assert result.report.closing["For the protocol"].endswith("which misses the target.")
    assert any("Set the method" in finding for finding in result.findings)


def test_new_options_reach_the_plan_and_its_record_runs_again(tmp_path):
    options = (
        "--baseline-auc 0.75 --event-rate 0.1 --effect-size 0.5 --reliability 0.8 --no-report "
        "--design case_cohort --subcohort-share 0.2 --markers-scanned 100 --true-markers 5"
    )
    assert cli("plan", "marker", *options.split(), "--out", tmp_path).exit_code == 0
    keys = {"reliability": 0.8, "subcohort_share": 0.2, "markers_scanned": 100, "true_markers": 5}
    again = found(json.loads((tmp_path / "run.json").read_text())["scenario"])
    assert again["n"] == found(MARKER | keys)["n"] > found(MARKER, subcohort_share=0.2)["n"]


@pytest.mark.slow
def test_the_shipped_case_cohort_plan_compares_every_design():
    result = recalsim.run("plan-case-cohort", replicates=40, report=False, workers=1)
    costs, plan = result.tables["costs"], result.results.set_index("measure").estimate
    assert set(costs.design) == {"cohort", "case_control", "matched", "case_cohort"}
    assert plan["subcohort_share"] == costs.subcohort_share.max()
    assert math.isclose(plan["cost"], 50 * plan["n"] + 2 * plan["participants"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (MARKER | {"design": "matched", "subcohort_share": 0.1}, "only a case-cohort"),
        (MARKER | {"design": "case_cohort", "controls_per_case": 2}, "draws no controls"),
        (MARKER | {"subcohort_share": 10}, "write 0.1"),
        (MARKER | {"competing_rate": 0.1}, "horizon"),
        (CENSORED | {"competing_rate": 3}, "0.03 for 3%"),
        (MARKER | {"prevalence": 0.2}, "distribution: binary"),
        (MARKER | {"marker_correlation": 0.2}, "several markers"),
        (MARKER | {"marker_count": 4, "marker_correlation": -0.5}, "no variables"),
        (BASE | {"distribution": "binary", "n": 500}, "is required"),
        (MARKER | {"true_markers": 5}, "markers_scanned"),
        (SCAN | {"true_markers": 4000}, "only 3,000"),
        (SCAN | {"alpha": 0.01}, "false_discovery_rate"),
        (SCAN | {"marker_count": 2}, "each marker alone"),
        (SCAN | {"width_idi": 0.02}, "power alone"),
        (VALIDATION | {"lp_skewness": 2, "lp_kurtosis": 3}, "The nearest has"),
        (VALIDATION | {"lp_sd": None, "c_statistic": 0.7, "lp_skewness": 1}, "lp_sd"),
    ],
)
def test_bad_input_names_its_cause(settings, message):
    with pytest.raises(recalsim.InputError, match=message):
        run(settings)
