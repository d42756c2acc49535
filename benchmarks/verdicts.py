"""The verdict against true SDR improvement, on the standard scenes and on others never tuned to."""

from collections import Counter

import numpy as np
from common import header, row
from drawn import draw
from hard import hard
from rooms import RATE, STANDARD, gain, rendered

import bss

EDGES, NAMES = (3, 9, 15), ("Under 3 dB", "3 to 9 dB", "9 to 15 dB", "Over 15 dB")
RATINGS = ("good", "partial", "failed")

if __name__ == "__main__":
    counts = Counter()
    for scene, mix, images in rendered([*STANDARD, *draw(30, seed=2029), *hard(45, seed=2030)]):
        count = images.shape[1]
        hidden = "," in scene["name"] or scene["group"] == "crowd"
        for sources in (count, None) if hidden else (count,):
            result = bss.separate(mix, RATE, sources)
            level = np.searchsorted(EDGES, gain(images, mix, result.sources))
            counts[level, result.verdict.rating] += 1
    header("True improvement", *RATINGS)
    for level, name in enumerate(NAMES):
        row(name, *(counts[level, rating] for rating in RATINGS))
