"""What a remedy learns from, in a recalibration and in a validation alike."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import reference
from lifelines import CoxPHFitter
from pytest import approx  # noqa: PT013

import recalsim
from recalsim import RiskModel, metrics
from recalsim.columns.frames import to_column
from recalsim.errors import InputError
from recalsim.models.assumed import assuming
from scenarios import cli, estimates

TERMS = ["age", "meno", "size", "grade3", "log1p(nodes)", "log1p(pgr)"]
CENTRES = {"tc_mmol": 5.5, "hdl_mmol": 1.3, "tc_mgdl": 210, "hdl_mgdl": 50, "tc_hdl_ratio": 4.4}


@pytest.fixture(params=["recalibration", "validation"])
def update(request, tmp_path):
    """The updated model, as read back from its file."""

    def run(source, cohort, horizon, **remedy):
        given = {"study": request.param, "horizon": horizon, "measures": ["oe"]}
        if request.param == "validation":
            given |= {"cohort": cohort, "derivation": cohort}
            given["models"] = {"m": source, "m-here-NEW": {"update": "m", **remedy}}
        else:
            given |= {"cohorts": {"here": cohort}, "models": {"m": source}, "folds": 2}
            given["variants"] = [{"NEW": remedy}]
        recalsim.run(given, report=False).models["m-here-NEW"].save(tmp_path / "new.yaml")
        return RiskModel.load(tmp_path / "new.yaml")

    return run


def link(risk):
    return np.log(-np.log1p(-risk))


@cache
def gbsg_model():
    given = {"study": "recalibration", "horizon": 2, "terms": TERMS, "variants": ["SELF"]}
    given["cohorts"] = {"gbsg": reference.cohort("gbsg")}
    return recalsim.run(given, report=False).models["gbsg-gbsg-SELF"]


def slope_at_two_years(model):
    people = reference.cohort("rotterdam")
    risk = model.predict(people, 2)
    return metrics.calibration_slope(people["time"], people["event"], risk, horizon=2).estimate


def test_slope_is_right_at_the_horizon_unless_told_to_learn_past_it(update):
    source, people = gbsg_model(), reference.cohort("rotterdam")
    assert 0.9 < slope_at_two_years(source) < 1
    assert slope_at_two_years(update(source, people, 2, remedy="slope")) == approx(1, abs=1e-6)
    later = update(source, people, 2, remedy="slope", follow_up="all")
    assert slope_at_two_years(later) > 1.4
    frame = people[["time", "event"]].assign(lp=link(source.predict(people, 2)))
    factor = CoxPHFitter().fit(frame, "time", "event").params_["lp"]
    assert later.coefficients == approx(factor * source.coefficients, rel=1e-4)


@pytest.mark.parametrize("remedy", ["baseline", "spline", "refit", "shrunk", "closed"])
def test_what_happens_after_the_horizon_does_not_move_the_risks(update, remedy):
    people = reference.cohort("rotterdam")
    other = people.assign(event=np.where(people["time"] > 2, 1 - people["event"], people["event"]))
    first, second = (update(gbsg_model(), one, 2, remedy=remedy) for one in (people, other))
    assert list(first.predict(people, 2)) == approx(list(second.predict(people, 2)))
    assert (5 in first.horizons) == (remedy == "baseline")


@cache
def town(n=20_000):
    """Synthetic people. SCORE2 is too low in the women, and too high in the men."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"sex": rng.choice(["female", "male"], n), "age": rng.uniform(40, 69, n)})
    frame = frame.assign(sbp=rng.normal(135, 15, n), smoker=rng.binomial(1, 0.25, n), diabetes=0)
    frame = frame.assign(**{k: x * rng.lognormal(0, 0.1, n) for k, x in CENTRES.items()})
    frame["site"] = rng.choice(["east", "west"], n)
    risk = RiskModel.load("score2").predict(frame.assign(region="low"), 10)
    hazard = np.exp(link(risk)) * np.where(frame["sex"] == "female", 4, 2)
    onset = 10 * rng.exponential(size=n) / (hazard * np.where(frame["site"] == "east", 1.3, 0.7))
    return frame.assign(time=onset.clip(upper=12), event=(onset < 12).astype(int))


def low_risk(frame):
    return {"data": frame, "time": "time", "event": "event", "assume": {"region": "low"}}


def oe(model, frame, by):
    both = frame.assign(o=frame["event"] * (frame["time"] <= 10), e=model.predict(frame, 10))
    sums = both.groupby(by)[["o", "e"]].sum()
    return list(sums["o"] / sums["e"])


SCORE2 = {"published": "score2"}


