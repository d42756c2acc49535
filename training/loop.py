"""Training while other processes draw the scenes. Networks share one GPU if there is one."""

import itertools
import logging
import multiprocessing
import os
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from bss.kernels.threads import limit_threads, serial_blas
from training.sounds import Corpus

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_HEAD_START = 60  # batches of examples that are gathered before they are asked for
_WAITING = 20  # recordings in the inbox at which the workers rest
Group = dict[str, np.ndarray]
"""Rows that stay together in a batch, such as the sources of one stretch of a recording."""


@dataclass(frozen=True)
class Task:
    name: str
    examples: Callable[[Corpus, tuple[int, ...]], list[Group]]  # of one random recording
    objective: Callable[[], nn.Module]  # turns a batch into the loss, then figures to print
    batch: int  # rows, on a GPU
    memory: float  # share of the memory for examples
    workers: float  # share of the cores that draw them
    reuse: float = 5  # times that an example serves, at the least


def _draw(task: Task, corpus: Corpus, seed: tuple[int, ...], folder: Path) -> None:
    with limit_threads(1), serial_blas:
        for index in itertools.count():
            while len(list(folder.glob(f"*.{task.name}"))) > _WAITING:
                time.sleep(0.2)
            part = folder / f"{os.getpid()}-{index}.part"
            try:
                groups = task.examples(corpus, (*seed, index))
            except Exception:  # one freak scene must not end a long run
                logging.exception("Skipped scene %s", (*seed, index))
                continue
            torch.save([{k: torch.from_numpy(v) for k, v in g.items()} for g in groups], part)
            part.rename(part.with_suffix(f".{task.name}"))


class _Replay:
    """The latest examples, on the device."""

    def __init__(self, size: float) -> None:
        self.size, self.next, self.added = size, 0, 0
        self.rows: dict[str, Tensor] = {}
        self.groups: list[range] = []

    def add(self, group: dict[str, Tensor]) -> None:
        if not self.rows:
            capacity = int(self.size / sum(each[0].nbytes for each in group.values()))
            for name, each in group.items():
                self.rows[name] = torch.empty(
                    capacity, *each.shape[1:], dtype=each.dtype, device=DEVICE
                )
        count, capacity = (len(next(iter(each.values()))) for each in (group, self.rows))
        start = self.next if self.next + count <= capacity else 0
        while self.groups and (
            self.groups[0].start >= self.next > start
            or start <= self.groups[0].start < start + count
        ):
            self.groups.pop(0)
        for name, each in group.items():
            self.rows[name][start : start + count] = each
        self.groups.append(range(start, start + count))
        self.next, self.added = start + count, self.added + count

    def choose(self, count: int, rng: np.random.Generator) -> Tensor:
        """Return (2, count): the rows of a batch, and a number that the rows of a group share."""
        known = self.groups.copy()
        groups = [known[k] for k in rng.integers(len(known), size=count)]
        return torch.tensor([(row, k) for k, rows in enumerate(groups) for row in rows][:count]).T


class _Muon:
    """Orthogonalised momentum for matrices (Jordan and others, 2024), and Adam for the rest."""

    def __init__(self, parameters: Sequence[Tensor], rate: Tensor) -> None:
        self.rate = rate
        self.matrices = [
            p
            for p in parameters
            if p.ndim > 1 and min(len(p), p[0].numel()) >= 16 and len(p) < 1024
        ]
        self.momenta = [torch.zeros_like(p) for p in self.matrices]
        rest = [p for p in parameters if all(p is not matrix for matrix in self.matrices)]
        self.adam = torch.optim.AdamW(
            rest, rate, (0.9, 0.98), weight_decay=0, capturable=rate.is_cuda
        )

    @torch.no_grad()
    def step(self) -> None:
        self.adam.step()
        by_shape: dict[torch.Size, list[tuple[Tensor, Tensor]]] = {}
        for p, momentum in zip(self.matrices, self.momenta, strict=True):
            update = p.grad.lerp(momentum.lerp_(p.grad, 0.05), 0.95).flatten(1)
            by_shape.setdefault(update.shape, []).append((p, update))
        for (rows, columns), pairs in by_shape.items():
            x = torch.stack([update for _, update in pairs])
            x = (x.mT if rows > columns else x) / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
            for _ in range(5):
                gram = x @ x.mT
                x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
            x = (x.mT if rows > columns else x) * (0.2 * max(rows, columns) ** 0.5)
            for (p, _), update in zip(pairs, x, strict=True):
                p -= self.rate * (update.reshape(p.shape) + 0.03 * p)


