"""Recordings of many blocks, in which people move, come late or fall silent."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
import soundfile as sf
import soxr
from microphones import Looped, heard, hiss, room, snr, talkers

import bss
from bss.prepare.recording import prepare
from bss.recordings import RATE, voices
from bss.separation.options import Options
from bss.separation.pipeline import separate_stream

SECONDS = 64
MAN, WOMAN = 1, 0


def speech(voice, spans, seconds=SECONDS):
    dry = np.trim_zeros(voices()[0][:, voice]).astype(float)
    speaking, out = np.zeros(seconds * RATE, bool), np.zeros(seconds * RATE)
    for start, stop in spans:
        speaking[round(start * RATE) : round(stop * RATE)] = True
    out[speaking] = np.resize(dry, speaking.sum()) * 0.05 / dry.std()
    return out


def turns(first, start=0, stop=SECONDS):
    return [(at, min(at + 4.2, stop)) for at in range(start + 4 * first, stop, 8)]


def scene(*people, mics=2, noise=1e-4, **place):
    """Each person is (voice, (seat, spans), ...). Returns the mixture and them at microphone 1."""
    images = [
        sum(heard(speech(voice, spans), seat, mics, **place) for seat, spans in places)
        for voice, *places in people
    ]
    mix = sum(images) + hiss(images[0].shape, noise)
    return mix.astype(np.float32), np.stack([image[:, 0] for image in images], 1)


@cache
def conversation():
    return scene((MAN, (0, turns(0))), (WOMAN, (1, turns(1))))


@cache
def separated():
    return bss.separate(conversation()[0], RATE)


def paired(images, sources):
    order = (images.T @ sources / np.linalg.norm(sources, axis=0)).argmax(1)
    assert sorted(order) == list(range(sources.shape[1]))
    return sources[:, order]


def worst_span(images, sources, skip=()):
    """The lowest signal-to-error ratio of any 8 s, with one pairing for the whole recording."""
    spans = [slice(at * RATE, (at + 8) * RATE) for at in range(0, SECONDS, 8) if at not in skip]
    sources = paired(images, sources)
    return min(snr(images[span], sources[span]) for span in spans)


def test_each_talker_keeps_one_output_and_they_add_up():
    mix, images = conversation()
    result = separated()
    assert worst_span(images, result.sources) > 20
    assert snr(mix[:, 0], result.sources.sum(1) + result.background) > 90
    levels = 10 * np.log10(np.mean(result.sources.astype(float) ** 2, 0))
    assert [output.level_db for output in result.outputs] == pytest.approx(levels, abs=0.01)
    assert levels[0] >= levels[1]
    assert all(0.3 < output.active < 0.65 for output in result.outputs)


def test_the_command_gives_the_same_samples(cli, tmp_path):
    sf.write(tmp_path / "talk.wav", conversation()[0], RATE, "FLOAT")
    assert cli("separate", tmp_path / "talk.wav", "-o", tmp_path / "out").code == 0
    files = [sf.read(tmp_path / f"out/source-{k}.wav", dtype="float32")[0] for k in (1, 2)]
    assert np.array_equal(np.stack(files, 1), separated().sources)


def test_a_late_brief_talker_gets_an_output_that_is_quiet_until_then():
    mix, images = scene((MAN, (0, [(0, 55), (58, 64)])), (WOMAN, (1, [(55, 58)])))
    sources = paired(images, bss.separate(mix, RATE).sources)
    assert snr(images[:, 1], sources[:, 1]) > 15
    assert sources[: 50 * RATE, 1].std() < 0.01 * mix.std()


def test_a_quiet_talker_is_not_taken_for_a_leak():
    loud, quiet = (heard(speech(k, [(0, 40)], 40), k) for k in range(2))
    images = np.stack([loud[:, 0], 0.1 * quiet[:, 0]], 1)
    sources = paired(images, bss.separate(loud + 0.1 * quiet, RATE, 2).sources)
    assert snr(images[:, 1], sources[:, 1]) > 10


def test_one_talker_gives_one_output():
    mix, _ = scene((MAN, (0, [(0, SECONDS)])))
    assert snr(mix[:, :1], bss.separate(mix, RATE).sources) > 25


@pytest.mark.parametrize("mics", [2, 3])
def test_a_talker_who_moves_keeps_their_output(mics):
    moving = (WOMAN, (1, turns(1, 0, 32)), (2, turns(1, 32)))
    mix, images = scene((MAN, (0, turns(0))), moving, mics=mics)
    assert worst_span(images, bss.separate(mix, RATE).sources) > 15


def thirds(first, start=0, stop=SECONDS):
    return [(at, min(at + 3.1, stop)) for at in range(start + 3 * first, stop, 9)]


@pytest.mark.parametrize("sources", [None, 3])
def test_a_newcomer_does_not_take_the_first_file_of_one_who_has_moved(sources):
    mix, images = scene(
        (MAN, (0, turns(0, 0, 40) + thirds(0, 40))),
        (WOMAN, (1, turns(1, 0, 16)), (2, turns(1, 16, 40) + thirds(1, 40))),
        (2, (3, thirds(2, 40))),
        mics=3,
    )
    assert worst_span(images, bss.separate(mix, RATE, sources).sources) > 12


def test_someone_who_says_one_sentence_gets_a_file():
    apart = [turns(k, 0, 48) + turns(k, 56) for k in range(2)]
    mix, images = scene((0, (0, apart[0])), (1, (1, apart[1])), (2, (2, [(49, 53)])))
    assert worst_span(images, bss.separate(mix, RATE).sources) > 15


def test_a_quiet_guest_in_noise_gets_an_output_and_the_noise_does_not():
    host, guest = (heard(speech(k, turns(k)), k, echo=1.5) for k in range(2))
    noise = hiss(host.shape, 0.015)
    result = bss.separate(host + 0.2 * guest + noise, RATE)
    sources = paired(np.stack([host[:, 0], guest[:, 0]], 1), result.sources)
    assert sources[:, 1] @ guest[:, 0] > 0.5 * 0.2 * guest[:, 0] @ guest[:, 0]
    assert result.verdict.rating != "good" and "noise" in result.verdict.cause
    assert bss.separate(host + noise, RATE).sources.shape[1] == 1


def test_a_microphone_that_fails_midway_does_not_spoil_what_came_before():
    mix, images = conversation()
    mix = mix.copy()
    mix[40 * RATE :, 1] = hiss(24 * RATE, 1e-4)
    sources = paired(images, bss.separate(mix, RATE).sources)
    assert snr(images[: 32 * RATE], sources[: 32 * RATE]) > 30


def test_more_talkers_than_microphones_get_files():
    each = [heard(speech(k, thirds(k)), k) for k in range(3)]
    images = np.stack([image[:, 0] for image in each], 1)
    result = bss.separate(sum(each) + hiss(each[0].shape, 1e-4), RATE)
    assert worst_span(images, result.sources) > 12


def test_talkers_who_trade_seats_keep_their_outputs():
    mix, images = scene(
        (MAN, (0, turns(0, 0, 32)), (1, turns(0, 32))),
        (WOMAN, (1, turns(1, 0, 32)), (0, turns(1, 32))),
    )
    assert worst_span(images, bss.separate(mix, RATE).sources, skip=[24, 32]) > 15


def test_a_high_rate_keeps_its_treble_apart():
    def wide(audio):
        raised = soxr.resample(audio[: 40 * RATE], RATE, 44100)
        return raised * (1 + 0.5 * np.cos(np.arange(len(raised)) * 1.8))[:, None]

    mix, images = map(wide, conversation())
    sources = paired(images, bss.separate(mix * 1e-8, 44100).sources) * 1e8
    assert snr(images, sources) > 18
    assert snr(np.diff(images, 3, 0), np.diff(sources, 3, 0)) > 12


def test_sixty_four_channels():
    dry = talkers(9)[:, :2]
    images = np.stack([heard(dry[:, k], k, 64, spacing=0.5) for k in range(2)], 2)
    mix = images.sum(2) + hiss(images.shape[:2], 1e-4)
    assert snr(images[:, 0], paired(images[:, 0], bss.separate(mix, RATE, 2).sources)) > 10


def test_a_matrix_finds_a_source_that_sounds_for_two_seconds_in_ten_minutes():
    dry = np.stack(
        [speech(k, [(0, 600)], 600) for k in range(2)] + [speech(2, [(431, 433)], 600)], 1
    )
    gains = np.array([[1, 0.6, 0.5], [0.5, 1, -0.4], [0.3, -0.7, 1]])
    result = bss.separate((dry @ gains.T).astype(np.float32), RATE)
    assert result.method == "fastica"
    assert snr(dry[:, 2] * 0.5, paired(dry, result.sources)[:, 2]) > 30


def test_memory_does_not_grow_and_progress_is_steady():
    def run(minutes):
        signal, shares, sizes = Looped(conversation()[0], minutes * 60 * RATE), [], []
        tracemalloc.start()
        recording = prepare(signal, RATE)
        separate_stream(recording, Options(), lambda block: sizes.append(len(block)), shares.append)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert sum(sizes) == signal.shape[0]
        assert signal.longest <= 140 * RATE
        return peak, np.diff([0, *shares]), shares[-1]

    separated()  # compiling takes memory too
    (short, _, _), (peak, steps, last) = run(2), run(5)
    assert peak < short + 25e6
    assert steps.min() > -1e-9 and steps.max() < 0.2 and last == pytest.approx(1)


def test_long_silence_keeps_its_place():
    mix = np.zeros((120 * RATE, 2), np.float32)
    mix[70 * RATE : 86 * RATE] = conversation()[0][: 16 * RATE]
    sources, images = bss.separate(mix, RATE).sources, conversation()[1][: 16 * RATE]
    assert snr(images, paired(images, sources[70 * RATE : 86 * RATE])) > 15
    assert not sources[: 65 * RATE].any()


def test_a_matrix_on_many_channels_finds_no_source_in_their_noise():
    dry = np.stack([speech(k, [(0, 40)], 40) for k in range(2)], 1)
    assert len(bss.separate(bss.mix(dry, RATE, mics=16, snr=60).mixture, RATE).outputs) == 2


@pytest.mark.parametrize("mics", [2, 3])
def test_a_recorder_that_starts_late_and_stops_early_spoils_nothing(mics):
    dry, inside = talkers(12)[:, :2], slice(7 * RATE // 2, 19 * RATE // 2)
    mix, images = room(dry, mics), np.column_stack([heard(dry[:, k], k)[:, 0] for k in (0, 1)])
    mix[: 3 * RATE, -1] = mix[10 * RATE :, -1] = 0
    result = bss.separate(mix, RATE)
    alone = bss.separate(mix[3 * RATE : 10 * RATE], RATE).sources[RATE // 2 : -RATE // 2]
    whole, alone = (paired(images[inside], each) for each in (result.sources[inside], alone))
    assert snr(images[inside], whole) > snr(images[inside], alone) - 2
    assert snr(mix[:, 0], result.sources.sum(1) + result.background) > 60


def test_voices_carry_the_talkers_through_a_late_start():
    mix, images = conversation()
    mix = mix.copy()
    mix[: 15 * RATE, 1] = 0
    sources = bss.separate(mix, RATE).sources
    assert worst_span(images, sources, skip=[0, 8]) > 20
    assert worst_span(images, sources) > 10


def test_a_source_panned_to_one_side_is_no_gap():
    dry = np.stack([speech(MAN, [(0, 5)], 10), speech(WOMAN, [(4, 10)], 10)], 1)
    sources = bss.separate(dry @ np.array([[1, 0.7], [0, 0.7]]).T, RATE).sources
    assert snr(dry * [1, 0.7], paired(dry, sources)) > 35
