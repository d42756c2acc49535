"""Using a fit again: at the other microphones, and on other takes."""

from dataclasses import dataclass, replace

import numpy as np

from bss.errors import BssError
from bss.kernels.threads import serial_blas
from bss.prepare.coverage import Coverage
from bss.prepare.gaps import find_gaps
from bss.prepare.recording import MIN_SECONDS
from bss.prepare.repair import Repaired
from bss.prepare.survey import survey
from bss.separation.band import cell_at
from bss.separation.cells import read_cells
from bss.separation.pipeline import Fitted
from bss.signal.views import Channels, Delayed

Array = np.ndarray


@dataclass(frozen=True)
class Takes:
    audio: Array  # that was separated
    fitted: Fitted
    order: list[int]  # the column of a rendering that holds each output

    def _sources(self, fitted: Fitted, microphones: list[int]) -> Array:
        """Return (samples, outputs), given a microphone for each of the model's sources."""
        at = [microphones[source] for source in fitted.wanted]
        blocks = (block.audio[:, :-1] for block in fitted.blocks(microphones))
        return np.concatenate([block[:, self.order] for block in fitted.on_timeline(blocks, at)])

    @serial_blas
    def images(self) -> Array:
        """Return (outputs, samples, the input's channels).

        A channel that was left out gets the blend of the others that is nearest to it, which is
        exact for a copy or a mix and zero for a dead one.
        """
        capture, count = self.fitted.capture, len(self.fitted.model.microphones)
        recording, audio = capture.recording, self.audio.reshape(len(self.audio), -1)
        out = np.zeros((len(self.order), *audio.shape), np.float32)
        for place, channel in enumerate(recording.kept):
            out[:, :, channel] = self._sources(self.fitted, [place] * count).T
            for start, stop in (recording.coverage.gaps(place) - recording.lags[place]).clip(0):
                out[:, start:stop, channel] = 0
        if left_out := list(recording.left_out):
            sample = read_cells(audio, capture.sample(100), cell_at(recording.rate))
            sample = np.nan_to_num(sample.astype(float), posinf=0, neginf=0)
            sample -= sample.mean(0)
            blends = np.linalg.lstsq(sample[:, recording.kept], sample[:, left_out])[0]
            out[:, :, left_out] = out[:, :, recording.kept] @ blends.astype(np.float32)
        return out

    @serial_blas
    def apply(self, audio: Array, rate: int) -> Array:
        """Return (samples, outputs) of other audio. It keeps the channels that the first kept."""
        first, channels = self.fitted.capture.recording, self.audio.size // len(self.audio)
        audio = audio[:, None] if audio.ndim == 1 else audio
        if (
            audio.ndim != 2
            or audio.shape[1] != channels
            or audio.dtype.kind not in "fiu"
            or not len(audio)
        ):
            raise BssError(
                f"The other take is {audio.dtype} shaped {audio.shape}; give real numbers shaped "
                f"(samples, {channels}), from the same microphones."
            )
        if rate != first.rate:
            raise BssError(
                f"The other take is at {rate} Hz and the first at {first.rate} Hz; resample it."
            )
        kept = Channels(audio, first.kept)
        surveyed = survey(kept, rate)
        signal = Delayed(Repaired(kept, rate, surveyed.channels, surveyed.excerpts), first.lags)
        coverage = Coverage.from_gaps(find_gaps(kept, rate, surveyed), len(audio))
        coverage = coverage.without_runs_under(MIN_SECONDS * rate).delayed(first.lags)
        fitted = self.fitted.following(replace(first, signal=signal, coverage=coverage))
        return self._sources(fitted, list(fitted.model.microphones))
