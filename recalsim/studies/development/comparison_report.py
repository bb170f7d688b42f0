"""The report of a comparison of methods."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from recalsim.evaluation import Labels
from recalsim.exhibits import subgroups
from recalsim.exhibits.censoring import add_censoring, by_site
from recalsim.exhibits.curves import Curves
from recalsim.exhibits.measures import (
    BARS,
    cells,
    glossary,
    measures_in_columns,
    risk_text,
    section,
    shown,
)
from recalsim.methods.learners import BOOSTING_TREES, FOREST_SAMPLE, FOREST_TREES
from recalsim.metrics import MEASURES
from recalsim.metrics.estimate import LEVEL
from recalsim.report import Figure, Report, Table, drawing, figures, with_table
from recalsim.report.layouts import intervals
from recalsim.report.numbers import listing, number, p_value, percent
from recalsim.studies.development.cohort import OFFER, add_participants, failed_folds, results_of
from recalsim.studies.development.comparison import OWN, Contest, Entry
from recalsim.studies.study import Output, results_table
from recalsim.words import capital
from recalsim.words import terms as worded

_LABELS = ("evaluation", "predictors", "model", "reference_predictors", "reference")
_MAIN = ("auc", "oe_ratio", "calibration_slope")
_DECISIONS = ("high_risk_share", "sensitivity", "specificity", "ppv", "net_benefit")
_DIFFERENCES = ("delta_auc", "delta_brier", "idi", "nri_category")
_LEARNERS = {
    "gam": "a generalised additive model, with a smooth curve for each predictor",
    "forest": "a random forest",
    "boosting": "gradient-boosted trees",
}


def comparison_output(contest: Contest) -> Output:
    results = results_of(contest.rows, list(_LABELS), contest.scenario)
    alone, found, scoring = results["reference"].isna(), contest.found, contest.plan.scoring
    report = Report(
        "Comparison of methods", list(_findings(contest)), glossary=glossary(scoring.measures)
    )
    report.lead = ["forest_methods", "calibration"]
    learners = contest.scenario.methods.items()
    report.glossary |= {n: _LEARNERS[m.method] for n, m in learners if m.method in _LEARNERS}
    rows = results_table(found.rows(), Labels._fields)
    report.headline = Table("headline", "", _by_entry(contest, _MAIN, limits=False))
    note = "95% limits are in brackets. The AUC and the slope compare people within their folds."
    title = "Cross-validated discrimination and calibration"
    performance = _performance(contest)
    report.exhibits.append(Table("performance", title, results[alone], note, lambda _: performance))
    report.exhibits += _forest(contest, subgroups.overall(rows))
    if contest.outcome.kind == "binary" and len(by_fold := _by_fold(contest)):
        note = (
            "Mean ± SD over the folds. Hosmer and Lemeshow's test has as many degrees of freedom "
            "as groups, since nothing was fitted to the fold."
        )
        report.exhibits.append(Table("by_fold", "Spread between folds", by_fold, note))
    if names := {entry.key: entry.model for entry in contest.finalists}:
        deciles = found.tables.get("deciles", ())
        groups = [row | {"model": names[row["model"]]} for row in deciles if row["model"] in names]
        predictions = {name: found.predictions[key] for key, name in names.items()}
        named = replace(found, predictions=predictions, tables={"deciles": groups})
        curves = Curves(named, scoring.measures.keys() - {"ici"}, ", cross-validated")
        report.exhibits += [*curves.calibration(), *curves.decision_curves(), *curves.groups()]
    titles = {key: _name(contest, entry) for key, entry in contest.entries.items()}
    rows = rows.replace({"model": titles, "reference": titles})
    covered = [name for key in OFFER.defaults or () for name in MEASURES[key].outputs]
    covered += section("decisions")
    report.exhibits += subgroups.further_measures(rows, scoring, covered)
    report.exhibits += subgroups.by_subgroup(rows, scoring, found.divisions, found.sites)
    _add_decisions(report, contest)
    if len(profiles := pd.DataFrame(contest.profiles())):
        note = (
            "From fits of the first set of predictors to the whole cohort, over the middle 95% of "
            "each. The others are at their mean, or at the commonest of a few values."
        )
        title = "Predicted risk against each predictor"
        draw = drawing(lambda: figures.terms.risk_profiles, profiles)
        report.exhibits += with_table(Figure("risk_profiles", title, draw, note), profiles)
    if contest.compared:
        title = "Each difference between methods, and between sets of predictors"
        own = [n for m in scoring.measures.values() if m.section == "other" for n in m.comparisons]
        keys, compared = (
            {"model": "Method", "reference": "Against"},
            subgroups.overall(rows, compared=True),
        )
        layout = measures_in_columns(keys, [*_DIFFERENCES, *own], compared)
        report.exhibits.append(
            Table("differences", title, results[~alone], "", lambda _: layout, True)
        )
    report.methods += _methods(contest)
    report.findings += [*contest.plan.people.untimed(), *by_site(found)]
    add_censoring(report, {titles[key]: one for key, one in found.predictions.items()})
    add_participants(report, contest.plan.people)
    contest.plan.people.describe(report, "cohort")
    report.assumptions += contest.plan.notes
    report.assumptions += [
        f"No {key} for {titles[labels.model]}: {cause}"
        for (labels, key), cause in found.failures.items()
        if labels == Labels(labels.model)
    ]
    return Output(results, report)


def _name(contest: Contest, entry: Entry) -> str:
    plain = entry.predictors == OWN or len(contest.scenario.terms) == 1
    return entry.model if plain else f"{entry.model} ({entry.predictors})"


def _forest(contest: Contest, rows: pd.DataFrame) -> Iterator[Figure]:
    """A row for each method, with a point for each set of predictors."""
    entries = [contest.entries[key] for key in rows["model"]]
    sets = ["its own predictors" if e.predictors == OWN else e.predictors for e in entries]
    rows = rows.assign(subgroup=[entry.model for entry in entries], model=sets)
    if panels := subgroups.titles(rows, _MAIN):
        methods, several = list(contest.scenario.methods), len(contest.scenario.terms) > 1
        draw = drawing(lambda: figures.forest.forest, rows, [methods], panels)
        note = BARS + " Each set of predictors adds to those before it." * several
        yield Figure("forest_methods", "Cross-validated performance of each method", draw, note)


def _by_entry(contest: Contest, wanted: tuple[str, ...], *, limits: bool = True) -> pd.DataFrame:
    rows = [
        {"Method": entry.model, "Predictors": entry.predictors}
        | cells(measured, wanted, limits=limits)
        for entry, measured in contest.measured.items()
    ]
    return pd.DataFrame(rows).fillna("")


def _performance(contest: Contest) -> pd.DataFrame:
    tests = [measured.get("gnd_directed_p") for measured in contest.measured.values()]
    table = _by_entry(contest, _MAIN)
    table = table.join(_by_entry(contest, ("brier",), limits=False).iloc[:, 2:])
    if any(tests):
        table["GND directed, p"] = [p_value(p.estimate) if p else "" for p in tests]
    return table


def _by_fold(contest: Contest) -> pd.DataFrame:
    rows = []
    for entry, measured in contest.measured.items():
        s = {name: value.estimate for name, value in measured.items()}
        if {"auc", "hl_fold_chi2"} <= s.keys():
            auc = f"{number(100 * s['auc'], 1)} ± {number(100 * s['auc_fold_sd'], 1)}"
            chi2 = f"{number(s['hl_fold_chi2'], 1)} ± {number(s['hl_fold_chi2_sd'], 1)}"
            rows.append((entry.model, entry.predictors, auc, chi2, p_value(s["hl_fold_p"])))
    names = ["Method", "Predictors", "AUC, %", "Hosmer-Lemeshow χ²", "Mean p"]
    return pd.DataFrame(rows, columns=names)


def _add_decisions(report: Report, contest: Contest) -> None:
    threshold = risk_text(float(f"{contest.found.threshold:.3g}"))
    title = f"Treating those whose risk is {threshold} or more"
    report.exhibits.append(Table("decisions", title, _by_entry(contest, _DECISIONS), appendix=True))
    if not contest.pairs:
        return
    cuts = listing((risk_text(float(f"{cut:.3g}")) for cut in contest.found.cuts), 20)
    weighted = " Percentages are weighted for censoring." * contest.outcome.anyone_lost
    note = f"Each method has every predictor. Categories are cut at {cuts}.{weighted}"
    moves, alone = pd.DataFrame(contest.reclassification()), pd.DataFrame(contest.treated_alone())
    title = f"Who is treated under one method only, at {threshold}, and how they fare"
    report.exhibits += [
        Table("reclassification", "Reclassification", moves, note, _reclassification_layout),
        Table("treated_alone", title, alone, "Observed risks have 95% limits.", _treated_layout),
    ]
    first, second = alone.iloc[2 * (len(contest.finalists) - 2) :].iloc[:2].to_dict("records")
    if all(side["n"] and pd.notna(side["observed"]) for side in (first, second)):
        report.findings.append(
            f"At a threshold of {threshold}, {first['treated_by']} treats {first['n']:,} people "
            f"whom {first['not_by']} does not; their observed risk is "
            f"{percent(first['observed'])}. "
            f"The {second['n']:,} treated only under {first['not_by']} have "
            f"{percent(second['observed'])}."
        )


def _reclassification_layout(table: pd.DataFrame) -> pd.DataFrame:
    shown = pd.DataFrame({"From": table["reference"], "To": table["model"]})
    for group, heading in (("events", "Event"), ("nonevents", "No event")):
        for way in ("lower", "higher"):
            pairs = zip(table[f"{group}_{way}"], table[f"{group}_{way}_share"], strict=True)
            shown[f"{heading}, {way}"] = [f"{n:,} ({percent(share)})" for n, share in pairs]
    shown["NRI"] = intervals(table[["nri", "lower", "upper"]], 2)
    return shown


def _treated_layout(table: pd.DataFrame) -> pd.DataFrame:
    sides = table.assign(risk=intervals(100 * table[["observed", "lower", "upper"]], 1))
    second, first = (sides.iloc[start::2].reset_index() for start in (0, 1))
    shown = pd.DataFrame({"A": first["treated_by"], "B": second["treated_by"]})
    for name, side in (("A", first), ("B", second)):
        shown[f"Treated by {name} only"], shown[f"Their risk, % ({name})"] = side["n"], side["risk"]
    return shown


def _findings(contest: Contest) -> Iterator[str]:
    plan, scores = contest.plan, contest.measured
    methods = listing(contest.scenario.methods, 12)
    people = plan.people.size_and_loss
    yield f"Cross-validated on the same {plan.folds} folds of {people}: {methods}."
    if ranked := [entry for entry in contest.finalists if "auc" in scores[entry]]:
        best, *rest = sorted(ranked, key=lambda entry: -scores[entry]["auc"].estimate)
        gaps = [
            (pair[pair[0] is best].model, measured["delta_auc"])
            for pair, measured in contest.compared.items()
            if best in pair and pair[0].model != pair[1].model and "delta_auc" in measured
        ]
        near = listing(name for name, gap in gaps if gap.lower <= 0 <= gap.upper)
        verdict = f" It is not clearly ahead of {near}." if near else " It is ahead of every other."
        highest = f"{best.model} has the highest AUC, {shown('auc', scores[best]['auc'])}."
        alone = f"The AUC of {best.model} is {shown('auc', scores[best]['auc'])}."
        yield highest + verdict if rest else alone
        for (reference, entry), measured in contest.compared.items():
            if reference.model == entry.model == best.model and "delta_auc" in measured:
                gain = shown("delta_auc", measured["delta_auc"])
                yield f"For {best.model}, the {entry.predictors} set changes the AUC by {gain}."
    poor = [
        f"{entry.model} (O/E {shown('oe_ratio', s['oe_ratio'], limits=False)}, "
        f"slope {shown('calibration_slope', s['calibration_slope'], limits=False)})"
        for entry in contest.finalists
        if {"gnd_directed_p", "oe_ratio", "calibration_slope"} <= (s := scores[entry]).keys()
        and s["gnd_directed_p"].estimate < LEVEL
    ]
    if poor:
        yield (
            f"The GND test finds fault with the calibration of {listing(poor, 12)}. Where both "
            "are near 1, look for a bend in the calibration plot: it may be too slight to matter."
        )
    for cause in dict.fromkeys(contest.ill_posed()):
        yield f"Look again at the terms of the logistic model. {capital(cause)}"
    for key, causes in contest.found.lost_folds.items():
        cause = failed_folds(causes, plan.folds)
        yield f"{_name(contest, contest.entries[key])} is compared with no other method: {cause}"


def _methods(contest: Contest) -> Iterator[str]:
    scenario, folds = contest.scenario, contest.plan.folds
    yield (
        f"People are dealt into {folds} folds, balanced by outcome"
        + " (fewer than asked, for want of events)" * (folds < scenario.folds)
        + ". Each person's risk comes from fits to the other folds. Limits are for the fitted "
        "models in new people, and allow for the variation between training sets."
    )
    if contest.found.sites:
        yield "Every site is in the training folds, so no fitted method has limits for a new site."
    if scenario.replicates or scenario.until:
        yield "A comparison has folds, not replicates, so the number of replicates plays no part."
    if len(scenario.terms) > 1:
        for name, terms in scenario.terms.items():
            yield f"The set {name} adds {listing(worded(terms), 30)}."
    if contest.outcome.anyone_lost:
        yield (
            "People lost before the horizon are never counted as event-free. The rest are weighted "
            "by the inverse probability of censoring."
        )
    for name, method in scenario.methods.items():
        if method.score and method.recalibrate:
            yield f"{name} fits a logistic intercept and slope to {method.score.name}."
        elif method.score and method.remedy:
            yield f"{name} is {method.score.name}, with {method.update.words}."
        elif method.score:
            yield f"{name} is {method.score.name}, as it stands."
        elif method.method == "logistic":
            yield f"{name} is logistic regression, with no selection or penalty."
        elif method.method == "ridge":
            yield f"{name} is ridge logistic regression, its penalty cross-validated in each fold."
        elif method.method == "uniform":
            yield f"{name} is logistic regression, its coefficients multiplied by 1 − df / χ²."
        elif method.method == "gam":
            yield (
                f"{name} has a natural cubic spline of up to {method.knots} knots for each "
                "continuous predictor, each with a penalty tuned by restricted likelihood."
            )
        elif method.method == "boosting":
            yield (
                f"{name} boosts up to {method.trees or BOOSTING_TREES} trees of depth "
                f"{method.depth or 2} at a rate of {method.learning_rate:g}, and stops when a "
                "tenth of the training fold, set aside, no longer gains."
            )
        elif method.method == "forest":
            yield (
                f"{name} averages {method.trees or FOREST_TREES} trees, each from a resample of "
                f"at most {FOREST_SAMPLE:,} people."
            )
