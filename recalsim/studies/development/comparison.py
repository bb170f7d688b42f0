"""Several methods and sets of predictors, judged on the same folds."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np

from recalsim.arrays import Column, Columns, Factor, Floats, Ints, among, floats, ints, is_missing
from recalsim.cohorts import expression_needs
from recalsim.columns.disclosure import inner_range
from recalsim.columns.held import with_values
from recalsim.errors import EstimationError, InputError, UserCodeError, under
from recalsim.evaluation import ALL, KFold, Labels, evaluate
from recalsim.evaluation.evaluation import Row
from recalsim.evaluation.folds import fold_parts
from recalsim.evaluation.resampling import possible_folds
from recalsim.fitting.logistic import fit_logistic
from recalsim.methods.learners import Known, Learner, weight_argument
from recalsim.methods.method import Fixed, Method, Training, UserMethod, model_from
from recalsim.methods.settings import MethodSettings, is_estimator
from recalsim.metrics import Estimate, Prediction
from recalsim.metrics import reclassification as moving
from recalsim.metrics.calibration import hosmer_lemeshow
from recalsim.metrics.discrimination import area_under_curve
from recalsim.metrics.quantities import Scores
from recalsim.models import Terms
from recalsim.simulation import Runner
from recalsim.studies.development.cohort import People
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
    method: Method

    @property
    def key(self) -> str:
        return repr((self.model, self.predictors))

    @property
    def labels(self) -> Row:
        return {"predictors": self.predictors, "model": self.model}


class Plan:
    """A scenario with its data read and checked."""

    def __init__(self, scenario: Comparison) -> None:
        self.scenario = scenario
        self.people = People(scenario, "cohort")
        self.cohort = self.people.data.completed[0]
        self.scoring = self.people.scoring(pairs=True, at_threshold=True)
        self.folds = possible_folds(self.people.outcome, scenario.folds)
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

    def _entries(self, name: str, method: MethodSettings) -> list[Entry]:
        if method.score:
            model = method.score.model
            notes = model.assess(self.cohort.columns, self.scenario.horizon).notes
            if method.update.remedy:
                update = method.update.of(Fixed(model)).check(model, self.cohort.kind)
                return [Entry(name, OWN, update)]
            self.notes += [f"{name}: {note}" for note in notes]
            return [Entry(name, OWN, Fixed(model))]
        sets, code = self.scenario.nested.items(), method.estimator
        if code and not is_estimator(code.given):
            inputs = {label: tuple(expression_needs(terms)) for label, terms in sets}
            return [Entry(name, label, UserMethod(code, names)) for label, names in inputs.items()]
        if code and self.people.outcome.anyone_lost:
            weight_argument(code.given)
        return [Entry(name, label, Learner(method, terms)) for label, terms in self._terms.items()]

    @cached_property
    def _terms(self) -> dict[str, Terms]:
        sets = self.scenario.nested.items()
        return {label: Terms.learn(terms, self.cohort.columns) for label, terms in sets}


class Contest:
    """A plan carried out."""

    def __init__(self, plan: Plan, runner: Runner) -> None:
        self.plan, self.scenario, self.outcome = plan, plan.scenario, plan.people.outcome
        scenario, last = plan.scenario, list(plan.scenario.terms)[-1]
        self.entries = {entry.key: entry for entry in plan.entries}
        # Each pair of methods; then each method's gain from each further set of predictors.
        finalists = [entry for entry in plan.entries if entry.predictors in (OWN, last)]
        steps = [(a, b) for a, b in pairwise(plan.entries) if a.model == b.model]
        pairs = [*combinations(finalists, 2), *steps]
        scoring = replace(plan.scoring, pairs=[(new.key, old.key) for old, new in pairs])
        content = scenario.content(include={"cohort", "horizon", "methods", "terms", "censoring"})
        folds = KFold(plan.folds, runner=runner, stream=plan.people.stream, content=content)
        methods = {key: entry.method for key, entry in self.entries.items()}
        self.found = found = evaluate(plan.people.data, methods, scoring, folds, seed=scenario.seed)
        if not found.predictions:
            cause = next(iter(found.unfitted.values())).cause
            raise EstimationError(f"no method gave a model in any fold: {cause}", key=("terms",))
        self._without_new_sites()
        self.held_out = {self.entries[key]: one for key, one in found.predictions.items()}
        for entry, prediction in self.held_out.items():
            with suppress(EstimationError):
                found.add(Labels(entry.key), self._by_fold(prediction))
        self.finalists = [entry for entry in finalists if entry.key not in found.lost_folds]
        """Each method with every predictor, if it gave everyone a risk."""
        self.measured = {entry: found.of(entry.key) for entry in self.held_out}
        self.compared = {
            (old, new): scores for old, new in pairs if (scores := found.of(new.key, ALL, old.key))
        }

    def ill_posed(self) -> Iterator[str]:
        """A term that separates may be one that was recorded after the event."""
        for learner in (entry.method for entry in self.held_out):
            if isinstance(learner, Learner) and learner.method.method == "logistic":
                known = Known.of(self.plan.cohort.matrix(learner.terms), self.outcome)
                try:
                    fit_logistic(known.x, known.cases, names=learner.terms.names)
                except EstimationError as error:
                    yield f"{error.cause} {error.remedy}"

    def _without_new_sites(self) -> None:
        """Every site is in the training folds, and a learner can tell them apart."""
        taught = {key for key, entry in self.entries.items() if entry.method.estimated}
        for labels, scores in self.found.estimates.items():
            if taught & {labels.model, labels.reference}:
                for name in [name for name in scores if name.endswith("_new_site")]:
                    scores[name] = Estimate(scores[name].estimate)

    def _by_fold(self, prediction: Prediction) -> Scores:
        """The spread between folds, and for a binary outcome Hosmer and Lemeshow's test in each."""
        assert prediction.folds is not None
        parts = [p for p in fold_parts(prediction, prediction.folds) if not np.isnan(p.risk).any()]
        areas = [area_under_curve(part.ranking).estimate for part in parts]
        if len(areas) < 2:
            return {}
        scores = {"auc_fold_sd": Estimate(float(np.std(areas, ddof=1)))}
        if self.outcome.traits == {"binary"} and "gnd" in self.plan.scoring.measures:
            tests = [hosmer_lemeshow(part, self.scenario.groups).adjusted for part in parts]
            values = [test.statistic for test in tests]
            spread = float(np.std(values, ddof=1))
            scores["hl_fold_chi2"] = Estimate(float(np.mean(values)), spread / len(values) ** 0.5)
            scores["hl_fold_chi2_sd"] = Estimate(spread)
            scores["hl_fold_p"] = Estimate(float(np.mean([test.pvalue for test in tests])))
        return scores

    @property
    def pairs(self) -> list[tuple[Entry, Entry]]:
        """The reference, then the method compared with it."""
        return list(combinations(self.finalists, 2))

    @cached_property
    def rows(self) -> list[Row]:
        """Of results.csv."""
        rows = []
        for row in self.found.rows():
            if old := self.entries.get(row["reference"]):
                row |= {"reference": old.model, "reference_predictors": old.predictors}
            rows.append(row | self.entries[row["model"]].labels)
        for key, entry in self.entries.items():
            lost = sum(self.found.lost_folds.get(key, {}).values())
            rows.append(entry.labels | {"measure": "failures", "estimate": lost})
        return [{"evaluation": "cross_validated", **row} for row in rows]

    def reclassification(self) -> Iterator[Row]:
        """Who moves to a lower or a higher category, and the net gain."""
        outcome = next(iter(self.held_out.values())).outcome
        for reference, entry in self.pairs:
            moved = moving.moves(self.held_out[entry], self.held_out[reference], self.found.cuts)
            row: Row = {"reference": reference.model, "model": entry.model}
            for group, weights in (
                ("events", outcome.case_weights),
                ("nonevents", outcome.control_weights),
            ):
                for way, who in (("lower", moved < 0), ("higher", moved > 0)):
                    row[f"{group}_{way}"] = np.count_nonzero(weights[who])
                    row[f"{group}_{way}_share"] = weights[who].sum() / weights.sum()
            # Its limits come from the evaluation, which allows for the fitting.
            alone = Estimate(moving.nri(outcome, moved).total.estimate)
            gain = asdict(self.found.of(entry.key, ALL, reference.key).get("nri_category", alone))
            yield row | {"nri": gain.pop("estimate")} | gain

    def treated_alone(self) -> Iterator[Row]:
        """Those whom one method of a pair would treat and the other would not."""
        for pair in self.pairs:
            old, new = (self.held_out[entry] for entry in pair)
            cells = moving.cross_classification(new, old, (self.found.threshold,))
            for cell, (by, other) in ((cells[1], pair[::-1]), (cells[2], pair)):
                who, risk = {"treated_by": by.model, "not_by": other.model}, cell.observed
                observed = {"observed": risk.estimate, "lower": risk.lower, "upper": risk.upper}
                yield who | {"n": cell.n, "events": cell.events} | observed

    def profiles(self) -> Iterator[Row]:
        """Risk against each predictor of the first set, from fits to the whole cohort."""
        cohort, (first, terms) = self.plan.cohort, next(iter(self.scenario.terms.items()))
        names = list(dict.fromkeys(name for term in terms for name in term.names))[:MOST_PROFILES]
        horizon = self.scenario.horizon
        typical = {name: _typical(column) for name, column in cohort.columns.items()}
        for entry in self.held_out:
            if entry.predictors in (OWN, first):
                try:
                    rng = self.plan.people.random("profiles")
                    taught = Training(cohort, horizon, seed=rng, censoring=self.scenario.censoring)
                    model = model_from(entry.method, taught)
                except EstimationError:
                    continue
                for name in names:
                    values = _span(cohort.columns[name], cohort.person)
                    people: Columns = {
                        other: column[np.zeros(len(values), np.int64)]
                        for other, column in typical.items()
                    }
                    try:
                        risks = model.risk(with_values(people, name, values), horizon)
                    except UserCodeError:  # it may need every level, which these few people lack
                        continue
                    for (x, level), risk in zip(_labelled(values), risks, strict=True):
                        place = {"predictor": name, "x": x, "level": level}
                        yield {"model": entry.model, **place, "risk": risk}


def _few(column: Floats) -> bool:
    return len(np.unique(column)) < 10


def _typical(column: Column) -> Column:
    """One person's value: the mean, or else the commonest of a few."""
    column = column[~is_missing(column)]
    if isinstance(column, Factor):
        return Factor(ints([np.bincount(column.codes).argmax()]), column.levels)
    values, counts = np.unique(column, return_counts=True)
    return floats([values[counts.argmax()] if _few(column) else column.mean()])


def _span(column: Column, person: Ints | None) -> Column:
    column = column[known := ~is_missing(column)]
    if isinstance(column, Factor):
        return Factor(np.unique(column.codes), column.levels)
    if _few(column):
        return np.unique(column)
    low, high = inner_range(column, 0.025, among(person, known))
    return floats(np.linspace(low, high, _POINTS))


def _labelled(values: Column) -> list[tuple[float, str]]:
    if isinstance(values, Factor):
        return [(place, values.levels[code]) for place, code in enumerate(values.codes)]
    return [(value, "" if len(values) == _POINTS else f"{value:g}") for value in values.tolist()]
