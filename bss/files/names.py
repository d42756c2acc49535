"""File names made from names that recorders and users gave."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import count

_MOST_BYTES = 240  # leaves room for a number and a suffix within the usual 255
_FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f\x7f-\x9f\ud800-\udfff]')
_DEVICE = re.compile(r"^(con|prn|aux|nul|(com|lpt)[\d¹²³])(?= *(\.|$))", re.IGNORECASE)


def safe_stem(name: str) -> str:
    """Return a name that Windows, macOS and Linux all take and none hides. It may be empty."""
    return _DEVICE.sub(r"\1_", _FORBIDDEN.sub("_", name).strip(". "))


def unique_stems(stems: Sequence[str]) -> list[str]:
    """Return stems that fit and differ on any file system. A repeat gets -2, -3 and so on."""
    stems = [_shortened(stem) for stem in stems]
    wanted, unique = set(map(_folded, stems)), dict[str, str]()
    for stem in stems:
        if _folded(stem) in unique:
            numbered, taken = (f"{stem}-{k}" for k in count(2)), wanted | unique.keys()
            stem = next(each for each in numbered if _folded(each) not in taken)
        unique[_folded(stem)] = stem
    return list(unique.values())


def _shortened(stem: str) -> str:
    stem = stem[:_MOST_BYTES]
    while len(stem.encode(errors="surrogateescape")) > _MOST_BYTES:
        stem = stem[:-1]
    return stem


def _folded(stem: str) -> str:
    return unicodedata.normalize("NFD", stem.casefold())
