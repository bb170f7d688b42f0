"""Fine-Gray, the competing cause, site baselines and sites left out."""

import every_study
import numpy as np
import pandas as pd
import pytest
import reference

import recalsim
from recalsim.errors import InputError
from recalsim.metrics import harrell_c

R = reference.values("development")
PEOPLE = reference.cohort("monthly").dropna()
PEOPLE = PEOPLE.assign(male=(PEOPLE.sex == "M").astype(int), site=PEOPLE.id % 4)
DEATHS = PEOPLE.assign(event=(PEOPLE.event == 2).astype(int))


def develop(people=PEOPLE, **keys):
    usual = {"study": "development", "horizon": 10, "validation": []}
    usual |= {"cohort": every_study.cohort(people), "terms": ["age", "male", "hgb", "mspike"]}
    return recalsim.run(usual | keys, workers=1)


def saved(result, folder, name="model.yaml"):
    result.save(folder / "run", report=False)
    return recalsim.Model.load(folder / "run" / name)


def test_a_fine_gray_score_has_the_errors_of_crr_and_its_file_gives_its_risks(tmp_path):
    result = develop(form="fine_gray")
    assert list(result.tables["coefficients"]["se"]) == pytest.approx(R["fine_gray1.se"], rel=1e-5)
    model = saved(result, tmp_path)
    assert "form: fine_gray" in model.to_yaml()
    assert list(model.predict(PEOPLE[:5], 10)) == pytest.approx(R["fine_gray1.risk"], rel=1e-5)
    keys = {"study": "validation", "horizon": 10, "cohort": every_study.cohort(PEOPLE)}
    judged = recalsim.run(keys | {"models": {"own": model}, "measures": ["oe"]})
    assert every_study.rows(judged, "oe_ratio")["estimate"].item() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("selection", ["all_subsets", "stepwise", "lasso", "ridge"])
@pytest.mark.parametrize("keys", [{"form": "fine_gray"}, {"strata": "site"}])
def test_selection_finds_the_term_that_matters(keys, selection):
    people = every_study.people("competing", 500).assign(noise=np.arange(500) % 2)
    result = develop(people, terms=["x", "noise"], selection=selection, **keys)
    first = result.tables["coefficients"].iloc[0]
    assert (first["term"], first["coefficient"]) == ("x", pytest.approx(0.6, abs=0.2))


def test_the_competing_cause_has_the_errors_and_tests_of_r():
    result = develop()
    for code, cause in enumerate(["event", "competing"], 1):
        errors = result.tables["coefficients"].query(f"cause == '{cause}'")["se"]
        tests = result.tables["proportional_hazards"].query(f"cause == '{cause}'")["chi2"]
        assert list(errors) == pytest.approx(R[f"cause{code}.se"], rel=1e-5)
        assert list(tests) == pytest.approx(R[f"cause{code}.zph"], rel=1e-4)
    found = every_study.rows(result, "competing_proportional_hazards_chi2")["estimate"].item()
    assert found == pytest.approx(R["cause2.zph"][-1], rel=1e-4)


def test_both_causes_are_stratified():
    found = develop(strata="site").tables["coefficients"]["coefficient"]
    assert list(found) == pytest.approx(R["strata1.coef"] + R["strata2.coef"], abs=1e-6)


def test_saved_site_baselines_give_the_risks_of_survfit_and_refuse_a_new_site(tmp_path):
    model = saved(develop(DEATHS, strata="site"), tmp_path)
    assert list(model.predict(DEATHS[:5], 10)) == pytest.approx(R["strata2.risk"], rel=1e-6)
    with pytest.raises(InputError, match="site"):
        model.predict(DEATHS.assign(site=9), 10)
    shared = recalsim.Model.load(tmp_path / "run" / "models" / "new_site.yaml")
    risks = shared.predict(DEATHS.drop(columns="site"), 10)
    assert risks.mean() == pytest.approx(model.predict(DEATHS, 10).mean(), abs=0.005)


