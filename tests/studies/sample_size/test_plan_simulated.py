"""Each kind of plan, tried at the n that it returns by code that shares nothing with it."""

import math

import numpy as np
import pytest
from reference import table
from scipy import stats
from scipy.optimize import brentq
from scipy.special import expit, logit
from statsmodels.duration.hazard_regression import PHReg

import recalsim

pytestmark = pytest.mark.slow
LIMIT = stats.chi2.ppf(0.95, 1)
SLOPE_ALONE = {"width_oe": "off", "width_c": "off"}


@pytest.fixture
def rng():
    return np.random.default_rng(20)


def plan(kind, **settings):
    scenario = {"study": "design", "plan": kind, **settings}
    return recalsim.run(scenario, report=False, workers=1).results.set_index("measure")


def size(found, measure="n"):
    return int(found.estimate[measure])


def meets(values, target, found, elasticity, measure="n"):
    """Within three Monte Carlo errors: ours, and the search's carried over by `elasticity`."""
    searched = np.nan_to_num(found.mcse[measure]) / size(found, measure)
    error = math.hypot(stats.sem(values), elasticity * searched)
    assert np.mean(values) == pytest.approx(target, abs=3 * error)


def logistic(x, y, offset=0):
    """Coefficients after the intercept's, their covariance, and the log likelihood."""
    x = np.column_stack([np.ones(len(y)), x])
    beta = np.zeros(x.shape[1])
    for _ in range(30):
        p = expit(x @ beta + offset)
        information = x.T * (p * (1 - p)) @ x
        beta += (step := np.linalg.solve(information, x.T @ (y - p)))
        if np.abs(step).max() < 1e-7:
            break
    return beta, np.linalg.inv(information), np.log(np.where(y == 1, p, 1 - p)).sum()


def cox(x, time, event):
    """Likewise, for untied event times."""
    order = np.argsort(-time)
    x, died = x[order], event[order]
    beta = np.zeros(x.shape[1])
    for _ in range(8):
        hazard = np.exp(x @ beta)
        total = hazard.cumsum()[died]
        mean = (x * hazard[:, None]).cumsum(0)[died] / total[:, None]
        square = np.einsum("ij,ik,i->ijk", x, x, hazard).cumsum(0)[died] / total[:, None, None]
        information = square.sum(0) - mean.T @ mean
        beta += np.linalg.solve(information, (x[died] - mean).sum(0))
    return beta, np.linalg.inv(information), np.log(hazard[died] / total).sum()


def distance(auc):
    return math.sqrt(2) * stats.norm.ppf(auc)


def binormal(rng, n, rate, shifts):
    y = (rng.random(n) < rate) * 1
    return rng.standard_normal((n, len(shifts))) + np.outer(y, shifts), y


def followed(rng, log_hazard, horizon, dropout):
    onset = rng.exponential(np.exp(-log_hazard))
    end = np.minimum(horizon, rng.exponential(1 / dropout, len(onset)))
    return np.minimum(onset, end), onset <= end


def rejects(fit, x, *outcome):
    return 2 * (fit(x, *outcome)[2] - fit(x[:, :1], *outcome)[2]) > LIMIT


def test_the_cox_fit_here_is_right(rng):
    x = rng.standard_normal((300, 2))
    time, event = followed(rng, x[:, 0], 2, 0.2)
    assert cox(x, time, event)[0] == pytest.approx(PHReg(time, x, event).fit().params, abs=1e-5)


def test_marker_power(rng):
    found = plan("marker", baseline_auc=0.9, event_rate=0.1, effect_size=0.5)
    draws = (binormal(rng, size(found), 0.1, [distance(0.9), 0.5]) for _ in range(3000))
    meets([rejects(logistic, x, y) for x, y in draws], 0.8, found, 0)


