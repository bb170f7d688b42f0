"""The report on markers in real data."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recalsim import words
from recalsim.evaluation import ALL
from recalsim.evaluation.evaluation import Row
from recalsim.evaluation.gains import GAINS, LEADING
from recalsim.evaluation.groups import category_names
from recalsim.evaluation.impact import IMPACTS
from recalsim.exhibits.censoring import add_censoring, by_site
from recalsim.exhibits.cohorts import cohort_tables
from recalsim.exhibits.measures import LIMITS
from recalsim.methods.nested import BASELINE, EXTENDED, Logistic, Side
from recalsim.metrics.binormal import Binormal
from recalsim.metrics.estimate import LEVEL, Estimate, wald
from recalsim.metrics.quantities import Scores
from recalsim.metrics.reclassification import cross_classification
from recalsim.models import ModelSource
from recalsim.models.user import RiskColumn
from recalsim.report import Lead, Report, Table
from recalsim.report.layouts import intervals
from recalsim.report.numbers import interval, listing, number, percent
from recalsim.studies.marker import publication, wording
from recalsim.studies.marker.exhibits import risk_exhibits, shared_exhibits
from recalsim.studies.marker.ratios import pooled, ratio_row, ratio_text, with_intervals
from recalsim.studies.marker.real import Analysed, Data, score_horizon
from recalsim.studies.marker.robustness import other_effects
from recalsim.studies.marker.wording import TITLES

_BENCHMARKS = {"weak": 0.2, "intermediate": 0.5, "strong": 0.8}
_SIDES = {"baseline": "base", "with the marker": "extended"}
_MEASURES = TITLES.keys() - IMPACTS.keys()
_MOST_DESCRIBED = 6
_GAINS_NOTE = "Estimates are adjusted for optimism. A loss means that noise usually does better."


class Summary(NamedTuple):
    """What the report keeps of every cell."""

    data: Data
    findings: Sequence[str]
    tables: Mapping[str, Sequence[Row]]

    @classmethod
    def of(cls, cell: Analysed) -> "Summary":
        tables: dict[str, Iterable[Row]] = {
            "gains": _gains(cell),
            "ratios_per_sd": publication.per_sd(cell),
            "impact": publication.impact(cell),
            "benchmarks": _benchmarks(cell),
            "designs": _designs(cell),
            "reclassification": _moves(cell),
            "measures": _measures(cell),
            "coefficients": _ratios(cell),
            "flow": map(asdict, cell.data.prepared.steps),
        }
        labels = cell.data.cell.labels
        labelled = {name: [labels | row for row in rows] for name, rows in tables.items()}
        return cls(cell.data, list(_findings(cell)), labelled)


_RARE = 0.02


def real_report(first: Analysed, cells: Sequence[Summary], pictured: bool) -> Report:
    scenario, prepared = first.data.cell.scenario, first.data.prepared
    report = Report(f"The gain from {_markers(first) if len(cells) == 1 else 'the markers'}")
    for cell in cells[:_MOST_DESCRIBED]:
        report.findings += cell.findings
    report.lead = ["risk_distributions"]
    report.glossary = wording.glossary(first.estimates)

    def table(name: str, title: str, **options: Any) -> None:
        data = pd.DataFrame([row for cell in cells for row in cell.tables[name]])
        if len(data):
            report.exhibits.append(Table(name, title, data, **options))

    apparent = "Adjusted for the markers’ optimism; calibration and the baseline are apparent."
    table("gains", "What the markers add", note=_GAINS_NOTE, layout=with_intervals)
    report.headline = next(iter(report.tables), None)
    title = f"{publication.ratio(first)}s per SD, adjusted for the other terms"
    table("ratios_per_sd", title, layout=with_intervals)
    title = "If only those at intermediate risk are tested"
    table("impact", title, note=wording.IMPACT, layout=with_intervals)
    table("benchmarks", "Beside markers of known strength", note=_BENCHMARK_NOTE)
    table("designs", "With and without the correction for sampling")
    table("reclassification", "Reclassification", note=_MOVES_NOTE, layout=_as_percentages)
    if pictured:
        whose = f"Apparent risks in {prepared.name}{wording.where(first.data.cell.labels)}."
        report.exhibits += risk_exhibits(first.found, whose)
        report.exhibits += publication.curves(first)
    publication.add_marker_shapes(report, first)
    table("measures", "Every measure", note=apparent, layout=with_intervals)
    note = f"{LIMITS} {apparent} {words.setting(first.data.cell.labels)}".strip()
    columns, rows = first.data.people.recorded.columns, pd.DataFrame(first.results())
    report.exhibits += shared_exhibits(rows, first.data.scoring, columns, note)
    title = f"The two models, as {publication.ratio(first).lower()}s"
    table("coefficients", title, layout=with_intervals)
    if all(cell.data.prepared is prepared for cell in cells):
        report.exhibits += cohort_tables(prepared)
    else:
        table("flow", "Who was left out")
    options = first.found.options
    models = wording.models(prepared.kind, scenario.horizon, options, scenario.follow_up)
    report.methods += [models, wording.TESTING]
    report.methods += [wording.intervals(scenario.bootstrap), wording.decisions(options)]
    report.methods += [wording.WEIGHTED_TEST] * first.fits[0].extended.fit.weighted
    add_censoring(report, first.found.predictions)
    report.assumptions += dict.fromkeys(note for c in cells for note in c.data.notes)
    if existing := scenario.existing:
        name = scenario.model.name if isinstance(scenario.model, ModelSource) else "the given risks"
        report.methods.append(
            f"Both models have the score of {name} as a term, with its coefficient "
            "refitted, so the markers get no credit for mending that model's calibration. The "
            f"saved model takes that model's risk{words.by(score_horizon(scenario))} from the "
            f"column {publication.risk_input(existing)}."
        )
    if scenario.sampling:
        nested = scenario.sampling.design == "nested"
        report.methods.append(wording.correction(timed=prepared.kind != "binary", nested=nested))
        if scenario.sampling.stratum:
            report.assumptions.append("Every stratum of the cohort is represented in the sample.")
    if scenario.bootstrap:
        report.methods.append(
            "A value in new people is the apparent one, less its mean fall when the models of a "
            "bootstrap sample are scored on the original people. For an NRI it is the mean among "
            "those whom each sample left out."
        )
    if len(first.fits) > 1:
        report.methods.append(
            f"Estimates pool {len(first.fits)} imputations by Rubin's rules, and the test by the "
            "D1 rule. The reclassification table and the figures show the first."
        )
    return report


def _markers(cell: Analysed) -> str:
    return listing(words.terms(cell.data.cell.scenario.markers))


def _text(e: Estimate) -> str:
    return interval(e.estimate, e.lower, e.upper)


def _test(found: Scores, name: str) -> str:
    return wording.chi_squared(*(found[f"{name}_{part}"].estimate for part in ("chi2", "df", "p")))


def _findings(cell: Analysed) -> Iterator[str]:
    found, outcome = cell.estimates, cell.found.predictions[BASELINE].outcome
    labels = {key: value for key, value in cell.data.cell.labels.items() if key != "markers"}
    adding = f"Adding {_markers(cell)}{wording.where(labels)}"
    if gains := [f"{GAINS[n]} {_text(found[f'{n}_adjusted'])}" for n in wording.leading(found)]:
        start = found.get("auc_baseline")
        baseline = (
            f" to a model with an apparent AUC of {number(start.estimate, 3)}" if start else ""
        )
        yield Lead(f"{adding}{baseline} gives, adjusted for optimism, {listing(gains)}.")
    shown = cell.data.scoring.evidence(cell.data.people).pvalue < LEVEL
    if "lr_p" in found:
        by = words.of_outcome() + words.by(outcome.horizon)
        how = ", adjusted for the few events," if cell.fits[0].inflation > 1 else ""
        whose = " of the event's hazard" if cell.fits[0].competing else ""
        sampled = " sampled" * bool(cell.data.cell.scenario.sampling)
        better = "improves" if found["lr_adjusted_reject"].estimate else "is not shown to improve"
        later = np.count_nonzero(outcome.event == 1) - outcome.events
        yield Lead(
            f"{adding} {better} the model{whose} "
            f"in {outcome.n:,}{sampled} people with {outcome.events:,} events{by}"
            + f" and {later:,} later" * bool(later)
            + f": likelihood-ratio χ²{how} {_test(found, 'lr_adjusted')}."
        )
    yield from map(Lead, other_effects(cell, publication.ratio(cell).lower()))
    yield from by_site(cell.found)
    if "lr_competing_p" in found:
        yield (
            f"For the hazard of the competing event, χ² is {_test(found, 'lr_competing')}; and for "
            f"the absolute risk, which follows both hazards, {_test(found, 'lr_risk')}."
        )
    elif cell.fits[0].competing and not cell.fits[0].competing.df:
        yield "Competing events are too few to bear the markers, so their hazard leaves them out."
    yield from publication.per_sd_findings(cell)
    yield from _per_unit(cell)
    if policy := cell.data.cell.scenario.impact:
        threshold = cell.found.threshold
        yield wording.impact(policy, threshold, found, wording.where(cell.data.cell.labels))
    corrected = {name: found.get(f"{name}_corrected") for name in wording.leading(found)}
    if gains := [f"{GAINS[name]} {number(e.estimate)}" for name, e in corrected.items() if e]:
        yield f"With these fitted coefficients, expect {listing(gains)} in new people."
    if "nri_continuous_adjusted" in found and _are_rare(cell):
        yield (
            "So few people have a marker that NRI(>0) mostly counts the tiny changes that "
            "refitting makes in everyone else. Its limits are too narrow, so it grades nothing."
        )
    elif shown and (nri := found.get("nri_continuous_adjusted")) and nri.lower <= nri.upper:
        low, high = wording.strength(nri.lower), wording.strength(nri.upper)
        doubt = f"between {low} and {high}" if low != high else low
        yield Lead(f"By the interval of its adjusted NRI(>0), the addition is {doubt}.")
    scenario, relative = cell.data.cell.scenario, found.get("relative_idi_adjusted")
    terms = len(scenario.terms) + (len(model.inputs) if (model := scenario.existing) else 0)
    counted = not isinstance(model, RiskColumn)  # it stands for any number of predictors
    if shown and terms > 1 and counted and relative and not math.isnan(relative.estimate):
        yield (
            f"The relative IDI is {_text(relative)}. A marker as strong as the average of the "
            f"baseline terms would give about 1/{terms}, or {number(1 / terms, 2)}."
        )
    if naive := found.get("delta_auc_uncorrected"):
        yield (
            f"Analysed as if it were a cohort, this sample would give an apparent ΔAUC of "
            f"{number(naive.estimate)}, not {number(found['delta_auc'].estimate)}."
        )
    for (place, measure), cause in cell.found.failures.items():
        if place.subgroup == ALL and place.model == EXTENDED:
            yield f"There is no estimate of {measure}: {cause}"
    if (failures := found.get("bootstrap_failures")) and failures.estimate:
        yield f"{number(failures.estimate)} bootstrap samples gave no fit, and were left out."


def _are_rare(cell: Analysed) -> bool:
    cohort, terms = cell.data.people.completed[0], cell.data.scoring.terms
    x = cohort.matrix(terms.terms)[:, len(terms.base.names) :]
    return bool(np.average((x != np.median(x, axis=0)).any(axis=1), weights=cohort.weights) < _RARE)


def _per_unit(cell: Analysed) -> Iterator[str]:
    """Of a marker that has no ratio per SD; and beside Prentice's, which papers often give."""
    own, classic = (cell.estimates.get(f"marker_coefficient{n}") for n in ("", "_prentice"))

    if own and (classic or not any(publication.per_sd(cell))):
        name = words.term(cell.data.scoring.terms.terms.names[-1])
        said = f"The adjusted {publication.ratio(cell).lower()} per unit of {name}"
        said += f" is {ratio_text(ratio_row(own))}"
        yield said + (
            ", by Lin and Ying's weights, on which every other figure rests. Prentice's method, "
            f"the default of R's cch, gives {ratio_text(ratio_row(classic))}. Both estimate the "
            "cohort's ratio, but Prentice's counts a case from outside the subcohort only at "
            "their own event."
            if classic
            else "."
        )


