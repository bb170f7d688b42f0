"""A sample under an eligibility rule stands for the eligible, whichever came first."""

import numpy as np
import pandas as pd
import pytest

import recalsim


def people(n, seed):
    rng = np.random.default_rng(seed)
    age, crp = rng.normal(size=(2, n))
    onset = rng.exponential(1 / (0.015 * np.exp(0.7 * age + 0.4 * crp)))
    leaves = np.minimum(rng.exponential(30, n), 6)
    outcome = {"time": np.minimum(onset, leaves), "event": 1 * (onset < leaves)}
    return pd.DataFrame({"age": 60 + 8 * age, "crp": crp, "sub": rng.random(n) < 0.15} | outcome)


WHOLE = people(12_000, 1)


def run(frame, rule, *, timed=True, file=(), **keys):
    cohort = {"data": frame, "event": "event", "eligibility": [rule] * bool(rule), **dict(file)}
    scenario = {"study": "marker", "terms": ["age"], "markers": ["crp"], "measures": ["brier"]}
    scenario |= {"cohort": cohort | {"time": "time"}, "horizon": 5} if timed else {"cohort": cohort}
    found = recalsim.run(scenario | keys, workers=1, report=False).results
    return found.set_index("measure").loc["brier_baseline"]


def nested(frame, seed=0):
    """Whether each is a case, or was one of the two controls of a case."""
    rng, assayed, time = np.random.default_rng(seed), frame.event == 1, frame.time.to_numpy()
    for end in time[assayed]:
        assayed.iloc[rng.choice(np.flatnonzero(time > end), 2, replace=False)] = True
    return assayed


def case_control(frame, seed=0):
    cases, others = frame[frame.event == 1], frame[frame.event == 0]
    counts = {"cohort_cases": len(cases), "cohort_controls": len(others)}
    sample = pd.concat([cases, others.sample(len(cases), random_state=seed)])
    return sample[["age", "crp", "event"]], counts


def test_a_case_control_samples_counts_shrink_as_its_cells_do():
    sample, counts = case_control(WHOLE)
    older = sample[sample.age > 65]
    shares = older.event.value_counts() / sample.event.value_counts()
    by_hand = {"cohort_cases": counts["cohort_cases"] * shares[1]}
    by_hand["cohort_controls"] = counts["cohort_controls"] * shares[0]
    ruled = run(sample, "age > 65", timed=False, sampling=counts)
    known = run(older, None, timed=False, sampling=by_hand)
    assert ruled.estimate == pytest.approx(known.estimate)
    assert ruled.se > 1.2 * known.se


@pytest.mark.parametrize("rule", ["age > 66", "age < 62", "crp < 0.5", "time > 2"])
def test_controls_who_were_drawn_from_everyone_stand_for_the_eligible(rule):
    frame = WHOLE.assign(crp=WHOLE.crp.where(nested(WHOLE))).drop(columns="sub")
    own, whole = run(frame, rule, sampling={"nested": 2}), run(WHOLE, rule)
    assert own.estimate == pytest.approx(whole.estimate, abs=2 * own.se)
    assert own.se < 2 * whole.se


def test_controls_who_were_drawn_from_the_eligible_need_no_one_else():
    older = WHOLE[WHOLE.age > 60]
    frame = WHOLE.assign(crp=older.crp.where(nested(older)))
    ruled = run(frame, "age > 60", sampling={"nested": 2})
    pd.testing.assert_series_equal(ruled, run(frame[frame.age > 60], None, sampling={"nested": 2}))


def test_a_rule_may_remove_times_that_would_be_refused():
    frame = WHOLE.assign(crp=WHOLE.crp.where(nested(WHOLE)))
    frame.loc[frame.index[frame.event == 1][:20], "time"] = -1
    assert run(frame, "time >= 0", sampling={"nested": 2}).estimate > 0


@pytest.mark.parametrize("rule", ["crp < 1", "missing(crp) or crp < 1"])
def test_a_rule_on_the_marker_gives_the_same_from_the_cohort_and_from_its_sample(rule):
    frame = WHOLE.assign(crp=WHOLE.crp.where(WHOLE["sub"] | (WHOLE.event == 1)))
    alone = run(frame.dropna(), rule, sampling={"subcohort": "sub", "cohort_size": len(WHOLE)})
    pd.testing.assert_series_equal(run(frame, rule, sampling={"subcohort": "sub"}), alone)
    assert alone.estimate == pytest.approx(run(WHOLE, "crp < 1").estimate, abs=alone.se)


def test_a_rule_may_remove_a_whole_stratum():
    frame = WHOLE.assign(old=WHOLE.age > 60)[WHOLE["sub"] | (WHOLE.event == 1)]
    frame["size"] = frame.old.map((WHOLE.age > 60).value_counts())
    design = {"subcohort": "sub", "cohort_size": "size", "stratum": "old"}
    ruled = run(frame, "age > 60", sampling=design)
    pd.testing.assert_series_equal(ruled, run(frame[frame.old], None, sampling=design))


