"""Rare cells, gaps and wild values in a development's cohorts. All are synthetic."""

import numpy as np
import pytest
from every_study import cohort, people, rows, run
from statsmodels.formula.api import logit


def develop(frame, terms, **keys):
    return run("development", target=cohort(frame), terms=terms, validation=[], **keys)


def said(result, words):
    return any(words in line for line in result.findings)


def test_a_cell_with_no_events_does_not_hide_an_interaction():
    frame = people(n=3000)
    frame.loc[(frame.sex == "m") & (frame.site == 1) & (frame.index % 4 > 0), "event"] = 0
    frame.loc[:39, "site"] = 3
    frame.loc[(frame.sex == "m") & (frame.site == 3), "event"] = 0
    result = develop(frame, ["sex", "factor(site)"])
    assert result.tables["interactions"].df.item() == 3
    assert said(result, "these stand out: sex * factor(site)")


def test_an_interaction_that_cannot_be_tested_is_named_and_not_counted():
    frame = people().assign(rare=lambda f: 1 * ((f.index < 80) & (f.sex == "f")))
    result = develop(frame, ["x", "sex", "rare"])
    assert said(result, "Of 2 interactions tested")
    assert said(result, "no test of sex * rare")


def test_a_dropped_candidate_does_not_change_the_test():
    frame, test = (people(seed=k).assign(noise=np.arange(900) % 2, kind="a") for k in (1, 2))
    frame.loc[::5, "kind"], test.loc[:5, "kind"] = "b", "new"
    keys = {"test": cohort(test.assign(noise=test.noise.where(test.x < 0)))}
    keys["selection"] = {"method": "stepwise", "level": 0.001}
    chosen, plain = (develop(frame, ["x", "z", *more], **keys) for more in (["noise", "kind"], []))
    ours, theirs = (rows(one, "auc", evaluation="test").estimate.item() for one in (chosen, plain))
    assert ours == pytest.approx(theirs)


def test_the_findings_count_those_left_out_for_gaps():
    result = develop(people().assign(z=lambda f: f.z.where(f.index >= 300)), ["x", "z"])
    assert "600 people" in result.findings[0]
    assert "300 more were left out for missing values" in result.findings[0]


@pytest.mark.parametrize("study", ["development", "validation"])
def test_a_slope_that_rests_on_one_wild_value_says_so(study):
    def found(frame):
        keys = {"test": cohort(frame), "validation": []} if study == "development" else {}
        return run(study, target=None if keys else cohort(frame), **keys)

    frame = people(n=2000, seed=3)
    assert not said(found(frame), "rests on")
    frame.loc[frame.time.idxmax(), "x"] = 30
    assert said(found(frame), "the slope rests on one person")


def test_a_cell_with_no_events_gives_the_likelihood_ratio_in_the_limit():
    frame = people("binary").assign(high=lambda f: 1 * (f.z > 0))
    frame.loc[(frame.sex == "m") & (frame.high == 1), "event"] = 0
    keys = {"kind": "binary", "target": cohort(frame), "validation": []}
    ours = run("development", terms=["sex", "high"], **keys).tables["interactions"].chi2.item()
    share = frame.groupby(["sex", "high"]).event.transform("mean")
    saturated = np.log(np.where(frame.event, share, 1 - share)).sum()
    assert ours == pytest.approx(
        2 * (saturated - logit("event ~ sex + high", frame).fit().llf), abs=0.02
    )
