"""One estimate from several: over imputed cohorts, and over sites."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from recalsim.metrics import Estimate, random_effects
from recalsim.studies.imputations import pool_scores, scale_of
from recalsim.studies.scorer import Labels, Scores, limits

_BY_SITE = ("oe_ratio", "calibration_slope", "harrell_c", "auc")


def over_imputations(several: Sequence[Scores]) -> Scores:
    """Tables by group are those of the first."""
    estimates = {
        labels: pool_scores([scores.estimates.get(labels, {}) for scores in several])
        for labels in several[0].estimates
    }
    failures = {key: cause for scores in several for key, cause in scores.failures.items()}
    return replace(several[0], estimates=estimates, failures=failures)


def over_sites(
    scores: Scores, model: str, sites: Sequence[str], label: str
) -> list[dict[str, Any]]:
    """Add the pooled estimates to `scores` under this label, and return their table's rows."""
    labels, rows = Labels(model, None, label), []
    each = [scores.estimates[Labels(model, None, site)] for site in sites]
    for name in (name for name in _BY_SITE if any(name in one for one in each)):
        usable = [one[name] for one in each if name in one and one[name].se > 0]
        if scale_of(name) == "logit":
            usable = [one for one in usable if 0 < one.estimate < 1]
        with scores.attempting(labels, name):
            values, errors = [one.estimate for one in usable], [one.se for one in usable]
            fit = random_effects(values, errors, scale=scale_of(name))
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
