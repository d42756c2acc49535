"""What `bss mix` reports."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bss.files.writer import gain_note
from bss.mixing.scene import Scene, Turns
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
    sway: float
    turns: Sequence[Turns] | None  # in the order of `sources`
    noise: Path | None
    snr: float | None
    gain_db: float  # applied to the mixture and the images alike


def describe_mixture(
    scene: Scene,
    sources: Sequence[Path],
    noise: Path | None,
    output: Path,
    images: Sequence[Path],
    gain: float,
) -> MixSummary:
    room: dict[str, object] | None = None
    if scene.room:
        room = {name: getattr(scene.room, name) for name in ("size", "sources", "microphones")}
        room["rt60"] = scene.rt60
    return MixSummary(
        output=output,
        sources=sources,
        images=images,
        rate=scene.rate,
        seconds=scene.shape[0] / scene.rate,
        channels=scene.shape[1],
        matrix=scene.matrix,
        room=room,
        sway=scene.sway,
        turns=scene.turns,
        noise=noise,
        snr=scene.snr,
        gain_db=20 * math.log10(gain),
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
    if summary.sway:
        say(f"Each head sways by {summary.sway:g} m.")
    if summary.turns is not None:
        total = sum(map(len, summary.turns))
        say(f"The conversation has {total} turn{'s' * (total != 1)}.")
    if summary.noise:
        say(f"Added {summary.noise} from all around, at an SNR of {summary.snr:g} dB.")
    elif summary.snr is not None:
        say(f"Added sensor noise at an SNR of {summary.snr:g} dB.")
    if summary.images:
        also = ", with turns.rttm" * (summary.turns is not None)
        say(f"Each source alone is in {summary.images[0].parent}{also}.")
    if note := gain_note(10 ** (summary.gain_db / 20)):
        say(note)
