"""What the sections of scenario and model files have in common."""

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Annotated, Any, cast

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    model_validator,
)
from pydantic_core import core_schema

from recalsim.errors import InputError, quoted, suggest
from recalsim.files import digest

if TYPE_CHECKING:
    import pandas as pd

    from recalsim.documents.user_code import UserCode

MAX_ROWS = 50_000_000


def _not_a_percentage(value: Any) -> Any:
    if isinstance(value, str) and value.strip().endswith("%"):
        raise InputError(f"{value} is a percentage.", "Write a proportion: 0.1 for 10%.")
    if isinstance(value, int | float) and 1 < value < 100:
        remedy = f"If this is a percentage, write {value / 100:g}."
        raise InputError(f"{value} is not allowed here: a proportion is less than 1.", remedy)
    return value


Positive = Annotated[float, Field(gt=0)]
Proportion = Annotated[float, Field(gt=0, lt=1), BeforeValidator(_not_a_percentage)]
Correlation = Annotated[float, Field(gt=-1, lt=1)]
People = Annotated[int, Field(ge=2, le=MAX_ROWS)]


def unless_given(default: Any = None) -> Any:
    """A key's default. At it the key is no part of `content`, and so moves no random stream."""
    return Field(default, exclude_if=lambda value: value == default)


class Section(BaseModel):
    """A mapping in a file. Its validators raise `InputError`, with `key` relative to it."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @classmethod
    def _in_full(cls, given: Any) -> Any:
        """What the section makes of its input, before the keys are checked."""
        return given

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given := cls._in_full(given), dict):
            known = [info.alias or name for name, info in cls.model_fields.items()]
            for key in given:
                if key not in known:
                    raise InputError("unknown key.", suggest(key, known), key=(str(key),))
        return given

    def require_one(self, what: str, *keys: str) -> None:
        if sum(getattr(self, key) is not None for key in keys) != 1:
            *others, last = (type(self).model_fields[key].alias or key for key in keys)
            raise InputError(f'{what} has one of {quoted(others)} and "{last}".')

    def refuse_unused(self, keys: Iterable[str], cause: str, remedy: str) -> None:
        """A default passes, since run.json records every one."""
        for key in keys:
            if getattr(self, key) != type(self).model_fields[key].default:
                raise InputError(cause, remedy, key=(key,))

    def content(self, **selection: Any) -> Any:
        """Plain data, with each data file replaced by the hash of its bytes."""
        return self.model_dump(mode="json", context={"digests": True}, **selection)

    def stream(self, **selection: Any) -> Any:
        """The part of `content` that fixes random numbers."""
        return self.model_dump(mode="json", context={"digests": True, "stream": True}, **selection)


class Named:
    """A setting that is not plain data. `of` reads it, and `content` names it for the record."""

    @classmethod
    def __get_pydantic_core_schema__(cls: Any, *_: Any) -> Any:
        return core_schema.with_info_plain_validator_function(
            lambda given, info: cls.of(given, info.context),
            json_schema_input_schema=core_schema.str_schema(),
            serialization=core_schema.plain_serializer_function_ser_schema(
                lambda named, info: named.content(bool((info.context or {}).get("digests"))),
                info_arg=True,
            ),
        )


def fingerprint(content: Any) -> str:
    """A hash of plain data. The order of keys counts: it orders predictors and levels."""
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


@dataclass
class Origin:
    """The context of validation: where relative paths start, and what has been met so far."""

    folder: Path = field(default_factory=Path)
    data: dict[object, "Data"] = field(default_factory=dict)
    code: dict[int, "UserCode"] = field(default_factory=dict)
    horizons: tuple[float, ...] = ()
    """Those of a scenario that lists several, in rising order."""

    def named(self, value: Any) -> Any:
        """A setting as it may be shown: with the names of data, not their folders or rows."""
        if isinstance(value, dict):
            return {key: self.named(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self.named, value))
        # The text of a model would list its event times, and that of an object its address.
        if hasattr(value, "to_yaml") or cast(Any, type(value)).__repr__ is object.__repr__:
            from recalsim.documents import user_code

            return user_code.UserCode.of(value, self).name
        file = isinstance(value, str | Path) and _absolute(value) and Path(value).is_file()
        return Data.of(value, self).name if file or hasattr(value, "iterrows") else value


def _absolute(path: str | Path) -> bool:
    return bool(PureWindowsPath(path).root)


@dataclass(frozen=True, eq=False)
class Data(Named):
    """A setting that names a file, relative to the document, or holds a DataFrame."""

    name: str
    """For reports. An absolute path loses its folders, which tell of the machine and its users."""
    source: "Path | pd.DataFrame"
    written: str = ""

    @property
    def label(self) -> str:
        """Without its folders."""
        return PureWindowsPath(self.name).name

    @cached_property
    def digest(self) -> str:
        if isinstance(self.source, Path):
            return digest(self.source)
        import pandas as pd

        rows = pd.util.hash_pandas_object(self.source, index=False).to_numpy().tobytes()
        layout = repr([(name, repr(kind)) for name, kind in self.source.dtypes.items()])
        return hashlib.sha256(layout.encode() + rows).hexdigest()

    @classmethod
    def of(cls, given: Any, origin: Origin | None = None) -> "Data":
        origin = origin or Origin()
        if isinstance(given, Data):
            return origin.data.setdefault(id(given), given)
        if isinstance(given, str | Path):
            # A scenario written on Windows must run elsewhere.
            path = origin.folder / Path(PureWindowsPath(given).as_posix()).expanduser()
            if not path.is_file():
                raise InputError(
                    f'there is no file "{path}".', "Paths are relative to the file that holds them."
                )
            name = path.name if _absolute(given) else str(given)
            while path not in origin.data and any(name == d.name for d in origin.data.values()):
                name = f"other/{name}"
            return origin.data.setdefault(path, cls(name, path, str(given)))
        import pandas as pd

        if not isinstance(given, pd.DataFrame):
            raise InputError("expected the path of a file, or a DataFrame.")
        name = f"DataFrame {len(origin.data) + 1}"
        return origin.data.setdefault(id(given), cls(name, given))

    def content(self, digests: bool) -> str:
        return self.digest if digests else self.name


def shorthand(expand: Callable[[Any], Any], written_as: Any) -> BeforeValidator:
    """Let a setting be written briefly: `expand` returns the full form of whatever is given.

    `written_as` is the type of every accepted spelling, for editors.
    """
    return BeforeValidator(expand, json_schema_input_type=written_as)


def one_of(choose: Any, written_as: Any) -> list[Any]:
    """A field of one of several sections, picked by its keys so that errors name the right one."""

    def validate(given: Any, info: ValidationInfo) -> Any:
        if isinstance(given, Section):
            return given
        schema, given = choose(given)
        return schema.model_validate(given, context=info.context)

    def serialise(section: Section, info: Any) -> Any:
        options = {key: getattr(info, key) for key in ("context", "exclude_none", "exclude_unset")}
        return section.model_dump(mode=info.mode, **options)

    return [PlainValidator(validate, json_schema_input_type=written_as), PlainSerializer(serialise)]


def keyed(key: str) -> Callable[[Any], Any]:
    """Expand a bare value into a mapping with this one key."""
    return lambda given: given if isinstance(given, dict | Section) else {key: given}


def as_list(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]
