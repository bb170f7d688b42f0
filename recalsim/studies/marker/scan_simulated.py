"""Scans of synthetic cohorts: how much of what is found is false, and how much is missed."""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np

from recalsim.arrays import Floats, floats
from recalsim.cohorts import Cohort, CohortFile, Imputed, expression_needs, merge_needs
from recalsim.errors import EstimationError, InputError, under
from recalsim.evaluation.support import experiment_of
from recalsim.exhibits.outcomes import Outcome, Shown
from recalsim.exhibits.protocol import add_protocol
from recalsim.exhibits.simulated import Simulated
from recalsim.expressions import Expression
from recalsim.fitting.links import link_of
from recalsim.methods.scan import SCANNED, Baseline
from recalsim.metrics.binormal import effect_from_auc
from recalsim.populations.normal_theory import BinaryPopulation, CensoredPopulation
from recalsim.populations.population import Population
from recalsim.populations.sampling import Sampler
from recalsim.report import Report
from recalsim.report.numbers import listing
from recalsim.scenario import Cell, Grid
from recalsim.scenario.sources import load_population, recorded_predictors
from recalsim.simulation import Experiment, Record, random_stream
from recalsim.studies.marker import scan_report, wording
from recalsim.studies.marker.scan import Scanned, Scanner
from recalsim.studies.marker.scan_settings import GeneratedScan, NormalScan
from recalsim.studies.marker.simulated import MAX_VALUES
from recalsim.studies.study import Context, Output, results_table

Scenario = GeneratedScan | NormalScan
_SURE = 4.5  # a z in the pilot sample that chance all but never gives
_SHOWN = {
    "false_discovery_proportion": "The false discovery proportion",
    "power": "The share of true markers found",
    "any_discovery": "The share of scans that find something",
    "discoveries": "The number of markers found",
    "delta_auc": "The panel’s cross-validated ΔAUC",
}


@dataclass(frozen=True, eq=False)
class _WithNoise(Population):
    """Further markers of the same kind, which add nothing to the score."""

    population: BinaryPopulation | CensoredPopulation
    count: int
    n: int

    def sample(self, rng: np.random.Generator, n: int | None = None) -> Cohort:
        cohort, marker = self.population.sample(rng, n or self.n), self.population.markers[0]
        (score, *values), rho = cohort.columns.values(), marker.correlation
        for _ in range(self.count - len(values)):
            own = math.sqrt(1 - rho**2) * rng.standard_normal(len(cohort))
            values.append(marker.observe(rng, rho * floats(score) + own))  # type: ignore[arg-type]
        return replace(cohort, columns=dict(zip(self.names, [score, *values], strict=True)))

    def draw(self, rng: np.random.Generator, n: int | None = None) -> Cohort:
        return self.sample(rng, n)  # which is in order already

    @property
    def names(self) -> list[str]:
        return ["score", *(f"marker_{j + 1}" for j in range(self.count))]


@dataclass(frozen=True, eq=False)
class _Replicate:
    population: Population
    scanner: Scanner
    true: Collection[str] | None
    """None if it is not known which markers matter."""
    design: Sampler | None
    matching: Floats

    def people(self, rng: np.random.Generator) -> Imputed:
        people = self.population.imputed(rng)
        if self.design is None:
            return people
        score = (cohort := people.completed[0]).matrix(self.scanner.base) @ self.matching
        return Imputed.whole(self.design.draw(rng, cohort, score))

    def scan(self, people: Imputed, rng: np.random.Generator) -> Scanned:
        return self.scanner(*self.scanner.measured(people), int(rng.integers(2**63)))

    def names(self) -> list[str]:
        names = ["n", "events", "discoveries", "any_discovery", "markers_not_estimated"]
        if self.true is not None:
            names += ["false_discovery_proportion", *["power"] * bool(self.true)]
        for measure in self.scanner.scoring.measures.values() if self.scanner.most else ():
            names += [
                "panel_markers",
                *(f"{n}{k}" for n in measure.outputs for k in ("_baseline", "")),
            ]
            names += [name for name, about in measure.comparisons.items() if about.role != "p"]
        return list(dict.fromkeys(names))

    def __call__(self, rng: np.random.Generator, record: Record) -> None:
        record.keep("cohort", cohort := (people := self.people(rng)).recorded)
        scanned = self.scan(people, rng)
        found, right = len(scanned.found), len(set(scanned.found) & set(self.true or ()))
        numbers: dict[str, Any] = {
            "n": len(cohort),
            "events": np.count_nonzero(cohort.event == 1),
            "discoveries": found,
            "any_discovery": found > 0,
            "markers_not_estimated": len(scanned.causes),
            "false_discovery_proportion": (found - right) / max(found, 1),
            "power": right / max(len(self.true or ()), 1),
        }
        record.put(0, {**scanned.gains, **numbers})
        for cause in scanned.failures:
            record.fail([0], f"for the panel, {cause}")


def _matter(scanner: Scanner, pilot: Cohort) -> list[str] | None:
    """The markers that tell of the true risk, beyond what the baseline terms do."""
    if pilot.truth is None:
        return None
    cohort, names = scanner.measured(Imputed.whole(pilot))[0].recorded, []
    assert cohort.truth is not None
    risk = cohort.truth.risk.clip(1e-12, 1 - 1e-12)
    score = link_of("logit" if cohort.time is None else "cloglog", risk)
    if cohort.kind == "competing" and cohort.truth.to_risk:  # the test is of the event's hazard
        score = cohort.truth.values[0]
    x = np.column_stack([np.ones(len(cohort)), cohort.matrix(scanner.base)])
    for name in scanner.markers:
        both = np.column_stack([cohort.columns[SCANNED + name], score])  # type: ignore[list-item]
        known = np.isfinite(both[:, 0])
        own, left = (both[known] - x[known] @ np.linalg.lstsq(x[known], both[known])[0]).T
        if abs(own @ left) > _SURE * np.linalg.norm(own * np.hypot(left, 1e-6)) + 1e-9:
            names.append(name)
    return names


