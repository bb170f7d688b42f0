"""The things that can be done with a scenario."""

import shutil
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from recalsim import words
from recalsim.api import folder
from recalsim.api.loading import Loaded, Source, load
from recalsim.api.result import Result
from recalsim.columns.held import to_frame
from recalsim.doubts import collecting, doubt
from recalsim.errors import InputError, suggest
from recalsim.files import digest, replacing
from recalsim.progress import showing
from recalsim.report.export import FORMATS, Export, formats
from recalsim.report.numbers import listing
from recalsim.scenario.shipped import FOLDER, shipped
from recalsim.simulation import Runner
from recalsim.simulation.runner import Progress
from recalsim.studies.study import Context, report_failures, report_shortfall

if TYPE_CHECKING:
    from recalsim.cohorts.cohort import Cohort


def run(
    scenario: Source | Loaded,
    *,
    out: str | Path | None = None,
    replicates: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    cluster: Any = None,
    report: bool = True,
    export: Export = (),
    overwrite: bool = False,
    checkpoints: str | Path | None = None,
    progress: Progress | None = None,
) -> Result:
    """Run a scenario: a file, the name of a shipped one, or a dict with the same keys.

    With `out`, the result is saved there and an interrupted run resumes. `cluster` is a Dask
    client or its scheduler's address. `progress` is called with replicates done and wanted.
    `export` adds any of "docx", "latex" and "pdf" to what is saved.
    """
    export = formats(export, report=report)
    if export and out is None:
        raise InputError("there is no folder to export to.", 'Give one as "out".')
    if not isinstance(scenario, Loaded):
        scenario = load(scenario, replicates=replicates, seed=seed)
    names = ["results.csv", "report.html", *(FORMATS[kind] for kind in export if kind != "pdf")]
    with (
        nullcontext() if progress else showing(),
        nullcontext()
        if out is None
        else folder.claimed(Path(out), scenario, names, overwrite=overwrite),
    ):
        if out is not None:
            checkpoints = checkpoints or Path(out) / folder.CHECKPOINTS
        if any(code.version is None for code in scenario.document.origin.code.values()):
            checkpoints = None  # nothing shows whether a user's function has changed
        runner = Runner(workers, cluster, Path(checkpoints) if checkpoints else None, progress)
        with words.speaking(scenario.grid.vocabulary()):
            result = _run(scenario, Context(runner, report))
        runner.forget_people()
        if out is not None:
            result.save(out, report=report, export=export, overwrite=overwrite)
    return result


def _run(scenario: Loaded, context: Context) -> Result:
    with scenario.document.locating(), collecting(scenario.grid.horizons) as doubts:
        scenario.grid.doubt_idle_keys()
        output = scenario.study.run(scenario.grid, context)
    if len(scenario.document.origin.horizons) > 1:
        from recalsim.exhibits.horizons import add_horizons  # a closed-form plan needs no measures

        add_horizons(output.report, output.results, scenario.grid.keys)
    if published := scenario.grid.first.reproduces:
        from recalsim.exhibits.reproduction import add_reproduction

        add_reproduction(output.report, output.results, published)
    if output.models:
        from recalsim.exhibits.models import named

        output.models = {name: named(model, doubts) for name, model in output.models.items()}
    output.report.findings = [*doubts.found, *output.report.findings, *doubts.scope]
    output.report.doubts = list(doubts.found)
    first = scenario.grid.first
    output.report.title = first.title or output.report.title or scenario.name
    output.report.assumptions += first.notes
    if unsaved := [name for name, model in output.models.items() if not model.writable]:
        output.report.assumptions.append(
            f"No model file can hold {listing(unsaved)}, which only result.models has."
        )
    if output.simulation:
        report_failures(output.report, output.simulation)
        if first.until:
            report_shortfall(output.report, output.simulation, first.until)
    return Result(scenario, output, doubts.found)


@showing()
def check(scenario: Source) -> Loaded:
    """Raise `InputError` if a scenario or its data is at fault. Nothing is run."""
    loaded = load(scenario)
    with (
        loaded.document.locating(),
        collecting(loaded.grid.horizons, checking=True) as doubts,
        words.speaking(loaded.grid.vocabulary()),
    ):
        loaded.grid.doubt_idle_keys()
        loaded.study.check(loaded.grid)
    for sentence in doubts.found:
        doubt(sentence)
    return loaded