@pytest.mark.parametrize("remedy", ["baseline", "slope", "logistic", "spline"])
def test_an_equation_is_updated_in_each_sex(update, remedy):
    model = update(SCORE2, low_risk(town()), 10, remedy=remedy)
    assert oe(model, town(), "sex") == approx([1, 1], abs=0.01)


def test_strata_can_be_pooled_and_are_found_again_under_the_rescaling(update):
    pooled = update(SCORE2, low_risk(town()), 10, remedy="baseline", by=[])
    women, men = oe(pooled, town(), "sex")
    assert women > 1.2 > 0.9 > men
    assert oe(update(pooled, town(), 10, remedy="slope"), town(), "sex") == approx([1, 1], abs=0.01)


@pytest.mark.parametrize(
    ("by", "columns"),
    [
        ("site", ["site"]),
        (["sex", "smoker"], ["smoker"]),
        (["age >= 55", "site"], ["old", "site"]),
        (["cut(age, [55])"], ["old"]),
    ],
)
def test_by_updates_each_level_within_each_stratum(update, by, columns):
    model = update(SCORE2, low_risk(town()), 10, remedy="slope", by=by)
    ratios = oe(model, town().assign(old=town()["age"] >= 55), ["sex", *columns])
    assert ratios == approx([1] * len(ratios), abs=0.02)


@pytest.mark.parametrize("remedy", ["refit", "closed"])
def test_by_equals_updating_each_level_alone(update, remedy):
    people = reference.cohort("rotterdam")
    treated = people[people["hormon"] == 1]
    both = update(gbsg_model(), people, 2, remedy=remedy, by=["hormon"])
    alone = update(gbsg_model(), treated, 2, remedy=remedy)
    assert list(both.predict(treated, 2)) == approx(list(alone.predict(treated, 2)))


def test_by_suits_a_users_functions():
    def local_rate(train, source, horizon):
        rate = (train["event"] * (train["time"] <= horizon)).mean()
        return lambda people: np.full(len(people), rate)

    given = {"study": "recalibration", "horizon": 10, "cohorts": {"here": town()}, "folds": 2}
    given |= {"models": {"m": lambda people: people["age"] / 1000}, "measures": ["oe"]}
    given["variants"] = [{"MINE": {"remedy": local_rate, "by": "site"}}]
    model = recalsim.run(given, report=False).models["m-here-MINE"]
    assert oe(model, town(), "site") == approx([1, 1])


def test_the_table_of_updates_has_each_stratums_line():
    given = {"study": "recalibration", "horizon": 10, "cohorts": {"here": low_risk(town())}}
    given |= {"models": {"m": SCORE2}, "variants": [{"SLOPE": {"by": "site"}}], "folds": 2}
    result, frame = recalsim.run(given | {"measures": ["oe"]}), town().assign(region="low")
    old = link(RiskModel.load("score2").predict(frame, 10))
    new = link(result.models["m-here-SLOPE"].predict(frame, 10))
    assert len(result.tables["updates"]) == 4
    for row in result.tables["updates"].itertuples():
        rows = frame.eval(row.part.replace(",", " and"))
        assert list(new[rows]) == approx(list(row.intercept + row.slope * old[rows]))


def test_the_saved_model_keeps_what_was_assumed(update, tmp_path):
    model = update(SCORE2, low_risk(town()), 10, remedy="slope")
    assert "region" not in model.inputs
    assert (model.description.status, model.description.time_unit) == (None, "years")
    assert "region = low" in model.description.notes[-1]
    town()[:50].to_csv(people := tmp_path / "people.csv")
    for told in ((), ("--assume", "region=very_high")):
        out = tmp_path / f"risks{len(told)}.csv"
        assert cli("predict", tmp_path / "new.yaml", people, "--out", out, *told).exit_code == 0
        assert list(pd.read_csv(out)["risk"]) == approx(list(model.predict(town()[:50], 10)))
    town()[:3].assign(region=["Low", "high", "North"]).to_csv(people)
    done = cli("predict", tmp_path / "new.yaml", people, "--out", out, "--overwrite")
    assert "1 of 3 rows have region other than low" in done.stderr
    assert pd.read_csv(out)["risk_outside_range"].fillna("").tolist() == ["", "region", ""]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("score2", {"region": "high", "diabetes": 1}),
        ("pce_2013", {"race": "black"}),
        ("framingham_1991_cvd", {"sex": "female", "ecg_lvh": 1}),
        ("framingham_1991_chd_stroke", {"sex": "male", "sbp": 150}),
    ],
)
def test_fixing_inputs_changes_no_risk(name, values, tmp_path):
    source, frame = RiskModel.load(name), town()[:200].assign(bp_treated=0, ecg_lvh=0)
    one = frame[:1].assign(**values)
    columns = source.conform({n: to_column(one[n]) for n in source.inputs})
    assuming(source, {n: columns[n] for n in values}).save(tmp_path / "fixed.yaml")
    fixed = RiskModel.load(tmp_path / "fixed.yaml")
    assert set(fixed.inputs) == set(source.inputs) - set(values)
    assert list(fixed.predict(frame, 10)) == approx(
        list(source.predict(frame.assign(**values), 10))
    )
    packaged = cli("package", tmp_path / "fixed.yaml", "--horizon", 10, "--out", tmp_path / "out")
    assert packaged.exit_code == 0, packaged.stderr


