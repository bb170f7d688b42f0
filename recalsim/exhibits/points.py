"""The points tables of a model, with their error."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from recalsim.arrays import Floats
from recalsim.models import Model
from recalsim.presentation.points import PointsTable, points_table, spread_evenly
from recalsim.presentation.profiles import (
    Axis,
    group_text,
    groups_of,
    in_group,
    people_with,
    require_spans,
)
from recalsim.report import Figure, Report, Table, drawing, figures
from recalsim.report.layouts import risk_by_group
from recalsim.report.numbers import number

SYNTHETIC = 5000
_FEWEST = 20  # real people in a group, or at a total, for their spread to be shown


@dataclass(frozen=True, eq=False)
class _Group:
    name: str
    table: PointsTable
    total: Floats
    risk: Floats
    """From the model itself."""

    @cached_property
    def error(self) -> Floats:
        return np.abs(self.table.risk(self.total) - self.risk)


def add_points(
    report: Report,
    model: Model,
    horizon: float | None,
    axes: Mapping[str, Axis],
    people: Mapping[str, Floats] | None,
    most_points: int,
    label: str,
) -> dict[str, float]:
    """Returns the measures of the error."""
    require_spans(list(axes.values()))
    groups = []
    for group in groups_of(axes):
        members = people and _members(people, group)
        synthetic = spread_evenly(axes, SYNTHETIC) | {
            name: np.full(SYNTHETIC, value) for name, value in group.items()
        }
        enough = members and len(next(iter(members.values()))) >= _FEWEST
        table = points_table(
            model, horizon, axes, members if members and enough else synthetic, most_points
        )
        judged = members or synthetic
        risk = model.risk(people_with(axes, judged), horizon)
        groups.append(_Group(group_text(axes, group), table, table.total(judged), risk))
    errors = np.concatenate([group.error for group in groups])
    whom = f"{len(errors):,} of the cohort's people"
    if people is None:
        whom = f"{len(errors):,} synthetic people spread evenly over the table"
    measures = _measures(errors)
    mean, most, worst = (number(100 * value, 1) for value in measures.values())
    report.findings.append(
        f"The points table is an approximation. Among {whom}, its risk differs from the model's "
        f"by {mean} percentage points on average, by at most {most} for 95% of them, and by "
        f"{worst} at worst."
    )
    report.methods.append(
        "An input's points are its effect on the model's link, averaged over the other inputs, "
        f"in units that give the strongest input {most_points} points, and rounded. A band ends "
        "where the rounded points change. The first and last bands take the points of the ends "
        "of the input's span, so the error grows beyond it."
    )
    report.exhibits += _exhibits(groups, label, whom)
    return {f"points_error_{name}": value for name, value in measures.items()}


def _members(people: Mapping[str, Floats], group: Mapping[str, float]) -> dict[str, Floats]:
    rows = in_group(people, group)
    return {name: values[rows] for name, values in people.items()}


def _measures(errors: Floats) -> dict[str, float]:
    values = errors.mean(), np.quantile(errors, 0.95), errors.max()
    return dict(zip(("mean", "p95", "max"), map(float, values), strict=True))


def _exhibits(groups: list[_Group], label: str, whom: str) -> list[Table | Figure]:
    points = pd.DataFrame(
        [
            (group.name, scale.axis.name, scale.axis.title, band, low, high, int(score))
            for group in groups
            for scale in group.table.scales
            for band, (low, high), score in zip(
                scale.bands, scale.limits, scale.points, strict=True
            )
        ],
        columns=["group", "input", "label", "band", "from", "below", "points"],
    )
    risks = pd.concat(map(_risks, groups), ignore_index=True)
    errors = pd.DataFrame(
        {"group": group.name, "n": len(group.error), **_measures(group.error)}
        for group in groups
        if len(group.error)
    )
    by_total = partial(risk_by_group, "total", "Total")
    draw = drawing(lambda: figures.presentation.points_error, risks.dropna(), label)
    spread = (
        f"The median and middle 95% of the model's risks at each total, among {whom}. "
        f"Totals with under {_FEWEST} people are left out."
    )
    return [
        Table("points", "Points for each risk factor", points, "Add them up.", _points_layout),
        Table("points_risk", f"{label}, by total points", risks, layout=by_total),
        Figure("points_error", "Risk from the points against risk from the model", draw, spread),
        Table(
            "points_error",
            "Absolute error of the points table",
            errors,
            f"In percentage points of risk, among {whom}.",
            _errors_layout,
            appendix=True,
        ),
    ]


def _risks(group: _Group) -> pd.DataFrame:
    totals = group.table.totals
    table = pd.DataFrame({"group": group.name, "total": totals.astype(int)})
    table["risk"] = group.table.risk(totals)
    by_total = pd.Series(group.risk).groupby(group.total.astype(int))
    for name, share in (("lower", 0.025), ("median", 0.5), ("upper", 0.975)):
        table[f"model_{name}"] = by_total.quantile(share).where(by_total.size() >= _FEWEST)
    return table


def _points_layout(points: pd.DataFrame) -> pd.DataFrame:
    """A row for each number of points. Groups with the same points share their rows."""
    alike: dict[str, tuple[list[str], pd.DataFrame]] = {}
    titles = dict(zip(points["input"], points["label"], strict=True))
    for name, rows in points.groupby("group", sort=False):
        wide = rows.pivot_table("band", "points", "input", "; ".join, fill_value="", sort=False)
        wide = wide.sort_index()[list(titles)]
        alike.setdefault(wide.to_csv(), ([], wide))[0].append(str(name))
    blocks = []
    for names, wide in alike.values():
        block = wide.set_axis(list(titles.values()), axis=1)
        block.insert(0, "Points", wide.index, allow_duplicates=True)
        if len(alike) > 1:
            heading = ["; ".join(names), *[""] * (len(block) - 1)]
            block.insert(0, "For", heading, allow_duplicates=True)
        blocks.append(block)
    return pd.concat(blocks, ignore_index=True)


def _errors_layout(errors: pd.DataFrame) -> pd.DataFrame:
    shown = errors.assign(**{name: 100 * errors[name] for name in ("mean", "p95", "max")})
    return shown.set_axis(["For", "People", "Mean", "95th percentile", "Largest"], axis=1)
