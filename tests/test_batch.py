import csv
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import dask
import pytest
from audio_files import bursts, contents, decibels, mixture, results, save
from distributed import Client

from bss.files.manifest import BATCH_MANIFEST, MANIFEST
from bss.files.reader import read_audio
from bss.files.tree import find_recordings
from bss.jobs.cluster import TELL_EVERY, run_on_cluster
from bss.jobs.pool import POLL, run_in_processes

HERE = Path(__file__).parent  # where Dask can import this module's tasks
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

# Loaded by a worker: after writing audio under a path that holds `word`, it does `action`.
MISHAP = """
import os, pathlib, time
from bss.files.writer import ColumnWriter

def write(file, data, real=ColumnWriter.write):
    real(file, data)
    if {word!r} in str(file._beside):
        pathlib.Path({marker!r}).touch()
        {action}

ColumnWriter.write = write
"""


def mishap(tmp_path, word, action):
    """Return a script that Dask can preload, or Python on its path, and a file that it makes."""
    script, marker = tmp_path / "sitecustomize.py", tmp_path / "happened"
    script.write_text(MISHAP.format(word=word, action=action, marker=str(marker)))
    return str(script), marker


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def running(*arguments, **options):
    with subprocess.Popen([sys.executable, *arguments], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def worker(address, folder, *options):
    place = ["--local-directory", folder, "--no-nanny", "--nthreads", "1"]
    return running("-m", "dask", "worker", address, *LOOPBACK, *place, *options, cwd=HERE)


def bss(*arguments, **options):
    start = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    script = f"{start}; from bss.cli import main; main()"
    return running("-c", script, *arguments, **pipes, **options)


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    """The address of a real scheduler that has one worker process."""
    folder = tmp_path_factory.mktemp("dask")
    file = folder / "scheduler.json"
    with ExitStack() as stack:
        options = ["--port", "0", "--scheduler-file", file]
        stack.enter_context(running("-m", "dask", "scheduler", *LOOPBACK, *options, cwd=HERE))
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        stack.enter_context(worker(address, folder))
        yield address


@pytest.fixture
def batch(cli, scheduler, tmp_path):
    """Run `bss batch` from in/ to out/, and return each file's status."""

    def run(*options, output=tmp_path / "out"):
        ran = cli(
            "batch", tmp_path / "in", "-o", output, "--scheduler", scheduler, "--json", *options
        )
        found = statuses(json.loads(ran.out))
        assert ran.code == ("error" in found.values())
        return found

    return run


def statuses(rows):
    return {row["file"]: row["status"] for row in rows}


def record(tmp_path, *names):
    for seed, name in enumerate(names):
        save(tmp_path / "in" / name, mixture(bursts(seed=seed)), subtype="PCM_24")


def assert_whole(tmp_path, *names):
    """The outputs of `record` are right, and nothing else is in their folders."""
    for seed, name in enumerate(names):
        folder = tmp_path / "out" / name
        assert set(contents(folder)) == results()
        for k, source in enumerate(bursts(seed=seed).T, 1):
            assert decibels(source, read_audio(folder / f"source-{k}.wav")[0]) > 25


def test_processes_mirror_a_tree_past_a_bad_file_and_a_crash(cli, tmp_path, monkeypatch):
    good = ["=a.wav", "x/b.flac", "x/y/é.WAV"]
    record(tmp_path, *good, "poison.wav")
    (tmp_path / "in/bad.wav").write_text("not audio")
    mishap(tmp_path, "poison", "os._exit(1)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    ran = cli("batch", tmp_path / "in", "-o", tmp_path / "out", "--jobs", 2)

    assert ran.code == 1
    assert "3 separated, 0 finished earlier, 2 not separated" in ran.out
    assert "bad.wav is not readable" in ran.err
    assert "poison.wav: Its worker crashed" in ran.err
    assert_whole(tmp_path, *good)
    names = {path.name for path in (tmp_path / "out").glob("[!.]*")}
    assert names == {"=a.wav", "x", "summary.csv", "summary.json"}
    assert tmp_path.name not in (tmp_path / "out/summary.csv").read_text("utf-8")
    rows = json.loads((tmp_path / "out/summary.json").read_text())
    assert statuses(rows) == dict.fromkeys(good, "done") | {
        "bad.wav": "error",
        "poison.wav": "error",
    }
    with (tmp_path / "out/summary.csv").open(encoding="utf-8-sig") as file:
        table = list(csv.DictReader(file))
    assert [row["file"] for row in table] == ["'=a.wav", "bad.wav", "poison.wav", *good[1:]]
    assert (table[0]["sources"], table[0]["seconds"]) == ("2", "2.0")


def test_no_file_is_lost_when_a_worker_is_killed(scheduler, tmp_path):
    names = [f"{k}.wav" for k in range(6)]
    record(tmp_path, *names)
    script, writing = mishap(tmp_path, "out", "time.sleep(600)")
    with worker(scheduler, tmp_path, "--preload", script) as victim:
        with Client(scheduler, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        with bss(
            "batch", "in", "-o", "out", "--scheduler", scheduler, "--json", cwd=tmp_path
        ) as run:
            wait_for(writing.exists)
            victim.kill()
            out, errors = run.communicate(timeout=120)
    assert run.returncode == 0, errors
    assert statuses(json.loads(out)) == dict.fromkeys(names, "done")
    assert_whole(tmp_path, *names)


@pytest.mark.skipif(os.name == "nt", reason="Needs process groups.")
@pytest.mark.parametrize("ending", ["kill", "ctrl-c"])
def test_stopped_batch_carries_on(batch, tmp_path, ending):
    record(tmp_path, "a.wav", "slow.wav")
    _, writing = mishap(tmp_path, "slow", "time.sleep(600)")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    options = {"cwd": tmp_path, "env": environment, "start_new_session": True}
    with bss("batch", "in", "-o", "out", "--jobs", "1", **options) as run:
        wait_for(writing.exists)
        if ending == "kill":
            run.kill()
        else:
            os.killpg(run.pid, signal.SIGINT)
        _, errors = run.communicate(timeout=60)  # returns only once the workers have gone too
    assert not list((tmp_path / "out/slow.wav").glob("source*"))
    if ending == "ctrl-c":
        assert (run.returncode, errors.splitlines()[-1][:7]) == (130, "Stopped"), errors
        assert "Traceback" not in errors
        assert not list((tmp_path / "out").rglob("*.part"))

    assert batch() == {"a.wav": "skipped", "slow.wav": "done"}
    assert_whole(tmp_path, "a.wav", "slow.wav")
    assert not list((tmp_path / "out").rglob("*.part"))


def test_only_what_is_incomplete_or_has_other_options_is_redone(batch, tmp_path):
    names = ["same.wav", "lost.wav", "cut.wav"]
    record(tmp_path, *names)
    assert batch() == dict.fromkeys(names, "done")
    untouched = contents(tmp_path / "out/same.wav")

    (tmp_path / "out/lost.wav/source-2.wav").unlink()
    os.truncate(tmp_path / "out/cut.wav/source-1.wav", 5000)
    assert batch() == dict.fromkeys(names, "done") | {"same.wav": "skipped"}
    assert contents(tmp_path / "out/same.wav") == untouched
    assert_whole(tmp_path, *names)

    for path in tmp_path.rglob("*"):  # as copying both folders to another disk does
        os.utime(path, (1e9, 1e9))
    assert batch() == dict.fromkeys(names, "skipped")
    assert batch("--force") == dict.fromkeys(names, "done")
    assert batch("--format", "flac") == dict.fromkeys(names, "done")
    assert set(contents(tmp_path / "out/cut.wav")) == results(suffix=".flac")


def test_results_from_before_an_option_existed_are_finished(batch, tmp_path):
    record(tmp_path, "a.wav")
    batch("--keep-background")
    folder = tmp_path / "out/a.wav"
    assert set(contents(folder)) == results() - {"background.wav"}
    assert batch() == {"a.wav": "done"}

    stored = json.loads((folder / MANIFEST).read_text())  # to be made as 0.1.0 left it
    for name in "background.wav", "turns.rttm", "turns.txt":
        (folder / name).unlink()
        del stored["written"][name]
    del stored["details"]["options"]["keep_background"], stored["details"]["options"]["turns"]
    (folder / MANIFEST).rename(folder / BATCH_MANIFEST).write_text(json.dumps(stored))
    assert batch() == batch("--keep-background") == {"a.wav": "skipped"}
    assert batch("--sources", 2) == {"a.wav": "done"}
    assert_whole(tmp_path, "a.wav")


def test_another_card_of_the_same_names_replaces_nothing(batch, tmp_path):
    record(tmp_path, "ZOOM1.WAV", "ZOOM2.WAV")
    batch()
    monday = contents(tmp_path / "out/ZOOM1.WAV")
    (tmp_path / "in").rename(tmp_path / "monday")
    record(tmp_path, "ZOOM3.WAV", "ZOOM1.WAV")
    shutil.copystat(tmp_path / "monday/ZOOM1.WAV", tmp_path / "in/ZOOM1.WAV")  # a clock never set
    assert batch() == {"ZOOM1.WAV": "error", "ZOOM2.WAV": "skipped", "ZOOM3.WAV": "done"}
    assert contents(tmp_path / "out/ZOOM1.WAV") == monday

    (tmp_path / "in/ZOOM3.WAV").write_text("no longer audio")
    assert batch("--force") == {"ZOOM1.WAV": "done", "ZOOM2.WAV": "skipped", "ZOOM3.WAV": "error"}
    rows = json.loads((tmp_path / "out/summary.json").read_text())
    assert ["earlier run" in row["message"] for row in rows] == [False, True, True]


def test_kill_between_two_renames_is_redone(batch, tmp_path):
    record(tmp_path, "a.wav")
    batch("--format", "wav16")
    old = shutil.copy(tmp_path / "out/a.wav/source-2.wav", tmp_path)
    batch()
    shutil.copy(old, tmp_path / "out/a.wav")
    assert batch() == {"a.wav": "done"}


def test_files_of_the_user_are_not_replaced_without_force(batch, cli, tmp_path):
    record(tmp_path, "edited.wav", "theirs.wav")
    theirs = save(tmp_path / "out/theirs.wav/source-1.wav", bursts(count=1))
    assert batch() == {"edited.wav": "done", "theirs.wav": "error"}
    edited = save(tmp_path / "out/edited.wav/source-1.wav", bursts(1, count=1))
    before = edited.read_bytes(), theirs.read_bytes()
    assert batch() == {"edited.wav": "skipped", "theirs.wav": "error"}
    assert batch("--sources", 2) == {"edited.wav": "error", "theirs.wav": "error"}

    (tmp_path / "out/summary.csv").write_text("my notes")
    assert "summary.csv" in cli("batch", tmp_path / "in", "-o", tmp_path / "out").refusal
    assert (edited.read_bytes(), theirs.read_bytes()) == before
    assert set(batch("--force").values()) == {"done"}
    assert_whole(tmp_path, "edited.wav", "theirs.wav")


def test_results_inside_the_folder_are_never_taken_for_recordings(batch, tmp_path):
    name = "caf\udce9.wav" if sys.platform == "linux" else "café.wav"
    record(tmp_path, name)
    assert batch(output=tmp_path / "in/first") == {name: "done"}
    assert batch(output=tmp_path / "in/first") == {name: "skipped"}
    assert batch(output=tmp_path / "in/second") == {name: "done"}


def test_walk_follows_links_but_not_loops_and_leaves_out_hidden_files(tmp_path):
    for name in "a.wav", "._a.wav", ".trash/b.wav", "x/c.mp3", "x/notes.txt", "../elsewhere/d.wav":
        path = tmp_path / "in" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    links = {"in/x/loop": "in", "in/up": ".", "in/more": "elsewhere", "elsewhere/back": "in/x"}
    for link, target in (links | {"in/self.wav": "in/self.wav"}).items():
        (tmp_path / link).symlink_to(tmp_path / target)
    tree = find_recordings(tmp_path / "in", tmp_path / "out")
    expected = ["a.wav", "more/back/c.mp3", "more/d.wav", "self.wav", "x/c.mp3"]
    assert tree.recordings == list(map(Path, expected))
    assert Path("x/notes.txt") in tree.ignored


def halfway(delay, progress):
    time.sleep(delay)
    progress(0.5)
    time.sleep(3 * POLL)
    raise ZeroDivisionError


@pytest.mark.parametrize("remote", [False, True])
def test_progress_is_heard_from_inside_a_task(scheduler, remote):
    run = partial(run_on_cluster, scheduler) if remote else partial(run_in_processes, 1)
    heard = set()
    results = run({"a": partial(halfway, remote * TELL_EVERY)}, lambda *event: heard.add(event))
    assert heard >= {("a", 0.5), ("a", 1)}
    assert isinstance(results["a"], ZeroDivisionError)


def test_scheduler_without_dask_names_the_extra(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "[cluster]" in cli("batch", tmp_path, "-o", tmp_path / "o", "--scheduler", "x").refusal


def test_refusals(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record(tmp_path, "a.wav")
    (tmp_path / "empty").mkdir()
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        for arguments, cause in [
            (["nowhere"], "does not exist"),
            (["in/a.wav"], "is not a folder"),
            (["empty"], "no audio files"),
            (["in", "--jobs", 0], "1 or more"),
            (["in", "--method", "magic"], "magic"),
            (["in", "--jobs", 2, "--scheduler", address], "not both"),
            (["in", "--scheduler", address], "Cannot reach"),
        ]:
            assert cause in cli("batch", *arguments, "-o", "out").refusal
    assert "itself" in cli("batch", "in", "-o", "in").refusal
    assert not (tmp_path / "out").exists()
