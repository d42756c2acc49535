"""The coded file: its container, and the order of the symbols in it (docs/format.md)."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bss.errors import BssError
from bss.speech.coding.contour import GRIDS, knot_count
from bss.speech.coding.entropy import Reader, Writer, damaged, unzigzag, zigzag
from bss.speech.coding.factors import MOST_FACTORS, MOST_FRAMES, factor_spread
from bss.speech.coding.level import Level, read_level
from bss.speech.coding.mixture import BLOCK, STEPS, score_rows
from bss.speech.coding.model import Model
from bss.speech.vocoder.frames import RATE, WIDTH, frame_count

MAGIC, VERSION = b"\xb5S", 1
LOWEST_BITRATE, HIGHEST_BITRATE = 150, 2400
MOST_HOURS = 24
MOST_SAMPLES = MOST_HOURS * 3600 * RATE
MOST_BYTES = MOST_HOURS * 3600 * HIGHEST_BITRATE // 8 + 16
_SEGMENT = 1600  # frames


@dataclass(frozen=True)
class Layout:
    """How frames are grouped: in the mixture's blocks, or with a fixed number of factors."""

    frames: int = BLOCK
    factors: int | None = None

    def segments(self, samples: int) -> list[int]:
        """Return the frames in each segment. All but the last hold whole blocks."""
        total = frame_count(samples)
        blocks, count = -(-total // self.frames), max(1, (total + _SEGMENT // 2) // _SEGMENT)
        edges = [min(total, blocks * i // count * self.frames) for i in range(count + 1)]
        return [end - start for start, end in pairwise(edges)]

    def score_rows(self, model: Model, classes: np.ndarray, step: int) -> np.ndarray:
        """Return the (blocks, factors) rows of the score table, for (blocks,) classes."""
        if self.factors is None:
            return score_rows(model.mixture.spread[classes], step)
        spread = factor_spread(model.arrays["spectrum"], self.frames, self.factors)
        return np.tile(score_rows(spread, step), (len(classes), 1))

    def pitch_rows(self, model: Model, classes: np.ndarray, grid: int, frames: int) -> np.ndarray:
        """Return the (knots,) rows of the pitch table, for (blocks,) classes."""
        if self.factors is None:
            return classes.repeat(BLOCK // GRIDS[grid].span)
        return np.full(knot_count(frames, GRIDS[grid]), len(model.mixture.axes))


@dataclass(frozen=True)
class Content:
    """The whole numbers that stand for a segment's sound."""

    step: int
    classes: np.ndarray  # (blocks,), all 0 with a fixed number of factors
    scores: np.ndarray  # (blocks, factors)
    grid: int
    knots: np.ndarray


@dataclass(frozen=True)
class Segment:
    """About 16 s that are coded from a fresh start."""

    frames: int
    level: Level
    content: Content | None  # None for silence


@dataclass(frozen=True)
class Container:
    """What a coded file says of itself."""

    model: str  # the identity of the model that it needs
    samples: int  # at 8 kHz
    payload: bytes

    def pack(self) -> bytes:
        """Return the file: header, payload and CRC-32."""
        groups = [self.samples >> shift & 127 for shift in range(0, self.samples.bit_length(), 7)]
        length = bytes([group | 128 for group in groups[:-1]] + groups[-1:])
        body = MAGIC + bytes([VERSION]) + bytes.fromhex(self.model) + length + self.payload
        return body + zlib.crc32(body).to_bytes(4, "little")


def unpack(data: bytes) -> Container:
    """Return the parts of a coded file, or refuse one that is foreign, too new or damaged."""
    if data[:2] != MAGIC or len(data) > MOST_BYTES:
        raise BssError("This is not speech coded by bss; name a file that `bss encode` wrote.")
    if len(data) < 13 or zlib.crc32(data[:-4]) != int.from_bytes(data[-4:], "little"):
        raise damaged()
    if data[2] != VERSION:
        raise BssError(f"The coded speech is in version {data[2]} of the format; update bss.")
    samples = 0
    for place, byte in enumerate(data[7:12]):
        samples |= (byte & 127) << 7 * place
        if byte < 128 and 0 < samples <= MOST_SAMPLES:
            return Container(data[3:7].hex(), samples, data[8 + place : -4])
        if byte < 128:
            break
    raise damaged()


def write_layout(writer: Writer, layout: Layout) -> None:
    """Write the mode, and with fixed factors the frames and scores of a block."""
    writer.number(layout.factors is not None, 2)
    if layout.factors is not None:
        writer.number(layout.frames - 1, MOST_FRAMES)
        writer.number(layout.factors - 1, MOST_FACTORS)


def write_content(
    writer: Writer, model: Model, layout: Layout, content: Content, frames: int
) -> None:
    """Write a segment's step, classes, scores and pitch."""
    step, classes, grid = content.step, content.classes, content.grid
    writer.number(step, STEPS)
    if layout.factors is None:
        writer.put(model.mixture.class_table, np.r_[0, classes[:-1]], classes)
    rows = layout.score_rows(model, classes, step)
    writer.put(model.mixture.score_table, rows, zigzag(content.scores.astype(int)))
    writer.number(grid, len(GRIDS))
    writer.number(content.knots[0], GRIDS[grid].heights)
    rows = layout.pitch_rows(model, classes, grid, frames)
    writer.put(model.pitch_tables[grid], rows, zigzag(np.diff(content.knots)))


def parse(container: Container, model: Model) -> tuple[Layout, Iterator[Segment]]:
    """Return a file's layout, and its segments as they are read."""
    if container.model != model.identity:
        raise BssError(
            f"The speech was coded with model {container.model}, not {model.identity}; "
            "give the model that encoded it."
        )
    reader, layout = Reader(container.payload), Layout()
    if reader.number(2):
        layout = Layout(reader.number(MOST_FRAMES) + 1, reader.number(MOST_FACTORS) + 1)
    if (layout.factors or 0) > layout.frames * WIDTH:
        raise damaged()

    def segments() -> Iterator[Segment]:
        for frames in layout.segments(container.samples):
            level = read_level(reader, frames)
            content = _read_content(reader, model, layout, frames) if level.index else None
            yield Segment(frames, level, content)
        reader.finish()

    return layout, segments()


def _read_content(reader: Reader, model: Model, layout: Layout, frames: int) -> Content:
    """Undo `write_content`."""
    step, classes = reader.number(STEPS), np.zeros(-(-frames // layout.frames), np.int64)
    if layout.factors is None:
        classes = reader.chain(model.mixture.class_table, len(classes))
    scores = reader.get(model.mixture.score_table, layout.score_rows(model, classes, step))
    grid = reader.number(len(GRIDS))
    first = reader.number(GRIDS[grid].heights)
    jumps = reader.get(model.pitch_tables[grid], layout.pitch_rows(model, classes, grid, frames))
    knots = np.r_[first, unzigzag(jumps)].cumsum()
    if not 0 <= knots.min() <= knots.max() < GRIDS[grid].heights:
        raise damaged()
    return Content(step, classes, unzigzag(scores), grid, knots)
