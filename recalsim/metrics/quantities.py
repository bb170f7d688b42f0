"""What a measure is: the numbers that it gives, how each is shown and pooled, what it suits."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any, Literal

from recalsim.errors import EstimationError
from recalsim.fitting.inference import ChiSquared
from recalsim.metrics.checks import Censoring
from recalsim.metrics.estimate import LEVEL, Estimate
from recalsim.metrics.outcome import Outcome
from recalsim.metrics.prediction import Prediction
from recalsim.metrics.reclassification import NriMethod
from recalsim.metrics.regression import SlopeMethod

Scores = dict[str, Estimate]
Scale = Literal["identity", "log", "logit"]
Role = Literal["estimate", "difference", "distance", "statistic", "p", "reject", "detail"]
OUTCOMES = frozenset({"binary", "censored", "competing", "weighted"})


@dataclass(frozen=True)
class Options:
    groups: int = 10
    min_events: int = 5
    intervals: bool = True
    """False skips the work that only standard errors need."""
    threshold: float | None = None
    """The risk at which people are treated. None takes the observed risk."""
    risk_categories: tuple[float, ...] = ()
    """The cuts of the category NRI. With none, the threshold is the one cut."""
    nri_method: NriMethod = "ipw"
    specificity: float = 0.85
    censoring: Censoring | None = None
    """None leaves it to the cohort."""
    slope_method: SlopeMethod = "likelihood"

    def threshold_in(self, outcome: Outcome) -> float:
        return outcome.risk.estimate if self.threshold is None else self.threshold

    def cuts_in(self, outcome: Outcome) -> tuple[float, ...]:
        return self.risk_categories or (self.threshold_in(outcome),)


@dataclass(frozen=True)
class Quantity:
    """One number of results.csv."""

    label: str
    decimals: int | None = None
    """None gives three significant digits."""
    percent: bool = False
    scale: Scale = "identity"
    """Where its estimates are nearest to normal, and so are pooled."""
    short: str = ""
    """For a narrow column. Left out, the label."""
    role: Role = "estimate"
    of: str = ""
    """What a difference is in; what a p-value tests; the p-value behind a verdict."""
    listed: bool = True
    """Whether the report's tables show it."""
    by_site: bool = True
    """Whether it is pooled over sites."""
    has_se: bool = True


@dataclass(frozen=True)
class Measure:
    """How to score one prediction, and how to compare one with a reference.

    Either function may be missing. Both raise `EstimationError` when the data give no result.
    """

    score: Callable[[Prediction, Options], Scores] | None = None
    outputs: Mapping[str, Quantity] = field(default_factory=dict)
    compare: Callable[[Prediction, Prediction, Options], Scores] | None = None
    """Takes the new prediction, then the reference. Without it, differences have no limits."""
    comparisons: Mapping[str, Quantity] = field(default_factory=dict)
    section: str = "other"
    """The table of the report that shows it."""
    supports: frozenset[str] = OUTCOMES
    needs: frozenset[str] = frozenset()
    """Among "pair" (two models), "nested" (one inside the other) and "truth" (true risks)."""
    folds: Literal["pooled", "averaged", "centred"] = "pooled"
    """Each fold has its own model, so whatever ranks people does so only within a fold."""
    decides: bool = False
    """Whether it depends on the threshold."""
    corrected: bool = True
    """Whether the bootstrap corrects it for optimism."""
    needs_risks: bool = True
    """Or else a bare index will do."""
    on_controls: bool = False
    """Whether it rests on the people who are followed to the horizon."""
    regresses: Callable[[Outcome], bool] = lambda _: False
    """Whether it is a regression of being a case by the horizon, for such an outcome."""

    def require_followed(self, outcome: Outcome) -> None:
        if not outcome.anyone_lost:
            return
        regresses = self.regresses(outcome)
        if (regresses or self.on_controls) and outcome.rests_on_a_handful:
            raise EstimationError("only a handful of people are followed to the horizon.")
        if regresses and outcome.unreached is not None:  # it would see only their cases
            raise EstimationError("at one end of risk, almost nobody is followed to the horizon.")

    @cached_property
    def subtracts(self) -> bool:
        """Whether its comparisons are no more than differences of its scores, and their tests."""
        return all(quantity.of for quantity in self.comparisons.values())


def percentage(label: str, short: str = "", **how: Any) -> Quantity:
    return Quantity(label, 1, True, "logit", short, by_site=False, **how)


@cache
def _test_names(name: str) -> list[str]:
    return [f"{name}_{part}" for part in ("chi2", "df", "p", "reject")]


def chi_squared_test(
    name: str, label: str, short: str, *, listed: bool = True
) -> dict[str, Quantity]:
    chi2, df, p, reject = _test_names(name)
    return {
        chi2: detail(f"{short} χ²", 1, role="statistic"),
        df: detail(f"{short} df"),
        p: Quantity(label, short=f"{short} p", role="p", of=chi2, listed=listed),
        reject: detail(f"Rejected, {short}", 1, True, role="reject", of=p),
    }


def tested(name: str, test: ChiSquared) -> Scores:
    """The numbers that `chi_squared_test` describes. With no df there is no verdict."""
    chi2, df, p, reject = _test_names(name)
    return {
        chi2: Estimate(float(test.statistic)),
        df: Estimate(float(test.df)),
        p: Estimate(float(test.pvalue)),
        reject: Estimate(float(test.pvalue < LEVEL) if test.df else math.nan),
    }


def delta(
    name: str, what: str, decimals: int | None = 4, short: str = "", *, tested: bool = False
) -> dict[str, Quantity]:
    """The paired difference in a quantity, and perhaps its test."""
    key, short = f"delta_{name}", short or f"Δ {what}"
    change = Quantity(f"Difference in {what}", decimals, short=short, role="difference", of=name)
    return {key: change} | ({f"{key}_p": detail("p", role="p", of=key)} if tested else {})


def gain_by_outcome(name: str, whole: Quantity, *, parts: bool) -> dict[str, Quantity]:
    """With its parts among events and non-events, which the tables may leave out."""
    return {name: whole} | {
        f"{name}_{key}": Quantity(
            f"{whole.label}, {who}",
            whole.decimals,
            short=f"{whole.short or whole.label}, from {who}",
            listed=parts,
        )
        for key, who in (("events", "events"), ("nonevents", "non-events"))
    }


detail = partial(Quantity, role="detail", listed=False, by_site=False)
