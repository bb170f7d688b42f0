"""Restricted cubic splines, with the knots and scaling of Harrell's `rcspline.eval`."""

import numpy as np
from numpy.typing import ArrayLike

from recalsim.arrays import Floats, Ints, floats
from recalsim.errors import EstimationError, InputError


def spline_knots(x: ArrayLike, count: int) -> Floats:
    """Knots at equally spaced quantiles, the outer ones at 10%, 5% or 2.5% as the count grows.

    A value shared by 5% of people at either end is skipped, and the knots move inwards from it.
    Tied quantiles give one knot, and then others are tried, so there may not be `count`.
    """
    if count < 3:
        raise InputError(f"a spline needs at least 3 knots, not {count}.")
    values = np.sort(floats(x))
    values = values[values.searchsorted(-np.inf, "right") : values.searchsorted(np.inf)]
    rises = np.flatnonzero(values[1:] > values[:-1]) + 1
    if len(values) < 6 or len(rises) < 4:
        raise _too_few_values()
    few = len(rises) - 1 <= count
    knots = np.unique(values[rises[:-1]] if few else _quantile_knots(values, rises, count))
    if len(knots) < 3:
        raise _too_few_values()
    return knots


def _quantile_knots(values: Floats, rises: Ints, count: int) -> Floats:
    """`rises` are the places of the sorted `values` that exceed the one before."""
    outer = 0.1 if count == 3 else 0.05 if count < 7 else 0.025
    n, commonest = len(values), (rises[1:] - rises[:-1]).max()
    low, high = (bool(commonest / n < 0.05 <= tied / n) for tied in (rises[0], n - rises[-1]))
    first, last = [values[rises[0]]] * low, [values[rises[-2]]] * high
    inner = values[rises[1] if low else 0 : rises[-2] if high else n]
    left = count - low - high

    def spread(lowest: float, count: int) -> Floats:  # np.quantile would sort them again
        places = np.arange(float(len(inner)))
        return floats(np.interp(np.linspace(lowest, 1 - outer, count) * places[-1], places, inner))

    knots = spread(outer if left > 2 else 0.5, left)
    if len(np.unique(knots)) < min(left, 3):
        knots = spread(outer, 2 * left)
    if left > 1 and 5 <= len(inner) < 100:
        # In a small sample the outer knots stay five values from the ends.
        knots[0] = knots[0] if low else inner[4]
        knots[left - 1] = knots[left - 1] if high else inner[-5]
    return np.concatenate([first, knots, last])


def _too_few_values() -> EstimationError:
    return EstimationError(
        "there are too few distinct values for a spline.", "Use a linear term or categories."
    )


def spline_basis(x: ArrayLike, knots: ArrayLike) -> Floats:
    """People by columns: `x`, then one cubic term for each knot but the last two.

    The cubic terms are divided by the squared distance between the outer knots, which keeps
    them on the scale of `x`.
    """
    values, at = floats(x), floats(knots)
    if len(at) < 3 or not (np.diff(at) > 0).all():
        raise InputError("a spline needs at least 3 knots, in increasing order.")

    def cube(knot: float) -> Floats:
        beyond = np.maximum(values - knot, 0.0)
        return floats(beyond * beyond * beyond)

    last, next_to_last = cube(at[-1]), cube(at[-2])
    columns = np.empty((len(at) - 1, len(values)))
    columns[0] = values
    for column, knot in zip(columns[1:], at[:-2], strict=True):
        tail = (last * (at[-2] - knot) - next_to_last * (at[-1] - knot)) / (at[-1] - at[-2])
        column[:] = (cube(knot) + tail) / (at[-1] - at[0]) ** 2
    return columns.T
