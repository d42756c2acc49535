import numpy as np
import pytest
from microphones import hiss, snr

from bss.signal.resample import resample
from bss.signal.views import Channels, Delayed, Resampled, SideBySide, Spans

AUDIO = hiss((9000, 3), 0.1).astype(np.float32)
PADDED = np.pad(AUDIO, ((0, 7), (0, 0)))


@pytest.mark.parametrize(
    ("view", "audio"),
    [
        (Channels(AUDIO, [2, 0]), AUDIO[:, [2, 0]]),
        (SideBySide([AUDIO, AUDIO[:, :1]]), AUDIO[:, [0, 1, 2, 0]]),
        (Spans(AUDIO, [(50, 4000), (7, 7), (8000, 9007)]), PADDED[np.r_[50:4000, 8000:9007]]),
        (Delayed(AUDIO[:, :2], [0, 7]), np.column_stack([PADDED[:, 0], np.roll(PADDED[:, 1], 7)])),
        (Resampled(AUDIO, 44100, 16000), resample(AUDIO, 44100, 16000)),
        (Resampled(AUDIO, 8000, 44100), resample(AUDIO, 8000, 44100)),
    ],
)
def test_a_view_is_the_same_however_it_is_sliced(view, audio):
    parts = [view[:0], view[:3], view[3:2500], view[2500:-1], view[-1:], view[9:2]]
    assert view.shape[0] == pytest.approx(len(audio), abs=1)
    assert snr(audio[: view.shape[0]], np.concatenate(parts)[: len(audio)]) > 100
