"""Turning recordings and options into a scene: who sounds when, from where, and in what noise."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from bss.errors import BssError
from bss.mixing import turns
from bss.mixing.activity import activity
from bss.mixing.scene import Scene, Turns
from bss.mixing.shoebox import Room, furnish, simulate
from bss.mixing.sounds import Allocate, Sound, as_numbers, at_rate, mono
from bss.signal.base import Progress, Signal
from bss.signal.resample import fit_length, resample
from bss.signal.views import Resampled, Spans

DEFAULT_RT60 = 0.3
DEFAULT_SNR = 20.0  # dB, of recorded noise
MAX_MICS = 1024  # the most that a WAV file can be written with
MAX_SNR = 200.0
MAX_SWAY = 0.5  # metres; a talker who goes further has other echoes, not the same ones delayed
MATRIX_DRAWS = 16
ENDING = 0.5  # seconds after the last turn, in which its echoes die away


def arrange(
    sources: Iterable[Sound],
    allocate: Allocate,
    *,
    mics: int | None,
    matrix: ArrayLike | None,
    rt60: float | None,
    room: Room | None,
    responses: Sequence[Sound] | None,
    sway: float,
    take_turns: bool,
    noise: Sound | None,
    snr: float | None,
    seed: int,
    progress: Progress | None,
) -> Scene:
    """Check the options of `mix`, copy its sounds into stores, and make every random choice.

    Each source is read before the next is asked for, so that one file need be open at a time.
    """
    _check_numbers(mics, sway, snr, seed)
    simulated = rt60 is not None or room is not None
    ways = simulated + (matrix is not None) + (responses is not None)
    if ways > 1:
        raise BssError("Choose one way to mix: a matrix, a simulated room or measured responses.")
    if sway and matrix is not None:
        raise BssError("Talkers cannot sway in a matrix; mix in a room or through responses.")
    monos = [(mono(source, allocate), source.rate) for source in sources]
    rate = max(its_rate for _, its_rate in monos)
    dry = [at_rate(wave, its_rate, rate, allocate) for wave, its_rate in monos]
    rng = np.random.default_rng(seed)
    # Each has a stream of its own, so that sway and noise change neither seats nor turns.
    turns_rng, sway_rng, noise_rng = rng.spawn(3)
    dry = _conversation(dry, rate, turns_rng) if take_turns else _together(dry)

    usual_mics, gains = mics or max(2, len(dry)), None
    if responses is not None:
        filters = _checked_responses(responses, len(dry), mics)
    elif simulated or (not ways and (sway or noise)):
        room, rt60 = room or Room(), DEFAULT_RT60 if rt60 is None else rt60
        if mics is None and room.microphones is not None:
            places = as_numbers(room.microphones, "The microphone positions")
            usual_mics = len(np.atleast_2d(places))
        room = furnish(room, len(dry), usual_mics, rng)
        filters = [_Response(taps, rate) for taps in simulate(room, rt60, rate, progress)]
    else:
        if matrix is None:
            matrix = _random_matrix(usual_mics, len(dry), rng)
        gains = _checked_matrix(matrix, len(dry), mics)
        filters = [_Response(column[None], rate) for column in gains.T.astype(np.float32)]

    pairs = list(zip(dry, filters, strict=True))
    images = [
        _through(source, rate, response, sway, sway_rng, allocate)
        if gains is None
        else _Scaled(source, response.taps[0])
        for source, response in pairs
    ]
    heard = tuple(_turns(source, rate, path) for source, path in pairs) if take_turns else None
    if noise:
        wave = at_rate(mono(noise, allocate), noise.rate, rate, allocate)
        noise = Sound(noise.name, _around(wave, rate, filters, dry[0].shape[0], noise_rng), rate)
        snr = DEFAULT_SNR if snr is None else snr
    return Scene(images, rate, gains, room, rt60, sway, heard, noise, snr, rng)


def _check_numbers(mics: int | None, sway: float, snr: float | None, seed: int) -> None:
    if mics is not None and not (isinstance(mics, Integral) and 1 <= mics <= MAX_MICS):
        raise BssError(f"The number of microphones must be from 1 to {MAX_MICS}, not {mics}.")
    if not 0 <= sway <= MAX_SWAY:
        raise BssError(
            f"The sway must be from 0 to {MAX_SWAY:g} m, not {sway:g}; "
            "0.05 is like a person who sits."
        )
    if snr is not None and not abs(snr) <= MAX_SNR:
        raise BssError(f"The SNR must be from -{MAX_SNR:g} to {MAX_SNR:g} dB, not {snr:g}.")
    if not (isinstance(seed, Integral) and seed >= 0):
        raise BssError(f"The seed must be a whole number, 0 or more, not {seed}.")


def _together(sources: Sequence[Signal]) -> list[Signal]:
    length = max(source.shape[0] for source in sources)
    return [Spans(source, [(0, length)]) for source in sources]


def _conversation(sources: Sequence[Signal], rate: int, rng: np.random.Generator) -> list[Signal]:
    parts = turns.take_turns(sources, rate, rng)
    length = max(own[-1].end for own in parts) + round(ENDING * rate)
    return [turns.InTurns(one, own, rate, length) for one, own in zip(sources, parts, strict=True)]


@dataclass(frozen=True)
class _Response:
    """The path from one source to each microphone."""

    taps: np.ndarray  # (taps, microphones)
    rate: int


def _random_matrix(mics: int, sources: int, rng: np.random.Generator) -> np.ndarray:
    """Every microphone hears every source. One draw alone is too often nearly singular."""
    draws = rng.uniform(0.3, 1, (MATRIX_DRAWS, mics, sources))
    draws[:, 1:] *= rng.choice([-1, 1], draws[:, 1:].shape)
    return draws[np.argmin(np.linalg.cond(draws))].round(3)


def _checked_matrix(matrix: ArrayLike, sources: int, mics: int | None) -> np.ndarray:
    gains = np.array(as_numbers(matrix, "The matrix"), ndmin=2)
    if gains.shape != (mics or len(gains), sources):
        raise BssError(
            f"The matrix needs a row for each microphone and a column for each source, which is "
            f"{mics or len(gains)} x {sources}, not {' x '.join(map(str, gains.shape))}."
        )
    if not np.all(np.abs(gains) < 1e12) or not gains.any():
        raise BssError("The gains of the matrix must be finite, below 1e12 and not all zero.")
    return gains


def _checked_responses(
    responses: Sequence[Sound], sources: int, mics: int | None
) -> list[_Response]:
    if len(responses) != sources:
        raise BssError(
            f"Give one response for each source, with a channel per microphone: "
            f"{sources}, not {len(responses)}."
        )
    needed = mics or responses[0].audio.shape[1]
    for one in responses:
        if (channels := min(one.audio.shape[1], mics or MAX_MICS)) != needed:
            raise BssError(
                f"{one.name} needs a channel for each microphone: {needed}, not {channels}."
            )
    return [_Response(one.read()[:, :needed], one.rate) for one in responses]


class _Scaled:
    """A (samples, 1) source with another gain at each microphone."""

    def __init__(self, source: Signal, gains: np.ndarray) -> None:
        self.shape = (source.shape[0], len(gains))
        self._source, self._gains = source, gains

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        wave = self._source[samples][:, 0]
        image = np.empty((len(wave), len(self._gains)), np.float32)
        # Broadcasting is several times slower, since its inner loop is over the few microphones.
        for column, gain in zip(image.T, self._gains, strict=True):
            np.multiply(wave, gain, out=column)
        return image


# These import `propagation` as they run: it loads scipy, which a matrix does not need.


def _through(
    source: Signal,
    rate: int,
    response: _Response,
    sway: float,
    rng: np.random.Generator,
    allocate: Allocate,
) -> Signal:
    """Return a (samples, 1) source at each microphone, cut to its own length."""
    from bss.mixing.propagation import swaying

    if response.rate == rate:
        return swaying(source, response.taps, sway, rate, rng)
    # Resampling the response instead would change its gain and cut into its first peak.
    voice = at_rate(source, rate, response.rate, allocate)
    whole = Spans(voice, [(0, voice.shape[0] + len(response.taps))])
    wet = swaying(whole, response.taps, sway, response.rate, rng)
    return Spans(Resampled(wet, response.rate, rate), [(0, source.shape[0])])


def _turns(source: Signal, rate: int, response: _Response) -> Turns:
    """Return when a source's direct sound is at its nearest microphone, to the millisecond."""
    from bss.mixing.propagation import arrivals

    seconds = activity(source, rate)[0] / rate + arrivals(response.taps).min() / response.rate
    spans = np.minimum(seconds, source.shape[0] * 1000 // rate / 1000).round(3)
    return tuple((start, end) for start, end in spans.tolist() if start < end)


def _around(
    noise: Signal, rate: int, responses: Sequence[_Response], length: int, rng: np.random.Generator
) -> Signal:
    """Return (length, microphones) noise from all around the place that has these responses."""
    from bss.mixing.propagation import diffuse

    filters = [resample(one.taps, one.rate, rate) for one in responses]
    return diffuse(noise, [fit_length(one, max(len(one), 1)) for one in filters], length, rate, rng)
