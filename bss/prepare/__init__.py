"""From the inputs to one recording that can be separated."""
