import csv
import io
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from bss.files.text import to_csv, to_json
from bss.views import terminal


def test_every_command_has_an_example(cli):
    listing = cli("--help").out.split("Commands:\n")[1].split("\n\n")[0]
    commands = [line.split()[0] for line in listing.splitlines() if line[2] != " "]
    assert {"separate", "batch"} <= set(commands)
    for command in commands:
        assert f"bss {command}" in cli(command, "--help").out.split("Example")[1]


def test_help_loads_no_heavy_library():
    script = Path(__file__).parents[1] / "cli.py"
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", script, "--help"], capture_output=True, text=True
    )
    assert "separate" in ran.stdout
    loaded = {line.split("|")[-1].strip() for line in ran.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "numba", "rich", "soundfile", "av", "dask"}


def test_version(cli):
    assert cli("--version").out.startswith("bss 0.")


def test_json_holds_no_nan_or_infinity():
    @dataclass
    class Score:
        file: Path
        values: np.ndarray
        best: np.floating

    text = to_json([Score(Path("caf\udce9"), np.array([[1, np.nan]]), np.float32("-inf"))])
    assert json.loads(text.encode()) == [{"file": "caf\udce9", "values": [[1, None]], "best": None}]


def test_csv_cells_stay_text():
    names = ["=1+1.wav", "+a.wav", "-a.wav", "@a.wav", "\t=a.wav"]
    data = to_csv(["file", "level"], [[name, -3.5] for name in [*names, 'é,"\n.wav']])
    _, *rows = csv.reader(io.StringIO(data.decode("utf-8-sig")))
    assert rows == [*([f"'{name}", "-3.5"] for name in names), ['é,"\n.wav', "-3.5"]]


def test_names_cannot_steer_the_terminal(capsys):
    name = "[red]:smile:\x1b[2J\ncaf\udce9.wav"
    terminal.table(["File"], [[name]])
    terminal.say(name)
    terminal.message(name)
    assert "".join(capsys.readouterr()).count(r"[red]:smile:\x1b[2J\ncaf\xe9.wav") == 3


@pytest.mark.parametrize("tty", [False, True])
def test_progress_shows_the_share_and_the_time_left_on_stderr(capsys, monkeypatch, tty):
    monkeypatch.setattr(terminal, "LOG_EVERY", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: tty)
    monkeypatch.setenv("TERM", "xterm")
    with terminal.progress_bar("Working") as progress:
        progress(0.25)
    out, err = capsys.readouterr()
    assert not out
    assert all(word in err for word in ("Working", "25%", "left"))
