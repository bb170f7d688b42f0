"""The report of a study repeated on synthetic cohorts, and how unstable one person's risk is."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from recalsim.arrays import Floats
from recalsim.evaluation import Evaluation, Scoring
from recalsim.exhibits import subgroups
from recalsim.exhibits.conditions import Conditions
from recalsim.exhibits.measures import (
    WAYS,
    estimates_of,
    glossary,
    in_a_sentence,
    label,
    ranking_of,
    risk_text,
    shown,
)
from recalsim.exhibits.outcomes import Shown
from recalsim.exhibits.protocol import add_protocol, replicates
from recalsim.exhibits.simulated import Simulated
from recalsim.exhibits.subgroups import MONTE_CARLO
from recalsim.metrics.estimate import wald
from recalsim.populations.settings import SITE
from recalsim.report import Exhibits, Figure, Lead, Report, Table, drawing, figures
from recalsim.report.layouts import across
from recalsim.report.numbers import level, listing, number, percent, span
from recalsim.scenario import Grid, Scenario
from recalsim.simulation import Replicates, Simulation
from recalsim.words import heading

POPULATION = "population"
PEOPLE = 100
RISKS = tuple(f"risk_of_person_{k + 1}" for k in range(PEOPLE))
_HEADINGS = WAYS | {POPULATION: "Population"}
_CALIBRATION = ("calibration_slope", "oe_ratio")
STUDIED = ("harrell_c", "auc", "calibration_slope", "oe_ratio", "brier")
_MAIN = (*STUDIED, "mean_absolute_error")
_MOST_PANELS = 6
PLACES = {
    POPULATION: "the population",
    "apparent": "the people fitted",
    "sample": "the cohort",
    "corrected": "the bootstrap’s correction",
    "harrell_corrected": "Harrell’s correction",
    "out_of_bag": "those out of bag",
    "cross_validated": "cross-validation",
    "sites": "the sites left out",
    "test": "the test cohort",
}
_GLOSSARY = {
    "Population": "the fitted model’s value in new people",
    "Instability": "how far a person’s risk lies, on average, from their mean over the draws",
    "Decisions that flip": "how often a person is not on their usual side of the threshold",
}
_UNSTABLE = {"instability": "Instability", "decision_instability": "Decisions that flip"}


def instability(
    part: Replicates, truth: Floats | None, threshold: float
) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    """Each person's risks over the draws, and the rows of results.csv that sum them up."""
    labels, first = part.experiment.labels, part.experiment.measures.index(RISKS[0])
    places = np.flatnonzero(part.moments.count[:, first] > 1)
    every = np.concatenate([b.values[:, places, first : first + PEOPLE] for b in part.blocks()])
    people, rows = [], []
    for place, risks in zip(places.tolist(), every.swapaxes(0, 1), strict=True):
        risks = risks[~np.isnan(risks).any(axis=1)]
        if len(risks) < 2 or not np.ptp(risks, axis=0).any():  # a model that learns nothing
            continue
        mean, (lower, upper) = risks.mean(axis=0), np.quantile(risks, [0.025, 0.975], axis=0)
        own = {"model": labels[place]["model"], "person": np.arange(PEOPLE) + 1, "true_risk": truth}
        people.append(pd.DataFrame(own | {"mean": mean, "lower": lower, "upper": upper}))
        each = {"instability": abs(risks - mean).mean(axis=1)}
        usual = np.median(risks, axis=0) >= threshold
        each["decision_instability"] = ((risks >= threshold) != usual).mean(axis=1)
        for name, values in each.items():
            sd = float(values.std(ddof=1))
            value = wald(float(values.mean()), sd / math.sqrt(len(values)))
            numbers = asdict(value) | {"se": sd, "mcse": value.se}
            rows.append(pd.DataFrame([{**labels[place], "measure": name, **numbers}]))
    return pd.concat(people or [pd.DataFrame()], ignore_index=True), rows


