import math

import numpy as np
import pandas as pd
import pytest

import recalsim
from recalsim import InputError, RiskModel
from recalsim.cohorts.life_table import risks_from_rates
from recalsim.cohorts.stand_ins import StandIns
from recalsim.scenario.shipped import FOLDER
from recalsim.studies.recalibration import country
from scenarios import cli, estimates, shipped

approx = pytest.approx
COUNTRY = pd.read_csv(FOLDER / "data" / "synthetic-country.csv")
MEANS = COUNTRY.dropna().filter(["sex", "age", "sbp", "tc_mmol", "hdl_mmol", "smoker", "diabetes"])
MIDDLES = MEANS.assign(age=MEANS["age"].str[:2].astype(float) + 2.5)
RATES = {"rate": "cvd_deaths", "competing_rate": "other_deaths", "per": 100_000}
RATES["multiplier"] = "events_per_death"
SCORE2, RAW = RiskModel.load("score2"), RiskModel.load("score2_uncalibrated")
EXACT = MEANS.assign(risk=SCORE2.predict(MIDDLES.assign(region="very_high")))
PLAIN = COUNTRY.drop(columns=COUNTRY.filter(like="_sd").columns)


def scenario(table, model="score2_uncalibrated", top=None, **keys):
    cohort = {"statistics": table} | (keys or RATES)
    given = {"models": {"m": {"published": model}}, "cohorts": {"c": cohort}}
    return {"study": "recalibration", "horizon": 10} | given | (top or {})


def run(*args, **keys):
    return recalsim.run(scenario(*args, **keys))


def moved(table):
    return next(country.moves(recalsim.check(scenario(table)).grid.first))


def people(n=3000, seed=1):
    """Drawn as the synthetic country describes them, n to a row."""
    rng, rows = np.random.default_rng(seed), COUNTRY.dropna()
    frame = rows.loc[rows.index.repeat(n)].reset_index(drop=True)
    frame["band"] = frame["age"]
    frame["age"] = frame["band"].str[:2].astype(float) + rng.uniform(0, 5, len(frame))
    for name in ("sbp", "tc_mmol", "hdl_mmol"):
        frame[name] = rng.normal(frame[name], frame[f"{name}_sd"]).clip(0.3 * frame[name])
    for name in ("smoker", "diabetes"):
        frame[name] = (rng.random(len(frame)) < frame[name]).astype(int)
    return frame


def stated(result):
    return list(result.tables["fit"].query("model == 'SCM'")["observed"])


def test_one_regions_score2_becomes_anothers(tmp_path):
    EXACT.to_csv(tmp_path / "table.csv", index=False)
    (tmp_path / "s.yaml").write_text(
        "study: recalibration\nhorizon: 10\nmodels: {low: {published: score2}}\ncohorts:\n"
        "  east: {statistics: table.csv, risk: risk, assume: {region: low}}\n"
    )
    done = cli("run", tmp_path / "s.yaml", "--out", tmp_path / "out")
    assert done.exit_code == 0, done.stderr
    saved, frame = RiskModel.load(tmp_path / "out/models/low-east-RATES.yaml"), people(50)
    assert list(saved.predict(frame)) == approx(
        list(SCORE2.predict(frame.assign(region="very_high"))), abs=1e-9
    )
    for name in ("calculator.html", "figures/risk_chart.svg", "figures/sensitivity.svg"):
        assert (tmp_path / "out" / name).stat().st_size > 1000
    assert "the risk at its mean risk factors" in (tmp_path / "out/report.html").read_text()


def test_the_published_scales_are_found_again():
    scales = run(EXACT, risk="risk").tables["scales"]
    assert list(scales["intercept"]) == approx([0.9412, 0.5836])
    assert list(scales["slope"]) == approx([0.8329, 0.8294])


