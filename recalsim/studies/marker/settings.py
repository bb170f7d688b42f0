"""The keys of a marker scenario: normal theory, a generated cohort, or the user's own."""

from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from recalsim.cohorts import CohortFile
from recalsim.cohorts.settings import Codes
from recalsim.documents.settings import People, Positive, Proportion, Section, one_of
from recalsim.errors import InputError, quoted, under
from recalsim.evaluation.gains import NestedScoring
from recalsim.evaluation.impact import Impact
from recalsim.evaluation.settings import Scored
from recalsim.evaluation.support import Offer, choose_measures
from recalsim.expressions import Expression
from recalsim.methods.nested import NestedTerms
from recalsim.models import Model, ModelSource, RiskSource
from recalsim.populations.markers import Panel
from recalsim.populations.normal_theory import (
    BinaryPopulation,
    CensoredPopulation,
    Marker,
)
from recalsim.populations.sampling import CaseCohort, CaseControl, NestedCaseControl, Sampler
from recalsim.scenario.cohort_settings import AnyCohort, imputed

OFFER = Offer(
    ("lr_test", "auc", "concordance", "idi", "nri", "sensitivity", "brier", "net_benefit"),
    frozenset({"pair", "nested", "truth"}),
)
MAX_STRATA = 1000
MAX_RESAMPLES = 100_000
_DESIGN_KEYS = {
    "subcohort": ("subcohort", "cohort_size", "stratum"),
    "nested": ("nested", "match"),
    "sets": ("sets",),
    "": ("stratum", "cohort_cases", "cohort_controls", "event_rate"),
}

_Terms = Annotated[list[Expression], Field(min_length=1)]


class Analysis(Scored):
    """How the two models are compared."""

    bootstrap: Annotated[int, Field(ge=50, le=MAX_RESAMPLES)] | None = None
    """Base intervals on this many refitted resamples. On data, also correct for new people."""
    impact: Impact | None = None
    """What it would change to test only those at intermediate risk. It needs `threshold`."""

    @model_validator(mode="after")
    def _treats_among_the_tested(self) -> Self:
        if self.impact:
            self.impact.check(self.threshold)
        return self

    @field_validator("cohort", check_fields=False)
    @classmethod
    def _imputed_multiply(cls, cohort: Section) -> object:
        """One imputation, blind to the outcome, would dilute the marker."""
        return imputed(cohort, once=False)

    def nested_scoring(
        self, terms: NestedTerms, kind: str, event_rate: float, *, weighted: bool, truth: bool
    ) -> NestedScoring:
        outcome, lacking = [kind, *["weighted"] * weighted], ["truth"] * (not truth)
        measures = choose_measures(self.measures, OFFER, [outcome], lacking)
        scoring = NestedScoring.of(self.scoring(measures, kind, event_rate), terms)
        return replace(scoring, impact=self.impact)


