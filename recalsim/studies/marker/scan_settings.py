"""The keys of a scan, on real people and on synthetic ones."""

import re
from collections.abc import Collection, Sequence
from fnmatch import translate
from typing import Annotated, Self

from pydantic import Field, model_validator

from recalsim.documents.settings import Proportion, Section, as_list, shorthand
from recalsim.errors import InputError, suggest, under
from recalsim.evaluation.resampling import MAX_FOLDS
from recalsim.expressions import Expression
from recalsim.populations.markers import MAX_MARKERS
from recalsim.populations.normal_theory import Marker
from recalsim.scenario.cohort_settings import rules_of
from recalsim.studies.marker.settings import DataScenario, GeneratedScenario, NormalScenario

MAX_SCANNED = 5000
_PATTERN = re.compile(r"(?:(?P<function>\w+)\((?=.*\)$))?(?P<names>[^\s()]*\*[^\s()]*)\)?")


class Scanning(Section):
    false_discovery_rate: Annotated[Proportion, Field(ge=1e-4, le=0.5)] = 0.05
    """That the scan keeps to."""
    panel_size: Annotated[int, Field(ge=0, le=MAX_MARKERS)] = 10
    """The most markers in a panel. 0 leaves out the panel, and its cross-validation."""
    folds: Annotated[int, Field(ge=2, le=MAX_FOLDS)] = 5
    """Each fold is scored by a panel that was chosen and fitted in the others."""

    @model_validator(mode="after")
    def _one_at_a_time(self) -> Self:
        keys = "markers", "marker_count", "bootstrap", "impact", "fresh_n", "subgroups", "sites"
        keys = tuple(key for key in keys if key in type(self).model_fields)  # type: ignore[assignment]
        given = tuple(key for key in keys if getattr(self, key))
        remedy = 'Leave it out; or study the markers that were found, with "markers".'
        self.refuse_unused(given, "this does not go with a scan.", remedy)
        cohort = getattr(self, "cohort", None)
        if cohort and rules_of(cohort).missing.method == "chained":
            cause = "a marker would stand in for any baseline term that was imputed without it."
            raise InputError(cause, remedy, key=("cohort", "missing"))
        return self


class Listed(Scanning):
    scan: Annotated[
        list[str], Field(min_length=1, max_length=MAX_SCANNED), shorthand(as_list, list[str] | str)
    ]
    """Markers, each added alone: columns, terms, or patterns such as "il*" and "log(il*)"."""

    def scanned(self, columns: Sequence[str], used: Collection[str]) -> dict[str, Expression]:
        """By name. A pattern passes over the columns that are `used` for something else."""
        found, known = dict[str, Expression](), set(columns)
        for position, text in enumerate(self.scan):
            with under("scan", position):
                if text in known or not (pattern := _PATTERN.fullmatch(text)):
                    found[text] = (
                        Expression.column(text) if text in known else Expression.parse(text)
                    )
                    continue
                fits = re.compile(translate(pattern["names"].replace("[", "[[]")), re.I).match
                if not (names := [name for name in columns if fits(name) and name not in used]):
                    cause = f'"{text}" matches no column that is free to be a marker.'
                    raise InputError(cause, suggest(pattern["names"].strip("*"), columns))
            for name in names[: MAX_SCANNED + 1]:
                term = Expression.column(name)
                if function := pattern["function"]:
                    with under("scan", position):
                        term = Expression.parse(f"{function}({term.text})")
                found[term.text if function else name] = term
            if len(found) > MAX_SCANNED:
                break
        if len(found) > MAX_SCANNED:
            cause = f"a scan takes at most {MAX_SCANNED:,} markers."
            raise InputError(cause, "Narrow the patterns.", key=("scan",))
        return found


class DataScan(Listed, DataScenario):
    """Many markers measured in a real cohort."""

    markers: list[Expression] = Field([], max_length=MAX_MARKERS)
    """Not in a scan."""


class GeneratedScan(Listed, GeneratedScenario):
    """Many markers among the predictors of a synthetic cohort."""

    markers: list[Expression] = Field([], max_length=MAX_MARKERS)
    """Not in a scan."""


class NormalScan(Scanning, NormalScenario):
    """A normal baseline score, some markers with the stated effect, and many with none."""

    markers_scanned: Annotated[int, Field(ge=1, le=MAX_SCANNED)]
    """So many markers, each added alone."""
    true_markers: Annotated[int, Field(ge=1, le=MAX_MARKERS)] = 1
    """How many of them have the stated effect. The rest add nothing to the score."""

    @model_validator(mode="after")
    def _possible_scan(self) -> Self:
        if self.true_markers > self.markers_scanned:
            cause = f"only {self.markers_scanned:,} markers are scanned."
            raise InputError(cause, "Lower it.", key=("true_markers",))
        if self.n is None:
            cause, remedy = "a scan is simulated, so it needs a cohort size.", 'Add "n".'
            raise InputError(cause, remedy, key=("markers_scanned",))
        return self

    def panel(self, baseline_auc: float, censored: bool) -> tuple[Marker, ...]:
        return (self.marker(baseline_auc, censored),) * self.true_markers


Scan = DataScan | GeneratedScan | NormalScan
