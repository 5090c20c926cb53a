"""Explicit SIMD for Numba kernels: sixteen float32 values that compute as one.

Numba vectorises only plain loops. With this type a kernel is written like its scalar formula
and still runs on whole vector registers; LLVM splits them to suit the processor.

A value may be several vectors deep. Sixteen points in 3-D are one value of depth 3, so that
`gap = y - other` and `force += w * gap` need no loop over axes. Numbers and values of depth 1
broadcast. A depth is given as a tuple of that length, which makes it part of the compiled type.

Arrays must be C-contiguous and are addressed by flat offset, without bounds checks.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

LANES = 16
Depth = tuple[int, ...]
Vector = Any  # a `Lanes` value; it exists only inside kernels

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT, LANES)
_FLAGS = ("contract", "nsz")  # no reassociation: equal input gives equal bits in every lane


def depth_of(count: int) -> Depth:
    """The argument that tells a kernel how deep its values are."""
    return (0,) * count


class Lanes(types.Type):
    def __init__(self, depth: int) -> None:
        self.depth = depth
        super().__init__(name=f"Lanes({depth})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.ArrayType(_FLOATS, lanes.depth))


def _shuffle(builder: Any, left: Any, right: Any, picks: Any) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(_INT, len(picks)), picks))


def _splat(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, _INT(0))
    return _shuffle(builder, first, first, [0] * LANES)


def _vectors(context: Any, builder: Any, kind: Any, value: Any, depth: int = 1) -> list[Any]:
    """The vectors of a value or a number, broadcast to `depth`."""
    if not isinstance(kind, Lanes):
        return [_splat(builder, context.cast(builder, value, kind, types.float32))] * depth
    vectors = [builder.extract_value(value, level) for level in range(kind.depth)]
    return vectors * depth if kind.depth == 1 else vectors


def _address(context: Any, builder: Any, signature: Any, args: Any, at: int = 0) -> Any:
    """The pointer that arguments `at` and `at + 1`, an array and an offset, name."""
    kind = signature.args[at]
    if kind.layout != "C":
        raise TypeError("lanes need C-contiguous arrays")
    data = context.make_array(kind)(context, builder, args[at]).data
    offset = context.cast(builder, args[at + 1], signature.args[at + 1], types.intp)
    return builder.gep(data, [offset])


def _vector_at(builder: Any, pointer: Any, level: int) -> Any:
    return builder.bitcast(builder.gep(pointer, [_INT(level * LANES)]), _FLOATS.as_pointer())


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _elementwise(function: Any, emit: Callable[..., Any]) -> None:
    """Define a function of two values, or of a value and a number."""

    class Typing(AbstractTemplate):
        def generic(self, args: Any, keywords: Any) -> Any:
            depths = [arg.depth for arg in args if isinstance(arg, Lanes)]
            return Lanes(max(depths))(*args) if depths and len(args) == 2 else None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        depth = signature.return_type.depth
        left, right = (
            _vectors(context, builder, kind, value, depth)
            for kind, value in zip(signature.args, args, strict=True)
        )
        results = [emit(builder, a, b) for a, b in zip(left, right, strict=True)]
        return cgutils.pack_array(builder, results)

    infer_global(function)(Typing)
    for kinds in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
        lower_builtin(function, *kinds)(lower)


def _instruction(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=_FLAGS)


def _choice(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def minimum(a: Vector, b: Vector) -> Vector:
    """The smaller value in each lane."""


def maximum(a: Vector, b: Vector) -> Vector:
    """The larger value in each lane."""


def is_less(a: Vector, b: Vector) -> Vector:
    """One in the lanes where a < b, zero in the others."""


for _name, _opcode in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _elementwise(getattr(operator, _name), _instruction(_opcode))
    _elementwise(getattr(operator, f"i{_name}"), _instruction(_opcode))
_elementwise(minimum, _choice("<"))
_elementwise(maximum, _choice(">"))
_elementwise(
    is_less, lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("<", a, b), _FLOATS)
)


def _primitive(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Turn an IR emitter into a function for kernels; `result` maps argument types to its type."""

    def define(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = emit(context, builder, signature, args)
            return cgutils.pack_array(builder, value) if isinstance(value, list) else value

        class Typing(AbstractTemplate):
            key = emit

            def generic(self, args: Any, keywords: Any) -> Any:
                return result(*args)(*args)

        infer_global(emit, types.Function(Typing))
        lower_builtin(emit, types.VarArg(types.Any))(lower)
        return emit

    return define


@_primitive(lambda number, depth=(0,): Lanes(len(depth)))
def full(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`full(number[, depth])`: that number in every lane."""
    return _vectors(context, builder, signature.args[0], args[0], signature.return_type.depth)


@_primitive(lambda array, offset, depth=(0,): Lanes(len(depth)))
def load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`load(array, offset[, depth])`: consecutive float32 values."""
    start = _address(context, builder, signature, args)
    levels = range(signature.return_type.depth)
    return [builder.load(_vector_at(builder, start, level), align=4) for level in levels]


@_primitive(lambda array, offset, value: types.none)
def store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`store(array, offset, value)`: the reverse of `load`."""
    start = _address(context, builder, signature, args)
    for level, vector in enumerate(_vectors(context, builder, signature.args[2], args[2])):
        builder.store(vector, _vector_at(builder, start, level), align=4)
    return context.get_dummy_value()


@_primitive(lambda array, offset, depth: Lanes(len(depth)))
def point(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`point(array, offset, depth)`: one point, whose coordinates start there, in every lane."""
    start = _address(context, builder, signature, args)
    axes = range(signature.return_type.depth)
    return [_splat(builder, builder.load(builder.gep(start, [_INT(axis)]))) for axis in axes]


@_primitive(lambda points, rows, offset, depth: Lanes(len(depth)))
def gather(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`gather(points, rows, offset, depth)`: the points `rows[offset : offset + 16]`.

    One load per point and a transposition in registers beat the processor's gather per axis.
    """
    depth = signature.return_type.depth
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    rows = _address(context, builder, signature, args, at=1)
    width = 1 << (depth - 1).bit_length()
    parts = []
    for lane in range(LANES):
        row = builder.zext(builder.load(builder.gep(rows, [_INT(lane)])), cgutils.intp_t)
        start = builder.gep(data, [builder.mul(row, cgutils.intp_t(depth))])
        part = builder.bitcast(start, ir.VectorType(_FLOAT, depth).as_pointer())
        part = builder.load(part, align=4)
        parts.append(_shuffle(builder, part, part, (min(i, depth - 1) for i in range(width))))
    while len(parts) > width:
        joined = range(2 * parts[0].type.count)
        parts = [
            _shuffle(builder, a, b, joined) for a, b in zip(parts[::2], parts[1::2], strict=True)
        ]
    for _ in range(width.bit_length() - 1):
        parts = [
            _shuffle(builder, a, b, range(parity, 2 * LANES, 2))
            for parity in (0, 1)
            for a, b in zip(parts[::2], parts[1::2], strict=True)
        ]
    return parts[:depth]


@_primitive(lambda a, b: Lanes(1))
def dot(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`dot(a, b)`: the inner product of two points, lane by lane."""
    left, right = (
        _vectors(context, builder, *arg) for arg in zip(signature.args, args, strict=True)
    )
    result = builder.fmul(left[0], right[0], flags=_FLAGS)
    for a, b in zip(left[1:], right[1:], strict=True):
        result = builder.fadd(result, builder.fmul(a, b, flags=_FLAGS), flags=_FLAGS)
    return [result]


def _sum(builder: Any, vector: Any) -> Any:
    while (half := vector.type.count // 2) > 0:
        low = _shuffle(builder, vector, vector, range(half))
        vector = builder.fadd(low, _shuffle(builder, vector, vector, range(half, 2 * half)))
    return builder.extract_element(vector, _INT(0))


@_primitive(lambda value: types.float32)
def total(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`total(value)`: the sum of all its lanes."""
    first, *rest = _vectors(context, builder, signature.args[0], args[0])
    for vector in rest:
        first = builder.fadd(first, vector)
    return _sum(builder, first)


@_primitive(lambda array, offset, value: types.none)
def store_sum(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`store_sum(array, offset, value)`: write the sum of sixteen points as one point."""
    start = _address(context, builder, signature, args)
    for axis, vector in enumerate(_vectors(context, builder, signature.args[2], args[2])):
        builder.store(_sum(builder, vector), builder.gep(start, [_INT(axis)]))
    return context.get_dummy_value()


@_primitive(lambda: Lanes(1))
def lane_numbers(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`lane_numbers()`: 0, 1, ..., 15."""
    return [_FLOATS([float(lane) for lane in range(LANES)])]


@_primitive(lambda a, b: types.int64)
def lanes_at_most(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`lanes_at_most(a, b)`: an integer with a bit set for each lane where a <= b."""
    (a,), (b,) = (
        _vectors(context, builder, *arg) for arg in zip(signature.args, args, strict=True)
    )
    bits = builder.bitcast(builder.fcmp_ordered("<=", a, b), ir.IntType(LANES))
    return builder.zext(bits, ir.IntType(64))


@_primitive(lambda bits: types.int64)
def first_lane(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`first_lane(bits)`: the lowest lane that `lanes_at_most` set."""
    return builder.cttz(args[0], cgutils.true_bit)


def _constant(number: float) -> Any:
    return (_INTS if isinstance(number, int) else _FLOATS)([number] * LANES)


def _polynomial(builder: Any, x: Any, coefficients: Any) -> Any:
    *lower, highest = (_constant(float(c)) for c in coefficients)
    for coefficient in reversed(lower):
        highest = builder.fadd(builder.fmul(highest, x, flags=_FLAGS), coefficient, flags=_FLAGS)
    return highest


@_primitive(lambda value: value)
def log(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`log(value)` of positive normal numbers: x = 2^e m, and log m = 2 atanh((m-1) / (m+1))."""
    results = []
    for x in _vectors(context, builder, signature.args[0], args[0]):
        bits = builder.bitcast(x, _INTS)
        root_half = _constant(0x3F3504F3)  # puts m between sqrt(1/2) and sqrt(2)
        e = builder.ashr(builder.sub(bits, root_half), _constant(23))
        m = builder.bitcast(builder.sub(bits, builder.shl(e, _constant(23))), _FLOATS)
        t = builder.fdiv(builder.fsub(m, _constant(1.0)), builder.fadd(m, _constant(1.0)))
        series = _polynomial(builder, builder.fmul(t, t), (2, 2 / 3, 2 / 5, 2 / 7))
        whole = builder.fmul(builder.sitofp(e, _FLOATS), _constant(math.log(2)), flags=_FLAGS)
        results.append(builder.fadd(whole, builder.fmul(t, series, flags=_FLAGS), flags=_FLAGS))
    return results


@_primitive(lambda value: value)
def exp(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`exp(value)` for values between -87 and 88: x = e log 2 + r, and a series in r."""
    results = []
    for x in _vectors(context, builder, signature.args[0], args[0]):
        e = builder.fmul(x, _constant(1 / math.log(2)))
        e = _call(builder, f"llvm.rint.v{LANES}f32", _FLOATS, e)
        r = builder.fsub(x, builder.fmul(e, _constant(math.log(2)), flags=_FLAGS), flags=_FLAGS)
        series = _polynomial(builder, r, (1 / math.factorial(i) for i in range(7)))
        power = builder.shl(builder.add(builder.fptosi(e, _INTS), _constant(127)), _constant(23))
        results.append(builder.fmul(series, builder.bitcast(power, _FLOATS)))
    return results
