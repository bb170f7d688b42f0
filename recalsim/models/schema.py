"""The keys of a model file."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from recalsim.columns.levels import MAX_LEVELS
from recalsim.documents.settings import Positive, Proportion, Section, as_list, keyed, shorthand
from recalsim.errors import InputError
from recalsim.expressions import Expression
from recalsim.fitting.links import Link
from recalsim.models.description import Description
from recalsim.models.terms import MAX_COLUMNS

FORMAT = 1
MAX_PARTS = 500


def _split(given: Any) -> Any:
    return given.split() if isinstance(given, str) else as_list(given)


def _as_number(given: Any) -> Any:
    """A number pasted from a paper has a typeset minus sign."""
    if isinstance(given, bool):
        return str(given)  # and so is refused, where it would have been 1 or 0
    return given.replace("−", "-").replace("–", "-") if isinstance(given, str) else given


Real = Annotated[float, shorthand(_as_number, float)]
Values = Real | tuple[Real, ...] | Annotated[dict[str, Real], Field(max_length=MAX_LEVELS)]
Series = Annotated[tuple[Annotated[float, Field(ge=0)], ...], shorthand(_split, list[float] | str)]


class Term(Section):
    """A term's effect: one number, a list with one for each column, or one for each level."""

    coefficient: Values | None = None
    """On the scale of the linear predictor."""
    hazard_ratio: Values | None = None
    """In place of the coefficient, in a Cox or Weibull model."""
    odds_ratio: Values | None = None
    """In place of the coefficient, in a logistic model."""
    per: Positive = 1
    """The number of units that the effect is for."""
    mean: Values | None = None
    """What is subtracted from the term. For a level, the share of people who have it."""

    @model_validator(mode="after")
    def _one_effect(self) -> Self:
        self.require_one("a term", "coefficient", "hazard_ratio", "odds_ratio")
        return self


class Steps(Section):
    """A Cox model's whole baseline, at the means. Each series is a list, or spaced numbers."""

    times: Series
    """The times at which the hazard jumps, rising."""
    cumulative_hazard: Series
    """The cumulative hazard from each time on."""
    until: Positive | None = None
    """The last horizon that it can give. By default, the last time."""
    interpolate: bool = False
    """Join the times by straight lines, from 0 at time 0, in place of steps."""
    grouped: bool = False
    """Each step is the hazard of a whole period, through which a competing cause also acts."""


class Rescale(Section):
    """A recalibration: the link of the risk becomes intercept + slope × itself."""

    link: Link
    """cloglog is log(-log(1 - risk)), and logit is log(risk / (1 - risk))."""
    intercept: Real = 0
    """What is added."""
    slope: Annotated[tuple[float, ...], shorthand(as_list, float | list[float])] = (1.0,)
    """One number, or with knots the coefficients of a restricted cubic spline."""
    knots: tuple[float, ...] = Field((), max_length=20)
    """The spline's knots, on the scale of the link."""
    horizon: Positive | None = None
    """The horizon at which it was fitted. The model then gives no other."""
    of: Link | None = None
    """The scale on which the old risk enters, if that is not `link`."""


class Part(Section):
    """The arithmetic of a model, or of one stratum, cause or summand."""

    when: dict[str, str | bool] | Expression | None = None
    """Who is in this stratum: {sex: female}, or a condition such as age >= 70."""
    form: (
        Literal["cox", "fine_gray", "logistic", "weibull", "weibull_aft", "competing_risks", "sum"]
        | None
    ) = None
    """How the terms become a risk."""
    published: str | None = None
    """In place of a form: a published model, to rescale or to add to another."""
    define: dict[str, Expression] = Field(default_factory=dict, max_length=MAX_COLUMNS)
    """Helper columns for the terms, worked out in order."""
    terms: dict[
        str, Annotated[Term, shorthand(keyed("coefficient"), Term | float | list[float])]
    ] = Field(default_factory=dict, max_length=MAX_COLUMNS)
    """Each expression with its coefficient."""
    lp_mean: Real | None = None
    """The mean of the sum of coefficient × term, where a paper gives it in place of each mean."""
    horizon: Positive | None = None
    """The time to which a baseline survival, or a logistic model's risk, refers."""
    baseline_survival: Proportion | dict[Positive, Proportion] | None = None
    """Cox: survival at the means, at the horizon or for each of several horizons."""
    baseline: Steps | None = None
    """Cox: the whole baseline hazard, in place of baseline_survival."""
    intercept: Real | None = None
    """Logistic: the log odds at the means. Weibull AFT: the location at the means."""
    shape: Positive | None = None
    """Weibull: the cumulative hazard at the means is (t / scale)^shape."""
    scale: Positive | None = None
    """Weibull: see shape."""
    sigma: Positive | None = None
    """Weibull AFT: the scale of log time, as R's survreg prints it."""
    theta0: Real | None = None
    """Weibull AFT, in place of sigma: log sigma = theta0 + theta1 × location, as in Anderson."""
    theta1: Real | None = None
    """Weibull AFT: see theta0."""
    horizons: tuple[Annotated[float, Field(ge=0)], Positive | None] | None = None
    """Weibull: the first and last horizon for which the model holds."""
    event: "Part | None" = None
    """Competing risks: the Cox model of the event."""
    competing: "Part | None" = None
    """Competing risks: the Cox model of whatever rules it out."""
    parts: tuple["Part", ...] = Field((), max_length=MAX_PARTS)
    """Sum: the models whose risks are added."""
    strata: tuple["Part", ...] = Field((), max_length=MAX_PARTS)
    """Models for different people. Each takes from here whatever it does not state."""
    rescale: Annotated[tuple[Rescale, ...], shorthand(as_list, Rescale | list[Rescale])] = Field(
        (), max_length=20
    )
    """A recalibration of the risk, or several in order."""


class ModelFile(Part, Description):
    """A risk model."""

    format: int = FORMAT
    """The version of this file format."""

    @classmethod
    def _in_full(cls, given: Any) -> Any:
        """The version comes first: a newer file's keys would only look misspelt."""
        if isinstance(given, dict) and "study" in given:
            raise InputError("this is a scenario, not a model file.", key=("study",))
        if isinstance(given, dict) and given.get("format", FORMAT) not in (FORMAT, str(FORMAT)):
            raise InputError(
                f"this version of recalsim reads model files of format {FORMAT} only.",
                "Upgrade recalsim, or correct the number.",
                key=("format",),
            )
        return given
