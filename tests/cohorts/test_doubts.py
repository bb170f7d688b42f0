"""Data that do not mean what they seem. tests/data/README.md has the right values' sources."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cohort_files import load

import recalsim
from recalsim.cohorts import CohortFile, Need, load_cohort, model_needs
from recalsim.doubts import collecting
from recalsim.errors import InputError
from scenarios import cli

approx = pytest.approx
FILES = Path(__file__).parents[1] / "data" / "doubtful"
BMI = "framingham_2008_bmi"
TIMED = f"--time years --event cvd --horizon 10 --model {BMI}"
TERMS = ["age", "sex", "sbp", "smoker", "diabetes"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def validate(file, options, *more):
    """The estimates and the doubts, as saved. A refusal comes as its message."""
    arguments = [*options.split(), *more, "--out", "out", "--overwrite", "--no-report"]
    outcome = cli("validate", FILES / f"{file}.csv", *arguments)
    if outcome.exit_code:
        assert outcome.exit_code == 2
        return outcome.stderr
    doubts = json.loads(Path("out/run.json").read_text())["doubts"]
    first = " ".join(outcome.stdout.split("\n- ", 1)[1].split())
    assert first.startswith(doubts[0][:60] if doubts else "The cohort has")
    return pd.read_csv("out/results.csv").set_index("measure")["estimate"], doubts


def oe(file, options, *more):
    estimates, doubts = validate(file, options, *more)
    assert doubts == []
    return approx(estimates["oe_ratio"], abs=0.002)


def clean():
    """600 synthetic people with nothing wrong."""
    frame = pd.read_csv(FILES / "recalibration-time-unit.csv").rename(columns={"cvd": "event"})
    return frame.assign(time=frame.pop("months") / 12)


def doubts_of(frame, needs=TERMS, **settings):
    with collecting() as doubts:
        load(frame, needs, **settings)
    return " ".join(doubts.found)


def studies(frame, **settings):
    cohort = {"file": frame, "time": "time", "event": "event"} | settings
    model = {"published": BMI}
    each = {
        "validation": {"cohort": cohort, "models": {"m": model}},
        "recalibration": {"cohorts": {"a": cohort}, "models": {"m": model}},
        "marker": {"cohort": cohort, "model": model, "markers": ["bmi * smoker"], "replicates": 20},
        "development": {
            "cohort": cohort,
            "terms": TERMS,
            "methods": {"m": {"score": model}, "c": "logistic"},
        },
        "design": {"plan": "recalibration", "cohort": cohort, "model": model},
    }
    return {name: {"study": name, "horizon": 10} | keys for name, keys in each.items()}


def run(scenario):
    return recalsim.run(scenario, report=False, workers=1)


@pytest.mark.parametrize("study", studies(None))
def test_every_study_stops_at_months_and_starts_with_its_doubts(study):
    frame = clean()
    with pytest.raises(InputError, match="counts time in years, but age plus follow-up"):
        recalsim.check(studies(frame.assign(time=frame.time * 10))[study])
    frame.loc[597:, "time"], frame.loc[:49, "age"] = -1, np.arange(50) % 10 + 20
    result = run(studies(frame, impossible="leave_out")[study] | {"replicates": 20})
    assert result.findings[: len(result.doubts)] == result.doubts
    assert "3 people were left out" in result.doubts[0]
    assert "50 of 597 rows have age outside" in result.doubts[1]
    assert "including angina" in " ".join(result.findings)


def test_follow_up_in_months():
    options = TIMED.replace("years", "months")
    assert "--time-unit months" in validate("follow-up-in-months", options)
    assert oe("follow-up-in-months", options, "--time-unit", "months") == 1.076
    assert validate("follow-up-in-months", options, "--time-unit", "years")[1] == []


def test_a_recalibration_in_months():
    cohort = {"file": FILES / "recalibration-time-unit.csv", "time": "months", "event": "cvd"}
    scenario = studies(None)["recalibration"] | {"cohorts": {"town": cohort}}
    with pytest.raises(InputError, match=r"counts time in years, but follow-up runs to 143\.9"):
        run(scenario)
    cohort["time"] = {"column": "months", "unit": "months"}
    (model,) = (m for name, m in run(scenario).models.items() if name.endswith("BASELINE"))
    man = {"sex": "male", "age": 72, "sbp": 170, "bmi": 33, "bp_treated": 1, "smoker": 1}
    assert model.predict(pd.DataFrame([man | {"diabetes": 1}]), 10)[0] == approx(0.967, abs=0.002)


def test_the_unit_of_time_is_doubted_where_no_model_names_one():
    frame = clean().assign(p=0.2)
    scenario = {"study": "validation", "horizon": 10, "models": {"p": {"risk": "p"}}}
    months = scenario | {"cohort": frame.assign(time=frame.time * 12), "measures": ["oe"]}
    assert "times the horizon of 10" in run(months).doubts[0]
    assert run(months | {"horizon": 120}).doubts == []
    with pytest.raises(InputError, match="times the horizon of 10"):
        run(scenario | {"cohort": frame.assign(time=frame.time * 365)})


def test_a_model_in_months_is_not_given_years():
    model = {"form": "cox", "horizon": 6, "baseline_survival": 0.9, "time_unit": "months"}
    model |= {"terms": {"smoker": 0.5}, "lp_mean": 0}
    scenario = studies(clean(), time={"column": "time", "unit": "years"})["validation"]
    with pytest.raises(InputError, match="counts time in months, but follow-up is in years"):
        run(scenario | {"horizon": 6, "models": {"m": {"model": model}}})


def test_two_people_at_the_horizon_give_no_auc():
    options = "--time years --event cvd --risk p --censoring independent --horizon"
    estimates, doubts = validate("auc-on-two-controls", options, "11.985")
    assert "only 2 of 600 people are followed to the horizon" in doubts[0]
    assert not {"auc", "brier", "specificity"} & set(estimates.dropna().index)
    assert estimates["harrell_c"] == approx(0.729, abs=0.001)
    estimates, doubts = validate("auc-on-two-controls", options, "10")
    assert (estimates["auc"], doubts) == (approx(0.757, abs=0.002), [])


@pytest.mark.parametrize("methods", [None, {"a": "logistic", "b": "gam"}])
def test_a_development_with_two_people_at_the_horizon(methods):
    scenario = {"study": "development", "cohort": clean(), "horizon": 11.98, "terms": TERMS}
    result = run(scenario | ({"methods": methods} if methods else {"replicates": 20}))
    assert "are followed to the horizon" in result.findings[0]
    assert result.results.query("measure == 'auc'")["estimate"].isna().all()


def test_a_censoring_flag_needs_its_code():
    options = "--time AVAL --event CNSR --horizon 10 --risk p"
    assert "--event-code 0, or 1" in validate("cnsr-flip", options)
    assert oe("cnsr-flip", options, "--event-code", "0") == 1.076
    assert "gives lower risks" in validate("cnsr-flip", options, "--event-code", "1")[1][0]


def test_a_reversed_flag_shows_at_the_end_of_follow_up():
    frame = clean().assign(event=lambda f: 1 - f.event)
    assert "of those followed longest" in doubts_of(frame)
    with pytest.raises(InputError, match=r"event: \[0\]"):
        load(frame.assign(time=frame.time.clip(upper=9), event=frame.event | (frame.time > 9)))


def test_risks_that_run_the_wrong_way():
    frame = pd.read_csv(FILES / "cnsr-flip.csv").assign(event=lambda f: f.CNSR, q=lambda f: 1 - f.p)
    assert "p gives lower risks" in doubts_of(frame, {"p": Need("risk")}, time=None)
    assert doubts_of(frame, {"q": Need("risk")}, time=None) == ""
    flipped = clean().drop(columns="time").assign(event=lambda f: 1 - f.event)
    needs = model_needs(recalsim.RiskModel.load(BMI))
    assert "gives lower risks" in doubts_of(flipped, needs, time=None)


def test_disease_at_entry():
    assert "55 of 170 events are at time 0" in validate("events-at-time-zero", TIMED)[1][0]
    assert oe("events-at-time-zero", TIMED, "--keep", "years > 0") == 0.739
    assert validate("events-at-time-zero", TIMED, "--confirm", "years")[1] == []


def test_the_horizon_must_end_a_period():
    def recorded(when):
        frame = clean().assign(time=lambda f: when(f.time))
        with collecting() as doubts:
            load_cohort(CohortFile(file=frame, time="time", event="event"), TERMS, horizon=5)
        return " ".join(doubts.found)

    assert recorded(np.ceil) == ""
    assert recorded(lambda time: time // 1 + 0.5) == ""
    with pytest.raises(InputError, match="events are at time 0, so some at"):
        recorded(np.floor)
    with pytest.raises(InputError, match="no event is recorded between"):
        recorded(lambda time: 3 * np.ceil(time / 3))


def test_repeated_visits():
    assert '"id" repeats: 811 rows have 300' in validate("repeated-visits", TIMED)
    assert "--repeats first" in validate("repeated-visits", TIMED, "--id", "id")
    for way in (["--id", "id", "--repeats", "first"], ["--keep", "period == 1"]):
        estimates, doubts = validate("repeated-visits", TIMED, "--censoring", "independent", *way)
        assert (estimates["n"], doubts) == (300, [])
        assert estimates["oe_ratio"] == approx(1.164, abs=0.002)
    doubts = validate("repeated-visits", TIMED, "--id", "id", "--repeats", "keep")[1]
    assert "811 rows belong to 300 people" in doubts[0]


def test_noise_in_repeated_rows_does_not_discriminate():
    cohort = {"file": FILES / "repeated-rows-in-folds.csv", "event": "event"}
    scenario = {"study": "development", "cohort": cohort, "terms": list("abcdef"), "folds": 5}
    scenario |= {"methods": {"Logistic": "logistic", "Forest": "forest"}}
    with pytest.raises(InputError, match='add "id: patient_id"'):
        run(scenario)
    cohort["id"] = "patient_id"
    result = run(scenario)
    assert "480 rows belong to 120 people" in result.findings[0]
    assert result.results.query("measure == 'auc'")["estimate"].between(0.35, 0.65).all()


def test_folds_and_resamples_keep_a_person_whole():
    frame = pd.concat([clean(), clean().head(200)]).assign(id=lambda f: "P" + f.id.astype(str))
    frame["sbp"] = frame.sbp.mask(frame.id.str.endswith("7"))
    cohort = load(frame, TERMS, id="id", missing="chained").by_time.completed[0]
    rng, people = np.random.default_rng(0), pd.Series(cohort.person)
    assert people.nunique() == 600
    copies = np.bincount(rows := cohort.resample(rng), minlength=800)
    assert (np.diff(rows) >= 0).all()
    assert pd.Series(copies).groupby(people).first().sum() == 600
    for labels in (copies, cohort.deal(cohort.event, 5, rng)):
        assert pd.Series(labels).groupby(people).nunique().eq(1).all()
        assert len(set(labels)) > 3


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".dta", ".xlsx"])
def test_identifiers_are_compared_whole_and_never_printed(suffix):
    def saved(frame):
        kind = {".dta": "stata", ".xlsx": "excel"}.get(suffix, suffix[1:])
        index = {"write_index" if kind == "stata" else "index": False}
        getattr(frame, f"to_{kind}")(f"a{suffix}", **index)
        return f"a{suffix}"

    frame = clean().drop(columns="id").assign(PatID=[str(10**18 + i) for i in range(600)])
    frame.loc[:40, "PatID"] = ""
    assert doubts_of(saved(frame)) == ""
    with pytest.raises(InputError, match='"PatID" repeats: 700 rows have 600') as raised:
        load(saved(pd.concat([frame, frame.tail(100)])), TERMS)
    assert "10000" not in str(raised.value)


@pytest.mark.parametrize("people", [300, 30_000])
def test_stacked_imputations_show_without_an_identifier(people):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(people, 2)).round(3), columns=["a", "b"])
    frame["event"] = rng.integers(2, size=people)
    filled = [frame.assign(b=frame.b.mask(frame.index % 3 == 0, frame.b + m)) for m in range(5)]
    assert "are copies of others" in doubts_of(pd.concat(filled), ["a", "b"], time=None)


def test_a_code_for_missing_stops_a_development():
    cohort = {"file": FILES / "code-999-for-missing.csv", "time": "years", "event": "cvd"}
    scenario = {"study": "development", "horizon": 10, "cohort": cohort, "terms": TERMS}
    with pytest.raises(InputError, match='18 of 600 values of "sbp" are exactly 999'):
        recalsim.check(scenario)
    assert doubts_of(cohort["file"], confirm="sbp", time="years", event="cvd") == ""
    cohort["columns"] = {"sbp": {"missing_codes": 999}}
    model = run(scenario | {"replicates": 20}).models["model"]
    sbp = model.coefficients[list(model.terms.names).index("sbp")]
    assert np.exp(20 * sbp) == approx(1.489, abs=0.001)


@pytest.mark.parametrize(
    "codes", [[999], [-9], [0], [-1], [888, 999], [-7, -8, -9], [9999.9]], ids=str
)
def test_codes_are_found_behind_a_conversion_or_a_formula(codes):
    frame = clean().astype({"sbp": float})
    frame.loc[:29, "sbp"] = np.resize(codes, 30)
    for how in ({"derive": {"x": "age / (sbp + 11)"}}, {"columns": {"x": "sbp"}}):
        with pytest.raises(InputError, match="stands apart"):
            load(frame, ["x"], **how)
    with pytest.raises(InputError, match="stands apart"):
        load(frame, ["sbp"], columns={"sbp": {"unit": "mmHg", "to": "kPa"}})
    assert doubts_of(frame, missing_codes=[c for c in codes if c], eligibility=["sbp != 0"]) == ""


@pytest.mark.parametrize(
    ("column", "code", "count", "words"),
    [("smoker", 9, 20, "exactly 9"), ("bmi", 99.9, 1, "a code")],
)
def test_what_may_be_a_code_is_a_finding(column, code, count, words):
    frame = clean()
    frame.loc[: count - 1, column] = code
    assert f'{count} of 600 values of "{column}" are {words}' in doubts_of(frame, [column])


def test_a_code_inside_a_long_tail():
    frame = clean().assign(x=np.random.default_rng(0).lognormal(5, 1.5, 600).round())
    frame.loc[:19, "x"] = 999
    assert "exactly 999" in doubts_of(frame, ["x"])


def predict(model, text, *options):
    Path("people.csv").write_text(text)
    outcome = cli("predict", model, "people.csv", "--out", "r.csv", "--overwrite", *options)
    return outcome.stderr, None if outcome.exit_code else pd.read_csv("r.csv").fillna("")


LIPIDS = """sex,age,tc_mgdl,hdl_mgdl,sbp,bmi,bp_treated,smoker,diabetes
male,52,205,48,128,26.0,0,0,0
female,58,230,60,135,99.9,0,0,0
male,52,999,48,128,26.0,0,0,0
"""


def test_predict_flags_a_code_among_three_people():
    said, risks = predict("framingham_2008_lipid", LIPIDS)
    assert said.count("looks like a code for missing") == 1
    assert list(risks["risk_outside_range"]) == ["", "", "tc_mgdl"]
    assert list(predict(BMI, LIPIDS)[1]["risk_outside_range"]) == ["", "bmi", ""]
    risks = predict("framingham_2008_lipid", LIPIDS, "--missing-code", "tc_mgdl=999")[1]
    assert (float(risks["risk"][0]), risks["risk"][2]) == (approx(0.097, abs=0.001), "")


def test_predict_goes_on_without_an_impossible_row_on_request():
    text = LIPIDS.replace("135", "1350")
    assert "--impossible leave_out" in predict(BMI, text)[0]
    said, risks = predict(BMI, text, "--impossible", "leave_out")
    assert "impossible" in said
    assert list(risks["risk"] == "") == [False, True, False]


def test_score2_is_not_meant_for_people_with_diabetes():
    rows = "".join(f"male,54,136,5.6,1.2,0,{diabetes},low\n" for diabetes in (0, 1))
    said, risks = predict("score2", f"sex,age,sbp,tc_mmol,hdl_mmol,smoker,diabetes,region\n{rows}")
    assert risks["risk"][0] == approx(0.042871, abs=1e-6)
    assert list(risks["risk_outside_range"]) == ["", "diabetes"]
    assert "1 of 2 rows have diabetes" in said
    assert "neither cardiovascular disease nor diabetes" in said


def test_people_outside_the_range_are_counted():
    doubts = validate("range-warning-lost", TIMED)[1]
    assert "200 of 600 rows have age outside the model's range (30 to 74)" in doubts[0]


def test_the_outcome_is_quoted_beside_the_column():
    cohort = {"file": FILES / "outcome-never-named.csv", "event": "chd"}
    result = run(studies(None)["validation"] | {"cohort": cohort})
    assert result.doubts == []
    for words in ("including angina", "no cardiovascular disease at entry", '"chd"'):
        assert words in result.findings[-1]


def test_swapped_codes_of_sex():
    doubts = validate("sex-codes-swapped", TIMED, "--levels", "sex=male:0,female:1")[1]
    assert 'better with the codes of "sex" swapped' in doubts[0]
    assert oe("sex-codes-swapped", TIMED, "--levels", "sex=male:1,female:0") == 1.076


def test_fractions_called_percent():
    options = "--time years --event cvd --horizon 10 --risk p --percent"
    assert "none is above 1" in validate("auc-on-two-controls", options)
    estimates = validate("auc-on-two-controls", options, "--confirm", "p")[0]
    assert estimates["oe_ratio"] == approx(107.6, abs=0.2)


def test_a_predictor_in_another_unit_than_in_the_source():
    north, south = clean(), clean().assign(sbp=lambda f: f.sbp / 7.50061576)
    target = {"file": south, "time": "time", "event": "event"}
    scenario = {"study": "recalibration", "horizon": 10, "terms": TERMS}
    scenario |= {"cohorts": {"north": north, "south": target}, "variants": ["CLOSED"]}
    scenario |= {"transport": [{"from": "north", "to": "south"}]}
    with pytest.raises(InputError, match='the median of "sbp" is 18, but 140'):
        run(scenario)
    target["confirm"] = "sbp"
    assert run(scenario).doubts == []
    target |= {"confirm": [], "columns": {"sbp": {"unit": "kPa", "to": "mmHg"}}}
    assert run(scenario).estimates("oe_ratio")["oe_ratio"].item() == approx(1, abs=0.05)


def test_hdl_above_total_cholesterol():
    frame = clean().assign(TotChol=lambda f: f.sbp / 25, HDL=lambda f: f.bmi / 20)
    names = ["TotChol", "HDL"]
    with pytest.raises(InputError, match='"hdl" is above "tc" in 600 of 600'):
        load(frame, ["r"], columns={"tc": "HDL", "hdl": "TotChol"}, derive={"r": "tc / hdl"})
    frame.loc[:1, "HDL"] = 7.5
    assert "in 2 of 600 rows" in doubts_of(frame, names)
    assert len(load(frame, names, impossible="leave_out").cohort) == 598


def test_a_few_impossible_rows_are_left_out_and_counted_on_request():
    frame = clean()
    frame.loc[:1, "sbp"], frame.loc[2, "smoker"], frame.loc[3:5, "time"] = 1400, 7, -1
    with pytest.raises(InputError, match='add "impossible: leave_out"'):
        run(studies(frame)["validation"])
    result = run(studies(frame, impossible="leave_out")["validation"])
    removed = result.tables["flow"].set_index("step")["removed"].iloc[1:].to_dict()
    assert removed == {"follow-up impossible": 3, "smoker impossible": 1, "sbp impossible": 2}
    assert len(result.doubts) == 3
    pd.testing.assert_frame_equal(result.results, run(studies(frame[6:])["validation"]).results)


def test_a_column_in_the_wrong_unit_is_never_left_out():
    frame = clean().assign(sbp=lambda f: f.sbp.mask(f.index < 200, f.sbp / 7.5))
    with pytest.raises(InputError, match="another unit") as raised:
        run(studies(frame, impossible="leave_out")["validation"])
    assert "leave_out" not in str(raised.value)


def test_outside_a_run_doubts_are_logged_and_name_no_folder(caplog, tmp_path):
    clean().assign(smoker=lambda f: f.smoker.mask(f.index < 9, 9), sbp=np.nan).to_csv("a.csv")
    Path("typical.csv").write_text("sex,sbp\nmale,130\nfemale,125\n")
    missing = {"method": "reference", "table": tmp_path / "typical.csv", "by": "sex"}
    people = load(tmp_path / "a.csv", {"smoker": Need(), "sbp": Need()}, missing=missing)
    assert caplog.messages[0].startswith("In a.csv, 9 of 600")
    assert "taken from typical.csv" in people.notes[0]


def test_a_quoted_format_number_is_read():
    text = 'format: "1"\nform: logistic\nintercept: 0\nterms: {x: 1}\n'
    Path("model.yaml").write_text(text)
    assert predict("model.yaml", "x\n0\n")[1]["risk"][0] == 0.5
