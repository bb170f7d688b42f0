"""Small cases worked by hand, brute-force checks, invariances and refusals."""

import tracemalloc
from dataclasses import astuple
from functools import partial

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from recalsim import metrics
from recalsim.errors import EstimationError, InputError
from recalsim.metrics import MEASURES, Options, Outcome, Prediction, Ranking
from recalsim.metrics.checks import sorted_outcome
from recalsim.metrics.curve import smooth_curve
from recalsim.metrics.regression import fit_at_horizon
from tests import every_study

KINDS = ["censored", "competing", "binary"]


def cohort(kind, n=400, seed=1, ties=True):
    """Times, events and two models' risks, with ties in both unless told otherwise."""
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, n))
    first, leaves = rng.exponential(size=n) / (0.4 * np.exp(0.7 * x)), rng.exponential(3, n)
    event = (first <= leaves) * np.where((rng.random(n) < 0.3) & (kind == "competing"), 2, 1)
    time, risks = (
        np.minimum(first, leaves),
        -np.expm1(-0.4 * np.exp(0.7 * np.array([x, x + noise]))),
    )
    if ties:
        time, risks = time.round(1), risks.round(2).clip(0.01, 0.99)
    return (None, first <= 1, *risks) if kind == "binary" else (time, event, *risks)


def everything(time, event, risk, other, horizon=1.0, weights=None):
    people = sorted_outcome(time, event, None if time is None else horizon, weights, cause=1)
    new, old = people.prediction(risk), people.prediction(other)
    scores = {}
    for measure in MEASURES.values():
        if people.outcome.kind in measure.supports and measure.needs <= {"pair"}:
            if measure.score:
                scores |= measure.score(new, Options())
            if measure.compare:
                scores |= measure.compare(new, old, Options())
    return {name: np.array(astuple(value), dtype=float) for name, value in scores.items()}


def assert_same(first, second, names=None):
    for name in names or first:
        assert second[name] == approx(first[name], abs=1e-7, nan_ok=True), name


def test_a_horizon_past_follow_up_is_refused():
    with pytest.raises(EstimationError, match="horizon is 10 and the longest follow-up is 4"):
        metrics.cumulative_incidence([1, 2, 3, 4], [1, 0, 1, 0], horizon=10)


def test_an_event_leaves_before_a_tied_censoring():
    # G stays 1 until just after t=4. The censoring counts only if the horizon lies beyond it.
    weights = metrics.censoring_weights([1, 4, 4, 5], [1, 0, 1, 0], horizon=5)
    assert weights.tolist() == [1, 0, 1, 2]
    assert metrics.censoring_weights([1, 4, 4], [1, 0, 1]).tolist() == [1, 0, 1]


def test_those_followed_to_the_horizon_are_event_free():
    # (0.2² + 0.8² + 0.6² + 0.1²) / 4
    result = metrics.brier_score([1, 3, 10, 10], [1, 1, 0, 0], [0.8, 0.2, 0.6, 0.1], horizon=10)
    assert result.brier.estimate == approx(0.2625)


def test_tied_causes_share_one_risk_set():
    # Cause 1: 1/6 at t=1, then (4/6) * (1/4) at t=2.
    risk = metrics.cumulative_incidence([1, 1, 2, 2, 3, 3], [1, 2, 1, 2, 1, 0], cause=1, horizon=2)
    assert risk == approx(1 / 3)


@pytest.mark.parametrize("seed", range(3))
def test_tied_risks_stay_together(seed):
    risk = np.array([0.1] * 6 + [0.2, 0.2, 0.3, 0.4])
    risk = np.random.default_rng(seed).permutation(risk)
    table = metrics.calibration_table(None, risk > 0.15, risk, groups=5)
    assert [(row.n, row.mean_risk) for row in table] == [
        (6, approx(0.1)),
        (2, approx(0.2)),
        (2, approx(0.35)),
    ]
    many = np.repeat(risk, 20)
    test = metrics.gnd_test(None, np.arange(200) % 4 == 0, many, groups=5)
    assert (test.groups, test.df, test.loglog.df) == (4, 3, 4)  # now each is common enough


