"""The largest recordings that are taken, whether from files or from arrays."""

MAX_CHANNELS = 64
MAX_RATE = 384_000  # Hz
