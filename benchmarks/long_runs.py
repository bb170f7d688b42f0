"""Scaling with workers, memory against replicates, and a 21 by 21 tolerance map.

python benchmarks/long_runs.py
"""

import json
import tempfile
from pathlib import Path

import harness

TINY = {
    "study": "recalibration",
    "horizon": 10,
    "measures": ["oe"],
    "cohorts": {"a": {"n": 50, "risk": 0.3, "predictors": {"x": {"mean": 0, "sd": 1}}}},
    "variants": ["ORACLE"],
}


def run(scenario, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(scenario, dict):
            path = Path(folder, "scenario.yaml")
            path.write_text(json.dumps(scenario))
            scenario = path
        return harness.recalsim("run", scenario, "--out", Path(folder, "out"), *arguments)


def tolerance_map():
    # Not through recalsim: a child's peak memory starts from this process's own.
    from ruamel.yaml import YAML

    scenario = YAML(typ="safe").load(harness.ROOT / "scenarios" / "baseline-tolerance.yaml")
    scenario["vary"] = {
        "variants.ALTERED.shift": [round(0.007 * k, 3) for k in range(-10, 11)],
        "variants.ALTERED.scale": [round(1 + 0.04 * k, 2) for k in range(-10, 11)],
    }
    return run(scenario, "--replicates", 1000)


def main():
    run("seven-countries", "--replicates", 2, "--no-report")
    long = ("seven-countries", "--replicates", 20_000, "--no-report", "--workers")
    one, two = (run(*long, workers).seconds for workers in (1, 2))
    harness.table(
        ["20,000 Seven Countries replicates", "Seconds", "Times one worker"],
        [("one worker", f"{one:.1f}", "1"), ("two workers", f"{two:.1f}", f"{one / two:.2f}")],
    )
    sizes = (10_000, 100_000, 1_000_000)
    runs = [run(TINY, "--replicates", count, "--no-report") for count in sizes]
    harness.table(
        ["Replicates of 50 people", "Seconds", "Peak MB"],
        [
            (f"{count:,}", f"{r.seconds:.1f}", f"{r.megabytes:.0f}")
            for count, r in zip(sizes, runs, strict=True)
        ],
    )
    mapped = tolerance_map()
    harness.table(
        ["Tolerance map, with its report", "Seconds", "Peak MB"],
        [("21 × 21 cells, 1,000 replicates", f"{mapped.seconds:.1f}", f"{mapped.megabytes:.0f}")],
    )


if __name__ == "__main__":
    main()
