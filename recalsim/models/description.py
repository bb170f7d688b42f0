"""What a model says of itself and of its inputs, and the checks that follow from it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from recalsim.arrays import Column, Columns, Factor, Flags, Floats
from recalsim.columns.disclosure import inner_range, outer_range, rounded
from recalsim.columns.levels import (
    MAX_LEVELS,
    as_numbers,
    held_levels,
    matching,
    number_text,
    recode,
)
from recalsim.documents.settings import Section, as_list, shorthand
from recalsim.errors import InputError
from recalsim.words import TimeUnit, term

Limits = tuple[float | None, float | None]

_FAR = 3  # a median this many times past the valid range is taken to be in another unit


class Caution(NamedTuple):
    limits: Limits
    reason: str
    """Follows "3 rows have", with NAME for the input."""
    remark: str
    """For one value, beside its field."""


class Input(Section):
    """A column that a model needs."""

    label: str | None = None
    """What it is, in words."""
    unit: str | None = None
    """The unit that the coefficients expect."""
    range: Limits | None = None
    """Lowest and highest value for which the model holds. Other rows are scored, and flagged."""
    possible: Limits | None = None
    """Lowest and highest value that anyone could have in this unit. Other values are refused."""
    levels: tuple[str, ...] = Field((), max_length=MAX_LEVELS)
    """The levels of a categorical input."""
    binary: bool = False
    """Whether it is 1 for yes and 0 for no."""
    labels: tuple[str, str] | None = None
    """Of a binary input: what 0 and 1 stand for, if not no and yes."""
    excluded: bool = False
    """Of a binary input: the model is not meant for those with a 1, who are flagged."""
    at_most: str | None = None
    """Another input that it cannot be above, as age at diagnosis cannot be above age."""
    derived: str | None = None
    """The formula that made it from a column of its own name, such as log(crp) for crp."""
    recoded: dict[str, str] | None = None
    """Each level's code in the file that it was fitted to, if those were the levels reordered."""
    span: tuple[float, float] | None = None
    """The values that charts and points tables cover. By default, the range."""
    reference: float | str | None = None
    """A healthy value: that of the person with whom vascular age compares."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key in ("range", "possible", "span"):
            low, high = getattr(self, key) or (None, None)
            if getattr(self, key) == (None, None):
                raise InputError("there is neither limit.", "Leave the key out.", key=(key,))
            if low is not None and high is not None and low > high:
                raise InputError("the lower limit is above the upper.", key=(key,))
            if getattr(self, key) and (self.levels or self.binary):
                raise InputError("only a number has limits.", "Leave them out.", key=(key,))
        if self.levels and self.binary:
            raise InputError("an input has levels or is binary, not both.")
        if self.labels and not self.binary:
            raise InputError("this suits a binary input.", 'Give "levels".', key=("labels",))
        if self.excluded and not self.binary:
            raise InputError("this suits a binary input.", 'Give a "range".', key=("excluded",))
        if len(set(self.levels)) < len(self.levels):
            raise InputError("a level is given twice.", key=("levels",))
        if self.reference is not None and not (
            matching(str(self.reference), self.levels)
            if self.levels
            else isinstance(self.reference, float)
        ):
            raise InputError("this is not a value of the input.", key=("reference",))
        return self

    @property
    def numeric(self) -> bool:
        return not self.levels and bool(self.binary or self.unit or self.range or self.possible)

    def derived_by(self, formula: str) -> bool:
        return "".join(formula.split()) == "".join((self.derived or "").split())

    def conform(self, column: Column, name: str) -> Column:
        """On the declared levels, or as numbers."""
        if self.levels:
            return recode(column, self.levels, name)
        return as_numbers(column, name) if self.numeric else column

    def outside(self, column: Column, name: str) -> dict[str, Flags]:
        """Who is outside the model's scope, by reason. What cannot be in this unit is refused."""
        if isinstance(column, Factor):
            return {}
        if (wrong := self.impossible(column)).any():
            raise self.refusal(column, wrong, name)
        found = {
            c.reason.replace("NAME", term(name)): beyond(column, c.limits) for c in self.cautions
        }
        return {reason: flags for reason, flags in found.items() if flags.any()}

    @property
    def cautions(self) -> list[Caution]:
        """The limits beyond which `predict` and the calculator give a risk, but flag it."""
        found, why = [], "Their risks are extrapolated."
        if self.range:
            reason = f"NAME outside the model's range ({limits_text(self.range)}). {why}"
            found.append(Caution(self.range, reason, "Outside the model's range."))
        if self.excluded:
            reason = f"NAME, and the model is not meant for them. {why}"
            found.append(Caution((0, 0), reason, "The model is not meant for such people."))
        if self.span and self.possible:
            (low, high), (floor, ceiling) = self.span, self.range or (None, None)
            far = (
                low / 2 if low > 0 and floor is None else None,
                high * 2 if high > 0 and ceiling is None else None,
            )
            usual = f"from the usual {limits_text(self.span)}"
            reason = (
                f"a value of NAME so far {usual} that it looks like a code for missing, or a slip."
            )
            found.append(Caution(far, reason, f"Far {usual}. Check it."))
        return found

    def impossible(self, column: Floats) -> Flags:
        if self.binary or self.possible:
            return beyond(column, (0, 1) if self.binary else self.possible)
        wrong = beyond(column, self.credible)
        return wrong & (wrong.any() and 2 * wrong.sum() > np.count_nonzero(~np.isnan(column)))

    @property
    def credible(self) -> Limits | None:
        """The possible values. If they are not stated, a guess that refuses only a majority."""
        if self.possible or not self.range:
            return self.possible
        low, high = self.range
        return low / _FAR if low and low > 0 else None, high * _FAR if high and high > 0 else None

    def refusal(self, column: Floats, wrong: Flags, name: str) -> InputError:
        count = int(wrong.sum())
        found = (
            f'"{name}" is {column[wrong.argmax()]:g} in {"one row" if count == 1 else "the first"}'
        )
        found += f" of {count:,} rows that are wrong" * (count > 1)
        if self.binary:
            return InputError(f"{found}: it must be 0 or 1.", "Recode it: 1 for yes, 0 for no.")
        limits = limits_text(self.possible or self.range or (None, None))
        return InputError(
            f"{found}: the model expects {limits}{f' {self.unit}' if self.unit else ''}. "
            "That looks like another unit, or a code for a missing value.",
            'State the column\'s "unit" so that it is converted, or correct the values.',
        )


