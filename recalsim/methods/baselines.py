"""A baseline hazard for each site, under coefficients that all sites share."""

from dataclasses import replace

import numpy as np

from recalsim.arrays import Factor, Flags
from recalsim.cohorts import COMPETING, EVENT
from recalsim.columns.disclosure import SMALLEST
from recalsim.columns.levels import as_factor
from recalsim.expressions import Expression
from recalsim.methods.method import Training
from recalsim.methods.parts import divided
from recalsim.models import Competing, Model, RiskModel, Stratified


def people_at(training: Training, level: str) -> Flags:
    assert training.strata is not None
    sites = as_factor(training.columns[training.strata], training.strata)
    return np.asarray(sites.codes == (sites.levels.index(level) if level in sites.levels else -2))


def has_own(training: Training, rows: Flags, cause: int = EVENT) -> bool:
    """A few events would make a poor baseline, and one that all but tells their times."""
    time, horizon = training.time, training.horizon
    assert time is not None
    assert horizon is not None
    events = np.count_nonzero(training.cohort.event[rows] == cause)
    return bool(events >= SMALLEST and time[rows][-1] >= horizon)


def with_baselines(shared: Model, training: Training, levels: tuple[str, ...]) -> Stratified:
    """A site that is new, or has too little follow-up for its own, keeps the baseline of all."""
    cohort, name = training.cohort, training.strata
    assert name is not None

    def at(model: Model, rows: Flags, cause: int = EVENT) -> RiskModel:
        assert isinstance(model, RiskModel)
        if not has_own(training, rows, cause):
            return model
        lp = model.linear_predictor(cohort.matrix(model.terms)[rows])
        return replace(model, baseline=training.on(cohort.take(rows), cause).baseline(lp))

    models = [
        Competing(at(shared.event, rows), at(shared.competing, rows, COMPETING))
        if isinstance(shared, Competing)
        else at(shared, rows)
        for rows in (people_at(training, level) for level in levels)
    ]
    like = divided(shared, Expression.column(name), {name: Factor(np.arange(len(levels)), levels)})
    return replace(like, models=tuple(models))
