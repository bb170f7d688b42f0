"""The kinds of cohort that a scenario can state, and what their settings say."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    Field,
    PrivateAttr,
    ValidationInfo,
    create_model,
    field_serializer,
    model_validator,
)
from pydantic_core import to_jsonable_python

from recalsim.cohorts import CohortFile
from recalsim.cohorts.settings import IMPUTATIONS
from recalsim.documents.settings import MAX_ROWS, Data, People, Section, one_of
from recalsim.documents.user_code import UserCode
from recalsim.errors import InputError, Key, under
from recalsim.populations.settings import Synthetic

_RULES = ("columns", "derive", "assume", "eligibility", "missing", "beyond_limits")
_fields: dict[str, Any] = {
    name: (info.annotation, info)
    for name, info in CohortFile.model_fields.items()
    if name in _RULES
}
_Rules: Any = create_model("_Rules", __base__=Section, **_fields)


class Registry(_Rules):
    """Synthetic people, then the same preparation as a file has."""

    synthetic: Synthetic | None = None
    """The people."""
    strata: dict[str, Synthetic] = Field(default_factory=dict, max_length=1000)
    """In place of `synthetic`: a population for each level of `by`."""
    by: str = "stratum"
    """The name of the column that holds the stratum."""

    @model_validator(mode="after")
    def _alike(self) -> Self:
        if (self.synthetic is None) == (not self.strata):
            raise InputError('a synthetic cohort has either "synthetic" or "strata".')
        forms = {
            (frozenset((name, *(x.levels or ())) for name, x in p.predictors.items()), p.binary)
            for p in self.strata.values()
        }
        if len(forms) > 1:
            cause = "the strata need the same predictors, the same levels and one kind of outcome."
            raise InputError(cause, key=("strata",))
        if len({tuple(p.groupings) for p in self.strata.values()}) > 1:
            raise InputError('give "sites" and "drift" in every stratum, or none.', key=("strata",))
        taken = [name for p in self.strata.values() for name in (*p.predictors, *p.groupings)]
        if self.strata and self.by in ("time", "event", *taken):
            raise InputError("this name is taken.", "Choose another.", key=("by",))
        if sum(population.n or 0 for population in self.strata.values()) > MAX_ROWS:
            raise InputError(f"the strata hold over {MAX_ROWS:,} people.", key=("strata",))
        return self


class Drawn(_Rules):
    """From Python: people from a function, then the same preparation as a file has."""

    draw: UserCode
    """From `rng` and `n` to a DataFrame: event, predictors, and perhaps time and true_risk."""
    n: People
    """People in the cohort."""
    arguments: dict[str, Any] = Field(default_factory=dict)
    """Further arguments of the function, which `vary` can reach."""
    _code: dict[int, UserCode] = PrivateAttr(default_factory=dict)

    @field_serializer("draw")
    def _unversioned(self, draw: UserCode, info: Any) -> str:
        return draw.content(_digests(info))

    @field_serializer("arguments")
    def _recorded(self, _: object, info: Any) -> Any:
        return self._plain(lambda x: self._unversioned(self._code[id(x)], info), _digests(info))

    def _plain(self, name: Callable[[Any], object], files: bool = False) -> Any:
        """The arguments as plain data. What is not data is the user's code, and has a `name`."""

        def plain(given: Any) -> Any:
            with suppress(OSError, ValueError):  # text that no path could be
                if files and isinstance(given, str | Path) and Path(given).is_file():
                    return [str(given), Data("", Path(given)).digest]
            if isinstance(given, Mapping):
                return {key: plain(one) for key, one in given.items()}
            if isinstance(given, list | tuple):
                return list(map(plain, given))
            if hasattr(given, "reset_index"):  # pandas, whose labels count too
                return Data.of(given.reset_index(allow_duplicates=True)).digest
            if hasattr(given, "columns"):
                return Data.of(given).digest
            if is_dataclass(given) or isinstance(given, BaseModel):
                return name(given)
            return given.tolist() if hasattr(given, "tolist") else given

        return to_jsonable_python(plain(self.arguments), fallback=name)

    @model_validator(mode="after")
    def _callable(self, info: ValidationInfo) -> Self:
        self._plain(lambda x: self._code.setdefault(id(x), UserCode.of(x, info.context)).name)
        with under("draw"):
            self.draw.check(["rng", "n", "horizon", *self.arguments])
            if not self.draw.takes("rng"):
                cause = f'{self.draw.name} takes no "rng", so the seed would not fix its people.'
                raise InputError(cause, "Add that argument, and draw from it alone.")
            if not self.draw.takes("n"):
                raise InputError(f'{self.draw.name} takes no "n".', "Add it, and draw so many.")
        for name in self.arguments:
            if name in ("rng", "n"):
                raise InputError("the study gives this.", "Leave it out.", key=("arguments", name))
            if not self.draw.takes(name):
                raise InputError(f"{self.draw.name} does not take this.", key=("arguments", name))
        return self