def test_censored_marker_power(rng):
    settings = {"baseline_auc": 0.75, "event_rate": 0.1, "horizon": 10, "dropout_rate": 0.03}
    found = plan("marker", hazard_ratio=math.exp(0.5), **settings)

    def study():
        x = rng.standard_normal((size(found), 2))
        return rejects(cox, x, *followed(rng, -5.0273 + x @ [0.9463, 0.5], 10, 0.03))

    meets([study() for _ in range(3000)], 0.8, found, 0)


def test_noisy_markers_under_competing_events(rng):
    settings = {"baseline_auc": 0.5, "event_rate": 0.2, "horizon": 10, "competing_rate": 0.05}
    found = plan("marker", hazard_ratio=1.25, marker_count=2, reliability=0.6, **settings)
    hazards = 1.25 ** rng.normal(0, math.sqrt(2), 100_000)
    rate = brentq(
        lambda r: np.mean(-np.expm1(-10 * r * hazards - 0.5) / (1 + 0.05 / r / hazards)) - 0.2,
        1e-3,
        1,
    )

    def study():
        x = rng.standard_normal((size(found), 3))
        outcome = followed(rng, np.log(rate * 1.25 ** x[:, 1:].sum(axis=1)), 10, 0.05)
        x[:, 1:] += rng.normal(0, math.sqrt(0.4 / 0.6), (len(x), 2))
        return 2 * (cox(x, *outcome)[2] - cox(x[:, :1], *outcome)[2]) > stats.chi2.ppf(0.95, 2)

    meets([study() for _ in range(1000)], 0.8, found, 0)


def test_binary_marker_power(rng):
    marker = {"distribution": "binary", "prevalence": 0.2, "odds_ratio": 3}
    found = plan("marker", baseline_auc=0.75, event_rate=0.2, replicates=1500, **marker)

    def study():
        x, y = binormal(rng, size(found), 0.2, [distance(0.75)])
        return rejects(logistic, np.c_[x, rng.random(len(y)) < np.where(y, 3 / 7, 0.2)], y)

    meets([study() for _ in range(1500)], 0.8, found, 0.4)


def test_a_marker_whose_carriers_often_have_no_event(rng):
    marker = {"distribution": "binary", "prevalence": 0.1, "odds_ratio": 0.1}
    found = plan("marker", baseline_auc=0.7, event_rate=0.1, replicates=1500, **marker)

    def study():
        x, y = binormal(rng, size(found), 0.1, [distance(0.7)])
        carrier = rng.random(len(y)) < np.where(y, 1 / 91, 0.1)
        if y[carrier].any():
            return rejects(logistic, np.c_[x, carrier], y)
        # At a risk of 0 the carriers add nothing to the log likelihood.
        return 2 * (logistic(x[~carrier], y[~carrier])[2] - logistic(x, y)[2]) > LIMIT

    meets([study() for _ in range(1500)], 0.8, found, 0.4)


def test_a_scan_and_its_validation(rng):
    scan = {"markers_scanned": 40, "true_markers": 8, "validation_share": 0.4}
    found = plan("marker", baseline_auc=0.75, event_rate=0.3, effect_size=0.5, **scan)

    def p_values(stage, effects):
        x, y = binormal(rng, size(found, stage), 0.3, [distance(0.75), *effects])
        gains = np.array([logistic(x[:, [0, j]], y)[2] for j in range(1, x.shape[1])])
        return stats.chi2.sf(2 * (gains - logistic(x[:, :1], y)[2]), 1)

    def study():
        p = p_values("n_discovery", [0.5] * 8 + [0] * 32)
        hits = p <= max(np.sort(p)[np.sort(p) <= 0.05 * np.arange(1, 41) / 40], default=0)
        return np.mean(hits[:8] & (p_values("n_validation", [0.5] * 8) * hits.sum() < 0.05))

    meets([study() for _ in range(150)], 0.8, found, 0)


