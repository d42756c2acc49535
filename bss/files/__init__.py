"""Reading and writing audio, tables and models."""
