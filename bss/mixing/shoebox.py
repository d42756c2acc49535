"""Impulse responses of a rectangular room, by pyroomacoustics' image sources."""

from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from bss.errors import BssError
from bss.mixing.sounds import as_numbers
from bss.signal.base import Progress

SOUND_SPEED = 343.0
SIDES = (1.0, 100.0)  # metres
MAX_RT60 = 10.0
MIN_RATE = 1000
MAX_ECHOES = 3_000_000  # in one response, which sets the memory
MAX_TOTAL_ECHOES = 60_000_000  # in all of them, which sets the time
# Every echo is simulated until the decay reaches 45 dB, and the strongest ones beyond that.
COMPLETE_SHARE = 0.75
CALIBRATION_ROUNDS = 6


@dataclass(frozen=True)
class Room:
    """Where things stand, as (x, y, z) in metres from a corner. None asks for the default."""

    size: ArrayLike = (6.0, 5.0, 3.0)
    sources: ArrayLike | None = None  # (sources, 3); by default around the array
    microphones: ArrayLike | None = None  # (microphones, 3); replaces the three fields below
    array: Literal["line", "ring"] = "line"
    spacing: float | None = None  # between neighbouring microphones
    centre: ArrayLike | None = None  # of the array


def furnish(room: Room, sources: int, mics: int, rng: np.random.Generator) -> Room:
    """Return the room with every position filled in and checked."""
    size = as_numbers(room.size, "The size of the room")
    if size.shape != (3,) or not np.all((size >= SIDES[0]) & (size <= SIDES[1])):
        raise BssError(
            f"A room needs three sides of {SIDES[0]:g} to {SIDES[1]:g} m, not {_spell(size)}."
        )
    array = _array(room, size, mics) if room.microphones is None else room.microphones
    array = _inside(array, mics, size, "microphone")
    centre = array.mean(axis=0)
    talkers = room.sources
    if talkers is None:
        talkers = _around(centre, size, sources, room.array == "ring" and mics > 2, rng)
    talkers = _inside(talkers, sources, size, "source")
    distances = np.linalg.norm(talkers[:, None] - array, axis=-1)
    if distances.min() < 0.01:
        source, mic = np.argwhere(distances < 0.01)[0] + 1
        raise BssError(f"Source {source} touches microphone {mic}; put them at least 1 cm apart.")
    return replace(room, size=size, sources=talkers, microphones=array, centre=centre)


def _array(room: Room, size: np.ndarray, mics: int) -> np.ndarray:
    # Off the room's axes, where echoes from opposite walls would arrive together.
    centre = np.array([0.48 * size[0], 0.43 * size[1], min(1.2, 0.42 * size[2])])
    if room.centre is not None:
        centre = _inside(np.atleast_2d(as_numbers(room.centre, "The centre")), 1, size, "array")[0]
    spacing = min(0.08, 0.8 / mics) if room.spacing is None else room.spacing
    if not 0 < spacing < np.inf:
        raise BssError(f"The spacing of the microphones must be above 0 m, not {spacing:g}.")
    index = np.arange(mics)
    if room.array == "line" or mics == 1:
        plan = spacing * (index - index.mean()) + 0j
    elif room.array == "ring":
        plan = spacing / (2 * np.sin(np.pi / mics)) * np.exp(2j * np.pi * index / mics)
    else:
        raise BssError(f"The array must be 'line' or 'ring', not {room.array!r}.")
    return centre + np.column_stack([plan.real, plan.imag, np.zeros(mics)])


def _around(
    centre: np.ndarray, size: np.ndarray, count: int, all_round: bool, rng: np.random.Generator
) -> np.ndarray:
    """Seat sources on an arc: a half circle unless the array can tell front from back."""
    turns = (np.arange(count) + rng.uniform(0.35, 0.65, count)) / count
    plan = min(1.2, 0.35 * size[:2].min()) * np.exp(1j * np.pi * turns * (2 if all_round else 1))
    rise = rng.uniform(0.1, 0.3, count)
    seats = centre + np.column_stack([plan.real, plan.imag, rise])
    return np.clip(seats, 0.1, size - 0.1)


def _inside(positions: ArrayLike, count: int, size: np.ndarray, kind: str) -> np.ndarray:
    points = as_numbers(positions, f"The {kind} positions").copy()
    if points.shape != (count, 3):
        raise BssError(f"Give {count} {kind} position{'s' * (count != 1)} of x, y and z in metres.")
    for number, point in enumerate(points, 1):
        if not np.all((point > 0) & (point < size)):
            raise BssError(
                f"{kind.capitalize()} {number} at ({_spell(point, ', ')}) is not inside the "
                f"{_spell(size)} m room; move it or enlarge the room."
            )
    return points


def _spell(numbers: np.ndarray, between: str = " x ") -> str:
    return between.join(f"{number:.4g}" for number in numbers.ravel())


