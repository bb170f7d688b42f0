"""From a centred linear predictor to the risk by a horizon."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from recalsim.arrays import Floats, Ints
from recalsim.columns.disclosure import SMALLEST, round_step, rounded
from recalsim.errors import EstimationError, InputError
from recalsim.fitting.fine_gray import FineGrayLikelihood
from recalsim.fitting.links import Link, risk_from
from recalsim.fitting.partial import CoxLikelihood

SavedAt = Sequence[float] | None
"""The horizons at which a file is exact, beside round times. None keeps every event time."""

_ROUND_TIMES, _STRAGGLERS = 50, 10  # at most


def round_end(follow_up: float) -> float:
    """The longest follow-up is somebody's own. This is up to 5% later."""
    return rounded(follow_up, math.ceil, _ROUND_TIMES)


def followed_to(time: Floats, event: Ints) -> float:
    """The longest of these rising times, unless a few straggle on after follow-up has closed."""
    few = max(min(_STRAGGLERS, int(np.count_nonzero(event == 0)) // 40), 1)
    closed = len(time) - time.searchsorted(0.8 * time[-few]) > 5 * few
    return float(min(time[-1], 1.1 * time[-few]) if closed else time[-1])


@dataclass(frozen=True)
class Horizons:
    """The horizons that a model can give: a span of time, or only some."""

    first: float = 0.0
    last: float = math.inf
    only: tuple[float, ...] = ()

    def __contains__(self, horizon: float) -> bool:
        if self.only:
            return any(math.isclose(horizon, other) for other in self.only)
        return horizon > 0 and math.isfinite(horizon) and self.first <= horizon <= self.last

    def __and__(self, other: "Horizons") -> "Horizons":
        only = tuple(h for h in self.only or other.only if h in self and h in other)
        first, last = max(self.first, other.first), min(self.last, other.last)
        if (not only and (self.only or other.only)) or first > last:
            raise InputError("the parts of the model have no horizon in common.")
        return Horizons(only=only) if only else Horizons(first, last)

    def __str__(self) -> str:
        if self.only:
            return "only at " + ", ".join(f"{horizon:g}" for horizon in self.only[:20])
        if self.last == math.inf:
            return f"from {self.first:g}" if self.first else "at any time after 0"
        return f"from {self.first:g} to {self.last:g}" if self.first else f"up to {self.last:g}"

    def check(self, horizon: float | None) -> float:
        """The horizon, which may go unsaid if there is only one."""
        if horizon is None:
            if len(self.only) == 1:
                return self.only[0]
            raise InputError(f"a horizon is needed: the model gives risks {self}.", "Name one.")
        if horizon not in self:
            raise EstimationError(
                f"the model cannot give a risk at the horizon {horizon:g}.",
                f"It gives risks {self}. Choose such a horizon, in the model's unit of time.",
            )
        return horizon


class Baseline(ABC):
    link: ClassVar[Link] = "cloglog"
    proportional: ClassVar[bool] = False
    """Whether the coefficients that go with it are log hazard ratios."""

    if TYPE_CHECKING:  # a field in some baselines and a property in others

        @property
        def horizons(self) -> Horizons | None: ...

    @abstractmethod
    def on_link(self, lp: Floats, horizon: float | None) -> Floats:
        """The risk on the scale of `link`, where large risks do not round to 1."""

    def risk(self, lp: Floats, horizon: float | None = None) -> Floats:
        return risk_from(self.link, self.on_link(lp, horizon))

    def survival(self, horizon: float | None = None) -> float:
        """At the model's means."""
        return 1 - float(self.risk(np.zeros(1), horizon)[0])


class ProportionalBaseline(Baseline):
    proportional = True

    @abstractmethod
    def hazard(self, horizon: float | None) -> float:
        """The cumulative hazard at the model's means."""

    def on_link(self, lp: Floats, horizon: float | None) -> Floats:
        hazard = self.hazard(horizon)
        return lp + (math.log(hazard) if hazard else -math.inf)

    def survival(self, horizon: float | None = None) -> float:
        return math.exp(-self.hazard(horizon))


def round_times(end: float, steps: tuple[int, ...] = (1, 5)) -> list[float]:
    step = round_step(end / _ROUND_TIMES, steps)
    return [float(f"{k * step:.12g}") for k in range(1, _ROUND_TIMES + 1)]


@dataclass(frozen=True, eq=False)
class CoxBaseline(ProportionalBaseline):
    """A right-continuous step function up to `until`. Without `until`, known at `times` alone."""

    times: Floats
    cumulative_hazard: Floats
    until: float | None = None
    interpolate: bool = False
    """Straight lines in place of steps, from 0 at time 0."""
    subdistribution: bool = False
    """Fine and Gray's hazard: the same arithmetic then gives a risk that allows for competition."""
    grouped: bool = False
    """Each step is a whole period's hazard, through which a competing cause also acts."""
    followed: float = math.inf
    """Past this only stragglers were, so a file goes no further than its study asks."""
    tied: bool = False
    """Whether it was fitted to events that share their times, five or more to each on average."""

    @classmethod
    def of(
        cls, likelihood: CoxLikelihood, steps: tuple[Floats, Floats] | None = None
    ) -> "CoxBaseline":
        """Up to the longest follow-up. Without a fit's `steps`, its one column is the predictor."""
        times, hazard = steps or likelihood.baseline(np.ones(1))
        return cls(
            times,
            hazard,
            float(likelihood.time[-1]),
            subdistribution=isinstance(likelihood, FineGrayLikelihood),
            grouped=likelihood.ties == "grouped",
            followed=followed_to(likelihood.time, likelihood.event),
            tied=bool(likelihood.died.sum() >= SMALLEST * len(times)),
        )

    @classmethod
    def at(cls, horizon: float, survival: float) -> "CoxBaseline":
        if not 0 < survival <= 1:
            raise EstimationError("the baseline survival is not between 0 and 1.")
        return cls(np.array([float(horizon)]), np.array([-math.log(survival)]))

    @property
    def horizons(self) -> Horizons:
        if self.until is None:
            return Horizons(only=tuple(self.times.tolist()))
        return Horizons(last=self.until)

    def hazard(self, horizon: float | None) -> float:
        if not (horizon and self.until and 0 < horizon <= self.until):
            horizon = self.horizons.check(horizon)
        if self.until is None:
            return float(self.cumulative_hazard[np.abs(self.times - horizon).argmin()])
        if self.interpolate:
            return float(self.steps_at(np.array(horizon)))
        passed = int(self.times.searchsorted(horizon, side="right"))
        return float(self.cumulative_hazard[passed - 1]) if passed else 0.0

    def steps_at(self, times: Floats) -> Floats:
        hazard = np.append(0.0, self.cumulative_hazard)
        if self.interpolate:
            return np.asarray(np.interp(times, np.append(0.0, self.times), hazard))
        return hazard[self.times.searchsorted(times, side="right")]

    def saved(self, at: SavedAt, *, by_periods: bool = True) -> "CoxBaseline":
        """Without the times of people's events: exact at round times, and straight between."""
        if at is None or not self.until or self.interpolate:
            return self
        end = min(self.until, max(self.followed, *at) if at else self.followed)
        until, periods = round_end(end), self._periods if by_periods else []
        times = np.unique([t for t in (*(periods or round_times(end)), *at, until) if t <= until])
        even = len(self.times) > 2 and np.allclose(np.diff(self.times, 2), 0)
        if not periods and (even or np.isin(self.times, times).all()):  # nobody's own times
            return replace(self, until=until)
        hazard = self.steps_at(times)
        return replace(self, times=times, cumulative_hazard=hazard, until=until, interpolate=True)

    @property
    def _periods(self) -> list[float]:
        """Their ends, if a fit's events were recorded by a few equal periods."""
        if not self.tied or len(self.times) < 2 or not self.times[0]:
            return []
        length = np.diff(self.times, prepend=0).min()
        counts = self.times / length
        if counts[-1] > _ROUND_TIMES or not np.allclose(counts, counts.round()):
            return []
        empty = np.setdiff1d(np.arange(1, counts[-1]), counts.round())
        return sorted({*self.times, *empty * length})

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, CoxBaseline)
            and (self.until, self.interpolate) == (other.until, other.interpolate)
            and (self.subdistribution, self.grouped) == (other.subdistribution, other.grouped)
            and np.array_equal(self.times, other.times)
            and np.array_equal(self.cumulative_hazard, other.cumulative_hazard)
        )


