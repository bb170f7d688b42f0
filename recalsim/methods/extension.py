"""Steyerberg's model extension: one slope for the source, and a coefficient for each new column."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recalsim.errors import InputError
from recalsim.expressions import Expression
from recalsim.methods import remedies
from recalsim.methods.method import Training
from recalsim.methods.parts import assemble, by_part
from recalsim.metrics.regression import learn_at_horizon
from recalsim.models import CoxBaseline, LogisticBaseline, Model, Rescaled, RiskModel, Terms


def extend(model: Model, local: Training, add: Sequence[Expression]) -> Model:
    """A source with no part for each cause is extended on the status at the horizon."""
    new = Terms.learn(add, local.columns)
    if remedies.matches(model, local):
        return assemble(model, by_part(model, local, lambda part, who: _extended(part, who, new)))
    line = _as_line(model)
    lp = local.linear_predictor(line)
    x, outcome = np.column_stack([lp, local.cohort.matrix(new)]), local.given(lp)
    outcome.require_events()
    names = [remedies.SOURCE, *new.names]
    fit = learn_at_horizon(outcome, x, names=names)
    # The source's own centre may lie so far off that survival there rounds to 0 or 1.
    centre = np.average(local.cohort.matrix(line.terms), 0, local.weights)
    level = float(fit.parameters[-1])
    level += float(fit.coefficients[0] * (np.average(lp, 0, local.weights) - fit.means[0]))
    return replace(
        line,
        terms=_joined(line.terms, new),
        coefficients=np.append(fit.coefficients[0] * line.coefficients, fit.coefficients[1:]),
        means=np.append(centre, fit.means[1:]),
        pooled=False,
        baseline=LogisticBaseline(level)
        if local.time is None or local.horizon is None
        else CoxBaseline(np.array([float(local.horizon)]), np.array([math.exp(level)])),
    )


def _extended(part: RiskModel, local: Training, new: Terms) -> RiskModel:
    terms, weights, x = _joined(part.terms, new), local.cohort.weights, local.cohort.matrix(new)
    wider = replace(
        part,
        terms=terms,
        coefficients=np.append(part.coefficients, np.zeros(len(new.names))),
        means=np.append(part.means, np.average(x, 0, weights)),
    )
    if local.too_thin_for(len(new.names) + 1):
        return remedies.rebased(wider, local, wider.coefficients)
    lp = local.linear_predictor(part)
    first = int(not part.coefficients.any())  # then there is no slope to estimate
    x, names = np.column_stack([lp, x])[:, first:], [remedies.SOURCE, *new.names][first:]
    found = local.regression(x, names).coefficients
    coefficients = np.append(found[0] * part.coefficients, found[1 - first :])
    return remedies.rebased(wider, local, coefficients)


def _joined(old: Terms, new: Terms) -> Terms:
    if taken := sorted(set(new.inputs) & set(dict(old.define))):
        raise InputError(f'the source has a helper called "{taken[0]}".', "Rename the column.")
    return replace(
        Terms.of([*old.blocks, *new.blocks], {**new.levels, **old.levels}), define=old.define
    )


def _as_line(model: Model) -> RiskModel:
    """The one linear predictor that orders people as the model does."""
    inner = model
    while isinstance(inner, Rescaled):
        inner = inner.model
    if not isinstance(inner, RiskModel):
        raise InputError(
            "a predictor can join only a source that has one linear predictor in each stratum, "
            "and no model of a competing event.",
            'To add it to other risks, fit it beside them: "study: marker", with the term '
            "log(-log(1 - risk)).",
        )
    return replace(inner, description=model.full_description)
