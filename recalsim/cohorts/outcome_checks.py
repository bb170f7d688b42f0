"""Follow-up and events that may not mean what they seem."""

from collections.abc import Mapping
from itertools import product
from typing import cast

import numpy as np

from recalsim import words
from recalsim.arrays import Floats, Ints
from recalsim.cohorts.cohort import CENSORED, EVENT, Cohort
from recalsim.cohorts.columns import Source
from recalsim.cohorts.outcome_columns import MAX_YEARS
from recalsim.cohorts.settings import EventCodes, FollowUp
from recalsim.columns.frames import named
from recalsim.doubts import current, doubt, thinned
from recalsim.errors import InputError
from recalsim.expressions import Expression
from recalsim.metrics.outcome import too_few_followed
from recalsim.models import Competing, Model
from recalsim.words import TimeUnit

_LIFETIME = 125
_PERIODS = 25  # to the horizon, at most: with more, one of them hardly matters
_FEW_PERIODS = 15  # likewise for half of one, which is the error of a rounded time
_GROSS = 6  # half the error of taking months for years
_PLACEHOLDERS = 3  # at one end, as 1900-01-01 and a spreadsheet's zero
_REMOTE, _PILE = 15 * 365, 3  # days; people
_UNITS = {"years": ".*years?|.*yrs?", "months": ".*months?|.*mths?|mos", "weeks": ".*weeks?|wks?"}
_UNITS |= {"days": ".*days|day"}
_CHOICE = "UNIT is days, weeks, months or years."
_NO_EVENT = "cnsr|cens(or(ed|ing)?)?|alive|survived"


def check_event(source: Source, cohort: Cohort, codes: EventCodes) -> None:
    """Stated codes settle it."""
    name, cause, stop = codes.column, "", True
    if codes.event:
        return
    if named(name, _NO_EVENT) and not named(name, "event|death|dead|died|not|status"):
        cause = f'by its name, 1 in "{name}" may mean no event.'
        stop = name.lower() != "cens"  # which is as often 1 for the event
    if not (cause and stop) and cohort.time is not None and len(cohort) >= 100:
        rows = thinned(len(cohort))
        time, event = cohort.time[rows], cohort.event[rows]
        early, late = np.quantile(time, [0.1, 0.9])
        last, first = event[time >= late].mean(), event[time <= early].mean()
        ended = late == time.max()  # the end of the study, at which people are censored
        if last > 0.97 and first < (0.9 if ended else 0.5):
            stop = bool(ended or cause)
            cause = f'"{name}" is 1 in {last:.0%} of those followed longest, as if for censoring.'
    if cause:
        remedy = f'State the code of the event: "event: {{column: {name}, event: [0]}}", or [1].'
        source.suspect(name, cause, remedy, stop=stop, confirm=False)


def check_causes(
    source: Source, cohort: Cohort, codes: EventCodes, models: Mapping[str, Model]
) -> None:
    """Where deaths are censored, the observed risk is that of people who cannot die."""
    known, label = current().competing, source.settings.file.label
    for name, model in models.items():
        if any(isinstance(part, Competing) for part in model.walk()):
            known.setdefault(True, name)
    if cohort.kind == "competing" or not codes.competing:
        known.setdefault(cohort.kind == "competing", label)
    if len(known) > 1 and known[True] != known[False] and not source.confirmed(codes.column):
        doubt(
            f"Risks allow for a competing event in {known[True]}, but not in {known[False]}. If "
            "that censors such events, its observed risks are higher for that reason alone. List "
            f'their code as "competing", or add "confirm: [{codes.column}]".'
        )


def _check_placeholders(source: Source, name: str) -> None:
    """A date such as 2099-12-31 or 1900-01-01, further from the rest than they are spread."""
    days = source.days(name)
    some = np.unique(np.append(days[thinned(len(days))], [np.nanmin(days), np.nanmax(days)]))
    some = some[np.isfinite(some)]
    for inward, few in product((some, some[::-1]), range(1, _PLACEHOLDERS + 1)):
        ends, rest = inward[:few], inward[few:]
        if len(rest) > _FEW_PERIODS and abs(rest[0] - ends[-1]) > max(np.ptp(rest), _REMOTE):
            count, end = max((int(np.count_nonzero(days == one)), one) for one in ends)
            day = np.datetime64(int(end), "D") if count >= _PILE else "one date"  # a person's own
            census = 0 < end < rest[0]  # since 1970, many may truly have entered on that day
            source.suspect(
                name,
                f'{count:,} of {len(days):,} values of "{name}" are {day}, far from all others.',
                "If that stands for an unknown date or for no end yet, give the true date or the "
                "end of the study.",
                stop=count >= _PILE and not census,
            )


