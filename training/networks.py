"""The networks, in torch. bss/separation/network says what their inputs and outputs mean."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from bss.separation.network.features import EDGES, LISTENER_EDGES, WEIGHED
from bss.separation.network.listener import VOICE

_PATCH = 8  # bands that make one token
_TOKENS = (len(EDGES) - 1) // _PATCH
_BAND_WIDTH = 16


def _recur(layer: nn.GRU, x: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
    with torch.autocast(x.device.type, enabled=False):  # its gradients underflow in half precision
        return layer(x.float(), state)


class _Block(nn.Module):
    """Mixes (frames, sources, tokens, width) along time, then across the frame and the sources."""

    def __init__(self, width: int, frame_width: int, causal: bool) -> None:
        super().__init__()
        thin = width // 4
        self.time_norm, self.frame_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.time = nn.GRU(width, width if causal else width // 2, bidirectional=not causal)
        self.time_out, self.narrow = nn.Linear(width, width), nn.Linear(width, thin)
        self.frame_in = nn.Linear(_TOKENS * thin, frame_width)
        self.across = nn.Linear(frame_width, frame_width)
        self.frame_out = nn.Linear(frame_width, _TOKENS * thin)
        self.up, self.down = nn.Linear(width + thin, 2 * width), nn.Linear(2 * width, width)

    def forward(self, h: Tensor, others: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        along, state = _recur(self.time, self.time_norm(h).flatten(1, 2), state)
        h = h + self.time_out(along).view(h.shape)
        z = self.frame_norm(h)
        frame = self.frame_in(self.narrow(z).flatten(2)).relu()
        frame = (frame + self.across(others @ frame)).relu()
        frame = self.frame_out(frame).view(h.shape[0], h.shape[1], _TOKENS, -1)
        return h + self.down(self.up(torch.cat([z.to(frame.dtype), frame], -1)).relu()), state


class Finisher(nn.Module):
    """Weighs each source's estimates in each band, and says when it sounds and how wrong it is."""

    def __init__(self, powers: int, width: int, frame_width: int, depth: int, causal: bool) -> None:
        super().__init__()
        features = 2 * powers - 1
        self.embed, self.hint = nn.Linear(_PATCH * features, width), nn.Linear(3, width)
        self.position = nn.Parameter(0.3 * torch.randn(_TOKENS * width))
        self.blocks = nn.ModuleList(_Block(width, frame_width, causal) for _ in range(depth))
        self.norm, self.spread = nn.LayerNorm(width), nn.Linear(width, _PATCH * _BAND_WIDTH)
        self.skip, self.weigh = (
            nn.Linear(features, _BAND_WIDTH),
            nn.Linear(_BAND_WIDTH, WEIGHED + 1),
        )
        self.frame = nn.Sequential(nn.Linear(_TOKENS * width, 32), nn.ReLU(), nn.Linear(32, 2))
        with torch.no_grad():  # start near the mean of the three estimates
            self.weigh.weight *= 0.1
            self.weigh.bias.copy_(torch.tensor([-1.5, -0.4, -0.4, -0.4, -1]))

    def forward(
        self, powers: Tensor, hints: Tensor, others: Tensor, states: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return weights, the log-odds of activity, log(error / microphone power), and the states.

        powers: (frames, sources, bands, blends).
        hints: (frames, sources, 3), the guide's share for the source, the others and the noise.
        others: (sources, sources), whose row k averages the other sources of k's recording.
        """
        level = torch.log(powers + 1e-4)
        ratio = (level[..., 1:] - level[..., :1]).clamp(-12, 4)
        features = torch.cat(
            [0.2 * level[..., :1] - 0.5, 0.3 * ratio + 1, torch.tanh(ratio + 1)], -1
        )
        frames, sources = powers.shape[:2]
        with torch.autocast(powers.device.type, torch.bfloat16, enabled=self.training):
            h = self.embed(features.view(frames, sources, _TOKENS, -1))
            h = h + self.hint(hints)[:, :, None] + self.position.view(_TOKENS, -1)
            after = []
            for index, block in enumerate(self.blocks):
                h, state = block(h, others, None if states is None else states[index : index + 1])
                after.append(state)
            h = self.norm(h)
            bands = self.spread(h).view(frames, sources, -1, _BAND_WIDTH) + self.skip(features)
            frame = self.frame(h.flatten(2)).float()
        weights = torch.sigmoid(2 * self.weigh(bands.float().relu()))
        return weights, 2 * frame[..., 0], 2 * frame[..., 1] - 3, torch.cat(after)


def _convolution(inputs: int, outputs: int, stride: int | tuple[int, int] = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
    )


class _Residual(nn.Module):
    def __init__(self, inputs: int, width: int, stride: tuple[int, int]) -> None:
        super().__init__()
        self.down = _convolution(inputs, width, stride)
        self.inner = nn.Sequential(
            _convolution(width, width), nn.ReLU(), _convolution(width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.down(x).relu()
        return (x + self.inner(x)).relu()


class Listener(nn.Module):
    """Says for every fourth frame what kind of sound it holds, and whose voice."""

    def __init__(self, width: int = 192) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            _convolution(1, 16), nn.ReLU(), _Residual(16, 32, (2, 2)), _Residual(32, 48, (1, 2)),
            _Residual(48, 64, (2, 2)),
        )  # fmt: skip
        self.embed = nn.Linear(64 * (len(LISTENER_EDGES) - 1) // 8, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.time = nn.ModuleList(nn.GRU(width, width // 2, bidirectional=True) for _ in range(2))
        self.kind = nn.Sequential(nn.Linear(width, 64), nn.ReLU(), nn.Linear(64, 5))
        self.voice = nn.Linear(width, VOICE)

    def forward(self, bands: Tensor) -> tuple[Tensor, Tensor]:
        """From (clips, frames, bands), return log-odds of kinds and voices: (steps, clips, n)."""
        with torch.autocast(bands.device.type, torch.bfloat16, enabled=self.training):
            h = self.embed(
                self.stem(0.5 * bands[:, None]).contiguous().permute(2, 0, 1, 3).flatten(2)
            ).float()
        for norm, layer in zip(self.norms, self.time, strict=False):
            h = h + _recur(layer, functional.dropout(norm(h), 0.1, self.training))[0]
        h = self.norms[-1](h)
        return self.kind(h), functional.normalize(self.voice(h), dim=-1)


class Judge(nn.Module):
    """Scores each pair of groups as one source, and each group as a source, given the rest."""

    def __init__(self, pair: int, unary: int, width: int = 24) -> None:
        super().__init__()
        self.own = nn.Sequential(
            nn.Linear(unary, 2 * width), nn.ReLU(), nn.Linear(2 * width, 2 * width)
        )
        self.pair, self.again = nn.Linear(pair, width), nn.Linear(width, width)
        self.context = nn.Sequential(nn.Linear(4 * width, 2 * width), nn.ReLU())
        self.back, self.same = nn.Linear(2 * width, 2 * width), nn.Linear(width, 1)
        self.real = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, pairs: Tensor, unary: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-odds of `grouping.Grouping`: (..., groups, groups) and (..., groups)."""

        def both_ways(h: Tensor, own: Tensor) -> Tensor:
            rows, columns = own.chunk(2, -1)
            return (h + rows.unsqueeze(-2) + columns.unsqueeze(-3)).relu()

        index, own = torch.arange(unary.shape[-2]), self.own(unary)
        h = both_ways(self.pair(pairs), own) * (index[:, None] != index)[..., None]
        context = self.context(torch.cat([own, h.amax(-2), h.mean(-2)], -1))
        same = self.same(both_ways(self.again(h), self.back(context)))[..., 0]
        return same + same.transpose(-1, -2), self.real(context)[..., 0]
