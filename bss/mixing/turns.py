"""Arranging recordings of speech into a conversation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bss.mixing.activity import frame_power
from bss.signal.base import Signal

_STEP = 0.02  # seconds; turns are cut at the quietest such step near their drawn length
_FADE = 0.01  # seconds
_SHORTEST, _LONGEST = 0.8, 12.0  # seconds in a turn
_INTERJECTION = 0.5  # seconds


@dataclass(frozen=True)
class Turn:
    """Samples `start` to `stop` of a talker's recording, said from sample `at` onwards."""

    start: int
    stop: int
    at: int

    @property
    def end(self) -> int:
        return self.at + self.stop - self.start


def take_turns(
    speech: Sequence[Signal],
    rate: int,
    rng: np.random.Generator,
    *,
    overlap: float = 0.35,
    usual: float = 3.0,
) -> list[list[Turn]]:
    """Return each talker's turns, in which all of their (samples, 1) speech is said once.

    overlap: the chance that a turn starts before the last has ended, and that a listener
        interjects during a long one.
    usual: the median length of a turn in seconds.
    """
    step = max(1, round(_STEP * rate))
    power = [frame_power(each, step) for each in speech]
    turns: list[list[Turn]] = [[] for _ in speech]

    def said(talker: int) -> int:
        return turns[talker][-1].stop if turns[talker] else 0

    def say(talker: int, seconds: float, at: float) -> Turn:
        start, stop = said(talker), speech[talker].shape[0]
        low, high = (int((start + share * seconds * rate) / step) + 1 for share in (0.7, 1.3))
        if high * step + _INTERJECTION * rate < stop:
            stop = (low + int(power[talker][low : high + 1].argmin())) * step + step // 2
        at = max(round(at), turns[talker][-1].end if turns[talker] else 0)
        turns[talker].append(Turn(start, stop, at))
        return turns[talker][-1]

    now, talker = 0.3 * rate, -1
    while waiting := [k for k, each in enumerate(speech) if said(k) < each.shape[0]]:
        talker = int(rng.choice([k for k in waiting if k != talker] or waiting))
        turn = say(talker, np.clip(usual * rng.lognormal(0, 0.6), _SHORTEST, _LONGEST), now)
        length, listeners = turn.end - turn.at, [k for k in waiting if k != talker]
        if listeners and length > usual * rate and rng.random() < overlap:
            say(int(rng.choice(listeners)), _INTERJECTION, turn.at + rng.uniform(0.3, 0.7) * length)
        early = listeners and rng.random() < overlap
        pause = -rng.uniform(0.2, 2.0) if early else rng.exponential(0.5)
        now = turn.end + max(pause * rate, -length / 2)
    return turns


class InTurns:
    """One talker's part in a conversation, (length, 1): their turns, with silence between."""

    def __init__(self, speech: Signal, turns: Sequence[Turn], rate: int, length: int) -> None:
        self.shape = (length, 1)
        self._speech, self._turns, self._fade = speech, turns, _FADE * rate

    def __getitem__(self, samples: slice, /) -> np.ndarray:
        start, stop, _ = samples.indices(self.shape[0])
        audio = np.zeros((max(stop - start, 0), 1), np.float32)
        for turn in self._turns:
            first, end = max(start, turn.at), min(stop, turn.end)
            if first < end:
                times, shift = np.arange(first, end)[:, None], turn.start - turn.at
                fade = np.minimum(np.minimum(times - turn.at, turn.end - times) / self._fade, 1)
                audio[first - start : end - start] = (
                    self._speech[first + shift : end + shift] * fade
                )
        return audio
