"""`bss mix`."""

import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bss.cli.app import AudioFormat, Force, Json, app, example, print_json
from bss.errors import BssError
from bss.files.formats import output_format
from bss.files.staging import numbered_files, staged
from bss.views.terminal import progress_bar

if TYPE_CHECKING:
    import numpy as np


class Array(StrEnum):
    LINE = "line"
    RING = "ring"


def _option(metavar: str, help: str, default: str | None = None) -> Any:
    shown = f"{help}  [default: {default}]" if default else help
    return typer.Option(metavar=metavar, help=shown, readable=False)


def _rows(text: str | None, option: str, sample: str) -> list[list[float]] | None:
    """Parse rows of numbers. Semicolons part the rows; spaces, commas or an x part the numbers."""
    if text is None:
        return None
    try:
        rows = [
            [float(number) for number in re.split(r"[\s,x]+", row.strip())]
            for row in text.strip("; ").split(";")
        ]
    except ValueError:
        rows = []
    if len({len(row) for row in rows}) != 1:
        raise BssError(f'{option} needs numbers laid out like "{sample}", not {text!r}.')
    return rows


def _point(text: str | None, option: str, sample: str) -> list[float] | None:
    rows = _rows(text, option, sample)
    return [number for row in rows for number in row] if rows else None


def _read(paths: list[Path]) -> "tuple[list[np.ndarray], list[int]]":
    from bss.files.reader import read_audio
    from bss.mixing.mixer import as_columns

    files = [read_audio(path) for path in paths]
    audio = [as_columns(file[0], str(path)) for file, path in zip(files, paths, strict=True)]
    return audio, [rate for _, rate in files]


@app.command(
    epilog=example(
        'bss mix ann.wav bob.wav -o mix.wav --matrix "1 .5; .4 1"',
        "bss mix ann.wav bob.wav -o mix.wav --mics 4 --rt60 0.4 --snr 30 --images images",
    )
)
def mix(
    sources: Annotated[
        list[Path],
        typer.Argument(metavar="SOURCE", readable=False, help="Recordings, or folders of them."),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MIX.wav", help="File to write.")
    ],
    mics: Annotated[int | None, _option("N", "Microphones.", "one per source, at least 2")] = None,
    matrix: Annotated[
        str | None, _option('"1 .5; .4 1"', "Gains, with a row for each microphone.")
    ] = None,
    responses: Annotated[
        list[Path] | None,
        _option("PATH", "Measured impulse responses: once for each source, or a folder."),
    ] = None,
    rt60: Annotated[
        float | None, _option("SECONDS", "Reverberation time of a simulated room.", "0.3")
    ] = None,
    room: Annotated[str | None, _option("LxWxH", "Size of the room in metres.", "6x5x3")] = None,
    positions: Annotated[
        str | None, _option('"X Y Z; ..."', "Where the sources are.", "around the array")
    ] = None,
    array: Annotated[Array | None, _option("line|ring", "Shape of the array.", "line")] = None,
    spacing: Annotated[
        float | None, _option("METRES", "Between neighbouring microphones.", "0.08")
    ] = None,
    centre: Annotated[str | None, _option('"X Y Z"', "Where the array is.", "mid-room")] = None,
    mic_positions: Annotated[
        str | None, _option('"X Y Z; ..."', "Where each microphone is, in place of an array.")
    ] = None,
    snr: Annotated[float | None, _option("DB", "Add sensor noise this far down.", "none")] = None,
    seed: Annotated[int, _option("N", "Decides the random matrix, positions and noise.")] = 0,
    images: Annotated[
        Path | None, _option("DIR", "Also write each source alone, as the microphones hear it.")
    ] = None,
    format: AudioFormat = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Mix recordings onto several microphones.

    Mixes by --matrix, through --responses, or in a simulated room if --rt60 or any option about
    the room is given. With none of them, it draws a random matrix.
    """
    from bss import mixing
    from bss.files.sources import expand_folders
    from bss.files.writer import write_audio
    from bss.views.mixture import describe_mixture, show_mixture

    if mic_positions is not None and (array, spacing, centre) != (None, None, None):
        raise BssError("--mic-positions replaces --array, --spacing and --centre; give only one.")
    fields: dict[str, Any] = {
        "size": _point(room, "--room", "6x5x3"),
        "sources": _rows(positions, "--positions", "2 3 1.5; 4 3 1.5"),
        "microphones": _rows(mic_positions, "--mic-positions", "3 2 1.2; 3.1 2 1.2"),
        "array": array,
        "spacing": spacing,
        "centre": _point(centre, "--centre", "3 2 1.2"),
    }
    layout = {name: value for name, value in fields.items() if value is not None}
    gains = _rows(matrix, "--matrix", "1 .5; .4 1")
    sources, responses = expand_folders(sources), expand_folders(responses or [])
    if responses and len(responses) != len(sources):
        raise BssError(
            f"Found {len(sources)} sources and {len(responses)} for --responses; give the option "
            "once for each source, or a folder that holds one response for each."
        )
    format = output_format(output, format, mics or 1)
    numbers = range(1, len(sources) + 1)
    image_paths = [images / f"source-{k}{format.suffix}" for k in numbers] if images else []
    if output.resolve() in {path.resolve() for path in image_paths}:
        raise BssError(f"{output} is also the name of an image; give the mixture another.")

    with staged([output, *image_paths], force=force, inputs=[*sources, *responses]) as stage:
        if images:
            stage.hold(images, recording=output)
            stage.supersede(numbered_files(images))
        filters, filter_rates = _read(responses)
        with progress_bar("Mixing") as progress:
            mixed = mixing.mix(
                *_read(sources),
                mics=mics,
                matrix=gains,
                rt60=rt60,
                room=mixing.Room(**layout) if layout else None,
                responses=filters or None,
                response_rate=filter_rates,
                snr=snr,
                seed=seed,
                progress=progress,
            )
        files = {output: mixed.mixture, **dict(zip(image_paths, mixed.images, strict=False))}
        gain = write_audio(stage, files, mixed.rate, format)
    summary = describe_mixture(mixed, sources, output, image_paths, snr, gain)
    if json:
        print_json(summary)
    else:
        show_mixture(summary)