def designs():
    """Each with its file, and whether it has times."""
    sample, counts = case_control(WHOLE)
    inside = WHOLE["sub"] | (WHOLE.event == 1)
    return {
        "counted": (sample, {"sampling": counts, "timed": False}),
        "nested": (WHOLE.assign(crp=WHOLE.crp.where(nested(WHOLE))), {"sampling": {"nested": 2}}),
        "case-cohort": (
            WHOLE.assign(crp=WHOLE.crp.where(inside)),
            {"sampling": {"subcohort": "sub"}},
        ),
        "alone": (WHOLE[inside], {"sampling": {"subcohort": "sub", "cohort_size": len(WHOLE)}}),
    }


each_design = pytest.mark.parametrize(("frame", "keys"), designs().values(), ids=list(designs()))


@each_design
def test_choosing_one_of_a_persons_rows_removes_nobody(frame, keys):
    first = frame.assign(pid=frame.index, visit=1)
    visits = pd.concat([first, first[first.event == 0].assign(visit=2)])
    chosen = run(visits, "visit == 1", file={"id": "pid"}, **keys)
    pd.testing.assert_series_equal(chosen, run(frame, None, **keys))


@each_design
def test_cases_with_no_marker_are_stood_for_under_a_rule_on_it_too(frame, keys):
    frame = frame.assign(crp=frame.crp.mask((frame.event == 1) & (frame.index % 4 == 0)))
    if "nested" in keys["sampling"]:  # they had controls all the same
        keys = keys | {"sampling": {"nested": 3}}
    ruled, plain = (run(frame, rule, **keys).estimate for rule in ("crp < 100", None))
    assert ruled == pytest.approx(plain)


@each_design
def test_a_stray_code_among_the_ineligible_is_no_error(frame, keys):
    odd = frame.assign(event=frame.event.mask((frame.age < 42) & (frame.event == 0), 9))
    own, clean = (run(one, "age > 45", **keys).estimate for one in (odd, frame))
    assert own == pytest.approx(clean, rel=0.03)


def test_controls_who_were_matched_on_what_the_rule_keeps_came_from_the_eligible():
    old = WHOLE.age > 60
    frame = WHOLE.assign(crp=WHOLE.crp.where(pd.concat([nested(WHOLE[old]), nested(WHOLE[~old])])))
    ruled = run(frame, "age > 60", sampling={"nested": 2})
    pd.testing.assert_series_equal(ruled, run(frame[old], None, sampling={"nested": 2}))


@pytest.mark.slow
def test_limits_allow_for_not_knowing_how_many_were_eligible():
    everyone = people(1_000_000, 0)[["age", "crp", "event"]]
    truth, covered = run(everyone, "age > 65", timed=False).estimate, []
    for seed in range(1, 601):
        sample, counts = case_control(people(6000, seed), seed)
        found = run(sample, "age > 65", timed=False, sampling=counts)
        covered.append(found.lower <= truth <= found.upper)
    assert 0.93 < np.mean(covered) < 0.975


def test_a_rule_on_the_marker_leaves_the_share_that_other_rules_gave():
    sample, counts = case_control(WHOLE)
    sample = sample.assign(crp=sample.crp.where(sample.age > 64))
    both = {"eligibility": ["age > 64", {"recorded": "crp"}]}
    ruled = run(sample, None, timed=False, file=both, sampling=counts)
    pd.testing.assert_series_equal(ruled, run(sample, "age > 64", timed=False, sampling=counts))


def test_the_order_of_a_persons_rows_makes_no_difference():
    later = WHOLE.assign(crp=WHOLE.crp.where(nested(WHOLE)), id=WHOLE.index, visit=1)
    visits = [later.drop(columns="sub"), later.drop(columns="sub").assign(visit=0, crp=np.nan)]
    file = {"id": "id", "eligibility": ["visit == 1", "age > 55"]}
    each = [pd.concat(order) for order in (visits, visits[::-1])]
    pd.testing.assert_series_equal(*(run(f, None, file=file, sampling={"nested": 2}) for f in each))


def test_ineligible_controls_with_a_code_of_their_own_are_refused():
    sample, counts = case_control(WHOLE)
    sample = sample.assign(event=sample.event.mask((sample.event == 0) & (sample.age < 64), 9))
    with pytest.raises(recalsim.InputError, match="the ineligible lack an outcome"):
        run(sample, "age >= 64", timed=False, sampling=counts)


@pytest.mark.parametrize(
    "rule",
    ["age > 60 and crp < 1", {"exclude": "age <= 60 or crp >= 1"}, "not (age <= 60 or crp >= 1)"],
)
def test_conditions_in_one_rule_are_as_so_many_rules(rule):
    frame = WHOLE.assign(crp=WHOLE.crp.where((WHOLE["sub"] | WHOLE.event) & (WHOLE.age > 60)))
    design = {"sampling": {"subcohort": "sub"}}
    apart = run(frame, None, file={"eligibility": ["age > 60", "crp < 1"]}, **design)
    pd.testing.assert_series_equal(run(frame, rule, **design), apart)


@pytest.mark.parametrize(("rule", "repeats"), [(None, "keep"), ("age > 60", None)])
def test_a_households_id_changes_no_weight(rule, repeats):
    sample = WHOLE[WHOLE["sub"] | (WHOLE.event == 1)]
    design = {"sampling": {"subcohort": "sub", "cohort_size": len(WHOLE)}}
    homes = sample.assign(home=sample.index // 4)
    together = run(homes, rule, file={"id": "home", "repeats": repeats}, **design)
    assert together.estimate == pytest.approx(run(sample, rule, **design).estimate)
