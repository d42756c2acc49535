"""`bss debleed`."""

from pathlib import Path
from typing import Annotated

import typer

from bss.cli.app import AudioFormat, Force, Json, OutputFolder, app, example, print_json
from bss.cli.separate import KeepBackground, Turns
from bss.files.formats import Format
from bss.files.staging import staged
from bss.views.terminal import progress_bar


@app.command(
    epilog=example(
        "bss debleed ann.wav bob.wav guest.wav -o clean",
        "bss debleed scene-4.wav -o clean --keep-background --format wav24",
    )
)
def debleed(
    inputs: Annotated[
        list[Path],
        typer.Argument(
            metavar="INPUT",
            readable=False,
            help="A file for each microphone, a polyphonic WAV or a video.",
        ),
    ],
    output: OutputFolder,
    keep_background: KeepBackground = False,
    turns: Turns = None,
    format: AudioFormat = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Leave in each track only the person or instrument at that microphone.

    Writes one file for each track, with its name, level, rate, length and start time, so that it
    drops back into an editor in sync. Who spoke when goes into DIR/turns.rttm and DIR/turns.txt.
    """
    from bss.jobs.debleed import debleed_files
    from bss.jobs.separate import FileOptions
    from bss.jobs.turns import GivenTurns
    from bss.views.summary import show_tracks

    options = FileOptions(keep_background=keep_background, format=format or Format.WAV)
    given = GivenTurns.read(turns) if turns else None
    with (
        staged(force=force, inputs=filter(None, [*inputs, turns])) as stage,
        progress_bar("Removing bleed") as progress,
    ):
        summary = debleed_files(stage, inputs, output, options, progress, given)
    if json:
        print_json(summary)
    else:
        show_tracks(summary)
