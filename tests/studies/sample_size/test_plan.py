"""Plans as users meet them: the command line, grids, pilot data, reports and bad input."""

import json
import math
import re
import subprocess
import sys

import pandas as pd
import pytest
from reference import DATA

import recalsim
from recalsim.cli import main
from recalsim.studies.sample_size.run import choose
from scenarios import cli

MARKER = {"plan": "marker", "baseline_auc": 0.75, "event_rate": 0.1, "effect_size": 0.5}
CENSORED = MARKER | {"effect_size": None, "hazard_ratio": 1.6, "horizon": 10}
VALIDATION = {"plan": "validation", "event_rate": 0.1, "c_statistic": 0.75}
DEVELOPMENT = {"plan": "development", "event_rate": 0.2, "parameters": 5}
RECALIBRATION = {"plan": "recalibration", "event_rate": 0.2, "c_statistic": 0.7, "parameters": 3}
PILOT = {"cohort": {"file": str(DATA / "gbsg.csv"), "time": "time", "event": "event"}, "horizon": 5}
PREDICTORS = {"a": {"mean": 0, "sd": 1, "odds_ratio": 2}, "b": {"prevalence": 0.3}}
COHORT = {"cohort": {"event_rate": 0.2, "predictors": PREDICTORS}}
OPTIONS = ["marker", "--baseline-auc", "0.75", "--event-rate", "0.1", "--effect-size", "0.5"]


def run(settings, report=False, workers=1, **more):
    scenario = {"study": "design", "replicates": 60} | settings | more
    return recalsim.run(scenario, report=report, workers=workers)


def values(result, column="estimate"):
    assert result.results["measure"].is_unique
    return result.results.set_index("measure")[column]


