"""A file's columns by the names that the study uses: derived, recoded and converted."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from recalsim.arrays import Column, Factor, Flags, Floats, floats, is_binary, is_missing
from recalsim.cohorts.conversion import checked, converted
from recalsim.cohorts.dates import check_dates, with_days
from recalsim.cohorts.needs import Kind, Need
from recalsim.cohorts.open_file import OpenFile
from recalsim.columns.frames import level_key
from recalsim.columns.held import DATES, WHOLE, as_text, of_type, twin_of
from recalsim.columns.levels import (
    as_factor,
    as_numbers,
    held_levels,
    matching,
    meanings,
    one_of,
    strangers,
    without_unused,
)
from recalsim.columns.units import differ
from recalsim.errors import InputError, quoted, under
from recalsim.expressions import Expression
from recalsim.expressions.parser import COMPARISONS
from recalsim.io.value_labels import contrary_label, counts_from_one

_TICKS = ("1", "x", "X", "✓", "✔")
_SEXES = ("female", "male")


class Source(OpenFile):
    """The columns of those who are left, each read as a `Need` asks."""

    _stand_ins: Mapping[str, Floats] = {}

    @cached_property
    def _derived(self) -> dict[tuple[str, str | None], Column]:
        return {}

    def keep(self, stays: Flags) -> None:
        super().keep(stays)
        if not stays.all():
            self._derived = {key: column[stays] for key, column in self._derived.items()}

    def stand_in(self, columns: Mapping[str, Floats]) -> None:
        """Until further notice, take these for the file's own."""
        self._stand_ins, self._derived = columns, {}

    def as_held(self, name: str, column: Column) -> Factor | None:
        """Words and categories as the user has them, unless the settings make something else."""
        given, frame = self.given(name), self.settings.file.source
        if name in (*self.settings.derive, *self.settings.assume) or given.levels or given.unit:
            return None
        if not isinstance(column, Factor) and self.cells(name).sides(number=True) is not None:
            return None  # <5 has become a number
        if not isinstance(frame, Path):
            return twin_of(frame.iloc[self.rows, self.position(name)])
        cells = self.cells(name)
        if isinstance(column, Factor):
            return as_text(column) if cells.holds_words else None
        if is_binary(column).all():
            words = self.remaining(cells.levels())
            if all(level.isalpha() for level in words.levels):
                return as_text(words) if cells.holds_words else words
        whole = cells.may_be_integers and (column % 1 == 0).all()
        kind = DATES if cells.holds_dates else WHOLE if whole else None
        return of_type(kind, len(column)) if kind else None

    def days(self, name: str) -> Floats:
        if self.is_derived(name):
            return as_numbers(self._derive(name), name)
        return self.remaining(self.cells(name).days())

    def numbers(self, name: str) -> Floats:
        return as_numbers(self.column(name, Need("number")), name)

    def column(self, name: str, need: Need) -> Column:
        if need.kind == "ticked":
            found = self.column(name, replace(need, kind="any"))
            if len(marks := held_levels(as_factor(found, name))) == 1 and marks[0] in _TICKS:
                return floats(~is_missing(found))
            need = replace(need, kind="binary")
        for expression in (*need.terms, *need.divides):
            check_dates(self, expression)
        given = self.given(name)
        cells = None if self.is_derived(name) else self.cells(name)
        if need.kind == "sets" and need.terms:
            return self.column(name, replace(need, kind="any"))
        if need.kind == "sets":
            most = len(self.table)
            if cells and not given.levels:
                return without_unused(self.remaining(cells.levels(by_label=False, most=most)))
            return as_factor(self.column(name, Need(required=False)), name, most)
        kind: Kind = given.type or "any" if need.kind == "any" else need.kind
        if kind == "any" and (given.unit or given.percent or need.unit):
            kind = "number"
        if kind == "any" and need.codes and cells and cells.has_coded_labels and not given.levels:
            kind = "number"
        if kind == "any" and need.labels and cells and cells.holds_labels:
            kind = "category"
        if need.undated and cells and cells.holds_dates:
            remedy = f'For years, write "1970 + `{name}` / 365.25".'
            raise self.refuse(f'"{name}" holds dates, and a calendar must be numbers.', remedy)
        by_label = kind == "number" and cells and self._means_labels(name, need)
        held = self._unit_of_formula(name, need)
        column = self._read(name, "category" if by_label else kind, need.levels, held)
        if kind == "category":
            factor = without_unused(as_factor(column, name))
            return self._on_levels(name, factor, need.levels) if need.levels else factor
        if isinstance(column, Factor) and kind == "any":
            return without_unused(column)
        if isinstance(column, Factor):
            column = self._binary(name, column) if kind == "binary" else self._plain(name, column)
        if cells and (need.required or need.scanned) and kind != "binary":
            self.measured[name] = column
        shares = need.shares and not ((column < 0) | (column > 1)).any()
        column = converted(self, name, column, need, held)
        return checked(self, name, column, "number" if shares else kind)

    def evaluate(
        self, expression: Expression, *, reading: str | None = None, unit: str | None = None
    ) -> Column:
        """Labelled columns give their codes, except where they are compared with text.

        A formula that is `reading` the column that it replaces has it in this `unit`.
        """
        check_dates(self, expression, reading or "")
        expression, columns = with_days(expression), {}
        for name in expression.names:
            if name == reading:  # age: age / 12
                own = self._stand_ins.get(name)
                columns[name] = self.remaining(self.cells(name).as_found() if own is None else own)
                if unit and not isinstance(found := columns[name], Factor):
                    columns[name] = converted(self, name, found, Need(unit=unit))
                continue
            by_label = name in expression.text_names and not self.is_derived(name)
            as_levels = by_label and self.cells(name).labelled
            columns[name] = self.column(name, Need("category") if as_levels else Need(codes=True))
        return expression.evaluate(columns or {"": np.empty(len(self.rows))})

    def spellings(self, name: str) -> list[Factor]:
        """The column as levels. A labelled one comes by its codes and its labels, as preferred."""
        if self.is_derived(name) or self.given(name).levels:
            return [as_factor(self.column(name, Need("category")), name)]
        cells = self.cells(name)
        forms = [False, True] if cells.labelled else [False]
        forms = forms[::-1] if self.given(name).type == "category" else forms
        return [without_unused(self.remaining(cells.levels(by_label=form))) for form in forms]

    def _means_labels(self, name: str, need: Need) -> bool:
        """R's factors are stored so. A rule may name the codes of no and yes; a model would not."""
        truths = bool(need.models) and need.operations.isdisjoint(COMPARISONS)
        given, both = self.given(name), contrary_label(self.cells(name), truths=truths)
        if both and not (given.type or given.levels):
            raise self.ambiguous(name, f'the code {both[0]:g} has the label "{both[1]}"')
        return bool(both) and given.type == "category"

    def ambiguous(self, name: str, why: str) -> InputError:
        return self.refuse(
            f'in column "{name}", {why}, so it is not clear which is meant.',
            f'For the labels, add "columns: {{{name}: {{type: category}}}}"; for the codes, '
            f'"columns: {{{name}: {{type: number}}}}".',
        )

    def _unit_of_formula(self, name: str, need: Need) -> str | None:
        """In which it reads the column that it replaces: a model's, if it is that model's."""
        given, formula = self.given(name), self.settings.derive.get(name)
        if not (given.unit and formula and name in formula.names):
            return None
        for model in need.models if need.unit else ():
            if (about := model.described_inputs.get(name)) and about.derived:
                if about.derived_by(formula.text):
                    return need.unit
                if differ(given.to or given.unit, need.unit or ""):
                    cause = f'"{name}" is not derived as the model\'s was, so its unit is unclear.'
                    raise self.refuse(cause, f'Give it "to: {need.unit}", and a formula for that.')
        return given.to

    def _derive(self, name: str, unit: str | None = None) -> Column:
        if (name, unit) not in self._derived:
            formula = self.settings.derive[name]
            with under("derive", name):
                self._derived[name, unit] = self.evaluate(formula, reading=name, unit=unit)
            self.note(f'"{name}" was derived as {formula}.')
        return self._derived[name, unit]

    def _read(self, name: str, kind: Kind, levels: tuple[str, ...], unit: str | None) -> Column:
        recoding = self.given(name).levels
        if self.is_derived(name):
            column = self._derive(name, unit)
            return self._recoded(name, [as_factor(column, name)]) if recoding else column
        if name in self._stand_ins:
            return self.remaining(self._stand_ins[name])
        cells = self.cells(name)
        if recoding or kind == "category":
            forms = [self.remaining(cells.levels(by_label=True))]
            forms += [self.remaining(cells.levels(by_label=False))] if cells.labelled else []
            if recoding:
                return self._recoded(name, forms)
            numbered = levels and all(map(str.isdecimal, levels))
            if numbered and (
                self.given(name).type == "number" or not contrary_label(cells, truths=False)
            ):
                forms.reverse()  # codes first
            return next((form for form in forms if not strangers(form, levels)), forms[0])
        if kind == "binary" and not cells.labelled:
            return self.remaining(cells.as_found())
        if kind == "binary":
            codes = self.remaining(cells.numbers())
            plain = is_binary(codes).all() and not counts_from_one(cells)
            return codes if plain else self.remaining(cells.levels())
        column = cells.as_found() if kind == "any" else cells.numbers()
        if cells.labelled and isinstance(column, Factor):
            self.note(
                f'"{name}" has a label for each of its codes, and was read as a category; '
                '"type: number" would read the codes.'
            )
        return self.remaining(column)

    def _recoded(self, name: str, forms: list[Factor]) -> Factor:
        levels = self.given(name).levels
        codes = [code for each in levels.values() for code in each]
        factor = min(forms, key=lambda form: len(strangers(form, codes)))
        if unknown := strangers(factor, codes):
            raise self.refuse(
                f'column "{name}" holds {one_of(unknown)}, which its "levels" do not list.',
                'Add each to "levels", or to "missing_codes".',
                factor.codes == factor.levels.index(unknown[0]),
            )
        places = meanings(factor, dict(enumerate(levels.values())))
        return factor.mapped((-1 if place is None else place for place in places), levels)

    def _on_levels(self, name: str, factor: Factor, levels: tuple[str, ...]) -> Factor:
        if unknown := strangers(factor, levels):
            example = ", ".join(f"{level}: CODE" for level in levels[:6])
            raise self.refuse(
                f'column "{self.settings.in_file(name)}" holds {one_of(unknown)}, '
                f"but its levels are {quoted(levels)}.",
                f'Say what each stands for: "columns: {{{name}: {{levels: {{{example}}}}}}}".',
                factor.codes == factor.levels.index(unknown[0]),
            )
        return factor.mapped((matching(level, levels)[0] for level in factor.levels), levels)

    def _binary(self, name: str, factor: Factor) -> Floats:
        """A column called male or female may hold M and F."""
        if level_key(name) in _SEXES and not strangers(factor, _SEXES):
            codes = self._on_levels(name, without_unused(factor), _SEXES).codes
            return np.where(codes < 0, np.nan, codes == _SEXES.index(level_key(name)))
        return as_numbers(self._on_levels(name, without_unused(factor), ("0", "1")), name)

    def _plain(self, name: str, factor: Factor) -> Floats:
        with under("derive" if self.is_derived(name) else "columns", name):
            return as_numbers(factor, name)
