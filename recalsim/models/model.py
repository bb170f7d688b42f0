"""What every model can do, and the model that is one linear predictor with a baseline."""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import and_
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from recalsim.arrays import Columns, Flags, Floats, is_missing, row_count
from recalsim.columns.frames import level_key, to_column
from recalsim.columns.held import AS_HELD, as_arrays, from_array, twin_of, with_twins
from recalsim.columns.levels import as_numbers
from recalsim.errors import EstimationError, InputError, quoted, suggest
from recalsim.expressions import Expression
from recalsim.files import write_text
from recalsim.fitting import linear_predictor
from recalsim.fitting.links import Link, risk_from
from recalsim.models.baselines import Baseline, Horizons, SavedAt
from recalsim.models.blocks import Categories
from recalsim.models.description import Description, Input, with_levels
from recalsim.models.terms import Terms

if TYPE_CHECKING:
    import pandas as pd

EVERY_COLUMN = "*"
"""Among the inputs of a user's function, which does not say what it uses."""
_CHUNK = 1_000_000  # values worked out at a time, which keeps them near the processor


@dataclass(frozen=True, eq=False)
class Assessed:
    """Risks, row for row, and what a user should know of them."""

    risk: Floats
    """Missing where an input that it needs is."""
    score: Floats
    """The risk on the model's link. Rank by this: large risks round to 1."""
    outside: Mapping[str, Flags]
    """For each input that somebody has outside the model's range, who."""
    notes: tuple[str, ...]


class Formats(NamedTuple):
    """What builds and writes every kind of model, and so cannot be imported here."""

    load: Callable[[str | Path], "Model"]
    take_over: Callable[[object], "Model"]
    to_yaml: Callable[["Model"], str]


