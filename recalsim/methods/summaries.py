"""Updates that need only each group's risk factors and risk.

They work on a `tabled` cohort: official statistics, or local people summarised to the same.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any, Literal

import numpy as np

from recalsim.arrays import Columns, Flags, Floats, Ints, floats, ints, is_missing
from recalsim.cohorts.groups import GROUP, RISK, Groups, tabled
from recalsim.columns.frames import SEX_COLUMNS
from recalsim.columns.levels import as_factor, recode
from recalsim.errors import EstimationError, InputError, suggest
from recalsim.expressions import Expression
from recalsim.fitting.links import Link, link_of, risk_from
from recalsim.methods.method import Training
from recalsim.methods.parts import by_stratum, divided, has_parts
from recalsim.methods.remedies import score_on
from recalsim.metrics.incidence import EVENT_FREE
from recalsim.models.baselines import Baseline, CoxBaseline, LogisticBaseline
from recalsim.models.competing import Competing
from recalsim.models.composite import Rescaled, Stratified
from recalsim.models.model import Model, RiskModel

Match = Literal["risk", "means"]
"""What meets a group's rate: its mean risk, or the risk at its mean risk factors."""
_APART = 0.2  # the least distance of groups' mean scores from the centre, in SDs, for a slope
_STEPS, _SOLVED = 200, 1e-11


def rescale_to_rates(model: Model, local: Training, match: Match = "risk", **how: Any) -> Model:
    """The SCORE2 method: a line in the link of the risk, through the groups' rates."""
    return _by_stratum(model, _table(model, local, **how), partial(_rescaled, match=match))


def local_means(
    model: Model,
    local: Training,
    match: Match = "means",
    by: Sequence[Expression] = (),
    **how: Any,
) -> Model:
    """The Framingham method: local means, and average survival in place of survival at the means.

    With `match` "risk", the baseline is instead the one that gives the local mean risk.
    """
    table = _table(model, local, by, joining=False, **how)
    for expression in reversed(by):
        model = divided(model, expression, table.columns)
    return _by_stratum(model, table, partial(_recentred, match=match))


def globorisk(model: Model, local: Training, match: Match = "risk", **how: Any) -> Model:
    """Globorisk's method: the Framingham method within each group."""
    return local_means(model, local, match, **how)


def _by_stratum(model: Model, table: Training, learn: Callable[[Model, Training], Model]) -> Model:
    """Strata and sexes are updated apart unless a group lies in several: its rate is of none."""

    def apart(people: Training, strata: Stratified) -> bool:
        groups, columns = Groups(people.cohort), strata.conformed(people.columns)
        each = (test.holds(columns) for test in strata.conditions)
        return all(np.array_equal(met, met[groups.first][groups.labels]) for met in each)

    def by_sex(part: Model, people: Training) -> Model:
        name = next((name for name in people.columns if name in SEX_COLUMNS), None)
        if name is None or is_missing(people.columns[name]).any():
            return learn(part, people)
        sexes = divided(part, Expression.column(name), part.conformed(people.columns))
        if not (sexes.models[1:] and apart(people, sexes)):
            return learn(part, people)
        return by_stratum(sexes, people, learn, lambda strata: strata is sexes)

    return by_stratum(model, table, by_sex, partial(apart, table))


def _rescaled(model: Model, table: Training, match: Match, *, slope: bool = True) -> Rescaled:
    link, groups = table.link, Groups(table.cohort)
    score = score_on(model, table, link)
    line = _line(link, score, groups, match, slope=slope and len(groups.risks) > 1)
    # Groups that the model hardly tells apart, such as sites, differ for other reasons.
    gaps = np.abs(groups.means(score) - groups.mean(score))[groups.labels]
    least = _APART * np.sqrt(np.cov(score, aweights=table.weights, ddof=0))
    if line[1] <= 0 or groups.mean(gaps**2) <= least * groups.mean(gaps):  # by size times gap
        line = _line(link, score, groups, match)
    return Rescaled(model, link, line[0], (line[1],), horizon=table.horizon)


def _recentred(model: Model, table: Training, match: Match) -> Model:
    """A model with no baseline and means to replace is shifted by as much."""
    whole = Groups(table.cohort)
    as_one = {GROUP: np.zeros(len(table.cohort)), RISK: np.full(len(table.cohort), whole.risk)}
    table = table.on(table.cohort.with_columns(as_one))
    part = model.event if isinstance(model, Competing) else model
    if not (isinstance(part, RiskModel) and has_parts(part, binary=table.time is None)):
        return _rescaled(model, table, match, slope=False)
    x = part.terms.matrix(part.conform(table.columns))
    part = replace(part, means=np.average(x, axis=0, weights=whole.weights), pooled=False)
    level = _line(table.link, part.linear_predictor(x), Groups(table.cohort), match)[0]
    baseline: Baseline = LogisticBaseline(level)
    if table.time is not None and table.horizon:
        baseline = CoxBaseline.at(table.horizon, float(np.exp(-np.exp(level))))
    return replace(part, baseline=baseline)


