"""Checks on the chosen terms: proportional hazards, and interactions."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import astuple
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from recalsim.arrays import Floats, Ints, among, ints
from recalsim.cohorts import COMPETING, Cohort
from recalsim.columns.disclosure import inner_range
from recalsim.errors import EstimationError
from recalsim.evaluation.evaluation import Row
from recalsim.exhibits.measures import p_text
from recalsim.exhibits.shape import MOST_SHAPES
from recalsim.fitting.candidates import Candidates, Regression
from recalsim.fitting.cox import baseline_hazard
from recalsim.fitting.design import independent
from recalsim.fitting.inference import (
    ChiSquared,
    TimeScale,
    chi_squared,
    nested_statistic,
    proportional_hazards_test,
)
from recalsim.fitting.newton import highest_loglik
from recalsim.metrics.estimate import LEVEL
from recalsim.metrics.pooling import pool_tests
from recalsim.models import Block, Competing, Form, Terms
from recalsim.report import Figure, Report, Table, drawing, figures
from recalsim.report.layouts import stacked
from recalsim.report.numbers import listing
from recalsim.studies.development.score import Development
from recalsim.studies.development.selection import HEADINGS
from recalsim.words import terms as worded

_MOST_INTERACTING = 12
_EXACT = "Exact score tests in an unpenalised Cox"
_TIMES = 80
_FEWEST_EVENTS = 3  # behind a point of a curve, which would otherwise show one person's event


def add_checks(report: Report, work: Development) -> None:
    checks = [("interactions", _add_interactions)]
    if work.plan.form != "logistic":
        checks.insert(0, ("proportional hazards", _add_hazards))
    for what, add in checks if work.built.chosen else []:
        try:
            add(report, work)
        except EstimationError as error:
            report.assumptions.append(f"No test of {what}: {error.cause}")


def _add_hazards(report: Report, work: Development) -> None:
    model, terms, scale = work.built.model, work.built.own.terms, work.scenario.time_scale
    subdistribution = work.plan.form == "fine_gray"
    shown = terms.select(range(min(len(terms.blocks), MOST_SHAPES)))
    curves = pd.DataFrame(_cumulative_hazards(work.trainings[0].cohort, shown))
    if len(curves) and not subdistribution:  # they are of the cause-specific hazard
        draw = drawing(lambda: figures.terms.log_cumulative_hazards, curves)
        note = (
            "Unadjusted. Curves are parallel if hazards are proportional, and straight if Weibull."
        )
        report.exhibits += [
            Figure("log_cumulative_hazard", "Log cumulative hazard against log time", draw, note),
            Table("cumulative_hazard", "Cumulative hazard by group", curves, appendix=True),
        ]
    form: Form = "fine_gray" if subdistribution else "cox"
    tables = {"event": _proportional_hazards(work.fits(terms, form=form), terms, scale)}
    if isinstance(model, Competing) and model.competing.coefficients.any():
        try:
            tables["competing"] = _proportional_hazards(work.fits(terms, COMPETING), terms, scale)
        except EstimationError as error:
            report.assumptions.append(f"No such test for the competing event: {error.cause}")
    table = stacked(tables, "cause")
    table = table if isinstance(model, Competing) else table.drop(columns="cause")
    kind = "Score tests in an unpenalised Fine-Gray" if subdistribution else _EXACT
    note = f"{kind} model of the chosen terms, over all follow-up."
    title = "Tests of proportional hazards"
    report.exhibits.append(Table("proportional_hazards", title, table, note, _hazards_layout))
    for cause, tests in tables.items():
        *each, overall = tests[tests["column"] == ""].to_dict("records")
        stem = "competing_" * (cause != "event") + "proportional_hazards"
        work.checks |= {f"{stem}_{key}": overall[key] for key in ("chi2", "df", "p")}
        if overall["p"] < LEVEL:
            drifting = listing(worded(row["term"] for row in each if row["p"] < LEVEL))
            whose = "Hazards" if cause == "event" else "The competing event’s hazards"
            report.findings.append(
                f"{whose} are not proportional ({p_text(overall['p'])})"
                + f": the effect of {drifting} changes with time" * bool(drifting)
                + ". Each hazard ratio is then an average over follow-up, so judge the score by "
                "its calibration at the horizon."
            )


def _hazards_layout(table: pd.DataFrame) -> pd.DataFrame:
    shown = table if any(table["column"]) else table.drop(columns="column")
    return shown.rename(columns=HEADINGS)


def _add_interactions(report: Report, work: Development) -> None:
    terms = work.built.own.terms
    if len(terms.blocks) > _MOST_INTERACTING:
        raise EstimationError(f"the score has more than {_MOST_INTERACTING} terms.")
    if rows := _interactions(work, terms):
        note = "Likelihood-ratio tests of each product, added alone. Holm's p allows for them all."
        title, table = "Tests of interactions", pd.DataFrame(rows)
        report.exhibits.append(Table("interactions", title, table, note, appendix=True))
        products = (f"{row['term']} * {row['with']}" for row in rows if row["holm_p"] < LEVEL)
        found = listing(worded(products))
        count = int(table["p"].notna().sum())
        tested = "one interaction" if count == 1 else f"{count} interactions"
        verdict = f"these stand out: {found}. None was added." if found else "none stands out."
        lacking = (f"{row['term']} * {row['with']}" for row in rows[count:])
        thin = f"Too few people or events allow no test of {listing(worded(lacking))}."
        said = [f"Of {tested} tested, {verdict}"] * bool(count) + [thin] * (count < len(rows))
        report.findings.append(" ".join(said))


def _pooled(tests: Sequence[ChiSquared]) -> Row:
    return dict(zip(("chi2", "df", "p"), astuple(pool_tests(tests)), strict=True))


def _proportional_hazards(fits: Sequence[Any], terms: Terms, scale: TimeScale) -> pd.DataFrame:
    """By term, then by column for a term that has several, then all together."""
    places = []
    for block in terms.blocks:
        places.append((block.text, "", block.columns))
        columns = enumerate(block.names if block.width > 1 else (), block.start)
        places += [(block.text, name, slice(j, j + 1)) for j, name in columns]
    found = (proportional_hazards_test(fit, [span for *_, span in places], scale) for fit in fits)
    tests = zip(*([*one.terms, one.overall] for one in found), strict=True)
    labels = [*(place[:2] for place in places), ("all terms", "")]
    return pd.DataFrame(
        {"term": term, "column": column, **_pooled(each)}
        for (term, column), each in zip(labels, tests, strict=True)
    )


def _cumulative_hazards(cohort: Cohort, terms: Terms) -> Iterator[Row]:
    """Nelson-Aalen in the groups of each term. Parallel curves on log scales are proportional."""
    time = cohort.time
    assert time is not None
    if not len(onsets := time[rows := (cohort.event == 1) & (time > 0)]):
        return
    first, last = inner_range(onsets, 0.01, among(cohort.person, rows))
    grid = np.geomspace(first, last, _TIMES)
    for block in terms.blocks:
        codes, labels = _groups(block, cohort)
        for code, label in enumerate(labels):
            own, event = time[codes == code], cohort.event[codes == code]
            if np.count_nonzero(event == 1) >= _FEWEST_EVENTS:
                weights = among(cohort.weights, codes == code)
                times, hazard = baseline_hazard(np.zeros(len(own)), own, event, weights=weights)
                shown = grid[(grid >= own[event == 1][_FEWEST_EVENTS - 1]) & (grid <= own[-1])]
                for at in shown:
                    value = hazard[times.searchsorted(at, "right") - 1]
                    yield {"term": block.text, "group": label, "time": at, "hazard": value}


def _groups(block: Block, cohort: Cohort) -> tuple[Ints, list[str]]:
    """Its levels, its few values, or else its thirds."""
    if len(block.parts) > 1 or len(block.levels) > 7:
        return np.zeros(0, np.int64), []
    if block.levels:
        dummies = np.array(block.values(cohort.columns))
        return ints(np.arange(1, len(block.levels)) @ dummies), list(block.levels)
    x = block.parts[0].values(cohort.columns)
    if len(values := np.unique(x)) <= 3:
        return values.searchsorted(x), [f"{value:g}" for value in values]
    cuts = np.unique(np.maximum(np.quantile(x, [1 / 3, 2 / 3], method="higher"), values[1]))
    middle = [f"{cuts[0]:.3g} to {cuts[1]:.3g}"] if len(cuts) > 1 else []
    labels = [f"below {cuts[0]:.3g}", *middle, f"{cuts[-1]:.3g} or more"]
    return cuts.searchsorted(x, side="right"), labels


def _interactions(work: Development, terms: Terms) -> list[Row]:
    """Likelihood-ratio tests of adding each pair's product, with Holm's adjustment."""
    pairs = [
        (first, second)
        for first, second in combinations(terms.blocks, 2)
        if not any({*first.inputs, *second.inputs} <= {*block.inputs} for block in terms.blocks)
    ]
    empty, each = work.empty, []
    for training in work.trainings:
        base = Candidates.of(empty, x := terms.matrix(training.columns), terms.names)
        without, centred, tests = base.fit(base.everything), base.centred.columns, []
        for first, second in pairs:
            products = [a * b for a in centred[first.columns] for b in centred[second.columns]]
            tests.append(_added(empty, x, np.column_stack(products), without))
        each.append(tests)
    rows = [
        {"term": first.text, "with": second.text, **_pooled(tests)}
        for (first, second), *tests in zip(pairs, *each, strict=True)
    ]
    rows.sort(key=lambda row: np.nan_to_num(row["p"], nan=2))
    p = np.array([row["p"] for row in rows])
    holm = np.maximum.accumulate(p * (np.isfinite(p).sum() - np.arange(len(p)))).clip(max=1)
    return [row | {"holm_p": adjusted} for row, adjusted in zip(rows, holm, strict=True)]


def _added(empty: Regression, x: Floats, products: Floats, without: Regression) -> ChiSquared:
    """A cell with nobody in it has no column. One with no events has a finite likelihood."""
    own = independent(np.hstack([x, products]))[x.shape[1] :] - x.shape[1]
    df, start = len(own), np.append(np.zeros(len(own)), without.parameters)
    with suppress(EstimationError):
        if df:
            both = Candidates.of(empty, np.hstack([products[:, own], x]))
            fit = partial(both.fit, both.everything, start)
            if without.weighted:  # a sandwich would see no variance in such a cell
                return chi_squared(nested_statistic(without, fit(), slice(df)), df)
            return chi_squared(2 * max(highest_loglik(fit) - without.loglik, 0), df)
    return ChiSquared(np.nan, df, np.nan)
