"""The entries of `MEASURES` that set predicted against observed risk."""

import math
from functools import partial

from recalsim.metrics import calibration, curve, regression
from recalsim.metrics.estimate import Estimate, PValue
from recalsim.metrics.prediction import Prediction
from recalsim.metrics.quantities import (
    Measure,
    Options,
    Quantity,
    Scores,
    chi_squared_test,
    detail,
    percentage,
    tested,
)


def _gnd(prediction: Prediction, options: Options) -> Scores:
    test = calibration.gnd(prediction, options.groups, options.min_events)
    lowest, highest = test.lowest_risk, test.highest_risk
    return {
        **tested("gnd", test),
        **tested("gnd_directed", test.directed),
        **tested("gnd_loglog", test.loglog),
        "gnd_directed_p": PValue(test.directed.pvalue, test.directed.parts),
        "gnd_groups": Estimate(test.groups),
        "risk_lowest_group": Estimate(lowest),
        "risk_highest_group": Estimate(highest),
        "risk_ratio_groups": Estimate(highest / lowest if lowest else math.nan),
    }


def _hosmer_lemeshow(prediction: Prediction, options: Options) -> Scores:
    test = calibration.hosmer_lemeshow(prediction, options.groups)
    scores = {"hl_chi2": Estimate(test.statistic)}
    for name, form in (("hl", test), ("hl_adjusted", test.adjusted)):
        scores[f"{name}_df"] = Estimate(form.df)
        scores[f"{name}_p"] = PValue(form.pvalue, test.adjusted.parts)
    return scores


def _spiegelhalter(prediction: Prediction, _: Options) -> Scores:
    test = calibration.spiegelhalter(prediction)
    return {"spiegelhalter_z": Estimate(test.statistic), "spiegelhalter_p": Estimate(test.pvalue)}


def _oe(prediction: Prediction, options: Options) -> Scores:
    result = calibration.observed_and_expected(prediction)
    observed, expected = result.observed, result.expected
    ratio = result.ratio if options.intervals else Estimate(observed.estimate / expected)
    return {"mean_expected": Estimate(expected), "observed": observed, "oe_ratio": ratio}


def _slope(prediction: Prediction, options: Options) -> Scores:
    return {
        "calibration_slope": regression.slope(prediction, options.intervals, options.slope_method)
    }


def _intercept(prediction: Prediction, options: Options) -> Scores:
    found = regression.intercept(prediction, options.intervals, options.slope_method)
    return {"calibration_intercept": found}


def _joint(prediction: Prediction, options: Options) -> Scores:
    return tested("joint", regression.joint_test(prediction, options.slope_method))


def _ici(prediction: Prediction, options: Options) -> Scores:
    return dict(vars(curve.smooth_curve(prediction).distances(options.intervals)))


_GAP = partial(Quantity, decimals=1, percent=True, role="distance", by_site=False)
_GND = {
    **chi_squared_test("gnd_directed", "GND test, directed", "directed"),
    **chi_squared_test("gnd", "GND test, as published", "Demler"),
    **chi_squared_test("gnd_loglog", "GND test, log-log", "log-log", listed=False),
    "gnd_groups": detail("Groups tested"),
    "risk_lowest_group": percentage("Lowest group", listed=False),
    "risk_highest_group": percentage("Highest group", listed=False),
    "risk_ratio_groups": Quantity("Highest / lowest", 1, listed=False),
}
_JOINT = chi_squared_test("joint", "Test of intercept and slope", "joint")
_HOSMER_LEMESHOW = {
    "hl_chi2": detail("Hosmer-Lemeshow χ²", 1, role="statistic"),
    "hl_df": detail("df"),
    "hl_p": Quantity("Hosmer-Lemeshow, as published", role="p", of="hl_chi2"),
    "hl_adjusted_df": detail("df"),
    "hl_adjusted_p": Quantity("Hosmer-Lemeshow, external", role="p", of="hl_chi2"),
}
_CALIBRATION = partial(Measure, section="calibration", corrected=False)

CALIBRATION: dict[str, Measure] = {
    "oe": _CALIBRATION(
        _oe,
        {
            "observed": percentage("Observed risk", "Observed"),
            "mean_expected": percentage("Mean predicted risk", "Mean expected", has_se=False),
            "oe_ratio": Quantity("Observed / expected", 2, scale="log", short="O/E"),
        },
    ),
    "intercept": _CALIBRATION(
        _intercept,
        {"calibration_intercept": Quantity("Calibration intercept", 2)},
        regresses=lambda _: True,
    ),
    "slope": Measure(
        _slope,
        {"calibration_slope": Quantity("Calibration slope", 2, short="Slope")},
        section="calibration",
        folds="centred",
        needs_risks=False,
        regresses=regression.beyond_cox,
    ),
    "joint": _CALIBRATION(_joint, _JOINT, regresses=lambda _: True),
    "ici": _CALIBRATION(
        _ici,
        {
            "ici": _GAP("Mean gap from the curve (ICI)"),
            "e50": _GAP("Median gap (E50)"),
            "e90": _GAP("90th centile of the gap (E90)"),
            "emax": _GAP("Largest gap", listed=False),
        },
        regresses=curve.at_horizon,
    ),
    "gnd": _CALIBRATION(_gnd, _GND),
    "hosmer_lemeshow": _CALIBRATION(
        _hosmer_lemeshow, _HOSMER_LEMESHOW, supports=frozenset({"binary"})
    ),
    "spiegelhalter": _CALIBRATION(
        _spiegelhalter,
        {
            "spiegelhalter_z": detail("z", 2, role="statistic"),
            "spiegelhalter_p": Quantity("Spiegelhalter’s test", role="p", of="spiegelhalter_z"),
        },
        supports=frozenset({"binary"}),
    ),
}
