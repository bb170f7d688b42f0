"""The age bands of a table of statistics, which every sex must have in full."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from recalsim.arrays import Factor, Flags, Floats, Ints, floats, ints, is_missing
from recalsim.cohorts.columns import Source
from recalsim.cohorts.needs import Need
from recalsim.columns.bands import band_limits, numbers_in
from recalsim.columns.levels import as_factor
from recalsim.errors import InputError

_BANDS = ("age_band", "age_group", "agegroup", "age")
_ENDS = (("age_from", "age_to"), ("age_start", "age_end"), ("age_min", "age_max"), ("from", "to"))
AGE_COLUMNS = (*_BANDS, *(name for pair in _ENDS for name in pair))
_USUAL_WIDTH = 5.0
_OLDEST = 80  # a last band that starts here is open, though the table does not say so
_ONWARD = 0.3  # of the way to 100, from its first age to an open band's mean: 65+ has 75.5
_HOW = "Give a column age with bands such as 40-44 and 85+, or the columns age_from and age_to."


@dataclass(frozen=True, eq=False)
class Bands:
    edges: Floats
    """One more than there are bands. The outer ones may be infinite."""
    rows: Ints
    """By stratum and band, the row of the table."""
    ages: Floats
    """Likewise, the mean age: as stated, or else the middle of the band."""
    guessed: Flags
    """The bands that are open, and have no stated mean age."""

    @cached_property
    def reach(self) -> Floats:
        """How far either side of each mean age people can be spread evenly."""
        room = np.minimum(self.ages - self.edges[:-1], self.edges[1:] - self.ages)
        return floats(np.minimum(room, np.diff(_closed(self.edges)) / 2))

    @property
    def names(self) -> list[str]:
        return [_name(*limits) for limits in pairwise(self.edges)]


def read_bands(source: Source, strata: Ints, names: list[str]) -> Bands:
    """`strata` gives each row's place among `names`, such as the sexes."""
    means, limits = _means(source), _limits(source)
    if limits is None:
        if means is None:
            raise source.refuse("the table has no ages.", _HOW)
        limits = _around(source, means, strata)
    low, high = limits
    if (wrong := ~(low < high)).any():
        raise source.refuse("an age band ends before it starts.", _HOW, wrong)
    edges = np.unique(limits)
    ordered = [np.flatnonzero(strata == k) for k in range(len(names))]
    ordered = [rows[np.lexsort((-high[rows], low[rows]))] for rows in ordered]
    for name, rows in zip(names, ordered, strict=True):
        _check_apart(source, rows, low, high, f" for {name}" * bool(name))
    for name, rows in zip(names, ordered, strict=True):
        who = f" for {name}" * bool(name)
        for start, end in zip([edges[0], *high[rows]], [*low[rows], edges[-1]], strict=True):
            if start < end:
                cause = f"the band {_name(start, end)} is missing{who}."
                raise source.refuse(cause, "Add its row: every age needs one.")
    if any(len(rows) != len(edges) - 1 for rows in ordered):
        raise source.refuse("the age bands differ between groups.", "Give each the same bands.")
    closed, table = _closed(edges), ints(ordered)
    ages = np.tile((closed[:-1] + closed[1:]) / 2, (len(table), 1))
    guessed = np.isinf(np.diff(edges))
    if means is not None:
        guessed &= np.isnan(means[table]).any(axis=0)
        if (wrong := (means < low) | (means > high)).any():
            raise source.refuse("a mean age is outside its band.", "Correct it.", wrong)
        ages = np.where(np.isnan(means[table]), ages, means[table])
    if guessed[-1]:
        source.note(f"The band {edges[-2]:g}+ was taken to have a mean age of {ages[0, -1]:.3g}.")
    return Bands(edges, table, ages, guessed)


def _check_apart(source: Source, rows: Ints, low: Floats, high: Floats, who: str) -> None:
    for before, row in pairwise(rows):
        if low[row] < high[before]:
            first, second = _name(low[before], high[before]), _name(low[row], high[row])
            cause = f"the bands {first} and {second} overlap{who}."
            if first == second:
                cause = f"the band {first} is given twice{who}, so the rows overlap."
            remedy = 'Remove totals and repeats, or pick rows, as in "eligibility: [year == 2019]".'
            raise source.refuse(cause, remedy, np.arange(len(low)) == row)


