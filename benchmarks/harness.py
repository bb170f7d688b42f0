"""What the benchmarks share: one core, whole-process timing, the R peers and the printed table."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

ROOT = Path(__file__).parent.parent
PEERS = ROOT / "benchmarks" / "peers"
RSCRIPT = os.environ.get("RSCRIPT", "Rscript")
ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "R_DATATABLE_NUM_THREADS"], "1"
)


@dataclass
class Process:
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str


def process(*command, one_thread=True):
    """Run a command to its end and measure it. Peak memory is that of its largest process."""
    environment = os.environ | (ONE_THREAD if one_thread else {})
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        child = subprocess.Popen(list(map(str, command)), stdout=output, env=environment)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, command)
        output.seek(0)
        cpu_seconds = usage.ru_utime + usage.ru_stime
        return Process(seconds, cpu_seconds, usage.ru_maxrss / 1024, output.read())


def recalsim(*arguments, **options):
    return process(sys.executable, "-m", "recalsim", *arguments, **options)


def rscript(script, *arguments, **options):
    return process(RSCRIPT, script, *arguments, **options)


def cpu_seconds(work, repeats=3):
    """The least processor time that `work` takes in this process."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def table(header, rows):
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print(flush=True)
