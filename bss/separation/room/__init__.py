"""The published methods for rooms, a file for each. docs/method.md says how they are used."""