def _means(source: Source) -> Floats | None:
    column = source.column("age", Need()) if source.holds("age") else None
    return None if isinstance(column, Factor) else column


def _limits(source: Source) -> Floats | None:
    """Each row's first age, and the first past it."""
    if ends := next((pair for pair in _ENDS if source.holds(pair[0])), None):
        low = source.numbers(ends[0])
        if (gaps := np.isnan(low)).any():
            raise _no_age(source, gaps)
        starts = np.append(np.unique(low), np.inf)
        if not source.holds(ends[1]):
            if len(starts) > 2 and starts[-2] < _OLDEST:
                starts[-1] = 2 * starts[-2] - starts[-3]
                source.doubt(
                    f"the last band was taken to end at age {starts[-1]:g}. If it takes in all who "
                    f'are older, add a column "{ends[1]}", and leave it blank there.'
                )
            return floats([low, starts[starts.searchsorted(low, side="right")]])
        high = np.nan_to_num(source.numbers(ends[1]), nan=np.inf)
        whole = np.isfinite(high) & (not (high[np.isfinite(high)] % 1).any())
        return _meeting(low, high + whole, whole)
    name = next((name for name in _BANDS if source.holds(name)), None)
    if name is None or (name == "age" and _means(source) is not None):
        return None
    bands = as_factor(source.column(name, Need("category")), name)
    if (gaps := is_missing(bands)).any():
        raise _no_age(source, gaps)
    limits = [band_limits(band, ()) for band in bands.levels]
    if None in limits:
        code = limits.index(None)
        cause = f'"{bands.levels[code][:60]}" is not an age band.'
        remedy = "Write bands like 40-44 or 85+, and remove totals."
        raise source.refuse(cause, remedy, bands.codes == code)
    low, high = floats(list(filter(None, limits)))[bands.codes].T
    last = floats([numbers_in(band)[-1] for band in bands.levels])[bands.codes]
    return _meeting(low, high, high == last + 1)


def _meeting(low: Floats, high: Floats, whole: Flags) -> Floats:
    """`whole` bands take in their last year, as 40-44 does, unless all are like 40-45, 45-50."""
    shared = np.isin(high[whole & (high - low > 1)] - 1, low).any()
    return floats([low, high - whole * (shared and not np.isin(high[whole], low).any())])


def _around(source: Source, means: Floats, strata: Ints) -> Floats:
    """Bands of one width, with these mean ages in their middles."""
    if (gaps := np.isnan(means)).any():
        raise _no_age(source, gaps)
    steps = np.concatenate([np.diff(np.unique(means[strata == k])) for k in np.unique(strata)])
    width = max(round(float(np.quantile(steps, 0.25, method="lower"))), 1) if len(steps) else 5
    places = np.round((means - means.min()) / width)
    start = round(float(np.mean(means - places * width) - width / 2) + 1e-9)
    if width > 1 and not (means % width).any():
        remedy = 'If they are the first ages of their bands, name the column "age_from".'
        source.suspect("age", "the ages were taken as each band's mean.", remedy, stop=False)
    return floats([start + places * width, start + (places + 1) * width])


def _no_age(source: Source, rows: Flags) -> InputError:
    return source.refuse("a row has no age.", _HOW, rows)


def _closed(edges: Floats) -> Floats:
    """An open first band is as wide as its neighbour, and a last one has the usual mean age."""
    inner = edges[np.isfinite(edges)]
    first = inner[1] - inner[0] if len(inner) > 1 else _USUAL_WIDTH
    last = max(2 * _ONWARD * (100 - inner[-1]), _USUAL_WIDTH)
    return floats(edges.clip(inner[0] - first, inner[-1] + last))


def _name(low: float, high: float) -> str:
    if np.isinf(low) or np.isinf(high):
        return f"<{high:g}" if np.isinf(low) else f"{low:g}+"
    if low % 1 or high % 1:
        return f"{low:g} to <{high:g}"
    return f"{low:g}-{high - 1:g}" if high - low > 1 else f"{low:g}"
