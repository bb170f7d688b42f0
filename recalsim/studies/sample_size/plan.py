"""What every kind of plan hands to the solver: its criteria, and a study to simulate."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from recalsim.errors import InputError
from recalsim.report.numbers import number
from recalsim.simulation.performance import Summary
from recalsim.studies.sample_size import wording
from recalsim.studies.sample_size.formulas import MAX_PEOPLE

Analysis = Callable[[str], float]
"""Works out a measure in one simulated study, or raises `EstimationError`."""
Trial = Callable[[np.random.Generator, int], Analysis]
"""Draws one study of n people. It must be picklable."""

Formulas = dict[str, Callable[[float], float]]
"""The expected value at n, by the name of a measure."""
Kind = Literal["power", "slope", "width", "error"]
"""The first two must reach their target, and the others stay within it."""


class Unreachable(InputError):
    """No number of people meets a target."""


@dataclass(frozen=True)
class Criterion:
    """A quantity that improves with n. Its size is reported as `n_NAME`."""

    name: str
    measure: str
    """Its name in results.csv, and in what the trial gives."""
    label: str
    kind: Kind
    target: float | None = None
    """None reports the quantity without sizing the study by it."""
    formula: Callable[[float], float] | None = None
    """Its expected value at n. Without one, it is simulated."""
    simulated: bool = True
    """Whether the trial gives it."""
    assurance: float | None = None
    """The share of studies that must meet the target. None asks that their mean does."""
    forced: bool = False
    """Whether to search for n in spite of the formula."""
    limit: float = 0.0
    """The error that is left however large the study."""
    never: str | None = None
    """Why no n meets the target."""
    route: str = ""
    """Routes are alternatives: the answer is the least n that meets all criteria of one."""
    fewest: int = 2
    """The least n that will do, whatever the formula says."""
    guess: int | None = None
    """Where a search starts if there is no formula."""
    target_note: str = ""
    key: str = ""
    """The setting to blame if it is out of reach."""

    @property
    def rising(self) -> bool:
        return self.kind in ("power", "slope")

    @property
    def searched(self) -> bool:
        return self.formula is None or self.assurance is not None or self.forced

    def met(self, value: float) -> bool:
        assert self.target is not None
        return value >= self.target if self.rising else value <= self.target

    def size(self) -> int | None:
        """The least n that meets the target by the formula, if there is one and any n does."""
        if not ((formula := self.formula) and self.met(formula(MAX_PEOPLE))):
            return None
        return bisect_left(range(MAX_PEOPLE), True, self.fewest, key=lambda n: self.met(formula(n)))

    def text(self, value: float) -> str:
        if self.kind == "power":
            if value >= 0.9995:
                return "over 99.9%"
            return wording.share(round(value, 3))
        return wording.plain(value) if value == round(value, 6) else number(value)

    @property
    def aim(self) -> str:
        """The target in words."""
        assert self.target is not None
        bound = "at least" if self.rising else "at most"
        chance = f" in {wording.share(self.assurance)} of studies" if self.assurance else ""
        note = f" ({self.target_note})" if self.target_note else ""
        return self.phrase(f"{bound} {self.text(self.target)}{note}{chance}")

    def phrase(self, amount: str) -> str:
        if self.kind == "power":
            return f"{amount} {self.label}"
        return f"{'an' if self.label[0] in 'aeiou' else 'a'} {self.label} of {amount}"


class Rival(NamedTuple):
    """A well-known formula for the first criterion, shown beside ours as `n_NAME`."""

    name: str
    title: str
    formula: Callable[[float], float]


@dataclass
class Plan:
    setting: str
    """Completes "We assumed"."""
    criteria: Sequence[Criterion]
    event_share: float
    """The share of the n people who are seen to have the event."""
    trial: Callable[[], Trial]
    """Called only to simulate, so that a formula never waits for the fitters to load."""
    source: str = ""
    """Whose the formulas are. Completes "It follows from"."""
    values: dict[str, float | Summary] = field(default_factory=dict)
    """More rows of results.csv."""
    per_person: dict[str, float] = field(default_factory=dict)
    """Rows that are this much times n."""
    findings: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    """Findings that come first."""
    design: list[str] = field(default_factory=list)
    """Sentences of the protocol on who is studied, and how."""
    solved: str = ""
    """The effect that was solved for, if any. Completes "With n people,"."""
    notes: list[str] = field(default_factory=list)
    """Further assumptions."""
    shortcuts: str = ""
    """How the simulated study is simpler than the one planned."""
    rival: Rival | None = None
    effort: float = 1.0
    """The work of simulating each of the n people. It scales the replicates and the largest n."""
    non_case_variance: Callable[[], float] | None = None
    """The share of the variance of the marker's effect, in a whole cohort, that non-cases give."""
    complete: float = 1.0
    """The share of a pilot who have every value, as all of the n people do."""
    repeats: int = 1
    """How many studies of n people one replicate simulates."""
