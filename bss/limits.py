"""The largest recordings that are taken, whether from files or from arrays."""

MAX_CHANNELS = 64
MAX_RATE = 384_000  # Hz
MAX_MISSING_HOURS = 6  # of gaps in a sound track's timestamps, which become silence
