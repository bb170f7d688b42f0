"""Filling in missing predictors by chained equations.

Each column in turn is regressed on the others. A gap takes the value of one of the five people
whose prediction is nearest (predictive mean matching), so it is always a value that can occur.
A value beyond a limit of detection has no donors: see `censored`. One that the study's terms bend
or multiply is then drawn again: see `compatible`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Protocol, Self, TypeGuard

import numpy as np
from numpy.random import Generator

from recalsim.arrays import Column, Factor, Flags, Floats, Ints, floats, ints, is_missing
from recalsim.cohorts.censored import Censored, Forms, beyond_limits, in_form
from recalsim.cohorts.cohort import CENSORED, EVENT, Cohort
from recalsim.cohorts.compatible import Cause, bent, causes, redrawn
from recalsim.compiled import count_below
from recalsim.errors import EstimationError, InputError
from recalsim.expressions import Expression
from recalsim.fitting import fit_cox
from recalsim.fitting.design import combine, independent, moments
from recalsim.fitting.tobit import Tobit
from recalsim.models import Terms

CYCLES = 10
DONORS = 5
FEW_VALUES = 10
MAX_WIDTH = 500
_RIDGE = 1e-8
_FEWEST_REPEATS = 30
_SETTLED = 0.05  # of a linear imputation's error


class Fill(Protocol):
    def apply(self, cohort: Cohort, rng: Generator) -> Cohort: ...


class Imputer(Protocol):
    def learn(self, cohort: Cohort, rng: Generator) -> Fill: ...


@dataclass(frozen=True)
class Chained:
    """Imputes the columns `names` from each other."""

    names: tuple[str, ...]
    cycles: int = CYCLES
    first: Fill | None = None
    """What fills the gaps, if these equations are only for values beyond limits."""
    forms: Forms = field(default_factory=dict, compare=False)
    fills: int = 1
    """How often `learn`'s equations fill the gaps that they fill at random."""
    terms: tuple[Expression, ...] = ()
    """Of the study and its models."""

    def learn(self, cohort: Cohort, rng: Generator) -> "Equations":
        """Equations that never see the outcome, and so may be applied to new people."""
        cohort = self.first.apply(cohort, rng) if self.first else cohort
        design = replace(_Design.of(cohort, self.names), sampling=cohort.weights)
        equations = design.cycle(rng, self.cycles, self.forms, proper=False)
        if self.fills > 1:
            equations |= {n: _Shares.of(e) for n, e in equations.items() if _from_donors(e)}
        return Equations(self.names, equations, self.first, self.fills)

    def draw(self, cohort: Cohort, rng: Generator) -> Cohort:
        """One of several imputations. It uses the outcome, as Rubin's rules require."""
        cohort = self.first.apply(cohort, rng) if self.first else cohort
        design = _Design.of(cohort, self.names, _outcome_terms(cohort))
        design = replace(design, person=cohort.person)
        if cohort.time is not None:
            design = replace(design, outcome_given=partial(_outcome_terms, cohort))
        design.cycle(rng, self.cycles, self.forms, proper=True)
        gapped = (name for name in self.names if design.gaps[name].any())
        names = [n for n in gapped if n not in design.censored and bent(n, self.terms)]
        if names and self.cycles:
            self._agree(design, names, cohort, rng)
        shares = floats([design.gaps[n].mean() for n in self.names if n not in design.censored])
        odds = float((shares / (1 - shares)).sum()) / max(len(self.names), 1)
        return replace(design.completed(cohort), imputed=odds)

    def _agree(self, design: "_Design", names: list[str], cohort: Cohort, rng: Generator) -> None:
        """Each round of fitting and drawing leaves the missing share of the last one's error."""
        terms = Terms.usable(self.terms, design.completed(cohort).columns)
        names = [name for name in names if name in terms.inputs]
        own = np.array([bool({*b.inputs} & {*names}) for b in terms.blocks for _ in b.names])
        share = min(max((design.gaps[name].mean() for name in names), default=1e-9), 0.8)
        blind = replace(design, matrix=design.matrix[: design.places[self.names[-1]].stop])
        for _ in range(math.ceil(math.log(_SETTLED) / math.log(share))):
            x = terms.matrix(design.completed(cohort).columns)
            fits = list(causes(cohort, x, own, rng))
            for name in names if any(fit.had @ (cohort.event == EVENT) for fit in fits) else ():
                blind.redraw(name, terms, fits, cohort, rng)


