"""Teaching the causal finisher, on estimates whose covariances and filters come from the past."""

import numpy as np
import torch
from torch import Tensor

from bss.mixing.propagation import Convolved
from bss.separation.levels import cell_powers, usual_power
from bss.separation.live.causal import causal_filters
from bss.separation.live.spatial import AHEAD, HOP, LOOKAHEAD, WINDOW_HOPS, Places, analyse, windows
from bss.separation.network.features import BLENDS, EDGES, SIGNALS, SIZE
from training import finisher, scenes
from training.loop import Group, Task
from training.networks import Finisher
from training.rooms import RATE
from training.sounds import Corpus

_HOP = round(HOP * RATE)
_FRAMES = 256


def examples(corpus: Corpus, seed: tuple[int, ...]) -> list[Group]:
    rng, truth = np.random.default_rng((*seed, 1)), None
    while truth is None or truth.layout == "mono":
        truth = scenes.draw(corpus, (*seed, rng.integers(1 << 30)), 22, together=0.33, most_mics=4)
    gains = usual_power(cell_powers(truth.mixture)).astype("f") ** -0.5
    audio, images, microphones = (
        truth.mixture * gains,
        truth.images * gains,
        np.array(truth.microphones),
    )
    sources = images[range(len(images)), :, microphones].T
    noise = (audio - images.sum(0))[:, :1]
    active, groups = np.repeat(truth.active, scenes.STEP, 0), []
    length = (_FRAMES + LOOKAHEAD + WINDOW_HOPS - 1) * _HOP
    for start in range(3 * RATE, len(active) - length, length):
        fitted = start - int(rng.uniform(0, 1) * RATE)
        known = active[:fitted].sum(0) > RATE / 2
        if not known.any() or active[start : start + length, ~known].any():
            continue
        # The worker remembers the last seconds, and what each source said last.
        kept = np.arange(fitted) > fitted - rng.uniform(5, 10) * RATE
        kept |= np.any(active[:fitted] & (active[:fitted][::-1].cumsum(0)[::-1] < 2 * RATE), 1)
        past, mics = audio[:fitted][kept], microphones[known].tolist()
        leak = rng.uniform(0, 0.12)
        separated = (1 - leak) * sources[:fitted][kept][:, known] + leak * past[:, mics] / len(mics)
        places = Places.fit(past, np.hstack([separated, noise[:fitted][kept]]), mics, _HOP)
        now = slice(start, start + length)
        signals = places.signals(analyse(audio[now], _HOP))
        if 1 < len(mics) <= audio.shape[1]:
            taps = causal_filters(past, separated, _HOP, LOOKAHEAD * _HOP)
            late = Convolved(audio, taps.transpose(1, 2, 0))
            linear = late[start + LOOKAHEAD * _HOP : start + length]
            signals[:, SIGNALS.index("linear"), :-LOOKAHEAD] = analyse(linear, _HOP)
        spectra = np.concatenate([signals, analyse(sources[now][:, known], _HOP)[:, None]], 1)
        spectra = np.ascontiguousarray(spectra[..., : EDGES[-1]])
        errors = np.mean(np.abs(spectra[:, 1:4] - spectra[:, -1:]) ** 2, (2, 3)).min(1) / (SIZE / 2)
        ends = start + (np.arange(_FRAMES) + WINDOW_HOPS - 1) * _HOP
        groups.append(
            {
                "spectra": spectra.view("f").astype(np.float16),
                "active": active[ends][:, known].T.copy(),
                "usual_error": np.full(len(mics), 2 * errors.mean(), "f"),
            }
        )
    return groups


class Objective(finisher.Loss):
    def __init__(self) -> None:
        super().__init__(Finisher(len(BLENDS) + AHEAD, 64, 128, 3, causal=True))
        self.register_buffer("synthesis", torch.from_numpy(windows(_HOP)[1]), False)

    def synthesise(self, spectra: Tensor) -> Tensor:
        pieces = torch.fft.irfft(spectra, SIZE)[..., -2 * _HOP :] * self.synthesis
        return (pieces[..., :-1, _HOP:] + pieces[..., 1:, :_HOP]).flatten(-2)

    def forward(
        self, group: Tensor, spectra: Tensor, active: Tensor, usual_error: Tensor
    ) -> Tensor:
        gain = self.gains(group)
        z = spectra.float().nan_to_num(0, 0, 0) * gain[:, None, None, None]
        z = torch.view_as_complex(z.unflatten(3, (-1, 2))) * self.colours(group)[:, None, None]
        powers = self.band_powers(z)
        powers = torch.cat([powers[:-LOOKAHEAD], powers[LOOKAHEAD:, ..., :AHEAD]], -1)
        z, hints = z[:, :, :-LOOKAHEAD], torch.zeros(*powers.shape[:2], 3, device=z.device)
        return self.loss(group, z, powers, hints, z[:, -1], z[:, -2], active, usual_error * gain**2)


TASK = Task("live", examples, Objective, batch=24, memory=0.6, workers=1, reuse=3)
