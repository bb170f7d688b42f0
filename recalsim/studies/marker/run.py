"""The marker study's three kinds of scenario, and what running each involves."""

from collections.abc import Mapping, Sequence
from typing import Any

from recalsim.cohorts import Cohort, CohortFile
from recalsim.documents.document import Document
from recalsim.errors import InputError, under
from recalsim.evaluation.evaluation import Row
from recalsim.progress import counted
from recalsim.scenario import Cell, Grid
from recalsim.scenario.cohort_settings import kind_of
from recalsim.simulation import Experiment, random_stream
from recalsim.studies.marker import publication, real, scan_real, scan_simulated
from recalsim.studies.marker.real_report import Summary, real_report
from recalsim.studies.marker.scan_settings import DataScan, GeneratedScan, NormalScan, Scanning
from recalsim.studies.marker.sets import run_sets
from recalsim.studies.marker.settings import (
    OFFER,
    Analysis,
    DataScenario,
    GeneratedScenario,
    NormalScenario,
    Simulated,
)
from recalsim.studies.marker.simulated import Setup, set_up
from recalsim.studies.marker.simulated_report import simulated_report
from recalsim.studies.marker.summaries import summarise
from recalsim.studies.study import Context, Output, Study, results_table
from recalsim.words import setting


def _choose(keys: Mapping[str, Any]) -> type[Analysis]:
    given = {*keys, *(vary if isinstance(vary := keys.get("vary"), dict) else ())}
    if "cohort" not in keys:
        if "scan" in given:
            remedy = (
                'Add "cohort"; or for synthetic markers, give their number in "markers_scanned".'
            )
            raise InputError("a scan names the columns of a cohort.", remedy, key=("scan",))
        return NormalScan if "markers_scanned" in given else NormalScenario
    with under("cohort"):
        read = kind_of(keys["cohort"])[0] is CohortFile
    if "scan" in given:
        return DataScan if read else GeneratedScan
    return DataScenario if read else GeneratedScenario


def _check(grid: Grid[Any]) -> object:
    if isinstance(grid.first, DataScan):
        return [scan_real.load(cell).scanner for cell in grid]
    if isinstance(grid.first, Scanning):
        return _experiments(grid)
    return real.load(grid) if isinstance(grid.first, DataScenario) else set_up(grid)


def _run(grid: Grid[Any], context: Context) -> Output:
    if isinstance(grid.first, DataScan):
        return scan_real.run(grid)
    if isinstance(grid.first, Scanning):
        return scan_simulated.run(grid, context)
    divided = any(cell.scenario.subgroups or cell.scenario.sites for cell in grid)
    labels = [*grid.keys, *["subgroup"] * divided]
    if isinstance(grid.first, DataScenario):
        loaded = real.load(grid)
        if sets := [
            d for d in loaded if d.cell.scenario.sampling and d.cell.scenario.sampling.sets
        ]:
            if len(sets) < len(loaded):
                raise InputError("matched sets need a scenario of their own.", key=("vary",))
            return run_sets(loaded, labels)
        return _run_real(loaded, labels, context)
    setups = set_up(grid)
    experiments = [s.experiment for s in counted(setups, "True values") if s.experiment]
    simulation = context.simulate(experiments, grid.first) if experiments else None
    parts = {part.experiment: part for part in simulation.parts} if simulation else {}
    cells = [summarise(s, parts[s.experiment] if s.experiment else None) for s in setups]
    results = results_table((row for cell in cells for row in cell.results()), labels)
    report = simulated_report(grid, cells, results, simulation, context.report)
    return Output(results, report, simulation)


def _run_real(loaded: Sequence[real.Data], labels: list[str], context: Context) -> Output:
    """Only the first cell keeps its fits and predictions, for the figures."""
    first, rows, summaries, models = None, list[Row](), [], {}
    for data in counted(loaded, "Settings"):
        cell = real.analyse(data)
        first = first or cell
        rows += cell.results()
        summaries.append(Summary.of(cell))
        name = setting(data.cell.labels) if loaded[1:] else "model"
        models[name] = publication.extended_model(cell)
        if cell is not first:
            data.people.forget()
    assert first is not None
    report = real_report(first, summaries, context.report)
    return Output(results_table(rows, labels), report, models=models)


def _experiments(grid: Grid[Any]) -> list[Experiment]:
    if isinstance(grid.first, DataScenario):
        return []
    if isinstance(grid.first, Scanning):
        return [scan_simulated.set_up(cell)[1] for cell in grid]
    return [setup.experiment for setup in set_up(grid) if setup.experiment]


def _generate(scenario: Analysis) -> dict[str, Cohort]:
    if not isinstance(scenario, Simulated):
        return {}
    if isinstance(scenario, GeneratedScan | NormalScan):
        scan, experiment = scan_simulated.set_up(Cell({}, scenario, Document({})))
        return {"cohort": scan.people(random_stream(scenario.seed, experiment.stream)).recorded}
    setup = Setup(Cell({}, scenario, Document({})), {})
    if (replicate := setup.replicate) is None:
        return {}
    rng = random_stream(scenario.seed, setup.stream)
    return {"cohort": replicate.people(rng)[1].recorded}


STUDY: Study[Analysis] = Study(
    (NormalScenario, GeneratedScenario, DataScenario, NormalScan, GeneratedScan, DataScan),
    _run,
    _check,
    _choose,
    _experiments,
    _generate,
    OFFER,
)
