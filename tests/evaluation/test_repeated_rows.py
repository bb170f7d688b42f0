"""Copies of a person's row add no information, so errors and tests stay those of one row each."""

import every_study
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import recalsim
from recalsim.cohorts import Cohort
from recalsim.evaluation.evidence import Evidence
from recalsim.expressions import Expression
from recalsim.methods import remedies
from recalsim.methods.method import Training
from recalsim.methods.nested import NestedTerms
from recalsim.metrics import MEASURES, Options, Outcome, Prediction, Ranking
from recalsim.models import Terms

N = 2000


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, N))
    times = rng.exponential(size=(3, N)) / [[0.5], [0.3], [0.2]]
    times[1] *= np.exp(-0.7 * a - 0.1 * b)
    columns = {"id": range(N), "a": a, "b": b, "time": times.min(0), "event": times.argmin(0)}
    return pd.DataFrame(columns).sort_values("time", ignore_index=True)


@pytest.mark.parametrize("censoring", ["risk", "independent"])
@pytest.mark.parametrize("kind", ["binary", "censored", "competing"])
def test_every_measure(people, kind, censoring):
    def scores(frame, person):
        time, event = frame.time.to_numpy(), frame.event.to_numpy()
        event = event if kind == "competing" else event % 2
        timed = (None, event, None) if kind == "binary" else (time, event, 1.0)
        risks = [-np.expm1(-0.3 * np.exp(0.6 * frame.a + k * frame.b)).to_numpy() for k in (0.3, 0)]
        outcome = Outcome(*timed, person=person)
        outcome = outcome.given(risks[0]) if censoring == "risk" else outcome
        new, old = (Prediction(Ranking(outcome, risk), risk) for risk in risks)
        found = {}
        for measure in MEASURES.values():
            if kind in measure.supports and not measure.needs - {"pair"}:
                found |= measure.score(new, Options(threshold=0.2)) if measure.score else {}
                found |= (
                    measure.compare(new, old, Options(threshold=0.2)) if measure.compare else {}
                )
        tests = {n: abs(e.estimate) ** 0.5 for n, e in found.items() if n.endswith(("_chi2", "_z"))}
        return tests | {name: e.se for name, e in found.items() if e.se > 0}

    thrice = people.loc[people.index.repeat(3)]
    once, repeated = scores(people, None), scores(thrice, thrice.id.to_numpy() - 5)
    assert len(once) > 40
    assert repeated == pytest.approx(once, rel=0.15)


@pytest.mark.parametrize(
    ("keys", "table"),
    [
        ({"study": "marker", "terms": ["a"], "markers": ["b"]}, None),
        ({"study": "development", "terms": ["a", "b"], "validation": []}, "coefficients"),
    ],
)
@pytest.mark.parametrize("timed", [True, False])
def test_fitted_models(people, tmp_path, keys, table, timed):
    def errors(copies):
        frame = people.loc[people.index.repeat(copies)].assign(event=lambda rows: rows.event % 2)
        frame.to_csv(path := tmp_path / f"{copies}.csv", index=False)
        cohort = {"file": str(path), "event": "event", "id": "id", "repeats": "keep"}
        how = {"cohort": cohort | {"time": "time"}, "horizon": 1} if timed else {"cohort": cohort}
        result = recalsim.run(keys | how, report=bool(table))
        if table:
            return list(result.tables[table].se)
        found = result.results.set_index("measure")
        names = ["auc", "delta_auc", "idi", "marker_coefficient"]
        return [*found.se[names], found.estimate["lr_adjusted_chi2"]]

    assert errors(3) == pytest.approx(errors(1), rel=0.12)


def test_a_scan(people, tmp_path):
    def statistics(copies):
        frame = people.loc[people.index.repeat(copies)].assign(event=lambda rows: rows.event % 2)
        frame.to_csv(path := tmp_path / f"{copies}.csv", index=False)
        cohort = {"file": str(path), "event": "event", "id": "id", "repeats": "keep"}
        keys = {"study": "marker", "cohort": cohort, "terms": ["b"], "scan": ["a"]}
        found = recalsim.run(keys, report=False).results
        return list(found.estimate[found.measure.isin(["lr_chi2", "lr_adjusted_chi2"])])

    assert len(once := statistics(1)) == 2
    assert statistics(3) == pytest.approx(once, rel=0.15)


