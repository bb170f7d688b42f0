"""The keys that all studies share."""

from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, GetPydanticSchema, PlainValidator, ValidationInfo, field_validator

from recalsim.documents.settings import Positive, Section, shorthand, unless_given
from recalsim.documents.user_code import BY_NAME, UserCode, name_or_code
from recalsim.errors import InputError, Key
from recalsim.words import TimeUnit

FORMAT = 1
MAX_REPLICATES = 100_000_000
WORDING = {"title", "notes", "outcome", "time_unit", "labels"}
"""The keys that change no number."""


def _measure(given: Any, info: ValidationInfo) -> str | UserCode:
    from recalsim.metrics.measures import MEASURES  # a closed-form plan does not wait for them

    return name_or_code(given, MEASURES, "measure", info.context)


def _measure_names(*_: Any) -> dict[str, Any]:
    from recalsim.metrics.measures import MEASURES

    return {"enum": list(MEASURES), "type": "string"}


_Measure = Annotated[
    str | UserCode,
    PlainValidator(_measure),
    BY_NAME,
    GetPydanticSchema(get_pydantic_json_schema=_measure_names),
]


def _one(horizon: Any) -> Any:
    if isinstance(horizon, list | tuple):  # `Grid` has already taken apart a list that can serve
        cause = "this study states its risks for one horizon."
        raise InputError(cause, 'Give one, or put the list under "vary".')
    return horizon


def _plural(unit: Any) -> Any:
    return unit.removesuffix("s") + "s" if isinstance(unit, str) else unit


_Name = Annotated[str, Field(min_length=1, max_length=200)]


class Label(Section):
    """What reports call a column. No value is converted."""

    label: _Name | None = None
    """As it reads within a sentence, such as tumour size."""
    unit: _Name | None = None
    """The unit that its values are in, unless the cohort's `columns` state one."""


def _labelled(given: Any) -> Any:
    return {"label": given} if isinstance(given, str) else given


class Until(Section):
    """Stop a simulation once it is precise enough."""

    measure: str
    """A measure of results.csv, such as gnd_directed_reject."""
    mcse: Positive
    """The Monte Carlo error that every row of that measure must reach."""


class Reproduces(Section):
    """A published simulation that this scenario repeats."""

    source: str
    """Its citation, with the table or figure."""
    values: list[dict[str, float | int | str]] = Field(min_length=1, max_length=1000)
    """Each has labels of results.csv that pick a row, and measures with the published values."""
    decimals: Annotated[int, Field(ge=0, le=15)]
    """To which those were rounded."""
    replicates: Positive | None = None
    """Behind each value. Left out, the source's Monte Carlo error counts as 0."""


class Scenario(Section):
    """Each study extends this with its own keys."""

    follows_people: ClassVar[bool] = False
    """Whether the same people can be judged at several horizons."""

    format: int = FORMAT
    """The version of the scenario format."""
    study: str
    """The kind of study."""
    title: str | None = None
    """The heading of the report."""
    notes: list[str] = Field(default_factory=list)
    """Sentences for the report's list of assumptions: sources, credits, caveats."""
    outcome: _Name | None = unless_given()
    """The event, as it reads after "risk of"."""
    time_unit: Annotated[TimeUnit | None, shorthand(_plural, TimeUnit | None)] = unless_given()
    """What the horizon is counted in. It converts nothing."""
    labels: dict[str, Annotated[Label, shorthand(_labelled, Label | str)]] | None = unless_given()
    """For columns, terms and `vary` keys: a label, or a label and a unit."""
    horizon: Annotated[Positive | None, shorthand(_one, Positive | list[Positive] | None)] = None
    """The time at which risk is predicted, in the unit of follow-up; or a list of them."""
    replicates: Annotated[int, Field(ge=1, le=MAX_REPLICATES)] | None = None
    """How many data sets a simulation draws; with `until`, the most that it may."""
    until: Until | None = None
    """Run until a stated Monte Carlo error is reached."""
    seed: Annotated[int, Field(ge=0)] = 1
    """Fixes every random number."""
    measures: Annotated[list[_Measure], Field(min_length=1)] | None = None
    """What to score. From Python, functions too. Left out, the study's usual ones."""
    groups: Annotated[int, Field(ge=2, le=1000)] = 10
    """Groups of predicted risk in calibration tests."""
    min_events: Annotated[int, Field(ge=0)] = 5
    """A group with fewer events is merged with a neighbour; 0 merges nothing."""
    censoring: Literal["risk", "independent"] | None = None
    """What loss to follow-up may depend on. Left out, risk, unless it is generated at random."""
    exact_event_times: bool = Field(False, exclude=True)  # so that it moves no random stream
    """Save a Cox baseline at every event time, which can identify people, not at round times."""
    reproduces: Reproduces | None = unless_given()
    """Published values, which the report sets beside ours."""
    vary: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    """Dotted keys, each with a list of values. Several make a grid."""

    def timeless(self) -> dict[Key, Any]:
        """The settings that give the same risks whatever the horizon, and what each is."""
        return {}

    def idle(self) -> Iterable[str]:
        """Keys that its other settings leave without effect. Another cell may use them."""
        return ()

    @field_validator("format")
    @classmethod
    def _readable(cls, version: int) -> int:
        if version != FORMAT:
            cause = f"this recalsim reads format {FORMAT}, not {version}."
            raise InputError(cause, "Upgrade recalsim.")
        return version
