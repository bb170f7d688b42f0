import numpy as np
import pandas as pd
import pytest
import reference

from recalsim.errors import EstimationError
from recalsim.fitting import baseline_hazard, fit_cox, fit_logistic

# Therneau's validation notes work this example by hand.
TIME, EVENT, X = [1, 1, 6, 6, 8, 9], [1, 0, 1, 1, 0, 1], np.array([1.0, 1, 1, 0, 0, 0])

DERIVED = {
    "male": lambda d: d.sex == "M",
    "size_20_50": lambda d: d["size"] == "20-50",
    "size_gt50": lambda d: d["size"] == ">50",
}


def design(frame, terms):
    def column(term):
        function, _, name = term.partition("_")
        if function in ("log", "log1p"):
            return getattr(np, function)(frame[name])
        return DERIVED[term](frame) if term in DERIVED else frame[term]

    return np.column_stack([column(term) for term in terms]).astype(float)


def analysed(case):
    rows = reference.predictions(case)
    source = reference.cohort(case.partition("_")[0]).drop(columns=["time", "event"])
    return rows[["id", "time", "event"]].merge(source, on="id")


def test_six_people_give_the_coefficients_worked_by_hand():
    assert fit_cox(X, TIME, EVENT).coefficients[0] == pytest.approx(1.6768575, abs=1e-7)
    breslow = fit_cox(X, TIME, EVENT, ties="breslow")
    assert breslow.coefficients[0] == pytest.approx(np.log((3 + np.sqrt(33)) / 2), abs=1e-7)


def test_likelihood_score_and_information_at_zero_are_those_worked_by_hand():
    loglik, score, information = fit_cox(X, TIME, EVENT).likelihood(np.zeros(1))
    assert loglik == pytest.approx(-np.log(6 * 4 * 3))
    assert score[0] == pytest.approx(52 / 48)
    assert information[0, 0] == pytest.approx(83 / 144)


def test_the_baseline_is_a_step_function_with_the_efron_correction():
    fit = fit_cox(X, TIME, EVENT)
    to_zero = np.exp(-fit.coefficients[0] * fit.means[0])
    hazards = [fit.cumulative_hazard(t) * to_zero for t in (0.5, 1, 3, 6)]
    assert hazards == pytest.approx([0, 0.052504, 0.052504, 0.365543], abs=1e-6)
    assert baseline_hazard(X * fit.coefficients[0], TIME, EVENT)[1][1] == pytest.approx(hazards[3])


def test_shifting_a_column_changes_no_risk():
    fit, shifted = fit_cox(X, TIME, EVENT), fit_cox(X + 100, TIME, EVENT)
    assert shifted.coefficients == pytest.approx(fit.coefficients)
    assert shifted.cumulative_hazard(6) == pytest.approx(fit.cumulative_hazard(6))


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize(
    ("case", "model"),
    [("rotterdam_gbsg", model) for model in ("base", "ext", "base_self", "ext_self")]
    + [
        (case, m)
        for case in ("tied_predictions", "monthly_at_horizon", "sparse_groups")
        for m in ("base", "ext")
    ],
)
def test_cox_equals_r(case, model, ties):
    r = reference.values(case)
    if case == "rotterdam_gbsg":
        frame = reference.cohort("gbsg" if model.endswith("self") else "rotterdam")
    else:
        frame = analysed(case)
    fit = fit_cox(design(frame, r[f"cox.{model}.terms"]), frame.time, frame.event, ties=ties)
    ours = {
        "coef": fit.coefficients,
        "se": fit.se,
        "loglik": fit.loglik,
        "loglik_null": fit.likelihood(np.zeros_like(fit.coefficients))[0],
        "aic": fit.aic,
        "s0": np.exp(-fit.cumulative_hazard(r["meta.horizon"])),
    }
    for name, value in ours.items():
        assert value == pytest.approx(r[f"cox.{model}.{ties}.{name}"], abs=1e-6), name
    assert fit.means == pytest.approx(r[f"cox.{model}.means"], abs=1e-10)


def test_cox_equals_lifelines_on_heavily_tied_times():
    from lifelines import CoxPHFitter

    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(400, 3)), columns=["a", "b", "c"])
    frame["time"] = np.ceil(3 * rng.exponential(np.exp(-0.7 * frame.a)))
    frame["event"] = rng.random(400) < 0.7
    theirs = CoxPHFitter().fit(frame, "time", "event", fit_options={"r_precision": 1e-14})
    ours = fit_cox(frame[["a", "b", "c"]], frame.time, frame.event, ties="efron")
    assert ours.coefficients == pytest.approx(theirs.params_.to_numpy(), abs=1e-5)
    assert ours.se == pytest.approx(theirs.standard_errors_.to_numpy(), abs=1e-6)


def test_logistic_with_offsets_and_weights_equals_statsmodels():
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM

    rng = np.random.default_rng(2)
    x, offset, weights = rng.normal(3, 2, (300, 2)), rng.normal(size=300), rng.integers(1, 5, 300)
    event = rng.logistic(size=300) < 0.5 * x[:, 0] - 2 + offset
    model = GLM(event, np.c_[x, np.ones(300)], Binomial(), offset, var_weights=weights)
    theirs = model.fit(cov_type="HC0")
    ours = fit_logistic(x, event, offset=offset, weights=weights)
    assert [*ours.coefficients, ours.intercept] == pytest.approx(theirs.params, abs=1e-7)
    assert [*ours.se, ours.intercept_se] == pytest.approx(theirs.bse, abs=1e-6)
    assert ours.loglik == pytest.approx(-theirs.deviance / 2 / weights.mean())


@pytest.mark.parametrize("fitter", [fit_cox, lambda x, _, e, **kw: fit_logistic(x, e, **kw)])
class TestNamedFailures:
    def test_separation(self, fitter):
        x = np.c_[[1, 1, 1, 0, 0, 0], [0.3, 0.1, 0.2, 0.1, 0.4, 0.2]]
        with pytest.raises(EstimationError, match=r'separation.*"x"'):
            fitter(x, range(1, 7), x[:, 0], names=["x", "z"])

    def test_a_constant_column(self, fitter):
        with pytest.raises(EstimationError, match='"z" is the same for everyone'):
            fitter(np.c_[X, np.full(6, 0.1)], TIME, EVENT, names=["x", "z"])

    def test_a_multiple_of_another_column(self, fitter):
        x = np.c_[[3, 1, 4, 1, 5, 9], X, 2 * X]
        with pytest.raises(EstimationError, match=r'"z" is collinear with "x"\.'):
            fitter(x, TIME, EVENT, names=["w", "x", "z"])

    def test_no_events(self, fitter):
        with pytest.raises(EstimationError, match="no events"):
            fitter(X, TIME, np.zeros(6))


def test_one_event_is_too_few():
    with pytest.raises(EstimationError, match="only one event"):
        fit_cox(X, TIME, [0, 0, 1, 0, 0, 0])


def test_an_extreme_linear_predictor_leaves_the_fit_of_the_others():
    # The outlier dies first and fills its own risk set, so it adds nothing to the likelihood.
    with_outlier = fit_cox([-1, 0, 1, 900], [3, 4, 2, 1], [1, 1, 1, 1])
    without = fit_cox([-1, 0, 1], [3, 4, 2], [1, 1, 1])
    assert with_outlier.coefficients == pytest.approx(without.coefficients, abs=1e-6)
