"""Survey weights in whole studies: whole numbers equal repeated rows, on any scale."""

import numpy as np
import pytest

import recalsim
from recalsim.errors import InputError
from recalsim.fitting import fit_cox
from recalsim.fitting.inference import ratio_statistic
from recalsim.fitting.subsets import Trial, likelihood_ratio
from recalsim.methods.updating import UPDATES
from recalsim.metrics import MEASURES
from tests import every_study as studies

# These count people, or rest on a standard error or a likelihood ratio.
COUNTED = r"^(?:n$|events|failures|reclassified|closed|gnd|joint)|_(?:p|chi2|reject|df|adjusted)$"


def surveyed(kind, seed=1):
    """The weights depend on the marker and the outcome, so ignoring them changes everything."""
    frame = studies.people(kind, 700, seed, rate=0.06 + seed / 100)
    # A repeated event would be a tie, which Efron's rule does not treat as a weight.
    events = (frame.x > 0.5) * (kind == "binary")
    return frame.assign(w=1 + np.where(frame.event, events, 2 * (frame.z > 0) + (frame.x < 0)))


def run(study, kind, form, **keys):
    def cohort(frame):
        if form == "repeated":
            return studies.cohort(frame.loc[frame.index.repeat(frame.w)], id="id", repeats="keep")
        return studies.cohort(frame.assign(w=frame.w * form), weights="w")

    frames = (surveyed(kind, seed).rename_axis("id").reset_index() for seed in (1, 2))
    return studies.run(study, kind, *map(cohort, frames), censoring="independent", **keys)


def estimates(result):
    found = result.results[~result.results["measure"].str.contains(COUNTED)]
    labels = list(found.columns[: list(found).index("measure") + 1])
    return found.set_index(found[labels].map(str).agg(" ".join, axis=1))["estimate"]


def assert_alike(study, kind, **keys):
    weighted, repeated = (estimates(run(study, kind, form, **keys)) for form in (1e4, "repeated"))
    assert len(weighted) > 5
    gaps = (weighted - repeated[weighted.index]).abs()
    knotted = gaps.index.str.contains("ici|e50|e90|emax|spline")  # knots are interpolated
    paired = gaps.index.str.contains("mbc")  # a repeat is paired with itself
    wrong = gaps[gaps > np.select([knotted, paired], [5e-3, 1e-3], 1e-6)]
    assert not len(wrong), wrong.to_string()


@pytest.mark.parametrize("kind", studies.KINDS)
@pytest.mark.parametrize("study", ["validation", pytest.param("marker", marks=pytest.mark.slow)])
def test_every_measure_equals_that_of_repeated_rows(study, kind):
    lacking = {"truth"} | ({"nested"} if study != "marker" else set())
    suited = [
        name
        for name, measure in MEASURES.items()
        if {kind, "weighted"} <= measure.supports and not measure.needs & lacking
    ]
    assert_alike(study, kind, measures=suited, threshold=0.2, subgroups=["sex"])


@pytest.mark.parametrize("kind", ["binary", "censored"])
def test_every_update_equals_that_of_repeated_rows(kind):
    judged = (
        "shrunk",
        "closed",
        "ridge",
        "bayes",
    )  # these weigh the evidence, which repeats inflate
    names = [name for name in UPDATES if not name.startswith(judged)]
    models = {"old": {"fit": ["x", "z"]}}
    options = {"rates": {"by": ["x > 0"]}, "extend": {"add": ["sex"]}}
    options["globorisk"] = options["rates"]
    options["temporal"] = {"calendar": "site", "window": 20}
    for name in names:
        models[f"by {name}"] = {"update": "old", "remedy": name} | options.get(name, {})
    assert_alike("validation", kind, models=models, measures=["oe", "slope", "brier"])


def test_swapped_means_are_the_weighted_ones():
    assert_alike("recalibration", "censored", variants=["SCM", "CM", "C", "WC"], measures=["oe"])


