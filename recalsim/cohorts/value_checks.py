"""Predictors that may not mean what they seem: codes, other units, and a model's scope."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

import numpy as np

from recalsim.arrays import Column, Columns, Factor, Flags, Floats, is_binary
from recalsim.cohorts.cohort import Cohort
from recalsim.cohorts.columns import Source
from recalsim.cohorts.conversion import in_percent
from recalsim.cohorts.needs import Need
from recalsim.columns.frames import level_key
from recalsim.columns.levels import matching
from recalsim.doubts import current, thinned
from recalsim.errors import InputError
from recalsim.fitting.logistic import fit_logistic
from recalsim.models import Model

_NEVER_ZERO = (
    "[sd]?bp|(sys|dia)bp|(systolic|diastolic)(bp)?|(blood)?pressure|bmi|weight|height|waist|tc"
    "|(t|tot|total)?chol(esterol)?|[hl]dlc?|glucose|creat(inine)?|hba1c|albumin|ha?emoglobin|pulse"
    "|heartrate|egfr"
)
_UNIT = "(?P<unit>mgdl|[mu]moll?|mmhg|kg|cm|m|lbs?|gdl|gl)?"
_MEASURED = 10  # distinct values, with which a column is a measurement and not a set of codes
_USUAL = {"male": ("female", "male"), "female": ("male", "female")}
_PILE = 3  # equal values far out, which chance does not give
_NINES = (99, 99.9, 99.99, 999, 999.9, 999.99, 9999, 9999.9, 99999, 999999, 9999999, 99999999)
_OTHERS = [7, 8, 9, 77, 88, 97, 98, 555, 666, 777, 888, 996, 997, 998]
_OTHERS += [7777, 8888, 9997, 9998, 88888]
_SURE_CODES = {-9, *(sign * code for code in _NINES for sign in (1, -1))}
_CODES = {*_SURE_CODES, *range(-8, 1), *(sign * code for code in _OTHERS for sign in (1, -1))}
"""What files write for a missing value. Those that are not sure are everyday values too."""


def _measures(name: str, quantity: str) -> re.Match[str] | None:
    """By its whole name: weight_kg and mean_sbp are such, but not weight_loss or log_chol."""
    letters = re.sub("[^a-z]", "", name.lower().replace("a1c", "aic"))
    when = "(mean|avg|base(line)?|bl|serum|fasting|t?rest(ing)?)?"
    return re.fullmatch(f"{when}(?:{quantity.replace('a1c', 'aic')}){when}{_UNIT}", letters)


def part_and_total(names: Iterable[str]) -> tuple[str, str] | None:
    """HDL and total cholesterol, if there is one of each and their names state no two units."""
    names = list(names)
    hdl, total = (
        {n: found["unit"] for n in names if (found := _measures(n, quantity))}
        for quantity in ("hdlc?(chol(esterol)?)?", "tc|(t|tot|total)?chol(esterol)?")
    )
    if len(hdl) == len(total) == 1 and len({*hdl.values(), *total.values()} - {None}) < 2:
        return next(iter(hdl)), next(iter(total))
    return None


def rule_out_impossible(source: Source, columns: Columns, models: Mapping[str, Model]) -> None:
    if source.settings.impossible == "leave_out":  # otherwise `check_scope` finds them
        _rule_out_by_model(source, columns, models)
    numbers = source.measured | {n: c for n, c in columns.items() if not isinstance(c, Factor)}
    if not (pair := part_and_total(numbers)):
        return
    hdl, total = pair
    wrong = numbers[hdl] > numbers[total]
    if not wrong.any() or source.confirmed(hdl) or (numbers[total] <= 1).mean() > 0.4:
        return  # those are scores or flags, not concentrations
    cause = f'"{hdl}" is above "{total}" in {wrong.sum():,} of {len(wrong):,} rows.'
    if wrong.mean() > 0.5:
        if not any(source.given(name).unit for name in (total, hdl)):
            remedy = 'If they are swapped, or one is in another unit, say so under "columns".'
            source.suspect(hdl, cause, remedy)
    elif source.settings.impossible == "leave_out":
        source.rule_out(hdl, wrong, cause, "Correct them.")
    else:
        remedy = 'HDL is part of the total. Correct them, or add "impossible: leave_out".'
        source.suspect(hdl, cause, remedy, stop=False)


def _rule_out_by_model(source: Source, columns: Columns, models: Mapping[str, Model]) -> None:
    for model in models.values():
        for name, about in model.described_inputs.items():
            column = columns.get(name)
            if isinstance(column, np.ndarray) and (wrong := about.impossible(column)).any():
                error = about.refusal(column, wrong, name)
                source.rule_out(name, wrong, error.cause, error.remedy)


def check_values(source: Source, time: str = "") -> None:
    for name, values in source.measured.items():
        ends = np.fmin.reduce(values), np.fmax.reduce(values)
        if in_percent(source, name) and ends[1] <= 1:
            cause = f'"{name}" is said to hold percentages, but none is above 1.'
            source.suspect(name, cause, 'If they are fractions, remove "percent".')
        positive = any(_measures(one, _NEVER_ZERO) for one in (name, source.cells(name).name))
        for code, sure in _codes(values, ends, positive):
            count = int((values == code).sum())
            piled = count >= _PILE
            if (name == time and code < 99) or not (piled or (sure and code in _SURE_CODES)):
                continue
            shown = f"{code:.10g}" if piled else "CODE"  # it may be one person's true value
            found = f"exactly {shown}" if piled else "a code such as 999 or -9"
            source.suspect(
                name,
                f'{count:,} of {len(values):,} values of "{name}" are {found}, which stands apart.',
                f'If it means missing, add "columns: {{{name}: {{missing_codes: [{shown}]}}}}".',
                stop=sure and piled,
            )


def _codes(
    values: Floats, ends: tuple[float, float], positive: bool
) -> Iterator[tuple[float, bool]]:
    """Values that look like codes, each with whether it can hardly be anything else."""
    sample = values[thinned(len(values))]
    sample = sample[~np.isnan(sample)]
    distinct, counts = np.unique(np.append(sample, ends), return_counts=True)
    if len(distinct) < 3 or not len(sample):
        return
    measured = len(distinct) > _MEASURED
    for order in (slice(None), slice(None, None, -1)):
        inward, tally = distinct[order], counts[order]
        for last in range(len(distinct) - 2):
            if inward[last] not in _CODES:
                break
            code, rest, shares = inward[last], inward[last + 1 :], tally[last + 1 :].cumsum()
            middle = rest[shares.searchsorted(shares[-1] / 2)]
            gap, reach = abs(code - rest[0]), abs(middle - rest[0])
            apart = gap > 2 * np.median(abs(np.diff(rest)))
            if code == 0:  # often a true value, as of cigarettes or coronary calcium
                never = positive and gap > reach / 4
                rare = gap > reach and tally[last] < len(sample) / 5
                if measured and apart and rest[0] > 0 and (never or rare):
                    yield 0, never
            elif code <= -9 and rest[0] >= 0:
                yield code, True
            elif apart and gap > reach / 2:
                yield code, (measured or code > 900) and (tally[last] > _PILE or gap > 2 * reach)
            elif measured and code < 0 <= rest[0] and (code < -1 or rest[-1] > 30):
                yield code, False
    # Any value may be a code, if many have it and it is far from all others.
    for end, inner in ((0, 1), (-1, -2)) if measured else ():
        many = counts[end] > max(2 * _PILE, len(sample) / 100) and distinct[end] not in _CODES
        if many and abs(distinct[end] - distinct[inner]) > abs(np.median(sample) - distinct[inner]):
            yield distinct[end], False
    # A long tail may reach past the code.
    for at in np.flatnonzero((counts > _PILE) & measured & np.isin(distinct, list(_SURE_CODES))):
        near = np.r_[counts[max(at - 5, 0) : at], counts[at + 1 : at + 6]]
        if counts[at] >= 4 * near.max() + 3:
            yield distinct[at], False


def compare_with_other_files(source: Source, columns: Columns) -> None:
    file = source.settings.file
    for name, column in columns.items():
        if isinstance(column, Factor):
            continue
        sample = np.sort(column[thinned(len(column))])
        distinct = np.unique(sample[~np.isnan(sample)])
        if len(distinct) == 2:
            other, theirs = current().quartiles.setdefault(f"codes of {name}", (file, distinct))
            if other.source is not file.source and {*theirs, *distinct} == {0, 1, 2}:
                codes = ["{:g} and {:g}".format(*pair) for pair in (distinct, theirs)]
                cause = f'"{name}" is coded {codes[0]}, but {codes[1]} in {other.label}.'
                source.suspect(name, cause, 'Give it the same "levels" in both, under "columns".')
        if (sample < 0).mean() > 0.02 or np.count_nonzero(distinct > 0) <= 3:
            continue
        sample = sample[sample > 0]
        ours = sample[len(sample) * np.arange(1, 4) // 4]
        other, theirs = current().quartiles.setdefault(name, (file, ours))
        low, high = sorted([ours, theirs], key=lambda quartiles: quartiles[1])
        ratio, medians = high[1] / low[1], [float(f"{q[1]:.2g}") for q in (ours, theirs)]
        if other.source is not file.source and high[0] > low[2] and ratio > 2:
            source.suspect(
                name,
                f'the median of "{name}" is {medians[0]:g}, but {medians[1]:g} in {other.label}.',
                f'If the units differ, add "columns: {{{name}: {{unit: UNIT, to: UNIT}}}}".',
                stop=ratio > 5,
            )


def check_labels(source: Source, columns: Columns, models: Mapping[str, Model]) -> None:
    """Codes of 0 and 1 are read as they stand, so their labels must not be another's reversed."""
    for name, column in columns.items():
        if not source.has(name) or source.is_derived(name) or source.given(name).levels:
            continue
        if isinstance(column, Factor) or not (own := source.cells(name).words_for_0_and_1):
            continue
        if not is_binary(column).all():
            continue
        other, theirs = current().labels.setdefault(name, (source.settings.file, own))
        expected = [(other.label, theirs)]
        for title, model in models.items():
            if (about := model.described_inputs.get(name)) and about.binary:
                expected += [(title, about.labels or _USUAL.get(level_key(name), ("no", "yes")))]
        for whose, (zero, one) in expected:
            if zero != one and matching(own[0], [one]) and matching(own[1], [zero]):
                cause = f'1 in "{name}" means {own[1]}, but is {one} in {whose}.'
                levels = f"{{0: {own[1]}, 1: {own[0]}}}"
                remedy = f'Add "columns: {{{name}: {{levels: {levels}}}}}".'
                source.suspect(name, cause, remedy)


