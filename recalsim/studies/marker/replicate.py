"""One simulated marker study, from drawing its people to recording its numbers."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat

import numpy as np

from recalsim.arrays import Floats
from recalsim.cohorts import Imputed
from recalsim.cohorts.imputation import Chained
from recalsim.errors import EstimationError
from recalsim.evaluation.gains import ADJUSTED, NAMES, NestedScoring, flat
from recalsim.methods.nested import Marked
from recalsim.metrics.estimate import LEVEL, Z
from recalsim.metrics.quantities import Scores
from recalsim.populations.composite import Screened
from recalsim.populations.population import Population
from recalsim.populations.sampling import CaseControl, Sampler
from recalsim.simulation import Record
from recalsim.simulation.experiment import with_parts
from recalsim.studies.marker import analysis

NAIVE_TESTS = {
    "delta_auc": "delong_reject",
    "idi": "idi_naive_reject",
    "nri_continuous": "nri_naive_reject",
}
"""The z tests that treat the fitted models as fixed."""


@dataclass(frozen=True, eq=False)
class Replicate:
    population: Marked
    n: int
    scoring: NestedScoring
    subgroups: Sequence[str]
    """One for each row, the whole cohort first."""
    truth: Mapping[str, float]
    """A value for everything that is estimated; NaN where there is none."""
    design: Sampler | None = None
    matching: Floats | None = None
    """The coefficients of the baseline score, on which controls are matched."""
    fresh_n: int | None = None
    bootstrap: int | None = None
    competing: bool = False
    per_sd: bool = False

    @property
    def matched(self) -> bool:
        return isinstance(self.design, CaseControl) and self.design.strata > 1

    def names(self) -> list[str]:
        """All that a replicate records."""
        scored = [name for measure in self.scoring.measures for name in NAMES.get(measure, ())]
        tests = [test for gain, test in NAIVE_TESTS.items() if gain in scored]
        names = ["n", "events", *self.truth, *self.scoring.other_names()]
        names += [f"{name}_adjusted" for name in scored if name in ADJUSTED]
        if "lr_test" in self.scoring.measures:
            names += ["lr_adjusted_reject", "lr_reject", "wald_reject"]
            names += ["lr_competing_reject", "lr_risk_reject"] * self.competing
        names += tests + ["ratio_per_sd"] * self.per_sd
        names += [f"{name}_coverage" for name in self.truth]
        names += [f"{gain}_naive_coverage" for gain in NAIVE_TESTS if gain in scored]
        names += [part for name in self.truth for part in with_parts(name)]
        if self.fresh_n:
            names += [f"{name}_fresh" for name in (*scored, *tests)]
        analyses = ["uncorrected"] if self.design else []
        analyses += ["offset_only", "weights_only", "unmatched"] if self.matched else []
        names += [f"{n}_{how}" for how in analyses for n in analysis.COMPARED if n in scored]
        return list(dict.fromkeys(names + ["bootstrap_failures"] * bool(self.bootstrap)))

    @property
    def rates(self) -> list[str]:
        return [name for name in self.names() if name.endswith(("_coverage", "_reject_fresh"))]

    @cached_property
    def _imputations(self) -> int:
        people = self.population.population
        return people.imputations if isinstance(people, Screened) else 1

    @cached_property
    def _blind(self) -> Population:
        people = self.population.population
        return people.blind if isinstance(people, Screened) and self._imputations > 1 else people

    def sample(self, rng: np.random.Generator, whole: Imputed, design: Sampler) -> Imputed:
        """As in a real study, it is imputed from those in it alone."""
        assert self.matching is not None
        score = self.population.terms.baseline_score(whole.completed[0], self.matching)
        if self._imputations == 1 or not isinstance(imputer := whole.imputer, Chained):
            return Imputed.whole(design.draw(rng, whole.completed[0], score))
        sample = design.draw(rng, whole.recorded, score)
        return Imputed(sample, [imputer.draw(sample, rng) for _ in range(self._imputations)])

    def people(self, rng: np.random.Generator) -> tuple[Imputed, Imputed]:
        """The cohort, and those of it whose marker is measured."""
        whole = (self._blind if self.design else self.population).imputed(rng, self.n)
        return whole, self.sample(rng, whole, self.design) if self.design else whole

    def __call__(self, rng: np.random.Generator, record: Record) -> None:
        (cohort, people), scoring = self.people(rng), self.scoring
        record.keep("cohort", people.recorded)
        sample = people.completed[0]
        record.put(0, {"n": len(sample), "events": np.count_nonzero(sample.event == 1)})
        try:
            evaluation = scoring.evaluate(people)
        except EstimationError:
            with suppress(EstimationError):
                record.put(0, self._tests_alone(people))
            raise
        found = flat(evaluation)
        numbers = self._naive(found)
        if "lr_test" in scoring.measures and len(people.completed) == 1:
            numbers["wald_reject"] = scoring.terms.fit(sample, scoring.horizon).wald_pvalue < LEVEL
        if self.per_sd and (log := found.get("marker_coefficient")):
            sd = analysis.marker_sd(people, scoring.terms.terms, -1)
            numbers["ratio_per_sd"] = math.exp(sd * log.estimate)
        # Each extra has a stream of its own, so that asking for one changes no other.
        extras = self.bootstrap or self.design or self.fresh_n
        resampling, sampling, fresh = rng.spawn(3) if extras else (rng,) * 3
        if self.bootstrap:
            found |= analysis.bootstrap(scoring, people, self.bootstrap, repeat(resampling))
        record.put(0, numbers | found | self._against_truth(found))
        for row, subgroup in enumerate(self.subgroups[1:], start=1):
            record.put(row, flat(evaluation, subgroup))
        for (labels, measure), cause in evaluation.failures.items():
            if labels.subgroup in self.subgroups:
                record.fail(
                    [self.subgroups.index(labels.subgroup)],
                    f"{measure}: {cause}".removeprefix("gains: "),
                )
        for name in self.truth:
            if name in found and math.isnan(found[name].estimate):
                record.fail([0], f"{name} is undefined.")
        if self.design:
            record.put(0, analysis.less_corrected(scoring, sample, matched=self.matched))
            if self.matched:
                plain = replace(self.design, strata=1)
                unmatched = self.sample(sampling, cohort, plain).completed[0]
                record.put(0, analysis.compared("unmatched", scoring, unmatched, unmatched))
        if self.fresh_n:
            new = self._blind.draw(fresh, self.fresh_n)
            scores = scoring.pool([scoring.estimates(new, taught=one) for one in people.completed])
            record.put(
                0, {f"{name}_fresh": v for name, v in (scores | self._naive(scores)).items()}
            )

    def _tests_alone(self, people: Imputed) -> dict[str, float]:
        """A study in which no carrier has the event gives no gains, but counts towards power."""
        terms, (sample, *others) = self.scoring.terms, people.completed
        single = len(terms.terms.names) == len(terms.base.names) + 1
        if others or not (single and "lr_test" in self.scoring.measures):
            return {}
        rejects = terms.pvalue(sample, self.scoring.horizon) < LEVEL
        return {"lr_reject": rejects, "lr_adjusted_reject": rejects}

    def _against_truth(self, found: Scores) -> dict[str, float]:
        numbers = {}
        for name, truth in self.truth.items():
            numbers[f"{name}_truth"] = truth
            if (e := found.get(name)) and not math.isnan(truth + e.lower + e.upper):
                numbers[f"{name}_coverage"] = e.lower <= truth <= e.upper
        return numbers

    def _naive(self, found: Scores) -> dict[str, float]:
        """Tests and intervals that treat the models as fixed."""
        numbers: dict[str, float] = {}
        for gain, test in NAIVE_TESTS.items():
            if fixed := found.get(f"{gain}_naive"):
                numbers[test] = abs(fixed.estimate) > Z * fixed.se
                numbers[f"{gain}_naive_coverage"] = (
                    abs(fixed.estimate - self.truth[gain]) <= Z * fixed.se
                )
        return numbers
