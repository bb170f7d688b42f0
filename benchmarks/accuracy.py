"""The level and power of the tests, and the coverage of the intervals, in synthetic cohorts.

    python benchmarks/accuracy.py [FAMILY ...] [--replicates N] [--write [FILE]]

Prints each family's range, what falls outside its target, and the power. `--write` replaces the
rows of these families, and no others, in docs/accuracy.csv or in another copy of that file.
"""

import argparse
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from recalsim.cohorts import Cohort, Imputed
from recalsim.cohorts.imputation import Chained
from recalsim.errors import EstimationError
from recalsim.evaluation import KFold, Scoring, bootstrap, evaluate
from recalsim.evaluation.pooling import pool_scores
from recalsim.expressions import Expression
from recalsim.fitting import fit_cox
from recalsim.fitting.selective import cuts, given_cut
from recalsim.methods.learners import Learner
from recalsim.methods.method import Fixed, Training, model_from
from recalsim.methods.selection import Selected
from recalsim.methods.settings import MethodSettings, Selection
from recalsim.methods.updating import UPDATES, Update
from recalsim.metrics import (
    MEASURES,
    Options,
    Outcome,
    Prediction,
    Ranking,
    random_effects,
)
from recalsim.metrics.calibration import gnd, observed_and_expected
from recalsim.metrics.concordance import concordance
from recalsim.metrics.curve import smooth_curve
from recalsim.metrics.estimate import Z
from recalsim.models import Terms
from recalsim.simulation import Runner

TABLE = Path(__file__).parent.parent / "docs" / "accuracy.csv"
COLUMNS = ["family", "setting", "measure", "kind", "rate", "mcse", "replicates"]
TARGETS = {"level": (3.5, 6.5), "coverage": (93.0, 97.0)}
TRUTH_ROWS = 2_000_000
NEW_PEOPLE, SAMPLES, IMPUTATIONS = 30_000, 50, 20
POOLED = ["oe", "intercept", "slope", "ici", "gnd", "hosmer_lemeshow", "spiegelhalter"]
POOLED += ["concordance", "auc", "brier", "net_benefit"]
OPTIONS = Options(threshold=0.2, risk_categories=(0.1, 0.3))
KNOWN = {"oe_ratio": 1, "calibration_slope": 1, "calibration_intercept": 0}
KNOWN |= dict.fromkeys(["ici", "e50", "e90"], 0)
TESTS = {"gnd_directed_p": "level", "hl_adjusted_p": "level", "spiegelhalter_p": "level"}
TESTS |= dict.fromkeys(["gnd_p", "gnd_loglog_p", "hl_p"], "other level")
SPREAD = 0.6 * np.sqrt(2)  # of the linear predictor
RISES, FALLS = 0.35, -0.45
ERRORS = {
    "hazard 0.8 times": lambda lp: lp + np.log(0.8),
    "hazard 1.25 times": lambda lp: lp + np.log(1.25),
    "slope 0.75": lambda lp: 0.75 * lp + 0.15,
    "slope 1.25": lambda lp: 1.25 * lp - 0.15,
    "curved": lambda lp: lp + 0.2 * (lp**2 - 1.5 * SPREAD**2),
}


@dataclass(frozen=True)
class Setting:
    kind: str
    n: int
    loss: float = 0.0
    """The share of those at the mean predictor who would be lost early, had they no event."""
    trend: float = 0.0
    """The log hazard ratio of leaving, per SD of the linear predictor."""
    hazard: float = 0.2
    censoring: str = "risk"
    rows: int = 1
    """The mean number of a person's rows, of which there are `n` in all."""
    periods: int = 0
    """To the horizon, if only the period of each event is known."""

    def streams(self, replicates, first=1):
        key = self.n, round(100 * self.loss), len(self.kind), round(100 * (1 + self.trend))
        return (np.random.default_rng([first + k, *key]) for k in range(replicates))

    @property
    def label(self):
        parts = [self.kind, f"{self.n} people" if self.rows == 1 else f"{self.n} rows"]
        parts += [f"{self.loss:.0%} lost"] * bool(self.loss)
        parts += [f"loss {'rises' if self.trend > 0 else 'falls'} with risk"] * bool(self.trend)
        parts += [f"{self.periods} periods"] * bool(self.periods)
        return ", ".join(parts + [f"hazard {self.hazard}"] * (self.hazard != 0.2))


