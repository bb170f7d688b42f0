"""How risk changes with each continuous term: by category, by spline, by lowess and by powers."""

from collections.abc import Callable, Sequence
from itertools import product
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from recalsim.arrays import Columns, Factor, Flags, Floats, among, floats, quantiles
from recalsim.cohorts import Cohort
from recalsim.columns.disclosure import inner_range
from recalsim.columns.levels import as_numbers, number_text
from recalsim.errors import EstimationError
from recalsim.expressions import Expression
from recalsim.fitting import CoxFit, LogisticFit, linear_predictor
from recalsim.fitting.candidates import Candidates, Regression
from recalsim.fitting.fine_gray import FineGrayLikelihood
from recalsim.fitting.fractional import fractional_polynomials, positive_shift
from recalsim.fitting.inference import quasi_variances
from recalsim.fitting.rubin import pooled_fit
from recalsim.fitting.splines import spline_basis, spline_knots
from recalsim.methods.selection import polynomial
from recalsim.metrics.estimate import LEVEL, Z
from recalsim.metrics.pooling import pool_tests
from recalsim.models import Terms
from recalsim.report import Figure, Report, Table, drawing, figures
from recalsim.report.numbers import listing, p_value

MOST_SHAPES = 12
_POWER_IMPUTATIONS = 5  # each takes 44 fits
_POINTS = 60
_SPAN = 0.6  # of lowess
_FEWEST_VALUES = 10  # of a continuous term


def continuous(terms: Sequence[Expression], columns: Columns) -> dict[Expression, Floats]:
    """What each term measures, inside any spline, powers or cuts, if it takes many values."""
    found = {}
    for term in terms:
        inner = Expression(term.root.args[0]) if term.root.op in ("rcs", "fp", "cut") else term
        if inner.root.op not in ("*", "factor"):
            values = inner.evaluate(columns)
            if not isinstance(values, Factor) and len(np.unique(values)) >= _FEWEST_VALUES:
                found[inner] = values
    return found


def ratios(logs: Floats, errors: Floats) -> dict[str, Floats]:
    """With their 95% limits."""
    with np.errstate(over="ignore"):
        lower, upper = np.exp(logs - Z * errors), np.exp(logs + Z * errors)
        return {"ratio": np.exp(logs), "lower": lower, "upper": upper}


def add_shapes(
    report: Report, offered: Sequence["Shape"], ratio: str, first: Sequence[Expression]
) -> None:
    """If there are too many, those that come `first` are shown."""
    shapes = [shape for shape in offered if shape.term in first[:MOST_SHAPES]]
    categories, curves, tests = _tables(shapes, report)
    if len(offered) > MOST_SHAPES:
        report.assumptions.append(f"Shape is shown for only {MOST_SHAPES} continuous terms.")
    if len(categories) or len(curves):
        note = (
            "Adjusted for the other terms, against the middle of the lowest category, with 95% "
            "limits. Floating limits let any two categories be compared."
        )
        draw = drawing(lambda: figures.terms.shapes, categories, curves, ratio)
        report.exhibits += [
            Figure("shape", "The shape of each continuous term", draw, note),
            Table("shape_categories", f"{ratio}s by category", categories, appendix=True),
            Table("shape_curves", f"{ratio}s along each curve", curves, appendix=True),
        ]
        report.methods.append(
            "Floating limits use Firth and de Menezes' quasi-variances. The lowess curve is "
            "smoothed events over smoothed expected events."
        )
    if len(tests):
        powers = ", and the closed test of fractional polynomials at 5%" * ("polynomial" in tests)
        note = f"Wald tests of the spline{powers}."
        report.exhibits.append(Table("shape_tests", "Tests of shape", tests, note, _layout))
        blocks = shapes[0].terms.blocks
        straight = {b.text for b in blocks if b.width == 1 and b.text[:3] != "fp("}
        bent = tests["term"][(tests["nonlinear_p"] < LEVEL) & tests["term"].isin(straight)]
        if len(bent):
            report.findings.append(
                f"A spline fits better than the straight line offered for {listing(bent)} "
                "(p < 0.05). Look at the shapes: rcs(), cut() or fp() would follow a bend."
            )


