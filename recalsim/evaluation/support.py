"""Which measures a study can give, and the one place that refuses the rest."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from recalsim.arrays import among
from recalsim.columns.held import shuffled
from recalsim.documents.user_code import UserCode
from recalsim.errors import EstimationError, InputError, under
from recalsim.metrics import MEASURES, Estimate, Measure, Options, Prediction, Quantity
from recalsim.metrics.quantities import OUTCOMES, Scores, delta
from recalsim.simulation import Experiment

_MOST_TRIALS = 20
_ONE_AT_A_TIME = threading.RLock()  # models are scored in threads, which a function may not bear
USER_ARGUMENTS = ("time", "event", "risk", "horizon", "weights", "censoring_weights", "true_risk")
OUTCOME_WORDS = {
    "binary": "a binary outcome",
    "censored": "censored follow-up",
    "competing": "competing events",
    "weighted": "weighted people",
}
NEED_WORDS = {
    "pair": "compares models, and there is only one",
    "nested": "tests what a marker adds to a fitted model, as only a marker study does",
    "truth": "needs each person's true risk, which these people lack",
}


class Offer(NamedTuple):
    """What a study scores unasked, and the most that it can have of a measure's `needs`."""

    defaults: Sequence[str] | None
    """None for all that need no truth."""
    has: frozenset[str] = frozenset({"pair", "truth"})

    def default(self, name: str) -> bool:
        return (
            "truth" not in MEASURES[name].needs if self.defaults is None else name in self.defaults
        )


def refusal(measure: Measure, outcome: Collection[str], has: Collection[str]) -> str | None:
    """Why a measure cannot be given. `outcome` is its kind, and perhaps "weighted" or "index"."""
    if lacking := sorted(measure.needs.difference(has)):
        return NEED_WORDS[lacking[0]]
    if measure.needs_risks and "index" in outcome:
        return "needs risks, and an index has none"
    if wrong := sorted(set(outcome) - measure.supports - {"index"}):
        if wrong == ["weighted"]:
            return 'takes no "weights", and these people are weighted'
        suited = [words for kind, words in OUTCOME_WORDS.items() if kind in measure.supports]
        return f"does not suit {OUTCOME_WORDS[wrong[0]]}: it is for {' or '.join(suited)}"
    return None


def require_outcome(refused: Mapping[str, tuple[str, str]], kind: str, *key: str) -> None:
    """`refused` has the reason and the remedy, for each outcome that a method does not suit."""
    if kind in refused:
        raise InputError(*refused[kind], key=key)


def require_no_risks(scenario: Any) -> None:
    """Matched sets without their cohort give only ratios and their test."""
    keys = ["bootstrap", "impact", "subgroups", "sites", "threshold", "risk_categories"]
    keys += ["measures"] * any(measure != "lr_test" for measure in scenario.measures or ())
    for key in (key for key in keys if getattr(scenario, key)):
        raise InputError(
            "matched sets alone give only ratios and their test, since they hold no risks.",
            'Leave this out, or give the whole cohort with "sampling: {nested: ...}".',
            key=(key,),
        )


def choose_measures(
    asked: Sequence[str | UserCode] | None,
    offer: Offer,
    outcomes: Collection[Collection[str]],
    lacking: Collection[str] = (),
) -> dict[str, Measure]:
    """Those asked for, or else the defaults that suit. One must suit some cohort's outcome."""
    has = offer.has.difference(lacking)

    def why_not(measure: Measure) -> str | None:
        causes = [refusal(measure, outcome, has) for outcome in outcomes]
        return causes[0] if all(causes) else None

    order = dict.fromkeys([*(offer.defaults or ()), *MEASURES])
    suitable = [name for name in order if not why_not(MEASURES[name])]
    if asked is None:
        return {name: MEASURES[name] for name in suitable if offer.default(name)}
    chosen = {name: MEASURES[name] for name in suitable if name in asked}
    taken = {"n", "events", "replicates", "failures"}
    taken |= {name for m in MEASURES.values() for name in (*m.outputs, *m.comparisons)}
    owners: dict[str, UserCode | None] = dict.fromkeys(taken)
    for position, item in enumerate(asked):
        with under("measures", position):
            name = item if isinstance(item, str) else item.name
            measure = MEASURES[item] if isinstance(item, str) else _user_measure(item, owners)
            if cause := why_not(measure):
                raise InputError(f"{name} {cause}.", f"Choose from {', '.join(suitable)}.")
            if MEASURES.get(name, measure) is not measure:
                raise InputError(f'the name "{name}" is taken.', "Rename the function.")
            chosen[name] = measure
    return chosen


