"""The cohorts, their fits and the calibration groups: of the real data, or of typical draws."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from recalsim.arrays import effective_size
from recalsim.cohorts import COMPETING, EVENT, Cohort, summary
from recalsim.columns.disclosure import hidden
from recalsim.errors import EstimationError
from recalsim.evaluation import Evaluation, Scoring
from recalsim.evaluation.evaluation import Row
from recalsim.evaluation.groups import limits
from recalsim.methods.method import Training
from recalsim.metrics.estimate import Estimate, Z
from recalsim.metrics.pooling import pool
from recalsim.models import Competing, RiskModel, Terms
from recalsim.models.terms import units
from recalsim.populations.population import Population
from recalsim.simulation import random_stream
from recalsim.studies.recalibration.replicate import Batch, Draw
from recalsim.studies.recalibration.setup import Plan, Task, per_units, stream
from recalsim.studies.recalibration.view import View

_MOST_DRAWS = 200
_MOST_PEOPLE = 2_000_000  # over all of those draws
_CAUSES = (EVENT, "event"), (COMPETING, "competing")
Scored = tuple[Draw, Mapping[Batch, Evaluation]]


@dataclass(frozen=True)
class Described:
    count: int
    """Of the draws or, on real data, of the imputations."""
    characteristics: pd.DataFrame
    coefficients: pd.DataFrame
    tested: pd.DataFrame
    """The groups of the test, in the first of those."""
    groups: pd.DataFrame
    """Those of the calibration figure: in a simulation, unmerged and averaged."""


def describe(view: View, draws: Iterable[Scored]) -> Described:
    """In one pass, so that only one draw is held at a time."""
    plan, people, fits, unmerged = view.plan, list[Row](), list[Row](), list[Row]()
    count, tested = 0, pd.DataFrame()
    for draw, found in draws:
        people += [
            row
            for name, one in draw.cohorts.items()
            for row in _summaries(plan, name, one.recorded)
        ]
        fits += _fits(plan, draw)
        if not count:
            tested = pd.DataFrame(groups(view.tasks, found, merged=True))
        if plan.simulated:
            unmerged += groups(view.tasks, found, merged=False)
        count += 1 if plan.simulated else max(len(one.completed) for one in draw.cohorts.values())
    points = _mean_groups(unmerged) if unmerged else tested
    return Described(count, _characteristics(people), _coefficients(plan, fits), tested, points)


def first_draws(view: View, replicates: int) -> Iterator[Scored]:
    """The first few replicates again, as far as their predictions."""
    plan, scenario, unscored = view.plan, view.plan.scenario, dict[Batch, Batch]()
    for task in view.tasks:
        scoring = Scoring(scenario.horizon, {}, task.batch.scoring.options)
        own = unscored.setdefault(task.batch, replace(task.batch, scoring=scoring, methods={}))
        own.methods[task.content] = task.method
    sizes = [c.n if isinstance(c, Population) else len(c.cohort) for c in plan.cohorts.values()]
    people, content = sum(sizes) + (scenario.local_n or 0), stream(scenario)
    failed = list[EstimationError]()
    for index in range(count := max(1, min(_MOST_DRAWS, replicates, _MOST_PEOPLE // people))):
        try:
            draw = plan.replicate.draw(random_stream(scenario.seed, content, index + 1))
            yield draw, {batch: draw.evaluate(own) for batch, own in unscored.items()}
        except EstimationError as error:  # counted in the simulation
            failed.append(error)
    if len(failed) == count:
        raise failed[0]


def _characteristics(rows: list[Row]) -> pd.DataFrame:
    """Means or shares by cohort, and the p-value of a Wald test that the cohorts agree."""
    keys = ["characteristic", "cohort", "kind"]
    table = pd.DataFrame(rows).groupby(keys, sort=False, as_index=False).mean()
    variance = (table["sd"] ** 2 / table["n"]).where(table["characteristic"] != "Follow-up")
    table["p"] = _homogeneity(table["mean"], variance, table["characteristic"])
    return table


def _summaries(plan: Plan, name: str, cohort: Cohort) -> Iterator[Row]:
    columns = plan.prepared[name].described(cohort) if name in plan.prepared else cohort.columns
    outcomes: dict[str, list[Row]] = {"events": [], "competing events": [], "follow-up": []}
    for one in summary.characteristics(cohort, columns, quartiles=False):
        title, count = one["column"], one["count"]
        binary = one["level"] == "1" and not hasattr(columns.get(title), "levels")
        row = {"characteristic": title + f": {one['level']}" * bool(one["level"] and not binary)}
        row |= {"cohort": name, "kind": "mean", "n": count}
        row |= {key: one.get(key) for key in ("mean", "sd")}
        if "mean" not in one and "percent" in one:
            share = one["percent"] / 100
            row.update(kind="share", n=len(cohort), mean=share, sd=(share - share**2) ** 0.5)
        if cohort.weights is not None:  # for the test that the cohorts agree
            row["n"] *= effective_size(cohort.weights) / len(cohort)
        counted = dict(row, characteristic=title.capitalize(), kind="count", mean=count, sd=np.nan)
        if title == "people":
            yield counted
        elif title not in outcomes:
            yield row
        elif title == "events":
            outcomes[title] = [counted, row | {"characteristic": "Events, share of people"}]
        else:
            timed = title == "follow-up"
            outcomes[title] = [dict(row, characteristic="Follow-up") if timed else counted]
    yield from (row for rows in outcomes.values() for row in rows)


def _homogeneity(values: "pd.Series", variance: "pd.Series", keys: Any) -> "pd.Series":
    """Cochran's Q within each key. For two cohorts it is the square of the usual z."""
    weights = (1 / variance).where(variance > 0)

    def total(series: "pd.Series") -> "pd.Series":
        return series.groupby(keys).transform("sum")

    q = total(weights * (values - total(weights * values) / total(weights)) ** 2)
    df = total(weights.notna()) - 1
    return pd.Series(chdtrc(df.where(df > 0).to_numpy(float), q.to_numpy(float)), values.index)