def test_errors_are_statsmodels_clustered_ones_when_a_person_s_rows_differ(people):
    rows = people.assign(id=people.id // 4, event=people.event % 2).drop(columns="time")
    cohort = {"data": rows, "event": "event", "id": "id", "repeats": "keep"}
    keys = {"study": "development", "cohort": cohort, "terms": ["a", "b"], "validation": []}
    how = {"cov_type": "cluster", "cov_kwds": {"groups": rows.id, "use_correction": False}}
    theirs = sm.Logit(rows.event, sm.add_constant(rows[["a", "b"]])).fit(disp=0, **how)
    ours = recalsim.run(keys).tables["coefficients"].set_index("term").se
    assert list(ours[["a", "b"]]) == pytest.approx(list(theirs.bse[["a", "b"]]), rel=1e-4)


def test_a_competing_event_that_is_too_rare_for_any_term(people):
    frame = people.assign(event=people.event % 2)
    frame.loc[50, "event"] = 2
    event = {"column": "event", "event": [1], "competing": [2], "censored": [0]}
    cohort = {"data": frame.loc[frame.index.repeat(2)], "event": event, "time": "time"}
    keys = {"study": "marker", "horizon": 1, "terms": ["b"], "markers": ["a"]}
    result = recalsim.run(keys | {"cohort": cohort | {"id": "id", "repeats": "keep"}})
    assert result.results.set_index("measure").lower["delta_auc"] > 0


def copied(people, copies, *, timed):
    frame = people.loc[people.index.repeat(copies)].assign(event=lambda rows: rows.event % 2)
    cohort = {"data": frame, "event": "event", "id": "id", "repeats": "keep"}
    return cohort | {"time": "time"} if timed else cohort


@pytest.mark.parametrize("form", ["logistic", "cox", "weibull"])
def test_the_choice_of_terms_and_the_tests_of_shape_and_interaction(people, form):
    noise = np.random.default_rng(1).normal(size=(3, N))
    frame, timed = people.assign(**dict(zip("cde", noise, strict=True))), form != "logistic"

    def statistics(copies):
        keys = {"study": "development", "form": form, "terms": list("abcde"), "keep": ["b"]}
        keys |= {"cohort": copied(frame, copies, timed=timed), "horizon": 1 if timed else None}
        tables = recalsim.run(
            keys | {"selection": {"method": "stepwise", "level": 0.01}, "validation": []}
        ).tables
        shapes = tables["shape_tests"][["nonlinear_p", "fp2_against_linear_p"]]
        return list(tables["steps"].step), [
            *tables["steps"].p[1:],
            *tables["interactions"].p,
            *shapes.to_numpy().ravel(),
        ]

    (steps, p), (steps_thrice, p_thrice) = statistics(1), statistics(3)
    assert len(steps) > 1
    assert steps_thrice == steps
    assert p_thrice == pytest.approx(p, abs=0.06)


def test_bootstrap_samples_choose_a_noise_term_as_often(people):
    frame = people.assign(c=np.random.default_rng(1).normal(size=N))

    def share(copies):
        keys = {"study": "development", "terms": ["a", "c"], "selection": "stepwise"}
        keys |= {"cohort": copied(frame, copies, timed=False), "validation": ["bootstrap"]}
        found = recalsim.run(keys | {"measures": ["auc"]}, replicates=60, workers=1)
        return found.tables["stability"].share_of_resamples[1]

    assert 0.1 < (once := share(1)) < 0.9
    assert share(3) == pytest.approx(once, abs=0.05)


@pytest.mark.parametrize("timed", [True, False])
def test_the_closed_test_of_updates(people, timed):
    def statistics(copies):
        frame = people.loc[people.index.repeat(copies)]
        columns = {name: frame[name].to_numpy() for name in "ab"}
        time, event = frame.time.to_numpy() if timed else None, frame.event.to_numpy() % 2
        person = frame.id.to_numpy() if copies > 1 else None
        cohort = Cohort(columns, time, event, person=person)
        local = Training(cohort, 1.0 if timed else None, "breslow")  # for which copies move no fit
        terms = Terms.learn([Expression.parse(name) for name in "ab"], columns)
        source = local.on(local.cohort.take(frame.id.to_numpy() % 8 == 0)).model(terms)
        return remedies._gains(source, local)

    assert statistics(3) == pytest.approx(statistics(1), rel=0.15, abs=0.1)


def test_a_case_cohort_sample(people):
    def error(copies):
        cohort = copied(people, copies, timed=True)
        frame = cohort["data"]
        drawn = np.random.default_rng(2).random(N)[frame.id] < 0.4
        cohort["data"] = frame.assign(sub=drawn * 1, b=frame.b.where(drawn | (frame.event == 1)))
        keys = {"study": "marker", "horizon": 1, "terms": ["a"], "markers": ["b"]}
        found = recalsim.run(
            keys | {"cohort": cohort, "sampling": {"subcohort": "sub"}}, report=False
        )
        found = found.results.set_index("measure")
        return [*found.se[["auc", "marker_coefficient"]], found.estimate["lr_adjusted_chi2"]]

    assert error(3) == pytest.approx(error(1), rel=0.12)


def test_a_term_that_one_person_carries_gets_no_false_precision(people):
    rows = people.assign(id=people.id // 20, event=people.event % 2).drop(columns="time")
    rows["rare"] = (rows.id == 0) * 1
    keys = {"study": "development", "terms": ["a", "rare"], "validation": []}
    cohort = {"data": rows, "event": "event", "id": "id", "repeats": "keep"}
    ours = recalsim.run(keys | {"cohort": cohort}).tables["coefficients"].set_index("term").se
    usual = sm.Logit(rows.event, sm.add_constant(rows[["a", "rare"]])).fit(disp=0).bse
    assert ours["rare"] == pytest.approx(usual["rare"], rel=0.05)


def test_a_few_sites_given_as_the_person_are_refused(people):
    cohort = copied(people.assign(id=people.id % 3), 1, timed=False)
    with pytest.raises(recalsim.InputError, match="2,000 rows belong to 3 people"):
        recalsim.run({"study": "development", "terms": ["a"], "cohort": cohort})


@pytest.mark.parametrize("method", ["gam", "boosting"])
def test_a_learner_takes_no_more_from_copies_of_its_people(method):
    frame = every_study.people("binary", n=600).assign(pid=range(600))

    def slope(data, **keys):
        target = every_study.cohort(data, id="pid", **keys)
        result = every_study.run("comparison", "binary", target, methods={"m": method})
        return every_study.rows(result, "calibration_slope")["estimate"].item()

    assert slope(pd.concat([frame] * 4), repeats="keep") == pytest.approx(slope(frame), abs=0.2)


def test_skewed_noise_passes_for_a_panel_no_more_often_with_repeated_rows():
    names = [f"z{j}" for j in range(10)]
    terms, p = [Expression.column(name) for name in ("x", *names)], []
    for seed in range(400):
        rng, person = np.random.default_rng(seed), np.arange(400).repeat(3)
        x, onset = rng.normal(size=400), rng.exponential(size=400)
        z = np.exp(rng.normal(size=(10, 400))[:, person] + 0.1 * rng.normal(size=(10, 1200)))
        time = np.minimum(onset * np.exp(-0.5 * x), 0.4)[person]
        columns = {"x": x[person]} | dict(zip(names, z, strict=True))
        people = Cohort(columns, time, 1 * (time < 0.4), person=person).by_time()
        nested = NestedTerms.learn(terms[:1], terms[1:], columns).fit(people, 0.4)
        p.append(Evidence.of([nested]).pvalue)
    assert 0.02 < np.mean(np.array(p) < 0.05) < 0.072
