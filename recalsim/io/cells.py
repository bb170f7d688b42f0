"""One column of a table, read as numbers, dates or levels."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recalsim.arrays import Column, Factor, Flags, Floats, Ints, floats, ints
from recalsim.columns.frames import FEMALE, MALE, level_key, to_factor
from recalsim.columns.levels import (
    FEW_LEVELS,
    MAX_LABELS,
    MAX_LEVELS,
    as_factor,
    as_numbers,
    matching,
)
from recalsim.io import spelling
from recalsim.io.table import MISSING, Table

_SPECIAL_MISSING = r"^\.[a-zA-Z_]$"  # Stata's and SAS's .a to .z
_DASHES = ("-", "--", "---", "–", "—", "?")
_TRUTHS = ({"yes", "no", "y", "n"}, {"true", "false", "t", "f"})
_BLANKS = " \t\r\n\0\u00a0\u200b\u202f\u3000\ufeff"
_ZEROS = (".0", ".00", ",0", ",00")
_EVIDENCE = 1000
_LAST_GRADE = 10
_LONG = 100_000


class Conventions(Protocol):
    """What the user has said of how the file writes numbers and dates."""

    @property
    def decimal(self) -> str | None: ...

    @property
    def dates(self) -> str | None: ...


@dataclass(frozen=True)
class _Texts:
    """Distinct texts, null where they stand for a missing value, and each row's among them."""

    values: pa.Array
    codes: Ints

    def spread(self, values: Floats) -> Floats:
        return np.append(values, np.nan)[self.codes]

    @cached_property
    def present(self) -> Flags:
        return np.asarray(self.values.is_valid().to_numpy(zero_copy_only=False), dtype=bool)

    @cached_property
    def numeric(self) -> Flags:
        """With either decimal mark."""
        return spelling.is_number(self.values, ".") | spelling.is_number(self.values, ",")


