"""What a study asks to have repeated, and the running of consecutive replicates."""

import hashlib
import sys
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, SupportsFloat

import numpy as np
from threadpoolctl import ThreadpoolController

from recalsim.arrays import Floats
from recalsim.documents.settings import fingerprint
from recalsim.errors import EstimationError, UserCodeError, WorkError

_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "scikit-learn", "statsmodels")

Failure = tuple[int, int, str]
"""Replicate, row and cause."""
PARTS = ("se", "lower", "upper")
"""NAME_se and so on, where an experiment lists them, are filled from the estimate NAME."""
Parts = Sequence[tuple[int, str]]
"""Those of one estimate, each with its column."""


def with_parts(name: str) -> list[str]:
    """The columns from which an estimate is studied."""
    return [name, *(f"{name}_{part}" for part in (*PARTS, "truth"))]


def parts_of(measures: Collection[str]) -> dict[str, tuple[str, str]]:
    """Of each column that is part of an estimate: which estimate, and which part."""
    each = ((name, part) for name in measures if f"{name}_se" in measures for part in PARTS)
    return {column: pair for pair in each if (column := "_".join(pair)) in measures}


class Record:
    """Where a replicate puts its numbers, rows by measures. What it leaves out stays missing."""

    def __init__(
        self, values: Floats, columns: Mapping[str, int], parts: Mapping[str, Parts] = {}
    ) -> None:
        self.values, self.columns, self.parts = values, columns, parts
        self.failures: dict[tuple[int, str], None] = {}
        self.kept: dict[str, Any] = {}

    def put(self, rows: int | Sequence[int], numbers: Mapping[str, SupportsFloat]) -> None:
        """Names that are not among the experiment's measures are passed over."""
        columns = self.columns
        for row in [rows] if isinstance(rows, int) else rows:
            cells: Any = self.values[row].data  # quicker than an array for one value at a time
            for name in self.parts.keys() & numbers.keys():
                for column, part in self.parts[name]:
                    cells[column] = getattr(numbers[name], part, np.nan)
            for name, number in numbers.items():
                if name in columns:  # float() would call back into Python for each estimate
                    cells[columns[name]] = getattr(number, "estimate", number)

    def fail(self, rows: Iterable[int], cause: str) -> None:
        self.failures |= dict.fromkeys((row, cause) for row in rows)

    def keep(self, name: str, cohort: Any) -> None:
        """Offer a cohort to whoever reproduces this replicate alone."""
        self.kept[name] = cohort


Replicate = Callable[[np.random.Generator, Record], None]


@dataclass(frozen=True, eq=False)
class Experiment:
    """One function to repeat. Grid cells that share their draws are rows of one experiment."""

    replicate: Replicate
    """Picklable, and free of state. An `EstimationError` that escapes it fails every row."""
    labels: Sequence[Mapping[str, Any]]
    """One for each row."""
    measures: Sequence[str]
    stream: Any
    """Plain data that says what is drawn. With the seed, it fixes the random numbers."""
    content: Any
    """Plain data for all else that changes a number. Checkpoints are kept under it."""
    rates: Collection[str] = ()
    """Measures that are 0 or 1, besides those that end in `_reject`."""
    unnamed: int = 0
    """Further columns, such as one for each person, which only `Block.values` gives."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.labels), len(self.measures) + self.unnamed

    def key(self, seed: int) -> str:
        shape = [self.shape, list(self.measures)]
        return fingerprint([code_version(), seed, self.stream, self.content, shape])[:24]

    def job(self, seed: int) -> "Job":
        columns = {name: position for position, name in enumerate(self.measures)}
        entropy = _entropy(seed, self.stream)
        return Job(self.replicate, self.shape, columns, entropy, code_version())


@dataclass(frozen=True, eq=False)
class Block:
    """Replicates `start` onwards, counted from 0: replicates by rows by measures."""

    start: int
    values: Floats
    failures: list[Failure]
    seconds: float = 0.0

    @property
    def stop(self) -> int:
        return self.start + len(self.values)


@dataclass(frozen=True, eq=False)
class Job:
    """All that a worker needs to run any replicate of an experiment."""

    replicate: Replicate
    shape: tuple[int, int]
    columns: Mapping[str, int]
    entropy: tuple[int, int]
    version: str

    @cached_property
    def _parts(self) -> Mapping[str, Parts]:
        found: dict[str, list[tuple[int, str]]] = {}
        for column, (name, part) in parts_of(self.columns).items():
            found.setdefault(name, []).append((self.columns[column], part))
        return found

    def one(self, index: int, *, named: bool = True) -> Record:
        record = Record(np.full(self.shape, np.nan), self.columns, self._parts)
        try:
            self.replicate(_generator(self.entropy, index), record)
        except EstimationError as error:
            record.fail(range(self.shape[0]), error.cause)
        except UserCodeError as error:
            error.cause = f"in replicate {index + 1}, " * named + error.cause
            raise
        return record

    def __call__(self, start: int, stop: int) -> Block:
        if self.version != code_version():
            raise WorkError(
                f"a worker has another version of recalsim, or of one of {', '.join(_LIBRARIES)}."
                "\nInstall the same everywhere."
            )
        began = time.perf_counter()
        values = np.empty((stop - start, *self.shape))
        failures: list[Failure] = []
        # Threads would compete with the other workers, and change the order of sums.
        with _thread_pools(len(sys.modules)).limit(limits=1):
            for index in range(start, stop):
                record = self.one(index)
                values[index - start] = record.values
                failures += [(index, row, cause) for row, cause in record.failures]
        return Block(start, values, failures, time.perf_counter() - began)


def random_stream(seed: int, stream: Any, replicate: int = 1) -> np.random.Generator:
    """The random numbers of one replicate, numbered from 1. `stream` is plain data."""
    return _generator(_entropy(seed, stream), replicate - 1)


def _entropy(seed: int, stream: Any) -> tuple[int, int]:
    return seed, int(fingerprint(stream)[:32], 16)


def _generator(entropy: tuple[int, int], index: int) -> np.random.Generator:
    seed, stream = entropy
    sequence = np.random.SeedSequence(seed, spawn_key=(stream, index))
    return np.random.Generator(np.random.SFC64(sequence))


@cache
def code_version() -> str:
    """A hash of the libraries' versions and our source, which can differ under one version."""
    package = Path(__file__).parent.parent
    summed = hashlib.sha256(" ".join(map(version, _LIBRARIES)).encode())
    for path in sorted(package.rglob("*.py"), key=Path.as_posix):
        summed.update(path.read_text(encoding="utf-8").encode())
    return summed.hexdigest()


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> ThreadpoolController:
    """Finding the pools is slow, and only an import can add one."""
    return ThreadpoolController()
