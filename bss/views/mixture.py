"""What `bss mix` reports."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bss.files.writer import gain_note
from bss.mixing import Mixture
from bss.views.terminal import say


@dataclass(frozen=True)
class MixSummary:
    """A mixture that was written, and all that is needed to make it again."""

    output: Path
    sources: Sequence[Path]
    images: Sequence[Path]
    rate: int
    seconds: float
    channels: int
    matrix: np.ndarray | None
    room: dict[str, object] | None
    snr: float | None
    gain_db: float  # applied to the mixture and the images alike


def describe_mixture(
    mixed: Mixture,
    sources: Sequence[Path],
    output: Path,
    images: Sequence[Path],
    snr: float | None,
    gain: float,
) -> MixSummary:
    room: dict[str, object] | None = None
    if mixed.room:
        room = {name: getattr(mixed.room, name) for name in ("size", "sources", "microphones")}
        room["rt60"] = mixed.rt60
    samples, mics = mixed.mixture.shape
    seconds, gain_db = samples / mixed.rate, 20 * math.log10(gain)
    return MixSummary(
        output, sources, images, mixed.rate, seconds, mics, mixed.matrix, room, snr, gain_db
    )


def _spell(rows: object) -> str:
    """Return numbers as the options of `bss mix` take them."""
    table = np.array(rows, float, ndmin=2)
    return '"' + "; ".join(" ".join(f"{number:.4g}" for number in row) for row in table) + '"'


def show_mixture(summary: MixSummary) -> None:
    count, mics = len(summary.sources), summary.channels
    say(
        f"Wrote {summary.output}: {count} source{'s' * (count != 1)} on {mics} "
        f"microphone{'s' * (mics != 1)}, {summary.seconds:.1f} s at {summary.rate} Hz."
    )
    if summary.matrix is not None:
        say(f"Mixed by the matrix {_spell(summary.matrix)}.")
    elif room := summary.room:
        size = " x ".join(f"{side:g}" for side in np.array(room["size"]))
        say(f"Mixed in a {size} m room with an RT60 of {room['rt60']:g} s.")
        say(f"Sources at {_spell(room['sources'])}.")
        say(f"Microphones at {_spell(room['microphones'])}.")
    else:
        say("Mixed through the measured responses.")
    if summary.snr is not None:
        say(f"Added sensor noise at an SNR of {summary.snr:g} dB.")
    if summary.images:
        say(f"Each source alone is in {summary.images[0].parent}.")
    if note := gain_note(10 ** (summary.gain_db / 20)):
        say(note)
