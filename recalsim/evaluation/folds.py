"""Measures of cross-validated risks.

Each fold has its own model, so people are ranked only against others in their fold. Ranking them
all together would put a useless score below 0.5, and charge a new baseline with lost concordance.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from recalsim.arrays import Floats, Ints
from recalsim.errors import EstimationError
from recalsim.evaluation.evaluation import Evaluation
from recalsim.fitting.links import link_for, risk_from
from recalsim.metrics import Estimate, Measure, Options, Prediction, Quantity, Ranking
from recalsim.metrics.discrimination import r2_from
from recalsim.metrics.estimate import logit_wald, two_sided_p, wald
from recalsim.metrics.quantities import Scores


def across_folds(measure: Measure, prediction: Prediction, options: Options) -> Scores:
    """An update scores what its anchor does in everyone, plus what it gains on it within folds.

    So it stands beside models that were fitted once, and equals them where it ranks as they do.
    """
    score, folds, anchor = measure.score, prediction.folds, prediction.anchor
    assert score is not None
    # A fold's own imputation is noisier than everyone's. An update has levelled its risks to it.
    noisier = _imputed_apart(prediction) and measure.section != "calibration"
    if folds is None or (measure.folds == "pooled" and not noisier):
        return score(prediction, options)

    def within(one: Prediction) -> Scores:
        if measure.folds == "pooled":
            return score(one, options)
        if measure.folds == "centred":
            return score(_centred(one, folds), options)
        return fold_means(lambda part: score(part, options), [one], folds, measure.outputs)

    own = within(prediction)
    if anchor is None:
        return _squared(own)
    theirs, whole = within(anchor), score(anchor.anchor or anchor, options)
    moved = {
        name: whole[name]
        if math.isclose(value.estimate, theirs[name].estimate, rel_tol=1e-7)
        else _held(value.moved(whole[name].estimate - theirs[name].estimate), measure.outputs[name])
        for name, value in own.items()
        if measure.outputs[name].role == "estimate"
    }
    return _squared(own | moved)


def _imputed_apart(prediction: Prediction) -> bool:
    return bool(prediction.anchor and prediction.anchor.anchor)


def alike(new: Prediction, old: Prediction) -> tuple[Prediction, Prediction]:
    """If only one had its folds imputed apart, the other's scores move as the anchor's did."""
    if _imputed_apart(new) == _imputed_apart(old):
        return new, old
    apart, other = (new, old) if _imputed_apart(new) else (old, new)
    assert apart.anchor
    assert apart.anchor.anchor
    link = other.link + (apart.anchor.link - apart.anchor.anchor.link)
    risk = risk_from(link_for(other.outcome.time), link)
    moved = replace(other, ranking=Ranking(other.outcome, risk), risk=risk, lp=None)
    return (new, moved) if apart is new else (moved, old)


def _squared(scores: Scores) -> Scores:
    """R² follows the mean D, since the folds' own would add up noise of either sign."""
    if "royston_r2" in scores:
        scores["royston_r2"] = r2_from(scores["royston_d"])
    return scores


def _held(value: Estimate, about: Quantity) -> Estimate:
    """A share stays between 0 and 1."""
    if about.scale != "logit":
        return value
    estimate, *limits = np.clip([value.estimate, value.lower, value.upper], 0, 1).tolist()
    return Estimate(estimate, value.se, *limits)


def fold_parts(prediction: Prediction, folds: Ints) -> list[Prediction]:
    """Those of the folds that are followed to the horizon."""
    if "folds" not in prediction.memory:
        parts = []
        for rows in (np.flatnonzero(folds == fold) for fold in np.unique(folds)):
            with suppress(EstimationError):
                parts.append(prediction.take(rows, prediction.outcome.take(rows)))
        prediction.memory["folds"] = parts
    return prediction.memory["folds"]  # type: ignore[no-any-return]


