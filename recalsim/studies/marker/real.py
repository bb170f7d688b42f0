"""Markers in the user's own cohort or case-control sample."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import count

import numpy as np
from scipy.special import bdtr

from recalsim.arrays import Columns, Floats, Ints, floats, ints, is_binary
from recalsim.cohorts import (
    Cohort,
    Imputed,
    Need,
    PreparedCohort,
    expression_needs,
    merge_needs,
    model_needs,
)
from recalsim.cohorts.assayed import ELIGIBLE, Assayed
from recalsim.cohorts.censored import beyond_limits
from recalsim.cohorts.needs import Kind
from recalsim.cohorts.sampling import Sampling
from recalsim.columns.levels import as_factor, as_numbers
from recalsim.errors import EstimationError, InputError, under
from recalsim.evaluation import ALL, Evaluation
from recalsim.evaluation.evaluation import Row
from recalsim.evaluation.gains import NestedScoring, flat
from recalsim.evaluation.support import require_no_risks
from recalsim.expressions import Expression
from recalsim.fitting.conditional import fit_prentice
from recalsim.fitting.links import Link
from recalsim.fitting.partial import coarse
from recalsim.methods.method import Training
from recalsim.methods.nested import Nested, NestedTerms
from recalsim.metrics.estimate import wald
from recalsim.metrics.prediction import finite
from recalsim.metrics.quantities import Scores
from recalsim.models import Model
from recalsim.models.user import PlainRisks
from recalsim.scenario import Cell, Grid
from recalsim.scenario.sources import load_people
from recalsim.simulation import random_stream
from recalsim.studies.marker import analysis
from recalsim.studies.marker.settings import CohortCounts, DataScenario

SCORE = "model score"
_CHANCE = 1e-4
_VAST = 1e12  # a cohort this large has no sampling error of its own: its event rate is known


@dataclass(frozen=True, eq=False)
class Data:
    """One cell's people."""

    cell: Cell[DataScenario]
    prepared: PreparedCohort
    people: Imputed
    scoring: NestedScoring
    notes: Sequence[str]

    @property
    def matched(self) -> bool:
        sampling = self.cell.scenario.sampling
        return sampling is not None and sampling.stratum is not None and not sampling.design


def load(grid: Grid[DataScenario]) -> list[Data]:
    read: dict[str, PreparedCohort] = {}
    loaded = []
    for cell in grid:
        scenario = cell.scenario
        with cell.locating():
            needs = needs_of(scenario)
            assayed = assayed_of(scenario, expression_needs(scenario.markers))
            key = repr([scenario.cohort.content(), scenario.horizon, needs, assayed])
            # Values beyond a limit are imputed to suit the cell's own terms.
            if key not in read or beyond_limits(read[key].cohort, needs):
                how = scenario.horizon, scenario.seed
                read[key] = load_people(scenario.cohort, ("cohort",), needs, *how, assayed=assayed)
            loaded.append(_data(cell, read[key]))
    return loaded


def needs_of(scenario: DataScenario) -> dict[str, Need]:
    _check_keys(scenario)
    needs = merge_needs(
        model_needs(model) if (model := scenario.existing) else {},
        expression_needs([*scenario.terms, *scenario.markers]),
        _needs(scenario.sampling),
    )
    return scenario.with_grouping(needs)


def score_horizon(scenario: DataScenario) -> float | None:
    """That of an existing model. Only its score is used, so it need not be the study's."""
    own = model.horizons if (model := scenario.existing) else None
    return (
        own.only[0] if own and own.only and (scenario.horizon or 0) not in own else scenario.horizon
    )


def score_link(scenario: DataScenario, model: Model) -> Link:
    """Bare risks have no link of their own, so they take that of the outcome."""
    if isinstance(model, PlainRisks):
        return "logit" if scenario.horizon is None else "cloglog"
    return model.link


def with_baseline(
    scenario: DataScenario, prepared: PreparedCohort
) -> tuple[Imputed, list[Expression], Sequence[str]]:
    """The people, with any model's score and their design; the baseline terms; the notes."""
    with under("terms"):
        prepared.require_recorded(expression_needs([*scenario.terms, *scenario.markers]))
    people, notes = prepared.by_time, prepared.notes
    if scenario.follow_up == "horizon":  # only now, since a design was drawn from all of it
        people = people.map(lambda cohort: Training(cohort, scenario.horizon).to_horizon().cohort)
        notes = (*notes, "The models were fitted to the events by the horizon alone.")
    cohorts, baseline = list(people.completed), scenario.terms
    if model := scenario.existing:
        horizon, link = score_horizon(scenario), score_link(scenario, model)
        with under("model"):
            assessed = [model.assess(cohort.columns, horizon) for cohort in cohorts]
        cohorts = [
            replace(cohort, columns={**cohort.columns, SCORE: finite(one.score, model.link, link)})
            for cohort, one in zip(cohorts, assessed, strict=True)
        ]
        baseline, notes = [Expression.column(SCORE), *baseline], (*notes, *assessed[0].notes)
    if (counts := scenario.sampling) and not counts.design:
        with under("sampling"):
            cohorts = [replace(one, sampling=_sampling(counts, one)) for one in cohorts]
    return Imputed(people.recorded, cohorts), baseline, notes


