import tracemalloc
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import soxr
from speech_files import RATE, decibels, speech

import bss
from bss import BssError, codec
from bss.speech.vocoder.analysis import analyse
from bss.speech.vocoder.frames import hertz
from bss.speech.vocoder.quality import intelligibility


def heard(audio, rate=RATE, **options):
    decoded, rate = bss.decode(bss.encode(audio, rate, **options))
    assert (rate, decoded.shape[1], decoded.dtype) == (RATE, 1, np.float32)
    return decoded[:, 0]


def test_more_bits_give_clearer_speech_and_are_used():
    clip, scores = speech(10.5, 1), []
    for bitrate in (150, 350, 777, 2400):
        data = bss.encode(clip, RATE, bitrate)
        assert 0.96 * bitrate < 8 * len(data) / 10.5 <= bitrate
        scores.append(intelligibility(clip, bss.decode(data)[0][:, 0]))
    assert scores == sorted(scores)
    assert np.all(np.array(scores) > [0.74, 0.84, 0.88, 0.91])


def hard_sounds(samples):
    rng, time = np.random.default_rng(samples), np.arange(samples) / RATE
    notes = rng.uniform(60, 900, samples // 400 + 1).repeat(400)[:samples]
    levels = 10 ** rng.uniform(-4, 0, samples // 300 + 1).repeat(300)[:samples]
    return [
        np.zeros(samples),
        np.ones(samples),
        np.eye(1, samples, samples // 2)[0],
        rng.standard_normal(samples) * levels,
        np.sign(np.sin(2 * np.pi * np.cumsum(notes) / RATE)),
        np.sin(2 * np.pi * 3990 * time),
        speech(3, start=0.5)[:samples],
    ]


@pytest.mark.parametrize("samples", [1, 79, 81, 500, 2345, 24000])
@pytest.mark.parametrize("options", [{}, {"factors": 150, "block": 0.05}, {"factors": 20}])
def test_no_sound_or_length_breaks_the_rate_or_the_duration(samples, options):
    for bitrate in (150, 2400):
        for sound in hard_sounds(samples):
            data = bss.encode(sound, RATE, bitrate, **options)
            assert len(data) <= bitrate * samples / RATE / 8 + 16
            decoded = bss.decode(data)[0]
            assert decoded.shape == (samples, 1)
            assert np.abs(decoded).max() <= 20 * np.abs(sound).max()


@pytest.mark.parametrize("options", [{"bitrate": 150}, {}, {"factors": 20}])
def test_noise_music_and_single_words_keep_their_loudness(options):
    for sound in [*hard_sounds(24000)[3:5], speech(0.3, start=0.5), speech(3)]:
        assert decibels(heard(sound, **options), sound) == pytest.approx(0, abs=1.5)


@pytest.mark.parametrize("options", [{"bitrate": 150}, {"factors": 20}])
@pytest.mark.parametrize("seconds", [0.15, 0.2, 0.25, 0.4])
def test_a_syllable_is_never_dropped(seconds, options):
    for voice, start in product(range(3), (0.5, 1.2, 2.6, 4)):
        sound = speech(seconds, voice, start)
        assert decibels(heard(sound, **options), sound) == pytest.approx(0, abs=4)


@pytest.mark.parametrize("gain", [1e-9, 1e-3, 32767])
def test_the_level_changes_nothing_but_the_level(gain):
    clip = speech()
    decoded = heard(clip * gain) / gain
    assert decibels(decoded, clip) == pytest.approx(0, abs=0.7)
    assert intelligibility(clip, decoded) > 0.87


@pytest.mark.parametrize("rate", [6000, 11025, 48000])
def test_any_sample_rate_comes_back_in_time(rate):
    clip = speech()
    decoded = heard(soxr.resample(clip, RATE, rate), rate, bitrate=1200)
    assert len(decoded) == len(clip)
    scores = [intelligibility(clip, np.roll(decoded, shift)) for shift in (-40, 0, 40)]
    assert np.argmax(scores) == 1


def test_channels_are_averaged_and_an_inverted_one_does_not_cancel():
    clip = speech(2)
    assert bss.encode(np.c_[clip, -clip], RATE) == bss.encode(clip, RATE)
    assert bss.encode(np.c_[0 * clip, clip], RATE) == bss.encode(clip / 2, RATE)


def test_a_quiet_talker_after_a_loud_one_stays_clear_and_quiet():
    quiet = speech(9, 1) / 50
    decoded = heard(np.r_[speech(9), quiet])[-len(quiet) :]
    assert intelligibility(quiet[2 * RATE :], decoded[2 * RATE :]) > 0.85
    assert decibels(decoded, quiet) == pytest.approx(0, abs=2)


class Looped:
    def __init__(self, seconds):
        self.shape, self.clip = (seconds * 16000, 1), soxr.resample(speech(11), RATE, 16000)

    def __getitem__(self, span):
        return self.clip.take(np.arange(*span.indices(self.shape[0])), mode="wrap")[:, None]


def test_memory_does_not_grow_with_length_and_the_end_is_still_in_time():
    peaks = []
    for seconds in (1, 55, 220):
        tracemalloc.start()
        last = np.zeros(0)
        for block in codec.decode_blocks(bss.encode(Looped(seconds), 16000, 350)):
            last = np.r_[last, block[:, 0]][-11 * RATE :]
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]
    assert intelligibility(speech(11), last) > 0.84


def test_twenty_scores_for_each_half_second():
    clip = speech(10.2)
    data = bss.encode(clip, RATE, factors=20)
    assert 8 * len(data) / 10.2 <= 180
    articulation, decoded = codec.read_articulation(data), bss.decode(data)[0]
    assert articulation.scores.shape == (21, 20)
    assert intelligibility(clip, decoded[:, 0]) > 0.68
    again = codec.synthesise(articulation)[0]
    assert intelligibility(decoded[:, 0], again[:, 0]) > 0.999
    exact = codec.articulate(clip, RATE).scores
    assert np.abs(exact - articulation.scores).max() < 0.5 * exact.std()


def test_other_layouts_and_more_factors_are_clearer():
    clip = speech(4)
    few, many = (heard(clip, factors=n, block=0.13) for n in (3, 30))
    assert intelligibility(clip, many) > max(0.85, intelligibility(clip, few) + 0.1)


def test_edits_are_heard():
    said = codec.articulate(speech(), RATE)
    plain = codec.synthesise(said)[0][:, 0]
    robot = analyse(codec.synthesise(replace(said, pitch=np.full(300, 100)))[0][:, 0])
    assert np.median(hertz(robot.pitch[robot.voicing > 0.6])) == pytest.approx(100, rel=0.02)
    said.scores[2, 0] -= 60
    change = codec.synthesise(said)[0][:, 0] - plain
    assert decibels(change[RATE : RATE * 3 // 2], plain[RATE : RATE * 3 // 2]) > -6
    assert not change[: RATE // 2].any()


def test_factor_shapes_and_envelopes():
    shapes = codec.factor_shapes()
    assert shapes.spectra.shape == (20, 50, 32)
    assert shapes.spectra[0].mean() > 3  # the strongest factor is loudness
    tone = np.sin(2 * np.pi * 1000 * np.arange(16000) / 16000)
    peak = codec.CENTRES[codec.envelopes(tone, 16000)[50].argmax()]
    assert peak == pytest.approx(1000, abs=100)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"bitrate": 149}, "150 to 2400"),
        ({"bitrate": float("nan")}, "150 to 2400"),
        ({"factors": 0}, "1 to 200 factors"),
        ({"factors": 2.5}, "1 to 200 factors"),
        ({"factors": 20, "block": 0.125}, "steps of 0.01"),
        ({"block": 0.5}, "number of factors"),
        ({"rate": 0}, "sample rate"),
        ({"audio": np.zeros(0)}, "at least one sample"),
        ({"audio": np.zeros((2, 8000))}, "samples, channels"),
        ({"audio": np.r_[1, np.nan]}, "NaN"),
        ({"audio": np.broadcast_to(0.0, (25 * 3600 * RATE, 2))}, "24 hours"),
    ],
)
def test_bad_requests_are_refused(change, cause):
    with pytest.raises(BssError, match=cause):
        bss.encode(**{"audio": speech(0.1), "rate": RATE} | change)


def test_bad_articulations_are_refused():
    said = codec.articulate(speech(1), RATE)
    for change in (
        {"scores": said.scores[1:]},
        {"pitch": 0 * said.pitch},
        {"gain": said.gain + np.inf},
    ):
        with pytest.raises(BssError):
            codec.synthesise(replace(said, **change))
    with pytest.raises(BssError, match="number of factors"):
        codec.read_articulation(bss.encode(speech(1), RATE))
