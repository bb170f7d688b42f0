"""Models put together from others' parts, or copied wrongly."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recalsim.arrays import Columns, Factor, Floats, floats
from recalsim.errors import EstimationError, InputError, suggest
from recalsim.expressions import Expression
from recalsim.methods.method import Training
from recalsim.methods.parts import COMPETING, Parts, assemble, fit_parts
from recalsim.models import Baseline, Block, CoxBaseline, LogisticBaseline, Model, RiskModel, Terms

Origin = str | tuple[str, ...] | Parts
"""A cohort whose fit is taken; cohorts whose largest coefficients are; or the parts themselves."""
_STEP = 1e-4  # of a predictor's standard deviation, for the slope of a curve

_NO_FIT = ' Or refit nothing there, with "variants: [SCM, BASELINE, SLOPE]".'


@dataclass(frozen=True, eq=False)
class Swap:
    """Baseline, coefficients and means, each from its origin. Numbers then alter the event's."""

    like: Model
    """It has the terms and the strata."""
    baseline: Origin
    coefficients: Origin
    means: Origin
    estimated: int = 0
    apparent: bool = False
    survival: float | None = None
    coefficient_values: Floats | None = None
    mean_values: Floats | None = None
    shift: float = 0.0
    scale: float = 1.0
    ignore_competing: bool = False

    def fit(self, training: Training) -> Model:
        origins = [
            _parts(o, training, self.like) for o in (self.baseline, self.coefficients, self.means)
        ]
        parts = {}
        for path in {**origins[0], **origins[1], **origins[2]}:
            found = [origin.get(path) for origin in origins]
            if path[-1:] == (COMPETING,):
                faces_it = found[0] or training.has_competing
                if faces_it and not self.ignore_competing:
                    # A source that knows nothing of the competing event leaves it to the others.
                    stand_in = next(filter(None, found))
                    parts[path] = _mixed(*(part or stand_in for part in found))
            elif found[0] and found[1] and found[2]:
                parts[path] = self._altered(_mixed(found[0], found[1], found[2]), training.horizon)
        return assemble(self.like, parts)

    @cached_property
    def _alters(self) -> bool:
        numbers = self.survival, self.coefficient_values, self.mean_values
        return any(given is not None for given in numbers) or (self.shift, self.scale) != (0, 1)

    def _altered(self, model: RiskModel, horizon: float | None) -> RiskModel:
        if not self._alters:
            return model
        coefficients, means, baseline = model.coefficients, model.means, model.baseline
        if (given := self.coefficient_values) is not None:
            coefficients = np.where(np.isnan(given), coefficients, given)
        if (given := self.mean_values) is not None:
            means = np.where(np.isnan(given), means, given)
        if self.scale != 1:
            coefficients = self.scale * coefficients
        if self.survival or self.shift:
            survival = (self.survival or baseline.survival(horizon)) + self.shift
            baseline = _with_survival(baseline, horizon, survival)
        pooled = model.pooled and means is model.means
        return RiskModel(model.terms, coefficients, means, baseline, pooled=pooled)


def _parts(origin: Origin, training: Training, like: Model) -> Parts:
    if isinstance(origin, str):
        cohort = training.others[origin]
        try:
            return cohort.remembered(
                training.ties, like, lambda: fit_parts(like, training.on(cohort))
            )
        except EstimationError as error:
            remedy = error.remedy + _NO_FIT * (cohort is training.cohort)
            raise EstimationError(f"fitting {origin}: {error.cause}", remedy) from None
    if not isinstance(origin, tuple):
        return origin
    fits = [_parts(name, training, like) for name in origin]
    widest = dict(fits[[training.others[name] for name in origin].index(training.cohort)])
    for path, own in widest.items():
        each = np.array([fit[path].coefficients for fit in fits if path in fit])
        largest = each[np.abs(each).argmax(axis=0), np.arange(each.shape[1])]
        widest[path] = replace(own, coefficients=largest)
    return widest


def _mixed(baseline: RiskModel, coefficients: RiskModel, means: RiskModel) -> RiskModel:
    if baseline is coefficients is means:
        return baseline
    parts = coefficients.terms, coefficients.coefficients, means.means, baseline.baseline
    return RiskModel(*parts, pooled=means.pooled)


def _with_survival(baseline: Baseline, horizon: float | None, survival: float) -> Baseline:
    if not 0 < survival < 1:
        raise EstimationError(
            "the shifted baseline survival is not between 0 and 1.",
            f"It would be {survival:.4f}. Use a smaller shift.",
            key=("shift",),
        )
    if horizon is None or isinstance(baseline, LogisticBaseline):
        return LogisticBaseline(math.log((1 - survival) / survival))
    if isinstance(baseline, CoxBaseline) and (hazard := baseline.hazard(horizon)):
        scaled = baseline.cumulative_hazard * (-math.log(survival) / hazard)
        return replace(baseline, cumulative_hazard=scaled)
    return CoxBaseline.at(horizon, survival)


def _is_curve(block: Block) -> bool:
    return not block.levels and block.names != block.inputs


def straightened(
    model: RiskModel, imputations: Sequence[Columns], weights: Floats | None = None
) -> RiskModel:
    """What a reader gets from a table of hazard ratios per unit and the predictors' means."""
    numeric = [name for name in model.uses if not isinstance(imputations[0][name], Factor)]
    values = {name: np.concatenate([one[name] for one in imputations]) for name in numeric}
    weights = None if weights is None else np.tile(weights, len(imputations))
    moments = {
        name: (float(np.average(x, weights=weights)), float(x.std())) for name, x in values.items()
    }
    curved = [block for block in model.terms.blocks if _is_curve(block)]
    for block in curved:
        if len(block.inputs) > 1 or block.inputs[0] not in moments:
            raise InputError(f'"{block.text}" is not a curve in one numeric predictor.')
    slopes = dict.fromkeys((block.inputs[0] for block in curved), 0.0)
    kept = []
    for block in model.terms.blocks:
        if block.levels or (name := block.inputs[0]) not in slopes:
            kept.append(block)
            continue
        mean, sd = moments[name]
        ends = np.array(block.values({name: mean + _STEP * sd * floats([-1, 1])}))
        slopes[name] += np.diff(model.coefficients[block.columns] @ ends)[0] / (2 * _STEP * sd)
    at_means: Columns = {name: floats([moments[name][0]]) for name in slopes}
    lines = Terms.learn(map(Expression.column, slopes), at_means).blocks
    return RiskModel(
        Terms.of([*lines, *kept], model.terms.levels),
        np.concatenate([[*slopes.values()], *(model.coefficients[b.columns] for b in kept)]),
        np.concatenate([[moments[n][0] for n in slopes], *(model.means[b.columns] for b in kept)]),
        model.baseline,
    )


def centred(model: RiskModel, name: str, value: float) -> RiskModel:
    own = [block for block in model.terms.blocks if len(block.inputs) == 1 and not block.levels]
    if name not in (names := [block.inputs[0] for block in own]):
        raise InputError("no numeric term has this predictor alone.", suggest(name, names))
    means = model.means.copy()
    for block in own:
        if block.inputs == (name,):
            means[block.columns] = np.ravel(block.values({name: floats([value])}))
    return replace(model, means=means)