def report(
    grid: Grid[Scenario],
    rows: pd.DataFrame,
    simulation: Simulation,
    people: Sequence[pd.DataFrame],
    first: tuple[Scoring, Evaluation],
    sizes: Mapping[int, int],
    thresholds: Collection[float],
) -> Report:
    """`rows` are those of results.csv. `people` has a table for each condition.

    `sizes` gives, by a cohort's size, that of the sample which stands for its population.
    """
    study, cell = grid.first.study, grid.cells[0].labels
    found = Report(f"A {study} repeated on synthetic cohorts")
    found.glossary = glossary(["auc", "slope", "oe"]) | _GLOSSARY
    found.assumptions.append("The cohorts are synthetic, so this is no evidence about real people.")
    ranking = ranking_of(rows["measure"])
    unstable, flips = (Shown.of(k, title=title, percent=True) for k, title in _UNSTABLE.items())
    flips = replace(flips, title="The share of decisions that flip")
    leading: list[str | Shown] = [unstable, ranking, *_CALIBRATION, flips]
    if not any(map(len, people)):  # nothing is fitted, and a fixed model's level moves most
        leading = [*reversed(_CALIBRATION), ranking]
        found.glossary = {k: v for k, v in found.glossary.items() if k not in _UNSTABLE.values()}
    names = {(k,): v for k, v in PLACES.items()}
    known = rows[rows["evaluation"].isin(_HEADINGS)]
    method = "model" if rows["model"].nunique() > 1 else None
    how: dict[str, Any] = {"method": method, "places": ["evaluation"], "names": names}
    noise = max(n / new for n, new in sizes.items())
    whole = Simulated(grid, known, simulation, leading, truth_noise=noise, **how)
    each = f" in each of {len(grid):,} conditions" * (len(grid) > 1)
    scope = f"results are means over {replicates(simulation)} synthetic cohorts{each}"
    found.findings.append(Lead(f"This is a simulation: {scope}."))
    overall = subgroups.overall(whole.robust(rows)).dropna(subset="estimate")
    if not whole.conditions.levels:
        note = "Means over the draws, with the SD between draws in brackets."
        note += " * A median, since wild draws carry the mean." * bool(overall["median"].any())
        found.headline = Table("draws", "Performance over the draws", overall, note, _means)
        found.exhibits.append(found.headline)
        found.findings += map(Lead, _findings(overall, people[0]))
    found.exhibits += _people(whole.conditions, grid, people)
    if len(chosen := overall[overall["measure"].str.startswith("chose ")]):
        layout = partial(_shares, list(whole.conditions.levels))
        title, long = "How often each term is chosen", len(grid) > _MOST_PANELS
        found.exhibits.append(Table("stability", title, chosen, layout=layout, appendix=long))
    found.findings += whole.findings(1, leads=3 * bool(each))  # of the population
    found.exhibits += whole.exhibits()
    if whole.conditions.levels and whole.leading:
        found.headline = whole.ranges("headline", whole.leading)
    own = rows[(rows[list(cell)] == pd.Series(cell)).all(axis=1)]
    found.exhibits += whole.of_one(cell, _further(own, *first))
    if len(counts := rows.loc[rows["measure"] == "resamples", "estimate"].dropna()):
        found.methods.append(
            f"Each draw has {span(counts.round().tolist(), level)} bootstrap samples."
        )
    found.lead = ["instability", *whole.drawn]
    add_protocol(
        found,
        grid,
        simulation,
        aim=f"To find how a {study} behaves from one cohort to the next.",
        drawn=("cohort", "derivation", "test", "horizon"),
        mechanisms=["Each replicate is one draw of the synthetic cohorts, and repeats the study."],
        estimands=[
            f"Each draw’s models are scored on {span(sizes.values(), level)} new people, less any "
            "whom the cohort’s rules or gaps leave out. They stand for the population, and their "
            "sampling error adds a little to the spread of draws.",
            f"Decisions are at a risk of {span(thresholds, risk_text)}.",
        ],
        measures=whole.how_judged(),
    )
    return found


def of_new_sites(rows: pd.DataFrame) -> str:
    """Why the usual intervals fall short there, and how the pooled ones fare."""
    pooled = rows[(rows["subgroup"] == f"pooled over {SITE}") & rows["reference"].isna()]
    rates = {
        name: pooled.loc[pooled["measure"] == f"{name}_coverage", "estimate"] for name in STUDIED
    }
    said = [
        f"{span(x.dropna(), percent)} for {in_a_sentence(n)}"
        for n, x in rates.items()
        if x.notna().any()
    ]
    return "Each draw has new sites, which an interval for all its people does not allow for. " + (
        f"Pooled over the sites, coverage is {listing(said)}."
        if said
        else 'To pool over them, give "sites: site".'
    )


