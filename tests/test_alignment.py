from functools import cache

import numpy as np
import pytest
from microphones import RATE, Looped, heard, hiss, recorder, room, snr, talkers

from bss import BssError
from bss.prepare.sync import drift
from bss.prepare.sync.alignment import synchronise
from bss.signal.warp import Piece, Warped

pytestmark = pytest.mark.filterwarnings("error")

MIX = room(talkers(8)[:, :2], mics=3)
A, B, C = np.hsplit(MIX, 3)
FIRST_HALF = np.arange(len(MIX)) < len(MIX) // 2
IN_TURN = talkers(8)[:, :2] * np.column_stack([FIRST_HALF, ~FIRST_HALF])


def joined(*files, rates=None):
    return synchronise(files, rates or [RATE] * len(files), "abcd"[: len(files)])


def match(clean, other):
    """How well two channels agree once a constant delay of up to 2 ms is taken out."""
    spectra = [np.fft.rfft(one * np.hanning(len(one))) for one in (clean, other)]
    omega = 2 * np.pi * np.fft.rfftfreq(len(clean))
    cross = spectra[0] * spectra[1].conj()
    lag = np.roll(np.fft.irfft(cross), 32)[:65].argmax() - 32
    for _ in range(4):
        turned = cross * np.exp(1j * omega * lag)
        lag -= (omega @ turned.imag) / (omega**2 @ turned.real)
    error = spectra[0] - spectra[1] * np.exp(-1j * omega * lag)
    return 20 * np.log10(np.linalg.norm(spectra[0]) / np.linalg.norm(error))


def bleeding():
    one, two = talkers(8)[:, :2].T
    leaks = [heard(two, 1, echo=1)[:, 0], heard(one, 0, echo=1)[:, 0]]
    return np.column_stack([one + 0.02 * leaks[0], two + 0.02 * leaks[1]]) + hiss((len(A), 2), 1e-4)


def test_a_single_signal_is_not_read():
    signal = Looped(MIX, 10**9)
    result = joined(signal)
    assert result.signal is signal
    assert (signal.longest, result.notes) == (0, ())


@pytest.mark.parametrize(
    "mix",
    [
        MIX,
        MIX[:RATE],
        room(IN_TURN, spacing=12),
        room(IN_TURN, spacing=1, echo=0),
        talkers(8)[:, :2] @ [[1, 0.4], [0.5, -1]],
        np.sin(np.arange(2 * RATE)[:, None] * [0.1, 0.37]) @ [[1, 0.4], [0.5, 1]],
        bleeding(),
        np.hstack([A, A]),
        np.hstack([A + 0.3, np.where(np.arange(len(B))[:, None] % 5000, B, np.nan)]),
        np.hstack([0 * A, A, np.nan * A, B]),
        np.hstack([hiss(A.shape, 1e-4, 3), A, B]),
        np.hstack([0 * A, 0 * A]),
    ],
)
def test_files_in_step_are_untouched(mix):
    result = joined(*np.hsplit(mix, mix.shape[1]))
    assert result.notes == ()
    assert np.array_equal(result.signal[:], mix.astype(np.float32), equal_nan=True)


@pytest.mark.parametrize(
    ("late", "ppm", "rate"),
    [(0.3, 150, RATE), (-75, -200, 44100), (0, 20, RATE), (2.5, 200, 48000), (0, 0, 22050)],
)
def test_offset_drift_and_rate_are_corrected(late, ppm, rate):
    result = joined(A, recorder(B, late, ppm, rate), rates=[RATE, rate])
    second = result.recorders[1]
    assert second.offset == pytest.approx(late * (1 + ppm * 1e-6), abs=0.001)
    assert second.drift_ppm == pytest.approx(ppm, abs=0.5)
    assert np.array_equal(result.signal[:][:, :1], A)
    assert match(B[3 * RATE :, 0], result.signal[3 * RATE :][:, 1]) > 27
    said = " ".join(result.notes)
    assert ("ppm" in said, "b starts" in said) == (ppm != 0, late != 0)
    assert (f"from {rate} Hz to the 16000 Hz of a" in said) == (rate != RATE)


