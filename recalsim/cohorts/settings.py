"""The settings that say where a cohort is, what its columns mean and how to prepare it."""

import sys
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from recalsim.columns.frames import level_key, spelling_keys
from recalsim.documents.settings import (
    Data,
    Proportion,
    Section,
    as_list,
    keyed,
    shorthand,
    unless_given,
)
from recalsim.errors import InputError, delayed_entry
from recalsim.expressions import Expression

IMPUTATIONS, MAX_IMPUTATIONS = 20, 200
MAX_RULES = 100
_LATE = ("start", "tstart", "stop", "entry_time", "entry_col", "delayed_entry", "left_truncation")


def _as_texts(given: Any) -> list[Any]:
    return [int(value) if isinstance(value, bool) else value for value in as_list(given)]


def _follow_up(given: Any) -> Any:
    if isinstance(given, list | tuple) and len(given) == 2:
        raise delayed_entry()
    if isinstance(given, dict):
        _refuse_entry(given, *_LATE, *["entry"] * bool(given.get("column")))
    return keyed("column")(given)


def _refuse_entry(given: dict[str, Any], *keys: str) -> None:
    for key in keys:
        if given.get(key):
            raise delayed_entry(key)


def _is_frame(given: Any) -> bool:
    return "pandas" in sys.modules and isinstance(given, sys.modules["pandas"].DataFrame)


Codes = Annotated[tuple[str, ...], shorthand(_as_texts, list[str | float] | str | float)]


def _each_once(groups: dict[str, Codes]) -> None:
    seen: dict[str, str] = {}
    owners = [(name, code) for name, codes in groups.items() for code in codes]
    for (name, code), key in zip(owners, spelling_keys([code for _, code in owners]), strict=True):
        if (other := seen.setdefault(key, name)) != name:
            raise InputError(f'"{code}" stands for both {other} and {name}.', "Keep one.")


def _level_codes(given: Any) -> Any:
    return {level: level for level in _as_texts(given)} if isinstance(given, list) else given


class ColumnSettings(Section):
    """Where a column is in the file, and how to read it."""

    column: str | None = None
    """Its name in the file, if that is another."""
    type: Literal["number", "category"] | None = None
    """Read codes such as 1, 2, 3 as levels, or a labelled column as its codes."""
    unit: str | None = None
    """Its unit in the file, such as mg/dL. It is converted to the unit that a model asks for."""
    to: str | None = None
    """The unit to convert it to, where no model asks for one."""
    quantity: str | None = None
    """What it measures, such as cholesterol, if its name does not say and the factor needs it."""
    percent: bool = False
    """It holds percentages, to be divided by 100."""
    levels: Annotated[
        dict[str, Codes], shorthand(_level_codes, list[str | float] | dict[str, Codes])
    ] = Field(default_factory=dict)
    """The levels in order, the reference first; or each level with its codes in the file."""
    missing_codes: Codes = ()
    """What else stands for a missing value in this column, such as 999."""
    lower_limit: float | None = unless_given()
    """Of detection, in the file's unit. <LOD, or a number under it, is known only to be lower."""
    upper_limit: float | None = unless_given()
    """The same for >ULOQ, and any number over it."""

    @property
    def limited(self) -> bool:
        return self.lower_limit is not None or self.upper_limit is not None

    @property
    def shuffled(self) -> dict[str, str]:
        """Each level's code, if the codes are the levels in another order and so pass for them."""
        codes = {level: own[0] for level, own in self.levels.items() if len(own) == 1}
        return (
            codes if {*codes.values()} == {*self.levels} and [*codes] != [*codes.values()] else {}
        )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.to and not self.unit:
            raise InputError("a conversion needs the unit in the file.", 'Add "unit".', key=("to",))
        if self.type == "category" and (self.unit or self.percent):
            raise InputError("a category has no unit.", key=("type",))
        if self.limited and (self.levels or self.type == "category"):
            raise InputError("a category has no limit of detection.", "Keep one.")
        low, high = self.lower_limit, self.upper_limit
        if low is not None and high is not None and low >= high:
            raise InputError('this must be above "lower_limit".', key=("upper_limit",))
        _each_once(self.levels)
        return self


