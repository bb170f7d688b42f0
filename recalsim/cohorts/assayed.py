"""Whose marker was measured: from a file's rows to a case-cohort or nested case-control sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from recalsim.arrays import Flags, Floats, Ints, floats, ints, is_missing
from recalsim.cohorts.cohort import EVENT, Cohort
from recalsim.cohorts.columns import Source
from recalsim.cohorts.needs import Kind, Need
from recalsim.cohorts.outcome_columns import UNKNOWN
from recalsim.cohorts.sample_checks import check_balance, excess_of_gaps, with_several_cases
from recalsim.cohorts.sampling import RiskSets, Sampling
from recalsim.columns.levels import as_factor, as_numbers

ELIGIBLE = "share eligible"
"""A column of a case-control sample: of those drawn from each person's cell."""
_UNREACHED = 0.05  # of the cohort's follow-up, beyond which a sample does not stand for it
_MISCOUNT = 0.2  # of the controls to be expected


@dataclass(frozen=True)
class Assayed:
    """The columns of the markers, and the design. With none, everyone should have them."""

    markers: tuple[str, ...]
    subcohort: str | None = None
    cohort_size: float | str | None = None
    nested: int | None = None
    strata: tuple[str, ...] = ()
    sets: str | None = None
    counted: bool = False
    """A case-control sample, which comes with its cohort's counts."""

    @property
    def designed(self) -> bool:
        return bool(self.subcohort or self.nested or self.sets or self.counted)

    @property
    def names(self) -> list[str]:
        named = (self.subcohort, self.cohort_size, self.sets, *self.strata)
        return [name for name in named if isinstance(name, str)]

    def sample(self, source: Source, cohort: Cohort, needed: Sequence[str]) -> tuple[Cohort, Flags]:
        """Everyone, with the design; and who is in the sample."""
        cases = cohort.event == EVENT
        if self.nested:
            return self._nested(source, cohort, self.nested, needed)
        if self.sets and (
            several := with_several_cases(ints(_known(source, self.sets, "sets")), cases)
        ):
            cause = f'the usual set in "{self.sets}" has one case, but {several:,} have more.'
            remedy = 'A control who had the event later must not be an "event" in that set.'
            source.suspect(self.sets, cause, remedy, stop=False)
        if not self.subcohort:
            return cohort, np.ones(len(cohort), dtype=bool)
        strata, chosen = self.strata_of(source), self._inside(source) | cases
        counts = floats(np.bincount(cells := 2 * strata + cases, minlength=2 * strata.max() + 2))
        if self.cohort_size is None and chosen.all():
            cause = "everyone is a case or in the subcohort, so this is not the whole cohort."
            raise source.refuse(cause, 'Add "cohort_size" to "sampling".')
        if self.cohort_size is not None:
            counts[::2] = _sizes(source, self.cohort_size, strata) - counts[1::2]
            if (strangers := ~chosen & (cohort.event != UNKNOWN)).any():
                cause = "some people are neither cases nor in the subcohort."
                remedy = 'If the file holds the whole cohort, leave out "cohort_size".'
                raise source.refuse(cause, remedy, strangers)
        else:
            assayed, baseline = self.measured(cohort, needed)
            members = assayed[chosen & ~cases]
            if assayed[~chosen].any() and members.sum() < len(members) / 2:
                cause = f'most non-cases in "{self.subcohort}" have no marker, and others have one.'
                source.suspect(self.subcohort, cause, "Name the column that is 1 in the subcohort.")
            weights = counts[cells] / np.bincount(cells, chosen)[cells].clip(min=1)
            check_balance(source, cohort, baseline, chosen, weights, "stratum")
        return replace(cohort, sampling=Sampling(ints(cells), counts)), chosen

    def measured(self, cohort: Cohort, needed: Sequence[str]) -> tuple[Flags, list[str]]:
        """Who was assayed, and the columns that do not depend on it."""
        gaps = {name: is_missing(cohort.columns[name]) for name in (*self.markers, *needed)}
        cases = cohort.event == EVENT
        blank = [name for name, gap in gaps.items() if excess_of_gaps(gap, cases)]
        # Everyone may have some of the markers, and an assay may be among the baseline terms.
        assays = [name for name in blank if name in self.markers] or blank or self.markers or gaps
        rest = [name for name in needed if name not in (*self.markers, *blank)]
        return ~np.logical_and.reduce([gaps[name] for name in assays]), rest

    def _nested(
        self, source: Source, cohort: Cohort, controls: int, needed: Sequence[str]
    ) -> tuple[Cohort, Flags]:
        assert cohort.time is not None
        cases = cohort.event == EVENT
        assayed, baseline = self.measured(cohort, needed)
        strata, drawn = self.strata_of(source), int((assayed & ~cases).sum())
        # A case with no marker was left out of the study, or had controls and a failed assay.
        for matched in (cases & assayed, cases):
            design = RiskSets.of(cohort.time, matched, strata, controls)
            due, never = (1 / design.weights[~cases]).sum(), np.isinf(design.weights) & ~cases
            least = due * (assayed[matched].sum() / max(matched.sum(), 1))
            miscounted = max(least - drawn, drawn - due) > max(_MISCOUNT * due, 4 * due**0.5)
            if not (miscounted or (never & assayed).any()):
                break
        remedy = 'Check "nested" and "match", and that the marker is blank in those not assayed.'
        if miscounted:
            cause = f"{drawn:,} non-cases were assayed, where the design gives about {due:,.0f}."
            raise source.refuse(cause, f'{remedy} For a file of the sample alone, give "sets".')
        if (never & assayed).any():
            cause = "a control was never at risk with a case that they match."
            raise source.refuse(cause, remedy, never & assayed)
        if (share := cohort.time[never].sum() / cohort.time.sum()) > _UNREACHED:
            raise source.refuse(
                f"{share:.0%} of follow-up is in people who could never have been controls.",
                'The matching is too fine to stand for the cohort. Analyse the sample by "sets".',
            )
        failed = (cases & ~assayed).any() or due - drawn > due**0.5  # beyond the design's chance
        # The controls also stand for those in strata that had no case while they were at risk.
        exposure = np.sort(cohort.time[cases]).searchsorted(cohort.time, "right") * ~cases
        more = exposure.sum() / max(exposure[~never].sum(), 1) * (due / max(drawn, 1)) ** failed
        weights = np.where(cases, 1.0, design.weights * more)
        check_balance(source, cohort, baseline, assayed, weights, "match")
        return replace(cohort, sampling=replace(design, weights=weights)), assayed | cases

    def _inside(self, source: Source) -> Flags:
        assert self.subcohort is not None
        return np.equal(_known(source, self.subcohort, "ticked"), 1)

    def strata_of(self, source: Source) -> Ints:
        each = (_known(source, name, whole=not self.counted) for name in self.strata)
        codes = [np.zeros(len(source.rows)), *each]
        if not self.strata:
            return ints(codes[0])
        return ints(np.unique(codes, axis=1, return_inverse=True)[1].ravel())


