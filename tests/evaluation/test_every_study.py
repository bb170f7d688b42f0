"""What is built once works alike in recalibration, validation, development and marker studies."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from every_study import KINDS, STUDIES, cohort, people, rows, run, scenario, shown
from lifelines import AalenJohansenFitter, CoxPHFitter
from pytest import approx  # noqa: PT013

import recalsim
from recalsim.errors import InputError
from recalsim.evaluation.support import refusal
from recalsim.methods.updating import UPDATES, Updating
from recalsim.metrics import MEASURES, Measure, Quantity, random_effects
from recalsim.metrics.estimate import wald
from scenarios import population, two_cohorts


def mean_square(prediction, _):
    squares = prediction.risk**2
    return {"mean_square": wald(squares.mean(), squares.std() / len(squares) ** 0.5)}


@pytest.mark.parametrize("study", [*STUDIES, "comparison"])
def test_a_measure_is_one_function_and_one_entry(study, monkeypatch):
    entry = Measure(mean_square, {"mean_square": Quantity("Mean squared risk", 4)})
    monkeypatch.setitem(MEASURES, "square", entry)
    result = run(study, measures=["square"], subgroups=["sex"], sites="site")
    found = rows(result, "mean_square").dropna(subset="estimate")
    by = found.groupby("subgroup")["estimate"].first()
    (pooled,) = [label for label in by.index if label.startswith("pooled")]
    at_sites = by[[label for label in by.index if label.startswith("site")]]
    assert len(at_sites) == 3
    assert at_sites.min() < by[pooled] < at_sites.max()
    assert by.filter(like="sex").min() < by["all"] < by.filter(like="sex").max()
    assert "Mean squared risk" in shown(result)
    assert f"{by['all']:.4f}" in shown(result)


@pytest.mark.parametrize("study", ["recalibration", "validation", "marker"])
def test_a_new_measure_is_pooled_over_imputations(study, monkeypatch):
    entry = Measure(mean_square, {"mean_square": Quantity("Mean squared risk", 4)})
    monkeypatch.setitem(MEASURES, "square", entry)
    frame = people()
    holed = frame.assign(x=frame.x.where(np.arange(len(frame)) % 2 == 0))
    imputed = cohort(holed, missing={"method": "chained", "imputations": 10})
    whole, pooled = (
        rows(run(study, target=target, measures=["square"]), "mean_square").iloc[0]
        for target in (cohort(frame), imputed)
    )
    assert pooled["se"] > 1.1 * whole["se"] * pooled["estimate"] / whole["estimate"]


def test_an_updating_method_is_one_function_and_one_entry(monkeypatch):
    def flatten(model, _):
        return replace(model, coefficients=model.coefficients / 2)

    monkeypatch.setitem(UPDATES, "flat", Updating(flatten, "half the coefficients", 0))
    keys = {"measures": ["oe", "slope"], "sites": "site"}
    moved = run("recalibration", variants=["SCM", "FLAT"], **keys)
    source = moved.models["a-b-SCM"]
    models = {"SCM": source, "FLAT": {"update": "SCM", "remedy": "flat"}}
    methods = {"SCM": {"score": source}, "FLAT": {"score": source, "remedy": "flat"}}
    for result in (
        moved,
        run("validation", models=models, **keys),
        run("comparison", methods=methods, **keys),
    ):
        slopes = rows(result, "calibration_slope").set_index(["subgroup", "model"])["estimate"]
        assert slopes["all", "FLAT"] == approx(2 * slopes["all", "SCM"], rel=0.03)
        assert any(label.startswith("pooled") and name == "FLAT" for label, name in slopes.index)
        assert "FLAT" in shown(result)


OPTIONS = {
    "rates": {"by": ["sex"]},
    "globorisk": {"by": ["sex"]},
    "extend": {"add": ["sex"]},
    "temporal": {"calendar": "site", "window": [1, 30]},
}


def methods_of(study):
    """A scenario's keys for each method that the study has."""
    if study == "recalibration":
        swaps = ["SELF", "SCM", "CM", "C", {"ALTS": {"shift": 0.02}}]
        updates = [{name.upper(): OPTIONS.get(name, {})} for name in UPDATES]
        return [{"variants": [*swaps, *updates]}]
    if study == "validation":
        updates = {n: {"update": "new", "remedy": n} | OPTIONS.get(n, {}) for n in UPDATES}
        return [{"models": {"new": {"fit": ["x", "z"]}} | updates}]
    if study == "development":
        selections = ("all_subsets", "stepwise", "lasso", "ridge", "uniform")
        forms = [{"form": form} for form in ("cox", "weibull", "logistic")]
        return forms + [{"selection": name} for name in selections]
    if study == "comparison":
        few = {name: {"method": name, "trees": 20} for name in ("boosting", "forest")}
        return [{"methods": {n: n for n in ("logistic", "ridge", "uniform", "gam")} | few}]
    return [{}]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("study", [*STUDIES, "comparison"])
