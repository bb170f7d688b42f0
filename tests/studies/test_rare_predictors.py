"""A level that few synthetic people have, and that splits one outcome from the rest."""

import numpy as np
import pandas as pd
import pytest
from every_study import cohort, people, rows, run
from scipy.optimize import minimize
from statsmodels.api import PHReg

from recalsim import InputError
from recalsim.fitting.cox import fit_cox

approx = pytest.approx


def carriers(n=3000):
    """Competing events rise with x, and none of the twelve carriers has one."""
    frame, rng = people(n=n), np.random.default_rng(0)
    dies = rng.exponential(25 * np.exp(-frame.x))
    frame = frame.assign(
        event=frame.event.mask(dies < frame.time, 2), time=frame.time.clip(upper=dies)
    )
    return frame.assign(g=1 * frame.index.isin(frame.query("event < 2").index[:12]))


def test_an_infinite_coefficient_can_take_a_weak_prior():
    frame = carriers(600)
    x, dies = frame[["x", "g"]].to_numpy(), 1 * (frame.event == 2)
    loglik = PHReg(frame.time, x, dies).loglike
    expected = minimize(lambda b: b[1] ** 2 / 4.5 - loglik(b), [0, 0], method="Nelder-Mead").x
    assert fit_cox(x, frame.time, dies, finite=True).coefficients == approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("study", "keys"),
    [
        ("development", {"terms": ["x", "g"], "validation": []}),
        ("development", {"terms": ["x", "g"], "validation": [], "strata": "site"}),
        ("marker", {"terms": ["x", "g"]}),
    ],
)
def test_the_competing_hazard_keeps_its_other_terms(study, keys):
    model = list(run(study, target=cohort(carriers()), **keys).models.values())[-1]
    assert model.competing.coefficients[0] == approx(1, abs=0.1)


def test_a_panel_is_tested_beside_a_rare_level():
    frame = carriers(1500)
    frame.loc[frame.query("event == 2").index[40:], "event"] = 0
    panel = pd.DataFrame(np.random.default_rng(1).normal(size=(1500, 4)), columns=list("abcd"))
    found = run(
        "marker", target=cohort(frame.join(panel)), terms=["x", "g", "z"], markers=list(panel)
    )
    assert 0 < rows(found, "lr_competing_p").estimate.item() < 1


def test_two_columns_that_separate_both_take_the_prior():
    frame = carriers()
    dose = frame.index.isin(frame.query("event < 2").index[-20:]) * np.exp(2 * frame.z)
    fit = fit_cox(np.c_[frame.x, frame.g, dose], frame.time, 1 * (frame.event == 2), finite=True)
    assert fit.coefficients[0] == approx(1, abs=0.1)


@pytest.mark.parametrize(("other", "carrier"), [(0, 1), (1, 0), (1, 2)])
def test_a_sample_in_which_every_carrier_is_a_case_is_refused(other, carrier):
    frame = people(n=3000)
    frame["sub"] = 1 * (frame.index % 10 == 0)
    frame["g"] = np.where(frame.index.isin(frame.query("event == 1").index[:6]), carrier, other)
    frame["g"] = frame.g.where((frame["sub"] == 1) | (frame.event == 1))
    with pytest.raises(InputError, match="all of the 6 people who differ"):
        run("marker", target=cohort(frame), markers=["g"], sampling={"subcohort": "sub"})


@pytest.mark.parametrize(("count", "graded"), [(20, False), (150, True)])
def test_a_rare_marker_is_not_graded_by_its_nri(count, graded):
    frame = people(n=3000)
    frame["g"] = 1 * (frame.time.rank() <= count)
    found = run("marker", target=cohort(frame.assign(g=frame.g | (frame.index < 5))), markers=["g"])
    assert rows(found, "lr_p").estimate.item() < 0.001
    assert ("the addition is" in " ".join(found.findings)) == graded


def test_a_dose_that_almost_nobody_takes_has_a_report():
    frame = people(n=2000).assign(dose=lambda f: (f.index < 18) * np.exp(f.z))
    found = run("development", target=cohort(frame), terms=["x", "dose"], validation=[])
    assert "dose" in set(found.tables["coefficients"].term)
