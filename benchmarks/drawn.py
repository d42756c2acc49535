"""More scenes from the same rooms and sources, with other positions, microphones and levels."""

import numpy as np
import soundfile as sf
from common import DATA

# (group, sources, microphones), in about the proportions of the standard scenes
SHAPES = [
    ("pair", 2, 2), ("square", 3, 3), ("array", 2, 4), ("pair", 2, 2), ("crowd", 3, 2),
    ("pair", 2, 2), ("array", 3, 6), ("pair", 2, 2), ("square", 4, 4), ("array", 2, 3),
]  # fmt: skip


def draw(count: int, seed: int) -> list[dict]:
    """Return scenes in the form of scenes.json. In half of them one talker is up to 15 dB down."""
    random = np.random.default_rng(seed)
    rooms = {room.name: sorted(room.glob("*.flac")) for room in sorted((DATA / "rooms").iterdir())}
    sizes = {name: sf.info(files[0]).channels for name, files in rooms.items()}
    sounds = sorted(path.stem for path in (DATA / "sources").glob("*.flac"))
    talkers = [name for name in sounds if name.startswith("talker")]
    scenes = []
    for index in range(count):
        group, voices, mics = SHAPES[index % len(SHAPES)]
        room = random.choice([name for name in rooms if sizes[name] >= mics])
        places = random.choice([path.stem for path in rooms[room]], voices, replace=False)
        audio = list(random.choice(talkers, voices, replace=False))
        if random.random() < 0.2:
            audio[-1] = random.choice([name for name in sounds if name not in talkers])
        sources = [
            {"audio": str(name), "at": str(place), "skip": int(random.integers(15))}
            for name, place in zip(audio, places, strict=True)
        ]
        if random.random() < 0.5:
            sources[0]["db"] = -int(random.integers(3, 16))
        if random.random() < 0.25:
            sources[0]["pauses"], sources[1]["pauses"] = [[4, 7]], [[0, 3], [8, 9]]
        scenes.append(
            {
                "name": f"drawn-{index + 1}",
                "group": group,
                "room": str(room),
                "mics": random.choice(sizes[room], mics, replace=False).tolist(),
                "seconds": int(random.choice([8, 10, 12, 15])),
                "sources": sources,
                "noise_db": int(random.choice([-50, -50, -40, -30])),
            }
        )
    return scenes
