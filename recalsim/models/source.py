"""How a scenario names a model."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    model_serializer,
    model_validator,
)

from recalsim.documents.settings import Data, Positive, Section, fingerprint
from recalsim.documents.user_code import UserCode
from recalsim.equations import model_path
from recalsim.errors import InputError, under
from recalsim.models.convert import take_over
from recalsim.models.model import Formats, Model
from recalsim.models.reading import build_model, published_model, read_model
from recalsim.models.schema import ModelFile
from recalsim.models.user import RiskColumn, gives_risks, user_model
from recalsim.models.writing import model_content, model_yaml

Model.formats = Formats(lambda source: read_model(model_path(source)), take_over, model_yaml)


def _held(given: Any, info: ValidationInfo) -> Model | UserCode:
    if isinstance(given, dict):
        return build_model(ModelFile.model_validate(given))
    if isinstance(given, Model) and given.writable:
        return given
    if gives_risks(given):
        return UserCode.of(given, info.context)
    return take_over(given)


def _content(held: Model | UserCode | None, info: SerializationInfo) -> Any:
    if isinstance(held, UserCode):
        return held.content(digests=True)
    return held and model_content(held, (info.context or {}).get("saved_at"))


_Held = Annotated[
    Any, PlainValidator(_held, json_schema_input_type=dict[str, Any]), PlainSerializer(_content)
]


class RiskSource(Section):
    """Risks that the cohort's file holds already."""

    risk: str | dict[Positive, str]
    """The column of predicted risks at the horizon, or a column for each horizon."""

    def at(self, horizon: float | None) -> RiskColumn:
        if isinstance(self.risk, str):
            return RiskColumn(self.risk)
        if horizon is None or horizon not in self.risk:
            raise InputError("there is no column for this horizon.", "Add one.", key=("risk",))
        return RiskColumn(self.risk[horizon])


class ModelSource(Section):
    """A published model, a model file, or a model itself."""

    published: str | None = None
    """The name of a model that `recalsim list` shows."""
    file: Data | None = None
    """A model file."""
    held: _Held | None = Field(None, alias="model")
    """The keys of a model file; from Python, a model, a fitted classifier or a function."""
    inputs: tuple[str, ...] = ()
    """The columns that a function or a classifier needs, if it does not say."""

    @classmethod
    def _in_full(cls, given: Any) -> Any:
        """From Python, a model may stand in place of the mapping."""
        if isinstance(given, str | Path):
            raise InputError(
                "it is not clear what this names.", "Write {published: NAME} or {file: model.yaml}."
            )
        return given if isinstance(given, dict | Section | None) else {"model": given}

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self.require_one("a model", "published", "file", "held")
        if self.inputs and not isinstance(self.held, UserCode):
            raise InputError("this model says what it needs.", "Leave it out.", key=("inputs",))
        _ = self.model  # read now, so that a fault in it is found by `recalsim check`
        return self

    @model_serializer(mode="wrap")
    def _with_numbers(self, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
        content = dump(self)
        if self.published and (info.context or {}).get("digests"):
            content["published"] = fingerprint(model_content(self.model))
        return content

    @cached_property
    def model(self) -> Model:
        if self.published is not None:
            with under("published"):
                return published_model(self.published)
        if isinstance(self.held, UserCode):
            return user_model(self.held, self.inputs)
        if isinstance(self.held, Model):
            return self.held
        if self.file is None or not isinstance(self.file.source, Path):
            raise InputError("expected the path of a model file.", key=("file",))
        return read_model(self.file.source)

    @property
    def timeless(self) -> bool:
        """Whether it gives the same risks whatever the horizon."""
        if isinstance(code := self.held, UserCode) and not isinstance(code.given, Model):
            return hasattr(code.given, "predict_proba") or not code.takes("horizon")
        return self.model.writable and not self.model.horizons

    @property
    def name(self) -> str:
        """A label, where the scenario gives none."""
        if self.file is not None:
            return Path(self.file.name).stem
        return self.published or self.model.description.title or "model"
