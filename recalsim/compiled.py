"""Decorators for the loops that numpy cannot express.

Write plain loops in them: numba compiles each array expression or reduction as a function of its
own, at up to a second apiece.
"""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import caching, event

from recalsim.arrays import Floats, Ints

F = TypeVar("F", bound=Callable[..., Any])


def _kernel_source() -> str:
    """A hash of the files that define kernels. This one holds the same words, so it counts too."""
    texts = (path.read_bytes() for path in Path(__file__).parent.rglob("*.py"))
    chosen = sorted(text for text in texts if b"from recalsim.compiled import" in text)
    return hashlib.sha256(b"".join(chosen)).hexdigest()[:12]


_SOURCE = _kernel_source()


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """numba watches a kernel's own file, yet builds in the kernels and constants of others."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        used = map(function.__globals__.get, function.__code__.co_names)
        constants = [value for value in used if isinstance(value, int | float)]
        name = f"{self._impl.filename_base}-{_SOURCE}"
        self._cache_file = caching.IndexDataCacheFile(self.cache_path, name, constants)

    def _guard_against_spurious_io_errors(self) -> Any:
        return suppress(OSError)  # a full disk costs only the time to compile again


def kernel(function: F, **options: Any) -> F:
    """Compile on first use and cache on disk. Division by zero gives inf or NaN, as in numpy."""
    options |= {"error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}
    options.setdefault("fastmath", False)  # or it would take that of whichever kernel calls first
    compiled = numba.njit(**options)(function)
    with suppress(RuntimeError):  # no folder for the cache is writable
        compiled._cache = _Cache(function)
    return cast(F, compiled)


def summing_kernel(function: F) -> F:
    """A kernel whose sums may be reordered, which lets the compiler vectorise them."""
    return kernel(function, fastmath={"reassoc", "contract"})


def inlined(function: F) -> F:
    """A step of other kernels' loops. Its own sums keep their order, whatever theirs do."""
    return kernel(function, fastmath={"contract"}, forceinline=True, no_cpython_wrapper=True)


@kernel
def normals(rng: np.random.Generator, rows: int, n: int) -> Floats:
    """numpy's own standard normals, in a third of the time: its sign is a costly branch."""
    values = np.empty((rows, n))
    for j in range(rows):
        for i in range(n):
            values[j, i] = rng.standard_normal()
    return values


@kernel
def count_below(cuts: Floats, values: Floats, halves: bool) -> Ints:
    """`cuts.searchsorted(values)`, several times as fast. In `halves`, an equal cut counts 1."""
    size = 1
    while size <= len(cuts):
        size *= 2
    padded, counts = np.full(size, np.nan), np.zeros(len(values), np.int64)
    for j in range(len(cuts)):
        padded[j] = cuts[j]
    for start in range(0, len(values), 512):
        # A block's searches advance together, a level at a time, so none waits on another.
        block, below, step = values[start : start + 512], counts[start : start + 512], size // 2
        while step:
            for i in range(len(block)):
                below[i] += step * (padded[np.uint64(below[i] + step - 1)] < block[i])
            step //= 2
        for i in range(len(block) * halves):
            below[i] = 2 * below[i] + (padded[np.uint64(below[i])] == block[i])
    return counts


class _Notice(event.Listener):  # type: ignore[misc]
    """Explain the wait, once, when a kernel is not in the cache."""

    given = False

    def on_start(self, happening: Any) -> None:
        compiled = happening.data["dispatcher"]
        if str(compiled.py_func.__module__).startswith("recalsim") and not self.given:
            self.given = True
            outlook = "This happens once; later runs start at once."
            if not compiled.stats.cache_path:
                outlook = "To keep them for later runs, set NUMBA_CACHE_DIR to a writable folder."
            logging.getLogger("recalsim").warning("Compiling the numerical routines. %s", outlook)

    def on_end(self, happening: Any) -> None:
        pass


event.register("numba:compile", _Notice())
