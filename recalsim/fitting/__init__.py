"""Maximum-likelihood fits on plain arrays."""

from recalsim.fitting.cox import CoxFit, baseline_hazard, fit_cox
from recalsim.fitting.design import linear_predictor
from recalsim.fitting.logistic import LogisticFit, fit_logistic
from recalsim.fitting.newton import Fit
from recalsim.fitting.partial import Ties

__all__ = [
    "CoxFit",
    "Fit",
    "LogisticFit",
    "Ties",
    "baseline_hazard",
    "fit_cox",
    "fit_logistic",
    "linear_predictor",
]
