"""Sums over a design matrix. Kernels take it transposed, so that each column is contiguous."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from recalsim.arrays import Floats, Ints, floats
from recalsim.compiled import kernel, summing_kernel
from recalsim.errors import EstimationError, InputError, quoted

_BLOCK = 512  # rows of every column that stay in the processor's cache together


class Centred(NamedTuple):
    """Columns less their means, one to a row of `columns`, and the range of each."""

    columns: Floats
    means: Floats
    spans: Floats
    names: Sequence[str]


def transposed(x: ArrayLike) -> Floats:
    """People by columns, or one column, as columns by people. Fortran order needs no copy."""
    matrix = np.asarray(x, dtype=np.float64)
    return floats(matrix.T if matrix.ndim == 2 else matrix[None])


def unit_weights(weights: ArrayLike | None, people: int) -> Floats | None:
    """Sampling weights with a mean of 1, so that their scale changes nothing."""
    if weights is None:
        return None
    values = floats(weights)
    if values.shape != (people,) or not (values.min() >= 0 and 0 < values.sum() < np.inf):
        raise InputError("each person needs one weight, which is neither missing nor negative.")
    return floats(values / values.mean())


def centre(
    x: ArrayLike,
    people: int,
    names: Sequence[str] | None,
    ones: bool = False,
    weights: Floats | None = None,
) -> Centred:
    """`ones` adds a last column of ones, for an intercept. `weights` are those of the last rows."""
    columns = transposed(x)
    if columns.shape[1] != people:
        raise InputError(f"there are {columns.shape[1]} rows of predictors for {people} outcomes.")
    names = names or [f"column {j + 1}" for j in range(len(columns))]
    centred, means, spans = _centre(columns, ones)
    if not all(0 < span < np.inf for span in spans.tolist()):
        if broken := [n for n, span in zip(names, spans, strict=True) if not np.isfinite(span)]:
            raise EstimationError(f"missing or infinite values in {quoted(broken)}.")
        constant = [name for name, span in zip(names, spans, strict=True) if span == 0]
        raise EstimationError(f"{quoted(constant)} is the same for everyone.", "Leave it out.")
    if weights is not None:
        shift = centred[: len(means), -len(weights) :] @ weights / weights.sum()
        centred[: len(means)] -= shift[:, None]
        means += shift
    return Centred(centred, means, spans, names)


@summing_kernel
def _centre(columns: Floats, ones: bool) -> tuple[Floats, Floats, Floats]:
    p, n = columns.shape
    centred, means, spans = np.empty((p + ones, n)), np.empty(p), np.empty(p)
    for j in range(p):
        column, total, low, high = columns[j], 0.0, np.inf, -np.inf
        for i in range(n):
            total += column[i]
        for i in range(n):
            low, high = min(low, column[i]), max(high, column[i])
        mean = means[j] = total / n
        spans[j] = high - low if np.isfinite(mean) else np.nan
        for i in range(n):
            centred[j, i] = column[i] - mean
    for i in range(n * ones):
        centred[p, i] = 1.0
    return centred, means, spans


def independent(x: Floats) -> Ints:
    """The columns that add to the span of an intercept and those before them."""
    centred = x - (means := x.mean(axis=0))
    rest = centred.T @ centred
    floor, kept = 1e-9 * rest.diagonal() + 1e-20 * len(x) * means**2, []
    for j in range(len(rest)):
        if rest[j, j] > floor[j]:
            kept.append(j)
            rest = rest - np.outer(rest[j], rest[j]) / rest[j, j]
    return np.array(kept, np.int64)


def linear_predictor(x: ArrayLike, coefficients: ArrayLike, constant: float = 0.0) -> Floats:
    """`constant + x @ coefficients`. Unlike BLAS, equal rows give equal sums, so ties stay ties."""
    columns, weights = transposed(x), floats(coefficients)
    if len(columns) != len(weights):
        raise InputError(f"there are {len(weights)} coefficients for {len(columns)} columns.")
    return combine(columns, weights, float(constant))


@kernel
def combine(columns: Floats, coefficients: Floats, constant: float) -> Floats:
    total = np.full(columns.shape[1], constant)
    fours = len(columns) // 4 * 4
    for j in range(0, fours, 4):  # a quarter of the passes over the total, and the same sums
        a, b, c, d = columns[j], columns[j + 1], columns[j + 2], columns[j + 3]
        u, v, w, x = coefficients[j], coefficients[j + 1], coefficients[j + 2], coefficients[j + 3]
        for i in range(len(total)):
            total[i] = total[i] + u * a[i] + v * b[i] + w * c[i] + x * d[i]
    for j in range(fours, len(columns)):
        column, coefficient = columns[j], coefficients[j]
        for i in range(len(total)):
            total[i] += coefficient * column[i]
    return total


@summing_kernel
def moments(columns: Floats, residual: Floats, weight: Floats, order: int) -> tuple[Floats, Floats]:
    """X'r and X'WX: a score and an information matrix. Those above this `order` stay 0."""
    p, n = columns.shape
    score, gram, scaled = np.zeros(p), np.zeros((p, p)), np.empty(_BLOCK)
    for j in range(p if order == 1 else 0):
        column, total = columns[j], 0.0
        for i in range(n):
            total += residual[i] * column[i]
        score[j] = total
    for start in range(0, n if order == 2 else 0, _BLOCK):
        stop = min(start + _BLOCK, n)
        r, w = residual[start:stop], weight[start:stop]
        for j in range(p):
            column, total = columns[j][start:stop], 0.0
            for i in range(len(column)):
                scaled[i] = w[i] * column[i]
                total += r[i] * column[i]
            score[j] += total
            for k in range(j + 1):
                other, total = columns[k][start:stop], 0.0
                for i in range(len(other)):
                    total += scaled[i] * other[i]
                gram[j, k] += total
                gram[k, j] = gram[j, k]
    return score, gram
