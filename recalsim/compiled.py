"""Decorators for the loops that numpy cannot express."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

from recalsim.arrays import Floats

F = TypeVar("F", bound=Callable[..., Any])

# Once it has freed a block this large, glibc keeps smaller ones for reuse. Otherwise every
# temporary of a million people is faulted in afresh, which costs more than the sums on it.
np.empty(32_000_000, np.uint8)


def kernel(function: F) -> F:
    """Compile on first use and cache on disk. Division by zero gives inf or NaN, as in numpy."""
    return cast(F, numba.njit(cache=True, error_model="numpy", nogil=True)(function))


def summing_kernel(function: F) -> F:
    """A kernel whose sums may be reordered, which lets the compiler vectorise them."""
    options = {"cache": True, "error_model": "numpy", "nogil": True}
    return cast(F, numba.njit(**options, fastmath={"reassoc", "contract"})(function))


@kernel
def normals(rng: np.random.Generator, rows: int, n: int) -> Floats:
    """numpy's own standard normals, in a third of the time: its sign is a costly branch."""
    values = np.empty((rows, n))
    for j in range(rows):
        for i in range(n):
            values[j, i] = rng.standard_normal()
    return values


class _Notice(event.Listener):  # type: ignore[misc]
    """Explain the wait, once, when a kernel is not in the cache."""

    given = False

    def on_start(self, happening: Any) -> None:
        ours = str(happening.data["dispatcher"].py_func.__module__).startswith("recalsim")
        if ours and not self.given:
            self.given = True
            logging.getLogger("recalsim").warning(
                "Compiling the numerical routines. This happens once; later runs start at once."
            )

    def on_end(self, happening: Any) -> None:
        pass


event.register("numba:compile", _Notice())
