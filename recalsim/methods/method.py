"""What a method learns from, what it gives back, and the methods that learn nothing."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from recalsim.arrays import Columns, Floats, Ints
from recalsim.cohorts import COMPETING, EVENT, Cohort
from recalsim.cohorts.cohort import COMPETING_EVENTS
from recalsim.columns.held import shuffled, to_frame, with_twins
from recalsim.columns.levels import as_factor
from recalsim.documents.user_code import UserCode
from recalsim.errors import EstimationError, InputError
from recalsim.fitting import Fit, Ties
from recalsim.fitting.cox import cox_likelihood
from recalsim.fitting.design import transposed
from recalsim.fitting.lasso import Lasso, LassoPath
from recalsim.fitting.links import Link, link_for
from recalsim.fitting.outcome import fit_outcome
from recalsim.fitting.partial import CoxLikelihood
from recalsim.methods.stacking import Stacking
from recalsim.metrics import Outcome
from recalsim.metrics.checks import Censoring
from recalsim.models import CoxBaseline, Fitted, Form, Model, RiskModel, Terms, fit_model
from recalsim.models.convert import take_over
from recalsim.models.user import gives_risks, user_model

FEWEST_EVENTS = 10  # of a stratum or a competing cause, below which its slope is left alone
PENALTY_FOLDS = 10
USER_ARGUMENTS = ("train", "source", "horizon", "rng", "weights")


@dataclass(slots=True, eq=False)
class Training:
    """A cohort to learn from, and all else that a method may ask."""

    cohort: Cohort
    horizon: float | None
    ties: Ties = "auto"
    seed: Any = 0
    others: Mapping[str, Cohort] = field(default_factory=dict)
    """The study's cohorts by name, each whole."""
    cause: int = EVENT
    """Whose hazard is fitted. The other cause is censored."""
    censoring: Censoring | None = None
    """None leaves it to the cohort."""
    strata: str | None = None
    """A column, within whose levels a Cox model compares people."""
    recorded: Cohort | None = None
    """In a fold or bootstrap sample: the same people, with their gaps unfilled."""
    in_stratum: bool = False
    """Whether these are the people of one of a model's several strata."""

    def on(self, cohort: Cohort, cause: int = EVENT) -> "Training":
        how = self.horizon, self.ties, self.seed, self.others, cause, self.censoring, self.strata
        return Training(cohort, *how, in_stratum=self.in_stratum)

    def to_horizon(self) -> "Training":
        """With follow-up censored there."""
        cohort, time, end = self.cohort, self.time, self.horizon
        if time is None or end is None or time[-1] <= end:
            return self
        return self.on(cohort.remembered(("until", end), None, lambda: cohort.until(end)))

    @property
    def rng(self) -> np.random.Generator:
        """Every method starts from the same numbers, so that adding one changes no other."""
        return np.random.default_rng(self.seed)

    @property
    def columns(self) -> Columns:
        return self.cohort.columns

    @property
    def time(self) -> Floats | None:
        return self.cohort.time

    @property
    def event(self) -> Ints:
        return self.cohort.event_as(self.cause)

    @property
    def weights(self) -> Floats | None:
        return self.cohort.weights

    @property
    def outcome(self) -> Outcome:
        return self.cohort.outcome(self.horizon)

    @property
    def link(self) -> Link:
        return link_for(self.time)

    def given(self, *scores: Floats) -> Outcome:
        """With censoring that may depend on these, which must not have been fitted to it."""
        independent = (self.censoring or self.cohort.censoring) == "independent"
        return self.outcome if independent else self.outcome.given(*scores)

    @property
    def has_competing(self) -> bool:
        return self.cause == EVENT and self.cohort.kind == "competing"

    @property
    def events(self) -> int:
        return int(np.count_nonzero(self.event == 1))

    def too_thin_for(self, columns: int = 1) -> bool:
        """Whether a part of a model has so few events that only its baseline should be updated."""
        if self.cause == EVENT and not self.in_stratum:
            return False
        people = len(np.unique(self.cohort.together[self.event == 1]))
        return people < max(FEWEST_EVENTS, COMPETING_EVENTS * columns * (self.cause != EVENT))

    @property
    def thin_at_horizon(self) -> bool:
        """Likewise for a regression there, which rests as much on those who are followed to it."""
        outcome = self.outcome
        few = self.in_stratum and outcome.anyone_lost and outcome.event_free < 2 * FEWEST_EVENTS
        return few or self.too_thin_for()

    def stacking(self, terms: Terms, x: Floats) -> Stacking:
        return Stacking.of(self.cohort, terms.inputs, x, self.cause)

    def fitted(self, terms: Terms, form: Form | None = None) -> Fitted:
        """Unless said, a Cox or logistic fit. The cohort remembers it."""
        form = form or ("logistic" if self.time is None else "cox")

        def fit() -> Fitted:
            cohort, by = self.cohort, self.strata
            x = cohort.matrix(terms) if terms.blocks else np.empty((len(cohort), 0))
            strata = None if by is None else as_factor(self.columns[by], by).codes
            how: dict[str, Any] = {"ties": self.ties, "weights": cohort.weights, "strata": strata}
            how["finite"] = self.cause == COMPETING  # one rare level must not cost it every term
            model, found = fit_model(form, terms, x, self.time, self.event, **how)
            return Fitted(model, found.of_people(cohort.person))

        return self.cohort.remembered((self.cause, self.ties, form, self.strata), terms, fit)

    def regression(self, x: Floats, names: Sequence[str]) -> Fit:
        """Cox or logistic, on columns that are no model's terms."""
        people, finite = (x, self.time, self.event), self.cause == COMPETING
        fit = fit_outcome(*people, ties=self.ties, weights=self.weights, names=names, finite=finite)
        return fit.of_people(self.cohort.person)

    def linear_predictor(self, model: RiskModel) -> Floats:
        return model.linear_predictor(self.cohort.matrix(model.terms))

    def likelihood(self, lp: Floats) -> CoxLikelihood:
        assert self.time is not None
        return cox_likelihood(transposed(lp), self.time, self.event, self.ties, None, self.weights)

    def baseline(self, lp: Floats) -> CoxBaseline:
        """The one that suits this linear predictor, up to the longest follow-up."""
        return CoxBaseline.of(self.likelihood(lp))

    def tuned(
        self, fitter: Lasso, rule: str | float, *, shown: bool = False
    ) -> tuple[Floats, float, LassoPath | None]:
        """A penalised fit to these people, by `Lasso.choose`."""
        folds = self.cohort.deal(self.cohort.event, PENALTY_FOLDS, self.rng)
        return fitter.choose(rule, self.events, folds, shown=shown)

    def model(self, terms: Terms) -> RiskModel:
        """A competing cause that is too rare for the terms has the same hazard in everyone."""
        if self.cause != COMPETING or self.time is None:
            return self.fitted(terms).model
        copies = self.stacking(terms, np.empty(0)).copies
        if self.events >= COMPETING_EVENTS * len(terms.names) * copies:
            with suppress(EstimationError):
                return self.fitted(terms).model
        means = np.average(self.cohort.matrix(terms), 0, self.weights)
        return RiskModel(
            terms, np.zeros(len(means)), means, self.baseline(np.zeros(len(self.time)))
        )


