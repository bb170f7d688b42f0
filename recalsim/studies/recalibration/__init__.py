"""`study: recalibration`: move a model between populations, and score each way of adapting it."""

from typing import Any


def __getattr__(name: str) -> Any:
    # Workers import this package's replicate, and should not wait for pandas and the report.
    if name != "STUDY":
        raise AttributeError(name)
    from recalsim.studies.recalibration.running import STUDY

    return STUDY
