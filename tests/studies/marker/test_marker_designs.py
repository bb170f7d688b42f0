"""Case-cohort and nested case-control studies of a synthetic cohort, against R's survival."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import recalsim
from recalsim.cohorts import Cohort
from recalsim.errors import InputError
from recalsim.evaluation.gains import NestedScoring
from recalsim.evaluation.scoring import Scoring
from recalsim.expressions import Expression
from recalsim.fitting.conditional import fit_conditional
from recalsim.methods.nested import NestedTerms
from recalsim.metrics import MEASURES, Options
from recalsim.populations.sampling import CaseCohort, NestedCaseControl
from tests import every_study as studies

FOLDER = Path(__file__).parents[2] / "data" / "weights"
WHOLE, SETS = (pd.read_csv(FOLDER / name) for name in ("cohort.csv", "sets.csv"))
R = json.loads((FOLDER / "values.json").read_text())
MATCHED = pd.concat([SETS, WHOLE.iloc[SETS.row - 1].reset_index(drop=True)], axis=1)
IN_SETS = WHOLE.index.isin(SETS.row - 1)


def blanked(assayed):
    return WHOLE.assign(crp=WHOLE.crp.where(assayed | (WHOLE.event == 1)))


def run(frame, cohort=None, **keys):
    outcome = {"event": "case"} if "case" in frame else {"time": "time", "event": "event"}
    scenario = {"study": "marker", "terms": ["age", "male"], "markers": ["crp"]}
    scenario |= {"cohort": {"data": frame} | outcome | (cohort or {})}
    scenario |= {} if "case" in frame else {"horizon": 8}
    return recalsim.run(scenario | keys, workers=1, report=False)


def found(result):
    return result.results.set_index("measure")


def assert_as_r(row, expected, tolerance=1e-6):
    assert row["estimate"] == pytest.approx(expected["coefficients"][-1], rel=1e-6)
    assert row["se"] == pytest.approx(expected["se"][-1], rel=tolerance)


def test_survey_weights_equal_weighted_coxph():
    result = run(WHOLE, {"time": "year", "weights": "w"})
    assert_as_r(found(result).loc["marker_coefficient"], R["efron"])


def test_a_case_cohort_equals_cch_from_the_whole_cohort_or_the_sample():
    whole = found(run(blanked(WHOLE["sub"] == 1), sampling={"subcohort": "sub"}))
    assert_as_r(whole.loc["marker_coefficient"], R["LinYing"], 2e-3)  # R divides by n, not n - 1
    assert_as_r(whole.loc["marker_coefficient_prentice"], R["Prentice"], 1e-4)
    sample = WHOLE.query("sub == 1 or event == 1")
    alone = found(run(sample, sampling={"subcohort": "sub", "cohort_size": len(WHOLE)}))
    np.testing.assert_allclose(alone[["estimate", "se"]], whole[["estimate", "se"]], atol=1e-9)


@pytest.mark.parametrize("tick", ["x", "Yes", 1])
def test_a_subcohort_may_be_ticked_with_the_rest_left_blank(tick):
    frame = blanked(inside := WHOLE["sub"] == 1)
    ticked = frame.assign(sub=inside.map({True: tick}))
    plain, own = (found(run(one, sampling={"subcohort": "sub"})) for one in (frame, ticked))
    pd.testing.assert_frame_equal(own, plain)
    with pytest.raises(recalsim.InputError, match="gaps"):  # beside a 0, a blank is unknown
        run(frame.assign(sub=frame["sub"].mask(frame.index == 3)), sampling={"subcohort": "sub"})


def test_imputation_keeps_the_widening_of_a_skewed_markers_limits():
    frame = blanked(WHOLE["sub"] == 1).assign(crp=lambda rows: np.exp(rows.crp / rows.crp.std()))

    def limits(frame, **cohort):
        row = found(run(frame, cohort, sampling={"subcohort": "sub"})).loc["marker_coefficient"]
        assert row.upper - row.lower > 1.02 * 2 * 1.96 * row.se
        return row.upper - row.lower

    gapped = frame.assign(age=frame.age.mask(frame.index % 100 == 0))
    assert limits(gapped, missing="chained") == pytest.approx(limits(frame), rel=0.02)


def test_a_stratified_case_cohort_equals_borgans_second_estimator():
    design = {"subcohort": "sub_by_sex", "stratum": "male"}
    sized = WHOLE.assign(size=WHOLE.groupby("male").male.transform("size"))
    sample = sized.query("sub_by_sex == 1 or event == 1")
    for frame, more in ((blanked(WHOLE.sub_by_sex == 1), {}), (sample, {"cohort_size": "size"})):
        row = found(run(frame, sampling=design | more)).loc["marker_coefficient"]
        assert_as_r(row, R["Borgan"], 2e-3)


def test_the_cohorts_size_shrinks_with_those_left_out():
    sample, rule = WHOLE.query("sub == 1 or event == 1"), {"eligibility": ["age >= 60"]}
    design = {"subcohort": "sub", "cohort_size": len(WHOLE)}
    table = run(sample, rule, sampling=design).tables["characteristics"].set_index("column")
    older = sample[sample.age >= 60]
    others = (WHOLE.event != 1).sum() * (older.event != 1).sum() / (sample.event != 1).sum()
    cases = older.event.sum()
    assert table.loc["events", "percent"] == pytest.approx(100 * cases / (cases + others))


def test_a_matched_nested_sample_has_samuelsens_weights():
    result = run(blanked(IN_SETS), sampling={"nested": 3, "match": "male"})
    estimate = found(result).loc["marker_coefficient", "estimate"]
    assert estimate == pytest.approx(R["Samuelsen"]["coefficients"][-1], rel=1e-6)


@pytest.mark.parametrize("design", [{"subcohort": "sub"}, {"nested": 3, "match": ["male"]}])
def test_cases_with_a_marker_stand_for_those_without(design):
    frame = blanked(WHOLE["sub"] == 1 if "subcohort" in design else IN_SETS)
    frame.loc[frame.index[frame.event == 1][::10], "crp"] = np.nan
    table = run(frame, sampling=design).tables["characteristics"].set_index("column")
    assert table.loc["events", "percent"] == pytest.approx(100 * WHOLE.event.mean(), rel=0.07)
    assert table.loc["events", "count"] < 0.91 * WHOLE.event.sum()


def test_matched_sets_equal_clogit():
    result = run(MATCHED.rename(columns={"row": "id"}), sampling={"sets": "set"})
    assert_as_r(found(result).loc["marker_coefficient"], R["clogit"])
    assert found(result).loc["lr_chi2", "estimate"] == pytest.approx(R["clogit"]["chi2"])
    assert not found(result).index.str.contains("auc|idi|nri").any()


def test_later_cases_who_are_taken_for_the_case_of_another_set_are_a_finding():
    assert not run(MATCHED, sampling={"sets": "set"}).doubts
    frame = MATCHED.assign(case=MATCHED.event)
    assert "have more" in run(frame, sampling={"sets": "set"}).doubts[0]


def test_sets_with_several_cases_equal_the_exact_likelihood():
    fit = fit_conditional(
        MATCHED[["age", "crp"]].to_numpy(),
        MATCHED.case.to_numpy() == 1,
        MATCHED.set.to_numpy() % 20,
    )
    assert fit.coefficients == pytest.approx(R["exact"]["coefficients"], rel=1e-6)
    assert fit.se == pytest.approx(R["exact"]["se"], rel=1e-6)


@pytest.mark.parametrize(
    ("frame", "keys", "words"),
    [
        (blanked(WHOLE["sub"] == 1), {}, "sampling: {subcohort"),
        (blanked(IN_SETS), {}, "sampling: {nested"),
        (blanked(IN_SETS), {"sampling": {"nested": 1}}, "the design gives about"),
        (WHOLE.query("sub == 1 or event == 1"), {"sampling": {"subcohort": "sub"}}, "cohort_size"),
        (WHOLE, {"sampling": {"subcohort": "sub", "cohort_size": 5000}}, "neither cases nor"),
        (WHOLE, {"sampling": {"subcohort": "sub", "cohort_size": 500}}, "more people than"),
        (WHOLE, {"sampling": {"subcohort": "sub", "nested": 2}}, "does not go with"),
        (
            WHOLE,
            {"sampling": {"subcohort": "sub"}, "cohort": {"weights": "w"}},
            "gives the weights",
        ),
        (MATCHED, {"sampling": {"sets": "set"}, "measures": ["auc"]}, "hold no risks"),
        (MATCHED, {"sampling": {"sets": "set"}, "markers": ["male"], "terms": []}, "same within"),
        (MATCHED.assign(set=MATCHED.case), {"sampling": {"sets": "set"}}, "must name sets"),
    ],
)
def test_what_does_not_suit_the_design_is_refused(frame, keys, words):
    with pytest.raises(InputError, match=words):
        run(frame, **keys)


def test_a_marker_missing_at_random_raises_no_alarm():
    frame = WHOLE.assign(crp=WHOLE.crp.where(WHOLE["sub"] == 1))
    assert found(run(frame)).loc["n", "estimate"] == 240


DESIGNS = [CaseCohort(0.1), CaseCohort(0.1, 4), NestedCaseControl(2), NestedCaseControl(2, 5)]


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_samples_of_one_cohort_average_its_own_gains_and_vary_as_stated(design):
    frame, rng = studies.people(n=12_000, rate=0.004).sort_values("time"), np.random.default_rng(0)
    columns = {name: frame[name].to_numpy() for name in "xz"}
    cohort = Cohort(columns, frame.time.to_numpy(), frame.event.to_numpy())
    terms = NestedTerms.learn([Expression.column("x")], [Expression.column("z")], columns)
    measures = {name: MEASURES[name] for name in ("lr_test", "auc", "idi", "nri")}
    scoring = NestedScoring.of(Scoring(10, measures, Options(threshold=0.06)), terms)
    own = scoring.estimates(cohort)
    each = [scoring.estimates(design.draw(rng, cohort, columns["x"])) for _ in range(120)]
    for name in ("marker_coefficient", "auc_baseline", "delta_auc", "idi", "nri_continuous"):
        values, errors = np.array([(one[name].estimate, one[name].se) for one in each]).T
        whole = np.hypot(values.std(), own[name].se)  # the two phases
        assert abs(values.mean() - own[name].estimate) < 0.25 * whole, name
        assert np.sqrt(np.mean(errors**2)) == pytest.approx(whole, rel=0.15), name


@pytest.mark.slow
@pytest.mark.parametrize(
    "design", [{"design": "case_cohort", "subcohort_share": 0.1}, {"design": "matched"}], ids=str
)
def test_a_useless_marker_is_found_in_one_sample_in_twenty(design):
    cohort = {"baseline_auc": 0.75, "event_rate": 0.06, "horizon": 10, "n": 2500, "hazard_ratio": 1}
    scenario = {"study": "marker", "measures": ["lr_test"], "replicates": 600} | cohort | design
    level = found(recalsim.run(scenario, workers=1, report=False)).loc["lr_adjusted_reject"]
    assert level["estimate"] == pytest.approx(0.05, abs=0.027)  # three Monte Carlo errors


def test_limits_widen_when_a_few_non_cases_stand_for_many():
    def widening(frame, **keys):
        row = found(run(frame, measures=["idi"], **keys)).loc["discrimination_slope_baseline"]
        se = row.se / (row.estimate * (1 - row.estimate))
        return (logit(row.upper) - logit(row.lower)) / (2 * 1.959964 * se)

    few = WHOLE.index % 30 == 0
    assert widening(WHOLE) == pytest.approx(1)
    assert widening(blanked(few).assign(sub=few), sampling={"subcohort": "sub"}) > 1.02


def test_a_nested_sample_is_found_whichever_terms_were_assayed():
    keys = {"sampling": {"nested": 3, "match": ["male"]}, "measures": ["lr_test"]}
    usual = found(run(blanked(IN_SETS), **keys)).estimate["n"]
    for terms, markers in ((["male", "crp"], ["age"]), (["male"], ["age", "crp"])):
        assert (
            found(run(blanked(IN_SETS), terms=terms, markers=markers, **keys)).estimate["n"]
            == usual
        )


def test_controls_of_cases_whose_assay_failed_still_stand_for_the_cohort():
    frame = blanked(IN_SETS)
    whole = found(run(frame, sampling={"nested": 3, "match": "male"}))
    failed = frame.assign(crp=frame.crp.mask((frame.event == 1) & (frame.index % 5 < 2)))
    own = found(run(failed, sampling={"nested": 3, "match": "male"}))
    for name in ("marker_coefficient", "brier"):
        assert own.estimate[name] == pytest.approx(whole.estimate[name], abs=own.se[name])


@pytest.mark.parametrize("event", [1, 0])
def test_a_few_failed_assays_leave_the_level_of_risk(event):
    frame, design = blanked(IN_SETS), {"sampling": {"nested": 3, "match": "male"}}
    failed = frame.assign(crp=frame.crp.mask((frame.event == event) & (frame.index % 7 == 0)))
    ours, everyone = (found(one).estimate["brier"] for one in (run(failed, **design), run(WHOLE)))
    assert ours == pytest.approx(everyone, rel=0.05)


def test_a_design_is_fitted_to_the_horizon_with_the_weights_of_all_its_follow_up():
    frame, inside = blanked(WHOLE["sub"] == 1), WHOLE["sub"] == 1
    own = found(run(frame, sampling={"subcohort": "sub"}, horizon=4, follow_up="horizon"))
    others = frame.event != 1
    frame["w"] = np.where(others, others.sum() / (others & inside).sum(), 1)
    early = frame.assign(event=frame.event * (frame.time <= 4)).dropna(subset="crp")
    weighted = found(run(early, {"weights": "w"}, horizon=4))
    name = "marker_coefficient"
    assert own.estimate[name] == pytest.approx(weighted.estimate[name])


def test_a_wild_value_in_matched_sets_is_told_apart():
    frame = MATCHED.drop(columns=["time", "event"])
    assert not any("But" in line for line in run(frame, sampling={"sets": "set"}).findings)
    frame.loc[frame.index[frame.case == 0][0], "crp"] = 4000
    _, but, ratio, *_ = run(frame, sampling={"sets": "set"}).findings
    assert "without one person whose values are extreme" in but
    assert f"not {ratio.split(' is ')[1][:4]}," in but


def nested_in_practices(practices, controls, n):
    """A synthetic cohort, and who was assayed: each case, and controls from their practice."""
    rng = np.random.default_rng(1)
    age, crp = rng.normal(size=(2, n))
    onset, leaves = rng.exponential(np.exp(4.9 - 0.6 * age - 0.3 * crp)), rng.uniform(4, 14, n)
    frame = pd.DataFrame({"age": age, "crp": crp, "practice": rng.integers(practices, size=n)})
    frame = frame.assign(male=rng.integers(2, size=n), time=np.minimum(onset, leaves))
    frame["event"] = assayed = onset < leaves
    time, assayed = frame.time.to_numpy(), assayed.copy()
    for rows in frame.groupby("practice").indices.values():
        for case in rows[onset[rows] < leaves[rows]]:
            assayed[rng.permutation(rows[time[rows] > time[case]])[:controls]] = True
    return frame, assayed


def test_controls_also_stand_for_practices_with_no_case():
    frame, assayed = nested_in_practices(600, 100, 30_000)  # all who are at risk, so no luck
    sampled = frame.assign(crp=frame.crp.where(assayed))
    ours = run(sampled, sampling={"nested": 100, "match": ["practice"]}, measures=["oe"])
    whole = found(run(frame, measures=["oe"])).estimate["observed"]
    assert found(ours).estimate["observed"] == pytest.approx(whole, rel=0.01)


def test_thousands_of_sets_with_long_numbers_stay_apart():
    rng, rows = np.random.default_rng(1), np.arange(6000)
    frame = pd.DataFrame(
        {"set": 10**17 + rows // 2, "case": rows % 2, "crp": rng.normal(size=6000)}
    )
    assert found(run(frame, terms=[], sampling={"sets": "set"})).estimate["sets"] == 3000
