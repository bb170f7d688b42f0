"""A Seven Countries replicate against R, one core each, and the demo from start to end.

python benchmarks/recalibration.py
"""

import tempfile

import harness

import recalsim

REPLICATES = 2000


def per_replicate(measures):
    """Seconds of processor time that one more replicate adds to a whole run."""
    scenario = recalsim.read_scenario("seven-countries") | {"measures": measures}

    def run(count):
        return lambda: recalsim.run(scenario, replicates=count, workers=1)

    base = harness.cpu_seconds(run(200))
    extra = REPLICATES if measures else REPLICATES // 4
    return (harness.cpu_seconds(run(200 + extra)) - base) / extra


def main():
    peer = harness.PEERS / "seven_countries.R"
    tuned = min(float(harness.rscript(peer, "tuned", 300).output) for _ in range(3))
    usual = float(harness.rscript(peer, "usual", 30).output)
    rows = [("R, as usually written (GND only)", usual), ("R, tuned (GND only)", tuned)]
    for measures in (["gnd"], ["gnd", "oe", "slope", "concordance"], None):
        rows.append(
            (f"recalsim, {', '.join(measures or ['all measures'])}", per_replicate(measures))
        )
    harness.table(
        ["One replicate", "ms", "Times as fast as tuned R"],
        [(name, f"{1000 * s:.2f}", f"{tuned / s:.2g}") for name, s in rows],
    )

    def whole(*arguments):
        with tempfile.TemporaryDirectory() as out:
            extra = ["--out", out] if "run" in arguments else []
            return harness.recalsim(*arguments, *extra, one_thread=False).seconds

    commands = [("--help",), ("run", "seven-countries"), ("run", "rotterdam-gbsg")]
    harness.table(
        ["Command, all cores", "Seconds"],
        [(" ".join(c), f"{min(whole(*c) for _ in range(2)):.2f}") for c in commands],
    )


if __name__ == "__main__":
    main()
