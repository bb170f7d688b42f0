"""Conversion between the units in which cohorts and models hold the same quantity."""

import re
from typing import TypeVar

from recalsim.arrays import Floats
from recalsim.errors import InputError, quoted, suggest

V = TypeVar("V", float, Floats)

# Each unit's size in the first of its kind.
_KINDS: dict[str, dict[str, float]] = {
    "time": {"days": 1, "hours": 1 / 24, "weeks": 7, "months": 365.25 / 12, "years": 365.25}
    | {"mins": 1 / 1440, "secs": 1 / 86_400},
    "length": {"m": 1, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048},
    "weight": {"kg": 1, "g": 0.001, "lb": 0.45359237, "stone": 6.35029318},
    "pressure": {"mmHg": 1, "kPa": 7.50061576},
    "share": {"proportion": 1, "%": 0.01},
    "mass": {"g/L": 1, "g/dL": 10, "mg/dL": 0.01, "mg/L": 1e-3, "ug/L": 1e-6, "ng/L": 1e-9},
    "moles": {"mol/L": 1, "mmol/L": 1e-3, "umol/L": 1e-6, "nmol/L": 1e-9, "pmol/L": 1e-12},
}
_ALIASES = {
    "d": "days", "h": "hours", "wk": "weeks", "mo": "months", "y": "years", "yr": "years",
    "inch": "in", "inches": "in", "feet": "ft", "pound": "lb", "percent": "%",
    "ng/ml": "ug/L", "pg/ml": "ng/L", "ug/ml": "mg/L", "mg/ml": "g/L",
}  # fmt: skip

# mmol/L in 1 mg/dL: the factors that guidelines and the published equations use.
ANALYTES = {
    "cholesterol": 0.02586,
    "triglycerides": 0.01129,
    "glucose": 0.0555,
    "creatinine": 0.0884,
    "urea": 0.1665,
    "urate": 0.05948,
    "bilirubin": 0.0171,
    "calcium": 0.2495,
}
_NAMED = {
    "cholesterol": r"tc|tchol|totchol|chol|cholesterol|(?:non)?[hl]dlc?",
    "triglycerides": r"tg|trigs?|triglycerides?",
    "glucose": r"glucose|glu|fpg",
    "creatinine": r"creatinine|creat|scr",
    "urea": "urea",
    "urate": "urate|uric",
    "bilirubin": "bilirubin|bili",
    "calcium": "calcium",
}
# By its whole name, since the equation has an intercept and so suits no change or difference.
_HBA1C = "(base(line)?|bl|mean)?(hg?b)?a1c(mmol(mol)?|ifcc|ngsp|dcct|pct|percent|base(line)?|bl)?"
_IFCC, _NGSP_AT_0, _NGSP_SLOPE = "mmol/mol", 2.152, 0.09148  # the NGSP's equation for HbA1c


def _key(unit: str) -> str:
    key = "".join(unit.casefold().split()).replace("μ", "u").replace("²", "2").replace("^", "")
    return key.removesuffix("s")


_SPELT = {_key(unit): unit for sizes in _KINDS.values() for unit in sizes}
_SPELT |= {_key(alias): unit for alias, unit in _ALIASES.items()}
_KIND = {unit: kind for kind, sizes in _KINDS.items() for unit in sizes}


def analyte_of(*names: str) -> str | None:
    """The analyte that the first telling name speaks of: "hdl_mmol" is cholesterol."""
    for name in names:
        if re.fullmatch(_HBA1C, re.sub("[^a-z1]", "", name.casefold())):
            return "hba1c"
        words = re.findall("[a-z]+", name.casefold())
        found = [a for a, told in _NAMED.items() if any(re.fullmatch(told, w) for w in words)]
        if len(found) == 1:
            return found[0]
    return None


def same_unit(one: str, other: str) -> bool:
    return _SPELT.get(_key(one), _key(one)) == _SPELT.get(_key(other), _key(other))


def differ(one: str, other: str) -> bool:
    """Whether both are known, and not the same. U/L and IU/L are one unit in two spellings."""
    return len({_SPELT.get(_key(one)), _SPELT.get(_key(other))} - {None}) == 2


def _unit(text: str) -> str:
    if _key(text) not in _SPELT:
        raise InputError(f'the unit "{text}" cannot be converted.', suggest(text, _KIND))
    return _SPELT[_key(text)]


def convert(values: V, unit: str, to: str, analyte: str | None = None) -> V:
    """`values` in another unit. A year has 365.25 days.

    Between mass and moles (mg/dL and mmol/L), `analyte` says what was measured. It may be a
    column's name, such as "hdl" or "tc_mmol".
    """
    if same_unit(unit, to):
        return values
    if analyte == "hba1c" and same_unit(to, _IFCC):
        return (convert(values, unit, "%") - _NGSP_AT_0) / _NGSP_SLOPE
    if analyte == "hba1c" and same_unit(unit, _IFCC):
        return convert(_NGSP_AT_0 + _NGSP_SLOPE * values, "%", to)
    unit, to = _unit(unit), _unit(to)
    size, wanted = _KINDS[_KIND[unit]][unit], _KINDS[_KIND[to]][to]
    if {_KIND[unit], _KIND[to]} == {"mass", "moles"}:
        substance = analyte_of(analyte or "")
        if substance is None or substance not in ANALYTES:
            raise InputError(
                f"to convert {unit} to {to}, the analyte must be known.",
                f"Name one of {quoted(ANALYTES)}, or multiply the column yourself.",
            )
        moles_per_gram = ANALYTES[substance] / 10
        size = size * moles_per_gram if _KIND[unit] == "mass" else size / moles_per_gram
    elif _KIND[unit] != _KIND[to]:
        raise InputError(f"{unit} cannot be converted to {to}.", "They measure different things.")
    # Dividing last keeps whole numbers whole: 60 months is exactly 5 years.
    return values * size / wanted
