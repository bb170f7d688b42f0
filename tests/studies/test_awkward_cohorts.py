"""Ordinary cohorts on which a part of a study cannot be done as usual."""

import numpy as np
import pandas as pd
import pytest
from every_study import cohort, people, rows, run

import recalsim
from recalsim import InputError
from recalsim.cohorts import CohortFile, load_cohort
from recalsim.metrics import calibration_curve
from recalsim.populations.pilot import pilot_people

SHORT = people().assign(
    event=lambda f: f.event.mask((f.site == 0) & (f.time > 3), 0),
    time=lambda f: f.time.mask((f.site == 0) & (f.time > 3), 3),
)


def test_a_points_score_with_half_at_its_lowest_has_a_calibration_curve():
    rng = np.random.default_rng(1)
    shares = [0.52, 0.12, 0.11, 0.09, 0.07, 0.04, 0.03, 0.02]
    risk = rng.choice([0.03, 0.05, 0.07, 0.1, 0.14, 0.19, 0.25, 0.33], 20_000, p=shares)
    found = calibration_curve(None, rng.random(20_000) < 1.5 * risk, risk).distances()
    assert found.ici.lower < 0.5 * risk.mean() < found.ici.upper


def test_a_source_that_cannot_be_fitted_says_so_with_sites_too():
    source = people(seed=2)
    source["z"] = (source.event == 0) & (source.index < 20)
    with pytest.raises(InputError, match="separation"):
        run("recalibration", source=cohort(source), sites="site")


def test_a_site_that_is_not_followed_to_the_horizon_is_named():
    result = run("development", target=cohort(SHORT), sites="site", validation=["sites"])
    assert any("no result for site: 0" in finding for finding in result.findings)
    with pytest.raises(InputError, match="site == 0: follow-up ends at 3"):
        run("recalibration", target=cohort(SHORT), variants=[{"BASELINE": {"by": ["site"]}}])


def test_a_users_function_gets_numbers_for_values_beyond_a_limit():
    frame = people().assign(z=lambda f: np.exp(f.z).round(2))
    frame["z"] = frame.z.astype(str).mask(frame.z < 0.3, "<0.3")

    def same(source, horizon):
        return lambda new: source.predict(new, horizon)

    source = cohort(people(seed=2).assign(z=lambda f: np.exp(f.z)))
    variants = ["SCM", {"SAME": {"remedy": same}}]
    target = cohort(frame, beyond_limits="half")
    result = run("recalibration", target=target, source=source, variants=variants, measures=["oe"])
    plain, own = rows(result, "mean_expected")["estimate"]
    assert own == pytest.approx(plain)


@pytest.mark.parametrize(
    ("keys", "idle"),
    [
        ({"design": "case_cohort", "subcohort_share": 0.2, "strata": 3}, ["strata"]),
        (
            {"design": "cohort", "cases": 20, "marker_correlation": 0.5},
            ["cases", "marker_correlation"],
        ),
        ({"strata": 3, "vary": {"design": ["case_control", "matched"]}}, []),
    ],
)
def test_a_key_that_no_cell_uses_is_doubted(keys, idle):
    scenario = {"study": "marker", "baseline_auc": 0.75, "event_rate": 0.1, "odds_ratio": 1.6}
    result = recalsim.run(scenario | keys | {"n": 800, "replicates": 2}, workers=1, report=False)
    assert [doubt.split('"')[1] for doubt in result.doubts] == idle


SYNTHETIC = {
    "risk": 0.2,
    "predictors": {name: {"mean": 0, "sd": 1, "hazard_ratio": 1.5} for name in ("age", "m")},
}


def plan(**keys):
    scenario = {"study": "design", "plan": "marker", "horizon": 5, "n": 300, "replicates": 5}
    return recalsim.run(scenario | keys, workers=1, report=False)


def test_a_plan_does_not_take_sites_for_predictors():
    sites = SYNTHETIC | {"sites": {"count": 10, "baseline_sd": 0.8}}
    stated, default = (plan(cohort=sites, marker="m", **k) for k in ({"terms": ["age"]}, {}))
    own, theirs = (rows(one, "auc_baseline")["estimate"].item() for one in (default, stated))
    assert own == theirs


