"""Plans from synthetic pilots, whose luck is not to be taken for an effect."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from statsmodels.api import Logit, PHReg, add_constant

import recalsim
from recalsim import InputError

TERMS = [f"x{j}" for j in range(8)]


def pilot(n, effects, seed=0, level=-1.5):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(x := rng.normal(size=(n, 8)), columns=TERMS)
    return frame.assign(event=1 * (rng.random(n) < expit(level + x @ np.broadcast_to(effects, 8))))


def study(frame, plan, **keys):
    cohort = {"data": frame, "event": "event"} | ({"time": "time"} if "time" in frame else {})
    return {"study": "design", "plan": plan, "cohort": cohort} | keys


def truth(*given, **keys):
    scenario = recalsim.check(study(*given, **keys)).grid.first
    return scenario._world.population.parts[0]


def run(*given, **keys):
    return recalsim.run(study(*given, replicates=20, **keys), workers=1, report=False)


def test_the_effects_lose_the_noise_of_all_but_one_column():
    frame = pilot(2000, 0.1)
    fit = Logit(frame.event, add_constant(frame[TERMS])).fit(disp=0)
    part = truth(frame, "development", terms=TERMS)
    assert part.coefficients[0] == pytest.approx(fit.params[TERMS] * (1 - 7 / fit.llr) ** 0.5)
    assert part.expected(None)[0] == pytest.approx(frame.event.mean(), rel=0.01)
    one = truth(frame, "marker", terms=TERMS[:-1], marker=TERMS[-1])
    assert one.coefficients[0] == pytest.approx(fit.params[TERMS])


def test_small_pilots_overstate_a_model_about_as_often_as_they_understate_it():
    sizes = [
        np.linalg.norm(truth(pilot(250, 0.3, seed), "development", terms=TERMS).coefficients)
        for seed in range(40)
    ]
    assert 13 <= np.count_nonzero(np.array(sizes) > 0.3 * 8**0.5) <= 27


def test_a_panel_of_noise_is_seldom_given_limits():
    said = []
    for seed in range(12):
        try:
            keys = {"terms": TERMS[:1], "marker": TERMS[1:], "n": 500}
            said.append(" ".join(run(pilot(400, np.eye(8)[0], seed), "marker", **keys).findings))
        except InputError as error:
            said.append(error.cause)
    assert any("no better than noise" in one for one in said)
    assert sum("only roughly" in one for one in said) <= 2


def test_a_marker_that_every_case_has_is_not_called_useless():
    frame = pilot(150, 0.3).assign(m=lambda f: f.event | (f.x7 > 0.5))
    with pytest.raises(InputError, match='no estimate for "m"'):
        run(frame.astype({"m": int}), "marker", terms=["x0"], marker="m")


def test_only_a_model_that_the_pilot_shows_to_be_wrong_is_recalibrated():
    model = {"form": "logistic", "intercept": -1.5, "terms": dict.fromkeys(TERMS, 0.3)}
    keys = {"model": {"model": model}, "remedies": ["baseline"]}
    refused = 0
    for seed in range(10):
        try:
            recalsim.check(study(pilot(300, 0.3, seed), "recalibration", **keys))
        except InputError as error:
            refused += "does not show that the imported model is wrong" in error.cause
    assert refused >= 7
    wrong = run(pilot(1000, 0.3, level=-0.5), "recalibration", n=200, **keys)
    assert "does not show" not in " ".join(wrong.findings)


@pytest.mark.parametrize("kind", ["rising", "levelling", "early loss", "last visit"])
def test_as_many_events_are_seen_by_the_horizon_as_in_the_pilot(kind):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n := 20_000))
    onset = rng.exponential(np.exp(-0.8 * x) / 0.03)
    later = {"rising": 0.2, "levelling": 10}.get(kind, 1)
    onset = np.where(onset < 5, onset, 5 + later * (onset - 5))
    leaves = {
        "early loss": np.where(rng.random(n) < 0.35, rng.uniform(0, 0.5, n), 6),
        "last visit": rng.uniform(4.8, 5.2, n),
    }.get(kind, 12)
    frame = pd.DataFrame({"x": x, "time": np.minimum(onset, leaves), "event": 1 * (onset < leaves)})
    seen = truth(frame, "validation", terms=["x"], horizon=5).expected(5)[1]
    assert seen == pytest.approx((frame.event * (frame.time <= 5)).mean(), rel=0.08)


def followed(longest, n=5000):
    rng = np.random.default_rng(0)
    onset = rng.exponential(np.exp(-0.5 * (x := rng.normal(size=n))) / 0.1)
    leaves = rng.uniform(2 * longest / 3, longest, n)
    return pd.DataFrame({"x": x, "time": np.minimum(onset, leaves), "event": 1 * (onset < leaves)})


def test_a_pilot_in_whole_years_gives_its_own_risk_by_the_first():
    frame = followed(9).assign(time=lambda f: np.ceil(f.time))
    risk = truth(frame, "validation", terms=["x"], horizon=1).expected(1)[0]
    assert risk == pytest.approx((frame.time == 1).mean(), rel=0.02)


def test_the_end_of_a_short_pilot_is_no_loss_in_a_longer_study():
    keys = study(followed(3), "validation", terms=["x"], horizon=5)
    keys["cohort"] = {"like": keys["cohort"], "follow_up": 5}
    risk, seen = recalsim.check(keys).grid.first._world.population.expected(5)
    assert seen == pytest.approx(risk) == pytest.approx(0.41, abs=0.03)


def test_a_stated_event_rate_makes_the_imported_model_wrong():
    model = {"form": "logistic", "intercept": -1.5, "terms": dict.fromkeys(TERMS, 0.3)}
    keys = study(pilot(300, 0.3), "recalibration", model={"model": model}, replicates=20)
    keys |= {"cohort": {"like": keys["cohort"], "event_rate": 0.45}, "remedies": ["baseline"]}
    assert "The study needs" in recalsim.run(keys, workers=1, report=False).findings[0]


def late_marker(n, rng):
    """x1 has a log hazard ratio of 0.15 for five years, and of 0.7 after."""
    frame = pd.DataFrame(rng.normal(size=(n, 2)), columns=TERMS[:2])
    early, late = (
        rng.exponential(20 * np.exp(-0.5 * frame.x0 - b * frame.x1)) for b in (0.15, 0.7)
    )
    onset = np.where(early < 5, early, 5 + late)
    return frame.assign(time=onset.clip(max=20), event=1 * (onset < 20))


def test_a_pilots_effects_are_those_of_the_follow_up_that_is_planned():
    frame = late_marker(20_000, np.random.default_rng(0))
    keys = {"terms": ["x0"], "marker": "x1", "horizon": 5}
    assert truth(frame, "marker", **keys).coefficients[0] == pytest.approx([0.5, 0.15], abs=0.04)
    longer = {"like": study(frame, "marker")["cohort"], "follow_up": 20}
    assert truth(frame, "marker", **keys, cohort=longer).coefficients[0, 1] > 0.4


def test_a_pilot_with_few_events_by_the_horizon_lends_its_next_ones():
    frame = late_marker(800, np.random.default_rng(0))
    part = truth(frame, "marker", terms=["x0"], marker="x1", horizon=0.1)
    end = frame.time[frame.event == 1].nsmallest(50).max()
    fit = PHReg(frame.time.clip(upper=end), frame[TERMS[:2]], frame.event * (frame.time <= end))
    assert part.coefficients[0] == pytest.approx(fit.fit().params, rel=1e-4)
    assert "its first 50" in part.notes[-1]


def test_a_rare_competing_cause_costs_no_power():
    frame = late_marker(1500, np.random.default_rng(0))
    frame.loc[frame.query("time < 5").index[:1], "event"] = 2
    event = {"column": "event", "event": 1, "competing": 2}
    keys = {"terms": ["x0"], "marker": "x1", "horizon": 5, "n": 1500}
    found = run(frame, "marker", cohort={"data": frame, "time": "time", "event": event}, **keys)
    assert found.results.set_index("measure").estimate["failures"] == 0


def test_two_whole_years_give_the_hazard_its_shape():
    frame = followed(9).assign(time=lambda f: np.ceil(f.time))
    like = {"like": study(frame, "validation")["cohort"], "stated_at": 2}
    risk = truth(frame, "validation", terms=["x"], horizon=1, cohort=like).expected(1)[0]
    assert risk == pytest.approx((frame.time == 1).mean(), rel=0.03)


def test_a_pilot_in_which_nobody_is_complete_still_gives_a_plan():
    frame = pilot(1000, 0.3)
    frame.loc[:499, "x1"] = frame.loc[500:, "x2"] = np.nan
    cohort = {"data": frame, "event": "event", "missing": "chained"}
    found = run(frame, "marker", terms=["x0", "x2"], marker="x1", n=600, cohort=cohort).findings
    assert "100% lack one." in " ".join(found)


def test_a_plan_keeps_the_pilots_limit_of_detection():
    rng = np.random.default_rng(0)
    x0, x1 = rng.normal(size=(2, 30_000))
    event = 1 * (rng.random(len(x0)) < expit(-1.5 + 0.5 * x0 + 0.3 * x1))
    x = add_constant(np.column_stack([x0, np.where(x1 < 0.8, -0.3676, x1)]))  # its mean below

    def rejects(n):
        rows = rng.integers(len(x), size=n)
        return Logit(event[rows], x[rows]).fit(disp=0).pvalues[2] < 0.05

    assay = np.where(x1 < 0.8, f"<{np.exp(0.8):.4f}", np.exp(x1).round(4).astype(str))
    frame = pd.DataFrame({"x0": x0, "assay": assay, "event": event})
    given = study(frame, "marker", terms=["x0"], marker="log(assay)", power=0.8)
    found = recalsim.run(given, workers=1, report=False).results.set_index("measure").estimate
    assert np.mean([rejects(int(found["n"])) for _ in range(1000)]) == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize("missing", ["complete_cases", "chained"])
def test_a_plan_says_how_many_it_takes_to_find_people_with_no_gap(missing):
    frame = pilot(1000, 0.3)
    keys = {"terms": ["x0"], "marker": "x1", "n": 600}
    assert "every value" not in " ".join(run(frame, "marker", **keys).findings)
    frame.loc[:399, "x1"] = frame.loc[500:, "x7"] = np.nan
    cohort = {"data": frame, "event": "event", "missing": missing}
    said = " ".join(run(frame, "marker", **keys, cohort=cohort).findings)
    assert "40% lack one. If the study has such gaps too, it takes 1,000" in said
