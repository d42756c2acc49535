"""`bss debleed`: the same tracks come out as went in."""

import os
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
from audio_files import RATE, add_chunks, bext, bursts, contents, encode, save
from microphones import RATE as VOICE_RATE
from microphones import heard, hiss, recorder, snr, talkers

from bss.files.names import safe_stem, unique_stems
from bss.files.reader import open_audio
from bss.files.turns import read_rttm, rttm
from bss.prepare.recording import prepare
from bss.prepare.sync.alignment import align_tracks
from bss.separation.debleed import debleed_stream
from bss.signal.base import blocks
from bss.signal.warp import Piece, Unwarped, Warped

OWN = bursts(4) * np.float32([1, 0.2])
TRACKS = OWN + OWN[:, ::-1] * np.float32([1.5, 0.03])


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(name):
    return sf.read(os.fsencode(name), dtype="float32")[0]


def session(audio, rate=RATE):
    return [save(Path(f"{name}.wav"), x, rate) for name, x in zip("abcd", audio.T, strict=False)]


def close_microphones(seconds, bleed):
    """Return two talkers who take turns at a microphone each, and those with the other's bleed."""
    own = talkers(seconds)[:, :2].copy()
    own[len(own) // 2 :, 0] = own[: len(own) // 2, 1] = 0
    across = np.hstack([heard(own[:, 1 - k], k, mics=1) for k in (0, 1)])
    return own, own + bleed * across + hiss(own.shape, 1e-4)


def test_each_track_keeps_its_name_level_and_start_time_and_loses_the_bleed(cli):
    files = session(TRACKS)
    add_chunks(files[1], before=bext(3600 * RATE, b"sTRK1=Boom\r\n"))
    report = cli("debleed", *files, "-o", "out", "--json").json
    assert set(contents(Path("out"))) == {"a.wav", "b.wav", "turns.rttm", "turns.txt"}
    for track, own, start in zip(report["tracks"], OWN.T, [None, 3600], strict=True):
        with open_audio(Path(track["file"])) as written:
            assert (written.rate, written.start) == (RATE, start)
            assert snr(own, written[:][:, 0]) > 25
    turns = {Path(each["file"]).stem: [*map(tuple, each["turns"])] for each in report["tracks"]}
    assert read_rttm(Path("out/turns.rttm")) == turns
    assert "exists; add --force" in cli("debleed", *files, "-o", "out").refusal


def test_recorders_get_their_tracks_back_on_their_own_clocks(cli):
    own, tracks = (each[:, ::-1] for each in close_microphones(6, 0.3))
    clocks = [(0.0, 0, VOICE_RATE), (-1.5, 90, 22050)]
    save(Path("a.wav"), tracks[:, 0], VOICE_RATE)
    save(Path("b.wav"), recorder(tracks[:-28000, 1:], *clocks[1]), 22050)
    report = cli("debleed", "a.wav", "b.wav", "-o", "out", "--json").json
    assert report["inputs"][1]["offset"] == pytest.approx(-1.5, abs=0.01)
    for k, (name, clock) in enumerate(zip("ab", clocks, strict=True)):
        before, (after, rate) = load(f"{name}.wav"), sf.read(f"out/{name}.wav", dtype="float32")
        assert (rate, len(after)) == (clock[2], len(before))
        talker = recorder(own[:, [k]], *clock)[: len(before), 0]
        assert snr(talker, after) > snr(talker, before) + 3
    np.testing.assert_array_equal(after[:32000], before[:32000])
    assert f"From 0.0 to 1.5 s, {Path('out/b.wav')} is as it came" in report["notes"][-1]


@pytest.mark.parametrize(
    "pieces",
    [
        [Piece(0, 5000, 300, 1)],
        [Piece(0, 9000, -700.4, 0.5)],
        [Piece(0, 2000, 10.5, 1.0001), Piece(2300, 6000, 2010.9, 0.9999)],  # it dropped samples
        [Piece(0, 2000, 0, 1), Piece(2000, 5000, 2400, 1)],  # the first file did
    ],
)
def test_unwarping_puts_each_sample_back_and_keeps_those_that_were_never_read(pieces):
    original = np.sin(np.arange(5500) / 9, dtype=np.float32)[:, None]
    back = Unwarped(-Warped(original, pieces[-1].stop, pieces)[:], original, pieces)
    audio, time = np.concatenate([*blocks(back, 777)]), np.arange(len(original))
    ends = np.array([[p.position, p.position + (p.stop - p.start) * p.step] for p in pieces])
    clear = np.abs(time[:, None] - [*ends.ravel(), 0, len(time)]).min(1) > 64  # half the filter
    read = np.any((ends[:, :1] <= time) & (time < ends[:, 1:]), 0)
    assert snr(np.where(read[:, None], -original, original)[clear], audio[clear]) > 80
    assert len(back.untouched) <= len(pieces) + 1 and len(audio) == len(original)


@pytest.mark.parametrize(("bleed", "cut"), [(0, 0), (0, 3000), (0.3, 0), (0.3, 3000)])
def test_the_tracks_of_one_session_are_not_moved(bleed, cut):
    own = close_microphones(4, 0)[1].astype(np.float32)
    first = own[:, :1]
    second = (own[:, 1:] + bleed * np.roll(first, VOICE_RATE // 50))[: len(own) - cut]  # 7 m away
    joined = align_tracks([first, second], [VOICE_RATE] * 2, ["a", "b"])
    np.testing.assert_array_equal(joined.signal[:], np.c_[first, np.pad(second[:, 0], (0, cut))])


def test_tracks_with_no_bleed_come_out_as_they_were(cli):
    own, tracks = close_microphones(4, 0)
    assert cli("debleed", *session(tracks, VOICE_RATE), "-o", "out").code == 0
    assert snr(own, np.c_[load("out/a.wav"), load("out/b.wav")]) > 15


def test_a_muted_track_stays_silent_though_the_others_hear_its_talker(cli):
    tracks, muted = close_microphones(4, 0.3)[1], slice(50_000, 60_000)
    tracks[muted, 1] = 0
    report = cli("debleed", *session(tracks, VOICE_RATE), "-o", "out", "--json").json
    assert "no sound on b.wav" in report["notes"][0] and not load("out/b.wav")[muted].any()


def test_every_channel_of_a_polyphonic_file_gets_a_track(cli):
    extras = [0 * OWN[:, 0], hiss(len(OWN), 1e-4), -0.25 * TRACKS[:, 1]]
    audio = np.column_stack([TRACKS, *extras]).astype(np.float32)
    names = b"sTRK1=../Ann\r\nsTRK2=Bob\r\nsTRK3=\r\nsTRK4=NUL\r\nsTRK5=bob\r\n"
    add_chunks(save(Path("poly.wav"), audio), before=bext(0, names))
    tracks = cli("debleed", "poly.wav", "-o", "out", "--json").json["tracks"]
    stems = ["_Ann", "Bob", "poly-3", "NUL_", "bob-2"]
    assert [track["file"] for track in tracks] == [str(Path("out", f"{s}.wav")) for s in stems]
    assert [track["left_out"] for track in tracks] == [None, None, "silent", "noise", "copy"]
    written = np.column_stack([load(track["file"]) for track in tracks])
    np.testing.assert_array_equal(written[:, 2:4], audio[:, 2:4])
    np.testing.assert_allclose(written[:, 4], -0.25 * written[:, 1], atol=1e-7)
    assert snr(OWN, written[:, :2]) > 25
    said = cli("debleed", "poly.wav", "-o", "out", "--force").out
    assert "as it came: it is silent" in said and "the same as Bob.wav" in said


def test_a_video_gives_its_tracks(cli):
    encode(Path("talk.mkv"), TRACKS, RATE, "pcm_f32le", video=True)
    assert cli("debleed", "talk.mkv", "-o", "out", "--format", "flac").code == 0
    assert snr(OWN, np.c_[load("out/talk-1.flac"), load("out/talk-2.flac")]) > 25


def test_given_turns_say_whose_each_track_is_and_which_nobody_used(cli):
    own, tracks = close_microphones(4, 0.2)
    spare = 0.2 * sum(heard(own[:, k], 3 + k, mics=1) for k in (0, 1)) + hiss(
        (len(own), 1), 1e-4, 1
    )
    Path("who.rttm").write_text(rttm("talk", {"Bob": [(2, 4)], "Ann": [(0, 2)]}))
    files = session(np.c_[tracks, spare], VOICE_RATE)
    lines = cli("debleed", *files, "-o", "out", "--turns", "who.rttm").out.splitlines()
    rows = [line for line in lines if line.startswith("out")]
    assert "Ann" in rows[0] and "Bob" in rows[1] and "nobody used it" in rows[2]
    assert sorted(read_rttm(Path("out/turns.rttm"))) == ["a", "b"]
    assert 0 < load("out/c.wav").std() < 0.1 * spare.std()


@pytest.mark.parametrize("scale", [0.02, 50])
def test_the_level_changes_only_against_clipping(cli, scale):
    files = session(scale * TRACKS)
    report = cli("debleed", *files, "-o", "out", "--format", "wav16", "--json").json
    written = np.c_[load("out/a.wav"), load("out/b.wav")]
    assert report["gain_db"] == 0 if scale < 1 else 0.9 < np.abs(written).max() < 1
    assert snr(scale * 10 ** (report["gain_db"] / 20) * OWN, written) > 25


def test_refusals_leave_the_inputs_and_nothing_else(cli):
    files = session(TRACKS)
    before = contents(Path())
    assert "is an input" in cli("debleed", *files, "-o", ".", "--force").refusal
    assert "bss separate" in cli("debleed", files[0], "-o", "out").refusal
    assert contents(Path()) == before and not Path("out").exists()


def test_names_are_safe_and_differ_on_every_file_system():
    unsafe = ["a/b\\c:d", " .hidden. ", "con", "Aux.L", "Conan", "..", "a\0\x1b"]
    assert [*map(safe_stem, unsafe)] == ["a_b_c_d", "hidden", "con_", "Aux_.L", "Conan", "", "a__"]
    alike = ["é", "E\u0301", "é-2", "é"]
    assert unique_stems(alike) == ["é", "E\u0301-3", "é-2", "é-4"]
    assert [len(stem.encode()) for stem in unique_stems(["会" * 99] * 2)] == [240, 242]


@pytest.mark.parametrize("voice", range(3))
@pytest.mark.parametrize("own", [0, 1])
def test_a_lone_talker_who_never_pauses_stays_in_their_track(voice, own):
    mix, pieces = heard(talkers(4)[:, voice], voice) * np.roll([1, 0.2], own), []
    debleed_stream(prepare(mix + hiss(mix.shape, 1e-5), VOICE_RATE), pieces.append)
    assert snr(mix[:, own], np.vstack(pieces)[:, own]) > 20


def test_instruments_in_one_rhythm_each_keep_their_track():
    random, time = np.random.default_rng(0), np.arange(VOICE_RATE // 2) / VOICE_RATE
    notes = 110 * 2 ** (random.integers(12, size=(3, 16, 1, 1)) / 12 + np.c_[:3][..., None, None])
    partials = np.c_[1:7]
    band = np.sum(np.sin(2 * np.pi * notes * partials * time) / partials, 2) * np.exp(-3 * time)
    images = [heard(part.ravel(), k, 3) * np.roll([1, 0.3, 0.3], k) for k, part in enumerate(band)]
    mix, pieces = 0.05 * sum(images) + hiss(images[0].shape, 1e-4), []
    debleed_stream(prepare(mix, VOICE_RATE), pieces.append)
    own = 0.05 * np.stack([image[:, k] for k, image in enumerate(images)], 1)
    tracks = np.vstack(pieces)
    assert snr(own, tracks) > snr(own, mix) + 2
    assert tracks.std(0) == pytest.approx(own.std(0), rel=0.2)
