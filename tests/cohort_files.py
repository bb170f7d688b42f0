"""Shorthand for the tests of reading and preparing cohorts."""

import numpy as np

from recalsim.arrays import Factor
from recalsim.cohorts import CohortFile, load_cohort


def load(file, needs=(), seed=0, **settings):
    settings = {"file": file, "time": "time", "event": "event"} | settings
    return load_cohort(CohortFile.model_validate(settings), needs, seed=seed)


def values(column):
    """A column as a list, with None where it is missing."""
    if isinstance(column, Factor):
        return [column.levels[code] if code >= 0 else None for code in column.codes]
    return [None if np.isnan(value) else value for value in column.tolist()]
