"""Loss to follow-up that depends on risk, through whole studies of synthetic people."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from sklearn.metrics import roc_auc_score

import recalsim
from recalsim import metrics
from recalsim.models import CoxBaseline, RiskModel, Terms
from scenarios import cli, estimates, population, two_cohorts

TRENDS = pytest.mark.parametrize("trend", [-0.45, 0.35])


@cache
def people(trend, n=150_000):
    """The hazard of leaving changes by exp(trend) per SD. `case` is known as if nobody left."""
    rng = np.random.default_rng(1)
    z, (onset, leaves) = rng.normal(size=n), rng.exponential(size=(2, n))
    onset, leaves = onset / (0.1 * np.exp(z)), leaves / (0.9 * np.exp(trend * z))
    frame = pd.DataFrame({"z": z, "risk": -np.expm1(-0.1 * np.exp(z)), "case": onset <= 1})
    frame["time"] = np.minimum(np.minimum(onset, leaves), 1.5)
    return frame.assign(event=(onset == frame["time"]).astype(int), noise=rng.normal(size=n))


def model(hazard=0.1):
    terms = Terms.learn(["z"], {"z": np.zeros(2)})
    return RiskModel(terms, np.ones(1), np.zeros(1), CoxBaseline.at(1, np.exp(-hazard)))


def validation(frame, **keys):
    given = {"study": "validation", "horizon": 1, "cohort": frame, "measures": ["oe", "auc"]}
    return recalsim.run(given | {"models": {"true": {"risk": "risk"}}} | keys, report=False)


@TRENDS
def test_a_validation_finds_the_true_model_right_and_shows_the_customary_values(trend):
    frame = people(trend)
    result = validation(frame, subgroups=["noise > 0"])
    ours, auc = estimates(result, "subgroup"), roc_auc_score(frame["case"], frame["risk"])
    assert list(ours.xs("oe_ratio", level="measure")) == approx([1, 1, 1], abs=0.03)
    assert ours["all", "auc"] == approx(auc, abs=0.008)
    plain = validation(frame, censoring="independent")
    theirs = estimates(plain, "subgroup")["all"]
    assert abs(theirs["oe_ratio"] - 1) > 0.1
    assert abs(theirs["auc"] - auc) > 0.015
    table = result.tables["censoring"].set_index("measure")
    assert list(table["estimate"]) == approx(list(ours["all"][table.index]))
    assert list(table["customary"]) == approx(list(theirs[table.index]))
    assert f"The observed risk is {ours['all', 'observed']:.1%}" in result.findings[0]
    assert any("as is customary" in finding for finding in result.findings)
    assert "censoring" not in plain.tables


@TRENDS
def test_a_recalibration_scores_and_learns_without_the_bias(trend):
    frame = people(trend)
    remedies = ["BASELINE", "LOGISTIC", {"RATES": {"by": ["cut(z, [-1, -0.5, 0, 0.5, 1, 2])"]}}]
    given = {"study": "recalibration", "horizon": 1, "cohorts": {"here": frame}, "folds": 2}
    given |= {"models": {"m": model()}, "measures": ["oe", "auc"], "variants": ["SCM", *remedies]}
    result = recalsim.run(given, report=False)
    ours = estimates(result, "model").unstack().loc[["SCM", "BASELINE", "LOGISTIC"]]
    assert list(ours["oe_ratio"]) == approx([1, 1, 1], abs=0.03)
    assert list(ours["auc"]) == approx([roc_auc_score(frame["case"], frame["z"])] * 3, abs=0.008)
    assert any("as is customary" in finding for finding in result.findings)

    def error(result):
        return (result.models["m-here-LOGISTIC"].predict(frame, 1) - frame["risk"]).abs().mean()

    customary = recalsim.run(given | {"censoring": "independent"}, report=False)
    assert error(result) < error(customary) / 2


def test_a_learner_is_taught_with_weights_that_follow_the_predictors():
    frame = people(-0.45, 40_000)
    given = {"study": "development", "horizon": 1, "cohort": frame, "terms": ["noise", "z"]}
    given |= {"methods": {"plain": {"method": "logistic"}}, "folds": 2, "measures": ["oe", "auc"]}

    def expected(**keys):
        rows = recalsim.run(given | keys, report=False, workers=1).results.set_index("measure")
        return rows.loc["mean_expected", "estimate"] / frame["case"].mean()

    assert expected() == approx(1, abs=0.03)
    assert expected(censoring="independent") != approx(1, abs=0.05)


def test_a_marker_is_judged_without_the_bias():
    frame = people(-0.45, 40_000)
    given = {"study": "marker", "horizon": 1, "cohort": frame, "measures": ["auc"]}
    result = recalsim.run(given | {"terms": ["noise"], "markers": ["z"]}, report=False)
    assert estimates(result)["auc"] == approx(roc_auc_score(frame["case"], frame["z"]), abs=0.008)
    assert "censoring" in result.tables


def test_risks_that_know_the_outcome_do_not_shape_the_weights():
    frame = people(-0.45, 5000)
    frame = frame.assign(forest=0.3 * frame["risk"] + 0.7 * frame["event"] * (frame["time"] <= 1))
    models = {"true": {"risk": "risk"}, "forest": {"risk": "forest", "estimated": "coefficients"}}
    rows = validation(frame, models=models).results.query("measure == 'observed'")
    alone = metrics.observed_expected(frame["time"], frame["event"], frame["risk"], horizon=1)
    assert list(rows["estimate"]) == approx([alone.observed.estimate] * 2)


@pytest.mark.parametrize(
    ("cohort", "default"),
    [
        (population(), "independent"),
        ({"synthetic": population(), "eligibility": ["age > 45"]}, "independent"),
        ({"strata": {"a": population(), "b": population(baseline_survival=0.6)}}, "independent"),
        ({"strata": {"a": population(), "b": population(loss=0.6)}}, "risk"),
        (population(loss_hazard_ratio=0.6), "risk"),
    ],
)
def test_the_default_is_independent_only_where_loss_is_generated_at_random(cohort, default):
    given = two_cohorts(replicates=2, vary={"censoring": ["risk", "independent"]})
    given["cohorts"]["south"] = cohort
    stated = estimates(recalsim.run(given, report=False), "censoring", "model")
    unstated = estimates(recalsim.run(given | {"vary": {}}, report=False), "model")
    assert unstated["SCM", "observed"] == stated[default, "SCM", "observed"]
    assert stated["risk", "SCM", "observed"] != stated["independent", "SCM", "observed"]


def test_a_cell_of_a_grid_does_not_depend_on_the_others():
    def observed(ratios):
        variants = ["SCM", {"MINE": {"coefficients": "source", "hazard_ratios": {"age": 1}}}]
        vary = {"variants.MINE.hazard_ratios.age": ratios}
        given = two_cohorts(south={"loss_hazard_ratio": 0.6}, variants=variants, vary=vary)
        result = recalsim.run(given, replicates=2, report=False)
        return estimates(result, *vary, "model")[1.5, "SCM", "observed"]

    assert observed([1.5]) == observed([1.5, 0.5])


@pytest.mark.parametrize(("ratio", "stated"), [(0.5, "independent"), (1, "risk")])
def test_a_plan_follows_its_cohort_unless_told(ratio, stated, monkeypatch):
    seen, given = [], metrics.Outcome.given
    monkeypatch.setattr(metrics.Outcome, "given", lambda *each: seen.append(1) or given(*each))
    plan = {"study": "design", "plan": "validation", "horizon": 10, "n": 500, "replicates": 5}
    plan["cohort"] = population(loss_hazard_ratio=ratio)

    def conditions(**keys):
        seen.clear()
        recalsim.run(plan | keys, report=False, workers=1)
        return bool(seen)

    assert conditions() == (ratio != 1)
    assert conditions(censoring=stated) == (stated == "risk")


def test_where_loss_is_at_random_the_customary_values_are_no_finding():
    result = validation(people(0.0, 5000))
    assert len(result.tables["censoring"]) == 2
    assert not any("customary" in finding for finding in result.findings)


def test_the_command_line_can_ask_for_kaplan_meier(tmp_path):
    frame = people(-0.45, 5000)
    frame.to_csv(tmp_path / "people.csv")
    columns = ("--time", "time", "--event", "event", "--risk", "risk", "--horizon", 1)
    how = ("--censoring", "independent", "--no-report", "--out", tmp_path / "out")
    assert cli("validate", tmp_path / "people.csv", *columns, *how).exit_code == 0
    ours = pd.read_csv(tmp_path / "out" / "results.csv").set_index("measure")["estimate"]
    theirs = metrics.cumulative_incidence(frame["time"], frame["event"], cause=1, horizon=1)
    assert ours["observed"] == approx(theirs)


def test_a_difference_from_oracle_has_one_set_of_weights():
    predictors = {"x": {"mean": 0, "sd": 1, "hazard_ratio": 1.6}}
    predictors["frail"] = {"mean": 0, "sd": 1, "hazard_ratio": 2.5, "measured": False}
    town = {"n": 5000, "risk": 0.25, "predictors": predictors}
    keys = {"study": "recalibration", "horizon": 5, "replicates": 10, "measures": ["brier"]}
    keys |= {"transport": [{"from": "a", "to": "a"}], "variants": ["SELF"]}

    def gain(**loss):
        found = recalsim.run(keys | {"cohorts": {"a": town | loss}}, workers=1, report=False)
        return found.results.query("measure == 'delta_brier'").estimate.item()

    assert gain(loss=0.3, loss_hazard_ratio=2) == pytest.approx(gain(), abs=0.004)


def test_only_oracle_knows_the_true_risks_of_those_who_are_lost():
    def draw(rng, n, known):
        x, hidden = rng.normal(size=(2, n))
        hazard = 0.04 * np.exp(0.5 * x + hidden)
        onset, leaves = rng.exponential(1 / hazard), rng.exponential(6 * np.exp(hidden))
        frame = pd.DataFrame({"x": x, "time": np.minimum(onset, leaves), "event": onset < leaves})
        return frame.assign(true_risk=-np.expm1(-5 * hazard)) if known else frame

    def ratios(generator):
        model = {"form": "cox", "horizon": 5, "baseline_survival": 0.76, "lp_mean": 0}
        keys = {"study": "recalibration", "horizon": 5, "replicates": 5, "censoring": "risk"}
        keys |= {"cohorts": {"t": {"draw": generator, "n": 20_000}}, "variants": ["SCM"]}
        keys |= {"models": {"m": {"model": model | {"terms": {"x": 0.4}}}}, "measures": ["oe"]}
        found = recalsim.run(keys | {"subgroups": ["x > 0"]}, workers=1, report=False).results
        return (
            found.query("measure == 'oe_ratio' and subgroup == 'all'").set_index("model").estimate
        )

    known, blind = ratios(lambda rng, n: draw(rng, n, True)), ratios(lambda rng, n: draw(rng, n, 0))
    assert known["SCM"] == pytest.approx(blind["SCM"], abs=0.03)
    assert known["SCM"] > 1.15
    assert known["ORACLE"] == pytest.approx(1, abs=0.03)
