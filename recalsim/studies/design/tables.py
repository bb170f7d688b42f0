"""A solved plan as rows of results.csv, and as the report's tables."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from recalsim.metrics.estimate import Z
from recalsim.report import Table
from recalsim.report.numbers import number, percent
from recalsim.simulation.performance import Summary
from recalsim.studies.design.plan import Criterion
from recalsim.studies.design.search import Size
from recalsim.studies.design.solving import Solved

Row = dict[str, Any]
DESIGNS = {"cohort": "cohort", "case_control": "case-control", "matched": "matched case-control"}


def _row(measure: str, value: float, mcse: float = math.nan, *, exact: bool = True) -> Row:
    if math.isnan(mcse):
        return {"measure": measure, "estimate": value, "exact": value if exact else math.nan}
    least, most = (0, 1) if measure.startswith(("power", "assurance")) else (-math.inf, math.inf)
    limits = {"lower": max(value - Z * mcse, least), "upper": min(value + Z * mcse, most)}
    return {"measure": measure, "estimate": value, "mcse": mcse, **limits}


def _people(measure: str, size: Size, each: float, by: Criterion | None) -> Row:
    exact = by is not None and not by.searched
    return _row(measure, size.n * each, size.mcse * each, exact=exact)


def results(solved: Solved) -> list[Row]:
    """One row for each measure: criteria that share one give it once."""
    rows = {row["measure"]: solved.labels | row for row in _results(solved)}
    return list(rows.values())


def _results(solved: Solved) -> Iterator[Row]:
    plan, answer, observed = solved.plan, solved.answer, solved.observed
    for measure, each in {"n": 1, "events": plan.event_share, **plan.per_person}.items():
        yield _people(measure, answer.n, each, answer.governing)
    for c in plan.criteria:
        for measure, each in ((f"n_{c.name}", 1), (f"events_{c.name}", plan.event_share)):
            if c.name in answer.sizes:
                yield _people(measure, answer.sizes[c.name], each, c)
            elif c.name in answer.missed:
                yield {"measure": measure}
        if level := solved.level(c):
            yield _row(c.measure, *level, exact=c.formula is not None)
        if observed and c.formula and c.name in observed.levels:
            yield _row(f"{c.measure}_simulated", *observed.levels[c.name], exact=False)
        if observed and c.name in observed.assurances:
            yield _row(f"assurance_{c.name.removeprefix('width_')}", *observed.assurances[c.name])
    if plan.rival and (rival := solved.rival):
        yield _row(f"n_{plan.rival.name}", rival.n)
        yield _row(f"power_at_n_{plan.rival.name}", rival.power)
    for measure, value in plan.values.items():
        yield _row(measure, *value) if isinstance(value, Summary) else _row(measure, value)
    if observed:
        yield {"measure": "replicates", "estimate": observed.replicates.count}
        yield {"measure": "failures", "estimate": observed.replicates.moments.failed[0]}


def size_text(size: Size) -> str:
    return f"{size.n:,}" if math.isnan(size.mcse) else f"{size.n:,} ± {math.ceil(size.mcse):,}"


def _with_error(criterion: Criterion, value: float, mcse: float) -> str:
    if math.isnan(value):
        return ""
    if math.isnan(mcse):
        return percent(value) if criterion.kind == "power" else number(value)
    if criterion.kind == "power":
        return f"{percent(value)} ± {percent(mcse)}"
    decimals = min(8, max(0, 2 - math.floor(math.log10(abs(value) or 1))))
    return f"{number(value, decimals)} ± {number(max(mcse, 10**-decimals), decimals)}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def _without_empty(rows: list[Row]) -> pd.DataFrame:
    table = pd.DataFrame(rows).fillna("")
    return table.loc[:, (table != "").any()]


def criteria(solved: Solved) -> Table:
    answer, observed, share = solved.answer, solved.observed, solved.plan.event_share
    data, shown, unknown = [], [], Summary(math.nan, math.nan)
    for c in solved.plan.criteria:
        size, formula = answer.sizes.get(c.name), c.formula(answer.n.n) if c.formula else math.nan
        level = observed.levels.get(c.name, unknown) if observed else unknown
        met = observed.assurances.get(c.name, unknown) if observed else unknown
        if not (size or c.name in answer.missed or solved.level(c)):
            continue
        n, mcse = size or unknown
        data.append(
            {"criterion": c.name, "target": c.target, "n": n, "n_mcse": mcse, "events": n * share}
            | {"formula": formula, "simulated": level.value, "mcse": level.mcse}
            | {"assurance": met.value, "assurance_mcse": met.mcse}
        )
        missed = "out of reach" if c.name in answer.missed else ""
        shown.append(
            {
                "Criterion": capital(c.label) + (" *" if c is answer.governing else ""),
                "Target": "" if c.target is None else c.text(c.target),
                "People": size_text(size) if size else missed,
                "Events": number(n * share, 0),
                "Formula at n": _with_error(c, formula, math.nan),
                "Simulated at n": _with_error(c, *level),
                "Studies on target": percent(met.value, 0),
            }
        )
    note = "* sets the answer. " * bool(answer.governing) + "± is one Monte Carlo error."
    title = f"What each criterion needs, and what n = {answer.n.n:,} achieves"
    return Table("criteria", title, pd.DataFrame(data), note, lambda _: _without_empty(shown))


def curves(solved: Solved) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each measure against n, and the targets, by panel."""
    points, targets, n = list[Row](), list[Row](), solved.answer.n.n
    for c in {c.measure: c for c in reversed(solved.plan.criteria)}.values():
        size = solved.answer.sizes.get(c.name, solved.answer.n).n
        common = {"panel": _panel(c), "series": c.route, "kind": c.kind}
        if c.formula:
            sizes = np.geomspace(max(min(size, n) / 4, 2), max(size, n) * 3, 60).round()
            points[:0] = [common | {"n": k, "formula": c.formula(k)} for k in np.unique(sizes)]
        seen = [o for o in (*solved.curve, solved.observed) if o and c.name in o.levels]
        points[:0] = [
            common | {"n": o.n} | dict(zip(("simulated", "mcse"), o.levels[c.name], strict=True))
            for o in sorted(seen, key=lambda o: o.n)
        ]
    for c in solved.plan.criteria:
        if c.target is not None:
            targets.append({"panel": _panel(c), "target": c.target, "note": c.target_note})
    columns = ["panel", "series", "kind", "n", "formula", "simulated", "mcse"]
    return (
        pd.DataFrame(points, columns=columns),
        pd.DataFrame(targets, columns=["panel", "target", "note"]).drop_duplicates(),
    )