def test_each_method_and_measure_works_or_is_refused_with_a_reason(study, kind):
    has = {"development": set(), "marker": {"pair", "nested"}}.get(study, {"pair"})
    refused = {name: refusal(measure, [kind], has) for name, measure in MEASURES.items()}
    offered = [name for name, cause in refused.items() if not cause]
    unsuited = {("cox", "binary"), ("weibull", "binary"), ("weibull", "competing")}
    unsuited |= {("logistic", "censored"), ("logistic", "competing")}
    for keys in methods_of(study):
        if (keys.get("form", study), kind) in unsuited:
            with pytest.raises(InputError, match=r"follow-up|competing|lost") as error:
                recalsim.check(scenario(study, kind, **keys))
            assert error.value.remedy
            continue
        results = recalsim.run(
            scenario(study, kind, measures=offered, **keys), workers=1, report=False
        ).results.dropna(subset="estimate")
        models = set(results["model"]) - {"difference"} if "model" in results else None
        for name in offered:
            found = results[results["measure"].isin([*MEASURES[name].outputs])]
            if not MEASURES[name].outputs:
                assert results["measure"].isin([*MEASURES[name].comparisons]).any(), name
            elif models and study != "marker":
                assert set(found["model"]) == models, name
            else:
                assert len(found), name
        for name in refused.keys() - offered:
            with pytest.raises(InputError) as error:
                recalsim.check(scenario(study, kind, measures=[name], **keys))
            assert refused[name] in str(error.value)


@pytest.mark.parametrize("kind", KINDS)
def test_a_validation_and_a_recalibration_agree(kind):
    measures = [name for name, m in MEASURES.items() if not refusal(m, [kind], ())]
    keys = {"measures": measures, "subgroups": ["sex"], "sites": "site"}
    moved = run("recalibration", kind, variants=["SCM"], **keys).results
    judged = run("validation", kind, models={"SCM": {"fit": ["x", "z"]}}, **keys).results
    ours, theirs = (
        table.set_index(["subgroup", "measure"])[["estimate", "se", "lower", "upper"]].sort_index()
        for table in (moved, judged)
    )
    assert len(ours) > 200
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_a_cross_validated_baseline_keeps_the_ranks_of_its_source(seed):
    target = cohort(people(n=300, seed=10 + seed, effect=0.1))
    keys = {"variants": ["SCM", "BASELINE", "SLOPE"], "measures": ["concordance", "auc"]}
    result = run("recalibration", target=target, folds=10, **keys)
    for measure in ("harrell_c", "uno_c", "auc"):
        found = rows(result, measure).set_index("model")["estimate"]
        assert found["BASELINE"] == approx(found["SCM"], abs=1e-12)
        assert found["SLOPE"] == approx(found["SCM"], abs=0.05)


def test_a_model_is_fitted_to_every_imputation():
    frame = people(seed=2)
    holed = frame.assign(x=frame.x.where(np.arange(len(frame)) % 2 == 0))
    source = cohort(holed, missing={"method": "chained", "imputations": 8})
    derived = run("validation", source=source, models={"m": {"fit": ["x", "z"]}}).models["m"]
    settings = recalsim.cohorts.CohortFile.model_validate(source)
    each = [
        CoxPHFitter()
        .fit(pd.DataFrame({"time": c.time, "event": c.event, **c.columns}), "time", "event")
        .params_[["x", "z"]]
        for c in recalsim.cohorts.load_cohort(settings, ["x", "z"], seed=1).by_time.completed
    ]
    assert len(each) == 8
    assert derived.coefficients == approx(np.mean(each, axis=0), abs=1e-4)

    # The same real source, beside a synthetic target.
    predictors = {name: {"mean": 0, "sd": 1, "hazard_ratio": 1.5} for name in "xz"}
    target, keys = population(predictors=predictors), {"measures": ["oe"], "replicates": 3}
    moved = scenario("recalibration", source=source, target=target, variants=["SCM"], **keys)
    given = moved | {"cohorts": {"b": target}, "models": {"a": derived}}
    del given["terms"]
    drawn = recalsim.replicate(moved, 1)
    risk = derived.predict(drawn.cohorts["b"], horizon=5).mean()
    assert drawn.values.set_index("model")["mean_expected"]["SCM"] == approx(risk, rel=2e-3)


@pytest.mark.parametrize("study", ["recalibration", "validation", "development"])
def test_the_table_of_a_fit_shows_both_causes(study):
    frame = people("competing")
    result = run(study, "competing", target=cohort(frame), source=cohort(frame))
    table = result.tables["coefficients"]
    numbers = frame[["time", "x", "z"]].assign(dies=frame.event == 2)
    theirs = CoxPHFitter().fit(numbers, "time", "dies").params_["z"]
    ours = table[(table["cause"] != "event") & (table["term"] == "z")]["coefficient"]
    assert ours.tolist() == approx([theirs] * max(1, len(ours)), abs=1e-4)


