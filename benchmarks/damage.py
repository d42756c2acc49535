"""What damaged input costs against clean input, with and without repair, and the time to prepare.

Run as `python benchmarks/damage.py`.
"""

from collections.abc import Callable
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from common import DATA, header, row, timed, yardstick

import bss
from bss.prepare.recording import Recording, prepare

scenes = yardstick("scenes")
RATE = scenes.RATE


def clipped(share: float) -> Callable[[np.ndarray], np.ndarray]:
    def clip(mix: np.ndarray) -> np.ndarray:
        level = np.quantile(np.abs(mix), 1 - share)
        return mix.clip(-level, level)

    return clip


def with_nans(mix: np.ndarray) -> np.ndarray:
    damaged = mix.copy()
    damaged.flat[np.random.default_rng(0).choice(mix.size, 100, replace=False)] = np.nan
    return damaged


def hiss(mix: np.ndarray) -> np.ndarray:
    return 1e-4 * np.random.default_rng(0).standard_normal(len(mix))


DAMAGE: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "100 NaNs": with_nans,
    "DC offsets of 0.2 and -0.1": lambda mix: mix + np.array([0.2, -0.1]),
    "DC offsets of 0.005 and -0.003": lambda mix: mix + np.array([0.005, -0.003]),
    "0.1% clipped": clipped(0.001),
    "1% clipped": clipped(0.01),
    "5% clipped": clipped(0.05),
    "120 dB too quiet": lambda mix: mix * 1e-6,
    "Second channel 40 dB down": lambda mix: mix * np.array([1, 0.01]),
    "First channel only hiss": lambda mix: np.column_stack([hiss(mix), mix]),
    "A channel repeated": lambda mix: np.column_stack([mix, -0.5 * mix[:, 0]]),
}


def unrepaired(audio: np.ndarray, rate: int, *_: object, **__: object) -> Recording:
    return replace(prepare(audio, rate), signal=np.nan_to_num(audio[:]).astype(np.float32))


def mean_gain(rendered: list[tuple[np.ndarray, np.ndarray]], damage: Callable) -> float:
    gains = [
        scenes.improvement(images, mix, bss.separate(damage(mix), RATE, sources=2).sources)
        for mix, images in rendered
    ]
    return float(np.mean(gains))


def main() -> None:
    pairs = [scene for scene in scenes.load(DATA / "scenes.json") if scene["group"] == "pair"]
    rendered = [scenes.render(scene, DATA) for scene in pairs]
    print("Mean SDR improvement in dB on the pair scenes; unrepaired NaNs are set to zero.")
    header("Input", "As shipped", "Unrepaired")
    row("Clean", mean_gain(rendered, np.copy), "")
    for name, damage in DAMAGE.items():
        raw: float | str = ""
        if any(word in name for word in ("NaN", "DC", "clipped")):
            with patch("bss.api.prepare", unrepaired):
                raw = mean_gain(rendered, damage)
        row(name, mean_gain(rendered, damage), raw)

    clip = rendered[0][0].astype(np.float32)
    header("Preparing and reading back", "Time, ms")
    for name, audio, rate, repeats in (
        ("10 s of 16 kHz stereo", clip, RATE, 20),
        ("The same, 1% clipped", clipped(0.01)(clip), RATE, 3),
        ("An hour of 48 kHz stereo", np.tile(clip, (1080, 1)), 48000, 1),
    ):
        row(name, 1000 * timed(lambda: prepare(audio, rate).signal[:], repeats)[1])  # noqa: B023


if __name__ == "__main__":
    main()