@dataclass(frozen=True)
class WeibullBaseline(ProportionalBaseline):
    """The cumulative hazard at the means is (t / scale)^shape."""

    shape: float
    scale: float
    horizons: Horizons = Horizons()

    def hazard(self, horizon: float | None) -> float:
        exponent = self.shape * math.log(self.horizons.check(horizon) / self.scale)
        return math.exp(min(exponent, 700))


@dataclass(frozen=True)
class AndersonBaseline(Baseline):
    """Weibull on the scale of log time: location mu = intercept + lp, and log sigma linear in mu.

    A larger linear predictor is a longer time to the event. With `theta1` at 0 this is the usual
    accelerated failure time model.
    """

    intercept: float
    theta0: float
    theta1: float = 0.0
    horizons: Horizons = Horizons()

    def on_link(self, lp: Floats, horizon: float | None) -> Floats:
        mu = self.intercept + lp
        with np.errstate(over="ignore", invalid="ignore"):
            spread = np.exp(-self.theta0 - self.theta1 * mu)
            return (math.log(self.horizons.check(horizon)) - mu) * spread


@dataclass(frozen=True)
class LogisticBaseline(Baseline):
    """The log odds at the means. `horizon` is the time that the outcome refers to, if any."""

    link = "logit"

    intercept: float
    horizon: float | None = None

    @property
    def horizons(self) -> Horizons | None:
        return None if self.horizon is None else Horizons(only=(self.horizon,))

    def on_link(self, lp: Floats, horizon: float | None) -> Floats:
        if self.horizons:
            self.horizons.check(horizon)
        return lp + self.intercept
