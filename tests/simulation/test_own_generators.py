"""A run depends on all that its user's code is given, and shows it as it was drawn."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import recalsim
from recalsim.documents.user_code import UserCode
from recalsim.errors import UserCodeError
from recalsim.metrics import Estimate

TOWN = {"n": 600, "risk": 0.2, "predictors": {"age": {"mean": 55, "sd": 8, "hazard_ratio": 1.08}}}
DEVELOPMENT = {"study": "development", "horizon": 10, "cohort": TOWN, "terms": ["age"]}
DEVELOPMENT |= {"draws": 4, "replicates": 5}


def aged(rng, n, ages):
    age = ages.rvs(n, random_state=rng)
    onset = rng.exponential(np.exp(-0.06 * (age - 60)) / 0.03)
    smokes = pd.Categorical(rng.choice(["no", "yes"], n))
    outcome = {"time": onset.clip(max=15), "event": onset <= 15}
    return pd.DataFrame({"age": age, "smokes": smokes} | outcome)


def moved(south, **keys):
    scenario = {"study": "recalibration", "horizon": 10, "cohorts": {"a": TOWN, "b": south}}
    scenario |= {"transport": [{"from": "a", "to": "b"}], "terms": ["age"], "variants": ["SCM"]}
    return scenario | {"measures": ["oe"], "replicates": 5} | keys


def run(scenario, **keys):
    return recalsim.run(scenario, workers=1, report=False, **keys)


def test_each_cell_has_its_own_object_as_an_argument():
    ages = [stats.norm(45, 8), stats.norm(75, 8)]
    south = {"draw": aged, "n": 500, "arguments": {"ages": ages[0]}}
    found = run(moved(south, vary={"cohorts.b.arguments.ages": ages})).estimates("observed")
    assert found.observed[1] > 3 * found.observed[0]
    assert " at 0x" not in found.to_csv()


def test_checkpoints_follow_what_a_versioned_function_is_bound_to(tmp_path):
    def observed(mean, **keys):
        draw = partial(aged, ages=stats.norm(mean, 8))
        draw.version = 1
        return run(moved({"draw": draw, "n": 500}), **keys).estimates("observed").observed[0]

    assert observed(45, checkpoints=tmp_path) < 0.2
    assert observed(75, checkpoints=tmp_path) == observed(75)


@dataclass(slots=True)
class Slotted:
    mean: float
    version = 1

    def __call__(self, rng, n):
        return aged(rng, n, stats.norm(self.mean, 8))

    def method(self, rng, n):
        return self(rng, n)

    method.version = 1


def closed_over(mean):
    def draw(rng, n):
        return Slotted(mean)(rng, n)

    draw.version = 1
    return {"draw": draw}


def by_label(rng, n, means):
    return Slotted(means["here"])(rng, n)


by_label.version = 1


def constant(name, kind):
    def made(mean):
        def draw(self, rng, n):
            return Slotted(float(getattr(self, name)))(rng, n)

        held = {name: kind(mean), "version": 1, "__call__": draw, "__module__": __name__}
        return {"draw": type("People", (), held)()}

    return made


def attributed(mean):
    def draw(rng, n):
        return Slotted(attributed.mean)(rng, n)

    draw.version, draw.mean, attributed.mean = 1, mean, mean
    return {"draw": draw}


def labelled(mean):
    means = pd.Series([45, 75], ["here", "there"] if mean == 45 else ["there", "here"])
    return {"draw": by_label, "arguments": {"means": means}}


@pytest.mark.parametrize(
    "made",
    [
        *(lambda m: {"draw": Slotted(m)}, lambda m: {"draw": Slotted(m).method}),
        *(closed_over, labelled, attributed),
        *(constant("mean", np.float64), constant("mean", np.array), constant("_mean", int)),
    ],
)
def test_checkpoints_follow_slots_methods_closures_and_labels(made, tmp_path):
    def observed(mean):
        found = run(moved(made(mean) | {"n": 500}), checkpoints=tmp_path)
        return found.estimates("observed").observed[0]

    assert observed(75) > 3 * observed(45)
    kept = set(tmp_path.rglob("*"))
    observed(45)
    assert kept
    assert set(tmp_path.rglob("*")) == kept


@pytest.mark.parametrize("kind", [str, Path])
def test_checkpoints_follow_a_file_among_the_arguments(kind, tmp_path):
    def read(rng, n, file, remark):
        return Slotted(float(Path(file).read_text()))(rng, n)

    def observed(mean, **keys):
        file.write_text(mean)
        south = {"draw": read, "n": 500, "arguments": {"file": kind(file), "remark": "x" * 999}}
        return run(moved(south), **keys).estimates("observed").observed[0]

    read.version, file, kept = 1, tmp_path / "mean.txt", tmp_path / "kept"
    assert observed("75", checkpoints=kept) > 3 * observed("45", checkpoints=kept)
    assert observed("45") == observed("45.0")


def test_a_set_among_its_attributes_is_compared_whatever_its_order():
    def content(levels):
        draw = closed_over(45)["draw"]
        draw.levels = levels
        return UserCode(draw).content(digests=True)

    assert list({0, 8}) != list({8, 0})
    assert content({0, 8}) == content({8, 0}) != content({0, 9})


def test_a_generators_categories_are_given_back_beside_an_own_remedy():
    def unchanged(source):
        return source

    south = {"draw": aged, "n": 300, "arguments": {"ages": stats.norm(60, 8)}}
    frame = recalsim.generate(moved(south, variants=[unchanged]), "b")
    assert list(frame) == ["time", "event", "age", "smokes"]


@pytest.mark.parametrize("own", [False, True])
def test_several_horizons_of_a_recalibration_share_their_people(own):
    town = {"draw": aged, "n": 300, "arguments": {"ages": stats.norm(60, 8)}} if own else TOWN
    scenario = moved(town, cohorts={"a": town, "b": town}, horizon=[5, 10])
    drawn = recalsim.replicate(scenario, 1).cohorts
    pd.testing.assert_frame_equal(drawn["b-1"], drawn["b-2"])


def test_the_true_models_cox_slope_is_not_taken_for_1_if_hazards_are_not_proportional():
    fading = TOWN | {"predictors": {"age": TOWN["predictors"]["age"] | {"late_hazard_ratio": 1}}}
    for south, known in ((TOWN, True), (fading, False)):
        found = run(moved(south, variants=["SCM", "ORACLE"], measures=None)).results
        assert ("calibration_slope_truth" in set(found.measure)) == known


def test_under_draws_the_generated_cohort_is_the_first_replicates():
    first = recalsim.replicate(DEVELOPMENT, 1).cohorts["cohort"]
    assert recalsim.generate(DEVELOPMENT, "cohort").age.mean() == pytest.approx(first.age.mean())


def test_under_draws_an_own_estimate_has_its_coverage_studied():
    def mean_risk(risk):
        return Estimate(risk.mean(), risk.std() / len(risk) ** 0.5)

    assert "mean_risk_coverage" in set(run(DEVELOPMENT | {"measures": [mean_risk]}).results.measure)


def test_an_own_measure_cannot_take_the_name_of_a_count():
    def failures(risk):
        return risk.mean()

    with pytest.raises(UserCodeError, match="as another measure does"):
        run(moved(TOWN, measures=[failures]))


def test_the_findings_count_failures_of_every_cause():
    def unlucky(event):
        raise recalsim.EstimationError("odd." if event.sum() % 2 else "even.")

    def sometimes(event):
        return unlucky(event) if event.sum() % 5 else 1.0

    result = run(moved(TOWN, measures=[sometimes], replicates=30))
    failed = int(result.estimates("failures").failures.max())
    assert f"at worst {failed} of 30 (most often, " in result.findings[-1]


def test_follow_up_under_another_name_is_not_taken_for_a_binary_outcome():
    def draw(rng, n):
        return Slotted(60)(rng, n).rename(columns={"time": "years"})

    with pytest.raises(UserCodeError, match='gave "years" but no "time"'):
        run(moved({"draw": draw, "n": 300}))


def test_a_plan_counts_the_events_of_those_whom_a_generator_gives_back():
    def draw(rng, n):
        return Slotted(60)(rng, n).iloc[::2]

    scenario = {"study": "design", "plan": "marker", "horizon": 10, "n": 4000, "replicates": 2}
    scenario |= {"cohort": {"draw": draw, "n": 500}, "terms": ["smokes"], "marker": "age"}
    found = run(scenario).results
    events = draw(np.random.default_rng(0), 400_000).event.sum() / 100
    assert found.set_index("measure").estimate["events"] == pytest.approx(events, rel=0.05)


def test_a_remedy_that_alters_its_source_alters_no_other_variant():
    def halved(source):
        source.coefficients[:] /= 2
        return source

    keys = {"measures": ["slope"], "variants": [halved, "BASELINE", "SCM"]}
    found = run(moved(TOWN, **keys)).estimates("calibration_slope")
    own, baseline, source = found.calibration_slope.dropna()[:3]
    assert (own, baseline) == pytest.approx((2 * source, source), rel=0.02)
