"""Separating a stream as it arrives. docs/live.md explains it."""