def set_up(cell: Cell[Scenario]) -> tuple[_Replicate, Experiment]:
    scenario, population = cell.scenario, Population()
    with cell.locating():
        if isinstance(scenario, NormalScan):
            (normal := scenario.population()).check()
            population = _WithNoise(normal, scenario.markers_scanned, scenario.n or 0)
            markers = {name: Expression.column(name) for name in population.names}
            terms, stream = [markers.pop("score")], [astuple(normal), len(markers), scenario.n]
            pilot, one = normal.draw(np.random.default_rng(0), 100_000), normal.markers[0]
            borrowed = one.correlation * effect_from_auc(scenario.baseline_auc)
            matters = abs(one.effect - borrowed * (scenario.horizon is None)) > 1e-6
        else:
            cohort = scenario.cohort
            assert not isinstance(cohort, CohortFile)
            with under("cohort"):
                columns = recorded_predictors(cohort, scenario.horizon)
            markers = scenario.scanned(columns, expression_needs(scenario.terms or ()))
            own = expression_needs(markers.values())
            terms = scenario.terms or [Expression.column(n) for n in columns if n not in own]
            if not terms:
                raise InputError("there is no baseline model.", 'Add "terms".', key=("scan",))
            optional = {name: replace(need, required=False) for name, need in own.items()}
            needs, everything = (
                merge_needs(expression_needs(terms), optional),
                [*terms, *markers.values()],
            )
            population = load_population(cohort, ("cohort",), needs, scenario.horizon, everything)
            pilot, stream = population.pilot, [cohort.stream(), scenario.horizon]
        if population.n * len(markers) > MAX_VALUES:
            raise InputError(f"people times markers is over the limit of {MAX_VALUES:,}.")
        design = scenario.sampler(population.n, timed=pilot.time is not None)
        scanner = Scanner.of(scenario, terms, markers, pilot, design is not None)
        scanner = replace(
            scanner,
            scoring=replace(s := scanner.scoring, options=replace(s.options, intervals=False)),
        )
        if isinstance(scenario, NormalScan):
            true: list[str] | None = list(markers)[: scenario.true_markers * matters]
        else:
            true = _matter(scanner, pilot)
        matching = Baseline.of(pilot, scanner.base).side.fit.coefficients
    replicate = _Replicate(population, scanner, true, design, matching)
    content = scenario.content(exclude={"replicates", "until", "title", "notes"})
    experiment = Experiment(replicate, [cell.labels], [], stream, content, ["any_discovery"])
    measures = list(scanner.scoring.measures.values()) if scanner.most else []
    return replicate, experiment_of(experiment, replicate.names, measures, scenario.seed)


def run(grid: Grid[Scenario], context: Context) -> Output:
    replicates, experiments = zip(*map(set_up, grid), strict=True)
    simulation, first = context.simulate(experiments, grid.first), replicates[0]
    results, report = results_table(simulation.results, grid.keys), Report("What a scan finds")
    shown = [_shown(name, first.scanner.rate) for name in _SHOWN]
    shared = Simulated(grid, results, simulation, shown, method=None)
    shared.add_to(report)
    if not grid.keys:
        report.findings += _findings(shared.leading)
    rng = random_stream(grid.first.seed, experiments[0].stream)
    people = first.people(rng)
    with suppress(EstimationError):  # it is among the failures
        where = f" of the first replicate{wording.where(grid.cells[0].labels)}"
        scanned = replace(first, scanner=replace(first.scanner, most=0)).scan(people, rng)
        report.exhibits += scan_report.volcano(first.scanner, scanned, where)
    report.methods += scan_report.methods(first.scanner, people.recorded.kind, bool(first.design))
    true = (
        "cannot be told without a true risk"
        if first.true is None
        else f"are {listing(first.true) or 'none'}"
    )
    add_protocol(
        report,
        grid,
        simulation,
        aim=f"To learn what a scan finds at {scan_report.rate(first.scanner)}.",
        drawn={"cohort", "horizon", *NormalScan.model_fields.keys() - GeneratedScan.model_fields},
        estimands=[
            "A marker is true if it tells of the event beyond the baseline terms, even as the "
            f"proxy of another. The true markers{wording.where(grid.cells[0].labels)} {true}."
        ],
        measures=[
            "The false discovery proportion is the share of those found that are not true, or 0 if "
            "none is found. Its mean is the false discovery rate.",
            *shared.how_judged(),
        ],
    )
    return Output(results, report, simulation)


def _shown(name: str, rate: float) -> Shown:
    guide = {"false_discovery_proportion": rate, "delta_auc": 0.0}.get(name)
    decimals = {"delta_auc": 4}.get(name, 1)
    share = name not in ("delta_auc", "discoveries")
    return Shown(name, _SHOWN[name], {name: "Scan"}, share, decimals, guide)


def _findings(leading: Sequence[Sequence[Outcome]]) -> Iterator[str]:
    for (outcome,) in leading:
        shown, row = outcome.shown, outcome.rows.iloc[0]
        error = f" (Monte Carlo error {shown.write(row['mcse'])})" * bool(row["mcse"] >= 0)
        yield f"{shown.title} averages {shown.write(row['estimate'])}{error}."