def _panel(criterion: Criterion) -> str:
    return "Mean absolute error of the risks" if criterion.route else capital(criterion.label)


def doubts(solved: Solved) -> Table:
    planned, data, shown = solved.answer.n.n, list[Row](), list[Row]()
    for label, other in {"all is as stated": solved, **solved.doubts}.items():
        if isinstance(other, str):
            data.append({"assumption": label, "failure": other})
            shown.append({"If": label, "People": "out of reach"})
            continue
        size, plan = other.answer.n, other.plan
        counts = {"events": plan.event_share, "participants": plan.per_person.get("participants")}
        people = {name: size.n * each for name, each in counts.items() if each}
        data.append({"assumption": label, "n": size.n, "n_mcse": size.mcse, **people})
        shown.append({"If": label, "People": "" if solved.scenario.n else size_text(size)})
        shown[-1] |= {capital(name): number(count, 0) for name, count in people.items()}
        for c in plan.criteria:
            if c.name in solved.followed and (level := other.level(c, planned)):
                data[-1] |= {c.measure: level.value, f"{c.measure}_mcse": level.mcse}
                shown[-1][capital(c.label)] = _with_error(c, *level)
    title = "How the answer moves if the inputs are optimistic"
    note = "The counts are those then needed, and the rest" if not solved.scenario.n else "This"
    note += f" is what {planned:,} people then achieve."
    return Table("sensitivity", title, pd.DataFrame(data), note, lambda _: _without_empty(shown))


def costs(solved: Solved) -> Table:
    def layout(table: pd.DataFrame) -> pd.DataFrame:
        names = {"n": "Assayed", "participants": "Cohort", "controls_per_case": "Controls per case"}
        table = table.assign(design=table["design"].map(DESIGNS)).round()
        return table.rename(columns=lambda name: names.get(name, capital(name)))

    note = (
        "By formula. Every case in the cohort is assayed. Matched designs have no formula for a "
        "width, so they are compared only when power is the one target."
    )
    title = "Designs that meet the targets, the cheapest first"
    return Table("costs", title, pd.DataFrame(solved.plan.costs), note, layout)
