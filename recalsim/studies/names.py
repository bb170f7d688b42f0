"""What the report calls each measure, and how it shows its value."""

import math

from recalsim.metrics import Estimate
from recalsim.report.numbers import interval, number, p_value, percent

# Each measure's label, and its decimals; None for a percentage.
CALIBRATION: dict[str, tuple[str, int | None]] = {
    "observed": ("Observed risk", None),
    "mean_expected": ("Mean predicted risk", None),
    "oe_ratio": ("Observed / expected", 2),
    "calibration_intercept": ("Calibration intercept", 2),
    "calibration_slope": ("Calibration slope", 2),
    "ici": ("Mean gap from the curve (ICI)", None),
    "e50": ("Median gap (E50)", None),
    "e90": ("90th centile of the gap (E90)", None),
}
TESTS = {
    "gnd_loglog": "GND test, log-log",
    "gnd": "GND test, as published",
    "hl_adjusted": "Hosmer-Lemeshow, external",
    "hl": "Hosmer-Lemeshow, as published",
}
DISCRIMINATION: dict[str, tuple[str, int | None]] = {
    "harrell_c": ("Harrell’s C", 3),
    "uno_c": ("Uno’s C", 3),
    "auc": ("AUC", 3),
    "royston_d": ("Royston’s D", 2),
    "royston_r2": ("R² from D", None),
    "discrimination_slope": ("Discrimination slope", 3),
    "sensitivity_at_specificity": ("Sensitivity at the fixed specificity", None),
    "brier": ("Brier score", 4),
    "ipa": ("Scaled Brier score (IPA)", None),
}
DECISIONS: dict[str, tuple[str, int | None]] = {
    "high_risk_share": ("At high risk", None),
    "sensitivity": ("Sensitivity", None),
    "specificity": ("Specificity", None),
    "ppv": ("Positive predictive value", None),
    "npv": ("Negative predictive value", None),
    "lr_positive": ("Positive likelihood ratio", 2),
    "lr_negative": ("Negative likelihood ratio", 2),
    "diagnostic_odds_ratio": ("Diagnostic odds ratio", 2),
    "net_benefit": ("Net benefit", 4),
    "net_benefit_treat_all": ("Net benefit of treating everyone", 4),
}
COMPARISON: dict[str, tuple[str, int | None]] = {
    "delta_harrell_c": ("Difference in Harrell’s C", 4),
    "delta_uno_c": ("Difference in Uno’s C", 4),
    "delta_auc": ("Difference in AUC", 4),
    "delta_brier": ("Difference in Brier score", 4),
    "delta_ipa": ("Difference in IPA", 4),
    "delta_sensitivity_at_specificity": ("Difference in sensitivity at the fixed specificity", 3),
    "delta_net_benefit": ("Difference in net benefit", 4),
    "idi": ("IDI", 4),
    "relative_idi": ("Relative IDI", 3),
    "nri_category": ("Category NRI", 3),
    "nri_category_events": ("Category NRI, events", 3),
    "nri_category_nonevents": ("Category NRI, non-events", 3),
    "nri_continuous": ("Continuous NRI", 3),
    "nri_continuous_events": ("Continuous NRI, events", 3),
    "nri_continuous_nonevents": ("Continuous NRI, non-events", 3),
    "reclassified_up": ("People moved to a higher category", 0),
    "reclassified_down": ("People moved to a lower category", 0),
}
KNOWN = {"n": ("People", 0), "events": ("Events", 0)} | CALIBRATION | DISCRIMINATION | DECISIONS
KNOWN |= COMPARISON


def label(name: str) -> str:
    return KNOWN[name][0]


def shown(name: str, value: Estimate, *, limits: bool = True) -> str:
    """The estimate, with its limits where it has them."""
    decimals = KNOWN[name][1]
    lower, upper = (value.lower, value.upper) if limits else (math.nan, math.nan)
    if decimals is not None:
        return interval(value.estimate, lower, upper, decimals)
    decimals = 2 if 0 < abs(value.estimate) < 0.01 else 1
    if math.isnan(lower) or math.isnan(upper):
        return percent(value.estimate, decimals)
    low, high = number(100 * lower, decimals), number(100 * upper, decimals)
    return f"{percent(value.estimate, decimals)} ({low} to {high})"


def p_text(p: float) -> str:
    text = p_value(p)
    return f"p {text.replace('<', '< ')}" if text.startswith("<") else f"p = {text}"


def risk_text(risk: float) -> str:
    return f"{100 * risk:.6g}%"
