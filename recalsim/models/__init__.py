"""Risk models as values: their terms, baselines, files and fitting."""

from recalsim.models.baselines import (
    AndersonBaseline,
    Baseline,
    CoxBaseline,
    Horizons,
    LogisticBaseline,
    WeibullBaseline,
)
from recalsim.models.description import Description, Input
from recalsim.models.fit import Fitted, Form, describe_inputs, fit_model
from recalsim.models.model import Model, Prediction, RiskModel
from recalsim.models.terms import Block, Terms

__all__ = [
    "AndersonBaseline",
    "Baseline",
    "Block",
    "CoxBaseline",
    "Description",
    "Fitted",
    "Form",
    "Horizons",
    "Input",
    "LogisticBaseline",
    "Model",
    "Prediction",
    "RiskModel",
    "Terms",
    "WeibullBaseline",
    "describe_inputs",
    "fit_model",
]
