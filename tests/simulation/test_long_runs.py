import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import recalsim
from recalsim.errors import EstimationError, WorkError
from recalsim.simulation import Experiment, Runner, experiment, workers
from scenarios import SMALL, estimates, two_cohorts


@dataclass
class Toy:
    calls: int = 0

    def __call__(self, rng, record):
        self.calls += 1
        value = rng.normal(1e6, 2)
        if value > 1e6 + 3:
            raise EstimationError("too large.")
        record.put(0, {"value": value, "toy_reject": value < 1e6 - 2, "never_reject": 0})

    def experiment(self, content="toy"):
        return Experiment(
            self, [{"row": "a"}], ["value", "toy_reject", "never_reject"], "s", content
        )


def test_summaries_equal_those_of_the_replicates():
    from statsmodels.stats.proportion import proportion_confint

    simulation = Runner(workers=1).simulate([Toy().experiment()], 12_000, seed=1)
    rows = pd.concat(simulation.frames())
    results, given = simulation.results.set_index("measure"), rows.dropna(subset="value")
    assert results.loc["value", "estimate"] == pytest.approx(given["value"].mean(), rel=1e-13)
    assert results.loc["value", "mcse"] == pytest.approx(given["value"].sem(), rel=1e-9)
    for rate in ("toy_reject", "never_reject"):
        wilson = proportion_confint(given[rate].sum(), len(given), method="wilson")
        assert list(results.loc[rate, ["lower", "upper"]]) == pytest.approx(wilson, abs=1e-12)
    failed = len(rows) - len(given)
    assert failed / 12_000 == pytest.approx(0.0668, abs=0.01)
    assert results.loc["failures", "estimate"] == failed == (rows["failure"] == "too large.").sum()
    assert simulation.failures[["cause", "failed"]].to_numpy().tolist() == [["too large.", failed]]


def test_more_replicates_run_only_the_new_ones(tmp_path):
    toy = Toy()
    Runner(1, checkpoints=tmp_path).simulate([toy.experiment()], 70, seed=1)
    longer = Runner(1, checkpoints=tmp_path).simulate([toy.experiment()], 100, seed=1)
    assert toy.calls == 100
    assert longer.results.equals(Runner(1).simulate([Toy().experiment()], 100, seed=1).results)


def test_other_content_or_another_seed_reuses_nothing(tmp_path):
    toy = Toy()
    for content, seed in (("toy", 1), ("edited", 1), ("toy", 2)):
        Runner(1, checkpoints=tmp_path).simulate([toy.experiment(content)], 10, seed)
    assert toy.calls == 30


def test_a_damaged_checkpoint_is_run_again(tmp_path):
    def results():
        return Runner(1, checkpoints=tmp_path).simulate([Toy().experiment()], 50, seed=1).results

    whole = results()
    max(tmp_path.rglob("*.npz"), key=lambda path: path.stat().st_size).write_bytes(b"")
    assert results().equals(whole)


def test_damage_to_any_byte_of_a_checkpoint_changes_no_result(tmp_path):
    def values():
        run = Runner(1, checkpoints=tmp_path).simulate([Toy().experiment()], 1, seed=1)
        return run.parts[0].values("value").tolist()

    whole, (path,) = values(), tmp_path.rglob("*.npz")
    saved = path.read_bytes()
    for at in range(len(saved)):
        path.write_bytes(saved[:at] + bytes([saved[at] ^ 255]) + saved[at + 1 :])
        assert values() == whole


@pytest.mark.parametrize("library", ["scikit-learn", "scipy", "numba"])
def test_another_version_of_a_library_reuses_nothing(tmp_path, monkeypatch, library):
    toy, installed = Toy(), experiment.version
    monkeypatch.setattr(experiment, "code_version", experiment.code_version.__wrapped__)
    Runner(1, checkpoints=tmp_path).simulate([toy.experiment()], 10, seed=1)
    monkeypatch.setattr(experiment, "version", lambda n: "0" if n == library else installed(n))
    Runner(1, checkpoints=tmp_path).simulate([toy.experiment()], 10, seed=1)
    assert toy.calls == 20


