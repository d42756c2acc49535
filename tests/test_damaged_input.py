"""Damaged recordings and separate recorders, from end to end."""

from functools import cache

import numpy as np
import pytest
import soundfile as sf
from audio_files import save
from microphones import RATE, heard, hiss, recorder, room, snr, talkers

import bss
from bss.prepare.sync.alignment import synchronise

MIX = room()
IMAGES = np.column_stack([heard(talkers()[:, seat], seat)[:, 0] for seat in (0, 1)])


def score(sources, start=0):
    return max(snr(IMAGES[start:], sources[start:, order]) for order in ([0, 1], [1, 0]))


@cache
def clean():
    return bss.separate(MIX, RATE, 2).sources


def with_nans():
    damaged = MIX.copy()
    damaged[5000::7001, 0] = damaged[6000::9001, 1] = np.nan
    return damaged


@pytest.mark.parametrize(
    ("audio", "gain"),
    [
        (with_nans(), 1),
        (MIX + np.array([0.2, -0.3]), 1),
        (MIX * [1e-7, 1e-9], 1e-7),
        ((MIX * 2**15).round().astype(np.int16), 1),
        (np.column_stack([hiss(len(MIX), 1e-4, 7), MIX, MIX[:, 0]]), 1),
    ],
)
def test_damage_costs_nothing(audio, gain):
    assert score(bss.separate(audio, RATE, 2).sources / gain) > score(clean()) - 1 > 12


def test_clipped_peaks_do_not_spoil_the_rest():
    level = np.quantile(np.abs(MIX), 0.999)
    assert score(bss.separate(MIX.clip(-level, level), RATE, 2).sources) > score(clean()) - 3


def test_a_late_recorder_with_its_own_clock_separates_as_well_once_it_runs():
    files = [MIX[:, :1], recorder(MIX[:, 1:], 0.3, 150)]
    sources = bss.separate(synchronise(files, [RATE] * 2, "ab").signal[:], RATE, 2).sources
    assert score(sources, RATE) > score(clean(), RATE) - 1.5


def test_the_talkers_still_come_apart_after_a_knock_on_a_microphone():
    audio, knock = MIX.copy(), np.convolve(hiss(4000, 0.3), 0.95 ** np.arange(99))
    knock, during = knock[:4000] * np.exp(-np.arange(4000) / 1000), slice(RATE, RATE + 4000)
    audio[during, 0] += knock
    result = bss.separate(audio, RATE, 2)
    assert score(result.sources, 2 * RATE) > 10


