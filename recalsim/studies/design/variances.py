"""Large-sample power and variances when a normal marker is added to a binormal score."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from recalsim.arrays import Floats
from recalsim.metrics.binormal import Binormal, NormalModel, bivariate_normal_cdf
from recalsim.studies.design.risks import normal_grid

_NODES, _DENSITY = normal_grid(65)
_WEIGHTS = np.outer(_DENSITY, _DENSITY)


@dataclass(frozen=True)
class Assayed:
    """Whose marker is measured: all of a cohort, or all its cases and some controls for each.

    Controls are matched within `strata` of the score, each with an equal share of the cases.
    Every quantity is per person assayed.
    """

    model: Binormal
    controls_per_case: int | None = None
    strata: int = 1

    @cached_property
    def _controls(self) -> tuple[Floats, Floats]:
        """Per member of the cohort and by stratum: the controls assayed, and all there are."""
        rate, cuts = self.model.event_rate, ndtri(np.linspace(0, 1, self.strata + 1))
        available = (1 - rate) * np.diff(ndtr(cuts + self.model.base.distance))
        wanted = (self.controls_per_case or np.inf) * rate / self.strata
        return np.minimum(wanted, available), available

    @property
    def participants(self) -> float:
        return 1 / (self.model.event_rate + float(self._controls[0].sum()))

    @property
    def case_share(self) -> float:
        return self.model.event_rate * self.participants

    @cached_property
    def noncentrality(self) -> float:
        if self.strata == 1:
            return replace(self.model, event_rate=self.case_share).noncentrality
        # At each value of the score, the marker alone tells the cases from the sampled controls.
        model, points = self.model, 40 * self.strata
        score = ndtri((np.arange(points) + 0.5) / points) + model.base.distance
        taken, available = self._controls
        log_odds = model.base.mean_log_odds(False) + model.base.distance * score
        log_odds -= np.repeat(np.log(taken / available), 40)
        gain, effect = np.zeros(points), abs(model.adjusted_effect)
        for sign, share in ((1, np.ones(points)), (-1, np.exp(-log_odds))):
            after = sign * log_odds[:, None] + effect**2 / 2 + effect * _NODES
            loss = np.logaddexp(0, -sign * log_odds) - np.logaddexp(0, -after) @ _DENSITY
            gain += share * loss
        return max(0.0, 2 * self.case_share * float(gain.mean()))

    @property
    def _both_groups(self) -> float:
        return 1 / (self.case_share * (1 - self.case_share))

    # The true model has the best AUC and NRI, so errors of fitting move neither to first order.
    @property
    def delta_auc_variance(self) -> float:
        old, new = self.model.base.distance, self.model.extended.distance
        a, b = old / 2**0.5, new / 2**0.5
        placements = bivariate_normal_cdf(a, a, 0.5) + bivariate_normal_cdf(b, b, 0.5)
        placements -= 2 * bivariate_normal_cdf(a, b, old / (2 * new) if new else 0.5)
        return max(0.0, placements - self.model.delta_auc**2) * self._both_groups

    @property
    def nri_variance(self) -> float:
        return (1 - self.model.nri_continuous.events**2) * self._both_groups

    @property
    def idi_variance(self) -> float:
        """Within cases and within controls, allowing for fitting; then from the event rate."""
        model, rate = self.model, self.model.event_rate
        old, new = model.base, model.extended
        if not model.adjusted_effect:
            return 0.0
        score = _NODES[:, None] + 0 * _NODES
        joint = (old.distance * score + abs(model.adjusted_effect) * _NODES) / new.distance
        gains = self._slope_influence(new, joint) - self._slope_influence(old, score)
        means = (gains * _WEIGHTS).sum(axis=(1, 2), keepdims=True)
        within = ((gains - means) ** 2 * _WEIGHTS).sum(axis=(1, 2)) @ self._shares
        step = 1e-3 * rate * (1 - rate)
        low, high = (replace(model, event_rate=rate + side * step).idi.total for side in (-1, 1))
        between = ((high - low) / (2 * step)) ** 2 * rate * (1 - rate) / self.participants
        return float(within + between)

    @property
    def _shares(self) -> Floats:
        return np.array([1 - self.case_share, self.case_share])

    def _slope_influence(self, model: NormalModel, z: Floats) -> Floats:
        """On a model's discrimination slope, of controls and then of cases at these z-scores."""
        case = np.array([0.0, 1.0])[:, None, None]
        x = z + case * model.distance
        lp = model.mean_log_odds(False) + model.distance * x
        risk, fitted = expit(lp), expit(lp + logit(self.case_share) - logit(model.event_rate))
        columns, sign = np.array([np.ones_like(x), x]), 2 * case - 1
        shares = self._shares[:, None, None]
        gradient = (columns * sign * risk * (1 - risk) * _WEIGHTS).sum(axis=(1, 2, 3))
        spread = (columns * np.sqrt(shares * fitted * (1 - fitted) * _WEIGHTS)).reshape(2, -1)
        through_fit = np.tensordot(np.linalg.solve(spread @ spread.T, gradient), columns, 1)
        return np.asarray(sign * risk / shares + through_fit * (case - fitted))
