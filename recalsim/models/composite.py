"""Models made of other models: by stratum, rescaled, or added together."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from recalsim.arrays import Columns, Floats
from recalsim.errors import EstimationError, InputError, quoted
from recalsim.expressions import Expression
from recalsim.fitting import linear_predictor
from recalsim.fitting.links import Link, link_of, relinked, risk_from
from recalsim.fitting.splines import spline_basis
from recalsim.models.baselines import Horizons
from recalsim.models.model import Model


class OutsideStrataError(EstimationError):
    """Some rows meet no stratum's condition."""


@dataclass(frozen=True, eq=False)
class Stratified(Model):
    """Each person is scored by the one model whose condition they meet."""

    conditions: tuple[Expression, ...]
    models: tuple[Model, ...]

    @property
    def parts(self) -> tuple[Model, ...]:
        return self.models

    @property
    def uses(self) -> tuple[str, ...]:
        names = [name for condition in self.conditions for name in condition.names]
        return tuple(dict.fromkeys([*names, *super().uses]))

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return (*self.conditions, *super().expressions)

    @property
    def link(self) -> Link:
        return self.models[0].link

    def on_link(self, columns: Columns, horizon: float | None) -> Floats:
        tests = [test.numbers(columns) for test in self.conditions]
        chosen = [np.abs(test) > 0 for test in tests]
        if (counts := np.sum(chosen, axis=0)).max(initial=0) > 1:
            met = compress(self.conditions, (flags[counts.argmax()] for flags in chosen))
            raise InputError(f"somebody is in two strata: {quoted(met)}.", "Correct the model.")
        if (stray := (counts == 0) & ~np.isnan(sum(tests))).any():
            raise OutsideStrataError(
                f"{stray.sum():,} of {len(stray):,} rows are in none of the model's strata.",
                f"These are {quoted(self.conditions)}. Exclude everyone else.",
            )
        score = np.full(len(counts), np.nan)
        for model, flags in zip(self.models, chosen, strict=True):
            if len(rows := np.flatnonzero(flags)):
                own = {name: column[rows] for name, column in columns.items()}
                score[rows] = _on(self.link, model, own, horizon)
        return score


@dataclass(frozen=True, eq=False)
class Rescaled(Model):
    """A recalibration: a line, or a restricted cubic spline, in the link of a model's risk."""

    model: Model
    scale: Link
    intercept: float
    coefficients: tuple[float, ...] = (1.0,)
    """The slope; with `knots`, one coefficient for each column of the spline."""
    knots: tuple[float, ...] = ()
    horizon: float | None = None
    """The only horizon at which the recalibration holds, if it was fitted at one."""
    source: Link | None = None
    """The scale on which the model's risk enters, if that is not `scale`."""

    def __post_init__(self) -> None:
        if len(self.coefficients) != (wanted := max(len(self.knots) - 1, 1)):
            raise InputError(f"{len(self.knots)} knots need {wanted} coefficients.")
        if self.horizon is not None and self.model.horizons:
            self.model.horizons.check(self.horizon)

    @property
    def parts(self) -> tuple[Model, ...]:
        return (self.model,)

    @property
    def horizons(self) -> Horizons | None:
        return self.model.horizons if self.horizon is None else Horizons(only=(self.horizon,))

    @property
    def link(self) -> Link:
        return self.scale

    def on_link(self, columns: Columns, horizon: float | None) -> Floats:
        raw = _on(self.source or self.scale, self.model, columns, horizon)
        certain = np.isinf(raw)  # risks of exactly 0 and 1 stay so
        finite = np.where(certain, 0.0, raw)
        x = spline_basis(finite, self.knots) if len(self.knots) else finite
        return np.where(certain, raw, linear_predictor(x, self.coefficients, self.intercept))


@dataclass(frozen=True, eq=False)
class Sum(Model):
    """The sum of the risks of several outcomes, capped at 1."""

    models: tuple[Model, ...]

    @property
    def parts(self) -> tuple[Model, ...]:
        return self.models

    def on_link(self, columns: Columns, horizon: float | None) -> Floats:
        risks = [risk_from(model.link, model.on_link(columns, horizon)) for model in self.models]
        return link_of(self.link, np.minimum(np.sum(risks, axis=0), 1))


def _on(link: Link, model: Model, columns: Columns, horizon: float | None) -> Floats:
    return relinked(model.on_link(columns, horizon), model.link, link)