def four_groups(last):
    """Three sound groups of six, then one with the given times and events."""
    time = [1, 2, 3, 5, 5, 5] * 3 + [t for t, _ in last]
    event = [1, 1, 0, 0, 0, 0] * 3 + [e for _, e in last]
    return time, event, np.repeat([0.1, 0.2, 0.3, 0.4], 6)


@pytest.mark.parametrize(
    ("last", "reason"),
    [
        ([(5, 0)] * 6, "fewer than two events"),
        ([(2, 1)] * 6, "nobody who is event-free"),
        ([(1, 1)] * 3 + [(2, 0)] * 3, "nobody who is event-free"),
    ],
    ids=["no event", "curve reaches 0", "nobody followed to the horizon"],
)
def test_a_group_without_a_variance_is_merged_or_refused(last, reason):
    test = metrics.gnd_test(*four_groups(last), horizon=5, groups=4, min_events=2)
    assert [(row.first, row.last, row.merged) for row in test.table] == [
        (1, 1, False),
        (2, 2, False),
        (3, 4, True),
    ]
    assert (test.df, test.highest_risk) == (2, approx(0.4))
    with pytest.raises(EstimationError, match=reason):
        metrics.gnd_test(*four_groups(last), horizon=5, groups=4, min_events=0)


def test_a_group_with_no_event_has_an_upper_limit():
    row = metrics.calibration_table(*four_groups([(5, 0)] * 6), horizon=5, groups=4)[-1]
    assert (row.observed.estimate, (1 - row.observed.upper) ** 6) == (0, approx(0.025))


def test_a_part_of_a_subgroup_is_a_subgroup_still():
    time, event, risk, _ = cohort("censored")
    whole = sorted_outcome(time, event, 1).prediction(risk, estimated=1)
    whole.subgroup, rows = True, slice(None, None, 2)
    assert whole.take(rows, whole.outcome.take(rows)).lost_df == 0


def test_what_was_estimated_costs_degrees_of_freedom():
    time, event, risk, _ = cohort("censored", 2000)
    tests = [metrics.gnd_test(time, event, risk, horizon=1, estimated=k) for k in range(3)]
    assert [(test.df, test.loglog.df) for test in tests] == [(9, 10), (9, 9), (9, 8)]


@pytest.mark.parametrize("kind", KINDS)
def test_risks_of_0_and_1_are_kept_and_counted(kind):
    time, event, risk, other = cohort(kind)
    risk[[risk.argmin(), risk.argmax()]] = 0, 1
    people = sorted_outcome(time, event, None if time is None else 1.0, cause=1)
    assert people.prediction(risk).clipped == 2
    scores = everything(time, event, risk, other)
    assert scores["mean_expected"][0] == approx(risk.mean(), abs=1e-15)
    assert np.isfinite([scores[name] for name in ("calibration_slope", "ici", "brier")]).all()


def test_ranks_come_from_the_score_when_risks_round_to_1():
    lp = np.array([39.0, 38, 37])
    ranking = Ranking(Outcome(np.array([1.0, 2, 3]), np.array([1, 1, 0]), 3.0), lp)
    prediction = Prediction(ranking, -np.expm1(-np.exp(lp)))
    assert (prediction.risk == 1).all()
    for measure, name in [("concordance", "harrell_c"), ("auc", "auc")]:
        assert MEASURES[measure].score(prediction, Options())[name].estimate == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"risk": [0.4, 5, 20, 38.2]}, r"0.4 to 38.2(.|\n)*percentages"),
        ({"event": [0, 1, 2, 1]}, r'"0", "1", "2"(.|\n)*cause='),
        ({"time": [-1, 2, 3, 4]}, "negative"),
        ({"time": [1, np.nan, 3, 4]}, "time has 1 missing"),
        ({"risk": [0.1, 0.2]}, "risk has 2 values for 4 people"),
        ({"risk": ["a", "b", "c", "d"]}, "risk must hold numbers"),
        ({"event": [0, 0, 0, 0]}, "no events"),
        ({"event": [1, 0, 0, 0]}, "only one event"),
        ({"time": [], "event": [], "risk": []}, "empty"),
        ({"horizon": None}, "horizon must be"),
        ({"time": None}, "horizon needs follow-up"),
        ({"weights": [1, 1, 0, 1]}, "positive"),
        ({"groups": 1}, "groups must be"),
        ({"risk": [0.2] * 4}, "too few distinct values"),
    ],
)
def test_bad_arrays_are_refused(change, message):
    given = {"time": [1, 2, 3, 4], "event": [1, 1, 0, 0], "risk": [0.4, 0.3, 0.2, 0.1]}
    with pytest.raises(InputError, match=message):
        metrics.gnd_test(**given | {"horizon": 3} | change)


