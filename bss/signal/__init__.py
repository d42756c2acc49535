"""Signals and their views, the STFT and resampling."""
