"""Teaching the finisher to weigh the estimates that the product makes."""

import numpy as np
import torch
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torch.nn import functional

from bss.separation import blind, estimates
from bss.separation.cells import CELL
from bss.separation.levels import cell_powers, usual_power
from bss.separation.network.features import BLENDS, EDGES, HOP, SIGNALS, SIZE, WEIGHED
from bss.separation.options import Options
from training import scenes
from training.loop import Group, Task
from training.networks import Finisher
from training.sounds import Corpus

Array = np.ndarray
_STORED, _FRAMES = 160, 128  # frames in an example, and in the crop of it


def true_guide(truth: scenes.Truth, images: Array, rng: np.random.Generator) -> Array:
    """Return a guide from the true turns, with the gaps and mistakes that a blind one has."""
    power = np.array([cell_powers(image).mean(1) for image in images])
    count, cells = power.shape
    active = np.pad(truth.active, ((0, cells * 16 - len(truth.active)), (0, 0)))
    active = active.reshape(cells, 16, count).mean(1).T
    share = power / (power.sum(0) + 1e-9) * rng.lognormal(0, 0.1, power.shape)
    alone = (share.max(0) > rng.uniform(0.6, 0.97)) & (active.max(0) > rng.uniform(0.3, 0.7))
    label = np.where(active.max(0) < 0.1, count, np.where(alone, share.argmax(0), -1))
    if (
        rng.random() < 0.35
    ):  # noise in a pause is taken for the nearest talker, or for nothing known
        nearest = ndimage.distance_transform_edt(
            (label < 0) | (label == count), return_indices=True
        )
        taken = (
            (label == count)
            & (nearest[0] < rng.uniform(1, 6))
            & (rng.random(cells) < rng.uniform(0.3, 1.2))
        )
        label = np.where(taken, label[nearest[1][0]] if rng.random() < 0.7 else -1, label)
    label[rng.random(cells) < rng.uniform(0, 0.15)] = -1
    for start in rng.integers(cells, size=rng.poisson(cells / 60)):
        label[start : start + rng.integers(1, 4)] = rng.integers(-1, count + 1)
    guide = np.repeat(label == np.arange(count + 1)[:, None], estimates.GUIDE_FRAMES, 1)
    return np.broadcast_to(guide.astype("f"), (estimates.GUIDE_BANDS, *guide.shape))


