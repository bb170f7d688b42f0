"""People needed to validate a model: Riley's criteria, and power against miscalibration."""

import math
from functools import partial
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from recalsim.documents.settings import Proportion
from recalsim.errors import InputError, under
from recalsim.report.numbers import listing, number, percent
from recalsim.studies.sample_size import formulas, wording
from recalsim.studies.sample_size.plan import Criterion, Formulas, Plan, Trial
from recalsim.studies.sample_size.risks import Risks, Shape
from recalsim.studies.sample_size.settings import (
    CStatistic,
    Doubt,
    FollowUp,
    Power,
    Rate,
    Ratio,
    Tested,
    Width,
    check_oe,
)
from recalsim.studies.sample_size.wording import plain

_Shape = Annotated[float, Field(ge=0.1, le=1e5)]
_Width = Width | Literal["off"] | None
_WIDTHS = {
    "oe": ("O/E", 0.2),
    "slope": ("the calibration slope", 0.2),
    "c": ("the C statistic", 0.1),
    "net_benefit": ("standardised net benefit", 0.2),
}


def check_threshold(share_treated: float) -> None:
    if share_treated < 1e-4:
        cause = "almost nobody has so high a risk, so there is no net benefit to estimate."
        raise InputError(cause, "Lower it.", key=("threshold",))


class ValidationTargets(Tested):
    """Unless n is given, a width that is left out is Riley's. "off" drops its criterion."""

    plan: Literal["validation"]
    """What to plan."""
    oe_ratio: Ratio = 1
    """The expected ratio of observed to predicted risk. With `power`, the one to detect."""
    calibration_slope: Ratio = 1
    """The expected calibration slope. With `power`, the one to detect."""
    power: Power | None = None
    """The chance of detecting `oe_ratio` and `calibration_slope`, whichever is not 1."""
    width_oe: _Width = None
    """The full width of the 95% interval for O/E, or "off". Left out, 0.2."""
    width_slope: _Width = None
    """Likewise for the calibration slope; 0.2."""
    width_c: _Width = None
    """Likewise for the C statistic; 0.1."""
    width_net_benefit: _Width = None
    """Likewise for net benefit at `threshold`, divided by the event rate; 0.2."""
    threshold: Rate | None = None
    """The risk at which people are treated."""
    slope_method: Literal["cox", "pseudo"] = "cox"
    """With follow-up: the slope of a Cox model, or of pseudo-observations, which needs more."""

    purpose = "validate the model"
    procedure: ClassVar[str] = (
        "Each simulated study scores the model as a validation does: O/E with log-scale limits, "
        "the calibration slope with Wald limits, and the AUC (DeLong's limits) or, with follow-up, "
        "Harrell's C. Miscalibration is detected by Wald tests of log O/E = 0 and of slope = 1."
    )

    @model_validator(mode="after")
    def _targets_agree(self) -> Self:
        if self.width_net_benefit not in (None, "off"):
            self.require("threshold")
        if not (self.n or self.power or any(self._widths.values())):
            raise InputError("every criterion is off.", 'Keep one, or give "n".', key=("width_oe",))
        if self.slope_method == "pseudo":
            self.require("horizon", remedy="Pseudo-observations need follow-up. Add it.")
        return self

    @property
    def _widths(self) -> dict[str, float | None]:
        """The target for each interval that the study gives."""
        widths = {}
        for name, (_, usual) in _WIDTHS.items():
            stated = getattr(self, f"width_{name}")
            if name != "net_benefit" or self.threshold:
                widths[name] = None if stated == "off" else stated or (None if self.n else usual)
        return widths

    @property
    def effect(self) -> str | None:
        return "the miscalibration" if self.power else "the spread of the linear predictor"

    def miscalibration(self, doubt: Doubt) -> tuple[float, float]:
        """O/E and slope."""
        kept = doubt.effect if self.power else 1
        return self.oe_ratio**kept, self.calibration_slope**kept

    def spread(self, doubt: Doubt) -> float:
        return 1 if self.power else doubt.effect

    def criteria(self, known: Formulas, wrong: list[str]) -> list[Criterion]:
        """`wrong` names what is miscalibrated: oe, slope or both."""
        if self.power and not wrong:
            raise InputError(
                "a calibrated model has no miscalibration to detect.",
                'Give the "oe_ratio" or "calibration_slope" that the study should find.',
                key=("power",),
            )
        criteria = []
        for name, target in self._widths.items():
            key, label = f"width_{name}", f"95% interval width for {_WIDTHS[name][0]}"
            criteria.append(Criterion(name, key, label, "width", target, known.get(key), key=key))
        for name in wrong:
            test = f"in a Wald test {wording.level(self.alpha)}"
            measure = f"power_{name}"
            label = f"power to detect that {_WIDTHS[name][0]} is not 1, {test}"
            names, formula = (f"detect_{name}", measure, label), known.get(measure)
            criteria.append(Criterion(*names, "power", self.power, formula, key="power"))
        return criteria

    @property
    def stated_wrong(self) -> list[str]:
        stated = {"oe": self.oe_ratio, "slope": self.calibration_slope}
        return [name for name, value in stated.items() if value != 1]

    def design_text(self) -> list[str]:
        sentences = ["O/E is the ratio of observed to expected risk."]
        if self.horizon:
            slope = "a Cox model" if self.slope_method == "cox" else "pseudo-observations"
            sentences.append(f"The C statistic is Harrell's, and the slope is that of {slope}.")
        if self.threshold:
            risk = wording.share(self.threshold)
            sentences.append(f"Net benefit is that of treating at a risk of {risk}.")
        return sentences

    def calibration_text(self) -> str:
        if not self.stated_wrong:
            return "a calibrated model"
        slope = plain(self.calibration_slope)
        return f"an O/E of {plain(self.oe_ratio)} and a calibration slope of {slope}"