def test_a_pilot_with_gaps_rests_on_all_its_imputations_and_is_worth_less():
    frame = people(n=3000)
    gapped = cohort(frame.assign(z=frame.z.mask(frame.index % 4 > 0)), missing="chained")

    def most(pilot):
        (said,) = (
            f for f in plan(cohort=pilot, terms=["x"], marker="z").findings if "pilot's" in f
        )
        return float(said.split(" to ")[-1].split()[0])

    assert most(gapped) > 1.2 * most(cohort(frame))
    prepared = load_cohort(CohortFile(**gapped), ["x", "z"])
    copies = pilot_people(prepared).columns["z"].reshape(3000, 20)
    np.testing.assert_array_equal(copies.T, [one.columns["z"] for one in prepared.imputations])


def test_a_plan_for_a_given_size_also_states_the_size_that_its_target_needs():
    result = plan(baseline_auc=0.75, event_rate=0.1, hazard_ratio=1.6, power=0.9)
    needed = rows(result, "n_lr")["estimate"].item()
    assert any(f"needs {needed:,.0f} people" in finding for finding in result.findings)


def test_a_marker_of_the_competing_event_alone_is_not_one_that_a_scan_should_find():
    other = {"mean": 0, "sd": 1, "hazard_ratio": 1}
    competing = {"baseline_survival": 0.6, "hazard_ratios": {"m_other": 1.5}}
    drawn = SYNTHETIC | {"n": 2000, "competing": competing}
    drawn["predictors"] = SYNTHETIC["predictors"] | {"m_other": other}
    scenario = {"study": "marker", "horizon": 5, "cohort": drawn, "scan": ["m*"], "panel_size": 0}
    result = recalsim.run(scenario | {"replicates": 5}, workers=1, report=False)
    assert rows(result, "power")["estimate"].item() == 1


def visits(since_entry=True):
    """A row for each visit that a person lived to attend, with `z` blank at some."""
    frame = people(n=3000).assign(pid=range(3000))
    rows = pd.concat(frame[frame.time > 3 * k].assign(visit=k) for k in range(3))
    rows["time"] -= 3 * rows.visit * (not since_entry)
    rows["z"] = rows.z.mask(np.random.default_rng(0).random(len(rows)) < 0.4)
    return rows.sort_values(["pid", "visit"])


def test_a_rule_may_not_choose_a_later_visit_whose_follow_up_is_from_entry():
    def analysed(frame, *rules):
        target = cohort(frame, id="pid", repeats="first", eligibility=[*rules, {"recorded": "z"}])
        return rows(run("validation", target=target, measures=["oe"]), "n")["estimate"].iloc[0]

    with pytest.raises(recalsim.InputError, match="sure to survive"):
        analysed(visits())
    newest_first = visits().iloc[::-1]
    with pytest.raises(recalsim.InputError, match="sure to survive"):
        analysed(newest_first, "visit == 1")
    assert analysed(newest_first, "visit == 0") == analysed(visits(), "visit == 0")
    assert analysed(visits().assign(time=lambda f: f.time - 3), "visit == 1") > 1000
    assert analysed(newest_first, "visit == 0", "time > 1") > 1000
    assert analysed(visits(), "visit == 0") < analysed(visits(since_entry=False))
    at_entry = pd.concat([people(n=3000).assign(pid=range(3000), z=z) for z in (np.nan, 1)])
    assert analysed(at_entry.assign(z=at_entry.z * at_entry.x**2)) == 3000


@pytest.mark.parametrize(
    ("study", "keys"),
    [
        ("development", {"terms": ["x", "smoker"]}),
        ("development", {"strata": "smoker"}),
        ("marker", {"terms": ["x", "smoker"]}),
        ("validation", {"subgroups": ["smoker"]}),
        ("validation", {"models": {"own": {"fit": ["x", "smoker"]}}}),
        ("recalibration", {"variants": [{"BASELINE": {"by": ["smoker"]}}]}),
    ],
)
def test_no_effect_is_learnt_from_a_column_that_is_drawn_at_random(study, keys):
    a, b = (cohort(people(seed=k), assume={"smoker": {"prevalence": 0.3}}) for k in (4, 5))
    with pytest.raises(recalsim.InputError, match='"smoker" is assigned at random'):
        run(study, source=a, target=b, **keys)


def saved_and_loaded(result, path):
    next(iter(result.models.values())).save(path / "model.yaml")
    return recalsim.Model.load(path / "model.yaml")


@pytest.mark.parametrize("study", ["recalibration", "validation", "development"])
def test_a_saved_model_keeps_the_units_of_its_cohorts(study, tmp_path):
    a, b = (
        cohort(people(seed=k).rename(columns={"time": "months"}), time="months") for k in (1, 2)
    )
    stated = {"columns": {"x": {"unit": "mg/L"}}}
    model = saved_and_loaded(run(study, source=a | stated, target=b | stated), tmp_path)
    assert (model.description.time_unit, model.described_inputs["x"].unit) == ("months", "mg/L")


