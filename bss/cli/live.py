"""`bss live` and `bss record`."""

import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bss.cli.app import AudioFormat, Force, Json, app, example, print_json
from bss.errors import BssError
from bss.files.formats import MAX_CHANNELS, MAX_RATE, Format, output_format

if TYPE_CHECKING:
    from bss.devices.capture import Capture
    from bss.devices.portaudio import Device

InputDevice = Annotated[
    str | None,
    typer.Option(
        "--device",
        metavar="NAME",
        help="Microphone, by its number or name in `bss devices`.  [default: the system's]",
    ),
]
OutputDevice = Annotated[
    str | None,
    typer.Option(
        "--speaker", metavar="NAME", help="Device to play on, by number or name in `bss devices`."
    ),
]
Mics = Annotated[
    int | None,
    typer.Option(metavar="N", help="Channels to use.  [default: all, or 2 of more than 8]"),
]
Rate = Annotated[
    int | None, typer.Option(metavar="HZ", help="Sample rate.  [default: the device's own]")
]
Seconds = Annotated[
    float, typer.Option(metavar="SECONDS", help="Stop after this long.", show_default=False)
]


def _check_numbers(mics: int | None, fewest: int, rate: int | None, seconds: float) -> None:
    if mics is not None and not fewest <= mics <= MAX_CHANNELS:
        raise BssError(f"--mics takes {fewest} to {MAX_CHANNELS} channels, not {mics}.")
    if rate is not None and not 8000 <= rate <= MAX_RATE:
        raise BssError(f"--rate takes 8000 to {MAX_RATE} Hz, like 48000, not {rate}.")
    if not seconds >= 0.01:
        raise BssError(f"--seconds takes 0.01 or more, not {seconds:g}.")


def _microphone(
    asked: str | None, mics: int | None, fewest: int, rate: int | None
) -> tuple["Device", int, int]:
    """Return the device, and the channels and rate to open it with."""
    from bss.devices.inputs import usual_channels
    from bss.devices.portaudio import choose_input, list_devices

    device = choose_input(list_devices(), asked, mics or fewest)
    return device, mics or usual_channels(device), rate or device.rate


@contextmanager
def _reported(capture: "Capture", json: bool) -> Iterator[ExitStack]:
    """Yield a stack for files and devices. Once they are closed, say what was captured."""
    from bss.devices.session import stopped_by_signals
    from bss.views.status import show_capture

    try:
        with stopped_by_signals(capture), ExitStack() as stack:
            yield stack
    except BssError as error:
        summary = capture.summary()
        if not summary.files:
            raise
        kept = ", ".join(map(str, summary.files))
        raise BssError(f"{str(error).rstrip('.')} (kept so far: {kept}).") from None
    if json:
        print_json(capture.summary())
    else:
        show_capture(capture.summary())


def _open(capture: "Capture", device: "Device", seconds: float, stack: ExitStack) -> None:
    from bss.devices.inputs import MicrophoneCheck, at_most
    from bss.devices.streams import Microphone

    capture.check = MicrophoneCheck(device, capture.rate, mono_will_do=not capture.separator)
    capture.microphone = stack.enter_context(Microphone(device, capture.channels, capture.rate))
    capture.stream = at_most(capture.microphone, seconds * capture.rate)