def grid(losses, trends=(0.0,), sizes=(500, 5000), **rest):
    return [
        Setting(*cell, **rest) for cell in product(["censored", "competing"], sizes, losses, trends)
    ]


BINARY = [Setting("binary", 500), Setting("binary", 5000)]


def three_models(setting, a, b, c):
    scores = np.array([0.6 * (a + b), 0.9 * a + 0.3 * b, 0.3 * a + 0.9 * b])
    scores += np.log(setting.hazard)
    if setting.kind == "binary":
        return expit(scores)
    hazards, rival = np.exp(scores), 0.2 * np.exp(0.4 * c) * (setting.kind == "competing")
    return hazards / (hazards + rival) * -np.expm1(-hazards - rival)


def draw(setting, rng, error=None):
    """A cohort; the risks of its true model and of two equally wrong ones; and its predictors.

    `error` turns the first model's linear predictor into the true one.
    """
    n = setting.n
    people = n // setting.rows if setting.rows > 1 else 0
    person, size = rng.integers(people, size=n) if people else None, n + people

    def shared(draws):
        """A row takes each random number from its person with a chance of 0.8."""
        if person is None:
            return draws
        return np.where(rng.random(n) < 0.8, draws[..., n + person], draws[..., :n])

    a, b, c = x = shared(rng.normal(size=(3, size)))
    lp, risks = 0.6 * (a + b), three_models(setting, *x)
    true = (error(lp) if error else lp) + np.log(setting.hazard)
    if setting.kind == "binary":
        return Outcome(None, shared(rng.random(size)) < expit(true), None, None, person), risks, x.T
    rival = 0.2 * np.exp(0.4 * c) if setting.kind == "competing" else 0.0
    hazard = np.exp(true)
    first = shared(rng.exponential(size=size)) / (hazard + rival)
    cause = np.where(shared(rng.random(size)) * (hazard + rival) < hazard, 1, 2)
    leaving = -np.log1p(-setting.loss) * np.exp(setting.trend * lp / SPREAD)
    leaves = np.minimum(shared(rng.exponential(size=size)) / np.maximum(leaving, 1e-12), 1.0)
    if periods := setting.periods:
        first, leaves = np.ceil(first * periods) / periods, np.floor(leaves * periods) / periods
    time = np.minimum(first, leaves)
    order = time.argsort()
    event, person = (cause * (first <= leaves))[order], None if person is None else person[order]
    return Outcome(time[order], event, 1.0, None, person), risks[:, order], x.T[order]


def predictions(outcome, *risks, estimated=0, censoring="risk"):
    """Models that share one model of censoring."""
    outcome = outcome.given(*risks) if censoring == "risk" else outcome
    return [Prediction(Ranking(outcome, risk), risk, None, estimated) for risk in risks]


def calibration_tests(prediction):
    test = gnd(prediction)
    forms = {"gnd_directed_p": test.directed, "gnd_loglog_p": test.loglog, "gnd_p": test}
    return {name: form.pvalue for name, form in forms.items()}


def score(outcome, risks, censoring="risk"):
    """Every estimate by name, and the p-value of every test whose null hypothesis holds."""
    (alone,) = predictions(outcome, risks[0], censoring=censoring)
    true, wrong, twin = predictions(outcome, *risks, censoring=censoring)
    estimates, pvalues = {}, {}

    def add(scores, note):
        estimates.update({f"{key} ({note})": value for key, value in scores.items()})

    for name, measure in MEASURES.items():
        if outcome.kind not in measure.supports or measure.needs - {"pair"}:
            continue
        with suppress(EstimationError):  # a failure shows as a replicate fewer
            if measure.score:
                estimates |= measure.score(alone, OPTIONS)
            if name == "gnd":
                pvalues |= calibration_tests(alone)
            if name in ("slope", "ici"):
                add(measure.score(wrong, OPTIONS), "wrong model")
            if name in ("oe", "intercept", "auc", "brier"):
                add(measure.score(true, OPTIONS), "one of three models")
            if measure.compare:
                estimates |= measure.compare(true, wrong, OPTIONS)
                if any(name.endswith("_p") for name in measure.comparisons):
                    equals = measure.compare(twin, wrong, OPTIONS)
                    pvalues |= {k: v.estimate for k, v in equals.items() if k.endswith("_p")}
    pvalues |= {name: estimates[name].estimate for name in TESTS if name in estimates}
    return estimates, pvalues, alone


