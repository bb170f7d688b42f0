"""What a journal asks of a validation or a development: references, and TRIPOD+AI's checklist."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

import pandas as pd

from recalsim.report import Figure, Report, Table
from recalsim.report.arranged import numbered
from recalsim.report.references import cited


class _Item(NamedTuple):
    number: str
    topic: str
    where: str = ""
    """The exhibits and the parts of the report that answer it, if they are there."""
    left: str = ""
    """What the author must then add."""
    cue: str = ""
    """A pattern, without which the report does not answer it."""


_SECTIONS = {"Methods": "Methods", "Notes": "Assumptions and notes"}
_DEVELOPMENT = {"9a", "12a", "12b", "12c", "15", "22", "27a", "27b"}
_EVALUATION = {"12f", "12g", "20c", "24"}
_UPDATED, _SITES = "updated in the derivation", "Paule and Mandel"
_DIVIDED = r"(?i)cross-validat|\.632|test cohort|left out in turn"
_PERFORMANCE = "performance calibration discrimination decisions"
_ITEMS = [
    _Item("1", "Title"),
    _Item("2", "Abstract"),
    _Item("3a", "Clinical context, and existing models"),
    _Item("3b", "Whom and what the model is for"),
    _Item("3c", "Known health inequalities"),
    _Item("4", "Objectives"),
    _Item("5a", "Sources of data"),
    _Item("5b", "Dates of recruitment and follow-up"),
    _Item("6a", "Setting and centres"),
    _Item("6b", "Eligibility", "*flow", "Criteria applied before the file was made"),
    _Item("6c", "Treatments received"),
    _Item(
        "7",
        "Preparing and checking the data",
        "*flow Notes",
        "Earlier steps, and any differences between groups",
    ),
    _Item("8a", "The outcome and its horizon"),
    _Item("8b", "Who judged the outcome"),
    _Item("8c", "Blinding of those who judged it"),
    _Item("9a", "Choice of candidate predictors"),
    _Item("9b", "Definition and measurement of predictors"),
    _Item("9c", "Who judged the predictors"),
    _Item("10", "Why this many people"),
    _Item("11", "Missing data", "*flow *completeness Notes", "Why values are missing"),
    _Item(
        "12a",
        "How the data were divided",
        "Methods",
        "Whether each part was large enough",
        _DIVIDED,
    ),
    _Item("12b", "The form of each predictor", "coefficients", "Why these forms"),
    _Item(
        "12c",
        "Building the model, and internal validation",
        "Methods coefficients steps subsets",
        "Why this kind of model, and any lack of validation",
    ),
    _Item("12d", "Methods for differences between centres", "Methods sites", cue=_SITES),
    _Item("12e", "Measures and plots of performance", f"Methods {_PERFORMANCE}", "Why these"),
    _Item("12f", "Methods of updating", "Methods", cue=_UPDATED),
    _Item("12g", "How risks were calculated", "Methods", "The origin of any risks in the file"),
    _Item("13", "Class imbalance"),
    _Item("14", "Fairness", "subgroup_*", "Why these groups, and any other steps"),
    _Item("15", "The model’s output and thresholds", "performance decisions", "Why this threshold"),
    _Item("16", "How the cohorts differ", "cohorts", "Setting, eligibility and definitions"),
    _Item("17", "Ethical approval and consent"),
    _Item("18a", "Funding"),
    _Item("18b", "Conflicts of interest"),
    _Item("18c", "Protocol"),
    _Item("18d", "Registration"),
    _Item("18e", "Access to the data"),
    _Item("18f", "Access to the code"),
    _Item("19", "Involvement of patients and the public"),
    _Item("20a", "Flow of participants", "*flow cohorts *characteristics"),
    _Item(
        "20b",
        "Their characteristics",
        "cohorts *characteristics *completeness",
        "Dates and treatments",
    ),
    _Item(
        "20c",
        "Comparison with the development data",
        "cohorts",
        "The same for any model developed elsewhere",
    ),
    _Item("21", "People and events in each analysis", "*flow *characteristics"),
    _Item(
        "22",
        "The model in full",
        "coefficients equation",
        "Share the model file, with any terms of use",
    ),
    _Item("23a", "Performance, with confidence limits", f"{_PERFORMANCE} subgroup_*"),
    _Item("23b", "Differences between centres", "sites"),
    _Item("24", "Results of updating", _PERFORMANCE, "Share the updated model’s file", _UPDATED),
    _Item("25", "Interpretation"),
    _Item("26", "Limitations", "Notes", "Their effect on the conclusions, and all others"),
    _Item("27a", "Poor or missing inputs in practice"),
    _Item("27b", "What users of the model must do and know"),
    _Item("27c", "Next steps"),
]


def add_reporting(
    report: Report, results: pd.DataFrame, kinds: Iterable[str], *, develops: bool, evaluates: bool
) -> None:
    """What was done is read from the finished report, so that nothing unused is cited."""
    done = [*report.findings, *report.methods, *results["measure"].unique()]
    done += [f"{one.name} {one.note}" for one in report.exhibits]
    text = "\n".join([*done, *(f"outcome: {kind}" for kind in kinds), "TRIPOD"])
    report.references = [f"{one.subject}: {one.work}" for one in cited(text)]
    apart = (set() if develops else _DEVELOPMENT) | (set() if evaluates else _EVALUATION)
    report.exhibits.append(_checklist(report, [i for i in _ITEMS if i.number not in apart], text))


def _checklist(report: Report, items: list[_Item], text: str) -> Table:
    sections = {"Methods": report.methods, "Notes": report.assumptions}
    rows = []
    for item in items:
        names = item.where.split() if re.search(item.cue, text) else []
        places = [_SECTIONS[name] for name in names if sections.get(name)]
        places += [_file(one) for one in numbered(report) if any(_is(one, name) for name in names)]
        left = item.left if places else "All of it, if it applies"
        rows.append((item.number, item.topic, "; ".join(places), left))

    def layout(data: pd.DataFrame) -> pd.DataFrame:
        # Exhibits have their numbers only once the last has been added.
        labels = {_file(one): label for one, label in numbered(report).items()}
        where = [", ".join(labels.get(p, p) for p in cell.split("; ")) for cell in data["where"]]
        headings = ["Item", "Topic", "Where in this report", "Left to the author"]
        return data.assign(where=where).set_axis(headings, axis=1)

    note = "The topics are abridged: check your paper against the statement, which is cited above."
    data = pd.DataFrame(rows, columns=["item", "topic", "where", "left_to_author"])
    title = "The TRIPOD+AI items that this report answers, and those left to the author"
    return Table("tripod", title, data, note, layout, appendix=True)


def _is(exhibit: Table | Figure, pattern: str) -> bool:
    """In a grid, a figure's name ends with its setting's number."""
    return fnmatchcase(re.sub(r"_\d+$", "", exhibit.name), pattern)


def _file(exhibit: Table | Figure) -> str:
    form = "tables/{}.csv" if isinstance(exhibit, Table) else "figures/{}.svg"
    return form.format(exhibit.name)
