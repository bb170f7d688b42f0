"""What a recalibration to statistics found: the fit to each row, the scales, and their frailty."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from recalsim.arrays import Factor
from recalsim.cohorts import Cohort
from recalsim.cohorts.groups import GROUP
from recalsim.columns.levels import as_numbers
from recalsim.errors import InputError
from recalsim.evaluation.evaluation import Row
from recalsim.exhibits.measures import risk_text
from recalsim.exhibits.package import about, add_package
from recalsim.methods.updating import UPDATES
from recalsim.models import Model, Rescaled, RiskModel, Stratified
from recalsim.report import Exhibits, Figure, Report, Table, drawing, figures
from recalsim.report.numbers import listing, number, percent, signed
from recalsim.scenario import Grid
from recalsim.studies.recalibration.country import MATCHED, FromStatistics, Move, moves
from recalsim.studies.study import Output, results_table
from recalsim.words import risk as risk_words
from recalsim.words import setting, term

Rows = Iterator[Row]
_LABELS = ["source", "cohort", "model"]
_MEASURES = {
    "observed": "observed",
    "expected": "mean_expected",
    **{name: name for name in ("oe_ratio", "share_treated", "threshold")},
    "intercept": "scale_intercept",
    "slope": "scale_slope",
}
"""The tables' columns that results.csv has, and their names there."""
_MEAN_ERROR, _SHARE_ERROR = 0.05, 0.2
_BASES = {
    "means": "The table gives only means, so each row’s risk was matched to the risk at its mean "
    "risk factors. That is below its mean risk, so the model overstates risk, and the share "
    'treated is rough. Add SDs, in columns such as sbp_sd, or a "survey".',
    "sds": "Each row’s mean risk was matched, from the table’s means and SDs. Risk factors were "
    "taken to be independent within a row, and ages to be spread evenly.",
    "survey": "Each row’s mean risk was matched, over its people in the survey.",
}


def planned(grid: Grid[FromStatistics]) -> list[tuple[dict[str, Any], Move]]:
    found, horizons = [], dict[str, float | None]()
    for cell in grid:
        with cell.locating():
            for name, table in cell.scenario.tables.items():
                horizon, stated = cell.scenario.horizon, repr([name, table.file.label, table.risk])
                if table.risk and horizons.setdefault(stated, horizon) != horizon:
                    cause = "these risks are for one horizon, and cannot serve for several."
                    remedy = 'Give a "rate", or run once for each column.'
                    raise InputError(cause, remedy, key=("cohorts", name, "risk"))
            found += [(cell.labels, move) for move in moves(cell.scenario)]
    return found


def run(grid: Grid[FromStatistics]) -> Output:
    """The report is of the grid's first cell. results.csv has them all."""
    every = planned(grid)
    shown = [move for _, move in every if move.scenario is grid.first]
    rows = [cell | row for cell, move in every for row in _results(move)]
    report = Report("Recalibration to statistics", glossary={"SCM": "the source as it stands"})
    output = Output(results_table(rows, [*grid.keys, *_LABELS, "subgroup"]), report)
    overall, fits, scales, errors = (
        pd.DataFrame([_labels(move) | row for move in shown for row in part(move)])
        for part in (_overall, _fits, _scales, _sensitivity)
    )
    for move in shown:
        own = (
            t[(t["source"] == move.source) & (t["cohort"] == move.target)]
            for t in (overall, errors)
        )
        where = f"From {move.source} to {move.target}: " * (len(shown) > 1)
        report.findings += [where + sentence for sentence in _findings(move, *own)]
        report.assumptions += [f"{move.target}: {note}" for note in move.table.notes]
        report.assumptions += [f"{move.source}. {line}" for line in about(move.model)]
        report.methods += _methods(move)
        for name in move.models:
            report.glossary[name] = UPDATES[str(grid.first.remedies[name][1].remedy)].words
    for cell, move in every:
        for name, model in move.models.items():
            parts = move.source, move.target, name, setting(cell, plain=True)
            output.models["-".join(filter(None, parts))] = model
    report.exhibits += _exhibits(overall, fits, scales, errors)
    report.headline = report.tables[0]
    report.methods, report.assumptions = (
        list(dict.fromkeys(s)) for s in (report.methods, report.assumptions)
    )
    if len(grid) > 1:
        first = setting(every[0][0])
        report.findings.insert(0, f"What follows is for {first}; results.csv and models/ have all.")
    name, model = next(iter(shown[0].models.items()))
    if model.writable:
        report.findings.append(
            f"The equation, chart and calculator are of {model.description.title}."
        )
        table = shown[0].table
        people = table.people.columns if table.basis == "survey" else None
        add_package(report, output.files, model, table.horizon, grid.first.packaging, people)
    return output


def _labels(move: Move) -> dict[str, Any]:
    return {"source": move.source, "cohort": move.target}


def _results(move: Move) -> Rows:

    for row in (*_overall(move), *_scales(move), *_fits(move)):
        labels = _labels(move) | {"model": row["model"], "subgroup": row.get("subgroup", "all")}
        for key in filter(row.__contains__, _MEASURES):
            yield labels | {"measure": _MEASURES[key], "estimate": row[key]}


