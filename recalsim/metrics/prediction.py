"""A model's ordering of a cohort, and the risks that it attaches to that ordering."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

import numpy as np

from recalsim.arrays import Floats, Ints, Rows, among, floats
from recalsim.compiled import count_below
from recalsim.errors import EstimationError
from recalsim.fitting.links import Link, link_of, relinked, risk_from
from recalsim.metrics.groups import GroupRow, Groups, form_groups, group_table
from recalsim.metrics.incidence import LOST
from recalsim.metrics.outcome import Outcome

F = TypeVar("F", bound=Callable[..., Any])

CLIP = 1e-12  # how near to 0 or 1 a risk may come on its way through a link function
_COARSEST = 0.01  # to which risks are taken to have been rounded


def off_bounds(risk: Floats) -> Floats:
    """A risk of 0 or 1 was rounded, so it stands for the middle of half a step."""
    if risk.min(initial=0.5) >= CLIP and risk.max(initial=0.5) <= 1 - CLIP:
        return risk
    low, high = (np.min(gap, where=gap > 0, initial=_COARSEST) / 4 for gap in (risk, 1 - risk))
    return floats(np.select([risk == 0, risk == 1], [low, 1 - high], risk).clip(CLIP, 1 - CLIP))


def finite(score: Floats, own: Link, wanted: Link) -> Floats:
    """On the `wanted` link, with risks of 0 and 1 taken off their bounds."""
    score = relinked(score, own, wanted)
    if not (certain := np.isinf(score)).any():
        return score
    return np.where(certain, link_of(wanted, off_bounds(risk_from(wanted, score))), score)


def remembered(function: F) -> F:
    """Work a function of a `Ranking` or `Prediction` out once for each set of arguments."""

    @wraps(function)
    def recall(owner: Any, *arguments: Any) -> Any:
        key = (function, arguments)
        if key not in owner.memory:
            owner.memory[key] = function(owner, *arguments)
        return owner.memory[key]

    return cast(F, recall)


class Ranking:
    """Scores, higher for higher risk, in the rows of `outcome`.

    Models that differ only in baseline or means share one, and with it the work of sorting.
    """

    def __init__(self, outcome: Outcome, score: Floats) -> None:
        self.outcome, self.score = outcome, floats(score)
        self.memory: dict[Any, Any] = {}

    @remembered
    def groups(self, count: int, min_events: int, /) -> Groups:
        return form_groups(self.outcome, self.score, count, min_events)

    @cached_property
    def order(self) -> Ints:
        """The rows from the lowest score to the highest."""
        order = self.outcome.order(self.score)
        if np.isnan(self.score[order[-1]]):
            raise EstimationError("some predictions are missing.")
        return order

    @cached_property
    def slots(self) -> tuple[Ints, int]:
        """Ranks that tell people apart only as far as comparisons with cases need; their count.

        Odd slots hold the scores that some case has; even slots, all the scores between.
        """
        if np.isnan(self.score).any():
            raise EstimationError("some predictions are missing.")
        of_cases = np.sort(self.score[self.outcome.case_rows])
        of_cases = np.append(of_cases[:1], of_cases[1:][of_cases[1:] > of_cases[:-1]])
        return count_below(of_cases, self.score, True), 2 * len(of_cases) + 1


@dataclass(eq=False, repr=False)
class Prediction:
    """Risks at the horizon, which rise with the scores of `ranking`.

    `lp` is the linear predictor whose calibration slope is wanted, to within a constant; give
    `ranking.score` itself and the fit is shared. `estimated` counts what was estimated on these
    people: 0 for nothing, 1 for the baseline, 2 for the baseline and a slope or coefficients.
    """

    ranking: Ranking
    risk: Floats
    lp: Floats | None = None
    estimated: int = 0
    truth: Callable[[], Floats] | None = None
    """The true risks, which only synthetic people have."""
    folds: Ints | None = None
    """Each person's fold, if the risks are cross-validated. A fold with no model has NaN."""
    refits: Floats | None = None
    """Everyone's risks by each of the first folds' models, a row for each."""
    unused: float = 0.0
    """The share of the other folds' people from whom a fold's model did not learn."""
    anchor: "Prediction | None" = None
    """A model that was fitted once, of which each fold's is an update.

    If its gaps were filled fold by fold, its own anchor has everyone's imputation.
    """
    subgroup: bool = False
    """Whether these are only some of the people whom `estimated` is about."""
    flexible: bool = False
    """Whether the risks may know who had the event, as a forest's do of those who taught it."""
    oracle: bool = False
    """Whether they are the true risks, which no analyst has."""

    def __post_init__(self) -> None:
        self.outcome, self.risk = self.ranking.outcome, floats(self.risk)
        self.memory: dict[Any, Any] = {}

    def take(self, rows: Rows, outcome: Outcome) -> "Prediction":
        """The same model in a subgroup, whose `outcome` is `self.outcome.take(rows)`."""
        ranking, truth = Ranking(outcome, self.ranking.score[rows]), self.truth
        return replace(
            self,
            ranking=ranking,
            risk=self.risk[rows],
            lp=ranking.score if self.lp is self.ranking.score else among(self.lp, rows),
            truth=truth and (lambda: truth()[rows]),
            folds=among(self.folds, rows),
            refits=None if self.refits is None else self.refits[:, rows],
            anchor=self.anchor and self.anchor.take(rows, outcome),
        )

    @property
    def bare(self) -> bool:
        """Whether it is an index, such as points, with no risks: these are then NaN."""
        return self.folds is None and self.lp is not None and math.isnan(self.risk[0])

    @property
    def lost_df(self) -> int:
        """A fit to everyone takes next to nothing from a test in some of them."""
        return 0 if self.subgroup else self.estimated

    @property
    def mean_risk(self) -> float:
        outcome = self.outcome
        risk = self.risk * outcome.weights if outcome.weighted else self.risk
        return float(np.add.reduce(risk)) / outcome.total

    @cached_property
    def link(self) -> Floats:
        """The log odds of the risks for a binary outcome, and otherwise log(-log(1 - risk))."""
        if self.bare:
            return self.ranking.score
        risk = off_bounds(self.risk)
        return floats(np.log(risk / (1 - risk) if self.outcome.time is None else -np.log1p(-risk)))

    @property
    def clipped(self) -> int:
        """How many risks are too near 0 or 1 for the link function."""
        return int(np.count_nonzero((self.risk < CLIP) | (self.risk > 1 - CLIP)))

    @property
    def refuted(self) -> int:
        """How many of those had the outcome that their risk ruled out."""
        cases, known = self.outcome.cases, self.outcome.status != LOST
        return int(np.count_nonzero(known & (np.abs(self.risk - cases) > 1 - CLIP)))

    def table(self, groups: int = 10, min_events: int = 5) -> list[GroupRow]:
        """Observed against predicted risk by group. `min_events` 0 merges nothing."""
        return group_table(self.ranking.groups(groups, min_events), self.risk, self.outcome)
