"""`bss sweep`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from bss.cli.app import Force, Json, OutputFolder, app, example, print_json
from bss.errors import BssError
from bss.files.staging import staged
from bss.views.terminal import message, progress_bar, say

T = TypeVar("T")


def _list_option(sample: str, text: str) -> Any:
    return typer.Option(metavar="A,B...", help=f"{text}  [default: {sample}]")


def _items(text: str, option: str, kind: Callable[[str], T], sample: str) -> list[T]:
    try:
        return [kind(item.strip().lower()) for item in text.split(",")]
    except (ValueError, KeyError):
        raise BssError(f"{option} takes a list such as {sample}, not {text}.") from None


BITRATES, FACTORS, BLOCKS = "200,350,600,1200,2400", "10,20,40", "0.5"
METHODS, DOMAINS = "fa,pca", "envelope,raw"


def _names(text: str | None, option: str, known: str) -> list[str]:
    return _items(text or known, option, {n: n for n in known.split(",")}.__getitem__, known)


@app.command(
    epilog=example(
        "bss sweep talk.wav -o sweep",
        "bss sweep clips -o sweep --factors 5,20,80 --blocks 0.1,0.5 --domains envelope",
        "bss sweep talk.wav -o sweep --bitrates 200,600 --model shipped --model mine.npz",
    )
)
def sweep(
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT...", readable=False, help="Speech, or folders of it."),
    ],
    output: OutputFolder,
    bitrates: Annotated[str | None, _list_option(BITRATES, "Rates of the usual coder.")] = None,
    factors: Annotated[str | None, _list_option(FACTORS, "Fixed numbers of factors.")] = None,
    blocks: Annotated[str | None, _list_option(BLOCKS, "Their blocks, in seconds.")] = None,
    methods: Annotated[str | None, _list_option(METHODS, "How they are found.")] = None,
    domains: Annotated[str | None, _list_option(DOMAINS, "What they are factors of.")] = None,
    codec2: Annotated[bool, typer.Option(help="Add Codec 2, if it is installed.")] = True,
    opus: Annotated[bool, typer.Option(help="Add Opus, at its lowest rates.")] = True,
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE",
            help="A model from `bss train`, or the word shipped. Repeat it to compare models.  "
            "[default: shipped]",
        ),
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Code speech in many ways, and measure each.

    Writes sweep.csv, sweep.png and the decoded audio. Given only --bitrates, or only options about
    factors, it leaves the other half out.
    """
    fixed = any(option is not None for option in (factors, blocks, methods, domains))
    rates = _items(bitrates or BITRATES, "--bitrates", int, BITRATES)
    counts = _items(factors or FACTORS, "--factors", int, FACTORS)
    grid = (
        rates if bitrates or not fixed else [],
        counts if fixed or not bitrates else [],
        _items(blocks or BLOCKS, "--blocks", float, "0.1,0.5"),
        _names(methods, "--methods", METHODS),
        _names(domains, "--domains", DOMAINS),
    )

    import numpy as np

    from bss.files.speech import recordings_among
    from bss.files.writer import write_audio
    from bss.jobs import sweep as sweeping
    from bss.speech.vocoder.frames import RATE
    from bss.views.sweep import draw_sweep, show_sweep, sweep_csv

    models, paths = sweeping.named_models(model or []), recordings_among(inputs, output)
    settings = sweeping.settings(*grid, list(models))
    settings += sweeping.codec2_settings() if codec2 else []
    settings += sweeping.opus_settings() if opus else []
    table, plot, original = (output / name for name in ("sweep.csv", "sweep.png", "original.wav"))
    outputs = [
        table,
        plot,
        original,
        *(output / sweeping.audio_name(each, len(models)) for each in settings),
    ]
    with staged(outputs, force=force, inputs=[*paths, *map(Path, model or [])]) as stage:
        stage.hold(output)
        clips, outcomes = sweeping.read_clips(paths), []
        write_audio(stage, {original: np.concatenate(clips)[:, None]}, RATE)
        with progress_bar("Coding") as progress:
            for outcome, decoded in sweeping.sweep(clips, settings, models):
                write_audio(stage, {output / outcome.audio: decoded[:, None]}, RATE)
                outcomes.append(outcome)
                progress(len(outcomes) / len(settings))
        stage.write_bytes(table, sweep_csv(outcomes))
        stage.write_bytes(plot, draw_sweep(outcomes))
    tried = {each.method for each in settings}
    if codec2 and "codec2" not in tried:
        message("Codec 2 is not installed (c2enc and c2dec), so it is left out.")
    if opus and "opus" not in tried:
        message("This build of PyAV has no libopus, so Opus is left out.")
    if json:
        print_json(outcomes)
    else:
        show_sweep(outcomes)
        say(f"Wrote {table}, {plot.name} and the audio.")
