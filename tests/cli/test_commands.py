import errno
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from click.testing import CliRunner

import recalsim
from recalsim.cli import main
from recalsim.errors import WorkError
from recalsim.files import digest, replacing
from recalsim.simulation import Simulation
from scenarios import SMALL, cli, two_cohorts


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("study.yaml").write_text(SMALL)


def run(*arguments):
    return cli("run", "study.yaml", "--no-report", *arguments)


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if ".checkpoints" not in path.parts}


def test_help_loads_no_numerical_library():
    code = "import sys, recalsim.cli; print({'numpy', 'pandas', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_run_writes_every_file_and_users_text_stays_text():
    label = "=1+1 <b>$x^$ [/red]"
    Path("study.yaml").write_text(SMALL.replace("south", f"'{label}'") + "title: <script>\n")
    outcome = cli("run", "study.yaml", "--out", "out")
    assert outcome.exit_code == 0
    assert "[/red]" in outcome.stdout

    results = pd.read_csv("out/results.csv")
    labels = ["source", "cohort", "model", "measure"]
    assert list(results) == [*labels, "estimate", "se", "lower", "upper", "mcse", "exact"]
    assert not results.duplicated(labels).any()
    assert set(results["cohort"]) == {f"'{label}"}
    assert len(pd.read_parquet("out/replicates.parquet")) == 20 * 3

    page = Path("out/report.html").read_text()
    assert "<script" not in page
    assert "&lt;b&gt;$x^$" in page
    assert "http" not in page.replace("http-equiv", "").split("base64,")[0]
    assert label in ElementTree.parse("out/figures/calibration.svg").getroot().itertext()
    assert Path("out/figures/calibration.png").read_bytes().startswith(b"\x89PNG")


def test_run_json_holds_a_scenario_that_gives_the_same_results():
    Path("study.yaml").write_text(SMALL + "  - ALTS: {shift: 0.01}\nvary: {groups: [4, 5]}\n")
    run("--out", "out", "--seed", 7)
    record = json.loads(Path("out/run.json").read_text())
    assert (record["format"], record["seed"]) == (1, 7)
    recalsim.run(record["scenario"]).save("again", report=False)
    assert Path("again/results.csv").read_bytes() == Path("out/results.csv").read_bytes()


def test_an_edited_scenario_gets_a_folder_of_its_own():
    run()
    run()
    assert len(list(Path("results").glob("study-*"))) == 1
    Path("study.yaml").write_text(SMALL.replace("0.85", "0.84"))
    run()
    assert len(list(Path("results").glob("study-*"))) == 2


def test_a_folder_with_other_files_needs_overwrite_and_keeps_them():
    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    refusal = run("--out", "out")
    assert (refusal.exit_code, "--overwrite" in refusal.stderr) == (2, True)
    assert run("--out", "out", "--overwrite").exit_code == 0
    assert Path("out/notes.txt").read_text() == "mine"


def test_overwrite_does_not_replace_a_file_that_we_did_not_write():
    Path("out").mkdir()
    Path("out/results.csv").write_text("mine")
    assert run("--out", "out", "--overwrite").exit_code == 2
    assert Path("out/results.csv").read_text() == "mine"


def test_only_the_same_run_or_a_longer_one_replaces_results_unasked():
    run("--out", "out")
    assert run("--out", "out", "--replicates", 30).exit_code == 0
    before = contents("out")
    assert run("--out", "out", "--replicates", 10).exit_code == 2
    assert run("--out", "out", "--replicates", 30, "--seed", 2).exit_code == 2
    assert contents("out") == before
    Path("out/results.csv").write_text("annotated")
    assert "has been edited" in run("--out", "out", "--replicates", 30).stderr


def test_overwrite_does_not_remove_a_file_that_the_run_reads():
    assert (
        cli(
            "run", "rotterdam-development", "--replicates", 2, "--no-report", "--out", "out"
        ).exit_code
        == 0
    )
    refusal = cli("package", "out/model.yaml", "--out", "out", "--overwrite")
    assert "could remove it" in refusal.stderr
    assert Path("out/model.yaml").is_file()


