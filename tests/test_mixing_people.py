"""Mixes of people, who sway, take turns and sit in noise."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.signal import coherence, fftconvolve, welch

import bss
from bss.mixing.activity import activity
from bss.mixing.head import _read_along
from bss.mixing.propagation import Convolved, diffuse, swaying
from bss.mixing.turns import InTurns, take_turns
from bss.recordings import voices
from bss.signal.base import blocks
from bss.signal.warp import sinc_table

RATE = 16000
VOICES = voices()[0]
WHITE = np.random.default_rng(0).standard_normal((10 * RATE, 1), np.float32)


def response(seed=0, mics=2, delay=20):
    """A direct sound, and as much energy again in 60 ms of echoes."""
    echoes = np.random.default_rng(seed).standard_normal((1000, mics))
    echoes *= np.exp(-np.arange(1000) / 300)[:, None] / 150**0.5
    echoes[0] = 1
    return np.pad(echoes, ((delay, 0), (0, 0)))


def decibels(signal, other):
    return 10 * np.log10(np.mean(signal**2) / np.mean(other**2))


def during(turns, length, margin=0.0):
    times = np.arange(length) / RATE
    return np.any([(start - margin <= times) & (times < end + margin) for start, end in turns], 0)


@pytest.mark.parametrize("length", [7, 70_000])
def test_overlap_save_is_convolution(length):
    rng = np.random.default_rng(0)
    dry, filters, diagonal = map(rng.standard_normal, [(length, 5), (2, 90, 3), (90, 3)])
    expected = fftconvolve(dry.T[:2, :, None], filters, axes=1).sum(0)
    expected += fftconvolve(dry[:, 2:], diagonal, axes=0)
    wet = Convolved(dry, filters, diagonal=diagonal)
    np.testing.assert_allclose(wet[:], expected[:length], atol=1e-4)


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: swaying(WHITE[:70_000], response(), 0.05, RATE, rng),
        lambda rng: diffuse(WHITE[:5000], [response()], 70_000, RATE, rng),
        lambda rng: InTurns(WHITE, take_turns([WHITE], RATE, rng)[0], RATE, 12 * RATE),
    ],
)
def test_a_sample_does_not_depend_on_how_it_is_read(make):
    whole, again = (make(np.random.default_rng(0)) for _ in range(2))
    np.testing.assert_array_equal(np.concatenate(list(blocks(again, 7001))), whole[:])


def test_the_kernel_reads_along_a_path():
    rng, table = np.random.default_rng(0), sinc_table(16, 1)
    wave, bass = rng.standard_normal((2, 600), np.float32)
    advances, gains = rng.uniform(20, 60, 7), rng.uniform(0.5, 2, 7).astype(np.float32)
    out, times = np.empty(500, np.float32), np.linspace(0.3, 5.9, 500)
    _read_along(out, wave, bass, times, advances, gains, table)

    places = np.arange(500) + np.interp(times, np.arange(7), advances)
    near = wave[places.astype(int)[:, None] + np.arange(-7, 9)]
    full = np.sum(near * table[np.rint(places % 1 * 256).astype(int)], axis=1)
    low = np.interp(places, np.arange(600), bass)
    expected = low + np.interp(times, np.arange(7), gains) * (full - low)
    np.testing.assert_allclose(out, expected, atol=1e-5)


def test_a_fixed_filter_cancels_a_loudspeaker_but_not_a_person():
    def cancelled(sway):
        image = bss.mix(WHITE, RATE, responses=[response()], sway=sway).mixture
        hertz, shared = coherence(*image.T, RATE, nperseg=8192)
        bands = ((200, 800), (800, 4000))
        return [-10 * np.log10(np.median(1 - shared[(a < hertz) & (hertz < b)])) for a, b in bands]

    still, (low, high) = cancelled(0), cancelled(0.05)
    assert min(still) > 20
    assert 6 < low < 18 and 1 < high < low - 3
    assert cancelled(0.01)[1] > high + 5


def test_a_slight_sway_leaves_the_sound_as_it_was():
    still, moved = (
        bss.mix(VOICES[:RATE, :1], RATE, responses=[response()], sway=sway).mixture
        for sway in (0, 1e-5)
    )
    assert decibels(still, moved - still) > 50


@pytest.mark.parametrize("overlap", [0, 0.8])
def test_all_speech_is_said_once_and_in_order(overlap):
    speech = [VOICES[:, :1], VOICES[: 5 * RATE, 1:2], VOICES[:100, 2:]]
    parts = take_turns(speech, RATE, np.random.default_rng(1), overlap=overlap, usual=1.5)
    talking = np.zeros(30 * RATE, int)
    for wave, own in zip(speech, parts, strict=True):
        assert (own[0].start, own[-1].stop) == (0, len(wave))
        assert all(a.stop == b.start and a.end <= b.at for a, b in pairwise(own))
        part = InTurns(wave, own, RATE, len(talking))[:]
        assert np.sum(part**2) == pytest.approx(np.sum(wave**2), rel=0.01, abs=1e-4)
        for turn in own:
            talking[turn.at : turn.end] += 1
    assert len(parts[0]) > 3 and (talking.max() > 1) == bool(overlap)


def test_activity_fills_short_pauses_and_measures_the_power_while_it_sounds():
    wave = np.zeros((100_005, 1), np.float32)
    wave[1000:2000] = wave[2200:3000] = wave[3400:3600] = wave[-5:] = 2
    spans, power = activity(wave, 1000)
    assert spans.tolist() == [[1000, 3000], [3400, 3600], [100_000, 100_005]]
    assert power == pytest.approx(4 * 2005 / 2205)


def test_the_true_turns_are_when_each_talker_is_heard():
    dry = [np.pad(VOICES[: 6 * RATE, 0], (0, 4 * RATE)), VOICES[: 6 * RATE, 1], np.zeros(RATE)]
    late = np.eye(4000, 2, -3000)
    mixed = bss.mix(dry, RATE, responses=[late] * 3, take_turns=True)
    assert mixed.turns[2] == ()
    for image, turns in zip(mixed.references.T[:2], mixed.turns, strict=False):
        inside = during(turns, len(image))
        assert np.sum(image[~inside] ** 2) < 1e-3 * np.sum(image**2)
        assert 4 < inside.sum() / RATE < 6.5
    first, second = (during(turns, len(mixed.mixture)) for turns in mixed.turns[:2])
    assert np.sum(first & second) < 0.3 * first.sum()


@pytest.mark.parametrize("way", [{"responses": [response()]}, {"matrix": [[1], [0.5]]}])
def test_noise_is_set_against_the_speech_while_it_sounds(way):
    voice = np.pad(WHITE[:RATE], ((RATE, 8 * RATE), (0, 0)))
    for snr, expected in (None, 20), (5, 5):
        mixed = bss.mix(voice, RATE, noise=WHITE[::-1], snr=snr, **way)
        noise = mixed.mixture - mixed.images[0]
        level = decibels(mixed.images[0, RATE : 2 * RATE], noise)
        assert level == pytest.approx(expected, abs=0.3)


def test_noise_comes_from_all_around_from_the_first_sample():
    noise = diffuse(WHITE, [response(0), response(1)], 3 * RATE, RATE, np.random.default_rng(0))[:]
    assert abs(decibels(noise[:100], noise)) < 1.5
    assert coherence(*noise.T, nperseg=2048)[1].mean() < 0.5


def test_a_short_noise_keeps_its_pitch_and_repeats_without_clicks():
    hum = np.cos(2 * np.pi * 300 * np.arange(2013) / 8000)
    mixed = bss.mix(WHITE[:RATE], RATE, matrix=[[1]], noise=hum, noise_rate=8000, snr=0)
    hertz, power = welch((mixed.mixture - mixed.images[0])[:, 0], RATE, nperseg=1600)
    assert hertz[power.argmax()] == 300
    assert power[hertz > 1000].sum() < 1e-6 * power.sum()


def test_sway_and_noise_leave_the_seats_and_the_turns_as_they_were():
    dry, way = VOICES[: 5 * RATE, :2], {"rt60": 0, "take_turns": True}
    plain, noisy = bss.mix(dry, RATE, **way), bss.mix(dry, RATE, sway=0.05, noise=WHITE, **way)
    assert plain.turns == noisy.turns != bss.mix(dry, RATE, seed=1, **way).turns
    np.testing.assert_array_equal(plain.room.sources, noisy.room.sources)


@pytest.mark.parametrize("option", [{"sway": 0.05}, {"noise": WHITE}])
def test_sway_or_noise_alone_is_in_the_default_room(option):
    mixed = bss.mix(WHITE[:100], 2000, **option)
    assert (mixed.matrix, mixed.rt60) == (None, 0.3)


@pytest.mark.parametrize(("samples", "rate"), [(1, 48000), (3, 8000), (500, 7)])
def test_the_smallest_inputs_mix(samples, rate):
    tiny = WHITE[:samples]
    options = {"sway": 0.5, "take_turns": True, "noise": tiny, "noise_rate": 2 * rate}
    mixed = bss.mix(tiny, rate, responses=[np.ones((1, 2))], response_rate=3 * rate, **options)
    assert np.isfinite(mixed.mixture).all()
