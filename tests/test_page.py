"""The HTML page, in real Chromium, and the players in a notebook."""

import base64
import io
import json
import os
import pickle
import re
import shutil
from dataclasses import asdict, replace
from html import unescape
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile as sf
from IPython.core.formatters import DisplayFormatter
from playwright.sync_api import expect, sync_playwright

import bss
from bss.recordings import voices
from bss.signal.tracks import Track
from bss.views.page import PAGE, Lane, Scatter, Sheet, page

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

# The player's output goes into a buffer, on a clock that stands still until the test moves it on.
RECORDER = """() => {
  const recorder = new OfflineAudioContext(1, 3 * 48000, 48000), resume = recorder.resume;
  recorder.resume = async () => {};
  window.AudioContext = function () { return recorder; };
  let recording;
  window.runTo = (seconds) => {
    const reached = seconds && recorder.suspend(seconds);
    if (recording) resume.call(recorder);
    recording ??= recorder.startRendering();
    return reached || recording.then((buffer) => [...buffer.getChannelData(0)]);
  };
  window.started = 0;
  const start = AudioBufferSourceNode.prototype.start;
  AudioBufferSourceNode.prototype.start = function (...times) {
    start.apply(this, times);
    started++;
  };
}"""

# Whatever reaches past either side of the window, or has more text than it shows.
CUT_OFF = """[...document.querySelectorAll("button, label, select, td, dd, h1, h2, h3, p")]
  .filter((one) => {
    const { left, right } = one.getBoundingClientRect();
    return left < 0 || right > innerWidth || one.scrollWidth > one.clientWidth + 1;
  })
  .map((one) => one.outerHTML)"""


def embedded(html, kind):
    texts = re.findall(rf'<audio [^>]*src="data:audio/{kind};base64,([^"]+)"', html)
    return [io.BytesIO(base64.b64decode(text)) for text in texts]


def sounds(html):
    """Each embedded FLAC file, decoded."""
    return [sf.read(file)[0] for file in embedded(html, "flac")]


def opus(file):
    with av.open(file) as container:
        return np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])


@pytest.fixture
def limit(monkeypatch):
    """Give the page another budget, so that a short recording is as hard to fit as a long one."""
    return lambda **budget: monkeypatch.setattr("bss.views.page.PAGE", replace(PAGE, **budget))


def sheet_of(audio, rate, turns=()):
    lanes = [
        Lane(Track(f"{k}.wav", audio, k, rate), "source", f"Lane {k}", turns=dict(turns).get(k, ()))
        for k in range(audio.shape[1])
    ]
    return Sheet("", "", lanes, rate, len(audio))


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
def visit(browser, tmp_path):
    """Open a page offline. Its console must stay clean, and it may ask for nothing else."""
    context, complaints = browser.new_context(offline=True), []
    context.add_init_script(EAR)
    tab = context.new_page()
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("pageerror", complaints.append)

    def open_page(html):
        path = tmp_path / "visited.html"
        path.write_text(html, encoding="utf-8")
        allowed = "data:", path.as_uri()
        tab.on("request", lambda ask: ask.url.startswith(allowed) or complaints.append(ask.url))
        tab.goto(path.as_uri())
        return tab

    yield open_page
    context.close()
    assert complaints == []


def sweeping(seconds=60):
    """Lane k plays 1000 (k + 1) Hz, rising by 10 Hz a second."""
    time = np.arange(seconds * 8000) / 8000
    audio = np.sin(2 * np.pi * (np.outer(time, [1000, 2000, 3000]) + 5 * time[:, None] ** 2))
    return sheet_of(audio, 8000, {1: [(0, 4), (30, 36)], 2: [(12, 20), (30, 31), (50, 55)]})


@pytest.fixture
def sweeps(visit):
    return visit(page(sweeping()))


def test_a_scatter_is_drawn_with_its_second_axis_up(visit):
    points = np.random.default_rng(0).uniform(0, 1, (500, 2))
    scatter = Scatter(MARKUP, MARKUP, ("x", "y"), points, {MARKUP: np.array([1.0, 2.0])})
    tab = visit(page(replace(sheet_of(PAIR[:, :1], RATE), scatters=[scatter])))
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
        (1, sweeps.locator(".lane h2").nth(1).click),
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


