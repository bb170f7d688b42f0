"""A selection made once over all imputations, and the model that comes of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import mode

from recalsim.cohorts import COMPETING, Cohort
from recalsim.cohorts.imputation import Chained
from recalsim.columns.levels import as_factor
from recalsim.fitting.rubin import PooledCandidates, pooled_fit
from recalsim.fitting.subsets import Search, Subset
from recalsim.methods.averaging import M, average
from recalsim.methods.baselines import with_baselines
from recalsim.methods.method import Chosen, Training
from recalsim.methods.selection import Built, Selected
from recalsim.methods.stacking import stacked
from recalsim.models import Competing, Model, Terms

RESAMPLED_IMPUTATIONS = 5  # at most, in each fold and bootstrap sample


@dataclass(frozen=True, eq=False)
class Procedure:
    """Wherever a method takes several trainings, they are the same people in each imputation."""

    steps: Selected
    strata: str | None = None
    imputer: Chained | None = None
    imputations: int = 1

    estimated = 2

    @property
    def choices(self) -> list[str]:
        return self.steps.choices

    def fit(self, training: Training) -> Chosen:
        cohorts = [training.cohort]
        if self.imputer and training.recorded:
            count, rng = min(self.imputations, RESAMPLED_IMPUTATIONS), training.rng
            cohorts = [self.imputer.draw(training.recorded, rng) for _ in range(count)]
        built = self.build(each := self.trainings(training, cohorts))
        choices = {name: place in built.chosen for place, name in enumerate(self.choices)}
        return Chosen(self.by_site(built.model, each), choices)

    def trainings(self, like: Training, cohorts: Sequence[Cohort]) -> list[Training]:
        return [replace(like, cohort=cohort, strata=self.strata) for cohort in cohorts]

    def build(self, each: Sequence[Training], *, shown: bool = False) -> Built:
        """Its model has the baseline of all sites together."""
        if len(each) == 1:
            return self.steps.build(each[0], shown=shown)
        steps = replace(self.steps, fixed=(terms := self._terms(each)))
        if steps.selection.shrinks:  # the penalty is on the mean of the likelihoods
            built = steps.build(each[0].on(stacked([one.cohort for one in each])), shown=shown)
            if isinstance(model := built.model, Competing):
                others = [one.on(one.cohort, COMPETING).model(model.event.terms) for one in each]
                model = Competing(model.event, _mean(others))
            return replace(built, model=model)
        if not steps.selection.drops:
            built, *_ = every = [steps.build(one) for one in each]
            return replace(built, model=_mean([one.model for one in every]))
        search = self.search(each, terms)
        chosen, trials = steps.choose(search, shown=shown)
        model = self.model(each, terms, chosen)
        return Built(model, search.fit(chosen), terms, search, chosen, trials)

    def search(self, each: Sequence[Training], terms: Terms) -> Search:
        steps = replace(self.steps, fixed=terms)
        first = steps.search(each[0])[1]
        if len(each) == 1:
            return first
        full = pooled_fit([steps.search(one)[1].fit(first.everything) for one in each])
        own = first.candidates
        return replace(first, candidates=PooledCandidates(own.empty, own.centred, full))

    def model(self, each: Sequence[Training], terms: Terms, chosen: Subset) -> Model:
        """Of these terms, with no penalty."""
        steps = replace(self.steps, fixed=terms)
        return _mean([steps.model(t, terms, chosen, steps.search(t)[1].fit(chosen)) for t in each])

    def by_site(self, model: Model, each: Sequence[Training], where: Cohort | None = None) -> Model:
        """With a baseline for each site of `where`, or of those who were fitted."""
        if self.strata is None:
            return model
        levels = as_factor((where or each[0].cohort).columns[self.strata], self.strata).levels
        return _mean([with_baselines(model, one, levels) for one in each])

    def _terms(self, each: Sequence[Training]) -> Terms:
        """The powers that most imputations choose, with the knots of the first that does."""
        if self.steps.fixed:
            return self.steps.fixed
        found = [self.steps.search(one)[0] for one in (each if self.steps.shifts else each[:1])]
        texts = [tuple(block.text for block in terms.blocks) for terms in found]
        return found[texts.index(mode(texts))]


def _mean(models: Sequence[M]) -> M:
    model = average(models)
    assert model is not None
    return model