def test_memory_is_linear_in_rows():
    def peak(n):
        data = cohort("censored", n, ties=False)
        tracemalloc.start()
        everything(*data)
        _, size = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return size

    peak(400)
    assert peak(100_000) < 11 * peak(10_000) < 11 * 10_000 * 1000


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_row_order_and_time_unit_change_nothing(kind, seed):
    time, *rest = cohort(kind, 2500 if seed else 400, seed)
    rows = np.random.default_rng(seed).permutation(len(rest[0]))
    shuffled = [None if time is None else 365.25 * time[rows], *(values[rows] for values in rest)]
    assert_same(everything(time, *rest), everything(*shuffled, horizon=365.25))


@pytest.mark.parametrize("kind", KINDS)
def test_a_monotone_transform_changes_calibration_alone(kind):
    time, event, risk, other = cohort(kind)
    before, after = everything(time, event, risk, other), everything(time, event, risk**2, other)
    ranked = [name for name in before if name.removeprefix("delta_").startswith(RANKED)]
    assert "auc" in ranked
    assert_same(before, after, ranked)
    for name in ("oe_ratio", "calibration_slope", "ici", "brier", "gnd_chi2"):
        assert after[name][0] != approx(before[name][0], rel=1e-3)


RANKED = ("auc", "harrell_c", "uno_c", "royston", "observed", "gnd_groups")


@pytest.mark.parametrize("kind", KINDS)
def test_each_measure_gives_the_names_that_it_declares(kind):
    time, event, risk, other = cohort(kind)
    people = sorted_outcome(time, event, None if time is None else 1.0, cause=1)
    new, old = people.prediction(risk), people.prediction(other)
    for name in ("oe", "slope", "ici", "gnd", "concordance", "auc", "royston", "brier"):
        if kind in (measure := MEASURES[name]).supports:
            full, quick = (measure.score(new, Options(intervals=on)) for on in (True, False))
            assert full.keys() == quick.keys() == measure.outputs.keys()
            assert list(map(float, full.values())) == approx(list(map(float, quick.values())))
            if measure.compare:
                assert measure.compare(new, old, Options()).keys() == measure.comparisons.keys()


def test_concordance_with_competing_events_by_brute_force():
    time, event, risk, _ = cohort("competing", 150)
    inverse = metrics.censoring_weights(time, event, horizon=1, cause=1)
    case, t, other = ((event == 1) & (time <= 1))[:, None], time[:, None], event[None, :]
    later = case & ((time > t) | ((time == t) & (other == 0)))
    competed = case & (time <= t) & (other == 2)
    right = (risk[:, None] > risk) + (risk[:, None] == risk) / 2
    uno = inverse[:, None] * (later * inverse[:, None] + competed * inverse)
    for function, pairs in [(metrics.harrell_c, later | competed), (metrics.uno_c, uno)]:
        result = function(time, event, risk, horizon=1, cause=1, censoring="independent")
        c = (pairs * right).sum() / pairs.sum()
        excess = pairs * (right - c) / pairs.sum()
        assert result.estimate == approx(c)
        assert result.se == approx(np.linalg.norm(excess.sum(0) + excess.sum(1)))


WEIGHTED = {
    "risk": lambda time, event, _, **options: metrics.cumulative_incidence(time, event, **options),
    "auc": metrics.auc,
    "brier": lambda *data, **options: metrics.brier_score(*data, **options).brier,
    "null": lambda *data, **options: metrics.brier_score(*data, **options).null,
    "intercept": metrics.calibration_intercept,
    "slope": metrics.calibration_slope,
}


