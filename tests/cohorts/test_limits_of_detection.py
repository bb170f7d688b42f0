"""Values such as <5: how they are read, what is made of them, and how they are imputed."""

import numpy as np
import pandas as pd
import pytest
from every_study import STUDIES, cohort, people, scenario
from lifelines import CoxPHFitter, LogNormalAFTFitter
from scipy.special import expit

import recalsim
from recalsim.cohorts import (
    CohortFile,
    Need,
    PredictorFile,
    expression_needs,
    load_cohort,
    load_predictors,
    model_needs,
)
from recalsim.doubts import collecting
from recalsim.errors import InputError
from recalsim.expressions import Expression
from recalsim.fitting import fit_logistic
from recalsim.fitting.tobit import fit_tobit
from recalsim.models import ModelSource

MEASURED = np.linspace(6, 60, 40).round(1)


def frame(*cells, decimal="."):
    texts = [*cells, *(str(value).replace(".", decimal) for value in MEASURED)]
    rows = np.arange(len(texts))
    return pd.DataFrame({"crp": texts, "age": 40.0 + rows * 7 % 23, "event": rows % 2})


def load(data, needs=("crp", "age"), **keys):
    return load_cohort(CohortFile(file=data, event="event", **keys), needs)


def drawn(prepared, name="crp"):
    return np.array([one.columns[name] for one in prepared.imputations])


def reported(values, low=-np.inf, high=np.inf):
    return np.select([values < low, values > high], [f"<{low}", f">{high}"], values.astype(str))


def test_each_value_is_imputed_within_its_own_limit_and_nobody_is_lost():
    data = frame("<5", "< 2", "≤5", "<=0.5", "<LOD", "blq", "1", ">100", "≥ 80", ">ULOQ")
    prepared = load(data, columns={"crp": {"lower_limit": 3, "upper_limit": 200}})
    values = drawn(prepared)
    assert values.shape == (20, 50)
    assert (values[:, :7] > 0).all()
    assert (values[:, :7] < [5, 2, 5, 0.5, 3, 3, 3]).all()
    assert (values[:, 7:10] > [100, 80, 200]).all()
    assert (values[:, :10].std(axis=0) > 0).all()
    assert (values[:, 10:] == MEASURED).all()
    assert "7 below and 3 above" in prepared.notes[0]
    assert "censored regression" in prepared.notes[1]
    assert set(prepared.completeness()["column"]) == {"crp", "age", "all of these"}


@pytest.mark.parametrize(("how", "value"), [("limit", 0.5), ("half", 0.25), ("root_two", 0.35355)])
def test_the_customary_substitutions(how, value):
    values = drawn(load(frame("<0,5", ">100", decimal=","), beyond_limits=how))
    assert values.shape == (1, 42)
    assert values[0, :3] == pytest.approx([value, 100, 6], abs=1e-5)


def test_rules_and_formulas_take_the_whole_range_of_a_value():
    data = frame("<5", "<2", ">100")
    assert load(data, eligibility=["crp < 5"], needs=["age"]).rows.tolist() == [0, 1]
    assert load(data, eligibility=["crp >= 3"]).rows.tolist() == list(range(2, 43))
    derive = {"inverse": "age / crp", "raised": "crp > 3"}
    inverse = drawn(load(data, ["inverse"], derive=derive), "inverse")
    assert (inverse[:, :2] > [40 / 5, 47 / 2]).all()
    assert (inverse[:, 2] < 54 / 100).all()
    raised = load(data, ["raised"], derive=derive)
    assert raised.rows[:2].tolist() == [1, 2]
    assert raised.cohort.columns["raised"][:2].tolist() == [0, 1]


def test_gaps_stay_gaps_and_bands_stay_levels():
    data = frame("<5", "", "<1")
    assert len(load(data, missing_codes=["<1"]).cohort) == 41
    assert np.isfinite(drawn(load(data, missing="chained"))).all()
    bands = data.assign(crp=np.resize(["<5", "5-10", ">10"], 43))
    assert load(bands).cohort.columns["crp"].levels == ("<5", "5-10", ">10")


