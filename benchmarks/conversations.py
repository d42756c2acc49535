"""Separating people, with no option. `python conversations.py [PART...]` runs some of the parts."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
import peers
import soundfile as sf
from cast import CONVERSATIONS, RATE, STANDARD, UNSEEN, diarization_error, people, rendered
from common import DATA, geometric_mean, header, row, run_parts, timed
from scipy.optimize import linear_sum_assignment

import bss

WINDOWS = (2048, 4096)  # that the peer may choose from
RATINGS = ("good", "partial", "failed")
OUTCOMES = ("Wrong count, or a talker under 8 dB", "All above 8 dB", "All above 12 dB")


def _score(recipes: list[dict]) -> None:
    groups, verdicts = defaultdict(list), Counter()
    for recipe, scene in rendered(recipes):
        result = bss.separate(scene.mix, RATE)
        gains = people.improvement(scene, result.sources)
        right = result.sources.shape[1] == len(gains)
        error = diarization_error(scene.active, [output.turns for output in result.outputs])
        groups[recipe["group"]].append((gains.mean(), error, right, np.sum(gains < 0), len(gains)))
        sdr = people.sdr_matrix(scene.talkers, result.sources)
        worst = sdr[linear_sum_assignment(-sdr)].min() if right else -np.inf
        verdicts[np.searchsorted([8, 12], worst), result.verdict.rating] += 1

    header("Group", "dB", "Diarization error %", "Count right", "Talkers worse than unseparated")
    for name, rows in [*groups.items(), ("all", [r for each in groups.values() for r in each])]:
        right, worse, talkers = np.sum(rows, 0)[2:].astype(int)
        row(name, *np.mean(rows, 0)[:2], f"{right} of {len(rows)}", f"{worse} of {talkers}")
    header("True SDR", *RATINGS)
    for level, name in enumerate(OUTCOMES):
        row(name, *(verdicts[level, rating] for rating in RATINGS))


def standard():
    """The scenes of people.json."""
    _score(STANDARD)


def unseen():
    """A hundred more, on which nothing was tuned."""
    _score(UNSEEN)


def peer():
    """Up to 40 s of ten of those beside FastMNMF2, told the count and at its best window."""
    header("Group", "bss dB", "Peer dB", "bss s", "Peer s", "Times as fast")
    groups = defaultdict(list)
    for recipe, whole in rendered(UNSEEN[:12], *CONVERSATIONS, "party"):
        talkers = whole.talkers[: 40 * RATE]
        heard = np.flatnonzero(whole.active[:4000].any(0))
        at = [whole.microphones[k] for k in heard]
        scene = replace(
            whole, mix=whole.mix[: 40 * RATE], talkers=talkers[:, heard], microphones=at
        )
        ours, time = timed(partial(bss.separate, scene.mix, RATE), 2)
        runs = [(people.improvement(scene, ours.sources).mean(), time)]
        for size in WINDOWS:
            call = partial(peers.separate, scene.mix, "fastmnmf2", scene.talkers.shape[1], size)
            theirs, time = timed(call)
            runs.append((people.improvement(scene, theirs).mean(), time))
        groups[recipe["group"]].append(runs)
    rows = []
    for name, each in groups.items():
        ours, *theirs = np.mean(each, 0).tolist()
        best = max(theirs)
        rows.append((ours[0], best[0], ours[1], best[1], best[1] / ours[1]))
        row(name, *rows[-1])
    row("all", *np.mean(rows, 0)[:4], geometric_mean(each[4] for each in rows))


def diarizer():
    """Diarization error beside Resemblyzer, on the first microphone and told the count."""
    header("Scenes", "bss %", "bss on that microphone %", "Resemblyzer %")
    errors = []
    for _, scene in rendered(UNSEEN[:36], *CONVERSATIONS):
        results = (bss.separate(audio, RATE) for audio in (scene.mix, scene.mix[:, 0]))
        turns = [[output.turns for output in result.outputs] for result in results]
        turns.append(peers.diarize(scene.mix[:, 0], scene.talkers.shape[1]))
        errors.append([diarization_error(scene.active, each) for each in turns])
    row(f"{len(errors)} unseen conversations", *np.mean(errors, 0))


def real():
    """Real recordings, which have no references: the files and the verdict."""
    header("Recording", "Files", "Levels dB", "Background dB", "Verdict")
    for path in sorted((DATA / "real").iterdir()):
        parts = [sf.read(each, always_2d=True) for each in sorted(path.glob("*")) or [path]]
        signals, rates = zip(*parts, strict=True)
        audio = (
            bss.synchronise(signals, rates, "abc"[: len(rates)]).signal[:]
            if parts[1:]
            else signals[0]
        )
        result = bss.separate(audio, rates[0])
        levels = ", ".join(f"{output.level_db:.0f}" for output in result.outputs)
        noise = f"{20 * np.log10(result.background.std() + 1e-9):.0f}"
        row(path.name, len(result.outputs), levels, noise, result.verdict.rating)


if __name__ == "__main__":
    run_parts(standard, unseen, peer, diarizer, real)
