"""What the live, record and play commands do without a sound device."""

import os
import subprocess
import sys
from contextlib import ExitStack, nullcontext
from ctypes.util import find_library
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import psutil
import pytest
import soundfile as sf
from audio_files import RATE, bursts, contents, decibels, mixture, save, tones
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from microphones import hiss
from rich.console import Console

import bss
from bss.devices import streams
from bss.devices.capture import Capture
from bss.devices.dropouts import DropoutCounter
from bss.devices.inputs import MicrophoneCheck
from bss.devices.playback import Player, open_playlist
from bss.devices.portaudio import Device, choose_input, choose_output
from bss.devices.replay import Replay
from bss.files import take
from bss.files.formats import Format
from bss.separation.verdict import Cause, Verdict
from bss.signal.base import blocks
from bss.views.meters import panel
from bss.views.status import display, show_capture
from bss.views.waves import Waves

NO_PORTAUDIO = """
import ctypes.util
ctypes.util.find_library = lambda name, real=ctypes.util.find_library: (
    None if "portaudio" in name else real(name)
)
from bss.cli import main
main()
"""


@pytest.fixture
def recording(tmp_path):
    return save(tmp_path / "in.wav", mixture(bursts(2.1)))


def device(index, name, inputs, outputs=0):
    return Device(index, name, "ALSA", inputs, outputs, 48000, index == 0, False)


def test_a_file_gives_aligned_outputs_equal_to_the_library(tmp_path, cli, recording):
    report = cli("live", "--from", recording, "-o", tmp_path / "out", "--json").json
    assert (report["seconds"], report["delay"]) == (2.1, 0.032)
    mix, *sources = (sf.read(path, dtype="float32")[0] for path in report["files"])
    np.testing.assert_array_equal(mix, sf.read(recording)[0])
    live = bss.LiveSeparator(2, RATE)
    expected = live.process(np.pad(mix, ((0, live.delay), (0, 0))))[live.delay :]
    np.testing.assert_allclose(np.transpose(sources), expected, atol=1e-6)
    assert report["sources"] == [k + 1 for k in np.flatnonzero(live.active)] != []
    assert report["verdict"] == vars(live.verdict)


def test_more_sources_than_microphones_get_a_file_each(tmp_path, cli, recording):
    options = "--sources", 3, "--seconds", 1.5, "--json"
    assert len(cli("live", "--from", recording, "-o", tmp_path, *options).json["files"]) == 4


def test_the_status_gives_the_rating_and_its_cause(capsys):
    capture = Capture(2, RATE, live := bss.LiveSeparator(2, RATE))
    assert "waiting for voices" in display(capture).status[0]
    live.active, live.settled = (True, True), True
    live.verdict = Verdict.of("failed", Cause.NOISE)
    state, cause = display(capture).status
    assert "2 sources, rated failed" in state and cause == live.verdict.cause
    show_capture(capture.summary())
    assert live.verdict.advice in capsys.readouterr().out


def test_outputs_are_replaced_only_by_force_and_never_the_input(tmp_path, cli, recording):
    out = tmp_path / "out"
    save(out / "source-3.wav", tones())
    command = ("live", "--from", recording, "-o", out, "--seconds", 0.5)
    assert "--force" in cli(*command).refusal
    assert cli(*command, "--force").code == 0
    assert contents(out).keys() - {"source-3.wav"} == {"mix.wav", "source-1.wav", "source-2.wav"}
    assert sf.info(out / "source-2.wav").duration == 0.5
    assert "is an input" in cli("live", "--from", out / "mix.wav", "-o", out, "--force").refusal


@pytest.mark.parametrize("other", [("live", "--from"), ("separate",)])
def test_another_run_cannot_take_the_place_of_a_take(tmp_path, cli, recording, other):
    out, sound = tmp_path / "out", tones()
    with take.recording({out / "mix.wav": 2}, RATE, Format.WAV, force=False, folder=out) as first:
        first.write(sound[:0])
        first.write(sound)
        assert "Another run" in cli(*other, recording, "-o", out, "--force").refusal
    assert cli("separate", recording, "-o", out, "--force").code == 0
    np.testing.assert_array_equal(sf.read(out / "mix.wav")[0], sound)


@pytest.fixture
def as_on_windows(monkeypatch):
    """Refuse to rename, replace or remove an audio file that this process holds open."""

    def guarded(action):
        def act(*paths, **options):
            held = {file.path for file in psutil.Process().open_files()}
            if held & {str(path.resolve()) for path in paths if path.suffix != ".lock"}:
                raise PermissionError(13, "The file is being used by another process")
            return action(*paths, **options)

        return act

    for name in ("rename", "replace", "unlink"):
        monkeypatch.setattr(Path, name, guarded(getattr(Path, name)))


