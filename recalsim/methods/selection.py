"""Every step from a cohort to a score, so that a resample can repeat them all."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recalsim.arrays import Columns
from recalsim.cohorts import COMPETING
from recalsim.columns.levels import number_text
from recalsim.expressions import Expression
from recalsim.fitting.candidates import Candidates, Regression
from recalsim.fitting.fractional import fractional_polynomials
from recalsim.fitting.lasso import Lasso, LassoPath
from recalsim.fitting.ridge import Ridge, uniformly_shrunk
from recalsim.fitting.subsets import Search, Subset, Trial
from recalsim.methods.method import Chosen, Training
from recalsim.methods.settings import Selection
from recalsim.models import Competing, Form, Model, RiskModel, Terms
from recalsim.models.fit import model_of

FORMS: dict[Form, dict[str, tuple[str, str]]] = {
    "cox": {"binary": ("a Cox model needs follow-up times.", 'Give "time", or use logistic.')},
    "fine_gray": dict.fromkeys(
        ["binary", "censored"],
        (
            "a Fine-Gray model needs follow-up times and a competing event.",
            'Name it, as in event: {column: status, event: 1, competing: 2}, or leave out "form".',
        ),
    ),
    "weibull": {
        "binary": ("a Weibull model needs follow-up times.", 'Give "time", or use logistic.'),
        "competing": (
            "a Weibull score would ignore the competing events, and overstate risk.",
            "Use cox, which models both causes, or fine_gray.",
        ),
    },
    "logistic": dict.fromkeys(
        ["censored", "competing"],
        (
            "a logistic score would count the people lost before the horizon as free of the event.",
            'Use cox or weibull. To weigh up logistic regression, list it under "methods".',
        ),
    ),
}
"""The outcomes that each form does not suit, with the reason and the remedy."""
_NO_TERMS = Terms(())
_CYCLES = 5


@dataclass(frozen=True, eq=False)
class Built:
    """A score, and how it was reached. `terms` are all the candidates."""

    model: Model
    fit: Regression
    terms: Terms
    search: Search
    chosen: Subset
    trials: Sequence[Trial] = ()
    path: LassoPath | None = None
    penalty: float | None = None
    """Or, of uniform shrinkage, the factor."""

    @property
    def own(self) -> RiskModel:
        """The model of the event itself, apart from any competing one."""
        model = self.model.event if isinstance(self.model, Competing) else self.model
        assert isinstance(model, RiskModel)
        return model


@dataclass(frozen=True, eq=False)
class Selected:
    """A regression, with every step that chooses its terms."""

    form: Form
    terms: Sequence[Expression]
    selection: Selection
    kept: Subset
    shifts: dict[int, float]
    """For each term whose powers are to be chosen, what makes it positive."""
    fixed: Terms | None
    """The terms, if they have no knots or powers to learn. Every resample then shares them."""

    estimated = 2

    @property
    def choices(self) -> list[str]:
        return [f"chose {term}" for term in self.terms if self.selection.drops]

    def fit(self, training: Training) -> Chosen:
        built = self.build(training)
        return Chosen(built.model, {n: i in built.chosen for i, n in enumerate(self.choices)})

    def build(self, training: Training, *, shown: bool = False) -> Built:
        """Unless the search is to be `shown`, it skips what cannot win."""
        terms, search = self.search(training)
        if self.selection.shrinks:
            return self._shrunk(training, terms, search, shown=shown)
        chosen, trials = self.choose(search, shown=shown)
        fit = search.fit(chosen)
        return Built(self.model(training, terms, chosen, fit), fit, terms, search, chosen, trials)

    def search(self, training: Training) -> tuple[Terms, Search]:
        columns, empty = training.columns, training.fitted(_NO_TERMS, self.form).fit
        terms = self.fixed or self._with_powers(columns, empty)
        candidates = Candidates.of(empty, terms.matrix(columns), terms.names)
        spans = [block.columns for block in terms.blocks]
        return terms, Search(candidates, spans, self.kept, _hierarchy(self.terms))

    def choose(self, search: Search, *, shown: bool) -> tuple[Subset, list[Trial]]:
        selection = self.selection
        if selection.method == "all_subsets":
            trials = search.all_subsets(best_only=not shown)
            return trials[0].terms, trials
        if selection.method == "stepwise":
            forward = selection.direction == "forward"
            trials = search.stepwise(forward=forward, level=selection.level)
            return trials[-1].terms, trials
        return search.everything, []

    def _shrunk(self, training: Training, terms: Terms, search: Search, *, shown: bool) -> Built:
        candidates, selection = search.candidates, self.selection
        if selection.method == "uniform":
            noise = training.stacking(terms, candidates.centred.columns.T).noise
            (parameters, penalty), path = uniformly_shrunk(candidates, noise), None
        else:
            free = np.isin(candidates.everything, search.columns(self.kept))
            kind = Lasso if selection.method == "lasso" else Ridge
            fitter = kind(candidates, free)
            fitter.unseen = training.stacking(terms, candidates.centred.columns.T).unseen
            parameters, penalty, path = training.tuned(fitter, selection.penalty, shown=shown)
        chosen = frozenset(i for i, span in enumerate(search.terms) if parameters[span].any())
        if selection.method == "uniform" and self.fixed:  # a factor of 0 drops no term
            chosen = search.everything
        columns = search.columns(chosen)
        fit = candidates.at(columns, np.append(parameters[columns], parameters[len(terms.names) :]))
        model = self.model(training, terms, chosen, fit)
        return Built(model, fit, terms, search, chosen, (), path, penalty)

    def model(self, training: Training, terms: Terms, chosen: Subset, fit: Regression) -> Model:
        until = training.horizon if training.time is None else float(training.time[-1])
        used = terms if len(chosen) == len(terms.blocks) else terms.select(sorted(chosen))
        own = model_of(used, fit, until)
        if not training.has_competing or self.form == "fine_gray":
            return own
        return Competing(own, training.on(training.cohort, COMPETING).model(used))

    def _with_powers(self, columns: Columns, empty: Regression) -> Terms:
        """Each term's powers in turn, given the others' latest, until none changes."""
        current = list(self.terms)
        for _ in range(_CYCLES if len(self.shifts) > 1 else 1):
            before = list(current)
            for place, shift in self.shifts.items():
                term = self.terms[place]
                others = Terms.learn(current[:place] + current[place + 1 :], columns)
                x = Terms.learn([term], columns).matrix(columns)[:, 0]
                found = fractional_polynomials(empty, x, others.matrix(columns), shift, term.text)
                current[place] = polynomial(term, shift, found.chosen().powers)
            if current == before:
                break
        return Terms.learn(current, columns)


def polynomial(term: Expression, shift: float, powers: Sequence[float]) -> Expression:
    if tuple(powers) == (1,):
        return term
    inner = f"{term} + {number_text(shift)}" if shift else term.text
    return Expression.parse(f"fp({inner}, {', '.join(map(number_text, powers))})")


def _hierarchy(terms: Sequence[Expression]) -> dict[int, Subset]:
    """A product needs the terms that use only some of its columns."""
    names = [set(term.names) for term in terms]
    return {
        i: frozenset(j for j, other in enumerate(names) if other < names[i])
        for i, term in enumerate(terms)
        if term.root.op == "*"
    }