def _coefficients(plan: Plan, rows: list[Row]) -> pd.DataFrame:
    """Each cohort's own fit: pooled over imputations, or averaged over draws."""
    if not rows:
        return pd.DataFrame()
    combined = []
    for labels, each in pd.DataFrame(rows).groupby(
        keys := ["terms", "cause", "term", "cohort"], sort=False
    ):
        row: dict[Any, Any] = dict(zip(keys, labels, strict=True))
        row |= each[["per", "mean", "coefficient", "se", "baseline_survival"]].mean().to_dict()
        if not plan.simulated:
            row["se"] = pool(each["coefficient"], each["se"]).se
        combined.append(row)
    table = pd.DataFrame(combined)
    for name, z in (("ratio", 0), ("lower", -Z), ("upper", Z)):
        table[name] = np.exp(table["per"] * (table["coefficient"] + z * table["se"]))
    alike = [table["terms"], table["cause"], table["term"]]
    table["difference_p"] = _homogeneity(table["coefficient"], table["se"] ** 2, alike)
    return table if table["cause"].nunique() > 1 else table.drop(columns="cause")


def _fits(plan: Plan, draw: Draw) -> Iterator[Row]:
    per = {name: size for name, size in per_units(plan.scenario).items() if size}
    owners: dict[int, str] = {}
    wanted: dict[tuple[str, str], RiskModel] = {}
    for route in plan.routes:
        like = route.like.event if isinstance(route.like, Competing) else route.like
        if isinstance(like, RiskModel):
            owner = owners.setdefault(id(like), route.source)
            wanted |= {(owner, n): like for n in plan.cohorts if n in (route.source, route.target)}
    for (owner, name), like in wanted.items():
        for cohort in draw.cohorts[name].completed:
            for cause, word in _CAUSES[: 1 + (cohort.kind == "competing")]:
                training = Training(cohort, plan.scenario.horizon, draw.ties, cause=cause)
                with suppress(EstimationError):  # counted where a variant needs this fit
                    for row in _fit(training, like.terms, per):
                        yield {"terms": owner, "cause": word, "cohort": name} | row


def _fit(training: Training, terms: Terms, per: Mapping[str, float]) -> Iterator[Row]:
    model = training.model(terms)
    se = training.fitted(terms).fit.se if model.coefficients.any() else 0 * model.means
    columns = terms.names, units(terms, per), model.means, model.coefficients, se
    for cells in zip(*columns, strict=True):
        row = dict(zip(("term", "per", "mean", "coefficient", "se"), cells, strict=True))
        yield row | {"baseline_survival": model.baseline.survival(training.horizon)}


def groups(tasks: Sequence[Task], found: Mapping[Batch, Evaluation], *, merged: bool) -> list[Row]:
    """Observed against expected risk in each group: as tested, or before any merging."""
    rows = []
    for task in tasks:
        prediction = found[task.batch].predictions.get(task.content)
        options = task.batch.scoring.options
        table = prediction.table(options.groups, options.min_events * merged) if prediction else ()
        real = task.batch.folds is not None
        for g, hide in zip(table, real & hidden([g.people for g in table]), strict=True):
            observed = g.observed if g.event_free else Estimate(np.nan)
            rows.append(
                task.labels
                | {"group": g.first, "last_group": g.last, "n": g.n, "events": g.events}
                | {"expected": np.nan if hide else g.mean_risk}
                | limits("observed", observed)
            )
    return rows


def _mean_groups(rows: list[Row]) -> pd.DataFrame:
    keys, numbers = ["source", "cohort", "model", "group"], ["n", "events", "expected", "observed"]
    return pd.DataFrame(rows).groupby(keys, sort=False, as_index=False)[numbers].mean()
