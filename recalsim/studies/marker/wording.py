"""The names and sentences that the simulated and the real study share."""

import math
from collections.abc import Collection, Mapping
from typing import Any

from recalsim import words
from recalsim.evaluation.gains import GAINS, LEADING, NAMES
from recalsim.evaluation.impact import IMPACTS, PER_TEST, Impact, number_needed
from recalsim.exhibits.measures import p_text, short
from recalsim.metrics import Options
from recalsim.metrics.quantities import Scores
from recalsim.report.numbers import listing, number, percent

_MEANINGS = {
    "delta_auc": "The rise in the chance that someone with the event outranks someone without.",
    "idi": "Integrated discrimination improvement: how much further apart the mean risks of "
    "those with and without the event move.",
    "nri_continuous": "Net reclassification improvement: the net share of events whose risk "
    "rises, plus that of non-events whose risk falls. It runs from −2 to 2.",
}

_ANALYSES = {
    "": "Offsets and weights",
    "_uncorrected": "No correction",
    "_offset_only": "Offsets only",
    "_weights_only": "Weights only",
    "_unmatched": "Unmatched sample",
}

_PAIRED = [
    n.removesuffix("_baseline") for ns in NAMES.values() for n in ns if n.endswith("_baseline")
]
TITLES = (
    {name: short(name) for names in (*NAMES.values(), ["marker_coefficient"]) for name in names}
    | {f"{name}_baseline": f"{short(name)}, baseline" for name in _PAIRED}
    | {name: f"{short(name)}, with the marker" for name in _PAIRED}
    | IMPACTS
)

TESTING = (
    "The markers are tested by likelihood ratio, at the 5% level. With few events for the terms, "
    "the statistic is divided by Bartlett's factor, found by refitting with the markers shuffled. "
    "An adjusted gain leaves out the share of that statistic which noise would give."
)
_COMPETING = (
    " Risks are absolute: each model has one hazard for the event and one for the competing event, "
    "and those with the latter count as non-events. The markers are tested in each hazard. The "
    "gains follow the two tests combined, as each hazard bears on the risk."
)
WEIGHTED_TEST = (
    "With weights the statistic has Rao and Scott's correction. If the events' own weights vary, "
    "and they are few, the robust score test stands in for it."
)
_CORRECTION = (
    "A case-control sample is corrected in two steps. Both models are fitted with an offset for "
    "the sampling fractions of each stratum, and predict without it. Each person is then weighted "
    "by how many of the cohort they stand for."
)


def correction(*, timed: bool, nested: bool) -> str:
    if not timed:
        return _CORRECTION
    how = "ever being drawn as a control (Samuelsen)" if nested else "being in the subcohort"
    return (
        "In both models and every measure, a non-case is weighted by one over the chance of "
        f"{how}. Intervals allow for drawing the cohort and then the sample."
    )


def analyses(*, timed: bool) -> dict[str, str]:
    """The ways to analyse a sampled design, by the suffix of their measures."""
    return _ANALYSES | ({"": "Weights"} if timed else {})


def chi_squared(chi2: float, df: float, p: float) -> str:
    return f"{number(chi2, 2)} on {df:g} df, {p_text(p)}"


def leading(names: Collection[str]) -> list[str]:
    """Those of the three that were asked for, or failing them the first other gains."""
    return [gain for gain in LEADING if gain in names] or [g for g in GAINS if g in names][:3]


def glossary(names: Collection[str]) -> dict[str, str]:
    return {GAINS[gain]: _MEANINGS[gain] for gain in LEADING if gain in names} | {
        "Apparent": "Scored on the people that the models were fitted to, which flatters a gain.",
        "Adjusted": "Without that optimism: the gain if the models had their true coefficients.",
    }


def where(labels: Mapping[str, Any]) -> str:
    """To end a clause with."""
    return f" ({words.setting(labels)})" if labels else ""


def strength(nri_continuous: float) -> str:
    """Pencina's benchmarks, from standardised differences of 0.2, 0.5 and 0.8."""
    return "weak" if nri_continuous < 0.2 else "strong" if nri_continuous > 0.6 else "intermediate"


def models(kind: str, horizon: float | None, options: Options, follow_up: str = "all") -> str:
    if horizon is None or kind == "binary":
        return "The baseline model and the model with the markers are both logistic."
    how = "the same weights" if options.nri_method == "ipw" else "Kaplan-Meier among the movers"
    fitted = "all follow-up" if follow_up == "all" else "follow-up to the horizon"
    return (
        f"Both models are Cox models, fitted on {fitted}, scored at {words.horizon(horizon)}. "
        f"The AUC, IDI and Brier score are weighted for censoring; the NRI uses {how}. The AUC is "
        "that of having the event by then, which is not Harrell's C."
    ) + _COMPETING * (kind == "competing")


def intervals(bootstrap: int | None) -> str:
    how = "each person's influence on a measure includes that on both models' coefficients"
    if bootstrap:
        how = f"both models are refitted in each of {bootstrap:,} bootstrap samples"
    return (
        f"Intervals are 95% and allow for fitting: {how}. Those of a gain take their place and "
        "their skew from the likelihood-ratio statistic, and so allow for optimism."
    )


def impact(policy: Impact, threshold: float | None, found: Scores, setting: str) -> str:
    low, high = map(percent, policy.tested)
    tested, started, stopped = (
        f"{1000 * found[f'impact_{name}'].estimate:,.0f}"
        for name in ("tested", "started", "stopped")
    )
    (needed,) = number_needed(found).values()
    benefit = "no events are prevented on balance"
    if math.isfinite(needed.estimate):
        upper = "no limit" if math.isinf(needed.upper) else f"{needed.upper:,.0f}"
        limits = f" ({needed.lower:,.0f} to {upper})" * math.isfinite(found[PER_TEST].upper)
        benefit = f"{needed.estimate:,.0f}{limits} must be tested to prevent one event"
    return (
        f"If only those with a baseline risk from {low} to under {high} are tested{setting}, that "
        f"is {tested} in 1,000 people. With treatment from {percent(threshold or 0)}, {started} "
        f"start it and {stopped} stop. If it multiplies risk by {policy.relative_risk:g}, "
        f"{benefit}."
    )


IMPACT = (
    "Events prevented are those of the people who start treatment, less those of the people who "
    "stop, times the share that treatment prevents. The cohort is taken to be untreated, and "
    "everyone to follow the advice. The figures are apparent, and count no harm of treatment."
)


def decisions(options: Options) -> str:
    threshold = options.threshold or 0.0
    cuts = listing(percent(cut) for cut in options.risk_categories or [threshold])
    return (
        f"Net benefit and the weighted NRI treat people at a risk of {percent(threshold)} or more. "
        f"Risk categories are cut at {cuts}. Sensitivity is read at a specificity of "
        f"{percent(options.specificity)}."
    )
