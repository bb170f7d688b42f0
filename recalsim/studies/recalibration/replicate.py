"""The cohorts of one replicate, or of the real data, and every variant scored on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from recalsim.cohorts import Imputed
from recalsim.evaluation import Evaluation, External, KFold, Labels, Scoring, evaluate
from recalsim.fitting import Ties
from recalsim.methods.method import Chosen, Fixed, Method, Training
from recalsim.models import Model
from recalsim.populations.population import Population
from recalsim.simulation import Record

_CORRECT = {"oe_ratio": 1.0, "calibration_slope": 1.0, "calibration_intercept": 0.0}


@dataclass(eq=False)
class Batch:
    """The variants that are scored alike in one target, under a key for each."""

    target: str
    scoring: Scoring
    folds: KFold | None
    """For a real target. Of a synthetic one, updates learn from `local_n` other people."""
    local_n: int
    truth_n: int | None = None
    truth_noise: float = 0
    """The target's size over `truth_n`."""
    methods: dict[str, Method] = field(default_factory=dict)
    updates: set[str] = field(default_factory=set)
    places: dict[Labels, list[int]] = field(default_factory=dict)
    """The rows of the results that each score fills: one for each cell that asks for it."""

    @property
    def _studied(self) -> list[str]:
        return self.scoring.estimands(self.scoring.measures[key] for key in self.scoring.errors)

    @cached_property
    def known(self) -> dict[str, float]:
        """Of the estimates that are studied, those whose value for a correct model is known."""
        knows = "truth" in self.scoring.measures
        return {name: value for name, value in _CORRECT.items() if knows and name in self._studied}

    def names(self) -> list[str]:
        truths = self._studied if self.truth_n else self.known
        return self.scoring.names() + [f"{name}_truth" for name in truths]


@dataclass(eq=False)
class _Kept:
    """A method that remembers its model."""

    method: Method
    model: Model | None = None

    @property
    def estimated(self) -> int:
        return self.method.estimated

    def fit(self, training: Training) -> Model | Chosen:
        made = self.method.fit(training)
        self.model = made[0] if isinstance(made, Chosen) else made
        return made


@dataclass(frozen=True, eq=False)
class Draw:
    sources: Mapping[str, Imputed | Population]
    ties: Ties
    cohorts: dict[str, Imputed]
    seed: int
    samples: dict[str, Imputed] = field(default_factory=dict)

    def evaluate(self, batch: Batch, methods: Mapping[str, Method] | None = None) -> Evaluation:
        others, source = self.cohorts, self.sources[batch.target]
        name = f"{batch.target} local {batch.local_n}"
        if batch.updates and isinstance(source, Population):
            if name not in self.samples:
                # A stream for each, so that no sample depends on which others are drawn.
                stream = [self.seed, list(self.sources).index(batch.target), batch.local_n]
                self.samples[name] = source.imputed(np.random.default_rng(stream), batch.local_n)
            others = others | {name: self.samples[name]}
        return evaluate(
            self.cohorts[batch.target],
            methods or batch.methods,
            batch.scoring,
            batch.folds or External(name),
            resampled=batch.updates,
            others=others,
            ties=self.ties,
            seed=self.seed,
        )

    def record(self, batch: Batch, record: Record) -> None:
        """Each variant's estimates, and the true values of those that have one."""
        kept = {name: _Kept(method) for name, method in batch.methods.items() if batch.truth_n}
        found = self.evaluate(batch, kept)
        found.record(record, batch.places)
        if kept:
            models = {name: Fixed(one.model) for name, one in kept.items() if one.model}
            for labels, scores in self._in_population(batch, models).estimates.items():
                if rows := batch.places.get(labels):
                    record.put(rows, {f"{name}_truth": value for name, value in scores.items()})
        risk = None
        for name, prediction in found.predictions.items() if batch.known else ():
            truths = {}
            model = getattr(batch.methods[name], "model", None)
            if type(model) is Model:  # ORACLE, of which a worker has a copy
                truths = {f"{key}_truth": value for key, value in batch.known.items()}
                true = self.cohorts[batch.target].recorded.truth
                if prediction.outcome.kind == "censored" and not (true and true.proportional):
                    truths.pop("calibration_slope_truth", None)  # a Cox slope of 1 needs that
            elif "oe_ratio" in batch.known and prediction.truth and not kept:
                risk = risk or prediction.truth().mean()
                truths = {"oe_ratio_truth": risk / (prediction.mean_risk or np.nan)}
            record.put(batch.places[Labels(name)], truths)

    def _in_population(self, batch: Batch, models: Mapping[str, Method]) -> Evaluation:
        source, scoring = self.sources[batch.target], batch.scoring
        assert isinstance(source, Population)
        if (name := f"{batch.target} truth {batch.truth_n}") not in self.samples:
            stream = [self.seed, list(self.sources).index(batch.target), batch.truth_n or 0, 1]
            rng = np.random.default_rng(stream)
            self.samples[name] = source.followed().imputed(rng, batch.truth_n)
        scoring = replace(
            scoring,
            measures={key: scoring.measures[key] for key in scoring.errors},
            options=replace(scoring.options, intervals=False),
            errors=(),
        )
        return evaluate(self.samples[name], models, scoring, ties=self.ties, seed=self.seed)


@dataclass(frozen=True, eq=False)
class Replicate:
    sources: Mapping[str, Imputed | Population]
    ties: Ties
    batches: Sequence[Batch]

    def draw(self, rng: np.random.Generator) -> Draw:
        # A cohort and the local sample that its remedies learn from share their sites.
        sources = {
            name: source.anew(rng) if isinstance(source, Population) else source
            for name, source in self.sources.items()
        }
        cohorts = {
            name: source.imputed(rng) if isinstance(source, Population) else source
            for name, source in sources.items()
        }
        return Draw(sources, self.ties, cohorts, int(rng.bit_generator.random_raw()))

    def __call__(self, rng: np.random.Generator, record: Record) -> None:
        draw = self.draw(rng)
        for batch in self.batches:
            draw.record(batch, record)
        for name, people in (draw.cohorts | draw.samples).items():
            if people is not self.sources.get(name):
                record.keep(name, people.recorded)
