"""A model that is fitted to one synthetic file, saved, and used on another."""

import numpy as np
import pandas as pd
import pytest
from every_study import cohort, people, run, scenario

import recalsim
from recalsim import InputError, RiskModel
from recalsim.errors import EstimationError
from recalsim.models.baselines import followed_to

approx = pytest.approx


def true_risk(frame, horizon):
    return -np.expm1(-0.05 * horizon * np.exp(0.7 * frame.x + 0.4 * frame.z)).mean()


def developed(frame, folder, keys=(), **top):
    study = scenario("development", target=cohort(frame) | dict(keys), validation=[], **top)
    recalsim.run(study, out=folder, report=False)
    return RiskModel.load(folder / "model.yaml")


def closed_early(frame, rows):
    """At 3, but for two of these people."""
    end = np.where(rows, 3, np.inf)
    end[frame.index[rows & (frame.time > 10) & (frame.event == 0)][:2]] = np.inf
    return frame.assign(time=frame.time.clip(upper=end), event=frame.event * (frame.time <= end))


def test_stragglers_give_a_site_no_baseline_of_its_own(tmp_path):
    frame = people(n=9000)
    frame = closed_early(frame, frame.site == 0)
    model, theirs = developed(frame, tmp_path, strata="site", horizon=8), frame.query("site == 0")
    assert model.predict(theirs, 8).mean() == approx(true_risk(theirs, 8), rel=0.07)
    variants = [{"BASELINE": {"by": ["site"]}}]
    with pytest.raises(InputError, match="site == 0: only a few people are followed"):
        run("recalibration", target=cohort(frame), variants=variants, horizon=8)
    with pytest.raises(InputError, match='site == "0": only a few people are followed'):
        run(
            "validation",
            source=cohort(frame),
            models={"m": {"fit": ["x"], "by": "site"}},
            horizon=8,
        )


def test_steady_loss_leaves_no_stragglers():
    rng = np.random.default_rng(0)
    each = (np.sort(rng.exponential(size=500)) for _ in range(200))
    assert all(followed_to(time, np.zeros(500)) == time[-1] for time in each)


def test_stragglers_do_not_extend_a_saved_model(tmp_path):
    frame = people(n=3000)
    model = developed(closed_early(frame, frame.site >= 0), tmp_path, horizon=2)
    assert model.predict(frame, 3).mean() == approx(true_risk(frame, 3), rel=0.1)
    with pytest.raises(EstimationError, match="cannot give a risk at the horizon 8"):
        model.predict(frame, 8)


def test_a_few_late_recruits_do_not_fill_a_window():
    frame = people(n=5000).assign(year=lambda f: np.where(f.index < 3, 2016, 2000 + f.index % 10))
    open_for = 2020 - frame.year
    frame.loc[:2, ["time", "event"]] = 4.5, 0
    frame = frame.assign(
        time=frame.time.clip(upper=open_for), event=frame.event * (frame.time < open_for)
    )
    variants = [{"TEMPORAL": {"calendar": "year", "window": 8}}]
    with pytest.raises(InputError, match="the window is too narrow"):
        run("recalibration", target=cohort(frame), variants=variants)


def test_a_model_from_waves_gives_risks_between_them(tmp_path):
    frame = people(n=30_000)
    waves = np.where(frame.event, np.ceil(frame.time / 2), np.floor(frame.time / 2)) * 2
    model = developed(frame.assign(time=waves), tmp_path, horizon=6)
    for horizon in (1, 3):
        assert model.predict(frame, horizon).mean() == approx(true_risk(frame, horizon), rel=0.05)


@pytest.mark.parametrize("end", [10, 20])
def test_a_competing_risks_file_from_quarters_gives_the_risks_that_were_scored(end, tmp_path):
    frame = people("competing", n=5000).assign(time=lambda f: np.ceil(4 * f.time) / 4)
    frame.loc[frame.time == 15, "event"] = 0  # a quarter with no event
    frame = frame.assign(time=frame.time.clip(upper=end), event=frame.event * (frame.time <= end))
    study = scenario("development", target=cohort(frame), validation=[])
    scored = recalsim.run(study, out=tmp_path, report=False).models["model"].predict(frame, 5)
    assert list(RiskModel.load(tmp_path / "model.yaml").predict(frame, 5)) == approx(list(scored))


