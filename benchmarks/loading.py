"""Loading a cohort, against pyarrow's CSV reader alone, on synthetic files.

python benchmarks/loading.py [ROWS]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from harness import cpu_seconds, process, table
from pyarrow import csv

from recalsim.cohorts import CohortFile, load_cohort

BY_PYARROW = "import sys; from pyarrow import csv; csv.read_csv(sys.argv[1]).to_pandas()"
BY_RECALSIM = """import sys
from recalsim.cohorts import CohortFile, load_cohort
load_cohort(CohortFile(file=sys.argv[1], time="time", event="event"), sys.argv[2:])"""
# The peak that wait4 reports starts from this process's, which has held the whole file.
PEAK = "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def outcome(rows, rng):
    return {"time": rng.exponential(8, rows), "event": rng.integers(2, size=rows)}


def registry(rows, rng):
    """Twenty columns: measurements, indicators and two of text."""
    columns = outcome(rows, rng)
    columns["sex"] = rng.choice(["female", "male"], rows)
    columns["smoking"] = rng.choice(["never", "former", "current"], rows)
    columns |= {f"x{i}": rng.normal(100, 20, rows).round(i % 3 + 1) for i in range(11)}
    return columns | {f"has{i}": rng.integers(2, size=rows) for i in range(5)}


def two_risks(rows, rng):
    return outcome(rows, rng) | {"base": rng.random(rows), "extended": rng.random(rows)}


def compare(path, columns):
    csv.write_csv(pa.table(columns), path, csv.WriteOptions(quoting_style="none"))
    names = list(columns)[2:]
    settings = CohortFile(file=path, time="time", event="event")
    theirs = cpu_seconds(lambda: csv.read_csv(path))
    ours = cpu_seconds(lambda: load_cohort(settings, names))
    memory = [
        int(process(sys.executable, "-c", code + PEAK, path, *names).output) / 1024
        for code in (BY_PYARROW, BY_RECALSIM)
    ]
    size = f"{len(columns['time']):,} × {len(columns)}"
    return [size, f"{theirs:.2f}", f"{ours:.2f}", f"{ours / theirs:.2f}", *map(round, memory)]


def main(rows=1_000_000):
    pa.set_cpu_count(1)
    rng = np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "cohort.csv"
        results = [compare(path, registry(rows, rng))]
        results += [compare(path, two_risks(round(rows * 1.0728), rng))]
    header = ["File", "pyarrow, s", "recalsim, s", "Ratio", "pyarrow, MB", "recalsim, MB"]
    table(header, results)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
