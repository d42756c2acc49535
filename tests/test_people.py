"""Floors under the headline: people as our mixer draws them, separated with no option."""

import pickle
from functools import cache

import numpy as np
import pytest
from microphones import hiss, snr
from scipy.signal import lfilter

import bss
from bss.mixing.shoebox import Room
from bss.recordings import voices

VOICES, RATE = voices()
FAN = lfilter([1], [1, -0.9], hiss(10 * RATE, 1))
PODCAST = Room(
    sources=[[2, 2, 1.3], [3.4, 2.2, 1.3], [2.7, 3.2, 1.3]],
    microphones=[[2.2, 2.1, 1.15], [3.2, 2.3, 1.15], [2.7, 3, 1.15]],
)
KINDS = {
    "interview": (2, {"mics": 2, "take_turns": True, "snr": 18}),
    "table": (3, {"mics": 2, "take_turns": True, "snr": 18}),
    "meeting": (3, {"mics": 4, "take_turns": True, "snr": 18}),
    "podcast": (3, {"room": PODCAST, "take_turns": True, "snr": 25}),
    "party": (2, {"mics": 2, "snr": 18}),
    "alone": (1, {"mics": 2, "snr": 8}),
}


@cache
def scene(kind, seed=1):
    count, options = KINDS[kind]
    dry = np.roll(VOICES, seed, 1)[:, :count]
    return bss.mix(dry, RATE, rt60=0.35, sway=0.05, noise=FAN, seed=seed, **options)


@cache
def separated(kind, seed=1):
    return bss.separate(scene(kind, seed).mixture, RATE)


def order_of(references, sources):
    """The output that holds each talker."""
    assert sources.shape == references.shape
    return list(bss.compare(references, sources).pairing)


def gains(made, sources, microphones=None):
    """Each talker's gain in dB over their microphone. Level and colour count as error."""
    at = microphones or [0] * len(made.images)
    truth = made.images[range(len(at)), :, at].T
    pairs = zip(truth.T, sources[:, order_of(truth, sources)].T, made.mixture.T[at], strict=True)
    return np.array([snr(clean, out) - snr(clean, heard) for clean, out, heard in pairs])


def frames(turns, count, margin=0):
    """Which 10 ms frames each talker's turns hold."""
    times, turns = np.c_[:count] / 100, map(np.transpose, turns)
    return np.array([np.any((a - margin <= times) & (times < b + margin), 1) for a, b in turns])


@pytest.mark.parametrize(
    ("kind", "least"),
    [("interview", 14), ("table", 19), ("meeting", 20), ("party", 10), ("alone", 6)],
)
def test_people_are_counted_and_cleaned(kind, least):
    each = [gains(scene(kind, seed), separated(kind, seed).sources) for seed in (1, 2)]
    assert np.mean(each) > least
    assert np.min(each) > least - 4


@pytest.mark.parametrize("knobs", [(1, 1, 1), (1, 0.2, 2)])
def test_each_is_at_their_own_microphone_whatever_the_gains(knobs):
    made = scene("podcast")
    result = bss.separate(made.mixture * np.float32(knobs), RATE)
    at = [output.microphone - 1 for output in result.outputs]
    assert sorted(at) == [0, 1, 2]
    assert gains(made, result.sources / np.take(knobs, at), [0, 1, 2]).min() > 15.5


def test_one_microphone_gives_a_file_for_each_voice():
    made = scene("interview")
    result = bss.separate(made.mixture[:, 0], RATE)
    assert result.method == "voice" and "overlapping speech" in result.notes[-1]
    assert gains(made, result.sources).min() > 6
    assert np.array_equal(bss.separate(made.mixture[:, [0, 0]], RATE).sources, result.sources)