def test_a_saved_model_says_what_was_derived_under_a_columns_own_name(tmp_path):
    target = cohort(people(), derive={"x": "exp(x)"})
    model = saved_and_loaded(run("development", target=target, validation=[]), tmp_path)
    assert "x was derived as exp(x)" in model.description.notes[0]


def test_a_sex_coded_1_and_2_is_packaged_as_words_are():
    def packaged(frame):
        tables = run("development", target=cohort(frame), terms=["x", "sex"], validation=[]).tables
        return [*tables["risk_chart"].risk, *tables["points"].points]

    numbered = people().assign(sex=lambda f: 1 + (f.sex == "m"))
    assert packaged(numbered) == pytest.approx(packaged(people()))


def test_labels_of_0_and_1_may_not_be_a_models_or_another_files_reversed(tmp_path):
    def stata(seed, *labels):
        frame = people(seed=seed).assign(sex=lambda f: (f.sex == labels[1][0]).astype("int8"))
        path = tmp_path / f"{seed}.dta"
        frame.to_stata(path, value_labels={"sex": dict(enumerate(labels))})
        return {"file": path, "time": "time", "event": "event"}

    first, reversed_ = stata(1, "female", "male"), stata(2, "male", "female")
    keys = {"terms": ["x", "sex"], "validation": []}
    with pytest.raises(InputError, match="means female, but is male in"):
        run("development", target=first, test=reversed_, **keys)
    model = saved_and_loaded(run("development", target=first, **keys), tmp_path)
    assert model.described_inputs["sex"].labels == ("female", "male")
    keys = {"models": {"m": {"model": model}}, "derivation": None, "measures": ["oe"]}
    with pytest.raises(InputError, match="means female, but is male in m"):
        run("validation", target=reversed_, **keys)
    mended = reversed_ | {"columns": {"sex": {"levels": {0: "female", 1: "male"}}}}
    found = rows(run("validation", target=mended, **keys), "oe_ratio").estimate.item()
    alike = run("validation", target=stata(2, "female", "male"), **keys)
    assert found == rows(alike, "oe_ratio").estimate.item()


def test_a_points_table_has_the_models_own_cuts():
    target = cohort(people(n=6000).assign(z=lambda f: (100 + 15 * f.z).round()))
    result = run("development", target=target, terms=["x", "cut(z, [62, 107])"], validation=[])
    bands = result.tables["points"].query("input == 'z'")["band"]
    assert list(bands) == ["<62", "62 to <107", "≥107"]
    counts = cohort(people().assign(z=lambda f: np.exp(f.z + 1).round()))
    terms = ["x", "log1p(z)", "z == 0"]
    assert "points" in run("development", target=counts, terms=terms, validation=[]).tables


@pytest.mark.filterwarnings("error")
def test_powers_suit_every_imputation_beyond_a_limit():
    frame = people().assign(z=lambda f: np.exp(f.z).round(2).astype(str).mask(f.z < 0, "<1"))
    keys = {"terms": ["x", "log(z)"], "fractional": ["log(z)"], "validation": []}
    result = run("development", target=cohort(frame), **keys)
    assert "log(z)" in set(result.tables["shape_tests"].term)


@pytest.mark.parametrize("saved", [False, True])
def test_a_users_model_has_its_own_types_and_may_reorder_the_rows(saved, tmp_path):
    def by_sex(frame):
        assert frame.site.dtype == "int64"
        assert saved or frame.tall.dtype == bool
        return pd.concat(1 / (3 + np.exp(-own.x)) for _, own in frame.groupby("sex", observed=True))

    frame = people().assign(risk=lambda f: 1 / (3 + np.exp(-f.x)), tall=lambda f: f.z > 0)
    frame["pid"] = frame.index
    frame.to_csv(tmp_path / "people.csv", index=False)
    target = cohort(frame) | ({"data": tmp_path / "people.csv"} if saved else {})
    models = {"own": by_sex, "plain": {"risk": "risk"}, "by id": lambda f: f.set_index("pid").risk}
    keys = {"models": models, "derivation": None}
    found = rows(run("validation", target=target, measures=["auc"], **keys), "auc").estimate
    assert list(found) == pytest.approx([found.iloc[1]] * 3)
