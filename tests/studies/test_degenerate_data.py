"""Ordinary data at which a formula meets an edge: ties, certainties, empty groups, odd scales."""

import numpy as np
import pandas as pd
import pytest
from every_study import cohort, people, rows, run

import recalsim
from recalsim.evaluation.evidence import Evidence
from recalsim.evaluation.withholding import _hide_across
from recalsim.metrics import calibration_slope, cumulative_incidence, observed_expected
from recalsim.metrics.estimate import wald
from recalsim.report.numbers import number


def test_a_true_model_keeps_its_slope_when_follow_up_is_in_whole_years():
    rng, covered = np.random.default_rng(1), []
    for _ in range(200):
        hazard = 0.4 * np.exp(0.8 * rng.normal(size=2000))
        time = np.ceil(rng.exponential(1 / hazard))
        slope = calibration_slope(time.clip(max=3), time <= 3, -np.expm1(-hazard), horizon=1)
        covered.append(slope.lower < 1 < slope.upper)
    assert np.mean(covered) > 0.91  # Efron's method gives 0.88, whose limits mostly miss


@pytest.mark.parametrize(("other", "form"), [(0, "cox"), (0.2, "cox"), (0.2, "fine_gray")])
def test_a_model_fitted_to_whole_years_is_calibrated_in_them(other, form, tmp_path):
    rng, n = np.random.default_rng(3), 40_000
    x = rng.normal(size=n)
    hazard = 0.25 * np.exp(0.8 * x)
    time = np.ceil(rng.exponential(1 / (hazard + other)))
    event = (time <= 4) * np.where(rng.random(n) * (hazard + other) < hazard, 1, 2)
    frame = pd.DataFrame(
        {"x": x, "z": rng.normal(size=n), "time": time.clip(max=4), "event": event}
    )
    result = run("development", target=cohort(frame), form=form, horizon=2, validation=[])
    assert rows(result, "oe_ratio")["estimate"].item() == pytest.approx(1, abs=0.01)
    if form == "cox":
        true = hazard / (hazard + other) * -np.expm1(-2 * (hazard + other))
        result.models["model"].save(tmp_path / "model.yaml")
        risk = recalsim.RiskModel.load(tmp_path / "model.yaml").predict(frame, 2)
        assert np.abs(risk - true).mean() < 0.005


def test_a_risk_of_0_or_1_has_exact_limits():
    none = cumulative_incidence(None, [0] * 10)
    assert (none.lower, none.upper) == pytest.approx((0, 0.3085), abs=1e-4)  # as binom.test
    ratio = observed_expected(None, [1] * 8, [0.8] * 8).ratio
    assert (ratio.lower, ratio.upper) == pytest.approx((0.6306 / 0.8, 1.25), abs=1e-4)


def test_certain_predictions_that_fail_are_doubted():
    frame = people().assign(risk=lambda f: -np.expm1(-0.25 * np.exp(0.7 * f.x)))
    keys = {"models": {"own": {"risk": "risk"}}, "derivation": None, "measures": ["slope"]}
    assert run("validation", target=cohort(frame), **keys).doubts == []
    frame.loc[frame.time.nlargest(3).index, "risk"] = 1
    assert "risk of 0 or 1 to 3 whose" in run("validation", target=cohort(frame), **keys).doubts[0]


def test_a_marker_study_goes_on_past_a_subgroup_with_no_events():
    frame = people().assign(event=lambda f: f.event * (f.site > 0))
    result = run("marker", target=cohort(frame), subgroups=["site"])
    assert set(rows(result, "delta_auc")["subgroup"]) == {"all", "site: 1", "site: 2"}


def test_uniform_shrinkage_may_reach_zero_in_some_imputations():
    frame = people(n=300, effect=0).assign(z=np.random.default_rng(0).normal(size=300))
    target = cohort(frame.assign(z=frame.z.mask(frame.index % 3 == 0)), missing="chained")
    result = run("development", target=target, selection="uniform", replicates=20)
    assert rows(result, "harrell_c", evaluation="corrected")["estimate"].item() < 0.56


def test_a_subgroup_may_have_a_table_that_the_whole_cohort_lacks():
    cell = {"model": "a", "reference": "b", "reference_category": "low", "model_category": "low"}
    cell |= {"subgroup": "sex: f", "n": 30, "model_risk": 0.1, "reference_risk": 0.1}
    _hide_across([cell], {"sex: f"})
    assert cell["model_risk"] == 0.1