@pytest.mark.parametrize("format", [Format.WAV, Format.WAV16, Format.FLAC])
def test_a_loud_take_is_converted_with_no_file_held_open(tmp_path, cli, as_on_windows, format):
    loud = save(tmp_path / "loud.wav", 50 * mixture(bursts(0.8, 3)))
    options = ("--format", format, "--mics", 2, "--rate", 16000, "--json")
    report = cli("live", "--from", loud, "-o", tmp_path / "out", *options).json
    names = [stem + format.suffix for stem in ("mix", "source-1", "source-2")]
    assert sorted(contents(tmp_path / "out")) == names
    assert "turned down" in report["notes"][0]
    mix, rate = sf.read(report["files"][0])
    assert (rate, mix.shape) == (16000, (12800, 2)) and 0.9 < np.abs(mix).max() < 1


@pytest.mark.parametrize(
    ("gains", "options", "cause"),
    [
        ([1], (), "two or more"),
        ([1, 1], (), "same signal"),
        ([0, 0], (), "no sound"),
        ([1] * 9, (), "--mics"),
        (None, ("--listen", 3), "1 to 2"),
        (None, ("--sources", 9), "1 to 8"),
        (None, ("--mics", 1), "--mics takes 2"),
        (None, ("--mics", 3), "only 2"),
        (None, ("--seconds", -1), "--seconds"),
        (None, ("--device", 1), "one of them"),
    ],
)
def test_refusals_leave_nothing(tmp_path, cli, recording, gains, options, cause):
    if gains:
        save(recording, bursts(count=1) * np.float32(gains))
    assert cause in cli("live", "--from", recording, "-o", tmp_path / "out", *options).refusal
    assert not (tmp_path / "out").exists()


def test_a_full_disk_keeps_the_take_and_needs_no_portaudio(tmp_path, cli, recording):
    resource = pytest.importorskip("resource")
    assert cli("live", "--from", recording, "--seconds", 0.9).code == 0  # compiles beforehand
    command = [sys.executable, "-c", NO_PORTAUDIO, "live", "--from", recording, "-o", tmp_path]
    ran = subprocess.run(
        [*command, "--seconds", "0.9"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000)),
    )
    assert ran.returncode == 1 and "disk is full" in ran.stderr, ran.stderr
    kept = sf.read(tmp_path / "mix.wav")[0]
    assert len(kept) > 3000
    np.testing.assert_array_equal(kept, sf.read(recording, len(kept))[0])


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere PortAudio comes with sounddevice.")
def test_without_portaudio_the_sentence_says_what_to_install():
    command = [sys.executable, "-c", NO_PORTAUDIO, "devices"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr.count("\n")) == (1, 1)
    assert "libportaudio2" in ran.stderr


def test_a_sound_system_that_does_not_start_gets_a_sentence(tmp_path):
    if not (sys.platform == "linux" and find_library("portaudio")):
        pytest.skip("Needs PortAudio on ALSA.")
    (tmp_path / "alsa.conf").write_text("broken {")
    command = [sys.executable, "-c", "from bss.cli import main; main()", "devices"]
    environment = os.environ | {"ALSA_CONFIG_PATH": str(tmp_path / "alsa.conf")}
    ran = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert (ran.returncode, ran.stderr.count("\n")) == (1, 1)
    assert "sound server" in ran.stderr


def test_a_device_that_will_not_do_is_refused_with_those_that_would():
    listed = [device(0, "Headset", 1, 2), device(1, "USB Array 2", 4)]
    assert choose_input(listed, "array", 2) == choose_input(listed, "1", 4) == listed[1]
    assert choose_input(listed, None, 1) == listed[0]
    twice = [device(0, "Array (MME)", 2), device(1, "Array (WASAPI)", 4)]
    assert [choose_input(twice, "array", count) for count in (2, 4)] == twice
    for asked in (None, "2", "webcam"):
        with pytest.raises(bss.BssError, match=r"use --device 1 \(USB Array 2\)"):
            choose_input(listed, asked, 2)
    for few in (listed[:1], []):
        with pytest.raises(bss.BssError, match="plug in one with 2"):
            choose_input(few, None, 2)
    with pytest.raises(bss.BssError, match=r"--speaker 0 \(Headset\)"):
        choose_output(listed, "array")


