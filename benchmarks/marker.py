"""The marker study against R, per replicate on one core; then whole runs.

python benchmarks/marker.py
"""

import tempfile
from pathlib import Path

from harness import PEERS, recalsim, rscript, table

SCENARIO = """study: marker
baseline_auc: 0.75
effect_size: 0.5
event_rate: 0.1
n: 5000
measures: [lr_test, auc, idi, nri]
"""
FEW, MANY = 10, 10_000


def main(folder):
    scenario = folder / "marker.yaml"
    scenario.write_text(SCENARIO)

    def run(source, name, *options, **how):
        return recalsim("run", source, "--out", folder / name, *options, **how)

    def alone(name, replicates):
        return run(scenario, name, "--replicates", replicates, "--workers", 1, "--no-report")

    run("added-marker", "compile", "--replicates", 2, "--no-report")
    few, many = alone("few", FEW), alone("many", MANY)
    ours = (many.cpu_seconds - few.cpu_seconds) / (MANY - FEW)
    rows = [["recalsim", f"{1000 * ours:.2f}", ""]]
    for style, replicates in (("tuned", 300), ("usual", 100)):
        theirs = float(rscript(PEERS / "marker.R", style, replicates).output)
        rows.append([f"R, {style}", f"{1000 * theirs:.1f}", f"{theirs / ours:.1f}"])
    table(["5,000 people", "Milliseconds a replicate", "Times ours"], rows)
    names = "added-marker", "nested-tests", "matched-case-control", "gbsg-marker"
    runs = {name: run(name, name, one_thread=False) for name in names}
    rows = [[name, f"{one.seconds:.1f}", f"{one.megabytes:.0f}"] for name, one in runs.items()]
    table(["Whole run, with its report", "Seconds", "Megabytes"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
