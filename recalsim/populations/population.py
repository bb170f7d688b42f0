"""What every source of synthetic people can do."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from recalsim.arrays import Columns

if TYPE_CHECKING:  # a closed-form plan does not wait for numba
    from recalsim.cohorts import Cohort, Imputed
    from recalsim.metrics.outcome import Kind
    from recalsim.populations.parametric import Parametric

PILOT = 20_000  # people in the fixed sample that stands for a population
KEPT = 16  # such samples in memory at once: a grid may have thousands of populations


class Population:
    """Picklable, so that workers draw without solving again. A subclass defines `sample`."""

    n: int
    notes: Sequence[str] = ()

    def sample(self, rng: np.random.Generator, n: int | None = None) -> "Cohort":
        """People in the order drawn, before any rule is applied."""
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, n: int | None = None) -> "Cohort":
        """Those who are analysed, shortest follow-up first."""
        return self.sample(rng, n).by_time()

    def imputed(self, rng: np.random.Generator, n: int | None = None) -> "Imputed":
        from recalsim.cohorts import Imputed

        return Imputed.whole(self.draw(rng, n))

    def draw_pilot(self) -> "Cohort":
        return self.draw(np.random.default_rng(0), PILOT)

    @property
    def pilot(self) -> "Cohort":
        return _pilot(self)

    @cached_property
    def _traits(self) -> tuple["Kind", bool]:
        return self.pilot.kind, self.pilot.truth is not None

    @property
    def kind(self) -> "Kind":
        return self._traits[0]

    @property
    def knows_truth(self) -> bool:
        return self._traits[1]

    @property
    def weighted(self) -> bool:
        return False

    def reference(self) -> Columns:
        """A large fixed sample of the recorded predictors, to learn levels and knots from."""
        return self.pilot.columns

    def expected(self, horizon: float | None) -> tuple[float, float]:
        """The mean risk by the horizon, and the share of those drawn who give an analysed event."""
        pilot = self.pilot
        risk = pilot.truth.risk.mean() if pilot.truth else pilot.outcome(horizon).risk.estimate
        return float(risk), float((pilot.event == 1).mean()) * self.returned

    @property
    def returned(self) -> float:
        """The share of those asked for whom a draw gives back."""
        return 1.0

    @property
    def parts(self) -> Sequence["Parametric"]:
        """Those whose effects and hazards are known."""
        return ()

    @property
    def as_described(self) -> Sequence["Parametric"]:
        """`parts`, before they are divided into sites or periods."""
        return self.parts

    def anew(self, rng: np.random.Generator | None) -> "Population":
        """With the sites that a replicate draws; with no `rng`, so many that they stand for all.

        It is itself if sites are not drawn.
        """
        return self

    def followed(self) -> "Population":
        """For true values: with nobody lost, if loss depends on risk and so could bias them."""
        losses = {part.outcome.loss for part in self.parts}
        if len(losses) < 2 and not any(loss and loss.power for loss in losses):
            return self
        return self.altered(lambda p: replace(p, outcome=replace(p.outcome, loss=None)))  # type: ignore[arg-type]

    def altered(self, change: Callable[["Parametric"], "Parametric"]) -> "Population":
        """With each of `parts` changed."""
        return self


@lru_cache(maxsize=KEPT)
def _pilot(population: Population) -> "Cohort":
    return population.draw_pilot()
