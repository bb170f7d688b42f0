"""Arrays as users give them to a function."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from recalsim.arrays import Floats, floats
from recalsim.errors import InputError


def numbers(values: ArrayLike, name: str, length: int | None = None) -> Floats:
    """A user's array of one number a person."""
    if getattr(getattr(values, "dtype", None), "kind", "") in ("m", "M"):
        remedy = "Give numbers in the horizon's unit, as follow_up.dt.days / 365.25 does."
        raise InputError(f"{name} holds dates or durations.", remedy)
    try:
        array = floats(values)
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold numbers, with none missing.") from None
    if array.ndim != 1:
        raise InputError(f"{name} must have one value for each person, not shape {array.shape}.")
    if length is not None and len(array) != length:
        raise InputError(f"{name} has {len(array)} values for {length} people.")
    if broken := len(array) - np.count_nonzero(np.isfinite(array)):
        raise InputError(
            f"{name} has {broken} missing or infinite values.", "Leave those rows out."
        )
    return array


def require_aligned(given: Mapping[str, Any]) -> None:
    """Values are paired by position, so pandas objects with the same labels must share an order."""
    each = [(n, v.index) for n, v in given.items() if hasattr(getattr(v, "index", 0), "equals")]
    for (first, ours), (second, theirs) in combinations(each, 2):
        alike = len(ours) == len(theirs) and ours.nlevels == theirs.nlevels
        if alike and not ours.equals(theirs) and ours.isin(theirs).all():
            raise InputError(
                f"{first} and {second} have the same index, but in another order.",
                "Take both from one DataFrame; or, to pair them by position, use .to_numpy().",
            )
