"""Calibration, ROC and decision figures, each followed by the table that it is drawn from."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from recalsim.evaluation import ALL, Evaluation, curves
from recalsim.exhibits.measures import BARS, LIMITS, measures_in_columns, risk_text, section
from recalsim.exhibits.models import TIES
from recalsim.fitting.partial import coarse
from recalsim.report import Exhibits, Figure, Table, drawing, figures, with_table
from recalsim.report.content import MOST_BANDS

_MOST_PANELS = 6
_CALIBRATION = "Observed against predicted risk"
_OBSERVED = {
    "censored": "Observed risk is the Kaplan-Meier estimate at the horizon, with log-log limits.",
    "competing": "Observed risk is the Aalen-Johansen estimate at the horizon, with log-log "
    "limits. People with a competing event count as not having the event.",
    "binary": "Observed risk is the share of people with the event.",
}
REGRESSION = {
    "pseudo": "The calibration intercept, slope and their test come from least squares on "
    "jackknife pseudo-observations, with a log(−log) link and sandwich standard errors.",
    "censored": "The calibration slope and the smooth curve come from Cox models of "
    "log(−log(1 − risk)), with follow-up censored at the horizon. The intercept comes from a "
    "binomial regression at the horizon, weighted for censoring.",
    "competing": "The calibration intercept, slope and smooth curve come from binomial regressions "
    "at the horizon on log(−log(1 − risk)), weighted for censoring, with sandwich standard errors.",
    "binary": "The calibration intercept, slope and smooth curve come from logistic regressions on "
    "the log odds of the risk. The intercept holds the slope at 1.",
}


def calibration_methods(found: Evaluation, measures: Collection[str], slope: str) -> Iterator[str]:
    """How observed risk, the slope and the curve were estimated."""
    if not (outcomes := [prediction.outcome for prediction in found.predictions.values()]):
        return
    kind, conditional = outcomes[0].kind, any(outcome.conditional for outcome in outcomes)
    yield _OBSERVED[kind] + " It is averaged over strata of the predictions." * conditional
    if slope == "pseudo":
        yield REGRESSION["pseudo"]
    elif {"slope", "intercept", "ici"} & {*measures}:
        yield REGRESSION[kind]
        time, cases, weights = outcomes[0].time, outcomes[0].cases, outcomes[0].sampling_weights
        if time is not None and kind == "censored" and coarse(time, cases, weights):
            yield f"So many events share a time that they take {TIES['grouped']}."


def pooling_methods(imputations: int) -> Iterator[str]:
    if imputations > 1:
        yield (
            f"Estimates are pooled over {imputations} imputations by Rubin’s rules, and "
            "calibration tests by their signed parts or the D2 rule. Figures and tables by group "
            "use the first."
        )


@dataclass(frozen=True)
class Curves:
    found: Evaluation
    measures: Collection[str]
    where: str = ""
    """It ends each title, and says whose risks these are."""

    @cached_property
    def _top(self) -> float:
        return curves.top_risk(self.found)

    @cached_property
    def _spread(self) -> pd.DataFrame:
        return curves.risk_distribution(self.found, self._top)

    @cached_property
    def _groups(self) -> pd.DataFrame:
        rows = self.found.tables.get("deciles", ())
        return pd.DataFrame([row for row in rows if row["model"] in self.found.predictions])

    @cached_property
    def _accuracy(self) -> pd.DataFrame:
        wanted = "threshold" in self.measures
        return curves.threshold_accuracy(self.found) if wanted else pd.DataFrame()

    def _pair(
        self, name: str, title: str, data: pd.DataFrame, draw: Callable[[], Any], note: str = ""
    ) -> Exhibits:
        if len(data):
            yield from with_table(Figure(name, title + self.where, draw, note.strip()), data)

    def calibration(self) -> Exhibits:
        """Without the table of groups, which each study places itself."""
        if (groups := self._groups).empty:
            return
        note = f"Points are groups by risk. {BARS} The dashed line is perfect calibration."
        smooth = curves.calibration_curves(self.found) if "ici" in self.measures else pd.DataFrame()
        if len(smooth):
            note += " The smooth curve has a pointwise 95% band."
            yield Table("calibration_curve", "The smooth calibration curve", smooth, appendix=True)
        overall = groups[groups["subgroup"] == ALL]
        draw = drawing(lambda: figures.calibration.by_decile, overall, smooth, self._spread)
        note += " The grey strip is the spread of predicted risks."
        yield Figure("calibration", _CALIBRATION + self.where, draw, note)
        for division in self.found.divisions[:1]:
            within = groups[groups["subgroup"].isin(division.labels)]
            if 0 < within["subgroup"].nunique() <= _MOST_PANELS:
                draw = drawing(lambda: figures.calibration.against_predicted, within, "subgroup")
                yield Figure("calibration_by_subgroup", f"{_CALIBRATION}, by subgroup", draw, BARS)

    def groups(self) -> Exhibits:
        if len(self._groups):
            yield Table("calibration", _CALIBRATION + self.where, self._groups, appendix=True)

    def roc(
        self, ranked: Evaluation | None = None, legend: dict[str, str] | None = None
    ) -> Exhibits:
        """`ranked` may also have models that give no risks. `legend` renames them in the figure."""
        if "auc" in self.measures:
            roc = curves.roc_curves(ranked or self.found)
            note = "Points mark the cuts between risk categories." if len(self._accuracy) else ""
            named = roc.replace({"model": legend}) if legend else roc
            draw = drawing(lambda: figures.decisions.roc, named, self._accuracy)
            yield from self._pair("roc", "ROC curves", roc, draw, note)

    def risk_distribution(self) -> Exhibits:
        draw = drawing(lambda: figures.distributions.by_outcome, self._spread, self.found.threshold)
        note = f"Risks above {risk_text(self._top)} are not shown." if self._top < 1 else ""
        title = "Predicted risks of people with and without the event"
        return self._pair("risk_distribution", title, self._spread, draw, note)

    def decision_curves(self) -> Exhibits:
        if "net_benefit" in self.measures:
            benefit = curves.decision_curves(self.found, self._top)
            note = "At each threshold, the highest line is the best policy."
            note += " Bands are pointwise 95%." * (len(self.found.predictions) <= MOST_BANDS)
            draw = drawing(lambda: figures.decisions.decision_curve, benefit)
            yield from self._pair("decision_curve", "Decision curves", benefit, draw, note)

    def at_threshold(self, population: float | None = None) -> Exhibits:
        if "threshold" not in self.measures:
            return
        shares = curves.how_often(self.found, self._top, population)
        outcome = next(iter(self.found.predictions.values())).outcome
        people = population or outcome.n
        whose = f"a population of {people:,.0f}" if population or outcome.weighted else "the cohort"
        draw = drawing(
            lambda: figures.decisions.how_often, shares, self.found.threshold, people, whose
        )
        note = "The population is taken to be like the cohort." if population else ""
        yield from self._pair(
            "how_often_that_high", "How often risk is that high", shares, draw, note
        )
        note = f"{LIMITS} The file also has the two-by-two counts, weighted for censoring."
        yield Table(
            "threshold_accuracy", "Accuracy at each cut", self._accuracy, note, _accuracy, True
        )


def _accuracy(data: pd.DataFrame) -> pd.DataFrame:
    keys, cuts = {"model": "Model", "threshold": "Threshold"}, data["threshold"].map(risk_text)
    return measures_in_columns(keys, section("decisions"), data.assign(threshold=cuts))