def test_case_cohort_power(rng):
    settings = {"baseline_auc": 0.75, "event_rate": 0.1, "horizon": 10, "dropout_rate": 0.03}
    found = plan("marker", hazard_ratio=math.exp(0.5), subcohort_share=0.25, **settings)

    def study():
        """Lin and Ying's weights, and a Wald test with the sandwich of score residuals."""
        x = rng.standard_normal((size(found, "participants"), 2))
        time, event = followed(rng, -5.0273 + x @ [0.9463, 0.5], 10, 0.03)
        rows = np.flatnonzero(event | (np.arange(len(x)) < len(x) / 4))
        x, time, died, beta = x[rows], time[rows], event[rows], np.zeros(2)
        weight = np.where(died, 1, (~event).sum() / (~died).sum())
        for _ in range(8):
            share = (time >= time[died, None]) * weight * np.exp(x @ beta)
            mean = (share := share / share.sum(axis=1, keepdims=True)) @ x
            residual = share.T @ mean - share.sum(axis=0)[:, None] * x
            residual[died] += x[died] - mean
            inverse = np.linalg.inv(x.T * share.sum(axis=0) @ x - mean.T @ mean)
            beta += inverse @ residual.sum(axis=0)
        return beta[1] ** 2 > LIMIT * np.sum((residual @ inverse[1]) ** 2)

    meets([study() for _ in range(1000)], 0.8, found, 0.4)


def matched(x, y, each, strata):
    stratum = np.digitize(x[:, 0], np.quantile(x[y == 1, 0], np.arange(1, strata) / strata))
    rows, offset = [], []
    for k in range(strata):
        cases, others = (np.flatnonzero((stratum == k) & (y == value)) for value in (1, 0))
        if len(controls := others[: each * len(cases)]):
            rows += [*cases, *controls]
            offset += [math.log(len(others) / len(controls))] * (len(cases) + len(controls))
    return x[rows], y[rows], np.array(offset) - np.mean(offset)


@pytest.mark.parametrize("design", ["case_control", "matched"])
def test_case_control_power(rng, design):
    settings = {"baseline_auc": 0.8, "event_rate": 0.05, "effect_size": 0.35}
    found = plan("marker", design=design, controls_per_case=2, **settings)
    strata = 10 if design == "matched" else 1

    def study():
        x, y = binormal(rng, size(found, "participants"), 0.05, [distance(0.8), 0.35])
        return rejects(logistic, *matched(x, y, 2, strata))

    meets([study() for _ in range(2000)], 0.8, found, 0)


@pytest.mark.parametrize("strata", [1, 10])
def test_nested_case_control_power(rng, strata):
    settings = {"baseline_auc": 0.75, "event_rate": 0.1, "horizon": 10, "dropout_rate": 0.03}
    design = "matched" if strata > 1 else "case_control"
    found = plan("marker", hazard_ratio=math.exp(0.5), design=design, **settings)

    def paired(differences):
        # With one control each, the conditional likelihood is a logistic one with no intercept.
        both = np.vstack([differences, -differences])
        return logistic(both, np.repeat([1, 0], len(differences)))[2] / 2

    def study():
        x = rng.standard_normal((size(found, "participants"), 2))
        time, event = followed(rng, -5.0273 + x @ [0.9463, 0.5], 10, 0.03)
        stratum = np.digitize(x[:, 0], np.quantile(x[event, 0], np.arange(1, strata) / strata))
        at_risk = (time > time[event, None]) & (stratum == stratum[event, None])
        control = (at_risk * rng.random(at_risk.shape, np.float32)).argmax(axis=1)
        differences = (x[event] - x[control])[at_risk.any(axis=1)]
        return 2 * (paired(differences) - paired(differences[:, :1])) > LIMIT

    meets([study() for _ in range(2000)], 0.8, found, 0.4)


@pytest.mark.parametrize("gain", ["delta_auc", "idi"])
def test_matched_widths(gain):
    settings = {"baseline_auc": 0.8, "event_rate": 0.1, "effect_size": 0.5, "design": "matched"}
    settings[f"width_{gain}"] = 0.025
    searched = plan("marker", method="simulation", **settings)
    assert size(plan("marker", **settings)) == pytest.approx(size(searched), rel=0.06)