@dataclass(frozen=True, eq=False)
class Cells:
    """`neighbours` are the other columns in use, whose spelling may settle a doubt in this one."""

    table: Table
    position: int
    settings: Conventions
    neighbours: Collection[int]
    missing_codes: Sequence[str] = ()
    known_levels: Sequence[str] = ()
    unsigned: bool = False
    """Read <5 as 5, and <LOD as missing."""

    @property
    def name(self) -> str:
        return self.table.header[self.position].strip()

    @property
    def labelled(self) -> bool:
        return bool(self.table.labels.get(self.position))

    @property
    def has_coded_labels(self) -> bool:
        return self.labelled and not self._is_text

    @property
    def holds_words(self) -> bool:
        """Plain text, and not a factor's levels or labels."""
        return self._is_text and not self._is_categorical

    @property
    def may_be_integers(self) -> bool:
        """Text and sheets, whose rows have lines, store no type."""
        return bool(self.table.line or pa.types.is_integer(self._array.type))

    @property
    def words_for_0_and_1(self) -> tuple[str, str] | None:
        """Of a column that is read as those numbers."""
        if self._is_text and self._plain_numbers is None and not self._texts.numeric.any():
            return "no", "yes"
        own = self.table.labels.get(self.position, {})
        return (own[0], own[1]) if own.get(0) and own.get(1) else None

    @property
    def duration_unit(self) -> str | None:
        """The unit in which a column of durations gives its numbers."""
        is_duration = pa.types.is_duration(self._array.type)
        return "days" if is_duration else self.table.units.get(self.position)

    @property
    def is_date(self) -> bool:
        return bool(pa.types.is_date(self._array.type) or pa.types.is_timestamp(self._array.type))

    @property
    def holds_dates(self) -> bool:
        if not self._is_text:
            return self.is_date
        texts = self._texts
        dated = spelling.is_date(texts.values) | spelling.matches(texts.values, spelling.SHORT_YEAR)
        return bool(dated.sum() > texts.present.sum() / 2)

    @cached_property
    def has_percent_signs(self) -> bool:
        return self._is_text and bool(spelling.matches(self._texts.values, r"\d ?%$").any())

    @property
    def holds_labels(self) -> bool:
        """Whether numbers would merge two cells, as 1.1 and 1.10, or could not give one, as 10A."""
        if not self._is_text:
            return self._outruns_floats
        if (numbers := self._plain_numbers) is None:
            other = self._texts.present & ~self._texts.numeric
            mixed = self._texts.numeric.any() and other.any() and self.sides(number=False) is None
            return bool(mixed) and (len(other) > MAX_LEVELS or as_truths(self.levels()) is None)
        spellings = set(map(_whole, self._texts.values.drop_null().to_pylist()))
        return len(spellings) > len(np.unique(numbers[~np.isnan(numbers)]))

    def as_found(self) -> Column:
        """Numbers if the cells are numbers, dates or yes and no; otherwise levels."""
        if self.is_date:
            return self.days()
        if not self._is_text:
            numbers = self.numbers()
            return self.levels() if self._labels_are_levels(numbers) else numbers
        if self._plain_numbers is not None and not self._is_categorical:
            return self.numbers()
        numeric = self._texts.numeric
        if self._is_categorical and numeric.any():
            factor = self.levels()
            return as_numbers(factor, self.name) if set(factor.levels) <= {"0", "1"} else factor
        if numeric.any() and not self._are_levels:
            return self.numbers(unsure=True)
        if self.holds_dates:
            return self.days()
        factor = self.levels()
        truths = as_truths(factor)
        return factor if truths is None else truths

    def numbers(self, *, unsure: bool = False) -> Floats:
        """The codes of a labelled column, and yes and no as 1 and 0."""
        if self.is_date:
            raise self.table.refuse(f'column "{self.name}" holds dates, where numbers are needed.')
        numbers = self._from_text(unsure) if self._is_text else self._stored_numbers()
        if (endless := np.isinf(numbers)).any():
            cause = f'column "{self.name}" holds an infinite value.'
            raise self.table.refuse(cause, "Correct it, or empty the cell.", int(endless.argmax()))
        if self.missing_codes:
            codes = spelling.to_numbers(pa.array(self.missing_codes), ".").tolist()
            labels = self.table.labels.get(self.position, {})
            named = (code for code, label in labels.items() if matching(label, self.missing_codes))
            codes += [code for code in named if not isinstance(code, str)]  # not Stata's .a to .z
            numbers = np.where(np.isin(numbers, codes), np.nan, numbers)
        return numbers

    def sides(self, *, number: bool) -> Floats | None:
        """-1 in a row such as <5, and 1 in one such as >9. None if there are none, or for bands."""
        if not self._is_text or self._plain_numbers is not None:
            return None
        sides = spelling.sides(self._texts.values)
        levels = self._is_categorical or not self._texts.numeric.any() or self._are_levels
        if not sides.any() or (levels and not number):
            return None
        return np.nan_to_num(self._texts.spread(sides))

    def levels(self, *, by_label: bool = True, most: int = MAX_LABELS) -> Factor:
        labels = self.table.labels.get(self.position, {}) if by_label else {}
        if self._is_text or self._outruns_floats:
            texts = self._texts
            self._check_count(int(texts.present.sum()), most)
            names = [labels.get(text, text) for text in texts.values.to_pylist()]
            names = _one_spelling(list(map(_whole, names)), np.bincount(texts.codes + 1)[1:])
            return to_factor(texts.codes, names, declared=self._is_categorical)
        encoded = pa.array(self.numbers() + 0.0, from_pandas=True).dictionary_encode()
        self._check_count(len(encoded.dictionary), most)
        factor = as_factor(floats(encoded.dictionary), self.name, most)
        names = [labels.get(float(code), code) for code in factor.levels]
        codes = np.append(factor.codes, -1)[encoded.indices.fill_null(-1).to_numpy()]
        return to_factor(codes, names, declared=True)

    def identities(self) -> Ints:
        """Equal where the cells are. An empty cell is like no other."""
        texts = self._texts
        codes = np.append(texts.values.dictionary_encode().indices.fill_null(-1), -1)[texts.codes]
        return ints(np.where(codes < 0, -1 - np.arange(len(codes)), codes))

    def may_repeat(self) -> bool:
        """A long column is thinned by value, so that a cell's equals stay with it."""
        column = self._array
        if pa.types.is_nested(column.type) or pa.types.is_null(column.type):
            return False
        if pa.types.is_dictionary(column.type):
            column = column.combine_chunks().indices
        if len(column) > _LONG and column.type in (pa.string(), pa.large_string()):
            column = column.filter(pc.ends_with(column, (column[0].as_py() or "")[-2:]))
        elif len(column) > _LONG and column.type in (pa.float64(), pa.int64(), pa.int32()):
            if pc.all(pc.less(column[:-1], column[1:]), skip_nulls=False).as_py():
                return False  # as in a file that is sorted by person
            whole = column.cast(pa.int64(), safe=False)
            column = column.filter(
                pc.equal(pc.bit_wise_and(whole, 31), (whole[0].as_py() or 0) & 31)
            )
        return bool(len(pc.unique(column.drop_null())) < len(column) - column.null_count)

    def days(self) -> Floats:
        """Dates, as days since 1970."""
        if self.is_date:
            days, codes = spelling.temporal_days(self._array), pa.array([*self.missing_codes, ""])
            return np.where(
                np.isin(days, spelling.to_days(codes, self.settings.dates)), np.nan, days
            )
        texts = self._texts
        order = self.settings.dates or self._date_order()
        days = spelling.to_days(texts.values, order)
        if (bad := np.isnan(days) & texts.present).any():
            remedy = "Write dates like 2020-04-03."
            if (bad & spelling.matches(texts.values, spelling.SHORT_YEAR)).any():
                remedy = "A year of two digits does not show its century. Save it with four."
            elif (bad & spelling.is_number(texts.values, ".")).any():
                remedy += (
                    ' If these count days, add "derive: {days: EXIT - ENTRY}"'
                    ' and "time: {column: days, unit: days}".'
                )
            read_as = f" ({order.replace('_', ' ')})" if order else ""
            self._refuse_any(bad, f"which is not a date{read_as}", remedy)
        if spelling.half_converted(texts.values):
            raise self.table.refuse(
                f'in column "{self.name}", the dates whose day is past 12 are text and the others '
                "are not, so a spreadsheet has probably swapped their days and months.",
                "Use the file that it opened, or import that again with the order of its dates.",
            )
        return texts.spread(days)

    @property
    def _array(self) -> pa.ChunkedArray:
        return self.table.columns[self.position]

    @property
    def _is_text(self) -> bool:
        kind = self._array.type
        numeric = pa.types.is_primitive(kind) or pa.types.is_decimal(kind)
        return bool(not numeric or pa.types.is_null(kind) or pa.types.is_time(kind))

    @property
    def _outruns_floats(self) -> bool:
        """Whether it holds whole numbers so long that neighbours would be one float."""
        return pa.types.is_integer(self._array.type) and (pc.max(self._array).as_py() or 0) > 2**53

    @property
    def _is_categorical(self) -> bool:
        chosen = self.position not in self.table.undeclared
        return chosen and bool(pa.types.is_dictionary(self._array.type))

    @cached_property
    def _texts(self) -> _Texts:
        column = self._array
        if pa.types.is_nested(column.type):
            raise self.table.refuse(f'column "{self.name}" holds lists, not single values.')
        if pa.types.is_null(column.type):
            column = column.cast(pa.string())
        encoded = column.dictionary_encode().combine_chunks()
        try:
            values = pc.utf8_trim(encoded.dictionary.cast(pa.string()), _BLANKS)
        except pa.ArrowException:
            raise self.table.refuse(f'column "{self.name}" is neither numbers nor text.') from None
        gaps = {*MISSING, *map(level_key, self.missing_codes)}
        if pc.index(values, "+").as_py() < 0:  # beside a plus, a dash is a test's result
            gaps.update(_DASHES)
        gaps -= set(map(level_key, self.known_levels))
        # A column of floats writes the code 999 as 999.0.
        gaps |= {f"{code}{zeros}" for code in self.missing_codes for zeros in _ZEROS}
        missing = pc.is_in(pc.utf8_lower(values), pa.array(sorted(gaps)))
        missing = pc.or_(missing, pc.match_substring_regex(values, _SPECIAL_MISSING))
        codes = encoded.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        values = pc.if_else(missing, None, values)
        return _Texts(spelling.unsigned(values) if self.unsigned else values, ints(codes))

    def _stored_numbers(self) -> Floats:
        column = self._array
        if pa.types.is_duration(column.type):
            return spelling.temporal_days(column)
        if column.type == pa.float32() or pa.types.is_decimal(column.type):
            # By way of its shortest spelling, a single-precision 0.1 stays 0.1.
            column = column.cast(pa.string())
        return floats(column.cast(pa.float64(), safe=False).to_numpy())

    @cached_property
    def _plain_numbers(self) -> Floats | None:
        try:
            return floats(self._texts.values.cast(pa.float64()).to_numpy(zero_copy_only=False))
        except pa.ArrowInvalid:
            return None

    def _from_text(self, unsure: bool) -> Floats:
        texts = self._texts
        mark = self.settings.decimal or self._decimal_mark()
        if mark == "." and self._plain_numbers is not None:
            return texts.spread(self._plain_numbers)
        numbers = spelling.to_numbers(texts.values, mark)
        bad = np.isnan(numbers) & texts.present
        if bad.any() and len(bad) <= MAX_LEVELS:
            truths = as_truths(self.levels())
            if truths is not None:
                return truths
        remedy = 'Correct it, or if it stands for a missing value, list it under "missing_codes".'
        if (bad & spelling.is_number(texts.values, "," if mark == "." else ".")).any():
            remedy = f'The decimal mark is taken to be "{mark}". Use one throughout the column.'
        elif (bad & spelling.matches(texts.values, spelling.UNDETECTED)).any():
            remedy = 'If it is below a limit, write that, as in "<5". Only if it was not measured, '
            remedy += 'list it under "missing_codes".'
        elif (bad & spelling.matches(texts.values, spelling.OPEN_ENDED)).any():
            remedy = 'Only a predictor may be beyond a limit, and it is written as ">90" or "<5". '
            remedy += "Anything else needs its number."
            remedy += f' For levels, add "columns: {{{self.name}: {{type: category}}}}".' * unsure
        elif unsure:
            remedy += f' If these are levels, add "columns: {{{self.name}: {{type: category}}}}".'
        self._refuse_any(bad, "which is not a number", remedy)
        if self.has_percent_signs:
            unsigned = ~np.isnan(numbers) & ~spelling.matches(texts.values, "%$")
            self._refuse_any(unsigned, "though others are percentages", "Write all alike.")
        return texts.spread(numbers)

    def _decimal_mark(self) -> str:
        values = self._texts.values
        if marks := spelling.decimal_marks(values[:_EVIDENCE]) or spelling.decimal_marks(values):
            return min(marks, key=marks.__getitem__)
        doubtful = spelling.matches(values, spelling.AMBIGUOUS)
        if not doubtful.any():
            return "."
        shown = {mark for texts in self._neighbours() for mark in spelling.decimal_marks(texts)}
        shown.update(self.table.marks)
        if len(shown) == 1:
            return shown.pop()
        if self.table.point_is_usual and not shown:
            doubtful &= spelling.matches(values, ",")
        remedy = """Add 'decimal: ","' or 'decimal: "."' to say which is the decimal mark."""
        self._refuse_any(doubtful, "which may have decimals or thousands", remedy)
        return "."

    def _neighbours(self) -> Iterator[pa.Array]:
        for position in self.neighbours:
            other = Cells(self.table, position, self.settings, ())
            if other._is_text:
                yield other._texts.values

    def _date_order(self) -> str | None:
        shown = spelling.DateOrder.of(self._texts.values)
        if shown.doubtful.any() and not shown.demanded:
            shown = spelling.DateOrder.of(self._texts.values, self._neighbours())
        if len(shown.demanded) == 1:
            return min(shown.demanded)
        remedy = 'Add "dates: day_first" or "dates: month_first".'
        if shown.demanded:
            remedy = "Some dates have the day first and others the month. Write all alike."
        self._refuse_any(shown.doubtful, "which may have the day or the month first", remedy)
        return None

    def _labels_are_levels(self, numbers: Floats) -> bool:
        """Codes that all have labels name categories, unless they are 0 and 1."""
        if not self.labelled:
            return False
        codes = set(np.unique(numbers[~np.isnan(numbers)]).tolist())
        return codes <= set(self.table.labels[self.position]) and not codes <= {0.0, 1.0}

    @property
    def _are_levels(self) -> bool:
        """Whether numbers among text are levels (1, 2, 3+), not a measurement with stray cells."""
        numeric = self._texts.numeric
        other = self._texts.present & ~numeric
        if not other.any() or numeric.sum() > 10:
            return False
        values = self._texts.values
        texts = set(values.filter(numeric).to_pylist())
        runs = (set(map(str, range(first, first + len(texts)))) for first in range(_LAST_GRADE))
        first = next((first for first, run in enumerate(runs) if run == texts), None)
        if first is None and len(texts) > 2 and spelling.sides(values)[other].all():
            return False  # mostly undetectable
        bands = r"^\D*\d\d?(\D+\d\d?)?\D*$" if first in (0, 1) else r"^([<>]=|[≤≥]) *\d\d?$"
        if first is not None and spelling.matches(values, bands)[other].all():
            return True  # the second kind as in Gleason's <=6, 7, 8, 9, 10
        return bool(
            np.nanmean(self._texts.spread(np.where(self._texts.present, other, np.nan))) > 0.5
        )

    def _check_count(self, count: int, most: int) -> None:
        if count > most:
            raise self.table.refuse(
                f'column "{self.name}" has over {most:,} values, too many for levels.',
                "Check that it is the column meant.",
            )

    def _refuse_any(self, bad: Flags, why: str, remedy: str) -> None:
        """Stop at the first row that holds one of these distinct texts."""
        if bad.any() and (rows := np.append(bad, False)[self._texts.codes]).any():
            row = int(rows.argmax())
            shown = f'"{self._texts.values[self._texts.codes[row]].as_py()[:60]}"'
            if bad.sum() > max(FEW_LEVELS, len(bad) / 2):  # they could be identifiers
                shown = "text"
            raise self.table.refuse(f'column "{self.name}" holds {shown}, {why}.', remedy, row)


def _whole(text: str | None) -> str | None:
    """1.0 and 1,0 are the code 1."""
    digits, _, zeros = (text or "").replace(",", ".").partition(".")
    return digits if digits.isdecimal() and zeros in ("0", "00") else text


def _one_spelling(names: list[str | None], counts: Ints) -> list[str | None]:
    """In a column of sexes, M and male are one level."""
    keys = [level_key(name or "").removesuffix(".") for name in names]
    if not set(keys) <= FEMALE | MALE | {""}:
        return names
    by_use = [(-count, name) for count, name in zip(counts, names, strict=False) if name]
    spelt = {
        level_key(name).removesuffix(".") in MALE: name for _, name in sorted(by_use, reverse=True)
    }
    return [spelt.get(key in MALE) if key else None for key in keys]


def as_truths(factor: Factor) -> Floats | None:
    """Yes and no, or true and false, as 1 and 0. F alone may be female."""
    keys = list(map(level_key, factor.levels))
    if keys == ["f"] or not any(set(keys) <= words | {"0", "1"} for words in _TRUTHS):
        return None
    return floats([*(key[0] in "yt1" for key in keys), np.nan])[factor.codes]
