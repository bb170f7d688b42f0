"""Several methods and sets of predictors, judged on the same folds."""

import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from itertools import combinations, pairwise

import numpy as np

from recalsim.arrays import Column, Columns, Factor, Floats, floats, ints
from recalsim.errors import EstimationError, InputError, under
from recalsim.metrics import MEASURES, Estimate, Options
from recalsim.metrics import reclassification as moving
from recalsim.metrics.calibration import hosmer_lemeshow
from recalsim.metrics.discrimination import area_under_curve
from recalsim.metrics.measures import Scores
from recalsim.models import Terms
from recalsim.models.baselines import risk_from
from recalsim.simulation import Runner
from recalsim.studies.development import scoring
from recalsim.studies.development.choices import Method
from recalsim.studies.development.folds import CrossValidation, Learner, possible_folds
from recalsim.studies.development.learners import Existing, Fresh, weight_argument
from recalsim.studies.development.people import People
from recalsim.studies.development.scoring import Folded, Measured, Row
from recalsim.studies.development.settings import Comparison

OWN = "its own"
"""The predictors of an existing score."""
MOST_PROFILES = 12
_POINTS = 50


@dataclass(frozen=True, eq=False)
class Entry:
    """One method with one set of predictors."""

    model: str
    predictors: str
    learner: Learner

    @property
    def labels(self) -> Row:
        return {"predictors": self.predictors, "model": self.model}


class Plan:
    """A scenario with its data read and checked."""

    def __init__(self, scenario: Comparison) -> None:
        self.scenario = scenario
        self.people = People.load(scenario, "cohort", scenario.needs)
        self.sample, self.cohort = self.people.sample, self.people.filled()
        self.keys = scoring.chosen_measures(scenario, self.sample.outcome, "idi", "nri")
        self.folds = possible_folds(self.sample.outcome, scenario.folds)
        if self.folds < 2:
            raise InputError("there are too few events to cross-validate.", key=("cohort",))
        for name, terms in scenario.terms.items():
            with under("terms", name):
                Terms.learn(terms, self.cohort.columns).matrix(self.cohort.columns)
        self.notes: list[str] = []
        self.entries: list[Entry] = []
        for name, method in scenario.methods.items():
            with under("methods", name):
                self.entries += self._entries(name, method)

    def _entries(self, name: str, method: Method) -> list[Entry]:
        horizon = self.scenario.horizon
        if method.score:
            notes = method.score.model.assess(self.cohort.columns, horizon).notes
            self.notes += [] if method.recalibrate else [f"{name}: {note}" for note in notes]
            return [Entry(name, OWN, Existing(method.score.model, horizon, method.recalibrate))]
        if method.estimator is not None and self.sample.outcome.anyone_lost:
            weight_argument(method.estimator)
        sets = self.scenario.nested.items()
        return [Entry(name, label, Fresh(method, terms, horizon)) for label, terms in sets]


