"""What an update may learn, and what its saved model says of its inputs."""

import numpy as np
import pandas as pd
import pytest
from every_study import cohort, people, rows, run

import recalsim
from recalsim import InputError, RiskModel


def saved(variant, **keys):
    (model,) = run("recalibration", variants=[variant], measures=["oe"], **keys).models.values()
    return model


def test_rates_of_groups_that_are_alike_in_risk_fix_only_the_level():
    model = saved({"RATES": {"by": ["site"]}})
    assert model.coefficients == (1.0,)
    assert saved({"RATES": {"by": ["cut(x, [-0.5, 0.5])"]}}).coefficients != (1.0,)


@pytest.mark.parametrize("remedy", ["REFIT", "CLOSED", "RIDGE", "SHRUNK"])
def test_a_predictor_that_is_assigned_at_random_is_not_refitted(remedy):
    source = cohort(people(seed=2).assign(smoker=lambda f: 1 * (f.z > 0)))
    target = cohort(people(), assume={"smoker": {"prevalence": 0.5}})
    with pytest.raises(InputError, match="cannot show its effect"):
        saved(remedy, source=source, target=target, terms=["x", "smoker"])


@pytest.mark.parametrize(
    "variant", [{"RATES": {"rates": {"x < 0": 0.1, "x >= 0": 0.3}}}, {"OWN": {"baseline": 0.8}}]
)
def test_stated_risks_serve_one_horizon(variant):
    with pytest.raises(InputError, match="for one horizon"):
        saved(variant, horizon=[3, 5])


def test_units_that_both_cohorts_state_must_agree():
    def weighed(unit, seed=1, **more):
        frame = people(seed=seed).assign(x=lambda f: (80 + 10 * f.x) * {"kg": 1, "lb": 2.2}[unit])
        return cohort(frame, columns={"x": {"unit": unit, **more}})

    with pytest.raises(InputError, match="in lb here, but in kg"):
        saved("SCM", source=weighed("kg", 2), target=weighed("lb"))
    assert saved("SCM", source=weighed("kg", 2), target=weighed("lb", to="kg")).inputs == ("x", "z")


def test_added_predictors_and_numbered_groups_are_described():
    target = cohort(people().assign(treated=lambda f: f.index % 2))
    inputs = saved(
        {"EXTEND": {"add": ["z", "treated"]}}, target=target, terms=["x"]
    ).described_inputs
    assert inputs["treated"].binary
    assert inputs["z"].range[1] < 10
    assert saved({"BASELINE": {"by": ["site"]}}).described_inputs["site"].levels == ("0", "1", "2")


def package(model, **keys):
    scenario = {"study": "packaging", "model": model, "horizon": 10} | keys
    return recalsim.run(scenario, workers=1)


def test_a_model_that_was_updated_in_one_region_can_be_packaged():
    frame = people(n=2000).assign(region="high", smoker=0, diabetes=0, tc_mmol=5, hdl_mmol=1.2)
    frame = frame.assign(age=(55 + 5 * frame.x).clip(40, 69), sbp=130 + 10 * frame.z)
    scenario = {"study": "recalibration", "horizon": 10, "cohorts": {"here": cohort(frame)}}
    scenario |= {"models": {"m": {"published": "score2"}}, "variants": ["BASELINE"]}
    (model,) = recalsim.run(scenario, workers=1).models.values()
    assert model.described_inputs["region"].levels == ("high",)
    assert np.isfinite(package(model).tables["risk_chart"]["risk"]).all()


def test_a_package_saves_its_reference_and_doubts_what_it_cannot_show():
    settings = {"reference": {"sbp": 110}, "spans": {"age": [20, 95]}}
    result = package({"published": "score2"}, packaging=settings)
    assert result.models["model"].described_inputs["sbp"].reference == 110
    assert "extrapolated" in result.doubts[0]


def test_a_small_group_that_is_far_from_the_rest_gives_a_slope():
    model = saved({"RATES": {"by": ["x > 2.5"]}}, target=cohort(people(n=20_000, effect=0.35)))
    assert model.coefficients[0] < 0.8


def test_two_spellings_of_a_unit_that_is_not_known_are_let_be():
    def stating(unit, seed):
        return cohort(people(seed=seed), columns={"x": {"unit": unit}})

    assert saved("SCM", source=stating("U/L", 2), target=stating("IU/L", 1)).inputs == ("x", "z")


def test_numbered_groups_of_one_model_may_be_a_term_of_another():
    models = {"by": saved({"BASELINE": {"by": ["site"]}}), "term": saved("SCM", terms=["site"])}

    def risks(chosen):
        found = run("validation", models=chosen, derivation=None, measures=["oe"])
        return list(found.estimates("mean_expected").mean_expected)

    assert risks(models) == pytest.approx([risks({n: m})[0] for n, m in models.items()])


