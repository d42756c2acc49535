"""Fitting the articulator model."""
