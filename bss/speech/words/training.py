"""Fitting a word model to examples, and cross-validating it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from bss.errors import BssError
from bss.models.factor import maximum_likelihood
from bss.models.lda import lda
from bss.models.moments import moments
from bss.models.pca import pca_of_moments
from bss.signal.base import Progress
from bss.speech.coding.mixture import Mixture
from bss.speech.coding.network import Network, Trainer, cross_entropy
from bss.speech.vocoder.frames import Frames
from bss.speech.words.classifier import FACTORS, MOST_LABELS, WordModel
from bss.speech.words.utterance import VARIABLES, extent, word_values
from bss.speech.words.variants import babble, near_miss, noise, vary

LEAST_EXAMPLES = 3
FOLDS = 5
_VARIANTS, _MOST_COPIES = 24_000, 80  # varied copies of the examples: in all, and of each
_ORIGINALS = 3  # times that each example stands unchanged among its copies
_COMPONENTS = 40  # principal components that the verifier sees
_UPDATES = 300_000  # rows that a network is shown
_MOST_GARBAGE = 8000  # made-up noises and babble; there are at most as many near misses
_AMPLE = 40  # examples of a word that show how far it varies


@dataclass(frozen=True)
class Validation:
    """How models did on the examples that each was trained without."""

    labels: tuple[str, ...]
    examples: int
    folds: int
    accuracy: float
    confusion: np.ndarray  # a row for each true label, and a column for each answer
    rejected: np.ndarray  # for each true label, the examples that got no label


def check_labels(count: int) -> None:
    """Refuse a number of labels that cannot be learnt."""
    if not 2 <= count <= MOST_LABELS:
        raise BssError(
            f"Training needs 2 to {MOST_LABELS} labels, not {count}; "
            "put each word's recordings in a subfolder named after it."
        )


def train_words(
    examples: Mapping[str, Sequence[Frames]],
    speech: Mixture,
    *,
    linear: bool = False,
    folds: int = FOLDS,
    seed: int = 0,
    progress: Progress | None = None,
) -> tuple[WordModel, Validation]:
    """Return a model of each label's words, and its cross-validation.

    speech: the codec's model, from which speech that is none of the words is drawn.
    linear: classify by LDA. folds: 0 skips the validation, which then counts nothing.
    """
    check_labels(len(examples))
    for label, group in examples.items():
        if len(group) < LEAST_EXAMPLES:
            raise BssError(
                f"The label {label} has {len(group)} of the {LEAST_EXAMPLES} examples that it "
                "needs; record more, 20 if you can, with half a second between them."
            )
    rng, labels = np.random.default_rng(seed), tuple(examples)
    report = progress or (lambda share: None)
    words = [word for group in examples.values() for word in group]
    folds = min(folds, *map(len, examples.values()))
    truth = np.repeat(range(len(labels)), [len(group) for group in examples.values()])
    fold = np.concatenate([rng.permutation(len(group)) for group in examples.values()])
    fold %= folds or 1

    copies = int(np.clip(_VARIANTS // len(words), 4, _MOST_COPIES))
    values = np.empty((len(words), _ORIGINALS + copies, VARIABLES + 1), np.float32)
    for index, word in enumerate(words):
        values[index, :_ORIGINALS] = word_values(word)
        values[index, _ORIGINALS:] = [word_values(vary(word, rng)) for _ in range(copies)]
        report(0.3 * index / len(words))
    others, others_fold = _garbage(words, fold, len(labels), copies, speech, rng)

    confusion = np.zeros((len(labels), len(labels) + 1), int)
    for turn in range(folds):
        report(0.5 + 0.5 * turn / (folds + 1))
        held = fold == turn
        model = _fit(values[~held], truth[~held], others[others_fold != turn], labels, linear, rng)
        guesses, accepted, *_ = model.decide(values[held, 0])
        np.add.at(confusion, (truth[held], np.where(accepted, guesses, len(labels))), 1)
    accuracy = float(confusion.trace() / len(words))
    validation = Validation(
        labels, len(words), folds, accuracy, confusion[:, :-1], confusion[:, -1]
    )
    return _fit(values, truth, others, labels, linear, rng), validation


def _garbage(
    words: Sequence[Frames],
    fold: np.ndarray,
    labels: int,
    copies: int,
    speech: Mixture,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return (rows, VARIABLES + 1) sounds that are none of the words, and their (rows,) folds.

    A near miss is made from the words of one fold. Noise and babble are in fold -1.
    """
    count = min(_MOST_GARBAGE, len(words) * copies)
    # A few examples do not show how far a word varies, so near misses would hem it in too closely.
    near = rng.choice(fold, int(count * np.clip(len(words) / labels / _AMPLE, 0.15, 1)))
    bare = [word[extent(word)] for word in words]
    groups = {turn: [bare[i] for i in np.flatnonzero(fold == turn)] for turn in set(fold)}
    lengths = rng.choice([len(word) for word in bare], count // 2)
    sounds = chain(
        (near_miss(groups[turn], rng) for turn in near),
        (babble(speech, length, rng) for length in lengths),
        (noise(length, rng) for length in lengths),
    )
    return np.array(list(map(word_values, sounds))), np.r_[near, np.full(2 * len(lengths), -1)]


def _fit(
    values: np.ndarray,
    truth: np.ndarray,
    others: np.ndarray,
    labels: tuple[str, ...],
    linear: bool,
    rng: np.random.Generator,
) -> WordModel:
    """Fit to (examples, variants, VARIABLES + 1) words and (rows, VARIABLES + 1) other sounds."""
    rows, classes = values.reshape(-1, VARIABLES + 1), truth.repeat(values.shape[1])
    stats = moments(rows[:, :VARIABLES], dtype=np.float32)
    analyser = maximum_likelihood(stats, FACTORS, iterations=5)
    mean, axes = analyser.mean.astype("<f4"), np.linalg.qr(analyser.loadings)[0].T.astype("<f4")
    scores = (rows[:, :VARIABLES] - mean) @ axes.T
    classifier = _linear(scores, classes) if linear else _network(scores, classes, rng)
    garbage = np.full(len(others), len(labels))
    verifier = _verifier(np.vstack([rows, others]), np.r_[classes, garbage], rng)
    # Through its arrays, so that what is validated is what a file holds.
    return WordModel.of(WordModel(labels, mean, axes, classifier, verifier).arrays())


def _verifier(rows: np.ndarray, classes: np.ndarray, rng: np.random.Generator) -> Network:
    """Return a network on principal components, with the projection folded into its first layer.

    Twenty factors of the words leave out much of what marks another sound as different.
    """
    principal = pca_of_moments(moments(rows, dtype=np.float32), _COMPONENTS)
    mean, axes = principal.mean.astype(np.float32), principal.axes.astype(np.float32)
    return _network((rows - mean) @ axes.T, classes, rng).after(mean, axes.T)


def _linear(scores: np.ndarray, classes: np.ndarray) -> Network:
    """Return LDA as one layer, whose outputs are the classes' log posteriors plus a constant."""
    fitted = lda(scores, classes, shrinkage=0.01)
    weights = fitted.axes.T @ fitted.centres.T
    bias = np.log(fitted.priors) - np.vecdot(fitted.centres, fitted.centres) / 2
    return Network((np.vstack([weights, bias - fitted.mean @ weights]),))


def _network(scores: np.ndarray, classes: np.ndarray, rng: np.random.Generator) -> Network:
    """Fit (rows, inputs) to (rows,) classes by cross-entropy, with noise added to the inputs."""
    trainer = Trainer(scores, [192, 192, classes.max() + 1], rng)
    epochs, jitter = int(np.clip(_UPDATES // len(scores), 10, 40)), 0.2 * scores.std(axis=0)
    for epoch in range(epochs):
        shown = scores + jitter * rng.standard_normal(scores.shape, np.float32)
        rate = 5e-3 * (1 - epoch / epochs)
        trainer.epoch(shown, lambda out, rows: cross_entropy(out, classes[rows]), rate)
    return trainer.network
