"""Models that the manual's lines of R wrote, and delayed entry, which is refused by that name."""

import numpy as np
import pytest
import reference
from lifelines import CoxTimeVaryingFitter
from statsmodels.duration.hazard_regression import PHReg

import recalsim
from recalsim.errors import InputError
from recalsim.models import Model
from scenarios import cli

FOLDER = reference.TEST_DATA / "from-r"
GBSG = reference.cohort("gbsg")


def test_the_manual_has_the_lines_that_were_run():
    manual = (reference.ROOT / "docs" / "from-r.md").read_text("utf-8")
    assert f"```r\n{(FOLDER / 'write.R').read_text('utf-8')}```" in manual


@pytest.mark.parametrize(("form", "horizon"), [("cox", 2.5), ("cox", 5), ("logistic", None)])
def test_the_files_give_the_risks_that_r_does(form, horizon):
    people = reference.table("from-r/risks.csv").merge(GBSG, on="id")
    found = Model.load(FOLDER / f"{form}.yaml").predict(people, horizon)
    expected = people[f"{form}_{horizon}" if horizon else form]
    assert found.tolist() == pytest.approx(expected.tolist(), abs=1e-10)


def test_a_level_that_r_never_saw_is_refused():
    with pytest.raises(InputError, match="huge"):
        Model.load(FOLDER / "cox.yaml").predict(GBSG.assign(size="huge"), 5)


def test_r_refused_what_a_file_would_get_wrong():
    causes = reference.table("from-r/refused.csv").set_index("fit")["cause"]
    assert "delayed entry" in causes["entry"]
    assert causes.str.contains("refused|refit|only the").sum() == len(causes) == 9


@pytest.mark.parametrize(
    "keys",
    [
        {"time": {"entry": "age", "exit": "later"}},
        {"time": {"entry": "age", "column": "later"}},
        {"time": {"start": "age", "stop": "later"}},
        {"time": ["age", "later"]},
        {"time": "later", "entry": "age"},
        {"time": "later", "start": "age"},
    ],
)
def test_delayed_entry_in_a_scenario(keys):
    cohort = {"data": GBSG.assign(later=GBSG["age"] + GBSG["time"]), "event": "event"} | keys
    with pytest.raises(InputError, match="delayed entry"):
        recalsim.check({"study": "development", "horizon": 5, "terms": ["pgr"], "cohort": cohort})


def test_delayed_entry_elsewhere():
    entered = PHReg(GBSG["time"] + 1, GBSG[["nodes"]], GBSG["event"], entry=np.ones(len(GBSG)) / 2)
    for fitted in (entered.fit(), CoxTimeVaryingFitter()):
        with pytest.raises(InputError, match="delayed entry"):
            Model.take_over(fitted)
    options = ["--time", "time", "--event", "event", "--index", "nodes", "--entry", "age"]
    assert "delayed entry" in cli("validate", reference.DATA / "gbsg.csv", *options).output
