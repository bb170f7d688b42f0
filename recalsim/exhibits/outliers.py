"""Whether a calibration slope rests on a few people, as it may after one wild laboratory value."""

from collections.abc import Iterator

import numpy as np

from recalsim.arrays import Flags, Floats
from recalsim.evaluation import Scoring
from recalsim.exhibits.measures import shown
from recalsim.metrics import Prediction

_REACH = 1.0  # beyond the middle 98% of the values, in widths of that


def usual(values: Floats) -> Flags:
    low, high = np.quantile(values, [0.01, 0.99])
    return np.asarray(
        (np.abs(values - (low + high) / 2) <= (0.5 + _REACH) * (high - low)) | (low == high)
    )


def slope_without_outliers(prediction: Prediction | None, scoring: Scoring) -> Iterator[str]:
    """If it lies outside the limits of everyone's. With several imputations, in the first."""
    if prediction is None or "slope" not in scoring.measures:
        return
    score = prediction.ranking.score if prediction.lp is not None else prediction.link
    if len(rows := np.flatnonzero(usual(score))) == len(score):
        return
    name = "calibration_slope"
    slope = Scoring(scoring.horizon, {"slope": scoring.measures["slope"]}, scoring.options)
    others = prediction.take(rows, prediction.outcome.take(rows))
    whole, rest = (slope.of_one(one)[0].get(name) for one in (prediction, others))
    if whole and rest and not whole.lower <= rest.estimate <= whole.upper:
        count = len(score) - len(rows)
        who = "one person whose score is" if count == 1 else f"{count:,} people whose scores are"
        yield (
            f"But the slope rests on {who} far from the rest, and is {shown(name, rest)} in the "
            "others: check the extreme values."
        )