def check_lifetime(time: Floats | None, models: Mapping[str, Model], most: int = MAX_YEARS) -> None:
    for name, model in models.items():
        if time is not None and model.description.time_unit == "years" and time.max() > most:
            cause = f'"{name}" counts time in years, but follow-up runs to {time.max():,.4g}.'
            remedy = 'State its unit, as in "time: {column: COLUMN, unit: UNIT}".'
            raise InputError(cause, f"{remedy} {_CHOICE}", key=("time",))


def _name_time(follow_up: FollowUp, models: Mapping[str, Model], hinted: str | None) -> None:
    """Reports take the unit that the scenario, its follow-up or its models state."""
    said, own = words.current(), {model.description.time_unit for model in models.values()} - {None}
    known = "years" if follow_up.unit or follow_up.entry else own.pop() if len(own) == 1 else None
    if known and said.time_unit not in (None, known):
        cause = f'"time_unit" is {said.time_unit}, but the horizon is counted in {known} here.'
        raise InputError(cause, 'Leave "time_unit" out: it converts nothing.', key=("time",))
    said.found_unit = said.found_unit or known or cast("TimeUnit | None", hinted)


def check_time(
    source: Source,
    cohort: Cohort,
    follow_up: FollowUp,
    horizon: float | None,
    models: Mapping[str, Model],
) -> None:
    assert cohort.time is not None
    time, name = cohort.time, follow_up.column or ""
    for dates in filter(None, [follow_up.entry, follow_up.exit]):
        _check_placeholders(source, dates)
    unit, evidence = _unit(source, cohort, follow_up)
    plain = not (source.is_derived(name) or any(map(str.isdigit, name)))  # as in rfs_5yr
    own_unit = unit if plain and unit in _UNITS else None
    if own_unit and (earlier := words.current().found_unit) not in (None, own_unit):
        cause = f"follow-up is counted in {own_unit} here, but in {earlier} in another cohort."
        remedy = 'State the "unit" of each "time", and give the horizon in years.'
        source.suspect(name or follow_up.exit or "time", cause, remedy)
    _name_time(follow_up, models, own_unit)
    check_lifetime(time, models, _LIFETIME if evidence or not unit else MAX_YEARS)
    hinted = [unit for unit, spellings in _UNITS.items() if named(name, spellings)]
    state = f'"time: {{column: {name}, unit: {hinted[0] if hinted else "UNIT"}}}"'
    state += f". {_CHOICE[:-1]}" * (not hinted)
    if unit == "years" and not evidence and (stated := follow_up.unit):
        if time.max() > MAX_YEARS:
            cause = f"in {stated}, follow-up would run to {time.max():,.0f} years."
            source.suspect(name, cause, "Check its unit.")
        elif len(hinted) == 1 and stated not in (hinted[0], "years"):
            cause = f'"{name}" is said to be in {stated}, but is in {hinted[0]} by its name.'
            source.suspect(name, cause, "Check its unit.", stop=False)
    for title, model in models.items():
        own = model.description.time_unit
        cause = f'"{title}" counts time in {own}, but {evidence or "follow-up is in years"}.'
        if own == "years" and unit not in (None, own):
            raise source.refuse(cause, f"State its unit, even if that is years, as in {state}.")
        if own and unit not in (None, "other", own):
            source.suspect(name or "time", cause, f'Give times in {own}, with no "unit".')
    if horizon and (evidence or not unit):
        late = float(np.quantile(time[thinned(len(time))], 0.75))
        # Horizons such as 12 months, 28 days and 30 days are natural in their own units.
        natural = {"months": [6], "days": [7, 30]}.get(unit or "", [6, 7])
        yearly = horizon <= 25 and all(horizon % step for step in natural)
        if late > (5 if yearly else 20) * horizon and (unit not in (None, "years") or late > 40):
            cause = f"follow-up is often {late / horizon:.0f} times the horizon of {horizon:g}."
            remedy = f"If the horizon is in years, state the unit of follow-up, as in {state}."
            source.suspect(name, cause, remedy, stop=yearly and late > 100 * horizon)
    _check_entry(source, time, cohort.event, follow_up, horizon or np.inf)
    # A 7-day risk counts day 0 by custom.
    if horizon and (words.time_unit() or ("days" if horizon in (7, 14) else "")) != "days":
        _check_periods(source, cohort, name or "time", horizon)
    if horizon and np.count_nonzero(time[thinned(len(time))] > horizon) < 100:
        censored = cohort.event == CENSORED
        followed = int(((time > horizon) | ((time == horizon) & censored)).sum())
        if too_few_followed(followed, int(((time < horizon) & censored).sum())):
            source.doubt(
                f"only {followed} of {len(time):,} people are followed to the horizon, so the "
                "observed risk is uncertain, and an AUC, a Brier score or another measure that "
                "rests on them is withheld. Choose an earlier horizon."
            )


