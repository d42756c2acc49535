import tracemalloc

import numpy as np
import pytest
from scipy.linalg import toeplitz
from scipy.signal import correlate, fftconvolve

import bss
from bss.recordings import voices
from bss.signal.resample import resample

RATE = 16000
VOICES = voices()[0][: 4 * RATE].astype(float)
PAIR = VOICES[:, :2]


def spoil(references, decibels=20):
    rng, count = np.random.default_rng(0), references.shape[1]
    errors = references @ (1 - np.eye(count)) + 0.05 * rng.standard_normal(references.shape)
    return references + errors * 10 ** (-decibels / 20)


def values(comparison, name="sdr"):
    return [getattr(score, name) for score in comparison.sources]


def project(references, estimate):
    """The least-squares fit by 512-tap filters, built as a waveform."""
    zero = len(estimate) - 1
    lags = lambda a, b: correlate(b, a)[zero : zero + 512]  # noqa: E731
    gram = np.block([[toeplitz(lags(a, b), lags(b, a)) for b in references] for a in references])
    taps = np.linalg.solve(gram, np.concatenate([lags(a, estimate) for a in references]))
    return fftconvolve(references, taps.reshape(-1, 512), axes=1).sum(axis=0)


def ratio(wanted, unwanted):
    return 10 * np.log10(np.sum(wanted**2) / np.sum(unwanted**2))


@pytest.mark.parametrize("decibels", [5, 40, 80])
@pytest.mark.parametrize("band", [16000, 8000])
def test_scores_equal_their_definitions(decibels, band):
    references = resample(resample(PAIR, RATE, band), band, RATE)
    estimates = spoil(references, decibels)
    score, estimate = bss.compare(references, estimates).sources[1], estimates[:, 1]
    target, joint = project(references.T[1:], estimate), project(references.T, estimate)
    whole = np.pad(estimate, (0, 511))
    scaled = references[:, 1] * (references[:, 1] @ estimate) / np.sum(references[:, 1] ** 2)
    assert score.sdr == pytest.approx(ratio(target, whole - target), abs=0.01)
    assert score.sir == pytest.approx(ratio(target, joint - target), abs=0.01)
    assert score.sar == pytest.approx(ratio(joint, whole - joint), abs=0.01)
    assert score.si_sdr == pytest.approx(ratio(scaled, estimate - scaled), abs=0.01)


@pytest.fixture(scope="module")
def plain():
    return values(bss.compare(PAIR, spoil(PAIR)))


def test_order_gain_and_sign_change_nothing(plain):
    result = bss.compare(PAIR * 1e-12, spoil(PAIR)[:, ::-1] * [-1e9, 1e-20])
    assert values(result) == pytest.approx(plain, abs=1e-6)
    assert (result.pairing, values(result, "inverted"), result.notes) == ((1, 0), [False, True], ())


@pytest.mark.parametrize("delay", [-8000, -300, -1, 100, 511, 512, 1105, 20000])
def test_a_delay_is_found_and_shifted_only_when_out_of_range(plain, delay):
    estimates = spoil(PAIR)
    late = np.pad(estimates[:, 0], (delay, 0)) if delay > 0 else estimates[-delay:, 0]
    result = bss.compare(PAIR, [late, estimates[:, 1]], RATE)
    shifted = not 0 <= delay < 512
    assert values(result, "delay") == [delay, 0]
    assert values(result, "shift") == [delay * shifted, 0]
    assert values(result) == pytest.approx(plain, abs=1 if delay < -1000 else 0.1)
    assert any(f"{abs(delay)} samples" in note for note in result.notes) == shifted
    assert result.sources[0].si_sdr > 18


def test_a_shift_between_two_samples_costs_little():
    doubled = resample(PAIR[:, :1], RATE, 2 * RATE)
    late = resample(np.pad(doubled, ((4001, 0), (0, 0))), 2 * RATE, RATE)
    assert bss.compare(PAIR[:, 0], late).sources[0].sdr > 40


def test_unrelated_sounds_are_not_shifted_into_a_match():
    audio = voices()[0]
    for start in range(0, 8 * RATE, RATE):
        clip = audio[start : start + RATE]
        assert bss.compare(clip[:, 0], clip[:, 2]).sources[0].shift == 0


@pytest.mark.parametrize("rate", [8000, 22050, 44100, 48000])
def test_other_rates_are_matched(rate):
    estimates = PAIR + 0.1 * PAIR[:, ::-1]
    result = bss.compare(PAIR, resample(estimates, RATE, rate), RATE, estimate_rate=rate)
    assert values(result) == pytest.approx(values(bss.compare(PAIR, estimates)), abs=0.5)
    assert result.notes == (
        f"The rates differ, so all was scored at the lowest, {min(rate, RATE)} Hz.",
    )


