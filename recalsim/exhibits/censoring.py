"""What was assumed of loss to follow-up, and what the customary assumption would have given."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from recalsim import words
from recalsim.arrays import Ints
from recalsim.evaluation import Evaluation, Scoring
from recalsim.exhibits.measures import label, short
from recalsim.fitting.inference import chi_squared_p
from recalsim.metrics import MEASURES, Options, Prediction
from recalsim.metrics.incidence import EVENT_FREE, LOST
from recalsim.metrics.outcome import Outcome
from recalsim.report import Lead, Report, Table
from recalsim.report.numbers import number, percent

_NOTICED = {"oe_ratio": 0.01, "auc": 0.005}  # a gap matters beyond this and one standard error
_ENOUGH, _SLIGHT = 30, 0.04  # people at a site; a share of everyone
_DIFFER = 0.001  # the p-value of a difference in follow-up between sites
_NOTE = (
    "Customary: Kaplan-Meier in everyone, as R gives by default and as censoring: independent "
    "does. With several imputations or repeats, both columns are of the first."
)


def add_censoring(report: Report, predictions: Mapping[str, Prediction]) -> None:
    """`predictions` are as they were scored, under the names that the report gives them."""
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


def by_site(found: Evaluation, where: str = "") -> Iterator[str]:
    """The whole cohort's figures let one group's people stand for another's who were lost."""
    if not found.predictions:
        return
    outcome = next(iter(found.predictions.values())).outcome
    groups = [("sites", found.sites)] if found.sites else []
    groups += [(f"groups by {words.term(one.name)}", one) for one in found.divisions]
    said = (text for name, one in groups for text in _uneven(outcome, one.codes, name, where))
    yield from map(Lead, islice(said, 1))


def _uneven(outcome: Outcome, codes: Ints, groups: str, where: str) -> Iterator[str]:
    lost, followed = (np.bincount(codes, outcome.status == kind) for kind in (LOST, EVENT_FREE))
    if not (lost.any() and followed.any()):
        return
    due = (lost + followed) * (share := followed.sum() / (lost + followed).sum())
    chi2 = ((followed - due) ** 2 / (due * (1 - share)).clip(min=1)).sum()
    if chi_squared_p(float(chi2), len(due) - 1) >= _DIFFER:
        return
    by = words.by(outcome.horizon)
    if (short := ((lost >= _ENOUGH) & (followed == 0)).take(codes).mean()) > _SLIGHT:
        said = (
            f"{percent(short, 0)} of people{where} are in {groups} that end too soon for risks{by}"
        )
        advice = "An earlier horizon is safer."
    else:
        own = np.where(followed >= _ENOUGH, range(len(lost)), -1)
        labels = np.unique(own, return_inverse=True)[1].take(codes)
        sizes, whole = np.bincount(labels, outcome.weights), outcome.observed
        # The strata of risk may have mended the gap already; but a small group cannot keep them.
        gaps = [
            np.average(one.risk_by(labels, len(sizes)).risk, weights=sizes) - one.risk.estimate
            for one in (outcome, outcome.given())
        ]
        if not abs(gap := float(np.median([*gaps, 0]))) > max(
            whole.se, _SLIGHT * whole.estimate / 2
        ):
            return
        said = f"Taken within {groups}, the observed risk{by}{where} comes to about "
        said += f"{percent(whole.estimate + gap)}, not {percent(whole.estimate)}"
        advice = "Trust their own figures more."
    cause = "In the whole cohort's figures, those with longer follow-up stand in for the others."
    yield f"{said}. {cause} {advice}"


def _layout(data: pd.DataFrame) -> pd.DataFrame:
    values = data[["estimate", "customary"]].map(lambda value: number(value, 3))
    return data.assign(measure=data["measure"].map(label), **values).rename(columns=str.title)


def _rows(predictions: Mapping[str, Prediction]) -> Iterator[dict[str, Any]]:
    scoring = Scoring(None, {key: MEASURES[key] for key in ("oe", "auc")}, Options())
    points = replace(scoring, options=Options(intervals=False))
    for model, own in predictions.items():
        if own.outcome.conditional:
            plain = own.take(slice(None), own.outcome.given())
            (ours, _), (theirs, _) = scoring.of_one(own), points.of_one(plain)
            for name in (name for name in _NOTICED if name in ours and name in theirs):
                a, b = ours[name].estimate, theirs[name].estimate
                gap = abs(a - b) / max(_NOTICED[name], ours[name].se)
                yield {"model": model, "measure": name, "estimate": a, "customary": b, "gap": gap}
