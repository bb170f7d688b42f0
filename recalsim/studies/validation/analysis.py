"""From a scenario to its people, its models and what they score."""

from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recalsim.arrays import Factor
from recalsim.cohorts import (
    Cohort,
    Imputed,
    Need,
    PreparedCohort,
    expression_needs,
    merge_needs,
    model_needs,
)
from recalsim.columns.levels import as_factor, present
from recalsim.columns.units import differ
from recalsim.errors import EstimationError, InputError, suggest, under
from recalsim.evaluation import Evaluation, Scoring, evaluate, fit_to_all
from recalsim.evaluation.support import Offer, choose_measures
from recalsim.expressions import Expression
from recalsim.methods.method import Fixed, Method, Training
from recalsim.methods.parts import COMPETING, Path, Refit, assemble, parts_of, people_of
from recalsim.methods.swaps import centred, straightened
from recalsim.methods.updating import updating
from recalsim.metrics import MEASURES, Estimate, Outcome
from recalsim.models import CoxBaseline, Model, ModelSource
from recalsim.models.assumed import assuming, inputs_after
from recalsim.models.description import Input, with_derivations
from recalsim.models.model import EVERY_COLUMN
from recalsim.models.user import IndexColumn
from recalsim.scenario.cohort_settings import rules_of
from recalsim.scenario.pairs import doubt_extrapolation, overlap
from recalsim.scenario.sources import load_people
from recalsim.simulation import random_stream
from recalsim.studies.validation.settings import (
    AgeBands,
    Derived,
    GivenIndex,
    GivenRisks,
    Miscopied,
    Updated,
    Validation,
)

OFFER = Offer(None)
_BOTH = "the cohort", "the derivation"
_ESTIMATED = ("nothing", "baseline", "coefficients")


