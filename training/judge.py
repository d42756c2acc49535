"""Fitting the score that says whether two groups of cells are one source.

It learns on the groupings that its own earlier rounds lead to, with voices that the listener has
never heard.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional

from bss.prepare.recording import prepare
from bss.separation import fitting
from bss.separation.capture import Capture
from bss.separation.cells import CELL, read_cells
from bss.separation.estimates import GUIDE_FRAMES, MASK_SIZE
from bss.separation.options import Options
from bss.separation.talkers import grouping
from bss.separation.talkers.evidence import Evidence
from bss.separation.talkers.finding import Window
from bss.signal.stft import sine, stft
from training import scenes
from training.classifier import classifier
from training.networks import Judge
from training.rooms import RATE
from training.sounds import Corpus

Array = np.ndarray
Score = Callable[[Array, Array], list[Array]]


@dataclass(frozen=True)
class Case:
    """The candidates of one recording, and how much of each is each source or, last, nobody."""

    candidates: Evidence
    owners: Array  # (candidates, sources + 1), in cells
    searched: bool
    layout: str
    signs: Array | None  # of `overlap`, unless there is one microphone
    together: bool  # whether a search is the right way


def _owners(window: Window, parts: Array) -> Array:
    """Return `Case.owners`, given (sources + 1, samples) at the sources' own microphones."""
    power = np.abs(stft(parts.T, MASK_SIZE, MASK_SIZE // 2, sine)[: MASK_SIZE // 4, :, :-1]) ** 2
    power = power.reshape(64, -1, len(parts), parts.shape[1] // CELL, GUIDE_FRAMES).sum(1)[2:]
    if not window.searched:
        shares = power.sum((0, 3)).T * np.r_[np.ones(len(parts) - 1), 0.15] + 1e-12
        shares = np.square(shares / shares.sum(1, keepdims=True))
        return window.candidates.cells @ (shares / shares.sum(1, keepdims=True))
    power = power[:, :, window.searched.cells].reshape(len(power), len(parts), -1) + 1e-12
    weights = power * power.sum(1, keepdims=True) ** -0.4
    overlap = np.einsum("bkt,bst->ks", window.searched.shares[2:].astype("f"), weights) + 1e-9
    return overlap / overlap.sum() * len(window.searched.cells) * len(parts)


def _unsettled(voices: Array, rng: np.random.Generator) -> Array:
    """Return voices as unlike themselves, and as like each other, as in spontaneous talk."""
    drift = ndimage.gaussian_filter1d(rng.standard_normal(voices.shape), rng.uniform(1, 8), 0)
    drift *= rng.uniform(0, 0.7) / np.linalg.norm(drift, axis=1, keepdims=True)
    voices = voices + drift + rng.uniform(0, 0.07) * rng.standard_normal(voices.shape[1])
    return (voices / np.linalg.norm(voices, axis=1, keepdims=True)).astype("f")


def _moods(voices: Array, owners: Array, rng: np.random.Generator) -> Array:
    """Return voices in which some runs of cells are changed, as if mumbled, laughed or raised."""
    voices, moods = voices.copy(), rng.standard_normal((3, voices.shape[1]))
    for start in rng.integers(len(voices), size=rng.poisson(len(voices) / 45)):
        run = np.arange(start, min(start + rng.integers(3, 25), len(voices)))
        mood = moods[rng.integers(len(moods))]
        voices[run[owners[run] == owners[start]]] += (
            rng.uniform(0.4, 1.4) * mood / np.linalg.norm(mood)
        )
    return voices / np.linalg.norm(voices, axis=1, keepdims=True)


def _traded(voices: Array, owners: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the voices and owners of cells as if the two who say most had traded seats partway."""
    owner, later = owners.argmax(1), np.arange(len(owners)) >= rng.uniform(0.3, 0.7) * len(owners)
    pair = np.argsort(-owners[:, :-1].sum(0))[:2]
    cells = [np.flatnonzero(later & (owner == talker)) for talker in pair]
    if len(pair) < 2 or min(map(len, cells)) < 8:
        return voices, owners
    traded, owners = voices.copy(), owners.copy()
    for own, other in cells, cells[::-1]:
        traded[own] = voices[np.resize(other, len(own))]
    owners[np.ix_(later, pair)] = owners[np.ix_(later, pair[::-1])]
    return traded, owners


def draw(corpus: Corpus, seed: tuple[int, ...]) -> Case | None:
    rng = np.random.default_rng((*seed, 2))
    seconds = rng.choice([rng.uniform(3, 15), rng.uniform(15, 58)], p=[0.25, 0.75])
    truth = scenes.draw(corpus, seed, seconds, held_out=True, together=0.27)
    capture = Capture.of(prepare(truth.mixture, RATE, align_echoes=False))
    count = len(truth.voices) if truth.together and rng.random() < 0.15 else None
    heard = truth.active.sum(1)
    together = bool(np.sum(heard > 1) > (0.3 if truth.together else 0.55) * np.sum(heard > 0))
    seen: list[Array] = []

    def search(signs: Array) -> bool:
        """Take the right way, and now and then the wrong one, as the product will."""
        seen.append(signs)
        return bool(rng.random() < (0.92 if together else 0.05))

    filters = fitting.PlaceFilters(capture)
    (window,) = fitting.windows(capture, filters, Options(count), search, 1000)
    signs = seen[0] if seen else None
    candidates = window.candidates
    if not len(candidates):
        return None
    scaled = truth.images / truth.mixture.std(0)
    parts = scaled[range(len(scaled)), :, truth.microphones]
    parts = np.vstack([parts, (truth.mixture / truth.mixture.std(0) - scaled.sum(0))[:, 0]])
    owners = _owners(window, read_cells(parts.T, np.arange(len(window.kinds))).T)
    vectors = list(candidates.vectors)
    if not window.searched and rng.random() < 0.6:
        vectors[-1] = _unsettled(vectors[-1], rng)
    if not window.searched and truth.layout != "mono" and rng.random() < 0.2:
        vectors[-1], owners = _traded(vectors[-1], owners, rng)
    if not window.searched and rng.random() < 0.5:
        vectors[-1] = _moods(vectors[-1], owners.argmax(1), rng)
    # Only their inner products matter, and those fit in far fewer values.
    vectors = [np.linalg.qr(each.T, "r").T for each in vectors]
    return Case(
        replace(candidates, vectors=tuple(vectors)),
        owners,
        bool(window.searched),
        truth.layout,
        signs,
        together,
    )


def targets(owners: Array) -> tuple[Array, Array, Array]:
    """Return which pairs of groups are one source, how much each matters, and which are sources."""
    owner, size, sources = owners.argmax(1), owners.sum(1), owners.shape[1] - 1
    real = np.zeros(len(owners))
    for source in np.unique(owner[owner < sources]):
        real[np.argmax(owners[:, source] * (owner == source))] = 1
    pure = owners.max(1) / size
    same = (owner[:, None] == owner) & (owner < sources)
    # A muddled group may join anyone, and a stray sound matters less than a source.
    clear = np.where(real, 1, np.clip(2.5 * pure - 1.2, 0.1, 1) * np.where(owner < sources, 1, 0.3))
    weight = np.sqrt(np.minimum(size, size[:, None]).clip(1, 30)) * np.minimum(
        clear, clear[:, None]
    )
    np.fill_diagonal(weight, 0)
    return same, weight, real


def _first_score(pairs: Array, unary: Array) -> list[Array]:
    """Merge by mean cosine, to have groupings to start from."""
    return [
        12 * (pairs[..., 8:15].mean(-1) + pairs[..., 15] + 0.2 * pairs[..., 16]) - 6,
        unary[:, 0],
    ]


def _states(case: Case, score: Score, rng: np.random.Generator) -> list[tuple[Array, ...]]:
    """Return some of the groupings that a score passes through, as inputs and targets."""
    groups, owners = case.candidates, case.owners
    if not case.searched and len(groups) > 40 and rng.random() < 0.3:  # as if in several windows
        parts = np.array_split(np.eye(len(groups)), rng.integers(2, 5))
        members = np.vstack(
            [grouping.merges(groups.merged(p), 1, score)[-1].members @ p for p in parts]
        )
        groups, owners = groups.merged(members), members @ owners
    comparison, states = grouping.Comparison.of(groups), []
    for each in grouping.merges(groups, -2.5, score):
        if rng.random() < (12 / len(each.members)) ** 1.3:
            states.append(
                (*comparison.merged(each.members).features(), *targets(each.members @ owners))
            )
    return [tuple(np.asarray(array, np.float16) for array in state) for state in states]


def _loss(
    network: Judge, pairs: Tensor, unary: Tensor, same: Tensor, weight: Tensor, real: Tensor
) -> Tensor:
    odds, source = network(pairs, unary)
    # Only a group's best partners are ever merged with it.
    weight = weight * (
        0.15
        + torch.softmax(odds.detach() - 1e4 * torch.eye(len(odds[0])), -1) * len(odds[0]) ** 0.5
    )
    errors = functional.binary_cross_entropy_with_logits(odds, same, weight, reduction="sum")
    groups = real.shape[1]
    counting = functional.binary_cross_entropy_with_logits(source, real, reduction="sum")
    return (errors / groups**1.3 + counting * 2.5 / max(groups, 6)) / len(pairs)


def scorer(network: Judge) -> Score:
    @torch.no_grad()
    def score(pairs: Array, unary: Array) -> list[Array]:
        return [
            each.numpy()
            for each in network(torch.tensor(pairs).float(), torch.tensor(unary).float())
        ]

    return score


def fit(cases: list[Case], rounds: int = 4, passes: int = 4, network: Judge | None = None) -> Judge:
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    by_size: dict[int, list[tuple[Array, ...]]] = defaultdict(list)
    for index in range(rounds):
        score = scorer(network) if network else _first_score
        by_size = defaultdict(
            list, {n: states[-len(states) // 2 :] for n, states in by_size.items()}
        )
        for case in cases if network else cases[::3]:
            for state in _states(case, score, rng):
                by_size[len(state[0])].append(state)
        pairs, unary = next(iter(by_size.values()))[0][:2]
        network = network or Judge(pairs.shape[-1], unary.shape[-1])
        optimiser = torch.optim.AdamW(network.parameters(), 4e-3, weight_decay=0.05)
        batches = [
            [states[k] for k in part]
            for _ in range(passes)
            for n, states in by_size.items()
            for part in np.array_split(
                rng.permutation(len(states)), -(-len(states) // max(1, min(16, 160 // n)))
            )
        ]
        total = 0.0
        for step, at in enumerate(rng.permutation(len(batches))):
            optimiser.param_groups[0]["lr"] = 4e-3 * (1 - step / len(batches))
            loss = _loss(
                network,
                *(torch.tensor(np.stack(c)).float() for c in zip(*batches[at], strict=True)),
            )
            (loss * len(batches[at]) / 64).backward()
            total += loss.item() / len(batches)
            if step % 4 == 3:
                torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
                optimiser.step()
                optimiser.zero_grad()
        print(f"judge: round {index + 1}, {len(batches)} batches, loss {total:.4f}", flush=True)
    assert network
    return network


def fit_overlap(cases: list[Case]) -> nn.Module:
    """Return the score that says whether a search is the right way."""
    known = [case for case in cases if case.signs is not None]
    return classifier([case.signs for case in known], [[case.together] for case in known])
