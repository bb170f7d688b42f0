"""Each published equation on a million synthetic people, and the rest of what models do.

python benchmarks/equations.py [ROWS]
"""

import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import cpu_seconds, process, recalsim, table

from recalsim.columns.frames import to_column
from recalsim.columns.held import to_frame
from recalsim.models import Competing, Model, Terms, fit_model, published_models
from recalsim.presentation.points import spread_evenly
from recalsim.presentation.profiles import axes_of, people_with

ROWS = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
COPY = "import sys, pandas; pandas.read_csv(sys.argv[1]).assign(risk=1 / 3).to_csv(sys.argv[2])"


def people_for(model):
    """As users hold them: levels are text."""
    axes = axes_of(model)
    frame = to_frame(people_with(axes, spread_evenly(axes, ROWS))).round(2)
    return frame.astype(dict.fromkeys(frame.select_dtypes("category"), str))


def equations():
    rows = []
    for entry in published_models():
        model = Model.load(entry.name)
        horizon = 10 if 10 in model.horizons else None
        seconds = cpu_seconds(partial(model.predict, people_for(model), horizon))
        rows.append([entry.name, f"{seconds:.2f}", "yes" if seconds < ROWS / 1e6 else "NO"])
    table([f"predict, {ROWS:,} rows", "CPU s", "Under 1 s a million"], rows)


def synthetic(rows):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(rows, 6))
    times = rng.exponential(20 / np.exp(0.4 * x[:, :3]))  # event, competing event, loss
    frame = pd.DataFrame(x, columns=list("abcdef"))
    return frame.assign(time=times.min(axis=1), event=(times.argmin(axis=1) + 1) % 3)


def fitted(form, frame, cause=1):
    columns = {name: to_column(frame[name]) for name in frame}
    terms = Terms.learn("abcdef", columns)
    event = (columns["event"] == cause).astype(np.int64)
    return fit_model(form, terms, terms.matrix(columns), columns["time"], event).model


def against_peers():
    from lifelines import WeibullAFTFitter

    frame = synthetic(20_000)
    single = frame.assign(event=frame["event"] == 1)
    times = [
        cpu_seconds(lambda: fitted("weibull", frame)),
        cpu_seconds(lambda: WeibullAFTFitter().fit(single, "time", "event"), repeats=1),
    ]
    rows = [["Weibull fit, 20,000 rows", "lifelines", *times]]
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "people.csv"), Path(folder, "risks.csv")
        people_for(Model.load("prevent_base_cvd")).to_csv(source, index=False)
        ours = recalsim("predict", "prevent_base_cvd", source, "--out", out)
        peer = process(sys.executable, "-c", COPY, source, out)
    job = f"recalsim predict, {ROWS:,} rows"
    rows.append([job, "pandas, reading and writing alone", ours.cpu_seconds, peer.cpu_seconds])
    table(
        ["Job", "Peer", "Ours, CPU s", "Peer, CPU s", "Times faster"],
        [[job, peer, f"{a:.3f}", f"{b:.3f}", f"{b / a:.1f}"] for job, peer, a, b in rows],
    )


def alone():
    frame = synthetic(ROWS)
    model = Competing(fitted("cox", frame), fitted("cox", frame, 2))
    seconds = cpu_seconds(lambda: model.predict(frame, 10), repeats=1)
    columns = {name: to_column(frame[name][:2500]) for name in frame}
    matrix = min(timeit.repeat(lambda: model.event.terms.matrix(columns), number=200)) / 200
    job = f"Competing risks, {ROWS:,} people by {len(model.jumps(10)[0]):,} event times"
    rows = [[job, f"{seconds:.1f} s"], ["Design matrix, 2,500 by 6", f"{1e6 * matrix:.0f} µs"]]
    table(["Job", "Time"], rows)


if __name__ == "__main__":
    equations()
    against_peers()
    alone()
