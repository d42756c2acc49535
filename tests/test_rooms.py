"""Still sources in simulated rooms, through `bss.separate`."""

from functools import cache

import numpy as np
import pytest
import soxr
from scipy.signal import fftconvolve

import bss
from bss.kernels.threads import limit_threads
from bss.mixing.shoebox import Room
from bss.recordings import voices

VOICES, RATE = voices()
VOICES = VOICES[: 8 * RATE] / VOICES.std(0) * 0.05


@cache
def scene(sources=2, mics=2, snr=50):
    return bss.mix(VOICES[:, :sources], RATE, mics=mics, rt60=0.3, snr=snr, seed=1)


@cache
def separated(sources=2, mics=2):
    return bss.separate(scene(sources, mics).mixture, RATE)


def gains(references, estimates, mixture):
    scores = bss.compare(references, estimates, mixture=mixture).sources
    return np.array([score.sdr_improvement for score in scores], float)


def gain(made, result):
    return gains(made.references, result.sources, made.mixture).mean()


def everything(result):
    return result.sources.sum(1) + result.background


def difference_db(a, b):
    return 10 * np.log10(np.sum((a - b) ** 2) / np.sum(b**2) + 1e-30)


@pytest.mark.parametrize(("sources", "mics", "least"), [(2, 2, 16), (3, 3, 15), (2, 4, 20)])
def test_the_default_counts_and_separates(sources, mics, least):
    result = separated(sources, mics)
    assert (result.method, result.verdict.rating) == ("room", "good")
    assert result.sources.shape == (len(VOICES), sources)
    assert gain(scene(sources, mics), result) > least
    levels = [output.level_db for output in result.outputs]
    assert levels == sorted(levels, reverse=True)
    assert np.allclose(levels, 20 * np.log10(result.sources.std(0)), atol=0.1)


def test_outputs_add_up_to_the_first_microphone():
    assert difference_db(everything(separated()), scene().mixture[:, 0]) < -80


def test_talkers_who_take_turns_gain_from_their_rests():
    time = np.arange(len(voices()[0]))[:, None] / RATE
    dry = voices()[0][:, :2] * np.hstack([time < 9, (time > 9) & (time < 11.5)])
    made = bss.mix(dry, RATE, rt60=0.4, snr=40, seed=1)
    assert gain(made, bss.separate(made.mixture, RATE)) > 29  # 25 dB if rests are not used


@pytest.mark.parametrize("method", ["auxiva", "ilrma", "room"])
def test_many_sweeps_on_exact_silence_stay_in_range(method):
    dry = VOICES[: 3 * RATE, :2].copy()
    dry[: 2 * RATE, 1] = 0
    mix = dry @ np.array([[1, 0.5, -0.3], [0.4, 1, 0.8]])
    sweeps = 2000 if method == "room" else 500
    assert np.isfinite(bss.separate(mix, RATE, 2, method, sweeps).sources).all()


def test_spare_microphones_help():
    made = scene(2, 4)
    assert gain(made, separated(2, 4)) > gain(made, bss.separate(made.mixture[:, :2], RATE)) + 2


@pytest.mark.parametrize("method", ["auxiva", "ilrma"])
def test_the_classic_methods_work_and_the_default_beats_them(method):
    result = bss.separate(scene().mixture, RATE, method=method)
    assert result.method == method
    assert 7 < gain(scene(), result) < gain(scene(), separated()) - 3


def test_fastica_in_a_room_is_not_called_good():
    assert bss.separate(scene().mixture, RATE, method="fastica").verdict.rating == "failed"


def test_more_sources_than_microphones():
    made = scene(3, 2)
    result = bss.separate(made.mixture, RATE, 3)
    assert (result.method, result.verdict.rating) == ("cluster", "partial")
    assert gain(made, result) > 8
    assert difference_db(everything(result), made.mixture[:, 0]) < -40
    with pytest.raises(bss.BssError, match="3 sources with 2"):
        bss.separate(made.mixture, RATE, 3, "ilrma")


