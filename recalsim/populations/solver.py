"""The true coefficients and hazards of a synthetic population."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from recalsim.arrays import Columns, Flags, Floats
from recalsim.cohorts.cohort import COMPETING, COMPETING_EVENTS, EVENT, Cohort
from recalsim.errors import EstimationError, InputError, quoted, under
from recalsim.expressions import Expression
from recalsim.fitting import linear_predictor
from recalsim.fitting.cox import fit_cox
from recalsim.fitting.design import independent
from recalsim.fitting.logistic import fit_logistic
from recalsim.fitting.weibull import fit_weibull
from recalsim.models import Terms
from recalsim.models.terms import ByTerm, by_column, units
from recalsim.populations.hazards import BinaryOutcome, Hazard, TimedOutcome
from recalsim.populations.predictors import shares
from recalsim.populations.settings import Predictor, Synthetic

_FEW = 512
_STEEPEST = 50  # shape of loss, as when everyone leaves at a last visit


def linear_predictors(x: Floats, coefficients: Floats, means: Floats) -> Floats:
    return np.array([linear_predictor(x, row, -(row @ means)) for row in coefficients])


class Solver:
    """Coefficients and hazards: as stated, or else as fitted to the pilot data."""

    def __init__(
        self,
        population: Synthetic,
        horizon: float,
        terms: Terms,
        reference: Columns,
        pilot: Cohort | None,
        added: Collection[str] = (),
    ) -> None:
        """The `added` terms are left out of the pilot's fit, since their effects are stated."""
        self.population, self.horizon, self.terms = population, horizon, terms
        self.follow_up, self.pilot = population.follow_up or horizon, pilot
        self.x = terms.matrix(reference)
        self.fitted = np.array([b.text not in added for b in terms.blocks for _ in b.names], bool)
        self.notes: list[str] = []
        self.n = population.n or len(self.x)
        stated = by_column(terms, dict(_stated_means(population.predictors)))
        self.means = np.where(np.isnan(stated), self.x.mean(axis=0), stated)
        self.rows: list[Floats] = []
        self.event = self._event()
        self.competing = self._competing()
        self.coefficients = np.array(self.rows)
        self.lp = linear_predictors(self.x, self.coefficients, self.means)
        if not np.abs(self.lp).max() < 200:
            remedy = 'Check that each ratio is per the right units ("per").'
            raise InputError("the effects are too large to draw from.", remedy, key=("predictors",))

    def _logs(self, ratios: ByTerm, otherwise: Floats) -> Floats:
        logs = np.log(by_column(self.terms, ratios)) / units(self.terms, self.population.per)
        return np.where(np.isnan(logs), otherwise, logs)

    def _ratios(self, key: str, otherwise: Floats) -> Floats:
        for name, predictor in self.population.predictors.items():
            if (ratio := getattr(predictor, key)) is not None:
                try:
                    otherwise = self._logs({Expression.column(name).text: ratio}, otherwise)
                except InputError as error:
                    error.key = ("predictors", name, key, *error.key[1:])
                    raise
        return otherwise

    def _fitted(self, cause: int) -> tuple[Floats, Hazard]:
        """If need be, without columns in which its events are all alike; a rare cause, any."""
        if self.pilot is None:
            return np.zeros(len(self.means)), Hazard(1.0)
        with suppress(EstimationError):
            return self._fit(self.pilot, cause, self.fitted)
        events = self.x[self.pilot.event == cause]
        kept = self.fitted & (events != events[:1]).any(axis=0)
        if cause == COMPETING and len(events) < COMPETING_EVENTS * (len(kept) + 1):
            kept[:] = False
        what = "competing events" if cause == COMPETING else "events"
        try:
            found = self._fit(self.pilot, cause, kept)
        except EstimationError as error:
            error.cause = f"for the {what}, {error.cause}"
            raise
        lacking = quoted(np.array(self.terms.names)[self.fitted & ~kept].tolist())
        self.notes.append(f"The file has too few {what} to show an effect of {lacking} on them.")
        return found

    def _fit(self, pilot: Cohort, cause: int, kept: Flags) -> tuple[Floats, Hazard]:
        used, logs = independent(self.x * kept), np.zeros(len(kept))  # models' terms may overlap
        x, names = self.x[:, used], [self.terms.names[j] for j in used]
        with under("like"):
            if pilot.time is None or self.population.binary:
                if pilot.time is not None:
                    raise InputError('the file has follow-up, so "event_rate" does not suit it.')
                logs[used] = fit_logistic(x, pilot.event, names=names).coefficients
                return logs, Hazard(1.0)
            people = x, pilot.time, pilot.event_as(cause)
            cox, longest = fit_cox(*people, names=names), pilot.time.max()
            logs[used] = cox.coefficients
            if not np.ptp(pilot.time[pilot.event == cause]):  # one time shows no shape
                return logs, Hazard(cox.cumulative_hazard(longest) * self.horizon / longest)
            smooth = fit_weibull(*people, names=names)
        # The real hazard may be no Weibull, and it is the risk by the horizon that must be right.
        level = cox.cumulative_hazard(self.horizon) if self.horizon <= longest else 0
        return logs, Hazard(level or (self.horizon / smooth.scale) ** smooth.shape, smooth.shape)

    def _event(self) -> Hazard:
        population = self.population
        early, hazard = self._fitted(EVENT)
        early = self._ratios("odds_ratio" if population.binary else "hazard_ratio", early)
        with under("effects"):
            early = self._logs(population.effects, early)
        self.rows.append(early)
        hazard = replace(hazard, shape=population.weibull_shape or hazard.shape)
        if population.baseline_survival:
            hazard = replace(hazard, level=-math.log(population.baseline_survival))
        if (late := self._ratios("late_hazard_ratio", early)) is early:
            return hazard
        self.rows.append(late)
        change_at = population.change_at / self.horizon if population.change_at else 0.5
        return replace(hazard, late_row=1, change_at=change_at)

    def _competing(self) -> Hazard | None:
        stated, row, hazard = self.population.competing, np.zeros(len(self.means)), Hazard(1.0)
        events = np.count_nonzero(self.pilot.event == COMPETING) if self.pilot else 0
        if not stated:
            if not events:
                return None
            row, hazard = self._fitted(COMPETING)
        else:
            if events >= COMPETING_EVENTS * (len(row) + 1):
                with suppress(EstimationError):
                    row, hazard = self._fitted(COMPETING)
            for block in self.terms.blocks:  # as for the event, a ratio replaces its column's terms
                row[block.columns] *= stated.hazard_ratios.keys().isdisjoint(block.inputs)
            with under("competing", "hazard_ratios"):
                row = self._logs(stated.hazard_ratios, row)
            given = "weibull_shape" in stated.model_fields_set
            shape = stated.weibull_shape if given else hazard.shape
            hazard = Hazard(-math.log(stated.baseline_survival), shape)
        self.rows.append(row)
        return replace(hazard, row=len(self.rows) - 1)

    def outcome(self) -> TimedOutcome | BinaryOutcome:
        population, lp = self.population, self.lp
        if population.intercept is not None:
            return BinaryOutcome(population.intercept + float(self.coefficients[0] @ self.means))
        if population.binary:
            rate = population.event_rate or (self.pilot.event.mean() if self.pilot else 0)
            return BinaryOutcome(_solve(lambda a, lp: BinaryOutcome(a).risk(lp).mean() - rate, lp))
        if self.follow_up < self.horizon:
            raise InputError("follow-up ends before the horizon.", key=("follow_up",))
        stated = population.baseline_survival or population.risk or population.follow_up
        times = self.pilot.time if self.pilot else None
        if not stated and times is not None and (longest := times.max()) < self.horizon:
            raise InputError(
                f"the horizon {self.horizon:g} is past the file's longest follow-up, {longest:g}.",
                'Choose an earlier horizon, in the same unit, or state "follow_up" to extrapolate.',
                key=("like",),
            )
        outcome = TimedOutcome(self.horizon, self.follow_up, self.event, self.competing)
        if risk := population.risk:

            def at(log_level: float) -> TimedOutcome:
                return replace(outcome, event=replace(self.event, level=math.exp(log_level)))

            outcome = at(_solve(lambda level, lp: at(level).risk(lp).mean() - risk, lp))
        return self._with_loss(outcome)

    def _with_loss(self, outcome: TimedOutcome) -> TimedOutcome:
        population = self.population
        loss = Hazard(1.0, population.loss_shape, power=math.log(population.loss_hazard_ratio))

        def at(log_level: float) -> TimedOutcome:
            return replace(outcome, loss=replace(loss, level=math.exp(log_level)))

        if events := population.events:
            if events > (most := self.n * outcome.observed(self.lp).mean()):
                raise InputError(
                    f"even with nobody lost, only {most:,.1f} events are expected.",
                    'Lower it, or give "loss" in its place, which also suits a varying "n".',
                    key=("events",),
                )
            share = events / self.n
            return at(_solve(lambda level, lp: share - at(level).observed(lp).mean(), self.lp))
        level = -math.log1p(-population.loss) if population.loss else 0.0
        if population.loss is None and self.pilot and self.pilot.time is not None:
            # The end of a pilot that is shorter than the study is no loss.
            shorter = (longest := self.pilot.time.max()) < max(self.horizon, 0.9 * self.follow_up)
            time = self.pilot.time.clip(max=(end := longest / 2 if shorter else self.follow_up))
            lost = (self.pilot.event == 0) & (time < end)
            if not shorter and "loss_shape" not in population.model_fields_set:
                with suppress(EstimationError):  # too few are lost to show a shape
                    fit = fit_weibull(self.x[:, :0], time, lost & (time > 0), ties="efron")
                    loss = replace(loss, shape=min(fit.shape, _STEEPEST))
            level = lost.sum() / loss.cumulative(self.lp, time / self.horizon).sum()
        if not level and loss.power:
            remedy = 'Add "loss" or "events".'
            raise InputError("nobody is lost to follow-up.", remedy, key=("loss_hazard_ratio",))
        return at(math.log(level)) if level else outcome


