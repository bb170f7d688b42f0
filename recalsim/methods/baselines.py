"""A baseline hazard for each site, under coefficients that all sites share."""

from dataclasses import replace

import numpy as np

from recalsim.arrays import Factor, Flags, Floats
from recalsim.cohorts import COMPETING, EVENT
from recalsim.columns.disclosure import SMALLEST
from recalsim.columns.levels import as_factor
from recalsim.expressions import Expression
from recalsim.methods.method import Training
from recalsim.methods.parts import divided
from recalsim.models import Competing, CoxBaseline, Model, RiskModel, Stratified
from recalsim.models.baselines import followed_to


def people_at(training: Training, level: str) -> Flags:
    assert training.strata is not None
    sites = as_factor(training.columns[training.strata], training.strata)
    return np.asarray(sites.codes == (sites.levels.index(level) if level in sites.levels else -2))


def has_own(training: Training, rows: Flags, cause: int = EVENT) -> bool:
    """A few events would make a poor baseline, and one that all but tells their times."""
    time, horizon = training.time, training.horizon
    assert time is not None
    assert horizon is not None
    event = training.cohort.event[rows]
    return (
        int(np.count_nonzero(event == cause)) >= SMALLEST
        and followed_to(time[rows], event) >= horizon
    )


def _levelled(model: RiskModel, lp: Floats, people: Training) -> CoxBaseline:
    """By the ratio of events to those expected. A few are added to each, to steady it."""
    baseline = model.baseline
    assert isinstance(baseline, CoxBaseline)
    assert people.time is not None
    each = [people.event == 1, baseline.steps_at(people.time) * np.exp(lp)]
    observed, expected = np.average(each, axis=1, weights=people.weights) * len(lp) + SMALLEST
    return replace(baseline, cumulative_hazard=baseline.cumulative_hazard * observed / expected)


def with_baselines(shared: Model, training: Training, levels: tuple[str, ...]) -> Stratified:
    """A site with too few events or too little follow-up has that of all, at its own level."""
    cohort, name = training.cohort, training.strata
    assert name is not None

    def at(model: Model, rows: Flags, cause: int = EVENT) -> RiskModel:
        assert isinstance(model, RiskModel)
        if not rows.any():
            return model
        lp = model.linear_predictor(cohort.matrix(model.terms)[rows])
        people = training.on(cohort.take(rows), cause)
        own = has_own(training, rows, cause)
        return replace(model, baseline=people.baseline(lp) if own else _levelled(model, lp, people))

    models = [
        Competing(at(shared.event, rows), at(shared.competing, rows, COMPETING))
        if isinstance(shared, Competing)
        else at(shared, rows)
        for rows in (people_at(training, level) for level in levels)
    ]
    like = divided(shared, Expression.column(name), {name: Factor(np.arange(len(levels)), levels)})
    return replace(like, models=tuple(models))
