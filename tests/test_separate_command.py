from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
from audio_files import (
    RATE,
    add_chunks,
    bext,
    bursts,
    contents,
    decibels,
    encode,
    mixture,
    results,
    save,
)
from microphones import RATE as VOICE_RATE
from microphones import hiss, room, talkers

import bss
from bss.files.reader import open_audio, read_audio
from bss.files.turns import read_rttm, rttm
from bss.prepare.coverage import inside

SOURCES = bursts(4)
TURNS = {"Zoë": [(0.0, 2.0)], "Bob": [(2.0, 4.0)]}


@pytest.fixture
def recording(tmp_path):
    return save(tmp_path / "in.wav", mixture(SOURCES))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def assert_separated(report, sources=SOURCES, quality=30):
    assert len(report["sources"]) == sources.shape[1]
    for source, described in zip(sources.T, report["sources"], strict=True):
        audio, _ = sf.read(described["file"])
        assert decibels(source, audio) > quality
        assert described["level_db"] == pytest.approx(10 * np.log10(np.mean(audio**2)), abs=0.2)


def test_sources_are_written_loudest_first_and_the_same_each_time(cli, recording, out):
    report = cli("separate", recording, "-o", out, "--json").json
    assert "fastica" in report["method"]
    assert report["verdict"]["rating"] in ("good", "partial", "failed")
    assert_separated(report)
    assert set(contents(out)) == results()
    info = sf.info(out / "source-1.wav")
    assert (info.subtype, info.samplerate, info.frames) == ("FLOAT", RATE, len(SOURCES))

    first = [read_audio(path)[0] for path in sorted(out.glob("source*"))]
    again = cli("separate", recording, "-o", out, "--force")
    np.testing.assert_array_equal(
        first, [read_audio(path)[0] for path in sorted(out.glob("source*"))]
    )
    for words in "4.0 s, 2 channels, 8 kHz", "Method: fastica", "source-2.wav", "Verdict: ":
        assert words in again.out
    assert "As heard at" not in again.out


@pytest.mark.parametrize("keep", [False, True])
def test_the_files_add_up_to_the_microphone_in_one_format_and_gain(cli, tmp_path, out, keep):
    audio = 40 * room(talkers()[: 2 * VOICE_RATE, :2]) + hiss((2 * VOICE_RATE, 2), 0.05)
    options = ["--format", "flac", "--json", *["--keep-background"] * keep]
    report = cli("separate", save(tmp_path / "in.wav", audio, VOICE_RATE), "-o", out, *options).json
    assert report["background"] == (None if keep else str(out / "background.flac"))
    assert (out / "background.flac").exists() != keep and report["gain_db"] < 0
    total = sum(sf.read(path)[0] for path in out.glob("*.flac"))
    np.testing.assert_allclose(total, audio[:, 0] * 10 ** (report["gain_db"] / 20), atol=1e-4)


def test_the_turns_are_the_same_in_every_form(cli, recording, out):
    report = cli("separate", recording, "-o", out, "--json").json
    turns = {Path(each["file"]).stem: [*map(tuple, each["turns"])] for each in report["sources"]}
    assert read_rttm(Path(report["turns"])) == turns
    assert Path(report["turns"]).read_text().startswith("SPEAKER in 1 ")
    labels = [line.split("\t") for line in Path(report["labels"]).read_text().splitlines()]
    assert {(name, float(start), float(end)) for start, end, name in labels} == {
        (name, *turn) for name in turns for turn in turns[name]
    }


def in_turns(seconds, turns):
    """Two talkers in a room, (samples, 2), who speak only in their turns."""
    dry, time = talkers(seconds)[:, :2], np.arange(seconds * VOICE_RATE) / VOICE_RATE
    speaking = [inside(np.array(own), time) for own in turns.values()]
    return room(dry * np.transpose(speaking))


def middles(report, since=0):
    """The time around which each named source's file has its sound."""
    powers = {each["name"]: sf.read(each["file"])[0] ** 2 for each in report["sources"]}
    for power in powers.values():
        power[: since * VOICE_RATE] = 0
    return {name: np.arange(len(p)) @ p / p.sum() / VOICE_RATE for name, p in powers.items()}


