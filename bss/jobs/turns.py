"""The turns that a job is given, and those that it writes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bss.files.staging import Stage
from bss.files.turns import labels, read_named_rttm, rttm
from bss.separation.options import Turns

OUTPUTS = "bss-outputs"
"""The recording that an RTTM names if its times are the outputs' and not the first input's."""


@dataclass(frozen=True)
class GivenTurns:
    recording: str
    turns: Turns

    @classmethod
    def read(cls, path: Path) -> "GivenTurns":
        return cls(*read_named_rttm(path))

    def on_timeline(self, lead_in: float) -> Turns:
        """Return the turns on a timeline that starts so many seconds before the first input."""
        shift = 0.0 if self.recording == OUTPUTS else lead_in
        return {
            talker: [(start + shift, end + shift) for start, end in own]
            for talker, own in self.turns.items()
        }


def turn_files(folder: Path) -> tuple[Path, Path]:
    """Return the names of the RTTM and of the Audacity labels."""
    return folder / "turns.rttm", folder / "turns.txt"


def write_turns(
    stage: Stage,
    folder: Path,
    turns: Mapping[str, Sequence[tuple[float, float]]],
    first: Path,
    lead_in: float = 0.0,
) -> None:
    """Stage the turns of a timeline that starts `lead_in` seconds before the input `first`."""
    texts = rttm(OUTPUTS if lead_in else first.stem, turns), labels(turns)
    for path, text in zip(turn_files(folder), texts, strict=True):
        stage.write_bytes(path, text.encode())
