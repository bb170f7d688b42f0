from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2, chi2_contingency, false_discovery_control

import recalsim
from recalsim.errors import InputError
from recalsim.methods.scan import BestPanel

DATA = Path(__file__).parents[2] / "data" / "scan"
PEOPLE = pd.read_csv(DATA / "cohort.csv")
TIMED = {"time": "time", "event": {"column": "event", "event": 1, "competing": 2}}


def scenario(frame=PEOPLE, outcome=TIMED, **keys):
    own = {"terms": ["age", "male"], "scan": ["m*"], "panel_size": 0}
    horizon = {"horizon": 8} if "time" in outcome else {}
    return {"study": "marker", "cohort": {"data": frame, **outcome}} | horizon | own | keys


def scan(*arguments, **keys):
    return recalsim.run(scenario(*arguments, **keys))


def by_marker(result, column="estimate"):
    rows = result.results.dropna(subset="marker")
    return rows.pivot(index="marker", columns="measure", values=column)


def whole(result):
    rows = result.results
    return (rows[rows["marker"].isna()] if "marker" in rows else rows).set_index("measure")


def cohort(n, markers, seed, effects=(), rate=0.03):
    rng = np.random.default_rng(seed)
    x, age = rng.normal(size=(n, markers)), rng.normal(size=n)
    onset = rng.exponential(np.exp(-0.5 * age - x[:, : len(effects)] @ effects) / rate)
    frame = pd.DataFrame(x).add_prefix("m").assign(age=age, male=rng.integers(2, size=n))
    return frame.assign(time=onset.clip(max=10), event=(onset < 10) * 1)


PLAIN = {"time": "time", "event": "event"}


@pytest.mark.parametrize("kind", ["binary", "cox", "sets", "weighted"])
def test_rows_equal_those_of_r(kind):
    r = pd.read_csv(DATA / "values.csv").query("kind == @kind").set_index("marker")
    outcome = {"binary": {"event": "case"}, "cox": TIMED, "weighted": TIMED | {"weights": "w"}}
    frame = PEOPLE.assign(case=(PEOPLE["event"] == 1) * 1, set=PEOPLE.index // 5)
    sampling = {"sets": "set"} if kind == "sets" else None
    result = scan(frame, outcome.get(kind, outcome["binary"]), sampling=sampling)
    ours, se, upper = (by_marker(result, c).loc[r.index] for c in ("estimate", "se", "upper"))
    pairs = [(ours["n"], r["n"]), (ours["marker_coefficient"], r["coefficient"])]
    pairs += [(se["marker_coefficient"], r["se"])]
    if kind != "weighted":
        pairs += [(ours[f"lr_{name}"], r[name]) for name in ("chi2", "p", "q")]
        pairs += [(ours["lr_adjusted_chi2"], np.minimum(r["chi2"], r["score"]))]
        pairs += [(ours["ratio_per_sd"], np.exp(r["coefficient"] * r["sd"]))]
        limit = r["coefficient"] + 1.959964 * r["se"]
        pairs += [(upper["ratio_per_sd"], np.exp(limit * r["sd"]))]
        pairs += [(ours["lr_adjusted_p"], chi2.sf(ours["lr_adjusted_chi2"], 1))]
    pairs += [(ours["lr_adjusted_q"], false_discovery_control(ours["lr_adjusted_p"]))]
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-7)


def test_a_marker_that_cannot_be_fitted_has_its_cause_and_harms_no_other():
    bad = {"m_flat": 1.0, "m_empty": np.nan, "m_age": 2 * PEOPLE["age"]}
    bad |= {"m_rare": (PEOPLE.index > 397) * 1}
    bad |= {"m_words": np.resize(["a", "b", "c"], 400)}
    result = scan(PEOPLE.assign(**bad), panel_size=3)
    causes = result.tables["not_estimated"].set_index("marker")["cause"]
    words = "same for everyone", "have a value", "collinear", "differ", "two levels"
    for name, expected in zip(bad, words, strict=True):
        assert expected in causes[name]
    ours, clean = by_marker(result)["lr_q"], by_marker(scan())["lr_q"]
    pd.testing.assert_series_equal(ours.drop(list(bad)), clean)
    assert ours[list(bad)].isna().all()
    assert whole(result)["estimate"]["delta_auc"] > 0


def test_a_marker_measured_in_one_sex_is_tested_there():
    ours = by_marker(scan(PEOPLE.assign(m1=PEOPLE["m1"].where(PEOPLE["male"] == 1))))
    men = by_marker(scan(PEOPLE.query("male == 1"), terms=["age"], scan=["m1"]))
    assert ours["lr_chi2"]["m1"] == pytest.approx(men["lr_chi2"]["m1"])


