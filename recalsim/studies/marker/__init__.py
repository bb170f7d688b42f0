"""What added markers do to a baseline model: exactly, by simulation, and on the user's data."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    # Workers and the planning study import the numerical modules, and need no pandas.
    if name != "STUDY":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.study").STUDY
