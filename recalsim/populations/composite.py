"""Populations other than one described: in strata, from a user's function, or under rules."""

import re
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from recalsim.arrays import Column, Columns, Factor, floats, ints
from recalsim.cohorts import Cohort, CohortFile, Imputed, Need, PreparedCohort, load_cohort
from recalsim.cohorts.cohort import Truth
from recalsim.cohorts.needs import gaps_in
from recalsim.cohorts.settings import IMPUTATIONS, EventCodes, FollowUp, Missing
from recalsim.columns.frames import level_key, natural_order, to_column
from recalsim.columns.held import AS_HELD, to_frame, twin_of
from recalsim.columns.levels import as_numbers, recode
from recalsim.documents.settings import Data
from recalsim.documents.user_code import UserCode
from recalsim.errors import EstimationError, UserCodeError, as_failure
from recalsim.metrics.checks import Censoring
from recalsim.populations.parametric import Parametric
from recalsim.populations.population import PILOT, Population

_FOLLOW_UP = re.compile(r"(?i)t|((fu|surv|event|follow.?up)[_.]?)?(time|years|months|days)")
_MOST_PILOT_DRAWS = 20


@dataclass(frozen=True, eq=False)
class Strata(Population):
    """`by` is the column that holds each person's stratum."""

    by: str
    strata: Mapping[str, Population]
    notes: Sequence[str] = ()
    whole: Parametric | None = None
    """The one population that sites or periods were made from."""
    again: Callable[[np.random.Generator | None], Population] | None = None
    """Gives the same with new sites, as `anew` does."""
    labels: tuple[str, ...] = ()
    """If the strata stand for all that there could be: these are dealt out in their place."""

    @property
    def n(self) -> int:  # type: ignore[override]
        return sum(part.n for part in self.parts)

    def sample(self, rng: np.random.Generator, n: int | None = None) -> Cohort:
        strata = self.strata.values()
        ends = np.cumsum([0, *(stratum.n for stratum in strata)]) * (n or self.n) // self.n
        sizes = np.maximum(np.diff(ends), 1)
        each = [p.sample(rng, size) for p, size in zip(strata, sizes, strict=True)]
        # Strata differ in risk, so loss that differs between them depends on it.
        losses = {part.outcome.loss for part in self.parts}
        drawn = replace(joined(each), censoring=each[0].censoring if len(losses) == 1 else "risk")
        stratum = Factor(ints(np.repeat(range(len(sizes)), sizes)), tuple(self.strata))
        if self.labels:
            stratum = Factor(np.arange(len(drawn)) % len(self.labels), self.labels)
        return replace(drawn, columns={self.by: stratum, **drawn.columns})

    @property
    def parts(self) -> Sequence[Parametric]:
        return [part for stratum in self.strata.values() for part in stratum.parts]

    @property
    def as_described(self) -> Sequence[Parametric]:
        each = (part for stratum in self.strata.values() for part in stratum.as_described)
        return [self.whole] if self.whole else list(each)

    def anew(self, rng: np.random.Generator | None) -> Population:
        if self.again:
            with as_failure():  # such as a site whose prevalence would be below 0
                return self.again(rng)
        if not any(isinstance(one, Strata) and one.again for one in self.strata.values()):
            return self
        shared = rng and rng.spawn(1)[0]  # a site is the same place in every stratum
        strata = {name: one.anew(deepcopy(shared)) for name, one in self.strata.items()}
        return replace(self, strata=strata)

    def altered(self, change: Callable[[Parametric], Parametric]) -> Population:
        strata = {name: one.altered(change) for name, one in self.strata.items()}
        return replace(self, strata=strata, again=None)


def joined(parts: Sequence[Cohort]) -> Cohort:
    times = [part.time for part in parts if part.time is not None]
    risks = [part.truth.risk for part in parts if part.truth]
    names = [name for name in parts[0].columns if all(name in part.columns for part in parts)]
    return Cohort(
        {name: _joined([part.columns[name] for part in parts], name) for name in names},
        np.concatenate(times) if times else None,
        np.concatenate([part.event for part in parts]),
        Truth(np.concatenate(risks)[None]) if risks else None,
    )


