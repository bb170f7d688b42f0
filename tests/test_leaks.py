"""What a run writes holds no person's value, no event time and no folder of the data."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter

import recalsim
from recalsim import InputError, RiskModel
from recalsim.models import CoxBaseline
from scenarios import cli
from tests import every_study

FOLDER = "ward_seven"
HORIZON = 4.37
PLANTED = {"age": 103.718, "sbp": 287.346, "crp": 641.937, "change": -73.6184, "time": 23.4719}
TERMS = ["age", "rcs(sbp, 4)", "log(crp)", "change", "sex"]
NUMBER = re.compile(r"(?<![\w.])\d+\.\d+(?:e-?\d+)?")


def synthetic(n, seed):
    """The first person is extreme in everything, and alone in their region."""
    rng = np.random.default_rng(seed)
    people = pd.DataFrame({"id": [f"NHS{7000 + i}" for i in range(n)]}).assign(
        age=rng.uniform(40, 75, n),
        sbp=rng.normal(135, 15, n),
        crp=rng.lognormal(0.5, 0.6, n),
        change=rng.normal(0, 4, n),
        sex=rng.choice(["F", "M"], n),
        region=rng.choice(["north", "south", "east"], n, p=[0.45, 0.35, 0.2]),
    )
    rate = 0.12 * np.exp(0.05 * (people.age - 57) + 0.02 * (people.sbp - 135))
    times = [rng.uniform(3, 12, n), rng.exponential(1 / rate), rng.exponential(25, n)]
    people = people.assign(time=np.min(times, axis=0), cause=np.argmin(times, axis=0))
    people.loc[0, [*PLANTED, "region", "cause"]] = [*PLANTED.values(), "island", 1]
    return people.assign(event=(people.cause == 1) * 1, risk=1 - np.exp(-HORIZON * rate))


def source(folder, people, name="people.csv", **keys):
    path = folder / FOLDER / name
    path.parent.mkdir(parents=True, exist_ok=True)
    people.to_csv(path, index=False)
    return {"file": str(path), "time": "time", "event": "event"} | keys


def texts(folder):
    for path in sorted(folder.rglob("*.*")):
        if path.suffix == ".parquet":
            yield path.name, pd.read_parquet(path).to_csv()
        elif path.suffix != ".png":
            text = path.read_text(encoding="utf-8")
            # Coordinates on the page are not in the data's units; the labels stay.
            yield path.name, re.sub(r'\s(d|x|y|transform|width|height|viewBox)="[^"]*"', "", text)


def leaks(folder, people):
    """A number counts if it is a secret rounded to five significant digits or more."""
    times = people.time[people.cause > 0]
    secrets = {name: np.abs([value]) for name, value in PLANTED.items()} | {"event time": times}
    found = set()
    for file, text in texts(folder):
        found |= {(file, word) for word in (FOLDER, "NHS7") if word in text}
        numbers = {token for token in NUMBER.findall(text) if "e" not in token}
        for name, values in secrets.items():
            digits = 7 if name == "event time" else 5  # there are many, which chance could match
            for places in range(2, 18):
                rounded = {f"{value:.{places}f}" for value in values} & numbers
                if any(len(token.replace(".", "").strip("0")) >= digits for token in rounded):
                    found.add((file, name))
    return found


def studies(folder, people):
    own = source(folder, people)
    other = source(folder / "elsewhere", synthetic(300, 2))
    competing = own | {"event": {"column": "cause", "event": [1], "competing": [2]}}
    foreign = CoxPHFitter(penalizer=0.01).fit(
        people[["age", "sbp", "time", "event"]], "time", "event"
    )
    develop = {"study": "development", "cohort": own, "terms": TERMS, "replicates": 4, "folds": 2}
    stated = {"form": "cox", "baseline_survival": {HORIZON: 0.7}}
    stated["terms"] = {n: {"coefficient": 0.01, "mean": 60} for n in ("age", "sbp", "change")}
    table = pd.DataFrame({"age": ["40-54", "55-64", "65+"], "risk": [0.25, 0.35, 0.45]})
    surveyed = {"statistics": table, "risk": "risk", "survey": own["file"]}
    divided = {"subgroups": ["region", "sex"], "risk_categories": [0.2, 0.5]}
    return {
        "development": develop | divided | {"test": other},
        "weibull": develop | {"form": "weibull", "terms": ["age", "sbp"]},
        "competing": develop | {"cohort": competing, "terms": ["age", "sbp"]},
        "sites": develop
        | {"cohort": competing, "terms": ["age", "sbp"], "strata": "region", "sites": "region"}
        | {"validation": ["sites"]},
        "fine_gray": develop | {"cohort": competing, "terms": ["age", "sbp"], "form": "fine_gray"},
        "comparison": {"study": "development", "cohort": own, "terms": ["age", "sbp", "crp"]}
        | {"methods": {"Logistic": "logistic", "Boosting": "boosting"}, "folds": 2},
        "validation": {"study": "validation", "cohort": own, "derivation": own, "sites": "region"}
        | {"models": {"local": {"fit": TERMS}, "foreign": foreign}}
        | divided,
        "varied": {"study": "validation", "cohort": own, "models": {"given": {"risk": "risk"}}}
        | {"vary": {"cohort.file": [own["file"], other["file"], people]}, "measures": ["oe"]},
        "varied_model": {"study": "validation", "cohort": own, "measures": ["oe"]}
        | {"models": {"m": foreign}, "vary": {"models.m": [RiskModel.take_over(foreign)]}},
        "recalibration": {"study": "recalibration", "cohorts": {"a": own, "b": other}}
        | {"terms": ["age", "sbp"], "transport": [{"from": "a", "to": "b"}]}
        | {"variants": ["SELF", "SCM", "BASELINE", "SLOPE"]},
        "statistics": {"study": "recalibration", "variants": ["GLOBORISK", "RATES"]}
        | {"models": {"m": {"model": stated}}, "cohorts": {"c": surveyed}},
        "marker": {"study": "marker", "cohort": own, "terms": ["age", "sbp"], "markers": ["crp"]}
        | divided,
        "scan": {"study": "marker", "cohort": own, "terms": ["age"], "scan": ["crp", "s*"]},
        "packaging": {"study": "packaging", "model": foreign, "cohort": {"file": own["file"]}},
        "plan": {"study": "design", "plan": "validation", "cohort": own, "model": foreign}
        | {"terms": ["age", "sbp"], "replicates": 20},
    }


NAMES = ["development", "weibull", "competing", "comparison", "validation", "varied"]
NAMES += ["sites", "fine_gray", "varied_model", "recalibration", "marker", "packaging", "plan"]
NAMES += ["statistics", "scan"]


def run(name, folder, people, **changes):
    scenario = studies(folder, people)[name] | {"horizon": HORIZON} | changes
    return recalsim.run(scenario, workers=1)


@pytest.mark.parametrize("name", NAMES)
def test_no_file_holds_the_extreme_person_an_event_time_or_the_path(name, tmp_path):
    people = synthetic(301, 1)
    assert not leaks(run(name, tmp_path, people).save(tmp_path / "out"), people)


def test_event_times_are_kept_on_request_and_change_no_result(tmp_path):
    people = synthetic(301, 1)
    plain, exact = (
        run("recalibration", tmp_path, people, exact_event_times=asked) for asked in (False, True)
    )
    found = leaks(exact.save(tmp_path / "out", report=False), people)
    assert ("a-b-SCM.yaml", "event time") in found
    assert json.loads((tmp_path / "out" / "run.json").read_text())["scenario"]["exact_event_times"]
    pd.testing.assert_frame_equal(plain.results, exact.results)


@pytest.mark.parametrize(("name", "tolerance"), [("development", 1e-12), ("competing", 0.005)])
def test_a_saved_model_gives_the_risks_of_the_fit(name, tolerance, tmp_path):
    people = synthetic(301, 1)
    model = run(name, tmp_path, people, validation=[]).models["model"]
    model.save(tmp_path / "model.yaml")
    saved, usual = RiskModel.load(tmp_path / "model.yaml"), people[1:]
    for horizon in (HORIZON, 1, 2.5, 5):
        gap = saved.predict(usual, horizon) - model.predict(usual, horizon)
        assert gap.abs().max() < tolerance
    assert saved.described_inputs["age"].range == (40, 110)


def resaved(baseline, folder, **how):
    model = RiskModel.load("glasgow_women")
    replace(model, baseline=baseline, saved_at=()).save(folder / "model.yaml", **how)
    return RiskModel.load(folder / "model.yaml").baseline


def test_a_saved_baseline_is_straight_between_round_times(tmp_path):
    fitted = CoxBaseline(np.array([0.31, 1.17, 1.42, 7.03]), np.array([0.1, 0.2, 0.4, 0.5]), 7.28)
    saved = resaved(fitted, tmp_path, horizons=[2.25])
    assert saved.times.tolist() == sorted([*np.arange(0.5, 7.1, 0.5), 2.25, 7.4])
    hazards = [saved.hazard(time) for time in (0.25, 1, 1.25, 1.5, 7.4)]
    assert hazards == pytest.approx([0.05, 0.1, 0.25, 0.4, 0.5])
    assert resaved(fitted, tmp_path, exact_event_times=True) == fitted


@pytest.mark.parametrize("times", [[365, 730, 1095], [1, 2, 5]])
def test_a_table_of_steps_stays_as_it_is(times, tmp_path):
    table = CoxBaseline(
        np.array(times, float), np.array([0.1, 0.2, 0.4]), 1100 if times[0] > 1 else 5
    )
    assert resaved(table, tmp_path) == table


def test_a_subgroup_of_one_cannot_be_had_by_subtraction(tmp_path):
    people = synthetic(601, 1)
    result = run("validation", tmp_path, people, risk_categories=[0.2, 0.3, 0.5, 0.7])
    rows = result.results.query("model == 'local' and reference.isna()")
    given = rows.pivot(index="subgroup", columns="measure", values="estimate")
    regions = given[given.index.str.startswith("region")]
    for measure in ("mean_expected", "oe_ratio", "brier"):
        assert list(regions.index[regions[measure].isna()]) == ["region: east", "region: island"]
    assert given.loc["region: east", ["harrell_c", "calibration_slope"]].notna().all()
    assert given.loc["pooled over region", "oe_ratio_sites"] == 3

    ages = result.tables["characteristics"].query("column == 'age'").set_index("group")["mean"]
    assert list(ages.index[1:]) == ["region: north", "region: south", "region: east or island"]
    assert ages.iloc[-1] == pytest.approx(people.age[people.region.isin(["east", "island"])].mean())

    whole, parts = (result.tables[f"{kind}cross_classification"] for kind in ("", "subgroup_"))
    cells = parts[parts.subgroup.str.startswith("sex")]
    lines = [whole, *(line for _, line in cells.groupby("subgroup"))]
    lines += [line for _, line in cells.groupby(["reference_category", "model_category"])]
    unseen = [line.n[line.model_risk.isna()].sum() for line in lines]
    assert ((cells.n > 0) & (cells.n < 5)).any()
    assert cells.model_risk.notna().any()
    assert not [count for count in unseen[:3] if 0 < count < 5]
    totals = whole.set_index(["reference_category", "model_category"]).sort_index().model_risk
    assert not [n for n, total in zip(unseen[3:], totals, strict=True) if 0 < n < 5 and total > 0]


def test_a_small_cohort_gives_away_no_extreme(tmp_path):
    people = synthetic(41, 3)
    result = run("development", tmp_path, people, terms=["rcs(age, 3)", "change"], subgroups=[])
    assert not leaks(result.save(tmp_path / "out"), people)
    assert result.tables["shape_curves"].query("term == 'age'").x.max() <= people.age[1:].max()


def test_a_recalibration_gives_no_mean_risk_of_a_very_small_group():
    target = every_study.cohort(every_study.people("binary", n=44, rate=0.15))
    result = recalsim.run(every_study.scenario("recalibration", "binary", target, min_events=0))
    groups = result.tables["gnd_groups"]
    assert set(groups.n) == {4, 5}
    assert list(groups.expected.isna()) == list(groups.n < 5)
    assert result.figures["calibration"].axes


@pytest.mark.parametrize(
    "changes",
    [
        {"terms": ["age", "id"]},
        {"terms": ["log(id)"]},
        {"terms": ["id == 'nobody'"]},
        {"subgroups": ["id"]},
        {"sites": "id"},
        {"cohort": {"time": "id"}},
        {"cohort": {"event": "id"}},
    ],
)
def test_an_error_lists_no_identifiers(changes, tmp_path):
    people = synthetic(301, 1)
    changes = changes | {"cohort": source(tmp_path, people, **changes.get("cohort", {}))}
    with pytest.raises(InputError) as refusal:
        run("weibull", tmp_path, people, **changes)
    assert len(set(re.findall(r"NHS7\d+", str(refusal.value)))) <= 1


def test_the_command_line_writes_no_folder(tmp_path):
    people = synthetic(301, 1)
    options = ["--time", "time", "--event", "event", "--risk", "risk", "--horizon", HORIZON]
    outcome = cli("validate", source(tmp_path, people)["file"], *options, "--out", tmp_path / "out")
    assert outcome.exit_code == 0, outcome.stderr
    assert not leaks(tmp_path / "out", people)


def test_two_files_of_one_name_stay_apart(tmp_path):
    far = source(tmp_path / "far", synthetic(100, 1))
    near = source(tmp_path, synthetic(100, 2))
    scenario = {"study": "validation", "horizon": 2, "models": {"m": {"fit": ["age"]}}}
    path = tmp_path / FOLDER / "study.yaml"
    cohorts = {"cohort": far, "derivation": near | {"file": "people.csv"}}
    path.write_text(json.dumps(scenario | cohorts))
    assert recalsim.read_scenario(path)["derivation"] == near
    folder = recalsim.run(path).save(tmp_path / "out", report=False)
    assert len(json.loads((folder / "run.json").read_text())["data"]) == 2


def test_an_outer_group_of_one_person_has_no_mean_risk(tmp_path):
    people = synthetic(600, 1).iloc[1:]
    people = people.assign(risk=people.risk.round(1).clip(0.2, 0.6))  # tied, as a score's are
    people.iloc[0, people.columns.get_loc("risk")] = 0.8765
    scenario = {"study": "validation", "horizon": HORIZON, "models": {"m": {"risk": "risk"}}}
    result = recalsim.run(scenario | {"cohort": source(tmp_path, people)}, report=False)
    found = result.results.set_index("measure")["estimate"]
    assert found["risk_lowest_group"] < 0.3
    assert not np.isclose(found, 0.8765).any()


def test_a_person_with_many_rows_is_still_too_few(tmp_path):
    people = synthetic(300, 3).assign(risk=lambda d: d.risk.round(2))
    people.loc[0, "risk"] = 0.98617
    rows = people.loc[people.index.repeat(12)].assign(other=lambda d: d.risk / 2)
    cohort = {"data": rows, "event": "event", "id": "id", "repeats": "keep"}
    models = {"a": {"risk": "risk"}, "b": {"risk": "other"}}
    keys = {"models": models, "subgroups": ["region"], "risk_categories": [0.3, 0.985]}
    result = recalsim.run({"study": "validation", "cohort": cohort} | keys, out=tmp_path)
    assert any("3,600 rows of 300 people" in text for text in result.findings)
    tables = "".join(path.read_text("utf-8") for path in tmp_path.rglob("*.csv"))
    assert "island" in tables
    assert result.tables["calibration_curve"]["predicted"].max() < 0.98
    assert not re.search(r"0\.9861[67]|103\.71", tables)


@pytest.mark.parametrize("keys", [{"replicates": 2}, {"methods": ["logistic"]}])
def test_a_finished_development_keeps_nobodys_risk(keys, tmp_path):
    cohort = {"data": synthetic(500, 4), "event": "event"}
    scenario = {"study": "development", "cohort": cohort, "terms": ["age"]} | keys
    recalsim.run(scenario, out=tmp_path, report=False)
    widths = [np.load(path)["values"].shape[-1] for path in tmp_path.rglob("*.npz")]
    assert max(widths, default=0) < 500
