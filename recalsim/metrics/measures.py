"""The measures that a scenario can ask for. A new one is a function and an entry in `MEASURES`."""

import math
from functools import partial

from recalsim.metrics import brier, concordance, decisions, discrimination
from recalsim.metrics import reclassification as moving
from recalsim.metrics.calibration_measures import CALIBRATION
from recalsim.metrics.estimate import Estimate, Linearised, two_sided_p
from recalsim.metrics.model_based import model_based_concordance
from recalsim.metrics.prediction import Prediction
from recalsim.metrics.quantities import (
    Measure,
    Options,
    Quantity,
    Scores,
    chi_squared_test,
    delta,
    detail,
    gain_by_outcome,
    percentage,
)
from recalsim.metrics.regression import beyond_cox


def _mbc(prediction: Prediction, options: Options) -> Scores:
    found = model_based_concordance(prediction, options.intervals)
    return {"mbc": found.mbc, "mbc_calibrated": found.calibrated}


_CONCORDANCES = {"harrell_c": False, "uno_c": True}


def _concordance(prediction: Prediction, options: Options) -> Scores:
    ranking = prediction.ranking
    return {
        name: discrimination.with_limits(
            concordance.linearised_concordance(ranking, uno), ranking.outcome
        )
        if options.intervals
        else Estimate(concordance.concordance(ranking, uno))
        for name, uno in _CONCORDANCES.items()
    }


def _delta_concordance(new: Prediction, reference: Prediction, _: Options) -> Scores:
    scores: Scores = {}
    for name, uno in _CONCORDANCES.items():
        pair = (concordance.linearised_concordance(p.ranking, uno) for p in (new, reference))
        scores |= _difference(name, *pair)
    return scores


def _auc(prediction: Prediction, options: Options) -> Scores:
    if not options.intervals:
        return {"auc": Estimate(discrimination.placements(prediction.ranking)[0])}
    area = discrimination.area_under_curve(prediction.ranking)
    return {"auc": discrimination.with_limits(area, prediction.outcome)}


def _delta_auc(new: Prediction, reference: Prediction, _: Options) -> Scores:
    return _difference(
        "auc", *(discrimination.area_under_curve(p.ranking) for p in (new, reference))
    )


def _brier(prediction: Prediction, _: Options) -> Scores:
    result = brier.brier(prediction)
    return {"brier": result.brier, "ipa": result.ipa}


def _delta_brier(new: Prediction, reference: Prediction, _: Options) -> Scores:
    change = brier.brier_difference(new, reference)
    return _tested("delta_brier", change.brier) | {"delta_ipa": change.ipa}


def _royston(prediction: Prediction, options: Options) -> Scores:
    result = discrimination.separation(prediction.ranking, options.intervals)
    return {"royston_d": result.d, "royston_r2": result.r2}


def _threshold(prediction: Prediction, options: Options) -> float:
    if options.threshold is None:
        prediction.outcome.require_events()
    return options.threshold_in(prediction.outcome)


def _parts(name: str, gain: moving.ByOutcome) -> Scores:
    return {label: part.wald() for label, part in gain.named(name).items()}


def _discrimination_slope(prediction: Prediction, _: Options) -> Scores:
    slope = moving.discrimination_slope(moving.mean_risks(prediction))
    return {"discrimination_slope": slope.wald()}


def _idi(new: Prediction, reference: Prediction, _: Options) -> Scores:
    before = moving.mean_risks(reference)
    gain = moving.idi(moving.mean_risks(new), before)
    relative = moving.relative_idi(gain.total, moving.discrimination_slope(before))
    return _parts("idi", gain) | {"relative_idi": relative.wald()}


def _nri(new: Prediction, reference: Prediction, options: Options) -> Scores:
    threshold = _threshold(new, options)
    continuous, category, crossing = (
        moving.nri(new.outcome, moving.moves(new, reference, cuts), options.nri_method)
        for cuts in (None, options.cuts_in(new.outcome), (threshold,))
    )
    return (
        _parts("nri_continuous", continuous)
        | _parts("nri_category", category)
        | _parts("nri_weighted", moving.weighted_nri(new.outcome.risk, crossing, threshold))
    )


