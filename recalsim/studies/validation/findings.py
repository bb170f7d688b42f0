"""What a validation found, in plain words."""

from collections.abc import Iterator

import numpy as np

from recalsim import words
from recalsim.cohorts import CohortFile
from recalsim.evaluation.evaluation import ALL
from recalsim.evaluation.pooling import FEWEST_AT_A_SITE, events_at_a_site, pooled_label
from recalsim.exhibits.cohorts import untimed
from recalsim.exhibits.measures import (
    error_in_words,
    label,
    p_text,
    ranking_of,
    risk_text,
    short,
    shown,
)
from recalsim.exhibits.outliers import slope_without_outliers
from recalsim.metrics import Estimate
from recalsim.metrics.estimate import LEVEL
from recalsim.metrics.quantities import Scores
from recalsim.report import Lead
from recalsim.report.numbers import listing, number, percent
from recalsim.studies.validation.analysis import Analysis

_FEW_EVENTS = 100
_FEW_AT_A_SITE = 30
_WIDE_SLOPE = 0.5  # of its interval
_MOST_MODELS = 3  # with more, the comparisons are left to the tables


def findings(analysis: Analysis) -> Iterator[str]:
    yield from _cohort(analysis)
    reference, *others = models = list(analysis.scenario.models)
    if many := len(models) > _MOST_MODELS:  # the opening has no room for a finding of each
        yield from map(Lead, [*_shares(analysis, reference, others), *_side_by_side(analysis)])
    for model in models:
        found = analysis.found.of(model)
        rest = slope_without_outliers(analysis.found.predictions.get(model), analysis.scoring)
        parts = [*_calibration(found), *rest, *_discrimination(found)]
        more = [*_test(found), *_high_risk(found, analysis)]
        if model in analysis.scenario.indices:
            parts, more = [*_discrimination(found), *_index(found, analysis)], []
        if parts:
            yield (str if many else Lead)(f"{model}. {' '.join(parts)}")
        if more:
            yield f"{model}. {' '.join(more)}"
    if len(models) <= _MOST_MODELS:
        for model in others:
            if parts := list(_comparison(analysis.found.of(model, reference=reference))):
                yield Lead(f"{model} against {reference}: {'; '.join(parts)}.")
        for model in models:
            yield from _case_mix(analysis, model)
            yield from _spread(analysis, model)
    yield from _small_sites(analysis)
    yield from _assumed(analysis)
    if failures := analysis.found.failures:
        (labels, measure), cause = next(iter(failures.items()))
        where = "" if labels.subgroup == ALL else f" in “{words.term(labels.subgroup)}”"
        others_failed = (
            f" The table of failures lists {len(failures) - 1:,} more." if len(failures) > 1 else ""
        )
        what = measure.replace("_", " ")
        yield f"There is no estimate of {what} for {labels.model}{where}: {cause}{others_failed}"


def _cohort(analysis: Analysis) -> Iterator[str]:
    outcome, scenario = analysis.outcome, analysis.scenario
    kind = "cohort" if isinstance(scenario.cohort, CohortFile) else "synthetic cohort"
    by = words.by(outcome.horizon)
    left_out = analysis.people.left_out
    people = words.people(outcome.n, outcome.people)
    whom = "of whom {:,}" if outcome.people == outcome.n else "and {:,} of the rows"
    pooled = analysis.found.of(next(iter(analysis.found.predictions))).get("observed")
    yield Lead(
        f"The {kind} has {people}, {whom.format(outcome.events)} had {words.event()}{by}. "
        f"The observed risk is {shown('observed', pooled or outcome.observed)}"
        + (", allowing for competing events." if outcome.kind == "competing" else ".")
        + (f" Another {left_out:,} were left out for missing values." if left_out else "")
    )
    if outcome.time is None and isinstance(scenario.cohort, CohortFile):
        yield from untimed(scenario.horizon)
    if apparent := [name for name, method in analysis.methods.items() if method.estimated]:
        yield Lead(
            f"The performance of {listing(apparent)} is apparent, and so flattering: these people "
            "also gave the estimates."
        )
    if outcome.events < _FEW_EVENTS:
        yield Lead(
            f"With fewer than {_FEW_EVENTS} events, a validation can show only large faults."
        )


