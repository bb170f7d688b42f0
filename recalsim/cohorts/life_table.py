"""From annual rates by age band to the risk by a horizon."""

import numpy as np

from recalsim.arrays import Floats, floats

_TREND_BANDS = 3


def risks_from_rates(
    edges: Floats, rate: Floats, competing: Floats, ages: Floats, horizon: float, *, ageing: bool
) -> Floats:
    """The cumulative incidence of someone in each band, from its age in `ages`.

    Band k runs from `edges[k]` to `edges[k + 1]`, and its rates are constant. Past a closed last
    band come others as wide, whose rates keep the trend of the last three. In an open one they go
    on from the band before, and reach its own at its mean age.
    """
    if not ageing:
        return _incidence(rate, competing, np.full(len(rate), horizon))
    edges = edges.clip(min=0)
    starts, past = edges[:-1], ages.max() + horizon - edges[-1]
    if past > 0:
        width, middles = edges[-1] - edges[-2], (edges[:-1] + edges[1:]) / 2
        later = edges[-1] + np.arange(0, past, width)
        rate, competing = (_continued(r, middles, later + width / 2) for r in (rate, competing))
        starts = np.append(starts, later)
    elif np.isinf(edges[-1]) and len(starts) > 1:
        later = np.arange(starts[-1], ages[-1] + horizon)
        both = (_continued(r[-2:], ages[-2:], later + 0.5)[2:] for r in (rate, competing))
        rate, competing = map(np.append, (rate[:-1], competing[:-1]), both)
        starts = np.append(starts[:-1], later)
    ends = np.append(starts[1:], np.inf)
    years = (np.minimum(ends, ages[:, None] + horizon) - np.maximum(starts, ages[:, None])).clip(0)
    hazard = years * (rate + competing)
    survival = np.exp(hazard - hazard.cumsum(axis=1))
    return floats((survival * _incidence(rate, competing, years)).sum(axis=1))


def _incidence(rate: Floats, competing: Floats, years: Floats) -> Floats:
    total = rate + competing
    return floats(-np.expm1(-total * years) * rate / np.where(total > 0, total, 1))


def _continued(rates: Floats, ages: Floats, later: Floats) -> Floats:
    ages, last = ages[-_TREND_BANDS:], rates[-_TREND_BANDS:]
    growth = np.polyfit(ages, np.log(last), 1)[0] if len(last) > 1 and last.all() else 0.0
    return np.append(rates, last[-1] * np.exp(growth * (later - ages[-1])))
