"""Colours that all kinds of colour vision can tell apart."""

BLUE, ORANGE, GREY = "#0072b2", "#e69f00", "#666666"  # the first two are Okabe and Ito's
COLOUR_MAP = "magma"  # its lightness rises evenly
