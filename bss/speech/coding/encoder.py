"""Choosing what to send for each segment, within a bit rate."""

from bisect import bisect
from collections.abc import Iterator

import numpy as np

from bss.errors import BssError
from bss.signal.base import Progress, Signal
from bss.speech.coding.contour import GRIDS, JUMPS, choose_knots, knot_count
from bss.speech.coding.entropy import Writer, lengths, zigzag
from bss.speech.coding.level import SILENCE, measure_level
from bss.speech.coding.mixture import BLOCK, SIZE, STEPS, TOP, step_size
from bss.speech.coding.model import Model
from bss.speech.coding.search import cheapest, search, selector_inputs
from bss.speech.coding.stream import (
    HIGHEST_BITRATE,
    LOWEST_BITRATE,
    MOST_HOURS,
    MOST_SAMPLES,
    Container,
    Content,
    Layout,
    write_content,
    write_layout,
)
from bss.speech.vocoder.frames import FRAME_RATE, Frames, fill, frame_count, to_values
from bss.speech.vocoder.mono import analysed, mono, mono_length

USUAL_BITRATE = 600
_GRACE_SECONDS = 3, 10  # a shorter clip gets 16 bytes beyond the rate, and a longer one none
_FIELD_BITS = 16  # the step, the grid and the first knot
_PATHS = 6  # codings that the thorough search keeps open
_QUICK, _THOROUGH = 3, 28  # most moves tried for each block, to find the step and then to code
_FINEST = 8  # below this step, scores at onsets would not fit in their range
_HALVING = 14  # steps that halve the bits, roughly


def usual_bitrate(layout: Layout) -> float:
    """Return the default in b/s. With fixed factors it is the pitch and three bits a score."""
    if layout.factors is None:
        return USUAL_BITRATE
    needed = 55 + 3 * layout.factors * FRAME_RATE / layout.frames
    return min(max(needed, LOWEST_BITRATE), HIGHEST_BITRATE)


def check_bitrate(bitrate: float) -> None:
    """Refuse a rate in b/s that the format does not allow."""
    if not LOWEST_BITRATE <= bitrate <= HIGHEST_BITRATE:
        raise BssError(
            f"The bit rate must be {LOWEST_BITRATE} to {HIGHEST_BITRATE} b/s, not {bitrate:g}."
        )


def encode(
    audio: Signal,
    rate: float,
    model: Model,
    layout: Layout,
    bitrate: float,
    progress: Progress | None = None,
) -> bytes:
    """Return a coded file of at most `bitrate` bits a second, plus at most 16 bytes."""
    check_bitrate(bitrate)
    samples = mono_length(audio, rate)
    if samples > MOST_SAMPLES:
        raise BssError(f"A coded file holds at most {MOST_HOURS} hours; split the recording.")
    seconds, overhead = audio.shape[0] / rate, len(Container(model.identity, samples, b"").pack())
    grace = np.interp(seconds, _GRACE_SECONDS, (16, 0))
    allowed = 8 * (int(bitrate * seconds / 8 + grace) - overhead) - 1

    writer, left = Writer(), frame_count(samples)
    write_layout(writer, layout)
    for frames in analysed(mono(audio, rate), layout.segments(samples)):
        level, content = measure_level(frames), None
        budget = (allowed - writer.bits) * len(frames) / left - level.bits - _FIELD_BITS
        if level.index:
            nominal = frames.scaled(level.gain(len(frames)))
            attempts = _mixture_attempts if layout.factors is None else _factor_attempts
            options = attempts(nominal, model, layout, budget)
            content = next((content for content, bits in options if bits <= budget), None)
            if content is None and len(frames) >= FRAME_RATE // 2:
                raise BssError(f"{bitrate:g} b/s cannot carry so many factors; raise the rate.")
        # A clip that is a mere fraction of a word may have no room for any sound.
        (level if content else SILENCE).write(writer)
        if content:
            write_content(writer, model, layout, content, len(frames))
        left -= len(frames)
        if progress:
            progress(1 - left / frame_count(samples))
    return Container(model.identity, samples, writer.finish()).pack()


