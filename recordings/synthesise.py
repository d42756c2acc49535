"""Make the voices in this folder: `pip install piper-tts huggingface_hub soundfile soxr`, then run.

Piper draws random numbers inside its network, so each run gives a slightly different reading.
"""

from pathlib import Path

import numpy as np
import soundfile as sf
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice

RATE = 16000
PAUSE_SECONDS = 0.25
PEAK = 0.7

READINGS = {
    "ljspeech": (
        "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
        "The ferry leaves at seven, whatever the weather. "
        "Bring a warm jacket, and something to read on the crossing. "
        "If the fog lifts by noon, we should see the lighthouse from the upper deck.",
    ),
    "john": (
        "en/en_US/john/medium/en_US-john-medium.onnx",
        "Chop two onions and fry them gently until they turn gold. "
        "Add the rice, a pinch of salt, and just enough water to cover it. "
        "Then put the lid on, and leave the pot alone.",
    ),
    "cori": (
        "en/en_GB/cori/high/en_GB-cori-high.onnx",
        "My neighbour keeps bees at the bottom of her garden, behind the plum trees. "
        "Last June they swarmed. "
        "We found them three streets away, hanging from the handlebars of a yellow bicycle.",
    ),
}


def read_aloud(model: str, text: str) -> np.ndarray:
    """Return the text spoken by a Piper voice, as mono samples at RATE."""
    files = (hf_hub_download("rhasspy/piper-voices", name) for name in (model, f"{model}.json"))
    voice = PiperVoice.load(*files)
    pause = np.zeros(round(PAUSE_SECONDS * voice.config.sample_rate), np.float32)
    parts = [part for chunk in voice.synthesize(text) for part in (chunk.audio_float_array, pause)]
    audio = soxr.resample(np.concatenate(parts), voice.config.sample_rate, RATE)
    return audio * PEAK / np.abs(audio).max()


if __name__ == "__main__":
    for name, (model, text) in READINGS.items():
        sf.write(Path(__file__).with_name(f"{name}.flac"), read_aloud(model, text), RATE, "PCM_16")
