"""People who are left out for their outcome or follow-up, which biases every risk."""

from contextlib import suppress

import numpy as np

from recalsim.arrays import Flags, Floats, Ints
from recalsim.cohorts.cohort import CENSORED, EVENT
from recalsim.cohorts.columns import Source
from recalsim.cohorts.eligibility import kept_by, parts_of_rule
from recalsim.cohorts.limits import Limits
from recalsim.cohorts.outcome_columns import UNKNOWN, read_event, read_time
from recalsim.cohorts.settings import CohortFile, Eligibility
from recalsim.errors import InputError

_SLIGHT, _GROSS = 0.01, 0.05  # shares of the people, or of the risk
_FEW, _ERRORS = 5, 4
_DERIVED = ' A formula is blank where one of its values is, unless it asks "missing(COLUMN)".'


def unknown_in(event: Ints, time: Floats | None) -> Flags:
    return np.asarray((event == UNKNOWN) | (False if time is None else np.isnan(time)))


def check_unknown(
    source: Source, settings: CohortFile, event: Ints, time: Floats | None, *, stop: bool = True
) -> None:
    """A blank often means no event, or still in follow-up."""
    name, goes = settings.event.column, unknown_in(event, time)
    if not _FEW <= (count := np.count_nonzero(goes)) < len(goes):
        return
    hint = _DERIVED * any(map(source.is_derived, _names(settings)))
    blank = np.count_nonzero(event == UNKNOWN)
    if blank >= max(_FEW, _GROSS * len(event)) and CENSORED not in event:
        cause = f'"{name}" is blank in {blank:,} rows, and in no other does it mean no event.'
        remedy = "If a blank means no event, give those rows a code for it."
        source.suspect(name, cause, remedy + hint, stop=stop)
        return
    cases, others = goes[event == EVENT], goes[(event != EVENT) & (event != UNKNOWN)]
    if settings.time and len(cases) and len(others):
        share, gap = goes[event != UNKNOWN].mean(), abs(cases.mean() - others.mean())
        error = np.sqrt(share * (1 - share) * (1 / len(cases) + 1 / len(others)))
        if gap > max(_ERRORS * error, _SLIGHT):
            source.suspect(
                settings.time.column or str(settings.time.exit),
                f"follow-up is blank in {cases.mean():.0%} of cases and {others.mean():.0%} of "
                "the rest, so those who have it give the wrong risks.",
                f"Fill it in: with the end of the study, for anyone still followed.{hint}",
                stop=stop and gap > _GROSS,
            )
            return
    if count > _SLIGHT * len(goes):
        cause = f"{count:,} of {len(goes):,} people were left out for a blank outcome or follow-up."
        remedy = f"The risks are right only if those are like the rest.{hint}"
        source.suspect(name, cause, remedy, stop=False)


def check_rule(limits: Limits, settings: CohortFile, rule: Eligibility) -> None:
    """Those with no follow-up were never at risk, so a rule may remove them."""
    source, expression = limits.source, rule.keep or rule.exclude
    if not (expression and (named := [n for n in _names(settings) if n in expression.names])):
        return
    with suppress(InputError):  # a later rule may remove what cannot be read
        kept, among = _by_outcome(limits, rule, named)
        event = read_event(source, settings.event, checked=False)[among]
        time = read_time(source, settings.time, checked=False)[among] if settings.time else None
        if (unknown_in(event, time) & (kept != 1)).any():  # later rules might have removed them too
            check_unknown(source, settings, event, time, stop=False)
        followed = ~unknown_in(event, time) & (True if time is None else time > 0)
        count = np.count_nonzero(followed & (kept == 0))
        if count >= max(_FEW, _SLIGHT * np.count_nonzero(event == EVENT)):
            source.suspect(
                named[0],
                f"the rule {expression} removes {count:,} people for what happened after entry, "
                "which biases the observed risk.",
                "Short follow-up is allowed for. To start later, count follow-up from then.",
                stop=False,
            )


def _by_outcome(limits: Limits, rule: Eligibility, named: list[str]) -> tuple[Floats, Flags]:
    """What its parts on the outcome say of those whom its other parts keep; and who they are."""
    by_outcome, otherwise = np.ones((2, len(limits.source.rows)))
    for part in parts_of_rule(rule):
        stated = part.keep or part.exclude
        if stated and not set(named).isdisjoint(stated.names):
            by_outcome *= kept_by(part, limits)
        else:
            otherwise *= kept_by(part, limits)
    return by_outcome[otherwise == 1], otherwise == 1


def _names(settings: CohortFile) -> list[str]:
    ending = settings.time and (settings.time.column or settings.time.exit)
    return [name for name in (ending, settings.event.column) if name]
