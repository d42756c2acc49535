"""A track for each microphone, holding only the source that it is nearest to."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter

from bss.errors import BssError
from bss.kernels.threads import serial_blas
from bss.limits import MAX_SOURCES
from bss.prepare.recording import Recording
from bss.separation import fitting, pipeline
from bss.separation.band import cell_at, hop_at
from bss.separation.capture import Capture
from bss.separation.cells import read_cells
from bss.separation.options import Options, Turns
from bss.separation.result import Report
from bss.separation.scene import Scene
from bss.separation.talkers.microphones import nearest
from bss.separation.tally import Tally
from bss.signal.base import Progress, part
from bss.signal.stft import istft, sine, stft

Array = np.ndarray
_QUIET, _MOST_QUIET = 0.05, 40  # the share of the cells that show the room's tone, and their most
_TONE_DB = -15.0  # of the room's tone, which stays when the background is taken out
_SMOOTH = 9  # bins


def _power(audio: Array, hop: int) -> Array:
    spectra = stft(audio, 2 * hop, hop, sine)
    return spectra.real**2 + spectra.imag**2


def room_tone(capture: Capture) -> Array:
    """Return the (bins, channels, 1) power of each channel's steady noise, at unit speech power."""
    recording, cells = capture.recording, np.flatnonzero(capture.all_present[:-1].all(1))
    cells = cells[capture.power[cells].any(1)]
    hop, count = hop_at(recording.rate), int(np.clip(_QUIET * len(cells), 1, _MOST_QUIET))
    if not len(cells):
        return np.zeros((hop + 1, len(capture.all_gains), 1), np.float32)
    quiet = np.sort(cells[np.argsort(capture.power[cells].sum(1))[:count]])
    audio = read_cells(recording.signal, quiet, cell_at(recording.rate)) * capture.all_gains
    # The lower quartile of an exponential variable is this share of its mean.
    return np.quantile(_power(audio, hop), 0.25, axis=2, keepdims=True).astype("f") / -np.log(0.75)


def _topped_up(tracks: Array, tone: Array, rng: np.random.Generator) -> Array:
    """Return comfort noise that lifts each point of (samples, tracks) to the power of `tone`."""
    hop = len(tone) - 1
    heard = uniform_filter(_power(tracks, hop), (_SMOOTH, 1, 3))
    noise = stft(rng.standard_normal(tracks.shape, np.float32), 2 * hop, hop, sine)
    noise *= np.sqrt(np.maximum(uniform_filter(tone, (3, 1, 1)) - heard, 0) / hop)
    return istft(noise, 2 * hop, len(tracks), hop, sine)


@serial_blas
def debleed_stream(
    recording: Recording,
    write: Callable[[Array], object],
    *,
    keep_background: bool = False,
    turns: Turns | None = None,
    progress: Progress | None = None,
) -> Report:
    """Pass float32 (samples, kept channels) blocks to `write`. The report lists the sources.

    Each source is in the track that its `microphone` names. So that the noise floor does not pump,
    a track never falls below the room's tone: a faint one, or with the background all of it.
    """
    channels = recording.signal.shape[1]
    if not 1 < channels <= MAX_SOURCES:
        raise BssError(
            f"Bleed is removed from 2 to {MAX_SOURCES} working tracks and {recording.title} has "
            f"{channels}; {'use `bss separate`' if channels == 1 else 'give fewer at a time'}."
        )
    options = Options(keep_background=keep_background, turns=turns)
    fitted = pipeline.fit(recording, options, part(progress, 0, pipeline.FITTED))
    capture, model = fitted.capture, fitted.model
    if isinstance(model, Scene) and not (model.spots or model.conversation or turns):
        model = fitting.one_at_each_microphone(capture, model)
    tone = room_tone(capture)
    own = nearest(model.levels)
    if len(own) == 1:
        # With no other source to measure the gains by, the room's tone says half: it is alike
        # everywhere, but without a pause it is only the source's own echo.
        floor = tone[: len(tone) // 8, :, 0].sum(0) / capture.all_gains**2
        own = nearest(model.levels / np.sqrt(floor + 1e-12 * model.levels.max() + 1e-300))
    fitted = replace(fitted, model=replace(model, microphones=tuple(own.tolist())))

    routing, gains = np.eye(channels, dtype=np.float32)[own], capture.all_gains.astype("f")
    tone *= np.float32(1 if keep_background else 10 ** (_TONE_DB / 10))
    tally, rng, done = Tally(hop_at(recording.rate), recording.rate), np.random.default_rng(0), 0
    tracks = (block[:, :-1] @ routing for block in tally.watch(fitted.blocks()))
    tracks = (each + _topped_up(each * gains, tone, rng) / gains for each in tracks)
    for block in fitted.on_timeline(tracks, range(channels)):
        write(block)
        done += len(block)
        part(progress, pipeline.FITTED, 1)(done / recording.length)
    return pipeline.report_on(fitted, tally)[0]
