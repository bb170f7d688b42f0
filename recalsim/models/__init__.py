"""Risk models as values: their terms, baselines, files and fitting."""

from recalsim.equations import published_models as published_models
from recalsim.models.baselines import AndersonBaseline as AndersonBaseline
from recalsim.models.baselines import Baseline as Baseline
from recalsim.models.baselines import CoxBaseline as CoxBaseline
from recalsim.models.baselines import Horizons as Horizons
from recalsim.models.baselines import LogisticBaseline as LogisticBaseline
from recalsim.models.baselines import WeibullBaseline as WeibullBaseline
from recalsim.models.blocks import Block as Block
from recalsim.models.competing import Competing as Competing
from recalsim.models.composite import Rescaled as Rescaled
from recalsim.models.composite import Stratified as Stratified
from recalsim.models.composite import Sum as Sum
from recalsim.models.description import Description as Description
from recalsim.models.description import Input as Input
from recalsim.models.fit import Fitted as Fitted
from recalsim.models.fit import Form as Form
from recalsim.models.fit import describe_inputs as describe_inputs
from recalsim.models.fit import fit_model as fit_model
from recalsim.models.model import Model as Model
from recalsim.models.model import RiskModel as RiskModel
from recalsim.models.source import ModelSource as ModelSource
from recalsim.models.source import RiskSource as RiskSource
from recalsim.models.terms import Terms as Terms
