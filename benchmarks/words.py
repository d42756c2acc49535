"""Spoken digits from 20 factor scores, beside MFCCs with an SVM.

    python benchmarks/words.py             the test folder, also from 20 examples of each digit
    python benchmarks/words.py --speakers  each speaker left out in turn; slow

"Noisy" adds 0.2 to 0.8 s before and after each word, then white or pink noise 10 to 25 dB down.
bss trains on clean words only. The SVM is shown trained on clean words, and on noisy ones.
"""

import sys
import tempfile
from functools import cache
from pathlib import Path

import librosa
import numpy as np
import soundfile as sf
from common import DATA, header, row, yardstick

from bss.speech.words.classifier import spoken_word, train_words

scores = yardstick("speech_scores")
PATHS = sorted((DATA / "digits").rglob("*.flac"))


def with_noise(path, folder, rng):
    word, rate = sf.read(path)
    padded = np.pad(word, rng.integers(rate // 5, 4 * rate // 5, 2))
    noise = np.fft.rfft(rng.standard_normal(len(padded)))
    if rng.random() < 0.5:
        noise /= np.sqrt(np.fft.rfftfreq(len(padded), 1 / rate) + 50)
    noise = np.fft.irfft(noise, len(padded))
    copy = folder.joinpath(*path.parts[-3:]).with_suffix(".wav")
    copy.parent.mkdir(parents=True, exist_ok=True)
    gain = word.std() / noise.std() * 10 ** (-rng.uniform(10, 25) / 20)
    sf.write(copy, padded + gain * noise, rate, "FLOAT")
    return copy


def accuracies(train, test, heard, noisy, linear):
    examples = {}
    for path in train:
        examples.setdefault(path.parent.name, []).append(heard[path])
    model, _ = train_words(examples, linear=linear, folds=0)
    return [
        np.mean([model.classify(heard[path]).label == path.parent.name for path in paths])
        for paths in (test, [noisy[path] for path in test])
    ]


def remember(module, name):
    """Have a function of a signal work each signal out once, since every fold repeats them."""
    function, known = getattr(module, name), {}

    def remembered(y, **options):
        if (key := hash(y.tobytes())) not in known:
            known[key] = function(y=y, **options)
        return known[key]

    setattr(module, name, remembered)


def compare(title, train, test, heard, noisy, linear=False):
    noisy_train, noisy_test = ([noisy[path] for path in paths] for paths in (train, test))
    pairs = (train, test), (train, noisy_test), (noisy_train, noisy_test)
    results = accuracies(train, test, heard, noisy, linear)
    results += [scores.mfcc_svm_accuracy(*pair) for pair in pairs]
    row(title, *(f"{100 * result:.1f}" for result in results))
    return results


def main(folder):
    scores.read = cache(scores.read)
    remember(librosa.effects, "trim")
    remember(librosa.feature, "mfcc")
    rng = np.random.default_rng(1)
    noisy = {path: with_noise(path, folder, rng) for path in PATHS}
    heard = {p: spoken_word(*sf.read(p, always_2d=True)) for p in [*PATHS, *noisy.values()]}
    header("Accuracy, %", "bss", "noisy", "SVM", "noisy", "noisy, trained so")
    if "--speakers" in sys.argv:
        results = []
        for speaker in sorted({path.stem.split("-")[0] for path in PATHS}):
            test = [path for path in PATHS if path.stem.startswith(speaker)]
            train = [path for path in PATHS if not path.stem.startswith(speaker)]
            results.append(compare(f"Without {speaker}", train, test, heard, noisy))
        row("Mean", *(f"{100 * result:.1f}" for result in np.mean(results, axis=0)))
        return
    train, test = ([p for p in PATHS if p.parts[-3] == part] for part in ("train", "test"))
    compare("Test folder", train, test, heard, noisy)
    compare("Test folder, by LDA", train, test, heard, noisy, linear=True)
    few = np.concatenate([rng.choice(digit, 20, False) for digit in np.split(np.array(train), 10)])
    compare("20 examples a digit", list(few), test, heard, noisy)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
