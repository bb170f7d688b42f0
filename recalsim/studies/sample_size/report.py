"""The report of a plan: findings, exhibits, and a paragraph for the protocol."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from recalsim import __version__
from recalsim.exhibits.conditions import Conditions
from recalsim.report import Exhibits, Figure, Report, Table, drawing, figures
from recalsim.report.numbers import every, listing, number, percent
from recalsim.studies.sample_size import tables
from recalsim.studies.sample_size.plan import Criterion, Unreachable
from recalsim.studies.sample_size.solving import Solution
from recalsim.studies.sample_size.wording import plain
from recalsim.studies.study import wide
from recalsim.words import capital, factor

_WHOLE, _PART = 0.995, 0.1  # shares of a pilot
_FEW_EVENTS = 20
_SEARCH = (
    "A size with a Monte Carlo error comes from a search: short simulations step towards it, "
    "longer ones on either side fix a line in log n, and the size is where it meets the target. "
    "A study that gives no estimate counts as missing its target; where a mean is the target, a "
    "size at which over 5% give none counts as too small."
)


def report(solved: Solution) -> Report:
    plan, criteria = solved.plan, tables.criteria(solved)
    exhibits: list[Table | Figure] = [criteria]
    exhibits += _curves(*tables.curves([(solved, c, c.route) for c in plan.criteria]), n=solved.n)
    if solved.doubts:
        exhibits.append(tables.doubts(solved))
    if solved.compared:
        exhibits.append(tables.costs(solved))
    return Report(
        f"People needed to {solved.scenario.purpose}",
        [*_answer(solved), *plan.cautions, *plan.findings, *_checks(solved)],
        exhibits,
        _methods([solved]),
        [f"The plan assumes {plan.setting}.", *plan.design, *plan.notes, *_unit(solved)],
        closing={"For the protocol": _protocol(solved)},
        headline=tables.headline(criteria),
    )


def _unit(solved: Solution) -> list[str]:
    unstated = solved.scenario.horizon and not solved.scenario.time_unit
    return ['Times are taken to be in years; "time_unit" says otherwise.'] if unstated else []


def _curves(
    points: pd.DataFrame, targets: pd.DataFrame, n: int | None = None, key: str = ""
) -> Exhibits:
    if len(points):
        note = "Solid lines are formulas. " * bool(points["formula"].notna().any())
        if points["simulated"].notna().any():
            note += "Points are simulated, with 95% Monte Carlo limits. "
        note += f"Dashed lines mark any target{', and n' * bool(n)}."
        draw = drawing(lambda: figures.power.curves, points, targets, n, key)
        yield Figure("curves", "What a study of each size achieves", draw, note)
        yield Table("curves", "The curves' values", points, appendix=True)


def _people(solved: Solution) -> str:
    n, plan = solved.n, solved.plan
    events = number(n * plan.event_share, 0)
    counts = {name: f"{round(n * each):,}" for name, each in plan.per_person.items()}
    stages = ""
    if first := counts.get("n_discovery"):
        stages = f"; {first} people in discovery and {counts['n_validation']} in validation"
    if cohort := counts.get("participants"):
        return f"{n:,} people assayed (about {events} cases, from a cohort of {cohort}{stages})"
    return f"{n:,} people (about {events} events{stages})"


def _achieved(solved: Solution) -> str:
    """What a given n achieves."""
    plan, start = solved.plan, f"With {_people(solved)},"
    criteria = [*{c.measure: c for c in plan.criteria}.values()][bool(plan.solved) :]
    levels = ((c, solved.level(c)) for c in criteria)
    known = [(c, level.value) for c, level in levels if level and not math.isnan(level.value)]
    expected = every(c.phrase(c.text(value)) for c, value in known)
    if plan.solved:
        return f"{start} {plan.solved}." + f" At that effect we expect {expected}." * bool(known)
    return f"{start} we expect {expected or 'too few events to analyse'}."


def _answer(solved: Solution) -> Iterator[str]:
    plan, mcse = solved.plan, solved.size.mcse
    if not (governing := solved.governing):
        yield _achieved(solved)
        for c in (c for c in plan.criteria if c.name in solved.sizes and not c.target_note):
            yield f"For {c.aim}, the study needs {solved.sizes[c.name].n:,} people."
    else:
        error = "" if math.isnan(mcse) else f" Its Monte Carlo error is {math.ceil(mcse):,}."
        yield f"The study needs {_people(solved)}, for {governing.aim}.{error}"
        if governing.searched and not error:
            yield (
                "Fewer might do, but a smaller study has too few events, in all or in a rare "
                "level, to analyse reliably."
            )
        widths = [c for c in plan.criteria if c.kind == "width" and c.name in solved.sizes]
        if widths and governing.kind == "power":
            most = max(solved.sizes[c.name].n for c in widths)
            yield f"Power governs: the widths alone would ask for only {most:,} people."
    yield from _recruited(solved)
    beating = [
        f"{c.route} from about {number(solved.sizes[c.name].n * plan.event_share, 0)} events"
        for c in plan.criteria
        if c.target_note and c.name in solved.sizes
    ]
    if beating:
        yield f"On average, the imported model is beaten by {listing(beating)}."
    yield from map(capital, dict.fromkeys(error.cause for error in solved.missed.values()))
    if plan.rival and (rival := solved.rival):
        n, power = rival[0], percent(rival[1], 0)
        yield f"For power, {plan.rival.title} gives {n:,} people, who would have {power} power."
    if "cost" in plan.per_person:
        yield _cost(solved)
    if solved.n * plan.event_share < _FEW_EVENTS and not solved.leading.searched:
        yield f"Under {_FEW_EVENTS} events a formula is rough: the simulation method is safer."


def _recruited(solved: Solution) -> Iterator[str]:
    if (complete := solved.plan.complete) < _WHOLE:
        lacking = percent(1 - complete, 0)
        yield f"These are people with every value recorded. Of the pilot, {lacking} lack one."
        if complete > _PART:
            more = math.ceil(solved.n / complete)
            yield f"If the study has such gaps too, it takes {more:,} people to find them."


def _cost(solved: Solution) -> str:
    cost = f"The study costs {solved.cost:,.0f}"
    if not solved.compared:
        return f"{cost}."
    ours, best = solved.design.design_text, solved.compared[0]
    if ours != (cheapest := best.design.design_text):
        return f"{cost} by {ours}. The cheapest is {cheapest}, at {best.cost:,.0f}."
    if len(solved.compared) == 1:
        return f"{cost} by {ours}, the only one that can be sized for these targets."
    cost += f" by {ours}, the cheapest of the {len(solved.compared)} compared."
    if close := [one.design.design_text for one in solved.compared[1:] if _as_cheap(one, best)]:
        others = listing(close) if len(close) < 3 else f"{len(close)} others"
        cost += f" Within Monte Carlo error, {others} may be as cheap."
    return cost


def _as_cheap(one: Solution, best: Solution) -> bool:
    sizes = one.size, best.size
    error = math.hypot(*(0 if math.isnan(size.mcse) else size.mcse / size.n for size in sizes))
    return one.cost < best.cost * (1 + 2 * error)


def _aims(solved: Solution) -> list[Criterion]:
    """The targets that the answer was chosen to meet."""
    route = solved.leading.route
    aims = [c for c in solved.plan.criteria if c.target and c.route == route]
    # Only errors can have two targets, of which the lower implies the other.
    return [
        c for c in aims if c.target == min(o.target or 0 for o in aims if o.measure == c.measure)
    ]


def _checks(solved: Solution) -> Iterator[str]:
    observed = solved.observed
    if observed and solved.governing:
        yield from _confirmed(solved)
        if _refuted(solved):
            yield "Set the method to simulation for a size that meets it."
        if met := observed.assurances.get(solved.governing.name):
            more = "" if solved.governing.assurance else " To plan for more, give an assurance."
            yield f"{percent(met.value, 0)} of the simulated studies met the target.{more}"
    sizes = {why: s.n for why, s in solved.doubts.items() if isinstance(s, Solution)}
    if sizes and sizes[worst := max(sizes, key=sizes.__getitem__)] > solved.n:
        yield f"If {worst}, the study needs {sizes[worst]:,} people."


def _confirmed(solved: Solution) -> Iterator[str]:
    observed, governing = solved.observed, solved.governing
    if observed and governing and (level := observed.levels.get(governing.name)):
        found, count = governing.phrase(governing.text(level.value)), observed.replicates.count
        found += " on average" * (governing.kind != "power")
        found += ", which misses the target" * _refuted(solved)
        yield f"A check in {count:,} fresh simulated studies of this size gave {found}."


def _refuted(solved: Solution) -> bool:
    """Whether the check shows the formula to be wrong. It may be 2% out without harm."""
    observed, by = solved.observed, solved.governing
    if not (observed and by and not by.searched and (level := observed.levels.get(by.name))):
        return False
    slack = 3 * level.mcse + 0.02 * level.value
    return not by.met(level.value + slack * (1 if by.rising else -1))


def _methods(solved: Sequence[Solution]) -> list[str]:
    methods = [f"The formulas follow {one.plan.source}." for one in solved if one.plan.source]
    searched = any(not math.isnan(s.mcse) for one in solved for s in one.sizes.values())
    if searched or any(one.observed for one in solved):
        methods += [one.scenario.procedure + one.plan.shortcuts for one in solved]
    return list(dict.fromkeys(methods + [_SEARCH] * searched))


def _protocol(solved: Solution) -> str:
    """The assumptions, the answer and its method, with no advice to the reader."""
    plan, scenario = solved.plan, solved.scenario
    sentences = [f"To {scenario.purpose}, we assumed {plan.setting}.", *plan.design]
    if solved.compared:
        costs = plain(solved.design.assay_cost or 0), plain(solved.design.participant_cost or 0)
        sentences.append(
            "We took each assay to cost {} and each participant {}, in one currency.".format(*costs)
        )
    aims = _aims(solved) if solved.governing else [c for c in plan.criteria if solved.level(c)]
    if solved.governing:
        sentences.append(f"The study needs {_people(solved)} for {every(c.aim for c in aims)}.")
        if any(c.simulated and c.kind != "power" and not c.assurance for c in aims):
            others = " other than power" * any(c.kind == "power" for c in aims)
            sentences.append(f"Targets{others} are met on average.")
    else:
        sentences.append(_achieved(solved))
    sentences += _recruited(solved)
    searched = [c.searched if solved.governing else c.formula is None for c in aims]
    ways = [f"from {plan.source}"] * (not all(searched)) + ["by simulation"] * any(searched)
    if not math.isnan(mcse := solved.size.mcse):
        ways[-1] += f" (Monte Carlo error {math.ceil(mcse):,} people)"
    how = every(ways) or "by simulation"
    sentences.append(f"This was calculated {how}, with recalsim {__version__}.")
    return " ".join([*sentences, *(_confirmed(solved) if _refuted(solved) else ())])


def grid_report(
    solved: Sequence[Solution],
    refused: Sequence[tuple[dict[str, Any], Unreachable]],
    keys: Sequence[str],
    results: pd.DataFrame,
) -> Report:
    first = solved[0]
    given, leading = bool(first.scenario.n), first.leading
    names = [c.measure if given else f"n_{c.name}" for c in first.plan.criteria]
    names = names if given or len(names) > 1 else []
    rival = [f"n_{first.plan.rival.name}"] if first.plan.rival else ["n_riley"]
    check = f"{leading.measure}_simulated" if leading.formula else leading.measure
    answers = wide(results, keys)
    design = "participants", "controls_per_case", "subcohort_share", "matching_strata", "cost"
    columns = dict.fromkeys((*keys, "n", "events", *design, *names, *rival, check))
    answers = answers[[name for name in columns if name in answers]]
    note = "Empty where no n will do." * any([refused, *(one.missed for one in solved)])
    table = Table("answers", "The answer in each setting", answers, note)
    brief = [*keys, *(names[:3] if given else ("n", "events", "participants", "cost"))]
    headline = replace(table, data=answers.filter(brief))
    exhibits: list[Table | Figure] = [table]
    measure, label = (leading.measure, capital(leading.label)) if given else ("n", "People needed")
    if measure in answers and measure not in keys:
        draw = drawing(lambda: figures.power.answers, answers[[*keys, measure]], label)
        exhibits.append(Figure("answers", f"{label}, by {listing(keys)}", draw))
    if tables.has_curves(len(solved) + len(refused), keys):
        series = [(one, one.leading, ", ".join(map(str, one.labels.values()))) for one in solved]
        exhibits += _curves(*tables.curves(series), key=", ".join(keys))
    conditions = Conditions([*(one.labels for one in solved), *(labels for labels, _ in refused)])
    at, sizes = conditions.number, answers.get(measure, answers["n"])
    size = dict(zip(map(at, answers.to_dict("records")), sizes, strict=True))
    ends = sorted(solved, key=lambda one: size[at(one.labels)])
    findings = [
        f"With {_cell(one.labels)}: {next(_answer(one))}" for one in ends[:: len(ends) - 1 or 1]
    ]
    if len(solved) > 2:
        findings.append(f"Those are the extremes of {len(solved):,} answers; the table has each.")
    findings += conditions.said(([at(labels)], [capital(e.cause)]) for labels, e in refused)
    if not given:
        findings += conditions.said(([at(one.labels)], one.plan.cautions) for one in solved)
    assumed = conditions.said(
        ([at(one.labels)], [*one.plan.design, *one.plan.notes]) for one in solved
    )
    return Report(
        f"People needed to {first.scenario.purpose}",
        findings,
        exhibits,
        _methods(solved),
        [f"With {_cell(first.labels)}, the plan assumes {first.plan.setting}.", *assumed],
        closing={f"For the protocol, with {_cell(first.labels)}": _protocol(first)},
        headline=headline if len(answers) <= 40 else None,
    )


def _cell(labels: dict[str, Any]) -> str:
    return listing(f"{factor(key)} {value}" for key, value in labels.items())
