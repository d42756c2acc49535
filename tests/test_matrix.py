import numpy as np
import pytest
from scipy.ndimage import uniform_filter1d
from scipy.signal import lfilter, sawtooth, square
from sklearn.decomposition import PCA, FactorAnalysis

import bss
from bss.errors import BssError
from bss.recordings import voices
from bss.separation.matrix.fit import METHODS, SECOND_ORDER, fit_matrix
from bss.separation.matrix.refine import _weighted_moments

VOICES, RATE = voices()
VOICES = VOICES[: 4 * RATE] / VOICES[: 4 * RATE].std(axis=0)
NOISE = np.random.default_rng(0).standard_normal((len(VOICES), 8))
MATRIX = np.array([[1, 0.6, 0.3], [-0.4, 1, 0.5], [0.5, 0.2, 1], [0.7, 0.7, -0.6], [1, -0.5, 0.2]])


def mix(sources, microphones=None, hiss=0.0):
    audio = sources @ MATRIX[: microphones or sources.shape[1], : sources.shape[1]].T
    audio += hiss * NOISE[:, ::-1][:, : audio.shape[1]]
    return (np.round(audio / np.abs(audio).max() * 30000) / 32768).astype(np.float32)


def snr(sources, outputs):
    """Each source's dB in the output most like it."""
    count = sources.shape[1]
    share = (np.corrcoef(sources.T, outputs.T)[:count, count:] ** 2).max(axis=1)
    return 10 * np.log10(share / (1 - share))


def test_the_refinement_kernel_is_its_formula():
    random = np.random.default_rng(0)
    cells, matrix, floor = (random.random(shape, "f") for shape in [(3, 11, 2, 9), (3, 3), 3])
    y = np.tensordot(matrix, cells, 1)
    power = np.sum(y**2, 2)
    weight = 1 / (uniform_filter1d(power, 15) + floor[:, None, None])
    leak = np.einsum("itf,itpf,jtpf->ij", weight, y, y)
    expected = np.array([leak, np.einsum("itf,jtf->ij", weight, power)]) / np.diag(leak)[:, None]
    assert np.allclose(_weighted_moments(cells, matrix, floor), expected, rtol=1e-4)


def test_refinement_goes_far_beyond_plain_ica():
    audio = mix(VOICES)
    fit = fit_matrix(audio, RATE)
    assert fit.converged and fit.gaussian == 0
    assert snr(VOICES, fit.apply(audio)).min() > 65


def test_outputs_are_images_at_the_first_microphone_loudest_first():
    audio = mix(VOICES)
    fit = fit_matrix(audio, RATE)
    outputs = fit.apply(audio)
    assert outputs.dtype == np.float32 and fit.microphones == (0, 0, 0)
    np.testing.assert_allclose(outputs.sum(axis=1), audio[:, 0], atol=1e-5)
    np.testing.assert_allclose(fit.mixing / fit.mixing[0, 0], MATRIX[:3], atol=2e-3)


def test_a_source_panned_away_uses_its_own_microphone():
    audio = (VOICES[:, :2] @ np.array([[1, 0.3], [0, 0.5]])).astype(np.float32)
    fit = fit_matrix(audio, RATE)
    assert fit.microphones == (0, 1)
    np.testing.assert_allclose(fit.apply(audio), VOICES[:, :2] * [1, 0.5], atol=0.01)


@pytest.mark.parametrize("method", [name for name in METHODS if name not in SECOND_ORDER])
def test_every_ica_method_separates_speech(method):
    audio = mix(VOICES)
    assert snr(VOICES, fit_matrix(audio, RATE, method=method).apply(audio)).min() > 22


@pytest.mark.parametrize(("method", "peer"), [("pca", PCA), ("fa", FactorAnalysis)])
def test_pca_and_factor_analysis_write_the_textbook_components(method, peer):
    audio = (VOICES[:, :2] @ MATRIX[:, :2].T + NOISE[:, :5] * [0.3, 0.5, 0.4, 0.9, 0.6])[:RATE]
    outputs = fit_matrix(audio, RATE, method=method, sources=2).apply(audio)
    assert snr(peer(2, tol=1e-4).fit_transform(audio), outputs).min() > 35


@pytest.mark.parametrize("method", SECOND_ORDER)
def test_pca_and_factor_analysis_give_blends_and_are_rated_so(method):
    audio = mix(VOICES)
    result = bss.separate(audio, RATE, method=method)
    assert (result.method, result.verdict.rating) == (method, "failed")
    assert "uncorrelated" in result.verdict.cause
    np.testing.assert_allclose(np.corrcoef(result.sources.T), np.eye(3), atol=1e-3)
    assert snr(VOICES, result.sources).min() < 10


def test_pca_is_not_rated_good_even_where_it_is_lucky():
    audio = VOICES[:, :2] @ np.array([[0.8, 0.6], [-0.18, 0.24]])
    result = bss.separate(audio, RATE, method="pca")
    assert snr(VOICES[:, :2], result.sources).min() > 25 and result.verdict.rating == "partial"