def typed(tmp_path, text):
    (path := tmp_path / "typed.yaml").write_text(text)
    return {"models": {"m": {"file": str(path)}}}


def moved(source, target, *variants):
    scenario = {"study": "recalibration", "cohorts": {"here": target}, "variants": list(variants)}
    scenario |= {"horizon": 5} if "time" in target else {}
    return recalsim.run(scenario | {"folds": 3, "measures": ["oe"]} | source, workers=1)


@pytest.mark.parametrize("remedy", ["SLOPE", "SHRUNK", "RIDGE", "CLOSED"])
def test_an_imputed_update_of_a_model_with_a_far_centre_keeps_its_level(remedy, tmp_path):
    text = "form: cox\nhorizon: 5\nbaseline_survival: 0.999999999\nlp_mean: 0\n"
    frame = people(n=2000).assign(x=lambda f: f.x + 27)
    gapped = frame.assign(x=frame.x.where(frame.index % 3 > 0))
    target = cohort(gapped, missing={"method": "chained", "imputations": 5})
    result = moved(typed(tmp_path, text + "terms: {x: 0.7, z: 0.2}"), target, remedy)
    (model,) = result.models.values()
    observed = rows(result, "observed")["estimate"].item()
    assert model.predict(frame, 5).mean() == pytest.approx(observed, rel=0.05)


def test_an_extension_of_a_model_with_a_far_centre_can_be_read_back(tmp_path):
    frame = people(n=2000).assign(sex="male", smoker=0, diabetes=0, ecg_lvh=0, tc_hdl_ratio=5)
    frame = frame.assign(age=(55 + 5 * frame.x).clip(35, 74), sbp=130)
    source = {"models": {"m": {"published": "framingham_1991_stroke"}}}
    (model,) = moved(source, cohort(frame), {"EXTEND": {"add": ["z"]}}).models.values()
    model.save(path := tmp_path / "model.yaml")
    assert np.allclose(RiskModel.load(path).predict(frame, 5), model.predict(frame, 5), rtol=1e-10)


def test_a_stratum_with_a_handful_of_events_keeps_its_slope_and_is_named():
    frame = people(n=1500).assign(group=lambda f: np.where(f.index < 25, "few", "many"))
    assert 2 <= ((frame.event == 1) & (frame.time <= 5))[:25].sum() < 10
    variant = {"SLOPE": {"by": ["group"]}}
    result = run("recalibration", target=cohort(frame), variants=[variant], measures=["oe"])
    few, many = result.tables["updates"]["slope"]
    assert few == pytest.approx(1)
    assert many != pytest.approx(1)
    (said,) = result.doubts
    assert said.endswith('for group == "few".')


@pytest.mark.parametrize("remedy", ["SLOPE", "SHRUNK", "CLOSED"])
@pytest.mark.parametrize("side", ["source", "target"])
def test_a_rare_competing_event_gets_only_a_baseline(remedy, side):
    frame = people("competing", seed=3)
    frame.loc[frame.index[(frame.event == 2) & (frame.time < 5)][4:], "event"] = 0
    frame.loc[(frame.event == 2) & (frame.time >= 5), "event"] = 0
    result = run("recalibration", "competing", variants=["SCM", remedy], **{side: cohort(frame)})
    assert set(rows(result, "n")["estimate"]) == {900}
    before, after = (model.competing.coefficients for model in result.models.values())
    assert remedy == "CLOSED" or np.array_equal(before, after)


def test_means_that_a_source_does_not_give_are_neither_swapped_nor_invented(tmp_path):
    source = typed(tmp_path, "{form: logistic, intercept: -1, terms: {x: 0.7}}")
    with pytest.raises(InputError, match="gives no means"):
        moved(source, cohort(people("binary")), "CM")
    text = "{form: cox, horizon: 5, baseline_survival: 0.8, lp_mean: 0.1, terms: {x: 0.7, z: 0.2}}"
    (model,) = moved(typed(tmp_path, text), cohort(people()), "CM").models.values()
    assert "lp_mean: 0.1" in model.to_yaml()


def test_people_with_an_imputed_subgroup_form_their_own():
    frame = people().assign(z=lambda f: (1.0 * (f.z > 0)).where(f.index % 4 > 0))
    target = cohort(frame, missing={"method": "chained", "imputations": 2})
    source = cohort(people(seed=2).assign(z=lambda f: 1 * (f.z > 0)))
    result = run("recalibration", target=target, source=source, subgroups=["z"], measures=["oe"])
    assert set(rows(result, "n", subgroup="z: missing")["estimate"]) == {225}


