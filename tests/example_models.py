"""One model of each kind, and people to score with it."""

from dataclasses import replace
from functools import cache

import numpy as np
from reference import cohort

from recalsim.columns.frames import to_column
from recalsim.columns.held import to_frame
from recalsim.models import (
    Competing,
    Description,
    Model,
    Rescaled,
    Terms,
    describe_inputs,
    fit_model,
    published_models,
)
from recalsim.presentation.points import spread_evenly
from recalsim.presentation.profiles import axes_of, people_with

TERMS = ["age", "meno", "size", "grade3", "log1p(nodes)", "log1p(pgr)"]
CURVED = [
    "rcs(age, 4)",
    "factor(size, '20-50')",
    "fp(nodes + 1, -0.5, -0.5)",
    "cut(pgr, [10, 100])",
    "factor(grade3)",
    "factor(ifelse(hormon, 'treated', ifelse(er > 50, 'rich', 'poor')))",
    "size:(age - 50)",
    "ifelse(size in ['>50'] and not meno, min(er, 100), 0) / 100",
]
NAMES = ["cox", "curved", "weibull", "logistic", "competing", "spline_rescaled", "logit_of_cloglog"]
NAMES += [entry.name for entry in published_models()]


def columns_of(frame):
    return {name: to_column(frame[name]) for name in frame}


def fitted(form, expressions, frame, cause=1, ties="efron"):
    columns = columns_of(frame)
    terms = Terms.learn(expressions, columns)
    time = None if form == "logistic" else columns["time"]
    event = (frame["event"] == cause).to_numpy(np.int64)
    model = fit_model(form, terms, terms.matrix(columns), time, event, ties=ties).model
    return replace(model, description=Description(inputs=describe_inputs(terms, columns)))


@cache
def example(name):
    """The model, and a horizon that it can give."""
    people = cohort("gbsg")
    match name:
        case "cox" | "weibull" | "logistic":
            return fitted(name, TERMS, people), 5
        case "curved":
            return fitted("cox", CURVED, people), 5
        case "competing":
            people["event"] *= 1 + people["id"] % 2  # made-up causes
            return Competing(fitted("cox", TERMS, people), fitted("cox", ["age"], people, 2)), 5
        case "spline_rescaled":
            return Rescaled(example("cox")[0], "logit", 0.2, (0.9, 0.3), (-1, 0, 1), horizon=5), 5
        case "logit_of_cloglog":
            return Rescaled(example("weibull")[0], "logit", 0.4, (1.2,), source="cloglog"), 3
    return Model.load(name), 30 if name.endswith("_30") else 10


def people_for(model, count):
    axes = axes_of(model)
    return to_frame(people_with(axes, spread_evenly(axes, count)))
