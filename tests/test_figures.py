"""What the figures show, and that nothing in them overlaps."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import QuadMesh

import bss
from bss import codec
from bss.recordings import voices
from bss.scoring.metrics import compare_tracks
from bss.signal.resample import resample
from bss.signal.tracks import Track
from bss.views.excerpts import telling_stretches
from bss.views.figures import comparison_figure
from bss.views.overlay import ERROR, TARGET, overlay
from bss.views.overview import band_edges, overview, rows_of

RATE = 16000
VOICES = voices()[0][: 3 * RATE].astype(float)
PAIR = VOICES[:, :2]
LEAKY = PAIR + 0.05 * PAIR[:, ::-1]


def panels(figure, title):
    return [axes for axes in figure.axes if axes.get_title("left").startswith(title)]


def outline(axes, index=0):
    """The (time, amplitude) points of a drawn waveform."""
    return axes.collections[index].get_paths()[0].vertices


def words(figure):
    return " | ".join(text.get_text() for text in figure.texts)


def assert_tidy(figure):
    """No panel with its labels, heading or key touches another or leaves the figure."""
    renderer = FigureCanvasAgg(figure).get_renderer()
    parts = [*figure.axes, *figure.legends, *(text for text in figure.texts if text.get_text())]
    boxes = {part: part.get_tightbbox(renderer) for part in parts}
    for part, box in boxes.items():
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max), part
    assert [(a, b) for a, b in combinations(parts, 2) if boxes[a].overlaps(boxes[b])] == []


@pytest.mark.parametrize(
    ("estimates", "rate"),
    [
        (LEAKY[:, ::-1] * [-300, 1e-4], RATE),
        (np.pad(LEAKY, ((200, 0), (0, 0))), RATE),
        (np.pad(-LEAKY, ((5000, 0), (0, 0))), RATE),
        (LEAKY[3000:], RATE),
        (LEAKY[:30000], RATE),
        (resample(np.pad(LEAKY, ((900, 7000), (0, 0))), RATE, 44100), 44100),
    ],
    ids=["order, sign, gain", "a little late", "late", "early", "short", "long, other rate"],
)
@pytest.mark.filterwarnings("error")
def test_estimates_are_drawn_over_their_references(estimates, rate):
    result = bss.compare(PAIR, estimates, RATE, estimate_rate=rate)
    figure = result.plot()
    assert len(panels(figure, "Residual")) == 2
    for score, residual, close, sdr in zip(
        result.sources, *(panels(figure, name) for name in ("Resid", "Close", "SDR")), strict=True
    ):
        assert 0.005 < np.abs(outline(residual)[:, 1]).max() < 0.15
        reference, estimate = (line.get_ydata() for line in close.lines)
        assert np.std(estimate - reference) < 0.15 * np.std(reference)
        assert np.nanmedian(sdr.lines[0].get_ydata()) == pytest.approx(score.sdr, abs=6)
        assert ("not scored" in residual.get_title("left")) == (score.span != (0, len(PAIR)))


@pytest.mark.parametrize("delay", [0, 300, 4000])
def test_the_sdr_over_time_is_made_of_the_score_in_the_table(delay):
    echoing = LEAKY[:, 0] - 0.6 * np.pad(LEAKY[:-90, 0], (90, 0))
    tracks = [
        [Track("", audio[:, None], 0, RATE)] for audio in (PAIR[:, 0], np.pad(echoing, (delay, 0)))
    ]
    scores = compare_tracks(*tracks)
    energy = overlay(scores, *tracks).overviews()[0].energy.sum(axis=1)
    assert scores.sources[0].si_sdr < 10 < scores.sources[0].sdr
    assert 10 * np.log10(energy[TARGET] / energy[ERROR]) == pytest.approx(
        scores.sources[0].sdr, abs=0.3
    )


def test_the_sdr_falls_where_the_estimate_goes_wrong_and_pauses_with_the_source():
    reference, noise = np.random.default_rng(0).standard_normal((2, 6 * RATE))
    reference[4 * RATE :] = 0
    estimate = reference + noise * np.repeat([0.03, 0.3, 0.03], 2 * RATE)
    line = panels(bss.compare(reference, estimate, RATE).plot(), "SDR")[0].lines[0]
    early, late, pause = np.interp([1, 3, 5], *line.get_data())
    assert (early, late) == pytest.approx((30, 10.5), abs=3) and np.isnan(pause)


def test_spectrograms_share_a_scale_and_put_a_tone_at_its_frequency():
    tones = np.sin(2 * np.pi * np.outer(np.arange(RATE) / RATE, [2500, 3000])) * [1, 0.1]
    figure = bss.compare(tones, tones, RATE).plot()
    meshes = [axes.findobj(QuadMesh)[0] for axes in panels(figure, "Reference")]
    for mesh, hertz, level in zip(meshes, (2500, 3000), (0, -20), strict=True):
        column = mesh.get_array()[:, 500]
        assert mesh.get_clim() == (-80, 0)
        assert column.max() == pytest.approx(level, abs=3)
        assert band_edges(RATE)[column.argmax()] == pytest.approx(hertz, rel=0.05)


@pytest.mark.filterwarnings("error")
def test_silent_unmatched_and_spare_sources_are_shown_and_named():
    fewer = bss.compare(VOICES * [0, 1, 1], LEAKY[:, 1], RATE).plot()
    assert "reference 1 | Silent, so unscorable" in words(fewer)
    assert "reference 3 | No estimate" in words(fewer)
    assert "estimate 1 | No reference" in words(bss.compare(PAIR[:, 1], LEAKY, RATE).plot())
    assert "nan" not in words(bss.compare(0 * PAIR, 0 * PAIR, RATE).plot())
    assert_tidy(fewer)


@pytest.mark.parametrize(("count", "scale"), [(1, 1.4e-5), (2, 32768), (8, 0.002)])
@pytest.mark.filterwarnings("error")
def test_nothing_overlaps(count, scale):
    audio = scale * np.random.default_rng(0).laplace(size=(4096, count)) / 10
    name = "WWW $\\oops$ 録音 " * 9
    tracks = [Track(name, audio, k, 48000) for k in range(count)]
    scores = compare_tracks(tracks[:1], tracks[:1], tracks[0])
    matched = overlay(scores, tracks[:1], tracks[:1], tracks[0])
    # Scoring eight sources jointly is slow, and adds nothing to the layout.
    figure = comparison_figure(type(matched)(**vars(matched) | {"pairs": matched.pairs * count}))
    with pytest.warns(UserWarning, match="Glyph"):
        assert_tidy(figure)
    for axes in panels(figure, "Residual") + panels(figure, "Estimate") + panels(figure, "SDR"):
        assert axes.get_xlabel() == "Time (s)" and axes.get_ylabel().endswith(")")


def test_a_click_in_a_long_recording_is_drawn_at_its_height():
    class Long:
        shape = (1500 * 1000, 1)

        def __getitem__(self, samples):
            at = np.arange(*samples.indices(self.shape[0]))
            return np.where(at == 1_234_567, 0.9, 0.01 * np.sin(at))[:, None]

    tracks = [Track("", Long(), 0, 1000)]
    scores = compare_tracks(tracks, tracks)
    axes = panels(comparison_figure(overlay(scores, tracks, tracks)), "Waveforms")[0]
    minute, height = max(outline(axes), key=lambda point: point[1])
    assert (minute, height) == pytest.approx((1234.567 / 60, 0.9), rel=0.002)
    canvas = FigureCanvasAgg(axes.figure)
    canvas.draw()
    x, y = axes.transData.transform((minute, 0.7)).astype(int)
    assert np.asarray(canvas.buffer_rgba())[-y, x - 2 : x + 3, 2].min() < 128


@pytest.mark.parametrize("length", [1, 999, 1001, 300_001])
def test_an_overview_loses_no_peak_and_no_energy(length):
    audio = np.random.default_rng(length).standard_normal((length, 1))
    view = overview(rows_of([Track("", audio)]), length, 8000, pictured=1)
    assert view.peaks[0] == np.abs(audio).max()
    assert view.energy.sum() == pytest.approx(np.sum(audio**2))


@pytest.mark.parametrize("seconds", [1, 100])
def test_a_click_is_in_the_same_column_of_the_waveform_and_the_spectrogram(seconds):
    audio = np.zeros((seconds * 8000, 1))
    step = overview(rows_of([Track("", audio)]), len(audio), 8000).step
    audio[700 * step + step // 2] = 1
    view = overview(rows_of([Track("", audio)]), len(audio), 8000, pictured=1)
    assert view.high[0].argmax() == view.power[0].sum(axis=0).argmax() == 700


def test_excerpts_give_rare_and_quiet_talkers_a_turn():
    energy = np.zeros((3, 1000))
    energy[0], energy[1, 703], energy[2, 712] = 1, 1e-6, 1e-3
    chosen = telling_stretches(energy, 10, 4)
    assert {700, 710} < set(chosen) and len(chosen) == 4 and chosen[0] < 300


def test_python_users_can_draw_on_their_own_figure_and_need_a_rate():
    figure = pyplot.figure()
    talk = np.concatenate(PAIR.T) + 0.003 * np.random.default_rng(0).standard_normal(6 * RATE)
    result = bss.separate(talk, RATE, turns={"Ann": [(0, 3)], "Bob": [(3, 6)]})
    assert result.plot(figure) is figure
    assert len(panels(figure, "Spectrogram")) == 4
    assert all(name in words(figure) for name in ("Ann", "Bob", "Background"))
    for axes, output in zip(panels(figure, "Waveform (shaded"), result.outputs, strict=True):
        shaded = [path.get_extents().intervalx for path in axes.collections[1].get_paths()]
        np.testing.assert_allclose(shaded, output.turns)
    assert_tidy(figure)
    pyplot.close(figure)
    with pytest.raises(bss.BssError, match="sample rate"):
        bss.compare(PAIR, LEAKY).plot()


@pytest.fixture
def pair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sf.write("$a^$ <録>.wav", PAIR[:RATE, 0], RATE)
    return ["$a^$ <録>.wav"] * 2


@pytest.mark.parametrize(
    ("name", "start"), [("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")]
)
@pytest.mark.filterwarnings("error")
def test_the_command_draws_each_format(cli, pair, name, start):
    assert cli("compare", *pair, "--plot", name, "--json").json["pairing"] == [0]
    assert Path(name).read_bytes().startswith(start)
    assert "--force" in cli("compare", *pair, "--plot", name).refusal


def test_a_refused_comparison_leaves_nothing(cli, pair):
    pyplot.switch_backend("agg")
    assert "needs a screen" in cli("compare", *pair, "--plot", "new/a.png", "--show").refusal
    assert ".png, .svg or .pdf" in cli("compare", *pair, "--plot", "new/a.gif").refusal
    assert ".html" in cli("compare", *pair, "--html", pair[0], "--force").refusal
    assert "not exist" in cli("compare", pair[0], "no.wav", "--html", "new/a.html").refusal
    assert not Path("new").exists()


def drawn_scores(figure):
    (axes,) = [axes for axes in figure.axes if axes.get_ylabel() == "Factor"]
    return axes.findobj(QuadMesh)[0].get_array().T


def test_the_codec_s_figure_shows_the_values_that_were_sent_and_their_factors():
    data = bss.encode(PAIR[:, 0], RATE, factors=20)
    figure, shapes = bss.plot_codec(PAIR[:, 0], RATE, data), codec.factor_shapes()
    sent = codec.read_articulation(data).scores
    np.testing.assert_allclose(drawn_scores(figure) * shapes.deviations, sent)
    drawn = [axes.images[0].get_array().T for axes in panels(figure, "Factor")]
    np.testing.assert_array_equal(drawn, shapes.spectra)
    decoded = outline(panels(figure, "Waveforms")[0], 1)[:, 1]
    assert decoded.max() == bss.decode(data)[0].max()
    assert_tidy(figure)
    with pytest.raises(bss.BssError, match="the recording that was encoded"):
        bss.plot_codec(PAIR[:RATE, 0], RATE, data)


@pytest.mark.filterwarnings("error")
def test_the_codec_s_figure_of_a_long_silence_shows_its_start():
    silence = np.zeros(40 * 8000)
    figure = bss.plot_codec(silence, 8000, bss.encode(silence, 8000, factors=3, block=0.25))
    assert "the first 30 s" in words(figure) and drawn_scores(figure).shape == (120, 3)
    assert_tidy(figure)


def test_encoding_at_a_bit_rate_draws_too(cli, pair):
    assert ".pdf" in cli("encode", pair[0], "-o", "a.bss", "--plot", "a.gif").refusal
    assert cli("encode", pair[0], "-o", "a.bss", "--plot", "a.svg").code == 0
    assert "The 20 articulation values for each 0.5 s" in Path("a.svg").read_text("utf-8")
