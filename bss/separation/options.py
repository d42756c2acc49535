"""What the caller may choose, and the refusal of choices that cannot be met."""

from dataclasses import dataclass
from numbers import Integral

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

    def check_against(self, channels: int, seconds: float) -> None:
        """Refuse options that a recording of this size cannot satisfy."""
        if self.window is not None and self.window > seconds / 4:
            raise BssError(
                f"A window of {self.window:g} s is too long for {seconds:.3g} s of audio; "
                f"give one of at most {seconds / 4:.2g} s, or none."
            )
        if self.method in ("auto", "cluster") and (channels > 1 or self.method == "auto"):
            return
        if channels == 1:
            raise BssError(
                f"The {self.method} method needs two or more microphones, and only one is usable; "
                "leave the method on auto."
            )
        if (self.sources or 0) > channels:
            raise BssError(
                f"The {self.method} method cannot find {self.sources} sources with {channels} "
                "usable microphones; ask for fewer, or leave the method on auto."
            )
