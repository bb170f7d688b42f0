"""What a marker's effect rests on. All cohorts are synthetic."""

import numpy as np
import pytest
from every_study import cohort, people, rows, run

from recalsim import InputError

PEOPLE = people(n=3000)


def buts(frame, **keys):
    findings = run("marker", target=cohort(frame), measures=["lr_test"], **keys).findings
    return [line for line in findings if line.startswith("But")]


def test_a_sound_marker_raises_no_objection():
    assert sum(len(buts(people(n=1000, seed=seed))) for seed in range(20)) <= 1


def test_an_effect_that_comes_only_after_the_horizon_is_told_apart():
    noise = np.random.default_rng(0).normal(size=len(PEOPLE))
    late = PEOPLE.assign(z=noise + (PEOPLE.event == 1) * (PEOPLE.time > 5))
    (line,) = buts(late)
    assert "events by the horizon of 5 alone" in line


def test_the_test_counts_the_events_after_the_horizon():
    later = ((PEOPLE.event == 1) & (PEOPLE.time > 5)).sum()
    assert f"and {later} later" in " ".join(run("marker", target=cohort(PEOPLE)).findings)


def test_wild_values_that_erase_an_effect_are_counted():
    frame = PEOPLE.copy()
    frame.loc[frame.time.nlargest(2).index, "z"] = 900, 1500
    assert any("without 2 people whose values are extreme" in line for line in buts(frame))


def test_a_marker_that_only_mends_the_shape_of_a_risk_is_told_apart():
    frame = people(n=6000, rate=0.01, effect=1.3).assign(
        risk=lambda f: -np.expm1(-0.05 * np.exp(1.3 * f.x))
    )
    frame["z"] = frame.x + np.random.default_rng(0).normal(size=len(frame))
    assert any("with splines" in line for line in buts(frame, terms=["risk"]))
    assert not buts(frame, terms=["log(-log(1 - risk))"])


def test_a_net_benefit_that_is_unknown_leaves_the_other_limits():
    frame = PEOPLE.copy()
    frame.loc[(frame.x > 1) | (frame.z > 1), ["time", "event"]] = frame.assign(
        event=frame.event * (frame.time < 4), time=frame.time.clip(upper=4)
    )
    result = run("marker", target=cohort(frame), threshold=0.7)
    assert rows(result, "net_benefit").estimate.isna().all()
    assert rows(result, "delta_auc").se.item() > 0


def test_carriers_with_no_events_are_counted():
    spared = PEOPLE.index[PEOPLE.event == 0][:37]
    with pytest.raises(InputError, match='none of the 37 people with "z"'):
        run("marker", target=cohort(PEOPLE.assign(z=1 * PEOPLE.index.isin(spared))))


def test_the_ratios_do_not_depend_on_the_unit():
    late = PEOPLE.assign(z=PEOPLE.z + (PEOPLE.event == 1) * (PEOPLE.time > 5))
    assert buts(late) == buts(late.assign(z=1000 * late.z)) != []
