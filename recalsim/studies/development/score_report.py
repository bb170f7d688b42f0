"""The report of one score: how it was built, how well it does, and its packaging."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import pandas as pd

from recalsim.cohorts.cohort import COMPETING_EVENTS
from recalsim.evaluation import ALL
from recalsim.exhibits import subgroups
from recalsim.exhibits.censoring import add_censoring, by_site
from recalsim.exhibits.curves import Curves, calibration_methods
from recalsim.exhibits.measures import (
    WAYS,
    estimates_of,
    glossary,
    in_a_sentence,
    label,
    ranking_of,
    risk_text,
    shown,
    side_by_side,
)
from recalsim.exhibits.outliers import slope_without_outliers
from recalsim.exhibits.package import add_package
from recalsim.exhibits.shape import Shape, add_shapes
from recalsim.metrics import MEASURES
from recalsim.metrics.quantities import Scores
from recalsim.models import Competing
from recalsim.report import Exhibits, Report, Table
from recalsim.studies.development import diagnostics, selection, sites
from recalsim.studies.development.cohort import add_participants, failed_folds, results_of
from recalsim.studies.development.score import SCORE, Development
from recalsim.studies.study import Output
from recalsim.words import heading

_BOOTSTRAP = {
    "apparent": "Apparent",
    "out_of_bag": "Out of bag",
    "corrected": "Corrected, .632+",
    "optimism": "Harrell’s optimism",
    "harrell_corrected": "Apparent less that",
}
_APPARENT = {"Apparent": "measured on the people who were fitted, which flatters the score"}
_BRIEF = ("harrell_c", "auc", "calibration_slope", "oe_ratio", "brier")
_FULL = (
    *("n", "events", "harrell_c", "uno_c", "auc", "royston_d", "calibration_slope", "oe_ratio"),
    *("ici", "brier", "ipa", "high_risk_share", "sensitivity", "specificity", "net_benefit"),
    "gnd_directed_p",
)


def score_output(work: Development, reported: bool) -> Output:
    scenario, terms = work.scenario, glossary(["auc", "slope", "oe"]) | _APPARENT
    report = Report("Development of a risk score", glossary=terms, lead=["calibration"])
    results = results_of(work.rows, ["evaluation"], scenario)
    report.methods.append(selection.fitting_method(work))
    if reported or scenario.cuts or scenario.fractional:
        _add_shapes(report, work)
    selection.add_selection(report, work)
    selection.add_coefficients(report, work)
    diagnostics.add_checks(report, work)
    rows = results.assign(subgroup=results.get("subgroup", ALL), reference=None)
    found = {str(k): estimates_of(own) for k, own in subgroups.overall(rows).groupby("evaluation")}
    if work.left_out:  # sites differ in size, and in what they can show
        found["sites"] = sites.pooled(work) or found["sites"]
    report.findings[1:1] = [*_findings(work, found), *sites.findings(work)]
    report.exhibits[:0] = _performance_tables(work, results, found)
    report.headline = Table(
        "headline", "", side_by_side(_headed(found, WAYS), _BRIEF, limits=False)
    )
    report.exhibits += _evaluation_figures(work)
    rows = rows.assign(model=rows["evaluation"].map(WAYS)).dropna(subset="model")
    scoring, apparent = work.plan.scoring, work.apparent
    covered = [*_FULL, "observed", "mean_expected", "royston_r2", "gnd_p", "e50", "e90"]
    covered += (*MEASURES["threshold"].outputs, *MEASURES["net_benefit"].outputs)
    report.exhibits += subgroups.further_measures(rows, scoring, covered)
    report.exhibits += subgroups.by_subgroup(rows, scoring, apparent.divisions, apparent.sites)
    _add_methods(report, work)
    sites.add_methods(report, work)
    report.findings += [*work.plan.people.untimed(), *by_site(work.apparent)]
    add_censoring(report, {"the score": work.apparent.predictions[SCORE]})
    add_participants(report, work.plan.people, work.test)
    work.plan.people.describe(report, "cohort", shrunk=work.scenario.selection.shrinks)
    if work.test:
        work.test.describe(report, "test cohort", shrunk=work.scenario.selection.shrinks)
    models = {"model": work.model} | ({"new_site": work.shared} if scenario.strata else {})
    output, numbers = Output(results, report, models=models), dict(work.checks)
    if work.built.chosen:
        how = scenario.horizon, scenario.packaging, work.cohort.columns, scenario.exact_event_times
        numbers |= add_package(report, output.files, work.model, *how)
    extra = [{"evaluation": "apparent", "measure": k, "estimate": v} for k, v in numbers.items()]
    output.results = results_of([*work.rows, *extra], ["evaluation"], scenario)
    return output


def _add_shapes(report: Report, work: Development) -> None:
    """Of the terms with stated cuts, then the chosen ones, then any others."""
    known, cuts, used = work.plan.continuous, work.plan.cuts, set(work.built.own.terms.inputs)
    first = sorted(known, key=lambda term: (term not in cuts, not used & {*term.names}))
    shared = [one.cohort for one in work.trainings], work.built.terms, work.empty
    add_shapes(report, [Shape(t, *shared, cuts.get(t)) for t in known], work.ratio, first)


def _performance_tables(
    work: Development, results: pd.DataFrame, found: Mapping[str, Scores]
) -> Iterator[Table]:
    threshold = work.scenario.threshold
    corrected = (
        " The bootstrap’s values are corrected by the .632+ rule, and their limits allow for the "
        "fitting."
    ) * ("optimism" in found)
    note = f"95% limits are in brackets.{corrected} Decisions are at a threshold of " + (
        f"{risk_text(threshold)}." if threshold else "each cohort’s observed risk."
    )
    layout = side_by_side(_headed(found, WAYS), _FULL)
    yield Table("performance", "Performance", results, note, lambda _: layout)
    if names := tuple(found.get("optimism", ())):
        note = (
            "Out of bag, each sample’s score is tried on the people it lacks. Harrell’s correction "
            "tries it on the whole cohort, most of whom it has seen, and so flatters a weak score."
        )
        both = side_by_side(_headed(found, _BOOTSTRAP), names, limits=False)
        yield Table("bootstrap", "The bootstrap’s two corrections", both, note, appendix=True)


def _evaluation_figures(work: Development) -> Exhibits:
    """In the test cohort. Without one they are apparent, and say so."""
    if not work.built.chosen:
        return
    tested, measures = work.tested, work.plan.scoring.measures
    found = tested or work.apparent
    curves = Curves(found, measures, ", in the test cohort" if tested else ", apparent")
    best, sizes = selection.best_by_size(work) if tested else ({}, found)
    simplest = {
        terms: sizes.predictions[terms]
        for terms in list(best)[:1]
        if best[terms].terms != work.built.chosen
        and work.test is work.plan.test
        and terms in sizes.predictions
    }
    alone = {terms: f"{heading(terms)} alone" for terms in simplest}
    both = replace(found, predictions={**found.predictions, **simplest})
    yield from Curves(both, {"auc"} & measures.keys(), curves.where).roc(legend=alone)
    yield from selection.size_exhibits(work, best, sizes)
    yield from curves.calibration()
    yield from curves.groups()
    yield from curves.at_threshold() if work.scenario.threshold else ()


def _headed(found: Mapping[str, Scores], headings: Mapping[str, str]) -> dict[str, Scores]:
    return {title: found[way] for way, title in headings.items() if way in found}


def _findings(work: Development, found: Mapping[str, Scores]) -> Iterator[str]:
    def value(evaluation: str, name: str, *, limits: bool = False) -> str:
        estimate = found.get(evaluation, {}).get(name)
        return shown(name, estimate, limits=limits) if estimate else ""

    ranking = ranking_of(found["apparent"])
    ways = {"cross_validated": "by cross-validation", "corrected": "by the bootstrap"}

    def in_new_people(name: str) -> str:
        each = ((value(key, name, limits=True), how) for key, how in ways.items())
        return " and ".join(f"{text} {how}" for text, how in each if text)

    if ranking in found["apparent"]:
        honest = in_new_people(ranking)
        yield f"The apparent {label(ranking)} is {value('apparent', ranking)}. " + (
            f"Corrected for optimism, it is {honest}."
            if honest
            else "It is not corrected for optimism, and flatters the score."
        )
        if not all(found[way][ranking].lower > 0.5 for way in ways if value(way, ranking)):
            yield "The score is not shown to be better than chance."
    if work.built.chosen and (slopes := in_new_people("calibration_slope")):
        yield f"The calibration slope to expect in new people is {slopes}."
    if test := work.test:
        values = "; ".join(
            f"{in_a_sentence(name).removeprefix('the ')} {value('test', name, limits=True)}"
            for name in (ranking, "oe_ratio", "calibration_slope")
            if name in found["test"]
        )
        said = f"In the test cohort of {test.size_and_loss}: {values or 'see the table'}."
        if (ratio := found["test"].get("oe_ratio")) and not ratio.lower <= 1 <= ratio.upper:
            way = "over" if ratio.estimate < 1 else "under"
            said += f" The score {way}states risk there, and needs recalibrating."
        risks = work.tested.predictions.get(SCORE) if work.tested else None
        yield " ".join([said, *slope_without_outliers(risks, work.plan.scoring)])
    if work.held_out and (causes := work.held_out.lost_folds.get(SCORE)):
        yield failed_folds(causes, work.folds * work.scenario.repeats)


def _add_methods(report: Report, work: Development) -> None:
    scenario = work.scenario
    steps = "fitting, and any imputation, selection and choice of knots or powers"
    measures = work.plan.scoring.measures
    report.methods += calibration_methods(work.apparent, measures, scenario.slope_method)
    if work.replicates:
        report.methods.append(
            f"Each of {work.replicates.count:,} bootstrap samples repeats the {steps}. Efron and "
            "Tibshirani’s .632+ rule averages the apparent value with that among the people left "
            "out of each sample, who weigh more the more the score is overfitted. Choices made by "
            "looking at this report are not repeated, and so not corrected for."
        )
    if work.held_out:
        times = f", run {scenario.repeats} times," * (scenario.repeats > 1)
        report.methods.append(
            f"Cross-validation in {work.folds} folds{times} repeats the {steps}. C, D and the "
            "AUC are means over the folds, and the slope is taken within them; the other measures "
            "pool the held-out risks."
        )
    if "cross_validation" in scenario.validation and work.folds < scenario.folds:
        allowed = f"only {work.folds} folds" if work.folds > 1 else "no cross-validation"
        report.assumptions.append(f"So few events, or people free of them, allow {allowed}.")
    if isinstance(model := work.built.model, Competing):
        terms = "the same terms" if model.competing.coefficients.any() else "no terms"
        report.methods.append(
            f"Risks allow for the competing event through its own Cox model, with {terms}. It "
            f"takes the event's terms if it has {COMPETING_EVENTS} events for each column, with a "
            "weak prior on any coefficient that would be infinite. Selection and hazard ratios "
            "are for the event's own hazard."
        )
    if work.test:
        notes = work.shared.outside(work.test.data.completed[0].columns)[1]
        report.assumptions += [f"In the test cohort: {note}" for note in notes]
    each = {
        "the cohort": work.apparent,
        "cross-validation": work.held_out,
        "the sites left out": work.left_out,
        "the test cohort": work.tested,
    }
    report.assumptions += [
        f"No {key} for {where}: {cause}"
        for where, found in each.items()
        for (labels, key), cause in (found.failures.items() if found else ())
        if labels.subgroup == ALL
    ]
