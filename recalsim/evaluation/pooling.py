"""One set of estimates from several: over imputations, over repeats and over sites."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from statistics import fmean, median, median_low

import numpy as np
from scipy.special import chdtri, stdtr

from recalsim.errors import EstimationError
from recalsim.evaluation.evaluation import Evaluation, Labels
from recalsim.evaluation.subgroups import Division
from recalsim.metrics import Estimate, Quantity, random_effects
from recalsim.metrics.estimate import LEVEL, PValue, Z
from recalsim.metrics.measures import OF_RANKS
from recalsim.metrics.pooling import SCALES, Pooled, pool, pool_chi_squared, pool_errors
from recalsim.metrics.quantities import Scale, Scores

FEWEST_AT_A_SITE = 10  # events: below this, weights follow chance and bias the pooled estimates
_FEWEST_TO_RANK = 5
SITE_PARTS = ("new_site", "tau", "i2", "sites")
_PLAIN = Quantity("")


def pool_scores(several: Sequence[Scores], quantities: Mapping[str, Quantity] = {}) -> Scores:
    """Rubin's rules, and D2 for tests with no signed parts. What any one lacks is left out."""
    if len(several) == 1:
        return dict(several[0])
    values = {n: [one[n] for one in several] for n in several[0] if all(n in o for o in several)}
    pooled = {n: _combine(each, quantities.get(n, _PLAIN)) for n, each in values.items()}
    for name in list(pooled):
        about = quantities.get(name, _PLAIN)
        if about.role == "reject" and about.of in pooled:
            pooled[name] = Estimate(float(pooled[about.of].estimate < LEVEL))
        elif about.role == "p" and quantities[about.of].role == "statistic":
            pooled |= _test(name, about.of, values)
        elif about.role == "p" and (delta := _rubin(values[about.of], "identity")).se > 0:
            pooled[name] = Estimate(2 * float(stdtr(delta.df, -abs(delta.estimate / delta.se))))
    return pooled


def _test(name: str, statistic: str, values: Mapping[str, Sequence[Estimate]]) -> Scores:
    """Merging can leave imputations with other degrees of freedom: their p-values still compare."""
    key = f"{name.removesuffix('_p')}_df"
    df = median_low(one.estimate for one in values.get(key, [Estimate(1)]))
    if not df:  # all that it tests was estimated on these people
        return {}
    parts = [one.parts for one in values[name] if isinstance(one, PValue)]
    if len(parts) == len(values[name]) and len(set(map(len, parts))) == 1:
        chi2, p = pool_errors(np.array(parts), df)
    elif key in values and len({one.estimate for one in values[key]}) == 1:
        chi2, p = pool_chi_squared([one.estimate for one in values[statistic]], df)
    else:
        each = chdtri(df, np.maximum([one.estimate for one in values[name]], 1e-300))
        chi2, p = pool_chi_squared(each, df)
    return {name: Estimate(p)} | (
        {statistic: Estimate(chi2), key: Estimate(df)} if key in values else {}
    )


def _combine(estimates: Sequence[Estimate], about: Quantity) -> Estimate:
    values, scale = [one.estimate for one in estimates], about.scale
    if len(set(values)) == 1 and len({one.se for one in estimates}) == 1:
        return estimates[0]
    if not all(math.isfinite(one.se) for one in estimates):
        return Estimate(median(values) if about.role == "detail" else fmean(values))
    with np.errstate(all="ignore"):
        scale = scale if np.isfinite(SCALES[scale].forward(values)).all() else "identity"
    pooled, (_, back, derivative) = _rubin(estimates, scale), SCALES[scale]
    value, lower, upper = back([pooled.estimate, pooled.lower, pooled.upper]).tolist()
    if scale == "identity" and about.role != "distance" and any(map(_widened, estimates)):
        implied = [Estimate(one.estimate, (one.upper - one.lower) / (2 * Z)) for one in estimates]
        lower, upper = (wider := _rubin(implied, scale)).lower, wider.upper
    if all(one.se < 1e-12 and one.upper > one.lower for one in estimates):  # exact limits
        lower, upper = min(one.lower for one in estimates), max(one.upper for one in estimates)
    # Each imputation overstates the evidence of a gap, so nine in ten must show one.
    if about.role == "distance" and np.quantile([one.lower for one in estimates], 0.1) == 0:
        lower = 0.0
    if about.role == "distance" or about.scale == "logit":
        lower, upper = max(lower, 0.0), min(upper, 1.0)
    return Estimate(value, pooled.se * float(derivative(value)), lower, upper)


