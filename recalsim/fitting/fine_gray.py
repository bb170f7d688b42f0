"""Fine and Gray's model of the subdistribution hazard, as R's `cmprsk::crr`.

Whoever has had the competing event stays in the risk sets, weighted by the chance of not having
been censored since. That weight is one factor for the person times one for the time, so every
sum over risk sets is a running sum.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from recalsim.arrays import Flags, Floats, floats
from recalsim.fitting.cox import CoxFit, require_events
from recalsim.fitting.design import centre, unit_weights
from recalsim.fitting.grouped import GroupedLikelihood, Sweep, before, onward
from recalsim.fitting.newton import maximise
from recalsim.fitting.partial import Ties, risk_set_sums


class FineGrayLikelihood(GroupedLikelihood):
    """Event code 1 is the event and 2 competes. Ties that are not grouped are Breslow's."""

    def __init__(self, columns: Floats, time: ArrayLike, event: ArrayLike, *how: Any) -> None:
        super().__init__(columns, time, event, *how)
        self.ties = "grouped" if self.ties == "grouped" else "breslow"
        _, self.firsts, self.when = np.unique(self.time, return_index=True, return_inverse=True)
        self.at_risk = onward(self.each)[self.firsts]
        self.loss = np.bincount(self.when, self.each * (self.event == 0)) / self.at_risk
        followed = np.append(1.0, np.cumprod(1 - self.loss))[self.when]  # just before each time
        self.stays, self.followed = (self.event == 2) / followed, followed[self.starts[:-1]]

    def _leaving(self) -> Flags:
        return np.zeros(len(self.time), dtype=bool)

    def _over_risk_sets(self, columns: Floats, relative: Floats) -> tuple[Floats, ...]:
        present = super()._over_risk_sets(columns, relative)
        staying = risk_set_sums(columns, relative * self.stays, np.append(0, self.starts))
        gone = (sums[..., :1] - sums[..., 1:] for sums in staying)
        return tuple(now + self.followed * past for now, past in zip(present, gone, strict=True))

    def _while_at_risk(self, values: Floats) -> Floats:
        later = onward(values * self.followed)[..., self.passed]
        return floats(super()._while_at_risk(values) + self.stays * later)

    def _scores(self, swept: Sweep, by_time: Floats) -> Floats:
        """A loss at some time lowers the later weights of those with the other event before it."""
        gone, ahead = swept.relative * self.stays, self.starts[:-1].searchsorted(self.firsts)
        hazard = self.followed * by_time * swept.jumps
        pull = before(self.columns * gone)[:, self.firsts] * onward(hazard)[ahead]
        pull -= before(gone)[self.firsts] * onward(swept.means * hazard)[:, ahead]
        pull /= self.at_risk
        lost = (self.event == 0) * pull[:, self.when]
        lost -= (pull * self.loss).cumsum(axis=1)[:, self.when]
        return floats(super()._scores(swept, by_time) + self.each * lost)

    def exposure(self, coefficients: Floats) -> Floats:
        """The baseline hazard that each person has been through."""
        return self._while_at_risk(np.diff(self.baseline(coefficients)[1], prepend=0.0))


@dataclass(frozen=True, eq=False)
class FineGrayFit(CoxFit):
    @property
    def covariance(self) -> Floats:
        """Always the sandwich, since the weights of censoring are estimated."""
        return self.robust_covariance


def fit_fine_gray(
    x: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    ties: Ties = "auto",
    weights: ArrayLike | None = None,
    names: Sequence[str] | None = None,
) -> FineGrayFit:
    """As `fit_cox`, with 2 in `event` for the competing event."""
    require_events(event)
    weights = unit_weights(weights, np.size(event))
    columns, means, spans, names = centre(x, np.size(event), names, weights=weights)
    likelihood = FineGrayLikelihood(columns, time, event, ties, None, weights)
    coefficients, loglik = maximise(likelihood, np.zeros(len(means)), spans, names)
    return FineGrayFit(coefficients, means, loglik, likelihood, coefficients)
