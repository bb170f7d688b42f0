"""What may be told of a column without telling one person's value."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from recalsim.arrays import Factor, Flags, Floats, Ints, ints
from recalsim.errors import InputError

SMALLEST = 5  # a summary of fewer people comes close to telling their own values


def round_step(least: float, sizes: Sequence[int] = (1, 2, 5)) -> float:
    """The first of 1, 2, 5, 10 and so on, at any power of ten, that is `least` or more."""
    power = math.floor(math.log10(least))
    return next(step for size in (*sizes, 10) if (step := float(f"{size}e{power}")) >= least)


def rounded(value: float, how: Callable[[float], int], parts: int, width: float = 0) -> float:
    """To a round step near one of `parts` of the value, or of its range's `width` if less."""
    if not value or not math.isfinite(value):
        return float(value)
    step = round_step(min(abs(value), width or math.inf) / parts)
    return float(f"{how(round(value / step, 9)) * step:.12g}")


def outer_range(values: Floats) -> tuple[float, float]:
    """Round numbers that enclose the values."""
    low, high = values.min(), values.max()
    return rounded(low, math.floor, 10, high - low), rounded(high, math.ceil, 10, high - low)


def inner_range(values: Floats, tail: float, person: Ints | None = None) -> tuple[float, float]:
    """Round numbers within the centiles, with a few people beyond each however small the sample."""
    beyond = np.full(2, SMALLEST - 1)
    if person is not None:  # the rows before the fifth person's first, from each end
        ranked = person[values.argsort()]
        firsts = (np.sort(np.unique(one, return_index=True)[1]) for one in (ranked, ranked[::-1]))
        beyond = np.array([first[:SMALLEST][-1] for first in firsts])
    tails = (beyond / max(len(values) - 1, 1)).clip(tail, 0.25)
    low, high = np.quantile(values, [tails[0], 1 - tails[1]])
    inner = rounded(low, math.ceil, 50, high - low), rounded(high, math.floor, 50, high - low)
    return inner if inner[0] < inner[1] else outer_range(values)


def identifies(factor: Factor) -> bool:
    """Whether nearly everyone has a level of their own."""
    counts = np.bincount(factor.codes + 1)[1:]
    return bool(np.count_nonzero(counts == 1) > max(20, 0.9 * counts.sum()))


def refuse_identifiers(factor: Factor, name: str) -> None:
    if identifies(factor):
        cause = f'nearly everyone has their own value of "{name}", so its levels would name people.'
        raise InputError(
            cause, "Leave it out, or group numbers with cut, as in cut(age, [50, 60])."
        )


def people_in(labels: Ints, person: Ints | None, count: int = 0) -> Ints:
    """Of each label. However many rows a person has, they are still one person's values."""
    if person is not None:
        width = labels.max(initial=0) + 1
        labels = np.unique(person * width + labels) % width
    return ints(np.bincount(labels, minlength=count))


def people_among(rows: Flags | Ints, person: Ints | None) -> int:
    if person is not None:
        return len(np.unique(person[rows]))
    return int(rows.sum()) if rows.dtype == bool else len(rows)


def hidden(counts: ArrayLike, already: Flags | bool = False) -> Flags:
    """The small cells, and a second where the total less the rest would give those away."""
    sizes = np.asarray(counts)
    hide: Flags = (sizes > 0) & (already | (sizes < SMALLEST))
    if 0 < sizes[hide].sum() < SMALLEST and len(rest := np.flatnonzero(~hide & (sizes > 0))):
        hide[rest[sizes[rest].argmin()]] = True
    return hide
