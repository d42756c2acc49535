import numpy as np
import pytest
from audio_files import encode
from microphones import RATE, Looped, heard, hiss, room, snr, talkers

from bss import BssError
from bss.files.reader import read_audio
from bss.prepare.channels import LeftOut, Reason
from bss.prepare.recording import prepare

pytestmark = pytest.mark.filterwarnings("error")

MATRIX = np.array([[1, 0.5], [0.4, 1]])
CLEAN = room()
LENGTH = len(CLEAN)
VOICE = talkers()[:, :1]
TIME = np.arange(LENGTH) / RATE


def quantised(audio, bits=16):
    return np.round(audio * 2 ** (bits - 1)) / 2 ** (bits - 1)


def coloured(noise):
    return np.column_stack([np.convolve(one, 0.9 ** np.arange(60), "same") for one in noise.T])


def test_clean_audio_passes_bit_for_bit():
    recording = prepare(CLEAN, RATE)
    assert (recording.kept, recording.notes) == ((0, 1), ())
    assert np.array_equal(recording.signal[:], CLEAN)


@pytest.mark.parametrize(
    ("audio", "rate", "words"),
    [
        (VOICE, RATE, "two or more microphones"),
        (VOICE[:, 0], RATE, "two or more microphones"),
        (CLEAN.T, RATE, r"\(channels, samples\); transpose"),
        (CLEAN[None], RATE, r"\(samples, channels\)"),
        (CLEAN[:0], RATE, "no samples"),
        (CLEAN[:7999], RATE, "only 0.499 s .* 0.5 s is needed"),
        (CLEAN * 0, RATE, "no sound"),
        (CLEAN * 0 + [0.3, -0.1], RATE, "no sound"),
        (CLEAN * 1e-40, RATE, "no sound"),
        (CLEAN * np.nan, RATE, "no sound"),
        (CLEAN * [1, 0], RATE, r"Only channel 1 has sound \(channel 2 is silent\)"),
        (CLEAN * 1j, RATE, "real numbers"),
        (np.zeros((RATE, 65)), RATE, "65 channels .* limit is 64"),
        (CLEAN, 400_000, "1 to 384 kHz"),
        (CLEAN, 0, "1 to 384 kHz"),
    ],
)
def test_refusals_name_their_cause(audio, rate, words):
    with pytest.raises(BssError, match=words):
        prepare(audio, rate, least_channels=2)


@pytest.mark.parametrize(
    "audio",
    [
        VOICE * [1, 1],
        VOICE * [1, -0.3],
        VOICE * [0.001, 1] + [0.2, 0],
        quantised(VOICE * [1, 0.7] + hiss(CLEAN.shape, 2e-5)),
        quantised(VOICE * [1, 0.7], 8),
        VOICE * [1, 0.7] + hiss(CLEAN.shape, 1e-4),
        VOICE * [1, 0.5, -2, 0.7],
        (VOICE * [10, 2]).clip(-0.8, 1),
    ],
)
def test_dual_mono_is_one_channel(audio):
    recording = prepare(audio, RATE, title="a.wav")
    assert recording.signal.shape == (LENGTH, 1)
    assert set(recording.left_out.values()) == {LeftOut(Reason.COPY, recording.kept[0])}
    assert "The channels of a.wav carry one and the same signal (dual mono)." in recording.notes


@pytest.mark.parametrize("audio", [CLEAN[:, 0], CLEAN[:, :1], CLEAN * np.float32([1, 0])])
def test_mono_is_one_channel_and_a_note(audio):
    recording = prepare(audio, RATE)
    assert np.array_equal(recording.signal[:], CLEAN[:, :1])
    assert "only" in recording.notes[-1].lower()
    assert (recording.coverage.edges.tolist(), recording.lags) == ([0, LENGTH], (0,))


@pytest.mark.parametrize(("name", "codec"), [("mp3", "mp3"), ("m4a", "aac"), ("webm", "libopus")])
def test_lossy_dual_mono_is_refused_but_a_lossy_room_is_not(tmp_path, name, codec):
    def coded(audio):
        return read_audio(encode(tmp_path / f"a.{name}", audio.astype(np.float32), RATE, codec))

    for mono in (VOICE[: 4 * RATE] * [1, 0.6], CLEAN[:, [0, 0]].copy()):
        with pytest.raises(BssError, match="dual mono"):
            prepare(*coded(mono), least_channels=2)
    assert prepare(*coded(CLEAN[: 4 * RATE])).kept == (0, 1)


@pytest.mark.parametrize(("name", "codec"), [("mp3", "mp3"), ("m4a", "aac"), ("webm", "libopus")])
def test_a_quiet_source_in_a_lossy_mix_is_not_coding_noise(tmp_path, name, codec):
    mix = (talkers()[: 4 * RATE, :2] * [1, 0.1] @ MATRIX.T).astype(np.float32)
    assert prepare(*read_audio(encode(tmp_path / f"a.{name}", mix, RATE, codec))).kept == (0, 1)


