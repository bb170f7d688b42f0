"""The tables behind the figures. Each is on a grid, so that no row is a person's."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
import pandas as pd

from recalsim.arrays import Factor, Floats
from recalsim.errors import EstimationError, InputError
from recalsim.expressions import Expression
from recalsim.levels import as_numbers, number_text
from recalsim.metrics import Estimate, Options, Prediction, how_often_that_high
from recalsim.metrics.curve import smooth_curve
from recalsim.metrics.decisions import accuracy_at, decision_curve
from recalsim.metrics.discrimination import roc
from recalsim.metrics.estimate import loglog_wald
from recalsim.metrics.reclassification import unfollowed
from recalsim.studies.validation.analysis import Analysis
from recalsim.studies.validation.scoring import limits
from recalsim.studies.validation.subgroups import Division, divide

_MOST_BANDS = 40
_MOST_PANELS = 6
_SMALLEST_BAND = 10  # the centiles of fewer people would come close to their own values
_CENTILES = {"p5": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95}


class Scored(Protocol):
    """Models' risks for the same people: an `Analysis`, or the like from another study."""

    @property
    def predictions(self) -> Mapping[str, Prediction]: ...

    @property
    def threshold(self) -> float: ...

    @property
    def options(self) -> Options: ...


def by_model(analysis: Scored, columns: Callable[[Prediction], Any]) -> pd.DataFrame:
    """One table from each model's columns. A model that gives none is among the failures."""
    tables = []
    for name, prediction in analysis.predictions.items():
        with suppress(EstimationError):
            table = pd.DataFrame(columns(prediction))
            table.insert(0, "model", name)
            tables.append(table)
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def top_risk(analysis: Scored) -> float:
    """A round risk that few people pass, and that leaves room for the threshold."""
    high = max(float(np.quantile(p.risk, 0.99)) for p in analysis.predictions.values())
    high = max(high, 1.25 * analysis.threshold)
    step = 10.0 ** np.floor(np.log10(high)) / 2
    return float(min(np.ceil(high / step) * step, 1.0))


def calibration_curves(analysis: Scored) -> pd.DataFrame:
    return by_model(analysis, lambda prediction: asdict(smooth_curve(prediction).band(60)))


def risk_distribution(analysis: Scored, top: float) -> pd.DataFrame:
    edges = np.linspace(0, top, 41)

    def shares(prediction: Prediction) -> Mapping[str, Floats]:
        outcome, columns = prediction.outcome, {"from": edges[:-1], "to": edges[1:]}
        bins = np.minimum(prediction.risk * (40 / top), 40).astype(int)
        groups = {"everyone": outcome.weights, "events": outcome.case_weights}
        for name, weights in (groups | {"non_events": outcome.control_weights}).items():
            columns[name] = np.bincount(bins, weights, 41)[:40] / weights.sum()
        return columns

    return by_model(analysis, shares)


def roc_curves(analysis: Scored) -> pd.DataFrame:
    grid = np.linspace(0, 1, 201)

    def points(prediction: Prediction) -> Mapping[str, Floats]:
        curve = roc(prediction.ranking)
        sensitivity = np.interp(grid, curve.false_positive_rate, curve.sensitivity)
        return {"false_positive_rate": np.append(0, grid), "sensitivity": np.append(0, sensitivity)}

    return by_model(analysis, points)


def _thresholds(analysis: Scored, top: float, count: int) -> Floats:
    grid = np.linspace(0, top, count + 1).round(12)
    return np.union1d(grid[grid < 1], [analysis.threshold, *analysis.options.risk_categories])


def decision_curves(analysis: Scored, top: float) -> pd.DataFrame:
    thresholds = _thresholds(analysis, top, 25)

    def points(prediction: Prediction) -> Mapping[str, Floats]:
        curve = decision_curve(prediction, thresholds.tolist())
        names = ("net_benefit", "lower", "upper", "treat_all")
        return {"threshold": thresholds} | {name: getattr(curve, name) for name in names}

    return by_model(analysis, points)


def how_often(analysis: Analysis, top: float) -> pd.DataFrame:
    thresholds, population = _thresholds(analysis, top, 100), analysis.inputs.scenario.population
    table = by_model(
        analysis, lambda p: asdict(how_often_that_high(p.risk, thresholds, population=population))
    )
    return table.rename(columns={"thresholds": "threshold"})


def threshold_accuracy(analysis: Scored) -> pd.DataFrame:
    def rows(prediction: Prediction) -> list[dict[str, Any]]:
        return [
            {"threshold": cut, "measure": name}
            | limits("estimate", value if isinstance(value, Estimate) else Estimate(value))
            for cut in sorted({analysis.threshold, *analysis.options.risk_categories})
            for name, value in vars(accuracy_at(prediction, cut)).items()
        ]

    return by_model(analysis, rows)


def by_age(analysis: Analysis) -> pd.DataFrame:
    """Observed risk, and the mean and centiles of predicted risk, by sex and age band."""
    if (division := _age_division(analysis)) is None:
        return pd.DataFrame()
    outcome, count = analysis.inputs.outcome, len(division.labels)
    risk, se, _ = outcome.risk_by(division.codes, count)
    risk[unfollowed(outcome, division.codes, count)] = np.nan
    bands = []
    for code, (label, rows) in enumerate(division):
        panel, _, age = label.rpartition(", age: ") if ", age: " in label else ("", "", label[5:])
        if age != "missing" and len(rows) >= _SMALLEST_BAND:
            facts = {"panel": panel or "all", "age": age, "age_from": float(age.split()[0])}
            facts |= {"n": len(rows), "events": int(outcome.cases[rows].sum())}
            bands.append((rows, facts | limits("observed", loglog_wald(risk[code], se[code]))))

    def spread(risks: Floats) -> dict[str, float]:
        centiles = np.quantile(risks, list(_CENTILES.values()))
        return {"predicted": risks.mean()} | dict(zip(_CENTILES, centiles, strict=True))

    return by_model(analysis, lambda p: [facts | spread(p.risk[rows]) for rows, facts in bands])


def _age_division(analysis: Analysis) -> Division | None:
    inputs = analysis.inputs
    if not (bands := inputs.age_bands):
        return None
    columns = inputs.people.incomplete.columns
    steps = np.floor(as_numbers(columns[bands.age], bands.age) / bands.width)
    known = ~np.isnan(steps)
    if not known.any() or not 0 < np.ptp(steps[known]) < _MOST_BANDS:
        if inputs.scenario.age_bands is None:
            return None
        cause = f"the ages must fill from 2 to {_MOST_BANDS} bands."
        raise InputError(cause, "Check their unit, or change the width.", key=("age_bands",))
    first = steps[known].min()
    edges = [number_text(step * bands.width) for step in np.arange(first, steps[known].max() + 2)]
    levels = tuple(f"{low} to <{high}" for low, high in pairwise(edges))
    grouping = {"age": Factor(np.where(known, steps - first, -1).astype(np.int64), levels)}
    if bands.sex and bands.sex != "age":
        grouping = {bands.sex: columns[bands.sex]} | grouping  # type: ignore[assignment]
    expressions = list(map(Expression.column, grouping))
    return divide(expressions, grouping, inputs.order, _MOST_BANDS * _MOST_PANELS)
