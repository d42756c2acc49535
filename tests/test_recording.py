"""What a Recording says of derived channels, gaps, echoes and long waits."""

import numpy as np
import pytest
from audio_files import encode
from microphones import RATE, heard, hiss, room, talkers
from scipy import ndimage, signal

from bss.files.reader import read_audio
from bss.prepare.channels import LeftOut, Reason
from bss.prepare.coverage import Coverage
from bss.prepare.recording import prepare

pytestmark = pytest.mark.filterwarnings("error")

DRY = talkers(12)
TIME = np.arange(len(DRY)) / RATE
ARRAY = room(DRY[: 6 * RATE, :2], mics=4)
PANS = np.array([[0.7, 0], [0.5, 0.5], [0, 0.7]])


def podcast(dry):
    """A microphone for each talker, with the others and the room 16 dB down."""
    mics = dry.shape[1]
    bleed = sum(heard(dry[:, k], k, mics, 40, 1) * (1 - np.eye(mics)[k]) for k in range(mics))
    return (dry + 0.11 * bleed + hiss(dry.shape, 2e-4)).astype(np.float32)


def in_turns(seconds):
    """Two talkers who alternate, and overlap for half a second."""
    phase = TIME[:, None] / seconds + [0, 1]
    return DRY[:, :2] * ndimage.uniform_filter1d(1.0 * (phase % 2 < 1 + 0.5 / seconds), 800, 0)


def limited(audio):
    peak = ndimage.maximum_filter1d(np.abs(audio).max(axis=1), 800)
    return audio * ndimage.uniform_filter1d(np.minimum(1, 0.3 * peak.max() / peak), 80)[:, None]


def later(audio, samples):
    return np.pad(audio, ((samples, 0), (0, 0)))[: len(audio)]


def left_out(recording):
    return {channel: why.reason for channel, why in recording.left_out.items()}


PODCAST = podcast(DRY[: 6 * RATE])


@pytest.mark.parametrize(
    ("mics", "mixes", "place"),
    [
        (PODCAST, PODCAST @ PANS, 0),
        (PODCAST, np.round(PODCAST @ PANS * 2**15) / 2**15, 3),
        (PODCAST, later(limited(PODCAST @ PANS), 50), 1),
        (PODCAST[:, :2], PODCAST[:, :2] @ np.ones((2, 2)), 0),
        (PODCAST[:, :2], later(PODCAST[:, :2], 30), 0),
        (ARRAY[:, :3], ARRAY[:, :3] @ PANS, 0),
    ],
)
def test_mix_tracks_are_left_out(mics, mixes, place):
    recording = prepare(np.hstack([mics[:, :place], mixes, mics[:, place:]]), RATE)
    assert left_out(recording) == dict.fromkeys([place, place + 1], Reason.MIX)
    assert f"Left out channel {place + 1}, which is a mix" in recording.notes[0]
    assert np.array_equal(recording.signal[:], mics)


def test_lossy_mix_tracks_are_left_out(tmp_path):
    pairs = np.hsplit(np.hstack([PODCAST @ PANS, PODCAST, PODCAST[:, :1]]).astype(np.float32), 3)
    coded = [read_audio(encode(tmp_path / "a.m4a", each.copy(), RATE, "aac"))[0] for each in pairs]
    assert prepare(np.hstack(coded)[:, :5], RATE).kept == (2, 3, 4)


@pytest.mark.parametrize("latency", [0, 128, 960])
def test_an_arrays_processed_channel_is_left_out(latency):
    spectra = signal.stft(ARRAY.mean(axis=1), nperseg=512)[2]
    noise = np.quantile(abs(spectra), 0.3, axis=1)[:, None]
    beam = signal.istft(spectra * np.maximum(0.1, 1 - noise / abs(spectra)))[1][: len(ARRAY)]
    beam *= 0.05 / (np.sqrt(ndimage.uniform_filter1d(beam**2, 2000)) + 0.2 * beam.std())
    recording = prepare(np.hstack([later(beam[:, None], latency), ARRAY]), RATE)
    assert left_out(recording)[0] in (Reason.PROCESSED, Reason.MIX) and not any(recording.lags)
    assert np.array_equal(recording.signal[:], ARRAY)


@pytest.mark.parametrize(
    "audio",
    [
        room(mics=4, spacing=0.25, echo=0.03),
        room(talkers(), mics=4, spacing=0.5, echo=0),
        room(talkers()[:, :1], mics=3, spacing=2, echo=0),
        room(mics=3, spacing=250),  # five metres apart
        talkers()[:, :2] @ [[1, 0.7, 0.3, 0], [0, 0.5, 0.8, 1]],
        np.hstack([limited(PODCAST[:, :1]), PODCAST[:, 1:]]),
    ],
)
def test_microphones_and_the_channels_of_one_matrix_all_stay(audio):
    recording = prepare(audio, RATE)
    assert (recording.left_out, recording.notes, max(recording.lags)) == ({}, (), 0)