def _excludes(value: Estimate, null: float) -> bool:
    return value.lower > null or value.upper < null


def _calibration(found: Scores) -> Iterator[str]:
    if ratio := found.get("oe_ratio"):
        expected = shown("mean_expected", found["mean_expected"], limits=False)
        yield (
            f"O/E is {shown('oe_ratio', ratio)}, for a mean predicted risk of {expected}: "
            f"{error_in_words('oe_ratio', ratio)}."
        )
    if slope := found.get(name := "calibration_slope"):
        yield f"The calibration slope is {shown(name, slope)}: {error_in_words(name, slope)}."


def _test(found: Scores) -> Iterator[str]:
    if test := found.get("gnd_directed_p"):
        verdict = "rejects" if test.estimate < LEVEL else "does not reject"
        text = f"The directed GND test {verdict} calibration ({p_text(test.estimate)})"
        gap = found.get("ici")
        yield text + (
            f"; the mean error in risk is {number(100 * gap.estimate, 1)} points." if gap else "."
        )


def _discrimination(found: Scores) -> Iterator[str]:
    if (name := ranking_of(found)) in found:
        warning = (
            ", which is worse than chance: check its direction"
            if found[name].upper < 0.5 or found[name].estimate == 0
            else ""
        )
        yield f"Discrimination: {label(name)} is {shown(name, found[name])}{warning}."


def _index(found: Scores, analysis: Analysis) -> Iterator[str]:
    if slope := found.get("calibration_slope"):
        scale = {"binary": "odds ratio", "censored": "hazard ratio"}
        ratio = scale.get(analysis.outcome.kind, "subdistribution hazard ratio")
        yield (
            f"Its slope, the log {ratio} per unit, is {shown('calibration_slope', slope)}; that "
            "should be 1 only if the index is a linear predictor."
        )
    yield "It gives no risks, so the measures of calibration and of decisions are left out."


def _case_mix(analysis: Analysis, model: str) -> Iterator[str]:
    found = analysis.found.of(model)
    if not {"mbc", "calibration_slope"} <= found.keys() or analysis.methods[model].estimated > 1:
        return
    own, fitted, slope = (found[name] for name in ("mbc", "mbc_calibrated", "calibration_slope"))
    text = f"{model}: this case mix allows a model-based C of {number(own.estimate, 3)}"
    if before := analysis.mbc_in_derivation(model):
        text += f", against {number(before.estimate, 3)} in the derivation cohort"
    text += f". At the observed slope it is {shown('mbc_calibrated', fitted)}"
    if _excludes(slope, 1):
        change = fitted.estimate - own.estimate
        how = (
            "lost, since effects are weaker" if change < 0 else "gained, since effects are stronger"
        )
        yield f"{text}: {number(abs(change), 3)} is {how} here than in the model."
    elif slope.upper - slope.lower > _WIDE_SLOPE:
        yield f"{text}, which is too uncertain to show whether the model’s effects hold here."
    else:
        yield (
            f"{text}. That shows no fault in the model’s effects, and points to the case mix if C "
            "differs from that at development."
        )


def _high_risk(found: Scores, analysis: Analysis) -> Iterator[str]:
    if share := found.get("high_risk_share"):
        text = (
            f"It puts {percent(share.estimate)} at or above {risk_text(analysis.found.threshold)}"
        )
        if population := analysis.scenario.population:
            people = float(f"{share.estimate * population:.3g}")
            text += f", about {people:,.0f} of {population:,.0f} people"
        yield f"{text}."
    if benefit := found.get("net_benefit"):
        everyone = found["net_benefit_treat_all"].estimate
        if benefit.estimate <= max(everyone, 0) + 1e-12:
            policy = "everyone" if everyone > 0 else "nobody"
            at = risk_text(analysis.found.threshold)
            yield f"At {at} its estimated net benefit is no more than that of treating {policy}."


