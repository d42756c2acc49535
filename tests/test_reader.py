import os
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile as sf
from audio_files import (
    RATE,
    announce,
    bursts,
    decibels,
    encode,
    refusal,
    save,
    tones,
)

from bss.files.reader import open_audio, read_audio
from bss.signal.base import blocks


def cut(path):
    os.truncate(path, path.stat().st_size * 6 // 10)
    return path


@pytest.mark.parametrize(
    ("name", "subtype", "options", "quality"),
    [
        ("a.wav", "PCM_U8", {}, 30),
        ("a.wav", "PCM_16", {}, 75),
        ("A.WAV", "PCM_24", {}, 120),
        ("a.wav", "PCM_32", {}, 140),
        ("a.wav", "FLOAT", {}, 200),
        ("a.wav", "DOUBLE", {}, 200),
        ("a.wav", "ALAW", {}, 30),
        ("a.wav", "ULAW", {}, 30),
        ("a.wav", "GSM610", {}, 10),
        ("a.wav", "G721_32", {}, 20),
        ("a.wav", "IMA_ADPCM", {}, 20),
        ("a.wav", "MS_ADPCM", {}, 20),
        ("a.wav", "PCM_16", {"endian": "BIG"}, 75),
        ("a.wav", "PCM_24", {"format": "RF64"}, 120),
        ("a.wav", "PCM_24", {"format": "WAVEX"}, 120),
        ("a.aiff", "PCM_16", {}, 75),
        ("a.flac", "PCM_24", {}, 120),
        ("a.ogg", "VORBIS", {}, 20),
        ("no suffix", "PCM_16", {"format": "WAV"}, 75),
    ],
)
def test_every_encoding_reads_whole_and_in_stretches(tmp_path, name, subtype, options, quality):
    audio = tones(channels=1 if subtype in ("GSM610", "G721_32") else 2)
    with open_audio(save(tmp_path / name, audio, subtype=subtype, **options)) as file:
        whole = file[:]
        assert (file.rate, file.shape, file.notes) == (RATE, whole.shape, ())
        assert whole.dtype == np.float32
        assert decibels(audio, whole[: len(audio)]) > quality
        for stretch in slice(5000, 7000), slice(3, 4), slice(7000, 10**9), slice(9, 2):
            np.testing.assert_array_equal(file[stretch], whole[stretch])


@pytest.mark.parametrize(
    ("name", "codec", "video"),
    [
        ("a.m4a", "aac", False),
        ("a.mp3", "libmp3lame", False),
        ("a.webm", "libopus", False),
        ("a.mp4", "aac", True),
        ("a.mkv", "pcm_s16le", True),
        ("a.w64", "pcm_f32le", False),
        ("a.oga", "flac", False),
        ("a.ogg", "libopus", False),
        ("a.caf", "alac", False),
    ],
)
def test_compressed_audio_and_video(tmp_path, name, codec, video):
    audio = tones(rate=48000)
    read, rate = read_audio(encode(tmp_path / name, audio, 48000, codec, video=video))
    assert rate == 48000
    assert 0 <= len(read) - len(audio) <= 1024
    assert decibels(audio, read[: len(audio)]) > 15


@pytest.mark.parametrize("name", ["a.mp3", "mp3.wav"])
def test_mp3_with_no_length_in_its_header_is_read_to_the_end(tmp_path, name):
    audio = tones(3, rate=32000)
    path = tmp_path / name
    encode(path, audio, 32000, "libmp3lame", container="mp3", options={"write_xing": "0"})
    assert decibels(audio, read_audio(path)[0][1105:][: len(audio)]) > 15


@pytest.mark.parametrize("tail", [bytes(3000), b"LYRICSBEGIN" + b"la " * 200], ids=len)
def test_mp3s_are_read_whole_whatever_follows_or_parts_them(tmp_path, tail, caplog):
    path = encode(tmp_path / "a.mp3", tones(rate=32000), 32000, "libmp3lame")
    clean, data = read_audio(path)[0], path.read_bytes()
    path.write_bytes(data + tail)
    np.testing.assert_array_equal(read_audio(path)[0][: len(clean)], clean)
    assert not caplog.text
    path.write_bytes(data + tail + data)
    assert 2 <= len(read_audio(path)[0]) / len(clean) < 2.2


@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "libmp3lame"), ("a.aac", "aac")])
def test_length_guessed_from_a_low_first_bit_rate_is_not_believed(tmp_path, name, codec):
    path, parts = tmp_path / name, []
    bare = {"write_xing": "0", "id3v2_version": "0"} if name == "a.mp3" else {}
    for bits in 32000, 160000:
        with av.open(str(path), "w", options=bare) as file:
            stream = file.add_stream(codec, 32000, layout="mono", bit_rate=bits)
            frame = av.AudioFrame.from_ndarray(bursts(6, 1, 32000).T, "flt", "mono")
            frame.sample_rate, frame.pts = 32000, 0
            file.mux([*stream.encode(frame), *stream.encode()])
        parts.append(path.read_bytes())
    path.write_bytes(b"".join(parts))
    with open_audio(path) as audio:
        assert (round(audio.shape[0] / audio.rate), audio.notes) == (12, ())