def test_overwrite_leaves_nothing_stale():
    run("--out", "out")
    assert cli("run", "rotterdam-gbsg", "--out", "out", "--no-report", "--overwrite").exit_code == 0
    assert not Path("out/replicates.parquet").exists()
    assert not Path("out/tables/rejections.csv").exists()


def test_a_folder_that_cannot_be_made_is_refused_before_any_work():
    outcome = run("--out", "study.yaml/out")
    assert (outcome.exit_code, "is a file, not a folder" in outcome.stderr) == (2, True)


def test_a_folder_in_use_is_refused_and_the_lock_leaves_no_trace():
    other, refusals = recalsim.run(two_cohorts(), seed=2), []

    def intrude(done, total):
        with ThreadPoolExecutor(1) as thread:
            refusals.append(thread.submit(other.save, "out", overwrite=True).exception())

    recalsim.run(two_cohorts(), out="out", report=False, progress=intrude)
    assert {error.cause for error in refusals} == {'another run is writing to "out".'}
    assert [path.name for path in Path("out").glob(".*")] == [".checkpoints"]
    other.save("out", report=False, overwrite=True)


def test_a_run_that_fails_leaves_no_folder():
    assert run("--out", "new/out", "--workers", 0).exit_code == 2
    assert not Path("new").exists()


@pytest.mark.parametrize("step", range(12))
def test_the_same_command_resumes_wherever_the_final_save_stops(monkeypatch, step):
    from recalsim.api import folder

    run("--out", "out")
    steps, writing = iter(range(100)), folder.writing

    def stopping(path):
        if next(steps) == step:
            raise KeyboardInterrupt
        return writing(path)

    monkeypatch.setattr(folder, "writing", stopping)
    assert run("--out", "out", "--replicates", 30).exit_code == 1
    assert run("--out", "out", "--replicates", 30).exit_code == 0
    assert pd.read_parquet("out/replicates.parquet")["replicate"].max() == 30


@pytest.mark.slow
def test_a_signal_waits_for_the_files_to_be_in_place(monkeypatch):
    from recalsim.api import folder

    steps, writing = iter(range(100)), folder.writing

    def signalling(path):
        if next(steps) == 1:
            os.kill(os.getpid(), signal.SIGTERM)
        return writing(path)

    monkeypatch.setattr(folder, "writing", signalling)
    assert "Interrupted" in run("--out", "out").stderr
    listed = json.loads(Path("out/run.json").read_text())["files"]
    assert listed == {name: digest(Path("out", name)) for name in listed}


@pytest.mark.parametrize(
    ("command", "file"),
    [
        (["run", "study.yaml", "--no-report", "--out", "out"], "out/results.csv"),
        (["run", "study.yaml", "--no-report", "--out", "out"], "out/run.json"),
        (["generate", "study.yaml", "south", "--out", "south.csv"], "south.csv"),
    ],
)
def test_overwrite_keeps_a_files_permissions(command, file):
    cli(*command)
    Path(file).chmod(0o440)
    os.utime(file, (0, 0))
    assert cli(*command, "--seed", 2, "--overwrite").exit_code == 0
    assert Path(file).stat().st_mode & 0o777 == 0o440
    assert Path(file).stat().st_mtime > 0


@pytest.mark.parametrize("name", ["g.xlsx", "g", ".", "x" * 300 + ".csv"], ids=lambda n: n[:6])
def test_generate_refuses_a_name_that_no_csv_file_can_have(name):
    assert cli("generate", "study.yaml", "south", "--out", name, "--overwrite").exit_code == 2
    assert list(Path().iterdir()) == [Path("study.yaml")]


@pytest.mark.parametrize("command", ["run study.yaml", "new test-level", "replicate study.yaml 1"])
def test_a_name_too_long_for_a_folder_is_refused(command):
    outcome = cli(*command.split(), "--out", "x" * 300)
    assert (outcome.exit_code, "too long" in outcome.stderr) == (2, True)


def test_a_run_can_write_to_the_current_folder():
    assert "--overwrite" in run("--out", ".").stderr
    assert run("--out", ".", "--overwrite").exit_code == 0
    assert {Path("study.yaml"), Path("results.csv")} < set(Path().iterdir())


