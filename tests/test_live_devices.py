"""The device commands on real PortAudio, in real time, with virtual microphones and speaker."""

import ctypes.util
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import chdir, contextmanager, suppress
from functools import wraps
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pytest
import soundfile as sf
from microphones import room
from scipy.signal import correlate
from test_manual import COMMANDS

import bss
from bss.recordings import voices

RATE = 16000
TRIES = 5
RIG = Path(__file__).with_name("virtual-audio")
PACKAGES = "pulseaudio pulseaudio-utils libasound2-plugins libportaudio2"
# A background job ignores Ctrl-C unless told otherwise.
MAIN = """
import os, signal
from bss.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)
open("pid", "w").write(str(os.getpid()))
main()
"""
BSS = [sys.executable, "-c", MAIN]


@pytest.fixture(autouse=True)
def _rig(tmp_path, monkeypatch):
    programs = all(map(shutil.which, ("pulseaudio", "pactl", "paplay", "parec")))
    plugin = any(Path("/usr/lib").glob("*/alsa-lib/libasound_module_pcm_pulse.so"))
    if not (programs and plugin and ctypes.util.find_library("portaudio")):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"Virtual sound devices need the Debian packages {PACKAGES}.")
    monkeypatch.chdir(tmp_path)


def noise(seconds, channels):
    return np.random.default_rng(0).uniform(-0.3, 0.3, (seconds * RATE, channels)).astype("f4")


def read(path):
    return sf.read(path, dtype="float32", always_2d=True)[0]


@contextmanager
def started(*command, mic=None, **options):
    rig = [sys.executable, RIG, "--rate", RATE, "--speaker", "heard.wav"]
    if mic is not None:
        sf.write("mic.wav", mic, RATE, "FLOAT")
        rig += ["--mic", "mic.wav"]
    options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE} | options
    arguments = list(map(str, [*rig, "--", *command]))
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def finished(process):
    out, err = process.communicate(timeout=300)
    return process.returncode, out, err


def run(*arguments, mic=None):
    with started(*BSS, *arguments, mic=mic) as process:
        return finished(process)


def undisturbed(*arguments, mic):
    """Return the report of a run that had no dropouts."""
    code, out, err = run(*arguments, "--json", mic=mic)
    assert code == 0, err
    report = json.loads(out)
    assert report["overflows"] == report["gaps"] == 0
    return report


def in_real_time(test):
    """Try a test a few times, each in a new folder.

    A busy machine can hold up the command, or the programs that feed it, for longer than any
    buffer lasts. A fault fails every time.
    """

    @wraps(test)
    def patient(**arguments):
        for _ in range(TRIES - 1):
            with suppress(AssertionError), chdir(mkdtemp(dir=Path.cwd())):
                return test(**arguments)
        return test(**arguments)

    return patient