@cache
def uncensored(kind, rows):
    estimates = score(*draw(Setting(kind, rows), np.random.default_rng(0))[:2])[0]
    return {
        name: value.estimate if "wrong" in name else KNOWN.get(name.split()[0], value.estimate)
        for name, value in estimates.items()
    }


def true_values(setting, rows):
    """Those of a large cohort with nobody lost. Harrell's C depends on the loss by definition."""
    truth = uncensored(setting.kind, rows)
    if not setting.loss:
        return truth
    outcome, risks, _ = draw(replace(setting, n=rows, rows=1), np.random.default_rng(0))
    true, wrong = (concordance(Ranking(outcome, risk)) for risk in risks[:2])
    truth = truth | {"harrell_c": true, "delta_harrell_c": true - wrong}
    if setting.periods:  # events of one period are not compared, which raises Uno's C
        outcome, risks, _ = draw(replace(setting, n=rows, loss=0), np.random.default_rng(0))
        true, wrong = (concordance(Ranking(outcome, risk), uno=True) for risk in risks[:2])
        truth |= {"uno_c": true, "delta_uno_c": true - wrong}
    return truth


def pointwise(true):
    """Whether the curve's band, and the limits of the outer tenths, hold the true risk."""
    with suppress(EstimationError):
        band = smooth_curve(true).band(3)
        inside = (band.lower <= band.predicted) & (band.predicted <= band.upper)
        places = ["band at the 1st centile", "band in the middle", "band at the 99th centile"]
        yield from zip(places, inside, strict=True)
    groups = true.table(min_events=0)
    for place, group in [("lowest", groups[0]), ("highest", groups[-1])]:
        if group.followed:  # a row without limits counts as a miss
            limits = group.observed.lower, group.observed.upper
            yield f"risk in the {place} tenth", limits[0] <= group.mean_risk <= limits[1]


def simulate(setting, replicates, truth_rows=TRUTH_ROWS):
    """Each replicate's rejections and coverings, by measure and kind, for fixed models."""
    truth, flags = true_values(setting, truth_rows), defaultdict(list)
    for rng in setting.streams(replicates):
        estimates, pvalues, true = score(*draw(setting, rng)[:2], setting.censoring)
        for name, pvalue in pvalues.items():
            flags[name, TESTS.get(name, "level")].append(pvalue < 0.05)
        for name, value in estimates.items():
            if np.isfinite(value.lower):
                flags[name, "coverage"].append(value.lower <= truth[name] <= value.upper)
        for name, inside in pointwise(true):
            flags[name, "coverage"].append(inside)
    return flags


def fitted(outcome, x, update, folds):
    """Risks after an update by Cox regression: on everyone, or on the folds that leave one out."""
    lp, fold = 0.6 * (x[:, 0] + x[:, 1]), (1e6 * x[:, 2]).astype(int) % folds
    columns, risk = x if update == "refit" else lp[:, None], np.empty(outcome.n)
    for k in range(folds):
        rows = (fold != k) | (folds == 1)
        fit = fit_cox(columns[rows], outcome.time[rows], outcome.cases[rows])
        beta = np.ones(1) if update == "baseline" else fit.coefficients
        hazard = fit.likelihood.baseline(beta)[1][-1] * np.exp((columns - fit.means) @ beta)
        risk[fold == k] = -np.expm1(-hazard[fold == k])
    return risk


def rejections(setting, replicates, error=None, update=None, folds=1, estimated=0):
    """Each replicate's verdict by each form of the GND test."""
    flags = defaultdict(list)
    for rng in setting.streams(replicates):
        with suppress(EstimationError):
            outcome, risks, x = draw(setting, rng, error)
            risk = fitted(outcome, x, update, folds) if update else risks[0]
            (prediction,) = predictions(outcome, risk, estimated=estimated)
            for name, pvalue in calibration_tests(prediction).items():
                flags[name, "power" if error else TESTS[name]].append(pvalue < 0.05)
    return flags


