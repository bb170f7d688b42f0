"""From the grid to what must be drawn, fitted and scored. Cells share all that they can."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from recalsim.arrays import Columns, is_missing
from recalsim.cohorts import (
    CohortFile,
    Need,
    PreparedCohort,
    expression_needs,
    merge_needs,
    model_needs,
)
from recalsim.documents.settings import fingerprint
from recalsim.doubts import doubt
from recalsim.errors import InputError, Key, quoted, suggest, under
from recalsim.evaluation import ALL, KFold, Labels
from recalsim.evaluation.resampling import possible_folds
from recalsim.evaluation.support import Offer, choose_measures, experiment_of
from recalsim.expressions import Expression
from recalsim.methods.method import Method
from recalsim.methods.parts import template
from recalsim.methods.swaps import Swap
from recalsim.methods.updating import UPDATES, Update
from recalsim.metrics import MEASURES, Measure
from recalsim.models import Model, Terms
from recalsim.models.model import EVERY_COLUMN
from recalsim.populations.population import Population
from recalsim.scenario import Cell, Grid
from recalsim.scenario.cohort_settings import described, stated_at
from recalsim.scenario.pairs import doubt_extrapolation, overlap
from recalsim.scenario.sources import load_people, load_population, recorded_predictors
from recalsim.simulation import Experiment
from recalsim.studies.recalibration.replicate import Batch, Replicate
from recalsim.studies.recalibration.settings import Recalibration
from recalsim.studies.recalibration.variants import MethodMaker, Transport, knows_truth, variants

OFFER = Offer(
    ("gnd", "oe", "slope", "ici", "concordance", "auc", "brier", "royston", "net_benefit")
)
_TRUTH_TIMES = 20  # at which a right interval covers the sample's value 94.4% of the time
_SHARED = {"cohorts", "models", "terms", "horizon", "ties", "transport", "subgroups", "sites"}


@dataclass(frozen=True, eq=False)
class Task:
    """A variant on one transport. `key` places it in the scenario, and `content` in `batch`."""

    route: Transport
    name: str
    key: Key
    batch: Batch
    content: str

    @property
    def labels(self) -> dict[str, str]:
        return {"source": self.route.source, "cohort": self.route.target, "model": self.name}

    @property
    def method(self) -> Method:
        return self.batch.methods[self.content]

    @property
    def apparent(self) -> bool:
        if isinstance(method := self.method, Update) and self.route.stays:
            return isinstance(method.source, Swap) and method.how is not UPDATES["refit"]
        return getattr(method, "apparent", False)

    @property
    def updates(self) -> bool:
        return self.content in self.batch.updates


@dataclass(eq=False)
class Plan:
    """The cells that have the same cohorts and fits. `labels` and `tasks` go row by row."""

    scenario: Recalibration
    cohorts: Mapping[str, PreparedCohort | Population]
    routes: Sequence[Transport]
    notes: Sequence[str]
    batches: dict[str, Batch] = field(default_factory=dict)
    labels: list[dict[str, Any]] = field(default_factory=list)
    tasks: list[Task] = field(default_factory=list)
    contents: list[str] = field(default_factory=list)

    @cached_property
    def prepared(self) -> dict[str, PreparedCohort]:
        return {name: c for name, c in self.cohorts.items() if isinstance(c, PreparedCohort)}

    @cached_property
    def kinds(self) -> dict[str, str]:
        return {name: cohort.kind for name, cohort in self.cohorts.items()}

    @property
    def simulated(self) -> bool:
        return len(self.prepared) < len(self.cohorts)

    @property
    def binary(self) -> bool:
        return "binary" in self.kinds.values()

    @cached_property
    def replicate(self) -> Replicate:
        sources = {
            n: c if isinstance(c, Population) else c.by_time for n, c in self.cohorts.items()
        }
        return Replicate(sources, self.scenario.ties, list(self.batches.values()))

    def columns(self, cohort: str) -> Columns:
        """Of its people, or of many like them."""
        return self.cohorts[cohort].reference()

    def subgroups(self, batch: Batch) -> list[str]:
        if not (self.scenario.subgroups or self.scenario.sites):
            return [ALL]
        real = self.prepared.get(batch.target)
        recorded = real.incomplete.columns if real else self.columns(batch.target)
        return batch.scoring.subgroup_labels(recorded)

    def names(self) -> list[str]:
        names = [name for batch in self.batches.values() for name in batch.names()]
        each = (method for batch in self.batches.values() for method in batch.methods.values())
        return list(
            dict.fromkeys(names + [name for m in each for name in getattr(m, "choices", ())])
        )

    def experiment(self) -> Experiment:
        measures = [m for batch in self.batches.values() for m in batch.scoring.measures.values()]
        unnamed = Experiment(self.replicate, self.labels, [], stream(self.scenario), self.contents)
        return experiment_of(unnamed, self.names, measures, self.scenario.seed)


def stream(scenario: Recalibration) -> Any:
    """What fixes the random numbers: the synthetic cohorts, not what is done with them."""
    drawn = {n: c.stream() for n, c in scenario.cohorts.items() if not isinstance(c, CohortFile)}
    return [drawn, stated_at(scenario.cohorts.values(), scenario.horizon)]


def plans(grid: Grid[Recalibration]) -> list[Plan]:
    found: dict[str, Plan] = {}
    loaded: dict[str, Population] = {}
    for cell in grid:
        with cell.locating():
            scenario = cell.scenario
            key = fingerprint([scenario.content(include=_SHARED), list(_variant_needs(scenario))])
            if key not in found:
                found[key] = new_plan(scenario, loaded)
            _add(found[key], cell, key)
    if len({plan.simulated for plan in found.values()}) > 1:
        raise InputError("some cells are simulated and some are not.", key=("vary",))
    with grid.cells[0].locating():
        _check_published(grid.first, [row for plan in found.values() for row in plan.labels])
    return list(found.values())


def _check_published(scenario: Recalibration, labels: Sequence[Mapping[str, Any]]) -> None:
    known = {key: list(dict.fromkeys(row[key] for row in labels)) for key in ("cohort", "model")}
    known["measure"] = ["n", "events", *(name for m in MEASURES.values() for name in m.outputs)]
    for cohort, models in scenario.published.items():
        for model, values in models.items():
            for path in ((cohort, model, measure) for measure in values):
                for depth, (label, name) in enumerate(zip(known, path, strict=True), start=1):
                    if name not in known[label]:
                        cause, remedy = f"there is no such {label}.", suggest(name, known[label])
                        raise InputError(cause, remedy, key=("published", *path[:depth]))


def per_units(scenario: Recalibration) -> dict[str, float | None]:
    """What each term's ratios are per; None where the cohorts disagree."""
    per: dict[str, float | None] = {}
    for cohort in scenario.cohorts.values():
        for name, size in (item for one in described(cohort) for item in one.per.items()):
            per[name] = size if per.get(name, size) == size else None
    return per | scenario.per


