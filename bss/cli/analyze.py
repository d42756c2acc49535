"""`bss analyze`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from bss.cli.app import Force, Json, app, example, print_json
from bss.errors import BssError
from bss.files.formats import picture_format
from bss.files.staging import staged
from bss.files.text import to_csv
from bss.views.terminal import progress_bar, say


class Extraction(StrEnum):
    ML = "ml"
    AXES = "axes"


class Rotation(StrEnum):
    VARIMAX = "varimax"
    PROMAX = "promax"
    NONE = "none"


class Decimal(StrEnum):
    POINT = "point"
    COMMA = "comma"


def _count(text: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="N", help=text)


@app.command(
    epilog=example(
        "bss analyze mix.wav --plot mix.png --pick 2",
        "bss analyze survey.csv --factors 3 --rotation promax --scores scores.csv",
        "bss analyze correlations.csv --cases 200",
    )
)
def analyze(
    inputs: Annotated[
        list[Path],
        typer.Argument(
            metavar="INPUT", readable=False, help="A CSV table, or one recording's files."
        ),
    ],
    columns: Annotated[
        str,
        typer.Option(
            "--columns",
            "--channels",
            metavar="A,B,C",
            show_default=False,
            help="Columns or channels to use, by name or counted from 1.  [default: all]",
        ),
    ] = "",
    decimal: Annotated[
        Decimal | None, typer.Option(help="The table's decimal mark, if it is in doubt.")
    ] = None,
    cases: Annotated[
        int | None, _count("Read the table as a correlation matrix of N cases.")
    ] = None,
    standardise: Annotated[
        bool | None,
        typer.Option(help="Scale variables alike for PCA.  [default: tables yes, audio no]"),
    ] = None,
    variance: Annotated[
        float, typer.Option(metavar="SHARE", help="Share of the variance that PCA should keep.")
    ] = 0.9,
    factors: Annotated[int | None, _count("Factors to fit.  [default: count them]")] = None,
    extraction: Annotated[
        Extraction, typer.Option(help="Maximum likelihood or principal axes.")
    ] = Extraction.ML,
    rotation: Annotated[
        Rotation, typer.Option(help="promax lets the factors correlate.")
    ] = Rotation.VARIMAX,
    components: Annotated[
        int | None, _count("Components for ICA.  [default: the sources, or all]")
    ] = None,
    pick: Annotated[int | None, _count("Find the best N microphones or columns.")] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the results as PNG, SVG or PDF.")
    ] = None,
    scores: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a table's factor scores as CSV.")
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Fit PCA, factor analysis and ICA to a recording, a table or a correlation matrix.

    The variables are a recording's channels, or the columns of a table that hold numbers.
    """
    from bss.jobs.analyze import Input, analyse_files
    from bss.kernels.threads import serial_blas
    from bss.models.analysis import Choices, factor_scores
    from bss.views.analysis import show_analysis

    kind = picture_format(plot) if plot else ""
    asked = [name.strip() for name in columns.split(",") if name.strip()]
    mark = {None: None, Decimal.POINT: ".", Decimal.COMMA: ","}[decimal]
    given = Input(inputs, asked, mark, cases)
    if scores and given.is_audio:
        raise BssError("--scores is for tables; use bss separate for a recording's sources.")
    if cases is not None and (scores or components is not None or standardise is False):
        raise BssError(
            "--scores, --components and --no-standardise need the observations themselves, which "
            "a correlation matrix lacks; leave them out."
        )
    scaled = not given.is_audio if standardise is None else standardise
    choices = Choices(scaled, variance, components, factors, extraction.value, rotation.value, pick)
    with (
        staged(filter(None, [plot, scores]), force=force, inputs=inputs) as stage,
        progress_bar("Analysing") as progress,
        serial_blas,
    ):
        analysis, table = analyse_files(given, choices, progress)
        if scores and table:
            named = factor_scores(table.values, analysis)
            cells = zip(table.lines, *(column.tolist() for column in named.values()), strict=True)
            stage.write_bytes(scores, to_csv(["line", *named], cells))
        if plot:
            from bss.views.analysis_plot import draw_analysis

            stage.write_bytes(plot, draw_analysis(analysis, table.values if table else None, kind))
    if json:
        print_json(analysis)
    else:
        show_analysis(analysis)
        for path in filter(None, [plot, scores]):
            say(f"Wrote {path}.")
