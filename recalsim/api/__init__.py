"""Running scenarios from Python. The command line calls the same functions."""

from recalsim.api.result import Result
from recalsim.api.running import (
    Replay,
    check,
    copy_shipped,
    generate,
    read_scenario,
    replicate,
    run,
)

__all__ = [
    "Replay",
    "Result",
    "check",
    "copy_shipped",
    "generate",
    "read_scenario",
    "replicate",
    "run",
]