def test_sources_that_were_not_asked_for_are_left_out():
    made = scene(3, 3)
    result = bss.separate(made.mixture, RATE, 1)
    assert np.nanmax(gains(made.references, result.sources, made.mixture)) > 12


@pytest.mark.parametrize("mics", [2, 4])
def test_one_talker_comes_out_whole(mics):
    result = separated(1, mics)
    assert difference_db(result.sources, scene(1, mics).mixture[:, :1]) < -30
    assert result.verdict.rating == "good"


def test_a_quiet_and_rare_talker_who_is_never_alone_is_found_if_counted():
    rare = VOICES[:, :2].copy()
    rare[:, 1] *= 0.25 * (abs(np.arange(len(rare)) / RATE - 4) < 0.7)
    made = bss.mix(rare, RATE, mics=3, rt60=0.3, snr=50, seed=1)
    result = bss.separate(made.mixture, RATE, 2)
    assert gains(made.references, result.sources, made.mixture)[1] > 20
    assert result.outputs[1].active < 0.3 < 0.6 < result.outputs[0].active


def test_close_microphones_each_keep_their_own_talker():
    room = Room(
        sources=[[2, 2, 1.3], [3.6, 2.5, 1.3]], microphones=[[2.15, 2, 1.2], [3.45, 2.5, 1.2]]
    )
    made = bss.mix(VOICES[:, :2], RATE, room=room, rt60=0.3, snr=60)
    result = bss.separate(made.mixture, RATE)
    assert sorted(output.microphone for output in result.outputs) == [1, 2]
    for output, source in zip(result.outputs, result.sources.T, strict=True):
        own = output.microphone - 1
        assert output.nearest_microphone == output.microphone
        before = difference_db(made.mixture[:, own], made.images[own, :, own])
        assert difference_db(source, made.images[own, :, own]) < before - 10


def test_a_loud_microphone_is_not_a_close_one():
    result = bss.separate(scene().mixture * np.float32([1e-6, 1e-4]), RATE)
    assert [output.microphone for output in result.outputs] == [1, 1]
    assert difference_db(result.sources * 1e6, separated().sources) < -25