@dataclass(frozen=True, eq=False)
class Model:
    """Anything that turns a cohort's columns into risks.

    A user's subclass needs `inputs`, and `score` or `on_link`; `link` says on which scale.
    """

    description: Description = field(default=Description.model_construct(), kw_only=True)
    saved_at: SavedAt = field(default=(), kw_only=True, repr=False)
    formats: ClassVar[Formats]

    @staticmethod
    def load(source: str | Path) -> "Model":
        """Read a model file, or take the published model of this name."""
        return Model.formats.load(source)

    @staticmethod
    def take_over(fitted: object) -> "Model":
        """The model that lifelines or statsmodels has fitted."""
        return Model.formats.take_over(fitted)

    @property
    def writable(self) -> bool:
        """Whether a model file can hold it, as it cannot a user's function or class."""
        ours = ("recalsim.models.model", "recalsim.models.composite", "recalsim.models.competing")
        return all(type(part).__module__ in ours for part in self.walk())

    @property
    def users_own(self) -> bool:
        """Whether it is a user's subclass, which takes an array for each column."""
        ours = type(self).__module__.startswith("recalsim.") or isinstance(self, RiskModel)
        return not (ours or self.parts)

    def to_yaml(self) -> str:
        if not self.writable:
            raise InputError("a model file cannot hold a function, a classifier or a subclass.")
        return Model.formats.to_yaml(self)

    def save(
        self, path: str | Path, *, horizons: Sequence[float] = (), exact_event_times: bool = False
    ) -> None:
        """A fitted Cox baseline is kept at round times, at its study's horizons and at these."""
        at = None if exact_event_times or self.saved_at is None else (*self.saved_at, *horizons)
        write_text(Path(path), self.saving(at).to_yaml())

    def saving(self, at: SavedAt) -> "Model":
        return replace(self, saved_at=at) if self.writable else self

    @property
    def parts(self) -> tuple["Model", ...]:
        """The models that it is made of."""
        return ()

    def walk(self) -> Iterator["Model"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def uses(self) -> tuple[str, ...]:
        """The columns in its arithmetic."""
        return tuple(dict.fromkeys(name for part in self.parts for name in part.uses))

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return tuple(expression for part in self.parts for expression in part.expressions)

    @property
    def horizons(self) -> Horizons | None:
        """None for a binary outcome with no time."""
        timed = list(filter(None, (part.horizons for part in self.parts)))
        return reduce(and_, timed) if timed else None

    @property
    def link(self) -> Link:
        return "cloglog"

    def on_link(self, columns: Columns, horizon: float | None) -> Floats:
        """The risk on the scale of `link`, for columns that have been through `conform`."""
        raise NotImplementedError(f"{type(self).__name__} defines neither score nor on_link.")

    @property
    def inputs(self) -> tuple[str, ...]:
        """The cohort's columns that are needed, those described first."""
        return tuple(dict.fromkeys([*self.described_inputs, *self.uses]))

    @cached_property
    def described_inputs(self) -> Mapping[str, Input]:
        """What its description, its parts and its terms say of the inputs."""
        inputs = dict(self.description.inputs)
        for part in self.parts:
            inputs |= {n: about for n, about in part.described_inputs.items() if n not in inputs}
        return inputs

    @property
    def full_description(self) -> Description:
        """With all that is known of the inputs, for a model that is to stand in its place."""
        return self.description.model_copy(update={"inputs": dict(self.described_inputs)})

    def conform(self, columns: Columns) -> Columns:
        """The model's inputs, with the levels that it declares."""
        names = [name for name in self.inputs if name != EVERY_COLUMN]
        given = dict(columns) if len(names) < len(self.inputs) else {}
        given |= {name: from_array(Expression.column(name).evaluate(columns)) for name in names}
        described = self.described_inputs.items()
        if any(AS_HELD + name in columns for name in names) and not self.writable:
            given = with_twins(columns, names) | given
        return given | {name: about.conform(given[name], name) for name, about in described}

    def conformed(self, columns: Columns) -> Columns:
        """All the columns, with its inputs as `conform` gives them."""
        return {**columns, **self.conform(columns)}

    def score(self, columns: Columns, horizon: float | None = None) -> Floats:
        """The risk on the scale of `link`, with no check of ranges or units."""
        if self.horizons:
            horizon = self.horizons.check(horizon)
        given = self.conform(columns) or {"": np.zeros(row_count(columns))}
        return self.on_link(as_arrays(given) if self.users_own else given, horizon)

    def risk(self, columns: Columns, horizon: float | None = None) -> Floats:
        """With no check of ranges or units: for simulated people, and refits."""
        return risk_from(self.link, self.score(columns, horizon))

    @property
    def ceilings(self) -> list[tuple[str, str]]:
        """Each numeric input that is declared to be at most another, with that other."""
        numbers = {name: about for name, about in self.described_inputs.items() if about.numeric}
        return [(n, a.at_most) for n, a in numbers.items() if a.at_most and a.at_most in numbers]

    def outside(self, columns: Columns) -> tuple[dict[str, Flags], list[str]]:
        """Who is outside each input's range, and sentences on them. Wrong units are refused."""
        given, outside, notes = self.conform(columns), dict[str, Flags](), []
        each = list(self.description.unlike_assumed(columns))
        for name, about in self.described_inputs.items():
            found = about.outside(given[name], name)
            if (name, about.at_most) in self.ceilings:
                above = np.greater(*(as_numbers(given[n], n) for n in (name, str(about.at_most))))
                if above.any():
                    found[f"{name} above {about.at_most}, which cannot be."] = above
            each += ((name, flags, reason) for reason, flags in found.items())
        for name, flags, reason in each:
            outside[name] = outside.get(name, flags) | flags
            notes.append(f"{flags.sum():,} of {len(flags):,} rows have {reason}")
        return outside, notes

    def assess(self, columns: Columns, horizon: float | None = None) -> Assessed:
        """Risks for real people: wrong units are refused, and rows out of range are counted."""
        given, (outside, notes) = self.conform(columns), self.outside(columns)
        own_score = self.users_own and type(self).score is not Model.score
        score = self.score(as_arrays(given) if own_score else given or columns, horizon)
        if (unscored := np.isnan(score)).any():
            own = (name for name in given if not name.startswith(AS_HELD))
            gaps = {name: is_missing(given[name]) & unscored for name in own}
            if (unscored & ~np.any(list(gaps.values()), axis=0)).any():
                raise EstimationError("the model overflows.", "Look for extreme values.")
            counts = ", ".join(f"{name} {gap.sum():,}" for name, gap in gaps.items() if gap.any())
            notes.append(
                f"{unscored.sum():,} of {len(score):,} rows have no risk, "
                f"for want of a value ({counts})."
            )
        return Assessed(risk_from(self.link, score), score, outside, tuple(notes))

    def predict(self, frame: "pd.DataFrame", horizon: float | None = None) -> "pd.Series[float]":
        """Each row's risk by the horizon, on the frame's index; missing where an input is.

        Rows outside the model's range are scored, and counted in a logged warning.
        """
        import pandas as pd

        names = [name for name in self.inputs if name != EVERY_COLUMN]
        others = list(map(str, frame.columns)) if EVERY_COLUMN in self.inputs else []
        others += [name for name in self.description.assumed if name in frame.columns]
        prediction = self.assess(_columns(frame, (*names, *others), not self.writable), horizon)
        for name, about in self.described_inputs.items():
            if how := about.derived or (about.recoded and "its codes in the changed order"):
                warnings.warn(f'"{name}" must hold {how}, as when it was fitted.', stacklevel=2)
        for note in prediction.notes:
            logging.getLogger("recalsim").warning(note)
        return pd.Series(prediction.risk, index=frame.index, name="risk")


@dataclass(frozen=True, eq=False)
class RiskModel(Model):
    """Risk is `baseline` applied to the sum of coefficient × (column − mean).

    A variant is `dataclasses.replace(model, ...)`.
    """

    terms: Terms
    coefficients: Floats
    means: Floats
    baseline: Baseline
    pooled: bool = field(default=False, kw_only=True)
    """Only `lp_mean` is known, as in many papers. `means` is then one point that gives it."""

    def __post_init__(self) -> None:
        if not len(self.terms.names) == len(self.coefficients) == len(self.means):
            raise InputError(
                f"there are {len(self.coefficients)} coefficients and {len(self.means)} means "
                f"for {len(self.terms.names)} columns."
            )

    @property
    def uses(self) -> tuple[str, ...]:
        return self.terms.inputs

    @property
    def expressions(self) -> tuple[Expression, ...]:
        own = (part.expression for part in self.terms.parts)
        return (*dict(self.terms.define).values(), *own)

    @property
    def horizons(self) -> Horizons | None:
        return self.baseline.horizons

    @property
    def link(self) -> Link:
        return self.baseline.link

    @cached_property
    def described_inputs(self) -> Mapping[str, Input]:
        levels = {
            p.expression.name: p.levels for p in self.terms.parts if isinstance(p, Categories)
        }
        named = {name: levels[name] for name in self.uses if name in levels}
        return with_levels(self.description.inputs, named | dict(self.terms.levels))

    @property
    def lp_mean(self) -> float:
        """The sum of coefficient × mean."""
        return float(np.dot(self.coefficients, self.means))

    def linear_predictor(self, x: Floats) -> Floats:
        """Of a matrix from `terms.matrix`. It is 0 at the means."""
        return linear_predictor(x, self.coefficients, -self.lp_mean)

    def linear_predictor_of(self, columns: Columns) -> Floats:
        """Straight from the columns, never holding the whole matrix."""
        lp = np.empty(row_count(columns))
        step = _CHUNK // (len(self.means) + len(self.terms.define) + 16)
        for start in range(0, len(lp), step):
            rows = slice(start, start + step)
            chunk = {name: column[rows] for name, column in columns.items()}
            lp[rows] = self.linear_predictor(self.terms.matrix(chunk))
        return lp

    def on_link(self, columns: Columns, horizon: float | None) -> Floats:
        return self.baseline.on_link(self.linear_predictor_of(columns), horizon)


def _columns(frame: "pd.DataFrame", names: tuple[str, ...], twins: bool) -> Columns:
    """Names match exactly, or else ignoring case and spaces."""
    columns = {}
    for name in names:
        found = [label for label in frame.columns if label == name]
        found = found or [label for label in frame.columns if level_key(label) == level_key(name)]
        if not found:
            remedy = (
                f"{suggest(name, map(str, frame.columns))} The model needs {quoted(names, 40)}."
            )
            raise InputError(f'there is no column "{name}".', remedy.strip())
        if len(found) > 1:
            raise InputError(f'{len(found)} columns could be "{name}".', "Keep one.")
        columns[name] = to_column(frame[found[0]])
        if twins and (twin := twin_of(frame[found[0]])):
            columns[AS_HELD + name] = twin
    return columns or {"": np.zeros(len(frame))}
