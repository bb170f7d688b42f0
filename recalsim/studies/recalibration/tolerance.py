"""What `vary` shows: curves, maps, and how exact a model's inputs must be."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from recalsim.arrays import Floats
from recalsim.report import Figure, Table
from recalsim.report.numbers import number, percent
from recalsim.studies.recalibration.view import LABELS, NEUTRAL, View, setting_of

REJECTED = "gnd_loglog_reject"
_MOST_REJECTED = 0.2
_MOST_MAPS = 4
_WORDS = {
    "shift": "Error in baseline survival",
    "scale": "Coefficient scale",
    "rate_error": "Relative error of the local rates",
    "local_n": "People in the local sample",
}


def axis_label(key: str) -> str:
    parts = key.split(".")
    if len(parts) == 3 and parts[::2] == ["cohorts", "n"]:
        return f"People in {parts[1]}"
    return _WORDS.get(setting_of(key) or key, key)


def _moved(view: View, table: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """The rows of the variants that these keys name; if they name none, every row."""
    parts = {part for key in keys if key.startswith("variants.") for part in key.split(".")[1:3]}
    named = table[table["model"].isin(parts)]
    return named if len(named) else table


def figures(view: View) -> Iterator[Figure]:
    from recalsim.report.figures import recalibration as draw

    keys = [key for key in view.numeric if len(view.values[key]) > 2]
    keys.sort(key=lambda key: setting_of(key) != "shift")
    mapped = [keys[0]] if len(keys) > 1 and any(map(setting_of, keys)) else []
    for other in keys[1:] if mapped else ():
        pair = keys[0], other
        table = _moved(view, view.wide(*pair), *pair)
        maps = {
            f"{model} in {route}": rows
            for route, part in view.by_route(table)
            for model, rows in part.groupby("model", sort=False)
        }
        maps = dict(list(maps.items())[:_MOST_MAPS])
        labels = {key: axis_label(key) for key in pair}
        ridged = setting_of(other) == "scale"
        yield Figure(
            f"map_{len(mapped)}",
            f"{labels[keys[0]]} against {labels[other][0].lower()}{labels[other][1:]}",
            lambda maps=maps, labels=labels, ridged=ridged: draw.maps(maps, labels, ridge=ridged),  # type: ignore[misc]
            (
                "The dotted line is the ridge: the error in the baseline that best hides each error "
                "in the coefficients. "
                if ridged
                else ""
            )
            + view.holding(*pair),
        )
        mapped.append(other)
    rest = [key for key in view.grid.keys if key not in mapped and len(view.values[key]) > 1]
    for position, key in enumerate(rest, start=1):
        curves = dict(view.by_route(view.wide(key)))
        yield Figure(
            f"curves_{position}",
            f"Results by {axis_label(key)[0].lower()}{axis_label(key)[1:]}",
            lambda curves=curves, key=key: draw.curves(curves, key, axis_label(key)),  # type: ignore[misc]
            view.holding(key),
        )


def _reach(x: Floats, slack: Floats, start: int) -> tuple[float, float]:
    """How far from `start` the slack stays positive, each way. Infinite past the grid's edge."""
    if not slack[start] >= 0:
        return np.nan, np.nan
    limits = []
    for side, path in ((-np.inf, range(start, -1, -1)), (np.inf, range(start, len(x)))):
        crossings = ((i, j) for i, j in pairwise(path) if not slack[j] >= 0)
        i, j = next(crossings, (-1, -1))
        share = np.nan_to_num(slack[i] / (slack[i] - slack[j])) if i != j else 0
        limits.append(side if i == j else x[i] + share * (x[j] - x[i]))
    return limits[0], limits[1]


def limits(view: View) -> pd.DataFrame:
    """For each error that varies, with the others at none: the range that meets each criterion."""
    errors = [key for key in view.numeric if setting_of(key)]
    others = [key for key in view.grid.keys if key not in errors]
    rows: list[dict[str, Any]] = []
    for key in errors:
        table = _moved(view, view.wide(key, *others), key).sort_values(key, kind="stable")
        for labels, part in table.groupby([*others, *LABELS], sort=False):
            x = part[key].to_numpy(float)
            start = int(np.abs(x - NEUTRAL[setting_of(key)]).argmin())
            slacks = {"oe_ratio": 0.1 - (part["oe_ratio"] - 1).abs()}
            if REJECTED in part:
                slacks[REJECTED] = _MOST_REJECTED - part[REJECTED]
            for criterion, slack in slacks.items():
                lower, upper = _reach(x, slack.to_numpy(float), start)
                rows.append(
                    dict(zip([*others, *LABELS], labels, strict=True))
                    | {"error": key, "criterion": criterion, "lower": lower, "upper": upper}
                )
    return pd.DataFrame(rows)


