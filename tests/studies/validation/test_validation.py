"""The validation study, from a scenario or the command line to its files."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from pytest import approx  # noqa: PT013
from reference import DATA, REFERENCE, values
from scipy import stats

import recalsim
from recalsim import metrics
from recalsim.cli import main
from recalsim.errors import InputError
from recalsim.evaluation.pooling import pool_scores
from recalsim.exhibits.measures import error_in_words
from recalsim.metrics import Estimate
from recalsim.metrics.pooling import pool
from recalsim.models import Model
from scenarios import shipped


def people(n=1500, seed=3):
    rng = np.random.default_rng(seed)
    age, x = rng.uniform(35, 75, n).round(), rng.normal(size=n)
    hazard = 0.25 * np.exp(0.04 * (age - 55) + 0.5 * x)
    first, leaves = 5 * rng.exponential(size=n) / hazard, rng.uniform(2, 12, n)
    return pd.DataFrame(
        {
            "time": np.minimum(first, leaves),
            "event": (first <= leaves).astype(int),
            "old": -np.expm1(-0.4 * np.exp(0.04 * (age - 55))),
            "new": -np.expm1(-hazard),
            "age": age,
            "x": x,
            "sex": rng.choice(["female", "male"], n),
            "site": rng.integers(1, 6, n),
        }
    )


def scenario(frame, cohort=(), **keys):
    return {
        "study": "validation",
        "horizon": 5,
        "cohort": {"file": frame, "time": "time", "event": "event", **dict(cohort)},
        "models": {"old": {"risk": "old"}, "new": {"risk": "new"}},
    } | keys


def run(given, **options):
    return recalsim.run(given, **{"workers": 1, "report": False} | options)


def rows(result, model, subgroup="all", reference=None):
    table = result.results
    against = table["reference"].isna() if reference is None else table["reference"] == reference
    chosen = table[(table["model"] == model) & (table["subgroup"] == subgroup) & against]
    return chosen.set_index("measure")


@cache
def gbsg():
    return run(shipped("gbsg-validation", censoring="independent"))


@pytest.mark.parametrize(
    ("measure", "key"),
    [
        ("oe_ratio", "oe.{}.estimate"),
        ("gnd_chi2", "gnd.{}.g10.chisq"),
        ("calibration_slope", "slope.{}.censored.estimate"),
        ("ici", "ici.{}.censored.ici"),
        ("harrell_c", "harrell.{}.estimate"),
        ("uno_c", "uno.{}.estimate"),
        ("auc", "auc.{}.estimate"),
        ("brier", "brier.{}.estimate"),
        ("ipa", "ipa.{}.estimate"),
        ("royston_d", "royston.{}.censored.d"),
    ],
)
def test_the_shipped_gbsg_validation_equals_r(measure, key):
    for ours, theirs in [("clinical", "base"), ("with PGR", "ext")]:
        expected = values("rotterdam_gbsg")[key.format(theirs)]
        assert rows(gbsg(), ours).loc[measure, "estimate"] == approx(expected, abs=1e-6)


def test_the_example_scenario_compares_with_the_first_model():
    given = shipped(REFERENCE / "validation.yaml", censoring="independent")
    result, r = run(given), values("rotterdam_gbsg")
    assert list(result.results) == [
        *("model", "reference", "subgroup"),
        *("measure", "estimate", "se", "lower", "upper", "mcse", "exact"),
    ]
    assert not result.results.duplicated(["model", "reference", "subgroup", "measure"]).any()
    compared = rows(result, "ext", reference="base")
    assert compared.loc["delta_auc", "estimate"] == approx(r["auc.diff.estimate"], abs=1e-10)
    assert compared.loc["delta_auc", "se"] == approx(r["auc.diff.se"], rel=1e-3)
    assert {"idi", "nri_category", "nri_continuous"} <= set(compared.index)


def test_table_12_of_the_qrisk_validation():
    # Collins and Altman: people by (QRISK high, Framingham high).
    counts = {
        "women": {(0, 0): 506_478, (0, 1): 13_566, (1, 0): 10_697, (1, 1): 12_246},
        "men": {(0, 0): 420_000, (0, 1): 57_199, (1, 0): 3_548, (1, 1): 49_066},
    }
    cells = [(sex, *high, n) for sex, table in counts.items() for high, n in table.items()]
    frame = pd.DataFrame(cells, columns=["sex", "new", "old", "n"]).astype({"sex": "category"})
    frame = frame.loc[frame.index.repeat(frame["n"])]
    # A risk of exactly 20% is high.
    frame = frame.assign(new=0.1 + 0.1 * frame["new"], old=0.1 + 0.1 * frame["old"])
    frame["event"] = np.arange(len(frame)) % 10 == 0
    keys = {"measures": ["nri"], "threshold": 0.2, "subgroups": ["sex"]}
    result = run(scenario(frame, {"time": None}, **keys))
    moved = rows(result, "new", reference="old")["estimate"]
    assert moved[["reclassified", "reclassified_down"]].tolist() == [85_010, 70_765]
    assert rows(result, "new", "sex: women", "old").loc["reclassified", "estimate"] == 24_263
    assert result.tables["cross_classification"]["n"].tolist() == [926_478, 14_245, 70_765, 61_312]


def test_a_subgroup_is_scored_as_a_cohort_of_its_own():
    frame = people()
    frame.loc[:99, "sex"] = None
    whole = run(scenario(frame, subgroups=[["sex", "cut(age, [55])"]], threshold=0.3))
    alone = run(scenario(frame[(frame["sex"] == "male") & (frame["age"] >= 55)], threshold=0.3))
    for reference in (None, "old"):
        ours = rows(whole, "new", "sex: male, age: >=55", reference).drop(columns="subgroup")
        theirs = rows(alone, "new", "all", reference).drop(columns="subgroup")
        pd.testing.assert_frame_equal(ours, theirs, check_dtype=False)
    assert rows(whole, "new").loc["n", "estimate"] == 1500
    unknown = [rows(whole, "new", f"sex: missing, age: {band}") for band in ("<55", ">=55")]
    assert sum(part.loc["n", "estimate"] for part in unknown) == 100


def test_row_order_time_unit_and_workers_change_nothing():
    frame, keys = people(), {"subgroups": ["sex"], "sites": "site"}
    other = frame.sample(frac=1, random_state=1).assign(time=lambda f: 12 * f["time"])
    first, second = (
        run(scenario(frame, **keys)),
        run(scenario(other, horizon=60, **keys), workers=2),
    )
    pd.testing.assert_frame_equal(first.results, second.results, atol=1e-7)


def test_sites_are_pooled_from_their_own_estimates():
    frame = people(4000)
    frame["new"] = 1 - (1 - frame["new"]) ** (frame["site"] / 3)
    result = run(scenario(frame, sites="site", measures=["oe"], models={"new": {"risk": "new"}}))
    each = [
        metrics.observed_expected(f["time"], f["event"], f["new"], horizon=5).ratio
        for _, f in frame.groupby("site")
    ]
    fit = metrics.random_effects([r.estimate for r in each], [r.se for r in each], scale="log")
    pooled = rows(result, "new", "pooled over site")
    assert pooled.loc["oe_ratio", "lower"] == approx(fit.mean.lower)
    assert pooled.loc["oe_ratio_new_site", "upper"] == approx(fit.prediction_upper)
    assert pooled.loc["oe_ratio_i2", "estimate"] > 0.9
    assert {"calibration_slope", "harrell_c"} <= set(pooled.index)


def test_what_gives_no_estimate_is_listed_with_its_reason(tmp_path):
    frame = people(400).assign(flat=0.3, short=lambda f: f["time"] < 3)
    models = {"flat": {"risk": "flat"}, "new": {"risk": "new"}}
    result = run(scenario(frame, models=models, subgroups=["short"], sites="short"), report=True)
    failures = result.tables["failures"].set_index(["model", "subgroup", "measure"])["cause"]
    assert "too few distinct values" in failures["flat", "all", "gnd"]
    assert "past the longest follow-up" in failures["new", "short: 1", "every measure"]
    assert "observed" not in rows(result, "new", "short: 1").index
    assert rows(result, "flat").loc["auc", "estimate"] == approx(0.5)
    assert "There is no estimate" in result.findings[-2]
    assert "sites that end too soon" in result.findings[-1]
    assert all(figure.axes for figure in result.figures.values())


def test_a_handful_of_people_is_counted_but_not_described():
    frame = people(300).assign(few=lambda f: f.index < 2)
    frame.loc[0, "new"] = 0.99
    result = run(scenario(frame, subgroups=["few"], threshold=0.98))
    assert rows(result, "new", "few: 1").index.tolist() == ["n", "events"]
    cell = result.tables["cross_classification"].query("n == 1")
    assert cell["model_risk"].isna().tolist() == [True]


def test_competing_and_binary_outcomes_get_the_measures_that_suit_them():
    frame = people()
    frame.loc[(frame["event"] == 1) & (frame.index % 3 == 0), "event"] = 2
    codes = {"column": "event", "event": [1], "competing": [2], "censored": [0]}
    competing = rows(run(scenario(frame, {"event": codes}, censoring="independent")), "new")
    risk = metrics.cumulative_incidence(frame["time"], frame["event"], cause=1, horizon=5)
    assert competing.loc["observed", "estimate"] == approx(risk)
    binary = rows(run(scenario(people(), {"time": None})), "new")
    assert {"hl_p", "calibration_intercept"} <= set(binary.index)
    assert not {"hl_p", "royston_d"} & set(competing.index)
    assert "harrell_c" not in binary.index


@pytest.fixture
def model(tmp_path):
    """A model file with the terms age and x, fitted elsewhere."""
    given = scenario(people(), models={"local": {"fit": ["age", "x"]}}, measures=["oe"])
    given["derivation"] = given["cohort"] | {"file": people(seed=4)}
    run(given).models["local"].save(tmp_path / "local.yaml")
    return tmp_path / "local.yaml"


def test_imputations_are_pooled_by_rubins_rules(model):
    frame = people()
    frame.loc[::3, "x"] = np.nan
    models = {"local": {"file": str(model)}}
    pooled = run(
        scenario(frame, {"missing": {"method": "chained", "imputations": 5}}, models=models)
    )
    complete = run(scenario(frame, models=models))
    assert complete.tables["flow"]["removed"].sum() == 500
    assert rows(pooled, "local").loc["n", "estimate"] == 1500
    assert any("Rubin" in sentence for sentence in pooled.report.methods)
    truth = rows(run(scenario(people(), models=models)), "local").loc["calibration_slope"]
    slope = rows(pooled, "local").loc["calibration_slope"]
    assert slope["se"] > truth["se"]
    assert slope["lower"] < truth["estimate"] < slope["upper"]


def test_ratios_are_pooled_on_the_log_scale_and_tests_by_the_d2_rule():
    several = [
        {"oe_ratio": metrics.Estimate(ratio, 0.1 * ratio), "gnd_chi2": metrics.Estimate(chi2)}
        | {
            "gnd_df": metrics.Estimate(4),
            "gnd_p": metrics.Estimate(0),
            "gnd_reject": metrics.Estimate(1),
        }
        for ratio, chi2 in [(0.5, 9), (1.0, 16), (2.0, 25)]
    ]
    quantities = {**metrics.MEASURES["oe"].outputs, **metrics.MEASURES["gnd"].outputs}
    pooled, logs = pool_scores(several, quantities), pool(np.log([0.5, 1, 2]), [0.1] * 3)
    assert [pooled["oe_ratio"].estimate, pooled["oe_ratio"].upper] == approx(
        [1, np.exp(logs.upper)]
    )
    # The roots are 3, 4 and 5, so r = 4/3 and F = (50/12 - 2r) / (1 + r) = 9/14, on 4 and 49/32 df.
    assert pooled["gnd_p"].estimate == approx(stats.f.sf(9 / 14, 4, 49 / 32))
    assert pooled["gnd_reject"].estimate == 0


def test_an_assumed_predictor_gets_a_sensitivity_analysis(model):
    frame, cohort = people().drop(columns="x"), {"assume": {"x": {"value": 0, "alternatives": [1]}}}
    result = run(scenario(frame, cohort, models={"local": {"file": str(model)}}, measures=["oe"]))
    table = result.tables["sensitivity"].set_index("assumption")["mean_expected"]
    for assumption, x in [("as assumed", 0), ("x: 1 for all", 1)]:
        assert table[assumption] == approx(Model.load(model).predict(frame.assign(x=x), 5).mean())


def test_wrong_implementations_change_the_part_that_they_name():
    frame, elsewhere = people(), people(seed=4)
    models = {
        "right": {"fit": ["log(age)", "x"]},
        "line": {"copy": "right", "drop_transforms": True},
        "means": {"copy": "right", "means": {"age": 40}},
        "baseline": {"copy": "right", "baseline_survival": 0.5},
    }
    given = scenario(frame, models=models, measures=["oe"])
    result = run(given | {"derivation": given["cohort"] | {"file": elsewhere}})
    right, age = result.models["right"], elsewhere["age"].mean()
    (b_age, b_x), s0 = right.coefficients, right.baseline.survival(5)
    x = b_x * (frame["x"] - elsewhere["x"].mean())
    lp = b_age * (np.log(frame["age"]) - np.log(elsewhere["age"]).mean()) + x
    expected = {
        "line": 1 - s0 ** np.exp(b_age / age * (frame["age"] - age) + x),
        "means": 1 - s0 ** np.exp(b_age * np.log(frame["age"] / 40) + x),
        "baseline": 1 - 0.5 ** np.exp(lp),
    }
    for name, risk in expected.items():
        assert rows(result, name).loc["mean_expected", "estimate"] == approx(risk.mean())


def test_a_model_fitted_to_the_same_people_is_called_apparent():
    given = scenario(people(), models={"own": {"fit": ["age", "x"]}}, measures=["gnd"])
    result = run(given | {"derivation": given["cohort"]})
    assert "own is apparent" in result.findings[1]
    assert rows(result, "own").loc["gnd_loglog_df", "estimate"] == 8


def at_two_horizons(**keys):
    frame, names = people(), ("old", "new")
    frame = frame.assign(**{f"{name}3": 1 - (1 - frame[name]) ** (3 / 5) for name in names})
    return scenario(frame, models={n: {"risk": {3: f"{n}3", 5: n}} for n in names}, **keys)


def test_a_grid_labels_its_rows():
    result = run(at_two_horizons(measures=["oe"], vary={"horizon": [3, 5]}))
    observed = result.results.query("measure == 'observed' and model == 'new'")
    assert observed["horizon"].tolist() == [3, 5]
    assert observed["estimate"].is_monotonic_increasing
    assert len(result.report.headline.shown) == 4


def test_the_report_of_a_grid_covers_every_setting():
    given = at_two_horizons(measures=["oe", "net_benefit"], subgroups=["sex"])
    result = run(given | {"vary": {"threshold": [0.2, 0.3], "horizon": [3, 5]}}, report=True)
    alone = run(given | {"threshold": 0.3, "horizon": 5})
    for name in ("calibration", "decisions", "subgroup_calibration"):
        last = result.tables[name].query("threshold == 0.3 and horizon == 5")
        assert last["estimate"].tolist() == alone.tables[name]["estimate"].tolist()
        assert len(result.table(name)) == 4 * len(alone.table(name))
    assert f"With horizon 5. {alone.findings[0]}" in result.findings
    said = result.report.methods  # once, but for each model's second column
    assert len(set(said)) == len(said) == len(alone.report.methods) + 2
    assert {f"decision_curve_{number}" for number in range(1, 5)} <= set(result.figures)
    curves = result.tables["decision_curve"]
    assert curves["threshold (setting)"].nunique() == 2 < curves["threshold"].nunique()


def test_each_setting_of_a_grid_keeps_its_fitted_model():
    models, vary = {"own": {"fit": ["age"]}}, {"models.own.fit": [["age"], ["age", "x"]]}
    given = scenario(people(), models=models, measures=["oe"], vary=vary)
    result = run(given | {"derivation": given["cohort"]})
    assert [len(model.coefficients) for model in result.models.values()] == [1, 2]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"horizon": 40}, r"horizon: the horizon is past(.|\n)*is 40 and the longest"),
        ({"horizon": None}, "needs a horizon"),
        ({"horizon": 1e-9}, "no events by the horizon"),
        ({"threshold": 1}, "threshold"),
        ({"risk_categories": [0.3, 0.1]}, "rising order"),
        ({"measures": ["hosmer_lemeshow"]}, "does not suit"),
        ({"subgroups": ["x"]}, "cut"),
        ({"subgroups": ["sex", "sex"]}, "given twice"),
        ({"subgroups": ["sx"]}, 'Did you mean "sex"'),
        ({"models": {"a": {"risk": "age"}}}, "percent: true"),
        ({"models": {"a": {"rsk": "old"}}}, 'Did you mean "risk"'),
        ({"models": {"a": "old"}}, "risk: COLUMN"),
        ({"models": {"a": {"fit": ["age"]}}}, "derivation"),
        ({"models": {"a": {"copy": "b"}}}, 'no model above is called "b"'),
        ({"age_bands": {"age": "sex"}}, "ages must be numbers"),
    ],
)
def test_bad_settings_are_found_by_check(keys, message):
    with pytest.raises(InputError, match=message):
        recalsim.check(scenario(people(300), **keys))


def test_forgotten_follow_up_is_not_taken_for_a_binary_outcome(tmp_path):
    people(300).to_csv(path := tmp_path / "cohort.csv", index=False)
    refused = validate(
        path, "--event", "event", "--horizon", 5, "--risk", "new", "--out", tmp_path / "out"
    )
    assert (refused.exit_code, "with --time" in refused.output) == (2, True)
    stated = run(scenario(people(300), {"time": None}, measures=["oe"]))
    assert "the outcome is binary" in stated.findings[1]


def test_sites_with_a_handful_of_events_are_not_pooled():
    frame = people().assign(site=np.arange(1500) % 100)
    result = run(scenario(frame, sites="site", measures=["oe"]))
    assert not result.results["subgroup"].str.startswith("pooled").any()
    assert any("nothing is pooled" in finding for finding in result.findings)


def test_follow_up_in_days_is_not_taken_for_years():
    frame = people(300).assign(time=lambda f: 365 * f["time"], sbp=130, tc_hdl_ratio=4)
    cohort = {"assume": {"smoker": 0, "diabetes": 0, "ecg_lvh": 0}}
    models = {"f": {"published": "framingham_1991_cvd"}}
    with pytest.raises(InputError, match="counts time in years"):
        recalsim.check(scenario(frame, cohort, models=models))


def test_a_synthetic_cohort_in_strata_with_gaps_that_go_together():
    predictors = {name: {"mean": 0, "sd": 1, "missing": 0.3, "hazard_ratio": 2} for name in "xz"}
    strata = {
        level: {"n": 5000, "risk": risk, "predictors": predictors, "missing_correlation": 0.9}
        for level, risk in [("a", 0.1), ("b", 0.3)]
    }
    cohort = {"by": "group", "strata": strata}
    models = {"local": {"fit": ["x", "z"], "by": "group"}}
    given = scenario(None, models=models, derivation=cohort, subgroups=["group"], measures=["oe"])
    given["cohort"] = cohort
    frame, result = recalsim.generate(given, "cohort"), run(given)
    assert frame["x"].isna().mean() == approx(0.3, abs=0.02)
    # Were the gaps independent, 49% would be complete.
    assert rows(result, "local").loc["n", "estimate"] == len(frame.dropna()) > 6000
    assert not frame.equals(recalsim.generate(given, "derivation"))
    for level, risk in [("a", 0.1), ("b", 0.3)]:
        found = rows(result, "local", f"group: {level}")["estimate"]
        assert found[["observed", "mean_expected"]].tolist() == approx([risk] * 2, abs=0.03)
    assert "synthetic" in result.findings[0]


def validate(*arguments):
    return CliRunner().invoke(main, ["validate", *map(str, arguments), "--workers", "1"])


def test_the_command_needs_no_scenario_file(tmp_path, model):
    frame = people().assign(new=lambda f: 100 * f["new"], event=lambda f: f["event"] + 1)
    frame.to_csv(path := tmp_path / "cohort.csv", index=False)
    common = [path, "--time", "time", "--event", "event", "--horizon", 5, "--no-report"]
    common += ["--risk", "new", "--model", model, "--out", tmp_path / "out"]
    codes = ["--event-code", 2, "--censored-code", 1]
    for extra, remedy in [([], "--event-code"), (codes, "--percent")]:
        refused = validate(*common, *extra)
        assert (refused.exit_code, remedy in refused.output) == (2, True)
    assert validate(*common, *codes, "--percent", "--subgroup", "sex").exit_code == 0
    results = pd.read_csv(tmp_path / "out" / "results.csv").query("measure == 'mean_expected'")
    assert results["estimate"].iloc[0] == approx(frame["new"].mean() / 100)
    assert results["model"].tolist() == ["new", "local"] * 3
    assert "nothing to validate" in validate(DATA / "gbsg.csv", "--event", "event").output


def test_the_report_keeps_labels_as_text_and_holds_no_persons_row(tmp_path):
    frame = people().replace({"sex": {"male": "<script>$x$"}})
    models = {"_old <b>": {"risk": "old"}, "=new $\\alpha$": {"risk": "new"}}
    keys = {"subgroups": ["sex"], "age_bands": {"sex": "sex", "width": 10}, "population": 1e6}
    result = run(scenario(frame, models=models, **keys), report=True)
    page = result._repr_html_()
    assert "<script>$" not in page
    assert "_old &lt;b&gt;" in page
    assert set(result.figures) == {
        *("calibration", "calibration_by_subgroup", "calibration_by_age", "risk_by_age", "roc"),
        *("risk_distribution", "decision_curve", "how_often_that_high", "forest_subgroups"),
        "flow",
    }
    assert max(map(len, result.tables.values())) < 500
    often = result.tables["how_often_that_high"].query("model == '_old <b>'").iloc[40]
    assert often["people"] == approx(1e6 * (frame["old"] >= often["threshold"]).mean())


@pytest.mark.slow
def test_the_registry_has_the_published_characteristics():
    result = run("registry-validation")
    recorded = result.tables["completeness"].set_index(["group", "column"])["percent_recorded"]
    for sex, n, risk, complete in [
        ("female", 542_987, 0.0655, 26.9),
        ("male", 529_813, 0.0987, 25.5),
    ]:
        found = rows(result, "Local", f"sex: {sex}")["estimate"]
        assert found[["n", "observed"]].tolist() == approx([n, risk], abs=0.003)
        assert recorded[f"sex: {sex}", "all of these"] == approx(complete, abs=1.5)
    assert rows(result, "Framingham").loc["oe_ratio", "upper"] < 0.9
    assert rows(result, "Local").loc["oe_ratio", "estimate"] == approx(1, abs=0.03)


@pytest.mark.slow
def test_each_wrong_implementation_puts_more_people_at_high_risk():
    result = run("wrong-implementation")
    shares = result.results.query("measure == 'high_risk_share' and subgroup == 'all'")
    correct, *wrong = shares["estimate"]
    assert correct < min(wrong) < max(wrong) == wrong[-1]


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("calibration_slope", (1.15, 1.0006, 1.3), "risks may be too alike, or nearly right"),
        ("calibration_slope", (1.4, 1.2, 1.6), "risks are too alike"),
        ("calibration_slope", (-1, -1.5, -0.5), "risks run the wrong way"),
        ("oe_ratio", (0.76, 0.7, 0.83), "risks are too high"),
        ("oe_ratio", (1.03, 1.02, 1.04), "any error is small"),
        ("oe_ratio", (0.9, 0.7, 1.2), "there is no clear error"),
    ],
)
def test_a_finding_follows_the_whole_interval(name, value, words):
    assert error_in_words(name, Estimate(value[0], 0.1, *value[1:])) == words
