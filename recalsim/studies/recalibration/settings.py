"""The keys of `study: recalibration`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from recalsim.cohorts import Need, expression_needs, merge_needs
from recalsim.documents.settings import People, Positive, Section, shorthand
from recalsim.documents.user_code import name_of
from recalsim.errors import InputError, Key, suggest
from recalsim.evaluation.settings import Scored
from recalsim.expressions import Expression
from recalsim.fitting import Ties
from recalsim.methods.method import Method
from recalsim.methods.periodic import Periodic
from recalsim.methods.settings import UpdateSettings
from recalsim.methods.updating import UPDATES, Update
from recalsim.models import ModelSource
from recalsim.populations.settings import Ratio
from recalsim.scenario.cohort_settings import AnyCohort

MAX_COHORTS = 100
MAX_VARIANTS = 100

Numbers = dict[str, float | dict[str, float]]


class Variant(UpdateSettings):
    """A model put together from parts, or a remedy.

    A part comes from `source`, `target`, `truth` or a named cohort; left out, from the target.
    """

    baseline: float | str | dict[str, float] | None = None
    """Where the baseline comes from, or its survival at the horizon: one, or one per target."""
    coefficients: str | Numbers | None = None
    """Where the coefficients come from, or their values per unit."""
    hazard_ratios: dict[str, Ratio] | None = None
    """The coefficients as ratios, per the units in `per`."""
    odds_ratios: dict[str, Ratio] | None = None
    """The same, for a binary outcome."""
    means: str | Numbers | None = None
    """Where the means come from, or their values."""
    value: float | dict[str, float] | None = None
    """The baseline survival, as ALTS names it."""
    shift: float | dict[str, float] | None = None
    """Added to the baseline survival: one number, or one per target."""
    scale: float | None = None
    """Multiplies every coefficient."""
    ignore_competing: bool = False
    """Predict as though nobody had the competing event."""
    every: Expression | None = None
    """A column of periods. The remedy is learnt for each from the periods before it."""
    last: Annotated[int, Field(ge=1)] | None = None
    """How many of those. Left out, 1."""

    def needs(self, *, learning: bool = True) -> dict[str, Need]:
        every = expression_needs(filter(None, [self.every]))
        return merge_needs(super().needs(learning=learning), every)

    @property
    def words(self) -> str:
        last = f"the {self.last} before it" if (self.last or 1) > 1 else "the one before"
        return super().words + f", for each {self.every} from {last}" * bool(self.every)

    def of(self, source: Method) -> Update:
        once = super().of(source)
        if self.every is None:
            return once
        return Periodic(**vars(once), every=self.every, last=self.last or 1)


_STANDARD: dict[str, dict[str, Any]] = {
    "SELF": {},
    "SCM": {"baseline": "source", "coefficients": "source", "means": "source"},
    "CM": {"coefficients": "source", "means": "source"},
    "C": {"coefficients": "source"},
    "WC": {},
    "ALTS": {},
    "ORACLE": {},
}


def with_defaults(name: str, variant: Variant) -> Variant:
    """What a standard name implies, under whatever the scenario adds to it."""
    standard = _STANDARD | {remedy.upper(): {"remedy": remedy} for remedy in UPDATES}
    if name not in standard and not variant.given:
        remedy = f"{suggest(name, standard)} A variant of your own needs its parts."
        raise InputError(f'there is no variant "{name}".', remedy)
    if name == "ORACLE" and variant.given:
        remedy = 'For an altered true model, name a variant with parts from "truth".'
        raise InputError("ORACLE takes no settings.", remedy, key=(variant.given[0],))
    if name == "ALTS" and not {"shift", "value", "baseline"} & set(variant.given):
        raise InputError("ALTS needs a shift or a value.", "Write ALTS: {shift: 0.04}.")
    implied = {k: v for k, v in standard.get(name, {}).items() if k not in variant.given}
    variant = variant.model_copy(update=implied)
    _check_keys(variant)
    return variant


def _check_keys(variant: Variant) -> None:
    given = variant.given
    variant.check_remedy("every", "last")
    for key, needed in (("every", "remedy"), ("last", "every")):
        if key in given and needed not in given:
            raise InputError(f'this goes with "{needed}".', key=(key,))
    exclusive = [("value", "baseline"), ("value", "shift"), ("hazard_ratios", "odds_ratios")]
    if isinstance(variant.coefficients, dict):
        exclusive += [("coefficients", "hazard_ratios"), ("coefficients", "odds_ratios")]
    for first, second in exclusive:
        if first in given and second in given:
            raise InputError(f'give either this or "{first}".', key=(second,))


def _named(given: Any) -> Any:
    if isinstance(given, dict):
        if len(given) != 1:
            remedy = "Start each on a line with -, and indent its settings under its name."
            raise InputError("each item of the list is one variant.", remedy)
        ((name, settings),) = given.items()
        return {name: {"remedy": settings} if callable(settings) else settings or {}}
    if callable(given):
        return {name_of(given): {"remedy": given}}
    return {given: {}} if isinstance(given, str) else given


NamedVariant = Annotated[dict[str, Variant], shorthand(_named, str | dict[str, Variant | None])]


class Transport(Section):
    """One move of a model."""

    source: str = Field(alias="from")
    """The cohort on which the model is fitted, or one of `models`."""
    target: str = Field(alias="to")
    """The cohort in which it is scored."""


class Recalibration(Scored):
    """Move a risk model between populations, and score each way of recalibrating it."""

    study: Literal["recalibration"]
    cohorts: dict[str, AnyCohort] = Field(min_length=1, max_length=MAX_COHORTS)
    """By name: a file, or a population to draw from."""
    models: dict[str, ModelSource] = Field(default_factory=dict, max_length=MAX_COHORTS)
    """Published models or model files, by name, to serve as sources."""
    terms: list[Expression] | None = Field(None, min_length=1)
    """Of the fitted models. Left out, the recorded predictors of the synthetic cohorts."""
    per: dict[str, Positive] = Field(default_factory=dict)
    """The change in a term that its hazard ratio refers to, where no predictor says."""
    ties: Ties = "auto"
    """For tied event times. auto is efron, or grouped where very many share a time."""
    transport: list[Transport] | None = Field(None, min_length=1, max_length=1000)
    """Left out, every model and cohort moves to every other cohort."""
    variants: list[NamedVariant] | None = Field(None, min_length=1, max_length=MAX_VARIANTS)
    """Left out: SELF, SCM, CM and C; with `models`, SCM, BASELINE and SLOPE.

    The first is the reference of paired differences. ORACLE joins a synthetic target.
    """
    local_n: People | None = None
    """How many local people a remedy learns from. Left out, as many as the target has."""
    truth_n: People | None = None
    """In each replicate, score every model on so many new people too, for its true values."""
    folds: Annotated[int, Field(ge=2, le=100)] = 10
    """Of the cross-validation that scores remedies on real data."""
    published: dict[str, dict[str, dict[str, float | str]]] = Field(default_factory=dict)
    """Values to show beside ours, by target cohort, variant and measure."""
    estimated_effects: bool = False
    """The synthetic cohorts' ratios are estimates: test them, and run again with them pooled."""

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        for section, names in (("cohorts", self.cohorts), ("models", self.models)):
            for name in names:
                shared = section == "models" and name in self.cohorts
                if shared or name in ("source", "target", "truth"):
                    raise InputError("this name is taken.", "Choose another.", key=(section, name))
        for position, move in enumerate(self.transport or []):
            sources = [*self.cohorts, *self.models]
            for key, name, known in (
                ("from", move.source, sources),
                ("to", move.target, list(self.cohorts)),
            ):
                if name not in known:
                    cause = f'there is no cohort "{name}".'
                    raise InputError(cause, suggest(name, known), key=("transport", position, key))
            if move in (self.transport or [])[:position]:
                raise InputError("this move is given twice.", key=("transport", position))
        seen = set()
        for position, (name,) in enumerate(self.variants or []):
            if name in seen:
                raise InputError(f'"{name}" is given twice.', key=("variants", position))
            seen.add(name)
        return self

    def timeless(self) -> dict[Key, Any]:
        found: dict[Key, Any] = {}
        for position, item in enumerate(self.variants or ()):
            ((name, one),) = item.items()
            for key in ("rates", "baseline", "value"):
                if isinstance(getattr(one, key), float | dict):
                    found["variants", position, name, key] = one.content(include={key})
        if self.variants and not any("SCM" in item for item in self.variants):
            return found  # a remedy learns the risks at each horizon
        return found | {
            ("models", n): one.content() for n, one in self.models.items() if one.timeless
        }

    @property
    def moves(self) -> list[tuple[str, str]]:
        if self.transport:
            return [(move.source, move.target) for move in self.transport]
        sources = list(self.models or self.cohorts)
        pairs = [(s, t) for t in self.cohorts for s in sources if s != t]
        return pairs or [(name, name) for name in self.cohorts]