def test_a_copy_names_the_channel_that_is_kept():
    audio = np.hstack([(8 * ARRAY[:, :1]).clip(-1, 1), ARRAY[:, [0, 1, 0]], 0 * ARRAY[:, :1]])
    copy = LeftOut(Reason.COPY, 1)
    assert prepare(audio, RATE).left_out == {0: copy, 3: copy, 4: LeftOut(Reason.SILENT)}


@pytest.mark.parametrize("mix", [room(DRY[:, :2]), room(in_turns(3)), podcast(in_turns(3))])
@pytest.mark.parametrize("spans", [[[4, 5]], [[0, 1], [2.5, 7], [8, 12]]])
def test_a_mute_is_a_gap_whatever_its_share(mix, spans):
    audio, spans = mix.copy(), (np.array(spans) * RATE).astype(int)
    for start, stop in spans:
        audio[start:stop, 1] = 0
    recording = prepare(audio, RATE)
    assert np.array_equal(recording.coverage.gaps(1), spans)
    assert recording.coverage.present[:, 0].all()
    assert "no sound on channel 2 from" in recording.notes[0]


def test_silence_on_all_channels_is_no_gap():
    recording = prepare(
        np.pad(ARRAY * (TIME[: len(ARRAY), None] % 3 < 2), ((RATE, 9), (0, 0))), RATE
    )
    assert (recording.coverage.present.tolist(), recording.notes) == ([[True] * 4], ())


def test_a_moment_between_two_mutes_is_no_run():
    audio = ARRAY.copy()
    audio[16000:32000, 1] = audio[34000:50000, 1] = audio[33000:50500, 2] = 0
    coverage = prepare(audio, RATE).coverage
    assert coverage.edges.tolist() == [0, 16000, 32000, 50500, len(audio)]
    assert coverage.present.sum(axis=1).tolist() == [4, 3, 2, 4]


def test_known_gaps_are_taken_as_given():
    known = Coverage.from_gaps([np.empty(0), np.array([RATE, 2 * RATE])], len(ARRAY))
    recording = prepare(ARRAY[:, :2], RATE, coverage=known)
    assert recording.coverage.gaps(1).tolist() == [[RATE, 2 * RATE]]


def test_tracks_that_take_strict_turns_have_no_gaps():
    tracks = DRY * (TIME[:, None] // 2 % 3 == np.arange(3))
    assert len(prepare(tracks, RATE).coverage.present) == 1


def test_a_gate_makes_no_gaps():
    audio = podcast(in_turns(1.5))
    power = ndimage.uniform_filter1d(audio[:, 0] ** 2, 160)
    audio[:, 0] *= ndimage.maximum_filter1d(power > 0.1 * power.mean(), 3201, origin=1600)
    assert np.mean(audio[:, 0] == 0) > 0.15
    assert len(prepare(audio, RATE).coverage.present) == 1


@pytest.mark.parametrize(
    ("late", "share", "overlap"), [(0, 0.5, 1), (0.125, 0.9, 1), (0.5, 0.15, 1), (0.3, 0.5, 0)]
)
def test_a_calls_track_has_no_gaps_and_leads_its_echo_by_a_little(late, share, overlap):
    talking = (TIME[:, None] + 4) % 6 < 6 * share
    track = (DRY[:, 2:] * talking).astype(np.float32)
    local = room(DRY[:, :1] * (overlap | ~talking))
    mics = local + later(heard(track[:, 0], 2), round(late * RATE))
    recording = prepare(np.hstack([mics, track]), RATE)
    *others, lag = recording.lags
    assert others == [0, 0] and 0.002 < (late * RATE + 60 - lag) / RATE < 0.006
    assert np.array_equal(recording.signal[lag:][:, 2:], track)
    assert np.array_equal(recording.signal[: recording.length][:, :2], mics.astype(np.float32))
    assert recording.coverage.complete().tolist() == [[0, len(track)]]


@pytest.mark.parametrize(
    "talk",
    [
        ARRAY[:, :2],
        ARRAY[:, :1] * [1, 0.7],
        ARRAY[:, :2] * [1, 0],
        ARRAY[:, :2] + 0.004,
        np.hstack([PODCAST @ PANS, PODCAST]),
    ],
)
@pytest.mark.parametrize("level", [0, 2e-5])
def test_talk_in_a_long_wait_is_prepared_as_the_talk_alone(talk, level):
    start, channels = 100 * RATE, talk.shape[1]
    noise = np.tile(hiss((RATE + 7, channels), level).astype(np.float32), (120, 1))
    audio = noise + np.float32(talk.mean(axis=0) * (level > 0))
    audio[start : start + len(talk)] = talk + noise[start : start + len(talk)]
    whole, alone = prepare(audio, RATE), prepare(audio[start : start + len(talk)], RATE)
    assert (whole.left_out, whole.notes, whole.lags) == (alone.left_out, alone.notes, alone.lags)
    assert np.array_equal(whole.signal[start : start + len(talk)], alone.signal[:])