def test_resampled_blocks_join_exactly():
    long = voices()[0][:, :1]
    result = bss.compare(resample(long, RATE, 11025), long, 11025, estimate_rate=RATE)
    assert result.sources[0].sdr > 100


def test_other_lengths_are_scored_where_they_overlap():
    estimates, mixture, cut = spoil(PAIR), PAIR.sum(axis=1), 3 * RATE
    expected = bss.compare(PAIR[:cut], estimates[:cut], mixture=mixture[:cut])
    for references, others in ((PAIR, estimates[:cut]), (PAIR[:cut], estimates)):
        result = bss.compare(references, others, RATE, mixture=mixture)
        assert result.mean == pytest.approx(expected.mean)
        assert "from 0.000 s to 3.000 s" in result.notes[0]
    short_mixture = bss.compare(PAIR, estimates, mixture=mixture[:cut])
    assert short_mixture.mean["sdr_improvement"] == pytest.approx(expected.mean["sdr_improvement"])


def test_improvement_is_over_the_first_channel_of_the_mixture(plain):
    mixture = PAIR @ [[1, 1], [1, 0]]
    before = values(bss.compare(PAIR, mixture[:, [0, 0]]))
    result = bss.compare(PAIR, spoil(PAIR), mixture=mixture)
    assert values(result, "sdr_improvement") == pytest.approx(np.subtract(plain, before))


def test_spare_and_missing_estimates_are_named():
    more, fewer = bss.compare(PAIR, VOICES[:, ::-1]), bss.compare(VOICES, spoil(VOICES)[:, 1:])
    assert (more.pairing, fewer.pairing) == ((2, 1), (None, 0, 1))
    assert more.notes == ("Without a reference, so not scored: estimate 1.",)
    assert fewer.notes == ("Without an estimate, so not in the mean: reference 1.",)
    assert fewer.mean["sdr"] == pytest.approx(np.mean(values(fewer)[1:]))


def test_silence_is_named_and_changes_no_other_score(plain):
    silence = np.full((len(PAIR), 1), 0.1)
    result = bss.compare(np.hstack([silence, PAIR]), np.hstack([spoil(PAIR), 0 * silence]))
    assert values(result) == pytest.approx([None, *plain])
    assert result.notes == (
        "Silent, so unscorable: reference 1.",
        "Silent, so left out: estimate 3.",
    )
    assert values(bss.compare(silence, PAIR)) == values(bss.compare(PAIR[:, 0], silence)) == [None]


def test_identical_signals_reach_the_limit_and_one_pair_has_no_sir():
    score = bss.compare(PAIR[:, 0], PAIR[:, 0]).sources[0]
    assert (score.sdr, score.sir, score.sar, score.si_sdr) == (120, None, 120, 120)


def test_repeated_references_and_pure_tones_are_scored(plain):
    twice = bss.compare(PAIR[:, [0, 0]], spoil(PAIR)[:, [0, 0]])
    assert values(twice) == pytest.approx([plain[0]] * 2)
    assert values(twice, "sar") == pytest.approx(values(twice), abs=0.01)
    tones = np.sin(np.outer(np.arange(RATE), [0.1, 0.37])) * np.hanning(RATE)[:, None]
    result = bss.compare(tones, tones + 0.1 * tones[:, ::-1])
    assert values(result) + values(result, "sir") == pytest.approx([20] * 4, abs=0.05)


def test_memory_does_not_grow_with_length():
    def peak(minutes):
        signal = np.random.default_rng(0).random((minutes * 60 * RATE, 1), np.float32)
        tracemalloc.start()
        assert bss.compare(signal, signal).sources[0].sdr > 100
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(20) < 100e6  # a float64 copy alone would be 150 MB


@pytest.mark.parametrize(
    ("references", "cause"),
    [
        (PAIR.T, "shaped"),
        (PAIR[:100], "Only 100 samples"),
        (PAIR * [1, np.nan], "NaN .* reference 2"),
        (np.ones((4000, 17)), "1 to 16 references"),
    ],
)
def test_what_cannot_be_scored_is_refused(references, cause):
    with pytest.raises(bss.BssError, match=cause):
        bss.compare(references, PAIR)


def test_references_that_are_later_copies_of_each_other_keep_their_own_estimates():
    canon = np.column_stack([np.roll(VOICES[:, 0], 9000 * k) for k in range(3)])
    result = bss.compare(canon, spoil(canon), mixture=canon.sum(axis=1))
    assert (result.pairing, values(result, "shift")) == ((0, 1, 2), [0, 0, 0])
    assert values(result, "sdr_improvement") == pytest.approx([20] * 3, abs=1.5)
