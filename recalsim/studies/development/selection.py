"""Which terms were chosen and how, their coefficients, and the best model of each size."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from itertools import pairwise, product

import numpy as np
import pandas as pd
from scipy.special import stdtr

from recalsim import words
from recalsim.arrays import Floats
from recalsim.cohorts import COMPETING
from recalsim.errors import EstimationError, InputError
from recalsim.evaluation import Evaluation, Scoring, evaluate
from recalsim.evaluation.bootstrap import chosen_shares
from recalsim.evaluation.evaluation import Row
from recalsim.exhibits.measures import label, ranking_of
from recalsim.exhibits.models import TIES
from recalsim.fitting import CoxFit, Fit
from recalsim.fitting.rubin import pooled_fit
from recalsim.fitting.selective import cuts, given_cut
from recalsim.fitting.subsets import Trial, likelihood_ratio
from recalsim.fitting.weibull import WeibullFit
from recalsim.methods.method import PENALTY_FOLDS, Fixed
from recalsim.metrics import MEASURES
from recalsim.metrics.pooling import pool
from recalsim.models import Competing, RiskModel
from recalsim.report import Exhibits, Figure, Report, Table, drawing, figures
from recalsim.report.layouts import stacked
from recalsim.report.numbers import interval, listing, number, percent
from recalsim.studies.development.score import Development
from recalsim.words import terms as worded

_MOST_SIZED_TERMS = 10
"""Past this, the best model of each size is found only if all subsets were asked for."""
HEADINGS = {
    name: name.title() for name in ("cause", "term", "column", "coefficient", "mean", "step")
}
HEADINGS |= {"se": "SE", "chi2": "χ²", "aic": "AIC"}
HEADINGS |= {"missing_information": "Share of variance from gaps"}


def _model(work: Development) -> str:
    form = work.plan.form
    return f"{form if form == 'logistic' else form.title().replace('_', '-')} model"


def fitting_method(work: Development) -> str:
    scenario, selection = work.scenario, work.scenario.selection
    fitted = f"The score is a {_model(work)}"
    if isinstance(fit := work.built.fit, CoxFit):
        fitted += f", with {TIES[fit.likelihood.ties]}"
    elif isinstance(fit, WeibullFit) and fit.likelihood.since is not None:
        fitted += ", with each event somewhere in the period that ends at its time"
    fitted += f" and a baseline for each {words.column(scenario.strata)}" if scenario.strata else ""
    tests = "pooled Wald" if work.trainings[1:] else "likelihood-ratio"
    rule = f"{tests} tests at {selection.level:g}" if selection.level else "AIC"
    tried = "ranked by pooled Wald statistics" if work.trainings[1:] else "fitted"
    chosen = {
        "all_subsets": f" Every subset was {tried}, and that with the lowest AIC was kept.",
        "stepwise": f" Selection went {selection.direction} by {rule}, and could drop and add.",
    }.get(selection.method, "")
    kept = f" Always kept: {listing(worded(scenario.keep), 30)}." * bool(scenario.keep)
    candidates = listing(worded(scenario.terms), 30)
    return f"{fitted}. The candidates were {candidates}.{chosen}{kept}"


def add_selection(report: Report, work: Development) -> None:
    built, selection = work.built, work.scenario.selection
    chosen = worded(work.named(built.chosen))
    dropped = worded(work.named(built.search.everything - built.chosen))
    fitted = f"A {_model(work)} was fitted to {work.plan.people.size_and_loss}"
    if not selection.drops:
        shrunk = ""
        if selection.method == "ridge":
            shrunk = f" {_add_lasso(report, work)} shrank the coefficients."
        elif selection.method == "uniform":
            factor = number(built.penalty or 0, 3)
            shrunk = f" Uniform shrinkage multiplied the coefficients by 1 − df / χ² = {factor}."
        report.findings.insert(0, f"{fitted}, with {listing(chosen + dropped, 12)}.{shrunk}")
        return
    how = {"all_subsets": _add_subsets, "stepwise": _add_steps, "lasso": _add_lasso}
    rule = how[selection.method](report, work)
    left = f", and left out {listing(dropped)}" if dropped and chosen else ""
    report.findings.insert(0, f"{fitted}. {rule} chose {listing(chosen, 12) or 'no term'}{left}.")
    if work.replicates:
        table = pd.DataFrame({"term": [term.text for term in work.scenario.terms]})
        table["chosen"] = table.index.isin(built.chosen)
        table["share_of_resamples"] = chosen_shares(work.replicates)
        note = "A term that comes and goes between bootstrap samples is weakly supported."
        title = "How often each term is chosen"
        report.exhibits.append(Table("stability", title, table, note, _stability_layout))


def _stability_layout(table: pd.DataFrame) -> pd.DataFrame:
    shares = [percent(share, 0) for share in table["share_of_resamples"]]
    return pd.DataFrame({"Term": table["term"], "Chosen": table["chosen"], "In resamples": shares})


def _add_subsets(report: Report, work: Development) -> str:
    trials, scenario = work.built.trials, work.scenario
    rows = [
        (" + ".join(work.named(t.terms)) or "none", len(t.terms), t.df, t.loglik, t.aic)
        for t in trials
    ]
    table = pd.DataFrame(rows, columns=["terms", "size", "df", "loglik", "aic"])
    table["delta_aic"] = table["aic"] - trials[0].aic
    places = [scenario.terms.index(term) for term in scenario.highlight] or _strongest(work)
    has = {scenario.terms[p].text: [p in trial.terms for trial in trials] for p in places}
    draw = drawing(lambda: figures.terms.all_subsets, table, pd.DataFrame(has, table.index))
    report.exhibits += [
        Figure("subsets", f"The AIC of all {len(trials):,} models", draw),
        Table("subsets", "Every model, the best first", table, appendix=True),
    ]
    return f"The lowest AIC of {len(trials):,} subsets"


def _strongest(work: Development) -> list[int]:
    """The term whose best model without it is the worst."""
    trials, search = work.built.trials, work.built.search

    def without(place: int) -> float:
        return next(trial.aic for trial in trials if place not in trial.terms)

    free = [p for p in sorted(search.everything) if any(p not in t.terms for t in trials)]
    return sorted(free, key=without)[-1:]


def _add_steps(report: Report, work: Development) -> str:
    trials, level = work.built.trials, work.scenario.selection.level
    rows: list[Row] = [{"step": "start", "df": trials[0].df, "aic": trials[0].aic, "p": np.nan}]
    for before, after in pairwise(trials):
        (term,) = work.named(before.terms ^ after.terms)
        step = f"{'add' if after.df > before.df else 'drop'} {term}"
        p = likelihood_ratio(before, after).pvalue
        rows.append({"step": step, "df": after.df, "aic": after.aic, "p": p})
    report.exhibits.append(Table("steps", "Each step", pd.DataFrame(rows), layout=_steps_layout))
    return f"Stepwise selection {f'at p < {level:g}' if level else 'by AIC'}"


def _steps_layout(table: pd.DataFrame) -> pd.DataFrame:
    table = table.assign(step=worded(table["step"]))
    return table.assign(aic=[number(aic, 1) for aic in table["aic"]]).rename(columns=HEADINGS)


def _add_lasso(report: Report, work: Development) -> str:
    built, method = work.built, work.scenario.selection.method
    name = "The LASSO" if method == "lasso" else "Ridge regression"
    within = work.scenario.selection.penalty == "one_se"
    rule = ": the largest within a standard error of the best" * within
    report.methods.append(
        f"{name} penalises each standardised column, dummies included, and no intercept, scale "
        "or shape."
        + f" Its penalty comes from {PENALTY_FOLDS}-fold cross-validation{rule}."
        * bool(built.path)
    )
    if (path := built.path) and built.penalty is not None:
        names, x, weights = built.terms.names, work.cohort.matrix(built.terms), work.cohort.weights
        spread = np.sqrt(np.average((x - np.average(x, 0, weights)) ** 2, 0, weights))
        coefficients = path.parameters[:, : len(names)]
        deviance = pd.DataFrame({"penalty": path.penalties, "deviance": path.deviance})
        deviance = deviance.assign(se=path.se, columns=np.count_nonzero(coefficients, axis=1))
        steps = pd.DataFrame(product(path.penalties, names), columns=["penalty", "column"])
        steps["coefficient"] = coefficients.ravel()
        steps["standardised"] = (coefficients * spread).ravel()
        draw = drawing(lambda: figures.terms.lasso, deviance, steps, built.penalty)
        report.exhibits += [
            Figure(method, "The choice of penalty", draw, "Bars are one SE."),
            Table(f"{method}_deviance", "Held-out deviance by penalty", deviance, appendix=True),
            Table(f"{method}_path", "Coefficients by penalty", steps, appendix=True),
        ]
    return f"{name}, at a penalty of {number(built.penalty or 0)},"


def _coefficients(work: Development) -> pd.DataFrame:
    built, selection = work.built, work.scenario.selection
    fits = [] if selection.shrinks else work.fits(built.own.terms, form=work.plan.form)
    own = _of_cause(built.own, fits)
    if fits and selection.drops:
        _allow_for_choice(own, cuts(built.search, built.chosen, pooled_fit(fits), selection.level))
    if not isinstance(work.built.model, Competing):
        return own
    other, fits = work.built.model.competing, []
    if other.coefficients.any():
        with suppress(EstimationError):  # in some imputation
            fits = work.fits(other.terms, COMPETING)
    return stacked({"event": own, "competing": _of_cause(other, fits)}, "cause")


def _allow_for_choice(table: pd.DataFrame, least: Floats) -> None:
    columns = ["lower", "upper", "p"]
    numbers = table[["coefficient", "se", *columns]].to_numpy(copy=True)
    for row in np.flatnonzero(least):
        log, se, lower, upper, plain = numbers[row]
        limit, p = given_cut(z := abs(log) / se, min(least[row], z))
        with np.errstate(over="ignore"):
            ends = lower, upper, np.exp(np.sign(log) * limit * se)
        numbers[row, 2:] = min(ends), max(ends), max(p, plain)
    table[columns] = numbers[:, 2:]


def _of_cause(model: RiskModel, fits: Sequence[Fit]) -> pd.DataFrame:
    """`fits` give the errors: by Rubin's rules, if there are several."""
    logs, numbers = model.coefficients, ["se", "df", "lower", "upper", "missing_information"]
    each = zip(*(np.transpose([f.coefficients, f.se]) for f in fits), strict=True)
    pooled = pd.DataFrame([asdict(pool(*np.transpose(column))) for column in each])
    pooled = pooled.reindex(index=range(len(logs)), columns=numbers).astype(float)
    table = pd.DataFrame({"term": model.terms.names, "coefficient": logs, "se": pooled["se"]})
    with np.errstate(over="ignore"):
        limits = {key: np.exp(pooled[key]) for key in ("lower", "upper")}
        table = table.assign(ratio=np.exp(logs), **limits)
    table = table.assign(p=2 * stdtr(pooled["df"], -abs(logs / pooled["se"])), mean=model.means)
    return table.join(pooled[["missing_information"] * (len(fits) > 1)])


