"""Teaching the listener what a moment holds, and whose voice it is."""

from functools import lru_cache

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional

from bss.mixing.propagation import Convolved
from bss.separation.levels import cell_powers, usual_power
from bss.separation.network.features import LISTENER_HOP, LISTENER_SIZE, listener_bands
from bss.separation.network.listener import VOICE, Kind
from bss.signal.stft import sine, stft
from training import scenes, sounds
from training.loop import Group, Task
from training.networks import Listener
from training.rooms import RATE, draw_room
from training.sounds import SPEEDS, Corpus

Array = np.ndarray
_STORED, _FRAMES = 560, 448  # frames in an example, and in the stretched crop of it
_MOST_VOICES = 500 * len(SPEEDS)


@lru_cache(400)
def _room(seed: tuple[int, ...]) -> list[Array]:
    rng = np.random.default_rng(seed)
    layout = str(rng.choice(["mono", "mono", "mono", "array", "close"]))
    room = draw_room(rng, layout, 1 + (layout != "mono"), 4)
    return [room.response(seat, rng)[: RATE // 2] for seat in room.seats]


@lru_cache(400)
def _noise(corpus: Corpus, seed: tuple[int, ...]) -> Array:
    rng = np.random.default_rng(seed)
    wave = sounds.noise(corpus, corpus.cast(False), 12 * RATE, rng)
    return Convolved(wave[:, None], _room(seed)[0][None, rng.choice([0, 400]) :, :1])[:][:, 0]


def examples(corpus: Corpus, seed: tuple[int, ...]) -> list[Group]:
    """Return one quick scene. With few of them the listener would know a voice by its room.

    So nobody sways, and rooms and noises come from a stock that is slowly renewed.
    """
    rng, length = np.random.default_rng(seed), _STORED * LISTENER_HOP

    def stock() -> tuple[int, ...]:
        return (*seed[:-1], seed[-1] // 20 + int(rng.integers(300)))

    together = rng.random() < 0.15
    count = rng.choice([2, 2, 3, 4] if together else [1, 2, 2, 3, 3, 4])
    voices = np.array(scenes.draw_voices(corpus, corpus.cast(False), count, together, rng))
    dry = scenes.dry_sources(corpus, voices.tolist(), length / RATE, together, rng)
    dry = dry.take(np.arange(length) + rng.integers(max(1, dry.shape[1] - length)), 1, mode="wrap")
    active = np.stack([scenes.active_steps(each) for each in dry], 1) & (rng.random() > 0.04)
    responses, images = _room(stock()), []
    for wave, on, seat in zip(dry, active.T, rng.permutation(4), strict=False):
        image = Convolved(wave[:, None] * on.any(), responses[seat][None])[:]
        level = np.sqrt(np.sum(image**2) / (on.sum() * LISTENER_HOP + 1e3)) + 1e-9
        images.append(image * np.float32(10 ** (rng.triangular(-16, 0, 2) / 20) / level))
    audio = sum(images)
    for gain in 10 ** (-rng.triangular(2, 15, 55) / 20) * np.array([1, rng.random()]):
        noise = _noise(corpus, stock())
        starts = rng.integers(len(noise), size=audio.shape[1])
        audio += np.stack([np.roll(noise, n)[:length] for n in starts], 1) * (gain / noise.std())
    audio = scenes.recorded(audio[None], rng)[0]
    audio = audio / np.sqrt(usual_power(cell_powers(audio)))
    spectra = stft(audio, LISTENER_SIZE, LISTENER_HOP, sine).T
    bands = listener_bands(np.mean(spectra.real**2 + spectra.imag**2, 1))[:_STORED]

    power = np.square(images).reshape(count, _STORED, -1).sum(2).T
    power = np.maximum(ndimage.uniform_filter1d(power, 9, 0), 1e-9) * active
    loudest, heard = voices[power.argmax(1)], active.sum(1)
    kind = np.select(
        [heard == 0, heard > 2, heard > 1, loudest >= 0],
        [Kind.BACKGROUND, Kind.MORE, Kind.TWO, Kind.VOICE],
        Kind.OTHER,
    )
    voice = np.where((heard > 0) & (power.max(1) > 0.8 * power.sum(1)), loudest, -1)
    return [
        {
            "bands": bands[None].astype("f2"),
            "kind": kind[None].astype("i1"),
            "voice": voice[None].astype("i2"),
        }
    ]


class Objective(nn.Module):
    """Cross-entropy on the kind, an additive-margin softmax on the voice, and a loss on pairs."""

    def __init__(self) -> None:
        super().__init__()
        self.network, self.centres = (
            Listener(),
            nn.Parameter(torch.randn(_MOST_VOICES, VOICE) * 0.1),
        )

    def forward(self, group: Tensor, bands: Tensor, kind: Tensor, voice: Tensor) -> Tensor:
        def uniform(*shape: int) -> Tensor:
            return torch.rand(len(bands), *shape, device=bands.device)

        # Another tempo, level and colour, and a few bands hidden, keep it from learning recordings.
        tempo, ramp = 0.85 + 0.33 * uniform(1), torch.arange(_FRAMES, device=bands.device)
        frames = (uniform(1) * (_STORED - 1 - tempo * _FRAMES) + tempo * ramp).long()
        bands = bands.gather(1, frames[..., None].expand(-1, -1, bands.shape[2])).float()
        colour = functional.interpolate(uniform(1, 5) - 0.5, bands.shape[2], mode="linear")
        bands = (bands + 2 * uniform(1, 1) - 1 + 0.5 * colour).clamp(min=-5)
        hidden = (ramp[: bands.shape[2]] - 64 * uniform(1, 1)).abs() < 5 * uniform(1, 1) - 1.5
        bands = torch.where(hidden, bands.mean(1, keepdim=True), bands)
        kind, voice = (each.gather(1, frames[:, 1::4]).T.long() for each in (kind, voice))

        logits, voices = self.network(bands)
        kind_loss = functional.cross_entropy(logits.flatten(0, 1), kind.flatten())
        voices, voice = voices[1::3].flatten(0, 1), voice[1::3].flatten()
        known, label = (voice >= 0).float(), voice.clamp(min=0)
        cosines = voices @ functional.normalize(self.centres, dim=1).T
        margins = torch.zeros_like(cosines).scatter_(1, label[:, None], 0.15)
        errors = functional.cross_entropy(24 * (cosines - margins), label, reduction="none")
        voice_loss = (errors * known).sum() / known.sum()

        # What matters in the end is telling apart the voices of one recording.
        groups = group.repeat(len(voice) // len(group))
        pairs = (groups[:, None] == groups) * known[:, None] * known
        same = (voice[:, None] == voice).float()
        logit = 10 * (voices @ voices.T) - 4
        errors = functional.binary_cross_entropy_with_logits(logit, same, reduction="none")
        pair_loss = (errors * pairs).sum() / pairs.sum()
        return torch.stack(
            [3 * kind_loss + 0.5 * voice_loss + 2 * pair_loss, kind_loss, voice_loss, pair_loss]
        )


TASK = Task("listener", examples, Objective, batch=72, memory=0.1, workers=1, reuse=3)
