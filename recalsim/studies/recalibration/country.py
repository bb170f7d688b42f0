"""A recalibration whose target is a table of statistics: its keys, and the models that it makes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from recalsim.arrays import Factor, Flags, Floats
from recalsim.cohorts import Cohort, CohortFile, expression_needs
from recalsim.cohorts.groups import Groups
from recalsim.cohorts.statistics_settings import StatisticsFile
from recalsim.columns.levels import number_text, present
from recalsim.documents.settings import Positive, Proportion, Section, one_of
from recalsim.errors import InputError, Key, suggest, under
from recalsim.evaluation import fit_to_all
from recalsim.exhibits.package import checked_horizon
from recalsim.expressions import Expression
from recalsim.fitting.links import Link, link_of, risk_from
from recalsim.methods.method import Training
from recalsim.methods.parts import Refit, divided
from recalsim.methods.summaries import Match
from recalsim.methods.updating import UPDATES
from recalsim.models import Input, Model, ModelSource
from recalsim.models.assumed import assuming, narrowed
from recalsim.models.model import EVERY_COLUMN
from recalsim.presentation.profiles import splitting_inputs
from recalsim.presentation.settings import Packaging
from recalsim.scenario import Scenario
from recalsim.scenario.sources import load_people
from recalsim.studies.recalibration.settings import (
    MAX_COHORTS,
    MAX_VARIANTS,
    NamedVariant,
    Transport,
    Variant,
)

if TYPE_CHECKING:  # which brings the readers of files with it
    from recalsim.cohorts.statistics import Statistics

REMEDIES = ("rates", "local_means", "globorisk")
_UNUSED = ("until", "measures", "groups", "min_events", "censoring")


def is_table(cohort: Any) -> bool:
    return isinstance(cohort, dict) and "statistics" in cohort


_EITHER = one_of(
    lambda given: (StatisticsFile if is_table(given) else CohortFile, given),
    StatisticsFile | CohortFile,
)


class Errors(Section):
    """How far out the statistics may be, either way."""

    rates: Proportion = 0.1
    """Relative, in the risks or rates, and in the competing rates."""
    multiplier: Proportion = 0.2
    """Relative."""
    means: dict[str, Positive] | None = None
    """By risk factor, in the model's unit. Left out, 5% of each mean and 20% of each share."""


