"""A file that is being prepared: where its columns are, who is left, and what is said of it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np
import pyarrow as pa

from recalsim.arrays import Column, Factor, Flags, Floats, Ints, ints
from recalsim.cohorts.settings import ColumnSettings, PredictorFile
from recalsim.columns.frames import level_key
from recalsim.doubts import doubt
from recalsim.errors import InputError, Key
from recalsim.io.cells import Cells
from recalsim.io.formats import read_table
from recalsim.io.table import Request

_NOTHING = pa.chunked_array([], pa.float64())

C = TypeVar("C", Flags, Floats, Factor, Column)


class OpenFile:
    """Reads the cells behind `names`, each given with the setting that asks for it.

    `rows` are the positions in the file of those still in the study. Every column comes for
    them alone, so that a code or a value that an eligibility rule removes is never an error.
    """

    def __init__(
        self,
        settings: PredictorFile,
        names: Mapping[str, Key],
        *,
        optional: Sequence[str] = (),
        everything: bool = False,
        people: bool = False,
        codes: Iterable[str] = (),
    ) -> None:
        self.settings = settings
        declared = (name for name, one in settings.columns.items() if one.type == "category")
        request = Request(
            settings.file.name,
            dict(self._file_names(names)),
            (*settings.assume, *optional),
            everything,
            settings.sheet,
            settings.decimal,
            people,
            [*map(settings.in_file, [*codes, *declared])],
        )
        self.table = read_table(settings.file, request)
        self._positions = request.locate(self.table.header)
        for name in settings.assume.keys() & self._positions.keys():
            remedy = 'Remove the assumption. For gaps in a column, use "missing".'
            raise InputError(f"{request.file} has this column.", remedy, key=("assume", name))
        self.rows: Ints = np.arange(len(self.table))
        self.notes = list(self.table.notes)
        self.measured: dict[str, Floats] = {}
        """The columns that were read as numbers, before any conversion."""
        self.impossible: dict[str, Ints] = {}
        """By column, the rows of the file that are to be left out."""
        self._cells: dict[str, Cells] = {}

    def given(self, name: str) -> ColumnSettings:
        return self.settings.columns.get(name) or ColumnSettings()

    def has(self, name: str) -> bool:
        """Whether it was read from the file."""
        return self.settings.in_file(name) in self._positions

    def is_derived(self, name: str) -> bool:
        return name in self.settings.derive

    def holds(self, name: str) -> bool:
        return self.is_derived(name) or self.has(name)

    def position(self, name: str) -> int:
        return self._positions[self.settings.in_file(name)]

    def cells(self, name: str) -> Cells:
        if name not in self._cells:
            given = self.given(name)
            self._cells[name] = Cells(
                self.table,
                self.position(name),
                self.settings,
                self._positions.values(),
                self.settings.missing_codes + given.missing_codes,
                [code for codes in given.levels.values() for code in codes],
            )
        return self._cells[name]

    def identities(self, name: str) -> Ints:
        return self.cells(name).identities()[self.rows]

    def forget(self, names: Iterable[str]) -> None:
        """Free columns that will not be read again."""
        for name in (name for name in names if self._cells.pop(name, None)):
            self.table.columns[self.position(name)] = _NOTHING
        pa.default_memory_pool().release_unused()

    def remaining(self, column: C) -> C:
        return column if len(self.rows) == len(self.table) else column[self.rows]

    def keep(self, stays: Flags) -> None:
        if not stays.all():
            self.rows = self.rows[stays]
            self.measured = {name: column[stays] for name, column in self.measured.items()}

    def refuse(self, cause: str, remedy: str, at: Flags | None = None) -> InputError:
        """An error placed at the first of the remaining rows that `at` marks."""
        return self.table.refuse(cause, remedy, None if at is None else self.rows[at.argmax()])

    def rule_out(self, name: str, wrong: Flags, cause: str, remedy: str) -> None:
        """Values that nobody could have. If there are many, the whole column is at fault."""
        few = wrong.sum() <= max(1, len(wrong) / 10)
        if not few or self.settings.impossible == "stop":
            offer = ' To go on without such rows, add "impossible: leave_out".'
            raise self.refuse(cause, remedy + offer * bool(few), wrong)
        self.impossible[name] = np.union1d(self.impossible.get(name, ints([])), self.rows[wrong])

    def confirmed(self, name: str) -> bool:
        names = map(level_key, (name, self.settings.in_file(name)))
        return not set(names).isdisjoint(map(level_key, self.settings.confirm))

    def suspect(
        self, name: str, cause: str, remedy: str, *, stop: bool = True, confirm: bool = True
    ) -> None:
        """Stop if a column is very likely wrong; otherwise say so among the first findings."""
        if self.confirmed(name):
            return
        remedy += f' If all is well, add "confirm: [{name}]".' * confirm
        if stop:
            raise self.refuse(cause, remedy)
        self.doubt(f"{cause} {remedy}")

    def doubt(self, sentence: str) -> None:
        doubt(f"In {self.settings.file.label}, {sentence}")

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def _file_names(self, names: Mapping[str, Key]) -> Iterator[tuple[str, Key]]:
        derive, wanted = self.settings.derive, dict(names)
        for name in self.settings.columns.keys() - self.settings.assume.keys():
            wanted.setdefault(name, ("columns", name))
        order = list(derive)
        for index, name in reversed(list(enumerate(order))):
            if name in wanted:
                del wanted[name]
                if later := [used for used in derive[name].names if used in order[index + 1 :]]:
                    cause = f'"{later[0]}" is derived further down.'
                    raise InputError(cause, "Move it up.", key=("derive", name))
                wanted = dict.fromkeys(derive[name].names, ("derive", name)) | wanted
        for name in [*(n for n in names if n in wanted), *sorted(wanted.keys() - names.keys())]:
            if name in self.settings.assume:
                remedy = "An assumed predictor serves only the model. Assume the result instead."
                raise InputError(f'"{name}" is assumed.', remedy, key=wanted[name])
            column = self.given(name).column
            yield column or name, ("columns", name) if column else wanted[name]
