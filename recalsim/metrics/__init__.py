"""Measures of prediction performance, as functions of plain arrays. See docs/measures.md."""

from recalsim.metrics.discrimination import explained_variation
from recalsim.metrics.estimate import Estimate, Linearised
from recalsim.metrics.measures import MEASURES, Measure, Options
from recalsim.metrics.outcome import Outcome
from recalsim.metrics.plain import (
    auc,
    brier_score,
    calibration_curve,
    calibration_intercept,
    calibration_slope,
    calibration_table,
    censoring_weights,
    cumulative_incidence,
    gnd_test,
    harrell_c,
    hosmer_lemeshow_test,
    observed_expected,
    roc_curve,
    royston_d,
    spiegelhalter_test,
    uno_c,
)
from recalsim.metrics.prediction import Prediction, Ranking
from recalsim.metrics.sites import random_effects

__all__ = [
    "MEASURES",
    "Estimate",
    "Linearised",
    "Measure",
    "Options",
    "Outcome",
    "Prediction",
    "Ranking",
    "auc",
    "brier_score",
    "calibration_curve",
    "calibration_intercept",
    "calibration_slope",
    "calibration_table",
    "censoring_weights",
    "cumulative_incidence",
    "explained_variation",
    "gnd_test",
    "harrell_c",
    "hosmer_lemeshow_test",
    "observed_expected",
    "random_effects",
    "roc_curve",
    "royston_d",
    "spiegelhalter_test",
    "uno_c",
]
