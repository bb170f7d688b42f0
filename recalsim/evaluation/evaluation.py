"""What an evaluation found."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from recalsim.errors import EstimationError
from recalsim.evaluation.subgroups import Division
from recalsim.metrics import Options, Prediction
from recalsim.metrics.quantities import Scores
from recalsim.simulation import Record

ALL = "all"
EVERY = "every measure"
Row = dict[str, Any]


class Labels(NamedTuple):
    model: str
    reference: str | None = None
    subgroup: str = ALL


@dataclass
class Evaluation:
    """Estimates, and the reasons for those that are lacking.

    `predictions` and the tables by group are those of the first imputation and repeat.
    """

    options: Options
    estimates: dict[Labels, Scores] = field(default_factory=dict)
    failures: dict[tuple[Labels, str], str] = field(default_factory=dict)
    unfitted: dict[str, EstimationError] = field(default_factory=dict)
    lost_folds: dict[str, Counter[str]] = field(default_factory=dict)
    """For a model, how many folds each cause stopped."""
    mcse: dict[tuple[Labels, str], float] = field(default_factory=dict)
    """Of a mean over the repeats of a cross-validation."""
    predictions: Mapping[str, Prediction] = field(default_factory=dict)
    tables: dict[str, list[Row]] = field(default_factory=dict)
    divisions: Sequence[Division] = ()
    sites: Division | None = None

    def add(self, labels: Labels, scores: Scores, causes: Mapping[str, str] = {}) -> None:
        if labels in self.estimates:
            self.estimates[labels] |= scores
        else:
            self.estimates[labels] = scores
        for measure, cause in causes.items():
            self.failures[labels, measure] = cause

    def extend(self, other: "Evaluation") -> None:
        self.estimates |= other.estimates
        self.failures |= other.failures
        for name, rows in other.tables.items():
            self.tables.setdefault(name, []).extend(rows)

    def of(self, model: str, subgroup: str = ALL, reference: str | None = None) -> Scores:
        return self.estimates.get(Labels(model, reference, subgroup), {})

    @property
    def threshold(self) -> float:
        return self.options.threshold or next(iter(self.predictions.values())).outcome.risk.estimate

    @property
    def cuts(self) -> tuple[float, ...]:
        return self.options.risk_categories or (self.threshold,)

    def rows(self) -> Iterator[Row]:
        """Those of results.csv."""
        for labels, scores in self.estimates.items():
            for name, value in scores.items():
                error = {"mcse": self.mcse[labels, name]} if (labels, name) in self.mcse else {}
                yield labels._asdict() | {"measure": name} | asdict(value) | error

    def record(self, record: Record, places: Mapping[Labels, Sequence[int]]) -> None:
        """As a replicate. `places` are the rows that each set of labels fills."""
        for labels, scores in self.estimates.items():
            if rows := places.get(labels):
                record.put(rows, scores)
        for (labels, measure), cause in self.failures.items():
            record.fail(places.get(labels, ()), f"{measure}: {cause}")
        for labels, rows in places.items() if self.unfitted or self.lost_folds else ():
            if labels.model in self.unfitted:
                record.fail(rows, self.unfitted[labels.model].cause)
            for cause in self.lost_folds.get(labels.model, ()):
                record.fail(rows, f"in a fold: {cause}")
