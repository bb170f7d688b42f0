"""The comparison of methods."""

import numpy as np
import pandas as pd
import pytest
import reference
from scipy.special import expit, ndtr
from sklearn.ensemble import StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import recalsim
from recalsim.cohorts import Cohort
from recalsim.errors import InputError
from recalsim.evaluation.folds import across_folds
from recalsim.evaluation.predictions import Predictor
from recalsim.metrics import MEASURES, Options

METHODS = {"logistic": "logistic", "gam": "gam", "boosting": "boosting"}
METHODS |= {"forest": {"method": "forest", "trees": 15}}


def compare(cohort, methods, **keys):
    usual = {"study": "development", "terms": ["a", "b"], "folds": 4}
    return recalsim.run(usual | {"cohort": cohort, "methods": methods} | keys, workers=1)


def alone(result, measure, column="estimate"):
    rows = result.results.query("reference.isna() and measure == @measure")
    return rows.set_index("model")[column]


def binary(n=2000, seed=1):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, n))
    return pd.DataFrame({"a": a, "b": b, "event": rng.random(n) < expit(a + 0.8 * b**2 - 2)})


def censored(n=4000):
    rng = np.random.default_rng(2)
    a, b = rng.normal(size=(2, n))
    onset, loss = rng.exponential(12 * np.exp(-0.7 * a)), rng.exponential(5, n)
    return pd.DataFrame({"a": a, "b": b, "time": np.minimum(onset, loss), "event": onset < loss})


class Recorder:
    """Not of scikit-learn. Its risks are a fixed function, and it notes whom it is shown."""

    shown = []  # noqa: RUF012

    def __init__(self, column):
        self.column = column

    def fit(self, x, y):
        self.known = set(x[:, 0])

    def predict_proba(self, x):
        self.shown.append((self.known, [a for a in x[:, 0] if a not in self.known]))
        risk = expit(x[:, self.column] - 1)
        return np.c_[1 - risk, risk]


def test_tables_equal_counts_by_hand_on_shared_folds_that_hold_people_out():
    people, Recorder.shown = binary(400), []
    methods = {"old": Recorder(1), "new": Recorder(0)}
    result = compare(people, methods, threshold=0.3, risk_categories=[0.2, 0.5])
    folds = Recorder.shown[:8]
    assert folds[::2] == folds[1::2]
    assert all((len(known), len(new)) == (300, 100) for known, new in folds)
    assert sorted(a for _, new in folds[::2] for a in new) == sorted(people.a)
    parts = [people[people.a.isin(new)] for _, new in folds[::2]]
    areas = [roc_auc_score(part.event, part.a) for part in parts]
    assert alone(result, "auc")["new"] == pytest.approx(np.mean(areas))
    assert alone(result, "auc_fold_sd")["new"] == pytest.approx(np.std(areas, ddof=1))

    old, new, event = expit(people.b - 1), expit(people.a - 1), people.event
    moved = np.sign(np.digitize(new, [0.2, 0.5]) - np.digitize(old, [0.2, 0.5]))
    (row,) = result.tables["reclassification"].to_dict("records")
    assert row["events_higher"] == np.sum(moved[event] > 0)
    assert row["nonevents_lower_share"] == pytest.approx(np.mean(moved[~event] < 0))
    assert row["nri"] == pytest.approx(moved[event].mean() - moved[~event].mean())
    only = result.tables["treated_alone"].set_index("treated_by")
    for name, who in (("new", (new >= 0.3) & (old < 0.3)), ("old", (old >= 0.3) & (new < 0.3))):
        assert only["n"][name] == who.sum()
        assert only["observed"][name] == pytest.approx(event[who].mean())
    curve = result.tables["risk_profiles"].query("model == 'new' and predictor == 'a'")
    assert curve["risk"].tolist() == pytest.approx(expit(curve["x"] - 1).tolist())


def test_flexible_methods_find_a_bend_that_logistic_regression_misses():
    result = compare(binary(), METHODS, terms={"first": ["a"], "second": ["b"]})
    rows = result.results.query("measure == 'delta_auc' and reference == model")
    gain = rows.set_index("model")
    assert (gain["lower"].drop("logistic") > 0.03).all()
    assert gain["estimate"]["logistic"] < 0.01
    assert set(result.figures) >= {"calibration", "risk_profiles", "decision_curve"}


def test_people_lost_before_the_horizon_are_weighted_for():
    theirs = make_pipeline(StandardScaler(), LogisticRegression(C=1e9, tol=1e-10))
    result = compare(censored(), METHODS | {"theirs": theirs}, horizon=5)
    # Counting the lost as event-free would give about 1.5.
    assert alone(result, "oe_ratio").tolist() == pytest.approx([1] * 5, abs=0.06)
    brier = alone(result, "brier")
    assert brier["theirs"] == pytest.approx(brier["logistic"], abs=1e-7)


def test_an_estimator_that_takes_no_weights_is_refused_under_censoring():
    with pytest.raises(InputError, match=r"methods.near: KNeighborsClassifier takes no sample_w"):
        compare(censored(), {"near": KNeighborsClassifier()}, horizon=5)


def test_recalibration_mends_the_level_of_a_published_score_and_keeps_its_ranks():
    people = recalsim.generate("glasgow-score", "test").assign(sex="female")
    score = {"score": {"published": "glasgow_women"}}
    methods = {"as published": score, "mended": score | {"recalibrate": True}}
    result = compare(people, methods, terms=["age"], horizon=10)
    ratio, area = alone(result, "oe_ratio"), alone(result, "auc")
    assert ratio["as published"] < 0.8
    assert ratio["mended"] == pytest.approx(1, abs=0.01)
    assert area["mended"] == pytest.approx(area["as published"])


