"""The only table of updating methods, and the `Method` that applies one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from recalsim.documents.user_code import UserCode
from recalsim.errors import EstimationError
from recalsim.expressions import Expression
from recalsim.methods import remedies, summaries
from recalsim.methods.extension import extend
from recalsim.methods.method import (
    USER_ARGUMENTS,
    Chosen,
    Method,
    Training,
    UserMethod,
    model_from,
    with_choices,
)
from recalsim.methods.parts import by_stratum, divided, require_parts
from recalsim.methods.temporal import temporal
from recalsim.models.model import Model


@dataclass(frozen=True)
class Updating:
    """An updating method. A new one is a function and an entry in `UPDATES`."""

    function: Callable[..., Model | Chosen]
    """Of the source and a `Training`, and any of `options` by name."""
    words: str
    estimated: int = 2
    options: tuple[str, ...] = ()
    needs_parts: bool = False
    same_causes: bool = False
    """Whether it needs a competing event in both the source and the people, or in neither."""
    choices: tuple[str, ...] = ()
    at_horizon: bool = False
    """Whether it needs no censoring at the horizon: later events leave the risk there alone."""

    @property
    def tunes(self) -> bool:
        """Whether it weighs the evidence for each change, which it must do over all imputations."""
        return self.same_causes


_TABLED = ("by", "match", "rate_error", "rates_from", "means_from")
UPDATES = {
    "baseline": Updating(
        remedies.update_baseline, "the baseline estimated again", 1, at_horizon=True
    ),
    "slope": Updating(remedies.update_slope, "the baseline and one slope estimated"),
    "logistic": Updating(
        remedies.logistic_recalibration,
        "logistic regression on the transformed risk",
        at_horizon=True,
    ),
    "spline": Updating(
        remedies.spline_recalibration, "a spline in the transformed risk", 2, ("knots",)
    ),
    "refit": Updating(remedies.refit, "every coefficient estimated again", needs_parts=True),
    "shrunk": Updating(
        remedies.shrunk_refit, "a refit shrunk toward the slope update", 2, (), True, True
    ),
    "closed": Updating(
        remedies.closed_test,
        "the update that a closed test picks, up to a refit",
        1,
        ("level",),
        True,
        True,
        remedies.CHOICES,
    ),
    "ridge": Updating(
        remedies.ridge, "a refit shrunk toward the source by ridge", 2, ("penalty",), True, True
    ),
    "extend": Updating(extend, "one slope, and new predictors", 2, ("add",)),
    "temporal": Updating(
        temporal,
        "the baseline from a window of calendar time",
        1,
        ("calendar", "window"),
        at_horizon=True,
    ),
    "local_means": Updating(
        summaries.local_means,
        "local means, with the baseline from the local risk",
        1,
        _TABLED,
        at_horizon=True,
    ),
    "globorisk": Updating(
        summaries.globorisk, "each group's own means and baseline", 2, _TABLED, at_horizon=True
    ),
    "rates": Updating(
        summaries.rescale_to_rates,
        "risks rescaled to rates by group",
        2,
        (*_TABLED, "rates"),
        at_horizon=True,
    ),
}


def updating(remedy: str | UserCode) -> Updating:
    if isinstance(remedy, str):
        return UPDATES[remedy]
    update = UserMethod(remedy.check(USER_ARGUMENTS)).update
    words = f"as updated by {remedy.name}"
    estimated = getattr(remedy.given, "estimated", UserMethod.estimated)
    return Updating(update, words, estimated, at_horizon=True)


@dataclass(frozen=True, eq=False)
class Update:
    """A source's model, updated from the people that it is given."""

    source: Method
    how: Updating
    options: Mapping[str, Any] = field(default_factory=dict)
    by: Sequence[Expression] | None = None
    """It learns within their levels and the source's strata; if empty, from everyone together."""
    past_horizon: bool = False

    @property
    def estimated(self) -> int:
        return 0 if {"rates", "rates_from"} & set(self.options) else self.how.estimated

    @property
    def choices(self) -> tuple[str, ...]:
        return self.how.choices

    @property
    def by_term(self) -> bool:
        """Whether it may learn a coefficient for each term."""
        return self.how.needs_parts or "add" in self.options or self.how not in UPDATES.values()

    def check(self, like: Model, kind: str, *, competing: bool | None = None) -> "Update":
        """`competing` says whether the source has such a cause, if `like` does not show it."""
        if self.how.needs_parts:
            require_parts(like, binary=kind == "binary")
        if self.how.same_causes:
            remedies.require_causes(
                remedies.has_competing(like) if competing is None else competing, kind
            )
        return self

    def fit(self, training: Training) -> Model | Chosen:
        model, made, levels = model_from(self.source, training), [], []
        local = training if self.past_horizon or self.how.at_horizon else training.to_horizon()
        for expression in reversed(self.by or ()):
            levels.append(model := divided(model, expression, local.columns))

        def learn(source: Model, people: Training) -> Model:
            learnt = with_choices(self.how.function(source, people, **self.options))
            made.append(learnt.choices)
            return learnt.model

        try:
            model = by_stratum(model, local, learn, lambda m: m in levels or self._divides)
        except EstimationError as error:
            raise EstimationError(f"in the local sample: {error.cause}", error.remedy) from None
        return self.chosen(model, made)

    def chosen(self, model: Model, made: Sequence[Mapping[str, float]]) -> Model | Chosen:
        if not (made := list(filter(None, made))):
            return model
        shares = {name: sum(one[name] for one in made) / len(made) for name in self.choices}
        return Chosen(model, shares)

    @property
    def _divides(self) -> bool:
        """A remedy that needs parts takes them apart itself, as a user's function may."""
        if self.by == [] or self.how.needs_parts or self.how not in UPDATES.values():
            return False
        # A table from elsewhere holds the strata apart only as far as its groups do.
        return not {"rates", "rates_from", "means_from"} & set(self.options)