def assumed_by(source: Source, models: Mapping[str, Model]) -> dict[str, Column]:
    """The file's own values of what a model takes to be the same in everyone."""
    found = dict[str, Column]()
    for name in (name for model in models.values() for name in model.description.assumed):
        with suppress(InputError):  # no risk depends on it
            found |= {name: source.column(name, Need(required=False))} if source.has(name) else {}
    return found


def check_scope(
    source: Source, columns: Columns, models: Mapping[str, Model], event: str | None = None
) -> None:
    for name, model in models.items():
        about, scope = model.description, current().scope
        said = {"Its outcome": about.outcome, "Its population": about.population}
        quotes = " ".join(f"{key}: “{text.rstrip('.')}”." for key, text in said.items() if text)
        if event and about.outcome:
            quotes += f' The column "{event}" should record that outcome.'
        sentence = f"{name.replace('the model', 'The model')}. {quotes}"
        if quotes and sentence not in scope:
            scope.append(sentence)
        for column, stated in model.described_inputs.items():
            made = str(source.settings.derive.get(column))
            if stated.derived and not stated.derived_by(made) and source.has(column):
                cause = f'"{column}" was derived as {stated.derived} when {name} was fitted.'
                remedy = f"To do the same, add \"derive: {{{column}: '{stated.derived}'}}\"."
                source.suspect(column, cause, remedy)
            if stated.recoded and source.has(column) and not source.is_derived(column):
                if (own := source.given(column).shuffled) == stated.recoded:
                    continue
                levels = ", ".join(f"{level}: {code}" for level, code in stated.recoded.items())
                cause = f'the codes of "{column}" were changed when {name} was fitted.'
                remedy = f'To do the same, add "columns: {{{column}: {{levels: {{{levels}}}}}}}".'
                source.suspect(column, cause, remedy, stop=not own)
        try:
            notes = model.outside(columns)[1] if columns.keys() >= set(model.inputs) else []
        except InputError:
            _rule_out_by_model(source, columns, models)  # for the line, and the way to go on
            raise
        for note in notes:
            source.doubt(f"for {name}, {note}")


