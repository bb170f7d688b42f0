"""Matched sets without their cohort. They give ratios and a test, and nothing that needs a risk."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from recalsim.arrays import Flags, Floats, Ints, values_of
from recalsim.cohorts import EVENT, Cohort, Imputed
from recalsim.errors import EstimationError, InputError, quoted
from recalsim.evaluation.evaluation import Row
from recalsim.evaluation.evidence import Evidence
from recalsim.exhibits.cohorts import cohort_tables
from recalsim.fitting import Fit
from recalsim.fitting.conditional import fit_conditional
from recalsim.fitting.rubin import Effect
from recalsim.metrics.estimate import LEVEL, Estimate, wald
from recalsim.metrics.quantities import tested
from recalsim.report import Report, Table
from recalsim.report.numbers import listing
from recalsim.studies.marker import wording
from recalsim.studies.marker.ratios import pooled, ratio_row, ratio_text, with_intervals
from recalsim.studies.marker.real import Data
from recalsim.studies.marker.robustness import Found, without_wild
from recalsim.studies.study import Output, results_table
from recalsim.words import term
from recalsim.words import terms as worded

MAX_SET = 500
_METHODS = (
    "Both models are conditional logistic regressions within the matched sets, and the markers are "
    "tested by likelihood ratio. If controls were drawn from those at risk at each case's time, an "
    "odds ratio estimates the cohort's hazard ratio. An SD is that of the controls."
)
_LACKING = (
    "Matched sets alone give no risks, so there is no AUC, IDI, NRI or calibration. For those, "
    'give the whole cohort with "sampling: {nested: CONTROLS_PER_CASE}".'
)


def matched_sets(cohort: Cohort, column: str) -> tuple[Ints, Flags]:
    """Each person's set, and which sets have both a case and a control."""
    labels = np.unique(values_of(cohort.columns[column]), return_inverse=True)[1]
    sizes, counts = np.bincount(labels), np.bincount(labels, cohort.event == EVENT)
    if not (mixed := (counts > 0) & (counts < sizes)).any() or sizes.max() > MAX_SET:
        cause = f'"{column}" must name sets with cases and controls, of at most {MAX_SET}.'
        raise InputError(cause, "Name the column of matched sets.", key=("sampling", "sets"))
    return labels, mixed


class Matched:
    """Both models in each imputation, from the sets that have a case and a control."""

    def __init__(self, data: Data) -> None:
        self.data, scenario, terms = data, data.cell.scenario, data.scoring.terms
        column = str(scenario.sampling and scenario.sampling.sets)
        cohort, self.notes = data.people.completed[0], list(data.notes)
        labels, mixed = matched_sets(cohort, column)
        if idle := int((~mixed).sum()):
            self.notes.append(f"Sets without a case or a control add nothing: {idle:,} of them.")
        rows, self.sets = mixed[labels], int(mixed.sum())
        self.cases, labels = cohort.event[rows] == EVENT, labels[rows]
        each = [one.matrix(terms.terms)[rows] for one in data.people.completed]
        _, first, labels = np.unique(labels, return_index=True, return_inverse=True)
        varies, names = (each[0] != each[0][first][labels]).any(axis=0), np.array(terms.terms.names)
        self.df = len(names) - len(terms.base.names)
        if not varies[-self.df :].all():
            raise EstimationError("a marker is the same within every set.", "Leave it out.")
        if not varies.all():
            same = quoted(names[~varies].tolist())
            self.notes.append(f"Matching has removed {same}, which no set's people differ in.")
        self.names, self.x = names[varies].tolist(), [x[:, varies] for x in each]

        def fit(x: Floats) -> Fit:
            return fit_conditional(x, self.cases, labels, self.names[: x.shape[1]])

        self.base, self.extended = [fit(x[:, : -self.df]) for x in self.x], list(map(fit, self.x))
        effects, added = [], slice(-self.df, None)
        for old, new in zip(self.base, self.extended, strict=True):
            effect = Effect(new.coefficients[added], new.covariance[added, added])
            effects.append(effect.scaled_to(max(2 * (new.loglik - old.loglik), 0.0)))
        self.test = Evidence.pooled(effects)
        spread = [row["sd"] for row in self.per_sd()] or [0.0]
        head = self.extended[0]
        own = Effect(head.coefficients[added], head.covariance[added, added])
        self.found = Found(own, effects[0].statistic, spread[-1])

    def results(self) -> Iterator[Row]:
        counts = {"n": len(self.cases), "events": int(self.cases.sum()), "sets": self.sets}
        scores = {name: Estimate(count) for name, count in counts.items()}
        scores |= tested("lr", self.test)
        scores |= {"marker_coefficient": _pooled(self.extended, -1)} if self.df == 1 else {}
        return ({**self.data.cell.labels, "measure": n, **asdict(e)} for n, e in scores.items())

    def ratios(self) -> Iterator[Row]:
        for title, fits in (("baseline", self.base), ("with the marker", self.extended)):
            for j, name in enumerate(self.names[: len(fits[0].coefficients)]):
                yield {"model": title, "term": name, **ratio_row(_pooled(fits, j))}

    def per_sd(self) -> Iterator[Row]:
        for j in range(-self.df, 0):
            if len(np.unique(values := self.x[0][~self.cases, j])) > 2:
                sd = float(values.std(ddof=1))
                yield {"term": self.names[j], "sd": sd, **ratio_row(_pooled(self.extended, j), sd)}

    def findings(self) -> Iterator[str]:
        cell, test = self.data.cell, self.test
        verdict = "improves" if test.pvalue < LEVEL else "is not shown to improve"
        yield (
            f"Adding {listing(worded(cell.scenario.markers))}{wording.where(cell.labels)} "
            f"{verdict} the model in {self.sets:,} matched sets: likelihood-ratio χ² "
            f"{wording.chi_squared(test.statistic, test.df, test.pvalue)}."
        )
        for other in without_wild(self.data):
            with suppress(InputError):
                own = Matched(replace(self.data, people=Imputed.whole(other.cohort))).found
                yield from other.said(own, self.found, "odds ratio", len(self.x) > 1)
        for row in self.per_sd() if self.df == 1 else ():
            yield f"The odds ratio per SD of {term(row['term'])} is {ratio_text(row)}."


def _pooled(fits: Sequence[Fit], j: int) -> Estimate:
    return pooled(wald(fit.coefficients[j], fit.se[j]) for fit in fits)


def run_sets(loaded: Sequence[Data], labels: Sequence[str]) -> Output:
    cells, report = [], Report("Markers in matched sets")
    for data in loaded:
        with data.cell.locating():
            cells.append(Matched(data))
    report.findings += [*(finding for cell in cells for finding in cell.findings()), _LACKING]
    for name, title, rows in (
        ("coefficients", "The two models, as odds ratios", Matched.ratios),
        ("ratios_per_sd", "Odds ratios per SD, adjusted for the other terms", Matched.per_sd),
    ):
        if len(table := pd.DataFrame([c.data.cell.labels | row for c in cells for row in rows(c)])):
            report.exhibits.append(Table(name, title, table, layout=with_intervals))
    report.headline = report.tables[0]
    if all(data.prepared is loaded[0].prepared for data in loaded):
        report.exhibits += cohort_tables(loaded[0].prepared)
    report.methods.append(_METHODS)
    report.assumptions += dict.fromkeys(note for cell in cells for note in cell.notes)
    return Output(results_table([row for cell in cells for row in cell.results()], labels), report)