@pytest.mark.parametrize("kind", ["competing", "binary"])
@pytest.mark.parametrize("name", WEIGHTED)
def test_weights_act_as_copies_and_errors_are_the_jackknife(kind, name):
    time, event, risk, _ = cohort(kind, 120)
    measure = partial(WEIGHTED[name], horizon=None if time is None else 1.0, cause=1)
    measure = measure if name == "risk" else partial(measure, censoring="independent")
    weights = np.random.default_rng(2).integers(1, 4, 120)
    result = measure(time, event, risk, weights=weights)
    copies = [None if x is None else np.repeat(x, weights) for x in (time, event, risk)]
    assert result.estimate == approx(measure(*copies).estimate, abs=1e-7)
    nudged = [measure(time, event, risk, weights=weights * (1 + 0.01 * one)) for one in np.eye(120)]
    slopes = [(other.estimate - result.estimate) / 0.01 for other in nudged]
    assert result.se == approx(np.linalg.norm(slopes), rel=0.02)


@pytest.mark.parametrize("kind", KINDS)
def test_influences_add_up_to_the_variance_of_each_group(kind):
    time, event, risk, other = cohort(kind)
    people = sorted_outcome(time, event, None if time is None else 1.0, 1 + other, cause=1)
    labels = (3 * risk[people.order]).astype(int)
    se = people.outcome.risk_by(labels, 3).se
    assert np.bincount(labels, people.outcome.with_influence(labels, 3)[1] ** 2) == approx(se**2)


def test_the_slope_with_competing_events_is_a_weighted_glm():
    import statsmodels.api as sm

    time, event, risk, _ = cohort("competing")
    weights = metrics.censoring_weights(time, event, horizon=1, cause=1, risk=risk)
    family = sm.families.Binomial(sm.families.links.CLogLog())
    x = sm.add_constant(np.log(-np.log1p(-risk)))
    fit = sm.GLM((event == 1) & (time <= 1), x, family, freq_weights=weights).fit(tol=1e-12)
    slope = metrics.calibration_slope(time, event, risk, horizon=1, cause=1)
    assert slope.estimate == approx(fit.params[1], abs=1e-6)


def test_leverage_brings_the_sandwich_to_the_jackknife():
    rng, n = np.random.default_rng(1), 80
    x = rng.normal(size=(n, 2))
    event = np.where(rng.random(n) < -np.expm1(-0.4 * np.exp(0.7 * x[:, 0])), 1, 2)

    def fit(rows):
        return fit_at_horizon(metrics.Outcome(np.ones(n)[rows], event[rows], 1.0), x[rows], [0, 0])

    whole = fit(slice(None))
    shifts = [fit(np.arange(n) != i).fit.coefficients - whole.fit.coefficients for i in range(n)]
    jackknife = np.square(shifts).sum(axis=0)
    assert np.diag(whole.covariance(leverage=True))[:2] == approx(jackknife, rel=0.05)
    assert (np.diag(whole.covariance())[:2] < 0.95 * jackknife).all()


def test_a_d_of_1_39_explains_about_31_7_percent():
    # Collins and Altman give D from 1.374 to 1.414, and R² from 31.09% to 32.31%.
    assert metrics.explained_variation(1.39) == approx(0.317, abs=0.002)
    assert metrics.explained_variation(1.374) == approx(0.3109, abs=3e-4)
    assert metrics.explained_variation(1.414) == approx(0.3231, abs=3e-4)


