"""What a marker's effect may rest on: late events, wild values, a misshapen baseline, or sites."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from recalsim import words
from recalsim.cohorts import Cohort, Imputed
from recalsim.errors import EstimationError
from recalsim.exhibits.outliers import usual
from recalsim.exhibits.shape import continuous
from recalsim.expressions import Expression
from recalsim.fitting.inference import chi_squared_p
from recalsim.fitting.rubin import Effect
from recalsim.methods.method import Training
from recalsim.methods.nested import NestedTerms
from recalsim.metrics.estimate import LEVEL
from recalsim.report.numbers import number
from recalsim.studies.marker import wording
from recalsim.studies.marker.analysis import marker_sd
from recalsim.studies.marker.real import Analysed, Data

_BY_CHANCE, _BY_CHOICE = 0.01, 0.1  # levels: fewer events move an effect by chance, too
_MOST_SPLINES = 10


class Found(NamedTuple):
    """The markers' effect in one analysis, and its test. `sd` is the last's, or 0."""

    effect: Effect
    chi2: float
    sd: float


class Other(NamedTuple):
    """Another analysis, and the level at which its effect differs."""

    how: str
    terms: NestedTerms
    cohort: Cohort
    level: float
    advice: str

    def said(self, own: Found, main: Found, ratio: str, imputed: bool) -> Iterator[str]:
        """If they differ by Hausman's test and by the main error, and either shows an effect."""
        ours, theirs = main.effect.covariance.diagonal(), own.effect.covariance.diagonal()
        gaps = (main.effect.values - own.effect.values) ** 2 / np.maximum(theirs - ours, ours)
        shown = chi_squared_p(max(own.chi2, main.chi2), df := len(gaps)) < LEVEL
        if shown and chi_squared_p(float(gaps.sum()), df) < self.level:
            logs = (one.effect.values[-1] * (one.sd or 1) for one in (own, main))
            both = ", not ".join(number(np.exp(min(log, 700)), 2) for log in logs)
            size = f"the {ratio} per {'SD' if own.sd else 'unit'} is {both}, and " * (df == 1)
            test = wording.chi_squared(own.chi2, df, chi_squared_p(own.chi2, df))
            first = " in the first imputation" * imputed
            yield f"But {self.how}, {size}χ² is {test}{first}. {self.advice}"


def other_effects(cell: Analysed, ratio: str) -> Iterator[str]:
    data = cell.data

    def found(terms: NestedTerms, cohort: Cohort) -> Found:
        fit = terms.fit(cohort, data.cell.scenario.horizon)
        sd = marker_sd(Imputed.whole(cohort), terms.terms, len(terms.terms.names) - 1)
        return Found(fit.effect, fit.adjusted, sd)

    main = found(data.scoring.terms, data.people.completed[0])
    for other in (*_early(data), *without_wild(data), *_with_splines(data), *_in_sites(cell)):
        with suppress(EstimationError):
            yield from other.said(found(other.terms, other.cohort), main, ratio, len(cell.fits) > 1)


def _early(data: Data) -> Iterator[Other]:
    cohort, horizon = data.people.completed[0], data.cell.scenario.horizon
    if cohort.time is not None and horizon and cohort.event[cohort.time > horizon].any():
        early = Training(cohort, horizon).to_horizon().cohort
        advice = 'The effect changes with time: to judge it by then, add "follow_up: horizon".'
        how = f"in the events{words.by(horizon)} alone"
        yield Other(how, data.scoring.terms, early, _BY_CHANCE, advice)


def without_wild(data: Data) -> Iterator[Other]:
    cohort, terms = data.people.completed[0], data.scoring.terms
    markers = cohort.matrix(terms.terms).T[len(terms.base.names) :]
    if wild := np.count_nonzero(~(kept := np.all(list(map(usual, markers)), axis=0))):
        how = (
            f"without {'one person' if wild == 1 else f'{wild:,} people'} whose values are extreme"
        )
        advice = "Check those values, or take a logarithm."
        yield Other(how, terms, cohort.take(kept), _BY_CHOICE, advice)


def _in_sites(cell: Analysed) -> Iterator[Other]:
    """Each site's mean of a marker stands for the site, however many there are."""
    if not (sites := cell.found.sites):
        return
    cohort, terms = cell.data.people.completed[0], cell.data.scoring.terms
    weights = np.ones(len(cohort)) if cohort.weights is None else cohort.weights
    markers = cohort.matrix(terms.terms).T[len(terms.base.names) :]
    sums = (np.bincount(sites.codes, weights * x) for x in markers)
    sizes = np.bincount(sites.codes, weights)
    means = {f"site mean {j}": (total / sizes)[sites.codes] for j, total in enumerate(sums)}
    baseline = [
        *(Expression.parse(b.text) for b in terms.base.blocks),
        *map(Expression.column, means),
    ]
    advice = f"The sites differ in the markers and in risk: add factor({sites.name}) to the terms."
    with suppress(EstimationError):
        cohort = cohort.with_columns(means)
        terms = NestedTerms.learn(baseline, cell.data.cell.scenario.markers, cohort.columns)
        yield Other("within sites", terms, cohort, _BY_CHOICE, advice)


def _with_splines(data: Data) -> Iterator[Other]:
    cohort = data.people.completed[0]
    baseline = [Expression.parse(block.text) for block in data.scoring.terms.base.blocks]
    straight = continuous(baseline, cohort.columns).keys() & baseline
    if 0 < len(straight) <= _MOST_SPLINES:
        bent = [Expression.parse(f"rcs({t}, 4)") if t in straight else t for t in baseline]
        advice = (
            "The markers' effect depends on the baseline's shape: transform those terms, or give "
            "a column of risks as model: {risk: COLUMN}."
        )
        with suppress(EstimationError):
            terms = NestedTerms.learn(bent, data.cell.scenario.markers, cohort.columns)
            yield Other("with splines for the baseline's terms", terms, cohort, _BY_CHOICE, advice)
