"""Open-set word recognition: a classifier of 20 factor scores, and a verifier of its guess."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bss.errors import BssError
from bss.speech.coding.network import Network, softmax
from bss.speech.coding.schema import Schema, fits, network_schema
from bss.speech.vocoder.frames import FRAME_RATE, Frames
from bss.speech.words.segments import dips, segments
from bss.speech.words.utterance import (
    VARIABLES,
    energy_and_level,
    extent,
    prominence,
    trimmed,
    word_values,
)

FACTORS = 20
MOST_LABELS = 1000
LEAST_CONFIDENCE = 0.7  # for a label; stored models' answers depend on it
_SHORTEST, _LONGEST = 15, 200  # frames, of a word among others with no pause between


@dataclass(frozen=True)
class Word:
    """A sound in a take, and what it is."""

    start: float  # seconds
    end: float
    label: str | None  # None if it is none of the model's words
    guess: str  # the likeliest of those words, in either case
    confidence: float  # the probability that the guess is right
    scores: np.ndarray  # (FACTORS,)

    @property
    def span(self) -> slice:
        """The take's frames that it covers."""
        return slice(round(self.start * FRAME_RATE), round(self.end * FRAME_RATE))


@dataclass(frozen=True)
class Answer:
    """A take's most prominent sound, and all its sounds in order."""

    label: str | None  # also None if the take holds different words
    guess: str
    confidence: float
    scores: np.ndarray  # (FACTORS,)
    words: list[Word]


class Decisions(NamedTuple):
    guesses: np.ndarray  # (rows,), indices of labels
    accepted: np.ndarray  # (rows,), False for what is none of the words
    confidences: np.ndarray  # (rows,)
    scores: np.ndarray  # (rows, FACTORS)


@dataclass(frozen=True)
class WordModel:
    """A factor analyser for words, and two networks. It needs no other model."""

    labels: tuple[str, ...]
    mean: np.ndarray  # (VARIABLES,)
    axes: np.ndarray  # (FACTORS, VARIABLES)
    classifier: Network  # scores to labels; a single layer for LDA
    verifier: Network | None  # `word_values` to labels and a garbage class; None in version 1

    def decide(self, values: np.ndarray) -> Decisions:
        """Classify (rows, VARIABLES + 1) rows x of `word_values`.

        The guess is k = argmax classifier(axes (x - mean)). It stands if the confidence,
        softmax(verifier(x))[k], is above LEAST_CONFIDENCE.
        """
        scores = (values[:, :VARIABLES] - self.mean) @ self.axes.T
        posteriors = softmax(self.classifier(scores))
        guesses = posteriors.argmax(axis=1)
        if self.verifier is None:
            return Decisions(guesses, np.ones(len(values), bool), posteriors.max(axis=1), scores)
        confidences = softmax(self.verifier(values))[np.arange(len(values)), guesses]
        return Decisions(guesses, confidences > LEAST_CONFIDENCE, confidences, scores)

    def classify(self, take: Frames) -> Answer:
        """Find and name the words in a take from `take_frames`.

        Version 1 cannot tell a word from a breath, so it names only the most prominent sound.
        """
        if self.verifier is None:
            words = [self._isolated(take, slice(0, len(take)))]
        else:
            words = [word for span in segments(take) for word in self._connected(take, span)]
        energy, _ = energy_and_level(take)
        main = max(words, key=lambda word: prominence(energy[word.span]))
        agreed = all(word.label in (main.label, None) for word in words)
        label = main.label if agreed else None
        return Answer(label, main.guess, main.confidence, main.scores, words)

    def _isolated(self, take: Frames, span: slice) -> Word:
        """Classify the most prominent sound in a span of frames."""
        values = word_values(trimmed(take[span]))
        (index,), (accepted,), (confidence,), (scores,) = self.decide(values[None])
        inside, guess = extent(take[span]), self.labels[index]
        start, end = ((span.start + frame) / FRAME_RATE for frame in (inside.start, inside.stop))
        return Word(start, end, guess if accepted else None, guess, float(confidence), scores)

    def _connected(self, take: Frames, span: slice) -> list[Word]:
        """Return a span as one sound, or as a string of known words if that is likelier.

        Dynamic programming over its dips in level minimises the sum of -log(confidence).
        """
        whole = self._isolated(take, span)
        best: dict[int, tuple[float, list[Word]]] = {span.start: (0.0, [])}
        for stop in [*(span.start + dip for dip in dips(take[span])), span.stop]:
            paths = []
            for start, (cost, words) in best.items():
                length = min(stop, whole.span.stop) - max(start, whole.span.start)
                if _SHORTEST <= length <= _LONGEST and slice(start, stop) != span:
                    word = self._isolated(take, slice(start, stop))
                    if word.label is not None:
                        paths.append((cost - np.log(word.confidence), [*words, word]))
            if paths:
                best[stop] = min(paths, key=lambda path: path[0])
        cost, words = best.get(span.stop, (np.inf, []))
        return words if np.exp(-cost) > whole.confidence else [whole]

    def arrays(self) -> dict[str, np.ndarray]:
        """Return what a file holds (docs/format.md)."""
        text = "\0".join(self.labels).encode("utf-8", "surrogatepass")
        own = {"labels": np.frombuffer(text, np.uint8), "mean": self.mean, "axes": self.axes}
        verifier = self.verifier.arrays("verifier") if self.verifier else {}
        return own | self.classifier.arrays("classifier") | verifier

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> "WordModel":
        """Return the model that a file's arrays hold, or refuse them."""
        depth, verified = 3 if "classifier2" in arrays else 1, "verifier0" in arrays
        if fits(arrays, _schema(depth, verified)):
            labels = _labels(arrays["labels"])
            classifier = Network.of(arrays, "classifier", depth)
            verifier = Network.of(arrays, "verifier", 3) if verified else None
            if 2 <= len(labels) == classifier.layers[-1].shape[1] <= MOST_LABELS:
                return cls(labels, arrays["mean"], arrays["axes"], classifier, verifier)
        raise BssError("The arrays are not those of a word model; train it again.")


def _schema(depth: int, verified: bool) -> Schema:
    return {
        "labels": ("u1", ("label bytes",)),
        "mean": ("<f4", (VARIABLES,)),
        "axes": ("<f4", (FACTORS, VARIABLES)),
        **network_schema("classifier", FACTORS, depth, "classes"),
        **(network_schema("verifier", VARIABLES + 1, 3, "classes+1") if verified else {}),
    }


def _labels(text: np.ndarray) -> tuple[str, ...]:
    """Return the labels in UTF-8 bytes, or none if those are not text."""
    try:
        return tuple(text.tobytes().decode("utf-8", "surrogatepass").split("\0", MOST_LABELS))
    except UnicodeDecodeError:
        return ()
