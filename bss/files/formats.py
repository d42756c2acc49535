"""The audio formats that are read and written."""

from enum import StrEnum
from pathlib import Path

from bss.errors import BssError
from bss.limits import MAX_CHANNELS as MAX_CHANNELS
from bss.limits import MAX_RATE as MAX_RATE

MAX_FLAC_CHANNELS = 8

# For finding recordings in a folder. A file that is named is read whatever its suffix.
AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".ogg", ".oga", ".opus", ".spx"}
    | {".aif", ".aifc", ".aiff", ".au", ".caf", ".m4a", ".m4b", ".aac", ".mp3", ".mp2", ".wma"}
    | {".amr", ".ac3", ".eac3", ".dts", ".wv", ".ape", ".tta", ".mka", ".weba"}
    | {".webm", ".mp4", ".m4v", ".mov", ".mkv", ".avi", ".3gp", ".ogv", ".wmv", ".flv"}
    | {".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts", ".mxf"}
)


def is_audio(path: Path) -> bool:
    """Whether a file found in a folder is named like a recording, and is not hidden."""
    known = path.suffix.lower() in AUDIO_SUFFIXES
    return known and not path.name.startswith(".")


class Format(StrEnum):
    """A format for outputs."""

    WAV = "wav"
    WAV16 = "wav16"
    WAV24 = "wav24"
    FLAC = "flac"
    FLAC16 = "flac16"

    @property
    def suffix(self) -> str:
        return ".flac" if self in (Format.FLAC, Format.FLAC16) else ".wav"

    @property
    def bits(self) -> int:
        """Bits in a sample: 32 is float, the others are integers."""
        return {Format.WAV: 32, Format.WAV16: 16, Format.FLAC16: 16}.get(self, 24)


def picture_format(path: Path) -> str:
    """Return png, svg or pdf for a picture that the user named, or refuse another suffix."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise BssError(f"Cannot draw {path}: end its name in .png, .svg or .pdf.")
    return path.suffix[1:].lower()


def output_format(path: Path, asked: Format | None = None, channels: int = 1) -> Format:
    """Return the format for an output that the user named, or refuse one that cannot be."""
    suffix = path.suffix.lower()
    if suffix not in (".wav", ".flac"):
        raise BssError(f"Cannot write {path}: end its name in .wav or .flac.")
    chosen = asked or Format(suffix[1:])
    if chosen.suffix != suffix:
        raise BssError(f"Cannot write {path} as {chosen}: end its name in {chosen.suffix}.")
    if suffix == ".flac" and channels > MAX_FLAC_CHANNELS:
        raise BssError(
            f"Cannot write {channels} channels to {path}: "
            f"FLAC holds at most {MAX_FLAC_CHANNELS}, so use WAV."
        )
    return chosen
