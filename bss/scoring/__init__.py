"""BSS Eval, and the pairing and delays that it needs."""