def test_pooling_sites_of_equal_precision_is_a_t_interval():
    from scipy import stats

    logs = np.array([-0.4, -0.1, 0.0, 0.2, 0.5])
    pooled = metrics.random_effects(np.exp(logs), 0.1 * np.exp(logs), scale="log")
    limits = stats.ttest_1samp(logs, 0).confidence_interval()
    tau2 = logs.var(ddof=1) - 0.01
    assert [pooled.mean.lower, pooled.mean.upper] == approx(np.exp(limits))
    assert [pooled.tau**2, pooled.i2] == approx([tau2, tau2 / (tau2 + 0.01)])
    # Without sampling error, a new site has the textbook prediction interval.
    exact = metrics.random_effects(logs, [1e-4] * 5)
    reach = stats.t.ppf(0.975, 4) * logs.std(ddof=1) * np.sqrt(1 + 1 / 5)
    assert exact.prediction_upper == approx(logs.mean() + reach, rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_pooling_sites_of_unequal_precision(seed):
    from statsmodels.stats.meta_analysis import combine_effects

    rng = np.random.default_rng(seed)
    errors = rng.uniform(0.02, 0.05, 10)
    slopes = rng.normal(1, np.hypot(errors, 0.15))
    pooled = metrics.random_effects(slopes, errors)
    theirs = combine_effects(slopes, errors**2, method_re="iterated")
    expected = [theirs.mean_effect_re, theirs.sd_eff_w_re_hksj, theirs.tau2, theirs.i2]
    assert [pooled.mean.estimate, pooled.mean.se, pooled.tau**2, pooled.i2] == approx(
        expected, 1e-4
    )


def test_a_few_precise_sites_do_not_narrow_the_pooled_limits_too_far():
    errors, rng = np.repeat([0.02, 0.22], [2, 10]), np.random.default_rng(0)
    studies = rng.normal(0, np.hypot(errors, 0.07), (500, len(errors)))
    means = [metrics.random_effects(study, errors).mean for study in studies]
    assert np.mean([mean.lower < 0 < mean.upper for mean in means]) == approx(0.95, abs=0.03)


def test_pooling_sites_that_agree():
    pooled = metrics.random_effects([0.7, 0.7, 0.7], [0.02, 0.03, 0.04], scale="logit")
    assert (pooled.mean.estimate, pooled.tau, pooled.i2) == (approx(0.7), 0, 0)
    assert pooled.mean.lower < 0.69 < 0.71 < pooled.mean.upper < pooled.prediction_upper
    with pytest.raises(EstimationError, match="two sites"):
        metrics.random_effects([1.0], [0.1])


def test_the_lower_limits_of_the_distances_leave_zero_together():
    rng, verdicts = np.random.default_rng(1), set()
    for _ in range(40):
        lp = rng.normal(-1, 1, 500)
        event = rng.logistic(size=500) < 1.35 * lp + 0.3
        found = metrics.calibration_curve(None, event, 1 / (1 + np.exp(-lp))).distances()
        distances = found.ici, found.e50, found.e90
        assert all(0 <= d.lower < d.estimate for d in distances)
        verdicts.add(tuple(d.lower > 0 for d in distances))
    assert verdicts == {(True, True, True), (False, False, False)}


def test_a_curve_shared_with_another_baseline_is_the_model_s_own():
    frame = every_study.people().sort_values("time")
    outcome, lp = Outcome(frame.time.to_numpy(), frame.event.to_numpy(), 5), frame.x.to_numpy()
    shared, risks = Ranking(outcome, lp), [-np.expm1(-h * np.exp(lp)) for h in (0.1, 0.25)]
    smooth_curve(Prediction(shared, risks[0]))
    found, own = (smooth_curve(Prediction(r, risks[1])) for r in (shared, Ranking(outcome, lp)))
    assert (found.shift, own.shift) == approx((np.log(2.5), 0))
    assert found.band().upper == approx(own.band().upper)
    for name, value in vars(own.distances()).items():
        assert astuple(getattr(found.distances(), name)) == approx(astuple(value), nan_ok=True)


def test_risks_in_whole_percents_keep_their_slope():
    rng = np.random.default_rng(1)
    risk = 1 / (1 + np.exp(-rng.normal(-3.5, 1.2, 50_000)))
    event = rng.random(len(risk)) < risk
    assert (risk.round(2) == 0).mean() > 0.05
    exact, rounded = (metrics.calibration_slope(None, event, r) for r in (risk, risk.round(2)))
    assert rounded.estimate == approx(exact.estimate, abs=0.03)