def read_scenario(file_or_name: str | Path) -> dict[str, Any]:
    """A scenario as a dict to alter and run. Its data files get their full paths."""
    document = load(file_or_name).document
    files = [data for data in document.origin.data.values() if isinstance(data.source, Path)]
    paths = {data.written: str(Path(str(data.source)).resolve()) for data in files}

    def resolved(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: resolved(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(resolved, value))
        return paths.get(value, value) if isinstance(value, str) else value

    return {key: resolved(value) for key, value in document.data.items()}


def generate(scenario: Source, cohort: str, *, seed: int | None = None) -> pd.DataFrame:
    """Draw one of a scenario's synthetic cohorts; with `vary`, that of the first cell."""
    loaded = load(scenario, seed=seed)
    with loaded.grid.cells[0].locating():
        cohorts = loaded.study.generate(loaded.grid.first) if loaded.study.generate else {}
        if cohort not in cohorts:
            raise InputError(f'no cohort "{cohort}" is generated here.', suggest(cohort, cohorts))
    return _frame(cohorts[cohort])


@dataclass(frozen=True)
class Replay:
    """One replicate: its rows of replicates.parquet, and the cohorts that it drew."""

    values: pd.DataFrame
    cohorts: dict[str, pd.DataFrame]


def replicate(scenario: Source, number: int, *, seed: int | None = None) -> Replay:
    """Reproduce one replicate alone. They are numbered from 1."""
    loaded = load(scenario, seed=seed)
    with loaded.document.locating():
        experiments = loaded.study.experiments(loaded.grid) if loaded.study.experiments else []
        if not experiments:
            raise InputError("this scenario has no replicates.")
    if number < 1:
        raise InputError(f"replicates are numbered from 1, so there is no {number}.")
    rows, cohorts = [], dict[str, pd.DataFrame]()
    for draw, experiment in enumerate(experiments, start=1):
        record = experiment.job(loaded.grid.first.seed).one(number - 1)
        for row, labels in enumerate(experiment.labels):
            values = dict(zip(experiment.measures, record.values[row], strict=True))
            causes = " ".join(cause for failed, cause in record.failures if failed == row)
            ids = {**labels, "replicate": number, "draw": draw}
            rows.append({**ids, **values, **ids, "failure": causes or None})
        suffix = f"-{draw}" if len(experiments) > 1 else ""
        cohorts |= {name + suffix: _frame(cohort) for name, cohort in record.kept.items()}
    return Replay(pd.DataFrame(rows), cohorts)


def _frame(cohort: "Cohort") -> pd.DataFrame:
    outcome = {} if cohort.time is None else {"time": cohort.time}
    columns, design = dict(cohort.columns), cohort.sampling
    if design:  # as a marker study takes them back
        counts = getattr(design, "columns", None) if cohort.time is None else None
        columns |= counts or {"weight": design.weights}
    frame = to_frame(outcome | {name: c for name, c in columns.items() if name != "event"})
    frame.insert(len(outcome), "event", cohort.event)
    return frame


def copy_shipped(name: str, destination: Path) -> list[Path]:
    """Copy a shipped scenario and its data, the scenario first. No file is replaced."""
    if name not in shipped():
        raise InputError(f'there is no shipped scenario "{name}".', suggest(name, shipped()))
    path = shipped()[name]
    data = [d.source for d in load(path).document.origin.data.values()]
    files = [source for source in data if isinstance(source, Path) and FOLDER in source.parents]
    credits = {credit for file in files for credit in file.parent.glob("CREDITS.md")}
    copies = {file: destination / file.relative_to(FOLDER) for file in [path, *files, *credits]}
    for file, copy in copies.items():
        if copy.exists() and (file == path or digest(copy) != digest(file)):
            raise InputError(f'"{copy}" exists already.', "Move it, or give another folder.")
    for file, copy in copies.items():
        with replacing(copy) as draft:
            shutil.copyfile(file, draft)
    return list(copies.values())
