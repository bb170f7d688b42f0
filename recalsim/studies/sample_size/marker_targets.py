"""What a marker study must achieve, whatever describes its people."""

import math
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Literal, Self

import numpy as np
from pydantic import model_validator

from recalsim.arrays import Floats
from recalsim.populations.population import Population
from recalsim.report.numbers import listing, number
from recalsim.simulation import random_stream
from recalsim.simulation.performance import Summary
from recalsim.studies.sample_size.plan import Criterion, Formulas, Plan, Trial
from recalsim.studies.sample_size.sampling import Sampled
from recalsim.studies.sample_size.scan import Power, Scanned
from recalsim.studies.sample_size.settings import Width

if TYPE_CHECKING:
    from recalsim.cohorts import Cohort
    from recalsim.methods.nested import Marked

_GAINS = {
    "delta_auc": "the gain in AUC",
    "delta_c": "the gain in Harrell's C",
    "idi": "the IDI",
    "nri": "the continuous NRI",
}
_PANEL_EVENTS = 4  # for each of several markers; with fewer, their test does not hold its level
CLEAR = 0.001  # a p-value in the large sample that shows there is something to detect


class MarkerTargets(Scanned, Sampled):
    """Power is always a target, since a weak marker has narrow intervals in a tiny study."""

    plan: Literal["marker"]
    """What to plan."""
    width_delta_auc: Width | None = None
    """The full width of the 95% interval for the gain in AUC; with a horizon, the AUC by then."""
    width_delta_c: Width | None = None
    """Likewise for the gain in Harrell's C, which needs a horizon."""
    width_idi: Width | None = None
    """Likewise for the IDI."""
    width_nri: Width | None = None
    """Likewise for the continuous NRI."""

    purpose = "show what the marker adds"
    effect: ClassVar[str] = "the marker's adjusted effect"

    @model_validator(mode="after")
    def _widths_apply(self) -> Self:
        if self.horizon is None:
            self.refuse("width_delta_c", because="Harrell's C needs follow-up and a horizon.")
        if self.scan:
            because = "a scan, or a discovery with its validation, is sized for power alone."
            self.refuse(*(f"width_{gain}" for gain in _GAINS), because=because)
        return self

    @property
    def procedure(self) -> str:
        tests = (
            f"Each simulated study draws a cohort, assays those whom {self.design_text} takes, "
            f"fits the model with and without the marker, and applies a {self.test}."
        )
        if self.scan:
            return f"{tests} Each true marker and stage has such a study; nulls have uniform p."
        return f"{tests} Each gain has an interval that allows for the fitting."

    def power_at(self, one: Power, n: float) -> float:
        return self.scan.power(one, n) if self.scan else one(n, self.alpha)

    def criteria(
        self, power: Power | None, widths: Formulas, never: str | None, key: str
    ) -> list[Criterion]:
        names = "lr", "power", self.power_label(self.test)
        formula = partial(self.power_at, power) if power else None
        criteria = [Criterion(*names, "power", self.wanted_power, formula, key=key)]
        for gain, label in () if self.scan else _GAINS.items():
            name, label = f"width_{gain}", f"95% interval width for {label}"
            target, known = getattr(self, name), widths.get(name)
            if target or (self.n and not never and (self.horizon or gain != "delta_c")):
                criteria.append(Criterion(name, name, label, "width", target, known, key=name))
        return [replace(criterion, never=never) for criterion in criteria]

    def _marked(self, people: Population) -> "Marked":
        from recalsim.methods.nested import Marked

        return people if isinstance(people, Marked) else Marked.of(people, self.horizon)

    def trial(
        self, people: Population, share: float, participants: float, score: Floats | None = None
    ) -> Trial:
        from recalsim.studies.sample_size.trials import Marking

        one = Marking(self._marked(people), self.alpha, participants, self.sampler(share), score)
        return partial(self.scan.trial, one) if self.scan else one

    def large_sample(self, people: Population) -> "tuple[Marked, Cohort]":
        from recalsim.studies.sample_size.worlds import World

        marked = self._marked(people)
        return marked, World(marked, marked.terms.terms, self.horizon).large_sample(self.seed)

    def _non_case_variance(self, people: Population, event_share: float) -> float:
        if self.horizon is None:  # as in a case-control study of a weak marker
            return event_share
        marked, cohort = self.large_sample(people)
        nested = marked.terms.fit(cohort, self.horizon)
        fit, k = nested.extended.fit, nested.df
        direction = np.linalg.solve(fit.covariance[-k:, -k:], fit.coefficients[-k:])
        influence = direction @ nested.extended.influence[:-1][-k:]
        others = influence[cohort.event != 1]
        return float(len(others) * others.var() / (influence @ influence))

    def from_sample(
        self, marked: "Marked", people: "Cohort", setting: str, share: float, key: str
    ) -> Plan:
        """Where there is no formula, a large sample of `people` says what to expect."""
        from recalsim.populations.composite import Screened
        from recalsim.studies.sample_size import trials

        nested = marked.terms.fit(people, self.horizon)
        gains = trials.gains(marked, people, "auc", "idi", "nri")
        score, participants = nested.base.fit.coefficients, self.participants(share)
        screened = self.kind == "case_cohort" and isinstance(marked.population, Screened)
        short = self.design == "matched" and not self.nested
        if (screened or short) and (design := self.sampler(share)):
            # The ineligible are not assayed, and a stratum that runs short of controls gives fewer.
            ranking = marked.terms.baseline_score(people, score)
            assayed = design.draw(random_stream(self.seed, "controls"), people, ranking)
            participants = float(assayed.event.mean()) / share
        names = "auc_baseline", "auc", "delta_auc", "idi", "nri_continuous"
        useless = f"even in {len(people):,} people the marker adds little or nothing to the model."
        plan = Plan(
            setting,
            self.criteria(None, {}, useless if nested.pvalue > CLEAR else None, key),
            share,
            partial(self.trial, marked, share, participants, score),
            values={name: Summary(gains[name].estimate, gains[name].se) for name in names},
        )
        expected = {name: gains[name].estimate for name in ("delta_auc", "idi")}
        plan = self.finish(plan, marked, participants, expected, nested.df)
        if screened:
            plan.per_person["subcohort"] *= marked.population.returned
        return plan

    def _allow_for_panel(self, plan: Plan, count: int) -> None:
        stage = min(share, 1 - share) if (share := self.validation_share) else 1
        fewest = math.ceil(_PANEL_EVENTS * count / (plan.event_share * stage))
        power, *widths = plan.criteria
        if (self.n or power.size() or fewest) < fewest:
            then = "the power overstates what the markers show" if self.n else "n is raised to that"
            plan.cautions.append(
                f"With under {_PANEL_EVENTS} events for each marker their test rejects too often, "
                f"so {then}."
            )
        plan.criteria = [replace(power, fewest=fewest), *widths]

    def finish(
        self, plan: Plan, people: Population, participants: float, gains: dict[str, float], df: int
    ) -> Plan:
        """Apply the design, and point out any width that is too wide for its expected gain."""
        plan.non_case_variance = partial(self._non_case_variance, people, plan.event_share)
        self.sample(plan, participants)
        if self.nested and len(plan.criteria) > 1:
            plan.design.append("The gains weight each person by the chance of being drawn.")
        self.stage(plan, self.test)
        if df > 1:
            self._allow_for_panel(plan, df)
        each = listing(f"{number(value)} for {_GAINS[gain]}" for gain, value in gains.items())
        plan.findings.insert(0, f"Expect {each}.")
        for gain, expected in gains.items():
            if (width := getattr(self, f"width_{gain}")) and width / 2 > expected:
                plan.findings.append(
                    f"An interval {width:g} wide is more than twice {_GAINS[gain]} "
                    f"({number(expected)}), so it would say little about its size."
                )
        return plan
