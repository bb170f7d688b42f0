"""Who teaches each method, and who scores it: the same people, others, or each fold in turn."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from recalsim.arrays import Floats, Ints
from recalsim.cohorts import Cohort, Imputed
from recalsim.cohorts.imputation import Chained
from recalsim.errors import EstimationError, InputError, UserCodeError, as_failure
from recalsim.evaluation.predictions import Predictor
from recalsim.evaluation.subgroups import Division
from recalsim.methods.method import Chosen, Method, Training, choices_of, with_choices
from recalsim.metrics import Outcome, Prediction
from recalsim.simulation import Experiment, Record, Runner, random_stream
from recalsim.simulation.experiment import Job

Methods = Mapping[str, Method]
MAX_FOLDS = 100
_MOST_REFITS = 10  # folds whose models show the variation between training sets


@dataclass
class Predicted:
    """What came of some methods, by name."""

    predictions: dict[str, Prediction] = field(default_factory=dict)
    choices: dict[str, Mapping[str, float]] = field(default_factory=dict)
    unfitted: dict[str, EstimationError] = field(default_factory=dict)
    lost_folds: dict[str, Counter[str]] = field(default_factory=dict)

    def fit(self, methods: Methods, training: Training, predict: Predictor) -> "Predicted":
        apparent = training.cohort is predict.cohort
        for name, method in methods.items():
            try:
                if isinstance(model := method.fit(training), Chosen):
                    model, self.choices[name] = model
                self.predictions[name] = predict(model, method.estimated * apparent)
            except EstimationError as error:
                self.unfitted[name] = error
        return self


class Resampling(Protocol):
    def predict(
        self, methods: Methods, data: Imputed, training: Training, predict: Predictor
    ) -> list[Predicted]:
        """One for each repeat. `training` holds one imputation of everyone in `data`."""


@dataclass(frozen=True)
class External:
    """Methods learn from another of the study's cohorts; with none, from those who score them."""

    cohort: str | None = None

    def predict(
        self, methods: Methods, data: Imputed, training: Training, predict: Predictor
    ) -> list[Predicted]:
        taught = training.on(training.others[self.cohort]) if self.cohort else training
        return [Predicted().fit(methods, taught, predict)]


APPARENT = External()