class Chosen(NamedTuple):
    """A model, and the choices that led to it: 1 for each that was made, and otherwise 0."""

    model: Model
    choices: Mapping[str, float]


def with_choices(learnt: Model | Chosen) -> Chosen:
    return learnt if isinstance(learnt, Chosen) else Chosen(learnt, {})


class Method(Protocol):
    @property
    def estimated(self) -> int:
        """0 if it learns nothing, 1 for a baseline, 2 for a slope or coefficients too."""

    def fit(self, training: Training) -> Model | Chosen: ...


def model_from(method: Method, training: Training) -> Model:
    return with_choices(method.fit(training)).model


def choices_of(methods: Iterable[Method]) -> list[str]:
    """The names of all that these may choose."""
    return [name for method in methods for name in getattr(method, "choices", ())]


@dataclass(frozen=True, eq=False)
class Fixed:
    model: Model
    estimated: int = 0
    """What was estimated beforehand, on the people who score it."""

    def fit(self, training: Training) -> Model:
        return self.model


ORACLE = Fixed(Model())
"""Each synthetic person's true risk."""


@dataclass(frozen=True, eq=False)
class UserMethod:
    code: UserCode
    inputs: tuple[str, ...] = ()
    """The columns that it may use. Left out, all."""
    estimated = 2

    def fit(self, training: Training) -> Model:
        return self.update(None, training)

    def update(self, source: Model | None, training: Training) -> Model:
        columns = with_twins(training.columns, self.inputs or training.columns)
        time = {} if training.time is None else {"time": training.time}
        if (weights := training.weights) is not None and not self.code.takes("weights"):
            cause = 'takes no "weights", and these people are weighted'
            raise self.code.fault(cause, "Add that argument, and fit with it.")
        order = shuffled(training.event, *time.values())
        shown = {name: column[order] for name, column in {**time, **columns}.items()}
        learnt = self.code(
            weights=lambda: np.ones(len(order)) if weights is None else weights[order],
            train=lambda: to_frame(shown).assign(event=training.event[order]),
            source=lambda: deepcopy(source) if source and source.writable else source,
            horizon=lambda: training.horizon,
            rng=lambda: training.rng,
        )
        if isinstance(learnt, Model) and learnt.writable:
            return learnt
        try:
            return self._model(learnt, training) if gives_risks(learnt) else take_over(learnt)
        except InputError as error:
            remedy = "Return a model, or a function from people to their risks."
            raise self.code.fault(f"returned what is of no use: {error.cause}", remedy) from None

    def _model(self, learnt: Any, training: Training) -> Model:
        """It is not tried twice, since it may draw from the replicate's random numbers."""
        if classifier := hasattr(learnt, "predict_proba"):
            with suppress(TypeError):  # it holds what cannot be copied, such as a lock
                learnt = deepcopy(learnt)  # the next call may fit the same object again
        code = UserCode(learnt, f"the model of {self.code.name}")
        fixed = classifier or not (isinstance(learnt, Model) or code.takes("horizon"))
        learnt_at = training.horizon if fixed else None
        return replace(user_model(code, self.inputs), learnt_at=learnt_at, unchecked=[])
