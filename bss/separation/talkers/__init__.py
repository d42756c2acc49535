"""Who is there, and when each is heard alone."""