@pytest.mark.slow
@pytest.mark.parametrize("study", [*studies.STUDIES, "comparison"])
def test_the_scale_of_the_weights_changes_nothing(study):
    small, large = (run(study, "censored", scale).results for scale in (2.0**-20, 2.0**30))
    numbers = ["estimate", "se", "lower", "upper"]
    np.testing.assert_allclose(small[numbers], large[numbers], rtol=1e-6, atol=1e-9)


def test_table_one_counts_people_and_weights_the_rest():
    frame, table = surveyed("binary"), run("marker", "binary", 1).tables["characteristics"]
    table = table.set_index("column")
    assert table.loc["z", "mean"] == pytest.approx(np.average(frame.z, weights=frame.w))
    assert table.loc["events", "count"] == frame.event.sum()
    share = np.average(frame.event, weights=frame.w)
    assert table.loc["events", "percent"] == pytest.approx(100 * share)


def blind(risk):
    return risk.mean()


@pytest.mark.parametrize(
    ("kind", "measure"), [("binary", "hosmer_lemeshow"), ("censored", "royston"), ("binary", blind)]
)
def test_a_measure_that_takes_no_weights_is_refused(kind, measure):
    with pytest.raises(InputError, match='takes no "weights"'):
        run("validation", kind, 1, measures=[measure])


@pytest.mark.parametrize(("value", "words"), [(np.nan, "are missing"), (-1, "negative")])
def test_impossible_weights_stop_the_run(value, words):
    frame = surveyed("binary").astype({"w": float})
    frame.loc[3, "w"] = value
    with pytest.raises(InputError, match=words):
        studies.run("marker", "binary", studies.cohort(frame, weights="w"))


def test_a_weight_of_zero_is_a_step_of_the_flow():
    frame = surveyed("binary")
    frame.loc[:4, "w"] = 0
    flow = studies.run("marker", "binary", studies.cohort(frame, weights="w")).tables["flow"]
    assert flow.set_index("step").loc["A weight of 0", "removed"] == 5


def test_selection_tests_a_term_as_a_marker_study_does_when_a_few_events_outweigh_the_rest():
    frame = studies.people(n=400)
    frame["w"] = np.exp(np.random.default_rng(3).normal(size=400))
    marker = studies.run("marker", target=studies.cohort(frame, weights="w"), measures=["lr_test"])
    frame = frame.sort_values("time")
    x, outcome = frame[["x", "z"]].to_numpy(), (frame.time.to_numpy(), frame.event.to_numpy())
    fits = [fit_cox(x[:, :p], *outcome, weights=frame.w.to_numpy()) for p in (1, 2)]
    trials = [
        Trial(frozenset(range(p)), p, fit.loglik, fit.aic, (fit, tuple(range(p))))
        for p, fit in enumerate(fits, start=1)
    ]
    expected = studies.rows(marker, "lr_chi2").estimate.item()
    assert likelihood_ratio(*trials).statistic == pytest.approx(expected, rel=1e-6)
    assert ratio_statistic(fits[1].loglik - fits[0].loglik, fits[1], slice(1, 2)) != pytest.approx(
        expected, rel=0.01
    )


def test_a_weighted_pilot_plans_for_the_people_that_it_stands_for():
    frame = studies.people(n=600)
    frame["w"] = np.where(frame.x > 0, 1, 4)

    def plan(data, **keys):
        cohort = {"data": data, "time": "time", "event": "event", **keys}
        scenario = {"study": "design", "plan": "marker", "horizon": 5, "cohort": cohort}
        scenario |= {"terms": ["x"], "marker": "z", "n": 500, "replicates": 2}
        results = recalsim.run(scenario, workers=1, report=False).results
        return results.set_index("measure").estimate["events"]

    repeated = plan(frame.loc[frame.index.repeat(frame.w)], confirm=["time", "x", "z"])
    assert plan(frame, weights="w") == pytest.approx(repeated, rel=0.01)
    seen = (frame.event == 1) & (frame.time <= 5)
    assert repeated == pytest.approx(500 * np.average(seen, weights=frame.w), rel=0.03)
    assert plan(frame) == pytest.approx(500 * seen.mean(), rel=0.03)