@pytest.mark.parametrize("mix", [room(IN_TURN, spacing=12), bleeding()])
def test_drift_is_second_across_turns_and_through_weak_bleed(mix):
    second = joined(mix[:, :1], recorder(mix[:, 1:], 0.5, -90)).recorders[1]
    assert second.drift_ppm == pytest.approx(-90, abs=1)
    assert (second.offset, second.drops) == (pytest.approx(0.5, abs=0.01), ())


def test_a_late_start_alone_moves_whole_samples():
    mix = (talkers(8)[:, :2] @ [[1, 0.4], [0.5, 1]]).astype(np.float32)
    result = joined(mix[:, :1], mix[12345:, 1:])
    assert np.array_equal(result.signal[12345:], mix[12345:])


def test_where_a_file_is_missing_the_rest_is_kept_and_the_stretch_named():
    result = joined(A, B[RATE : 6 * RATE])
    assert result.coverage.gaps(1) / RATE == pytest.approx(np.array([[0, 1], [6, 8]]), abs=0.001)
    both = result.signal[:]
    missing, covered = np.r_[: RATE - 9, 6 * RATE + 9 : 8 * RATE], np.s_[RATE + 9 : 6 * RATE - 9]
    assert not both[missing, 1].any()
    assert match(B[covered, 0], both[covered, 1]) > 20
    assert np.array_equal(both[:, :1], A)


def test_dropped_samples_get_a_stand_in():
    lost = np.s_[3 * RATE : 3 * RATE + 4000]
    both = joined(A, np.delete(B, lost, axis=0)).signal[:]
    assert np.count_nonzero(both[:, 1] == 0) < 100
    assert 0.5 < both[lost, 1].std() / B[lost].std() < 1.5


def test_the_timeline_runs_on_to_the_end_of_the_last_recorder():
    result = joined(A[: 3 * RATE], B[RATE : 6 * RATE], C[4 * RATE :])
    assert (result.lead_in, result.signal.shape[0]) == (0, pytest.approx(len(A), abs=16))
    assert match(C[5 * RATE : -99, 0], result.signal[5 * RATE : len(C) - 99][:, 2]) > 20
    assert result.coverage.edges / RATE == pytest.approx([0, 1, 3, 4, 6, 8], abs=0.002)
    assert "The outputs end with c, 5.00 s after a." in result.notes


@pytest.mark.parametrize(
    ("first", "other", "lead_in"),
    [
        (A[2 * RATE : 5 * RATE], B, 2),
        (A[2 * RATE :], B[: 5 * RATE], 0),
        (A, recorder(B, -3), 0),
        (A, np.vstack([0.05 * np.sin(np.arange(RATE)[:, None] ** 1.5 / 500), B]), 1),
    ],
)
def test_the_timeline_starts_with_a_longer_recorder_that_has_sound_earlier(first, other, lead_in):
    result = joined(first, other)
    assert result.lead_in == pytest.approx(lead_in, abs=0.002)
    assert np.array_equal(result.signal[round(result.lead_in * RATE) :][: len(first), :1], first)
    assert ("The outputs start with b" if lead_in else "were not used") in result.notes[0]


def test_the_channels_of_one_file_move_together():
    both = np.hstack([0 * B, B, np.roll(B, 300)])
    moved = joined(A, recorder(both, 0.4, 120)).signal[RATE : 7 * RATE]
    assert snr(moved[:-300, 2], moved[300:, 3]) > 35


