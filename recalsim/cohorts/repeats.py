"""One person in several rows."""

import numpy as np

from recalsim.arrays import Factor, Flags, Floats, Ints, Rows, ints, is_missing, values_of
from recalsim.cohorts.cohort import EVENT, Cohort
from recalsim.cohorts.columns import Source
from recalsim.cohorts.outcome_columns import UNKNOWN, read_event, read_time
from recalsim.cohorts.settings import CohortFile
from recalsim.columns.frames import SEX_COLUMNS, level_key
from recalsim.doubts import SAMPLE, thinned
from recalsim.io.cells import Cells
from recalsim.io.table import identifiers

_FIRST = 'Add "repeats: first" for the first row of each, or choose rows under "eligibility".'
_BY_CHANCE = 1e-4
_FEWEST_PEOPLE = 10  # for errors that rest on the differences between them


def people_of(source: Source, cohort: Cohort, settings: CohortFile) -> Ints | None:
    """Each row's person, if `id` is given and somebody has several rows."""
    if settings.id is None:
        _look_for_repeats(source, cohort)
        return None
    person = source.identities(settings.id)
    if (count := len(np.unique(person))) == len(person):
        return None
    cause = f"{len(person):,} rows belong to {count:,} people."
    if count < _FEWEST_PEOPLE:
        remedy = f'At least {_FEWEST_PEOPLE} are needed. If the column names sites, it is no "id".'
        raise source.refuse(cause, remedy)
    _, first, whose = np.unique(person, return_index=True, return_inverse=True)
    sexes = (n for n in cohort.columns if level_key(n) in SEX_COLUMNS and source.has(n))
    for name in sexes if settings.repeats != "keep" else ():  # kept rows may be a household's
        known = ~is_missing(column := cohort.columns[name])
        several = np.count_nonzero(np.bincount(whose[known]) > 1)
        if (mixed := _vary(whose[known], values_of(column)[known]).sum()) > max(5, several / 10):
            source.suspect(
                name,
                f'the rows of {mixed:,} values of "{settings.id}" differ in "{name}".',
                'For households, add "repeats: keep". If numbers start again at each site, leave '
                'out "id", and confirm that column.',
            )
    if settings.repeats is None and cohort.time is not None:
        changes, ends = (_vary(whose, x) for x in (_signatures(cohort, slice(None)), cohort.time))
        # From every visit, follow-up may rightly be as long if it is coarse, or ends in no event.
        cases = (
            changes
            & (np.bincount(whose, cohort.event == EVENT) > 0)
            & (_distinct(cohort.time) > 50)
        )
        if (changes.any() and not ends.any()) or (cases & ~ends).sum() > max(5, 0.9 * cases.sum()):
            raise source.refuse(
                f"{cause} Their predictors change but their follow-up does not, so a later row "
                "counts time that the person was sure to survive.",
                f'{_FIRST} To use every row, add "repeats: keep".',
            )
    if settings.repeats == "first":
        entry = settings.time and settings.time.entry
        clocks = {"age": cohort.columns.get("age")} | ({entry: source.days(entry)} if entry else {})
        for name, when in clocks.items():
            if isinstance(when, np.ndarray) and (when < when[first][whose] - 1).any():
                cause = f"some people's first row is not their earliest, by their {name}."
                source.suspect(name, cause, 'Sort the file, or choose rows under "eligibility".')
    else:
        source.doubt(
            f"{cause} Intervals, folds and bootstrap samples keep a person's rows together. "
            f"Counts are of rows, and a person weighs as much as they have rows. {_FIRST}"
        )
    return person


def are_households(person: Ints, event: Ints) -> bool:
    """A person is a case in all their rows, and a household is seldom one in all of its own."""
    known = event != UNKNOWN
    whose, cases = np.unique(person[known], return_inverse=True)[1], event[known] == EVENT
    several = (np.bincount(whose) > 1) & (np.bincount(whose, cases) > 0)
    return bool(_vary(whose, ints(cases)).sum() > several.sum() / 10)


