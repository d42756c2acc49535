"""The product of a vector with an 8-bit matrix, in 16-bit fixed point.

Processors multiply and add pairs of 16-bit integers in one instruction, which is four times as fast
as converting the matrix to floats. numba's vectoriser does not find it, so it is spelt out in LLVM.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from bss.kernels import simd
from bss.kernels.jit import kernel

PANEL = 16  # columns that are worked out together


def to_panels(matrices: np.ndarray) -> np.ndarray:
    """Lay out int8 (..., rows, columns) as (..., panels, rows / 2, PANEL, 2), padded with zeros.

    The rows must number a multiple of four.
    """
    *lead, rows, columns = matrices.shape
    padded = np.pad(matrices, [(0, 0)] * (len(lead) + 1) + [(0, -columns % PANEL)])
    split = padded.reshape(*lead, rows // 2, 2, -1, PANEL)
    panels = simd.empty(split.size // 4).view(np.int8).reshape(*lead, -1, rows // 2, PANEL, 2)
    panels[:] = np.moveaxis(split, (-2, -3), (-4, -1))
    return panels


@kernel
def panel_product(
    vector: np.ndarray, panels: np.ndarray, scratch: np.ndarray, out: np.ndarray
) -> None:
    """out = vector @ matrix, with the vector rounded to 1 / 32767 of its length.

    vector: float32 (rows,). panels: the first panels of the matrix, from `to_panels`.
    scratch: int16, at least (rows,). out: float32, at least (panels * PANEL,).
    """
    square = np.float32(1e-30)
    for i in range(len(vector)):
        square += vector[i] * vector[i]
    gain = np.float32(32767) / np.sqrt(square)
    for i in range(len(vector)):
        scratch[i] = np.int32(np.rint(vector[i] * gain))
    _multiply_pairs(scratch, panels, np.float32(1) / gain, out)


def _vector(bits: int, lanes: int) -> ir.VectorType:
    return ir.VectorType(ir.IntType(bits), lanes)


def _emit(context: Any, b: Any, signature: Any, arguments: Any) -> None:
    """out[p, j] = scale * sum_i (x[2i] panels[p, i, j, 0] + x[2i + 1] panels[p, i, j, 1])."""
    x, panels, out = (
        context.make_array(signature.args[n])(context, b, arguments[n]) for n in (0, 1, 3)
    )
    sums, floats = _vector(32, PANEL), ir.VectorType(ir.FloatType(), PANEL)
    wide, (count, pairs, _, _) = _vector(32, 2 * PANEL), cgutils.unpack_tuple(b, panels.shape)

    def item(array: Any, kind: ir.Type, index: ir.Value) -> ir.Value:
        return b.gep(b.bitcast(array.data, kind.as_pointer()), [index])

    def broadcast(value: ir.Value) -> ir.Value:
        lanes = ir.VectorType(value.type, PANEL)(ir.Undefined)
        return b.shuffle_vector(b.insert_element(lanes, value, count.type(0)), lanes, sums(None))

    def add_pair(total: ir.Value, p: ir.Value, i: ir.Value) -> None:
        pair = broadcast(b.load(item(x, ir.IntType(32), i), align=2))
        rows = b.load(item(panels, _vector(8, 2 * PANEL), b.add(b.mul(p, pairs), i)), align=1)
        terms = b.mul(b.sext(b.bitcast(pair, _vector(16, 2 * PANEL)), wide), b.sext(rows, wide))
        even, odd = (
            b.shuffle_vector(terms, terms, sums([*range(n, 2 * PANEL, 2)])) for n in (0, 1)
        )
        b.store(b.add(b.load(total), b.add(even, odd)), total)

    # With one running sum, each instruction would wait for the last.
    totals = [cgutils.alloca_once(b, sums) for _ in range(2)]
    with cgutils.for_range(b, count) as p:
        for total in totals:
            b.store(sums(None), total)
        with cgutils.for_range_slice(b, count.type(0), pairs, count.type(2)) as (i, _):
            for n, total in enumerate(totals):
                add_pair(total, p.index, b.add(i, count.type(n)))
        scaled = b.fmul(b.sitofp(b.add(*map(b.load, totals)), floats), broadcast(arguments[2]))
        b.store(scaled, item(out, floats, p.index), align=4)


_multiply_pairs: Any = intrinsic(
    lambda typing, x, panels, scale, out: (types.none(x, panels, types.float32, out), _emit)
)