def fold_means(
    work: Callable[..., Scores],
    predictions: Sequence[Prediction],
    folds: Ints,
    quantities: Mapping[str, Quantity],
) -> Scores:
    """Over the folds that give a value, with LeDell's standard error."""
    each, failure = [], EstimationError("no fold is followed to the horizon.")
    for parts in zip(*(fold_parts(one, folds) for one in predictions), strict=True):
        try:
            each.append(work(*parts))
        except EstimationError as error:
            failure = error
    if not each:
        raise failure
    means: Scores = {}
    for name in each[0]:
        if (about := quantities[name]).role == "p":
            means[name] = Estimate(two_sided_p(means[about.of].estimate, means[about.of].se))
        else:
            values, errors = np.array([(one[name].estimate, one[name].se) for one in each]).T
            means[name] = _limits(float(values.mean()), math.hypot(*errors) / len(each), about)
    return means


def allow_for_training(
    found: Evaluation,
    predictions: Mapping[str, Prediction],
    score: Callable[[Mapping[str, Prediction]], Evaluation],
    quantities: Mapping[str, Quantity],
) -> None:
    """Widen the limits in `found` to those for the fitted models' values in new people.

    Each fold teaches the model that scores another, so the folds' scores are correlated. Trying
    every fold's model on every fold shows by how much, with no further fit.
    """
    first = next(one for one in predictions.values() if one.refits is not None)
    assert first.refits is not None
    count, tables = len(first.refits), dict[tuple[str, str | None, str], Floats]()
    for fold in range(count):
        with suppress(EstimationError):
            outcome = first.outcome.take(rows := np.flatnonzero(first.folds == fold))
            for fit in range(count):
                risks = {
                    name: (one.risk if one.refits is None else one.refits[fit])[rows]
                    for name, one in predictions.items()
                }
                parts = {n: Prediction(Ranking(outcome, r), r) for n, r in risks.items()}
                for labels, scores in score(parts).estimates.items():
                    for name, value in scores.items():
                        if (key := (*labels[:2], name)) not in tables:
                            tables[key] = np.full((count, count), np.nan)
                        tables[key][fit, fold] = value.estimate
    for labels, scores in found.estimates.items():
        for name, value in scores.items():
            about, table = quantities.get(name), tables.get((*labels[:2], name))
            if about and about.role == "p" and (*labels[:2], about.of) in tables:
                scores[name] = Estimate(two_sided_p(scores[about.of].estimate, scores[about.of].se))
            elif about and table is not None and value.se > 0:
                se = math.sqrt(value.se**2 + _between_fits(table, value.se**2, first.unused))
                scores[name] = _limits(value.estimate, se, about) if se > value.se else value
        _squared(scores)


def _between_fits(table: Floats, within: float, unused: float) -> float:
    """The variance to add, from a score of each fold's model (row) in each fold (column).

    It is the covariance of what fold k does to the score in fold l with what l does in k: the
    symmetric less the antisymmetric part of the interaction. The diagonal has no part in it.
    """
    kept = np.isfinite(table).any(axis=0) & np.isfinite(table).any(axis=1)
    table, k = table[np.ix_(kept, kept)], int(kept.sum())
    if np.allclose(table, table[:1], rtol=1e-9, atol=1e-12):
        return 0.0
    if k < 4 or not np.isfinite(table).all():
        return within  # about the most that it can be
    apart = 1 - np.eye(k)
    even, odd = apart * (table + table.T) / 2, (table - table.T) / 2
    sums, means = even.sum(axis=1, keepdims=True) / (k - 2), odd.mean(axis=1, keepdims=True)
    even, odd = apart * (even - sums - sums.T + sums.sum() / (k - 1)), odd - means + means.T
    covariance = (even**2).sum() / (k * (k - 3)) - (odd**2).sum() / ((k - 1) * (k - 2))
    # Models that learn from a sample of the other folds also differ by the luck of that sample.
    luck = unused * table.mean(axis=1).var(ddof=1) / k
    return float(max(covariance, 0) * (k - 1) / k + luck)


def _limits(estimate: float, se: float, about: Quantity) -> Estimate:
    return (logit_wald if about.scale == "logit" and 0 < estimate < 1 else wald)(estimate, se)


def _centred(prediction: Prediction, folds: Ints) -> Prediction:
    """Without the differences in level between the folds' models."""
    link = prediction.link.copy()
    for rows in (folds == fold for fold in np.unique(folds)):
        link[rows] = link[rows] - link[rows].mean() if np.ptp(link[rows]) else 0
    risk = risk_from(link_for(prediction.outcome.time), link + prediction.link.mean())
    return Prediction(prediction.ranking, risk, link)
