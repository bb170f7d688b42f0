"""Whom a rule keeps, and whether it came before or after a sample was drawn."""

from collections.abc import Sequence

import numpy as np

from recalsim.arrays import Factor, Flags, Floats, floats, is_missing
from recalsim.cohorts.assayed import Assayed
from recalsim.cohorts.limits import Limits
from recalsim.cohorts.needs import Need
from recalsim.cohorts.outcome_columns import read_event
from recalsim.cohorts.settings import CohortFile, Eligibility
from recalsim.errors import InputError

_NEARLY_ALL = 0.95
_STRAY = 0.1  # of the cohort's share who were assayed: a few of the ineligible may be, by mistake


def _names(rule: Eligibility) -> Sequence[str]:
    expression = rule.keep or rule.exclude
    return expression.names if expression else [str(rule.recorded)]


def stays(rule: Eligibility, limits: Limits) -> Floats:
    """1 or 0, and NaN where it cannot be told."""
    if (expression := rule.keep or rule.exclude) is None:
        return floats(~_gaps(str(rule.recorded), limits))
    truth = limits.evaluate(expression)
    if isinstance(truth, Factor) or not np.isin(truth[~np.isnan(truth)], (0, 1)).all():
        raise InputError(f"{expression} is not true or false.", "Write a rule like age >= 35.")
    return truth if rule.keep else 1 - truth


def after_sampling(
    rule: Eligibility, design: Assayed, limits: Limits, settings: CohortFile
) -> bool:
    """Whether the rule picks from a sample that was drawn without it.

    It did if it needs an assay, or removes people whom the design drew. A subcohort is as random
    among the eligible as in everyone, so there the order of other rules does not matter.
    """
    if not design.designed or design.sets:
        return False
    if settings.event.column in _names(rule):
        try:
            read_event(limits.source, settings.event)
        except InputError:  # it removes the codes that are neither cases nor others
            return False
    if design.counted or design.cohort_size is not None:
        return True
    each = [_gaps(name, limits) for name in design.markers]
    if not (most := max((gaps.sum() for gaps in each), default=0)):
        return False
    unassayed = np.logical_and.reduce([gaps for gaps in each if gaps.sum() > most / 2])
    for name in _names(rule):
        if _gaps(name, limits)[unassayed].sum() > _NEARLY_ALL * unassayed.sum():
            return True
    drawn = ~unassayed[stays(rule, limits) != 1]
    return bool(design.nested and drawn.sum() > _STRAY * len(drawn) * (~unassayed).mean())


def _gaps(name: str, limits: Limits) -> Flags:
    return is_missing(limits.columns(name, Need(required=False))[name])