class _Learner:
    """One task's network, optimiser and examples. On a GPU a step is one CUDA graph."""

    def __init__(self, task: Task, checkpoint: Path) -> None:
        self.task, self.checkpoint, self.objective = (
            task,
            checkpoint,
            task.objective().to(DEVICE, memory_format=torch.channels_last),
        )
        if checkpoint.exists():
            self.objective.load_state_dict(torch.load(checkpoint, DEVICE))
        self.rate, self.steps, self.saved = torch.zeros((), device=DEVICE), 0, 0.0
        self.optimiser = _Muon(list(self.objective.parameters()), self.rate)
        self.gpu = DEVICE.type == "cuda"
        self.replay = _Replay(
            task.memory * (0.5 * torch.cuda.mem_get_info()[1] if self.gpu else 8e9)
        )
        self.batch = torch.zeros(
            2, task.batch // (1 if self.gpu else 6), dtype=torch.long, device=DEVICE
        )
        self.figures = torch.zeros(8, device=DEVICE)
        self.stream = torch.cuda.Stream() if self.gpu else None
        self.graph: torch.cuda.CUDAGraph | None = None

    def _step(self) -> None:
        self.objective.zero_grad()
        rows, group = self.batch
        figures = self.objective(group, **{k: each[rows] for k, each in self.replay.rows.items()})
        figures[0].backward()
        for p in self.objective.parameters():
            p.grad.nan_to_num_(0, 0, 0)
        nn.utils.clip_grad_norm_(self.objective.parameters(), 5)
        self.optimiser.step()
        self.figures[: len(figures)].lerp_(figures.detach().nan_to_num(), 0.02)

    def collect(self, inbox: Path) -> None:
        """Take in the workers' examples for as long as there is an inbox."""
        with (
            torch.cuda.stream(torch.cuda.Stream()) if self.gpu else nullcontext(),
            suppress(OSError),
        ):
            while inbox.exists():
                wanted = self.replay.added < self.batch.shape[1] * (
                    _HEAD_START + self.steps / self.task.reuse
                )
                for file in inbox.glob(f"*.{self.task.name}") if wanted else ():
                    for group in torch.load(file, mmap=True):
                        self.replay.add(group)
                    file.unlink()
                time.sleep(0.05)

    def advance(self, rate: float, rng: np.random.Generator) -> None:
        """Start a step, unless the last is still running or examples are too few."""
        if self.stream and not self.stream.query():
            return
        with torch.cuda.stream(self.stream) if self.stream else nullcontext():
            if self.replay.added < self.batch.shape[1] * min(3 + self.steps / 30, _HEAD_START):
                return
            self.batch.copy_(self.replay.choose(self.batch.shape[1], rng))
            self.rate.fill_(rate * min(1, (self.steps + 1) / 100))
            if self.gpu and self.steps == 3:
                self.graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(
                    self.graph, stream=self.stream, capture_error_mode="thread_local"
                ):
                    self._step()
            self.graph.replay() if self.graph else self._step()
        self.steps += 1

    def save(self) -> None:
        torch.save(
            {k: v.half() if v.ndim > 1 else v for k, v in self.objective.state_dict().items()},
            self.checkpoint,
        )
        figures = " ".join(f"{each:.3f}" for each in self.figures.tolist() if each)
        print(
            f"{self.task.name}: {self.steps} steps, {self.replay.added} rows, {figures}", flush=True
        )


def train(
    tasks: Sequence[Task], corpus: Corpus, folder: Path, seconds: float, rate: float, seed: int
) -> None:
    """Train for so long, from and into FOLDER/<task>.pt."""
    cores, start = max(1, (os.cpu_count() or 1) - 1), time.time()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as inbox:
        shares = np.array([task.workers for task in tasks])
        workers = [
            multiprocessing.get_context("fork").Process(
                target=_draw, args=(task, corpus, (seed, k, worker), Path(inbox)), daemon=True
            )
            for k, task in enumerate(tasks)
            for worker in range(max(1, round(cores * task.workers / shares.sum())))
        ]
        for worker in workers:
            worker.start()
        torch.manual_seed(seed)
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)
        torch.set_float32_matmul_precision("high" if DEVICE.type == "cuda" else "medium")
        learners = [_Learner(task, folder / f"{task.name}.pt") for task in tasks]
        threads = [
            threading.Thread(target=each.collect, args=[Path(inbox)], daemon=True)
            for each in learners
        ]
        for thread in threads:
            thread.start()

        def run(group: list[_Learner], stop: Callable[[], bool]) -> None:
            rng = np.random.default_rng(seed)
            while (done := (time.time() - start) / seconds) < 1 and not stop():
                for learner in group:
                    learner.advance(rate * min(1, 1.4 * (1 - done) + 0.005), rng)
                    if done > learner.saved + 0.1:
                        learner.save()
                        learner.saved = done
                time.sleep(0.0005)

        # Graphs are captured one at a time. Launching one is slow, so then each has a thread.
        run(learners, lambda: all(each.graph for each in learners))
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda each: run([each], lambda: False), learners))
        for learner in learners:
            learner.save()
        for worker in workers:
            worker.kill()
            worker.join()
    for thread in threads:
        thread.join()
