"""Cross-validation and answers of a word model, as tables."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from bss.speech.words.classifier import Answer
from bss.speech.words.training import Validation
from bss.views.terminal import say, table


def show_validation(validation: Validation) -> None:
    """Print the confusion matrix, with each label's number of examples, and the accuracy."""
    rows = zip(validation.labels, validation.confusion.tolist(), validation.rejected, strict=True)
    table(
        ["Said \\ heard", *validation.labels, "(no label)", "(examples)"],
        [[label, *row, rejected, sum(row) + rejected] for label, row, rejected in rows],
    )
    say(
        f"Cross-validated accuracy: {validation.accuracy:.1%} of {validation.examples} examples, "
        f"in {validation.folds} folds. Expect less from new speakers."
    )


def show_answers(paths: Sequence[Path], answers: Sequence[Answer]) -> None:
    """Print a row for each sound in each file."""
    rows = [
        [
            *(path, word.label, None if word.label is None else f"{word.confidence:.0%}"),
            *(f"{seconds:.2f} s" for seconds in (word.start, word.end)),
        ]
        for path, answer in zip(paths, answers, strict=True)
        for word in answer.words
    ]
    table(["File", "Label", "Confidence", "From", "To"], rows)
    if any(label is None for _, label, *_ in rows):
        say("A dash marks a sound that is none of the words.")


def accuracy_lines(
    expected: Sequence[str | None], answers: Sequence[Answer], labels: Collection[str]
) -> Iterator[str]:
    """Yield how well the sounds were named, given what each file's folder says that it holds."""
    pairs = [
        (name, word.label)
        for name, answer in zip(expected, answers, strict=True)
        for word in answer.words
        if name is not None
    ]
    if known := [(name, label) for name, label in pairs if name in labels]:
        right = sum(name == label for name, label in known)
        rejected = sum(label is None for _, label in known)
        yield (
            f"Accuracy: {right / len(known):.1%} of {len(known)} words; "
            f"{len(known) - right - rejected} got a wrong label and {rejected} none."
        )
    if others := [label for name, label in pairs if name not in labels]:
        share = others.count(None) / len(others)
        yield f"Of {len(others)} sounds in folders of other names, {share:.1%} got no label."