def test_given_turns_guide_one_microphone_and_name_its_talkers(cli, tmp_path, out):
    path = save(tmp_path / "in.wav", in_turns(4, TURNS), VOICE_RATE)
    (given := tmp_path / "given.rttm").write_text(rttm("x", TURNS), "utf-8")
    command = "separate", path, "-o", out, "--turns", given, "--channels", 2, "--force"
    report = cli(*command, "--json").json
    assert middles(report) == pytest.approx({"Zoë": 1, "Bob": 3}, abs=0.8)
    assert [source["microphone"] for source in report["sources"]] == [2, 2]
    assert sorted(read_rttm(out / "turns.rttm")) == ["source-1", "source-2"]
    assert "Zoë" in cli(*command).out
    again = cli("separate", path, "-o", out, "--turns", out / "turns.rttm", "--force")
    assert "is an input" in again.refusal


def test_given_turns_are_in_the_first_inputs_time_and_written_ones_come_back(cli, tmp_path, out):
    audio = in_turns(7, {"Zoë": [(0, 5)], "Bob": [(5, 7)]})
    late = save(tmp_path / "late.wav", audio[3 * VOICE_RATE :, 0], VOICE_RATE)
    whole = save(tmp_path / "whole.wav", audio[:, 1], VOICE_RATE)
    (given := tmp_path / "given.rttm").write_text(rttm("late", TURNS), "utf-8")
    report = cli("separate", late, whole, "-o", out, "--turns", given, "--json").json
    assert report["lead_in"] == pytest.approx(3, abs=0.01)
    assert middles(report, 3)["Bob"] == pytest.approx(6, abs=0.8)
    again = cli("separate", late, whole, "-o", out / "2", "--turns", report["turns"], "--json")
    assert max(middles(again.json, 3).values()) == pytest.approx(6, abs=0.8)


@pytest.mark.parametrize(
    ("turns", "options", "cause"),
    [
        ({"Ann": [(0, 1), (4, 5)]}, [], "from 4 to 5 s, outside the 4.0 s"),
        ({str(k): [(0, 1)] for k in range(17)}, [], "17 talkers and the limit is 16"),
        (TURNS, ["--sources", 3], "is 3 but the turns name 2"),
        (TURNS, ["--method", "fastica"], "cannot use turns"),
        (TURNS, ["--method", "ilrma"], "cannot use turns"),
        ({}, [], "holds no turns"),
    ],
)
def test_turns_that_cannot_be_used_are_refused(
    cli, tmp_path, recording, out, turns, options, cause
):
    (given := tmp_path / "given.rttm").write_text(rttm("in", turns), "utf-8")
    assert cause in cli("separate", recording, "-o", out, "--turns", given, *options).refusal
    assert not out.exists()


@pytest.mark.parametrize(
    "own", [[], (0, 1), [(1, 0)], [(0, np.nan)], [(0, 1, 2)], [(0, 1), (2,)], "01", [(-2, -1)]]
)
def test_python_refuses_what_are_no_turns(own):
    with pytest.raises(bss.BssError, match="Ann"):
        bss.separate(mixture(SOURCES), RATE, turns={"Ann": own})


def test_a_file_for_each_microphone(cli, tmp_path, out):
    files = [save(tmp_path / f"{k}.wav", audio) for k, audio in enumerate(mixture(SOURCES).T)]
    assert_separated(cli("separate", *files, "-o", out, "--json").json)


def test_late_recorder_is_reported(cli, tmp_path, out):
    audio = mixture(bursts(12))
    files = save(tmp_path / "a.wav", audio[:, 0]), save(tmp_path / "b.wav", audio[RATE:, 1])
    ran = cli("separate", *files, "-o", out, "--method", "fastica")
    assert "started 1.000 s later" in ran.out
    assert sf.info(out / "source-1.wav").frames == len(audio)


def test_channels_keep_the_numbers_that_the_user_knows(cli, tmp_path, out):
    near_first, near_second = mixture(SOURCES).T
    path = save(tmp_path / "in.wav", np.c_[bursts(4, seed=5), near_second, near_first])
    report = cli("separate", path, "-o", out, "--channels", "4,3", "--json").json
    assert_separated(report)
    assert [source["microphone"] for source in report["sources"]] == [4, 4]
    assert [source["nearest_microphone"] for source in report["sources"]] == [4, 3]
    assert "As heard at" in cli("separate", path, "-o", out, "--channels", "4,3", "--force").out