_CRITERIA = {
    REJECTED: f"To pass the test in {1 - _MOST_REJECTED:.0%} of cohorts",
    "oe_ratio": "To keep O/E between 0.9 and 1.1",
}


def _span(setting: str, lower: float, upper: float) -> str:
    if np.isnan(lower):
        return "not met even with no error"
    if np.isinf(lower) and np.isinf(upper):
        return "any value tried"

    def end(value: float) -> str:
        if np.isinf(value):
            return f"the {'lowest' if value < 0 else 'highest'} tried"
        sign = "+" if value > 0 and setting != "scale" else ""
        return sign + number(value, 3 if setting == "shift" else 2)

    return f"{end(lower)} to {end(upper)}"


def table(view: View, data: pd.DataFrame) -> Table:
    others = [key for key in view.grid.keys if key in data]

    def layout(data: pd.DataFrame) -> pd.DataFrame:
        lines: dict[tuple[Any, ...], dict[str, Any]] = {}
        for r in data.to_dict("records"):
            head = {"Cohort": view.routes[r["source"], r["cohort"]], "Model": r["model"]}
            head |= {"Input": axis_label(r["error"])} | {axis_label(key): r[key] for key in others}
            span = _span(setting_of(r["error"]), r["lower"], r["upper"])
            lines.setdefault(tuple(head.values()), head)[_CRITERIA[r["criterion"]]] = span
        return pd.DataFrame(lines.values())

    note = "One error at a time, interpolated between the values tried."
    return Table("tolerance", "How exact the inputs must be", data, note, layout)


def findings(view: View, data: pd.DataFrame) -> Iterator[str]:
    subjects = {
        "shift": "the baseline survival must lie within {} of its right value",
        "scale": "the coefficients must lie within {} times their right values",
        "rate_error": "the relative error of the local rates must lie within {}",
    }
    for key, value in view.reference.labels.items():
        data = data[data[key] == value] if key in data else data
    sizes = view.wide().set_index(LABELS)["n"]
    for r in data.sort_values("criterion", kind="stable").to_dict("records"):
        setting = setting_of(r["error"])
        where = f"{r['model']} in {view.routes[r['source'], r['cohort']]}"
        size = f" of {sizes[tuple(r[label] for label in LABELS)]:,.0f} people"
        aim = _CRITERIA[r["criterion"]] + size * (r["criterion"] == REJECTED)
        if np.isfinite(r["lower"]) or np.isfinite(r["upper"]):
            yield f"{aim}, {subjects[setting].format(_span(setting, r['lower'], r['upper']))} ({where})."
    yield from _ridge(view)


def _ridge(view: View) -> Iterator[str]:
    keys = {setting_of(key): key for key in view.numeric}
    if not {"shift", "scale"} <= keys.keys() or REJECTED not in set(view.results["measure"]):
        return
    shift, scale = keys["shift"], keys["scale"]
    for route, rows in view.by_route(
        _moved(view, view.wide(shift, scale), shift, scale).dropna(subset=REJECTED)
    ):
        alone = (
            rows[rows[shift] == view.reference.labels[shift]]
            .drop_duplicates(scale)
            .set_index(scale)
        )
        gain = rows[scale].map(alone[REJECTED]) - rows[REJECTED]
        if gain.max() > 0.05:
            best = rows.loc[[gain.idxmax()]].to_dict("records")[0]
            before = alone.to_dict("index")[best[scale]]
            yield (
                f"Two errors can cancel. In {route}, coefficients {best[scale]:g} times their right "
                f"values are rejected in {percent(before[REJECTED], 0)} "
                f"of cohorts (O/E {before['oe_ratio']:.2f}); with the baseline survival also wrong by "
                f"{number(best[shift], 3)}, in only {percent(best[REJECTED], 0)} (O/E {best['oe_ratio']:.2f})."
            )
