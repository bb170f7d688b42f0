"""The working state of chained equations: every column, with its gaps as last filled."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.random import Generator

from recalsim.arrays import Column, Factor, Flags, Floats, Ints, floats, ints, is_missing
from recalsim.cohorts.censored import Censored, Forms, beyond_limits, in_form
from recalsim.cohorts.cohort import EVENT, Cohort
from recalsim.cohorts.compatible import Apart, Cause, bent, causes, redrawn
from recalsim.cohorts.donors import DONORS, Donors, Shares, resampled
from recalsim.cohorts.logarithms import FEW_VALUES, Scales
from recalsim.cohorts.outcome_terms import OutcomeTerms
from recalsim.errors import EstimationError, InputError
from recalsim.expressions import Expression
from recalsim.fitting.design import combine
from recalsim.fitting.tobit import Tobit
from recalsim.models import Terms

MAX_WIDTH = 500
_FEWEST_REPEATS = 30
_SETTLED = 0.05  # of a linear imputation's error


@dataclass(frozen=True, eq=False)
class _Censored:
    """For a column with bounds. Unless it is `proper`, each gap takes its expected value."""

    fit: Tobit
    donors: Floats
    forms: Forms
    proper: bool


Equation = Donors | Shares | _Censored


@dataclass(frozen=True, eq=False)
class Chain:
    """An intercept, then each column's values or dummies, kept up to date as gaps are filled."""

    matrix: Floats
    """Columns by people."""
    places: Mapping[str, slice]
    levels: Mapping[str, int]
    values: Mapping[str, Floats]
    gaps: dict[str, Flags]
    scales: Scales
    censored: dict[str, Censored] = field(default_factory=dict)
    sampling: Floats | None = None
    """Weights for the regressions."""
    outcome: OutcomeTerms | None = None
    of_outcome: int = 0
    """How many of the last columns may know it."""
    person: Ints | None = None
    step: float = 0.0
    """Which of several fills this is, from 0 to 1."""
    learnt: dict[Expression, Terms] = field(default_factory=dict)
    """The curves' knots and levels, once there is a value for everyone."""
    offsets: dict[str, Floats] = field(default_factory=dict)
    """Added to a column's scores, to keep its donors among those with a like outcome."""

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        own: Sequence[str],
        given: Sequence[Expression],
        scales: Scales,
        extra: tuple[Floats, ...] = (),
    ) -> Self:
        columns = {name: cohort.columns[name] for name in own}
        columns |= {term.text: term.evaluate(cohort.columns) for term in given}
        names = tuple(columns)
        levels = {n: len(c.levels) for n, c in columns.items() if isinstance(c, Factor)}
        ends = np.cumsum([1, *(max(levels.get(name, 2) - 1, 1) for name in names)]).tolist()
        if ends[-1] - 1 > MAX_WIDTH:  # the first is the intercept
            cause = f"chained equations take at most {MAX_WIDTH} columns and levels together."
            remedy = "Merge levels, or use complete cases"
            limited = ' and a substitute under "beyond_limits"' * bool(beyond_limits(cohort, own))
            raise InputError(cause, f"{remedy}{limited}.")
        places = {name: slice(ends[i], ends[i + 1]) for i, name in enumerate(names)}
        values = {
            n: np.array(c.codes if isinstance(c, Factor) else c, float) for n, c in columns.items()
        }
        gaps = {name: is_missing(column) for name, column in columns.items()}
        matrix = np.ones((ends[-1] + len(extra), len(cohort)))
        chain = cls(matrix, places, levels, values, gaps, scales)
        for name in names:
            chain.matrix[places[name]] = chain._encode(name, values[name])
        for index, term in enumerate(extra):
            chain.matrix[ends[-1] + index] = term
        for name, beyond in beyond_limits(cohort, own).items():
            chain.censored[name], gaps[name] = Censored.of(cohort, name), gaps[name] | beyond
        return chain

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

    def fill(self, name: str, equation: Equation, rng: Generator) -> None:
        if isinstance(equation, Donors):
            wanted = self.in_gaps(name, equation.weights)
            if name in self.offsets:
                wanted += self.offsets[name][self._rows[name]]
            if equation.scores is None and (log := self.scales.logs.get(name)):
                wanted = log.back(wanted)
            filled = equation.drawing(wanted, rng)()
        elif isinstance(equation, Shares):
            filled = equation.fill(self.in_gaps(name, equation.weights), self.step, rng)
        else:
            column, others = self.censored[name], self.others(name, equation.forms)
            if equation.proper:
                filled = column.draw(equation.fit, others, self.values[name], equation.forms, rng)
            else:
                filled = column.within(equation.fit, others)
        self.put(name, filled)

    @contextmanager
    def _beside_curves(self, name: str, cohort: Cohort) -> Iterator[Self]:
        """To fill one column. Without the others' curves, the outcome would stand in for them."""
        if not (curves := [term for term in self.scales.curves if name not in term.names]):
            yield self
            return
        columns, at = self.completed(cohort).columns, max(p.stop for p in self.places.values())
        for term in (term for term in curves if term not in self.learnt):
            self.learnt[term] = Terms.usable([term], columns)
        x = np.vstack([self.learnt[term].matrix(columns).T for term in curves])
        places = {**self.places, "": slice(at, at + len(x))}
        yield replace(self, matrix=np.insert(self.matrix, at, x, axis=0), places=places)
        self.put(name, self.values[name][self._rows[name]])

    def cycle(
        self, cohort: Cohort, rng: Generator, cycles: int, forms: Forms, *, proper: bool
    ) -> dict[str, Equation]:
        gapped = [name for name, gaps in self.gaps.items() if gaps.any()]
        for name in gapped:
            observed = self.values[name][~self.gaps[name]]
            if len(observed) < DONORS:
                cause = f'"{name}" has fewer than {DONORS} values, too few to impute from.'
                raise EstimationError(cause, 'Leave it out, or give it a value under "assume".')
            self.put(name, rng.choice(observed, self.gaps[name].sum()))
        equations: dict[str, Equation] = {}
        for left in reversed(range(cycles if len(gapped) > 1 else min(cycles, 1))):
            for name in gapped:
                with nullcontext(self) if left else self._beside_curves(name, cohort) as chain:
                    if name not in self.censored:
                        chain._follow_outcome(name, forms, last=not left)
                    equations[name] = chain._equation(name, rng, forms, proper)
                    chain.fill(name, equations[name], rng)
        if not proper:  # new people may lack what nobody here does
            equations |= {
                n: self._equation(n, rng, forms, proper) for n in self.gaps if n not in equations
            }
        return equations

    def _follow_outcome(self, name: str, forms: Forms, *, last: bool) -> None:
        """Each person's own hazard costs a fit, so it waits for the last cycle."""
        if not (outcome := self.outcome):
            return
        if last and outcome.hazards:
            outcome = OutcomeTerms.of(outcome.cohort, self.others(name, forms))
            self.matrix[-len(outcome.columns) :] = outcome.columns
        if name in self.scales.tailed and (last or name not in self.offsets):
            values = self.matrix[self.places[name]][0]
            self.offsets[name] = outcome.offsets(values, self.gaps[name])

    def agree(
        self,
        expressions: Sequence[Expression],
        cohort: Cohort,
        rng: Generator,
        folds: Ints | None = None,
        beside: Callable[[Floats], Sequence[Floats]] = lambda _: (),
    ) -> None:
        """With the terms. Each round leaves the missing share of the last one's error.

        `beside` gives, from the terms' matrix, whatever else the outcome may depend on.
        """
        gapped = (n for n, gaps in self.gaps.items() if gaps.any() and n not in self.censored)
        if not (names := [n for n in gapped if folds is not None or bent(n, expressions)]):
            return
        terms = Terms.usable(expressions, self.completed(cohort).columns)
        inputs = [{*block.inputs} & {*names} for block in terms.blocks for _ in block.names]
        own, apart = np.array(list(map(bool, inputs)), bool), None
        if folds is not None:
            lacking = [sum((self.gaps[name] for name in each), 0 * folds) for each in inputs]
            apart = Apart(folds, np.equal(lacking, 0))
        share = min(max(self.gaps[name].mean() for name in names), 0.8)
        blind = replace(self, matrix=self.matrix[: len(self.matrix) - self.of_outcome], offsets={})
        for _ in range(math.ceil(math.log(_SETTLED) / math.log(share))):
            x = terms.matrix(self.completed(cohort).columns)
            x = np.column_stack([x, *more]) if (more := beside(x)) else x
            fits = list(causes(cohort, x, np.pad(own, (0, len(more))), rng, apart))
            if any(fit.had @ (cohort.event == EVENT) for fit in fits):
                for name in filter(terms.inputs.__contains__, names):
                    with blind._beside_curves(name, cohort) as chain:
                        chain._redraw(name, terms, fits, cohort, rng)

    def _redraw(
        self, name: str, terms: Terms, fits: Sequence[Cause], cohort: Cohort, rng: Generator
    ) -> None:
        """Donors are everyone, as now imputed, since the outcome may have decided who has a gap."""
        n, rows, weights = len(cohort), self._rows[name], cohort.weights
        seen = resampled(np.arange(n), self.person, weights, rng)
        equation = replace(self._matched(name, seen), nearest=round(2 * n**0.5))
        blocks = [j for j, block in enumerate(terms.blocks) if name in block.inputs]
        own, filled = terms.select(blocks), self.completed(cohort).columns
        columns = {other: filled[other][rows] for other in own.inputs}

        def shaped(values: Floats) -> Floats:
            return own.matrix(columns | {name: _like(filled[name], values)})

        places = np.r_[tuple(terms.blocks[j].columns for j in blocks)]
        steps = equation.drawing(self.in_gaps(name, equation.weights), rng), shaped
        self.put(name, redrawn(self.values[name][rows], rows, *steps, places, fits, rng))

    def completed(self, cohort: Cohort) -> Cohort:
        columns: dict[str, Column] = dict(cohort.columns)
        for name, values in self.values.items():
            if self.gaps[name].any():
                columns[name] = _like(columns[name], values)
        return replace(cohort, columns=columns)

    def _encode(self, name: str, values: Floats) -> Floats:
        if name not in self.levels:
            return (log(values) if (log := self.scales.logs.get(name)) else values)[None]
        return floats(values == np.arange(1, max(self.levels[name], 2))[:, None])

    def others(self, name: str, forms: Forms) -> Floats:
        """The intercept and the other predictors, as the study's terms have them."""
        each = (
            in_form(forms, other, self.values[other]) if other in forms else self.matrix[place].T
            for other, place in self.places.items()
            if other != name
        )
        logged = (n for n in self.scales.logs if n != name and n in forms)
        return np.hstack(
            [self.matrix[:1].T, *each, *(self.matrix[self.places[n]].T for n in logged)]
        )

    def _equation(
        self, name: str, rng: Generator, forms: Forms, proper: bool
    ) -> Donors | _Censored:
        if name not in self.censored:
            return self._fit(name, rng, proper)
        fit = self.censored[name].regression(self.others(name, forms), rng if proper else None)
        return _Censored(fit, self.values[name][~self.gaps[name]], forms, proper)

    def _fit(self, name: str, rng: Generator, proper: bool) -> Donors:
        seen = np.flatnonzero(~self.gaps[name])
        if proper:  # drawing the weights would send many gaps to the few most extreme donors
            seen = resampled(seen, self.person, None, rng)
        return self._matched(name, seen, predicts=not proper and name in self.continuous)

    def _matched(self, name: str, seen: Ints, *, predicts: bool = False) -> Donors:
        own, offset = (self.places[name], self.values[name]), self.offsets.get(name, 0.0)
        return Donors.of(self.matrix, *own, seen, self.sampling, predicts=predicts, offset=offset)


def _like(column: Column, values: Floats) -> Column:
    return Factor(ints(values), column.levels) if isinstance(column, Factor) else values
