"""Other inputs of the kinds that the loader doubts, and good ones that look like them."""

import numpy as np
import pandas as pd
import pytest
from every_study import cohort, people, run

from recalsim import RiskModel
from recalsim.cohorts import Cohort
from recalsim.cohorts.sampling import Sampling
from recalsim.errors import InputError

RNG = np.random.default_rng(5)
N = 900


def doubts(target, source=None, terms=("v",), **keys):
    source = source or target | {"data": target["data"].assign(elsewhere=1)}
    keys |= {"variants": ["SCM"], "measures": ["oe"], "terms": list(terms)}
    return run("recalibration", target=target, source=source, **keys).doubts


def holding(seed=1, **columns):
    return cohort(people(seed=seed).assign(**columns))


@pytest.mark.parametrize("name", ["weight_loss", "bp_drug_dose", "glucose_infusion"])
def test_true_zeros_raise_no_doubt(name):
    values = np.where(RNG.random(N) < 0.65, 0, RNG.normal(20, 3, N))
    assert doubts(holding(**{name: values}), terms=[name]) == []


@pytest.mark.parametrize("name", ["systolic", "mean_sbp", "weight_kg"])
def test_zeros_of_a_measurement_stop_the_run(name):
    values = np.where(RNG.random(N) < 0.3, 0, RNG.normal(120, 12, N))
    with pytest.raises(InputError, match="exactly 0"):
        doubts(holding(**{name: values}), terms=[name])


@pytest.mark.parametrize("name", ["chol_ratio", "log_chol", "tc_mmol"])
def test_what_is_not_total_cholesterol_may_lie_below_hdl(name):
    columns = {"hdl_mgdl": RNG.normal(50, 8, N), name: RNG.normal(5, 0.6, N)}
    assert doubts(holding(**columns), terms=list(columns)) == []


@pytest.mark.parametrize("code", [32767, 995])
def test_any_far_value_that_many_have_is_doubted(code):
    values = np.where(RNG.random(N) < 0.04, code, RNG.normal(130, 15, N).round())
    assert f"exactly {code}" in doubts(holding(v=values))[0]


def test_a_rounded_predictor_in_another_unit_stops_the_run():
    creatinine = RNG.normal(0.9, 0.15, N).round(1)
    with pytest.raises(InputError, match="If the units differ"):
        doubts(holding(v=(88.4 * creatinine).round()), holding(2, v=creatinine))


def test_two_codings_of_one_column_stop_the_run():
    male = RNG.integers(2, size=N)
    with pytest.raises(InputError, match="is coded 1 and 2, but 0 and 1"):
        doubts(holding(v=male + 1), holding(2, v=male))


def test_a_stated_unit_that_gives_centuries_stops_the_run():
    frame = people().assign(days=lambda f: 365 * f.time, v=lambda f: f.x)
    with pytest.raises(InputError, match="follow-up would run to"):
        doubts(cohort(frame, time={"column": "days", "unit": "months"}))


def test_repeated_people_are_found_under_other_names_and_in_any_order():
    first = people(n=300).assign(study_id=range(300), age=lambda f: 50 + 5 * f.x)
    visits = pd.concat([first.assign(age=first.age + 2, time=first.time / 2), first])
    with pytest.raises(InputError, match='"study_id" repeats'):
        doubts(cohort(visits), terms=["age"])
    with pytest.raises(InputError, match="not their earliest"):
        doubts(cohort(visits, id="study_id", repeats="first"), terms=["age"])
    pooled = people().assign(study_id=np.arange(N) % 6)
    assert doubts(cohort(pooled), terms=["x"]) == []


@pytest.mark.parametrize(("whole_days", "gap"), [(True, 1e-6), (False, 0.003)])
def test_a_saved_competing_model_holds_at_a_horizon_far_below_the_longest_stay(
    whole_days, gap, tmp_path
):
    rng = np.random.default_rng(1)
    x = rng.normal(size=3000)
    dies, leaves = rng.exponential(50 * np.exp(-0.5 * x)), rng.exponential(12 * np.exp(0.3 * x))
    time = np.minimum(dies, leaves)
    frame = pd.DataFrame({"x": x, "time": time, "event": np.where(dies < leaves, 1, 2)})
    frame.loc[:11, ["time", "event"]] = [2000, 0]
    frame["time"] = np.ceil(frame.time) if whole_days else frame.time
    result = run("development", target=cohort(frame), terms=["x"], horizon=28, validation=[])
    (fitted := result.models["model"]).save(tmp_path / "model.yaml")
    saved = RiskModel.load(tmp_path / "model.yaml")
    assert (saved.predict(frame, 28) - fitted.predict(frame, 28)).abs().max() < gap


def test_a_case_control_resample_keeps_a_person_together():
    event, person = np.arange(200) % 2, np.arange(200) // 2
    sample = Cohort({}, None, event, None, Sampling(event, np.array([5000.0, 100.0])), person)
    drawn = np.bincount(sample.resample(np.random.default_rng(1)), minlength=200)
    assert drawn.max() > 1
    assert (drawn[::2] == drawn[1::2]).all()
