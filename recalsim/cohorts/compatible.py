"""Imputing a value so that it agrees with the outcome's model, however that bends or multiplies it.

A value is proposed from the other predictors alone, and accepted by the likelihood of the person's
outcome (Bartlett's substantive-model-compatible imputation). A linear imputation would flatten a
curve, and share an interaction out among everyone.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from recalsim.arrays import Flags, Floats, Ints, Rows, floats
from recalsim.cohorts.cohort import CENSORED, Cohort
from recalsim.errors import EstimationError
from recalsim.expressions import Expression
from recalsim.fitting import CoxFit
from recalsim.fitting.design import independent
from recalsim.fitting.outcome import fit_outcome
from recalsim.models import CoxBaseline

_PROPOSALS = 8
_MONOTONE = ("name", "factor", "log", "log2", "log10", "sqrt")


def bent(name: str, terms: Sequence[Expression]) -> bool:
    """Whether a column enters the terms otherwise than once, as itself or its log or root."""
    own = [term.root for term in terms if name in term.names]
    return len(own) > 1 or any(
        root.op not in _MONOTONE or any(arg.op != "name" for arg in root.args[:1]) for root in own
    )


@dataclass(frozen=True, eq=False)
class Apart:
    """Folds, each to be imputed with the effects that its own recorded values show."""

    folds: Ints
    recorded: Flags
    """Columns by people."""

    def deviations(self, influence: Floats, used: Ints) -> Floats:
        """Of each fold's pseudo-values, which owe nothing to the other folds, from the estimates.

        A fit to one fold alone would be too noisy, or fail.
        """
        found = np.zeros((self.folds.max() + 1, len(self.recorded)))
        for column, each in zip(used, influence, strict=False):
            if 0 < (share := self.recorded[column].mean()) < 1:
                sums = np.bincount(self.folds, each * self.recorded[column])
                found[:, column] = (sums - sums.mean()) * len(sums) / share
        return found[self.folds]


@dataclass(frozen=True, eq=False)
class Cause:
    """A draw from the fit of one cause. `due` is each person's baseline hazard, unless binary."""

    effects: Floats
    """People by columns."""
    lp: Floats
    had: Flags
    due: Floats | None

    @classmethod
    def of(
        cls, cohort: Cohort, had: Flags, x: Floats, rng: Generator, apart: Apart | None
    ) -> "Cause":
        used = independent(x)
        fit = fit_outcome(x.T[used].T, cohort.time, had, weights=cohort.weights)
        fit = fit.of_people(cohort.person)
        spread = fit.robust_covariance if fit.weighted else fit.parameter_covariance
        drawn = rng.multivariate_normal(fit.parameters, spread, method="eigh", check_valid="ignore")
        shared = np.zeros(x.shape[1])
        shared[used] = drawn[: len(used)]
        lp, effects = x @ shared - fit.means @ shared[used], np.broadcast_to(shared, x.shape)
        if apart:
            own = apart.deviations(fit.influence, used)
            lp, effects = lp + ((x - x.mean(axis=0)) * own).sum(axis=1), effects + own
        if cohort.time is None or not isinstance(fit, CoxFit):
            return cls(effects, lp + drawn[-1], had, None)
        baseline = CoxBaseline(*replace(fit, coefficients=drawn).baseline)
        return cls(effects, lp, had, baseline.steps_at(cohort.time))

    def loglik(self, rows: Rows, shift: Floats) -> Floats:
        lp = self.lp[rows] + shift
        lost = (
            np.logaddexp(0, lp) if self.due is None else self.due[rows] * np.exp(lp.clip(max=300))
        )
        return floats(self.had[rows] * lp - lost)


def causes(
    cohort: Cohort, x: Floats, own: Flags, rng: Generator, apart: Apart | None = None
) -> Iterator[Cause]:
    """On every column; or without levels that have no event; or on `own`; or left out."""
    for had in (cohort.event == code for code in np.setdiff1d(cohort.event, [CENSORED])):
        varied = np.ptp(x[had], axis=0) > 0
        for used in (True, varied, varied & own):
            with suppress(EstimationError):
                yield Cause.of(cohort, had, x * used, rng, apart)
                break


def redrawn(
    held: Floats,
    rows: Rows,
    propose: Callable[[], Floats],
    shaped: Callable[[Floats], Floats],
    places: Rows,
    fits: Sequence[Cause],
    rng: Generator,
) -> Floats:
    """Metropolis steps from the values `held` in `rows`. The linear predictors of `fits` follow.

    `shaped` gives the columns that depend on the value, which have these `places` in the design.
    """
    first, effects = shaped(held), [fit.effects[:, places][rows] for fit in fits]

    def shifts(values: Floats) -> list[Floats]:
        change = shaped(values) - first
        return [np.einsum("ij,ij->i", change, each) for each in effects]

    present = sum(fit.loglik(rows, np.zeros(1)) for fit in fits)
    for _ in range(_PROPOSALS):
        moved = zip(fits, shifts(proposed := propose()), strict=True)
        fitness = sum(fit.loglik(rows, shift) for fit, shift in moved)
        moves = fitness + rng.standard_exponential(len(held)) >= present
        held, present = np.where(moves, proposed, held), np.where(moves, fitness, present)
    for fit, shift in zip(fits, shifts(held), strict=True):
        fit.lp[rows] += shift
    return held
