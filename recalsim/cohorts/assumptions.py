"""Predictors that a cohort lacks, and what else might have been assumed of them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from recalsim.arrays import Column, Factor, Flags, floats, ints
from recalsim.cohorts.cohort import EVENT, Cohort
from recalsim.cohorts.needs import Need
from recalsim.cohorts.settings import Assumption
from recalsim.columns.levels import as_numbers, number_text, recode
from recalsim.errors import InputError
from recalsim.models.description import limits_text


@dataclass(frozen=True, eq=False)
class Alternative:
    """The cohort with one assumed `column` changed, in the way that `label` says."""

    column: str
    label: str
    cohort: Cohort


@dataclass(frozen=True)
class Assumed:
    name: str
    assumption: Assumption
    need: Need

    def column(self, people: int, rng: Generator) -> Column:
        if self.assumption.prevalence is None:
            return self._constant(self.assumption.value, people)
        return self._indicator(rng.random(people) < self.assumption.prevalence)

    @property
    def note(self) -> str:
        value, share = self.assumption.value, self.assumption.prevalence
        what = f"1 for a random {100 * share:g}% of people" if share else f"{_text(value)} for all"
        return f'"{self.name}" is not recorded. It was assumed to be {what}.'

    def alternatives(self, cohort: Cohort, horizon: float | None) -> Iterator[Alternative]:
        for label, column in self._others(cohort, horizon):
            yield Alternative(self.name, label, cohort.with_columns({self.name: column}))

    def _others(self, cohort: Cohort, horizon: float | None) -> Iterator[tuple[str, Column]]:
        """Beside the values asked for, the extremes: nobody, everyone, and every case."""
        value, share = self.assumption.value, self.assumption.prevalence
        binary = share is not None or (self.need.kind in ("any", "binary") and value in (0, 1))
        extremes = (0.0, 1.0) if binary else self.need.levels
        for other in dict.fromkeys(map(_text, [*self.assumption.alternatives, *extremes])):
            if other != _text(value):
                yield f"{other} for all", self._constant(other, len(cohort))
        if share is not None:
            drawn = as_numbers(cohort.columns[self.name], self.name) == 1
            cases = cohort.event == EVENT
            if horizon is not None and cohort.time is not None:
                cases &= cohort.time <= horizon
            rest = f"for all with the event, and 1 for {100 * share:g}% of the rest"
            yield f"1 {rest}", self._indicator(drawn | cases)
            yield f"0 {rest}", self._indicator(drawn & ~cases)

    def _indicator(self, has: Flags) -> Column:
        if not self.need.levels:
            return floats(has)
        return recode(floats(has), self.need.levels, self.name)

    def _constant(self, value: float | str | None, people: int) -> Column:
        factor = Factor(ints(np.zeros(people)), (_text(value),))
        if self.need.levels:
            return recode(factor, self.need.levels, self.name)
        try:
            numbers = as_numbers(factor, self.name)
        except InputError:
            if self.need.kind in ("any", "category"):
                return factor
            raise
        risk = self.need.kind == "risk" and not 0 <= numbers[0] <= 1
        if risk or (self.need.kind == "binary" and numbers[0] not in (0, 1)):
            remedy = "For a share of people, write {prevalence: 0.3}."
            raise InputError(f'"{self.name}" cannot be {_text(value)}.', remedy)
        for about in (model.described_inputs.get(self.name) for model in self.need.models):
            if about and about.possible and about.impossible(numbers[:1]).any():
                limits = f"{limits_text(about.possible)} {about.unit or ''}".rstrip()
                remedy = f"An assumed value is never converted, and the model expects {limits}."
                raise InputError(f'"{self.name}" cannot be {_text(value)}.', remedy)
        return numbers


def _text(value: float | str | None) -> str:
    return number_text(value) if isinstance(value, float) else str(value)
