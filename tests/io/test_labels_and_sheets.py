"""Labels that contradict their codes, and what spreadsheets do to a file. All are synthetic."""

from datetime import datetime

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from cohort_files import load, values

from recalsim.cohorts import Need, expression_needs
from recalsim.errors import InputError
from recalsim.expressions import Expression
from scenarios import cli

PEOPLE = pd.DataFrame({"time": [1.0, 2, 3, 4], "event": [1, 0, 0, 0], "x": [1, 2, 2, 1]})


@pytest.fixture
def labelled(tmp_path):
    def save(frame=PEOPLE, **labels):
        pyreadstat.write_dta(frame, tmp_path / "a.dta", variable_value_labels=labels)
        return tmp_path / "a.dta"

    return save


def test_a_rule_on_labels_that_are_other_numbers_must_say_which_it_means(labelled):
    path, rule = labelled(x={1: "0", 2: "1"}), {"eligibility": ["x == 1"]}
    with pytest.raises(InputError, match='code 1 has the label "0"'):
        load(path, **rule)
    for kind, times in (("category", [2, 3]), ("number", [1, 4])):
        assert load(path, columns={"x": {"type": kind}}, **rule).cohort.time.tolist() == times


def test_a_rule_may_name_the_code_of_yes(labelled):
    path = labelled(x={1: "no", 2: "yes"})
    assert load(path, eligibility=["x == 2"]).cohort.time.tolist() == [2, 3]


def test_an_event_whose_0_is_labelled_yes_must_say_which_it_means(labelled):
    path = labelled(event={0: "Yes", 1: "No"})
    with pytest.raises(InputError, match="give different events"):
        load(path)
    for kind, events in (("category", [0, 1, 1, 1]), ("number", [1, 0, 0, 0])):
        assert load(path, columns={"event": {"type": kind}}).cohort.event.tolist() == events


def test_a_model_does_not_take_no_and_yes_as_1_and_2_unasked(labelled, tmp_path):
    (model := tmp_path / "m.yaml").write_text("form: logistic\nintercept: 0\nterms: {x: 1}\n")
    command = "predict", model, labelled(x={1: "no", 2: "yes"}), "--out", tmp_path / "risks.csv"
    assert "--type x=category" in cli(*command).stderr
    assert cli(*command, "--type", "x=category").exit_code == 0
    risks = pd.read_csv(tmp_path / "risks.csv")["risk"]
    assert np.log(risks / (1 - risks)).tolist() == pytest.approx([0, 1, 1, 0], abs=1e-6)


def test_an_input_goes_by_its_labels_when_the_file_lacks_the_code_that_would_show_it(labelled):
    path = labelled(PEOPLE.assign(smoker=1), smoker={1: "No", 2: "Yes"}, x={1: "0", 2: "1", 3: "2"})
    needs = {"smoker": Need("binary"), "x": Need("category", levels=("0", "1", "2"))}
    columns = load(path, needs).cohort.columns
    assert values(columns["smoker"]) == [0] * 4
    assert values(columns["x"]) == ["0", "1", "1", "0"]


def test_a_type_does_not_stop_an_event_whose_labels_are_plain(labelled):
    path = labelled(event={0: "Alive", 1: "Dead"})
    assert load(path, columns={"event": {"type": "category"}}).cohort.event.tolist() == [1, 0, 0, 0]


def test_naming_the_label_of_an_extended_missing_value_keeps_the_other_codes(tmp_path):
    people, path = (
        PEOPLE.assign(x=pd.Series([120, 999, "a", 130], dtype=object)),
        tmp_path / "a.dta",
    )
    how = {"variable_value_labels": {"x": {"a": "refused"}}, "missing_user_values": {"x": ["a"]}}
    pyreadstat.write_dta(people, path, **how)
    read = load(path, {"x": Need(required=False)}, missing_codes=[999, "refused"])
    assert values(read.cohort.columns["x"]) == [120, None, None, 130]


def test_a_rule_on_percent_cells_must_give_their_unit(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        PEOPLE.assign(x=[0.35, 0.6, 0.55, 0.3]).to_excel(book, index=False)
        for cell in book.sheets["Sheet1"]["C"][1:]:
            cell.number_format = "0%"
    with pytest.raises(InputError, match=r"45% may mean 45 or 0\.45"):
        load(path, eligibility=["x < 40"])
    for unit, rule in (("percent", "x < 40"), ("proportion", "x < 0.4")):
        cohort = load(path, eligibility=[rule], columns={"x": {"unit": unit}}).cohort
        assert cohort.time.tolist() == [1, 4]
    exactly = load(path, eligibility=["x == 55"], columns={"x": {"unit": "percent"}})
    assert exactly.cohort.time.tolist() == [3]
    term = expression_needs([Expression.parse("log(x)")])
    assert values(load(path, term).cohort.columns["x"]) == [0.35, 0.6, 0.55, 0.3]
    with pytest.raises(InputError, match="may mean 45"):
        load(path, expression_needs([Expression.parse("x < 40")]))


def test_dates_that_a_spreadsheet_half_converted_are_refused():
    def follow(days):
        entry = [*(datetime(2007, 3, day) for day in days), "25/03/2007", "13/1/2007", "31/5/2007"]
        people = pd.DataFrame({"entry": entry, "exit": datetime(2010, 1, 1), "event": 1})
        return load(people, time={"entry": "entry", "exit": "exit"})

    with pytest.raises(InputError, match="probably swapped"):
        follow([1, 5, 12])
    assert len(follow([1, 5, 13]).cohort) == 6


def test_a_date_without_quotes_is_not_taken_for_subtraction():
    people = PEOPLE.assign(seen=pd.date_range("2004-12-30", periods=4))
    with pytest.raises(InputError, match="2005-01-01 would be read as arithmetic"):
        load(people, eligibility=["seen >= 2005-01-01"])
    assert len(load(people, eligibility=['seen >= "2005-01-01"']).cohort) == 2


def test_rows_of_extremes_are_a_footer_but_a_person_called_max_is_not(tmp_path):
    (path := tmp_path / "a.csv").write_text("id,time,event\n1,1,1\n2,2,0\nMin,1,0\nMax,2,1\nSD,1,1")
    assert len(load(path).cohort) == 2
    ids = "".join(f"P{i:03},{i},{i % 2}\n" for i in range(1, 31))
    for footer in ("Max,30,1", "Mean,15,0.5\nStd. Deviation,9,0.5"):
        path.write_text(f"id,time,event\n{ids}{footer}")
        assert len(load(path).cohort) == 30
    path.write_text("name,time,event\nAnn,1,1\nBo,2,0\nMax,2,1\n")
    assert len(load(path).cohort) == 3
