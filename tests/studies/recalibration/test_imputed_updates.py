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


def updated(tmp_path, target, terms, *variants, measures=("auc",), folds=3):
    (path := tmp_path / "m.yaml").write_text(f"{{form: logistic, intercept: -1, terms: {terms}}}")
    scenario = {"study": "recalibration", "models": {"m": {"file": str(path)}}, "folds": folds}
    scenario |= {"cohorts": {"t": target}, "variants": ["SCM", *variants], "measures": measures}
    return recalsim.run(scenario, workers=1, report=False)


@pytest.mark.parametrize("columns", [{}, {name: {"lower_limit": -2} for name in NOISE}])
def test_imputed_noise_gains_nothing_in_cross_validation(tmp_path, columns):
    extend, limits = {"EXTEND": {"add": NOISE}}, {"columns": columns}
    each = (updated(tmp_path, gapped(seed) | limits, {"x": 0.5}, extend) for seed in range(10))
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


def test_a_real_marker_keeps_most_of_its_gain_beside_many_terms(tmp_path):
    terms, gains = dict.fromkeys([f"x{j}" for j in range(10)], 0.2), []
    for rng in map(np.random.default_rng, range(6)):
        frame = pd.DataFrame(rng.normal(size=(600, 11)), columns=[*terms, "z"])
        frame["event"] = 1 * (rng.random(600) < expit(frame @ [*terms.values(), 0.9] - 2))
        gaps = frame.assign(z=frame.z.mask(rng.random(600) < 0.5))
        both = cohort(frame), cohort(gaps, missing={"method": "chained", "imputations": 4})
        each = (updated(tmp_path, t, terms, {"EXTEND": {"add": ["z"]}}, folds=10) for t in both)
        gains.append([rows(one, "delta_auc")["estimate"].item() for one in each])
    complete, imputed = np.mean(gains, axis=0)
    assert imputed > 0.7 * complete


def test_gaps_in_another_variants_column_do_not_weaken_the_closed_test(tmp_path):
    frame = gapped(1, lp=lambda f: 0.5 * f.x + 0.3 * f.z0)["data"].fillna({"z0": 0})
    frame["z1"] = frame.z1.where(frame.index % 3 == 0)
    target, terms = (
        cohort(frame, missing={"method": "chained", "imputations": 2}),
        {"x": 1, "z0": 0},
    )
    each = (
        updated(tmp_path, target, terms, "CLOSED", *more)
        for more in ([], [{"EXTEND": {"add": ["z1"]}}])
    )
    alone, beside = (rows(one, "closed_test_original")["estimate"].item() for one in each)
    assert alone == beside == 0
