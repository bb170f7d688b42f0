"""What was assumed of loss to follow-up, and what the customary assumption would have given."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from recalsim.evaluation import Evaluation, Scoring
from recalsim.exhibits.measures import label, short
from recalsim.metrics import MEASURES, Options, Prediction
from recalsim.metrics.incidence import EVENT_FREE, LOST
from recalsim.report import Lead, Report, Table
from recalsim.report.numbers import number, percent

_NOTICED = {"oe_ratio": 0.01, "auc": 0.005}  # a gap matters beyond this and one standard error
_ENOUGH, _SLIGHT = 30, 0.04  # people at a site; a share of everyone
_NOTE = (
    "Customary: Kaplan-Meier in everyone, as R gives by default and as censoring: independent "
    "does. With several imputations or repeats, both columns are of the first."
)


def add_censoring(
    report: Report, predictions: Mapping[str, Prediction], *found: Evaluation
) -> None:
    """`predictions` are as they were `found`, under the names that the report gives them."""
    report.findings += dict.fromkeys(said for one in found for said in _by_site(one))
    outcomes = [prediction.outcome for prediction in predictions.values()]
    if not (rows := list(_rows(predictions))):
        if any(outcome.anyone_lost for outcome in outcomes):
            report.assumptions.append("Loss to follow-up is taken to be unrelated to risk.")
        return
    report.assumptions.append(
        "Loss to follow-up may depend on the predictions, so observed risk and censoring weights "
        "come from strata of them. Loss that depends on what no model knows is not corrected."
    )
    if shares := [float(one.unreached.mean()) for one in outcomes if one.unreached is not None]:
        report.findings.append(
            f"Of the {percent(max(shares), 0)} whose predictions make them likeliest to be lost, "
            "almost none reach the horizon. Observed risk, and all that rests on it, may be off, "
            "so an earlier horizon is safer. Measures that regress on it are withheld."
        )
    worst = max(rows, key=lambda row: row["gap"])
    if matters := worst["gap"] > 1:
        report.findings.append(
            f"The {short(worst['measure'])} of {worst['model']} is {worst['estimate']:.3f}, and "
            f"would be {worst['customary']:.3f} if loss to follow-up were taken to be unrelated to "
            "risk, as is customary. Here those who left are represented by others at a like risk, "
            "and not by everyone who stayed."
        )
    title, data = "If loss to follow-up were unrelated to risk", pd.DataFrame(rows)
    table = Table("censoring", title, data.drop(columns="gap"), _NOTE, _layout, not matters)
    report.exhibits.append(table)


def _by_site(found: Evaluation) -> Iterator[str]:
    """The whole cohort's figures let one site's people stand for another's who were lost."""
    if not (found.sites and found.predictions):
        return
    outcome, sites = next(iter(found.predictions.values())).outcome, found.sites.codes
    if not outcome.anyone_lost:
        return
    lost, followed = (np.bincount(sites, outcome.status == kind) for kind in (LOST, EVENT_FREE))
    if (short := ((lost >= _ENOUGH) & (followed == 0)).take(sites).mean()) > _SLIGHT:
        said = f"{percent(short, 0)} of people are at sites where nobody reaches the horizon"
        advice = "An earlier horizon is safer."
    else:
        groups = np.unique(
            np.where(followed >= _ENOUGH, range(len(lost)), -1), return_inverse=True
        )[1]
        sizes = np.bincount(labels := groups.take(sites), outcome.weights)
        own = float(np.average(outcome.risk_by(labels, len(sizes)).risk, weights=sizes))
        whole = outcome.observed
        if not abs(own - whole.estimate) > max(whole.se, _SLIGHT * whole.estimate / 2):
            return
        said = f"Site by site, the observed risk comes to {percent(own)}"
        said += f", not {percent(whole.estimate)}"
        advice = "Trust the sites' own figures more."
    cause = "In the whole cohort's figures, sites with longer follow-up stand in for the others."
    yield Lead(f"{said}. {cause} {advice}")


def _layout(data: pd.DataFrame) -> pd.DataFrame:
    values = data[["estimate", "customary"]].map(lambda value: number(value, 3))
    return data.assign(measure=data["measure"].map(label), **values).rename(columns=str.title)


def _rows(predictions: Mapping[str, Prediction]) -> Iterator[dict[str, Any]]:
    scoring = Scoring(None, {key: MEASURES[key] for key in ("oe", "auc")}, Options())
    for model, own in predictions.items():
        if own.outcome.conditional:
            plain = own.take(slice(None), own.outcome.given())
            (ours, _), (theirs, _) = scoring.of_one(own), scoring.of_one(plain)
            for name in (name for name in _NOTICED if name in ours and name in theirs):
                a, b = ours[name].estimate, theirs[name].estimate
                gap = abs(a - b) / max(_NOTICED[name], ours[name].se)
                yield {"model": model, "measure": name, "estimate": a, "customary": b, "gap": gap}
