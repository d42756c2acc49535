"""Synthetic voices for `bss demo` and the tests."""