def test_a_model_of_a_column_that_was_derived_in_place_stops_a_file_that_is_not(tmp_path):
    frame, logged = people().assign(z=lambda f: np.exp(f.z)), {"derive": {"z": "log(z)"}}
    model = run("development", target=cohort(frame, **logged), validation=[]).models["model"]
    source = typed(tmp_path, model.to_yaml())
    with pytest.raises(InputError, match=r"derived as log\(z\)"):
        moved(source, cohort(frame), "SCM")
    for target in cohort(frame, **logged), cohort(people(), confirm=["z"]):
        ratio = rows(moved(source, target, "SCM"), "oe_ratio")["estimate"].item()
        assert ratio == pytest.approx(1, abs=0.05)


def test_the_closed_test_corrects_the_level_of_a_stratum_with_a_handful_of_events():
    frame = people(n=1500, seed=3, rate=0.08).assign(group=lambda f: 1 * (f.index < 400))
    frame.loc[frame.index[(frame.event == 1) & (frame.time < 5) & frame.group][6:], "event"] = 0
    target = cohort(pd.concat([frame] * 2), id="row", repeats="keep")
    target["data"] = target["data"].assign(row=target["data"].index)
    closed, level = (saved({v: {"by": ["group"]}}, target=target) for v in ("CLOSED", "BASELINE"))
    assert np.allclose(closed.predict(frame[:400], 5), level.predict(frame[:400], 5))


def test_a_model_of_reversed_codes_stops_a_file_that_keeps_them(tmp_path):
    flipped = {"columns": {"site": {"levels": {0: 2, 1: 1, 2: 0}}}}
    keys = {"terms": ["x", "factor(site)"], "validation": []}
    developed = run("development", target=cohort(people(), **flipped), **keys)
    developed.models["model"].save(path := tmp_path / "model.yaml")
    scenario = {"study": "validation", "horizon": 5, "models": {"m": {"file": str(path)}}}
    with pytest.raises(InputError, match=r"levels: \{0: 2, 1: 1, 2: 0\}"):
        recalsim.run(scenario | {"cohort": cohort(people())})
    result = recalsim.run(scenario | {"cohort": cohort(people(), **flipped)})
    ours, theirs = (rows(one, "auc")["estimate"].item() for one in (result, developed))
    assert ours == pytest.approx(theirs)


def test_rates_by_sex_give_each_sex_its_line():
    frame = people(n=20_000)
    frame = frame.assign(time=frame.time * np.where(frame.sex == "f", 2, 1))
    model = saved({"RATES": {"by": ["cut(x, [-0.5, 0.5])", "sex"]}}, target=cohort(frame))
    for _, own in frame.groupby("sex"):
        found = recalsim.metrics.observed_expected(
            own.time, own.event, model.predict(own), horizon=5
        )
        assert found.ratio.estimate == pytest.approx(1, abs=0.03)


def test_stated_groups_of_one_column_may_not_overlap():
    with pytest.raises(InputError, match='"x < 0" and "x < 9" overlap'):
        saved({"RATES": {"rates": {"x < 0": 0.1, "x < 9": 0.3}}})
    margins = {"x < 0": 0.12, "x >= 0": 0.35, "z < 0": 0.18, "z >= 0": 0.29}
    assert saved({"RATES": {"rates": margins}}).coefficients[0] > 0


def test_a_stratum_with_no_stated_rate_is_named():
    by_sex = saved({"BASELINE": {"by": ["sex"]}})
    keys = {"models": {"m": {"model": by_sex}}, "transport": [{"from": "m", "to": "b"}]}
    with pytest.raises(InputError, match='no rate covers those with sex == "f"'):
        saved(
            {"RATES": {"rates": {'sex == "m" and x < 0': 0.1, 'sex == "m" and x >= 0': 0.3}}},
            **keys,
        )


def test_a_fitted_source_keeps_its_levels_and_its_ranges(tmp_path):
    men = people().query("sex == 'm'").assign(x=lambda f: f.x / 2 + 3)
    keys = {"target": cohort(men, confirm=["z"]), "terms": ["x", "sex"], "measures": ["oe"]}
    (result := run("recalibration", variants=["SCM", "BASELINE"], **keys)).save(tmp_path / "out")
    assert "have x outside its range in a" in result.doubts[0]
    for name, below_0 in (("SCM", True), ("BASELINE", False)):
        inputs = RiskModel.load(tmp_path / f"out/models/a-b-{name}.yaml").described_inputs
        assert (inputs["sex"].levels, inputs["x"].range[0] < 0) == (("f", "m"), below_0)


def test_a_stratum_that_few_reach_the_horizon_in_keeps_its_slope_there():
    frame = people(n=3000)
    leaves = np.where((frame.sex == "f") & (frame.index > 30), 4.9, 20)
    frame = frame.assign(event=frame.event * (frame.time < leaves), time=frame.time.clip(0, leaves))
    women, men = saved({"LOGISTIC": {"by": ["sex"]}}, target=cohort(frame)).models
    assert (women.coefficients == (1.0,), men.coefficients == (1.0,)) == (True, False)