def _sizes(source: Source, size: float | str, strata: Ints) -> Floats:
    """Of each stratum in the cohort."""
    given = _known(source, size, "number") if isinstance(size, str) else np.full(len(strata), size)
    sizes = given[np.unique(strata, return_index=True)[1]]
    if (differs := given != sizes[strata]).any():
        remedy = "It must repeat the size of the stratum in the cohort on every row."
        raise source.refuse(f'"{size}" takes several values in a stratum.', remedy, differs)
    if (short := given < np.bincount(strata)[strata]).any():
        raise source.refuse('there are more people than "cohort_size".', "Correct it.", short)
    return floats(sizes)


def standing_for_all(source: Source, sample: Cohort, kept: Cohort) -> Cohort:
    """The `kept` cases and non-cases also stand for those of the `sample` who had gaps."""
    if isinstance(design := kept.sampling, RiskSets):
        before, after = (np.bincount(c.event == EVENT, c.weights, 2) for c in (sample, kept))
        weights = design.weights * (before / after.clip(min=1))[ints(kept.event == EVENT)]
        return replace(kept, sampling=replace(design, weights=weights))
    if design and (
        (design.cohort_counts[design.counts == 0] > 0).any() or not design.counts[::2].all()
    ):
        raise source.refuse(
            "a stratum has no assayed cases or no assayed non-cases to stand for the rest.",
            "Check the subcohort's column, or merge that stratum with another.",
        )
    return kept


def _known(source: Source, name: str, kind: Kind = "category", *, whole: bool = True) -> Floats:
    column = source.column(name, Need(kind, required=False))
    if whole and (gaps := is_missing(column)).any():
        raise source.refuse(f'"{name}" has gaps.', "Fill them: the design needs everyone's.", gaps)
    named = kind in ("category", "sets")
    return floats(as_factor(column, name).codes) if named else as_numbers(column, name)