def test_tag_that_is_not_utf_8_is_harmless(tmp_path):
    path = encode(tmp_path / "a.mka", tones(), RATE, "pcm_f32le")
    data = path.read_bytes()
    assert b"Lavf" in data
    path.write_bytes(data.replace(b"Lavf", b"Caf\xe9"))
    np.testing.assert_array_equal(read_audio(path)[0], tones())


def test_parts_of_different_formats_are_brought_to_the_richest(tmp_path):
    low = timed(tmp_path / "low.aac", [(0, tones(channels=1))], "aac").read_bytes()
    path = encode(tmp_path / "a.aac", tones(rate=48000), 48000, "aac")
    alone = read_audio(path)[0]
    path.write_bytes(low + path.read_bytes())
    audio, rate = read_audio(path)
    assert rate == 48000 and len(audio) - len(alone) > rate
    assert decibels(alone[2048:], audio[2048 - len(alone) :]) > 20


def test_sound_tracks_are_so_many_more_channels(tmp_path):
    silent = encode(tmp_path / "a.mp4", tones(), RATE, "aac", video=True, tracks=0)
    assert "no sound track" in refusal(silent)
    boom, lav = tones(2, 1), bursts(1, 2, 2 * RATE)
    with av.open(str(path := tmp_path / "a.mkv"), "w") as file:
        first = file.add_stream("pcm_f32le", RATE, layout="mono")
        second = file.add_stream("pcm_f32le", 2 * RATE, layout="stereo")
        first.metadata["title"] = "Boom"
        mux(file, first, 0, boom)
        mux(file, second, 0.5, lav)
    with open_audio(path) as audio:
        assert (audio.rate, audio.track_names) == (2 * RATE, ("Boom", "", ""))
        assert decibels(tones(2, 1, 2 * RATE), audio[:][:, 0]) > 40
        np.testing.assert_array_equal(audio[:][:, 1:], np.pad(lav, ((RATE, RATE), (0, 0))))


def mux(file, stream, seconds, audio):
    rate, layout = stream.codec_context.sample_rate, stream.codec_context.layout
    frame = av.AudioFrame.from_ndarray(audio.reshape(1, -1), "flt", layout)
    frame.sample_rate, frame.pts, frame.time_base = rate, round(seconds * rate), Fraction(1, rate)
    file.mux(stream.encode(frame))


def timed(path, pieces, codec="pcm_f32le", picture=None):
    """Write mono (seconds, audio) pieces, and perhaps one picture at a given time."""
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, RATE, layout="mono")
        if picture is not None:
            video = file.add_stream("mpeg4", 10, width=16, height=16)
            black = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), "rgb24")
            black.pts = 10 * picture
            file.mux([*video.encode(black), *video.encode()])
        for seconds, audio in pieces:
            mux(file, stream, seconds, audio)
        file.mux(stream.encode())
    return path


