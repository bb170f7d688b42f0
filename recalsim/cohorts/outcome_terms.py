"""What a person's outcome says of their missing values, for several imputations."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np

from recalsim.arrays import Flags, Floats, floats
from recalsim.cohorts.cohort import CENSORED, Cohort
from recalsim.errors import EstimationError
from recalsim.fitting.cox import fit_cox
from recalsim.fitting.design import independent

_FAR, _FEWEST_DONORS = 100, 50


@dataclass(frozen=True, eq=False)
class OutcomeTerms:
    """For each cause, who had it, and each person's cumulative hazard at their time.

    That is White and Royston's Nelson-Aalen estimate, or else a Cox model's given `others`. What
    follow-up says of a missing value depends on the person's own hazard: with everyone's in its
    place, a strong coefficient comes out about a tenth too low however large the cohort.
    """

    cohort: Cohort
    had: list[Floats]
    hazards: list[Floats]

    @classmethod
    def of(cls, cohort: Cohort, others: Floats | None = None) -> Self:
        each = [floats(cohort.event == code) for code in np.setdiff1d(cohort.event, [CENSORED])]
        time, weights, hazards = cohort.time, cohort.weights, []
        if time is not None:
            when, size = np.unique(time, return_inverse=True)[1], 1 if weights is None else weights
            x = None if others is None else others[:, independent(others)]
            for had in each:
                ratio = np.ones(len(had))
                if x is not None and x.size:
                    with suppress(EstimationError):  # a rare cause is left unadjusted
                        fit = fit_cox(x, time, had, weights=weights)
                        ratio = np.exp((x - fit.means) @ fit.coefficients)
                at_risk = np.bincount(when, ratio * size)[::-1].cumsum()[::-1]
                hazards.append((np.bincount(when, had * size) / at_risk).cumsum()[when] * ratio)
        return cls(cohort, each, hazards)

    @property
    def columns(self) -> tuple[Floats, ...]:
        terms = [*self.had, *(term for h in self.hazards for term in (h, np.log1p(h)))]
        if (weights := self.cohort.weights) is not None:  # so each imputation keeps the design
            terms += weights, *(weights * term for term in terms)
        return tuple(terms)

    def offsets(self, values: Floats, gaps: Flags) -> Floats:
        """To part a skewed column's donors by outcome, if it has enough, and then by hazard.

        A straight term puts the long tail among early cases, which no shift of a mean copies. So
        bands are narrowest at low hazards. They cost donors, so an idle column has only one.
        """
        event, donors = self.cohort.event, np.bincount(self.cohort.event, ~gaps)
        group = np.where(donors[event] < _FEWEST_DONORS, donors.argmax(), event)
        band = np.zeros(len(event))
        if self.hazards:
            centred = np.where(gaps, 0, values - values[~gaps].mean())
            scores = (centred * (had - h) for had, h in zip(self.had, self.hazards, strict=True))
            z = max(abs(score.sum()) / max(np.linalg.norm(score), 1e-300) for score in scores)
            hazard = np.sum(self.hazards, axis=0)
            for own in (group == code for code in np.unique(group)):
                held = np.sort(hazard[own & ~gaps])
                bands = max(int(min(z, len(held) ** 0.5 / 3)), 1)
                edges = held[len(held) * np.arange(1, bands) ** 2 // bands**2]
                band[own] = edges[edges < held[-1]].searchsorted(hazard[own])
        return floats(_FAR * np.ptp(values) * (group * (band.max() + 1) + band))