def _measures(cell: Analysed) -> list[Row]:
    found = cell.estimates
    rows = {n: {"measure": TITLES[n], **asdict(found[n])} for n in found if n in _MEASURES}
    for name, row in rows.items():
        if adjusted := found.get(f"{name}_adjusted"):
            row |= {"apparent": row["estimate"], **asdict(adjusted)}
        if corrected := found.get(f"{name}_corrected"):
            row["in new people"] = corrected.estimate
    return list(rows.values())


def _gains(cell: Analysed) -> list[Row]:
    return [row for row in _measures(cell) if row["measure"] in GAINS.values()]


_BENCHMARK_NOTE = (
    "Exact gains from an independent normal marker with a standardised difference of 0.2, 0.5 or "
    "0.8, at this baseline AUC and event rate. An NRI(>0) under 0.2 is weak, near 0.4 "
    "intermediate and over 0.6 strong. These are heuristics, which assume normal data."
)


def _benchmarks(cell: Analysed) -> Iterator[Row]:
    found = cell.estimates
    if "auc_baseline" not in found or not 0.5 <= (auc := found["auc_baseline"].estimate) < 1:
        return
    gains = [name for name in (*LEADING, "relative_idi") if name in found]
    own = {GAINS[name]: found[f"{name}_adjusted"].estimate for name in gains}
    yield {"marker": f"{_markers(cell)}, adjusted for optimism", **own}
    for strength, effect in _BENCHMARKS.items():
        exact = Binormal(auc, effect, 0, cell.found.predictions[BASELINE].outcome.risk.estimate)
        values = exact.delta_auc, exact.idi.total, exact.nri_continuous.total, exact.relative_idi
        known = dict(zip((*LEADING, "relative_idi"), values, strict=True))
        yield {"marker": f"{strength} benchmark", **{GAINS[name]: known[name] for name in gains}}


