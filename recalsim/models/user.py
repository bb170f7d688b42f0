"""Models that give risks and nothing else: a column, a user's function, classifier or class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from recalsim.arrays import Columns, Floats, as_written, floats, row_count, values_of
from recalsim.columns.frames import to_frame, with_twins
from recalsim.columns.levels import as_numbers
from recalsim.documents.user_code import UserCode
from recalsim.errors import InputError
from recalsim.expressions import Expression
from recalsim.fitting.links import Link, link_formula, link_of, risk_from
from recalsim.metrics.prediction import off_bounds
from recalsim.models.baselines import Horizons
from recalsim.models.description import Description
from recalsim.models.model import EVERY_COLUMN, Model, RiskModel


class PlainRisks(Model):
    """Its `risk` is exact, and its score follows from that."""

    def on_link(self, columns: Columns, horizon: float | None) -> Floats:
        return link_of(self.link, self.risk(columns, horizon))


@dataclass(frozen=True, eq=False)
class RiskColumn(PlainRisks):
    name: str

    @property
    def uses(self) -> tuple[str, ...]:
        return (self.name,)

    def risk(self, columns: Columns, horizon: float | None = None) -> Floats:
        return as_written(as_numbers(columns[self.name], self.name))


def risk_term(name: str, risk: Floats, link: Link) -> Expression:
    """A column of risks on a link, with any of 0 or 1 taken off their bounds."""
    known, text = risk[~np.isnan(risk)], Expression.column(name).text
    for function, bound in (("max", 0), ("min", 1)):
        if (at := known == bound).any():
            text = f"{function}({text}, {off_bounds(known)[at][0]:.15g})"
    return Expression.parse(link_formula(link, text))


@dataclass(frozen=True, eq=False)
class IndexColumn(Model):
    """Points or a linear predictor: it ranks people, and gives no risks."""

    name: str

    @property
    def uses(self) -> tuple[str, ...]:
        return (self.name,)

    def on_link(self, columns: Columns, horizon: float | None) -> Floats:
        return as_numbers(columns[self.name], self.name)


@dataclass(frozen=True, eq=False)
class MeanRisk(PlainRisks):
    models: tuple[Model, ...]

    @property
    def parts(self) -> tuple[Model, ...]:
        return self.models

    def risk(self, columns: Columns, horizon: float | None = None) -> Floats:
        return floats(np.mean([model.risk(columns, horizon) for model in self.models], axis=0))


@dataclass(frozen=True, eq=False)
class UserModel(PlainRisks):
    code: UserCode
    names: tuple[str, ...]

    @property
    def uses(self) -> tuple[str, ...]:
        return self.names

    @property
    def link(self) -> Link:
        given = self.code.given
        return given.link if isinstance(given, Model) else "cloglog"

    @property
    def horizons(self) -> Horizons | None:
        return self.code.given.horizons if isinstance(self.code.given, Model) else None

    def risk(self, columns: Columns, horizon: float | None = None) -> Floats:
        code, people = self.code, row_count(columns)
        shown = with_twins(columns, self.names) | dict(self.conform(columns))
        with code.running():
            risk = floats(self._asked(code.given, shown, horizon))
        if risk.shape not in ((people,), (people, 1)):
            raise code.fault(f"gave an array of shape {risk.shape}, not a risk for each person")
        if not ((risk >= 0) & (risk <= 1)).all():
            remedy = 'Give probabilities. To leave out people with gaps, list its "inputs".'
            raise code.fault("gave risks that are missing, or not between 0 and 1", remedy)
        return risk.ravel()

    def _asked(self, given: Any, columns: Columns, horizon: float | None) -> Any:
        if isinstance(given, Model) and (isinstance(given, RiskModel) or given.parts):
            return risk_from(given.link, floats(given.score(columns, horizon)))
        frame = to_frame(columns)
        if isinstance(given, Model):
            arrays = {str(name): np.asarray(frame[name]) for name in frame}
            score = given.on_link if type(given).score is Model.score else given.score
            return risk_from(given.link, floats(score(arrays, horizon)))
        if hasattr(given, "predict_proba"):
            if hasattr(given, "feature_names_in_"):
                return np.asarray(given.predict_proba(frame))[:, 1]
            plain = frame.astype(dict.fromkeys(frame.select_dtypes([bool, int]), float))
            return np.asarray(given.predict_proba(plain.to_numpy()))[:, 1]
        risk = given(frame, horizon=horizon) if self.code.takes("horizon") else given(frame)
        return risk.sort_index() if _reordered(risk, columns) else risk


def _reordered(risk: Any, columns: Columns) -> bool:
    """Whether it has the rows' own labels, as after a groupby or a sort, and not people's ids."""
    if not hasattr(risk, "sort_index") or risk.index.is_monotonic_increasing:
        return False
    ids = any(np.array_equal(risk.index, values_of(column)) for column in columns.values())
    return not ids and np.array_equal(risk.index.sort_values(), np.arange(row_count(columns)))


def gives_risks(given: Any) -> bool:
    """Whether it is a model, a fitted classifier or a function, as `user_model` takes."""
    return isinstance(given, Model) or callable(given) or hasattr(given, "predict_proba")


def user_model(code: UserCode, inputs: Sequence[str] = ()) -> UserModel:
    given, description = code.given, Description(title=code.name)
    if isinstance(given, Model):
        about = {"title": given.description.title or code.name, "inputs": given.described_inputs}
        if given.link not in get_args(Link):
            raise InputError(f'the link of {code.name} is neither "cloglog" nor "logit".')
        inputs, description = inputs or given.inputs, given.description.model_copy(update=about)
    elif hasattr(given, "predict_proba"):
        if not hasattr(given, "classes_"):
            raise InputError(f"the {code.name} has not been fitted.", "Call its fit method first.")
        if list(given.classes_) != [0, 1]:
            cause = f"it is not clear which class of the {code.name} is the event."
            raise InputError(cause, "Fit it to an outcome of 0 and 1.")
        inputs = list(getattr(given, "feature_names_in_", inputs))
        if not inputs:
            remedy = 'Fit it to a DataFrame, or write {"model": ..., "inputs": [COLUMNS]}.'
            raise InputError(f"the {code.name} does not name its columns.", remedy)
    elif not callable(given):
        raise InputError(f"a {code.name} is neither a model nor a function of people.")
    return UserModel(code, tuple(map(str, inputs)) or (EVERY_COLUMN,), description=description)
