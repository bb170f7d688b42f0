"""Every measure of every model, and of every pair, in the whole cohort and in parts of it."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from recalsim.arrays import Columns, Ints
from recalsim.cohorts import Cohort
from recalsim.columns.disclosure import SMALLEST, people_among
from recalsim.errors import EstimationError, InputError
from recalsim.evaluation.evaluation import ALL, EVERY, Evaluation, Labels
from recalsim.evaluation.folds import across_folds, alike, allow_for_training, fold_means
from recalsim.evaluation.groups import cell_rows, group_rows
from recalsim.evaluation.pooling import SITE_PARTS, pool_scores, pooled_label
from recalsim.evaluation.predictions import conditioned, together
from recalsim.evaluation.subgroups import Division, divisions, site_division
from recalsim.expressions import Expression
from recalsim.metrics import Estimate, Measure, Options, Prediction, Quantity
from recalsim.metrics.quantities import Scores
from recalsim.metrics.reclassification import cross_classification
from recalsim.simulation.experiment import PARTS

Predictions = Mapping[str, Prediction]
Causes = dict[str, str]
Each = Callable[..., Iterable[Any]]
_MOST_THREADS = 4  # each holds a subgroup's working arrays


@dataclass(frozen=True, eq=False)
class Scoring:
    """What to work out."""

    horizon: float | None
    measures: Mapping[str, Measure]
    options: Options
    pairs: Sequence[tuple[str, str]] = ()
    """Each model that is compared, then its reference."""
    subgroups: Sequence[Sequence[Expression]] = ()
    sites: str | None = None
    at_sites: Mapping[str, Measure] = field(default_factory=dict)
    tables: bool = False
    """Whether to keep the tables by group of risk."""
    threads: int = 1
    errors: Collection[str] = ()
    """The measures whose standard errors and limits a replicate works out and records."""

    @property
    def quantities(self) -> dict[str, Quantity]:
        """A user's measure shows its own only once it has been called."""
        each = [*self.measures.values(), *self.at_sites.values()]
        return {name: q for m in each for name, q in {**m.outputs, **m.comparisons}.items()}

    @property
    def by_site(self) -> dict[str, Quantity]:
        each, paired = self.at_sites.values(), bool(self.pairs)
        changes = {n: q for m in each for n, q in m.comparisons.items() if q.role == "difference"}
        return {n: q for m in each for n, q in m.outputs.items()} | (changes if paired else {})

    @property
    def compared(self) -> set[str]:
        """The names of whatever belongs to a pair of models."""
        each = [*self.measures.values(), *self.at_sites.values()]
        endings = ["", *(f"_{part}" for part in SITE_PARTS)]
        return {name + end for measure in each for name in measure.comparisons for end in endings}

    def names(self) -> list[str]:
        """All that a replicate records."""
        each, options = self.measures.values(), self.options
        names = ["n", "events", *(name for measure in each for name in measure.outputs)]
        for measure in each if self.pairs else ():
            tested = options.intervals or not measure.subtracts
            names += [name for name, q in measure.comparisons.items() if tested or q.role != "p"]
        for name, q in self.by_site.items():
            names += [name, *(f"{name}_{part}" for part in SITE_PARTS if q.by_site)]
        errors = (self.measures[key] for key in self.errors)
        names += [f"{name}_{part}" for name in self.estimands(errors, se=True) for part in PARTS]
        idle = () if options.threshold else ("misclassified", "net_benefit_lost")
        return [name for name in dict.fromkeys(names) if name not in idle]

    def estimands(self, measures: Iterable[Measure], *, se: bool = False) -> list[str]:
        """The numbers of these measures that have a true value; with `se`, and a standard error."""
        found: dict[str, Quantity] = {}
        for measure in (one for one in measures if "truth" not in one.needs):
            limited = measure.compare and (self.options.intervals or not measure.subtracts)
            found |= measure.outputs
            found |= measure.comparisons if self.pairs and (limited or not se) else {}
        kept = (q.listed and q.role != "p" and (q.has_se or not se) for q in found.values())
        return list(compress(found, kept))

    def divide(self, columns: Columns) -> tuple[list[Division], Division | None]:
        sites = site_division(self.sites, columns) if self.sites else None
        return divisions(self.subgroups, columns), sites

    def subgroup_labels(self, columns: Columns) -> list[str]:
        """All that these people would give. Dividing them also checks the settings."""
        parts, sites = self.divide(columns)
        if sites and len(sites.labels) < 2:
            raise InputError("everyone is at the same site.", "Leave this out.", key=("sites",))
        labels = [ALL, *(label for division in parts for label in division.labels)]
        return list(dict.fromkeys(labels + ([*sites.labels, pooled_label(sites)] if sites else [])))

    def pool(self, several: Sequence[Scores]) -> Scores:
        """Over imputations."""
        return pool_scores(several, self.quantities)

    def score(
        self,
        predictions: Predictions,
        cohort: Cohort,
        subgroups: Sequence[Division] = (),
        sites: Division | None = None,
    ) -> Evaluation:
        predictions = conditioned(predictions, self.options.censoring or cohort.censoring)
        parts = {label: (self, rows) for division in subgroups for label, rows in division}
        if sites:
            options = replace(self.options, intervals=True)  # sites are weighted by precision
            at_sites = Scoring(self.horizon, self.at_sites, options, self.pairs)
            parts = {label: (at_sites, rows) for label, rows in sites} | parts
        if not parts and self.threads == 1:
            found = self._whole(predictions, cohort)
            found.predictions = predictions
            return found

        def part(label: str) -> Evaluation:
            scoring, rows = parts[label]
            return scoring._part(predictions, cohort, label, rows)

        # The kernels and numpy release the interpreter, so threads do run side by side.
        with ThreadPoolExecutor(min(self.threads, _MOST_THREADS)) as threads:
            each: Each = threads.map if self.threads > 1 else map
            found = self._whole(predictions, cohort, each=each)
            order = [label for one in (*subgroups, sites) if one for label in one.labels]
            for one in each(part, dict.fromkeys(order)):
                found.extend(one)
        found.predictions = predictions
        return found

    def _whole(
        self,
        predictions: Predictions,
        cohort: Cohort,
        subgroup: str = ALL,
        rows: Ints | None = None,
        each: Each = map,
    ) -> Evaluation:
        """`predictions` are those of `rows` of the cohort, or of all of it."""
        found = Evaluation(self.options)
        for name, scored in zip(predictions, each(self.of_one, predictions.values()), strict=True):
            found.add(Labels(name, None, subgroup), *scored)
        for name, reference in self.pairs:
            new, old = predictions.get(name), predictions.get(reference)
            if new and old and _complete(new) is new and _complete(old) is old:
                both = found.of(name, subgroup), found.of(reference, subgroup)
                if (new.oracle or old.oracle) and new.outcome is not old.outcome:
                    new, old = together(new, old)
                    both = self.of_one(new)[0], self.of_one(old)[0]
                found.add(
                    Labels(name, reference, subgroup), *self._of_pair(*alike(new, old), *both)
                )
        if self.options.intervals and any(one.refits is not None for one in predictions.values()):
            measures = {k: m for k, m in self.measures.items() if m.compare or m.folds != "pooled"}
            points = Scoring(
                self.horizon, measures, replace(self.options, intervals=False), self.pairs
            )
            allow_for_training(
                found, predictions, lambda parts: points._whole(parts, cohort), self.quantities
            )
        for labels in found.estimates if self.tables else ():
            self._tabulate(found, labels, predictions)
        return found

    def _part(self, predictions: Predictions, cohort: Cohort, label: str, rows: Ints) -> Evaluation:
        everyone = next(iter(predictions.values())).outcome
        enough = people_among(rows, everyone.person) >= SMALLEST
        try:
            if not enough:
                raise EstimationError(f"there are fewer than {SMALLEST} people.")
            outcomes = {o: o.take(rows) for o in {p.outcome for p in predictions.values()}}
        except EstimationError as error:
            found = Evaluation(self.options)
            for name, prediction in predictions.items():
                scores = _counts(len(rows), int(everyone.cases[rows].sum()))
                if "oe" in self.measures and enough and not prediction.bare:
                    mean = np.average(prediction.risk[rows], weights=everyone.weights[rows])
                    scores["mean_expected"] = Estimate(mean)
                found.add(Labels(name, None, label), scores, {EVERY: error.cause})
            return found
        own = {name: one.take(rows, outcomes[one.outcome]) for name, one in predictions.items()}
        for prediction in own.values():
            prediction.subgroup = len(rows) < everyone.n
        return self._whole(own, cohort, label, rows)

    @cached_property
    def _with_errors(self) -> Options:
        return replace(self.options, intervals=True)

    def of_one(self, prediction: Prediction) -> tuple[Scores, Causes]:
        """One measure's failure does not stop the others."""
        try:
            prediction = _complete(prediction)
        except EstimationError as error:
            return {}, {EVERY: error.cause}
        outcome, pooled = prediction.outcome, prediction.folds is None
        scores, causes = _counts(outcome.n, outcome.events), {}
        for key, measure in self.measures.items():
            if measure.score and _suits(measure, prediction):
                options = self._with_errors if key in self.errors else self.options
                try:
                    measure.require_followed(prediction.outcome)
                    if pooled:
                        scores |= measure.score(prediction, options)
                    else:
                        scores |= across_folds(measure, prediction, options)
                except EstimationError as error:
                    causes[key] = error.cause
        return scores, causes

    def _of_pair(
        self, new: Prediction, old: Prediction, ours: Scores, theirs: Scores
    ) -> tuple[Scores, Causes]:
        scores, causes, options = Scores(), {}, self.options
        folds = old.folds if new.folds is None else new.folds
        for key, measure in self.measures.items():
            plain = {
                name: ours[q.of].estimate - theirs[q.of].estimate
                for name, q in measure.comparisons.items()
                if q.role == "difference" and q.of in ours and q.of in theirs
            }
            if not (compare := measure.compare) or (measure.subtracts and not options.intervals):
                scores |= {name: Estimate(value) for name, value in plain.items()}
            elif _suits(measure, new) and _suits(measure, old):
                try:
                    measure.require_followed(new.outcome)
                    if folds is None or measure.folds == "pooled":
                        scores |= compare(new, old, options)
                        continue
                    within = fold_means(
                        lambda a, b: compare(a, b, options), [new, old], folds, measure.comparisons
                    )
                    for name, value in within.items():
                        scores[name] = value.moved(plain.get(name, value.estimate) - value.estimate)
                except EstimationError as error:
                    causes[key] = error.cause
        return scores, causes

    def _tabulate(self, found: Evaluation, labels: Labels, predictions: Predictions) -> None:
        options, scores = self.options, found.estimates[labels]
        prediction = predictions[labels.model]
        if prediction.bare:
            return
        if (benefit := scores.get("net_benefit")) and math.isnan(benefit.estimate):
            found.failures[labels, "net_benefit"] = (
                "nobody at high risk is followed to the horizon."
            )
        if labels.reference and "nri_category" in scores:
            cuts = options.cuts_in(prediction.outcome)
            cells = cross_classification(prediction, predictions[labels.reference], cuts)
            up = sum(cell.n for cell in cells if cell.new > cell.old)
            down = sum(cell.n for cell in cells if cell.new < cell.old)
            moves = {"reclassified": up + down, "reclassified_up": up, "reclassified_down": down}
            scores |= {name: Estimate(count) for name, count in moves.items()}
            found.tables.setdefault("cells", []).extend(cell_rows(labels, cells, cuts))
        elif not labels.reference and {"gnd", "ici", "hosmer_lemeshow"} & self.measures.keys():
            groups = prediction.table(options.groups, options.min_events)
            if "gnd_p" in scores:
                found.tables.setdefault("tested", []).extend(group_rows(labels, groups))
            if any(group.merged for group in groups):
                groups = prediction.table(options.groups, 0)
            found.tables.setdefault("deciles", []).extend(group_rows(labels, groups))


def _suits(measure: Measure, prediction: Prediction) -> bool:
    lacks = measure.needs_risks and prediction.bare
    return prediction.outcome.traits <= measure.supports and not lacks


def _complete(prediction: Prediction) -> Prediction:
    """Without the folds that gave no model."""
    if prediction.folds is None or (scored := ~np.isnan(prediction.risk)).all():
        return prediction
    return prediction.take(scored, prediction.outcome.take(scored))


def _counts(n: int, events: int) -> Scores:
    return {"n": Estimate(n), "events": Estimate(events)}
