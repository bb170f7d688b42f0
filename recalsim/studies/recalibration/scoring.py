"""Every task of a plan scored: in each replicate, or once on real data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recalsim.errors import EstimationError, under
from recalsim.metrics import MEASURES, Estimate
from recalsim.metrics.truth import DECISION_NAMES, against_truth
from recalsim.simulation import Experiment, Record
from recalsim.studies.imputations import pool_scores
from recalsim.studies.recalibration.planning import Plan, Task, stream
from recalsim.studies.recalibration.variants import CHOSEN, predict
from recalsim.studies.recalibration.world import Setting, World

_COUNTS = ("n", "events")


def score(task: Task, world: World) -> tuple[dict[str, Estimate], list[str]]:
    """The estimates, and why any are lacking. One measure's failure does not stop the others."""
    prediction, choices = predict(task.recipe, world, task.route)
    outcome, site = prediction.outcome, world.sites[task.route.target]
    scores, causes = {"n": Estimate(outcome.n), "events": Estimate(outcome.events)}, []
    for name in task.measures:
        try:
            scores |= MEASURES[name].score(prediction, task.options)  # type: ignore[misc]
        except EstimationError as error:
            causes.append(f"{name}: {error.cause}")
    if site.generator:
        scores |= against_truth(prediction.risk, site.true_risk, task.options.threshold)
    for name, share in choices.items():
        scores[name] = Estimate(share)
    return scores, causes


@dataclass(frozen=True, eq=False)
class _Replicate:
    setting: Setting
    tasks: Sequence[Task]

    def __call__(self, rng: np.random.Generator, record: Record) -> None:
        world = self.setting.draw(rng)
        for task in self.tasks:
            try:
                scores, causes = score(task, world)
            except EstimationError as error:
                record.fail(task.rows, error.cause)
                continue
            first = task.rows[0]
            columns = [record.columns[name] for name in scores]
            record.values[first].put(columns, [value.estimate for value in scores.values()])
            if len(task.rows) > 1:
                record.values[task.rows] = record.values[first]
            for cause in causes:
                record.fail(task.rows, cause)
        for name, site in world.sites.items():
            if site.generator:
                record.keep(name, site.cohort)
        for (name, n), site in world.samples.items():
            record.keep(f"{name} local {n}", site.cohort)


def experiment(plan: Plan) -> Experiment:
    tasks = list(plan.tasks.values())
    names = [*_COUNTS, *(n for task in tasks for m in task.measures for n in MEASURES[m].names)]
    names.append("mean_absolute_error")
    if any(task.options.threshold for task in tasks):
        names += DECISION_NAMES
    if any(getattr(task.recipe, "chooses", False) for task in tasks):
        names += CHOSEN
    return Experiment(
        _Replicate(plan.setting, tasks),
        plan.labels,
        list(dict.fromkeys(names)),
        stream(plan.scenario),
        plan.contents,
    )


def imputed_settings(plan: Plan) -> list[Setting]:
    """One for each imputation. A cohort with fewer than the others repeats its own."""
    count = max(len(prepared.imputations) for prepared in plan.prepared.values())
    return [plan.setting] + [
        replace(
            plan.setting,
            cohorts={
                name: prepared.imputations[m % len(prepared.imputations)].by_time()
                for name, prepared in plan.prepared.items()
            },
        )
        for m in range(1, count)
    ]


def score_real(plan: Plan, worlds: Sequence[World]) -> tuple[list[dict[str, Any]], list[str]]:
    """The rows of results.csv, and a sentence for each measure that has no result."""
    rows: dict[int, list[dict[str, Any]]] = {}
    lacking = []
    for task in plan.tasks.values():
        with under(*task.key):
            each = [score(task, world) for world in worlds]
        pooled = pool_scores([scores for scores, _ in each])
        for cause in dict.fromkeys(cause for _, causes in each for cause in causes):
            lacking.append(f"{task.name} in {task.route.target} has no result for {cause}")
        names = [name for measure in task.measures for name in MEASURES[measure].names]
        nothing = Estimate(np.nan)
        for row in task.rows:
            rows[row] = [
                plan.labels[row] | {"measure": name} | _cells(pooled.get(name, nothing))
                for name in dict.fromkeys([*_COUNTS, *names, *pooled])
            ]
    return [cells for row in sorted(rows) for cells in rows[row]], lacking


def _cells(value: Estimate) -> dict[str, float]:
    return {"estimate": value.estimate, "se": value.se, "lower": value.lower, "upper": value.upper}
