"""Every measure of every model, in the whole cohort and in parts of it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from recalsim.arrays import Ints
from recalsim.errors import EstimationError
from recalsim.metrics import MEASURES, Estimate, Options, Prediction
from recalsim.metrics.groups import GroupRow
from recalsim.metrics.reclassification import cross_classification

ALL = "all"
SMALLEST = 5  # the mean risk of fewer people would come close to telling their own


class Labels(NamedTuple):
    model: str
    reference: str | None
    subgroup: str


@dataclass
class Scores:
    """Estimates, the reasons for those that are lacking, and the rows of tables by group."""

    estimates: dict[Labels, dict[str, Estimate]] = field(default_factory=dict)
    failures: dict[tuple[Labels, str], str] = field(default_factory=dict)
    tenths: list[dict[str, Any]] = field(default_factory=list)
    tested_groups: list[dict[str, Any]] = field(default_factory=list)
    cells: list[dict[str, Any]] = field(default_factory=list)

    def add(self, labels: Labels, estimates: Mapping[str, Estimate]) -> None:
        self.estimates.setdefault(labels, {}).update(estimates)

    def extend(self, other: "Scores") -> None:
        for labels, estimates in other.estimates.items():
            self.add(labels, estimates)
        self.failures |= other.failures
        self.tenths += other.tenths
        self.tested_groups += other.tested_groups
        self.cells += other.cells

    @contextmanager
    def attempting(self, labels: Labels, measure: str) -> Iterator[None]:
        try:
            yield
        except EstimationError as error:
            self.failures[labels, measure] = error.cause


def limits(name: str, value: Estimate) -> dict[str, float]:
    return {name: value.estimate, "se": value.se, "lower": value.lower, "upper": value.upper}


@dataclass(frozen=True)
class Scorer:
    measures: Sequence[str]
    options: Options
    details: bool = True
    """False leaves out comparisons and tables by group."""

    def whole(
        self,
        predictions: Mapping[str, Prediction],
        subgroup: str,
        each: Callable[..., Iterable[Scores]] = map,
    ) -> Scores:
        """`each` maps over the models, and may do so on threads."""
        scores, labels = Scores(), [Labels(name, None, subgroup) for name in predictions]
        for one in each(self._score, labels, predictions.values()):
            scores.extend(one)
        (reference, old), *others = predictions.items()
        for name, new in others if self.details else ():
            self._compare(scores, Labels(name, reference, subgroup), new, old)
        return scores

    def part(self, predictions: Mapping[str, Prediction], subgroup: str, rows: Ints) -> Scores:
        everyone = next(iter(predictions.values())).outcome
        try:
            if len(rows) < SMALLEST:
                raise EstimationError(f"there are fewer than {SMALLEST} people.")
            outcome = everyone.take(rows)
        except EstimationError as error:
            scores = Scores()
            for name, prediction in predictions.items():
                labels = Labels(name, None, subgroup)
                scores.add(labels, _counts(len(rows), int(everyone.cases[rows].sum())))
                if "oe" in self.measures and len(rows) >= SMALLEST:
                    scores.add(labels, {"mean_expected": Estimate(prediction.risk[rows].mean())})
                scores.failures[labels, "every measure"] = error.cause
            return scores
        return self.whole(
            {name: p.take(rows, outcome) for name, p in predictions.items()}, subgroup
        )

    def _score(self, labels: Labels, prediction: Prediction) -> Scores:
        scores = Scores()
        scores.add(labels, _counts(prediction.outcome.n, prediction.outcome.events))
        for name in self.measures:
            if score := MEASURES[name].score:
                with scores.attempting(labels, name):
                    scores.add(labels, score(prediction, self.options))
        if (benefit := scores.estimates[labels].get("net_benefit")) and np.isnan(benefit.estimate):
            scores.failures[labels, "net_benefit"] = (
                "nobody at high risk is followed to the horizon."
            )
        if self.details and {"gnd", "ici", "hosmer_lemeshow"}.intersection(self.measures):
            groups = prediction.table(self.options.groups, self.options.min_events)
            if "gnd_p" in scores.estimates[labels]:
                scores.tested_groups += _group_rows(labels, groups)
            if any(group.merged for group in groups):
                groups = prediction.table(self.options.groups, 0)
            scores.tenths += _group_rows(labels, groups)
        return scores

    def _compare(self, scores: Scores, labels: Labels, new: Prediction, old: Prediction) -> None:
        for name in self.measures:
            if compare := MEASURES[name].compare:
                with scores.attempting(labels, name):
                    scores.add(labels, compare(new, old, self.options))
        if "nri" in self.measures:
            with scores.attempting(labels, "nri"):
                self._cross_classify(scores, labels, new, old)

    def _cross_classify(
        self, scores: Scores, labels: Labels, new: Prediction, old: Prediction
    ) -> None:
        cuts = self.options.risk_categories
        cells, names = cross_classification(new, old, cuts), category_names(cuts)
        up = sum(cell.n for cell in cells if cell.new > cell.old)
        down = sum(cell.n for cell in cells if cell.new < cell.old)
        moves = {"reclassified": up + down, "reclassified_up": up, "reclassified_down": down}
        scores.add(labels, {name: Estimate(count) for name, count in moves.items()})
        scores.cells += [
            labels._asdict()
            | {"reference_category": names[cell.old], "model_category": names[cell.new]}
            | {"n": cell.n, "events": cell.events}
            | {"reference_risk": cell.mean_old_risk if cell.n >= SMALLEST else np.nan}
            | {"model_risk": cell.mean_new_risk if cell.n >= SMALLEST else np.nan}
            | limits("observed", cell.observed)
            for cell in cells
        ]


def _group_rows(labels: Labels, groups: Sequence[GroupRow]) -> list[dict[str, Any]]:
    if labels.subgroup != ALL and min(group.n for group in groups) < SMALLEST:
        return []
    rows = []
    for group in groups:
        observed = group.observed if group.followed else Estimate(np.nan)
        rows.append(
            {"model": labels.model, "subgroup": labels.subgroup}
            | {"group": f"{group.first} to {group.last}" if group.merged else str(group.first)}
            | {"n": group.n, "events": group.events, "predicted": group.mean_risk}
            | limits("observed", observed)
            | {"predicted_over_observed": group.mean_risk / (observed.estimate or np.nan)}
        )
    return rows


def _counts(n: int, events: int) -> dict[str, Estimate]:
    return {"n": Estimate(n), "events": Estimate(events)}


def category_names(cuts: Sequence[float]) -> list[str]:
    texts = [f"{100 * cut:.6g}%" for cut in cuts]
    between = [f"{low} to <{high}" for low, high in pairwise(texts)]
    return [f"<{texts[0]}", *between, f"≥{texts[-1]}"]
