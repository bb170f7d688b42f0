"""How much of what was fitted to a pilot it really shows, and a population without the rest."""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recalsim.arrays import Columns, Floats, Ints, floats, row_count
from recalsim.cohorts import Imputed
from recalsim.errors import EstimationError, InputError, quoted
from recalsim.evaluation import Scoring, evaluate
from recalsim.evaluation.evidence import Evidence, noncentralities
from recalsim.fitting.design import independent
from recalsim.fitting.links import link_for
from recalsim.methods.method import Fixed
from recalsim.methods.nested import Nested, fit_side
from recalsim.metrics import MEASURES, Options
from recalsim.metrics.estimate import LEVEL
from recalsim.metrics.prediction import finite
from recalsim.models import Model
from recalsim.populations.parametric import Parametric
from recalsim.report.numbers import number
from recalsim.studies.sample_size.worlds import with_effects


@dataclass(frozen=True, eq=False)
class Pilot:
    """A plan rests on what the terms add to an `imported` model, or on its `markers`, or on all.

    A fit has noise in each direction, and all but one of them add to its size.
    """

    people: Imputed
    fitted: Parametric
    horizon: float | None
    markers: Collection[str] = ()
    imported: Model | None = None

    @cached_property
    def _columns(self) -> tuple[Ints, Ints]:
        """Those with an effect: that are taken as they were fitted, and that are in question."""
        blocks, used = self.fitted.terms.blocks, self.fitted.coefficients[0] != 0
        asked = np.array(
            [not self.markers or b.text in self.markers for b in blocks for _ in b.names]
        )
        if self.markers and not used[asked].any():
            raise InputError(
                f"the pilot gives no estimate for {quoted(self.markers)}: its events are all alike "
                "in it, or the other terms say the same.",
                'State the effect: put the file under "like", beside "predictors".',
                key=("marker",),
            )
        return np.flatnonzero(used & ~asked), np.flatnonzero(used & asked)

    def _given(self, columns: Columns) -> Floats:
        if (model := self.imported) is None:
            return self.fitted.terms.matrix(columns)[:, self._columns[0]]
        link = link_for(self.people.recorded.time)
        return finite(model.score(columns, self.horizon), model.link, link)[:, None]

    @cached_property
    def evidence(self) -> Evidence | None:
        """The test that a marker study would make."""
        fits = []
        with suppress(EstimationError):
            for cohort in self.people.completed:
                given = self._given(cohort.columns)
                x = np.hstack(
                    [given, self.fitted.terms.matrix(cohort.columns)[:, self._columns[1]]]
                )
                sides = (one[:, independent(one)] for one in (given, x))
                base, both = (
                    fit_side(cohort, one, [""] * one.shape[1], self.horizon) for one in sides
                )
                fits.append(Nested(base, both, int(np.count_nonzero(cohort.event == 1))))
            return Evidence.of_cause(fits) if fits[0].df else None
        return None

    def population(self) -> Parametric:
        """Its effects have the size that the pilot is as likely to overstate as to understate."""
        if (test := self.evidence) is None or test.df == 1:
            return self.fitted
        if not (size := max(test.statistic - test.df + 1, 0)) and not self.imported:
            raise InputError(
                f"in the pilot, {'the markers' if self.markers else 'the terms'} do no better "
                f"than noise: χ² is {test.statistic:.1f} on {test.df} df.",
                "Use fewer of them or a larger pilot, or plan from summary figures.",
                key=("marker" if self.markers else "terms",),
            )
        columns, logs = self.fitted.predictors.reference(), self.fitted.coefficients.copy()
        used, ones = np.concatenate(self._columns), np.ones((row_count(columns), 1))
        x, given = (
            self.fitted.terms.matrix(columns)[:, used],
            np.hstack([self._given(columns), ones]),
        )
        explained = given @ np.linalg.lstsq(given, x @ logs[0, used])[0]
        without = np.linalg.lstsq(np.hstack([x, ones]), explained)[0][:-1]
        share = math.sqrt(size / test.statistic) if size else 0.0
        logs[0, used] = without + share * (logs[0, used] - without)
        return with_effects(self.fitted, floats(logs))

    def luck(self) -> list[str]:
        """n goes with the inverse of the noncentrality."""
        if (test := self.evidence) is None:
            return []
        people, what = f"The pilot's {len(self.people.recorded):,} people", "the marker"
        what = what if self.markers else "the model"
        low, size, high = noncentralities(test.statistic, test.df)
        if test.pvalue >= LEVEL or low <= 0:
            return [
                f"{people} are too few to show that {what} adds anything, so the size that "
                "rests on its effect may be far too small."
            ]
        return [
            f"{people} give {what}'s effect only roughly: within its 95% limits, "
            f"{'power' if self.markers else 'the slope'} needs from about {size / high:.2g} to "
            f"{number(size / low, 1)} times as many people."
        ]

    def shows_an_error(self) -> bool:
        """Whether more than chance parts the imported model from the pilot."""
        assert self.imported
        scoring = Scoring(self.horizon, {"joint": MEASURES["joint"]}, Options())
        joint = evaluate(self.people, {"": Fixed(self.imported)}, scoring).of("").get("joint_p")
        beyond = self.evidence
        return not joint or joint.estimate < LEVEL or bool(beyond and beyond.pvalue < LEVEL)