def test_dereverb_is_nearer_the_direct_sound():
    random, time = np.random.default_rng(0), np.arange(RATE // 2)[:, None] / RATE
    responses = [0.05 * random.normal(size=(len(time), 3)) * np.exp(-12 * time) for _ in range(2)]
    for k, response in enumerate(responses):
        response[[2, 2 + k, 2 + 2 * k], [0, 1, 2]] = 1
    made = bss.mix(VOICES[:, :2], RATE, responses=responses, snr=50)
    early = [fftconvolve(VOICES[:, k], responses[k][: RATE // 20, 0]) for k in range(2)]
    early = np.transpose(early)[: len(VOICES)]
    wet, dry = (bss.separate(made.mixture, RATE, 2, dereverb=on).sources for on in (False, True))
    assert np.all(gains(early, dry, made.mixture) > gains(early, wet, made.mixture) + 2)


@pytest.mark.parametrize("rate", [8000, 44100, 96000])
def test_other_rates_separate_as_well(rate):
    mixture, references = (
        soxr.resample(a, RATE, rate) for a in (scene().mixture, scene().references)
    )
    result = bss.separate(mixture, rate)
    assert (result.rate, result.sources.shape) == (rate, references.shape)
    assert gains(references, result.sources, mixture).mean() > gain(scene(), separated()) - 1.5


@pytest.mark.parametrize(("sources", "least"), [(2, 10), (3, 3.5)])
def test_the_treble_is_kept_and_separated(sources, least):
    wide = soxr.resample(VOICES[: 6 * RATE, :sources], RATE, 32000)
    wide += np.diff(wide, 2, 0, 0, 0) * (-1.0) ** np.c_[: len(wide)]  # the highs, mirrored
    made = bss.mix(wide, 32000, mics=2, rt60=0.2, snr=60, seed=1)
    result = bss.separate(made.mixture, 32000, sources)
    assert difference_db(everything(result), made.mixture[:, 0]) < -40
    order = list(bss.compare(made.references, result.sources).pairing)
    ours, truth = (
        np.fft.rfft(a, axis=0)[9000 * 6 :] for a in (result.sources[:, order], made.references)
    )
    assert 10 * np.log10(np.sum(abs(truth) ** 2) / np.sum(abs(ours - truth) ** 2)) > least


@pytest.mark.parametrize(("seconds", "least"), [(0.5, 0), (2, 7), (4, 11)])
def test_short_clips(seconds, least):
    cut = slice(RATE, RATE + int(seconds * RATE))
    mixture = scene().mixture[cut]
    assert (
        gains(scene().references[cut], bss.separate(mixture, RATE, 2).sources, mixture).mean()
        > least
    )


def test_digital_silence_keeps_its_place():
    mixture, references = (
        np.pad(a, ((3 * RATE, 2 * RATE), (0, 0))) for a in (scene().mixture, scene().references)
    )
    result = bss.separate(mixture, RATE)
    assert gains(references, result.sources, mixture).mean() > gain(scene(), separated()) - 2
    assert np.abs(result.sources[:RATE]).max() < 1e-4


def test_two_talkers_in_one_place_are_not_called_good():
    room = Room(sources=[[2, 3.5, 1.5]] * 2)
    mixture = bss.mix(VOICES[:, :2], RATE, room=room, rt60=0.3, snr=40).mixture
    verdict = bss.separate(mixture, RATE, 2).verdict
    assert verdict.rating != "good" and verdict.advice


def test_loud_noise_is_named():
    made = bss.mix(VOICES[:, :2], RATE, rt60=0.3, take_turns=True, snr=0, seed=1)
    verdict = bss.separate(made.mixture, RATE, 2).verdict
    assert verdict.rating != "good" and "noise" in verdict.cause


def test_steady_tones_through_a_matrix_are_good():
    time = np.arange(2 * RATE) / RATE
    tones = np.transpose([np.sin(1400 * time), np.sign(np.sin(1900 * time))])
    assert bss.separate(tones @ [[1, 0.5], [0.6, 1]], RATE).verdict.rating == "good"


def test_the_samples_do_not_depend_on_the_cores_and_the_input_is_untouched():
    mixture = scene().mixture.copy()
    with limit_threads(1):
        assert np.array_equal(bss.separate(mixture, RATE).sources, separated().sources)
    assert np.array_equal(mixture, scene().mixture)


def test_progress_rises_to_the_end():
    seen = []
    bss.separate(scene().mixture[: 2 * RATE], RATE, progress=seen.append)
    assert seen == sorted(seen) and len(set(seen)) > 3 and seen[-1] == 1


@pytest.mark.parametrize(
    "options",
    [{"sources": 0}, {"sources": 17}, {"sources": 1.5}, {"method": "magic"}, {"iterations": 0},
     {"window": 4096}, {"window": 3}],
)  # fmt: skip
def test_bad_options_are_refused(options):
    with pytest.raises(bss.BssError, match=str(*options.values())):
        bss.separate(scene().mixture, RATE, **options)


def test_many_channels_keep_their_numbers():
    random, decay = np.random.default_rng(0), np.exp(-np.arange(400) / 80)[:, None]
    responses = [random.normal(size=(400, 40)) * decay for _ in range(2)]
    responses[0][:, 33] *= 8
    responses[1][:, 7] *= 8
    made = bss.mix(VOICES[: 3 * RATE, :2], RATE, responses=responses, snr=40)
    result = bss.separate(made.mixture, RATE)
    assert sorted(output.microphone for output in result.outputs) == [8, 34]
    own = made.images[[0, 1], :, [33, 7]].T
    assert bss.compare(own, result.sources).mean["sdr"] > 20