def pooling(sizes, tau, replicates):
    """Coverage of pooled O/E, where each site's true log O/E is normal with this spread."""
    sites, flags = len(sizes), defaultdict(list)
    for replicate in range(1, replicates + 1):
        rng = np.random.default_rng([replicate, sites, round(100 * tau)])
        *truths, new = np.exp(rng.normal(0, tau, sites + 1))
        cohorts = [draw(Setting("censored", n, 0.6), rng) for n in sizes]
        ratios = [observed_and_expected(*predictions(o, risks[0])).ratio for o, risks, _ in cohorts]
        estimates, errors = np.array([(r.estimate, r.se) for r in ratios]).T * truths
        fit = random_effects(estimates, errors, scale="log")
        flags["oe_ratio", "coverage"].append(fit.mean.lower <= 1 <= fit.mean.upper)
        inside = fit.prediction_lower <= new <= fit.prediction_upper
        flags["oe_ratio_new_site", "coverage"].append(inside)
    return flags


def imputed(setting, replicates, truth_rows=TRUTH_ROWS):
    """The second predictor is missing in 40%, more often where the first is high."""
    truth, flags = true_values(setting, truth_rows), defaultdict(list)
    measures = [MEASURES[name] for name in POOLED if setting.kind in MEASURES[name].supports]
    about = {n: q for m in measures for n, q in {**m.outputs, **m.comparisons}.items()}
    for rng in setting.streams(replicates):
        outcome, _, x = draw(setting, rng)
        x[rng.random(setting.n) < expit(0.5 * x[:, 0] - 0.43), 1] = np.nan
        cohort = Cohort(dict(zip("abc", x.T, strict=True)), outcome.time, outcome.event)
        each = []
        for _ in range(IMPUTATIONS):
            risks = three_models(setting, **Chained(tuple("abc")).draw(cohort, rng).columns)
            (true,), pair = predictions(outcome, risks[0]), predictions(outcome, *risks[:2])
            each.append({})
            for measure in measures:
                with suppress(EstimationError):
                    each[-1] |= measure.score(true, OPTIONS)
                    each[-1] |= measure.compare(*pair, OPTIONS) if measure.compare else {}
        for name, value in pool_scores(each, about).items():
            if name in TESTS:
                flags[name, TESTS[name]].append(value.estimate < 0.05)
            elif np.isfinite(value.lower):
                flags[name, "coverage"].append(value.lower <= truth[name] <= value.upper)
    return flags


@dataclass(frozen=True)
class Study:
    """People with independent normal predictors, to whom models are fitted."""

    kind: str
    n: int
    effects: tuple[float, ...]
    missing: float = 0.0
    """Of the second predictor, which is imputed once in each sample."""

    @property
    def horizon(self):
        return None if self.kind == "binary" else 1.0

    @property
    def terms(self):
        return [Expression.column(f"x{i}") for i in range(len(self.effects))]

    @property
    def label(self):
        effects = " ".join(f"{effect:g}" for effect in self.effects if effect) or "none"
        label = f"{self.kind}, {self.n} people, {len(self.effects)} terms, effects {effects}"
        return label + f", {self.missing:.0%} imputed once" * bool(self.missing)

    def draw(self, rng, n=None):
        x = rng.normal(size=(len(self.effects), n := n or self.n))
        lp, columns = np.array(self.effects) @ x, {f"x{i}": row for i, row in enumerate(x)}
        x[1, rng.random(n) < self.missing] = np.nan
        if self.kind == "binary":
            return Cohort(columns, None, (rng.random(n) < expit(lp - 1.4)).astype(int))
        first = rng.exponential(size=n) / (0.2 * np.exp(lp))
        leaves = np.minimum(rng.exponential(size=n) / -np.log(0.7), 1.0)
        return Cohort(columns, np.minimum(first, leaves), (first <= leaves).astype(int)).by_time()

    def cohorts(self, replicates):
        """Each cohort, with many new people whose gaps are filled as its own were."""
        others = [self.draw(np.random.default_rng([0, k]), NEW_PEOPLE) for k in range(10)]
        for k in range(replicates):
            rng = np.random.default_rng([k + 1, self.n, len(self.label)])
            cohort, new = self.draw(rng), others[k % len(others)]
            data = Imputed.whole(cohort)
            if self.missing:
                fill = (imputer := Chained(tuple(cohort.columns))).learn(cohort, rng)
                data, new = (
                    Imputed(cohort, [fill.apply(cohort, rng)], imputer),
                    fill.apply(new, rng),
                )
            yield k, data, Imputed.whole(new)

    def scoring(self, names, pairs=()):
        """With intervals, and without."""
        measures = {name: MEASURES[name] for name in names if self.kind in MEASURES[name].supports}
        options = [replace(OPTIONS, intervals=intervals) for intervals in (True, False)]
        return [Scoring(self.horizon, measures, one, pairs) for one in options]

    def regression(self, selection="none"):
        form = "logistic" if self.kind == "binary" else "cox"
        terms = Terms.learn(self.terms, self.draw(np.random.default_rng(0)).columns)
        return Selected(form, self.terms, Selection(method=selection), frozenset(), {}, terms)