def reverberation_time(response: np.ndarray, rate: int) -> float:
    """Return a response's RT60 in seconds, from the slope of Schroeder's decay curve.

    The slope is fitted over 25 dB, from 5 dB down or the end of the direct sound if that is later.
    It is that of sound above 200 Hz, since image sources pile up a slow rumble below.
    """
    from scipy.signal import butter, sosfilt  # slow to import, and only rooms need it

    audible = sosfilt(butter(2, 200, "highpass", fs=rate, output="sos"), response)
    remaining = np.cumsum(audible[::-1] ** 2)[::-1]
    decay = 10 * np.log10(np.maximum(remaining / remaining[0], 1e-30))
    start = max(int(np.argmax(decay < -5)), int(np.argmax(decay < -0.5)) + round(0.0025 * rate))
    stop = start + max(2, int(np.count_nonzero(decay[start:] > decay[start] - 25)))
    return float(-60 / np.polyfit(np.arange(start, stop) / rate, decay[start:stop], 1)[0])


def simulate(room: Room, rt60: float, rate: int, progress: Progress | None = None) -> np.ndarray:
    """Return the responses of a furnished room, (sources, taps, microphones), of mean energy 1."""
    if rate < MIN_RATE:
        raise BssError(f"A room needs a rate of at least {MIN_RATE} Hz, not {rate}; resample.")
    size, sources, mics = map(np.asarray, (room.size, room.sources, room.microphones))
    pairs = list(product(sources, mics))
    order = _order(size, rt60, len(pairs))
    loss = _wall_loss(size, pairs[0], order, rt60, rate) if rt60 else 0.0
    longest = np.linalg.norm(size) / SOUND_SPEED + rt60
    responses = np.zeros((len(pairs), round(longest * rate) + 128), np.float32)
    for index, (row, pair) in enumerate(zip(responses, pairs, strict=True)):
        response = _response(size, pair, order, loss, rate)[: len(row)]
        row[: len(response)] = response
        if progress:
            progress((index + 1) / len(pairs))
    responses /= np.sqrt(np.sum(responses**2) / len(pairs))
    return responses.reshape(len(sources), len(mics), -1).transpose(0, 2, 1)


def _order(size: np.ndarray, rt60: float, pairs: int) -> int:
    """Return how many reflections to follow, or refuse a room that has too many echoes."""
    if not 0 <= rt60 <= MAX_RT60:
        raise BssError(f"The RT60 must be from 0 to {MAX_RT60:g} seconds, not {rt60:g}.")
    # The images up to one order fill an octahedron; `reach` is how far each order extends it.
    reach = min(a * b / np.hypot(a, b) for a, b in combinations(size, 2))
    orders_per_second = COMPLETE_SHARE * SOUND_SPEED / reach
    echoes = min(MAX_ECHOES, MAX_TOTAL_ECHOES / pairs)
    longest = np.floor(100 * np.cbrt(0.75 * echoes) / orders_per_second) / 100
    if rt60 > longest:
        fewer = ", fewer sources or microphones" * (echoes < MAX_ECHOES)
        raise BssError(
            f"An RT60 of {rt60:g} s in a {_spell(size)} m room has too many echoes to simulate; "
            f"use at most {longest:g} s{fewer} or a larger room."
        )
    return int(np.ceil(rt60 * orders_per_second))


def _wall_loss(
    size: np.ndarray, pair: tuple[np.ndarray, ...], order: int, rt60: float, rate: int
) -> float:
    """Return the loss of energy per reflection, in nepers, that gives this RT60.

    Eyring's formula is only the first guess: it assumes a diffuse field, and between flat
    parallel walls sound lingers much longer.
    """
    free_path = 2 / np.sum(1 / size)
    loss = 6 * np.log(10) * free_path / (SOUND_SPEED * rt60)
    tried = []
    for _ in range(CALIBRATION_ROUNDS):
        # Beyond this the echoes vanish in the ringing of the direct sound.
        loss = min(loss, 7.0)
        ratio = reverberation_time(_response(size, pair, order, loss, rate), rate) / rt60
        tried.append((abs(np.log(ratio)), loss))
        if abs(ratio - 1) < 0.03:
            break
        loss *= ratio
    error, loss = min(tried)
    if error > np.log(1.25):
        raise BssError(
            f"A {_spell(size)} m room cannot have an RT60 of {rt60:g} s; "
            "use a longer one, a smaller room, or 0 for no echoes."
        )
    return loss


def _response(
    size: np.ndarray, pair: tuple[np.ndarray, ...], order: int, loss: float, rate: int
) -> np.ndarray:
    import pyroomacoustics as pra  # slow to import, and only rooms need it

    walls = pra.Material(float(1 - np.exp(-loss)))
    box = pra.ShoeBox(size, fs=rate, max_order=order, materials=walls)
    box.add_source(pair[0])
    box.add_microphone(pair[1])
    box.compute_rir()
    return box.rir[0][0]
