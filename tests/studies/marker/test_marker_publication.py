"""Competing events, the exhibits of a paper, and the impact of testing."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from every_study import cohort, people, scenario
from lifelines import CoxPHFitter

import recalsim
from recalsim.cohorts import Cohort
from recalsim.errors import InputError
from recalsim.evaluation.impact import IMPACTS, Impact, bounded, number_needed
from recalsim.evaluation.predictions import Predictor
from recalsim.metrics.estimate import wald

REFERENCE = Path(__file__).parents[2] / "data/reference"
IMPACT = {"threshold": 0.2, "impact": {"tested": [0.1, 0.35], "relative_risk": 0.75}}


def rows(result):
    return result.results.set_index("measure")


def cox(data, terms, cause=1):
    data = data.assign(event=data.event == cause)
    return CoxPHFitter().fit(data, "time", "event", formula=" + ".join(terms))


def test_competing_events_give_the_absolute_risks_and_gains_of_r(tmp_path):
    data = pd.read_csv(REFERENCE / "cohorts/monthly.csv").dropna()
    keys = {"terms": ["age", "sex"], "markers": ["hgb", "mspike"], "censoring": "independent"}
    result = recalsim.run(scenario("marker", target=cohort(data), horizon=10, **keys))
    found, r = rows(result), json.loads((REFERENCE / "values/monthly_competing.json").read_text())
    for name, (measure, model) in {
        "delta_auc": ("auc", "diff"),
        "delta_brier": ("brier", "diff"),
        "ipa_baseline": ("ipa", "base"),
        "ipa": ("ipa", "ext"),
    }.items():
        assert found.estimate[name] == pytest.approx(r[f"{measure}.{model}.estimate"], abs=1e-6)
    for name, cause in (("lr_chi2", 1), ("lr_competing_chi2", 2)):
        both = (cox(data, terms, cause) for terms in (["age + sex"], ["age + sex + hgb + mspike"]))
        base, extended = (fit.log_likelihood_ for fit in both)
        assert found.estimate[name] == pytest.approx(2 * (extended - base), abs=1e-3)
    result.save(tmp_path)
    risks = recalsim.Model.load(tmp_path / "model.yaml").predict(data, horizon=10)
    expected = pd.read_csv(REFERENCE / "predictions/monthly_competing.csv").risk_ext
    assert np.asarray(risks) == pytest.approx(expected.to_numpy(), rel=0.02)


@pytest.mark.slow
def test_errors_under_competing_events_agree_with_refitting_in_resamples():
    data = people("competing", n=1200)
    dies = np.random.default_rng(2).exponential(8 * np.exp(0.7 * data.z))
    data = data.assign(time=np.minimum(data.time, dies), event=data.event.mask(dies < data.time, 2))
    study = scenario("marker", target=cohort(data), measures=["auc", "idi", "brier"])
    ours, resampled = (
        rows(recalsim.run(study | k, report=False)) for k in ({}, {"bootstrap": 200})
    )
    for name in ("delta_auc", "idi", "delta_brier", "delta_ipa"):
        assert ours.se[name] == pytest.approx(resampled.se[name], rel=0.15), name


@pytest.mark.parametrize("deaths", [2, 7])
def test_a_rare_competing_event_takes_fewer_terms(deaths):
    data = people()
    data.loc[data.index[(data.event == 0) & (data.time < 5)][:deaths], "event"] = 2
    result = recalsim.run(scenario("marker", target=cohort(data)))
    assert len(result.models["model"].competing.coefficients) == deaths // 5
    assert rows(result).lower["delta_auc"] > 0
    assert "too few to bear the markers" in " ".join(result.report.findings)


def test_ratios_per_sd_and_the_test_of_linearity():
    data = people(n=3000).assign(z=lambda d: 10 + 3 * d.z)
    result = recalsim.run(scenario("marker", target=cohort(data), markers=["z", "sex"]))
    (row,) = result.tables["ratios_per_sd"].itertuples()
    log = cox(data, ["x", "z", "sex"]).params_["z"]
    assert row.estimate == pytest.approx(np.exp(log * data.z.std()), rel=1e-4)
    assert result.tables["shape_tests"].nonlinear_p[0] > 0.01
    skewed = recalsim.run(scenario("marker", target=cohort(data), markers=["exp(z / 2)"]))
    assert skewed.tables["shape_tests"].nonlinear_p[0] < 0.001


@pytest.mark.parametrize("kind", ["binary", "competing"])
def test_the_extension_of_an_existing_model_is_saved_in_terms_of_its_risk(kind, tmp_path):
    data, horizon = people(kind), {} if kind == "binary" else {"horizon": 5}
    scored = horizon and horizon | {"censoring": "independent"}
    first = recalsim.run(scenario("marker", kind, markers=["sex"]), report=False).models["model"]
    first.save(tmp_path / "first.yaml")
    study = scenario("marker", kind, terms=[], model={"file": str(tmp_path / "first.yaml")})
    (result := recalsim.run(study | scored, report=False)).save(tmp_path / "out")
    assert ("risk by" in result.models["model"].description.notes[0]) == bool(horizon)
    given = data.assign(model_risk=first.predict(data, **horizon))
    risk = recalsim.Model.load(tmp_path / "out/model.yaml").predict(given, **horizon)
    brier = recalsim.metrics.brier_score(
        data.get("time"), data.event, risk, cause=1, **scored
    ).brier
    assert brier.estimate == pytest.approx(rows(result).estimate["brier"], abs=3e-5)


def test_impact_in_a_case_worked_by_hand():
    # Six of ten are tested. Three start, two of whom have events; one, who has an event, stops.
    old = [0.05, 0.10, 0.12, 0.15, 0.18, 0.20, 0.25, 0.30, 0.40, 0.09]
    new = [0.50, 0.20, 0.30, 0.25, 0.10, 0.19, 0.40, 0.10, 0.10, 0.30]
    ten = Cohort({}, None, np.array([1, 1, 1, 0, 0, 1, 0, 1, 1, 0]))
    both = [Predictor(ten, None).of_risks(np.array(risks)) for risks in (old, new)]
    found = Impact(tested=(0.1, 0.3), relative_risk=0.75).estimates(*both, 0.2, None, ten)
    found |= number_needed(found)
    expected = [0.6, 0.3, 0.1, 0.4, 0.25 * (2 - 1) / 10, 0.25 / 6, 24]
    assert [value.estimate for value in found.values()] == pytest.approx(expected)


def test_impact_on_data_and_what_it_needs():
    result = recalsim.run(scenario("marker", "competing", **IMPACT))
    found = rows(result)
    rate, needed = found.loc["impact_prevented_per_test"], found.loc["number_needed_to_test"]
    assert rate.estimate < 0 < rate.upper
    assert [needed.estimate, needed.lower] == pytest.approx([np.inf, 1 / rate.upper])
    assert len(result.tables["impact"]) == 7
    for threshold, message in ((None, "threshold"), (0.5, "must hold the threshold")):
        with pytest.raises(InputError, match=message):
            recalsim.check(scenario("marker", **IMPACT | {"threshold": threshold}))


@pytest.mark.slow
def test_level_and_coverage_under_competing_events():
    study = {"study": "marker", "baseline_auc": 0.7, "event_rate": 0.2, "horizon": 5, "n": 1000}
    study |= {"competing_rate": 0.1, "replicates": 400, "truth_n": 100_000, **IMPACT}
    study |= {
        "hazard_ratio": 1,
        "vary": {"hazard_ratio": [1, 1.6]},
        "measures": ["lr_test", "auc", "idi"],
    }
    found = rows(recalsim.run(study, workers=1, report=False)).estimate
    for test in ("lr_reject", "lr_competing_reject", "lr_risk_reject"):
        assert found[test].iloc[0] == pytest.approx(0.05, abs=0.03)
    for name in ("delta_auc", "idi", "impact_changed", "impact_prevented_per_test"):
        assert found[f"{name}_coverage"].iloc[1] == pytest.approx(0.95, abs=0.035), name


def test_the_limits_of_a_share_stay_inside_0_and_1_after_pooling():
    pooled = dict.fromkeys(IMPACTS, wald(0.01, 0.02)) | {"impact_tested": wald(0.94, 0.07)}
    found = bounded(pooled)
    assert (found["impact_tested"].upper, found["impact_started"].lower) == (1, 0)
    assert found["impact_tested"].lower == pytest.approx(0.579, abs=1e-3)  # on the log odds


def test_a_marker_of_two_values_has_its_ratio_among_the_findings():
    result = recalsim.run(scenario("marker", markers=["sex"]), report=False)
    ratio = np.exp(rows(result).estimate["marker_coefficient"])
    assert any(f"per unit of sex[m] is {ratio:.2f} (" in said for said in result.findings)
