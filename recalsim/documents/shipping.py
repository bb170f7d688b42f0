"""A user's code on its way to a worker, which may lack their modules, or hold older ones."""

import sys
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from types import ModuleType
from typing import Any


def is_own(name: str) -> bool:
    """Whether this module is Python source that is not installed, nor recalsim's."""
    held = getattr(sys.modules.get(name), "__dict__", {})
    file = held.get("__file__") or ""
    installed = file.startswith(sys.base_prefix) or "site-packages" in file
    ours = name.partition(".")[0] == "recalsim"
    return file.endswith(".py") and held["__name__"] == name and not (installed or ours)


def own_modules() -> list[ModuleType]:
    return [module for name, module in sys.modules.copy().items() if is_own(name)]


def edition() -> dict[Path, float]:
    """When each was last saved. A worker that imported one before then is out of date."""
    files = (Path(str(module.__file__)) for module in own_modules())
    return {file: file.stat().st_mtime for file in files if file.exists()}


def packed(given: Any) -> bytes:
    """With the user's modules as they are now; or only its own, if a helper holds, say, a lock."""
    with suppress(Exception):
        return _with(given, own_modules())
    name = getattr(getattr(given, "func", given), "__module__", "")
    return _with(given, [sys.modules[name]] if is_own(name) else [])


def _with(given: Any, modules: Iterable[ModuleType]) -> bytes:
    import cloudpickle

    with ExitStack() as stack:
        for module in modules:
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps(given))