def test_half_a_character_gives_no_traceback():
    Path("study.yaml").write_text(SMALL + 'title: "A\\ud800"\n')
    assert "title: this is not valid text" in run().stderr
    Path("study.yaml").write_text(SMALL + 'title: "A\\ud83d\\ude00"\n')
    assert run().stdout.startswith("A\N{GRINNING FACE}")
    Path("study.yaml").write_text(SMALL.replace("south", '"\\ud800"'))
    outcome = run()
    assert (outcome.exit_code, "cohorts: this is not valid text" in outcome.stderr) == (2, True)


def test_redirected_output_loses_no_character_on_windows():
    Path("study.yaml").write_text(SMALL + "title: ΔAUC\n", encoding="utf-8")
    outcome = CliRunner(charset="cp1252").invoke(main, ["run", "study.yaml", "--no-report"])
    assert (outcome.exit_code, outcome.stdout_bytes[:5]) == (0, "ΔAUC".encode())


def test_a_full_disk_gives_a_message_and_leaves_earlier_results_whole(monkeypatch):
    result = recalsim.run(two_cohorts(), out="out", report=False)
    before = contents("out")

    def filling(simulation, path):
        with replacing(path) as draft:
            draft.write_text("half")
            raise OSError(errno.ENOSPC, "")

    monkeypatch.setattr(Simulation, "write", filling)
    result.results.drop(index=0, inplace=True)
    with pytest.raises(WorkError, match="No space left on device"):
        result.save("out", report=False)
    assert contents("out") == before


def test_new_copies_a_scenario_with_its_data_and_replaces_nothing():
    assert cli("new", "rotterdam-gbsg").exit_code == 0
    assert Path("data/CREDITS.md").exists()
    assert cli("check", "rotterdam-gbsg.yaml").exit_code == 0
    Path("rotterdam-gbsg.yaml").write_text("edited")
    assert cli("new", "rotterdam-gbsg").exit_code == 2
    assert Path("rotterdam-gbsg.yaml").read_text() == "edited"


def test_list_names_scenarios_and_models():
    listing = cli("list").stdout
    assert "seven-countries" in listing
    assert "score2" in listing


def test_generate_writes_the_first_replicates_cohort():
    assert cli("generate", "study.yaml", "south", "--out", "south.csv").exit_code == 0
    written = pd.read_csv("south.csv")
    assert list(written) == ["time", "event", "age", "sbp", "smoking"]
    drawn = recalsim.replicate("study.yaml", 1).cohorts["south"]
    assert sorted(written["age"]) == pytest.approx(sorted(drawn["age"]))
    assert cli("generate", "study.yaml", "south", "--out", "south.csv").exit_code == 2


def test_replicate_writes_its_values_and_cohorts():
    assert cli("replicate", "study.yaml", 3, "--out", "one").exit_code == 0
    values = pd.read_csv("one/replicate-3.csv")
    assert set(values["events"]) == {pd.read_csv("one/replicate-3-south.csv")["event"].sum()}


def test_a_result_shows_itself_in_a_notebook():
    result = recalsim.run(two_cohorts(), replicates=3)
    assert result._repr_html_().count("<img") == len(result.figures) == 2
    assert result.findings[0] in repr(result)


def test_estimates_are_the_results_with_a_column_for_each_measure():
    keys = {"measures": ["oe"], "censoring": "independent"}
    result = recalsim.run(recalsim.read_scenario("rotterdam-gbsg") | keys)
    table = result.estimates("oe_ratio", "n")
    assert list(table) == ["source", "cohort", "model", "oe_ratio", "n"]
    assert list(table["model"]) == ["SELF", "SCM", "CM", "C"]
    assert list(table["oe_ratio"]) == list(
        result.results.query("measure == 'oe_ratio'")["estimate"]
    )
    assert result.table("calibration")["O/E"][2].startswith("0.87 (")


def test_a_wide_headline_is_turned_so_that_no_word_breaks(monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    keys = "study: marker, baseline_auc: 0.75, event_rate: 0.1, effect_size: 0.5, n: 400"
    Path("study.yaml").write_text(f"{{{keys}, replicates: 2, measures: [auc, idi, nri]}}")
    assert "NRI(>0) apparent" in run("--workers", "1").output