@pytest.mark.parametrize(
    ("cell", "keys", "message"),
    [
        ("<LOD", {}, "lower_limit"),
        ("ND", {}, "If it is below a limit"),
        ("Not detected", {}, "If it is below a limit"),
        ("<five", {}, "not a number"),
        ("<-1", {"beyond_limits": "half"}, "not above 0"),
        ("<5", {"time": "crp"}, "Only a predictor may be beyond a limit"),
        ("90+", {}, 'written as ">90"'),
    ],
)
def test_what_cannot_be_read_is_refused(cell, keys, message):
    with pytest.raises(InputError, match=message):
        load(frame(cell), ["age"] if "time" in keys else ["crp"], **keys)


def test_the_censored_regression_agrees_with_lifelines():
    rng = np.random.default_rng(1)
    x = rng.normal(size=300)
    y = np.exp(1 + 0.5 * x + rng.normal(size=300))
    low, high = np.where(y < 2, 1e-9, y), np.maximum(y, 2)
    ours = fit_tobit(np.column_stack([np.ones(300), x]), low, high, 0)
    data = pd.DataFrame({"x": x, "y": high, "seen": y >= 2})
    theirs = LogNormalAFTFitter().fit_left_censoring(data, "y", "seen")
    expected = [*theirs.params_["mu_"][["Intercept", "x"]], *np.exp(theirs.params_["sigma_"])]
    assert [*ours.coefficients, ours.sd] == pytest.approx(expected, abs=1e-3)
    assert ours.loglik == pytest.approx(theirs.log_likelihood_, abs=1e-3)


@pytest.mark.parametrize("term", ["z", "log(z)"])
def test_with_a_quarter_below_the_limit_the_coefficient_is_that_of_the_complete_data(term):
    data = people(n=8000)
    complete = CoxPHFitter().fit(data[["x", "z", "time", "event"]], "time", "event").params_["z"]
    z = (data.z if term == "z" else np.exp(data.z)).to_numpy()
    limited = cohort(data.assign(z=reported(z, np.quantile(z, 0.25))))

    def coefficient(**keys):
        study = scenario("marker", target=limited | keys, markers=[term], measures=["lr_test"])
        return recalsim.run(study, report=False).results.set_index("measure").estimate

    found = coefficient()
    assert found["n"] == 8000
    assert found["marker_coefficient"] == pytest.approx(complete, abs=0.03)
    assert coefficient(beyond_limits="limit")["marker_coefficient"] > complete + 0.03


def test_a_skewed_value_above_a_limit_keeps_its_slope():
    rng = np.random.default_rng(1)
    z = np.exp(0.6 * rng.normal(size=8000))
    data = pd.DataFrame({"z": reported(z, high=2), "event": rng.random(8000) < expit(0.7 * z - 2)})
    complete = fit_logistic(z[:, None], data.event)
    slopes = [
        fit_logistic(x[:, None], data.event).coefficients for x in drawn(load(data, "z"), "z")
    ]
    assert np.mean(slopes) == pytest.approx(complete.coefficients[0], abs=2 * complete.se[0])


def test_a_formula_of_too_many_such_columns_is_refused():
    data = frame("<5").assign(**{f"m{i}": lambda d: d.crp for i in range(9)})
    with pytest.raises(InputError, match="over 8 columns"):
        load(data, ["sum"], derive={"sum": " + ".join(f"m{i}" for i in range(9))})


@pytest.mark.parametrize("study", STUDIES[:3])
def test_other_studies_take_such_a_column(study):
    data = people(n=500)
    limited = cohort(data.assign(z=reported(data.z.to_numpy(), -0.7, 2)))
    result = recalsim.run(scenario(study, target=limited, measures=["auc"]), workers=1)
    whole = recalsim.run(scenario(study, target=cohort(data), measures=["auc"]), workers=1)
    ours, theirs = (r.results.query("measure == 'auc'").estimate for r in (result, whole))
    assert ours.tolist() == pytest.approx(theirs.tolist(), abs=0.02)
    assert "censored regression" in " ".join(result.report.assumptions)