def check_level(
    source: Source, some: Cohort, follow_up: FollowUp, horizon: float, title: str, model: Model
) -> None:
    """Where the model or the follow-up has no known unit of time, a gross error may tell."""
    own = model.description.time_unit
    if model.horizons is None or (own and _unit(source, some, follow_up)[0]):
        return
    observed = some.by_time().outcome(horizon).risk.estimate
    risks = model.risk(some.columns, horizon)
    expected = float(risks[known].mean()) if (known := np.isfinite(risks)).any() else observed
    low, high = sorted([observed, expected])
    if high > _GROSS * low and high * len(some) >= 30:
        source.suspect(
            follow_up.column or "time",
            f'the observed risk is {observed:.1%}, where "{title}" predicts {expected:.1%}.',
            f"Check that follow-up and the horizon are in {own or 'its unit of time'}.",
            stop=False,
        )


def _unit(source: Source, cohort: Cohort, follow_up: FollowUp) -> tuple[str | None, str]:
    """That of the times as they now stand, and the evidence if it was not stated."""
    name, age = follow_up.column, cohort.columns.get("age")
    if not name or follow_up.unit or source.given(name).unit:
        return "years", ""
    if not source.is_derived(name) and source.cells(name).duration_unit:
        return "years", ""
    names = name if source.is_derived(name) else f"{name} {source.cells(name).name}"
    hinted = [unit for unit, spellings in _UNITS.items() if named(names, spellings)]
    if hinted in ([], ["years"]) and isinstance(age, np.ndarray) and cohort.time is not None:
        rows = thinned(len(age))
        if (age[rows] + cohort.time[rows] > _LIFETIME).mean() > 0.05 >= (age[rows] > 110).mean():
            return "other", f"age plus follow-up is often over {_LIFETIME}"
    if len(hinted) == 1:
        return hinted[0], f'"{name}" is in {hinted[0]}, by its name'
    return None, ""


def _check_periods(source: Source, cohort: Cohort, name: str, horizon: float) -> None:
    """Where events are recorded by period, the horizon must be the end of one."""
    assert cohort.time is not None
    times = cohort.time[cohort.event == EVENT]
    ends, counts = np.unique(times[thinned(len(times))], return_counts=True)
    last = int(ends.searchsorted(horizon, side="right")) - 1
    if not 0 <= last <= _PERIODS or counts[: last + 1].sum() < max(20, 3 * (last + 1)):
        return
    floored = ends[0] == 0 and ends[last] == horizon and 0.25 < counts[0] / counts[1] < 2
    if floored and last <= _FEW_PERIODS and counts[last] * _PERIODS > counts[: last + 1].sum():
        source.suspect(
            name,
            f"a period's events are at time 0, so some at {horizon:g} came after the horizon.",
            "A time must be the end of its period. If these count completed periods, add one to "
            'each event\'s time under "derive". Rounded times give the risk half a period later.',
        )
    short = ends[last] < horizon * (1 - 1 / _PERIODS) and horizon not in cohort.time
    midpoints = len(ends) > 2 and np.allclose(np.diff(ends[:3]), 2 * ends[0], rtol=0.01)
    if short and counts[last + 1 : last + 2].sum() >= 5 and not midpoints:
        source.suspect(
            name,
            f"no event is recorded between {ends[last]:g} and {ends[last + 1]:g}, so the risk by "
            f"{horizon:g} would be that by the first.",
            "Choose one of those as the horizon.",
        )


def _check_entry(
    source: Source, time: Floats, event: Ints, follow_up: FollowUp, horizon: float
) -> None:
    if np.count_nonzero(time == 0) < max(5, np.count_nonzero(event) / 1000):
        return
    times = time[(event == EVENT) & (time <= horizon)]
    count, later = int((times == 0).sum()), times[times > 0]
    # Times in whole years or months put the first period's events at 0.
    usual = int((later == later.min(initial=np.inf)).sum())
    if count >= max(5, 0.02 * len(times), 2 * usual + 4 * usual**0.5):
        name = follow_up.column or str(follow_up.exit)
        column = Expression.column(name).text
        start = Expression.column(follow_up.entry).text if follow_up.entry else 0
        source.suspect(
            name,
            f"{count:,} of {len(times):,} events are at time 0, and look like disease at entry.",
            "They raise the observed risk. Leave them out with "
            f'"eligibility: [{column} > {start}]".',
            stop=False,
        )