def test_a_survey_gives_the_scales_from_mean_risks():
    survey = people(40).assign(w=lambda f: 1 + f["smoker"])
    survey["risk"] = SCORE2.predict(survey.assign(region="high")) * survey["w"]
    sums = survey.groupby(["sex", "band"])[["risk", "w"]].sum()
    table = (sums["risk"] / sums["w"]).rename("risk").rename_axis(["sex", "age"]).reset_index()
    result = run(table, risk="risk", survey={"file": survey, "weights": "w"})
    assert list(result.tables["scales"]["intercept"]) == approx([0.571, 0.3207])
    assert list(result.tables["scales"]["slope"]) == approx([0.9369, 0.936])
    assert any("people in the survey" in finding for finding in result.findings)


def surveyed(survey, **keys):
    table = people(1)[["sex", "band"]].drop_duplicates().rename(columns={"band": "age"})
    table["risk"] = 0.02 + 0.01 * table.groupby("sex").cumcount()
    return run(table, risk="risk", survey={"file": survey, **keys})


def test_what_is_assumed_of_a_survey_is_kept_in_the_model():
    result = surveyed(people(40).drop(columns="hdl_mmol"), assume={"hdl_mmol": 1.0})
    assert all("hdl_mmol" not in model.inputs for model in result.models.values())


def test_what_a_table_assumes_may_not_vary_in_its_survey():
    table = pd.DataFrame({"age": ["50-54", "55-59", "60-64"], "risk": [0.03, 0.04, 0.06]})
    keys = {"risk": "risk", "assume": {"sex": "male"}}
    with pytest.raises(recalsim.InputError, match="varies in the survey"):
        run(table, survey={"file": people(40)}, **keys)
    assert run(table, survey={"file": people(40).query("sex == 'male'")}, **keys).models


def test_a_surveys_unused_weights_are_doubted():
    survey = people(40).assign(sampling_weight=2.0)
    assert any("nobody is weighted" in doubt for doubt in surveyed(survey).doubts)
    assert not any("weighted" in d for d in surveyed(survey, weights="sampling_weight").doubts)


def test_a_lower_mean_leaves_positive_values_positive():
    lower = StandIns({"crp": np.array([0.1, 5.9])}, np.zeros(2, int), np.ones(2))
    values = lower.shifted("crp", -0.15, share=False).columns["crp"]
    assert list(values) == approx([0.095, 5.605])


def test_a_life_table_by_hand():
    # The rates double every five years, from 0.002 and 0.006 at 42.5, and a quarter are events.
    table = pd.DataFrame(
        {"age": ["40–44", "45 to 49", "50-54"], "cvd": [2, 4, 8], "other": [12, 24, 48]}
    )
    table = table.assign(sex="M", sbp=130, tc_mmol=5, hdl_mmol=1.2, smoker=0.3, diabetes=0.1)
    keys = {"rate": "cvd", "competing_rate": "other", "per": 2000, "multiplier": 2}
    risks = [-math.expm1(-rate * 15 / math.log(2)) / 4 for rate in (0.008, 0.016, 0.032)]
    assert stated(run(table, **keys)) == approx(risks, rel=1e-4)
    assert stated(run(table, **keys, ageing=False))[0] == approx(-math.expm1(-0.08) / 4)


@pytest.mark.parametrize(("width", "horizon"), [(5, 10), (10, 5), (20, 10)])
def test_the_width_of_the_bands_does_not_move_the_risks(width, horizon):
    ages = np.arange(30.05, 90, 0.1).reshape(-1, 10 * width)
    rates = 0.001 * np.exp(0.08 * (ages - 60))
    true = -np.expm1(-rates * math.expm1(0.08 * horizon) / 0.08)
    table = rates.mean(axis=1), np.zeros(len(ages)), ages.mean(axis=1), horizon
    assert risks_from_rates(*table, ageing=True, closed=True) == approx(true.mean(axis=1), rel=0.01)


def test_rates_run_straight_from_a_band_with_no_event():
    table = np.array([0, 0.002, 0.004]), np.zeros(3), np.array([42.5, 47.5, 52.5]), 5
    assert risks_from_rates(*table, ageing=True, closed=True)[0] == approx(-math.expm1(-0.005))


