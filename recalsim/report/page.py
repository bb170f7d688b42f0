"""The report as one HTML page that needs no network."""

import re
from base64 import b64encode
from dataclasses import replace

from jinja2 import Environment, PackageLoader, StrictUndefined

from recalsim.report.content import Figure, Report, Table

MAX_ROWS = 250  # a longer table is whole in its CSV file
_NUMBER = re.compile(r"[<>≤≥±+−(\[]*\s*[\d∞][\d\s.,%()\[\];/:e+−–∞<±to*†p=]*")

TEMPLATES = Environment(
    loader=PackageLoader("recalsim.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
# Where a table is too wide, an interval drops whole below its estimate.
TEMPLATES.filters["unbroken"] = lambda cell: re.sub(r" (?![(\[])", "\N{NO-BREAK SPACE}", cell)


def page(report: Report, footer: str, *, fragment: bool = False) -> str:
    """A whole document, or a fragment for a notebook. The style reaches nothing outside it."""
    numbers = {"Table": 0, "Figure": 0}
    exhibits = []
    for exhibit in sorted(report.exhibits, key=lambda e: isinstance(e, Table) and e.appendix):
        kind = type(exhibit).__name__
        numbers[kind] += 1
        view = _table(exhibit) if isinstance(exhibit, Table) else _figure(exhibit)
        exhibits.append({"label": f"{kind} {numbers[kind]}", "of": exhibit, **view})
    template = TEMPLATES.get_template("report.html" if fragment else "page.html")
    return template.render(report=report, exhibits=exhibits, footer=footer)


def _figure(figure: Figure) -> dict[str, object]:
    return {
        "appendix": False,
        "image": b64encode(figure.svg).decode(),
        "width": round(120 * figure.plot.get_figwidth()),
    }


def _table(table: Table) -> dict[str, object]:
    data = table.layout(table.data) if table.layout else table.data
    shown = replace(table, data=data.head(MAX_ROWS), layout=None).shown
    rows = shown.to_numpy().tolist()
    numeric = [
        any(cells) and all(_NUMBER.fullmatch(cell) for cell in cells if cell)
        for cells in shown.to_numpy().T.tolist()
    ]
    return {
        "appendix": table.appendix,
        "image": None,
        "header": [str(name).replace("_", " ") if not table.layout else name for name in shown],
        "rows": rows,
        "numeric": numeric,
        "omitted": len(data) - len(rows),
    }
