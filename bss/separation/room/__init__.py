"""Separating a clip that a room has mixed. docs/method.md explains it."""
