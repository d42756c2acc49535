"""`bss compare`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from bss.cli.app import Force, Json, app, example, print_json
from bss.errors import BssError
from bss.files.formats import picture_format
from bss.files.staging import staged
from bss.views.terminal import progress_bar, say


@app.command(
    epilog=example(
        "bss compare images out --mixture mix.wav",
        "bss compare images out --plot waves.png --html listen.html",
    )
)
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
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw waveforms and spectrograms as PNG, SVG or PDF."),
    ] = None,
    show: Annotated[bool, typer.Option("--show", help="Open that figure in a window.")] = False,
    html: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write one page with the scores and a player."),
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Score separated sources against the true ones.

    Each side is a file whose channels are the sources, or a folder in which each file is one
    source, taken at its first channel. Order, gain, sign, delay, length and rate are matched first.
    Coded speech, which keeps the spectrum but not the waveform, gets STOI in place of SDR.
    """
    from bss.files.sources import expand_folders, open_channels, open_sources
    from bss.scoring.metrics import compare_tracks
    from bss.views.names import without_folders
    from bss.views.overlay import overlay
    from bss.views.scores import show_scores

    if html and html.suffix.lower() not in (".html", ".htm"):
        raise BssError(f"Cannot write {html}: end its name in .html, or no browser will open it.")
    kind = picture_format(plot) if plot else ""
    if plot or show:
        from matplotlib import pyplot

        from bss.views import drawing, figures
    if show:
        drawing.check_screen()

    inputs = expand_folders([references, estimates, *filter(None, [mixture])])
    with (
        staged(filter(None, [plot, html]), force=force, inputs=inputs) as stage,
        ExitStack() as stack,
    ):
        tracks = (
            open_sources(references, stack, mixture),
            open_sources(estimates, stack, mixture),
            open_channels(mixture, stack)[0] if mixture else None,
        )
        with progress_bar("Scoring") as progress:
            comparison = compare_tracks(*tracks, progress)
        if plot or show or html:
            with progress_bar("Matching") as progress:
                matched = overlay(comparison, *tracks, without_folders(inputs), progress)
        if plot or show:
            figure = drawing.window(figures.comparison_height(matched)) if show else None
            with progress_bar("Drawing") as progress:
                figure = figures.comparison_figure(matched, figure, progress)
            if plot:
                stage.write_bytes(plot, drawing.encode(figure, kind))
        if html:
            from bss.views.page import page
            from bss.views.sheets import comparison_sheet

            with progress_bar("Writing the page") as progress:
                stage.write_bytes(html, page(comparison_sheet(matched), progress).encode())
    if json:
        print_json(comparison)
    else:
        show_scores(comparison)
        for path in filter(None, [plot, html]):
            say(f"Wrote {path}.")
    if show:
        pyplot.show()
