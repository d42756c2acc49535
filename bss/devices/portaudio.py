"""Loading PortAudio, and choosing among its devices."""

from dataclasses import dataclass
from typing import Any

from bss.errors import BssError


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    system: str
    inputs: int
    outputs: int
    rate: int
    default_input: bool
    default_output: bool

    def __str__(self) -> str:
        return f"{self.index} ({self.name})"


def portaudio() -> Any:
    """Return the sounddevice module. Importing it loads PortAudio and looks for devices."""
    try:
        import sounddevice
    except OSError:
        raise BssError(
            "Sound devices need the PortAudio library; install it with `apt install "
            "libportaudio2`, `dnf install portaudio` or `brew install portaudio`."
        ) from None
    except Exception:  # PortAudioError, which the failed import leaves no way to name
        raise BssError(
            "The sound system does not answer; start the sound server, such as "
            "PipeWire or PulseAudio, and check its settings."
        ) from None
    return sounddevice


def list_devices() -> list[Device]:
    sd = portaudio()
    return [
        Device(
            each["index"],
            each["name"],
            sd.query_hostapis(each["hostapi"])["name"],
            each["max_input_channels"],
            each["max_output_channels"],
            round(each["default_samplerate"]),
            each["index"] == sd.default.device[0],
            each["index"] == sd.default.device[1],
        )
        for each in sd.query_devices()
    ]


def _pick(devices: list[Device], asked: str) -> Device | None:
    """Return the first device with that number, else that name, else that part of a name."""
    numbered = [each for each in devices if str(each.index) == asked]
    named = [each for each in devices if each.name == asked]
    alike = [each for each in devices if asked.casefold() in each.name.casefold()]
    return next(iter(numbered if asked.isdecimal() else named + alike), None)


def choose_input(devices: list[Device], asked: str | None, channels: int) -> Device:
    """Return the device asked for, or the default, if it has enough inputs."""
    inputs = [each for each in devices if each.inputs]
    plug_in = f"plug in one with {channels} or more channels" if channels > 1 else "plug one in"
    if not inputs:
        raise BssError(f"No microphone was found; {plug_in}.")
    default = next((each for each in inputs if each.default_input), None)
    # One name may stand for a microphone under several systems, not all with every channel.
    able = [each for each in inputs if each.inputs >= channels]
    device = _pick(able, asked) or _pick(inputs, asked) if asked else default
    if device and device.inputs >= channels:
        return device
    if device:
        cause = f"Device {device} has only {device.inputs} of the {channels} input channels needed"
    else:
        cause = f"There is no input device {asked!r}" if asked else "No input device is the default"
    enough = " or ".join(map(str, able))
    raise BssError(f"{cause}; {f'use --device {enough}' if enough else plug_in}.")


def choose_output(devices: list[Device], asked: str | None) -> Device:
    """Return the device asked for, or the default."""
    outputs = [each for each in devices if each.outputs]
    if not outputs:
        raise BssError("No loudspeaker was found; plug in headphones or loudspeakers.")
    default = next((each for each in outputs if each.default_output), outputs[0])
    if device := _pick(outputs, asked) if asked else default:
        return device
    choices = " or ".join(map(str, outputs))
    raise BssError(f"There is no output device {asked!r}; use --speaker {choices}.")
