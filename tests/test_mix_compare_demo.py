"""The `mix`, `compare` and `demo` commands."""

import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf

import bss
from bss.files.speech import recordings_under
from bss.files.turns import read_rttm
from bss.recordings import voices
from bss.signal.resample import resample

RATE = 16000
VOICES = voices()[0][: 2 * RATE]
TWO = ("ann.wav", "bob.wav")


def save(name, audio, rate=RATE):
    Path(name).parent.mkdir(exist_ok=True)
    sf.write(name, audio, rate, "FLOAT")


def load(name):
    return sf.read(name, always_2d=True)[0]


@pytest.fixture(autouse=True)
def _talkers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("ann.wav", VOICES[:, 0])
    save("bob.wav", VOICES[:, 1])


def test_a_loud_mix_and_its_images_are_turned_down_alike(cli):
    report = cli("mix", *TWO, "-o", "m.wav", "--matrix", "9 .5; -4, 1", "--images", "im", "--json")
    mixture, gain = load("m.wav"), 10 ** (report.json["gain_db"] / 20)
    assert gain < np.abs(mixture).max() < 1
    np.testing.assert_allclose(mixture, gain * VOICES[:, :2] @ [[9, -4], [0.5, 1]], atol=1e-6)
    np.testing.assert_allclose(
        load("im/source-1.wav") + load("im/source-2.wav"), mixture, atol=1e-6
    )


def test_images_that_cancel_in_the_mixture_do_not_clip(cli):
    options = "--matrix", "9 -8.9", "--images", "im", "--format", "wav16"
    report = cli("mix", "ann.wav", "ann.wav", "-o", "m.wav", *options, "--json").json
    expected = 9 * 10 ** (report["gain_db"] / 20) * VOICES[:, :1]
    np.testing.assert_allclose(load("im/source-1.wav"), expected, atol=1e-4)


def test_room_options_reach_the_room_and_the_samples_repeat(cli):
    options = ["--room", "4x3x2.5", "--positions", "1 2 1; 3 2 1", "--array", "ring", "--mics", 3]
    options += ["--centre", "2 1 1", "--spacing", 0.2, "--rt60", 0.15, "--snr", 20]
    room = cli("mix", *TWO, "-o", "a.wav", *options, "--json").json["room"]
    assert (room["size"], room["sources"]) == ([4, 3, 2.5], [[1, 2, 1], [3, 2, 1]])
    radii = np.linalg.norm(np.subtract(room["microphones"], [2, 1, 1]), axis=1)
    np.testing.assert_allclose(radii, 0.2 / np.sqrt(3))
    assert (
        "4 x 3 x 2.5 m room with an RT60 of 0.15 s" in cli("mix", *TWO, "-o", "b.wav", *options).out
    )
    np.testing.assert_array_equal(load("a.wav"), load("b.wav"))


def test_responses_come_from_a_folder_or_one_by_one(cli):
    save("room/seat-9.wav", 0.5 * np.eye(8, 2))
    save("room/seat-10.wav", 0.25 * np.eye(8, 2))
    cli("mix", *TWO, "-o", "a.wav", "--responses", "room")
    each = "--responses", "room/seat-9.wav", "--responses", "room/seat-10.wav"
    cli("mix", *TWO, "-o", "b.wav", *each)
    np.testing.assert_allclose(load("a.wav")[1:, 1], VOICES[:-1, :2] @ [0.5, 0.25], atol=1e-6)
    np.testing.assert_array_equal(load("a.wav"), load("b.wav"))
    once = cli("mix", *TWO, "-o", "c.wav", *each[:2], each[3])
    assert "3 sources and 1 for --responses; give the option once for each" in once.refusal