def _net_benefit(prediction: Prediction, options: Options) -> Scores:
    threshold = _threshold(prediction, options)
    benefit, risk = decisions.net_benefit(prediction, threshold), prediction.outcome.risk
    return {
        "threshold": Estimate(threshold),
        "net_benefit": benefit.wald(),
        "standardised_net_benefit": (benefit / risk).wald()
        if risk.estimate
        else Estimate(math.nan),
        "net_benefit_treat_all": decisions.treat_all(prediction.outcome, threshold).wald(),
    }


def _delta_net_benefit(new: Prediction, reference: Prediction, options: Options) -> Scores:
    ours, theirs = (decisions.net_benefit(p, _threshold(p, options)) for p in (new, reference))
    return {"delta_net_benefit": (ours - theirs).wald()}


def _accuracy(prediction: Prediction, options: Options) -> Scores:
    table = decisions.accuracy_at(prediction, _threshold(prediction, options))
    return {name: getattr(table, name) for name in _ACCURACY}


def _sensitivity(prediction: Prediction, options: Options) -> Scores:
    found = decisions.sensitivity_at(prediction.ranking, options.specificity)
    return {"sensitivity_at_specificity": found}


def _delta_sensitivity(new: Prediction, reference: Prediction, options: Options) -> Scores:
    ours, theirs = (
        decisions.operating_point(p.ranking, options.specificity).sensitivity
        for p in (new, reference)
    )
    return {"delta_sensitivity_at_specificity": (ours - theirs).wald()}


def _truth(prediction: Prediction, options: Options) -> Scores:
    assert prediction.truth is not None
    risks, weights = (prediction.risk, prediction.truth()), prediction.outcome.sampling_weights
    return decisions.against_truth(*risks, options.threshold, weights)


def _difference(name: str, new: Linearised, reference: Linearised) -> Scores:
    return _tested(f"delta_{name}", (new - reference).wald())


def _tested(name: str, delta: Estimate) -> Scores:
    return {name: delta, f"{name}_p": Estimate(two_sided_p(delta.estimate, delta.se))}


_RATIO = partial(Quantity, decimals=2, scale="log")
_TIMED = frozenset({"censored", "competing", "weighted"})
_ACCURACY = {
    "high_risk_share": percentage("At high risk"),
    "sensitivity": percentage("Sensitivity"),
    "specificity": percentage("Specificity"),
    "ppv": percentage("Positive predictive value"),
    "npv": percentage("Negative predictive value"),
    "lr_positive": _RATIO("Positive likelihood ratio", by_site=False),
    "lr_negative": _RATIO("Negative likelihood ratio", by_site=False),
    "diagnostic_odds_ratio": _RATIO("Diagnostic odds ratio", by_site=False),
}
_RANKING = partial(Measure, section="discrimination", folds="averaged", needs_risks=False)
_DECISION = partial(Measure, section="decisions", decides=True, corrected=False)

