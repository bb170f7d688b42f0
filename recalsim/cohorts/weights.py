"""A survey's column of sampling weights."""

import numpy as np

from recalsim.arrays import Floats, effective_size
from recalsim.cohorts.cohort import Cohort
from recalsim.cohorts.columns import Source
from recalsim.cohorts.needs import Need
from recalsim.columns.levels import as_numbers

_FEWEST_EFFECTIVE = 30  # events; with fewer, a sandwich is too small


def read_weights(source: Source, name: str) -> Floats:
    weights = as_numbers(source.column(name, Need("number", required=False)), name)
    if (gaps := np.isnan(weights)).any():
        remedy = f'To leave them out, add "eligibility: [{{recorded: {name}}}]".'
        raise source.refuse(f'{gaps.sum():,} of the weights in "{name}" are missing.', remedy, gaps)
    if (wrong := (weights < 0) | np.isinf(weights)).any():
        remedy = "A weight says how many people someone stands for."
        raise source.refuse(f'"{name}" holds a negative or infinite weight.', remedy, wrong)
    return weights


def describe_weights(source: Source, name: str, cohort: Cohort) -> None:
    """Of those who are analysed."""
    assert cohort.weights is not None
    source.note(
        f'People are weighted by "{name}", so the {len(cohort):,} are worth about '
        f"{effective_size(cohort.weights):,.0f}. Counts are unweighted. Standard errors are "
        "robust, and so are tests; neither allows for clusters."
    )
    cases = cohort.weights[cohort.event == 1]
    if len(cases) and (worth := effective_size(cases)) < min(_FEWEST_EFFECTIVE, len(cases) / 2):
        cause = f'under "{name}", {len(cases):,} events are worth only {worth:.0f}.'
        remedy = "Intervals may be too narrow. Check the largest weights."
        source.suspect(name, cause, remedy, stop=False)