class Simulated(Analysis):
    """How each simulated study samples its people."""

    design: Literal[
        "cohort", "case_control", "matched", "case_cohort", "stratified_case_cohort"
    ] = "cohort"
    """Who has the marker measured. With follow-up, controls come from those still at risk."""
    subcohort_share: Proportion | None = None
    """The share of the cohort in the subcohort. Strata give equal numbers."""
    cases: People | None = None
    """How many cases are sampled. Left out, all."""
    controls_per_case: Annotated[int, Field(ge=1, le=1000)] = 1
    """A stratum with too few gives all that it has."""
    strata: Annotated[int, Field(ge=2, le=MAX_STRATA)] = 10
    """Matching is within this many quantile groups of the baseline score."""
    strata_of: Literal["cases", "cohort"] = "cases"
    """Whose quantiles those are."""
    merge_strata: bool = True
    """Join a stratum with no sampled case to a neighbour. False shows the bias of not doing so."""
    fresh_n: People | None = None
    """Also score each pair of fitted models on this many new people."""
    truth_n: Annotated[People, Field(ge=1000)] = 500_000
    """The size of the sample that gives the truth where no formula does."""

    @model_validator(mode="after")
    def _design_is_named(self) -> Self:
        if "design" not in self.model_fields_set:
            keys = "cases", "controls_per_case", "strata", "strata_of", "merge_strata"
            remedy = 'Add "design: case_control" or "design: matched".'
            self.refuse_unused(keys, "a cohort study samples nobody.", remedy)
        if self.design.endswith("case_cohort") and not self.subcohort_share:
            raise InputError(
                "the subcohort has no size.", 'Add "subcohort_share".', key=("design",)
            )
        if "design" not in self.model_fields_set:
            remedy = 'Add "design: case_cohort".'
            self.refuse_unused(("subcohort_share",), "there is no subcohort.", remedy)
        return self

    def idle(self) -> list[str]:
        controls = self.design in ("case_control", "matched")
        strata = self.design in ("matched", "stratified_case_cohort")
        used = {
            "subcohort_share": self.design.endswith("case_cohort"),
            "cases": controls and self.horizon is None,
            "controls_per_case": controls,
            "strata": strata,
            "strata_of": strata,
            "merge_strata": self.design == "matched" and self.horizon is None,
        }
        return [key for key in used if not used[key]]

    def sampler(self, n: int, *, timed: bool) -> Sampler | None:
        if self.design == "cohort":
            return None
        strata = self.strata if self.design in ("matched", "stratified_case_cohort") else 1
        if self.design.endswith("case_cohort"):
            return CaseCohort(self.subcohort_share or 1, strata, self.strata_of)
        if timed:
            return NestedCaseControl(self.controls_per_case, strata, self.strata_of)
        sizes = self.cases or n, self.controls_per_case, strata
        return CaseControl(*sizes, self.strata_of, self.merge_strata)


class NormalScenario(Panel, Simulated):
    """A normal baseline score of a stated AUC, and one or more markers."""

    follows_people = False

    baseline_auc: float
    """The AUC of the baseline model; for a censored outcome, at the horizon."""
    event_rate: Proportion
    """The share with the event; for a censored outcome, the risk by the horizon."""
    n: People | None = None
    """People in each simulated cohort. Left out, only the true values are given."""
    dropout_rate: Annotated[float, Field(ge=0)] = 0.0
    """Losses to follow-up per person and unit of time."""
    competing_rate: Annotated[float, Field(ge=0)] = 0.0
    """Competing events per person and unit of time, the same for everyone."""

    @field_validator("baseline_auc")
    @classmethod
    def _imperfect(cls, auc: float) -> float:
        if not 0.5 <= auc < 1:
            raise InputError(
                f"an AUC of {auc:g} is impossible here.",
                "Give one from 0.5, which is chance, to below 1, which leaves nothing to add.",
            )
        return auc

    def idle(self) -> list[str]:
        return super().idle() + ["marker_correlation"] * (len(self._panel) == 1)

    @property
    def _panel(self) -> tuple[Marker, ...]:
        return self.panel(self.baseline_auc, self.horizon is not None)

    def population(self) -> BinaryPopulation | CensoredPopulation:
        markers = self._panel
        shared = self.baseline_auc, self.event_rate, markers, self.marker_correlation
        if self.horizon is None:
            rates = "dropout_rate", "competing_rate"
            self.refuse_unused(rates, "this needs follow-up.", 'Add "horizon".')
            return BinaryPopulation(*shared)
        if any(m.own_auc is not None for m in markers) and any(
            m.distribution == "binary" for m in markers
        ):
            raise InputError(
                "a censored cohort with a binary marker takes only hazard ratios.",
                'Give each marker a "hazard_ratio".',
                key=("markers" if self.markers else self._stated(),),
            )
        return CensoredPopulation(
            *shared,
            horizon=self.horizon,
            dropout_rate=self.dropout_rate,
            competing_rate=self.competing_rate,
        ).with_effects()