def _traits(cohort: PreparedCohort | Population) -> tuple[str, ...]:
    return (cohort.kind, *["weighted"] * cohort.weighted)


def _measures(plan: Plan, scenario: Recalibration) -> dict[str, Measure]:
    targets = [plan.cohorts[route.target] for route in plan.routes]
    lacking = ["truth"] * (not any(map(knows_truth, targets)))
    chosen = choose_measures(scenario.measures, OFFER, set(map(_traits, targets)), lacking)
    if scenario.measures is None and scenario.threshold is None:
        del chosen["net_benefit"]
    # A verdict always stands beside the size of the error.
    return {"oe": MEASURES["oe"], **chosen, "truth": MEASURES["truth"]}


def _batch(
    plan: Plan, scenario: Recalibration, route: Transport, measures: Mapping[str, Measure]
) -> Batch:
    target, threshold = plan.cohorts[route.target], None
    horizon = scenario.horizon
    measures = {
        name: measure
        for name, measure in measures.items()
        if set(_traits(target)) <= measure.supports
        and (knows_truth(target) or "truth" not in measure.needs)
    }
    if any(measure.decides for measure in measures.values()):
        threshold = scenario.stand_in(target.expected(horizon)[0])
    drawn, thorough = isinstance(target, Population), bool(scenario.truth_n)
    # The ICI's standard error trebles the time of a replicate, and is of use only with a truth.
    asked = [getattr(item, "name", item) for item in scenario.measures or measures]
    errors = [name for name in measures if drawn and name in asked and (thorough or name != "ici")]
    intervals = not plan.simulated or (drawn and thorough)
    scoring = scenario.scoring(measures, target.kind, threshold, intervals=intervals, errors=errors)
    if isinstance(target, Population):
        if scenario.truth_n and scenario.truth_n < (least := _TRUTH_TIMES * target.n):
            cause = "the error of so small a sample would pass for poor coverage."
            remedy = f"Give at least {least:,}: {_TRUTH_TIMES} times the size of {route.target}."
            raise InputError(cause, remedy, key=("truth_n",))
        local_n, noise = scenario.local_n or target.n, target.n / (scenario.truth_n or math.inf)
        return Batch(route.target, scoring, None, local_n, scenario.truth_n, noise)
    if thorough:
        cause = f"{route.target} is a real cohort, with no population to draw from."
        raise InputError(cause, "Leave this out.", key=("truth_n",))
    count = max(possible_folds(target.by_time.recorded.outcome(horizon), scenario.folds), 2)
    return Batch(route.target, scoring, KFold(count, size=scenario.local_n, anchor=route.method), 0)


