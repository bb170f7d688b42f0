"""The keys of `study: development`: `terms` for one score, or `methods` for a comparison."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from recalsim.cohorts import Need, expression_needs, merge_needs
from recalsim.cohorts.needs import model_needs
from recalsim.documents.settings import as_list, shorthand
from recalsim.documents.user_code import UserCode, name_of
from recalsim.errors import InputError, suggest
from recalsim.evaluation.resampling import MAX_FOLDS
from recalsim.evaluation.settings import Repeatable
from recalsim.expressions import Expression
from recalsim.fitting import Ties
from recalsim.fitting.inference import TimeScale
from recalsim.methods.settings import LearnerName, MethodSettings, Selection, SelectionName
from recalsim.models import Form
from recalsim.models.model import EVERY_COLUMN
from recalsim.presentation.settings import Packaging
from recalsim.scenario.cohort_settings import AnyCohort, imputed_once

MAX_TERMS = 500
MAX_SUBSET_TERMS = 16
MAX_METHODS = 12
MAX_SETS = 10

_Cohort = Annotated[AnyCohort, AfterValidator(imputed_once)]
Correction = Literal["bootstrap", "cross_validation", "sites"]
TermList = Annotated[list[Expression], Field(min_length=1, max_length=MAX_TERMS)]


def _by_method(given: Any) -> Any:
    return {"method": given or "none"} if isinstance(given, str | None) else given


class _Development(Repeatable):
    cohort: AnyCohort
    """The people from whom to learn: a file, or the description of a synthetic cohort."""
    folds: Annotated[int, Field(ge=2, le=MAX_FOLDS)] = 10
    """Of the cross-validation."""


class Score(_Development):
    """Develop one risk score. `replicates` is the number of bootstrap samples; left out, 200."""

    terms: TermList
    """The candidates, such as age, log(sbp), rcs(bmi, 4) or age * smoker."""
    form: Form | None = None
    """Left out, cox if there are follow-up times and otherwise logistic."""
    ties: Ties = "auto"
    """For tied event times. auto is efron, or grouped where very many share a time."""
    strata: str | None = None
    """A column, such as the site, with a baseline hazard for each level in a Cox model."""
    selection: Annotated[Selection, shorthand(_by_method, Selection | SelectionName)] = Field(
        default_factory=Selection
    )
    """How terms are chosen."""
    keep: list[Expression] = Field(default_factory=list)
    """Terms that stay in whatever the selection, and that no penalty touches."""
    fractional: list[Expression] = Field(default_factory=list, max_length=20)
    """Terms to be replaced by the fractional polynomial that the closed test chooses."""
    cuts: dict[str, Annotated[list[float], Field(min_length=3, max_length=10)]] = Field(
        default_factory=dict
    )
    """For the plots of shape: a term's cuts and knots. Left out, its quintiles."""
    highlight: list[Expression] = Field(default_factory=list, max_length=2)
    """One or two terms by which to colour the plot of all subsets."""
    time_scale: TimeScale = "km"
    """The function of time in the test of proportional hazards."""
    validation: Annotated[
        tuple[Correction, ...], shorthand(as_list, list[Correction] | Correction)
    ] = ("bootstrap", "cross_validation")
    """The corrections for optimism. Each repeats every step; `sites` leaves out each in turn."""
    repeats: Annotated[int, Field(ge=1, le=100)] = 1
    """How many times the cross-validation is run, each time with new folds."""
    test: _Cohort | None = None
    """Other people, on whom to try the finished score."""
    packaging: Packaging = Field(default_factory=Packaging)
    """How to present the score: its points table, risk chart and vascular age."""

    @model_validator(mode="after")
    def _names_terms(self) -> Self:
        for key in ("keep", "fractional", "highlight"):
            for position, term in enumerate(getattr(self, key)):
                if term not in self.terms:
                    remedy = suggest(term.text, [known.text for known in self.terms])
                    raise InputError(
                        f'"{term}" is not among the terms.', remedy, key=(key, position)
                    )
        free = len(self.terms) - len(set(self.keep))
        if self.selection.method == "all_subsets" and free > MAX_SUBSET_TERMS:
            raise InputError(
                f"{free} terms are over the limit of {MAX_SUBSET_TERMS} for all subsets.",
                'Use stepwise or lasso, or name some under "keep".',
                key=("selection",),
            )
        if self.selection.method != "none" and not free:
            raise InputError("every term is kept, so there is nothing to select.", key=("keep",))
        if self.selection.method == "uniform" and self.keep:
            raise InputError("uniform shrinkage spares no term.", "Use ridge.", key=("keep",))
        if self.highlight and self.selection.method != "all_subsets":
            raise InputError('this needs "selection: all_subsets".', key=("highlight",))
        used = {name for term in self.terms for name in term.names}
        if self.strata in {term.name for term in self.terms} - {None}:
            cause = f'"{self.strata}" has its own baselines, so it cannot also be a term.'
            raise InputError(cause, "Leave it out of the terms.", key=("strata",))
        if self.strata and self.form not in (None, "cox"):
            raise InputError('this needs "form: cox".', "Make it a term.", key=("strata",))
        if self.form == "fine_gray" and self.ties == "efron":
            raise InputError("Fine-Gray has no Efron's rule.", "Leave this out.", key=("ties",))
        if "sites" in self.validation and not self.sites:
            remedy = 'Name the column, as in "sites: hospital".'
            raise InputError("there are no sites to leave out.", remedy, key=("validation",))
        if "sites" in self.validation and self.sites in used:
            cause = f'a site that is left out would have no coefficient for "{self.sites}".'
            raise InputError(cause, 'Move it from the terms to "strata".', key=("validation",))
        for name, cuts in self.cuts.items():
            if cuts != sorted(set(cuts)):
                raise InputError("cuts must rise, with none repeated.", key=("cuts", name))
        return self

    @property
    def needs(self) -> dict[str, Need]:
        strata = {self.strata: Need("category")} if self.strata else {}
        return merge_needs(expression_needs(self.terms), strata)

    @property
    def learnt(self) -> list[str]:
        """The columns whose effects come from the cohort."""
        return list(self.needs)

    @property
    def candidates(self) -> list[Expression]:
        return self.terms

    def places(self, terms: list[Expression]) -> frozenset[int]:
        return frozenset(map(self.terms.index, terms))


