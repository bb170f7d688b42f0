"""Noise must not pass for a marker, and gaps must not hide one. All cohorts are synthetic."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.stats import ncx2
from studies.marker import test_marker as simulated
from studies.marker.test_marker_data import people, rows, run

import recalsim
from recalsim.documents.document import Document
from recalsim.evaluation.evidence import Evidence
from recalsim.fitting.rubin import Effect
from recalsim.metrics.estimate import wald
from recalsim.scenario import Cell
from recalsim.studies.marker.settings import GeneratedScenario
from recalsim.studies.marker.simulated import Setup

LEADING = ["delta_auc", "idi", "nri_continuous"]
MEASURES = ["lr_test", "auc", "idi", "nri"]


def simulate(**keys):
    return simulated.rows(simulated.scenario(**{"measures": MEASURES} | keys))


def with_noise(frame, count, seed):
    values = np.random.default_rng([seed, count]).normal(size=(count, len(frame)))
    columns = {f"noise{j}": column for j, column in enumerate(values)}
    return frame.assign(**columns), list(columns)


def chained(frame):
    return {"data": frame, "event": "event", "missing": "chained"}


def test_thirty_noise_markers_in_350_people_show_no_gain():
    found = simulate(effect_size=0, marker_count=30, n=350, replicates=200).estimate
    assert found["lr_adjusted_reject"] < 0.085 < found["lr_reject"]  # 5% and 2.3 errors
    assert found["nri_continuous"] > 0.6
    assert found["auc_coverage"] > 0.92
    for gain in LEADING:
        assert abs(found[f"{gain}_adjusted"]) < 0.12 * found[gain]
        assert found[f"{gain}_coverage"] > 0.92


@pytest.mark.parametrize("effect", [0, 0.16])
def test_the_gains_of_ten_markers_are_adjusted_to_their_exact_values(effect):
    found = simulate(effect_size=effect, marker_count=10, n=2000, replicates=400)
    for gain in [*LEADING, "nri_category"]:
        bias = found.estimate[[gain, f"{gain}_adjusted"]] - found.exact[gain]
        assert abs(bias.iloc[1]) < 0.25 * bias.iloc[0]
        assert found.estimate[f"{gain}_coverage"] > 0.925
    assert found.estimate["auc_coverage"] > 0.925
    if effect:  # chance values of the markers near a cut would make this error a fifth too large
        model, actual = found.estimate[["nri_continuous_model_se", "nri_continuous_empirical_se"]]
        assert model == pytest.approx(actual, rel=0.12)


def test_bartlett_s_factor_is_the_mean_statistic_of_fresh_noise_over_its_df():
    frame, statistics = people(120), []
    baseline = sm.Logit(frame.event, sm.add_constant(frame.x)).fit(disp=0).llf
    for seed in range(300):
        noisy, names = with_noise(frame, 20, seed)
        fit = sm.Logit(frame.event, sm.add_constant(noisy[["x", *names]])).fit(disp=0)
        statistics.append(2 * (fit.llf - baseline))
    found = rows(run(noisy, markers=names)).estimate
    assert found["lr_chi2"] == pytest.approx(statistics[-1])
    factor = found["lr_chi2"] / found["lr_adjusted_chi2"]
    assert factor == pytest.approx(np.mean(statistics) / 20, abs=0.13)  # two errors of the shuffles
    assert factor > 1
    reordered = rows(run(noisy[::-1], markers=names)).estimate
    assert reordered["lr_adjusted_p"] == pytest.approx(found["lr_adjusted_p"])


def test_with_ample_events_the_test_is_the_plain_one():
    found = rows(run(people())).estimate
    assert found["lr_adjusted_p"] == found["lr_p"]


@pytest.mark.parametrize(("chi2", "df"), [(20, 1), (30, 4), (110, 50)])
def test_a_gain_that_is_the_statistic_has_the_limits_of_its_noncentrality(chi2, df):
    gain = Evidence(chi2, df, 0.001).adjusted("idi", wald(chi2, 2 * chi2**0.5))
    assert gain.estimate == pytest.approx(chi2 - df)
    assert ncx2.sf(chi2, df, [gain.lower, gain.upper]) == pytest.approx([0.025, 0.975], abs=0.005)


def test_a_panel_of_noise_is_not_graded_and_its_subgroups_are_adjusted_too():
    frame, names = with_noise(people(300), 40, 1)
    result = run(frame, markers=names, subgroups=["z > 0"])
    found = result.results.set_index(["measure", "subgroup"])
    assert found.estimate["nri_continuous", "all"] > 0.6  # "strong", were it believed
    assert (found.lower["nri_continuous"] <= 0).all()
    assert "adjusted for optimism" in result.findings[0]
    assert "is not shown to improve" in result.findings[1]
    assert not any("the addition is" in finding for finding in result.findings)


def test_bootstrap_limits_hold_zero_for_noise_and_its_nri_in_new_people_is_zero():
    found = []
    for seed in range(25):
        frame, names = with_noise(people(500, seed), 3, seed)
        found.append(rows(run(frame, markers=names, measures=["idi", "nri"], bootstrap=50)))
    assert sum(one.lower["idi"] > 0 for one in found) <= 3
    fresh = [one.estimate["nri_continuous_corrected"] for one in found]
    assert abs(np.mean(fresh)) < 3 * np.std(fresh) / 5


def test_a_marker_s_coefficient_has_the_sandwich_error_when_the_model_is_wrong():
    frame = people(20_000).assign(z=lambda d: np.exp(d.z))
    model = sm.Logit(frame.event, sm.add_constant(frame[["x", "z"]]))
    plain, robust = (model.fit(disp=0, cov_type=kind).bse["z"] for kind in ("nonrobust", "HC0"))
    assert robust > 1.1 * plain
    assert robust <= rows(run(frame)).se["marker_coefficient"] < 1.1 * robust


def test_the_category_nri_covers_with_40_events():
    found = simulate(n=400, risk_categories=[0.05, 0.2], measures=["nri"], replicates=2000)
    assert found.estimate["nri_category_coverage"] > 0.925


def test_a_fitted_model_s_ipa_covers_with_30_events():
    found = simulate(n=300, measures=["brier"], replicates=1000)
    assert found.estimate["ipa_baseline_coverage"] > 0.925


def test_chained_imputation_keeps_the_gain_of_a_marker_that_40_percent_lack():
    frame = people(5000)
    gaps = frame.assign(z=frame.z.mask(np.arange(5000) % 5 < 2))
    whole, result = rows(run(frame)), run(chained(gaps))
    for gain in ("delta_auc_adjusted", "idi_adjusted"):
        assert rows(result).estimate[gain] == pytest.approx(whole.estimate[gain], rel=0.2)
        assert rows(result).se[gain] > whole.se[gain]


@pytest.mark.parametrize(("markers", "imputations"), [(1, 5), (4, 20), (50, 20)])
def test_the_pooled_test_holds_its_level_when_40_percent_of_the_information_is_missing(
    markers, imputations
):
    rng, rejected = np.random.default_rng(0), []
    root = np.tril(rng.uniform(0, 0.2, (markers, markers))) + np.eye(markers)
    for _ in range(1500):  # the law of proper imputations of useless markers' coefficients
        z = rng.normal(0, 0.6**-0.5, markers) + rng.normal(0, 1.5**-0.5, (imputations, markers))
        test = Evidence.pooled([Effect(root @ one, root @ root.T) for one in z])
        rejected.append(test.pvalue < 0.05)
    assert 0.035 < np.mean(rejected) < 0.065


def test_the_pooled_test_of_one_marker_agrees_with_its_pooled_coefficient():
    frame = people(3000).assign(z=lambda d: d.z + np.random.default_rng(0).normal(0, 2, 3000))
    found = rows(run(chained(frame.assign(z=frame.z.mask(np.arange(3000) % 5 < 2)))))
    z = found.estimate["marker_coefficient"] / found.se["marker_coefficient"]
    assert found.estimate["lr_adjusted_chi2"] == pytest.approx(z**2, rel=0.05)


def test_intervals_stay_skewed_under_multiple_imputation():
    frame = people(400)
    found = rows(run(chained(frame.assign(z=frame.z.mask(np.arange(400) % 5 < 2)))))
    for gain in ("delta_auc", "idi"):
        estimate, lower, upper = found.loc[gain, ["estimate", "lower", "upper"]]
        assert upper - estimate > 1.2 * (estimate - lower) > 0


def limited(**keys):
    """Half of the marker's values are below its limit. Its log hazard ratio is 0.47 per SD."""
    predictors = {name: {"mean": 0, "sd": 1, "hazard_ratio": 1.6} for name in ("x", "z")}
    people = {"n": 1500, "risk": 0.15, "predictors": predictors}
    cohort = {"synthetic": people, "columns": {"z": {"lower_limit": 0}}}
    cohort["missing"] = {"method": "chained", "imputations": 3}
    keys |= {"study": "marker", "horizon": 5, "cohort": cohort, "markers": ["z"], "truth_n": 5000}
    return keys | {"measures": ["lr_test", "auc"]}


