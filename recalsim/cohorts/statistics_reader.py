"""Reading a table of official statistics, and any survey that goes with it."""

from dataclasses import replace
from itertools import compress

import numpy as np

from recalsim import words
from recalsim.arrays import Column, Columns, Factor, Flags, Floats, Ints, floats, ints, is_missing
from recalsim.cohorts.age_bands import AGE_COLUMNS, Bands, read_bands
from recalsim.cohorts.assumptions import Assumed
from recalsim.cohorts.columns import Source
from recalsim.cohorts.conversion import converted
from recalsim.cohorts.loading import load_predictors
from recalsim.cohorts.needs import Need, model_needs
from recalsim.cohorts.sample_checks import WEIGHT
from recalsim.cohorts.stand_ins import StandIns, from_means
from recalsim.cohorts.statistics import Basis, Statistics
from recalsim.cohorts.statistics_checks import check_risks, check_sd
from recalsim.cohorts.statistics_settings import StatisticsFile, Survey
from recalsim.columns.frames import SEX_COLUMNS, level_key
from recalsim.columns.levels import as_factor, as_numbers, matching
from recalsim.errors import InputError, Key, quoted, under
from recalsim.models import Model

MAX_ROWS = 2000
FEWEST = 10  # people of a survey in a row that is fitted
_COLUMN_KEYS = ("risk", "rate", "competing_rate", "multiplier")
_MOST_RATE = 1.0  # a year
_ROUNDING = 0.025  # of shares that should add up to 1