def _add(plan: Plan, cell: Cell[Recalibration], shared: str) -> None:
    scenario, per = cell.scenario, per_units(cell.scenario)
    measures, listed = _measures(plan, scenario), list(variants(scenario))
    compared = any(m.comparisons or name not in MEASURES for name, m in measures.items())
    scored = scenario.content(
        exclude={*_SHARED, "variants", "published", "replicates", "until", "title", "notes"}
    )
    for route in plan.routes:
        target = plan.cohorts[route.target]
        people = target.pilot if isinstance(target, Population) else target.cohort
        # Models that are scored together share a model of censoring, so cells must not mix them.
        beside = [scenario.content(include={"variants"})]
        beside *= (scenario.censoring or people.censoring) == "risk"
        place = fingerprint([shared, route.source, route.target, scored, *beside])
        if place not in plan.batches:
            plan.batches[place] = _batch(plan, scenario, route, measures)
        batch = plan.batches[place]
        maker = MethodMaker(scenario, plan.cohorts, route, per)
        first = None
        subgroups = plan.subgroups(batch)
        for key, name, variant in listed:
            content = fingerprint([name, variant.content(), per])
            if content not in batch.methods:
                with under(*key):
                    method = maker.method(name, variant)
                if method is None:
                    if not plan.simulated and any(name in v for v in scenario.variants or ()):
                        raise InputError("real cohorts have no ORACLE.", "Leave it out.", key=key)
                    continue
                batch.methods[content] = method
                if isinstance(method, Update):
                    _check_local_n(plan, batch)
                    batch.updates.add(content)
            task = Task(route, name, key, batch, content)
            first = first or task
            paired = compared and task is not first
            if paired and Labels(content, first.content) not in batch.places:
                pairs = [*batch.scoring.pairs, (content, first.content)]
                batch.scoring = replace(batch.scoring, pairs=pairs)
            labels = cell.labels | task.labels
            labels |= {"reference": first.name if paired else None} if compared else {}
            for subgroup in subgroups:
                for reference in [None, first.content][: 1 + paired]:
                    rows = batch.places.setdefault(Labels(content, reference, subgroup), [])
                    rows.append(len(plan.labels))
                plan.labels.append(labels | ({"subgroup": subgroup} if subgroups != [ALL] else {}))
                plan.tasks.append(task)
                plan.contents.append(place + content + first.content)


