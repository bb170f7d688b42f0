"""Models that give risks and nothing else: a column, a user's function, classifier or class."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

import numpy as np

from recalsim.arrays import Columns, Floats, Ints, as_written, floats, row_count, values_of
from recalsim.columns.held import as_arrays, shuffled, to_frame, with_twins
from recalsim.columns.levels import as_numbers
from recalsim.documents.user_code import UserCode
from recalsim.errors import InputError
from recalsim.expressions import Expression
from recalsim.fitting.links import Link, link_formula, link_of, risk_from
from recalsim.metrics.prediction import off_bounds
from recalsim.models.baselines import Horizons
from recalsim.models.description import Description
from recalsim.models.model import EVERY_COLUMN, Model

_TO_CHECK, _RELATED = 20, 0.3  # people; the correlation of their risks in two orders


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
    learnt_at: float | None = None
    """The horizon of the method that made it, if it cannot be told another."""
    unchecked: list[bool] = field(default_factory=list)
    """Not empty until a function has been shown to keep each risk with its person."""

    @property
    def uses(self) -> tuple[str, ...]:
        return self.names

    @property
    def link(self) -> Link:
        given = self.code.given
        return given.link if isinstance(given, Model) else "cloglog"

    @property
    def horizons(self) -> Horizons | None:
        if isinstance(given := self.code.given, Model):
            return given.horizons
        return Horizons(only=(self.learnt_at,)) if self.learnt_at else None

    def risk(self, columns: Columns, horizon: float | None = None) -> Floats:
        if self.learnt_at and self.horizons:
            self.horizons.check(horizon)
        shown = self.conform(columns)
        risk = self._in_order(shown, order := shuffled(*shown.values()), horizon)
        if self.unchecked and len(risk) >= _TO_CHECK and np.ptp(risk):
            self.unchecked.clear()
            other = self._in_order(shown, shuffled(order), horizon)
            unrelated = np.ptp(other) and np.corrcoef(risk, other)[0, 1] < _RELATED
            if unrelated and np.array_equal(risk, self._in_order(shown, order, horizon)):
                remedy = "Return them in the order of the rows given, or under those rows' index."
                raise self.code.fault("gave people other risks when their order changed", remedy)
        return risk

    def _in_order(self, columns: Columns, order: Ints, horizon: float | None) -> Floats:
        code, shown = self.code, {name: column[order] for name, column in columns.items()}
        with code.running():
            given = floats(self._asked(code.given, shown, horizon))
        if given.shape not in ((len(order),), (len(order), 1)):
            raise code.fault(f"gave an array of shape {given.shape}, not a risk for each person")
        if not ((given >= 0) & (given <= 1)).all():
            remedy = 'Give probabilities. To leave out people with gaps, list its "inputs".'
            raise code.fault("gave risks that are missing, or not between 0 and 1", remedy)
        risk = np.empty(len(order))
        risk[order] = given.ravel()
        return risk

    def _asked(self, given: Any, columns: Columns, horizon: float | None) -> Any:
        if isinstance(given, Model) and not given.users_own:
            return risk_from(given.link, floats(given.score(columns, horizon)))
        if isinstance(given, Model):
            score = given.on_link if type(given).score is Model.score else given.score
            return risk_from(given.link, floats(score(as_arrays(columns), horizon)))
        frame = to_frame(columns)
        if hasattr(given, "predict_proba"):
            if hasattr(given, "feature_names_in_"):
                return np.asarray(given.predict_proba(frame))[:, 1]
            plain = frame.astype(dict.fromkeys(frame.select_dtypes([bool, int]), float))
            return np.asarray(given.predict_proba(plain.to_numpy()))[:, 1]
        risk = given(frame, horizon=horizon) if self.code.takes("horizon") else given(frame)
        return _by_label(risk, columns)


def _by_label(risk: Any, columns: Columns) -> Any:
    """In order, if it has the rows' own labels, as after a sort, or those of a column of ids."""
    if not hasattr(risk, "sort_index"):
        return risk
    labels = risk.index.get_level_values(-1)
    if labels.name in columns and labels.is_unique and len(labels) == row_count(columns):
        whose = to_frame(with_twins(columns, [labels.name]))[labels.name]
        if whose.is_unique and whose.isin(labels).all():
            return risk.set_axis(labels).reindex(whose)
    if labels.is_monotonic_increasing:
        return risk
    ids = any(np.array_equal(labels, values_of(column)) for column in columns.values())
    own = not ids and np.array_equal(labels.sort_values(), np.arange(row_count(columns)))
    return risk.iloc[labels.argsort()] if own else risk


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
    names, plain = tuple(map(str, inputs)) or (EVERY_COLUMN,), not hasattr(given, "predict_proba")
    return UserModel(code, names, unchecked=[True] * plain, description=description)
