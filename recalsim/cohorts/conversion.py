"""A file's numbers in the unit that the study needs, and within the range of their kind."""

import numpy as np

from recalsim.arrays import Floats, is_binary
from recalsim.cohorts.needs import Kind, Need
from recalsim.cohorts.open_file import OpenFile
from recalsim.columns import units
from recalsim.columns.levels import one_of
from recalsim.doubts import current
from recalsim.errors import InputError, under
from recalsim.expressions.parser import COMPARISONS
from recalsim.words import note_unit


def in_percent(file: OpenFile, name: str) -> bool:
    """Whether only the settings say so: the cells show no percent sign."""
    given = file.given(name)
    return not _signed(file, name) and (given.percent or units.same_unit(given.unit or "", "%"))


def _signed(file: OpenFile, name: str) -> bool:
    cells = file.cells(name)
    return cells.has_percent_signs or cells.position in file.table.percentages


def converted(
    file: OpenFile, name: str, numbers: Floats, need: Need, held: str | None = None
) -> Floats:
    """`held` is their unit, if it is no longer the file's."""
    given = file.given(name)
    own = None if file.is_derived(name) else file.cells(name).duration_unit
    signed = not file.is_derived(name) and _signed(file, name)
    in_percent = given.percent or (signed and not given.unit)
    unit = held or ("%" if in_percent else given.unit)
    to = need.unit or given.to or ("proportion" if in_percent or need.kind == "risk" else None)
    if signed and need.kind != "risk" and not (given.percent or given.unit or need.unit):
        to = None
        if not file.cells(name).has_percent_signs:
            _refuse_unclear_percent(file, name, need)
            return numbers
    if own and not unit:
        unit, to = own, to or "days"
    note_unit(name, unit, to)
    if given.unit and need.terms and (held := to or unit):
        other, theirs = current().units.setdefault(name, (file.settings.file, held))
        if other.source is not file.settings.file.source and units.differ(held, theirs):
            cause = f'"{name}" is in {held} here, but in {theirs} in {other.label}.'
            raise InputError(cause, f'Add "to: {theirs}".', key=("columns", name, "unit"))
    if given.unit and need.models and not to:
        file.doubt(f'"{name}" is in {unit}, but the model states no unit, so nothing is converted.')
    if any(units.same_unit(each or "", "%") for each in (unit, to)):
        unit, to = _unless_fractions(file, name, numbers, unit), to or unit
    if not unit or not to or units.same_unit(unit, to):
        return numbers
    analyte = units.analyte_of(given.quantity or "", name, given.column or "")
    with under("columns", name, "unit"):
        converted = units.convert(numbers, unit, to, analyte)
    file.note(f'"{name}" was converted from {unit} to {to}.')
    # 7% must be the threshold 0.07, not its neighbour, and the reverse.
    if units.same_unit(to, "%"):
        return converted.round(13)
    return converted.round(15) if to == "proportion" else converted


def _refuse_unclear_percent(file: OpenFile, name: str, need: Need) -> None:
    """A sheet's 45% is held as 0.45. That suits a fit, but a stated number may mean either."""
    compared = need.divides or need.operations & {*COMPARISONS, "cut"}
    fitted = (need.terms or need.scanned) and not compared
    if need.models or (need.codes and not fitted):
        raise file.refuse(
            f'column "{name}" shows percentages and holds fractions: 45% may mean 45 or 0.45.',
            f'For 45, add "columns: {{{name}: {{unit: percent}}}}"; for 0.45, '
            f'"columns: {{{name}: {{unit: proportion}}}}".',
        )


def _unless_fractions(file: OpenFile, name: str, numbers: Floats, unit: str | None) -> str | None:
    """A sheet that shows 7% holds 0.07 already."""
    shown = file.table.percentages.get(file.position(name)) if file.has(name) else None
    if shown is None:
        return unit
    if (plain := ~file.remaining(shown) & (abs(numbers) > 0)).any():
        cause = f'column "{name}" holds a plain number, though others are percentages.'
        raise file.refuse(cause, "Format all alike.", plain)
    return "proportion"


def checked(file: OpenFile, name: str, numbers: Floats, kind: Kind) -> Floats:
    if kind == "binary" and not (fine := is_binary(numbers)).all():
        found = one_of([f"{value:g}" for value in np.unique(numbers[~fine])])
        file.rule_out(
            name,
            ~fine,
            f'column "{name}" holds {found}, but must be 0 or 1.',
            f'Say which is which: "columns: {{{name}: {{levels: {{0: CODE, 1: CODE}}}}}}".',
        )
    if kind == "risk" and (outside := (numbers < 0) | (numbers > 1)).any():
        low, high = np.nanmin(numbers), np.nanmax(numbers)
        remedy = f'If these are percentages, add "columns: {{{name}: {{percent: true}}}}".'
        wrong = [f"{value:g}" for value in np.unique(numbers[outside])]
        shown = f"{numbers[outside][0]:g}" if high <= 100 else one_of(wrong).replace('"', "")
        file.rule_out(
            name,
            outside,
            f'column "{name}" holds {shown}, but risks lie between 0 and 1.',
            remedy if low >= 0 and high <= 100 else "Give risks, not scores or codes.",
        )
    return numbers
