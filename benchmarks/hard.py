"""Scenes that separation is expected to struggle with, made by spoiling ordinary ones."""

import numpy as np
from drawn import draw


def spoil(scene: dict, kind: str, random: np.random.Generator) -> dict:
    sources = [dict(source) for source in scene["sources"]]
    changes = {}
    if kind == "noise":
        changes["noise_db"] = int(random.choice([-15, -10, -5, 0, 5]))
    elif kind == "one place":
        sources[1]["at"] = sources[0]["at"]
    elif kind == "short":
        changes["seconds"] = int(random.choice([2, 3]))
        for source in sources:
            source.pop("pauses", None)
    return scene | changes | {"sources": sources, "name": f"{scene['name']}, {kind}"}


def hard(count: int, seed: int) -> list[dict]:
    """Return scenes with loud noise, two talkers in one place, or only seconds of sound."""
    random, kinds = np.random.default_rng(seed), ("noise", "one place", "short")
    return [spoil(scene, kinds[i % 3], random) for i, scene in enumerate(draw(count, seed))]