MEASURES: dict[str, Measure] = {
    **CALIBRATION,
    "concordance": _RANKING(
        _concordance,
        {
            "harrell_c": Quantity("Harrell’s C", 3, scale="logit"),
            "uno_c": Quantity("Uno’s C", 3, scale="logit", by_site=False),
        },
        _delta_concordance,
        delta("harrell_c", "Harrell’s C", tested=True) | delta("uno_c", "Uno’s C", tested=True),
        supports=_TIMED,
    ),
    "auc": _RANKING(
        _auc,
        {"auc": Quantity("AUC", 3, scale="logit")},
        _delta_auc,
        delta("auc", "AUC", short="ΔAUC", tested=True),
        on_controls=True,
    ),
    "mbc": Measure(
        _mbc,
        {
            "mbc": Quantity("Model-based C", 3, scale="logit"),
            "mbc_calibrated": Quantity("Model-based C, at the observed slope", 3, scale="logit"),
        },
        section="discrimination",
        folds="centred",
        regresses=beyond_cox,
        corrected=False,
    ),
    "royston": _RANKING(
        _royston,
        {"royston_d": Quantity("Royston’s D", 2), "royston_r2": percentage("R² from D")},
        supports=frozenset({"censored"}),
        corrected=False,
    ),
    "brier": Measure(
        _brier,
        {"brier": Quantity("Brier score", 4), "ipa": Quantity("Scaled Brier score (IPA)", 1, True)},
        _delta_brier,
        delta("brier", "Brier score", tested=True) | delta("ipa", "IPA"),
        "discrimination",
        on_controls=True,
    ),
    "idi": Measure(
        _discrimination_slope,
        {"discrimination_slope": Quantity("Discrimination slope", 3)},
        _idi,
        gain_by_outcome("idi", Quantity("IDI", 4), parts=False)
        | {"relative_idi": Quantity("Relative IDI", 3)},
        "discrimination",
        on_controls=True,
        corrected=False,
    ),
    "nri": _DECISION(
        compare=_nri,
        comparisons=gain_by_outcome(
            "nri_continuous", Quantity("Continuous NRI", 3, short="NRI(>0)"), parts=True
        )
        | gain_by_outcome("nri_category", Quantity("Category NRI", 3), parts=True)
        | gain_by_outcome("nri_weighted", Quantity("Weighted NRI", 3, listed=False), parts=False),
        needs=frozenset({"pair"}),
        on_controls=True,
    ),
    "net_benefit": _DECISION(
        _net_benefit,
        {
            "threshold": detail("Threshold", 1, True),
            "net_benefit": Quantity("Net benefit", 4),
            "standardised_net_benefit": Quantity("Standardised net benefit", 3, by_site=False),
            "net_benefit_treat_all": Quantity("Net benefit of treating everyone", 4, by_site=False),
        },
        _delta_net_benefit,
        delta("net_benefit", "net benefit"),
    ),
    "threshold": _DECISION(_accuracy, _ACCURACY, on_controls=True),
    "sensitivity": _RANKING(
        _sensitivity,
        {
            "sensitivity_at_specificity": percentage(
                "Sensitivity at the fixed specificity", "Sensitivity"
            )
        },
        _delta_sensitivity,
        delta(
            "sensitivity_at_specificity", "sensitivity at the fixed specificity", 3, "Δ sensitivity"
        ),
        on_controls=True,
        corrected=False,
    ),
    "truth": Measure(
        _truth,
        {
            "mean_absolute_error": Quantity("Mean absolute error", 2, True),
            "misclassified": percentage("Wrong side of the threshold"),
            "net_benefit_lost": Quantity("Net benefit lost", 4),
        },
        section="truth",
        needs=frozenset({"truth"}),
        corrected=False,
    ),
    # The fits give these, not the predictions: see evaluation/gains.py.
    "lr_test": Measure(
        comparisons=chi_squared_test(
            "lr", "Likelihood-ratio test", "likelihood ratio", listed=False
        )
        | chi_squared_test(
            "lr_adjusted", "Adjusted likelihood-ratio test", "adjusted ratio", listed=False
        )
        | chi_squared_test("lr_competing", "Test on the competing event", "competing", listed=False)
        | chi_squared_test("lr_risk", "Test on absolute risk", "absolute risk", listed=False)
        | {"marker_coefficient": Quantity("Marker’s coefficient", listed=False)},
        needs=frozenset({"nested"}),
        corrected=False,
    ),
}
OF_RANKS = {
    n for m in MEASURES.values() if m.folds != "pooled" for n in (*m.outputs, *m.comparisons)
}
"""The numbers that rank people or regress on their ranking, and so are no sums over them."""
_COUNTS = {
    "n": Quantity("People", 0, by_site=False),
    "events": Quantity("Events", 0, by_site=False),
    "failures": Quantity("Failed", 0),
    "reclassified_up": Quantity("People moved to a higher category", 0),
    "reclassified_down": Quantity("People moved to a lower category", 0),
}


def quantity(name: str) -> Quantity:
    """One that no entry declares is a user's, and goes by its name."""
    for measure in MEASURES.values():
        if found := measure.outputs.get(name) or measure.comparisons.get(name):
            return found
    return _COUNTS.get(name) or Quantity(name)