@pytest.mark.slow
def test_a_simulation_sets_a_limit_and_measures_the_bias_of_a_substitute():
    predictors = {name: {"mean": 0, "sd": 1, "hazard_ratio": 1.65} for name in "xz"}
    synthetic = {"n": 1000, "risk": 0.3, "predictors": predictors}
    study = {
        "study": "marker",
        "horizon": 5,
        "cohort": {"synthetic": synthetic, "columns": {"z": {"lower_limit": 0}}},
        "markers": ["z"],
        "measures": ["lr_test"],
        "replicates": 10,
        "truth_n": 50_000,
        "vary": {"cohort.beyond_limits": ["impute", "limit"]},
    }
    rows = recalsim.run(study, workers=1, report=False).results.set_index("measure").estimate
    assert rows["marker_coefficient_truth"].tolist() == pytest.approx([0.5, 0.5], abs=0.03)
    imputed, substituted = rows["marker_coefficient"]
    assert imputed == pytest.approx(0.5, abs=0.06)
    assert substituted > 0.62


def test_a_value_at_its_limit_stays_on_its_own_side_of_a_cut():
    data = frame("<5", ">100")
    prepared = load(data, beyond_limits="limit", eligibility=["5 <= crp <= 100"])
    assert prepared.rows.tolist() == list(range(2, 42))
    scored = load_predictors(PredictorFile(file=data), {"crp": Need("number")}).columns["crp"]
    assert scored[0] < 5 < 100 < scored[1]
    assert scored[:2] == pytest.approx([5, 100])
    converted = {"columns": {"crp": {"unit": "mg/dL", "to": "mg/L"}}, "beyond_limits": "limit"}
    assert 0 not in load(frame("<0.1"), eligibility=["crp >= 1"], **converted).rows


def test_a_band_inside_the_range_is_unknown_and_those_left_out_are_counted():
    data, band = frame(">60", ">60", "<2"), "90 <= crp < 95"
    with collecting() as doubts:
        assert load(data, eligibility=[{"exclude": band}]).rows.tolist() == list(range(2, 43))
    assert "2 people were left out since a value beyond a limit" in doubts.found[0]
    assert load(data, ["band"], derive={"band": band}).rows.tolist() == list(range(2, 43))
    assert len(load(data, derive={"band": band}, eligibility=[{"exclude": "band"}]).rows) == 41
    with collecting() as doubts:
        assert len(load(data, eligibility=[f"age > 0 or {band}"]).rows) == 43
        ageless = data.assign(age=data.age.mask(data.crp == "<2"))
        assert len(load(ageless, eligibility=["crp > 0 and age > 0"]).rows) == 42
    assert not doubts.found


def test_a_code_for_a_missing_value_does_not_pass_for_one_beyond_a_stated_limit():
    for code, limit in (("999", "upper_limit"), ("-9", "lower_limit")):
        with pytest.raises(InputError, match=f"exactly {code}"):
            load(frame(*[code] * 6), columns={"crp": {limit: 50 if code == "999" else 6}})
    with collecting() as doubts:
        load(frame(*["0"] * 6, *["3"] * 9), columns={"crp": {"lower_limit": 6}})
        load(
            frame(*["<2"] * 40).assign(crp=lambda d: d.crp.replace("6.0", "30")),
            beyond_limits="half",
        )
    assert not doubts.found


def test_a_marker_that_is_mostly_undetectable_is_still_a_number():
    data = frame().assign(crp=np.resize(["<0.02"] * 7 + ["0.02", "0.03", "0.05"], 40))
    assert (drawn(load(data))[:, :7] < 0.02).all()
    grades = data.assign(crp=np.resize(["<=6"] * 6 + ["7", "8", "9", "10"], 40))
    assert len(load(grades).cohort.columns["crp"].levels) == 5
    whole = data.assign(crp=np.resize(["<5", "5", "6", "7", "8"], 40))
    assert (drawn(load(whole))[:, 0] < 5).all()