@pytest.mark.parametrize("channel", [0, 1])
def test_a_channel_that_dies_is_named_and_the_rest_keeps_its_level(channel):
    audio = MIX * [0.01, 1]
    audio[9 * RATE // 2 :, channel] = 0
    result = bss.separate(audio, RATE, 2)
    assert f"no sound on channel {channel + 1} from 4.5 to 6.0 s" in result.notes[0]
    assert result.verdict.rating == "partial" and "not running" in result.verdict.cause
    level = result.sources[5 * RATE :].sum(1).std() / (0.01 * MIX[5 * RATE :, 0].std())
    assert level == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("repeats", [1, 4])
@pytest.mark.parametrize(("channel", "value"), [(0, 0), (1, 0), (1, np.nan)])
def test_a_mute_spoils_only_its_own_stretch(repeats, channel, value):
    dry = np.vstack([np.roll(talkers(12)[:, :2], RATE * k, 0) for k in range(repeats)])
    mix, images = room(dry), np.column_stack([heard(dry[:, k], k)[:, 0] for k in (0, 1)])
    rest = np.ones(len(mix), bool)
    for start, stop in [(4, 4 + 2 * repeats), (9 * repeats, 9 * repeats + 0.5)]:
        mix[start * RATE : round(stop * RATE), channel] = value
        rest[round((start - 0.5) * RATE) : round((stop + 0.5) * RATE)] = False
    result = bss.separate(mix, RATE)
    assert max(snr(images[rest], result.sources[rest][:, k]) for k in ([0, 1], [1, 0])) > 17
    assert f"channel {channel + 1} from 4.0 to {4 + 2 * repeats}.0 s and from" in result.notes[-1]
    assert channel == 0 or snr(mix[:, 0], result.sources.sum(1) + result.background) > 60


def test_a_guest_who_mutes_leaves_the_host_untouched():
    dry = talkers(12)[:, :2].copy()
    dry[7 * RATE :, 1] = 0
    mix = sum(heard(dry[:, k], k) * np.roll([1, 0.15], k) for k in (0, 1))
    mix[8 * RATE : 11 * RATE, 1] = 0
    result, muted = bss.separate(mix, RATE), slice(9 * RATE, 10 * RATE)
    assert snr(mix[muted, 0], result.sources[muted, 0]) > 25


@pytest.mark.parametrize("seed", range(3))
def test_gaps_anywhere_keep_every_sample_in_its_place(seed):
    random, mix = np.random.default_rng(seed), room(mics=3)
    for start, size, channel in random.integers([-RATE, 1, 1], [len(mix), RATE, 3], (5, 3)):
        mix[max(start, 0) : max(start + size, 0), channel] = 0
    result = bss.separate(mix, RATE)
    assert snr(mix[:, 0], result.sources.sum(1) + result.background) > 60


def test_outputs_hold_the_sound_of_a_longer_second_recorder(cli, tmp_path):
    files = [
        save(tmp_path / "a.wav", MIX[RATE:-RATE, :1], RATE),
        save(tmp_path / "b.wav", MIX[:, 1:], RATE),
    ]
    report = cli("separate", *files, "-o", tmp_path / "out", "--json").json
    assert (report["lead_in"], report["seconds"]) == pytest.approx((1, 6), abs=0.002)
    whole = sum(sf.read(path)[0] for path in (tmp_path / "out").glob("*.wav"))
    for part in (slice(RATE // 2), slice(-RATE // 2, None)):
        assert whole[part].std() == pytest.approx(MIX[part, 1].std(), rel=0.5)


def test_the_nearest_recorder_does_not_depend_on_its_gain(cli, tmp_path):
    mix = sum(heard(talkers()[:, k], k) * np.roll([1, 0.5], k) for k in (0, 1)) * [1, 0.1]
    files = [save(tmp_path / f"{k}.wav", mix[:, [k]], RATE) for k in (0, 1)]
    report = cli("separate", *files, "-o", tmp_path / "out", "--json").json
    assert [source["nearest_microphone"] for source in report["sources"]] == [1, 2]


def test_the_command_joins_two_recorders_and_reports_them(cli, tmp_path):
    first = save(tmp_path / "a.wav", MIX[:, :1], RATE)
    second = save(tmp_path / "b.flac", recorder(MIX[:, 1:], -2, -150, 44100), 44100, "PCM_24")
    report = cli("separate", first, second, "-o", tmp_path / "out", "--sources", 2, "--json").json
    assert report["inputs"][1]["offset"] == pytest.approx(-2, abs=0.002)
    assert report["inputs"][1]["drift_ppm"] == pytest.approx(-150, abs=0.5)
    sources = np.column_stack([sf.read(source["file"])[0] for source in report["sources"]])
    assert score(sources) > score(clean()) - 1.5


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ([0 * MIX], "no sound"),
        ([MIX[:4000]], "0.25 s"),
        ([hiss(MIX.shape, 0.1)], "Gaussian noise"),
        ([MIX[:, :1], talkers()[:, 2:]], "no sound in common"),
    ],
)
def test_the_command_refuses_by_name_and_writes_nothing(cli, tmp_path, files, words):
    paths = [save(tmp_path / f"{k}.wav", audio, RATE) for k, audio in enumerate(files)]
    message = cli("separate", *paths, "-o", tmp_path / "out").refusal
    assert words in message
    assert "0.wav" in message
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ([MIX[:, :1]], "only one channel"),
        ([MIX[:, :1] * [1, -0.5]], "dual mono"),
        ([MIX[:, :1], MIX[:, :1]], "dual mono"),
        ([MIX[:, :1], 0 * MIX[:, :1]], "is silent"),
    ],
)
def test_one_working_microphone_is_separated_by_voice_and_named(cli, tmp_path, files, words):
    paths = [save(tmp_path / f"{k}.wav", audio, RATE) for k, audio in enumerate(files)]
    report = cli("separate", *paths, "-o", tmp_path / "out", "--json").json
    assert report["method"] == "voice" and words in " ".join(report["notes"])