def test_fresh_people_are_not_imputed_with_their_outcomes():
    scenario = GeneratedScenario.model_validate(limited(fresh_n=500))
    people = Setup(Cell({}, scenario, Document({})), {}).source.population
    drawn = people.sample(np.random.default_rng(1))
    shuffled = replace(drawn, event=drawn.event[::-1])
    for population, same in ((people, False), (people.blind, True)):
        one, other = (population.prepare(c, 1).cohort.columns["z"] for c in (drawn, shuffled))
        assert np.array_equal(one, other) == same


def test_a_simulated_limit_is_imputed_within_a_sampled_design():
    keys = limited(design="case_cohort", subcohort_share=0.25, fresh_n=500, replicates=8)
    found = rows(recalsim.run(keys, workers=1, report=False)).estimate
    assert found["n"] < 650
    assert found["marker_coefficient"] == pytest.approx(0.47, abs=0.12)
    assert found["ratio_per_sd"] == pytest.approx(1.6, abs=0.2)
    assert 0 < found["delta_auc_fresh"] < 0.1


DIVIDED = {"subgroups": ["smoker"], "sites": "site", "measures": ["auc", "idi", "oe", "gnd"]}


def test_subgroups_sites_and_calibration_on_data():
    frame = people(1500).assign(smoker=np.arange(1500) % 2, site=np.arange(1500) % 3)
    keys = {"study": "marker", "cohort": frame, "terms": ["x"], "markers": ["z"]}
    result = recalsim.run(keys | DIVIDED)
    found = result.results.set_index(["measure", "subgroup"]).estimate
    old, new = (
        sm.Logit(frame.event, sm.add_constant(frame[terms])).fit(disp=0).predict()
        for terms in (["x"], ["x", "z"])
    )
    frame = frame.assign(risk=new, change=new - old)
    smokers, site = frame[frame.smoker == 1], frame[frame.site == 2]
    idi = smokers.groupby("event").change.mean().diff()[1]
    assert found["idi", "smoker: 1"] == pytest.approx(idi)
    assert found["oe_ratio", "smoker: 1"] == pytest.approx(smokers.event.sum() / smokers.risk.sum())
    assert found["oe_ratio", "site: 2"] == pytest.approx(site.event.sum() / site.risk.sum())
    assert found["oe_ratio_baseline", "all"] == pytest.approx(1)
    assert found["oe_ratio", "pooled over site"] == pytest.approx(1, abs=0.02)
    assert 0 < found["gnd_p", "all"] < 1
    assert {"subgroup_comparison", "subgroup_calibration", "sites"} <= set(result.tables)
    shown = result.tables["subgroup_comparison"].set_index(["measure", "subgroup"]).estimate
    assert shown["idi", "smoker: 1"] == found["idi_adjusted", "smoker: 1"] < idi


def test_subgroups_sites_and_calibration_in_a_simulation():
    def draw(rng, n):
        frame = people(n, rng).assign(smoker=np.arange(n) % 2, site=np.arange(n) % 3)
        return frame.assign(z=frame.z.where(frame.smoker == 1, 0))  # it informs in smokers alone

    keys = {"study": "marker", "cohort": {"draw": draw, "n": 900}, "terms": ["x"], "markers": ["z"]}
    result = recalsim.run(keys | DIVIDED | {"truth_n": 5000}, replicates=20, workers=1)
    found = result.results.set_index(["measure", "subgroup"]).estimate
    assert found["failures"].eq(0).all()
    assert found["delta_auc", "smoker: 0"] == 0 < found["delta_auc_adjusted", "smoker: 1"]
    for subgroup in ("smoker: 1", "site: 2", "pooled over site"):
        assert found["oe_ratio", subgroup] == pytest.approx(1, abs=0.06)
    assert pd.notna(found["gnd_reject", "all"])
    assert {"subgroup_comparison", "subgroup_calibration", "sites"} <= set(result.tables)
