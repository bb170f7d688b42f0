"""What the report says of sites: their baselines, and the score at each that was left out."""

from collections.abc import Iterator

from recalsim import words
from recalsim.cohorts import Cohort
from recalsim.columns.disclosure import SMALLEST
from recalsim.columns.levels import as_factor
from recalsim.evaluation.evaluation import EVERY, Labels
from recalsim.evaluation.pooling import FEWEST_AT_A_SITE, pooled_label
from recalsim.exhibits.measures import in_a_sentence, shown
from recalsim.methods.baselines import has_own, people_at
from recalsim.metrics.quantities import Scores
from recalsim.report import Report
from recalsim.report.numbers import listing, number
from recalsim.studies.development.cohort import failed_folds
from recalsim.studies.development.score import SCORE, Development


def pooled(work: Development) -> Scores:
    found = work.left_out
    return found.of(SCORE, pooled_label(found.sites)) if found and found.sites else {}


def _without_own(work: Development, cohort: Cohort, name: str) -> list[str]:
    training, levels = work.trainings[0], as_factor(cohort.columns[name], name).levels
    return [level for level in levels if not has_own(training, people_at(training, level))]


def _exceptions(work: Development, name: str) -> str:
    joint = listing(_without_own(work, work.cohort, name))
    return f" (for {joint}, that of all together at its own level)" * bool(joint)


def findings(work: Development) -> Iterator[str]:
    if name := work.scenario.strata:
        yield (
            f"Each {words.column(name)} has its own baseline hazard{_exceptions(work, name)}, and "
            "model.yaml refuses any other. For a new one, models/new_site.yaml has the same "
            "coefficients and the baseline of all together: recalibrate it there."
        )
    if not ((found := work.left_out) and found.sites):
        return
    if SCORE in found.unfitted:
        yield f"No model could be fitted with a site left out: {found.unfitted[SCORE].cause}"
        return
    scores, parts, count = pooled(work), [], len(found.sites.labels)
    for key in filter(scores.__contains__, ("harrell_c", "auc", "oe_ratio", "calibration_slope")):
        reach = scores[f"{key}_new_site"]
        ends = f"{number(reach.lower, 2)} to {number(reach.upper, 2)}"
        new = f", and {ends} at a new site" * (reach.lower <= reach.upper)
        parts.append(f"{in_a_sentence(key)} is {shown(key, scores[key])}{new}")
    opening = f"With each {words.column(found.sites.name)} left out in turn"
    if parts:
        yield f"{opening}, and the results pooled: {'; '.join(parts)}."
    else:
        yield (
            f"{opening}, nothing is pooled by site: that needs {FEWEST_AT_A_SITE} events at most "
            "sites. The table is of all the held-out risks together."
        )
    failed = (k for k in found.sites.labels if (Labels(SCORE, None, k), EVERY) in found.failures)
    if lacking := list(failed):
        cause = found.failures[Labels(SCORE, None, lacking[0]), EVERY]
        yield f"There is no result for {listing(lacking)}: {cause}"
    if causes := found.lost_folds.get(SCORE):
        yield failed_folds(causes, count)


def add_methods(report: Report, work: Development) -> None:
    if work.left_out:
        report.methods.append(
            "Each site is scored by a model that repeats every step on the other sites alone"
            + ", with their joint baseline" * (work.scenario.strata == work.scenario.sites)
            + ". “Site left out” is the random-effects mean of those scores (Paule and Mandel, "
            "with Hartung and Knapp’s limits)."
        )
    if name := work.scenario.strata:
        each = [work.cohort, *(work.test.data.completed[:1] if work.test else ())]
        if joint := list(dict.fromkeys(k for one in each for k in _without_own(work, one, name))):
            report.assumptions.append(
                f"The baseline of all together stands in for {name} {listing(joint)}, raised or "
                f"lowered to suit any events there: one of its own needs {SMALLEST} events in the "
                "cohort, and follow-up to the horizon."
            )
