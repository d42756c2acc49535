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
from audio_files import bursts, decibels, mixture
from microphones import room
from scipy.signal import correlate
from test_manual import COMMANDS

import bss
from bss.files.reader import read_audio
from bss.recordings import voices

RATE = 16000
TRIES = 5
RIG = Path(__file__).with_name("virtual-audio")
PACKAGES = "pulseaudio pulseaudio-utils libasound2-plugins libportaudio2 jackd2"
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
    programs = all(map(shutil.which, ("pulseaudio", "pactl", "paplay", "parec", "jackd")))
    plugin = any(Path("/usr/lib").glob("*/alsa-lib/libasound_module_pcm_pulse.so"))
    if not (programs and plugin and ctypes.util.find_library("portaudio")):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"Virtual sound devices need the Debian packages {PACKAGES}.")
    monkeypatch.chdir(tmp_path)


def noise(seconds, channels, rate=RATE):
    return np.random.default_rng(0).uniform(-0.3, 0.3, (seconds * rate, channels)).astype("f4")


def read(path):
    return sf.read(path, dtype="float32", always_2d=True)[0]


@contextmanager
def started(*command, mic=None, rate=RATE, jack=False, **options):
    rig = [sys.executable, RIG, "--rate", rate]
    rig += ["--jack"] if jack else ["--speaker", "heard.wav"]
    if mic is not None:
        sf.write("mic.wav", mic, rate, "FLOAT")
        rig += ["--mic", "mic.wav"]
    options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE} | options
    arguments = list(map(str, [*rig, "--", *command]))
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def in_a_terminal(*arguments, mic=None):
    """Yield the process, and a function that waits for some text on its screen and then types."""
    import pty
    import termios

    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    settings = termios.tcgetattr(theirs)
    options = {"stdin": theirs, "stderr": theirs, "env": os.environ | {"TERM": "xterm"}}

    def answer(text, keys, frames=1):
        screen = bytearray()

        def shown():
            screen.extend(terminal.read() or b"")
            return screen.count(text.encode()) >= frames

        wait_until(shown, process)
        terminal.write(keys.encode())

    with os.fdopen(ours, "r+b", buffering=0) as terminal, os.fdopen(theirs, "rb"):
        with started(*BSS, *arguments, mic=mic, **options) as process:
            yield process, answer
        assert termios.tcgetattr(theirs) == settings


def finished(process):
    out, err = process.communicate(timeout=300)
    return process.returncode, out, err


def run(*arguments, mic=None):
    with started(*BSS, *arguments, mic=mic) as process:
        return finished(process)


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
        assert process.poll() is None, finished(process)
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.05)


def holds(path, seconds, channels, rate=RATE):
    return lambda: Path(path).exists() and Path(path).stat().st_size > seconds * rate * 4 * channels


def from_first_sound(audio):
    return audio[audio.any(1).argmax() :]


def send(number):
    os.kill(int(Path("pid").read_text()), number)


def record_until(fault, *options, mic, jack=False):
    """Return the take of a `record` that a shell command brings to an end after half a second."""
    script = f'(until [ -e now ]; do sleep 0.05; done; {fault}) >log 2>&1 & "$@"; echo status $?'
    command = ("sh", "-c", script, "sh", *BSS, "record", "-o", "take.wav", *options)
    with started(*command, mic=mic, jack=jack) as process:
        try:
            wait_until(holds("take.wav", 0.5, mic.shape[1]), process)
        finally:
            Path("now").touch()
        _, out, err = finished(process)
    assert out == "status 1\n"
    assert "stopped working" in err and "take.wav" in err and "Traceback" not in err
    assert len(read("take.wav")) >= 0.49 * RATE
    return read("take.wav")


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
    code, out, err = run("live", *options, "--json", mic=mic)
    assert code == 0, err
    report = json.loads(out)
    assert report["overflows"] == report["lost"] == report["gaps"] == 0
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
def test_sound_that_the_server_drops_in_a_stall_is_counted():
    # PulseAudio holds 4 MB for a stream, here 1.4 s, and raises no flag when it drops more.
    rate, command = 192_000, ("record", "-o", "take.wav", "--device", "mic4", "--mics", 4, "--json")
    mic = noise(20, 4, rate)
    mic[:, 0] = np.arange(len(mic)) / 2**23
    with started(*BSS, *command, "--rate", rate, mic=mic, rate=rate) as process:
        wait_until(holds("take.wav", 0.8, 4, rate), process)
        send(signal.SIGSTOP)
        time.sleep(1.8)
        send(signal.SIGCONT)
        wait_until(holds("take.wav", 3, 4, rate), process)
        send(signal.SIGINT)
        code, out, err = finished(process)
    assert code == 0, err
    sound, report = from_first_sound(read("take.wav")), json.loads(out)
    places = (sound[:, 0] * 2**23).astype(int)
    np.testing.assert_array_equal(sound, mic[places])
    missing = (places[-1] + 1 - len(places)) / rate
    assert missing > 0.2 and report["overflows"] > 0
    assert report["lost"] == pytest.approx(missing, abs=0.08)
    assert not read("heard.wav").any()