def experiment_of(
    experiment: Experiment,
    names: Callable[[], Sequence[str]],
    measures: Sequence[Measure],
    seed: int,
) -> Experiment:
    """With its `names`, for which a user's measure has to be called: in the first replicates."""
    job = experiment.job(seed)
    for index in range(_MOST_TRIALS):
        if all(measure.outputs or measure.comparisons for measure in measures):
            break
        job.one(index)
    return replace(experiment, measures=names())


def _user_measure(code: UserCode, owners: dict[str, UserCode | None]) -> Measure:
    """One for all the cells of a grid, since it learns its names from the first call."""
    if "measure" not in vars(code):
        score = _UserScore(code.check(USER_ARGUMENTS), owners)
        usual = OUTCOMES if code.takes("weights") else OUTCOMES - {"weighted"}
        supports = getattr(code.given, "supports", usual)
        vars(code)["measure"] = Measure(
            score,
            score.outputs,
            comparisons=score.comparisons,
            supports=frozenset([supports] if isinstance(supports, str) else supports),
            folds="averaged" if getattr(code.given, "within_folds", False) else "pooled",
        )
    return vars(code)["measure"]  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class _UserScore:
    code: UserCode
    owners: dict[str, UserCode | None]
    """Of each name that any measure gives."""
    outputs: dict[str, Quantity] = field(default_factory=dict)
    comparisons: dict[str, Quantity] = field(default_factory=dict)

    def __call__(self, prediction: Prediction, _: Options) -> Scores:
        code, outcome = self.code, prediction.outcome
        order = shuffled(outcome.event)  # which copies, so that no other measure can be changed
        with _ONE_AT_A_TIME:
            given = code(
                time=lambda: among(outcome.time, order),
                event=lambda: outcome.event[order],
                risk=lambda: prediction.risk[order],
                horizon=lambda: outcome.horizon,
                weights=lambda: outcome.weights[order],
                censoring_weights=lambda: outcome.censoring_weights[order],
                true_risk=lambda: prediction.truth and prediction.truth()[order],
            )
        named = given if isinstance(given, Mapping) else {code.name: given}
        scores = {str(name): self._estimate(value) for name, value in named.items()}
        if not self.outputs:
            if twice := [n for n in scores if self.owners.setdefault(n, code) is not code]:
                raise code.fault(f'gave "{twice[0]}", as another measure does', "Rename it.")
            for name in scores:
                self.comparisons.update(delta(name, name, None))
            self.outputs.update(
                {name: Quantity(name, has_se=e.se >= 0) for name, e in scores.items()}
            )
        if not scores or scores.keys() != self.outputs.keys():
            raise code.fault(
                "did not give the same names each time", "Give NaN for what is unknown."
            )
        if all(np.isnan(value.estimate) for value in scores.values()):
            raise EstimationError(f"{code.name} gave NaN.")
        return scores

    def _estimate(self, value: Any) -> Estimate:
        if isinstance(value, Estimate):
            return value
        value = value[()] if isinstance(value, np.ndarray) else value
        if not isinstance(value, int | float | np.number | np.bool_):
            raise self.code.fault(f"gave a {type(value).__name__}, not a number or a dict of them")
        return Estimate(float(value))
