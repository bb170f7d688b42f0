"""Rows that serve twice, codes that look like numbers, and ids that are not people."""

import numpy as np
import pandas as pd
import pytest
from every_study import cohort, people, rows, run

from recalsim import InputError, RiskModel

PEOPLE = people().assign(row=range(900))


def part(rule):
    return cohort(PEOPLE, eligibility=[rule])


@pytest.mark.parametrize("study", ["recalibration", "validation", "development"])
def test_rows_that_both_fit_and_test_are_counted(study):
    def doubts(rule):
        test, taught = part(rule), part("row < 500")
        if study == "development":
            return run(study, target=taught, test=test, validation=[]).doubts
        return run(study, target=test, source=taught).doubts

    assert doubts("row >= 500") == []
    (said,) = doubts("row >= 490")
    assert "410 rows" in said
    assert "10 are of people who also fitted" in said


def test_another_visit_of_the_same_people_is_no_test_of_a_model():
    visits = pd.concat([PEOPLE.assign(visit=1), PEOPLE[:300].assign(visit=2)])
    first, second = (cohort(visits, id="row", eligibility=[f"visit == {k}"]) for k in (1, 2))
    (said,) = run("recalibration", target=second, source=first).doubts
    assert "300 are of people who also" in said
    result = run("validation", target=second, source=first, measures=["gnd"])
    assert set(rows(result, "gnd_directed_df")["estimate"]) == {1}


def test_a_copy_or_an_update_of_an_apparent_fit_is_as_apparent():
    models = {"f": {"fit": ["x"]}, "c": {"copy": "f"}, "u": {"update": "f", "remedy": "baseline"}}
    result = run("validation", target=part("row < 600"), source=part("row < 600"), models=models)
    assert rows(result, "gnd_directed_df")["estimate"].tolist() == [1, 1, 1]


@pytest.mark.parametrize(("rule", "df"), [("row >= 499", 3), ("row < 600", 1)])
def test_a_validation_is_apparent_only_if_most_rows_are_shared(rule, df):
    result = run("validation", target=part(rule), source=part("row < 500"), measures=["gnd"])
    assert set(rows(result, "gnd_directed_df")["estimate"]) == {df}


def test_codes_that_are_equal_as_numbers_stay_apart(tmp_path):
    frame = PEOPLE.assign(
        pid=[f"{row // 20}.{row % 20 + 1}" for row in range(900)],
        site=PEOPLE.site.map({0: "1.1", 1: "1.10", 2: "1.2"}),
    )
    frame.to_csv(tmp_path / "a.csv", index=False)
    file = {"file": tmp_path / "a.csv", "time": "time", "event": "event", "id": "pid"}
    result = run("validation", target=file | {"repeats": "first"}, sites="site", measures=["oe"])
    counts = rows(result, "n", model="old").set_index("subgroup")["estimate"]
    assert counts.to_dict() == {"all": 900, "site: 1.1": 300, "site: 1.10": 300, "site: 1.2": 300}
    file["columns"] = {"site": {"type": "category"}}
    fitted = run("development", target=file, terms=["x", "site"], validation=[]).models["model"]
    fitted.save(tmp_path / "model.yaml")
    same = frame.head(3).assign(x=0.0)
    risks = RiskModel.load(tmp_path / "model.yaml").predict(same, 5)
    assert risks.nunique() == 3
    np.testing.assert_allclose(risks, fitted.predict(same, 5))


def test_a_missing_code_is_found_in_a_column_of_floats(tmp_path):
    PEOPLE.assign(site=PEOPLE.site.replace(2, 999) * 1.0).to_csv(tmp_path / "a.csv", index=False)
    file = {"file": tmp_path / "a.csv", "time": "time", "event": "event", "missing_codes": [999]}
    result = run("validation", target=file, sites="site", measures=["oe"])
    assert set(rows(result, "n")["subgroup"]) == {"all", "site: 0", "site: 1", "site: missing"}


def test_a_function_sees_numbered_sites_as_numbers():
    def own(frame):
        return 0.2 + 0.1 * (frame.site > 1)

    result = run("validation", models={"own": own}, derivation=None, sites="site", measures=["oe"])
    mean = rows(result, "mean_expected", subgroup="all")["estimate"].item()
    assert mean == pytest.approx(0.2 + 0.1 / 3)


def test_numbers_that_start_again_at_each_site_are_no_id():
    target = cohort(PEOPLE.assign(pid=PEOPLE.row // 3), id="pid", repeats="first")
    with pytest.raises(InputError, match='differ in "sex"'):
        run("validation", target=target, subgroups=["sex"])
    households = run("validation", target=target | {"repeats": "keep"}, subgroups=["sex"])
    assert rows(households, "n", subgroup="all")["estimate"].iloc[0] == len(PEOPLE)


def test_one_stray_time_does_not_hide_immortal_time():
    visits = pd.concat([PEOPLE, PEOPLE[PEOPLE.time > 3].assign(x=lambda f: f.x + 0.1)])
    visits.iloc[-1, visits.columns.get_loc("time")] += 0.01
    with pytest.raises(InputError, match="sure to survive"):
        run("validation", target=cohort(visits, id="row"))


def test_landmarks_that_end_at_the_horizon_are_not_immortal_time():
    later = PEOPLE[PEOPLE.time > 1].assign(x=lambda f: f.x + 0.1, time=lambda f: f.time - 1)
    visits = pd.concat([PEOPLE, later])
    visits = visits.assign(event=visits.event * (visits.time <= 5), time=visits.time.clip(upper=5))
    result = run("validation", target=cohort(visits, id="row"), measures=["oe"])
    assert set(rows(result, "n")["estimate"]) == {len(visits)}


def test_years_taken_for_a_models_months_are_doubted():
    months = cohort(PEOPLE.assign(time=12 * PEOPLE.time))
    keys = {"horizon": 60, "time_unit": "months", "validation": []}
    model = run("development", target=months, **keys).models["model"]

    def doubts(target, horizon):
        keys = {"models": {"own": model}, "derivation": None, "horizon": horizon}
        return run("validation", target=target, measures=["oe"], **keys).doubts

    assert "horizon are in months" in doubts(cohort(PEOPLE), 5)[0]
    assert doubts(months, 60) == []