def _everyone(move: Move) -> dict[str, Model]:
    return {"SCM": move.model, **move.models}


def _overall(move: Move) -> Rows:
    groups = move.groups
    for name, model in _everyone(move).items():
        expected = float(np.average(move.fitted(model), weights=groups.sizes))
        yield {
            "model": name,
            "matched": "" if name == "SCM" else MATCHED[move.match(name)],
            "observed": groups.risk,
            "expected": expected,
            "oe_ratio": groups.risk / expected,
            "threshold": move.threshold,
            "share_treated": move.mean(move.risk(model) >= move.threshold),
        }


def _fits(move: Move) -> Rows:
    rows, risks = move.table.rows, move.groups.risks
    for name, model in _everyone(move).items():
        fitted = move.fitted(model)
        for (stratum, band), observed, expected in zip(rows, risks, fitted, strict=True):
            yield {
                "model": name,
                "subgroup": ", ".join(filter(None, (stratum, band))),
                "group": stratum,
                "age": band,
                "observed": observed,
                "expected": expected,
                "oe_ratio": observed / expected,
            }


def _scales(move: Move) -> Rows:
    def lines(model: Model, people: Cohort) -> Rows:
        if isinstance(model, Stratified):
            for when, part in zip(model.conditions, model.models, strict=True):
                met = as_numbers(when.evaluate(people.columns), when.text) > 0
                yield from lines(part, people.take(met))
            return
        rows = [move.table.rows[int(k)] for k in np.unique(np.asarray(people.columns[GROUP]))]
        strata, bands = map(list, map(dict.fromkeys, zip(*rows, strict=True)))
        named = len(strata) < len(move.table.names) or len(strata) == 1
        words = filter(None, [*strata * named, *bands * (len(bands) == 1)])
        line: dict[str, Any] = {"subgroup": ", ".join(words) or "all"}
        if isinstance(model, Rescaled):
            yield line | {"intercept": model.intercept, "slope": model.coefficients[0]}
        elif isinstance(model, RiskModel):
            new, old = (m.score(people.columns, horizon).mean() for m in (model, move.model))
            survival = model.baseline.survival(horizon)
            yield line | {"intercept": new - old, "slope": 1.0, "survival": survival}

    horizon = move.table.horizon
    for name, model in move.models.items():
        people = replace(
            move.cohort, columns={**move.cohort.columns, **model.conform(move.cohort.columns)}
        )
        each = sorted(lines(model, people), key=lambda line: line["subgroup"])
        yield from ({"model": name} | line for line in each)


def _mistaken(move: Move) -> Iterator[tuple[str, str, Cohort]]:
    """The table as it would be with each error, either way."""
    table, errors = move.table, move.scenario.errors
    settings = table.settings
    relative = {"rates" if settings.rate else "risks": (errors.rates, "scale")}
    if "multiplier" in settings.model_fields_set:
        relative["multiplier"] = errors.multiplier, "scale"
    if settings.competing_rate:
        relative["competing rates"] = errors.rates, "competing"
    for what, (size, key) in relative.items():
        for error in (-size, size):
            risks = table.risks(**{key: 1 + error}).clip(max=1 - 1e-9)
            yield what, signed(100 * error) + "%", table.cohort(risks)
    for name in errors.means or move.model.inputs:
        column = table.people.columns.get(name)
        if name in ("age", *table.strata) or column is None or isinstance(column, Factor):
            continue
        share = bool(np.isin(column, (0, 1)).all())
        usual = abs(move.groups.mean(column)) * (_SHARE_ERROR if share else _MEAN_ERROR)
        if size := errors.means[name] if errors.means else float(f"{usual:.1g}"):
            for error in (-size, size):
                people = table.people.shifted(name, error, share=share)
                yield f"mean {name}", signed(error), table.cohort(people=people)


def _sensitivity(move: Move) -> Rows:
    tables = list(_mistaken(move))
    for name, model in move.models.items():
        own = move.risk(model)
        for what, error, table in tables:
            risk = move.risk(move.learn(name, table))
            treated = risk >= move.threshold
            yield {
                "model": name,
                "statistic": what,
                "error": error,
                "mean_risk": move.mean(risk),
                "change": move.mean(risk) / move.mean(own) - 1,
                "share_treated": move.mean(treated),
                "reclassified": move.mean(treated != (own >= move.threshold)),
            }


