"""A user's code on its way to a worker, which may lack their modules, or hold older ones."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any


def is_own(name: str) -> bool:
    """Whether this module is Python source that is not installed, nor recalsim's."""
    held = getattr(sys.modules.get(name), "__dict__", {})
    file = held.get("__file__") or ""
    installed = file.startswith(sys.base_prefix) or "site-packages" in file
    ours = name.partition(".")[0] == "recalsim"
    return file.endswith(".py") and held["__name__"] == name and not (installed or ours)


def edition() -> dict[Path, float]:
    """When each own module was last saved. A worker that imported it earlier is out of date."""
    files = [
        Path(str(module.__file__)) for name, module in sys.modules.copy().items() if is_own(name)
    ]
    return {file: file.stat().st_mtime for file in files if file.exists()}


def packed(given: Any) -> bytes:
    """With its own module by value, but not its helpers: their classes would exist twice there."""
    import cloudpickle

    name = getattr(getattr(given, "func", given), "__module__", None) or ""
    with ExitStack() as stack:
        if is_own(name) and name not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        return bytes(cloudpickle.dumps(given))
