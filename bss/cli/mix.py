"""`bss mix`."""

import logging
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bss.cli.app import AudioFormat, Force, Json, app, example, print_json
from bss.errors import BssError
from bss.files.formats import Format, output_format
from bss.files.staging import Stage, numbered_files, staged
from bss.views.terminal import progress_bar

if TYPE_CHECKING:
    import numpy as np

    from bss.mixing.scene import Scene
    from bss.mixing.sounds import Allocate, Sound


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


@contextmanager
def _opened(path: Path, scratch: Path) -> "Iterator[Sound]":
    from bss.files.reader import open_audio
    from bss.mixing.sounds import Sound

    with open_audio(path, scratch) as audio:
        for note in audio.notes:
            logging.getLogger("bss").warning(note)
        yield Sound(str(path), audio, audio.rate)


def _one_by_one(paths: Sequence[Path], scratch: Path) -> "Generator[Sound, None, None]":
    """Yield each file while it is open: a folder may hold more than can be open at once."""
    for path in paths:
        with _opened(path, scratch) as sound:
            yield sound


def _write(
    stage: Stage,
    scene: "Scene",
    output: Path,
    images: Sequence[Path],
    format: Format,
    allocate: "Allocate",
) -> float:
    """Write the mixture, and the images if they have names, with one gain. Return that gain.

    The images are made twice, for their peaks and for their files, which is quicker than keeping
    them on disk. `write_audio` would make them a third time.
    """
    from bss.files.writer import common_gain, peak, write_scaled
    from bss.mixing.scene import render
    from bss.signal.base import blocks, part

    mixture, peaks = allocate(*scene.shape), list[float]()
    files = {output: mixture, **dict(zip(images, scene.images, strict=False))}

    def measure(source: int, samples: slice, image: "np.ndarray") -> None:
        if images:
            peaks.append(peak(image))

    with progress_bar("Mixing") as progress:
        render(scene, mixture, measure, allocate, part(progress, 0, 0.5))
        gain = common_gain([*peaks, *map(peak, blocks(mixture))], format.bits)
        for done, (path, audio) in enumerate(files.items(), 1):
            write_scaled(stage, path, audio, scene.rate, format, gain, None)
            progress(0.5 + 0.5 * done / len(files))
    return gain


@app.command(
    epilog=example(
        'bss mix ann.wav bob.wav -o mix.wav --matrix "1 .5; .4 1"',
        "bss mix ann.wav bob.wav -o mix.wav --mics 4 --rt60 0.4 --snr 30 --images images",
        "bss mix ann.wav bob.wav -o talk.wav --take-turns --sway 0.05 --noise cafe.wav",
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
    sway: Annotated[
        float, _option("METRES", "How far heads wander; 0.05 is like a person who sits.")
    ] = 0.0,
    take_turns: Annotated[
        bool, typer.Option("--take-turns", help="Cut the sources into a conversation.")
    ] = False,
    noise: Annotated[Path | None, _option("FILE", "Noise to be heard from all around.")] = None,
    snr: Annotated[
        float | None,
        _option("DB", "How far down --noise is, or else add sensor noise.", "20 with --noise"),
    ] = None,
    seed: Annotated[int, _option("N", "Decides all that is random.")] = 0,
    images: Annotated[
        Path | None, _option("DIR", "Also write each source alone, as the microphones hear it.")
    ] = None,
    format: AudioFormat = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Mix recordings onto several microphones.

    Mixes by --matrix, through --responses, or in a simulated room if --rt60 or any option about
    the room is given. With none of them, it draws a random matrix, but --sway and --noise take
    the default room. With --take-turns, --images also gets the true turns, in turns.rttm.
    """
    from bss.files.scratch import scratch_space
    from bss.files.sources import expand_folders
    from bss.files.turns import rttm
    from bss.mixing import Room
    from bss.mixing.arrangement import arrange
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

    turns_paths = [images / "turns.rttm"] if images and take_turns else []
    outputs = [output, *image_paths, *turns_paths]
    inputs, folder = [*sources, *responses, *([noise] if noise else [])], output.parent

    with staged(outputs, force=force, inputs=inputs) as stage, scratch_space(output) as allocate:
        if images:
            stage.hold(images, recording=output)
            stage.supersede(numbered_files(images))
        filters = [replace(one, audio=one.read()) for one in _one_by_one(responses, folder)]
        with ExitStack() as stack:
            scene = arrange(
                stack.enter_context(closing(_one_by_one(sources, folder))),
                allocate,
                mics=mics,
                matrix=gains,
                rt60=rt60,
                room=Room(**layout) if layout else None,
                responses=filters or None,
                sway=sway,
                take_turns=take_turns,
                noise=stack.enter_context(_opened(noise, folder)) if noise else None,
                snr=snr,
                seed=seed,
                progress=stack.enter_context(progress_bar("Preparing")),
            )
        format = output_format(output, format, scene.shape[1])
        gain = _write(stage, scene, output, image_paths, format, allocate)
        for path in turns_paths:
            turns = {f"source-{k}": own for k, own in enumerate(scene.turns or (), 1)}
            stage.write_bytes(path, rttm(output.stem, turns).encode())
    summary = describe_mixture(scene, sources, noise, output, image_paths, gain)
    if json:
        print_json(summary)
    else:
        show_mixture(summary)