def test_a_described_cohort_can_be_matched(rng):
    predictors = {"a": {"mean": 0, "sd": 1, "odds_ratio": 2}}
    predictors["b"] = {"mean": 0, "sd": 1, "odds_ratio": 1.5}
    cohort = {"event_rate": 0.1, "predictors": predictors}
    found = plan("marker", cohort=cohort, marker="b", design="matched", strata=4)
    lp = rng.standard_normal((200_000, 2)) @ np.log([2, 1.5])
    intercept = brentq(lambda a: expit(a + lp).mean() - 0.1, -9, 0)

    def study():
        x = rng.standard_normal((size(found, "participants"), 2))
        y = (rng.random(len(x)) < expit(intercept + x @ np.log([2, 1.5]))) * 1
        return rejects(logistic, *matched(x, y, 1, 4))

    meets([study() for _ in range(2000)], 0.8, found, 0.4)


def gains(x, y):
    """The gain in AUC, its width by DeLong's method, and the IDI."""
    risks = [expit(np.c_[np.ones(len(y)), z] @ logistic(z, y)[0]) for z in (x[:, :1], x)]
    placed = []
    for group in (y == 1, y == 0):
        old, new = (np.searchsorted(np.sort(p[~group]), p[group]) / (~group).sum() for p in risks)
        placed.append(new - old)
    change = risks[1] - risks[0]
    width = 3.92 * math.hypot(*map(stats.sem, placed))
    return placed[0].mean(), width, change[y == 1].mean() - change[y == 0].mean()


def test_marker_widths_and_assurance(rng):
    settings = {"baseline_auc": 0.75, "event_rate": 0.2, "effect_size": 0.5}

    def studies(n):
        shifts = [distance(0.75), 0.5]
        return np.array([gains(*binormal(rng, n, 0.2, shifts)) for _ in range(1000)]).T

    found = plan("marker", width_idi=0.035, **settings)
    assert 3.92 * studies(size(found))[2].std() == pytest.approx(0.035, rel=3 / math.sqrt(2000))
    found = plan("marker", width_delta_auc=0.025, assurance=0.8, **settings)
    meets(studies(size(found))[1] <= 0.025, 0.8, found, 1.3)


def test_censored_marker_width_matches_the_reference():
    for row in table("methods/marker_design_survival.csv").itertuples():
        found = plan(
            "marker",
            baseline_auc=row.auc0_at_horizon,
            event_rate=row.risk_at_horizon,
            horizon=row.horizon,
            dropout_rate=row.dropout_rate,
            correlation=row.rho,
            hazard_ratio=math.exp(row.beta_z),
            width_delta_c=row.ci_width,
        )
        assert size(found) == pytest.approx(row.n_width, rel=0.1)


@pytest.mark.parametrize("method", ["cox", "pseudo"])
def test_censored_validation_matches_the_reference(method):
    for row in table("methods/validation_survival.csv").itertuples():
        found = plan(
            "validation",
            event_rate=row.risk,
            horizon=row.horizon,
            lp_sd=row.lp_sd,
            dropout_rate=row.censor_rate,
            width_slope=row.width_slope,
            slope_method=method,
            **SLOPE_ALONE,
        )
        assert size(found) == pytest.approx(getattr(row, f"n_slope_{method}"), rel=0.03)


def true_lp(rng, n, auc, rate):
    x, y = binormal(rng, n, rate, [m := distance(auc)])
    return logit(rate) - m**2 / 2 + m * x, y


