"""Which figures a validation has, each followed by the table that it is drawn from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from recalsim.report import Figure, Table
from recalsim.report.figures import drawing
from recalsim.studies import curves, names
from recalsim.studies.layouts import accuracy_table
from recalsim.studies.scorer import ALL
from recalsim.studies.validation import ages, tables
from recalsim.studies.validation.analysis import Analysis

Exhibits = Iterator[Table | Figure]
_MOST_PANELS = 6
_BARS = "Bars are 95% confidence limits."


def _source(name: str, title: str, data: pd.DataFrame) -> Table:
    return Table(name, title, data, appendix=True)


@dataclass
class Figures:
    analysis: Analysis
    rows: pd.DataFrame
    """The analysis's rows of results.csv."""

    @cached_property
    def _top(self) -> float:
        return curves.top_risk(self.analysis)

    @cached_property
    def _spread(self) -> pd.DataFrame:
        return curves.risk_distribution(self.analysis, self._top)

    @cached_property
    def _accuracy(self) -> pd.DataFrame:
        wanted = "threshold" in self.analysis.measures
        return curves.threshold_accuracy(self.analysis) if wanted else pd.DataFrame()

    def calibration(self) -> Exhibits:
        analysis = self.analysis
        if not (groups := pd.DataFrame(analysis.scores.tenths)).empty:
            smooth = pd.DataFrame()
            note = (
                f"Points are groups of equal size. {_BARS} The dashed line is perfect calibration."
            )
            if "ici" in analysis.measures and len(smooth := curves.calibration_curves(analysis)):
                note += " The smooth curve has a pointwise 95% band."
                yield _source("calibration_curve", "The smooth calibration curve", smooth)
            overall = groups[groups["subgroup"] == ALL]
            draw = drawing("validation_calibration", "by_tenth", overall, smooth, self._spread)
            note += " The grey strip is the spread of predicted risks."
            yield Figure("calibration", "Observed against predicted risk", draw, note)
            for division in analysis.divisions[:1]:
                within = groups[groups["subgroup"].isin(division.labels)]
                if 0 < within["subgroup"].nunique() <= _MOST_PANELS:
                    draw = drawing(
                        "validation_calibration", "against_predicted", within, "subgroup"
                    )
                    title = f"Observed against predicted risk, by {division.name}"
                    yield Figure("calibration_by_subgroup", title, draw, _BARS)
        if "oe" in analysis.measures:
            yield from self._by_age()

    def _by_age(self) -> Exhibits:
        if (bands := ages.by_age(self.analysis)).empty:
            return
        draw = drawing("validation_calibration", "against_predicted", bands, "panel", True)
        note = f"Each point is an age band, joined in order of age. {_BARS}"
        yield Figure(
            "calibration_by_age", "Observed against predicted risk, by age band", draw, note
        )
        note = (
            "Boxes hold the middle half of predicted risks, with the median in white; whiskers "
            "reach the 5th and 95th centiles. Observed risks have 95% confidence limits."
        )
        yield Figure(
            "risk_by_age",
            "Risk by age",
            drawing("validation_calibration", "risk_by_age", bands),
            note,
        )
        yield tables.by_age(bands)

    def discrimination(self) -> Exhibits:
        analysis = self.analysis
        if "auc" in analysis.measures:
            roc = curves.roc_curves(analysis)
            note = "Points mark the cuts between risk categories." if len(self._accuracy) else ""
            yield Figure(
                "roc",
                "ROC curves",
                drawing("validation_decisions", "roc", roc, self._accuracy),
                note,
            )
            yield _source("roc", "The ROC curves", roc)
        draw = drawing("validation_calibration", "by_outcome", self._spread, analysis.threshold)
        note = f"Risks above {names.risk_text(self._top)} are not shown."
        title = "Predicted risks of people with and without the event"
        yield Figure("risk_distribution", title, draw, note if self._top < 1 else "")
        yield _source("risk_distribution", "The spread of predicted risks", self._spread)

    def decisions(self) -> Exhibits:
        analysis, scenario = self.analysis, self.analysis.inputs.scenario
        if "net_benefit" in analysis.measures:
            benefit = curves.decision_curves(analysis, self._top)
            note = (
                "At each threshold, the highest line is the best policy. Bands are pointwise 95%."
            )
            draw = drawing("validation_decisions", "decision_curve", benefit)
            yield Figure("decision_curve", "Decision curves", draw, note)
            yield _source("decision_curve", "Net benefit at each threshold", benefit)
        if "threshold" in analysis.measures:
            shares = curves.how_often(analysis, self._top, scenario.population)
            people = scenario.population or analysis.inputs.outcome.n
            whose = f"a population of {people:,.0f}" if scenario.population else "the cohort"
            draw = drawing(
                "validation_decisions", "how_often", shares, analysis.threshold, people, whose
            )
            note = "The population is taken to be like the cohort." if scenario.population else ""
            yield Figure("how_often_that_high", "How often risk is that high", draw, note)
            yield _source("how_often_that_high", "People at or above each risk", shares)
            yield accuracy_table(self._accuracy)

    def subgroups(self) -> Exhibits:
        if divisions := self.analysis.divisions:
            sections = [[ALL], *(division.labels for division in divisions)]
            yield from self._forest(
                "subgroups", "Performance by subgroup", self.rows, sections, _BARS
            )

    def sites(self) -> Exhibits:
        if not (sites := self.analysis.sites):
            return
        pooled, new = f"pooled over {sites.name}", "at a new site"
        reach = self.rows[self.rows["measure"].str.endswith("_new_site")]
        reach = reach.assign(subgroup=new, measure=reach["measure"].str.removesuffix("_new_site"))
        note = f"{_BARS} The last row has the 95% prediction interval."
        rows, title = pd.concat([self.rows, reach]), f"Performance by {sites.name}"
        yield from self._forest("sites", title, rows, [sites.labels, [pooled, new]], note)

    def _forest(
        self,
        name: str,
        title: str,
        rows: pd.DataFrame,
        sections: Sequence[Sequence[str]],
        note: str,
    ) -> Exhibits:
        labels = [label for section in sections for label in section]
        rows = rows[rows["subgroup"].isin(labels) & rows["reference"].isna()]
        found = set(rows["measure"])
        ranking = "harrell_c" if "harrell_c" in found else "auc"
        titles = {
            m: names.label(m) for m in ("oe_ratio", "calibration_slope", ranking) if m in found
        }
        if titles:
            draw = drawing("validation_forest", "forest", rows, sections, titles)
            yield Figure(f"forest_{name}", title, draw, note)
