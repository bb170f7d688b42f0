"""A function or an object that is given from Python, where a scenario file has a name."""

import inspect
import pickle
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping, Set
from contextlib import contextmanager
from functools import cached_property, partial
from hashlib import sha256
from numbers import Number
from types import MemberDescriptorType as Slot
from typing import Any
from uuid import uuid4

from pydantic import PlainSerializer

from recalsim.documents.settings import Named, Origin
from recalsim.documents.shipping import is_own, packed
from recalsim.errors import EstimationError, InputError, UserCodeError, quoted, suggest

_VALUES = (bool, int, float, str, tuple, list, dict)  # which a class may hold for its objects


def name_of(given: Any) -> str:
    if isinstance(given, partial):
        bound = [*map(_brief, given.args), *(f"{k}={_brief(v)}" for k, v in given.keywords.items())]
        return f"{name_of(given.func)}({', '.join(bound)})"
    return str(getattr(given, "__name__", type(given).__name__))


def _brief(value: Any) -> str:
    """The same in every run, as an object's address is not."""
    return repr(value) if isinstance(value, str | Number | None) else name_of(value)


class UserCode(Named):
    """Nothing shows whether it has changed, so only a `version` lets checkpoints be reused."""

    def __init__(self, given: Any, name: str | None = None) -> None:
        self.given, self.name = given, name or name_of(given)
        self.version = getattr(given, "version", None)

    @classmethod
    def of(cls, given: Any, origin: Origin | None) -> "UserCode":
        """Under a name that none of those already met has."""
        met = origin.code if origin else {}
        if id(given) not in met:
            twins = sum(name_of(other.given) == name_of(given) for other in met.values())
            met[id(given)] = cls(given, name_of(given) + f" {twins + 1}" * bool(twins))
        return met[id(given)]

    @cached_property
    def parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.given).parameters.values())

    def takes(self, name: str) -> bool:
        return any(p.name == name or p.kind is p.VAR_KEYWORD for p in self.parameters)

    def bound(self, arguments: Mapping[str, Any]) -> "UserCode":
        """They then travel with it, so that a class of its module is one class in a worker too."""
        return UserCode(partial(self.given, **arguments), self.name) if arguments else self

    def check(self, offered: Collection[str]) -> "UserCode":
        if not callable(self.given):
            raise InputError("expected a function.", "Only a scenario in Python can hold one.")
        for p in self.parameters:
            needed = p.default is p.empty and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
            if needed and p.name not in offered:
                cause = f'{self.name} needs the argument "{p.name}", which it is not given.'
                raise InputError(cause, f"It may list any of {quoted(offered)}.")
        return self

    def __call__(self, **offered: Callable[[], Any]) -> Any:
        """Each argument is worked out only if the function lists it."""
        arguments = {name: value() for name, value in offered.items() if self.takes(name)}
        with self.running():
            return self.given(**arguments)

    @contextmanager
    def running(self) -> Iterator[None]:
        """An `EstimationError` is the user's way to have a failure counted."""
        try:
            yield
        except EstimationError as error:
            raise EstimationError(f"{self.name}: {error.cause}", error.remedy) from error
        except UserCodeError:
            raise
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            function = name_of(getattr(self.given, "func", self.given))
            own = [frame for frame in frames if frame.name == function] or frames
            raise self.fault(
                f"raised {type(error).__name__}: {error}",
                f"See {own[-1].filename}, line {own[-1].lineno}. To count a failure and carry on, "
                "raise recalsim.EstimationError.",
            ) from error

    def fault(self, what: str, remedy: str = "") -> UserCodeError:
        return UserCodeError(f"{self.name} {what.rstrip('.')}.", remedy)

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            return _Sent, (packed(self.given), self.name, self.version)
        except Exception as error:
            raise self.fault(f"cannot be sent to a worker: {error}", "Use workers=1.") from error

    def content(self, digests: bool) -> str:
        versioned = digests and self.version is not None
        return f"{self.name} {self.version!r}{self._settings}" if versioned else self.name

    @cached_property
    def _settings(self) -> str:
        """A digest of what it was made with, which no version tells."""
        import cloudpickle

        try:
            # A set's order changes from one process to the next.
            held = [sorted(map(repr, x)) if isinstance(x, Set) else x for x in _held(self.given)]
            return f" {sha256(cloudpickle.dumps(held)).hexdigest()[:12]}" if held else ""
        except Exception:  # it cannot be compared, so it is taken to be new
            return f" {uuid4().hex[:12]}"

    @classmethod
    def __get_pydantic_json_schema__(cls, *_: Any) -> dict[str, Any]:
        return {"not": {}}


class _Sent(UserCode):
    """Opened at first use, since Dask takes a failure on arrival for a worker's death."""

    def __init__(self, data: bytes, name: str, version: Any) -> None:
        self._data, self.name, self.version = data, name, version

    @cached_property
    def given(self) -> Any:
        try:
            return pickle.loads(self._data)
        except ImportError as error:
            what = f'needs the module "{error.name}", which a worker lacks'
            raise self.fault(what, "Put it on every worker's path.") from error


def _held(given: Any) -> list[Any]:
    """Its attributes, with a partial's arguments, or a function's closure and defaults."""
    if inspect.ismethod(given):
        return _held(given.__self__) + _held(given.__func__)
    if isinstance(given, partial):
        return [*_held(given.func), given.args, given.keywords]
    if inspect.isfunction(given):
        held = [cell.cell_contents for cell in given.__closure__ or ()]
        held += [value for name, value in vars(given).items() if name != "version"]
        return [*held, *(given.__defaults__ or ()), *(given.__kwdefaults__ or {}).values()]
    kinds = {name: type(member) for name, member in inspect.getmembers(type(given))}
    own = (c for c in type(given).__mro__ if c.__module__ == "__main__" or is_own(c.__module__))
    private = {name for c in own for name in vars(c) if name[:2] != "__"}
    plain = (n for n in kinds if kinds[n] in _VALUES or hasattr(kinds[n], "__array__"))
    names = {n for n in plain if n[0] != "_" or n in private} | {*getattr(given, "__dict__", ())}
    names = (names | {n for n in kinds if kinds[n] is Slot}) - {"version"}
    return [getattr(given, n, None) for n in sorted(names) if kinds.get(n) is not cached_property]


def name_or_code(
    given: Any, known: Collection[str], what: str, origin: Origin | None
) -> str | UserCode:
    """For a setting that names an entry of a table, or from Python holds a function."""
    if callable(given):
        return UserCode.of(given, origin)
    if not isinstance(given, str) or given not in known:
        raise InputError(f'there is no {what} "{given}".', suggest(given, known))
    return given


BY_NAME = PlainSerializer(lambda given: given.content(digests=True) if callable(given) else given)
"""How such a setting is recorded."""
