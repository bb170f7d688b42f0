"""Each option is recovered from a large draw, by fits that know nothing of the generator."""

import numpy as np
import pandas as pd
import pytest
import reference

from recalsim.cohorts import Need
from recalsim.errors import InputError
from recalsim.expressions import Expression
from recalsim.fitting import fit_cox, fit_logistic
from recalsim.fitting.weibull import fit_weibull
from recalsim.metrics import cumulative_incidence
from recalsim.populations.parametric import Parametric
from recalsim.populations.settings import Synthetic
from recalsim.scenario.cohort_settings import Registry
from recalsim.scenario.sources import load_population
from scenarios import population

N, HORIZON = 200_000, 10
AGE, SMOKER = np.log(1.8) / 10, np.log(1.7)


def generator(settings, terms=()):
    return Parametric.of(
        Synthetic.model_validate(settings), HORIZON, list(map(Expression.parse, terms))
    )


def draw(**changes):
    settings = {key: value for key, value in population(**changes).items() if value is not None}
    made = generator(settings)
    return made, made.draw(np.random.default_rng(1), N)


def matrix(cohort, *names):
    return np.column_stack([cohort.columns[name] for name in names])


def with_age(**changes):
    return population()["predictors"] | {"age": population()["predictors"]["age"] | changes}


def assert_recovers(fit, expected):
    assert np.abs((fit.coefficients - expected) / fit.se).max() < 3.5


def test_margins_and_correlations_are_those_stated():
    predictors = {
        "age": {"mean": 49, "sd": 9, "min": 35, "max": 74},
        "crp": {"mean": 3, "sd": 2.5, "distribution": "lognormal"},
        "bmi": {"mean": 27, "sd": 5, "distribution": "lognormal", "max": 40},
        "diabetes": {"prevalence": 0.1},
        "smoking": {"levels": {"never": 0.5, "ex": 0.2, "current": 0.3}},
    }
    pairs = [["age", "crp", 0.3], ["bmi", "diabetes", 0.25], ["crp", "smoking", -0.2]]
    columns = draw(predictors=predictors, correlations=pairs)[1].columns
    frame = pd.DataFrame({**columns, "smoking": columns["smoking"].codes})
    assert list(frame.mean()) == pytest.approx([49, 3, 27, 0.1, 0.8], rel=0.015)
    assert list(frame.std()[:3]) == pytest.approx([9, 2.5, 5], rel=0.015)
    assert frame["age"].between(35, 74).all()
    assert frame["bmi"].max() <= 40
    assert np.log(frame["crp"]).skew() == pytest.approx(0, abs=0.02)
    assert np.bincount(frame["smoking"]) / N == pytest.approx([0.5, 0.2, 0.3], abs=0.004)
    for first, second, wanted in [*pairs, ["age", "bmi", 0]]:
        assert frame[first].corr(frame[second]) == pytest.approx(wanted, abs=0.008)


def test_hazard_ratios_baseline_and_shape():
    _, cohort = draw(weibull_shape=1.5)
    x = matrix(cohort, "age", "smoker")
    fit = fit_cox(x, cohort.time, cohort.event)
    assert_recovers(fit, [AGE, SMOKER])
    assert np.exp(-fit.cumulative_hazard(HORIZON)) == pytest.approx(0.75, abs=0.004)
    assert fit_weibull(x, cohort.time, cohort.event).shape == pytest.approx(1.5, abs=0.02)
    assert (np.diff(cohort.time) >= 0).all()


def test_loss_is_solved_to_the_stated_events():
    _, cohort = draw(loss=None, events=120)
    assert cohort.event.mean() * 600 == pytest.approx(120, abs=2)


def test_loss_its_shape_and_longer_follow_up():
    _, cohort = draw(loss=0.3, loss_shape=2, follow_up=15)
    lost = (cohort.event == 0) & (cohort.time < 15)
    assert cohort.time.max() == 15
    for time in (5, 10):
        expected = 1 - 0.7 ** ((time / 10) ** 2)
        assert cumulative_incidence(cohort.time, lost, horizon=time) == pytest.approx(
            expected, abs=0.004
        )


def test_censoring_that_depends_on_risk():
    _, cohort = draw(loss=0.3, loss_hazard_ratio=2)
    lost = (cohort.event == 0) & (cohort.time < HORIZON)
    fit = fit_cox(matrix(cohort, "age", "smoker"), cohort.time, lost)
    assert_recovers(fit, np.log(2) * np.array([AGE, SMOKER]))


def test_curves_and_interactions():
    _, cohort = draw(effects={"(age - 55)^2": 1.002, "age * smoker": 0.98})
    age, smoker = matrix(cohort, "age", "smoker").T
    fit = fit_cox(np.c_[age, smoker, (age - 55) ** 2, age * smoker], cohort.time, cohort.event)
    assert_recovers(fit, [AGE, SMOKER, np.log(1.002), np.log(0.98)])


def test_hazard_ratios_that_change():
    _, cohort = draw(predictors=with_age(late_hazard_ratio=1.1), change_at=4)
    x, late = matrix(cohort, "age", "smoker"), cohort.time > 4
    assert_recovers(fit_cox(x, cohort.time, cohort.event * ~late), [AGE, SMOKER])
    assert_recovers(
        fit_cox(x[late], cohort.time[late], cohort.event[late]), [np.log(1.1) / 10, SMOKER]
    )


COMPETING = {"baseline_survival": 0.6, "weibull_shape": 2, "hazard_ratios": {"age": 2.5}}