def test_observed_risk_allows_for_a_competing_event_in_a_subgroup():
    frame = people("competing")
    keys = {"measures": ["oe"], "subgroups": ["sex"], "censoring": "independent"}
    result = run("recalibration", "competing", **keys)
    women = frame[frame.sex == "f"]
    curve = AalenJohansenFitter(calculate_variance=False).fit(women.time, women.event, 1)
    ours = rows(result, "observed", model="SCM").set_index("subgroup")["estimate"]
    assert ours.filter(regex="f$").item() == approx(curve.cumulative_density_.loc[:5].iloc[-1, 0])


def registry():
    predictors = {
        "age": {"mean": 55, "sd": 8, "hazard_ratio": 1.8, "per": 10},
        "z": {"mean": 0, "sd": 1, "hazard_ratio": 1.5, "missing": 0.25},
    }
    strata = {
        name: population(n=500, predictors=predictors, baseline_survival=survival)
        for name, survival in (("low", 0.85), ("high", 0.6))
    }
    return {"strata": strata, "by": "region", "eligibility": ["age >= 55"]}


@pytest.mark.parametrize(("missing", "kept"), [("complete_cases", 0.75), ("chained", 1)])
@pytest.mark.parametrize("study", ["recalibration", "marker"])
def test_strata_eligibility_and_gaps_work_in_a_simulation(study, missing, kept):
    drawn = registry() | {"missing": missing}
    keys = {"measures": ["oe", "auc"], "subgroups": ["region"], "replicates": 12, "horizon": 10}
    if study == "marker":
        given = {"study": study, "cohort": drawn, "terms": ["age"], "markers": ["z"]} | keys
        given |= {"truth_n": 2000}
    else:
        given = two_cohorts(cohorts={"north": drawn, "south": drawn}, terms=["age", "z"]) | keys
    result = recalsim.run(given, workers=1)
    observed = rows(result, "observed").groupby("subgroup")["estimate"].first()
    assert observed.filter(like="high").item() > 2 * observed.filter(like="low").item()
    assert rows(result, "n", subgroup="all")["estimate"].iloc[0] == approx(500 * kept, rel=0.05)
    assert (rows(result, "observed")["mcse"] > 0).all()
    notes = " ".join(result.report.assumptions)
    assert "About 50% are left out" in notes
    assert ("imputed" in notes) == (missing == "chained")


def test_a_fit_to_everyone_takes_no_degree_of_freedom_from_a_subgroup():
    result = run("recalibration", variants=["SELF"], measures=["gnd"], subgroups=["sex"])
    assert rows(result, "gnd_directed_df")["estimate"].tolist() == [1, 3, 3]


def test_limits_allow_for_training_under_either_kind_of_censoring():
    keys = {"variants": ["SCM", "REFIT"], "measures": ["brier"], "folds": 3}
    risk, independent = (
        rows(run("recalibration", censoring=censoring, **keys), "delta_brier")["se"].item()
        for censoring in ("risk", "independent")
    )
    assert risk == approx(independent, rel=0.05)


def test_a_subgroup_that_is_drawn_alone_is_named():
    frame = people().assign(g=["a"] * 2 + ["b"] * 398 + ["c"] * 500)
    result = run("validation", target=cohort(frame), subgroups=["g"], measures=["gnd"])
    (panel,) = result.figures["calibration_by_subgroup"].axes
    assert "g: c" in [panel.get_title(side) for side in ("left", "center")]


@pytest.mark.parametrize("study", ["recalibration", "validation", "comparison", "marker"])
def test_a_paired_difference_is_pooled_over_sites(study):
    keys = {"variants": ["SCM", "REFIT"]} if study == "recalibration" else {}
    result = run(study, sites="site", measures=["auc"], **keys)
    own = rows(result, "delta_auc").set_index("subgroup")
    each = own.loc[[f"site: {k}" for k in range(3)]]
    expected = random_effects(each["estimate"], each["se"]).mean.estimate
    assert own["estimate"]["pooled over site"] == pytest.approx(expected)
    assert result.tables["sites"].query("measure == 'delta_auc'")["reference"].notna().item()


def test_a_markers_gain_at_a_new_site_allows_for_optimism():
    found = run("marker", sites="site", measures=["auc"]).results.set_index("subgroup")
    pooled = found.loc["pooled over site"].set_index("measure")["estimate"]
    assert pooled["delta_auc_new_site_adjusted"] == approx(pooled["delta_auc_adjusted"])
    assert pooled["delta_auc_adjusted"] < pooled["delta_auc"]


def test_weights_that_hardly_vary_leave_a_panels_adjusted_gain_alone():
    frame, rng = people(n=400), np.random.default_rng(0)
    names = [f"m{j}" for j in range(20)]
    frame[names] = rng.normal(size=(400, 20)) + 0.3 * frame[["event"]].to_numpy()
    frame["w"] = rng.uniform(0.99, 1.01, 400)
    each = (
        run("marker", target=cohort(frame, **keys), markers=names, measures=["auc"])
        for keys in ({}, {"weights": "w"})
    )
    plain, weighted = (rows(one, "delta_auc_adjusted")["estimate"].item() for one in each)
    assert weighted == approx(plain, rel=0.05)
