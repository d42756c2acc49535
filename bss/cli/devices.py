"""`bss devices`."""

from dataclasses import asdict

from bss.cli.app import Json, app, example, print_json
from bss.errors import BssError
from bss.views.terminal import say, table


@app.command(epilog=example("bss devices"))
def devices(json: Json = False) -> None:
    """List the sound devices, and mark those with enough inputs."""
    from bss.devices.portaudio import list_devices

    listed = list_devices()
    if json:
        print_json([asdict(each) | {"enough_inputs": each.inputs >= 2} for each in listed])
        return
    if not listed:
        raise BssError("No sound device was found; plug in a microphone with 2 or more channels.")
    rows = []
    for each in listed:
        marks = {
            "can separate": each.inputs >= 2,
            "default input": each.default_input,
            "default output": each.default_output,
        }
        notes = ", ".join(mark for mark, holds in marks.items() if holds)
        rows.append(
            (each.index, each.name, each.system, each.inputs, each.outputs, each.rate, notes)
        )
    table(("Device", "Name", "System", "In", "Out", "Hz", ""), rows)
    if all(each.inputs < 2 for each in listed):
        say("None has the two inputs that separation needs; try `bss live --from FILE`.")