def test_the_findings_name_the_ages_that_were_fitted():
    assert run(COUNTRY).findings[0].startswith("At ages 40-69, the statistics put")


@pytest.mark.parametrize(("top", "within"), [(85, 0.02), (70, 0.03), (65, 0.09)])
def test_an_open_last_band_gives_about_what_finer_ones_do(top, within):
    def table(last):
        age = np.arange(40.05, 100, 0.1)
        other = 0.003 * np.exp(0.09 * (age - 50))
        alive, band = np.exp(-0.14 * other.cumsum()), (age // 5 * 5).clip(max=last).astype(int)
        rates = pd.DataFrame({"cvd": 0.002 * np.exp(0.07 * (age - 50)), "other": other, "n": 1})
        sums = rates.mul(alive, axis=0).groupby(band).sum()
        names = [f"{a}-{a + 4}" if a < last else f"{a}+" for a in sums.index]
        means = {"sbp": 130, "tc_mmol": 5, "hdl_mmol": 1.2, "smoker": 0.3, "diabetes": 0}
        return sums.div(sums.n, axis=0).assign(age=names, sex="M", **means)

    frame = people(20).query("sex == 'male' and age < 70")
    fine, coarse = (
        run(table(last), rate="cvd", competing_rate="other").models["m-c-RATES"].predict(frame)
        for last in (95, top)
    )
    assert coarse.mean() == approx(fine.mean(), rel=within)


@pytest.mark.parametrize("variant", ["RATES", "LOCAL_MEANS", "GLOBORISK"])
def test_the_sexes_are_updated_apart_though_each_row_mixes_their_strata(variant):
    rows = {"sex": ["female"] * 2 + ["male"] * 2, "age": [52.5, 57.5] * 2, "sbp": 130}
    rows |= {"tc_mgdl": 200, "hdl_mgdl": 50, "smoker": 0, "diabetes": 0, "bp_treated": 0}
    frame = pd.DataFrame(rows).assign(race="white")
    risk = RiskModel.load("pce_2013").predict(frame) * [0.5, 0.5, 1.3, 1.3]
    table = frame.drop(columns="race").assign(race_black=1e-6, risk=risk)
    (model,) = run(table, "pce_2013", {"variants": [variant]}, risk="risk").models.values()
    assert list(model.predict(frame)) == approx(list(risk), rel=0.05)


def test_rates_keep_their_trend_past_the_last_band():
    ages = np.arange(42.5, 90, 5)
    rate = 1e-3 * np.exp(0.08 * (ages - 40))
    whole = risks_from_rates(rate, rate, ages, 10, ageing=True, closed=True)
    short = risks_from_rates(rate[:6], rate[:6], ages[:6], 10, ageing=True, closed=True)
    assert short == approx(whole[:6])
    assert "the rates end at age 70" in run(PLAIN.dropna()).doubts[0]


def test_sds_give_the_mean_risk_of_real_people_and_means_alone_overstate_it():
    every, frame = {"variants": ["RATES", "GLOBORISK", "LOCAL_MEANS"]}, people()
    for table, low, high in ((COUNTRY, 0.99, 1.01), (PLAIN, 1.08, math.inf)):
        result = run(table, top=every)
        wanted = np.average(stated(result), weights=COUNTRY.dropna()["population"])
        for model in result.models.values():
            mean = np.average(model.predict(frame), weights=frame["population"])
            assert low < mean / wanted < high


def test_globorisk_and_the_framingham_method_by_hand():
    result = run(EXACT, risk="risk", top={"variants": ["GLOBORISK", "LOCAL_MEANS"]})
    globorisk, framingham = result.models.values()
    assert list(globorisk.predict(MIDDLES)) == approx(list(EXACT["risk"]))
    # A woman of 62.5 who smokes, and has the other means of her band.
    row, risk = MIDDLES.iloc[[4]], EXACT["risk"].iloc[4]
    ratio = math.exp((0.7744 - 0.1088 * 0.5) * (1 - row["smoker"].item()))
    assert globorisk.predict(row.assign(smoker=1)).item() == approx(1 - (1 - risk) ** ratio)
    women = MIDDLES[:6]
    lp = np.log(-np.log1p(-RAW.predict(women)))
    by_hand = 1 - (1 - EXACT["risk"][:6].mean()) ** np.exp(lp - lp.mean())
    assert list(framingham.predict(women)) == approx(list(by_hand))


def test_each_error_is_the_same_as_a_table_that_has_it():
    top = {"threshold": 0.1, "errors": {"means": {"sbp": 5, "smoker": 0.05}}}
    result = run(PLAIN, top=top)
    errors = result.tables["sensitivity"].set_index(["statistic", "error"])["mean_risk"]
    move = moved(PLAIN)
    for key, wrong in {
        ("multiplier", "+20%"): {"events_per_death": PLAIN["events_per_death"] * 1.2},
        ("competing rates", "−10%"): {"other_deaths": PLAIN["other_deaths"] * 0.9},
        ("mean sbp", "−5"): {"sbp": PLAIN["sbp"] - 5},
        ("mean smoker", "+0.05"): {"smoker": PLAIN["smoker"] + 0.05},
    }.items():
        (model,) = run(PLAIN.assign(**wrong)).models.values()
        assert errors[key] == approx(move.mean(move.risk(model)))


STARTS = PLAIN["age"].str[:2].astype(int)
ENDS = STARTS.where(STARTS < 85)


@pytest.mark.parametrize(
    "table",
    [
        PLAIN.assign(age=PLAIN["age"].str.replace("-", "–") + " years"),
        PLAIN.assign(age=[f"{a} to {a + 5}" if a < 85 else "85 and over" for a in STARTS]),
        PLAIN.drop(columns="age").assign(age_from=STARTS, age_to=ENDS + 4),
        PLAIN.drop(columns="age").assign(**{"From": STARTS, "To": ENDS + 5}),
        PLAIN.drop(columns="age").assign(age_from=STARTS),
        PLAIN.rename(columns={"age": "Age group"}).assign(sex=PLAIN["sex"].str[0].str.upper()),
        PLAIN.assign(age=STARTS + 2.5),
        PLAIN.sample(frac=1, random_state=1),
    ],
)
def test_bands_as_people_type_them(table):
    assert moved(table).table.risks() == approx(moved(PLAIN).table.risks())


@pytest.mark.parametrize(
    ("table", "keys", "message"),
    [
        (PLAIN.drop(index=12), {}, "the band 50-54 is missing for male"),
        (PLAIN.drop(index=[2, 12]), {}, "the band 50-54 is missing for female"),
        (PLAIN.drop(index=10), {}, "the band 40-44 is missing for male"),
        (PLAIN.assign(age=STARTS + 2.5).drop(index=[2, 12]), {}, "the band 50-54 is missing"),
        (PLAIN.replace({"45-49": "45-54"}), {}, "45-54 and 50-54 overlap for female"),
        (PLAIN.replace({"45-49": "45-50"}), {}, "45-50 and 50-54 overlap"),
        (pd.concat([PLAIN, PLAIN[:1]]), {}, "40-44 is given twice"),
        (PLAIN.replace({"85+": "All ages"}), {}, '"All ages" is not an age band'),
        (PLAIN, {"per": 1}, "no annual rate per 1: the rates are in another unit"),
        (PLAIN, {"per": 1e7}, "may be in another unit"),
        (PLAIN, {"per": 1e4}, "may be in another unit"),
        (PLAIN.assign(other_deaths=PLAIN["other_deaths"] / 10), {}, "times the usual death rate"),
        (PLAIN, {"per": 1e6}, "may be in another unit"),
        # A tenfold slip in a country of high risk leaves the event's rates credible.
        (PLAIN, {"per": 1e6, "multiplier": 9}, "times the usual death rate"),
        (PLAIN.eval("cvd_deaths = cvd_deaths * population / 3e5 + 50"), {}, "holds no counts"),
        (COUNTRY.eval("sbp_sd = sbp_sd / 20"), {}, "not standard errors"),
        (COUNTRY.eval("tc_mmol_sd = tc_mmol_sd * 38.67"), {}, "in the mean's unit"),
        (PLAIN.assign(smoker=PLAIN["smoker"] * 100), {}, "percent: true"),
        (PLAIN.assign(tc_mmol=PLAIN["tc_mmol"] * 38.67), {}, "another unit"),
        (PLAIN.assign(sbp=PLAIN["sbp"].mask(STARTS == 50)), {}, 'column "sbp" has a gap'),
        (PLAIN, {"risk": "smoker"}, 'either "risk" or "rate"'),
        (pd.concat([PLAIN] * 101), {}, "over 2,000 rows"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(table, keys, message):
    with pytest.raises(InputError, match=message):
        recalsim.check(scenario(table, **RATES | keys))


def test_a_survey_and_a_register_are_matched_group_by_group():
    # The register's risks are 1/4 and 1/2, and the survey has the levels in another order.
    register = pd.DataFrame(
        {"g": ["a", "b"] * 200, "x": 0.0, "event": [1, 1, 0, 1, 0, 0, 0, 0] * 50}
    )
    survey = register.assign(x=np.tile([1.0, 2, 3, 4], 100), event=1 - register["event"])
    survey["g"] = pd.Categorical(survey["g"], ["b", "a"])
    model = {"form": "logistic", "intercept": -1, "terms": {"x": 0.3}}
    lent = {"by": "g", "rates_from": "register", "means_from": "survey"}
    result = recalsim.run(
        {
            "study": "recalibration",
            "models": {"m": {"model": model}},
            "cohorts": {"c": survey.assign(x=-survey["x"]), "register": register, "survey": survey},
            "transport": [{"from": "m", "to": "c"}],
            "variants": [{"RATES": lent}, {"GLOBORISK": lent}],
            "measures": ["oe"],
        }
    )
    for learnt in result.models.values():
        risk = learnt.predict(survey)
        assert [risk[survey["g"] == g].mean() for g in "ab"] == approx([0.25, 0.5])


def test_a_category_that_the_table_lacks_can_be_assumed():
    with pytest.raises(InputError, match=r"assume: \{region: low\}"):
        recalsim.check(scenario(PLAIN, "score2"))


def test_deaths_with_no_multiplier_are_doubted():
    keys = {key: value for key, value in RATES.items() if key != "multiplier"}
    assert "count deaths alone" in run(PLAIN, **keys).doubts[0]
    assert not run(PLAIN, **keys, multiplier=1).doubts


def smoking(table, **keys):
    terms = {"age": {"coefficient": 0.07, "mean": 55}}
    terms |= {f'smoking == "{k}"': {"coefficient": b, "mean": 0} for k, b in LEVELS.items() if b}
    model = {"form": "cox", "terms": terms, "baseline_survival": {5: 0.98, 10: 0.95}}
    model["inputs"] = {"smoking": {"levels": list(LEVELS)}}
    top = {"models": {"m": {"model": model}}, "variants": ["GLOBORISK"]}
    return run(table, top=top | keys.pop("top", {}), **keys)


LEVELS = {"never": 0, "former": 0.3, "current": 0.9}
SHARES = PLAIN.dropna().assign(smoking_former=0.25, smoking_current=PLAIN["smoker"])


def test_the_levels_of_a_category_may_be_shares():
    (model,) = smoking(SHARES.assign(risk=EXACT["risk"]), risk="risk").models.values()
    lp = 0.25 * 0.3 + SHARES["smoker"] * 0.9
    by_hand = 1 - (1 - EXACT["risk"]) ** np.exp(0.3 - lp)
    assert list(model.predict(MIDDLES.assign(smoking="former"), 10)) == approx(list(by_hand))
    with pytest.raises(InputError, match="do not add up to 1"):
        smoking(SHARES.assign(smoking_never=0.1))


def test_rates_give_a_model_for_each_horizon_and_risks_do_not():
    both = smoking(SHARES, top={"horizon": [5, 10]}).models
    for horizon in (5, 10):
        (alone,) = smoking(SHARES, top={"horizon": horizon}).models.values()
        assert both[f"m-c-GLOBORISK-horizon {horizon}"].to_yaml() == alone.to_yaml()
    with pytest.raises(InputError, match="for one horizon"):
        smoking(SHARES.assign(risk=EXACT["risk"]), risk="risk", top={"vary": {"horizon": [5, 10]}})


def test_an_sd_is_converted_as_its_mean_is():
    table = COUNTRY.assign(chol=COUNTRY["tc_mmol"] / 0.02586, chol_sd=1.05 / 0.02586)
    table = table.drop(columns=["tc_mmol", "tc_mmol_sd"]).assign(year=2019)
    table = pd.concat([table, table.assign(year=2020)])
    keys = {"columns": {"tc_mmol": {"column": "chol", "unit": "mg/dL"}}}
    scales = run(table, **RATES | keys, eligibility=["year == 2019"]).tables["scales"]
    assert list(scales["slope"]) == approx(list(run(COUNTRY).tables["scales"]["slope"]), rel=1e-4)


def test_a_model_fitted_on_people_is_moved_to_each_sex():
    home = people(100)[["age", "sbp", "smoker"]]
    time = np.random.default_rng(2).exponential(60 / np.exp(0.06 * (home["age"] - 55)))
    home = home.assign(time=time.clip(max=12), event=(time < 12).astype(int))
    given = scenario(EXACT, risk="risk", top={"terms": ["age", "sbp", "smoker"], "models": {}})
    given["cohorts"]["home"] = home
    model = recalsim.run(given).models["home-c-RATES"]
    assert list(model.predict(MIDDLES)) == approx(list(EXACT["risk"]), rel=0.05)


@pytest.mark.slow
def test_mean_risk_is_met_unless_the_statistics_are_of_other_people():
    result = recalsim.run(shipped("mismatched-statistics", measures=["oe"]), replicates=100)
    oe = estimates(result, "model").xs("oe_ratio", level="measure")
    assert (oe[["RATES", "GLOBORISK", "LOCAL_MEANS"]] - 1).abs().max() < 0.02
    assert oe.filter(like="AT_MEANS").max() < 0.92
    assert oe.filter(like="VOLUNTEERS").max() < 0.92
    # The register's risk is 10% for 8%.
    assert oe["LOCAL_BOTH"] == approx(0.8 * oe["LOCAL_VOLUNTEERS"], rel=0.03)


def test_annual_rates_refuse_a_horizon_in_months():
    with pytest.raises(InputError, match="horizon in years"):
        run(COUNTRY, top={"time_unit": "months"})


@pytest.mark.parametrize(("closed", "opened"), [("40-44", "<45"), ("65-69", "65+")])
def test_a_guess_at_the_age_of_an_open_band_bends_no_line(closed, opened):
    table = EXACT.assign(risk=EXACT.risk.mask(EXACT.age == closed, 1.5 * EXACT.risk))
    result = run(table.replace(closed, opened), risk="risk")
    assert list(result.models["m-c-RATES"].predict(MIDDLES)) == approx(list(EXACT.risk))


def test_bands_that_give_only_their_starts_are_all_as_wide():
    result = run(EXACT.assign(age_from=MIDDLES.age - 2.5).drop(columns="age"), risk="risk")
    assert "the last band was taken to end at age 70" in result.doubts[0]
    assert stated(result) == approx(stated(run(EXACT, risk="risk")))