@pytest.mark.filterwarnings("error")
def test_competing_events_in_whole_years_leave_every_gain_its_limits():
    frame = people("competing", n=400, rate=0.3, effect=1.5).assign(time=lambda f: np.ceil(f.time))
    result = run("marker", target=cohort(frame))
    assert np.isfinite([rows(result, name)["lower"].item() for name in ("delta_auc", "idi")]).all()


def test_a_forest_does_not_depend_on_a_predictors_unit():
    def auc(scale):
        target, methods = cohort(people().assign(x=lambda f: scale * f.x)), {"F": "forest"}
        return rows(run("comparison", target=target, methods=methods), "auc")["estimate"].item()

    assert auc(1e-9) == pytest.approx(auc(1), abs=0.005)


def test_huge_and_constant_numbers_are_written_briefly():
    assert number(1.234e200, 2) == "1.2e+200"
    keys = {"models": {"own": {"risk": "risk"}}, "derivation": None, "measures": ["oe"]}
    result = run("validation", target=cohort(people().assign(risk=0.17)), **keys)
    assert "0.170 (0)" in result.table("characteristics").to_csv()


def test_a_risk_of_1_allows_that_the_lost_were_spared():
    found = cumulative_incidence([1, 2, 3, 4, 5], [1, 0, 0, 0, 1], horizon=5)
    assert found.estimate == 1
    assert found.lower == pytest.approx(0.0527, abs=1e-4)  # as binom.test(2, 5)


def test_exact_limits_outlast_imputation():
    frame = people("binary", n=600).assign(few=lambda f: 1 * (f.index < 12))
    frame = frame.assign(event=frame.event | frame.few, z=frame.z.mask(frame.index % 7 == 0))
    keys = {"target": cohort(frame, missing="chained"), "subgroups": ["few"], "measures": ["oe"]}
    ratio = rows(run("validation", "binary", **keys), "oe_ratio", subgroup="few: 1").iloc[-1]
    assert ratio.lower <= ratio.estimate * 0.025 ** (1 / 12)


def test_copies_in_a_small_bootstrap_do_not_change_the_slopes_method():
    keys = {"target": cohort(people(n=30, rate=0.4)), "measures": ["slope"], "replicates": 200}
    found = rows(run("development", **keys), "calibration_slope", evaluation="optimism")
    assert found.estimate.item() > 0


def test_a_subgroup_who_all_had_the_event_before_the_horizon_has_a_risk_of_1():
    frame = people().assign(old=lambda f: (f.event == 1) & (f.time < 1))
    result = run("validation", target=cohort(frame), subgroups=["old"], measures=["oe"])
    assert rows(result, "observed", subgroup="old: 1")["estimate"].tolist() == pytest.approx([1, 1])


def test_cross_validated_r2_is_that_of_the_cross_validated_d():
    target = cohort(people(n=300, effect=0))
    result = run("development", target=target, terms=["x"], validation=["cross_validation"])
    held_out = result.results.query("evaluation == 'cross_validated'").set_index("measure")
    d, r2 = held_out.loc["royston_d"], held_out.loc["royston_r2"]
    assert r2.estimate == pytest.approx(d.estimate**2 / (d.estimate**2 + 4 * np.pi / 3))
    assert r2.lower == 0


def test_a_cross_validated_score_is_tested_only_for_what_it_did_not_fit():
    result = run("development", validation=["cross_validation"], measures=["gnd"])
    assert set(rows(result, "gnd_directed_df")["estimate"]) == {1}


def test_allowing_for_optimism_turns_no_loss_into_a_gain():
    weak = Evidence(0.13, 1, 0.72).adjusted("delta_auc", wald(-0.0025, 0.004))
    assert weak.lower < weak.estimate == 0 < weak.upper


def test_a_sexs_total_less_its_age_bands_gives_nobody_away():
    frame = people().assign(age=lambda f: 50 + 20 * (f.index % 100) / 100)
    oldest = [*frame.index[frame.sex == "f"][:12], frame.index[frame.sex == "m"][0]]
    frame.loc[oldest, "age"] = 72
    result = run("validation", target=cohort(frame), age_bands={"age": "age", "sex": "sex"})
    men = result.tables["risk_by_age"].query("panel == 'sex: m' and model == 'old'")
    assert (frame.sex == "m").sum() - men.n.sum() >= 5