def test_no_value_is_imputed_that_the_model_holds_impossible():
    inputs = {"crp": {"possible": [0, 62]}}
    given = {"form": "logistic", "intercept": -3, "terms": {"crp": 0.1}, "inputs": inputs}
    model = ModelSource(model=given).model
    values = drawn(load(frame(*[">60"] * 30), model_needs(model)))[:, :30]
    assert 60 < values.min() < values.max() <= 62
    assert (drawn(load(frame(">62", "<5"), model_needs(model)))[:, 0] == 62).all()


def lognormal_cohort(seed, n):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=n)
    return np.exp(z), rng.random(n) < expit(0.6 * z - 1)


@pytest.mark.parametrize(("term", "limit"), [("z > 0.5", {"low": 1}), ("z", {"high": 2.5})])
def test_a_term_of_another_shape_than_the_effect_does_not_claim_the_hidden_range(term, limit):
    z, event = lognormal_cohort(1, 8000)
    needs, term = expression_needs([Expression.parse(term)]), Expression.parse(term)

    def coefficient(values):
        return fit_logistic(term.numbers({"z": values})[:, None], event).coefficients[0]

    imputed = drawn(load(pd.DataFrame({"z": reported(z, **limit), "event": event}), needs), "z")
    # Imputing under the term alone nearly doubles both.
    assert np.mean(list(map(coefficient, imputed))) == pytest.approx(coefficient(z), rel=0.3)


@pytest.mark.parametrize("how", ["limit", "gaps", "scan"])
def test_imputing_in_matched_sets_allows_for_the_level_of_each(how):
    rng, sets = np.random.default_rng(1), 3000
    z = rng.normal(size=(sets, 2))
    case = (0.5 * z + rng.gumbel(size=z.shape)).argmax(axis=1)
    z = np.exp(z + rng.normal(0, 1.5, (sets, 1))).ravel()
    data = pd.DataFrame(
        {"set": np.arange(2 * sets) // 2, "event": (case[:, None] == [0, 1]).ravel()}
    )
    study = {"study": "marker", "sampling": {"sets": "set"}}
    study |= {"scan" if how == "scan" else "markers": ["log(z)"]}

    def coefficient(values, **keys):
        file = {"data": data.assign(z=values), "event": "event", **keys}
        found = recalsim.run(study | {"cohort": file}, report=False).results
        return found.query("measure == 'marker_coefficient'").estimate.item()

    if how == "gaps":
        imputed = coefficient(np.where(rng.random(len(z)) < 0.3, np.nan, z), missing="chained")
    else:
        imputed = coefficient(reported(z, 1))
    assert imputed == pytest.approx(coefficient(z), abs=0.07)  # blind to the set, far too low


def test_a_subgroup_that_the_range_leaves_open_is_missing():
    data = people(n=600)
    target = cohort(data.assign(w=reported(data.z.to_numpy(), high=0.5)))

    def sizes(cuts):
        study = scenario("validation", target=target, subgroups=[f"cut(w, {cuts})"])
        found = recalsim.run(study | {"measures": ["oe"]}, report=False).results
        return dict(found.query("measure == 'n'")[["subgroup", "estimate"]].values)

    hidden = (data.z > 0.5).sum()
    assert sizes([0, 1])["w: missing"] == hidden == sizes([0, 0.5])["w: >=0.5"]


def test_a_useless_marker_is_imputed_from_the_values_drawn_below_anothers_limit():
    rng, n = np.random.default_rng(1), 8000
    z = rng.normal(size=n)
    x = np.where(rng.random(n) < 0.5, np.nan, 0.8 * z + 0.6 * rng.normal(size=n))
    data = pd.DataFrame({"crp": reported(np.exp(z), 1.5), "x": x})
    data["event"] = rng.random(n) < expit(z - 1)
    needs = expression_needs(map(Expression.parse, ["log(crp)", "x"]))
    each = load(data, needs, missing={"method": "chained", "imputations": 5}).imputations
    designs = (np.column_stack([np.log(one.columns["crp"]), one.columns["x"]]) for one in each)
    slopes = [fit_logistic(design, data.event).coefficients[1] for design in designs]
    assert np.mean(slopes) == pytest.approx(0, abs=0.15)
