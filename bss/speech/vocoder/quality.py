"""How close decoded speech is to the original. Both are (samples,) at 8 kHz, and aligned."""

import numpy as np

from bss.scoring.envelopes import stoi
from bss.speech.vocoder.analysis import analyse
from bss.speech.vocoder.frames import RATE


def intelligibility(original: np.ndarray, decoded: np.ndarray) -> float:
    """Return STOI (Taal and others, 2011), or NaN with less than 0.4 s of sound."""
    return stoi(original, decoded, RATE)


def spectral_distortion(original: np.ndarray, decoded: np.ndarray) -> float:
    """Return the RMS difference of the envelopes in dB, averaged over the frames that are heard.

    Those are the frames within 30 dB of the loudest. Bands count down to 60 dB below the loudest.
    """
    true, heard = analyse(original), analyse(decoded)
    loud, floor = true.energy >= 1e-3 * true.energy.max(), 1e-6 * float(true.power.max()) + 1e-36
    difference = 10 * np.log10((heard.power[loud] + floor) / (true.power[loud] + floor))
    return float(np.sqrt(np.mean(difference**2, axis=1)).mean())
