"""Imputing values that are known only to lie beyond a limit.

A censored regression on the other predictors says what such a value is likely to be. A draw also
weighs the person's outcome: see `compatible`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

from recalsim.arrays import (
    Column,
    Columns,
    Flags,
    Floats,
    among,
    floats,
    is_missing,
    values_of,
    with_gaps,
)
from recalsim.cohorts.cohort import Cohort
from recalsim.cohorts.compatible import causes, redrawn
from recalsim.columns.held import AS_HELD
from recalsim.columns.levels import as_numbers
from recalsim.errors import EstimationError
from recalsim.expressions import Expression, walk
from recalsim.expressions.evaluator import OPERATIONS
from recalsim.expressions.parser import Node
from recalsim.fitting.tobit import Tobit, fit_tobit

_POWERS = (0.0, 1 / 3, 1.0)  # on one of these scales, a positive value is taken to be normal
_ROUNDS = 4  # of fitting the outcome and drawing, from the expected values
_SQUASHING = ("log", "log2", "log10", "log1p", "sqrt", "^")
LOGIC = ("and", "or", "not")
_TINY = 1e-300

Forms = Mapping[str, Sequence[Expression]]
"""How each column of numbers enters the study's models, such as log(crp)."""


def bounds_of(name: str) -> tuple[str, str]:
    """The columns that hold the range of each value beyond a limit, and NaN for the rest."""
    return f"{AS_HELD}>{name}", f"{AS_HELD}<{name}"


def beyond_limits(cohort: Cohort, names: Iterable[str]) -> dict[str, Flags]:
    lows = {name: cohort.columns.get(bounds_of(name)[0]) for name in names}
    return {name: ~is_missing(low) for name, low in lows.items() if low is not None}


def as_known(expression: Expression, columns: Columns) -> Column:
    """Missing for whom it differs between the ends of their values' ranges."""
    root, own = expression.root, expression.evaluate(columns)
    ranged = [name for name in expression.names if bounds_of(name)[0] in columns]
    if ranged and root.op in LOGIC:
        return by_sides(root, partial(as_known, columns=columns))
    for name in ranged:
        values = as_numbers(columns[name], name)
        for bound in (as_numbers(columns[key], key) for key in bounds_of(name)):
            at_end = expression.evaluate(
                {**columns, name: np.where(np.isnan(bound), values, bound)}
            )
            own = with_gaps(own, values_of(at_end) != values_of(own))
    return own


def by_sides(root: Node, evaluate: Callable[[Expression], Column]) -> Floats:
    """Of "and", "or" or "not". Trying some values of the whole could step over a band."""
    sides = (as_numbers(evaluate(side), side.text) for side in map(Expression, root.args))
    return floats(OPERATIONS[root.op](*sides))


def in_form(forms: Forms, name: str, values: Floats) -> Floats:
    each = [form.numbers({name: values}) for form in forms.get(name, ())]
    return np.column_stack(each or [values])


@dataclass(eq=False)
class Censored:
    """One column of a cohort. A measured value is both of its bounds, and a gap has wide ones."""

    name: str
    cohort: Cohort
    low: Floats
    high: Floats
    power: float | None = None
    started: bool = False

    @classmethod
    def of(cls, cohort: Cohort, name: str) -> "Censored":
        values, low, high = (as_numbers(cohort.columns[n], n) for n in (name, *bounds_of(name)))
        low, high = (np.where(np.isnan(bound), values, bound) for bound in (low, high))
        floor = _TINY if np.nanmin(low) > 0 else -np.inf
        return cls(name, cohort, np.nan_to_num(low, nan=floor), np.nan_to_num(high, nan=np.inf))

    @property
    def hidden(self) -> Flags:
        return self.low < self.high

    def regression(self, others: Floats, rng: Generator | None = None) -> Tobit:
        """With `rng`, on a bootstrap sample. The first fit chooses the scale."""
        rows = np.flatnonzero(np.isfinite(self.high))
        rows = rng.choice(rows, len(rows)) if rng else rows
        if self.hidden[rows].all():
            cause = f'"{self.name}" has too few measured values.'
            raise EstimationError(cause, 'Choose a substitute under "beyond_limits".')
        powers = _POWERS if self.low.min() > 0 else (1.0,)
        given, weights = (others[rows], self.low[rows], self.high[rows]), self.cohort.weights
        fits = (
            fit_tobit(*given, power, among(weights, rows))
            for power in (powers if self.power is None else (self.power,))
        )
        self.power = (best := max(fits, key=lambda fit: fit.loglik)).power
        return best

    def within(self, fit: Tobit, others: Floats, rng: Generator | None = None) -> Floats:
        """The hidden values, blind to the outcome: drawn, or else expected."""
        rows = self.hidden
        low = self.low[rows].clip(min=-np.inf if fit.power == 1 else _TINY)
        return fit.within(others[rows], low, np.maximum(low, self.high[rows]), rng)

    def _shapes(self, forms: Sequence[Expression]) -> Sequence[Expression]:
        """How the value may bear on the outcome: as the terms have it, or on its normal scale.

        Otherwise a step, or a line through skewed values, would claim the hidden range as its own.
        """
        own = Expression.column(self.name)
        forms, scale = forms or [own], f"{own}^{self.power}" if self.power else f"log({own})"
        if any(node.op in _SQUASHING for form in forms for node in walk(form.root)):
            return forms
        return [*forms, Expression.parse(scale)]

    def draw(
        self, fit: Tobit, others: Floats, values: Floats, forms: Forms, rng: Generator
    ) -> Floats:
        """By Metropolis steps from the present `values`, with the regression as the proposal."""
        rows, values = self.hidden, values.copy()
        if not self.started:
            values[rows] = self.within(fit, others)
        shaped = partial(in_form, {self.name: self._shapes(forms.get(self.name, ()))}, self.name)
        steps = partial(self.within, fit, others, rng), shaped
        for _ in range(1 if self.started else _ROUNDS):
            own = shaped(values)
            places = np.arange(own.shape[1] + others.shape[1]) < own.shape[1]
            fits = list(causes(self.cohort, np.hstack([own, others]), places, rng))
            values[rows] = redrawn(values[rows], rows, *steps, places, fits, rng)
        self.started = True
        return floats(values[rows])