class FromStatistics(Scenario):
    """Recalibrate a model to a country from its official statistics."""

    follows_people = True

    study: Literal["recalibration"]
    cohorts: dict[str, Annotated[StatisticsFile | CohortFile, _EITHER[0], _EITHER[1]]] = Field(
        min_length=1, max_length=MAX_COHORTS
    )
    """By name: the tables, and any file of people on which a source is fitted."""
    models: dict[str, ModelSource] = Field(default_factory=dict, max_length=MAX_COHORTS)
    """Published models or model files, by name, to serve as sources."""
    terms: list[Expression] | None = Field(None, min_length=1)
    """Of the models that are fitted on files of people."""
    transport: list[Transport] | None = Field(None, min_length=1, max_length=1000)
    """Left out, every source moves to every table."""
    variants: list[NamedVariant] | None = Field(None, min_length=1, max_length=MAX_VARIANTS)
    """RATES, LOCAL_MEANS or GLOBORISK; left out, RATES. The first gets the chart and calculator."""
    threshold: Proportion | None = None
    """The risk from which people are treated. Left out, the table's mean risk, rounded."""
    errors: Errors = Field(default_factory=Errors)
    """Of the sensitivity analysis."""
    packaging: Packaging = Field(default_factory=Packaging)
    """How to present the model."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key in self.model_fields_set.intersection(_UNUSED):
            raise InputError("a table has no people to score.", "Leave it out.", key=(key,))
        if not self.sources:
            raise InputError("this key is required.", "Name a model to move.", key=("models",))
        if len(self.sources) > len(self.models) and not self.terms:
            raise InputError("this key is required.", "List the model's terms.", key=("terms",))
        for position, (source, target) in enumerate(self.moves):
            for key, name, known in (("from", source, self.sources), ("to", target, self.tables)):
                if name not in known:
                    cause = f'"{name}" is no {"table" if key == "to" else "source"}.'
                    raise InputError(cause, suggest(name, known), key=("transport", position, key))
        _ = self.remedies
        return self

    @property
    def tables(self) -> dict[str, StatisticsFile]:
        return {name: c for name, c in self.cohorts.items() if isinstance(c, StatisticsFile)}

    @property
    def sources(self) -> list[str]:
        return [*self.models, *(name for name in self.cohorts if name not in self.tables)]

    @property
    def moves(self) -> list[tuple[str, str]]:
        if self.transport:
            return [(move.source, move.target) for move in self.transport]
        return [(source, table) for table in self.tables for source in self.sources]

    @cached_property
    def remedies(self) -> dict[str, tuple[Key, Variant]]:
        """SCM, the source as it stands, is always shown."""
        found: dict[str, tuple[Key, Variant]] = {}
        for position, item in enumerate(self.variants or ()):
            ((name, variant),) = item.items()
            with under(*(key := ("variants", position, name))):
                if name in found:
                    raise InputError(f'"{name}" is given twice.')
                if name != "SCM" or variant.given:
                    found[name] = key, _checked(name, variant)
        return found or {"RATES": (("variants",), Variant(remedy="rates"))}


def _checked(name: str, variant: Variant) -> Variant:
    if (remedy := variant.remedy or name.lower()) not in REMEDIES or name == "SCM":
        cause = "this is no variant that a table of statistics allows."
        raise InputError(cause, suggest(name, ["SCM", *map(str.upper, REMEDIES)]))
    for key in variant.given:
        if key not in ("remedy", "match", "rate_error"):
            raise InputError("this does not suit a table.", "Leave it out.", key=(key,))
    return variant.model_copy(update={"remedy": remedy})


@dataclass(frozen=True, eq=False)
class Move:
    """One source and one table."""

    scenario: FromStatistics
    source: str
    target: str
    model: Model
    """With whatever is the same in everyone fixed."""
    table: "Statistics"

    @cached_property
    def cohort(self) -> Cohort:
        return self.table.cohort()

    @cached_property
    def groups(self) -> Groups:
        return Groups(self.cohort)

    @property
    def threshold(self) -> float:
        return self.scenario.threshold or min(float(f"{self.groups.risk:.2g}"), 0.99)

    def match(self, name: str) -> Match:
        asked = self.scenario.remedies[name][1].match
        return asked or ("means" if self.table.basis == "means" else "risk")

    def learn(self, name: str, cohort: Cohort) -> Model:
        key, variant = self.scenario.remedies[name]
        table, model, by = self.table, self.model, []
        split = splitting_inputs(model)
        apart = table.strata if variant.remedy == "globorisk" else filter(None, [table.sex])
        if variant.remedy == "globorisk" and len(table.edges) > 2:
            cuts = ", ".join(map(number_text, table.edges[1:-1]))
            by.append(Expression.parse(f"cut(age, [{cuts}])"))
        for expression in (*by, *(Expression.column(n) for n in apart if n not in split)):
            model = divided(model, expression, cohort.columns)
        how = {"match": self.match(name), "rate_error": variant.rate_error or 0.0}
        with under(*key):
            learnt = UPDATES[str(variant.remedy)].function(
                model, Training(cohort, table.horizon), **how
            )
        assert isinstance(learnt, Model)
        return learnt

    @cached_property
    def models(self) -> dict[str, Model]:
        """As they are handed over."""
        found, table = {}, self.table
        for name, (_, variant) in self.scenario.remedies.items():
            model = self.learn(name, self.cohort)
            how = f"{UPDATES[str(variant.remedy)].words}, from {table.settings.file.label}"
            how += f", matching {MATCHED[self.match(name)]}."
            title = f"{name}, from {self.source} to {self.target}"
            about = self.model.description.adapted(title, how, self._inputs(model))
            found[name] = replace(model, description=about)
        return found

    def _inputs(self, model: Model) -> Mapping[str, Input]:
        """It holds only for the table's ages and groups."""
        inputs = {**model.described_inputs, **self.model.described_inputs}
        for name, column in self.table.strata.items():
            if isinstance(column, Factor):
                levels = tuple(column.levels[code] for code in present(column))
                inputs[name] = inputs[name].model_copy(update={"levels": levels, "reference": None})
        if "age" in model.inputs:
            about, edges = inputs.get("age", Input(unit="years")), self.table.edges
            low, high = about.range or (None, None)
            ends = max(edges[0], low or 0), min(edges[-1] - 1, high or np.inf)
            limits = float(ends[0]), float(ends[1]) if np.isfinite(ends[1]) else None
            span = None if limits[1] else (limits[0], float(edges[-2]) + 5)
            inputs["age"] = about.model_copy(update={"range": limits, "span": span})
        return narrowed(model, inputs)

    def risk(self, model: Model) -> Floats:
        return model.risk(self.table.of_all_ages.columns, self.table.horizon)

    def mean(self, values: Floats | Flags) -> float:
        """Over the people of `risk`."""
        return float(np.average(values, weights=self.table.of_all_ages.weights))

    def fitted(self, model: Model) -> Floats:
        """Each row's mean risk; where only means are known, the risk at them."""
        risk = model.risk(self.cohort.columns, self.table.horizon)
        if self.table.basis != "means":
            return self.groups.means(risk)
        link: Link = "logit" if self.table.horizon is None else "cloglog"
        return risk_from(link, self.groups.means(link_of(link, risk)))


MATCHED = {"risk": "mean risk", "means": "the risk at the mean risk factors"}


def moves(scenario: FromStatistics) -> Iterator[Move]:
    from recalsim.cohorts.statistics_reader import read_statistics

    sources = {name: _source(scenario, name) for name in dict(scenario.moves)}
    for source, target in scenario.moves:
        model = sources[source]
        with under("horizon"):
            horizon = checked_horizon(model, scenario.horizon) or scenario.horizon
        with under("cohorts", target):
            table = read_statistics(scenario.tables[target], model, horizon)
        for key, variant in scenario.remedies.values():
            if variant.match == "risk" and table.basis == "means":
                remedy = 'Add columns such as sbp_sd to the table, or give a "survey".'
                raise InputError("means do not give mean risk.", remedy, key=(*key, "match"))
        move = Move(scenario, source, target, assuming(model, table.constants), table)
        known = [name for name in move.model.inputs if name in table.people.columns]
        known = [n for n in known if not isinstance(table.people.columns[n], Factor) and n != "age"]
        for name in (scenario.errors.means or {}).keys() - set(known):
            cause = "the table gives no mean of this."
            raise InputError(cause, suggest(name, known), key=("errors", "means", name))
        yield move


def _source(scenario: FromStatistics, name: str) -> Model:
    if name in scenario.models:
        if EVERY_COLUMN in (model := scenario.models[name].model).inputs:
            cause = "a function does not say which columns it needs."
            raise InputError(cause, 'List its "inputs".', key=("models", name))
        return model
    terms, settings, horizon = scenario.terms or [], scenario.cohorts[name], scenario.horizon
    assert isinstance(settings, CohortFile)
    people = load_people(
        settings, ("cohorts", name), expression_needs(terms), horizon, scenario.seed
    )
    with under("terms"):
        return fit_to_all(Refit.of(terms, None, people.cohort), people.by_time, horizon)