def add_coefficients(report: Report, work: Development) -> None:
    if not work.built.chosen:
        return
    note = {
        "none": "Per unit of each column, with 95% limits.",
        **dict.fromkeys(
            ["lasso", "ridge", "uniform"],
            "Per unit of each column. Penalised coefficients have no valid limits.",
        ),
    }.get(
        work.scenario.selection.method,
        "Per unit of each column. The 95% limits and p-values allow for each term's having been "
        "strong enough to be kept. The coefficients are not shrunk.",
    )

    if any(name.endswith("'") for name in work.built.own.terms.names):
        note += " Primes mark a spline’s further columns, which cannot be read one at a time."

    layout = partial(_coefficients_layout, work.ratio)
    report.exhibits.append(Table("coefficients", "The score", _coefficients(work), note, layout))


def _coefficients_layout(heading: str, table: pd.DataFrame) -> pd.DataFrame:
    shown = table.filter(["cause", "term", "coefficient", "se"])
    shown[heading] = [
        # A ratio per mmHg is near 1, and would be rounded away.
        interval(ratio, low, high, 3 if 0 < high - low < 0.05 < low else None)
        for ratio, low, high in table[["ratio", "lower", "upper"]].to_numpy().tolist()
    ]
    shown = shown.join(table.filter(["p", "mean", "missing_information"]))
    shown = shown.round({"missing_information": 2})
    return shown.dropna(axis=1, how="all").rename(columns=HEADINGS)


