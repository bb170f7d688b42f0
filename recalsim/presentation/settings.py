"""The keys of a packaging scenario, and of a development study's `packaging`."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, model_validator

from recalsim.arrays import Columns, Factor, floats, ints
from recalsim.columns.levels import as_numbers, matching
from recalsim.documents.settings import Proportion, Section
from recalsim.doubts import doubt
from recalsim.errors import InputError, suggest, under
from recalsim.models import Input, Model
from recalsim.models.description import describe_column


class ChartSettings(Section):
    """The layout of the risk chart. Left out, the inputs that move risk most are chosen."""

    down: tuple[str, ...] = Field((), max_length=4)
    """The inputs of the rows, the outermost first."""
    across: tuple[str, ...] = Field((), max_length=4)
    """The inputs of the columns, the outermost first."""
    values: dict[str, Annotated[tuple[float, ...], Field(min_length=1, max_length=60)]] = Field(
        default_factory=dict
    )
    """The values to show of a numeric input."""
    bands: tuple[Proportion, ...] = Field((), max_length=8)
    """The risks at which the colour changes."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if any(low >= high for low, high in pairwise(self.bands)):
            raise InputError("the risks must rise.", key=("bands",))
        if len({*self.down, *self.across}) < len(self.down) + len(self.across):
            raise InputError("an input is on the chart twice.")
        return self


class Packaging(Section):
    """How to present a model."""

    spans: dict[str, tuple[float, float]] = Field(default_factory=dict)
    """The lowest and highest value of an input that tables cover, in place of the model's."""
    reference: dict[str, float | str] = Field(default_factory=dict)
    """An input's value in the reference person of vascular age, and off the chart."""
    most_points: Annotated[int, Field(ge=2, le=100)] = 12
    """The points that the strongest input can score. More give a closer, longer table."""
    chart: ChartSettings = Field(default_factory=ChartSettings)
    """The layout of the risk chart."""
    age: str = "age"
    """The input that holds age."""

    def check(self, inputs: Iterable[str]) -> None:
        """Refuse names that are not among a model's inputs."""
        known, chart = list(inputs), self.chart
        named: dict[tuple[str], Iterable[str]] = {
            ("spans",): self.spans,
            ("reference",): self.reference,
            ("chart",): (*chart.down, *chart.across, *chart.values),
        }
        for key, names in named.items():
            for name in names:
                if name not in known:
                    cause = f'the model has no input "{name}".'
                    raise InputError(cause, suggest(name, known), key=key)

    def applied_to(self, model: Model, people: Columns | None) -> Model:
        """The model with its inputs described: by these settings, by itself, then by the people."""
        self.check(model.inputs)
        inputs = {}
        for name in model.inputs:
            about = model.described_inputs.get(name) or Input()
            if people is not None and not (about.levels or about.binary or about.span):
                found = describe_column(people[name])
                kept = {"span"} if about.numeric else {"span", "binary", "levels"}
                about = about.model_copy(update={key: getattr(found, key) for key in kept})
                if about.reference is None:
                    about = about.model_copy(update={"reference": found.reference})
            inputs[name] = self._overridden(name, about)
        return replace(model, description=model.description.model_copy(update={"inputs": inputs}))

    def _overridden(self, name: str, about: Input) -> Input:
        levels = ("0", "1") if about.binary else about.levels
        if levels and (name in self.spans or name in self.chart.values):
            raise InputError(f'"{name}" is no number: all of its levels are shown.')
        if name in self.chart.values and name not in (
            self.chart.down + self.chart.across or [name]
        ):
            doubt(f'"{name}" is not on the chart, so its "values" have no effect. Use "reference".')
        if (span := self.spans.get(name)) is not None:
            if span[0] >= span[1]:
                raise InputError("the lower limit must be below the upper.", key=("spans", name))
            about = about.model_copy(update={"span": span})
        if name in self.reference:
            with under("reference", name):
                value = _value(str(self.reference[name]), levels, name)
            about = about.model_copy(update={"reference": value})
        shown = [*self.spans.get(name, ()), *self.chart.values.get(name, ())]
        if name in self.reference and isinstance(about.reference, float):
            shown.append(about.reference)
        if about.outside(floats(shown), name) and about.range:  # it refuses another unit
            doubt(
                f'The tables take "{name}" beyond the model\'s range, where risks are extrapolated.'
            )
        return about


def _value(text: str, levels: tuple[str, ...], name: str) -> float | str:
    if not levels:
        return float(as_numbers(Factor(ints([0]), (text,)), name)[0])
    if not matching(text, levels):
        raise InputError(f'there is no level "{text}".', suggest(text, levels))
    return text
