"""Follow-up times and event codes."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recalsim.arrays import Factor, Floats, Ints, ints
from recalsim.cohorts.cohort import CENSORED, COMPETING, EVENT
from recalsim.cohorts.columns import Source
from recalsim.cohorts.needs import Need
from recalsim.cohorts.settings import EventCodes, FollowUp
from recalsim.columns import units
from recalsim.columns.levels import as_numbers, meanings, one_of
from recalsim.errors import InputError, delayed_entry
from recalsim.io.cells import Cells

UNKNOWN = -1
MAX_TIME = 10**12
MAX_YEARS = 150
_LEAP, _PILE = 0.005, 20  # of a horizon, by which years of 52 weeks fall short; and how many do
TIE_TOLERANCE = 1e-11  # as a share of a long follow-up, the 90th percentile


def to_the_horizon(source: Source, time: Floats, event: Ints, horizon: float) -> Floats:
    """Follow-up that ends for many on day 1,825 reaches five years, which are 1,826.25 days."""
    lost = (time < horizon) & (event == CENSORED)
    short, before = (lost & (time >= horizon * (1 - k * _LEAP)) for k in (1, 11))
    rivals = min(int(np.count_nonzero(each)) for each in (before & ~short, time >= horizon))
    if (count := np.count_nonzero(short)) < max(_PILE, rivals):
        return time
    source.note(f"{count:,} who were censored just short of {horizon:g} are taken to reach it.")
    return np.where(short, horizon, time)


def read_time(source: Source, follow_up: FollowUp, *, checked: bool = True) -> Floats:
    if follow_up.column is None:
        entry, leaving = str(follow_up.entry), str(follow_up.exit)
        if not source.is_derived(entry) and _holds_times(source.cells(entry)):
            raise delayed_entry("time", "entry")
        time = units.convert(source.days(leaving) - source.days(entry), "days", "years")
        source.note(f'Follow-up runs from "{entry}" to "{leaving}", in years of 365.25 days.')
        fault, rule = f'"{leaving}" is before "{entry}"', f"{leaving} >= {entry}"
        longest, excess = MAX_YEARS, f'"{leaving}" is over {MAX_YEARS} years after "{entry}".'
    else:
        name = follow_up.column
        time = _time_column(source, name, follow_up.unit)
        fault, rule = f'the follow-up in "{name}" is negative', f"{name} >= 0"
        longest, excess = MAX_TIME, f'the follow-up in "{name}" is over {MAX_TIME:,}.'
    if checked and (negative := time < 0).any():
        source.rule_out(
            "follow-up",
            negative,
            f"{fault}, in {negative.sum():,} of {len(time):,} rows.",
            f'Correct them, or leave them out with "eligibility: [{rule}]".',
        )
    if checked and (endless := time > longest).any():
        remedy = "If this is a placeholder, give the end of follow-up."
        source.rule_out("follow-up", endless, excess, remedy)
    return restore_ties(time)


def _holds_times(cells: Cells) -> bool:
    """Such as ages. Larger numbers are more likely dates that have lost their format."""
    try:
        return not cells.is_date and bool((cells.numbers() <= MAX_YEARS).any())
    except InputError:
        return False


def _time_column(source: Source, name: str, unit: str | None) -> Floats:
    """In years if its unit is known, whichever setting gives it."""
    if source.given(name).unit:
        return as_numbers(source.column(name, Need("number", "years")), name)
    # A duration that was divided by 365.25 still calls itself days, so a stated unit wins.
    own = None if source.is_derived(name) else source.cells(name).duration_unit
    unit = unit or own
    if unit not in (None, "years"):
        source.note(f"Follow-up was converted from {unit} to years.")
    numbers = source.cells(name).numbers()[source.rows] if own else source.numbers(name)
    years = units.convert(numbers, unit or "years", "years")
    if own and unit != own and (endless := years > MAX_YEARS).any():
        cause = f'read as {unit}, the follow-up in "{name}" is over {MAX_YEARS} years.'
        raise source.refuse(cause, f'The file says that it is in {own}. Remove "unit".', endless)
    return years


def restore_ties(time: Floats) -> Floats:
    """Make times equal that differ by round-off alone, as 0.1 + 0.2 and 0.3 do.

    A time within round-off of a round number becomes that number, so that it ties with a horizon.
    """
    ordered = np.sort(time)
    ordered = ordered[: ordered.searchsorted(np.inf)]
    if not len(ordered):
        return time
    tolerance = TIE_TOLERANCE * ordered[len(ordered) * 9 // 10]
    gaps = np.diff(ordered)
    close = np.flatnonzero((gaps > 0) & (gaps <= tolerance))
    off = abs(ordered - ordered.round(3))
    near_round = ordered[(off > 0) & (off <= tolerance)]
    doubtful = np.unique(np.concatenate([ordered[close], ordered[close + 1], near_round]))
    if not len(doubtful):
        return time
    starts = np.diff(doubtful, prepend=-np.inf) > tolerance
    first = doubtful[starts]
    tied = np.where(abs(first - first.round(3)) <= tolerance, first.round(3), first)
    which = pc.index_in(time, pa.array(doubtful)).fill_null(-1).to_numpy()
    return np.where(which < 0, time, tied[starts.cumsum() - 1][which])


@dataclass(frozen=True)
class _Reading:
    """One spelling of the column, and the outcome for which each of its levels stands."""

    factor: Factor
    outcomes: list[int | None]

    @property
    def by_row(self) -> Ints:
        return ints([*(outcome or CENSORED for outcome in self.outcomes), UNKNOWN])[
            self.factor.codes
        ]

    @property
    def unmapped(self) -> list[str]:
        pairs = zip(self.factor.levels, self.outcomes, strict=True)
        return [level for level, outcome in pairs if outcome is None]


def read_event(source: Source, codes: EventCodes, *, checked: bool = True) -> Ints:
    """CENSORED, EVENT or COMPETING; UNKNOWN for a gap and, unless `checked`, a stray code."""
    stated = {EVENT: codes.event, COMPETING: codes.competing, CENSORED: codes.censored}
    if not codes.event:
        stated = {EVENT: ("1",), CENSORED: ("0",)}
    readings = [_Reading(form, meanings(form, stated)) for form in source.spellings(codes.column)]
    best = min(readings, key=lambda reading: len(reading.unmapped))
    rivals = [one for one in readings if len(one.unmapped) == len(best.unmapped)]
    unsettled = rivals[1:] and not source.given(codes.column).type
    if unsettled and (rivals[0].by_row != rivals[1].by_row).any():
        raise source.ambiguous(codes.column, "the codes and their labels give different events")
    factor, outcomes = best.factor, best.outcomes
    # With the event named, the one code that is left can only mean no event.
    if codes.event and not codes.censored and len(best.unmapped) == 1 and EVENT in outcomes:
        source.note(f'In "{codes.column}", the code "{best.unmapped[0]}" was read as no event.')
        outcomes = [CENSORED if outcome is None else outcome for outcome in outcomes]
    if None in outcomes and not checked:
        counts = np.bincount(factor.codes + 1)[1:] * [outcome is None for outcome in outcomes]
        usual = counts.argmax() if codes.event and not codes.censored else None
        stray = (CENSORED if code == usual else UNKNOWN for code in range(len(outcomes)))
        outcomes = [
            own if known is None else known for known, own in zip(outcomes, stray, strict=True)
        ]
    if None in outcomes:
        raise source.refuse(
            f'column "{codes.column}" holds {one_of(best.unmapped)}, '
            "and nothing says what it stands for.",
            f'Map each code: "event: {{column: {codes.column}, event: [1], competing: [2], '
            'censored: [0]}".',
            factor.codes == outcomes.index(None),
        )
    return _Reading(factor, outcomes).by_row