def _designs(cell: Analysed) -> Iterator[Row]:
    found = cell.estimates
    titles = wording.analyses(timed=cell.data.prepared.kind != "binary")
    for suffix, title in titles.items() if cell.data.cell.scenario.sampling else ():
        names = [name for name in ("auc_baseline", *LEADING) if name + suffix in found]
        if names:
            yield {"analysis": title, **{TITLES[n]: found[n + suffix].estimate for n in names}}


_MOVES_NOTE = "Apparent. Shares and risks allow for censoring and sampling. Counts are of people."


def _as_percentages(table: pd.DataFrame) -> pd.DataFrame:
    observed = [f"observed_{name}" for name in ("estimate", "lower", "upper", "se")]
    texts = intervals(100 * table[observed[:3]], 1)
    shares = {name: table[name].map(percent) for name in table.filter(like="share of").columns}
    return table.drop(columns=observed).assign(
        **shares, **{"observed risk, % (95% interval)": texts}
    )


def _moves(cell: Analysed) -> Iterator[Row]:
    found, bands = cell.found, category_names([float(f"{cut:.3g}") for cut in cell.found.cuts])
    for one in cross_classification(
        found.predictions[EXTENDED], found.predictions[BASELINE], found.cuts
    ):
        yield {
            "baseline risk": bands[one.old],
            "risk with the marker": bands[one.new],
            "people": one.n,
            "events": one.events,
            "share of events": one.share_of_events,
            "share of non-events": one.share_of_nonevents,
            **{f"observed_{key}": value for key, value in asdict(one.observed).items()},
        }


def _ratios(cell: Analysed) -> Iterator[Row]:
    names = cell.data.scoring.terms.terms.names
    for (cause, fits), (model, side) in product(publication.hazards(cell).items(), _SIDES.items()):
        each, title = [_coefficients(getattr(fit, side), names) for fit in fits], model + cause
        for term in (term for term in each[0] if all(term in found for found in each)):
            log = pooled(found[term] for found in each)
            yield {"model": title, "term": term, **ratio_row(log)}


def _coefficients(model: Side, names: Sequence[str]) -> dict[str, Estimate]:
    each = map(wald, model.fit.coefficients, model.errors)
    terms = dict(zip(names, each, strict=False))
    if isinstance(model, Logistic):
        return {"(intercept)": wald(model.fit.intercept, model.fit.intercept_se)} | terms
    return terms
