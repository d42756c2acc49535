"""Running Codec 2, where its programs are installed, to compare with."""

import shutil
import subprocess

import numpy as np

from bss.errors import BssError
from bss.scoring.envelopes import envelope_delay
from bss.speech.vocoder.frames import RATE

MODES = ("450", "700C", "1200", "2400", "3200")
_TAIL = 1600  # samples of silence that push the end of the speech through


def installed_modes() -> list[str]:
    """Return the modes that the installed release has; later ones have dropped 450."""
    if not (shutil.which("c2enc") and shutil.which("c2dec")):
        return []
    return [mode for mode in MODES if _run("c2enc", mode, bytes(2 * _TAIL))]


def _run(program: str, mode: str, data: bytes) -> bytes:
    done = subprocess.run([program, mode, "-", "-"], input=data, capture_output=True, check=False)
    return b"" if done.returncode else done.stdout


def round_trip(clip: np.ndarray, mode: str) -> tuple[float, np.ndarray]:
    """Return the bytes that (samples,) at 8 kHz take at a mode's rate, and the aligned sound."""
    gain = 0.05 * 32767 / (clip.std(dtype=float) or 1)
    samples = np.rint(np.pad(clip * gain, (0, _TAIL))).clip(-32767, 32767).astype("<i2")
    heard = np.frombuffer(_run("c2dec", mode, _run("c2enc", mode, samples.tobytes())), "<i2") / gain
    if len(heard) < len(clip) + _TAIL // 2:
        raise BssError(f"Codec 2 failed in its mode {mode}; reinstall it, or add --no-codec2.")
    delay = max(0, envelope_delay(clip, heard, RATE, _TAIL // 2))
    size = int(mode.removesuffix("C")) * len(clip) / RATE / 8
    return size, heard[delay : delay + len(clip)].astype(np.float32)