def _stated_means(
    predictors: Mapping[str, Predictor],
) -> Iterable[tuple[str, float | Mapping[str, float]]]:
    for name, predictor in predictors.items():
        term = Expression.column(name).text
        if predictor.levels:
            yield term, dict(list(zip(predictor.levels, shares(predictor), strict=True))[1:])
        elif predictor.kinds:
            yield term, predictor.prevalence or predictor.mean or 0.0


def _solve(rising: Callable[[float, Floats], float], lp: Floats) -> float:
    """The root of a rising function of a log hazard or log odds, which is a mean over `lp`.

    A few people, evenly spread, give a start and a slope that leave two or three steps for all.
    """
    from scipy.optimize import brentq

    every = lp.shape[1] // _FEW + 1
    few = lp[:, lp[0].argsort()[every // 2 :: every]]
    with suppress(ValueError), np.errstate(all="ignore"):
        root = brentq(rising, -8, 8, (few,), xtol=1e-6)
        slope = (rising(root + 1e-3, few) - rising(root - 1e-3, few)) / 2e-3
        for _ in range(6 if slope > 0 else 0):
            root -= (step := rising(root, lp) / slope)
            if abs(step) < 1e-7:
                return float(root)
    for reach in (4.0, 16.0, 300.0):
        if rising(-reach, lp) <= 0 <= rising(reach, lp):
            return float(brentq(rising, -reach, reach, (lp,), xtol=1e-9))
    raise InputError("no baseline gives the stated risk or events.", "Check the effects' units.")
