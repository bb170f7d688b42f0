"""Maximum-likelihood fits on plain arrays."""

from recalsim.fitting.checked import baseline_hazard, fit_cox, fit_logistic
from recalsim.fitting.cox import CoxFit
from recalsim.fitting.design import linear_predictor
from recalsim.fitting.logistic import LogisticFit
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
