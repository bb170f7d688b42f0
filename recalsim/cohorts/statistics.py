"""A table of official statistics: each row's risk, and people who stand for its risk factors."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from recalsim.arrays import Column, Columns, Flags, Floats, floats
from recalsim.cohorts.age_bands import Bands
from recalsim.cohorts.cohort import Cohort
from recalsim.cohorts.groups import tabled
from recalsim.cohorts.life_table import risks_from_rates
from recalsim.cohorts.stand_ins import StandIns
from recalsim.cohorts.statistics_settings import StatisticsFile
from recalsim.columns.frames import SEX_COLUMNS
from recalsim.columns.levels import as_numbers

_AGES = 50  # in a band

Basis = Literal["means", "sds", "survey"]


@dataclass(frozen=True, eq=False)
class Statistics:
    """Arrays go by stratum and band. The groups are the rows of the `fitted` bands, in order."""

    settings: StatisticsFile
    horizon: float | None
    strata: Mapping[str, Column]
    """Sex, and any other category of the table: a value for each stratum."""
    names: list[str]
    bands: Bands
    fitted: Flags
    stated: Floats
    """Risks, or annual rates with their multiplier."""
    competing: Floats
    people: StandIns
    basis: Basis
    constants: Columns
    """One row, of what is the same in everyone."""
    notes: list[str]

    def risks(self, scale: float = 1.0, competing: float = 1.0) -> Floats:
        """Of each group, with the stated numbers and the competing rates so many times as large."""
        risks = scale * self.stated
        if self.settings.rate and self.horizon:
            how = {"ageing": self.settings.ageing, "closed": self.bands.edges[-1] < np.inf}
            each = zip(risks, competing * self.competing, self.bands.ages, strict=True)
            risks = floats([risks_from_rates(*one, self.horizon, **how) for one in each])
        return risks[:, self.fitted].ravel()

    @property
    def ages(self) -> str:
        """Of the fitted bands together, in words."""
        first, last = np.flatnonzero(self.fitted)[[0, -1]]
        return replace(self.bands, edges=self.bands.edges[[first, last + 1]]).names[0]

    def cohort(self, risks: Floats | None = None, people: StandIns | None = None) -> Cohort:
        columns, group, weights = people or self.people
        return tabled(
            columns, group, self.risks() if risks is None else risks, weights, self.horizon
        )

    @cached_property
    def of_all_ages(self) -> Cohort:
        """In whom to count those treated: at its mean age, a whole band would cross at once."""
        if self.basis != "means":
            return self.cohort()
        rows = np.arange(len(self.people.group)).repeat(_AGES)
        people, steps = self.cohort().take(rows), (np.arange(_AGES) + 0.5) / _AGES * 2 - 1
        spread = np.outer(self.bands.reach[:, self.fitted].ravel()[self.people.group], steps)
        age = as_numbers(people.columns["age"], "age") + spread.ravel()
        return people.with_columns({"age": age})

    @cached_property
    def edges(self) -> Floats:
        """Of the fitted bands."""
        places = np.flatnonzero(self.fitted)
        return self.bands.edges[places[0] : places[-1] + 2]

    @property
    def rows(self) -> list[tuple[str, str]]:
        """Each group's stratum and band, in words."""
        bands = [band for band, used in zip(self.bands.names, self.fitted, strict=True) if used]
        return [(stratum, band) for stratum in self.names for band in bands]

    @property
    def sex(self) -> str | None:
        return next((name for name in self.strata if name in SEX_COLUMNS), None)
