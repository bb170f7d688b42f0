"""The bootstrap, and its corrections for optimism: Efron and Tibshirani's .632+, and Harrell's."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from recalsim.cohorts import Cohort, Imputed
from recalsim.errors import EstimationError, as_failure
from recalsim.evaluation.evaluation import Evaluation, Row
from recalsim.evaluation.predictions import Predictor
from recalsim.evaluation.resampling import Methods, refilled
from recalsim.evaluation.scoring import Scoring
from recalsim.evaluation.support import experiment_of
from recalsim.fitting import Ties
from recalsim.methods.method import Training, choices_of, with_choices
from recalsim.metrics import Estimate, Prediction, Ranking
from recalsim.metrics.estimate import logit_wald, wald
from recalsim.metrics.quantities import Scores
from recalsim.simulation import Experiment, Record, Replicates

PARTS = ("resample", "original", "out_of_bag")
_DRAWN = 0.632  # the share of people who are in a bootstrap sample
_SHUFFLES = 20
# These take the plain .632 rule: out of bag, overfitting costs them twice what it costs the model.
_SQUARED = ("brier", "ipa")


def only_model(found: Evaluation) -> Scores:
    return next(iter(found.estimates.values()))


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """Every step is repeated in each sample, and scored on the people of each of `parts`."""

    data: Imputed
    methods: Methods
    scoring: Scoring
    ties: Ties = "auto"
    parts: Sequence[str] = PARTS
    named: Callable[[Evaluation], Scores] = only_model

    def once(self, rng: np.random.Generator) -> tuple[dict[str, float], list[str], Cohort]:
        """The numbers of one sample, why any are lacking, and the sample."""
        data, horizon = self.data, self.scoring.horizon
        cohort = data.recorded if data.imputer else data.completed[0]
        rows = cohort.resample(rng)
        numbers, causes, models = dict[str, float](), list[str](), {}
        with as_failure():
            recorded = cohort.copied(rows)
            drawn, cohort = refilled(data, recorded, cohort, rng)
            for name, method in self.methods.items():
                training = Training(drawn, horizon, self.ties, rng, recorded=recorded)
                models[name], choices = with_choices(method.fit(training))
                numbers |= choices
            people = {"resample": drawn, "original": cohort}
            made = {}
            for part in filter(self.parts.__contains__, people):
                predict = Predictor(people[part], horizon)
                made[part] = {name: predict(model) for name, model in models.items()}
        for part in self.parts:
            where = ", among those left out of the sample" * (part == "out_of_bag")
            try:
                if where:
                    left = np.flatnonzero(np.bincount(rows, minlength=len(cohort)) == 0)
                    outcome = cohort.outcome(horizon).take(left)
                    made[part] = {
                        name: p.take(left, outcome) for name, p in made["original"].items()
                    }
                found = self.scoring.score(made[part], people.get(part, cohort))
            except EstimationError as error:
                causes.append(f"every measure{where}: {error.cause}")
                continue
            numbers |= {f"{name}_{part}": e.estimate for name, e in self.named(found).items()}
            causes += [f"{key}{where}: {cause}" for (_, key), cause in found.failures.items()]
        for name in [key.removesuffix("_original") for key in numbers if key.endswith("_original")]:
            if (own := numbers.get(f"{name}_resample")) is not None:
                numbers[f"{name}_optimism"] = own - numbers[f"{name}_original"]
        return numbers, causes, drawn

    def __call__(self, rng: np.random.Generator, record: Record) -> None:
        numbers, causes, drawn = self.once(rng)
        record.keep("resample", drawn)
        record.put(0, numbers)
        for cause in causes:
            record.fail([0], cause)

    def experiment(
        self, labels: Mapping[str, Any], stream: Any, content: Any, seed: int
    ) -> Experiment:
        choices, row = choices_of(self.methods.values()), {**labels, "evaluation": "bootstrap"}
        parts = "resample", "original", "optimism", "out_of_bag"
        return experiment_of(
            Experiment(self, [row], [], ["bootstrap", stream], content, choices),
            lambda: (
                [f"{name}_{part}" for name in self.scoring.names()[2:] for part in parts] + choices
            ),
            list(self.scoring.measures.values()),
            seed,
        )


def by_chance(prediction: Prediction, name: str, scoring: Scoring) -> float:
    """What a measure would be if these risks were dealt out to people at random."""
    known = {"calibration_slope": 0.0} | dict.fromkeys(["harrell_c", "uno_c", "auc"], 0.5)
    if name in known:
        return known[name]
    values, rng = [], np.random.default_rng(0)
    for dealt in (rng.permutation(prediction.risk) for _ in range(_SHUFFLES)):
        shuffled = Prediction(Ranking(prediction.outcome, dealt), dealt, truth=prediction.truth)
        values.append(scoring.of_one(shuffled)[0].get(name, Estimate(math.nan)).estimate)
    return float(np.mean(values))


def overfitting(apparent: float, out_of_bag: float, chance: float) -> float:
    """The share of the apparent lead over chance that is lost out of bag."""
    lead = apparent - chance
    return min(max((apparent - out_of_bag) / lead, 0.0), 1.0) if abs(lead) > 1e-9 else 1.0


def plus_632(apparent: float, out_of_bag: float, chance: float) -> float:
    """The more a score is overfitted, the more its value out of bag weighs.

    It is not held at chance from below, as that would lift the average of useless scores.
    """
    lost = overfitting(apparent, out_of_bag, chance)
    return apparent + (out_of_bag - apparent) * _DRAWN / (1 - (1 - _DRAWN) * lost)


def corrected(
    prediction: Prediction, apparent: Scores, scoring: Scoring, replicates: Replicates
) -> Iterator[Row]:
    """Both corrections of the `apparent` scores of `prediction`, and what each is made from.

    The limits are for the fitted model's value in new people.
    """
    moments, measures = replicates.moments, replicates.experiment.measures
    columns = zip(measures, moments.mean[0], moments.mcse[0], strict=True)
    means = {name: (mean, mcse) for name, mean, mcse in columns if not math.isnan(mean)}
    spread = dict(zip(measures, np.nan_to_num(moments.sd[0]), strict=True))
    for name, value in apparent.items():
        if found := means.get(f"{name}_out_of_bag"):
            (mean, mcse), own, se = found, value.estimate, value.se
            chance = math.inf if name in _SQUARED else by_chance(prediction, name, scoring)
            low, middle, high = (plus_632(own, mean + step, chance) for step in (-mcse, 0, mcse))
            yield {"evaluation": "out_of_bag", "measure": name, "estimate": mean, "mcse": mcse}
            # The noise that was fitted counts twice: in the model, and in those who score it.
            limits, mcse, noise = wald, abs(high - low) / 2, overfitting(own, mean, chance)
            if name in _SQUARED:
                se = max(math.hypot(se, spread[f"{name}_original"]), spread[f"{name}_optimism"])
            elif scoring.quantities[name].scale == "logit" and 0 < own < 1:
                limits = logit_wald
                se *= math.sqrt(1 + noise) * middle * (1 - middle) / (own * (1 - own))
            else:
                se *= math.sqrt(1 + noise / 2)
            # A score with no terms has no error to widen.
            se = math.hypot(se, np.nan_to_num(mcse)) if value.se > 1e-12 else math.nan
            row = asdict(limits(middle, se))
            yield {"evaluation": "corrected", "measure": name, **row, "mcse": mcse}
        if found := means.get(f"{name}_optimism"):
            mean, mcse = found
            for label, number in (("optimism", mean), ("harrell_corrected", value.estimate - mean)):
                yield {"evaluation": label, "measure": name, "estimate": number, "mcse": mcse}
    for name, count in (("replicates", replicates.count), ("failures", moments.failed[0])):
        yield {"evaluation": "corrected", "measure": name, "estimate": count}


def chosen_shares(replicates: Replicates) -> list[float]:
    """For each term, the share of bootstrap samples in which it was chosen."""
    experiment, means = replicates.experiment, replicates.moments.mean[0]
    return [float(means[experiment.measures.index(name)]) for name in experiment.rates]
