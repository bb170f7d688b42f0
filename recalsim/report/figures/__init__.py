"""Each function takes tables and returns a `Plot`."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recalsim.report.style import Plot


def drawing(module: str, function: str, *arguments: Any) -> Callable[[], "Plot"]:
    """One of these functions, put off so that Matplotlib is imported only if somebody looks."""
    return lambda: getattr(import_module(f"{__name__}.{module}"), function)(*arguments)
