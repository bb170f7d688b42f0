"""The tables of people by risk: in groups of equal size, and in two models' categories."""

from collections.abc import Iterator, Sequence

import numpy as np

from recalsim import words
from recalsim.columns.disclosure import SMALLEST, hidden
from recalsim.evaluation.evaluation import ALL, Labels, Row
from recalsim.metrics import Estimate
from recalsim.metrics.groups import GroupRow
from recalsim.metrics.reclassification import Cell


def limits(name: str, value: Estimate) -> dict[str, float]:
    return {name: value.estimate, "se": value.se, "lower": value.lower, "upper": value.upper}


def group_rows(labels: Labels, groups: Sequence[GroupRow]) -> list[Row]:
    if labels.subgroup != ALL and min(group.people for group in groups) < SMALLEST:
        return []
    rows = []
    for group, hide in zip(groups, hidden([group.people for group in groups]), strict=True):
        predicted = np.nan if hide else group.mean_risk
        observed = group.observed if group.followed else Estimate(np.nan)
        rows.append(
            {"model": labels.model, "subgroup": labels.subgroup}
            | {"group": f"{group.first} to {group.last}" if group.merged else str(group.first)}
            | {"n": group.n, "events": group.events, "predicted": predicted}
            | limits("observed", observed)
            | {"predicted_over_observed": predicted / (observed.estimate or np.nan)}
        )
    return rows


def cell_rows(labels: Labels, cells: Sequence[Cell], cuts: Sequence[float]) -> Iterator[Row]:
    names = category_names(cuts)
    for cell, hide in zip(cells, hidden([cell.people for cell in cells]), strict=True):
        yield (
            labels._asdict()
            | {"reference_category": names[cell.old], "model_category": names[cell.new]}
            | {"n": cell.n, "events": cell.events}
            | {"reference_risk": np.nan if hide or not cell.n else cell.mean_old_risk}
            | {"model_risk": np.nan if hide or not cell.n else cell.mean_new_risk}
            | limits("observed", cell.observed)
        )


def category_names(cuts: Sequence[float]) -> list[str]:
    return words.bands([f"{100 * cut:.6g}%" for cut in cuts])