def test_a_new_site_in_the_test_cohort_and_a_tiny_one_rest_on_the_baseline_of_all():
    people, test = DEATHS.assign(site=DEATHS.site.where(DEATHS.id > 6, 7)), DEATHS.assign(site=9)
    result = develop(people, strata="site", test=every_study.cohort(test))
    own, shared = (result.models[name].predict(people, 10) for name in ("model", "new_site"))
    ratios = (np.log1p(-own) / np.log1p(-shared))[people.site == 7]
    assert list(ratios) == pytest.approx([ratios.mean()] * len(ratios))
    assert 0.7 < ratios.mean() < 1.4
    expected = every_study.rows(result, "mean_expected", evaluation="test")["estimate"].item()
    assert expected == pytest.approx(shared.mean())
    assert any("site 7 and 9" in note for note in result.report.assumptions)


@pytest.mark.parametrize("strata", [None, "site"])
def test_a_site_left_out_is_scored_by_a_model_of_the_others(strata):
    result = develop(DEATHS, sites="site", validation=["sites"], strata=strata)
    models = develop(DEATHS[DEATHS.site != 2], strata=strata).models
    own = DEATHS[DEATHS.site == 2]
    risks = models["new_site" if strata else "model"].predict(own, 10)
    found = result.results.query("evaluation == 'sites'").set_index(["subgroup", "measure"])
    assert found["estimate"]["site: 2", "mean_expected"] == pytest.approx(risks.mean())
    c = harrell_c(own.time, own.event, risks, horizon=10)
    assert list(found.loc[("site: 2", "harrell_c"), ["estimate", "se"]]) == pytest.approx(
        [c.estimate, c.se]
    )
    assert found["estimate"]["pooled over site", "harrell_c_sites"] == 4
    assert "forest_sites" in [figure.name for figure in result.report.figures]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"form": "fine_gray"}, "a competing event"),
        ({"form": "weibull", "strata": "site"}, "form: cox"),
        ({"strata": "male"}, "cannot also be a term"),
        ({"validation": ["sites"]}, "no sites to leave out"),
        ({"validation": ["sites"], "sites": "male"}, "no coefficient"),
    ],
)
def test_what_cannot_work_is_refused(keys, words):
    with pytest.raises(InputError, match=words):
        develop(DEATHS, **keys)


def test_a_site_that_stops_short_of_the_horizon_keeps_its_own_level():
    low = every_study.people(n=3000, rate=0.02).assign(site=9)
    short = low.assign(event=low.event * (low.time < 9), time=low.time.clip(upper=9))
    people = pd.concat([every_study.people(n=3000, seed=2, rate=0.06), short])
    result = develop(people, terms=["x", "z"], strata="site")
    true = -np.expm1(-0.2 * np.exp(0.7 * low.x + 0.4 * low.z)).mean()
    assert result.models["model"].predict(low, 10).mean() == pytest.approx(true, rel=0.1)
    assert any("(for 9, that of all together" in line for line in result.findings)


def test_a_term_that_is_the_same_within_each_stratum_is_named():
    with pytest.raises(InputError, match='"urban" does not vary within any site'):
        develop(DEATHS.assign(urban=DEATHS.site // 2), terms=["age", "urban"], strata="site")


def test_checkpoints_are_not_reused_when_imputation_has_other_subgroups(tmp_path):
    rng = np.random.default_rng(0)
    a, b = rng.integers(2, size=(2, 300))
    x = rng.normal(size=300) + a
    people = pd.DataFrame({"a": a, "b": b, "event": rng.normal(size=300) < x - 1})
    missing = {"method": "chained", "imputations": 2}
    cohort = {"data": people.assign(x=np.where(rng.random(300) < 0.3, np.nan, x)), "event": "event"}
    scenario = {"study": "development", "cohort": cohort | {"missing": missing}, "terms": ["x"]}

    def results(by, **how):
        keys = {"subgroups": [by], "replicates": 4, "folds": 3}
        return recalsim.run(scenario | keys, report=False, workers=1, **how).results

    results("a", checkpoints=tmp_path)
    pd.testing.assert_frame_equal(results("b", checkpoints=tmp_path), results("b"))