class _Reader:
    def __init__(self, settings: StatisticsFile, model: Model, horizon: float | None) -> None:
        self.settings, self.model, self.horizon = settings, model, horizon
        self.needs = {n: need for n, need in model_needs(model).items() if n != "age"}
        own = [name for name in self.needs if name not in settings.assume]
        named = {key: getattr(settings, key) for key in _COLUMN_KEYS}
        names: dict[str, Key] = {c: (key,) for key, c in named.items() if isinstance(c, str)}
        names |= {n: ("eligibility",) for rule in settings.eligibility for n in rule.names}
        numbers = (n for n in own if not (settings.survey or self.needs[n].levels))
        names |= dict.fromkeys([*filter(SEX_COLUMNS.__contains__, own), *numbers], ())
        sds = [f"{name}_sd" for n in own for name in (n, settings.in_file(n))]
        shares = [f"{name}_{level}" for name in own for level in self.needs[name].levels]
        optional = [*AGE_COLUMNS, "sex", "population", *own, *sds, *shares]
        names |= {name: () for name in optional if name in settings.derive}
        self.source = Source(settings, names, optional=optional)
        for rule in settings.eligibility:
            with under("eligibility"):
                if not (stays := as_numbers(self.source.evaluate(rule), rule.text) == 1).any():
                    raise InputError(f"no row has {rule}.", "Check the rule.")
            self.source.keep(stays)
        if len(self.source.rows) > MAX_ROWS:
            cause = f"the table has over {MAX_ROWS:,} rows."
            raise self.source.refuse(cause, 'Pick one place and year, under "eligibility".')

    def read(self) -> Statistics:
        source, settings = self.source, self.settings
        constants, categories = self._constants(), self._categories()
        for name, column in list(categories.items()):
            if len(set(as_factor(column, name).codes)) == 1 and name not in SEX_COLUMNS:
                constants[name] = categories.pop(name)[:1]
        factors = [as_factor(column, name) for name, column in categories.items()]
        codes = np.array([np.zeros(len(source.rows), int), *(f.codes for f in factors)])
        _, first, strata = np.unique(codes, axis=1, return_index=True, return_inverse=True)
        names = [
            ", ".join(
                level if (level := f.levels[f.codes[row]])[0].isalpha() else f"{name} {level}"
                for name, f in zip(categories, factors, strict=True)
            )
            for row in first
        ]
        bands = read_bands(source, ints(strata.ravel()), names)
        of_strata = {name: column[first] for name, column in categories.items()}
        stated, competing = self._stated()
        fitted = self._in_range(bands)
        measured = [name for name in self.needs if name not in (*constants, *categories)]
        if settings.survey:
            with under("survey"):
                people, fitted = self._surveyed(settings.survey, measured, of_strata, bands, fitted)
            basis: Basis = "survey"
        else:
            people, fitted, basis = self._from_means(measured, categories, bands, fitted)
        everyone = np.zeros(len(people.group), np.int64)
        columns = {**people.columns, **{name: one[everyone] for name, one in constants.items()}}
        people = self._weighted(people._replace(columns=columns), bands.rows[:, fitted].ravel())
        rates = stated[bands.rows], competing[bands.rows]
        statistics = Statistics(
            settings,
            self.horizon,
            of_strata,
            names,
            bands,
            fitted,
            *rates,
            people,
            basis,
            constants,
            source.notes,
        )
        check_risks(source, statistics, self.model)
        return statistics

    def _constants(self) -> dict[str, Column]:
        constants = {}
        own = self.settings.survey.assume if self.settings.survey else {}
        fixed = {name: given for name, given in own.items() if given.prevalence is None}
        for name, given in (fixed | self.settings.assume).items():
            if name in self.needs and not (name in fixed and name in self._categories()):
                assumed = Assumed(name, given, self.needs[name])
                self.source.note(assumed.note.replace("a random ", ""))
                if given.prevalence is None:
                    with under("assume", name):
                        constants[name] = assumed.column(1, np.random.default_rng(0))
        return constants

    def _categories(self) -> dict[str, Column]:
        """The columns that say whom a row is for."""
        needs = {n: need for n, need in self.needs.items() if need.levels or n in SEX_COLUMNS}
        if not needs.keys() & SEX_COLUMNS:
            needs["sex"] = Need("category")
        found = {}
        for name, need in needs.items():
            if name not in self.settings.assume and self.source.holds(name):
                found[name] = self._complete(name, self.source.column(name, need))
        return found

    def _complete(self, name: str, column: Column, among: Ints | None = None) -> Column:
        gaps = is_missing(column)
        gaps &= True if among is None else np.isin(np.arange(len(gaps)), among)
        if gaps.any():
            raise self.source.refuse(f'column "{name}" has a gap.', "Fill it in.", gaps)
        return column

    def _amounts(self, name: str, need: Need | None = None, among: Ints | None = None) -> Floats:
        numbers = self.source.column(name, need or Need("number"))
        numbers = as_numbers(self._complete(name, numbers, among), name)
        if (negative := numbers < 0).any():
            raise self.source.refuse(f'column "{name}" is below 0.', "Correct it.", negative)
        return numbers

    def _stated(self) -> tuple[Floats, Floats]:
        settings, none = self.settings, np.zeros(len(self.source.rows))
        if settings.risk:
            return as_numbers(self.source.column(settings.risk, Need("risk")), "risk"), none
        units = {self.model.description.time_unit, words.time_unit()}
        if self.horizon is None or not units <= {None, "years"}:
            cause = "annual rates need a horizon in years, and a model that takes one."
            raise InputError(cause, 'Add "horizon", or give "risk" in their place.', key=("rate",))
        rates = []
        for name in (settings.rate, settings.competing_rate):
            rates.append(self._amounts(name) / settings.per if name else none)
            if (high := rates[-1] > _MOST_RATE).any():
                cause = (
                    f'column "{name}" holds {rates[-1].max() * settings.per:g}, which is no annual '
                    f"rate per {settings.per:,g}: the rates are in another unit."
                )
                raise self.source.refuse(cause, 'Say which, as in "per: 100000".', high)
        times = settings.multiplier
        return rates[0] * (self._amounts(times) if isinstance(times, str) else times), rates[1]

    def _in_range(self, bands: Bands) -> Flags:
        about = self.model.described_inputs.get("age")
        low, high = (about and about.range) or (None, None)
        ages = bands.ages.mean(axis=0)
        inside: Flags = (ages >= (low or 0)) & (ages < (high or np.inf) + 1)
        if (inside & ~bands.guessed).sum() > 1:  # a guess at an age would bend the line
            return inside & ~bands.guessed
        if names := list(compress(bands.names, inside & bands.guessed)):
            self.source.doubt(
                f"the update rests on a guess at the mean age in {quoted(names)}. State it in a "
                'column "age", beside "age_from" and "age_to".'
            )
        return inside

    def _run_of(self, fitted: Flags, bands: Bands, lack: str) -> Flags:
        if not fitted.any():
            cause = f"every band has {lack}, or is outside the model's ages."
            raise self.source.refuse(cause, "Check the ages.")
        places = np.flatnonzero(fitted)
        if len(gaps := np.flatnonzero(~fitted[places[0] : places[-1]])):
            cause = f"the band {bands.names[places[0] + gaps[0]]} has {lack}."
            raise self.source.refuse(cause, "Join it to a neighbour.")
        if unused := [name for name, used in zip(bands.names, fitted, strict=True) if not used]:
            self.source.note(
                f"The model was not fitted to the bands {quoted(unused)}, which are open-ended, "
                f"lie outside its ages or have {lack}."
                + " Their rates serve the life table."
                * bool(self.settings.rate)
            )
        return fitted

    def _from_means(
        self, measured: list[str], categories: Columns, bands: Bands, fitted: Flags
    ) -> tuple[StandIns, Flags, Basis]:
        source, levels = self.source, {name: self.needs[name].levels for name in measured}
        means = {name: self._means(name) for name in measured if not levels[name]}
        if own := [np.isnan(means[n]) for n in means if n not in self.settings.assume]:
            fitted = fitted & ~np.all(own, axis=0)[bands.rows].all(axis=0)
        rows = bands.rows[:, self._run_of(fitted, bands, "no risk factors")].ravel()
        shares = {name: self._level_shares(name, rows) for name in measured if levels[name]}
        numbers, sds = {}, {}
        for name, column in means.items():
            self._complete(name, column, rows)
            values = column[rows]
            if self.needs[name].kind == "binary" or name in self.settings.assume:
                shares[name] = floats([1 - values, values])
                continue
            numbers[name] = values
            if (sd := self._sd(name, rows)) is not None:
                sds[name] = sd[rows]
        if sds and (lacking := [name for name in numbers if name not in sds]):
            source.doubt(f"there is no SD of {quoted(lacking)}, so mean risk is matched in part.")
        ages = bands.ages[:, fitted].ravel()
        reach = bands.reach[:, fitted].ravel()
        people = from_means(ages, reach, numbers, sds, shares, self.model.described_inputs)
        own_row = {name: column[rows][people.group] for name, column in categories.items()}
        for name in filter(levels.get, levels):
            own_row[name] = Factor(ints(as_numbers(people.columns[name], name)), levels[name])
        people = people._replace(columns={**people.columns, **own_row})
        return people, fitted, "sds" if sds else "means"

    def _level_shares(self, name: str, rows: Ints) -> Floats:
        """By level and row. One level may be left out, and is the rest."""
        source, levels = self.source, self.needs[name].levels
        columns = [f"{name}_{level}" for level in levels]
        if not (given := [c for c in columns if source.holds(c)]) or len(given) < len(levels) - 1:
            remedy = f"Add it; or the shares {quoted(columns)}; or state it, as in "
            remedy += f'"assume: {{{name}: {levels[0]}}}".'
            raise source.refuse(f'the table has no column "{name}".', remedy)
        shares = {c: self._amounts(c, Need("number", "proportion"), rows)[rows] for c in given}
        rest = 1 - np.sum(list(shares.values()), axis=0)
        if ((abs(rest) if given == columns else -rest) > _ROUNDING).any():
            remedy = f'For percentages, add "columns: {{{given[0]}: {{percent: true}}}}" and so on.'
            raise source.refuse(f"the shares {quoted(given)} do not add up to 1.", remedy)
        every = floats([shares.get(column, rest.clip(min=0)) for column in columns])
        return floats(every / every.sum(axis=0))

    def _means(self, name: str) -> Floats:
        source, need = self.source, self.needs[name]
        if given := self.settings.assume.get(name):
            return np.full(len(source.rows), given.prevalence)
        unit = "proportion" if need.kind == "binary" else need.unit
        means = as_numbers(source.column(name, Need("number", unit)), name)
        about = self.model.described_inputs.get(name)
        if about and (wrong := about.impossible(means)).any():
            error = about.refusal(means, wrong, name)
            if about.binary:
                error.cause = f'column "{name}" holds {means[wrong][0]:g}, but is a share.'
                error.remedy = f'For percentages, add "columns: {{{name}: {{percent: true}}}}".'
            raise source.refuse(error.cause, error.remedy, wrong)
        return means

    def _sd(self, name: str, rows: Ints) -> Floats | None:
        """In the unit of its mean, and converted as that is."""
        source, need = self.source, Need("number", self.needs[name].unit)
        named = (f"{name}_sd", f"{self.settings.in_file(name)}_sd")
        if (column := next((one for one in named if source.holds(one)), None)) is None:
            return None
        sd = self._amounts(column, among=rows)
        sd = converted(source, name, sd, need) - converted(source, name, 0 * sd, need)
        check_sd(source, column, sd[rows], self.model.described_inputs.get(name))
        return sd

    def _surveyed(
        self, survey: Survey, measured: list[str], strata: Columns, bands: Bands, fitted: Flags
    ) -> tuple[StandIns, Flags]:
        assumed = {n: a for n, a in self.settings.assume.items() if n in measured}
        needs = {name: self.needs.get(name, Need("category")) for name in (*measured, *strata)}
        needs["age"] = model_needs(self.model).get("age", Need("number"))
        needs |= {survey.weights: Need("number")} if survey.weights else {}
        needs = {name: replace(need, models=()) for name, need in needs.items()}
        found = load_predictors(
            survey.model_copy(update={"assume": assumed | survey.assume}), needs
        )
        columns, count = dict(found.columns), len(found.frame)
        unused = () if survey.weights else filter(WEIGHT.fullmatch, map(str, found.frame.columns))
        for name in unused:
            self.source.doubt(
                f'the survey has a column "{name}", but nobody is weighted. '
                f'To use it, add "weights: {name}".'
            )
        held = {level_key(str(name)): name for name in found.frame.columns}
        for name in (n for n in self.settings.assume if n in self.needs and n not in measured):
            own = held.get(level_key(survey.in_file(name)))
            if own and found.frame[own].nunique() > 1:
                self.source.suspect(
                    name,
                    f'"{name}" is assumed to be the same in everyone, but varies in the survey.',
                    "Give the table that column, in place of the assumption.",
                )
        for name, about in self.model.described_inputs.items():
            if name in columns:
                about.outside(columns[name], name)  # refuses another unit
        weights = (
            as_numbers(columns[survey.weights], "weights") if survey.weights else np.ones(count)
        )
        if (weights < 0).any():
            raise InputError("a weight is below 0.", "Correct it.", key=("weights",))
        member = np.ones((len(bands.rows), count), bool)
        for name, column in strata.items():
            theirs, ours = as_factor(columns[name], name), as_factor(column, name)
            member &= [
                np.isin(theirs.codes, matching(ours.levels[c], theirs.levels)) for c in ours.codes
            ]
        complete = ~np.any([is_missing(column) for column in columns.values()], axis=0)
        band = bands.edges.searchsorted(as_numbers(columns["age"], "age"), side="right") - 1
        kept = complete & (weights > 0) & member.any(axis=0) & (band >= 0) & (band < len(fitted))
        stratum, counts = member.argmax(axis=0), np.zeros(bands.rows.shape, int)
        np.add.at(counts, (stratum[kept], band[kept]), 1)
        enough = fitted & (counts >= FEWEST).all(axis=0)
        fitted = self._run_of(enough, bands, f"under {FEWEST} people of some group in the survey")
        kept[kept] = fitted[band[kept]]
        group = stratum[kept] * fitted.sum() + band[kept] - fitted.argmax()
        self.source.notes += found.notes
        self.source.note(
            f"Of {count:,} people in {survey.file.label}, {kept.sum():,} were used: "
            f"{(~complete).sum():,} had a missing value, and the rest were in no fitted row."
        )
        columns = {name: column[kept] for name, column in columns.items()}
        return StandIns(columns, ints(group), weights[kept]), fitted

    def _weighted(self, people: StandIns, rows: Ints) -> StandIns:
        if not self.source.holds("population"):
            counted = "as they do in the survey" if self.settings.survey else "alike"
            self.source.note(f'The table has no column "population", so its rows count {counted}.')
            return people
        sizes = self._amounts("population", among=rows)[rows]
        if not sizes.all():
            raise self.source.refuse("a row's population is 0.", "Join it to a neighbour.")
        scale = sizes / np.bincount(people.group, people.weights)
        return people._replace(weights=people.weights * scale[people.group])


def read_statistics(settings: StatisticsFile, model: Model, horizon: float | None) -> Statistics:
    return _Reader(settings, model, horizon).read()
