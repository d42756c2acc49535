import numpy as np
import pytest
from audio_files import RATE, bursts, mixture, save

import bss
from bss.limits import MIN_RATE


@pytest.mark.parametrize("rate", [44.1, 100, 8000.5, 0, -8000, 400_000, np.nan, None, "8000"])
def test_unusable_rate_gets_a_sentence(rate):
    audio = mixture(bursts())
    with pytest.raises(bss.BssError, match="1 to 384 kHz"):
        bss.separate(audio, rate)
    with pytest.raises(bss.BssError, match="rate of b"):
        bss.synchronise([audio, audio], [RATE, rate], "ab")


def test_file_below_the_lowest_rate_is_refused_and_one_at_it_separates(cli, tmp_path):
    audio = mixture(bursts(8, rate=MIN_RATE))
    slow = save(tmp_path / "slow.wav", audio, 100)
    assert "slow.wav is 100 Hz" in cli("separate", slow, "-o", tmp_path / "out").refusal
    assert bss.separate(audio, float(MIN_RATE)).sources.shape == audio.shape


def test_synchronise_takes_mono_without_a_channel_axis():
    left, right = mixture(bursts(12)).T
    joined = bss.synchronise([left, right[RATE:]], [RATE, float(RATE)], "ab")
    assert joined.signal.shape == (len(left), 2)
    assert joined.recorders[1].offset == pytest.approx(1, abs=1e-3)
