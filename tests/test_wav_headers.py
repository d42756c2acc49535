"""WAV files whose headers are stale, unfinished or followed by other chunks."""

import os
import re

import numpy as np
import pytest
from audio_files import (
    RATE,
    add_chunks,
    announce,
    bext,
    chunk,
    refusal,
    save,
    tones,
)

from bss.files.reader import open_audio, read_audio
from bss.signal.base import blocks

TRAILERS = {
    "none": b"",
    "cover art": chunk(b"id3 ", bytes(1 << 21)),
    "several": chunk(b"LIST", b"INFOx") + chunk(b"odd?", b"x" * 99),
    "ID3v1": b"TAG".ljust(128),
    "ID3v2": b"ID3\3\0\0\0\0\1\0" + bytes(128),
}


@pytest.mark.parametrize("trailer", TRAILERS)
@pytest.mark.parametrize("missing", [0, 1, 4000])
@pytest.mark.parametrize("subtype", ["PCM_24", "ULAW"])
def test_all_audio_is_read_whatever_the_header_misses_and_no_tag(
    tmp_path, trailer, missing, subtype
):
    path = save(tmp_path / "a.wav", tones(channels=3), subtype=subtype)
    expected = read_audio(path)[0]
    announce(path, expected[missing:].size * (3 if subtype == "PCM_24" else 1))
    path.write_bytes(path.read_bytes() + TRAILERS[trailer])
    with open_audio(path) as audio:
        np.testing.assert_array_equal(np.vstack(list(blocks(audio, 999))), expected)
        assert not audio.notes


@pytest.mark.parametrize(
    "after", [chunk(b"zzzz", b"x" * 99), chunk(b"LIST", b"x" * 99)[:50]], ids=len
)
def test_unknown_or_cut_chunks_are_not_sound(tmp_path, after):
    path = add_chunks(save(tmp_path / "a.wav", tones()), chunk(b"iXML", b"x" * 5001), after)
    np.testing.assert_array_equal(read_audio(path)[0], tones())


@pytest.mark.parametrize(
    ("subtype", "options"),
    [
        ("PCM_16", {"endian": "BIG"}),
        ("PCM_24", {"format": "RF64"}),
        ("PCM_24", {"format": "AIFF"}),
        ("PCM_16", {"format": "AIFF", "endian": "LITTLE"}),
        ("MS_ADPCM", {}),
    ],
)
@pytest.mark.parametrize("seconds", [0, 0.5])
def test_header_that_was_last_written_early_in_the_take(tmp_path, subtype, options, seconds):
    early = save(tmp_path / "a.wav", tones(seconds), subtype=subtype, **options).read_bytes()
    path = save(tmp_path / "a.wav", tones(2), subtype=subtype, **options)
    expected, header = read_audio(path)[0], re.search(rb"data....|SSND....", early, re.S).end()
    path.write_bytes(early[:header] + path.read_bytes()[header:])
    np.testing.assert_allclose(read_audio(path)[0], expected, atol=0.01 * ("ADPCM" in subtype))


@pytest.mark.skipif(os.name != "posix", reason="Needs sparse files.")
@pytest.mark.parametrize("size", [tones().nbytes, 0xFFFFFFFF])
def test_plain_wav_past_4_gb(tmp_path, size):
    path = announce(save(tmp_path / "a.wav", tones(0)), size)
    with path.open("r+b") as file:
        file.seek(2**32, os.SEEK_END)
        file.write(tones().tobytes() + TRAILERS["several"])
    with open_audio(path) as audio:
        assert (audio.shape, audio.notes) == ((2**29 + RATE, 2), ())
        np.testing.assert_array_equal(audio[-RATE:], tones())


def test_wavs_end_to_end_are_not_taken_for_the_first(tmp_path):
    path = save(tmp_path / "a.wav", tones())
    path.write_bytes(2 * path.read_bytes())
    assert "end to end" in refusal(path)


def test_start_time_and_track_names_of_a_broadcast_wav(tmp_path):
    track = "<TRACK><INTERLEAVE_INDEX>{}</INTERLEAVE_INDEX><NAME>{}</NAME></TRACK>".format
    ixml = f"<BWFXML><TRACK_LIST>{track(3, 'Zoë')}{track(1, 'Boom')}</TRACK_LIST></BWFXML>\0"
    head = bext(2**33, b"sTAKE=01\r\nsTRK3=A\r\nsTRK5=B\r\n")
    for xml, names in (ixml, ("Boom", "", "Zoë")), ("<broken", ("A", "B", "")):
        path = save(tmp_path / "a.wav", tones(channels=3))
        with open_audio(add_chunks(path, head, chunk(b"iXML", xml.encode()))) as audio:
            assert (audio.start, audio.track_names) == (2**33 / RATE, names)
    with open_audio(save(path, tones())) as audio:
        assert (audio.start, audio.track_names) == (None, ("", ""))


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
def test_unfinalised_wav_loses_nothing(tmp_path, size, subtype):
    path = save(tmp_path / "a.wav", tones(channels=3), subtype=subtype)
    expected, _ = read_audio(path)
    with open_audio(announce(path, size)) as file:
        np.testing.assert_array_equal(file[:], expected)
        assert not file.notes