def test_a_changed_data_file_reuses_nothing(tmp_path):
    people = recalsim.generate(two_cohorts(), "south")
    scenario = two_cohorts(terms=["age", "smoker"], variants=["SELF"])
    scenario["cohorts"]["south"] = {"like": str(tmp_path / "people.csv"), "risk": 0.2}
    scenario["cohorts"]["south"]["predictors"] = {"age": {"hazard_ratio": 1.05}}
    means = []
    for age in (people["age"], people["age"] * 2):
        people.assign(age=age).to_csv(tmp_path / "people.csv", index=False)
        result = recalsim.run(scenario, checkpoints=tmp_path / "kept")
        means.append(estimates(result, "model")["SELF", "risk_highest_group"])
    assert means[1] > means[0] + 0.1


def test_until_stops_at_the_stated_error():
    simulation = Runner(1).simulate([Toy().experiment()], 10**6, 1, until=("toy_reject", 0.01))
    results = simulation.results.set_index("measure")
    assert 0.009 < results.loc["toy_reject", "mcse"] <= 0.01


def test_until_in_a_scenario_respects_the_most_replicates():
    until = {"measure": "oe_ratio", "mcse": 1e-6}
    result = recalsim.run(two_cohorts(until=until, replicates=250, variants=["ORACLE"]))
    assert estimates(result, "model")["ORACLE", "replicates"] == 250
    assert any("did not reach" in finding for finding in result.findings)


def test_one_and_two_workers_give_identical_results():
    one, two = (recalsim.run(two_cohorts(), replicates=60, workers=count) for count in (1, 2))
    assert one.results.equals(two.results)
    assert one.replicates.equals(two.replicates)


def test_other_cells_and_variants_change_nothing():
    alone = recalsim.run(two_cohorts(variants=["C", "SLOPE"], local_n=300)).results
    vary = {"cohorts.south.n": [500, 600], "local_n": [200, 300]}
    among = recalsim.run(two_cohorts(variants=["REFIT", "C", "SLOPE"], vary=vary)).results
    among = among[(among["cohorts.south.n"] == 600) & (among["local_n"] == 300)]
    among = among[among["model"] != "REFIT"].drop(columns=list(vary)).reset_index(drop=True)
    assert among.equals(alone)


def test_replicate_99_alone_equals_that_of_the_full_run():
    full = recalsim.run(two_cohorts(), replicates=100).replicates
    alone = recalsim.replicate(two_cohorts(), 99).values
    numbers = ["gnd_chi2", "gnd_loglog_p", "oe_ratio", "events"]
    np.testing.assert_array_equal(alone[numbers], full.loc[full["replicate"] == 99, numbers])


def start(folder, *arguments):
    command = [sys.executable, "-m", "recalsim", "run", "study.yaml", "--no-report", *arguments]
    # Tests started in the background ignore Ctrl-C, and a child would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return subprocess.Popen(
            command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
    finally:
        signal.signal(signal.SIGINT, before)


def wait_for_checkpoints(folder, count):
    deadline = time.monotonic() + 240
    while len(list(Path(folder).rglob("[0-9]*.npz"))) < count:
        assert time.monotonic() < deadline
        time.sleep(0.02)


def survivors(processes):
    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 60
    while (left := list(filter(alive, processes))) and time.monotonic() < deadline:
        time.sleep(0.1)
    for process in left:
        process.kill()
    return left


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    (folder / "study.yaml").write_text(SMALL.replace("replicates: 20", "replicates: 8000"))
    recalsim.run(folder / "study.yaml", workers=1).save(folder / "whole", report=False)
    return folder


def same_results(folder, name):
    files = ("results.csv", "replicates.parquet")
    return all(
        (folder / name / f).read_bytes() == (folder / "whole" / f).read_bytes() for f in files
    )


