"""Putting separate recorders on one timeline. docs/recorders.md explains it."""
