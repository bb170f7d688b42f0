"""Imputations that agree with the curves and products among the terms. All are synthetic."""

import numpy as np
import pandas as pd
import pytest
from every_study import cohort
from scipy.special import expit

import recalsim
from recalsim.cohorts.compatible import bent
from recalsim.expressions import Expression
from recalsim.fitting.design import independent

TERMS = ["g", "m", "m^2", "m * g"]
EFFECTS = [0.3, 0.2, 0.25, 0.5]


def coefficients(frame, terms, selection="none", **keys):
    target = cohort(frame, missing={"method": "chained", "imputations": 5}) | keys
    scenario = {"study": "development", "cohort": target, "terms": terms, "validation": []}
    scenario |= {"selection": selection} | ({"horizon": 1} if "time" in frame else {})
    return recalsim.run(scenario, report=False, workers=1).tables["coefficients"]


def outcome(rng, lp, kind):
    if kind == "binary":
        return {"event": 1 * (rng.random(len(lp)) < expit(lp - 1.5))}
    onset, leaves = rng.exponential(5 * np.exp(-lp)), rng.uniform(0.5, 2, len(lp))
    return {"time": np.minimum(onset, leaves), "event": 1 * (onset < leaves)}


@pytest.mark.parametrize("kind", ["binary", "censored", "weighted"])
def test_a_square_and_a_product_keep_their_effects_when_the_outcome_decides_the_gaps(kind):
    rng, n = np.random.default_rng(1), 20_000
    m, g = rng.normal(size=n), rng.integers(2, size=n)
    frame = pd.DataFrame(
        {"m": m, "g": g} | outcome(rng, EFFECTS @ np.array([g, m, m**2, m * g]), kind)
    )
    frame["m"] = frame.m.mask(rng.random(n) < np.where(frame.event, 0.3, 0.5))
    keys = {"weights": "w"} if kind == "weighted" else {}
    table = coefficients(frame.assign(w=rng.choice([1.0, 3], n)), TERMS, **keys)
    assert (abs(table["coefficient"] - EFFECTS) < 3 * table["se"]).all()
    assert table["se"][2] < 0.02  # a linear imputation is 0.08 too low


def test_a_category_in_a_product_keeps_its_effect():
    rng, n = np.random.default_rng(2), 20_000
    x, arm = rng.normal(size=n), rng.choice(["a", "b", "c"], n)
    frame = pd.DataFrame({"x": x, "arm": arm} | outcome(rng, x * (arm == "c"), "censored"))
    frame["arm"] = frame.arm.mask(rng.random(n) < 0.4)
    imputed, complete = (coefficients(f, ["x", "arm", "x * arm"]) for f in (frame, frame.dropna()))
    assert list(imputed["coefficient"]) == pytest.approx(list(complete["coefficient"]), abs=0.06)


@pytest.mark.parametrize(
    ("terms", "expected"),
    [("m", 0), ("log(m); g", 0), ("g * x", 0), ("rcs(m)", 1), ("m * g", 1), ("m; log(m)", 1)],
)
def test_only_a_bent_column_is_drawn_again(terms, expected):
    assert bent("m", [Expression.parse(text) for text in terms.split(";")]) == expected


def test_constant_and_repeated_columns_are_passed_over():
    a, b = np.random.default_rng(0).normal(size=(2, 50))
    assert independent(np.column_stack([0 * a + 0.1, a, 2 * a + 1, b, a - b])).tolist() == [1, 3]


def test_a_rare_level_with_no_event_does_not_flatten_a_product():
    rng, n = np.random.default_rng(3), 20_000
    m, g = rng.normal(size=(2, n))
    frame = pd.DataFrame({"m": m, "g": g} | outcome(rng, 0.5 * m * g, "censored"))
    frame["rare"] = 1 * frame.index.isin(frame.index[frame.event == 0][:8])
    frame["m"] = frame.m.mask(rng.random(n) < 0.5)
    table = coefficients(frame, ["m * g", "rare"], selection={"method": "ridge", "penalty": 1e-4})
    assert table["coefficient"][0] == pytest.approx(0.5, abs=0.06)


def test_copies_of_a_row_do_not_narrow_an_imputed_coefficients_limits():
    rng, n = np.random.default_rng(4), 2000
    frame = pd.DataFrame({"m": rng.normal(size=n)} | outcome(rng, np.zeros(n), "binary"))
    frame = frame.assign(m=frame.m.mask(rng.random(n) < 0.5), pid=range(n))
    many = {"missing": {"method": "chained", "imputations": 100}, "id": "pid", "repeats": "keep"}
    once, copied = (
        coefficients(f, ["m"], **many)["se"][0] for f in (frame, pd.concat([frame] * 4))
    )
    assert copied == pytest.approx(once, rel=0.15)


@pytest.mark.parametrize(("times", "effect"), [(5, 0), (1, 0.5)])
def test_a_skewed_column_is_imputed_on_the_scale_of_its_logarithm(times, effect):
    rng, n = np.random.default_rng(4), 40_000
    x = rng.normal(size=n)
    z = 0.7 * x + 0.7 * rng.normal(size=n)
    frame = pd.DataFrame({"x": x} | outcome(rng, 0.8 * x + effect * z, "binary"))
    frame["m"] = np.where(rng.random(n) < 0.5, np.nan, np.exp(1.5 * z))
    table = coefficients(
        frame, ["x", "log(m)"], missing={"method": "chained", "imputations": times}
    )
    assert table["coefficient"].iloc[-1] * 1.5 == pytest.approx(effect, abs=0.06)


