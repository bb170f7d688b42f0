"""The one way from a scenario's cohort, real or synthetic, to its people."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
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

from recalsim import doubts, words
from recalsim.arrays import Factor
from recalsim.cohorts import Cohort, CohortFile, Need, PreparedCohort, load_cohort
from recalsim.cohorts.needs import expression_needs, for_users, merge_needs, models_of
from recalsim.cohorts.settings import IMPUTATIONS
from recalsim.columns.frames import level_key
from recalsim.documents.settings import MAX_ROWS, Data, People, Section, one_of
from recalsim.documents.user_code import UserCode
from recalsim.errors import InputError, Key, quoted, suggest, under
from recalsim.expressions import Expression
from recalsim.models.description import beyond, describe_column, limits_text
from recalsim.models.model import EVERY_COLUMN, Model
from recalsim.populations.composite import Screened, Strata, UserPopulation
from recalsim.populations.parametric import Parametric
from recalsim.populations.population import Population
from recalsim.populations.settings import Synthetic
from recalsim.populations.shifts import shifted

if TYPE_CHECKING:
    from recalsim.cohorts.assayed import Assayed

_EXTRAPOLATED = 0.05  # of a cohort: a few lie beyond any other sample by chance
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


def recorded_predictors(settings: CohortFile | Generated, horizon: float | None) -> list[str]:
    """The terms of a study that states none. A file does not say which columns those are."""
    if isinstance(settings, Drawn):
        return list(unscreened(settings, {}, horizon).reference())
    each = (population.predictors.items() for population in described(settings))
    return list(dict.fromkeys(name for items in each for name, x in items if x.measured))


def unscreened(
    settings: Generated,
    needs: Mapping[str, Need],
    horizon: float | None,
    terms: Sequence[Expression] = (),
) -> Population:
    """`needs` and `terms` matter only with `like`: see `Parametric.of`."""
    if isinstance(settings, Drawn):
        draw, own = settings.draw.bound(settings.arguments), settings.arguments.get("horizon")
        return UserPopulation(draw, settings.n, own or horizon, for_users(needs))
    rules = rules_of(settings)
    made = {EVERY_COLUMN, *rules.assume, *rules.derive}
    made |= {column for stated in described(settings) for column in stated.groupings}
    if isinstance(settings, Registry) and settings.strata:
        made.add(settings.by)
    asked, needs = needs, {name: need for name, need in needs.items() if name not in made}
    if any(isinstance(stated.like, CohortFile) for stated in described(settings)):
        for name in (name for name in rules.derive if name in asked and asked[name].required):
            cause = "outcomes are simulated before this is derived, so it would have no effect."
            raise InputError(cause, 'Move it under "like".', key=("derive", name))
    if any(stated.like for stated in described(settings)):
        read = [*rules.derive.values(), *(one.keep or one.exclude for one in rules.eligibility)]
        names = (name for one in read if one for name in one.names)
        spare = (name for name in names if name not in (*made, "time", "event"))
        needs = merge_needs(needs, dict.fromkeys(spare, Need(required=False)))
    terms = [term for term in terms if needs.keys() >= set(term.names)]

    def of(stated: Synthetic) -> Population:
        return shifted(stated, Parametric.of(stated, horizon, terms, needs))

    if isinstance(settings, Synthetic):
        return of(settings)
    if settings.synthetic:
        with under("synthetic"):
            return of(settings.synthetic)
    strata = {}
    for level, stratum in settings.strata.items():
        with under("strata", level):
            strata[level] = of(stratum)
    notes = [f"{level}: {note}" for level, one in strata.items() for note in one.notes]
    return Strata(settings.by, strata, notes)


def _rules(settings: Generated) -> dict[str, Any]:
    return {name: getattr(settings, name) for name in _RULES if name in settings.model_fields_set}


def load_population(
    settings: Generated,
    key: Key,
    needs: Mapping[str, Need],
    horizon: float | None,
    terms: Sequence[Expression] = (),
) -> Population:
    """People to draw again and again."""
    with under(*key):
        population = unscreened(settings, needs, horizon, terms)
        rules, parts = _rules(settings), population.parts
        recorded = list(population.reference())
        lacking = [name for name in needs if name not in (EVERY_COLUMN, *recorded)]
        if lacking and not rules:
            cause = f"the study needs {quoted(lacking)}, which this cohort does not record."
            raise InputError(cause, suggest(lacking[0], recorded))
        if rules or not parts or any(x.missing for p in parts for x in p.imperfect.values()):
            population = Screened(population, rules, needs)
    if not isinstance(population, Parametric):
        with under(*key):
            pilot = population.pilot
        _check_outcome(pilot, key, horizon)
    return population


def load_people(
    settings: CohortFile | Generated,
    key: Key,
    needs: Mapping[str, Need],
    horizon: float | None,
    seed: int,
    rng: np.random.Generator | None = None,
    terms: Sequence[Expression] = (),
    models: Mapping[str, Model] | None = None,
    assayed: "Assayed | None" = None,
) -> PreparedCohort:
    """One cohort: read, or drawn with `rng`. `seed` fixes what is imputed or assumed.

    `models` gives messages the names of the models behind `needs`.
    """
    with under(*key):
        _refuse_outcome(settings, needs)
        if isinstance(settings, CohortFile):
            _doubt_formula(needs)
            run, same = doubts.current(), (key, seed, assayed, *needs.items())
            people = run.prepared.get(same) or load_cohort(
                settings,
                needs,
                seed=seed,
                horizon=max(run.horizons, default=horizon),
                names=models or {},
                assayed=assayed,
            )
            if run.horizons:
                run.prepared[same] = people
        else:
            assert rng is not None
            drawn = Screened(unscreened(settings, needs, horizon, terms), _rules(settings), needs)
            people = drawn.prepare(drawn.anew(rng).sample(rng), seed)
            from recalsim.cohorts.outcome_checks import check_lifetime  # workers need no reader

            check_lifetime(people.cohort.time, models_of(needs, models or {}))
    _check_outcome(people.by_time.completed[0], key, horizon)
    return people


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
        made = taught.settings and taught.settings.derive.get(name)
        # A formula of the column alone may only bring one file to the other's unit or codes.
        if (
            made
            and {name} < set(made.names)
            and scored.settings
            and name not in scored.settings.derive
        ):
            doubts.doubt(
                f'"{name}" was derived as {made} in {names[1]}, but not in {names[0]}. Derive it '
                f'there too or, if all is well, add "confirm: [{name}]".'
            )
        ours, theirs = scored.cohort.columns[name], taught.cohort.columns[name]
        if isinstance(ours, Factor) or isinstance(theirs, Factor):
            continue
        limits = describe_column(theirs).range
        if limits and (share := beyond(ours, limits).mean()) > _EXTRAPOLATED:
            doubts.doubt(
                f"In {names[0]}, {share:.0%} have {words.term(name)} outside its range in "
                f"{names[1]} ({limits_text(limits)}). Their risks are extrapolated."
            )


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


def _refuse_outcome(settings: CohortFile | Generated, needs: Mapping[str, Need]) -> None:
    columns = ["time", "event"]
    if isinstance(settings, CohortFile):
        columns = [settings.event.column, (settings.time and settings.time.column) or ""]
    for name, need in needs.items():
        if (need.required or need.scanned) and level_key(name) in map(level_key, columns):
            cause = f'"{name}" is the outcome, so it cannot be a predictor.'
            raise InputError(cause, "Leave it out.")


def _doubt_formula(needs: Mapping[str, Need]) -> None:
    own = {term.text for need in needs.values() if not need.models for term in need.terms}
    if len(own) == 1 and re.fullmatch(r"[^\W\d]\w*( ?\+ ?[^\W\d]\w*)+", text := own.pop()):
        each = re.sub(r" ?\+ ?", ", ", text)
        doubts.doubt(f'The term "{text}" is one sum. For a coefficient each, write [{each}].')


def _check_outcome(cohort: Cohort, key: Key, horizon: float | None) -> None:
    if cohort.time is not None and horizon is None:
        raise InputError("a cohort with follow-up needs a horizon.", "Add one.", key=("horizon",))
    with under(*(("horizon",) if key == ("cohort",) else key)):
        outcome = cohort.outcome(horizon)
    with under(*key, "event"):
        outcome.require_events()
