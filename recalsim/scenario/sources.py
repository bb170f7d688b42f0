"""The one way from a scenario's cohort, real or synthetic, to its people."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from recalsim import doubts
from recalsim.cohorts import Cohort, CohortFile, Need, PreparedCohort, load_cohort
from recalsim.cohorts.needs import for_users, merge_needs, models_of
from recalsim.columns.frames import level_key
from recalsim.errors import InputError, Key, quoted, suggest, under
from recalsim.expressions import Expression
from recalsim.models.model import EVERY_COLUMN, Model
from recalsim.populations.composite import Screened, Strata, UserPopulation
from recalsim.populations.parametric import Parametric
from recalsim.populations.population import Population
from recalsim.populations.settings import Synthetic
from recalsim.populations.shifts import shifted
from recalsim.scenario.cohort_settings import (
    Drawn,
    Generated,
    Registry,
    described,
    rules_of,
    stated_rules,
)

if TYPE_CHECKING:
    from recalsim.cohorts.assayed import Assayed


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
        rules, parts = stated_rules(settings), population.parts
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
            drawn = Screened(
                unscreened(settings, needs, horizon, terms), stated_rules(settings), needs
            )
            people = drawn.prepare(drawn.anew(rng).sample(rng), seed)
            from recalsim.cohorts.outcome_checks import check_lifetime  # workers need no reader

            check_lifetime(people.cohort.time, models_of(needs, models or {}))
    _check_outcome(people.by_time.completed[0], key, horizon)
    return people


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