def test_validation_width_and_power(rng):
    found = plan("validation", event_rate=0.2, c_statistic=0.75)
    fits = [logistic(*true_lp(rng, size(found), 0.75, 0.2)) for _ in range(100)]
    meets([3.92 * math.sqrt(fit[1][1, 1]) for fit in fits], 0.2, found, 0)

    wrong = {"calibration_slope": 0.8, "oe_ratio": 0.8, "power": 0.8}
    found = plan("validation", event_rate=0.2, c_statistic=0.75, **wrong)
    large = true_lp(rng, 1_000_000, 0.75, 0.2)[0] / 0.8
    shift = brentq(lambda a: expit(a + large).mean() - 0.25, -3, 3)

    def slope():
        lp, y = true_lp(rng, size(found, "n_detect_slope"), 0.75, 0.2)
        beta, covariance, _ = logistic(lp / 0.8, y)
        return (beta[1] - 1) ** 2 / covariance[1, 1] > LIMIT

    def oe():
        lp, y = true_lp(rng, size(found, "n_detect_oe"), 0.75, 0.2)
        return math.log(y.mean() / expit(shift + lp / 0.8).mean()) ** 2 * y.sum() > LIMIT * (
            1 - y.mean()
        )

    meets([slope() for _ in range(3000)], 0.8, found, 0.4, "n_detect_slope")
    meets([oe() for _ in range(3000)], 0.8, found, 0, "n_detect_oe")


def test_censored_validation_with_assurance(rng):
    settings = {"event_rate": 0.4, "horizon": 5, "lp_sd": 0.8, "dropout_rate": 0.05}
    found = plan("validation", width_slope=0.3, assurance=0.9, **SLOPE_ALONE, **settings)

    def width():
        lp = rng.normal(-0.7967, 0.8, (size(found), 1))
        return 3.92 * math.sqrt(cox(lp, *followed(rng, lp[:, 0] - math.log(5), 5, 0.05))[1][0, 0])

    meets([width() <= 0.3 for _ in range(1000)], 0.9, found, 2.2)


@pytest.mark.parametrize(
    ("rate", "auc", "parameters", "replicates"),
    [(0.2, 0.85, 10, 4000), (0.2, 0.85, 200, 100), (0.001, 0.75, 10, 200)],
)
def test_development_slope(rng, rate, auc, parameters, replicates):
    found = plan("development", event_rate=rate, c_statistic=auc, parameters=parameters)
    shifts = np.full(parameters, distance(auc) / math.sqrt(parameters))

    def slope(n):
        # Any linear score is binormal, so its true slope is its mean difference over its variance.
        beta = logistic(*binormal(rng, n, rate, shifts))[0][1:]
        return beta @ shifts / (beta @ beta)

    slopes = [slope(size(found, "n_simulated_slope")) for _ in range(replicates)]
    meets(slopes, 0.9, found, 0.09, "n_simulated_slope")


def test_recalibration(rng):
    settings = {"event_rate": 0.2, "c_statistic": 0.75, "parameters": 4, "max_error": 0.025}
    found = plan("recalibration", oe_ratio=0.85, calibration_slope=0.8, **settings)
    m = distance(0.75)
    others = binormal(rng, 100_000, 0.2, [m, 0, 0, 0])[0]
    truth = expit(logit(0.2) - m**2 / 2 + m * others[:, 0])
    shift = brentq(lambda a: expit(a + m / 0.8 * others[:, 0]).mean() - truth.mean() / 0.85, -9, 9)
    imported = np.abs(expit(shift + m / 0.8 * others[:, 0]) - truth).mean()
    assert found.estimate["error_imported"] == pytest.approx(imported, rel=0.02)

    def error(n, fitted):
        x, y = binormal(rng, n, 0.2, [m, 0, 0, 0])
        rows, held = rng.integers(len(truth), size=2000), 0 if fitted else m / 0.8
        beta = logistic(x[:, :fitted], y, held * x[:, 0])[0]
        lp = beta[0] + others[rows, :fitted] @ beta[1:] + held * others[rows, 0]
        return np.abs(expit(lp) - truth[rows]).mean()

    for measure, fitted, target in (
        ("n_baseline", 0, imported),
        ("n_refit", 4, imported),
        ("n", 1, 0.025),
    ):
        errors = [error(size(found, measure), fitted) for _ in range(1500)]
        meets(errors, target, found, target / 2, measure)
