"""The methods of a comparison. Each predicts whether the event comes by the horizon.

People lost before the horizon get no weight, and the rest stand in for them, by the inverse
probability of censoring in the training fold, which may depend on the predictors.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from recalsim.arrays import Columns, Floats, Ints, among, by_person, floats, ints
from recalsim.cohorts import Cohort
from recalsim.columns import held
from recalsim.documents.user_code import UserCode
from recalsim.errors import EstimationError, InputError
from recalsim.fitting import LogisticFit, linear_predictor
from recalsim.fitting.additive import fit_additive
from recalsim.fitting.candidates import Candidates
from recalsim.fitting.design import independent
from recalsim.fitting.links import link_of
from recalsim.fitting.logistic import fit_logistic
from recalsim.fitting.newton import SeparationError
from recalsim.fitting.ridge import Ridge, uniformly_shrunk
from recalsim.methods.method import Training
from recalsim.methods.settings import MethodSettings
from recalsim.metrics import Outcome
from recalsim.metrics.prediction import CLIP
from recalsim.models import Model, Terms

BOOSTING_TREES, FOREST_TREES = 500, 100
FOREST_SAMPLE = 10_000  # people in each tree: more cost time, and the average gains little
_PATIENCE = 30

LogOdds = Callable[[Floats], Floats]


class Known(NamedTuple):
    """Those whose status at the horizon is known."""

    x: Floats
    cases: Floats
    weights: Floats
    weighted: bool
    person: Ints | None

    @classmethod
    def of(cls, x: Floats, outcome: Outcome) -> "Known":
        outcome.require_events()
        if not outcome.anyone_lost:
            return cls(x, floats(outcome.cases), outcome.weights, outcome.weighted, outcome.person)
        weights = outcome.known_weights[known := outcome.known_weights > 0]
        weights = weights / weights.mean()  # so that penalties see as much evidence as there is
        return cls(
            x[known], floats(outcome.cases[known]), weights, True, among(outcome.person, known)
        )

    def shuffled(self) -> "Known":
        order = held.shuffled(self.cases)
        x, cases, weights = (values[order] for values in self[:3])
        return Known(x, cases, weights, self.weighted, among(self.person, order))

    def balanced(self) -> tuple["Known", float]:
        """With cases and the rest weighing the same on average; and the log odds that this adds."""
        cases = ints(self.cases)
        means = np.bincount(cases, self.weights) / np.bincount(cases)
        return self._replace(weights=self.weights / means[cases]), math.log(means[0] / means[1])

    @property
    def repetition(self) -> float:
        """How many rows tell as much as one would, were they of different people."""
        residuals = self.cases - self.cases.mean()
        summed = by_person(residuals, self.person)
        return max(float(summed @ summed / (residuals @ residuals)), 1.0)


@dataclass(frozen=True, eq=False)
class _Learnt(Model):
    terms: Terms
    log_odds: LogOdds
    link = "logit"

    @property
    def uses(self) -> tuple[str, ...]:
        return self.terms.inputs

    def on_link(self, columns: Columns, horizon: float | None) -> Floats:
        return self.log_odds(self.terms.matrix(columns))


@dataclass(frozen=True, eq=False)
class Learner:
    """A method fitted to some terms. They are the whole cohort's, since a fold may lack a level."""

    method: MethodSettings
    terms: Terms

    @property
    def estimated(self) -> int:
        """Only a plain fit has a slope of 1 by construction."""
        return 2 if self.method.method == "logistic" else 1

    def fit(self, training: Training) -> Model:
        x, method = self.terms.matrix(training.columns), self.method.method
        known = Known.of(x, training.given(*x.T))
        if method in ("logistic", "uniform", "ridge", "gam"):
            penalised = method in ("ridge", "gam")
            kept = np.flatnonzero(np.ptp(known.x, axis=0)) if penalised else independent(known.x)
            names = [self.terms.names[j] for j in kept]
            log_odds = self._regression(known._replace(x=known.x[:, kept]), names, training)
            return _Learnt(self.terms, lambda x: log_odds(x[:, kept]))
        code = self.method.estimator or UserCode(method, method)
        estimator, rng, watched = _estimator(self.method, known), training.rng, dict[str, Any]()
        # Leaves are sized in people, and a forest would seldom draw a case who weighs little.
        known, added = (known.shuffled(), 0.0) if self.method.estimator else known.balanced()
        if method == "boosting" and known.person is not None:
            known, watched = _watching(known, rng)
        log_odds = _fitted(estimator, code, known, rng, watched)
        return _Learnt(self.terms, lambda x: log_odds(x) - added)

    def _regression(self, known: Known, names: Sequence[str], training: Training) -> LogOdds:
        if self.method.method == "gam":
            weights = known.weights / known.repetition
            return fit_additive(*known[:2], weights, self.method.knots).log_odds
        fit = self._logistic(known, names, training)
        return lambda x: linear_predictor(x, fit.coefficients, fit.intercept)

    def _logistic(self, known: Known, names: Sequence[str], training: Training) -> LogisticFit:
        if self.method.method == "logistic":
            try:
                return fit_logistic(known.x, known.cases, weights=known.weights, names=names)
            except SeparationError as error:  # as in R, a level with no event has next to no risk
                parameters = error.parameters
        empty = fit_logistic(known.x[:, :0], known.cases, weights=known.weights)
        cohort, rows = training.cohort, training.outcome.known_weights > 0
        candidates = Candidates.of(empty.of_people(among(cohort.person, rows)), known.x, names)
        if self.method.method == "uniform":
            parameters = uniformly_shrunk(candidates)[0]
        elif self.method.method == "ridge":
            people = training.on(Cohort({}, None, ints(known.cases), origin=cohort.together[rows]))
            parameters = people.tuned(Ridge(candidates), "best")[0]
        return cast(LogisticFit, candidates.at(candidates.everything, parameters))


