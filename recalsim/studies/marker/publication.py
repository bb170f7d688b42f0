"""What a paper on a marker gives besides its gains: ratios, shapes, curves and the model."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from recalsim import words
from recalsim.evaluation.evaluate import fit_to_all
from recalsim.evaluation.evaluation import Row
from recalsim.evaluation.impact import IMPACTS, NEEDED
from recalsim.evaluation.scoring import Scoring
from recalsim.exhibits.curves import Curves
from recalsim.exhibits.models import described
from recalsim.exhibits.shape import Shape, add_shapes, continuous
from recalsim.methods.nested import BASELINE, EXTENDED, Nested
from recalsim.methods.parts import assemble, parts_of
from recalsim.metrics import MEASURES
from recalsim.metrics.estimate import wald
from recalsim.models import Model
from recalsim.models.user import RiskColumn, risk_term
from recalsim.report import Exhibits, Report
from recalsim.report.numbers import listing, number
from recalsim.studies.marker import wording
from recalsim.studies.marker.analysis import marker_sd
from recalsim.studies.marker.ratios import pooled, ratio_row, ratio_text
from recalsim.studies.marker.real import SCORE, Analysed, score_horizon, score_link

_MOST_IN_A_SENTENCE = 5


def ratio(cell: Analysed) -> str:
    return "Odds ratio" if cell.data.cell.scenario.horizon is None else "Hazard ratio"


def hazards(cell: Analysed) -> dict[str, Sequence[Nested]]:
    """The fits of each cause, by the words that end its title."""
    others = [fit.competing for fit in cell.fits if fit.competing]
    return {"": cell.fits} | ({", for the competing event": others} if others else {})


def per_sd(cell: Analysed) -> Iterator[Row]:
    """Of each marker that is one column of more than two values."""
    terms = cell.data.scoring.terms
    for block in terms.terms.blocks[len(terms.base.blocks) :]:
        j = block.start
        if block.width > 1 or not (sd := marker_sd(cell.data.people, terms.terms, j)):
            continue
        for cause, fits in hazards(cell).items():
            if all(fit.df for fit in fits):
                sides = (fit.extended for fit in fits)
                log = pooled(wald(s.fit.coefficients[j], s.errors[j]) for s in sides)
                yield {"term": block.text + cause, "sd": sd, **ratio_row(log, sd)}


def per_sd_findings(cell: Analysed) -> Iterator[str]:
    names = {marker.text for marker in cell.data.cell.scenario.markers}
    rows = [row for row in per_sd(cell) if row["term"] in names]
    if 0 < len(rows) <= _MOST_IN_A_SENTENCE:
        each = (
            f"{ratio_text(row)} for {words.term(row['term'])} (SD {number(row['sd'])})"
            for row in rows
        )
        yield f"The adjusted {ratio(cell).lower()} per SD is {listing(each)}."


def impact(cell: Analysed) -> Iterator[Row]:
    for name, title in (IMPACTS | {NEEDED: "Tests to prevent one event"}).items():
        if name in cell.estimates:
            yield {"measure": title, **asdict(cell.estimates[name])}


def add_marker_shapes(report: Report, cell: Analysed) -> None:
    cohorts, markers = cell.data.people.completed, cell.data.cell.scenario.markers
    if known := list(continuous(markers, cohorts[0].columns)):
        empty = cell.fits[0].base.refit(np.empty((len(cohorts[0]), 0))).fit
        shapes = [
            Shape(t, cohorts, cell.data.scoring.terms.terms, empty, powers=False) for t in known
        ]
        add_shapes(report, shapes, ratio(cell), known)


def curves(cell: Analysed) -> Exhibits:
    found, scoring = cell.found, cell.data.scoring
    named = {BASELINE: found.predictions[BASELINE], "with the marker": found.predictions[EXTENDED]}
    grouping = Scoring(scoring.horizon, {"gnd": MEASURES["gnd"]}, scoring.options, tables=True)
    tables = grouping.score(named, cell.data.people.completed[0]).tables
    where = f", apparent{wording.where(cell.data.cell.labels)}"
    shown = replace(found, predictions=named, tables=tables, divisions=())
    drawn = Curves(shown, {*scoring.measures, "ici"} - {"threshold"}, where)
    yield from (*drawn.calibration(), *drawn.groups(), *drawn.roc(), *drawn.decision_curves())


def risk_input(existing: Model) -> str:
    """The column from which the saved model takes the existing one's risk."""
    return existing.name if isinstance(existing, RiskColumn) else "model_risk"


def extended_model(cell: Analysed) -> Model:
    """One that extends an existing model takes that one's risk."""
    data, scenario = cell.data, cell.data.cell.scenario
    model = fit_to_all(data.scoring.terms.methods[EXTENDED], data.people, scenario.horizon)
    outcome = cell.found.predictions[BASELINE].outcome
    about: dict[str, Any] = {"title": scenario.title, "population": f"{outcome.n:,} people"}
    terms, columns = data.scoring.terms.terms, data.people.completed[0].columns
    if existing := scenario.existing:
        link, name = score_link(scenario, existing), risk_input(existing)
        risk = existing.risk(columns, score_horizon(scenario))
        helper = ((SCORE, risk_term(name, risk, link)),)
        parts = {
            path: replace(part, terms=replace(part.terms, define=helper))
            for path, part in parts_of(model).items()
        }
        model, terms = assemble(model, parts), replace(terms, define=helper)
        columns = {**columns, name: risk}
        about["risk"] = name
        source = existing.description.title or "the existing model"
        by = words.by(score_horizon(scenario))
        about["notes"] = (f"At every horizon, {name} is the risk{by} from {source}.",)
    return described(model, terms, columns, scenario.cohort, **about)