def test_competing_death():
    _, cohort = draw(competing=COMPETING)
    x = matrix(cohort, "age", "smoker")
    assert_recovers(fit_cox(x, cohort.time, cohort.event == 1), [AGE, SMOKER])
    death = fit_cox(x, cohort.time, cohort.event == 2)
    assert_recovers(death, [np.log(2.5) / 10, 0])
    hazards = [death.cumulative_hazard(t) for t in (5, 10)]
    assert hazards == pytest.approx([-np.log(0.6) / 4, -np.log(0.6)], rel=0.025)


@pytest.mark.parametrize(
    "world", [{}, {"competing": COMPETING}, {"predictors": with_age(late_hazard_ratio=0.8)}]
)
def test_true_risks_are_those_observed_and_meet_the_stated_mean(world):
    _, cohort = draw(baseline_survival=None, risk=0.2, **world)
    risk = cohort.truth.risk
    assert risk.mean() == pytest.approx(0.2, abs=0.001)
    for half in (risk < 0.2, risk >= 0.2):
        observed = cumulative_incidence(
            cohort.time[half], cohort.event[half], cause=1, horizon=HORIZON
        )
        assert observed == pytest.approx(risk[half].mean(), abs=0.005)


def test_true_risk_with_competing_exponentials_has_its_closed_form():
    _, cohort = draw(competing={"baseline_survival": 0.6})
    event, death = -np.log(0.75) * np.exp(cohort.truth.values[0]), -np.log(0.6)
    exact = event / (event + death) * -np.expm1(-event - death)
    np.testing.assert_allclose(cohort.truth.risk, exact, atol=1e-7)


def test_measurement_error_attenuates_by_the_reliability():
    _, cohort = draw(predictors=with_age(error_sd=8), baseline_survival=0.95)
    assert cohort.columns["age"].std() == pytest.approx(8 * np.sqrt(2), rel=0.01)
    assert_recovers(
        fit_cox(matrix(cohort, "age", "smoker"), cohort.time, cohort.event), [AGE / 2, SMOKER]
    )


def test_an_omitted_factor_still_drives_risk():
    _, cohort = draw(predictors=with_age(measured=False))
    assert list(cohort.columns) == ["smoker"]
    hidden = (cohort.truth.values[0] - SMOKER * cohort.columns["smoker"]) / AGE
    assert hidden.std() == pytest.approx(8, rel=0.01)
    assert_recovers(
        fit_cox(np.c_[hidden, cohort.columns["smoker"]], cohort.time, cohort.event), [AGE, SMOKER]
    )


def test_missing_values():
    _, cohort = draw(predictors=with_age(missing=0.25))
    assert np.isnan(cohort.columns["age"]).mean() == pytest.approx(0.25, abs=0.004)


def test_a_binary_outcome():
    predictors = {"age": {"mean": 55, "sd": 8, "odds_ratio": 1.8, "per": 10}}
    cohort = generator({"n": N, "event_rate": 0.1, "predictors": predictors}).draw(
        np.random.default_rng(1)
    )
    assert cohort.time is None
    assert cohort.event.mean() == pytest.approx(0.1, abs=0.0025)
    assert_recovers(fit_logistic(cohort.columns["age"], cohort.event), [AGE])


def test_a_resampled_column_may_be_called_stratum():
    people = reference.cohort("gbsg").rename(columns={"nodes": "stratum"})
    like = {"file": people, "time": "time", "event": "event"}
    registry = Registry.model_validate({"synthetic": {"like": like}})
    drawn = load_population(registry, (), {"age": Need(), "stratum": Need()}, 5)
    assert set(drawn.reference()["stratum"]) == set(people["stratum"])


def test_like_a_file_resamples_people_and_takes_what_is_not_stated_from_them():
    gbsg = reference.cohort("gbsg")
    like = {"file": gbsg, "time": "time", "event": "event"}
    settings = {"like": like, "follow_up": 10, "predictors": {"age": {"hazard_ratio": 1.03}}}
    cohort = generator(settings, ["age", "nodes"]).draw(np.random.default_rng(1), N)
    x = matrix(cohort, "age", "nodes")
    assert set(map(tuple, x[:500])) <= set(map(tuple, gbsg[["age", "nodes"]].to_numpy(float)))
    pilot = fit_cox(gbsg[["age", "nodes"]], gbsg.time, gbsg.event)
    assert_recovers(fit_cox(x, cohort.time, cohort.event), [np.log(1.03), pilot.coefficients[1]])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"predictors": with_age(min=50, max=60)}, "no distribution of this shape"),
        ({"correlations": [["age", "smoker", 0.9]]}, "the correlation lies between"),
        ({"predictors": with_age(per=0.001)}, "too large"),
        ({"predictors": with_age(odds_ratio=2)}, "does not suit the outcome"),
        ({"follow_up": 5}, "ends before the horizon"),
        ({"risk": 0.2}, "settles this already"),
    ],
)
def test_a_population_that_cannot_be_is_refused(changes, message):
    with pytest.raises(ValueError, match=message) as caught:
        draw(**changes)
    assert isinstance(caught.value, InputError) or "InputError" in str(caught.value.errors())


def test_a_rule_on_a_value_whose_error_follows_the_outcome_leaves_no_truth():
    def knows(**errors):
        town = {"n": 2000, "risk": 0.2, "predictors": with_age(**errors)}
        registry = Registry.model_validate({"synthetic": town, "eligibility": ["age > 55"]})
        return load_population(registry, (), {"age": Need()}, 5).knows_truth

    assert knows(error_mean=3)
    assert not knows(in_events={"error_mean": 3})
