"""Values from numbers and arrays, and back."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from wassermap.runtime.lanes.core import INT, LANES, Call, Lanes, primitive


def _of_array(array: Any, offset: Any, depth: Any = (0,)) -> Lanes:
    return Lanes(len(depth), array.dtype)


def _vector_at(call: Call, kind: Lanes, level: int) -> Any:
    start = call.builder.gep(call.address(), [INT(level * LANES)])
    return call.builder.bitcast(start, kind.vector.as_pointer())


@primitive(lambda number, depth=(0,): Lanes(len(depth)))
def full(call: Call) -> Any:
    """`full(number[, depth])`: that number in every lane, in float32."""
    return call.vectors(0, call.result)


@primitive(_of_array)
def full_like(call: Call) -> Any:
    """`full_like(array, number[, depth])`: that number in every lane, in the array's type."""
    return call.vectors(1, call.result)


@primitive(_of_array)
def load(call: Call) -> Any:
    """`load(array, offset[, depth])`: consecutive values."""
    pointers = (_vector_at(call, call.result, level) for level in range(call.result.depth))
    return [call.builder.load(pointer, align=4) for pointer in pointers]


@primitive(lambda array, offset, count, filler: _of_array(array, offset))
def load_some(call: Call) -> Any:
    """`load_some(array, offset, count, filler)`: reads `count` values at most, and fills up."""
    kind = call.result
    count = call.splat(call.number(2, types.int32))
    wanted = call.builder.icmp_signed("<", count.type(list(range(LANES))), count)
    name = f"llvm.masked.load.v{LANES}f{kind.element.bitwidth}.p0"
    arguments = _vector_at(call, kind, 0), INT(4), wanted, *call.vectors(3, kind)
    return [call.intrinsic(name, kind.vector, *arguments)]


@primitive(lambda array, offset, value: types.none)
def store(call: Call) -> None:
    """`store(array, offset, value)`: the reverse of `load`."""
    kind = Lanes(call.kinds[2].depth, call.kinds[0].dtype)
    for level, vector in enumerate(call.vectors(2, kind)):
        call.builder.store(vector, _vector_at(call, kind, level), align=4)


@primitive(lambda array, offset, value: types.none)
def store_sum(call: Call) -> None:
    """`store_sum(array, offset, value)`: write the sum of sixteen points as one point."""
    builder = call.builder
    for axis, vector in enumerate(call.vectors(2)):
        builder.store(call.fold(vector, builder.fadd), builder.gep(call.address(), [INT(axis)]))


@primitive(_of_array)
def point(call: Call) -> Any:
    """`point(array, offset, depth)`: one point, whose coordinates start there, in every lane."""
    pointers = (call.builder.gep(call.address(), [INT(axis)]) for axis in range(call.result.depth))
    return [call.splat(call.builder.load(pointer)) for pointer in pointers]


@primitive(lambda table, rows, offset, column, depth: _of_array(table, offset, depth))
def entries(call: Call) -> Any:
    """`entries(table, rows, offset, column, depth)`: `table[rows[offset + level], column]`.

    Each level holds its entry in every lane.
    """
    builder = call.builder
    table = call.array(0)
    width = builder.extract_value(table.shape, 1)
    column = call.number(3, types.intp)
    vectors = []
    for level in range(call.result.depth):
        row = builder.zext(builder.load(builder.gep(call.address(1), [INT(level)])), cgutils.intp_t)
        start = builder.gep(table.data, [builder.mul(row, width)])
        vectors.append(call.splat(builder.load(builder.gep(start, [column]))))
    return vectors


@primitive(lambda points, rows, offset, depth: _of_array(points, offset, depth))
def gather(call: Call) -> Any:
    """`gather(points, rows, offset, depth)`: the points `rows[offset : offset + 16]`.

    One load per point and a transposition in registers beat the processor's gather per axis.
    """
    builder = call.builder
    depth = call.result.depth
    data = call.data(0)
    rows = call.address(1)
    width = 1 << (depth - 1).bit_length()
    one_point = ir.VectorType(call.result.vector.element, depth).as_pointer()
    parts = []
    for lane in range(LANES):
        row = builder.zext(builder.load(builder.gep(rows, [INT(lane)])), cgutils.intp_t)
        start = builder.gep(data, [builder.mul(row, cgutils.intp_t(depth))])
        part = builder.load(builder.bitcast(start, one_point), align=4)
        parts.append(call.shuffle(part, part, (min(i, depth - 1) for i in range(width))))
    while len(parts) > width:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [call.shuffle(a, b, range(2 * a.type.count)) for a, b in pairs]
    for _ in range(width.bit_length() - 1):
        parts = [
            call.shuffle(a, b, range(parity, 2 * LANES, 2))
            for parity in (0, 1)
            for a, b in zip(parts[::2], parts[1::2], strict=True)
        ]
    return parts[:depth]
