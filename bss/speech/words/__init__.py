"""Telling which word was said."""