def test_a_conversation_is_the_one_that_python_makes_and_comes_with_its_turns(cli):
    hum = np.random.default_rng(0).standard_normal((4000, 2), np.float32)
    save("hum.wav", hum, 8000)
    options = "--take-turns", "--sway", 0.03, "--noise", "hum.wav", "--images", "im"
    report = cli("mix", *TWO, "-o", "a talk.wav", *options, "--json").json
    assert (report["room"]["rt60"], report["snr"], report["noise"]) == (0.3, 20, "hum.wav")
    mixed = bss.mix(VOICES[:, :2], RATE, take_turns=True, sway=0.03, noise=hum, noise_rate=8000)
    gain = 10 ** (report["gain_db"] / 20)
    np.testing.assert_allclose(load("a talk.wav"), gain * mixed.mixture, atol=1e-7)
    np.testing.assert_allclose(load("im/source-2.wav"), gain * mixed.images[1], atol=1e-7)
    turns = [list(map(tuple, own)) for own in report["turns"]]
    assert turns == list(map(list, mixed.turns))
    assert read_rttm(Path("im/turns.rttm")) == {"source-1": turns[0], "source-2": turns[1]}

    assert "is an input" in cli("mix", *TWO, "-o", "hum.wav", *options, "--force").refusal
    assert cli("mix", *TWO, "-o", "b.wav", *options[-2:], "--force", "--json").json["turns"] is None
    assert not Path("im/turns.rttm").exists()


def test_memory_does_not_grow_with_the_length(cli):
    save("room.wav", np.eye(50, 2))
    options = "--take-turns", "--noise", "ann.wav", "--responses", "room.wav", "--images", "im"
    peaks = []
    for repeats in 1, 20, 80:  # the first run imports
        save("long.wav", np.tile(VOICES[:, 0], repeats))
        tracemalloc.start()
        assert cli("mix", "long.wav", "-o", "m.wav", *options, "--force").code == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < Path("long.wav").stat().st_size / 4


def test_outputs_need_force_which_also_clears_older_images(cli):
    cli("mix", *TWO, "ann.wav", "-o", "m.wav", "--images", "im")
    assert "--force" in cli("mix", *TWO, "-o", "m.wav").refusal
    assert "is an input" in cli("mix", *TWO, "-o", "ann.wav", "--force").refusal
    assert cli("mix", *TWO, "-o", "m.wav", "--images", "im", "--force").code == 0
    assert sorted(path.name for path in Path("im").glob("source*")) == [
        "source-1.wav",
        "source-2.wav",
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--matrix", "1 2; 3"], "--matrix needs numbers"),
        (["--matrix", ""], "--matrix needs numbers"),
        (["--room", "big"], "--room needs numbers"),
        (["--rt60", 9], "too many echoes"),
        (["--matrix", "1 0; 0 1", "--room", "5x4x3"], "one way"),
        (["--mic-positions", "1 1 1", "--spacing", 0.1], "replaces"),
        (["--matrix", "1 0; 0 1", "--sway", 0.05], "cannot sway"),
        (["--noise", "absent.wav"], "absent.wav does not exist"),
        (["--noise", "nan.wav", "--rt60", 0, "--take-turns"], "nan.wav has samples that are not"),
        (["missing.wav"], "missing.wav does not exist"),
        (["nan.wav"], "nan.wav has samples that are not finite"),
    ],
)
def test_a_refused_mix_leaves_nothing(cli, options, cause):
    save("nan.wav", [0, np.nan])
    assert cause in cli("mix", *TWO, "-o", "new/m.wav", "--images", "new/im", *options).refusal
    assert not Path("new").exists()


def test_saved_images_are_references_at_the_first_microphone(cli):
    cli("mix", *TWO, "-o", "im/mix.wav", "--rt60", 0.15, "--images", "im")
    first, second = (load(f"im/source-{k}.wav")[:, 0] for k in (1, 2))
    save("out.wav", np.column_stack([second + 0.1 * first, first + 0.1 * second]))
    report = cli("compare", "im", "out.wav", "--mixture", "im/mix.wav", "--json").json
    assert (report["pairing"], report["notes"]) == ([1, 0], [])
    assert report["mean"]["sdr_improvement"] == pytest.approx(20, abs=0.5)