def _widened(one: Estimate) -> bool:
    """Whether its limits are Wald's for a larger error than the usual one, which it gives."""
    reach = one.upper - one.estimate
    return math.isclose(reach, one.estimate - one.lower) and reach > Z * one.se * (1 + 1e-6)


def _rubin(estimates: Sequence[Estimate], scale: Scale) -> Pooled:
    forward, _, derivative = SCALES[scale]
    values, errors = np.array([(one.estimate, one.se) for one in estimates]).T
    return pool(forward(values), errors / derivative(values))


def over_repeats(repeats: Sequence[Evaluation], quantities: Mapping[str, Quantity]) -> Evaluation:
    """The mean of each number, in place of the first repeat's. Tests are left out."""
    found = repeats[0]
    for labels in dict.fromkeys(labels for one in repeats for labels in one.estimates):
        each, means = [one.estimates.get(labels, {}) for one in repeats], Scores()
        for name in dict.fromkeys(name for scores in each for name in scores):
            if quantities.get(name, _PLAIN).role not in ("statistic", "p", "reject"):
                values = np.array([astuple(scores[name]) for scores in each if name in scores])
                means[name] = Estimate(*values.mean(axis=0).tolist())
                if len(values) > 1:
                    found.mcse[labels, name] = values[:, 0].std(ddof=1) / math.sqrt(len(values))
        found.estimates[labels] = means
    return found


def pooled_label(sites: Division) -> str:
    return f"pooled over {sites.name}"


def events_at_a_site(found: Evaluation) -> float:
    """The median."""
    assert found.sites is not None
    cases = next(iter(found.predictions.values())).outcome.cases
    return float(np.median(np.bincount(found.sites.codes, cases)))


def _corrected(ratio: Estimate, about: Quantity) -> Estimate:
    """A site with no events counts as having half of one, since it may be the worst of all."""
    if about.scale != "log" or ratio.estimate or not ratio.upper > 0:
        return ratio
    half = 0.5 * ratio.upper / -math.log(LEVEL / 2)  # the limit is of that many events
    return Estimate(half, half / math.sqrt(0.5))


def over_sites(found: Evaluation, sites: Division, quantities: Mapping[str, Quantity]) -> None:
    """Add the pooled estimates, each with its prediction interval for a new site."""
    known = [label for label in sites.labels if label != f"{sites.name}: missing"]
    if not found.predictions or events_at_a_site(found) < FEWEST_AT_A_SITE:
        return
    for model, reference in dict.fromkeys(labels[:2] for labels in found.estimates):
        labels = Labels(model, reference, pooled_label(sites))
        each = [found.of(model, site, reference) for site in known]
        events = [found.of(model, site).get("events", Estimate(0)).estimate for site in known]
        for name, about in quantities.items():
            least = _FEWEST_TO_RANK * (name.removesuffix("_baseline") in OF_RANKS)
            held = (one for one, n in zip(each, events, strict=True) if name in one and n >= least)
            usable = [e for one in held if (e := _corrected(one[name], about)).se > 0]
            if about.scale != "identity":
                usable = [
                    one for one in usable if 0 < one.estimate < (1, math.inf)[about.scale == "log"]
                ]
            if not (about.by_site and usable):
                continue
            try:
                values, errors = [one.estimate for one in usable], [one.se for one in usable]
                fit = random_effects(values, errors, scale=about.scale)
            except EstimationError as error:
                found.failures[labels, name] = error.cause
                continue
            spread = {"tau": fit.tau, "i2": fit.i2, "sites": fit.sites}
            new_site = Estimate(
                fit.mean.estimate, math.nan, fit.prediction_lower, fit.prediction_upper
            )
            found.add(labels, {name: fit.mean, f"{name}_new_site": new_site})
            found.add(labels, {f"{name}_{key}": Estimate(value) for key, value in spread.items()})
