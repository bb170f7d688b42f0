"""A user's code gives the same numbers in a study as on the user's own frame. All is synthetic."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import recalsim
from recalsim.errors import InputError

N = 1500


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    stage = pd.Categorical.from_codes(rng.integers(3, size=N), ["mid", "late", "end"], ordered=True)
    frame = pd.DataFrame({"age": rng.normal(size=N), "stage": stage}).assign(
        smoker=rng.choice(["No", "Yes"], N),
        sex=rng.choice(["F", "M"], N),
        seen=pd.date_range("2010", periods=N),
    )
    time = rng.exponential(1 / risk_of(frame))
    return frame.assign(time=time, event=1)


def risk_of(p):
    lp = p.age + p.stage.cat.codes + (p.stage >= "late") + (p.smoker == "Yes") - 2
    return expit(lp + p.sex.map({"F": 0, "M": 0.5}) + 0.1 * (p.seen.dt.year - 2010))


def validate(people, models, **keys):
    scenario = {"study": "validation", "horizon": 1, "cohort": people, "models": models}
    return recalsim.run(scenario | {"measures": ["auc"]} | keys, report=False)


def aucs(result):
    return result.estimates("auc").dropna(subset="auc").set_index("model")["auc"]


def test_words_categories_and_dates_come_as_held_also_under_an_update(people):
    named = {"model": risk_of, "inputs": ["age", "stage", "smoker", "sex", "seen"]}
    models = {"plain": risk_of, "named": named, "updated": {"update": "named", "remedy": "slope"}}
    result = validate(people, models, derivation=people.sample(800, random_state=0))
    by_hand = roc_auc_score(people.time <= 1, risk_of(people))
    assert aucs(result).tolist() == pytest.approx([by_hand] * 3)
    updated = result.models["updated"].predict(people, horizon=1)
    assert roc_auc_score(people.time <= 1, updated) == pytest.approx(by_hand)


def test_text_in_a_file_comes_as_text(people, tmp_path):
    people.to_csv(tmp_path / "a.csv", index=False)
    cohort = {"file": tmp_path / "a.csv", "time": "time", "event": "event"}

    def by_sex(p):
        return 0.1 + p.sex.map({"F": 0, "M": 0.5})

    by_hand = roc_auc_score(people.time <= 1, by_sex(people))
    assert aucs(validate(cohort, {"m": by_sex}))["m"] == pytest.approx(by_hand)


def test_a_subclass_predicts_from_arrays_outside_a_study_too(people):
    class BySex(recalsim.Model):
        uses, link = ("sex",), "logit"

        def on_link(self, columns, horizon):
            return 1.0 * (columns["sex"] == "M")

    assert BySex().predict(people).tolist() == pytest.approx(expit(1.0 * (people.sex == "M")))


def test_a_rows_place_says_nothing_of_its_outcome(people):
    def first_half(time):
        return time[: len(time) // 2].mean() / time.mean()

    def by_place(train):
        assert abs(np.corrcoef(train.time, range(len(train)))[0, 1]) < 0.1
        return risk_of

    models = {"m": risk_of, "u": {"update": "m", "remedy": by_place}}
    result = validate(people, models, measures=[first_half], derivation=people)
    assert result.estimates("first_half")["first_half"].dropna().tolist() == pytest.approx(
        [1, 1], abs=0.15
    )


def test_risks_are_matched_by_their_labels_or_refused(people):
    def grouped(p):
        return p.groupby("smoker")[list(p)].apply(risk_of)

    def lost(p):
        return risk_of(p.sort_values("age").reset_index(drop=True))

    found = aucs(validate(people, {"plain": risk_of, "grouped": grouped}))
    assert found["grouped"] == pytest.approx(found["plain"])
    with pytest.raises(InputError, match="lost gave people other risks when their order changed"):
        validate(people, {"lost": lost})


def test_a_series_by_identifier_is_matched_to_its_people(people):
    def by_id(p):
        return risk_of(p).groupby(p["key"]).first()

    keyed = people.assign(key=np.random.default_rng(0).permutation(N))
    found = aucs(validate(keyed, {"plain": risk_of, "by_id": by_id}))
    assert found["by_id"] == pytest.approx(found["plain"])


def test_a_date_that_stands_for_never_is_no_obstacle(people, tmp_path):
    people.assign(left="9999-12-31").to_csv(tmp_path / "a.csv", index=False)
    cohort = {"file": tmp_path / "a.csv", "time": "time", "event": "event"}
    found = aucs(validate(cohort, {"m": lambda p: expit(p.age + p.left.dt.year - 9999)}))
    assert found["m"] == pytest.approx(roc_auc_score(people.time <= 1, people.age))


def test_a_profile_gives_a_method_each_word(people):
    def by_sex(train):
        return lambda p: p.sex.map({"F": 0.1, "M": 0.5})

    scenario = {"study": "development", "horizon": 1, "cohort": people, "terms": ["sex"]}
    profiles = recalsim.run(scenario | {"methods": {"m": by_sex}}).tables["risk_profiles"]
    assert dict(zip(profiles["level"], profiles["risk"], strict=True)) == {"F": 0.1, "M": 0.5}


def test_a_profile_gives_a_method_each_date(people):
    def by_year(train):
        return lambda p: 0.1 * (p.seen.dt.year - 2009)

    scenario = {"study": "development", "horizon": 1, "cohort": people, "terms": ["seen"]}
    risks = recalsim.run(scenario | {"methods": {"m": by_year}}).tables["risk_profiles"]["risk"]
    assert sorted(set(risks.round(6))) == [0.1, 0.2, 0.3, 0.4]


def test_a_classifier_that_is_fitted_again_leaves_the_first_model_alone(people):
    shared = LogisticRegression()

    def rightly(train):
        return shared.fit(train[["age"]], train.time <= 1)

    def reversed_(train):
        return shared.fit(train[["age"]], train.time > 1)

    updates = {one.__name__: {"update": "m", "remedy": one} for one in (rightly, reversed_)}
    result = validate(people, {"m": risk_of} | updates, derivation=people)
    assert aucs(result)["rightly"] == pytest.approx(roc_auc_score(people.time <= 1, people.age))
    with pytest.raises(InputError, match="only at 1"):
        result.models["rightly"].predict(people, horizon=5)
