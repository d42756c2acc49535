"""The scenes of people, rendered once and then kept in the user's cache folder."""

import json
from collections.abc import Iterable, Iterator

import numpy as np
from common import DATA, yardstick
from drawn import draw_people
from joblib import Memory
from platformdirs import user_cache_dir

people = yardstick("people")
RATE = people.RATE
STANDARD = json.loads((DATA / "people.json").read_text())
UNSEEN = draw_people(100, seed=2028)  # seed 1 was used for tuning, and this one never
CONVERSATIONS = ("interview", "table", "meeting", "podcast")
memory = Memory(user_cache_dir("bss-benchmarks"), verbose=0)
_render = memory.cache(people.render)


def rendered(recipes: Iterable[dict], *groups: str) -> Iterator[tuple]:
    """Yield each recipe of some groups, or of all, with its scene."""
    for recipe in recipes:
        if not groups or recipe["group"] in groups:
            yield recipe, _render(recipe, DATA)


def diarization_error(active: np.ndarray, turns: Iterable[Iterable[tuple]]) -> float:
    """Return the error in % of each talker's turns against (frames, talkers) true activity."""
    times = (np.arange(len(active)) + 0.5) / 100
    marked = [sum(((a <= times) & (times < b) for a, b in own), 0 * times) > 0 for own in turns]
    return 100 * people.diarization_error(active, np.transpose(marked))
