"""From sound to frames of pitch and envelope, and back."""
