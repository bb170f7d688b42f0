"""Absolute risk from two cause-specific Cox models, by the product limit."""

import math
from dataclasses import dataclass, replace

import numpy as np

from recalsim.arrays import Columns, Flags, Floats, floats, ints
from recalsim.compiled import kernel
from recalsim.errors import InputError
from recalsim.fitting.links import link_of
from recalsim.models.baselines import CoxBaseline, SavedAt, round_times
from recalsim.models.model import Model, RiskModel

_BLOCK = 512  # people who step through time together, in the processor's cache
_MOST_PERIODS = 120
_SPACING = 0.05  # of the grid of linear predictors: risks are then within 1e-9
_SLICES = 1000  # of time, where a baseline has no steps of its own
_MOST = 1 - 1e-15  # a risk of 1 has no finite score
_SPLINE_COST = 4000  # time steps that take as long as one person's interpolation


@dataclass(frozen=True, eq=False)
class Competing(Model):
    """The risk of the event, where a competing event rules it out."""

    event: RiskModel
    competing: RiskModel

    def __post_init__(self) -> None:
        _steps(self.event), _steps(self.competing)

    @property
    def parts(self) -> tuple[Model, ...]:
        return (self.event, self.competing)

    def saved(self, at: SavedAt) -> "Competing":
        causes, at = (self.event, self.competing), self._times_to_save(at)
        evenly = any(_steps(cause).grouped for cause in causes)  # or lines would move its risks
        each = (replace(one, baseline=_steps(one).saved(at, by_periods=evenly)) for one in causes)
        return Competing(*each)

    def _times_to_save(self, at: SavedAt) -> SavedAt:
        """Risk depends on the order of the causes, so each horizon has round times of its own."""
        if not at:
            return at
        grid = [*at, *(t for end in at for t in round_times(end, (1, 2, 5)) if t < end)]
        own = _steps(self.event)
        if own.tied and len(early := own.times[own.times <= max(at)]) <= _MOST_PERIODS:
            grid += early.tolist()  # the ends of periods, and nobody's own
        times = np.union1d(own.times, _steps(self.competing).times)
        # Where all times are round already, as whole days may be, steps stay steps.
        steep = np.isin(times[times <= max(at)], grid).all()
        return (*grid, *(float(f"{t * (1 - 1e-8):.12g}") for t in grid if steep))

    def jumps(self, horizon: float | None) -> tuple[Floats, Floats]:
        baselines = _steps(self.event), _steps(self.competing)
        return joint_jumps(*baselines, min(one.horizons.check(horizon) for one in baselines))

    def on_link(self, columns: Columns, horizon: float | None) -> Floats:
        lp, other = (model.linear_predictor_of(columns) for model in (self.event, self.competing))
        return link_of(self.link, absolute_risk(lp, other, *self.jumps(horizon)))


def _steps(model: Model) -> CoxBaseline:
    baseline = model.baseline if isinstance(model, RiskModel) else None
    if not isinstance(baseline, CoxBaseline) or baseline.until is None or baseline.subdistribution:
        raise InputError(
            "each cause needs a Cox model with its whole baseline hazard.",
            'Give it "baseline", with times and cumulative_hazard.',
        )
    return baseline


def joint_jumps(own: CoxBaseline, other: CoxBaseline, end: float) -> tuple[Floats, Floats]:
    """Each cause's baseline hazard at every time up to `end` when either has one."""
    times = np.union1d(own.times, other.times)
    if own.interpolate or other.interpolate:
        times = np.union1d(times, np.linspace(0, end, _SLICES + 1)[1:])
    jumps = np.diff([one.steps_at(times[times <= end]) for one in (own, other)], prepend=0.0)
    if (own.grouped or other.grouped) and jumps.any():  # the product limit needs small steps
        slices = ints(np.ceil(_SLICES * jumps.sum(axis=0) / jumps.sum())).clip(min=1)
        jumps = (jumps / slices).repeat(slices, axis=1)
    return floats(jumps[0]), floats(jumps[1])


def absolute_risk(lp: Floats, other_lp: Floats, jumps: Floats, other_jumps: Floats) -> Floats:
    """The sum over event times of S(t-) dH1(t), where S is the product of 1 - dH1 - dH2.

    The work is people times event times. Risk is a smooth function of the two linear
    predictors, so in a large cohort it is worked out on a grid of them and interpolated.
    """

    def exact(a: Floats, b: Floats) -> Floats:
        a, b = (floats(np.exp(np.minimum(values, 300))) for values in (a, b))
        return np.minimum(_product_limit(a, b, jumps, other_jumps), _MOST)

    risk = np.full(len(lp), np.nan)
    rest = ~np.isnan(lp + other_lp)
    if len(jumps) > _SPLINE_COST:
        smooth = _is_smooth(lp, jumps) & _is_smooth(other_lp, other_jumps)
        axes = [_axis(values[smooth]) for values in (lp, other_lp)] if smooth.any() else []
        if axes and 2 * len(axes[0]) * len(axes[1]) < smooth.sum():
            from scipy.interpolate import RectBivariateSpline

            a, b = np.meshgrid(*axes, indexing="ij")
            grid = exact(a.ravel(), b.ravel()).reshape(a.shape)
            spline = RectBivariateSpline(axes[0], axes[1], grid, kx=5, ky=5)
            risk[smooth] = np.clip(spline.ev(lp[smooth], other_lp[smooth]), 0, _MOST)
            rest &= ~smooth
    risk[rest] = exact(lp[rest], other_lp[rest])
    return risk


def _is_smooth(lp: Floats, jumps: Floats) -> Flags:
    """Far from where a step's hazard would pass 1 and be cut off."""
    return (np.abs(lp) < 10) & (lp < -math.log(max(3 * jumps.max(), 1e-300)))


def _axis(lp: Floats) -> Floats:
    return np.arange(math.floor(lp.min() / _SPACING) - 3, lp.max() / _SPACING + 4) * _SPACING


@kernel
def _product_limit(relative: Floats, other: Floats, jumps: Floats, other_jumps: Floats) -> Floats:
    risk = np.zeros(len(relative))
    for start in range(0, len(relative), _BLOCK):
        r, q = relative[start : start + _BLOCK], other[start : start + _BLOCK]
        total, survival = risk[start : start + _BLOCK], np.ones(len(r))
        for t in range(len(jumps)):
            jump, other_jump = jumps[t], other_jumps[t]
            for i in range(len(r)):
                hazard = min(r[i] * jump, 1.0)
                total[i] += survival[i] * hazard
                survival[i] *= max(1 - hazard - q[i] * other_jump, 0.0)
    return risk
