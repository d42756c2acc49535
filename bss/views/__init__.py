"""Plots and terminal output."""
