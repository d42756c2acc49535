"""Real signals and a real limit on file size, in the middle of writing."""

import signal
import subprocess
import sys

import pytest
from audio_files import bursts, contents, mixture, results, save

resource = pytest.importorskip("resource")

OLD = {"source-1.wav": b"old 1", "source-2.wav": b"old 2", "source-3.wav": b"old 3"}

# `bss`, but it waits once it has written some audio, so that the signal cannot come too late.
STALLED = """
import signal, time
from bss.cli import main
from bss.files.writer import ColumnWriter

def write(file, data, real=ColumnWriter.write):
    real(file, data)
    print("writing", flush=True)
    for _ in range(600):  # a signal that comes just before a sleep is handled only after it
        time.sleep(0.1)

ColumnWriter.write = write
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
main()
"""


@pytest.fixture
def command(tmp_path, cli):
    recording = save(tmp_path / "in.wav", mixture(bursts()))
    assert cli("separate", recording, "-o", tmp_path / "compiled").code == 0
    (tmp_path / "out").mkdir()
    for name, data in OLD.items():
        (tmp_path / "out" / name).write_bytes(data)
    return ["separate", recording, "-o", tmp_path / "out", "--force"]


def signal_while_writing(command, number, meanwhile=lambda: None):
    arguments = [sys.executable, "-c", STALLED, *command]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"writing\n", process.stderr.read()
        try:
            meanwhile()
        finally:
            process.send_signal(number)
        _, errors = process.communicate(timeout=30)
    return process.returncode, errors.decode()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_stopping_keeps_older_outputs_and_leaves_nothing(tmp_path, command, number):
    code, errors = signal_while_writing(command, number)
    assert (code, errors.splitlines()[-1]) == (130, "Stopped; no unfinished output was kept.")
    assert "Traceback" not in errors
    assert contents(tmp_path / "out") == OLD


def test_second_run_is_refused_until_a_kill_and_then_removes_what_is_left(tmp_path, command, cli):
    def second_run():
        assert "Another run of bss is writing" in cli(*command, "--format", "flac").refusal

    signal_while_writing(command, signal.SIGKILL, second_run)
    left = contents(tmp_path / "out")
    assert len(left) > len(OLD)
    assert {name: data for name, data in left.items() if not name.startswith(".")} == OLD

    assert cli(*command, "--format", "flac").code == 0
    assert contents(tmp_path / "out").keys() - OLD.keys() == results(suffix=".flac")


def test_full_disk_keeps_older_outputs(tmp_path, command):
    ran = subprocess.run(
        [sys.executable, "-c", "from bss.cli import main; main()", *command],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )
    assert (ran.returncode, ran.stdout, ran.stderr.count("\n")) == (1, "", 1), ran.stderr
    assert "disk is full" in ran.stderr
    assert contents(tmp_path / "out") == OLD
