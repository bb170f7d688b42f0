"""One model from those of several imputations."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from operator import and_
from typing import TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from recalsim.arrays import Floats, floats
from recalsim.models import (
    Baseline,
    Competing,
    CoxBaseline,
    LogisticBaseline,
    Model,
    Rescaled,
    RiskModel,
    Stratified,
    Sum,
    WeibullBaseline,
)
from recalsim.models.user import MeanRisk

M = TypeVar("M", bound=Model)
T = TypeVar("T")


def average(models: Sequence[M]) -> M | None:
    """Each person's score under it is the mean of their scores, so far as those are linear.

    None if they are not of one form, or have no numbers to take the mean of.
    """
    if all(model is models[0] for model in models):
        return models[0]
    if len({(type(model), len(model.parts)) for model in models}) > 1:
        return None
    return cast("M | None", _of_one_form(models))


def _of_one_form(models: Sequence[Model]) -> Model | None:
    if linear := _all_of(RiskModel, models):
        coefficients = _mean(model.coefficients for model in linear)
        means = _mean(model.means for model in linear)
        shift = float(coefficients @ means - _mean(model.lp_mean for model in linear))
        if (baseline := _baseline([model.baseline for model in linear], shift)) is None:
            return None
        return replace(linear[0], coefficients=coefficients, means=means, baseline=baseline)
    if both := _all_of(Competing, models):
        event, competing = average([m.event for m in both]), average([m.competing for m in both])
        return replace(both[0], event=event, competing=competing) if event and competing else None
    parts = [average(alike) for alike in zip(*(model.parts for model in models), strict=True)]
    if len(found := tuple(filter(None, parts))) < len(parts):
        return None
    if rescaled := _all_of(Rescaled, models):
        return replace(
            rescaled[0],
            model=found[0],
            intercept=float(_mean(model.intercept for model in rescaled)),
            coefficients=tuple(_mean(model.coefficients for model in rescaled).tolist()),
            knots=tuple(_mean(model.knots for model in rescaled).tolist()),
        )
    first = models[0]
    return replace(first, models=found) if isinstance(first, Stratified | Sum | MeanRisk) else None


def _baseline(each: Sequence[Baseline], shift: float) -> Baseline | None:
    """The mean on the link, plus `shift`. Hazards at a far centre differ many times over."""
    if logistic := _all_of(LogisticBaseline, each):
        intercept = float(_mean(one.intercept for one in logistic))
        return replace(logistic[0], intercept=intercept + shift)
    if abs(shift) < 1e-12 and all(one == each[0] for one in each):
        return each[0]
    if weibull := _all_of(WeibullBaseline, each):
        shape, level = _mean((one.shape, one.shape * np.log(one.scale)) for one in weibull)
        return replace(weibull[0], shape=float(shape), scale=float(np.exp((level - shift) / shape)))
    if cox := _all_of(CoxBaseline, each):
        reach = reduce(and_, (one.horizons for one in cox))
        times = floats(reach.only or np.unique(np.concatenate([one.times for one in cox])))
        times, until = times[times <= reach.last], None if reach.only else reach.last
        with np.errstate(divide="ignore"):
            hazard = np.exp(_mean(np.log(one.steps_at(times)) for one in cox) + shift)
        return replace(
            cox[0], times=times, cumulative_hazard=hazard, until=until, interpolate=False
        )
    return None


def _all_of(kind: type[T], items: Sequence[object]) -> list[T]:
    """The items, if every one is of this kind; otherwise none."""
    found = [item for item in items if isinstance(item, kind)]
    return found if len(found) == len(items) else []


def _mean(values: Iterable[ArrayLike]) -> Floats:
    return floats(np.mean(np.array(list(values)), axis=0))
