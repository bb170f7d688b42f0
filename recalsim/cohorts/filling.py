"""How the settings have a file's gaps filled, and its values beyond a limit imputed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from recalsim.arrays import Flags, is_missing, values_of
from recalsim.cohorts.censored import beyond_limits
from recalsim.cohorts.cohort import Cohort
from recalsim.cohorts.columns import Source
from recalsim.cohorts.imputation import LEAST_IN_A_GROUP, LEAST_RECORDED, Chained, Imputer
from recalsim.cohorts.limits import forms_of
from recalsim.cohorts.needs import Need, gaps_in, terms_of
from recalsim.cohorts.reference_table import ReferenceTable
from recalsim.cohorts.settings import IMPUTATIONS, CohortFile, PredictorFile
from recalsim.columns.levels import as_factor, as_numbers
from recalsim.documents.settings import Data
from recalsim.doubts import current
from recalsim.errors import InputError, quoted
from recalsim.expressions import Expression, uses_of
from recalsim.fitting.links import link_for
from recalsim.models.user import risk_term
from recalsim.progress import counted
from recalsim.words import term

MAX_REFERENCE_ROWS = 5000
MAX_IMPUTED_CELLS = 500_000_000


@dataclass(frozen=True, eq=False)
class Filling:
    source: Source
    settings: CohortFile
    needs: Mapping[str, Need]
    seed: int
    sets: str | None = None

    @property
    def required(self) -> list[str]:
        return [name for name, need in self.needs.items() if need.required]

    @property
    def _recorded(self) -> list[str]:
        return [name for name in self.required if name not in self.settings.assume]

    @property
    def _sites(self) -> tuple[str, ...]:
        return tuple(name for name, need in self.needs.items() if need.sites)

    def _doubt_unrecorded(self, cohort: Cohort, gaps: Mapping[str, Flags]) -> None:
        for by, name in product(self._sites, gaps):
            known = ~is_missing(cohort.columns[by])
            codes = np.unique(values_of(cohort.columns[by])[known], return_inverse=True)[1]
            sizes, blank = np.bincount(codes), np.bincount(codes, gaps[name][known])
            lacking = sizes - blank < np.minimum(LEAST_RECORDED, sizes / 10)
            if count := np.count_nonzero(lacking & (sizes >= LEAST_IN_A_GROUP)):
                self.source.doubt(
                    f"at {count:,} of the {len(sizes):,} sites, almost nobody has {term(name)}. "
                    "It was imputed as at the average site, so their results may be far off."
                )

    def _chained(self, cohort: Cohort, names: Sequence[str]) -> Chained:
        """A column whose terms give all of its blanks a meaning takes part as those terms.

        A predicted risk is no measurement, so it is never imputed. It informs several imputations
        as the outcome does.
        """
        columns, imputed, given = cohort.columns, [], list[Expression]()
        missing = self.settings.missing
        needs = {name: self.needs[name] for name in names if self.needs[name].kind != "risk"}
        risks = [
            risk_term(name, as_numbers(columns[name], name), link_for(cohort.time))
            for name in names
            if name not in needs and (missing.imputations > 1 or missing.method != "chained")
        ]
        for name in needs:
            uses = uses_of(name, self.needs[name].terms * self.needs[name].only_terms, columns)
            blank = is_missing(columns[name]).any() and not beyond_limits(cohort, [name])
            if blank and not any(is_missing(use.evaluate(columns)).any() for use in uses):
                given += uses
            else:
                imputed.append(name)
        grouping = (name for name, need in self.needs.items() if need.divides and not need.sites)
        return Chained(
            tuple(imputed),
            terms=(*terms_of(needs), *risks) if missing.method == "chained" else (),
            given=tuple(dict.fromkeys(given + risks)),
            sites=self._sites,
            sets=self.sets,
            subgroups=tuple(name for name in grouping if name not in names),
        )

    def imputer(self, cohort: Cohort) -> Imputer | None:
        missing, recorded = self.settings.missing, self._recorded
        if missing.table is not None:
            looked_up = [name for name in recorded if name not in missing.by]
            table = self._reference_table(missing.table, looked_up)
            table.check_units(cohort)
            return table
        return self._chained(cohort, recorded) if missing.method == "chained" else None

    def _reference_table(self, data: Data, predictors: Sequence[str]) -> ReferenceTable:
        by = self.settings.missing.by
        settings = PredictorFile(file=data, decimal=self.settings.decimal)
        table = Source(settings, dict.fromkeys(by, ("table",)), optional=predictors)
        if len(table.rows) > MAX_REFERENCE_ROWS:
            raise table.refuse(f"the table has over {MAX_REFERENCE_ROWS:,} rows.", "Use bands.")
        values = {n: table.column(n, self.needs[n]) for n in predictors if table.has(n)}
        if not values:
            remedy = f"Name its columns as the study does: {quoted(predictors)}."
            raise table.refuse("no column is named after a predictor.", remedy)
        groups = {name: as_factor(table.column(name, Need("category")), name) for name in by}
        return ReferenceTable(groups, values)

    def within_limits(self, imputer: Imputer | None, cohort: Cohort) -> Imputer | None:
        """Values beyond a limit are imputed, whatever is done about gaps."""
        if not beyond_limits(cohort, self.required):
            return imputer
        if not isinstance(imputer, Chained):
            table = imputer if isinstance(imputer, ReferenceTable) else None
            imputer = replace(self._chained(cohort, self._recorded), first=table)
        return replace(imputer, forms=forms_of(self.needs, cohort.columns))

    def impute(self, cohort: Cohort, imputer: Imputer | None) -> tuple[Cohort, ...]:
        gaps, beyond = gaps_in(cohort.columns, self.needs), beyond_limits(cohort, self.required)
        if imputer is None or not (gaps or beyond):
            return (cohort,)
        missing, rng = self.settings.missing, np.random.default_rng([self.seed, 1])
        if isinstance(imputer, Chained) and current().checking:
            imputer = replace(imputer, cycles=0)
        times, once = missing.imputations, self.settings.beyond_limits == "impute_once"
        if beyond and missing.method != "chained" and not once:
            times = IMPUTATIONS
        if times * len(gaps | beyond) * len(cohort) > MAX_IMPUTED_CELLS:
            cause = f"the imputations would hold over {MAX_IMPUTED_CELLS:,} values."
            raise InputError(cause, "Ask for fewer.", key=("imputations",))
        often = f"imputed {times} times" if times > 1 else "imputed once"
        given = "from the other predictors" + " and the outcome" * (times > 1)
        if gaps and not missing.table:
            self._doubt_unrecorded(cohort, gaps)
        if gaps:
            how = f"{often} by chained equations, {given}"
            if missing.table:
                how = f"taken from {missing.table.label}, by {' and '.join(missing.by)}"
            whom = " Results are for people whose gaps are so filled." * (missing.imputations == 1)
            self.source.note(f"Missing values ({counts_text(gaps)}) were {how}.{whom}")
        if beyond:
            self.source.note(
                f"Values beyond a limit ({counts_text(beyond)}) were {often} by censored "
                f"regression, {given}. That leaves a coefficient unbiased, if the values or their "
                "logs or cube roots are near normal, and their effect keeps its shape past the "
                "limit. The cohort is described with such values at their limits."
            )
        if isinstance(imputer, Chained) and not imputer.cycles:
            return (imputer.draw(cohort, rng),) * times
        if isinstance(imputer, Chained) and times > 1:
            streams = counted(rng.spawn(times), "Imputations")
            return tuple(imputer.draw(cohort, each) for each in streams)
        return (imputer.learn(cohort, rng).apply(cohort, rng),)


def counts_text(gaps: Mapping[str, Flags]) -> str:
    return ", ".join(f"{term(name)} {gap.sum():,}" for name, gap in gaps.items())
