"""A recalibration study in plain words: what it found, how, and on what assumptions."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from recalsim import words
from recalsim.exhibits import measures
from recalsim.exhibits.cohorts import untimed
from recalsim.exhibits.curves import REGRESSION, pooling_methods
from recalsim.exhibits.measures import p_text
from recalsim.exhibits.models import TIES
from recalsim.metrics.estimate import LEVEL, Estimate
from recalsim.populations.hazards import TimedOutcome
from recalsim.populations.parametric import Parametric
from recalsim.populations.population import Population
from recalsim.populations.settings import Synthetic
from recalsim.report import Lead
from recalsim.report.numbers import listing, percent, span
from recalsim.scenario.cohort_settings import Drawn, described
from recalsim.studies.recalibration.setup import Plan
from recalsim.studies.recalibration.variants import in_words, variants
from recalsim.studies.recalibration.view import View

Row = Mapping[str, Any]
_MOST_ROUTES = 4


def _rows(table: pd.DataFrame, results: pd.DataFrame, simulated: bool) -> dict[str, Row]:
    """By model. On real data, O/E and slope keep their limits."""
    rows = {}
    for row in table.dropna(subset="oe_ratio").to_dict("records"):
        own = rows[row["model"]] = {str(k): v for k, v in row.items() if pd.notna(v)}
        given = results[results["model"] == row["model"]]
        own["limits"] = {} if simulated else measures.estimates_of(given)
        own["median"] = set(given.loc[given["median"], "measure"])
    return dict(rows)


def _size(row: Row) -> str:
    """O/E, and the slope where it is far enough from 1 to matter."""
    far = abs(row.get("calibration_slope", 1) - 1) >= 0.1
    sizes = [
        "median " * (name in row["median"])
        + f"{word} {measures.shown(name, row['limits'].get(name, Estimate(row[name])))}"
        for word, name in [("O/E", "oe_ratio"), ("slope", "calibration_slope")][: 1 + far]
    ]
    return ", ".join(sizes).replace("(", "[").replace(")", "]")


def scope(view: View) -> str:
    """Says first whether the people are real, how many there are, and what risk means."""
    plan = view.plan
    about = words.of_outcome() + f" by {words.horizon(view.stated('horizon'))}" * (not plan.binary)
    risk = f" Risks are{about}." * bool(about)
    if view.simulated:
        drawn = [name for name in plan.kinds if name not in plan.prepared]
        each = f" in each of {len(view.grid):,} conditions" * (len(view.grid) > 1)
        counts = view.results.loc[view.results["measure"] == "replicates", "estimate"]
        who = listing(drawn) if plan.prepared else "the cohort" + "s" * len(drawn[1:2])
        return (
            f"This is a simulation: {who} {'are' if drawn[1:] else 'is'} synthetic, "
            f"and results are means over {span(counts)} replicates{each}.{risk}"
        )
    said = []
    for row in view.wide().drop_duplicates("cohort").to_dict("records"):
        left_out = plan.prepared[row["cohort"]].flow["removed"].sum()
        said.append(
            f"{row['cohort']} ({row['n']:,.0f} people with {row['events']:,.0f} events"
            + f"{' by the horizon' * (not plan.binary)}"
            + f"; {left_out:,} more were left out" * bool(left_out)
            + ")"
        )
    opening = f"{view.held[:-1]}, the" if view.held else "The"
    return f"{opening} models are scored in {listing(said)}.{risk}"


def findings(view: View, published: pd.DataFrame) -> Iterator[str]:
    table = view.wide()
    if view.plan.binary and view.plan.prepared:
        yield from untimed(view.reference.scenario.horizon)
    if "oe_ratio" not in table:
        return
    alone = len(view.grid) == 1  # a grid's findings are of all its conditions
    results = dict(view.by_route(view.slice()))
    each = {r: _rows(rows, results[r], view.simulated) for r, rows in view.by_route(table)}
    whole = {route: rows["SCM"] for route, rows in each.items() if _unchanged(view, rows)}
    if many := alone and len(whole) > _MOST_ROUTES:
        yield Lead(f"Moved unchanged (SCM), the model has an O/E {_by_ratio(whole, 'in')}.")
    told = _MOST_ROUTES * (alone and (not many or "gnd_p" in table))
    for later, (route, rows) in enumerate(list(each.items())[:told]):
        said = _route(view, route, rows)
        yield from map(str, said) if later or many else said  # the first move alone leads
    if told and len(view.routes) > told:
        yield f"The tables give the other {len(view.routes) - _MOST_ROUTES} moves."
    if not alone and view.apparent:
        yield f"The scores of {listing(view.apparent)} are apparent: fitted on the people scored."
    yield from _reading_remedies(view, table)
    yield from _control(view) if moves(view) else map(Lead, _control(view))
    yield from (f"{text} {view.held}".strip() for text in _published(view, table, published))
    yield from _discrimination(view)


def moves(view: View) -> bool:
    """Where no model leaves its cohort, the study is of the test."""
    return any(source != target for source, target in view.routes)


def _by_ratio(rows: Mapping[str, Row], link: str) -> str:
    sides = {"below 0.9": -1, "between 0.9 and 1.1": 0, "above 1.1": 1}
    said = []
    for text, side in sides.items():
        own = {
            n: r for n, r in rows.items() if (r["oe_ratio"] > 1.1) - (r["oe_ratio"] < 0.9) == side
        }
        names = [f"{name} ({_size(row).replace('O/E ', '')})" for name, row in own.items()]
        said += [f"{text} {link} {listing(names, 12)}"] * bool(names)
    return "; ".join(said)


def _unchanged(view: View, rows: Mapping[str, Row]) -> Row | None:
    """SCM, unless it has been given settings of its own."""
    own = (item["SCM"] for item in view.reference.scenario.variants or () if "SCM" in item)
    return None if any(variant.given for variant in own) else rows.get("SCM")


def _route(view: View, route: str, rows: dict[str, Row]) -> Iterator[str]:
    if whole := _unchanged(view, rows):
        ratio = whole["oe_ratio"]
        limits = whole["limits"].get("oe_ratio", Estimate(ratio, 0, ratio, ratio))
        yield Lead(
            f"Moved unchanged from {whole['source']} to {whole['cohort']} (SCM), the model has O/E "
            f"{measures.shown('oe_ratio', limits, limits=not view.simulated)}: "
            f"{measures.error_in_words('oe_ratio', limits)}. It expects "
            f"{percent(whole['mean_expected'])}, and {percent(whole['observed'])} is observed."
        )
    yield from _local_means(route, rows)
    tested = {m: row for m, row in rows.items() if "gnd_directed_p" in row and m != "ORACLE"}
    verdicts: dict[str, list[str]] = {}
    for model, row in sorted(tested.items(), key=lambda item: item[1]["gnd_directed_p"]):
        verdict, evidence = _verdict(row, simulated=view.simulated)
        label = "apparent; " * (
            model in view.apparent and verdict.startswith(("seldom", "does not"))
        )
        verdicts.setdefault(verdict, []).append(f"{model} ({label}{_size(row)}{evidence})")
    if verdicts:
        said = ". It ".join(f"{verdict} {listing(ms, 12)}" for verdict, ms in verdicts.items())
        yield Lead(f"In {route}, the calibration test {said}.")
    elif others := {m: row for m, row in rows.items() if m not in ("SCM", "ORACLE")}:
        yield Lead(f"In {route}, O/E is {_by_ratio(others, 'for')}.")
    split = [m for m, row in tested.items() if row["gnd_reject"] != row["gnd_directed_reject"]]
    if split and not view.simulated:
        yield f"In {route}, Demler’s form of the test gives the other verdict on {listing(split)}."


def _verdict(row: Row, *, simulated: bool) -> tuple[str, str]:
    rate = row["gnd_directed_reject"]
    if not simulated:
        return "rejects" if rate else "does not reject", f"; {p_text(row['gnd_directed_p'])}"
    if rate >= 0.95:
        return "nearly always rejects", ""
    how = "often" if rate >= 0.5 else "sometimes" if rate >= 0.1 else "seldom"
    return f"{how} rejects", f"; {percent(rate, 0)} of replicates"


def _local_means(route: str, rows: dict[str, Row]) -> Iterator[str]:
    means, update = rows.get("LOCAL_MEANS"), rows.get("BASELINE")
    if means and update and means["mean_expected"] > 1.01 * update["mean_expected"]:
        yield (
            f"Average survival is not survival at the means. Using it as the baseline in {route} "
            f"(LOCAL_MEANS) gives a mean risk of {percent(means['mean_expected'])}, against "
            f"{percent(update['mean_expected'])} from a baseline update and "
            f"{percent(means['observed'])} observed."
        )


def _reading_remedies(view: View, table: pd.DataFrame) -> Iterator[str]:
    if _learning(view, real=False) and "gnd_reject" in table:
        yield (
            "The test rightly detects the noise that a remedy learns from a sample, so even a "
            "sound remedy can be rejected in more than 5% of replicates."
        )
    if _learning(view, real=True):
        saved = " Each is also learnt from everyone, for use on other people."
        yield (
            "Remedies are scored by cross-validation, on people whom they did not learn from."
        ) + saved * (not view.simulated)
    if windowed := {t.name: 1 for t in view.tasks if "window" in getattr(t.method, "options", ())}:
        yield Lead(
            f"{listing(windowed)} learns the risk in its window, but is scored on all calendar "
            "time. Where risk has changed, its O/E shows that change and no fault: judge it in a "
            "later cohort."
        )
    updates = [task for task in view.tasks if task.updates and task.route.stays]
    if any(task.apparent for task in updates):
        yield "But the source was fitted to the people who score it, which flatters its remedies."
    elif any(task.route.target in view.plan.prepared for task in updates):
        yield (
            "The source comes from the same cohort, so each fold fits it again. A remedy’s "
            "difference from SCM therefore includes the source’s optimism."
        )


def _learning(view: View, *, real: bool) -> bool:
    """Whether any remedy has a real target; or else, a synthetic one."""
    targets = (task.route.target for task in view.tasks if task.updates)
    return any((target in view.plan.prepared) == real for target in targets)


def _control(view: View) -> Iterator[str]:
    table = view.wide(*view.grid.keys)
    if "gnd_reject" not in table:
        return
    oracle = table[table["model"] == "ORACLE"].dropna(subset="gnd_reject")
    if len(oracle):
        directed, plain = oracle["gnd_directed_reject"], oracle["gnd_reject"]
        why = " That excess is why verdicts rest on the directed form."
        yield (
            f"The true model (ORACLE) should be rejected in {LEVEL:.0%} of replicates. The "
            f"directed form of the test rejects it in {span(directed, percent)}, and Demler’s "
            f"form, which the literature reports, in {span(plain, percent)}."
        ) + why * bool(plain.mean() > max(directed.mean(), LEVEL) + 0.02)


def _published(view: View, table: pd.DataFrame, published: pd.DataFrame) -> Iterator[str]:
    gaps = published.loc[published["measure"] == "mean_expected", "difference"].dropna().abs()
    if len(gaps):
        yield (
            f"Our mean expected risks differ from the {len(gaps)} published ones by at most "
            f"{math.ceil(1000 * gaps.max()) / 10:.1f} percentage points."
        )
    if not view.simulated or "gnd_reject" not in table:
        return
    for row in published[published["measure"] == "gnd_p"].merge(table).to_dict("records"):
        passed = not isinstance(row["published"], str) and row["published"] >= LEVEL
        if passed and row["gnd_reject"] > 0.2:
            yield (
                f"As published, {row['model']} passes Demler’s test in {row['cohort']} "
                f"({p_text(row['published'])}). In cohorts like it, that test rejects "
                f"{row['model']} in {percent(row['gnd_reject'], 0)} of replicates."
            )


def _discrimination(view: View) -> Iterator[str]:
    table, keys = view.wide(*view.grid.keys), [*view.grid.keys, "source", "cohort"]
    if "harrell_c" in table and (by_route := table.groupby(keys)).ngroups:
        spread = (by_route["harrell_c"].max() - by_route["harrell_c"].min()).max()
        if spread < 0.02 and (table["oe_ratio"] - 1).abs().max() > 0.2:
            yield (
                "Discrimination does not reveal these errors: within a cohort, the models’ values "
                f"of Harrell’s C differ by at most {spread:.3f}."
            )


def glossary(view: View) -> dict[str, str]:
    used = {task.name for task in view.tasks}
    models = {}
    for _, name, variant in variants(view.reference.scenario):
        varied = {
            key.split(".")[2] for key in view.grid.keys if key.startswith(f"variants.{name}.")
        }
        if name in used:
            models[name] = in_words(name, variant, varied)
            if varied - {"shift", "scale"}:
                models[name] += " where one condition is shown; this varies"
    if moves(view) and len(view.routes) <= _MOST_ROUTES:
        models["Source, target"] = "; ".join(f"{a} to {b}" for a, b in view.routes)
    if view.has("gnd_p"):
        models["Directed, Demler’s"] = (
            "our form of the GND test of calibration, and the published one"
        )
    scored = ["oe"] + ["slope"] * (view.has("calibration_slope"))
    return models | measures.glossary(scored)


def methods(view: View) -> Iterator[str]:
    scenario, plan = view.reference.scenario, view.plan
    competing = "competing" in plan.kinds.values()
    if plan.binary:
        yield "Fits are logistic regressions, with the intercept at the mean of every column."
    else:
        rule = " or ".join(dict.fromkeys(TIES[cell.scenario.ties] for cell in view.grid))
        yield (
            f"Fits are Cox regressions on all follow-up, with {rule}. "
            "Risk by the horizon is 1 − S^exp(Σ b (x − m)): S is the "
            "baseline survival at the means m of every column, and b are the coefficients. "
            f"Observed risk is {'Aalen-Johansen' if competing else 'Kaplan-Meier'}, within strata "
            "of the predictions where loss may depend on risk. C uses follow-up censored at the "
            "horizon."
        )
    if view.has("calibration_slope"):
        kinds = [plan.kinds[route.target] for route in plan.routes]
        for kind in dict.fromkeys(["pseudo"] if scenario.slope_method == "pseudo" else kinds):
            yield REGRESSION[kind]
    real = plan.prepared.values()
    yield from pooling_methods(max((len(one.imputations) for one in real), default=0))
    if competing:
        yield "Fitted risks allow for the competing event by a Cox model for each cause."
    if any(task.updates for task in view.tasks):
        yield (
            "Unless it says otherwise, a remedy "
            + "learns from the outcome by the horizon, and " * (not plan.binary)
            + "updates each stratum of its source on its own."
        )
    if any("gnd" in task.batch.scoring.measures for task in view.tasks):
        merging = f"A group with fewer than {view.stated('min_events')} events joins its neighbour."
        yield (
            "The Greenwood-Nam-D’Agostino (GND) test compares observed and expected risk in "
            f"{view.stated('groups')} groups of expected risk. "
            f"{merging * bool(scenario.min_events)} Demler’s form has groups − 1 degrees of "
            f"freedom. The findings use the directed form, at the 5% level. {measures.DIRECTED}"
        )
    if _learning(view, real=False):
        size = view.stated("local_n") or "as many"
        yield (
            f"A remedy is scored on the target cohort. Unless it names another, it learns from "
            f"{size} other people drawn from the target’s population."
        )
    if _learning(view, real=True):
        cut = f" Each fold learns from {view.stated('local_n')} people." if scenario.local_n else ""
        yield (
            "On real people, remedies are scored by cross-validation in up to "
            f"{view.stated('folds')} "
            "folds, on the risks of those left out. Each fold has its own update, so a remedy’s C, "
            f"AUC and slope are the source’s, plus what it changes within folds.{cut}"
        )


def estimands(view: View) -> Iterator[str]:
    tested = any("gnd" in task.batch.scoring.measures for task in view.tasks)
    yield (
        "The targets are each person’s true risk, and each model’s performance in the population "
        "that it is moved to."
    ) + " A test’s target is the hypothesis that the model is calibrated." * tested
    batches = [batch for plan in view.plans for batch in plan.batches.values()]
    if size := view.stated("truth_n"):
        yield f"A model’s true values are its scores in {size} new people, drawn in each replicate."
    elif any("oe_ratio" in batch.known for batch in batches):
        yield "A model’s true O/E is the cohort’s mean true risk over its mean predicted risk."
    if any(batch.known for batch in batches):
        yield "The true model (ORACLE) has an O/E and a slope of 1, and an intercept of 0."


def assumptions(plan: Plan) -> Iterator[str]:
    scenario = plan.scenario
    for name, source in scenario.cohorts.items():
        if isinstance(population := plan.cohorts[name], Population):
            levels = [f" ({level})" for level in getattr(source, "strata", ())] or [""]
            for level, stated, part in zip(
                levels, described(source), population.as_described, strict=False
            ):
                yield f"{name}{level} is synthetic: {'; '.join(_population(stated, part))}."
        if isinstance(source, Drawn):
            yield f"{name} is synthetic: {source.n:,} people from the function {source.draw.name}."
    for name, given in scenario.models.items():
        about = given.model.description
        outcome = about.outcome and f"The cohorts’ event should be its outcome ({about.outcome})."
        if said := [
            text for text in (about.title and f"{about.title}.", outcome, about.citation) if text
        ]:
            yield f"{name}: {' '.join(said)}"
    yield from plan.notes
    if not plan.binary:
        yield "The analysis assumes proportional hazards."
    if not plan.simulated:
        yield "Intervals are for each source as it was fitted, and allow for fitting the remedies."


def _population(population: Synthetic, generator: Parametric) -> Iterator[str]:
    if population.like:
        yield f"{generator.n:,} people resampled from {population.like.file.name}"
    else:
        pairs = len(population.correlations)
        joint = f"{pairs or 'no'} {'stated ' * bool(pairs)}correlation{'s' * (pairs != 1)}"
        joint += " and no others" * bool(pairs)
        yield f"{generator.n:,} people, whose predictors have {joint}"
    outcome = generator.outcome
    if isinstance(outcome, TimedOutcome):
        yield f"Weibull event times of shape {outcome.event.shape:.3g}"
        if outcome.event.late_row:
            yield f"hazard ratios that change at {outcome.event.change_at:.0%} of the horizon"
        if outcome.competing:
            yield "a competing event"
        if loss := outcome.loss:
            how = "depending on risk" if loss.power else "at random"
            yield f"{percent(-math.expm1(-loss.level), 0)} lost by the horizon, {how}"
    predictors = population.predictors.items()
    for opening, names in (
        ("further effects of", list(population.effects)),
        ("measurement error in", [name for name, p in predictors if p.error_sd]),
        ("missing values of", [name for name, p in predictors if p.missing]),
        ("no record of", [name for name, p in predictors if not p.measured]),
    ):
        if names:
            yield f"{opening} {listing(names)}"
