"""Vector kernels and their threads. Nothing here knows about audio."""
