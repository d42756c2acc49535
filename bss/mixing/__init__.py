"""Simulating recordings whose true sources are known."""

from bss.mixing.mixer import Mixture, mix
from bss.mixing.shoebox import Room

__all__ = ["Mixture", "Room", "mix"]
