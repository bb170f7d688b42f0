"""Eligibility, missing values, assumptions, and the tables that account for them."""

import numpy as np
import pandas as pd
import pytest
import reference
from cohort_files import load, values
from scipy.special import expit

import recalsim
from recalsim.cohorts import CohortFile, Need, load_cohort, model_needs
from recalsim.errors import InputError
from recalsim.metrics.pooling import pool
from recalsim.models import Model
from tests import every_study

NA = np.nan
PEOPLE = pd.DataFrame(
    {
        "time": [1, 2, -3, 4, 5, 6, 7, 8],
        "event": [1, 0, 9, 1, 0, 0, 1, 0],
        "age": [30, 39.5, 50, NA, 40, 74, 75, 60],
        "sex": ["F", "M", "F", "F", "F", "M", "M", "M"],
        "sbp": [120, NA, 130, NA, NA, 150, NA, 140],
        "statin": [0, 0, 0, 0, 0, 0, 1, 1],
    }
)
VALID = PEOPLE.drop(index=2)


def test_rules_apply_in_order_and_before_values_are_checked():
    rules = [
        {"exclude": "time < 0", "label": "Invalid dates"},
        "35 <= age <= 74",
        {"exclude": "statin == 1"},
        {"recorded": "sbp"},
    ]
    prepared = load(PEOPLE, ["age"], eligibility=rules)
    assert prepared.flow.to_numpy().tolist() == [
        ["In the file", 0, 8],
        ["Invalid dates", 1, 7],
        ["Not 35 <= age <= 74", 2, 5],
        ["Unknown whether 35 <= age <= 74", 1, 4],
        ["statin == 1", 1, 3],
        ["sbp not recorded", 2, 1],
    ]
    assert prepared.rows.tolist() == [5]
    assert values(prepared.cohort.columns["age"]) == [74]


@pytest.mark.parametrize(
    ("rule", "message"),
    [("age > 200", "nobody is left"), ("age", "not true or false"), ("aeg > 3", 'mean "age"')],
)
def test_bad_rules_are_placed(rule, message):
    with pytest.raises(InputError, match=rf"(?s)eligibility\W[12].*{message}"):
        load(VALID, eligibility=["time > 0", rule])


def test_rules_compare_dates():
    frame = pd.DataFrame({"time": 1, "event": 1, "seen": ["31/12/1999", "01/01/2000"]})
    assert load(frame, eligibility=['seen >= "2000-01-01"']).rows.tolist() == [1]


def test_with_no_rule_gaps_are_counted_by_column_and_never_filled():
    prepared = load(VALID, ["age", "sbp", "sex"])
    assert prepared.rows.tolist() == [0, 4, 6]
    assert prepared.flow.removed.tolist() == [0, 1, 3]
    assert "4 people were left out for missing values (age 1, sbp 4)" in prepared.notes[0]
    table = prepared.completeness("sex").set_index(["group", "column"])
    assert table.loc[("sex: M", "sbp")].tolist() == [2, 2, 50]
    assert table.loc[("all", "all of these"), "recorded"] == 3


def test_a_level_that_only_the_excluded_had_goes():
    assert load(VALID[:4], ["sbp", "sex"]).cohort.columns["sex"].levels == ("F",)


def test_characteristics_equal_those_of_pandas():
    gbsg = reference.cohort("gbsg")
    table = load(gbsg, ["age", "size", "meno", "hormon"]).characteristics("meno")
    table, after = table.set_index(["group", "column", "level"]).sort_index(), gbsg[gbsg.meno == 1]
    age = table.loc[("meno: 1", "age", ""), ["mean", "sd", "lower_quartile"]]
    assert age.tolist() == pytest.approx(after.age.describe()[["mean", "std", "25%"]].tolist())
    assert table.loc[("meno: 1", "size", ">50"), "count"] == (after["size"] == ">50").sum()
    assert table.loc[("meno: 1", "hormon", "1"), "percent"] == pytest.approx(
        100 * after.hormon.mean()
    )
    assert table.loc[("all", "events", ""), "count"] == 299


