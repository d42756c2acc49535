"""Coding the same speech in many ways, and measuring each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from bss.errors import BssError
from bss.files import codec2
from bss.files.speech import about, open_speech
from bss.speech.coding.decoder import decoded_frames
from bss.speech.coding.encoder import check_bitrate, encode, usual_bitrate
from bss.speech.coding.factors import block_frames
from bss.speech.coding.mixture import BLOCK
from bss.speech.coding.model import Model
from bss.speech.coding.raw import raw_axes, raw_round_trip
from bss.speech.coding.stream import Layout, unpack
from bss.speech.vocoder.frames import FRAME_RATE, HOP, RATE
from bss.speech.vocoder.mono import mono
from bss.speech.vocoder.quality import intelligibility, spectral_distortion
from bss.speech.vocoder.synthesis import synthesise

MOST_SECONDS = 600
_PCM = 16 * RATE  # b/s


@dataclass(frozen=True)
class Setting:
    """One way to code."""

    method: str  # mixture, fa, pca or codec2
    domain: str | None = None  # envelope or raw
    mode: int | str | None = None  # the bit rate asked for, or Codec 2's name for it
    factors: int | None = None
    block: float | None = None

    @property
    def name(self) -> str:
        layout = f"{self.domain}-{self.factors}x{self.block:g}s" if self.factors else self.mode
        return f"{self.method}-{layout}"


@dataclass(frozen=True)
class Outcome(Setting):
    """A setting, and its measures over all the clips."""

    bitrate: float = 0
    ratio: float = 0  # against 16-bit samples at 8 kHz
    stoi: float = 0
    distortion: float = 0  # dB
    audio: str = ""  # the file with the decoded clips


def settings(
    bitrates: Sequence[int],
    factors: Sequence[int],
    blocks: Sequence[float],
    methods: Sequence[str],
    domains: Sequence[str],
    rival: bool,
) -> list[Setting]:
    """Return each distinct setting, or refuse one that cannot be."""
    for bitrate in bitrates:
        check_bitrate(bitrate)
    chosen = [Setting("mixture", "envelope", rate, None, BLOCK / FRAME_RATE) for rate in bitrates]
    for domain, block, count, method in product(domains, blocks, factors, methods):
        chosen.append(Setting(method, domain, None, count, block_frames(block, count) / FRAME_RATE))
    chosen += [Setting("codec2", mode=mode) for mode in (codec2.installed_modes() if rival else ())]
    return list(dict.fromkeys(chosen))


def sweep(
    clips: Sequence[np.ndarray], chosen: Sequence[Setting], model: Model
) -> Iterator[tuple[Outcome, np.ndarray]]:
    """Yield each setting's outcome for (samples,) clips at 8 kHz, and the decoded clips joined."""
    lengths = np.array([len(clip) for clip in clips])
    for setting in chosen:
        sizes, decoded = zip(*map(_coder(setting, clips, model), clips), strict=True)
        bitrate = 8 * sum(sizes) * RATE / lengths.sum()
        stoi, distortion = (
            _mean(np.array(list(map(measure, clips, decoded))), lengths)
            for measure in (intelligibility, spectral_distortion)
        )
        outcome = Outcome(
            **vars(setting),
            bitrate=bitrate,
            ratio=_PCM / bitrate,
            stoi=stoi,
            distortion=distortion,
            audio=f"{setting.name}.wav",
        )
        yield outcome, np.concatenate(decoded)


def _mean(values: np.ndarray, weights: np.ndarray) -> float:
    known = np.isfinite(values)
    return float(np.average(values[known], weights=weights[known])) if known.any() else np.nan


def _coder(
    setting: Setting, clips: Sequence[np.ndarray], model: Model
) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
    """Return a function from a clip to its size in bytes and its decoded sound."""
    if setting.block is None:
        return partial(codec2.round_trip, mode=str(setting.mode))
    layout = Layout(round(setting.block * FRAME_RATE), setting.factors)
    if setting.domain == "raw" and setting.factors:
        axes = raw_axes(clips, layout.frames * HOP, setting.factors, setting.method)
        return partial(raw_round_trip, axes=axes, model=model)
    model = model.as_pca() if setting.method == "pca" else model
    bitrate = float(setting.mode or usual_bitrate(layout))

    def round_trip(clip: np.ndarray) -> tuple[float, np.ndarray]:
        data = encode(clip[:, None], RATE, model, layout, bitrate)
        frames = decoded_frames(unpack(data), model)
        return len(data), np.concatenate(list(synthesise(frames, len(clip))))

    return round_trip


def read_clips(paths: Sequence[Path]) -> list[np.ndarray]:
    """Return each recording as (samples,) at 8 kHz."""
    clips, seconds = [], 0.0
    for path in paths:
        with open_speech(path) as audio:
            seconds += audio.shape[0] / audio.rate
            if seconds > MOST_SECONDS:
                raise BssError(
                    f"A sweep takes at most {MOST_SECONDS} s of speech in all; give less."
                )
            with about(path):
                clips.append(np.concatenate(list(mono(audio, audio.rate))))
        if not np.ptp(clips[-1]):
            raise BssError(f"{path} is silent, so there is nothing to measure; leave it out.")
    return clips
