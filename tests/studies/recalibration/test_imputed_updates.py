"""Imputed values are no evidence against a source, or for a new term. All are synthetic."""

import numpy as np
import pandas as pd
import pytest
from every_study import cohort, rows
from scipy.special import expit

import recalsim

NOISE = [f"z{j}" for j in range(5)]


def gapped(seed, n=600, lp=lambda f: 0.5 * f.x):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 6)), columns=["x", *NOISE])
    frame["event"] = 1 * (rng.random(n) < expit(lp(frame) - 1))
    frame[NOISE] = frame[NOISE].mask(rng.random((n, 5)) < 0.5)
    return cohort(frame, missing={"method": "chained", "imputations": 8})


def updated(tmp_path, target, terms, *variants, measures=("auc",)):
    (path := tmp_path / "m.yaml").write_text(f"{{form: logistic, intercept: -1, terms: {terms}}}")
    scenario = {"study": "recalibration", "models": {"m": {"file": str(path)}}, "folds": 3}
    scenario |= {"cohorts": {"t": target}, "variants": ["SCM", *variants], "measures": measures}
    return recalsim.run(scenario, workers=1, report=False)


def test_imputed_noise_gains_nothing_in_cross_validation(tmp_path):
    extend = {"EXTEND": {"add": NOISE}}
    each = (updated(tmp_path, gapped(seed), {"x": 0.5}, extend) for seed in range(10))
    assert np.mean([rows(result, "delta_auc")["estimate"].item() for result in each]) < -0.005


def test_a_remedy_that_changes_nothing_scores_as_its_source(tmp_path):
    same, terms = {"SAME": {"remedy": lambda source: source}}, {"x": 0.5, "z0": 0.7}
    target = gapped(1, lp=lambda f: 0.5 * f.x + 0.7 * f.z0)
    result = updated(tmp_path, target, terms, same, measures=["auc", "brier", "idi", "nri"])
    assert np.ptp(rows(result, "ipa")["estimate"]) == pytest.approx(0, abs=1e-9)
    for name in "delta_auc", "delta_brier", "idi", "nri_continuous":
        assert rows(result, name)["estimate"].item() == pytest.approx(0, abs=1e-9)


def test_the_closed_test_keeps_a_true_source(tmp_path):
    terms = {"x": 0.5} | dict.fromkeys(NOISE, 0)
    each = [updated(tmp_path, gapped(seed), terms, "CLOSED") for seed in range(10)]
    assert sum(not one.models["m-t-CLOSED"].coefficients[1:].any() for one in each) >= 8
    assert np.mean([rows(one, "closed_test_original")["estimate"].item() for one in each]) > 0.75


def test_a_refit_keeps_the_sources_product(tmp_path):
    target = gapped(1, 10_000, lambda f: 0.5 * f.x + 0.5 * f.x * f.z0)
    result = updated(tmp_path, target, {"x": 0.5, "z0": 0, "x * z0": 0.5}, "REFIT")
    assert result.models["m-t-REFIT"].coefficients == pytest.approx([0.5, 0, 0.5], abs=0.1)
