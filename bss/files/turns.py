"""Who speaks when, as RTTM and as Audacity labels. A turn is (start, end) in seconds."""

import codecs
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from bss.errors import BssError
from bss.files.reader import check_readable

MAX_BYTES = 20_000_000  # about 300,000 turns

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d\d?)?")
_COMMENT = re.compile(r";;|\s#\s")
_BLANKS = re.compile(r"[\s\ud800-\udfff]+")  # with the bytes of a file name that are not text
_NONE = "<NA>"


def rttm(name: str, turns: Mapping[str, Sequence[tuple[float, float]]]) -> str:
    """Return each talker's turns in the recording `name` as NIST's RTTM, in order of time.

    Spaces part the fields, so those in a name become underscores.
    """
    return "".join(
        f"SPEAKER {_field(name)} 1 {start:.3f} {end - start:.3f} <NA> <NA> "
        f"{_field(talker)} <NA> <NA>\n"
        for start, end, talker in _in_order(turns)
    )


def labels(turns: Mapping[str, Sequence[tuple[float, float]]]) -> str:
    """Return each talker's turns as a label track that Audacity imports, in order of time."""
    return "".join(
        f"{start:.3f}\t{end:.3f}\t{_BLANKS.sub(' ', talker)}\n"
        for start, end, talker in _in_order(turns)
    )


def _field(name: str) -> str:
    return _BLANKS.sub("_", name) or _NONE


def _in_order(turns: Mapping[str, Sequence[tuple[float, float]]]) -> list[tuple[float, float, str]]:
    return sorted(
        (round(start, 3), round(end, 3), talker)
        for talker, own in turns.items()
        for start, end in own
    )


def read_rttm(path: Path) -> dict[str, list[tuple[float, float]]]:
    """Return each talker's turns in order of time, with the talkers in the order of the file."""
    return read_named_rttm(path)[1]


def read_named_rttm(path: Path) -> tuple[str, dict[str, list[tuple[float, float]]]]:
    """Return the name of the recording, and the turns as `read_rttm` does.

    Only SPEAKER records count, and turns of no length are left out.
    """
    if (size := check_readable(path)) > MAX_BYTES:
        raise BssError(
            f"{path} has {size / 1e6:.0f} MB and the limit for RTTM is {MAX_BYTES / 1e6:.0f} MB; "
            "give the turns of one recording."
        )
    data = path.read_bytes()
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # Files that were joined have a byte order mark in the middle too.
    text = data.decode("utf-16" if wide else "utf-8", "replace").replace("\ufeff", "")
    turns: dict[str, list[tuple[float, float]]] = {}
    recordings: list[str] = []
    for number, line in enumerate(text.splitlines(), 1):
        fields = _COMMENT.split(line, 1)[0].split()
        if not fields or fields[0].upper() != "SPEAKER":
            continue
        recording, talker, start, seconds = _record(fields, f"Line {number} of {path}")
        if recording not in recordings:
            recordings.append(recording)
        if len(recordings) > 1:
            raise BssError(
                f"{path} has turns of more than one recording ({' and '.join(recordings)}), so it "
                "is unclear which are meant; keep the lines of one."
            )
        if seconds:
            turns.setdefault(talker, []).append((start, round(start + seconds, 9)))
    if not turns:
        raise BssError(
            f"{path} holds no turns; RTTM has a line for each, like "
            '"SPEAKER meeting 1 0.50 2.25 <NA> <NA> Ann <NA> <NA>".'
        )
    return recordings[0], {talker: sorted(own) for talker, own in turns.items()}


def _record(fields: list[str], place: str) -> tuple[str, str, float, float]:
    """Return the recording, talker, start and duration of a record whose names may hold spaces.

    SPEAKER recording channel start duration <NA> <NA> talker [confidence [lookahead]]
    """
    numeric = [bool(_NUMBER.fullmatch(field)) for field in fields]
    times = (k for k in range(3, len(fields) - 4) if numeric[k : k + 3] == [True, True, False])
    if (at := next(times, None)) is None:
        raise BssError(
            f"{place} is not a turn; write it as "
            '"SPEAKER recording 1 start duration <NA> <NA> talker <NA> <NA>", in seconds.'
        )
    start, seconds = (float(field.replace(",", ".")) for field in fields[at : at + 2])
    if not (0 <= start < 1e9 and 0 <= seconds < 1e9):
        raise BssError(
            f"{place} starts at {start:g} s and lasts {seconds:g} s, which no turn can; correct it."
        )
    end = len(fields)
    while end > max(at + 5, len(fields) - 2) and (numeric[end - 1] or fields[end - 1] == _NONE):
        end -= 1
    talker = " ".join(fields[at + 4 : end])
    if talker == _NONE:
        raise BssError(f"{place} names no talker; put a name in its eighth field.")
    if "\ufffd" in talker:
        raise BssError(f"{place} has a name that is not in UTF-8; save the file as UTF-8.")
    return " ".join(fields[1 : at - 1]), talker, start, seconds