def test_levels_that_a_marker_leaves_empty_or_without_events_do_not_cost_its_test():
    people = cohort(900, 1, 3, [0.5]).assign(site=np.resize(list("abcd"), 900))
    gone = (people["site"] == "a") | ((people["site"] == "b") & (people["event"] == 1))
    ours = scan(people.assign(m0=people["m0"].mask(gone)), PLAIN, terms=["age", "site"])
    rest = scan(people.query("site > 'b'"), PLAIN, terms=["age", "site"])
    assert by_marker(ours)["lr_chi2"]["m0"] == pytest.approx(by_marker(rest)["lr_chi2"]["m0"])


def test_a_marker_whose_carriers_are_all_cases_is_found_without_a_ratio():
    people = pd.DataFrame({"case": np.arange(400) % 2, "male": np.arange(400) // 2 % 2})
    people["m0"] = people["case"] * (people.index < 40)
    result = scan(people, {"event": "case"}, terms=["male"])
    row = by_marker(result).loc["m0"]
    g_test = chi2_contingency([[20, 0], [180, 200]], correction=False, lambda_="log-likelihood")
    assert row["lr_chi2"] == pytest.approx(g_test.statistic, rel=1e-6)
    assert np.isnan(row["ratio_per_sd"])
    assert "no finite ratio" in result.findings[1]
    assert result.report.headline.shown["marker"].tolist() == ["m0"]


def test_so_is_one_in_matched_pairs():
    people = pd.DataFrame({"case": np.arange(400) % 2, "set": np.arange(400) // 2})
    people["m0"] = people["case"] * (people.index < 40)
    found = scan(people, {"event": "case"}, terms=[], sampling={"sets": "set"})
    row = by_marker(found).loc["m0"]
    assert row["lr_chi2"] == pytest.approx(2 * 20 * np.log(2), rel=1e-6)
    assert row["lr_adjusted_chi2"] == pytest.approx(20)  # McNemar's, of 20 pairs against none
    assert np.isnan(row["ratio_per_sd"])


def test_many_alike_markers_do_not_crowd_a_weaker_one_out_of_the_panel():
    people = cohort(1500, 2, 4, [0.8, 0.4])
    noise = np.random.default_rng(0).normal(0, 0.1, (1500, 70))
    alike = pd.DataFrame(noise + people[["m0"]].to_numpy()).add_prefix("m_like")
    assert by_marker(scan(people.join(alike), PLAIN, panel_size=10))["panel_share"]["m1"] == 1


@pytest.mark.parametrize("outcome", [PLAIN, {"event": "event"}])
def test_rare_useless_markers_are_not_found_under_uneven_weights(outcome):
    rng = np.random.default_rng(5)
    people = cohort(2000, 0, 5, rate=0.008).assign(w=rng.choice([1, 10], 2000, p=[0.7, 0.3]))
    carriers = pd.DataFrame(rng.binomial(2, 0.02, (2000, 400))).add_prefix("m")
    p = by_marker(scan(people.join(carriers), outcome | {"weights": "w"}))["lr_adjusted_p"]
    assert (p < 0.001).sum() <= 2
    assert 0.01 < (p < 0.05).mean() < 0.075


def test_patterns_terms_and_names_mix():
    result = scan(scan=["m1*", "exp(m9*)", "m2", "m1", "m2 * age"])
    assert set(by_marker(result).index) == {"m1", "m10", "m11", "m12", "exp(m9)", "m2", "m2 * age"}
    assert set(by_marker(scan(scan="*")).index) == {"w", *(f"m{j}" for j in range(1, 13))}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"scan": ["q*"]}, "matches no column"),
        ({"scan": ["m99"]}, 'no column "m99"'),
        ({"scan": ["time"]}, "is the outcome"),
        ({"markers": ["m1"]}, "does not go with a scan"),
        ({"bootstrap": 100}, "does not go with a scan"),
        ({"frame": PEOPLE.assign(m4=PEOPLE["m4"].mask(PEOPLE.index < 20, -999))}, "missing_codes"),
        ({"frame": cohort(20, 5001, 1), "outcome": PLAIN}, "at most 5,000"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(InputError, match=message):
        scan(**keys)


def test_a_quarter_below_the_limit_leaves_the_coefficient():
    frame = cohort(6000, 1, 2, [0.5]).assign(crp=lambda d: np.exp(d["m0"]))
    cut = frame.assign(crp=np.where(frame["crp"] < 0.5, "<0.5", frame["crp"].astype(str)))
    full, ours = (by_marker(scan(one, PLAIN, scan="log(crp)")).iloc[0] for one in (frame, cut))
    assert ours["n"] == 6000
    assert ours["marker_coefficient"] == pytest.approx(full["marker_coefficient"], abs=0.03)


@pytest.mark.parametrize("timed", [True, False])
def test_a_case_cohort_row_is_that_of_the_marker_studied_alone(timed):
    frame = cohort(3000, 3, 3, [0.6], 0.005).assign(sub=lambda d: (d.index < 400) * 1)
    frame.loc[(frame["sub"] == 0) & (frame["event"] == 0), ["m0", "m1", "m2"]] = np.nan
    keys = scenario(frame, PLAIN if timed else {"event": "event"}, sampling={"subcohort": "sub"})
    result = recalsim.run(keys | {"panel_size": 2})
    del keys["scan"], keys["panel_size"]
    alone = whole(recalsim.run(keys | {"markers": ["m0"], "measures": ["lr_test"]}))["estimate"]
    for name in ("marker_coefficient", "lr_chi2"):
        assert by_marker(result)[name]["m0"] == pytest.approx(alone[name], rel=1e-5)
    assert whole(result)["lower"]["delta_auc"] > 0


def test_a_panel_is_chosen_without_the_people_who_score_it(monkeypatch):
    sizes, choose = [], BestPanel.choose
    monkeypatch.setattr(
        BestPanel, "choose", lambda self, c: sizes.append(len(c)) or choose(self, c)
    )
    frame = cohort(1000, 20, 4, [0.6, -0.6]).assign(m_copy=lambda d: d["m0"])
    frame.loc[:49, "m1"] = np.nan
    result = scan(frame, PLAIN, panel_size=5)
    assert sizes == [800] * 5 + [1000]
    shares = by_marker(result)["panel_share"]
    assert shares["m1"] == 1 == shares["m0"] + shares["m_copy"]
    assert whole(result)["estimate"]["n"] == 1000
    assert whole(result)["lower"]["delta_auc"] > 0.03
    assert b"m1" in result.report.figures[0].svg


def test_no_marker_may_stand_in_for_an_imputed_baseline_term():
    frame = PEOPLE.assign(age=PEOPLE["age"].mask(PEOPLE.index % 3 == 0))
    with pytest.raises(InputError, match="stand in"):
        scan(frame, TIMED | {"missing": "chained"})


def test_baselines_beyond_a_limit_are_pooled():
    limit = {"columns": {"age": {"lower_limit": float(PEOPLE["age"].quantile(0.05))}}}
    ours, full = by_marker(scan(PEOPLE, TIMED | limit, panel_size=2)), by_marker(scan())
    assert (ours["n"] == full["n"]).all()
    assert ours["lr_chi2"]["m1"] == pytest.approx(full["lr_chi2"]["m1"], rel=0.15)


NORMAL = {"study": "marker", "baseline_auc": 0.7, "event_rate": 0.2, "n": 600, "measures": ["auc"]}


def test_a_simulation_counts_what_is_true_and_false():
    keys = NORMAL | {"odds_ratio": 1.5, "markers_scanned": 30, "true_markers": 4, "replicates": 1}
    keys |= {"false_discovery_rate": 0.5}
    ours = whole(recalsim.run(keys))["estimate"]
    own = {"terms": ["score"], "false_discovery_rate": 0.5}
    table = scan(recalsim.generate(keys, "cohort"), {"event": "event"}, **own).tables["scan"]
    found = table["marker"][table["found"]]
    right = found.isin([f"marker_{j}" for j in range(1, 5)])
    assert ours["discoveries"] == len(found) > right.sum() > 0
    assert ours["power"] == right.sum() / 4
    assert ours["false_discovery_proportion"] == pytest.approx(1 - right.mean())


def test_a_proxy_of_a_true_marker_is_true_and_a_proxy_of_a_term_is_not():
    predictors = {name: {"mean": 0, "sd": 1} for name in ("age", "p1", "p2", "p3", "p4")}
    predictors["age"]["hazard_ratio"] = predictors["p1"]["hazard_ratio"] = 2
    people = {"n": 1500, "risk": 0.2, "predictors": predictors}
    people["correlations"] = [["p1", "p2", 0.6], ["age", "p3", 0.6]]
    keys = {"study": "marker", "horizon": 5, "cohort": people, "scan": "p*", "replicates": 3}
    result = recalsim.run(keys | {"design": "case_cohort", "subcohort_share": 0.3})
    assert any("The true markers are p1 and p2." in text for text in result.report.methods)
    assert whole(result)["estimate"]["power"] == 1


@pytest.mark.slow
def test_noise_finds_little_with_skewed_markers_and_few_events():
    keys = NORMAL | {"n": 300, "event_rate": 0.07, "horizon": 5, "hazard_ratio": 1}
    keys |= {"distribution": "lognormal", "markers_scanned": 40, "replicates": 400}
    rows = whole(recalsim.run(keys | {"panel_size": 1, "folds": 3}))
    assert rows["lower"]["any_discovery"] < 0.05
    assert rows["lower"]["delta_auc"] <= 0