def corrected(study, replicates, selection="none"):
    """Whether the limits of each corrected measure hold the fitted model's value in new people."""
    scoring, points = study.scoring(["auc", "concordance", "slope", "brier"])
    method, flags = study.regression(selection), defaultdict(list)
    for k, data, new in study.cohorts(replicates):
        fit = {"": Fixed(model_from(method, Training(data.completed[0], study.horizon)), 2)}
        own, truth = evaluate(data, fit, scoring), evaluate(new, fit, points).of("")
        experiment = bootstrap.Bootstrap(data, {"": method}, points).experiment({}, "", "", k)
        (samples,) = (runner := Runner(1)).simulate([experiment], SAMPLES, k).parts
        for row in bootstrap.corrected(own.predictions[""], own.of(""), points, samples):
            if np.isfinite(row.get("lower", np.nan)):
                true = truth[row["measure"]].estimate
                flags[row["measure"], "coverage"].append(row["lower"] <= true <= row["upper"])
        del runner  # and with it the samples' folder
    return flags


def selected(study, replicates, selection):
    """Whether the limits of the terms that are kept hold their effects, with and without one."""
    method, flags = study.regression(), defaultdict(list)
    method, effects = replace(method, selection=selection), np.array(study.effects)
    for k in range(replicates):
        cohort = study.draw(np.random.default_rng([k + 1, study.n, len(study.label)]))
        built = method.build(Training(cohort, study.horizon))
        fit, least = built.fit, cuts(built.search, built.chosen, built.fit, selection.level)
        each = zip(fit.coefficients, fit.se, least, effects[sorted(built.chosen)], strict=True)
        for log, se, cut, effect in each:
            z, true = abs(log) / se, np.sign(log) * effect / se
            name = f"coefficient of {effect:g}"
            flags[name, "coverage"].append(given_cut(z, cut)[0] <= true <= z + Z)
            flags[f"{name}, ignoring selection", "other coverage"].append(abs(z - true) <= Z)
    return flags


def learners(study, method, first, second):
    """Logistic regression on the terms at the places `first`, and `method` on the `second`."""
    each = [("logistic", first), (method, second)]
    terms = Terms.learn(study.terms, study.draw(np.random.default_rng(0)).columns)
    return [Learner(MethodSettings(method=m), terms.select(at)) for m, at in each], None


def remedies(study, first, second):
    """Two updates of a model from people in whom the first two effects are 0.8 and 0.4."""
    home = replace(study, effects=(0.8, 0.4, *study.effects[2:]), missing=0.0)
    people = home.draw(np.random.default_rng(0), NEW_PEOPLE)
    source = Fixed(model_from(home.regression(), Training(people, study.horizon)))
    return [Update(source, UPDATES[name]) for name in (first, second)], source


