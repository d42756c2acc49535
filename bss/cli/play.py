"""`bss play`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from bss.cli.app import app, example
from bss.errors import BssError


@app.command(epilog=example("bss play talkers", "bss play meeting.wav --channel 2"))
def play(
    path: Annotated[
        Path,
        typer.Argument(metavar="PATH", readable=False, help="A file, or a folder of sources."),
    ],
    listen: Annotated[
        int,
        typer.Option(
            "--listen",
            "--channel",
            metavar="K",
            help="Start with this source or channel alone.",
            show_default=False,
        ),
    ] = 0,
    mixture: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            readable=False,
            help="What the sources came from.  "
            "[default: the folder's mix.wav, or their sum with the background]",
        ),
    ] = None,
    speaker: Annotated[
        str | None,
        typer.Option(
            "--speaker", "--device", metavar="NAME", help="Device to play on, by number or name."
        ),
    ] = None,
) -> None:
    """Play a file, or a mixture and its sources at one loudness.

    The number keys switch to a source or channel at the same position, and m back to the whole.
    Space pauses, the arrows jump, and q stops.
    """
    from bss.devices.playback import Player, open_playlist
    from bss.devices.portaudio import choose_output, list_devices
    from bss.devices.session import stopped_by_signals
    from bss.devices.streams import Speaker
    from bss.views.meters import watch

    with ExitStack() as stack:
        whole, parts = open_playlist(path, mixture, stack)
        if not 0 <= listen <= len(parts):
            kind = "source" if path.is_dir() else "channel"
            raise BssError(f"{path} has no {kind} {listen}; choose from 1 to {len(parts)}.")
        device = choose_output(list_devices(), speaker)
        player = Player(whole, parts)
        player.listening = listen
        stack.enter_context(stopped_by_signals(player))
        player.speaker = stack.enter_context(Speaker(device, player.rate))
        watch(player)
