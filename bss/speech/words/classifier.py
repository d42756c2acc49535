"""Telling which word was said from its 20 factor scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bss.errors import BssError
from bss.models.factor import maximum_likelihood
from bss.models.lda import lda
from bss.models.moments import moments
from bss.signal.base import Progress, Signal
from bss.speech.coding.network import Learner, Network, cross_entropy, softmax
from bss.speech.coding.schema import Schema, fits, network_schema
from bss.speech.vocoder.frames import Frames
from bss.speech.vocoder.mono import whole_frames
from bss.speech.words.utterance import VARIABLES, trimmed, vary, word_values

FACTORS = 20
LEAST_EXAMPLES, MOST_LABELS, MOST_SECONDS = 3, 1000, 30
FOLDS = 5
_VARIANTS = 24_000  # varied copies of the examples, in all
_UPDATES = 300_000  # rows that the network is shown


def _schema(depth: int) -> Schema:
    return {
        "labels": ("u1", ("label bytes",)),
        "mean": ("<f4", (VARIABLES,)),
        "axes": ("<f4", (FACTORS, VARIABLES)),
        **network_schema("classifier", FACTORS, depth, "classes"),
    }


@dataclass(frozen=True)
class Answer:
    label: str
    confidence: float  # its probability, given that the word is one of the model's
    scores: np.ndarray  # (FACTORS,)


@dataclass(frozen=True)
class WordModel:
    """A factor analyser for words, and a classifier of its scores. It needs no other model."""

    labels: tuple[str, ...]
    mean: np.ndarray  # (VARIABLES,)
    axes: np.ndarray  # (FACTORS, VARIABLES)
    classifier: Network  # a single layer for LDA

    def classify(self, word: Frames) -> Answer:
        """Judge a word from `spoken_word`."""
        scores = self.axes @ (word_values(word) - self.mean)
        chances = softmax(self.classifier(scores[None]))[0]
        return Answer(self.labels[chances.argmax()], float(chances.max()), scores)

    def arrays(self) -> dict[str, np.ndarray]:
        text = "\0".join(self.labels).encode("utf-8", "surrogatepass")
        own = {"labels": np.frombuffer(text, np.uint8), "mean": self.mean, "axes": self.axes}
        return own | self.classifier.arrays("classifier")

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> "WordModel":
        """Raises ValueError unless the arrays are a word model's."""
        depth = 3 if "classifier2" in arrays else 1
        if fits(arrays, _schema(depth)):
            text = arrays["labels"].tobytes().decode("utf-8", "surrogatepass")
            labels, classifier = (
                text.split("\0", MOST_LABELS),
                Network.of(arrays, "classifier", depth),
            )
            if 2 <= len(labels) == classifier.layers[-1].shape[1] <= MOST_LABELS:
                return cls(tuple(labels), arrays["mean"], arrays["axes"], classifier)
        raise BssError("The arrays are not those of a word model; train it again.")


@dataclass(frozen=True)
class Validation:
    """How models did on the examples that each was trained without."""

    labels: tuple[str, ...]
    examples: int
    folds: int
    accuracy: float
    confusion: np.ndarray  # a row for each true label, and a column for each answer


def spoken_word(audio: Signal, rate: float) -> Frames:
    """Return the frames of the word in a recording."""
    if audio.shape[0] > MOST_SECONDS * rate > 0:
        raise BssError(f"The audio is longer than {MOST_SECONDS} s; cut it to one word.")
    frames = whole_frames(audio, rate)
    if not frames.power.max() > 1e-30:
        raise BssError("The audio is silent; record the word again.")
    return trimmed(frames)


def check_labels(counts: Mapping[str, int]) -> None:
    """Refuse labels, given with their numbers of examples, that cannot be learnt."""
    if not 2 <= len(counts) <= MOST_LABELS:
        raise BssError(
            f"Training needs 2 to {MOST_LABELS} labels, not {len(counts)}; "
            "put each word's recordings in a subfolder named after it."
        )
    for label, count in counts.items():
        if count < LEAST_EXAMPLES:
            raise BssError(
                f"The label {label} has {count} of the {LEAST_EXAMPLES} examples that it needs; "
                "record more, 20 if you can."
            )


def train_words(
    examples: Mapping[str, Sequence[Frames]],
    *,
    linear: bool = False,
    folds: int = FOLDS,
    seed: int = 0,
    progress: Progress | None = None,
) -> tuple[WordModel, Validation]:
    """Return a model of each label's words, and its cross-validation.

    linear: classify by LDA. folds: 0 skips the validation, which then counts nothing.
    """
    check_labels({label: len(words) for label, words in examples.items()})
    rng, labels = np.random.default_rng(seed), tuple(examples)
    report = progress or (lambda share: None)
    words = [word for group in examples.values() for word in group]
    truth = np.repeat(range(len(labels)), [len(group) for group in examples.values()])
    copies = int(np.clip(_VARIANTS // len(words), 4, 40))
    values = np.empty((len(words), 1 + copies, VARIABLES), np.float32)
    for index, word in enumerate(words):
        values[index] = [word_values(word), *(word_values(vary(word, rng)) for _ in range(copies))]
        report(0.4 * index / len(words))

    folds = min(folds, *map(len, examples.values()))
    fold = np.concatenate([rng.permutation(len(group)) for group in examples.values()])
    confusion = np.zeros((len(labels), len(labels)), int)
    for turn in range(folds):
        held = fold % folds == turn
        model = _fit(values[~held], truth[~held], labels, linear, rng)
        answers = model.classifier((values[held, 0] - model.mean) @ model.axes.T).argmax(axis=1)
        np.add.at(confusion, (truth[held], answers), 1)
        report(0.4 + 0.6 * (turn + 1) / (folds + 1))
    accuracy = float(confusion.trace() / len(words))
    validation = Validation(labels, len(words), folds, accuracy, confusion)
    return _fit(values, truth, labels, linear, rng), validation


def _fit(
    values: np.ndarray,
    truth: np.ndarray,
    labels: tuple[str, ...],
    linear: bool,
    rng: np.random.Generator,
) -> WordModel:
    """Fit to (examples, variants, VARIABLES)."""
    rows, classes = values.reshape(-1, VARIABLES), truth.repeat(values.shape[1])
    found = maximum_likelihood(moments(rows, dtype=np.float32), FACTORS, iterations=5)
    mean, axes = found.mean.astype("<f4"), np.linalg.qr(found.loadings)[0].T.astype("<f4")
    scores = (rows - mean) @ axes.T
    fitted = _linear(scores, classes) if linear else _network(scores, classes, rng)
    # Through its arrays, so that what is validated is what a file holds.
    return WordModel.of(WordModel(labels, mean, axes, fitted).arrays())


def _linear(scores: np.ndarray, classes: np.ndarray) -> Network:
    found = lda(scores, classes, shrinkage=0.01)
    weights = found.axes.T @ found.centres.T
    bias = np.log(found.priors) - np.vecdot(found.centres, found.centres) / 2 - found.mean @ weights
    return Network((np.vstack([weights, bias]),))


def _network(scores: np.ndarray, classes: np.ndarray, rng: np.random.Generator) -> Network:
    learner = Learner(scores, [192, 192, classes.max() + 1], rng)
    epochs, jitter = int(np.clip(_UPDATES // len(scores), 10, 60)), 0.2 * scores.std(axis=0)
    for epoch in range(epochs):
        shown = scores + jitter * rng.standard_normal(scores.shape, np.float32)
        rate = 5e-3 * (1 - epoch / epochs)
        learner.epoch(shown, lambda out, rows: cross_entropy(out, classes[rows]), rate)
    return learner.network
