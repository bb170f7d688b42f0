"""What a marker's effect may rest on: late events, a few wild values, or a misshapen baseline."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from recalsim import words
from recalsim.cohorts import Cohort, Imputed
from recalsim.errors import EstimationError
from recalsim.exhibits.outliers import usual
from recalsim.exhibits.shape import continuous
from recalsim.expressions import Expression
from recalsim.fitting.inference import chi_squared_p
from recalsim.methods.method import Training
from recalsim.methods.nested import Nested, NestedTerms
from recalsim.metrics.estimate import LEVEL
from recalsim.report.numbers import number
from recalsim.studies.marker import wording
from recalsim.studies.marker.analysis import marker_sd
from recalsim.studies.marker.real import Analysed

_BY_CHANCE, _BY_CHOICE = 0.01, 0.1  # levels: fewer events move an effect by chance, too
_MOST_SPLINES = 10


def other_effects(cell: Analysed, ratio: str) -> Iterator[str]:
    """Each analysis that gives the markers another effect, where either one shows any."""
    main, data = cell.fits[0], cell.data
    for how, terms, cohort, level, advice in _analyses(cell):
        with suppress(EstimationError):
            other = terms.fit(cohort, data.cell.scenario.horizon)
            if _differs(other, main, level) and min(other.pvalue, main.pvalue) < LEVEL:
                sd = marker_sd(Imputed.whole(cohort), terms.terms, len(terms.terms.names) - 1)
                logs = (fit.extended.fit.coefficients[-1] * (sd or 1) for fit in (other, main))
                both = ", not ".join(number(np.exp(min(log, 700)), 2) for log in logs)
                size = f"the {ratio} per {'SD' if sd else 'unit'} is {both}, and " * (main.df == 1)
                test = other.adjusted, other.df, chi_squared_p(other.adjusted, other.df)
                first = " in the first imputation" * (len(cell.fits) > 1)
                yield f"But {how}, {size}χ² is {wording.chi_squared(*test)}{first}. {advice}"


def _differs(other: Nested, main: Nested, level: float) -> bool:
    """By Hausman's test, though by no less than the main analysis can tell apart."""
    ours, theirs = main.effect, other.effect
    own, rest = ours.covariance.diagonal(), theirs.covariance.diagonal()
    statistic = ((ours.values - theirs.values) ** 2 / np.maximum(rest - own, own)).sum()
    return chi_squared_p(float(statistic), main.df) < level


def _analyses(cell: Analysed) -> Iterator[tuple[str, NestedTerms, Cohort, float, str]]:
    cohort, terms = cell.data.people.completed[0], cell.data.scoring.terms
    scenario, time = cell.data.cell.scenario, cohort.time
    if time is not None and (horizon := scenario.horizon) and cohort.event[time > horizon].any():
        early = Training(cohort, horizon).to_horizon().cohort
        advice = "The effect changes with time: to judge it by the horizon, censor follow-up there."
        yield f"in the events{words.by(horizon)} alone", terms, early, _BY_CHANCE, advice
    markers = cohort.matrix(terms.terms).T[len(terms.base.names) :]
    if wild := np.count_nonzero(~(kept := np.all(list(map(usual, markers)), axis=0))):
        who = "one person" if wild == 1 else f"{wild:,} people"
        advice = "Check those values, or take a logarithm."
        yield (
            f"without {who} whose values are extreme",
            terms,
            cohort.take(kept),
            _BY_CHOICE,
            advice,
        )
    baseline = [Expression.parse(block.text) for block in terms.base.blocks]
    straight = continuous(baseline, cohort.columns).keys() & baseline
    if 0 < len(straight) <= _MOST_SPLINES:
        bent = [Expression.parse(f"rcs({t}, 4)") if t in straight else t for t in baseline]
        advice = (
            "The markers' effect depends on the baseline's shape: transform those terms, or give "
            "a column of risks as model: {risk: COLUMN}."
        )
        with suppress(EstimationError):
            splines = NestedTerms.learn(bent, scenario.markers, cohort.columns)
            yield "with splines for the baseline's terms", splines, cohort, _BY_CHOICE, advice
