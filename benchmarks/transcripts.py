"""Word errors of openai/whisper-base on separated people. It needs torch, transformers and jiwer.

The reference is the model's own transcript of each clean talker, so the labels are model-labelled.
A talker with no output of their own is scored on the output that holds most of them.
"""

from collections import defaultdict
from functools import cache

import jiwer
import numpy as np
from cast import CONVERSATIONS, RATE, STANDARD, memory, people, rendered
from common import header, row
from transformers import pipeline

import bss

PIECE = 30 * RATE
words_of = jiwer.Compose(
    [
        jiwer.ToLowerCase(),
        jiwer.RemovePunctuation(),
        jiwer.RemoveMultipleSpaces(),
        jiwer.ReduceToListOfListOfWords(),
    ]
)


@cache
def whisper():
    return pipeline("automatic-speech-recognition", "openai/whisper-base")


@memory.cache
def transcript(audio: np.ndarray) -> str:
    pieces = np.array_split(audio.astype(np.float32), -(-len(audio) // PIECE))
    options = {"language": "en", "max_new_tokens": 128, "num_beams": 1}
    return " ".join(whisper()(piece, generate_kwargs=options)["text"] for piece in pieces)


def errors(reference: str, heard: str) -> tuple[int, int]:
    """Return the wrong words and the reference's words."""
    counts = jiwer.process_words(reference, heard, words_of, words_of)
    return counts.substitutions + counts.deletions + counts.insertions, len(counts.references[0])


if __name__ == "__main__":
    totals = defaultdict(lambda: np.zeros((2, 2)))
    for recipe, scene in rendered(STANDARD, *CONVERSATIONS, "alone"):
        sources = bss.separate(scene.mix, RATE).sources
        outputs = people.sdr_matrix(scene.talkers, sources).argmax(1)
        for clean, microphone, k in zip(scene.talkers.T, scene.microphones, outputs, strict=True):
            totals["alone" if recipe["group"] == "alone" else "conversations"] += [
                errors(transcript(clean), transcript(audio))
                for audio in (scene.mix[:, microphone], sources[:, k])
            ]
    header("Scenes", "Words", "Errors at the microphone %", "Errors after bss %")
    for name, counts in totals.items():
        row(name, int(counts[0, 1]), *(100 * counts[:, 0] / counts[:, 1]))