def test_adding_a_method_changes_no_other():
    people, forest = binary(300), {"forest": METHODS["forest"]}
    first, second = (compare(people, m) for m in (forest, {"boosting": "boosting"} | forest))
    assert alone(first, "brier")["forest"] == alone(second, "brier")["forest"]


def test_a_method_that_fails_is_counted_and_the_rest_go_on():
    people = binary(300).assign(c=lambda d: (d.index < 30) & ~d.event)
    result = compare(people, ["uniform", "gam"], terms=["a", "b", "c"])
    assert alone(result, "failures").to_dict() == {"uniform": 4, "gam": 0}
    assert any("Separation" in text for text in result.findings)


def test_a_term_that_gives_the_outcome_away_is_named():
    people = binary(600).assign(treated=lambda d: d.event & (d.index % 2 == 0))
    findings = compare(people, ["logistic"], terms=["a", "treated"]).findings
    assert any('coefficient of "treated"' in text for text in findings)


def test_a_level_of_one_person_costs_no_method_its_folds():
    people = binary(1000).assign(c=["other", *np.resize(["x", "y"], 999)])
    methods = METHODS | {"ridge": "ridge"}
    result = compare(people, methods, terms=["a", "b", "c"])
    assert alone(result, "failures").to_dict() == dict.fromkeys(methods, 0)
    without = compare(people.replace("other", "x"), ["logistic"], terms=["a", "b", "c"])
    assert alone(result, "auc").logistic == pytest.approx(alone(without, "auc").logistic, abs=0.003)


def test_trees_suit_a_sample_whose_controls_weigh_far_more():
    people = binary().assign(w=lambda d: np.where(d.event, 1, 100))
    methods = {name: METHODS[name] for name in ("boosting", "forest")}
    plain = compare(people, methods)
    weighted = compare({"data": people, "event": "event", "weights": "w"}, methods)
    # Weights that go by outcome alone change the level of risk, and nobody's rank.
    assert alone(weighted, "auc").tolist() == pytest.approx(alone(plain, "auc").tolist(), abs=0.005)
    assert alone(weighted, "oe_ratio").boosting == pytest.approx(1, abs=0.1)


def test_methods_that_saw_every_site_have_no_limits_for_a_new_one():
    result = compare(binary().assign(site=np.arange(2000) % 5), ["logistic"], sites="site")
    assert np.isnan(alone(result, "oe_ratio_new_site", "lower")).all()
    assert alone(result, "oe_ratio_sites").tolist() == [5]
    (forest,) = (one for one in result.report.figures if one.name == "forest_sites")
    assert b"at a new site" not in forest.svg


def test_a_stack_with_its_default_final_estimator_is_taken():
    stack = StackingClassifier([("logistic", LogisticRegression())])
    found = alone(compare(binary(500), {"logistic": "logistic", "stack": stack}), "auc")
    assert found["stack"] == pytest.approx(found["logistic"], abs=0.005)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (["mars"], "logistic"),
        ({"a": {"method": "gam", "trees": 5}}, "methods.a.trees: this suits only boosting or"),
        ({"a": {"estimator": "sklearn.svm.SVC"}}, "expected a function, or a Python object"),
        ([{"method": "gam"}], "a name of its own"),
    ],
)
def test_bad_methods_are_named(methods, message):
    with pytest.raises(InputError, match=message):
        compare(binary(50), methods)


@pytest.mark.slow
def test_noise_gives_every_method_an_auc_of_one_half():
    rng, found = np.random.default_rng(3), []
    for seed in range(25):
        people = pd.DataFrame(rng.normal(size=(400, 6)), columns=list("abcdef"))
        people["a"] = people["a"].mask(rng.random(400) < 0.2)
        data = people.assign(event=rng.random(400) < 0.3)
        cohort = {"data": data, "event": "event", "missing": "chained"}
        result = compare(cohort, METHODS, terms=list(people), measures=["auc"], seed=seed)
        found.append(alone(result, "auc"))
    table = pd.DataFrame(found)
    print(table.mean(), table.sem())
    assert (abs(table.mean() - 0.5) < 3 * table.sem()).all()


@pytest.mark.slow
def test_the_interval_of_a_mean_over_folds_covers_the_true_auc():
    rng, runs, truth, covered = np.random.default_rng(4), 2000, ndtr(1 / np.sqrt(2)), 0
    for _ in range(runs):
        event = (rng.random(1000) < 0.3).astype(int)
        score = rng.normal(event)
        cohort = Cohort({}, None, event)
        prediction = Predictor(cohort, None).of_score(score, "logit")
        prediction.folds = cohort.deal(event, 10, rng)
        area = across_folds(MEASURES["auc"], prediction, Options())["auc"]
        covered += area.lower < truth < area.upper
    assert covered / runs == pytest.approx(0.95, abs=3 * np.sqrt(0.05 * 0.95 / runs))


@pytest.mark.slow
def test_the_shipped_comparison_writes_its_report_at_a_smaller_size(tmp_path):
    text = (reference.ROOT / "scenarios" / "ehr-comparison.yaml").read_text()
    (tmp_path / "small.yaml").write_text(text.replace("n: 113973", "n: 8000") + "folds: 3\n")
    result = recalsim.run(tmp_path / "small.yaml", out=tmp_path / "out", workers=1)
    # At this size nobody with sleep apnea has the event, which costs no fold but is named.
    failures = alone(result, "failures")
    assert len(failures) == 2 + 4 * 3
    assert not failures.any()
    assert any('"sleep_apnea"' in text and "Separation" in text for text in result.findings)
    assert alone(result, "calibration_slope")["GAM"].min() > 0.8
    assert "synthetic" in (tmp_path / "out" / "report.html").read_text()