def test_a_brief_quiet_source_beside_a_centred_one_is_not_coding_noise():
    brief = 0.03 * talkers()[:, 1:2] * (abs(TIME - 2) < 0.5)[:, None]
    assert prepare(VOICE * [1, 1] + brief * [1, 0.3], RATE).kept == (0, 1)


def test_safety_tracks_take_the_place_of_clipped_ones():
    recording = prepare(np.hstack([(8 * CLEAN).clip(-1, 1), CLEAN]), RATE)
    assert recording.kept == (2, 3) and np.array_equal(recording.signal[:], CLEAN)


def test_time_code_on_the_first_channel_is_not_the_reference():
    code = 0.2 * np.sign(hiss(LENGTH // 8, 1)).repeat(8)
    recording = prepare(np.column_stack([code, CLEAN]), RATE)
    assert recording.kept == (1, 2, 0) and "channel 2 is the reference" in recording.notes[0]


def test_a_narrowly_panned_band_is_not_dual_mono():
    band = np.column_stack([talkers(), talkers()[::-1]])
    pan = np.linspace(-0.05, 0.05, 6)
    assert prepare(band @ np.column_stack([1 - pan, 1 + pan]), RATE).kept == (0, 1)


def test_a_talker_far_below_steady_noise_in_a_room_is_not_refused():
    sources = np.column_stack([VOICE * 0.02, coloured(hiss((LENGTH, 1), 0.02))])
    assert prepare(room(sources[RATE : 3 * RATE], echo=0.2), RATE).kept == (0, 1)


@pytest.mark.parametrize(
    "audio",
    [
        room(spacing=0.5, echo=0.03),
        room(VOICE, mics=4, spacing=0.5, echo=0.03),
        quantised(talkers()[:, :2] * [1, 0.01] @ MATRIX.T),
        quantised(talkers()[:, :2] * [1, 0.003] @ MATRIX.T),
        quantised(talkers()[:, :2] @ [[1, 0.97], [0.97, 1]]),
        talkers() @ [[1, 1, 0.2, 0.5], [0.5, 0.55, 1, 0.5], [0.3, 0.25, 0.4, 1]],
        talkers()[:, :2],
        CLEAN * [1, 1e-4],
        np.column_stack([VOICE, hiss(LENGTH, 0.05)]),
        np.column_stack([VOICE, hiss(LENGTH, 0.005)]) @ MATRIX.T,
        np.column_stack([hiss(LENGTH, 1), coloured(hiss((LENGTH, 1), 0.4, 1))]) @ MATRIX.T,
        np.random.default_rng(0).uniform(-1, 1, CLEAN.shape) @ MATRIX.T,
        np.column_stack([np.sin(2000 * TIME), np.sign(np.sin(700 * TIME))]) @ MATRIX.T,
        quantised(np.sin(TIME[:, None] * [200, 900]) * 0.3, 8),
        CLEAN[: RATE // 2],
    ],
)
def test_odd_but_separable_audio_is_left_alone(audio):
    recording = prepare(audio, RATE)
    assert (len(recording.kept), recording.notes) == (audio.shape[1], ())


@pytest.mark.parametrize(
    "audio",
    [
        hiss(CLEAN.shape, 0.1),
        hiss(CLEAN.shape, 0.1) @ MATRIX.T,
        coloured(hiss(CLEAN.shape, 0.1)) @ MATRIX.T,
        room(hiss(CLEAN.shape, 0.1, 1)),
    ],
)
def test_gaussian_noises_of_one_spectrum_are_refused(audio):
    with pytest.raises(BssError, match="steady Gaussian noise"):
        prepare(audio, RATE)


@pytest.mark.parametrize(
    ("channel", "cause"),
    [
        (0 * TIME, "is silent"),
        (0 * TIME + 0.25, "is silent"),
        (np.nan * TIME, "is made of NaN or infinite samples"),
        (quantised(hiss(LENGTH, 2e-5, 5)), "holds only hiss or hum"),
        (hiss(LENGTH, 1e-4, 5) + 0.003 * np.sin(100 * np.pi * TIME) ** 3, "holds only hiss or hum"),
    ],
)
@pytest.mark.parametrize("place", [0, 2])
def test_a_dead_channel_is_left_out(channel, cause, place):
    recording = prepare(np.insert(CLEAN, place, channel, axis=1), RATE)
    assert recording.notes == (f"Left out channel {place + 1}, which {cause}.",)
    assert place not in recording.kept
    assert np.array_equal(recording.signal[:], CLEAN)


@pytest.mark.parametrize("audio", [CLEAN, (talkers()[:, :2] @ MATRIX.T).astype(np.float32)])
def test_a_repeated_channel_is_left_out(audio):
    recording = prepare(np.insert(audio, 1, quantised(-0.5 * audio[:, 0]), axis=1), RATE, "abc")
    assert (recording.kept, recording.notes) == ((0, 2), ("Left out b, which repeats a.",))
    assert np.array_equal(recording.signal[:], audio)


def test_sound_between_the_excerpts_of_a_long_recording_counts():
    length, rare = 900 * 4000, np.s_[8000:12000]
    main = np.resize(VOICE, length)
    second = hiss(length, 1e-5)
    second[rare] = talkers()[rare, 1]
    for audio in (np.column_stack([main, second]), np.column_stack([main, main + second])):
        assert prepare(audio, 4000).kept == (0, 1)


def test_invalid_samples_are_repaired_and_counted():
    damaged = CLEAN.copy()
    damaged[[0, 9000, 30000, 30001, 30002], 0] = np.nan
    damaged[[1, 30001], 1] = np.inf, -np.inf
    recording = prepare(damaged, RATE)
    assert recording.notes == (
        "Repaired 5 NaN or infinite samples in channel 1.",
        "Repaired 2 NaN or infinite samples in channel 2.",
    )
    valid = np.isfinite(damaged)
    assert np.array_equal(recording.signal[:][valid], CLEAN[valid])
    assert snr(CLEAN[~valid], recording.signal[:][~valid]) > 12


def test_a_long_run_of_invalid_samples_comes_out_finite():
    damaged = CLEAN.copy()
    damaged[20000:30000] = np.nan
    repaired = prepare(damaged, RATE).signal[:]
    assert not repaired[22000:28000].any()
    assert np.abs(repaired).max() <= np.abs(CLEAN).max()


@pytest.mark.parametrize("silence_is_offset", [False, True])
def test_an_offset_is_removed_and_digital_silence_stays_silent(silence_is_offset):
    clean = np.pad(CLEAN, ((RATE, 0), (0, 0)))
    shifted = clean + np.float32([0.3, -0.05]) * (silence_is_offset | (clean != 0))
    recording = prepare(shifted, RATE)
    assert recording.notes[0] == "Removed a DC offset of 0.3 from channel 1."
    assert not recording.signal[:RATE].any()
    assert snr(clean, recording.signal[:]) > 55


@pytest.mark.parametrize("gain", [1e-25, 1e-7, 3e4, 1e25])
def test_any_level_is_kept(gain):
    recording = prepare(CLEAN * gain, RATE)
    assert recording.notes == ()
    assert np.array_equal(recording.signal[:], CLEAN * gain)


@pytest.mark.parametrize(("kind", "least"), [(np.uint8, 20), (np.int16, 65), (np.int32, 120)])
def test_integers_are_scaled_to_full_scale(kind, least):
    limits = np.iinfo(kind)
    half = (float(limits.max) - limits.min + 1) / 2
    signal = prepare(np.round((CLEAN + 1.0 * np.ones(2)) * half + limits.min).astype(kind), RATE)
    assert signal.signal[:].dtype == np.float32
    assert snr(CLEAN, signal.signal[:]) > least


def test_clipping_is_reported_and_mostly_undone():
    level = np.quantile(np.abs(CLEAN[:, 1]), 0.98)
    clipped = CLEAN.clip([-9, -level], [9, level]).astype(np.float32)
    recording = prepare(clipped, RATE)
    assert [note.split(";")[0] for note in recording.notes] == ["2% of channel 2 is clipped"]
    assert snr(CLEAN, recording.signal[:]) > snr(CLEAN, clipped) + 8
    assert np.all(np.abs(recording.signal[:]) >= np.abs(clipped))


def test_repairs_do_not_depend_on_slicing():
    damaged = room(mics=5)[: 2 * RATE].clip(-0.25, 0.25) + np.float32(0.1)
    damaged[::3001, 3], damaged[9000:9500] = np.nan, 0
    signal = prepare(damaged, RATE).signal
    edges = [0, *np.sort(np.random.default_rng(0).integers(2 * RATE, size=12)), 2 * RATE]
    parts = [signal[edges[index] : edges[index + 1]] for index in range(len(edges) - 1)]
    assert np.array_equal(np.concatenate(parts), signal[:])


def test_a_long_recording_is_read_in_bounded_pieces():
    long = Looped(np.column_stack([heard(VOICE[:, 0], 0), 0 * TIME]), 300 * RATE)
    recording = prepare(long, RATE)
    assert recording.signal.shape == (300 * RATE, 2)
    assert np.allclose(recording.signal[-99:], long.audio[-99:, :2])
    assert long.longest <= 1 << 19
