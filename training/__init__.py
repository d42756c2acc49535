"""Makes the networks and fitted constants that ship in the wheel. See README.md."""
