"""Draw comparison.png, the figure in the README: the room of `bss demo`, separated and scored."""

import io
from pathlib import Path

from PIL import Image

import bss
from bss.cli.demo import ROOM_MICS, RT60
from bss.recordings import voices

mixed = bss.mix(*voices(), mics=ROOM_MICS, rt60=RT60)
result = bss.separate(mixed.mixture, mixed.rate)
scores = bss.compare(mixed.references, result.sources, mixed.rate, mixture=mixed.mixture)
picture = io.BytesIO()
scores.plot().savefig(picture, format="png", dpi=90)
# A palette makes the file a fraction of the size.
small = Image.open(picture).convert("RGB").quantize(method=Image.Quantize.FASTOCTREE)
small.save(Path(__file__).with_name("comparison.png"), optimize=True)
