"""Levels of categorical columns, which match by name however they are spelt."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TypeVar

import numpy as np

from recalsim.arrays import Column, Factor, Floats, ints
from recalsim.columns.frames import FEMALE, GENOTYPE, MALE, NO, YES, level_key, spelling_keys
from recalsim.errors import InputError, quoted, suggest

MAX_LEVELS = 1000
MAX_LABELS = 2000  # of text in a column, which may name sites and so be no term
FEW_LEVELS = 10
_LETTERS = frozenset("fn")

K = TypeVar("K")


def number_text(value: float) -> str:
    """The shortest text that reads back as this number: 3, not 3.0."""
    return repr(float(value) + 0.0).removesuffix(".0")


def _number(text: str) -> float | None:
    try:
        value = float(text)
    except ValueError:
        return None
    return value if math.isfinite(value) and "_" not in text else None


def _spelling(level: str) -> str:
    value = _number(level)
    return level_key(level.replace("_", " ")) if value is None else number_text(value)


def matching(level: str, levels: Sequence[str]) -> list[int]:
    """Where `level` is among `levels`: ignoring case and spaces, or else as yes/1 and M/male."""
    wanted, known = _spelling(level), _positions(tuple(levels))
    if GENOTYPE.fullmatch(wanted):
        own, *keys = spelling_keys([level, *levels])
        return [place for place, key in enumerate(keys) if key == own]
    # F and N may be former and never, unless they stand beside a yes.
    doubtful = wanted in _LETTERS and not (known.keys() & YES and known.keys() <= NO | YES)
    for words in ({wanted}, FEMALE, MALE, NO - (_LETTERS - {wanted}) if doubtful else NO, YES):
        if wanted in words and (found := [i for word in words for i in known.get(word, [])]):
            return sorted(found)
    return []


@lru_cache(maxsize=64)
def _positions(levels: tuple[str, ...]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for position, level in enumerate(levels):
        positions.setdefault(_spelling(level), []).append(position)
    return positions


def as_factor(column: Column, name: str, most: int = MAX_LEVELS) -> Factor:
    """Numbers become levels, in rising order."""
    if isinstance(column, Factor):
        return column
    values = np.unique(column[~np.isnan(column)])
    if len(values) > most:
        raise InputError(
            f'"{name}" has over {most:,} values, too many for categories.',
            "Group numbers with cut, as in cut(age, [50, 60]).",
        )
    codes = np.where(np.isnan(column), -1, values.searchsorted(column))
    return Factor(ints(codes), tuple(map(number_text, values)))


def present(factor: Factor) -> list[int]:
    """The codes that somebody has."""
    return np.flatnonzero(np.bincount(factor.codes + 1)[1:]).tolist()


def held_levels(factor: Factor) -> tuple[str, ...]:
    """The levels that somebody has."""
    return tuple(factor.levels[code] for code in present(factor))


def without_unused(factor: Factor) -> Factor:
    places = {code: place for place, code in enumerate(present(factor))}
    if len(places) == (count := len(factor.levels)):
        return factor
    return factor.mapped((places.get(code, -1) for code in range(count)), held_levels(factor))


def strangers(factor: Factor, known: Sequence[str]) -> list[str]:
    """The levels that somebody has, and that match none of these."""
    return [level for level in held_levels(factor) if not matching(level, known)]


def meanings(factor: Factor, codes: Mapping[K, Sequence[str]]) -> list[K | None]:
    """What each level stands for, where `codes` lists the spellings of each meaning."""
    spellings = [code for each in codes.values() for code in each]
    owners = [meaning for meaning, each in codes.items() for _ in each]
    found = (matching(level, spellings) for level in factor.levels)
    return [owners[each[0]] if each else None for each in found]


def one_of(values: Sequence[str]) -> str:
    """The first of these values of a column, for a message. Many could be identifiers."""
    if len(values) > FEW_LEVELS:
        return f"{len(values):,} different values"
    others = f" (one of {len(values):,} such values)" if len(values) > 1 else ""
    return f'"{values[0][:60]}"{others}'


def recode(column: Column, levels: tuple[str, ...], name: str) -> Factor:
    """The column on these levels. Any other level that somebody has is an error."""
    factor = as_factor(column, name)
    if factor.levels == levels:
        return factor
    codes = np.full(len(factor.levels) + 1, -1)
    for code in present(factor):
        level = factor.levels[code]
        found = [levels.index(level)] if level in levels else matching(level, levels)
        if not found:
            unknown = [each for each in factor.levels[code:] if not matching(each, levels)]
            which = f'the level "{level}"' if len(unknown) <= FEW_LEVELS else one_of(unknown)
            raise InputError(
                f'"{name}" has {which}, which the model does not know.',
                f"Its levels are {quoted(levels)}. Recode the column.",
            )
        codes[code] = found[0]
    return Factor(codes[factor.codes], levels)


def as_numbers(column: Column, name: str) -> Floats:
    """Levels that are numbers, or yes and no, become numbers. Other levels are an error."""
    if not isinstance(column, Factor):
        return column
    values = np.full(len(column.levels) + 1, np.nan)
    for code in present(column):
        key = level_key(level := column.levels[code])
        value = 1.0 if key in YES else 0.0 if key in NO else _number(key)
        if key == "f" and not matching("t", column.levels):  # it may well mean female
            value = None
        if value is None:
            level = level if len(column.levels) <= FEW_LEVELS else "..."
            raise InputError(
                f'"{name}" holds text, such as "{level}", where a number is needed.',
                f'Correct the column, or compare it with a level, as in {name} == "{level}".',
            )
        values[code] = value
    return values[column.codes]


def has_level(factor: Factor, wanted: Sequence[str], name: str) -> Floats:
    """1 for anyone with one of these levels, otherwise 0, and missing where the level is."""
    values = np.append(np.zeros(len(factor.levels)), np.nan)
    for level in wanted:
        found = matching(level, factor.levels)
        if not found and not _plainly_absent(level, factor.levels):
            remedy = suggest(level, factor.levels)
            if not remedy.startswith("Did"):
                remedy = f"It holds {one_of(factor.levels)}."
            raise InputError(f'"{name}" has no level "{level}".', remedy)
        values[found] = 1
    return values[factor.codes]


def _plainly_absent(level: str, levels: tuple[str, ...]) -> bool:
    """No misspelling: "female" among men, "yes" where all say no, or a number among numbers."""
    spellings = {_spelling(level), *_positions(levels)}
    numbers = all(_number(spelling) is not None for spelling in spellings)
    truths = spellings <= NO | YES and not spellings >= _LETTERS
    return not levels or numbers or spellings <= FEMALE | MALE or truths