def _data(cell: Cell[DataScenario], prepared: PreparedCohort) -> Data:
    people, baseline, notes = with_baseline(scenario := cell.scenario, prepared)
    cohorts = people.completed
    terms = NestedTerms.learn(baseline, scenario.markers, cohorts[0].columns)
    _require_events(cohorts[0], terms)
    risk = cohorts[0].outcome(scenario.horizon).risk.estimate
    scoring = scenario.nested_scoring(
        terms, prepared.kind, risk, weighted=cohorts[0].weights is not None, truth=False
    )
    scoring.subgroup_labels(people.recorded.columns)
    return Data(cell, prepared, people, scoring, notes)


def _require_events(cohort: Cohort, terms: NestedTerms) -> None:
    markers = zip(terms.terms.names, cohort.matrix(terms.terms).T, strict=True)
    cases, scan = cohort.event == 1, 'To test it alone, use "scan".'
    if cases.all() or not cases.any():
        return
    for name, x in list(markers)[len(terms.base.names) :]:
        if not np.ptp(x):
            continue
        if is_binary(x).all() and not x[cases].any():
            cause = f'none of the {x.sum():,.0f} people with "{name}" had the event.'
            remedy = f"No gain can be estimated from a ratio of 0. Pool it with a like one. {scan}"
            raise InputError(cause, remedy, key=("markers",))
        # In a sample, no non-case would then stand for the cohort's many who have it.
        if not np.ptp(x[~cases]) and (cohort.time is None or cohort.weights is not None):
            count = np.count_nonzero(x != x[~cases][0])
            cause = (
                f'all of the {count:,} people who differ from the rest in "{name}" had the event.'
            )
            remedy = f"They set no limit on its ratio, or on its gain. {scan}"
            raise InputError(cause, remedy, key=("markers",))


def _check_keys(scenario: DataScenario) -> None:
    design = scenario.sampling.design if scenario.sampling else None
    if not (scenario.terms or scenario.model or design == "sets"):
        raise InputError("there is no baseline model.", 'Add "terms", "model" or both.')
    timed = scenario.cohort.time is not None
    if not timed and scenario.horizon is not None:
        remedy = 'Add "time" to the cohort, or leave this out.'
        raise InputError("a horizon needs follow-up times.", remedy, key=("horizon",))
    if not timed:
        scenario.refuse_unused(("follow_up",), "there are no follow-up times.", "Leave it out.")
    if timed and design in ("", "sets"):
        remedy = 'Leave out "time" and "horizon"; or, for a whole cohort, give "nested".'
        raise InputError("case-control samples need a binary outcome.", remedy, key=("sampling",))
    if not timed and design == "nested":
        cause = "controls were drawn from those at risk, so this needs follow-up times."
        raise InputError(cause, 'Add "time" to the cohort.', key=("sampling", "nested"))
    if scenario.sampling and scenario.cohort.weights:
        cause, remedy = "the design gives the weights.", 'Keep "weights" or "sampling".'
        raise InputError(cause, remedy, key=("cohort", "weights"))
    if design == "sets":
        require_no_risks(scenario)
    if scenario.until:
        remedy = 'Leave it out, or give "bootstrap" for resampled intervals.'
        raise InputError("a real cohort is analysed once.", remedy, key=("until",))


def assayed_of(scenario: DataScenario, columns: Iterable[str]) -> Assayed:
    baseline = expression_needs(scenario.terms)
    markers = tuple(name for name in columns if name not in baseline)
    if (how := scenario.sampling) is None:
        return Assayed(markers)
    if how.sets:
        return Assayed((), sets=how.sets)
    strata = (how.stratum,) if how.stratum else how.match
    given = how.subcohort, how.cohort_size, how.nested, strata
    return Assayed(markers, *given) if how.design else Assayed(markers, strata=strata, counted=True)


def _needs(counts: CohortCounts | None) -> dict[str, Need]:
    if counts is None or counts.design:
        column = counts and (counts.sets or counts.subcohort)
        kind: Kind = "ticked" if counts and counts.subcohort else "sets"
        return {column: Need(kind, required=False)} if isinstance(column, str) else {}
    named = (c for c in (counts.cohort_cases, counts.cohort_controls) if isinstance(c, str))
    return dict.fromkeys(named, Need("number")) | (
        {counts.stratum: Need()} if counts.stratum else {}
    )