@app.command(
    epilog=example(
        "bss live --listen 1 -o talk",
        "bss demo -o demo && bss live --from demo/mix.wav --listen 1 --plot",
    )
)
def live(
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="Record mix.wav and the sources here."),
    ] = None,
    device: InputDevice = None,
    mics: Mics = None,
    rate: Rate = None,
    seconds: Seconds = math.inf,
    file: Annotated[
        Path | None,
        typer.Option("--from", metavar="FILE", readable=False, help="Use a recording instead."),
    ] = None,
    listen: Annotated[
        int | None,
        typer.Option(metavar="K", help="Play source K, or with 0 the mixture. Use headphones."),
    ] = None,
    speaker: OutputDevice = None,
    sources: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="How many sources there are, up to 8.  [default: count, up to one per microphone]",
        ),
    ] = None,
    plot: Annotated[bool, typer.Option("--plot", help="Show scrolling waveforms.")] = False,
    format: AudioFormat = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Separate people as they speak.

    It needs a microphone of two or more channels, or --from.

    The key r separates the last ten seconds afresh and plays them with the microphone muted, so
    loudspeakers will do. With --listen, the number keys switch between the live sources and m plays
    the mixture.
    Ctrl-C or q stops, and leaves whole files.
    """
    from concurrent.futures import ThreadPoolExecutor

    from bss.devices.capture import Capture
    from bss.devices.inputs import at_most, file_stream, open_recording
    from bss.devices.portaudio import choose_output, list_devices
    from bss.devices.replay import Replay
    from bss.devices.streams import Speaker
    from bss.files.take import recording
    from bss.separation.live.separator import LiveSeparator
    from bss.views.meters import watch

    _check_numbers(mics, 2, rate, seconds)
    if file and device:
        raise BssError("--from and --device both name the input; give one of them.")
    with ExitStack() as inputs:
        if file:
            signal, rate = open_recording(file, mics, rate, inputs)
            channels = signal.shape[1]
        else:
            microphone, channels, rate = _microphone(device, mics, 2, rate)
        real_time = not file or listen is not None or plot or sys.stderr.isatty()
        fitter = inputs.enter_context(ThreadPoolExecutor(1, "fit")) if real_time else None
        separator = LiveSeparator(channels, rate, sources, executor=fitter)
        capture = Capture(channels, rate, separator)
        if listen is not None:
            if not 0 <= listen <= separator.sources:
                raise BssError(
                    f"--listen takes a source from 1 to {separator.sources}, or 0 for the mixture."
                )
            capture.listen(listen)
        if speaker:
            choose_output(list_devices(), speaker)  # a wrong name is refused before the first key
        views = []
        if plot:
            from bss.views.waves import window

            views.append(inputs.enter_context(window(capture)))

        with _reported(capture, json) as stack:
            if output:
                format = format or Format.WAV
                files = {output / f"mix{format.suffix}": channels}
                files |= {
                    output / f"source-{k + 1}{format.suffix}": 1 for k in range(separator.sources)
                }
                given = [file] if file else []
                capture.take = stack.enter_context(
                    recording(files, rate, format, force=force, inputs=given, folder=output)
                )
            playback = stack.enter_context(ExitStack())

            @cache
            def loudspeaker() -> Speaker:
                return playback.enter_context(Speaker(choose_output(list_devices(), speaker), rate))

            if listen is not None:
                capture.speaker = loudspeaker()
            if real_time:
                capture.replay = stack.enter_context(closing(Replay(rate, sources, loudspeaker)))
            if file:
                stream = file_stream(signal, rate, real_time=real_time)
                capture.stream = at_most(stream, seconds * rate)
            else:
                _open(capture, microphone, seconds, stack)
            watch(capture, *views)


@app.command(epilog=example("bss record -o take.wav --mics 4 --seconds 30"))
def record(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="WAV or FLAC file to write.")
    ],
    device: InputDevice = None,
    mics: Mics = None,
    rate: Rate = None,
    seconds: Seconds = math.inf,
    format: AudioFormat = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Record a microphone, with meters.

    `bss separate` does best with two or more channels. For `encode` and `words`, --mics 1 will do.
    Ctrl-C or q stops, and leaves a whole file.
    """
    from bss.devices.capture import Capture
    from bss.files.take import recording
    from bss.views.meters import watch

    _check_numbers(mics, 1, rate, seconds)
    microphone, channels, rate = _microphone(device, mics, 1, rate)
    format = output_format(output, format, channels)
    capture = Capture(channels, rate)
    with _reported(capture, json) as stack:
        capture.take = stack.enter_context(recording({output: channels}, rate, format, force=force))
        _open(capture, microphone, seconds, stack)
        watch(capture)
