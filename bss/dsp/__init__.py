"""Signal processing that every other part builds on."""