class Contest:
    """A plan carried out."""

    def __init__(self, plan: Plan, runner: Runner) -> None:
        self.plan, self.scenario, self.outcome = plan, plan.scenario, plan.sample.outcome
        scenario = plan.scenario
        self.threshold = scenario.threshold or self.outcome.risk.estimate
        self.cuts = tuple(scenario.risk_categories) or (self.threshold,)
        self.options = Options(
            scenario.groups, scenario.min_events, True, self.threshold, self.cuts
        )
        content = scenario.content(include={"cohort", "horizon", "methods", "terms"})
        if any(method.estimator is not None for method in scenario.methods.values()):
            content = str(uuid.uuid4())  # nothing shows whether a user's object has changed
        design = CrossValidation(plan.folds, 1, scenario.seed, plan.people.stream, content)
        held_out = design.run(plan.sample, [entry.learner for entry in plan.entries], runner)
        self.causes: dict[Entry, Counter[str]] = dict(
            zip(plan.entries, held_out.causes, strict=True)
        )
        self.folded = {
            entry: Folded(self.outcome, score, entry.learner.link, held_out.labels[0])
            for entry, score in zip(plan.entries, held_out.scores[0], strict=True)
            if not np.isnan(score).all()
        }
        if not self.folded:
            cause = self.causes[plan.entries[0]].most_common(1)[0][0]
            raise EstimationError(f"no method gave a model in any fold: {cause}", key=("terms",))

    @cached_property
    def measured(self) -> dict[Entry, Measured]:
        found = {}
        for entry, folded in self.folded.items():
            found[entry] = measured = folded.measure([*self.plan.keys, "threshold"], self.options)
            measured.add("by fold", partial(self._by_fold, folded))
            measured.scores |= scoring.counts(folded.pooled.outcome)
        return found

    def _by_fold(self, folded: Folded) -> Scores:
        """The spread between folds, and for a binary outcome Hosmer and Lemeshow's test in each."""
        areas = [area_under_curve(part.ranking).estimate for part in folded.parts]
        if len(areas) < 2:
            return {}
        scores = {"auc_fold_sd": Estimate(float(np.std(areas, ddof=1)))}
        if self.outcome.kind == "binary" and "gnd" in self.plan.keys:
            tests = [hosmer_lemeshow(part, self.scenario.groups).adjusted for part in folded.parts]
            values = [test.statistic for test in tests]
            spread = float(np.std(values, ddof=1))
            scores["hl_fold_chi2"] = Estimate(float(np.mean(values)), spread / len(values) ** 0.5)
            scores["hl_fold_chi2_sd"] = Estimate(spread)
            scores["hl_fold_p"] = Estimate(float(np.mean([test.pvalue for test in tests])))
        return scores

    @property
    def _whole(self) -> list[Entry]:
        return [entry for entry in self.folded if not self.causes[entry]]

    @property
    def finalists(self) -> list[Entry]:
        """Each method with every predictor, if it gave everyone a risk."""
        last = list(self.scenario.terms)[-1]
        return [entry for entry in self._whole if entry.predictors in (OWN, last)]

    @property
    def pairs(self) -> list[tuple[Entry, Entry]]:
        """The reference, then the method compared with it."""
        return list(combinations(self.finalists, 2))

    @cached_property
    def compared(self) -> dict[tuple[Entry, Entry], Measured]:
        """Each pair of methods; then each method's gain from each further set of predictors."""
        steps = [(a, b) for a, b in pairwise(self._whole) if a.model == b.model]
        found = {}
        for reference, entry in [*self.pairs, *steps]:
            new, old = self.folded[entry], self.folded[reference]
            found[reference, entry] = measured = Measured()
            measured.add("discrimination", partial(new.differences, old, self.plan.keys))
            for key in ("brier", "idi", "nri", "net_benefit"):
                if key in self.plan.keys and (compare := MEASURES[key].compare):
                    measured.add(key, partial(compare, new.pooled, old.pooled, self.options))
        return found

    @cached_property
    def rows(self) -> list[Row]:
        """Of results.csv."""
        rows: list[Row] = []
        for entry, causes in self.causes.items():
            rows += self.measured[entry].rows(entry.labels) if entry in self.measured else []
            rows.append({**entry.labels, "measure": "failures", "estimate": causes.total()})
        for (reference, entry), measured in self.compared.items():
            against = {"reference": reference.model, "reference_predictors": reference.predictors}
            rows += measured.rows(entry.labels | against)
        return [{"evaluation": "cross_validated", **row} for row in rows]

    def reclassification(self) -> Iterator[Row]:
        """Who moves to a lower or a higher category, and the net gain."""
        outcome = self.outcome
        for reference, entry in self.pairs:
            moved = moving.moves(
                self.folded[entry].pooled, self.folded[reference].pooled, self.cuts
            )
            row: Row = {"reference": reference.model, "model": entry.model}
            for group, weights in (
                ("events", outcome.case_weights),
                ("nonevents", outcome.control_weights),
            ):
                for way, who in (("lower", moved < 0), ("higher", moved > 0)):
                    row[f"{group}_{way}"] = np.count_nonzero(weights[who])
                    row[f"{group}_{way}_share"] = weights[who].sum() / weights.sum()
            gain = asdict(moving.nri(outcome, moved).total.wald())
            yield row | {"nri": gain.pop("estimate")} | gain

    def treated_alone(self) -> Iterator[Row]:
        """Those whom one method of a pair would treat and the other would not."""
        for pair in self.pairs:
            old, new = (self.folded[entry].pooled for entry in pair)
            cells = moving.cross_classification(new, old, (self.threshold,))
            for cell, (by, other) in ((cells[1], pair[::-1]), (cells[2], pair)):
                observed = cell.observed
                yield {
                    "treated_by": by.model,
                    "not_by": other.model,
                    "n": cell.n,
                    "events": cell.events,
                    "observed": observed.estimate,
                    "lower": observed.lower,
                    "upper": observed.upper,
                }

    def profiles(self) -> Iterator[Row]:
        """Risk against each predictor of the first set, from fits to the whole cohort."""
        cohort, (first, terms) = self.plan.cohort, next(iter(self.scenario.terms.items()))
        names = list(dict.fromkeys(name for term in terms for name in term.names))[:MOST_PROFILES]
        typical = {name: _typical(column) for name, column in cohort.columns.items()}
        for entry in self.folded:
            if entry.predictors in (OWN, first):
                try:
                    scorer = entry.learner.learn(cohort, self.plan.people.random("profiles"))
                except EstimationError:
                    continue
                for name in names:
                    values = _span(cohort.columns[name])
                    people: Columns = {
                        other: column[np.zeros(len(values), np.int64)]
                        for other, column in typical.items()
                    } | {name: values}
                    risks = risk_from(entry.learner.link, scorer(people))
                    for (x, level), risk in zip(_labelled(values), risks, strict=True):
                        place = {"predictor": name, "x": x, "level": level}
                        yield {"model": entry.model, **place, "risk": risk}


def _few(column: Floats) -> bool:
    return len(np.unique(column)) < 10


def _typical(column: Column) -> Column:
    """One person's value: the mean, or else the commonest of a few."""
    if isinstance(column, Factor):
        return Factor(ints([np.bincount(column.codes[column.codes >= 0]).argmax()]), column.levels)
    values, counts = np.unique(column, return_counts=True)
    return floats([values[counts.argmax()] if _few(column) else column.mean()])


def _span(column: Column) -> Column:
    if isinstance(column, Factor):
        return Factor(np.unique(column.codes), column.levels)
    if _few(column):
        return np.unique(column)
    low, high = np.quantile(column, [0.025, 0.975])
    return floats(np.linspace(low, high, _POINTS))


def _labelled(values: Column) -> list[tuple[float, str]]:
    if isinstance(values, Factor):
        return [(place, values.levels[code]) for place, code in enumerate(values.codes)]
    return [(value, "" if len(values) == _POINTS else f"{value:g}") for value in values.tolist()]
