"""`recalsim plan`: each option is the scenario key of the same name."""

from collections.abc import Callable
from typing import Any

import click

from recalsim.cli.running import RUNNING, F, execute, importing, run_options, show
from recalsim.progress import showing

_COMMON = {
    "n": "Say what this many people achieve, in place of finding n.",
    "method": "simulation searches for n even where there is a formula.",
    "time_unit": "Of the horizon and rates, for the protocol's words. Default: year.",
}
_ASSURED = {"assurance": "The share of studies that must meet each width, slope or error."}
_OUTCOME = {
    "event_rate": "The share with the outcome; with --horizon, the risk by then.",
    "horizon": "Makes the outcome censored, with follow-up to this time.",
    "dropout_rate": "Losses per person per unit of time.",
}
_TEST = {"power": "Default: 0.8.", "alpha": "The two-sided level. Default: 0.05."}
_CALIBRATION = {
    "oe_ratio": "Observed over predicted risk. Default: 1.",
    "calibration_slope": "Default: 1.",
}
_C = {"c_statistic": "The AUC; with follow-up, Harrell's C."}
_TYPES: dict[str, dict[str, Any]] = {
    **{key: {"type": int} for key in ("n", "parameters", "controls_per_case", "strata")},
    **{key: {"type": int} for key in ("marker_count", "markers_scanned", "true_markers")},
    "time_unit": {"type": click.Choice(["year", "month", "week", "day", "hour"])},
    "distribution": {"type": click.Choice(["normal", "lognormal", "binary"])},
    # Text, so that "off" passes. The plan reads the number.
    **{f"width_{key}": {"metavar": "WIDTH|off"} for key in ("oe", "slope", "c", "net_benefit")},
    "method": {"type": click.Choice(["formula", "simulation"])},
    "design": {"type": click.Choice(["cohort", "case_control", "matched", "case_cohort"])},
    "slope_method": {"type": click.Choice(["cox", "pseudo"])},
    "risk_beta": {"type": float, "nargs": 2, "metavar": "A B"},
    "remedies": {"type": click.Choice(["baseline", "slope", "refit"]), "multiple": True},
}


@click.group()
def plan() -> None:
    """Find how many people and events a study needs, or what --n of them achieve.

    The answer is printed, and nothing is written. With --report or --out, it is also checked by
    simulation and saved with its curves and a paragraph for the protocol. To plan on pilot data
    or a described cohort, start from: recalsim new plan-recalibration
    """


def _options(**helps: str) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        command = run_options(command)
        text = "Also write the report, to results/ unless --out is given."
        command = click.option("--report", is_flag=True, help=text)(command)
        for key, text in reversed((helps | _COMMON).items()):
            kind = _TYPES.get(key, {"type": float})
            command = click.option(f"--{key.replace('_', '-')}", help=text, **kind)(command)
        return command

    return decorate


def _answer(kind: str, given: dict[str, Any]) -> None:
    options, report = {key: given.pop(key) for key in RUNNING}, given.pop("report")
    scenario = {"study": "design", "plan": kind}
    scenario |= {key: value for key, value in given.items() if value not in (None, ())}
    with importing():
        from recalsim import api, memory, studies

        studies.named("design")
    if report or options["out"] or options["export"]:
        execute(scenario, **options)
        return
    memory.keep_freed_blocks()
    simulating = {key: options[key] for key in ("replicates", "seed", "workers", "cluster")}
    with showing(in_logs=True):
        result = api.run(scenario, report=False, **simulating)
    show(result.report)
    click.echo("Add --report to check this by simulation, with curves and a protocol paragraph.")


