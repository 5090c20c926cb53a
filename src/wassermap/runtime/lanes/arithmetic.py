"""Operators and functions on values."""

import math
import operator
from collections.abc import Iterable
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from wassermap.runtime.lanes.core import LANES, Call, Lanes, common, lowering, primitive

_FLAGS = ("contract", "nsz")  # no reassociation: equal input gives equal bits in every lane


def _by_level(call: Call) -> Iterable[tuple[Any, ...]]:
    """The arguments' vectors, broadcast against each other."""
    kind = common(*call.kinds)
    return zip(*(call.vectors(at, kind) for at in range(len(call.args))), strict=True)


def _define_operator(function: Any, instruction: str) -> None:
    class Typing(AbstractTemplate):
        def generic(self, args: Any, keywords: Any) -> Any:
            return common(*args)(*args) if any(isinstance(arg, Lanes) for arg in args) else None

    def emit(call: Call) -> Any:
        return [getattr(call.builder, instruction)(a, b, flags=_FLAGS) for a, b in _by_level(call)]

    infer_global(function)(Typing)
    for kinds in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
        lower_builtin(function, *kinds)(lowering(emit))


for _name, _opcode in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _opcode)
    _define_operator(getattr(operator, f"i{_name}"), _opcode)


def _choose(call: Call, comparison: str, a: Any, b: Any) -> Any:
    return call.builder.select(call.builder.fcmp_ordered(comparison, a, b), a, b)


@primitive(common)
def minimum(call: Call) -> Any:
    """`minimum(a, b)`: the smaller in each lane; b where either is NaN."""
    return [_choose(call, "<", a, b) for a, b in _by_level(call)]


@primitive(common)
def maximum(call: Call) -> Any:
    """`maximum(a, b)`: the larger in each lane; b where either is NaN."""
    return [_choose(call, ">", a, b) for a, b in _by_level(call)]


@primitive(common)
def is_less(call: Call) -> Any:
    """`is_less(a, b)`: one in the lanes where a < b, zero in the others."""
    builder = call.builder
    return [builder.uitofp(builder.fcmp_ordered("<", a, b), a.type) for a, b in _by_level(call)]


@primitive(common)
def where_less(call: Call) -> Any:
    """`where_less(a, b, x, y)`: x in the lanes where a < b, y in the others."""
    builder = call.builder
    return [builder.select(builder.fcmp_ordered("<", a, b), x, y) for a, b, x, y in _by_level(call)]


@primitive(lambda a, b: Lanes(1, common(a, b).element))
def dot(call: Call) -> Any:
    """`dot(a, b)`: the inner product of two points, lane by lane."""
    products = [call.builder.fmul(a, b, flags=_FLAGS) for a, b in _by_level(call)]
    return [reduce(partial(call.builder.fadd, flags=_FLAGS), products)]


def _in_each_lane(call: Call, function: str) -> Any:
    name = f"llvm.{function}.v{LANES}f{call.result.element.bitwidth}"
    return [call.intrinsic(name, x.type, x) for x in call.vectors(0)]


@primitive(lambda value: value)
def sqrt(call: Call) -> Any:
    """`sqrt(value)`: the square root in each lane."""
    return _in_each_lane(call, "sqrt")


@primitive(lambda value: value)
def absolute(call: Call) -> Any:
    """`absolute(value)`: each lane without its sign."""
    return _in_each_lane(call, "fabs")


def _fold_all(call: Call, combine: Any) -> Any:
    return call.fold(reduce(combine, call.vectors(0)), combine)


@primitive(lambda value: value.element)
def total(call: Call) -> Any:
    """`total(value)`: the sum of all its lanes."""
    return _fold_all(call, call.builder.fadd)


@primitive(lambda value: value.element)
def least(call: Call) -> Any:
    """`least(value)`: its smallest lane."""
    return _fold_all(call, partial(_choose, call, "<"))


@primitive(lambda value: value.element)
def greatest(call: Call) -> Any:
    """`greatest(value)`: its largest lane."""
    return _fold_all(call, partial(_choose, call, ">"))


