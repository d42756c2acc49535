"""Coding speech with Opus, through PyAV, to compare with."""

import io

import av
import numpy as np
import soxr

from bss.signal.resample import fit_length
from bss.speech.vocoder.frames import RATE

BITRATES = (6000, 12000)  # Opus goes no lower than the first
_OPTIONS = {"application": "voip", "frame_duration": "60"}  # its most frugal for speech


def available() -> bool:
    """Whether this build of PyAV has the reference encoder, as those on PyPI do."""
    return "libopus" in av.codecs_available


def round_trip(clip: np.ndarray, bitrate: int) -> tuple[float, np.ndarray]:
    """Return the bytes of the packets for (samples,) at 8 kHz, and the aligned sound."""
    gain, file = 0.05 / (clip.std(dtype=float) or 1), io.BytesIO()
    frame = av.AudioFrame.from_ndarray((gain * clip).astype(np.float32)[None], "flt", "mono")
    frame.sample_rate, frame.pts = RATE, 0
    # The container tells the decoder how much of the start is the encoder's delay.
    with av.open(file, "w", format="ogg") as container:
        stream = container.add_stream("libopus", RATE, _OPTIONS, layout="mono", bit_rate=bitrate)
        packets = [*stream.encode(frame), *stream.encode()]
        size = sum(packet.size for packet in packets)
        container.mux(packets)
    with av.open(io.BytesIO(file.getvalue()), "r", format="ogg") as coded:
        frames = list(coded.decode(audio=0))
    wide = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    heard = soxr.resample(wide, frames[0].sample_rate, RATE) / gain
    return size, fit_length(heard, len(clip)).astype(np.float32)
