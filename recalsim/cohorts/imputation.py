"""Filling in missing predictors by chained equations.

Each column in turn is regressed on the others. A gap takes the value of one of the five people
whose prediction is nearest (predictive mean matching), so it is always a value that can occur.
A value beyond a limit of detection has no donors: see `censored`. One that the study's terms bend
or multiply is then drawn again: see `compatible`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

import numpy as np
from numpy.random import Generator

from recalsim.arrays import Column, Factor, Flags, Floats, Ints, is_missing, values_of
from recalsim.cohorts.censored import Forms
from recalsim.cohorts.chain import Chain, Equation
from recalsim.cohorts.cohort import Cohort
from recalsim.cohorts.donors import Donors, Shares
from recalsim.cohorts.logarithms import Scales
from recalsim.cohorts.matched import in_turns, means_of_mates, of_sets
from recalsim.cohorts.outcome_terms import OutcomeTerms
from recalsim.expressions import Expression

CYCLES = 10
LEAST_IN_A_GROUP, LEAST_RECORDED, _MOST_GROUPS = 30, 15, 30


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
    given: tuple[Expression, ...] = ()
    """Further predictors, with no gaps."""
    sites: tuple[str, ...] = ()
    subgroups: tuple[str, ...] = ()
    """Columns that results are given by. Several imputations keep the differences between them."""
    sets: str | None = None
    """The column of matched sets, whose people are compared only with each other."""

    def _chain(
        self, cohort: Cohort, known: OutcomeTerms | None = None, so_far: Cohort | None = None
    ) -> Chain:
        gaps = [gap for name in self.names if (gap := is_missing(cohort.columns[name])).any()]
        sites = tuple(x for name in self.sites for x in _marks(cohort.columns[name], gaps))
        outcome = known.columns if known else ()
        if outcome:  # a subgroup may know it too
            each = (_subgroups(cohort.columns[name], gaps) for name in self.subgroups)
            outcome = (*(x for marks in each for x in marks), *outcome)
        mates = of_sets(cohort, so_far or cohort, self.names, self.sets) if self.sets else {}
        given = *self.given, *map(Expression.column, mates)
        scales = Scales.of(
            cohort.columns, self.names, self.given, self.terms, matched=bool(self.sets)
        )
        chain = Chain.of(cohort.with_columns(mates), self.names, given, scales, (*sites, *outcome))
        return replace(chain, outcome=known, of_outcome=len(outcome), person=cohort.person)

    def learn(self, cohort: Cohort, rng: Generator) -> "Equations":
        """Equations that never see the outcome, and so may be applied to new people."""
        cohort = self.first.apply(cohort, rng) if self.first else cohort
        # A gap takes its expected value, which must be on the scale of its terms.
        scales = Scales.of_terms(cohort.columns, self.names, self.terms)
        chain = replace(Chain.of(cohort, self.names, self.given, scales), sampling=cohort.weights)
        equations = chain.cycle(cohort, rng, self.cycles, self.forms, proper=False)
        equations = {name: one for name, one in equations.items() if name in self.names}
        if self.fills > 1:
            matched = ((name, one) for name, one in equations.items() if isinstance(one, Donors))
            equations |= {name: Shares.of(one) for name, one in matched if one.scores is not None}
        return Equations(self.names, self.given, scales, equations, self.first, self.fills)

    def draw(self, cohort: Cohort, rng: Generator) -> Cohort:
        """One of several imputations. It uses the outcome, as Rubin's rules require."""
        cohort = self.first.apply(cohort, rng) if self.first else cohort
        filled = self._drawn(cohort, rng)
        gapped = [name for name in self.names if is_missing(cohort.columns[name]).any()]
        if not (self.sets and self.cycles and gapped):
            return filled
        return in_turns(filled, partial(self._drawn, cohort, rng), gapped, self.sets)

    def _drawn(self, cohort: Cohort, rng: Generator, so_far: Cohort | None = None) -> Cohort:
        chain = self._chain(cohort, OutcomeTerms.of(cohort), so_far)
        chain.cycle(cohort, rng, self.cycles, self.forms, proper=True)
        if self.cycles:
            chain.agree(self.terms, cohort, rng, beside=partial(means_of_mates, cohort, self.sets))
        shares = {n: float(chain.gaps[n].mean()) for n in self.names if n not in chain.censored}
        return replace(chain.completed(cohort), imputed=shares)

    def apart(self, recorded: Cohort, drawn: Cohort, folds: Ints, rng: Generator) -> Cohort:
        """An imputation again, with no fold's gaps showing effects that the others' outcomes do."""
        if self.first:
            return drawn
        chain = self._chain(drawn)
        gaps = chain.gaps | {name: is_missing(recorded.columns[name]) for name in self.names}
        chain = replace(chain, gaps=gaps, censored={})
        chain.agree(self.terms, drawn, rng, folds)
        return chain.completed(drawn)


