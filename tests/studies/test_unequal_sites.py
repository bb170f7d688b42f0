"""Synthetic sites that differ in their people, their follow-up and their size."""

import numpy as np
import pandas as pd
import pytest
from every_study import cohort, rows, run

import recalsim

MODEL = {"form": "cox", "horizon": 5, "baseline_survival": float(np.exp(-0.2)), "lp_mean": 0}
MODEL["terms"] = {"x": 0.7, "z": 0.5}


def people(sizes, means=0, levels=0, longest=15, seed=0):
    rng, site = np.random.default_rng(seed), np.arange(len(sizes)).repeat(sizes)
    mean, level, end = (np.broadcast_to(one, len(sizes))[site] for one in (means, levels, longest))
    x, z = rng.normal(size=len(site)), rng.normal(mean)
    hazard = 0.04 * np.exp(0.7 * x + 0.5 * z + level)
    onset, leaves = rng.exponential(1 / hazard), rng.uniform(0.2 * end, end)
    frame = pd.DataFrame({"x": x, "z": z, "site": site, "truth": -np.expm1(-5 * hazard)})
    return frame.assign(time=np.minimum(onset, leaves), event=1 * (onset < leaves))


def validate(target, **keys):
    keys = {"study": "validation", "horizon": 5, "cohort": target, "sites": "site"} | keys
    return recalsim.run(keys | {"models": {"m": {"model": MODEL}}}, workers=1, report=False)


def at(result, measure, subgroup="all"):
    return rows(result, measure, subgroup=subgroup).estimate.item()


@pytest.mark.parametrize(
    "keys", [{}, {"subgroups": ["site"]}, {"sites": None, "subgroups": ["site"]}]
)
def test_imputation_keeps_the_differences_between_groups(keys):
    frame = people([4000] * 2, means=[-1, 1])
    gapped = frame.assign(z=frame.z.where(frame.index % 2 == 0))
    filled = cohort(gapped, missing={"method": "chained", "imputations": 5})
    ours, whole = (validate(one, measures=["oe"], **keys) for one in (filled, cohort(frame)))
    for site in "site: 0", "site: 1":
        assert at(ours, "oe_ratio", site) == pytest.approx(at(whole, "oe_ratio", site), abs=0.025)


@pytest.mark.parametrize("recorded", [0, 1])
def test_a_site_with_no_values_is_imputed_as_the_average_and_not_as_the_smallest(recorded):
    frame = people([3000, 2000, 2000, 20], means=[0, 0, 0, 1.5])
    gapped = frame.assign(z=frame.z.where((frame.site > 0) | (frame.index < recorded)))
    filled = cohort(gapped, missing={"method": "chained", "imputations": 5})
    ours, whole = (validate(one, measures=["oe"]) for one in (filled, cohort(frame)))
    assert at(ours, "oe_ratio") == pytest.approx(at(whole, "oe_ratio"), abs=0.02)


def test_loss_by_risk_is_not_blamed_on_the_sites():
    frame = people([100] * 100, longest=1000)
    leaves = np.random.default_rng(1).exponential(8 * np.exp(-0.6 * frame.x - 0.4 * frame.z))
    frame = frame.assign(event=frame.event * (frame.time < leaves), time=frame.time.clip(0, leaves))
    assert "stand in for" not in " ".join(validate(cohort(frame), measures=["oe"]).findings)


@pytest.mark.parametrize("study", ["recalibration", "marker"])
def test_each_horizon_is_checked_for_sites_that_end_early(study):
    target = cohort(people([500] * 4, longest=[15, 15, 15, 4]))
    findings = run(study, target=target, horizon=[2, 5], sites="site").findings
    (said,) = (line for line in findings if "end too soon" in line)
    assert "horizon of 5" in said


def test_a_site_that_never_records_a_predictor_is_doubted():
    frame = people([500] * 3).assign(z=lambda f: f.z.where(f.site > 0))
    result = validate(cohort(frame, missing={"method": "chained", "imputations": 3}))
    assert "at 1 of the 3 sites, almost nobody has z" in " ".join(result.doubts)


@pytest.mark.parametrize(
    "group", [lambda f: (f.z > 1).astype(float).where(f.z.notna()), lambda f: 1 * (f.z > 1)]
)
def test_a_band_of_an_imputed_value_does_not_impute_it(group):
    frame = people([3000]).assign(z=lambda f: f.z.where(f.index % 5 > 1)).assign(high=group)
    target = cohort(frame, missing={"method": "chained", "imputations": 3})
    divided, whole = (validate(target, sites=None, subgroups=by) for by in (["high"], []))
    assert at(divided, "auc") == rows(whole, "auc").estimate.item()
    assert divided.doubts == []


def test_a_subgroup_that_knows_the_outcome_is_not_counted_twice():
    frame = people([8000]).assign(died=lambda f: f.event)
    gapped = frame.assign(z=frame.z.where(frame.index % 5 > 1))
    keys = {"study": "marker", "horizon": 5, "terms": ["x"], "markers": ["rcs(z, 3)"]}
    keys |= {"measures": ["auc"], "subgroups": ["died"]}
    ours, whole = (
        at(recalsim.run(keys | {"cohort": one}, workers=1, report=False), "delta_auc")
        for one in (cohort(gapped, missing={"method": "chained", "imputations": 5}), cohort(frame))
    )
    assert ours == pytest.approx(whole, abs=0.01)


def test_the_observed_risk_is_given_site_by_site_where_follow_up_sways_it():
    frame = people([30_000] * 2, levels=[-0.5, 0.5], longest=[30, 5.5])
    said = " ".join(validate(cohort(frame), measures=["oe"]).findings)
    risk = float(said.split("comes to about ")[1].split("%")[0])
    assert risk == pytest.approx(100 * frame.truth.mean(), rel=0.02)


def test_sites_that_end_before_the_horizon_are_owned_up_to():
    result = validate(cohort(people([1000] * 4, longest=[15, 15, 15, 4])))
    assert "25% of people are in sites that end too soon" in " ".join(result.findings)


@pytest.mark.parametrize("sizes", [[1000] * 4, [100] * 40, [5] * 400])
def test_sites_that_are_followed_alike_raise_no_objection(sizes):
    frame = people(sizes, levels=np.linspace(-0.5, 0.5, len(sizes)))
    assert "stand in for" not in " ".join(validate(cohort(frame), measures=["oe"]).findings)


def test_a_large_site_with_no_events_widens_what_to_expect_of_a_new_one():
    frame = people([1000] * 6).assign(event=lambda f: f.event * (f.site > 0))
    result = validate(cohort(frame))
    assert at(result, "oe_ratio_sites", "pooled over site") == 6
    assert at(result, "oe_ratio_i2", "pooled over site") > 0.5


def test_sites_with_a_few_events_are_pooled_for_their_level_alone():
    result = validate(cohort(people([1000] * 5 + [12] * 3)))
    assert at(result, "harrell_c_sites", "pooled over site") == 5
    assert at(result, "oe_ratio_sites", "pooled over site") > 5
