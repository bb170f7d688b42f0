"""Assumptions in the words of a protocol: each one in full, with its unit."""

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from recalsim.documents.settings import Section
from recalsim.report.numbers import every
from recalsim.words import column, current
from recalsim.words import term as worded

if TYPE_CHECKING:
    from recalsim.scenario.cohort_settings import Generated

_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def plain(value: float, digits: int = 6) -> str:
    """A stated number, as it was stated."""
    return np.format_float_positional(value, digits, fractional=False, trim="-").replace("-", "−")


def binary(rate: float) -> str:
    return f"{current().outcome or 'a binary outcome'} in {share(rate)} of people"


def share(value: float) -> str:
    return f"{plain(100 * value, 4)}%"


def level(alpha: float) -> str:
    if alpha >= 0.001:
        return f"at the two-sided {share(alpha)} level"
    digits, power = f"{alpha:.2e}".split("e")
    raised = str(int(power)).translate(_RAISED)
    return f"at the two-sided {plain(float(digits))} × 10{raised} level"


def duration(time: float, unit: str) -> str:
    return f"{plain(time)} {unit}{'s' * (time != 1)}"


_PHRASES = {
    "mean": "mean {}",
    "sd": "SD {}",
    "distribution": "{}",
    "min": "at least {}",
    "max": "at most {}",
    "prevalence": "present in {share}",
    "levels": "shares of {}",
    "hazard_ratio": "hazard ratio {}{per}",
    "odds_ratio": "odds ratio {}{per}",
    "late_hazard_ratio": "later hazard ratio {}{per}",
    "error_sd": "measured with an error of SD {}",
    "sensitivity": "recorded with a sensitivity of {share}",
    "specificity": "recorded with a specificity of {share}",
    "in_events": "in those with the event: {}",
    "case_mix": "a case mix changed to {}",
    "drift": "drift over equal periods ({})",
    "sites": "equal sites ({})",
    "intercept": "log odds of {} where every term is 0",
    "measured": "not measured",
    "missing": "missing at random in {share}",
    "missing_correlation": "a correlation of {} between gaps",
    "baseline_survival": "survival of {share} by {horizon} at the predictors' means",
    "risk": "a mean risk of {share} by {horizon}",
    "event_rate": "a binary outcome in {share} of people",
    "weibull_shape": "Weibull times of shape {}",
    "change_at": "hazard ratios that change at {time}",
    "competing": "a competing event ({})",
    "hazard_ratios": "hazard ratios, in the same units as the event's, of {}",
    "follow_up": "follow-up for {time}",
    "loss": "{share} lost to follow-up by {horizon}",
    "loss_shape": "Weibull loss of shape {}",
    "loss_hazard_ratio": "a hazard ratio of loss of {} per unit of the linear predictor",
    "method": "by the method {}",
    "derive": "the derived values {}",
    "assume": "the assumed values {}",
    "eligibility": "the rules of eligibility ({})",
}
_TOLD_APART = {"n", "per", "like", "predictors", "effects", "correlations", "events", "draw"}
_TOLD_APART |= {"synthetic", "strata", "by", "columns", "stated_at"}


def _in_unit(name: str) -> str:
    return column(name) + (f" in {unit}" if (unit := current().units.get(name)) else "")


class Cohorts:
    """Describes cohorts. A key that has no phrase is given by name, so that none is left out."""

    def __init__(self, horizon: float | None, unit: str) -> None:
        self.horizon, self.unit = duration(horizon or 0, unit), unit
        self.ratio = "a hazard ratio" if horizon else "an odds ratio"

    def __call__(self, cohort: "Generated") -> str:
        if function := getattr(cohort, "draw", None):
            people = f"synthetic people from the function {function.name}"
        elif strata := getattr(cohort, "strata", None):
            total = sum(one.n or 1 for one in strata.values())
            people = "; and ".join(
                f"in the stratum {name} ({share((one.n or 1) / total)}), {self._people(one)}"
                for name, one in strata.items()
            )
        elif inner := getattr(cohort, "synthetic", None):
            people = self._people(inner)
        else:
            return self._people(cohort)
        return "; ".join([people, *self._keys(cohort)])

    def _people(self, people: Any) -> str:
        parts = ["people resampled from pilot data" if people.like else "synthetic people"]
        if hasattr(people.like, "event"):
            parts[0] += ", whose fitted model of the outcome was taken as true"
        if each := [
            f"{_in_unit(name)} ({self._text(one)})" for name, one in people.predictors.items()
        ]:
            parts[0] += f", with {every(each).replace(' ()', '')}"
        for term, ratio in people.effects.items():
            parts.append(f"{self.ratio} of {self._text(ratio)} per unit of {worded(term)}")
        pairs = [
            f"{plain(r)} between {column(a)} and {column(b)}" for a, b, r in people.correlations
        ]
        if len(people.predictors) > 1 and not people.like:
            others = f"a correlation of {every(pairs)}, and no other"
            parts.append(others if pairs else "no correlation between predictors")
        if people.events:
            seen = share(people.events / people.n) if people.n else plain(people.events)
            parts.append(f"loss to follow-up that leaves events in {seen} of people")
        elif not (people.binary or people.like or people.loss):
            parts.append("no loss to follow-up")
        if not (people.binary or people.like or people.weibull_shape):
            parts.append("constant baseline hazards")
        return "; ".join([*parts, *self._keys(people)])

    def _keys(self, section: Section) -> Iterator[str]:
        step = getattr(section, "per", 1)
        per = f" per {step:g} units" if isinstance(step, float) and step != 1 else " per unit"
        for key, field in type(section).model_fields.items():
            value = getattr(section, key)
            usual = field.get_default(call_default_factory=True, validated_data={})
            if key in _TOLD_APART or value == usual:
                continue
            size = value if isinstance(value, int | float) else math.nan
            phrase = _PHRASES.get(key, key.replace("_", " ") + " {}")
            if key == "missing" and isinstance(value, Section):
                phrase = "imputation of missing values ({})"
            yield phrase.format(
                self._text(value),
                share=share(size),
                time=duration(size, self.unit),
                horizon=self.horizon,
                per=per * (getattr(section, "prevalence", None) is None and size > 0),
            )

    def _text(self, value: Any) -> str:
        if isinstance(value, Section):
            return ", ".join(self._keys(value))
        if isinstance(value, Mapping):
            return every(f"{self._text(one)} for {name}" for name, one in value.items())
        if isinstance(value, list | tuple):
            return every(map(self._text, value))
        return plain(value) if isinstance(value, float) else str(getattr(value, "text", value))