def cross_validated(study, replicates, pair, *arguments, equal=False):
    """Whether limits hold the values, in new people, of the models fitted to the whole cohort.

    Methods that are `equal` do as well as each other on average.
    """
    methods, anchor = pair(study, *arguments)
    methods, flags = dict(zip(["old", "new"], methods, strict=True)), defaultdict(list)
    names = ["auc", "concordance", "brier", "net_benefit", "idi", "nri", "slope", "oe"]
    scoring, points = study.scoring(names, [("new", "old")])
    for k, data, new in study.cohorts(replicates):
        found = evaluate(data, methods, scoring, KFold(10, anchor=anchor), seed=k)
        training = Training(data.completed[0], study.horizon)
        fits = {name: Fixed(model_from(method, training)) for name, method in methods.items()}
        truth = evaluate(new, fits, points)
        for labels in [labels for labels in found.estimates if labels.model == "new"]:
            for name, value in found.estimates[labels].items():
                if name.endswith("_p") and equal:
                    flags[name, "level"].append(value.estimate < 0.05)
                elif value.se > 0 and not name.endswith(("events", "treat_all", "observed")):
                    true = truth.estimates[labels][name].estimate
                    flags[name, "coverage"].append(value.lower <= true <= value.upper)
    return flags


def fixed_models(settings):
    return lambda replicates: ((s.label, simulate(s, replicates)) for s in settings)


def sparse(replicates):
    for kind, (n, hazard) in product(["censored", "competing", "binary"], SPARSE):
        setting = Setting(kind, n, 0.3 * (kind != "binary"), hazard=hazard)
        yield setting.label, rejections(setting, replicates)


def updates(folds):
    def family(replicates):
        for setting, (update, estimated) in product(UPDATED, ESTIMATED.items()):
            flags = rejections(setting, replicates, None, update, folds, estimated)
            yield f"{update}, {setting.label}", flags

    return family


def power(replicates):
    for setting, (name, error) in product(POWERED, ERRORS.items()):
        yield f"{name}, {setting.label}", rejections(setting, replicates, error)


def sites(replicates):
    for count, tau in product([5, 15], [0.1, 0.3]):
        yield f"{count} sites, SD {tau} in log O/E", pooling([1000] * count, tau, replicates)
    for tau in (0.1, 0.3):
        label = f"2 sites of 10,000 and 10 of 200, SD {tau} in log O/E"
        yield label, pooling([10_000] * 2 + [200] * 10, tau, replicates)


def imputations(replicates):
    return ((setting.label, imputed(setting, replicates)) for setting in GAPPED)


def corrections(replicates):
    for study, selection in CORRECTED:
        label = study.label + f", {selection}" * (selection != "none")
        yield label, corrected(study, replicates, selection)


def selections(replicates):
    for study, (name, selection) in product(SELECTED, RULES.items()):
        yield f"{name}: {study.label}", selected(study, replicates, selection)


def comparisons(replicates):
    for name, (study, *arguments, keys) in COMPARED.items():
        yield f"{name}: {study.label}", cross_validated(study, replicates, *arguments, **keys)