@primitive(Lanes)
def lane_numbers(call: Call) -> Any:
    """`lane_numbers()`: 0, 1, ..., 15."""
    return [call.result.vector([float(lane) for lane in range(LANES)])]


@primitive(lambda a, b: types.int64)
def lanes_at_most(call: Call) -> Any:
    """`lanes_at_most(a, b)`: an integer with a bit set for each lane where a <= b."""
    ((a, b),) = _by_level(call)
    bits = call.builder.bitcast(call.builder.fcmp_ordered("<=", a, b), ir.IntType(LANES))
    return call.builder.zext(bits, ir.IntType(64))


@primitive(lambda bits: types.int64)
def first_lane(call: Call) -> Any:
    """`first_lane(bits)`: the lowest lane that `lanes_at_most` set."""
    return call.builder.cttz(call.args[0], cgutils.true_bit)


class _Bits:
    """The layout of a call's float type, and arithmetic with constants on it."""

    def __init__(self, call: Call) -> None:
        self.builder = call.builder
        self.floats = call.result.vector
        self.width = call.result.element.bitwidth
        self.ints = ir.VectorType(ir.IntType(self.width), LANES)
        self.mantissa, self.bias = (52, 1023) if self.width == 64 else (23, 127)

    def real(self, number: float) -> Any:
        return self.floats([float(number)] * LANES)

    def whole(self, number: int) -> Any:
        return self.ints([number] * LANES)

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        return self.builder.fadd(self.builder.fmul(a, b, flags=_FLAGS), c, flags=_FLAGS)

    def polynomial(self, x: Any, coefficients: Iterable[float]) -> Any:
        descending = [self.real(c) for c in coefficients][::-1]
        return reduce(lambda value, c: self.multiply_add(value, x, c), descending)


@primitive(lambda value: value)
def log(call: Call) -> Any:
    """`log(value)` of positive normal numbers: x = 2^e m, and log m = 2 atanh((m-1) / (m+1))."""
    builder = call.builder
    f = _Bits(call)
    shift = f.whole(f.mantissa)
    one = f.real(1)
    root_half = builder.bitcast(f.real(math.sqrt(0.5)), f.ints)  # centres m on one
    results = []
    for x in call.vectors(0):
        bits = builder.bitcast(x, f.ints)
        e = builder.ashr(builder.sub(bits, root_half), shift)
        m = builder.bitcast(builder.sub(bits, builder.shl(e, shift)), f.floats)
        t = builder.fdiv(builder.fsub(m, one, flags=_FLAGS), builder.fadd(m, one, flags=_FLAGS))
        terms = range(10 if f.width == 64 else 4)
        series = f.polynomial(builder.fmul(t, t), (2 / (2 * i + 1) for i in terms))
        whole = builder.fmul(builder.sitofp(e, f.floats), f.real(math.log(2)), flags=_FLAGS)
        results.append(f.multiply_add(t, series, whole))
    return results


@primitive(lambda value: value)
def exp(call: Call) -> Any:
    """`exp(value)`: x = e log 2 + r, and a series in r. It must not overflow.

    Results below about 1e-26 in float32 and 1e-260 in float64 are zero, which keeps later products
    clear of the slow subnormal numbers.
    """
    builder = call.builder
    f = _Bits(call)
    lowest = f.real(-600 if f.width == 64 else -60)
    results = []
    for x in call.vectors(0):
        # Adding 1.5 * 2^mantissa rounds to a whole number and leaves it in the low bits.
        rounder = 1.5 * 2**f.mantissa
        rounded = f.multiply_add(x, f.real(1 / math.log(2)), f.real(rounder + f.bias))
        e = builder.fsub(rounded, f.real(rounder + f.bias), flags=_FLAGS)
        r = f.multiply_add(e, f.real(-math.log(2)), x)
        series = f.polynomial(r, (1 / math.factorial(i) for i in range(13 if f.width == 64 else 7)))
        power = builder.shl(builder.bitcast(rounded, f.ints), f.whole(f.mantissa))
        value = builder.fmul(series, builder.bitcast(power, f.floats), flags=_FLAGS)
        results.append(builder.select(builder.fcmp_ordered(">", x, lowest), value, f.real(0)))
    return results
