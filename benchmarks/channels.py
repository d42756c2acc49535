"""How often `prepare` is right about mix tracks, processed channels, mutes, gates and calls.

Run as `python benchmarks/channels.py [SCENES]`, on drawn scenes of people.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import soundfile as sf
from common import DATA, header, row, yardstick
from drawn import draw_people
from scipy import ndimage, signal

from bss.prepare.recording import prepare

people = yardstick("people")
RATE = people.RATE
Array = np.ndarray


def later(audio: Array, samples: int) -> Array:
    return np.pad(audio, ((samples, 0), (0, 0)))[: len(audio)]


def limited(audio: Array) -> Array:
    peak = ndimage.maximum_filter1d(np.abs(audio).max(axis=1), RATE // 20)
    return audio * ndimage.uniform_filter1d(np.minimum(1, 0.3 * peak.max() / peak), 80)[:, None]


def processed(mics: Array) -> Array:
    """Return the microphones' mean, denoised and levelled."""
    spectra = signal.stft(mics.mean(axis=1), nperseg=512)[2]
    spectra *= np.maximum(0.1, 1 - np.quantile(abs(spectra), 0.3, axis=1)[:, None] / abs(spectra))
    beam = signal.istft(spectra)[1][: len(mics), None]
    level = np.sqrt(np.abs(ndimage.uniform_filter1d(beam**2, RATE // 4, axis=0)))
    return 0.05 * beam / (level + 0.2 * beam.std())


def trials(scene: dict, rng: np.random.Generator) -> Iterator[tuple[str, bool]]:
    """Yield the name of each kind of input that a scene can be made into, and if it went right."""
    mics = people.render(scene, DATA).mix
    length, count = mics.shape
    time = np.arange(length) / RATE
    raw = prepare(mics, RATE)
    touched = raw.left_out or any(raw.lags) or len(raw.coverage.present) > 1
    yield "Raw microphones all stay, with no gap or lag", not touched

    angles = rng.permutation(np.linspace(0.3, 1.27, count))
    mixes = mics @ np.column_stack([np.cos(angles), np.sin(angles)]) / count
    for name, tracks in (("Mix tracks", mixes), ("Limited, 3 ms late", later(limited(mixes), 48))):
        audio = np.round(np.hstack([tracks, mics]) * 2**15) / 2**15
        yield f"{name}, in 16 bits", list(prepare(audio, RATE).left_out) == [0, 1]
    if "room" in scene:
        audio = np.hstack([later(processed(mics), rng.integers(400)), mics])
        yield "An array's processed channel", list(prepare(audio, RATE).left_out) == [0]

    share, audio = rng.uniform(0.1, 0.7), mics.copy()
    audio[(time / time[-1] * 3 + rng.random()) % 1 < share, -1] = 0
    yield "A microphone muted for 10 to 70%", len(prepare(audio, RATE).coverage.present) > 1
    if "room" not in scene:
        audio, power = mics.copy(), ndimage.uniform_filter1d(mics[:, 0] ** 2, 160)
        loud = power > 0.03 * (power @ power) / power.sum()
        audio[:, 0] *= ndimage.maximum_filter1d(loud, 4801, origin=2400)
        yield "A gate is no gap", len(prepare(audio, RATE).coverage.present) == 1

    voices, rooms = (
        sorted(DATA.glob(f"{kind}/**/*.flac")) for kind in ("speech/train", "rooms/rwcp*")
    )
    far = np.resize(np.concatenate([sf.read(each)[0] for each in rng.choice(voices, 12)]), length)
    far *= (time / 8 + rng.random()) % 1 < rng.uniform(0.2, 0.9)
    response, late = sf.read(rng.choice(rooms))[0][:, :1], rng.integers(RATE // 20, RATE // 2)
    echo = later(signal.oaconvolve(far[:, None], response)[:length], late)
    heard = mics[:, :1] + echo * mics[:, 0].std() / echo.std() * 10 ** rng.uniform(-0.5, 0)
    recording = prepare(np.column_stack([heard, far]), RATE)
    lead = (late + np.abs(response).argmax() - recording.lags[1]) / RATE
    yield "A call's track is no gap", len(recording.coverage.complete()) == 1
    yield "It leads its echo by under 10 ms", 0 < lead < 0.01


def main(count: int) -> None:
    rng, results = np.random.default_rng(0), defaultdict(list)
    for scene in draw_people(count, 4242):
        for name, right in trials(scene, rng):
            results[name].append(right)
    header("Input", "Right")
    for name, rights in results.items():
        row(name, f"{sum(rights)} of {len(rights)}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 36)