def _side_by_side(analysis: Analysis) -> Iterator[str]:
    found = {model: analysis.found.of(model) for model in analysis.scenario.models}
    for name in "oe_ratio", ranking_of(name for own in found.values() for name in own):
        if each := [f"{m} {shown(name, own[name])}" for m, own in found.items() if name in own]:
            yield f"{short(name)}: {listing(each)}."


def _shares(analysis: Analysis, reference: str, others: list[str]) -> Iterator[str]:
    first = analysis.found.of(reference).get("high_risk_share")
    if first and first.estimate:
        risks = [model for model in others if model not in analysis.scenario.indices]
        shares = {model: analysis.found.of(model)["high_risk_share"].estimate for model in risks}
        each = [
            f"{model} {percent(share)} ({number(share / first.estimate, 2)} times as many)"
            for model, share in shares.items()
        ]
        yield (
            f"{reference} puts {percent(first.estimate)} of people at or above "
            f"{risk_text(analysis.found.threshold)}. For the others: {'; '.join(each)}."
        )


def _comparison(found: Scores) -> Iterator[str]:
    ranking = "delta_harrell_c" if "delta_harrell_c" in found else "delta_auc"
    for name, what, sign in [
        (ranking, "discrimination", 1),
        ("delta_brier", "accuracy", -1),
        ("delta_net_benefit", "net benefit", 1),
    ]:
        if (change := found.get(name)) and not np.isnan(change.estimate):
            better = "better" if sign * change.estimate > 0 else "worse"
            verdict = better if _excludes(change, 0) else "not clearly different"
            measure = label(name).removeprefix("Difference in ")
            by = "" if measure == what else f" in {measure}"
            yield f"{what} is {verdict}, with a difference{by} of {shown(name, change)}"
    if moved := found.get("reclassified"):
        up, down = found["reclassified_up"].estimate, found["reclassified_down"].estimate
        who = "1 person changes" if moved.estimate == 1 else f"{moved.estimate:,.0f} people change"
        moves = f"{who} category, {up:,.0f} up and {down:,.0f} down"
        yield moves if moved.estimate else "nobody changes category"


def _spread(analysis: Analysis, model: str) -> Iterator[str]:
    labels = [label for division in analysis.found.divisions for label in division.labels]
    ratios = {at: ratio for at in labels if (ratio := analysis.found.of(model, at).get("oe_ratio"))}
    parts = []
    if len(ratios) > 1:
        low, *_, high = sorted(ratios, key=lambda at: ratios[at].estimate)
        ends = [f"{shown('oe_ratio', ratios[at])} in “{words.term(at)}”" for at in (low, high)]
        parts.append(f"across subgroups, O/E runs from {ends[0]} to {ends[1]}")
    if sites := analysis.found.sites:
        reach = analysis.found.of(model, pooled_label(sites)).get("oe_ratio_new_site")
        if reach and reach.upper > 0:
            ends = [number(end, 2) for end in (reach.lower, reach.upper)]
            parts.append(f"at a new site, expect O/E between {ends[0]} and {ends[1]}")
    if parts:
        yield f"{model}: {'; '.join(parts)}."


def _small_sites(analysis: Analysis) -> Iterator[str]:
    if analysis.found.sites and (events := events_at_a_site(analysis.found)) < _FEW_AT_A_SITE:
        advice = "Trust the whole cohort’s estimate more."
        if events < FEWEST_AT_A_SITE:
            advice = "So nothing is pooled: group the sites into larger ones."
        yield (
            f"The median number of events at a site is only {events:g}. Pooling then favours the "
            f"sites that had many by chance, which raises O/E. {advice}"
        )


def _assumed(analysis: Analysis) -> Iterator[str]:
    if "oe_ratio" not in (table := analysis.sensitivity):
        return
    columns = listing(words.column(assumed.name) for assumed in analysis.people.assumed)
    ranges = [
        f"from {number(rows.min(), 2)} to {number(rows.max(), 2)} for {model}"
        for model, rows in table.groupby("model", sort=False)["oe_ratio"]
    ]
    yield (
        f"The cohort does not record {columns}. Between the extremes of what might be assumed"
        + " of each alone" * (several := len(analysis.people.assumed) > 1)
        + f", O/E runs {listing(ranges)}."
        + " Changed together, they could move it further." * several
    )