@pytest.mark.parametrize(("size", "kind", "floor_db"), [(1e6, "flac", 50), (1.2e5, "webm", 20)])
def test_neither_a_switch_nor_a_join_of_pieces_slips_by_a_sample(
    visit, limit, size, kind, floor_db
):
    limit(size=size, piece=2.0)
    tone = np.sin(2 * np.pi * 1237 * np.arange(4 * 48000) / 48000)
    html = page(sheet_of(np.outer(tone, [1, 0.5]), 48000))
    assert len(embedded(html, kind)) == 4
    tab = visit(html)
    tab.evaluate(RECORDER)
    for key, started, until in ("Space", 2, 1), ("1", 4, 0):
        tab.keyboard.press(key)
        while tab.evaluate("started") < started:
            tab.wait_for_timeout(10)
        played = tab.evaluate("until => runTo(until)", until)
    time = np.arange(len(played)) / 48000 - 0.02  # the player acts 20 ms after a key
    # Chromium starts every Opus piece half a millisecond early, so take the phase from the start.
    phasor = np.exp(2j * np.pi * 1237 * time)
    phase = np.angle(np.vdot(phasor[9600:19200], played[9600:19200]))
    expected = 0.9 * np.real(phasor * np.exp(1j * phase)) * np.where(time < 1, 1, 0.5)
    settled = (time > 0.1) & ((time < 1) | (time > 1.1))
    assert np.abs(played - expected)[settled].max() < 10 ** (-floor_db / 20)


def chosen(tab):
    return int(tab.get_attribute(".lane.chosen", "data-lane")), position(tab)


def click_at(picture, share):
    picture.click(position={"x": share * picture.bounding_box()["width"], "y": 5})


def test_a_click_goes_to_a_turn_or_a_moment_and_brings_the_lane_into_view(sweeps):
    sweeps.set_viewport_size({"width": 360, "height": 480})
    click_at(sweeps.locator("#chart .turns").nth(1), 53 / 60)
    assert chosen(sweeps) == (2, 50)
    expect(sweeps.locator(".lane").nth(2)).to_be_in_viewport(ratio=0.99)
    click_at(sweeps.locator(".lane .turns").nth(0), 27 / 60)  # a finger misses a short turn
    assert chosen(sweeps) == (1, 30)
    for lane, share in enumerate([0.7, 0.1, 0.4]):
        click_at(sweeps.get_by_label(f"Waveform of Lane {lane}"), share)
        assert chosen(sweeps) == (lane, pytest.approx(60 * share, abs=0.4))
    sweeps.keyboard.press("0")
    lane, controls = (sweeps.locator(one).first.bounding_box() for one in (".lane", "#controls"))
    assert controls["y"] + controls["height"] <= lane["y"] <= 480 - lane["height"]

    sweeps.locator("#position").fill("0")
    for expected in (1, 0), (2, 12), (2, 30), (1, 30), (2, 50), (2, 50):
        sweeps.get_by_role("button", name="Next turn").click()
        assert chosen(sweeps) == expected
    sweeps.keyboard.press("p")
    assert chosen(sweeps) == (1, 30)
    sweeps.select_option("#turn", label="0:12.0 Lane 2, 8.0 s")
    sweeps.get_by_role("button", name="Play").click()
    assert 11 < heard(sweeps, 2) < 30


def test_many_lanes_with_long_names_leave_a_phone_room_for_the_chosen_one(visit):
    sheet = sheet_of(np.tile(PAIR[:4000], 6), RATE, {0: [(0, 0.1)]})
    lanes = [replace(lane, button=MARKUP + "W" * 60) for lane in sheet.lanes]
    tab = visit(page(replace(sheet, lanes=lanes)))
    tab.set_viewport_size({"width": 360, "height": 640})
    expect(tab.locator("#controls")).to_have_class("tall")
    assert tab.evaluate(CUT_OFF) == [] and not tab.locator("#bold").count()
    tab.keyboard.press("7")
    for part in tab.locator("#play"), tab.locator(".lane").nth(7):
        expect(part).to_be_in_viewport(ratio=0.99)


def test_a_report_keeps_names_as_text_hides_folders_and_fits_a_phone(cli, tmp_path, visit):
    name = f"{MARKUP}{'x' * 90}.wav"
    recording = tmp_path / name
    sf.write(recording, np.column_stack([0 * MIXED[:, 0], 3 * MIXED]), RATE, "FLOAT")
    summary = cli("separate", recording, "-o", tmp_path / "out", "--report", "--json").json
    report = Path(summary["report"])
    html, gain = report.read_text(encoding="utf-8"), 10 ** (summary["gain_db"] / 20)
    files = [*(source["file"] for source in summary["sources"]), summary["background"]]
    written = [sf.read(file)[0] for file in files]
    assert_one_gain(sounds(html), [3 * gain * MIXED[:, 0], *written])
    assert tmp_path.name not in html

    tab = visit(html)
    tab.set_viewport_size({"width": 320, "height": 640})
    assert tab.title() == f"The sources of {name}" and not tab.locator("#bold").count()
    assert f"channel 1 of {name}" in tab.inner_text("ul").replace("Channel", "channel")
    assert tab.inner_text(".headline").startswith("Verdict: good")
    assert tab.evaluate(CUT_OFF) == []
    assert tab.evaluate("[...document.images].map(image => image.naturalHeight)") == [128] * 4


