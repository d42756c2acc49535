"""Files joined to the maths."""
