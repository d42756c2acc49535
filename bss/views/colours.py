"""Colours that all kinds of colour vision can tell apart."""

BLUE, ORANGE = "#0072b2", "#e69f00"  # Okabe and Ito's
LINES = ("#d55e00", "#009e73", "#cc79a7", ORANGE)  # theirs too, for several lines beside BLUE
GREY, PALE = "#666666", "#d5d9de"
COLOUR_MAP = "magma"  # its lightness rises evenly
