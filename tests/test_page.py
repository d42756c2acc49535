"""The HTML page, in real Chromium, and the players in a notebook."""

import base64
import io
import os
import pickle
import re
import shutil
import subprocess
import sys
from dataclasses import asdict
from html import unescape
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
from IPython.core.formatters import DisplayFormatter
from playwright.sync_api import expect, sync_playwright

import bss
from bss.recordings import voices
from bss.signal.tracks import Track
from bss.views.names import without_folders
from bss.views.page import Lane, Scatter, Sheet, page

RATE = 16000
PAIR = voices()[0][: 3 * RATE, :2]
MIXED = PAIR @ np.array([[1, 0.5], [0.4, 1]], np.float32)
MARKUP = "<b id=bold>'{{7}}&amp;é" if os.name != "nt" else "'{{7}}&amp;é"

# Whatever is sent to the speakers also goes to an analyser, so that a test can hear it.
EAR = """
const connect = AudioNode.prototype.connect;
AudioNode.prototype.connect = function (to) {
  if (to instanceof AudioDestinationNode) {
    window.ear ??= new AnalyserNode(this.context, {fftSize: 4096, smoothingTimeConstant: 0});
    connect.call(this, ear);
  }
  return connect.call(this, to);
};
window.pitch = () => {
  if (!window.ear) return 0;
  const levels = new Float32Array(ear.frequencyBinCount);
  ear.getFloatFrequencyData(levels);
  const top = Math.max(...levels);
  return top < -60 ? 0 : (levels.indexOf(top) * ear.context.sampleRate) / ear.fftSize;
};
"""


def sounds(html):
    """Each embedded recording, decoded."""
    found = re.findall(r'<audio [^>]*src="data:audio/flac;base64,([^"]+)"', html)
    return [sf.read(io.BytesIO(base64.b64decode(one)))[0] for one in found]


def assert_one_gain(heard, expected):
    expected = np.array(expected)
    np.testing.assert_allclose(heard, 0.9 * expected / np.abs(expected).max(), atol=1e-4)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH.")
    with sync_playwright() as driver:
        no_lookups = "--host-resolver-rules=MAP * ~NOTFOUND"
        yield driver.chromium.launch(executable_path=program, args=[no_lookups])


@pytest.fixture
def visit(browser):
    """Open a file offline. Its console must stay clean, and it may ask for nothing else."""
    context, complaints = browser.new_context(offline=True), []
    context.add_init_script(EAR)
    tab = context.new_page()
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("pageerror", complaints.append)

    def open_file(path):
        allowed = "data:", path.as_uri()
        tab.on("request", lambda ask: ask.url.startswith(allowed) or complaints.append(ask.url))
        tab.goto(path.as_uri())
        return tab

    yield open_file
    context.close()
    assert complaints == []


@pytest.fixture
def sweeps(tmp_path, visit):
    """A page on which lane k plays 1000 (k + 1) Hz, rising by 10 Hz a second for a minute."""
    time = np.arange(60 * 8000) / 8000
    audio = np.sin(2 * np.pi * (np.outer(time, [1000, 2000, 3000]) + 5 * time[:, None] ** 2))
    lanes = [Lane(Track("", audio, k, 8000), "source", f"Lane {k}") for k in range(3)]
    path = tmp_path / "sweeps.html"
    path.write_text(page(Sheet("Sweeps", "", lanes, 8000, len(audio))), encoding="utf-8")
    return visit(path)


def test_a_scatter_is_drawn_with_its_second_axis_up(tmp_path, visit):
    points = np.random.default_rng(0).uniform(0, 1, (500, 2))
    scatter = Scatter(MARKUP, MARKUP, ("x", "y"), points, {MARKUP: np.array([1.0, 2.0])})
    lanes = [Lane(Track("", PAIR, 0, RATE), "source", "One")]
    path = tmp_path / "scatter.html"
    path.write_text(page(Sheet("", "", lanes, RATE, RATE, scatters=[scatter])), encoding="utf-8")
    tab = visit(path)
    frame, cloud = (tab.locator(f"figure {part}").bounding_box() for part in ("svg", ".cloud"))
    corner = [(cloud[axis] - frame[axis]) / frame["width"] for axis in "xy"]
    assert corner == pytest.approx([0.5, 0], abs=0.02)
    expect(tab.locator("figcaption")).to_contain_text(MARKUP)


