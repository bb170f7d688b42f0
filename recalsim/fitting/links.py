"""Between a risk and its log odds, or its log(-log(1 - risk))."""

from typing import Literal

import numpy as np

from recalsim.arrays import Floats, floats
from recalsim.fitting.exponentials import cloglog_risks, exponentials

Link = Literal["cloglog", "logit"]


def risk_from(link: Link, value: Floats) -> Floats:
    flat = floats(value).ravel()
    risk = 1 / (1 + exponentials(-flat)) if link == "logit" else cloglog_risks(flat)
    return risk.reshape(np.shape(value))


def link_of(link: Link, risk: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(risk) - np.log1p(-risk) if link == "logit" else np.log(-np.log1p(-risk))


def link_formula(link: Link, risk: str) -> str:
    return f"log({risk} / (1 - {risk}))" if link == "logit" else f"log(-log(1 - {risk}))"


def relinked(score: Floats, own: Link, wanted: Link) -> Floats:
    return score if own == wanted else link_of(wanted, risk_from(own, score))


def link_for(time: Floats | None) -> Link:
    """That of an outcome, which has no `time` if it is binary."""
    return "logit" if time is None else "cloglog"
