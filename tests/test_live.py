"""The live separator and its parts, on arrays."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from audio_files import decibels
from scipy.signal import fftconvolve, lfilter

import bss
from bss.recordings import RATE as VOICE_RATE
from bss.recordings import voices
from bss.separation.live.causal import causal_filters
from bss.separation.live.partitioned import FADE_HOPS, Convolver, partition
from bss.signal.resample import resample

RATE = 8000


@cache
def talkers():
    return resample(voices()[0], VOICE_RATE, RATE)[: 9 * RATE]


def heard(voice, seconds, delay, channels=2):
    """A talker whose sound reaches each microphone `delay` samples after the one before."""
    random = np.random.default_rng(10 + delay)
    response = 0.03 * random.standard_normal((400, channels)) * np.exp(-np.c_[:400] / 80)
    response[20 + delay * np.arange(channels), range(channels)] = 1
    dry = np.resize(talkers()[:, voice], seconds * RATE)
    return fftconvolve(dry[:, None], response, axes=0)[: len(dry)].astype("f4")


def aligned(live, mix):
    return live.process(np.pad(mix, ((0, live.delay), (0, 0))))[live.delay :]


def scores(images, out, start, stop):
    part = slice(start * RATE, stop * RATE)
    return np.array([[decibels(one[part, 0], y) for y in out[part].T] for one in images])


def test_convolver_equals_direct_convolution_and_fades():
    random = np.random.default_rng(0)
    audio, banks = random.standard_normal((640, 3), "f4"), random.standard_normal((2, 2, 3, 50))
    old, new = (fftconvolve(audio.T[None], h, axes=2).sum(1).T[:640] for h in banks)
    convolver = Convolver(partition(banks[0], 8))
    np.testing.assert_allclose(convolver.process(audio[:240]), old[:240], atol=1e-4)
    convolver.change(partition(banks[1], 8))
    share = np.minimum(1, np.c_[:400] / (8 * FADE_HOPS))
    out = np.concatenate([convolver.process(part) for part in np.split(audio[240:], 5)])
    np.testing.assert_allclose(out, share * new[240:] + (1 - share) * old[240:], atol=1e-4)


def test_causal_fit_finds_a_known_filter_in_coloured_sound():
    random = np.random.default_rng(0)
    audio = lfilter([1], [1, -0.8], random.standard_normal((40000, 2)) @ [[1, 9], [0.5, 1]], 0)
    taps = random.standard_normal((1, 2, 20))
    target = fftconvolve(audio.T[None], taps, axes=2).sum(1).T[5:40005]
    fitted = causal_filters(audio.astype("f4"), target, 8, 5)
    np.testing.assert_allclose(fitted, np.pad(taps, ((0, 0), (0, 0), (0, 492))), atol=0.05)


@pytest.mark.parametrize("rate", [8000, 11025, 44100])
def test_sound_passes_through_until_the_first_fit(rate):
    audio = np.random.default_rng(0).uniform(-1, 1, (rate // 2, 3))
    live = bss.LiveSeparator(3, rate)
    assert live.delay <= 0.032 * rate
    np.testing.assert_allclose(aligned(live, audio), audio, atol=1e-5)


def test_output_does_not_depend_on_block_size():
    mix = heard(0, 3, 2) + heard(1, 3, -2)
    whole = bss.LiveSeparator(2, RATE).process(mix)
    cuts = np.sort([0, 1, 1, *np.random.default_rng(0).integers(0, len(mix), 300)])
    live = bss.LiveSeparator(2, RATE)
    blocks = [live.process(block) for block in np.split(mix, cuts)]
    assert list(map(len, blocks)) == np.diff([0, *cuts, len(mix)]).tolist()
    np.testing.assert_allclose(np.concatenate(blocks), whole, atol=1e-6)
    assert live.active == (True, True)


def test_a_slow_fit_does_not_hold_up_the_sound():
    mix, release = heard(0, 3, 2) + heard(1, 3, -2), threading.Event()
    with ThreadPoolExecutor(1) as executor:
        executor.submit(release.wait, 20)
        live = bss.LiveSeparator(2, RATE, executor=executor)
        out = aligned(live, mix)
        release.set()
    np.testing.assert_allclose(out, mix, atol=1e-5)


def test_talkers_keep_their_outputs_through_silence_and_a_monologue():
    first = heard(0, 29, 1)
    second = heard(1, 29, -2)
    first[7 * RATE : 16 * RATE] = second[7 * RATE : 27 * RATE] = 0
    live = bss.LiveSeparator(2, RATE)
    out = aligned(live, first + second)
    order = scores([first, second], out, 4, 7).argmax(1)
    assert sorted(order) == [0, 1]
    for start, stop in ((4, 7), (27, 29)):
        assert scores([first, second], out, start, stop)[[0, 1], order].min() > 8
    assert out[9 * RATE : 15 * RATE].std() < 1e-3 * out.std()
    assert scores([first], out, 20, 27)[0, order[0]] > 15


def test_a_talker_who_moves_is_separated_again_in_the_same_output():
    images = [np.concatenate([heard(0, 9, 1), heard(0, 9, -6)]), heard(1, 18, -2)]
    out = aligned(bss.LiveSeparator(2, RATE), sum(images))
    order = scores(images, out, 6, 9).argmax(1)
    assert scores(images, out, 16, 18)[[0, 1], order].min() > 10


def test_talkers_are_remembered_through_a_pause_in_a_noisy_room():
    images = [heard(0, 22, 2), heard(1, 22, -2)]
    for image in images:
        image[8 * RATE : 20 * RATE] = 0
    fan = np.random.default_rng(0).standard_normal((22 * RATE, 1)) * [1, -0.5]
    out = aligned(bss.LiveSeparator(2, RATE), sum(images) + 0.01 * images[0].std() * fan)
    order = scores(images, out, 5, 8).argmax(1)
    assert scores(images, out, 20, 22)[[0, 1], order].min() > 10


def test_a_real_time_separator_compiles_nothing_once_it_is_made():
    script = """
