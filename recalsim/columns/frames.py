"""Between DataFrames, which users hold, and columns, which the engine works on."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING
from unicodedata import normalize

import numpy as np

from recalsim.arrays import Column, Factor, Ints, floats, ints

if TYPE_CHECKING:
    import pandas as pd

SEX_COLUMNS = frozenset({"sex", "gender", "male", "female"})
NO = frozenset({"0", "no", "n", "false", "f"})
YES = frozenset({"1", "yes", "y", "true", "t"})
FEMALE = frozenset({"female", "f", "woman", "women", "w"})
MALE = frozenset({"male", "m", "man", "men"})

_SCALES = (
    ("never", "non", "ex", "former", "past", "current"),
    ("very low", "low", "medium", "moderate", "intermediate", "high", "very high"),
    ("none", "mild", "moderate", "severe"),
)
GENOTYPE = re.compile(r"(?:([a-hj-z])\1)+")  # ii is a stage
_NUMBER = re.compile(r"((?:(?<![\w.])(?<!\d )-)?\d+(?:\.\d+)?)")
_BELOW = re.compile(r"(<=?|≤|\b(?:under|below|less than|up to)\b)")
_ABOVE = re.compile(r"(>=?|≥|\b(?:over|above|more than)\b)")


def level_key(text: object) -> str:
    """What is left of a level or a name once letter case and stray spaces are set aside."""
    return " ".join(normalize("NFKC", str(text)).split()).casefold()


def spelling_keys(levels: Sequence[str]) -> list[str]:
    """Likewise for levels. Case tells genotypes apart, if one is like Aa or nothing else would."""
    pairs = [(level.strip(), level_key(level)) for level in levels]
    alone = len({key for _, key in pairs if key}) == 1
    mixed = (key for text, key in pairs if alone or not (text.isupper() or text.islower()))
    cased = set(filter(GENOTYPE.fullmatch, mixed))
    return [text if key in cased else key for text, key in pairs]


def named(name: str, words: str) -> bool:
    """Whether a word of a column's name, such as fuMonths or fu_months, matches this pattern."""
    found = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return any(re.fullmatch(words, word, re.IGNORECASE) for word in [name, *found])


def natural_order(levels: Iterable[str]) -> list[str]:
    """Bands by their numbers (<=20, 20-50, >50), common scales by degree, the rest by alphabet."""
    levels = list(levels)
    for scale in _SCALES:
        if all(level_key(level) in scale for level in levels):
            return sorted(levels, key=lambda level: scale.index(level_key(level)))
    return sorted(levels, key=_natural)


def _natural(level: str) -> tuple[object, ...]:
    key = level_key(level)
    stem, *rest = _NUMBER.split(key)
    if not rest:
        return (stem, -np.inf, 0, [], key)
    side = -1 if _BELOW.search(stem) else 1 if _ABOVE.search(stem) else 0
    stem = _ABOVE.sub("", _BELOW.sub("", stem)).strip(" [(=")
    return (stem, float(rest[0]), side, [float(number) for number in rest[2::2]], key)


def _alphabetical(levels: Sequence[str]) -> bool:
    """Whether this is the order that pandas, Stata or R gives levels unasked."""

    def collated(level: str) -> list[tuple[bool, str]]:
        return [(letter.isalnum(), letter) for letter in level.casefold()]

    return list(levels) in (sorted(levels), sorted(levels, key=collated))


def to_factor(codes: Ints, spellings: Sequence[str | None], *, declared: bool = False) -> Factor:
    """The factor whose rows are `spellings[codes]`. A code of -1 or a spelling of None is missing.

    Spellings that differ by case or spaces become one level, under the commonest of them, and
    unused ones go. Levels come in natural order, unless `declared` says that theirs was chosen.
    """
    counts = np.bincount(codes + 1, minlength=len(spellings) + 1)[1:]
    tidy = [" ".join(normalize("NFC", spelling or "").split()) for spelling in spellings]
    names: dict[str, str] = {}
    uses: Counter[str] = Counter()
    for text, count in zip(tidy, counts.tolist(), strict=True):
        uses[text] += count
    keys = dict(zip(uses, spelling_keys(list(uses)), strict=True))
    for text in sorted(+uses, key=lambda text: (-uses[text], text)):
        if text:
            names.setdefault(keys[text], text)
    given = [names.get(keys[text]) for text in tidy]
    levels = [level for level in dict.fromkeys(given) if level is not None]
    if not declared or _alphabetical(levels):
        levels = natural_order(levels)
    position = {level: index for index, level in enumerate(levels)}
    recoded = ints([*(position.get(level or "", -1) for level in given), -1])
    return Factor(recoded[codes], tuple(levels))


def to_column(series: "pd.Series") -> Column:
    """Numbers and true/false become floats; anything else a factor, as `to_factor` orders it."""
    import pandas as pd

    if isinstance(series.dtype, pd.CategoricalDtype):
        spellings = list(map(str, series.cat.categories))
        return to_factor(ints(series.cat.codes), spellings, declared=True)
    series = series.infer_objects()
    if pd.api.types.is_numeric_dtype(series):
        return floats(series.to_numpy(dtype=np.float64, na_value=np.nan))
    codes, values = pd.factorize(series)
    return to_factor(ints(codes), list(map(str, values)))