def _joined(parts: Sequence[Column], name: str) -> Column:
    kinds = list(dict.fromkeys(part.levels for part in parts if isinstance(part, Factor)))
    if not kinds:
        return np.concatenate([as_numbers(part, name) for part in parts])
    every = natural_order({level for kind in kinds for level in kind})
    levels = tuple(every) if kinds[1:] else kinds[0]
    return Factor(np.concatenate([recode(part, levels, name).codes for part in parts]), levels)


@dataclass(frozen=True, eq=False)
class UserPopulation(Population):
    code: UserCode
    n: int
    horizon: float | None
    for_users: bool = False

    @cached_property
    def returned(self) -> float:
        return float(np.mean(list(map(len, self._trials())))) / self.n

    def draw_pilot(self) -> Cohort:
        return joined(self._trials()).by_time()

    def _trials(self) -> list[Cohort]:
        """Draws of the stated size, which the function is known to allow."""
        rng, count = np.random.default_rng(0), min(-(-PILOT // self.n), _MOST_PILOT_DRAWS)
        drawn = []
        for left in reversed(range(count)):
            try:
                drawn.append(self.sample(rng))
            except UserCodeError as error:
                error.cause = f"in a trial before replicate 1, {error.cause}"
                raise
            except EstimationError:  # counted when a replicate meets it
                if not (drawn or left):
                    raise
        return drawn

    def sample(self, rng: np.random.Generator, n: int | None = None) -> Cohort:
        import pandas as pd

        frame = self.code(rng=lambda: rng, n=lambda: int(n or self.n), horizon=lambda: self.horizon)
        if not isinstance(frame, pd.DataFrame) or "event" not in frame or frame.empty:
            raise self.code.fault('did not return a DataFrame of people with a column "event"')
        columns = {str(name): to_column(frame[name]) for name in frame.columns}
        for name, held in frame.items() if self.for_users else ():
            if (twin := twin_of(held)) and name not in ("time", "event", "true_risk"):
                columns[AS_HELD + str(name)] = twin

        def taken(name: str, allowed: str, valid: Callable[[Any], Any]) -> Any:
            values = columns.pop(name, None)
            if isinstance(values, Factor) or (values is not None and not valid(values).all()):
                raise self.code.fault(f'gave a "{name}" that is not {allowed} for everyone')
            return values

        time = taken("time", "0 or more", lambda x: np.isfinite(x) & (x >= 0))
        if time is None and self.horizon:
            for name in filter(_FOLLOW_UP.fullmatch, columns):
                raise self.code.fault(f'gave "{name}" but no "time"', "Rename the follow-up.")
        codes = [0, 1] if time is None else [0, 1, 2]
        event = taken("event", f"one of {codes}", lambda x: np.isin(x, codes))
        risk = taken("true_risk", "between 0 and 1", lambda x: (x >= 0) & (x <= 1))
        return Cohort(columns, time, ints(event), None if risk is None else Truth(risk[None]))


@dataclass(frozen=True, eq=False)
class Screened(Population):
    """Prepared like a file, by `rules`. With none, people who lack a needed value are left out."""

    population: Population
    rules: Mapping[str, Any]
    needs: Mapping[str, Need]
    censoring: Censoring | None = None
    """In place of the population's own."""

    @property
    def n(self) -> int:  # type: ignore[override]
        return self.population.n

    def sample(self, rng: np.random.Generator, n: int | None = None) -> Cohort:
        return self.population.sample(rng, n)

    def draw(self, rng: np.random.Generator, n: int | None = None) -> Cohort:
        return self.imputed(rng, n).completed[0]

    def imputed(self, rng: np.random.Generator, n: int | None = None) -> Imputed:
        if self.rules:
            drawn = self.sample(rng, n)
            with as_failure():
                return self.prepare(drawn, int(rng.integers(2**63))).by_time
        cohort = self.population.draw(rng, n)
        cohort = replace(cohort, censoring=self.censoring or cohort.censoring)
        gaps = np.any(list(gaps_in(cohort.columns, self.needs).values()), axis=0)
        return Imputed.whole(cohort.take(~gaps) if gaps.any() else cohort)

    @cached_property
    def blind(self) -> "Screened":
        """The same people, imputed once and without their outcomes."""
        rules = dict(self.rules)
        if (missing := rules.get("missing")) and missing.imputations > 1:
            rules["missing"] = missing.model_copy(update={"imputations": 1})
        return replace(
            self, rules=rules | {"beyond_limits": "impute_once"} if self.limited else rules
        )

    @property
    def states_limits(self) -> bool:
        return any(column.limited for column in self.rules.get("columns", {}).values())

    @property
    def limited(self) -> bool:
        """Whether values beyond a limit are imputed."""
        return self.states_limits and self.rules.get("beyond_limits", "impute") == "impute"

    @property
    def imputations(self) -> int:
        missing = self.rules.get("missing", Missing())
        return IMPUTATIONS if self.limited and missing.method != "chained" else missing.imputations

    @cached_property
    def _of_outcome(self) -> set[str]:
        """The keys of the columns that know it."""
        known = [n for p in self.parts for n, one in p.imperfect.items() if one.in_events]
        found = set(map(level_key, [*known, "time", "event"]))
        made = [(name, [one.column or name]) for name, one in self.rules.get("columns", {}).items()]
        made += [(name, one.names) for name, one in self.rules.get("derive", {}).items()]
        for name, sources in made * len(made):  # one may be made from a later one
            found |= {level_key(name)} if found & set(map(level_key, sources)) else set()
        return found

    def prepare(self, cohort: Cohort, seed: int) -> PreparedCohort:
        time = {} if cohort.time is None else {"time": cohort.time}
        frame = to_frame({**cohort.columns, "event": floats(cohort.event), **time})
        event = EventCodes(column="event")
        if cohort.kind == "competing":
            event = EventCodes(column="event", event=("1",), competing=("2",), censored=("0",))
        settings = CohortFile(
            file=Data("the synthetic cohort", frame),
            time=FollowUp(column="time") if time else None,
            event=event,
            **self.rules,
        )
        prepared = load_cohort(settings, self.needs, seed=seed, checked=False)
        (first, *rest), truth = prepared.steps, cohort.truth and cohort.truth.take(prepared.rows)
        rules = (rule.keep or rule.exclude for rule in settings.eligibility)
        if any(rule and self._of_outcome & set(map(level_key, rule.names)) for rule in rules):
            truth = None  # the risks were those of everyone, whatever came of them
        known = partial(replace, truth=truth, censoring=self.censoring or cohort.censoring)
        return replace(
            prepared,
            steps=[replace(first, step="Generated"), *rest],
            incomplete=known(prepared.incomplete),
            imputations=tuple(map(known, prepared.imputations)),
        )

    @property
    def notes(self) -> Sequence[str]:  # type: ignore[override]
        said, everyone = list(self.population.notes), self.population.pilot
        people = self.prepare(everyone, 0)
        for step in (step for step in people.steps if step.removed):
            said.append(f"About {step.removed / len(everyone):.0%} are left out. {step.step}.")
        if (method := self.rules.get("missing", Missing()).method) != "complete_cases":
            said.append(f'Missing values are imputed in each replicate, by the method "{method}".')
        if self.states_limits:
            how = self.rules.get("beyond_limits", "impute")
            said.append(
                f'Values beyond a limit are filled in each replicate, by the method "{how}".'
            )
        return said

    def draw_pilot(self) -> Cohort:
        return self.prepare(self.population.pilot, 0).by_time.completed[0]

    def reference(self) -> Columns:
        return self.population.reference() if self._exact else super().reference()

    def expected(self, horizon: float | None) -> tuple[float, float]:
        if not self._exact:
            return super().expected(horizon)
        risk, share = self.population.expected(horizon)
        return risk, share * self.returned

    @property
    def returned(self) -> float:
        return self.population.returned * len(self.pilot) / len(self.population.pilot)

    @property
    def _exact(self) -> bool:
        return isinstance(self.population, Parametric) and not self.rules

    @property
    def parts(self) -> Sequence[Parametric]:
        return self.population.parts

    @property
    def as_described(self) -> Sequence[Parametric]:
        return self.population.as_described

    def anew(self, rng: np.random.Generator | None) -> Population:
        population = self.population.anew(rng)
        return self if population is self.population else replace(self, population=population)

    def altered(self, change: Callable[[Parametric], Parametric]) -> Population:
        return replace(self, population=self.population.altered(change))
