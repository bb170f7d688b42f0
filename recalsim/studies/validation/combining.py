"""One estimate from several: over imputed cohorts, and over sites."""

import math
from collections.abc import Sequence
from statistics import fmean, median
from typing import Any

import numpy as np
from scipy.special import stdtr

from recalsim.cohorts import Pooled, pool
from recalsim.metrics import Estimate, random_effects
from recalsim.metrics.measures import LEVEL
from recalsim.metrics.sites import SCALES, Scale
from recalsim.studies.validation.scoring import Labels, Scores, limits

_RATIOS = ("oe_ratio", "lr_positive", "lr_negative", "diagnostic_odds_ratio")
_SHARES = (
    *("observed", "harrell_c", "uno_c", "auc", "royston_r2", "high_risk_share"),
    *("sensitivity", "specificity", "ppv", "npv", "sensitivity_at_specificity"),
)
_DISTANCES = ("ici", "e50", "e90")
_BY_SITE = ("oe_ratio", "calibration_slope", "harrell_c", "auc")


def _scale(name: str) -> Scale:
    return "log" if name in _RATIOS else "logit" if name in _SHARES else "identity"


def over_imputations(several: Sequence[Scores]) -> Scores:
    """Rubin's rules. What fails in any imputation is left out; tables are those of the first."""
    first = several[0]
    if len(several) == 1:
        return first
    failures = {key: cause for scores in several for key, cause in scores.failures.items()}
    combined = Scores({}, failures, first.tenths, first.tested_groups, first.cells)
    for labels, names in first.estimates.items():
        each = [scores.estimates.get(labels, {}) for scores in several]
        values = {n: [one[n] for one in each] for n in names if all(n in one for one in each)}
        pooled = {name: _combine(name, estimates) for name, estimates in values.items()}
        for name in pooled:
            if name.startswith("delta_") and name.endswith("_p"):
                delta = _rubin(values[name.removesuffix("_p")], "identity")
                if delta.se > 0:
                    pooled[name] = Estimate(2 * stdtr(delta.df, -abs(delta.estimate / delta.se)))
            elif name.endswith("_reject"):
                pvalue = pooled[name.replace("_reject", "_p")].estimate
                pooled[name] = Estimate(float(pvalue < LEVEL))
        combined.add(labels, pooled)
    return combined


def _combine(name: str, estimates: Sequence[Estimate]) -> Estimate:
    values = [one.estimate for one in estimates]
    if len(set(values)) == 1 and len({one.se for one in estimates}) == 1:
        return estimates[0]
    if not all(math.isfinite(one.se) for one in estimates):
        is_test = name.startswith(("gnd_", "hl_", "spiegelhalter_"))
        return Estimate(median(values) if is_test else fmean(values))
    scale = _scale(name)
    with np.errstate(all="ignore"):
        scale = scale if np.isfinite(SCALES[scale].forward(values)).all() else "identity"
    pooled, (_, back, derivative) = _rubin(estimates, scale), SCALES[scale]
    value, lower, upper = back([pooled.estimate, pooled.lower, pooled.upper]).tolist()
    if name in _DISTANCES and median(one.lower for one in estimates) == 0:
        lower = 0.0
    if name in _DISTANCES + _SHARES:
        lower, upper = max(lower, 0.0), min(upper, 1.0)
    return Estimate(value, pooled.se * float(derivative(value)), lower, upper)


def _rubin(estimates: Sequence[Estimate], scale: Scale) -> Pooled:
    forward, _, derivative = SCALES[scale]
    values, errors = np.array([(one.estimate, one.se) for one in estimates]).T
    return pool(forward(values), errors / derivative(values))


def over_sites(
    scores: Scores, model: str, sites: Sequence[str], label: str
) -> list[dict[str, Any]]:
    """Add the pooled estimates to `scores` under this label, and return their table's rows."""
    labels, rows = Labels(model, None, label), []
    each = [scores.estimates[Labels(model, None, site)] for site in sites]
    for name in (name for name in _BY_SITE if any(name in one for one in each)):
        usable = [one[name] for one in each if name in one and one[name].se > 0]
        if _scale(name) == "logit":
            usable = [one for one in usable if 0 < one.estimate < 1]
        with scores.attempting(labels, name):
            values, errors = [one.estimate for one in usable], [one.se for one in usable]
            fit = random_effects(values, errors, scale=_scale(name))
            reach = {
                "prediction_lower": fit.prediction_lower,
                "prediction_upper": fit.prediction_upper,
            }
            spread = {"tau": fit.tau, "i2": fit.i2, "sites": fit.sites}
            new_site = Estimate(fit.mean.estimate, math.nan, *reach.values())
            scores.add(labels, {name: fit.mean, f"{name}_new_site": new_site})
            scores.add(labels, {f"{name}_{key}": Estimate(value) for key, value in spread.items()})
            rows.append(
                {"model": model, "measure": name} | limits("estimate", fit.mean) | reach | spread
            )
    return rows
