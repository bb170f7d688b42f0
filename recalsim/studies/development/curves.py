"""Calibration, ROC and decision figures, as a validation draws them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from recalsim.metrics import Options, Prediction
from recalsim.report import Figure, Table
from recalsim.report.figures import drawing
from recalsim.studies import curves
from recalsim.studies.layouts import accuracy_table
from recalsim.studies.scorer import Scorer

Exhibits = Iterator[Table | Figure]


@dataclass(frozen=True)
class Curves:
    """`where` ends each title, and says whose risks these are."""

    predictions: Mapping[str, Prediction]
    threshold: float
    options: Options
    where: str

    @cached_property
    def _top(self) -> float:
        return curves.top_risk(self)

    def _pair(
        self, name: str, title: str, data: pd.DataFrame, figure: Sequence[object], note: str = ""
    ) -> Exhibits:
        """A figure, given by its module, function and further arguments, and its table."""
        if len(data):
            module, function, *arguments = figure
            draw = drawing(f"validation_{module}", str(function), data, *arguments)
            yield Figure(name, f"{title}, {self.where}", draw, note)
            yield Table(name, f"{title}, {self.where}", data, appendix=True)

    def calibration(self, *, smooth: bool) -> Exhibits:
        scorer = Scorer(["gnd"], self.options)
        each = (scorer.whole({name: p}, "all").tenths for name, p in self.predictions.items())
        groups = pd.DataFrame([row for rows in each for row in rows])
        curve = curves.calibration_curves(self) if smooth else pd.DataFrame()
        figure = "calibration", "by_tenth", curve, curves.risk_distribution(self, self._top)
        note = "Groups of equal size, with 95% limits. The grey strip is the spread of risks."
        return self._pair("calibration", "Observed against predicted risk", groups, figure, note)

    def roc(self) -> Exhibits:
        figure = "decisions", "roc", pd.DataFrame()
        return self._pair("roc", "ROC curves", curves.roc_curves(self), figure)

    def decision_curves(self) -> Exhibits:
        benefit = curves.decision_curves(self, self._top)
        note = "At each threshold, the highest line is the best policy."
        figure = "decisions", "decision_curve"
        return self._pair("decision_curve", "Decision curves", benefit, figure, note)

    def at_threshold(self) -> Exhibits:
        shares = curves.how_often(self, self._top)
        people = next(iter(self.predictions.values())).outcome.n
        figure = "decisions", "how_often", self.threshold, people, "the cohort"
        yield from self._pair("how_often_that_high", "How often risk is that high", shares, figure)
        yield accuracy_table(curves.threshold_accuracy(self))
