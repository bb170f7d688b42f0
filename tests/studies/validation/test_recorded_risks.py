"""Synthetic risks and follow-up as records have them: rounded, banded, capped and cut short."""

import numpy as np
import pandas as pd
import pytest
from every_study import cohort, rows
from scipy.special import ndtr

import recalsim
from recalsim import metrics


def people(n=5000, rate=0.03, seed=1, leaves=lambda rng, x: 20):
    rng = np.random.default_rng(seed)
    hazard = rate * np.exp(x := rng.normal(size=n))
    onset, end = rng.exponential(1 / hazard), leaves(rng, x)
    frame = pd.DataFrame({"x": x, "r": -np.expm1(-5 * hazard), "event": 1 * (onset <= end)})
    return frame.assign(time=np.minimum(onset, end))


def validate(target, model=None, **keys):
    scenario = {"study": "validation", "horizon": 5, "cohort": target}
    return recalsim.run(scenario | {"models": {"m": model or {"risk": "r"}}} | keys, workers=1)


def value(result, measure):
    return rows(result, measure, model="m")["estimate"].item()


def test_a_group_whose_risks_round_to_0_does_not_decide_the_gnd_test():
    frame = people(20_000, 0.0025)
    assert (frame.r < 0.005).mean() > 0.1
    exact, rounded = (
        metrics.gnd_test(frame.time, frame.event, r, horizon=5) for r in (frame.r, frame.r.round(2))
    )
    assert rounded.directed.statistic < exact.directed.statistic + 5


def test_only_more_events_at_0_than_rounding_explains_are_doubted():
    frame = people(20_000, 0.0025).assign(r=lambda f: f.r.round(2))
    assert not validate(cohort(frame), measures=["oe"]).doubts
    coded = frame.assign(r=frame.r.where(frame.index % 2 > 0, 0))
    assert "a code for a missing risk" in validate(cohort(coded), measures=["oe"]).doubts[0]


def test_each_band_of_a_chart_is_a_group():
    frame = people()
    bands = np.array([0.1, 0.3, 0.5, 0.7])[
        np.searchsorted(frame.x.quantile([0.7, 0.92, 0.97]), frame.x)
    ]
    table = metrics.gnd_test(frame.time, frame.event, bands, horizon=5).table
    assert [group.n for group in table] == [3500, 1100, 250, 150]


def test_the_top_of_a_points_score_may_be_written_as_a_limit():
    frame = people().assign(points=lambda f: (f.x + 1).round().clip(0, 2).astype(int))
    written = frame.assign(points=frame.points.astype(str).replace("2", ">=2"))
    ours, theirs = (validate(cohort(one), {"index": "points"}) for one in (written, frame))
    assert value(ours, "harrell_c") == value(theirs, "harrell_c")


def test_a_risk_that_equals_the_threshold_reaches_it_however_it_was_worked_out():
    frame = people().assign(r=lambda f: f.r.round(2), survival=lambda f: (1 - f.r).round(2))
    result = validate(cohort(frame.drop(columns="r"), derive={"r": "1 - survival"}), threshold=0.1)
    assert value(result, "high_risk_share") == pytest.approx((frame.r >= 0.1).mean())
    single = metrics.high_risk_share(frame.r.astype("float32"), threshold=0.35)
    assert single.estimate == pytest.approx((frame.r >= 0.35).mean())


@pytest.mark.parametrize("longer", [0, 12])
def test_follow_up_that_ends_on_day_1825_reaches_five_years(longer):
    frame = people(leaves=lambda rng, x: np.where(np.arange(5000) < longer, 1830, 1825) / 365.25)
    target = cohort(frame.assign(time=frame.time * 365.25), time={"column": "time", "unit": "days"})
    cases = (frame.event == 1) & (frame.time <= 5)
    assert value(validate(target), "auc") == pytest.approx(
        metrics.auc(None, cases, frame.r).estimate
    )


def test_regressions_at_the_horizon_are_withheld_if_a_handful_reach_it():
    result = validate(cohort(people(leaves=lambda rng, x: np.where(np.arange(5000) < 5, 6, 4.5))))
    assert {"intercept", "joint"} <= set(result.tables["failures"].measure)
    assert value(result, "calibration_slope") == pytest.approx(1, abs=0.1)


def late_and_ill(rng, x):
    return 7.5 - 6 * ndtr(0.85 * x + 0.53 * rng.normal(size=len(x)))


def test_regressions_at_the_horizon_are_withheld_if_nobody_at_high_risk_reaches_it():
    result = validate(cohort(people(leaves=late_and_ill)))
    assert "almost none reach the horizon" in " ".join(result.findings)
    assert set(result.tables["failures"].measure) == {"intercept", "joint"}
    even = validate(cohort(people(leaves=lambda rng, x: rng.uniform(1.5, 7.5, len(x)))))
    assert "almost none" not in " ".join(even.findings)
    assert value(even, "calibration_intercept") == pytest.approx(0, abs=0.1)


def test_some_who_end_on_day_1825_reach_the_earlier_of_two_horizons():
    frame = people(leaves=lambda rng, x: np.where(x > 0.3, 1825 / 365.25, 9))
    result = validate(cohort(frame), {"index": "x"}, vary={"horizon": [5, 8]}, measures=["auc"])
    known = metrics.auc(None, (frame.event == 1) & (frame.time <= 5), frame.x)
    assert rows(result, "auc", horizon=5).estimate.item() == pytest.approx(known.estimate)


def test_a_few_events_do_not_clear_a_model():
    said = " ".join(validate(cohort(people(20_000, 0.0001))).findings)
    assert "too uncertain to show" in said
    assert "risk of 0.08%" in said


def test_a_cap_on_day_1825_reaches_five_years_under_steady_enrolment():
    frame = people(
        20_000, leaves=lambda rng, x: rng.uniform(0, 5.2, len(x)).clip(max=1825 / 365.25)
    )
    assert value(validate(cohort(frame), measures=["oe"]), "oe_ratio") == pytest.approx(1, abs=0.06)


def test_an_update_learns_its_slope_from_the_risks_that_are_followed():
    local = people(20_000, leaves=lambda rng, x: np.where(x > 1.3, 3, 6))
    models = {"source": {"risk": "r"}, "m": {"update": "source", "remedy": "logistic"}}
    result = validate(cohort(people(20_000, seed=2)), derivation=cohort(local), models=models)
    assert value(result, "calibration_slope") == pytest.approx(1, abs=0.08)
    assert "risks at that end are extrapolated" in " ".join(result.doubts)
