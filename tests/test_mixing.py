import numpy as np
import pytest
from pyroomacoustics.experimental import measure_rt60
from scipy.signal import butter, sosfilt

import bss
from bss.mixing import Room
from bss.recordings import voices
from bss.signal.resample import resample

RATE = 16000
VOICES = voices()[0][:RATE]
CLICK = np.eye(RATE, 1)


def decibels(signal, error):
    return 10 * np.log10(np.sum(signal**2) / np.sum(error**2))


def test_the_shipped_voices_are_three_long_unrelated_readings():
    audio, rate = voices()
    assert (audio.shape[1], rate) == (3, RATE)
    assert all(10 < np.flatnonzero(voice)[-1] / rate < 14 for voice in audio.T)
    assert np.abs(np.corrcoef(audio.T) - np.eye(3)).max() < 0.05


def test_a_matrix_has_a_row_for_each_microphone():
    matrix = np.array([[1, 0.5, 0], [0.4, 1, -2]])
    mixed = bss.mix(VOICES, RATE, matrix=matrix)
    np.testing.assert_allclose(mixed.mixture, VOICES @ matrix.T, atol=1e-6)
    np.testing.assert_allclose(mixed.references, VOICES * matrix[0], atol=1e-6)


@pytest.mark.parametrize("count", [1, 2, 3, 8])
def test_random_matrices_are_far_from_singular_and_miss_no_source(count):
    for seed in range(20):
        matrix = bss.mix(np.ones((20, count)), RATE, seed=seed).matrix
        assert matrix.shape == (max(2, count), count)
        assert np.linalg.cond(matrix) < 15
        assert np.abs(matrix).min() >= 0.3


@pytest.mark.parametrize("way", [{}, {"rt60": 0.15}, {"room": Room(array="ring"), "rt60": 0}])
def test_images_add_up_and_the_seed_decides_the_samples(way):
    mixed, again, other = (bss.mix(VOICES, RATE, mics=4, seed=s, **way) for s in (1, 1, 2))
    assert mixed.images.shape == (3, RATE, 4)
    np.testing.assert_allclose(mixed.images.sum(axis=0), mixed.mixture, atol=1e-6)
    np.testing.assert_array_equal(mixed.mixture, again.mixture)
    assert decibels(mixed.mixture, mixed.mixture - other.mixture) < 20


def test_noise_has_the_snr_asked_for_and_leaves_the_images_alone():
    clean, noisy = bss.mix(VOICES, RATE), bss.mix(VOICES, RATE, snr=17)
    np.testing.assert_array_equal(clean.images, noisy.images)
    noise = noisy.mixture - clean.mixture
    assert decibels(clean.mixture, noise) == pytest.approx(17, abs=0.01)
    assert np.abs(np.corrcoef(noise.T) - np.eye(3)).max() < 0.05