def _findings(move: Move, overall: pd.DataFrame, errors: pd.DataFrame) -> Iterator[str]:
    source, first = overall.iloc[0], overall.iloc[1]
    name = first["model"]
    yield (
        f"At ages {move.table.ages}, the statistics put the mean "
        f"{risk_words(move.table.horizon)} at "
        f"{percent(source['observed'])}, where {move.source} gives {percent(source['expected'])}. "
        f"With {name}, {percent(first['share_treated'])} of "
        f"people reach a risk of {risk_text(move.threshold)}, against "
        f"{percent(source['share_treated'])} with the source."
    )
    remedies = list(move.models)
    at_means = [n for n in remedies if move.match(n) == "means" and move.table.basis != "means"]
    if len(at_means) < len(remedies):
        yield _BASES[move.table.basis]
    if at_means:
        yield f"As asked, {listing(at_means)} matched {MATCHED['means']}, which overstates risk."
    fits = pd.DataFrame(_fits(move)).query("model != 'SCM'")
    worst = fits.loc[np.log(fits["oe_ratio"]).abs().groupby(fits["model"], sort=False).idxmax()]
    said = [
        f"{row['model']} is furthest out in “{row['subgroup']}”, with {percent(row['expected'])} "
        f"for a stated {percent(row['observed'])}"
        if abs(row["oe_ratio"] - 1) > 5e-4
        else f"{row['model']} meets every one"
        for row in worst.to_dict("records")
    ]
    yield f"Of the table’s rows, {'; '.join(said)}. A close fit is no validation."
    own = errors[errors["model"] == name]
    treated = own["share_treated"]
    most = own.iloc[int(own["change"].abs().to_numpy().argmax())]
    yield (
        f"Under the stated errors, one at a time, {name} treats {percent(treated.min())} "
        f"to {percent(treated.max())}. Risks move most with an error of "
        f"{most['error']} in the {term(most['statistic'])}: "
        f"by {signed(round(100 * most['change']))}%."
    )


def _methods(move: Move) -> Iterator[str]:
    settings = move.table.settings
    if settings.rate:
        ageing = (
            "passing smoothly to older bands’ rates" if settings.ageing else "keeping its rates"
        )
        competing = "allows for" if settings.competing_rate else "has no"
        yield (
            f"In {move.target}, a life table turned annual rates into risks, for a person of each "
            f"band’s mean age, {ageing}. It {competing} competing mortality."
        )
    yield (
        "The sensitivity analysis learns each model again from a table with one error, in every "
        "row, and applies it to the people as stated. The rates are taken to be those of people "
        "free of the disease, with the stated risk factors."
    )


def _exhibits(
    overall: pd.DataFrame, fits: pd.DataFrame, scales: pd.DataFrame, errors: pd.DataFrame
) -> Exhibits:
    several = len(overall.groupby(["source", "cohort"])) > 1
    front = {"source": "Source", "cohort": "Table"} if several else {}

    def move_of(data: pd.DataFrame) -> "pd.Series[str] | str":
        return data["source"] + " to " + data["cohort"] + " " if several else ""

    def laid_out(data: pd.DataFrame, **columns: tuple[str, Any]) -> pd.DataFrame:
        shown = data[[*front, "model"]].rename(columns=front | {"model": "Model"})
        for name, (heading, text) in columns.items():
            if name in data:
                shown[heading] = data[name].map(text)
        return shown

    def by_row(data: pd.DataFrame) -> pd.DataFrame:
        keys = [*front, "subgroup", "observed"]
        write = partial(percent, decimals=2)
        wide = data.pivot_table("expected", keys, "model", sort=False).map(write).reset_index()
        wide["observed"] = wide["observed"].map(write)
        return wide.rename(columns=front | {"subgroup": "Row", "observed": "Stated"})

    treated, four = ("Treated", percent), partial(number, decimals=4)
    note = "The ratio is stated over modelled risk. Those at or above the threshold are treated."
    layout = partial(
        laid_out,
        matched=("Matched", str),
        observed=("Stated risk", percent),
        expected=("Model’s risk", percent),
        oe_ratio=("Ratio", partial(number, decimals=2)),
        threshold=("Threshold", percent),
        share_treated=treated,
    )
    yield Table("overall", "Risk and treatment in all the fitted age bands", overall, note, layout)
    note = "A model’s risk is the row’s mean; where only means are known, the risk at them."
    panel = move_of(fits) + fits["group"].str.capitalize()
    draw = drawing(lambda: figures.statistics.fit_by_age, fits.assign(panel=panel))
    yield Figure("fit", "Stated and modelled risk, by age", draw, note)
    yield Table("fit", "The fit to each row", fits, note, by_row)
    note = (
        "New log(−log(1 − risk)) = intercept + slope × the source’s; log odds if there is no "
        "horizon. Baseline survival is at the local means."
    )
    layout = partial(
        laid_out,
        subgroup=("For", str),
        intercept=("Intercept", four),
        slope=("Slope", four),
        survival=("Baseline survival", four),
    )
    yield Table("scales", "Scale factors", scales, note, layout)
    note = "With +, the table states too much. Those reclassified cross the threshold."
    label = move_of(errors) + errors["model"]
    unmoved = errors[_LABELS].merge(overall, how="left")["share_treated"]
    draw = drawing(
        lambda: figures.statistics.sensitivity, errors.assign(panel=label, unmoved=unmoved)
    )
    title = "The share treated under each error"
    yield Figure("sensitivity", title, draw, "The line is the share with no error.")
    layout = partial(
        laid_out,
        statistic=("Statistic", str),
        error=("Error", str),
        mean_risk=("Mean risk", percent),
        change=("Change", percent),
        share_treated=treated,
        reclassified=("Reclassified", percent),
    )
    yield Table("sensitivity", "Risks and treatment under each error", errors, note, layout)
