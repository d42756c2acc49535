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


# (group, talkers, microphones), in about the proportions of the standard scenes of people
PEOPLE = [
    ("interview", (2,), (2,)), ("table", (3, 3, 4), (2,)), ("meeting", (3, 4), (4, 6, 8)),
    ("podcast", (2, 3, 4), ()), ("party", (2, 2, 3), (2, 3, 4)), ("alone", (1,), (2, 4, 8)),
]  # fmt: skip
SNR = {"podcast": (22, 30), "alone": (5, 12)}  # dB; 10 to 22 in the other groups


def draw_people(count: int, seed: int) -> list[dict]:
    """Return scenes in the form of people.json, with other seats, levels, sway and noise."""
    random = np.random.default_rng(seed)
    rooms = {room.name: sorted(room.glob("*.flac")) for room in sorted((DATA / "rooms").iterdir())}
    sizes = {name: sf.info(files[0]).channels for name, files in rooms.items()}
    voices = sorted(path.stem for path in (DATA / "sources").glob("talker-*"))
    noises = sorted(f"noise/test/{path.name}" for path in (DATA / "noise/test").iterdir())
    scenes = []
    for index in range(count):
        group, people, microphones = PEOPLE[index % len(PEOPLE)]
        chosen = random.choice(voices, random.choice(people), replace=False)
        talkers = [{"audio": str(voice), "db": -int(random.integers(7))} for voice in chosen]
        talkers[0]["db"] = 0
        if len(talkers) == 4:
            talkers[-1]["seconds"] = int(random.integers(6, 13))
        if group == "party" or (group == "alone" and random.random() < 0.5):
            talkers[0]["seconds"] = int(random.integers(10, 17))
        scene = {
            "name": f"drawn-{index + 1}",
            "group": group,
            "seed": int(random.integers(1 << 31)),
            "talkers": talkers,
            "sway": round(random.uniform(0.03, 0.07), 3),
            "noise": str(random.choice(noises)),
            "snr": int(random.integers(*SNR.get(group, (10, 22)), endpoint=True)),
        }
        if "seconds" not in talkers[0]:
            scene["overlap"] = round(random.uniform(0.3, 0.5), 2)
        if group == "podcast":
            scene["rt60"], scene["metres"] = random.uniform([0.3, 0.2], [0.5, 0.4]).round(2)
            scene["gains"] = random.integers(-6, 6, len(talkers)).tolist()
        else:
            mics = max(random.choice(microphones), len(talkers) * (group == "party"))
            room = str(random.choice([name for name in rooms if sizes[name] >= mics]))
            scene["room"] = room
            scene["mics"] = sorted(random.choice(sizes[room], mics, replace=False).tolist())
            seats = random.choice([path.stem for path in rooms[room]], len(talkers), replace=False)
            for talker, seat in zip(talkers, seats, strict=True):
                talker["at"] = str(seat)
        scenes.append(scene)
    return scenes