import sys, numpy as np, bss
from concurrent.futures import ThreadPoolExecutor
from bss.recordings import voices

def compiled():
    modules = [each for name, each in sys.modules.items() if name.startswith("bss.")]
    return sum(len(getattr(f, "overloads", ())) for each in modules for f in vars(each).values())

bss.LiveSeparator(2, 16000, executor=ThreadPoolExecutor(1))
before = compiled()
bss.LiveSeparator(2, 16000).process(voices()[0][:144000, :2] @ [[1, 0.6], [0.5, 1]])
assert compiled() == before > 0
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_spare_outputs_are_silent_and_damage_is_harmless():
    images = [heard(0, 7, 2, 4), heard(1, 7, -2, 4)]
    hiss = 1e-3 * np.random.default_rng(0).standard_normal(images[0].shape)
    mix = 1e-4 * ((sum(images) + hiss) * np.float32([1, 5, 1, 0]) + 0.05)
    mix[RATE, 0], mix[2 * RATE, 1], mix[3 * RATE, 2] = np.nan, np.inf, 1e30
    live = bss.LiveSeparator(4, RATE)
    out = aligned(live, mix)
    assert np.isfinite(out).all()
    assert live.active == (True, True, False, False) and not out[6 * RATE :, 2:].any()
    assert scores(images, out[:, :2], 5, 7).max(1).min() > 10


@pytest.mark.parametrize(
    "arguments", [(1, RATE), (9, RATE), (2, 100), (2, RATE, 9), (2, RATE, 2.0)]
)
def test_impossible_streams_are_refused(arguments):
    with pytest.raises(bss.BssError, match=r", not \d+"):
        bss.LiveSeparator(*arguments)


def test_a_block_of_the_wrong_shape_is_refused():
    with pytest.raises(bss.BssError, match=r"\(samples, 2\)"):
        bss.LiveSeparator(2, RATE).process(np.zeros((2, 100)))