def test_folders_are_read_in_natural_order_without_other_files(cli):
    save("refs/source-10.wav", VOICES[:, 1])
    save("refs/source-9.wav", resample(VOICES[:, 0], RATE, 48000), 48000)
    Path("refs/notes.txt").write_text("two talkers")
    Path("refs/._source-9.wav").write_bytes(b"\0\5")
    save("both.wav", VOICES[:, :2])
    report = cli("compare", "refs", "both.wav", "--json").json
    assert report["pairing"] == [0, 1]
    assert min(score["sdr"] for score in report["sources"]) > 25


def test_only_the_background_of_a_separation_is_no_source(cli):
    def sources(folder):
        mixed = cli("mix", folder, "-o", "m.wav", "--force", "--json").json
        compared = cli("compare", folder, folder, "--json").json
        assert len(mixed["sources"]) == len(compared["sources"])
        assert len(compared["sources"]) == len(recordings_under(Path(folder), Path("model")))
        return len(compared["sources"])

    cli("mix", *TWO, "-o", "m.wav")
    cli("separate", "m.wav", "-o", "out")
    assert sources("out") == 2
    for k, name in enumerate(TWO, 1):
        Path(f"out/source-{k}.wav").rename(f"out/{name}")
    assert sources("out") == 2
    save("own/ann.wav", VOICES[:, 0])
    save("own/background.wav", VOICES[:, 1])
    assert sources("own") == 2


def test_the_table_names_a_silent_reference_and_shows_no_nan(cli):
    save("[b]refs.wav", VOICES[:, :2] * [1, 0])
    out = cli("compare", "[b]refs.wav", "ann.wav").out
    assert "Silent, so unscorable: channel 2 of [b]refs.wav." in out
    assert "120.0" in out
    assert "nan" not in out and "inf" not in out


def test_an_empty_folder_is_refused(cli):
    Path("empty").mkdir()
    assert "no audio files" in cli("compare", "empty", "ann.wav").refusal


def test_the_demo_separates_its_mixes_and_names_files_that_score_as_it_says(cli):
    out = cli("demo").out
    means = [line.split() for line in out.splitlines() if line.startswith("Mean")]
    matrix, room, talk = (float(mean[-2]) for mean in means)
    assert matrix > 60 and room > 12 and talk > 6
    assert all(str(Path("demo", f"source-{k}.wav")) in out for k in (1, 2, 3))
    page = Path("demo", "report.html")
    assert str(page) in out and f"{room:.1f} dB above the mixture" in page.read_text("utf-8")
    matrix_page = Path("demo", "matrix", "report.html").read_text("utf-8")
    headline = re.search(r"SDR: (\S+) dB by PCA, (\S+) dB by FA, (\S+) dB by FastICA", matrix_page)
    pca, fa, fastica = map(float, headline.groups())
    assert max(pca, fa) < 10 and fastica > 60 and matrix_page.count("<audio ") == 13
    ends = np.array(re.findall(r'class="line-\d" d="M(\S+) (\S+)L', matrix_page), float)
    mixed, white, rotated = np.degrees(np.arctan2(*ends.T)).reshape(3, 2)
    assert abs(np.diff(white) % 180 - 90) < 3 < abs(np.diff(mixed) % 180 - 90)
    assert np.all(abs(white % 90 - 45) < 30) and np.all(abs(rotated % 90 - 45) > 44)
    again = cli(
        "compare", "demo/references/voices.wav", "demo", "--mixture", "demo/mix.wav", "--json"
    )
    assert again.json["mean"]["sdr_improvement"] == pytest.approx(room, abs=0.06)
    folder = Path("demo", "conversation")
    assert str(folder / "report.html") in out and (folder / "report.html").exists()
    turns = read_rttm(folder / "turns.rttm")
    assert sorted(turns) == sorted(path.stem for path in folder.glob("source-*"))
    assert sum(map(len, turns.values())) > 2 * len(turns)
    parts = sum(load(folder / f"{name}.wav") for name in [*turns, "background"])
    np.testing.assert_allclose(parts[:, 0], load(folder / "mix.wav")[:, 0], atol=1e-4)
    assert "--force" in cli("demo").refusal