def _affordable_knots(
    frames: Frames, grid: int, bits: np.ndarray, budget: float, error_weight: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return knots and their jumps' symbols, within 42% of a budget in bits.

    Music would otherwise spend it all on its pitch.
    """
    while True:
        knots = choose_knots(frames, GRIDS[grid], bits, error_weight)
        jumps = zigzag(np.diff(knots))
        if error_weight < 0.01 or bits[np.arange(len(jumps)), jumps].sum() <= 0.42 * budget:
            return knots, jumps
        error_weight /= 2


def _mixture_attempts(
    frames: Frames, model: Model, layout: Layout, budget: float
) -> Iterator[tuple[Content, float]]:
    """Yield ever cheaper codings and their bits. The first usually just fits the budget."""
    blocks = fill(to_values(frames), BLOCK).reshape(-1, SIZE)
    bitrate = max(budget, 1) * FRAME_RATE / len(frames)
    grid = bisect((260, 850), bitrate)
    step = int(np.clip(72 - 13 * np.log2(bitrate / 200), _FINEST, STEPS - 1))
    logits = model.selector(selector_inputs(blocks, step))
    coded = search(model.mixture, blocks, step, logits, _QUICK)

    prices = model.pitch_bits[grid]
    rows = layout.pitch_rows(model, coded.classes, grid, len(frames))
    knots, jumps = _affordable_knots(frames, grid, prices[rows], budget)
    side = prices[:-1, jumps].T.reshape(len(blocks), -1, len(prices) - 1).sum(axis=1)
    side = np.ascontiguousarray(side)
    bits = coded.bits + side[np.arange(len(blocks)), coded.classes]

    for _ in range(6):
        change = _HALVING * np.log2(bits.sum() / max(budget, 1))
        before, step = step, int(np.clip(round(step + change), _FINEST, STEPS - 1))
        if abs(step - before) <= 2:
            break
        if abs(change) > 10:
            logits = model.selector(selector_inputs(blocks, step))
        bits = search(model.mixture, blocks, step, logits, _QUICK, side=side).bits
    spare = min(3 + 0.6 * budget / len(blocks), budget / 20)
    for attempt in range(7):
        plan = bits * (max(budget - spare * (1 + attempt**2), 1) / bits.sum())
        coded = search(
            model.mixture, blocks, step, logits, _THOROUGH, paths=_PATHS, side=side, plan=plan
        )
        yield Content(step, coded.classes, coded.scores, grid, knots), coded.bits.sum()
        bits, step = coded.bits, min(step + attempt**2 // 2, STEPS - 1)
    coded = cheapest(model.mixture, len(blocks), prices[:-1, 0] * (BLOCK // GRIDS[grid].span))
    level = np.full_like(knots, np.median(knots))
    yield Content(STEPS - 1, coded.classes, coded.scores, grid, level), coded.bits.sum()


def _factor_attempts(
    frames: Frames, model: Model, layout: Layout, budget: float
) -> Iterator[tuple[Content, float]]:
    """Yield the scores at ever coarser steps, from the finest that can hold the largest."""
    exact = model.basis(layout.frames, layout.factors).scores(to_values(frames))
    classes, grid = np.zeros(len(exact), np.int64), int(budget * FRAME_RATE / len(frames) > 260)
    prices = model.pitch_bits[grid, -1]
    each = np.broadcast_to(prices, (knot_count(len(frames), GRIDS[grid]), JUMPS))
    knots, jumps = _affordable_knots(frames, grid, each, budget)
    pitch_bits, score_bits = prices[jumps].sum(dtype=float), lengths(model.mixture.score_table)

    def attempt(step: int) -> tuple[Content, float]:
        scores = np.rint(exact / step_size(step)).clip(-TOP, TOP).astype(int)
        bits = score_bits[layout.score_rows(model, classes, step), zigzag(scores)].sum(dtype=float)
        return Content(step, classes, scores, grid, knots), bits + pitch_bits

    def fits(step: int) -> bool:
        return np.abs(exact).max() <= TOP * step_size(step) and attempt(step)[1] <= budget

    yield from map(attempt, range(bisect(range(STEPS - 1), False, key=fits), STEPS))
    # A word too short to pay for a whole block's scores keeps the strongest of them.
    for factor in reversed(range(exact.shape[1])):
        exact[:, factor] = 0
        yield attempt(STEPS - 1)
