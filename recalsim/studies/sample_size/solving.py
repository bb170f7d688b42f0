"""From a plan to its answer: formulas where there are any, and otherwise the search."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from recalsim.arrays import Floats
from recalsim.errors import EstimationError, InputError
from recalsim.metrics.estimate import LEVEL
from recalsim.scenario.common import WORDING
from recalsim.simulation import Experiment, Record, Replicates, Runner
from recalsim.simulation.performance import Summary
from recalsim.studies.sample_size import search
from recalsim.studies.sample_size.formulas import MAX_PEOPLE
from recalsim.studies.sample_size.plan import Criterion, Plan, Trial, Unreachable
from recalsim.studies.sample_size.sampling import Sampled
from recalsim.studies.sample_size.search import Search, Size
from recalsim.studies.sample_size.settings import Design, Doubt, Tested
from recalsim.studies.study import DEFAULT_REPLICATES

_UNUSED = {*WORDING, "replicates", "seed", "vary", "reproduces"}
MAX_SIMULATED = 500_000
_FEWEST_EVENTS = 5
_PEOPLE_DRAWN = 20_000_000  # by default, over the replicates that fix one n
_MOST_REPLICATES = 6000
_ROUGH = 0.05
_CONTROLS = (1, 2, 3, 4, 5, 7, 10)
_SEARCHED_CONTROLS = (1, 2, 4)
_SUBCOHORTS = (0.7, 1, 1.4, 2)


@dataclass(frozen=True)
class Observed:
    """What simulated studies of one size achieved, by the name of each criterion."""

    n: int
    replicates: Replicates
    levels: dict[str, Summary]
    assurances: dict[str, Summary]


@dataclass
class Solution:
    """A plan, its answer once `solve` is called, and whatever is then simulated to check it."""

    scenario: Design
    runner: Runner
    labels: dict[str, Any] = field(default_factory=dict)
    doubt: Doubt = field(default_factory=Doubt)
    rough: bool = False
    """Spend about a seventh of the replicates."""
    size: Size = field(init=False)
    sizes: dict[str, Size] = field(init=False)
    """By the name of each criterion that has a target within reach."""
    missed: dict[str, Unreachable] = field(init=False)
    """Why the others are out of reach."""
    governing: Criterion | None = field(init=False, default=None)
    """None where n was given."""
    observed: Observed | None = field(init=False, default=None)
    curve: list[Observed] = field(init=False, default_factory=list)
    doubts: "dict[str, Solution | str]" = field(init=False, default_factory=dict)
    """The plan under less hopeful inputs, or why it then has no answer."""
    compared: "list[Solution]" = field(init=False, default_factory=list)
    """The designs that meet the targets, the cheapest first."""

    @cached_property
    def plan(self) -> Plan:
        plan, scenario = self.scenario.build(self.doubt), self.scenario
        plan.criteria = [
            replace(
                criterion,
                assurance=None if criterion.kind == "power" else scenario.assurance,
                forced=scenario.method == "simulation",
            )
            if criterion.simulated
            else criterion
            for criterion in plan.criteria
        ]
        stated = [c for c in plan.criteria if c.target is not None]
        if scenario.assurance and not any(c.assurance for c in stated):
            raise InputError(
                "assurance is the chance of meeting a width, slope or error, and none is stated.",
                "Power is such a chance already. State another target, or leave this out.",
                key=("assurance",),
            )
        return plan

    @cached_property
    def _trial(self) -> Trial:
        return self.plan.trial()

    @cached_property
    def _stream(self) -> Any:
        return [self.scenario.stream(exclude=_UNUSED, exclude_defaults=True), self.doubt]

    @property
    def fewest(self) -> int:
        """The smallest study that is simulated. Only a binary outcome needs non-events too."""
        share = self.plan.event_share
        return math.ceil(
            _FEWEST_EVENTS / (share if self.scenario.horizon else min(share, 1 - share))
        )

    @property
    def most(self) -> int:
        """The largest study that is simulated."""
        return int(MAX_SIMULATED / self.plan.effort)

    def solve(self, near: "Solution | None" = None) -> "Solution":
        """`near` starts the searches."""
        self.sizes, self.missed = {}, {}
        routes: dict[str, list[Criterion]] = {}
        for criterion in (c for c in self.plan.criteria if c.target is not None):
            routes.setdefault(criterion.route, []).append(criterion)
            try:
                self.sizes[criterion.name] = self._size(criterion, near.sizes if near else {})
            except Unreachable as error:
                self.missed[criterion.name] = error
        if self.scenario.n:
            self.size = Size(self.scenario.n)
            return self
        hardest = [
            max(route, key=lambda c: self.sizes[c.name].n)
            for route in routes.values()
            if all(criterion.name in self.sizes for criterion in route)
        ]
        if not hardest:
            raise next(self.missed[c.name] for c in [*routes.values()][-1] if c.name in self.missed)
        self.governing = min(hardest, key=lambda c: self.sizes[c.name].n)
        self.size = self.sizes[self.governing.name]
        return self

    def cheapest(self) -> "Solution":
        """Solve for the cheapest design that agrees with what was stated, if costs were."""
        stated = self.scenario
        if not isinstance(stated, Sampled) or stated.assay_cost is None or stated.n:
            return self.solve()
        searched = any(c.searched for c in self.plan.criteria if c.target) or stated.horizon
        sized = list[Solution]()
        # The cheapest subcohort is that for power. A width may do better with a larger one.
        widths = any(c.target and c.kind == "width" for c in self.plan.criteria)
        tried = (_SEARCHED_CONTROLS, (1, 2)[: 1 + widths]) if searched else (_CONTROLS, _SUBCOHORTS)
        for design in stated.designs(self.plan, *tried):
            rough = Solution(design, self.runner, self.labels, rough=True)
            with suppress(InputError):  # a design that cannot meet the targets takes no part
                sized.append(rough.solve(near=sized[-1] if sized else None))
        sized.sort(key=lambda one: one.cost)
        design = next((one.design for one in sized if stated.allows(one.design)), stated)
        chosen = Solution(design, self.runner, self.labels)
        chosen.compared = sized
        return chosen.solve()

    def _size(self, criterion: Criterion, known: dict[str, Size]) -> Size:
        if criterion.never:
            raise Unreachable(criterion.never, key=(criterion.key,))
        n = criterion.size()
        if criterion.formula and n is None:
            cause = f"{criterion.aim} needs more than {MAX_PEOPLE:,} people."
            raise Unreachable(cause, "Ask for less.", key=(criterion.key,))
        if n and not criterion.searched:
            return Size(n)
        if 2 * self.fewest > self.most:
            cause = f"events are too rare to simulate: at most {self.most:,} people can be."
            raise Unreachable(cause, key=(criterion.key,))
        start = n or criterion.guess or min(20 * self.fewest, self.most)
        if criterion.name in known:
            start = min(known[criterion.name].n, self.most)

        def simulate(n: int, count: int) -> Floats:
            return self._run(n, [criterion], count, "search").values(criterion.measure)[:, 0]

        alpha = self.scenario.alpha if isinstance(self.scenario, Tested) else LEVEL
        budget = partial(self._budget, rough=self.rough)
        fewest = max(self.fewest, criterion.fewest)
        searching = Search(criterion, simulate, budget, fewest, self.most, alpha)
        return (replace(searching, precision=_ROUGH) if self.rough else searching).run(start)

    def _budget(self, n: int, *, rough: bool) -> int:
        affordable = int(_PEOPLE_DRAWN / (n * self.plan.effort * self.plan.repeats))
        count = self.scenario.replicates or min(max(affordable, 100), _MOST_REPLICATES)
        return max(count // 7, 2) if rough else count

    def observe(self, n: int, criteria: Sequence[Criterion], *, rough: bool = False) -> Observed:
        """Simulate afresh: these replicates took no part in the search."""
        criteria, count = [c for c in criteria if c.simulated], self._budget(n, rough=rough)
        if not self.scenario.replicates:
            count = min(count, DEFAULT_REPLICATES // (5 if rough else 1))
        part = self._run(n, criteria, count, "check")
        values = {c: part.values(c.measure)[:, 0] for c in criteria}
        widths = [c for c in criteria if c.target is not None and c.kind != "power"]
        return Observed(
            n,
            part,
            {c.name: search.level(c, values[c]) for c in criteria},
            {c.name: search.assurance(c, values[c]) for c in widths},
        )

    def _run(self, n: int, criteria: Sequence[Criterion], count: int, use: str) -> Replicates:
        experiment = self.experiment(n, criteria, use)
        return self.runner.simulate([experiment], count, self.scenario.seed).parts[0]

    def experiment(self, n: int, criteria: Sequence[Criterion], use: str) -> Experiment:
        if n > self.most and use == "check":  # a search that has come this far finishes
            cause = f"studies of more than {self.most:,} people are not simulated."
            raise InputError(cause, key=("n",))
        measures = list(dict.fromkeys(c.measure for c in criteria if c.simulated))
        return Experiment(
            partial(_replicate, self._trial, n, measures),
            [self.labels],
            measures,
            [self._stream, use, n],
            self.scenario.content(exclude=_UNUSED),
            [c.measure for c in criteria if c.kind == "power" and self.plan.repeats == 1],
        )

    @property
    def n(self) -> int:
        return self.size.n

    @property
    def design(self) -> Sampled:
        """Of a plan that has a cost."""
        assert isinstance(self.scenario, Sampled)
        return self.scenario

    @property
    def cost(self) -> float:
        return self.plan.per_person["cost"] * self.n

    @property
    def leading(self) -> Criterion:
        """The criterion to follow when there is room for only one."""
        criteria = self.plan.criteria
        return self.governing or next((c for c in criteria if c.target), criteria[0])

    @property
    def followed(self) -> list[str]:
        """Under doubt. A weaker marker narrows every interval, so power stands beside any width."""
        first = self.plan.criteria[0]
        return [self.leading.name, *[first.name] * (first.kind == "power")]

    def level(self, criterion: Criterion, n: int | None = None) -> Summary | None:
        """By its formula at n, or else as simulated."""
        if criterion.formula:
            return Summary(criterion.formula(n or self.n), math.nan)
        return self.observed.levels.get(criterion.name) if self.observed else None

    @cached_property
    def rival(self) -> tuple[int, float] | None:
        """The size that the rival formula gives, and its power by ours."""
        ours = self.plan.criteria[0]
        if not (self.plan.rival and ours.target and ours.formula):
            return None
        n = replace(ours, formula=self.plan.rival.formula).size()
        return (n, ours.formula(n)) if n else None


def _replicate(
    trial: Trial, n: int, measures: Sequence[str], rng: np.random.Generator, record: Record
) -> None:
    analyse = trial(rng, n)
    for measure in measures:
        try:
            record.put(0, {measure: analyse(measure)})
        except EstimationError as error:
            record.fail([0], error.cause)