@dataclass
class Analysis:
    """Each part is worked out on first use, so that a check stops short of fitting."""

    scenario: Validation
    threads: int = 1
    horizons: tuple[float, ...] = ()

    def check(self) -> "Analysis":
        if self.scenario.until:
            raise InputError("a validation has no replicates.", "Leave this out.", key=("until",))
        self.scoring.subgroup_labels(self.people.by_time.recorded.columns)
        _ = self.age_bands, self.given_notes
        if self.derivation:
            doubt_extrapolation(self.people, self.derivation, self.terms, *_BOTH)
        return self

    @cached_property
    def terms(self) -> list[Expression]:
        fits = [entry for entry in self.scenario.models.values() if isinstance(entry, Derived)]
        return [term for entry in fits for term in entry.fit]

    def needs(self, name: str, learns: bool = False) -> dict[str, Need]:
        entry = self.scenario.models[name]
        if isinstance(entry, GivenRisks):
            each = self.horizons or [self.scenario.horizon]  # so that all judge the same people
            return {entry.at(horizon).name: Need("risk") for horizon in each}
        if isinstance(entry, GivenIndex):
            return {entry.index: Need("number", as_given=True)}
        if isinstance(entry, Derived):
            return merge_needs(
                expression_needs(entry.fit), {entry.by: Need("category")} if entry.by else {}
            )
        if isinstance(entry, Updated):
            every = [EVERY_COLUMN] * callable(entry.remedy)
            own = merge_needs(expression_needs(entry.conditions), entry.needs(learning=learns))
            return merge_needs(self.needs(entry.update, learns), own, every)
        return model_needs(entry.model) if isinstance(entry, ModelSource) else {}

    def all_needs(self, key: str) -> dict[str, Need]:
        """Of the cohort, or of the derivation."""
        scenario, needs, bands = self.scenario, dict[str, Need](), self.scenario.age_bands
        names = list(scenario.models) if (grouped := key == "cohort") else self.learners
        for name in sorted(names, key=lambda name: not isinstance(scenario.models[name], Derived)):
            with under("models", name):
                needs = merge_needs(needs, self.needs(name, not grouped))
        if grouped:
            ages = list(filter(None, [bands.age, bands.sex])) if bands else []
            return scenario.with_grouping(needs, ages)
        self._check_units(needs)
        return needs

    def _check_units(self, learnt: Mapping[str, Need]) -> None:
        """A fit must not learn in one unit, and be scored in that of a model beside it."""
        derivation = self.scenario.derivation
        stated = rules_of(derivation).columns if derivation else {}
        for name, scored in self.all_needs("cohort").items():
            if name not in learnt or name not in stated or learnt[name].unit:
                continue
            if differ(held := stated[name].to or stated[name].unit or "", scored.unit or ""):
                cause = f'"{name}" is in {held} here, but is scored in a model\'s {scored.unit}.'
                remedy = f'Give it "to: {scored.unit}".'
                raise InputError(cause, remedy, key=("derivation", "columns", name))

    @cached_property
    def learners(self) -> list[str]:
        return [n for n, e in self.scenario.models.items() if isinstance(e, Derived | Updated)]

    def _load(self, key: str) -> PreparedCohort:
        scenario, needs = self.scenario, self.all_needs(key)
        how = scenario.horizon, scenario.seed, random_stream(scenario.seed, key), self.terms
        given = {n: e.model for n, e in scenario.models.items() if isinstance(e, ModelSource)}
        return load_people(getattr(scenario, key), (key,), needs, *how, models=given)

    @cached_property
    def derivation(self) -> PreparedCohort | None:
        return self._load("derivation") if self.learners else None

    @cached_property
    def people(self) -> PreparedCohort:
        return self._load("cohort")

    @property
    def outcome(self) -> Outcome:
        """As the models were scored against it."""
        return next(iter(self.found.predictions.values())).outcome

    @cached_property
    def scoring(self) -> Scoring:
        """The threshold is settled here, so that every subgroup has the same."""
        scenario, (first, *rest) = self.scenario, self.scenario.models
        outcome = self.people.by_time.completed[0].outcome(scenario.horizon)
        lacking = ["pair"] * (not rest) + ["truth"] * (self.people.cohort.truth is None)
        bare = ["index"] * (len(scenario.indices) == len(scenario.models))
        measures = choose_measures(scenario.measures, OFFER, [[*outcome.traits, *bare]], lacking)
        threshold = scenario.stand_in(self.people.expected(scenario.horizon)[0])
        pairs = [(name, first) for name in rest]
        return scenario.scoring(
            measures, outcome.kind, threshold, pairs=pairs, tables=True, threads=self.threads
        )

    @cached_property
    def age_bands(self) -> AgeBands | None:
        columns = self.people.cohort.columns
        if bands := self.scenario.age_bands:
            if isinstance(columns[bands.age], Factor):
                raise InputError("ages must be numbers.", key=("age_bands", "age"))
            return bands
        if "age" not in columns or isinstance(columns["age"], Factor):
            return None
        return AgeBands(sex="sex" if "sex" in columns else None)

    @cached_property
    def models(self) -> dict[str, Model]:
        scenario, models = self.scenario, dict[str, Model]()
        for name, entry in scenario.models.items():
            with under("models", name):
                if isinstance(entry, GivenRisks):
                    models[name] = entry.at(scenario.horizon)
                elif isinstance(entry, GivenIndex):
                    models[name] = IndexColumn(entry.index)
                elif isinstance(entry, ModelSource):
                    models[name] = entry.model
                elif isinstance(entry, Miscopied):
                    models[name] = self._miscopied(entry, models[entry.of])
                else:
                    models[name] = self._learnt(entry, models)
        return models

    @property
    def local_models(self) -> dict[str, Model]:
        local = Derived | Miscopied | Updated
        return {n: m for n, m in self.models.items() if isinstance(self.scenario.models[n], local)}

    def _learnt(self, entry: Derived | Updated, above: Mapping[str, Model]) -> Model:
        assert self.derivation is not None
        people = self.derivation.by_time
        with under("fit" if isinstance(entry, Derived) else "remedy"):
            if isinstance(entry, Derived):
                self.derivation.require_recorded([*expression_needs(entry.fit), entry.by or ""])
                method: Method = Refit.of(entry.fit, entry.by, people.completed[0])
            else:
                method = entry.of(Fixed(above[entry.update]))
                self.derivation.require_recorded(entry.learnt(above[entry.update]))
            how = {"seed": self.scenario.seed, "censoring": self.scenario.censoring}
            model = fit_to_all(method, people, self.scenario.horizon, **how)
        settings = self.derivation.settings
        if isinstance(entry, Derived):
            bare = dict.fromkeys(model.inputs, Input()) | dict(model.described_inputs)
            if (inputs := with_derivations(bare, settings)) == bare:
                return model
            return replace(
                model, description=model.description.model_copy(update={"inputs": inputs})
            )
        source, title = above[entry.update].description, f"{entry.update}, updated"
        inputs = inputs_after(model, above[entry.update], self.derivation.reference(), settings)
        about = source.adapted(title, f"{entry.words}.", inputs)
        return assuming(replace(model, description=about), self.derivation.constants)

    def _miscopied(self, entry: Miscopied, original: Model) -> Model:
        assert self.derivation is not None
        parts, horizon, by = parts_of(original), self.scenario.horizon, self._strata(entry.of)
        each = [
            people_of(original, Training(c, horizon)) for c in self.derivation.by_time.completed
        ]

        def own(given: float | Mapping[str, float], path: Path) -> float:
            if isinstance(given, Mapping) and given.keys() != set(by):
                raise InputError("the strata are not the model's.", suggest("", by))
            return given[by[int(path[0]) if path else 0]] if isinstance(given, Mapping) else given

        for path in [path for path in parts if COMPETING not in path]:
            model = parts[path]
            if entry.drop_transforms:
                with under("drop_transforms"):
                    model = straightened(
                        model, [one[path].columns for one in each], each[0][path].weights
                    )
            for name, given in entry.means.items():
                with under("means", name):
                    model = centred(model, name, own(given, path))
            if entry.baseline_survival is not None:
                with under("baseline_survival"):
                    if (
                        horizon is None
                        or (*path, COMPETING) in parts
                        or not model.baseline.proportional
                    ):
                        raise InputError("this suits only a Cox model without competing events.")
                    survival = own(entry.baseline_survival, path)
                model = replace(model, baseline=CoxBaseline.at(horizon, survival))
            parts[path] = model
        return replace(assemble(original, parts), description=original.description)

    def _strata(self, name: str) -> tuple[str, ...]:
        by = getattr(self.scenario.models[name], "by", None)
        assert self.derivation is not None
        factor = as_factor(self.derivation.cohort.columns[by], by) if by else None
        return tuple(factor.levels[code] for code in present(factor)) if factor else ("all",)

    def coefficients(self) -> pd.DataFrame:
        """Of every stratum and cause of the models that were fitted here."""
        tables = []
        for name, model in self.local_models.items():
            entry = self.scenario.models[name]
            if isinstance(entry, Updated):
                continue
            strata = self._strata(entry.of if isinstance(entry, Miscopied) else name)
            parts = parts_of(model)
            for path, part in parts.items():
                labels = {"model": name, "stratum": strata[int(path[0]) if len(strata) > 1 else 0]}
                if any(COMPETING in other for other in parts):
                    labels["cause"] = COMPETING if COMPETING in path else "event"
                numbers = {"coefficient": part.coefficients, "centred_at": part.means}
                survival = {"baseline_survival": part.baseline.survival(self.scenario.horizon)}
                tables.append(
                    pd.DataFrame(labels | {"term": part.terms.names} | numbers | survival)
                )
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()

    def notes(self, name: str, model: Model) -> list[str]:
        """What a model has to say of the rows that it scores. Wrong units are refused."""
        with under("models", name):
            if model.horizons:
                model.horizons.check(self.scenario.horizon)
            return model.outside(self.people.cohort.columns)[1]

    @cached_property
    def given_notes(self) -> dict[str, list[str]]:
        entries = self.scenario.models.items()
        return {n: self.notes(n, e.model) for n, e in entries if isinstance(e, ModelSource)}

    @cached_property
    def _apparent(self) -> bool:
        """Whether most of the cohort are in the derivation. All of them may be, by design."""
        if self.derivation is None:
            return False
        both = self.people, self.derivation
        return overlap(*both) == 1 or overlap(*both, *_BOTH) > 0.5

    def estimated(self, name: str) -> int:
        """What was estimated on the people who score the model."""
        if isinstance(entry := self.scenario.models[name], GivenRisks):
            return _ESTIMATED.index(entry.estimated)
        if isinstance(entry, Miscopied):
            return self.estimated(entry.of)
        if isinstance(entry, Updated):
            own = updating(entry.remedy).estimated * self._apparent
            return max(own, self.estimated(entry.update))
        return 2 * (isinstance(entry, Derived) and self._apparent)

    @cached_property
    def methods(self) -> dict[str, Fixed]:
        return {name: Fixed(model, self.estimated(name)) for name, model in self.models.items()}

    @cached_property
    def found(self) -> Evaluation:
        found = evaluate(self.people.by_time, self.methods, self.scoring)
        for name, error in found.unfitted.items():
            with under("models", name):
                raise error
        return found

    @cached_property
    def with_risks(self) -> Evaluation:
        """For what is drawn from risks: without the indices."""
        found = copy(self.found)
        found.predictions = {name: p for name, p in found.predictions.items() if not p.bare}
        return found

    def _points(self, name: str, people: Imputed, *measures: str) -> Evaluation:
        """One model's estimates in other people, without intervals."""
        options = replace(self.scoring.options, intervals=False)
        scoring = Scoring(self.scenario.horizon, {key: MEASURES[key] for key in measures}, options)
        return evaluate(people, {name: self.methods[name]}, scoring)

    def mbc_in_derivation(self, name: str) -> Estimate | None:
        """Of a model that learnt from other people."""
        entry = self.scenario.models[name]
        if not (self.derivation and isinstance(entry, Derived)) or self.estimated(name):
            return None
        with suppress(EstimationError):  # its follow-up may end before the horizon
            found = self._points(name, self.derivation.by_time, "mbc")
            if found.predictions[name].outcome.kind == self.outcome.kind:
                return found.of(name).get("mbc")
        return None

    @cached_property
    def sensitivity(self) -> pd.DataFrame:
        """Headline measures under each other value of a predictor that was assumed."""
        rows: list[dict[str, Any]] = []
        for other in self.people.sensitivity(self.outcome.horizon):
            for name in (
                name
                for name, model in self.models.items()
                if other.column in model.inputs and name not in self.scenario.indices
            ):
                if not any(row["model"] == name for row in rows):
                    rows.append(self._headline(name, "as assumed", self.people.cohort))
                rows.append(self._headline(name, f"{other.column}: {other.label}", other.cohort))
        return pd.DataFrame(rows)

    def _headline(self, name: str, assumption: str, cohort: Cohort) -> dict[str, Any]:
        found = self._points(name, Imputed.whole(cohort.by_time()), "oe", "slope", "auc")
        shown, scores = ("mean_expected", "oe_ratio", "calibration_slope", "auc"), found.of(name)
        high, weights = (p := found.predictions[name]).risk >= found.threshold, p.outcome.weights
        return (
            {"model": name, "assumption": assumption}
            | {key: scores[key].estimate for key in shown if key in scores}
            | {"high_risk_share": float(np.average(high, weights=weights))}
        )