def wait_until(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline, finished(process)
        time.sleep(0.05)


def holds(path, seconds, channels):
    return lambda: Path(path).exists() and Path(path).stat().st_size > seconds * RATE * 4 * channels


def from_first_sound(audio):
    return audio[audio.any(1).argmax() :]


def send(number):
    os.kill(int(Path("pid").read_text()), number)


def test_devices_are_listed_and_marked():
    code, out, _ = run("devices", "--json")
    assert code == 0
    marks = {each["name"]: each["enough_inputs"] for each in json.loads(out)}
    assert marks == {"mic2": True, "mic4": True, "speaker": False, "default": True}


@in_real_time
def test_live_captures_exactly_separates_and_plays_without_a_gap():
    audio, _ = voices()
    mixed = bss.mix(audio[: 5 * RATE, :2], RATE, matrix=[[1, 0.6], [0.5, 1]])
    mic = from_first_sound(mixed.mixture.astype("f4"))
    options = ("--rate", RATE, "--seconds", 5, "--listen", 2, "-o", "out")
    report = undisturbed("live", *options, mic=mic)
    assert (report["seconds"], report["sources"]) == (5, [1, 2])

    captured, first, second = (read(f"out/{name}.wav") for name in ("mix", "source-1", "source-2"))
    assert len(captured) == len(first) == len(second) == 5 * RATE
    sound = from_first_sound(captured)
    np.testing.assert_array_equal(sound, mic[: len(sound)])
    assert len(sound) > 3 * RATE
    truth = mixed.references[-len(mic) :][len(sound) - RATE : len(sound)]
    likeness = np.corrcoef(np.hstack([truth, first[-RATE:], second[-RATE:]]).T)[:2, 2:]
    assert likeness.max(1).min() > 0.9

    heard, played = read("heard.wav"), second[RATE // 10 :]
    start = correlate(heard[:, 0], played[:, 0], "valid").argmax()
    assert np.abs(heard[start : start + len(played)] - played).max() < 1e-6


@in_real_time
def test_record_takes_four_channels_exactly_and_plays_nothing():
    mic = noise(3, 4)
    options = ("--device", "mic4", "--mics", 4, "--rate", RATE, "--seconds", 2)
    undisturbed("record", "-o", "take.wav", *options, mic=mic)
    sound = from_first_sound(read("take.wav"))
    assert len(sound) > RATE / 2
    np.testing.assert_array_equal(sound, mic[: len(sound)])
    assert not read("heard.wav").any()


@pytest.mark.parametrize(("gains", "advice"), [((0, 0), "permission"), ((1, -0.5), "raw")])
@in_real_time
def test_useless_microphones_are_refused_and_older_files_survive(gains, advice):
    Path("take.wav").write_bytes(b"older")
    mic = noise(5, 1) * np.float32(gains)
    code, out, err = run("record", "-o", "take.wav", "--force", "--rate", RATE, mic=mic)
    assert (code, out) == (1, "")
    assert advice in err.splitlines()[-1]
    assert Path("take.wav").read_bytes() == b"older"


@in_real_time
def test_ctrl_c_is_a_normal_end_with_aligned_files():
    with started(*BSS, "live", "--rate", RATE, "-o", "out", "--json", mic=noise(9, 2)) as process:
        wait_until(holds("out/source-2.wav", 0.5, 1), process)
        send(signal.SIGINT)
        code, out, err = finished(process)
    assert code == 0, err
    report = json.loads(out)
    lengths = [sf.info(path).frames for path in report["files"]]
    assert lengths == [round(report["seconds"] * RATE)] * 3


@in_real_time
def test_a_killed_take_is_readable():
    with started(*BSS, "record", "--rate", RATE, "-o", "take.wav", mic=noise(9, 2)) as process:
        wait_until(holds("take.wav", 1, 2), process)
        send(signal.SIGKILL)
        finished(process)
    assert len(read("take.wav")) > 0.9 * RATE


@pytest.mark.parametrize("fault", ["pactl exit", "pactl suspend-sink room 1"])
@in_real_time
def test_a_lost_device_ends_the_take_and_keeps_it(fault):
    script = f'(until [ -e now ]; do sleep 0.05; done; {fault}) & "$@"; echo status $?'
    command = (*BSS, "record", "--rate", RATE, "-o", "take.wav")
    with started("sh", "-c", script, "sh", *command, mic=noise(20, 2)) as process:
        try:
            wait_until(holds("take.wav", 0.5, 2), process)
        finally:
            Path("now").touch()
        _, out, err = finished(process)
    assert out == "status 1\n"
    assert "stopped working" in err and "take.wav" in err and "Traceback" not in err
    assert len(read("take.wav")) >= 0.49 * RATE


@in_real_time
def test_play_switches_by_key_at_matched_loudness_and_restores_the_terminal():
    import pty
    import termios

    tones = np.sin(2 * np.pi * np.outer(np.arange(60 * RATE) / RATE, [500, 2000])) * [0.2, 0.02]
    Path("out").mkdir()
    for k in (1, 2):
        sf.write(f"out/source-{k}.wav", tones[:, k - 1], RATE, "FLOAT")
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    settings, screen = termios.tcgetattr(theirs), bytearray()

    def shows(text, times):
        with open(ours, "rb", buffering=0, closefd=False) as terminal:
            screen.extend(terminal.read() or b"")
        return screen.count(text) >= times

    environment = os.environ | {"TERM": "xterm"}
    with started(*BSS, "play", "out", stdin=theirs, stderr=theirs, env=environment) as process:
        for text, key in ((b"> mixture", b"1"), (b"> source-1", b"2"), (b"> source-2", b"q")):
            wait_until(lambda text=text: shows(text, 8), process)
            os.write(ours, key)
        assert finished(process)[0] == 0
    assert termios.tcgetattr(theirs) == settings
    os.close(ours)
    os.close(theirs)

    heard = read("heard.wav")[:, 0]
    frames = heard[: len(heard) // 320 * 320].reshape(-1, 320)
    low, high = np.abs(np.fft.rfft(frames))[:, [10, 40]].T / 160
    stages = [(0.2, 0.02), (0.201, 0), (0, 0.201)]
    mixture, first, second = ((np.hypot(low - a, high - b) < 0.002).argmax() for a, b in stages)
    assert 0 < mixture < first < second


@pytest.mark.parametrize("command", [each for each in COMMANDS if each[0] == "live"])
def test_the_readme_examples_play_a_source(command):
    Path("example").mkdir()
    mix = room()[: 3 * RATE]
    sf.write("example/mix.wav", mix, RATE)
    code, _, err = run(*command, "--seconds", 2, mic=mix)
    assert code == 0, err
    assert read("heard.wav").std() > 0.1 * mix.std()
