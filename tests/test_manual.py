"""The README's examples and the manual's code, run as they are written."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
import speech_files
from audio_files import encode, save
from microphones import RATE, recorder, room

import bss

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "recordings" / "README.md"]


def code(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return "".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))


COMMANDS = [shlex.split(line)[1:] for line in code("README.md", "sh").splitlines()]


def test_the_readme_commands_work_in_order(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mix, rng = room(), np.random.default_rng(0)
    save(tmp_path / "meeting.wav", mix, RATE)
    save(tmp_path / "meetings" / "monday.wav", mix, RATE)
    encode(tmp_path / "phone-1.m4a", mix[:, [0, 0]].copy(), RATE, "aac")
    save(tmp_path / "phone-2.wav", recorder(mix[:, 1:], -1, 60, 44100), 44100)
    for label in speech_files.WORDS:
        for index in range(3):
            save(tmp_path / "words" / label / f"{index}.wav", speech_files.word(label, rng))
    save(tmp_path / "unknown.wav", speech_files.word("zwölf", rng))

    for command in COMMANDS:
        if command[0] != "live":  # test_live_devices.py runs those
            ran = cli(*command)
            assert ran.code == 0, (command, ran.err)
    assert "zwölf" in ran.out
    for folder in ("talkers", "interview", "separated/monday.wav"):
        assert len(list(Path(folder).glob("source-*.wav"))) == 2
    for name in ("talkers/report.html", "waves.png", "sweep/sweep.png"):
        assert Path(name).stat().st_size > 10_000
    duration = sf.info("example/mix.wav").duration
    assert sf.info("heard.wav").duration == pytest.approx(duration, abs=1e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("page", [p for p in PAGES if code(p, "python")], ids=lambda p: p.stem)
def test_the_python_in_the_manual_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mix = room()
    given = {
        "audio": mix[:, :1],
        "rate": RATE,
        "blocks": np.array_split(mix[:RATE], 50),
        "first": recorder(mix[:, :1], rate=48000),
        "second": recorder(mix[:, 1:], -1, rate=44100),
    }
    exec(code(page, "python"), {"bss": bss, **given})


def test_ci_runs_the_readme_commands_in_order():
    commands = code("README.md", "console").replace("\n", " || exit\n")
    assert commands in (ROOT / ".ci" / "run").read_text()


def test_the_reference_names_every_command_and_function(cli):
    text = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    commands = re.findall(r"^  (\w+)  ", cli("--help").out.split("Commands:")[1], re.MULTILINE)
    assert len(commands) > 10
    assert [name for name in commands if f"`bss {name}" not in text] == []
    assert [name for name in bss.__all__ if f"`bss.{name}" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