@pytest.mark.slow
@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_the_same_command_resumes_to_identical_results(uninterrupted, how):
    arguments = "--out", how, "--workers", "2"
    with start(uninterrupted, *arguments) as process:
        wait_for_checkpoints(uninterrupted / how, 5)
        children = psutil.Process(process.pid).children()
        process.send_signal(getattr(signal, how))
        assert len(children) >= 2
        assert not survivors(children)
        assert b"Traceback" not in process.stderr.read()
    assert not (uninterrupted / how / "results.csv").exists()
    kept = {path: path.stat().st_mtime_ns for path in (uninterrupted / how).rglob("[0-9]*.npz")}
    with start(uninterrupted, *arguments) as process:
        assert process.wait() == 0
    assert same_results(uninterrupted, how)
    assert kept == {path: path.stat().st_mtime_ns for path in kept}


@pytest.mark.slow
def test_a_second_run_into_a_folder_is_refused_while_the_first_lasts(uninterrupted):
    with start(uninterrupted, "--out", "shared", "--workers", "1") as first:
        wait_for_checkpoints(uninterrupted / "shared", 1)
        first.send_signal(signal.SIGSTOP)
        with start(uninterrupted, "--out", "shared", "--seed", "2", "--overwrite") as second:
            message = second.stderr.read()
        first.send_signal(signal.SIGCONT)
        assert (first.wait(), second.returncode) == (0, 2)
    assert b"another run is writing" in message
    assert same_results(uninterrupted, "shared")


def run_on(cluster, act):
    """`act` is called once, when some replicates are done."""
    waiting = [act]

    def progress(done, total):
        if done and waiting:
            waiting.pop()()

    return recalsim.run(two_cohorts(), replicates=10**6, cluster=cluster, progress=progress)


@pytest.mark.slow
def test_a_cluster_that_loses_every_worker_says_so_and_stops(dask, monkeypatch, caplog):
    monkeypatch.setattr(workers, "_PATIENCE", 1)
    with pytest.raises(WorkError, match="lost its last worker"):
        run_on(dask, lambda: dask.cluster.scale(0))
    assert "has no workers" in caplog.text


@pytest.mark.slow
def test_a_cluster_may_be_long_in_starting_its_first_worker(dask, monkeypatch, caplog):
    def progress(done, total):
        if "has no workers" in caplog.text:
            dask.cluster.scale(1)

    monkeypatch.setattr(workers, "_PATIENCE", 0)
    dask.cluster.scale(0)
    while dask.nthreads():
        time.sleep(0.05)
    result = recalsim.run(two_cohorts(), cluster=dask, progress=progress)
    assert result.results.equals(recalsim.run(two_cohorts(), workers=1).results)


@pytest.mark.slow
@pytest.mark.parametrize("closed", ["cluster", "client", "cluster, given by its address"])
def test_a_cluster_that_closes_gives_a_message(dask, closed):
    given = dask.scheduler.address if "address" in closed else dask
    with pytest.raises(WorkError, match="the cluster closed"):
        run_on(given, dask.close if closed == "client" else dask.cluster.close)
    if given is dask:
        with pytest.raises(WorkError, match="the cluster closed"):
            recalsim.run(two_cohorts(), cluster=dask)


@pytest.mark.slow
def test_dask_gives_identical_results_though_a_worker_is_killed(uninterrupted):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        victim = min(client.run(os.getpid).values())
        with start(
            uninterrupted, "--out", "dask", "--cluster", cluster.scheduler_address
        ) as process:
            wait_for_checkpoints(uninterrupted / "dask", 8)
            assert process.poll() is None
            os.kill(victim, signal.SIGKILL)
            assert process.wait() == 0, process.stderr.read()
        assert same_results(uninterrupted, "dask")
        by_client = recalsim.run(two_cohorts(), cluster=client).results
    assert by_client.equals(recalsim.run(two_cohorts(), workers=1).results)