def _people(
    conditions: Conditions, grid: Grid[Scenario], people: Sequence[pd.DataFrame]
) -> Exhibits:
    parts = []
    for k in np.unique(np.linspace(0, len(grid) - 1, _MOST_PANELS).round().astype(int)):
        if len(own := people[k]):
            labels = grid.cells[k].labels
            where = conditions.at(conditions.number(labels)).replace(" where ", ",\n")
            parts.append(own.assign(**labels, panel=own["model"] + where))
    if parts:
        note = (
            f"{PEOPLE} synthetic people, one from each hundredth of risk. A bar holds 95% of the "
            "risks that the draws’ models give one person, and its mark is their mean."
        ) + f" These are {len(parts)} of the conditions." * (len(grid) > _MOST_PANELS)
        table, title = pd.concat(parts, ignore_index=True), "One person’s risk, from draw to draw"
        draw = drawing(lambda: figures.distributions.instability, table)
        yield Figure("instability", title, draw, note)
        yield Table("instability", title, table.drop(columns="panel"), note, appendix=True)


def _further(rows: pd.DataFrame, scoring: Scoring, found: Evaluation) -> Exhibits:
    """What every study shows alike, of the population."""
    rows, note = rows[rows["evaluation"] == POPULATION], f"In the population. {MONTE_CARLO}"
    yield from subgroups.further_measures(rows, scoring, _MAIN, note)
    if scoring.pairs:
        yield from subgroups.differences(rows, scoring, "Comparison with the first model", note)
    yield from subgroups.by_subgroup(rows, scoring, found.divisions, found.sites, note)


def _means(rows: pd.DataFrame) -> pd.DataFrame:
    cells = []
    for model, name in ((m, n) for m in rows["model"].unique() for n in (*_MAIN, *_UNSTABLE)):
        own = rows[(rows["model"] == model) & (rows["measure"] == name)]
        for way, value in estimates_of(own, by="evaluation").items():
            share = name in (*_UNSTABLE, "mean_absolute_error")
            mean, sd = (
                percent(x, 1) if share else number(x, 3) for x in (value.estimate, value.se)
            )
            row = {"Model": model, "Measure": _UNSTABLE.get(name) or label(name)}
            mean += "*" * bool(own.loc[own["evaluation"] == way, "median"].any())
            cells.append((row, way, f"{mean} ({sd})" if sd else mean))
    keys = ["Model"] * (rows["model"].nunique() > 1) + ["Measure"]
    return across(cells).filter([*keys, *_HEADINGS]).rename(columns=_HEADINGS)


def _shares(keys: list[str], rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.assign(term=rows["measure"].str.removeprefix("chose ").map(heading), Chosen="")
    table = rows.pivot_table("estimate", keys or "Chosen", "term", sort=False).map(percent)
    return table.rename_axis(columns=None).reset_index(drop=not keys, allow_duplicates=True)


def _findings(rows: pd.DataFrame, people: pd.DataFrame) -> Iterator[str]:
    for model, own in rows.groupby("model", sort=False):
        found = {str(way): estimates_of(part) for way, part in own.groupby("evaluation")}
        new, parts = found.get(POPULATION, {}), []
        wild = set(own.loc[own["median"], ["evaluation", "measure"]].itertuples(index=False))
        way, words = ("apparent", "apparent") if "apparent" in found else ("sample", "the cohorts’")
        for name in filter(new.__contains__, (ranking_of(new), *_CALIBRATION)):
            mean, *seen = (
                shown(name, found[at][name], limits=False) + " as a median" * ((at, name) in wild)
                for at in (POPULATION, way)
                if name in found.get(at, {})
            )
            parts.append(f"{in_a_sentence(name)} {mean}" + "".join(f" ({words} {x})" for x in seen))
        if parts:
            yield f"{model}, in the population and on average over the draws: {'; '.join(parts)}."
        if unstable := new.get("instability"):
            middle = people[people["model"] == model].sort_values("mean").iloc[PEOPLE // 2]
            yield (
                f"{model} gives a person a risk that is, from draw to draw, on average "
                f"{number(100 * unstable.estimate, 1)} percentage points from their own mean. For "
                f"one at middling risk, 95% of draws give {percent(middle['lower'], 1)} to "
                f"{percent(middle['upper'], 1)}."
            )
