"""The keys that say how terms are chosen, how a model is updated, and what is compared."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, ValidationInfo, model_validator

from recalsim.cohorts import Need, expression_needs, merge_needs
from recalsim.documents.settings import (
    Positive,
    Proportion,
    Section,
    as_list,
    shorthand,
    unless_given,
)
from recalsim.documents.user_code import BY_NAME, UserCode, name_or_code
from recalsim.errors import InputError, under
from recalsim.expressions import Expression
from recalsim.methods.method import USER_ARGUMENTS, Method
from recalsim.methods.summaries import Match
from recalsim.methods.updating import UPDATES, Update, updating
from recalsim.models import Model, ModelSource

SelectionName = Literal["none", "all_subsets", "stepwise", "lasso", "ridge", "uniform"]
LearnerName = Literal["logistic", "ridge", "uniform", "gam", "boosting", "forest"]
Penalty = Literal["best", "one_se"] | Annotated[float, Field(gt=0)]


def _only_for(section: Section, method: str | None, keys: dict[str, tuple[str, ...]]) -> None:
    """Refuse a key that would have no effect."""
    for key, methods in keys.items():
        if method not in methods:
            cause = f"this suits only {' or '.join(methods)}."
            section.refuse_unused([key], cause, "Leave it out.")


class Selection(Section):
    """How terms are chosen."""

    method: SelectionName = "none"
    """Keep every term, or take the subset with the lowest AIC, or go stepwise, or shrink."""
    direction: Literal["backward", "forward"] = "backward"
    """Whether stepwise starts with every term or with none. Either may drop and add."""
    level: Proportion | None = None
    """Stepwise by likelihood-ratio tests at this level, such as 0.05. Left out, by AIC."""
    penalty: Penalty = "best"
    """Of the LASSO or ridge: the best by cross-validation, the largest within an SE, or this."""

    @property
    def shrinks(self) -> bool:
        return self.method in ("lasso", "ridge", "uniform")

    @property
    def drops(self) -> bool:
        return self.method not in ("none", "ridge", "uniform")

    @model_validator(mode="after")
    def _suits_method(self) -> Self:
        keys = {"direction": ("stepwise",), "level": ("stepwise",), "penalty": ("lasso", "ridge")}
        _only_for(self, self.method, dict(keys))
        return self


def _remedy(given: Any, info: ValidationInfo) -> str | UserCode:
    remedy = name_or_code(given, UPDATES, "remedy", info.context)
    return remedy if isinstance(remedy, str) else remedy.check(USER_ARGUMENTS)


Remedy = Annotated[
    str | UserCode, PlainValidator(_remedy, json_schema_input_type=Literal[*UPDATES]), BY_NAME
]
"""The name of an updating method or, from Python, a function."""


_Terms = Annotated[list[Expression], shorthand(as_list, list[str] | str)]
_NEEDED = {
    "extend": (("add",), "add: [log(crp)]"),
    "temporal": (("calendar", "window"), "calendar: year, window: 3"),
}


class RemedyOptions(Section):
    """Those that suit a score in a comparison too."""

    level: Proportion | None = unless_given()
    """Of the tests in the closed remedy. Left out, 0.05."""
    penalty: Penalty | None = unless_given()
    """Of the ridge remedy. Left out, the best by cross-validation."""
    add: _Terms | None = unless_given()
    """The terms that the extend remedy adds."""
    calendar: Expression | None = unless_given()
    """For the temporal remedy: when each person's follow-up began, such as 2015.5."""
    window: Positive | tuple[float, float] | None = unless_given()
    """The calendar time that it learns from: the last so many years, or [from, to]."""

    def needs(self, *, learning: bool = True) -> dict[str, Need]:
        """Those who only score the model need no calendar."""
        when = [self.calendar] if self.calendar and learning else []
        plain = {e.name: Need(undated=True) for e in when if e.name}
        return merge_needs(expression_needs([*(self.add or ()), *when]), plain)