def position(tab):
    return float(tab.input_value("#position"))


def heard(tab, lane):
    """Wait until this lane sounds, and return the position that its pitch tells."""
    expect(tab.get_by_role("radio").nth(lane)).to_be_checked()
    for _ in range(400):
        pitch, shown = tab.evaluate("[pitch(), document.getElementById('position').valueAsNumber]")
        seconds = (pitch - 1000 * (lane + 1)) / 10
        if abs(seconds - shown) < 2:
            return seconds
        tab.wait_for_timeout(25)
    pytest.fail(f"{pitch} Hz is not lane {lane} at {shown} s.")


def test_it_plays_and_a_key_or_a_click_switches_without_losing_the_position(sweeps):
    sweeps.locator("#position").fill("20")
    sweeps.get_by_role("button", name="Play").click()
    assert 19 < heard(sweeps, 0) < 40
    for lane, switch in [
        (2, lambda: sweeps.keyboard.press("2")),
        (1, lambda: sweeps.keyboard.press("ArrowUp")),
        (0, sweeps.get_by_role("radio", name="Lane 0").click),
        (1, sweeps.get_by_alt_text("Spectrogram of Lane 1").click),
    ]:
        before = position(sweeps)
        switch()
        assert before - 2 < heard(sweeps, lane) < before + 8
        assert position(sweeps) >= before
    sweeps.get_by_role("button", name="Pause").click()
    paused = position(sweeps)
    sweeps.keyboard.press("0")
    sweeps.wait_for_timeout(300)
    assert position(sweeps) == paused > 20 and sweeps.evaluate("pitch()") == 0


def test_the_keyboard_alone_works_it_and_the_end_rewinds(sweeps):
    for key in ("Tab", "Tab", "Tab", "ArrowDown", "ArrowRight", "ArrowRight", "ArrowLeft"):
        sweeps.keyboard.press(key)
    expect(sweeps.get_by_role("radio", name="Lane 1")).to_be_focused()
    assert sweeps.inner_text("#clock") == "0:05.0"
    sweeps.keyboard.press("Space")
    assert heard(sweeps, 1) > 4
    sweeps.keyboard.press("Shift+Tab")
    sweeps.keyboard.press("End")
    expect(sweeps.locator("#play")).to_have_text("Play")
    sweeps.get_by_alt_text("Spectrogram of Lane 1").click()
    assert position(sweeps) == pytest.approx(30, abs=0.5)


def test_a_report_keeps_names_as_text_hides_folders_and_fits_a_phone(cli, tmp_path, visit):
    name = f"{MARKUP}{'x' * 90}.wav"
    recording = tmp_path / name
    sf.write(recording, np.column_stack([0 * MIXED[:, 0], 3 * MIXED]), RATE, "FLOAT")
    summary = cli("separate", recording, "-o", tmp_path / "out", "--report", "--json").json
    report = Path(summary["report"])
    html, gain = report.read_text(encoding="utf-8"), 10 ** (summary["gain_db"] / 20)
    written = [sf.read(source["file"])[0] for source in summary["sources"]]
    assert_one_gain(sounds(html), [3 * gain * MIXED[:, 0], *written])
    assert tmp_path.name not in html

    tab = visit(report)
    tab.set_viewport_size({"width": 320, "height": 640})
    assert tab.title() == f"The sources of {name}" and not tab.locator("#bold").count()
    assert f"channel 1 of {name}" in tab.inner_text("ul").replace("Channel", "channel")
    assert tab.inner_text(".headline").startswith("Verdict: good")
    assert tab.evaluate("document.documentElement.scrollWidth") == 320
    assert tab.evaluate("[...document.images].map(image => image.naturalHeight)") == [128] * 3