@pytest.mark.parametrize("seconds", [0.8, 4])
@pytest.mark.parametrize(
    ("mixing", "advice"),
    [
        ([[1, 0.9], [0.9, 1]], None),
        ([[1, 1, 0], [0, 0, 1]], None),
        ([[1], [0]], None),
        ([[0], [0]], "permission"),
        ([[0, 0], [0, 0]], "permission"),
        ([[1, -0.5], [0, 0]], "--mics 1"),
        ([[1, 0], [0, 0]], "raw"),
    ],
)
def test_microphones_must_give_different_signals_but_hiss_will_do(mixing, advice, seconds):
    sound = (hiss((round(seconds * RATE), 2), 1e-4) @ mixing + 0.01).astype("f4")
    sound[: len(sound) // 2] = 0.01  # a device may take a while to wake
    check = MicrophoneCheck(device(0, "Array", 4), RATE, mono_will_do=True)
    with pytest.raises(bss.BssError, match=advice) if advice else nullcontext():
        for block in blocks(sound, 128):
            check.hear(block)
        if seconds < check.SECONDS:
            check.judge(final=True)
    assert check.passed == (not advice)


@pytest.mark.parametrize(
    ("stalls", "losses"),
    [
        ([], []),
        ([(10, 2, 0)], []),
        ([(10, 7, 4)], [4]),
        ([(10, 7, 4), (17.002, 1, 0)], [4]),  # held up again before the backlog is through
        ([(10, 0.1, 0.1), (20, 0.2, 0.2)], [0.1, 0.2]),
        ([(58, 1.9, 0.9)], [0.9]),  # just before the end
    ],
)
def test_the_clock_tells_lost_sound_from_late_sound(stalls, losses):
    """Each stall has a start, a length, and the seconds of it that no buffer held."""
    recorded = 0.016 * np.arange(1, 3750) * (1 + 500e-6)  # a slow clock
    arrived = np.ceil(recorded / 0.1) * 0.1 + np.random.default_rng(0).exponential(0.005, 3749)
    for start, length, lost in stalls:
        arrived = arrived[kept := (recorded < start) | (recorded >= start + lost)]
        recorded = recorded[kept]
        held = (arrived >= start) & (arrived < start + length + 0.03)
        arrived[held] = start + length + np.linspace(0, 0.03, held.sum())
    counter = DropoutCounter()
    for count, now in enumerate(np.maximum.accumulate(arrived), 1):
        counter.note(now, 0.016 * count)
    counter.judge()
    assert counter.losses == pytest.approx(losses, abs=0.04)


class SimulatedOutput:
    """PortAudio's output stream on a clock of its own. It calls back in bursts, as on macOS."""

    active, latency, burst = True, 0.1, 5

    def __init__(self, monkeypatch, speed=1.0):
        self.heard, self._speed, self._bursts = bytearray(), speed, 0.0
        module = SimpleNamespace(RawOutputStream=self._open, check_output_settings=Mock())
        monkeypatch.setattr(streams, "portaudio", lambda: module)
        monkeypatch.setattr(streams, "time", self)
        self.speaker = streams.Speaker(device(0, "Speakers", 0, 1), RATE)

    def _open(self, rate, samples, *_, callback):
        self._samples, self._callback = samples, callback
        return self

    def start(self):
        pass

    def sleep(self, seconds):
        before = int(self._bursts)
        self._bursts += self._speed * seconds / (self.burst * streams.BLOCK)
        for _ in range(self.burst * (int(self._bursts) - before)):
            buffer = bytearray(4 * self._samples)
            self._callback(buffer, self._samples, None, SimpleNamespace(output_underflow=False))
            self.heard += buffer


@pytest.mark.parametrize("speed", [1 - 8e-4, 1 + 8e-4])
def test_playback_follows_the_microphones_clock_without_a_gap(monkeypatch, speed):
    output = SimulatedOutput(monkeypatch, speed)
    for _ in range(1200):
        output.speaker.relay(np.ones((RATE // 4, 1), "f4"))
        output.sleep(0.25)
    assert output.speaker.gaps <= 1 and output.speaker.latency < 0.6
    assert np.frombuffer(output.heard, "f4")[-200 * RATE :].all()


def test_playback_counts_a_gap_and_is_not_late_for_good_after_a_backlog(monkeypatch):
    output = SimulatedOutput(monkeypatch)
    for queued, passed in [(0.1, 0.1)] * 20 + [(3, 0)] + [(0.1, 0.1)] * 20:
        output.speaker.relay(np.ones((round(queued * RATE), 1), "f4"))
        output.sleep(passed)
    assert output.speaker.gaps == 1 and output.speaker.latency < 0.4


@pytest.mark.parametrize(("surplus", "length"), [(0.01, 128), (0.1, 127), (-0.1, 129)])
def test_drifting_clocks_are_followed_without_a_click(surplus, length):
    followed = streams.follow_clock(np.c_[:128].astype("f4"), surplus)
    np.testing.assert_allclose(followed[:, 0], np.linspace(0, 127, length), 1e-5)


def test_a_replay_plays_the_last_ten_seconds_mixed_and_then_each_source_whole(monkeypatch):
    output, sources = SimulatedOutput(monkeypatch), bursts(12)
    monkeypatch.setattr("bss.devices.replay.DECAY", 0)
    capture = Capture(2, RATE)
    capture.replay = Replay(RATE, None, lambda: output.speaker)

    def stream():
        yield from blocks(mixture(sources), 700)
        capture.press("r")

    capture.stream = stream()
    capture.run()
    heard = np.frombuffer(output.heard, "f4")
    sounding = np.flatnonzero(heard)
    passes = np.split(sounding, np.flatnonzero(np.diff(sounding) > RATE / 10) + 1)
    expected = np.c_[mixture(sources)[:, 0], sources][-10 * RATE :].T
    for one, samples in zip(expected, passes, strict=True):
        assert decibels(one, heard[samples[0] : samples[-1] + 1]) > 20
    assert output.speaker.gaps == 0 and not capture.summary().muted


@pytest.mark.parametrize("cause", ["no sound", "No loudspeaker"])
def test_a_replay_that_fails_says_why_and_the_capture_goes_on(cause):
    capture = Capture(2, RATE)
    speaker = Mock if cause == "no sound" else lambda: choose_output([], None)
    capture.replay = Replay(RATE, None, speaker)

    def stream():
        for _ in range(2):
            capture.press("r")
            capture.replay.wait()
            yield np.zeros((RATE, 2), "f4")

    capture.stream = stream()
    capture.run()
    assert capture.summary().seconds == 2 and cause in display(capture).status[1]


def test_a_player_matches_loudness_over_pauses_and_never_clips(tmp_path):
    sources = tones(4) * np.float32([3, 0.2])
    sources[RATE:, 1] = 0
    for name, audio in (("mix", sources.sum(1)), *zip(("source-1", "source-2"), sources.T)):  # noqa: B905
        save(tmp_path / f"{name}.wav", 2 * audio)
    with ExitStack() as stack:
        player = Player(*open_playlist(tmp_path, None, stack))
        sound = player[:]
    assert display(player).names == ["mixture", "source-1.wav", "source-2.wav"]
    np.testing.assert_allclose(sound[:RATE].std(0), sound[:, 0].std(), 0.01)
    assert np.abs(sound).max() <= 1


def test_a_folder_with_no_mixture_plays_the_sum_of_its_sources_and_background(tmp_path):
    audio = tones(channels=3)
    for name, column in zip(("source-1", "source-2", "background"), audio.T, strict=True):
        save(tmp_path / f"{name}.wav", column)
    with ExitStack() as stack:
        player = Player(*open_playlist(tmp_path, None, stack))
        assert decibels(audio.sum(1), player[:][:, 0]) > 100
    assert display(player).names == ["mixture", "source-1.wav", "source-2.wav"]


def test_play_refuses_a_channel_that_is_not_there(cli, recording):
    assert "no channel 3" in cli("play", recording, "--channel", 3).refusal


def test_meters_and_waveforms_show_each_channel():
    capture = Capture(2, RATE)
    capture.stream = [tones(5) / 0.3 * np.float32([0.5, 0.05])]
    capture.run()
    console = Console(width=60)
    with console.capture() as shown:
        console.print(panel(display(capture), 60))
    loud, quiet, status, _ = shown.get().splitlines()
    assert loud.endswith("-6 dB") and quiet.endswith("-26 dB") and "0:05" in status
    assert loud.count("█") > quiet.count("█") > 0

    canvas = FigureCanvasAgg(Figure())
    waves = Waves(canvas.figure)
    waves.draw(display(capture))
    middle = np.asarray(canvas.buffer_rgba())[:, 320, 0]
    upper, lower = (np.count_nonzero(half == 115) for half in np.split(middle, 2))
    assert upper == pytest.approx(10 * lower, rel=0.2) and lower > 0
