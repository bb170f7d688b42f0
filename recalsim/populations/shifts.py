"""One population, changed: by its case mix, from site to site, or from period to period.

The baseline is solved before any of these, so none is undone by solving again.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from scipy.special import ndtri

from recalsim.arrays import Floats
from recalsim.errors import InputError, under
from recalsim.populations.composite import Strata
from recalsim.populations.hazards import BinaryOutcome, TimedOutcome
from recalsim.populations.parametric import Parametric
from recalsim.populations.population import Population
from recalsim.populations.predictors import Copula
from recalsim.populations.settings import PERIOD, SITE, Synthetic

_ALL_SITES = 100  # normal quantiles that stand for every site there could be


def shifted(stated: Synthetic, solved: Parametric) -> Population:
    solved = replace(solved, notes=(*solved.notes, *_in_words(stated)))
    if stated.case_mix:
        with under("case_mix"):
            changes = {n: mix.model_dump(exclude_none=True) for n, mix in stated.case_mix.items()}
            stated = _with_margins(stated, changes)
            solved = replace(solved, predictors=_copula(stated))
    whole = _divided(stated, solved)
    if isinstance(whole, Strata) and stated.sites and stated.sites.redraw:
        return replace(whole, again=partial(_anew, stated, solved))
    return whole


def _anew(stated: Synthetic, solved: Parametric, rng: np.random.Generator | None) -> Population:
    if rng:
        return _divided(stated, solved, rng)
    larger = replace(solved, n=solved.n * _ALL_SITES)  # so that each has people
    return _divided(stated, larger, everywhere=True)


def _divided(
    stated: Synthetic,
    solved: Parametric,
    rng: np.random.Generator | None = None,
    *,
    everywhere: bool = False,
) -> Population:
    """Into periods and sites. With `rng` the sites are drawn, once for all the periods."""
    scores = []
    if sites := stated.sites:
        shape = 2 + len(sites.means_sd), _ALL_SITES if everywhere else sites.count
        scores = list(rng.normal(size=shape) if rng else islice(_scores(shape[1]), shape[0]))
    if not (drift := stated.drift):
        return _in_sites(stated, solved, scores, everywhere)
    periods = {}
    for elapsed, n in enumerate(_shares(solved.n, drift.periods, "drift")):
        with under("drift", "means"):
            moves = {name: elapsed * step for name, step in drift.means.items()}
            now = _with_means(stated, moves, f"period {elapsed + 1}")
        log, slope = elapsed * math.log(drift.ratio), drift.slope**elapsed
        part = _changed(solved, now if moves else None, n, log, slope)
        periods[str(elapsed + 1)] = _in_sites(now, part, scores, everywhere)
    return Strata(PERIOD, periods, solved.notes, solved)


def _in_words(stated: Synthetic) -> Iterator[str]:
    def values(section: Any) -> str:
        given = section if isinstance(section, dict) else section.model_dump(exclude_none=True)
        return ", ".join(
            f"{key} ({values(value)})" if isinstance(value, dict) else f"{key} {value:g}"
            for key, value in given.items()
        )

    for name, predictor in stated.predictors.items():
        usual, in_events = map(values, predictor.errors)
        if predictor.misrecorded:
            differs = f"; in people with the event, {in_events}" * (in_events != usual)
            yield f"{name} is recorded with {usual or 'no error'}{differs}."
    for name, mix in (stated.case_mix or {}).items():
        yield f"The case mix of {name} becomes {values(mix)}, which changes no person’s risk."
    baseline = "odds" if stated.binary else "hazard"
    if drift := stated.drift:
        means = f", and means change by {values(drift.means)}" * bool(drift.means)
        yield (
            f"From each of {drift.periods} equal periods to the next, the baseline {baseline} is "
            f"multiplied by {drift.ratio:g} and the log ratios by {drift.slope:g}{means}."
        )
    if sites := stated.sites:
        means = f", and in means, {values(sites.means_sd)}" * bool(sites.means_sd)
        how = "the same in every draw"
        if sites.redraw:
            how = "new in each cohort of a recalibration, validation or development"
        yield (
            f"Between {sites.count:,} equal sites, {how}, the SD is "
            f"{sites.baseline_sd:g} in the log baseline {baseline} and {sites.slope_sd:g} in a "
            f"factor on the log ratios{means}."
        )


def _in_sites(
    stated: Synthetic, solved: Parametric, scores: Sequence[Floats], everywhere: bool
) -> Population:
    if not (sites := stated.sites):
        return solved
    baselines, slopes, parts = sites.baseline_sd * scores[0], 1 + sites.slope_sd * scores[1], {}
    means = {name: sd * z for (name, sd), z in zip(sites.means_sd.items(), scores[2:], strict=True)}
    for site, n in enumerate(_shares(solved.n, len(baselines), "sites")):
        # A draw with an impossible site fails, so the population has none.
        with suppress(*[InputError] * everywhere), under("sites", "means_sd"):
            moves = {name: each[site] for name, each in means.items()}
            here = _with_means(stated, moves, f"site {site + 1}") if moves else None
            parts[str(site + 1)] = _changed(solved, here, n, baselines[site], slopes[site])
    labels = tuple(str(site + 1) for site in range(sites.count * everywhere))
    return Strata(SITE, parts, solved.notes, solved, labels=labels)


def _scores(count: int) -> Iterator[Floats]:
    """Normal quantiles with an SD of 1, in one fixed order after another.

    So every replicate, and a remedy's local sample, has the same sites.
    """
    quantiles, rng = ndtri((np.arange(count) + 0.5) / count), np.random.default_rng(0)
    scores, earlier = quantiles / quantiles.std(ddof=1), list[Floats]()
    while True:
        # The least related of many orders: by chance, few sites would tie one change to another.
        orders = rng.permuted(np.tile(scores, (200 if earlier else 1, 1)), axis=1)
        related = np.abs(orders @ np.reshape(earlier, (-1, count)).T).max(axis=1, initial=0)
        earlier.append(orders[related.argmin()] if earlier else scores)
        yield earlier[-1]


def _shares(n: int, count: int, key: str) -> list[int]:
    if n < 2 * count:
        cause = f"{n:,} people are too few to share among {count:,}."
        raise InputError(cause, 'Raise "n", which counts everyone.', key=(key,))
    return [n // count + (position < n % count) for position in range(count)]


def _changed(
    solved: Parametric, moved: Synthetic | None, n: int, log: float, slope: float
) -> Parametric:
    """`log` is added to the event's log odds or log hazard, and `slope` multiplies its effects."""
    outcome: BinaryOutcome | TimedOutcome = solved.outcome
    factors = np.full((len(solved.coefficients), 1), slope)
    if isinstance(outcome, BinaryOutcome):
        outcome = replace(outcome, intercept=outcome.intercept + log)
    else:
        level = outcome.event.level * math.exp(log)
        outcome = replace(outcome, event=replace(outcome.event, level=level))
        if outcome.competing:
            factors[outcome.competing.row] = 1
    predictors = _copula(moved) if moved else solved.predictors
    coefficients = solved.coefficients * factors
    return replace(solved, n=n, predictors=predictors, coefficients=coefficients, outcome=outcome)


