"""The methods of a comparison. Each predicts whether the event comes by the horizon.

People lost before the horizon get no weight, and the rest stand in for them, by the inverse
probability of censoring in the training fold.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from recalsim.arrays import Floats, floats
from recalsim.cohorts import Cohort
from recalsim.errors import EstimationError, InputError
from recalsim.expressions import Expression
from recalsim.fitting import fit_logistic, linear_predictor
from recalsim.fitting.additive import fit_additive
from recalsim.metrics.prediction import CLIP
from recalsim.models import Model, Terms
from recalsim.models.baselines import Link, link_of
from recalsim.studies.development.choices import Method
from recalsim.studies.development.folds import Scorer
from recalsim.studies.development.sample import outcome_of

BOOSTING_TREES, FOREST_TREES = 500, 100
FOREST_SAMPLE = 10_000  # people in each tree: more cost time, and the average gains little
_PATIENCE = 30

LogOdds = Callable[[Floats], Floats]


class Training(NamedTuple):
    """Those whose status at the horizon is known."""

    x: Floats
    cases: Floats
    weights: Floats
    weighted: bool

    @classmethod
    def of(cls, x: Floats, cohort: Cohort, horizon: float | None) -> "Training":
        outcome = outcome_of(cohort, horizon)
        outcome.require_events()
        if not outcome.anyone_lost:
            return cls(x, floats(outcome.cases), outcome.weights, False)
        weights = outcome.known_weights[known := outcome.known_weights > 0]
        # With a mean of 1, penalties see as much evidence as there is.
        return cls(x[known], floats(outcome.cases[known]), weights / weights.mean(), True)


@dataclass(frozen=True, eq=False)
class Existing:
    """A score as it stands, or with a logistic intercept and slope."""

    model: Model
    horizon: float | None
    recalibrate: bool

    @property
    def link(self) -> Link:
        return "logit" if self.recalibrate else self.model.link

    def learn(self, cohort: Cohort, rng: np.random.Generator) -> Scorer:
        score = partial(self.model.score, horizon=self.horizon)
        if not self.recalibrate:
            return score
        training = Training.of(score(cohort.columns)[:, None], cohort, self.horizon)
        log_odds = _logistic(training, ["the score"])
        return lambda columns: log_odds(score(columns)[:, None])


@dataclass(frozen=True, eq=False)
class Fresh:
    """A method fitted to some terms."""

    method: Method
    terms: Sequence[Expression]
    horizon: float | None
    link: Link = "logit"

    def learn(self, cohort: Cohort, rng: np.random.Generator) -> Scorer:
        terms = Terms.learn(self.terms, cohort.columns)
        training = Training.of(terms.matrix(cohort.columns), cohort, self.horizon)
        if self.method.method == "logistic":
            log_odds = _logistic(training, terms.names)
        elif self.method.method == "gam":
            log_odds = fit_additive(*training[:3], self.method.knots).log_odds
        else:
            log_odds = _fitted(_estimator(self.method, training), training, rng)
        return lambda columns: log_odds(terms.matrix(columns))


def _logistic(training: Training, names: Sequence[str]) -> LogOdds:
    fit = fit_logistic(training.x, training.cases, weights=training.weights, names=names)
    return partial(linear_predictor, coefficients=fit.coefficients, constant=fit.intercept)


def _estimator(method: Method, training: Training) -> Any:
    from sklearn.base import clone
    from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor

    if method.method is None:
        return clone(method.estimator, safe=False)
    n, events = len(training.cases), training.cases.sum()
    # A leaf that expects a few of the rarer outcome gives a risk, where a smaller one gives a vote.
    leaf = math.ceil(2 * n / min(events, n - events))
    if method.method == "forest":
        # Squared error on 0 and 1 grows the trees that Gini does, without coding classes for each.
        return RandomForestRegressor(
            method.trees or FOREST_TREES,
            max_features="sqrt",
            max_depth=method.depth,
            min_samples_leaf=max(10, leaf),
            max_samples=min(n, FOREST_SAMPLE),
        )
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
    raise InputError(
        f"{type(estimator).__name__} takes no sample_weight, and some people are lost before the "
        "horizon. Without weights they would count as free of the event.",
        "Use an estimator that takes weights, or an earlier horizon.",
    )


def _fitted(estimator: Any, training: Training, rng: np.random.Generator) -> LogOdds:
    from threadpoolctl import ThreadpoolController

    settings = estimator.get_params() if hasattr(estimator, "get_params") else {}
    for name, value in settings.items():
        if name.split("__")[-1] == "random_state" and value is None:
            estimator.set_params(**{name: int(rng.integers(2**31))})
    weights = {weight_argument(estimator): training.weights} if training.weighted else {}
    pools = ThreadpoolController()  # importing scikit-learn has added one

    def attempt(method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        try:
            with pools.limit(limits=1):
                return method(*arguments, **keywords)
        except ValueError as error:
            raise EstimationError(f"{type(estimator).__name__}: {error}") from error

    def log_odds(x: Floats) -> Floats:
        risk = floats(attempt(getattr(estimator, "predict_proba", None) or estimator.predict, x))
        risk = risk[:, -1] if risk.ndim == 2 else risk
        if risk.shape != (len(x),) or not ((risk >= 0) & (risk <= 1)).all():
            raise EstimationError("predict_proba did not give each person a probability.")
        return link_of("logit", risk.clip(CLIP, 1 - CLIP))

    attempt(estimator.fit, training.x, training.cases.astype(np.int64), **weights)
    return log_odds