TEN, WEAK = (0.6, 0.6, *[0.0] * 8), (0.3, 0.3, *[0.0] * 8)
GAPPED = [Setting("binary", 500), Setting("censored", 1000, 0.3), Setting("competing", 500, 0.3)]
CORRECTED = [
    (Study("censored", 250, TEN), "none"),
    (Study("binary", 250, TEN), "none"),
    (Study("binary", 250, TEN, 0.4), "none"),
    (Study("binary", 250, (0.5, 0.4, 0.3, 0.2, 0.0, 0.0)), "stepwise"),
    (Study("binary", 250, WEAK), "none"),
    (Study("binary", 1000, TEN), "none"),
]
SELECTED = [Study(kind, 500, (0.6, 0.3, 0.15, 0, 0, 0, 0, 0)) for kind in ("binary", "censored")]
RULES = {
    "lowest AIC": Selection(method="all_subsets"),
    "forward at 5%": Selection(method="stepwise", direction="forward", level=0.05),
}
_NESTED = learners, "logistic", range(2), range(10), {}
_EQUAL = learners, "logistic", range(0, 10, 2), range(1, 10, 2), {"equal": True}
COMPARED = {
    "eight useless terms added": (Study("binary", 500, TEN), *_NESTED),
    "the same, in few people": (Study("censored", 250, TEN), *_NESTED),
    "two equal sets of five terms": (Study("binary", 500, WEAK), *_EQUAL),
    "a second term added": (
        Study("binary", 500, TEN[:3], 0.4),
        learners,
        "logistic",
        [0],
        [0, 1],
        {},
    ),
    "REFIT against BASELINE": (Study("censored", 500, TEN), remedies, "baseline", "refit", {}),
}
SPARSE = [(150, 0.2), (1000, 0.02), (3000, 0.015)]
POWERED = [Setting("censored", 3000, 0.3, hazard=0.06), Setting("censored", 600, 0.3)]
UPDATED = [*POWERED, *(Setting("censored", 2000, 0.6, trend) for trend in (RISES, FALLS))]
UPDATED += [Setting("censored", 2000, 0.85)]
ESTIMATED = {"baseline": 1, "slope": 2, "refit": 2}
FAMILIES = {
    "random loss": fixed_models(grid([0.1, 0.6])),
    "binary": fixed_models(BINARY),
    "loss by risk": fixed_models(grid([0.6], [RISES, FALLS])),
    "85% lost": fixed_models(grid([0.85])),
    "85% lost, by risk": fixed_models(grid([0.85], [RISES, FALLS], [5000])),
    "taken as independent": fixed_models(grid([0.6, 0.85], censoring="independent")),
    "repeated rows": fixed_models(
        [Setting("binary", 1500, rows=3), *grid([0.3], sizes=[1500], rows=3)]
    ),
    "whole periods": fixed_models(
        [s for p in (2, 5) for s in grid([0.3], sizes=[1500], periods=p)]
    ),
    "gnd, few events": sparse,
    "gnd, fitted": updates(1),
    "gnd, cross-validated": updates(5),
    "gnd, power": power,
    "sites": sites,
    "40% imputed": imputations,
    "selected": selections,
    "corrected": corrections,
    "cross-validated": comparisons,
}
FEWER = dict.fromkeys(["40% imputed", "corrected", "cross-validated"], 1000)
"""The replicates of the families that fit or impute many times in each."""


def rates(family, replicates):
    """In percent, with the Monte Carlo error and the number of replicates that gave a result."""
    rows = []
    for setting, results in FAMILIES[family](replicates):
        for key, flags in results.items():
            rate, error = 100 * np.mean(flags), 100 * np.std(flags) / np.sqrt(len(flags))
            rows.append([family, setting, *key, f"{rate:.1f}", f"{error:.2f}", str(len(flags))])
    return pd.DataFrame(rows, columns=COLUMNS)


def write(rows, path):
    """Put these rows in place of their families' old ones, and leave all others as they are."""
    if path.exists():
        old = pd.read_csv(path, dtype=str, keep_default_na=False)
        rows = pd.concat([old[~old.family.isin(rows.family)], rows])
    rows.sort_values("family", kind="stable").to_csv(path, index=False, lineterminator="\n")


def describe(rows):
    rows = rows.astype({"rate": float})
    for (family, kind), part in rows.groupby(["family", "kind"], sort=False):
        print(f"{family}, {kind}: {part.rate.min()} to {part.rate.max()} in {len(part)} rows")
        if kind == "power":
            print(part.pivot_table("rate", "setting", "measure", sort=False).to_string())
        if kind in TARGETS and len(missed := part[~part.rate.between(*TARGETS[kind])]):
            print(missed[["setting", "measure", "rate"]].to_string(index=False, header=False))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help="all of them by default")
    parser.add_argument("--replicates", type=int, help="4,000 by default; for some, 1,000")
    parser.add_argument("--write", nargs="?", type=Path, const=TABLE, metavar="FILE")
    arguments = parser.parse_args()
    if unknown := set(arguments.families) - set(FAMILIES):
        parser.error(f"no such family: {sorted(unknown)}. Choose from {list(FAMILIES)}.")
    for family in arguments.families or FAMILIES:
        describe(found := rates(family, arguments.replicates or FEWER.get(family, 4000)))
        if arguments.write:
            write(found, arguments.write)
