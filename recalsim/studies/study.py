"""What a study is given, and what it gives back."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import pandas as pd

from recalsim.report import Report, Table
from recalsim.scenario import Grid, Scenario
from recalsim.scenario.common import Until
from recalsim.simulation import Experiment, Runner, Simulation

if TYPE_CHECKING:
    from recalsim.cohorts.cohort import Cohort
    from recalsim.evaluation.support import Offer
    from recalsim.models import Model

RESULT_COLUMNS = ("measure", "estimate", "se", "lower", "upper", "mcse", "exact")
DEFAULT_REPLICATES = 1000
_MOST_UNTIL = 1_000_000

S = TypeVar("S", bound=Scenario)


@dataclass(frozen=True)
class Context:
    runner: Runner
    report: bool = True
    """False under `--no-report`: work that only a figure needs can be left out."""

    def simulate(self, experiments: Sequence[Experiment], scenario: Scenario) -> Simulation:
        """With the scenario's replicates, seed and stopping rule."""
        until = (scenario.until.measure, scenario.until.mcse) if scenario.until else None
        replicates = scenario.replicates or (_MOST_UNTIL if until else DEFAULT_REPLICATES)
        return self.runner.simulate(experiments, replicates, scenario.seed, until)


@dataclass
class Output:
    results: pd.DataFrame
    report: Report
    simulation: Simulation | None = None
    """Written as replicates.parquet. Its failures are added to the report."""
    models: dict[str, "Model"] = field(default_factory=dict)
    """Written as models/NAME.yaml; the one called "model" as model.yaml."""
    files: dict[str, Callable[[Path], None]] = field(default_factory=dict)
    """Other files by name, each with the function that writes it."""
    one_reference: bool = False
    """Each model has at most one reference, so its differences can share its row."""


@dataclass(frozen=True)
class Study(Generic[S]):
    schemas: Iterable[type[S]]
    run: Callable[[Grid[S], Context], Output]
    check: Callable[[Grid[S]], object]
    """Reads the data and raises what `run` would, short of fitting or simulating."""
    choose: Callable[[Mapping[str, Any]], type[S]] | None = None
    """Picks among several schemas, given the scenario's unchecked keys."""
    experiments: Callable[[Grid[S]], Sequence[Experiment]] | None = None
    """What `run` simulates, so that one replicate can be reproduced alone."""
    generate: Callable[[S], Mapping[str, "Cohort"]] | None = None
    """The synthetic cohorts by name, as the first replicate draws them."""
    offer: "Offer | None" = None


def results_table(
    rows: pd.DataFrame | Iterable[Mapping[str, Any]], labels: Sequence[str]
) -> pd.DataFrame:
    """The layout of results.csv. What a row does not give is empty."""
    table = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(list(rows))
    table = table.reindex(columns=[*labels, *RESULT_COLUMNS]).reset_index(drop=True)
    return table.astype(dict.fromkeys(RESULT_COLUMNS[1:], float))


def wide(results: pd.DataFrame, labels: Sequence[str]) -> pd.DataFrame:
    """The estimates with a column for each measure, and the rows in their first order."""
    keys = results[list(labels)].assign(_all=0)
    rows = keys.groupby(list(keys), sort=False, dropna=False).ngroup()
    table = results.assign(_row=rows).pivot(index="_row", columns="measure", values="estimate")
    first = results.loc[~rows.duplicated(), list(labels)].reset_index(drop=True)
    # A measure that is also a `vary` key, such as n, stands once.
    table = table.drop(columns=list(labels), errors="ignore").reset_index(drop=True)
    return pd.concat([first, table], axis=1)


def report_shortfall(report: Report, simulation: Simulation, until: Until) -> None:
    error = max(part.largest_error(until.measure) for part in simulation.parts)
    if error > until.mcse:
        report.findings.append(
            f"The Monte Carlo error of {until.measure} did not reach {until.mcse:g}: it was "
            f"{error:.2g} at the most replicates allowed. Ask for more, and only the new ones run."
        )


def report_failures(report: Report, simulation: Simulation) -> None:
    """Say how many replicates failed and why, or that none did."""
    failures = simulation.failures
    if failures.empty:
        report.methods.append("No replicate failed.")
        return
    worst = max(simulation.parts, key=lambda part: part.moments.failed.max() / part.count)
    row, causes = worst.moments.failed.argmax(), worst.moments.causes.most_common()
    first, *others = (cause.rstrip(".") for (place, cause), _ in causes if place == row)
    report.findings.append(
        f"Some replicates gave no estimate: at worst {worst.moments.failed[row]:,} of "
        f"{worst.count:,} ({'most often, ' * bool(others)}{first}). They were not redrawn, and "
        "each mean is over the rest. Failures are rarely random, so read those means with care."
    )
    title = "Replicates that gave no estimate, by cause"
    report.exhibits.append(Table("failures", title, failures, appendix=len(failures) > 12))