@plan.command()
@_options(
    baseline_auc="Of the model without the marker.",
    **_OUTCOME,
    effect_size="The marker's difference between events and non-events, in SDs.",
    odds_ratio="Or its odds ratio per SD, adjusted for the baseline score; crude if binary.",
    marker_auc="Or its own AUC.",
    hazard_ratio="With --horizon: per SD, adjusted.",
    competing_rate="With --horizon: competing events per person per unit of time.",
    correlation="With the baseline score. Default: 0.",
    distribution="Default: normal. A binary marker's ratio is of positive against negative.",
    prevalence="Of a binary marker; without --horizon, in non-events. Default: 0.5.",
    log_sd="Of a lognormal marker. Default: 1.",
    reliability="The share of the measured variance that is not error. Default: 1.",
    marker_count="Add this many such markers, and test them together.",
    marker_correlation="Between each pair of them. Default: 0.",
    markers_scanned="Or test this many one at a time.",
    true_markers="How many of those have the effect. Default: 1.",
    false_discovery_rate="Of the scan. Default: 0.05.",
    validation_share="Of the people, kept apart to confirm what the others find.",
    **_TEST,
    width_delta_auc="Full width of the 95% interval for the gain in AUC.",
    width_delta_c="Likewise for the gain in Harrell's C.",
    width_idi="Likewise for the IDI.",
    width_nri="Likewise for the continuous NRI.",
    **_ASSURED,
    design="Default: the cheapest if costs are given, and else cohort.",
    controls_per_case="Default: the cheapest number, or 1.",
    subcohort_share="Of the cohort. Default: the cheapest, or twice the share who are cases.",
    strata="Of the baseline score, for matching. Default: 10.",
    assay_cost="Of measuring one person's marker.",
    participant_cost="Of one member of the cohort, assayed or not.",
)
def marker(**given: Any) -> None:
    """To show what a marker adds to a model.

    With --n and no effect, find the smallest detectable one.
    """
    _answer("marker", given)


@plan.command()
@_options(
    **_OUTCOME,
    **_C,
    lp_mean="The mean of the linear predictor.",
    lp_sd="Its SD. Default: from the C statistic.",
    lp_skewness="Its skewness. Default: 0.",
    lp_kurtosis="Its kurtosis, 3 if normal. Default: from the skewness.",
    risk_beta="Or the shapes of a beta distribution of risk.",
    **_CALIBRATION,
    width_oe="Full width of the 95% interval for O/E.",
    width_slope="Likewise for the calibration slope.",
    width_c="Likewise for the C statistic.",
    width_net_benefit="Likewise for standardised net benefit.",
    threshold="The risk at which people are treated.",
    sensitivity="At the threshold. Default: from the spread of risk.",
    specificity="Likewise.",
    slope_method="With --horizon: a Cox slope (default), or one from pseudo-observations.",
    power="To detect --oe-ratio or --calibration-slope.",
    alpha=_TEST["alpha"],
    **_ASSURED,
)
def validation(**given: Any) -> None:
    """To validate a model.

    Each width applies unless it is off: 0.2 for O/E, the slope and net benefit, and 0.1 for C.
    """
    _answer("validation", given)


@plan.command()
@_options(
    parameters="Candidate parameters.",
    event_rate="The share with a binary outcome.",
    rate="Or events per person per unit of time.",
    mean_followup="With --rate.",
    horizon="With --rate: the time at which risk is predicted.",
    **_C,
    cox_snell_r2="Or the Cox-Snell R².",
    nagelkerke_r2="Or Nagelkerke's.",
    shrinkage="The calibration slope to reach. Default: 0.9.",
    optimism="The most allowed in Nagelkerke's R². Default: 0.05.",
    margin="Of error in the overall risk. Default: 0.05.",
    **_ASSURED,
)
def development(**given: Any) -> None:
    """To develop a model.

    n meets Riley's criteria, and gives fitted models the calibration slope in simulation.
    """
    _answer("development", given)


@plan.command()
@_options(
    **_OUTCOME,
    c_statistic="Of the imported model, in local people.",
    local_c_statistic="With the true local coefficients. Default: no higher.",
    parameters="That a refit estimates. Default: 10.",
    **_CALIBRATION,
    remedies="One to consider; repeat for more. Default: all.",
    max_error="Mean distance from the true risks: 0.01 is one point.",
    **_ASSURED,
)
def recalibration(**given: Any) -> None:
    """To recalibrate an imported model."""
    _answer("recalibration", given)


@plan.command()
@_options(
    event_rate="Logistic: risk at the predictor's mean, or if unexposed. Cox: share with events.",
    odds_ratio="Per unit, or for the exposed.",
    hazard_ratio="Or this, for a Cox model.",
    sd="Of a normal predictor. Default: 1.",
    exposed="Or the share who have a binary one.",
    r2="The share of its variance that other covariates explain. Default: 0.",
    **_TEST,
)
def predictor(**given: Any) -> None:
    """To detect one predictor, by Hsieh's formulas."""
    _answer("predictor", given)
