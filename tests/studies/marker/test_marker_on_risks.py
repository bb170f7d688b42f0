"""A marker added to risks that a file holds. The synthetic marker knows only what they do."""

import numpy as np
import pandas as pd
import pytest
from every_study import cohort, rows
from lifelines import CoxPHFitter
from statsmodels.api import Logit, add_constant

import recalsim
from recalsim.errors import InputError


def people(timed=True, n=4000, leaves=None):
    rng = np.random.default_rng(1)
    x, own = rng.normal(size=(2, n))
    hazard = 0.02 * np.exp(1.1 * x)
    onset, end = rng.exponential(1 / hazard), rng.uniform(3, 12, n) if leaves is None else leaves
    frame = pd.DataFrame({"z": 0.7 * (x + own), "risk": -np.expm1(-5 * hazard)})
    if not timed:
        return frame.assign(event=1 * (onset < 5))
    return frame.assign(time=np.minimum(onset, end), event=1 * (onset < end))


def run(frame, target=None, **keys):
    study = {"study": "marker", "cohort": target or cohort(frame), "markers": ["z"]}
    study |= {"model": {"risk": "risk"}} | ({"horizon": 5} if "time" in frame else {})
    return recalsim.run(study | keys, workers=1, report=False)


def coefficient(result):
    return rows(result, "marker_coefficient").iloc[0]


def test_risks_enter_a_cox_model_on_its_link():
    frame = people()
    linked = frame.assign(risk=np.log(-np.log1p(-frame.risk)))
    known = CoxPHFitter().fit(linked, "time", "event").params_["z"]
    assert coefficient(run(frame)).estimate == pytest.approx(known, abs=1e-5)
    assert coefficient(run(frame, model={"risk": {5: "risk"}})).estimate == pytest.approx(
        known, abs=1e-5
    )
    assert coefficient(run(frame, model=None, terms=["risk"])).lower > 0


@pytest.mark.parametrize("model", [{"risk": "risk"}, {"model": lambda d: d.risk}])
def test_bare_risks_enter_a_logistic_model_on_its_link(model):
    frame = people(timed=False)
    x = add_constant(frame[["z"]].assign(score=np.log(frame.risk / (1 - frame.risk))))
    known = Logit(frame.event, x).fit(disp=0).params["z"]
    assert coefficient(run(frame, model=model)).estimate == pytest.approx(known, abs=1e-5)


def test_a_marker_is_imputed_from_the_risks():
    frame = people(n=12_000)
    gapped = frame.assign(z=frame.z.where(frame.index % 2 == 0))
    target = cohort(gapped, missing={"method": "chained", "imputations": 5})
    result = run(gapped, target, measures=["lr_test"])
    assert coefficient(result).estimate == pytest.approx(coefficient(run(frame)).estimate, abs=0.1)


def test_whole_percents_are_taken_off_their_bounds_also_by_the_saved_model(tmp_path):
    frame = people().round({"risk": 2})
    assert (frame.risk.min(), frame.risk.max()) == (0, 1)
    target = cohort(frame.assign(risk=100 * frame.risk), columns={"risk": {"percent": True}})
    (result := run(frame, target, censoring="independent")).save(tmp_path / "out")
    saved = recalsim.Model.load(tmp_path / "out/model.yaml")
    assert saved.description.inputs["risk"].unit == "proportion"
    risk, how = saved.predict(frame, horizon=5), {"horizon": 5, "censoring": "independent"}
    brier = recalsim.metrics.brier_score(frame.time, frame.event, risk, **how).brier
    assert brier.estimate == pytest.approx(rows(result, "brier").estimate.item(), abs=1e-5)


def test_a_horizon_with_no_column_is_refused():
    with pytest.raises(InputError, match="no column for this horizon"):
        run(people(), model={"risk": {10: "risk"}})


def test_gains_that_rest_on_a_handful_at_the_horizon_are_withheld():
    result = run(people(leaves=np.where(np.arange(4000) < 4, 6, 4.5)))
    assert {"lr_p", "delta_harrell_c"} <= set(result.results.measure)
    assert not {"auc", "delta_auc", "idi", "delta_brier"} & set(result.results.measure)
    assert "There is no estimate of auc" in " ".join(result.findings)
