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
    if len(channels) < 2 or min(channels) < 1 or len(set(channels)) < len(channels):
        raise BssError(
            f"--channels needs two or more different numbers from 1 up, like 1,2,5, not {text!r}."
        )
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
            help="One multichannel file, or a file for each recorder.",
        ),
    ],
    output: OutputFolder,
    sources: Sources = None,
    method: Method = "auto",
    channels: Channels = None,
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

    Writes DIR/source-1.wav, DIR/source-2.wav and so on, loudest first. Two or more microphones
    are needed. Files from separate recorders are brought into step first.
    """
    from bss.jobs.separate import Options, separated
    from bss.views.summary import show_summary

    picked = parse_channels(channels)
    options = Options(sources, method, picked, dereverb, iterations, window, format or Format.WAV)
    page = output / "report.html" if report else None
    with (
        staged(filter(None, [page]), force=force, inputs=inputs) as stage,
        progress_bar("Separating") as progress,
        separated(stage, inputs, output, options, progress) as (summary, recording),
    ):
        if force and (output / "report.html").is_file():
            stage.supersede([output / "report.html"])
        if page:
            from bss.views.report import staged_report

            stage.write_bytes(page, staged_report(stage, summary, recording).encode())
    if json:
        print_json(vars(summary) | {"report": page})
    else:
        show_summary(summary)
        if page:
            say(f"Open {page} in a browser to see and hear the sources.")
