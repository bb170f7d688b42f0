"""Whom a rule keeps, and how a sample that was drawn without the rule stands for them."""

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace

import numpy as np

from recalsim.arrays import Column, Factor, Flags, Floats, Ints, floats, ints, is_missing
from recalsim.cohorts.assayed import ELIGIBLE, Assayed
from recalsim.cohorts.cohort import EVENT, Cohort
from recalsim.cohorts.limits import Limits
from recalsim.cohorts.needs import Need
from recalsim.cohorts.outcome_columns import UNKNOWN, read_event, read_time
from recalsim.cohorts.repeats import are_households
from recalsim.cohorts.sampling import Design, RiskSets, Sampling
from recalsim.cohorts.settings import CohortFile, Eligibility
from recalsim.errors import InputError, under
from recalsim.expressions import Expression

_NEARLY_ALL = 0.95


def kept_by(rule: Eligibility, limits: Limits) -> Floats:
    """1 or 0, and NaN where it cannot be told."""
    if (expression := rule.keep or rule.exclude) is None:
        return floats(~is_missing(_read(str(rule.recorded), limits)))
    truth = limits.evaluate(expression)
    if isinstance(truth, Factor) or not np.isin(truth[~np.isnan(truth)], (0, 1)).all():
        raise InputError(f"{expression} is not true or false.", "Write a rule like age >= 35.")
    return truth if rule.keep else 1 - truth


def parts_of_rule(rule: Eligibility) -> list[Eligibility]:
    """Rules that together keep the same people. Only some of them may need an assay."""
    if (expression := rule.keep or rule.exclude) is None:
        return [rule]
    keep = rule.keep is not None
    if expression.root.op == "not":
        expression, keep = Expression(expression.root.args[0]), not keep
    parts = expression.joined_by("and" if keep else "or")
    return [Eligibility(keep=part) if keep else Eligibility(exclude=part) for part in parts]


def _read(name: str, limits: Limits) -> Column:
    return limits.columns(name, Need(required=False))[name]