def test_the_outcome_does_not_stand_in_for_a_curve_in_another_column():
    rng, n = np.random.default_rng(5), 40_000
    x = rng.normal(size=n)
    frame = pd.DataFrame({"x": x} | outcome(rng, 0.4 * x**2, "censored"))
    frame["m"] = np.where(rng.random(n) < 0.5, np.nan, 0.5 * x**2 + 0.7 * rng.normal(size=n))
    table = coefficients(frame, ["x", "x^2", "m"]).set_index("term")
    assert table["coefficient"]["x^2"] == pytest.approx(0.4, abs=0.03)
    assert table["coefficient"]["m"] == pytest.approx(0, abs=0.05)


def test_a_useless_skewed_term_gains_no_effect_when_those_at_high_risk_lack_it():
    errors, n = [], 40_000
    for rng in np.random.default_rng(6).spawn(12):
        x = rng.normal(size=n)
        m = np.exp(0.7 * x + 0.8 * rng.normal(size=n)).clip(max=40)
        m[rng.random(n) < expit(x - 0.4)] = np.nan
        frame = pd.DataFrame({"x": x, "m": m} | outcome(rng, 0.9 * x - 1, "censored"))
        errors.append(coefficients(frame, ["x", "m"])["coefficient"][1])
    # Three Monte Carlo errors. On the column's own scale it is -0.02.
    assert np.mean(errors) == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize(("link", "unit"), [(0.65, 1), (0, 1), (0, 1e6)])
def test_a_straight_term_on_a_skewed_column_keeps_its_effect_on_the_hazard(link, unit):
    rng, n = np.random.default_rng(10), 20_000
    x = rng.normal(size=n)
    m = np.exp(link * x + np.sqrt(0.94 - link**2) * rng.normal(size=n))
    frame = pd.DataFrame({"x": x} | outcome(rng, 0.6 * x + 0.3 * m - 0.5, "censored"))
    frame["m"] = np.where(rng.random(n) < 0.4, np.nan, m * unit)
    found = coefficients(frame, ["x", "m"])["coefficient"][1] * unit
    assert found == pytest.approx(0.3, rel=0.06)  # donors of any follow-up give about 0.2


def test_an_apparent_fit_has_no_joint_test_to_pool():
    rng = np.random.default_rng(7)
    x, m = rng.normal(size=(2, 600))
    frame = pd.DataFrame({"x": x, "m": np.where(m > 1, np.nan, m)} | outcome(rng, x, "binary"))
    both = dict.fromkeys(["cohort", "derivation"], cohort(frame, missing="chained"))
    scenario = {"study": "validation", "models": {"a": {"fit": ["x", "m"]}}, "measures": ["joint"]}
    found = recalsim.run(scenario | both, report=False).results.set_index("measure").estimate
    assert found["joint_df"] == 0
    assert np.isnan(found.get("joint_p", np.nan))


def test_a_skewed_term_of_the_wrong_shape_is_judged_as_in_complete_data_and_by_subgroup():
    rng, n = np.random.default_rng(8), 20_000
    x, g = rng.normal(size=n), rng.integers(2, size=n)
    m = np.exp(0.3 * x + g + 0.9 * rng.normal(size=n))
    frame = pd.DataFrame({"x": x, "g": g, "m": m} | outcome(rng, 0.3 * x + np.log(m), "binary"))
    model = {"form": "logistic", "intercept": -1.5, "terms": {"x": 0.3, "m": 0.2}}

    def scores(people):
        target = cohort(people, missing={"method": "chained", "imputations": 5})
        scenario = {"study": "validation", "cohort": target, "models": {"a": {"model": model}}}
        scenario |= {"measures": ["oe", "auc"], "subgroups": ["g"]}
        rows = recalsim.run(scenario, report=False, workers=1).results
        return rows.query("measure in ['auc', 'mean_expected']").estimate.tolist()

    gapped = frame.assign(m=frame.m.mask(rng.random(n) < 0.4))
    assert scores(gapped) == pytest.approx(scores(frame), abs=0.012)


@pytest.mark.parametrize(("marker", "effect"), [("m", 0.4), ("z^2", 0.15)])
def test_a_skewed_or_curved_marker_keeps_its_effect_in_matched_sets(marker, effect):
    rng, sets = np.random.default_rng(9), 5000
    z = rng.normal(size=(sets, 3)) + rng.normal(size=(sets, 1))
    values = np.exp(0.5 * z) if marker == "m" else z
    lp = effect * (values if marker == "m" else z**2) + rng.gumbel(size=z.shape)
    cases = (lp == lp.max(axis=1, keepdims=True)).ravel()
    frame = pd.DataFrame({"set": np.arange(3 * sets) // 3, "event": cases})
    study = {"study": "marker", "sampling": {"sets": "set"}, "markers": [marker]}

    def coefficient(column):
        people = frame.assign(**{marker[0]: column})
        target = cohort(people, missing={"method": "chained", "imputations": 5})
        rows = recalsim.run(study | {"cohort": target}, report=False).results
        return rows.query("measure == 'marker_coefficient'").estimate.item()

    gapped = np.where(rng.random(3 * sets) < 0.3, np.nan, values.ravel())
    assert coefficient(gapped) == pytest.approx(coefficient(values.ravel()), rel=0.12)