class GeneratedScenario(Simulated):
    """Markers among the predictors of a synthetic cohort."""

    cohort: AnyCohort
    """As in a recalibration scenario."""
    terms: _Terms | None = None
    """The baseline model. Left out, every measured predictor that no marker uses."""
    markers: _Terms
    """The terms that are added, all at once."""


class CohortCounts(Section):
    """How the people whose marker was measured were chosen from their cohort."""

    subcohort: str | None = None
    """Case-cohort: the column that marks the subcohort, its cases included."""
    cohort_size: Positive | str | None = None
    """For a file of the sample alone: the cohort's size, or the column of its strata's sizes."""
    nested: Annotated[int, Field(ge=1, le=1000)] | None = None
    """Nested case-control, in a file of the whole cohort: the controls drawn for each case."""
    match: Annotated[Codes, Field(max_length=20)] = ()
    """With `nested`: the columns in which a control had to equal its case."""
    sets: str | None = None
    """If the file holds only matched sets: the column that names the set."""
    stratum: str | None = None
    """The column of the strata within which controls or a subcohort were drawn."""
    cohort_cases: Positive | str | None = None
    """The column that gives the cohort's cases in each person's stratum; or, unmatched, a count."""
    cohort_controls: Positive | str | None = None
    """The same for controls."""
    event_rate: Proportion | None = None
    """In place of the counts of an unmatched sample: the population's event rate."""

    @model_validator(mode="after")
    def _enough(self) -> Self:
        taken = _DESIGN_KEYS[self.design]
        for key in (k for k in type(self).model_fields if getattr(self, k) and k not in taken):
            cause = (
                f'this does not go with "{self.design}".'
                if self.design
                else "this needs its design."
            )
            owners = [name for name, keys in _DESIGN_KEYS.items() if name and key in keys]
            remedy = (
                f"It belongs with {quoted(owners)}."
                if owners and key not in owners
                else "Leave it out."
            )
            raise InputError(cause, remedy, key=(key,))
        if self.stratum and isinstance(self.cohort_size, int | float):
            cause, remedy = "each stratum needs its own size.", "Name a column that holds it."
            raise InputError(cause, remedy, key=("cohort_size",))
        if self.design:
            return self
        counts = self.cohort_cases, self.cohort_controls
        if self.stratum and not all(isinstance(count, str) for count in counts):
            raise InputError(
                "matching cannot be corrected without the cohort's counts in each stratum.",
                'Name the columns that hold them in "cohort_cases" and "cohort_controls".',
            )
        if any(counts) if self.event_rate else not all(counts):
            raise InputError('give "cohort_cases" and "cohort_controls", or else "event_rate".')
        return self

    @property
    def design(self) -> str:
        """The key that names it. A case-control sample with its cohort's counts has none."""
        return next((key for key in _DESIGN_KEYS if key and getattr(self, key)), "")


def _model_kind(given: Any) -> tuple[type[Section], Any]:
    if isinstance(given, str):
        remedy = "Write {risk: COLUMN}, {published: NAME} or {file: model.yaml}."
        raise InputError("it is not clear what this names.", remedy)
    return RiskSource if isinstance(given, dict) and "risk" in given else ModelSource, given


_MODEL = one_of(_model_kind, ModelSource | RiskSource)


class DataScenario(Analysis):
    """Markers measured in a real cohort."""

    cohort: CohortFile
    """The file and its outcome."""
    model: Annotated[ModelSource | RiskSource, _MODEL[0], _MODEL[1]] | None = None
    """An existing model or its column of risks, whose score is the first baseline term."""
    terms: list[Expression] = Field(default_factory=list)
    """The baseline model, or what it has besides the score of "model"."""
    markers: _Terms
    """The terms that are added, all at once."""
    sampling: CohortCounts | None = None
    """If only some were assayed: what lets their results describe the cohort."""
    follow_up: Literal["all", "horizon"] = "all"
    """How much of it the Cox models learn from."""

    @property
    def existing(self) -> Model | None:
        if isinstance(self.model, RiskSource):
            with under("model"):
                return self.model.at(self.horizon)
        return self.model.model if self.model else None
