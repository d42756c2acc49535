import os
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile as sf
from audio_files import RATE, bursts, decibels, encode, save, tones

from bss.errors import BssError
from bss.files.reader import open_audio, read_audio
from bss.signal.base import blocks


def refusal(path):
    with pytest.raises(BssError) as caught:
        read_audio(path)
    assert str(path) in str(caught.value)
    return str(caught.value)


def announce(path, size):
    """Put another size of audio into a WAV's header."""
    data = bytearray(path.read_bytes())
    at = data.index(b"data") + 4
    data[4:8] = min(size + at - 4 if size else 0, 2**32 - 1).to_bytes(4, "little")
    data[at : at + 4] = size.to_bytes(4, "little")
    path.write_bytes(data)
    return path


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
def test_what_follows_an_mp3_is_harmless_but_a_hole_in_it_is_not(tmp_path, tail):
    path = encode(tmp_path / "a.mp3", tones(rate=32000), 32000, "libmp3lame")
    clean, data = read_audio(path)[0], path.read_bytes()
    path.write_bytes(data + tail)
    np.testing.assert_array_equal(read_audio(path)[0][: len(clean)], clean)
    path.write_bytes(data + tail + data)
    assert "damaged" in refusal(path)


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


def test_change_of_rate_partway_is_refused(tmp_path):
    path = tmp_path / "a.aac"
    parts = [encode(path, tones(), rate, "aac").read_bytes() for rate in (48000, 16000)]
    path.write_bytes(b"".join(parts))
    assert "partway" in refusal(path)


def test_sound_tracks_of_a_video(tmp_path):
    silent = encode(tmp_path / "a.mp4", tones(), RATE, "aac", video=True, tracks=0)
    assert "no sound track" in refusal(silent)
    with open_audio(encode(tmp_path / "b.mp4", tones(), RATE, "aac", tracks=2)) as file:
        assert "2 sound tracks" in file.notes[0]


def test_ogg_streams_end_to_end_are_all_read(tmp_path):
    one = save(tmp_path / "a.ogg", tones(), subtype="VORBIS").read_bytes()
    (tmp_path / "b.ogg").write_bytes(
        one + save(tmp_path / "a.ogg", tones(), subtype="VORBIS").read_bytes()
    )
    assert len(read_audio(tmp_path / "b.ogg")[0]) == pytest.approx(2 * len(tones()), rel=0.05)


def test_chunks_around_the_audio_are_not_sound(tmp_path):
    path = save(tmp_path / "a.wav", tones())
    data, chunk = path.read_bytes(), b"iXML" + (5000).to_bytes(4, "little") + b"x" * 5000
    body = data[8:12] + chunk + data[12:] + chunk
    path.write_bytes(b"RIFF" + len(body).to_bytes(4, "little") + body)
    np.testing.assert_array_equal(read_audio(path)[0], tones())


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
def test_unfinalised_wav_loses_nothing(tmp_path, size, subtype):
    path = save(tmp_path / "a.wav", tones(channels=3), subtype=subtype)
    expected, _ = read_audio(path)
    with open_audio(announce(path, size)) as file:
        np.testing.assert_array_equal(file[:], expected)
        assert not file.notes


def test_unfinalised_big_endian_wav_is_never_read_as_noise(tmp_path):
    path = announce(save(tmp_path / "a.wav", tones(), subtype="PCM_16", endian="BIG"), 0)
    assert "no samples" in refusal(path)


def test_flac_from_a_pipe(tmp_path):
    path = save(tmp_path / "a.flac", tones(), subtype="PCM_16")
    data = path.read_bytes()
    path.write_bytes(data[:22] + bytes(20) + data[42:])  # no length and no checksum
    assert sf.info(path).frames == 2**63 - 1
    assert decibels(tones(), read_audio(path)[0]) > 75


def test_stale_header_is_refused_with_the_repair(tmp_path):
    path = announce(save(tmp_path / "a.wav", tones(20)), 64000)
    assert "ffmpeg -ignore_length 1 -i IN -c copy -rf64 auto OUT.wav" in refusal(path)


@pytest.mark.parametrize("name", ["a.wav", "a.aiff", "a.ogg", "a.mp3", "a.webm"])
def test_truncated_file_gives_what_decodes_and_its_duration(tmp_path, name, caplog):
    audio, path = tones(4, rate=48000), tmp_path / name
    if codec := {"a.mp3": "libmp3lame", "a.webm": "libopus"}.get(name):
        encode(path, audio, 48000, codec)
    else:
        save(path, audio, 48000, subtype=None)
    read, _ = read_audio(cut(path))
    assert 1 <= len(read) / 48000 < 3
    assert decibels(audio[:48000], read[:48000]) > 15
    assert f"the {len(read) / 48000:.1f} s that it holds" in caplog.text


def test_file_that_its_decoder_rejects(tmp_path):
    flac = cut(save(tmp_path / "a.flac", tones(4), subtype="PCM_24"))
    with pytest.raises(BssError, match="copy it again"), open_audio(flac):
        pytest.fail("The damage was not seen before the work began.")
    assert "copy it again" in refusal(cut(encode(tmp_path / "a.m4a", tones(4), RATE, "aac")))


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3", "a.m4a", "a.txt", "a.raw"])
@pytest.mark.parametrize("data", [b"", b"Minutes of the meeting\n" * 50])
def test_not_audio(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    assert f"not readable as {name[2:].upper()}" in refusal(tmp_path / name)


def test_webm_named_wav(tmp_path):
    path = encode(tmp_path / "a.wav", tones(rate=48000), 48000, "libopus", container="webm")
    assert "check its suffix" in refusal(path)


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


@pytest.mark.parametrize("unfinalised", [False, True])
def test_long_file_is_read_in_bounded_memory(tmp_path, unfinalised):
    audio = np.tile(tones(), (1000, 1))
    path = save(tmp_path / "a.wav", audio)
    if unfinalised:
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
