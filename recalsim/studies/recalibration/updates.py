"""The models that a study of real data hands over, and what each remedy did to its source."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recalsim.errors import under
from recalsim.evaluation import fit_to_all
from recalsim.methods.method import Method
from recalsim.methods.parts import part_name, parts_of
from recalsim.methods.updating import UPDATES
from recalsim.models import Model, Rescaled, RiskModel, Stratified, describe_inputs
from recalsim.models.assumed import inputs_after, narrowed
from recalsim.models.description import with_derivations
from recalsim.report import Table
from recalsim.report.layouts import filled
from recalsim.report.numbers import number
from recalsim.studies.recalibration.replicate import Draw
from recalsim.studies.recalibration.setup import Task
from recalsim.studies.recalibration.variants import in_words, variants
from recalsim.studies.recalibration.view import View

_NUMBERS = {
    "intercept": ("Intercept", 3),
    "slope": ("Slope", 3),
    "source_survival": ("Baseline survival, source", 4),
    "survival": ("Baseline survival, updated", 4),
}


def _learnt(method: Method, task: Task, draw: Draw) -> Model:
    people, scoring = draw.cohorts[task.route.target], task.batch.scoring
    how = {"ties": draw.ties, "seed": draw.seed, "censoring": scoring.options.censoring}
    return fit_to_all(method, people, scoring.horizon, others=draw.cohorts, **how)


def models(view: View, draw: Draw) -> dict[Task, Model]:
    words = {name: in_words(name, v) for _, name, v in variants(view.reference.scenario)}
    found = {}
    for task in view.tasks:
        route = task.route
        with under(*task.key):
            model, source = _learnt(task.method, task, draw), route.like.description
        inputs, columns = route.like.described_inputs, view.plan.columns(route.target)
        if route.fitted and isinstance(route.like, RiskModel):
            settings = view.reference.scenario.cohorts[route.source]
            inputs = describe_inputs(route.like.terms, view.plan.columns(route.source))
            if task.updates or task.apparent:  # it is now a model for the target's people
                local = describe_inputs(route.like.terms, columns).items()
                inputs |= {name: own for name, own in local if own.range and inputs[name].range}
            inputs = with_derivations(inputs, settings)
        target = view.reference.scenario.cohorts[route.target]
        inputs = narrowed(model, {**inputs_after(model, route.like, columns, target), **inputs})
        title = f"{task.name}, from {route.source} to {route.target}"
        about = source.adapted(title, f"{words[task.name]}. {view.held}", inputs)
        found[task] = replace(model, description=about)
    return found


def table(view: View, draw: Draw, learnt: Mapping[Task, Model]) -> Iterator[Table]:
    """For the remedies that come down to an intercept and a slope."""
    rows = [
        task.labels | line
        for task, model in learnt.items()
        if task.updates
        for line in _lines(_learnt(task.route.method, task, draw), model, task)
    ]

    def layout(data: pd.DataFrame) -> pd.DataFrame:
        routes = [view.routes[move] for move in zip(data["source"], data["cohort"], strict=True)]
        shown = pd.DataFrame({"Cohort": routes, "Model": data["model"], "For": data["part"]})
        for name, (heading, decimals) in _NUMBERS.items():
            shown[heading] = [number(value, decimals) for value in data[name]]
        return filled(shown)

    if rows:
        scale = "log odds" if view.plan.binary else "log(−log(1 − risk))"
        note = (
            f"Updated {scale} = intercept + slope × the source’s, so 0 and 1 change nothing. A "
            f"logistic recalibration gives log odds. Learnt from everyone. {view.held}"
        )
        data = pd.DataFrame(rows).reindex(columns=["source", "cohort", "model", "part", *_NUMBERS])
        yield Table("updates", "What each remedy does to the source", data, note.strip(), layout)


def _lines(source: Model, model: Model, task: Task, *strata: str) -> Iterator[dict[str, Any]]:
    horizon = task.batch.scoring.horizon
    # Averaged over imputations, a slope update is only nearly a multiple of its source.
    a_line = getattr(task.method, "how", None) is UPDATES["slope"]

    def within(*more: str) -> str:
        return ", ".join(dict.fromkeys(filter(None, (*strata, *more))))

    if isinstance(model, Stratified):
        own = dict(zip(getattr(source, "conditions", ()), source.parts, strict=False))
        for when, part in zip(model.conditions, model.models, strict=True):
            yield from _lines(own.get(when, source), part, task, *strata, when.text)
        return
    if isinstance(model, Rescaled):
        if model is source:
            yield {"part": within(), "intercept": 0.0, "slope": 1.0}
        elif not model.knots:
            yield {"part": within(), "intercept": model.intercept, "slope": model.coefficients[0]}
        return
    before = {part_name(source, path): part for path, part in parts_of(source).items()}
    for path, new in parts_of(model).items():
        old = before.get(name := part_name(model, path))
        same = old and len(old.means) == len(new.means) and np.allclose(old.means, new.means)
        if old and same and old.coefficients.any():
            slope = new.coefficients @ old.coefficients / (old.coefficients @ old.coefficients)
            if a_line or np.allclose(new.coefficients, slope * old.coefficients, rtol=1e-9, atol=0):
                was, now = (part.baseline.on_link(np.zeros(1), horizon)[0] for part in (old, new))
                yield {
                    "part": within(name),
                    "intercept": now - slope * was,
                    "slope": slope,
                    "source_survival": old.baseline.survival(horizon),
                    "survival": new.baseline.survival(horizon),
                }
