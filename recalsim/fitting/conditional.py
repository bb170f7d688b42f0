"""Likelihoods of sampled people that need no weights: of matched sets, and Prentice's."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from recalsim.arrays import Flags, Floats, Ints, floats, ints
from recalsim.compiled import kernel
from recalsim.fitting.cox import fit_cox
from recalsim.fitting.design import centre, moments
from recalsim.fitting.newton import Fit, Likelihood, maximise
from recalsim.fitting.partial import CoxLikelihood


def fit_conditional(x: Floats, cases: Flags, sets: Ints, names: Sequence[str] | None = None) -> Fit:
    """Conditional logistic regression, exact for any number of cases. Every set needs one."""
    columns, means, spans, names = centre(x, len(cases), names)
    likelihood = within_sets(columns, cases, sets)
    coefficients, loglik = maximise(likelihood, np.zeros(len(means)), spans, names)
    return Fit(coefficients, means, loglik, likelihood, coefficients)


def within_sets(columns: Floats, cases: Flags, sets: Ints) -> Likelihood:
    """It overwrites `columns`, which have a row for each term."""
    order, labels = sets.argsort(kind="stable"), np.unique(sets, return_inverse=True)[1]
    counts = np.bincount(labels, cases)
    for column in columns:  # from its cases' mean, so that a set's numerator is 1
        column -= (np.bincount(labels, column * cases) / counts)[labels]
    starts = np.append(0, np.bincount(labels).cumsum())
    return partial(_matched, floats(columns.T[order]), ints(starts), ints(counts))


@kernel
def _matched(x: Floats, starts: Ints, counts: Ints, beta: Floats) -> tuple[float, Floats, Floats]:
    """Sums over every way to choose a set's cases, by adding a person at a time (Gail, 1981)."""
    p = len(beta)
    loglik, score, information = 0.0, np.zeros(p), np.zeros((p, p))
    for s in range(len(counts)):
        d = counts[s]
        total, first, second = np.zeros(d + 1), np.zeros((d + 1, p)), np.zeros((d + 1, p, p))
        total[0] = 1.0
        for i in range(starts[s], starts[s + 1]):
            row = x[i]
            odds = math.exp((row * beta).sum())
            for k in range(d - 1, -1, -1):
                for a in range(p):
                    for b in range(p):
                        cross = row[a] * (first[k, b] + row[b] * total[k]) + row[b] * first[k, a]
                        second[k + 1, a, b] += odds * (second[k, a, b] + cross)
                    first[k + 1, a] += odds * (first[k, a] + row[a] * total[k])
                total[k + 1] += odds * total[k]
        loglik -= math.log(total[d])
        for a in range(p):
            mean = first[d, a] / total[d]
            score[a] -= mean
            for b in range(p):
                information[a, b] += (second[d, a, b] - mean * first[d, b]) / total[d]
    return loglik, score, information


def fit_prentice(
    x: Floats, time: Floats, cases: Flags, inside: Flags, share: float
) -> tuple[Floats, Floats]:
    """Coefficients and their covariance, as R's `cch` gives by default. Rows are in order of time.

    A case who is not `inside` the subcohort, which is this `share` of the cohort, is at risk only
    at their own event. The covariance is Self and Prentice's, in which they never are.
    """
    rows = np.append(np.flatnonzero(cases), np.flatnonzero(inside))
    failing = np.arange(len(rows)) < cases.sum()
    near = fit_cox(x[rows], time[rows], failing, ties="efron", offset=-100.0 * failing)
    influence = near.influence[:, ~failing]
    columns, _, spans, names = centre(x, len(time), None)
    likelihood = partial(_prentice, CoxLikelihood(columns, time, cases), inside)
    coefficients = maximise(likelihood, near.coefficients, spans, names)[0]
    return coefficients, near.covariance + (1 - share) * influence @ influence.T


def _prentice(cox: CoxLikelihood, inside: Flags, beta: Floats) -> tuple[float, Floats, Floats]:
    x, died, first, deaths = cox.columns, cox.died, cox.starts[:-1], cox.deaths
    relative = np.exp((lp := beta @ x).clip(max=300))
    terms, own = np.vstack([x, np.ones(len(lp))]) * relative, np.arange(len(first)).repeat(deaths)
    gone = (np.arange(len(own)) - (deaths.cumsum() - deaths)[own]) / deaths[own]  # Efron's
    sums = (terms * inside)[:, ::-1].cumsum(axis=1)[:, ::-1][:, first]
    sums += np.add.reduceat(terms * ~inside, first, axis=1)
    sums = sums[:, own] - gone * np.add.reduceat(terms * died, first, axis=1)[:, own]
    jumps, spared = np.bincount(own, 1 / sums[-1]), np.bincount(own, gone / sums[-1])
    spans = np.diff(cox.starts, prepend=0)
    so_far, now, less = (np.append(0, v).repeat(spans) for v in (jumps.cumsum(), jumps, spared))
    expected, means = relative * (np.where(inside, so_far, now) - died * less), sums[:-1] / sums[-1]
    score, information = moments(x, died - expected, expected, 2)
    return float(died @ lp - np.log(sums[-1]).sum()), score, information - means @ means.T