def test_two_events_are_not_taken_for_periods_and_saved(tmp_path):
    frame = people(n=500).assign(time=lambda f: np.ceil(365 * f.time))
    frame.loc[:1, ["time", "event"]] = [[611, 2], [1222, 2]]
    assert 611 not in developed(frame, tmp_path, horizon=1825).competing.baseline.times


@pytest.mark.filterwarnings("ignore:.*must hold")
def test_a_formula_that_replaces_its_column_reads_it_in_the_models_unit(tmp_path):
    frame = people(n=2000)
    expected = developed(frame, tmp_path / "plain").predict(frame, 5)
    held = frame.drop(columns="z").assign(crp=np.exp(frame.z) / 10)
    keys = {"derive": {"crp": "log(crp)"}, "columns": {"crp": {"unit": "mg/dL", "to": "mg/L"}}}
    model = developed(held, tmp_path / "own", keys, terms=["x", "crp"])
    assert list(model.predict(frame.assign(crp=frame.z), 5)) == approx(list(expected))
    keys["columns"] = {"crp": {"unit": "mg/dL"}}
    study = {"study": "validation", "horizon": 5, "cohort": cohort(held) | keys}
    study |= {"models": {"m": {"file": str(tmp_path / "own" / "model.yaml")}}, "measures": ["oe"]}
    for formula in ("log(crp)", "log( crp )"):
        study["cohort"]["derive"] = {"crp": formula}
        found = recalsim.run(study, report=False).estimates("mean_expected")
        assert found.mean_expected[0] == approx(expected.mean())
    beside = {"derivation": study["cohort"], "models": study["models"] | {"b": {"fit": ["crp"]}}}
    with pytest.raises(InputError, match="is scored in a model's mg/L"):
        recalsim.run(study | beside)
    study["cohort"] |= {"derive": {"crp": "log1p(crp)"}, "confirm": ["crp"]}
    with pytest.raises(InputError, match="its unit is unclear"):
        recalsim.run(study)


@pytest.mark.parametrize(
    ("study", "keys", "name"),
    [
        ("validation", {}, "new"),
        ("recalibration", {"terms": ["x"], "variants": [{"EXTEND": {"add": ["z"]}}]}, "a-b-EXTEND"),
    ],
)
def test_every_saved_model_remembers_how_its_column_was_made(study, keys, name, tmp_path):
    both = {
        k: cohort(people(seed=i), derive={"z": "-z"}) for i, k in enumerate(["target", "source"])
    }
    recalsim.run(scenario(study, **both, **keys), out=tmp_path, report=False, workers=1)
    path = tmp_path / "models" / f"{name}.yaml"
    assert RiskModel.load(path).described_inputs["z"].derived == "-z"
    with pytest.warns(UserWarning, match='"z" must hold -z'):
        RiskModel.load(path).predict(pd.DataFrame({"x": [0], "z": [0]}), 5)


def test_a_test_cohort_that_lacks_the_formula_is_doubted(tmp_path):
    made = {"derive": {"x": "x + 0.2 * site"}}
    keys = {"target": cohort(people()) | made, "validation": []}
    assert run("development", **keys, test=cohort(people(seed=2)) | made).doubts == []
    study = scenario("development", **keys, test=cohort(people(seed=2)))
    assert "but not in the test" in recalsim.run(study, out=tmp_path).doubts[0]
    assert "x as x + 0.2 * site" in (tmp_path / "equation.txt").read_text()


def test_points_are_not_built_from_the_few_who_have_a_value():
    frame = people().assign(ill=lambda f: 1 * (f.site == 0), years=lambda f: f.z.where(f.ill == 1))
    terms = ["x", "ill", "ifelse(ill, years, 0)"]
    found = run("development", target=cohort(frame), terms=terms, validation=[])
    assert "points" not in found.tables
    assert 'many people with no value of "years"' in " ".join(found.findings)