@pytest.mark.parametrize(("picture", "late"), [(None, 2.5), (0, 2.5), (2, 0.5), (3, 0)])
def test_late_start_and_gaps_become_silence(tmp_path, picture, late):
    a, b, c = np.split(bursts(1.5, 1), 3)
    path = timed(tmp_path / "a.mkv", [(2.5, a), (3.02, b), (30, c)], picture=picture)
    silences = (np.zeros((round(seconds * RATE), 1)) for seconds in (late, 0.02, 26.48))
    expected = np.vstack([part for pair in zip(silences, (a, b, c), strict=True) for part in pair])
    with open_audio(path) as audio:
        np.testing.assert_array_equal(np.vstack(list(blocks(audio, 999))), expected)
        assert len(audio.notes) == 1 + bool(late)
        assert f"2 gaps, the first at {late + 0.5:.2f} s" in audio.notes[-1]


def test_jitter_in_timestamps_is_no_gap(tmp_path):
    audio = bursts(12, 1)
    times = 0.06 * np.arange(200) + np.pad(np.random.default_rng(0).uniform(-0.02, 0.02, 198), 1)
    path = timed(tmp_path / "a.mka", zip(times, np.split(audio, 200), strict=True))
    np.testing.assert_array_equal(read_audio(path)[0], audio)


def test_hours_of_gaps_are_refused_but_a_broadcast_may_change_its_clock(tmp_path):
    audio = tones(1.024, 1)
    pieces = [(0, audio), (7 * 3600, audio)]
    assert "6 hours" in refusal(timed(tmp_path / "a.mka", pieces))
    assert 2 < len(read_audio(timed(tmp_path / "a.ts", pieces, "aac"))[0]) / RATE < 2.5


def test_channels_of_ogg_come_in_one_order_whatever_the_suffix(tmp_path):
    path = save(tmp_path / "a.ogg", tones(channels=6), subtype="VORBIS")
    np.testing.assert_array_equal(
        read_audio(path)[0], read_audio(path.rename(tmp_path / "a.opus"))[0]
    )


@pytest.mark.parametrize("name", ["list.mp3", "list.m3u8", "list.ffconcat"])
@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile a.aac\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.aac\n#EXT-X-ENDLIST\n",
    ],
    ids=len,
)
def test_playlist_is_not_audio(tmp_path, name, text):
    encode(tmp_path / "a.aac", tones(), RATE, "aac")
    (tmp_path / name).write_text(text)
    assert "not readable as audio" in refusal(tmp_path / name)


def test_ogg_streams_end_to_end_are_all_read(tmp_path):
    one = save(tmp_path / "a.ogg", tones(), subtype="VORBIS").read_bytes()
    (tmp_path / "b.ogg").write_bytes(
        one + save(tmp_path / "a.ogg", tones(), subtype="VORBIS").read_bytes()
    )
    assert len(read_audio(tmp_path / "b.ogg")[0]) == pytest.approx(2 * len(tones()), rel=0.05)
    mono = save(tmp_path / "a.ogg", tones(9, 1), subtype="VORBIS").read_bytes()
    (tmp_path / "b.ogg").write_bytes(mono + one)
    assert "partway" in refusal(tmp_path / "b.ogg")


def test_flac_from_a_pipe(tmp_path):
    path = save(tmp_path / "a.flac", tones(), subtype="PCM_16")
    data = path.read_bytes()
    path.write_bytes(data[:22] + bytes(20) + data[42:])  # no length and no checksum
    assert sf.info(path).frames == 2**63 - 1
    assert decibels(tones(), read_audio(path)[0]) > 75


