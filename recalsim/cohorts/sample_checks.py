"""Evidence that people were sampled, or sampled otherwise than the scenario says."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import bdtr

from recalsim.arrays import Column, Factor, Flags, Floats, Ints, floats, is_missing
from recalsim.cohorts.cohort import EVENT, Cohort
from recalsim.cohorts.columns import Source
from recalsim.cohorts.needs import Need
from recalsim.cohorts.outcome_columns import read_event
from recalsim.cohorts.settings import CohortFile
from recalsim.columns.levels import as_factor
from recalsim.errors import InputError

_SAMPLING = (
    'Say how they were chosen, with "sampling: {subcohort: COLUMN}" or '
    '"sampling: {nested: CONTROLS_PER_CASE}".'
)
_WEIGHTS = 'For a sample, give the cohort its "weights".'
_IMPUTE = 'For gaps, add "missing: chained".'
_SUBCOHORT = re.compile(r"sub[\W_]?co|(^|in|[\W_])sub$", re.IGNORECASE)
_SETS = re.compile(
    r"(.*[\W_])?(match\w*|(case|risk)?set|pair|strat(um|a))([\W_]?(id|no|num|number))?",
    re.IGNORECASE,
)
WEIGHT = re.compile(r"(sampl(e|ing)|survey)[\W_]?(weights?|wt)|wt(mec|int)\w+", re.IGNORECASE)
_GROSS = 0.3  # the excess of gaps in non-cases, at which any predictor stops the run
_ERRORS = 5  # by which a weighted sample must miss its cohort
_MOST_LEVELS = 30
_FEWEST_SETS, _MOST_SETS = 30, 0.8  # by chance, at most half of groups have exactly one case


def excess_of_gaps(gaps: Flags, cases: Flags) -> float:
    """In non-cases over cases. It is 0 unless the cases were clearly favoured."""
    if not gaps.any() or not 0 < cases.sum() < len(cases):
        return 0.0
    theirs, others = gaps[cases].mean(), gaps[~cases].mean()
    clear = bdtr(gaps[cases].sum(), cases.sum(), gaps.mean()) < 1e-4
    favoured = clear and 1 - others < 0.9 * (1 - theirs) and theirs < others / 2
    return float(others - theirs) if favoured else 0.0


def with_several_cases(sets: Ints, cases: Flags) -> int:
    """How many sets have them, if most have one case."""
    counts = np.bincount(sets[cases])
    several = int((counts > 1).sum())
    return several if (counts == 1).sum() > max(several, _FEWEST_SETS) else 0


def _are_matched(sets: Ints, cases: Flags) -> bool:
    labels = np.unique(sets, return_inverse=True)[1]
    usual = (np.bincount(labels, cases) == 1) & (np.bincount(labels) > 1)
    return len(usual) >= _FEWEST_SETS and bool(usual.mean() >= _MOST_SETS)


@dataclass(frozen=True, eq=False)
class Unsampled:
    """The checks of a file that is taken for a whole cohort. Only a marker study has `markers`."""

    source: Source
    settings: CohortFile
    markers: tuple[str, ...] | None
    off: bool
    """The people are generated, or their design is stated."""

    def check(self, cohort: Cohort, needs: Mapping[str, Need], unfilled: Sequence[str]) -> None:
        for name in () if self.off else dict.fromkeys([*(self.markers or ()), *unfilled]):
            gaps = needs.get(name, Need()).gaps(name, cohort.columns)
            self._check_gaps(name, gaps, cohort.event == EVENT)
        for name in () if self.off or self.settings.weights else self.source.table.header:
            self._check_unused(name.strip(), cohort)

    def check_rule(self, name: str, gaps: Flags) -> None:
        """A rule that drops those not assayed leaves a sample, as dropping them later would."""
        if self.off or self.settings.weights or not gaps.any():
            return
        try:
            cases = read_event(self.source, self.settings.event) == EVENT
        except InputError:  # a later rule may remove the odd codes
            return
        self._check_gaps(name, gaps, cases)

    @property
    def _remedy(self) -> str:
        return _WEIGHTS if self.markers is None else _SAMPLING

    def _check_gaps(self, name: str, gaps: Flags, cases: Flags) -> None:
        if excess := excess_of_gaps(gaps, cases):
            cause = (
                f'"{name}" is missing in {gaps[~cases].mean():.0%} of non-cases and '
                f"{gaps[cases].mean():.0%} of cases, so those who have it do not stand for the "
                "cohort."
            )
            stop = excess > _GROSS or name in (self.markers or ())
            remedy = self._remedy if stop and self.markers is not None else f"{_WEIGHTS} {_IMPUTE}"
            self.source.suspect(name, cause, remedy, stop=stop)

    def _check_unused(self, name: str, cohort: Cohort) -> None:
        if WEIGHT.fullmatch(name) and name not in cohort.columns:
            cause = f'there is a column "{name}", but nobody is weighted.'
            self.source.suspect(name, cause, f'To use it, add "weights: {name}".', stop=False)
        cases = cohort.event == EVENT
        if _SUBCOHORT.search(name) and (column := self._unused(name, "binary")) is not None:
            inside = np.asarray(column) == 1
            if not inside.all() and (inside | cases).all():
                cause = f'everyone is a case or in "{name}", so this is a case-cohort sample.'
                self.source.suspect(name, cause, self._remedy)
        column = self._unused(name, "category") if _SETS.fullmatch(name) else None
        if column is not None and _are_matched(as_factor(column, name).codes, cases):
            cause = f'nearly every value of "{name}" has one case, so these are matched sets.'
            remedy = _WEIGHTS if self.markers is None else f'Add "sampling: {{sets: {name}}}".'
            self.source.suspect(name, cause, remedy)

    def _unused(self, name: str, kind: Literal["binary", "category"]) -> Column | None:
        try:
            column = Source(self.settings, {name: ()}).column(name, Need(kind, required=False))
        except InputError:  # then it does not mark a design
            return None
        return column[self.source.rows]


def check_balance(
    source: Source, cohort: Cohort, names: Iterable[str], chosen: Flags, weights: Floats, key: str
) -> None:
    """With the right design, the weighted non-cases resemble all the cohort's non-cases."""
    columns = {name: cohort.columns[name] for name in names}
    if cohort.time is not None:
        columns["follow-up"] = cohort.time
    for name, column in columns.items():
        rows = (cohort.event != EVENT) & np.isfinite(weights) & ~is_missing(column)
        w, taken = weights[rows], chosen[rows]
        for x in _as_numbers(column[rows]) if taken.any() else ():
            centred = x - x.mean()
            spread = (w - 1) * centred**2
            # The sample's own variance guards against one odd person with a large weight.
            variance = max(spread.sum(), (w * spread)[taken].sum())
            if ((w * centred)[taken].sum()) ** 2 > _ERRORS**2 * variance + 1e-9 * (x @ x):
                cause = f'even weighted, the sampled non-cases differ from the rest in "{name}".'
                remedy = f'Check the design. If it drew them by "{name}", give "{key}".'
                source.suspect(name, cause, remedy)


def _as_numbers(column: Column) -> Iterator[Floats]:
    if not isinstance(column, Factor):
        yield column
    elif len(column.levels) <= _MOST_LEVELS:
        yield from (floats(column.codes == code) for code in range(len(column.levels)))