def best_by_size(work: Development) -> tuple[dict[str, Trial], Evaluation]:
    """The best model of each size, and how it ranks the test cohort, both under its terms."""
    plan, built, selection = work.plan, work.built, work.scenario.selection.method
    assert plan.test is not None
    trials = built.trials if selection == "all_subsets" else []
    if selection in ("none", "stepwise") and len(built.terms.blocks) <= _MOST_SIZED_TERMS:
        with suppress(EstimationError):  # going forward, the full model need not exist
            trials = plan.method.search(work.trainings, built.terms).all_subsets()
    by_size = {len(trial.terms): trial for trial in reversed(trials) if trial.terms}
    best = {" + ".join(work.named(trial.terms)): trial for _, trial in sorted(by_size.items())}
    test, methods = plan.suited(plan.test), {}
    for name, (terms, *_) in best.items():
        model = plan.method.model(work.trainings, built.terms, terms)
        with suppress(InputError):  # a level of a dropped term that only the test cohort has
            model.score(test.completed[0].columns, work.scenario.horizon)
            methods[name] = Fixed(work.in_test(model, plan.test))
    key = "auc" if test.recorded.time is None else "concordance"
    scoring = Scoring(work.scenario.horizon, {key: MEASURES[key]}, plan.scoring.options)
    return best, evaluate(test, methods, scoring)


def size_exhibits(work: Development, best: dict[str, Trial], found: Evaluation) -> Exhibits:
    name = ranking_of(name for terms in best for name in found.of(terms))
    rows, before = [], frozenset[int]()
    for terms, trial in best.items():
        changes = [f"+ {term}" for term in work.named(trial.terms - before)]
        changes += [f"− {term}" for term in work.named(before - trial.terms)]
        step = f"{len(trial.terms)}: {' '.join(changes) if before else terms}"
        if value := found.of(terms).get(name):
            labels = {"size": len(trial.terms), "terms": terms, "step": step, "aic": trial.aic}
            rows.append(labels | {"measure": name} | asdict(value))
        before = trial.terms
    if rows:
        table, title = pd.DataFrame(rows), "The best model of each size, in the test cohort"
        marks = table.assign(subgroup=table["step"], model="Estimate and 95% limits")
        draw = drawing(
            lambda: figures.forest.forest, marks, [list(table["step"])], {name: label(name)}
        )
        note = "Each has the lowest AIC of its size. Labels give the change from the row above."
        yield Figure("forest_sizes", title, draw, note)
        yield Table("best_by_size", title, table.drop(columns="step"), appendix=True)
