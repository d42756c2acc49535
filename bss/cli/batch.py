"""`bss batch`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from bss.cli.app import AudioFormat, Json, OutputFolder, app, example, print_json
from bss.cli.separate import (
    Channels,
    Dereverb,
    Iterations,
    KeepBackground,
    Method,
    Sources,
    Window,
    parse_channels,
)
from bss.errors import BssError
from bss.files.formats import Format
from bss.views.terminal import message, progress_bar, say, table


@app.command(
    epilog=example(
        "bss batch interviews -o separated --sources 2",
        "bss batch /shared/in -o /shared/out --scheduler tls://head:8786",
    )
)
def batch(
    folder: Annotated[
        Path,
        typer.Argument(metavar="FOLDER", readable=False, help="Recordings, at any depth."),
    ],
    output: OutputFolder,
    jobs: Annotated[
        int | None,
        typer.Option(metavar="N", help="Files to work on at once.  [default: one for each core]"),
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="A Dask scheduler whose workers see the same files."),
    ] = None,
    sources: Sources = None,
    method: Method = "auto",
    channels: Channels = None,
    keep_background: KeepBackground = False,
    dereverb: Dereverb = False,
    iterations: Iterations = None,
    window: Window = None,
    format: AudioFormat = None,
    force: Annotated[
        bool, typer.Option("--force", help="Redo every file, and replace outputs that exist.")
    ] = False,
    json: Json = False,
) -> None:
    """Separate every recording in a folder tree.

    The sources of FOLDER/a/b.wav go into DIR/a/b.wav/, and a table of all files into
    DIR/summary.csv and DIR/summary.json. Run it again to carry on: finished files are skipped.
    """
    if jobs is not None and scheduler is not None:
        raise BssError("Give --jobs for this machine or --scheduler for a cluster, not both.")
    if jobs is not None and jobs < 1:
        raise BssError(f"--jobs must be 1 or more, not {jobs}.")

    from bss.jobs.batch import TABLES, separate_tree
    from bss.jobs.separate import FileOptions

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
    with progress_bar("Separating") as progress:
        rows = separate_tree(
            folder, output, options, jobs=jobs, scheduler=scheduler, force=force, progress=progress
        )

    counts = Counter(row.status for row in rows)
    if json:
        print_json(rows)
    else:
        table(
            ["File", "Status", "Seconds", "Sources", "Verdict", "Method"],
            [[r.file, r.status, r.seconds, r.sources, r.rating, r.method] for r in rows],
        )
        say()
        say(
            f"{counts['done']} separated, {counts['skipped']} finished earlier, "
            f"{counts['error']} not separated. Details are in {output / TABLES[0]}."
        )
    for row in rows:
        if row.status == "error":
            named = str(Path(row.file)) in row.message
            message(row.message if named else f"{row.file}: {row.message}")
    if counts["error"]:
        raise typer.Exit(1)
