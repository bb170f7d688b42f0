"""A development or a validation, repeated on synthetic cohorts."""

import every_study
import numpy as np
import pandas as pd
import pytest

import recalsim
from recalsim.errors import InputError

COHORT = {"n": 400, "event_rate": 0.3, "predictors": {"x": {"prevalence": 0.5, "odds_ratio": 3}}}
DEVELOPMENT = {"study": "development", "cohort": COHORT, "terms": ["x"], "measures": ["auc", "oe"]}


def number(result, measure, column="estimate", **labels):
    return every_study.rows(result, measure, **labels)[column].item()


@pytest.fixture(scope="module")
def developed():
    return recalsim.run(DEVELOPMENT | {"draws": 60}, workers=1)


def test_instability_is_that_of_a_proportion_in_each_of_two_groups(developed):
    risks = developed.tables["instability"]["true_risk"]
    by_hand = np.mean(np.sqrt(2 / np.pi * risks * (1 - risks) / 200))
    error = number(developed, "instability", "mcse")
    assert error < by_hand / 8
    assert number(developed, "instability") == pytest.approx(by_hand, abs=3 * error)


def test_the_population_has_the_auc_worked_by_hand_and_an_oe_that_varies(developed):
    low, high = np.unique(developed.tables["instability"]["true_risk"])
    auc = (1 + high / (low + high) - (1 - high) / (2 - low - high)) / 2
    found = every_study.rows(developed, "auc", evaluation="population").iloc[0]
    assert found["estimate"] == pytest.approx(auc, abs=3 * found["mcse"])
    assert number(developed, "oe_ratio", "se", evaluation="apparent") < 1e-6
    spread = np.sqrt(0.7 / 0.3 / 400)
    assert number(developed, "oe_ratio", "se", evaluation="population") == pytest.approx(
        spread, 0.3
    )


def test_a_comparison_of_methods_is_repeated_too():
    noise = {f"u{k}": {"mean": 0, "sd": 1} for k in range(8)}
    cohort = COHORT | {"n": 200, "predictors": COHORT["predictors"] | noise}
    given = {"cohort": cohort, "terms": ["x", *noise], "methods": ["logistic", "uniform"]}
    given |= {"measures": ["slope", "auc"], "folds": 2, "draws": 8}
    result = recalsim.run(DEVELOPMENT | given, workers=1)
    rows = result.results.query("evaluation == 'population' and reference.isna()")
    found = rows.pivot_table("estimate", "measure", "model")
    # Uniform shrinkage steepens the slope in new people, and moves nobody's rank.
    assert found.loc["calibration_slope", "logistic"] < 0.8
    assert found.loc["calibration_slope", "uniform"] > found.loc["calibration_slope", "logistic"]
    assert found.loc["auc", "uniform"] == pytest.approx(found.loc["auc", "logistic"], abs=0.03)
    assert len(every_study.rows(result, "auc", evaluation="cross_validated")) == 2


def test_a_draw_can_be_reproduced_and_is_a_development_of_its_cohort():
    replay = recalsim.replicate(DEVELOPMENT | {"draws": 60}, 3)
    cohort = every_study.cohort(replay.cohorts["cohort"])
    alone = recalsim.run(DEVELOPMENT | {"cohort": cohort, "validation": []})
    drawn = replay.values.query("evaluation == 'apparent'")["auc"].item()
    assert drawn == pytest.approx(number(alone, "auc"))


def test_each_draw_repeats_the_corrections_that_are_named_over_a_grid():
    keys = {
        "draws": 2,
        "replicates": 3,
        "validation": ["bootstrap", "cross_validation"],
        "folds": 2,
    }
    result = recalsim.run(DEVELOPMENT | keys | {"vary": {"cohort.n": [200, 300]}}, workers=1)
    assert list(every_study.rows(result, "resamples")["estimate"]) == [3, 3]
    assert set(every_study.rows(result, "replicates")["estimate"]) == {2}
    covered = every_study.rows(result, "auc_coverage")["evaluation"]
    assert set(covered) == {"apparent", "corrected", "cross_validated"}


def test_a_validation_finds_in_the_population_a_model_that_is_twice_too_high():
    def people(rng, n):
        risk = rng.uniform(0.05, 0.4, n)
        return pd.DataFrame({"event": 1 * (rng.random(n) < risk), "right": risk, "twice": 2 * risk})

    keys = {"study": "validation", "cohort": {"draw": people, "n": 500}, "measures": ["oe", "auc"]}
    models = {"right": {"risk": "right"}, "twice": {"risk": "twice"}}
    result = recalsim.run(keys | {"models": models, "draws": 10}, workers=1)
    for way, near in (("population", 0.01), ("sample", 0.05)):
        found = number(result, "oe_ratio", evaluation=way, model="twice")
        assert found == pytest.approx(0.5, abs=near)
    assert every_study.rows(result, "instability").empty


def test_a_file_cannot_be_drawn_again():
    with pytest.raises(InputError, match="draws: a file cannot be drawn again"):
        every_study.run("development", draws=5)


def test_a_median_stands_in_for_a_wild_mean_in_the_headline_too():
    noise = {f"u{k}": {"mean": 0, "sd": 1} for k in range(3)}
    weak = {"x": {"mean": 0, "sd": 1, "odds_ratio": 1.4}}  # so that some draws shrink to nothing
    cohort = COHORT | {"predictors": weak | noise}
    given = {"cohort": cohort, "terms": ["x", *noise], "selection": "uniform", "draws": 120}
    result = recalsim.run(DEVELOPMENT | given | {"measures": ["slope"]}, workers=1)
    slopes = result.replicates.query("evaluation == 'population'")["calibration_slope"]
    assert f"slope {slopes.median():.2f} as a median" in result.findings[1]
    assert f"{slopes.median():.3f}*" in result.table("draws").to_string()


def test_a_validation_says_that_it_counts_draws_and_not_replicates():
    scenario = {"study": "validation", "cohort": COHORT, "models": {"m": {"index": "x"}}}
    with pytest.raises(InputError, match='Set "draws"'):
        recalsim.run(scenario | {"draws": 5}, replicates=50)
