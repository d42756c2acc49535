"""`bss words train` and `bss words classify`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from bss.cli.app import Force, Json, app, example, print_json
from bss.cli.codec import output_file
from bss.files.staging import staged
from bss.views.terminal import message, progress_bar, say

TRAIN, CLASSIFY = (
    "bss words train digits -o digits.npz",
    "bss words classify digits.npz a.wav b.wav",
)

words = typer.Typer(
    help="Tell which word was said, from its 20 factor scores.",
    no_args_is_help=True,
    rich_markup_mode=None,
    epilog=example(TRAIN, CLASSIFY),
)
app.add_typer(words, name="words")


class Classifier(StrEnum):
    NETWORK = "network"
    LDA = "lda"


@words.command(epilog=example(TRAIN))
def train(
    folder: Annotated[
        Path,
        typer.Argument(metavar="DIR", readable=False, help="A subfolder of examples per label."),
    ],
    output: Annotated[Path, output_file("MODEL.npz")],
    classifier: Annotated[
        Classifier, typer.Option(help="What judges the scores.")
    ] = Classifier.NETWORK,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Decides the random draws.")] = 0,
    force: Force = False,
    json: Json = False,
) -> None:
    """Learn words from recordings.

    A recording may hold its word many times, with half a second between.
    """
    from bss.files.models import model_bytes, shipped_model
    from bss.files.speech import labelled_recordings, read_each
    from bss.speech.words.segments import examples_in, take_frames
    from bss.speech.words.training import check_labels, train_words
    from bss.views.words import show_validation

    groups = labelled_recordings(folder, output)
    check_labels(len(groups))
    paths = [path for group in groups.values() for path in group]
    with staged([output], force=force, inputs=paths) as stage:
        with progress_bar("Analysing") as progress:
            takes = iter(read_each(paths, lambda a: examples_in(take_frames(a, a.rate)), progress))
        examples = {
            label: [word for _ in group for word in next(takes)] for label, group in groups.items()
        }
        with progress_bar("Training") as progress:
            model, validation = train_words(
                examples,
                shipped_model().mixture,
                linear=classifier is Classifier.LDA,
                seed=seed,
                progress=progress,
            )
        stage.write_bytes(output, model_bytes("word", model.arrays()))
    if json:
        print_json({"output": output, **vars(validation)})
    else:
        show_validation(validation)
        say(f"Wrote {output}.")


@words.command(epilog=example(CLASSIFY))
def classify(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", readable=False, help="From `bss words train`.")
    ],
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", readable=False, help="Recordings, or folders of them."),
    ],
    json: Json = False,
) -> None:
    """Name the words in each recording, with their times and a confidence.

    A sound that is none of the words gets no label. For a folder with a subfolder for each label,
    the accuracy is reported too.
    """
    from bss.files.models import read_arrays
    from bss.files.speech import about, read_each, recordings_with_labels
    from bss.speech.words.classifier import WordModel
    from bss.speech.words.segments import take_frames
    from bss.views.words import accuracy_lines, show_answers

    with about(model):
        loaded = WordModel.of(read_arrays(model, "word"))
    labelled = (
        each for path in files for each in recordings_with_labels(path, loaded.labels, model)
    )
    paths, expected = zip(*labelled, strict=True)
    with progress_bar("Listening") as progress:
        answers = read_each(paths, lambda a: loaded.classify(take_frames(a, a.rate)), progress)
    if not loaded.verifier:
        message(f"{model} is of version 1, which labels any sound; train it again to change that.")
    if json:
        rows = zip(paths, expected, answers, strict=True)
        print_json(
            [{"file": path, **vars(answer), "expected": name} for path, name, answer in rows]
        )
    else:
        show_answers(paths, answers)
    for line in accuracy_lines(expected, answers, loaded.labels):
        (message if json else say)(line)
