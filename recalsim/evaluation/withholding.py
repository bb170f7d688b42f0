"""Leave out whatever would give away a few people's risks, by subtraction from a total."""

import math
from itertools import compress

import numpy as np

from recalsim.arrays import Ints
from recalsim.columns.disclosure import SMALLEST, hidden, people_in
from recalsim.evaluation.evaluation import ALL, Evaluation, Row
from recalsim.evaluation.subgroups import Division
from recalsim.metrics.measures import OF_RANKS

_CAUSE = (
    f"subtracted from the whole, they would give away a group of fewer than {SMALLEST} people. "
    "Merge that group with another, or exclude it."
)
# Ranks and slopes are not sums over people, so nothing can be subtracted from them.
_KEPT = {"n", "events", "observed", *OF_RANKS}


def withhold(found: Evaluation, division: Division, person: Ints | None) -> None:
    sizes = people_in(division.codes, person)
    second = set(compress(division.labels, hidden(sizes) & (sizes >= SMALLEST)))
    for labels, scores in found.estimates.items():
        if labels.subgroup in second:
            kept = {n: v for n, v in scores.items() if n.removesuffix("_baseline") in _KEPT}
            found.estimates[labels] = kept
            found.failures[labels, "sums over people"] = _CAUSE
    for rows in found.tables.values():
        rows[:] = [row for row in rows if row["subgroup"] not in second]
    _hide_across(found.tables.get("cells", []), set(division.labels))


def _hide_across(cells: list[Row], subgroups: set[str]) -> None:
    """A subgroup's cells add up to its mean risk, and a cell's subgroups to the whole cohort's."""

    def place(row: Row) -> tuple[str, ...]:
        return row["model"], row["reference"], row["reference_category"], row["model_category"]

    whole = {place(row): row for row in cells if row["subgroup"] == ALL}
    lines: dict[tuple[str, ...], list[Row]] = {}
    for row in (row for row in cells if row["subgroup"] in subgroups):
        if place(row) in whole and math.isnan(whole[place(row)]["model_risk"]):
            row["model_risk"] = row["reference_risk"] = math.nan
        for line in (place(row), (row["model"], row["reference"], row["subgroup"])):
            lines.setdefault(line, []).append(row)
    for line in whole.keys() & lines.keys():  # the people of subgroups that have no table
        rest = whole[line]["n"] - sum(row["n"] for row in lines[line])
        lines[line].append({"n": rest, "model_risk": math.nan})
    changed = True
    while changed:
        changed = False
        for rows in lines.values():
            blank = np.isnan([row["model_risk"] for row in rows])
            for row in compress(rows, hidden([row["n"] for row in rows], blank) & ~blank):
                row["model_risk"] = row["reference_risk"] = math.nan
                changed = True