def check_direction(source: Source, name: str, score: Floats, cases: Flags, event: str) -> None:
    x, y = score[np.isfinite(score)], cases[np.isfinite(score)]
    if y.any() and x.std() * y.std() > 1e-9 and np.corrcoef(x, y)[0, 1] * len(y) ** 0.5 < -4:
        cause = f"{name} gives lower risks to those who had the event than to the rest."
        remedy = f'Check the codes of "{event}", and that these are not chances of survival.'
        source.suspect(event, cause, remedy, stop=False)


def check_swapped(source: Source, some: Cohort, model: Model, horizon: float | None) -> None:
    """Two codes that the user named: does the model's effect for them run against the data's?"""
    for name in model.inputs:
        if len(source.given(name).levels) == 2:
            own = some.columns[name]
            other = Factor(own.codes, own.levels[::-1]) if isinstance(own, Factor) else 1 - own
            ours, theirs = (model.score({**some.columns, name: c}, horizon) for c in (own, other))
            known = np.isfinite(ours) & np.isfinite(theirs)
            x = np.column_stack([ours[known] + theirs[known], ours[known] - theirs[known]])
            fit = fit_logistic(x, some.event[known] == 1, names=["both", name])
            if fit.coefficients[0] > 0 and fit.coefficients[1] < -2 * fit.se[1]:
                cause = f'the model discriminates better with the codes of "{name}" swapped.'
                source.suspect(name, cause, 'Check its "levels".', stop=False)