def _watching(known: Known, rng: np.random.Generator) -> tuple[Known, dict[str, Any]]:
    """A tenth of the people say when to stop. scikit-learn would take rows, of people it knows."""
    people = Cohort({}, None, ints(known.cases), person=known.person)
    out = people.deal(people.event, 10, rng) == 0
    x, cases, weights = (values[out] for values in known[:3])
    watched = {"X_val": x, "y_val": ints(cases), "sample_weight_val": weights}
    return Known(known.x[~out], known.cases[~out], known.weights[~out], True, None), watched


def _estimator(method: MethodSettings, known: Known) -> Any:
    from sklearn.base import clone
    from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    if method.estimator:
        return clone(method.estimator.given, safe=False)
    n, events = len(known.cases), known.cases.sum()
    # A leaf that expects a few of the rarer outcome gives a risk, where a smaller one gives a vote.
    leaf = math.ceil(2 * known.repetition * n / min(events, n - events))
    if method.method == "forest":
        # Squared error on 0 and 1 grows the trees that Gini does, without coding classes for each.
        forest = RandomForestRegressor(
            method.trees or FOREST_TREES,
            max_features="sqrt",
            max_depth=method.depth,
            min_samples_leaf=max(10, leaf),
            max_samples=min(n, FOREST_SAMPLE),
        )
        return make_pipeline(StandardScaler(), forest)  # it takes values within 1e-7 to be tied
    return HistGradientBoostingClassifier(
        learning_rate=method.learning_rate,
        max_iter=method.trees or BOOSTING_TREES,
        max_depth=method.depth or 2,
        max_leaf_nodes=None,
        min_samples_leaf=max(20, leaf),
        max_bins=63,
        early_stopping=True,
        n_iter_no_change=_PATIENCE,
    )


def weight_argument(estimator: Any) -> str:
    """The keyword by which its `fit` takes weights."""
    from sklearn.utils.validation import has_fit_parameter

    if steps := getattr(estimator, "steps", None):
        return f"{steps[-1][0]}__{weight_argument(steps[-1][1])}"
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    # A search or an ensemble passes the keyword on to those inside it.
    inner = [one for _, one in getattr(estimator, "estimators", ()) if one != "drop"]
    inner = inner or [getattr(estimator, "estimator", None)]
    if None not in inner and len(names := set(map(weight_argument, inner))) == 1:
        return names.pop()
    raise InputError(
        f"{type(estimator).__name__} takes no sample_weight, and people are weighted, or some are "
        "lost before the horizon. Without weights those would count as free of the event.",
        "Use an estimator that takes weights, or an earlier horizon.",
    )


def _fitted(
    estimator: Any, code: UserCode, known: Known, rng: np.random.Generator, more: dict[str, Any]
) -> LogOdds:
    from threadpoolctl import ThreadpoolController

    settings = estimator.get_params() if hasattr(estimator, "get_params") else {}
    for name, value in settings.items():
        if name.split("__")[-1] == "random_state" and value is None:
            estimator.set_params(**{name: int(rng.integers(2**31))})
    weights = {weight_argument(estimator): known.weights} if known.weighted else {}
    pools = ThreadpoolController()  # importing scikit-learn has added one

    def attempt(method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        with code.running(), pools.limit(limits=1):
            try:
                return method(*arguments, **keywords)
            except ValueError as error:  # scikit-learn's word for data that it cannot fit
                raise EstimationError(str(error)) from error

    def log_odds(x: Floats) -> Floats:
        risk = floats(attempt(getattr(estimator, "predict_proba", None) or estimator.predict, x))
        risk = risk[:, -1] if risk.ndim == 2 else risk
        if risk.shape != (len(x),) or not ((risk >= 0) & (risk <= 1)).all():
            raise EstimationError("predict_proba did not give each person a probability.")
        return link_of("logit", risk.clip(CLIP, 1 - CLIP))

    attempt(estimator.fit, known.x, known.cases.astype(np.int64), **weights, **more)
    return log_odds
