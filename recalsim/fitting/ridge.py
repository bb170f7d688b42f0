"""Shrinkage that drops nothing: ridge regression, and one factor for all the coefficients.

Ridge maximises log likelihood / n - penalty / 2 × the sum of ((coefficient - target) × SD)².
"""

import numpy as np

from recalsim.arrays import Flags, Floats, floats
from recalsim.fitting.candidates import Candidates
from recalsim.fitting.inference import ratio_statistic
from recalsim.fitting.lasso import PENALTIES, Lasso
from recalsim.fitting.newton import maximise


class Ridge(Lasso):
    """Coefficients shrink toward `target`, or else toward 0."""

    def __init__(
        self, candidates: Candidates, free: Flags | None = None, target: Floats | None = None
    ) -> None:
        super().__init__(candidates, free)
        if target is not None:
            self.start[: len(target)] = target

    def penalties(self, events: int) -> Floats:
        """From one that outweighs the events a hundred times, to a tenth of an event's worth."""
        return floats(np.geomspace(100 * events, 0.1, PENALTIES) / self.likelihood.columns.shape[1])

    def cost(self, parameters: Floats) -> float:
        return float(((self.scales * (parameters - self.start)) ** 2).sum() / 2)

    def freedom(self, point: Floats, information: Floats, weight: float) -> float:
        penalised = information + np.diag(self.scales**2 * weight)
        return float(np.linalg.solve(penalised, information).trace())

    def step(self, here: Floats, score: Floats, information: Floats, weight: float) -> Floats:
        costs = self.scales**2 * weight
        pull = score - costs * (here - self.start)
        return floats(here + np.linalg.solve(information + np.diag(costs), pull))


def shrinkage_factor(chi2: float, df: int) -> float:
    """Van Houwelingen and le Cessie's heuristic, from a likelihood ratio."""
    return 1 - df / chi2 if chi2 > df else 0.0


def uniformly_shrunk(candidates: Candidates, noise: float = 1.0) -> tuple[Floats, float]:
    """The parameters, with any intercept or shape estimated again, and the factor.

    `noise` is what a useless column adds to the statistic.
    """
    full, p = candidates.fit(candidates.everything), len(candidates.everything)
    statistic = ratio_statistic(full.loglik - candidates.empty.loglik, full, slice(p))
    factor = shrinkage_factor(statistic / noise, p)
    coefficients = factor * full.coefficients

    def held(others: Floats) -> tuple[float, Floats, Floats]:
        loglik, score, information = full.likelihood(np.append(coefficients, others))
        return loglik, score[p:], information[p:, p:].copy()

    others = maximise(held, full.parameters[p:], *candidates.labels(candidates.everything[:0]))[0]
    return np.append(coefficients, others), factor