class Kept(Section):
    """The value that a model takes for everyone, of a column that it does not use."""

    value: float | str
    """A number, or a level."""
    others: tuple[str, ...] = Field((), max_length=MAX_LEVELS)
    """The other levels, if known. Text that is none of them may be about something else."""

    def contradicted(self, column: Column) -> Flags:
        if isinstance(column, Factor) and isinstance(self.value, str) and not self.others:
            return (column.codes >= 0) & ~np.isin(column.codes, matching(self.value, column.levels))
        if isinstance(column, Factor):
            return np.isin(
                column.codes, [c for o in self.others for c in matching(o, column.levels)]
            )
        if isinstance(self.value, float):
            return np.asarray(np.abs(column - self.value) > 0)
        return np.isin(column, [n for n in range(10) if matching(str(n), self.others)])

    def __str__(self) -> str:
        return self.value if isinstance(self.value, str) else number_text(self.value)


class Description(Section):
    """Everything about a model but its arithmetic."""

    title: str | None = None
    """The model's name in reports."""
    outcome: str | None = None
    """The event whose risk it gives."""
    population: str | None = None
    """The people it was derived in, and is meant for."""
    citation: str | None = None
    """Where it was published."""
    status: str | None = None
    """In a few words, how far its numbers have been confirmed."""
    notes: Annotated[tuple[str, ...], shorthand(as_list, str | list[str])] = ()
    """Anything else that a user should know."""
    time_unit: TimeUnit | None = None
    """The unit of its horizons."""
    inputs: dict[str, Input] = Field(default_factory=dict)
    """Units, ranges and levels of the columns that it uses."""
    assumed: dict[str, Kept] = Field(default_factory=dict)
    """What an update was learnt under, by column."""

    def unlike_assumed(self, columns: Columns) -> Iterator[tuple[str, Flags, str]]:
        """Each such column in which some have another value; who; and a reason, as of a caution."""
        for name, value in self.assumed.items():
            if name in columns and (flags := value.contradicted(columns[name])).any():
                yield (
                    name,
                    flags,
                    (
                        f"{term(name)} other than {value}, which the model was learnt for and "
                        "takes for everyone."
                    ),
                )

    def adapted(self, title: str, how: str, inputs: Mapping[str, Input]) -> "Description":
        """For a model made from this one, which has neither its name nor its standing."""
        return Description(
            title=title,
            outcome=self.outcome,
            citation=self.citation and f"Adapted from: {self.citation}",
            notes=(f"Recalibration: {how}".strip(), *assumption(self.assumed)),
            assumed=self.assumed,
            time_unit=self.time_unit,
            inputs=dict(inputs),
        )


def assumption(values: Mapping[str, Kept]) -> tuple[str, ...]:
    """The note on any that a model keeps."""
    stated = ", ".join(f"{name} = {value}" for name, value in values.items())
    return (f"It was learnt assuming {stated}, and keeps to that.",) * bool(values)


def limits_text(limits: Limits) -> str:
    low, high = limits
    if low is None or high is None:
        return f"{low:g} or more" if low is not None else f"up to {high:g}"
    return f"{low:g} to {high:g}"


def beyond(values: Floats, limits: Limits | None) -> Flags:
    low, high = limits or (None, None)
    return (values < (-np.inf if low is None else low)) | (
        values > (np.inf if high is None else high)
    )


def with_levels(
    inputs: Mapping[str, Input], levels: Mapping[str, Sequence[str]]
) -> dict[str, Input]:
    """Give these levels to any input that is not declared otherwise."""
    completed = dict(inputs)
    for name, found in levels.items():
        about = inputs.get(name, Input())
        if found and not (about.levels or about.numeric):
            completed[name] = about.model_copy(update={"levels": tuple(found)})
    return completed


def describe_column(column: Column) -> Input:
    """Its levels; or in round numbers its range, its middle 95% (the span) and its median."""
    if isinstance(column, Factor):
        return Input(levels=held_levels(column))
    values = column[~np.isnan(column)]
    if np.isin(values, (0, 1)).all():
        return Input(binary=True)
    low, high = span = inner_range(values, 0.025)
    median = rounded(np.quantile(values, 0.5, method="nearest"), round, 50, high - low)
    return Input(range=outer_range(values), span=span, reference=median)


def with_derivations(inputs: Mapping[str, Input], source: object) -> dict[str, Input]:
    """Of those that the cohort's settings make from a column of the same name, or recode."""
    derive, found = getattr(source, "derive", {}), dict(inputs)
    for name in (name for name in inputs.keys() & derive.keys() if name in derive[name].names):
        found[name] = inputs[name].model_copy(update={"derived": derive[name].text})
    for name, own in getattr(source, "columns", {}).items():
        if name in inputs and own.shuffled:
            found[name] = found[name].model_copy(update={"recoded": own.shuffled})
    return found
