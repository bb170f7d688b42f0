"""Measures of prediction performance, as functions of plain arrays. See docs/measures.md."""

from recalsim.metrics.estimate import Estimate, Linearised
from recalsim.metrics.measures import MEASURES, Measure, Options
from recalsim.metrics.outcome import Outcome
from recalsim.metrics.prediction import Prediction, Ranking

__all__ = [
    "MEASURES",
    "Estimate",
    "Linearised",
    "Measure",
    "Options",
    "Outcome",
    "Prediction",
    "Ranking",
]