def _tables(shapes: Sequence["Shape"], report: Report) -> list[pd.DataFrame]:
    """What cannot be estimated is noted in the report."""
    views = {
        "categories": Shape.categories,
        "spline": Shape.curves,
        "tests of shape": Shape.tests,
    }
    found: dict[str, list[pd.DataFrame]] = {what: [] for what in views}
    for shape, (what, view) in product(shapes, views.items()):
        try:
            found[what].append(pd.DataFrame({"term": shape.term.text} | view(shape)))
        except EstimationError as error:
            report.assumptions.append(f"No {what} for {shape.term}: {error.cause}")
    return [pd.concat(parts or [pd.DataFrame()], ignore_index=True) for parts in found.values()]


def _layout(tests: pd.DataFrame) -> pd.DataFrame:
    headings = {
        "overall_p": "Any effect, p",
        "nonlinear_p": "Any bend, p",
        "fp2_against_linear_p": "Two powers against a line, p",
        "fp2_against_fp1_p": "Against one power, p",
    }
    shown = tests.filter(list(headings)).map(p_value).rename(columns=headings)
    shown.insert(0, "Term", tests["term"])
    return shown.assign(Polynomial=tests["polynomial"]) if "polynomial" in tests else shown


class Shape:
    """One term, adjusted for those that do not use its columns. Each view is a table's columns.

    `cohorts` are imputations, over which effects are pooled. `empty` is their fit with no terms.
    """

    def __init__(
        self,
        term: Expression,
        cohorts: Sequence[Cohort],
        terms: Terms,
        empty: Regression,
        stated: Floats | None = None,
        *,
        powers: bool = True,
    ) -> None:
        self.term, self.cohorts, self.cohort, self.terms = term, cohorts, cohorts[0], terms
        self.empty, self.stated, self.powers = empty, stated, powers
        apart = [i for i, block in enumerate(terms.blocks) if not {*block.inputs} & {*term.names}]
        self.x, self.others = self._values(self.cohort), terms.select(apart)

    def _values(self, cohort: Cohort) -> Floats:
        return as_numbers(self.term.evaluate(cohort.columns), self.term.text)

    @property
    def adjustment(self) -> Floats:
        return self.others.matrix(self.cohort.columns)

    def _fit(self, coded: Callable[[Floats], Floats]) -> tuple[Floats, Floats, Regression]:
        """The effects of the term so coded, and their covariance; and the first cohort's fit."""
        fits = []
        for cohort in self.cohorts:
            columns = coded(self._values(cohort))
            names = [self.term.text] * (k := columns.shape[1]) + list(self.others.names)
            x = np.hstack([columns, self.others.matrix(cohort.columns)])
            candidates = Candidates.of(self.empty, x, names)
            fits.append(candidates.fit(candidates.everything))
        pooled = pooled_fit(fits)
        return pooled.coefficients[:k], pooled.covariance[:k, :k], fits[0]

    def _median(self, rows: Flags) -> float:
        return quantiles(self.x[rows], 0.5, among(self.cohort.weights, rows)).item()

    @property
    def cuts(self) -> Floats:
        if self.stated is not None:
            return self.stated
        quintiles = quantiles(self.x, [0.2, 0.4, 0.6, 0.8], self.cohort.weights, method="higher")
        # A value shared by many at the low end makes a category of its own.
        return np.unique(np.maximum(quintiles, self.x[self.x > self.x.min()].min()))

    @property
    def knots(self) -> Floats:
        return spline_knots(self.x, 4) if self.stated is None else self.stated

    def categories(self) -> dict[str, Any]:
        cuts = self.cuts
        group, count = cuts.searchsorted(self.x, side="right"), len(cuts)
        effects, covariance, _ = self._fit(
            lambda x: floats(cuts.searchsorted(x, "right")[:, None] == np.arange(1, count + 1))
        )
        floating = quasi_variances(covariance)
        logs, errors = np.append(0.0, effects), np.append(np.nan, covariance.diagonal() ** 0.5)
        quasi = np.sqrt(np.where(floating.variances > 0, floating.variances, np.nan))
        return {
            "from": [np.nan, *cuts],
            "below": [*cuts, np.nan],
            "median": [self._median(group == g) for g in range(count + 1)],
            "n": np.bincount(group),
            "events": np.bincount(group[self.cohort.event == 1], minlength=count + 1),
            **ratios(logs, errors),
            "floating_lower": np.exp(logs - Z * quasi),
            "floating_upper": np.exp(logs + Z * quasi),
            "se": errors,
            "quasi_se": quasi,
            "worst_error": max(floating.worst_errors, key=abs),
        }

    def curves(self) -> dict[str, Any]:
        """Against the middle of the lowest category, so that they line up with the categories."""
        knots = self.knots
        basis, width = spline_basis(self.x, knots), len(knots) - 1
        pooled, covariance, fit = self._fit(lambda x: spline_basis(x, knots))
        reference = spline_basis([self._median(self.x < self.cuts[0])], knots)
        low, high = inner_range(self.x, 0.01, self.cohort.person)
        grid = np.linspace(low, high, _POINTS)
        contrast, effects = spline_basis(grid, knots) - reference, fit.coefficients[:width]
        log = contrast @ pooled
        se = np.sqrt(np.einsum("ij,jk,ik->i", contrast, covariance, contrast))
        lp = linear_predictor(np.hstack([basis, self.adjustment]) - fit.means, fit.coefficients)
        smooth = self._lowess(grid, self._expected(fit, lp - (basis - reference) @ effects))
        return {"x": grid, **ratios(log, se), "lowess": smooth}

    def _expected(self, fit: Regression, lp: Floats) -> Floats:
        """Each person's events to be expected at this linear predictor, given their follow-up."""
        if isinstance(fit, LogisticFit):
            return floats((self.cohort.event != 1) * np.exp(lp + fit.centred_intercept))
        time = self.cohort.time
        assert time is not None
        if isinstance(fit.likelihood, FineGrayLikelihood):
            return floats(fit.likelihood.exposure(fit.coefficients) * np.exp(lp))
        if isinstance(fit, CoxFit):
            times, hazard = fit.baseline
            return floats(np.append(0.0, hazard)[times.searchsorted(time, "right")] * np.exp(lp))
        return floats((time / fit.scale) ** fit.shape * np.exp(lp))

    def _lowess(self, grid: Floats, expected: Floats) -> Floats:
        """Smoothed events over smoothed expected events: a ratio that assumes no shape."""
        from statsmodels.nonparametric.smoothers_lowess import lowess

        order, weights = self.x.argsort(), self.cohort.weights
        x = self.x[order]
        # Between counts there is nothing to smooth.
        at = np.unique(x.take(x.searchsorted(grid), mode="clip"))
        with np.errstate(all="ignore"):
            seen, due = (
                lowess(
                    floats(y if weights is None else y * weights)[order],
                    x,
                    _SPAN,
                    it=0,
                    xvals=at,
                    is_sorted=True,
                )
                for y in (self.cohort.event == 1, expected)
            )
            smooth = np.log(np.where((seen > 0) & (due > 0), seen / due, np.nan))
        return floats(np.exp(np.interp(grid, at, smooth)))

    def tests(self) -> dict[str, Any]:
        knots = self.knots
        effects, covariance, _ = self._fit(lambda x: spline_basis(x, knots))
        found: dict[str, Any] = {"knots": [", ".join(f"{knot:.4g}" for knot in knots)]}
        for name, part in (("overall", slice(None)), ("nonlinear", slice(1, None))):
            own = effects[part]
            chi2 = own @ np.linalg.solve(covariance[part, part], own)
            found[f"{name}_chi2"], found[f"{name}_df"] = chi2, len(own)
            found[f"{name}_p"] = chdtrc(len(own), chi2)
        if not self.powers:
            return found
        shift = positive_shift(np.concatenate(list(map(self._values, self.cohorts))))
        each = [
            fractional_polynomials(
                self.empty,
                self._values(one),
                self.others.matrix(one.columns),
                shift,
                self.term.text,
            )
            for one in self.cohorts[:_POWER_IMPUTATIONS]
        ]
        chosen = [one.chosen().powers for one in each]
        powers = each[chosen.index(mode(chosen))]
        return found | {
            "fp1_power": number_text(powers.first.powers[0]),
            "fp2_powers": ", ".join(map(number_text, powers.second.powers)),
            "fp2_against_linear_p": pool_tests([one.against_linear for one in each]).pvalue,
            "fp2_against_fp1_p": pool_tests([one.against_first for one in each]).pvalue,
            "polynomial": polynomial(self.term, shift, powers.chosen().powers).text,
        }