def _sampling(counts: CohortCounts, cohort: Cohort) -> Sampling:
    strata, names = np.zeros(len(cohort), np.int64), ["the sample"]
    if counts.stratum:
        factor = as_factor(cohort.columns[counts.stratum], counts.stratum)
        present, strata = np.unique(factor.codes, return_inverse=True)
        names = [f'stratum "{factor.levels[code]}"' for code in present]
    if counts.event_rate:
        totals = _VAST * np.array([[1 - counts.event_rate, counts.event_rate]])
    else:
        keys = "cohort_controls", "cohort_cases"
        totals = np.column_stack(
            [_totals(counts, key, cohort.columns, strata, names) for key in keys]
        )
    sampling = Sampling(ints(2 * strata + cohort.event), floats(totals.ravel()))
    for cell, (sampled, total) in enumerate(zip(sampling.counts, totals.flat, strict=True)):
        name, kind = names[cell // 2], "cases" if cell % 2 else "controls"
        if not sampled:
            raise InputError(
                f"{name} has no {kind}, so nobody stands for those of the cohort.",
                "Merge it with a neighbouring stratum, and add up their counts.",
            )
        if total < sampled:
            cause = f"{name} has {sampled:,} {kind}, but its cohort is said to have {total:g}."
            raise InputError(cause, "Give the cohort's counts.", key=(f"cohort_{kind}",))
    if ELIGIBLE not in cohort.columns:
        return sampling
    shares = np.bincount(sampling.cells, as_numbers(cohort.columns[ELIGIBLE], "")) / sampling.counts
    return Sampling(sampling.cells, sampling.cohort_counts * shares, shares)


def _totals(
    counts: CohortCounts, key: str, columns: Columns, strata: Ints, names: Sequence[str]
) -> Floats:
    if not isinstance(given := getattr(counts, key), str):
        return floats([given])
    values, totals = as_numbers(columns[given], given), np.empty(len(names))
    totals[strata] = values
    if len(differing := np.flatnonzero(totals[strata] != values)):
        cause = f'"{given}" takes several values in {names[strata[differing[0]]]}.'
        raise InputError(cause, "It must repeat the cohort's count on every row.", key=(key,))
    return totals


@dataclass(frozen=True, eq=False)
class Analysed:
    """`estimates` are those of the whole cohort."""

    data: Data
    fits: Sequence[Nested]
    found: Evaluation
    estimates: Scores

    def results(self) -> Iterator[Row]:
        for subgroup in dict.fromkeys(labels.subgroup for labels in self.found.estimates):
            labels = self.data.cell.labels | {"subgroup": subgroup}
            scores = self.estimates if subgroup == ALL else flat(self.found, subgroup)
            yield from ({**labels, "measure": name, **asdict(e)} for name, e in scores.items())


def _prentice(data: Data, cohort: Cohort) -> Scores:
    """The classic estimate of a case-cohort study, for comparison with published ones."""
    how, terms, weights = data.cell.scenario.sampling, data.scoring.terms, cohort.weights
    one = len(terms.terms.names) == len(terms.base.names) + 1
    if not (one and how and how.subcohort) or how.stratum or cohort.time is None or weights is None:
        return {}
    inside = as_numbers(cohort.columns[how.subcohort], how.subcohort) == 1
    cases, share = cohort.event == 1, inside.sum() / weights.sum()
    fewer, more = bdtr(inside[cases].sum() - np.array([0, 1]), cases.sum(), share)
    if fewer < _CHANCE or more > 1 - _CHANCE:  # the column marks the controls, or all the assayed
        return {}
    if coarse(cohort.time, cohort.event, weights):  # it has Efron's rule, which would shrink it
        return {}
    people = cohort.matrix(terms.terms), cohort.time, cases, inside
    with suppress(EstimationError):  # a late case may have nobody of the subcohort at risk
        values, covariance = fit_prentice(*people, share)
        return {"marker_coefficient_prentice": wald(values[-1], covariance[-1, -1] ** 0.5)}
    return {}


def analyse(data: Data) -> Analysed:
    scenario, scoring, people, more = data.cell.scenario, data.scoring, data.people, Scores()
    with data.cell.locating():
        found = scoring.evaluate(people)
        for (labels, measure), cause in found.failures.items():
            if labels.subgroup == ALL and measure == "gains":
                raise EstimationError(cause)
        if scenario.bootstrap:
            streams = (random_stream(scenario.seed, "bootstrap", m) for m in count(1))
            more |= analysis.bootstrap(scoring, people, scenario.bootstrap, streams, optimism=True)
        if scenario.sampling:
            less = partial(analysis.less_corrected, scoring, matched=data.matched)
            more |= scoring.pool([less(one) | _prentice(data, one) for one in people.completed])
    return Analysed(data, scoring.fits(people), found, flat(found) | more)