def test_the_command_prints_the_answer_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = cli("plan", *OPTIONS)
    assert "391 people" in printed.output
    assert not list(tmp_path.iterdir())
    saved = cli("plan", *OPTIONS, "--out", "plan", "--replicates", "50")
    assert saved.exit_code == 0
    assert "For the protocol" in (tmp_path / "plan" / "report.html").read_text()
    assert (
        pd.read_csv(tmp_path / "plan" / "results.csv").query("measure == 'n'").exact.item() == 391
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["plan", *OPTIONS],
        ["plan", *OPTIONS[:-2], "--hazard-ratio", "1.5", "--horizon", "10"],
        ["run", "plan-marker", "--no-report"],
    ],
)
def test_a_formula_loads_no_fitter(arguments, tmp_path):
    code = (
        "import sys; from recalsim.cli import main;"
        f"main({arguments}, standalone_mode=False);"
        "sys.exit(', '.join({'numba', 'matplotlib'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, cwd=tmp_path)
    assert done.stderr == b""


@pytest.mark.parametrize("kind", main.commands["plan"].commands)
def test_every_key_of_a_plan_is_an_option(kind):
    keys = set(choose({"plan": kind}).model_fields) - set(recalsim.scenario.Scenario.model_fields)
    unused = {"plan", "assurance"} if kind == "predictor" else {"plan"}
    unused |= {"markers"} if kind == "marker" else set()
    assert keys - {option.name for option in main.commands["plan"].commands[kind].params} == unused


@pytest.mark.parametrize("kind", ["marker", "validation", "development", "recalibration"])
def test_shipped_plans_report_one_size_with_its_check(kind):
    result = recalsim.run(f"plan-{kind}", replicates=20, workers=1)
    found = values(result)
    assert found["n"] in found.filter(like="n_").tolist()
    assert found["replicates"] == 20
    assert {"criteria", "curves", "sensitivity"} <= set(result.tables)
    assert f"{found['n']:,.0f} people" in result.report.closing["For the protocol"]
    assert result.figures["curves"].axes


def test_the_protocol_states_the_threshold():
    assert "risk of 15%" in run(VALIDATION, threshold=0.15).report.closing["For the protocol"]


@pytest.mark.parametrize("stated", [{"width_c": 0.2}, {"oe_ratio": 0.8, "power": 0.8}])
def test_one_target_leaves_a_validations_others_in_force(stated):
    found = values(run(VALIDATION | stated))
    assert found["n"] == found["n_slope"] == values(run(VALIDATION))["n"]


def test_a_criterion_that_is_off_is_named_in_the_protocol_and_stays_off(tmp_path):
    options = "--event-rate 0.1 --c-statistic 0.75 --width-slope off --width-oe 0.3 --no-report"
    assert cli("plan", "validation", *options.split(), "--out", tmp_path).exit_code == 0
    again = run(json.loads((tmp_path / "run.json").read_text())["scenario"])
    assert "n_slope" not in values(again)
    assert values(again)["n"] == math.ceil(9 * (1.96 / math.asinh(0.15)) ** 2)
    assert "without a target for the calibration slope" in again.report.closing["For the protocol"]


def test_a_development_is_sized_for_its_slope_with_or_without_the_report():
    strong = DEVELOPMENT | {"parameters": 10, "c_statistic": 0.85, "replicates": 400}
    brief, full = values(run(strong)), values(run(strong, report=True))
    assert brief["n_riley"] == 307 < 400 < brief["n"] == full["n"] < 600


def test_a_plan_too_large_to_simulate_is_refused_before_any_replicate():
    large = {"study": "design", "parameters": 200, "c_statistic": 0.7, "assurance": 0.8}
    with pytest.raises(recalsim.InputError, match="20,000 people"):
        recalsim.run(DEVELOPMENT | large, progress=lambda *_: pytest.fail("it simulated"))


@pytest.mark.slow
def test_the_limits_of_a_plan_can_be_reached():
    assert values(run(VALIDATION, n=10**10))["n"] == 10**10
    assert 9e9 < values(run(VALIDATION, width_oe=1.2e-4))["n"] < 1e10
    assert values(run(VALIDATION, n=500_000, horizon=5, replicates=2))["width_slope"] < 0.05
    assert values(run(DEVELOPMENT, parameters=1000, c_statistic=0.75))["n"] > 50_000
    assert values(run(DEVELOPMENT, c_statistic=0.75, n=10**7))["shrinkage"] > 0.999


def test_a_check_that_refutes_the_formula_says_so():
    few = run(MARKER, report=True, effect_size=2.5, event_rate=0.02, replicates=300)
    assert any("misses the target" in text for text in few.findings)
    assert not any("misses" in text for text in run(MARKER, report=True).findings)


def test_the_report_changes_no_answer():
    brief, full = values(run(VALIDATION)), values(run(VALIDATION, report=True))
    assert full[brief.index].equals(brief)
    assert full["width_slope_simulated"] == pytest.approx(0.2, rel=0.02)


def test_optimistic_inputs_need_more_people():
    stated, rarer, weaker, both = run(MARKER, report=True).tables["sensitivity"].n
    assert rarer == values(run(MARKER, event_rate=0.08))["n"]
    assert weaker == values(run(MARKER, effect_size=0.4))["n"]
    assert stated < rarer < weaker < both


def test_power_governs_a_weak_markers_width():
    result = run(MARKER, correlation=0.5, width_delta_auc=0.02)
    found = values(result)
    assert found["n_width_delta_auc"] < 100 < 100_000 < found["n_lr"] == found["n"]
    assert any("Power governs" in finding for finding in result.findings)


def test_a_given_n_says_what_it_achieves():
    found = values(run(MARKER, n=391))
    assert (found["n"], found["power"]) == pytest.approx((391, 0.8), abs=0.001)
    censored = run(VALIDATION, n=2000, horizon=5)
    assert 0 < values(censored, "mcse")["width_slope"] < 0.02 * values(censored)["width_slope"]


def test_a_grid_keeps_the_cells_that_have_no_answer():
    result = run(MARKER, vary={"effect_size": [0.5, 0], "baseline_auc": [0.75, 0.9]})
    sizes = result.results.query("measure == 'n'").estimate
    assert sizes.fillna(0).tolist() == [391, 544, 0, 0]
    assert any("adds nothing" in finding for finding in result.findings)
    assert len(result.figures["answers"].axes[0].lines) == 2
    curves = result.tables["curves"].groupby("series")
    assert curves.n.max().to_dict() == {"0.5, 0.75": 3 * 391, "0.5, 0.9": 3 * 544}
    assert result.figures["curves"].axes


def test_every_design_is_costed_for_the_stated_targets():
    costs = {"assay_cost": 50, "participant_cost": 5}
    result = run(MARKER | costs, width_idi=0.02)
    table = result.tables["costs"]
    assert set(table.design) == {"cohort", "case_control", "matched", "case_cohort"}
    assert values(result)["cost"] == table.cost.min()
    assert table.query("design == 'cohort'").n.item() == values(run(MARKER, width_idi=0.02))["n"]
    stated = run(MARKER | costs, width_idi=0.02, design="cohort")
    assert any("The cheapest is the matched" in finding for finding in stated.findings)


def test_costs_choose_a_nested_design_for_a_censored_outcome():
    result = run(CENSORED, assay_cost=50, participant_cost=0)
    found = values(result)
    assert any("may be as cheap" in finding for finding in result.findings)
    assert found["n"] == pytest.approx((1 + found["controls_per_case"]) * found["events"])
    assert found["participants"] == pytest.approx(10 * found["events"])
    assert found["cost"] == 50 * found["n"] < 50 * values(run(CENSORED))["n"]


def test_a_gain_that_rests_on_a_reversed_effect_is_pointed_out():
    assert any("reverses" in text for text in run(MARKER, correlation=0.8).findings)
    assert not any("reverses" in text for text in run(MARKER, correlation=0.2).findings)


def test_a_grid_can_vary_n():
    results = run(MARKER, vary={"n": [200, 391]}).results
    low, high = results.query("measure == 'power'").estimate
    assert low < 0.8 < high


def test_a_searched_size_has_an_error_and_a_replicate_can_be_repeated():
    scenario = {"study": "design", **MARKER, "method": "simulation", "replicates": 400}
    result = recalsim.run(scenario, workers=1)
    n, mcse = values(result)["n"], values(result, "mcse")["n"]
    assert abs(n - 391) < 4 * mcse < 150
    alone = [recalsim.replicate(scenario, k).values.power.item() for k in (1, 2, 3)]
    assert alone == result.replicates.power[:3].tolist()


def test_pilot_data():
    terms = ["age", "log(nodes)"]
    result = run(PILOT, plan="marker", terms=terms, marker="log(pgr + 1)", replicates=400)
    found = values(result)
    # The pilot's own likelihood-ratio statistic is what its 686 people are worth.
    pilot = pd.read_csv(DATA / "gbsg.csv").eval("nodes = log(nodes)").eval("pgr = log(pgr + 1)")
    fits = [
        recalsim.fitting.fit_cox(pilot[columns], pilot.time, pilot.event).loglik
        for columns in (["age", "nodes"], ["age", "nodes", "pgr"])
    ]
    assert found["n"] == pytest.approx(7.849 * len(pilot) / (2 * (fits[1] - fits[0])), rel=0.25)
    least = (1 + 1.96 / (2 * (fits[1] - fits[0])) ** 0.5) ** -2
    said = re.search(r"from about ([\d.]+) to", " ".join(result.findings))
    assert float(said[1]) == pytest.approx(least, abs=0.05)


def test_a_pilot_too_small_to_show_the_marker_is_pointed_out(tmp_path):
    pd.read_csv(DATA / "gbsg.csv")[::4].to_csv(file := tmp_path / "pilot.csv")
    cohort = PILOT["cohort"] | {"file": str(file)}
    small = run(PILOT, cohort=cohort, plan="marker", terms=["log(nodes)"], marker="size", n=200)
    assert any("172 people are too few" in text for text in small.findings)


def test_a_described_cohort_agrees_with_the_formula():
    slope = {"plan": "validation", "width_slope": 0.3, "width_oe": "off", "width_c": "off"}
    described, summary = run(COHORT | slope), run(slope, event_rate=0.2, lp_sd=0.693147)
    assert values(described)["n"] == pytest.approx(values(summary)["n"], rel=0.03)


def test_a_source_with_a_competing_event_has_a_true_model_that_is_calibrated():
    predictors = {"a": {"mean": 0, "sd": 1, "hazard_ratio": 2}}
    people = {"risk": 0.2, "predictors": predictors, "competing": {"baseline_survival": 0.3}}
    settings = {"cohort": people, "source": people, "horizon": 10, "n": 500, "replicates": 2}
    validated = run(settings, plan="validation")
    found, error = values(validated)["oe_ratio"], values(validated, "mcse")["oe_ratio"]
    assert abs(found - 1) < 3 * error < 0.02
    assert values(run(settings, plan="recalibration"))["error_imported"] < 1e-9


NORMAL = {
    "a": PREDICTORS["a"],
    "b": {"mean": 0, "sd": 1, "odds_ratio": 1.5},
    "c": {"prevalence": 0.5},
}
WHOLE = {"event_rate": 0.2, "predictors": NORMAL}
GAPPY = WHOLE | {"predictors": NORMAL | {"a": NORMAL["a"] | {"missing": 0.5}}}
STRATA = {"low": WHOLE | {"n": 100}, "high": WHOLE | {"n": 300, "event_rate": 0.4}}
RULED = pytest.mark.parametrize(
    ("cohort", "analysed", "rate"),
    [
        ({"strata": STRATA}, 1000, 0.35),
        ({"synthetic": WHOLE, "eligibility": ["c == 1"]}, 500, 0.2),
        (GAPPY, 500, 0.2),
        ({"synthetic": GAPPY, "missing": {"method": "chained"}}, 1000, 0.2),
    ],
    ids=["strata", "eligibility", "missing", "imputed"],
)


@RULED
def test_simulated_studies_analyse_those_whom_the_cohorts_rules_leave(cohort, analysed, rate):
    found = values(run({"plan": "validation", "cohort": cohort}, n=1000, terms=["a", "b"]))
    assert found["events"] == pytest.approx(analysed * rate, rel=0.04)
    width = 2 * 1.96 * math.sqrt((1 - rate) / (analysed * rate))
    assert found["width_oe"] == pytest.approx(width, rel=0.05)


@RULED
@pytest.mark.parametrize(
    ("settings", "measure"),
    [
        ({"plan": "marker", "marker": "b", "terms": ["a"]}, "width_idi"),
        ({"plan": "development", "terms": ["a", "b"]}, "calibration_slope"),
        ({"plan": "recalibration", "source": WHOLE | {"event_rate": 0.1}}, "error_baseline"),
    ],
)
def test_every_plan_takes_such_a_cohort(cohort, analysed, rate, settings, measure):
    found = values(run(settings, cohort=cohort, n=1000, replicates=4))
    assert found["events"] == pytest.approx(analysed * rate, rel=0.04)
    assert found[measure] > found["failures"] == 0


def test_a_validation_plan_does_not_credit_the_model_with_knowing_the_stratum():
    def width(cohort):
        plan = {"plan": "validation", "cohort": cohort, "terms": ["a"], "n": 2000}
        return values(run(plan, replicates=40))["width_slope"]

    low = {"n": 500, "intercept": -2, "predictors": {"a": PREDICTORS["a"]}}
    sex = {"sex": {"prevalence": 0.5, "odds_ratio": math.exp(2)}}
    strata = {"by": "sex", "strata": {"f": low, "m": low | {"intercept": 0}}}
    assert width(strata) == pytest.approx(
        width(low | {"predictors": low["predictors"] | sex}), 0.05
    )


def test_a_refit_leaves_no_error_only_if_it_has_every_true_term():
    def least(source):
        plan = {"plan": "recalibration", "source": source | {"event_rate": 0.1}, "cohort": WHOLE}
        return values(run(plan, n=1000, replicates=2, remedies=["refit"]))["least_error_refit"]

    assert least(WHOLE) == 0
    assert least(WHOLE | {"predictors": {"a": WHOLE["predictors"]["a"]}}) > 0.01


def test_an_imported_model_has_the_stated_faults():
    result = run(RECALIBRATION, oe_ratio=0.8, remedies=["baseline"])
    found = values(result)
    assert f"a baseline update from about {found['events']:.0f} events" in " ".join(result.findings)
    assert found["error_imported"] == pytest.approx(0.2 / 0.8 - 0.2, rel=0.01)
    assert found["least_error_baseline"] < 0.003


def test_distributions_that_disagree_with_the_inputs_are_pointed_out():
    stated = {"event_rate": 0.018, "c_statistic": 0.8}
    result = run(VALIDATION | stated, lp_mean=-5, lp_sd=2.5)
    assert any("5.2%" in text and "0.927" in text for text in result.findings)
    assert not any("contradict" in text for text in run(VALIDATION | stated).findings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"plan": "markers"}, 'Did you mean "marker"'),
        (VALIDATION | {"measures": ["oe"]}, "measures: a plan has no use"),
        (VALIDATION | {"until": {"measure": "n", "mcse": 1}}, "until: a plan has no use"),
        (COHORT | {"plan": "validation", "subgroups": ["b"]}, "subgroups: unknown key"),
        (COHORT | {"plan": "validation", "sites": "b"}, "sites: unknown key"),
        (COHORT | {"plan": "predictor"}, 'no plan "predictor" for a cohort'),
        (MARKER | {"effect_size": 0}, "adds nothing"),
        (MARKER | {"effect_size": 0, "width_delta_auc": 0.02}, "adds nothing"),
        (MARKER | {"odds_ratio": 2}, "settles this already"),
        (MARKER | {"horizon": 10}, "hazard_ratio"),
        (MARKER | {"assurance": 0.8}, "none is stated"),
        (MARKER | {"strata": 5}, "only matching"),
        (MARKER | {"assay_cost": 5}, "both costs"),
        (MARKER | {"controls_per_case": 20}, "only 9 non-events"),
        (MARKER | {"effect_size": None, "n": 3}, "no marker is detectable"),
        (VALIDATION | {"power": 0.8}, "no miscalibration"),
        (VALIDATION | dict.fromkeys(["width_oe", "width_slope", "width_c"], "off"), "is off"),
        (VALIDATION | {"width_net_benefit": 0.2}, "threshold"),
        (VALIDATION | {"oe_ratio": 0.05}, "pass 100%"),
        (VALIDATION | {"threshold": 0.99}, "almost nobody"),
        (VALIDATION | {"dropout_rate": 0.1}, "horizon"),
        (VALIDATION | {"horizon": 10, "dropout_rate": 3}, "0.03 for 3%"),
        (VALIDATION | {"horizon": 10, "width_oe": 0.001}, "who can be simulated"),
        (DEVELOPMENT, "one of"),
        (DEVELOPMENT | {"cox_snell_r2": 0.7}, "above 0.632"),
        (DEVELOPMENT | {"cox_snell_r2": 0.55, "shrinkage": 0.5}, "below the shrinkage"),
        (RECALIBRATION, "right as it is"),
        (RECALIBRATION | {"local_c_statistic": 0.6}, "cannot do worse"),
        (
            RECALIBRATION | {"calibration_slope": 0.6, "remedies": ["baseline"]},
            "cannot beat the imported",
        ),
        (COHORT | {"plan": "marker", "marker": "b"}, "little or nothing"),
        (COHORT | {"plan": "marker", "marker": "c"}, 'no measured predictor "c"'),
        (PILOT | {"plan": "development", "terms": ["age"], "horizon": 10}, "longest follow-up"),
        (COHORT | {"plan": "recalibration"}, '"model", "source"'),
    ],
)
def test_bad_input_names_its_cause(settings, message):
    with pytest.raises(recalsim.InputError, match=message):
        run(settings)


@pytest.mark.slow
def test_workers_change_nothing():
    one, two = (run(VALIDATION, horizon=5, replicates=300, workers=count) for count in (1, 2))
    assert one.results.equals(two.results)