def test_a_file_is_placed_by_another_if_it_shares_nothing_with_the_first():
    one, two = talkers(8)[:, :1], talkers(8)[:, 1:2]
    second = joined(one, recorder(two, 1), recorder(one + two, 0.25)).recorders
    assert [recorder.offset for recorder in second] == pytest.approx([0, 1, 0.25], abs=1e-4)


@pytest.mark.parametrize("lost", [64, 512, RATE])
@pytest.mark.parametrize("by_first", [False, True])
def test_dropped_samples_are_followed(lost, by_first):
    at = int(3.3 * RATE)
    first, second, truth = A, np.delete(B, np.s_[at : at + lost], axis=0), B
    if by_first:
        first, second, truth = np.delete(A, np.s_[at : at + lost], axis=0), B, second
    result = joined(first, recorder(second, 0.2, 80))
    ((time, seconds),) = result.recorders[1].drops
    assert time == pytest.approx(3.3, abs=0.1)
    assert seconds * RATE == pytest.approx(-lost if by_first else lost, abs=0.5, rel=1e-4)
    assert any(note.startswith("ab"[not by_first] + " dropped") for note in result.notes)
    kept = np.r_[RATE // 2 : 3 * RATE, int(4.5 * RATE) : len(first) - 99]
    assert match(truth[kept, 0], result.signal[:][kept, 1]) > 20


def test_files_with_no_sound_in_common_are_refused():
    with pytest.raises(BssError, match="b has no sound in common with a"):
        joined(room(talkers()[:, :1])[:, :1], room(talkers()[:, 2:])[:, 1:])


def test_a_file_too_short_to_compare_is_refused():
    with pytest.raises(BssError, match=r"only 0\.25 s of audio in b"):
        joined(A, B[: RATE // 4])


def test_damage_is_repaired_before_resampling_spreads_it():
    clean = recorder(B, 0.2, 100)
    damaged = clean.clip(-0.25, 0.25)
    damaged[::9000] = np.nan
    result = joined(A, damaged)
    assert "Repaired 14 NaN" in " ".join(result.notes)
    assert "of b is clipped" in " ".join(result.notes)
    assert match(joined(A, clean).signal[:][:, 1], result.signal[:][:, 1]) > 26


@cache
def conversation(seconds=100):
    length = seconds * RATE
    turns = (np.arange(length)[:, None] // (9 * RATE) + [0, 1]) % 2
    syllables = np.random.default_rng(1).random((length // 2000, 2)).repeat(2000, axis=0) ** 3
    return room(hiss((length, 2), 0.1, 2) * turns * syllables)


def test_minutes_of_audio_are_aligned_finely_in_bounded_reads():
    mix = conversation()
    other = recorder(mix[:, 1:], 31, -143.21)
    files = Looped(mix[:, :1], len(mix)), Looped(other, len(other))
    second = joined(*files).recorders[1]
    assert (second.drift_ppm, second.drops) == (pytest.approx(-143.21, abs=0.03), ())
    assert max(file.longest for file in files) <= 1 << 19


@pytest.mark.parametrize(("seconds", "drifts"), [(24, [20, 60]), (90, [-50, -45, -80])])
def test_a_drift_that_changes_is_followed(seconds, drifts):
    mix = conversation()[: seconds * RATE]
    size, steps = len(mix) // len(drifts), 1 / (1 + np.array(drifts) * 1e-6)
    places = size * np.append(0, np.cumsum(steps))
    pieces = [Piece(k * size, (k + 1) * size, places[k], step) for k, step in enumerate(steps)]
    result = joined(mix[:, :1], Warped(mix[:, 1:], len(mix), pieces)[:])
    assert match(mix[:-999, 1], result.signal[: len(mix) - 999][:, 1]) > 20
    assert "The drift of b varies" in result.notes[-1] and not result.recorders[1].drops


@pytest.mark.parametrize("late", [0, 0.5])
def test_talkers_who_sway_and_take_turns_are_no_drift(late):
    dry, mix = conversation()[: 30 * RATE, :1], 0
    for seat in (0, 1):
        image = heard(dry[:, 0] * (np.arange(len(dry)) // (5 * RATE) % 2 == seat), seat, spacing=40)
        # The talker's distance from the second microphone wanders by 5 cm.
        places = 2.5 * np.random.default_rng(seat).standard_normal(11) + 3 * RATE * np.arange(11)
        pieces = [
            Piece(3 * RATE * k, 3 * RATE * (k + 1), place, step)
            for k, (place, step) in enumerate(zip(places, np.diff(places) / 3 / RATE, strict=False))
        ]
        mix += np.hstack([image[:, :1], Warped(image[:, 1:], len(dry), pieces, taps=16)[:]])
    second = joined(mix[:, :1], recorder(mix[:, 1:], late)).recorders[1]
    assert (second.offset, second.drift_ppm, second.drops) == (
        pytest.approx(late, abs=0.003),
        0,
        (),
    )


def test_recorders_far_apart_are_lined_up_between_their_talkers():
    one, two = IN_TURN.T
    leaks = [0.3 * np.roll(heard(other, k)[:, 0], 240) for k, other in enumerate((two, one))]
    mix = IN_TURN + np.column_stack(leaks) + hiss(IN_TURN.shape, 1e-4)
    second = joined(mix[:, :1], recorder(mix[:, 1:], 0.5)).recorders[1]
    assert (second.offset, second.drops) == (pytest.approx(0.5, abs=0.001), ())


def test_the_agreement_kernel_is_its_formula():
    level, phase = np.random.default_rng(0).normal(0, 0.3, (2, 5, 9)).astype(np.float32)
    omega, sums = np.linspace(1, 2, 9, dtype=np.float32), np.zeros((4, 5, 5))
    drift._compare(level, np.cos(phase), np.sin(phase), omega, sums)
    turn = phase[:, None] - phase
    agreement = 1 / (drift._TOLERANCE + (level[:, None] - level) ** 2 + 2 - 2 * np.cos(turn))
    weight = agreement**2 * omega
    bend = np.cos(turn) - 4 * np.sin(turn) ** 2 * agreement
    terms = [agreement, -weight * np.sin(turn), weight * omega, weight * omega * bend]
    assert sums == pytest.approx(np.tril(np.sum(terms, axis=-1), -1), rel=1e-3, abs=1e-3)


def test_the_interpolation_kernel_is_a_windowed_sinc():
    wave, places = hiss((400, 1), 1), 100.37 + 0.77 * np.arange(200)
    time = np.arange(400) - places[:, None]
    taps = np.sinc(time) * np.i0(8 * np.sqrt(np.maximum(1 - (time / 8) ** 2, 0))) * (abs(time) < 8)
    view = Warped(wave, 200, [Piece(0, 200, 100.37, 0.77)], taps=16)
    assert snr(taps @ wave / taps.sum(axis=1, keepdims=True), view[:]) > 80


@pytest.mark.parametrize("step", [0.5, 1.0002, 2.75625])
def test_a_warped_view_is_the_signal_between_its_samples(step):
    def wave(places):
        return np.sin(places[:, None] * np.pi * np.array([0.03, 0.9]) / max(step, 1))

    view = Warped(wave(np.arange(20000)), 5000, [Piece(100, 5000, 400.37, step)])
    assert not view[:100].any()
    assert snr(wave(400.37 + step * np.arange(4900)), view[100:]) > 85


def test_slicing_changes_no_sample():
    signal = joined(
        A, recorder(np.delete(B, np.s_[80000:84000], 0), 2.5, 150, 44100), rates=[RATE, 44100]
    ).signal
    edges = [0, *np.sort(np.random.default_rng(0).integers(len(A), size=20)), len(A)]
    parts = [signal[edges[index] : edges[index + 1]] for index in range(len(edges) - 1)]
    assert np.array_equal(np.concatenate(parts), signal[:])