@in_real_time
def test_jack_gives_four_channels_exactly_and_may_stop_without_a_hang():
    mic = noise(1, 4)
    sound = record_until("kill $JACKD_PID", "--device", "PortAudio", mic=mic, jack=True)
    start = (mic == sound[0]).all(1).argmax()
    np.testing.assert_array_equal(sound, mic.take(start + np.arange(len(sound)), 0, mode="wrap"))


@pytest.mark.parametrize("fault", ["pactl exit", "pactl suspend-sink room 1"])
@in_real_time
def test_a_lost_device_ends_the_take_and_keeps_it(fault):
    record_until(fault, "--rate", RATE, mic=noise(20, 2))


@in_real_time
def test_silent_microphones_are_refused_and_older_files_survive():
    Path("take.wav").write_bytes(b"older")
    code, out, err = run("record", "-o", "take.wav", "--force", "--seconds", 0.6)
    assert (code, out) == (1, "")
    assert "permission" in err.splitlines()[-1]
    assert Path("take.wav").read_bytes() == b"older"


@in_real_time
def test_a_take_of_one_channel_is_readable_after_a_kill():
    mic, options = noise(9, 1), ("--rate", RATE, "--mics", 1)
    with started(*BSS, "record", "-o", "take.wav", *options, mic=np.c_[mic, mic]) as process:
        wait_until(holds("take.wav", 1, 1), process)
        send(signal.SIGKILL)
        finished(process)
    assert len(read("take.wav")) > 0.99 * RATE
    sound = from_first_sound(read("take.wav"))
    np.testing.assert_array_equal(sound, mic[: len(sound)])
    np.testing.assert_array_equal(read_audio(Path("take.wav"))[0], read("take.wav"))


@in_real_time
def test_a_replay_is_heard_without_listen_and_leaves_silence_in_the_take():
    mic = mixture(bursts(120, rate=RATE))
    with in_a_terminal("live", "--rate", RATE, "-o", "out", "--json", mic=mic) as (process, answer):
        answer("dropouts", "")
        wait_until(holds("out/mix.wav", 1.5, 2), process)
        answer("r replay", "r")
        answer("> mixture", "2", frames=3)
        answer("> source 2", "r", frames=3)
        answer("microphone 1", "", frames=3)
        send(signal.SIGINT)
        code, out, _ = finished(process)
    assert code == 0
    report = json.loads(out)
    [(start, stop)] = np.round(np.multiply(report["muted"], RATE)).astype(int)
    take = np.hstack([read(path) for path in report["files"]])
    assert len(take) == round(report["seconds"] * RATE) > stop
    assert not take[start + RATE // 10 : stop - RATE // 10].any()

    late = take[:, 0].astype(bool).argmax()
    expected = np.pad(mic, ((late, 0), (0, 0)))[: len(take)]
    expected[start:stop] = 0
    np.testing.assert_array_equal(take[:, :2], expected)
    heard = np.trim_zeros(read("heard.wav")[:, 0])
    assert len(heard) < stop - start - RATE // 2
    assert decibels(mic[RATE // 50 : RATE // 10, 0], heard[RATE // 50 : RATE // 10]) > 40


@in_real_time
def test_play_switches_by_key_at_matched_loudness():
    tones = np.sin(2 * np.pi * np.outer(np.arange(60 * RATE) / RATE, [500, 2000])) * [0.2, 0.02]
    Path("out").mkdir()
    for k in (1, 2):
        sf.write(f"out/source-{k}.wav", tones[:, k - 1], RATE, "FLOAT")
    with in_a_terminal("play", "out") as (process, answer):
        for text, key in (("> mixture", "1"), ("> source-1", "2"), ("> source-2", "q")):
            answer(text, key, frames=3)
        assert finished(process)[0] == 0

    heard = read("heard.wav")[:, 0]
    frames = heard[: len(heard) // 320 * 320].reshape(-1, 320)
    low, high = np.abs(np.fft.rfft(frames))[:, [10, 40]].T / 160
    stages = [(0.2, 0.02), (0.201, 0), (0, 0.201)]
    whole, first, second = ((np.hypot(low - a, high - b) < 0.002).argmax() for a, b in stages)
    assert 0 < whole < first < second


@pytest.mark.parametrize("command", [each for each in COMMANDS if each[0] == "live"])
@in_real_time
def test_the_readme_examples_play_a_source(command):
    Path("example").mkdir()
    mix = room()[: 3 * RATE]
    sf.write("example/mix.wav", mix, RATE)
    code, _, err = run(*command, "--seconds", 1.2, mic=mix)
    assert code == 0, err
    assert read("heard.wav").std() > 0.1 * mix.std()