def test_sources_are_brought_to_mono_the_highest_rate_and_the_longest_length():
    tone = np.sin(2 * np.pi * 440 * np.arange(3 * RATE) / RATE)
    mixed = bss.mix([tone[::2], VOICES[:, :2]], [RATE // 2, RATE], matrix=np.eye(2))
    assert (mixed.rate, mixed.mixture.shape) == (RATE, (3 * RATE, 2))
    np.testing.assert_allclose(mixed.mixture[500:-500, 0], tone[500:-500], atol=1e-3)
    np.testing.assert_allclose(mixed.mixture[:RATE, 1], VOICES[:, :2].mean(axis=1), atol=1e-6)
    assert not mixed.mixture[RATE:, 1].any()


@pytest.mark.parametrize(
    ("size", "rt60"), [((6, 5, 3), 0.15), ((6, 5, 3), 0.6), ((3, 2.5, 2.4), 0.3), ((20, 9, 4), 0.8)]
)
def test_a_room_has_the_reverberation_time_asked_for(size, rt60):
    responses = bss.mix(CLICK, RATE, room=Room(size), rt60=rt60).mixture
    for response in sosfilt(butter(4, 200, "highpass", fs=RATE, output="sos"), responses.T):
        assert measure_rt60(response, RATE, decay_db=30) == pytest.approx(rt60, rel=0.15)


def test_sound_arrives_when_the_positions_say():
    room = Room(sources=[[1, 2, 1]], microphones=[[2, 2, 1], [5.43, 2, 1], [1, 3, 1]])
    arrivals = bss.mix(CLICK, RATE, room=room, rt60=0).mixture.argmax(axis=0)
    assert list(arrivals - arrivals[0]) == [0, 160, 0]


@pytest.mark.parametrize("array", ["line", "ring"])
def test_arrays_have_their_spacing_and_centre(array):
    room = Room(array=array, spacing=0.1, centre=(2, 2, 1))
    mics = bss.mix(CLICK, RATE, mics=5, room=room, rt60=0).room.microphones
    np.testing.assert_allclose(np.linalg.norm(np.diff(mics, axis=0), axis=1), 0.1)
    np.testing.assert_allclose(mics.mean(axis=0), (2, 2, 1))
    assert np.linalg.norm(mics[0] - mics[-1]) == pytest.approx(0.4 if array == "line" else 0.1)


def test_a_room_needs_an_audio_rate():
    assert bss.mix(CLICK, 1000, rt60=0.3).mixture.any()
    with pytest.raises(bss.BssError, match="at least 1000 Hz"):
        bss.mix(CLICK, 100, rt60=0.3)


def test_a_long_matrix_mix_has_the_very_samples_of_one_made_whole():
    rng = np.random.default_rng(0)
    low, high = (rng.standard_normal((n, 1), np.float32) for n in (300_001, 200_000))
    gains = np.float32([[1, 0.3], [-0.7, 0.9]])
    mixed = bss.mix([low, high], [RATE, 24000], matrix=gains, snr=10, seed=4)
    clean = resample(low, RATE, 24000) * gains[:, 0]
    clean[: len(high)] += high * gains[:, 1]
    np.testing.assert_array_equal(mixed.images.sum(axis=0), clean)
    noise = np.random.default_rng(4).standard_normal(clean.shape, np.float32)
    np.testing.assert_allclose(mixed.mixture, clean + noise * clean.std() / 10**0.5, atol=0.01)


def test_responses_are_convolved():
    responses = list(np.random.default_rng(0).standard_normal((3, 50, 2)))
    mixed = bss.mix(VOICES, RATE, responses=responses)
    expected = np.convolve(VOICES[:, 2], responses[2][:, 1])[:RATE]
    np.testing.assert_allclose(mixed.images[2, :, 1], expected, atol=1e-4)


def test_a_response_at_another_rate_keeps_its_gain_and_timing():
    voice = resample(VOICES[:, :1], RATE, 8000)
    image = bss.mix(voice, 8000, responses=[np.eye(100, 1)], response_rate=48000).mixture
    assert decibels(voice, image - voice) > 30


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"matrix": [[1, 2]]}, "1 x 3, not 1 x 2"),
        ({"matrix": np.eye(3), "mics": 2}, "2 x 3, not 3 x 3"),
        ({"matrix": np.full((3, 3), np.nan)}, "finite"),
        ({"matrix": np.eye(3), "rt60": 0.3}, "one way"),
        ({"matrix": [[1, 2, 3], [4, 5]]}, "matrix must hold .* as many in every row"),
        ({"matrix": "1 2 3"}, "only real numbers"),
        ({"matrix": 1j * np.eye(3)}, "only real numbers"),
        ({"room": Room(microphones=[[1, 1, 1], [2, 2]])}, "microphone positions must hold"),
        ({"room": Room(sources=[[1, 1, 1], [2, 2]])}, "source positions must hold"),
        ({"responses": [CLICK] * 3, "response_rate": 44.1}, "whole Hz"),
        ({"matrix": np.eye(3), "sway": 0.05}, "cannot sway in a matrix"),
        ({"sway": 5}, "from 0 to 0.5 m"),
        ({"noise": np.zeros(100), "rt60": 0}, "noise is silent"),
        ({"noise": [0, np.inf], "rt60": 0}, "noise has samples that are not finite"),
        ({"mics": 0}, "from 1"),
        ({"snr": np.nan}, "SNR"),
        ({"seed": -1}, "seed"),
        ({"rt60": -1}, "from 0 to 10"),
        ({"rt60": 5}, "too many echoes.*at most 1"),
        ({"rt60": 1, "mics": 64}, "fewer sources or microphones"),
        ({"rt60": 0.01}, "cannot have"),
        ({"room": Room((6, 5))}, "three sides"),
        ({"room": Room((600, 5, 3))}, "three sides"),
        ({"room": Room(spacing=4)}, "Microphone 1 .* not inside"),
        ({"room": Room(sources=[[1, 1, 1]])}, "3 source positions"),
        ({"room": Room(sources=[[1, 1, 1]] * 3, microphones=[[1, 1, 1]])}, "touches"),
        ({"responses": [CLICK]}, "3, not 1"),
        ({"responses": [CLICK] * 3, "mics": 2}, "2, not 1"),
    ],
)
def test_what_cannot_be_mixed_is_refused(options, cause):
    with pytest.raises(bss.BssError, match=cause):
        bss.mix(VOICES, RATE, **options)
