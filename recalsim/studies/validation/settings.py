"""The keys of `study: validation`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from recalsim.documents.settings import Positive, Proportion, Section, one_of
from recalsim.errors import InputError, Key, suggest, under
from recalsim.evaluation.settings import Repeatable
from recalsim.expressions import Expression
from recalsim.methods.settings import Remedy, UpdateSettings
from recalsim.models import ModelSource, RiskSource
from recalsim.scenario.cohort_settings import AnyCohort

MAX_MODELS = 20


class GivenRisks(RiskSource):
    """Risks that the cohort's file holds already, perhaps from a fit to these people."""

    estimated: Literal["nothing", "baseline", "coefficients"] = "nothing"
    """What was estimated on these same people. The GND test allows for it."""


class GivenIndex(Section):
    """A score with no risks, for discrimination and slope."""

    index: str
    """The column of points, or of a linear predictor. Higher means more at risk."""


class Derived(Section):
    """A model fitted to the `derivation` cohort: Cox, or logistic for a binary outcome."""

    fit: list[Expression] = Field(min_length=1)
    """Its terms."""
    by: str | None = None
    """A column, such as sex, with a separate model for each level."""


class Miscopied(Section):
    """A fitted model as someone might wrongly implement it from a paper."""

    of: str = Field(alias="copy")
    """The name of a model above that has `fit`."""
    drop_transforms: bool = False
    """Make each curved term a straight line, with the curve's slope at the mean."""
    means: dict[str, float | dict[str, float]] = Field(default_factory=dict)
    """Values at which to centre predictors: one, or one for each level of `by`."""
    baseline_survival: Proportion | dict[str, Proportion] | None = None
    """At the horizon: one, or one for each level of `by`."""


class Updated(UpdateSettings):
    """A model above, updated from the `derivation` cohort."""

    update: str
    """The name of that model."""
    remedy: Remedy
    """As in a recalibration."""

    @model_validator(mode="after")
    def _suits_remedy(self) -> Self:
        self.check_remedy("update")
        return self


def _model_kind(given: Any) -> tuple[type[Section], Any]:
    if isinstance(given, str):
        remedy = "Write {risk: COLUMN}, {index: COLUMN}, {published: NAME} or {file: model.yaml}."
        raise InputError("it is not clear what this names.", remedy)
    kinds: dict[str, type[Section]] = {"risk": GivenRisks, "fit": Derived, "copy": Miscopied}
    kinds |= {"index": GivenIndex, "update": Updated}
    kinds |= dict.fromkeys(["published", "file", "model"], ModelSource)
    if not isinstance(given, dict):
        return ModelSource, given
    for key, kind in kinds.items():
        if key in given:
            return kind, given
    raise InputError(
        "nothing says where the risks come from.", suggest(next(iter(given), ""), kinds)
    )


_Entry = GivenRisks | GivenIndex | ModelSource | Derived | Miscopied | Updated
_MODEL = one_of(_model_kind, _Entry)
ModelEntry = Annotated[_Entry, _MODEL[0], _MODEL[1]]


class AgeBands(Section):
    """The columns behind the figures by age."""

    age: str = "age"
    """The column of ages."""
    sex: str | None = None
    """A column with a panel for each level."""
    width: Positive = 5
    """The years in a band."""


class Validation(Repeatable):
    """How well models predict in a cohort, and which does better."""

    study: Literal["validation"]
    cohort: AnyCohort
    """The people on whom the models are judged."""
    models: dict[str, ModelEntry] = Field(min_length=1, max_length=MAX_MODELS)
    """By name. The first is the reference, with which the others are compared."""
    derivation: AnyCohort | None = None
    """The cohort to which models with `fit` are fitted."""
    age_bands: AgeBands | None = None
    """Left out, the columns age and sex, if a model or subgroup uses them."""
    population: Positive | None = None
    """The number of people to whom shares at high risk are scaled."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.draws:
            self.refuse_unused(["replicates"], "a validation has only its draws.", 'Set "draws".')
        fitted, above = list[str](), list[str]()
        for name, entry in self.models.items():
            if isinstance(entry, Derived | Updated) and self.derivation is None:
                remedy = 'Add "derivation", or use "study: development" for one cohort.'
                raise InputError("there is no cohort to fit it to.", remedy, key=("models", name))
            if isinstance(entry, Miscopied) and entry.of not in fitted:
                cause = f'no model above is called "{entry.of}" and has "fit".'
                raise InputError(cause, suggest(entry.of, fitted), key=("models", name, "copy"))
            if isinstance(entry, Updated) and entry.update not in above:
                cause = f'no model above is called "{entry.update}".'
                raise InputError(
                    cause, suggest(entry.update, above), key=("models", name, "update")
                )
            if isinstance(entry, Updated) and entry.update in self.indices:
                remedy = f"To give it risks, write {{fit: [{self.indices[entry.update]}]}}."
                raise InputError("an index has no risks to update.", remedy, key=("models", name))
            fitted += [name] * isinstance(entry, Derived)
            above.append(name)
        learns = any(isinstance(entry, Derived | Updated) for entry in self.models.values())
        if self.derivation is not None and not learns:
            raise InputError('no model has "fit".', "Leave this out.", key=("derivation",))
        return self

    @property
    def indices(self) -> dict[str, str]:
        """The models that give no risks, and their columns."""
        return {name: e.index for name, e in self.models.items() if isinstance(e, GivenIndex)}

    def timeless(self) -> dict[Key, Any]:
        found = dict[Key, Any]()
        for name, entry in self.models.items():
            if isinstance(entry, GivenRisks):
                with under("models", name):
                    found["models", name] = entry.at(self.horizon).name
            elif isinstance(entry, ModelSource) and entry.timeless:
                found["models", name] = entry.content()
        return found