def test_the_background_is_apart_or_kept():
    made, result = scene("interview"), separated("interview")
    first = made.mixture[:, 0]
    assert snr(first, result.sources.sum(1) + result.background) > 80
    pauses = ~frames(made.turns, len(first) // 160, 0.4).any(0).repeat(160)
    assert snr(first[: len(pauses)][pauses], result.background[: len(pauses)][pauses]) > 20
    kept = bss.separate(made.mixture, RATE, keep_background=True)
    assert snr(first, kept.sources.sum(1)) > 80 and not kept.background.any()


def test_turns_are_those_that_were_spoken():
    made, result = scene("table"), separated("table")
    outputs = [result.outputs[k] for k in order_of(made.references, result.sources)]
    count = len(made.mixture) * 100 // RATE
    true, ours = frames(made.turns, count), frames([each.turns for each in outputs], count)
    assert np.sum(true != ours) < 0.11 * true.sum()
    assert [each.active for each in outputs] == pytest.approx(ours.mean(1), abs=0.01)


def test_given_turns_name_the_talkers_even_from_one_microphone():
    made, names = scene("table"), ["host", "guest", "caller"]
    result = bss.separate(made.mixture[:, 0], RATE, turns=dict(zip(names, made.turns, strict=True)))
    assert [result.outputs[k].name for k in order_of(made.references, result.sources)] == names
    assert gains(made, result.sources).min() > 10.5


def test_images_are_each_talker_at_every_microphone():
    made, result = scene("interview"), separated("interview")
    images = result.images()
    assert images.shape == made.images.shape
    assert np.allclose(images[..., 0].T, result.sources, atol=1e-6)
    assert snr(made.images[..., 1], images[order_of(made.references, result.sources), :, 1]) > 15


def test_another_take_keeps_the_order():
    made = scene("interview")
    half = len(made.mixture) // 2
    result = bss.separate(made.mixture[:half], RATE)
    later = result.apply(made.mixture[half:], RATE)
    order = order_of(made.references[:half], result.sources)
    assert snr(made.references[half:], later[:, order]) > 17
    with pytest.raises(bss.BssError, match="same microphones"):
        result.apply(made.mixture[:, :1], RATE)


def test_live_follows_a_conversation():
    made = scene("interview")
    live, start, stop = bss.LiveSeparator(2, RATE), 10 * RATE, 20 * RATE
    out = live.process(made.mixture[: stop + live.delay])[live.delay + start :]
    truth = made.references[start:stop]
    assert snr(truth, out[:, order_of(truth, out)]) > 12.5
    assert live.verdict.rating != "failed"


def test_a_result_can_be_pickled_and_used_again():
    result, take = separated("interview"), scene("interview").mixture[: 3 * RATE]
    assert np.array_equal(
        pickle.loads(pickle.dumps(result)).apply(take, RATE), result.apply(take, RATE)
    )


def test_an_output_with_nobody_stays_silent_in_another_take():
    take = scene("alone").mixture[RATE : 3 * RATE // 2, 0]
    result = bss.separate(take, RATE, 4)
    assert result.apply(take, RATE).any(0).sum() <= result.sources.any(0).sum() < 4


def test_a_recorder_left_running_hides_no_room_and_keeps_its_tone():
    talk = scene("podcast").mixture[: 12 * RATE]
    mix = np.vstack([talk, hiss((60 * RATE, 3), 1e-3 * talk.std())])
    result = bss.separate(mix, RATE, keep_background=True)
    assert result.method == "room"
    assert result.sources[-RATE:].std(0) == pytest.approx(1e-3 * talk.std(), rel=0.3)


def test_who_speaks_only_while_another_is_muted_keeps_their_microphone():
    made = scene("podcast")
    mix, first = made.mixture.copy(), int(np.argmin([own[0][0] for own in made.turns]))
    muted = round(made.turns[first][0][1] * RATE)
    mix -= made.images[first] * (np.c_[: len(mix)] >= muted)
    mix[muted:, first] = 0
    assert sorted(output.microphone for output in bss.separate(mix, RATE).outputs) == [1, 2, 3]