@dataclass(frozen=True, eq=False)
class Equations:
    names: tuple[str, ...]
    given: tuple[Expression, ...]
    scales: Scales
    equations: Mapping[str, Equation]
    first: Fill | None = None
    fills: int = 1

    def apply(self, cohort: Cohort, rng: Generator) -> Cohort:
        drawn = (name for name, one in self.equations.items() if isinstance(one, Shares))
        if not any(is_missing(cohort.columns[name]).any() for name in drawn):
            return self._once(cohort, rng)
        seed, steps = rng.integers(2**63), np.arange(self.fills) / self.fills
        filled, *others = (self._once(cohort, np.random.default_rng(seed), step) for step in steps)
        return replace(filled, other_fills=tuple(other.columns for other in others))

    def _once(self, cohort: Cohort, rng: Generator, step: float = 0.0) -> Cohort:
        cohort = self.first.apply(cohort, rng) if self.first else cohort
        chain = replace(Chain.of(cohort, self.names, self.given, self.scales), step=step)
        gapped = [name for name in self.names if chain.gaps[name].any()]
        for name in gapped:
            chain.put(name, rng.choice(self.equations[name].donors, chain.gaps[name].sum()))
        # The equations are fixed, so only a person with several gaps needs to go round.
        several = sum(chain.gaps.values()) > 1
        own = {n: gaps & (several | (n in chain.censored)) for n, gaps in chain.gaps.items()}
        for part in [replace(chain, gaps=own)] * (CYCLES - 1) * bool(np.any(several)) + [chain]:
            for name in gapped:
                part.fill(name, self.equations[name], rng)
        return chain.completed(cohort)


def _marks(column: Column, gaps: Sequence[Flags]) -> list[Floats]:
    """Who is in each of the largest groups, or in the rest.

    A group with too few values to show its own level takes the average of the others.
    """
    _, codes, sizes = np.unique(values_of(column), return_inverse=True, return_counts=True)
    rank = np.argsort(-sizes, kind="stable").argsort()
    codes = np.where((rank < _MOST_GROUPS) & (sizes >= LEAST_IN_A_GROUP), rank + 1, 0).take(codes)
    sizes = np.bincount(codes)
    recorded = np.min([sizes, *(np.bincount(codes, ~gap) for gap in gaps)], axis=0)
    if len(shown := np.flatnonzero(recorded >= LEAST_RECORDED)) < 2:
        return []
    known, total = np.isin(codes, shown), sizes[shown].sum()
    return [np.where(known, codes == k, sizes[k] / total) for k in shown]


def _subgroups(column: Column, gaps: Sequence[Flags]) -> list[Floats]:
    """Nothing if it may have been made from a column with gaps, as a band of BMI is."""
    if is_missing(column).any():
        return []
    _, codes, sizes = np.unique(values_of(column), return_inverse=True, return_counts=True)
    if not isinstance(column, Factor) and len(sizes) > _MOST_GROUPS:
        return [column]
    shares = ((np.bincount(codes, gap) / sizes)[sizes >= LEAST_IN_A_GROUP] for gap in gaps)
    return _marks(column, gaps) if all((share % 1).all() for share in shares) else []