class FollowUp(Section):
    """A column of times, or two of dates."""

    column: str | None = None
    """The column of follow-up times."""
    unit: Literal["years", "months", "weeks", "days"] | None = None
    """Its unit. Times are then converted to years, and the horizon is in years."""
    entry: str | None = None
    """The column with the date on which follow-up starts."""
    exit: str | None = None
    """The column with the date of the event or of censoring."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        by_dates = self.entry and self.exit and not (self.column or self.unit)
        if not (by_dates or (self.column and not (self.entry or self.exit))):
            raise InputError(
                "follow-up is a column of times, or two columns of dates.",
                "Write {column: time, unit: days} or {entry: start, exit: end}.",
            )
        return self


class EventCodes(Section):
    """The column of outcomes. Codes are needed unless it holds 0/1, true/false or yes/no."""

    column: str
    """The column that says how follow-up ended."""
    event: Codes = ()
    """The codes of the event of interest."""
    competing: Codes = ()
    """The codes of events that rule it out."""
    censored: Codes = ()
    """The codes of no event."""

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if (self.competing or self.censored) and not self.event:
            raise InputError("no code stands for the event.", "Add it.", key=("event",))
        _each_once({"event": self.event, "competing": self.competing, "censored": self.censored})
        return self


class Eligibility(Section):
    """One rule, which says who stays or who goes."""

    keep: Expression | None = None
    """Who stays, such as age >= 35. Those for whom it cannot be told go."""
    exclude: Expression | None = None
    """Who goes, such as statin == 1. Those for whom it cannot be told go too."""
    recorded: str | None = None
    """A column: those who have no value in it go."""
    label: str | None = None
    """What the flow table calls those who go."""

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        self.require_one("a rule", "keep", "exclude", "recorded")
        return self


class Missing(Section):
    """What to do about missing predictors."""

    method: Literal["complete_cases", "reference", "chained"] = "complete_cases"
    """Leave those people out, look values up in a table, or impute by chained equations."""
    table: Data | None = None
    """The reference table: a row for each group, and a column for each predictor."""
    by: Annotated[Codes, Field(min_length=1, max_length=5)] = ("age", "sex")
    """The columns that pick a row of the reference table."""
    imputations: Annotated[int, Field(ge=1, le=MAX_IMPUTATIONS)] = Field(
        default_factory=lambda given: IMPUTATIONS if given.get("method") == "chained" else 1
    )
    """How many completed cohorts to draw; left out, 20. Rubin's rules combine them."""

    @model_validator(mode="after")
    def _suits_method(self) -> Self:
        if (self.method == "reference") != (self.table is not None):
            raise InputError('"table" and "method: reference" go together.', key=("table",))
        if self.imputations > 1 and self.method != "chained":
            raise InputError('this needs "method: chained".', key=("imputations",))
        return self


