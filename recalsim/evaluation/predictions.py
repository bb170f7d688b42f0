"""The one way from a model to its prediction for a cohort."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from recalsim.arrays import Floats
from recalsim.cohorts import Cohort
from recalsim.errors import EstimationError
from recalsim.fitting import linear_predictor
from recalsim.fitting.links import Link, link_for, risk_from
from recalsim.metrics import Outcome, Prediction, Ranking
from recalsim.metrics.checks import Censoring
from recalsim.models import AndersonBaseline, Model, RiskModel
from recalsim.models.user import IndexColumn, PlainRisks

_MOST_IN_A_MATRIX = 200_000  # people: more are scored in chunks, and no matrix is kept


class Predictor:
    """Models that share coefficients share a ranking: baseline and means move nobody's rank."""

    def __init__(self, cohort: Cohort, horizon: float | None) -> None:
        self.cohort, self.horizon, self.outcome = cohort, horizon, cohort.outcome(horizon)
        self._rankings: dict[tuple[int, bytes], tuple[Model, Ranking]] = {}

    def __call__(self, model: Model, estimated: int = 0) -> Prediction:
        prediction = self._predict(model, estimated)
        prediction.flexible = estimated > 1 and not model.writable
        prediction.oracle = type(model) is Model
        return prediction

    def _predict(self, model: Model, estimated: int) -> Prediction:
        cohort, outcome, binary = self.cohort, self.outcome, self.cohort.time is None
        if cohort.other_fills:
            return self.of_risks(cohort.risk(model, self.horizon), estimated)
        if type(model) is RiskModel and not isinstance(model.baseline, AndersonBaseline):
            ranking = self._ranking(model)
            risk = model.baseline.risk(ranking.score - model.lp_mean, self.horizon)
            linear = model.baseline.proportional != binary
        elif type(model) is Model:  # ORACLE
            truth = cohort.truth
            assert truth is not None
            risk, linear = truth.risk, truth.proportional
            ranking = Ranking(outcome, truth.values[0] if linear else risk)
        elif isinstance(model, IndexColumn):
            ranking = Ranking(outcome, model.score(cohort.columns))
            return Prediction(ranking, np.full(outcome.n, np.nan), ranking.score, estimated)
        elif isinstance(model, PlainRisks):
            return self.of_risks(model.risk(cohort.columns, self.horizon), estimated)
        else:
            return self.of_score(model.score(cohort.columns, self.horizon), model.link, estimated)
        return self._made(ranking, risk, ranking.score if linear else None, estimated)

    def of_score(self, score: Floats, link: Link, estimated: int = 0) -> Prediction:
        """The score is the linear predictor only if it is on the outcome's own link."""
        ranking, finite = Ranking(self.outcome, score), bool(np.isfinite(score).all())
        if not finite and np.isnan(score).any():
            raise EstimationError("the model overflows.", "Look for extreme values.")
        lp = ranking.score if finite and link == link_for(self.cohort.time) else None
        return self._made(ranking, risk_from(link, score), lp, estimated)

    def of_risks(self, risk: Floats, estimated: int = 0) -> Prediction:
        return self._made(Ranking(self.outcome, risk), risk, None, estimated)

    def _made(
        self, ranking: Ranking, risk: Floats, lp: Floats | None, estimated: int
    ) -> Prediction:
        truth = self.cohort.truth
        return Prediction(ranking, risk, lp, estimated, (lambda: truth.risk) if truth else None)

    def _ranking(self, model: RiskModel) -> Ranking:
        cohort, key = self.cohort, (id(model.terms), model.coefficients.tobytes())
        if key not in self._rankings:
            if len(cohort) > _MOST_IN_A_MATRIX:
                lp = model.linear_predictor_of(cohort.columns) + model.lp_mean
            else:
                lp = linear_predictor(cohort.matrix(model.terms), model.coefficients)
            self._rankings[key] = model, Ranking(self.outcome, lp)  # the model keeps the id its own
        return self._rankings[key][1]


def conditioned(
    predictions: Mapping[str, Prediction], censoring: Censoring
) -> Mapping[str, Prediction]:
    """The same, with one model of censoring, which may depend on any of them but ORACLE."""
    each = predictions.values()
    if censoring == "independent" or not each or not next(iter(each)).outcome.anyone_lost:
        return predictions
    # Strata of a score that knows the outcome would part the cases from those who were lost.
    whole = (p for p in each if p.bare or not np.isnan(p.risk).any())
    usable = dict.fromkeys(p.ranking for p in whole if not (p.flexible or p.oracle))
    outcome = next(iter(each)).outcome.given(*(ranking.score for ranking in usable))
    rankings: dict[Ranking, Ranking] = {}
    return {
        name: _moved(one, outcome.given(one.ranking.score) if one.oracle else outcome, rankings)
        for name, one in predictions.items()
    }


def together(*pair: Prediction) -> list[Prediction]:
    """ORACLE and another model, under censoring that may depend on both."""
    outcome = pair[0].outcome.given(*(p.ranking.score for p in pair if not p.flexible))
    return [_moved(one, outcome, {}) for one in pair]


def _moved(old: Prediction, outcome: Outcome, rankings: dict[Ranking, Ranking]) -> Prediction:
    ranking = rankings.setdefault(old.ranking, Ranking(outcome, old.ranking.score))
    return replace(
        old, ranking=ranking, anchor=old.anchor and _moved(old.anchor, outcome, rankings)
    )
