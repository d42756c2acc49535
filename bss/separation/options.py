"""What the caller may choose, and the refusal of choices that cannot be met."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from bss.errors import BssError
from bss.limits import MAX_SOURCES
from bss.separation.matrix.fit import METHODS as MATRIX_METHODS
from bss.separation.room.classic import METHODS as CLASSIC_METHODS

METHODS = ("auto", *MATRIX_METHODS, "room", "cluster", *CLASSIC_METHODS)
MOST_ITERATIONS = 10_000
WINDOWS = (0.004, 4.0)  # seconds

Turns = dict[str, list[tuple[float, float]]]
"""The (start, end) seconds in which each named talker speaks."""


@dataclass(frozen=True)
class Options:
    """As `bss.separate` takes them. None leaves the choice to the method."""

    sources: int | None = None
    method: str = "auto"
    iterations: int | None = None
    window: float | None = None  # seconds
    dereverb: bool = False
    keep_background: bool = False
    turns: Turns | None = None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise BssError(
                f"There is no method {self.method!r}; choose one of {', '.join(METHODS)}."
            )
        for name, most in (("sources", MAX_SOURCES), ("iterations", MOST_ITERATIONS)):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and 1 <= int(value) <= most):
                raise BssError(
                    f"The number of {name} is {value}; give a whole number from 1 to {most}."
                )
        if self.window is not None and not WINDOWS[0] <= self.window <= WINDOWS[1]:
            raise BssError(
                f"The window is {self.window:g}; give seconds, from {WINDOWS[0]} to {WINDOWS[1]:g}."
            )
        if self.turns is not None:
            self._check_turns(self.turns)

    def _check_turns(self, turns: Turns) -> None:
        if not (isinstance(turns, Mapping) and turns):
            raise BssError(
                "The turns name no talker; give them like {'Ann': [(0.5, 2.75)]}, or give none."
            )
        if len(turns) > MAX_SOURCES:
            raise BssError(
                f"The turns name {len(turns)} talkers and the limit is {MAX_SOURCES}; "
                "give fewer, or cut the recording into parts."
            )
        for talker, own in turns.items():
            if not _are_spans(own):
                raise BssError(
                    f"The turns of {talker} are not valid; give one or more (start, end) in "
                    "seconds, each with its end after its start."
                )
        if self.sources not in (None, len(turns)):
            raise BssError(
                f"The number of sources is {self.sources} but the turns name {len(turns)}; "
                "leave the number out."
            )
        if self.method in (*MATRIX_METHODS, *CLASSIC_METHODS):
            raise BssError(f"The {self.method} method cannot use turns; leave the method on auto.")

    def check_against(self, channels: int, seconds: float) -> None:
        """Refuse options that a recording of this size cannot satisfy."""
        if self.window is not None and self.window > seconds / 4:
            raise BssError(
                f"A window of {self.window:g} s is too long for {seconds:.3g} s of audio; "
                f"give one of at most {seconds / 4:.2g} s, or none."
            )
        for talker, own in (self.turns or {}).items():
            for start, end in own:
                if start >= seconds or end <= 0:
                    raise BssError(
                        f"{talker} has a turn from {start:g} to {end:g} s, outside the "
                        f"{seconds:.1f} s of the recording; give its own turns, in seconds."
                    )
        if self.method in ("auto", "cluster") and (channels > 1 or self.method == "auto"):
            return
        if channels == 1:
            raise BssError(
                f"The {self.method} method needs two or more microphones, and only one is usable; "
                "leave the method on auto."
            )
        if (self.sources or 0) > channels and not self.turns:
            raise BssError(
                f"The {self.method} method cannot find {self.sources} sources with {channels} "
                "usable microphones; ask for fewer, or leave the method on auto."
            )


def _are_spans(own: object) -> bool:
    """Say whether a value is one or more (start, end) pairs of finite numbers that rise."""
    try:
        spans = np.asarray(own)
    except ValueError:  # ragged
        return False
    shaped = spans.dtype.kind in "fiu" and spans.shape[1:] == (2,) and len(spans)
    return bool(shaped and np.isfinite(spans).all() and (np.diff(spans.astype(float)) > 0).all())