def check_later_rows(whole: Source, left: Source, settings: CohortFile) -> None:
    """Rules may pass over a first row. Only survivors have a later one, if it is a later visit."""
    from scipy.special import bdtr

    assert settings.id
    assert settings.time
    ruled = {n for r in settings.eligibility if (e := r.keep or r.exclude) for n in e.names}
    if ruled & {settings.time.column, settings.time.exit}:  # it leaves out early cases on purpose
        return
    person = whole.cells(settings.id).identities()
    _, first, whose = np.unique(person, return_index=True, return_inverse=True)
    kept, taken, last = np.zeros(len(person), bool), np.full(len(first), -1), first.copy()
    kept[left.rows], taken[whose[left.rows]], last[whose] = True, left.rows, whole.rows
    # The file may run from the newest visit. The rules treat a first one as they do an only one.
    if (only := first == last).any() and not only.all():
        gaps = [abs(kept[rows[~only]].mean() - kept[first[only]].mean()) for rows in (first, last)]
        first = last if gaps[0] > gaps[1] + 0.25 else first
    if not ((taken >= 0) & ~kept[first]).any():
        return
    time = read_time(whole, settings.time, checked=False)
    event = read_event(whole, settings.event, checked=False)
    # Counted from a later visit, the earliest cases have no follow-up.
    cases = np.flatnonzero(~kept[first] & (event[first] == EVENT) & (time[first] > 0))
    cases = cases[time[first[cases]].argsort(kind="stable")]
    later = np.flatnonzero(taken[cases] >= 0)
    if len(later) < 3 or np.mean(time[taken[cases[later]]] == time[first[cases[later]]]) < 0.9:
        return
    if bdtr(2, later[2], len(later) / len(cases)) < _BY_CHANCE:
        left.suspect(
            settings.id,
            "the rules choose later rows, which the earliest cases lack, yet follow-up is the "
            "same as in the first. So it counts time that the person was sure to survive.",
            'Count follow-up from each row\'s own visit, or add a rule such as "visit == 1".',
        )


def _vary(whose: Ints, values: Floats | Ints) -> Flags:
    """The people whose rows differ in these values."""
    last = np.zeros(whose.max(initial=0) + 1)
    last[whose] = values
    return np.bincount(whose, values != last[whose]) > 0


def _look_for_repeats(source: Source, cohort: Cohort) -> None:
    for position in identifiers(source.table.header):
        cells = Cells(source.table, position, source.settings, (), source.settings.missing_codes)
        if cells.name in cohort.columns or not cells.may_repeat():
            continue
        rows, count = len(cohort), _distinct(cells.identities()[source.rows])
        if max(10, rows / 100) <= count < rows:  # with fewer, it names studies or sites
            source.suspect(
                cells.name,
                f'"{cells.name}" repeats: {rows:,} rows have {count:,} different values.',
                f'If it names the person, add "id: {cells.name}". {_FIRST}',
                stop=count < 0.99 * rows,
            )
            return
    if cohort.columns:
        _look_for_copies(source, cohort)


def _look_for_copies(source: Source, cohort: Cohort) -> None:
    """People who share predictors by chance differ in outcome. Copies do not."""
    rows: Rows = slice(None)
    numbers = [column for column in cohort.columns.values() if not isinstance(column, Factor)]
    if len(cohort) > SAMPLE and numbers:  # by value, so that a row's copies come with it
        some = thinned(len(cohort))
        key = max(numbers, key=lambda column: _distinct(column[some][:500]))
        rows = np.flatnonzero(key <= np.sort(key[some])[SAMPLE**2 // len(cohort) // 4])
    x = _signatures(cohort, rows)
    y = cohort.event[rows] + (0 if cohort.time is None else np.pi * cohort.time[rows])
    if (patterns := _distinct(x)) > 0.95 * len(x):
        return
    seen, chance = (
        _distinct(x + z) - patterns for z in (y, np.random.default_rng(0).permutation(y))
    )
    if chance >= 30 and seen < chance / 20 and (patterns + seen) * 200 > len(x):
        share = 1 - (patterns + seen) / len(x)
        cause = f"about {share:.0%} of the rows are copies of others, in predictors and outcome."
        remedy = 'Copies flatter validation and intervals. Name the person with "id: COLUMN".'
        source.suspect("id", cause, remedy, stop=False)


def _signatures(cohort: Cohort, rows: Rows) -> Floats:
    """One number for each row's predictors."""
    total = np.zeros(len(cohort.event[rows]))
    for index, column in enumerate(cohort.columns.values()):
        total += np.nan_to_num(values_of(column)[rows], nan=-np.pi) * np.cos(index + 1)
    return total


def _distinct(values: np.ndarray) -> int:
    ordered = np.sort(values)
    return 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))
