"""The keys that describe markers from summary figures."""

import math
from typing import Annotated

from pydantic import Field, field_validator
from scipy.special import expit, logit, ndtri

from recalsim.documents.settings import Proportion, Section
from recalsim.errors import InputError, quoted, under
from recalsim.metrics import binormal
from recalsim.populations.normal_theory import Distribution, Marker

MAX_MARKERS = 100

_EFFECTS = ("effect_size", "odds_ratio", "hazard_ratio", "marker_auc")
_Ratio = Annotated[float, Field(ge=0.001, le=1000)]


def _short_of_one(correlation: float) -> float:
    if not -1 < correlation < 1:
        raise InputError(
            f"a correlation of {correlation:g} is impossible here.",
            "Give one strictly between -1 and 1: at either end one variable repeats the other.",
        )
    return correlation


class MarkerSettings(Section):
    """One marker. Give its effect in one way."""

    effect_size: Annotated[float, Field(ge=-10, le=10)] | None = None
    """The unadjusted difference between events and non-events, in SDs."""
    odds_ratio: _Ratio | None = None
    """Per SD, adjusted for the baseline score. For a binary marker, crude: yes against no."""
    hazard_ratio: _Ratio | None = None
    """Likewise, but always adjusted, for a censored outcome. It needs a horizon."""
    marker_auc: Proportion | None = None
    """The AUC of the marker on its own; for a censored outcome, at the horizon."""
    correlation: float = 0.0
    """With the baseline score: within events and non-events, or in all of a censored cohort."""
    distribution: Distribution = "normal"
    """A lognormal marker has its effect on the log scale, but enters the model as it is."""
    log_sd: Annotated[float, Field(gt=0, le=5)] = 1.0
    """How skewed a lognormal marker is: the SD of its log."""
    prevalence: Proportion = 0.5
    """The share positive for a binary marker: of non-events, or of all of a censored cohort."""
    reliability: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The share of the measured variance that is not error. Effects are of the true value."""

    _possible = field_validator("correlation")(_short_of_one)

    def marker(self, baseline_auc: float, censored: bool) -> Marker:
        for key, kind in (("log_sd", "lognormal"), ("prevalence", "binary")):
            if self.distribution != kind:
                self.refuse_unused((key,), "this has no effect.", f'Add "distribution: {kind}".')
        shape = self.correlation, self.distribution, self.log_sd, self.prevalence, self.reliability
        if not censored:
            return Marker(self._difference(baseline_auc), *shape)
        if self._stated() == "odds_ratio":
            remedy = 'Give "hazard_ratio", or leave out "horizon" for a binary outcome.'
            raise InputError("this does not suit a censored outcome.", remedy, key=("odds_ratio",))
        if self.hazard_ratio:
            return Marker(math.log(self.hazard_ratio), *shape)
        auc = self.marker_auc or binormal.auc_from_effect(self.effect_size or 0.0)
        return Marker(0.0, *shape, own_auc=auc)

    def _stated(self) -> str:
        given = [key for key in _EFFECTS if getattr(self, key) is not None]
        if not given:
            raise InputError("the marker has no effect stated.", f"Add one of {quoted(_EFFECTS)}.")
        if len(given) > 1:
            raise InputError(f'"{given[0]}" settles this already.', "Keep one.", key=(given[1],))
        return given[0]

    def _difference(self, baseline_auc: float) -> float:
        if self._stated() == "hazard_ratio":
            remedy = 'Add "horizon", or give "odds_ratio".'
            raise InputError("this needs a censored outcome.", remedy, key=("hazard_ratio",))
        if self.effect_size is not None:
            return self.effect_size
        if self.distribution == "binary":
            return float(ndtri(self._positive_events()) - ndtri(self.prevalence))
        if self.odds_ratio:
            return binormal.effect_from_odds_ratio(self.odds_ratio, baseline_auc, self.correlation)
        return binormal.effect_from_auc(self.marker_auc or 0.5)

    def _positive_events(self) -> float:
        if self.odds_ratio:
            return float(expit(logit(self.prevalence) + math.log(self.odds_ratio)))
        share = self.prevalence + 2 * (self.marker_auc or 0.5) - 1
        if not 0 < share < 1:
            low, high = (1 - self.prevalence) / 2, 1 - self.prevalence / 2
            cause = f"at this prevalence a binary marker's AUC lies between {low:g} and {high:g}."
            raise InputError(cause, key=("marker_auc",))
        return share


class Panel(MarkerSettings):
    """One marker, or several that are added at once."""

    marker_count: Annotated[int, Field(ge=1, le=MAX_MARKERS)] = 1
    """Add this many markers of the one kind at once."""
    markers: Annotated[list[MarkerSettings], Field(min_length=1, max_length=MAX_MARKERS)] | None = (
        None
    )
    """Several different markers, added at once."""
    marker_correlation: float = 0.0
    """Between each pair of markers."""

    _possible_between = field_validator("marker_correlation")(_short_of_one)

    def panel(self, baseline_auc: float, censored: bool) -> tuple[Marker, ...]:
        outcome = baseline_auc, censored
        if self.markers is None:
            return (self.marker(*outcome),) * self.marker_count
        keys = *MarkerSettings.model_fields, "marker_count"
        self.refuse_unused(keys, '"markers" settles this.', "Move it into each marker.")
        markers = []
        for position, settings in enumerate(self.markers):
            with under("markers", position):
                markers.append(settings.marker(*outcome))
        return tuple(markers)
