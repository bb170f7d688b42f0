"""One score, from scenario to files."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
import reference
from click.testing import CliRunner

import recalsim
from recalsim.cli import main
from recalsim.cohorts.imputation import Chained
from recalsim.errors import InputError
from recalsim.evaluation.bootstrap import plus_632
from recalsim.methods.selection import Selected
from recalsim.metrics import harrell_c

R = reference.values("rotterdam_gbsg")
TERMS = ["age", "meno", "size", "grade3", "log1p(nodes)", "log1p(pgr)"]


def develop(cohort=None, **keys):
    cohort = reference.cohort("rotterdam") if cohort is None else cohort
    usual = {"study": "development", "horizon": 5, "terms": TERMS, "validation": []}
    return recalsim.run(usual | {"cohort": cohort} | keys, workers=1)


def value(result, evaluation, measure, column="estimate"):
    return result.results.set_index(["evaluation", "measure"]).loc[(evaluation, measure), column]


def noise(rng, n=300, columns=8, gaps=0.0):
    x = rng.normal(size=(n, columns))
    x[:, 0][rng.random(n) < gaps] = np.nan
    onset, loss = rng.exponential([[8], [15]], (2, n))
    people = pd.DataFrame(x, columns=[f"x{j}" for j in range(columns)])
    return people.assign(time=np.minimum(onset, loss), event=(onset < loss).astype(int))


def predictors(people):
    return [name for name in people if name.startswith("x")]


@pytest.fixture(scope="module")
def rotterdam():
    return develop(test=reference.cohort("gbsg"), threshold=0.4)


def test_the_saved_model_gives_the_risks_of_r_through_predict(rotterdam, tmp_path):
    rotterdam.save(tmp_path / "run", report=False)
    arguments = [tmp_path / "run" / "model.yaml", reference.DATA / "gbsg.csv"]
    arguments += ["--horizon", 5, "--out", tmp_path / "risks.csv"]
    assert CliRunner().invoke(main, ["predict", *map(str, arguments)]).exit_code == 0
    risks = pd.read_csv(tmp_path / "risks.csv").merge(
        reference.predictions("rotterdam_gbsg"), on="id"
    )
    assert len(risks) == 686
    assert risks["risk"].to_numpy() == pytest.approx(risks["risk_ext"], abs=1e-7)
    assert (tmp_path / "run" / "calculator.html").exists()


def test_coefficients_and_hazard_tests_equal_r(rotterdam):
    table = rotterdam.tables["coefficients"]
    assert table["coefficient"].tolist() == pytest.approx(R["cox.ext.efron.coef"], abs=1e-6)
    assert table["se"].tolist() == pytest.approx(R["cox.ext.efron.se"], abs=1e-6)
    tests = rotterdam.tables["proportional_hazards"]
    assert tests["chi2"][tests["df"] == 1].tolist() == pytest.approx(R["zph.ext.km.chisq"])
    assert tests["chi2"].iloc[-1] == pytest.approx(R["zph.ext.km.global_chisq"])


def test_the_test_cohort_is_scored_as_r_scores_it(rotterdam):
    assert value(rotterdam, "test", "harrell_c") == pytest.approx(
        R["harrell.ext.estimate"], abs=1e-9
    )
    assert rotterdam.tables["best_by_size"]["estimate"].iloc[-1] == pytest.approx(
        R["harrell.ext.estimate"]
    )


def test_an_interaction_test_is_the_likelihood_ratio_of_its_product(rotterdam):
    row = rotterdam.tables["interactions"].iloc[0]
    assert (row["term"], row["with"]) == ("age", "meno")
    assert row["holm_p"] == pytest.approx(15 * row["p"])
    both = develop(terms=[*TERMS, "age * meno"], keep=TERMS, selection="all_subsets")
    assert row["chi2"] == pytest.approx(2 * np.ptp(both.tables["subsets"]["loglik"]), abs=1e-5)


def test_floating_risks_equal_qvcalc():
    result = develop(terms=["nodes", "age"], cuts={"nodes": [1, 3, 6, 10]})
    rows = result.tables["shape_categories"].query("term == 'nodes'")
    assert np.log(rows["ratio"]).tolist() == pytest.approx(np.ravel(R["qv.coef"]), abs=1e-6)
    assert rows["quasi_se"].tolist() == pytest.approx(R["qv.quasi_se"], abs=1e-6)


def test_splines_equal_rms():
    result = develop(terms=["rcs(age, 4)", "log1p(nodes)"])
    table, tests = result.tables["coefficients"], result.tables["shape_tests"].iloc[0]
    assert table["coefficient"].tolist() == pytest.approx(R["rcs.coef"], abs=1e-6)
    assert table["se"].tolist() == pytest.approx(R["rcs.se"], abs=1e-6)
    assert tests["overall_chi2"] == pytest.approx(R["rcs.overall_chisq"], abs=1e-4)
    assert tests["nonlinear_chi2"] == pytest.approx(R["rcs.nonlinear_chisq"], abs=1e-4)


def test_all_subsets_equal_a_loop_of_coxph():
    terms = [term for term in TERMS if term != "grade3"]
    table = develop(terms=terms, selection="all_subsets").tables["subsets"]
    names = [t.replace(" ", "").replace("(", "_").replace(")", "") for t in table["terms"]]
    assert [*names[:-1], "1"] == R["subsets.model"]
    assert table["aic"].tolist() == pytest.approx(R["subsets.aic"], abs=1e-6)
    assert table["df"].tolist() == R["subsets.df"]


@pytest.mark.parametrize("form", ["cox", "weibull", "logistic"])
def test_spline_and_lowess_follow_the_true_curve_despite_a_confounder(form):
    rng = np.random.default_rng(1)
    x = rng.uniform(-2, 2, 20_000)
    z = x + rng.normal(size=len(x))
    lp = 0.3 * x**2 + 0.5 * z - 1.5
    onset = rng.exponential(5 * np.exp(-lp))
    outcome = {"time": onset.clip(max=5), "event": onset < 5}
    if form == "logistic":
        outcome = {"event": rng.logistic(size=len(x)) < lp}
    people = pd.DataFrame({"x": x, "z": z, **outcome})
    result = develop(people, terms=["x", "z"], form=form, measures=["auc"])
    curve = result.tables["shape_curves"].query("term == 'x'")
    for name in ("ratio", "lowess"):
        assert np.std(np.log(curve[name]) - 0.3 * curve["x"] ** 2) < 0.1
    assert any("spline fits better" in text and " x " in text for text in result.findings)


@pytest.mark.parametrize("form", ["cox", "weibull", "logistic"])
def test_lasso_drops_terms_and_keeps_the_mean_risk(form):
    people = reference.cohort("gbsg")
    people = people.drop(columns="time") if form == "logistic" else people
    result = develop(people, form=form, selection={"method": "lasso", "penalty": 0.05})
    assert result.models["model"].inputs == ("nodes", "pgr")
    assert result.tables["coefficients"]["se"].isna().all()
    unshrunk = value(develop(people, form=form), "apparent", "oe_ratio")
    assert value(result, "apparent", "oe_ratio") == pytest.approx(unshrunk, abs=0.03)
    assert value(result, "apparent", "calibration_slope") > 1.1


def test_fractional_powers_go_into_the_model():
    result = develop(reference.cohort("gbsg"), terms=["age", "pgr"], fractional=["age", "pgr"])
    texts = [block.text for block in result.models["model"].terms.blocks]
    assert texts == result.tables["shape_tests"]["polynomial"].tolist()
    assert texts[1].startswith("fp(pgr + 1, ")


def test_optimism_is_the_mean_gap_between_resample_and_cohort():
    people = reference.cohort("gbsg")
    scenario = {"study": "development", "horizon": 5, "terms": TERMS, "cohort": people}
    scenario |= {"selection": "stepwise", "replicates": 5, "validation": ["bootstrap"]}
    result = recalsim.run(scenario, workers=1)
    drawn = recalsim.replicate(scenario, 3).cohorts["resample"]
    model = develop(drawn, selection="stepwise").models["model"]
    own, original = (
        harrell_c(d.time, d.event, model.predict(d, 5), horizon=5) for d in (drawn, people)
    )
    gaps = result.replicates["harrell_c_optimism"]
    assert gaps[2] == pytest.approx(own.estimate - original.estimate)
    wanted = value(result, "apparent", "harrell_c") - gaps.mean()
    assert value(result, "harrell_corrected", "harrell_c") == pytest.approx(wanted)

    seen = people.merge(drawn.drop_duplicates(), how="left", indicator=True)["_merge"] == "both"
    rest = people[~seen.to_numpy()]
    out_of_bag = result.replicates["harrell_c_out_of_bag"]
    unseen = harrell_c(rest.time, rest.event, model.predict(rest, 5), horizon=5)
    assert out_of_bag[2] == pytest.approx(unseen.estimate)
    wanted = plus_632(value(result, "apparent", "harrell_c"), out_of_bag.mean(), 0.5)
    assert value(result, "corrected", "harrell_c") == pytest.approx(wanted)
    wanted = 0.368 * value(result, "apparent", "brier") + 0.632 * value(
        result, "out_of_bag", "brier"
    )
    assert value(result, "corrected", "brier") == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("apparent", "out_of_bag", "chance", "wanted"),
    [
        (0.0, 0.5, 0.5, 0.5),  # the error of a nearest neighbour on noise, which .632 puts at 0.316
        (0.7, 0.6, 0.5, 0.7 - 0.1 * 0.632 / 0.816),
        (0.7, 0.71, 0.5, 0.70632),
        (0.6, 0.47, 0.5, 0.47),
        (0.5, 0.49, 0.5, 0.49),
    ],
)
def test_the_632_plus_rule_by_hand(apparent, out_of_bag, chance, wanted):
    assert plus_632(apparent, out_of_bag, chance) == pytest.approx(wanted)


def test_going_forward_a_kept_product_brings_its_own_terms():
    people = noise(np.random.default_rng(7), columns=3)
    selection = {"method": "stepwise", "direction": "forward", "level": 1e-6}
    keys = {"terms": ["x0", "x1", "x2", "x0 * x1"], "keep": ["x0 * x1"], "selection": selection}
    assert develop(people, **keys).tables["coefficients"]["term"].tolist()[:2] == ["x0", "x1"]


def test_a_forward_score_is_tested_though_the_full_model_cannot_be_fitted():
    people = reference.cohort("gbsg")
    keys = {"terms": ["nodes", "age", "age / 10"], "test": people}
    selection = {"method": "stepwise", "direction": "forward", "level": 1e-4}
    assert value(develop(people, selection=selection, **keys), "test", "harrell_c") > 0.6


def test_multiple_imputation_of_a_test_cohort_is_refused_as_a_leak():
    people = noise(np.random.default_rng(8), gaps=0.2)
    missing = {"method": "chained", "imputations": 5}
    cohort = {"data": people, "time": "time", "event": "event", "missing": missing}
    with pytest.raises(InputError, match=r"test.missing.imputations: .* would leak"):
        develop(cohort, terms=predictors(people), test=cohort)


def test_imputation_and_selection_see_only_the_rows_that_are_fitted(monkeypatch):
    people, seen = noise(np.random.default_rng(2), 100, 3, gaps=0.3), defaultdict(list)

    def watch(owner, name):
        real = getattr(owner, name)

        def spy(self, cohort, *rest, **keys):
            seen[name].append(cohort.time.tolist())
            return real(self, cohort, *rest, **keys)

        monkeypatch.setattr(owner, name, spy)

    watch(Chained, "learn")
    watch(Chained, "draw")
    watch(Selected, "build")
    cohort = {"data": people, "time": "time", "event": "event", "missing": "chained"}
    keys = {"validation": ["bootstrap", "cross_validation"], "replicates": 4, "folds": 5}
    develop(cohort, terms=predictors(people), selection="lasso", **keys)
    assert seen["draw"][-45::5] == seen["learn"][-9:]
    assert [rows[::5] for rows in seen["build"][-9:]] == seen["learn"][-9:]
    assert [len(set(rows)) < 80 for rows in seen["build"]] == [False] + [True] * 4 + [False] * 5
    assert [len(rows) for rows in seen["build"][-5:]] == [5 * 80] * 5


def test_competing_events_lower_the_risks_to_their_incidence():
    rng = np.random.default_rng(3)
    x = rng.normal(size=3000)
    onset, death = rng.exponential(10 * np.exp(-0.6 * x)), rng.exponential(4 * np.exp(-0.4 * x))
    people = pd.DataFrame({"x": x, "time": np.minimum(onset, death), "status": 1 + (death < onset)})
    event = {"column": "status", "event": 1, "competing": 2}
    cohort = {"data": people, "time": "time", "event": event}
    result = develop(cohort, terms=["x"], validation=["cross_validation"], folds=3)
    assert value(result, "cross_validated", "oe_ratio") == pytest.approx(1, abs=0.02)
    with pytest.raises(InputError, match="ignore the competing events"):
        develop(cohort, terms=["x"], form="weibull")


def test_a_score_with_no_terms_gives_everyone_the_same_risk(tmp_path):
    people = noise(np.random.default_rng(4), columns=2)
    selection = {"method": "stepwise", "level": 1e-6}
    keys = {"validation": ["bootstrap", "cross_validation"], "replicates": 3}
    keys["test"] = noise(np.random.default_rng(5), columns=2)
    result = develop(people, terms=predictors(people), selection=selection, **keys)
    assert "chose no term" in result.findings[0]
    assert value(result, "cross_validated", "harrell_c") == 0.5
    assert value(result, "corrected", "harrell_c") == 0.5
    assert np.isnan(value(result, "corrected", "harrell_c", "lower"))
    assert "The score is not shown to be better than chance." in result.findings
    result.save(tmp_path, report=False)
    assert recalsim.RiskModel.load(tmp_path / "model.yaml").predict(people, 5).nunique() == 1


def test_a_level_that_a_resample_lacks_is_a_counted_failure():
    people = noise(np.random.default_rng(5), 60, 1).sort_values("time", ignore_index=True)
    people["site"] = np.where(people.index.isin(people.index[people.event == 1][[9]]), "b", "a")
    keys = {"validation": ["bootstrap", "cross_validation"], "replicates": 20, "folds": 3}
    result = develop(people, terms=["x0", "site"], **keys)
    assert 0 < value(result, "corrected", "failures") < 20
    assert value(result, "cross_validated", "failures") == 1
    assert any("1 of 3 folds gave no model" in text for text in result.findings)


def test_vary_gives_each_cell_its_rows_and_model():
    vary = {"selection": ["none", "lasso"], "form": ["cox", "weibull"]}
    result = develop(reference.cohort("gbsg"), terms=["log1p(nodes)", "meno"], vary=vary)
    assert result.results.groupby(["selection", "form"]).ngroups == len(result.models) == 4
    assert len(result.tables) == len(result.report.tables)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"form": "logistic"}, "form: a logistic score would count the people lost"),
        ({"horizon": None}, "horizon: a cohort with follow-up needs a horizon"),
        ({"horizon": 50}, "horizon: the horizon is past the longest follow-up"),
        ({"keep": ["agee"]}, 'keep.0: "agee" is not among the terms.\nDid you mean "age"'),
        ({"terms": ["age", "log(nodes)"]}, r"terms.1: .*log\(nodes\)"),
        ({"terms": ["age", "age / 10"]}, "collinear"),
        ({"terms": ["age", "log(time)"]}, '"time" is the outcome'),
        ({"cuts": {"meno": [1, 2, 3]}}, "not a continuous term"),
        ({"cuts": {"age": [1, 2, 3]}}, "nobody is in one of these categories"),
        ({"fractional": ["size"]}, "not a plain continuous term"),
        ({"selection": {"method": "lasso", "level": 0.05}}, "this suits only stepwise"),
        ({"terms": [f"age^{k}" for k in range(1, 18)], "selection": "all_subsets"}, "limit of 16"),
    ],
)
def test_bad_input_is_named(keys, message):
    with pytest.raises(InputError, match=message):
        develop(**keys)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["glasgow-score", "rotterdam-development"])
def test_shipped_scores_write_every_file_alike_on_any_number_of_workers(name, tmp_path):
    result = recalsim.run(name, out=tmp_path, replicates=12, workers=1)
    drawn = {path.stem for path in (tmp_path / "figures").iterdir()}
    assert drawn >= {"shape", "subsets", "roc", "calibration", "forest_sizes", "risk_chart"}
    again = recalsim.run(name, replicates=12, workers=2)
    pd.testing.assert_frame_equal(result.results, again.results, check_exact=True)


@pytest.mark.slow
@pytest.mark.parametrize("selection", ["none", "all_subsets", "stepwise", "lasso"])
def test_noise_scores_one_half_once_corrected(selection):
    rng, found = np.random.default_rng(6), []
    for run in range(18):
        form = ("cox", "weibull", "logistic")[run % 3]
        people = noise(rng, gaps=0.2)
        cohort = {"data": people, "event": "event", "missing": "chained"}
        cohort |= {} if form == "logistic" else {"time": "time"}
        keys = {"validation": ["bootstrap", "cross_validation"], "replicates": 10, "folds": 5}
        name, key = ("auc", "auc") if form == "logistic" else ("harrell_c", "concordance")
        keys |= {"form": form, "selection": selection, "measures": [key], "seed": run}
        result = develop(cohort, terms=predictors(people), **keys)
        found.append([value(result, e, name) for e in ("apparent", "corrected", "cross_validated")])
    apparent, corrected, held_out = np.mean(found, axis=0)
    errors = np.std(found, axis=0, ddof=1) / np.sqrt(len(found))
    print(selection, apparent, corrected, held_out, errors)
    assert held_out == pytest.approx(0.5, abs=3 * errors[2])
    assert apparent > 0.5 + 2 * errors[0]
    assert corrected == pytest.approx(0.5, abs=3 * errors[1])
