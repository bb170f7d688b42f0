"""What happened to a cohort by the horizon, with everything that needs no prediction."""

import math
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from recalsim.arrays import Flags, Floats, Ints, Rows, among, by_person, floats, ints
from recalsim.errors import EstimationError
from recalsim.metrics import incidence
from recalsim.metrics.estimate import Estimate, Linearised, observed_risk, widening
from recalsim.metrics.incidence import CASE, COMPETING, EVENT_FREE, LOST
from recalsim.metrics.strata import (
    Period,
    distinct,
    divide,
    follow,
    form_strata,
    hazard_of_leaving,
    out_of_reach,
    period_ends,
    through,
)

Kind = Literal["censored", "competing", "binary"]


class GroupRisks(NamedTuple):
    risk: Floats
    se: Floats


def too_few_followed(followed: int, lost: int) -> bool:
    """Whether a handful of people at the horizon would stand for many who were lost."""
    return 0 < followed < 10 and lost > max(20, 4 * followed)


class Outcome:
    """Rows in order of time, with event codes 0 censored, 1 event and 2 competing event.

    A binary outcome has no time and no horizon. `weights` are positive sampling weights.
    `person` is equal in the rows of one person, if anybody has several.
    Nothing but the horizon is checked here: `checks.sorted_outcome` takes users' arrays.
    Censoring is taken to be independent of risk, unless the outcome is `given` predictions.
    """

    _scores: tuple[Floats, ...] = ()

    def __init__(
        self,
        time: Floats | None,
        event: Ints,
        horizon: float | None,
        weights: Floats | None = None,
        person: Ints | None = None,
    ) -> None:
        self.time, self.event, self.horizon = time, ints(event), horizon
        self.n, self.person = len(event), person
        self.weighted, self.sampling_weights = weights is not None, weights
        self.weights = np.ones(self.n) if weights is None else floats(weights)
        self.total = float(self.weights.sum() if self.weighted else self.n)
        if not self.n:
            raise EstimationError("there is nobody to score.")
        self.status = np.where(self.event == 0, EVENT_FREE, self.event)
        if time is not None and horizon is not None:
            self.time = floats(time)
            if horizon > time[-1] and not self.event.all():
                raise EstimationError(
                    "the horizon is past the longest follow-up.",
                    f"The horizon is {horizon:g} and the longest follow-up is {time[-1]:g}. "
                    "Choose an earlier horizon, and check that both are in the same unit.",
                )
            before = time.searchsorted(horizon)
            self.status[:before] = self.event[:before]
            self.status[time.searchsorted(horizon, side="right") :] = EVENT_FREE
        self.cases: Flags = self.status == CASE
        self.events = int(np.count_nonzero(self.cases))
        self._orders: dict[int, tuple[Floats, Ints]] = {}

    def take(self, rows: Rows) -> "Outcome":
        """A subgroup or resample. `rows` must keep the order of time."""
        time, weights = among(self.time, rows), among(self.sampling_weights, rows)
        part = Outcome(time, self.event[rows], self.horizon, weights, among(self.person, rows))
        part.kind = self.kind  # the same methods, even if nobody here has a competing event
        part._scores = tuple(score[rows] for score in self._scores)
        return part

    def given(self, *scores: Floats) -> "Outcome":
        """The same people, with censoring independent only within strata of these rankings."""
        if not (self.anyone_lost or self._scores):
            return self
        same = self.take(slice(None))
        same._scores, same.tie_order = tuple(map(floats, scores)), self.tie_order
        return same

    def order(self, score: Floats) -> Ints:
        """The rows by rising score. A ranking and the strata of censoring share one sort."""
        if id(score) not in self._orders:
            self._orders[id(score)] = score, score.argsort()
        return self._orders[id(score)][1]

    @cached_property
    def _columns(self) -> list[Floats]:
        return distinct(self._scores, self.order) if self.anyone_lost else []

    @cached_property
    def _unmerged(self) -> Ints:
        assert self.time is not None
        score = self._columns[0]
        if len(self._columns) > 1:
            score = hazard_of_leaving(self._columns, self.time, self.status, self.weights)
        return form_strata(score, self.status)

    @cached_property
    def strata(self) -> Ints | None:
        """Each person's stratum of censoring at the horizon, or None if there is only one."""
        if self.time is None or not (self._scores and self._columns):
            return None
        labels = divide(np.zeros(self.n, np.int64), 1, self._unmerged, self.status)[0]
        return labels if labels.any() else None

    @cached_property
    def unreached(self) -> Flags | None:
        """Any people at an end of risk for whom nobody at the horizon can stand."""
        if self.strata is None or not (beyond := out_of_reach(self._unmerged, self.status)).any():
            return None
        return np.asarray(beyond.take(self._unmerged))

    @cached_property
    def _ends(self) -> list[int]:
        """Of the periods in which strata merge. Usually there is one."""
        if self.time is None or self.strata is None:
            return [self.n]
        return period_ends(self.time, self.status)

    @cached_property
    def _periods(self) -> tuple[list[Period], Floats]:
        return follow(self._people, self._ends, np.zeros(self.n, np.int64), 1, self._unmerged)

    @property
    def shared(self) -> bool:
        """Whether censoring may depend on more than any one model's ranking."""
        return self.conditional and len(self._columns) > 1

    @property
    def conditional(self) -> bool:
        """Whether anything differs from what independent censoring gives."""
        return self.strata is not None

    @cached_property
    def kind(self) -> Kind:
        if self.time is None:
            return "binary"
        return "competing" if (self.status == COMPETING).any() else "censored"

    @cached_property
    def traits(self) -> frozenset[str]:
        """What a measure must support."""
        return frozenset([self.kind, *["weighted"] * self.weighted])

    @cached_property
    def people(self) -> int:
        return self.n if self.person is None else len(np.unique(self.person))

    @cached_property
    def event_free(self) -> int:
        return int(np.count_nonzero(self.status == EVENT_FREE))

    @cached_property
    def case_rows(self) -> Ints:
        return np.flatnonzero(self.cases)

    @cached_property
    def anyone_lost(self) -> bool:
        return self.time is not None and bool((self.status == LOST).any())

    @cached_property
    def tie_order(self) -> tuple[Ints, Ints]:
        """The sequence of rows that puts events ahead of tied censorings, and its stages."""
        time = np.zeros(self.n) if self.time is None else self.time
        return incidence.order_ties(time, self.status)

    def require_events(self, least: int = 2, *, controls: bool = True) -> None:
        """Refuse data with too few cases or, where `controls` are needed, with none."""
        by = "" if self.time is None else " by the horizon"
        if self.events < least:
            cause = "there is only one event" if self.events else "there are no events"
            unit = by and ", and that the horizon is in the unit of follow-up"
            raise EstimationError(f"{cause}{by}.", f"Check the event codes{unit}.")
        if controls and not self._anyone_spared:
            raise EstimationError(f"everyone has the event{by}.", "Check the event codes.")

    @cached_property
    def rests_on_a_handful(self) -> bool:
        if not self.anyone_lost:
            return False
        return too_few_followed(self.event_free, int(np.count_nonzero(self.status == LOST)))

    @cached_property
    def _anyone_spared(self) -> bool:
        return bool(self.status.max() > CASE)

    def risk_by(self, labels: Ints, count: int) -> GroupRisks:
        """Kaplan-Meier or Aalen-Johansen risk at the horizon in groups labelled 0 to count - 1.

        The last value of a group whose follow-up ends early is carried forward, and an empty
        group gets 0: see `unfollowed`.
        """
        if self.strata is None and self.person is None:
            return GroupRisks(*incidence.product_limit(*self._people, labels, count))
        risk, influence = self.with_influence(labels, count)
        if self.person is not None:
            cells, cell = np.unique(self.person * count + labels, return_inverse=True)
            labels, influence = cells % count, by_person(influence, cell)
        return GroupRisks(risk, np.sqrt(np.bincount(labels, influence**2, count)))

    def with_influence(self, labels: Ints, count: int) -> tuple[Floats, Floats]:
        """The same risks, and each person's influence on that of their group."""
        if self.strata is not None:
            return self._standardised(self.strata, labels, count)
        risk = incidence.product_limit(*self._people, labels, count)[0]
        return risk, incidence.influence_on_risk(*self._people, labels, risk)

    def _standardised(self, strata: Ints, labels: Ints, count: int) -> tuple[Floats, Floats]:
        """Each group's risk as the average over its strata, and each person's influence on it."""
        cells, group = divide(labels, count, strata, self.status)
        sizes = floats(np.bincount(cells, self.weights, len(group)))
        if self._ends[1:]:
            how = self._people, self._ends, labels, count, self._unmerged
            periods, weights = self._periods if count == 1 else follow(*how)
            shares = weights * self.cases / sizes.take(cells)
            risks = floats(np.bincount(cells, shares, len(group)).round(12))  # so that 1 is 1
            influence = through(periods, shares) - self.weights * risks[cells] / sizes[cells]
        else:
            risks = incidence.product_limit(*self._people, cells, len(group))[0]
            influence = incidence.influence_on_risk(*self._people, cells, risks)
        totals = np.bincount(group, sizes)[group].clip(min=1e-300)  # a group may be empty
        risk = floats(np.bincount(group, risks * sizes / totals))
        influence *= (sizes / totals).take(cells) * self._jackknife(cells, sizes)
        return risk, influence + self.weights * ((risks - risk[group]) / totals).take(cells)

    @property
    def _people(self) -> tuple[Ints, Ints, Floats]:
        return self.tie_order[0], self.status, self.weights

    @cached_property
    def by_stratum(self) -> tuple[Ints, Ints, Floats, Ints | None, Floats]:
        """The leading arguments of the kernels for censoring."""
        sizes = [self.total] if self.strata is None else np.bincount(self.strata, self.weights)
        return *self._people, self.strata, floats(sizes)

    def unfollowed(self, labels: Ints, count: int) -> Flags:
        """The groups whose risk is unknown, since their last member is lost before the horizon."""
        return np.equal(incidence.last_status(self.tie_order[0], self.status, labels, count), LOST)

    @cached_property
    def risk(self) -> Linearised:
        if self.time is None:
            share = float(self.case_weights.sum()) / self.total
            return Linearised(
                share, (self.case_weights - share * self.weights) / self.total, self.person
            )
        risk, influence = self.with_influence(np.zeros(self.n, np.int64), 1)
        return Linearised(float(risk[0]), influence, self.person)

    @cached_property
    def observed(self) -> Estimate:
        """The risk at the horizon, with log-log limits."""
        counts = self.n, self.events, self.event_free
        if self.time is None or self.conditional or self.person is not None:
            return observed_risk(self.risk.estimate, self.risk.se, *counts)
        risk, se = self.risk_by(np.zeros(self.n, np.int64), 1)
        return observed_risk(float(risk[0]), float(se[0]), *counts)

    @cached_property
    def censoring_weights(self) -> Floats:
        """1/G(T-) for an event of either kind, 1/G(h-) for the event-free, 0 for the lost."""
        if not self.anyone_lost:
            return np.ones(self.n)
        if self._ends[1:]:
            return self._periods[1] / self.weights
        return incidence.censoring_weights(*self.by_stratum, 0)

    @cached_property
    def known_weights(self) -> Floats:
        """Censoring weights times sampling weights. They sum to `total`."""
        return self.censoring_weights * self.weights if self.anyone_lost else self.weights

    @cached_property
    def case_weights(self) -> Floats:
        return self.known_weights * self.cases

    @cached_property
    def control_weights(self) -> Floats:
        """Controls are event-free at the horizon or have had a competing event."""
        return self.known_weights - self.case_weights

    def influence(self, terms: Floats) -> Floats:
        """Each person's influence on the sum of `terms`, which carry the `known_weights`.

        It allows for the censoring curve having been estimated.
        """
        if not self.anyone_lost:
            return terms
        if self._ends[1:]:
            influence = through(self._periods[0], terms)
        else:
            influence = incidence.with_censoring(*self.by_stratum, terms)
        if self.shared:  # the fit evens out chance differences between the lost and the rest
            influence -= (self._censoring_scores @ influence) @ self._censoring_scores
        if self.conditional:
            influence *= self._inflation
        return influence * float(widening(influence)) if self._ends[1:] else influence

    @cached_property
    def _inflation(self) -> Floats:
        assert self.strata is not None
        return self._jackknife(self.strata, self.by_stratum[-1])

    def _jackknife(self, cells: Ints, sizes: Floats) -> Floats:
        """What a small stratum's own estimate takes from each influence, put back as HC3 does."""
        if self._ends[1:]:  # the estimate then rests on the few who are left at the horizon
            left = np.bincount(cells, self.known_weights * (self.status == EVENT_FREE), len(sizes))
            sizes = np.where(left > 0, left, sizes)
        return 1 / np.maximum(1 - self.known_weights / sizes.take(cells), 0.5)

    @cached_property
    def _censoring_scores(self) -> Floats:
        """Orthonormal rows that span people's influences on the hazard of leaving."""
        assert self.strata is not None
        hazard = np.log(incidence.censoring_weights(*self.by_stratum, 1))
        x, sizes = np.array(self._columns), np.bincount(self.strata)
        for column in x:
            column -= (np.bincount(self.strata, column) / sizes).take(self.strata)
        x *= self.weights * ((self.status == LOST) - hazard)
        variances, axes = np.linalg.eigh(x @ x.T)
        kept = variances > 1e-9 * (self.weights @ self.weights)
        return floats((axes[:, kept] / np.sqrt(variances[kept])).T @ x)

    @cached_property
    def variance(self) -> Linearised:
        """The Brier score of the observed risk, given to everyone."""
        return self.mean((self.cases - self.observed.estimate) ** 2)

    def mean(self, values: Floats) -> Linearised:
        """The population mean of something that depends on whether a person is a case."""
        mean = float(np.einsum("i,i", self.known_weights, values)) / self.total
        scale = math.sqrt(self.n / max(self.n - 1, 1)) / self.total
        return Linearised(
            mean, self.influence(self.known_weights * (values - mean)) * scale, self.person
        )
