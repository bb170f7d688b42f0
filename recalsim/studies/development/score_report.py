"""The report of one score: how it was built, how well it does, and its packaging."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import pandas as pd

from recalsim.metrics import Estimate
from recalsim.metrics.measures import Scores
from recalsim.models import Competing
from recalsim.report import Figure, Report, Table
from recalsim.report.figures import drawing
from recalsim.report.numbers import p_value
from recalsim.studies.development import building_report as building
from recalsim.studies.development.curves import Curves, Exhibits
from recalsim.studies.development.recipe import RIVAL_EVENTS
from recalsim.studies.development.score import Development, Tested
from recalsim.studies.development.scoring import failed_folds, measure
from recalsim.studies.names import label, risk_text, shown
from recalsim.studies.packaging import add_package
from recalsim.studies.study import Output, results_table

_HEADINGS = {
    "apparent": "Apparent",
    "corrected": "Bootstrap",
    "cross_validated": "Cross-validated",
    "test": "Test cohort",
}
_BOOTSTRAP = {
    "apparent": "Apparent",
    "out_of_bag": "Out of bag",
    "corrected": "Corrected, .632+",
    "optimism": "Harrell’s optimism",
    "harrell_corrected": "Apparent less that",
}
_GLOSSARY = {
    "C, AUC": "how often someone with the event is given the higher risk; 0.5 is chance",
    "Apparent": "measured on the people who were fitted, which flatters the score",
    "Calibration slope": "below 1, the highest risks are too high and the lowest too low",
    "O/E": "observed over expected risk; below 1, risk is overstated",
}
_BRIEF = ("harrell_c", "auc", "calibration_slope", "oe_ratio", "brier")
_FULL = (
    *("n", "events", "harrell_c", "uno_c", "auc", "royston_d", "calibration_slope", "oe_ratio"),
    *("ici", "brier", "ipa", "high_risk_share", "sensitivity", "specificity", "net_benefit"),
)


def score_output(work: Development) -> Output:
    report = Report("Development of a risk score", glossary=dict(_GLOSSARY))
    results = results_table(work.rows, ["evaluation"])
    building.add_shapes(report, work)
    building.add_selection(report, work)
    building.add_coefficients(report, work)
    building.add_checks(report, work)
    found = _by_evaluation(results)
    report.findings[1:1] = _findings(work, found)
    report.exhibits[:0] = _performance_tables(work, results, found)
    report.headline = Table("headline", "", _layout(found, _HEADINGS, _BRIEF, limits=False))
    report.exhibits += _evaluation_figures(work)
    _add_methods(report, work)
    work.plan.people.describe(report, "cohort")
    if work.plan.test:
        work.plan.test.describe(report, "test cohort")
    output = Output(results, report, models={"model": work.model})
    if work.built.chosen:
        scenario = work.scenario
        errors = add_package(
            output, work.model, scenario.horizon, scenario.packaging, work.cohort.columns
        )
        rows = [{"evaluation": "apparent", "measure": k, "estimate": v} for k, v in errors.items()]
        output.results = results_table([*work.rows, *rows], ["evaluation"])
    return output


def _performance_tables(
    work: Development, results: pd.DataFrame, found: Mapping[str, Scores]
) -> Iterator[Table]:
    threshold = work.scenario.threshold
    note = (
        "95% limits are in brackets. The bootstrap’s values are corrected by the .632+ rule, and "
        "their limits are the apparent ones, moved. Decisions are at a threshold of "
        + (f"{risk_text(threshold)}." if threshold else "each cohort’s observed risk.")
    )
    layout = _layout(found, _HEADINGS, _FULL)
    yield Table("performance", "Performance", results, note, lambda _: layout)
    if names := tuple(name for name in _FULL if name in found.get("optimism", ())):
        note = (
            "Out of bag, each sample’s score is tried on the people it lacks. Harrell’s correction "
            "tries it on the whole cohort, most of whom it has seen, and so flatters a weak score."
        )
        both = _layout(found, _BOOTSTRAP, names, limits=False)
        yield Table("bootstrap", "The bootstrap’s two corrections", both, note, appendix=True)


def _evaluation_figures(work: Development) -> Exhibits:
    """In the test cohort. Without one they are apparent, and say so."""
    if not work.built.chosen:
        return
    tested, keys = work.tested, work.plan.keys
    own = {"The score": tested.prediction if tested else work.prediction}
    threshold = work.scenario.threshold or own["The score"].outcome.risk.estimate
    curves = Curves(own, threshold, work.options, "in the test cohort" if tested else "apparent")
    if "auc" in keys:
        simplest = tested.sizes[:1] if tested else []
        rivals = {
            " + ".join(building.named(work, trial.terms)): prediction
            for trial, prediction in simplest
            if trial.terms != work.built.chosen
        }
        yield from replace(curves, predictions=own | rivals).roc()
    if tested and tested.sizes:
        yield from _by_size(work, tested)
    yield from curves.calibration(smooth="ici" in keys)
    if work.scenario.threshold:
        yield from curves.at_threshold()


def _by_size(work: Development, tested: Tested) -> Exhibits:
    binary = tested.prediction.outcome.kind == "binary"
    key, name = ("auc", "auc") if binary else ("concordance", "harrell_c")
    rows, before = [], frozenset[int]()
    for trial, prediction in tested.sizes:
        changes = [f"+ {term}" for term in building.named(work, trial.terms - before)]
        changes += [f"− {term}" for term in building.named(work, before - trial.terms)]
        step = " ".join(changes) if before else " ".join(changes)[2:]
        about = {"size": len(trial.terms), "terms": " + ".join(building.named(work, trial.terms))}
        labels = about | {"step": f"{len(trial.terms)}: {step}", "aic": trial.aic}
        rows += measure(prediction, [key], work.options).rows(labels)[:1]
        before = trial.terms
    if rows:
        table, title = pd.DataFrame(rows), "The best model of each size, in the test cohort"
        marks = table.assign(subgroup=table["step"], model="Estimate and 95% limits")
        draw = drawing("validation_forest", "forest", marks, [table["step"]], {name: label(name)})
        note = "Each has the lowest AIC of its size. Labels give the change from the row above."
        yield Figure("forest_sizes", title, draw, note)
        yield Table("best_by_size", title, table.drop(columns="step"), appendix=True)


def _by_evaluation(results: pd.DataFrame) -> dict[str, Scores]:
    found: dict[str, Scores] = {}
    columns = ["evaluation", "measure", "estimate", "se", "lower", "upper"]
    for evaluation, name, *numbers in results[columns].to_numpy().tolist():
        found.setdefault(evaluation, {})[name] = Estimate(*numbers)
    return found


def _layout(
    found: Mapping[str, Scores],
    headings: Mapping[str, str],
    wanted: tuple[str, ...],
    *,
    limits: bool = True,
) -> pd.DataFrame:
    columns = {title: found[key] for key, title in headings.items() if key in found}
    rows = [
        [
            label(name),
            *(shown(name, s[name], limits=limits) if name in s else "" for s in columns.values()),
        ]
        for name in wanted
        if any(name in scores for scores in columns.values())
    ]
    if limits and any("gnd_loglog_p" in scores for scores in columns.values()):
        tests = (scores.get("gnd_loglog_p") for scores in columns.values())
        rows.append(["GND test, log-log: p", *(p_value(p.estimate) if p else "" for p in tests)])
    return pd.DataFrame(rows, columns=["Measure", *columns])


def _findings(work: Development, found: Mapping[str, Scores]) -> Iterator[str]:
    def value(evaluation: str, name: str, *, limits: bool = False) -> str:
        estimate = found.get(evaluation, {}).get(name)
        return shown(name, estimate, limits=limits) if estimate else ""

    ranking = next((name for name in ("harrell_c", "auc") if name in found["apparent"]), "")
    ways = {"cross_validated": "by cross-validation", "corrected": "by the bootstrap"}

    def in_new_people(name: str) -> str:
        each = ((value(key, name, limits=True), how) for key, how in ways.items())
        return " and ".join(f"{text} {how}" for text, how in each if text)

    if ranking:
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
    if test := work.plan.test:
        words = {"oe_ratio": "O/E", "calibration_slope": "calibration slope"}
        values = "; ".join(
            f"{words.get(name) or label(name)} {value('test', name, limits=True)}"
            for name in (ranking, *words)
            if name in found["test"]
        )
        yield f"In the test cohort of {test.size}: {values or 'see the table'}."
        if (ratio := found["test"].get("oe_ratio")) and not ratio.lower <= 1 <= ratio.upper:
            way = "over" if ratio.estimate < 1 else "under"
            yield f"The score {way}states risk in the test cohort, and needs recalibrating there."
    if work.held_out and (causes := work.held_out.causes[0]):
        yield failed_folds(causes, work.folds * work.scenario.repeats)


def _add_methods(report: Report, work: Development) -> None:
    scenario, steps = work.scenario, "imputation, knots, powers, selection and fitting"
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
            f"Cross-validation in {work.folds} folds{times} repeats the {steps} in each. C and the "
            "AUC are means over the folds; the other measures pool the held-out risks."
        )
    if "cross_validation" in scenario.validation and work.folds < scenario.folds:
        allowed = f"only {work.folds} folds" if work.folds > 1 else "no cross-validation"
        report.assumptions.append(f"So few events, or people free of them, allow {allowed}.")
    if isinstance(model := work.built.model, Competing):
        terms = "the same terms" if model.competing.uses else "no terms"
        report.methods.append(
            f"Risks allow for the competing event through its own Cox model, with {terms}. It "
            f"takes the event's terms if it has {RIVAL_EVENTS} events for each column and they "
            "can be fitted. Selection and hazard ratios are for the event's own hazard."
        )
    measured = {"the cohort": [work.apparent], "cross-validation": work.cross_validated[:1]}
    if work.tested:
        measured["the test cohort"] = [work.tested.measured]
        report.assumptions += [f"In the test cohort: {note}" for note in work.tested.notes]
    report.assumptions += [
        f"No {key} for {where}: {cause}"
        for where, each in measured.items()
        for one in each
        for key, cause in one.failures.items()
    ]