def _as_method(given: Any) -> Any:
    if isinstance(given, dict | MethodSettings):
        return given
    if isinstance(given, str):
        return {"method": given}
    learns = hasattr(given, "fit") or (callable(given) and UserCode(given).takes("train"))
    return {"estimator" if learns else "score": given}


def _named_methods(given: Any) -> Any:
    if not isinstance(given, list):
        return given
    named = {item if isinstance(item, str) else name_of(item): item for item in given}
    if len(named) < len(given) or any(isinstance(item, dict) for item in given):
        remedy = "Write them as a mapping, such as {Deep: {method: boosting, depth: 4}}."
        raise InputError("each method needs a name of its own.", remedy)
    return named


def _named_sets(given: Any) -> Any:
    return {"all": given} if isinstance(given, list) else given


_Method = Annotated[MethodSettings, shorthand(_as_method, MethodSettings | LearnerName)]


class Comparison(_Development):
    """Compare ways of building a score, by cross-validation on the same folds."""

    cohort: _Cohort
    """The people from whom to learn: a file, or the description of a synthetic cohort."""
    methods: Annotated[
        dict[str, _Method],
        Field(min_length=1, max_length=MAX_METHODS),
        shorthand(_named_methods, dict[str, _Method] | list[LearnerName]),
    ]
    """By name, in the order in which each is compared with those before it."""
    terms: Annotated[
        dict[str, TermList],
        Field(min_length=1, max_length=MAX_SETS),
        shorthand(_named_sets, dict[str, TermList] | TermList),
    ]
    """The predictors; or named sets of them, each of which adds to those before it."""

    @property
    def nested(self) -> dict[str, tuple[Expression, ...]]:
        """Each set with those before it."""
        sets, so_far = {}, dict[Expression, None]()
        for name, terms in self.terms.items():
            so_far |= dict.fromkeys(terms)
            sets[name] = tuple(so_far)
        return sets

    @property
    def needs(self) -> dict[str, Need]:
        scores = [model_needs(m.score.model) for m in self.methods.values() if m.score]
        own = [m.remedy or (m.estimator and m.estimator.given) for m in self.methods.values()]
        every = [EVERY_COLUMN] * any(map(callable, own))
        stated = merge_needs(*(m.needs() for m in self.methods.values()), *scores, every)
        return expression_needs(self.candidates) | stated

    @property
    def learnt(self) -> list[str]:
        scores = [(m.update, m.score.model) for m in self.methods.values() if m.score]
        updated = [name for how, model in scores if how.remedy for name in how.learnt(model)]
        return [*expression_needs(self.candidates), *updated]

    @property
    def candidates(self) -> list[Expression]:
        return list(list(self.nested.values())[-1])