def test_a_comparison_plays_estimates_as_they_were_matched(cli, tmp_path, visit):
    references, estimates, path = (tmp_path / name for name in ("r.wav", "e.wav", "page.html"))
    sf.write(references, np.column_stack([PAIR, 0 * PAIR[:, 0]]), RATE, "FLOAT")
    sf.write(estimates, np.pad(PAIR[:, ::-1] * [-0.01, 50], ((3000, 0), (0, 0))), RATE, "FLOAT")
    assert cli("compare", references, estimates, "--html", path).code == 0
    expected = [*PAIR.T[[0, 0, 1, 1]], 0 * PAIR[:, 0]]
    assert_one_gain(sounds(path.read_text(encoding="utf-8")), expected)
    tab = visit(path)
    tab.set_viewport_size({"width": 320, "height": 640})
    text = tab.inner_text("body")
    assert "3000 samples" in text and "unscorable" in text and "SI-SDR" in text
    assert not re.search(r"\b(nan|inf|None)\b", text)
    assert tab.evaluate("document.documentElement.scrollWidth") == 320


def test_a_long_recording_that_cannot_be_compressed_stays_under_30_mb_and_says_so():
    noise = np.random.default_rng(0).uniform(-1, 1, (200 * 48000, 1)).astype(np.float32)
    rare = np.zeros_like(noise)
    rare[170 * 48000 : 171 * 48000] = 0.01
    lanes = [Lane(Track("", audio, 0, 48000), "source", "") for audio in (noise, noise, rare)]
    html = page(Sheet("", "", lanes, 48000, len(noise)))
    heard = sounds(html)
    assert len(html.encode()) * 3 / 2 < 30e6  # had the third lane been noise too
    assert "The recording lasts 3:20" in html and "6 excerpts" in html
    assert len(heard[0]) > 60 * 48000 and heard[2].max() > 0.008


def test_a_report_is_refused_before_the_work_if_it_exists(cli, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    assert (
        "report.html exists" in cli("separate", "missing.wav", "-o", tmp_path, "--report").refusal
    )
    assert (tmp_path / "report.html").read_text() == "mine"


def test_files_of_one_name_keep_the_folders_that_tell_them_apart():
    paths = [Path("/home/ann", *parts) for parts in (["a", "1.wav"], ["b", "1.wav"], ["2.wav"])]
    short = without_folders(paths)(" ".join(map(str, paths)))
    assert short == f"{Path('a/1.wav')} {Path('b/1.wav')} 2.wav"


def test_ipython_shows_players_and_figures():
    show = DisplayFormatter().format
    damaged = MIXED.copy()
    damaged[1000, 0] = np.nan
    result = pickle.loads(pickle.dumps(bss.separate(damaged, RATE)))
    html = show(result)[0]["text/html"]
    assert_one_gain(sounds(html), [np.nan_to_num(damaged[:, 0]), *result.sources.T])
    assert "Verdict: good" in html and "<script" not in html
    assert len(sounds(result.html())) == 3

    scores = bss.compare(PAIR[:, 0], result.sources, RATE)
    html = unescape(show(scores)[0]["text/html"])
    assert len(sounds(html)) == 3 and f"{scores.sources[0].sdr:.1f}" in html
    assert "image/png" in show(scores.plot())[0]
    assert list(show(bss.compare(PAIR, result.sources))[0]) == ["text/plain"]
    assert list(asdict(scores)) == ["sources", "mean", "pairing", "rate", "notes"]


def test_only_figures_load_librosa_and_it_compiles_nothing(tmp_path):
    program = """
import sys, numpy, bss
noise = numpy.random.default_rng(0).standard_normal((4096, 1))
scores = bss.compare(noise, noise, 8000)
bss.separate
assert "matplotlib" not in sys.modules
scores.html()
assert "librosa" not in sys.modules
scores.plot()
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], check=True, env=environment)
    assert not [*tmp_path.glob("util_*/*.nbi"), *tmp_path.glob("core_*/*.nbi")]
