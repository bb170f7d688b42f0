"""Doubts about two cohorts together: one that is scored, and one that taught the model."""

from collections.abc import Iterable, Sequence

import numpy as np

from recalsim import doubts, words
from recalsim.arrays import Factor
from recalsim.cohorts import CohortFile, PreparedCohort
from recalsim.cohorts.needs import expression_needs
from recalsim.columns.frames import level_key
from recalsim.expressions import Expression
from recalsim.models.description import beyond, describe_column, limits_text
from recalsim.populations.population import Population

_EXTRAPOLATED = 0.05  # of a cohort: a few lie beyond any other sample by chance


def overlap(
    scored: PreparedCohort | Population, taught: PreparedCohort | Population, *names: str
) -> float:
    """The share of the first who are also in the second, as when rules split one file badly.

    Given the `names` of the two, any overlap is doubted.
    """
    if not (isinstance(scored, PreparedCohort) and isinstance(taught, PreparedCohort)):
        return 0.0
    ours, theirs = scored.settings, taught.settings
    if not (ours and theirs and ours.sheet == theirs.sheet):
        return 0.0
    both = scored.rows, taught.rows
    if ours.id == theirs.id and scored.identities is not None and taught.identities is not None:
        both = scored.identities, taught.identities
    count = np.isin(*both).sum() if ours.file.digest == theirs.file.digest else 0
    if count and names:
        doubts.doubt(
            f"Of the {len(scored.rows):,} rows in {names[0]}, {count:,} are of people who also "
            f"fitted the model in {names[1]}, which flatters it. Keep them apart under "
            '"eligibility".'
        )
    return float(count / len(scored.rows))


def doubt_extrapolation(
    scored: PreparedCohort | Population,
    taught: PreparedCohort | Population,
    terms: Iterable[Expression],
    *names: str,
) -> None:
    """Where a predictor of the first is made otherwise, or is often outside the second's range."""
    if not (isinstance(scored, PreparedCohort) and isinstance(taught, PreparedCohort)):
        return
    confirmed = set(map(level_key, scored.settings.confirm if scored.settings else ()))
    for name in (name for name in expression_needs(terms) if level_key(name) not in confirmed):
        _doubt_underived(name, scored.settings, taught.settings, names)
        ours, theirs = scored.cohort.columns[name], taught.cohort.columns[name]
        if isinstance(ours, Factor) or isinstance(theirs, Factor):
            continue
        limits = describe_column(theirs).range
        if limits and (share := beyond(ours, limits).mean()) > _EXTRAPOLATED:
            doubts.doubt(
                f"In {names[0]}, {share:.0%} have {words.term(name)} outside its range in "
                f"{names[1]} ({limits_text(limits)}). Their risks are extrapolated."
            )


def _doubt_underived(
    name: str, scored: CohortFile | None, taught: CohortFile | None, names: Sequence[str]
) -> None:
    """A formula of the column alone may only bring one file to the other's unit or codes."""
    made = taught.derive.get(name) if taught else None
    if made and {name} < set(made.names) and scored and name not in scored.derive:
        doubts.doubt(
            f'"{name}" was derived as {made} in {names[1]}, but not in {names[0]}. Derive it '
            f'there too or, if all is well, add "confirm: [{name}]".'
        )
