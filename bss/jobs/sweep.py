"""Coding the same speech in many ways, and measuring each."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from bss.errors import BssError
from bss.files import codec2, opus
from bss.files.models import load_model, shipped_model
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
SHIPPED = "shipped"  # stands for the shipped model among paths
_PCM = 16 * RATE  # b/s


@dataclass(frozen=True)
class Setting:
    """One way to code."""

    method: str  # mixture, fa, pca, codec2 or opus
    domain: str | None = None  # envelope or raw
    mode: int | str | None = None  # the bit rate asked for, or Codec 2's name for it
    factors: int | None = None
    block: float | None = None  # seconds
    model: str | None = None  # its name, for the methods that work on envelopes


@dataclass(frozen=True)
class Outcome(Setting):
    """A setting, and its measures over all the clips."""

    bitrate: float = 0
    ratio: float = 0  # against 16-bit samples at 8 kHz
    stoi: float = 0
    distortion: float = 0  # dB
    audio: str = ""  # the file with the decoded clips


def named_models(given: Sequence[str]) -> dict[str, Model]:
    """Load models by path, or the shipped one by name. Each is named by its file's stem.

    Where two stems are alike, each also gets its place in the list.
    """
    given = list(dict.fromkeys(given or [SHIPPED]))
    stems = [Path(path).stem for path in given]
    if len({stem.casefold() for stem in stems}) < len(stems):
        stems = [f"{stem}-{place}" for place, stem in enumerate(stems, 1)]
    models = (shipped_model() if path == SHIPPED else load_model(Path(path)) for path in given)
    return dict(zip(stems, models, strict=True))


def settings(
    bitrates: Sequence[int],
    factors: Sequence[int],
    blocks: Sequence[float],
    methods: Sequence[str],
    domains: Sequence[str],
    models: Sequence[str],
) -> list[Setting]:
    """Return each distinct setting of our own codec, or refuse one that cannot be."""
    chosen = []
    for bitrate, model in product(bitrates, models):
        check_bitrate(bitrate)
        chosen.append(Setting("mixture", "envelope", bitrate, None, BLOCK / FRAME_RATE, model))
    for domain, block, count, method, model in product(domains, blocks, factors, methods, models):
        seconds, used = block_frames(block, count) / FRAME_RATE, None if domain == "raw" else model
        chosen.append(Setting(method, domain, None, count, seconds, used))
    return list(dict.fromkeys(chosen))


def codec2_settings() -> list[Setting]:
    """Return a setting for each mode of Codec 2, or none if it is not installed."""
    return [Setting("codec2", mode=mode) for mode in codec2.installed_modes()]


def opus_settings() -> list[Setting]:
    """Return a setting for each rate of Opus, or none if PyAV lacks it."""
    return [Setting("opus", mode=bitrate) for bitrate in opus.BITRATES if opus.available()]


def audio_name(setting: Setting, models: int) -> str:
    """Return the name of a setting's file. It holds the model's if there are several `models`."""
    layout = setting.factors and f"{setting.domain}-{setting.factors}x{setting.block:g}s"
    model = f"-{setting.model}" if setting.model and models > 1 else ""
    return f"{setting.method}-{layout or setting.mode}{model}.wav"


def sweep(
    clips: Sequence[np.ndarray], chosen: Sequence[Setting], models: Mapping[str, Model]
) -> Iterator[tuple[Outcome, np.ndarray]]:
    """Yield each setting's outcome for (samples,) clips at 8 kHz, and the decoded clips joined."""
    for setting in chosen:
        sizes, decoded = zip(*map(_coder(setting, clips, models), clips), strict=True)
        bitrate = 8 * sum(sizes) * RATE / sum(map(len, clips))
        stoi, distortion = measures(clips, decoded)
        outcome = Outcome(
            **vars(setting),
            bitrate=bitrate,
            ratio=_PCM / bitrate,
            stoi=stoi,
            distortion=distortion,
            audio=audio_name(setting, len(models)),
        )
        yield outcome, np.concatenate(decoded)


def measures(clips: Sequence[np.ndarray], decoded: Sequence[np.ndarray]) -> tuple[float, float]:
    """Return STOI and the spectral distortion in dB, as means over the clips by their lengths."""
    lengths = np.array([len(clip) for clip in clips])

    def mean(measure: Callable[[np.ndarray, np.ndarray], float]) -> float:
        values = np.array(list(map(measure, clips, decoded)))
        known = np.isfinite(values)
        return float(np.average(values[known], weights=lengths[known])) if known.any() else np.nan

    return mean(intelligibility), mean(spectral_distortion)


def round_trip(
    clip: np.ndarray, model: Model, layout: Layout, bitrate: float
) -> tuple[float, np.ndarray]:
    """Return the bytes that (samples,) at 8 kHz take in a coded file, and the decoded sound."""
    data = encode(clip[:, None], RATE, model, layout, bitrate)
    frames = decoded_frames(unpack(data), model)
    return len(data), np.concatenate(list(synthesise(frames, len(clip))))


def _coder(
    setting: Setting, clips: Sequence[np.ndarray], models: Mapping[str, Model]
) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
    """Return a function from a clip to its size in bytes and its decoded sound."""
    if setting.block is None:
        peer = {"codec2": codec2, "opus": opus}[setting.method]
        return lambda clip: peer.round_trip(clip, setting.mode)
    layout = Layout(round(setting.block * FRAME_RATE), setting.factors)
    if setting.model is None:
        axes = raw_axes(clips, layout.frames * HOP, setting.factors or 0, setting.method)
        return partial(raw_round_trip, axes=axes, model=shipped_model())
    model = models[setting.model].as_pca() if setting.method == "pca" else models[setting.model]
    bitrate = float(setting.mode or usual_bitrate(layout))
    return partial(round_trip, model=model, layout=layout, bitrate=bitrate)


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