def by_table(bands, frame=VALID, scale=1):
    rows = [(band, sex) for sex in ("female", "male") for band in bands]
    table = pd.DataFrame(rows, columns=["Age", "Sex"])
    table["SBP"] = (101 + table.index) * scale
    return load(frame, ["sbp"], missing={"method": "reference", "table": table})


@pytest.mark.parametrize(
    "bands",
    [
        ["35-39", "40-74", "75+"],
        ["35–40", "40–75", "75–90"],
        ["<40", "40 to 74", ">74"],
        ["<=39", "[40, 75)", ">=75"],
    ],
)
def test_reference_table_by_age_band_and_sex(bands):
    prepared = by_table(bands)
    assert values(prepared.cohort.columns["sbp"]) == [120, 104, 102, 150, 106, 140]
    assert prepared.flow.removed.tolist() == [0, 1]  # no age, so no row of the table
    assert values(prepared.incomplete.columns["sbp"]).count(None) == 3


def test_bad_reference_tables():
    with pytest.raises(InputError, match="for the same people"):
        by_table(["30-50", "40-80"])
    with pytest.raises(InputError, match="Write bands like"):
        by_table(["young"])
    with pytest.raises(InputError, match="unit that the model uses"):
        by_table(["30+"], pd.concat([VALID] * 4), scale=0.133)


def synthetic(people, rng):
    """x is missing at random, given z and the outcome. So is the category, given z."""
    z = rng.normal(size=people)
    x = 0.6 * z + 0.8 * rng.normal(size=people)
    group = np.array(["a", "b", "c"])[np.digitize(z + rng.normal(size=people), [-0.5, 1])]
    event = rng.random(people) < expit(-1 + x)
    whole = pd.DataFrame({"event": event, "x": x, "z": z, "group": group})
    return whole, whole.assign(
        x=whole.x.mask(rng.random(people) < expit(-1.2 + 0.7 * z + event)),
        group=whole.group.mask(rng.random(people) < expit(-1 + z)),
    )


def chained(frame, imputations=1, seed=0):
    missing = {"method": "chained", "imputations": imputations}
    return load(frame, ["x", "z", "group"], seed, time=None, missing=missing)


@pytest.mark.parametrize("imputations", [1, 2])
def test_chained_equations_undo_the_bias_of_complete_cases(imputations):
    whole, gapped = synthetic(20_000, np.random.default_rng(1))
    columns = chained(gapped, imputations).cohort.columns
    seen = gapped.x.notna()
    assert np.array_equal(columns["x"][seen], whole.x[seen])
    # One imputation leaves the outcome out, on which the gaps also depend.
    share = 0.1 if imputations > 1 else 0.4
    assert abs(columns["x"].mean() - whole.x.mean()) < share * abs(gapped.x.mean() - whole.x.mean())
    assert np.mean(columns["group"].codes == 2) == pytest.approx(
        (whole.group == "c").mean(), abs=0.01
    )


