"""The recordings that are taken, whether from files or from arrays."""

from numbers import Real

from bss.errors import BssError

MAX_CHANNELS = 64
MAX_SOURCES = 16
MIN_RATE = 1000  # Hz, for separating and synchronising
MAX_RATE = 384_000  # Hz
MAX_MISSING_HOURS = 6  # of gaps in a sound track's timestamps, which become silence


def checked_rate(rate: float, title: str = "the audio") -> int:
    """Return a sample rate as an integer, or refuse one at which nothing can be separated."""
    if not (isinstance(rate, Real) and MIN_RATE <= rate <= MAX_RATE and rate == int(rate)):
        raise BssError(
            f"The rate of {title} is {rate!s} Hz; it must be a whole number of Hz, "
            f"from {MIN_RATE // 1000} to {MAX_RATE // 1000} kHz, such as 44100."
        )
    return int(rate)