def test_rates_keep_the_people_of_a_group_with_no_event(update):
    frame = town()[:1500].assign(event=lambda f: f["event"] * (f["age"] >= 45))
    kept, joined, dropped = (
        update(SCORE2, low_risk(people), 10, remedy="rates", by=[f"cut(age, {cuts})"])
        for people, cuts in (
            (frame, [45, 55, 62]),
            (frame, [55, 62]),
            (frame[frame["age"] >= 45], [55, 62]),
        )
    )
    assert list(kept.predict(frame, 10)) == approx(list(joined.predict(frame, 10)))
    assert kept.predict(frame, 10).mean() < dropped.predict(frame, 10).mean()


def test_stated_rates_divide_only_the_strata_that_they_name(update):
    by_sex = {'sex == "female"': 0.2, 'sex == "male" and age < 55': 0.05}
    by_sex['sex == "male" and age >= 55'] = 0.3
    for rates in (by_sex, {"age < 55": 0.05, "age >= 55": 0.3}):
        model = update(SCORE2, low_risk(town()), 10, remedy="rates", rates=rates)
        risk = model.predict(town(), 10)
        assert [risk[town().eval(who)].mean() for who in rates] == approx([*rates.values()])
    assert (
        np.diff(link(risk).groupby(town()["sex"]).mean())[0] > 0.3
    )  # men are still at higher risk


@pytest.mark.parametrize(
    ("remedy", "message"),
    [
        (
            {"remedy": "logistic", "follow_up": "all"},
            "follow_up: the remedy logistic does not take",
        ),
        ({"remedy": "rates"}, 'needs "by" or "rates"'),
        ({"remedy": "slope", "by": "time > 10"}, "is the outcome"),
        ({"remedy": "slope", "by": "age < 40.02"}, r"for \(age < 40.02\) == 1: .* no events"),
    ],
)
def test_what_a_remedy_cannot_do_is_refused(update, remedy, message):
    with pytest.raises(InputError, match=message):
        update(SCORE2, low_risk(town()[:5000]), 10, **remedy)


def horizons(model, **keys):
    frame = reference.cohort("rotterdam")
    frame = frame.assign(**{f"r{h}": gbsg_model().predict(frame, h) for h in (1, 3)})
    given = {"study": "validation", "cohort": frame, "models": {"m": model}, "measures": ["oe"]}
    return given | {"vary": {"horizon": [1, 3]}} | keys


@pytest.mark.parametrize("model", [{"risk": "r3"}, lambda people: people["r3"]])
def test_risks_for_one_horizon_are_not_judged_at_another(model):
    with pytest.raises(InputError, match=r"models\.m: these risks are for one horizon"):
        recalsim.check(horizons(model))


def test_nor_in_a_recalibration_unless_a_remedy_learns_each():
    given = horizons(lambda people: people["r3"], study="recalibration")
    given["cohorts"] = {"here": given.pop("cohort")}
    with pytest.raises(InputError, match="these risks are for one horizon"):
        recalsim.check(given)
    result = recalsim.run(given | {"variants": ["SLOPE"], "folds": 2}, report=False)
    ratios = estimates(result, "horizon").xs("oe_ratio", level="measure")
    assert list(ratios) == approx([1, 1], abs=0.03)


def test_a_column_for_each_horizon_equals_the_model():
    ours, theirs = (
        estimates(recalsim.run(horizons(model), report=False), "horizon")
        for model in ({"risk": {1: "r1", 3: "r3"}}, gbsg_model())
    )
    assert list(ours) == approx(list(theirs))
    with pytest.raises(InputError, match="no column for this horizon"):
        recalsim.check(horizons({"risk": {1: "r1", 5: "r3"}}))


def test_an_assumed_level_that_the_model_never_declared_is_kept_too(tmp_path):
    (path := tmp_path / "m.yaml").write_text(
        """{form: logistic, intercept: -2, terms: {x: 1, 'sex == "male"': 0.5}}"""
    )
    fixed = assuming(RiskModel.load(path), {"sex": to_column(pd.Series(["male"]))})
    columns = {"x": np.zeros(3), "sex": to_column(pd.Series(["M", "F", "F"]))}
    assert fixed.outside(columns)[0]["sex"].tolist() == [False, True, True]