@pytest.mark.parametrize("suffix", ["wav", "aiff", "flac", "ogg", "mp3", "webm", "aac", "ts"])
def test_truncated_file_gives_what_decodes_and_its_duration(tmp_path, suffix, caplog):
    audio, path = tones(4, rate=48000), tmp_path / f"a.{suffix}"
    if codec := {"mp3": "libmp3lame", "webm": "libopus", "aac": "aac", "ts": "aac"}.get(suffix):
        encode(path, audio, 48000, codec)
    else:
        save(path, audio, 48000, subtype=None)
    whole, _ = read_audio(path)
    assert not caplog.text
    read, _ = read_audio(cut(path))
    assert 1 <= len(read) / 48000 < 3
    np.testing.assert_array_equal(whole[:48000], read[:48000])
    assert f"the {len(read) / 48000:.1f} s that it holds" in caplog.text


def test_cut_file_of_which_nothing_decodes(tmp_path):
    assert "copy it again" in refusal(cut(encode(tmp_path / "a.m4a", tones(4), RATE, "aac")))


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3", "a.m4a", "a.txt", "a.raw"])
@pytest.mark.parametrize("data", [b"", b"Minutes of the meeting\n" * 50])
def test_not_audio(tmp_path, name, data, capfd):
    (tmp_path / name).write_bytes(data)
    assert "not readable as audio" in refusal(tmp_path / name)
    assert not capfd.readouterr().err


def test_webm_named_wav(tmp_path):
    path = encode(tmp_path / "a.wav", tones(rate=48000), 48000, "libopus", container="webm")
    assert decibels(tones(rate=48000), read_audio(path)[0][:48000]) > 15


def test_each_cause_is_named(tmp_path):
    assert "does not exist" in refusal(tmp_path / "a.wav")
    assert "is a folder" in refusal(tmp_path)
    assert "no samples" in refusal(save(tmp_path / "a.wav", tones(0)))
    assert "limit is 64" in refusal(save(tmp_path / "a.wav", tones(0.01, 65)))
    assert "limit is 384 kHz" in refusal(save(tmp_path / "a.wav", tones(), 384001))
    assert read_audio(save(tmp_path / "a.wav", tones(0.01, 64), 384000))[0].shape == (80, 64)


def test_file_that_may_not_be_read(tmp_path):
    path = save(tmp_path / "a.wav", tones())
    path.chmod(0)
    if os.access(path, os.R_OK):
        pytest.skip("This user can read everything.")
    assert "permission" in refusal(path)


@pytest.mark.parametrize("suffix", [".wav", ".m4a"])
@pytest.mark.parametrize("stem", ["réunion 会议", "take:1", "caf\udce9", "100%d"])
def test_unusual_names(tmp_path, monkeypatch, stem, suffix):
    if sys.platform != "linux" and stem in ("take:1", "caf\udce9"):
        pytest.skip("This system has no such names.")
    monkeypatch.chdir(tmp_path)
    codec = {".wav": "pcm_s16le", ".m4a": "aac"}[suffix]
    path = encode(Path(f"a{suffix}"), tones(), RATE, codec).rename(stem + suffix)
    assert decibels(tones(), read_audio(path)[0][:RATE]) > 15


@pytest.mark.parametrize("kind", ["plain", "unfinalised", "decoded"])
def test_long_file_is_read_in_bounded_memory(tmp_path, kind):
    audio = np.tile(tones(), (1000, 1))
    path = save(tmp_path / ("a.au" if kind == "decoded" else "a.wav"), audio)
    if kind == "unfinalised":
        announce(path, 0)
    tracemalloc.start()
    with open_audio(path, tmp_path) as file:
        assert sum(map(len, blocks(file))) == len(audio)
        np.testing.assert_array_equal(file[-RATE:], tones())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < audio.nbytes / 2
    assert list(tmp_path.iterdir()) == [path]


def test_threads_may_read_at_once(tmp_path):
    audio = tones(8)
    with open_audio(save(tmp_path / "a.wav", audio)) as file, ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(lambda start: file[start : start + 100], range(0, len(audio), 100)))
    np.testing.assert_array_equal(np.concatenate(parts), audio)
