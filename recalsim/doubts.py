"""The one route by which the loader's doubts reach a report or the terminal."""

import logging
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from recalsim.arrays import Floats
from recalsim.documents.settings import Data

SAMPLE = 5000
"""Rows that suffice to raise a suspicion. What is then reported is counted in all."""


@dataclass
class Doubts:
    """Of all the files that one run reads."""

    found: list[str] = field(default_factory=list)
    scope: list[str] = field(default_factory=list)
    """What each model says of its outcome and its population."""
    quartiles: dict[str, tuple[Data, Floats]] = field(default_factory=dict)
    """Of each predictor, in the first file that had it."""
    units: dict[str, tuple[Data, str]] = field(default_factory=dict)
    """Likewise, of those whose unit is stated."""
    labels: dict[str, tuple[Data, tuple[str, str]]] = field(default_factory=dict)
    """Likewise, what a file calls the codes 0 and 1."""
    competing: dict[bool, str] = field(default_factory=dict)
    """The first file or model with a competing event, and the first file with none."""
    horizons: Sequence[float] = ()
    """Of a run that differs only by horizon, and so reads and checks each file once."""
    checking: bool = False
    """Whether nothing will be fitted, so that any recorded value may fill a gap."""
    prepared: dict[Hashable, Any] = field(default_factory=dict)


_CURRENT: ContextVar[Doubts | None] = ContextVar("doubts", default=None)


@contextmanager
def collecting(horizons: Sequence[float] = (), *, checking: bool = False) -> Iterator[Doubts]:
    token = _CURRENT.set(doubts := Doubts(horizons=horizons, checking=checking))
    try:
        yield doubts
    finally:
        _CURRENT.reset(token)


def current() -> Doubts:
    return _CURRENT.get() or Doubts()


def doubt(sentence: str) -> None:
    """Where nothing collects them, they are logged."""
    if (doubts := _CURRENT.get()) is None:
        logging.getLogger("recalsim").warning(sentence)
    elif sentence not in doubts.found:
        doubts.found.append(sentence)


def thinned(rows: int) -> slice:
    return slice(None, None, rows // SAMPLE | 1)
