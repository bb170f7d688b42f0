"""The numbers of one validation."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recalsim.cohorts import Cohort
from recalsim.errors import InputError, under
from recalsim.expressions import Expression
from recalsim.metrics import MEASURES, Estimate, Options, Prediction
from recalsim.studies.scorer import ALL, Labels, Scorer, Scores, limits
from recalsim.studies.validation.combining import over_imputations, over_sites
from recalsim.studies.validation.inputs import Inputs
from recalsim.studies.validation.subgroups import MAX_SITES, Division, divide, divisions

FEWEST_AT_A_SITE = 10  # events: below this, weights follow chance and bias the pooled estimates
_MOST_THREADS = 4  # each holds a subgroup's working arrays


@dataclass
class Analysis:
    inputs: Inputs
    threads: int = 1

    @cached_property
    def measures(self) -> list[str]:
        kind, scenario = self.inputs.outcome.kind, self.inputs.scenario
        suitable = [name for name, measure in MEASURES.items() if kind in measure.kinds]
        chosen = scenario.chosen_measures(suitable)
        if len(scenario.models) == 1 and scenario.measures and "nri" in chosen:
            key = ("measures", scenario.measures.index("nri"))
            raise InputError("nri compares models, and there is only one.", "Add one.", key=key)
        return chosen

    @cached_property
    def options(self) -> Options:
        """The threshold is settled here, so that every subgroup has the same."""
        scenario = self.inputs.scenario
        threshold = scenario.threshold or max(scenario.risk_categories or [0.0])
        threshold = threshold or min(float(f"{self.inputs.outcome.observed.estimate:.2g}"), 0.99)
        return Options(
            scenario.groups,
            scenario.min_events,
            threshold=threshold,
            risk_categories=scenario.risk_categories or (threshold,),
            nri_method=scenario.nri_method,
            specificity=scenario.specificity,
        )

    @property
    def threshold(self) -> float:
        return self.options.threshold or 0.0

    @cached_property
    def divisions(self) -> list[Division]:
        """By recorded values, so that they are the same in every imputation."""
        inputs = self.inputs
        return divisions(inputs.scenario.subgroups, inputs.people.incomplete.columns, inputs.order)

    @cached_property
    def sites(self) -> Division | None:
        inputs = self.inputs
        if (name := inputs.scenario.sites) is None:
            return None
        with under("sites"):
            columns = inputs.people.incomplete.columns
            sites = divide([Expression.column(name)], columns, inputs.order, MAX_SITES)
            if len(sites.labels) < 2:
                raise InputError("everyone is at the same site.", "Leave this out.")
        return sites

    @cached_property
    def predictions(self) -> dict[str, Prediction]:
        """Of the first imputation, from which figures are drawn."""
        return self.inputs.predictions(self.inputs.people.cohort)

    @cached_property
    def scores(self) -> Scores:
        others = map(self.inputs.predictions, self.inputs.people.imputations[1:])
        return over_imputations([self._score(self.predictions), *map(self._score, others)])

    def _score(self, predictions: Mapping[str, Prediction]) -> Scores:
        scorer = Scorer(self.measures, self.options)
        parts = {label: (scorer, rows) for division in self.divisions for label, rows in division}
        ranking = "auc" if self.inputs.outcome.time is None else "concordance"
        at_sites = Scorer(["oe", "slope", ranking], self.options, details=False)
        for label, rows in self.sites or ():
            parts.setdefault(label, (at_sites, rows))

        def score(label: str) -> Scores:
            own, rows = parts[label]
            return own.part(predictions, label, rows)

        # The kernels and numpy release the interpreter, so threads do run side by side.
        with ThreadPoolExecutor(min(self.threads, _MOST_THREADS)) as threads:
            each: Callable[..., Iterable[Scores]] = threads.map if self.threads > 1 else map
            scores = scorer.whole(predictions, ALL, each)
            for part in each(score, parts):
                scores.extend(part)
        return scores

    @property
    def events_at_a_site(self) -> float:
        """The median."""
        assert self.sites is not None
        return float(np.median(np.bincount(self.sites.codes, self.inputs.outcome.cases)))

    @cached_property
    def pooled_sites(self) -> pd.DataFrame:
        """Asking for this adds the pooled estimates to `scores`."""
        if not (sites := self.sites) or self.events_at_a_site < FEWEST_AT_A_SITE:
            return pd.DataFrame()
        known = [label for label in sites.labels if label != f"{sites.name}: missing"]
        label = f"pooled over {sites.name}"
        models = self.inputs.scenario.models
        return pd.DataFrame(
            [row for m in models for row in over_sites(self.scores, m, known, label)]
        )

    def rows(self) -> Iterator[dict[str, Any]]:
        """Those of results.csv."""
        _ = self.pooled_sites
        for labels, estimates in self.scores.estimates.items():
            for name, value in estimates.items():
                yield labels._asdict() | {"measure": name} | limits("estimate", value)

    def of(
        self, model: str, subgroup: str = ALL, reference: str | None = None
    ) -> dict[str, Estimate]:
        return self.scores.estimates.get(Labels(model, reference, subgroup), {})

    @cached_property
    def sensitivity(self) -> pd.DataFrame:
        """Headline measures under each other value of a predictor that was assumed."""
        inputs, rows = self.inputs, list[dict[str, Any]]()
        for other in inputs.people.sensitivity(inputs.outcome.horizon):
            for name in inputs.scenario.models:
                if (model := inputs.model(name)) and other.column in model.inputs:
                    if not any(row["model"] == name for row in rows):
                        rows.append(self._headline(name, "as assumed", inputs.people.cohort))
                    rows.append(
                        self._headline(name, f"{other.column}: {other.label}", other.cohort)
                    )
        return pd.DataFrame(rows)

    def _headline(self, name: str, assumption: str, cohort: Cohort) -> dict[str, Any]:
        prediction = self.inputs.prediction(name, cohort)
        scorer = Scorer(["oe", "slope", "auc"], replace(self.options, intervals=False), False)
        (found,) = scorer.whole({name: prediction}, ALL).estimates.values()
        shown = ("mean_expected", "oe_ratio", "calibration_slope", "auc")
        return (
            {"model": name, "assumption": assumption}
            | {key: found[key].estimate for key in shown if key in found}
            | {"high_risk_share": float((prediction.risk >= self.threshold).mean())}
        )
