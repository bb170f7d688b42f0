"""Signs that a table of statistics is in other units than its settings say."""

import re

import numpy as np

from recalsim.arrays import Floats
from recalsim.cohorts.columns import Source
from recalsim.cohorts.statistics import Statistics
from recalsim.fitting.links import link_of
from recalsim.models import Input, Model

_DOUBTFUL, _WRONG = np.log(10) / 2, np.log(5)  # past the first, a tenfold slip is the nearer
_FLAT = 0.4  # SCORE2's regional slopes are all above 0.69


def check_sd(source: Source, name: str, sds: Floats, about: Input | None) -> None:
    low, high = (about and (about.span or about.range)) or (None, None)
    sd = float(np.median(sds))
    if low is not None and high is not None and sd and not (high - low) / 40 < sd < high - low:
        cause = f'column "{name}" gives an SD of {sd:.3g}, for values from {low:g} to {high:g}.'
        source.suspect(
            name, cause, "Give SDs in the mean's unit, not standard errors or variances."
        )


def check_risks(source: Source, table: Statistics, model: Model) -> None:
    settings, risks = table.settings, table.risks()
    name, rows = settings.risk or str(settings.rate), table.bands.rows[:, table.fitted]
    if (wrong := ~((risks > 0) & (risks < 1))).any():
        cause = f'column "{name}" gives a row no risk between 0 and 1.'
        at = np.isin(np.arange(len(source.rows)), rows.ravel()[wrong])
        raise source.refuse(cause, "Fill it in, or join the band to a neighbour.", at)
    columns, group, weights = table.people
    sizes = np.bincount(group, weights)
    own = np.bincount(group, weights * model.risk(columns, table.horizon)) / sizes
    theirs, ours = means = np.average([risks, own], axis=1, weights=sizes)
    # On the hazards, since risks that are far too high all come near 1.
    if (apart := np.ptp(link_of("cloglog", means))) > _DOUBTFUL:
        cause = (
            f'column "{name}" gives a mean risk of {100 * theirs:.3g}%, and the model gives '
            f"{100 * ours:.3g}%: it may be in another unit, or count another outcome."
        )
        remedy = 'Check "per", and for deaths give a "multiplier".'
        remedy = remedy if settings.rate else 'Give risks by the horizon, or use "rate".'
        source.suspect(name, cause, remedy, stop=apart > _WRONG)
    y, x = (link_of("cloglog", one).reshape(rows.shape) for one in (risks, own))
    x -= x.mean(axis=1, keepdims=True)
    if np.ptp(x) > 0.5 and (slope := (x * y).sum() / (x * x).sum()) < _FLAT:
        cause = f'with age, column "{name}" rises {slope:.2f} times as fast as the model\'s risk.'
        source.suspect(name, cause, "Check that it holds no counts, and check the ages.")
    if settings.rate:
        _check_rates(source, table, settings.rate)


def _check_rates(source: Source, table: Statistics, name: str) -> None:
    settings, ages = table.settings, table.bands.ages[:, table.fitted]
    if other := settings.competing_rate:
        # Unlike a disease, death is of a known size: near 0.8% a year at 60, doubling in 8 years.
        times = np.median(table.competing[:, table.fitted] / (0.008 * 2 ** ((ages - 60) / 8)))
        if abs(np.log(times or 1e-9)) > _WRONG:
            cause = (
                f'per {settings.per:,.0f}, column "{other}" is {times:.2g} times the usual death '
                "rate at these ages: it may be in another unit."
            )
            source.suspect(other, cause, 'Check "per", which is for both rates.')
    if "multiplier" not in settings.model_fields_set and re.search("death|mortal", name.lower()):
        source.doubt(
            f'"{name}" seems to count deaths alone. If the model predicts other events too, its '
            'risks will be too low without a "multiplier"; if not, add "multiplier: 1".'
        )
    oldest, end = ages.max() + (table.horizon or 0), table.bands.edges[-1]
    if settings.ageing and oldest > end:
        source.doubt(
            f"the rates end at age {end:g}, but people are followed to {oldest:g}. The "
            "trend of the last bands was carried on. Add older bands, with rates alone."
        )
