"""The report's account of its methods and assumptions."""

from collections.abc import Iterator

from recalsim.cohorts import CohortFile
from recalsim.doubts import doubt
from recalsim.evaluation import ALL
from recalsim.exhibits.curves import calibration_methods, pooling_methods
from recalsim.exhibits.measures import DIRECTED, risk_text
from recalsim.report.numbers import listing
from recalsim.studies.validation.analysis import Analysis
from recalsim.studies.validation.settings import (
    Derived,
    GivenIndex,
    GivenRisks,
    Miscopied,
    ModelEntry,
    Updated,
)
from recalsim.words import terms as worded

_FEW_EVENTS = 5
_BY_STATUS = {"auc", "brier", "idi", "nri", "threshold", "net_benefit"}
_BY_MEASURE = {
    "ici": "The curve is a restricted cubic spline with three knots. The lower limits of ICI, E50 "
    "and E90 are 0 unless the curve departs from the diagonal at the 5% level.",
    "concordance": "Harrell’s and Uno’s C count pairs whose earlier event falls by the horizon. "
    "Their standard errors are the infinitesimal jackknife.",
    "joint": "The test of intercept and slope compares the risks with their best line at the "
    "horizon, on 2 degrees of freedom, less any estimated on these people.",
    "mbc": "The model-based C (van Klaveren) is what these people would give if the model were "
    "right. For a censored outcome it is over all time, so it is not comparable with Harrell’s C.",
    "royston": "Royston and Sauerbrei’s D uses follow-up censored at the horizon.",
}

_BY_ROUNDING = 0.01  # of those with a risk of 0, who may yet have the event


def methods(analysis: Analysis) -> Iterator[str]:
    measures = set(analysis.scoring.measures)
    scenario, outcome = analysis.scenario, analysis.outcome
    for name, entry in scenario.models.items():
        yield f"{name}: {_origin(analysis, entry)}"
    yield from calibration_methods(analysis.found, measures, scenario.slope_method)
    if "gnd" in measures:
        yield from _gnd(analysis)
    yield from (sentence for name, sentence in _BY_MEASURE.items() if name in measures)
    if outcome.anyone_lost and measures & _BY_STATUS:
        product_limit = ["Net benefit"] + ["the NRI"] * (scenario.nri_method == "km")
        yield (
            "Measures that need each person’s status at the horizon weight those whose status is "
            "known by the inverse of the chance of staying in follow-up. Their standard errors "
            f"allow for estimating that chance. {listing(product_limit)} instead use"
            f"{'s' * (len(product_limit) == 1)} the observed risk within each group."
        )
    if "hosmer_lemeshow" in measures:
        yield (
            "The Hosmer-Lemeshow test as published has two degrees of freedom fewer than groups, "
            "which suits a model fitted to these people. The external form does not lose them."
        )
    if analysis.found.sites:
        yield (
            "Sites are pooled with random effects: log O/E, the slope and logit C, with Paule and "
            "Mandel’s variance and Hartung and Knapp’s limits."
        )
    yield from pooling_methods(len(analysis.people.imputations))


def _gnd(analysis: Analysis) -> Iterator[str]:
    scenario = analysis.scenario
    merging = (
        f" A group with fewer than {scenario.min_events} events, or with nobody known to be "
        "event-free, is merged with a neighbour."
    )
    yield (
        f"The GND tests use {scenario.groups} groups of predicted risk, and tied risks stay "
        f"together.{merging if scenario.min_events else ''} {DIRECTED}"
    )
    for model in scenario.models:
        rows = [row for row in analysis.found.tables.get("tested", ()) if row["model"] == model]
        if any(row["subgroup"] == ALL and row["events"] < _FEW_EVENTS for row in rows):
            yield f"{model}: a group has under {_FEW_EVENTS} events, so its GND tests are rough."
        if (left := analysis.found.of(model).get("gnd_groups")) and left.estimate < scenario.groups:
            yield (
                f"{model}: ties and merging left {left.estimate:g} groups, and the degrees of "
                "freedom follow from that number."
            )


def _origin(analysis: Analysis, entry: ModelEntry) -> str:
    if isinstance(entry, GivenRisks):
        return f'the risks in column "{entry.at(analysis.scenario.horizon).name}".'
    if isinstance(entry, GivenIndex):
        return f'the index in column "{entry.index}".'
    if isinstance(entry, Derived):
        assert analysis.derivation is not None
        form = "logistic" if analysis.derivation.cohort.time is None else "Cox"
        each = f" for each {entry.by}" if entry.by else ""
        return (
            f"a {form} model{each} with the terms {listing(worded(entry.fit), 40)}, fitted to a "
            f"derivation cohort of {len(analysis.derivation.cohort):,} people"
        ) + (", and averaged over its imputations." if analysis.derivation.imputations[1:] else ".")
    if isinstance(entry, Updated):
        return f"{entry.update}, updated in the derivation cohort: {entry.words}."
    if isinstance(entry, Miscopied):
        errors = {
            "each curve replaced by its tangent at the mean": entry.drop_transforms,
            f"other means for {listing(worded(entry.means))}": entry.means,
            "another baseline survival": entry.baseline_survival,
        }
        made = listing(error for error, made in errors.items() if made)
        return f"{entry.of}, with {made or 'nothing changed'}."
    about = entry.model.description
    return (
        ". ".join(text.rstrip(".") for text in (about.title or entry.name, about.citation) if text)
        + "."
    )


def assumptions(analysis: Analysis) -> Iterator[str]:
    scenario = analysis.scenario
    if not isinstance(scenario.cohort, CohortFile):
        yield "The cohort is synthetic. Results follow from its settings, not from real people."
    yield from analysis.people.notes
    if analysis.derivation:
        yield from (f"Derivation cohort: {note}" for note in analysis.derivation.notes)
    for name, prediction in analysis.found.predictions.items():
        notes = analysis.given_notes.get(name)
        notes = analysis.notes(name, analysis.models[name]) if notes is None else notes
        yield from (f"{name}: {note}" for note in notes)
        if prediction.clipped:
            yield (
                f"{name}: {prediction.clipped:,} risks are 0 or 1, or nearly. They are kept, and "
                "taken to have been rounded where a logarithm is needed."
            )
        if (wrong := prediction.refuted) > 1 + _BY_ROUNDING * prediction.clipped:
            doubt(
                f"{name} gives a risk of 0 or 1 to {wrong:,} whose outcome was the opposite, more "
                "than rounding explains. Check whether it is a code for a missing risk."
            )
    yield "Intervals treat the models as fixed, and people as independent."
    unstated = scenario.threshold is None and scenario.risk_categories is None
    if unstated and {"threshold", "net_benefit", "nri"}.intersection(analysis.scoring.measures):
        yield (
            f"No threshold was given, so {risk_text(analysis.found.threshold)}, the observed risk, "
            "stands in for one. Set the threshold at which people would really be treated."
        )
    if analysis.found.divisions:
        yield "Intervals and tests in subgroups are not adjusted for their number."