def test_a_comparison_plays_estimates_as_they_were_matched(cli, tmp_path, visit):
    references, estimates, path = (tmp_path / name for name in ("r.wav", "e.wav", "page.html"))
    sf.write(references, np.column_stack([PAIR, 0 * PAIR[:, 0]]), RATE, "FLOAT")
    sf.write(estimates, np.pad(PAIR[:, ::-1] * [-0.01, 50], ((3000, 0), (0, 0))), RATE, "FLOAT")
    assert cli("compare", references, estimates, "--html", path).code == 0
    expected = [*PAIR.T[[0, 0, 1, 1]], 0 * PAIR[:, 0]]
    assert_one_gain(sounds(path.read_text(encoding="utf-8")), expected)
    tab = visit(path.read_text(encoding="utf-8"))
    tab.set_viewport_size({"width": 320, "height": 640})
    text = tab.inner_text("body")
    assert "3000 samples" in text and "unscorable" in text and "SI-SDR" in text
    assert "It worked" in text and "Signal to interference ratio" in text
    assert not re.search(r"\b(nan|inf|None)\b", text)
    assert tab.evaluate(CUT_OFF) == []


def test_one_microphone_with_given_turns_shows_their_names_and_the_background(visit):
    talk = np.concatenate(PAIR.T) + 0.003 * np.random.default_rng(0).standard_normal(6 * RATE)
    result = bss.separate(talk, RATE, turns={MARKUP: [(0, 3)], "Bob": [(3, 6)]})
    html = result.html()
    assert_one_gain(sounds(html), [talk, *result.sources.T, result.background])
    tab, names = visit(html), [output.name for output in result.outputs]
    buttons = tab.evaluate("[...document.getElementsByName('lane')].map(one => one.value)")
    assert buttons == ["Mixture", *names, "Background"] and set(names) == {MARKUP, "Bob"}
    bob = names.index("Bob")
    click_at(tab.locator("#chart .turns").nth(bob), 0.5)
    assert chosen(tab) == (bob + 1, pytest.approx(result.outputs[bob].turns[0][0], abs=0.001))


def test_sound_is_budgeted_by_its_compressed_size(limit):
    limit(size=5e5)
    talk = np.pad(PAIR, ((0, 7 * RATE), (0, 0)))  # 850 kB uncompressed, in base 64
    html = page(sheet_of(talk, RATE))
    assert_one_gain(sounds(html), talk.T)
    assert "Opus" not in html


def test_noise_at_the_pace_of_half_an_hour_of_five_lanes_fits_whole(limit):
    limit(size=PAGE.size * 40 / 1800 + 2e5)  # the pictures take as much at any length
    noise = np.random.default_rng(0).uniform(-1, 1, (40 * 8000, 5))
    html = page(sheet_of(noise, 8000))
    assert 0.9 < len(html.encode()) / bss.views.page.PAGE.size < 1
    assert "Opus at 1" in html and "The recording lasts" not in html
    assert [len(opus(file)) for file in embedded(html, "webm")[:2]] == [round(20.1 * 48000)] * 2


def test_what_does_not_fit_is_named_and_never_played_in_place_of_another_moment(visit, limit):
    limit(size=3e5)
    html = page(sweeping(90))
    assert 2.5e5 < len(html.encode()) < 3e5
    tab = visit(html)
    notice = tab.inner_text("header .notice")
    assert "The recording lasts 1:30" in notice and "0.wav, 1.wav, 2.wav" in notice
    pieces = json.loads(tab.get_attribute("#player", "data-pieces"))
    end, start = next(
        (a["stop"], b["start"]) for a, b in pairwise(pieces) if a["stop"] < b["first"]
    )
    assert start - end > 5
    tab.locator("#position").fill(f"{end - 0.3:.2f}".rstrip("0").rstrip("."))
    tab.keyboard.press("Space")
    while position(tab) <= end:
        tab.wait_for_timeout(25)
    assert heard(tab, 0) > start - 2
    click_at(tab.get_by_label("Waveform of Lane 1"), (end + start) / 2 / 90)
    expect(tab.locator("#absent")).to_be_visible()
    expect(tab.locator("#play")).to_have_text("Play")
    tab.click("#play")
    assert heard(tab, 1) > start - 2


def test_ipython_shows_players_and_figures():
    show = DisplayFormatter().format
    damaged = MIXED.copy()
    damaged[1000, 0] = np.nan
    result = pickle.loads(pickle.dumps(bss.separate(damaged, RATE)))
    html = show(result)[0]["text/html"]
    assert_one_gain(
        sounds(html), [np.nan_to_num(damaged[:, 0]), *result.sources.T, result.background]
    )
    assert "Verdict: good" in html and "<script" not in html
    assert len(sounds(result.html())) == 4

    scores = bss.compare(PAIR[:, 0], result.sources, RATE)
    html = unescape(show(scores)[0]["text/html"])
    assert len(sounds(html)) == 3 and f"{scores.sources[0].sdr:.1f}" in html
    assert "image/png" in show(scores.plot())[0]
    assert list(show(bss.compare(PAIR, result.sources))[0]) == ["text/plain"]
    assert list(asdict(scores)) == ["sources", "mean", "pairing", "rate", "notes"]
