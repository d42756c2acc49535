"""Numbers that hold eight values at once, for use inside kernels.

Frequency bins are independent, so a kernel can be written as if for one bin and run on eight:
every operator here is one vector instruction (a few, for complex numbers). Unlike the compiler's
own vectoriser, that also covers small factorisations and needs no sums across a register.
LLVM splits the vectors on processors with narrower ones.

Outside a kernel such numbers are the last axis of a C-contiguous float32 array: 8 values for a
real, or 8 real parts and then 8 imaginary parts for a complex. Inside, `reals` and `complexes`
drop that axis, and the arithmetic operators work as usual, also with plain scalars.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model, type_callable
from numba.extending import lower_builtin as lower
from numba.np.arrayobj import populate_array

LANES = 8

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_PAIR = ir.LiteralStructType([_VECTOR, _VECTOR])
_FUSE = ("contract",)
Parts = list[ir.Value]  # [real] or [real, imaginary]


class _Lanes(types.Type):
    pass


_REAL, _COMPLEX = _Lanes("real_lanes"), _Lanes("complex_lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _VECTOR if kind == _REAL else _PAIR)


def empty(*shape: int) -> np.ndarray:
    """Return an uninitialised float32 array that starts on a cache line."""
    count = int(np.prod(shape))
    spare = np.empty(count + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + count].reshape(shape)


def _release(typing: Any, array: Any) -> Any:
    """Mark the last use of an array made in a kernel, which its views do not keep alive."""
    return types.none(array), lambda context, *_: context.get_dummy_value()


release: Any = intrinsic(_release)


def _viewer(kind: _Lanes, width: int) -> Any:
    def view(typing: Any, array: Any) -> Any:
        if array.layout != "C" or array.dtype != types.float32:
            return None
        viewed = types.Array(kind, array.ndim - 1, "C", aligned=False)

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            old = context.make_array(array)(context, builder, arguments[0])
            new = context.make_array(viewed)(context, builder)
            populate_array(
                new,
                data=builder.bitcast(old.data, new.data.type),
                shape=cgutils.unpack_tuple(builder, old.shape)[:-1],
                strides=cgutils.unpack_tuple(builder, old.strides)[:-1],
                itemsize=4 * width,
                meminfo=None,  # borrowed from the caller, which spares reference counting
            )
            return new._getvalue()

        return viewed(array), emit

    return intrinsic(view)


reals, complexes = _viewer(_REAL, LANES), _viewer(_COMPLEX, 2 * LANES)


def _unpack(context: Any, builder: Any, kind: Any, value: ir.Value) -> Parts:
    if kind == _COMPLEX:
        return [builder.extract_value(value, part) for part in (0, 1)]
    if kind == _REAL:
        return [value]
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_VECTOR(ir.Undefined), scalar, ir.IntType(32)(0))
    return [builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))]


def _emitter(formula: Callable[..., Parts]) -> Callable[..., ir.Value]:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> ir.Value:
        operands = zip(signature.args, arguments, strict=True)
        parts = formula(builder, *(_unpack(context, builder, *each) for each in operands))
        return parts[0] if len(parts) == 1 else cgutils.make_anonymous_struct(builder, parts)

    return emit


def _add(b: Any, x: Parts, y: Parts) -> Parts:
    sums = [b.fadd(p, q, flags=_FUSE) for p, q in zip(x, y, strict=False)]
    return sums + x[len(sums) :] + y[len(sums) :]


def _subtract(b: Any, x: Parts, y: Parts) -> Parts:
    return _add(b, x, [b.fneg(part) for part in y])


def _multiply(b: Any, x: Parts, y: Parts) -> Parts:
    terms = [b.fmul(p, q, flags=_FUSE) for p in x for q in y]
    if len(terms) < 4:
        return terms
    return _add(b, terms[:2], [b.fneg(terms[3]), terms[2]])


def _divide(b: Any, x: Parts, y: Parts) -> Parts:
    (divisor,) = y
    return [b.fdiv(part, divisor) for part in x]


def _define(operators: tuple[Any, ...], formula: Callable[..., Parts]) -> None:
    def typer(context: Any) -> Any:
        def widest(x: Any, y: Any) -> Any:
            return next((kind for kind in (_COMPLEX, _REAL) if kind in (x, y)), None)

        return widest

    for each in operators:
        type_callable(each)(typer)
        for kinds in (_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes):
            lower(each, *kinds)(_emitter(formula))


_define((operator.add, operator.iadd), _add)
_define((operator.sub, operator.isub), _subtract)
_define((operator.mul, operator.imul), _multiply)
_define((operator.truediv, operator.itruediv), _divide)


def _unary(result: _Lanes, formula: Callable[..., Parts]) -> Any:
    return intrinsic(lambda typing, x: (result(x), _emitter(formula)))


def _binary(result: _Lanes, formula: Callable[..., Parts]) -> Any:
    return intrinsic(lambda typing, x, y: (result(x, y), _emitter(formula)))


def _square_root(b: Any, x: Parts) -> Parts:
    kind = ir.FunctionType(_VECTOR, [_VECTOR])
    return [b.call(cgutils.get_or_insert_function(b.module, kind, f"llvm.sqrt.v{LANES}f32"), x)]


def _squared_magnitude(b: Any, x: Parts) -> Parts:
    return _add(b, _multiply(b, x[:1], x[:1]), _multiply(b, x[1:], x[1:]))


def _larger(b: Any, x: Parts, y: Parts) -> Parts:
    return [b.select(b.fcmp_ordered(">", x[0], y[0]), x[0], y[0])]


def _choose(b: Any, test: Parts, x: Parts, y: Parts) -> Parts:
    positive = b.fcmp_ordered(">", test[0], _VECTOR(None))
    return [b.select(positive, p, q) for p, q in zip(x, y, strict=True)]


def _total(b: Any, x: Parts) -> Parts:
    (vector,), indices = x, ir.VectorType(ir.IntType(32), LANES)
    for bit in range(LANES.bit_length() - 1):
        partners = indices([lane ^ 1 << bit for lane in range(LANES)])
        vector = b.fadd(vector, b.shuffle_vector(vector, vector, partners))
    return [vector]


real = _unary(_REAL, lambda b, x: x[:1])  # also spreads a scalar over the lanes
imag = _unary(_REAL, lambda b, x: x[1:])
cplx = _unary(_COMPLEX, lambda b, x: [x[0], _VECTOR(None)])
conj = _unary(_COMPLEX, lambda b, x: [x[0], b.fneg(x[1])])
abs2 = _unary(_REAL, _squared_magnitude)
sqrt = _unary(_REAL, _square_root)
total = _unary(_REAL, _total)  # the sum over the lanes, in every lane
maximum = _binary(_REAL, _larger)
where_positive: Any = intrinsic(lambda typing, test, x, y: (x(test, x, y), _emitter(_choose)))