def possible_folds(outcome: Outcome, wanted: int) -> int:
    """Fewer than wanted, if some fold would lack two people with the event and two without."""
    event_free = int(np.count_nonzero(outcome.status == outcome.status.max()))
    return min(wanted, outcome.events // 2, event_free // 2)


def refilled(data: Imputed, taught: Cohort, others: Cohort, rng: Any) -> tuple[Cohort, Cohort]:
    """Both with their gaps filled, by what was learnt from `taught` alone."""
    if data.imputer is None:
        return taught, others
    fill = data.imputer.learn(taught, rng := np.random.default_rng(rng))
    return fill.apply(taught, rng), fill.apply(others, rng)


@dataclass(frozen=True)
class KFold:
    """Each person's risk comes from a fit, and an imputation, that never saw them."""

    folds: int
    repeats: int = 1
    size: int | None = None
    """How many of the other folds' people a method learns from. Left out, all."""
    anchor: Method | None = None
    """The model that the methods update: see `folds.across_folds`."""
    runner: Runner | None = None
    """It spreads the folds over workers, and keeps checkpoints under `content`."""
    stream: Any = None
    content: Any = None

    def labels(self, training: Training, repeat: int) -> Ints:
        rng = random_stream(training.seed, ["folds", self.folds, self.stream], repeat + 1)
        return self.deal(training, rng)

    def deal(self, training: Training, rng: np.random.Generator) -> Ints:
        return training.cohort.deal(training.outcome.status, self.folds, rng)

    def predict(
        self, methods: Methods, data: Imputed, training: Training, predict: Predictor
    ) -> list[Predicted]:
        """Everyone's imputation would lend a fold the chance effects that the others teach."""
        apart = {n: m for n, m in methods.items() if getattr(m, "by_term", False)}
        if not (apart and data.completed[1:] and isinstance(data.imputer, Chained)):
            return self._predict(methods, data, training, predict)
        rest = {name: method for name, method in methods.items() if name not in apart}
        (found,) = self._predict(rest, data, training, predict)
        rng = random_stream(training.seed, "apart", data.completed.index(training.cohort) + 1)
        cohort = data.imputer.apart(data.recorded, training.cohort, self.labels(training, 0), rng)
        how = Imputed.whole(cohort), training.on(cohort), Predictor(cohort, training.horizon)
        (own,) = self._predict(apart, *how)
        in_everyone = self._anchor(training, predict)
        for prediction in own.predictions.values():
            if prediction.anchor:
                prediction.anchor.anchor = in_everyone
        return [Predicted(*(vars(found)[key] | value for key, value in vars(own).items()))]

    def _anchor(self, training: Training, predict: Predictor) -> Prediction | None:
        methods = {"": self.anchor} if self.anchor else {}
        return Predicted().fit(methods, training, predict).predictions.get("")

    def _predict(
        self, methods: Methods, data: Imputed, training: Training, predict: Predictor
    ) -> list[Predicted]:
        labels = [self.labels(training, repeat) for repeat in range(self.repeats)]
        choices = list(dict.fromkeys(choices_of(methods.values())))
        risks = np.empty((self.repeats, len(methods), len(training.cohort)))
        refits = np.empty((*risks.shape[:2], min(self.folds, _MOST_REFITS), risks.shape[2]))
        unused = max(1 - self.size / risks.shape[2] / (1 - 1 / self.folds), 0) if self.size else 0
        made: list[list[Floats]] = [[] for _ in labels]
        found = [Predicted() for _ in labels]
        for repeat, fold, values, failures in self._run(methods, choices, data, training):
            rows, everyone = labels[repeat] == fold, values[:, len(choices) :]
            risks[repeat][:, rows] = everyone[:, rows]
            refits[repeat, :, fold : fold + 1] = everyone[:, None]
            made[repeat].append(values[:, : len(choices)].copy())
            for row, cause in failures:
                found[repeat].lost_folds.setdefault(list(methods)[row], Counter())[cause] += 1
        anchor = self._anchor(training, predict)
        for repeat, one in enumerate(found):
            for row, (name, method) in enumerate(methods.items()):
                if np.isnan(risks[repeat, row]).all():
                    one.unfitted[name] = EstimationError(one.lost_folds[name].most_common(1)[0][0])
                    continue
                apart = self.size or isinstance(self, LeaveSitesOut)
                estimated = 0 if apart else method.estimated
                prediction = one.predictions[name] = predict.of_risks(risks[repeat, row], estimated)
                prediction.folds, prediction.anchor = labels[repeat], anchor
                prediction.refits, prediction.unused = refits[repeat, row], unused
                shares = np.ma.masked_invalid(np.array(made[repeat])[:, row]).mean(axis=0)
                pairs = zip(choices, shares.tolist(), strict=True)
                one.choices[name] = {choice: share for choice, share in pairs if share is not None}
        return found

    def _run(
        self, methods: Methods, choices: Sequence[str], data: Imputed, training: Training
    ) -> Iterator[tuple[int, int, Floats, list[tuple[int, str]]]]:
        """Each repeat and fold, with a row for each method: its choices, then all the risks."""
        # With several imputations, each has been drawn once and for all.
        data = data if len(data.completed) == 1 else Imputed.whole(training.cohort)
        data = Imputed(data.recorded if data.imputer else training.cohort, (), data.imputer)
        experiments = [
            Experiment(
                _Fold(data, training.on(data.recorded), methods, replace(self, runner=None), fold),
                labels=[{}] * len(methods),
                measures=choices,
                stream=["folds", self.folds, self.stream],
                content=[self.content, fold],
                unnamed=len(training.cohort),
            )
            for fold in range(self.folds)
        ]
        if self.runner is None:
            for fold, job in enumerate(one.job(training.seed) for one in experiments):
                yield from _in_turn(job, fold, self.repeats)
            return
        simulation = self.runner.simulate(experiments, self.repeats, training.seed)
        for fold, part in enumerate(simulation.parts):
            for block in part.blocks():
                for repeat, values in enumerate(block.values, block.start):
                    failed = [(row, cause) for at, row, cause in block.failures if at == repeat]
                    yield repeat, fold, values, failed


@dataclass(frozen=True)
class LeaveSitesOut(KFold):
    """Each site's risks come from a fit, and an imputation, that saw only the other sites."""

    sites: Division = field(kw_only=True)

    @classmethod
    def of(cls, sites: Division, **how: Any) -> "LeaveSitesOut":
        if (count := len(sites.labels)) > MAX_FOLDS:
            cause = f"{count:,} sites are over the limit of {MAX_FOLDS} that can be left out."
            raise InputError(cause, "Group them into regions.", key=("sites",))
        return cls(count, sites=sites, **how)

    def deal(self, training: Training, rng: np.random.Generator) -> Ints:
        return self.sites.codes

    def predict(
        self, methods: Methods, data: Imputed, training: Training, predict: Predictor
    ) -> list[Predicted]:
        found = super().predict(methods, data, training, predict)
        for prediction in (p for one in found for p in one.predictions.values()):
            prediction.refits = None  # a site judges one model; pooling allows for their spread
        return found


def _in_turn(job: Job, fold: int, repeats: int) -> Iterator[Any]:
    for repeat in range(repeats):
        record = job.one(repeat, named=False)
        yield repeat, fold, record.values, list(record.failures)


@dataclass(frozen=True, eq=False)
class _Fold:
    """One fold of each repeat. The folds share a random stream, and so the dealing."""

    data: Imputed
    training: Training
    methods: Methods
    design: KFold
    fold: int

    def __call__(self, rng: np.random.Generator, record: Record) -> None:
        cohort, design, horizon = self.data.recorded, self.design, self.training.horizon
        held_out = design.deal(self.training, rng) == self.fold
        seed, rows = [int(rng.integers(2**63)), self.fold], np.flatnonzero(~held_out)
        if design.size:
            cut = np.random.default_rng([*seed, 2])
            rows = np.sort(cut.choice(rows, min(design.size, len(rows)), replace=False))
        recorded = cohort.take(rows)
        with as_failure():
            taught, everyone = refilled(self.data, recorded, cohort, [*seed, 0])
        training = replace(self.training, cohort=taught, seed=[*seed, 1], recorded=recorded)
        start = len(record.columns)
        for row, method in enumerate(self.methods.values()):
            try:
                with as_failure():
                    model, choices = with_choices(method.fit(training))
                    record.put(row, choices)
                    record.values[row, start:] = everyone.risk(model, horizon)
            except EstimationError as error:
                record.fail([row], error.cause)
            except UserCodeError as error:
                error.cause = f"in fold {self.fold + 1}, {error.cause}"
                raise
