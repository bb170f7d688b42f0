"""The fits as users call them, on arrays that nothing has checked yet."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any, TypeVar, cast

import numpy as np

from recalsim.columns.given import numbers, require_aligned
from recalsim.errors import InputError
from recalsim.fitting import cox, logistic

F = TypeVar("F", bound=Callable[..., Any])
_OF_PEOPLE = ("time", "event", "offset")


def _checked(function: F) -> F:
    @wraps(function)
    def call(*arguments: Any, **keys: Any) -> Any:
        given = signature(function).bind(*arguments, **keys).arguments
        require_aligned({n: given.get(n) for n in ("x", "lp", "weights", *_OF_PEOPLE)})
        given |= {n: numbers(given[n], n) for n in _OF_PEOPLE if given.get(n) is not None}
        if np.unique(given["event"]).tolist() == [1, 2]:
            raise InputError(
                "event has the codes 1 and 2, and no 0.",
                "Give 1 for the event and 0 for the rest, as event == 2 does for R's 1 and 2.",
            )
        if given.get("names") is not None:
            given["names"] = list(map(str, given["names"]))
        return function(**given)

    call.__module__ = __name__  # or it could not be pickled
    return cast(F, call)


baseline_hazard = _checked(cox.baseline_hazard)
fit_cox = _checked(cox.fit_cox)
fit_logistic = _checked(logistic.fit_logistic)
