"""Develop a risk score, or compare ways of building one. See docs/development.md."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    # Workers import the resample and the learners, which need no pandas.
    if name != "STUDY":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.study").STUDY
