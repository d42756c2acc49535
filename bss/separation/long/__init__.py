"""Separating a recording that does not fit in memory. docs/long-recordings.md explains it."""