def rows(signals: Array, hints: Array, active: Array, hop: int, stored: int) -> list[Group]:
    """Cut (sources, SIGNALS and the true source and background, samples) into examples."""
    errors = np.square(signals[:, 1:WEIGHED] - signals[:, [-2]]).mean(2).min(1)
    frames = min(signals.shape[2] // hop, active.shape[1])
    signals = signals.astype(np.float16)
    if not np.isfinite(signals).all():
        raise ValueError("The estimates are not finite.")
    starts = np.linspace(0, frames - stored, round(frames / stored + 0.3) * (frames > stored))
    return [
        {
            "signals": signals[..., start * hop : (start + stored) * hop].copy(),
            "hints": hints[:, start : start + stored].astype(np.float16),
            "active": active[:, start : start + stored].copy(),
            "usual_error": errors.astype("f"),
        }
        for start in starts.astype(int)
    ]


def examples(corpus: Corpus, seed: tuple[int, ...]) -> list[Group]:
    rng = np.random.default_rng((*seed, 1))
    truth = scenes.draw(corpus, seed, rng.uniform(10, 36), together=0.22, most_mics=6)
    gains, end = (
        usual_power(cell_powers(truth.mixture)).astype("f") ** -0.5,
        -len(truth.mixture) % CELL,
    )
    audio = np.pad(truth.mixture * gains, ((0, end), (0, 0)))
    images = np.pad(truth.images * gains, ((0, 0), (0, end), (0, 0)))
    count, microphones = len(images), truth.microphones
    if truth.together:
        rough = blind.outputs(audio, max(count, min(count + 1, audio.shape[1])), Options())
        alike = np.max(
            [
                np.abs(np.corrcoef(images[..., m], rough.T))[:count, count:]
                for m in range(audio.shape[1])
            ],
            0,
        )
        chosen = linear_sum_assignment(np.nan_to_num(alike), maximize=True)[1]
        guide = blind.guide_from(blind.shares(rough)[:, chosen])
    else:
        guide = true_guide(truth, images, rng)
    made = estimates.estimate(audio, guide, microphones)
    true = images[range(count), :, microphones], (audio - images.sum(0)).T[microphones]
    signals = np.stack([*(getattr(made, name).T for name in SIGNALS), *true], 1)
    return rows(signals, estimates.hints(guide).swapaxes(0, 1), truth.active[::2].T, HOP, _STORED)


def _power(z: Tensor) -> Tensor:
    return z.real**2 + z.imag**2


class Loss(nn.Module):
    """The error's level, and that of its compressed spectrum, which hears what is faint."""

    def __init__(self, network: Finisher) -> None:
        super().__init__()
        self.network = network
        pooling = np.repeat(np.eye(len(EDGES) - 1, dtype="f"), np.diff(EDGES), 0)
        self.register_buffer("pooling", torch.from_numpy(pooling), False)
        self.register_buffer("window", torch.hann_window(SIZE), False)

    def synthesise(self, spectra: Tensor) -> Tensor:
        raise NotImplementedError

    def gains(self, group: Tensor) -> Tensor:
        return 10 ** (0.9 * torch.rand(len(group), device=group.device)[group] - 0.5)

    def colours(self, group: Tensor) -> Tensor:
        """Return (sources, bins) gains of a mild equaliser, so that no example comes twice."""
        knots = torch.rand(len(group), 1, 9, device=group.device)[group] - 0.5
        return 10 ** (
            0.4
            * functional.interpolate(knots, len(EDGES) - 1, mode="linear")[:, 0]
            @ self.pooling.T
        )

    def band_powers(self, z: Tensor) -> Tensor:
        """Do as `features.band_powers` for (sources, signals, frames, bins), with frames first."""
        parts = torch.view_as_real(z)
        blends = (sum(parts[:, s] * float(w) for s, w in enumerate(row) if w) for row in BLENDS)
        powers = torch.stack([each[..., 0] ** 2 + each[..., 1] ** 2 for each in blends])
        return (powers @ self.pooling).permute(2, 1, 3, 0)

    def loss(
        self,
        group: Tensor,
        z: Tensor,
        powers: Tensor,
        hints: Tensor,
        true: Tensor,
        true_background: Tensor,
        active: Tensor,
        usual_error: Tensor,
    ) -> Tensor:
        """Return the loss, then the gain in dB over the Wiener estimate and the other terms."""
        others = (group[:, None] == group).float() - torch.eye(len(group), device=z.device)
        others = others / others.sum(1, keepdim=True).clamp(min=1)
        weights, activity, doubt, _ = self.network(powers, hints, others)
        weights = weights.permute(1, 3, 0, 2).index_select(3, self.pooling.argmax(1))[..., None]
        parts = torch.view_as_real(z)
        source = torch.view_as_complex((weights[:, :WEIGHED] * parts[:, :WEIGHED]).sum(1))
        background = torch.view_as_complex(weights[:, WEIGHED] * parts[:, 0])

        # Errors are measured after synthesis, which removes the part that no waveform has.
        waves = [self.synthesise(each) for each in (source, true, z[:, 0], z[:, 2])]
        error, before = (
            10 * torch.log10((waves[k] - waves[1]).square().mean(1) + 0.1 * usual_error + 1e-7)
            for k in (0, 3)
        )
        made, wanted, heard = (
            (_power(torch.fft.rfft(each.unfold(-1, SIZE, HOP) * self.window)) + 3e-3) ** 0.2
            for each in waves[:3]
        )
        # Losing part of a word is worse than keeping as much noise.
        missed = (made - wanted).square() * (1 + (made < wanted))
        audible = 10 * torch.log10((missed + 1e-3 * heard**2).mean((1, 2)))
        noise = _power(background - true_background).sum((1, 2))
        noise = torch.log10(noise / (_power(true_background).sum((1, 2)) + 1e-3) + 0.05)
        turns = functional.binary_cross_entropy_with_logits(activity.T, active.float())

        # This is least where exp(doubt) is the frame's mean error over the microphone's power.
        ratio = (_power(source.detach() - true).sum(2) + 1e-3) / (_power(z[:, 0]).sum(2) + 1e-3)
        excess = ratio.clamp(1e-5, 4).log() - doubt.T
        misjudged = excess.clamp(max=3).exp() * (1 + (excess - 3).relu()) - excess
        loss = error.mean() + 0.25 * audible.mean() + 1.5 * noise.mean()
        loss = loss + 2 * turns + 0.1 * misjudged.mean()
        return torch.stack([loss, (before - error).mean(), audible.mean(), turns, misjudged.mean()])


class Objective(Loss):
    def __init__(self) -> None:
        super().__init__(Finisher(len(BLENDS), 64, 192, 4, causal=False))

    def synthesise(self, spectra: Tensor) -> Tensor:
        pieces = torch.fft.irfft(spectra, SIZE) * self.window.sqrt()
        return (pieces[..., :-1, HOP:] + pieces[..., 1:, :HOP]).flatten(-2)

    def forward(
        self, group: Tensor, signals: Tensor, hints: Tensor, active: Tensor, usual_error: Tensor
    ) -> Tensor:
        device, gain = signals.device, self.gains(group)
        first = torch.rand(len(group), 1, device=device)[group] * (_STORED - _FRAMES - 2) * HOP
        samples = first.long() + torch.arange((_FRAMES + 1) * HOP, device=device)
        waves = signals.gather(2, samples[:, None].expand(-1, signals.shape[1], -1)).float()
        z = torch.fft.rfft(waves.unfold(-1, SIZE, HOP) * self.window.sqrt())[..., : EDGES[-1]]
        z = z * (gain[:, None] * self.colours(group))[:, None, None]
        frames = (samples[:, ::HOP] + HOP // 2) // HOP
        rows = torch.arange(len(group), device=device)[:, None]
        hints, active = (
            hints[rows, frames[:, 1:]].float().transpose(0, 1),
            active[rows, frames[:, 1:]],
        )
        powers = self.band_powers(z)
        return self.loss(group, z, powers, hints, z[:, -2], z[:, -1], active, usual_error * gain**2)


TASK = Task("finisher", examples, Objective, batch=64, memory=0.7, workers=1.8, reuse=3)
