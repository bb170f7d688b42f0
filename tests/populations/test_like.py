"""What is true in a synthetic cohort: the effects of a pilot, and the risks behind any loss."""

import numpy as np
import pytest
from every_study import cohort, people, rows, run

import recalsim
from recalsim import InputError
from recalsim.fitting import fit_cox

PILOT = people(n=5000).assign(z=lambda f: np.exp(f.z))
MODEL = "{form: cox, horizon: 5, baseline_survival: 0.78, lp_mean: 0, terms: {x: 0.7, log(z): 0.4}}"
LEAVING = {"n": 2000, "risk": 0.2, "loss": 0.6, "loss_hazard_ratio": 2.5}
LEAVING["predictors"] = {"x": {"mean": 0, "sd": 1, "hazard_ratio": 2}}


@pytest.fixture
def given(tmp_path):
    (path := tmp_path / "model.yaml").write_text(MODEL)
    return {"file": str(path)}


def estimate(result, measure, **labels):
    return rows(result, measure, **labels)["estimate"].item()


def validation(target, model, **keys):
    return {"study": "validation", "horizon": 5, "cohort": target, "models": {"m": model}} | keys


def test_the_terms_of_a_given_model_have_their_effects_in_the_pilot(given):
    scenario = validation({"like": cohort(PILOT), "n": 20_000}, given, measures=["slope"])
    result = recalsim.run(scenario, workers=1)
    assert estimate(result, "calibration_slope") == pytest.approx(1, abs=0.1)
    assert (recalsim.generate(scenario, "cohort")["event"] == 1).sum() == estimate(result, "events")


def test_a_stated_ratio_takes_the_place_of_a_models_term(given):
    target = {"like": cohort(PILOT), "n": 20_000, "predictors": {"z": {"hazard_ratio": 1}}}
    drawn = recalsim.generate(validation(target, given), "cohort")
    fit = fit_cox(np.c_[drawn.x, np.log(drawn.z)], drawn.time, drawn.event)
    assert fit.coefficients == pytest.approx([0.7, 0], abs=0.08)


def test_a_column_of_true_risks_stays_calibrated():
    frame = PILOT.assign(r=-np.expm1(-0.25 * np.exp(0.7 * PILOT.x) * PILOT.z**0.4))
    scenario = validation({"like": cohort(frame), "n": 20_000}, {"risk": "r"}, measures=["slope"])
    assert estimate(recalsim.run(scenario), "calibration_slope") == pytest.approx(1, abs=0.1)


def test_a_stated_competing_cause_needs_no_events_in_the_pilot():
    frame = PILOT.assign(event=PILOT.event.where(PILOT.index > 0, 2))
    target = {"like": cohort(frame), "competing": {"baseline_survival": 0.7}}
    model = run("development", "competing", target, validation=[]).models["model"]
    assert model.competing.baseline.survival(5) == pytest.approx(0.7, abs=0.03)


def test_a_plan_finds_no_miscalibration_in_a_model_that_suits_its_pilot(given):
    scenario = {"study": "design", "plan": "validation", "horizon": 5, "model": given, "n": 2000}
    result = recalsim.run(scenario | {"cohort": {"like": cohort(PILOT)}}, workers=1, replicates=20)
    assert estimate(result, "calibration_slope") == pytest.approx(1, abs=0.1)


def test_an_added_predictor_has_its_effect_in_the_pilot():
    variants = ["SLOPE", {"EXTEND": {"add": ["log(z)"]}}]
    keys = {"terms": ["x"], "variants": variants, "replicates": 3, "measures": ["auc"]}
    result = run("recalibration", target={"like": cohort(PILOT)}, **keys)
    assert estimate(result, "delta_auc", model="EXTEND") > 0.015


def test_a_stated_competing_baseline_keeps_the_pilots_effects():
    frame = people("competing", n=5000)
    frame["event"] = -frame.event % 3
    target = {"like": cohort(frame), "competing": {"baseline_survival": 0.7}}
    model = run("development", "competing", target, validation=[]).models["model"]
    assert model.competing.coefficients == pytest.approx([0.7, 0.4], abs=0.12)


def test_rules_beside_a_pilot_may_read_its_columns_but_not_make_a_predictor():
    like = {"synthetic": {"like": cohort(PILOT)}}
    result = run("development", target=like | {"eligibility": ["site == 0"]}, validation=[])
    assert estimate(result, "n") == pytest.approx(5000 / 3, rel=0.1)
    with pytest.raises(InputError, match='under "like"'):
        run("development", target=like | {"derive": {"w": "log(z)"}}, terms=["w"])


def test_a_study_of_loss_that_depends_on_risk_finds_its_bias():
    keys = {"derivation": LEAVING | {"n": 50_000}, "censoring": "independent", "measures": ["oe"]}
    result = recalsim.run(validation(LEAVING, {"fit": ["x"]}, draws=10, **keys), workers=1)
    assert estimate(result, "oe_ratio_truth") == pytest.approx(1, abs=0.04)
    assert estimate(result, "oe_ratio_bias") < -0.08


def test_a_rule_on_follow_up_leaves_no_oracle():
    target = {"synthetic": LEAVING, "eligibility": ["time > 1"]}
    result = run("recalibration", target=target, terms=["x"], replicates=2, measures=["oe"])
    assert set(result.results["model"]) == {"SCM", "SLOPE"}


def drawn_effects(model, frame=PILOT, **stated):
    drawn = recalsim.generate(
        validation({"like": cohort(frame), "n": 20_000} | stated, model), "cohort"
    )
    return fit_cox(np.c_[drawn.x, np.log(drawn.z)], drawn.time, drawn.event == 1).coefficients


@pytest.mark.parametrize("term", ["x * z", "(x - 1)^2"])
def test_an_added_term_of_no_effect_changes_nothing(given, term):
    assert drawn_effects(given, effects={term: 1}) == pytest.approx(drawn_effects(given))


def test_a_stated_ratio_leaves_the_effect_of_a_column_that_it_multiplied(tmp_path):
    (path := tmp_path / "m.yaml").write_text(MODEL.replace("x: 0.7, log(z)", "x * log(z)"))
    found = drawn_effects({"file": str(path)}, predictors={"z": {"hazard_ratio": 1}})
    assert found == pytest.approx([0.7, 0], abs=0.08)


def test_a_models_term_with_no_events_in_the_pilot_has_no_effect(tmp_path):
    (path := tmp_path / "m.yaml").write_text(MODEL.replace("x: 0.7", "x: 0.7, x < -2.8: 0.1"))
    frame = PILOT.assign(event=PILOT.event.where(PILOT.x >= -2.8, 0))
    assert drawn_effects({"file": str(path)}, frame) == pytest.approx([0.7, 0.4], abs=0.08)


def test_a_competing_ratio_may_name_a_column_that_the_model_transforms(given):
    competing = {"baseline_survival": 0.7, "hazard_ratios": {"z": 1.1}}
    target = {"like": cohort(PILOT), "n": 20_000, "competing": competing}
    drawn = recalsim.generate(validation(target, given), "cohort")
    fit = fit_cox(drawn[["z"]], drawn.time, drawn.event == 2)
    assert fit.coefficients == pytest.approx([np.log(1.1)], abs=0.015)