@pytest.mark.parametrize(
    ("sources", "microphones", "hiss", "least"),
    [
        pytest.param(VOICES[:, :2] * [1, 10**-2.5], 4, 0, 35, id="talker 50 dB down"),
        pytest.param(VOICES[:, :2], 5, 0, 65, id="rounding on spare microphones"),
        pytest.param(VOICES[:, :2], 5, 0.1, 20, id="hiss on spare microphones"),
        pytest.param(VOICES[:, :1], 2, 0.1, 20, id="one talker"),
        pytest.param(np.c_[VOICES[:, 0], NOISE[:, 0]], 2, 0, 45, id="speech over noise"),
        pytest.param(np.c_[VOICES[:, 0], 0.03 * NOISE[:, 0]], 3, 0, 40, id="over quiet noise"),
        pytest.param(np.c_[NOISE[:, 0] ** 3, np.sign(NOISE[:, 1])], 2, 0, 40, id="white sources"),
    ],
)
def test_sources_are_counted_down_to_the_noise_floor(sources, microphones, hiss, least):
    audio = mix(sources, microphones, hiss)
    outputs = fit_matrix(audio, RATE).apply(audio)
    assert outputs.shape == sources.shape
    assert snr(sources, outputs).min() > least


@pytest.mark.parametrize("hiss", [0.03, 0.1, 0.4])
def test_under_noise_the_result_is_near_the_best_matrix(hiss):
    audio = mix(VOICES, hiss=hiss)
    best = audio @ np.linalg.lstsq(audio, VOICES)[0]
    assert snr(VOICES, fit_matrix(audio, RATE).apply(audio)).mean() > snr(VOICES, best).mean() - 0.5


def test_gain_and_digital_silence_change_nothing():
    audio = mix(VOICES[:, :2], 4, 0.03)
    padded = np.vstack([np.zeros((256 * 512, 4), np.float32), audio * 2.0**-30])
    np.testing.assert_allclose(
        fit_matrix(padded, RATE).mixing * 2.0**30, fit_matrix(audio, RATE).mixing, rtol=1e-3
    )


def test_fewer_sources_gives_the_loudest_ones_clean():
    audio = mix(VOICES)
    outputs = fit_matrix(audio, RATE, sources=2).apply(audio)
    assert outputs.shape[1] == 2 and snr(VOICES[:, :2], outputs).min() > 60


def test_two_gaussians_are_reported_and_the_talker_still_recovered():
    audio = mix(np.c_[VOICES[:, 0], NOISE[:, :2]])
    fit = fit_matrix(audio, RATE)
    assert (len(fit.demixing), fit.gaussian, fit.arbitrary) == (3, 2, 2)
    assert snr(VOICES[:, :1], fit.apply(audio))[0] > 45


@pytest.mark.parametrize(("method", "arbitrary"), [("cca", 0), ("fastica", 0), ("kurtosis", 2)])
def test_coloured_gaussians_are_told_apart_by_spectrum(method, arbitrary):
    sources = np.c_[lfilter([1], [1, -0.7], NOISE[:, 0]), lfilter([1], [1, 0.7], NOISE[:, 1])]
    fit = fit_matrix(mix(sources), RATE, method=method)
    assert (fit.gaussian, fit.arbitrary) == (2, arbitrary)
    assert arbitrary or snr(sources, fit.apply(mix(sources))).min() > 35
    verdict = bss.separate(mix(sources), RATE, method=method).verdict
    assert verdict.rating == ("failed" if arbitrary else "partial") and "Gaussian" in verdict.cause


def test_a_panned_band_is_blamed_on_too_many_sources():
    pans = np.array([[1, 0.1], [0.8, 0.5], [0.5, 0.8], [0.1, 1], [1, 0.3], [0.3, 1]])
    verdict = bss.separate(np.c_[VOICES, VOICES[::-1]] @ pans, RATE).verdict
    assert "more sources than channels" in verdict.cause


@pytest.mark.parametrize("pitches", [(318, 493, 61), (2, 5, 3.3), (16, 110, 1355)])
@pytest.mark.parametrize("count", [2, 3])
def test_the_textbook_tones_come_apart(pitches, count):
    phase = 2 * np.pi * np.arange(len(VOICES))[:, None] / RATE * pitches
    waves = np.c_[np.sin(phase[:, 0]), square(phase[:, 1]), sawtooth(phase[:, 2])][:, :count]
    result = bss.separate(mix(waves), RATE)
    assert (result.method, result.verdict.rating) == ("fastica", "good")
    assert snr(waves, result.sources).min() > 30


def test_running_out_of_iterations_is_reported():
    assert not fit_matrix(mix(VOICES), RATE, iterations=1).converged


def test_more_sources_than_channels_is_refused_with_both_numbers():
    with pytest.raises(BssError, match="3 sources in 2"):
        fit_matrix(mix(VOICES[:, :2]), RATE, sources=3)