def _line(
    link: Link, score: Floats, groups: Groups, match: Match, *, slope: bool = False
) -> tuple[float, float]:
    """The intercept and slope for `score`.

    At the means it is SCORE2's least squares. Mean risk is matched by making the groups' errors
    sum to 0, weighted by size, both as they stand and times each group's mean score.
    """
    centre = groups.mean(score)
    means, stated = groups.means(score) - centre, link_of(link, groups.risks)
    if slope and not np.ptp(means) > 1e-9:
        raise EstimationError("the groups have the same predicted risk.", "Group by age.")
    line = np.array([stated.mean(), 1.0])
    if match == "means" and slope:
        line = np.polyfit(means, stated, 1)[::-1]
    elif match == "risk":
        free, score = 1 + slope, score - centre
        sums = np.array([groups.sizes, groups.sizes * means])[:free]
        for _ in range(_STEPS):
            risk = risk_from(link, value := line[0] + line[1] * score)
            rise = (1 - risk) * (risk if link == "logit" else np.exp(value.clip(max=700)))
            slopes = sums @ np.array([groups.means(rise), groups.means(rise * score)])[:free].T
            step = np.linalg.lstsq(slopes, sums @ (groups.risks - groups.means(risk)))[0]
            if (size := np.abs(step).max()) < _SOLVED:
                break
            line[:free] += step / max(size, 1)
        else:
            if slope:  # the model hardly tells the groups apart, so they fix only the level
                return _line(link, score + centre, groups, match)
            raise EstimationError("no baseline gives the local mean risk.", "Check the units.")
    return float(line[0] - line[1] * centre), float(line[1])


def _table(
    model: Model,
    local: Training,
    by: Sequence[Expression] = (),
    rates: Sequence[tuple[Expression, float]] = (),
    rate_error: float = 0.0,
    rates_from: str | None = None,
    means_from: str | None = None,
    *,
    joining: bool = True,
) -> Training:
    """The groups are a table's own, the conditions of `rates`, or the combinations of `by`."""
    survey, register = _named(local, means_from), _named(local, rates_from)
    people = survey.cohort
    if GROUP in local.columns:
        labels, risks = (groups := Groups(people)).labels, groups.risks
    elif rates:
        group, rows = np.nonzero(_rated(model, [test for test, _ in rates], survey.columns))
        people, labels, risks = people.take(rows), ints(group), floats([r for _, r in rates])
    else:
        strata = (test for m in model.walk() if isinstance(m, Stratified) for test in m.conditions)
        by = [*by, *(dict.fromkeys(strata) if rates_from or means_from else ())]
        labels, risks = _observed(model, survey, register, by, joining and survey is register)
    risks = risks * (1 + rate_error)
    if not ((risks[labels] > 0) & (risks[labels] < 1)).all():
        raise EstimationError("a local rate is not between 0 and 1.", "Use wider groups.")
    horizon = None if local.time is None else local.horizon
    return local.on(tabled(people.columns, labels, risks, people.weights, horizon))


def _rated(model: Model, tests: Sequence[Expression], columns: Columns) -> list[Flags]:
    """Who is in each group. Groups of different columns may overlap, as a table's margins do."""
    held = [test.holds(columns) for test in tests]
    for (first, ours), (second, theirs) in combinations(zip(tests, held, strict=True), 2):
        if set(first.names) == set(second.names) and (ours & theirs).any():
            remedy = 'Give each group both of its limits, as in "50 <= age < 60".'
            raise InputError(f'the groups "{first}" and "{second}" overlap.', remedy)
    if not (anyone := np.any(held, axis=0)).any():
        raise EstimationError("nobody is in a group with a rate.", "Use wider groups.")
    if isinstance(model, Stratified):
        conformed = model.conformed(columns)
        for test in model.conditions:
            if (met := test.holds(conformed)).any() and not anyone[met].any():
                remedy = 'Add their rates, or leave them out under "eligibility".'
                raise EstimationError(f"no rate covers those with {test}.", remedy)
    return held


def _observed(
    model: Model, survey: Training, register: Training, by: Sequence[Expression], joining: bool
) -> tuple[Ints, Floats]:
    """The survey's groups, and the risk in each among the register's people.

    `joining` gives a group with no event, or with nobody event-free, to the next in risk.
    """
    score = score_on(model, register, register.link)
    outcome = register.given(score)
    outcome.require_events(1)
    cells = np.zeros(len(score) + len(survey.cohort), np.int64)
    for codes, count in _levels(model, by, register.columns, survey.columns):
        cells = np.unique(cells * (count + 1) + codes + 1, return_inverse=True)[1]
    labels, surveyed = cells[: len(score)], cells[len(score) :]
    if joining:
        labels = (np.bincount(labels, score) / np.bincount(labels)).argsort().argsort()[labels]
        free = outcome.status == EVENT_FREE
        rated = np.bincount(labels, outcome.cases) * np.bincount(labels, free) > 0
        surveyed = labels = (rated.cumsum() - rated).clip(max=max(rated.sum() - 1, 0))[labels]
    return surveyed, outcome.risk_by(labels, int(max(labels.max(), surveyed.max())) + 1).risk


def _levels(
    model: Model, by: Sequence[Expression], *cohorts: Columns
) -> Iterator[tuple[Ints, int]]:
    """For each expression, everybody's level in turn, and how many levels there are."""
    conformed = list(map(model.conformed, cohorts))
    for expression in by:
        each = [as_factor(expression.evaluate(columns), expression.text) for columns in conformed]
        levels = tuple(dict.fromkeys(level for factor in each for level in factor.levels))
        codes = [recode(factor, levels, expression.text).codes for factor in each]
        yield np.concatenate(codes), len(levels)


def _named(local: Training, name: str | None) -> Training:
    if name is not None and name not in local.others:
        raise InputError(f'there is no cohort "{name}".', suggest(name, local.others))
    return local if name is None else local.on(local.others[name])