class Assumption(Section):
    """What to take for a predictor that the file lacks."""

    value: float | str | None = None
    """The same value for everyone."""
    prevalence: Proportion | None = None
    """The share of people, drawn at random, who have a 1."""
    alternatives: tuple[float | str, ...] = Field((), max_length=20)
    """Other values to try in the sensitivity analysis."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.value is None) == (self.prevalence is None):
            raise InputError('an assumption has either "value" or "prevalence".')
        return self


_Column = Annotated[ColumnSettings, shorthand(keyed("column"), ColumnSettings | str)]
_Assumed = Annotated[Assumption, shorthand(keyed("value"), Assumption | float | str)]
_Rule = Annotated[Eligibility, shorthand(keyed("keep"), Eligibility | str)]


class PredictorFile(Section):
    """A file of people, and how to read its columns."""

    file: Data
    """CSV or TSV (also gzipped), Excel, Stata, SAS, SPSS, RDS or Parquet."""
    sheet: str | None = None
    """The sheet of a workbook, if several hold the columns."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where the numbers do not show it."""
    dates: Literal["day_first", "month_first"] | None = None
    """The order of day and month, where the dates do not show it."""
    missing_codes: Codes = ()
    """What stands for a missing value in any column, besides an empty cell, NA and a full stop."""
    columns: dict[str, _Column] = Field(default_factory=dict)
    """By the name that the study uses: the name in the file, unit or levels."""
    derive: dict[str, Expression] = Field(default_factory=dict, max_length=MAX_RULES)
    """New columns, worked out in order, such as ratio: tc / hdl."""
    assume: dict[str, _Assumed] = Field(default_factory=dict)
    """Predictors that the file lacks altogether: a value, or {prevalence: 0.3}."""
    impossible: Literal["stop", "leave_out"] = unless_given("stop")
    """What to do about a few rows with a value that nobody could have. They are counted."""
    confirm: Codes = unless_given(())
    """Columns that mean what they seem, so that no doubt is raised about them."""
    beyond_limits: Literal["impute", "impute_once", "limit", "half", "root_two"] = unless_given(
        "impute"
    )
    """For values such as <5: imputation by censored regression, or a part of the limit."""

    def in_file(self, name: str) -> str:
        """What the file calls a column."""
        given = self.columns.get(name)
        return (given and given.column) or name

    @classmethod
    def _in_full(cls, given: Any) -> Any:
        """From Python, a DataFrame may also stand under `data`, or in place of the mapping."""
        if _is_frame(given):
            given = {"file": given} | cls._implied(given)
        elif isinstance(given, dict) and "data" in given and "file" not in given:
            given = {"file" if key == "data" else key: value for key, value in given.items()}
        return given

    @classmethod
    def _implied(cls, frame: Any) -> dict[str, str]:
        return {}


class CohortFile(PredictorFile):
    """A file of people with their outcomes."""

    time: Annotated[FollowUp, shorthand(_follow_up, FollowUp | str)] | None = None
    """The follow-up. Without it the outcome is binary."""
    event: Annotated[EventCodes, shorthand(keyed("column"), EventCodes | str)]
    """The column of outcomes, with its codes if they are not 0 and 1."""
    id: str | None = unless_given()
    """The column that names the person. Folds and resamples keep a person's rows together."""
    repeats: Literal["first", "keep"] | None = unless_given()
    """With `id`: use the first row of each person, or every row."""
    weights: str | None = unless_given()
    """The column of sampling weights, on any scale. Standard errors are then robust."""
    eligibility: tuple[_Rule, ...] = Field((), max_length=MAX_RULES)
    """Rules for who stays, applied in order."""
    missing: Annotated[Missing, shorthand(keyed("method"), Missing | str)] = Field(
        default_factory=Missing
    )
    """What to do about missing predictors. Left out, those people are left out and counted."""

    @classmethod
    def _implied(cls, frame: Any) -> dict[str, str]:
        timed = "time" in map(level_key, frame.columns)
        return {"event": "event"} | ({"time": "time"} if timed else {})

    @model_validator(mode="before")
    @classmethod
    def _from_time_zero(cls, given: Any) -> Any:
        if isinstance(given, dict):
            _refuse_entry(given, "entry", *_LATE)
        return given

    @property
    def counted(self) -> str:
        """What the file's rows are called."""
        return "rows" if self.repeats else "people"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.repeats and not self.id:
            raise InputError("nothing names the person.", 'Add "id".', key=("repeats",))
        if self.event.competing and self.time is None:
            raise InputError(
                "competing events need follow-up times.", 'Add "time".', key=("event", "competing")
            )
        return self
