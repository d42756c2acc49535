"""From microphones to sources."""
