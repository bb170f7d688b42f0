"""The one loop that fits methods, predicts, scores, pools and counts failures."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from recalsim.cohorts import Imputed
from recalsim.doubts import doubt
from recalsim.evaluation.evaluation import Evaluation, Labels
from recalsim.evaluation.pooling import over_repeats, over_sites
from recalsim.evaluation.predictions import Predictor
from recalsim.evaluation.resampling import APPARENT, Methods, Predicted, Resampling
from recalsim.evaluation.scoring import Scoring
from recalsim.evaluation.withholding import withhold
from recalsim.fitting import Ties
from recalsim.methods.averaging import average
from recalsim.methods.method import Fixed, Method, Training, model_from
from recalsim.methods.parts import doubt_thin_strata
from recalsim.methods.stacking import stacked
from recalsim.methods.updating import Update
from recalsim.metrics import Estimate
from recalsim.metrics.checks import Censoring
from recalsim.models import Model
from recalsim.models.user import MeanRisk
from recalsim.progress import counted


def evaluate(
    data: Imputed,
    methods: Methods,
    scoring: Scoring,
    resampling: Resampling = APPARENT,
    *,
    resampled: Collection[str] | None = None,
    others: Mapping[str, Imputed] = {},
    ties: Ties = "auto",
    seed: Any = 0,
) -> Evaluation:
    """Score each method on `data`.

    `resampling` says who teaches the methods in `resampled`, or all of them; the rest are fitted
    to everyone. `others` are the study's cohorts by name, for the methods that borrow from them.
    """
    held = {n: m for n, m in methods.items() if resampled is None or n in resampled}
    plain = {name: method for name, method in methods.items() if name not in held}
    # By recorded values, so that they are the same in every imputation.
    subgroups, sites = scoring.divide(data.recorded.columns)
    several: list[Evaluation] = []
    for training in trainings(data, scoring.horizon, others, ties, seed, scoring.options.censoring):
        predict, repeats = Predictor(training.cohort, scoring.horizon), list[Evaluation]()
        once = Predicted().fit(plain, training, predict)
        for one in resampling.predict(held, data, training, predict) if held else [Predicted()]:
            made = once.predictions | one.predictions
            predictions = {name: made[name] for name in methods if name in made}
            found = Evaluation(scoring.options)
            if predictions:
                found = scoring.score(predictions, training.cohort, subgroups, sites)
            for name, choices in (once.choices | one.choices).items():
                found.add(Labels(name), {key: Estimate(share) for key, share in choices.items()})
            found.unfitted, found.lost_folds = once.unfitted | one.unfitted, one.lost_folds
            found.predictions = {} if several or repeats else found.predictions
            repeats.append(found)
        several.append(
            _gathered(over_repeats(repeats, scoring.quantities), repeats) if repeats[1:] else found
        )
    found = several[0]
    if several[1:]:
        found.estimates = {
            labels: scoring.pool([one.estimates.get(labels, {}) for one in several])
            for labels in found.estimates
        }
        _gathered(found, several)
    found.divisions, found.sites = subgroups, sites
    if sites:
        over_sites(found, sites, scoring.by_site)
    if data.recorded.truth is None:  # synthetic people have nothing to hide
        for division in filter(None, [*subgroups, sites]):
            withhold(found, division, data.recorded.person)
    return found


def _gathered(first: Evaluation, each: list[Evaluation]) -> Evaluation:
    """With whatever went wrong in any."""
    for other in each[1:]:
        first.failures |= other.failures
        first.unfitted |= other.unfitted
        for name, causes in other.lost_folds.items():
            first.lost_folds.setdefault(name, Counter()).update(causes)
    return first


def trainings(
    data: Imputed,
    horizon: float | None,
    others: Mapping[str, Imputed] = {},
    ties: Ties = "auto",
    seed: Any = 0,
    censoring: Censoring | None = None,
) -> Iterator[Training]:
    """One for each imputation. A cohort with fewer than the others repeats its own."""
    count = max(len(one.completed) for one in (data, *others.values()))
    for m in counted(range(count), "Imputations"):
        cohorts = {name: one.completed[m % len(one.completed)] for name, one in others.items()}
        cohort = data.completed[m % len(data.completed)]
        yield Training(cohort, horizon, ties, seed, cohorts, censoring=censoring)


def _doubt_unreached(model: Model, local: Training) -> None:
    if local.cohort.truth is None and local.outcome.anyone_lost:
        beyond = local.given(model.score(local.columns, local.horizon)).unreached
        if beyond is not None:
            doubt(
                "An update learns from people of whom, at one end of risk, almost none reach the "
                "horizon. Its risks at that end are extrapolated, so an earlier horizon is safer."
            )


def fit_to_all(method: Method, data: Imputed, horizon: float | None, **how: Any) -> Model:
    """The model to hand over: learnt from everyone, and averaged over the imputations."""
    each: Iterable[Training] = trainings(data, horizon, **how)
    if isinstance(method, Update) and method.how.tunes and data.completed[1:]:
        method = replace(method, source=Fixed(fit_to_all(method.source, data, horizon, **how)))
        each = [next(iter(each)).on(stacked(data.completed))]
    models = [model_from(method, last := one) for one in each]
    if method.estimated and models[-1].writable:
        doubt_thin_strata(models[-1], last.to_horizon())
    if isinstance(method, Update) and method.estimated:
        _doubt_unreached(models[-1], last)
    return average(models) or MeanRisk(tuple(models))
