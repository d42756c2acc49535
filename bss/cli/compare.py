"""`bss compare`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from bss.cli.app import Json, app, example, print_json
from bss.views.terminal import progress_bar


@app.command(epilog=example("bss compare images out --mixture mix.wav"))
def compare(
    references: Annotated[
        Path, typer.Argument(metavar="REFERENCES", readable=False, help="The true sources.")
    ],
    estimates: Annotated[
        Path, typer.Argument(metavar="ESTIMATES", readable=False, help="The separated sources.")
    ],
    mixture: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", readable=False, help="Also show the improvement over its first channel."
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Score separated sources against the true ones.

    Each side is a file whose channels are the sources, or a folder in which each file is one
    source, taken at its first channel. Order, gain, sign, delay, length and rate are matched first.
    """
    from bss.io.sources import open_channels, open_sources
    from bss.metrics import compare_tracks
    from bss.views.scores import show_scores

    with ExitStack() as stack:
        comparison = compare_tracks(
            open_sources(references, stack, mixture),
            open_sources(estimates, stack, mixture),
            open_channels(mixture, stack)[0] if mixture else None,
            stack.enter_context(progress_bar("Scoring")),
        )
    if json:
        print_json(comparison)
    else:
        show_scores(comparison)
