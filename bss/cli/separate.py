"""`bss separate`, and the options that `bss batch` shares with it."""

from pathlib import Path
from typing import Annotated

import typer

from bss.cli.app import AudioFormat, Force, Json, OutputFolder, app, example, print_json
from bss.errors import BssError
from bss.files.formats import Format
from bss.files.staging import staged
from bss.views.terminal import progress_bar, say

Sources = Annotated[
    int | None,
    typer.Option(metavar="N", help="How many sources there are.  [default: count them]"),
]
Method = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help="auto picks one. For rooms: room, auxiva, ilrma, cluster. "
        "For mixes with no delay or echo: fastica, kurtosis, negentropy, infomax, cca. "
        "To hear them fail: pca, fa.",
    ),
]
Channels = Annotated[
    str | None,
    typer.Option(
        metavar="1,2,5",
        help="Microphones to use, counted from 1; sources sound as at the first.  [default: all]",
    ),
]
KeepBackground = Annotated[
    bool,
    typer.Option("--keep-background", help="Leave the room's noise in the outputs."),
]
Turns = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE.rttm",
        readable=False,
        help="Who speaks when, if you know, in the first input's time.  [default: find out]",
    ),
]
Dereverb = Annotated[bool, typer.Option("--dereverb", help="Also remove the room's echo.")]
Iterations = Annotated[
    int | None, typer.Option(metavar="N", help="Sweeps to run.  [default: the method's own]")
]
Window = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help="Analysis window.  [default: the method's own]"),
]


def parse_channels(text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    try:
        channels = tuple(int(part) for part in text.split(","))
    except ValueError:
        channels = ()
    if min(channels, default=0) < 1 or len(set(channels)) < len(channels):
        raise BssError(f"--channels needs different numbers from 1 up, like 1,2,5, not {text!r}.")
    return channels


@app.command(
    epilog=example(
        "bss separate meeting.wav -o talkers",
        "bss separate phone.m4a laptop.wav -o talkers --sources 2 --format flac",
    )
)
def separate(
    inputs: Annotated[
        list[Path],
        typer.Argument(
            metavar="INPUT",
            readable=False,
            help="One file, or a file for each recorder.",
        ),
    ],
    output: OutputFolder,
    sources: Sources = None,
    method: Method = "auto",
    channels: Channels = None,
    keep_background: KeepBackground = False,
    turns: Turns = None,
    dereverb: Dereverb = False,
    iterations: Iterations = None,
    window: Window = None,
    format: AudioFormat = None,
    report: Annotated[
        bool, typer.Option("--report", help="Also write DIR/report.html, a page to listen on.")
    ] = False,
    force: Force = False,
    json: Json = False,
) -> None:
    """Split a recording into one file for each source.

    Writes DIR/source-1.wav, DIR/source-2.wav and so on, loudest first. What belongs to none goes
    into DIR/background.wav, and who spoke when into DIR/turns.rttm and DIR/turns.txt. One
    microphone will do, and more do better. Files from separate recorders are brought into step.
    """
    from bss.jobs.separate import FileOptions, separated
    from bss.jobs.turns import GivenTurns
    from bss.signal.base import part
    from bss.views.summary import show_summary

    options = FileOptions(
        sources=sources,
        method=method,
        iterations=iterations,
        window=window,
        dereverb=dereverb,
        keep_background=keep_background,
        channels=parse_channels(channels),
        format=format or Format.WAV,
    )
    given = GivenTurns.read(turns) if turns else None
    page = output / "report.html" if report else None
    share = 0.7 if page else 1  # of the work, that separating takes
    with (
        staged(filter(None, [page]), force=force, inputs=filter(None, [*inputs, turns])) as stage,
        progress_bar("Separating") as progress,
        separated(stage, inputs, output, options, part(progress, 0, share), given) as done,
    ):
        summary, recording = done
        if force and (output / "report.html").is_file():
            stage.supersede([output / "report.html"])
        if page:
            from bss.views.report import staged_report

            html = staged_report(stage, summary, recording, part(progress, share, 1))
            stage.write_bytes(page, html.encode())
    if json:
        print_json(vars(summary) | {"report": page})
    else:
        show_summary(summary)
        if page:
            say(f"Open {page} in a browser to see and hear the sources.")