@dataclass(frozen=True, eq=False)
class _Equation:
    """Predicts a score for one column, and holds the donors in order of theirs.

    Without `scores`, a gap takes the prediction itself.
    """

    weights: Floats
    scores: Floats | None
    donors: Floats
    nearest: int = DONORS

    def fill(self, design: "_Design", name: str, rng: Generator) -> Floats:
        wanted = design.in_gaps(name, self.weights)
        if self.scores is None:
            return wanted.clip(self.donors.min(), self.donors.max())
        count = min(self.nearest, len(self.scores))
        # The nearest donors form a run, which moves up by one at each of these scores.
        turning = (self.scores[:-count] + self.scores[count:]) / 2
        order = wanted.argsort()  # searches in order keep to the processor's cache
        nearest = count_below(turning, wanted[order], False)
        score = self.scores[nearest + rng.integers(count, size=len(order))]
        # Everyone with the same score is as good a donor, however many they are.
        ends = score, np.nextafter(score, np.inf)
        low, high = (count_below(self.scores, end, False) for end in ends)
        filled = np.empty(len(order))
        filled[order] = self.donors[rng.integers(low, high)]
        return filled


def _from_donors(equation: object) -> TypeGuard[_Equation]:
    return isinstance(equation, _Equation) and equation.scores is not None


