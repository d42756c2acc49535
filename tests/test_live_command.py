"""What the live, record and play commands do without a sound device."""

import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile as sf
from audio_files import RATE, bursts, contents, mixture, save, tones
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from rich.console import Console

import bss
from bss.devices import portaudio as devices
from bss.devices.capture import Capture
from bss.devices.playback import Player, open_playlist
from bss.devices.portaudio import Device, choose_input, choose_output, follow_clock
from bss.views.meters import panel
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
    assert (report["seconds"], report["sources"], report["delay"]) == (2.1, [1, 2], 0.032)
    mix, *sources = (sf.read(path, dtype="float32")[0] for path in report["files"])
    np.testing.assert_array_equal(mix, sf.read(recording)[0])
    live = bss.LiveSeparator(2, RATE)
    expected = live.process(np.pad(mix, ((0, live.delay), (0, 0))))[live.delay :]
    np.testing.assert_allclose(np.transpose(sources), expected, atol=1e-6)


def test_outputs_are_replaced_only_by_force_and_never_the_input(tmp_path, cli, recording):
    out = tmp_path / "out"
    save(out / "source-3.wav", tones())
    command = ("live", "--from", recording, "-o", out, "--seconds", 0.5)
    assert "--force" in cli(*command).refusal
    assert cli(*command, "--force").code == 0
    assert contents(out).keys() - {"source-3.wav"} == {"mix.wav", "source-1.wav", "source-2.wav"}
    assert sf.info(out / "source-2.wav").duration == 0.5
    assert "is an input" in cli("live", "--from", out / "mix.wav", "-o", out, "--force").refusal


def test_loud_sound_is_turned_down_into_another_format_and_rate(tmp_path, cli):
    loud = save(tmp_path / "loud.wav", 50 * mixture(bursts(0.8, 3)))
    options = ("--format", "flac", "--mics", 2, "--rate", 16000, "--json")
    report = cli("live", "--from", loud, "-o", tmp_path / "out", *options).json
    assert sorted(contents(tmp_path / "out")) == ["mix.flac", "source-1.flac", "source-2.flac"]
    assert "turned down" in report["notes"][0]
    mix, rate = sf.read(tmp_path / "out" / "mix.flac")
    assert (rate, mix.shape) == (16000, (12800, 2)) and 0.9 < np.abs(mix).max() < 1


@pytest.mark.parametrize(
    ("gains", "options", "cause"),
    [
        ([1], (), "two or more"),
        ([1, 1], (), "same signal"),
        ([0, 0], (), "no sound"),
        ([1] * 9, (), "--mics"),
        (None, ("--listen", 3), "1 to 2"),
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


def test_a_device_that_will_not_do_is_refused_with_those_that_would():
    found = [device(0, "Headset", 1, 2), device(1, "USB Array 2", 4)]
    assert choose_input(found, "array", 2) == choose_input(found, "1", 4) == found[1]
    twice = [device(0, "Array (MME)", 2), device(1, "Array (WASAPI)", 4)]
    assert [choose_input(twice, "array", count) for count in (2, 4)] == twice
    for asked in (None, "2", "webcam"):
        with pytest.raises(bss.BssError, match=r"use --device 1 \(USB Array 2\)"):
            choose_input(found, asked, 2)
    for few in (found[:1], []):
        with pytest.raises(bss.BssError, match="plug in one with 2"):
            choose_input(few, None, 2)
    with pytest.raises(bss.BssError, match=r"--speaker 0 \(Headset\)"):
        choose_output(found, "array")


class CoreAudioOutput:
    """PortAudio's output on macOS: it starts full of silence, and empties in large bursts."""

    size, burst = 32768, 4096

    def __init__(self):
        self.queued, self.now, self.dry = self.size, 0.0, False

    def start(self):
        pass

    def sleep(self, seconds):
        before, self.now = self.now, self.now + 48000 * seconds / self.burst
        self.queued -= self.burst * (int(self.now) - int(before))
        self.dry, self.queued = self.dry or self.queued < 0, max(0, self.queued)

    @property
    def write_available(self):
        return self.size - self.queued

    def write(self, block):
        dry, self.dry, self.queued = self.dry, False, self.queued + len(block)
        return dry


def test_playback_keeps_up_with_little_delay_where_buffers_start_full(monkeypatch):
    stream = CoreAudioOutput()
    portaudio = SimpleNamespace(
        OutputStream=lambda *_: stream, check_output_settings=lambda *_, **__: None
    )
    monkeypatch.setattr(devices, "_portaudio", lambda: portaudio)
    monkeypatch.setattr(devices, "time", stream)
    speaker = devices.Speaker(device(0, "Speakers", 0, 2), 48000)
    for _ in range(500):
        speaker.relay(np.zeros((3840, 1), "f4"))
        stream.sleep(0.08)
    assert speaker.gaps <= 1
    assert 0.1 < speaker.latency < 0.3 and stream.queued < 0.3 * 48000


@pytest.mark.parametrize(("surplus", "length"), [(0.01, 128), (0.1, 127), (-0.1, 129)])
def test_drifting_clocks_are_followed_without_a_click(surplus, length):
    ramp = np.c_[:128].astype("f4")
    np.testing.assert_allclose(follow_clock(ramp, surplus)[:, 0], np.linspace(0, 127, length), 1e-5)


def test_a_player_matches_loudness_over_pauses_and_never_clips(tmp_path):
    sources = tones(4) * np.float32([3, 0.2])
    sources[RATE:, 1] = 0
    for name, audio in (("mix", sources.sum(1)), *zip(("source-1", "source-2"), sources.T)):  # noqa: B905
        save(tmp_path / f"{name}.wav", 2 * audio)
    with ExitStack() as stack:
        player = Player(*open_playlist(tmp_path, None, stack))
        sound = player[:]
    assert player.names == ["mixture", "source-1.wav", "source-2.wav"]
    np.testing.assert_allclose(sound[:RATE].std(0), sound[:, 0].std(), 0.01)
    assert np.abs(sound).max() <= 1


def test_play_refuses_a_channel_that_is_not_there(cli, recording):
    assert "no channel 3" in cli("play", recording, "--channel", 3).refusal


def test_meters_and_waveforms_show_each_channel():
    capture = Capture(2, RATE)
    capture.stream = [tones(5) / 0.3 * np.float32([0.5, 0.05])]
    capture.run()
    console = Console(width=60)
    with console.capture() as shown:
        console.print(panel(capture, 60))
    loud, quiet, status, _ = shown.get().splitlines()
    assert loud.endswith("-6 dB") and quiet.endswith("-26 dB") and "0:05" in status
    assert loud.count("█") > quiet.count("█") > 0

    canvas = FigureCanvasAgg(Figure())
    waves = Waves(canvas.figure, capture)
    canvas.draw()
    waves.draw()
    middle = np.asarray(canvas.buffer_rgba())[:, 320, 0]
    upper, lower = (np.count_nonzero(half == 115) for half in np.split(middle, 2))
    assert upper == pytest.approx(10 * lower, rel=0.2) and lower > 0
