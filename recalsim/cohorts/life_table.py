"""From annual rates by age band to the risk by a horizon."""

import numpy as np

from recalsim.arrays import Floats, floats

_TREND_BANDS, _STEPS = 3, 100


def risks_from_rates(
    rate: Floats, competing: Floats, ages: Floats, horizon: float, *, ageing: bool, closed: bool
) -> Floats:
    """The cumulative incidence of someone in each band, from its mean age in `ages`.

    A band has its rates at that age, and they change by a steady ratio from one to the next. Past
    the last they keep the trend of the last three or, unless it is `closed`, of the last two.
    """
    years = horizon / _STEPS
    later = ages[:, None] + (np.arange(_STEPS) + 0.5) * years * ageing
    trend = _TREND_BANDS if closed else 2
    own, other = (_at(later, ages, one, trend) * years for one in (rate, competing))
    total = own + other
    leaving = np.exp(total - total.cumsum(axis=1)) * -np.expm1(-total)
    return floats((leaving * own / np.where(total > 0, total, 1)).sum(axis=1))


def _at(later: Floats, ages: Floats, rates: Floats, trend: int) -> Floats:
    """Beside a band with no event there is no ratio, so the line is straight."""
    logs, last = np.log(np.where(rates > 0, rates, 1)), rates[-trend:]
    between = np.exp(np.interp(later, ages, logs))
    between = np.where(np.interp(later, ages, rates == 0), np.interp(later, ages, rates), between)
    growth = np.polyfit(ages[-trend:], logs[-trend:], 1)[0] if len(last) > 1 and last.all() else 0
    return floats(between * np.exp(growth * (later - ages[-1]).clip(min=0)))