class Frame:
    """The people from whom a sample was drawn: a row each, less those whom earlier rules removed.

    Nothing is checked in them, since later rules may remove what is wrong.
    """

    def __init__(
        self, limits: Limits, settings: CohortFile, design: Assayed, needed: Sequence[str]
    ) -> None:
        self.design, self.limits = design, Limits(source := copy(limits.source), limits.how)
        follow_up = settings.time if design.nested else None
        time = read_time(source, follow_up, checked=False) if follow_up else None
        columns = {name: _read(name, self.limits) for name in design.markers}
        for name in filter(source.holds, needed):
            with suppress(InputError):
                columns[name] = _read(name, self.limits)
        self.source, self.needed = copy(source), [name for name in needed if name in columns]
        self.cohort = Cohort(columns, time, read_event(source, settings.event, checked=False))
        self.person = source.cells(settings.id).identities() if settings.id else source.rows
        unplaced = [np.zeros(len(source.rows), dtype=bool) if time is None else np.isnan(time)]
        unplaced += [is_missing(_read(n, self.limits)) for n in design.strata if not design.counted]
        known = np.flatnonzero(~np.any(unplaced, axis=0))
        self.passes = np.ones(len(source.rows), dtype=bool)  # the rules that need no assay
        if settings.id:
            merit = self._merit(settings.eligibility)
            known = known[np.argsort(-merit[known], kind="stable")]
            kept = self.person[merit >= len(settings.eligibility)]
            several = settings.repeats != "first" and len(np.unique(kept)) < len(kept)
            if several and are_households(self.person, self.cohort.event):
                self.person = source.rows
        self._keep(np.isin(source.rows, known[np.unique(self.person[known], return_index=True)[1]]))
        self.later = self.by_assay = False
        for index, rule in enumerate(settings.eligibility):
            with under("eligibility", index):
                for part in parts_of_rule(rule):
                    self._meet(part)

    def _merit(self, rules: Sequence[Eligibility]) -> Floats:
        """Of a person's rows, the one that the rules keep stands for them, or else the nearest."""
        met = np.zeros(len(self.cohort))
        for rule in rules:
            with suppress(InputError):  # a value that an earlier rule removes
                met += kept_by(rule, self.limits) == 1
        return met + (self._assayed & (met < len(rules))) / 2

    def _keep(self, stays: Flags) -> None:
        self.source.keep(stays)
        self.cohort, self.passes = self.cohort.take(stays), self.passes[stays]

    def _meet(self, rule: Eligibility) -> None:
        """A rule came after the sampling if it needs an assay, or the sample shows that it did.

        A subcohort is as random among the eligible as in everyone, so either order suits it.
        """
        design, rows = self.design, self.limits.source
        kept, assayed = kept_by(rule, self.limits) == 1, self._assayed
        stays = np.isin(self.person[self.source.rows], self.person[rows.rows[kept]])
        expression = rule.keep or rule.exclude
        blank = np.isin(rows.rows, self.source.rows[~assayed])
        for name in expression.names if expression else [str(rule.recorded)]:
            if is_missing(_read(name, self.limits))[blank].sum() > _NEARLY_ALL * blank.sum():
                self.later = self.by_assay = True
                return
        if design.counted or design.cohort_size or self._drawn_from_all(stays, assayed):
            self.later, self.passes = True, self.passes & stays
        elif stays.any():
            rows.keep(kept)
            self._keep(stays)

    @property
    def _assayed(self) -> Flags:
        return self.design.measured(self.cohort, self.needed)[0]

    def _drawn_from_all(self, stays: Flags, assayed: Flags) -> bool:
        """Whether those who stay have nearer the controls that a draw from everyone gives them."""
        time, cases = self.cohort.time, self.cohort.event == EVENT
        if time is None or not (stays.any() and (assayed & ~cases & ~stays).any()):
            return False
        strata = self.design.strata_of(self.source)

        def miss(rows: Flags) -> float:
            people = time[rows], (cases & assayed)[rows], strata[rows]
            chances = 1 / RiskSets.of(*people, self.design.nested or 1).weights
            return abs(float((chances - assayed[rows])[(stays & ~cases)[rows]].sum()))

        return miss(np.ones(len(stays), dtype=bool)) < miss(stays)

    def _as_drawn(self) -> tuple[Design, Floats]:
        """The design, and each person's weight in the share of their kind that is eligible."""
        cohort, cases, passes = self.cohort, self.cohort.event == EVENT, self.passes
        design: Design | None
        if self.design.counted:  # the study has the cohort's counts, and wants only the shares
            cells = ints(2 * self.design.strata_of(self.source) + cases)
            design = Sampling(cells, np.ones((cells.max() | 1) + 1))
            chosen = cohort.event != UNKNOWN
            if chosen.any() and abs(passes[chosen].mean() - passes.mean()) > 1 - _NEARLY_ALL:
                raise InputError(
                    "the ineligible lack an outcome, or have a code of their own for it.",
                    "Code them as the rest, or leave them out of the file and the cohort's counts.",
                    key=("event",),
                )
        else:
            sample, chosen = self.design.sample(self.source, cohort, self.needed)
            design = sample.sampling
        assert design is not None
        if not self.by_assay:
            return design, floats(chosen)
        # A rule cannot be told for those with no value, so the assayed stand in for them.
        told = chosen & passes & self._assayed
        if isinstance(design, RiskSets):
            each = (cases & passes).sum() / max((cases & told).sum(), 1)
            return replace(design, weights=np.where(cases, each, design.weights)), floats(told)
        wanted, had = (np.bincount(design.cells, who) for who in (chosen & passes, told))
        return design, np.where(passes, told * (wanted / had.clip(min=1))[design.cells], chosen)

    def sample(self, cohort: Cohort, rows: Ints) -> tuple[Cohort, Flags]:
        """As `Assayed.sample`, for the `rows` of the file that every rule has left."""
        design, counts = self._as_drawn()
        people, chosen = self.person[self.source.rows], counts > 0
        places = (order := people.argsort())[people[order].searchsorted(self.person[rows])]
        if isinstance(design, RiskSets):
            return replace(cohort, sampling=design.take(places)), chosen[places]
        design = design.of_eligible(counts, places)
        if self.design.counted:
            shares = design.cohort_counts[design.cells]
            return cohort.with_columns({ELIGIBLE: shares}), chosen[places]
        return replace(cohort, sampling=design), chosen[places]