class ValidationPlan(ValidationTargets, FollowUp):
    """People needed to validate a model, from summary figures."""

    event_rate: Rate
    """The share of people with the outcome; with a horizon, the risk by then."""
    c_statistic: CStatistic | None = None
    """The expected AUC; with a horizon, Harrell's C."""
    lp_mean: Annotated[float, Field(ge=-15, le=15)] | None = None
    """The mean of the linear predictor. Left out, the one that gives the event rate."""
    lp_sd: Annotated[float, Field(ge=0.01, le=5)] | None = None
    """Its SD. Left out, the spread follows from the C statistic."""
    lp_skewness: Annotated[float, Field(ge=-2, le=2)] | None = None
    """Its skewness. This or `lp_kurtosis` makes it generalised lambda, and otherwise normal."""
    lp_kurtosis: Annotated[float, Field(ge=1.8, le=15)] | None = None
    """Its kurtosis, 3 if normal. Left out, 3 plus 1.5 times the square of the skewness."""
    risk_beta: tuple[_Shape, _Shape] | None = None
    """In place of those: the two shapes of a beta distribution of risk."""
    sensitivity: Proportion | None = None
    """At the threshold. Left out, it follows from the spread of risk."""
    specificity: Proportion | None = None
    """Likewise."""

    @model_validator(mode="after")
    def _described(self) -> Self:
        if not self.one_of("lp_sd", "risk_beta", required=False):
            self.require("c_statistic", remedy='Add it, or "lp_sd".')
        if self.lp_mean is not None or self._shape:
            self.require("lp_sd", remedy="Give the SD with the mean, skewness or kurtosis.")
        if self.sensitivity or self.specificity:
            self.require("threshold", "sensitivity", "specificity")
        if self.horizon:
            because = "with a horizon, this follows from the risk and the spread of hazards."
            self.refuse("lp_mean", "risk_beta", "sensitivity", because=because)
        check_oe(self.event_rate, self.oe_ratio)
        return self

    @property
    def _shape(self) -> Shape | None:
        skewness = self.lp_skewness or 0
        shape = skewness, self.lp_kurtosis or 3 + 1.5 * skewness**2
        return None if shape == (0, 3) else shape

    def build(self, doubt: Doubt) -> Plan:
        stated = self._risks()
        truth = stated.rescaled(self.spread(doubt), stated.mean_risk * doubt.rate)
        check_oe(truth.mean_risk, self.oe_ratio)
        rate, known = self.event_rate * doubt.rate, Formulas()
        if self.horizon:
            c, share = stated.harrell_c(self.dropout), truth.event_share(self.dropout)
        else:
            c, share = stated.auc, rate
            expected_c = (self.c_statistic or c) + truth.auc - c
            known = self._formulas(truth, rate, expected_c, doubt)
        source = "the criteria of Riley and others (doi:10.1002/sim.9025)"
        if off := [_WIDTHS[name][0] for name in self._widths if not (self._widths[name] or self.n)]:
            source += f", without a target for {listing(off)}"
        plan = Plan(
            f"{self.outcome_text(self.event_rate)}; {self._spread_text(c)}; and "
            + self.calibration_text(),
            self.criteria(known, self.stated_wrong),
            share,
            partial(self._trial, truth, doubt),
            "" if self.horizon else source,
            {"implied_event_rate": stated.mean_risk, "implied_c_statistic": c},
            design=self.design_text(),
        )
        if self.sensitivity and self.specificity:
            accuracy = wording.share(self.sensitivity), wording.share(self.specificity)
            text = "There we assumed a sensitivity of {} and a specificity of {}."
            plan.design.append(text.format(*accuracy))
        self._compare(plan, stated, c)
        return plan

    def _risks(self) -> Risks:
        """The true risks. A stated distribution is the model's, which the slope then corrects."""
        slope, rate = self.calibration_slope, self.event_rate
        if self.horizon and self.lp_sd:
            return Risks.hazards(slope * self.lp_sd, rate, self._shape)
        if self.risk_beta:
            model = Risks.beta(*self.risk_beta)
        elif self.lp_sd:
            model = Risks.normal(self.lp_mean or 0, self.lp_sd, self._shape)
        else:
            assert self.c_statistic
            with under("c_statistic"):
                return Risks.of(self.c_statistic, rate, self.dropout if self.horizon else None)
        if self.risk_beta or self.lp_mean is not None:
            # Its mean may be that of the predictions, or already that of the outcome.
            either = model.mean_risk, model.mean_risk * self.oe_ratio
            rate = min(either, key=lambda mean: abs(math.log(mean / self.event_rate)))
        with under("oe_ratio"):
            return model.rescaled(slope, rate)

    def _spread_text(self, implied_c: float) -> str:
        if self.risk_beta:
            text = "risks from a beta({}, {}) distribution".format(*map(plain, self.risk_beta))
        elif self.lp_sd:
            figures = {"mean": self.lp_mean, "SD": self.lp_sd}
            figures |= zip(("skewness", "kurtosis"), self._shape or (), strict=False)
            stated = listing(f"{name} {plain(x)}" for name, x in figures.items() if x is not None)
            family = "generalised lambda" if self._shape else "normal"
            scale = "log hazard" if self.horizon else "log odds"
            text = f"a {family} linear predictor ({scale}) with {stated}"
        else:
            within = "" if self.horizon else " within events and within non-events"
            text = f"a linear predictor that is normal{within}"
        if self.c_statistic:
            return f"a C statistic of {plain(self.c_statistic)}; {text}"
        return f"{text}, which implies a C statistic of {number(implied_c)}"

    def _formulas(self, truth: Risks, rate: float, c: float, doubt: Doubt) -> Formulas:
        oe, slope = self.miscalibration(doubt)
        model = _Model(truth, oe, slope)
        known: Formulas = {
            "width_oe": partial(formulas.oe_width, rate, oe),
            "width_slope": partial(formulas.width, variance=slope**2 * truth.slope_variance),
            "width_c": partial(formulas.c_width, rate, c),
            "power_oe": partial(model.oe_power, alpha=self.alpha),
        }
        if threshold := self.threshold:
            sensitivity, specificity = model.accuracy(threshold)
            if self.sensitivity and self.specificity:
                sensitivity, specificity = self.sensitivity, self.specificity
            figures = rate, threshold, sensitivity, specificity
            known["width_net_benefit"] = partial(formulas.net_benefit_width, *figures)
        return known

    def _compare(self, plan: Plan, truth: Risks, c: float) -> None:
        """Say where the stated figures cannot all be true of one population."""
        rate, stated_c = truth.mean_risk, self.c_statistic or c
        if abs(math.log(rate / self.event_rate)) > 0.1 or abs(c - stated_c) > 0.025:
            plan.cautions.append(
                f"The inputs contradict each other: the stated distribution implies an event rate "
                f"of {percent(rate)} and a C statistic of {c:.3f}, not {percent(self.event_rate)} "
                f"and {stated_c:.3f}. The slope's size, and any simulation, follow the "
                "distribution. Leave it out to use one that agrees with the other two."
            )
        if self.threshold:
            implied = _Model(truth, self.oe_ratio, self.calibration_slope).accuracy(self.threshold)
            found, spared = self.sensitivity or implied[0], self.specificity or implied[1]
            check_threshold(rate * found + (1 - rate) * (1 - spared))
            harm = formulas.harm(self.event_rate, self.threshold)
            plan.values["standardised_net_benefit"] = found - harm * (1 - spared)
            if max(abs(found - implied[0]), abs(spared - implied[1])) > 0.05:
                plan.cautions.append(
                    "The spread of risk implies sensitivity {:.2f} and specificity {:.2f} "
                    "at the threshold, not those stated. The formula uses those stated, and any "
                    "simulation those implied.".format(*implied)
                )

    def _trial(self, truth: Risks, doubt: Doubt) -> Trial:
        from recalsim.studies.sample_size.trials import Validating
        from recalsim.studies.sample_size.worlds import World

        return Validating.of(self, World.from_risks(truth, 1, self.horizon, self.dropout), doubt)


class _Model:
    """True and predicted risks, node for node."""

    def __init__(self, truth: Risks, oe_ratio: float, slope: float) -> None:
        self.truth, self.predicted = truth, truth.rescaled(1 / slope, truth.mean_risk / oe_ratio)

    def accuracy(self, threshold: float) -> tuple[float, float]:
        """Sensitivity and specificity."""
        missed, spared = (
            float(np.interp(threshold, self.predicted.risk, self.truth.share_below(event)))
            for event in (True, False)
        )
        return max(1 - missed, 0), min(spared, 1)

    def oe_power(self, n: float, alpha: float) -> float:
        """The test's standard error leaves out that O and E move together, and itself varies."""
        rate, risk, weights = self.truth.mean_risk, self.truth.risk, self.truth.weights
        expected, odds = self.predicted.mean_risk, rate / (1 - rate)
        log_oe = math.log(rate / expected)
        outcome = (1 + log_oe / (2 * (1 - rate))) / rate
        mean = outcome * risk - self.predicted.risk / expected
        variance = weights @ (outcome**2 * risk * (1 - risk) + (mean - weights @ mean) ** 2)
        return formulas.power(n, log_oe**2 * odds, alpha, math.sqrt(variance * odds))


PLAN = ValidationPlan
