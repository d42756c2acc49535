"""Spoken digits from 20 factor scores, beside MFCCs with an SVM; and sounds that are no digit.

    python benchmarks/words.py             the test folder, also from 20 examples of each digit
    python benchmarks/words.py --speakers  each speaker left out in turn
    python benchmarks/words.py --unknown   noises, music, other words, and takes of several words

"Noisy" adds 0.2 to 0.8 s before and after each word, then white or pink noise 10 to 25 dB down.
bss trains on clean words only. The SVM is shown trained on clean words, and on noisy ones.
A word that gets no label counts as wrong.
"""

import sys
import tempfile
from functools import cache
from pathlib import Path

import librosa
import numpy as np
import soundfile as sf
from common import DATA, header, row, yardstick

from bss.files.models import shipped_model
from bss.speech.words.segments import examples_in, take_frames
from bss.speech.words.training import train_words

RATE = 8000
scores = yardstick("speech_scores")
PATHS = sorted((DATA / "digits").rglob("*.flac"))
TRAIN, TEST = ([path for path in PATHS if path.parts[-3] == part] for part in ("train", "test"))


@cache
def heard(path):
    return take_frames(*sf.read(path, always_2d=True))


def digit(path):
    return path.parent.name


def speaker(path):
    return path.stem.split("-")[0]


def model_of(paths, linear=False):
    examples = {}
    for path in paths:
        examples.setdefault(digit(path), []).extend(examples_in(heard(path)))
    return train_words(examples, shipped_model().mixture, linear=linear, folds=0)[0]


def shares(model, paths):
    """Return the shares of the recordings with their own label, with none, and guessed right."""
    answers = ((model.classify(heard(path)), digit(path)) for path in paths)
    return np.mean([(a.label == said, a.label is None, a.guess == said) for a, said in answers], 0)


def percent(values):
    return [f"{100 * value:.1f}" for value in values]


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


def remember(module, name):
    """Have a function of a signal work each signal out once, since every fold repeats them."""
    function, known = getattr(module, name), {}

    def remembered(y, **options):
        if (key := hash(y.tobytes())) not in known:
            known[key] = function(y=y, **options)
        return known[key]

    setattr(module, name, remembered)


def compare(title, train, test, noisy, linear=False):
    noisy_train, noisy_test = ([noisy[path] for path in paths] for paths in (train, test))
    model, pairs = model_of(train, linear), [(train, test), (train, noisy_test)]
    results = [*shares(model, test), shares(model, noisy_test)[0]]
    results += [scores.mfcc_svm_accuracy(*pair) for pair in [*pairs, (noisy_train, noisy_test)]]
    row(title, *percent(results))
    return results


def accuracy(folder):
    scores.read = cache(scores.read)
    remember(librosa.effects, "trim")
    remember(librosa.feature, "mfcc")
    rng = np.random.default_rng(1)
    noisy = {path: with_noise(path, folder, rng) for path in PATHS}
    header("Accuracy, %", "bss", "no label", "guess", "noisy", "SVM", "noisy", "noisy, trained so")
    if "--speakers" in sys.argv:
        results = []
        for name in sorted(set(map(speaker, PATHS))):
            test = [path for path in PATHS if speaker(path) == name]
            train = [path for path in PATHS if speaker(path) != name]
            results.append(compare(f"Without {name}", train, test, noisy))
        row("Mean", *percent(np.mean(results, axis=0)))
        return
    compare("Test folder", TRAIN, TEST, noisy)
    compare("Test folder, by LDA", TRAIN, TEST, noisy, linear=True)
    few = np.concatenate([rng.choice(group, 20, False) for group in np.split(np.array(TRAIN), 10)])
    compare("20 examples a digit", list(few), TEST, noisy)


def labels_in(model, sound):
    return [word.label for word in model.classify(take_frames(sound[:, None], RATE)).words]


def cuts(sounds, count, seconds, rng):
    """Yield `count` stretches of each sound, with lengths in the range `seconds`."""
    for sound in sounds:
        for length in (RATE * rng.uniform(*seconds, count)).astype(int):
            yield sound[rng.integers(len(sound) - length) :][:length]


def other_sounds(model, rng):
    """A sound counts as unlabelled only if no part of it gets a label."""
    noises, dishes, music, talk = (
        [scores.read(path) for path in sorted(DATA.glob(pattern))]
        for pattern in ("noise/test/*", "sources/noise-*", "sources/music-*", "speech/test/*.flac")
    )
    scraps = (x * np.hanning(len(x)) ** 0.5 for x in cuts(talk, 10, (0.3, 0.7), rng))
    header("Model of ten digits", "Count", "No label, %")
    for name, sounds in {
        "Room noises, 0.5 to 3 s": cuts(noises, 40, (0.5, 3), rng),
        "Dishes, 0.5 to 3 s": cuts(dishes, 100, (0.5, 3), rng),
        "Music, 0.5 to 3 s": cuts(music, 100, (0.5, 3), rng),
        "Read speech, 0.3 to 0.7 s": scraps,
        "Read speech, 2 to 3 s": cuts(talk, 4, (2, 3), rng),
    }.items():
        unlabelled = [not any(labels_in(model, sound)) for sound in sounds]
        row(name, len(unlabelled), *percent([np.mean(unlabelled)]))


def strings(model, rng):
    """Each take joins test recordings of one speaker, in noise 40 dB down."""
    header("Three digits, with pauses of", "All right, %", "Taken for one digit, %")
    for pause in (0.5, 0.2, 0):
        results = []
        for name in sorted(set(map(speaker, TEST))) * 20:
            paths = rng.choice([path for path in TEST if speaker(path) == name], 3)
            take = np.concatenate([np.pad(sf.read(p)[0], round(pause * RATE / 2)) for p in paths])
            labels = labels_in(model, take + rng.normal(0, take.std() / 100, len(take)))
            results.append([labels == list(map(digit, paths)), len(labels) == 1 and any(labels)])
        row(f"{pause} s", *percent(np.mean(results, axis=0)))


def untrained_digits(rng):
    """Every digit is left out of one of three models. Then each speaker trains five alone."""
    header("Trained on", "Trained digits right, %", "Other digits with no label, %")

    def trial(train, test, known):
        model = model_of([path for path in train if digit(path) in known])
        right = shares(model, [path for path in test if digit(path) in known])[0]
        return right, shares(model, [path for path in test if digit(path) not in known])[1]

    digits, results = rng.permutation(list("0123456789")), []
    for left_out in np.array_split(digits, 3):
        results.append(trial(TRAIN, TEST, set(digits) - set(left_out)))
        row(f"All but {', '.join(sorted(left_out))}", *percent(results[-1]))
    row("Mean", *percent(np.mean(results, axis=0)))
    results = []
    for name in sorted(set(map(speaker, TEST))):
        train, test = ([p for p in paths if speaker(p) == name] for paths in (TRAIN, TEST))
        few = np.concatenate(
            [rng.choice(each, 20, False) for each in np.split(np.array(train), 10)]
        )
        results.append(trial(few, test, set(rng.permutation(digits)[:5])))
    row("One speaker, 20 examples of 5 digits", *percent(np.mean(results, axis=0)))


def unknown():
    model, rng = model_of(TRAIN), np.random.default_rng(2)
    other_sounds(model, rng)
    strings(model, rng)
    untrained_digits(rng)


if __name__ == "__main__":
    if "--unknown" in sys.argv:
        unknown()
    else:
        with tempfile.TemporaryDirectory() as scratch:
            accuracy(Path(scratch))
