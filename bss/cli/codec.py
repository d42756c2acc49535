"""`bss encode`, `bss decode` and `bss train`."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from bss.cli.app import AudioFormat, Force, Json, app, example, print_json
from bss.errors import BssError
from bss.files.formats import is_audio, output_format, picture_format
from bss.files.staging import staged
from bss.views.terminal import message, progress_bar, say, table

ModelFile = Annotated[
    Path | None,
    typer.Option(
        "--model",
        metavar="FILE",
        readable=False,
        help="A model from `bss train`.  [default: the shipped one]",
    ),
]


def output_file(metavar: str) -> Any:
    return typer.Option("--output", "-o", metavar=metavar, readable=False, help="File to write.")


@app.command(
    epilog=example(
        "bss encode talk.wav -o talk.bss --bitrate 350",
        "bss encode talk.wav -o talk.bss --factors 20",
    )
)
def encode(
    input: Annotated[Path, typer.Argument(metavar="INPUT", readable=False, help="A recording.")],
    output: Annotated[Path, output_file("FILE.bss")],
    bitrate: Annotated[
        float | None,
        typer.Option(
            metavar="B/S", help="From 150 to 2400.  [default: 600, or what --factors needs]"
        ),
    ] = None,
    factors: Annotated[
        int | None, typer.Option(metavar="N", help="Send exactly N factor scores for each block.")
    ] = None,
    block: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="With --factors: up to 1 s.  [default: 0.5]"),
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw the result and its factors as PNG, SVG or PDF."),
    ] = None,
    model: ModelFile = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Compress speech to a few hundred bits a second."""
    from bss import codec
    from bss.files.speech import open_speech
    from bss.speech.coding.stream import unpack

    if is_audio(output):
        raise BssError(f"{output} would look like audio to other programs; end its name in .bss.")
    kind, inputs = picture_format(plot) if plot else "", filter(None, [input, model])
    with (
        staged(filter(None, [output, plot]), force=force, inputs=inputs) as stage,
        open_speech(input, output.parent) as audio,
        progress_bar("Encoding") as progress,
    ):
        data = codec.encode(
            audio, audio.rate, bitrate, factors=factors, block=block, model=model, progress=progress
        )
        stage.write_bytes(output, data)
        if plot:
            from bss.api import plot_codec
            from bss.views import drawing

            figure = plot_codec(audio, audio.rate, data, model=model)
            stage.write_bytes(plot, drawing.encode(figure, kind))
    seconds = audio.shape[0] / audio.rate
    rate = 8 * len(data) / seconds
    if json:
        facts = {"output": output, "seconds": seconds, "bytes": len(data), "bitrate": rate}
        print_json(facts | {"model": unpack(data).model})
    else:
        say(f"Wrote {output}: {seconds:.1f} s in {len(data):,} bytes, which is {rate:.0f} b/s.")


@app.command(epilog=example("bss decode talk.bss -o heard.wav"))
def decode(
    input: Annotated[
        Path, typer.Argument(metavar="FILE.bss", readable=False, help="From `bss encode`.")
    ],
    output: Annotated[Path, output_file("OUT.wav")],
    model: ModelFile = None,
    format: AudioFormat = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Turn coded speech back into sound, at 8 kHz."""
    from bss import codec
    from bss.files.speech import about, read_coded
    from bss.files.writer import ColumnWriter, gain_note
    from bss.kernels.threads import serial_blas
    from bss.speech.coding.stream import unpack
    from bss.speech.vocoder.frames import RATE

    format = output_format(output, format)
    with staged([output], force=force, inputs=filter(None, [input, model])) as stage:
        data, loaded, done = read_coded(input), model and codec.load_model(model), 0
        with about(input):
            container = unpack(data)
            sound = codec.decode_blocks(data, model=loaded)
        with (
            ColumnWriter(stage, output, container.samples, RATE) as writer,
            progress_bar("Decoding") as progress,
            serial_blas,
        ):
            for block in sound:
                writer.write(block)
                progress((done := done + len(block)) / container.samples)
            gain = writer.finish({output: 0}, format)
    if note := gain_note(gain):
        message(note)
    seconds = container.samples / RATE
    if json:
        facts = {
            "output": output,
            "seconds": seconds,
            "rate": RATE,
            "gain_db": 20 * math.log10(gain),
        }
        print_json(facts | {"model": container.model})
    else:
        say(f"Wrote {output}: {seconds:.1f} s at 8 kHz.")


@app.command(epilog=example("bss train speech -o mine.npz"))
def train(
    folder: Annotated[
        Path,
        typer.Argument(metavar="FOLDER", readable=False, help="Clean speech, at any depth."),
    ],
    output: Annotated[Path, output_file("MODEL.npz")],
    adapt: Annotated[
        bool | None,
        typer.Option(
            "--adapt/--no-adapt",
            help="Start from the shipped model, or from nothing.  "
            "[default: adapt, with less than an hour of speech]",
        ),
    ] = None,
    passes: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, max=100, help="Rounds of fitting.  [default: 4 to adapt, or 12]"
        ),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Decides the random draws.")] = 0,
    force: Force = False,
    json: Json = False,
) -> None:
    """Fit the codec's model to a folder of speech, and score it beside the shipped one.

    Give it to `bss encode` and `bss decode` with --model, and keep it: what it has coded cannot be
    decoded without it.
    """
    from bss.files.models import model_bytes
    from bss.files.speech import read_each, recordings_under
    from bss.jobs import train as training
    from bss.speech.vocoder.frames import FRAME_RATE
    from bss.speech.vocoder.mono import whole_frames
    from bss.views.scores import measure_cells

    paths = recordings_under(folder, output)
    with staged([output], force=force, inputs=paths) as stage:
        with progress_bar("Analysing") as progress:
            clips = read_each(paths, lambda audio: whole_frames(audio, audio.rate), progress)
        with progress_bar("Training") as progress:
            trained = training.train(
                paths, clips, adapting=adapt, passes=passes, seed=seed, progress=progress
            )
        model, data = trained.model, model_bytes("articulator", trained.model.arrays)
        stage.write_bytes(output, data)
    seconds, classes = sum(map(len, clips)) / FRAME_RATE, len(model.mixture.axes)
    if json:
        facts = {"output": output, "model": model.identity, "bytes": len(data), "classes": classes}
        facts |= {"files": len(paths), "seconds": seconds}
        print_json(facts | {"adapted": trained.adapted, "held_out": trained.held_out})
        return
    rows = [
        [each.bitrate, name, *measure_cells(*scores)]
        for each in trained.held_out
        for name, scores in (
            ("yours", (each.stoi, each.distortion)),
            ("shipped", (each.shipped_stoi, each.shipped_distortion)),
        )
    ]
    table(["b/s", "Model", "STOI", "Distortion"], rows)
    say(
        f"Scored on {trained.held_out[0].seconds:.0f} s of your speech, each part by a model made "
        "without it. Higher STOI and lower distortion are better."
    )
    if (lowest := trained.held_out[0]).stoi < lowest.shipped_stoi:
        say("The shipped model codes this speech better than yours.")
    origin = "the shipped one adapted to" if trained.adapted else f"{classes} classes fitted to"
    say(
        f"Wrote {output}: model {model.identity}, {len(data) / 1e6:.1f} MB, "
        f"{origin} {seconds / 60:.1f} minutes of speech."
    )
