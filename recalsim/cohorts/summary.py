"""Who a cohort's people are, and how much of them is recorded: the rows of Table 1."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from recalsim.arrays import (
    Column,
    Columns,
    Factor,
    Flags,
    Floats,
    Rows,
    among,
    floats,
    is_binary,
    is_missing,
    quantiles,
    variance,
)
from recalsim.cohorts.cohort import COMPETING, EVENT, Cohort
from recalsim.columns.disclosure import hidden, identifies, people_among, people_in, rounded
from recalsim.columns.held import AS_HELD
from recalsim.columns.levels import as_factor

_FOR_QUARTILES = 10  # with the mean and SD, those of fewer could be solved for their values
_QUARTILES = ["median", "lower_quartile", "upper_quartile"]
SUMMARIES = ["count", "percent", "mean", "sd", *_QUARTILES]
Row = dict[str, Any]


def completeness(cohort: Cohort, columns: Columns, by: str | None) -> Iterator[Row]:
    gaps = {name: is_missing(column) for name, column in columns.items()}
    if len(gaps) > 1:
        gaps["all of these"] = np.logical_or.reduce(list(gaps.values()))
    for group, rows in _groups(cohort, by, merged=False):
        for name, gap in ((name, gap[rows]) for name, gap in gaps.items()):
            counts = {"recorded": len(gap) - gap.sum(), "missing": gap.sum()}
            yield {
                "group": group,
                "column": name,
                **counts,
                "percent_recorded": 100 * (1 - gap.mean()),
            }


def characteristics(
    cohort: Cohort, columns: Columns, by: str | None = None, *, quartiles: bool = True
) -> Iterator[Row]:
    described: dict[str, Any] = {"people": np.ones(len(cohort), dtype=bool)}
    described["events"] = cohort.event == EVENT
    if (competing := cohort.event == COMPETING).any():
        described["competing events"] = competing
    if cohort.time is not None:
        described["follow-up"] = cohort.time
    for name, column in columns.items():
        if name.startswith(AS_HELD) or (isinstance(column, Factor) and identifies(column)):
            continue
        if not isinstance(column, Factor) and is_binary(column).all():
            column = Factor(np.nan_to_num(column, nan=-1).astype(np.int64), ("", "1"))
        described[f"{name} (column)" if name in described else name] = column
    groups, hide, recorded = list(_groups(cohort, by, merged=True)), {}, {}
    for name, values in described.items():
        recorded[name] = [
            people_among(~is_missing(values[rows]), among(cohort.person, rows))
            for _, rows in groups
        ]
        hide[name] = [*hidden(recorded[name][:1]), *hidden(recorded[name][1:])]
    for place, (group, rows) in enumerate(groups):
        weights = among(cohort.weights, rows)
        for name, values in described.items():
            centiles = quartiles and recorded[name][place] >= _FOR_QUARTILES
            for summary in _summaries(values[rows], weights, centiles, hide[name][place]):
                row: Row = {"group": group, "column": name, "level": "", **summary}
                if name == "follow-up":  # its centiles are the times of people's events
                    row |= {key: rounded(row[key], round, 100) for key in _QUARTILES if key in row}
                yield row


def _groups(cohort: Cohort, by: str | None, *, merged: bool) -> Iterator[tuple[str, Rows]]:
    yield "all", slice(None)
    if by is not None:
        factor = as_factor(cohort.columns[by], by)
        levels = np.array([*factor.levels, "missing"])
        codes = factor.codes % len(levels)
        sizes = people_in(codes, cohort.person, len(levels))
        small = hidden(sizes) & merged  # one column for these tells no more than the total does
        if len(own := np.flatnonzero(~small & (sizes > 0))):
            yield from ((f"{by}: {levels[code]}", codes == code) for code in own)
            if small.any():
                yield f"{by}: {' or '.join(levels[small])}", small[codes]


def _summaries(
    column: Column | Flags, weights: Floats | None, quartiles: bool, hide: bool
) -> Iterator[Mapping[str, object]]:
    """Counts are of people. All else is weighted."""
    if isinstance(column, Factor):
        size = len(column.levels) + 1
        counts, sums = (np.bincount(column.codes + 1, by, size)[1:] for by in (None, weights))
        for level, count, part in zip(column.levels, counts, sums, strict=True):
            if level:
                yield {"level": level, "count": count, "percent": 100 * part / (sums.sum() or 1)}
    elif column.dtype == bool:
        yield {"count": column.sum(), "percent": 100 * np.average(column, weights=weights)}
    elif len(values := column[~np.isnan(column)]) and not hide:
        weights = among(weights, ~np.isnan(column))
        mean, sd = np.average(values, weights=weights), variance(floats(values), weights) ** 0.5
        numbers = [len(values), np.nan, mean, sd]
        if quartiles:
            numbers += list(quantiles(floats(values), [0.5, 0.25, 0.75], weights))
        yield dict(zip(SUMMARIES, numbers, strict=False))
    else:
        yield {"count": len(values)}
