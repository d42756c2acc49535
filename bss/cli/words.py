"""`bss words train` and `bss words classify`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from bss.cli.app import Force, Json, app, example, print_json
from bss.cli.codec import output_file
from bss.files.staging import staged
from bss.views.terminal import progress_bar, say, table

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
    """Learn words from recordings of one word each."""
    from bss.files.models import model_bytes
    from bss.files.speech import labelled_recordings, read_each
    from bss.speech.words.classifier import check_labels, spoken_word, train_words

    groups = labelled_recordings(folder, output)
    check_labels({label: len(group) for label, group in groups.items()})
    paths = [path for group in groups.values() for path in group]
    with staged([output], force=force, inputs=paths) as stage:
        with progress_bar("Analysing") as progress:
            heard = iter(read_each(paths, lambda audio: spoken_word(audio, audio.rate), progress))
        examples = {label: [next(heard) for _ in group] for label, group in groups.items()}
        with progress_bar("Training") as progress:
            model, found = train_words(
                examples, linear=classifier is Classifier.LDA, seed=seed, progress=progress
            )
        stage.write_bytes(output, model_bytes("word", model.arrays()))
    if json:
        print_json({"output": output, **vars(found)})
        return
    rows = zip(found.labels, found.confusion.tolist(), strict=True)
    table(["Said \\ heard", *found.labels], [[label, *row] for label, row in rows])
    say(
        f"Cross-validated accuracy: {found.accuracy:.1%} of {found.examples} examples, "
        f"in {found.folds} folds. Expect less from new speakers."
    )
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
    """Give the label of the word in each recording, and a confidence."""
    from bss.files.models import read_arrays
    from bss.files.speech import about, read_each, recordings_among
    from bss.speech.words.classifier import WordModel, spoken_word

    with about(model):
        loaded = WordModel.of(read_arrays(model, "word"))
    paths = recordings_among(files, model)
    with progress_bar("Listening") as progress:
        answers = read_each(paths, lambda a: loaded.classify(spoken_word(a, a.rate)), progress)
    rows = list(zip(paths, answers, strict=True))
    if json:
        print_json([{"file": path, **vars(answer)} for path, answer in rows])
    else:
        table(
            ["File", "Label", "Confidence"], [[p, a.label, f"{a.confidence:.0%}"] for p, a in rows]
        )
