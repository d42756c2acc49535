import numpy as np
import pytest
from microphones import hiss, room
from scipy.signal import fftconvolve

from bss.recordings import voices
from bss.separation.matrix.choice import one_matrix_explains

VOICES, RATE = voices()


def explains(audio, hiss):
    audio = audio + np.random.default_rng(0).normal(0, hiss * audio.std(), audio.shape)
    return one_matrix_explains(audio.astype(np.float32), RATE)


@pytest.mark.parametrize("seconds", [0.5, 2, 10])
@pytest.mark.parametrize(("sources", "microphones"), [(1, 2), (2, 2), (3, 2), (3, 8)])
@pytest.mark.parametrize("hiss", [0, 0.1])
def test_gains_alone_are_a_matrix(seconds, sources, microphones, hiss):
    gains = np.random.default_rng(1).normal(size=(sources, microphones))
    assert explains(VOICES[RATE:][: int(seconds * RATE), :sources] @ gains, hiss)


def test_a_first_channel_that_is_no_microphone_hides_no_room():
    mix = room()
    code = 0.2 * np.sign(hiss(len(mix) // 8, 1)).repeat(8)
    assert not one_matrix_explains(np.column_stack([code, mix]), 16000)


def test_any_rate_has_a_band_to_judge_by():
    pair = VOICES[: 2 * RATE, :2]
    assert one_matrix_explains(pair @ [[1, 0.5], [0.4, 1]], 100)


def test_steady_tones_are_a_matrix():
    time = np.arange(3 * RATE)[:, None] / RATE
    tones = np.sin(2 * np.pi * time * [440, 440.2, 660] + [0, 1, 2])
    assert explains(tones @ np.array([[1, 0.3], [0.4, 1], [0.7, 0.6]]), 0)


@pytest.mark.parametrize("seconds", [2, 10])
@pytest.mark.parametrize(("delay", "bleed"), [(1, 1), (12, 1), (70, 0.1)])
def test_a_delay_is_a_room(seconds, delay, bleed):
    pair = VOICES[: seconds * RATE, :2]
    assert not explains(pair + bleed * np.roll(pair[:, ::-1], delay, axis=0), 0.01)


@pytest.mark.parametrize("sources", [1, 2, 3])
def test_echo_alone_is_a_room(sources):
    tails = np.random.default_rng(2).normal(size=(2000, sources, 2))
    tails *= np.exp(-np.arange(2000) / 400)[:, None, None]
    audio = fftconvolve(VOICES[: 5 * RATE, :sources, None], tails, axes=0).sum(axis=1)
    assert not explains(audio, 0.01)


def test_one_distant_microphone_among_coincident_ones_is_a_room():
    audio = VOICES[:, :2] @ np.random.default_rng(3).normal(size=(2, 6))
    audio[:, 2] = np.roll(audio[:, 2], 20)
    assert not explains(audio, 0.01)