@dataclass(frozen=True, eq=False)
class _Shares:
    """For fills whose risks are averaged: five donors would leave their own luck in the mean.

    Donors are in bins of like score, and in order of value there. The fills step through a bin.
    """

    weights: Floats
    edges: Floats
    starts: Ints
    donors: Floats

    @classmethod
    def of(cls, equation: _Equation) -> Self:
        scores, donors = np.round(equation.scores, 9), equation.donors  # type: ignore[arg-type]
        count = round(len(scores) ** (1 / 3))
        starts = scores.searchsorted(scores[len(scores) * np.arange(count) // count])
        starts = np.unique([*starts, len(scores)])
        edges = (scores[starts[1:-1] - 1] + scores[starts[1:-1]]) / 2
        order = np.lexsort((donors, edges.searchsorted(scores)))
        return cls(equation.weights, edges, starts, donors[order])

    def fill(self, design: "_Design", name: str, rng: Generator) -> Floats:
        own = count_below(self.edges, design.in_gaps(name, self.weights), False)
        place = (rng.random(len(own)) + design.step) % 1 * np.diff(self.starts)[own]
        return floats(self.donors[self.starts[own] + ints(place)])


@dataclass(frozen=True, eq=False)
class _Censored:
    """For a column with bounds. Unless it is `proper`, each gap takes its expected value."""

    fit: Tobit
    donors: Floats
    forms: Forms
    proper: bool

    def fill(self, design: "_Design", name: str, rng: Generator) -> Floats:
        column, others = design.censored[name], design.others(name, self.forms)
        if self.proper:
            return column.draw(self.fit, others, design.values[name], self.forms, rng)
        return column.within(self.fit, others)


_Any = _Equation | _Shares | _Censored


@dataclass(frozen=True, eq=False)
class Equations:
    names: tuple[str, ...]
    equations: Mapping[str, _Any]
    first: Fill | None = None
    fills: int = 1

    def apply(self, cohort: Cohort, rng: Generator) -> Cohort:
        drawn = (name for name, one in self.equations.items() if isinstance(one, _Shares))
        if not any(is_missing(cohort.columns[name]).any() for name in drawn):
            return self._once(cohort, rng)
        seed, steps = rng.integers(2**63), np.arange(self.fills) / self.fills
        filled, *others = (self._once(cohort, np.random.default_rng(seed), step) for step in steps)
        return replace(filled, other_fills=tuple(other.columns for other in others))

    def _once(self, cohort: Cohort, rng: Generator, step: float = 0.0) -> Cohort:
        cohort = self.first.apply(cohort, rng) if self.first else cohort
        design = replace(_Design.of(cohort, self.names), step=step)
        gapped = [name for name in self.names if design.gaps[name].any()]
        for name in gapped:
            design.put(name, rng.choice(self.equations[name].donors, design.gaps[name].sum()))
        # The equations are fixed, so only a person with several gaps needs to go round.
        several = sum(design.gaps.values()) > 1
        own = {n: gaps & (several | (n in design.censored)) for n, gaps in design.gaps.items()}
        for part in [replace(design, gaps=own)] * (CYCLES - 1) * bool(np.any(several)) + [design]:
            for name in gapped:
                part.put(name, self.equations[name].fill(part, name, rng))
        return design.completed(cohort)


@dataclass(frozen=True, eq=False)
class _Design:
    """An intercept, then each column's values or dummies, kept up to date as gaps are filled."""

    matrix: Floats
    """Columns by people."""
    places: Mapping[str, slice]
    levels: Mapping[str, int]
    values: Mapping[str, Floats]
    gaps: dict[str, Flags]
    censored: dict[str, Censored] = field(default_factory=dict)
    sampling: Floats | None = None
    """Weights for the regressions."""
    outcome_given: Callable[[Floats], tuple[Floats, ...]] | None = None
    """The last columns again, given the other predictors. That costs a fit, so it is done once."""
    person: Ints | None = None
    step: float = 0.0
    """Which of several fills this is, from 0 to 1."""

    @classmethod
    def of(cls, cohort: Cohort, names: tuple[str, ...], extra: tuple[Floats, ...] = ()) -> Self:
        columns = {name: cohort.columns[name] for name in names}
        levels = {n: len(c.levels) for n, c in columns.items() if isinstance(c, Factor)}
        ends = np.cumsum([1, *(max(levels.get(name, 2) - 1, 1) for name in names)]).tolist()
        if ends[-1] - 1 > MAX_WIDTH:  # the first is the intercept
            cause = f"chained equations take at most {MAX_WIDTH} columns and levels together."
            raise InputError(cause, "Merge levels, or use complete cases.")
        places = {name: slice(ends[i], ends[i + 1]) for i, name in enumerate(names)}
        values = {
            n: np.array(c.codes if isinstance(c, Factor) else c, float) for n, c in columns.items()
        }
        gaps = {name: is_missing(column) for name, column in columns.items()}
        design = cls(np.ones((ends[-1] + len(extra), len(cohort))), places, levels, values, gaps)
        for name in names:
            design.matrix[places[name]] = design._encode(name, values[name])
        for index, term in enumerate(extra):
            design.matrix[ends[-1] + index] = term
        for name, beyond in beyond_limits(cohort, names).items():
            design.censored[name], gaps[name] = Censored.of(cohort, name), gaps[name] | beyond
        return design

    @cached_property
    def continuous(self) -> set[str]:
        """The columns of numbers in which one between two others would make sense."""
        numbers = self.values.keys() - self.levels.keys()
        return {n for n in numbers if len(np.unique(self.values[n][~self.gaps[n]])) > FEW_VALUES}

    @cached_property
    def _rows(self) -> dict[str, Ints]:
        return {name: np.flatnonzero(gaps) for name, gaps in self.gaps.items()}

    @cached_property
    def _lenders(self) -> dict[str, Ints]:
        """Of each column that is plainly the same in a person's rows: whose value a gap takes."""
        if self.person is None:
            return {}
        whose, found = np.unique(self.person, return_inverse=True)[1], {}
        for name, gaps in self.gaps.items():
            order = gaps.argsort(kind="stable")  # a recorded row, if the person has one
            lender = order[np.unique(whose[order], return_index=True)[1]][whose]
            others = ~gaps & (lender != np.arange(len(gaps)))
            same = (self.values[name] == self.values[name][lender])[others]
            if len(same) >= _FEWEST_REPEATS and same.all() and name not in self.censored:
                found[name] = lender[gaps]
        return found

    def in_gaps(self, name: str, weights: Floats) -> Floats:
        return combine(self.matrix.take(self._rows[name], axis=1), weights, 0.0)

    def put(self, name: str, filled: Floats) -> None:
        self.values[name][self._rows[name]] = filled
        if name in self._lenders:
            filled = self.values[name][self._rows[name]] = self.values[name][self._lenders[name]]
        self.matrix[self.places[name], self._rows[name]] = self._encode(name, filled)

    def cycle(self, rng: Generator, cycles: int, forms: Forms, *, proper: bool) -> dict[str, _Any]:
        gapped = [name for name, gaps in self.gaps.items() if gaps.any()]
        for name in gapped:
            observed = self.values[name][~self.gaps[name]]
            if len(observed) < DONORS:
                cause = f'"{name}" has fewer than {DONORS} values, too few to impute from.'
                raise EstimationError(cause, 'Leave it out, or give it a value under "assume".')
            self.put(name, rng.choice(observed, self.gaps[name].sum()))
        equations: dict[str, _Any] = {}
        for left in reversed(range(cycles if len(gapped) > 1 else min(cycles, 1))):
            for name in gapped:
                if self.outcome_given and not left and name not in self.censored:
                    terms = self.outcome_given(self.others(name, forms))
                    self.matrix[-len(terms) :] = terms
                equations[name] = self._equation(name, rng, forms, proper)
                self.put(name, equations[name].fill(self, name, rng))
        if not proper:  # new people may lack what nobody here does
            equations |= {
                n: self._equation(n, rng, forms, proper) for n in self.gaps if n not in equations
            }
        return equations

    def redraw(
        self, name: str, terms: Terms, fits: Sequence[Cause], cohort: Cohort, rng: Generator
    ) -> None:
        """Donors are everyone, as now imputed, since the outcome may have decided who has a gap."""
        n, rows, weights = len(cohort), self._rows[name], cohort.weights
        seen = self._resampled(np.arange(n), rng, weights)
        equation = replace(self._matched(name, seen), nearest=round(2 * n**0.5))
        blocks = [j for j, block in enumerate(terms.blocks) if name in block.inputs]
        own, filled = terms.select(blocks), self.completed(cohort).columns
        columns = {other: filled[other][rows] for other in own.inputs}

        def shaped(values: Floats) -> Floats:
            return own.matrix(columns | {name: _like(filled[name], values)})

        places = np.r_[tuple(terms.blocks[j].columns for j in blocks)]
        steps = partial(equation.fill, self, name, rng), shaped
        self.put(name, redrawn(self.values[name][rows], rows, *steps, places, fits, rng))

    def completed(self, cohort: Cohort) -> Cohort:
        columns: dict[str, Column] = dict(cohort.columns)
        for name, values in self.values.items():
            if self.gaps[name].any():
                columns[name] = _like(columns[name], values)
        return replace(cohort, columns=columns)

    def _encode(self, name: str, values: Floats) -> Floats:
        if name not in self.levels:
            return values[None]
        return floats(values == np.arange(1, max(self.levels[name], 2))[:, None])

    def others(self, name: str, forms: Forms) -> Floats:
        """The intercept and the other predictors, as the study's terms have them."""
        each = (
            in_form(forms, other, self.values[other]) if other in forms else self.matrix[place].T
            for other, place in self.places.items()
            if other != name
        )
        return np.hstack([self.matrix[:1].T, *each])

    def _equation(
        self, name: str, rng: Generator, forms: Forms, proper: bool
    ) -> _Equation | _Censored:
        if name not in self.censored:
            return self._fit(name, rng, proper)
        fit = self.censored[name].regression(self.others(name, forms), rng if proper else None)
        return _Censored(fit, self.values[name][~self.gaps[name]], forms, proper)

    def _fit(self, name: str, rng: Generator, proper: bool) -> _Equation:
        seen = np.flatnonzero(~self.gaps[name])
        if proper:  # drawing the weights would send many gaps to the few most extreme donors
            seen = self._resampled(seen, rng)
        return self._matched(name, seen, predicts=not proper and name in self.continuous)

    def _resampled(self, rows: Ints, rng: Generator, weights: Floats | None = None) -> Ints:
        """A bootstrap sample, with all of a person's rows or none."""
        if self.person is None:
            return rng.choice(
                rows, len(rows), p=None if weights is None else weights / weights.sum()
            )
        _, first, whose = np.unique(self.person[rows], return_index=True, return_inverse=True)
        shares = np.ones(len(first)) if weights is None else weights[first]
        return rows.repeat(rng.multinomial(len(first), shares / shares.sum())[whose])

    def _matched(self, name: str, seen: Ints, *, predicts: bool = False) -> _Equation:
        counts = np.bincount(seen, minlength=len(self.gaps[name]))
        each = floats(counts if self.sampling is None else counts * self.sampling)
        sums, squares = moments(self.matrix, each, each, 2)
        mean, own = sums / sums[0], np.arange(len(sums))[self.places[name]]
        cross = squares - np.outer(mean, sums)
        varied = cross.diagonal() > 1e-11 * squares.diagonal()
        varied[own] = False
        others = np.flatnonzero(varied)
        scale = np.sqrt(cross.diagonal()[others])
        correlation = cross[np.ix_(others, others)] / np.outer(scale, scale)
        inverse = np.linalg.inv(correlation + _RIDGE * np.eye(len(others)))
        link = cross[np.ix_(others, own)] / scale[:, None]
        explained, total = link.T @ inverse @ link, cross[np.ix_(own, own)]
        direction = _canonical(explained, total)
        centre = mean[own] @ direction
        weights = np.zeros(len(mean))
        weights[others] = inverse @ link @ direction / scale
        weights[0] = centre - mean @ weights
        if predicts:
            return _Equation(weights, None, self.values[name][seen])
        scores, drawn = combine(self.matrix, weights, 0.0), np.flatnonzero(counts > 0)
        drawn = drawn[scores[drawn].argsort()]
        drawn = drawn.repeat(counts[drawn])
        return _Equation(weights, scores[drawn], self.values[name][drawn])


def _like(column: Column, values: Floats) -> Column:
    return Factor(ints(values), column.levels) if isinstance(column, Factor) else values


def _canonical(explained: Floats, total: Floats) -> Floats:
    """The mix of a category's dummies that the other columns predict best."""
    if len(total) == 1:
        return np.ones(1)
    from scipy.linalg import eigh

    return floats(eigh(explained, total + _RIDGE * np.eye(len(total)))[1][:, -1])


def _outcome_terms(cohort: Cohort, others: Floats | None = None) -> tuple[Floats, ...]:
    """For each cause, who had it, and each person's cumulative hazard at their time.

    That is White and Royston's Nelson-Aalen estimate, or else a Cox model's given `others`. What
    follow-up says of a missing value depends on the person's own hazard: with everyone's in its
    place, a strong coefficient comes out about a tenth too low however large the cohort.
    """
    terms = [floats(cohort.event == code) for code in np.unique(cohort.event) if code != CENSORED]
    time, weights = cohort.time, cohort.weights
    if time is not None:
        when, each = np.unique(time, return_inverse=True)[1], 1 if weights is None else weights
        x = None if others is None else others[:, independent(others)]
        for had in terms.copy():
            ratio = np.ones(len(had))
            if x is not None and x.size:
                with suppress(EstimationError):  # a rare cause is left unadjusted
                    fit = fit_cox(x, time, had, weights=weights)
                    ratio = np.exp((x - fit.means) @ fit.coefficients)
            at_risk = np.bincount(when, ratio * each)[::-1].cumsum()[::-1]
            hazard = (np.bincount(when, had * each) / at_risk).cumsum()[when] * ratio
            terms += hazard, np.log1p(hazard)
    if weights is not None:  # as predictors, they let each imputation keep the design
        terms += weights, *(weights * term for term in terms)
    return tuple(terms)
