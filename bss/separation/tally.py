"""What passed in a rendering: each source's level, turns and expected error."""

from collections.abc import Iterable, Iterator

import numpy as np

from bss.prepare.coverage import runs_of
from bss.separation.levels import usual_power
from bss.separation.result import Block

Array = np.ndarray
_SURE = 0.6  # the probability at which a source is taken to sound,
_SOUNDING = 3e-3  # if its output also has this share of its usual power
_PAUSE = 0.3  # seconds; a shorter silence is part of a turn
_SHORTEST = 0.1  # seconds; a shorter turn is none


class Tally:
    """Watches blocks on their way to the files. A frame is `hop` samples."""

    def __init__(self, hop: int, rate: int) -> None:
        self._hop, self._rate = hop, rate
        self._frames: list[tuple[Array, Array, Array]] = []

    def watch(self, blocks: Iterable[Block]) -> Iterator[Array]:
        for block in blocks:
            frames = block.audio.T.reshape(block.audio.shape[1], -1, self._hop)
            energy = np.einsum("kfs,kfs->fk", frames, frames, dtype=float)
            self._frames.append((energy, block.activity > _SURE, block.error))
            yield block.audio

    def totals(self) -> tuple[Array, Array, Array]:
        """Return each source's energy, its expected error, and the background's while it sounds."""
        energy, active, error = map(np.concatenate, zip(*self._frames, strict=True))
        return energy[:, :-1].sum(0), error.sum(0), energy[:, -1] @ active

    def turns(self, source: int, delay: int, length: int) -> tuple[tuple[float, float], ...]:
        """Return a source's (start, end) seconds, `delay` samples earlier and within `length`."""
        energy, active = (
            np.concatenate([each[n][:, source] for each in self._frames]) for n in (0, 1)
        )
        active &= energy > _SOUNDING * usual_power(energy[:, None])
        spans = ((runs_of(active) - 0.5) * self._hop - delay).clip(0, length) / self._rate
        apart = spans[1:, 0] - spans[:-1, 1] >= _PAUSE
        starts, ends = (
            spans[np.append(True, apart)[: len(spans)], 0],
            spans[np.append(apart, True)[: len(spans)], 1],
        )
        return tuple(
            (round(start, 3), round(end, 3))
            for start, end in zip(starts.tolist(), ends.tolist(), strict=True)
            if end - start >= _SHORTEST
        )