def _check_local_n(plan: Plan, batch: Batch) -> None:
    if batch.folds and batch.folds.size:
        n = len(plan.prepared[batch.target].cohort)
        if batch.folds.size > (most := n - -(-n // batch.folds.folds)):
            cause = f"cross-validation leaves {most:,} of {batch.target}'s people to learn from."
            raise InputError(cause, "Lower it, or leave it out.", key=("local_n",))


def _terms(scenario: Recalibration) -> list[Expression]:
    if scenario.terms or all(source in scenario.models for source, _ in scenario.moves):
        return scenario.terms or []
    recorded = []
    for name, cohort in scenario.cohorts.items():
        with under("cohorts", name):
            recorded += recorded_predictors(cohort, scenario.horizon)
    if not recorded:
        raise InputError("this key is required.", "List the model's terms.", key=("terms",))
    return [Expression.column(name) for name in dict.fromkeys(recorded)]


def _variant_needs(scenario: Recalibration) -> dict[str, Need]:
    listed = [variant for _, _, variant in variants(scenario)]
    needs = expression_needs(e for variant in listed for e in variant.conditions)
    needs = merge_needs(needs, *(variant.needs() for variant in listed))
    return merge_needs(needs, [EVERY_COLUMN] * any(callable(variant.remedy) for variant in listed))


def _needs(scenario: Recalibration, cohort: str, terms: list[Expression]) -> dict[str, Need]:
    lends = any(cohort in (v.rates_from, v.means_from) for _, _, v in variants(scenario))
    if not (sources := [source for source, target in scenario.moves if target == cohort or lends]):
        return expression_needs(terms)
    models = [scenario.models[name].model for name in sources if name in scenario.models]
    needs = merge_needs(
        expression_needs(terms), _variant_needs(scenario), *map(model_needs, models)
    )
    return scenario.with_grouping(needs)


def new_plan(scenario: Recalibration, loaded: dict[str, Population] | None = None) -> Plan:
    """`loaded` holds the populations of earlier cells, of which most are as before."""
    loaded = {} if loaded is None else loaded
    horizon, terms, notes = scenario.horizon, _terms(scenario), list[str]()
    cohorts: dict[str, PreparedCohort | Population] = {}
    for name, source in scenario.cohorts.items():
        key, needs = ("cohorts", name), _needs(scenario, name, terms)
        if isinstance(source, CohortFile):
            sources = scenario.models.keys() & {a for a, b in scenario.moves if b == name}
            given = {origin: scenario.models[origin].model for origin in sorted(sources)}
            people = load_people(source, key, needs, horizon, scenario.seed, models=given)
            for column in people.at_random(expression_needs(terms)):
                doubt(f'"{column}" is drawn at random in {name}, whose own fit misses its effect.')
            cohorts[name] = people
        else:
            same = fingerprint([source.content(), repr(needs), horizon, list(map(str, terms))])
            if same not in loaded:
                loaded[same] = load_population(source, key, needs, horizon, terms)
            cohorts[name] = loaded[same]
        notes += [f"{name}: {note}" for note in cohorts[name].notes]
    binary = [name for name, cohort in cohorts.items() if cohort.kind == "binary"]
    if binary and len(binary) < len(cohorts):
        cause = f"only some cohorts have follow-up times: {quoted(binary)} has none."
        raise InputError(cause, 'Give each a "time", or none.', key=("cohorts", binary[0]))
    plan = Plan(scenario, cohorts, routes := list[Transport](), notes)
    templates: dict[Terms, Model] = {}
    for origin, target in scenario.moves:
        if origin in scenario.models:
            like = scenario.models[origin].model
            with under("models", origin):
                assessed = like.assess(plan.columns(target), horizon)
            if target in plan.prepared:
                notes += [f"{origin} in {target}: {note}" for note in assessed.notes]
        else:
            if origin != target:
                overlap(cohorts[target], cohorts[origin], target, origin)
                doubt_extrapolation(cohorts[target], cohorts[origin], terms, target, origin)
            with under("terms"):
                learnt = Terms.learn(terms, plan.columns(origin))
            # Transports with the same terms share one template, and so their fits.
            like = templates.setdefault(learnt, template(learnt, binary=bool(binary)))
            with under("cohorts", target):
                if is_missing(like.score(plan.columns(target), horizon)).any():
                    raise InputError("some terms cannot be worked out for everyone.")
        routes.append(Transport(origin, target, like, fitted=origin not in scenario.models))
    return plan
