"""A development's cohort: read or drawn once, and described."""

from collections import Counter
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recalsim import words
from recalsim.cohorts import Cohort, CohortFile, Imputed
from recalsim.cohorts.imputation import Chained
from recalsim.cohorts.settings import Missing
from recalsim.errors import under
from recalsim.evaluation import ALL, Scoring
from recalsim.evaluation.evaluation import Row
from recalsim.evaluation.support import Offer, choose_measures
from recalsim.exhibits.cohorts import folded_tables, participants, untimed
from recalsim.methods.procedure import RESAMPLED_IMPUTATIONS
from recalsim.metrics import MEASURES, Outcome
from recalsim.report import Report
from recalsim.scenario.cohort_settings import single_imputation, stated_at
from recalsim.scenario.sources import load_people, unscreened
from recalsim.simulation import random_stream
from recalsim.studies.development.settings import Comparison, Score
from recalsim.studies.study import results_table
from recalsim.words import capital

_ACCURACY = ("concordance", "auc", "royston", "slope", "oe", "ici", "gnd", "brier")
OFFER = Offer((*_ACCURACY, "net_benefit", "idi", "nri"))
FILLS = 10
_LEAK = (
    "multiple imputation uses the outcome, which would leak into the predictors of those held out."
)


def _stream(scenario: Score | Comparison, key: str) -> list[Any]:
    """The same people give the same folds, whatever the format of their file."""
    source = getattr(scenario, key)
    if isinstance(source, CohortFile):
        return [key]
    return [key, source.stream(), stated_at([source], scenario.horizon)]


def generate(scenario: Score | Comparison) -> dict[str, Cohort]:
    cohorts = {}
    for key in ("cohort", "test"):
        if not isinstance(source := getattr(scenario, key, None), CohortFile | None):
            with under(key):
                drawn = unscreened(source, scenario.needs, scenario.horizon, scenario.candidates)
                rng = random_stream(scenario.seed, _stream(scenario, key))
                cohorts[key] = drawn.anew(rng).sample(rng)
    return cohorts


def as_new(scenario: Score | Comparison, people: Imputed, rng: np.random.Generator) -> Imputed:
    """Filled without their outcome: several times, for a model that was fitted to several."""
    if (imputer := people.imputer) is None:
        return people
    several = getattr(scenario.cohort, "missing", Missing()).imputations > 1
    imputer = replace(imputer, fills=FILLS) if several and isinstance(imputer, Chained) else imputer
    filled = imputer.learn(people.recorded, rng).apply(people.recorded, rng)
    return replace(people, completed=[filled], imputer=imputer)


class People:
    """`key` is the cohort's place in the scenario."""

    def __init__(self, scenario: Score | Comparison, key: str) -> None:
        self.scenario, self.key, self.stream = scenario, key, _stream(scenario, key)
        self.source = source = getattr(scenario, key)
        self.synthetic = not isinstance(source, CohortFile)
        if key == "test" or isinstance(scenario, Comparison):
            single_imputation(source, (key,), _LEAK)
        needs, seed = scenario.with_grouping(scenario.needs), scenario.seed
        rng, terms = random_stream(seed, self.stream), scenario.candidates
        self.prepared = load_people(source, (key,), needs, scenario.horizon, seed, rng, terms)
        if key == "cohort":
            with under("terms"):
                self.prepared.require_recorded(scenario.learnt)

    def random(self, purpose: str) -> np.random.Generator:
        return random_stream(self.scenario.seed, [purpose, self.stream])

    @cached_property
    def data(self) -> Imputed:
        with under(self.key, "missing"):
            return as_new(self.scenario, self.prepared.by_time, self.random("imputation"))

    @property
    def outcome(self) -> Outcome:
        return self.prepared.by_time.recorded.outcome(self.scenario.horizon)

    def scoring(self, *, pairs: bool, at_threshold: bool) -> Scoring:
        """With one score, its slope of discrimination comes only on request."""
        scenario, kind = self.scenario, self.outcome.kind
        lacking = ["pair"] * (not pairs) + ["truth"] * (self.prepared.cohort.truth is None)
        measures = choose_measures(scenario.measures, OFFER, [self.outcome.traits], lacking)
        if not pairs and scenario.measures is None:
            del measures["idi"]
        measures |= {"threshold": MEASURES["threshold"]} if at_threshold else {}
        # Every subgroup has the threshold of the whole cohort.
        shared = pairs or scenario.subgroups or scenario.sites
        threshold = self.outcome.risk.estimate if shared else None
        scoring = scenario.scoring(measures, kind, threshold, tables=True)
        scoring.subgroup_labels(self.prepared.by_time.recorded.columns)
        return scoring

    @property
    def size(self) -> str:
        outcome = self.outcome
        people = words.people(outcome.n, outcome.people, "synthetic " * self.synthetic + "people")
        which = words.of_outcome() + words.by(outcome.horizon)
        return f"{people} ({outcome.events:,} events{which})"

    @property
    def size_and_loss(self) -> str:
        count = self.prepared.left_out
        more = f"; {count:,} more were left out for missing values" * bool(count)
        return f"{self.size[:-1]}{more})"

    def untimed(self) -> list[str]:
        binary = self.outcome.time is None and not self.synthetic
        return list(map(str, untimed(self.scenario.horizon))) * binary

    def describe(self, report: Report, title: str, *, shrunk: bool = False) -> None:
        if self.synthetic:
            report.assumptions.append(
                f"The {title} is synthetic: one draw from the scenario's description. Its results "
                "show the methods at work, and are no evidence about real people."
            )
        report.assumptions += [f"In the {title}: {note}" for note in self.prepared.notes]
        report.exhibits += folded_tables(self.prepared, self.key, title)
        if (count := len(self.prepared.imputations)) > 1:
            stacked = "Coefficients come from one fit to all the imputations together. Tests"
            report.methods.append(
                f"{stacked if shrunk else 'Coefficients and tests'} are pooled over {count} "
                "imputations by Rubin’s rules, and terms are chosen once for them all. Each fold "
                "and bootstrap sample draws "
                f"{min(count, RESAMPLED_IMPUTATIONS)} of its own. Whoever of the {title} is "
                "scored has their gaps filled without the outcome, as a new person would: with a "
                f"category missing, their risk is the mean over {FILLS} fills."
            )
        elif self.prepared.imputer:
            report.methods.append(
                f"Gaps in the {title} are filled without the outcome. Wherever people are held "
                "out or resampled, the imputation is learnt again from the rows that are fitted."
            )


def add_participants(report: Report, people: People, test: People | None = None) -> None:
    both = {"Development cohort": people} | ({"Test cohort": test} if test else {})
    report.exhibits += participants(
        {title + ", synthetic" * one.synthetic: one.prepared for title, one in both.items()}
    )


def results_of(rows: list[Row], labels: list[str], scenario: Score | Comparison) -> pd.DataFrame:
    if not (scenario.subgroups or scenario.sites):
        return results_table(rows, labels)
    return results_table(({"subgroup": ALL} | row for row in rows), [*labels, "subgroup"])


def failed_folds(causes: Counter[str], total: int) -> str:
    why = " ".join(capital(cause) for cause, _ in causes.most_common(3))
    return f"{causes.total():,} of {total:,} folds gave no model, and are left out. {why}"
