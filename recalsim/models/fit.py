"""From terms and an outcome to a model."""

import math
from functools import partial
from typing import Literal, NamedTuple

from recalsim.arrays import Columns, Floats, Ints
from recalsim.columns.levels import as_factor
from recalsim.errors import InputError
from recalsim.fitting import CoxFit, LogisticFit, Ties
from recalsim.fitting.candidates import Regression
from recalsim.fitting.cox import fit_cox
from recalsim.fitting.fine_gray import fit_fine_gray
from recalsim.fitting.logistic import fit_logistic
from recalsim.fitting.strata import fit_stratified
from recalsim.fitting.weibull import fit_weibull
from recalsim.models.baselines import (
    Baseline,
    CoxBaseline,
    Horizons,
    LogisticBaseline,
    WeibullBaseline,
)
from recalsim.models.blocks import Categories
from recalsim.models.description import Input, describe_column
from recalsim.models.model import RiskModel
from recalsim.models.terms import Terms

Form = Literal["cox", "weibull", "logistic", "fine_gray"]


class Fitted(NamedTuple):
    model: RiskModel
    fit: Regression


def fit_model(
    form: Form,
    terms: Terms,
    x: Floats,
    time: Floats | None,
    event: Ints,
    *,
    ties: Ties = "auto",
    weights: Floats | None = None,
    strata: Ints | None = None,
    finite: bool = False,
) -> Fitted:
    """Fit `x`, which is `terms.matrix(columns)`. The model holds up to the longest follow-up.

    With `strata`, a Cox model compares people within each, and has the baseline of them all.
    """
    fit: Regression
    if form == "logistic":
        if time is not None:
            raise InputError(
                "a logistic model would count people lost to follow-up as free of the event.",
                "Use a Cox or Weibull model, or a binary outcome with no time.",
            )
        fit = fit_logistic(x, event, weights=weights, names=terms.names)
    elif time is None:
        raise InputError(f"the form {form} needs follow-up times.", "Give them, or use logistic.")
    elif form == "fine_gray":
        fit = fit_fine_gray(x, time, event, ties=ties, weights=weights, names=terms.names)
    elif form == "cox":
        cox = fit_cox if strata is None else partial(fit_stratified, strata=strata)
        fit = cox(x, time, event, ties=ties, weights=weights, names=terms.names, finite=finite)
    elif form == "weibull":
        fit = fit_weibull(x, time, event, ties=ties, weights=weights, names=terms.names)
    else:
        raise InputError(f'the form must be cox, fine_gray, weibull or logistic, not "{form}".')
    return Fitted(model_of(terms, fit, None if time is None else float(time.max())), fit)


def model_of(terms: Terms, fit: Regression, until: float | None) -> RiskModel:
    """`until` is the longest follow-up or, for a logistic fit, the time of its outcome."""
    baseline: Baseline
    if isinstance(fit, LogisticFit):
        baseline = LogisticBaseline(fit.centred_intercept, until)
    elif isinstance(fit, CoxFit):
        baseline = CoxBaseline.of(fit.likelihood, fit.baseline)
    else:
        baseline = WeibullBaseline(fit.shape, fit.scale, Horizons(last=until or math.inf))
    return RiskModel(terms, fit.coefficients, fit.means, baseline)


def describe_inputs(terms: Terms, columns: Columns) -> dict[str, Input]:
    """The levels and ranges of the fitted rows, for the description of a model to be saved."""
    categories = {part.expression.name for part in terms.parts if isinstance(part, Categories)}
    inputs = {}
    for name in terms.inputs:
        column = as_factor(columns[name], name) if name in categories else columns[name]
        inputs[name] = (
            Input(levels=terms.levels[name]) if name in terms.levels else describe_column(column)
        )
    return inputs