def _digests(info: Any) -> bool:
    """A new version, or an edited file, has new checkpoints, but the same random numbers."""
    context = info.context or {}
    return bool(context.get("digests") and not context.get("stream"))


def kind_of(given: Any) -> tuple[type[Section], Any]:
    if isinstance(given, str):
        raise InputError("expected a mapping.", f"Write {{file: {given}, time: ..., event: ...}}.")
    if not isinstance(given, dict):
        return (Drawn, {"draw": given}) if callable(given) else (CohortFile, given)
    if given.keys() & {"synthetic", "strata", "draw"}:
        return Drawn if "draw" in given else Registry, given
    if given.keys() & {"file", "data", "time", "event"}:
        return CohortFile, given
    if rules := {key: given[key] for key in _RULES if key in given}:
        cause = "rules stand beside the description of the people, not in it."
        raise InputError(cause, 'Put the description under "synthetic".', key=(next(iter(rules)),))
    return Synthetic, given


Generated = Synthetic | Registry | Drawn
_ANY = one_of(kind_of, CohortFile | Synthetic | Registry)
AnyCohort = Annotated[CohortFile | Generated, _ANY[0], _ANY[1]]
"""A real cohort or a synthetic one, as the type of a scenario's field."""


def described(settings: CohortFile | Generated) -> list[Synthetic]:
    if isinstance(settings, Registry):
        return [settings.synthetic] if settings.synthetic else list(settings.strata.values())
    return [settings] if isinstance(settings, Synthetic) else []


def stated_at(cohorts: Collection[CohortFile | Generated], horizon: float | None) -> float | None:
    """The time that fixes random numbers, so that several horizons share their people."""
    horizon = None if any(isinstance(one, Drawn) for one in cohorts) else horizon
    return next((one.stated_at for each in cohorts for one in described(each)), None) or horizon


def rules_of(settings: CohortFile | Generated) -> Any:
    """How its people are prepared. A bare description has the default of every rule."""
    return Registry.model_construct() if isinstance(settings, Synthetic) else settings


def stated_rules(settings: Generated) -> dict[str, Any]:
    return {name: getattr(settings, name) for name in _RULES if name in settings.model_fields_set}


def stated_limits(settings: CohortFile | Generated) -> bool:
    return any(column.limited for column in rules_of(settings).columns.values())


def imputed(settings: Any, *, once: bool) -> Any:
    """A cohort for a study that learns one imputation in each sample, or else needs several."""
    rules, changes = rules_of(settings), dict[str, Any]()
    missing = rules.missing
    yields = "imputations" not in missing.model_fields_set if once else missing.imputations == 1
    if missing.method == "chained" and yields:
        changes["missing"] = missing.model_copy(update={"imputations": 1 if once else IMPUTATIONS})
    limited = isinstance(settings, CohortFile) or stated_limits(settings)
    if limited and rules.beyond_limits.startswith("impute"):
        changes["beyond_limits"] = "impute_once" if once else "impute"
    return settings.model_copy(update=changes) if changes else settings


def imputed_once(settings: Any) -> Any:
    return imputed(settings, once=True)


def single_imputation(settings: CohortFile | Generated, key: Key, cause: str) -> None:
    if rules_of(settings).missing.imputations > 1:
        remedy = "Leave this out. One imputation, without the outcome, is learnt in each sample."
        raise InputError(cause, remedy, key=(*key, "missing", "imputations"))
