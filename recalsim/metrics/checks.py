"""From users' arrays, in any order, to the sorted and checked values that the measures take."""

from numbers import Real
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from recalsim.arrays import Floats, Rows, among, as_written, ints
from recalsim.columns.given import numbers, require_aligned
from recalsim.errors import InputError, quoted
from recalsim.metrics.outcome import Outcome
from recalsim.metrics.prediction import Prediction, Ranking

MAX_GROUPS = 1000
Censoring = Literal["risk", "independent"]


class SortedOutcome(NamedTuple):
    """An outcome, and the order that brings other arrays of the same people into its rows."""

    outcome: Outcome
    order: Rows
    event: ArrayLike
    """As it was given, perhaps with an index."""

    def given(self, censoring: Censoring, **scores: ArrayLike | None) -> "SortedOutcome":
        """With censoring that may depend on the named predictions, if `censoring` allows it."""
        if censoring not in ("risk", "independent"):
            raise InputError(f'censoring must be "risk" or "independent", not {censoring!r}.')
        given = (self.ranking(s, name).score for name, s in scores.items() if s is not None)
        return self._replace(outcome=self.outcome.given(*given)) if censoring == "risk" else self

    def ranking(self, score: ArrayLike, name: str = "score") -> Ranking:
        require_aligned({"event": self.event, name: score})
        return Ranking(self.outcome, numbers(score, name, self.outcome.n)[self.order])

    def prediction(self, risk: ArrayLike, name: str = "risk", estimated: int = 0) -> Prediction:
        if estimated not in (0, 1, 2):
            raise InputError(f"estimated must be 0, 1 or 2, not {estimated!r}.")
        require_aligned({"event": self.event, name: risk})
        precision = 6e-8 if getattr(risk, "dtype", None) == np.float32 else 1e-15
        ranking = self.ranking(as_written(numbers(risk, name), precision), name)
        check_risks(ranking.score, name, "If these are percentages, divide them by 100.")
        return Prediction(ranking, ranking.score, estimated=estimated)


def sorted_outcome(
    time: ArrayLike | None,
    event: ArrayLike,
    horizon: float | None,
    weights: ArrayLike | None = None,
    cause: int | None = None,
) -> SortedOutcome:
    """Check an outcome and put it in order of time. `time` and `horizon` are None if it is binary.

    Events are 0 or 1, unless `cause` names the code of interest: other codes but 0 then compete.
    """
    require_aligned({"time": time, "event": event, "weights": weights})
    codes = numbers(event, "event")
    if not len(codes):
        raise InputError("there is nobody to score: the arrays are empty.")
    events = _event_codes(codes, cause, binary=time is None)
    sampling = None if weights is None else numbers(weights, "weights", len(codes))
    if sampling is not None and sampling.min() <= 0:
        raise InputError("weights must be positive.", "Leave out the people with no weight.")
    if time is None:
        if horizon is not None:
            raise InputError("a horizon needs follow-up times.", "Give both, or neither.")
        return SortedOutcome(Outcome(None, ints(events), None, sampling), slice(None), event)
    times = numbers(time, "time", len(codes))
    if times.min() < 0:
        raise InputError(f"time has negative values, down to {times.min():g}.")
    if horizon is None or not (isinstance(np.asarray(horizon)[()], Real) and horizon > 0):
        raise InputError(f"the horizon must be one positive number, not {horizon}.")
    order = times.argsort()
    sampling = among(sampling, order)
    return SortedOutcome(
        Outcome(times[order], ints(events[order]), horizon, sampling), order, event
    )


def check_risks(risk: Floats, name: str, percentage_remedy: str) -> None:
    low, high = risk.min(), risk.max()
    if low < 0 or high > 1:
        raise InputError(
            f"{name} runs from {low:g} to {high:g}, but risks lie between 0 and 1.",
            percentage_remedy if low >= 0 and high <= 100 else "Give risks, not scores.",
        )


def check_groups(groups: int, min_events: int = 0) -> None:
    if not isinstance(groups, int | np.integer) or not 2 <= groups <= MAX_GROUPS:
        raise InputError(f"groups must be a whole number from 2 to {MAX_GROUPS}, not {groups!r}.")
    if not isinstance(min_events, int | np.integer) or min_events < 0:
        raise InputError(f"min_events must be a whole number, 0 or more, not {min_events!r}.")


def _event_codes(codes: Floats, cause: int | None, binary: bool) -> Floats:
    if cause is not None and not binary:
        if not isinstance(cause, Real):
            raise InputError(f"cause must be the event's code, a number, not {cause!r}.")
        if float(cause) == 0:
            raise InputError("cause cannot be 0, which is the code for censoring.")
        return np.where(codes == cause, 1.0, 2.0 * (codes != 0))
    if ((codes != 0) & (codes != 1)).any():
        found = quoted(f"{code:g}" for code in np.unique(codes))
        remedy = "Name the event of interest with cause=; other codes but 0 then compete with it."
        if codes.all():
            remedy = (
                f"If 1 is censored and 2 the event, as in R, give event == 2. Or else: {remedy}"
            )
        raise InputError(
            f"event has the codes {found}, not just 0 and 1.", "" if binary else remedy
        )
    return codes