class UpdateSettings(RemedyOptions):
    """How a model is updated from local people."""

    remedy: Remedy | None = None
    """The way of updating it."""
    knots: Annotated[int, Field(ge=3, le=7)] | None = None
    """Of the spline remedy. Left out, 3."""
    by: _Terms | None = Field(None, max_length=5)
    """Update within each level; [] pools the source's strata. Of the rates remedy, its groups."""
    follow_up: Literal["horizon", "all"] | None = None
    """How much of it the remedy learns from. Left out, as far as the horizon."""
    rates: dict[str, Proportion] | None = Field(None, min_length=2)
    """In place of `by`: conditions such as "age < 50", each with its risk by the horizon."""
    rate_error: Annotated[float, Field(gt=-1)] | None = None
    """The relative error of the local rates: 0.1 overstates each by a tenth."""
    match: Match | None = unless_given()
    """What is made to meet a group's rate: its mean risk, or the risk at its mean risk factors."""
    rates_from: str | None = unless_given()
    """The cohort that gives each group's rate, if not the local people."""
    means_from: str | None = unless_given()
    """The cohort that gives each group's risk factors, if not the local people."""

    @property
    def given(self) -> list[str]:
        return [key for key, value in self if value is not None and value is not False]

    @property
    def conditions(self) -> list[Expression]:
        """The expressions that divide the local people."""
        with under("rates"):
            return self.by or [Expression.parse(text) for text in self.rates or ()]

    def learnt(self, like: Model) -> list[str]:
        """The columns whose effects it takes from the local people."""
        assert self.remedy is not None
        own = [name for one in (*self.conditions, *(self.add or ())) for name in one.names]
        return own + list(like.uses) * updating(self.remedy).needs_parts

    @property
    def words(self) -> str:
        assert self.remedy is not None
        by = f", by {' and '.join(map(str, self.by))}" if self.by else ""
        error = f", the rates {self.rate_error:+.0%} out" if self.rate_error else ""
        later = ", from all follow-up" * (self.follow_up == "all")
        by += f" ({', '.join(map(str, self.add))})" if self.add else ""
        by += f", at {100 * self.level:g}%" if self.level else ""
        if isinstance(self.window, float):
            by += f" (the last {self.window:g})"
        elif self.window:
            by += " ({:g} to {:g})".format(*self.window)
        later += {None: "", "risk": ", matching mean risk", "means": ", at the means"}[self.match]
        later += f", with rates from {self.rates_from}" * bool(self.rates_from)
        later += f", with risk factors from {self.means_from}" * bool(self.means_from)
        return updating(self.remedy).words + by + later + error

    def check_remedy(self, *also: str) -> None:
        """Refuse a key that would have no effect, unless it is among `also`."""
        how = updating(self.remedy) if self.remedy else None
        timed = ["follow_up"] if how and (self.remedy == "baseline" or not how.at_horizon) else []
        for key in self.given:
            if how and key not in ("remedy", "by", *timed, *how.options, *also):
                named = getattr(self.remedy, "name", self.remedy)
                raise InputError(f"the remedy {named} does not take this.", key=(key,))
            if not how and key in UpdateSettings.model_fields:
                raise InputError('this goes with a "remedy".', key=(key,))
        keys, example = _NEEDED.get(str(self.remedy), ((), ""))
        for key in keys:
            if not getattr(self, key):
                raise InputError(f'the remedy {self.remedy} needs "{key}".', f"Add {example}.")
        if isinstance(self.window, tuple) and self.window[0] >= self.window[1]:
            raise InputError("the window must open before it closes.", key=("window",))
        if self.by is not None and self.rates:
            raise InputError('give either this or "by".', key=("rates",))
        if self.rates and self.rates_from:
            raise InputError('give either this or "rates_from".', key=("rates",))
        if not self.by and self.remedy == "globorisk":
            remedy = "Write GLOBORISK: {by: ['cut(age, [50, 60])', sex]}."
            raise InputError('this needs its groups, under "by".', remedy)
        if not self.conditions and self.remedy == "rates":
            remedy = "Write RATES: {by: ['cut(age, [50, 60])', sex]}."
            raise InputError('rescaling to rates needs "by" or "rates".', remedy)

    def of(self, source: Method) -> Update:
        assert self.remedy is not None
        how = updating(self.remedy)
        options = {key: getattr(self, key) for key in how.options if key in self.given}
        if self.rates:
            options["rates"] = list(zip(self.conditions, self.rates.values(), strict=True))
        by = None if options.get("by") else self.by
        return Update(source, how, options, by, self.follow_up == "all")


class MethodSettings(RemedyOptions):
    """One way to get risks: a method to fit, or an existing score."""

    method: LearnerName | None = None
    """Logistic regression, plain or shrunk; an additive model; boosting; a random forest."""
    score: ModelSource | None = None
    """An existing score: {published: NAME} or {file: model.yaml}."""
    estimator: UserCode | None = None
    """From Python: an object with `fit` and `predict_proba`, or a function of `train`."""
    remedy: Remedy | None = None
    """How the score is updated in each fold."""
    recalibrate: bool = False
    """The same as the remedy logistic: an intercept and slope for the score."""
    knots: Annotated[int, Field(ge=3, le=20)] = 8
    """Of each spline in the additive model."""
    trees: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """Left out, at most 500 for boosting and 100 for a forest."""
    depth: Annotated[int, Field(ge=1, le=30)] | None = None
    """Of each tree. Left out, 2 for boosting and no limit for a forest."""
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.1
    """Of boosting."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        self.require_one("a method", "method", "score", "estimator")
        if self.estimator and not is_estimator(self.estimator.given):
            if not callable(given := self.estimator.given) or isinstance(given, type):
                cause = 'expected a function, or a Python object with "fit" and "predict_proba".'
                raise InputError(cause, key=("estimator",))
            self.estimator.check(["train", "horizon", "rng"])
        if self.remedy in ("rates", "globorisk"):
            raise InputError("this needs groups.", "Use a recalibration study.", key=("remedy",))
        if self.recalibrate and self.remedy:
            raise InputError('give either this or "recalibrate".', key=("remedy",))
        trees = ("boosting", "forest")
        _only_for(
            self,
            "a score" if self.score else self.method,
            {"recalibrate": ("a score",), "remedy": ("a score",), "knots": ("gam",)}
            | {"learning_rate": trees[:1], "trees": trees, "depth": trees},
        )
        self.update.check_remedy()
        return self

    @property
    def update(self) -> UpdateSettings:
        options = {key: getattr(self, key) for key in RemedyOptions.model_fields}
        remedy = "logistic" if self.recalibrate else self.remedy
        return UpdateSettings.model_construct(remedy=remedy, **options)


def is_estimator(given: Any) -> bool:
    # A stack shows no predict_proba until it has made its own final estimator.
    risks = hasattr(given, "predict_proba") or getattr(given, "final_estimator", 0) is None
    return not isinstance(given, type) and hasattr(given, "fit") and risks
