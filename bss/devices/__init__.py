"""Microphones, loudspeakers and keys."""