def _copula(changed: Synthetic) -> Copula:
    """A fault lies with the change, whose keys are the predictors' names."""
    try:
        return Copula.of(changed)
    except InputError as error:
        error.key = error.key[1:2] if error.key[:1] == ("predictors",) else ()
        raise


def _with_means(stated: Synthetic, moves: Mapping[str, float], where: str) -> Synthetic:
    changes = {}
    for name, move in moves.items():
        (kind,) = stated.predictors[name].kinds
        changes[name] = {kind: float(getattr(stated.predictors[name], kind) + move)}
        if kind == "prevalence" and not 0 < changes[name][kind] < 1:
            cause = f"in {where} the prevalence would be {changes[name][kind]:.3g}."
            raise InputError(cause, "Make the change smaller.", key=(name,))
    return _with_margins(stated, changes)


def _with_margins(stated: Synthetic, changes: Mapping[str, Mapping[str, object]]) -> Synthetic:
    predictors = dict(stated.predictors)
    for name, change in changes.items():
        old = predictors[name]
        with under(name):
            predictors[name] = new = old.model_copy(update=change).checked()
            if list(new.levels or ()) != list(old.levels or ()):
                raise InputError("these are not the predictor's levels, in their order.")
    return stated.model_copy(update={"predictors": predictors})