@pytest.mark.parametrize(
    ("scale", "format", "word"),
    [(100, "wav", "down"), (100, "flac", "down"), (1e-5, "wav16", "up")],
)
def test_gain_is_applied_and_reported(cli, tmp_path, out, scale, format, word):
    path = save(tmp_path / "in.wav", mixture(SOURCES) * scale)
    report = cli("separate", path, "-o", out, "--format", format, "--json").json
    assert_separated(report)
    assert f"turned {word} by {abs(report['gain_db']):.1f} dB" in report["notes"][-1]
    assert 0.9 < max(np.abs(read_audio(path)[0]).max() for path in out.glob("source*")) <= 1


def test_video_with_an_unusual_name(cli, tmp_path, out):
    path = encode(tmp_path / "[b]会议.mkv", mixture(SOURCES), RATE, "pcm_s16le", video=True)
    assert "[b]会议.mkv" in cli("separate", path, "-o", out).out
    assert decibels(SOURCES[:, 0], read_audio(out / "source-1.wav")[0]) > 30


def test_broadcast_wav_gives_its_time_and_track_names(cli, tmp_path, out):
    audio = mixture(bursts(12))
    first = save(tmp_path / "a.wav", audio[:, 0])
    second = save(tmp_path / "b.wav", audio[RATE:, 1])
    add_chunks(second, before=bext(3600 * RATE, b"sTRK4=Boom\r\n"))
    for format in "wav", "wav24":
        options = "--method", "fastica", "--format", format, "--force"
        assert "(Boom in " in cli("separate", first, second, "-o", out, *options).out
        with open_audio(out / "source-2.wav") as written:
            assert written.start == pytest.approx(3599, abs=1e-3)


def test_force_removes_an_earlier_run_and_nothing_of_the_users(cli, tmp_path, recording, out):
    earlier = save(tmp_path / "earlier.wav", mixture(bursts(2, 3)))
    cli("separate", earlier, "-o", out, "--format", "flac", "--report")
    assert {"report.html", "source-3.flac"} < set(contents(out))
    theirs = {"source-2.flac": b"edited", "source-7.wav": b"own", "mix.flac": b"own"}
    for name, data in theirs.items():
        (out / name).write_bytes(data)
    before = contents(out)
    assert "exists; add --force" in cli("separate", recording, "-o", out).refusal
    assert contents(out) == before

    ran = cli("separate", recording, "-o", out, "--force")
    assert contents(out).keys() - theirs.keys() == results()
    assert theirs.items() < contents(out).items()
    assert "source-2.flac" in ran.err and "source-7.wav" in ran.err


def test_results_without_a_manifest_are_replaced_by_name_only(cli, recording, out):
    for name in "source-1.wav", "source-3.wav", "report.html":
        save(out / name, SOURCES, format="WAV")
    assert "source-1.wav exists" in cli("separate", recording, "-o", out).refusal
    ran = cli("separate", recording, "-o", out, "--force", "--json")
    assert_separated(ran.json)
    assert f"kept since it may be your own: {out / 'source-3.wav'}, {out}" in ran.err
    assert {"source-3.wav", "report.html"} < set(contents(out))


@pytest.mark.parametrize("name", ["source-1.wav", "source-7.wav", "background.wav"])
def test_force_never_costs_an_input(cli, out, name):
    path = save(out / name, mixture(SOURCES))
    before = contents(out)
    assert "is an input" in cli("separate", path, "-o", out, "--force").refusal
    assert contents(out) == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--channels", "1,3"], "has only 2"),
        (["--channels", "1,1"], "different numbers"),
        (["--channels", "0,1"], "from 1 up"),
        (["--channels", "left,right"], "like 1,2,5"),
        (["--method", "magic"], "magic"),
        (["--sources", "17"], "16"),
        (["missing.wav"], "missing.wav does not exist"),
    ],
)
def test_refusal_leaves_nothing(cli, recording, out, options, cause):
    assert cause in cli("separate", recording, "-o", out / "deep", *options).refusal
    assert not out.exists()


def test_too_many_channels_are_refused(cli, tmp_path, out):
    wide = save(tmp_path / "wide.wav", bursts(0.1, 33))
    assert "66 channels and the limit is 64" in cli("separate", wide, wide, "-o", out).refusal
