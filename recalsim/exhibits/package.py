"""The forms of a model in a report: its equation, points, chart and calculator."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recalsim import words
from recalsim.arrays import Columns, Floats, is_missing
from recalsim.columns.levels import as_numbers
from recalsim.errors import InputError, quoted, under
from recalsim.exhibits.models import named
from recalsim.exhibits.points import add_points
from recalsim.files import write_text
from recalsim.fitting.links import risk_from
from recalsim.models import Model
from recalsim.models.composite import OutsideStrataError
from recalsim.models.description import Input, limits_text
from recalsim.presentation.calculator import program
from recalsim.presentation.chart import risk_chart
from recalsim.presentation.equation import equation_text, statements
from recalsim.presentation.existence import parts_and_totals
from recalsim.presentation.profiles import (
    Axis,
    Unsuited,
    axes_of,
    group_text,
    require_spans,
    values_of,
)
from recalsim.presentation.settings import Packaging
from recalsim.presentation.vascular_age import VascularAge
from recalsim.report import Figure, Report, Table, drawing, figures
from recalsim.report.layouts import risk_by_group
from recalsim.report.numbers import listing, percent

_BANDS = [(0.01, 0.025, 0.05, 0.1), (0.05, 0.1, 0.2, 0.3), (0.2, 0.4, 0.6, 0.8)]
_SELDOM = 1 / 3  # past this, those with a value are no picture of the rest
_LONGEST_OUTCOME = 40


def add_package(
    report: Report,
    files: dict[str, Callable[[Path], None]],
    model: Model,
    horizon: float | None,
    settings: Packaging,
    people: Columns | None,
    exact_event_times: bool = False,
) -> dict[str, float]:
    """Add tables, figures, equation.txt and calculator.html. Returns the error of the points.

    A form that the model does not suit is left out, and the report says why. Faults in
    `settings` are placed under the key "packaging".
    """
    horizon = checked_horizon(model, horizon)
    model = named(model).saving(None if exact_event_times else [horizon] if horizon else [])
    blank = [] if people is None else _often_blank(model, people, horizon)
    people = None if people is None else _complete(model, people)
    with under("packaging"):
        shown = _Presentation(settings.applied_to(model, people), horizon, settings, report)
    measures, ages = {}, None
    shown.add_equation()
    values = None if people is None else values_of(shown.model.conform(people), shown.axes)
    with _unless_unsuited(report, "points table"):
        _require_values(blank)
        measures = add_points(
            report, shown.model, horizon, shown.axes, values, settings.most_points, shown.label
        )
    with _unless_unsuited(report, "risk chart"), under("packaging", "chart"):
        _require_values(blank)
        shown.add_chart(values)
    with _unless_unsuited(report, "vascular age"):
        _require_values(blank)
        ages = VascularAge.of(shown.model, horizon, settings.age)
        shown.add_vascular_age(ages)
    equation = "\n".join([shown.label, "", *shown.meanings(), "", equation_text(model, horizon)])
    files["equation.txt"] = partial(write_text, text=equation)
    with _unless_unsuited(report, "calculator"):
        files["calculator.html"] = partial(write_text, text=shown.calculator(ages))
        report.findings.append("The calculator page gives the model's exact risks, offline.")
    return measures


def checked_horizon(model: Model, horizon: float | None) -> float | None:
    return model.horizons.check(horizon) if model.horizons else None


def about(model: Model) -> list[str]:
    description = model.description
    stated = {
        "Outcome": description.outcome,
        "Population": description.population,
        "Source": description.citation,
        "Status": description.status,
    }
    return [
        *(f"{key}: {text.rstrip('.')}." for key, text in stated.items() if text),
        *description.notes,
    ]


def _often_blank(model: Model, people: Columns, horizon: float | None) -> list[str]:
    """The inputs that many of those whom it scores do without, as under `ifelse`."""
    gaps = {name: is_missing(column) for name, column in model.conform(people).items()}
    if not (often := [name for name, gap in gaps.items() if gap.mean() > _SELDOM]):
        return []
    scored = ~np.isnan(model.score(people, horizon))
    return [name for name in often if (gaps[name] & scored).mean() > _SELDOM]


def _require_values(blank: list[str]) -> None:
    if blank:
        raise Unsuited(
            f"the model scores many people with no value of {quoted(blank)}.",
            'For one, give them a value under "derive".',
        )


def _complete(model: Model, people: Columns) -> Columns:
    columns = model.conform(people)
    gaps = [is_missing(column) for column in columns.values()]
    excluded = (name for name, one in model.described_inputs.items() if one.excluded)
    barred = [as_numbers(columns[name], name) == 1 for name in excluded]
    complete = ~np.any([*gaps, *barred], axis=0)
    if columns and not complete.any():
        raise InputError(
            "nobody whom the model is for has a value for every input.", key=("cohort",)
        )
    return {name: column[complete] for name, column in columns.items()}


@contextmanager
def _unless_unsuited(report: Report, form: str) -> Iterator[None]:
    try:
        yield
    except Unsuited as reason:
        report.findings.append(f"There is no {form}: {reason.cause} {reason.remedy}".strip())
    except OutsideStrataError:
        report.findings.append(
            f"There is no {form}: the model's strata do not take every value of its inputs. "
            'List the "levels" that they do take under its inputs.'
        )


def _values_text(axes: list[Axis]) -> str:
    texts = (f"{a.label}: {a.text(a.reference or 0)} {a.unit}".strip() for a in axes)
    return "; ".join(texts)


@dataclass(frozen=True)
class _Presentation:
    model: Model
    horizon: float | None
    settings: Packaging
    report: Report

    @cached_property
    def axes(self) -> dict[str, Axis]:
        return axes_of(self.model)

    @property
    def label(self) -> str:
        """It names the outcome, unless that is a sentence or too long for an axis."""
        about = self.model.description
        outcome = about.outcome or ""
        brief = outcome == words.current().outcome or outcome[:1].islower()
        outcome *= brief and len(outcome) <= _LONGEST_OUTCOME
        return words.capital(words.risk(self.horizon, about.time_unit, outcome))

    def meanings(self) -> Iterator[str]:
        for name, axis in self.axes.items():
            coding = ", ".join(axis.levels)
            if axis.binary and not axis.first:
                coding = "1 for {1}, 0 for {0}".format(*axis.levels)
            meaning = "; ".join(filter(None, [axis.title * (axis.title != name), coding]))
            yield f"{name}: {meaning or 'a number'}"

    def add_equation(self) -> None:
        lines = statements(self.model, self.horizon)
        table = pd.DataFrame(
            [(" and ".join(line.conditions), line.text()) for line in lines],
            columns=["condition", "formula"],
        )
        note = "Work down the lines. Logarithms are natural, and a comparison is 1 if true, else 0."
        note += "".join(f" {meaning}." for meaning in self.meanings())
        self.report.exhibits.append(
            Table("equation", "The equation", table, note, _equation_layout)
        )

    def add_chart(self, people: Mapping[str, Floats] | None) -> None:
        require_spans(list(self.axes.values()))
        wanted, axes = self.settings.chart, self.axes
        chart = risk_chart(
            self.model,
            self.horizon,
            axes,
            down=wanted.down,
            across=wanted.across,
            values=wanted.values,
            people=people,
        )
        ticks = {**chart.down, **chart.across}
        texts = {name: list(map(axes[name].text, values)) for name, values in ticks.items()}
        table = pd.DataFrame(product(*texts.values()), columns=list(texts))
        moved = ""
        for held, (name, own) in chart.following.items():
            value = dict(zip(texts[name], map(axes[held].text, own), strict=True))
            table[held] = table[name].map(value)
            spells = (
                f"{text} at {listing(tick for tick, _ in run)}"
                for text, run in groupby(value.items(), key=lambda item: item[1])
            )
            moved += f" {axes[held].title} goes with {axes[name].title}: {'; '.join(spells)}."
        table.insert(table.shape[1], "risk", chart.risk.ravel(), allow_duplicates=True)
        middle = float(np.nanmedian(chart.risk))
        bands = wanted.bands or _BANDS[(middle > 0.03) + (middle > 0.3)]
        down, across = ([(axes[n].title, texts[n]) for n in s] for s in (chart.down, chart.across))
        draw = drawing(
            lambda: figures.presentation.risk_chart, chart.risk, down, across, bands, self.label
        )
        note = "Each cell is the model's risk at exactly those values."
        if fixed := [axis for name, axis in axes.items() if name not in {*ticks, *chart.following}]:
            note += f" It holds only for: {_values_text(fixed)}."
        note += moved + " Hardly anyone has the values of a blank cell." * bool(
            np.isnan(chart.risk).any()
        )
        self.report.exhibits += [
            Figure("risk_chart", "Risk chart", draw, note),
            Table("risk_chart", "The risks in the chart", table, note, _chart_layout, True),
        ]

    def add_vascular_age(self, found: VascularAge) -> None:
        risks = {
            group_text(self.axes, curve.group): risk_from(self.model.link, curve.scores)
            for curve in found.curves
        }
        ages = replace(found.age, span=(found.ages[0], found.ages[-1])).ticks(12)
        table = pd.DataFrame(
            [
                (group, age, np.interp(age, found.ages, risk))
                for group, risk in risks.items()
                for age in ages
            ],
            columns=["group", "vascular_age", "risk"],
        )
        draw = drawing(lambda: figures.presentation.vascular_age, found.ages, risks, self.label)
        note, layout = _definition(found), partial(risk_by_group, "vascular_age", "Vascular age")
        self.report.exhibits += [
            Figure("vascular_age", "Vascular age", draw, note),
            Table("vascular_age", "Risk at each vascular age", table, note, layout, True),
        ]

    def calculator(self, ages: VascularAge | None) -> str:
        from recalsim.report.calculator import calculator

        data: dict[str, Any] = {
            "model": program(self.model, self.horizon),
            "inputs": [_field(a, self.model.described_inputs[n]) for n, a in self.axes.items()],
            "parts": parts_and_totals(self.model),
            "ceilings": self.model.ceilings,
            "vascular": ages
            and {
                "age": ages.age.name,
                "limits": ages.ages[[0, -1]].tolist(),
                "reference": [[axis.name, axis.reference] for axis in ages.reference],
            },
        }
        title = self.model.description.title or self.report.title or "Risk calculator"
        sentences = [*([_definition(ages)] if ages else []), *about(self.model)]
        outcome = self.model.description.outcome or ""
        return calculator(title, self.label, outcome * (outcome not in self.label), sentences, data)


def _definition(found: VascularAge) -> str:
    kept = [axis.label for axis in found.axes.values() if axis.groups and len(axis.levels) > 1]
    return (
        "Vascular age is the age at which a reference person has the same risk."
        + f" These stay as they are: {'; '.join(kept)}." * bool(kept)
        + f" The reference values are: {_values_text(found.reference)}." * bool(found.reference)
    )


def _field(axis: Axis, about: Input) -> dict[str, Any]:
    return {
        "name": axis.name,
        "label": axis.label,
        "title": axis.title,
        "levels": axis.levels,
        "first": axis.first,
        "cautions": [[caution.limits, caution.remark] for caution in about.cautions],
        "possible": about.credible,
        "hint": limits_text(about.range) if about.range else "",
        "positive": bool(axis.span and axis.span[0] >= 0),
    }


def _chart_layout(table: pd.DataFrame) -> pd.DataFrame:
    shown = table.iloc[:, :-1].rename(columns=words.with_unit)
    return pd.concat([shown, table.iloc[:, -1].map(percent).rename("Risk")], axis=1)


def _equation_layout(table: pd.DataFrame) -> pd.DataFrame:
    condition = table["condition"]
    heading = condition.replace("", "everyone").where(condition != condition.shift(), "")
    shown = pd.DataFrame({"For": heading, "Formula": table["formula"]})
    return shown if condition.any() else shown[["Formula"]]
