"""Small recordings for the tests of files."""

import av
import numpy as np
import pytest
import soundfile as sf

from bss.errors import BssError
from bss.files.manifest import MANIFEST
from bss.files.reader import native_name, read_audio

RATE = 8000


def results(sources=2, suffix=".wav"):
    """The names that a separation writes."""
    stems = ["background", *(f"source-{k + 1}" for k in range(sources))]
    return {*(stem + suffix for stem in stems), "turns.rttm", "turns.txt"}


def bursts(seconds=2.0, count=2, rate=RATE, seed=0):
    """Independent noises that come and go like talkers, each quieter than the one before."""
    random = np.random.default_rng(seed)
    samples, step = round(seconds * rate), rate // 10
    levels = random.random((samples // step + 1, count)) ** 4
    noise = random.standard_normal((samples, count)) * levels.repeat(step, axis=0)[:samples]
    return (noise / noise.std(axis=0) * 0.03 * 0.6 ** np.arange(count)).astype(np.float32)


def mixture(sources):
    """Source k is loudest at microphone k."""
    count = sources.shape[1]
    return sources @ (0.5 + 0.5 * np.eye(count, dtype=np.float32))


def tones(seconds=1.0, channels=2, rate=RATE):
    time = np.arange(round(seconds * rate))[:, None] / rate
    sweep = (200 + 130 * np.arange(channels)) * time + 40 * time**2
    return (0.3 * np.sin(2 * np.pi * sweep)).astype(np.float32)


def save(path, audio, rate=RATE, subtype="FLOAT", **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    sf.write(native_name(path), audio, rate, subtype, **options)
    return path


def encode(path, audio, rate, codec, *, container=None, video=False, tracks=1, options=None):
    """Write stereo through FFmpeg's libraries."""
    with av.open(str(path), "w", format=container, options=options) as file:
        picture = file.add_stream("mpeg4", 10, width=16, height=16) if video else None
        for stream in [file.add_stream(codec, rate, layout="stereo") for _ in range(tracks)]:
            frame = av.AudioFrame.from_ndarray(audio.reshape(1, -1), "flt", "stereo")
            frame.sample_rate, frame.pts = rate, 0
            file.mux([*stream.encode(frame), *stream.encode()])
        if picture:
            black = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), "rgb24")
            file.mux([*picture.encode(black), *picture.encode()])
    return path


def chunk(name, body):
    return name + len(body).to_bytes(4, "little") + body + bytes(len(body) % 2)


def bext(time_reference, description=b""):
    body = description.ljust(338, b"\0") + time_reference.to_bytes(8, "little")
    return chunk(b"bext", body.ljust(602, b"\0"))


def add_chunks(path, before=b"", after=b""):
    path.write_bytes(chunk(b"RIFF", b"WAVE" + before + path.read_bytes()[12:] + after))
    return path


def decibels(reference, estimate):
    """How far the error lies below the reference, once the estimate is scaled to it."""
    reference, estimate = reference.ravel().astype(float), estimate.ravel().astype(float)
    error = reference - estimate * (reference @ estimate) / (estimate @ estimate)
    return 10 * np.log10(reference @ reference / (error @ error + 1e-300))


def contents(folder):
    """Every file under a folder, hidden ones too, except manifests."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != MANIFEST)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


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
