"""Remake everything in bss/separation/network: python -m training DATA WORK [STAGE...]"""

import argparse
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch
from joblib import Parallel, delayed

from bss.kernels.threads import limit_threads, serial_blas
from training import export, finisher, judge, listener, live, loop, verdict
from training.sounds import Corpus

T = TypeVar("T")
STAGES = ("listener", "finishers", "judge", "verdict")  # each needs those before it


def _one(draw: Callable[[Corpus, tuple[int, ...]], T], corpus: Corpus, seed: tuple[int, int]) -> T:
    with limit_threads(1), serial_blas:
        return draw(corpus, seed)


def _cases(draw: Callable[..., T | None], corpus: Corpus, seed: int, count: int) -> list[T]:
    jobs = (delayed(_one)(draw, corpus, (seed, index)) for index in range(count))
    return [case for case in Parallel(-1, prefer="threads")(jobs) if case]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds speech/train* and noise/train")
    parser.add_argument("work", type=Path, help="for checkpoints, from which training goes on")
    parser.add_argument("stages", nargs="*", help=f"of {', '.join(STAGES)}; by default all")
    parser.add_argument("--effort", type=float, default=1, help="scales every time and count")
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    logging.basicConfig()
    asked.work.mkdir(parents=True, exist_ok=True)
    corpus, stages = Corpus.read(asked.data), asked.stages or STAGES
    seconds = asked.effort * (700 if torch.cuda.is_available() else 4 * 3600)
    cases = partial(_cases, corpus=corpus, seed=asked.seed)

    for stage, tasks in ("listener", [listener.TASK]), ("finishers", [finisher.TASK, live.TASK]):
        if stage in stages:
            loop.train(tasks, corpus, asked.work, seconds, 2.5e-3, asked.seed)
            for task in tasks:
                export.export(task.name, task.objective, asked.work / f"{task.name}.pt")
    if "judge" in stages:
        drawn = cases(judge.draw, count=round(6000 * asked.effort))
        export.write_judge(judge.fit(drawn))
        export.write_classifier("overlap", judge.fit_overlap(drawn))
    if "verdict" in stages:
        drawn = cases(verdict.draw, count=round(1500 * asked.effort))
        export.write_classifier("verdict", verdict.fit(drawn))


if __name__ == "__main__":
    main()