def test_imputations_differ_from_each_other_and_repeat_with_the_seed():
    gapped = synthetic(200, np.random.default_rng(2))[1]
    first, again = ([c.columns["x"] for c in chained(gapped, 3).imputations] for _ in range(2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first[0], first[1])


def test_a_learned_imputation_sees_neither_the_outcome_nor_other_rows():
    prepared = chained(synthetic(600, np.random.default_rng(3))[1].assign(group="a"))
    train, test = prepared.incomplete.take(slice(400)), prepared.incomplete.take(slice(400, None))
    rng = np.random.default_rng(0)
    filled = prepared.imputer.learn(train, rng).apply(test, rng).columns["x"]
    x, z, gaps = train.columns["x"], train.columns["z"], np.isnan(test.columns["x"])
    line = np.polyfit(z[~np.isnan(x)], x[~np.isnan(x)], 1)
    assert filled[gaps] == pytest.approx(np.polyval(line, test.columns["z"][gaps]), abs=1e-6)


def test_imputation_survives_copies_and_constants_and_needs_donors():
    frame = VALID.assign(copy=VALID.age, one=1)
    filled = load(frame, ["age", "copy", "one", "sex"], missing="chained").cohort
    assert 30 <= filled.columns["age"][2] <= 75
    with pytest.raises(InputError, match="too few to impute"):
        load(frame, ["age", "sbp"], missing="chained")


def test_rubins_rules_by_hand():
    # Within 4, between 1, so the total is 4 + 4/3, of which a quarter is due to missing values.
    pooled = pool([1, 2, 3], [2, 2, 2])
    assert (pooled.estimate, pooled.se**2, pooled.df) == pytest.approx((2, 16 / 3, 32))
    assert pooled.upper == pytest.approx(2 + 2.0369333 * pooled.se)  # qt(0.975, 32)
    assert pool([1], [2]).lower == pytest.approx(1 - 2 * 1.959964)


@pytest.mark.slow
def test_pooled_intervals_cover():
    from statsmodels.api import Logit

    rng, covered = np.random.default_rng(4), []
    for seed in range(500):
        cohorts = chained(synthetic(600, rng)[1], 10, seed).imputations
        fits = [Logit(c.event, np.c_[np.ones(600), c.columns["x"]]).fit(disp=0) for c in cohorts]
        slope = pool([fit.params[1] for fit in fits], [fit.bse[1] for fit in fits])
        mean = pool(
            *zip(
                *((c.columns["x"].mean(), c.columns["x"].std() / 600**0.5) for c in cohorts),
                strict=True,
            )
        )
        covered.append([slope.lower < 1 < slope.upper, mean.lower < 0 < mean.upper])
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.03)


def test_assumed_predictors_and_their_alternatives():
    gbsg = reference.cohort("gbsg")
    assume = {"smoker": {"prevalence": 0.3}, "lvh": 0, "hdl": {"value": 1.3, "alternatives": [1]}}
    prepared = load(gbsg, ["age", *assume], assume=assume)
    smoker = prepared.cohort.columns["smoker"]
    assert smoker.mean() == pytest.approx(0.3, abs=0.05)
    assert len(prepared.notes) == 3
    assert "smoker" not in set(prepared.characteristics().column)
    others = [other.cohort.columns[other.column] for other in prepared.sensitivity(horizon=5)]
    cases = (gbsg.event == 1) & (gbsg.time <= 5)
    expected = [0, 1, np.where(cases, 1, smoker), np.where(cases, 0, smoker), 1, 1]
    assert all((found == wanted).all() for found, wanted in zip(others, expected, strict=True))


@pytest.mark.parametrize(
    ("assume", "message"),
    [({"statin": 0}, "has this column"), ({"smoker": 0.3}, "prevalence: 0.3")],
)
def test_bad_assumptions(assume, message):
    with pytest.raises(InputError, match=message):
        load(VALID, dict.fromkeys(assume, Need("binary")), assume=assume)


@pytest.mark.parametrize("imputations", [1, 10])
def test_a_check_fits_no_equation_for_the_gaps(imputations, monkeypatch):
    frame = every_study.people().assign(z=lambda frame: frame.z.mask(frame.index % 3 == 0))
    gapped = every_study.cohort(frame, missing={"method": "chained", "imputations": imputations})
    scenario = every_study.scenario("validation", target=gapped)
    monkeypatch.setattr("recalsim.cohorts.donors._canonical", lambda *_: 1 / 0)
    recalsim.check(scenario)
    with pytest.raises(ZeroDivisionError):
        recalsim.run(scenario)


def test_an_assumed_value_in_another_unit_is_blamed_and_not_the_file():
    people = pd.DataFrame({"event": [0, 1] * 10})
    settings = CohortFile(file=people, event="event", assume={"tc_mmol": 200})
    needs = {"tc_mmol": model_needs(Model.load("score2"))["tc_mmol"]}
    with pytest.raises(InputError, match=r"assume\.tc_mmol.*\n.*never converted"):
        load_cohort(settings, needs)
